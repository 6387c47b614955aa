/* Convolves 8-bit integers a tile at a time. The patches of a tile's four pixels are gathered and
 * widened, with their quads interleaved. Each filter then runs along all four at once, so that a
 * weight is unpacked once for four products. */
#include "conv.h"

enum { CONV_TILE_STEP = ONNXI_TILE_PIXELS * ONNXI_QUAD, CONV_BLOCK_FILTERS = 32 };

/* What the stages share while they work on one layer. */
typedef struct {
  const onnxi_int8_conv_params *params;
  size_t depth;        /* The elements in a patch. */
  size_t quads;        /* The quads that hold them. */
  size_t pixel_step;   /* In the input. */
  size_t channel_step; /* In the input. */
  size_t run; /* With channels last, how many elements of a patch lie together in the input. */
  int is_pointwise; /* Whether the patches are simply the pixels of the input. */
  uint8_t *patch;
  int16_t *tile;
  onnxi_sum_block block;
} int8_conv_work;

static size_t conv_block_sums(const onnxi_int8_conv_params *params) {
  return onnxi_min_size(params->filters, CONV_BLOCK_FILTERS) * ONNXI_TILE_PIXELS;
}

static size_t conv_run_length(const onnxi_int8_conv_params *params) {
  int has_whole_rows = params->groups == 1 && params->horizontal.dilation == 1;
  return params->channels * (has_whole_rows ? (size_t)params->horizontal.kernel : 1);
}

size_t onnxi_int8_conv_workspace_size(const onnxi_int8_conv_params *params) {
  size_t quads = onnxi_ceil_divide(onnxi_int8_taps(params) * params->channels, ONNXI_QUAD);
  return conv_block_sums(params) * sizeof(int32_t) + quads * CONV_TILE_STEP * sizeof(int16_t) +
         quads * ONNXI_QUAD;
}

/* ---- Gathering patches ---- */

/* Runs are too short to pay for a call of memcpy, which small C libraries do byte by byte. */
static inline void copy_patch_run(uint8_t *to, const uint8_t *from, size_t count) {
  if (count < ONNXI_QUAD) {
    to[0] = from[0];
    to[count / 2] = from[count / 2];
    to[count - 1] = from[count - 1];
    return;
  }
  size_t last = count - ONNXI_QUAD;
  for (size_t i = 0; i < last; i += ONNXI_QUAD) memcpy(to + i, from + i, ONNXI_QUAD);
  memcpy(to + last, from + last, ONNXI_QUAD);
}

static void gather_patch_taps(const int8_conv_work *work, const uint8_t *x, int32_t top,
                              int32_t left) {
  const onnxi_int8_conv_params *params = work->params;
  const onnxi_int8_axis vertical = params->vertical;
  const onnxi_int8_axis horizontal = params->horizontal;
  size_t channels = params->channels;
  size_t taps = onnxi_int8_taps(params);
  size_t tap = 0;
  for (int32_t i = 0; i < vertical.kernel; i++) {
    int32_t row = top + i * vertical.dilation;
    for (int32_t j = 0; j < horizontal.kernel; j++, tap++) {
      int32_t column = left + j * horizontal.dilation;
      if (!onnxi_int8_is_inside(&vertical, row) || !onnxi_int8_is_inside(&horizontal, column))
        continue;
      const uint8_t *pixel = x + (size_t)(row * horizontal.input + column) * work->pixel_step;
      if (params->channels_first) {
        for (size_t channel = 0; channel < channels; channel++)
          work->patch[channel * taps + tap] = pixel[channel * work->channel_step];
      } else {
        copy_patch_run(work->patch + tap * channels, pixel, channels);
      }
    }
  }
}

/* Gathers a window that is wholly inside an image with channels last. */
static ONNXI_OWN_REGISTERS void gather_patch_runs(const int8_conv_work *work, const uint8_t *x,
                                                  size_t row_step) {
  size_t run = work->run;
  size_t run_step = work->pixel_step * (size_t)work->params->horizontal.dilation;
  size_t row_size = (size_t)work->params->horizontal.kernel * work->params->channels;
  uint8_t *to = work->patch;
  const uint8_t *end = to + work->depth;
  for (size_t row = 0; to != end; row += row_step) {
    const uint8_t *row_end = to + row_size;
    size_t at = row;
    do {
      copy_patch_run(to, x + at, run);
      at += run_step;
      to += run;
    } while (to != row_end);
  }
}

