/* onnxc print: the model in protobuf's text format. */
#include "../cli.h"

static int run_print(const invocation *call) {
  const onnx_model *model = open_model(call, call->operands[0], 0);
  if (!model) return EXIT_FAILED;
  onnx_print(call->ctx, ONNX_MODEL(model), stdout);
  return EXIT_OK;
}

const command_spec print_command = {
    .name = "print",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print the model in protobuf's text format",
    .example = "model.onnx > model.txt",
    .run = run_print,
};
