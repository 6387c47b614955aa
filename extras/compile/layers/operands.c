/* The types and layouts of operands, and the loops that step through them. */
#include "operands.h"

#include "../../ops/math/type_sets.h"

/* ---- Types ---- */

int onnxi_is_whole_type(int32_t type) {
  return onnxi_type_is_among(type, ONNXI_TAKES_INTEGERS | ONNXI_TAKES_BOOL);
}

onnxi_integer_type onnxi_integer_type_of(int32_t type) {
  onnxi_integer_type described;
  described.size = (int)onnx_data_type_bits(type) / 8;
  described.is_signed = onnx_data_type_class(type) == ONNX_CLASS_SIGNED;
  described.is_bool = type == ONNX_BOOL;
  return described;
}

int onnxi_cannot_compile_type(onnxi_compiler *compiler, int32_t type) {
  return onnxi_cannot_compile(compiler, "it has no kernel for %s", onnx_data_type_name(type));
}

float onnxi_constant_float(const onnxi_tensor *tensor) {
  float value;
  onnx_convert(ONNX_FLOAT, &value, tensor->shape.type, tensor->shape.data, 1);
  return value;
}

/* ---- Layouts ---- */

onnxi_placed onnxi_read_operand(onnxi_compiler *compiler, onnxi_tensor *tensor, onnxi_order order) {
  onnxi_placed operand = {onnxi_read(compiler, tensor, order), NULL, tensor->shape, order};
  return operand;
}

onnxi_placed onnxi_write_operand(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                 onnxi_order order) {
  void *target = onnxi_write(compiler, tensor, order);
  onnxi_placed operand = {target, target, tensor->shape, order};
  return operand;
}

onnxi_placed onnxi_scalar_operand(onnxi_compiler *compiler, const char *role, float value) {
  onnxi_placed operand;
  memset(&operand, 0, sizeof operand);
  operand.data = onnxi_flash_copy(compiler, role, ONNX_FLOAT, &value, 1);
  operand.shape.type = ONNX_FLOAT;
  return operand;
}

int32_t onnxi_axis_in_order(int32_t rank, onnxi_order order, int32_t position) {
  if (order == ONNXI_PLAIN_ORDER || position == 0) return position;
  return position == rank - 1 ? 1 : position + 1;
}

size_t onnxi_step_of_axis(const onnx_array *shape, onnxi_order order, int32_t axis) {
  size_t step = 1;
  for (int32_t position = shape->rank - 1; position > 0; position--) {
    int32_t inner_axis = onnxi_axis_in_order(shape->rank, order, position);
    if (inner_axis == axis) break;
    step *= (size_t)shape->dims[inner_axis];
  }
  return step;
}

/* ---- Loops ---- */

static int loop_continues(const onnxi_loop *inner, const onnxi_loop *outer) {
  for (size_t k = 0; k < ONNXI_NEST_OPERANDS; k++)
    if (outer->steps[k] != inner->steps[k] * inner->count) return 0;
  return 1;
}

void onnxi_add_outer_loop(onnxi_loop_list *list, onnxi_loop loop) {
  if (loop.count == 1) return;
  if (list->count && loop_continues(&list->loops[list->count - 1], &loop))
    list->loops[list->count - 1].count *= loop.count;
  else
    list->loops[list->count++] = loop;
}

onnxi_nest onnxi_make_nest(onnxi_compiler *compiler, const char *role,
                           const onnxi_loop_list *list) {
  onnxi_nest nest = {{1, {1, 1, 1}}, 0, NULL};
  if (list->count > 0) nest.row = list->loops[0];
  if (list->count <= 1) return nest;
  nest.depth = (uint32_t)list->count - 1;
  onnxi_loop *outer = ONNXI_FLASH_STRUCTS(compiler, role, onnxi_loop, nest.depth);
  if (outer) memcpy(outer, list->loops + 1, nest.depth * sizeof *outer);
  nest.outer = outer;
  return nest;
}
