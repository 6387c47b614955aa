/* Products of rows of 8-bit integers with a matrix of int8 weights. Not public.
 *
 * The caller makes sure that no size is 0, and that sums fit an int32. */
#ifndef ONNXC_KERNELS_INT8_DENSE_H
#define ONNXC_KERNELS_INT8_DENSE_H

#include "pairs.h"
#include "sums.h"

typedef struct {
  size_t rows;
  size_t depth;
  size_t filters;
  const int8_t *weight_zero_points; /* One for each filter, or null if all are 0. */
  onnxi_byte_coding input;
  onnxi_requantization output;
} onnxi_int8_dense_params;

/* Packed weights are squares of four filters by four elements, padded with zeros. The squares of
 * the same four filters lie together. */
ONNX_LINKAGE size_t onnxi_int8_dense_packed_size(const onnxi_int8_dense_params *params);
ONNX_LINKAGE size_t onnxi_int8_dense_packed_index(const onnxi_int8_dense_params *params,
                                                  size_t filter, size_t element);
ONNX_LINKAGE size_t onnxi_int8_dense_workspace_size(const onnxi_int8_dense_params *params);
/* `y` may overlap `x` if it starts at least this many bytes earlier. */
ONNX_LINKAGE size_t onnxi_int8_dense_margin(const onnxi_int8_dense_params *params);
/* Takes packed weights, and a workspace that is aligned as int32. */
ONNX_LINKAGE void onnxi_int8_dense(const onnxi_int8_dense_params *params, const void *x,
                                   const int8_t *weights, void *y, void *workspace);

/* Takes weights as they lie in a model. For those of MatMul, `filter_step` is 1 and `depth_step`
 * the number of filters. `y` may not overlap `x`. */
ONNX_LINKAGE void onnxi_int8_dense_strided(const onnxi_int8_dense_params *params, const void *x,
                                           const int8_t *weights, size_t filter_step,
                                           size_t depth_step, void *y);

#endif
