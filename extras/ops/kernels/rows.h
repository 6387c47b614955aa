/* Lines through a tensor, and loops over rows of floats that are written so that plain C
 * vectorizes. Not public. */
#ifndef ONNXC_KERNELS_ROWS_H
#define ONNXC_KERNELS_ROWS_H

#include "kernel.h"

/* A tensor seen as [outer, size, inner]: lines of `size` elements that lie `inner` apart. An empty
 * tensor has no lines. */
typedef struct {
  size_t count, size, inner;
} onnxi_lines;

static inline size_t onnxi_line_start(const onnxi_lines *lines, size_t line) {
  return line / lines->inner * lines->inner * lines->size + line % lines->inner;
}

/* ---- Rows of floats. An output may be one of the inputs ---- */

ONNX_LINKAGE float onnxi_row_sum(const float *x, size_t count);
/* The sum of (x - center)^2. */
ONNX_LINKAGE float onnxi_row_squares(const float *x, size_t count, float center);
/* The maximum, or with a `sign` of -1 the minimum. Any NaN is the result. */
ONNX_LINKAGE float onnxi_row_extreme(const float *x, size_t count, float sign);

/* (x - center) * factor + offset, held between low and high. */
typedef struct {
  float center, factor, offset, low, high;
} onnxi_affine;
ONNX_LINKAGE void onnxi_row_affine(float *y, const float *x, size_t count, onnxi_affine map);
/* The same with the factor times scale[i], and bias[i] for the offset. `bias` may be null. */
ONNX_LINKAGE void onnxi_row_scaled(float *y, const float *x, size_t count, onnxi_affine map,
                                   const float *scale, const float *bias);

/* Compilers make one instruction of a loop over the lanes, if it does not both read and write
 * through pointers. Hence the copies to local arrays. */
enum { ROW_LANES = 4 };
#define EACH_LANE(k) for (size_t k = 0; k < ROW_LANES; k++)

/* y[i] = expression, for each i below count; the expression may read any array at i. */
#define ONNXI_MAP_ROW(y, count, i, expression)                                                     \
  do {                                                                                             \
    size_t done = 0;                                                                               \
    for (; done + ROW_LANES <= (count); done += ROW_LANES) {                                       \
      float lanes[ROW_LANES];                                                                      \
      EACH_LANE(lane) {                                                                            \
        size_t i = done + lane;                                                                    \
        lanes[lane] = (expression);                                                                \
      }                                                                                            \
      EACH_LANE(lane)(y)[done + lane] = lanes[lane];                                               \
    }                                                                                              \
    for (size_t i = done; i < (count); i++) (y)[i] = (expression);                                 \
  } while (0)

#endif
