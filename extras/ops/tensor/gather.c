/* Gather, GatherElements and GatherND, which read at positions that a second tensor gives. */
#include "indices.h"

/* ---- Gather ---- */

/* Gathers the sizes that inference knows. An index that is no number leaves its results unknown. */
static void gather_sizes(onnx_call *call, int32_t axis) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  if (onnx_array_count(indices) < 0) return;
  onnxi_move move;
  if (!onnxi_move_sizes(call, &move, 0, 0)) return;
  size_t outer = onnxi_span(x, 0, axis);
  size_t run = onnxi_step_of(x, axis) * move.size;
  size_t count = onnxi_elements(indices);
  onnx_size size = x->dims[axis];
  for (size_t k = 0; k < count; k++) {
    onnx_size index = onnxi_item(indices, k);
    if (!ONNXI_IS_NUMBER(index)) continue;
    if (!onnxi_validate_index(call, index, size)) continue;
    if (index < 0) index += size;
    for (size_t i = 0; i < outer; i++) {
      size_t source = i * (size_t)size + (size_t)index;
      memcpy(move.to + (i * count + k) * run, move.from + source * run, run);
    }
  }
}

static void gather_rule(onnx_call *call) {
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int32_t axis = onnxi_data_axis(call, 0);
  onnx_out(call, 0)->type = onnx_in(call, 0)->type;
  onnxi_validate_index_type(call);
  if (axis < 0 || indices->rank < 0) return;
  onnxi_splice_shape(call, axis, 1, indices->dims, indices->rank);
  if (onnxi_is_inferring(call)) gather_sizes(call, axis);
}

static void gather_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int32_t axis = onnxi_data_axis(call, 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  if (!onnxi_validate_indices(call, &x->dims[axis], 1)) return;
  size_t outer = onnxi_span(x, 0, axis);
  size_t run = onnxi_step_of(x, axis) * move.size;
  size_t count = onnxi_elements(indices);
  onnx_size size = x->dims[axis];
  const char *from = move.from;
  char *to = move.to;
  for (size_t i = 0; i < outer; i++) {
    for (size_t k = 0; k < count; k++) {
      onnxi_copy_run(to, from + onnxi_index_position(indices, k, size) * run, run);
      to += run;
    }
    from += (size_t)size * run;
  }
}

OPERATOR(Gather, gather_rule, gather_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- GatherElements ---- */

static void gather_elements_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  onnxi_validate_element_indices(call);
  if (indices->rank < 0)
    onnx_shape_out(call, 0, x->type, NULL, x->rank);
  else
    onnx_shape_out(call, 0, x->type, indices->dims, indices->rank);
}

static void gather_elements_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int32_t axis = onnxi_data_axis(call, 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  if (!onnxi_validate_indices(call, &x->dims[axis], 1)) return;
  size_t step = onnxi_step_of(x, axis);
  onnxi_walk walk;
  onnxi_walk_element_indices(call, &walk, axis);
  while (onnxi_walk_next(&walk)) {
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      size_t at = (size_t)(walk.at[0] + i);
      size_t line = (size_t)(walk.at[1] + i * walk.stride[1]);
      size_t source = line + onnxi_index_position(indices, at, x->dims[axis]) * step;
      onnxi_copy_run(move.to + at * move.size, move.from + source * move.size, move.size);
    }
  }
}

OPERATOR(GatherElements, gather_elements_rule, gather_elements_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- GatherND ---- */

static void gather_nd_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  onnx_array *y = onnx_out(call, 0);
  y->type = x->type;
  int64_t batch_dims = onnx_get_int(NODE(call), "batch_dims", 0);
  int32_t tuple_length = onnxi_tuple_length(call, batch_dims);
  if (tuple_length < 0) return;
  onnxi_splice_shape(call, 0, (int32_t)batch_dims + tuple_length, indices->dims, indices->rank - 1);
  for (int32_t i = 0; i < batch_dims; i++)
    y->dims[i] = onnxi_size_match(call, indices->dims[i], x->dims[i], "the batch sizes");
}

static void gather_nd_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  int32_t batch_dims = (int32_t)onnx_get_int(NODE(call), "batch_dims", 0);
  const onnx_size *sizes = x->dims + batch_dims;
  size_t tuple_length = (size_t)indices->dims[indices->rank - 1];
  if (!onnxi_validate_indices(call, sizes, tuple_length)) return;

  size_t batches = onnxi_span(x, 0, batch_dims);
  size_t batch_bytes = onnxi_span(x, batch_dims, x->rank) * move.size;
  size_t tuples = onnxi_span(indices, batch_dims, indices->rank - 1);
  size_t run = onnxi_span(x, batch_dims + (int32_t)tuple_length, x->rank) * move.size;
  for (size_t batch = 0; batch < batches; batch++) {
    const char *from = move.from + batch * batch_bytes;
    for (size_t tuple = batch * tuples; tuple < (batch + 1) * tuples; tuple++) {
      size_t position = onnxi_tuple_position(indices, tuple, sizes, tuple_length);
      onnxi_copy_run(move.to + tuple * run, from + position * run, run);
    }
  }
}

OPERATOR(GatherND, gather_nd_rule, gather_nd_kernel, 2, ONNX_MOVES_DATA, 0)
