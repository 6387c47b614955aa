/* Operators that only move data, and perhaps pad it.
 *
 * Such a node gets no layer. Its own kernel runs on the host, on the locations of its inputs'
 * elements in place of their values, and so says where each element of its result already is. */
#include "tensors.h"

enum { MOVE_PAD_VALUE_INPUT = 2, MOVE_UPDATES_INPUT = 2 };

static int is_standard_node(const onnx_node *node, const char *op_type) {
  return onnx_is(node->op_type, op_type) && onnx_is_default_domain(node->domain);
}

static int has_text_attribute(const onnx_node *node, const char *name, const char *text) {
  return onnx_is(onnx_get_string(node, name, text), text);
}

/* These put a constant where no element of an input goes. */
static int is_padding_node(const onnx_node *node) {
  return is_standard_node(node, "Pad") || is_standard_node(node, "CenterCropPad") ||
         is_standard_node(node, "Trilu");
}

static int is_plain_scatter(const onnx_node *node) {
  int scatters = is_standard_node(node, "ScatterND") || is_standard_node(node, "ScatterElements") ||
                 is_standard_node(node, "Scatter");
  return scatters && has_text_attribute(node, "reduction", "none");
}

static int is_nearest_resize(const onnx_node *node) {
  if (!is_standard_node(node, "Resize") && !is_standard_node(node, "Upsample")) return 0;
  onnx_string transform = onnx_get_string(node, "coordinate_transformation_mode", "");
  return has_text_attribute(node, "mode", "nearest") && !onnx_is(transform, "tf_crop_and_resize");
}

int onnxi_moves_input(const onnx_node *node, size_t index) {
  if (is_standard_node(node, "Concat")) return 1;
  if (is_plain_scatter(node)) return index == 0 || index == MOVE_UPDATES_INPUT;
  if (index != 0) return 0;
  if (is_padding_node(node) || is_nearest_resize(node)) return 1;
  const onnx_operator *op = onnxi_find_operator(node, NULL, 0, onnx_operator_at);
  return op && op->flags & ONNX_MOVES_DATA;
}

/* Whether everything that decides where the elements go is constant. */
static int is_fixed_move(const onnxi_step *step) {
  for (size_t i = 0; i < step->node->input.count; i++) {
    const onnxi_tensor *input = step->inputs[i];
    if (input && !input->shape.data && !onnxi_moves_input(step->node, i)) return 0;
  }
  return onnxi_moves_input(step->node, 0);
}

static onnxi_tensor *moved_input(const onnxi_step *step, size_t index) {
  return onnxi_moves_input(step->node, index) ? step->inputs[index] : NULL;
}

/* ---- The form in which the elements move ---- */

/* Gives the constant that a node pads with, as a tensor of one element. */
static onnxi_tensor *padding_of(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *given = onnxi_step_input(step, MOVE_PAD_VALUE_INPUT);
  if (given && is_standard_node(step->node, "Pad")) return given;
  onnxi_tensor *padding = (onnxi_tensor *)onnx_scratch(compiler->ctx, 1, sizeof *padding);
  void *element = onnx_scratch(compiler->ctx, 1, sizeof(double));
  if (!padding || !element) return NULL;
  float value = onnx_get_float(step->node, "value", 0);
  padding->name = onnx_text("padding");
  padding->shape.type = step->inputs[0]->shape.type;
  padding->shape.data = element;
  onnx_convert(padding->shape.type, element, ONNX_FLOAT, &value, 1);
  return padding;
}

static int pads_with_zero(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnxi_tensor *padding = padding_of(compiler, step);
  return padding && padding->shape.type == ONNX_FLOAT && *(const float *)padding->shape.data == 0;
}

/* Finds one quantization in which all that the node moves can be held without another result.
 * That is the one which the result is given next, or else the one that all inputs share. */
static int find_common_quantization(onnxi_compiler *compiler, const onnxi_step *step,
                                    onnxi_quantization *common) {
  const onnxi_tensor *first = step->inputs[0];
  int any_as_bytes = 0;
  int all_alike = !is_padding_node(step->node) || pads_with_zero(compiler, step);
  for (size_t i = 0; i < step->node->input.count; i++) {
    const onnxi_tensor *input = moved_input(step, i);
    if (!input) continue;
    if (onnxi_is_held_as_bytes(input)) any_as_bytes = 1;
    if (!input->is_quantized || !onnxi_same_quantization(input->quantization, first->quantization))
      all_alike = 0;
  }
  *common = first->quantization;
  if (all_alike || !any_as_bytes) return all_alike;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, 0);
  *common = epilogue.quantization;
  return epilogue.is_quantized;
}

