/* The routines of products.h, written once over vectors of ONNXI_LANES floats.
 *
 * The file of an instruction set defines LANES_ROUTINE, LANES_INLINE, the type `lane_vector` and
 * the operations that avx2.c describes, and then includes this one. When a function is inlined
 * with constant sizes, its arrays of vectors become registers. */

#define LANES_UNROLL ONNXI_UNROLL_TILE

enum {
  LANES_MAX_SUMS = 12, /* A tile keeps at most this many vectors of sums in registers. */
  LANES_MAX_WIDTH = 8, /* A row of a tile has at most this many vectors. */
  LANES_PANEL_VECTORS = ONNXI_PANEL / ONNXI_LANES,
  LANES_HALF_STRIP = ONNXI_STRIP / 2
};

LANES_INLINE lane_vector lanes_clamp(lane_vector value, float low, float high) {
  return lanes_min(lanes_all(high), lanes_max(lanes_all(low), value));
}

LANES_INLINE lane_vector lanes_load_up_to(const float *from, size_t count) {
  return count >= ONNXI_LANES ? lanes_load(from) : lanes_load_first(from, count);
}

#include "conv_loops.h"
#include "product_loops.h"

/* ---- Half precision ---- */

LANES_ROUTINE void lanes_widen(float *to, const uint16_t *halves, size_t count) {
  size_t i = 0;
  for (; i + ONNXI_LANES <= count; i += ONNXI_LANES)
    lanes_store(to + i, lanes_load_halves(halves + i));
  if (i == count) return;
  uint16_t rest[ONNXI_LANES] = {0};
  memcpy(rest, halves + i, (count - i) * sizeof *rest);
  lanes_store_first(to + i, lanes_load_halves(rest), count - i);
}

LANES_ROUTINE void lanes_narrow(uint16_t *halves, const float *from, size_t count) {
  size_t i = 0;
  for (; i + ONNXI_LANES <= count; i += ONNXI_LANES)
    lanes_store_halves(halves + i, lanes_load(from + i));
  if (i == count) return;
  uint16_t rest[ONNXI_LANES];
  lanes_store_halves(rest, lanes_load_first(from + i, count - i));
  memcpy(halves + i, rest, (count - i) * sizeof *rest);
}

/* ---- The table ---- */

/* An instruction set with wider vectors may replace the two innermost loops. */
#define LANES_ROUTINES(strip, filter, segment_size)                                                \
  {                                                                                                \
    strip, lanes_dots, lanes_pack, lanes_stage, lanes_pack_staged, filter, lanes_widen,            \
        lanes_narrow, segment_size, &lanes_routines                                                \
  }

static const onnxi_simd lanes_routines = LANES_ROUTINES(lanes_strip, lanes_filter, ONNXI_LANES);
