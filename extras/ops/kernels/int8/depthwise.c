/* Depthwise convolutions of 8-bit integers, a pixel at a time. The taps that are inside the image
 * are listed first, so that the inner loops know nothing of padding, strides or dilation. */
#include "conv.h"

/* The offsets of a tap in the input and in the weights. */
typedef struct {
  uint32_t input;
  uint32_t weight;
} depthwise_tap;

typedef struct {
  const onnxi_int8_conv_params *params;
  size_t pixel_step; /* In the input. */
  size_t tap_step;   /* In the weights. */
  depthwise_tap *taps;
  const depthwise_tap *end;
  int lists_all_taps;
  onnxi_sum_block block;
} depthwise_work;

/* Sets the sums of all filters at the pixel whose taps are listed. */
typedef void depthwise_summing(const depthwise_work *work, const uint8_t *x, const int8_t *weights);

size_t onnxi_int8_depthwise_workspace_size(const onnxi_int8_conv_params *params) {
  return onnxi_int8_taps(params) * sizeof(depthwise_tap) +
         params->groups * params->filters * sizeof(int32_t);
}

/* ---- Walking over the pixels ---- */

static void list_depthwise_taps(depthwise_work *work, int32_t top, int32_t left) {
  const onnxi_int8_axis vertical = work->params->vertical;
  const onnxi_int8_axis horizontal = work->params->horizontal;
  depthwise_tap *tap = work->taps;
  for (int32_t i = 0; i < vertical.kernel; i++) {
    int32_t row = top + i * vertical.dilation;
    if (!onnxi_int8_is_inside(&vertical, row)) continue;
    for (int32_t j = 0; j < horizontal.kernel; j++) {
      int32_t column = left + j * horizontal.dilation;
      if (!onnxi_int8_is_inside(&horizontal, column)) continue;
      tap->input = (uint32_t)((size_t)(row * horizontal.input + column) * work->pixel_step);
      tap->weight = (uint32_t)((size_t)(i * horizontal.kernel + j) * work->tap_step);
      tap++;
    }
  }
  work->end = tap;
}

/* Lists the taps of a window, and returns the offset in the input from which they count. All
 * windows that are wholly inside share one list. */
static size_t place_depthwise_window(depthwise_work *work, int32_t top, int32_t left) {
  const onnxi_int8_conv_params *params = work->params;
  if (!onnxi_int8_window_is_inside(&params->vertical, top) ||
      !onnxi_int8_window_is_inside(&params->horizontal, left)) {
    list_depthwise_taps(work, top, left);
    work->lists_all_taps = 0;
    return 0;
  }
  if (!work->lists_all_taps) list_depthwise_taps(work, 0, 0);
  work->lists_all_taps = 1;
  return (size_t)(top * params->horizontal.input + left) * work->pixel_step;
}

static void run_depthwise(const onnxi_int8_conv_params *params, depthwise_summing *sum_pixel,
                          size_t tap_step, const uint8_t *x, const int8_t *weights, char *y,
                          void *workspace) {
  depthwise_work work;
  work.params = params;
  work.pixel_step = params->channels_first ? 1 : params->groups;
  work.tap_step = tap_step;
  work.taps = (depthwise_tap *)workspace;
  work.lists_all_taps = 0;
  work.block = onnxi_int8_conv_block(params, (int32_t *)(work.taps + onnxi_int8_taps(params)), 1);
  work.block.filters = params->groups * params->filters;

  size_t result_size = onnxi_requantized_size(&params->output);
  for (size_t image = 0; image < params->images; image++) {
    char *results = y;
    for (int32_t row = 0; row < params->vertical.output; row++) {
      int32_t top = onnxi_int8_origin(&params->vertical, row);
      for (int32_t column = 0; column < params->horizontal.output; column++) {
        int32_t left = onnxi_int8_origin(&params->horizontal, column);
        sum_pixel(&work, x + place_depthwise_window(&work, top, left), weights);
        onnxi_store_results(&params->output, &work.block, results);
        results += work.block.pixel_step * result_size;
      }
    }
    x += onnxi_int8_input_pixels(params) * params->groups;
    y += onnxi_int8_output_pixels(params) * work.block.filters * result_size;
  }
}

/* ---- One filter at a time ---- */

