/* Writes names from a model so that they stay text: in a terminal, in JSON and in DOT. */
#include "cli.h"

enum {
  OCTAL_ESCAPE_COLUMNS = 4,
  FIRST_NON_ASCII = 0x80,
  C1_CONTROL_LEAD = 0xc2, /* UTF-8 writes U+0080 to U+009F as this byte and the code itself. */
  REPLACEMENT_CHARACTER = 0xfffd
};

static void put_printable(FILE *file, const char *character, size_t length, text_target target) {
  int needs_backslash = *character == '"' || *character == '\\';
  if (needs_backslash && target != FOR_TERMINAL) (void)putc('\\', file);
  if (*character == '&' && target == FOR_DOT) {
    (void)fputs("&amp;", file);
  } else {
    (void)fwrite(character, 1, length, file);
  }
}

/* Escapes the control character or the invalid byte that starts `text`, and returns its length. */
static size_t put_json_escape(FILE *file, onnx_string text) {
  const uint8_t *bytes = (const uint8_t *)text.data;
  unsigned code = REPLACEMENT_CHARACTER;
  size_t length = 1;
  if (bytes[0] < FIRST_NON_ASCII) {
    code = bytes[0];
  } else if (bytes[0] == C1_CONTROL_LEAD && text.size > 1 && is_utf8_continuation(text.data[1])) {
    code = bytes[1];
    length = 2;
  }
  (void)fprintf(file, "\\u%04x", code);
  return length;
}

/* Returns the number of bytes that it escaped. */
static size_t put_escape(FILE *file, onnx_string text, text_target target) {
  if (target == FOR_JSON) return put_json_escape(file, text);
  if (target == FOR_DOT) (void)putc('\\', file);
  (void)fprintf(file, "\\%03o", (unsigned)(uint8_t)text.data[0]);
  return 1;
}

int is_utf8_continuation(char byte) { return (byte & 0xc0) == 0x80; }

size_t put_text(FILE *file, onnx_string text, text_target target) {
  size_t columns = 0;
  while (text.size) {
    size_t length = onnx_printable(text);
    if (length) {
      put_printable(file, text.data, length, target);
      columns++;
    } else {
      length = put_escape(file, text, target);
      columns += OCTAL_ESCAPE_COLUMNS;
    }
    text.data += length;
    text.size -= length;
  }
  return columns;
}

void put_padded(FILE *file, onnx_string text, size_t width) {
  size_t used = put_text(file, text, FOR_TERMINAL);
  for (; used < width; used++) (void)putc(' ', file);
}

void print_name(const char *name) { put_text(stdout, onnx_text(name), FOR_TERMINAL); }
