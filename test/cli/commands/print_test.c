/* onnxc print. */
#include "command.h"

TEST(the_print_command_escapes_names) {
  write_sample_model(ctx, "print.onnx");
  CHECK_RUN("print -- print.onnx", "    name: \"say \\\"\\033\\\"\"\n    op_type: \"Gemm\"\n");
}