typedef struct {
  int keeps_bytes;  /* The one input's bytes move, and mean what they did. */
  int is_quantized; /* All inputs are first brought to `quantization`. */
  onnxi_quantization quantization;
} move_form;

static move_form choose_move_form(onnxi_compiler *compiler, const onnxi_step *step) {
  move_form form;
  memset(&form, 0, sizeof form);
  size_t sources = is_padding_node(step->node) ? 1 : 0;
  for (size_t i = 0; i < step->node->input.count; i++)
    if (moved_input(step, i)) sources++;
  form.keeps_bytes = sources == 1;
  if (!form.keeps_bytes)
    form.is_quantized = find_common_quantization(compiler, step, &form.quantization);
  return form;
}

static onnxi_storage *storage_to_move(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                      const move_form *form) {
  if (!tensor) return NULL;
  if (form->keeps_bytes) return onnxi_stored(compiler, tensor);
  if (form->is_quantized) return onnxi_quantized_storage(compiler, tensor, form->quantization);
  return onnxi_expanded(compiler, tensor);
}

static void give_move_form(onnxi_tensor *output, const onnxi_tensor *first, const move_form *form) {
  if (form->keeps_bytes) {
    output->is_quantized = first->is_quantized;
    output->quantization = first->quantization;
    output->table = first->table;
  } else {
    output->is_quantized = form->is_quantized;
    output->quantization = form->quantization;
  }
}

/* ---- Moving locations ---- */

static const onnx_array *locations_as_array(onnxi_compiler *compiler, const onnxi_storage *storage,
                                            const onnx_array *shape) {
  const onnxi_location *locations = onnxi_locate_elements(compiler, storage, shape);
  onnx_array *array = (onnx_array *)onnx_scratch(compiler->ctx, 1, sizeof *array);
  if (!array) return NULL;
  *array = *shape;
  array->type = ONNX_INT64;
  memcpy(&array->data, &locations, sizeof locations); /* A kernel only reads its inputs. */
  return array;
}

/* Gives a copy of a node that pads with zero, which is no location. */
static const onnx_node *padding_with_zero(onnx_context *ctx, const onnx_node *node) {
  onnx_toggle_scratch(ctx);
  onnx_node *copy = (onnx_node *)onnx_copy(ctx, ONNX_NODE(node));
  onnx_toggle_scratch(ctx);
  if (!copy) return node;
  onnx_remove_attribute(copy, "value");
  return copy;
}

static void locate_padding(onnxi_compiler *compiler, const onnxi_step *step, const move_form *form,
                           onnx_array *moved) {
  const onnxi_storage *padding = storage_to_move(compiler, padding_of(compiler, step), form);
  if (!padding) return;
  onnxi_location *locations = (onnxi_location *)moved->data;
  size_t count = onnxi_elements(moved);
  for (size_t i = 0; i < count; i++)
    if (!locations[i]) locations[i] = padding->start[ONNXI_PLAIN_ORDER];
}

static void move_locations(onnxi_compiler *compiler, const onnxi_step *step,
                           const move_form *form) {
  const onnx_node *node = step->node;
  const onnx_array **inputs = onnxi_step_arrays(compiler, step);
  const onnxi_storage *model = NULL; /* The results take the type and the order of this one. */
  if (!inputs) return;
  for (size_t i = 0; i < node->input.count; i++) {
    onnxi_tensor *input = moved_input(step, i);
    if (!input) continue;
    const onnxi_storage *storage = storage_to_move(compiler, input, form);
    inputs[i] = locations_as_array(compiler, storage, &input->shape);
    if (!model || !input->shape.data) model = storage;
  }
  if (is_standard_node(node, "Pad")) {
    if (node->input.count > MOVE_PAD_VALUE_INPUT) inputs[MOVE_PAD_VALUE_INPUT] = NULL;
    node = padding_with_zero(compiler->ctx, node);
  }
  onnx_array *const *moved = model ? onnxi_compute(compiler, node, inputs) : NULL;
  if (!moved) return;

  for (size_t i = 0; i < node->output.count; i++) {
    onnxi_tensor *output = step->outputs[i];
    onnxi_storage *storage = onnxi_new_storage(compiler, model->type);
    if (!output || !storage) continue;
    if (is_padding_node(node)) locate_padding(compiler, step, form, moved[i]);
    storage->locations = (const onnxi_location *)moved[i]->data;
    storage->preferred = onnxi_storage_order(model);
    onnxi_find_starts(compiler, storage, &output->shape);
    output->storage = storage;
    give_move_form(output, step->inputs[0], form);
  }
}

int onnxi_lower_move(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!is_fixed_move(step)) return 0;
  move_form form = choose_move_form(compiler, step);
  move_locations(compiler, step, &form);
  return 1;
}
