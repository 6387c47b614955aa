/* What reductions, normalizations and losses share: real numbers of either width, the lines
 * through a tensor, and their division among threads. Not public. */
#ifndef ONNXC_OPS_LINES_H
#define ONNXC_OPS_LINES_H

#include "../kernels/rows.h"
#include "../runtime/family.h"

/* Returns the type to compute in, which is double if any input is and otherwise float. It refuses a
 * first input that holds no floating-point numbers. */
ONNX_LINKAGE int32_t onnxi_real_type(onnx_call *call);

/* For these two, `type` is float or double. */
static inline double onnxi_real_at(const void *data, int32_t type, size_t index) {
  if (type == ONNX_FLOAT) return (double)((const float *)data)[index];
  return ((const double *)data)[index];
}

static inline void onnxi_set_real(void *data, int32_t type, size_t index, double value) {
  if (type == ONNX_FLOAT)
    ((float *)data)[index] = (float)value;
  else
    ((double *)data)[index] = value;
}

/* Returns the lines that run through the axes from `first` to before `end`. */
ONNX_LINKAGE onnxi_lines onnxi_lines_of(const onnx_array *x, int32_t first, int32_t end);
/* Sets the lines of Softmax, LogSoftmax or Hardmax. Returns 0 if the axis is unknown or refused. */
ONNX_LINKAGE int onnxi_softmax_lines(onnx_call *call, onnxi_lines *lines);
ONNX_LINKAGE void onnxi_softmax_rule(onnx_call *call);
/* Returns a bit for each axis that a Reduce operator reduces. Its axes must be known. */
ONNX_LINKAGE uint32_t onnxi_reduced_axes(onnx_call *call);

/* Runs `task` on ranges that together cover `count` rows of `size` elements, on several threads if
 * that is worthwhile. */
typedef void (*onnxi_rows_task)(const void *job, size_t first, size_t end);
ONNX_LINKAGE void onnxi_parallel_rows(onnx_call *call, size_t count, size_t size,
                                      onnxi_rows_task task, const void *job);

#endif