static void sum_depthwise_filters(const depthwise_work *work, const uint8_t *x,
                                  const int8_t *weights) {
  const onnxi_int8_conv_params *params = work->params;
  size_t channel_step = params->channels_first ? onnxi_int8_input_pixels(params) : 1;
  int32_t flip = -onnxi_lowest_quantized(params->input.is_signed);
  int32_t zero = params->input.zero_point + flip;
  for (size_t filter = 0; filter < work->block.filters; filter++) {
    const uint8_t *channel = x + filter / params->filters * channel_step;
    int32_t weight_zero = params->weight_zero_points ? params->weight_zero_points[filter] : 0;
    int32_t sum = 0;
    for (const depthwise_tap *tap = work->taps; tap != work->end; tap++)
      sum += ((channel[tap->input] ^ flip) - zero) * (weights[tap->weight] - weight_zero);
    work->block.sums[filter] = sum;
    weights += params->weight_step;
  }
}

void onnxi_int8_depthwise(const onnxi_int8_conv_params *params, const void *x,
                          const int8_t *weights, void *y, void *workspace) {
  run_depthwise(params, sum_depthwise_filters, 1, (const uint8_t *)x, weights, (char *)y,
                workspace);
}

/* ---- Four channels at a time ---- */

#if ONNXI_ARM_DSP
static inline void sum_depthwise_quad(const depthwise_work *work, const onnxi_byte_coding *coding,
                                      const uint8_t *x, const int8_t *weights, int32_t *sums) {
  uint32_t flip = onnxi_quad_flip(coding);
  uint32_t offset = onnxi_pair_offset(coding);
  for (const depthwise_tap *tap = work->taps; tap != work->end; tap++) {
    uint32_t inputs = onnxi_load_quad(x + tap->input) ^ flip;
    uint32_t word = onnxi_load_quad(weights + tap->weight);
    uint32_t pair = onnxi_add_even_uint8(offset, inputs);
    uint32_t factors = onnxi_even_int8(word);
    sums[0] = onnxi_add_low_product(sums[0], pair, factors);
    sums[2] = onnxi_add_high_product(sums[2], pair, factors);
    pair = onnxi_add_odd_uint8(offset, inputs);
    factors = onnxi_odd_int8(word);
    sums[1] = onnxi_add_low_product(sums[1], pair, factors);
    sums[3] = onnxi_add_high_product(sums[3], pair, factors);
  }
}
#else
static inline void sum_depthwise_quad(const depthwise_work *work, const onnxi_byte_coding *coding,
                                      const uint8_t *x, const int8_t *weights, int32_t *sums) {
  int32_t flip = -onnxi_lowest_quantized(coding->is_signed);
  int32_t zero = coding->zero_point + flip;
  for (const depthwise_tap *tap = work->taps; tap != work->end; tap++) {
    const uint8_t *inputs = x + tap->input;
    const int8_t *factors = weights + tap->weight;
    sums[0] += ((inputs[0] ^ flip) - zero) * factors[0];
    sums[1] += ((inputs[1] ^ flip) - zero) * factors[1];
    sums[2] += ((inputs[2] ^ flip) - zero) * factors[2];
    sums[3] += ((inputs[3] ^ flip) - zero) * factors[3];
  }
}
#endif

static void sum_depthwise_quads(const depthwise_work *work, const uint8_t *x,
                                const int8_t *weights) {
  /* A sum that is stored might change the original, for all that a compiler knows. */
  const onnxi_byte_coding coding = work->params->input;
  size_t groups = work->params->groups;
  size_t filters = work->params->filters;
  for (size_t filter = 0; filter < filters; filter++) {
    for (size_t next = 0; next < groups; next += ONNXI_QUAD) {
      /* The last quad steps back over the one before, rather than pass the last channel. */
      size_t group = onnxi_min_size(next, groups - ONNXI_QUAD);
      int32_t sums[ONNXI_QUAD] = {0, 0, 0, 0};
      sum_depthwise_quad(work, &coding, x + group, weights + group, sums);
      int32_t *to = work->block.sums + group * filters + filter;
      to[0] = sums[0];
      to[filters] = sums[1];
      to[2 * filters] = sums[2];
      to[3 * filters] = sums[3];
    }
    weights += groups;
  }
}

void onnxi_int8_depthwise_packed(const onnxi_int8_conv_params *params, const void *x,
                                 const int8_t *weights, void *y, void *workspace) {
  run_depthwise(params, sum_depthwise_quads, params->groups * params->filters, (const uint8_t *)x,
                weights, (char *)y, workspace);
}
