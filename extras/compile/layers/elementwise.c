/* Lowers the operators that map each element of one tensor, and Cast. They keep their input's
 * order. Those of several inputs are in combining.c. */
#include "../../ops/kernels/small/activations.h"
#include "../../ops/math/binary.h"
#include "../../ops/math/unary.h"
#include "operands.h"

/* The first input and the output of a node. */
typedef struct {
  onnxi_placed x;
  onnxi_placed y;
  size_t count;
} mapped_elements;

static mapped_elements address_mapped_elements(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_order order = onnxi_cheapest_order(compiler, step->inputs[0]);
  mapped_elements elements;
  elements.x = onnxi_read_operand(compiler, step->inputs[0], order);
  elements.y = onnxi_write_operand(compiler, step->outputs[0], order);
  elements.count = onnxi_elements(&elements.x.shape);
  return elements;
}

static void allow_mapping_in_place(onnxi_compiler *compiler, onnxi_layer *layer,
                                   const mapped_elements *elements) {
  int32_t from = elements->x.shape.type;
  int32_t to = elements->y.shape.type;
  if (onnx_data_type_bits(from) == onnx_data_type_bits(to))
    onnxi_allow_in_place(compiler, layer, elements->y.data, elements->x.data);
}

/* ---- Functions of floats ---- */

typedef onnxi_layer *unary_twin(onnxi_compiler *compiler, const onnxi_unary_params *params,
                                const float *x, float *y, size_t count);

static int lower_float_map(onnxi_compiler *compiler, const onnxi_step *step, unary_twin *emit,
                           const onnxi_unary_params *params) {
  mapped_elements elements = address_mapped_elements(compiler, step);
  onnxi_layer *layer = emit(compiler, params, (const float *)elements.x.data,
                            (float *)elements.y.target, elements.count);
  allow_mapping_in_place(compiler, layer, &elements);
  return 1;
}

typedef struct {
  const char *op_type;
  unary_twin *emit;
  /* These two may be null. */
  void (*read_params)(onnx_call *call, onnxi_unary_params *params);
  onnxi_array_function function;
} activation_row;

static const activation_row activation_rows[] = {
    {"Abs", onnxi_emit_abs_floats, NULL, NULL},
    {"Celu", onnxi_emit_celu_floats, onnxi_read_celu, NULL},
    {"Elu", onnxi_emit_selu_floats, onnxi_read_elu, NULL},
    {"Erf", onnxi_emit_array_function_floats, NULL, onnxi_erf_floats},
    {"Exp", onnxi_emit_array_function_floats, NULL, onnxi_exp_floats},
    {"Gelu", onnxi_emit_gelu_floats, NULL, onnxi_erf_floats},
    {"HardSigmoid", onnxi_emit_hard_sigmoid_floats, onnxi_read_hard_sigmoid, NULL},
    {"HardSwish", onnxi_emit_hard_swish_floats, onnxi_read_hard_swish, NULL},
    {"LeakyRelu", onnxi_emit_leaky_relu_floats, onnxi_read_leaky_relu, NULL},
    {"Mish", onnxi_emit_mish_floats, NULL, NULL},
    {"Neg", onnxi_emit_neg_floats, NULL, NULL},
    {"Reciprocal", onnxi_emit_reciprocal_floats, NULL, NULL},
    {"Relu", onnxi_emit_clip_floats, onnxi_read_relu, NULL},
    {"Selu", onnxi_emit_selu_floats, onnxi_read_selu, NULL},
    {"Shrink", onnxi_emit_shrink_floats, onnxi_read_shrink, NULL},
    {"Sigmoid", onnxi_emit_array_function_floats, NULL, onnxi_sigmoid_floats},
    {"Sign", onnxi_emit_sign_floats, NULL, NULL},
    {"Softplus", onnxi_emit_softplus_floats, NULL, NULL},
    {"Softsign", onnxi_emit_softsign_floats, NULL, NULL},
    {"Swish", onnxi_emit_swish_floats, onnxi_read_swish, onnxi_sigmoid_floats},
    {"Tanh", onnxi_emit_array_function_floats, NULL, onnxi_tanh_floats},
    {"ThresholdedRelu", onnxi_emit_thresholded_relu_floats, onnxi_read_thresholded_relu, NULL}};

