/* onnxc: a model's meaning. Builders and edits, the values of tensors, and the checker.
 * Copyright (c) 2026 The onnxc authors. SPDX-License-Identifier: MIT */
#include "onnx.h"

#include <string.h>

/* Appends to an ONNX_LIST, and says whether it did. */
#define APPEND(ctx, list, item)                                                                    \
  (onnx_reserve(ctx, &(list), 1, sizeof *(list).data) && ((list).data[(list).count++] = (item), 1))

/* A subgraph lies three messages below its parent: a node, an attribute and the graph itself. */
enum { SUBGRAPH_NESTING = 3 };

static onnx_string string_of(const void *data, size_t size) {
  onnx_string string = {(const char *)data, size};
  return string;
}

/* Whether a builder may go on: nothing has failed, and it has what it needs. */
static int given(onnx_context *ctx, const void *pointer, const char *what) {
  if (!pointer) onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "%s is null", what);
  return pointer && !onnx_failed(ctx);
}

static void *copy_array(onnx_context *ctx, const void *items, size_t count, size_t size) {
  void *copy = !count || given(ctx, items, "a list") ? onnx_alloc(ctx, count, size) : NULL;
  return copy && count ? memcpy(copy, items, count * size) : copy;
}

static onnx_string copy_string(onnx_context *ctx, onnx_string string) {
  const void *copy = string.data ? copy_array(ctx, string.data, string.size, 1) : NULL;
  return string_of(copy, copy ? string.size : 0);
}

onnx_string onnx_copy_text(onnx_context *ctx, const char *text) {
  return copy_string(ctx, onnx_text(text));
}

static void put_number(onnx_context *ctx, onnx_string *message, uint32_t number, int64_t value) {
  onnx_field field = {number, ONNX_WIRE_VARINT, (uint64_t)value, {NULL, 0}};
  onnx_put_fields(ctx, message, &field, 1);
}

static void put_message(onnx_context *ctx, onnx_string *message, uint32_t number,
                        onnx_string bytes) {
  onnx_field field = {number, ONNX_WIRE_BYTES, 0, bytes};
  onnx_put_fields(ctx, message, &field, 1);
}

static void put_messages(onnx_context *ctx, onnx_string *message, uint32_t number,
                         const onnx_string *items, size_t count) {
  onnx_field *fields = (onnx_field *)onnx_alloc(ctx, count, sizeof *fields);
  if (!fields) return;
  for (size_t i = 0; i < count; i++) {
    fields[i].number = number;
    fields[i].wire_type = ONNX_WIRE_BYTES;
    fields[i].bytes = items[i];
  }
  onnx_put_fields(ctx, message, fields, count);
}

static void put_part(onnx_context *ctx, onnx_string *message, uint32_t number, int kind,
                     const void *part) {
  onnx_string bytes;
  int code = onnx_encode(ctx, kind, part, &bytes);
  if (code) onnx_fail(ctx, code, "a part could not be encoded: it is null, too large or too deep");
  put_message(ctx, message, number, bytes);
}

enum { LONGEST_VARINT = 10 };

/* Returns the end of what it wrote. */
static char *append_varint(char *to, uint64_t value) {
  while (value >= 0x80) {
    *to++ = (char)(value | 0x80);
    value >>= 7;
  }
  *to++ = (char)value;
  return to;
}

/* ---- Names to pointers ---- */

/* Keyed by the table's own address, so that a file cannot choose names that collide. */
static uint32_t hash_name(uint64_t seed, onnx_string key) {
  uint64_t state = seed + key.size;
  for (size_t done = 0; done < key.size + 8; done += 8) {
    uint64_t word = 0;
    if (done + 8 <= key.size) memcpy(&word, key.data + done, 8);
    for (size_t i = done; done + 8 > key.size && i < key.size; i++)
      word = word << 8 | (uint8_t)key.data[i];
    word ^= state;
    state = (uint64_t)(uint32_t)(word + seed) * (uint32_t)(word >> 32) + (word << 29 | word >> 35);
  }
  return (uint32_t)((state * 0x9e3779b97f4a7c15U) >> 32);
}

/* A slot holds a hash above an item's number, counted from 1. */
static uint64_t *find_slot(const onnx_map *map, onnx_string key, uint32_t hash) {
  for (uint32_t i = hash;; i++) {
    uint64_t *slot = &map->slots[i & map->mask];
    if (!*slot || (*slot >> 32 == hash && onnx_same(map->items.data[(uint32_t)*slot - 1].key, key)))
      return slot;
  }
}

int onnx_map_reserve(onnx_context *ctx, onnx_map *map, size_t more) {
  if (more <= map->items.capacity - map->items.count) return !onnx_failed(ctx);
  onnx_map grown = *map;
  onnx_toggle_scratch(ctx);
  onnx_reserve(ctx, &grown.items, more < 4 ? 4 : more, sizeof(onnx_map_item));
  onnx_toggle_scratch(ctx);
  for (grown.mask = 7; grown.mask / 3 * 2 < grown.items.capacity && grown.mask < 0x7fffffff;)
    grown.mask = grown.mask * 2 + 1;
  grown.slots = (uint64_t *)onnx_scratch(ctx, (size_t)grown.mask + 1, sizeof(uint64_t));
  if (!grown.slots) return 0;
  if (!map->slots)
    grown.seed = ((uintptr_t)&grown ^ (uint64_t)(uintptr_t)ctx << 20) * 0xd6e8feb86659fd93U;
  for (size_t i = 0; map->slots && i <= map->mask; i++) {
    uint32_t at = (uint32_t)(map->slots[i] >> 32);
    while (map->slots[i] && grown.slots[at & grown.mask]) at++;
    if (map->slots[i]) grown.slots[at & grown.mask] = map->slots[i];
  }
  *map = grown;
  return 1;
}

void **onnx_map_put(onnx_context *ctx, onnx_map *map, onnx_string key) {
  if (!onnx_map_reserve(ctx, map, 1) || !map->slots) return NULL;
  uint32_t hash = hash_name(map->seed, key);
  uint64_t *slot = find_slot(map, key, hash);
  if (!*slot) {
    map->items.data[map->items.count].key = key;
    *slot = (uint64_t)hash << 32 | ++map->items.count;
  }
  return &map->items.data[(uint32_t)*slot - 1].value;
}

void *onnx_map_get(const onnx_map *map, onnx_string key) {
  uint64_t slot = map->slots ? *find_slot(map, key, hash_name(map->seed, key)) : 0;
  return slot ? map->items.data[(uint32_t)slot - 1].value : NULL;
}

/* Adds a name to a set, and says whether it is new. */
static int is_new(onnx_context *ctx, onnx_map *set, onnx_string name) {
  void **slot = onnx_map_put(ctx, set, name);
  int fresh = !slot || !*slot;
  if (slot) *slot = ctx;
  return fresh;
}

typedef struct name_scope {
  onnx_map names;
  const struct name_scope *outer;
} name_scope;

static int is_defined(const name_scope *scope, onnx_string name) {
  while (scope && !onnx_map_get(&scope->names, name)) scope = scope->outer;
  return scope != NULL;
}

/* ---- Data types ---- */

enum {
  IS_SIGNED,
  IS_UNSIGNED,
  IS_BOOL,
  IS_TEXT,
  /* Floats, by what they have beside finite numbers. */
  IS_IEEE,    /* infinities and NaNs */
  IS_FN,      /* a NaN of all ones */
  IS_FNUZ,    /* a NaN in place of minus zero */
  IS_FINITE,  /* nothing */
  IS_EXPONENT /* a bare power of two, without sign or zero */
};

typedef struct {
  char name[15];
  uint8_t bits, sort, mantissa, bias; /* the last two of a float narrower than 32 bits */
  uint8_t typed;                      /* the offset of its typed field in onnx_tensor */
  uint8_t ir_version;                 /* the first that has it */
} data_type_row;

/* clang-format off */
#define IN(field) offsetof(onnx_tensor, field##_data)
static const data_type_row data_types[] = {
  {"?",                0, IS_TEXT,      0,   0, 0,          3},
  {"float",           32, IS_IEEE,      0,   0, IN(float),  3},
  {"uint8",            8, IS_UNSIGNED,  0,   0, IN(int32),  3},
  {"int8",             8, IS_SIGNED,    0,   0, IN(int32),  3},
  {"uint16",          16, IS_UNSIGNED,  0,   0, IN(int32),  3},
  {"int16",           16, IS_SIGNED,    0,   0, IN(int32),  3},
  {"int32",           32, IS_SIGNED,    0,   0, IN(int32),  3},
  {"int64",           64, IS_SIGNED,    0,   0, IN(int64),  3},
  {"string",           0, IS_TEXT,      0,   0, IN(string), 3},
  {"bool",             8, IS_BOOL,      0,   0, IN(int32),  3},
  {"float16",         16, IS_IEEE,     10,  15, IN(int32),  3},
  {"double",          64, IS_IEEE,      0,   0, IN(double), 3},
  {"uint32",          32, IS_UNSIGNED,  0,   0, IN(uint64), 3},
  {"uint64",          64, IS_UNSIGNED,  0,   0, IN(uint64), 3},
  {"complex64",       64, IS_IEEE,      0,   0, IN(float),  3},
  {"complex128",     128, IS_IEEE,      0,   0, IN(double), 3},
  {"bfloat16",        16, IS_IEEE,      7, 127, IN(int32),  4},
  {"float8e4m3fn",     8, IS_FN,        3,   7, IN(int32),  9},
  {"float8e4m3fnuz",   8, IS_FNUZ,      3,   8, IN(int32),  9},
  {"float8e5m2",       8, IS_IEEE,      2,  15, IN(int32),  9},
  {"float8e5m2fnuz",   8, IS_FNUZ,      2,  16, IN(int32),  9},
  {"uint4",            4, IS_UNSIGNED,  0,   0, IN(int32), 10},
  {"int4",             4, IS_SIGNED,    0,   0, IN(int32), 10},
  {"float4e2m1",       4, IS_FINITE,    1,   1, IN(int32), 11},
  {"float8e8m0",       8, IS_EXPONENT,  0, 127, IN(int32), 12},
  {"uint2",            2, IS_UNSIGNED,  0,   0, IN(int32), 13},
  {"int2",             2, IS_SIGNED,    0,   0, IN(int32), 13}};
/* clang-format on */

static const data_type_row *data_type_of(int32_t type) {
  return &data_types[type < 0 || type > ONNX_NEWEST_DATA_TYPE ? 0 : type];
}

const char *onnx_data_type_name(int32_t data_type) { return data_type_of(data_type)->name; }
int onnx_data_type_bits(int32_t data_type) { return data_type_of(data_type)->bits; }

/* A complex number counts as two of these. */
static int32_t real_type(int32_t type) {
  return type == ONNX_COMPLEX64 ? ONNX_FLOAT : type == ONNX_COMPLEX128 ? ONNX_DOUBLE : type;
}

int onnx_data_type_class(int32_t data_type) {
  const data_type_row *row = data_type_of(data_type);
  if (row == data_types) return ONNX_CLASS_UNKNOWN;
  if (real_type(data_type) != data_type) return ONNX_CLASS_COMPLEX;
  switch (row->sort) {
  case IS_SIGNED: return ONNX_CLASS_SIGNED;
  case IS_UNSIGNED: return ONNX_CLASS_UNSIGNED;
  case IS_BOOL: return ONNX_CLASS_BOOL;
  case IS_TEXT: return ONNX_CLASS_STRING;
  default: return ONNX_CLASS_FLOAT;
  }
}

int onnx_is_float(int32_t data_type) { return onnx_data_type_class(data_type) == ONNX_CLASS_FLOAT; }

static uint64_t reals_in(int32_t type, uint64_t count) {
  return real_type(type) == type ? count : count * 2;
}

static uint64_t bytes_in(int32_t type, uint64_t count) {
  return (count * data_type_of(type)->bits + 7) / 8;
}

static int is_little_endian(void) {
  const uint16_t one = 1;
  return *(const uint8_t *)&one;
}

static uint64_t load_bits(const void *array, size_t index, unsigned bits) {
  const uint8_t *at = (const uint8_t *)array + (bits < 8 ? index * bits / 8 : index * (bits / 8));
  uint16_t u16;
  uint32_t u32;
  uint64_t u64;
  switch (bits) {
  case 8: return *at;
  case 16: return memcpy(&u16, at, 2), u16;
  case 32: return memcpy(&u32, at, 4), u32;
  case 64: return memcpy(&u64, at, 8), u64;
  default: return (unsigned)*at >> index * bits % 8 & ((1U << bits) - 1);
  }
}

/* Packed values are stored in order: the first of a byte clears it. */
static void store_bits(void *array, size_t index, unsigned bits, uint64_t value) {
  uint8_t *at = (uint8_t *)array + (bits < 8 ? index * bits / 8 : index * (bits / 8));
  uint16_t u16 = (uint16_t)value;
  uint32_t u32 = (uint32_t)value, shift = (uint32_t)(index * bits % 8);
  switch (bits) {
  case 8: *at = (uint8_t)value; break;
  case 16: memcpy(at, &u16, 2); break;
  case 32: memcpy(at, &u32, 4); break;
  case 64: memcpy(at, &value, 8); break;
  default: *at = (uint8_t)((shift ? *at : 0) | (u32 & ((1U << bits) - 1)) << shift);
  }
}

static uint64_t sign_extended(uint64_t value, unsigned bits) {
  uint64_t sign = (uint64_t)1 << (bits - 1);
  return (value ^ sign) - sign;
}

static double double_of(uint64_t bits) {
  double value;
  return memcpy(&value, &bits, 8), value;
}

#define DOUBLE_SIGN ((uint64_t)1 << 63)
#define DOUBLE_ONE ((uint64_t)1 << 52) /* the bit above the mantissa */
#define DOUBLE_INFINITY (0x7ff * DOUBLE_ONE)
#define DOUBLE_NAN (DOUBLE_INFINITY | DOUBLE_ONE >> 1)

/* The pattern of the largest finite number of a narrow float. */
static uint32_t largest_of(const data_type_row *type) {
  uint32_t ones = (1U << (type->bits - 1)) - 1;
  return type->sort == IS_IEEE ? ones - (1U << type->mantissa) : ones - (type->sort == IS_FN);
}

static double widen(const data_type_row *type, uint32_t code) {
  if (type->sort == IS_EXPONENT)
    return double_of(code == 255 ? DOUBLE_NAN : (code + 1023 - type->bias) * DOUBLE_ONE);
  uint32_t top = 1U << (type->bits - 1), size = code & (top - 1), unit = 1U << type->mantissa;
  uint64_t sign = code & top ? DOUBLE_SIGN : 0, rebias = (1023U - type->bias) * DOUBLE_ONE;
  if (type->sort == IS_FNUZ && code == top) return double_of(DOUBLE_NAN);
  if (size > largest_of(type))
    return double_of(sign | (size % unit ? DOUBLE_NAN : DOUBLE_INFINITY));
  if (size >= unit) return double_of(sign | (((uint64_t)size << (52 - type->mantissa)) + rebias));
  return size * double_of(sign | (rebias + DOUBLE_ONE - type->mantissa * DOUBLE_ONE));
}

static uint32_t narrow(const data_type_row *type, double value) {
  uint64_t bits = load_bits(&value, 0, 64), size = bits & ~DOUBLE_SIGN;
  uint32_t top = 1U << (type->bits - 1), sign = bits & DOUBLE_SIGN ? top : 0;
  int exponent = (int)(size >> 52) - 1023 + type->bias;
  if (type->sort == IS_EXPONENT) { /* rounds up, as Cast does by default */
    exponent += size % DOUBLE_ONE != 0;
    return size > DOUBLE_INFINITY ? 255
           : exponent < 0         ? 0
           : exponent > 254       ? 254
                                  : (uint32_t)exponent;
  }
  uint32_t largest = largest_of(type);
  if (size > DOUBLE_INFINITY) {
    if (type->sort == IS_FNUZ || type->sort == IS_FINITE) return top;
    return sign | (largest + 1) | (type->sort == IS_IEEE ? 1U << (type->mantissa - 1) : 0);
  }
  int shift = 52 - type->mantissa + (exponent < 1 ? 1 - exponent : 0);
  uint64_t code = 0, mantissa = size % DOUBLE_ONE | DOUBLE_ONE;
  if (shift < 54)
    code = (mantissa + ((uint64_t)1 << (shift - 1)) - 1 + (mantissa >> shift & 1)) >> shift;
  if (exponent > 1) code += (uint64_t)(exponent - 1) << type->mantissa;
  if (code > largest) code = largest + (type->bits == 16); /* infinity, or saturated */
  return code || type->sort != IS_FNUZ ? sign | (uint32_t)code : 0;
}

