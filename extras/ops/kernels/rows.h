/* Lines through a tensor, and loops over rows of floats that are written so that plain C
 * vectorizes. Not public. */
#ifndef ONNXC_KERNELS_ROWS_H
#define ONNXC_KERNELS_ROWS_H

#include "kernel.h"

/* ---- Lines ---- */

/* A tensor seen as [outer, size, inner]. An empty tensor has no lines. */
typedef struct {
  size_t count; /* The number of lines, which is outer * inner. */
  size_t size;  /* The number of elements in a line. */
  size_t inner; /* The distance between two of them. */
} onnxi_lines;

static inline size_t onnxi_line_start(const onnxi_lines *lines, size_t line) {
  return line / lines->inner * lines->inner * lines->size + line % lines->inner;
}

/* ---- Rows of floats. An output may be one of the inputs ---- */

ONNX_LINKAGE float onnxi_row_sum(const float *x, size_t count);
/* Returns the sum of (x - center)^2. */
ONNX_LINKAGE float onnxi_row_squares(const float *x, size_t count, float center);
/* Returns the maximum, or with a `sign` of -1 the minimum. Any NaN is the result. */
ONNX_LINKAGE float onnxi_row_extreme(const float *x, size_t count, float sign);

/* (x - center) * factor + offset, clamped between low and high. */
typedef struct {
  float center;
  float factor;
  float offset;
  float low;
  float high;
} onnxi_affine;

ONNX_LINKAGE void onnxi_row_affine(float *y, const float *x, size_t count, onnxi_affine map);
/* This multiplies by scale[i] too, and adds bias[i] in place of the offset. `bias` may be null. */
ONNX_LINKAGE void onnxi_row_scaled(float *y, const float *x, size_t count, onnxi_affine map,
                                   const float *scale, const float *bias);

/* ---- Writing loops that vectorize ---- */

/* Compilers make one instruction of a loop over the lanes, unless it both reads and writes through
 * pointers, which might overlap. That is why results wait in a local array. */
enum { ROW_LANES = 4 };
#define EACH_LANE(k) for (size_t k = 0; k < ROW_LANES; k++)

/* Sets y[i] = expression for each i below `count`, `width` elements at a time. The expression may
 * read any array at i, `y` included. */
#define ONNXI_MAP_LANES(type, width, y, count, i, expression)                                      \
  do {                                                                                             \
    size_t done = 0;                                                                               \
    for (; done + (width) <= (count); done += (width)) {                                           \
      type lanes[width];                                                                           \
      for (size_t lane = 0; lane < (width); lane++) {                                              \
        size_t i = done + lane;                                                                    \
        lanes[lane] = (expression);                                                                \
      }                                                                                            \
      for (size_t lane = 0; lane < (width); lane++) (y)[done + lane] = lanes[lane];                \
    }                                                                                              \
    for (size_t i = done; i < (count); i++) (y)[i] = (expression);                                 \
  } while (0)

/* This is the usual case, a row of floats. On a Cortex-M, lanes would only cost code. */
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define ONNXI_MAP_ROW(y, count, i, expression)                                                     \
  do {                                                                                             \
    for (size_t i = 0; i < (count); i++) (y)[i] = (expression);                                    \
  } while (0)
#else
#define ONNXI_MAP_ROW(y, count, i, expression)                                                     \
  ONNXI_MAP_LANES(float, ROW_LANES, y, count, i, expression)
#endif

#endif
