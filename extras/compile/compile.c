/* The compiler's driver. It visits the nodes in order, has each one lowered to layers, and gathers
 * every cause why some cannot be. */
#include "tensors.h"

#include <ctype.h>

static onnxi_lowering *const lowerings[] = {
    onnxi_lower_quantization,     onnxi_lower_move,         onnxi_lower_to_table,
    onnxi_lower_integer_products, onnxi_lower_integer_math, onnxi_lower_products,
    onnxi_lower_windows,          onnxi_lower_elementwise,  onnxi_lower_reductions,
    onnxi_lower_recurrent,        onnxi_lower_trees,        onnxi_lower_gather};

/* ---- Tensors ---- */

/* A tensor has an unknown rank until its source has been compiled. */
static onnxi_tensor *tensor_named(onnxi_compiler *compiler, onnx_string name) {
  if (!name.size) return NULL;
  void **entry = onnx_map_put(compiler->ctx, &compiler->tensors, name);
  if (!entry) return NULL;
  if (*entry) return (onnxi_tensor *)*entry;
  onnxi_tensor *tensor = (onnxi_tensor *)onnx_scratch(compiler->ctx, 1, sizeof *tensor);
  if (!tensor) return NULL;
  tensor->name = name;
  onnxi_blank_array(&tensor->shape);
  *entry = tensor;
  return tensor;
}

static int has_fixed_shape(const onnx_array *array) {
  return array->kind == ONNX_IS_TENSOR && !array->optional && onnx_array_count(array) >= 0;
}

/* Gives why generated code cannot hold a value, or null if it can. */
static const char *why_not_storable(const onnx_array *array) {
  int class_of_type = onnx_data_type_class(array->type);
  int is_integer = class_of_type == ONNX_CLASS_SIGNED || class_of_type == ONNX_CLASS_UNSIGNED;
  int is_whole_integer = is_integer && onnx_data_type_bits(array->type) >= 8;
  if (array->kind != ONNX_IS_TENSOR || array->optional) return "is not a tensor";
  if (array->type != ONNX_FLOAT && array->type != ONNX_BOOL && !is_whole_integer)
    return "has a type other than float, bool and the integers of whole bytes";
  if (!has_fixed_shape(array)) return "has a size that depends on the data";
  if (onnx_array_count(array) > ONNXI_MAX_COMPUTED_ELEMENTS) return "has more than 2^24 elements";
  return NULL;
}

static void declare_input(onnxi_compiler *compiler, const onnx_value_info *info) {
  onnxi_tensor *tensor = tensor_named(compiler, info->name);
  if (!tensor || tensor->shape.data) return;
  onnx_array declared;
  onnxi_array_of_type(compiler->ctx, &declared, &info->type);
  if (declared.type && declared.kind == ONNX_IS_TENSOR && !has_fixed_shape(&declared)) {
    /* An open size has been refused already. What else reads as unknown is a size of 0. */
    if (!compiler->refusals.count)
      onnxi_add_refusal(compiler, "input '%.*s' is empty, or has a rank above %d",
                        ONNX_FORMAT(info->name), ONNX_MAX_RANK);
    return;
  }
  const char *cause = why_not_storable(&declared);
  if (cause)
    onnxi_add_refusal(compiler, "input '%.*s' %s", ONNX_FORMAT(info->name), cause);
  else
    tensor->shape = declared;
}

static void declare_weight(onnxi_compiler *compiler, const onnx_tensor *weight) {
  onnxi_tensor *tensor = tensor_named(compiler, weight->name);
  onnx_toggle_scratch(compiler->ctx);
  const onnx_array *array = onnx_array_from_tensor(compiler->ctx, weight);
  onnx_toggle_scratch(compiler->ctx);
  if (tensor && array) tensor->shape = *array;
}

static void declare_tensors(onnxi_compiler *compiler) {
  const onnx_graph *graph = compiler->model->graph;
  for (size_t i = 0; i < graph->initializer.count; i++)
    declare_weight(compiler, graph->initializer.data[i]);
  for (size_t i = 0; i < graph->input.count; i++) declare_input(compiler, graph->input.data[i]);
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->output.count; k++) tensor_named(compiler, node->output.data[k]);
    for (size_t k = 0; k < node->input.count; k++) {
      onnxi_tensor *input = tensor_named(compiler, node->input.data[k]);
      if (!input) continue;
      input->reader_count++;
      input->last_reader = i;
    }
  }
  for (size_t i = 0; i < graph->output.count; i++) {
    onnxi_tensor *output = tensor_named(compiler, graph->output.data[i]->name);
    if (!output) {
      onnx_fail(compiler->ctx, ONNX_ERROR_INVALID, "output %zu has no name", i);
      return;
    }
    output->reader_count++;
    output->is_output = 1;
  }
  onnx_string rest = onnx_unknown(graph);
  onnx_string sparse;
  if (onnx_next_bytes(&rest, ONNX_FIELD_GRAPH_SPARSE_INITIALIZER, &sparse))
    onnxi_add_refusal(compiler, "the graph has sparse initializers");
}

