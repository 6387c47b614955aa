/* OneHot. An index that is out of range leaves its whole line off. */
#include "indices.h"

enum { ONE_HOT_INPUT_INDICES, ONE_HOT_INPUT_DEPTH, ONE_HOT_INPUT_VALUES };

/* From this opset on a negative index counts from the end. */
enum { ONE_HOT_NEGATIVE_INDEX_OPSET = 11 };

/* The new axis, among those of the output. */
static int32_t one_hot_axis(onnx_call *call) {
  int32_t rank = onnx_in(call, ONE_HOT_INPUT_INDICES)->rank;
  if (rank < 0) return -1;
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", -1), rank + 1);
}

static void one_hot_rule(onnx_call *call) {
  int32_t axis = one_hot_axis(call);
  onnx_out(call, 0)->type = onnx_in(call, ONE_HOT_INPUT_VALUES)->type;
  if (onnxi_count_differs(call, ONE_HOT_INPUT_DEPTH, 1))
    onnx_refuse(call, "depth must be one number");
  if (onnxi_count_differs(call, ONE_HOT_INPUT_VALUES, 2))
    onnx_refuse(call, "values must be two: off and on");
  onnx_size depth = ONNX_UNKNOWN;
  onnxi_in_list(call, ONE_HOT_INPUT_DEPTH, NULL, &depth, 1);
  if (axis >= 0) onnxi_splice_shape(call, axis, 0, &depth, 1);
}

static void one_hot_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_read_as(call, ONE_HOT_INPUT_INDICES, ONNX_INT64);
  int32_t axis = one_hot_axis(call);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, ONE_HOT_INPUT_VALUES, 0)) return;
  const char *off = move.from;
  const char *on = move.from + move.size;
  onnxi_fill(move.to, off, move.size, onnxi_elements(y));

  int counts_from_end = OPSET(call) >= ONE_HOT_NEGATIVE_INDEX_OPSET;
  size_t count = onnxi_elements(onnx_in(call, ONE_HOT_INPUT_INDICES));
  size_t inner = onnxi_step_of(y, axis);
  int64_t depth = y->dims[axis];
  for (size_t i = 0; i < count; i++) {
    int64_t index = indices[i];
    if (index < 0 && counts_from_end) index += depth;
    if (index < 0 || index >= depth) continue;
    size_t at = (i / inner * (size_t)depth + (size_t)index) * inner + i % inner;
    onnxi_copy_run(move.to + at * move.size, on, move.size);
  }
}

OPERATOR(OneHot, one_hot_rule, one_hot_kernel, 3, 0, 0)
