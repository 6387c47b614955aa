/* Shapes that would show a node to be invalid. */
#include "onnx_ops.h"
#include "test.h"

static const char *type_after_inference(onnx_context *ctx, const char *text, const char *name) {
  onnx_model *model = parse_model(ctx, text);
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  return describe_type(ctx, onnx_find_value_info(model->graph, onnx_text(name)));
}

TEST(shapes_that_reach_an_invalid_branch_are_withheld) {
  const char *model = "in x float[2,3]; in c bool[]; const k int64[1]{1}; a=Abs(x); r=Neg(a); "
                      "z=Neg(x); y=If(c) then_branch={u=Squeeze(r,k); out u} else_branch={out z}";
  CHECK_TEXT(type_after_inference(ctx, model, "r"), "float");
  CHECK_TEXT(type_after_inference(ctx, model, "a"), "float");
  CHECK_TEXT(type_after_inference(ctx, model, "z"), "float[2,3]");
}

TEST(shapes_that_reach_an_invalid_function_are_withheld) {
  const char *model = "import my 1; function {in a; b=MatMul(a,a); out b} F my; in x float[2,3]; "
                      "r=Neg(x); z=Abs(x); p=my.F(r); y=my.F(z); out r float[A,B]";
  CHECK_TEXT(type_after_inference(ctx, model, "r"), "float[A,B]");
  CHECK_TEXT(type_after_inference(ctx, model, "z"), "float");
}
