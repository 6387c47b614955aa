/* Lowers the operators whose inputs broadcast: arithmetic, comparisons, logic and Where. */
#include "../../ops/kernels/small/activations.h"
#include "../../ops/math/binary.h"
#include "operands.h"

#include <math.h>

/* ---- Broadcasting ---- */

static size_t size_from_end(const onnx_array *shape, int32_t from_end) {
  return from_end <= shape->rank ? (size_t)shape->dims[shape->rank - from_end] : 1;
}

/* Says whether an input of lower rank varies along both the channels and the positions of `y`. Such
 * an input has no order that suits channels last. */
static int straddles_channels(const onnx_array *input, const onnx_array *y) {
  if (input->rank >= y->rank) return 0;
  size_t channels = size_from_end(input, y->rank - 1);
  return channels > 1 && onnxi_elements(input) > channels;
}

/* Gives the cheapest order of the first input that is computed and is as large as the output. */
static onnxi_order order_of_combining(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnx_array *y = &step->outputs[0]->shape;
  const onnxi_tensor *leader = NULL;
  for (size_t i = 0; i < step->node->input.count; i++) {
    const onnxi_tensor *input = step->inputs[i];
    if (straddles_channels(&input->shape, y)) return ONNXI_PLAIN_ORDER;
    int is_full =
        input->shape.rank == y->rank && onnxi_elements(&input->shape) == onnxi_elements(y);
    if (!leader && is_full && !input->shape.data) leader = input;
  }
  return leader ? onnxi_cheapest_order(compiler, leader) : ONNXI_PLAIN_ORDER;
}

static onnxi_placed read_broadcast_input(onnxi_compiler *compiler, const onnxi_step *step,
                                         size_t index, onnxi_order order) {
  onnxi_tensor *input = step->inputs[index];
  if (input->shape.rank < step->outputs[0]->shape.rank) order = ONNXI_PLAIN_ORDER;
  return onnxi_read_operand(compiler, input, order);
}

static uint32_t broadcast_step(const onnxi_placed *input, int32_t from_end) {
  if (size_from_end(&input->shape, from_end) == 1) return 0;
  return (uint32_t)onnxi_step_of_axis(&input->shape, input->order, input->shape.rank - from_end);
}

/* The loops over floats need a row whose steps are 0 or 1, and not all 0. */
static int is_contiguous_row(const onnxi_loop *loop) {
  uint32_t largest = 0;
  for (size_t k = 0; k < ONNXI_NEST_OPERANDS; k++)
    if (loop->steps[k] > largest) largest = loop->steps[k];
  return largest == 1;
}

static onnxi_nest broadcast_nest(onnxi_compiler *compiler, const onnxi_placed *inputs, size_t count,
                                 const onnxi_placed *y) {
  const onnxi_loop single_element = {1, {1, 1, 1}};
  onnxi_loop_list list;
  list.count = 0;
  for (int32_t position = y->shape.rank - 1; position >= 0; position--) {
    int32_t axis = onnxi_axis_in_order(y->shape.rank, y->order, position);
    onnxi_loop loop = {(uint32_t)y->shape.dims[axis], {0, 0, 0}};
    if (loop.count == 1) continue;
    for (size_t k = 0; k < count; k++)
      loop.steps[k] = broadcast_step(&inputs[k], y->shape.rank - axis);
    if (list.count == 0 && !is_contiguous_row(&loop)) list.loops[list.count++] = single_element;
    onnxi_add_outer_loop(&list, loop);
  }
  return onnxi_make_nest(compiler, "loops", &list);
}

static int has_layout_of(const onnxi_placed *input, const onnxi_placed *y) {
  return input->shape.type == y->shape.type &&
         onnxi_elements(&input->shape) == onnxi_elements(&y->shape);
}

static void allow_combining_in_place(onnxi_compiler *compiler, onnxi_layer *layer,
                                     const onnxi_placed *inputs, size_t count,
                                     const onnxi_placed *y) {
  for (size_t k = 0; k < count; k++)
    if (has_layout_of(&inputs[k], y))
      onnxi_allow_in_place(compiler, layer, y->data, inputs[k].data);
}

