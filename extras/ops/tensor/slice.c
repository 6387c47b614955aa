/* Slice. Its bounds and the input's sizes may all be symbols, so most of the work is the rule's. */
#include "copy.h"

/* The lists that follow the data, as inputs or, in early opsets, as attributes. */
enum { SLICE_STARTS, SLICE_ENDS, SLICE_AXES, SLICE_STEPS, SLICE_LISTS };

/* What is taken along each axis of the input. */
typedef struct {
  onnx_size first[ONNX_MAX_RANK];
  onnx_size step[ONNX_MAX_RANK];
  onnx_size count[ONNX_MAX_RANK];
} slice_plan;

static int slice_bound_is_negative(onnx_call *call, onnx_size bound) {
  if (ONNXI_IS_NUMBER(bound)) return bound < 0;
  return onnxi_size_is_natural(call, onnxi_size_sub(call, -1, bound));
}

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
  if (!slice_bound_is_negative(call, bound)) return ONNX_UNKNOWN;
  onnx_size from_front = onnxi_size_max(call, onnxi_size_add(call, size, bound), low);
  if (high == size) return from_front;
  return onnxi_size_min(call, from_front, high);
}

/* Going forward, a start past the end takes nothing anyway. So where there are symbols it is not
 * clamped, which keeps the formula of the count short. */
static onnx_size slice_forward_start(onnx_call *call, onnx_size start, onnx_size size) {
  int has_symbols = !ONNXI_IS_NUMBER(size) || !ONNXI_IS_NUMBER(start);
  if (has_symbols && onnxi_size_is_natural(call, start) && start < INT32_MAX) return start;
  return slice_bound(call, start, size, 0, size);
}

static void slice_along(onnx_call *call, slice_plan *plan, onnx_size axis, onnx_size start,
                        onnx_size end, onnx_size step) {
  plan->count[axis] = ONNX_UNKNOWN;
  if (step == 0) {
    onnx_refuse(call, "a step must not be 0");
    return;
  }
  if (!ONNXI_IS_NUMBER(step)) return;

  onnx_size size = onnx_in(call, 0)->dims[axis];
  /* As in onnxruntime, INT_MAX means "to the end" going backward too. The reference's inference
   * clamps it like any other end, and so takes nothing. */
  int is_disputed = step < 0 && (end == INT32_MAX || end == INT64_MAX);
  if (is_disputed) end = INT64_MIN;
  onnx_size first;
  onnx_size stop;
  if (step > 0) {
    first = slice_forward_start(call, start, size);
    stop = slice_bound(call, end, size, 0, size);
  } else {
    onnx_size last = onnxi_size_add(call, size, -1);
    first = slice_bound(call, start, size, 0, last);
    stop = slice_bound(call, end, size, -1, last);
  }
  plan->first[axis] = first;
  plan->step[axis] = step;
  plan->count[axis] = onnxi_count_steps(call, onnxi_size_sub(call, stop, first), step);
  if (is_disputed) plan->count[axis] = onnxi_size_dispute(call, plan->count[axis], 0);
}

/* Fills a list that is unknown or left out. The axes default to 0, 1, 2... and the steps to 1. */
static void slice_fill_list(onnx_size *values, size_t list, int is_unknown) {
  for (int32_t i = 0; i < ONNX_MAX_RANK; i++) {
    if (is_unknown)
      values[i] = ONNX_UNKNOWN;
    else if (list == SLICE_AXES)
      values[i] = i;
    else
      values[i] = 1;
  }
}

/* Returns the length of the lists, or -1 if it is unknown or they are refused. */
static int64_t slice_read_lists(onnx_call *call, onnx_size lists[SLICE_LISTS][ONNX_MAX_RANK]) {
  static const char names[SLICE_LISTS][sizeof "starts"] = {"starts", "ends", "axes", "steps"};
  int64_t common_length = -1;
  for (size_t list = 0; list < SLICE_LISTS; list++) {
    int64_t length = onnxi_in_list(call, 1 + list, names[list], lists[list], ONNX_MAX_RANK);
    int is_required = list == SLICE_STARTS || list == SLICE_ENDS;
    if (length == ONNXI_LIST_ABSENT && is_required) {
      onnx_refuse(call, "%s are required", names[list]);
      return -1;
    }
    if (length < 0) {
      slice_fill_list(lists[list], list, length == ONNXI_LIST_UNKNOWN);
      continue;
    }
    if (common_length >= 0 && length != common_length) {
      onnx_refuse(call, "starts, ends, axes and steps must have one length");
      return -1;
    }
    common_length = length;
  }
  return common_length;
}

/* Returns whether the axes are known. */
static int plan_slice(onnx_call *call, slice_plan *plan) {
  const onnx_array *x = onnx_in(call, 0);
  memset(plan, 0, sizeof *plan);
  for (int32_t i = 0; i < x->rank; i++) {
    plan->step[i] = 1;
    plan->count[i] = x->dims[i];
  }
  onnx_size lists[SLICE_LISTS][ONNX_MAX_RANK];
  int64_t count = slice_read_lists(call, lists);
  if (count < 0 || onnxi_pick_axes(call, lists[SLICE_AXES], count, x->rank) < 0) return 0;
  for (int64_t i = 0; i < count; i++)
    slice_along(call, plan, lists[SLICE_AXES][i], lists[SLICE_STARTS][i], lists[SLICE_ENDS][i],
                lists[SLICE_STEPS][i]);
  return 1;
}

static void copy_slice(const onnxi_move *move, const onnx_array *x, const slice_plan *plan) {
  size_t offset = 0;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < x->rank; i++) {
    if (plan->first[i] < 0) return; /* It is a symbol, so the elements stay unknown. */
    size_t step = onnxi_step_of(x, i);
    offset += (size_t)plan->first[i] * step;
    onnxi_add_axis(&block, plan->count[i], 0, (size_t)plan->step[i] * step);
  }
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move->to, move->from + offset * move->size, move->size);
}

static void slice_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  slice_plan plan;
  if (!plan_slice(call, &plan)) {
    onnx_shape_out(call, 0, x->type, NULL, x->rank);
    return;
  }
  onnx_shape_out(call, 0, x->type, plan.count, x->rank);
  onnxi_move move;
  if (onnxi_move_sizes(call, &move, 0, 0)) copy_slice(&move, x, &plan);
}

static void slice_kernel(onnx_call *call) {
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  slice_plan plan;
  if (plan_slice(call, &plan)) copy_slice(&move, onnx_in(call, 0), &plan);
}

OPERATOR(Slice, slice_rule, slice_kernel, 1, ONNX_MOVES_DATA, 0)
