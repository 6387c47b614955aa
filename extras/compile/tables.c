/* Float tensors that are held as bytes.
 *
 * DequantizeLinear gets no layer: its result stays in its input's bytes. An elementwise function of
 * such a tensor gets none either, as the host computes it for all 256 bytes. QuantizeLinear then
 * turns that table into one of bytes, and needs no layer if each byte maps to itself. */
#include "../ops/kernels/int8/convert.h"
#include "kernel_text.h"
#include "tensors.h"

#include <math.h>

enum { QDQ_INPUT_X, QDQ_INPUT_SCALE, QDQ_INPUT_ZERO_POINT };

static int is_byte_type(int32_t type) { return type == ONNX_INT8 || type == ONNX_UINT8; }

static int32_t byte_type_of(onnxi_quantization quantization) {
  return quantization.is_signed ? ONNX_INT8 : ONNX_UINT8;
}

int onnxi_same_quantization(onnxi_quantization a, onnxi_quantization b) {
  return a.scale == b.scale && a.zero_point == b.zero_point && a.is_signed == b.is_signed;
}

int onnxi_is_held_as_bytes(const onnxi_tensor *tensor) {
  return tensor->is_quantized || tensor->table;
}

/* ---- Reading scales and zero points ---- */

static const onnxi_tensor *qdq_input(const onnxi_compiler *compiler, const onnx_node *node,
                                     size_t index) {
  if (index >= node->input.count || !node->input.data[index].size) return NULL;
  return onnxi_find_tensor(compiler, node->input.data[index]);
}

static int is_single_constant(const onnxi_tensor *tensor, int32_t type) {
  return tensor->shape.data && tensor->shape.type == type && onnx_array_count(&tensor->shape) == 1;
}

int onnxi_read_quantization(const onnxi_compiler *compiler, const onnx_node *node, int32_t type,
                            onnxi_quantization *quantization) {
  const onnxi_tensor *scale = qdq_input(compiler, node, QDQ_INPUT_SCALE);
  const onnxi_tensor *zero_point = qdq_input(compiler, node, QDQ_INPUT_ZERO_POINT);
  if (!is_byte_type(type) || !scale || !is_single_constant(scale, ONNX_FLOAT)) return 0;
  if (zero_point && !is_single_constant(zero_point, type)) return 0;
  quantization->scale = *(const float *)scale->shape.data;
  quantization->zero_point = 0;
  quantization->is_signed = type == ONNX_INT8;
  if (zero_point)
    onnx_convert(ONNX_INT32, &quantization->zero_point, type, zero_point->shape.data, 1);
  return isnormal(quantization->scale) && quantization->scale > 0;
}

int onnxi_read_quantizer(const onnxi_compiler *compiler, const onnx_node *node,
                         onnxi_quantization *quantization) {
  const onnxi_tensor *zero_point = qdq_input(compiler, node, QDQ_INPUT_ZERO_POINT);
  int64_t type = onnx_get_int(node, "output_dtype", ONNX_UNDEFINED);
  int64_t precision = onnx_get_int(node, "precision", ONNX_UNDEFINED);
  if (type == ONNX_UNDEFINED) type = zero_point ? zero_point->shape.type : (int32_t)ONNX_UINT8;
  if (type != ONNX_INT8 && type != ONNX_UINT8) return 0;
  if (precision != ONNX_UNDEFINED && precision != ONNX_FLOAT) return 0;
  return onnxi_read_quantization(compiler, node, (int32_t)type, quantization);
}

void onnxi_note_quantized_constant(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnx_array *values = &step->inputs[QDQ_INPUT_X]->shape;
  const onnx_array *scales = &step->inputs[QDQ_INPUT_SCALE]->shape;
  const onnxi_tensor *zero_points = onnxi_step_input(step, QDQ_INPUT_ZERO_POINT);
  onnxi_tensor *result = step->outputs[0];
  if (!is_byte_type(values->type) && values->type != ONNX_INT32) return;
  if (scales->type != ONNX_FLOAT || !result || result->shape.type != ONNX_FLOAT) return;
  size_t count = onnxi_elements(scales);
  if (onnx_get_int(step->node, "block_size", 0) || scales->rank > 1 || !count) return;
  if (zero_points && onnxi_elements(&zero_points->shape) != count) return;

  onnxi_quantized_constant *constant =
      (onnxi_quantized_constant *)onnx_scratch(compiler->ctx, 1, sizeof *constant);
  int32_t *zeros = (int32_t *)onnx_scratch(compiler->ctx, count, sizeof *zeros);
  if (!constant || !zeros) return;
  if (zero_points)
    onnx_convert(ONNX_INT32, zeros, zero_points->shape.type, zero_points->shape.data, count);
  constant->values = values;
  constant->scales = (const float *)scales->data;
  constant->zero_points = zeros;
  constant->count = count;
  if (count > 1 && values->rank > 1)
    constant->axis = onnxi_axis(step->call, onnx_get_int(step->node, "axis", 1), values->rank);
  result->quantized_constant = constant;
}

