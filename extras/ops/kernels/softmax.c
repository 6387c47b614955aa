/* Softmax and its logarithm. A line's maximum is subtracted first, so that exp cannot overflow.
 * Each maximum then adds exactly 1 to the sum of exponentials. The logarithm keeps those ones apart
 * and uses log1p, since they would otherwise absorb the small terms. */
#include "softmax.h"

#include <math.h>

/* This many floats are kept on the stack at once. */
enum { SOFTMAX_TILE = 64 };

/* `x` is a row whose maximum is 0. */
static float log_sum_of_exponentials(onnxi_array_function exp_floats, const float *x,
                                     size_t count) {
  float terms[SOFTMAX_TILE];
  float others = 0;
  float maxima = 0;
  for (size_t first = 0; first < count; first += SOFTMAX_TILE) {
    size_t width = onnxi_min_size(count - first, SOFTMAX_TILE);
    const float *tile = x + first;
    exp_floats(terms, tile, width);
    ONNXI_MAP_ROW(terms, width, i, terms[i] * (float)(tile[i] != 0));
    others += onnxi_row_sum(terms, width);
    ONNXI_MAP_ROW(terms, width, i, (float)(tile[i] == 0));
    maxima += onnxi_row_sum(terms, width);
  }
  return log1pf(others + (maxima - 1));
}

/* Computes one line whose elements are contiguous. */
static void softmax_row(const onnxi_softmax_params *params, const float *x, float *y) {
  size_t size = params->lines.size;
  float maximum = onnxi_row_extreme(x, size, 1);
  ONNXI_MAP_ROW(y, size, i, x[i] - maximum);
  if (params->logarithm) {
    float shift = log_sum_of_exponentials(params->exp, y, size);
    ONNXI_MAP_ROW(y, size, i, y[i] - shift);
    return;
  }
  params->exp(y, y, size);
  float factor = 1 / onnxi_row_sum(y, size);
  ONNXI_MAP_ROW(y, size, i, y[i] * factor);
}

/* The next two finish `width` lines that lie side by side, given their maxima. */
static void normalize_columns(const onnxi_softmax_params *params, const float *x, float *y,
                              size_t width, const float *maximum) {
  size_t step = params->lines.inner;
  size_t extent = params->lines.size * step;
  float sum[SOFTMAX_TILE] = {0};
  for (size_t at = 0; at < extent; at += step) {
    ONNXI_MAP_ROW(y + at, width, i, x[at + i] - maximum[i]);
    params->exp(y + at, y + at, width);
    ONNXI_MAP_ROW(sum, width, i, sum[i] + y[at + i]);
  }
  for (size_t i = 0; i < width; i++) sum[i] = 1 / sum[i];
  for (size_t at = 0; at < extent; at += step) ONNXI_MAP_ROW(y + at, width, i, y[at + i] * sum[i]);
}

static void log_normalize_columns(const onnxi_softmax_params *params, const float *x, float *y,
                                  size_t width, const float *maximum) {
  size_t step = params->lines.inner;
  size_t extent = params->lines.size * step;
  float others[SOFTMAX_TILE] = {0};
  float maxima[SOFTMAX_TILE] = {0};
  float terms[SOFTMAX_TILE];
  for (size_t at = 0; at < extent; at += step) {
    ONNXI_MAP_ROW(y + at, width, i, x[at + i] - maximum[i]);
    params->exp(terms, y + at, width);
    ONNXI_MAP_ROW(others, width, i, others[i] + terms[i] * (float)(y[at + i] != 0));
    ONNXI_MAP_ROW(maxima, width, i, maxima[i] + (float)(y[at + i] == 0));
  }
  float shift[SOFTMAX_TILE] = {0};
  for (size_t i = 0; i < width; i++) shift[i] = log1pf(others[i] + (maxima[i] - 1));
  for (size_t at = 0; at < extent; at += step)
    ONNXI_MAP_ROW(y + at, width, i, y[at + i] - shift[i]);
}

/* Computes `width` lines that lie side by side, so that the inner loops run over neighbours. */
static void softmax_columns(const onnxi_softmax_params *params, const float *x, float *y,
                            size_t width) {
  size_t step = params->lines.inner;
  size_t extent = params->lines.size * step;
  float maximum[SOFTMAX_TILE] = {0};
  memcpy(maximum, x, width * sizeof *x);
  for (size_t at = step; at < extent; at += step)
    ONNXI_MAP_ROW(maximum, width, i, x[at + i] > maximum[i] ? x[at + i] : maximum[i]);
  if (params->logarithm)
    log_normalize_columns(params, x, y, width, maximum);
  else
    normalize_columns(params, x, y, width, maximum);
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
  size_t peak = 0;
  for (size_t at = 0; at < extent; at += step)
    if (x[at] > x[peak]) peak = at;
  double maximum = x[peak];

  /* This is the sum of exponentials less 1. It is NaN unless the maximum is finite. */
  double excess = 0;
  for (size_t at = 0; at < extent; at += step)
    excess += at == peak ? expm1(x[at] - maximum) : exp(x[at] - maximum);
  double log_sum = log1p(excess);

  for (size_t at = 0; at < extent; at += step) {
    double shifted = x[at] - maximum;
    y[at] = params->logarithm ? shifted - log_sum : exp(shifted) / (1 + excess);
  }
}

void onnxi_softmax_doubles(const onnxi_softmax_params *params, const double *x, double *y,
                           size_t first, size_t end) {
  for (size_t line = first; line < end; line++) {
    size_t start = onnxi_line_start(&params->lines, line);
    softmax_double_line(params, x + start, y + start);
  }
}
