/* The loops of Resize: finding each position's taps, and then copying or weighing them. */
#include "resample.h"

#include <math.h>

/* A double of less than this size converts to a finite float. */
#define RESAMPLE_FITS_FLOAT 1e30

/* A tie that rounding has moved by less than a millionth is still a tie. */
#define RESAMPLE_HALF_WITH_TOLERANCE 0.500001

/* ---- Taps ---- */

double onnxi_resample_round_step(const onnxi_resample_params *params, double value) {
  if (params->mode == ONNXI_RESIZE_NEAREST && fabs(value) < RESAMPLE_FITS_FLOAT)
    return (double)(float)value;
  return value;
}

/* Where the position x of the output lies in the input. */
static double resample_source(const onnxi_resample_params *params, const onnxi_resample_axis *axis,
                              double x) {
  double scale = onnxi_resample_round_step(params, axis->scale);
  double centre = onnxi_resample_round_step(params, (x + 0.5) / scale);
  double last = (double)axis->input - 1;
  switch (params->transform) {
  case ONNXI_RESIZE_HALF_PIXEL_SYMMETRIC: {
    double shift = (double)axis->input / 2 * (1 - (double)axis->output / axis->length);
    return shift + centre - 0.5;
  }
  case ONNXI_RESIZE_PYTORCH_HALF_PIXEL:
    if (axis->output == 1) return 0;
    return centre - 0.5;
  case ONNXI_RESIZE_ALIGN_CORNERS:
    if (axis->output == 1) return 0;
    return x * last / ((double)axis->output - 1);
  case ONNXI_RESIZE_ASYMMETRIC: return x / scale;
  case ONNXI_RESIZE_TF_HALF_PIXEL: return centre;
  case ONNXI_RESIZE_CROP: {
    if (axis->output == 1) return (axis->crop_start + axis->crop_end) * last / 2;
    double span = onnxi_resample_round_step(params, axis->crop_end - axis->crop_start);
    return axis->crop_start * last + x * span * last / ((double)axis->output - 1);
  }
  default: return centre - 0.5;
  }
}

/* Clamps a whole number to the input's positions. NaN becomes 0. */
static size_t resample_clamp(const onnxi_resample_axis *axis, double at) {
  if (at >= (double)axis->input) return axis->input - 1;
  if (at > 0) return (size_t)at;
  return 0;
}

static double resample_nearest(int rounding, double scale, double at) {
  switch (rounding) {
  case ONNXI_RESIZE_PREFER_FLOOR: return ceil(at - RESAMPLE_HALF_WITH_TOLERANCE);
  case ONNXI_RESIZE_PREFER_CEIL: return floor(at + RESAMPLE_HALF_WITH_TOLERANCE);
  case ONNXI_RESIZE_FLOOR: return floor(at);
  case ONNXI_RESIZE_CEIL: return ceil(at);
  default: return scale < 1 ? ceil(at) : floor(at);
  }
}

/* A triangle, or the cubic of Keys. */
static double resample_filter(const onnxi_resample_params *params, double distance) {
  double d = fabs(distance);
  if (params->mode == ONNXI_RESIZE_LINEAR) return d < 1 ? 1 - d : 0;
  double a = params->cubic_coefficient;
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  if (d < 2) return (((d - 5) * d + 8) * d - 4) * a;
  return 0;
}

/* Against aliasing, distances shrink as the image does, which makes the filter wider. */
static double resample_distance_scale(const onnxi_resample_params *params, double scale) {
  if (params->antialias && scale < 1) return scale;
  return 1;
}

size_t onnxi_resample_width(const onnxi_resample_params *params, double scale) {
  if (params->mode == ONNXI_RESIZE_NEAREST) return 1;
  double radius = params->mode == ONNXI_RESIZE_LINEAR ? 1 : 2;
  return 2 * (size_t)ceil(radius / resample_distance_scale(params, scale));
}

/* Sets the taps around `at`, with weights whose sum is 1. */
static void resample_weigh_taps(const onnxi_resample_params *params,
                                const onnxi_resample_axis *axis, onnxi_resample_tap *taps,
                                double at) {
  double distance_scale = resample_distance_scale(params, axis->scale);
  double total = 0;
  for (size_t k = 0; k < axis->width; k++) {
    double position = floor(at) + 1 + (double)k - (double)axis->width / 2;
    int is_beyond = position < 0 || position >= (double)axis->input;
    taps[k].at = resample_clamp(axis, position);
    if (is_beyond && params->excludes_outside)
      taps[k].weight = 0;
    else
      taps[k].weight = resample_filter(params, (position - at) * distance_scale);
    total += taps[k].weight;
  }
  for (size_t k = 0; k < axis->width; k++) {
    if (total != 0)
      taps[k].weight /= total;
    else
      taps[k].weight = 1 / (double)axis->width;
    taps[k].float_weight = (float)taps[k].weight;
  }
}

