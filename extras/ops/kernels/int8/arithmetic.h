/* Sums and products of two quantized tensors, in integer arithmetic. Not public.
 *
 * Each result is computed as a fixed-point number of the output's steps, and rounded once. */
#ifndef ONNXC_KERNELS_INT8_ARITHMETIC_H
#define ONNXC_KERNELS_INT8_ARITHMETIC_H

#include "quantized.h"

/* ---- From fixed point to a byte ---- */

typedef struct {
  int32_t offset; /* The zero point less `low`, and half a step, in fixed point. */
  uint32_t shift; /* The number of fractional bits. */
  uint32_t range; /* The highest result less the lowest. */
  int32_t low;    /* The lowest result. */
} onnxi_byte_rounding;

/* The magnitude of a fixed-point number must be below 2 to this power. */
enum { ONNXI_FIXED_POINT_BITS = 30 };

/* Takes as many fractional bits as suit numbers of up to `largest` steps, or returns 0 if those are
 * too few. Results are clamped to the real numbers from `low` to `high`, which may be infinite. */
ONNX_LINKAGE int onnxi_prepare_byte_rounding(onnxi_byte_rounding *rounding, float largest,
                                             onnxi_quantization y, float low, float high);
/* Gives a number of steps in the rounding's fixed point, with `extra_bits` more fractional bits. */
ONNX_LINKAGE int32_t onnxi_to_fixed_point(const onnxi_byte_rounding *rounding, float steps,
                                          int extra_bits);

/* Takes a fixed-point number to which the offset has been added. A negative one shifts to more than
 * any range, so one test finds both bounds. */
static inline uint8_t onnxi_round_to_byte(const onnxi_byte_rounding *rounding, int32_t number) {
  uint32_t above_low = (uint32_t)number >> rounding->shift;
  if (above_low > rounding->range) above_low = number < 0 ? 0 : rounding->range;
  return (uint8_t)(above_low + (uint32_t)rounding->low);
}

/* Gives the bit that turns a stored byte into a uint8 of the same order. */
static inline int32_t onnxi_unsigned_flip(int is_signed) {
  return -onnxi_lowest_quantized(is_signed);
}

/* ---- Sums and products ---- */

enum { ONNXI_BYTE_PAIR_AXES = 4 };

/* The steps count elements. An operand that is broadcast along the axis has a step of 0. */
typedef struct {
  size_t count;
  size_t a_step;
  size_t b_step;
} onnxi_byte_pair_axis;

typedef struct {
  int32_t flip;
  int32_t zero_point; /* That of the flipped bytes. */
  int32_t multiplier; /* A product uses only that of `a`. */
} onnxi_byte_operand;

typedef struct {
  onnxi_byte_pair_axis axes[ONNXI_BYTE_PAIR_AXES]; /* The output's axes, the innermost first. */
  onnxi_byte_operand a;
  onnxi_byte_operand b;
  onnxi_byte_rounding rounding;
} onnxi_byte_pair_params;

/* Each sets all parameters for a single element, and leaves it to the caller to widen the axes. It
 * returns 0 if the scales are too far apart. For a difference, negate the scale of `b`. */
ONNX_LINKAGE int onnxi_prepare_add_int8(onnxi_byte_pair_params *params, onnxi_quantization a,
                                        onnxi_quantization b, onnxi_quantization y, float low,
                                        float high);
ONNX_LINKAGE int onnxi_prepare_mul_int8(onnxi_byte_pair_params *params, onnxi_quantization a,
                                        onnxi_quantization b, onnxi_quantization y, float low,
                                        float high);

/* `y` may equal an operand whose elements lie in the same order as its own. */
ONNX_LINKAGE void onnxi_add_int8(const onnxi_byte_pair_params *params, const void *a, const void *b,
                                 void *y);
ONNX_LINKAGE void onnxi_mul_int8(const onnxi_byte_pair_params *params, const void *a, const void *b,
                                 void *y);

#endif
