/* Pools, in three forms: window by window, line by line, and over whole planes. */
#include "pool.h"

#include <math.h>

/* ---- One axis of a window ---- */

typedef struct {
  int64_t first; /* The coordinate of the first tap, or 0 if there is none. */
  int64_t count;
} pool_taps;

/* The taps that lie within `distance` of the first one. A division is slow, and rarely needed. */
static int64_t pool_taps_within(const onnxi_window_axis *axis, int64_t distance) {
  if (axis->dilation == 1) return distance;
  return (distance + axis->dilation - 1) / axis->dilation;
}

/* The taps of the window at `position` whose coordinates are from `low` to before `high`. */
static pool_taps pool_taps_between(const onnxi_window_axis *axis, size_t position, int64_t low,
                                   int64_t high) {
  pool_taps taps = {(int64_t)position * axis->stride - axis->pad_begin, axis->kernel};
  if (taps.first < low) {
    int64_t skipped = pool_taps_within(axis, low - taps.first);
    taps.first += skipped * axis->dilation;
    taps.count -= skipped;
  }
  int64_t last = taps.first + (taps.count - 1) * axis->dilation;
  if (last >= high) taps.count = pool_taps_within(axis, high - taps.first);
  if (taps.count <= 0) {
    taps.first = 0;
    taps.count = 0;
  }
  return taps;
}

/* An axis's factor of a mean's divisor. What ceil_mode adds beyond the pads never counts. */
static float pool_divisor(const onnxi_pool_params *params, const onnxi_window_axis *axis,
                          size_t position) {
  int64_t low = 0;
  int64_t high = axis->input;
  if (params->counts_pads) {
    low -= axis->pad_begin;
    high += axis->pad_end;
  }
  int64_t count = pool_taps_between(axis, position, low, high).count;
  return count ? (float)count : 1;
}

/* ---- Window by window ---- */

double onnxi_pool_power(double base, double exponent) {
  if (exponent == 1) return base;
  if (exponent == 2) return base * base;
  return pow(base, exponent);
}

static double pool_load(onnxi_pool_element element, const void *x, size_t index) {
  switch (element) {
  case ONNXI_POOL_FLOATS: return (double)((const float *)x)[index];
  case ONNXI_POOL_INT8: return ((const int8_t *)x)[index];
  case ONNXI_POOL_UINT8: return ((const uint8_t *)x)[index];
  default: return ((const double *)x)[index];
  }
}

/* The maximum of pads alone is minus infinity, for which a byte takes its least value. */
static void pool_store(onnxi_pool_element element, void *y, size_t index, double value) {
  switch (element) {
  case ONNXI_POOL_FLOATS: ((float *)y)[index] = (float)value; break;
  case ONNXI_POOL_INT8: ((int8_t *)y)[index] = (int8_t)(value < INT8_MIN ? INT8_MIN : value); break;
  case ONNXI_POOL_UINT8: ((uint8_t *)y)[index] = (uint8_t)(value < 0 ? 0 : value); break;
  default: ((double *)y)[index] = value;
  }
}

/* Converts an offset in a plane to the order in which the first axis runs fastest. */
static size_t pool_column_major(const onnxi_sliding_window *window, size_t offset) {
  size_t result = 0;
  for (int32_t i = window->rank - 1; i >= 0; i--) {
    size_t size = (size_t)window->axes[i].input;
    result = result * size + offset % size;
    offset /= size;
  }
  return result;
}

/* Walks over those taps of one window that lie in the plane. */
typedef struct {
  size_t offset; /* Where in the plane the current tap is. */
  size_t taps;
  double divisor; /* It is 1 unless the pool is a mean. */
  struct {
    size_t count;
    size_t left;
    size_t step;
  } axes[ONNXI_MAX_WINDOW_RANK];
} pool_cursor;

static void pool_first_tap(pool_cursor *cursor, const onnxi_pool_params *params, size_t position) {
  size_t span = 1;
  cursor->offset = 0;
  cursor->taps = 1;
  cursor->divisor = 1;
  for (int32_t i = params->window.rank - 1; i >= 0; i--) {
    const onnxi_window_axis *axis = &params->window.axes[i];
    size_t along = position % (size_t)axis->output;
    pool_taps taps = pool_taps_between(axis, along, 0, axis->input);
    cursor->axes[i].count = (size_t)taps.count;
    cursor->axes[i].left = (size_t)taps.count;
    cursor->axes[i].step = (size_t)axis->dilation * span;
    cursor->offset += (size_t)taps.first * span;
    cursor->taps *= (size_t)taps.count;
    if (params->method == ONNXI_POOL_AVERAGE)
      cursor->divisor *= (double)pool_divisor(params, axis, along);
    position /= (size_t)axis->output;
    span *= (size_t)axis->input;
  }
}

