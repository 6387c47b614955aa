/* What unary.c, binary.c, cast.c and quantize.c share. Not public.
 *
 * Common operators have loops for float. All else goes a few elements at a time through double or
 * int64 on the stack, so it needs no workspace, and may work in place. */
#ifndef ONNXC_OPS_ELEMENTWISE_H
#define ONNXC_OPS_ELEMENTWISE_H

#include "../runtime/family.h"

enum { ONNXI_CHUNK = 16 }; /* so many elements of any type fill whole bytes */
typedef union {
  double reals[ONNXI_CHUNK];
  uint64_t integers[ONNXI_CHUNK]; /* signed ones in two's complement, so that they wrap */
} onnxi_chunk;

#define SMALLER_OF(a, b) ((a) < (b) ? (a) : (b))

/* to[i] = value, for each i below count. Results wait in a local array, so that the compiler
 * vectorizes the loop although `to` may be an operand. */
#define EACH_OF_LANES(width, type, to, count, value)                                               \
  do {                                                                                             \
    size_t done = 0;                                                                               \
    for (type lanes[width]; done + (width) <= (count); done += (width)) {                          \
      for (size_t lane = 0, i = done; lane < (width); lane++, i++) lanes[lane] = (value);          \
      memcpy((to) + done, lanes, sizeof lanes);                                                    \
    }                                                                                              \
    for (size_t i = done; i < (count); i++) (to)[i] = (value);                                     \
  } while (0)
#define EACH_ELEMENT(type, to, count, value)                                                       \
  EACH_OF_LANES(16 / sizeof(type), type, to, count, value)

/* x, times the slope if it is negative. The factor is chosen by a mask, as that vectorizes. */
static inline float onnxi_leaky(float x, float slope) {
  const uint32_t one = 0x3f800000, negative = 0 - (uint32_t)(x < 0);
  uint32_t bits;
  memcpy(&bits, &slope, sizeof bits);
  bits = (bits & negative) | (one & ~negative);
  memcpy(&slope, &bits, sizeof bits);
  return x * slope;
}

/* Sets of data types, a bit for each. */
enum {
  ONNXI_TAKES_REALS = 1 << ONNX_FLOAT | 1 << ONNX_DOUBLE | 1 << ONNX_FLOAT16 | 1 << ONNX_BFLOAT16,
  ONNXI_TAKES_UNSIGNED = 1 << ONNX_UINT8 | 1 << ONNX_UINT16 | 1 << ONNX_UINT32 | 1 << ONNX_UINT64,
  ONNXI_TAKES_INTEGERS =
      ONNXI_TAKES_UNSIGNED | 1 << ONNX_INT8 | 1 << ONNX_INT16 | 1 << ONNX_INT32 | 1 << ONNX_INT64,
  ONNXI_TAKES_NUMBERS = ONNXI_TAKES_REALS | ONNXI_TAKES_INTEGERS,
  ONNXI_TAKES_BOOL = 1 << ONNX_BOOL,
  ONNXI_TAKES_FLOAT8 = 15 << ONNX_FLOAT8E4M3FN,
  ONNXI_TAKES_SIZES =
      1 << ONNX_INT64 | 1 << ONNX_INT32 | ONNXI_TAKES_BOOL /* those of onnxi_out_sizes */
};

static inline int onnxi_type_is_among(int32_t type, int32_t types) {
  return type > 0 && type <= ONNX_INT2 && types >> type & 1;
}

/* Refuses a type that is known, and is not in the set. */
ONNX_LINKAGE int onnxi_takes_type(onnx_call *call, int32_t type, int32_t types);
/* During inference: an element of a small integer or bool tensor, as far as it is known. */
ONNX_LINKAGE onnx_size onnxi_known_element(const onnx_array *array, size_t index);
/* A result of that type as a size: unknown if it does not fit, or would be taken for a symbol. */
ONNX_LINKAGE onnx_size onnxi_fitting_size(int32_t type, int64_t value);

/* onnx_convert, with loops of their own for common pairs, and from or to an element's index. That
 * of a packed type must start a byte. */
ONNX_LINKAGE void onnxi_load_elements(int32_t type, void *to, const onnx_array *from, size_t first,
                                      size_t count);
ONNX_LINKAGE void onnxi_store_elements(const onnx_array *to, size_t first, int32_t type,
                                       const void *from, size_t count);
/* Stores doubles. Without `saturate`, those beyond a float8's range become infinite or NaN. */
ONNX_LINKAGE void onnxi_store_reals(const onnx_array *to, size_t first, const double *from,
                                    size_t count, int saturate);

/* Runs `work` over the elements below `count`: in a range for each thread, if there are many. */
ONNX_LINKAGE void onnxi_split_elements(onnx_call *call, size_t count,
                                       void (*work)(void *job, size_t first, size_t end),
                                       void *job);

#endif
