/* Text or bytes that grow in a context. */
#include "text_buffer.h"

#include <string.h>

enum { MAX_PIECE = 128 };

void append_string(onnx_context *ctx, text_buffer *text, onnx_string string) {
  if (!onnx_reserve(ctx, text, string.size + 1, 1)) return;
  if (string.size) memcpy(text->data + text->count, string.data, string.size);
  text->count += (uint32_t)string.size;
  text->data[text->count] = '\0';
}

void append(onnx_context *ctx, text_buffer *text, const char *format, ...) {
  char piece[MAX_PIECE];
  va_list args;
  va_start(args, format);
  (void)vsnprintf(piece, sizeof piece, format, args);
  va_end(args);
  append_string(ctx, text, onnx_text(piece));
}

static void append_field(onnx_context *ctx, text_buffer *message, const onnx_field *field) {
  onnx_string encoded = {0};
  onnx_put_fields(ctx, &encoded, field, 1);
  append_string(ctx, message, encoded);
}

void append_varint_field(onnx_context *ctx, text_buffer *message, uint32_t number, uint64_t value) {
  const onnx_field field = {.number = number, .wire_type = ONNX_WIRE_VARINT, .value = value};
  append_field(ctx, message, &field);
}

void append_bytes_field(onnx_context *ctx, text_buffer *message, uint32_t number,
                        onnx_string bytes) {
  const onnx_field field = {.number = number, .wire_type = ONNX_WIRE_BYTES, .bytes = bytes};
  append_field(ctx, message, &field);
}

int next_encoded_field(onnx_string *cursor, onnx_field *field, onnx_string *encoded) {
  *encoded = *cursor;
  if (!onnx_next_field(cursor, field)) return 0;
  encoded->size -= cursor->size;
  return 1;
}

onnx_string contents(const text_buffer *text) {
  if (!text->data) return onnx_text("");
  return (onnx_string){text->data, text->count};
}

const char *c_string(onnx_context *ctx, onnx_string string) {
  text_buffer copy = {0};
  append_string(ctx, &copy, string);
  return contents(&copy).data;
}

const char *join_path(onnx_context *ctx, const char *folder, const char *name) {
  text_buffer path = {0};
  size_t length = strlen(folder);
  append_string(ctx, &path, onnx_text(folder));
  if (length > 0 && folder[length - 1] != '/') append(ctx, &path, "/");
  append_string(ctx, &path, onnx_text(name));
  return contents(&path).data;
}
