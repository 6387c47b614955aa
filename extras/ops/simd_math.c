/* exp, erf, tanh and sigmoid of float arrays: with the widest vectors that the processor has where
 * the session is tuned, and else from libm. */
#include "simd_math.h"

#include "dense.h"

#include <math.h>

#if defined ONNX_DENSE_AVX2
#include <immintrin.h>

#define MATH(name) name##_of_8
#define MATH_LANES 8
#define MATH_TARGET __attribute__((target("avx2,fma")))
#define MATH_FMA _mm256_fmadd_ps
#define FIRST_OF_8(count)                                                                          \
  _mm256_cmpgt_epi32(_mm256_set1_epi32((int)(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
#define MATH_LOAD_FIRST(from, count) _mm256_maskload_ps(from, FIRST_OF_8(count))
#define MATH_STORE_FIRST(to, x, count) _mm256_maskstore_ps(to, FIRST_OF_8(count), x)
#include "simd_functions.h"

#ifdef ONNX_DENSE_AVX512
#define MATH(name) name##_of_16
#define MATH_LANES 16
#define MATH_TARGET __attribute__((target("avx512f,avx512dq")))
#define MATH_FMA _mm512_fmadd_ps
#define MATH_LOAD_FIRST(from, count) _mm512_maskz_loadu_ps((__mmask16)((1U << (count)) - 1), from)
#define MATH_STORE_FIRST(to, x, count)                                                             \
  _mm512_mask_storeu_ps(to, (__mmask16)((1U << (count)) - 1), x)
#include "simd_functions.h"
#define VECTOR_FUNCTION(name, simd) ((simd)->spot_size > ONNX_LANES ? name##_of_16 : name##_of_8)
#else
#define VECTOR_FUNCTION(name, simd) name##_of_8
#endif

#elif defined ONNX_DENSE_NEON
#include <arm_neon.h>

static float32x4_t load_few(const float *from, size_t count) {
  float few[4] = {0};
  return vld1q_f32((const float *)memcpy(few, from, count * sizeof *few));
}
static void store_few(float *to, float32x4_t x, size_t count) {
  memcpy(to, &x, count * sizeof *to);
}

#define MATH(name) name##_of_4
#define MATH_LANES 4
#define MATH_TARGET
#define MATH_FMA(a, b, c) vfmaq_f32(c, a, b)
#define MATH_LOAD_FIRST load_few
#define MATH_STORE_FIRST store_few
#include "simd_functions.h"
#define VECTOR_FUNCTION(name, simd) name##_of_4

#else
#define VECTOR_FUNCTION(name, simd) name##_of_1
#endif

/* exp(-|x|) cannot overflow, and keeps small results exact to their last places. */
static float sigmoid_of_one(float x) {
  float decay = expf(-fabsf(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

#define ARRAY_FUNCTION(name, of_one)                                                               \
  static void name##_floats_of_1(float *to, const float *from, size_t count) {                     \
    for (size_t i = 0; i < count; i++) to[i] = of_one(from[i]);                                    \
  }                                                                                                \
  void onnx_##name##_floats(const onnx_call *call, float *to, const float *from, size_t count) {   \
    const onnx_simd *simd = onnx_simd_of(call);                                                    \
    (simd ? VECTOR_FUNCTION(name##_floats, simd) : name##_floats_of_1)(to, from, count);           \
  }

ARRAY_FUNCTION(exp, expf)
ARRAY_FUNCTION(erf, erff)
ARRAY_FUNCTION(tanh, tanhf)
ARRAY_FUNCTION(sigmoid, sigmoid_of_one)
