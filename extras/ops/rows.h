/* What reductions, normalizations and losses share: real numbers of either width, and fast loops
 * over rows of floats. Not public. */
#ifndef ONNXC_OPS_ROWS_H
#define ONNXC_OPS_ROWS_H

#include "family.h"

/* The type to compute in: double if an input is, else float. Refuses a first input of integers. */
ONNX_LINKAGE int32_t onnx_real_type(onnx_call *call);

static inline double real_at(const void *data, int32_t type, size_t index) {
  return type == ONNX_FLOAT ? (double)((const float *)data)[index] : ((const double *)data)[index];
}

static inline void set_real(void *data, int32_t type, size_t index, double value) {
  if (type == ONNX_FLOAT)
    ((float *)data)[index] = (float)value;
  else
    ((double *)data)[index] = value;
}

/* A tensor seen as [outer, size, inner]: lines of `size` elements that lie `inner` apart. An empty
 * tensor has no lines. */
typedef struct {
  size_t count, size, inner;
} onnx_lines;

/* The lines that run through the axes from `first` to before `end`. */
ONNX_LINKAGE onnx_lines onnx_lines_of(const onnx_array *x, int32_t first, int32_t end);
/* The same for Softmax, LogSoftmax and Hardmax. Returns 0 if the axis is unknown or refused. */
ONNX_LINKAGE int onnx_softmax_lines(onnx_call *call, onnx_lines *lines);
ONNX_LINKAGE void onnx_softmax_rule(onnx_call *call);

static inline size_t line_start(const onnx_lines *lines, size_t line) {
  return line / lines->inner * lines->inner * lines->size + line % lines->inner;
}

/* Runs `task` on ranges that together cover `count` rows of `size` elements, on several threads if
 * that is worth while. */
typedef void (*onnx_rows_task)(const void *job, size_t first, size_t end);
ONNX_LINKAGE void onnx_parallel_rows(onnx_call *call, size_t count, size_t size,
                                     onnx_rows_task task, const void *job);

/* ---- Rows of floats. An output may be one of the inputs ---- */

ONNX_LINKAGE float onnx_row_sum(const float *x, size_t count);
/* The sum of (x - center)^2. */
ONNX_LINKAGE float onnx_row_squares(const float *x, size_t count, float center);
/* The maximum, or with a `sign` of -1 the minimum. Any NaN is the result. */
ONNX_LINKAGE float onnx_row_extreme(const float *x, size_t count, float sign);

/* (x - center) * factor + offset, held between low and high. */
typedef struct {
  float center, factor, offset, low, high;
} onnx_affine;
ONNX_LINKAGE void onnx_row_affine(float *y, const float *x, size_t count, onnx_affine map);
/* The same with the factor times scale[i], and bias[i] for the offset. `bias` may be null. */
ONNX_LINKAGE void onnx_row_scaled(float *y, const float *x, size_t count, onnx_affine map,
                                  const float *scale, const float *bias);

/* Compilers make one instruction of a loop over the lanes, if it does not both read and write
 * through pointers. Hence the copies to local arrays. */
enum { ROW_LANES = 4 };
#define EACH_LANE(k) for (size_t k = 0; k < ROW_LANES; k++)

/* y[i] = expression, for each i below count; the expression may read any array at i. */
#define MAP_ROW(y, count, i, expression)                                                           \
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
