/* Operators that read or write at positions that another tensor gives. Each one is checked. */
#include "copy.h"

#include <math.h>

/* ---- Indices ---- */

static void check_index_type(onnx_call *call) {
  int32_t type = onnx_in(call, 1)->type;
  if (type && type != ONNX_INT64 && type != ONNX_INT32)
    onnx_refuse(call, "indices must be int32 or int64");
}

static inline int64_t given_index(const onnx_array *indices, size_t at) {
  return indices->type == ONNX_INT64 ? ((const int64_t *)indices->data)[at]
                                     : ((const int32_t *)indices->data)[at];
}

static int check_index(onnx_call *call, int64_t index, int64_t size) {
  return (index >= -size && index < size) ||
         onnx_refuse(call, "index %lld is out of range for the size %lld", (long long)index,
                     (long long)size);
}

/* Checks all of input 1 before any is used. They index the `width` axes of `sizes` in turn. */
static int check_indices(onnx_call *call, const onnx_size *sizes, size_t width) {
  const onnx_array *indices = onnx_in(call, 1);
  size_t count = onnxi_elements(indices);
  for (size_t i = 0, k = 0; i < count; i++, k = k + 1 < width ? k + 1 : 0)
    if (!check_index(call, given_index(indices, i), sizes[k])) return 0;
  return 1;
}

/* A checked index, counted from the start. */
static inline size_t position_at(const onnx_array *indices, size_t at, int64_t size) {
  int64_t index = given_index(indices, at);
  return (size_t)(index < 0 ? index + size : index);
}

/* The same for tuple number `at`, as one index into all its axes. */
static size_t tuple_position(const onnx_array *indices, size_t at, const onnx_size *sizes,
                             size_t width) {
  size_t position = 0;
  for (size_t k = 0; k < width; k++)
    position = position * (size_t)sizes[k] + position_at(indices, at * width + k, sizes[k]);
  return position;
}

static int32_t indexed_axis(onnx_call *call, int64_t fallback) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", fallback), onnx_in(call, 0)->rank);
}

/* Gives output 0 the shape of `outer`, with `removed` axes from `axis` replaced by `dims`. */
static void splice_shape(onnx_call *call, const onnx_array *outer, int32_t axis, int32_t removed,
                         const onnx_size *dims, int32_t rank) {
  onnx_array *y =
      onnx_shape_out(call, 0, onnx_out(call, 0)->type, NULL, outer->rank - removed + rank);
  for (int32_t i = 0; i < y->rank; i++)
    y->dims[i] = i < axis          ? outer->dims[i]
                 : i < axis + rank ? dims[i - axis]
                                   : outer->dims[i - rank + removed];
}

/* ---- Gather ---- */

static void gather_sizes(onnx_call *call, int32_t axis) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  onnxi_move move;
  if (onnx_array_count(indices) < 0 || !onnxi_move_sizes(call, &move, 0, 0)) return;
  size_t outer = onnxi_span(x, 0, axis), run = onnxi_step_of(x, axis) * move.size;
  size_t count = onnxi_elements(indices), size = (size_t)x->dims[axis];
  for (size_t k = 0; k < count; k++) {
    onnx_size index = onnxi_item(indices, k);
    if (!ONNXI_IS_NUMBER(index) || !check_index(call, index, x->dims[axis])) continue;
    size_t position = (size_t)(index < 0 ? index + x->dims[axis] : index);
    for (size_t i = 0; i < outer; i++)
      memcpy(move.to + (i * count + k) * run, move.from + (i * size + position) * run, run);
  }
}

static void gather_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, 0);
  onnx_out(call, 0)->type = x->type;
  check_index_type(call);
  if (axis < 0 || indices->rank < 0) return;
  splice_shape(call, x, axis, 1, indices->dims, indices->rank);
  if (onnxi_is_inferring(call)) gather_sizes(call, axis);
}

static void gather_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0) || !check_indices(call, x->dims + axis, 1)) return;
  size_t run = onnxi_step_of(x, axis) * move.size, count = onnxi_elements(indices);
  const onnx_size size = x->dims[axis];
  const char *from = move.from;
  char *to = move.to;
  for (size_t outer = onnxi_span(x, 0, axis); outer--; from += (size_t)size * run)
    for (size_t k = 0; k < count; k++, to += run)
      onnxi_copy_run(to, from + position_at(indices, k, size) * run, run);
}

