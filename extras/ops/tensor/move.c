/* Operators that join, cut, repeat or reorder a tensor: each is a block, or a few, to copy. */
#include "copy.h"

/* ---- Concat and Split ---- */

/* Copies between a part and its place in the whole, `offset` along the axis. */
static void copy_part(const onnxi_move *move, const onnx_array *whole, int32_t axis,
                      onnx_size offset, onnx_size length, int into_whole) {
  size_t inner = onnxi_step_of(whole, axis), skipped = (size_t)offset * inner * move->size;
  size_t run = (size_t)length * inner, row = (size_t)whole->dims[axis] * inner;
  onnxi_strided_block block;
  block.rank = 0;
  onnxi_add_axis(&block, (int64_t)onnxi_span(whole, 0, axis), into_whole ? row : run,
                 into_whole ? run : row);
  onnxi_add_axis(&block, (int64_t)run, 1, 1);
  onnxi_copy_block(&block, move->to + (into_whole ? skipped : 0),
                   move->from + (into_whole ? 0 : skipped), move->size);
}

typedef int (*move_starter)(onnx_call *call, onnxi_move *move, size_t input, size_t output);

static int32_t concat_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", 1), onnx_out(call, 0)->rank);
}

static void concat_parts(onnx_call *call, move_starter start) {
  const onnx_array *y = onnx_out(call, 0);
  int32_t axis = concat_axis(call);
  onnx_size offset = 0;
  onnxi_move move;
  if (axis < 0 || onnx_array_count(y) <= 0) return;
  for (size_t i = 0; i < NODE(call)->input.count; i++) {
    onnx_size length = onnx_in(call, i)->dims[axis];
    if (length && start(call, &move, i, 0)) copy_part(&move, y, axis, offset, length, 1);
    offset += length;
  }
}

/* Exporters join the scales of a Resize from constants, so a few floats are joined by the rule. */
static int move_known_floats(onnx_call *call, onnxi_move *move, size_t input, size_t output) {
  move->to = (char *)onnx_out(call, output)->data;
  move->from = (const char *)onnx_in(call, input)->data;
  move->size = sizeof(float);
  return move->to != NULL;
}

static void concat_rule(onnx_call *call) {
  size_t count = NODE(call)->input.count;
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, count), NULL, -1);
  if (OPSET(call) >= 4 && !onnx_find_attribute(NODE(call), "axis"))
    onnx_refuse(call, "attribute 'axis' is required");
  for (size_t i = 0; i < count && y->rank < 0; i++)
    onnx_shape_out(call, 0, y->type, NULL, onnx_in(call, i)->rank);
  int32_t axis = concat_axis(call);
  if (axis < 0) return;
  onnx_size length = 0;
  for (size_t i = 0; i < count; i++) {
    const onnx_array *x = onnx_in(call, i);
    int ranked = onnxi_has_rank(call, i, y->rank, y->rank);
    if (!HAS_IN(call, i)) onnx_refuse(call, "input %zu is required", i);
    length = ranked ? onnxi_size_add(call, length, x->dims[axis]) : ONNX_UNKNOWN;
    for (int32_t k = 0; ranked && k < y->rank; k++)
      if (k != axis)
        y->dims[k] = onnxi_size_match(call, y->dims[k], x->dims[k], "sizes on the other axes");
  }
  y->dims[axis] = length;
  if (!onnxi_is_inferring(call)) return;
  int64_t elements = onnx_array_count(y);
  int floats = y->type == ONNX_FLOAT && elements > 0 && elements <= ONNXI_MAX_SIZES;
  for (size_t i = 0; i < count; i++) {
    const onnx_array *x = onnx_in(call, i);
    if (x->rank != y->rank || x->dims[axis] < 0) return; /* symbols may cancel in the sum */
    floats &= x->data != NULL;
  }
  if (floats) y->data = onnxi_string_bytes(call, onnx_array_bytes(y));
  concat_parts(call, floats ? move_known_floats : onnxi_move_sizes);
}

static void concat_kernel(onnx_call *call) { concat_parts(call, onnxi_move_data); }

static int32_t split_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), onnx_in(call, 0)->rank);
}

