/* Operators that read a shape, or give the same elements another one. */
#include "copy.h"

/* ---- Shape and Size ---- */

static int32_t shape_bound(onnx_call *call, const char *name, int32_t fallback) {
  int32_t rank = onnx_in(call, 0)->rank;
  int64_t bound = onnx_get_int(NODE(call), name, fallback);
  if (bound < 0) bound += rank;
  return bound < 0 ? 0 : bound > rank ? rank : (int32_t)bound;
}

static void copy_dims(onnx_call *call, onnx_size *to) {
  const onnx_size *from = onnx_in(call, 0)->dims + shape_bound(call, "start", 0);
  if (to) memcpy(to, from, onnxi_elements(onnx_out(call, 0)) * sizeof *to);
}

static void shape_rule(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, NULL, 1);
  if (rank < 0) return;
  int32_t count = shape_bound(call, "end", rank) - shape_bound(call, "start", 0);
  y->dims[0] = count < 0 ? 0 : count;
  copy_dims(call, onnxi_out_sizes(call, 0));
}

static void shape_kernel(onnx_call *call) {
  if (onnx_ready(call)) copy_dims(call, (onnx_size *)onnx_out(call, 0)->data);
}

static void size_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_shape_out(call, 0, ONNX_INT64, NULL, 0);
  onnx_size *size = onnxi_out_sizes(call, 0);
  if (size) *size = onnxi_size_product(call, x->dims, x->rank);
}

static void size_kernel(onnx_call *call) {
  int64_t *y = (int64_t *)onnx_out(call, 0)->data;
  if (onnx_ready(call) && y) *y = onnx_array_count(onnx_in(call, 0));
}

OPERATOR(Shape, shape_rule, shape_kernel, 1, 0, 0)
OPERATOR(Size, size_rule, size_kernel, 1, 0, 0)

/* ---- Views ---- */

static void identity_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->kind == ONNX_IS_TENSOR)
    onnx_out_like(call, 0, x)->optional = x->optional;
  else
    onnxi_share(call, onnx_out(call, 0), x);
}

static void flatten_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 2);
  int64_t axis = onnx_get_int(NODE(call), "axis", 1);
  if (!axis) y->dims[0] = 1;
  if (x->rank < 0) return;
  if (axis != x->rank && (axis = onnxi_axis(call, axis, x->rank)) < 0) return;
  y->dims[0] = onnxi_size_product(call, x->dims, axis);
  y->dims[1] = onnxi_size_product(call, x->dims + axis, x->rank - axis);
}

/* The product of the sizes, but for the axes that have a bit in `skipped`. */
static onnx_size product_without(onnx_call *call, const onnx_array *array, int32_t skipped) {
  onnx_size product = array->rank < 0 ? ONNX_UNKNOWN : 1;
  for (int32_t i = 0; i < array->rank; i++)
    if (!(skipped >> i & 1)) product = onnxi_size_mul(call, product, array->dims[i]);
  return product;
}

/* Sizes that a 0 copies are on both sides, so they cancel even if they are unknown, or 0. */
static int solve_reshape(onnx_call *call, onnx_array *y, int32_t open, int32_t copied) {
  onnx_size total = product_without(call, onnx_in(call, 0), copied);
  onnx_size rest = product_without(call, y, copied | 1 << open);
  if (!rest) return onnx_refuse(call, "-1 has no one value beside a size of 0");
  if (total >= 0 && rest > 0 && total % rest)
    return onnx_refuse(call, "%lld elements do not divide by %lld", (long long)total,
                       (long long)rest);
  y->dims[open] = onnxi_size_div(call, total, rest);
  return 1;
}

static void reshape_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, 1, "shape", dims, ONNX_MAX_RANK);
  onnx_array *y = onnx_shape_out(call, 0, x->type, dims, rank);
  int32_t open = -1, copied = 0;
  if (rank == ONNXI_LIST_ABSENT) onnx_refuse(call, "the new shape is required");
  for (int32_t i = 0; i < rank; i++) {
    if (dims[i] == -1) {
      if (open >= 0) onnx_refuse(call, "only one size may be -1");
      y->dims[open = i] = ONNX_UNKNOWN;
    } else if (!dims[i] && !onnx_get_int(NODE(call), "allowzero", 0)) {
      if (x->rank >= 0 && i >= x->rank)
        onnx_refuse(call, "0 copies axis %d, which the input lacks", (int)i);
      y->dims[i] = i < x->rank ? x->dims[i] : ONNX_UNKNOWN;
      copied |= 1 << i;
    } else if (dims[i] < 0 && ONNXI_IS_NUMBER(dims[i])) {
      onnx_refuse(call, "the new shape holds %lld", (long long)dims[i]);
    }
  }
  if (open >= 0) {
    solve_reshape(call, y, open, copied);
    return;
  }
  if (rank == 1 && dims[0] == ONNX_UNKNOWN) y->dims[0] = product_without(call, x, 0);
  if (onnxi_all_numbers(x->dims, x->rank) && onnxi_all_numbers(y->dims, y->rank))
    onnxi_size_match(call, product_without(call, x, 0), product_without(call, y, 0),
                     "the old and the new number of elements");
}

static void squeeze_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  onnx_size axes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, 1, "axes", axes, ONNX_MAX_RANK);
  int32_t dropped = 0;
  /* An empty list drops every 1 in onnxruntime, and none by the reference's inference. */
  if (!count && onnxi_is_inferring(call)) return;
  if (count == ONNXI_LIST_ABSENT || !count) {
    if (!onnxi_all_numbers(x->dims, x->rank)) return; /* any symbol may be 1 */
    for (int32_t i = 0; i < x->rank; i++) dropped |= (x->dims[i] == 1) << i;
  } else if (x->rank < 0 || !onnxi_all_numbers(axes, count)) {
    if (count == 1) onnx_shape_out(call, 0, x->type, NULL, x->rank - 1);
    return;
  }
  for (int64_t i = 0; i < count; i++) {
    int32_t axis = onnxi_axis(call, axes[i], x->rank);
    if (axis < 0) return;
    if (x->dims[axis] >= 0 && x->dims[axis] != 1)
      onnx_refuse(call, "axis %d must have the size 1", (int)axis);
    dropped |= 1 << axis;
  }
  y->rank = 0;
  for (int32_t i = 0; i < x->rank; i++)
    if (!(dropped >> i & 1)) y->dims[y->rank++] = x->dims[i];
}

static void unsqueeze_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size axes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, 1, "axes", axes, ONNX_MAX_RANK);
  if (count == ONNXI_LIST_ABSENT) onnx_refuse(call, "axes are required");
  onnx_array *y =
      onnx_shape_out(call, 0, x->type, NULL, x->rank < 0 || count < 0 ? -1 : x->rank + count);
  int32_t added = onnxi_pick_axes(call, axes, count, y->rank);
  for (int32_t i = 0, own = 0; added >= 0 && i < y->rank; i++)
    y->dims[i] = added >> i & 1 ? 1 : x->dims[own++];
}

OPERATOR(Identity, identity_rule, NULL, 1, ONNX_VIEW | ONNXI_TAKES_ANY_KIND | ONNX_MOVES_DATA, 0)
OPERATOR(Flatten, flatten_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
OPERATOR(Reshape, reshape_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
OPERATOR(Squeeze, squeeze_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
OPERATOR(Unsqueeze, unsqueeze_rule, NULL, 1, ONNX_VIEW | ONNX_MOVES_DATA, 0)
