/* Shape inference inside the optimizer. Each step is inferred just before the passes see it, and
 * what is known of a value is kept with that value in the optimizer's index. */
#include "simplifier.h"

enum {
  FACTS_STACK_INPUTS = 8, /* A step with more inputs or outputs needs scratch memory. */
  FACTS_STACK_OUTPUTS = 2,
  /* Each visit adds to the inference's budget of nodes, since a body is inferred again at every
   * visit of the steps around it. */
  FACTS_NODES_PER_VISIT = 16
};

/* What a value's `user` points to. */
typedef struct {
  onnx_array array;
  const onnx_tensor *constant; /* the value's, when these facts were made */
} value_facts;

/* Attaches facts to a value, and shows their type and shape to the core's passes. */
static void publish_facts(onnx_value *value, value_facts *facts) {
  const onnx_array *array = &facts->array;
  value->user = facts;
  facts->constant = value->constant;
  if (value->constant) return;
  value->dims = array->dims;
  if (array->kind == ONNX_IS_TENSOR && !array->optional) {
    value->elem_type = array->type;
    value->rank = array->rank;
  } else {
    value->elem_type = 0;
    value->rank = -1;
  }
}

/* ---- The values of subgraphs ---- */

void onnxi_record_body(onnxi_inference *inference, const onnx_graph *graph,
                       const onnxi_facts *facts) {
  onnx_context *ctx = inference->ctx;
  onnx_map *bodies = &((onnxi_simplifier *)(void *)inference)->bodies;
  onnx_string key = {(const char *)&graph, sizeof graph};
  onnx_map *values = (onnx_map *)onnx_map_get(bodies, key);
  if (!values) {
    /* A map only borrows its keys. */
    char *lasting_key = (char *)onnx_scratch(ctx, 1, key.size);
    values = (onnx_map *)onnx_scratch(ctx, 1, sizeof *values);
    if (!lasting_key || !values) return;
    memcpy(lasting_key, key.data, key.size);
    key.data = lasting_key;
    void **entry = onnx_map_put(ctx, bodies, key);
    if (entry) *entry = values;
  }
  *values = facts->values;
}

const onnx_array *onnxi_known_in_body(onnx_rewriter *rw, const onnx_value *value) {
  onnx_string key = {(const char *)&value->graph, sizeof value->graph};
  const onnx_map *values = (const onnx_map *)onnx_map_get(&SIMPLIFIER(rw)->bodies, key);
  if (!values) return NULL;
  return (const onnx_array *)onnx_map_get(values, value->name);
}

/* ---- Values that no rule describes ---- */

/* Takes from a declaration only what can be trusted. Sizes that are declared with one name each get
 * their own symbol, since exporters reuse names freely. */
static void facts_from_declaration(onnx_rewriter *rw, const onnx_value *value, onnx_array *array) {
  onnxi_array_of_type(rw->ctx, array, value->info ? &value->info->type : NULL);
  onnxi_symbols *symbols = &SIMPLIFIER(rw)->inference.symbols;
  int is_tensor = array->kind == ONNX_IS_TENSOR;

  /* The input of a body may change its shape from one iteration to the next. */
  int is_body_input = !value->producer && value->graph != rw->model->graph;
  if (is_body_input && is_tensor) {
    const onnx_array *fed = onnxi_known_in_body(rw, value);
    array->rank = fed ? fed->rank : -1;
  }

  /* A number where the producer's input has an open size is likely that of the exporter's sample.
   */
  const onnx_value *source = onnx_input(value->producer, 0);
  for (int32_t i = 0; i < array->rank; i++) {
    int is_open_in_source = i < source->rank && onnx_dim(source, i) < 0;
    if (!is_body_input && !is_open_in_source && array->dims[i] >= 0) continue;
    array->dims[i] = ONNX_UNKNOWN;
    if (is_tensor) array->dims[i] = onnxi_fresh_symbol(symbols);
    if (!value->producer && !is_body_input) onnxi_assume_nonzero(symbols, array->dims[i]);
  }
}

const onnx_array *onnxi_known(onnx_rewriter *rw, const onnx_value *value) {
  static const onnx_array unknown = {0, -1, {0}, NULL, ONNX_IS_TENSOR, 0, 0, 0, -1, NULL, NULL};
  value_facts *facts = (value_facts *)value->user;
  if (facts && facts->constant == value->constant) return &facts->array;
  if (!value->name.size || (value->producer && !value->constant)) return &unknown;

  /* The facts of constants and inputs are made when they are first asked for. */
  const onnx_array *of_constant = NULL;
  if (value->constant)
    of_constant = onnxi_facts_of_tensor(&SIMPLIFIER(rw)->inference, value->constant);
  facts = (value_facts *)onnx_scratch(rw->ctx, 1, sizeof *facts);
  if (!facts) return &unknown;
  if (of_constant)
    facts->array = *of_constant;
  else
    facts_from_declaration(rw, value, &facts->array);

  onnx_value *writable; /* Keeping the facts does not change what the value is. */
  memcpy(&writable, &value, sizeof writable);
  publish_facts(writable, facts);
  return &facts->array;
}

/* ---- Inferring a step ---- */

typedef struct {
  onnx_rewriter *rw;
  const onnx_step *step;
} step_resolver;