static int lower_activation(onnxi_compiler *compiler, const onnxi_step *step,
                            const activation_row *row) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  if (onnxi_step_is(step, "Gelu") && onnxi_gelu_is_by_tanh(step->call)) {
    params.function = onnxi_sigmoid_floats;
    return lower_float_map(compiler, step, onnxi_emit_gelu_tanh_floats, &params);
  }
  if (row->read_params) row->read_params(step->call, &params);
  params.function = row->function;
  return lower_float_map(compiler, step, row->emit, &params);
}

typedef struct {
  const char *op_type;
  float (*function)(float x);
} libm_row;

static const libm_row libm_rows[] = {
    {"Acos", acosf},   {"Acosh", acoshf}, {"Asin", asinf},   {"Asinh", asinhf}, {"Atan", atanf},
    {"Atanh", atanhf}, {"Ceil", ceilf},   {"Cos", cosf},     {"Cosh", coshf},   {"Expm1", expm1f},
    {"Floor", floorf}, {"Log", logf},     {"Log1p", log1pf}, {"Round", rintf},  {"Sin", sinf},
    {"Sinh", sinhf},   {"Sqrt", sqrtf},   {"Tan", tanf}};

static int lower_float_test(onnxi_compiler *compiler, const onnxi_step *step) {
  mapped_elements elements = address_mapped_elements(compiler, step);
  const float *x = (const float *)elements.x.data;
  uint8_t *y = (uint8_t *)elements.y.target;
  if (onnxi_step_is(step, "IsNaN")) {
    onnxi_emit_is_nan_floats(compiler, x, y, elements.count);
    return 1;
  }
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_is_inf(step->call, &params);
  onnxi_emit_is_inf_floats(compiler, &params, x, y, elements.count);
  return 1;
}

/* ---- Clip ---- */

static const float *read_bound_of_clip(onnxi_compiler *compiler, onnxi_tensor *bound,
                                       float fallback) {
  if (bound) return (const float *)onnxi_read(compiler, bound, ONNXI_PLAIN_ORDER);
  return (const float *)onnxi_scalar_operand(compiler, "bound", fallback).data;
}

static int lower_float_clip(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *low = onnxi_step_input(step, ONNXI_CLIP_INPUT_MIN);
  onnxi_tensor *high = onnxi_step_input(step, ONNXI_CLIP_INPUT_MAX);
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_clip(step->call, &params);
  int has_computed_bound = (low && !low->shape.data) || (high && !high->shape.data);
  if (!has_computed_bound) {
    if (low) params.low = onnxi_constant_float(low);
    if (high) params.high = onnxi_constant_float(high);
    return lower_float_map(compiler, step, onnxi_emit_clip_floats, &params);
  }
  const float *lowest = read_bound_of_clip(compiler, low, params.low);
  const float *highest = read_bound_of_clip(compiler, high, params.high);
  mapped_elements elements = address_mapped_elements(compiler, step);
  onnxi_layer *layer =
      onnxi_emit_clip_floats_between(compiler, (const float *)elements.x.data, lowest, highest,
                                     (float *)elements.y.target, elements.count);
  allow_mapping_in_place(compiler, layer, &elements);
  return 1;
}

/* Clip(x, low, high) -> Min(Max(x, low), high), with x itself for a lower bound that is left out.
 */
static int lower_integer_clip(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *low = onnxi_step_input(step, ONNXI_CLIP_INPUT_MIN);
  onnxi_tensor *high = onnxi_step_input(step, ONNXI_CLIP_INPUT_MAX);
  onnxi_order order = onnxi_cheapest_order(compiler, step->inputs[0]);
  onnxi_placed x = onnxi_read_operand(compiler, step->inputs[0], order);
  onnxi_placed lowest = low ? onnxi_read_operand(compiler, low, ONNXI_PLAIN_ORDER) : x;
  onnxi_placed highest = high ? onnxi_read_operand(compiler, high, ONNXI_PLAIN_ORDER) : x;
  onnxi_placed y = onnxi_write_operand(compiler, step->outputs[0], order);
  onnxi_combine_operands(compiler, ONNXI_BINARY_MAX, &x, &lowest, &y);
  if (high) onnxi_combine_operands(compiler, ONNXI_BINARY_MIN, &y, &highest, &y);
  return 1;
}

/* ---- Functions of integers, and Cast ---- */

typedef struct {
  const char *op_type;
  onnxi_unary_integer *function;
} integer_map_row;

