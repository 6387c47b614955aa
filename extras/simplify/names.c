/* Renaming values and nodes. */
#include "simplifier.h"

typedef struct renaming {
  onnx_map names; /* to their new ones */
  const struct renaming *outer;
  onnx_context *ctx;
  onnxi_renamer rename;
  void *user;
  int depth;
} renaming;

int onnxi_is_renamable(const onnx_graph *graph) {
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0, count; k < node->attribute.count; k++)
      for (onnx_graph *const *bodies = onnx_get_graphs(&node->attribute.data[k], &count); count--;)
        if (!onnxi_is_renamable(bodies[count])) return 0;
    if (onnx_unknown(node).size) return 0;
  }
  return !onnx_unknown(graph).size;
}

static void rename_use(const renaming *scope, onnx_string *name) {
  const onnx_string *renamed = NULL;
  for (; scope && !renamed && name->size; scope = scope->outer)
    renamed = (const onnx_string *)onnx_map_get(&scope->names, *name);
  if (renamed) *name = *renamed;
}

static void rename_definition(renaming *scope, onnx_string *name) {
  void **slot = name->size ? onnx_map_put(scope->ctx, &scope->names, *name) : NULL;
  onnx_string *renamed =
      slot && !*slot ? (onnx_string *)onnx_scratch(scope->ctx, 1, sizeof *renamed) : NULL;
  if (renamed) *slot = renamed, *renamed = scope->rename(scope->user, *name, scope->depth);
  rename_use(scope, name);
}

static void rename_graph(const renaming *outer, onnx_graph *graph) {
  renaming scope = *outer;
  memset(&scope.names, 0, sizeof scope.names);
  scope.outer = outer;
  scope.depth++;
  if (!onnx_nest(scope.ctx, 3)) return;
  for (size_t i = 0; i < graph->input.count; i++)
    rename_definition(&scope, &graph->input.data[i]->name);
  for (size_t i = 0; i < graph->initializer.count; i++)
    rename_definition(&scope, &graph->initializer.data[i]->name);
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->input.count; k++) rename_use(&scope, &node->input.data[k]);
    for (size_t k = 0, count; k < node->attribute.count; k++)
      for (onnx_graph *const *bodies = onnx_get_graphs(&node->attribute.data[k], &count); count--;)
        rename_graph(&scope, bodies[count]);
    for (size_t k = 0; k < node->output.count; k++)
      rename_definition(&scope, &node->output.data[k]);
  }
  for (size_t i = 0; i < graph->output.count; i++) rename_use(&scope, &graph->output.data[i]->name);
  for (size_t i = 0; i < graph->value_info.count; i++)
    rename_use(&scope, &graph->value_info.data[i]->name);
  onnx_nest(scope.ctx, -3);
}

void onnxi_rename_values(onnx_context *ctx, onnx_graph *graph, const onnx_map *outer,
                         onnxi_renamer rename, void *user) {
  renaming top = {{{NULL, 0, 0}, NULL, 0, 0}, NULL, ctx, rename, user, -1};
  if (outer) top.names = *outer;
  if (graph) rename_graph(&top, graph);
}

/* ---- rename_input_output ---- */

/* These passes change the whole model at once, when the others are done. */
static int waits_for_the_end(onnx_rewriter *rw, onnx_step *step) { return (void)rw, (void)step, 0; }

SIMPLIFY_PASS_OF(rename_input_output, NULL, waits_for_the_end, 1,
                 "Name the inputs input_0... and the outputs output_0...")

typedef struct {
  onnx_context *ctx;
  onnx_map wanted, taken; /* old names to new ones; and all names, old and new */
  onnx_map ports;         /* the new names */
  size_t changes, number;
} interface_names;

static onnx_string numbered_name(onnx_context *ctx, onnx_string stem, size_t number) {
  char *text = (char *)onnx_alloc(ctx, stem.size + 24, 1);
  onnx_string name = {text, 0};
  if (text && stem.size) memcpy(text, stem.data, stem.size);
  if (text) name.size = stem.size + onnxi_format(text + stem.size, 24, "_%zu", number);
  return name;
}

static int is_first(onnx_context *ctx, onnx_map *set, onnx_string name, void *value) {
  void **slot = onnx_map_put(ctx, set, name);
  if (!slot || *slot) return !slot;
  *slot = value;
  return 1;
}

