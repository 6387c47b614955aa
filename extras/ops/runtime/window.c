/* The sliding window of a convolution or a pool: its attributes, its padding, and the sizes of its
 * output. */
#include "family.h"

/* ---- Reading the attributes ---- */

/* Returns null if the attribute is absent or empty, or has the wrong length. */
static const int64_t *window_list(onnx_call *call, const char *name, int32_t count, int64_t least) {
  const int64_t limit = (int64_t)1 << 30; /* Sums and products of two values cannot overflow. */
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (!list || !list->count) return NULL;
  if (list->count != (uint32_t)count) {
    onnx_refuse(call, "%s must have %d values", name, (int)count);
    return NULL;
  }
  for (int32_t i = 0; i < count; i++)
    if (list->data[i] < least || list->data[i] >= limit)
      onnx_refuse(call, "%s holds %lld, which is out of range", name, (long long)list->data[i]);
  return list->data;
}

static int64_t window_value(const int64_t *list, int32_t index, int64_t fallback) {
  return list ? list[index] : fallback;
}

int onnxi_read_window(onnx_call *call, onnxi_window *window, const onnx_array *x,
                      const onnx_size *kernel) {
  const int32_t first_spatial_axis = 2; /* The batch and the channels come before it. */
  int32_t rank = x->rank - first_spatial_axis;
  window->rank = rank;
  if (rank < 1) return onnx_refuse(call, "the input must have rank 3 or more");
  const int64_t *kernel_shape = window_list(call, "kernel_shape", rank, 1);
  const int64_t *pads = window_list(call, "pads", 2 * rank, 0);
  const int64_t *strides = window_list(call, "strides", rank, 1);
  const int64_t *dilations = window_list(call, "dilations", rank, 1);
  if (!kernel_shape && !kernel) return onnx_refuse(call, "attribute 'kernel_shape' is required");
  for (int32_t i = 0; i < rank; i++) {
    onnx_size declared = window_value(kernel_shape, i, ONNX_UNKNOWN);
    onnx_size of_weight = window_value(kernel, i, ONNX_UNKNOWN);
    window->input[i] = x->dims[first_spatial_axis + i];
    window->output[i] = ONNX_UNKNOWN;
    window->kernel[i] =
        onnxi_size_match(call, declared, of_weight, "kernel_shape and the weight's sizes");
    window->stride[i] = window_value(strides, i, 1);
    window->dilation[i] = window_value(dilations, i, 1);
    window->begin[i] = window_value(pads, i, 0);
    window->end[i] = window_value(pads, rank + i, 0);
    if (window->kernel[i] == 0) onnx_refuse(call, "the kernel is empty");
  }
  return !onnx_failed(onnxi_call_context(call));
}

/* ---- Sliding ---- */

/* The values of auto_pad, in the order of their names below. */
enum { WINDOW_PAD_NOTSET, WINDOW_PAD_SAME_UPPER, WINDOW_PAD_SAME_LOWER, WINDOW_PAD_VALID };

static int window_auto_pad(onnx_call *call) {
  if (!onnx_get_string(NODE(call), "auto_pad", "").size) return WINDOW_PAD_NOTSET;
  return onnxi_choice(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

/* The length that `count` items cover, if each is `length` long and they start `step` apart. */
static onnx_size window_coverage(onnx_call *call, onnx_size count, int64_t step, onnx_size length) {
  onnx_size last_index = onnxi_size_add(call, count, -1);
  onnx_size last_start = onnxi_size_mul(call, last_index, step);
  return onnxi_size_add(call, last_start, length);
}

/* The output is ceil(input / stride), and the pads are whatever that needs. */
static void window_pad_same(onnx_call *call, onnxi_window *window, int32_t axis, onnx_size extent,
                            int auto_pad) {
  int64_t stride = window->stride[axis];
  onnx_size input = window->input[axis];
  window->output[axis] = onnxi_size_div(call, onnxi_size_add(call, input, stride - 1), stride);
  onnx_size covered = window_coverage(call, window->output[axis], stride, extent);
  onnx_size total = onnxi_size_max(call, onnxi_size_sub(call, covered, input), 0);
  if (total < 0) {
    window->begin[axis] = ONNX_UNKNOWN;
    window->end[axis] = ONNX_UNKNOWN;
    return;
  }
  window->begin[axis] = total / 2;
  if (auto_pad == WINDOW_PAD_SAME_LOWER) window->begin[axis] += total % 2;
  window->end[axis] = total - window->begin[axis];
}

/* The output is (input + pads - extent + stride) / stride, rounded as ceil_mode says. */
static int window_count_positions(onnx_call *call, onnxi_window *window, int32_t axis,
                                  onnx_size extent) {
  int64_t stride = window->stride[axis];
  onnx_size input = window->input[axis];
  int rounds_up = stride > 1 && onnx_get_int(NODE(call), "ceil_mode", 0);
  onnx_size padded = onnxi_size_add(call, input, window->begin[axis] + window->end[axis]);
  onnx_size slack = onnxi_size_sub(call, padded, extent);
  onnx_size dividend = onnxi_size_add(call, slack, rounds_up ? 2 * stride - 1 : stride);
  int is_number = ONNXI_IS_NUMBER(dividend);
  if (is_number && dividend < stride && input != 0)
    return onnx_refuse(call, "the window is larger than the padded input");
  if (is_number && dividend < 0)
    window->output[axis] = 0;
  else
    window->output[axis] = onnxi_size_div(call, dividend, stride);
  if (!rounds_up) return 1;

  /* Even when rounding up, no window starts in the padding at the end. */
  onnx_size start_range = onnxi_size_add(call, input, window->begin[axis] + stride - 1);
  onnx_size starts = onnxi_size_div(call, start_range, stride);
  int may_start_in_padding = extent < 0 || extent - window->end[axis] < stride;
  if (may_start_in_padding)
    window->output[axis] = onnxi_size_min(call, window->output[axis], starts);
  return 1;
}

int onnxi_slide_window(onnx_call *call, onnxi_window *window) {
  int auto_pad = window_auto_pad(call);
  for (int32_t axis = 0; axis < window->rank; axis++) {
    onnx_size extent = window_coverage(call, window->kernel[axis], window->dilation[axis], 1);
    if (auto_pad == WINDOW_PAD_SAME_UPPER || auto_pad == WINDOW_PAD_SAME_LOWER) {
      window_pad_same(call, window, axis, extent, auto_pad);
      continue;
    }
    if (auto_pad == WINDOW_PAD_VALID) {
      window->begin[axis] = 0;
      window->end[axis] = 0;
    }
    if (!window_count_positions(call, window, axis, extent)) return 0;
  }
  return !onnx_failed(onnxi_call_context(call));
}