static const integer_map_row integer_map_rows[] = {
    {"Abs", onnxi_abs_integer},   {"BitwiseNot", onnxi_bitwise_not_integer},
    {"Neg", onnxi_neg_integer},   {"Not", onnxi_not_integer},
    {"Relu", onnxi_relu_integer}, {"Sign", onnxi_sign_integer}};

static int lower_integer_map(onnxi_compiler *compiler, const onnxi_step *step,
                             onnxi_unary_integer *function) {
  mapped_elements elements = address_mapped_elements(compiler, step);
  onnxi_integer_map map;
  map.type = onnxi_integer_type_of(elements.x.shape.type);
  map.params = onnxi_blank_unary_params();
  map.params.sign_bit = onnxi_sign_bit_of(&map.type);
  map.function = function;
  onnxi_layer *layer =
      onnxi_emit_map_integers(compiler, &map, elements.x.data, elements.y.target, elements.count);
  allow_mapping_in_place(compiler, layer, &elements);
  return 1;
}

static int lower_cast(onnxi_compiler *compiler, const onnxi_step *step) {
  int32_t from = step->inputs[0]->shape.type;
  int32_t to = step->outputs[0]->shape.type;
  if (from != ONNX_FLOAT && !onnxi_is_whole_type(from))
    return onnxi_cannot_compile_type(compiler, from);
  if (to != ONNX_FLOAT && !onnxi_is_whole_type(to)) return onnxi_cannot_compile_type(compiler, to);
  mapped_elements elements = address_mapped_elements(compiler, step);
  if (from == to) {
    /* The maximum of a number and itself is a copy. */
    onnxi_combine_operands(compiler, ONNXI_BINARY_MAX, &elements.x, &elements.x, &elements.y);
    return 1;
  }
  onnxi_integer_type from_type = onnxi_integer_type_of(from);
  onnxi_integer_type to_type = onnxi_integer_type_of(to);
  const void *x = elements.x.data;
  void *y = elements.y.target;
  onnxi_layer *layer;
  if (from == ONNX_FLOAT)
    layer = onnxi_emit_cast_from_floats(compiler, &to_type, (const float *)x, y, elements.count);
  else if (to == ONNX_FLOAT)
    layer = onnxi_emit_cast_to_floats(compiler, &from_type, x, (float *)y, elements.count);
  else
    layer = onnxi_emit_cast_integers(compiler, &from_type, &to_type, x, y, elements.count);
  allow_mapping_in_place(compiler, layer, &elements);
  return 1;
}

/* ---- Choosing ---- */

static int lower_unary_of_integers(onnxi_compiler *compiler, const onnxi_step *step) {
  if (onnxi_step_is(step, "Clip")) return lower_integer_clip(compiler, step);
  for (size_t i = 0; i < sizeof integer_map_rows / sizeof *integer_map_rows; i++)
    if (onnxi_step_is(step, integer_map_rows[i].op_type))
      return lower_integer_map(compiler, step, integer_map_rows[i].function);
  return 0;
}

static int lower_unary_of_floats(onnxi_compiler *compiler, const onnxi_step *step) {
  if (onnxi_step_is(step, "Clip")) return lower_float_clip(compiler, step);
  if (onnxi_step_is(step, "IsInf IsNaN")) return lower_float_test(compiler, step);
  for (size_t i = 0; i < sizeof activation_rows / sizeof *activation_rows; i++)
    if (onnxi_step_is(step, activation_rows[i].op_type))
      return lower_activation(compiler, step, &activation_rows[i]);
  for (size_t i = 0; i < sizeof libm_rows / sizeof *libm_rows; i++) {
    if (!onnxi_step_is(step, libm_rows[i].op_type)) continue;
    onnxi_unary_params params = onnxi_blank_unary_params();
    params.float_function = libm_rows[i].function;
    return lower_float_map(compiler, step, onnxi_emit_libm_floats, &params);
  }
  return 0;
}

int onnxi_lower_elementwise(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnxi_tensor *x = onnxi_step_input(step, 0);
  if (!x || !onnxi_step_output(step, 0)) return 0;
  if (onnxi_step_is(step, "Cast CastLike")) return lower_cast(compiler, step);
  if (onnxi_lower_combining(compiler, step)) return 1;
  if (x->shape.type == ONNX_FLOAT) return lower_unary_of_floats(compiler, step);
  if (onnxi_is_whole_type(x->shape.type)) return lower_unary_of_integers(compiler, step);
  return 0;
}
