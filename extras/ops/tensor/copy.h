/* What the operators share that only move elements, whatever their type. Not public.
 *
 * Such an operator has one function that moves. Its kernel gives that function the data; its rule
 * gives it the sizes that a small integer tensor holds, so that symbols move as numbers would. */
#ifndef ONNXC_OPS_COPY_H
#define ONNXC_OPS_COPY_H

#include "../runtime/family.h"

/* ---- For rules ---- */

/* An element of a tensor of real numbers, as an integer: a number, a symbol or unknown. */
ONNX_LINKAGE onnx_size onnxi_item(const onnx_array *array, size_t index);
/* Makes `count` axes not negative, and gives a bit for each; or -1 if they are unknown, or refused
 * as out of range or repeated. */
ONNX_LINKAGE int32_t onnxi_pick_axes(onnx_call *call, onnx_size *axes, int64_t count, int32_t rank);
/* How many of 0, step, 2 step... come before `span`. The step is not 0. */
ONNX_LINKAGE onnx_size onnxi_count_steps(onnx_call *call, onnx_size span, onnx_size step);

/* ---- Moves ---- */

typedef struct {
  char *to;
  const char *from;
  int32_t type; /* of both: the tensors' own, unless that is packed */
  size_t size;  /* of an element */
} onnxi_move;

/* Each readies a move from an input to an output, and returns whether there is anything to do. The
 * first is for kernels, and includes onnx_ready; the second is for rules. */
ONNX_LINKAGE int onnxi_move_data(onnx_call *call, onnxi_move *move, size_t input, size_t output);
ONNX_LINKAGE int onnxi_move_sizes(onnx_call *call, onnxi_move *move, size_t input, size_t output);
/* A type of whole bytes that holds every value of `type`. */
ONNX_LINKAGE int32_t onnxi_unpacked_type(int32_t type);
ONNX_LINKAGE const void *onnxi_zero_of(int32_t type);

/* ---- Blocks: elements at regular steps ---- */

typedef struct {
  ptrdiff_t count, to, from; /* the steps are in elements; `from` may be 0 or negative */
} onnxi_block_axis;

typedef struct {
  int32_t rank;
  onnxi_block_axis axes[2 * ONNX_MAX_RANK];
} onnxi_strided_block;

ONNX_LINKAGE void onnxi_add_axis(onnxi_strided_block *block, int64_t count, size_t to, size_t from);
/* Sets the `to` steps so that the axes fill the target in order. */
ONNX_LINKAGE void onnxi_pack_target(onnxi_strided_block *block);
/* No element may be both read and written. Leaves the block empty, for other axes. */
ONNX_LINKAGE void onnxi_copy_block(onnxi_strided_block *block, char *to, const char *from,
                                   size_t size);
ONNX_LINKAGE void onnxi_fill(char *to, const void *element, size_t size, size_t count);

/* The distance in elements between neighbours along an axis. */
static inline size_t onnxi_step_of(const onnx_array *array, int32_t axis) {
  return onnxi_span(array, axis + 1, array->rank);
}

/* memcpy, without a call for the usual elements. */
static inline void onnxi_copy_run(char *to, const char *from, size_t size) {
  if (size == 4)
    memcpy(to, from, 4);
  else if (size == 8)
    memcpy(to, from, 8);
  else if (size == 1)
    *to = *from;
  else
    memcpy(to, from, size);
}

#endif
