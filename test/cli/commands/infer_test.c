/* onnxc infer. */
#include "command.h"

TEST(the_infer_command_declares_inner_values) {
  write_model(ctx, "infer.onnx", "opset 13; in x float[N,3]; t = Transpose(x); y = Neg(t); out y");
  CHECK_RUN("infer infer.onnx inferred.onnx", "");
  onnx_model *model;
  REQUIRE(onnx_load_model(ctx, "inferred.onnx", &model) == ONNX_OK);
  const onnx_value_info *info = onnx_find_value_info(model->graph, onnx_text("t"));
  REQUIRE(info);
  CHECK_TEXT(describe_type(ctx, info), "float[3,N]");
}
