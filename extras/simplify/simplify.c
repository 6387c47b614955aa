/* onnx_simplify: inference in the optimizer's index, fixed input shapes, the list of passes. */
#include "simplifier.h"

enum { DEFAULT_GROWTH = 16 << 10, SMALL_WEIGHT = 4096 };

/* What a value's `user` points to. */
typedef struct {
  onnx_array array;
  const onnx_tensor *constant; /* that it was made from */
} value_facts;

/* ---- Inference, step by step ---- */

static void publish(onnx_value *value, value_facts *facts) {
  const onnx_array *array = &facts->array;
  int is_tensor = array->kind == ONNX_IS_TENSOR && !array->optional;
  value->user = facts;
  facts->constant = value->constant;
  if (value->constant) return;
  value->elem_type = is_tensor ? array->type : 0;
  value->rank = is_tensor ? array->rank : -1;
  value->dims = array->dims;
}

static void record_body(onnxi_inference *inference, const onnx_graph *graph,
                        const onnxi_facts *facts) {
  onnx_map *bodies = &((onnxi_simplifier *)(void *)inference)->bodies;
  onnx_string key = {(const char *)&graph, sizeof graph};
  onnx_map *values = (onnx_map *)onnx_map_get(bodies, key);
  if (!values) {
    void *copy = onnx_scratch(inference->ctx, 1, key.size);
    if (!copy || (values = (onnx_map *)onnx_scratch(inference->ctx, 1, sizeof *values)) == NULL)
      return;
    key.data = (const char *)memcpy(copy, key.data, key.size);
    void **slot = onnx_map_put(inference->ctx, bodies, key);
    if (slot) *slot = values;
  }
  *values = facts->values;
}

/* What inference found of a body's value, in all iterations; or null. */
static const onnx_array *found_in_body(onnx_rewriter *rw, const onnx_value *value) {
  onnx_string key = {(const char *)&value->graph, sizeof value->graph};
  const onnx_map *values = (const onnx_map *)onnx_map_get(&SIMPLIFIER(rw)->bodies, key);
  return values ? (const onnx_array *)onnx_map_get(values, value->name) : NULL;
}

/* Sizes that are declared with one name are not taken to be equal: exporters reuse names freely. */
static void take_declaration(onnx_rewriter *rw, const onnx_value *value, onnx_array *array) {
  onnxi_array_of_type(rw->ctx, array, value->info ? &value->info->type : NULL);
  int may_change =
      !value->producer && value->graph != rw->model->graph; /* from iteration to iteration */
  const onnx_array *fed = may_change ? found_in_body(rw, value) : NULL;
  /* A size in the place of an open one is likely that of the exporter's sample. */
  const onnx_value *source = onnx_input(value->producer, 0);
  if (may_change && array->kind == ONNX_IS_TENSOR) array->rank = fed ? fed->rank : -1;
  for (int32_t i = 0; i < array->rank; i++)
    if (may_change || array->dims[i] < 0 || (i < source->rank && onnx_dim(source, i) < 0))
      array->dims[i] = array->kind == ONNX_IS_TENSOR
                           ? onnxi_fresh_symbol(&SIMPLIFIER(rw)->inference.symbols)
                           : ONNX_UNKNOWN;
}

const onnx_array *onnxi_known(onnx_rewriter *rw, const onnx_value *constant_value) {
  static const onnx_array unknown = {0, -1, {0}, NULL, ONNX_IS_TENSOR, 0, 0, 0, -1, NULL, NULL};
  onnx_value *value;
  memcpy(&value, &constant_value, sizeof value);
  value_facts *facts = (value_facts *)value->user;
  if (facts && facts->constant == value->constant) return &facts->array;
  if (!value->name.size || (value->producer && !value->constant)) return &unknown;
  const onnx_array *array =
      value->constant ? onnxi_facts_of_tensor(&SIMPLIFIER(rw)->inference, value->constant) : NULL;
  if ((facts = (value_facts *)onnx_scratch(rw->ctx, 1, sizeof *facts)) == NULL) return &unknown;
  if (array)
    facts->array = *array;
  else
    take_declaration(rw, value, &facts->array);
  publish(value, facts);
  return &facts->array;
}