/* ---- Tables ---- */

/* Gives the float that each byte of a tensor stands for. */
static const float *table_of_tensor(onnxi_compiler *compiler, const onnxi_tensor *tensor) {
  if (tensor->table) return tensor->table;
  float *table = (float *)onnx_scratch(compiler->ctx, ONNXI_BYTE_VALUES, sizeof *table);
  if (!table) return NULL;
  uint8_t bytes[ONNXI_BYTE_VALUES];
  for (size_t i = 0; i < ONNXI_BYTE_VALUES; i++) bytes[i] = (uint8_t)i;
  onnxi_dequantize_bytes(&tensor->quantization, bytes, table, ONNXI_BYTE_VALUES);
  return table;
}

/* Gives the one tensor, held as bytes, of which the step's result is a function; or null. */
static const onnxi_tensor *table_argument(const onnxi_step *step) {
  const onnxi_tensor *result = onnxi_step_output(step, 0);
  const onnxi_tensor *argument = NULL;
  if (step->node->output.count != 1 || !result || result->shape.type != ONNX_FLOAT) return NULL;
  for (size_t i = 0; i < step->node->input.count; i++) {
    const onnxi_tensor *input = step->inputs[i];
    if (!input || (input->shape.data && onnx_array_count(&input->shape) == 1)) continue;
    if (!onnxi_is_held_as_bytes(input) || input->shape.rank != result->shape.rank) return NULL;
    if (argument && argument->storage != input->storage) return NULL;
    argument = input;
  }
  return argument;
}

int onnxi_lower_to_table(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!(step->call->op->flags & ONNX_ELEMENTWISE)) return 0;
  const onnxi_tensor *argument = table_argument(step);
  if (!argument) return 0;
  size_t count = step->node->input.count;
  const onnx_array **inputs = onnxi_step_arrays(compiler, step);
  onnx_array *tables = (onnx_array *)onnx_scratch(compiler->ctx, count, sizeof *tables);
  if (!inputs || !tables) return 1;
  for (size_t i = 0; i < count; i++) {
    if (!step->inputs[i] || step->inputs[i]->shape.data) continue;
    const float *table = table_of_tensor(compiler, step->inputs[i]);
    tables[i].type = ONNX_FLOAT;
    tables[i].rank = 1;
    tables[i].dims[0] = ONNXI_BYTE_VALUES;
    memcpy(&tables[i].data, &table, sizeof table); /* A kernel only reads its inputs. */
    inputs[i] = &tables[i];
  }
  onnx_array *const *results = onnxi_compute(compiler, step->node, inputs);
  if (!results) return 1;
  step->outputs[0]->storage = argument->storage;
  step->outputs[0]->table = (const float *)results[0]->data;
  return 1;
}

/* ---- Converting ---- */

/* A layer that turns each element of a tensor into one of another type, in the order it lies in. */
typedef struct {
  const void *x;
  void *y;
  size_t count;
  onnxi_storage *result;
  onnxi_aside aside;
} element_conversion;

static element_conversion begin_conversion(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                           int32_t type) {
  element_conversion conversion;
  onnxi_order order = onnxi_storage_order(tensor->storage);
  conversion.aside = onnxi_begin_aside(compiler);
  conversion.count = onnxi_elements(&tensor->shape);
  conversion.x = onnxi_gather(compiler, tensor->storage, tensor, order);
  size_t size = conversion.count * onnxi_stored_size(type);
  onnxi_buffer *buffer = onnxi_new_buffer(compiler, tensor->name, size);
  conversion.y = onnxi_hand_out(compiler, buffer, 0);
  conversion.result = onnxi_storage_in(compiler, buffer, type, order);
  return conversion;
}

/* A conversion runs forward, so its result may grow into the input by what it gains in size. */
static onnxi_storage *end_conversion(onnxi_compiler *compiler, const element_conversion *conversion,
                                     onnxi_layer *layer, size_t margin) {
  onnxi_allow_overlap(compiler, layer, conversion->y, conversion->x, margin);
  onnxi_end_aside(compiler, conversion->aside);
  return conversion->result;
}