static double real_of(const data_type_row *type, uint64_t bits) {
  uint32_t low = (uint32_t)bits;
  float single;
  if (type->sort < IS_IEEE) return type->sort == IS_SIGNED ? (double)(int64_t)bits : (double)bits;
  if (type->bits == 32) return memcpy(&single, &low, 4), (double)single;
  return type->bits == 64 ? double_of(bits) : widen(type, low);
}

static uint64_t bits_of(const data_type_row *type, double value) {
  if (type->sort == IS_BOOL) return value != 0;
  if (type->sort < IS_IEEE) { /* C leaves a conversion out of range undefined */
    if (value >= 0 && value < 18446744073709551616.0) return (uint64_t)value;
    return value < 0 && value > -9223372036854775808.0 ? (uint64_t)(int64_t)value : DOUBLE_SIGN;
  }
  float single = (float)value;
  if (type->bits == 32) return load_bits(&single, 0, 32);
  return type->bits == 64 ? load_bits(&value, 0, 64) : narrow(type, value);
}

/* An integer of more than 53 bits, with its lowest bits folded into one that a double keeps. A
 * float that is rounded from that double is then the nearest to the integer itself. */
static uint64_t rounded_to_odd(uint64_t bits, int is_signed) {
  int fits_double = (is_signed && bits >> 63 ? 0 - bits : bits) >> 53 == 0;
  return fits_double || !(bits & 0x7ff) ? bits : (bits & ~(uint64_t)0x7ff) | 0x800;
}

void onnx_convert(int32_t to_type, void *to, int32_t from_type, const void *from, size_t count) {
  const data_type_row *source = data_type_of(real_type(from_type));
  const data_type_row *target = data_type_of(real_type(to_type));
  if (!source->bits || !target->bits || !count) return;
  if (source == target && source->bits >= 8) {
    memmove(to, from, count * (source->bits / 8U));
    return;
  }
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = load_bits(from, i, source->bits);
    if (source->sort == IS_SIGNED) bits = sign_extended(bits, source->bits);
    if (source->sort < IS_BOOL && target->sort >= IS_IEEE && target->bits < 64)
      bits = rounded_to_odd(bits, source->sort == IS_SIGNED);
    if (source->sort >= IS_IEEE || target->sort >= IS_IEEE)
      bits = bits_of(target, real_of(source, source->sort == IS_BOOL ? bits != 0 : bits));
    else if (source->sort == IS_BOOL || target->sort == IS_BOOL)
      bits = bits != 0;
    store_bits(to, i, target->bits, bits);
  }
}

/* Between the host's byte order and a file's. */
static void order_bytes(int32_t type, void *array, size_t size) {
  size_t width = data_type_of(real_type(type))->bits / 8U;
  for (size_t at = 0; !is_little_endian() && width > 1 && at + width <= size; at += width) {
    uint8_t *low = (uint8_t *)array + at, *high = low + width - 1;
    for (uint8_t byte; low < high; *low++ = *high, *high-- = byte) byte = *low;
  }
}

/* ---- Tensors ---- */

int64_t onnx_tensor_count(const onnx_tensor *tensor) {
  const uint64_t limit = (uint64_t)1 << 56;
  uint64_t count = 1;
  if (!tensor) return -1;
  for (size_t i = 0; i < tensor->dims.count; i++) {
    uint64_t size = (uint64_t)tensor->dims.data[i];
    if (tensor->dims.data[i] < 0) return -1;
    uint64_t large = count > size ? count : size, small = count > size ? size : count;
    count = small >> 28 || (large >> 32) * small >> 24 ? limit : count * size;
  }
  return count < limit ? (int64_t)count : -1;
}

static onnx_tensor *start_tensor(onnx_context *ctx, const char *name, int32_t type,
                                 const int64_t *dims, size_t rank) {
  onnx_tensor *tensor = (onnx_tensor *)onnx_alloc(ctx, 1, sizeof *tensor);
  int64_t *copy = (int64_t *)copy_array(ctx, dims, rank, sizeof *dims);
  if (!tensor || !copy) return NULL;
  tensor->name = onnx_copy_text(ctx, name);
  tensor->data_type = type;
  tensor->dims.data = copy;
  tensor->dims.count = (uint32_t)rank;
  if (data_type_of(type) == data_types)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "tensor '%s': %d is not a data type", name ? name : "",
              (int)type);
  if (onnx_tensor_count(tensor) < 0)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "tensor '%s': a dimension is negative or too large",
              name ? name : "");
  return onnx_failed(ctx) ? NULL : tensor;
}

static void copy_names(onnx_context *ctx, onnx_strings *list, const char *const *names,
                       size_t count) {
  if (count && !(given(ctx, names, "a list") && onnx_reserve(ctx, list, count, sizeof *list->data)))
    return;
  for (size_t i = 0; i < count; i++)
    list->data[list->count++] = onnx_copy_text(ctx, names[i] ? names[i] : "");
}

static int converts(onnx_context *ctx, const onnx_tensor *tensor, int32_t values_type) {
  if (data_type_of(values_type) == data_types ||
      (values_type == ONNX_STRING) != (tensor->data_type == ONNX_STRING))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "tensor '%.*s': there is no conversion between %s and %s",
              ONNX_FORMAT(tensor->name), onnx_data_type_name(tensor->data_type),
              onnx_data_type_name(values_type));
  return !onnx_failed(ctx);
}

onnx_tensor *onnx_make_tensor(onnx_context *ctx, const char *name, int32_t data_type,
                              const int64_t *dims, size_t rank, int32_t values_type,
                              const void *values, size_t count) {
  onnx_tensor *tensor = start_tensor(ctx, name, data_type, dims, rank);
  if (!tensor || !converts(ctx, tensor, values_type)) return NULL;
  uint64_t elements = (uint64_t)onnx_tensor_count(tensor), reals = reals_in(data_type, elements);
  if (reals != reals_in(values_type, count))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
              "tensor '%.*s': its shape holds %lld values, but %zu are given",
              ONNX_FORMAT(tensor->name), (long long)reals, count);
  if (data_type == ONNX_STRING) {
    copy_names(ctx, &tensor->string_data, (const char *const *)values, count);
  } else if (!count || given(ctx, values, "the list of values")) {
    uint64_t wanted = bytes_in(data_type, elements);
    size_t size = wanted == (size_t)wanted ? (size_t)wanted : (size_t)-1;
    void *bytes = onnx_alloc(ctx, size, 1);
    if (!bytes) return NULL;
    onnx_convert(data_type, bytes, values_type, values, (size_t)reals);
    order_bytes(data_type, bytes, size);
    tensor->raw_data = string_of(bytes, size);
  }
  return onnx_failed(ctx) ? NULL : tensor;
}

onnx_tensor *onnx_borrow_tensor(onnx_context *ctx, const char *name, int32_t data_type,
                                const int64_t *dims, size_t rank, const void *bytes, size_t size) {
  onnx_tensor *tensor = start_tensor(ctx, name, data_type, dims, rank);
  if (!tensor || !converts(ctx, tensor, ONNX_UINT8)) return NULL;
  uint64_t expected = bytes_in(data_type, (uint64_t)onnx_tensor_count(tensor));
  if (size != expected)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
              "tensor '%.*s': its shape holds %lld bytes, but %zu are given",
              ONNX_FORMAT(tensor->name), (long long)expected, size);
  tensor->raw_data = string_of(size ? bytes : "", size);
  return given(ctx, tensor->raw_data.data, "the tensor's data") ? tensor : NULL;
}

/* Where the values of a numeric tensor are, and whether as varints and not as they lie in memory.
 */
static onnx_string stored_values(const onnx_tensor *tensor, int *varints) {
  size_t typed = data_type_of(tensor->data_type)->typed;
  *varints = 0;
  if (tensor->raw_data.size) return tensor->raw_data;
  if (tensor->data_location == ONNX_EXTERNAL) return tensor->external_bytes;
  *varints = typed != IN(float) && typed != IN(double);
  return *(const onnx_string *)(const void *)((const char *)tensor + typed);
}

/* One entry of a typed field holds one value, or one byte of packed ones. */
static unsigned entry_bits(int32_t type) {
  return data_type_of(type)->bits < 8 ? 8U : data_type_of(type)->bits;
}

static int has_all_values(onnx_context *ctx, const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  uint64_t have = tensor->string_data.count, need = (uint64_t)count, entry;
  const char *fault = NULL;
  if (data_type_of(tensor->data_type) == data_types) fault = "its data type is unknown";
  if (count < 0) fault = "a dimension is negative or too large";
  if (count > 0 && tensor->data_location == ONNX_EXTERNAL && !tensor->external_bytes.data)
    fault = "its data is external, and was not loaded";
  if (tensor->data_location == ONNX_EXTERNAL && tensor->raw_data.size)
    fault = "it is external, yet has raw_data: set its data_location to 0";
  if (fault)
    return !onnx_fail(ctx, ONNX_ERROR_INVALID, "tensor '%.*s': %s", ONNX_FORMAT(tensor->name),
                      fault);
  if (tensor->data_type != ONNX_STRING) {
    int varints;
    onnx_string stored = stored_values(tensor, &varints);
    need = bytes_in(tensor->data_type, need);
    have = varints ? 0 : stored.size;
    while (varints && onnx_next_varint(&stored, &entry)) have += entry_bits(tensor->data_type) / 8;
  }
  return have == need || !onnx_fail(ctx, ONNX_ERROR_INVALID,
                                    "tensor '%.*s': its shape needs %lld %s, but it has %lld",
                                    ONNX_FORMAT(tensor->name), (long long)need,
                                    tensor->data_type == ONNX_STRING ? "strings" : "bytes of data",
                                    (long long)have);
}

static void read_numbers(const onnx_tensor *tensor, int32_t to_type, char *to, size_t reals) {
  const size_t run = 16; /* a whole number of bytes in every type */
  int32_t type = real_type(tensor->data_type);
  int varints;
  onnx_string stored = stored_values(tensor, &varints);
  if (!varints && is_little_endian()) {
    onnx_convert(to_type, to, type, stored.data, reals);
    return;
  }
  for (size_t done = 0; done < reals; done += run, to += bytes_in(real_type(to_type), run)) {
    uint64_t block[16] = {0}, entry = 0;
    size_t count = reals - done < run ? reals - done : run, size = (size_t)bytes_in(type, count);
    if (!varints) order_bytes(type, memcpy(block, stored.data + bytes_in(type, done), size), size);
    for (size_t i = 0; varints && i * entry_bits(type) < size * 8; i++) {
      onnx_next_varint(&stored, &entry);
      store_bits(block, i, entry_bits(type), entry);
    }
    onnx_convert(to_type, to, type, block, count);
  }
}

int onnx_read_tensor(onnx_context *ctx, const onnx_tensor *tensor, int32_t values_type,
                     void *values, size_t capacity) {
  size_t mark = onnx_begin(ctx);
  if (!given(ctx, tensor, "the tensor") || !has_all_values(ctx, tensor) || !values ||
      !converts(ctx, tensor, values_type))
    return onnx_end(ctx, mark);
  uint64_t reals = reals_in(tensor->data_type, (uint64_t)onnx_tensor_count(tensor));
  if (reals > reals_in(values_type, capacity))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
              "tensor '%.*s': it has %lld values, but there is room for %zu",
              ONNX_FORMAT(tensor->name), (long long)reals, capacity);
  else if (values_type != ONNX_STRING)
    read_numbers(tensor, values_type, (char *)values, (size_t)reals);
  else if (reals)
    memcpy(values, tensor->string_data.data, (size_t)reals * sizeof(onnx_string));
  return onnx_end(ctx, mark);
}

const void *onnx_view_tensor(const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  int varints;
  if (count < 0 || data_type_of(tensor->data_type) == data_types) return NULL;
  if (tensor->data_type == ONNX_STRING)
    return tensor->string_data.count == count ? tensor->string_data.data : NULL;
  onnx_string stored = stored_values(tensor, &varints);
  unsigned width = entry_bits(real_type(tensor->data_type)) / 8;
  if (varints || stored.size != bytes_in(tensor->data_type, (uint64_t)count)) return NULL;
  return width == 1 || (is_little_endian() && (uintptr_t)stored.data % width == 0) ? stored.data
                                                                                   : NULL;
}

onnx_tensor *onnx_store_typed(onnx_context *ctx, onnx_tensor *tensor) {
  if (!given(ctx, tensor, "the tensor") || !has_all_values(ctx, tensor)) return NULL;
  const data_type_row *type = data_type_of(tensor->data_type);
  onnx_string raw = tensor->raw_data, typed = raw;
  unsigned width = entry_bits(tensor->data_type) / 8;
  if (!type->bits || tensor->data_location == ONNX_EXTERNAL) return tensor;
  if (!raw.size) return tensor->raw_data.data = NULL, tensor;
  if (type->typed != IN(float) && type->typed != IN(double)) {
    char *to = (char *)onnx_alloc(ctx, raw.size / width, type->sort == IS_SIGNED ? 10 : width + 2);
    if (!to) return NULL;
    typed.data = to;
    for (size_t at = 0; at < raw.size; at += width) {
      uint64_t value = 0;
      for (size_t i = width; i--;) value = value << 8 | (uint8_t)raw.data[at + i];
      if (type->sort == IS_SIGNED && type->bits >= 8) value = sign_extended(value, type->bits);
      for (; value >= 0x80; value >>= 7) *to++ = (char)(value | 0x80);
      *to++ = (char)value;
    }
    typed.size = (size_t)(to - typed.data);
  }
  memcpy((char *)tensor + type->typed, &typed, sizeof typed);
  tensor->raw_data = string_of(NULL, 0);
  return tensor;
}

onnx_string onnx_make_sparse_tensor(onnx_context *ctx, const onnx_tensor *values,
                                    const onnx_tensor *indices, const int64_t *dims, size_t rank) {
  onnx_string bytes = {NULL, 0};
  put_part(ctx, &bytes, 1, ONNX_TENSOR(values));
  put_part(ctx, &bytes, 2, ONNX_TENSOR(indices));
  for (size_t i = 0; i < rank && given(ctx, dims, "a list"); i++)
    put_number(ctx, &bytes, 3, dims[i]);
  return bytes;
}

/* ---- Doc strings and metadata ---- */

void onnx_set_doc_string(onnx_context *ctx, void *part, const char *text) {
  onnx_rare *rare = onnx_edit_rare(ctx, part);
  onnx_string copy = onnx_copy_text(ctx, text);
  if (rare && !onnx_failed(ctx)) rare->doc_string = copy;
}

static onnx_entry *find_entry(const onnx_entries *entries, const char *key) {
  for (size_t i = 0; i < entries->count; i++)
    if (onnx_is(entries->data[i].key, key)) return &entries->data[i];
  return NULL;
}

void onnx_set_metadata(onnx_context *ctx, void *part, const char *key, const char *value) {
  onnx_rare *rare = onnx_edit_rare(ctx, part);
  onnx_entry entry = {NULL, onnx_copy_text(ctx, key), onnx_copy_text(ctx, value)};
  if (!rare || !given(ctx, key, "the key")) return;
  onnx_entries *list = &rare->metadata_props;
  onnx_entry *old = find_entry(list, key);
  if (old && value)
    old->value = entry.value;
  else if (old)
    memmove(old, old + 1, (--list->count - (size_t)(old - list->data)) * sizeof *old);
  else if (value)
    (void)APPEND(ctx, *list, entry);
}

onnx_string onnx_get_metadata(const void *part, const char *key) {
  const onnx_rare *rare = part ? *(onnx_rare *const *)part : NULL;
  const onnx_entry *entry = rare ? find_entry(&rare->metadata_props, key) : NULL;
  return entry ? entry->value : onnx_text(NULL);
}

/* ---- Value infos ---- */

