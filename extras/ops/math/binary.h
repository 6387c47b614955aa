/* What binary.c, binary_elements.c, where.c and the compiler share. Not public. */
#ifndef ONNXC_OPS_BINARY_H
#define ONNXC_OPS_BINARY_H

#include "../kernels/binary.h"
#include "elementwise.h"

/* The operations. The tests below depend on their order. */
enum {
  /* These take any number of inputs. */
  ONNXI_BINARY_MAX,
  ONNXI_BINARY_MEAN,
  ONNXI_BINARY_MIN,
  ONNXI_BINARY_SUM,
  /* These take two numbers. */
  ONNXI_BINARY_ADD,
  ONNXI_BINARY_DIV,
  ONNXI_BINARY_MOD,
  ONNXI_BINARY_FMOD,
  ONNXI_BINARY_MUL,
  ONNXI_BINARY_POW,
  ONNXI_BINARY_PRELU,
  ONNXI_BINARY_SUB,
  /* These take two integers. */
  ONNXI_BINARY_BITWISE_AND,
  ONNXI_BINARY_BITWISE_OR,
  ONNXI_BINARY_BITWISE_XOR,
  ONNXI_BINARY_SHIFT_LEFT,
  ONNXI_BINARY_SHIFT_RIGHT,
  /* These take two bools. */
  ONNXI_BINARY_AND,
  ONNXI_BINARY_OR,
  ONNXI_BINARY_XOR,
  /* These compare. */
  ONNXI_BINARY_EQUAL,
  ONNXI_BINARY_GREATER,
  ONNXI_BINARY_GREATER_OR_EQUAL,
  ONNXI_BINARY_LESS,
  ONNXI_BINARY_LESS_OR_EQUAL
};

static inline int onnxi_binary_is_variadic(int operation) { return operation <= ONNXI_BINARY_SUM; }
static inline int onnxi_binary_gives_bool(int operation) { return operation >= ONNXI_BINARY_AND; }
static inline int onnxi_binary_compares(int operation) { return operation >= ONNXI_BINARY_EQUAL; }

static inline int onnxi_binary_divides(int operation) {
  return operation >= ONNXI_BINARY_DIV && operation <= ONNXI_BINARY_FMOD;
}

ONNX_LINKAGE int onnxi_binary_operation(onnx_call *call);
/* Returns the second input in the shape in which it broadcasts, which may be kept in `view`. */
ONNX_LINKAGE const onnx_array *onnxi_second_operand(onnx_call *call, onnx_array *view);

/* Combines two integers, with `sign_bit` as in kernels/unary.h. A divisor must not be zero. */
ONNX_LINKAGE uint64_t onnxi_combine_integers(int operation, uint64_t a, uint64_t b,
                                             uint64_t sign_bit);

/* ---- During inference ---- */

/* Combines two elements of that type, each of which may be a symbol or unknown. */
ONNX_LINKAGE onnx_size onnxi_combine_sizes(onnx_call *call, int operation, int32_t type,
                                           onnx_size a, onnx_size b);
/* Returns what is known of the operand's element that broadcasts to element `index` of y. */
ONNX_LINKAGE onnx_size onnxi_broadcast_element(const onnx_array *operand, const onnx_array *y,
                                               size_t index);
/* This is onnxi_out_sizes for output 0, but returns null if no input's elements are known. */
ONNX_LINKAGE onnx_size *onnxi_derived_sizes(onnx_call *call);

#endif
