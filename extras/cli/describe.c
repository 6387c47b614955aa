/* Spells the types and sizes of a model's values. The text is not escaped yet. */
#include "cli.h"

enum { MAX_EXACT_BYTES = 9999, BYTES_PER_KILOBYTE = 1000 };

/* ---- Types ---- */

/* A size of 0 differs from an unknown one only in that the file states it. */
int has_dim_value(const onnx_dimension *dim) {
  return dim->dim_value != 0 || (dim->rare && dim->rare->present);
}

/* Here and below, only the first `length` bytes of the text are wanted, and one more if it has
 * more. */
static void append_name(onnx_context *ctx, text_buffer *text, onnx_string name, size_t length) {
  if (name.size > length) name.size = length + 1;
  append_string(ctx, text, name);
}

static void append_dimension(onnx_context *ctx, text_buffer *text, const onnx_dimension *dim,
                             size_t length) {
  if (dim->dim_param) {
    append_name(ctx, text, *dim->dim_param, length);
  } else if (has_dim_value(dim)) {
    append(ctx, text, "%lld", (long long)dim->dim_value);
  } else {
    append(ctx, text, "?");
  }
}

static void append_tensor_type(onnx_context *ctx, text_buffer *text, const onnx_tensor_type *type,
                               size_t length) {
  append(ctx, text, "%s", onnx_data_type_name(type->elem_type));
  if (!type->shape.present) return;
  append(ctx, text, "[");
  for (size_t i = 0; i < type->shape.dim.count && text->count <= length; i++) {
    if (i > 0) append(ctx, text, ",");
    append_dimension(ctx, text, &type->shape.dim.data[i], length);
  }
  append(ctx, text, "]");
}

/* The name of a member of TypeProto that is written as name<...>, or null for a plain tensor. */
static const char *wrapper_name(uint32_t member) {
  switch (member) {
  case ONNX_FIELD_TYPE_SEQUENCE_TYPE: return "sequence";
  case ONNX_FIELD_TYPE_MAP_TYPE: return "map";
  case ONNX_FIELD_TYPE_OPAQUE_TYPE: return "opaque";
  case ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE: return "sparse";
  case ONNX_FIELD_TYPE_OPTIONAL_TYPE: return "optional";
  default: return NULL;
  }
}

static void append_type(onnx_context *ctx, text_buffer *text, const onnx_type *type,
                        size_t length) {
  if (!type || text->count > length) return;
  const onnx_type_parts parts = onnx_decode_type(ctx, type);
  const char *wrapper = wrapper_name(parts.member);
  if (!wrapper) {
    append_tensor_type(ctx, text, &type->tensor_type, length);
    return;
  }
  /* The parts that this member does not have are empty. */
  append(ctx, text, "%s<", wrapper);
  if (parts.has_key_type) append(ctx, text, "%s,", onnx_data_type_name(parts.key_type));
  if (parts.tensor_type) append_tensor_type(ctx, text, parts.tensor_type, length);
  append_name(ctx, text, parts.name, length);
  append_type(ctx, text, parts.inner, length);
  append(ctx, text, ">");
}

onnx_string type_text_start(onnx_context *ctx, const onnx_type *type, size_t length) {
  text_buffer text = {0};
  append_type(ctx, &text, type, length);
  return contents(&text);
}

onnx_string type_text(onnx_context *ctx, const onnx_type *type) {
  return type_text_start(ctx, type, SIZE_MAX);
}

onnx_string tensor_text_start(onnx_context *ctx, const onnx_tensor *tensor, size_t length) {
  text_buffer text = {0};
  append(ctx, &text, "%s[", onnx_data_type_name(tensor->data_type));
  for (size_t i = 0; i < tensor->dims.count && text.count <= length; i++) {
    if (i > 0) append(ctx, &text, ",");
    append(ctx, &text, "%lld", (long long)tensor->dims.data[i]);
  }
  append(ctx, &text, "]");
  return contents(&text);
}

/* ---- Sizes ---- */

const char *size_text(onnx_context *ctx, uint64_t bytes) {
  text_buffer text = {0};
  if (bytes <= MAX_EXACT_BYTES) {
    append(ctx, &text, "%u B", (unsigned)bytes);
    return contents(&text).data;
  }
  const double rounds_to_next_unit = 999.95;
  const char *unit = "kMGTPE";
  double size = (double)bytes / BYTES_PER_KILOBYTE;
  while (size >= rounds_to_next_unit) {
    size /= BYTES_PER_KILOBYTE;
    unit++;
  }
  append(ctx, &text, "%.1f %cB", size, *unit);
  return contents(&text).data;
}

uint64_t tensor_size(const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  uint64_t bits = (uint64_t)onnx_data_type_bits(tensor->data_type);
  uint64_t size = 0;
  if (count > 0) size = ((uint64_t)count * bits + 7) / 8;
  for (size_t i = 0; i < tensor->string_data.count; i++) size += tensor->string_data.data[i].size;
  return size;
}