/* The number of lengths that are given, which may be more than any list on the stack holds. */
static int64_t split_count(onnx_call *call) {
  const onnx_ints *list = onnx_get_ints(NODE(call), "split");
  if (HAS_IN(call, 1)) {
    int64_t count = onnx_array_count(onnx_in(call, 1));
    return count ? count : ONNXI_LIST_ABSENT;
  }
  return list && list->count ? (int64_t)list->count : ONNXI_LIST_ABSENT;
}

static onnx_size split_length(onnx_call *call, onnx_size total, size_t index) {
  int64_t given = split_count(call), parts = NODE(call)->output.count;
  if (given == ONNXI_LIST_UNKNOWN) return ONNX_UNKNOWN;
  if (given > 0 && HAS_IN(call, 1)) return onnxi_item(onnx_in(call, 1), index);
  if (given > 0) {
    int64_t length = onnx_get_ints(NODE(call), "split")->data[index];
    return ONNXI_IS_NUMBER(length) ? length : -1;
  }
  if (OPSET(call) < 18) return onnxi_size_div(call, total, parts);
  onnx_size length = onnxi_count_steps(call, total, parts);
  if ((int64_t)index < parts - 1) return length;
  return onnxi_size_sub(call, total, onnxi_size_mul(call, length, parts - 1));
}

static void split_parts(onnx_call *call, move_starter start) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = split_axis(call);
  onnx_size offset = 0;
  onnxi_move move;
  if (axis < 0 || onnx_array_count(x) <= 0) return;
  for (size_t i = 0; i < NODE(call)->output.count; i++) {
    onnx_size length = split_length(call, x->dims[axis], i);
    if (length < 0 || length > x->dims[axis] - offset) return;
    if (HAS_OUT(call, i) && start(call, &move, 0, i)) copy_part(&move, x, axis, offset, length, 0);
    offset += length;
  }
}

static void split_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t given = split_count(call), parts = NODE(call)->output.count;
  int32_t axis = split_axis(call);
  for (size_t i = 0; i < (size_t)parts; i++) onnx_out_like(call, i, x);
  if (!parts || (given > 0 && given != parts) ||
      onnx_get_int(NODE(call), "num_outputs", parts) != parts) {
    onnx_refuse(call, "it must have one output for each part");
    return;
  }
  if (axis < 0) return;
  onnx_size total = x->dims[axis], sum = 0;
  for (size_t i = 0; i < (size_t)parts; i++) {
    onnx_size length = onnx_out(call, i)->dims[axis] = split_length(call, total, i);
    if (length < 0 && (ONNXI_IS_NUMBER(length) || onnx_ready(call)))
      onnx_refuse(call, "part %zu would have no valid length", i);
    sum = onnxi_size_add(call, sum, length);
  }
  onnxi_size_match(call, total, sum, "the axis and the sum of its parts");
  if (onnxi_is_inferring(call)) split_parts(call, onnxi_move_sizes);
}

static void split_kernel(onnx_call *call) { split_parts(call, onnxi_move_data); }

OPERATOR(Concat, concat_rule, concat_kernel, 1, ONNX_MOVES_DATA, 0)
OPERATOR(Split, split_rule, split_kernel, 1, ONNX_MOVES_DATA, 0)

/* ---- Slice ---- */

/* For each axis of the input. */
typedef struct {
  onnx_size first[ONNX_MAX_RANK], step[ONNX_MAX_RANK], count[ONNX_MAX_RANK];
} slice_plan;

/* Counts a negative bound from the end, and clamps it to `low` and then to `high`. */
static onnx_size slice_bound(onnx_call *call, onnx_size bound, onnx_size size, onnx_size low,
                             onnx_size high) {
  if (!ONNXI_IS_NUMBER(size) && ONNXI_IS_NUMBER(bound)) {
    /* The specification's way to say "to the end" is INT_MAX, of either width. */
    if (bound >= INT32_MAX) return high;
    if (bound <= -INT32_MAX) return onnxi_size_min(call, low, high);
    if (bound == -1 && high != size) return high;
  }
  if (onnxi_size_is_natural(call, bound)) return onnxi_size_min(call, bound, high);
  if (!ONNXI_IS_NUMBER(bound) && !onnxi_size_is_natural(call, onnxi_size_sub(call, -1, bound)))
    return ONNX_UNKNOWN;
  bound = onnxi_size_max(call, onnxi_size_add(call, size, bound), low);
  return high == size ? bound : onnxi_size_min(call, bound, high);
}

