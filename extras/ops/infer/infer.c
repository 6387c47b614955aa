/* Inference: applies the rules to a graph's nodes in order, into bodies and functions. */
#include "inference.h"

/* The host of a call. */
typedef struct {
  onnxi_inference *inference;
  const onnxi_facts *facts;
} inference_site;

/* What an op_type was last found to be. */
typedef struct {
  const onnx_opsets *imports;
  onnx_string domain;
  const onnx_operator *op;
  int32_t opset;
} known_operator;

static onnx_array *new_facts(onnxi_inference *inference) {
  onnx_array *array = (onnx_array *)onnx_scratch(inference->ctx, 1, sizeof *array);
  if (array) array->rank = -1, array->count = -1;
  return array;
}

/* Forgets a failure that only says that something cannot be known. */
static void forgive(onnx_context *ctx) {
  if (onnx_failed(ctx) != ONNX_ERROR_MEMORY && onnx_failed(ctx) != ONNX_ERROR_LIMIT)
    onnx_clear(ctx);
}

onnx_array *onnxi_facts_of_tensor(onnxi_inference *inference, const onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  int has_shape = count >= 0 && tensor->dims.count <= ONNX_MAX_RANK;
  onnx_array *array = NULL;
  if (has_shape && count <= ONNXI_MAX_READ_CONSTANT && !onnx_failed(inference->ctx)) {
    onnx_toggle_scratch(inference->ctx);
    array = onnx_array_from_tensor(inference->ctx, tensor);
    onnx_toggle_scratch(inference->ctx);
    forgive(inference->ctx);
  }
  if (array || (array = new_facts(inference)) == NULL) return array;
  array->type = tensor->data_type;
  if (has_shape) array->rank = (int32_t)tensor->dims.count;
  for (int32_t i = 0; i < array->rank; i++) array->dims[i] = tensor->dims.data[i];
  return array;
}

static void name_unknown_sizes(onnxi_inference *inference, onnx_array *array) {
  for (int32_t i = 0; array->kind == ONNX_IS_TENSOR && i < array->rank; i++)
    if (array->dims[i] == ONNX_UNKNOWN) array->dims[i] = onnxi_fresh_symbol(&inference->symbols);
}

onnx_array *onnxi_facts_of_info(onnxi_inference *inference, const onnx_value_info *info) {
  onnx_array *array = new_facts(inference);
  if (!array || !info) return array;
  const onnx_shape *shape = &info->type.tensor_type.shape;
  onnxi_array_of_type(inference->ctx, array, &info->type);
  for (int32_t i = 0; shape->dim.count && i < array->rank; i++)
    if (shape->dim.data[i].dim_param)
      array->dims[i] = onnxi_named_symbol(&inference->symbols, *shape->dim.data[i].dim_param);
  name_unknown_sizes(inference, array);
  return array;
}

static const onnx_array *facts_named(const onnxi_facts *facts, onnx_string name) {
  for (; name.size; facts = facts->outer) {
    const onnx_array *array = (const onnx_array *)onnx_map_get(&facts->values, name);
    if (array || !facts->outer)
      return array || !facts->resolve ? array : facts->resolve(facts->user, name);
  }
  return NULL;
}

static void learn(onnxi_inference *inference, onnxi_facts *facts, onnx_string name,
                  const onnx_array *array) {
  void **slot = name.size ? onnx_map_put(inference->ctx, &facts->values, name) : NULL;
  if (slot) memcpy(slot, &array, sizeof array);
}

/* ---- Nodes ---- */

static void infer_graph(onnxi_inference *inference, const onnx_graph *graph, onnxi_facts *facts,
                        const onnx_array *const *inputs, size_t input_count,
                        const onnx_array **outputs);

static void *inference_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  (void)lifetime;
  return onnx_scratch(call->ctx, size, 1);
}

static onnx_size inference_symbolic(onnx_call *call, onnxi_size_operation operation, onnx_size a,
                                    onnx_size b) {
  return onnxi_combine_symbols(&((const inference_site *)call->host)->inference->symbols, operation,
                               a, b);
}

/* A copy without the symbols that were made within a body, which may differ from run to run of it.
 */
