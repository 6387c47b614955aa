/* Text that grows, and the spelling of names and numbers in C. With ONNX_NO_STDIO it fails, and
 * printf and strtod stay unlinked. */
#include "writer.h"

#include <math.h>
#ifndef ONNX_NO_STDIO
#include <stdio.h>
#include <stdlib.h>
#endif

enum {
  C_LINE_WIDTH = 100,
  C_LONGEST_COMMENT_NAME = 64,
  C_LONGEST_IDENTIFIER = 40,
  C_NUMBER_SIZE = 48 /* This holds any number that printf writes here. */
};

/* ---- Text ---- */

onnxi_text onnxi_empty_text(onnx_context *ctx) {
  onnxi_text text = {ctx, NULL, 0, 0};
  return text;
}

const char *onnxi_chars(const onnxi_text *text) { return text->data ? text->data : ""; }

/* Makes space for `more` bytes and a NUL. */
static int reserve_c_text(onnxi_text *text, size_t more) {
  if (onnx_failed(text->ctx)) return 0;
  if (text->data && more < text->capacity - text->size) return 1;
  size_t needed = text->size + more + C_NUMBER_SIZE;
  char *data = (char *)onnx_scratch(text->ctx, 2, needed);
  if (!data) return 0;
  memcpy(data, onnxi_chars(text), text->size);
  text->data = data;
  text->capacity = 2 * needed;
  return 1;
}

void onnxi_put(onnxi_text *text, const char *bytes, size_t size) {
  if (!size || !reserve_c_text(text, size)) return;
  memcpy(text->data + text->size, bytes, size);
  text->size += size;
  text->data[text->size] = '\0';
}

void onnxi_putf(onnxi_text *text, const char *format, ...) {
#ifdef ONNX_NO_STDIO
  (void)format;
  onnx_fail(text->ctx, ONNX_ERROR_UNSUPPORTED, "compiling is not supported with ONNX_NO_STDIO");
#else
  /* The first try tells the size, if the text does not fit. */
  size_t size = 0;
  while (reserve_c_text(text, size)) {
    size_t space = text->capacity - text->size;
    va_list args;
    va_start(args, format);
    size = (size_t)vsnprintf(text->data + text->size, space, format, args);
    va_end(args);
    if (size < space) {
      text->size += size;
      return;
    }
  }
#endif
}

onnx_string onnxi_join_texts(onnx_context *ctx, const onnxi_text *texts, size_t count) {
  onnx_string joined = {NULL, 0};
  size_t size = 0;
  for (size_t i = 0; i < count; i++) size += texts[i].size;
  char *data = (char *)onnx_alloc(ctx, size + 1, 1);
  if (!data) return joined;
  for (size_t i = 0; i < count; i++) {
    memcpy(data + joined.size, onnxi_chars(&texts[i]), texts[i].size);
    joined.size += texts[i].size;
  }
  joined.data = data;
  return joined;
}

/* ---- Lists ---- */

size_t onnxi_begin_item(onnxi_text *text, size_t index) {
  if (index == 0) return 0;
  onnxi_put(text, ", ", 2);
  return text->size;
}

void onnxi_end_item(onnxi_text *text, size_t mark, size_t indent) {
  const size_t closing = 2; /* What may follow the item on its line, as ");" does. */
  if (!mark || !reserve_c_text(text, indent)) return;
  size_t line = text->size;
  while (line > 0 && text->data[line - 1] != '\n') line--;
  if (line > mark || text->size - line + closing <= C_LINE_WIDTH) return;
  memmove(text->data + mark + indent, text->data + mark, text->size - mark + 1);
  text->data[mark - 1] = '\n';
  memset(text->data + mark, ' ', indent);
  text->size += indent;
}

/* ---- Names ---- */

/* Only printable ASCII stays, as other characters can reorder a line or depend on the compiler's
 * character set. Without '*', '?' and '\\' there is no end of a comment, trigraph or line splice.
 */