/* Gives the bytes under the window, in the order of the weights. */
static const uint8_t *gather_patch(const int8_conv_work *work, const uint8_t *x, int32_t top,
                                   int32_t left) {
  const onnxi_int8_conv_params *params = work->params;
  int is_inside = onnxi_int8_window_is_inside(&params->vertical, top) &&
                  onnxi_int8_window_is_inside(&params->horizontal, left);
  if (!is_inside) {
    uint8_t zero[ONNXI_QUAD];
    memset(zero, params->input.zero_point, sizeof zero);
    uint8_t *end = work->patch + work->quads * ONNXI_QUAD;
    for (uint8_t *to = work->patch; to != end; to += ONNXI_QUAD) memcpy(to, zero, sizeof zero);
  }
  if (!is_inside || params->channels_first) {
    gather_patch_taps(work, x, top, left);
    return work->patch;
  }

  size_t row_step = (size_t)params->horizontal.input * work->pixel_step;
  size_t at = (size_t)top * row_step + (size_t)left * work->pixel_step;
  if (work->run == work->depth) return x + at;
  gather_patch_runs(work, x + at, row_step * (size_t)params->vertical.dilation);
  return work->patch;
}

/* A tile with fewer than four pixels keeps the others from before. */
static void gather_tile(const int8_conv_work *work, const uint8_t *x, size_t first_pixel) {
  const onnxi_int8_conv_params *params = work->params;
  int32_t row = (int32_t)first_pixel / params->horizontal.output;
  int32_t column = (int32_t)first_pixel % params->horizontal.output;
  for (size_t i = 0; i < work->block.pixels; i++) {
    const uint8_t *patch;
    if (work->is_pointwise)
      patch = x + (first_pixel + i) * work->pixel_step;
    else
      patch = gather_patch(work, x, onnxi_int8_origin(&params->vertical, row),
                           onnxi_int8_origin(&params->horizontal, column));
    onnxi_widen_quads(&params->input, patch, work->depth, work->tile + i * ONNXI_QUAD,
                      CONV_TILE_STEP);
    column++;
    if (column == params->horizontal.output) {
      column = 0;
      row++;
    }
  }
}

/* ---- Multiplying ---- */

#if ONNXI_ARM_DSP
/* Adds the products of a quad of weights at each pixel, and returns the tile's next quads. */
static inline const int16_t *add_tile_quad(int32_t *sums, const int16_t *tile,
                                           const int8_t *weights) {
  uint32_t word = onnxi_load_quad(weights);
  uint32_t even = onnxi_even_int8(word);
  uint32_t odd = onnxi_odd_int8(word);
#pragma GCC unroll 4
  for (int pixel = 0; pixel < ONNXI_TILE_PIXELS; pixel++) {
    uint32_t even_x;
    uint32_t odd_x;
    tile = onnxi_load_pairs(tile, &even_x, &odd_x);
    sums[pixel] = onnxi_add_both_products(sums[pixel], even_x, even);
    sums[pixel] = onnxi_add_both_products(sums[pixel], odd_x, odd);
  }
  return tile;
}
#else
static inline const int16_t *add_tile_quad(int32_t *sums, const int16_t *tile,
                                           const int8_t *weights) {
  sums[0] += onnxi_quad_product(tile, weights);
  sums[1] += onnxi_quad_product(tile + ONNXI_QUAD, weights);
  sums[2] += onnxi_quad_product(tile + (size_t)2 * ONNXI_QUAD, weights);
  sums[3] += onnxi_quad_product(tile + (size_t)3 * ONNXI_QUAD, weights);
  return tile + CONV_TILE_STEP;
}
#endif

/* Sets the block's sums from the first `quads` quads of each filter. */
static ONNXI_OWN_REGISTERS void multiply_tile(const int8_conv_work *work, const int8_t *weights,
                                              size_t quads) {
  int32_t *to = work->block.sums;
  const int32_t *last = to + work->block.filters * ONNXI_TILE_PIXELS;
  size_t gap = work->params->weight_step - quads * ONNXI_QUAD;
  do {
    int32_t sums[ONNXI_TILE_PIXELS] = {0, 0, 0, 0};
    const int16_t *tile = work->tile;
    if (quads % 2) {
      tile = add_tile_quad(sums, tile, weights);
      weights += ONNXI_QUAD;
    }
    for (size_t left = quads / 2; left; left--) {
      tile = add_tile_quad(sums, tile, weights);
      tile = add_tile_quad(sums, tile, weights + ONNXI_QUAD);
      weights += (size_t)2 * ONNXI_QUAD;
    }
    weights += gap;
    to[0] = sums[0];
    to[1] = sums[1];
    to[2] = sums[2];
    to[3] = sums[3];
    to += ONNXI_TILE_PIXELS;
  } while (to != last);
}