onnx_value_info *onnx_make_tensor_value_info(onnx_context *ctx, const char *name, int32_t elem_type,
                                             const int64_t *dims, size_t rank) {
  onnx_value_info *info = (onnx_value_info *)onnx_alloc(ctx, 1, sizeof *info);
  if (!info) return NULL;
  onnx_tensor_type *type = &info->type.tensor_type;
  info->name = onnx_copy_text(ctx, name);
  info->type.present = type->present = 1;
  type->elem_type = elem_type;
  if (!elem_type && onnx_edit_rare(ctx, type)) type->rare->present = 1 << 1;
  type->shape.present = rank != (size_t)-1;
  if (!type->shape.present || !rank) return onnx_failed(ctx) ? NULL : info;
  if (!given(ctx, dims, "a list") ||
      !onnx_reserve(ctx, &type->shape.dim, rank, sizeof(onnx_dimension)))
    return NULL;
  for (size_t i = 0; i < rank; i++) {
    onnx_dimension *dim = &type->shape.dim.data[type->shape.dim.count++];
    dim->dim_value = dims[i] < 0 ? 0 : dims[i];
    if (!dims[i] && onnx_edit_rare(ctx, dim)) dim->rare->present = 1 << 1;
  }
  return onnx_failed(ctx) ? NULL : info;
}

static onnx_dimension *dimensions_for(onnx_context *ctx, const onnx_value_info *info,
                                      const char *const *texts, size_t count, const char *what) {
  if (!given(ctx, info, "the value info") || (count && !given(ctx, texts, "a list"))) return NULL;
  const onnx_shape *shape = &info->type.tensor_type.shape;
  if (count == shape->dim.count) return shape->dim.data;
  onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "value '%.*s' has %u dimensions, but %zu %s are given",
            ONNX_FORMAT(info->name), (unsigned)shape->dim.count, count, what);
  return NULL;
}

void onnx_set_dim_params(onnx_context *ctx, onnx_value_info *info, const char *const *params,
                         size_t count) {
  onnx_dimension *dims = dimensions_for(ctx, info, params, count, "symbols");
  for (size_t i = 0; dims && i < count; i++) {
    if (!params[i]) continue;
    onnx_string text = onnx_copy_text(ctx, params[i]);
    const onnx_string *param = (const onnx_string *)copy_array(ctx, &text, 1, sizeof text);
    if (!param) return;
    dims[i].dim_param = param;
    dims[i].dim_value = 0;
    if (dims[i].rare) dims[i].rare->present = 0;
  }
}

void onnx_set_denotations(onnx_context *ctx, onnx_value_info *info, const char *const *denotations,
                          size_t count) {
  onnx_dimension *dims = dimensions_for(ctx, info, denotations, count, "denotations");
  for (size_t i = 0; dims && i < count; i++)
    if (denotations[i] && onnx_edit_rare(ctx, &dims[i]))
      dims[i].rare->denotation = onnx_copy_text(ctx, denotations[i]);
}

static onnx_value_info *wrap_type(onnx_context *ctx, onnx_value_info *info, uint32_t member,
                                  int32_t key_type) {
  onnx_string inner = {NULL, 0};
  onnx_type outer;
  memset(&outer, 0, sizeof outer);
  if (!given(ctx, info, "the value info") || !onnx_edit_rare(ctx, &outer)) return NULL;
  if (member == ONNX_FIELD_TYPE_MAP_TYPE) put_number(ctx, &inner, 1, key_type);
  put_part(ctx, &inner, member == ONNX_FIELD_TYPE_MAP_TYPE ? 2 : 1, ONNX_KIND_TYPE, &info->type);
  put_message(ctx, &outer.rare->unknown, member, inner);
  if (onnx_failed(ctx)) return NULL;
  outer.present = 1;
  info->type = outer;
  return info;
}

onnx_value_info *onnx_sequence_of(onnx_context *ctx, onnx_value_info *info) {
  return wrap_type(ctx, info, ONNX_FIELD_TYPE_SEQUENCE_TYPE, 0);
}

onnx_value_info *onnx_optional_of(onnx_context *ctx, onnx_value_info *info) {
  return wrap_type(ctx, info, ONNX_FIELD_TYPE_OPTIONAL_TYPE, 0);
}

onnx_value_info *onnx_map_of(onnx_context *ctx, int32_t key_type, onnx_value_info *info) {
  return wrap_type(ctx, info, ONNX_FIELD_TYPE_MAP_TYPE, key_type);
}

static int has_shape(const onnx_tensor_type *type) {
  return type->shape.present || type->shape.dim.count;
}

static int is_other_type_member(const onnx_field *field) {
  switch (field->number) {
  case ONNX_FIELD_TYPE_SEQUENCE_TYPE:
  case ONNX_FIELD_TYPE_MAP_TYPE:
  case ONNX_FIELD_TYPE_OPAQUE_TYPE:
  case ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE:
  case ONNX_FIELD_TYPE_OPTIONAL_TYPE: return field->wire_type == ONNX_WIRE_BYTES;
  default: return 0;
  }
}

/* The first string or message of a field, or an absent string. */
static onnx_string first_bytes(onnx_string message, uint32_t number) {
  onnx_string bytes = {NULL, 0};
  onnx_next_bytes(&message, number, &bytes);
  return bytes;
}

static const onnx_type *decode_inner_type(onnx_context *ctx, onnx_string message, uint32_t number) {
  onnx_string bytes = first_bytes(message, number);
  if (!bytes.data) return NULL;
  return (const onnx_type *)onnx_decode_part(ctx, ONNX_KIND_TYPE, bytes);
}

static void decode_map_type(onnx_context *ctx, onnx_string message, onnx_type_parts *parts) {
  parts->inner = decode_inner_type(ctx, message, ONNX_FIELD_MAP_TYPE_VALUE_TYPE);
  for (onnx_field field; onnx_next_field(&message, &field);) {
    if (field.number == ONNX_FIELD_MAP_TYPE_KEY_TYPE && field.wire_type == ONNX_WIRE_VARINT) {
      parts->key_type = (int32_t)field.value;
      parts->has_key_type = 1;
    }
  }
}

onnx_type_parts onnx_decode_type(onnx_context *ctx, const onnx_type *type) {
  onnx_type_parts parts;
  memset(&parts, 0, sizeof parts);
  if (!type) return parts;
  const onnx_tensor_type *dense = &type->tensor_type;
  if (dense->present || dense->elem_type || has_shape(dense)) {
    parts.member = ONNX_FIELD_TYPE_TENSOR_TYPE;
    parts.tensor_type = dense;
    return parts;
  }

  /* Of several members of a oneof, the last counts. */
  onnx_string rest = onnx_unknown(type);
  onnx_string bytes = {NULL, 0};
  for (onnx_field field; onnx_next_field(&rest, &field);) {
    if (!is_other_type_member(&field)) continue;
    parts.member = field.number;
    bytes = field.bytes;
  }
  switch (parts.member) {
  case ONNX_FIELD_TYPE_SEQUENCE_TYPE:
    parts.inner = decode_inner_type(ctx, bytes, ONNX_FIELD_SEQUENCE_TYPE_ELEM_TYPE);
    break;
  case ONNX_FIELD_TYPE_MAP_TYPE: decode_map_type(ctx, bytes, &parts); break;
  case ONNX_FIELD_TYPE_OPTIONAL_TYPE:
    parts.inner = decode_inner_type(ctx, bytes, ONNX_FIELD_OPTIONAL_TYPE_ELEM_TYPE);
    break;
  case ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE:
    parts.tensor_type =
        (const onnx_tensor_type *)onnx_decode_part(ctx, ONNX_KIND_TENSOR_TYPE, bytes);
    break;
  case ONNX_FIELD_TYPE_OPAQUE_TYPE:
    parts.domain = first_bytes(bytes, ONNX_FIELD_OPAQUE_TYPE_DOMAIN);
    parts.name = first_bytes(bytes, ONNX_FIELD_OPAQUE_TYPE_NAME);
    break;
  default: break;
  }
  return parts;
}

/* ---- Nodes and attributes ---- */

onnx_node *onnx_make_node(onnx_context *ctx, const char *op_type, const char *const *inputs,
                          size_t input_count, const char *const *outputs, size_t output_count) {
  onnx_node *node = (onnx_node *)onnx_alloc(ctx, 1, sizeof *node);
  if (!node || !given(ctx, op_type, "the op_type")) return NULL;
  node->op_type = onnx_copy_text(ctx, op_type);
  copy_names(ctx, &node->input, inputs, input_count);
  copy_names(ctx, &node->output, outputs, output_count);
  return onnx_failed(ctx) ? NULL : node;
}

void onnx_set_name(onnx_context *ctx, onnx_node *node, const char *name) {
  onnx_string copy = onnx_copy_text(ctx, name);
  if (given(ctx, node, "the node")) node->name = copy;
}

void onnx_set_domain(onnx_context *ctx, onnx_node *node, const char *domain) {
  onnx_string copy = onnx_copy_text(ctx, domain);
  if (given(ctx, node, "the node")) node->domain = copy;
}

void onnx_set_input(onnx_context *ctx, onnx_node *node, size_t index, onnx_string name) {
  if (!given(ctx, node, "the node")) return;
  while (node->input.count <= index)
    if (!APPEND(ctx, node->input, onnx_text(""))) return;
  node->input.data[index] = name.data ? name : onnx_text("");
}

static int sorts_after(onnx_string a, onnx_string b) {
  int order = a.size && b.size ? memcmp(a.data, b.data, a.size < b.size ? a.size : b.size) : 0;
  return order ? order > 0 : a.size > b.size;
}

/* Gives the attribute its name and its place. */
static void place_attribute(onnx_context *ctx, onnx_node *node, const char *name,
                            onnx_attribute *attribute) {
  attribute->name = onnx_copy_text(ctx, name);
  if (!given(ctx, node, "the node") || !given(ctx, name, "the attribute's name")) return;
  onnx_attribute *place = onnx_find_attribute(node, name);
  if (!place) {
    if (!onnx_reserve(ctx, &node->attribute, 1, sizeof *attribute)) return;
    place = node->attribute.data + node->attribute.count++;
    for (; place > node->attribute.data && sorts_after(place[-1].name, attribute->name); place--)
      *place = place[-1];
  }
  *place = *attribute;
}

static void set_number(onnx_context *ctx, onnx_node *node, const char *name, int32_t type,
                       const void *value, size_t size) {
  onnx_attribute attribute;
  memset(&attribute, 0, sizeof attribute);
  attribute.type = type;
  memcpy(&attribute.value, value, size);
  place_attribute(ctx, node, name, &attribute);
}

/* Apart from onnx_set_attribute, so that a program which sets only numbers does not link that. */
static void set_numbers(onnx_context *ctx, onnx_node *node, const char *name, int32_t type,
                        const void *values, size_t count) {
  void *copy = copy_array(ctx, values, count, type == ONNX_ATTR_INTS ? 8 : 4);
  onnx_ints list = {(int64_t *)copy, (uint32_t)count, 0}; /* all lists look alike */
  if (copy) set_number(ctx, node, name, type, &list, sizeof list);
}

/* The list form of an attribute type, which may be that already. */
static int32_t plural_of(int32_t type) {
  if (type <= ONNX_ATTR_GRAPH) return type + ONNX_ATTR_FLOATS - ONNX_ATTR_FLOAT;
  return type + (type == ONNX_ATTR_SPARSE_TENSOR || type == ONNX_ATTR_TYPE_PROTO);
}

void onnx_set_attribute(onnx_context *ctx, onnx_node *node, const char *name, int32_t type,
                        const void *values, size_t count) {
  onnx_attribute attribute;
  int32_t plural = type > 0 && type <= ONNX_ATTR_TYPE_PROTOS ? plural_of(type) : 0;
  int strings = plural == ONNX_ATTR_STRINGS || plural == ONNX_ATTR_SPARSE_TENSORS;
  int numbers = plural == ONNX_ATTR_FLOATS || plural == ONNX_ATTR_INTS;
  size_t size = strings                    ? sizeof(onnx_string)
                : !numbers                 ? sizeof(void *)
                : plural == ONNX_ATTR_INTS ? 8
                                           : 4;
  if (!plural || (type != plural && count != 1))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "attribute '%s': type %d cannot hold %zu values",
              name ? name : "", (int)type, count);
  void *copy = copy_array(ctx, values, count, size);
  if (!copy) return;
  memset(&attribute, 0, sizeof attribute);
  attribute.type = type;
  for (size_t i = 0; i < count && !numbers; i++) {
    const void *pointer;
    memcpy(&pointer, (const char *)copy + i * size, sizeof pointer);
    given(ctx, pointer, "an attribute's value");
    if (plural == ONNX_ATTR_STRINGS)
      ((onnx_string *)copy)[i] = copy_string(ctx, ((onnx_string *)copy)[i]);
  }
  onnx_ints list = {(int64_t *)copy, (uint32_t)count, 0};
  if (plural != ONNX_ATTR_SPARSE_TENSORS)
    memcpy(&attribute.value, type == plural ? &list : copy, type == plural ? sizeof list : size);
  else if (onnx_edit_rare(ctx, &attribute))
    put_messages(ctx, &attribute.rare->unknown,
                 type == plural ? ONNX_FIELD_ATTRIBUTE_SPARSE_TENSORS
                                : ONNX_FIELD_ATTRIBUTE_SPARSE_TENSOR,
                 (const onnx_string *)copy, count);
  place_attribute(ctx, node, name, &attribute);
}

void onnx_set_int(onnx_context *ctx, onnx_node *node, const char *name, int64_t value) {
  set_number(ctx, node, name, ONNX_ATTR_INT, &value, sizeof value);
}

void onnx_set_float(onnx_context *ctx, onnx_node *node, const char *name, float value) {
  set_number(ctx, node, name, ONNX_ATTR_FLOAT, &value, sizeof value);
}

void onnx_set_string(onnx_context *ctx, onnx_node *node, const char *name, const char *value) {
  onnx_string string = onnx_text(value);
  onnx_set_attribute(ctx, node, name, ONNX_ATTR_STRING, &string, 1);
}

void onnx_set_tensor(onnx_context *ctx, onnx_node *node, const char *name, onnx_tensor *value) {
  onnx_set_attribute(ctx, node, name, ONNX_ATTR_TENSOR, &value, 1);
}

void onnx_set_graph(onnx_context *ctx, onnx_node *node, const char *name, onnx_graph *value) {
  onnx_set_attribute(ctx, node, name, ONNX_ATTR_GRAPH, &value, 1);
}

void onnx_set_ints(onnx_context *ctx, onnx_node *node, const char *name, const int64_t *values,
                   size_t count) {
  set_numbers(ctx, node, name, ONNX_ATTR_INTS, values, count);
}

void onnx_set_floats(onnx_context *ctx, onnx_node *node, const char *name, const float *values,
                     size_t count) {
  set_numbers(ctx, node, name, ONNX_ATTR_FLOATS, values, count);
}

void onnx_set_strings(onnx_context *ctx, onnx_node *node, const char *name,
                      const char *const *values, size_t count) {
  onnx_attribute attribute;
  memset(&attribute, 0, sizeof attribute);
  attribute.type = ONNX_ATTR_STRINGS;
  copy_names(ctx, &attribute.value.strings, values, count);
  place_attribute(ctx, node, name, &attribute);
}

static onnx_attribute *search_attributes(const onnx_node *node, onnx_string name) {
  for (size_t i = 0; i < node->attribute.count; i++)
    if (onnx_same(node->attribute.data[i].name, name)) return &node->attribute.data[i];
  return NULL;
}

onnx_attribute *onnx_find_attribute(const onnx_node *node, const char *name) {
  if (!node) return NULL;
  return search_attributes(node, onnx_text(name));
}

int onnx_remove_attribute(onnx_node *node, const char *name) {
  onnx_attribute *old = onnx_find_attribute(node, name);
  if (!old) return 0;
  memmove(old, old + 1,
          (--node->attribute.count - (size_t)(old - node->attribute.data)) * sizeof *old);
  return 1;
}

int64_t onnx_get_int(const onnx_node *node, const char *name, int64_t fallback) {
  const onnx_attribute *found = onnx_find_attribute(node, name);
  return found && found->type == ONNX_ATTR_INT ? found->value.i : fallback;
}

float onnx_get_float(const onnx_node *node, const char *name, float fallback) {
  const onnx_attribute *found = onnx_find_attribute(node, name);
  return found && found->type == ONNX_ATTR_FLOAT ? found->value.f : fallback;
}

onnx_string onnx_get_string(const onnx_node *node, const char *name, const char *fallback) {
  const onnx_attribute *found = onnx_find_attribute(node, name);
  return found && found->type == ONNX_ATTR_STRING ? found->value.s : onnx_text(fallback);
}

