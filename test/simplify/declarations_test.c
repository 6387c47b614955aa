#include "simplifying.h"

TEST(a_contradicted_value_info_loses_its_shape) {
  onnx_model *model = parse_model(ctx, X "a=Neg(x); b=Abs(a); c=Sin(b); y=Cos(c); out y float[2,3];"
                                         "info a float[1,3]; info b float[6]; info c float[M,3]");
  const char *expected[] = {"float", "float", "float[M,3]"};
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  for (size_t i = 0; i < 3; i++)
    CHECK_TEXT(describe_type(ctx, model->graph->value_info.data[i]), expected[i]);
}

TEST(a_contradicted_output_is_corrected) {
  onnx_model *model =
      parse_model(ctx, BATCH "a=Neg(x); b=Abs(x); c=Sin(x); out a float[1,9,K]; "
                             "out b float[6]; out c float[N,3,4]; info c float[N,3,5]");
  const char *expected[] = {"float[1,3,K]", "float[?,3,4]", "float[N,3,4]"};
  model->graph->output.data[2]->type.tensor_type.shape.dim.data[2].dim_value = -1;
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  for (size_t i = 0; i < 3; i++)
    CHECK_TEXT(describe_type(ctx, model->graph->output.data[i]), expected[i]);
  CHECK_INT(model->graph->value_info.count, 0);
}