/* ---- One node ---- */

static onnxi_tensor **tensors_named(onnxi_compiler *compiler, const onnx_strings *names) {
  onnxi_tensor **tensors =
      (onnxi_tensor **)onnx_scratch(compiler->ctx, names->count, sizeof *tensors);
  if (!tensors) return NULL;
  for (size_t i = 0; i < names->count; i++) tensors[i] = tensor_named(compiler, names->data[i]);
  return tensors;
}

typedef struct {
  int any_unknown; /* Its source was refused, so there is nothing more to learn here. */
  int any_computed;
} input_survey;

static input_survey survey_inputs(const onnxi_step *step) {
  input_survey survey = {0, 0};
  for (size_t i = 0; i < step->node->input.count; i++) {
    const onnxi_tensor *input = step->inputs[i];
    if (input && input->shape.rank < 0) survey.any_unknown = 1;
    if (input && !input->shape.data) survey.any_computed = 1;
  }
  return survey;
}

/* Refuses a node that could not be compiled whatever its inputs were, and then gives 0. */
static int may_be_compiled(onnxi_compiler *compiler, const onnxi_step *step) {
  onnx_subgraph_cursor cursor = {NULL, NULL, 0};
  const char *cause = NULL;
  if (!step->call)
    cause = "the operator is unknown at this opset";
  else if (onnx_next_subgraph(step->node, &cursor))
    cause = "an operator with a subgraph cannot be compiled";
  else if (step->call->op->flags & ONNX_RANDOM)
    cause = "a random operator cannot be compiled";
  else if (!onnxi_understands_attributes(compiler, step->node))
    cause = "it has an attribute that the operator lacks, or one of another type";
  if (cause) onnxi_cannot_compile(compiler, "%s", cause);
  return !cause;
}

/* Turns a rule's or a kernel's failure into a refusal, so that the other nodes are still seen. */
static void refuse_for_failure(onnxi_compiler *compiler) {
  onnx_context *ctx = compiler->ctx;
  int code = onnx_failed(ctx);
  if (code != ONNX_ERROR_INVALID && code != ONNX_ERROR_UNSUPPORTED) return;
  char cause[sizeof(onnx_status)];
  onnxi_format(cause, sizeof cause, "%s", onnx_message(ctx));
  onnx_clear(ctx);
  onnxi_cannot_compile(compiler, "%s", cause);
}

/* Only inference counts work. A failure here comes again from the rule, or does not matter. */
static onnx_size count_node_work(onnx_call *call) {
  call->mode = ONNXI_CALL_INFERS;
  onnx_size work = onnxi_apply_rule(call) ? call->work : 0;
  call->mode = ONNXI_CALL_PLANS;
  if (onnx_failed(call->ctx) != ONNX_ERROR_MEMORY) onnx_clear(call->ctx);
  return work;
}

static void compute_constants(onnxi_compiler *compiler, const onnxi_step *step) {
  onnx_call *call = step->call;
  call->mode = ONNXI_CALL_RUNS;
  if (!onnxi_apply_rule(call)) return;
  for (size_t i = 0; i < step->node->output.count; i++) {
    if (!call->outputs[i] || onnx_array_count(call->outputs[i]) <= ONNXI_MAX_CONSTANT_ELEMENTS)
      continue;
    onnxi_cannot_compile(compiler, "its constant result has more than 2^28 elements");
    return;
  }
  if (!onnxi_apply_kernel(call)) return;
  for (size_t i = 0; i < step->node->output.count; i++) {
    if (!step->outputs[i]) continue;
    if (has_fixed_shape(call->outputs[i]))
      step->outputs[i]->shape = *call->outputs[i];
    else
      onnxi_cannot_compile(compiler, "output %zu is not a tensor", i);
  }
  if (onnxi_step_is(step, "DequantizeLinear")) onnxi_note_quantized_constant(compiler, step);
}

