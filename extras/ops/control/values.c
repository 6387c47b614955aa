/* What sequences and control flow share: parts of tensors, and what is known of values. */
#include "values.h"

/* ---- Parts of tensors ---- */

typedef enum { PART_OUT_OF_WHOLE, PART_INTO_WHOLE } part_direction;

/* The part has one contiguous row for each position on the axes before `axis`. */
static void copy_tensor_part(onnx_call *call, const onnx_array *whole, int32_t axis, size_t start,
                             const onnx_array *part, part_direction direction) {
  size_t element_size = onnxi_element_size(call, whole->type);
  size_t part_bytes = onnxi_elements(part) * element_size;
  if (!part_bytes) return;
  size_t rows = onnxi_span(whole, 0, axis);
  size_t row_bytes = part_bytes / rows;
  size_t slice_bytes = onnxi_span(whole, axis + 1, whole->rank) * element_size;
  for (size_t i = 0; i < rows; i++) {
    char *in_whole = (char *)whole->data + (i * (size_t)whole->dims[axis] + start) * slice_bytes;
    char *in_part = (char *)part->data + i * row_bytes;
    if (direction == PART_INTO_WHOLE)
      memcpy(in_whole, in_part, row_bytes);
    else
      memcpy(in_part, in_whole, row_bytes);
  }
}

void onnxi_read_part(onnx_call *call, const onnx_array *whole, int32_t axis, size_t start,
                     onnx_array *part) {
  copy_tensor_part(call, whole, axis, start, part, PART_OUT_OF_WHOLE);
}

void onnxi_write_part(onnx_call *call, onnx_array *whole, int32_t axis, size_t start,
                      const onnx_array *part) {
  copy_tensor_part(call, whole, axis, start, part, PART_INTO_WHOLE);
}

int onnxi_may_cut(onnx_call *call, const onnx_array *whole, int64_t count) {
  enum { MAX_EMPTY_PARTS = 65536 };
  if (count > MAX_EMPTY_PARTS && !onnxi_elements(whole))
    onnx_fail(onnxi_call_context(call), ONNX_ERROR_LIMIT,
              "an empty tensor is cut into more than %d parts", MAX_EMPTY_PARTS);
  return onnx_ready(call);
}

void onnxi_remove_axis(onnx_array *shape, int32_t axis) {
  if (shape->rank < 1) return;
  shape->rank--;
  for (int32_t i = axis; i < shape->rank; i++) shape->dims[i] = shape->dims[i + 1];
}

void onnxi_insert_axis(onnx_call *call, onnx_array *shape, int32_t axis, onnx_size size) {
  if (shape->rank == ONNX_MAX_RANK) {
    onnx_unsupported(call, "rank %d is above the limit of %d", ONNX_MAX_RANK + 1, ONNX_MAX_RANK);
    shape->rank = -1;
  }
  if (shape->rank < 0) return;
  for (int32_t i = shape->rank; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
  shape->dims[axis] = size;
  shape->rank++;
}

/* ---- What is known of values ---- */

int onnxi_has_kind(onnx_call *call, size_t index, int kind) {
  const onnx_array *input = onnx_in(call, index);
  int is_unknown = onnxi_is_inferring(call) && input->kind == ONNX_IS_TENSOR && !input->type;
  if (input->kind == kind || is_unknown) return 1;
  const char *expected = kind == ONNX_IS_TENSOR ? "tensor" : "sequence";
  return onnx_refuse(call, "input %zu must be a %s", index, expected);
}

onnx_size onnxi_sole_element(const onnx_array *array) {
  if (onnx_array_count(array) != 1) return ONNX_UNKNOWN;
  int32_t type = array->type;
  if (array->data && (type == ONNX_BOOL || type == ONNX_INT32 || type == ONNX_INT64)) {
    int64_t value = ONNX_UNKNOWN;
    onnx_convert(ONNX_INT64, &value, type, array->data, 1);
    if (ONNXI_IS_NUMBER(value)) return value;
  } else if (array->sizes) {
    return array->sizes[0];
  }
  return ONNX_UNKNOWN;
}

void onnxi_forget_contents(onnx_array *array) {
  array->data = NULL;
  array->sizes = NULL;
  array->items = NULL;
}

onnx_array onnxi_any_item(const onnx_array *sequence) {
  onnx_array item = *sequence;
  onnxi_forget_contents(&item);
  item.kind = sequence->of_maps ? ONNX_IS_MAP : ONNX_IS_TENSOR;
  item.of_maps = 0;
  item.optional = 0;
  item.count = -1;
  return item;
}