void onnxi_resample_fill_taps(const onnxi_resample_params *params,
                              const onnxi_resample_axis *axis) {
  for (size_t i = 0; i < axis->output; i++) {
    onnxi_resample_tap *taps = axis->taps + i * axis->width;
    double at = onnxi_resample_round_step(params, resample_source(params, axis, (double)i));
    int is_inside = at >= 0 && (float)at <= (float)(axis->input - 1);
    taps->is_outside = params->transform == ONNXI_RESIZE_CROP && !is_inside;
    if (taps->is_outside) at = 0;
    if (params->mode == ONNXI_RESIZE_NEAREST)
      taps->at = resample_clamp(axis, resample_nearest(params->rounding, axis->scale, at));
    else
      resample_weigh_taps(params, axis, taps, at);
  }
}

/* ---- Nearest ---- */

enum { RESAMPLE_WORD = 4 /* bytes */, RESAMPLE_LANES = 4 };

/* Copies along the last axis that changes, where each position holds `size` bytes. */
static void resample_copy_last(const onnxi_resample_axis *axis, size_t size, char *to,
                               const char *from) {
  const onnxi_resample_tap *taps = axis->taps;
  size_t count = axis->output;
  if (size == RESAMPLE_WORD) {
    for (size_t i = 0; i < count; i++)
      memcpy(to + i * RESAMPLE_WORD, from + taps[i].at * RESAMPLE_WORD, RESAMPLE_WORD);
  } else if (size == 1) {
    for (size_t i = 0; i < count; i++) to[i] = from[taps[i].at];
  } else {
    for (size_t i = 0; i < count; i++) memcpy(to + i * size, from + taps[i].at * size, size);
  }
}

/* Copies along the axis of one pass, and recurses once for each later pass. Here an axis's `outer`
 * counts only the axes since that of the pass before. */
static void resample_copy(const onnxi_resample_params *params, int32_t pass, char *to,
                          const char *from) {
  const onnxi_resample_axis *axis = &params->axes[pass];
  const onnxi_resample_tap *taps = axis->taps;
  size_t source_step = axis->inner * params->size;
  size_t target_step = source_step;
  for (int32_t i = pass + 1; i < params->axis_count; i++)
    target_step = target_step / params->axes[i].input * params->axes[i].output;

  for (size_t slab = 0; slab < axis->outer; slab++) {
    if (pass + 1 == params->axis_count) {
      resample_copy_last(axis, target_step, to, from);
    } else {
      for (size_t i = 0; i < axis->output; i++) {
        char *target = to + i * target_step;
        if (i > 0 && taps[i].at == taps[i - 1].at)
          memcpy(target, target - target_step, target_step);
        else
          resample_copy(params, pass + 1, target, from + taps[i].at * source_step);
      }
    }
    from += axis->input * source_step;
    to += axis->output * target_step;
  }
}

static int resample_repeats_twice(const onnxi_resample_axis *axis) {
  if (axis->output != 2 * axis->input) return 0;
  for (size_t i = 0; i < axis->output; i++)
    if (axis->taps[i].at != i / 2) return 0;
  return 1;
}

/* Whether this is the commonest case, where each word of an image becomes a square of four. */
static int resample_is_twofold(const onnxi_resample_params *params) {
  if (params->mode != ONNXI_RESIZE_NEAREST || params->axis_count != 2) return 0;
  const onnxi_resample_axis *rows = &params->axes[0];
  const onnxi_resample_axis *columns = &params->axes[1];
  if (columns->inner * params->size != RESAMPLE_WORD || columns->outer != 1) return 0;
  if (columns->input < RESAMPLE_LANES) return 0;
  return resample_repeats_twice(rows) && resample_repeats_twice(columns);
}

/* The last group of lanes in a row overlaps the one before it. */
static void resample_twofold(char *to, const char *from, size_t rows, size_t width) {
  size_t row_bytes = width * RESAMPLE_WORD;
  for (size_t row = 0; row < rows; row++) {
    char *upper = to + 4 * row * row_bytes;
    char *lower = upper + 2 * row_bytes;
    for (size_t column = 0; column < width; column += RESAMPLE_LANES) {
      size_t at = onnxi_min_size(column, width - RESAMPLE_LANES) * RESAMPLE_WORD;
      uint32_t x[RESAMPLE_LANES];
      memcpy(x, from + row * row_bytes + at, sizeof x);
      uint32_t y[2 * RESAMPLE_LANES] = {x[0], x[0], x[1], x[1], x[2], x[2], x[3], x[3]};
      memcpy(upper + 2 * at, y, sizeof y);
      memcpy(lower + 2 * at, y, sizeof y);
    }
  }
}

