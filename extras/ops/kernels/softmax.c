/* Softmax and its logarithm. A line's maximum is subtracted first, so that exp cannot overflow. */
#include "softmax.h"

#include <math.h>

/* This many floats are kept on the stack at once. */
enum { SOFTMAX_TILE = 64 };

static float sum_of_exponentials(onnxi_array_function exp_floats, const float *x, size_t count) {
  float powers[SOFTMAX_TILE];
  float sum = 0;
  for (size_t i = 0; i < count; i += SOFTMAX_TILE) {
    size_t width = onnxi_min_size(count - i, SOFTMAX_TILE);
    exp_floats(powers, x + i, width);
    sum += onnxi_row_sum(powers, width);
  }
  return sum;
}

/* Computes one line whose elements are contiguous. */
static void softmax_row(const onnxi_softmax_params *params, const float *x, float *y) {
  size_t size = params->lines.size;
  float maximum = onnxi_row_extreme(x, size, 1);
  ONNXI_MAP_ROW(y, size, i, x[i] - maximum);
  if (params->logarithm) {
    float shift = logf(sum_of_exponentials(params->exp, y, size));
    ONNXI_MAP_ROW(y, size, i, y[i] - shift);
    return;
  }
  params->exp(y, y, size);
  float factor = 1 / onnxi_row_sum(y, size);
  ONNXI_MAP_ROW(y, size, i, y[i] * factor);
}

/* Computes `width` lines that lie side by side, so that the inner loops run over neighbours. */
static void softmax_columns(const onnxi_softmax_params *params, const float *x, float *y,
                            size_t width) {
  size_t step = params->lines.inner;
  size_t extent = params->lines.size * step;
  float maximum[SOFTMAX_TILE] = {0};
  float sum[SOFTMAX_TILE] = {0};
  float unused_powers[SOFTMAX_TILE];

  memcpy(maximum, x, width * sizeof *x);
  for (size_t at = step; at < extent; at += step)
    ONNXI_MAP_ROW(maximum, width, i, x[at + i] > maximum[i] ? x[at + i] : maximum[i]);

  for (size_t at = 0; at < extent; at += step) {
    float *powers = params->logarithm ? unused_powers : y + at;
    ONNXI_MAP_ROW(y + at, width, i, x[at + i] - maximum[i]);
    params->exp(powers, y + at, width);
    ONNXI_MAP_ROW(sum, width, i, sum[i] + powers[i]);
  }

  if (params->logarithm) {
    for (size_t i = 0; i < width; i++) sum[i] = logf(sum[i]);
    for (size_t at = 0; at < extent; at += step)
      ONNXI_MAP_ROW(y + at, width, i, y[at + i] - sum[i]);
  } else {
    for (size_t i = 0; i < width; i++) sum[i] = 1 / sum[i];
    for (size_t at = 0; at < extent; at += step)
      ONNXI_MAP_ROW(y + at, width, i, y[at + i] * sum[i]);
  }
}

void onnxi_softmax_floats(const onnxi_softmax_params *params, const float *x, float *y,
                          size_t first, size_t end) {
  const onnxi_lines *lines = &params->lines;
  if (lines->inner == 1) {
    for (size_t line = first; line < end; line++)
      softmax_row(params, x + line * lines->size, y + line * lines->size);
    return;
  }
  size_t line = first;
  while (line < end) {
    size_t neighbours = lines->inner - line % lines->inner;
    size_t width = onnxi_min_size(onnxi_min_size(end - line, neighbours), SOFTMAX_TILE);
    size_t start = onnxi_line_start(lines, line);
    softmax_columns(params, x + start, y + start, width);
    line += width;
  }
}

static void softmax_double_line(const onnxi_softmax_params *params, const double *x, double *y) {
  size_t step = params->lines.inner;
  size_t extent = params->lines.size * step;
  double maximum = x[0];
  for (size_t at = 0; at < extent; at += step)
    if (x[at] > maximum) maximum = x[at];

  double sum = 0;
  for (size_t at = 0; at < extent; at += step) sum += exp(x[at] - maximum);

  for (size_t at = 0; at < extent; at += step) {
    double shifted = x[at] - maximum;
    y[at] = params->logarithm ? shifted - log(sum) : exp(shifted) / sum;
  }
}

void onnxi_softmax_doubles(const onnxi_softmax_params *params, const double *x, double *y,
                           size_t first, size_t end) {
  for (size_t line = first; line < end; line++) {
    size_t start = onnxi_line_start(&params->lines, line);
    softmax_double_line(params, x + start, y + start);
  }
}
