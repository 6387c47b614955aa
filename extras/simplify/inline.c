/* Passes that put a graph in the place of a node: the branch of an If, or a function's body. */
#include "simplifier.h"

/* ---- Splicing a graph in ---- */

static onnx_string fresh_inlined_name(void *rw, onnx_string name, int depth) {
  (void)depth;
  return onnx_fresh_name((onnx_rewriter *)rw, name);
}

static void alias_inlined_name(onnx_context *ctx, onnx_map *aliases, onnx_string name,
                               onnx_string outer_name) {
  onnx_string *copy = (onnx_string *)onnx_scratch(ctx, 1, sizeof *copy);
  void **entry = onnx_map_put(ctx, aliases, name);
  if (!copy || !entry) return;
  *copy = outer_name;
  *entry = copy;
}

/* Makes a body read the step's inputs, moves its initializers out, and gives the rest fresh names.
 */
static void rename_for_inlining(onnx_rewriter *rw, const onnx_step *step, onnx_graph *body) {
  onnx_map aliases = {{NULL, 0, 0}, NULL, 0, 0};
  for (size_t i = 0; i < body->input.count; i++)
    alias_inlined_name(rw->ctx, &aliases, body->input.data[i]->name, onnx_input(step, i)->name);
  for (size_t i = 0; i < body->initializer.count; i++) {
    onnx_string name = body->initializer.data[i]->name;
    onnx_string outer_name = onnx_add_constant(rw, step, body->initializer.data[i], name);
    alias_inlined_name(rw->ctx, &aliases, name, outer_name);
  }
  body->input.count = 0;
  body->initializer.count = 0;
  onnxi_rename_values(rw->ctx, body, &aliases, fresh_inlined_name, rw);
}

/* Replaces a step by `body`, which must be a copy, since it is used up. Accepts null. */
static int splice_body(onnx_rewriter *rw, onnx_step *step, onnx_graph *body) {
  size_t count = step->node->output.count;
  onnx_value **outputs = (onnx_value **)onnx_scratch(rw->ctx, count, sizeof *outputs);
  onnx_value **results = (onnx_value **)onnx_scratch(rw->ctx, count, sizeof *results);
  if (!body || !outputs || !results) return 0;
  if (body->output.count < count || !onnxi_is_renamable(body)) return 0;

  rename_for_inlining(rw, step, body);
  for (size_t i = 0; i < body->node.count; i++) {
    body->node.data[i]->name = onnx_text(NULL); /* Runtimes refuse two nodes of one name. */
    onnx_insert_node(rw, step, body->node.data[i]);
  }
  for (size_t i = 0; i < count; i++) {
    outputs[i] = onnx_output(step, i);
    results[i] = onnx_value_at(step, body->output.data[i]->name);
  }
  return onnxi_replace_together(rw, outputs, results, count);
}

/* If(a known condition) -> the branch that it takes */
SIMPLIFY_PASS(eliminate_if_with_const_cond, "If", 0, "Replace an If on a constant by its branch") {
  const onnx_array *condition = onnxi_known(rw, onnx_input(step, 0));
  if (condition->type != ONNX_BOOL || onnx_array_count(condition) != 1 || !condition->data)
    return 0;
  const char *taken = *(const char *)condition->data ? "then_branch" : "else_branch";
  const onnx_attribute *branch = onnx_find_attribute(step->node, taken);
  if (!branch || branch->type != ONNX_ATTR_GRAPH) return 0;
  if (!branch->value.g || branch->value.g->input.count) return 0;
  return splice_body(rw, step, onnx_clone_graph(rw->ctx, branch->value.g));
}

/* ---- Calls of functions ---- */

/* Whether a function's nodes would mean the same under the model's imports. */
static int function_imports_agree(const onnx_model *model, const onnx_opsets *imports) {
  for (size_t i = 0; i < imports->count; i++) {
    int64_t version = onnx_get_opset(&model->opset_import, imports->data[i].domain);
    if (version && version != imports->data[i].version) return 0;
  }
  return 1;
}

