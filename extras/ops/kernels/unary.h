/* Functions that map each element of one tensor: activations, signs and tests. Not public.
 *
 * Each operation is a function of its own, so that a program links only those that it names. The
 * common ones have a loop over floats. Every other type is widened to a double or to a 64-bit
 * integer, and mapped one element at a time. NaN gives NaN, unless a comparison decides. */
#ifndef ONNXC_KERNELS_UNARY_H
#define ONNXC_KERNELS_UNARY_H

#include "functions.h"
#include "rows.h"

/* Each function reads only the fields that its comment names. */
typedef struct {
  float alpha;
  float beta;
  float low;
  float high;
  onnxi_array_function function;
  float (*float_function)(float x);
  double (*double_function)(double x);
  double double_low;
  double double_high;
  uint64_t integer_low;
  uint64_t integer_high;
  uint64_t sign_bit; /* ONNXI_SIGN_BIT for signed integers, and 0 for unsigned ones. */
} onnxi_unary_params;

/* Signed integers are held in two's complement, so that they wrap. With this bit flipped they
 * compare as unsigned ones do. */
#define ONNXI_SIGN_BIT ((uint64_t)1 << 63)

static inline uint64_t onnxi_magnitude(uint64_t x, uint64_t sign_bit) {
  return (x & sign_bit) ? 0 - x : x;
}

static inline int onnxi_integer_is_less(uint64_t a, uint64_t b, uint64_t sign_bit) {
  return (a ^ sign_bit) < (b ^ sign_bit);
}

/* NaN passes through, and `high` wins where the bounds cross. */
static inline double onnxi_clamp_double(double value, double low, double high) {
  double raised = value < low ? low : value;
  return raised > high ? high : raised;
}

/* Returns x, times the slope if x is negative. A mask chooses the factor, as that vectorizes. */
static inline float onnxi_leaky(float x, float slope) {
  const uint32_t bits_of_one = 0x3f800000;
  uint32_t mask = x < 0 ? UINT32_MAX : 0;
  uint32_t bits;
  memcpy(&bits, &slope, sizeof bits);
  bits = (bits & mask) | (bits_of_one & ~mask);
  float factor;
  memcpy(&factor, &bits, sizeof factor);
  return x * factor;
}

/* ---- Loops over floats. `y` may equal `x` ---- */

typedef void onnxi_unary_floats(const onnxi_unary_params *params, const float *x, float *y,
                                size_t count);

ONNX_LINKAGE onnxi_unary_floats onnxi_abs_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_neg_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_reciprocal_floats;
/* Clamps between `low` and `high`, which is Relu if they are 0 and infinity. */
ONNX_LINKAGE onnxi_unary_floats onnxi_clip_floats;
/* The slope is `alpha`. */
ONNX_LINKAGE onnxi_unary_floats onnxi_leaky_relu_floats;
/* These clamp `alpha` x + `beta` between `low` and `high`, which must be 0 and 1. The bounds are
 * parameters because compilers turn constant ones into branches. */
ONNX_LINKAGE onnxi_unary_floats onnxi_hard_sigmoid_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_hard_swish_floats;
/* `function` must be erf. */
ONNX_LINKAGE onnxi_unary_floats onnxi_gelu_floats;
/* `function` must be sigmoid. Swish reads `alpha` too. */
ONNX_LINKAGE onnxi_unary_floats onnxi_gelu_tanh_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_swish_floats;
/* These apply `function` and `float_function`. */
ONNX_LINKAGE onnxi_unary_floats onnxi_array_function_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_libm_floats;

/* ---- One double ---- */

typedef double onnxi_unary_double(const onnxi_unary_params *params, double x);

ONNX_LINKAGE onnxi_unary_double onnxi_neg_double;
ONNX_LINKAGE onnxi_unary_double onnxi_reciprocal_double;
ONNX_LINKAGE onnxi_unary_double onnxi_sign_double;
ONNX_LINKAGE onnxi_unary_double onnxi_relu_double;
ONNX_LINKAGE onnxi_unary_double onnxi_hard_swish_double;
ONNX_LINKAGE onnxi_unary_double onnxi_softsign_double;
ONNX_LINKAGE onnxi_unary_double onnxi_softplus_double;
ONNX_LINKAGE onnxi_unary_double onnxi_mish_double;
ONNX_LINKAGE onnxi_unary_double onnxi_sigmoid_double;
ONNX_LINKAGE onnxi_unary_double onnxi_gelu_double;
ONNX_LINKAGE onnxi_unary_double onnxi_gelu_tanh_double;
ONNX_LINKAGE onnxi_unary_double onnxi_is_nan_double;
/* These read `alpha`. */
ONNX_LINKAGE onnxi_unary_double onnxi_leaky_relu_double;
ONNX_LINKAGE onnxi_unary_double onnxi_thresholded_relu_double;
ONNX_LINKAGE onnxi_unary_double onnxi_celu_double;
ONNX_LINKAGE onnxi_unary_double onnxi_swish_double;
/* This reads `alpha` and `beta`. */
ONNX_LINKAGE onnxi_unary_double onnxi_hard_sigmoid_double;
/* This reads `alpha`, and gamma from `beta`. With a gamma of 1 it is Elu. */
ONNX_LINKAGE onnxi_unary_double onnxi_selu_double;
/* The threshold is `alpha`, and the bias is `beta`. */
ONNX_LINKAGE onnxi_unary_double onnxi_shrink_double;
/* Returns `alpha` for negative infinity, `beta` for positive infinity, and otherwise 0. */
ONNX_LINKAGE onnxi_unary_double onnxi_is_inf_double;
/* Clamps between `double_low` and `double_high`. */
ONNX_LINKAGE onnxi_unary_double onnxi_clip_double;
/* Applies `double_function`. */
ONNX_LINKAGE onnxi_unary_double onnxi_libm_double;

/* ---- One integer. All may read `sign_bit` ---- */

typedef uint64_t onnxi_unary_integer(const onnxi_unary_params *params, uint64_t x);

ONNX_LINKAGE onnxi_unary_integer onnxi_abs_integer;
ONNX_LINKAGE onnxi_unary_integer onnxi_neg_integer;
ONNX_LINKAGE onnxi_unary_integer onnxi_sign_integer;
ONNX_LINKAGE onnxi_unary_integer onnxi_relu_integer;
ONNX_LINKAGE onnxi_unary_integer onnxi_not_integer;
ONNX_LINKAGE onnxi_unary_integer onnxi_bitwise_not_integer;
/* Clamps between `integer_low` and `integer_high`. */
ONNX_LINKAGE onnxi_unary_integer onnxi_clip_integer;

#endif
