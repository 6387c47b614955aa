/* Vectors for products and convolutions on 64-bit ARM. A pair of registers stands for one vector,
 * with the operations that avx2.c describes. */
#include "products.h"

#ifdef ONNXI_HAS_NEON
#include <arm_neon.h>

#define LANES_ROUTINE static
#define LANES_INLINE static inline __attribute__((always_inline))

typedef struct {
  float32x4_t low;
  float32x4_t high;
} lane_vector;

LANES_INLINE lane_vector lanes_of(float32x4_t low, float32x4_t high) {
  lane_vector pair = {low, high};
  return pair;
}

LANES_INLINE lane_vector lanes_all(float value) {
  return lanes_of(vdupq_n_f32(value), vdupq_n_f32(value));
}
LANES_INLINE lane_vector lanes_load(const float *from) {
  return lanes_of(vld1q_f32(from), vld1q_f32(from + 4));
}
LANES_INLINE void lanes_store(float *to, lane_vector value) {
  vst1q_f32(to, value.low);
  vst1q_f32(to + 4, value.high);
}
LANES_INLINE lane_vector lanes_fma(lane_vector a, lane_vector b, lane_vector c) {
  return lanes_of(vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high));
}
LANES_INLINE lane_vector lanes_min(lane_vector a, lane_vector b) {
  return lanes_of(vminq_f32(a.low, b.low), vminq_f32(a.high, b.high));
}
LANES_INLINE lane_vector lanes_max(lane_vector a, lane_vector b) {
  return lanes_of(vmaxq_f32(a.low, b.low), vmaxq_f32(a.high, b.high));
}

LANES_INLINE float32x4_t lanes_load_up_to_four(const float *from, size_t count) {
  if (count >= 4) return vld1q_f32(from);
  float32x4_t half = vdupq_n_f32(0);
  if (count > 0) half = vld1q_lane_f32(from, half, 0);
  if (count > 1) half = vld1q_lane_f32(from + 1, half, 1);
  if (count > 2) half = vld1q_lane_f32(from + 2, half, 2);
  return half;
}

LANES_INLINE lane_vector lanes_load_first(const float *from, size_t count) {
  float32x4_t high = vdupq_n_f32(0);
  if (count > 4) high = lanes_load_up_to_four(from + 4, count - 4);
  return lanes_of(lanes_load_up_to_four(from, count), high);
}

LANES_INLINE void lanes_store_first(float *to, lane_vector value, size_t count) {
  float all[ONNXI_LANES];
  lanes_store(all, value);
  memcpy(to, all, count * sizeof *to);
}

LANES_INLINE lane_vector lanes_load_halves(const uint16_t *from) {
  float16x8_t halves = vreinterpretq_f16_u16(vld1q_u16(from));
  return lanes_of(vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves));
}

LANES_INLINE void lanes_store_halves(uint16_t *to, lane_vector value) {
  float16x8_t halves = vcvt_high_f16_f32(vcvt_f16_f32(value.low), value.high);
  vst1q_u16(to, vreinterpretq_u16_f16(halves));
}

LANES_INLINE lane_vector lanes_splice(lane_vector a, size_t count, lane_vector b) {
  static const uint32_t indices[ONNXI_LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
  uint32x4_t limit = vdupq_n_u32((uint32_t)count);
  uint32x4_t low_from_a = vcltq_u32(vld1q_u32(indices), limit);
  uint32x4_t high_from_a = vcltq_u32(vld1q_u32(indices + 4), limit);
  return lanes_of(vbslq_f32(low_from_a, a.low, b.low), vbslq_f32(high_from_a, a.high, b.high));
}

LANES_INLINE lane_vector lanes_evens(lane_vector a, lane_vector b) {
  return lanes_of(vuzp1q_f32(a.low, a.high), vuzp1q_f32(b.low, b.high));
}
LANES_INLINE float lanes_sum(lane_vector value) {
  return vaddvq_f32(vaddq_f32(value.low, value.high));
}

/* Three perfect shuffles of the 64 floats swap the three bits of each one's row index with the
 * three bits of its column index. */
LANES_INLINE void lanes_transpose(lane_vector *rows) {
#pragma GCC unroll 3
  for (int round = 0; round < 3; round++) {
    lane_vector next[ONNXI_LANES];
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
      lane_vector a = rows[i];
      lane_vector b = rows[i + 4];
      next[2 * i] = lanes_of(vzip1q_f32(a.low, b.low), vzip2q_f32(a.low, b.low));
      next[2 * i + 1] = lanes_of(vzip1q_f32(a.high, b.high), vzip2q_f32(a.high, b.high));
    }
    memcpy(rows, next, sizeof next);
  }
}

#include "lane_routines.h"

const onnxi_simd *onnxi_simd_for(onnxi_isa isa) {
  return isa == ONNXI_ISA_NEON ? &lanes_routines : NULL;
}
#endif