static void slice_along(onnx_call *call, slice_plan *plan, onnx_size axis, onnx_size start,
                        onnx_size end, onnx_size step) {
  onnx_size size = onnx_in(call, 0)->dims[axis];
  plan->count[axis] = ONNX_UNKNOWN;
  if (!step) onnx_refuse(call, "a step must not be 0");
  if (!step || !ONNXI_IS_NUMBER(step)) return;
  if (step < 0 && (end == INT32_MAX || end == INT64_MAX))
    end = INT64_MIN; /* as onnxruntime has it */
  onnx_size high = step > 0 ? size : onnxi_size_add(call, size, -1);
  /* Going forward, a start past the end counts nothing anyway: unclamped, the formula is shorter.
   */
  int as_given = step > 0 && (size < 0 || start < 0) && onnxi_size_is_natural(call, start) &&
                 start < INT32_MAX;
  plan->first[axis] = as_given ? start : slice_bound(call, start, size, 0, high);
  plan->step[axis] = step;
  onnx_size stop = slice_bound(call, end, size, step > 0 ? 0 : -1, high);
  plan->count[axis] = onnxi_count_steps(call, onnxi_size_sub(call, stop, plan->first[axis]), step);
}

/* Returns whether the axes are known. */
static int plan_slice(onnx_call *call, slice_plan *plan) {
  static const char names[][7] = {"starts", "ends", "axes", "steps"};
  const onnx_array *x = onnx_in(call, 0);
  enum { STARTS, ENDS, AXES, STEPS };
  onnx_size lists[4][ONNX_MAX_RANK];
  int64_t count = -1;
  memset(plan, 0, sizeof *plan);
  for (int32_t i = 0; i < x->rank; i++) {
    plan->step[i] = 1;
    plan->count[i] = x->dims[i];
  }
  for (size_t k = 0; k < 4; k++) {
    int64_t own = onnxi_in_list(call, k + 1, names[k], lists[k], ONNX_MAX_RANK);
    if (own == ONNXI_LIST_ABSENT && k < AXES) return onnx_refuse(call, "%s are required", names[k]);
    if (own >= 0 && count >= 0 && own != count)
      return onnx_refuse(call, "starts, ends, axes and steps must have one length");
    if (own >= 0) count = own;
    for (int32_t i = 0; own < 0 && i < ONNX_MAX_RANK; i++)
      lists[k][i] = own == ONNXI_LIST_UNKNOWN ? ONNX_UNKNOWN : k == AXES ? i : 1;
  }
  if (onnxi_pick_axes(call, lists[AXES], count, x->rank) < 0) return 0;
  for (int64_t i = 0; i < count; i++)
    slice_along(call, plan, lists[AXES][i], lists[STARTS][i], lists[ENDS][i], lists[STEPS][i]);
  return 1;
}

static void copy_slice(const onnxi_move *move, const onnx_array *x, const slice_plan *plan) {
  size_t offset = 0;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < x->rank; i++) {
    if (plan->first[i] < 0) return; /* a symbol */
    offset += (size_t)plan->first[i] * onnxi_step_of(x, i);
    onnxi_add_axis(&block, plan->count[i], 0, (size_t)plan->step[i] * onnxi_step_of(x, i));
  }
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move->to, move->from + offset * move->size, move->size);
}

static void slice_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  slice_plan plan;
  onnxi_move move;
  int planned = plan_slice(call, &plan);
  onnx_shape_out(call, 0, x->type, planned ? plan.count : NULL, x->rank);
  if (planned && onnxi_move_sizes(call, &move, 0, 0)) copy_slice(&move, x, &plan);
}

static void slice_kernel(onnx_call *call) {
  slice_plan plan;
  onnxi_move move;
  if (onnxi_move_data(call, &move, 0, 0) && plan_slice(call, &plan))
    copy_slice(&move, onnx_in(call, 0), &plan);
}

OPERATOR(Slice, slice_rule, slice_kernel, 1, ONNX_MOVES_DATA, 0)

/* ---- Expand and Tile ---- */

