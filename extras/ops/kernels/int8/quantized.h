/* What the kernels for 8-bit integers share. Not public.
 *
 * They take int8 and uint8 alike, as bytes. Flipping the top bit of an int8 gives the uint8 that is
 * 128 more, so one loop serves both. */
#ifndef ONNXC_KERNELS_INT8_QUANTIZED_H
#define ONNXC_KERNELS_INT8_QUANTIZED_H

#include "../kernel.h"

enum { ONNXI_BYTE_VALUES = 256 };

/* The integer q stands for (q - zero_point) * scale. */
typedef struct {
  float scale;
  int32_t zero_point;
  int is_signed;
} onnxi_quantization;

static inline int32_t onnxi_lowest_quantized(int is_signed) { return is_signed ? INT8_MIN : 0; }

static inline int32_t onnxi_highest_quantized(int is_signed) {
  return is_signed ? INT8_MAX : UINT8_MAX;
}

/* Gives the integer that a stored byte holds. */
static inline int32_t onnxi_byte_value(uint8_t byte, int is_signed) {
  int32_t lowest = onnxi_lowest_quantized(is_signed);
  return (byte ^ -lowest) + lowest;
}

#endif
