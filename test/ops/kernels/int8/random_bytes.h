/* Seeded quantized tensors, and the exact results that integer kernels are held to. */
#ifndef TEST_RANDOM_BYTES_H
#define TEST_RANDOM_BYTES_H

#include "../../../../extras/ops/kernels/int8/quantized.h"
#include "test.h"

#include <math.h>

/* The scale lies from `least` to 16 times that. */
static inline onnxi_quantization random_quantization(float least) {
  onnxi_quantization result;
  result.scale = least * (1 + (float)random_below(1500) / 100);
  result.is_signed = (int)random_below(2);
  result.zero_point = (int32_t)random_below(256) + onnxi_lowest_quantized(result.is_signed);
  return result;
}

static inline void fill_with_random_bytes(uint8_t *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) bytes[i] = (uint8_t)random_below(256);
}

static inline double real_of_byte(uint8_t byte, onnxi_quantization q) {
  return (onnxi_byte_value(byte, q.is_signed) - q.zero_point) * (double)q.scale;
}

/* Gives the distance in steps from a byte to a real number, which is first saturated. */
static inline double steps_between(uint8_t byte, double real, onnxi_quantization q) {
  double exact = real / (double)q.scale + q.zero_point;
  exact = fmax(exact, onnxi_lowest_quantized(q.is_signed));
  exact = fmin(exact, onnxi_highest_quantized(q.is_signed));
  return fabs(onnxi_byte_value(byte, q.is_signed) - exact);
}

#endif
