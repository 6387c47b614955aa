/* Arrays: their sizes, their text, and their ways from and to the model's tensors and types. */
#include "driver.h"

int64_t onnx_array_count(const onnx_array *array) {
  onnx_size dims[ONNX_MAX_RANK];
  onnx_tensor shape;
  if (!array || array->kind != ONNX_IS_TENSOR || array->rank < 0 || array->rank > ONNX_MAX_RANK)
    return -1;
  shape.dims.data = (int64_t *)memcpy(dims, array->dims, sizeof dims);
  shape.dims.count = (uint32_t)array->rank;
  return onnx_tensor_count(&shape);
}

size_t onnx_array_bytes(const onnx_array *array) {
  int64_t count = onnx_array_count(array);
  if (!array || count < 0) return 0;
  uint64_t bits = array->type == ONNX_STRING ? 8 * sizeof(onnx_string)
                                             : (uint64_t)onnx_data_type_bits(array->type);
  uint64_t bytes = ((uint64_t)count * bits + 7) / 8;
  return bytes == (size_t)bytes ? (size_t)bytes : (size_t)-1;
}

static onnx_array *shaped_array(onnx_context *ctx, onnx_string name, int32_t type,
                                const onnx_ints *dims) {
  if (dims->count > ONNX_MAX_RANK)
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "tensor '%.*s': rank %u is above the limit of %d",
              ONNX_FORMAT(name), (unsigned)dims->count, ONNX_MAX_RANK);
  onnx_array *array = (onnx_array *)onnx_alloc(ctx, 1, sizeof *array);
  if (!array) return NULL;
  onnxi_blank_array(array);
  array->type = type;
  array->rank = (int32_t)dims->count;
  if (dims->data) memcpy(array->dims, dims->data, dims->count * sizeof(onnx_size));
  return array;
}

onnx_array *onnx_array_from_tensor(onnx_context *ctx, const onnx_tensor *tensor) {
  const void *view = onnx_view_tensor(tensor);
  int code = view ? ONNX_OK : onnx_read_tensor(ctx, tensor, 0, NULL, 0);
  if (code) onnx_fail(ctx, code, "a tensor's values cannot be read");
  onnx_array *array =
      code ? NULL : shaped_array(ctx, tensor->name, tensor->data_type, &tensor->dims);
  if (!array) return NULL;
  memcpy(&array->data, &view, sizeof view); /* kernels do not write to their inputs */
  if (!view && (array->data = onnx_alloc(ctx, onnx_array_bytes(array), 1)) != NULL)
    onnx_read_tensor(ctx, tensor, array->type, array->data, onnxi_elements(array));
  return array->data ? array : NULL;
}

onnx_tensor *onnx_tensor_from_array(onnx_context *ctx, const char *name, const onnx_array *array) {
  const int64_t none = 0;
  if (!array || onnx_array_count(array) < 0 || !array->data) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the array is not a tensor with known values");
    return NULL;
  }
  size_t count = onnxi_elements(array), rank = (size_t)array->rank;
  if (array->type != ONNX_STRING)
    return onnx_make_tensor(ctx, name, array->type, array->dims, rank, array->type, array->data,
                            count);
  onnx_tensor *tensor = onnx_make_tensor(ctx, name, ONNX_STRING, &none, 1, ONNX_STRING, ONNX_NONE);
  if (!tensor || !onnx_reserve(ctx, &tensor->dims, rank, sizeof none) ||
      !onnx_reserve(ctx, &tensor->string_data, count, sizeof(onnx_string)))
    return NULL;
  memcpy(tensor->dims.data, array->dims, rank * sizeof none);
  tensor->dims.count = (uint32_t)rank;
  for (const onnx_string *from = (const onnx_string *)array->data; count--; from++) {
    onnx_string copy = {(const char *)onnx_alloc(ctx, from->size, 1), from->size};
    char *bytes;
    memcpy(&bytes, &copy.data, sizeof bytes);
    if (!bytes) return NULL;
    if (from->size) memcpy(bytes, from->data, from->size);
    tensor->string_data.data[tensor->string_data.count++] = copy;
  }
  return tensor;
}