typedef struct {
  onnx_rewriter *rw;
  const onnx_step *step;
} step_site;

static const onnx_array *resolve_at_step(void *user, onnx_string name) {
  const step_site *site = (const step_site *)user;
  const onnx_value *value = onnx_value_at(site->step, name);
  return value ? onnxi_known(site->rw, value) : NULL;
}

/* Whether nothing more is known than before. Then the old facts stay, with their symbols. */
static int is_old_news(const onnxi_symbols *symbols, const onnx_array *old, const onnx_array *array,
                       size_t symbol_count) {
  if (old->type != array->type || old->rank != array->rank || old->kind != array->kind ||
      old->count != array->count)
    return 0;
  if (!old->data != !array->data || !old->sizes != !array->sizes || array->items) return 0;
  for (int32_t i = 0; i < array->rank; i++)
    if (old->dims[i] != array->dims[i] && !onnxi_is_newer(symbols, array->dims[i], symbol_count))
      return 0;
  return !array->sizes ||
         !memcmp(old->sizes, array->sizes, onnxi_elements(array) * sizeof(onnx_size));
}

static void infer_step(onnx_rewriter *rw, onnx_step *step) {
  enum { FEW = 8 };
  onnxi_inference *inference = &SIMPLIFIER(rw)->inference;
  const onnx_node *node = step->node;
  const onnx_array *few_inputs[FEW], **inputs = few_inputs;
  onnx_array few_results[2], *results = few_results, *few_outputs[2], **outputs = few_outputs;
  size_t input_count = node->input.count, output_count = node->output.count;
  step_site site = {rw, step};
  onnxi_facts scope = {
      {{NULL, 0, 0}, NULL, 0, 0}, NULL, &rw->model->opset_import, 0, resolve_at_step, &site};
  if (input_count > FEW)
    inputs = (const onnx_array **)onnx_scratch(rw->ctx, input_count, sizeof *inputs);
  if (output_count > 2)
    results = (onnx_array *)onnx_scratch(rw->ctx, output_count, sizeof *results);
  if (output_count > 2)
    outputs = (onnx_array **)onnx_scratch(rw->ctx, output_count, sizeof *outputs);
  if (!inputs || !results || !outputs) return;
  for (size_t i = 0; i < input_count; i++)
    inputs[i] = onnx_input(step, i)->name.size ? onnxi_known(rw, onnx_input(step, i)) : NULL;
  for (size_t i = 0; i < output_count; i++)
    onnxi_blank_array(&results[i]),
        outputs[i] = onnx_output(step, i)->name.size ? &results[i] : NULL;
  size_t symbol_count = inference->symbols.list.count;
  inference->nodes_left += 16; /* a body is inferred again at each visit of the steps around it */
  /* A rule would take an attribute without a type for one that is left out. */
  int is_legible = 1;
  for (size_t i = 0; !step->opset && i < node->attribute.count; i++)
    is_legible &= node->attribute.data[i].type != ONNX_ATTR_UNDEFINED;
  int has_rule = is_legible && onnxi_infer_node(inference, &scope, node, inputs, outputs);
  for (size_t i = 0; i < output_count && !onnx_failed(rw->ctx); i++) {
    onnx_value *value = onnx_output(step, i);
    const value_facts *old = (const value_facts *)value->user;
    if (!outputs[i] || value->constant || (old && !has_rule)) continue;
    if (!has_rule) take_declaration(rw, value, outputs[i]);
    if (!outputs[i]->type && value->info)
      outputs[i]->type = value->info->type.tensor_type.elem_type;
    if (old && is_old_news(&inference->symbols, &old->array, outputs[i], symbol_count)) continue;
    value_facts *facts = (value_facts *)onnx_scratch(rw->ctx, 1, sizeof *facts);
    if (facts) facts->array = results[i], publish(value, facts);
  }
}