/* Gives the outputs the shapes that the rule found. It says whether any of them has elements. */
static int take_output_shapes(onnxi_compiler *compiler, const onnxi_step *step) {
  int has_elements = 0;
  for (size_t i = 0; i < step->node->output.count; i++) {
    const onnx_array *shape = step->call->outputs[i];
    if (!shape) continue;
    const char *cause = why_not_storable(shape);
    if (cause) {
      onnxi_cannot_compile(compiler, "output %zu %s", i, cause);
      return 0;
    }
    step->outputs[i]->shape = *shape;
    step->outputs[i]->shape.data = NULL;
    if (onnxi_elements(shape))
      has_elements = 1;
    else /* An empty tensor is a constant. */
      step->outputs[i]->shape.data = onnx_scratch(compiler->ctx, 1, 1);
  }
  return has_elements;
}

static void refuse_without_kernel(onnxi_compiler *compiler, const onnxi_step *step) {
  enum { SHOWN_INPUTS = 4, SHAPE_TEXT_SIZE = 48 };
  char inputs[SHOWN_INPUTS * (SHAPE_TEXT_SIZE + sizeof ", constant ")] = "";
  size_t size = 0;
  for (size_t i = 0; i < step->node->input.count && i < SHOWN_INPUTS; i++) {
    char shape[SHAPE_TEXT_SIZE];
    if (!step->inputs[i]) continue;
    onnx_describe_array(&step->inputs[i]->shape, shape, sizeof shape);
    const char *separator = size ? ", " : "";
    const char *kind = step->inputs[i]->shape.data ? "constant " : "";
    size += onnxi_format(inputs + size, sizeof inputs - size, "%s%s%s", separator, kind, shape);
  }
  onnxi_cannot_compile(compiler, "generated code has no kernel for it on (%s)", inputs);
}

static void lower_step(onnxi_compiler *compiler, const onnxi_step *step) {
  compiler->work = count_node_work(step->call);
  if (!onnxi_apply_rule(step->call) || !take_output_shapes(compiler, step)) return;
  for (size_t i = 0; i < sizeof lowerings / sizeof *lowerings; i++)
    if (lowerings[i](compiler, step)) return;
  refuse_without_kernel(compiler, step);
}

/* A refused node's outputs get buffers that nothing writes, so that later nodes are still tried. */
static void stand_in_for_outputs(onnxi_compiler *compiler, const onnxi_step *step) {
  for (size_t i = 0; i < step->node->output.count; i++) {
    onnxi_tensor *output = step->outputs[i];
    if (output && output->shape.rank >= 0 && !output->shape.data && !output->storage)
      onnxi_write(compiler, output, ONNXI_PLAIN_ORDER);
  }
}

/* These read only the shape or the type of a tensor that is computed. */
static int reads_no_computed_values(const onnxi_step *step) {
  const onnxi_tensor *first = onnxi_step_input(step, 0);
  if (onnxi_step_is(step, "CastLike")) return first && first->shape.data;
  return onnxi_step_is(step, "Shape Size");
}

/* The first pass computes what is constant, so that a layer can look ahead to any constant. */
typedef enum { CONSTANTS_PASS, LAYERS_PASS } compile_pass;

static void visit_node(onnxi_compiler *compiler, size_t index, compile_pass pass) {
  const onnx_node *node = compiler->model->graph->node.data[index];
  onnxi_step step = {node, NULL, 0, NULL, NULL};
  step.inputs = tensors_named(compiler, &node->input);
  step.outputs = tensors_named(compiler, &node->output);
  if (!step.inputs || !step.outputs) return;
  input_survey survey = survey_inputs(&step);
  if (pass == CONSTANTS_PASS && survey.any_computed) return;

  size_t refusals_before = compiler->refusals.count;
  compiler->absorbed[index] = 1;
  compiler->node = node;
  compiler->at_hand.count = 0;
  compiler->reads_quantized = 0;
  step.call = onnxi_host_call(compiler, node, onnxi_step_arrays(compiler, &step));
  if (step.call) step.opset = step.call->opset;
  if (onnx_failed(compiler->ctx) || !may_be_compiled(compiler, &step) || survey.any_unknown) return;
  if (survey.any_computed && !reads_no_computed_values(&step))
    lower_step(compiler, &step);
  else
    compute_constants(compiler, &step);
  refuse_for_failure(compiler);
  if (compiler->refusals.count > refusals_before) stand_in_for_outputs(compiler, &step);
}

static void visit_nodes(onnxi_compiler *compiler, compile_pass pass) {
  size_t count = compiler->model->graph->node.count;
  for (size_t i = 0; i < count && !onnx_failed(compiler->ctx); i++)
    if (!compiler->absorbed[i]) visit_node(compiler, i, pass);
}

/* ---- The whole model ---- */

