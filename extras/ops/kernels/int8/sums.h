/* The last stage of an integer product, which turns its int32 sums into results. Not public. */
#ifndef ONNXC_KERNELS_INT8_SUMS_H
#define ONNXC_KERNELS_INT8_SUMS_H

#include "quantized.h"

/* A filter's sum gains its bias, is shifted left, and is multiplied by its multiplier. The high
 * word of that product gains `offset`, is shifted right, and is clamped to give a byte. */
typedef struct {
  const int32_t *biases;      /* One for each filter. They are not optional. */
  const int32_t *multipliers; /* If this is null, the results are the biased sums, as int32. */
  size_t multiplier_step;     /* It is 1, or 0 if one multiplier serves all filters. */
  int32_t left_shift;
  int32_t right_shift;
  int32_t offset; /* The zero point and the half that rounds, before the right shift. */
  int32_t low;
  int32_t high;
} onnxi_requantization;

/* Sets all but the biases, and fills `multipliers`. Each of the `count` ratios is the scale of the
 * input times that of a filter, over that of the result. No biased sum may exceed `largest_sum` in
 * magnitude. Returns 0 if a ratio is negative, or too large for such sums. */
ONNX_LINKAGE int onnxi_choose_multipliers(onnxi_requantization *requantization, const float *ratios,
                                          size_t count, int32_t largest_sum,
                                          const onnxi_quantization *result, int32_t *multipliers);

static inline size_t onnxi_requantized_size(const onnxi_requantization *requantization) {
  return requantization->multipliers ? sizeof(uint8_t) : sizeof(int32_t);
}

/* A convolution works on this many pixels at once. */
enum { ONNXI_TILE_PIXELS = 4 };

/* The sums of consecutive filters at consecutive pixels, and the steps between their results. */
typedef struct {
  int32_t *sums;     /* Those of one filter lie together. */
  size_t sum_step;   /* From one filter's sums to the next one's: 1 or ONNXI_TILE_PIXELS. */
  size_t first;      /* The index of the first filter. */
  size_t filters;    /* At least 1. */
  size_t pixels;     /* From 1 to `sum_step`. */
  size_t pixel_step; /* This and the next count results. */
  size_t filter_step;
} onnxi_sum_block;

/* `y` is the place of filter 0 at the block's first pixel. */
ONNX_LINKAGE void onnxi_store_results(const onnxi_requantization *requantization,
                                      const onnxi_sum_block *block, void *y);

/* Turns int32 sums into floats where they lie. Each channel has a scale and a bias. */
ONNX_LINKAGE void onnxi_sums_to_floats(void *values, size_t pixels, size_t channels,
                                       const float *scales, const float *biases, float low,
                                       float high);

#endif
