/* Arrays: their sizes, their text, and converting them from and to a model's tensors and types. */
#include "driver.h"

/* ---- Sizes ---- */

void onnxi_blank_array(onnx_array *array) {
  memset(array, 0, sizeof *array);
  array->rank = -1;
  array->count = -1;
}

static int is_tensor_of_known_rank(const onnx_array *array) {
  return array->kind == ONNX_IS_TENSOR && array->rank >= 0 && array->rank <= ONNX_MAX_RANK;
}

int64_t onnx_array_count(const onnx_array *array) {
  if (!array || !is_tensor_of_known_rank(array)) return -1;
  /* onnx_tensor_count reads nothing but the dims, and knows the limit on elements. */
  onnx_size dims[ONNX_MAX_RANK];
  memcpy(dims, array->dims, sizeof dims);
  onnx_tensor shape;
  shape.dims.data = dims;
  shape.dims.count = (uint32_t)array->rank;
  return onnx_tensor_count(&shape);
}

size_t onnx_array_bytes(const onnx_array *array) {
  int64_t count = onnx_array_count(array);
  if (!array || count < 0) return 0;
  uint64_t bits = (uint64_t)onnx_data_type_bits(array->type);
  if (array->type == ONNX_STRING) bits = 8 * sizeof(onnx_string);
  uint64_t bytes = ((uint64_t)count * bits + 7) / 8;
  if (bytes != (size_t)bytes) return SIZE_MAX;
  return (size_t)bytes;
}

/* ---- From and to tensors ---- */

static onnx_array *new_shaped_array(onnx_context *ctx, onnx_string name, int32_t type,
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
  if (!view) {
    /* Reading into no buffer only validates the tensor. */
    int code = onnx_read_tensor(ctx, tensor, 0, NULL, 0);
    if (code != ONNX_OK) {
      onnx_fail(ctx, code, "a tensor's values cannot be read");
      return NULL;
    }
  }
  onnx_array *array = new_shaped_array(ctx, tensor->name, tensor->data_type, &tensor->dims);
  if (!array) return NULL;
  if (view) {
    /* This drops `const`, which is safe because kernels do not write to their inputs. */
    memcpy(&array->data, &view, sizeof view);
    return array;
  }
  array->data = onnx_alloc(ctx, onnx_array_bytes(array), 1);
  if (!array->data) return NULL;
  onnx_read_tensor(ctx, tensor, array->type, array->data, onnxi_elements(array));
  return array;
}

/* An array's strings have sizes and may hold zero bytes, so they are added to an empty tensor. */
static onnx_tensor *tensor_from_string_array(onnx_context *ctx, const char *name,
                                             const onnx_array *array) {
  const int64_t empty_shape = 0;
  size_t rank = (size_t)array->rank;
  size_t count = onnxi_elements(array);
  onnx_tensor *tensor =
      onnx_make_tensor(ctx, name, ONNX_STRING, &empty_shape, 1, ONNX_STRING, ONNX_NONE);
  if (!tensor) return NULL;
  if (!onnx_reserve(ctx, &tensor->dims, rank, sizeof(int64_t))) return NULL;
  if (!onnx_reserve(ctx, &tensor->string_data, count, sizeof(onnx_string))) return NULL;
  memcpy(tensor->dims.data, array->dims, rank * sizeof(int64_t));
  tensor->dims.count = (uint32_t)rank;
  const onnx_string *strings = (const onnx_string *)array->data;
  for (size_t i = 0; i < count; i++) {
    char *bytes = (char *)onnx_alloc(ctx, strings[i].size, 1);
    if (!bytes) return NULL;
    if (strings[i].size) memcpy(bytes, strings[i].data, strings[i].size);
    tensor->string_data.data[i].data = bytes;
    tensor->string_data.data[i].size = strings[i].size;
  }
  tensor->string_data.count = (uint32_t)count;
  return tensor;
}