const onnx_ints *onnx_get_ints(const onnx_node *node, const char *name) {
  const onnx_attribute *found = onnx_find_attribute(node, name);
  return found && found->type == ONNX_ATTR_INTS ? &found->value.ints : NULL;
}

onnx_graph *const *onnx_get_graphs(const onnx_attribute *attribute, size_t *count) {
  if (!attribute) return *count = 0, (onnx_graph *const *)NULL;
  int is_list = attribute->type == ONNX_ATTR_GRAPHS;
  *count = is_list ? attribute->value.graphs.count
                   : attribute->type == ONNX_ATTR_GRAPH && attribute->value.g;
  return is_list ? attribute->value.graphs.data : &attribute->value.g;
}

/* ---- Graphs ---- */

void onnx_add_node(onnx_context *ctx, onnx_graph *graph, onnx_node *node) {
  if (given(ctx, graph, "the graph") && given(ctx, node, "a node"))
    (void)APPEND(ctx, graph->node, node);
}

void onnx_add_initializer(onnx_context *ctx, onnx_graph *graph, onnx_tensor *tensor) {
  if (given(ctx, graph, "the graph") && given(ctx, tensor, "an initializer"))
    (void)APPEND(ctx, graph->initializer, tensor);
}

void onnx_add_sparse_initializers(onnx_context *ctx, onnx_graph *graph,
                                  const onnx_string *sparse_tensors, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!given(ctx, sparse_tensors ? sparse_tensors[i].data : NULL, "a sparse tensor")) return;
  if (count && onnx_edit_rare(ctx, graph))
    put_messages(ctx, &graph->rare->unknown, ONNX_FIELD_GRAPH_SPARSE_INITIALIZER, sparse_tensors,
                 count);
}

static void add_info(onnx_context *ctx, onnx_value_infos *list, onnx_value_info *info) {
  if (given(ctx, list, "the graph") && given(ctx, info, "a value info"))
    (void)APPEND(ctx, *list, info);
}

void onnx_add_input(onnx_context *ctx, onnx_graph *graph, onnx_value_info *info) {
  add_info(ctx, graph ? &graph->input : NULL, info);
}

void onnx_add_output(onnx_context *ctx, onnx_graph *graph, onnx_value_info *info) {
  add_info(ctx, graph ? &graph->output : NULL, info);
}

void onnx_add_value_info(onnx_context *ctx, onnx_graph *graph, onnx_value_info *info) {
  add_info(ctx, graph ? &graph->value_info : NULL, info);
}

onnx_graph *onnx_make_graph(onnx_context *ctx, const char *name, onnx_node *const *nodes,
                            size_t node_count, onnx_value_info *const *inputs, size_t input_count,
                            onnx_value_info *const *outputs, size_t output_count) {
  onnx_graph *graph = (onnx_graph *)onnx_alloc(ctx, 1, sizeof *graph);
  if (!graph) return NULL;
  graph->name = onnx_copy_text(ctx, name);
  for (size_t i = 0; i < node_count; i++) onnx_add_node(ctx, graph, nodes ? nodes[i] : NULL);
  for (size_t i = 0; i < input_count; i++) onnx_add_input(ctx, graph, inputs ? inputs[i] : NULL);
  for (size_t i = 0; i < output_count; i++)
    onnx_add_output(ctx, graph, outputs ? outputs[i] : NULL);
  return onnx_failed(ctx) ? NULL : graph;
}

onnx_node *onnx_find_node(const onnx_graph *graph, onnx_string name) {
  for (size_t i = 0; graph && i < graph->node.count; i++)
    if (onnx_same(graph->node.data[i]->name, name)) return graph->node.data[i];
  return NULL;
}

onnx_node *onnx_find_producer(const onnx_graph *graph, onnx_string output) {
  for (size_t i = 0; graph && output.size && i < graph->node.count; i++)
    for (size_t k = 0; k < graph->node.data[i]->output.count; k++)
      if (onnx_same(graph->node.data[i]->output.data[k], output)) return graph->node.data[i];
  return NULL;
}

onnx_tensor *onnx_find_initializer(const onnx_graph *graph, onnx_string name) {
  for (size_t i = 0; graph && i < graph->initializer.count; i++)
    if (onnx_same(graph->initializer.data[i]->name, name)) return graph->initializer.data[i];
  return NULL;
}

onnx_value_info *onnx_find_value_info(const onnx_graph *graph, onnx_string name) {
  for (int which = 0; graph && which < 3; which++) {
    const onnx_value_infos *list = !which       ? &graph->input
                                   : which == 1 ? &graph->output
                                                : &graph->value_info;
    for (size_t i = 0; i < list->count; i++)
      if (onnx_same(list->data[i]->name, name)) return list->data[i];
  }
  return NULL;
}

static int remove_pointer(void *pointers, uint32_t *count, const void *part) {
  for (size_t i = 0; i < *count; i++) {
    char *at = (char *)pointers + i * sizeof part;
    if (memcmp(at, &part, sizeof part) != 0) continue;
    memmove(at, at + sizeof part, (--*count - i) * sizeof part);
    return 1;
  }
  return 0;
}

int onnx_remove(onnx_graph *graph, const void *part) {
  return graph && remove_pointer(graph->node.data, &graph->node.count, part) +
                      remove_pointer(graph->initializer.data, &graph->initializer.count, part) +
                      remove_pointer(graph->input.data, &graph->input.count, part) +
                      remove_pointer(graph->output.data, &graph->output.count, part) +
                      remove_pointer(graph->value_info.data, &graph->value_info.count, part);
}

/* ---- Nested graphs ---- */

onnx_graph *onnx_next_subgraph(const onnx_node *node, onnx_subgraph_cursor *cursor) {
  size_t position = 0;
  size_t index = 0;
  if (!node) return NULL;
  if (cursor->attribute) {
    position = (size_t)(cursor->attribute - node->attribute.data);
    index = cursor->index + 1;
  }
  for (; position < node->attribute.count; position++) {
    size_t count;
    onnx_graph *const *graphs = onnx_get_graphs(&node->attribute.data[position], &count);
    for (; index < count; index++) {
      if (!graphs[index]) continue;
      cursor->attribute = &node->attribute.data[position];
      cursor->index = index;
      cursor->graph = graphs[index];
      return cursor->graph;
    }
    index = 0;
  }
  return NULL;
}

void onnx_visit_graphs(onnx_context *ctx, onnx_graph *graph, onnx_graph_visitor visit, void *user) {
  if (!graph || onnx_failed(ctx)) return;
  visit(ctx, graph, user);
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(graph->node.data[i], &cursor)) {
      if (!onnx_nest(ctx, SUBGRAPH_NESTING)) return;
      onnx_visit_graphs(ctx, cursor.graph, visit, user);
      onnx_nest(ctx, -SUBGRAPH_NESTING);
    }
  }
}

/* ---- Sorting nodes: a depth-first search without recursion along the edges ---- */

enum { UNSEEN, WAITING, PLACED };

typedef struct {
  onnx_node *node;
  int state;
} sort_item;

typedef struct {
  onnx_context *ctx;
  onnx_map producers;
  ONNX_LIST(sort_item *) stack;
} sorter;

static void push_item(sorter *s, sort_item *item) {
  onnx_toggle_scratch(s->ctx);
  if (item->state == UNSEEN) (void)APPEND(s->ctx, s->stack, item);
  onnx_toggle_scratch(s->ctx);
}

static void push_producer(sorter *s, onnx_string name, const name_scope *inner) {
  sort_item *item = (sort_item *)onnx_map_get(&s->producers, name);
  if (!item || is_defined(inner, name)) return;
  if (item->state == WAITING)
    onnx_fail(s->ctx, ONNX_ERROR_INVALID, "the nodes form a cycle: '%.*s' depends on itself",
              ONNX_FORMAT(name));
  push_item(s, item);
}

/* What a subgraph defines is its own, even if a node outside has an output of that name. */
static void define_locals(onnx_context *ctx, const onnx_graph *graph, onnx_map *names) {
  for (size_t i = 0; i < graph->input.count; i++) is_new(ctx, names, graph->input.data[i]->name);
  for (size_t i = 0; i < graph->initializer.count; i++)
    is_new(ctx, names, graph->initializer.data[i]->name);
  for (size_t i = 0; i < graph->node.count; i++)
    for (size_t k = 0; k < graph->node.data[i]->output.count; k++)
      is_new(ctx, names, graph->node.data[i]->output.data[k]);
}

/* Pushes the producers of what a node and its subgraphs read, and sorts its own subgraphs. */
static void push_producers(sorter *s, const onnx_node *node, const name_scope *inner) {
  for (size_t i = node->input.count; i--;) push_producer(s, node->input.data[i], inner);
  for (size_t i = 0, count; i < node->attribute.count; i++) {
    onnx_graph *const *graphs = onnx_get_graphs(&node->attribute.data[i], &count);
    for (size_t g = 0; g < count && onnx_nest(s->ctx, 3); g++) {
      name_scope scope;
      memset(&scope, 0, sizeof scope);
      scope.outer = inner;
      if (!inner) onnx_sort_nodes(s->ctx, graphs[g]);
      define_locals(s->ctx, graphs[g], &scope.names);
      for (size_t k = 0; k < graphs[g]->node.count; k++)
        push_producers(s, graphs[g]->node.data[k], &scope);
      for (size_t k = 0; k < graphs[g]->output.count; k++)
        push_producer(s, graphs[g]->output.data[k]->name, &scope);
      onnx_nest(s->ctx, -3);
    }
  }
}

int onnx_sort_nodes(onnx_context *ctx, onnx_graph *graph) {
  size_t mark = onnx_begin(ctx), count = given(ctx, graph, "the graph") ? graph->node.count : 0;
  sort_item *items = (sort_item *)onnx_scratch(ctx, count, sizeof *items);
  onnx_node **sorted = (onnx_node **)onnx_scratch(ctx, count, sizeof(onnx_node *)), **next = sorted;
  sorter s;
  memset(&s, 0, sizeof s);
  s.ctx = ctx;
  if (!items || !sorted) return onnx_end(ctx, mark);
  for (size_t i = 0; i < count; i++) {
    const onnx_node *node = items[i].node = graph->node.data[i];
    for (size_t k = 0; k < node->output.count; k++) {
      void **slot =
          node->output.data[k].size ? onnx_map_put(ctx, &s.producers, node->output.data[k]) : NULL;
      if (slot) *slot = &items[i];
    }
  }
  for (size_t i = 0; i < count; i++) {
    for (push_item(&s, &items[i]); s.stack.count && !onnx_failed(ctx);) {
      sort_item *item = s.stack.data[s.stack.count - 1];
      if (item->state == UNSEEN) {
        item->state = WAITING;
        push_producers(&s, item->node, NULL);
        continue;
      }
      if (item->state == WAITING) *next++ = item->node;
      item->state = PLACED;
      s.stack.count--;
    }
  }
  if (count && !onnx_failed(ctx)) memcpy(graph->node.data, sorted, count * sizeof(onnx_node *));
  return onnx_end(ctx, mark);
}

/* ---- Models ---- */

int onnx_is_default_domain(onnx_string domain) {
  return !domain.size || onnx_is(domain, "ai.onnx");
}

/* The last that is spelled alike, or failing that the last of the same domain. */
static onnx_opset *find_import(const onnx_opsets *imports, onnx_string domain) {
  onnx_opset *alias = NULL;
  for (size_t i = imports->count; i--;) {
    onnx_opset *import = &imports->data[i];
    if (onnx_same(import->domain, domain)) return import;
    if (!alias && onnx_is_default_domain(domain) && onnx_is_default_domain(import->domain))
      alias = import;
  }
  return alias;
}

int64_t onnx_get_opset(const onnx_opsets *imports, onnx_string domain) {
  const onnx_opset *import = find_import(imports, domain);
  return import ? import->version : 0;
}

/* The IR versions that introduced a feature. Those of the data types stand in their table. */
enum {
  IR_ATTRIBUTE_TYPES = 2,
  IR_OPSET_IMPORTS = 3,
  IR_UNLISTED_INITIALIZERS = 4, /* An initializer need not be an input. */
  IR_SPARSE_INITIALIZERS = 6,
  IR_TRAINING = 7,
  IR_OPTIONAL_AND_SPARSE_TYPES = 8,
  IR_FUNCTIONS = 8
};

static void raise_ir(onnx_model *model, int64_t version) {
  if (model->ir_version < version) model->ir_version = version;
}

/* `first_opsets` holds the first opset of each IR version from 4 on. */
static int64_t ir_of_opset(const uint8_t *first_opsets, size_t count, int64_t opset) {
  size_t reached = 0;
  while (reached < count && opset >= first_opsets[reached]) reached++;
  return IR_OPSET_IMPORTS + (int64_t)reached;
}

static int64_t ir_of_import(const onnx_opset *import) {
  static const uint8_t first_opsets[] = {9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
  static const uint8_t first_ml_opsets[] = {2, 2, 2, 3, 3, 4, 5};
  if (onnx_is_default_domain(import->domain))
    return ir_of_opset(first_opsets, sizeof first_opsets, import->version);
  if (onnx_is(import->domain, "ai.onnx.ml"))
    return ir_of_opset(first_ml_opsets, sizeof first_ml_opsets, import->version);
  if (onnx_is(import->domain, "ai.onnx.preview.training")) return IR_TRAINING;
  return IR_OPSET_IMPORTS;
}

void onnx_set_opset(onnx_context *ctx, onnx_model *model, const char *domain, int64_t version) {
  onnx_opset import = {NULL, onnx_copy_text(ctx, domain ? domain : ""), version};
  if (version < 1)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "opset %lld does not exist", (long long)version);
  if (!given(ctx, model, "the model")) return;
  onnx_opset *old = find_import(&model->opset_import, import.domain);
  if (old)
    old->version = version;
  else
    (void)APPEND(ctx, model->opset_import, import);
  raise_ir(model, ir_of_import(&import));
}

static void raise_ir_for_data_type(onnx_model *model, int32_t data_type) {
  raise_ir(model, data_type_of(data_type)->ir_version);
}

static void raise_ir_for_infos(onnx_model *model, const onnx_value_infos *infos) {
  for (size_t i = 0; i < infos->count; i++) {
    const onnx_type *type = &infos->data[i]->type;
    onnx_string rest = onnx_unknown(type);
    raise_ir_for_data_type(model, type->tensor_type.elem_type);
    for (onnx_field field; onnx_next_field(&rest, &field);) {
      if (field.number == ONNX_FIELD_TYPE_OPTIONAL_TYPE ||
          field.number == ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE)
        raise_ir(model, IR_OPTIONAL_AND_SPARSE_TYPES);
    }
  }
}

/* The search starts at `*position` and wraps around, so it takes constant time for names that are
 * asked for in the order of the inputs. */
static int is_graph_input(const onnx_graph *graph, onnx_string name, size_t *position) {
  for (size_t tried = 0; tried < graph->input.count; tried++) {
    if (onnx_same(graph->input.data[*position]->name, name)) return 1;
    *position = (*position + 1) % graph->input.count;
  }
  return 0;
}

static void raise_ir_for_graph(onnx_context *ctx, onnx_graph *graph, void *user) {
  onnx_model *model = (onnx_model *)user;
  onnx_string rest = onnx_unknown(graph);
  onnx_string sparse;
  size_t position = 0;
  (void)ctx;
  if (onnx_next_bytes(&rest, ONNX_FIELD_GRAPH_SPARSE_INITIALIZER, &sparse))
    raise_ir(model, IR_SPARSE_INITIALIZERS);
  raise_ir_for_infos(model, &graph->input);
  raise_ir_for_infos(model, &graph->output);
  raise_ir_for_infos(model, &graph->value_info);
  for (size_t i = 0; i < graph->initializer.count; i++) {
    const onnx_tensor *tensor = graph->initializer.data[i];
    raise_ir_for_data_type(model, tensor->data_type);
    if (model->ir_version >= IR_UNLISTED_INITIALIZERS) continue;
    if (!is_graph_input(graph, tensor->name, &position))
      model->ir_version = IR_UNLISTED_INITIALIZERS;
  }
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->attribute.count; k++) {
      const onnx_attribute *attribute = &node->attribute.data[k];
      if (attribute->type == ONNX_ATTR_TENSOR && attribute->value.t)
        raise_ir_for_data_type(model, attribute->value.t->data_type);
    }
  }
}

