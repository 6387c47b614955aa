/* What the operators share that only move elements, whatever their type. Not public.
 *
 * Such an operator has one function that moves. Its kernel gives that function the data. Its rule
 * gives it the sizes that a small integer tensor holds, so that symbols move as numbers would. */
#ifndef ONNXC_OPS_COPY_H
#define ONNXC_OPS_COPY_H

#include "../kernels/copy.h"
#include "types.h"

/* This fails to compile unless a block has two axes for each of a tensor's. */
typedef char onnxi_block_holds_any_tensor[ONNXI_MAX_BLOCK_RANK - 2 * ONNX_MAX_RANK + 1];

/* ---- Axes ---- */

/* The distance in elements between neighbours along an axis. */
static inline size_t onnxi_step_of(const onnx_array *array, int32_t axis) {
  return onnxi_span(array, axis + 1, array->rank);
}

/* The axis of the first input that the attribute `axis` names, as onnxi_axis gives it. */
static inline int32_t onnxi_data_axis(onnx_call *call, int64_t default_axis) {
  int64_t axis = onnx_get_int(NODE(call), "axis", default_axis);
  return onnxi_axis(call, axis, onnx_in(call, 0)->rank);
}

/* A set of axes is an integer with a bit for each. */
static inline int onnxi_set_has_axis(int32_t set, int32_t axis) { return (set >> axis) & 1; }

/* Makes each of `count` axes count from the front, and returns their set. Returns -1 if they are
 * unknown, or refused as out of range or repeated. */
ONNX_LINKAGE int32_t onnxi_pick_axes(onnx_call *call, onnx_size *axes, int64_t count, int32_t rank);

/* ---- For rules ---- */

/* An element of a tensor of real numbers, as an integer: a number, a symbol or unknown. */
ONNX_LINKAGE onnx_size onnxi_item(const onnx_array *array, size_t index);
/* How many of 0, step, 2 * step and so on come before `span`. The step must not be 0. */
ONNX_LINKAGE onnx_size onnxi_count_steps(onnx_call *call, onnx_size span, onnx_size step);

/* Whether an input's number of elements is known, and differs from `expected`. */
static inline int onnxi_count_differs(const onnx_call *call, size_t input, int64_t expected) {
  int64_t count = onnx_array_count(onnx_in(call, input));
  return count >= 0 && count != expected;
}

/* ---- Moves ---- */

typedef struct {
  char *to;
  const char *from;
  int32_t type; /* The type of both sides. It is the tensors' own, unless that is packed. */
  size_t size;  /* The bytes in an element. */
} onnxi_move;

/* Prepares a move from an input to an output, and returns whether there is anything to move. */
typedef int (*onnxi_move_starter)(onnx_call *call, onnxi_move *move, size_t input, size_t output);
/* The starter for kernels. It includes onnx_ready. */
ONNX_LINKAGE int onnxi_move_data(onnx_call *call, onnxi_move *move, size_t input, size_t output);
/* The starter for rules. */
ONNX_LINKAGE int onnxi_move_sizes(onnx_call *call, onnxi_move *move, size_t input, size_t output);

#endif
