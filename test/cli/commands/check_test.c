/* onnxc check. */
#include "command.h"

TEST(the_check_command_gives_the_checkers_verdict) {
  onnx_model *model = write_sample_model(ctx, "check.onnx");
  CHECK_RUN("check check.onnx", "check.onnx: ok\n");
  model->graph->node.data[0]->input.count = 1;
  CHECK_OK(onnx_save_model(ctx, model, "check.onnx"));
  CHECK_REFUSES("check check.onnx", 1, "check.onnx: graph.node[0] (Gemm");
  CHECK_REFUSES("check absent.onnx", 1, "cannot open absent.onnx");
  CHECK_OK(onnx_write_file(ctx, "check.onnx", "\x08\x08", 2));
  CHECK_REFUSES("check check.onnx", 1, "has no graph");
}

TEST(the_check_command_looks_at_shapes_only_in_full) {
  write_model(ctx, "check.onnx",
              "opset 13; in a float[2]; in b float[3]; y = Add(a,b); out y float[3]");
  CHECK_RUN("check check.onnx", ": ok\n");
  CHECK_REFUSES("check check.onnx --full", 1, "Add");
}
