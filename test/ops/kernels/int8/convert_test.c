/* Between floats and 8-bit integers. */
#include "test.h"

#include "extras/ops/kernels/int8/convert.h"

#include <math.h>

TEST(floats_become_int8_with_ties_to_even_and_saturate) {
  const onnxi_quantization quantization = {2, 1, 1};
  const float x[] = {1, 3, 5, -1, -3, 2.2F, 1000, -INFINITY, NAN};
  const int8_t expected[] = {1, 3, 3, 1, -1, 2, 127, -128, -128};
  uint8_t y[COUNT(x)];
  (void)ctx;
  onnxi_quantize_floats(&quantization, x, y, COUNT(x));
  for (size_t i = 0; i < COUNT(x); i++) CHECK_INT(onnxi_byte_value(y[i], 1), expected[i]);
}

TEST(a_byte_is_dequantized_as_int8_or_as_uint8) {
  const uint8_t byte = 200;
  float y;
  (void)ctx;
  onnxi_dequantize_bytes(&(onnxi_quantization){0.5F, 4, 0}, &byte, &y, 1);
  CHECK_NEAR(y, 98, 0);
  onnxi_dequantize_bytes(&(onnxi_quantization){0.5F, 4, 1}, &byte, &y, 1);
  CHECK_NEAR(y, -30, 0);
}
