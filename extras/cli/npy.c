/* NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order, and text. */
#include "values.h"

#include <stdlib.h>
#include <string.h>

static const char npy_magic[] = "\x93NUMPY";
static const struct {
  int32_t type;
  char code[4];
} npy_types[] = {{ONNX_FLOAT, "f4"},     {ONNX_DOUBLE, "f8"},     {ONNX_FLOAT16, "f2"},
                 {ONNX_INT8, "i1"},      {ONNX_INT16, "i2"},      {ONNX_INT32, "i4"},
                 {ONNX_INT64, "i8"},     {ONNX_UINT8, "u1"},      {ONNX_UINT16, "u2"},
                 {ONNX_UINT32, "u4"},    {ONNX_UINT64, "u8"},     {ONNX_BOOL, "b1"},
                 {ONNX_COMPLEX64, "c8"}, {ONNX_COMPLEX128, "c16"}};
enum { NPY_TYPES = sizeof npy_types / sizeof *npy_types };

static char host_order(void) { return *(const char *)&(const uint16_t){1} ? '<' : '>'; }

/* What follows a key of the header's dictionary; "" if it has none. */
static const char *entry(const char *header, const char *key) {
  const char *at = strstr(header, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\" \t:") : "";
}

static int parse_shape(const char *text, onnx_array *array) {
  if (*text++ != '(') return 0;
  for (char *end; *(text += strspn(text, " ")) != ')'; text = end + strspn(end, "L, ")) {
    if (array->rank == ONNX_MAX_RANK || *text < '0' || *text > '9') return 0;
    array->dims[array->rank++] = strtoll(text, &end, 10);
  }
  return onnx_array_count(array) >= 0;
}

/* The place in a Fortran-ordered file of the element with this place in C order. */
static size_t fortran_index(const onnx_array *array, size_t index) {
  size_t place = 0;
  for (int32_t axis = array->rank; axis--; index /= (size_t)array->dims[axis])
    place = place * (size_t)array->dims[axis] + index % (size_t)array->dims[axis];
  return place;
}

/* Fixed-width text, of bytes or of 32-bit characters, to UTF-8. */
static onnx_string decode_text(onnx_context *ctx, const uint8_t *from, size_t size, size_t width,
                               int big_endian) {
  char *text = onnx_alloc(ctx, size, 1), *to = text;
  for (size_t i = 0; text && i < size; i += width) {
    uint32_t code = 0;
    for (size_t k = 0; k < width; k++)
      code = code << 8 | from[i + (big_endian ? k : width - 1 - k)];
    int more = width == 1 || code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *to++ = (char)(more ? 0xff80U >> more | (code >> 6 * more & 0x1f) : code);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
  }
  while (to != text && !to[-1]) to--;
  return (onnx_string){text, (size_t)(to - text)};
}

static onnx_array *bad_npy(onnx_context *ctx, const char *fault) {
  onnx_fail(ctx, ONNX_ERROR_FORMAT, "%s", fault);
  return NULL;
}