OPERATOR(Gather, gather_rule, gather_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- What the scatters share ---- */

enum { SCATTER_REPLACES, SCATTER_ADDS, SCATTER_MULTIPLIES, SCATTER_MAX, SCATTER_MIN };

static int scatter_reduction(onnx_call *call) {
  return onnxi_choice(call, "reduction", "none add mul max min");
}

static void scatter_output(onnx_call *call, size_t updates) {
  int32_t type = onnx_in(call, 0)->type, other = onnx_in(call, updates)->type;
  onnx_out_like(call, 0, onnx_in(call, 0))->type = type ? type : other;
  if (type && other && type != other)
    onnx_refuse(call, "the updates must be %s like the data", onnx_data_type_name(type));
}

/* Copies the data to the output, and readies the move of the updates: in a type to compute in, if
 * there is a reduction. */
static int start_scatter(onnx_call *call, onnxi_move *move, size_t updates, int reduction) {
  int32_t type = onnx_out(call, 0)->type;
  move->type = !reduction                                   ? onnxi_unpacked_type(type)
               : type == ONNX_DOUBLE || type == ONNX_UINT64 ? type
               : onnxi_is_float(type)                       ? ONNX_FLOAT
                                                            : ONNX_INT64;
  move->size = onnxi_element_size(call, move->type);
  const void *data = onnx_read_as(call, 0, move->type);
  move->from = (const char *)onnx_read_as(call, updates, move->type);
  move->to = (char *)onnx_write_as(call, 0, move->type);
  if (!onnx_ready(call) || !move->to) return 0;
  size_t count = onnxi_elements(onnx_in(call, 0));
  if (count) memcpy(move->to, data, count * move->size);
  return onnxi_elements(onnx_in(call, updates)) > 0;
}

/* Sums and products are taken in `Wrapping`. A NaN wins a comparison, as in Max and Min. */
#define REDUCE_UPDATES(T, Wrapping, is_nan)                                                        \
  for (size_t i = 0; i < count; i++) {                                                             \
    T *y = (T *)(void *)move->to + to + i, u = ((const T *)(const void *)move->from)[from + i];    \
    if (reduction == SCATTER_ADDS)                                                                 \
      *y = (T)((Wrapping)*y + (Wrapping)u);                                                        \
    else if (reduction == SCATTER_MULTIPLIES)                                                      \
      *y = (T)((Wrapping)*y * (Wrapping)u);                                                        \
    else if ((reduction == SCATTER_MAX ? u > *y : u < *y) || (is_nan))                             \
      *y = u;                                                                                      \
  }

static void apply_updates(const onnxi_move *move, int reduction, size_t to, size_t from,
                          size_t count) {
  if (!reduction) {
    onnxi_copy_run(move->to + to * move->size, move->from + from * move->size, count * move->size);
  } else if (move->type == ONNX_FLOAT) {
    REDUCE_UPDATES(float, float, isnan(u))
  } else if (move->type == ONNX_DOUBLE) {
    REDUCE_UPDATES(double, double, isnan(u))
  } else if (move->type == ONNX_INT64) {
    REDUCE_UPDATES(int64_t, uint64_t, 0)
  } else {
    REDUCE_UPDATES(uint64_t, uint64_t, 0)
  }
}

/* ---- GatherElements, ScatterElements and Scatter ---- */

static void check_element_indices(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, 0);
  check_index_type(call);
  if (axis < 0 || !onnxi_has_rank(call, 1, x->rank, x->rank)) return;
  for (int32_t i = 0; i < x->rank; i++)
    if (i != axis && x->dims[i] >= 0 && indices->dims[i] > x->dims[i])
      onnx_refuse(call, "the indices are larger than the data on axis %d", (int)i);
}

/* Walks the indices, and with them the data at position 0 of the axis. */
static int walk_elements(onnx_call *call, onnxi_walk *walk, int32_t axis) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  ptrdiff_t steps[ONNX_MAX_RANK];
  for (int32_t i = 0; i < x->rank; i++) steps[i] = i == axis ? 0 : (ptrdiff_t)onnxi_step_of(x, i);
  onnxi_walk_start(walk, indices);
  onnxi_walk_broadcast(walk, indices);
  onnxi_walk_strided(walk, steps, 0);
  return check_indices(call, x->dims + axis, 1);
}

static void gather_elements_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  check_element_indices(call);
  if (indices->rank < 0)
    onnx_shape_out(call, 0, x->type, NULL, x->rank);
  else
    onnx_shape_out(call, 0, x->type, indices->dims, indices->rank);
}

