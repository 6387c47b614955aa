/* onnxc: a model's storage. The arena, the table of fields, and what the table drives: decoding,
 * encoding, copying, comparing, visiting and printing.
 * Copyright (c) 2026 The onnxc authors. SPDX-License-Identifier: MIT
 *
 * What keeps it safe: every read is bounded by the end of the innermost message, every recursion
 * counts against max_depth, and nothing is allocated for a length that the bytes do not back. */
#include "onnx.h"

#include <string.h>
#if !defined ONNX_NO_MALLOC || !defined ONNX_NO_STDIO
#include <stdlib.h>
#endif
#ifndef ONNX_NO_STDIO
#include <errno.h>
#endif

/* When it optimizes for speed, the compiler unrolls the loops over a message's rows, and so turns
 * the table into straight code for the common messages. Otherwise the table is interpreted. */
#if (__GNUC__ >= 8 || __clang_major__ >= 9) && defined __OPTIMIZE__ && !defined __OPTIMIZE_SIZE__
#define SPECIALIZE 1
#define HOT static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 20")
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define SPECIALIZE 0
#define HOT static
#define UNROLL
#define PREFETCH(address) ((void)0)
#endif
#ifdef __GNUC__
#define APART static __attribute__((noinline))
#else
#define APART static
#endif
#if SPECIALIZE /* a leaf's locals must not swell the frame of an interpreter that recurses */
#define LEAF HOT
#else
#define LEAF APART
#endif

#ifdef ONNX_NO_MESSAGES
#define FAIL(ctx, code, ...) stick((ctx), (code))
#define LOCATE(...) ((void)0)
#define NAME(name)
#else
#define FAIL onnx_fail
#define LOCATE onnx_locate
#define NAME(name) #name,
#endif

#define MAX_MESSAGE_SIZE 0x7fffffffU
#define ALIGNED(size) (((size) + 7) & ~(size_t)7)

/* ---- Strings ---- */

static onnx_string slice(const char *data, size_t size) {
  onnx_string string;
  string.data = data;
  string.size = size;
  return string;
}

onnx_string onnx_text(const char *text) { return slice(text, text ? strlen(text) : 0); }

int onnx_same(onnx_string a, onnx_string b) {
  return a.size == b.size && (!a.size || !memcmp(a.data, b.data, a.size));
}

int onnx_is(onnx_string string, const char *text) { return onnx_same(string, onnx_text(text)); }

/* ---- The context and its arena ---- */

/* The arena has two sides, one for what lasts and one for scratch. In a buffer they grow toward
 * each other; on the heap each is a chain of blocks. A place in a side is its count of bytes. */
typedef struct arena_block {
  struct arena_block *previous;
  size_t start, size; /* the place of its first byte, and how many it has */
} arena_block;

typedef struct {
  arena_block *block;
  char *next;
  size_t used, room; /* room is what is left in `block` */
} arena_side;

typedef struct deferred_call {
  struct deferred_call *next;
  void (*release)(void *, size_t);
  void *data;
  size_t size;
} deferred_call;

struct onnx_context {
  deferred_call *deferred;
  arena_side lasting, scratch;
  onnx_options options;
  size_t reserved, peak;
  uint32_t depth, operations;
  uint8_t stuck, stuck_before; /* now, and before the outermost operation */
  uint8_t toggled;
  onnx_status status;
};

#define BLOCK_HEADER ALIGNED(sizeof(arena_block))
#define CONTEXT_SIZE (ALIGNED(sizeof(onnx_context)) + 7) /* at any alignment */

#ifndef ONNX_NO_MALLOC
static void *use_heap(void *user, void *block, size_t size) {
  (void)user;
  if (!block) return malloc(size);
  free(block);
  return NULL;
}
#endif

onnx_context *onnx_create(const onnx_options *options) {
  onnx_options chosen;
  onnx_context *ctx = NULL;
  memset(&chosen, 0, sizeof chosen);
  if (options) chosen = *options;
#ifndef ONNX_NO_MALLOC
  if (!chosen.allocate) chosen.allocate = use_heap;
#endif
  if (!chosen.max_depth) chosen.max_depth = 100;
  if (!chosen.block_size) chosen.block_size = (size_t)1 << 20;
  if (!chosen.max_memory) chosen.max_memory = (size_t)-1;
  if (chosen.buffer) {
    if (chosen.buffer_size < CONTEXT_SIZE) return NULL;
    ctx = (onnx_context *)(void *)((char *)chosen.buffer + ((0 - (uintptr_t)chosen.buffer) & 7));
    chosen.buffer = (char *)ctx + ALIGNED(sizeof *ctx);
    chosen.buffer_size = (chosen.buffer_size - CONTEXT_SIZE) & ~(size_t)7;
  } else if (chosen.allocate) {
    ctx = (onnx_context *)chosen.allocate(chosen.user, NULL, sizeof *ctx);
  }
  if (!ctx) return NULL;
  memset(ctx, 0, sizeof *ctx);
  ctx->options = chosen;
  return ctx;
}

static int stick(onnx_context *ctx, int code) {
  if (!ctx->stuck) {
    ctx->status.code = code;
    ctx->status.message[0] = 0;
  }
  ctx->stuck = 1;
  return ctx->status.code;
}

APART void *take_slowly(onnx_context *ctx, arena_side *side, size_t size) {
  const onnx_options *options = &ctx->options;
  size_t used = ctx->lasting.used + ctx->scratch.used;
  size_t left = options->buffer ? options->buffer_size - used : options->max_memory - ctx->reserved;
  size_t want = side->used < 4096 ? 4096 : side->used;
  arena_block *block = NULL;
  if (options->buffer && size <= left) {
    int from_top = (side == &ctx->scratch) != ctx->toggled;
    side->used += size;
    return (char *)options->buffer +
           (from_top ? options->buffer_size - side->used : side->used - size);
  }
  if (want > options->block_size) want = options->block_size;
  if (want < size || want > left) want = size;
  if (!options->buffer && want <= left)
    block = (arena_block *)options->allocate(options->user, NULL, BLOCK_HEADER + want);
  if (!block) {
    FAIL(ctx, ONNX_ERROR_MEMORY, "out of memory: %zu bytes are in use and %zu more are needed%s",
         used, size, size > left ? ", which is past the context's limit" : "");
    return NULL;
  }
  block->previous = side->block;
  block->start = side->used;
  block->size = want;
  ctx->reserved += want;
  side->block = block;
  side->next = (char *)block + BLOCK_HEADER + size;
  side->room = want - size;
  side->used += size;
  return (char *)block + BLOCK_HEADER;
}

/* Memory that is not cleared. `size` is not 0, and far from overflow. */
HOT void *take(onnx_context *ctx, arena_side *side, size_t size) {
  char *memory = side->next;
  size = ALIGNED(size);
  if (size > side->room) return take_slowly(ctx, side, size);
  side->next += size;
  side->room -= size;
  side->used += size;
  return memory;
}

static void give_back(onnx_context *ctx, arena_side *side, size_t mark) {
  arena_block *block;
  ctx->peak = onnx_peak_memory(ctx) - CONTEXT_SIZE;
  while ((block = side->block) != NULL && block->start >= mark) {
    side->block = block->previous;
    ctx->reserved -= block->size;
    ctx->options.allocate(ctx->options.user, block, BLOCK_HEADER + block->size);
  }
  side->used = mark;
  side->next = block ? (char *)block + BLOCK_HEADER + (mark - block->start) : NULL;
  side->room = block ? block->size - (mark - block->start) : 0;
}