/* A wrong value_info may be harmless only because a runtime cannot see that it is wrong. */
SIMPLIFY_PASS(eliminate_stale_shape, NULL, 0,
              "Remove a declared shape that inference does not bear out") {
  int changed = 0;
  for (size_t i = 0; i < step->node->output.count; i++) {
    const onnx_value *value = onnx_output(step, i);
    onnx_value_info *info;
    if (!value->info || value->rank < 0) continue;
    memcpy(&info, &value->info, sizeof info);
    onnx_shape *shape = &info->type.tensor_type.shape;
    int is_stale =
        (shape->present || shape->dim.count) && shape->dim.count != (uint32_t)value->rank;
    const onnx_array *found = found_in_body(rw, value); /* which knows the sizes a loop carries */
    for (uint32_t k = 0; k < shape->dim.count && !is_stale; k++) {
      onnx_size size = onnx_dim(value, k), declared = shape->dim.data[k].dim_value;
      if (size < 0 && found && found->rank == value->rank) size = found->dims[k];
      is_stale = declared > 0 && (step->opset || size >= 0) && declared != size;
    }
    if (!is_stale || onnxi_is_exposed(rw, value)) continue;
    memset(shape, 0, sizeof *shape);
    changed = 1;
  }
  return changed;
}

/* ---- For the passes ---- */

int onnxi_is_simplifying(onnx_rewriter *rw) {
  return SIMPLIFIER(rw) ||
         !onnx_fail(rw->ctx, ONNX_ERROR_ARGUMENT, "it works only through onnx_simplify");
}

int onnxi_is_exposed(onnx_rewriter *rw, const onnx_value *value) {
  onnx_step **readers = (onnx_step **)onnx_scratch(rw->ctx, value->reader_count, sizeof *readers);
  size_t left = readers ? onnx_readers(value, readers, value->reader_count) : 1;
  while (readers && left && readers[left - 1]) left--;
  return left != 0;
}

int onnxi_replace_together(onnx_rewriter *rw, onnx_value *const *values, onnx_value *const *by,
                           size_t count) {
  int changed = 0;
  for (int exposed = 1; exposed >= 0; exposed--)
    for (size_t i = 0; i < count; i++) {
      if (!values[i]->reader_count || onnxi_is_exposed(rw, values[i]) != exposed) continue;
      if (!onnx_replace(rw, values[i], by[i])) return changed;
      changed = 1;
    }
  return changed;
}

onnx_node *onnxi_node_of(onnx_rewriter *rw, const char *op_type, const onnx_string *inputs,
                         size_t count) {
  onnx_node *node = onnx_make_node(rw->ctx, op_type, ONNX_NONE, ONNX_NONE);
  for (size_t i = 0; i < count; i++) onnx_set_input(rw->ctx, node, i, inputs[i]);
  return node;
}

onnx_string onnxi_insert_result(onnx_rewriter *rw, onnx_step *step, onnx_node *node,
                                onnx_string hint) {
  onnx_string name = onnx_fresh_name(rw, hint);
  if (node) memset(&node->output, 0, sizeof node->output);
  if (node && onnx_reserve(rw->ctx, &node->output, 1, sizeof name) && node->output.data)
    node->output.data[node->output.count++] = name;
  onnx_insert_node(rw, step, node);
  return name;
}

onnx_string onnxi_add_ints(onnx_rewriter *rw, const onnx_step *step, const int64_t *values,
                           int64_t count, const char *hint) {
  return onnx_add_constant(
      rw, step,
      onnx_make_tensor(rw->ctx, NULL, ONNX_INT64, &count, 1, ONNX_INT64, values, (size_t)count),
      onnx_text(hint));
}

int onnxi_may_rewrite_weight(onnx_rewriter *rw, const onnx_value *weight) {
  const onnx_tensor *tensor = weight->constant;
  if (!tensor || (weight->reader_count > 1 && onnx_tensor_count(tensor) > SMALL_WEIGHT)) return 0;
  if (tensor->external_bytes.size > rw->max_external) return 0;
  return onnx_read_constant(rw, weight, 0, NULL, (size_t)-1) > 0;
}