static void pool_next_tap(pool_cursor *cursor, int32_t rank) {
  for (int32_t i = rank - 1; i >= 0; i--) {
    cursor->offset += cursor->axes[i].step;
    cursor->axes[i].left--;
    if (cursor->axes[i].left) return;
    cursor->offset -= cursor->axes[i].step * cursor->axes[i].count;
    cursor->axes[i].left = cursor->axes[i].count;
  }
}

static void pool_one_window(const onnxi_pool_params *params, const void *x, void *y,
                            int64_t *indices, size_t plane, size_t position) {
  size_t plane_start = plane * params->input_size;
  double result = params->method == ONNXI_POOL_MAX ? -HUGE_VAL : 0;
  size_t best = 0;
  pool_cursor cursor;
  pool_first_tap(&cursor, params, position);
  for (size_t tap = 0; tap < cursor.taps; tap++) {
    double value = pool_load(params->element, x, plane_start + cursor.offset);
    if (params->method == ONNXI_POOL_AVERAGE) {
      result += value;
    } else if (params->method == ONNXI_POOL_NORM) {
      result += params->power(value < 0 ? -value : value, params->p);
    } else if (tap == 0 || value > result) {
      result = value;
      best = cursor.offset;
    }
    pool_next_tap(&cursor, params->window.rank);
  }
  if (params->method == ONNXI_POOL_NORM)
    result = params->power(result, 1 / params->p);
  else
    result /= cursor.divisor;

  size_t output = plane * params->output_size + position;
  pool_store(params->element, y, output, result);
  if (!indices) return;
  if (!cursor.taps) {
    indices[output] = -1;
    return;
  }
  if (params->column_major) best = pool_column_major(&params->window, best);
  indices[output] = (int64_t)(plane_start + best);
}

void onnxi_pool_by_windows(const onnxi_pool_params *params, const void *x, void *y,
                           int64_t *indices, size_t first, size_t end) {
  for (size_t plane = first; plane < end; plane++)
    for (size_t position = 0; position < params->output_size; position++)
      pool_one_window(params, x, y, indices, plane, position);
}

/* ---- Combining the taps along a line ---- */

/* Output i combines the elements at i * stride + k * step, for each k below `taps`. */
typedef struct {
  size_t count;
  size_t stride;
  size_t taps;
  size_t step;
} pool_line;

/* Compilers make one vector instruction of a loop over this many lanes. */
enum { POOL_LANES = 4 };

#define POOL_EACH_LANE for (size_t lane = 0; lane < POOL_LANES; lane++)

/* The macros below are the loops of pool_max_line and pool_sum_line, and use their variables. All
 * but the last need at least POOL_LANES outputs. The last group of lanes may overlap the one
 * before.
 */

#define POOL_TWO_TAPS(COMBINE, stride, step)                                                       \
  for (size_t next = 0; next < count; next += POOL_LANES) {                                        \
    size_t start = onnxi_min_size(next, count - POOL_LANES);                                       \
    const float *group = from + start * (stride);                                                  \
    float lanes[POOL_LANES];                                                                       \
    POOL_EACH_LANE lanes[lane] = COMBINE(group[lane * (stride)], group[lane * (stride) + (step)]); \
    POOL_EACH_LANE to[start + lane] = lanes[lane];                                                 \
  }

/* `third` is an expression in `group` and `lane`. It has a loop of its own, or compilers would not
 * vectorize a maximum. */
#define POOL_THREE_TAPS(COMBINE, stride, step, third)                                              \
  for (size_t next = 0; next < count; next += POOL_LANES) {                                        \
    size_t start = onnxi_min_size(next, count - POOL_LANES);                                       \
    const float *group = from + start * (stride);                                                  \
    float lanes[POOL_LANES];                                                                       \
    POOL_EACH_LANE lanes[lane] = COMBINE(group[lane * (stride)], group[lane * (stride) + (step)]); \
    POOL_EACH_LANE lanes[lane] = COMBINE(lanes[lane], third);                                      \
    POOL_EACH_LANE to[start + lane] = lanes[lane];                                                 \
  }

/* Any number of taps, at a stride of 1. */
#define POOL_ADJACENT_WINDOWS(COMBINE)                                                             \
  for (size_t next = 0; next < count; next += POOL_LANES) {                                        \
    size_t start = onnxi_min_size(next, count - POOL_LANES);                                       \
    const float *group = from + start;                                                             \
    float lanes[POOL_LANES];                                                                       \
    POOL_EACH_LANE lanes[lane] = group[lane];                                                      \
    for (size_t k = 1; k < taps; k++)                                                              \
      POOL_EACH_LANE lanes[lane] = COMBINE(lanes[lane], group[lane + k * step]);                   \
    POOL_EACH_LANE to[start + lane] = lanes[lane];                                                 \
  }

