/* Integers of any width, and bools: single operations and casts. They are widened to 64 bits one at
 * a time, as in unary.h, since models hold few of them. Not public. */
#ifndef ONNXC_KERNELS_SMALL_INTEGERS_H
#define ONNXC_KERNELS_SMALL_INTEGERS_H

#include "../unary.h"

typedef struct {
  int size; /* This is in bytes. */
  int is_signed;
  int is_bool;
} onnxi_integer_type;

static inline uint64_t onnxi_sign_bit_of(const onnxi_integer_type *type) {
  return type->is_signed ? ONNXI_SIGN_BIT : 0;
}

ONNX_LINKAGE uint64_t onnxi_load_integer(const onnxi_integer_type *type, const void *array,
                                         size_t index);
/* The value wraps around, except that a bool says whether it is nonzero. */
ONNX_LINKAGE void onnxi_store_integer(const onnxi_integer_type *type, void *array, size_t index,
                                      uint64_t value);

/* ---- One pair. Those of binary.h have the same form ---- */

typedef uint64_t onnxi_binary_integer(uint64_t a, uint64_t b, uint64_t sign_bit);

ONNX_LINKAGE onnxi_binary_integer onnxi_add_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_sub_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_mul_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_max_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_min_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_and_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_or_integer;
ONNX_LINKAGE onnxi_binary_integer onnxi_xor_integer;

/* What the kernels that broadcast or reduce apply to each pair. */
typedef struct {
  onnxi_integer_type type;
  uint64_t (*function)(uint64_t a, uint64_t b, uint64_t sign_bit);
} onnxi_integer_operation;

/* ---- Loops. `y` may equal `x` if their elements have one size ---- */

typedef struct {
  onnxi_integer_type type;
  onnxi_unary_params params;
  uint64_t (*function)(const onnxi_unary_params *params, uint64_t x);
} onnxi_integer_map;

ONNX_LINKAGE void onnxi_map_integers(const onnxi_integer_map *map, const void *x, void *y,
                                     size_t count);

/* These convert as onnx_convert does. */
ONNX_LINKAGE void onnxi_cast_integers(const onnxi_integer_type *from, const onnxi_integer_type *to,
                                      const void *x, void *y, size_t count);
ONNX_LINKAGE void onnxi_cast_to_floats(const onnxi_integer_type *from, const void *x, float *y,
                                       size_t count);
ONNX_LINKAGE void onnxi_cast_from_floats(const onnxi_integer_type *to, const float *x, void *y,
                                         size_t count);

#endif
