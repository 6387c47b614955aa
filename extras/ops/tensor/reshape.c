/* Operators that give the same elements another shape: Identity, Flatten, Reshape, Squeeze and
 * Unsqueeze. Their outputs are views of their inputs, so they have no kernels. */
#include "copy.h"

/* ---- Identity and Flatten ---- */

static void identity_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->kind != ONNX_IS_TENSOR) {
    onnxi_share(call, onnx_out(call, 0), x);
    return;
  }
  onnx_array *y = onnx_out_like(call, 0, x);
  y->optional = x->optional;
}

static void flatten_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 2);
  int64_t axis = onnx_get_int(NODE(call), "axis", 1);
  if (axis == 0) y->dims[0] = 1;
  if (x->rank < 0) return;
  /* Unlike other axes, this one may stand just past the last. */
  if (axis != x->rank) axis = onnxi_axis(call, axis, x->rank);
  if (axis < 0) return;
  y->dims[0] = onnxi_size_product(call, x->dims, axis);
  y->dims[1] = onnxi_size_product(call, x->dims + axis, x->rank - axis);
}

OPERATOR(Identity, identity_rule, NULL, 1, ONNX_VIEW | ONNXI_TAKES_ANY_KIND | ONNX_MOVES_DATA, 0)
OPERATOR(Flatten, flatten_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)

/* ---- Reshape ---- */

enum { RESHAPE_INPUT_SHAPE = 1 };

/* The product of the sizes on all axes that are not in the set `skipped`. */
static onnx_size product_without(onnx_call *call, const onnx_array *array, int32_t skipped) {
  if (array->rank < 0) return ONNX_UNKNOWN;
  onnx_size product = 1;
  for (int32_t i = 0; i < array->rank; i++)
    if (!onnxi_set_has_axis(skipped, i)) product = onnxi_size_mul(call, product, array->dims[i]);
  return product;
}

static int32_t axes_of_size_zero(const onnx_array *array) {
  int32_t axes = 0;
  for (int32_t i = 0; i < array->rank; i++)
    if (array->dims[i] == 0) axes |= 1 << i;
  return axes;
}

/* Finds the size that -1 stands for. The sizes that a 0 copies are on both sides of the equation,
 * so they cancel even if they are unknown or 0. */
static void solve_reshape(onnx_call *call, onnx_array *y, int32_t free_axis, int32_t copied_axes) {
  onnx_size total = product_without(call, onnx_in(call, 0), copied_axes);
  onnx_size others = product_without(call, y, copied_axes | 1 << free_axis);
  if (others == 0 && total == 0 && !onnxi_is_inferring(call)) {
    /* The specification forbids this, but an empty batch leads to it. As in onnxruntime, a run
     * leaves the zeros out on both sides. */
    const onnx_array *x = onnx_in(call, 0);
    total = product_without(call, x, axes_of_size_zero(x));
    others = product_without(call, y, axes_of_size_zero(y) | 1 << free_axis);
    onnxi_dispute_result(call);
  }
  if (others == 0)
    onnx_refuse(call, "-1 is ambiguous beside a size of 0");
  else if (total >= 0 && others > 0 && total % others != 0)
    onnx_refuse(call, "%lld elements do not divide by %lld", (long long)total, (long long)others);
  else
    y->dims[free_axis] = onnxi_size_div(call, total, others);
}

/* The size that a 0 copies from the input. */
static onnx_size reshape_copied_size(onnx_call *call, const onnx_array *x, int32_t axis) {
  if (axis < x->rank) return x->dims[axis];
  if (x->rank >= 0) onnx_refuse(call, "0 copies axis %d, which the input lacks", (int)axis);
  return ONNX_UNKNOWN;
}

/* Whether a symbol in the target may be 0 in a run, and so copy a size that differs from it. */
static int may_copy_other_size(onnx_call *call, onnx_size size, int32_t axis) {
  const onnx_array *x = onnx_in(call, 0);
  if (ONNXI_IS_NUMBER(size) || onnx_get_int(NODE(call), "allowzero", 0)) return 0;
  if (x->rank >= 0 && (axis >= x->rank || x->dims[axis] == size)) return 0;
  return !onnxi_size_is_positive(call, size);
}

