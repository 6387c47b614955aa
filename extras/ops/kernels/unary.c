/* Functions that map each element of one tensor: activations, signs and tests. */
#include "unary.h"

#include <float.h>
#include <math.h>

/* The tanh form of Gelu is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x^2)). */
#define GELU_LINEAR 1.5957691216057308 /* sqrt(8 / pi) */
#define GELU_CUBIC (GELU_LINEAR * 0.044715)
#define GELU_SCALE 0.70710678118654752 /* sqrt(1 / 2) */

/* ---- Loops over floats ----
 * Parameters are copied first, since the compiler must assume that a store to `y` changes them. */

void onnxi_abs_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  (void)params;
  ONNXI_MAP_ROW(y, count, i, fabsf(x[i]));
}

void onnxi_neg_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  (void)params;
  ONNXI_MAP_ROW(y, count, i, -x[i]);
}

void onnxi_reciprocal_floats(const onnxi_unary_params *params, const float *x, float *y,
                             size_t count) {
  (void)params;
  ONNXI_MAP_ROW(y, count, i, 1 / x[i]);
}

void onnxi_clip_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  float low = params->low;
  float high = params->high;
  ONNXI_MAP_ROW(y, count, i, onnxi_clamp(x[i], low, high));
}

void onnxi_leaky_relu_floats(const onnxi_unary_params *params, const float *x, float *y,
                             size_t count) {
  float alpha = params->alpha;
  ONNXI_MAP_ROW(y, count, i, onnxi_leaky(x[i], alpha));
}

void onnxi_hard_sigmoid_floats(const onnxi_unary_params *params, const float *x, float *y,
                               size_t count) {
  float alpha = params->alpha;
  float beta = params->beta;
  float low = params->low;
  float high = params->high;
  ONNXI_MAP_ROW(y, count, i, onnxi_clamp(alpha * x[i] + beta, low, high));
}

void onnxi_hard_swish_floats(const onnxi_unary_params *params, const float *x, float *y,
                             size_t count) {
  float alpha = params->alpha;
  float beta = params->beta;
  float low = params->low;
  float high = params->high;
  ONNXI_MAP_ROW(y, count, i, x[i] * onnxi_clamp(alpha * x[i] + beta, low, high));
}

/* The next three multiply x by a gate. This many gates are kept on the stack at once. */
enum { GATE_TILE = 128 };

void onnxi_gelu_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  float gate[GATE_TILE];
  for (size_t first = 0; first < count; first += GATE_TILE) {
    size_t width = onnxi_min_size(count - first, GATE_TILE);
    const float *tile = x + first;
    ONNXI_MAP_ROW(gate, width, i, tile[i] * (float)GELU_SCALE);
    params->function(gate, gate, width);
    ONNXI_MAP_ROW(y + first, width, i, 0.5f * tile[i] * (1 + gate[i]));
  }
}

void onnxi_gelu_tanh_floats(const onnxi_unary_params *params, const float *x, float *y,
                            size_t count) {
  float gate[GATE_TILE];
  for (size_t first = 0; first < count; first += GATE_TILE) {
    size_t width = onnxi_min_size(count - first, GATE_TILE);
    const float *tile = x + first;
    ONNXI_MAP_ROW(gate, width, i,
                  tile[i] * ((float)GELU_LINEAR + (float)GELU_CUBIC * tile[i] * tile[i]));
    params->function(gate, gate, width);
    ONNXI_MAP_ROW(y + first, width, i, tile[i] * gate[i]);
  }
}

void onnxi_swish_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  float alpha = params->alpha;
  float gate[GATE_TILE];
  for (size_t first = 0; first < count; first += GATE_TILE) {
    size_t width = onnxi_min_size(count - first, GATE_TILE);
    const float *tile = x + first;
    ONNXI_MAP_ROW(gate, width, i, tile[i] * alpha);
    params->function(gate, gate, width);
    ONNXI_MAP_ROW(y + first, width, i, tile[i] * gate[i]);
  }
}

void onnxi_array_function_floats(const onnxi_unary_params *params, const float *x, float *y,
                                 size_t count) {
  params->function(y, x, count);
}

void onnxi_libm_floats(const onnxi_unary_params *params, const float *x, float *y, size_t count) {
  float (*function)(float) = params->float_function;
  for (size_t i = 0; i < count; i++) y[i] = function(x[i]);
}

/* ---- One double ---- */

double onnxi_neg_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return -x;
}

double onnxi_reciprocal_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return 1 / x;
}