onnx_tensor *onnx_tensor_from_array(onnx_context *ctx, const char *name, const onnx_array *array) {
  if (!array || onnx_array_count(array) < 0 || !array->data) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the array is not a tensor with known values");
    return NULL;
  }
  if (array->type == ONNX_STRING) return tensor_from_string_array(ctx, name, array);
  return onnx_make_tensor(ctx, name, array->type, array->dims, (size_t)array->rank, array->type,
                          array->data, onnxi_elements(array));
}

/* ---- From sparse tensors ---- */

typedef struct {
  const onnx_tensor *values;
  const onnx_tensor *indices;
  onnx_ints dims;
} sparse_array_source;

static void append_sparse_dims(onnx_context *ctx, onnx_ints *dims, onnx_string varints) {
  uint64_t size;
  while (onnx_next_varint(&varints, &size)) {
    if (!onnx_reserve(ctx, dims, 1, sizeof(int64_t)) || !dims->data) return;
    dims->data[dims->count] = (int64_t)size;
    dims->count++;
  }
}

static sparse_array_source decode_sparse_source(onnx_context *ctx, onnx_string bytes) {
  sparse_array_source source = {NULL, NULL, {NULL, 0, 0}};
  onnx_field field;
  while (onnx_next_field(&bytes, &field)) {
    if (field.number == ONNX_FIELD_SPARSE_TENSOR_DIMS)
      append_sparse_dims(ctx, &source.dims, field.bytes);
    if (field.wire_type != ONNX_WIRE_BYTES) continue;
    if (field.number == ONNX_FIELD_SPARSE_TENSOR_VALUES)
      source.values = (const onnx_tensor *)onnx_decode_part(ctx, ONNX_KIND_TENSOR, field.bytes);
    if (field.number == ONNX_FIELD_SPARSE_TENSOR_INDICES)
      source.indices = (const onnx_tensor *)onnx_decode_part(ctx, ONNX_KIND_TENSOR, field.bytes);
  }
  return source;
}

/* An index is one offset, or a coordinate for each axis. Returns whether it is in range. */
static int sparse_index_offset(const onnx_array *dense, const uint64_t *index, size_t width,
                               size_t *offset) {
  uint64_t flat = 0;
  for (size_t axis = 0; axis < width; axis++) {
    if (width > 1 && index[axis] >= (uint64_t)dense->dims[axis]) return 0;
    flat = flat * (uint64_t)dense->dims[axis] + index[axis];
  }
  *offset = (size_t)flat;
  return flat < onnxi_elements(dense);
}

/* Gives `dense` its data. Returns what is wrong with the indices, or null. */
static const char *scatter_sparse_values(onnx_context *ctx, const sparse_array_source *source,
                                         onnx_array *dense) {
  static const char mismatch[] = "its indices do not fit its values";
  const onnx_array *values = onnx_array_from_tensor(ctx, source->values);
  if (!values) return NULL;
  size_t count = onnxi_elements(values);
  if (!count) {
    dense->data = onnx_alloc(ctx, onnx_array_bytes(dense), 1);
    return NULL;
  }
  if (!source->indices) return mismatch;
  const onnx_array *indices = onnx_array_from_tensor(ctx, source->indices);
  if (!indices) return NULL;
  if (onnx_data_type_bits(values->type) % 8) return "values of less than a byte are not supported";
  size_t element_size = onnx_array_bytes(values) / count;
  size_t width = indices->rank == 2 ? source->dims.count : 1;
  if (indices->type != ONNX_INT64) return mismatch;
  if (onnxi_elements(indices) != count * width) return mismatch;

  dense->data = onnx_alloc(ctx, onnx_array_bytes(dense), 1);
  if (!dense->data) return NULL;
  for (size_t i = 0; i < count; i++) {
    const uint64_t *index = (const uint64_t *)indices->data + i * width;
    size_t offset;
    if (!sparse_index_offset(dense, index, width, &offset)) return "an index is out of range";
    memcpy((char *)dense->data + offset * element_size,
           (const char *)values->data + i * element_size, element_size);
  }
  return NULL;
}