static void reshape_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, RESHAPE_INPUT_SHAPE, "shape", dims, ONNX_MAX_RANK);
  onnx_array *y = onnx_shape_out(call, 0, x->type, dims, rank);
  if (rank == ONNXI_LIST_ABSENT) onnx_refuse(call, "the new shape is required");

  int32_t free_axis = -1;
  int32_t copied_axes = 0;
  for (int32_t i = 0; i < rank; i++) {
    if (dims[i] == -1) {
      if (free_axis >= 0) onnx_refuse(call, "only one size may be -1");
      free_axis = i;
      y->dims[i] = ONNX_UNKNOWN;
    } else if (dims[i] == 0 && !onnx_get_int(NODE(call), "allowzero", 0)) {
      copied_axes |= 1 << i;
      y->dims[i] = reshape_copied_size(call, x, i);
    } else if (dims[i] < 0 && ONNXI_IS_NUMBER(dims[i])) {
      onnx_refuse(call, "the new shape holds %lld", (long long)dims[i]);
    } else if (may_copy_other_size(call, dims[i], i)) {
      y->dims[i] = ONNX_UNKNOWN;
    }
  }
  if (free_axis >= 0) {
    solve_reshape(call, y, free_axis, copied_axes);
    return;
  }
  if (rank == 1 && y->dims[0] == ONNX_UNKNOWN) y->dims[0] = product_without(call, x, 0);
  if (onnxi_all_numbers(x->dims, x->rank) && onnxi_all_numbers(y->dims, y->rank))
    onnxi_size_match(call, product_without(call, x, 0), product_without(call, y, 0),
                     "the old and the new number of elements");
}

OPERATOR(Reshape, reshape_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)

/* ---- Squeeze and Unsqueeze ---- */

enum { SQUEEZE_INPUT_AXES = 1 };

/* The set of all axes of size 1, or -1 if it is not known, as any symbol may be 1. */
static int32_t squeeze_all_ones(const onnx_array *x) {
  if (!onnxi_all_numbers(x->dims, x->rank)) return -1;
  int32_t ones = 0;
  for (int32_t i = 0; i < x->rank; i++)
    if (x->dims[i] == 1) ones |= 1 << i;
  return ones;
}

/* The set of the listed axes, which may repeat, or -1 if one is out of range. */
static int32_t squeeze_listed_axes(onnx_call *call, const onnx_size *axes, int64_t count) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t listed = 0;
  for (int64_t i = 0; i < count; i++) {
    int32_t axis = onnxi_axis(call, axes[i], x->rank);
    if (axis < 0) return -1;
    if (x->dims[axis] >= 0 && x->dims[axis] != 1)
      onnx_refuse(call, "axis %d must have the size 1", (int)axis);
    listed |= 1 << axis;
  }
  return listed;
}

static void squeeze_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  onnx_size axes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, SQUEEZE_INPUT_AXES, "axes", axes, ONNX_MAX_RANK);
  /* An empty list drops every 1 in onnxruntime, but none in the reference's inference. So inference
   * claims nothing, and a run follows onnxruntime. */
  if (count == 0 && onnxi_is_inferring(call)) return;

  int32_t dropped = -1;
  if (count == 0 || count == ONNXI_LIST_ABSENT)
    dropped = squeeze_all_ones(x);
  else if (x->rank >= 0 && onnxi_all_numbers(axes, count))
    dropped = squeeze_listed_axes(call, axes, count);
  else if (count == 1) /* Of several unknown axes some may be equal, but one surely goes. */
    onnx_shape_out(call, 0, x->type, NULL, x->rank - 1);
  if (dropped < 0) return;

  y->rank = 0;
  for (int32_t i = 0; i < x->rank; i++)
    if (!onnxi_set_has_axis(dropped, i)) y->dims[y->rank++] = x->dims[i];
}

static void unsqueeze_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size axes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, SQUEEZE_INPUT_AXES, "axes", axes, ONNX_MAX_RANK);
  if (count == ONNXI_LIST_ABSENT) onnx_refuse(call, "axes are required");
  int64_t rank = -1;
  if (x->rank >= 0 && count >= 0) rank = x->rank + count;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  int32_t added = onnxi_pick_axes(call, axes, count, y->rank);
  if (added < 0) return;
  int32_t input_axis = 0;
  for (int32_t i = 0; i < y->rank; i++) {
    if (onnxi_set_has_axis(added, i))
      y->dims[i] = 1;
    else
      y->dims[i] = x->dims[input_axis++];
  }
}

OPERATOR(Squeeze, squeeze_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
OPERATOR(Unsqueeze, unsqueeze_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