onnxi_storage *onnxi_dequantized_storage(onnxi_compiler *compiler, onnxi_tensor *tensor) {
  element_conversion conversion = begin_conversion(compiler, tensor, ONNX_FLOAT);
  const uint8_t *x = (const uint8_t *)conversion.x;
  float *y = (float *)conversion.y;
  onnxi_layer *layer;
  if (tensor->table) {
    const void *table =
        onnxi_flash_copy(compiler, "table", ONNX_FLOAT, tensor->table, ONNXI_BYTE_VALUES);
    layer = onnxi_emit_look_up_floats(compiler, (const float *)table, x, y, conversion.count);
  } else {
    layer = onnxi_emit_dequantize_bytes(compiler, &tensor->quantization, x, y, conversion.count);
  }
  return end_conversion(compiler, &conversion, layer, conversion.count * (sizeof *y - sizeof *x));
}

static onnxi_storage *quantized_constant_storage(onnxi_compiler *compiler,
                                                 const onnxi_tensor *tensor,
                                                 onnxi_quantization quantization) {
  size_t count = onnxi_elements(&tensor->shape);
  int32_t type = byte_type_of(quantization);
  uint8_t *bytes = (uint8_t *)onnxi_flash_array(compiler, "values", type, count);
  if (!bytes) return NULL;
  onnxi_quantize_floats(&quantization, (const float *)tensor->shape.data, bytes, count);
  return onnxi_storage_in(compiler, onnxi_buffer_of(compiler, bytes), type, ONNXI_PLAIN_ORDER);
}

static int is_identity_table(const uint8_t *table) {
  for (size_t i = 0; i < ONNXI_BYTE_VALUES; i++)
    if (table[i] != i) return 0;
  return 1;
}

static onnxi_storage *requantized_storage(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                          onnxi_quantization quantization) {
  const float *floats = table_of_tensor(compiler, tensor);
  uint8_t bytes[ONNXI_BYTE_VALUES];
  if (!floats) return NULL;
  onnxi_quantize_floats(&quantization, floats, bytes, ONNXI_BYTE_VALUES);
  if (is_identity_table(bytes)) return tensor->storage;

  element_conversion conversion = begin_conversion(compiler, tensor, byte_type_of(quantization));
  const void *table = onnxi_flash_copy(compiler, "table", ONNX_UINT8, bytes, ONNXI_BYTE_VALUES);
  onnxi_layer *layer =
      onnxi_emit_look_up_bytes(compiler, (const uint8_t *)table, (const uint8_t *)conversion.x,
                               (uint8_t *)conversion.y, conversion.count);
  return end_conversion(compiler, &conversion, layer, 0);
}

onnxi_storage *onnxi_quantized_storage(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                       onnxi_quantization quantization) {
  if (tensor->shape.data) return quantized_constant_storage(compiler, tensor, quantization);
  if (onnxi_is_held_as_bytes(tensor)) return requantized_storage(compiler, tensor, quantization);
  element_conversion conversion = begin_conversion(compiler, tensor, byte_type_of(quantization));
  onnxi_layer *layer =
      onnxi_emit_quantize_floats(compiler, &quantization, (const float *)conversion.x,
                                 (uint8_t *)conversion.y, conversion.count);
  return end_conversion(compiler, &conversion, layer, 0);
}

/* ---- QuantizeLinear and DequantizeLinear ---- */

static int refuse_quantization(onnxi_compiler *compiler) {
  return onnxi_cannot_compile(compiler,
                              "an activation must go between float and int8 or uint8, with one "
                              "constant, positive scale and one constant zero point");
}

int onnxi_lower_quantization(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_is(step, "QuantizeLinear DequantizeLinear")) return 0;
  onnxi_tensor *x = step->inputs[QDQ_INPUT_X];
  onnxi_tensor *y = step->outputs[0];
  if (onnxi_step_is(step, "QuantizeLinear")) {
    if (x->shape.type != ONNX_FLOAT ||
        !onnxi_read_quantizer(compiler, step->node, &y->quantization))
      return refuse_quantization(compiler);
    y->storage = onnxi_quantized_storage(compiler, x, y->quantization);
    return 1;
  }
  if (y->shape.type != ONNX_FLOAT ||
      !onnxi_read_quantization(compiler, step->node, x->shape.type, &y->quantization))
    return refuse_quantization(compiler);
  y->is_quantized = 1;
  y->storage = x->storage;
  onnxi_note_input_quantization(compiler, x->storage, y->quantization);
  return 1;
}