static const onnx_array *seen_from_outside(onnxi_inference *inference, const onnx_array *inner,
                                           size_t symbol_count) {
  onnx_array *array = new_facts(inference);
  if (!array) return NULL;
  *array = *inner;
  array->items = NULL;
  for (int64_t i = array->sizes ? onnx_array_count(array) : 0; i-- > 0 && array->sizes;)
    if (onnxi_is_newer(&inference->symbols, array->sizes[i], symbol_count)) array->sizes = NULL;
  for (int32_t i = 0; i < array->rank; i++)
    if (onnxi_is_newer(&inference->symbols, array->dims[i], symbol_count))
      array->dims[i] = ONNX_UNKNOWN;
  return array;
}

static void infer_body(onnx_call *call, const onnx_graph *body, const onnx_array *const *inputs,
                       const onnx_array **outputs) {
  const inference_site *site = (const inference_site *)call->host;
  onnxi_inference *inference = site->inference;
  const onnx_attribute *then = onnx_find_attribute(call->node, "then_branch");
  const onnx_array *condition = onnx_in(call, 0);
  size_t symbol_count = inference->symbols.list.count;
  int strict = inference->strict;
  onnxi_facts facts;
  memset(&facts, 0, sizeof facts);
  facts.outer = site->facts;
  facts.imports = site->facts->imports;
  facts.in_function = site->facts->in_function;
  /* A branch that is never taken need not make sense. */
  if (then && condition->data && onnx_array_bytes(condition) == 1 &&
      (*(const char *)condition->data != 0) != (then->value.g == body))
    inference->strict = 0;
  infer_graph(inference, body, &facts, inputs, body->input.count, outputs);
  inference->strict = strict;
  for (size_t i = 0; i < body->output.count && !onnx_failed(call->ctx); i++)
    outputs[i] = seen_from_outside(inference, outputs[i], symbol_count);
}

static void infer_function(onnxi_inference *inference, const onnx_function *function,
                           const onnx_node *node, const onnx_array *const *inputs,
                           onnx_array *const *outputs) {
  onnxi_facts facts;
  memset(&facts, 0, sizeof facts);
  facts.imports = &function->opset_import;
  facts.in_function = 1;
  onnx_toggle_scratch(inference->ctx);
  const onnx_graph *body =
      onnxi_expand_call(inference->ctx, &inference->library, function, node, inference->nodes_left);
  onnx_toggle_scratch(inference->ctx);
  const onnx_array **results = (const onnx_array **)onnx_scratch(
      inference->ctx, function->body.output.count, sizeof *results);
  if (!body || !results) return;
  infer_graph(inference, body, &facts, inputs, node->input.count, results);
  for (size_t i = 0; i < node->output.count && !onnx_failed(inference->ctx); i++)
    if (outputs[i]) *outputs[i] = *results[i];
}

static const known_operator *operator_of(onnxi_inference *inference, const onnxi_facts *facts,
                                         const onnx_node *node) {
  void **slot = onnx_map_put(inference->ctx, &inference->operators, node->op_type);
  known_operator *known =
      (known_operator *)(!slot   ? NULL
                         : *slot ? *slot
                                 : (*slot = onnx_scratch(inference->ctx, 1, sizeof *known)));
  if (!known || (known->imports == facts->imports && onnx_same(known->domain, node->domain)))
    return known;
  int64_t opset =
      onnxi_find_opset(inference->ctx, &inference->library, facts->imports, node->domain);
  known->imports = facts->imports;
  known->domain = node->domain;
  known->opset = (int32_t)opset;
  known->op =
      onnxi_find_operator(node, inference->options.operators, inference->options.operator_count,
                          onnxi_knows_opset(node->domain, opset) ? onnxi_rule_at : NULL);
  return known;
}

/* A small tensor whose elements are all numbers gets them as data too. */
static void settle_values(onnx_context *ctx, onnx_array *array) {
  int64_t count = array->sizes && !array->data ? onnx_array_count(array) : -1;
  if (!onnxi_all_numbers(array->sizes, count) ||
      (array->data = onnx_scratch(ctx, (size_t)count, 8)) == NULL)
    return;
  onnx_convert(array->type, array->data, ONNX_INT64, array->sizes, (size_t)count);
}