/* The main graph counts against max_depth as a subgraph does. */
static void raise_ir_for_graphs(onnx_context *ctx, onnx_model *model) {
  if (!onnx_nest(ctx, SUBGRAPH_NESTING)) return;
  onnx_visit_graphs(ctx, model->graph, raise_ir_for_graph, model);
  onnx_nest(ctx, -SUBGRAPH_NESTING);
}

void onnx_require_ir(onnx_context *ctx, onnx_model *model) {
  if (!given(ctx, model, "the model")) return;
  for (size_t i = 0; i < model->opset_import.count; i++)
    raise_ir(model, ir_of_import(&model->opset_import.data[i]));
  if (first_bytes(onnx_unknown(model), ONNX_FIELD_MODEL_FUNCTIONS).data)
    raise_ir(model, IR_FUNCTIONS);
  raise_ir_for_graphs(ctx, model);
}

onnx_model *onnx_make_model(onnx_context *ctx, onnx_graph *graph, int64_t opset) {
  onnx_model *model = (onnx_model *)onnx_alloc(ctx, 1, sizeof *model);
  if (!model || !given(ctx, graph, "the graph")) return NULL;
  model->graph = graph;
  onnx_set_opset(ctx, model, "", opset);
  raise_ir_for_graphs(ctx, model);
  if (onnx_failed(ctx)) return NULL;
  return model;
}

void onnx_set_producer(onnx_context *ctx, onnx_model *model, const char *name,
                       const char *version) {
  onnx_string name_copy = onnx_copy_text(ctx, name), version_copy = onnx_copy_text(ctx, version);
  if (!given(ctx, model, "the model")) return;
  model->producer_name = name_copy;
  model->producer_version = version_copy;
}

/* ---- Functions ---- */

static void decode_function(onnx_context *ctx, onnx_function *function, onnx_string bytes) {
  onnx_graph *body = &function->body;
  for (onnx_field field; onnx_next_field(&bytes, &field);) {
    void *part;
    switch (field.wire_type == ONNX_WIRE_BYTES ? field.number : 0) {
    case 1: body->name = field.bytes; break;
    case 4:
    case 5:
      part = onnx_alloc(ctx, 1, sizeof(onnx_value_info));
      if (part) ((onnx_value_info *)part)->name = field.bytes;
      add_info(ctx, field.number == 4 ? &body->input : &body->output, (onnx_value_info *)part);
      break;
    case 6: (void)APPEND(ctx, function->attribute, field.bytes); break;
    case 7:
      onnx_add_node(ctx, body, (onnx_node *)onnx_decode_part(ctx, ONNX_KIND_NODE, field.bytes));
      break;
    case 9:
      part = onnx_decode_part(ctx, ONNX_KIND_OPSET, field.bytes);
      if (part) (void)APPEND(ctx, function->opset_import, *(onnx_opset *)part);
      break;
    case 10: function->domain = field.bytes; break;
    case 11:
      part = onnx_decode_part(ctx, ONNX_KIND_ATTRIBUTE, field.bytes);
      if (part) (void)APPEND(ctx, function->defaults.attribute, *(onnx_attribute *)part);
      break;
    case 12:
      part = onnx_decode_part(ctx, ONNX_KIND_VALUE_INFO, field.bytes);
      add_info(ctx, &body->value_info, (onnx_value_info *)part);
      break;
    case 13: function->overload = field.bytes; break;
    default: break;
    }
  }
}

onnx_function *onnx_decode_functions(onnx_context *ctx, const onnx_model *model, size_t *count) {
  ONNX_LIST(onnx_function) list = {NULL, 0, 0};
  onnx_string rest = onnx_unknown(model), bytes;
  while (onnx_next_bytes(&rest, ONNX_FIELD_MODEL_FUNCTIONS, &bytes) &&
         onnx_reserve(ctx, &list, 1, sizeof *list.data))
    decode_function(ctx, &list.data[list.count++], bytes);
  *count = onnx_failed(ctx) ? 0 : list.count;
  return *count ? list.data : NULL;
}

static char *append_slice(char *to, onnx_string bytes) {
  memcpy(to, bytes.data, bytes.size);
  return to + bytes.size;
}

/* Writes a function as a field of a model, unless it is absent. */
static char *append_function(char *to, onnx_string function) {
  if (!function.data) return to;
  to = append_varint(to, (uint64_t)ONNX_FIELD_MODEL_FUNCTIONS << 3 | ONNX_WIRE_BYTES);
  to = append_varint(to, function.size);
  return append_slice(to, function);
}

void onnx_set_functions(onnx_context *ctx, onnx_model *model, const onnx_string *functions,
                        size_t count) {
  if (!given(ctx, model, "the model")) return;
  if (count && !given(ctx, functions, "a list")) return;
  onnx_string rest = onnx_unknown(model);
  size_t capacity = rest.size;
  for (size_t i = 0; i < count; i++) capacity += functions[i].size + (size_t)2 * LONGEST_VARINT;
  onnx_rare *rare = onnx_edit_rare(ctx, model);
  char *start = (char *)onnx_alloc(ctx, capacity, 1);
  if (!rare || !start) return;

  char *to = start;
  const char *trailing = NULL; /* where the fields that go last begin in the new bytes */
  size_t used = 0;
  onnx_string before = rest;
  for (onnx_field field; onnx_next_field(&rest, &field); before = rest) {
    onnx_string whole = string_of(before.data, before.size - rest.size);
    if (!trailing && before.size <= rare->trailing) trailing = to;
    if (field.number != ONNX_FIELD_MODEL_FUNCTIONS || field.wire_type != ONNX_WIRE_BYTES) {
      to = append_slice(to, whole);
    } else if (used < count) {
      onnx_string function = functions[used++];
      int is_unchanged = function.data && onnx_same(function, field.bytes);
      to = is_unchanged ? append_slice(to, whole) : append_function(to, function);
    }
  }
  for (; used < count; used++) to = append_function(to, functions[used]);
  rare->unknown = string_of(start, (size_t)(to - start));
  rare->trailing = trailing ? (uint32_t)(to - trailing) : 0;
}

#ifndef ONNX_NO_CHECKER

/* ---- The signatures of operators ----
 * Each domain has a table, sorted by name and then by opset, with a row for each form of an
 * operator. A row holds the name, the opsets that define the operator in that form, its inputs,
 * its outputs and its attributes, with spaces between them.
 *
 * The inputs and the outputs are patterns, with a letter for each parameter: see below.
 *
 * An attribute is a name, a colon and a letter for its type, from b for FLOAT to o for TYPE_PROTOS.
 * A capital letter says that the attribute is required. A last * allows any other attributes. */

enum {
  PARAMETER_SINGLE = 's',
  PARAMETER_OPTIONAL = 'o',
  PARAMETER_ALL_OR_NONE = 'a', /* These are optional, but only all together. */
  PARAMETER_ONE_OR_MORE = 'v',
  PARAMETER_ANY_NUMBER = 'w',
  PATTERN_EMPTY = '-',
  PATTERN_DEPRECATED = '!' /* This stands for the inputs of a deprecated operator. */
};

