/* onnxc embed. */
#include "command.h"

TEST(the_embed_command_names_the_data_and_lists_the_operators) {
  write_sample_model(ctx, "embed.onnx");
  const char *out = CHECK_RUN("embed embed.onnx --name net", "const unsigned char net_data[] = {");
  CHECK_HAS(out, "*net_operators(size_t index) {");
  CHECK_HAS(out, "  case 0: return onnx_op_Gemm();\n  case 1: return onnx_op_If();\n"
                 "  case 2: return onnx_op_Relu();\n  default:");
  CHECK_REFUSES("embed embed.onnx --name 2nd", 2, "--name must be a C identifier");
}
