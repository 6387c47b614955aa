/* Bytes widened to pairs of int16, which Arm's DSP extension multiplies two at a time. Not public.
 *
 * A quad is four consecutive elements. Widened, it holds its elements 0, 2, 1 and 3, since that is
 * the order in which Arm unpacks a word of weights. The portable code keeps the same order. */
#ifndef ONNXC_KERNELS_INT8_PAIRS_H
#define ONNXC_KERNELS_INT8_PAIRS_H

#include "quantized.h"

#if defined(__GNUC__) && defined(__ARM_FEATURE_DSP) && defined(__thumb2__) && defined(__ARMEL__)
#define ONNXI_ARM_DSP 1
#else
#define ONNXI_ARM_DSP 0
#endif

/* An inner loop needs every register, and loses some if it is inlined into its callers. */
#if defined(__GNUC__)
#define ONNXI_OWN_REGISTERS __attribute__((noinline))
#else
#define ONNXI_OWN_REGISTERS
#endif

enum { ONNXI_PAIR = 2, ONNXI_QUAD = 4 };

/* How to read the bytes of a quantized input. */
typedef struct {
  int32_t zero_point;
  int is_signed;
} onnxi_byte_coding;

/* Gives the place of an element within its widened quad. */
static inline size_t onnxi_place_in_quad(size_t index) {
  return (index & 1) * 2 + (index >> 1 & 1);
}

/* Widens `count` bytes and takes the zero point off. Zeros fill the last quad. The quads are put
 * `step` elements apart, and are aligned as int32. */
ONNX_LINKAGE void onnxi_widen_quads(const onnxi_byte_coding *coding, const uint8_t *bytes,
                                    size_t count, int16_t *quads, size_t step);
ONNX_LINKAGE int32_t onnxi_sum_of_quads(const int16_t *quads, size_t count);

/* ---- Arm's instructions ----
 * They are assembly because gcc's intrinsics do not fold a rotation into an extension. */

#if ONNXI_ARM_DSP
/* The address may have any alignment. */
static inline uint32_t onnxi_load_quad(const void *bytes) {
  uint32_t word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}
#endif

#if ONNXI_ARM_DSP
/* Loads a widened quad, and returns the address after it. */
static inline const int16_t *onnxi_load_pairs(const int16_t *quad, uint32_t *even, uint32_t *odd) {
  __asm__ volatile("ldrd %0, %1, [%2], #8" : "=r"(*even), "=r"(*odd), "+r"(quad) : : "memory");
  return quad;
}
#endif

#if ONNXI_ARM_DSP
static inline uint32_t onnxi_even_int8(uint32_t word) {
  uint32_t pair;
  __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(word));
  return pair;
}
#endif

#if ONNXI_ARM_DSP
static inline uint32_t onnxi_odd_int8(uint32_t word) {
  uint32_t pair;
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
  return pair;
}
#endif

#if ONNXI_ARM_DSP
static inline uint32_t onnxi_add_even_uint8(uint32_t pair, uint32_t word) {
  uint32_t sums;
  __asm__("uxtab16 %0, %1, %2" : "=r"(sums) : "r"(pair), "r"(word));
  return sums;
}
#endif

#if ONNXI_ARM_DSP
static inline uint32_t onnxi_add_odd_uint8(uint32_t pair, uint32_t word) {
  uint32_t sums;
  __asm__("uxtab16 %0, %1, %2, ror #8" : "=r"(sums) : "r"(pair), "r"(word));
  return sums;
}
#endif

#if ONNXI_ARM_DSP
/* Adds the product of the low halves and that of the high halves. */
static inline int32_t onnxi_add_both_products(int32_t sum, uint32_t a, uint32_t b) {
  __asm__ volatile("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

#if ONNXI_ARM_DSP
static inline int32_t onnxi_add_low_product(int32_t sum, uint32_t a, uint32_t b) {
  __asm__("smlabb %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

#if ONNXI_ARM_DSP
static inline int32_t onnxi_add_high_product(int32_t sum, uint32_t a, uint32_t b) {
  __asm__("smlatt %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
  return sum;
}
#endif

#if ONNXI_ARM_DSP
/* Gives the bits to flip so that a word holds four uint8. */
static inline uint32_t onnxi_quad_flip(const onnxi_byte_coding *coding) {
  return coding->is_signed ? 0x80808080u : 0;
}
#endif

#if ONNXI_ARM_DSP
/* Gives the pair that takes the zero point off two such uint8. */
static inline uint32_t onnxi_pair_offset(const onnxi_byte_coding *coding) {
  uint32_t half = (uint16_t)(onnxi_lowest_quantized(coding->is_signed) - coding->zero_point);
  return half << 16 | half;
}
#endif

/* ---- Dot products of quads ---- */

#if !ONNXI_ARM_DSP
static inline int32_t onnxi_quad_product(const int16_t *quad, const int8_t *weights) {
  return quad[0] * weights[0] + quad[2] * weights[1] + quad[1] * weights[2] + quad[3] * weights[3];
}
#endif

#endif