/* ---- One layer ---- */

typedef struct {
  int operation;
  int outcomes; /* Only a comparison has these. */
  onnxi_binary_floats *of_floats;
  onnxi_binary_integer *of_integer;
} combining_row;

static const combining_row combining_rows[] = {
    {ONNXI_BINARY_MAX, 0, onnxi_max_floats, onnxi_max_integer},
    {ONNXI_BINARY_MEAN, 0, onnxi_add_floats, NULL},
    {ONNXI_BINARY_MIN, 0, onnxi_min_floats, onnxi_min_integer},
    {ONNXI_BINARY_SUM, 0, onnxi_add_floats, NULL},
    {ONNXI_BINARY_ADD, 0, onnxi_add_floats, onnxi_add_integer},
    {ONNXI_BINARY_DIV, 0, onnxi_div_floats, onnxi_div_integer},
    {ONNXI_BINARY_MOD, 0, NULL, onnxi_mod_integer},
    {ONNXI_BINARY_FMOD, 0, NULL, onnxi_fmod_integer},
    {ONNXI_BINARY_MUL, 0, onnxi_mul_floats, onnxi_mul_integer},
    {ONNXI_BINARY_POW, 0, onnxi_powf_floats, onnxi_pow_integer},
    {ONNXI_BINARY_PRELU, 0, onnxi_prelu_floats, NULL},
    {ONNXI_BINARY_SUB, 0, onnxi_sub_floats, onnxi_sub_integer},
    {ONNXI_BINARY_BITWISE_AND, 0, NULL, onnxi_and_integer},
    {ONNXI_BINARY_BITWISE_OR, 0, NULL, onnxi_or_integer},
    {ONNXI_BINARY_BITWISE_XOR, 0, NULL, onnxi_xor_integer},
    {ONNXI_BINARY_AND, 0, NULL, onnxi_and_integer},
    {ONNXI_BINARY_OR, 0, NULL, onnxi_or_integer},
    {ONNXI_BINARY_XOR, 0, NULL, onnxi_xor_integer},
    {ONNXI_BINARY_EQUAL, ONNXI_IF_EQUAL, NULL, NULL},
    {ONNXI_BINARY_GREATER, ONNXI_IF_GREATER, NULL, NULL},
    {ONNXI_BINARY_GREATER_OR_EQUAL, ONNXI_IF_GREATER | ONNXI_IF_EQUAL, NULL, NULL},
    {ONNXI_BINARY_LESS, ONNXI_IF_LESS, NULL, NULL},
    {ONNXI_BINARY_LESS_OR_EQUAL, ONNXI_IF_LESS | ONNXI_IF_EQUAL, NULL, NULL}};

/* Gives null if the operation has no kernel for that type. */
static const combining_row *find_combining_row(int operation, int32_t type) {
  for (size_t i = 0; i < sizeof combining_rows / sizeof *combining_rows; i++) {
    const combining_row *row = &combining_rows[i];
    if (row->operation != operation) continue;
    if (type == ONNX_FLOAT && (row->outcomes || row->of_floats)) return row;
    if (onnxi_is_whole_type(type) && (row->outcomes || row->of_integer)) return row;
  }
  return NULL;
}