onnx_array *onnxi_array_from_sparse(onnx_context *ctx, onnx_string sparse, size_t limit,
                                    onnx_string *name) {
  const onnx_tensor *parts[3] = {NULL, NULL, NULL};
  onnx_ints dims = {NULL, 0, 0};
  for (onnx_field field; onnx_next_field(&sparse, &field);) {
    if (field.number < 3 && field.wire_type == ONNX_WIRE_BYTES)
      parts[field.number] =
          (const onnx_tensor *)onnx_decode_part(ctx, ONNX_KIND_TENSOR, field.bytes);
    while (field.number == 3 && onnx_next_varint(&field.bytes, &field.value) &&
           onnx_reserve(ctx, &dims, 1, sizeof(int64_t)) && dims.data)
      dims.data[dims.count++] = (int64_t)field.value;
  }
  *name = parts[1] ? parts[1]->name : onnx_text(NULL);
  onnx_array *dense = shaped_array(ctx, *name, parts[1] ? parts[1]->data_type : 0, &dims);
  if (!dense) return NULL;
  const char *fault =
      !parts[1] || onnx_array_count(dense) < 0 ? "its values or its shape are missing" : NULL;
  if (!fault && onnx_array_bytes(dense) > limit) return dense;
  const onnx_array *values = fault ? NULL : onnx_array_from_tensor(ctx, parts[1]);
  size_t count = values ? onnxi_elements(values) : 0,
         size = count ? onnx_array_bytes(values) / count : 0;
  const onnx_array *indices = count && parts[2] ? onnx_array_from_tensor(ctx, parts[2]) : NULL;
  size_t width = indices && indices->rank == 2 ? dims.count : 1;
  if (count && (!size || !indices || indices->type != ONNX_INT64 ||
                onnxi_elements(indices) != count * width))
    fault = "its indices do not fit its values";
  dense->data = onnx_alloc(ctx, fault ? 0 : onnx_array_bytes(dense), 1);
  for (size_t i = 0; dense->data && indices && !fault && i < count; i++) {
    uint64_t flat = 0;
    int is_inside = 1;
    for (size_t k = 0; k < width; k++) {
      uint64_t index = ((const uint64_t *)indices->data)[i * width + k];
      is_inside &= width == 1 || index < (uint64_t)dense->dims[k];
      flat = flat * (uint64_t)dense->dims[k] + index;
    }
    if (!is_inside || flat >= onnxi_elements(dense))
      fault = "an index is out of range";
    else
      memcpy((char *)dense->data + (size_t)flat * size, (const char *)values->data + i * size,
             size);
  }
  if (fault)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "sparse tensor '%.*s': %s", ONNX_FORMAT(*name), fault);
  return onnx_failed(ctx) ? NULL : dense;
}

const char *onnx_describe_array(const onnx_array *array, char *text, size_t capacity) {
  static const char kinds[][13] = {"", "sequence of ", "map to ", "nothing"};
  size_t size = onnxi_format(
      text, capacity, "%s%s%s", kinds[array->kind & 3], array->of_maps ? "map to " : "",
      array->kind == ONNX_IS_NOTHING ? "" : onnx_data_type_name(array->type));
  if (array->kind != ONNX_IS_TENSOR || array->rank < 0 || array->rank > ONNX_MAX_RANK) return text;
  size += onnxi_format(text + size, capacity - size, "[");
  for (int32_t i = 0; i < array->rank; i++) {
    if (ONNXI_IS_NUMBER(array->dims[i]))
      size += onnxi_format(text + size, capacity - size, "%s%lld", i ? "," : "",
                           (long long)array->dims[i]);
    else
      size += onnxi_format(text + size, capacity - size, "%s?", i ? "," : "");
  }
  onnxi_format(text + size, capacity - size, "]");
  return text;
}

void onnxi_array_of_type(onnx_context *ctx, onnx_array *array, const onnx_type *type) {
  enum { SEQUENCE = 4, MAP = 5, OPTIONAL_OF = 9 };
  onnxi_blank_array(array);
  for (int depth = 0; type && !type->tensor_type.present && !type->tensor_type.elem_type; depth++) {
    onnx_string rest = onnx_unknown(type), inner;
    onnx_field member = {0, 0, 0, {NULL, 0}};
    for (onnx_field field; onnx_next_field(&rest, &field);)
      if (field.wire_type == ONNX_WIRE_BYTES && field.number >= SEQUENCE &&
          field.number <= OPTIONAL_OF)
        member = field;
    if (member.number == OPTIONAL_OF && !depth)
      array->optional = 1;
    else if (member.number == SEQUENCE && !array->kind)
      array->kind = ONNX_IS_SEQUENCE;
    else if (member.number == MAP && !array->kind)
      array->kind = ONNX_IS_MAP;
    else if (member.number == MAP && array->kind == ONNX_IS_SEQUENCE && !array->of_maps)
      array->of_maps = 1;
    else
      return; /* nested deeper than any operator takes */
    rest = member.bytes;
    for (onnx_field field; member.number == MAP && onnx_next_field(&rest, &field);)
      if (field.number == 1) array->key_type = (int32_t)field.value;
    if (!onnx_next_bytes(&member.bytes, member.number == MAP ? 2 : 1, &inner)) return;
    onnx_toggle_scratch(ctx);
    type = (const onnx_type *)onnx_decode_part(ctx, ONNX_KIND_TYPE, inner);
    onnx_toggle_scratch(ctx);
  }
  if (!type) return;
  const onnx_shape *shape = &type->tensor_type.shape;
  array->type = type->tensor_type.elem_type;
  if ((shape->present || shape->dim.count) && shape->dim.count <= ONNX_MAX_RANK)
    array->rank = (int32_t)shape->dim.count;
  for (int32_t i = 0; i < array->rank; i++)
    array->dims[i] = shape->dim.data[i].dim_value > 0 ? shape->dim.data[i].dim_value : ONNX_UNKNOWN;
}
