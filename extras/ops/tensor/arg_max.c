/* ArgMax, ArgMin and Hardmax, which find the largest or the smallest element of each line. */
#include "sort.h"

/* What to look for. By default it is the first of the largest elements. */
enum { ARG_LARGEST = 0, ARG_SMALLEST = 1, ARG_LAST = 2 };

/* As in NumPy, a NaN counts as the minimum too. */
static size_t extreme_index(onnxi_sort_keys keys, const onnxi_lines *lines, size_t line,
                            int wanted) {
  uint64_t flip = wanted & ARG_SMALLEST ? UINT64_MAX : 0; /* Flipped keys have the reverse order. */
  int takes_last = wanted & ARG_LAST;
  int may_be_nan = keys.type == ONNX_FLOAT || keys.type == ONNX_DOUBLE;
  size_t start = onnxi_line_start(lines, line);
  uint64_t best_key = 0;
  size_t best_index = 0;
  for (size_t i = 0; i < lines->size; i++) {
    uint64_t key = onnxi_sort_key(keys, start + i * lines->inner);
    int is_nan = may_be_nan && key == ONNXI_NAN_KEY;
    if (!is_nan) key ^= flip;
    if (key < best_key || (key == best_key && !takes_last)) continue;
    best_key = key;
    best_index = i;
  }
  return best_index;
}

static void arg_extreme_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = onnxi_data_axis(call, 0);
  if (axis < 0) {
    onnx_shape_out(call, 0, ONNX_INT64, NULL, -1);
    return;
  }
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, x->dims, x->rank);
  y->dims[axis] = 1;
  if (onnx_get_int(NODE(call), "keepdims", 1)) return;
  y->rank--;
  for (int32_t i = axis; i < y->rank; i++) y->dims[i] = x->dims[i + 1];
}

static void arg_extreme_kernel(onnx_call *call) {
  int32_t axis = onnxi_data_axis(call, 0);
  int wanted = VARIANT(call);
  if (onnx_get_int(NODE(call), "select_last_index", 0)) wanted |= ARG_LAST;
  onnxi_lines lines = onnxi_lines_of(onnx_in(call, 0), axis, axis + 1);
  onnxi_sort_keys keys = onnxi_read_sort_keys(call);
  int64_t *y = (int64_t *)onnx_out(call, 0)->data;
  if (lines.size == 0 && onnxi_elements(onnx_out(call, 0)) > 0)
    onnx_refuse(call, "the axis is empty");
  if (!onnx_ready(call) || !y) return;
  for (size_t line = 0; line < lines.count; line++)
    y[line] = (int64_t)extreme_index(keys, &lines, line, wanted);
}

static void hardmax_kernel(onnx_call *call) {
  int32_t type = onnxi_real_type(call);
  onnxi_sort_keys keys = onnxi_read_sort_keys(call);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  onnxi_lines lines;
  if (!onnxi_softmax_lines(call, &lines)) return;
  for (size_t line = 0; line < lines.count; line++) {
    size_t largest = extreme_index(keys, &lines, line, ARG_LARGEST);
    size_t start = onnxi_line_start(&lines, line);
    for (size_t i = 0; i < lines.size; i++) onnxi_set_real(y, type, start + i * lines.inner, 0);
    onnxi_set_real(y, type, start + largest * lines.inner, 1);
  }
}

OPERATOR(ArgMax, arg_extreme_rule, arg_extreme_kernel, 1, 0, ARG_LARGEST)
OPERATOR(ArgMin, arg_extreme_rule, arg_extreme_kernel, 1, 0, ARG_SMALLEST)
OPERATOR(Hardmax, onnxi_softmax_rule, hardmax_kernel, 1, 0, 0)