static void apply_inference(inference_site *site, const known_operator *known,
                            const onnx_node *node, const onnx_array *const *inputs,
                            onnx_array *const *outputs) {
  static const onnxi_driver driver = {inference_memory,   NULL, NULL, NULL, NULL, infer_body,
                                      inference_symbolic, NULL};
  onnxi_inference *inference = site->inference;
  onnx_call call;
  memset(&call, 0, offsetof(onnx_call, spare));
  call.ctx = inference->ctx;
  call.driver = &driver;
  call.host = site;
  call.node = node;
  call.op = known->op;
  call.opset = known->opset;
  call.inputs = inputs;
  call.outputs = outputs;
  int vets = inference->strict && inference->vet;
  if (vets) inference->vet(&call);
  if (!onnx_failed(call.ctx) && onnxi_apply_rule(&call) && vets) inference->vet(&call);
  if (onnx_failed(call.ctx)) {
    onnxi_locate_call(&call);
    return;
  }
  onnx_array *first = onnx_out(&call, 0);
  const onnx_array *source = onnx_in(&call, 0);
  if (call.op->flags & ONNX_VIEW && first->type == source->type && onnx_array_count(first) >= 0 &&
      onnx_array_count(first) == onnx_array_count(source)) {
    first->data = source->data;
    first->sizes = source->sizes;
  }
  if (call.work < 0)
    inference->work.uncounted_nodes++;
  else
    inference->work.multiply_accumulates += (uint64_t)call.work;
}

int onnxi_infer_node(onnxi_inference *inference, const onnxi_facts *facts, const onnx_node *node,
                     const onnx_array *const *inputs, onnx_array *const *outputs) {
  onnx_context *ctx = inference->ctx;
  inference_site site = {inference, facts};
  const onnx_function *function = onnxi_find_function(&inference->library, node);
  const known_operator *known = function ? NULL : operator_of(inference, facts, node);
  int is_standard = known && known->op && IS_STANDARD(known->op);
  const onnx_attribute *constant =
      is_standard && !node->input.count && onnx_is(node->op_type, "Constant")
          ? onnx_find_attribute(node, "value")
          : NULL;
  if (onnx_failed(ctx) || (!function && (!known || !known->op || !known->op->rule))) return 0;
  if (function) {
    infer_function(inference, function, node, inputs, outputs);
  } else if (constant && constant->type == ONNX_ATTR_TENSOR && constant->value.t &&
             node->output.count && outputs[0]) {
    const onnx_array *array = onnxi_facts_of_tensor(inference, constant->value.t);
    if (array) *outputs[0] = *array;
  } else {
    apply_inference(&site, known, node, inputs, outputs);
  }
  int refused = onnx_failed(ctx);
  if (!inference->strict || refused == ONNX_ERROR_UNSUPPORTED) forgive(ctx);
  for (size_t i = 0; i < node->output.count; i++) {
    onnx_array *array = outputs[i];
    if (!array) continue;
    if (refused)
      array->rank = -1, array->count = -1, array->data = NULL, array->sizes = NULL,
      array->items = NULL;
    settle_values(ctx, array);
    name_unknown_sizes(inference, array);
  }
  return 1;
}

/* ---- Graphs ---- */

static void compare_with_declared(onnx_context *ctx, const onnx_array *array,
                                  const onnx_value_info *info) {
  onnx_array declared;
  char texts[2][80];
  onnxi_array_of_type(ctx, &declared, &info->type);
  int differs = array->type && declared.type &&
                (array->type != declared.type || array->kind != declared.kind);
  if (array->kind == ONNX_IS_TENSOR && array->rank >= 0 && declared.rank >= 0)
    differs |= array->rank != declared.rank;
  for (int32_t i = 0;
       !differs && array->kind == ONNX_IS_TENSOR && i < array->rank && i < declared.rank; i++)
    differs = array->dims[i] >= 0 && declared.dims[i] >= 0 && array->dims[i] != declared.dims[i];
  if (differs && array->kind != ONNX_IS_NOTHING)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "'%.*s' is declared as %s, but it is %s",
              ONNX_FORMAT(info->name), onnx_describe_array(&declared, texts[0], sizeof texts[0]),
              onnx_describe_array(array, texts[1], sizeof texts[1]));
}

