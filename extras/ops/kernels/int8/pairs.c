/* Widens the input of an integer product, once for all the filters that will read it. */
#include "pairs.h"

#if ONNXI_ARM_DSP
static inline void widen_whole_quads(const onnxi_byte_coding *coding, const uint8_t *bytes,
                                     const uint8_t *end, int16_t *quad, size_t step) {
  typedef uint32_t __attribute__((may_alias)) pair;
  uint32_t flip = onnxi_quad_flip(coding);
  uint32_t offset = onnxi_pair_offset(coding);
  for (size_t at = 0; bytes != end; bytes += ONNXI_QUAD, at += step) {
    uint32_t word = onnxi_load_quad(bytes) ^ flip;
    pair *pairs = (pair *)(void *)(quad + at);
    pairs[0] = onnxi_add_even_uint8(offset, word);
    pairs[1] = onnxi_add_odd_uint8(offset, word);
  }
}
#else
static inline void widen_whole_quads(const onnxi_byte_coding *coding, const uint8_t *bytes,
                                     const uint8_t *end, int16_t *quad, size_t step) {
  int32_t flip = -onnxi_lowest_quantized(coding->is_signed);
  int32_t zero = coding->zero_point + flip;
  for (size_t at = 0; bytes != end; bytes += ONNXI_QUAD, at += step) {
    quad[at] = (int16_t)((bytes[0] ^ flip) - zero);
    quad[at + 1] = (int16_t)((bytes[2] ^ flip) - zero);
    quad[at + 2] = (int16_t)((bytes[1] ^ flip) - zero);
    quad[at + 3] = (int16_t)((bytes[3] ^ flip) - zero);
  }
}
#endif

void onnxi_widen_quads(const onnxi_byte_coding *coding, const uint8_t *bytes, size_t count,
                       int16_t *quads, size_t step) {
  size_t rest = count % ONNXI_QUAD;
  const uint8_t *end = bytes + (count - rest);
  widen_whole_quads(coding, bytes, end, quads, step);
  if (!rest) return;

  uint8_t zero = (uint8_t)coding->zero_point;
  uint8_t last[ONNXI_QUAD] = {end[0], zero, zero, zero};
  if (rest > 1) last[1] = end[1];
  if (rest > 2) last[2] = end[2];
  widen_whole_quads(coding, last, last + ONNXI_QUAD, quads + count / ONNXI_QUAD * step, step);
}

int32_t onnxi_sum_of_quads(const int16_t *quads, size_t count) {
  int32_t sum = 0;
  for (size_t at = 0; at < count * ONNXI_QUAD; at += ONNXI_QUAD)
    sum += quads[at] + quads[at + 1] + quads[at + 2] + quads[at + 3];
  return sum;
}