/* The bounds clamp a sum of floats. */
static void emit_combining(onnxi_compiler *compiler, const combining_row *row,
                           const onnxi_placed *pair, const onnxi_placed *y, float low, float high) {
  onnxi_nest nest = broadcast_nest(compiler, pair, 2, y);
  const void *a = pair[0].data;
  const void *b = pair[1].data;
  void *to = y->target;
  onnxi_layer *layer;
  if (pair[0].shape.type != ONNX_FLOAT) {
    onnxi_integer_operation operation = {onnxi_integer_type_of(pair[0].shape.type),
                                         row->of_integer};
    if (row->outcomes)
      layer = onnxi_emit_compare_integers(compiler, &operation.type, &nest, row->outcomes, a, b,
                                          (uint8_t *)to);
    else
      layer = onnxi_emit_broadcast_integers(compiler, &operation, &nest, a, b, to);
  } else if (row->outcomes) {
    layer = onnxi_emit_compare_floats(compiler, &nest, row->outcomes, (const float *)a,
                                      (const float *)b, (uint8_t *)to);
  } else {
    onnxi_float_operation operation = {row->of_floats, low, high};
    layer = onnxi_emit_broadcast_floats(compiler, &operation, &nest, (const float *)a,
                                        (const float *)b, (float *)to);
  }
  allow_combining_in_place(compiler, layer, pair, 2, y);
}

void onnxi_combine_operands(onnxi_compiler *compiler, int operation, const onnxi_placed *a,
                            const onnxi_placed *b, const onnxi_placed *y) {
  const combining_row *row = find_combining_row(operation, a->shape.type);
  const onnxi_placed pair[2] = {*a, *b};
  if (row)
    emit_combining(compiler, row, pair, y, -INFINITY, INFINITY);
  else
    onnxi_cannot_compile_type(compiler, a->shape.type);
}

/* ---- Operators of two inputs ---- */

static int is_constant_without_zeros(const onnx_array *array) {
  if (!array->data) return 0;
  onnxi_integer_type type = onnxi_integer_type_of(array->type);
  for (size_t i = 0; i < onnxi_elements(array); i++)
    if (onnxi_load_integer(&type, array->data, i) == 0) return 0;
  return 1;
}

/* Squares and cubes are common, and much faster as products. Returns 0 for any other power. */
static int lower_small_power(onnxi_compiler *compiler, const onnxi_step *step, onnxi_order order) {
  const onnxi_tensor *exponent = step->inputs[1];
  if (!exponent->shape.data || onnxi_elements(&exponent->shape) != 1) return 0;
  float power = onnxi_constant_float(exponent);
  if (power != 2 && power != 3) return 0;
  onnxi_placed x = read_broadcast_input(compiler, step, 0, order);
  onnxi_placed y = onnxi_write_operand(compiler, step->outputs[0], order);
  if (power == 2) {
    onnxi_combine_operands(compiler, ONNXI_BINARY_MUL, &x, &x, &y);
    return 1;
  }
  onnxi_layer *layer = onnxi_emit_cube_floats(compiler, (const float *)x.data, (float *)y.target,
                                              onnxi_elements(&y.shape));
  allow_combining_in_place(compiler, layer, &x, 1, &y);
  return 1;
}

static void convert_exponents(onnxi_compiler *compiler, onnxi_placed *exponents) {
  size_t count = onnxi_elements(&exponents->shape);
  onnxi_integer_type type = onnxi_integer_type_of(exponents->shape.type);
  float *floats = (float *)onnxi_layer_workspace(compiler, count * sizeof(float));
  onnxi_emit_cast_to_floats(compiler, &type, exponents->data, floats, count);
  exponents->data = floats;
  exponents->shape.type = ONNX_FLOAT;
}

static int lower_pair(onnxi_compiler *compiler, const onnxi_step *step, const combining_row *row) {
  int32_t type = step->inputs[0]->shape.type;
  const onnx_array *second = &step->inputs[1]->shape;
  onnxi_order order = order_of_combining(compiler, step);
  int is_float_power = row->operation == ONNXI_BINARY_POW && type == ONNX_FLOAT;
  if (is_float_power && lower_small_power(compiler, step, order)) return 1;
  int converts = is_float_power && onnxi_is_whole_type(second->type);
  if (second->type != type && !converts)
    return onnxi_cannot_compile(compiler, "it has no kernel for %s with an exponent of %s",
                                onnx_data_type_name(type), onnx_data_type_name(second->type));
  int divides_integers = onnxi_binary_divides(row->operation) && type != ONNX_FLOAT;
  if (divides_integers && !is_constant_without_zeros(second))
    return onnxi_cannot_compile(compiler, "an integer divisor must be a constant without zeros");

  onnxi_placed pair[2];
  pair[0] = read_broadcast_input(compiler, step, 0, order);
  pair[1] = read_broadcast_input(compiler, step, 1, order);
  onnx_array view;
  pair[1].shape = *onnxi_second_operand(step->call, &view);
  if (converts) convert_exponents(compiler, &pair[1]);

  int clamps = row->operation == ONNXI_BINARY_ADD && type == ONNX_FLOAT;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, clamps ? ONNXI_FUSE_CLAMP : 0);
  onnxi_absorb(compiler, &epilogue);
  onnxi_placed y = onnxi_write_operand(compiler, epilogue.result, order);
  emit_combining(compiler, row, pair, &y, epilogue.low, epilogue.high);
  return 1;
}