double onnxi_sign_double(const onnxi_unary_params *params, double x) {
  (void)params;
  if (x < 0) return -1;
  if (x > 0) return 1;
  if (isnan(x)) return x;
  return 0;
}

double onnxi_relu_double(const onnxi_unary_params *params, double x) {
  (void)params;
  if (x < 0) return 0;
  return x;
}

double onnxi_hard_swish_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return x * onnxi_clamp_double(1.0 / 6 * x + 0.5, 0, 1);
}

double onnxi_softsign_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return x / (1 + fabs(x));
}

/* This is log(1 + exp(x)), arranged so that exp cannot overflow. */
double onnxi_softplus_double(const onnxi_unary_params *params, double x) {
  (void)params;
  double positive_part = x > 0 ? x : 0;
  return positive_part + log1p(exp(-fabs(x)));
}

double onnxi_mish_double(const onnxi_unary_params *params, double x) {
  return x * tanh(onnxi_softplus_double(params, x));
}

double onnxi_sigmoid_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return 1 / (1 + exp(-x));
}

double onnxi_gelu_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return 0.5 * x * (1 + erf(x * GELU_SCALE));
}

double onnxi_gelu_tanh_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return x / (1 + exp(-x * (GELU_LINEAR + GELU_CUBIC * x * x)));
}

double onnxi_is_nan_double(const onnxi_unary_params *params, double x) {
  (void)params;
  return isnan(x) != 0;
}

double onnxi_leaky_relu_double(const onnxi_unary_params *params, double x) {
  if (x < 0) return (double)params->alpha * x;
  return x;
}

double onnxi_thresholded_relu_double(const onnxi_unary_params *params, double x) {
  if (x > (double)params->alpha) return x;
  return 0;
}

double onnxi_celu_double(const onnxi_unary_params *params, double x) {
  double alpha = (double)params->alpha;
  if (x < 0) return alpha * expm1(x / alpha);
  return x;
}

double onnxi_swish_double(const onnxi_unary_params *params, double x) {
  double alpha = (double)params->alpha;
  return x / (1 + exp(-alpha * x));
}

double onnxi_hard_sigmoid_double(const onnxi_unary_params *params, double x) {
  return onnxi_clamp_double((double)params->alpha * x + (double)params->beta, 0, 1);
}

double onnxi_selu_double(const onnxi_unary_params *params, double x) {
  double alpha = (double)params->alpha;
  double scale = (double)params->beta;
  if (x < 0) return scale * (alpha * expm1(x));
  return scale * x;
}

double onnxi_shrink_double(const onnxi_unary_params *params, double x) {
  double threshold = (double)params->alpha;
  double bias = (double)params->beta;
  if (x < -threshold) return x + bias;
  if (x > threshold) return x - bias;
  return 0;
}

double onnxi_is_inf_double(const onnxi_unary_params *params, double x) {
  if (x < -DBL_MAX) return (double)params->alpha;
  if (x > DBL_MAX) return (double)params->beta;
  return 0;
}

double onnxi_clip_double(const onnxi_unary_params *params, double x) {
  return onnxi_clamp_double(x, params->double_low, params->double_high);
}

double onnxi_libm_double(const onnxi_unary_params *params, double x) {
  return params->double_function(x);
}

/* ---- One integer ---- */

uint64_t onnxi_abs_integer(const onnxi_unary_params *params, uint64_t x) {
  return onnxi_magnitude(x, params->sign_bit);
}

uint64_t onnxi_neg_integer(const onnxi_unary_params *params, uint64_t x) {
  (void)params;
  return 0 - x;
}

uint64_t onnxi_sign_integer(const onnxi_unary_params *params, uint64_t x) {
  if (x & params->sign_bit) return (uint64_t)-1;
  return x != 0;
}

uint64_t onnxi_relu_integer(const onnxi_unary_params *params, uint64_t x) {
  if (x & params->sign_bit) return 0;
  return x;
}

uint64_t onnxi_not_integer(const onnxi_unary_params *params, uint64_t x) {
  (void)params;
  return !x;
}

uint64_t onnxi_bitwise_not_integer(const onnxi_unary_params *params, uint64_t x) {
  (void)params;
  return ~x;
}

uint64_t onnxi_clip_integer(const onnxi_unary_params *params, uint64_t x) {
  if (onnxi_integer_is_less(x, params->integer_low, params->sign_bit)) x = params->integer_low;
  if (onnxi_integer_is_less(params->integer_high, x, params->sign_bit)) x = params->integer_high;
  return x;
}
