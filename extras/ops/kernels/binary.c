/* Functions that combine the elements of two tensors, or select between them. */
#include "binary.h"

#include <math.h>

/* ---- Loops over floats ---- */

/* Sets y[i] = combine(a[i], b[i]), with a loop for each way to broadcast so that all vectorize. */
#define COMBINE_FLOATS(params, a, b, y, combine)                                                   \
  do {                                                                                             \
    size_t count = (params)->count;                                                                \
    float first_a = (a)[0];                                                                        \
    float first_b = (b)[0];                                                                        \
    if (!(params)->b_advances)                                                                     \
      ONNXI_MAP_ROW(y, count, i, combine((a)[i], first_b));                                        \
    else if (!(params)->a_advances)                                                                \
      ONNXI_MAP_ROW(y, count, i, combine(first_a, (b)[i]));                                        \
    else                                                                                           \
      ONNXI_MAP_ROW(y, count, i, combine((a)[i], (b)[i]));                                         \
  } while (0)

#define BINARY_CLAMPED_SUM(a, b) onnxi_clamp((a) + (b), low, high)
#define BINARY_DIFFERENCE(a, b) ((a) - (b))
#define BINARY_PRODUCT(a, b) ((a) * (b))
#define BINARY_QUOTIENT(a, b) ((a) / (b))
/* Only NaN differs from itself. The tests are joined by | because a branch would not vectorize. */
#define BINARY_MAX(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define BINARY_MIN(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))

void onnxi_add_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  float low = params->low;
  float high = params->high;
  COMBINE_FLOATS(params, a, b, y, BINARY_CLAMPED_SUM);
}

void onnxi_sub_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  COMBINE_FLOATS(params, a, b, y, BINARY_DIFFERENCE);
}

void onnxi_mul_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  COMBINE_FLOATS(params, a, b, y, BINARY_PRODUCT);
}

void onnxi_div_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  COMBINE_FLOATS(params, a, b, y, BINARY_QUOTIENT);
}

void onnxi_prelu_floats(const onnxi_binary_params *params, const float *a, const float *b,
                        float *y) {
  COMBINE_FLOATS(params, a, b, y, onnxi_leaky);
}

void onnxi_max_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  COMBINE_FLOATS(params, a, b, y, BINARY_MAX);
}

void onnxi_min_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  COMBINE_FLOATS(params, a, b, y, BINARY_MIN);
}

/* Squares and cubes are common, and much faster as products. */
void onnxi_pow_floats(const onnxi_binary_params *params, const float *a, const float *b, float *y) {
  size_t count = params->count;
  if (!params->b_advances && b[0] == 2) {
    ONNXI_MAP_ROW(y, count, i, a[i] * a[i]);
    return;
  }
  if (!params->b_advances && b[0] == 3) {
    ONNXI_MAP_ROW(y, count, i, a[i] * a[i] * a[i]);
    return;
  }
  for (size_t i = 0; i < count; i++) {
    y[i] = (float)pow((double)*a, (double)*b);
    if (params->a_advances) a++;
    if (params->b_advances) b++;
  }
}

/* ---- One pair of doubles ---- */

double onnxi_add_double(double a, double b) { return a + b; }
double onnxi_sub_double(double a, double b) { return a - b; }
double onnxi_mul_double(double a, double b) { return a * b; }
double onnxi_div_double(double a, double b) { return a / b; }
double onnxi_prelu_double(double a, double b) { return a < 0 ? a * b : a; }
double onnxi_max_double(double a, double b) { return BINARY_MAX(a, b); }
double onnxi_min_double(double a, double b) { return BINARY_MIN(a, b); }

double onnxi_mod_double(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  if ((rest < 0) != (b < 0)) return rest + b;
  return rest;
}

/* ---- One pair of integers ---- */

static int integer_signs_differ(uint64_t a, uint64_t b, uint64_t sign_bit) {
  return ((a ^ b) & sign_bit) != 0;
}

uint64_t onnxi_div_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  uint64_t quotient = onnxi_magnitude(a, sign_bit) / onnxi_magnitude(b, sign_bit);
  if (integer_signs_differ(a, b, sign_bit)) return 0 - quotient;
  return quotient;
}

uint64_t onnxi_fmod_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  uint64_t rest = onnxi_magnitude(a, sign_bit) % onnxi_magnitude(b, sign_bit);
  if (a & sign_bit) return 0 - rest;
  return rest;
}

uint64_t onnxi_mod_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  uint64_t rest = onnxi_fmod_integer(a, b, sign_bit);
  if (rest && integer_signs_differ(a, b, sign_bit)) return rest + b;
  return rest;
}

uint64_t onnxi_pow_integer(uint64_t base, uint64_t exponent, uint64_t sign_bit) {
  /* A negative power is a fraction that rounds to zero, unless the base is 1 or -1. */
  int is_unit = base == 1 || base == (uint64_t)-1;
  if ((exponent & sign_bit) && !is_unit) return 0;
  uint64_t power = 1;
  for (; exponent; exponent >>= 1) {
    if (exponent & 1) power *= base;
    base *= base;
  }
  return power;
}

/* ---- Where ---- */

/* The condition indexes the operands, because a branch on data would often be mispredicted. */
static inline void where_of_size(const onnxi_where_params *params, const uint8_t *condition,
                                 const void *a, const void *b, void *y, size_t size) {
  const char *sources[2] = {(const char *)b, (const char *)a};
  size_t steps[2] = {params->b_step * size, params->a_step * size};
  size_t count = params->count;
  size_t condition_step = params->condition_step;
  for (size_t i = 0; i < count; i++) {
    int holds = condition[i * condition_step] != 0;
    memmove((char *)y + i * size, sources[holds] + i * steps[holds], size);
  }
}

/* With a constant size, each copy compiles to one move. */
void onnxi_where(const onnxi_where_params *params, const uint8_t *condition, const void *a,
                 const void *b, void *y) {
  if (params->element_size == sizeof(uint32_t))
    where_of_size(params, condition, a, b, y, sizeof(uint32_t));
  else if (params->element_size == sizeof(uint64_t))
    where_of_size(params, condition, a, b, y, sizeof(uint64_t));
  else
    where_of_size(params, condition, a, b, y, params->element_size);
}
