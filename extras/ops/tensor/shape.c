/* Shape and Size, which read their input's shape and none of its elements. */
#include "../runtime/family.h"

/* The attribute `start` or `end`, counted from the front and clamped to the input's axes. */
static int32_t shape_bound(onnx_call *call, const char *name, int32_t default_bound) {
  int32_t rank = onnx_in(call, 0)->rank;
  int64_t bound = onnx_get_int(NODE(call), name, default_bound);
  if (bound < 0) bound += rank;
  if (bound < 0) return 0;
  if (bound > rank) return rank;
  return (int32_t)bound;
}

static void shape_copy_dims(onnx_call *call, onnx_size *to) {
  if (!to) return;
  const onnx_size *from = onnx_in(call, 0)->dims + shape_bound(call, "start", 0);
  memcpy(to, from, onnxi_elements(onnx_out(call, 0)) * sizeof *to);
}

static void shape_rule(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, NULL, 1);
  if (rank < 0) return;
  int32_t count = shape_bound(call, "end", rank) - shape_bound(call, "start", 0);
  if (count < 0) count = 0;
  y->dims[0] = count;
  shape_copy_dims(call, onnxi_out_sizes(call, 0));
}

static void shape_kernel(onnx_call *call) {
  if (onnx_ready(call)) shape_copy_dims(call, (onnx_size *)onnx_out(call, 0)->data);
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