static void gather_elements_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, 0);
  onnxi_move move;
  onnxi_walk walk;
  if (!onnxi_move_data(call, &move, 0, 0) || !walk_elements(call, &walk, axis)) return;
  size_t step = onnxi_step_of(x, axis);
  while (onnxi_walk_next(&walk))
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      size_t at = (size_t)(walk.at[0] + i), base = (size_t)(walk.at[1] + i * walk.stride[1]);
      size_t from = base + position_at(indices, at, x->dims[axis]) * step;
      onnxi_copy_run(move.to + at * move.size, move.from + from * move.size, move.size);
    }
}

static void scatter_elements_rule(onnx_call *call) {
  const onnx_array *indices = onnx_in(call, 1);
  scatter_output(call, 2);
  scatter_reduction(call);
  check_element_indices(call);
  if (indices->rank < 0 || !onnxi_has_rank(call, 2, indices->rank, indices->rank)) return;
  for (int32_t i = 0; i < indices->rank; i++)
    onnxi_size_match(call, indices->dims[i], onnx_in(call, 2)->dims[i],
                     "the sizes of indices and updates");
}

static void scatter_elements_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, 0);
  int reduction = scatter_reduction(call);
  onnxi_move move;
  onnxi_walk walk;
  if (!start_scatter(call, &move, 2, reduction) || !walk_elements(call, &walk, axis)) return;
  size_t step = onnxi_step_of(x, axis);
  while (onnxi_walk_next(&walk))
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      size_t at = (size_t)(walk.at[0] + i), base = (size_t)(walk.at[1] + i * walk.stride[1]);
      apply_updates(&move, reduction, base + position_at(indices, at, x->dims[axis]) * step, at, 1);
    }
}

OPERATOR(GatherElements, gather_elements_rule, gather_elements_kernel, 2, ONNX_MOVES_DATA, 0)
OPERATOR(ScatterElements, scatter_elements_rule, scatter_elements_kernel, 3, 0, 0)
OPERATOR(Scatter, scatter_elements_rule, scatter_elements_kernel, 3, 0, 0)

/* ---- GatherND and ScatterND ---- */

/* The length of a tuple of indices, which address the data's axes after `batch`; or -1. */
static int32_t tuple_width(onnx_call *call, int64_t batch) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  check_index_type(call);
  if (batch < 0 || batch >= ONNX_MAX_RANK)
    return onnx_refuse(call, "batch_dims is out of range") - 1;
  if (!onnxi_has_rank(call, 1, (int32_t)batch + 1, ONNX_MAX_RANK) ||
      !onnxi_has_rank(call, 0, (int32_t)batch + 1, ONNX_MAX_RANK))
    return -1;
  onnx_size width = indices->dims[indices->rank - 1];
  if (width > x->rank - batch)
    return onnx_refuse(call, "%lld indices in a tuple are more than the data has axes",
                       (long long)width) -
           1;
  return width < 0 ? -1 : (int32_t)width;
}

static void gather_nd_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int64_t batch = onnx_get_int(NODE(call), "batch_dims", 0);
  int32_t width = tuple_width(call, batch);
  onnx_array *y = onnx_out(call, 0);
  y->type = x->type;
  if (width < 0) return;
  splice_shape(call, x, 0, (int32_t)batch + width, indices->dims, indices->rank - 1);
  for (int32_t i = 0; i < batch; i++)
    y->dims[i] = onnxi_size_match(call, indices->dims[i], x->dims[i], "the batch sizes");
}

static void gather_nd_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t batch = (int32_t)onnx_get_int(NODE(call), "batch_dims", 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  size_t width = (size_t)indices->dims[indices->rank - 1], at = 0;
  size_t run = onnxi_span(x, batch + (int32_t)width, x->rank) * move.size;
  size_t count = onnxi_span(indices, batch, indices->rank - 1);
  if (!check_indices(call, x->dims + batch, width)) return;
  for (size_t outer = onnxi_span(x, 0, batch); outer--;) {
    for (size_t k = 0; k < count; k++, at++)
      onnxi_copy_run(move.to + at * run,
                     move.from + tuple_position(indices, at, x->dims + batch, width) * run, run);
    move.from += onnxi_span(x, batch, x->rank) * move.size;
  }
}

