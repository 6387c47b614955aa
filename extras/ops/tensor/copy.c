/* What the operators share that only move elements: reading axes and sizes, and preparing a move
 * of data or of symbols. The loops that copy are in kernels/copy.c. */
#include "copy.h"

/* ---- For rules ---- */

onnx_size onnxi_item(const onnx_array *array, size_t index) {
  if (array->sizes) return array->sizes[index];
  size_t size = (size_t)onnx_data_type_bits(array->type) / 8;
  if (!array->data || !size || !onnxi_holds_reals(array->type)) return ONNX_UNKNOWN;
  int64_t value = ONNX_UNKNOWN;
  onnx_convert(ONNX_INT64, &value, array->type, (const char *)array->data + index * size, 1);
  if (!ONNXI_IS_NUMBER(value)) return ONNX_UNKNOWN; /* It would be taken for a symbol. */
  return value;
}

int32_t onnxi_pick_axes(onnx_call *call, onnx_size *axes, int64_t count, int32_t rank) {
  if (rank < 0 || rank > ONNX_MAX_RANK || !onnxi_all_numbers(axes, count)) return -1;
  int32_t picked = 0;
  for (int64_t i = 0; i < count; i++) {
    int32_t axis = onnxi_axis(call, axes[i], rank);
    if (axis < 0) return -1;
    if (onnxi_set_has_axis(picked, axis)) {
      onnx_refuse(call, "axis %d is named twice", (int)axis);
      return -1;
    }
    picked |= 1 << axis;
    axes[i] = axis;
  }
  return picked;
}

onnx_size onnxi_count_steps(onnx_call *call, onnx_size span, onnx_size step) {
  if (!ONNXI_IS_NUMBER(step)) return ONNX_UNKNOWN;
  if (step < 0) {
    span = onnxi_size_mul(call, span, -1);
    step = step == INT64_MIN ? INT64_MAX : -step;
  }
  if (ONNXI_IS_NUMBER(span)) {
    if (span <= 0) return 0;
    return (span - 1) / step + 1;
  }
  if (step > INT32_MAX) return ONNX_UNKNOWN;
  if (!onnxi_size_is_natural(call, span)) span = onnxi_size_max(call, span, 0);
  if (step == 1) return span;
  return onnxi_size_div(call, onnxi_size_add(call, span, step - 1), step);
}

/* ---- Moves ---- */

int onnxi_move_data(onnx_call *call, onnxi_move *move, size_t input, size_t output) {
  const onnx_array *y = onnx_out(call, output);
  move->type = onnxi_unpacked_type(y->type);
  move->size = onnxi_element_size(call, move->type);
  move->from = (const char *)onnx_read_as(call, input, move->type);
  move->to = (char *)onnx_write_as(call, output, move->type);
  return onnx_ready(call) && move->to && onnxi_elements(y) > 0;
}

int onnxi_move_sizes(onnx_call *call, onnxi_move *move, size_t input, size_t output) {
  if (!onnxi_is_inferring(call) || onnx_failed(onnxi_call_context(call))) return 0;
  const onnx_array *x = onnx_in(call, input);
  const onnx_array *y = onnx_out(call, output);
  int has_elements = x->sizes || x->data;
  if (!has_elements || !HAS_OUT(call, output)) return 0;
  int64_t count = onnx_array_count(x);
  if (count <= 0 || count > ONNXI_MAX_SIZES) return 0;

  /* An earlier move, of another part of a Concat, may have allocated the output's sizes. */
  if (!y->sizes) onnxi_out_sizes(call, output);
  if (!y->sizes) return 0;
  onnx_size *sizes = (onnx_size *)onnx_workspace(call, (size_t)count, sizeof *sizes);
  if (!sizes) return 0;
  for (size_t i = 0; i < (size_t)count; i++) sizes[i] = onnxi_item(x, i);

  /* The output's sizes belong to this call, so the pointer may lose its const. */
  memcpy(&move->to, &y->sizes, sizeof move->to);
  move->from = (const char *)sizes;
  move->type = ONNX_INT64;
  move->size = sizeof *sizes;
  return onnxi_elements(y) > 0;
}