onnx_array *decode_npy(onnx_context *ctx, onnx_string bytes) {
  const uint8_t *at = (const uint8_t *)bytes.data;
  if (bytes.size < 12 || memcmp(at, npy_magic, 6) != 0)
    return bad_npy(ctx, "it is not a .npy file, or it is truncated");
  if (at[6] < 1 || at[6] > 3) return bad_npy(ctx, "its .npy version is not 1, 2 or 3");
  size_t start = at[6] == 1 ? 10 : 12, length = 0;
  for (size_t i = start; i-- > 8;) length = length << 8 | at[i];
  if (length > bytes.size - start) return bad_npy(ctx, "its header is truncated");
  char *header = onnx_alloc(ctx, length + 1, 1), *end;
  onnx_array *array = onnx_alloc(ctx, 1, sizeof *array);
  if (!header || !array) return NULL;
  const char *type = entry(memcpy(header, at + start, length), "descr");
  int ordered = *type && strchr("<>|=", *type), swaps = *type == (host_order() == '<' ? '>' : '<');
  type += ordered;
  size_t size = *type ? (size_t)strtoul(type + 1, &end, 10) : 0, width = *type == 'U'   ? 4
                                                                         : *type == 'S' ? 1
                                                                         : *type == 'c' ? size / 2
                                                                                        : size;
  for (size_t i = 0; i < NPY_TYPES; i++)
    if (*type == *npy_types[i].code && size == strtoul(npy_types[i].code + 1, NULL, 10))
      array->type = npy_types[i].type;
  if ((*type == 'U' || *type == 'S') && size && size < 1 << 24)
    array->type = ONNX_STRING, size *= width;
  if (!array->type)
    return bad_npy(
        ctx,
        "its dtype is none of ONNX's: objects, records, dates and long doubles cannot be read");
  if (!parse_shape(entry(header, "shape"), array))
    return bad_npy(ctx, "its shape is malformed, too large or of a rank above 12");
  uint64_t count = (uint64_t)onnx_array_count(array);
  if (count > (bytes.size - start - length) / size)
    return bad_npy(ctx, "it is truncated: its shape needs more data");
  int fortran = *entry(header, "fortran_order") == 'T';
  uint8_t *to = array->data = onnx_alloc(ctx, onnx_array_bytes(array), 1);
  for (size_t i = 0; to && i < count; i++) {
    const uint8_t *from = at + start + length + (fortran ? fortran_index(array, i) : i) * size;
    if (array->type == ONNX_STRING)
      ((onnx_string *)array->data)[i] =
          decode_text(ctx, from, size, width, swaps == (host_order() == '<'));
    else
      for (size_t k = 0; k < size; k++) *to++ = from[swaps ? k ^ (width - 1) : k];
  }
  return onnx_failed(ctx) ? NULL : array;
}

onnx_string encode_npy(onnx_context *ctx, const onnx_array *array) {
  text_buffer out = {0};
  size_t known = 0, longest = 1, count = (size_t)onnx_array_count(array);
  const onnx_string *strings =
      array->kind == ONNX_IS_TENSOR && array->type == ONNX_STRING ? array->data : NULL;
  char text[80];
  while (known < NPY_TYPES && npy_types[known].type != array->type) known++;
  if (array->kind != ONNX_IS_TENSOR || (known == NPY_TYPES && !strings)) {
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, ".npy cannot hold %s: use --format pb",
              onnx_describe_array(array, text, sizeof text));
    return contents(&out);
  }
  for (size_t i = 0; strings && i < count; i++)
    if (strings[i].size > longest) longest = strings[i].size;
  append_string(ctx, &out, (onnx_string){"\x93NUMPY\1\0\0", 10});
  if (strings)
    append(ctx, &out, "{'descr': '|S%zu'", longest);
  else
    append(ctx, &out, "{'descr': '%c%s'",
           onnx_data_type_bits(array->type) == 8 ? '|' : host_order(), npy_types[known].code);
  append(ctx, &out, ", 'fortran_order': False, 'shape': (");
  for (int32_t i = 0; i < array->rank; i++)
    append(ctx, &out, i ? ", %lld" : "%lld", (long long)array->dims[i]);
  append(ctx, &out, "%s), }", array->rank == 1 ? "," : "");
  append(ctx, &out, "%*s\n", 63 - (int)(out.count % 64), "");
  if (out.data) out.data[8] = (char)(out.count - 10), out.data[9] = (char)((out.count - 10) >> 8);
  if (!strings) append_string(ctx, &out, (onnx_string){array->data, onnx_array_bytes(array)});
  for (size_t i = 0; strings && i < count; i++) {
    append_string(ctx, &out, strings[i]);
    for (size_t k = strings[i].size; k < longest; k++)
      append_string(ctx, &out, (onnx_string){"", 1});
  }
  return contents(&out);
}
