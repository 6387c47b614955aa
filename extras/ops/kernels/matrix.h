/* A view of a matrix of floats. Not public. */
#ifndef ONNXC_KERNELS_MATRIX_H
#define ONNXC_KERNELS_MATRIX_H

#include "kernel.h"

/* Element (i, j) is at data[i * row_step + j * column_step]. */
typedef struct {
  const float *data;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
} onnxi_matrix;

#endif