/* ---- Operators of any number of inputs, which the output accumulates ---- */

static int lower_variadic(onnxi_compiler *compiler, const onnxi_step *step, int operation) {
  size_t count = step->node->input.count;
  onnxi_order order = order_of_combining(compiler, step);
  onnxi_placed *inputs = (onnxi_placed *)onnx_scratch(compiler->ctx, count, sizeof *inputs);
  if (!inputs) return 1;
  for (size_t i = 0; i < count; i++) inputs[i] = read_broadcast_input(compiler, step, i, order);
  onnxi_placed y = onnxi_write_operand(compiler, step->outputs[0], order);
  if (count == 1) {
    /* The maximum of a number and itself is a copy. */
    onnxi_combine_operands(compiler, ONNXI_BINARY_MAX, inputs, inputs, &y);
    return 1;
  }
  for (size_t i = 1; i < count; i++)
    onnxi_combine_operands(compiler, operation, i == 1 ? inputs : &y, &inputs[i], &y);
  if (operation == ONNXI_BINARY_MEAN) {
    onnxi_placed terms = onnxi_scalar_operand(compiler, "terms", (float)count);
    onnxi_combine_operands(compiler, ONNXI_BINARY_DIV, &y, &terms, &y);
  }
  return 1;
}

/* ---- Where ---- */

static int lower_where(onnxi_compiler *compiler, const onnxi_step *step) {
  int32_t type = step->outputs[0]->shape.type;
  if (type != ONNX_FLOAT && !onnxi_is_whole_type(type))
    return onnxi_cannot_compile_type(compiler, type);
  onnxi_order order = order_of_combining(compiler, step);
  onnxi_placed inputs[ONNXI_NEST_OPERANDS];
  for (size_t i = 0; i < ONNXI_NEST_OPERANDS; i++)
    inputs[i] = read_broadcast_input(compiler, step, i, order);
  onnxi_placed y = onnxi_write_operand(compiler, step->outputs[0], order);
  onnxi_nest nest = broadcast_nest(compiler, inputs, ONNXI_NEST_OPERANDS, &y);
  size_t size = (size_t)onnx_data_type_bits(type) / 8;
  onnxi_layer *layer =
      onnxi_emit_select_elements(compiler, &nest, size, (const uint8_t *)inputs[0].data,
                                 inputs[1].data, inputs[2].data, y.target);
  allow_combining_in_place(compiler, layer, inputs, ONNXI_NEST_OPERANDS, &y);
  return 1;
}

int onnxi_lower_combining(onnxi_compiler *compiler, const onnxi_step *step) {
  if (onnxi_step_is(step, "Where")) return lower_where(compiler, step);
  if (!onnxi_step_is(step, "Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater "
                           "GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub "
                           "Sum Xor"))
    return 0;
  int operation = onnxi_binary_operation(step->call);
  int32_t type = step->inputs[0]->shape.type;
  const combining_row *row = find_combining_row(operation, type);
  if (!row) return onnxi_cannot_compile_type(compiler, type);
  if (onnxi_binary_is_variadic(operation)) return lower_variadic(compiler, step, operation);
  return lower_pair(compiler, step, row);
}