#define POOL_ANY_WINDOWS(COMBINE)                                                                  \
  for (size_t i = 0; i < count; i++) {                                                             \
    const float *tap = from + i * line->stride;                                                    \
    float value = tap[0];                                                                          \
    for (size_t k = 1; k < taps; k++) value = COMBINE(value, tap[k * step]);                       \
    to[i] = value;                                                                                 \
  }

static inline float pool_greater(float a, float b) { return a > b ? a : b; }

static inline float pool_sum(float a, float b) { return a + b; }

/* The usual windows have loops of their own. */
static void pool_max_line(float *to, const float *from, const pool_line *line) {
  size_t count = line->count;
  size_t taps = line->taps;
  size_t step = line->step;
  int is_adjacent = count >= POOL_LANES && line->stride == 1;
  int is_halving = count >= POOL_LANES && line->stride == 2 && step == 1;
  if (is_adjacent && taps == 2) {
    POOL_TWO_TAPS(pool_greater, 1, step)
  } else if (is_adjacent && taps == 3) {
    POOL_THREE_TAPS(pool_greater, 1, step, group[lane + 2 * step])
  } else if (is_adjacent) {
    POOL_ADJACENT_WINDOWS(pool_greater)
  } else if (is_halving && taps == 2) {
    POOL_TWO_TAPS(pool_greater, 2, 1)
  } else if (is_halving && taps == 3) {
    /* The middle tap is used twice, because neighbours load fastest in pairs. */
    POOL_THREE_TAPS(pool_greater, 2, 1, pool_greater(group[2 * lane + 1], group[2 * lane + 2]))
  } else {
    POOL_ANY_WINDOWS(pool_greater)
  }
}

static void pool_sum_line(float *to, const float *from, const pool_line *line) {
  size_t count = line->count;
  size_t taps = line->taps;
  size_t step = line->step;
  int is_adjacent = count >= POOL_LANES && line->stride == 1;
  int is_halving = count >= POOL_LANES && line->stride == 2 && step == 1;
  if (is_adjacent && taps == 2) {
    POOL_TWO_TAPS(pool_sum, 1, step)
  } else if (is_adjacent && taps == 3) {
    POOL_THREE_TAPS(pool_sum, 1, step, group[lane + 2 * step])
  } else if (is_adjacent) {
    POOL_ADJACENT_WINDOWS(pool_sum)
  } else if (is_halving && taps == 2) {
    POOL_TWO_TAPS(pool_sum, 2, 1)
  } else if (is_halving && taps == 3) {
    POOL_THREE_TAPS(pool_sum, 2, 1, group[2 * lane + 2])
  } else {
    POOL_ANY_WINDOWS(pool_sum)
  }
}

static void pool_combine_line(const onnxi_pool_params *params, float *to, const float *from,
                              const pool_line *line) {
  if (params->method == ONNXI_POOL_MAX)
    pool_max_line(to, from, line);
  else
    pool_sum_line(to, from, line);
}

/* ---- Line by line ----
 *
 * The rows under a row of windows are pooled into one line, whose margins stand for the pads. Then
 * the windows slide along that line. The workspace holds a band of lines, and after them each
 * column's factor of the divisor. */

