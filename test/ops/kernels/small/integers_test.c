/* The casts of generated code, against onnx_convert. */
#include "../../../../extras/ops/kernels/small/integers.h"
#include "test.h"

#include <math.h>

TEST(compiled_casts_from_floats_truncate_and_wrap_as_onnx_convert_does) {
  (void)ctx;
  const float x[] = {0,      -0.9f,  1.9f,    -129.5f, 300, 4294967296.0f, -5.5e12f, 9.3e18f,
                     -9e18f, -1e19f, 1.8e19f, 2e19f,   NAN, INFINITY,      -INFINITY};
  const int32_t types[] = {ONNX_BOOL, ONNX_INT8, ONNX_UINT16, ONNX_INT32, ONNX_INT64};
  const onnxi_integer_type described[] = {{1, 0, 1}, {1, 1, 0}, {2, 0, 0}, {4, 1, 0}, {8, 1, 0}};
  for (size_t i = 0; i < COUNT(types); i++) {
    uint64_t got[COUNT(x)] = {0};
    uint64_t expected[COUNT(x)] = {0};
    onnxi_cast_from_floats(&described[i], x, got, COUNT(x));
    onnx_convert(types[i], expected, ONNX_FLOAT, x, COUNT(x));
    for (size_t k = 0; k < COUNT(x); k++) CHECK_INT(got[k], expected[k]);
  }
}

TEST(compiled_casts_to_floats_round_once) {
  (void)ctx;
  const int64_t halfway = ((int64_t)1 << 40) + (1 << 16);
  const int64_t x[] = {0, -7, 16777217, halfway, halfway + 1, -halfway - 1, INT64_MIN, INT64_MAX};
  const onnxi_integer_type type = {8, 1, 0};
  float y[COUNT(x)];
  onnxi_cast_to_floats(&type, x, y, COUNT(x));
  for (size_t i = 0; i < COUNT(x); i++) CHECK_NEAR((double)y[i], (double)(float)x[i], 0);
}
