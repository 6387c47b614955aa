/* Sets of data types. */
#include "test.h"

#include "extras/ops/math/type_sets.h"

TEST(each_data_type_is_in_exactly_one_group) {
  (void)ctx;
  for (int32_t type = 1; type <= ONNX_NEWEST_DATA_TYPE; type++) {
    int groups = 0;
    for (onnxi_type_set group = 1; group & ONNXI_TAKES_ALL_TYPES; group <<= 1)
      if (onnxi_type_is_among(type, group)) groups++;
    CHECK_INT(groups, 1);
  }
  CHECK(!onnxi_type_is_among(0, ONNXI_TAKES_ALL_TYPES));
  CHECK(!onnxi_type_is_among(-1, ONNXI_TAKES_ALL_TYPES));
  CHECK(!onnxi_type_is_among(ONNX_NEWEST_DATA_TYPE + 1, ONNXI_TAKES_ALL_TYPES));
}

TEST(groups_of_types_follow_class_and_width) {
  (void)ctx;
  CHECK(onnxi_type_is_among(ONNX_INT2, ONNXI_TAKES_PACKED_INT));
  CHECK(onnxi_type_is_among(ONNX_INT32, ONNXI_TAKES_INT32));
  CHECK(onnxi_type_is_among(ONNX_UINT64, ONNXI_TAKES_UINT64));
  CHECK(onnxi_type_is_among(ONNX_FLOAT4E2M1, ONNXI_TAKES_PACKED_FLOAT));
  CHECK(onnxi_type_is_among(ONNX_FLOAT8E5M2, ONNXI_TAKES_FLOAT8));
  CHECK(onnxi_type_is_among(ONNX_FLOAT8E8M0, ONNXI_TAKES_EXPONENT));
  CHECK(onnxi_type_is_among(ONNX_BFLOAT16, ONNXI_TAKES_HALF));
  CHECK(!onnxi_type_is_among(ONNX_UINT4, ONNXI_TAKES_NUMBERS));
}
