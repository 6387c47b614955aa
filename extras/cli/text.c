/* Text about a model: escaping its names, and spelling its types and sizes. */
#include "cli.h"

#include <string.h>

size_t put_text(FILE *file, onnx_string text, text_target target) {
  size_t columns = 0;
  for (size_t length; text.size; text.data += length, text.size -= length, columns++) {
    unsigned byte = (uint8_t)*text.data, next = text.size > 1 ? (uint8_t)text.data[1] : 0;
    if ((length = onnx_printable(text)) != 0) {
      if (target != FOR_TERMINAL && (byte == '"' || byte == '\\')) (void)putc('\\', file);
      if (target == FOR_DOT && byte == '&')
        (void)fputs("&amp;", file);
      else
        (void)fwrite(text.data, 1, length, file);
      continue;
    }
    length = target == FOR_JSON && byte == 0xc2 && next >> 6 == 2 ? 2 : 1;
    if (target == FOR_JSON)
      (void)fprintf(file, "\\u%04x", length == 2 ? next : byte < 0x80 ? byte : 0xfffd);
    else
      (void)fprintf(file, target == FOR_DOT ? "\\\\%03o" : "\\%03o", byte);
    columns += 3;
  }
  return columns;
}

void put_padded(FILE *file, onnx_string text, size_t width) {
  for (size_t used = put_text(file, text, FOR_TERMINAL); used < width; used++)
    (void)putc(' ', file);
}

void append_string(onnx_context *ctx, text_buffer *text, onnx_string string) {
  if (!onnx_reserve(ctx, text, string.size + 1, 1)) return;
  if (string.size) memcpy(text->data + text->count, string.data, string.size);
  text->count += (uint32_t)string.size;
  text->data[text->count] = 0;
}

void append(onnx_context *ctx, text_buffer *text, const char *format, ...) {
  char piece[128];
  va_list args;
  va_start(args, format);
  (void)vsnprintf(piece, sizeof piece, format, args);
  va_end(args);
  append_string(ctx, text, onnx_text(piece));
}

onnx_string contents(const text_buffer *text) {
  onnx_string string = {text->data ? text->data : "", text->count};
  return string;
}

static void append_tensor_type(onnx_context *ctx, text_buffer *text, const onnx_tensor_type *type) {
  append(ctx, text, "%s%s", onnx_data_type_name(type->elem_type), type->shape.present ? "[" : "");
  for (size_t i = 0; i < type->shape.dim.count; i++) {
    const onnx_dimension *dim = &type->shape.dim.data[i];
    if (i) append(ctx, text, ",");
    if (dim->dim_param)
      append_string(ctx, text, *dim->dim_param);
    else if (dim->dim_value || (dim->rare && dim->rare->present))
      append(ctx, text, "%lld", (long long)dim->dim_value);
    else
      append(ctx, text, "?");
  }
  if (type->shape.present) append(ctx, text, "]");
}

static void append_type(onnx_context *ctx, text_buffer *text, const onnx_type *type) {
  static const char *const members[] = {"sequence", "map", NULL, "opaque", "sparse", "optional"};
  onnx_field member = {0};
  onnx_string rest = onnx_unknown(type), inner;
  for (onnx_field field; onnx_next_field(&rest, &field);)
    if (field.wire_type == ONNX_WIRE_BYTES && field.number >= 4 && field.number <= 9)
      member = field;
  if (!type) return;
  if (type->tensor_type.present || !member.number) {
    append_tensor_type(ctx, text, &type->tensor_type);
    return;
  }
  append(ctx, text, "%s<", members[member.number - 4]);
  rest = member.bytes;
  for (onnx_field field; member.number == 5 && onnx_next_field(&rest, &field);)
    if (field.number == 1) append(ctx, text, "%s,", onnx_data_type_name((int32_t)field.value));
  if (member.number == 8) {
    const onnx_tensor_type *sparse = onnx_decode_part(ctx, ONNX_KIND_TENSOR_TYPE, member.bytes);
    if (sparse) append_tensor_type(ctx, text, sparse);
  } else if (onnx_next_bytes(&member.bytes, member.number == 5 || member.number == 7 ? 2 : 1,
                             &inner)) {
    if (member.number == 7)
      append_string(ctx, text, inner);
    else
      append_type(ctx, text, onnx_decode_part(ctx, ONNX_KIND_TYPE, inner));
  }
  append(ctx, text, ">");
}

onnx_string type_text(onnx_context *ctx, const onnx_type *type) {
  text_buffer text = {0};
  append_type(ctx, &text, type);
  return contents(&text);
}

onnx_string tensor_text(onnx_context *ctx, const onnx_tensor *tensor) {
  text_buffer text = {0};
  append(ctx, &text, "%s[", onnx_data_type_name(tensor->data_type));
  for (size_t i = 0; i < tensor->dims.count; i++)
    append(ctx, &text, i ? ",%lld" : "%lld", (long long)tensor->dims.data[i]);
  append(ctx, &text, "]");
  return contents(&text);
}

const char *size_text(onnx_context *ctx, uint64_t bytes) {
  text_buffer text = {0};
  double size = (double)bytes / 1000;
  const char *unit = "kMGTPE";
  for (; size >= 999.95; unit++) size /= 1000;
  if (bytes < 10000)
    append(ctx, &text, "%u B", (unsigned)bytes);
  else
    append(ctx, &text, "%.1f %cB", size, *unit);
  return contents(&text).data;
}

uint64_t tensor_size(const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  uint64_t size =
      count < 0 ? 0 : ((uint64_t)count * (uint64_t)onnx_data_type_bits(tensor->data_type) + 7) / 8;
  for (size_t i = 0; i < tensor->string_data.count; i++) size += tensor->string_data.data[i].size;
  return size;
}