/* ---- Fixing input shapes ---- */

static int rules_hold(onnx_context *ctx, const onnx_model *model,
                      const onnx_infer_options *options) {
  size_t mark = onnx_begin(ctx);
  onnxi_inference inference;
  onnxi_start_inference(&inference, ctx, model, options);
  inference.strict = 1;
  onnxi_infer_model(&inference);
  return !onnx_end(ctx, mark);
}

static void fix_shape(onnx_context *ctx, onnx_graph *graph, const onnx_input_shape *given) {
  size_t at = 0;
  while (at < graph->input.count && !onnx_is(graph->input.data[at]->name, given->name)) at++;
  if (at == graph->input.count || !graph->input.data[at]->type.tensor_type.elem_type) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "the model has no tensor input '%.*s'",
              ONNX_FORMAT(onnx_text(given->name)));
    return;
  }
  const onnx_shape *old = &graph->input.data[at]->type.tensor_type.shape;
  onnx_value_info *info = (onnx_value_info *)onnx_copy(ctx, ONNX_VALUE_INFO(graph->input.data[at]));
  const onnx_value_info *fixed =
      onnx_make_tensor_value_info(ctx, NULL, ONNX_FLOAT, given->dims, given->rank);
  if (old->present && old->dim.count != given->rank)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "input '%s' has rank %u, not %zu", given->name,
              (unsigned)old->dim.count, given->rank);
  for (size_t i = 0; i < old->dim.count && !onnx_failed(ctx); i++)
    if (old->dim.data[i].dim_value > 0 && old->dim.data[i].dim_value != given->dims[i])
      onnx_fail(ctx, ONNX_ERROR_INVALID, "axis %zu of input '%s' is fixed at %lld, not %lld", i,
                given->name, (long long)old->dim.data[i].dim_value, (long long)given->dims[i]);
  const onnx_tensor *fallback = onnx_find_initializer(graph, onnx_text(given->name));
  if (fallback && (fallback->dims.count != given->rank ||
                   (given->rank && memcmp(fallback->dims.data, given->dims,
                                          given->rank * sizeof *given->dims) != 0)))
    onnx_fail(ctx, ONNX_ERROR_INVALID, "input '%s' has an initializer of another shape",
              given->name);
  if (!info || !fixed || onnx_failed(ctx)) return;
  info->type.tensor_type.shape = fixed->type.tensor_type.shape;
  graph->input.data[at] = info;
}

/* On a copy of the list of inputs, so that a refusal leaves the model as it was. */
static void fix_shapes(onnx_context *ctx, onnx_model *model, const onnx_simplify_options *options) {
  onnx_value_infos inputs = model->graph->input;
  int held = rules_hold(ctx, model, &options->inference);
  if (onnx_failed(ctx) == ONNX_ERROR_INVALID) onnx_clear(ctx);
  model->graph->input.capacity = 0;
  if (inputs.count) onnx_reserve(ctx, &model->graph->input, 0, sizeof *inputs.data);
  for (size_t i = 0; i < options->shape_count && !onnx_failed(ctx); i++)
    fix_shape(ctx, model->graph, &options->shapes[i]);
  if (held && !onnx_failed(ctx) && !rules_hold(ctx, model, &options->inference))
    onnx_locate(ctx, "the input shapes contradict the model: ");
  if (onnx_failed(ctx)) model->graph->input = inputs;
  onnx_infer_shapes(ctx, model, &options->inference); /* so that bodies declare what they are fed */
}

/* ---- The whole ---- */

const onnx_pass *onnx_simplify_pass_at(size_t index) {
#define LIST_SIMPLIFY_PASS(name) onnx_pass_##name,
  static const onnx_pass *(*const passes[])(void) = {SIMPLIFY_PASSES(LIST_SIMPLIFY_PASS)};
  return index < sizeof passes / sizeof *passes ? passes[index]() : NULL;
}

