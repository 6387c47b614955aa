/* Cast, CastLike and BitCast. Numbers convert as in onnx_convert; this file adds the attributes
 * for float8, and text. With ONNX_NO_STDIO text is refused, and printf and strtod stay unlinked. */
#include "../math/elementwise.h"

#include <math.h>
#ifndef ONNX_NO_STDIO
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#endif

enum {
  CAST_TYPES = (2 << ONNX_INT2) - 2,
  CAST_COMPLEX = 1 << ONNX_COMPLEX64 | 1 << ONNX_COMPLEX128
};

/* ---- Rules ---- */

static int32_t cast_target(onnx_call *call) {
  int64_t to = onnx_get_int(NODE(call), "to", 0);
  if (to > 0 && to <= ONNX_INT2) return (int32_t)to;
  if (OPSET(call) < 6) return onnx_unsupported(call, "a type given by its name is not supported");
  return onnx_refuse(call, "attribute 'to' must be a data type, but is %lld", (long long)to);
}

/* A symbol is taken to fit int32: a model that narrows a size relies on that. */
static onnx_size cast_size(onnx_call *call, int32_t type, onnx_size x) {
  if (ONNXI_IS_NUMBER(x)) return type == ONNX_BOOL ? x != 0 : onnxi_fitting_size(type, x);
  if (type != ONNX_BOOL || x == ONNX_UNKNOWN) return x;
  return onnxi_size_is_natural(call, onnxi_size_add(call, x, -1)) ? 1 : ONNX_UNKNOWN;
}

static void cast_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t type = VARIANT(call) ? onnx_in(call, 1)->type : cast_target(call);
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  onnxi_takes_type(call, x->type, CAST_TYPES & ~CAST_COMPLEX);
  onnxi_takes_type(call, type, CAST_TYPES & ~CAST_COMPLEX);
  onnx_size *sizes = x->sizes || x->data ? onnxi_out_sizes(call, 0) : NULL;
  for (size_t i = 0; sizes && i < onnxi_elements(x); i++)
    sizes[i] = cast_size(call, type, onnxi_known_element(x, i));
}

static void bit_cast_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t type = cast_target(call);
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  onnxi_takes_type(call, type, CAST_TYPES & ~(1 << ONNX_STRING));
  if (x->type && onnx_data_type_bits(x->type) != onnx_data_type_bits(type))
    onnx_refuse(call, "%s and %s differ in width", onnx_data_type_name(x->type),
                onnx_data_type_name(type));
}

/* ---- Text ---- */

#ifndef ONNX_NO_STDIO
static void swap_character(char *text, char old_one, char new_one) {
  char *found = strchr(text, old_one);
  if (found) *found = new_one;
}

/* Floats get 8 digits, as in onnxruntime. */
static void cast_to_text(onnx_call *call, const onnx_array *x, onnx_string *y) {
  enum { LONGEST = 24 };
  size_t count = onnxi_elements(x);
  int is_real = onnxi_is_float(x->type);
  char *text = onnxi_string_bytes(call, count * LONGEST);
  if (!onnx_ready(call)) return;
  onnxi_chunk chunk;
  for (size_t i = 0; i < count; text += y[i++].size) {
    size_t k = i % ONNXI_CHUNK;
    if (!k)
      onnxi_load_elements(is_real ? ONNX_DOUBLE : ONNX_INT64, &chunk, x, i,
                          SMALLER_OF(count - i, (size_t)ONNXI_CHUNK));
    if (x->type == ONNX_UINT64)
      snprintf(text, LONGEST, "%llu", (unsigned long long)chunk.integers[k]);
    else if (!is_real)
      snprintf(text, LONGEST, "%lld", (long long)chunk.integers[k]);
    else if (isfinite(chunk.reals[k]))
      snprintf(text, LONGEST, "%.8g", chunk.reals[k]);
    else
      snprintf(text, LONGEST, "%s",
               isnan(chunk.reals[k]) ? "NaN"
               : chunk.reals[k] < 0  ? "-INF"
                                     : "INF");
    if (is_real) swap_character(text, *localeconv()->decimal_point, '.');
    y[i] = onnx_text(text);
  }
}

/* Sets the chunk's element: to an integer, exactly, unless `is_real`. */
static void parse_element(onnx_call *call, onnx_string string, int is_real, onnxi_chunk *chunk,
                          size_t index) {
  char text[400], *end; /* room for any double without an exponent */
  if (string.size >= sizeof text) {
    onnx_unsupported(call, "a number has more than %zu characters", sizeof text - 1);
    return;
  }
  if (string.size) memcpy(text, string.data, string.size);
  text[string.size] = 0;
  swap_character(text, '.', *localeconv()->decimal_point);
  double real = strtod(text, &end);
  if (end == text || end + strspn(end, " \t\r\n") != text + string.size)
    onnx_refuse(call, "'%.*s' is not a number", ONNX_FORMAT(string));
  chunk->reals[index] = real;
  if (is_real) return;
  errno = 0;
  chunk->integers[index] = real < 0 ? (uint64_t)strtoll(text, NULL, 10) : strtoull(text, NULL, 10);
  if (errno || !(fabs(real) <= (double)UINT64_MAX))
    onnx_refuse(call, "'%.*s' is out of range", ONNX_FORMAT(string));
  if (strpbrk(text, "eExX"))
    onnx_convert(ONNX_INT64, &chunk->integers[index], ONNX_DOUBLE, &real, 1);
}
#else
static void cast_to_text(onnx_call *call, const onnx_array *x, onnx_string *y) {
  (void)x, (void)y;
  onnx_unsupported(call, "strings are not supported with ONNX_NO_STDIO");
}

