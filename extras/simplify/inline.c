/* Passes that put a graph in the place of a node: the branch of an If, or a function's body. */
#include "simplifier.h"

enum { MODEL_TRAINING_INFO = 20, MODEL_LOCAL_FUNCTION = 25 };

static onnx_string fresh_for(void *rw, onnx_string name, int depth) {
  return (void)depth, onnx_fresh_name((onnx_rewriter *)rw, name);
}

static void alias(onnx_context *ctx, onnx_map *outer, onnx_string name, onnx_string as) {
  onnx_string *copy = (onnx_string *)onnx_scratch(ctx, 1, sizeof *copy);
  void **slot = onnx_map_put(ctx, outer, name);
  if (copy && slot) *copy = as, *slot = copy;
}

/* `body` is a copy, whose inputs are the step's and whose outputs become the step's. */
static int splice(onnx_rewriter *rw, onnx_step *step, onnx_graph *body) {
  onnx_context *ctx = rw->ctx;
  onnx_map outer = {{NULL, 0, 0}, NULL, 0, 0};
  size_t count = step->node->output.count;
  onnx_value **values = (onnx_value **)onnx_scratch(ctx, 2 * count, sizeof *values);
  if (!body || !values || body->output.count < count || !onnxi_is_renamable(body)) return 0;
  for (size_t i = 0; i < body->input.count; i++)
    alias(ctx, &outer, body->input.data[i]->name, onnx_input(step, i)->name);
  for (size_t i = 0; i < body->initializer.count; i++) {
    onnx_string name = body->initializer.data[i]->name;
    alias(ctx, &outer, name, onnx_add_constant(rw, step, body->initializer.data[i], name));
  }
  body->input.count = body->initializer.count = 0;
  onnxi_rename_values(ctx, body, &outer, fresh_for, rw);
  for (size_t i = 0; i < body->node.count; i++) {
    body->node.data[i]->name = onnx_text(NULL); /* runtimes refuse two nodes of one name */
    onnx_insert_node(rw, step, body->node.data[i]);
  }
  for (size_t i = 0; i < count; i++) {
    values[i] = onnx_output(step, i);
    values[count + i] = onnx_value_at(step, body->output.data[i]->name);
  }
  return onnxi_replace_together(rw, values, values + count, count);
}

/* If(a known condition) -> the branch that it takes */
SIMPLIFY_PASS(eliminate_if_with_const_cond, "If", 0, "Replace an If on a constant by its branch") {
  const onnx_array *condition = onnxi_known(rw, onnx_input(step, 0));
  if (condition->type != ONNX_BOOL || onnx_array_count(condition) != 1 || !condition->data)
    return 0;
  const onnx_attribute *branch = onnx_find_attribute(
      step->node, *(const char *)condition->data ? "then_branch" : "else_branch");
  if (!branch || branch->type != ONNX_ATTR_GRAPH || !branch->value.g ||
      branch->value.g->input.count)
    return 0;
  return splice(rw, step, onnx_clone_graph(rw->ctx, branch->value.g));
}

/* Whether a function's nodes mean the same under the model's imports, which gain any they lack. */
static int adopt_imports(onnx_context *ctx, onnx_model *model, const onnx_opsets *imports) {
  for (size_t i = 0; i < imports->count; i++) {
    int64_t version = onnx_get_opset(&model->opset_import, imports->data[i].domain);
    if (version && version != imports->data[i].version) return 0;
  }
  for (size_t i = 0; i < imports->count; i++)
    if (!onnx_get_opset(&model->opset_import, imports->data[i].domain) &&
        onnx_reserve(ctx, &model->opset_import, 1, sizeof(onnx_opset))) {
      onnx_opset import = {NULL, imports->data[i].domain, imports->data[i].version};
      model->opset_import.data[model->opset_import.count++] = import;
    }
  return 1;
}

/* The library lies in scratch memory, so a function is decoded again to last. */
static const onnx_function *lasting_function(onnx_rewriter *rw, const onnx_function *function) {
  size_t count;
  if (!rw->state) rw->state = onnx_decode_functions(rw->ctx, rw->model, &count);
  return rw->state ? (const onnx_function *)rw->state +
                         (function - SIMPLIFIER(rw)->inference.library.functions)
                   : NULL;
}

SIMPLIFY_PASS(inline_functions, NULL, 0, "Replace a call of a local function by its body") {
  const onnx_function *function =
      step->opset ? NULL : onnxi_find_function(&SIMPLIFIER(rw)->inference.library, step->node);
  if (!function || step->node->input.count > function->body.input.count ||
      step->node->output.count > function->body.output.count)
    return 0;
  for (size_t i = 0, count; i < step->node->attribute.count; i++) {
    onnx_get_graphs(&step->node->attribute.data[i], &count);
    if (count) return 0; /* its names are the caller's, and would be taken for the function's */
  }
  if ((function = lasting_function(rw, function)) == NULL ||
      !adopt_imports(rw->ctx, SIMPLIFIER(rw)->model, &function->opset_import))
    return 0;
  return splice(rw, step, onnxi_bind_function(rw->ctx, function, step->node));
}

/* ---- Functions that are no longer called ---- */

typedef struct {
  onnxi_library library;
  size_t *queue, queued; /* the numbers of the functions in use */
  char *is_used;
} call_search;

static void find_calls(call_search *search, const onnx_graph *graph);

static void find_inner_calls(call_search *search, const onnx_node *node) {
  for (size_t k = 0, count; k < node->attribute.count; k++)
    for (onnx_graph *const *bodies = onnx_get_graphs(&node->attribute.data[k], &count); count--;)
      find_calls(search, bodies[count]);
}

static void find_calls(call_search *search, const onnx_graph *graph) {
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    const onnx_function *function = onnxi_find_function(&search->library, node);
    size_t number = function ? (size_t)(function - search->library.functions) : 0;
    if (function && !search->is_used[number])
      search->is_used[number] = 1, search->queue[search->queued++] = number;
    find_inner_calls(search, node);
  }
}

void onnxi_drop_unused_functions(onnx_context *ctx, onnx_model *model) {
  onnx_string rest = onnx_unknown(model), whole = rest, bytes;
  call_search search;
  if (onnx_next_bytes(&rest, MODEL_TRAINING_INFO, &bytes)) return; /* which may call any */
  onnxi_open_library(ctx, &search.library, model);
  search.queued = 0;
  search.queue = (size_t *)onnx_scratch(ctx, search.library.count, sizeof *search.queue);
  search.is_used = (char *)onnx_scratch(ctx, search.library.count, 1);
  char *kept = (char *)onnx_alloc(ctx, whole.size, 1);
  size_t size = 0, number = 0, trailing = 0;
  if (!kept || !search.queue || !search.is_used) return;
  find_calls(&search, model->graph);
  for (size_t i = 0; i < search.queued; i++) {
    find_calls(&search, &search.library.functions[search.queue[i]].body);
    find_inner_calls(&search, &search.library.functions[search.queue[i]].defaults);
  }
  rest = whole;
  for (onnx_field field; onnx_next_field(&rest, &field); whole = rest) {
    if (field.number == MODEL_LOCAL_FUNCTION && field.wire_type == ONNX_WIRE_BYTES &&
        !search.is_used[number++])
      continue;
    memcpy(kept + size, whole.data, whole.size - rest.size);
    size += whole.size - rest.size;
    if (whole.size <= model->rare->trailing) trailing += whole.size - rest.size;
  }
  model->rare->unknown.data = kept;
  model->rare->unknown.size = size;
  model->rare->trailing = (uint32_t)trailing;
}
