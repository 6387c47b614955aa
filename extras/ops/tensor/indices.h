/* What the operators share that read or write at positions which another tensor gives. Not public.
 *
 * Input 0 is the data and input 1 holds the indices. An index may count from the end. All of them
 * are validated before any is used. */
#ifndef ONNXC_OPS_INDICES_H
#define ONNXC_OPS_INDICES_H

#include "copy.h"

enum { ONNXI_INPUT_INDICES = 1 };

/* ---- For rules ---- */

ONNX_LINKAGE void onnxi_validate_index_type(onnx_call *call);
/* Refuses indices of single elements, as GatherElements takes, whose shape does not fit the data.
 */
ONNX_LINKAGE void onnxi_validate_element_indices(onnx_call *call);
/* The length of a tuple of indices, as GatherND takes, which addresses the data's axes after the
 * first `batch_dims`. Returns -1 if it is unknown or refused. */
ONNX_LINKAGE int32_t onnxi_tuple_length(onnx_call *call, int64_t batch_dims);
/* Gives output 0 the shape of input 0, but with `removed` axes from `axis` on replaced by the
 * `added` sizes in `dims`. The output keeps its type. */
ONNX_LINKAGE void onnxi_splice_shape(onnx_call *call, int32_t axis, int32_t removed,
                                     const onnx_size *dims, int32_t added);

/* ---- For kernels. Those that validate return 0 if they refuse ---- */

ONNX_LINKAGE int onnxi_validate_index(onnx_call *call, int64_t index, int64_t size);
/* Validates all indices, as tuples that address `tuple_length` axes with the given sizes. */
ONNX_LINKAGE int onnxi_validate_indices(onnx_call *call, const onnx_size *sizes,
                                        size_t tuple_length);
/* Starts a walk whose first operand is the indices of single elements, and whose second is the data
 * at position 0 of the axis. */
ONNX_LINKAGE void onnxi_walk_element_indices(onnx_call *call, onnxi_walk *walk, int32_t axis);

static inline int64_t onnxi_index_at(const onnx_array *indices, size_t at) {
  if (indices->type == ONNX_INT64) return ((const int64_t *)indices->data)[at];
  return ((const int32_t *)indices->data)[at];
}

/* A validated index, counted from the front. */
static inline size_t onnxi_index_position(const onnx_array *indices, size_t at, int64_t size) {
  int64_t index = onnxi_index_at(indices, at);
  if (index < 0) index += size;
  return (size_t)index;
}

/* A validated tuple, as one position in all the axes that it addresses. */
static inline size_t onnxi_tuple_position(const onnx_array *indices, size_t tuple,
                                          const onnx_size *sizes, size_t tuple_length) {
  size_t position = 0;
  for (size_t k = 0; k < tuple_length; k++) {
    position *= (size_t)sizes[k];
    position += onnxi_index_position(indices, tuple * tuple_length + k, sizes[k]);
  }
  return position;
}

#endif
