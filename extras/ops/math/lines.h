/* What reductions, normalizations and losses share: real numbers of either width, and fast loops
 * over rows of floats. Not public. */
#ifndef ONNXC_OPS_LINES_H
#define ONNXC_OPS_LINES_H

#include "../kernels/rows.h"
#include "../runtime/family.h"

/* The type to compute in: double if an input is, else float. Refuses a first input of integers. */
ONNX_LINKAGE int32_t onnxi_real_type(onnx_call *call);

static inline double onnxi_real_at(const void *data, int32_t type, size_t index) {
  return type == ONNX_FLOAT ? (double)((const float *)data)[index] : ((const double *)data)[index];
}

static inline void onnxi_set_real(void *data, int32_t type, size_t index, double value) {
  if (type == ONNX_FLOAT)
    ((float *)data)[index] = (float)value;
  else
    ((double *)data)[index] = value;
}

/* The lines that run through the axes from `first` to before `end`. */
ONNX_LINKAGE onnxi_lines onnxi_lines_of(const onnx_array *x, int32_t first, int32_t end);
/* The same for Softmax, LogSoftmax and Hardmax. Returns 0 if the axis is unknown or refused. */
ONNX_LINKAGE int onnxi_softmax_lines(onnx_call *call, onnxi_lines *lines);
ONNX_LINKAGE void onnxi_softmax_rule(onnx_call *call);

/* Runs `task` on ranges that together cover `count` rows of `size` elements, on several threads if
 * that is worth while. */
typedef void (*onnxi_rows_task)(const void *job, size_t first, size_t end);
ONNX_LINKAGE void onnxi_parallel_rows(onnx_call *call, size_t count, size_t size,
                                      onnxi_rows_task task, const void *job);

#endif