/* Adds the products of the weights after the last whole quad of each filter. */
static void add_tile_tails(const int8_conv_work *work, const int8_t *weights) {
  const int16_t *tile = work->tile + work->depth / ONNXI_QUAD * CONV_TILE_STEP;
  for (size_t k = work->depth - work->depth % ONNXI_QUAD; k < work->depth; k++)
    for (size_t filter = 0; filter < work->block.filters; filter++)
      for (size_t pixel = 0; pixel < work->block.pixels; pixel++)
        work->block.sums[filter * ONNXI_TILE_PIXELS + pixel] +=
            tile[pixel * ONNXI_QUAD + onnxi_place_in_quad(k)] *
            weights[filter * work->params->weight_step + k];
}

/* The sum of x * (w - z) is that of x * w, less z times the sum of x. */
static ONNXI_OWN_REGISTERS void subtract_tile_zero_points(const int8_conv_work *work) {
  const int8_t ones[ONNXI_QUAD] = {1, 1, 1, 1};
  int32_t totals[ONNXI_TILE_PIXELS] = {0, 0, 0, 0};
  const int16_t *tile = work->tile;
  for (size_t left = work->quads; left; left--) tile = add_tile_quad(totals, tile, ones);

  const int8_t *zero_points = work->params->weight_zero_points + work->block.first;
  int32_t *sums = work->block.sums;
  for (size_t left = work->block.filters; left; left--) {
    int32_t zero_point = (int32_t)*zero_points++;
    sums[0] -= zero_point * totals[0];
    sums[1] -= zero_point * totals[1];
    sums[2] -= zero_point * totals[2];
    sums[3] -= zero_point * totals[3];
    sums += ONNXI_TILE_PIXELS;
  }
}

static void filter_tile(int8_conv_work *work, size_t group, const int8_t *weights, void *y) {
  const onnxi_int8_conv_params *params = work->params;
  size_t whole_quads = onnxi_min_size(work->quads, params->weight_step / ONNXI_QUAD);
  size_t end = (group + 1) * params->filters;
  for (size_t first = group * params->filters; first < end; first += CONV_BLOCK_FILTERS) {
    const int8_t *filters = weights + first * params->weight_step;
    work->block.first = first;
    work->block.filters = onnxi_min_size(end - first, CONV_BLOCK_FILTERS);
    multiply_tile(work, filters, whole_quads);
    if (whole_quads < work->quads) add_tile_tails(work, filters);
    if (params->weight_zero_points) subtract_tile_zero_points(work);
    onnxi_store_results(&params->output, &work->block, y);
  }
}

/* ---- The whole layer ---- */

static void begin_int8_conv(int8_conv_work *work, const onnxi_int8_conv_params *params,
                            void *workspace) {
  work->params = params;
  work->depth = onnxi_int8_taps(params) * params->channels;
  work->quads = onnxi_ceil_divide(work->depth, ONNXI_QUAD);
  work->pixel_step = params->channels_first ? 1 : params->groups * params->channels;
  work->channel_step = params->channels_first ? onnxi_int8_input_pixels(params) : 1;
  work->run = conv_run_length(params);
  work->is_pointwise = !params->channels_first && onnxi_int8_is_pointwise(&params->vertical) &&
                       onnxi_int8_is_pointwise(&params->horizontal);
  work->block = onnxi_int8_conv_block(params, (int32_t *)workspace, ONNXI_TILE_PIXELS);
  work->tile = (int16_t *)(work->block.sums + conv_block_sums(params));
  work->patch = (uint8_t *)(work->tile + work->quads * CONV_TILE_STEP);
  /* The products of rubbish could overflow in a tile that is never full. */
  if (onnxi_int8_output_pixels(params) < ONNXI_TILE_PIXELS)
    memset(work->tile, 0, work->quads * CONV_TILE_STEP * sizeof(int16_t));
}

void onnxi_int8_conv(const onnxi_int8_conv_params *params, const void *x, const int8_t *weights,
                     void *y, void *workspace) {
  int8_conv_work work;
  begin_int8_conv(&work, params, workspace);
  size_t pixels = onnxi_int8_output_pixels(params);
  size_t result_size = onnxi_requantized_size(&params->output);
  const uint8_t *image = (const uint8_t *)x;
  char *results = (char *)y;
  for (size_t i = 0; i < params->images; i++) {
    for (size_t pixel = 0; pixel < pixels; pixel += ONNXI_TILE_PIXELS) {
      work.block.pixels = onnxi_min_size(pixels - pixel, ONNXI_TILE_PIXELS);
      for (size_t group = 0; group < params->groups; group++) {
        gather_tile(&work, image + group * params->channels * work.channel_step, pixel);
        filter_tile(&work, group, weights, results + pixel * work.block.pixel_step * result_size);
      }
    }
    image += onnxi_int8_input_pixels(params) * params->groups * params->channels;
    results += pixels * params->groups * params->filters * result_size;
  }
}
