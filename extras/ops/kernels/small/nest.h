/* Nested loops that step through up to three tensors at once. The compiler works them out from the
 * shapes, for broadcasting and for reductions. Not public. */
#ifndef ONNXC_KERNELS_SMALL_NEST_H
#define ONNXC_KERNELS_SMALL_NEST_H

#include "../kernel.h"

enum { ONNXI_NEST_OPERANDS = 3, ONNXI_MAX_NEST_DEPTH = 12 };

typedef struct {
  uint32_t count;    /* This is never 0. */
  uint32_t steps[3]; /* There is one for each operand, in elements. */
} onnxi_loop;

/* A kernel runs the innermost loop itself, once for each position of the outer ones. */
typedef struct {
  onnxi_loop row;
  uint32_t depth;
  const onnxi_loop *outer; /* These are `depth` loops, from the inside out. */
} onnxi_nest;

typedef struct {
  size_t at[ONNXI_NEST_OPERANDS]; /* The index at which the row starts in each operand. */
  uint32_t turns[ONNXI_MAX_NEST_DEPTH];
} onnxi_nest_cursor;

ONNX_LINKAGE void onnxi_first_row(const onnxi_nest *nest, onnxi_nest_cursor *cursor);
/* Returns 0 after the last row. */
ONNX_LINKAGE int onnxi_next_row(const onnxi_nest *nest, onnxi_nest_cursor *cursor);

#endif