static void parse_element(onnx_call *call, onnx_string string, int is_real, onnxi_chunk *chunk,
                          size_t index) {
  (void)string, (void)is_real, (void)chunk, (void)index;
  cast_to_text(call, NULL, NULL);
}
#endif

/* ---- Kernels ---- */

/* The code of float8e8m0, a power of two. Like the reference, it ignores the sign. */
static uint8_t exponent_code(double x, int round_mode, int saturate) {
  enum { UP, DOWN, NEAREST, NOT_A_NUMBER = 255 };
  int exponent = 0;
  x = fabs(x);
  if (isnan(x)) return NOT_A_NUMBER;
  if (x < ldexp(1, -127) || x > ldexp(1, 127)) return !saturate ? NOT_A_NUMBER : x < 1 ? 0 : 254;
  double fraction = frexp(x, &exponent); /* from 0.5 to below 1 */
  return (uint8_t)(exponent + 126 +
                   (round_mode == UP ? fraction > 0.5 : round_mode == NEAREST && fraction >= 0.75));
}

static void cast_in_chunks(onnx_call *call, const onnx_array *x, const onnx_array *y) {
  int saturate = onnx_get_int(NODE(call), "saturate", 1) != 0;
  int round_mode = onnxi_choice(call, "round_mode", "up down nearest");
  int is_real = onnxi_is_float(y->type) || y->type == ONNX_BOOL;
  /* Before opset 24, the formats without an infinity or a negative zero do not saturate it. */
  int loses_infinity =
      OPSET(call) < 24 && (y->type == ONNX_FLOAT8E4M3FNUZ || y->type == ONNX_FLOAT8E5M2FNUZ);
  onnxi_chunk chunk = {{0}};
  for (size_t first = 0, end = onnxi_elements(x); first < end && onnx_ready(call);
       first += ONNXI_CHUNK) {
    size_t count = SMALLER_OF(end - first, (size_t)ONNXI_CHUNK);
    if (x->type != ONNX_STRING) onnxi_load_elements(ONNX_DOUBLE, &chunk, x, first, count);
    for (size_t i = 0; i < count; i++) {
      if (x->type == ONNX_STRING)
        parse_element(call, ((const onnx_string *)x->data)[first + i], is_real, &chunk, i);
      if (loses_infinity && isinf(chunk.reals[i])) chunk.reals[i] = (double)NAN;
      if (y->type == ONNX_FLOAT8E8M0)
        ((uint8_t *)y->data)[first + i] = exponent_code(chunk.reals[i], round_mode, saturate);
    }
    if (!is_real)
      onnxi_store_elements(y, first, ONNX_INT64, &chunk, count);
    else if (y->type != ONNX_FLOAT8E8M0)
      onnxi_store_reals(y, first, chunk.reals, count, saturate);
  }
}

static void cast_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  if (!HAS_OUT(call, 0)) return;
  if (y->type == ONNX_STRING && x->type != ONNX_STRING)
    cast_to_text(call, x, (onnx_string *)y->data);
  else if (!onnx_ready(call))
    return;
  else if (x->type == y->type)
    memmove(y->data, x->data, onnx_array_bytes(x));
  else if (x->type == ONNX_STRING ||
           onnxi_type_is_among(y->type, ONNXI_TAKES_FLOAT8 | 1 << ONNX_FLOAT8E8M0))
    cast_in_chunks(call, x, y);
  else
    onnxi_store_elements(y, 0, x->type, x->data, onnxi_elements(x));
}

static void bit_cast_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  const uint16_t one = 1;
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  memmove(y->data, x->data, onnx_array_bytes(x));
  if (*(const uint8_t *)&one || (x->type == ONNX_COMPLEX64) == (y->type == ONNX_COMPLEX64)) return;
  /* The real part is the low half, which a big-endian host keeps second. */
  for (size_t i = 0, count = onnxi_elements(x); i < count; i++) {
    memcpy((char *)y->data + 8 * i, (const char *)x->data + 8 * i + 4, 4);
    memcpy((char *)y->data + 8 * i + 4, (const char *)x->data + 8 * i, 4);
  }
}

OPERATOR(BitCast, bit_cast_rule, bit_cast_kernel, 1, 0, 0)
OPERATOR(Cast, cast_rule, cast_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, 0)
OPERATOR(CastLike, cast_rule, cast_kernel, 2, 0, 1)