/* Both repeat the input, along each axis as often as it fits the output. */
static void repeat_input(onnx_call *call, move_starter start) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  onnxi_move move;
  onnxi_strided_block block;
  block.rank = 0;
  if (!start(call, &move, 0, 0)) return;
  for (int32_t i = 0, own = x->rank - y->rank; i < y->rank; i++, own++) {
    onnx_size size = own < 0 ? 1 : x->dims[own];
    onnxi_add_axis(&block, y->dims[i] / size, 0, 0);
    onnxi_add_axis(&block, size, 0, own < 0 ? 0 : onnxi_step_of(x, own));
  }
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

static void repeat_kernel(onnx_call *call) { repeat_input(call, onnxi_move_data); }

static void expand_rule(onnx_call *call) {
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, 1, NULL, dims, ONNX_MAX_RANK);
  onnxi_broadcast(call, onnx_out_like(call, 0, onnx_in(call, 0)), dims, (int32_t)rank);
  repeat_input(call, onnxi_move_sizes);
}

static void tile_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size repeats[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, 1, NULL, repeats, ONNX_MAX_RANK);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank < 0 ? count : x->rank);
  if (OPSET(call) < 6) onnx_unsupported(call, "it needs opset 6 or later");
  if (x->rank < 0 || count < 0) return;
  if (count != x->rank) onnx_refuse(call, "repeats must have one value for each axis");
  for (int32_t i = 0; count == x->rank && i < x->rank; i++) {
    if (repeats[i] < 0 && ONNXI_IS_NUMBER(repeats[i]))
      onnx_refuse(call, "repeats must not be negative");
    y->dims[i] = onnxi_size_mul(call, x->dims[i], repeats[i]);
  }
  repeat_input(call, onnxi_move_sizes);
}

OPERATOR(Expand, expand_rule, repeat_kernel, 2, ONNX_MOVES_DATA, 0)
OPERATOR(Tile, tile_rule, repeat_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- Transpose ---- */

/* The input's axis that becomes the output's axis `index`. */
static int32_t transposed_axis(onnx_call *call, int32_t index) {
  const onnx_ints *perm = onnx_get_ints(NODE(call), "perm");
  return perm && perm->count ? (int32_t)perm->data[index] : onnx_in(call, 0)->rank - 1 - index;
}

static void transpose_input(onnx_call *call, move_starter start) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  onnxi_move move;
  onnxi_strided_block block;
  block.rank = 0;
  if (!start(call, &move, 0, 0)) return;
  for (int32_t i = 0; i < y->rank; i++)
    onnxi_add_axis(&block, y->dims[i], 0, onnxi_step_of(x, transposed_axis(call, i)));
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

static void transpose_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_ints *perm = onnx_get_ints(NODE(call), "perm");
  int64_t count = perm ? perm->count : 0;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank < 0 && count ? count : x->rank);
  int32_t seen = 0;
  for (int32_t i = 0; count == y->rank && i < count; i++)
    if (perm->data[i] >= 0 && perm->data[i] < count) seen |= 1 << perm->data[i];
  if (count && (count != y->rank || seen != (1 << count) - 1)) {
    onnx_refuse(call, "perm must name each axis once");
    return;
  }
  for (int32_t i = 0; i < x->rank; i++) y->dims[i] = x->dims[transposed_axis(call, i)];
  transpose_input(call, onnxi_move_sizes);
}

static void transpose_kernel(onnx_call *call) { transpose_input(call, onnxi_move_data); }

OPERATOR(Transpose, transpose_rule, transpose_kernel, 1, ONNX_MOVES_DATA, 0)

/* ---- DepthToSpace and SpaceToDepth ---- */

enum { TO_SPACE, TO_DEPTH };

static onnx_size whole_blocks(onnx_call *call, onnx_size size, int64_t block) {
  if (size >= 0 && size % block)
    onnx_refuse(call, "the size %lld must divide by %lld", (long long)size, (long long)block);
  return onnxi_size_div(call, size, block);
}