void onnxi_put_comment_name(onnxi_text *text, onnx_string name) {
  size_t size = onnxi_min_size(name.size, C_LONGEST_COMMENT_NAME);
  for (size_t i = 0; i < size; i++) {
    char c = name.data[i];
    int is_safe = c >= ' ' && c <= '~' && !strchr("*?\\", c);
    onnxi_put(text, is_safe ? &c : "_", 1);
  }
  if (size < name.size) onnxi_putf(text, "...");
}

void onnxi_put_identifier(onnxi_text *text, onnx_string name) {
  size_t length = 0;
  int is_after_gap = 0;
  for (size_t i = 0; i < name.size && length < C_LONGEST_IDENTIFIER; i++) {
    char c = name.data[i];
    if (c >= 'A' && c <= 'Z') c = (char)(c - 'A' + 'a');
    int is_kept = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
    if (is_kept && is_after_gap && length) {
      onnxi_put(text, "_", 1);
      length++;
    }
    if (is_kept) {
      onnxi_put(text, &c, 1);
      length++;
    }
    is_after_gap = !is_kept;
  }
  if (!length) onnxi_putf(text, "unnamed");
}

/* The map holds the last number that was tried behind each identifier, so none is tried twice. */
const char *onnxi_claim_identifier(onnx_map *taken, const onnxi_text *wanted) {
  onnx_context *ctx = wanted->ctx;
  onnxi_text candidate = *wanted;
  size_t *last = (size_t *)onnx_map_get(taken, onnx_text(onnxi_chars(wanted)));
  while (last && !onnx_failed(ctx) && onnx_map_get(taken, onnx_text(onnxi_chars(&candidate)))) {
    *last += 1;
    candidate = onnxi_empty_text(ctx);
    onnxi_putf(&candidate, "%s_%llu", onnxi_chars(wanted), (unsigned long long)*last);
  }
  size_t *number = (size_t *)onnx_scratch(ctx, 1, sizeof *number);
  void **slot = onnx_map_put(ctx, taken, onnx_text(onnxi_chars(&candidate)));
  if (!number || !slot) return "";
  *number = 1;
  *slot = number;
  return onnxi_chars(&candidate);
}

const char *onnxi_upper_case(onnx_context *ctx, const char *identifier) {
  onnxi_text upper = onnxi_empty_text(ctx);
  for (; *identifier; identifier++) {
    char c = *identifier;
    if (c >= 'a' && c <= 'z') c = (char)(c - 'a' + 'A');
    onnxi_put(&upper, &c, 1);
  }
  return onnxi_chars(&upper);
}

/* ---- Numbers ---- */

static uint64_t c_bits_at(const void *value, size_t size) {
  union {
    uint8_t of_8;
    uint16_t of_16;
    uint32_t of_32;
    uint64_t of_64;
  } bits;
  memcpy(&bits, value, size);
  switch (size) {
  case sizeof(uint8_t): return bits.of_8;
  case sizeof(uint16_t): return bits.of_16;
  case sizeof(uint32_t): return bits.of_32;
  default: return bits.of_64;
  }
}

int64_t onnxi_signed_at(const void *value, size_t size) {
  uint64_t sign = (uint64_t)1 << (8 * size - 1);
  return (int64_t)((c_bits_at(value, size) ^ sign) - sign);
}

/* Puts the digits that the type always keeps, or if those do not read back the same, the digits
 * that always do. The locale's decimal separator becomes a point. */