/* clang-format off */
/* BEGIN signatures, written by tools/signatures.py */
static const char *const standard_signatures[] = {
  "Abs 1 s s consumed_inputs:h", "Abs 6,13 s s", "Acos 7,22 s s", "Acosh 9,22 s s",
  "Add 1 ss s axis:c broadcast:c consumed_inputs:h", "Add 6 ss s axis:c broadcast:c",
  "Add 7,13,14 ss s", "AffineGrid 20 ss s align_corners:c", "And 1 ss s axis:c broadcast:c",
  "And 7 ss s", "ArgMax 1,11 s s axis:c keepdims:c",
  "ArgMax 12,13 s s axis:c keepdims:c select_last_index:c", "ArgMin 1,11 s s axis:c keepdims:c",
  "ArgMin 12,13 s s axis:c keepdims:c select_last_index:c", "Asin 7,22 s s", "Asinh 9,22 s s",
  "Atan 7,22 s s", "Atanh 9,22 s s",
  ("Attention 23 sssooo sooo is_causal:c kv_num_heads:c q_num_heads:c qk_matmul_output_mode:c "
   "scale:b softcap:b softmax_precision:c"),
  ("Attention 24 sssoooo sooo is_causal:c kv_num_heads:c q_num_heads:c qk_matmul_output_mode:c "
   "scale:b softcap:b softmax_precision:c"),
  "AveragePool 1 s s auto_pad:d kernel_shape:H pads:h strides:h",
  "AveragePool 7 s s auto_pad:d count_include_pad:c kernel_shape:H pads:h strides:h",
  ("AveragePool 10,11 s s auto_pad:d ceil_mode:c count_include_pad:c kernel_shape:H pads:h "
   "strides:h"),
  ("AveragePool 19,22 s s auto_pad:d ceil_mode:c count_include_pad:c dilations:h kernel_shape:H "
   "pads:h strides:h"),
  "BatchNormalization 1 sssss saaaa consumed_inputs:H epsilon:b is_test:c momentum:b spatial:c",
  "BatchNormalization 6 sssss saaaa epsilon:b is_test:c momentum:b spatial:c",
  "BatchNormalization 7 sssss saaaa epsilon:b momentum:b spatial:c",
  "BatchNormalization 9 sssss saaaa epsilon:b momentum:b",
  "BatchNormalization 14,15 sssss saa epsilon:b momentum:b training_mode:c",
  "Bernoulli 15,22 s s dtype:c seed:b", "BitCast 26 s s to:C", "BitShift 11 ss s direction:D",
  "BitwiseAnd 18 ss s", "BitwiseNot 18 s s", "BitwiseOr 18 ss s", "BitwiseXor 18 ss s",
  "BlackmanWindow 17 s s output_datatype:c periodic:c", "Cast 1 s s to:D", "Cast 6,9,13 s s to:C",
  "Cast 19,21,23 s s saturate:c to:C", "Cast 24,25 s s round_mode:d saturate:c to:C",
  "CastLike 15 ss s", "CastLike 19,21,23 ss s saturate:c",
  "CastLike 24,25 ss s round_mode:d saturate:c", "Ceil 1 s s consumed_inputs:h", "Ceil 6,13 s s",
  "Celu 12 s s alpha:b", "CenterCropPad 18 ss s axes:h", "Clip 1 s s consumed_inputs:h max:b min:b",
  "Clip 6 s s max:b min:b", "Clip 11,12,13 soo s", "Col2Im 18 sss s dilations:h pads:h strides:h",
  "Compress 9,11 ss s axis:c", "Concat 1 v s axis:c", "Concat 4,11,13 v s axis:C",
  "ConcatFromSequence 11 s s axis:C new_axis:c", "Constant 1,9 - s value:E",
  "Constant 11 - s sparse_value:l value:e",
  ("Constant 12,13,19,21,23,24,25 - s sparse_value:l value:e value_float:b value_floats:g "
   "value_int:c value_ints:h value_string:d value_strings:i"),
  "ConstantOfShape 9,20,21,23,24,25 s s value:e",
  "Conv 1,11,22 sso s auto_pad:d dilations:h group:c kernel_shape:h pads:h strides:h",
  "ConvInteger 10 ssoo s auto_pad:d dilations:h group:c kernel_shape:h pads:h strides:h",
  ("ConvTranspose 1,11,22 sso s auto_pad:d dilations:h group:c kernel_shape:h output_padding:h "
   "output_shape:h pads:h strides:h"),
  "Cos 7,22 s s", "Cosh 9,22 s s", "CumProd 26 ss s exclusive:c reverse:c",
  "CumSum 11,14 ss s exclusive:c reverse:c", "DFT 17 so s axis:c inverse:c onesided:c",
  "DFT 20 soo s inverse:c onesided:c",
  "DeformConv 19,22 sssoo s dilations:h group:c kernel_shape:h offset_group:c pads:h strides:h",
  "DepthToSpace 1 s s blocksize:C", "DepthToSpace 11,13 s s blocksize:C mode:d",
  "DequantizeLinear 10 sso s", "DequantizeLinear 13,19 sso s axis:c",
  "DequantizeLinear 21 sso s axis:c block_size:c",
  "DequantizeLinear 23,24,25 sso s axis:c block_size:c output_dtype:c", "Det 11,22 s s",
  "Div 1 ss s axis:c broadcast:c consumed_inputs:h", "Div 6 ss s axis:c broadcast:c",
  "Div 7,13,14 ss s", "Dropout 1 s so consumed_inputs:h is_test:c ratio:b",
  "Dropout 6 s so is_test:c ratio:b", "Dropout 7,10 s so ratio:b", "Dropout 12,13,22 soo so seed:c",
  "DynamicQuantizeLinear 11 s sss", "Einsum 12 v s equation:D",
  "Elu 1 s s alpha:b consumed_inputs:h", "Elu 6,22 s s alpha:b", "Equal 1 ss s axis:c broadcast:c",
  "Equal 7,11,13,19 ss s", "Erf 9,13 s s", "Exp 1 s s consumed_inputs:h", "Exp 6,13 s s",
  "Expand 8,13 ss s", "EyeLike 9,22 s s dtype:c k:c", "Flatten 1,9,11,13,21,23,24,25 s s axis:c",
  "Floor 1 s s consumed_inputs:h", "Floor 6,13 s s",
  ("GRU 1 sssooo os activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c output_sequence:c"),
  ("GRU 3 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c linear_before_reset:c output_sequence:c"),
  ("GRU 7 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c linear_before_reset:c"),
  ("GRU 14,22 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c layout:c linear_before_reset:c"),
  "Gather 1,11,13 ss s axis:c", "GatherElements 11,13 ss s axis:c", "GatherND 11 ss s",
  "GatherND 12,13 ss s batch_dims:c", "Gelu 20 s s approximate:d",
  "Gemm 1,6 sss s alpha:b beta:b broadcast:c transA:c transB:c",
  "Gemm 7,9 sss s alpha:b beta:b transA:c transB:c",
  "Gemm 11,13 sso s alpha:b beta:b transA:c transB:c", "GlobalAveragePool 1,22 s s",
  "GlobalLpPool 1 s s p:b", "GlobalLpPool 2,22 s s p:c", "GlobalMaxPool 1,22 s s",
  "Greater 1 ss s axis:c broadcast:c", "Greater 7,9,13 ss s", "GreaterOrEqual 12,16 ss s",
  "GridSample 16,20,22 ss s align_corners:c mode:d padding_mode:d", "GroupNormalization 18 ! -",
  "GroupNormalization 21 sss s epsilon:b num_groups:C stash_type:c",
  "HammingWindow 17 s s output_datatype:c periodic:c",
  "HannWindow 17 s s output_datatype:c periodic:c",
  "HardSigmoid 1 s s alpha:b beta:b consumed_inputs:h", "HardSigmoid 6,22 s s alpha:b beta:b",
  "HardSwish 14,22 s s", "Hardmax 1,11,13 s s axis:c", "Identity 1,13,14,16,19,21,23,24,25 s s",
  "If 1,11,13,16,19,21,23,24,25 s v else_branch:F then_branch:F",
  "ImageDecoder 20 s s pixel_format:d", "InstanceNormalization 1 sss s consumed_inputs:h epsilon:b",
  "InstanceNormalization 6,22 sss s epsilon:b",
  "IsInf 10,20 s s detect_negative:c detect_positive:c", "IsNaN 9,13,20 s s",
  "LRN 1,13 s s alpha:b beta:b bias:b size:C",
  ("LSTM 1 sssooooo ooo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c input_forget:c output_sequence:c"),
  ("LSTM 7 sssooooo ooo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c input_forget:c"),
  ("LSTM 14,22 sssooooo ooo activation_alpha:g activation_beta:g activations:i clip:b direction:d"
   " hidden_size:c input_forget:c layout:c"),
  "LayerNormalization 17 sso soo axis:c epsilon:b stash_type:c *",
  "LeakyRelu 1 s s alpha:b consumed_inputs:h", "LeakyRelu 6,16 s s alpha:b",
  "Less 1 ss s axis:c broadcast:c", "Less 7,9,13 ss s", "LessOrEqual 12,16 ss s",
  "Log 1 s s consumed_inputs:h", "Log 6,13 s s", "LogSoftmax 1,11,13 s s axis:c",
  "Loop 1 oov v body:F", "Loop 11,13,16,19,21,23,24,25 oow v body:F",
  "LpNormalization 1,22 s s axis:c p:c",
  "LpPool 1 s s auto_pad:d kernel_shape:h p:b pads:h strides:h",
  "LpPool 2,11 s s auto_pad:d kernel_shape:H p:c pads:h strides:h",
  "LpPool 18,22 s s auto_pad:d ceil_mode:c dilations:h kernel_shape:H p:c pads:h strides:h",
  "MatMul 1,9,13 ss s", "MatMulInteger 10 ssoo s", "Max 1 v s consumed_inputs:h",
  "Max 6,8,12,13 v s", "MaxPool 1 s s auto_pad:d kernel_shape:H pads:h strides:h",
  "MaxPool 8 s so auto_pad:d kernel_shape:H pads:h storage_order:c strides:h",
  ("MaxPool 10,11,12,22 s so auto_pad:d ceil_mode:c dilations:h kernel_shape:H pads:h "
   "storage_order:c strides:h"),
  "MaxRoiPool 1,22 ss s pooled_shape:H spatial_scale:b",
  "MaxUnpool 9,11,22 sso s kernel_shape:H pads:h strides:h", "Mean 1 v s consumed_inputs:h",
  "Mean 6,8,13 v s", "MeanVarianceNormalization 9,13 s s axes:h",
  "MelWeightMatrix 17 sssss s output_datatype:c", "Min 1 v s consumed_inputs:h",
  "Min 6,8,12,13 v s", "Mish 18,22 s s", "Mod 10,13 ss s fmod:c",
  "Mul 1 ss s axis:c broadcast:c consumed_inputs:h", "Mul 6 ss s axis:c broadcast:c",
  "Mul 7,13,14 ss s", "Multinomial 7,22 s s dtype:c sample_size:c seed:b",
  "Neg 1 s s consumed_inputs:h", "Neg 6,13 s s",
  "NegativeLogLikelihoodLoss 12,13,22 sso s ignore_index:c reduction:d",
  "NonMaxSuppression 10,11 ssooo s center_point_box:c", "NonZero 9,13 s s", "Not 1 s s",
  "OneHot 9,11 sss s axis:c", "Optional 15 o s type:n", "OptionalGetElement 15,18 s s",
  "OptionalHasElement 15 s s", "OptionalHasElement 18 o s", "Or 1 ss s axis:c broadcast:c",
  "Or 7 ss s", "PRelu 1 ss s consumed_inputs:h", "PRelu 6,7,9,16 ss s",
  "Pad 1 s s mode:d paddings:H value:b", "Pad 2 s s mode:d pads:H value:b",
  "Pad 11,13 sso s mode:d", "Pad 18,19,21,23,24,25 ssoo s mode:d", "Pow 1 ss s axis:c broadcast:c",
  "Pow 7,12,13,15 ss s",
  "QLinearConv 10 sssssssso s auto_pad:d dilations:h group:c kernel_shape:h pads:h strides:h",
  "QLinearMatMul 10,21 ssssssss s", "QuantizeLinear 10 sso s", "QuantizeLinear 13 sso s axis:c",
  "QuantizeLinear 19 sso s axis:c saturate:c",
  "QuantizeLinear 21 sso s axis:c block_size:c output_dtype:c saturate:c",
  "QuantizeLinear 23,24,25 sso s axis:c block_size:c output_dtype:c precision:c saturate:c",
  "RMSNormalization 23 ss s axis:c epsilon:b stash_type:c",
  ("RNN 1 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c output_sequence:c"),
  ("RNN 7 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c"),
  ("RNN 14,22 sssooo oo activation_alpha:g activation_beta:g activations:i clip:b direction:d "
   "hidden_size:c layout:c"),
  "RandomNormal 1,22 - s dtype:c mean:b scale:b seed:b shape:H",
  "RandomNormalLike 1,22 s s dtype:c mean:b scale:b seed:b",
  "RandomUniform 1,22 - s dtype:c high:b low:b seed:b shape:H",
  "RandomUniformLike 1,22 s s dtype:c high:b low:b seed:b", "Range 11 sss s",
  "Reciprocal 1 s s consumed_inputs:h", "Reciprocal 6,13 s s",
  "ReduceL1 1,11,13 s s axes:h keepdims:c", "ReduceL1 18 so s keepdims:c noop_with_empty_axes:c",
  "ReduceL2 1,11,13 s s axes:h keepdims:c", "ReduceL2 18 so s keepdims:c noop_with_empty_axes:c",
  "ReduceLogSum 1,11,13 s s axes:h keepdims:c",
  "ReduceLogSum 18 so s keepdims:c noop_with_empty_axes:c",
  "ReduceLogSumExp 1,11,13 s s axes:h keepdims:c",
  "ReduceLogSumExp 18 so s keepdims:c noop_with_empty_axes:c",
  "ReduceMax 1,11,12,13 s s axes:h keepdims:c",
  "ReduceMax 18,20 so s keepdims:c noop_with_empty_axes:c",
  "ReduceMean 1,11,13 s s axes:h keepdims:c",
  "ReduceMean 18 so s keepdims:c noop_with_empty_axes:c",
  "ReduceMin 1,11,12,13 s s axes:h keepdims:c",
  "ReduceMin 18,20 so s keepdims:c noop_with_empty_axes:c",
  "ReduceProd 1,11,13 s s axes:h keepdims:c",
  "ReduceProd 18 so s keepdims:c noop_with_empty_axes:c", "ReduceSum 1,11 s s axes:h keepdims:c",
  "ReduceSum 13 so s keepdims:c noop_with_empty_axes:c",
  "ReduceSumSquare 1,11,13 s s axes:h keepdims:c",
  "ReduceSumSquare 18 so s keepdims:c noop_with_empty_axes:c", "RegexFullMatch 20 s s pattern:d",
  "Relu 1 s s consumed_inputs:h", "Relu 6,13,14 s s", "Reshape 1 s s consumed_inputs:h shape:h",
  "Reshape 5,13 ss s", "Reshape 14,19,21,23,24,25 ss s allowzero:c", "Resize 10 ss s mode:d",
  ("Resize 11 ssso s coordinate_transformation_mode:d cubic_coeff_a:b exclude_outside:c "
   "extrapolation_value:b mode:d nearest_mode:d"),
  ("Resize 13 sooo s coordinate_transformation_mode:d cubic_coeff_a:b exclude_outside:c "
   "extrapolation_value:b mode:d nearest_mode:d"),
  ("Resize 18,19 sooo s antialias:c axes:h coordinate_transformation_mode:d cubic_coeff_a:b "
   "exclude_outside:c extrapolation_value:b keep_aspect_ratio_policy:d mode:d nearest_mode:d"),
  "ReverseSequence 10 ss s batch_axis:c time_axis:c",
  "RoiAlign 10 sss s mode:d output_height:c output_width:c sampling_ratio:c spatial_scale:b",
  ("RoiAlign 16,22 sss s coordinate_transformation_mode:d mode:d output_height:c output_width:c "
   "sampling_ratio:c spatial_scale:b"),
  "RotaryEmbedding 23 ssso s interleaved:c num_heads:c rotary_embedding_dim:c", "Round 11,22 s s",
  "STFT 17 ssoo s onesided:c", "Scan 8 ov v body:F directions:h num_scan_inputs:C",
  ("Scan 9,11,16,19,21,23,24,25 v v body:F num_scan_inputs:C scan_input_axes:h "
   "scan_input_directions:h scan_output_axes:h scan_output_directions:h"),
  "Scatter 9 sss s axis:c", "Scatter 11 ! -", "ScatterElements 11,13 sss s axis:c",
  "ScatterElements 16,18 sss s axis:c reduction:d", "ScatterND 11,13 sss s",
  "ScatterND 16,18 sss s reduction:d", "Selu 1 s s alpha:b consumed_inputs:h gamma:b",
  "Selu 6,22 s s alpha:b gamma:b", "SequenceAt 11 ss s", "SequenceConstruct 11 v s",
  "SequenceEmpty 11 - s dtype:c", "SequenceErase 11 so s", "SequenceInsert 11 sso s",
  "SequenceLength 11 s s", "SequenceMap 17 sw v body:F", "Shape 1,13 s s",
  "Shape 15,19,21,23,24,25 s s end:c start:c", "Shrink 9 s s bias:b lambd:b",
  "Sigmoid 1 s s consumed_inputs:h", "Sigmoid 6,13 s s", "Sign 9,13 s s", "Sin 7,22 s s",
  "Sinh 9,22 s s", "Size 1,13,19,21,23,24,25 s s", "Slice 1 s s axes:h ends:H starts:H",
  "Slice 10,11,13 sssoo s", "Softmax 1,11,13 s s axis:c",
  "SoftmaxCrossEntropyLoss 12,13 sso so ignore_index:c reduction:d", "Softplus 1,22 s s",
  "Softsign 1,22 s s", "SpaceToDepth 1,13 s s blocksize:C", "Split 1 so v axis:c split:h",
  "Split 2,11 s v axis:c split:h", "Split 13 so v axis:c", "Split 18 so v axis:c num_outputs:c",
  "SplitToSequence 11,24 so s axis:c keepdims:c", "Sqrt 1 s s consumed_inputs:h", "Sqrt 6,13 s s",
  "Squeeze 1,11 s s axes:h", "Squeeze 13,21,23,24,25 so s", "StringConcat 20 ss s",
  "StringNormalizer 10 s s case_change_action:d is_case_sensitive:c locale:d stopwords:i",
  "StringSplit 20 s ss delimiter:d maxsplit:c", "Sub 1 ss s axis:c broadcast:c consumed_inputs:h",
  "Sub 6 ss s axis:c broadcast:c", "Sub 7,13,14 ss s", "Sum 1 v s consumed_inputs:h",
  "Sum 6,8,13 v s", "Swish 24 s s alpha:b", "Tan 7,22 s s", "Tanh 1 s s consumed_inputs:h",
  "Tanh 6,13 s s", "TensorScatter 24 sso s axis:c mode:d",
  ("TfIdfVectorizer 9 s s max_gram_length:C max_skip_count:C min_gram_length:C mode:D "
   "ngram_counts:H ngram_indexes:H pool_int64s:h pool_strings:i weights:g"),
  "ThresholdedRelu 10,22 s s alpha:b", "Tile 1 sss s", "Tile 6,13 ss s", "TopK 1 s ss axis:c k:C",
  "TopK 10 ss ss axis:c", "TopK 11,24 ss ss axis:c largest:c sorted:c",
  "Transpose 1,13,21,23,24,25 s s perm:h", "Trilu 14 so s upper:c",
  "Unique 11 s sooo axis:c sorted:c", "Unsqueeze 1,11 s s axes:H", "Unsqueeze 13,21,23,24,25 ss s",
  "Upsample 1 s s height_scale:B mode:d width_scale:B", "Upsample 7 s s mode:d scales:G",
  "Upsample 9 ss s mode:d", "Upsample 10 ! -", "Where 9,16 sss s", "Xor 1 ss s axis:c broadcast:c",
  "Xor 7 ss s",
};
static const char *const ml_signatures[] = {
  "ArrayFeatureExtractor 1 ss s", "Binarizer 1 s s threshold:b",
  "CastMap 1 s s cast_to:d map_form:d max_map:c",
  "CategoryMapper 1 s s cats_int64s:h cats_strings:i default_int64:c default_string:d",
  "DictVectorizer 1 s s int64_vocabulary:h string_vocabulary:i",
  "FeatureVectorizer 1 v s inputdimensions:h",
  ("Imputer 1 s s imputed_value_floats:g imputed_value_int64s:h replaced_value_float:b "
   "replaced_value_int64:c"),
  "LabelEncoder 1 s s classes_strings:i default_int64:c default_string:d",
  ("LabelEncoder 2 s s default_float:b default_int64:c default_string:d keys_floats:g "
   "keys_int64s:h keys_strings:i values_floats:g values_int64s:h values_strings:i"),
  ("LabelEncoder 4 s s default_float:b default_int64:c default_string:d default_tensor:e "
   "keys_floats:g keys_int64s:h keys_strings:i keys_tensor:e values_floats:g values_int64s:h "
   "values_strings:i values_tensor:e"),
  ("LinearClassifier 1 s ss classlabels_ints:h classlabels_strings:i coefficients:G intercepts:g "
   "multi_class:c post_transform:d"),
  "LinearRegressor 1 s s coefficients:g intercepts:g post_transform:d targets:c",
  "Normalizer 1 s s norm:d", "OneHotEncoder 1 s s cats_int64s:h cats_strings:i zeros:c",
  ("SVMClassifier 1 s ss classlabels_ints:h classlabels_strings:i coefficients:g kernel_params:g "
   "kernel_type:d post_transform:d prob_a:g prob_b:g rho:g support_vectors:g vectors_per_class:h"),
  ("SVMRegressor 1 s s coefficients:g kernel_params:g kernel_type:d n_supports:c one_class:c "
   "post_transform:d rho:g support_vectors:g"),
  "Scaler 1 s s offset:g scale:g",
  ("TreeEnsemble 5 s s aggregate_function:c leaf_targetids:H leaf_weights:E membership_values:e "
   "n_targets:c nodes_falseleafs:H nodes_falsenodeids:H nodes_featureids:H nodes_hitrates:e "
   "nodes_missing_value_tracks_true:h nodes_modes:E nodes_splits:E nodes_trueleafs:H "
   "nodes_truenodeids:H post_transform:c tree_roots:H"),
  ("TreeEnsembleClassifier 1 s ss base_values:g class_ids:h class_nodeids:h class_treeids:h "
   "class_weights:g classlabels_int64s:h classlabels_strings:i nodes_falsenodeids:h "
   "nodes_featureids:h nodes_hitrates:g nodes_missing_value_tracks_true:h nodes_modes:i "
   "nodes_nodeids:h nodes_treeids:h nodes_truenodeids:h nodes_values:g post_transform:d"),
  ("TreeEnsembleClassifier 3 s ss base_values:g base_values_as_tensor:e class_ids:h "
   "class_nodeids:h class_treeids:h class_weights:g class_weights_as_tensor:e "
   "classlabels_int64s:h classlabels_strings:i nodes_falsenodeids:h nodes_featureids:h "
   "nodes_hitrates:g nodes_hitrates_as_tensor:e nodes_missing_value_tracks_true:h nodes_modes:i "
   "nodes_nodeids:h nodes_treeids:h nodes_truenodeids:h nodes_values:g nodes_values_as_tensor:e "
   "post_transform:d"),
  "TreeEnsembleClassifier 5 ! -",
  ("TreeEnsembleRegressor 1 s s aggregate_function:d base_values:g n_targets:c "
   "nodes_falsenodeids:h nodes_featureids:h nodes_hitrates:g nodes_missing_value_tracks_true:h "
   "nodes_modes:i nodes_nodeids:h nodes_treeids:h nodes_truenodeids:h nodes_values:g "
   "post_transform:d target_ids:h target_nodeids:h target_treeids:h target_weights:g"),
  ("TreeEnsembleRegressor 3 s s aggregate_function:d base_values:g base_values_as_tensor:e "
   "n_targets:c nodes_falsenodeids:h nodes_featureids:h nodes_hitrates:g "
   "nodes_hitrates_as_tensor:e nodes_missing_value_tracks_true:h nodes_modes:i nodes_nodeids:h "
   "nodes_treeids:h nodes_truenodeids:h nodes_values:g nodes_values_as_tensor:e post_transform:d "
   "target_ids:h target_nodeids:h target_treeids:h target_weights:g target_weights_as_tensor:e"),
  "TreeEnsembleRegressor 5 ! -", "ZipMap 1 s s classlabels_int64s:h classlabels_strings:i",
};
static const char *const training_signatures[] = {
  "Adagrad 1 ssv v decay_factor:b epsilon:b norm_coefficient:b",
  "Adam 1 ssv v alpha:b beta:b epsilon:b norm_coefficient:b norm_coefficient_post:b",
  "Gradient 1 v v xs:I y:D zs:i", "Momentum 1 ssv v alpha:B beta:B mode:D norm_coefficient:B",
};
/* END signatures */
/* clang-format on */

/* The rows of one domain, or a range of them. */
typedef struct {
  const char *const *rows;
  size_t count;
} signature_table;

#define SIGNATURE_TABLE(rows)                                                                      \
  { rows, sizeof(rows) / sizeof *(rows) }

static signature_table signatures_of_domain(onnx_string domain) {
  const signature_table standard = SIGNATURE_TABLE(standard_signatures);
  const signature_table ml = SIGNATURE_TABLE(ml_signatures);
  const signature_table training = SIGNATURE_TABLE(training_signatures);
  const signature_table none = {NULL, 0};
  if (onnx_is_default_domain(domain)) return standard;
  if (onnx_is(domain, "ai.onnx.ml")) return ml;
  if (onnx_is(domain, "ai.onnx.preview.training")) return training;
  return none;
}