int64_t onnxi_pool_line_width(const onnxi_pool_params *params) {
  const onnxi_window_axis *axis = onnxi_horizontal_axis(&params->window);
  int64_t reach = (axis->output - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
  int64_t row_end = axis->pad_begin + axis->input;
  return reach > row_end ? reach : row_end;
}

size_t onnxi_pool_workspace_size(const onnxi_pool_params *params) {
  size_t columns = (size_t)onnxi_horizontal_axis(&params->window)->output;
  return params->band * (size_t)onnxi_pool_line_width(params) + columns;
}

static void pool_fill_with_padding(const onnxi_pool_params *params, float *to, size_t count) {
  float padding = params->method == ONNXI_POOL_MAX ? -INFINITY : 0;
  for (size_t i = 0; i < count; i++) to[i] = padding;
}

static void pool_divide_line(float *sums, const float *divisors, float factor, size_t count) {
  size_t i = 0;
  for (; i + POOL_LANES <= count; i += POOL_LANES) {
    float means[POOL_LANES];
    POOL_EACH_LANE means[lane] = sums[i + lane] / (divisors[i + lane] * factor);
    POOL_EACH_LANE sums[i + lane] = means[lane];
  }
  for (; i < count; i++) sums[i] /= divisors[i] * factor;
}

static void pool_plane_by_lines(const onnxi_pool_params *params, const float *x, float *y,
                                float *lines, size_t line_width) {
  const onnxi_window_axis *down = onnxi_vertical_axis(&params->window);
  const onnxi_window_axis *across = onnxi_horizontal_axis(&params->window);
  const float *divisors = lines + params->band * line_width;
  size_t width = (size_t)across->input;
  size_t rows = (size_t)down->output;
  pool_line vertical = {width, 1, 0, (size_t)down->dilation * width};
  pool_line horizontal = {(size_t)across->output, (size_t)across->stride, (size_t)across->kernel,
                          (size_t)across->dilation};

  for (size_t top = 0; top < rows; top += params->band) {
    size_t band = onnxi_min_size(params->band, rows - top);
    for (size_t i = 0; i < band; i++) {
      float *line = lines + i * line_width + across->pad_begin;
      pool_taps taps = pool_taps_between(down, top + i, 0, down->input);
      vertical.taps = (size_t)taps.count;
      if (vertical.taps)
        pool_combine_line(params, line, x + (size_t)taps.first * width, &vertical);
      else
        pool_fill_with_padding(params, line, width);
    }
    for (size_t i = 0; i < band; i++) {
      pool_combine_line(params, y, lines + i * line_width, &horizontal);
      if (params->method == ONNXI_POOL_AVERAGE)
        pool_divide_line(y, divisors, pool_divisor(params, down, top + i), horizontal.count);
      y += horizontal.count;
    }
  }
}

void onnxi_pool_by_lines(const onnxi_pool_params *params, const float *x, float *y, size_t first,
                         size_t end, float *workspace) {
  const onnxi_window_axis *across = onnxi_horizontal_axis(&params->window);
  size_t line_width = (size_t)onnxi_pool_line_width(params);
  float *divisors = workspace + params->band * line_width;
  pool_fill_with_padding(params, workspace, params->band * line_width);
  for (size_t i = 0; i < (size_t)across->output; i++) divisors[i] = pool_divisor(params, across, i);

  for (size_t plane = first; plane < end; plane++)
    pool_plane_by_lines(params, x + plane * params->input_size, y + plane * params->output_size,
                        workspace, line_width);
}

/* ---- Whole planes ---- */

int onnxi_pool_covers_plane(const onnxi_pool_params *params) {
  for (int32_t i = 0; i < params->window.rank; i++) {
    const onnxi_window_axis *axis = &params->window.axes[i];
    if (axis->kernel != axis->input || axis->output != 1) return 0;
    if (axis->dilation != 1 || axis->pad_begin) return 0;
  }
  return 1;
}

/* The plane is folded into rows, and the maximum of each column is found first. */
static float pool_plane_max(const float *x, size_t count) {
  enum { COLUMNS = 4 * POOL_LANES };
  size_t rows = count / COLUMNS;
  float result = x[0];
  if (rows) {
    float maxima[COLUMNS];
    pool_line columns = {COLUMNS, 1, rows, COLUMNS};
    pool_max_line(maxima, x, &columns);
    for (size_t i = 0; i < COLUMNS; i++) result = pool_greater(result, maxima[i]);
  }
  for (size_t i = rows * COLUMNS; i < count; i++) result = pool_greater(result, x[i]);
  return result;
}

/* Pieces are summed as floats and added up as doubles, so the error does not grow with the plane.
 */
static float pool_plane_mean(const float *x, size_t count) {
  enum { GROUP = 2 * POOL_LANES, PIECE = 512 };
  double total = 0;
  size_t i = 0;
  while (i + GROUP <= count) {
    size_t end = i + onnxi_min_size(count - i, PIECE);
    float sums[POOL_LANES] = {0, 0, 0, 0};
    float other_sums[POOL_LANES] = {0, 0, 0, 0};
    for (; i + GROUP <= end; i += GROUP) {
      POOL_EACH_LANE sums[lane] += x[i + lane];
      POOL_EACH_LANE other_sums[lane] += x[i + POOL_LANES + lane];
    }
    POOL_EACH_LANE sums[lane] += other_sums[lane];
    total += (double)((sums[0] + sums[2]) + (sums[1] + sums[3]));
  }
  for (; i < count; i++) total += (double)x[i];
  return (float)(total / (double)count);
}

void onnxi_pool_whole_planes(const onnxi_pool_params *params, const float *x, float *y,
                             size_t first, size_t end) {
  size_t size = params->input_size;
  for (size_t plane = first; plane < end; plane++) {
    if (params->method == ONNXI_POOL_MAX)
      y[plane] = pool_plane_max(x + plane * size, size);
    else
      y[plane] = pool_plane_mean(x + plane * size, size);
  }
}
