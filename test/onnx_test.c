#include "test.h"

TEST(a_failed_builder_sticks_and_stops_the_save) {
  onnx_value_info *x = onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(1, 2));
  onnx_set_denotations(ctx, x, ONNX_NAMES("DATA_BATCH"));
  onnx_model *model =
      onnx_make_model(ctx, onnx_make_graph(ctx, "g", ONNX_NONE, ONNX_INFOS(x), ONNX_NONE), 13);
  CHECK_FAILS(onnx_save_model(ctx, model, "half.onnx"), ONNX_ERROR_ARGUMENT,
              "2 dimensions, but 1 denotations");
}

TEST(every_numeric_type_comes_back_from_raw_and_typed_storage) {
  for (int32_t type = ONNX_FLOAT; type <= ONNX_INT2; type++) {
    int is_complex = type == ONNX_COMPLEX64 || type == ONNX_COMPLEX128;
    float values[38], back[38];
    size_t count = is_complex ? 38 : 19;
    if (type == ONNX_STRING) continue;
    for (size_t i = 0; i < count; i++)
      values[i] = type == ONNX_FLOAT8E8M0 || random_below(2) ? 1 : 0;
    onnx_tensor *tensor =
        onnx_make_tensor(ctx, "t", type, ONNX_INTS(19), ONNX_FLOAT, values, count);
    for (int typed = 0; typed < 2; typed++, onnx_store_typed(ctx, tensor)) {
      CHECK_OK(onnx_read_tensor(ctx, tensor, ONNX_FLOAT, back, count));
      for (size_t i = 0; i < count; i++) CHECK_NEAR(back[i], values[i], 0);
    }
  }
}

TEST(the_checker_names_the_last_opset_of_an_old_form) {
  const onnx_model *model =
      parse_model(ctx, "opset 11; in x float[1]; y = Pad(x) pads=[0,1]; out y float[2]");
  CHECK_FAILS(onnx_check_model(ctx, model), ONNX_ERROR_INVALID, "valid up to opset 10");
}