static void *take_array(onnx_context *ctx, arena_side *side, size_t count, size_t size) {
  if (size && count > (size_t)-1 / 2 / size) {
    FAIL(ctx, ONNX_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
    return NULL;
  }
  return take(ctx, side, count && size ? count * size : 1);
}

void *onnx_alloc(onnx_context *ctx, size_t count, size_t size) {
  void *memory = onnx_failed(ctx) ? NULL : take_array(ctx, &ctx->lasting, count, size);
  return memory ? memset(memory, 0, count * size) : NULL;
}

void *onnx_scratch(onnx_context *ctx, size_t count, size_t size) {
  void *memory = onnx_failed(ctx) ? NULL : take_array(ctx, &ctx->scratch, count, size);
  return memory ? memset(memory, 0, count * size) : NULL;
}

void onnx_toggle_scratch(onnx_context *ctx) {
  if (!ctx) return;
  arena_side other = ctx->lasting;
  ctx->lasting = ctx->scratch;
  ctx->scratch = other;
  ctx->toggled ^= 1;
}

size_t onnx_peak_memory(const onnx_context *ctx) {
  if (!ctx) return 0;
  size_t used = ctx->lasting.used + ctx->scratch.used;
  return CONTEXT_SIZE + (used > ctx->peak ? used : ctx->peak);
}

int onnx_defer(onnx_context *ctx, void (*release)(void *, size_t), void *data, size_t size) {
  deferred_call *call = NULL;
  if (!onnx_failed(ctx)) call = (deferred_call *)take(ctx, &ctx->lasting, sizeof *call);
  if (!call) return release(data, size), 0;
  call->next = ctx->deferred;
  call->release = release;
  call->data = data;
  call->size = size;
  ctx->deferred = call;
  return 1;
}

void onnx_reset(onnx_context *ctx) {
  if (!ctx) return;
  for (; ctx->deferred; ctx->deferred = ctx->deferred->next)
    ctx->deferred->release(ctx->deferred->data, ctx->deferred->size);
  give_back(ctx, &ctx->lasting, 0);
  give_back(ctx, &ctx->scratch, 0);
  ctx->peak = 0;
  onnx_clear(ctx);
}

void onnx_destroy(onnx_context *ctx) {
  onnx_reset(ctx);
  if (ctx && !ctx->options.buffer) ctx->options.allocate(ctx->options.user, ctx, sizeof *ctx);
}

/* Lists and parts are reached through memcpy, as their real types vary. */
typedef ONNX_LIST(char) any_list;

HOT any_list load_list(const void *from) {
  any_list list;
  memcpy(&list, from, sizeof list);
  return list;
}

HOT char *load_pointer(const void *from) {
  char *pointer;
  memcpy(&pointer, from, sizeof pointer);
  return pointer;
}

HOT onnx_rare *rare_of(const void *part) { return *(onnx_rare *const *)part; }

int onnx_reserve(onnx_context *ctx, void *list, size_t more, size_t size) {
  if (onnx_failed(ctx)) return 0;
  any_list old = load_list(list), grown = old;
  if (old.capacity >= old.count && more <= old.capacity - old.count) return 1;
  if (old.count > MAX_MESSAGE_SIZE || more > MAX_MESSAGE_SIZE - old.count)
    return !FAIL(ctx, ONNX_ERROR_LIMIT, "a list cannot hold 2^31 items");
  grown.capacity = old.count + (more > old.count || !more ? (uint32_t)more : old.count);
  if (grown.capacity > MAX_MESSAGE_SIZE) grown.capacity = MAX_MESSAGE_SIZE;
  grown.data = (char *)onnx_alloc(ctx, grown.capacity, size);
  if (!grown.data) return 0;
  if (old.count) memcpy(grown.data, old.data, old.count * size);
  memcpy(list, &grown, sizeof grown);
  return 1;
}

onnx_rare *onnx_edit_rare(onnx_context *ctx, void *part) {
  onnx_rare **rare = (onnx_rare **)part;
  if (!part && ctx) FAIL(ctx, ONNX_ERROR_ARGUMENT, "the part to change is null");
  if (!part || onnx_failed(ctx)) return NULL;
  if (!*rare) *rare = (onnx_rare *)onnx_alloc(ctx, 1, sizeof **rare);
  return *rare;
}

onnx_string onnx_unknown(const void *part) {
  return part && rare_of(part) ? rare_of(part)->unknown : slice(NULL, 0);
}

/* ---- Failures ---- */

int onnx_failed(const onnx_context *ctx) {
  return !ctx ? ONNX_ERROR_MEMORY : ctx->stuck ? ctx->status.code : ONNX_OK;
}

const char *onnx_message(const onnx_context *ctx) {
  return ctx ? ctx->status.message : "out of memory: there is no context";
}

void onnx_clear(onnx_context *ctx) {
  if (!ctx) return;
  ctx->stuck = 0;
  ctx->status.code = ONNX_OK;
  ctx->status.message[0] = 0;
}

size_t onnx_begin(onnx_context *ctx) {
  if (!ctx) return 0;
  if (!ctx->operations++) ctx->stuck_before = ctx->stuck;
  if (!ctx->stuck) onnx_clear(ctx);
  return ctx->scratch.used;
}

int onnx_end(onnx_context *ctx, size_t mark) {
  int code = onnx_failed(ctx);
  if (!ctx) return code;
  if (mark != ctx->scratch.used) give_back(ctx, &ctx->scratch, mark);
  if (!--ctx->operations) ctx->stuck &= ctx->stuck_before;
  return code;
}

static int too_deep(onnx_context *ctx) {
  return FAIL(ctx, ONNX_ERROR_LIMIT, "messages nest deeper than max_depth, which is %u",
              (unsigned)ctx->options.max_depth);
}

int onnx_nest(onnx_context *ctx, int levels) {
  if (levels > 0 && (onnx_failed(ctx) || ctx->depth + (uint32_t)levels > ctx->options.max_depth))
    return ctx && !too_deep(ctx);
  ctx->depth += (uint32_t)levels;
  return 1;
}

size_t onnx_printable(onnx_string text) {
  const char *at = text.data;
  unsigned first = text.size ? (uint8_t)*at : 0;
  size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  uint32_t code = first & (0x7fU >> length);
  if (first < 0x80) return first >= 0x20 && first != 0x7f;
  if (first < 0xc2 || first > 0xf4 || length > text.size) return 0;
  for (size_t i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | ((uint8_t)at[i] & 0x3fU);
  }
  uint32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  return code < least || code > 0x10ffff || code >> 11 == 0x1b ? 0 : length;
}

static char *format_text(char *to, const char *end, const char *text, size_t size) {
  for (size_t i = 0, length; i < size; i += length ? length : 1) {
    length = onnx_printable(slice(text + i, size - i));
    if ((size_t)(end - to) < (length ? length : 4)) break;
    memcpy(to, text + i, length);
    to += length;
    if (length) continue;
    *to++ = '\\';
    for (int shift = 6; shift >= 0; shift -= 3)
      *to++ = (char)('0' + ((uint8_t)text[i] >> shift & 7));
  }
  return to;
}

/* Doubles decimal digits bit by bit, which spares small processors a 64-bit division. */
static char *format_number(char *to, const char *end, long long number) {
  uint64_t bits = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
  char digits[20];
  size_t first = 1;
  memset(digits, '0', sizeof digits);
  for (int round = 0; round < 64; round++, bits <<= 1) {
    for (int i = 19, carry = (int)(bits >> 63); i > 0 && (carry || i >= 19 - round / 3); i--) {
      int digit = (digits[i] - '0') * 2 + carry;
      carry = digit > 9;
      digits[i] = (char)('0' + digit - 10 * carry);
    }
  }
  while (first < 19 && digits[first] == '0') first++;
  if (number < 0) digits[--first] = '-';
  return format_text(to, end, digits + first, sizeof digits - first);
}

size_t onnx_vformat(char *text, size_t capacity, const char *format, va_list args) {
  if (!capacity) return 0;
  char *to = text, *end = text + capacity - 1;
  for (; *format; format++) {
    if (*format != '%' || *++format == '%') {
      if (to < end) *to++ = *format;
    } else if (*format == 's') {
      const char *string = va_arg(args, const char *);
      to = format_text(to, end, string, strlen(string));
    } else if (!strncmp(format, ".*s",
                        3)) { /* a name from a model: a long one must leave room for the cause */
      size_t size = (size_t)va_arg(args, int);
      to = format_text(to, end, va_arg(args, const char *), size > 83 ? 80 : size);
      if (size > 83) to = format_text(to, end, "...", 3);
      format += 2;
    } else if (*format != 'd' && *format != 'u' && strncmp(format, "zu", 2) != 0 &&
               strncmp(format, "lld", 3) != 0) {
      to =
          format_text(to, end, format - 1, strlen(format - 1)); /* its argument cannot be skipped */
      break;
    } else {
      long long number = *format == 'l'   ? va_arg(args, long long)
                         : *format == 'z' ? (long long)va_arg(args, size_t)
                         : *format == 'u' ? (long long)va_arg(args, unsigned)
                                          : va_arg(args, int);
      to = format_number(to, end, number);
      format += *format == 'l' ? 2 : *format == 'z';
    }
  }
  *to = 0;
  return (size_t)(to - text);
}

int onnx_fail(onnx_context *ctx, int code, const char *format, ...) {
  va_list args;
  if (onnx_failed(ctx)) return onnx_failed(ctx);
  stick(ctx, code);
  va_start(args, format);
  onnx_vformat(ctx->status.message, sizeof ctx->status.message, format, args);
  va_end(args);
  return code;
}

/* The cause matters most, then the innermost place: outer places that do not fit become "...". */
void onnx_locate(onnx_context *ctx, const char *format, ...) {
  va_list args;
  if (!ctx || !strncmp(ctx->status.message, "...", 3)) return;
  char *message = ctx->status.message;
  size_t length = strlen(message), room = sizeof ctx->status.message - length - 1;
  if (room < 4) return;
  memmove(message + room, message, length + 1);
  va_start(args, format);
  size_t size = onnx_vformat(message, room, format, args);
  va_end(args);
  if (size + 8 > room) memset(message, '.', size = 3);
  memmove(message + size, message + room, length + 1);
}

/* ---- The table of fields ---- */

/* The messages that stay as bytes continue the public kinds. */
enum {
  KIND_FUNCTION = ONNX_KIND_ENTRY + 1,
  KIND_TRAINING,
  KIND_SPARSE,
  KIND_SEGMENT,
  KIND_ANNOTATION,
  KIND_ELEMENT,
  KIND_MAP,
  KIND_OPAQUE,
  KIND_DEVICES,
  KIND_NODE_DEVICES,
  KIND_SHARDING,
  KIND_GROUP,
  KIND_SHARDED_DIM,
  KIND_SIMPLE_SHARDING,
  /* A row's type is the kind of a message, or one of these. */
  AS_STRING,
  AS_BYTES,
  AS_FLOAT,
  AS_DOUBLE,
  AS_INT64,
  AS_UINT64,
  AS_INT32,
  AS_ATTRIBUTE_TYPE,
  AS_LOCATION
};

/* How a field is held. */
enum {
  HELD_ONE,      /* in the struct */
  HELD_POINTER,  /* behind a pointer */
  HELD_LIST,     /* in a list of values */
  HELD_POINTERS, /* in a list of pointers */
  HELD_PACKED,   /* as the bytes of its packed form */
  HELD_KEPT,     /* with the unknown bytes */
  HELD_MASK = 7,
  IN_RARE = 8,
  IN_ONEOF = 16
};

typedef struct {
#ifndef ONNX_NO_MESSAGES
  const char *name;
#endif
  uint8_t number, type, held, offset;
  uint8_t member; /* of an attribute's value: the attribute type that it serves */
} field_row;

/* clang-format off */
#define ROW(S, number, name, type, held) {NAME(name) number, type, held, offsetof(S, name), 0}
#define RARE(number, name, type, held) ROW(onnx_rare, number, name, type, (held) | IN_RARE)
#define KEPT(number, name, type) {NAME(name) number, type, HELD_KEPT, 0, 0}
#define OTHER_TYPE(number, name, type) {NAME(name) number, type, HELD_KEPT | IN_ONEOF, 0, 0}
#define MEMBER(number, name, type, held, member) \
  {NAME(name) number, type, held, offsetof(onnx_attribute, value), ONNX_ATTR_##member}
#define DOC_STRING(number) RARE(number, doc_string, AS_STRING, HELD_ONE)
#define METADATA(number) RARE(number, metadata_props, ONNX_KIND_ENTRY, HELD_LIST)

static const field_row model_rows[] = {
  ROW(onnx_model,  1, ir_version,       AS_INT64,        HELD_ONE),
  ROW(onnx_model,  2, producer_name,    AS_STRING,       HELD_ONE),
  ROW(onnx_model,  3, producer_version, AS_STRING,       HELD_ONE),
  ROW(onnx_model,  4, domain,           AS_STRING,       HELD_ONE),
  ROW(onnx_model,  5, model_version,    AS_INT64,        HELD_ONE),
  DOC_STRING(6),
  ROW(onnx_model,  7, graph,            ONNX_KIND_GRAPH, HELD_POINTER),
  ROW(onnx_model,  8, opset_import,     ONNX_KIND_OPSET, HELD_LIST),
  METADATA(14),
  KEPT(20, training_info, KIND_TRAINING),
  KEPT(25, functions,     KIND_FUNCTION),
  KEPT(26, configuration, KIND_DEVICES)};
static const field_row graph_rows[] = {
  ROW(onnx_graph,  1, node,        ONNX_KIND_NODE,       HELD_POINTERS),
  ROW(onnx_graph,  2, name,        AS_STRING,            HELD_ONE),
  ROW(onnx_graph,  5, initializer, ONNX_KIND_TENSOR,     HELD_POINTERS),
  DOC_STRING(10),
  ROW(onnx_graph, 11, input,       ONNX_KIND_VALUE_INFO, HELD_POINTERS),
  ROW(onnx_graph, 12, output,      ONNX_KIND_VALUE_INFO, HELD_POINTERS),
  ROW(onnx_graph, 13, value_info,  ONNX_KIND_VALUE_INFO, HELD_POINTERS),
  KEPT(14, quantization_annotation, KIND_ANNOTATION),
  KEPT(15, sparse_initializer,      KIND_SPARSE),
  METADATA(16)};
static const field_row node_rows[] = {
  ROW(onnx_node, 1, input,     AS_STRING,           HELD_LIST),
  ROW(onnx_node, 2, output,    AS_STRING,           HELD_LIST),
  ROW(onnx_node, 3, name,      AS_STRING,           HELD_ONE),
  ROW(onnx_node, 4, op_type,   AS_STRING,           HELD_ONE),
  ROW(onnx_node, 5, attribute, ONNX_KIND_ATTRIBUTE, HELD_LIST),
  DOC_STRING(6),
  ROW(onnx_node, 7, domain,    AS_STRING,           HELD_ONE),
  RARE(8, overload, AS_STRING, HELD_ONE),
  METADATA(9),
  KEPT(10, device_configurations, KIND_NODE_DEVICES)};
static const field_row tensor_rows[] = {
  ROW(onnx_tensor,  1, dims,          AS_INT64,        HELD_LIST),
  ROW(onnx_tensor,  2, data_type,     AS_INT32,        HELD_ONE),
  KEPT(3, segment, KIND_SEGMENT),
  ROW(onnx_tensor,  4, float_data,    AS_FLOAT,        HELD_PACKED),
  ROW(onnx_tensor,  5, int32_data,    AS_INT32,        HELD_PACKED),
  ROW(onnx_tensor,  6, string_data,   AS_BYTES,        HELD_LIST),
  ROW(onnx_tensor,  7, int64_data,    AS_INT64,        HELD_PACKED),
  ROW(onnx_tensor,  8, name,          AS_STRING,       HELD_ONE),
  ROW(onnx_tensor,  9, raw_data,      AS_BYTES,        HELD_ONE),
  ROW(onnx_tensor, 10, double_data,   AS_DOUBLE,       HELD_PACKED),
  ROW(onnx_tensor, 11, uint64_data,   AS_UINT64,       HELD_PACKED),
  DOC_STRING(12),
  ROW(onnx_tensor, 13, external_data, ONNX_KIND_ENTRY, HELD_LIST),
  ROW(onnx_tensor, 14, data_location, AS_LOCATION,     HELD_ONE),
  METADATA(16)};
static const field_row value_info_rows[] = {
  ROW(onnx_value_info, 1, name, AS_STRING,      HELD_ONE),
  ROW(onnx_value_info, 2, type, ONNX_KIND_TYPE, HELD_ONE),
  DOC_STRING(3),
  METADATA(4)};
static const field_row attribute_rows[] = {
  ROW(onnx_attribute, 1, name, AS_STRING, HELD_ONE),
  MEMBER( 2, f,           AS_FLOAT,         HELD_ONE,      FLOAT),
  MEMBER( 3, i,           AS_INT64,         HELD_ONE,      INT),
  MEMBER( 4, s,           AS_BYTES,         HELD_ONE,      STRING),
  MEMBER( 5, t,           ONNX_KIND_TENSOR, HELD_POINTER,  TENSOR),
  MEMBER( 6, g,           ONNX_KIND_GRAPH,  HELD_POINTER,  GRAPH),
  MEMBER( 7, floats,      AS_FLOAT,         HELD_LIST,     FLOATS),
  MEMBER( 8, ints,        AS_INT64,         HELD_LIST,     INTS),
  MEMBER( 9, strings,     AS_BYTES,         HELD_LIST,     STRINGS),
  MEMBER(10, tensors,     ONNX_KIND_TENSOR, HELD_POINTERS, TENSORS),
  MEMBER(11, graphs,      ONNX_KIND_GRAPH,  HELD_POINTERS, GRAPHS),
  DOC_STRING(13),
  MEMBER(14, tp,          ONNX_KIND_TYPE,   HELD_POINTER,  TYPE_PROTO),
  MEMBER(15, type_protos, ONNX_KIND_TYPE,   HELD_POINTERS, TYPE_PROTOS),
  ROW(onnx_attribute, 20, type, AS_ATTRIBUTE_TYPE, HELD_ONE),
  RARE(21, ref_attr_name, AS_STRING, HELD_ONE),
  KEPT(22, sparse_tensor,  KIND_SPARSE),
  KEPT(23, sparse_tensors, KIND_SPARSE)};
static const field_row type_rows[] = {
  ROW(onnx_type, 1, tensor_type, ONNX_KIND_TENSOR_TYPE, HELD_ONE | IN_ONEOF),
  OTHER_TYPE(4, sequence_type,      KIND_ELEMENT),
  OTHER_TYPE(5, map_type,           KIND_MAP),
  RARE(6, denotation, AS_STRING, HELD_ONE),
  OTHER_TYPE(7, opaque_type,        KIND_OPAQUE),
  OTHER_TYPE(8, sparse_tensor_type, ONNX_KIND_TENSOR_TYPE),
  OTHER_TYPE(9, optional_type,      KIND_ELEMENT)};
static const field_row tensor_type_rows[] = {
  ROW(onnx_tensor_type, 1, elem_type, AS_INT32,        HELD_ONE),
  ROW(onnx_tensor_type, 2, shape,     ONNX_KIND_SHAPE, HELD_ONE)};
static const field_row shape_rows[] = {ROW(onnx_shape, 1, dim, ONNX_KIND_DIMENSION, HELD_LIST)};
static const field_row dimension_rows[] = {
  ROW(onnx_dimension, 1, dim_value, AS_INT64,  HELD_ONE | IN_ONEOF),
  ROW(onnx_dimension, 2, dim_param, AS_STRING, HELD_POINTER | IN_ONEOF),
  RARE(3, denotation, AS_STRING, HELD_ONE)};
static const field_row opset_rows[] = {
  ROW(onnx_opset, 1, domain, AS_STRING, HELD_ONE), ROW(onnx_opset, 2, version, AS_INT64, HELD_ONE)};
static const field_row entry_rows[] = {
  ROW(onnx_entry, 1, key, AS_STRING, HELD_ONE), ROW(onnx_entry, 2, value, AS_STRING, HELD_ONE)};

static const field_row function_rows[] = {
  KEPT(1, name, AS_STRING), KEPT(4, input, AS_STRING), KEPT(5, output, AS_STRING),
  KEPT(6, attribute, AS_STRING), KEPT(7, node, ONNX_KIND_NODE), KEPT(8, doc_string, AS_STRING),
  KEPT(9, opset_import, ONNX_KIND_OPSET), KEPT(10, domain, AS_STRING),
  KEPT(11, attribute_proto, ONNX_KIND_ATTRIBUTE), KEPT(12, value_info, ONNX_KIND_VALUE_INFO),
  KEPT(13, overload, AS_STRING), KEPT(14, metadata_props, ONNX_KIND_ENTRY)};
static const field_row training_rows[] = {
  KEPT(1, initialization, ONNX_KIND_GRAPH), KEPT(2, algorithm, ONNX_KIND_GRAPH),
  KEPT(3, initialization_binding, ONNX_KIND_ENTRY), KEPT(4, update_binding, ONNX_KIND_ENTRY)};
#define KEPT_INTS(number, name) {NAME(name) number, AS_INT64, HELD_LIST, 0, 0xff}
static const field_row sparse_rows[] = {
  KEPT(1, values, ONNX_KIND_TENSOR), KEPT(2, indices, ONNX_KIND_TENSOR), KEPT_INTS(3, dims)};
static const field_row segment_rows[] = {KEPT(1, begin, AS_INT64), KEPT(2, end, AS_INT64)};
static const field_row annotation_rows[] = {
  KEPT(1, tensor_name, AS_STRING), KEPT(2, quant_parameter_tensor_names, ONNX_KIND_ENTRY)};
static const field_row element_rows[] = {KEPT(1, elem_type, ONNX_KIND_TYPE)};
static const field_row map_rows[] = {
  KEPT(1, key_type, AS_INT32), KEPT(2, value_type, ONNX_KIND_TYPE)};
static const field_row opaque_rows[] = {KEPT(1, domain, AS_STRING), KEPT(2, name, AS_STRING)};
static const field_row devices_rows[] = {
  KEPT(1, name, AS_STRING), KEPT(2, num_devices, AS_INT32), KEPT(3, device, AS_STRING)};
static const field_row node_devices_rows[] = {
  KEPT(1, configuration_id, AS_STRING), KEPT(2, sharding_spec, KIND_SHARDING),
  KEPT(3, pipeline_stage, AS_INT32)};
static const field_row sharding_rows[] = {
  KEPT(1, tensor_name, AS_STRING), KEPT_INTS(2, device),
  KEPT(3, index_to_device_group_map, KIND_GROUP), KEPT(4, sharded_dim, KIND_SHARDED_DIM)};
static const field_row group_rows[] = {KEPT(1, key, AS_INT64), KEPT_INTS(2, value)};
static const field_row sharded_dim_rows[] = {
  KEPT(1, axis, AS_INT64), KEPT(2, simple_sharding, KIND_SIMPLE_SHARDING)};
static const field_row simple_sharding_rows[] = {
  KEPT(1, dim_value, AS_INT64), KEPT(2, dim_param, AS_STRING), KEPT(3, num_shards, AS_INT64)};

#define MESSAGE(name) {name##_rows, sizeof name##_rows / sizeof(field_row), sizeof(onnx_##name)}
#define AS_IS(name) {name##_rows, sizeof name##_rows / sizeof(field_row), sizeof(onnx_rare *)}
static const struct {
  const field_row *rows; /* in order of number */
  uint8_t count, size;
} messages[] = {
  MESSAGE(model), MESSAGE(graph), MESSAGE(node), MESSAGE(tensor), MESSAGE(value_info),
  MESSAGE(attribute), MESSAGE(type), MESSAGE(tensor_type), MESSAGE(shape), MESSAGE(dimension),
  MESSAGE(opset), MESSAGE(entry),
  AS_IS(function), AS_IS(training), AS_IS(sparse), AS_IS(segment), AS_IS(annotation),
  AS_IS(element), AS_IS(map), AS_IS(opaque), AS_IS(devices), AS_IS(node_devices), AS_IS(sharding),
  AS_IS(group), AS_IS(sharded_dim), AS_IS(simple_sharding)};

/* The messages that a large graph is made of, which get code of their own. */
#define COMMON_KINDS(X) \
  X(GRAPH) X(NODE) X(VALUE_INFO) X(ATTRIBUTE) X(TYPE) X(TENSOR_TYPE) X(SHAPE) X(DIMENSION)
/* clang-format on */

HOT int is_message(const field_row *row) { return row->type < AS_STRING; }
HOT int is_number(const field_row *row) { return row->type >= AS_FLOAT; }
HOT int held_as(const field_row *row) { return row->held & HELD_MASK; }

HOT uint32_t wire_type_of(const field_row *row) {
  if (row->type == AS_FLOAT) return ONNX_WIRE_FIXED32;
  if (row->type == AS_DOUBLE) return ONNX_WIRE_FIXED64;
  return is_number(row) ? ONNX_WIRE_VARINT : ONNX_WIRE_BYTES;
}

HOT size_t value_size(const field_row *row) {
  if (is_message(row)) return messages[row->type].size;
  if (!is_number(row)) return sizeof(onnx_string);
  return row->type == AS_FLOAT || row->type >= AS_INT32 ? 4 : 8;
}

HOT size_t item_size(const field_row *row) {
  return held_as(row) == HELD_POINTERS ? sizeof(void *) : value_size(row);
}

/* Whether a part has a place for this row. An attribute has one for the value that its type names.
 */
HOT int has_place(const field_row *row, int kind, const char *part) {
  if (!row->member) return held_as(row) != HELD_KEPT;
  return kind == ONNX_KIND_ATTRIBUTE &&
         row->member == ((const onnx_attribute *)(const void *)part)->type;
}

HOT int is_known_value(const field_row *row, uint64_t value) {
  if (row->type == AS_ATTRIBUTE_TYPE) return (uint32_t)value <= ONNX_ATTR_TYPE_PROTOS;
  return row->type != AS_LOCATION || (uint32_t)value <= ONNX_EXTERNAL;
}

static int is_packed(const field_row *row, const onnx_field *field) {
  return field->wire_type == ONNX_WIRE_BYTES && is_number(row) &&
         (held_as(row) == HELD_LIST || held_as(row) == HELD_PACKED);
}

static const field_row *row_numbered(int kind, uint32_t number) {
  for (size_t i = 0; i < messages[kind].count; i++)
    if (messages[kind].rows[i].number == number) return &messages[kind].rows[i];
  return NULL;
}

/* Null for an unknown field: also one with another wire type, or an enum's unknown value. */
static const field_row *row_for(int kind, const onnx_field *field) {
  const field_row *row = row_numbered(kind, field->number);
  if (!row || is_packed(row, field)) return row;
  return field->wire_type == wire_type_of(row) && is_known_value(row, field->value) ? row : NULL;
}

/* ---- The wire ----
 * Readers return the place after what they read, or null. */

enum { WIRE_GROUP = 3, WIRE_GROUP_END = 4, MAX_GROUP_DEPTH = 16 };

APART const char *read_long_varint(const char *at, const char *end, uint64_t *value) {
  uint64_t sum = 0;
  for (int shift = 0; shift < 70 && at < end; shift += 7) {
    sum |= (uint64_t)(*at & 0x7f) << shift;
    if (*at++ & 0x80) continue;
    *value = sum;
    return at;
  }
  return NULL;
}

HOT const char *read_varint(const char *at, const char *end, uint64_t *value) {
  uint64_t longer = 0;
  if (at < end && !(*at & 0x80)) {
    *value = (uint8_t)*at;
    return at + 1;
  }
  if (SPECIALIZE && end - at > 1 && !(at[1] & 0x80)) {
    *value = ((uint8_t)*at & 0x7fU) | (unsigned)at[1] << 7;
    return at + 2;
  }
  at = read_long_varint(at, end, &longer);
  *value = longer;
  return at;
}

HOT const char *read_payload(const char *at, const char *end, uint32_t wire_type,
                             onnx_field *field) {
  const char *start = at;
  field->value = 0;
  field->bytes = slice(at, 0);
  if (wire_type == ONNX_WIRE_FIXED32 || wire_type == ONNX_WIRE_FIXED64) {
    int size = wire_type == ONNX_WIRE_FIXED32 ? 4 : 8;
    if (end - at < size) return NULL;
    for (int i = size; i--;) field->value = field->value << 8 | (uint8_t)at[i];
    at += size;
  } else if ((at = read_varint(at, end, &field->value)) == NULL) {
    return NULL;
  } else if (wire_type == ONNX_WIRE_BYTES) {
    if (field->value > (size_t)(end - at)) return NULL;
    start = at;
    at += (size_t)field->value;
  }
  field->bytes = slice(start, (size_t)(at - start));
  return at;
}

/* On failure `field` has what was understood, for the message. */
static const char *read_field(const char *at, const char *end, onnx_field *field, int groups) {
  uint64_t tag = 0;
  at = read_varint(at, end, &tag);
  field->number = at && tag <= 0xffffffffU ? (uint32_t)tag >> 3 : 0;
  field->wire_type = (uint32_t)tag & 7;
  field->value = 0;
  field->bytes = slice(at, 0);
  if (!field->number || field->wire_type > ONNX_WIRE_FIXED32) return NULL;
  if (field->wire_type == WIRE_GROUP_END) return groups ? at : NULL;
  if (field->wire_type != WIRE_GROUP) return read_payload(at, end, field->wire_type, field);
  for (onnx_field inner;
       groups < MAX_GROUP_DEPTH && (at = read_field(at, end, &inner, groups + 1));)
    if (inner.wire_type == WIRE_GROUP_END) return inner.number == field->number ? at : NULL;
  return NULL;
}

static int advance(onnx_string *cursor, const char *to) {
  if (to) *cursor = slice(to, cursor->size - (size_t)(to - cursor->data));
  return to != NULL;
}

int onnx_next_field(onnx_string *cursor, onnx_field *field) {
  return cursor->size &&
         advance(cursor, read_field(cursor->data, cursor->data + cursor->size, field, 0));
}

int onnx_next_bytes(onnx_string *cursor, uint32_t number, onnx_string *bytes) {
  for (onnx_field field; onnx_next_field(cursor, &field);) {
    if (field.number != number || field.wire_type != ONNX_WIRE_BYTES) continue;
    *bytes = field.bytes;
    return 1;
  }
  return 0;
}

int onnx_next_varint(onnx_string *cursor, uint64_t *value) {
  return cursor->size &&
         advance(cursor, read_varint(cursor->data, cursor->data + cursor->size, value));
}

static int next_packed(onnx_string *cursor, const field_row *row, onnx_field *item) {
  return cursor->size && advance(cursor, read_payload(cursor->data, cursor->data + cursor->size,
                                                      wire_type_of(row), item));
}

HOT size_t write_varint(char *to, uint64_t value) {
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) to[size++] = (char)(value | 0x80);
  to[size] = (char)value;
  return size + 1;
}

/* The place after the row's tag, if that comes next in its shortest form. */
HOT const char *skip_tag(const char *at, const char *end, const field_row *row) {
  unsigned tag = (unsigned)row->number << 3 | wire_type_of(row);
  if (tag < 0x80) return at < end && (uint8_t)*at == tag ? at + 1 : NULL;
  return end - at > 1 && (uint8_t)*at == (tag & 0xff) && at[1] == 1 ? at + 2 : NULL;
}

/* ---- Decoding ----
 * One pass. On meeting a list it counts the run of items ahead, so that a file in canonical order
 * gets exact allocations; lists that come in pieces grow by doubling. A dry run follows the same
 * steps and stores nothing: it measures, and it vets the messages that stay as bytes. */

/* A message that has its place, and whose own fields are to be decoded next. */
typedef struct {
  const field_row *row; /* null if there is none */
  char *part;
  onnx_string bytes;
  long index; /* in its list, or -1 */
} inner_message;

typedef struct {
  onnx_context *ctx;
  const char *begin, *end; /* of the input */
  inner_message inner;     /* from decode_field, which leaves the stack before the recursion */
  uint32_t depth_left;
  uint8_t dry, merged, located;
  size_t needed;    /* by the dry run so far */
  onnx_rare *spare; /* stands for the current part's rare fields in a dry run */
  union {
    onnx_string string;
    int64_t number;
  } sink; /* and this for any list item */
} decoder;

HOT int decode_message(decoder *d, int kind, char *part, const char *at, const char *end);

HOT char *claim(decoder *d, size_t size) {
  if (!d->dry) return (char *)take(d->ctx, &d->ctx->lasting, size);
  d->needed += ALIGNED(size);
  return (char *)&d->sink;
}

APART onnx_rare *claim_rare(decoder *d, char *part) {
  onnx_rare **rare = (onnx_rare **)(void *)part;
  char *memory = *rare ? NULL : claim(d, sizeof **rare);
  if (memory) *rare = d->dry ? d->spare : (onnx_rare *)memset(memory, 0, sizeof **rare);
  return *rare;
}

APART int mark_present(decoder *d, char *part, unsigned bit) {
  onnx_rare *rare = claim_rare(d, part);
  if (rare) rare->present |= (uint32_t)1 << bit;
  return rare != NULL;
}

/* Bytes are borrowed while they are adjacent in the input; a copy has room to a power of two. */
static int append_bytes(decoder *d, onnx_string *to, onnx_string more) {
  int borrowed = (uintptr_t)to->data - (uintptr_t)d->begin < (size_t)(d->end - d->begin);
  size_t size = to->size + more.size, room = 8;
  if (!to->size) {
    *to = more;
    return 1;
  }
  if (!borrowed || to->data + to->size != more.data) {
    while (room < to->size) room *= 2;
    if (borrowed || size > room) {
      while (room < size) room *= 2;
      char *copy = claim(d, room);
      if (!copy) return 0;
      to->data = d->dry ? copy : (char *)memcpy(copy, to->data, to->size);
    }
    if (!d->dry) memcpy(load_pointer(&to->data) + to->size, more.data, more.size);
  }
  to->size = size;
  return 1;
}

HOT int grow_list(decoder *d, any_list *list, size_t more, size_t size) {
  size_t capacity = list->count + (more > list->count ? more : list->count);
  if (capacity > (size_t)-1 / 512) return !FAIL(d->ctx, ONNX_ERROR_MEMORY, "out of memory");
  char *data = claim(d, capacity * size);
  if (data && list->count && !d->dry) memcpy(data, list->data, list->count * size);
  list->data = data;
  list->capacity = (uint32_t)capacity;
  return data != NULL;
}

APART int decode_dry(decoder *d, int kind, onnx_string bytes) {
  union {
    onnx_tensor tensor; /* the largest part */
    onnx_model model;
    onnx_graph graph;
  } part;
  onnx_rare rare, *outer = d->spare;
  memset(&part, 0, sizeof part);
  d->spare = (onnx_rare *)memset(&rare, 0, sizeof rare);
  int ok = decode_message(d, kind, (char *)&part, bytes.data, bytes.data + bytes.size);
  d->spare = outer;
  return ok;
}

APART int fail_within(decoder *d, const field_row *row, long index) {
  const char *joint = d->located ? "." : ": ";
  if (index < 0) LOCATE(d->ctx, "%s%s", row->name, joint);
  if (index >= 0) LOCATE(d->ctx, "%s[%u]%s", row->name, (unsigned)index, joint);
  d->located = 1;
  (void)row, (void)joint;
  return 0;
}

APART int fail_to_read(decoder *d, int kind, const char *at, const char *end,
                       const onnx_field *field) {
#ifndef ONNX_NO_MESSAGES
  const char *whole = end == d->end ? "file" : "enclosing message";
  size_t offset = (size_t)(at - d->begin);
  const int code = ONNX_ERROR_FORMAT;
  if (!field->number)
    FAIL(d->ctx, code, "a field's tag is zero, too long or cut off at byte %zu", offset);
  else if (field->wire_type == ONNX_WIRE_BYTES && field->value)
    FAIL(d->ctx, code, "length %lld runs past the end of the %s at byte %zu",
         (long long)field->value, whole, offset);
  else if (field->wire_type > ONNX_WIRE_FIXED32)
    FAIL(d->ctx, code, "wire type %u does not exist at byte %zu", (unsigned)field->wire_type,
         offset);
  else if (field->wire_type == WIRE_GROUP || field->wire_type == WIRE_GROUP_END)
    FAIL(d->ctx, code, "a group is unbalanced or over 16 deep at byte %zu", offset);
  else
    FAIL(d->ctx, code, "a number is too long or runs past the end of the %s at byte %zu", whole,
         offset);
#endif
  (void)at, (void)end;
  stick(d->ctx, ONNX_ERROR_FORMAT);
  const field_row *row = row_numbered(kind, field->number);
  return row ? fail_within(d, row, -1) : 0;
}

/* How many items of a list come next. In a graph each step would wait for memory. */
HOT size_t count_run(int kind, const field_row *row, const char *at, const char *end) {
  size_t count = 0;
  for (onnx_field item; (at = skip_tag(at, end, row)) != NULL; count++) {
    if (kind == ONNX_KIND_GRAPH && end - at > 4224)
      PREFETCH(at + 4096), PREFETCH(at + 4160), PREFETCH(at + 4224);
    if ((at = read_payload(at, end, wire_type_of(row), &item)) == NULL) break;
  }
  return count;
}

/* In steps that become plain stores: for more, compilers pick an instruction that starts slowly. */
HOT void clear_part(char *part, size_t size) {
  for (; SPECIALIZE && size > 64; size -= 64, part += 64) memset(part, 0, 64);
  memset(part, 0, size);
}

HOT int descend(decoder *d, const inner_message *inner) {
  const field_row *row = inner->row;
  const char *at = inner->bytes.data;
  long index = inner->index;
  int ok = d->dry ? decode_dry(d, row->type, inner->bytes)
                  : decode_message(d, row->type, inner->part, at, at + inner->bytes.size);
  return ok || fail_within(d, row, index);
}

/* Stores one value, or for a message fills `inner`. `at` and `end` bound the rest of this message,
 * where more items may follow. */
HOT int store(decoder *d, int kind, const field_row *row, char *part, const onnx_field *field,
              const char *at, const char *end, inner_message *inner) {
  char *base = row->held & IN_RARE ? (char *)claim_rare(d, part) : part;
  int held = held_as(row), fresh = held == HELD_LIST;
  long index = -1;
  if (!base) return 0;
  char *slot = base + row->offset;

  if (kind == ONNX_KIND_DIMENSION && row->held & IN_ONEOF) {
    onnx_dimension *dimension = (onnx_dimension *)(void *)part;
    dimension->dim_value = 0;
    dimension->dim_param = NULL;
    if (dimension->rare) dimension->rare->present = 0;
  }
  if (held == HELD_LIST || held == HELD_POINTERS) {
    any_list list = load_list(slot);
    if (list.count == list.capacity) {
      if (!grow_list(d, &list, 1 + count_run(kind, row, at, end), item_size(row))) return 0;
    }
    index = (long)list.count++;
    memcpy(slot, &list, sizeof list);
    slot = d->dry ? (char *)&d->sink : list.data + (size_t)index * item_size(row);
  }
  if (held == HELD_POINTER || held == HELD_POINTERS) {
    char *target = held == HELD_POINTER ? load_pointer(slot) : NULL;
    fresh = !target;
    if (fresh && (target = claim(d, value_size(row))) == NULL) return 0;
    memcpy(slot, &target, sizeof target);
    slot = target;
  }

  if (is_message(row)) { /* a second one merges into the first */
    if (held == HELD_ONE) {
      uint32_t *present = (uint32_t *)(void *)(slot + offsetof(onnx_shape, present));
      d->merged |= (uint8_t)*present;
      *present = 1;
    } else if (!fresh) {
      d->merged = 1;
    }
    if (fresh && !d->dry) clear_part(slot, value_size(row));
    inner->row = row;
    inner->part = slot;
    inner->bytes = field->bytes;
    inner->index = index;
    return 1;
  }
  if (!is_number(row)) {
    *(onnx_string *)(void *)slot = field->bytes;
    return 1;
  }
  uint32_t narrow = (uint32_t)field->value;
  uint64_t value = value_size(row) == 4 ? narrow : field->value;
  if (value_size(row) == 4) memcpy(slot, &narrow, 4);
  if (value_size(row) == 8) memcpy(slot, &value, 8);
  return value || held != HELD_ONE || row->member || mark_present(d, part, row->number);
}

/* Adds a whole field to the unknown bytes, once a message in it has proved sound. */
APART int keep(decoder *d, const field_row *row, char *part, const onnx_field *field,
               onnx_string whole, int late) {
  if (row && is_message(row)) {
    size_t needed = d->needed;
    uint8_t dry = d->dry, merged = d->merged;
    d->dry = 1;
    if (!decode_dry(d, row->type, field->bytes)) return fail_within(d, row, -1);
    d->needed = needed;
    d->dry = dry;
    d->merged = merged;
  }
  onnx_rare *rare = claim_rare(d, part);
  if (!rare) return 0;
  onnx_type *type = (onnx_type *)(void *)part;
  if (row && row->held & IN_ONEOF && type->tensor_type.present) {
    /* It replaces the tensor type. An empty one stands in, having itself replaced those before. */
    memset(&type->tensor_type, 0, sizeof type->tensor_type);
    if (rare->unknown.size && !append_bytes(d, &rare->unknown, slice("\n", 2))) return 0;
    if (rare->trailing) rare->trailing += 2;
  }
  if (late || rare->trailing) rare->trailing += (uint32_t)whole.size;
  return append_bytes(d, &rare->unknown, whole);
}

/* A run of packed numbers. Returns how many, or -1 if they are not whole. */
static long count_packed(const field_row *row, onnx_string run) {
  size_t width = row->type == AS_FLOAT ? 4 : row->type == AS_DOUBLE ? 8 : 0, count = 0, length = 0;
  if (width) return run.size & (width - 1) ? -1 : (long)(run.size >> (width == 4 ? 2 : 3));
  for (size_t i = 0; i < run.size && length < 10; i++) {
    length = run.data[i] & 0x80 ? length + 1 : 0;
    count += !length;
  }
  return length ? -1 : (long)count;
}

/* Any one field, in any form. `last` is the highest number so far. */
APART const char *decode_field(decoder *d, int kind, char *part, const char *at, const char *end,
                               uint32_t *last) {
  onnx_field field;
  const char *next = read_field(at, end, &field, 0);
  const field_row *row = next ? row_for(kind, &field) : NULL;
  long packed = row && is_packed(row, &field) ? count_packed(row, field.bytes) : 0;
  int late = field.number < *last || d->merged, ok = 1;
  if (packed < 0) field.value = 0;
  if (!next || packed < 0) return fail_to_read(d, kind, at, end, &field), (const char *)NULL;
  if (!late) *last = field.number;
  d->inner.row = NULL;
  if (!row || !has_place(row, kind, part)) {
    ok = keep(d, row, part, &field, slice(at, (size_t)(next - at)), late);
    d->inner.row = NULL; /* vetting a message has used it */
  } else if (held_as(row) == HELD_PACKED) {
    ok = append_bytes(d, (onnx_string *)(void *)(part + row->offset), field.bytes);
  } else if (!is_packed(row, &field)) {
    ok = store(d, kind, row, part, &field, next, end, &d->inner);
  } else if (packed) {
    any_list list = load_list(part + row->offset);
    if ((size_t)packed > list.capacity - list.count)
      ok = grow_list(d, &list, (size_t)packed, item_size(row));
    memcpy(part + row->offset, &list, sizeof list);
    for (onnx_string run = field.bytes; ok && next_packed(&run, row, &field);)
      ok = store(d, kind, row, part, &field, end, end, &d->inner);
  }
  return ok ? next : NULL;
}

/* An attribute's type comes after its value, yet says where that goes. */
LEAF int find_attribute_type(decoder *d, onnx_attribute *attribute, const char *at,
                             const char *end) {
  const field_row *type_row = &attribute_rows[14];
  unsigned numbers = 0;
  while (at && at < end) {
    onnx_field field, slow;
    const char *payload = skip_tag(at, end, type_row);
    uint32_t tag = payload ? (uint32_t)type_row->number << 3 : (uint8_t)*at;
    if ((payload || (tag < 0x80 && !(tag & 5))) && SPECIALIZE) {
      at = read_payload(payload ? payload : at + 1, end, tag & 2, &field);
    } else {
      at = read_field(at, end, &slow, 0);
      tag = slow.number << 3 | slow.wire_type;
      field.value = slow.value;
    }
    if (tag == (uint32_t)type_row->number << 3 && is_known_value(type_row, field.value))
      attribute->type = (int32_t)field.value;
    if (tag == (2 << 3 | ONNX_WIRE_FIXED32)) numbers |= ONNX_ATTR_FLOAT;
    if (tag == (3 << 3 | ONNX_WIRE_VARINT)) numbers |= ONNX_ATTR_INT;
  }
  unsigned type = (unsigned)attribute->type;
  return !type || type > ONNX_ATTR_INT || numbers & type || mark_present(d, (char *)attribute, 0);
}

HOT int decode_fields(decoder *d, int kind, int in_order, char *part, const char *at,
                      const char *end) {
  uint32_t last = 0;
  int type = 0, rows = SPECIALIZE && in_order ? messages[kind].count : 0;
  if (kind == ONNX_KIND_ATTRIBUTE) {
    if (!find_attribute_type(d, (onnx_attribute *)(void *)part, at, end)) return 0;
    type = ((onnx_attribute *)(void *)part)->type;
  }
  while (at < end) {
    /* The short cut: try each row in turn, as they come in a canonical file. */
    UNROLL
    for (int i = 0; i < rows; i++) {
      const field_row *row = &messages[kind].rows[i];
      onnx_field field;
      inner_message inner;
      if (!has_place(row, kind, part) || row->type == AS_ATTRIBUTE_TYPE) {
        const char *next = row->type == AS_ATTRIBUTE_TYPE && type ? skip_tag(at, end, row) : NULL;
        if (next && end - next == 1 && *next == type) return 1;
        continue;
      }
      for (const char *next; (next = skip_tag(at, end, row)) != NULL; at = next) {
        if ((next = read_payload(next, end, wire_type_of(row), &field)) == NULL) break;
        if (!store(d, kind, row, part, &field, next, end, &inner)) return 0;
        if (is_message(row) && !descend(d, &inner)) return 0;
        if (next == end) return 1;
        if (last < row->number) last = row->number;
      }
    }
    uint32_t number = last;
    at = decode_field(d, kind, part, at, end, &number);
    if (!at || (d->inner.row && !descend(d, &d->inner))) return 0;
    last = number;
    if (kind == ONNX_KIND_ATTRIBUTE) ((onnx_attribute *)(void *)part)->type = type;
  }
  return 1;
}

#if SPECIALIZE
#define DECODER(KIND)                                                                              \
  APART int decode_##KIND(decoder *d, char *part, const char *at, const char *end) {               \
    return decode_fields(d, ONNX_KIND_##KIND, 1, part, at, end);                                   \
  }
COMMON_KINDS(DECODER)
#endif

APART int decode_any(decoder *d, int kind, char *part, const char *at, const char *end) {
  return decode_fields(d, kind, 0, part, at, end);
}

HOT int decode_message(decoder *d, int kind, char *part, const char *at, const char *end) {
  int ok;
  if (!d->depth_left) return !too_deep(d->ctx);
  d->depth_left--;
  switch (kind) {
#if SPECIALIZE
#define DECODE_CASE(KIND)                                                                          \
  case ONNX_KIND_##KIND: ok = decode_##KIND(d, part, at, end); break;
    COMMON_KINDS(DECODE_CASE)
#endif
  default: ok = decode_any(d, kind, part, at, end);
  }
  d->depth_left++;
  return ok;
}

/* Decodes, or with `needed` only measures. A failure gives its memory back. */
static void *decode(onnx_context *ctx, int kind, onnx_string bytes, size_t *needed) {
  decoder d;
  if (onnx_failed(ctx)) return NULL;
  if (!bytes.data && bytes.size) FAIL(ctx, ONNX_ERROR_ARGUMENT, "the bytes to decode are null");
  if (bytes.size > MAX_MESSAGE_SIZE)
    FAIL(ctx, ONNX_ERROR_LIMIT, "%zu bytes are past protobuf's limit of 2 GiB", bytes.size);
  if (ctx->stuck) return NULL;
  size_t mark = ctx->lasting.used;
  memset(&d, 0, sizeof d);
  d.ctx = ctx;
  d.begin = bytes.data = bytes.size ? bytes.data : "";
  d.end = d.begin + bytes.size;
  d.depth_left = ctx->options.max_depth - ctx->depth;
  d.dry = needed != NULL;
  char *part = claim(&d, messages[kind].size);
  if (needed) {
    decode_dry(&d, kind, bytes);
    *needed = CONTEXT_SIZE + (d.merged ? 4 * (d.needed + 2 * bytes.size) : d.needed);
  } else if (part) {
    decode_message(&d, kind, (char *)memset(part, 0, messages[kind].size), d.begin, d.end);
  }
  if (ctx->stuck) give_back(ctx, &ctx->lasting, mark);
  return ctx->stuck || needed ? NULL : part;
}

static int is_kind(onnx_context *ctx, int kind) {
  if (ctx && (kind < 0 || kind > ONNX_KIND_ENTRY))
    FAIL(ctx, ONNX_ERROR_ARGUMENT, "%d is not the kind of a part", kind);
  return !onnx_failed(ctx);
}

void *onnx_decode_part(onnx_context *ctx, int kind, onnx_string bytes) {
  return is_kind(ctx, kind) ? decode(ctx, kind, bytes, NULL) : NULL;
}

int onnx_decode_model(onnx_context *ctx, const void *data, size_t size, onnx_model **model) {
  size_t mark = onnx_begin(ctx);
  *model = (onnx_model *)decode(ctx, ONNX_KIND_MODEL, slice((const char *)data, size), NULL);
  return onnx_end(ctx, mark);
}

int onnx_decode_tensor(onnx_context *ctx, const void *data, size_t size, onnx_tensor **tensor) {
  size_t mark = onnx_begin(ctx);
  *tensor = (onnx_tensor *)decode(ctx, ONNX_KIND_TENSOR, slice((const char *)data, size), NULL);
  return onnx_end(ctx, mark);
}

int onnx_decoded_size(onnx_context *ctx, int kind, const void *data, size_t size,
                      size_t *buffer_size) {
  size_t mark = onnx_begin(ctx);
  *buffer_size = 0;
  if (is_kind(ctx, kind)) decode(ctx, kind, slice((const char *)data, size), buffer_size);
  return onnx_end(ctx, mark);
}

/* ---- Encoding ----
 * The same walk twice. The first notes the size of each message, in the order of their starts; the
 * second writes. Each function takes the position in the output and returns the next. */

typedef struct size_notes {
  struct size_notes *next;
  uint32_t size[SPECIALIZE ? 1022 : 30];
} size_notes;

enum { NOTES_PER_BLOCK = sizeof(((size_notes *)0)->size) / 4, MAX_HEADER_SIZE = 24 };

typedef struct {
  onnx_context *ctx;
  char *buffer;
  size_t limit; /* past it the buffer goes to the writer; there is room for a header more */
  onnx_writer writer;
  void *user;
  size_notes *notes; /* null when only the total is wanted */
  uint32_t noted, depth_left;
} encoder;

HOT uint64_t encode_message(encoder *e, int writing, int kind, const char *part, uint64_t at);

/* Sends what is in the buffer, and then `more`. */
APART uint64_t flush(encoder *e, uint64_t at, const char *more, size_t size) {
  if (!e->ctx->stuck && ((at && e->writer(e->user, e->buffer, (size_t)at)) ||
                         (size && e->writer(e->user, more, size))))
    FAIL(e->ctx, ONNX_ERROR_IO, "the writer failed");
  return 0;
}

HOT uint64_t put_bytes(encoder *e, int writing, uint64_t at, const char *data, size_t size) {
  if (writing && size > e->limit - (size_t)at) return flush(e, at, data, size);
  if (writing && size) memcpy(e->buffer + (size_t)at, data, size);
  return at + size;
}

/* A tag, and a number or a length. */
HOT uint64_t put_header(encoder *e, int writing, uint64_t at, const field_row *row,
                        uint32_t wire_type, uint64_t value) {
  unsigned tag = (unsigned)row->number << 3 | wire_type;
  if (!writing) {
    at += tag < 0x80 ? 2 : 3;
    if (wire_type == ONNX_WIRE_FIXED32) return at + 3;
    for (; value >= 0x80; value >>= 7) at++;
    return at;
  }
  char *start = e->buffer + (size_t)at, *to = start + write_varint(start, tag);
  if (wire_type != ONNX_WIRE_FIXED32) to += write_varint(to, value);
  for (int i = 0; wire_type == ONNX_WIRE_FIXED32 && i < 4; i++)
    *to++ = (char)((uint32_t)value >> 8 * i);
  at += (size_t)(to - start);
  return at > e->limit ? flush(e, at, NULL, 0) : at;
}

APART void turn_notes(encoder *e) {
  if (!e->notes->next) {
    size_notes *next = (size_notes *)take(e->ctx, &e->ctx->scratch, sizeof *next);
    if (next) next->next = NULL;
    e->notes->next = next;
  }
  e->notes = e->notes->next;
  e->noted = 0;
}

HOT uint64_t load_number(const field_row *row, const char *slot) {
  int32_t narrow;
  uint64_t wide;
  if (value_size(row) == 8) return memcpy(&wide, slot, 8), wide;
  memcpy(&narrow, slot, 4);
  return (uint64_t)(int64_t)narrow;
}

HOT uint64_t put_value(encoder *e, int writing, uint64_t at, const field_row *row,
                       const char *slot) {
  if (is_message(row)) {
    if (e->notes && e->noted == NOTES_PER_BLOCK) turn_notes(e);
    uint32_t *note = e->notes ? &e->notes->size[e->noted++] : NULL;
    if (writing) at = put_header(e, 1, at, row, ONNX_WIRE_BYTES, note ? *note : 0);
    uint64_t end = encode_message(e, writing, row->type, slot, at);
    if (writing) return end;
    if (note) *note = (uint32_t)(end - at);
    return put_header(e, 0, end, row, ONNX_WIRE_BYTES, end - at);
  }
  if (is_number(row) && held_as(row) != HELD_PACKED)
    return put_header(e, writing, at, row, wire_type_of(row), load_number(row, slot));
  const onnx_string *string = (const onnx_string *)(const void *)slot;
  at = put_header(e, writing, at, row, ONNX_WIRE_BYTES, string->size);
  return put_bytes(e, writing, at, string->data, string->size);
}

/* Whether a field that is held in its struct is there to be written. */
HOT int is_set(const field_row *row, const char *slot, const onnx_rare *rare) {
  uint32_t present = rare ? rare->present : 0;
  if (is_message(row)) {
    const onnx_tensor_type *inner = (const onnx_tensor_type *)(const void *)slot;
    if (row->type == ONNX_KIND_TYPE) {
      const onnx_type *type = (const onnx_type *)(const void *)slot;
      if (type->present || type->rare) return 1;
      inner = &type->tensor_type;
    }
    if (row->type != ONNX_KIND_SHAPE && (inner->present || inner->rare || inner->elem_type))
      return 1;
    const onnx_shape *shape =
        row->type == ONNX_KIND_SHAPE ? (const onnx_shape *)(const void *)slot : &inner->shape;
    return shape->present || shape->rare || shape->dim.count;
  }
  if (held_as(row) == HELD_PACKED) return ((const onnx_string *)(const void *)slot)->size != 0;
  if (!is_number(row)) return load_pointer(slot) != NULL;
  return load_number(row, slot) || (row->member ? !(present & 1) : present >> row->number & 1);
}

/* Writes the unknown fields that go before field `number`, or with 0 all that are left. */
APART uint64_t put_unknown(encoder *e, int writing, uint64_t at, int kind, const char *part,
                           onnx_string *left, uint32_t number) {
  int replaced = kind == ONNX_KIND_TYPE &&
                 is_set(&type_rows[0], part + offsetof(onnx_type, tensor_type), NULL);
  onnx_string rest = *left;
  for (onnx_field field; onnx_next_field(&rest, &field); *left = rest) {
    const field_row *row = replaced ? row_for(kind, &field) : NULL;
    if (number && (field.number >= number || left->size <= rare_of(part)->trailing)) return at;
    if (!row || !(row->held & IN_ONEOF))
      at = put_bytes(e, writing, at, left->data, left->size - rest.size);
  }
  if (left->size) FAIL(e->ctx, ONNX_ERROR_ARGUMENT, "a part's unknown bytes are not fields");
  return at;
}

HOT uint64_t put_field(encoder *e, int writing, uint64_t at, int kind, const field_row *row,
                       const char *part, const onnx_rare *rare) {
  const char *base = row->held & IN_RARE ? (const char *)rare : part;
  if (!base || !has_place(row, kind, part)) return at;
  int held = held_as(row), indirect = held == HELD_POINTER || held == HELD_POINTERS;
  const char *slot = base + row->offset;
  size_t count = 1;
  if (held == HELD_LIST || held == HELD_POINTERS) {
    count = load_list(slot).count;
    slot = load_list(slot).data;
  } else if (indirect ? !load_pointer(slot) : !is_set(row, slot, rare)) {
    return at;
  }
  for (; count--; slot += item_size(row))
    at = put_value(e, writing, at, row, indirect ? load_pointer(slot) : slot);
  return at;
}

#if SPECIALIZE
/* For a part without rare fields. */
HOT uint64_t encode_plain(encoder *e, int writing, int kind, const char *part, uint64_t at) {
  int rows = messages[kind].count;
  UNROLL
  for (int i = 0; i < rows; i++)
    at = put_field(e, writing, at, kind, &messages[kind].rows[i], part, NULL);
  return at;
}

#define ENCODER(KIND)                                                                              \
  APART uint64_t measure_##KIND(encoder *e, const char *part, uint64_t at) {                       \
    return encode_plain(e, 0, ONNX_KIND_##KIND, part, at);                                         \
  }                                                                                                \
  APART uint64_t write_##KIND(encoder *e, const char *part, uint64_t at) {                         \
    return encode_plain(e, 1, ONNX_KIND_##KIND, part, at);                                         \
  }
COMMON_KINDS(ENCODER)
#endif

APART uint64_t encode_any(encoder *e, int writing, int kind, const char *part, uint64_t at) {
  onnx_string unknown = onnx_unknown(part);
  for (int i = 0; i < messages[kind].count; i++) {
    const field_row *row = &messages[kind].rows[i];
    if (unknown.size) at = put_unknown(e, writing, at, kind, part, &unknown, row->number);
    at = put_field(e, writing, at, kind, row, part, rare_of(part));
  }
  return unknown.size ? put_unknown(e, writing, at, kind, part, &unknown, 0) : at;
}

HOT uint64_t encode_message(encoder *e, int writing, int kind, const char *part, uint64_t at) {
  if (!writing && (!part || !e->depth_left || e->ctx->stuck)) {
    if (!part) FAIL(e->ctx, ONNX_ERROR_ARGUMENT, "a part to encode is null");
    too_deep(e->ctx);
    return at;
  }
  if (!writing) e->depth_left--;
  switch (rare_of(part) ? -1 : kind) {
#if SPECIALIZE
#define ENCODE_CASE(KIND)                                                                          \
  case ONNX_KIND_##KIND: at = (writing ? write_##KIND : measure_##KIND)(e, part, at); break;
    COMMON_KINDS(ENCODE_CASE)
#endif
  default: at = encode_any(e, writing, kind, part, at);
  }
  if (!writing) e->depth_left++;
  return at;
}

/* The first walk. With `noting`, it leaves the encoder ready for the second. */
static uint64_t measure(encoder *e, onnx_context *ctx, int kind, const void *part, int noting) {
  memset(e, 0, sizeof *e);
  if (onnx_failed(ctx)) return 0;
  size_notes *first = noting ? (size_notes *)take(ctx, &ctx->scratch, sizeof *first) : NULL;
  if (first) first->next = NULL;
  e->ctx = ctx;
  e->notes = first;
  e->depth_left = ctx->options.max_depth - ctx->depth;
  uint64_t size = encode_message(e, 0, kind, (const char *)part, 0);
  if (noting && size > MAX_MESSAGE_SIZE)
    FAIL(ctx, ONNX_ERROR_LIMIT,
         "%lld bytes are past protobuf's limit of 2 GiB: store the weights as external data",
         (long long)size);
  e->notes = first;
  e->noted = 0;
  return size;
}

static void write_measured(encoder *e, int kind, const void *part, void *buffer, size_t limit) {
  if (onnx_failed(e->ctx)) return;
  e->buffer = (char *)buffer;
  e->limit = limit;
  uint64_t at = encode_message(e, 1, kind, (const char *)part, 0);
  if (e->writer) flush(e, at, NULL, 0);
}

static onnx_string encode(onnx_context *ctx, int kind, const void *part) {
  encoder e;
  size_t mark = onnx_begin(ctx), size = (size_t)measure(&e, ctx, kind, part, 1);
  char *buffer = onnx_failed(ctx) ? NULL : (char *)take_array(ctx, &ctx->lasting, size, 1);
  write_measured(&e, kind, part, buffer, size);
  return onnx_end(ctx, mark) ? slice(NULL, 0) : slice(buffer, size);
}

static onnx_string encode_to_scratch(onnx_context *ctx, int kind, const void *part) {
  onnx_toggle_scratch(ctx);
  onnx_string bytes = encode(ctx, kind, part);
  onnx_toggle_scratch(ctx);
  return bytes;
}

int onnx_encode(onnx_context *ctx, int kind, const void *part, onnx_string *bytes) {
  size_t mark = onnx_begin(ctx);
  *bytes = is_kind(ctx, kind) ? encode(ctx, kind, part) : slice(NULL, 0);
  return onnx_end(ctx, mark);
}

int onnx_encode_into(onnx_context *ctx, int kind, const void *part, void *buffer, size_t capacity,
                     size_t *size) {
  encoder e;
  size_t mark = onnx_begin(ctx);
  is_kind(ctx, kind);
  *size = (size_t)measure(&e, ctx, kind, part, 1);
  if (*size > capacity)
    FAIL(ctx, ONNX_ERROR_MEMORY, "%zu bytes do not fit a buffer of %zu", *size, capacity);
  write_measured(&e, kind, part, buffer, capacity);
  return onnx_end(ctx, mark);
}

int onnx_write(onnx_context *ctx, int kind, const void *part, onnx_writer writer, void *user) {
  encoder e;
  size_t mark = onnx_begin(ctx);
  if (is_kind(ctx, kind) && !writer) FAIL(ctx, ONNX_ERROR_ARGUMENT, "the writer is null");
  uint64_t size = measure(&e, ctx, kind, part, 1);
  size_t limit = size > 1 << 20 ? 1 << 16 : 232;
  e.writer = writer;
  e.user = user;
  write_measured(&e, kind, part, onnx_scratch(ctx, limit + MAX_HEADER_SIZE, 1), limit);
  return onnx_end(ctx, mark);
}

int onnx_encoded_size(onnx_context *ctx, int kind, const void *part, uint64_t *size) {
  encoder e;
  size_t mark = onnx_begin(ctx);
  is_kind(ctx, kind);
  *size = measure(&e, ctx, kind, part, 0);
  return onnx_end(ctx, mark);
}

/* ---- Copying, comparing and editing through the encoding ---- */

void *onnx_copy(onnx_context *ctx, int kind, const void *part) {
  size_t mark = onnx_begin(ctx);
  void *copy = is_kind(ctx, kind) ? decode(ctx, kind, encode(ctx, kind, part), NULL) : NULL;
  if (onnx_end(ctx, mark) && ctx) ctx->stuck = 1;
  return copy;
}

int onnx_equal(onnx_context *ctx, int kind, const void *a, const void *b) {
  size_t mark = onnx_begin(ctx);
  int equal = is_kind(ctx, kind) &&
              onnx_same(encode_to_scratch(ctx, kind, a), encode_to_scratch(ctx, kind, b));
  if (!onnx_end(ctx, mark)) return equal;
  if (ctx) ctx->stuck = 1;
  return 0;
}

/* Writes a varint or bytes field, or with null `to` only measures it. */
static size_t write_field(char *to, const onnx_field *field) {
  char header[MAX_HEADER_SIZE];
  int has_bytes = field->wire_type == ONNX_WIRE_BYTES;
  size_t payload = has_bytes ? field->bytes.size : 0;
  size_t size = write_varint(header, (uint64_t)field->number << 3 | (has_bytes ? 2 : 0));
  size += write_varint(header + size, has_bytes ? payload : field->value);
  if (to) memcpy(to, header, size);
  if (to && payload) memcpy(to + size, field->bytes.data, payload);
  return size + payload;
}

void onnx_put_fields(onnx_context *ctx, onnx_string *message, const onnx_field *fields,
                     size_t count) {
  if (!count) return;
  onnx_string rest = *message, after = rest;
  for (onnx_field old; onnx_next_field(&rest, &old) && old.number <= fields->number;) after = rest;
  size_t at = message->size - after.size, size = message->size;
  for (size_t i = 0; i < count; i++) size += write_field(NULL, &fields[i]);
  char *copy = (char *)onnx_alloc(ctx, size, 1);
  if (!copy) return;
  if (at) memcpy(copy, message->data, at);
  for (size_t i = 0; i < count; i++) at += write_field(copy + at, &fields[i]);
  if (after.size) memcpy(copy + at, after.data, after.size);
  *message = slice(copy, size);
}

/* ---- Visiting tensors ---- */

typedef struct {
  onnx_context *ctx;
  onnx_tensor_visitor visit;
  void *user;
  int temporary;
} tensor_walk;

static int may_hold_tensors(const field_row *row) {
  return (row->type <= ONNX_KIND_ATTRIBUTE && row->type != ONNX_KIND_VALUE_INFO) ||
         (row->type >= KIND_FUNCTION && row->type <= KIND_SPARSE);
}

static void visit_part(const tensor_walk *walk, int kind, char *part);

/* Each message among the unknown bytes is decoded, visited and encoded again. The bytes are
 * replaced only if a tensor changed. */
static void visit_unknown(const tensor_walk *walk, int kind, onnx_rare *rare) {
  onnx_context *ctx = walk->ctx;
  tensor_walk inner = {ctx, walk->visit, walk->user, 1};
  any_list out = {NULL, 0, 0};
  onnx_string rest = rare->unknown;
  const char *copied = rest.data, *start = rest.data;
  for (onnx_field field; !ctx->stuck && onnx_next_field(&rest, &field); start = rest.data) {
    const field_row *row = row_for(kind, &field);
    if (!row || !may_hold_tensors(row)) continue;
    size_t mark = onnx_begin(ctx), kept = (size_t)(start - copied);
    onnx_toggle_scratch(ctx);
    char *part = (char *)decode(ctx, row->type, field.bytes, NULL);
    onnx_toggle_scratch(ctx);
    onnx_string before = encode_to_scratch(ctx, row->type, part);
    visit_part(&inner, row->type, part);
    field.bytes = encode_to_scratch(ctx, row->type, part);
    if (!onnx_same(before, field.bytes) &&
        onnx_reserve(ctx, &out, kept + write_field(NULL, &field) + rest.size, 1) && out.data) {
      memcpy(out.data + out.count, copied, kept);
      out.count += (uint32_t)(kept + write_field(out.data + out.count + kept, &field));
      copied = rest.data;
    }
    onnx_end(ctx, mark);
  }
  if (!out.data || ctx->stuck) return;
  size_t tail = (size_t)(rare->unknown.data + rare->unknown.size - copied);
  memcpy(out.data + out.count, copied, tail);
  rare->unknown = slice(out.data, out.count + tail);
}

static void visit_part(const tensor_walk *walk, int kind, char *part) {
  if (!part || !onnx_nest(walk->ctx, 1)) return;
  if (kind == ONNX_KIND_TENSOR)
    walk->visit(walk->ctx, (onnx_tensor *)(void *)part, walk->temporary, walk->user);
  for (size_t i = 0; i < messages[kind].count; i++) {
    const field_row *row = &messages[kind].rows[i];
    if (!may_hold_tensors(row) || !has_place(row, kind, part)) continue;
    any_list list = {part + row->offset, 1, 0};
    if (held_as(row) != HELD_POINTER) list = load_list(list.data);
    for (size_t k = 0; k < list.count; k++) {
      char *item = list.data + k * item_size(row);
      visit_part(walk, row->type, held_as(row) == HELD_LIST ? item : load_pointer(item));
    }
  }
  if (onnx_unknown(part).size) visit_unknown(walk, kind, rare_of(part));
  onnx_nest(walk->ctx, -1);
}

int onnx_visit_tensors(onnx_context *ctx, onnx_model *model, onnx_tensor_visitor visit,
                       void *user) {
  tensor_walk walk = {ctx, visit, user, 0};
  size_t mark = onnx_begin(ctx);
  visit_part(&walk, ONNX_KIND_MODEL, (char *)model);
  return onnx_end(ctx, mark);
}

#ifndef ONNX_NO_STDIO

/* ---- Files ---- */

static void fail_on_file(onnx_context *ctx, const char *verb, const char *path) {
  FAIL(ctx, ONNX_ERROR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

int onnx_load_model(onnx_context *ctx, const char *path, onnx_model **model) {
  size_t mark = onnx_begin(ctx), lasting = ctx ? ctx->lasting.used : 0;
  any_list bytes = {NULL, 0, 0};
  FILE *file = onnx_failed(ctx) ? NULL : fopen(path, "rb");
  *model = NULL;
  if (!file) {
    fail_on_file(ctx, "open", path);
    return onnx_end(ctx, mark);
  }
  long size = fseek(file, 0, SEEK_END) ? 0 : ftell(file); /* a pipe has none */
  if (size > 0 && fseek(file, 0, SEEK_SET)) fail_on_file(ctx, "read", path);
  for (int next; !ctx->stuck && (next = getc(file)) != EOF; size = 0) {
    if (size > 0 && (unsigned long)size > MAX_MESSAGE_SIZE)
      FAIL(ctx, ONNX_ERROR_LIMIT, "%s is past protobuf's limit of 2 GiB", path);
    if (!onnx_reserve(ctx, &bytes, size > 0 ? (size_t)size : 4096, 1) || !bytes.data) break;
    bytes.data[bytes.count++] = (char)next;
    bytes.count += (uint32_t)fread(bytes.data + bytes.count, 1, bytes.capacity - bytes.count, file);
  }
  if (ferror(file)) fail_on_file(ctx, "read", path);
  (void)fclose(file);
  if (!ctx->stuck && onnx_decode_model(ctx, bytes.data, bytes.count, model))
    LOCATE(ctx, "%s: ", path);
  if (ctx->stuck) give_back(ctx, &ctx->lasting, lasting);
  return onnx_end(ctx, mark);
}

static int write_to_file(void *file, const void *data, size_t size) {
  return fwrite(data, 1, size, (FILE *)file) != size;
}

int onnx_save_model(onnx_context *ctx, const onnx_model *model, const char *path) {
  static const char suffix[] = ".onnxc-new";
  size_t mark = onnx_begin(ctx), length = strlen(path);
  int device =
      !strncmp(path, "/dev/", 5) && strncmp(path, "/dev/shm/", 9) != 0; /* not to be replaced */
  char *draft = (char *)onnx_scratch(ctx, length + sizeof suffix, 1);
  if (!draft) return onnx_end(ctx, mark);
  memcpy(draft, path, length + 1);
  if (!device) memcpy(draft + length, suffix, sizeof suffix);
  FILE *file = fopen(draft, "wb");
  if (file && onnx_write(ctx, ONNX_MODEL(model), write_to_file, file) == ONNX_ERROR_IO) {
    onnx_clear(ctx);
    fail_on_file(ctx, "write", path);
  }
  if (!file || fclose(file)) fail_on_file(ctx, "write", path);
  if (device || !file) return onnx_end(ctx, mark);
#ifdef _WIN32 /* rename does not replace there; with the old file gone, the draft must stay */
  if (!ctx->stuck && !remove(path)) {
    if (rename(draft, path)) fail_on_file(ctx, "rename", draft);
    return onnx_end(ctx, mark);
  }
#endif
  if (!ctx->stuck && rename(draft, path)) fail_on_file(ctx, "write", path);
  if (ctx->stuck) (void)remove(draft);
  return onnx_end(ctx, mark);
}

/* ---- Printing ----
 * From the encoded bytes, so that what stays as bytes prints like the rest. */

/* The shorter of two precisions that reads back the same. */
static void print_real(FILE *file, double value, int single) {
  char text[48];
  (void)snprintf(text, sizeof text, "%.*g", single ? 6 : 15, value);
  double back = strtod(text, NULL);
  if ((single ? (double)(float)back : back) != value)
    (void)snprintf(text, sizeof text, "%.*g", single ? 9 : 17, value);
  size_t whole = strspn(text, "-0123456789"), point = strcspn(text + whole, "0123456789e");
  if (value != value)
    (void)fputs("nan", file);
  else if (value - value != 0)
    (void)fputs(value < 0 ? "-inf" : "inf", file);
  else
    (void)fprintf(file, "%.*s%s%s", (int)whole, text, point ? "." : "", text + whole + point);
}

static void print_string(FILE *file, onnx_string string, int is_text) {
  static const char special[] = "\n\r\t\"'\\", escape[] = "nrt\"'\\";
  char out[256];
  size_t size = 0;
  out[size++] = '"';
  for (size_t i = 0, length; i < string.size; i += length) {
    const char *at = string.data + i, *found = *at ? strchr(special, *at) : NULL;
    length = is_text ? onnx_printable(slice(at, string.size - i)) : 0;
    length += !length;
    if (found) {
      out[size++] = '\\';
      out[size++] = escape[found - special];
    } else {
      size = (size_t)(format_text(out + size, out + sizeof out, at, length) - out);
    }
    if (size < sizeof out - 8) continue;
    (void)fwrite(out, 1, size, file);
    size = 0;
  }
  out[size++] = '"';
  (void)fwrite(out, 1, size, file);
}

static void print_scalar(FILE *file, const field_row *row, const onnx_field *field, int indent) {
  static const char attribute_types[][15] = {
      "UNDEFINED",      "FLOAT",      "INT",        "STRING",  "TENSOR", "GRAPH",
      "FLOATS",         "INTS",       "STRINGS",    "TENSORS", "GRAPHS", "SPARSE_TENSOR",
      "SPARSE_TENSORS", "TYPE_PROTO", "TYPE_PROTOS"};
  uint32_t narrow = (uint32_t)field->value;
  float single;
  double real;
  memcpy(&single, &narrow, sizeof single);
  memcpy(&real, &field->value, sizeof real);
  (void)fprintf(file, "%*s%s: ", indent, "", row->name);
  switch (row->type) {
  case AS_FLOAT: print_real(file, (double)single, 1); break;
  case AS_DOUBLE: print_real(file, real, 0); break;
  case AS_INT32: (void)fprintf(file, "%ld", (long)(int32_t)narrow); break;
  case AS_INT64: (void)fprintf(file, "%lld", (long long)field->value); break;
  case AS_UINT64: (void)fprintf(file, "%llu", (unsigned long long)field->value); break;
  case AS_ATTRIBUTE_TYPE: (void)fputs(attribute_types[narrow], file); break;
  case AS_LOCATION: (void)fputs(narrow ? "EXTERNAL" : "DEFAULT", file); break;
  default: print_string(file, field->bytes, row->type == AS_STRING);
  }
  (void)putc('\n', file);
}

static void print_message(onnx_context *ctx, FILE *file, int kind, onnx_string bytes, int indent) {
  if (!onnx_nest(ctx, 1)) return;
  for (onnx_field field; !ctx->stuck && !ferror(file) && onnx_next_field(&bytes, &field);) {
    const field_row *row = row_for(kind, &field);
    if (!row) continue;
    if (is_message(row)) {
      (void)fprintf(file, "%*s%s {\n", indent, "", row->name);
      print_message(ctx, file, row->type, field.bytes, indent + 2);
      (void)fprintf(file, "%*s}\n", indent, "");
    } else if (is_packed(row, &field)) {
      for (onnx_string run = field.bytes; next_packed(&run, row, &field);)
        print_scalar(file, row, &field, indent);
    } else {
      print_scalar(file, row, &field, indent);
    }
  }
  onnx_nest(ctx, -1);
}

int onnx_print(onnx_context *ctx, int kind, const void *part, FILE *file) {
  size_t mark = onnx_begin(ctx);
  if (is_kind(ctx, kind)) print_message(ctx, file, kind, encode_to_scratch(ctx, kind, part), 0);
  if (fflush(file) || ferror(file)) fail_on_file(ctx, "print to", "the stream");
  return onnx_end(ctx, mark);
}

#endif
