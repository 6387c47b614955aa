/* Float convolutions and pools, one position of the window at a time. */
#include "sliding.h"

#include "dense.h"

#include <math.h>

/* ---- The taps inside the image ---- */

/* The number of a window's taps that lie before `limit`, if its first lies at `start`. */
static int32_t sliding_taps_before(const onnxi_narrow_axis *axis, int32_t start, int32_t limit) {
  if (limit <= start) return 0;
  int32_t count = (limit - start - 1) / axis->dilation + 1;
  return count < axis->kernel ? count : axis->kernel;
}

/* The coordinate of the first tap. Takes this axis's digit off `position`. */
static int32_t sliding_take_start(const onnxi_narrow_axis *axis, size_t *position) {
  int32_t along = (int32_t)(*position % (size_t)axis->output);
  *position /= (size_t)axis->output;
  return along * axis->stride - axis->pad_begin;
}

/* Returns the length of the list. Each axis repeats the list of the axes within it, once for each
 * of its own taps. The first copy overwrites that list, and so is made last. */
static size_t sliding_list_taps(const onnxi_narrow_window *window, size_t position,
                                onnxi_inside_tap *taps) {
  size_t count = 1;
  uint32_t pixel_step = 1;
  uint32_t weight_step = 1;
  taps[0].pixel = 0;
  taps[0].weight = 0;
  for (size_t i = 0; i < window->rank; i++) {
    const onnxi_narrow_axis *axis = &window->axes[i];
    int32_t start = sliding_take_start(axis, &position);
    int32_t first = sliding_taps_before(axis, start, 0);
    int32_t end = sliding_taps_before(axis, start, axis->input);
    for (int32_t tap = end - 1; tap >= first; tap--) {
      onnxi_inside_tap *copy = taps + (size_t)(tap - first) * count;
      uint32_t pixel = (uint32_t)(start + tap * axis->dilation) * pixel_step;
      uint32_t weight = (uint32_t)tap * weight_step;
      for (size_t k = 0; k < count; k++) {
        copy[k].pixel = taps[k].pixel + pixel;
        copy[k].weight = taps[k].weight + weight;
      }
    }
    count *= (size_t)(end - first);
    pixel_step *= (uint32_t)axis->input;
    weight_step *= (uint32_t)axis->kernel;
  }
  return count;
}

/* ---- Convolutions ---- */

/* Copies what the window sees of one group's channels. The rest of the patch stays as it is. */
static void sliding_gather_patch(const onnxi_float_conv_params *params, const float *x,
                                 const onnxi_inside_tap *taps, size_t count, float *patch) {
  for (size_t channel = 0; channel < params->inputs; channel++) {
    for (size_t k = 0; k < count; k++) patch[taps[k].weight] = x[taps[k].pixel];
    x += params->window.pixels;
    patch += params->taps;
  }
}

/* Computes one position of one group's output channels. */
static void sliding_weigh_patch(const onnxi_float_conv_params *params, const float *patch,
                                const float *w, const float *bias, float *y) {
  size_t depth = (size_t)params->inputs * params->taps;
  size_t channel = 0;
  while (channel < params->outputs) {
    float sums[ONNXI_FOUR_SUMS];
    size_t count = 1;
    if (params->outputs - channel >= ONNXI_FOUR_SUMS) {
      onnxi_sum_four_columns(patch, 1, w + channel * depth, 1, depth, depth, sums);
      count = ONNXI_FOUR_SUMS;
    } else {
      sums[0] = onnxi_sum_products(patch, 1, w + channel * depth, 1, depth);
    }
    for (size_t i = 0; i < count; i++) {
      float value = bias ? sums[i] + bias[channel] : sums[i];
      y[channel * params->window.positions] = onnxi_clamp(value, params->low, params->high);
      channel++;
    }
  }
}

void onnxi_conv_float(const onnxi_float_conv_params *params, const float *x, const float *w,
                      const float *bias, float *y, onnxi_inside_tap *taps, float *patch) {
  const onnxi_narrow_window *window = &params->window;
  size_t depth = (size_t)params->inputs * params->taps;
  size_t all_groups = (size_t)params->images * params->groups;
  for (size_t position = 0; position < window->positions; position++) {
    size_t count = sliding_list_taps(window, position, taps);
    if (count < params->taps) memset(patch, 0, depth * sizeof *patch);
    for (size_t group = 0; group < all_groups; group++) {
      size_t channel = group % params->groups * params->outputs;
      const float *from = x + group * params->inputs * window->pixels;
      float *to = y + group * params->outputs * window->positions + position;
      sliding_gather_patch(params, from, taps, count, patch);
      sliding_weigh_patch(params, patch, w + channel * depth, bias ? bias + channel : NULL, to);
    }
  }
}

void onnxi_depthwise_float(const onnxi_float_conv_params *params, const float *x, const float *w,
                           const float *bias, float *y, onnxi_inside_tap *taps) {
  const onnxi_narrow_window *window = &params->window;
  float low = params->low;
  float high = params->high;
  for (size_t position = 0; position < window->positions; position++) {
    size_t count = sliding_list_taps(window, position, taps);
    for (size_t image = 0; image < params->images; image++) {
      for (size_t channel = 0; channel < params->groups; channel++) {
        size_t plane = image * params->groups + channel;
        const float *pixels = x + plane * window->pixels;
        const float *weights = w + channel * params->taps;
        float sum = bias ? bias[channel] : 0;
        for (size_t k = 0; k < count; k++) sum += pixels[taps[k].pixel] * weights[taps[k].weight];
        y[plane * window->positions + position] = onnxi_clamp(sum, low, high);
      }
    }
  }
}

