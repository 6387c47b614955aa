/* Vectors for products and convolutions on x86-64 with AVX2 and FMA, chosen at run time. */
#include "../../math/products.h"

#ifdef ONNXI_HAS_AVX2
#include <immintrin.h>

#define LANES_ROUTINE static __attribute__((target("avx2,fma,f16c")))
#define LANES_INLINE LANES_ROUTINE inline __attribute__((always_inline))

typedef __m256 lane_vector;

LANES_INLINE __m256i lanes_below(size_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

LANES_INLINE lane_vector lanes_all(float value) { return _mm256_set1_ps(value); }
LANES_INLINE lane_vector lanes_load(const float *from) { return _mm256_loadu_ps(from); }
LANES_INLINE void lanes_store(float *to, lane_vector value) { _mm256_storeu_ps(to, value); }
LANES_INLINE lane_vector lanes_fma(lane_vector a, lane_vector b, lane_vector c) {
  return _mm256_fmadd_ps(a, b, c);
}
/* NaN in `value` passes through. */
LANES_INLINE lane_vector lanes_min(lane_vector bound, lane_vector value) {
  return _mm256_min_ps(bound, value);
}
LANES_INLINE lane_vector lanes_max(lane_vector bound, lane_vector value) {
  return _mm256_max_ps(bound, value);
}

/* These two touch only `count` floats. The other lanes load as zeros. */
LANES_INLINE lane_vector lanes_load_first(const float *from, size_t count) {
  return _mm256_maskload_ps(from, lanes_below(count));
}
LANES_INLINE void lanes_store_first(float *to, lane_vector value, size_t count) {
  _mm256_maskstore_ps(to, lanes_below(count), value);
}

LANES_INLINE lane_vector lanes_load_halves(const uint16_t *from) {
  return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(const void *)from));
}
LANES_INLINE void lanes_store_halves(uint16_t *to, lane_vector value) {
  _mm_storeu_si128((__m128i *)(void *)to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

/* The first `count` lanes of `a`, and the rest of `b`. */
LANES_INLINE lane_vector lanes_splice(lane_vector a, size_t count, lane_vector b) {
  return _mm256_blendv_ps(b, a, _mm256_castsi256_ps(lanes_below(count)));
}

LANES_INLINE lane_vector lanes_evens(lane_vector a, lane_vector b) {
  return _mm256_castpd_ps(
      _mm256_permute4x64_pd(_mm256_castps_pd(_mm256_shuffle_ps(a, b, 0x88)), 0xd8));
}

LANES_INLINE float lanes_sum(lane_vector value) {
  __m128 half = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
  half = _mm_add_ps(half, _mm_movehl_ps(half, half));
  return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

/* Turns each half of four rows as a square of its own. */
LANES_INLINE void lanes_turn_halves(lane_vector *rows) {
  lane_vector a = _mm256_unpacklo_ps(rows[0], rows[1]), b = _mm256_unpackhi_ps(rows[0], rows[1]);
  lane_vector c = _mm256_unpacklo_ps(rows[2], rows[3]), d = _mm256_unpackhi_ps(rows[2], rows[3]);
  rows[0] = _mm256_shuffle_ps(a, c, 0x44);
  rows[1] = _mm256_shuffle_ps(a, c, 0xee);
  rows[2] = _mm256_shuffle_ps(b, d, 0x44);
  rows[3] = _mm256_shuffle_ps(b, d, 0xee);
}

LANES_INLINE void lanes_transpose(lane_vector *rows) {
  lanes_turn_halves(rows);
  lanes_turn_halves(rows + 4);
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    lane_vector upper = rows[i];
    rows[i] = _mm256_permute2f128_ps(upper, rows[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(upper, rows[i + 4], 0x31);
  }
}

#include "product_loops.h"

/* Every processor that has these two also has F16C, which not all compilers can ask about. */
const onnxi_simd *onnxi_simd_of(const onnx_call *call) {
#ifdef ONNXI_HAS_AVX512
  static const onnxi_simd wide = LANES_ROUTINES(onnxi_wide_strip, onnxi_wide_filter, ONNXI_PANEL);
  if (onnxi_is_tuned(call) && __builtin_cpu_supports("avx512dq")) return &wide;
#endif
  return onnxi_is_tuned(call) && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
             ? &lanes_routines
             : NULL;
}
#endif