onnx_array *onnxi_array_from_sparse(onnx_context *ctx, onnx_string sparse, size_t limit,
                                    onnx_string *name) {
  sparse_array_source source = decode_sparse_source(ctx, sparse);
  int32_t type = 0;
  *name = onnx_text(NULL);
  if (source.values) {
    *name = source.values->name;
    type = source.values->data_type;
  }
  onnx_array *dense = new_shaped_array(ctx, *name, type, &source.dims);
  if (!dense) return NULL;
  const char *fault = NULL;
  if (!source.values || onnx_array_count(dense) < 0)
    fault = "its values or its shape are missing";
  else if (onnx_array_bytes(dense) <= limit)
    fault = scatter_sparse_values(ctx, &source, dense);
  if (fault)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "sparse tensor '%.*s': %s", ONNX_FORMAT(*name), fault);
  if (onnx_failed(ctx)) return NULL;
  return dense;
}

/* ---- From types ---- */

/* Notes one container, from the outside in. Returns 0 for a nesting that no operator takes. */
static int enter_container_type(onnx_array *array, const onnx_type_parts *parts) {
  int is_in_container = array->kind != ONNX_IS_TENSOR;
  switch (parts->member) {
  case ONNX_FIELD_TYPE_OPTIONAL_TYPE:
    if (is_in_container || array->optional) return 0;
    array->optional = 1;
    return 1;
  case ONNX_FIELD_TYPE_SEQUENCE_TYPE:
    if (is_in_container) return 0;
    array->kind = ONNX_IS_SEQUENCE;
    return 1;
  case ONNX_FIELD_TYPE_MAP_TYPE:
    if (array->kind == ONNX_IS_MAP || array->of_maps) return 0;
    if (array->kind == ONNX_IS_SEQUENCE)
      array->of_maps = 1;
    else
      array->kind = ONNX_IS_MAP;
    array->key_type = parts->key_type;
    return 1;
  default: return 0;
  }
}

void onnxi_array_of_type(onnx_context *ctx, onnx_array *array, const onnx_type *type) {
  onnxi_blank_array(array);
  for (;;) {
    if (!type) return;
    onnx_toggle_scratch(ctx);
    onnx_type_parts parts = onnx_decode_type(ctx, type);
    onnx_toggle_scratch(ctx);
    if (parts.member == ONNX_FIELD_TYPE_TENSOR_TYPE) break;
    if (!enter_container_type(array, &parts)) return;
    type = parts.inner;
  }
  const onnx_shape *shape = &type->tensor_type.shape;
  array->type = type->tensor_type.elem_type;
  int declares_shape = shape->present || shape->dim.count;
  if (!declares_shape || shape->dim.count > ONNX_MAX_RANK) return;
  array->rank = (int32_t)shape->dim.count;
  for (int32_t i = 0; i < array->rank; i++) {
    int64_t size = shape->dim.data[i].dim_value;
    array->dims[i] = size > 0 ? size : ONNX_UNKNOWN;
  }
}

/* ---- Text ---- */

const char *onnx_describe_array(const onnx_array *array, char *text, size_t capacity) {
  const char *container = "";
  const char *element = onnx_data_type_name(array->type);
  if (array->kind == ONNX_IS_SEQUENCE) container = "sequence of ";
  if (array->kind == ONNX_IS_MAP) container = "map to ";
  if (array->kind == ONNX_IS_NOTHING) element = "nothing";
  const char *inner_container = array->of_maps ? "map to " : "";
  size_t size = onnxi_format(text, capacity, "%s%s%s", container, inner_container, element);
  if (!is_tensor_of_known_rank(array)) return text;

  size += onnxi_format(text + size, capacity - size, "[");
  for (int32_t i = 0; i < array->rank; i++) {
    if (i > 0) size += onnxi_format(text + size, capacity - size, ",");
    if (ONNXI_IS_NUMBER(array->dims[i]))
      size += onnxi_format(text + size, capacity - size, "%lld", (long long)array->dims[i]);
    else
      size += onnxi_format(text + size, capacity - size, "?");
  }
  onnxi_format(text + size, capacity - size, "]");
  return text;
}