static void scatter_nd_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int32_t width = tuple_width(call, 0), lead = indices->rank - 1, rank = lead + x->rank - width;
  scatter_output(call, 2);
  scatter_reduction(call);
  if (width < 0 || !onnxi_has_rank(call, 2, rank, rank)) return;
  for (int32_t i = 0; i < rank; i++)
    onnxi_size_match(call, onnx_in(call, 2)->dims[i],
                     i < lead ? indices->dims[i] : x->dims[i - lead + width],
                     "the sizes of the updates and of what they replace");
}

static void scatter_nd_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  int reduction = scatter_reduction(call);
  onnxi_move move;
  if (!start_scatter(call, &move, 2, reduction)) return;
  size_t width = (size_t)indices->dims[indices->rank - 1];
  size_t run = onnxi_span(x, (int32_t)width, x->rank);
  size_t count = onnxi_span(indices, 0, indices->rank - 1);
  if (!check_indices(call, x->dims, width)) return;
  for (size_t k = 0; k < count; k++)
    apply_updates(&move, reduction, tuple_position(indices, k, x->dims, width) * run, k * run, run);
}

OPERATOR(GatherND, gather_nd_rule, gather_nd_kernel, 2, ONNX_MOVES_DATA, 0)
OPERATOR(ScatterND, scatter_nd_rule, scatter_nd_kernel, 3, 0, 0)

/* ---- TensorScatter ---- */

static void tensor_scatter_rule(onnx_call *call) {
  const onnx_array *cache = onnx_in(call, 0), *update = onnx_in(call, 1);
  int32_t axis = indexed_axis(call, -2);
  scatter_output(call, 1);
  onnxi_choice(call, "mode", "linear circular");
  if (!axis) onnx_refuse(call, "the axis must not be that of the batch");
  if (axis <= 0 || !onnxi_has_rank(call, 1, cache->rank, cache->rank)) return;
  for (int32_t i = 0; i < cache->rank; i++)
    if (i != axis)
      onnxi_size_match(call, cache->dims[i], update->dims[i], "sizes on the other axes");
  if (cache->dims[axis] >= 0 && update->dims[axis] > cache->dims[axis])
    onnx_refuse(call, "the update is longer than the cache");
  if (onnxi_has_rank(call, 2, 1, 1))
    onnxi_size_match(call, cache->dims[0], onnx_in(call, 2)->dims[0],
                     "the batch size and the number of write_indices");
}

static void tensor_scatter_kernel(onnx_call *call) {
  const onnx_array *cache = onnx_in(call, 0);
  const int64_t *starts = (const int64_t *)onnx_read_as(call, 2, ONNX_INT64);
  int32_t axis = indexed_axis(call, -2);
  int circular = onnxi_choice(call, "mode", "linear circular");
  onnxi_move move;
  if (!start_scatter(call, &move, 1, SCATTER_REPLACES)) return;
  int64_t room = cache->dims[axis], length = onnx_in(call, 1)->dims[axis];
  size_t run = onnxi_step_of(cache, axis), per_sample = onnxi_span(cache, 1, axis);
  for (size_t i = 0; i < (size_t)cache->dims[0] * per_sample; i++) {
    int64_t start = starts ? starts[i / per_sample] : 0;
    if (circular) start = (start % room + room) % room;
    if (!circular && (start < 0 || start > room - length)) {
      onnx_refuse(call, "the update does not fit the cache at index %lld", (long long)start);
      return;
    }
    size_t to = i * (size_t)room * run, from = i * (size_t)length * run;
    size_t head = (size_t)(length < room - start ? length : room - start) * run;
    apply_updates(&move, SCATTER_REPLACES, to + (size_t)start * run, from, head);
    apply_updates(&move, SCATTER_REPLACES, to, from + head, (size_t)length * run - head);
  }
}

OPERATOR(TensorScatter, tensor_scatter_rule, tensor_scatter_kernel, 2, 0, 0)

/* ---- Compress ---- */

/* Without an axis the input is taken as flat. */
static int32_t compress_axis(onnx_call *call) {
  return onnx_find_attribute(NODE(call), "axis") ? indexed_axis(call, 0) : -1;
}

