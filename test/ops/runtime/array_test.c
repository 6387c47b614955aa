/* Arrays from and to tensors and types. */
#include "../../../extras/ops/runtime/driver.h"
#include "test.h"

TEST(an_array_of_strings_becomes_a_tensor_with_its_zero_bytes) {
  onnx_string strings[] = {BYTES("a\0b"), BYTES("")};
  const onnx_array array = {.type = ONNX_STRING, .rank = 2, .dims = {2, 1}, .data = strings};
  const onnx_tensor *tensor = onnx_tensor_from_array(ctx, "t", &array);
  REQUIRE(tensor);
  const onnx_array *back = onnx_array_from_tensor(ctx, tensor);
  REQUIRE(back);
  char text[32];
  CHECK_TEXT(onnx_describe_array(back, text, sizeof text), "string[2,1]");
  CHECK_SAME(((const onnx_string *)back->data)[0], strings[0]);
}

TEST(an_array_takes_the_containers_of_a_type_that_operators_can_use) {
  onnx_model *model = parse_model(ctx, "in x float; y=Neg(x)");
  REQUIRE(model);
  onnx_value_info *info = model->graph->input.data[0];
  onnx_map_of(ctx, ONNX_INT64, info);
  onnx_sequence_of(ctx, info);
  onnx_optional_of(ctx, info);
  onnx_array array;
  char text[40];
  onnxi_array_of_type(ctx, &array, &info->type);
  CHECK_TEXT(onnx_describe_array(&array, text, sizeof text), "sequence of map to float");
  CHECK_INT(array.key_type, ONNX_INT64);
  CHECK(array.optional);

  /* No operator takes a sequence of optionals, so its elements stay unknown. */
  onnx_sequence_of(ctx, info);
  onnxi_array_of_type(ctx, &array, &info->type);
  CHECK_INT(array.type, 0);
}

TEST(a_sparse_tensor_of_a_packed_type_is_refused) {
  onnx_string name;
  onnx_string sparse = onnx_make_sparse_tensor(ctx, parse_tensor(ctx, "float6e2m3[1]{1}"),
                                               parse_tensor(ctx, "int64[1]{99}"), ONNX_INTS(100));
  CHECK(!onnxi_array_from_sparse(ctx, sparse, SIZE_MAX, &name));
  CHECK_HAS(onnx_message(ctx), "less than a byte");
  onnx_clear(ctx);
}