/* ---- Linear and cubic ---- */

#define RESAMPLE_EACH_LANE for (size_t lane = 0; lane < RESAMPLE_LANES; lane++)

/* Computes one position: the weighted sum of `width` runs of `inner` elements. Long runs go several
 * lanes at a time, which compilers turn into vector instructions. */
#define DEFINE_RESAMPLE_POSITION(name, T, weight)                                                  \
  static inline void name(const onnxi_resample_tap *taps, size_t width, size_t inner, T *y,        \
                          const T *x) {                                                            \
    const T *x0 = x + taps[0].at * inner;                                                          \
    const T *x1 = x + taps[1].at * inner;                                                          \
    T weight0 = taps[0].weight;                                                                    \
    T weight1 = taps[1].weight;                                                                    \
    size_t i = 0;                                                                                  \
    for (; i + RESAMPLE_LANES <= inner; i += RESAMPLE_LANES) {                                     \
      T sums[RESAMPLE_LANES];                                                                      \
      RESAMPLE_EACH_LANE sums[lane] = x0[i + lane] * weight0 + x1[i + lane] * weight1;             \
      for (size_t k = 2; k < width; k++)                                                           \
        RESAMPLE_EACH_LANE sums[lane] += x[taps[k].at * inner + i + lane] * taps[k].weight;        \
      RESAMPLE_EACH_LANE y[i + lane] = sums[lane];                                                 \
    }                                                                                              \
    for (; i < inner; i++) {                                                                       \
      T sum = x0[i] * weight0 + x1[i] * weight1;                                                   \
      for (size_t k = 2; k < width; k++) sum += x[taps[k].at * inner + i] * taps[k].weight;        \
      y[i] = sum;                                                                                  \
    }                                                                                              \
  }
DEFINE_RESAMPLE_POSITION(resample_float_position, float, float_weight)
DEFINE_RESAMPLE_POSITION(resample_double_position, double, weight)

/* Makes the pass along one axis. Two taps along the last axis are common enough for a loop of their
 * own. */
#define DEFINE_RESAMPLE_PASS(name, T, weight, position)                                            \
  static void name(const onnxi_resample_axis *axis, T *y, const T *x) {                            \
    size_t inner = axis->inner;                                                                    \
    size_t width = axis->width;                                                                    \
    const onnxi_resample_tap *end = axis->taps + axis->output * width;                             \
    for (size_t slab = 0; slab < axis->outer; slab++) {                                            \
      if (inner == 1 && width == 2) {                                                              \
        for (const onnxi_resample_tap *taps = axis->taps; taps < end; taps += 2)                   \
          *y++ = x[taps[0].at] * taps[0].weight + x[taps[1].at] * taps[1].weight;                  \
      } else {                                                                                     \
        for (const onnxi_resample_tap *taps = axis->taps; taps < end; taps += width) {             \
          position(taps, width, inner, y, x);                                                      \
          y += inner;                                                                              \
        }                                                                                          \
      }                                                                                            \
      x += axis->input * inner;                                                                    \
    }                                                                                              \
  }
DEFINE_RESAMPLE_PASS(resample_float_pass, float, float_weight, resample_float_position)
DEFINE_RESAMPLE_PASS(resample_double_pass, double, weight, resample_double_position)

size_t onnxi_resample_buffers(const onnxi_resample_params *params) {
  return params->axis_count > 2 ? 2 : 1;
}

/* The last pass writes the output. Those before it take turns at the workspace's two planes. */
static void resample_interpolate(const onnxi_resample_params *params, void *y, const void *x,
                                 char *workspace) {
  size_t buffer_bytes = params->intermediate_plane * params->size;
  const void *from = x;
  for (int32_t pass = 0; pass < params->axis_count; pass++) {
    void *to = y;
    if (pass + 1 < params->axis_count) to = workspace + (size_t)pass % 2 * buffer_bytes;
    if (params->size == sizeof(double))
      resample_double_pass(&params->axes[pass], (double *)to, (const double *)from);
    else
      resample_float_pass(&params->axes[pass], (float *)to, (const float *)from);
    from = to;
  }
}

void onnxi_resample(const onnxi_resample_params *params, const char *x, char *y, char *workspace,
                    size_t first, size_t end) {
  int is_twofold = resample_is_twofold(params);
  for (size_t plane = first; plane < end; plane++) {
    const char *from = x + plane * params->input_plane * params->size;
    char *to = y + plane * params->output_plane * params->size;
    if (is_twofold)
      resample_twofold(to, from, params->axes[0].input, params->axes[1].input);
    else if (params->mode == ONNXI_RESIZE_NEAREST)
      resample_copy(params, 0, to, from);
    else
      resample_interpolate(params, to, from, workspace);
  }
}