static void refuse_unbuilt(onnx_context *ctx, const char *const *names, size_t count) {
  static const char *const unbuilt[] = {"adjust_add",          "adjust_slice_and_matmul",
                                        "rewrite_input_dtype", "split_init",
                                        "split_predict",       "lift_lexical_references"};
  for (size_t i = 0; names && i < count; i++)
    for (size_t k = 0; k < sizeof unbuilt / sizeof *unbuilt; k++)
      if (!strcmp(names[i], unbuilt[k]))
        onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
                  "onnx/optimizer's pass %s serves a single back end, and is not built here",
                  names[i]);
}

/* Nodes that are inlined are optimized only if the default domain is imported from the start. */
static void import_for_functions(onnx_context *ctx, onnx_model *model,
                                 const onnxi_library *library) {
  for (size_t i = 0; i < library->count && !onnx_get_opset(&model->opset_import, onnx_text(""));
       i++) {
    int64_t opset = onnx_get_opset(&library->functions[i].opset_import, onnx_text(""));
    if (opset > 0) onnx_set_opset(ctx, model, "", opset);
  }
}

/* What the passes that concern the whole model leave to be done. */
static void finish_model(onnx_context *ctx, onnx_model *model, onnx_report *report) {
  for (size_t i = 0; i < report->passes.count && !onnx_failed(ctx); i++) {
    onnx_pass_report *row = &report->passes.data[i];
    if (row->pass == onnx_pass_inline_functions() && row->changes)
      onnxi_drop_unused_functions(ctx, model);
    if (row->pass == onnx_pass_rename_input_output())
      report->changes += row->changes = onnxi_rename_interface(ctx, model);
    if (row->pass == onnx_pass_set_unique_name_for_nodes())
      report->changes += row->changes = onnxi_name_nodes(ctx, model->graph);
  }
}

int onnx_simplify(onnx_context *ctx, onnx_model *model, const onnx_simplify_options *options,
                  onnx_report *report) {
  size_t mark = onnx_begin(ctx), count = 0;
  onnx_simplify_options chosen;
  onnxi_simplifier simplifier;
  onnx_report own;
  memset(&chosen, 0, sizeof chosen);
  if (options) chosen = *options;
  if (!report) report = &own;
  memset(report, 0, sizeof *report);
  refuse_unbuilt(ctx, chosen.passes.names, chosen.passes.name_count);
  refuse_unbuilt(ctx, chosen.passes.add, chosen.passes.add_count);
  while (onnx_simplify_pass_at(count)) count++;
  const onnx_pass **passes =
      (const onnx_pass **)onnx_scratch(ctx, count + chosen.passes.extra_count, sizeof *passes);
  onnxi_start_inference(&simplifier.inference, ctx, model, &chosen.inference);
  if (!passes || onnx_failed(ctx)) return onnx_end(ctx, mark);
  for (size_t i = 0; i < count + chosen.passes.extra_count; i++)
    passes[i] = i < count ? onnx_simplify_pass_at(i) : chosen.passes.extra[i - count];
  memset(&simplifier.bodies, 0, sizeof simplifier.bodies);
  simplifier.inference.record = record_body;
  simplifier.model = model;
  simplifier.max_growth = chosen.max_growth ? chosen.max_growth : (size_t)DEFAULT_GROWTH;
  chosen.passes.extra = passes;
  chosen.passes.extra_count += count;
  chosen.passes.infer = infer_step;
  chosen.passes.infer_state = &simplifier;
  import_for_functions(ctx, model, &simplifier.inference.library);
  if (chosen.shape_count) fix_shapes(ctx, model, &chosen);
  if (!onnx_optimize(ctx, model, &chosen.passes, report)) finish_model(ctx, model, report);
  if (chosen.shape_count)
    onnx_infer_shapes(ctx, model, &chosen.inference); /* so that the outputs follow */
  return onnx_end(ctx, mark);
}
