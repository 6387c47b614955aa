/* Loops over rows of floats, written so that plain C vectorizes. */
#include "rows.h"

#include <math.h>

/* ---- Sums ---- */

/* Sums are taken in blocks, so that small terms are not lost beside a large total, and in two sets
 * of lanes, so that one addition need not wait for the last. */
enum { ROW_PAIR = 2 * ROW_LANES, ROW_BLOCK = 1024 };

float onnxi_row_sum(const float *x, size_t count) {
  float total = 0;
  size_t i = 0;
  while (count - i >= ROW_PAIR) {
    float a[ROW_LANES] = {0};
    float b[ROW_LANES] = {0};
    size_t end = i + onnxi_min_size(count - i, ROW_BLOCK);
    for (; i + ROW_PAIR <= end; i += ROW_PAIR) {
      EACH_LANE(k) a[k] += x[i + k];
      EACH_LANE(k) b[k] += x[i + ROW_LANES + k];
    }
    float block = 0;
    EACH_LANE(k) block += a[k] + b[k];
    total += block;
  }
  for (; i < count; i++) total += x[i];
  return total;
}

static float row_square(float x) { return x * x; }

float onnxi_row_squares(const float *x, size_t count, float center) {
  float total = 0;
  size_t i = 0;
  while (count - i >= ROW_PAIR) {
    float a[ROW_LANES] = {0};
    float b[ROW_LANES] = {0};
    size_t end = i + onnxi_min_size(count - i, ROW_BLOCK);
    for (; i + ROW_PAIR <= end; i += ROW_PAIR) {
      EACH_LANE(k) a[k] += row_square(x[i + k] - center);
      EACH_LANE(k) b[k] += row_square(x[i + ROW_LANES + k] - center);
    }
    float block = 0;
    EACH_LANE(k) block += a[k] + b[k];
    total += block;
  }
  for (; i < count; i++) total += row_square(x[i] - center);
  return total;
}

/* ---- Maximum and minimum ---- */

/* If either is NaN, this returns `x`. */
static float row_at_least(float x, float bound) { return bound > x ? bound : x; }

float onnxi_row_extreme(const float *x, size_t count, float sign) {
  float a[ROW_LANES];
  float b[ROW_LANES];
  float sum[ROW_LANES] = {0};
  EACH_LANE(k) a[k] = -INFINITY;
  EACH_LANE(k) b[k] = -INFINITY;
  size_t i = 0;
  for (; i + ROW_PAIR <= count; i += ROW_PAIR) {
    EACH_LANE(k) a[k] = row_at_least(a[k], sign * x[i + k]);
    EACH_LANE(k) b[k] = row_at_least(b[k], sign * x[i + ROW_LANES + k]);
    EACH_LANE(k) sum[k] += x[i + k] + x[i + ROW_LANES + k];
  }
  float best = -INFINITY;
  float total = 0;
  EACH_LANE(k) best = row_at_least(best, row_at_least(a[k], b[k]));
  EACH_LANE(k) total += sum[k];

  /* The comparisons ignore a NaN, but the sum shows it. Then the whole row is read again. */
  if (isnan(total)) i = 0;
  for (; i < count; i++) {
    if (isnan(x[i])) return x[i];
    best = row_at_least(best, sign * x[i]);
  }
  return sign * best;
}

/* ---- Affine maps ---- */

static int affine_clamps(onnxi_affine map) { return map.low != -INFINITY || map.high != INFINITY; }

void onnxi_row_affine(float *y, const float *x, size_t count, onnxi_affine map) {
  if (affine_clamps(map))
    ONNXI_MAP_ROW(y, count, i,
                  onnxi_clamp((x[i] - map.center) * map.factor + map.offset, map.low, map.high));
  else
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor + map.offset);
}

void onnxi_row_scaled(float *y, const float *x, size_t count, onnxi_affine map, const float *scale,
                      const float *bias) {
  if (bias)
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i] + bias[i]);
  else
    ONNXI_MAP_ROW(y, count, i, (x[i] - map.center) * map.factor * scale[i]);
  if (affine_clamps(map)) ONNXI_MAP_ROW(y, count, i, onnxi_clamp(y[i], map.low, map.high));
}
