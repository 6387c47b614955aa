/* Loops over rows of floats, written so that plain C vectorizes. */
#include "rows.h"

#include <math.h>

/* Sums are taken in blocks, so that small terms are not lost beside a large total, and in two sets
 * of lanes, so that one addition need not wait for the last. */
enum { ROW_PAIR = 2 * ROW_LANES, ROW_BLOCK = 1024 };

float onnxi_row_sum(const float *x, size_t count) {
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

float onnxi_row_squares(const float *x, size_t count, float center) {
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

float onnxi_row_extreme(const float *x, size_t count, float sign) {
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

void onnxi_row_affine(float *y, const float *x, size_t count, onnxi_affine map) {
  if (map.low == -INFINITY && map.high == INFINITY)
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor + map.offset);
  else
    ONNXI_MAP_ROW(y, count, i,
                  held_float((x[i] - map.center) * map.factor + map.offset, map.low, map.high));
}

void onnxi_row_scaled(float *y, const float *x, size_t count, onnxi_affine map, const float *scale,
                      const float *bias) {
  if (bias)
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i] + bias[i]);
  else
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i]);
  if (map.low != -INFINITY || map.high != INFINITY)
    ONNXI_MAP_ROW(y, count, i, held_float(y[i], map.low, map.high));
}