static onnx_string note_name(void *user, onnx_string name, int depth) {
  interface_names *names = (interface_names *)user;
  is_first(names->ctx, &names->taken, name, names);
  return (void)depth, name;
}

/* Another value that has one of the new names makes way. */
static onnx_string interface_name(void *user, onnx_string name, int depth) {
  interface_names *names = (interface_names *)user;
  const onnx_string *wanted =
      depth ? NULL : (const onnx_string *)onnx_map_get(&names->wanted, name);
  onnx_string other = name;
  if (wanted) return names->changes += !onnx_same(*wanted, name), *wanted;
  if (!onnx_map_get(&names->ports, name)) return name;
  while (!is_first(names->ctx, &names->taken, other, names))
    other = numbered_name(names->ctx, name, ++names->number);
  return other;
}

size_t onnxi_rename_interface(onnx_context *ctx, onnx_model *model) {
  onnx_graph *copy = onnx_clone_graph(ctx, model->graph);
  onnx_string rest = onnx_unknown(model), bytes;
  interface_names names;
  memset(&names, 0, sizeof names);
  names.ctx = ctx;
  if (!onnxi_is_renamable(model->graph) || onnx_next_bytes(&rest, 20, &bytes))
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
              "rename_input_output cannot rename in sparse tensors, quantization annotations or "
              "training info");
  if (!copy) return 0;
  for (size_t i = 0; i < copy->initializer.count; i++)
    is_first(ctx, &names.wanted, copy->initializer.data[i]->name,
             &model->graph->initializer.data[i]->name);
  for (int outputs = 0; outputs < 2; outputs++) {
    const onnx_value_infos *list = outputs ? &copy->output : &copy->input;
    for (size_t i = 0, number = 0; i < list->count; i++) {
      onnx_string *name = (onnx_string *)onnx_scratch(ctx, 1, sizeof *name);
      if (!name || !is_first(ctx, &names.wanted, list->data[i]->name, name)) continue;
      *name = numbered_name(ctx, onnx_text(outputs ? "output" : "input"), number++);
      is_first(ctx, &names.ports, *name, name);
      is_first(ctx, &names.taken, *name, name);
    }
  }
  for (size_t i = 0; i < copy->initializer.count; i++) {
    void **slot = onnx_map_put(ctx, &names.wanted, copy->initializer.data[i]->name);
    if (slot) *slot = NULL; /* they were listed only to be passed over */
  }
  onnxi_rename_values(ctx, copy, NULL, note_name, &names);
  onnxi_rename_values(ctx, copy, NULL, interface_name, &names);
  if (!onnx_failed(ctx)) *model->graph = *copy;
  return names.changes;
}

/* ---- set_unique_name_for_nodes ---- */

SIMPLIFY_PASS_OF(set_unique_name_for_nodes, NULL, waits_for_the_end, 1,
                 "Name the nodes that have no name, or another's")

/* The first round notes who has each name, and the second names the rest. */
static size_t name_nodes_in(onnx_context *ctx, onnx_graph *graph, onnx_map *owners, int naming,
                            size_t *number) {
  size_t changes = 0;
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_node *node = graph->node.data[i];
    onnx_string name = node->name;
    if (!naming && name.size) is_first(ctx, owners, name, node);
    if (naming && onnx_map_get(owners, name) != node) {
      do name = numbered_name(ctx, node->op_type, (*number)++);
      while (!is_first(ctx, owners, name, node));
      if (!onnx_failed(ctx)) node->name = name, changes++;
    }
    for (size_t k = 0, count; k < node->attribute.count; k++)
      for (onnx_graph *const *bodies = onnx_get_graphs(&node->attribute.data[k], &count); count--;)
        changes += name_nodes_in(ctx, bodies[count], owners, naming, number);
  }
  return changes;
}

size_t onnxi_name_nodes(onnx_context *ctx, onnx_graph *graph) {
  onnx_map owners = {{NULL, 0, 0}, NULL, 0, 0};
  size_t number = 0;
  name_nodes_in(ctx, graph, &owners, 0, &number);
  return name_nodes_in(ctx, graph, &owners, 1, &number);
}
