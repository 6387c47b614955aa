/* Lines through a tensor, their division among threads, and loops over rows of floats that are
 * written so that plain C vectorizes. */
#include "rows.h"

#include <math.h>

int32_t onnx_real_type(onnx_call *call) {
  int32_t first = onnx_in(call, 0)->type;
  if (!onnx_is_float(first))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(first));
  for (size_t i = 0; i < NODE(call)->input.count; i++)
    if (onnx_in(call, i)->type == ONNX_DOUBLE) return ONNX_DOUBLE;
  return ONNX_FLOAT;
}

onnx_lines onnx_lines_of(const onnx_array *x, int32_t first, int32_t end) {
  onnx_lines lines = {0, onnx_span(x, first, end), onnx_span(x, end, x->rank)};
  if (lines.size) lines.count = onnx_elements(x) / lines.size;
  return lines;
}

/* ---- Threads ---- */

typedef struct {
  onnx_rows_task task;
  const void *job;
  size_t count, share;
} row_shares;

static void run_row_share(void *user, size_t index) {
  const row_shares *shares = (const row_shares *)user;
  size_t first = index * shares->share, end = first + shares->share;
  shares->task(shares->job, first, end < shares->count ? end : shares->count);
}

void onnx_parallel_rows(onnx_call *call, size_t count, size_t size, onnx_rows_task task,
                        const void *job) {
  enum { WORTH_THREADS = 1 << 15 };
  size_t parts = count * size < WORTH_THREADS ? 1 : onnx_threads(call);
  row_shares shares = {task, job, count, (count + parts - 1) / parts};
  if (count) onnx_parallel(call, (count + shares.share - 1) / shares.share, run_row_share, &shares);
}

/* ---- Rows of floats ---- */

/* Sums are taken in blocks, so that small terms are not lost beside a large total, and in two sets
 * of lanes, so that one addition need not wait for the last. */
enum { ROW_PAIR = 2 * ROW_LANES, ROW_BLOCK = 1024 };

float onnx_row_sum(const float *x, size_t count) {
  float total = 0;
  size_t i = 0;
  while (count - i >= ROW_PAIR) {
    float a[ROW_LANES] = {0}, b[ROW_LANES] = {0}, block = 0;
    for (size_t end = count - i < ROW_BLOCK ? count : i + ROW_BLOCK; i + ROW_PAIR <= end;
         i += ROW_PAIR) {
      EACH_LANE(k) a[k] += x[i + k];
      EACH_LANE(k) b[k] += x[i + ROW_LANES + k];
    }
    EACH_LANE(k) block += a[k] + b[k];
    total += block;
  }
  for (; i < count; i++) total += x[i];
  return total;
}

static float squared_float(float x) { return x * x; }

float onnx_row_squares(const float *x, size_t count, float center) {
  float total = 0;
  size_t i = 0;
  while (count - i >= ROW_PAIR) {
    float a[ROW_LANES] = {0}, b[ROW_LANES] = {0}, block = 0;
    for (size_t end = count - i < ROW_BLOCK ? count : i + ROW_BLOCK; i + ROW_PAIR <= end;
         i += ROW_PAIR) {
      EACH_LANE(k) a[k] += squared_float(x[i + k] - center);
      EACH_LANE(k) b[k] += squared_float(x[i + ROW_LANES + k] - center);
    }
    EACH_LANE(k) block += a[k] + b[k];
    total += block;
  }
  for (; i < count; i++) total += squared_float(x[i] - center);
  return total;
}

/* Each gives `x` if that is NaN, and `x` too if the bound is. */
static float at_least_float(float x, float bound) { return bound > x ? bound : x; }
static float at_most_float(float x, float bound) { return bound < x ? bound : x; }

float onnx_row_extreme(const float *x, size_t count, float sign) {
  float a[ROW_LANES], b[ROW_LANES], sum[ROW_LANES] = {0}, best = -INFINITY, total = 0;
  size_t i = 0;
  EACH_LANE(k) a[k] = b[k] = best;
  for (; i + ROW_PAIR <= count; i += ROW_PAIR) {
    EACH_LANE(k) a[k] = at_least_float(a[k], sign * x[i + k]);
    EACH_LANE(k) b[k] = at_least_float(b[k], sign * x[i + ROW_LANES + k]);
    EACH_LANE(k) sum[k] += x[i + k] + x[i + ROW_LANES + k];
  }
  EACH_LANE(k) best = at_least_float(best, at_least_float(a[k], b[k]));
  EACH_LANE(k) total += sum[k];
  /* The lanes pass over a NaN, but their sum does not: then all is read again. */
  for (i = isnan(total) ? 0 : i; i < count; i++) {
    if (isnan(x[i])) return x[i];
    best = at_least_float(best, sign * x[i]);
  }
  return sign * best;
}

static float held_float(float x, float low, float high) {
  return at_most_float(at_least_float(x, low), high);
}

void onnx_row_affine(float *y, const float *x, size_t count, onnx_affine map) {
  if (map.low == -INFINITY && map.high == INFINITY)
    MAP_ROW(y, count, i, (x[i] - map.center) * map.factor + map.offset);
  else
    MAP_ROW(y, count, i,
            held_float((x[i] - map.center) * map.factor + map.offset, map.low, map.high));
}

void onnx_row_scaled(float *y, const float *x, size_t count, onnx_affine map, const float *scale,
                     const float *bias) {
  if (bias)
    MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i] + bias[i]);
  else
    MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i]);
  if (map.low != -INFINITY || map.high != INFINITY)
    MAP_ROW(y, count, i, held_float(y[i], map.low, map.high));
}