static void depth_space_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 4);
  int64_t side = onnx_get_int(NODE(call), "blocksize", 0);
  onnxi_choice(call, "mode", "DCR CRD");
  if (side < 1 || side > INT32_MAX) {
    onnx_refuse(call, "blocksize must be from 1 to %lld", (long long)INT32_MAX);
    return;
  }
  if (!onnxi_has_rank(call, 0, 4, 4)) return;
  y->dims[0] = x->dims[0];
  for (int32_t i = 1; i < 4; i++) {
    int64_t factor = i == 1 ? side * side : side;
    y->dims[i] = (i == 1) == (VARIANT(call) == TO_SPACE) ? whole_blocks(call, x->dims[i], factor)
                                                         : onnxi_size_mul(call, x->dims[i], factor);
  }
}

/* The flat tensor is [N, C, H, side, W, side]. The deep one is [N, side, side, C, H, W], or with
 * mode CRD [N, C, side, side, H, W]. */
static void depth_space_kernel(onnx_call *call) {
  int to_space = VARIANT(call) == TO_SPACE, channels_first = onnxi_choice(call, "mode", "DCR CRD");
  const onnx_array *deep = to_space ? onnx_in(call, 0) : onnx_out(call, 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  size_t side = (size_t)onnx_get_int(NODE(call), "blocksize", 0), area = onnxi_step_of(deep, 1);
  size_t channels = (size_t)deep->dims[1] / (side * side), width = (size_t)deep->dims[3];
  size_t cell = channels_first ? area : channels * area;
  onnxi_strided_block block;
  block.rank = 0;
  onnxi_add_axis(&block, deep->dims[0], 0, onnxi_step_of(deep, 0));
  onnxi_add_axis(&block, (int64_t)channels, 0, channels_first ? side * side * area : area);
  onnxi_add_axis(&block, deep->dims[2], 0, width);
  onnxi_add_axis(&block, (int64_t)side, 0, side * cell);
  onnxi_add_axis(&block, deep->dims[3], 0, 1);
  onnxi_add_axis(&block, (int64_t)side, 0, cell);
  onnxi_pack_target(&block);
  for (int32_t i = 0; !to_space && i < block.rank; i++) {
    ptrdiff_t flat = block.axes[i].to;
    block.axes[i].to = block.axes[i].from;
    block.axes[i].from = flat;
  }
  onnxi_copy_block(&block, move.to, move.from, move.size);
}

OPERATOR(DepthToSpace, depth_space_rule, depth_space_kernel, 1, ONNX_MOVES_DATA, TO_SPACE)
OPERATOR(SpaceToDepth, depth_space_rule, depth_space_kernel, 1, ONNX_MOVES_DATA, TO_DEPTH)

/* ---- ReverseSequence ---- */

static void reverse_sequence_rule(onnx_call *call) {
  int64_t batch = onnx_get_int(NODE(call), "batch_axis", 1);
  onnx_array *y = onnx_out_like(call, 0, onnx_in(call, 0));
  if ((batch != 0 && batch != 1) || onnx_get_int(NODE(call), "time_axis", 0) != 1 - batch)
    onnx_refuse(call, "batch_axis and time_axis must be 0 and 1, in either order");
  else if (onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK) && onnxi_has_rank(call, 1, 1, 1))
    y->dims[batch] = onnxi_size_match(call, y->dims[batch], onnx_in(call, 1)->dims[0],
                                      "the batch size and the number of lengths");
}

static void reverse_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const int64_t *lengths = (const int64_t *)onnx_read_as(call, 1, ONNX_INT64);
  int32_t batch = (int32_t)onnx_get_int(NODE(call), "batch_axis", 1);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  size_t run = onnxi_step_of(x, 1) * move.size, step = onnxi_step_of(x, 1 - batch) * move.size;
  for (size_t b = 0; b < (size_t)x->dims[batch]; b++) {
    size_t base = b * onnxi_step_of(x, batch) * move.size, length = (size_t)lengths[b];
    if (lengths[b] < 0 || lengths[b] > x->dims[1 - batch]) {
      onnx_refuse(call, "the length %lld is out of range", (long long)lengths[b]);
      return;
    }
    for (size_t t = 0; t < (size_t)x->dims[1 - batch]; t++)
      onnxi_copy_run(move.to + base + t * step,
                     move.from + base + (t < length ? length - 1 - t : t) * step, run);
  }
}

OPERATOR(ReverseSequence, reverse_sequence_rule, reverse_sequence_kernel, 2, ONNX_MOVES_DATA, 0)
