/* Renaming the values of a graph and of its subgraphs, scope by scope. */
#include "simplifier.h"

enum { RENAMING_LEVELS_PER_GRAPH = 3 }; /* A subgraph nests a node, an attribute and a graph. */

typedef struct renaming_scope {
  onnx_map names; /* from the names that this graph defines to their new ones */
  const struct renaming_scope *outer;
  onnx_context *ctx;
  onnxi_renamer rename;
  void *user;
  int depth;
} renaming_scope;

int onnxi_is_renamable(const onnx_graph *graph) {
  if (onnx_unknown(graph).size) return 0;
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    if (onnx_unknown(node).size) return 0;
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(node, &cursor))
      if (!onnxi_is_renamable(cursor.graph)) return 0;
  }
  return 1;
}

static void rename_use(const renaming_scope *scope, onnx_string *name) {
  if (!name->size) return;
  for (; scope; scope = scope->outer) {
    const onnx_string *renamed = (const onnx_string *)onnx_map_get(&scope->names, *name);
    if (!renamed) continue;
    *name = *renamed;
    return;
  }
}

/* An input and its initializer define one name twice, and get the same new one. */
static void rename_definition(renaming_scope *scope, onnx_string *name) {
  if (!name->size) return;
  void **entry = onnx_map_put(scope->ctx, &scope->names, *name);
  if (!entry) return;
  if (!*entry) {
    onnx_string *renamed = (onnx_string *)onnx_scratch(scope->ctx, 1, sizeof *renamed);
    if (!renamed) return;
    *entry = renamed;
    *renamed = scope->rename(scope->user, *name, scope->depth);
  }
  rename_use(scope, name);
}

static void rename_graph(const renaming_scope *outer, onnx_graph *graph) {
  renaming_scope scope = *outer;
  memset(&scope.names, 0, sizeof scope.names);
  scope.outer = outer;
  scope.depth++;
  if (!onnx_nest(scope.ctx, RENAMING_LEVELS_PER_GRAPH)) return;

  for (size_t i = 0; i < graph->input.count; i++)
    rename_definition(&scope, &graph->input.data[i]->name);
  for (size_t i = 0; i < graph->initializer.count; i++)
    rename_definition(&scope, &graph->initializer.data[i]->name);
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->input.count; k++) rename_use(&scope, &node->input.data[k]);
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(node, &cursor)) rename_graph(&scope, cursor.graph);
    for (size_t k = 0; k < node->output.count; k++)
      rename_definition(&scope, &node->output.data[k]);
  }
  for (size_t i = 0; i < graph->output.count; i++) rename_use(&scope, &graph->output.data[i]->name);
  for (size_t i = 0; i < graph->value_info.count; i++)
    rename_use(&scope, &graph->value_info.data[i]->name);
  onnx_nest(scope.ctx, -RENAMING_LEVELS_PER_GRAPH);
}

void onnxi_rename_values(onnx_context *ctx, onnx_graph *graph, const onnx_map *outer,
                         onnxi_renamer rename, void *user) {
  if (!graph) return;
  renaming_scope outside;
  memset(&outside, 0, sizeof outside);
  if (outer) outside.names = *outer;
  outside.ctx = ctx;
  outside.rename = rename;
  outside.user = user;
  outside.depth = -1;
  rename_graph(&outside, graph);
}