/* Adds one position of one group's input channels to the pixels of its output channels. */
static void sliding_scatter(const onnxi_float_conv_params *params, const float *x, const float *w,
                            const onnxi_inside_tap *taps, size_t count, float *y) {
  size_t pixels = params->window.pixels;
  size_t x_step = params->window.positions;
  size_t w_step = (size_t)params->outputs * params->taps;
  size_t channel = 0;
  for (; channel + ONNXI_FOUR_SUMS <= params->outputs; channel += ONNXI_FOUR_SUMS) {
    for (size_t k = 0; k < count; k++) {
      const float *weights = w + channel * params->taps + taps[k].weight;
      float sums[ONNXI_FOUR_SUMS];
      onnxi_sum_four_columns(x, x_step, weights, w_step, params->taps, params->inputs, sums);
      for (size_t i = 0; i < ONNXI_FOUR_SUMS; i++)
        y[(channel + i) * pixels + taps[k].pixel] += sums[i];
    }
  }
  for (; channel < params->outputs; channel++) {
    float *plane = y + channel * pixels;
    for (size_t input = 0; input < params->inputs; input++) {
      const float *weights = w + input * w_step + channel * params->taps;
      float value = x[input * x_step];
      for (size_t k = 0; k < count; k++) plane[taps[k].pixel] += value * weights[taps[k].weight];
    }
  }
}

void onnxi_conv_transpose_float(const onnxi_float_conv_params *params, const float *x,
                                const float *w, const float *bias, float *y,
                                onnxi_inside_tap *taps) {
  const onnxi_narrow_window *window = &params->window;
  size_t channels = (size_t)params->groups * params->outputs;
  size_t planes = params->images * channels;
  size_t all_groups = (size_t)params->images * params->groups;
  size_t group_weights = (size_t)params->inputs * params->outputs * params->taps;
  memset(y, 0, planes * window->pixels * sizeof *y);
  for (size_t position = 0; position < window->positions; position++) {
    size_t count = sliding_list_taps(window, position, taps);
    for (size_t group = 0; group < all_groups; group++) {
      const float *from = x + group * params->inputs * window->positions + position;
      const float *weights = w + group % params->groups * group_weights;
      float *to = y + group * params->outputs * window->pixels;
      sliding_scatter(params, from, weights, taps, count, to);
    }
  }
  for (size_t plane = 0; plane < planes; plane++) {
    float addend = bias ? bias[plane % channels] : 0;
    for (size_t i = 0; i < window->pixels; i++)
      y[i] = onnxi_clamp(y[i] + addend, params->low, params->high);
    y += window->pixels;
  }
}

/* ---- Pools ---- */

void onnxi_max_pool_float(const onnxi_float_pool_params *params, const float *x, float *y,
                          onnxi_inside_tap *taps) {
  const onnxi_narrow_window *window = &params->window;
  for (size_t position = 0; position < window->positions; position++) {
    size_t count = sliding_list_taps(window, position, taps);
    for (size_t plane = 0; plane < params->planes; plane++) {
      const float *pixels = x + plane * window->pixels;
      float largest = count ? pixels[taps[0].pixel] : -INFINITY;
      for (size_t k = 1; k < count; k++)
        if (pixels[taps[k].pixel] > largest) largest = pixels[taps[k].pixel];
      y[plane * window->positions + position] = largest;
    }
  }
}

/* The taps in the image and in its pads. What ceil_mode adds beyond the pads never counts. */
static float sliding_padded_taps(const onnxi_narrow_window *window, size_t position) {
  float count = 1;
  for (size_t i = 0; i < window->rank; i++) {
    const onnxi_narrow_axis *axis = &window->axes[i];
    int32_t start = sliding_take_start(axis, &position);
    count *= (float)sliding_taps_before(axis, start, axis->input + axis->pad_end);
  }
  return count;
}

void onnxi_average_pool_float(const onnxi_float_pool_params *params, const float *x, float *y,
                              onnxi_inside_tap *taps) {
  const onnxi_narrow_window *window = &params->window;
  for (size_t position = 0; position < window->positions; position++) {
    size_t count = sliding_list_taps(window, position, taps);
    float divisor = params->counts_pads ? sliding_padded_taps(window, position) : (float)count;
    if (!count) divisor = 1;
    for (size_t plane = 0; plane < params->planes; plane++) {
      const float *pixels = x + plane * window->pixels;
      float sum = 0;
      for (size_t k = 0; k < count; k++) sum += pixels[taps[k].pixel];
      y[plane * window->positions + position] = sum / divisor;
    }
  }
}

void onnxi_global_max_float(const float *x, float *y, size_t planes, size_t pixels) {
  for (size_t plane = 0; plane < planes; plane++) {
    float largest = x[0];
    for (size_t i = 1; i < pixels; i++)
      if (x[i] > largest) largest = x[i];
    y[plane] = largest;
    x += pixels;
  }
}

/* A long sum is made in parts of this length, which keeps its rounding error small. */
enum { SLIDING_PARTIAL_SUM = 256 };

void onnxi_global_average_float(const float *x, float *y, size_t planes, size_t pixels) {
  for (size_t plane = 0; plane < planes; plane++) {
    float total = 0;
    for (size_t first = 0; first < pixels; first += SLIDING_PARTIAL_SUM) {
      size_t end = onnxi_min_size(first + SLIDING_PARTIAL_SUM, pixels);
      float sum = 0;
      for (size_t i = first; i < end; i++) sum += x[i];
      total += sum;
    }
    y[plane] = total / (float)pixels;
    x += pixels;
  }
}
