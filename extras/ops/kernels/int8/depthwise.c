/* Depthwise convolutions of 8-bit integers. The taps that are inside the image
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
  int shares_list; /* Whether the list is the one that windows away from the edges share. */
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
    work->shares_list = 0;
    return 0;
  }
  if (!work->shares_list) list_depthwise_taps(work, 0, 0);
  work->shares_list = 1;
  return (size_t)(top * params->horizontal.input + left) * work->pixel_step;
}

static inline void begin_depthwise(depthwise_work *work, const onnxi_int8_conv_params *params,
                                   size_t tap_step, size_t sum_step, void *workspace) {
  work->params = params;
  work->pixel_step = params->channels_first ? 1 : params->groups;
  work->tap_step = tap_step;
  work->taps = (depthwise_tap *)workspace;
  work->shares_list = 0;
  work->block =
      onnxi_int8_conv_block(params, (int32_t *)(work->taps + onnxi_int8_taps(params)), sum_step);
  work->block.filters = params->groups * params->filters;
}

static void run_depthwise(const onnxi_int8_conv_params *params, depthwise_summing *sum_pixel,
                          size_t tap_step, const uint8_t *x, const int8_t *weights, char *y,
                          void *workspace) {
  depthwise_work work;
  begin_depthwise(&work, params, tap_step, 1, workspace);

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

/* ---- Wide weights, a tile of pixels at a time ----
 * The second pair of a quad's inputs lies `gap` bytes after the first. */

#if ONNXI_ARM_DSP
static inline uint32_t load_depthwise_pairs(const uint8_t *x, size_t gap) {
  if (gap == ONNXI_PAIR) return onnxi_load_quad(x);
  uint16_t first;
  uint16_t second;
  __builtin_memcpy(&first, x, sizeof first);
  __builtin_memcpy(&second, x + gap, sizeof second);
  return (uint32_t)second << 16 | first;
}
#endif

#if ONNXI_ARM_DSP
static inline void sum_wide_quad(const depthwise_work *work, const onnxi_byte_coding *coding,
                                 const uint8_t *x, size_t gap, const int16_t *weights,
                                 int32_t *sums) {
  uint32_t flip = onnxi_quad_flip(coding);
  uint32_t offset = onnxi_pair_offset(coding);
  for (const depthwise_tap *tap = work->taps; tap != work->end; tap++) {
    uint32_t inputs = load_depthwise_pairs(x + tap->input, gap) ^ flip;
    const int16_t *quad = weights + tap->weight;
    uint32_t pair = onnxi_add_even_uint8(offset, inputs);
    uint32_t factors = onnxi_load_quad(quad);
    sums[0] = onnxi_add_low_product(sums[0], pair, factors);
    sums[2] = onnxi_add_high_product(sums[2], pair, factors);
    pair = onnxi_add_odd_uint8(offset, inputs);
    factors = onnxi_load_quad(quad + ONNXI_PAIR);
    sums[1] = onnxi_add_low_product(sums[1], pair, factors);
    sums[3] = onnxi_add_high_product(sums[3], pair, factors);
  }
}
#else
static inline void sum_wide_quad(const depthwise_work *work, const onnxi_byte_coding *coding,
                                 const uint8_t *x, size_t gap, const int16_t *weights,
                                 int32_t *sums) {
  int32_t flip = -onnxi_lowest_quantized(coding->is_signed);
  int32_t zero = coding->zero_point + flip;
  for (const depthwise_tap *tap = work->taps; tap != work->end; tap++) {
    const uint8_t *inputs = x + tap->input;
    const int16_t *quad = weights + tap->weight;
    sums[0] += ((inputs[0] ^ flip) - zero) * quad[0];
    sums[1] += ((inputs[1] ^ flip) - zero) * quad[2];
    sums[2] += ((inputs[gap] ^ flip) - zero) * quad[1];
    sums[3] += ((inputs[gap + 1] ^ flip) - zero) * quad[3];
  }
}
#endif

/* Neighbours in a row of the output, whose windows share the list of taps. */
typedef struct {
  const uint8_t *x; /* The offsets of the first pixel's taps count from here. */
  int32_t *sums;    /* The place of filter 0 at the first pixel. */
  size_t pixels;
} depthwise_strip;

static inline void sum_wide_strip(const depthwise_work *work, const depthwise_strip *strip,
                                  size_t gap, const int16_t *weights) {
  const onnxi_int8_conv_params *params = work->params;
  const onnxi_byte_coding coding = params->input;
  size_t input_step = (size_t)params->horizontal.stride * params->groups;
  size_t group_step = params->filters * ONNXI_TILE_PIXELS;
  int32_t *end = strip->sums + strip->pixels;
  size_t at = 0;
  for (int32_t *to = strip->sums; to != end; to++, at += input_step) {
    int32_t sums[ONNXI_QUAD] = {0, 0, 0, 0};
    sum_wide_quad(work, &coding, strip->x + at, gap, weights, sums);
    to[0] = sums[0];
    to[group_step] = sums[1];
    to[gap * group_step] = sums[2];
    to[(gap + 1) * group_step] = sums[3];
  }
}

static ONNXI_OWN_REGISTERS void sum_wide_whole_quad(const depthwise_work *work,
                                                    const depthwise_strip *strip,
                                                    const int16_t *weights) {
  sum_wide_strip(work, strip, ONNXI_PAIR, weights);
}

/* With two or three groups, the two pairs of the only quad overlap. */
static ONNXI_OWN_REGISTERS void sum_wide_short_quad(const depthwise_work *work,
                                                    const depthwise_strip *strip,
                                                    const int16_t *weights) {
  if (work->params->groups == ONNXI_PAIR)
    sum_wide_strip(work, strip, 0, weights);
  else
    sum_wide_strip(work, strip, 1, weights);
}

static void sum_wide_filters(const depthwise_work *work, const depthwise_strip *strip,
                             const int16_t *weights) {
  size_t step = onnxi_int8_taps(work->params) * ONNXI_QUAD;
  size_t groups = work->params->groups;
  size_t filters = work->params->filters;
  depthwise_strip quad = *strip;
  for (size_t filter = 0; filter < filters; filter++) {
    for (size_t next = 0; next < groups; next += ONNXI_QUAD) {
      size_t group = onnxi_int8_wide_group(groups, next);
      quad.x = strip->x + group;
      quad.sums = strip->sums + (group * filters + filter) * ONNXI_TILE_PIXELS;
      if (groups < ONNXI_QUAD)
        sum_wide_short_quad(work, &quad, weights);
      else
        sum_wide_whole_quad(work, &quad, weights);
      weights += step;
    }
  }
}

/* Sets the block's sums from `column` on. The windows of a row that pass neither its left nor its
 * right edge share one list of taps. */
static void sum_wide_tile(depthwise_work *work, const uint8_t *x, int32_t top, int32_t column,
                          const int16_t *weights) {
  const onnxi_int8_axis *axis = &work->params->horizontal;
  depthwise_strip strip;
  for (size_t done = 0; done < work->block.pixels; done += strip.pixels) {
    int32_t first = column + (int32_t)done;
    int32_t left = onnxi_int8_origin(axis, first);
    int is_inside = onnxi_int8_window_is_inside(axis, left);
    if (!is_inside || !work->shares_list) list_depthwise_taps(work, top, is_inside ? 0 : left);
    work->shares_list = is_inside;
    strip.x = x;
    strip.sums = work->block.sums + done;
    strip.pixels = 1;
    if (is_inside) {
      strip.x += (size_t)left * work->pixel_step;
      strip.pixels = work->block.pixels - done;
      while (!onnxi_int8_window_is_inside(axis, left + ((int32_t)strip.pixels - 1) * axis->stride))
        strip.pixels--;
    }
    sum_wide_filters(work, &strip, weights);
  }
}

size_t onnxi_int8_depthwise_wide_workspace_size(const onnxi_int8_conv_params *params) {
  return onnxi_int8_taps(params) * sizeof(depthwise_tap) +
         params->groups * params->filters * ONNXI_TILE_PIXELS * sizeof(int32_t);
}

void onnxi_int8_depthwise_wide(const onnxi_int8_conv_params *params, const void *x,
                               const int16_t *weights, void *y, void *workspace) {
  depthwise_work work;
  begin_depthwise(&work, params, ONNXI_QUAD, ONNXI_TILE_PIXELS, workspace);
  size_t pixel_size = work.block.filters * onnxi_requantized_size(&params->output);
  int32_t columns = params->horizontal.output;
  const uint8_t *image = (const uint8_t *)x;
  char *results = (char *)y;
  for (size_t i = 0; i < params->images; i++) {
    for (int32_t row = 0; row < params->vertical.output; row++) {
      int32_t top = onnxi_int8_origin(&params->vertical, row);
      work.shares_list = 0;
      for (int32_t column = 0; column < columns; column += ONNXI_TILE_PIXELS) {
        work.block.pixels = onnxi_min_size((size_t)(columns - column), ONNXI_TILE_PIXELS);
        sum_wide_tile(&work, image, top, column, weights);
        onnxi_store_results(&params->output, &work.block, results);
        results += work.block.pixels * pixel_size;
      }
    }
    image += onnxi_int8_input_pixels(params) * params->groups;
  }
}
