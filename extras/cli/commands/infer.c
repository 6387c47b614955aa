/* onnxc infer: writes a model with the types and shapes of its inner values. */
#include "../cli.h"

static const option_spec options[] = {
    TRUST_LINKS_OPTION,
};

static int run_infer(const invocation *call) {
  const char *path = call->operands[0];
  onnx_model *model = open_model(call, path, NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  if (onnx_infer_shapes(call->ctx, model, NULL)) {
    onnx_locate(call->ctx, "%s: ", path);
    return EXIT_FAILED;
  }
  store_model(call, model, ONNX_WEIGHTS_AS_THEY_ARE);
  return EXIT_OK;
}

const command_spec infer_command = {
    .name = "infer",
    .operands = "IN OUT",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Add the types and shapes that follow from the inputs",
    .example = "model.onnx annotated.onnx",
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_infer,
};
