/* exp, erf, tanh and sigmoid of float arrays: eight at a time with AVX2 and FMA where the session
 * is tuned and the processor has them, and else from libm. The polynomials are Chebyshev
 * interpolants of the functions that their comments name, highest power first. */
#include "simd_math.h"

#include "family.h"

#include <math.h>

#if defined(__GNUC__) && defined(__x86_64__) && !defined(ONNX_NO_SIMD)
#include <immintrin.h>

#define MATH_TARGET __attribute__((target("avx2,fma")))
#define MATH_INLINE static inline __attribute__((always_inline)) MATH_TARGET
#define EIGHT(value) _mm256_set1_ps(value)
#define POLYNOMIAL_OF(x, terms) polynomial_of_eight(x, terms, sizeof terms / sizeof *terms)

MATH_INLINE __m256 polynomial_of_eight(__m256 x, const float *terms, size_t count) {
  __m256 sum = EIGHT(terms[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < count; i++) sum = _mm256_fmadd_ps(sum, x, EIGHT(terms[i]));
  return sum;
}

MATH_INLINE __m256 power_of_two_of_eight(__m256i exponent) {
  return _mm256_castsi256_ps(
      _mm256_slli_epi32(_mm256_add_epi32(exponent, _mm256_set1_epi32(127)), 23));
}

/* exp(x) = 2^n exp(r), with r = x - n ln 2. Of a minimum's operands, NaN in the second is kept. */
MATH_INLINE __m256 exp_of_eight(__m256 x) {
  /* (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2 */
  static const float terms[] = {0.00139261818f, 0.00836317763f, 0.0416665546f, 0.16666577f, 0.5f};
  /* Masked scores are common, and a product that underflows is slow: those lanes go around it. */
  __m256 vanishes = _mm256_cmp_ps(x, EIGHT(-104.0f), _CMP_LT_OQ);
  x = _mm256_min_ps(EIGHT(89.0f), _mm256_andnot_ps(vanishes, x));
  __m256i n = _mm256_cvtps_epi32(_mm256_mul_ps(x, EIGHT(1.44269504f)));
  __m256 whole = _mm256_cvtepi32_ps(n), r = _mm256_fnmadd_ps(whole, EIGHT(0.693147182f), x);
  r = _mm256_fmadd_ps(whole, EIGHT(1.90465430e-9f), r); /* by which that float exceeds ln 2 */
  __m256 y = _mm256_fmadd_ps(POLYNOMIAL_OF(r, terms), _mm256_mul_ps(r, r), r);
  __m256i half = _mm256_srai_epi32(n, 1); /* 2^n itself may not be a normal float */
  y = _mm256_mul_ps(_mm256_add_ps(y, EIGHT(1)), power_of_two_of_eight(half));
  return _mm256_andnot_ps(vanishes,
                          _mm256_mul_ps(y, power_of_two_of_eight(_mm256_sub_epi32(n, half))));
}

/* An odd function of x from two forms for its magnitude. */
MATH_INLINE __m256 odd_of_eight(__m256 x, __m256 below, float border, __m256 above) {
  __m256 sign = _mm256_and_ps(x, EIGHT(-0.0f));
  __m256 is_below = _mm256_cmp_ps(_mm256_xor_ps(x, sign), EIGHT(border), _CMP_LT_OQ);
  return _mm256_or_ps(_mm256_blendv_ps(above, below, is_below), sign);
}

MATH_INLINE __m256 erf_of_eight(__m256 x) {
  /* erf(x) / x - 1 by x^2, up to 1; and log(1 - erf(x)) by x - 1, up to x = 4 */
  static const float inner[] = {7.87587504e-05f, -0.000801686428f, 0.00518908742f, -0.026854212f,
                                0.112835947f,    -0.376126267f,    0.128379166f};
  static const float outer[] = {-1.32723618e-05f, 0.00022403049f, -0.00180944884f, 0.00973253801f,
                                -0.0413113347f,   -0.843204155f,  -2.63895347f,    -1.84960584f};
  __m256 size = _mm256_min_ps(EIGHT(4), _mm256_andnot_ps(EIGHT(-0.0f), x));
  __m256 below = _mm256_fmadd_ps(POLYNOMIAL_OF(_mm256_mul_ps(size, size), inner), size, size);
  __m256 rest = exp_of_eight(POLYNOMIAL_OF(_mm256_sub_ps(size, EIGHT(1)), outer));
  return odd_of_eight(x, below, 1, _mm256_sub_ps(EIGHT(1), rest));
}

MATH_INLINE __m256 tanh_of_eight(__m256 x) {
  /* (tanh(x) / x - 1) / x^2 by x^2, up to x = 0.625 */
  static const float terms[] = {-0.00609671416f, 0.020997179f, -0.0538509096f, 0.133327697f,
                                -0.333333289f};
  __m256 size = _mm256_min_ps(EIGHT(10), _mm256_andnot_ps(EIGHT(-0.0f), x));
  __m256 square = _mm256_mul_ps(size, size);
  __m256 below = _mm256_fmadd_ps(_mm256_mul_ps(POLYNOMIAL_OF(square, terms), square), size, size);
  __m256 rest =
      _mm256_div_ps(EIGHT(2), _mm256_add_ps(exp_of_eight(_mm256_add_ps(size, size)), EIGHT(1)));
  return odd_of_eight(x, below, 0.625f, _mm256_sub_ps(EIGHT(1), rest));
}

MATH_INLINE __m256 sigmoid_of_eight(__m256 x) {
  __m256 decay = exp_of_eight(_mm256_or_ps(x, EIGHT(-0.0f)));
  return _mm256_div_ps(_mm256_blendv_ps(EIGHT(1), decay, x), _mm256_add_ps(decay, EIGHT(1)));
}

/* The last few go through the same arithmetic, so a result does not depend on its place. */
#define VECTOR_FUNCTION(name)                                                                      \
  MATH_TARGET static void name##_by_eights(float *to, const float *from, size_t count) {           \
    float last[8] = {0};                                                                           \
    for (; count >= 8; count -= 8, to += 8, from += 8)                                             \
      _mm256_storeu_ps(to, name##_of_eight(_mm256_loadu_ps(from)));                                \
    if (!count) return;                                                                            \
    memcpy(last, from, count * sizeof *from);                                                      \
    _mm256_storeu_ps(last, name##_of_eight(_mm256_loadu_ps(last)));                                \
    memcpy(to, last, count * sizeof *to);                                                          \
  }
#define TRY_VECTOR_FUNCTION(name)                                                                  \
  if (onnx_is_tuned(call) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {    \
    name##_by_eights(to, from, count);                                                             \
    return;                                                                                        \
  }
#else
#define VECTOR_FUNCTION(name)
#define TRY_VECTOR_FUNCTION(name) (void)call;
#endif

/* exp(-|x|) cannot overflow, and keeps small results exact to their last places. */
static float sigmoid_of_one(float x) {
  float decay = expf(-fabsf(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

#define ARRAY_FUNCTION(name, of_one)                                                               \
  VECTOR_FUNCTION(name)                                                                            \
  void onnx_##name##_floats(const onnx_call *call, float *to, const float *from, size_t count) {   \
    TRY_VECTOR_FUNCTION(name)                                                                      \
    for (size_t i = 0; i < count; i++) to[i] = of_one(from[i]);                                    \
  }

ARRAY_FUNCTION(exp, expf)
ARRAY_FUNCTION(erf, erff)
ARRAY_FUNCTION(tanh, tanhf)
ARRAY_FUNCTION(sigmoid, sigmoid_of_one)
