/* Values as the messages of ONNX's test data: TensorProto, SequenceProto, OptionalProto, MapProto.
 */
#include "data.h"

/* SequenceProto and OptionalProto have the same fields, and MapProto shares the name. */
enum {
  VALUE_FIELD_NAME = 1,
  VALUE_FIELD_ELEM_TYPE = 2,
  VALUE_FIELD_TENSORS = 3,
  VALUE_FIELD_SEQUENCES = 5,
  VALUE_FIELD_MAPS = 6
};
enum {
  MAP_FIELD_KEY_TYPE = 2,
  MAP_FIELD_KEYS = 3,
  MAP_FIELD_STRING_KEYS = 4,
  MAP_FIELD_VALUES = 5
};

/* The values of `elem_type`, which says what a sequence or an optional holds. */
enum { HOLDS_NOTHING = 0, HOLDS_TENSORS = 1, HOLDS_SEQUENCES = 3, HOLDS_MAPS = 4 };

/* ---- Decoding ---- */

static onnx_array *decode_tensor(onnx_context *ctx, onnx_string bytes, onnx_string *name) {
  const onnx_tensor *tensor = onnx_decode_part(ctx, ONNX_KIND_TENSOR, bytes);
  if (!tensor) return NULL;
  *name = tensor->name;
  return onnx_array_from_tensor(ctx, tensor);
}

static onnx_array *copy_of(onnx_context *ctx, const onnx_array *declared) {
  onnx_array *array = onnx_alloc(ctx, 1, sizeof *array);
  if (array) *array = *declared;
  return array;
}

static onnx_array *decode_sequence(onnx_context *ctx, onnx_string bytes,
                                   const onnx_array *declared) {
  ONNX_LIST(const onnx_array *) items = {0};
  onnx_string item;
  onnx_string item_name;
  while (onnx_next_bytes(&bytes, VALUE_FIELD_TENSORS, &item)) {
    if (!onnx_reserve(ctx, &items, 1, sizeof *items.data) || !items.data) return NULL;
    items.data[items.count++] = decode_tensor(ctx, item, &item_name);
  }
  if (bytes.size) onnx_fail(ctx, ONNX_ERROR_FORMAT, "it is not a SequenceProto");
  onnx_array *sequence = copy_of(ctx, declared);
  if (!sequence) return NULL;
  sequence->items = items.data;
  sequence->count = items.count;
  return sequence;
}

static onnx_array *decode_optional(onnx_context *ctx, onnx_string bytes,
                                   const onnx_array *declared) {
  uint32_t field = declared->kind == ONNX_IS_TENSOR ? VALUE_FIELD_TENSORS : VALUE_FIELD_SEQUENCES;
  onnx_string content;
  if (!onnx_next_bytes(&bytes, field, &content)) {
    onnx_array *empty = copy_of(ctx, declared);
    if (empty) empty->kind = ONNX_IS_NOTHING;
    return empty;
  }
  onnx_array content_type = *declared;
  content_type.optional = 0;
  onnx_string content_name;
  onnx_array *array = decode_pb(ctx, content, &content_type, &content_name);
  if (array) array->optional = 1;
  return array;
}

onnx_array *decode_pb(onnx_context *ctx, onnx_string bytes, const onnx_array *declared,
                      onnx_string *name) {
  if (declared->kind == ONNX_IS_TENSOR && !declared->optional) {
    return decode_tensor(ctx, bytes, name);
  }
  if (declared->kind == ONNX_IS_MAP || declared->of_maps) {
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, "maps cannot be read from files");
    return NULL;
  }
  onnx_string cursor = bytes;
  onnx_next_bytes(&cursor, VALUE_FIELD_NAME, name);
  if (declared->optional) return decode_optional(ctx, bytes, declared);
  return decode_sequence(ctx, bytes, declared);
}

/* ---- Encoding ---- */

