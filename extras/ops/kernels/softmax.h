/* Softmax and its logarithm, along the lines of a tensor. Not public. */
#ifndef ONNXC_KERNELS_SOFTMAX_H
#define ONNXC_KERNELS_SOFTMAX_H

#include "functions.h"
#include "rows.h"

typedef struct {
  onnxi_lines lines;
  int logarithm;            /* Nonzero for LogSoftmax. */
  onnxi_array_function exp; /* Only floats use it. */
} onnxi_softmax_params;

/* Each computes the lines from `first` to before `end`. `y` may equal `x`. */
ONNX_LINKAGE void onnxi_softmax_floats(const onnxi_softmax_params *params, const float *x, float *y,
                                       size_t first, size_t end);
ONNX_LINKAGE void onnxi_softmax_doubles(const onnxi_softmax_params *params, const double *x,
                                        double *y, size_t first, size_t end);

#endif