static void validate_outputs(onnxi_compiler *compiler) {
  const onnx_value_infos *outputs = &compiler->model->graph->output;
  for (size_t i = 0; i < outputs->count; i++) {
    const onnxi_tensor *output = onnxi_find_tensor(compiler, outputs->data[i]->name);
    if (output->shape.rank < 0 && compiler->refusals.count) continue;
    const char *cause = why_not_storable(&output->shape);
    if (cause) onnxi_add_refusal(compiler, "output '%.*s' %s", ONNX_FORMAT(output->name), cause);
  }
}

static void lower_model(onnxi_compiler *compiler, const onnx_compile_options *options) {
  onnx_context *ctx = compiler->ctx;
  compiler->absorbed = (uint8_t *)onnx_scratch(ctx, compiler->model->graph->node.count, 1);
  declare_tensors(compiler);
  if (onnx_failed(ctx)) return;
  onnxi_open_inputs(compiler);
  visit_nodes(compiler, CONSTANTS_PASS);
  visit_nodes(compiler, LAYERS_PASS);
  if (onnx_failed(ctx)) return;
  validate_outputs(compiler);
  if (!compiler->refusals.count) onnxi_close_outputs(compiler, options);
}

static void fail_for_refusals(onnx_context *ctx, const onnx_strings *refusals) {
  char first[sizeof(onnx_status)];
  size_t size = onnxi_min_size(refusals->data[0].size, sizeof first - 1);
  memcpy(first, refusals->data[0].data, size);
  first[size] = '\0';
  if (refusals->count == 1)
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, "the model cannot be compiled: %s", first);
  else
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
              "the model cannot be compiled, for %u causes; the first: %s",
              (unsigned)refusals->count, first);
}

static void report_layers(const onnxi_compiler *compiler, onnx_compiled *compiled) {
  size_t prefix = strlen("onnxi_");
  if (!onnx_reserve(compiler->ctx, &compiled->layers, compiler->layers.count,
                    sizeof *compiled->layers.data))
    return;
  for (size_t i = 0; i < compiler->layers.count; i++) {
    const onnxi_layer *layer = compiler->layers.data[i];
    onnx_compiled_layer *row = &compiled->layers.data[compiled->layers.count++];
    row->name = layer->name;
    row->op_type = layer->op_type;
    row->kernel = layer->kernel + prefix;
    row->multiply_accumulates = layer->multiply_accumulates;
    row->live_bytes = layer->live_bytes;
    row->float_fallback = layer->float_fallback != 0;
  }
}

static void write_program(onnxi_compiler *compiler, onnx_compiled *compiled) {
  onnxi_plan_arena(compiler);
  if (onnx_failed(compiler->ctx)) return;
  compiled->header = onnxi_write_header(compiler);
  compiled->source = onnxi_write_source(compiler);
  compiled->arena_size = compiler->arena_size;
  compiled->weight_bytes = compiler->weight_bytes;
  report_layers(compiler, compiled);
}

static int is_c_name(const char *name) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  return *name && !isdigit((unsigned char)*name) && !name[strspn(name, allowed)];
}

int onnx_compile(onnx_context *ctx, const onnx_model *model, const onnx_compile_options *options,
                 onnx_compiled *compiled) {
  static const onnx_compile_options defaults = {NULL, NULL, 0, NULL, 0};
  size_t mark = onnx_begin(ctx);
  if (!options) options = &defaults;
  onnxi_compiler compiler;
  memset(&compiler, 0, sizeof compiler);
  memset(compiled, 0, sizeof *compiled);
  compiler.ctx = ctx;
  compiler.name = options->name ? options->name : "model";
  if (!model || !model->graph) onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the model has no graph");
  if (!is_c_name(compiler.name))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the name '%s' is not a C identifier", compiler.name);
  if (!strcmp(compiler.name, "onnxi") || !strncmp(compiler.name, "onnxi_", strlen("onnxi_")))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the name '%s' is kept for the kernels", compiler.name);

  if (!onnx_failed(ctx)) onnxi_prepare_model(&compiler, model, options);
  if (compiler.model && !onnx_failed(ctx)) lower_model(&compiler, options);
  if (!onnx_failed(ctx) && compiler.refusals.count) fail_for_refusals(ctx, &compiler.refusals);
  if (!onnx_failed(ctx)) write_program(&compiler, compiled);
  if (onnx_failed(ctx)) memset(compiled, 0, sizeof *compiled);
  compiled->notices = compiler.notices;
  compiled->refusals = compiler.refusals;
  return onnx_end(ctx, mark);
}