static void append_item(onnx_context *ctx, text_buffer *message, uint32_t field,
                        const onnx_array *item) {
  append_bytes_field(ctx, message, field, encode_pb(ctx, NULL, item, 0));
}

static void append_optional(onnx_context *ctx, text_buffer *message, const onnx_array *array) {
  if (array->kind == ONNX_IS_TENSOR) {
    append_varint_field(ctx, message, VALUE_FIELD_ELEM_TYPE, HOLDS_TENSORS);
    append_item(ctx, message, VALUE_FIELD_TENSORS, array);
  } else if (array->kind == ONNX_IS_SEQUENCE) {
    append_varint_field(ctx, message, VALUE_FIELD_ELEM_TYPE, HOLDS_SEQUENCES);
    append_item(ctx, message, VALUE_FIELD_SEQUENCES, array);
  } else {
    append_varint_field(ctx, message, VALUE_FIELD_ELEM_TYPE, HOLDS_NOTHING);
  }
}

static void append_sequence(onnx_context *ctx, text_buffer *message, const onnx_array *sequence) {
  uint64_t elem_type = HOLDS_TENSORS;
  uint32_t field = VALUE_FIELD_TENSORS;
  if (sequence->of_maps) {
    elem_type = HOLDS_MAPS;
    field = VALUE_FIELD_MAPS;
  }
  append_varint_field(ctx, message, VALUE_FIELD_ELEM_TYPE, elem_type);
  for (int64_t i = 0; i < sequence->count; i++)
    append_item(ctx, message, field, sequence->items[i]);
}

/* A MapProto holds its values as a sequence of scalars. */
static onnx_string encode_as_scalars(onnx_context *ctx, const onnx_array *values) {
  text_buffer sequence = {0};
  size_t count = (size_t)onnx_array_count(values);
  append_varint_field(ctx, &sequence, VALUE_FIELD_ELEM_TYPE, HOLDS_TENSORS);
  for (size_t i = 0; i < count; i++) {
    size_t element_size = onnx_array_bytes(values) / count;
    const onnx_array scalar = {.type = values->type,
                               .data = (char *)values->data + i * element_size};
    append_item(ctx, &sequence, VALUE_FIELD_TENSORS, &scalar);
  }
  return contents(&sequence);
}

static void append_map(onnx_context *ctx, text_buffer *message, const onnx_array *map) {
  const onnx_array *keys = map->items[MAP_KEYS];
  size_t count = (size_t)onnx_array_count(keys);
  append_varint_field(ctx, message, MAP_FIELD_KEY_TYPE, (uint64_t)keys->type);
  for (size_t i = 0; i < count; i++) {
    if (keys->type == ONNX_STRING) {
      append_bytes_field(ctx, message, MAP_FIELD_STRING_KEYS, ((const onnx_string *)keys->data)[i]);
    } else {
      append_varint_field(ctx, message, MAP_FIELD_KEYS, ((const uint64_t *)keys->data)[i]);
    }
  }
  onnx_string values = encode_as_scalars(ctx, map->items[MAP_VALUES]);
  append_bytes_field(ctx, message, MAP_FIELD_VALUES, values);
}

onnx_string encode_pb(onnx_context *ctx, const char *name, const onnx_array *array, int optional) {
  if (array->kind == ONNX_IS_TENSOR && !optional) {
    const onnx_tensor *tensor = onnx_tensor_from_array(ctx, name, array);
    onnx_string bytes;
    onnx_encode(ctx, ONNX_TENSOR(tensor), &bytes);
    return bytes;
  }
  text_buffer message = {0};
  if (name) append_bytes_field(ctx, &message, VALUE_FIELD_NAME, onnx_text(name));
  if (optional || array->kind == ONNX_IS_NOTHING) {
    append_optional(ctx, &message, array);
  } else if (array->kind == ONNX_IS_MAP) {
    append_map(ctx, &message, array);
  } else {
    append_sequence(ctx, &message, array);
  }
  return contents(&message);
}
