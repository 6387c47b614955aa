/* Writing inferred types into declarations. */
#include "onnx_ops.h"
#include "test.h"

TEST(an_output_keeps_its_declared_type_where_inference_has_no_shape) {
  onnx_model *model = parse_model(ctx, "in x float; y=Neg(x); out y float[2]");
  REQUIRE(model);
  onnx_sequence_of(ctx, model->graph->output.data[0]);
  const void *before = onnx_copy(ctx, ONNX_VALUE_INFO(model->graph->output.data[0]));
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  CHECK(onnx_equal(ctx, ONNX_VALUE_INFO(model->graph->output.data[0]), before));
}