static void put_c_digits(onnxi_text *text, double magnitude, int is_single) {
  char digits[C_NUMBER_SIZE] = "0";
#ifdef ONNX_NO_STDIO
  (void)magnitude;
#else
  enum { KEPT_BY_FLOAT = 6, EXACT_FOR_FLOAT = 9, KEPT_BY_DOUBLE = 15, EXACT_FOR_DOUBLE = 17 };
  int kept = is_single ? KEPT_BY_FLOAT : KEPT_BY_DOUBLE;
  int exact = is_single ? EXACT_FOR_FLOAT : EXACT_FOR_DOUBLE;
  (void)snprintf(digits, sizeof digits, "%.*g", kept, magnitude);
  double read_back = is_single ? (double)strtof(digits, NULL) : strtod(digits, NULL);
  if (read_back != magnitude) (void)snprintf(digits, sizeof digits, "%.*g", exact, magnitude);
#endif
  size_t whole = strspn(digits, "0123456789");
  const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
  onnxi_put(text, digits, whole);
  if (*rest != 'e') onnxi_put(text, ".", 1);
  if (!*rest) rest = "0";
  onnxi_put(text, rest, strlen(rest));
  if (is_single) onnxi_put(text, "f", 1);
}

static void put_c_real(onnxi_text *text, size_t size, const void *value) {
  int is_single = size == sizeof(float);
  double real;
  onnx_convert(ONNX_DOUBLE, &real, is_single ? ONNX_FLOAT : ONNX_DOUBLE, value, 1);
  if (onnxi_signed_at(value, size) < 0) onnxi_put(text, "-", 1);
  if (isfinite(real)) {
    put_c_digits(text, fabs(real), is_single);
    return;
  }
  if (!is_single) onnxi_putf(text, "(double)");
  onnxi_putf(text, "%s", isnan(real) ? "NAN" : "INFINITY");
}

void onnxi_put_number(onnxi_text *text, onnxi_c_kind kind, size_t size, const void *value) {
  unsigned long long bits = c_bits_at(value, size);
  long long integer = onnxi_signed_at(value, size);
  if (kind == ONNXI_C_REAL) {
    put_c_real(text, size, value);
  } else if (kind == ONNXI_C_UNSIGNED) {
    onnxi_putf(text, "%llu%s", bits, bits > INT32_MAX ? "u" : "");
  } else if (kind == ONNXI_C_SIZE && integer < 0) {
    /* A size that has wrapped must wrap at the target's width. */
    onnxi_putf(text, "(size_t)%lld", integer);
  } else if (integer == INT64_MIN) {
    onnxi_putf(text, "INT64_MIN");
  } else {
    onnxi_putf(text, "%lld", integer);
  }
}

const onnxi_c_type *onnxi_c_type_of(int32_t data_type) {
  enum { WIDTHS = 4, FIRST_UNSIGNED = WIDTHS, SINGLE = 2 * WIDTHS, DOUBLE_PRECISION };
  static const onnxi_c_type types[] = {
      {"int8_t", ONNXI_C_SIGNED, 1, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"int16_t", ONNXI_C_SIGNED, 2, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"int32_t", ONNXI_C_SIGNED, 4, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"int64_t", ONNXI_C_SIGNED, 8, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"uint8_t", ONNXI_C_UNSIGNED, 1, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"uint16_t", ONNXI_C_UNSIGNED, 2, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"uint32_t", ONNXI_C_UNSIGNED, 4, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"uint64_t", ONNXI_C_UNSIGNED, 8, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"float", ONNXI_C_REAL, 4, 0, ONNXI_NO_DEFINITION, 0, 0},
      {"double", ONNXI_C_REAL, 8, 0, ONNXI_NO_DEFINITION, 0, 0}};
  if (data_type == ONNX_FLOAT || data_type == ONNX_COMPLEX64) return &types[SINGLE];
  if (data_type == ONNX_DOUBLE || data_type == ONNX_COMPLEX128) return &types[DOUBLE_PRECISION];
  size_t bytes = (size_t)onnx_data_type_bits(data_type) / 8;
  int is_signed = bytes && onnx_data_type_class(data_type) == ONNX_CLASS_SIGNED;
  const onnxi_c_type *type = is_signed ? types : types + FIRST_UNSIGNED;
  while (type->size < bytes) type++;
  return type;
}
