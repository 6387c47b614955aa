/* onnxc check: the checker's verdict on a model. */
#include "../cli.h"

static const option_spec options[] = {
    {"--full", NULL, "Check types and shapes too"},
    TRUST_LINKS_OPTION,
};

static int run_check(const invocation *call) {
  onnx_context *ctx = call->ctx;
  const char *path = call->operands[0];
  const onnx_model *model = open_model(call, path, NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  int error = onnx_check_model(ctx, model);
  if (!error && has_option(call, "--full")) error = onnx_check_shapes(ctx, model, NULL);
  if (error) {
    onnx_locate(ctx, "%s: ", path);
    return EXIT_FAILED;
  }
  print_name(path);
  puts(": ok");
  return EXIT_OK;
}

const command_spec check_command = {
    .name = "check",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Check the model against the rules of ONNX",
    .example = "model.onnx",
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_check,
};