static void learn_sources(onnxi_inference *inference, const onnx_graph *graph, onnxi_facts *facts,
                          const onnx_array *const *inputs, size_t input_count) {
  onnx_context *ctx = inference->ctx;
  onnx_string rest = onnx_unknown(graph), sparse, name;
  for (size_t i = 0; i < graph->initializer.count; i++)
    learn(inference, facts, graph->initializer.data[i]->name,
          onnxi_facts_of_tensor(inference, graph->initializer.data[i]));
  while (!onnx_failed(ctx) && onnx_next_bytes(&rest, 15, &sparse)) {
    onnx_toggle_scratch(ctx);
    const onnx_array *array = onnxi_array_from_sparse(ctx, sparse, ONNXI_MAX_READ_CONSTANT, &name);
    onnx_toggle_scratch(ctx);
    forgive(ctx);
    learn(inference, facts, name, array);
  }
  for (size_t i = 0; i < graph->input.count; i++) {
    const onnx_value_info *info = graph->input.data[i];
    const onnx_array *weight = (const onnx_array *)onnx_map_get(&facts->values, info->name);
    if (weight && inference->vet) compare_with_declared(ctx, weight, info);
    if (!inputs && weight && (inference->model->ir_version < 4 || inference->assumed_size))
      continue;
    onnx_array *array = onnxi_facts_of_info(
        inference, !inputs || (i < input_count && inputs[i] && !inputs[i]->type) ? info : NULL);
    if (!array) return;
    if (inputs && (i >= input_count || !inputs[i]))
      array->kind = ONNX_IS_NOTHING; /* a function's, left out */
    else if (inputs && inputs[i]->type)
      *array = *inputs[i];
    else if (inputs)
      array->rank = -1; /* only the declared type is of use */
    for (int32_t k = 0; !inputs && inference->assumed_size && k < array->rank; k++)
      if (array->dims[k] < 0)
        array->dims[k] = inference->assumed_size, inference->work.assumed_sizes++;
    for (int32_t k = 0; !inputs && !inference->assumed_size && k < array->rank &&
                        array->kind == ONNX_IS_TENSOR && !array->optional;
         k++) {
      const onnx_dimension *dim = &info->type.tensor_type.shape.dim.data[k];
      if (!dim->dim_value && dim->rare && dim->rare->present)
        array->dims[k] = 0; /* an empty input */
    }
    name_unknown_sizes(inference, array);
    learn(inference, facts, info->name, array);
  }
}

static void index_declarations(onnx_context *ctx, const onnx_graph *graph, onnx_map *declared) {
  for (size_t i = 0; i < (size_t)graph->value_info.count + graph->output.count; i++) {
    onnx_value_info *info = i < graph->value_info.count
                                ? graph->value_info.data[i]
                                : graph->output.data[i - graph->value_info.count];
    void **slot = onnx_map_put(ctx, declared, info->name);
    if (slot && (!*slot || info->type.present)) *slot = info;
  }
}