static void adopt_function_imports(onnx_context *ctx, onnx_model *model,
                                   const onnx_opsets *imports) {
  onnx_opsets *own = &model->opset_import;
  for (size_t i = 0; i < imports->count; i++) {
    onnx_opset import = {NULL, imports->data[i].domain, imports->data[i].version};
    if (onnx_get_opset(own, import.domain)) continue;
    if (onnx_reserve(ctx, own, 1, sizeof import)) own->data[own->count++] = import;
  }
}

/* The library lies in scratch memory, but inlined nodes must last. So the functions are decoded
 * once more, and kept as the pass's state. */
static const onnx_function *lasting_function(onnx_rewriter *rw, const onnx_function *function) {
  size_t count;
  if (!rw->state) rw->state = onnx_decode_functions(rw->ctx, rw->model, &count);
  if (!rw->state) return NULL;
  ptrdiff_t index = function - SIMPLIFIER(rw)->inference.library.functions;
  return (const onnx_function *)rw->state + index;
}

/* A call of a local function -> the function's body */
SIMPLIFY_PASS(inline_functions, NULL, 0, "Replace a call of a local function by its body") {
  onnxi_simplifier *simplifier = SIMPLIFIER(rw);
  const onnx_node *caller = step->node;
  if (step->opset) return 0;
  const onnx_function *function = onnxi_find_function(&simplifier->inference.library, caller);
  if (!function) return 0;
  if (caller->input.count > function->body.input.count) return 0;
  if (caller->output.count > function->body.output.count) return 0;
  /* A graph in an attribute uses the caller's names, which would be taken for the function's. */
  onnx_subgraph_cursor cursor = {NULL, NULL, 0};
  if (onnx_next_subgraph(caller, &cursor)) return 0;
  function = lasting_function(rw, function);
  if (!function || !function_imports_agree(simplifier->model, &function->opset_import)) return 0;

  adopt_function_imports(rw->ctx, simplifier->model, &function->opset_import);
  return splice_body(rw, step, onnxi_bind_function(rw->ctx, function, caller));
}

/* ---- Functions that are no longer called ---- */

/* A breadth-first search of the call graph. */
typedef struct {
  onnxi_library library;
  size_t *queue; /* the indices of the functions that were found to be called */
  size_t queued;
  char *is_called;
} call_search;

static void note_called_functions(onnx_context *ctx, onnx_graph *graph, void *user) {
  call_search *search = (call_search *)user;
  (void)ctx;
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_function *function = onnxi_find_function(&search->library, graph->node.data[i]);
    if (!function) continue;
    size_t index = (size_t)(function - search->library.functions);
    if (search->is_called[index]) continue;
    search->is_called[index] = 1;
    search->queue[search->queued++] = index;
  }
}

static void find_called_functions(onnx_context *ctx, onnx_graph *graph, call_search *search) {
  onnx_visit_graphs(ctx, graph, note_called_functions, search);
  for (size_t i = 0; i < search->queued; i++) {
    onnx_function *function = &search->library.functions[search->queue[i]];
    onnx_visit_graphs(ctx, &function->body, note_called_functions, search);
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(&function->defaults, &cursor))
      onnx_visit_graphs(ctx, cursor.graph, note_called_functions, search);
  }
}

void onnxi_drop_unused_functions(onnx_context *ctx, onnx_model *model) {
  onnx_string rest = onnx_unknown(model);
  onnx_string bytes;
  /* Training info is not decoded, and may call any function. */
  if (onnx_next_bytes(&rest, ONNX_FIELD_MODEL_TRAINING_INFO, &bytes)) return;

  call_search search;
  onnxi_open_library(ctx, &search.library, model);
  size_t count = search.library.count;
  search.queued = 0;
  search.queue = (size_t *)onnx_scratch(ctx, count, sizeof *search.queue);
  search.is_called = (char *)onnx_scratch(ctx, count, 1);
  onnx_string *kept = (onnx_string *)onnx_scratch(ctx, count, sizeof *kept);
  if (!search.queue || !search.is_called || !kept) return;
  find_called_functions(ctx, model->graph, &search);

  rest = onnx_unknown(model);
  for (size_t i = 0; i < count; i++) {
    onnx_next_bytes(&rest, ONNX_FIELD_MODEL_FUNCTIONS, &bytes);
    if (search.is_called[i]) kept[i] = bytes;
  }
  onnx_set_functions(ctx, model, kept, count);
}
