/* onnxc convert: writes a model again, with its weights moved or its notes dropped. */
#include "../cli.h"

static const option_spec options[] = {
    {"--external-data", NULL, "Move tensors of 1 KiB or more to OUT.data"},
    {"--inline-data", NULL, "Move external data into the model"},
    {"--strip", NULL, "Drop doc strings and the nodes' metadata"},
    TRUST_LINKS_OPTION,
};

static int run_convert(const invocation *call) {
  int wants_external = has_option(call, "--external-data");
  int wants_inline = has_option(call, "--inline-data");
  if (wants_external && wants_inline) {
    return usage_error(call, "--external-data and --inline-data exclude each other");
  }
  uint32_t weights = ONNX_WEIGHTS_AS_THEY_ARE;
  if (wants_external) weights = ONNX_WEIGHTS_EXTERNAL;
  if (wants_inline) weights = ONNX_WEIGHTS_INLINE;

  onnx_model *model = open_model(call, call->operands[0], NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  if (has_option(call, "--strip")) strip_model(call->ctx, model);
  store_model(call, model, weights);
  return EXIT_OK;
}

const command_spec convert_command = {
    .name = "convert",
    .operands = "IN OUT",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "Decode and encode; move weights; strip notes",
    .example = "model.onnx split.onnx --external-data",
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_convert,
};
