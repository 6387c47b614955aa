/* What the lowerings of elementwise operators, reductions and normalizations share. Not public. */
#ifndef ONNXC_COMPILE_OPERANDS_H
#define ONNXC_COMPILE_OPERANDS_H

#include "../../ops/kernels/small/combine.h"
#include "../compiler.h"
#include "../kernel_text.h"

/* ---- Types and layouts (operands.c) ---- */

/* Says whether a type is bool, or an integer of 8 to 64 bits. */
ONNX_LINKAGE int onnxi_is_whole_type(int32_t type);
ONNX_LINKAGE onnxi_integer_type onnxi_integer_type_of(int32_t type);
/* Records that the node cannot be compiled for that type, and returns 1. */
ONNX_LINKAGE int onnxi_cannot_compile_type(onnxi_compiler *compiler, int32_t type);
/* Gives the one element of a constant. */
ONNX_LINKAGE float onnxi_constant_float(const onnxi_tensor *tensor);

/* An operand whose elements have an address and an order. */
typedef struct {
  const void *data;
  void *target; /* This is the same address for an output, and null for an input. */
  onnx_array shape;
  onnxi_order order;
} onnxi_placed;

ONNX_LINKAGE onnxi_placed onnxi_read_operand(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                             onnxi_order order);
ONNX_LINKAGE onnxi_placed onnxi_write_operand(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                              onnxi_order order);
/* Puts one number into flash. */
ONNX_LINKAGE onnxi_placed onnxi_scalar_operand(onnxi_compiler *compiler, const char *role,
                                               float value);
/* Gives the axis of a tensor that comes at `position` in memory, counted from the outside. */
ONNX_LINKAGE int32_t onnxi_axis_in_order(int32_t rank, onnxi_order order, int32_t position);
/* Gives the distance between neighbours along an axis, in elements. */
ONNX_LINKAGE size_t onnxi_step_of_axis(const onnx_array *shape, onnxi_order order, int32_t axis);

/* Loops from the inside out. A list starts with a count of 0. */
typedef struct {
  size_t count;
  onnxi_loop loops[ONNX_MAX_RANK + 1];
} onnxi_loop_list;

/* Adds a loop around the others, or merges it with the last if it continues that. */
ONNX_LINKAGE void onnxi_add_outer_loop(onnxi_loop_list *list, onnxi_loop loop);
/* The outer loops go to flash, under the name `role`. */
ONNX_LINKAGE onnxi_nest onnxi_make_nest(onnxi_compiler *compiler, const char *role,
                                        const onnxi_loop_list *list);

/* ---- Operators of several inputs (combining.c) ---- */

/* Adds a layer for y = a op b, where the operation is one of ops/math/binary.h. */
ONNX_LINKAGE void onnxi_combine_operands(onnxi_compiler *compiler, int operation,
                                         const onnxi_placed *a, const onnxi_placed *b,
                                         const onnxi_placed *y);
ONNX_LINKAGE onnxi_lowering onnxi_lower_combining;

/* ---- Softmax and the normalizations (normalizing.c) ---- */

/* Gives the cheapest order for lines of `x`, and changes them from plain order to that one. */
ONNX_LINKAGE onnxi_order onnxi_order_for_lines(onnxi_compiler *compiler, const onnxi_tensor *x,
                                               onnxi_lines *lines);
ONNX_LINKAGE onnxi_lowering onnxi_lower_normalizing;

#endif