static void compress_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *condition = onnx_in(call, 1);
  int flat = !onnx_find_attribute(NODE(call), "axis");
  int32_t axis = compress_axis(call);
  onnx_array *y = flat ? onnx_shape_out(call, 0, x->type, NULL, 1) : onnx_out_like(call, 0, x);
  if (!flat && axis < 0) return;
  onnx_size *kept = &y->dims[flat ? 0 : axis], size = flat ? onnx_array_count(x) : x->dims[axis];
  *kept = ONNX_UNKNOWN;
  if (condition->type && condition->type != ONNX_BOOL)
    onnx_refuse(call, "the condition must be bool");
  if (!onnxi_has_rank(call, 1, 1, 1) || condition->type != ONNX_BOOL || !condition->data) return;
  *kept = 0;
  for (int64_t i = 0; i < condition->dims[0]; i++)
    if (((const uint8_t *)condition->data)[i] && (size < 0 || check_index(call, i, size))) ++*kept;
}

static void compress_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *condition = onnx_in(call, 1);
  int32_t axis = compress_axis(call);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  size_t run = (axis < 0 ? 1 : onnxi_step_of(x, axis)) * move.size;
  size_t size = axis < 0 ? onnxi_elements(x) : (size_t)x->dims[axis];
  size_t count = onnxi_elements(condition) < size ? onnxi_elements(condition) : size;
  for (size_t outer = onnxi_span(x, 0, axis); outer--; move.from += size * run)
    for (size_t k = 0; k < count; k++) {
      if (!((const uint8_t *)condition->data)[k]) continue;
      onnxi_copy_run(move.to, move.from + k * run, run);
      move.to += run;
    }
}

OPERATOR(Compress, compress_rule, compress_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- NonZero ---- */

static void non_zero_rule(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  onnx_shape_out(call, 0, ONNX_INT64, NULL, 2)->dims[0] = rank < 0 ? ONNX_UNKNOWN : rank;
}

static int is_nonzero(const void *values, int32_t type, size_t at) {
  return type == ONNX_STRING ? ((const onnx_string *)values)[at].size != 0
                             : ((const uint8_t *)values)[at] != 0;
}

static void non_zero_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out(call, 0);
  int32_t type = x->type == ONNX_STRING ? ONNX_STRING : ONNX_BOOL;
  const void *values = onnx_read_as(call, 0, type);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  size_t count = onnxi_elements(x), found = 0;
  for (size_t i = 0; i < count; i++) found += (size_t)is_nonzero(values, type, i);
  y->dims[1] = (onnx_size)found;
  int64_t *to = (int64_t *)onnx_allocate_out(call, y), index[ONNX_MAX_RANK] = {0};
  for (size_t i = 0, column = 0; to && i < count; i++) {
    if (is_nonzero(values, type, i)) {
      for (int32_t k = 0; k < x->rank; k++) to[(size_t)k * found + column] = index[k];
      column++;
    }
    for (int32_t k = x->rank - 1; k >= 0 && ++index[k] == x->dims[k]; k--) index[k] = 0;
  }
}

OPERATOR(NonZero, non_zero_rule, non_zero_kernel, 1, 0, 0)

/* ---- OneHot ---- */

static int32_t one_hot_axis(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", -1), rank < 0 ? -1 : rank + 1);
}

static void one_hot_rule(onnx_call *call) {
  int64_t depths = onnx_array_count(onnx_in(call, 1)), values = onnx_array_count(onnx_in(call, 2));
  int32_t axis = one_hot_axis(call);
  onnx_size depth = ONNX_UNKNOWN;
  onnx_out(call, 0)->type = onnx_in(call, 2)->type;
  if (depths >= 0 && depths != 1) onnx_refuse(call, "depth must be one number");
  if (values >= 0 && values != 2) onnx_refuse(call, "values must be two: off and on");
  onnxi_in_list(call, 1, NULL, &depth, 1);
  if (axis >= 0) splice_shape(call, onnx_in(call, 0), axis, 0, &depth, 1);
}

static void one_hot_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_read_as(call, 0, ONNX_INT64);
  int32_t axis = one_hot_axis(call);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 2, 0)) return;
  size_t inner = onnxi_step_of(y, axis), count = onnxi_elements(onnx_in(call, 0));
  int64_t depth = y->dims[axis];
  onnxi_fill(move.to, move.from, move.size, onnxi_elements(y));
  for (size_t i = 0; i < count; i++) {
    int64_t index = indices[i] < 0 && OPSET(call) >= 11 ? indices[i] + depth : indices[i];
    if (index < 0 || index >= depth) continue;
    size_t at = (i / inner * (size_t)depth + (size_t)index) * inner + i % inner;
    onnxi_copy_run(move.to + at * move.size, move.from + move.size, move.size);
  }
}

OPERATOR(OneHot, one_hot_rule, one_hot_kernel, 3, 0, 0)
