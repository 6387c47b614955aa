/* Arrays that hold what is known of a value, for the drivers that apply rules without kernels. They
 * lie in scratch memory. */
#include "driver.h"

onnx_array *onnxi_unknown_array(onnx_context *ctx) {
  onnx_array *array = (onnx_array *)onnx_scratch(ctx, 1, sizeof *array);
  if (!array) return NULL;
  array->rank = -1;
  array->count = -1;
  return array;
}

void onnxi_clear_refusal(onnx_context *ctx) {
  int code = onnx_failed(ctx);
  if (code != ONNX_ERROR_MEMORY && code != ONNX_ERROR_LIMIT) onnx_clear(ctx);
}

onnx_array *onnxi_known_of_tensor(onnx_context *ctx, const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  int has_shape = count >= 0 && tensor->dims.count <= ONNX_MAX_RANK;
  if (has_shape && count <= ONNXI_MAX_READ_CONSTANT && !onnx_failed(ctx)) {
    onnx_toggle_scratch(ctx);
    onnx_array *with_values = onnx_array_from_tensor(ctx, tensor);
    onnx_toggle_scratch(ctx);
    onnxi_clear_refusal(ctx);
    if (with_values) return with_values;
  }
  onnx_array *array = onnxi_unknown_array(ctx);
  if (!array) return NULL;
  array->type = tensor->data_type;
  if (has_shape) array->rank = (int32_t)tensor->dims.count;
  for (int32_t i = 0; i < array->rank; i++) array->dims[i] = tensor->dims.data[i];
  return array;
}

void onnxi_keep_only_type(onnx_array *array) {
  array->rank = -1;
  array->count = -1;
  array->data = NULL;
  array->sizes = NULL;
  array->items = NULL;
}

void onnxi_forward_view_elements(onnx_call *call) {
  if (!(call->op->flags & ONNX_VIEW)) return;
  onnx_array *output = onnx_out(call, 0);
  const onnx_array *input = onnx_in(call, 0);
  int64_t count = onnx_array_count(output);
  if (output->type != input->type || count < 0 || count != onnx_array_count(input)) return;
  output->data = input->data;
  output->sizes = input->sizes;
}