static void infer_nodes(onnxi_inference *inference, const onnx_graph *graph, onnxi_facts *facts) {
  onnx_context *ctx = inference->ctx;
  size_t widest = 0;
  onnx_map declared;
  memset(&declared, 0, sizeof declared);
  for (size_t i = 0; i < graph->node.count; i++) {
    size_t width = (size_t)graph->node.data[i]->input.count + graph->node.data[i]->output.count;
    if (width > widest) widest = width;
  }
  const onnx_array **inputs = (const onnx_array **)onnx_scratch(ctx, widest, sizeof *inputs);
  onnx_array **outputs = (onnx_array **)onnx_scratch(ctx, widest, sizeof *outputs);
  for (size_t i = 0; inputs && outputs && i < graph->node.count && !onnx_failed(ctx); i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->input.count; k++) {
      inputs[k] = facts_named(facts, node->input.data[k]);
      if (!inputs[k] && node->input.data[k].size) inputs[k] = new_facts(inference);
      if (inputs[k] && inputs[k]->kind == ONNX_IS_NOTHING && !inputs[k]->optional) inputs[k] = NULL;
    }
    for (size_t k = 0; k < node->output.count; k++)
      outputs[k] = node->output.data[k].size ? new_facts(inference) : NULL;
    int has_rule = onnxi_infer_node(inference, facts, node, inputs, outputs);
    for (size_t k = 0; k < node->output.count && !onnx_failed(ctx); k++) {
      const onnx_array *array = outputs[k];
      if (array && (!has_rule || !array->type) && !declared.slots)
        index_declarations(ctx, graph, &declared);
      if (array && (!has_rule || !array->type)) {
        onnx_array *said = onnxi_facts_of_info(
            inference, (const onnx_value_info *)onnx_map_get(&declared, node->output.data[k]));
        /* A function's symbols stand for other sizes in each call. */
        for (int32_t axis = 0; said && facts->in_function && axis < said->rank; axis++)
          if (said->dims[axis] < 0) said->dims[axis] = onnxi_fresh_symbol(&inference->symbols);
        if (said && has_rule && said->kind == array->kind)
          outputs[k]->type = said->type;
        else if (said && (!has_rule || said->type))
          array = said;
      }
      learn(inference, facts, node->output.data[k], array);
    }
  }
}

static void infer_graph(onnxi_inference *inference, const onnx_graph *graph, onnxi_facts *facts,
                        const onnx_array *const *inputs, size_t input_count,
                        const onnx_array **outputs) {
  onnx_context *ctx = inference->ctx;
  if (inference->nodes_left <= graph->node.count)
    onnx_fail(ctx, ONNX_ERROR_LIMIT,
              "functions and bodies expand to more nodes than max_nodes allows");
  if (!onnx_nest(ctx, 3)) return;
  inference->nodes_left -= (size_t)graph->node.count + 1;
  onnx_map_reserve(ctx, &facts->values,
                   (size_t)graph->input.count + graph->initializer.count + graph->node.count + 8);
  learn_sources(inference, graph, facts, inputs, input_count);
  infer_nodes(inference, graph, facts);
  onnx_nest(ctx, -3);
  for (size_t i = 0; outputs && i < graph->output.count; i++)
    if ((outputs[i] = facts_named(facts, graph->output.data[i]->name)) == NULL)
      outputs[i] = new_facts(inference);
  for (size_t i = 0; inference->vet && i < (size_t)graph->output.count + graph->value_info.count;
       i++) {
    const onnx_value_info *info = i < graph->output.count
                                      ? graph->output.data[i]
                                      : graph->value_info.data[i - graph->output.count];
    const onnx_array *array = facts_named(facts, info->name);
    if (array && !facts->outer && !facts->in_function) compare_with_declared(ctx, array, info);
  }
  if (inference->record && !facts->in_function && !onnx_failed(ctx))
    inference->record(inference, graph, facts);
}

void onnxi_start_inference(onnxi_inference *inference, onnx_context *ctx, const onnx_model *model,
                           const onnx_infer_options *options) {
  memset(inference, 0, sizeof *inference);
  inference->ctx = inference->symbols.ctx = ctx;
  inference->model = model;
  if (options) inference->options = *options;
  if (!model || !model->graph) onnx_fail(ctx, ONNX_ERROR_INVALID, "the model has no graph");
  if (!model || !model->graph) return;
  onnxi_open_library(ctx, &inference->library, model);
  inference->nodes_left = inference->options.max_nodes ? inference->options.max_nodes + 1
                                                       : (size_t)model->graph->node.count + 1000000;
}

void onnxi_infer_model(onnxi_inference *inference) {
  onnxi_facts facts;
  if (onnx_failed(inference->ctx)) return;
  memset(&facts, 0, sizeof facts);
  facts.imports = &inference->model->opset_import;
  infer_graph(inference, inference->model->graph, &facts, NULL, 0, NULL);
}

int onnx_count_work(onnx_context *ctx, const onnx_model *model, onnx_work *work) {
  size_t mark = onnx_begin(ctx);
  onnxi_inference inference;
  onnxi_start_inference(&inference, ctx, model, NULL);
  inference.assumed_size = 1;
  onnxi_infer_model(&inference);
  *work = inference.work;
  return onnx_end(ctx, mark);
}