/* Gives the step's bodies what is known of the values around them. */
static const onnx_array *resolve_at_step(void *user, onnx_string name) {
  const step_resolver *resolver = (const step_resolver *)user;
  const onnx_value *value = onnx_value_at(resolver->step, name);
  if (!value) return NULL;
  return onnxi_known(resolver->rw, value);
}

/* A rule would take an attribute without a type for one that is left out. */
static int step_has_untyped_attribute(const onnx_step *step) {
  if (step->opset) return 0; /* The optimizer takes no such node for a standard operator. */
  for (size_t i = 0; i < step->node->attribute.count; i++)
    if (step->node->attribute.data[i].type == ONNX_ATTR_UNDEFINED) return 1;
  return 0;
}

/* Returns whether the step has a rule. */
static int apply_rule_to_step(onnx_rewriter *rw, const onnx_step *step, const onnx_array **inputs,
                              onnx_array **outputs) {
  onnxi_inference *inference = &SIMPLIFIER(rw)->inference;
  step_resolver resolver = {rw, step};
  onnxi_facts scope = {
      {{NULL, 0, 0}, NULL, 0, 0}, NULL, &rw->model->opset_import, 0, resolve_at_step, &resolver};
  inference->nodes_left += FACTS_NODES_PER_VISIT;
  if (step_has_untyped_attribute(step)) return 0;
  return onnxi_infer_node(inference, &scope, step->node, inputs, outputs);
}

/* Whether `found` says no more than `old`. A symbol that this visit made up says nothing. */
static int adds_no_facts(const onnxi_symbols *symbols, size_t old_symbol_count,
                         const onnx_array *old, const onnx_array *found) {
  if (old->type != found->type || old->rank != found->rank) return 0;
  if (old->kind != found->kind || old->count != found->count || found->items) return 0;
  if ((old->data == NULL) != (found->data == NULL)) return 0;
  if ((old->sizes == NULL) != (found->sizes == NULL)) return 0;
  for (int32_t i = 0; i < found->rank; i++) {
    if (old->dims[i] == found->dims[i]) continue;
    if (!onnxi_is_newer(symbols, found->dims[i], old_symbol_count)) return 0;
  }
  if (!found->sizes) return 1;
  return memcmp(old->sizes, found->sizes, onnxi_elements(found) * sizeof(onnx_size)) == 0;
}

/* The old facts stay unless there is news, so that their symbols keep matching those of others. */
static void update_facts(onnx_rewriter *rw, onnx_value *value, onnx_array *found,
                         size_t old_symbol_count) {
  const onnxi_symbols *symbols = &SIMPLIFIER(rw)->inference.symbols;
  const value_facts *old = (const value_facts *)value->user;
  if (!found->type && value->info) found->type = value->info->type.tensor_type.elem_type;
  if (old && adds_no_facts(symbols, old_symbol_count, &old->array, found)) return;
  value_facts *facts = (value_facts *)onnx_scratch(rw->ctx, 1, sizeof *facts);
  if (!facts) return;
  facts->array = *found;
  publish_facts(value, facts);
}

/* The three lists are workspace, with a place for each of the step's inputs or outputs. */
static void infer_step_with(onnx_rewriter *rw, const onnx_step *step, const onnx_array **inputs,
                            onnx_array *results, onnx_array **outputs) {
  const onnx_node *node = step->node;
  for (size_t i = 0; i < node->input.count; i++)
    inputs[i] = onnxi_has_input(step, i) ? onnxi_known(rw, onnx_input(step, i)) : NULL;
  for (size_t i = 0; i < node->output.count; i++) {
    onnxi_blank_array(&results[i]);
    outputs[i] = onnx_output(step, i)->name.size ? &results[i] : NULL;
  }
  size_t old_symbol_count = SIMPLIFIER(rw)->inference.symbols.list.count;
  int has_rule = apply_rule_to_step(rw, step, inputs, outputs);
  for (size_t i = 0; i < node->output.count && !onnx_failed(rw->ctx); i++) {
    onnx_value *value = onnx_output(step, i);
    if (!outputs[i] || value->constant) continue;
    if (!has_rule) {
      if (value->user) continue; /* Its declaration was taken at an earlier visit. */
      facts_from_declaration(rw, value, outputs[i]);
    }
    update_facts(rw, value, outputs[i], old_symbol_count);
  }
}

void onnxi_infer_step(onnx_rewriter *rw, onnx_step *step) {
  const onnx_array *stack_inputs[FACTS_STACK_INPUTS];
  onnx_array stack_results[FACTS_STACK_OUTPUTS];
  onnx_array *stack_outputs[FACTS_STACK_OUTPUTS];
  const onnx_array **inputs = stack_inputs;
  onnx_array *results = stack_results;
  onnx_array **outputs = stack_outputs;
  size_t input_count = step->node->input.count;
  size_t output_count = step->node->output.count;
  if (input_count > FACTS_STACK_INPUTS)
    inputs = (const onnx_array **)onnx_scratch(rw->ctx, input_count, sizeof *inputs);
  if (output_count > FACTS_STACK_OUTPUTS) {
    results = (onnx_array *)onnx_scratch(rw->ctx, output_count, sizeof *results);
    outputs = (onnx_array **)onnx_scratch(rw->ctx, output_count, sizeof *outputs);
  }
  if (inputs && results && outputs) infer_step_with(rw, step, inputs, results, outputs);
}
