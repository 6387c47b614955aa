/* Vectors for products and convolutions on x86-64 with AVX2 and FMA, chosen at run time. */
#include "products.h"

#ifdef ONNXI_HAS_AVX2
#include <immintrin.h>

#define LANES_ROUTINE static __attribute__((target("avx2,fma,f16c")))
#define LANES_INLINE LANES_ROUTINE ONNXI_INLINE_TILE

typedef __m256 lane_vector;

/* A mask of the first `count` lanes. */
LANES_INLINE __m256i lanes_below(size_t count) {
  __m256i indices = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
  return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), indices);
}

LANES_INLINE lane_vector lanes_all(float value) { return _mm256_set1_ps(value); }
LANES_INLINE lane_vector lanes_load(const float *from) { return _mm256_loadu_ps(from); }
LANES_INLINE void lanes_store(float *to, lane_vector value) { _mm256_storeu_ps(to, value); }

/* a * b + c, rounded once. */
LANES_INLINE lane_vector lanes_fma(lane_vector a, lane_vector b, lane_vector c) {
  return _mm256_fmadd_ps(a, b, c);
}

/* In these two, a NaN in `value` passes through. */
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

/* These two convert from and to float16. */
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

/* The even lanes of `a`, followed by those of `b`. */
LANES_INLINE lane_vector lanes_evens(lane_vector a, lane_vector b) {
  __m256d pairs = _mm256_castps_pd(_mm256_shuffle_ps(a, b, _MM_SHUFFLE(2, 0, 2, 0)));
  return _mm256_castpd_ps(_mm256_permute4x64_pd(pairs, _MM_SHUFFLE(3, 1, 2, 0)));
}

LANES_INLINE float lanes_sum(lane_vector value) {
  __m128 four = _mm_add_ps(_mm256_castps256_ps128(value), _mm256_extractf128_ps(value, 1));
  __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

/* Transposes the left and the right half of four rows, each as a square of its own. */
LANES_INLINE void lanes_transpose_halves(lane_vector *rows) {
  lane_vector upper_left = _mm256_unpacklo_ps(rows[0], rows[1]);
  lane_vector upper_right = _mm256_unpackhi_ps(rows[0], rows[1]);
  lane_vector lower_left = _mm256_unpacklo_ps(rows[2], rows[3]);
  lane_vector lower_right = _mm256_unpackhi_ps(rows[2], rows[3]);
  rows[0] = _mm256_shuffle_ps(upper_left, lower_left, _MM_SHUFFLE(1, 0, 1, 0));
  rows[1] = _mm256_shuffle_ps(upper_left, lower_left, _MM_SHUFFLE(3, 2, 3, 2));
  rows[2] = _mm256_shuffle_ps(upper_right, lower_right, _MM_SHUFFLE(1, 0, 1, 0));
  rows[3] = _mm256_shuffle_ps(upper_right, lower_right, _MM_SHUFFLE(3, 2, 3, 2));
}

/* Transposes a square of ONNXI_LANES rows. */
LANES_INLINE void lanes_transpose(lane_vector *rows) {
  enum { BOTH_LOW_HALVES = 0x20, BOTH_HIGH_HALVES = 0x31 };
  lanes_transpose_halves(rows);
  lanes_transpose_halves(rows + 4);
#pragma GCC unroll 4
  for (int i = 0; i < 4; i++) {
    lane_vector upper = rows[i];
    rows[i] = _mm256_permute2f128_ps(upper, rows[i + 4], BOTH_LOW_HALVES);
    rows[i + 4] = _mm256_permute2f128_ps(upper, rows[i + 4], BOTH_HIGH_HALVES);
  }
}

#include "lane_routines.h"

const onnxi_simd *onnxi_simd_for(onnxi_isa isa) {
#ifdef ONNXI_HAS_AVX512
  static const onnxi_simd avx512_routines =
      LANES_ROUTINES(onnxi_avx512_strip, onnxi_avx512_filter, ONNXI_PANEL);
  if (isa == ONNXI_ISA_AVX512) return &avx512_routines;
#endif
  return isa == ONNXI_ISA_AVX2 ? &lanes_routines : NULL;
}
#endif
