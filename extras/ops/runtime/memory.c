/* Memory for kernels: workspace, outputs, and copies of tensors in the type that a kernel computes
 * in. All of it comes from the driver, so a static session can learn the sizes ahead of a run. */
#include "runtime.h"

/* ---- Counting elements and bytes ---- */

size_t onnxi_span(const onnx_array *array, int32_t first, int32_t end) {
  size_t count = 1;
  for (int32_t i = first; i < end; i++) count *= (size_t)array->dims[i];
  return count;
}

size_t onnxi_elements(const onnx_array *array) {
  if (array->rank < 0) return 0;
  return onnxi_span(array, 0, array->rank);
}

size_t onnxi_element_size(onnx_call *call, int32_t type) {
  if (type == ONNX_STRING) return sizeof(onnx_string);
  size_t size = (size_t)onnx_data_type_bits(type) / 8;
  if (!size) onnx_unsupported(call, "it does not take %s", onnx_data_type_name(type));
  return size;
}

/* A packed element counts as a whole byte. */
static size_t element_bytes_rounded_up(int32_t type) {
  return ((size_t)onnx_data_type_bits(type) + 7) / 8;
}

/* ---- Memory by its lifetime ---- */

void *onnxi_call_memory(onnx_call *call, size_t count, size_t size, onnxi_lifetime lifetime) {
  const size_t max_bytes = SIZE_MAX / 4; /* A driver can align and add such sizes safely. */
  if (size && count > max_bytes / size)
    onnx_fail(call->ctx, ONNX_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
  if (onnx_failed(call->ctx)) return NULL;
  return call->driver->memory(call, count * size, lifetime);
}

void *onnx_workspace(onnx_call *call, size_t count, size_t size) {
  return onnxi_call_memory(call, count, size, ONNXI_FOR_CALL);
}

char *onnxi_string_bytes(onnx_call *call, size_t size) {
  return (char *)onnxi_call_memory(call, size, 1, ONNXI_FOR_RESULTS);
}

void *onnxi_kept_memory(onnx_call *call, size_t count, size_t size) {
  return onnxi_call_memory(call, count, size, ONNXI_FOR_SESSION);
}

void **onnxi_kept_state(onnx_call *call) { return call->state; }

/* ---- Tensors in another type ---- */

static void *conversion_workspace(onnx_call *call, const onnx_array *array, int32_t type) {
  int loses_precision = array->type == ONNX_DOUBLE && type == ONNX_FLOAT;
  if (onnxi_is_string_or_complex(array->type) || type == ONNX_STRING || loses_precision)
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(array->type));
  return onnx_workspace(call, onnxi_elements(array), element_bytes_rounded_up(type));
}

const void *onnx_read_as(onnx_call *call, size_t index, int32_t type) {
  const onnx_array *input = onnx_in(call, index);
  if (input->kind != ONNX_IS_TENSOR || input->type == type) return input->data;
  void *data = conversion_workspace(call, input, type);
  if (onnx_ready(call)) onnx_convert(type, data, input->type, input->data, onnxi_elements(input));
  return data;
}

void *onnx_write_as(onnx_call *call, size_t index, int32_t type) {
  const onnx_array *output = onnx_out(call, index);
  if (output->kind != ONNX_IS_TENSOR || output->type == type) return output->data;
  /* A kernel that writes an output in parts asks for it more than once. */
  for (const onnxi_conversion *earlier = call->conversions; earlier; earlier = earlier->next)
    if (earlier->output == output && earlier->type == type) return earlier->data;

  onnxi_conversion *conversion = (onnxi_conversion *)onnx_workspace(call, 1, sizeof *conversion);
  void *data = conversion_workspace(call, output, type);
  if (!onnx_ready(call)) return NULL;
  conversion->next = call->conversions;
  conversion->output = output;
  conversion->type = type;
  conversion->data = data;
  call->conversions = conversion;
  return data;
}

const void *onnxi_attribute_values(onnx_call *call, const onnx_tensor *tensor, int32_t type,
                                   size_t *count) {
  *count = 0;
  if (!tensor) return NULL;
  /* Reading into no buffer only validates the tensor. */
  if (onnx_read_tensor(call->ctx, tensor, type, NULL, 0) != ONNX_OK) return NULL;
  *count = (size_t)onnx_tensor_count(tensor);
  if (tensor->data_type == type) {
    const void *view = onnx_view_tensor(tensor);
    if (view) return view;
  }
  size_t size = type == ONNX_STRING ? sizeof(onnx_string) : element_bytes_rounded_up(type);
  void *values = onnx_workspace(call, *count, size);
  if (!values) return NULL;
  if (onnx_read_tensor(call->ctx, tensor, type, values, *count) != ONNX_OK) return NULL;
  return values;
}

/* ---- Outputs ---- */

void *onnxi_array_storage(onnx_call *call, onnx_array *array, size_t size) {
  if (onnx_failed(call->ctx)) return NULL;
  if (call->driver->fill) return call->driver->fill(call, array, size);
  return call->driver->memory(call, size, ONNXI_FOR_RESULTS);
}

/* The extent is the product of the sizes that are not 0. It is limited even for an empty tensor,
 * since kernels loop over some of its axes. */
int onnxi_validate_extent(onnx_call *call, const onnx_array *array, const char *role) {
  const size_t max_extent = SIZE_MAX / 256;
  if (array->rank < 0) return 0;
  int64_t extent = 1;
  for (int32_t i = 0; i < array->rank; i++) {
    if (array->dims[i] < 0) return 0;
    if (array->dims[i] > 0) extent = onnxi_size_mul(call, extent, array->dims[i]);
    if (extent < 0) return 0;
  }
  int is_huge_but_empty = extent > INT32_MAX && !onnxi_elements(array);
  if ((uint64_t)extent > max_extent || is_huge_but_empty)
    onnx_fail(call->ctx, ONNX_ERROR_LIMIT, "an %s is too large", role);
  return 1;
}

void *onnx_allocate_out(onnx_call *call, onnx_array *output) {
  /* An output that is left out acts as a tensor in workspace, until onnx_out returns it again. */
  int is_left_out = output == &call->spare;
  if (is_left_out) output->kind = ONNX_IS_TENSOR;
  int has_shape = onnxi_validate_extent(call, output, "output");
  int has_type = onnx_data_type_bits(output->type) || output->type == ONNX_STRING;
  if (!has_shape || !has_type) onnx_refuse(call, "an output has no valid type or shape");
  size_t size = onnx_array_bytes(output);
  if (is_left_out)
    output->data = onnx_workspace(call, size, 1);
  else
    output->data = onnxi_array_storage(call, output, size);
  return output->data;
}