/* Compares the name that opens a row with `op_type`, as strcmp would. */
static int compare_row_name(const char *row, onnx_string op_type) {
  for (size_t i = 0; i < op_type.size; i++) {
    if (row[i] == ' ') return -1;
    if (row[i] != op_type.data[i]) return (uint8_t)row[i] - (uint8_t)op_type.data[i];
  }
  return row[op_type.size] == ' ' ? 0 : 1;
}

/* The position of the first row whose name does not sort before `op_type`. */
static size_t first_row_of(signature_table table, onnx_string op_type) {
  size_t low = 0;
  size_t high = table.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (compare_row_name(table.rows[middle], op_type) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* The last version up to `opset` in a row's list, such as "1,11,13 ", or 0 if all are later. */
static int32_t last_version_up_to(const char *list, int64_t opset) {
  int32_t last = 0;
  for (;; list++) {
    int32_t version = 0;
    for (; *list != ',' && *list != ' '; list++) version = version * 10 + (*list - '0');
    if (version > opset) return last;
    last = version;
    if (*list == ' ') return last;
  }
}

/* Takes a word, and the space after it, off the front of `line`. At the end the word is empty. */
static onnx_string next_word(onnx_string *line) {
  size_t size = 0;
  while (size < line->size && line->data[size] != ' ') size++;
  onnx_string word = string_of(line->data, size);
  if (size < line->size) size++;
  *line = string_of(line->data + size, line->size - size);
  return word;
}

int onnx_find_signature(onnx_string domain, onnx_string op_type, int64_t opset,
                        onnx_signature *signature) {
  signature_table table = signatures_of_domain(domain);
  const char *form = NULL; /* the matching row, after its name */
  memset(signature, 0, sizeof *signature);
  for (size_t i = first_row_of(table, op_type); i < table.count; i++) {
    if (compare_row_name(table.rows[i], op_type) != 0) break;
    const char *versions = table.rows[i] + op_type.size + 1;
    int32_t since = last_version_up_to(versions, opset);
    if (!since) break;
    signature->since = since;
    form = versions;
  }
  if (!form) return 0;

  onnx_string rest = onnx_text(strchr(form, ' ') + 1);
  signature->inputs = next_word(&rest);
  signature->outputs = next_word(&rest);
  signature->deprecated = signature->inputs.data[0] == PATTERN_DEPRECATED;
  signature->any_attributes = rest.size && rest.data[rest.size - 1] == '*';
  if (signature->any_attributes) rest.size--;
  signature->attributes = rest;
  return 1;
}

typedef struct {
  onnx_string name;
  int32_t type;
  int is_required;
} formal_attribute;

/* Takes the next attribute off a signature's list, and returns 0 at its end. */
static int next_formal_attribute(onnx_string *list, formal_attribute *formal) {
  if (!list->size) return 0;
  onnx_string word = next_word(list);
  char letter = word.data[word.size - 1];
  formal->name = string_of(word.data, word.size - 2); /* without the colon and the letter */
  formal->is_required = letter < 'a';
  formal->type = letter - (formal->is_required ? 'A' : 'a');
  return 1;
}

int32_t onnx_signature_attribute(const onnx_signature *signature, onnx_string name) {
  onnx_string rest = signature->attributes;
  for (formal_attribute formal; next_formal_attribute(&rest, &formal);)
    if (onnx_same(formal.name, name)) return formal.type;
  return ONNX_ATTR_UNDEFINED;
}

/* ---- The checker: a node against its signature ---- */

typedef struct {
  onnx_context *ctx;
  int64_t ir_version;
  onnx_map imports; /* from each domain that is in force to its onnx_opset */
} checker;

#define REJECT(c, ...) ((void)onnx_fail((c)->ctx, ONNX_ERROR_INVALID, __VA_ARGS__))

static const char *attribute_type_name(int32_t type) {
  static const char names[][15] = {"UNDEFINED",      "FLOAT",      "INT",        "STRING",
                                   "TENSOR",         "GRAPH",      "FLOATS",     "INTS",
                                   "STRINGS",        "TENSORS",    "GRAPHS",     "SPARSE_TENSOR",
                                   "SPARSE_TENSORS", "TYPE_PROTO", "TYPE_PROTOS"};
  if (type < 0 || type > ONNX_ATTR_TYPE_PROTOS) return names[ONNX_ATTR_UNDEFINED];
  return names[type];
}

/* The functions that match a node explain a mismatch in the context `report`. With a null one they
 * only give their verdict, since onnx_fail then does nothing. */

static int matches_pattern(onnx_context *report, const onnx_strings *names, onnx_string pattern,
                           const char *what) {
  unsigned count = names->count;
  size_t least = 0;
  size_t most = pattern.data[0] == PATTERN_EMPTY ? 0 : pattern.size;
  for (size_t i = 0; i < most; i++) {
    char letter = pattern.data[i];
    if (letter == PARAMETER_SINGLE || letter == PARAMETER_ONE_OR_MORE) least = i + 1;
    if (letter == PARAMETER_ANY_NUMBER) least = i;
    if (letter == PARAMETER_SINGLE && i < count && !names->data[i].size) {
      onnx_fail(report, ONNX_ERROR_INVALID, "%s[%zu] is required, but its name is empty", what, i);
      return 0;
    }
  }
  char last = pattern.data[pattern.size - 1];
  int is_variadic = last == PARAMETER_ONE_OR_MORE || last == PARAMETER_ANY_NUMBER;
  if (count < least) {
    onnx_fail(report, ONNX_ERROR_INVALID, "%u %ss are too few: it takes at least %zu", count, what,
              least);
    return 0;
  }
  if (count > most && !is_variadic) {
    onnx_fail(report, ONNX_ERROR_INVALID, "%u %ss are too many: it takes at most %zu", count, what,
              most);
    return 0;
  }
  if (last == PARAMETER_ALL_OR_NONE && count != least && count != most) {
    onnx_fail(report, ONNX_ERROR_INVALID, "it takes %zu or %zu %ss, not %u", least, most, what,
              count);
    return 0;
  }
  return 1;
}

static int lacks_value(const onnx_attribute *attribute) {
  if (attribute->rare && attribute->rare->ref_attr_name.size) return 0;
  switch (attribute->type) {
  case ONNX_ATTR_TENSOR: return !attribute->value.t;
  case ONNX_ATTR_GRAPH: return !attribute->value.g;
  case ONNX_ATTR_TYPE_PROTO: return !attribute->value.tp;
  case ONNX_ATTR_SPARSE_TENSOR:
    return !first_bytes(onnx_unknown(attribute), ONNX_FIELD_ATTRIBUTE_SPARSE_TENSOR).data;
  default: return 0;
  }
}

static int matches_formal_attribute(onnx_context *report, const onnx_attribute *attribute,
                                    const formal_attribute *formal) {
  if (attribute->type != formal->type) {
    onnx_fail(report, ONNX_ERROR_INVALID, "attribute '%.*s' must be %s, not %s",
              ONNX_FORMAT(formal->name), attribute_type_name(formal->type),
              attribute_type_name(attribute->type));
    return 0;
  }
  if (lacks_value(attribute)) {
    onnx_fail(report, ONNX_ERROR_INVALID, "attribute '%.*s' has no value",
              ONNX_FORMAT(formal->name));
    return 0;
  }
  return 1;
}

static int has_only_known_attributes(onnx_context *report, const onnx_node *node,
                                     const onnx_signature *signature) {
  for (size_t i = 0; i < node->attribute.count; i++) {
    onnx_string name = node->attribute.data[i].name;
    int is_private_to_a_runtime = name.size >= 2 && memcmp(name.data, "__", 2) == 0;
    if (is_private_to_a_runtime || onnx_signature_attribute(signature, name)) continue;
    onnx_fail(report, ONNX_ERROR_INVALID, "it has no attribute '%.*s'", ONNX_FORMAT(name));
    return 0;
  }
  return 1;
}

static int matches_attributes(onnx_context *report, const onnx_node *node,
                              const onnx_signature *signature) {
  onnx_string rest = signature->attributes;
  onnx_string missing = {NULL, 0};
  size_t matched = 0;
  for (formal_attribute formal; next_formal_attribute(&rest, &formal);) {
    const onnx_attribute *attribute = search_attributes(node, formal.name);
    if (attribute) {
      if (!matches_formal_attribute(report, attribute, &formal)) return 0;
      matched++;
    } else if (formal.is_required) {
      missing = formal.name;
    }
  }
  /* An unknown attribute is reported first, because it may be the missing one misspelled. */
  if (matched < node->attribute.count && !signature->any_attributes) {
    if (!has_only_known_attributes(report, node, signature)) return 0;
  }
  if (missing.size) {
    onnx_fail(report, ONNX_ERROR_INVALID, "attribute '%.*s' is required", ONNX_FORMAT(missing));
    return 0;
  }
  return 1;
}

static int matches_signature(onnx_context *report, const onnx_node *node,
                             const onnx_signature *signature) {
  if (!signature->since) {
    onnx_fail(report, ONNX_ERROR_INVALID, "there is no such operator");
    return 0;
  }
  if (signature->deprecated) {
    onnx_fail(report, ONNX_ERROR_INVALID, "the operator is deprecated");
    return 0;
  }
  return matches_attributes(report, node, signature) &&
         matches_pattern(report, &node->input, signature->inputs, "input") &&
         matches_pattern(report, &node->output, signature->outputs, "output");
}

/* Whether the reference checker accepts this node although it knows no such operator. It does so
 * in foreign domains, and for the experimental operators that the standard once had. */
static int may_lack_signature(const onnx_node *node) {
  if (onnx_is(node->domain, "ai.onnx.ml") || onnx_is(node->domain, "ai.onnx.training")) return 0;
  if (!onnx_is_default_domain(node->domain)) return 1;
  onnx_string experimental =
      onnx_text("ATen Affine ConstantFill Crop DynamicSlice GRUUnit GivenTensorFill "
                "ImageScaler ParametricSoftplus Scale ScaledTanh");
  while (experimental.size)
    if (onnx_same(next_word(&experimental), node->op_type)) return 1;
  return 0;
}

/* The last opset before `opset` at which the node is valid, or else the first after it, or 0. */
static int nearest_valid_opset(const onnx_node *node, int64_t opset) {
  int nearest = 0;
  for (int version = 1; version <= ONNX_NEWEST_OPSET; version++) {
    if (nearest && version >= opset) break;
    onnx_signature signature;
    onnx_find_signature(node->domain, node->op_type, version, &signature);
    if (matches_signature(NULL, node, &signature)) nearest = version;
  }
  return nearest;
}

static void check_signature(onnx_context *ctx, const onnx_node *node, int64_t opset) {
  onnx_signature signature;
  if (onnx_failed(ctx)) return;
  int exists = onnx_find_signature(node->domain, node->op_type, opset, &signature);
  if (!exists && may_lack_signature(node)) return;
  if (matches_signature(ctx, node, &signature)) return;
  onnx_locate(ctx, "at opset %lld, ", (long long)opset);
  int nearest = nearest_valid_opset(node, opset);
  if (nearest) {
    onnx_locate(ctx, "this form is valid %s opset %d; import that, or mend the node: ",
                nearest < opset ? "up to" : "from", nearest);
  }
}

/* ---- The checker: tensors and types ---- */

static int is_present(int64_t value, const onnx_rare *rare, int number) {
  return value || (rare && rare->present >> number & 1);
}

static void check_location(checker *c, onnx_string location) {
  size_t depth = 0, start = 0;
  int escapes = !location.size || *location.data == '/';
  for (size_t i = 0; i <= location.size && !escapes; i++) {
    if (i < location.size && location.data[i] != '/') continue;
    onnx_string part = string_of(location.data + start, i - start);
    start = i + 1;
    if (onnx_is(part, "..")) {
      escapes = !depth--;
      continue;
    }
    depth += part.size && !onnx_is(part, ".");
    for (size_t k = 1; k < part.size; k++)
      escapes |= part.data[k - 1] == '.' && part.data[k] == '.';
  }
  if (escapes)
    REJECT(c, "external location '%.*s' must be a relative path within the model's folder",
           ONNX_FORMAT(location));
}

static void check_tensor(checker *c, const onnx_tensor *tensor) {
  const data_type_row *type = data_type_of(tensor->data_type);
  int fields = !!tensor->raw_data.size + !!tensor->float_data.size + !!tensor->double_data.size +
               !!tensor->int32_data.size + !!tensor->int64_data.size + !!tensor->uint64_data.size +
               !!tensor->string_data.count;
  int varints, empty = 0, negative = 0, located = 0;
  if (onnx_failed(c->ctx)) return;
  for (size_t i = 0; i < tensor->dims.count; i++) {
    empty |= !tensor->dims.data[i];
    negative |= tensor->dims.data[i] < 0; /* which the reference lets pass */
  }
  if (!negative && onnx_tensor_count(tensor) < 0) REJECT(c, "its dims multiply to 2^56 or more");
  if (!tensor->data_type) REJECT(c, "it has no data_type");
  if (tensor->data_location == ONNX_EXTERNAL) {
    if (fields) REJECT(c, "it is external, and so must hold no data itself");
    for (size_t i = 0; i < tensor->external_data.count; i++) {
      const onnx_entry *entry = &tensor->external_data.data[i];
      if (!onnx_is(entry->key, "location") || !entry->value.data) continue;
      check_location(c, entry->value);
      located = 1;
    }
    if (!located) REJECT(c, "it is external, but its external_data has no location");
  } else if (fields != !empty) {
    REJECT(c, empty ? "it has no elements, yet holds data"
                    : "it must hold its values in exactly one field");
  } else if (tensor->raw_data.size) {
    if (tensor->data_type == ONNX_STRING) REJECT(c, "strings belong in string_data, not raw_data");
  } else if (type == data_types) {
    REJECT(c, "data_type %d is unknown", (int)tensor->data_type);
  } else if (!empty &&
             !(type->bits ? stored_values(tensor, &varints).size : tensor->string_data.count)) {
    REJECT(c, "its values are in a field that is not for %s: use raw_data", type->name);
  }
  if (onnx_failed(c->ctx))
    onnx_locate(c->ctx, "tensor '%.*s': ", ONNX_FORMAT(tensor->name));
  else if (fields && type->bits % 8 && onnx_tensor_count(tensor) > 0)
    has_all_values(c->ctx, tensor);
}

static void *decode_to_scratch(checker *c, int kind, onnx_string bytes) {
  onnx_toggle_scratch(c->ctx);
  void *part = onnx_decode_part(c->ctx, kind, bytes);
  onnx_toggle_scratch(c->ctx);
  return part;
}

static void check_sparse_indices(checker *c, const onnx_tensor *indices, const onnx_ints *dims,
                                 int64_t count) {
  size_t rank = indices->dims.count, width = rank == 2 ? dims->count : 1;
  uint64_t size = 1, next = 0;
  check_tensor(c, indices);
  if (indices->data_type != ONNX_INT64 || rank < 1 || rank > 2 || indices->dims.data[0] != count ||
      (rank == 2 && indices->dims.data[1] != dims->count))
    REJECT(c, "a sparse tensor's indices must be int64, of shape [values] or [values, rank]");
  if (onnx_read_tensor(c->ctx, indices, ONNX_INT64, NULL, 0)) return;
  int64_t *index = (int64_t *)onnx_scratch(c->ctx, (size_t)count * width, sizeof *index);
  if (!index || onnx_read_tensor(c->ctx, indices, ONNX_INT64, index, (size_t)count * width)) return;
  for (size_t k = 0; k < dims->count; k++) size *= (uint64_t)dims->data[k];
  for (size_t i = 0; i < (size_t)count; i++) {
    uint64_t flat = 0;
    for (size_t k = 0; k < width; k++, index++) {
      uint64_t limit = rank == 2 ? (uint64_t)dims->data[k] : size;
      if ((uint64_t)*index >= limit) REJECT(c, "a sparse tensor's index %zu is out of range", i);
      flat = flat * limit + (uint64_t)*index;
    }
    if (flat < next) REJECT(c, "a sparse tensor's index %zu is not in ascending order", i);
    next = flat + 1;
  }
}

/* Returns its name. */
static onnx_string check_sparse(checker *c, onnx_string bytes) {
  const onnx_tensor *tensors[3] = {NULL, NULL, NULL};
  onnx_ints dims = {NULL, 0, 0};
  for (onnx_field field; onnx_next_field(&bytes, &field);) {
    if (field.number < 3 && field.wire_type == ONNX_WIRE_BYTES)
      tensors[field.number] =
          (const onnx_tensor *)decode_to_scratch(c, ONNX_KIND_TENSOR, field.bytes);
    if (field.number != 3 || field.wire_type & ~(uint32_t)ONNX_WIRE_BYTES) continue;
    onnx_toggle_scratch(c->ctx);
    while (onnx_next_varint(&field.bytes, &field.value) &&
           APPEND(c->ctx, dims, (int64_t)field.value))
      if ((int64_t)field.value <= 0) REJECT(c, "a sparse tensor's dims must be positive");
    onnx_toggle_scratch(c->ctx);
  }
  const onnx_tensor *values = tensors[1];
  if (!values || values->dims.count != 1 || !dims.data) {
    REJECT(c, "a sparse tensor needs dims, and values of rank 1");
    return onnx_text(NULL);
  }
  check_tensor(c, values);
  if (tensors[2])
    check_sparse_indices(c, tensors[2], &dims, values->dims.data[0]);
  else if (values->dims.data[0])
    REJECT(c, "a sparse tensor has values, but no indices");
  return values->name;
}

static int has_elem_type(const onnx_tensor_type *type) {
  return is_present(type->elem_type, type->rare, ONNX_FIELD_TENSOR_TYPE_ELEM_TYPE);
}

/* What the type of an input or output of the main graph lacks, or null if it is complete. */
static const char *missing_from_type(onnx_context *ctx, const onnx_type *type) {
  onnx_toggle_scratch(ctx);
  onnx_type_parts parts = onnx_decode_type(ctx, type);
  onnx_toggle_scratch(ctx);
  const onnx_tensor_type *tensor = parts.tensor_type;
  switch (parts.member) {
  case ONNX_FIELD_TYPE_TENSOR_TYPE:
    if (!has_elem_type(tensor)) return "an elem_type";
    if (!has_shape(tensor)) return "a shape, though its sizes may be unknown";
    return NULL;
  case ONNX_FIELD_TYPE_SPARSE_TENSOR_TYPE:
    if (!tensor || !has_elem_type(tensor) || !has_shape(tensor)) return "an elem_type and a shape";
    return NULL;
  case ONNX_FIELD_TYPE_SEQUENCE_TYPE:
  case ONNX_FIELD_TYPE_OPTIONAL_TYPE:
    if (!parts.inner) return "an elem_type";
    return NULL;
  case ONNX_FIELD_TYPE_MAP_TYPE:
    if (!parts.has_key_type || !parts.inner) return "a key_type and a value_type";
    return NULL;
  case ONNX_FIELD_TYPE_OPAQUE_TYPE: return NULL;
  default: return "a type";
  }
}

/* ---- The checker: nodes and graphs ---- */

static void check_graph(checker *c, const onnx_graph *graph, const name_scope *outer);

/* The attribute type that a field among the unknown bytes is a value for, or 0. */
static int32_t type_of_surplus(const onnx_field *field) {
  uint32_t number = field->number, wire = field->wire_type;
  int32_t type = number >= 2 && number <= 11    ? (int32_t)number - 1
                 : number == 14 || number == 15 ? (int32_t)number - 1
                 : number == 22 || number == 23 ? (int32_t)number - 11
                                                : 0;
  int numbers = type == ONNX_ATTR_FLOATS || type == ONNX_ATTR_INTS;
  if (wire == ONNX_WIRE_BYTES)
    return type <= ONNX_ATTR_INT || (numbers && !field->bytes.size) ? 0 : type;
  if (wire == ONNX_WIRE_FIXED32) return type && plural_of(type) == ONNX_ATTR_FLOATS ? type : 0;
  return wire == ONNX_WIRE_VARINT && type && plural_of(type) == ONNX_ATTR_INTS ? type : 0;
}

static int holds_value(const onnx_attribute *attribute) {
  switch (attribute->type) {
  case ONNX_ATTR_UNDEFINED:
  case ONNX_ATTR_SPARSE_TENSOR:
  case ONNX_ATTR_SPARSE_TENSORS: return 0;
  case ONNX_ATTR_FLOAT:
  case ONNX_ATTR_INT: return !attribute->rare || !(attribute->rare->present & 1);
  default:
    if (attribute->type == plural_of(attribute->type)) return attribute->value.ints.count != 0;
    return attribute->value.s.data != NULL;
  }
}

static void check_attribute(checker *c, const onnx_attribute *attribute, const name_scope *scope) {
  int32_t type = attribute->type, held = 0;
  int typed = is_present(type, attribute->rare, 20);
  size_t count;
  onnx_string rest = onnx_unknown(attribute);
  if (!attribute->name.size) REJECT(c, "it has no name");
  if (!typed && c->ir_version >= 2) REJECT(c, "it has no type");
  for (onnx_field field; onnx_next_field(&rest, &field);) {
    int32_t surplus = type_of_surplus(&field);
    if (!surplus) continue;
    if (typed ? surplus != type : held && surplus != held)
      REJECT(c, "its type is %s, but it holds %s", attribute_type_name(typed ? type : held),
             attribute_type_name(surplus));
    if (plural_of(surplus) == ONNX_ATTR_SPARSE_TENSORS) check_sparse(c, field.bytes);
    held = surplus;
  }
  if (scope->outer && attribute->rare && attribute->rare->ref_attr_name.data &&
      (held || holds_value(attribute)))
    REJECT(c, "it refers to a function's attribute, and so must hold no value");
  if (type == ONNX_ATTR_TENSOR && attribute->value.t) check_tensor(c, attribute->value.t);
  for (size_t i = 0; type == ONNX_ATTR_TENSORS && i < attribute->value.tensors.count; i++)
    check_tensor(c, attribute->value.tensors.data[i]);
  onnx_graph *const *graphs = onnx_get_graphs(attribute, &count);
  for (size_t i = 0; i < count; i++) check_graph(c, graphs[i], scope);
}

static const onnx_opset *import_in(const onnx_map *imports, onnx_string domain) {
  const void *import = onnx_map_get(imports, domain);
  if (!import && onnx_is_default_domain(domain))
    import = onnx_map_get(imports, onnx_text(domain.size ? "" : "ai.onnx"));
  return (const onnx_opset *)import;
}

static void check_node(checker *c, const onnx_node *node, name_scope *scope) {
  const onnx_opset *import = import_in(&c->imports, node->domain);
  const onnx_attribute *attributes = node->attribute.data;
  onnx_map seen;
  memset(&seen, 0, sizeof seen);
  for (size_t i = 0; i < node->input.count; i++)
    if (node->input.data[i].size && !is_defined(scope, node->input.data[i]))
      REJECT(c, "input '%.*s' is not a graph input, an initializer or an earlier node's output",
             ONNX_FORMAT(node->input.data[i]));
  if (!node->op_type.size) REJECT(c, "it has no op_type");
  if (!node->input.count && !node->output.count) REJECT(c, "it has neither inputs nor outputs");
  if (!import)
    REJECT(c, "domain '%.*s' is not imported: add it to opset_import", ONNX_FORMAT(node->domain));
  for (size_t i = 0; i < node->attribute.count && !onnx_failed(c->ctx); i++) {
    int repeated = node->attribute.count > 16 && !is_new(c->ctx, &seen, attributes[i].name);
    for (size_t k = 0; node->attribute.count <= 16 && k < i; k++)
      repeated |= onnx_same(attributes[k].name, attributes[i].name);
    if (repeated) REJECT(c, "it is given twice");
    check_attribute(c, &attributes[i], scope);
    if (onnx_failed(c->ctx))
      onnx_locate(c->ctx, "attribute '%.*s': ", ONNX_FORMAT(attributes[i].name));
  }
  if (import) check_signature(c->ctx, node, import->version);
  for (size_t i = 0; i < node->output.count; i++) {
    onnx_string name = node->output.data[i];
    if (name.size && (is_defined(scope->outer, name) || !is_new(c->ctx, &scope->names, name)))
      REJECT(c, "output '%.*s' is defined already: each value needs a name of its own",
             ONNX_FORMAT(name));
  }
}

static void check_nodes(checker *c, const onnx_graph *graph, name_scope *scope) {
  for (size_t i = 0; i < graph->node.count && !onnx_failed(c->ctx); i++) {
    const onnx_node *node = graph->node.data[i];
    check_node(c, node, scope);
    if (onnx_failed(c->ctx))
      onnx_locate(c->ctx, "node[%zu] (%.*s%s%.*s): ", i, ONNX_FORMAT(node->op_type),
                  node->name.size ? " " : "", ONNX_FORMAT(node->name));
  }
}

static void check_interface(checker *c, const onnx_value_infos *list, const char *what,
                            int is_main) {
  for (size_t i = 0; i < list->count; i++) {
    const char *lack = !list->data[i]->name.size ? "a name"
                       : is_main                 ? missing_from_type(c->ctx, &list->data[i]->type)
                                                 : NULL;
    if (lack)
      REJECT(c, "%s[%zu]: '%.*s' needs %s", what, i, ONNX_FORMAT(list->data[i]->name), lack);
  }
}

static void define_inputs(checker *c, const onnx_graph *graph, name_scope *scope,
                          const name_scope *outer) {
  memset(scope, 0, sizeof *scope);
  scope->outer = outer;
  onnx_map_reserve(c->ctx, &scope->names,
                   (size_t)graph->input.count + graph->initializer.count + graph->node.count + 16);
  for (size_t i = 0; i < graph->input.count; i++)
    if (!is_new(c->ctx, &scope->names, graph->input.data[i]->name))
      REJECT(c, "input[%zu]: '%.*s' is listed twice", i, ONNX_FORMAT(graph->input.data[i]->name));
}

static void define_initializer(checker *c, onnx_map *seen, name_scope *scope, onnx_string name,
                               int must_be_input) {
  if (!name.size) REJECT(c, "it has no name");
  if (!is_new(c->ctx, seen, name))
    REJECT(c, "another initializer is named '%.*s' too", ONNX_FORMAT(name));
  if (is_new(c->ctx, &scope->names, name) && must_be_input)
    REJECT(c, "'%.*s' must also be a graph input, unless ir_version is 4 or more",
           ONNX_FORMAT(name));
}

static void check_graph(checker *c, const onnx_graph *graph, const name_scope *outer) {
  name_scope scope;
  onnx_map seen;
  onnx_string rest = onnx_unknown(graph), sparse;
  if (!onnx_nest(c->ctx, outer ? 3 : 2)) return;
  memset(&seen, 0, sizeof seen);
  if (!graph->name.size) REJECT(c, "name: a graph needs one");
  check_interface(c, &graph->input, "input", !outer);
  check_interface(c, &graph->output, "output", !outer);
  define_inputs(c, graph, &scope, outer);
  for (size_t i = 0; i < graph->initializer.count && !onnx_failed(c->ctx); i++) {
    define_initializer(c, &seen, &scope, graph->initializer.data[i]->name, c->ir_version <= 3);
    check_tensor(c, graph->initializer.data[i]);
    if (onnx_failed(c->ctx)) onnx_locate(c->ctx, "initializer[%zu]: ", i);
  }
  for (size_t i = 0;
       !onnx_failed(c->ctx) && onnx_next_bytes(&rest, ONNX_FIELD_GRAPH_SPARSE_INITIALIZER, &sparse);
       i++) {
    define_initializer(c, &seen, &scope, check_sparse(c, sparse), 0);
    if (onnx_failed(c->ctx)) onnx_locate(c->ctx, "sparse_initializer[%zu]: ", i);
  }
  check_nodes(c, graph, &scope);
  for (size_t i = 0; i < graph->output.count; i++)
    if (!onnx_map_get(&scope.names, graph->output.data[i]->name))
      REJECT(c, "output[%zu]: nothing in this graph defines '%.*s'", i,
             ONNX_FORMAT(graph->output.data[i]->name));
  if (onnx_failed(c->ctx)) onnx_locate(c->ctx, "graph.");
  onnx_nest(c->ctx, outer ? -3 : -2);
}

/* ---- The checker: functions and the model ---- */

static void add_imports(checker *c, onnx_map *imports, const onnx_opsets *list, int replace) {
  for (size_t i = 0; i < list->count; i++) {
    if (!replace && import_in(imports, list->data[i].domain)) continue;
    void **slot = onnx_map_put(c->ctx, imports, list->data[i].domain);
    if (slot) *slot = &list->data[i];
  }
}

static void check_function(checker *c, const onnx_function *function, const onnx_map *shared) {
  const onnx_graph *body = &function->body;
  name_scope scope;
  onnx_map outputs, attributes;
  memset(&outputs, 0, sizeof outputs);
  attributes = c->imports = outputs;
  add_imports(c, &c->imports, &function->opset_import, 1);
  if (!body->name.size || !function->domain.data) REJECT(c, "it needs a name and a domain");
  define_inputs(c, body, &scope, NULL);
  for (size_t i = 0; i < body->output.count; i++)
    if (!is_new(c->ctx, &outputs, body->output.data[i]->name))
      REJECT(c, "output[%zu] is listed twice", i);
  for (size_t i = 0; i < function->attribute.count; i++)
    if (!is_new(c->ctx, &attributes, function->attribute.data[i]))
      REJECT(c, "attribute[%zu] is listed twice", i);
  check_nodes(c, body, &scope);
  for (size_t i = 0; i < body->node.count; i++) {
    const onnx_node *node = body->node.data[i];
    const onnx_opset *own = import_in(&c->imports, node->domain),
                     *model = import_in(shared, node->domain);
    onnx_signature in_function;
    onnx_signature in_model;
    if (!own || !model || own->version == model->version) continue;
    onnx_find_signature(node->domain, node->op_type, own->version, &in_function);
    onnx_find_signature(node->domain, node->op_type, model->version, &in_model);
    if (in_function.since != in_model.since)
      REJECT(c, "node[%zu]: %.*s differs between the function's opset %lld and the model's %lld", i,
             ONNX_FORMAT(node->op_type), (long long)own->version, (long long)model->version);
  }
}

static void check_functions(checker *c, const onnx_model *model) {
  size_t count;
  onnx_map shared = c->imports;
  onnx_toggle_scratch(c->ctx);
  const onnx_function *functions = onnx_decode_functions(c->ctx, model, &count);
  onnx_toggle_scratch(c->ctx);
  for (size_t i = 0; i < count; i++) add_imports(c, &shared, &functions[i].opset_import, 0);
  for (size_t i = 0; i < count && !onnx_failed(c->ctx); i++) {
    check_function(c, &functions[i], &shared);
    if (onnx_failed(c->ctx))
      onnx_locate(c->ctx, "functions[%zu] (%.*s): ", i, ONNX_FORMAT(functions[i].body.name));
  }
}

int onnx_check_model(onnx_context *ctx, const onnx_model *model) {
  size_t mark = onnx_begin(ctx);
  onnx_opset first = {NULL, {"", 0}, 1};
  onnx_opsets implied = {&first, 1, 0};
  checker state, *c = &state;
  memset(c, 0, sizeof *c);
  onnx_map keys = c->imports;
  if (!given(ctx, model, "the model")) return onnx_end(ctx, mark);
  c->ctx = ctx;
  c->ir_version = model->ir_version;
  if (!model->ir_version) REJECT(c, "ir_version: it is not set");
  if (model->ir_version > ONNX_NEWEST_IR)
    REJECT(c, "ir_version: %lld is newer than this checker's %d", (long long)model->ir_version,
           ONNX_NEWEST_IR);
  for (size_t i = 0; model->rare && i < model->rare->metadata_props.count; i++)
    if (!is_new(c->ctx, &keys, model->rare->metadata_props.data[i].key))
      REJECT(c, "metadata_props[%zu]: its key is given twice", i);
  if ((model->ir_version >= 3) != (model->opset_import.count != 0))
    REJECT(c, "opset_import: a model has one if and only if its ir_version is 3 or more");
  add_imports(c, &c->imports, model->ir_version >= 3 ? &model->opset_import : &implied, 1);
  if (model->graph)
    check_graph(c, model->graph, NULL);
  else
    REJECT(c, "graph: the model has none");
  if (model->ir_version >= 8) check_functions(c, model);
  return onnx_end(ctx, mark);
}

#endif
