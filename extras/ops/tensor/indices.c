/* Validating tensors of indices, for the gathers and the scatters. */
#include "indices.h"

/* ---- For rules ---- */

void onnxi_validate_index_type(onnx_call *call) {
  int32_t type = onnx_in(call, ONNXI_INPUT_INDICES)->type;
  if (type && type != ONNX_INT64 && type != ONNX_INT32)
    onnx_refuse(call, "indices must be int32 or int64");
}

void onnxi_validate_element_indices(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int32_t axis = onnxi_data_axis(call, 0);
  onnxi_validate_index_type(call);
  if (axis < 0 || !onnxi_has_rank(call, ONNXI_INPUT_INDICES, x->rank, x->rank)) return;
  for (int32_t i = 0; i < x->rank; i++)
    if (i != axis && x->dims[i] >= 0 && indices->dims[i] > x->dims[i])
      onnx_refuse(call, "the indices are larger than the data on axis %d", (int)i);
}

int32_t onnxi_tuple_length(onnx_call *call, int64_t batch_dims) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  onnxi_validate_index_type(call);
  if (batch_dims < 0 || batch_dims >= ONNX_MAX_RANK) {
    onnx_refuse(call, "batch_dims is out of range");
    return -1;
  }
  int32_t least_rank = (int32_t)batch_dims + 1;
  if (!onnxi_has_rank(call, ONNXI_INPUT_INDICES, least_rank, ONNX_MAX_RANK)) return -1;
  if (!onnxi_has_rank(call, 0, least_rank, ONNX_MAX_RANK)) return -1;
  onnx_size length = indices->dims[indices->rank - 1];
  if (length < 0) return -1;
  if (length > x->rank - batch_dims) {
    onnx_refuse(call, "%lld indices in a tuple are more than the data has axes", (long long)length);
    return -1;
  }
  return (int32_t)length;
}

void onnxi_splice_shape(onnx_call *call, int32_t axis, int32_t removed, const onnx_size *dims,
                        int32_t added) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out(call, 0);
  onnx_shape_out(call, 0, y->type, NULL, x->rank - removed + added);
  for (int32_t i = 0; i < y->rank; i++) {
    if (i < axis)
      y->dims[i] = x->dims[i];
    else if (i < axis + added)
      y->dims[i] = dims[i - axis];
    else
      y->dims[i] = x->dims[i - added + removed];
  }
}

/* ---- For kernels ---- */

static inline int index_is_in_range(int64_t index, int64_t size) {
  return index >= -size && index < size;
}

int onnxi_validate_index(onnx_call *call, int64_t index, int64_t size) {
  if (index_is_in_range(index, size)) return 1;
  return onnx_refuse(call, "index %lld is out of range for the size %lld", (long long)index,
                     (long long)size);
}

int onnxi_validate_indices(onnx_call *call, const onnx_size *sizes, size_t tuple_length) {
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  size_t count = onnxi_elements(indices);
  size_t axis = 0;
  for (size_t i = 0; i < count; i++) {
    int64_t index = onnxi_index_at(indices, i);
    if (!index_is_in_range(index, sizes[axis]))
      return onnxi_validate_index(call, index, sizes[axis]);
    axis++;
    if (axis >= tuple_length) axis = 0;
  }
  return 1;
}

void onnxi_walk_element_indices(onnx_call *call, onnxi_walk *walk, int32_t axis) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  ptrdiff_t steps[ONNX_MAX_RANK];
  for (int32_t i = 0; i < x->rank; i++) steps[i] = (ptrdiff_t)onnxi_step_of(x, i);
  steps[axis] = 0;
  onnxi_walk_start(walk, indices);
  onnxi_walk_broadcast(walk, indices);
  onnxi_walk_strided(walk, steps, 0);
}
