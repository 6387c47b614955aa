/* onnxc info. */
#include "command.h"

TEST(the_info_command_lists_nodes_when_asked) {
  write_sample_model(ctx, "info.onnx");
  const char *out = CHECK_RUN("info info.onnx", "ai.onnx 13");
  CHECK_HAS(out, "400 values in 1 tensors");
  CHECK(!strstr(out, "Gemm(x, w)"));
  out = CHECK_RUN("info info.onnx --nodes", "t = Gemm(x, w)");
  CHECK_HAS(out, "    then_branch:\n      a = Relu(t)\n");
  CHECK(!strchr(out, '\x1b'));
}

TEST(the_info_command_prints_json) {
  write_sample_model(ctx, "info.onnx");
  const char *out = CHECK_RUN("info --json --nodes - < info.onnx", "\"shape\": [\"N\", 20]");
  CHECK_HAS(out, "\"Relu\": 2");
  CHECK_HAS(out, "{\"name\": \"say \\\"\\u001b\\\"\", \"op_type\": \"Gemm\"");
}
