/* Passes that give new names to a model's interface and to its nodes. They do nothing step by step:
 * onnx_simplify calls their functions for the whole model, when the other passes are done. */
#include "simplifier.h"

enum { NUMBERED_SUFFIX_CAPACITY = 24 }; /* an underscore, any size_t, and a NUL */

static int defer_to_whole_model(onnx_rewriter *rw, onnx_step *step) {
  (void)rw;
  (void)step;
  return 0;
}

SIMPLIFY_PASS_OF(rename_input_output, NULL, defer_to_whole_model, 1,
                 "Name the inputs input_0... and the outputs output_0...")
SIMPLIFY_PASS_OF(set_unique_name_for_nodes, NULL, defer_to_whole_model, 1,
                 "Name the nodes that have no name, or another's")

static onnx_string numbered_name(onnx_context *ctx, onnx_string stem, size_t number) {
  char *text = (char *)onnx_alloc(ctx, stem.size + NUMBERED_SUFFIX_CAPACITY, 1);
  onnx_string name = {text, 0};
  if (!text) return name;
  if (stem.size) memcpy(text, stem.data, stem.size);
  name.size = stem.size + onnxi_format(text + stem.size, NUMBERED_SUFFIX_CAPACITY, "_%zu", number);
  return name;
}

/* Gives a name to `owner`, or returns 0 if it is taken. After a failure it returns 1, so that a
 * search for a free name ends. */
static int claim_name(onnx_context *ctx, onnx_map *owners, onnx_string name, void *owner) {
  void **entry = onnx_map_put(ctx, owners, name);
  if (!entry) return 1;
  if (*entry) return 0;
  *entry = owner;
  return 1;
}

/* ---- rename_input_output ---- */

typedef struct {
  onnx_context *ctx;
  onnx_map initializers; /* the set of their names, which stay */
  onnx_map renamed;      /* from the old names of inputs and outputs to their new ones */
  onnx_map reserved;     /* the set of those new names */
  onnx_map taken;        /* the set of all names, old and new */
  size_t changes;
  size_t last_suffix;
} interface_names;

/* A value that is listed twice, or as an input and an output, gets one name. */
static void choose_interface_names(interface_names *names, const onnx_value_infos *list,
                                   const char *stem) {
  onnx_context *ctx = names->ctx;
  size_t number = 0;
  for (size_t i = 0; i < list->count; i++) {
    onnx_string old_name = list->data[i]->name;
    if (onnx_map_get(&names->initializers, old_name)) continue;
    onnx_string *name = (onnx_string *)onnx_scratch(ctx, 1, sizeof *name);
    if (!name) return;
    if (!claim_name(ctx, &names->renamed, old_name, name)) continue;
    *name = numbered_name(ctx, onnx_text(stem), number);
    number++;
    claim_name(ctx, &names->reserved, *name, names);
    claim_name(ctx, &names->taken, *name, names);
  }
}

/* A renamer that changes nothing, and only notes which names exist. */
static onnx_string note_taken_name(void *user, onnx_string name, int depth) {
  interface_names *names = (interface_names *)user;
  (void)depth;
  claim_name(names->ctx, &names->taken, name, names);
  return name;
}

static onnx_string new_interface_name(void *user, onnx_string name, int depth) {
  interface_names *names = (interface_names *)user;
  const onnx_string *chosen = (const onnx_string *)onnx_map_get(&names->renamed, name);
  if (chosen && depth == 0) {
    if (!onnx_same(*chosen, name)) names->changes++;
    return *chosen;
  }
  if (!onnx_map_get(&names->reserved, name)) return name;

  /* Another value has one of the new names, and makes way. */
  onnx_string other = name;
  while (!claim_name(names->ctx, &names->taken, other, names)) {
    names->last_suffix++;
    other = numbered_name(names->ctx, name, names->last_suffix);
  }
  return other;
}

size_t onnxi_rename_interface(onnx_context *ctx, onnx_model *model) {
  onnx_string rest = onnx_unknown(model);
  onnx_string training_info;
  int has_training_info = onnx_next_bytes(&rest, ONNX_FIELD_MODEL_TRAINING_INFO, &training_info);
  if (has_training_info || !onnxi_is_renamable(model->graph)) {
    onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED,
              "rename_input_output cannot rename in sparse tensors, quantization annotations or "
              "training info");
    return 0;
  }
  /* A copy is renamed, so that a failure leaves the model as it was. */
  onnx_graph *copy = onnx_clone_graph(ctx, model->graph);
  if (!copy) return 0;

  interface_names names;
  memset(&names, 0, sizeof names);
  names.ctx = ctx;
  for (size_t i = 0; i < copy->initializer.count; i++)
    claim_name(ctx, &names.initializers, copy->initializer.data[i]->name, &names);
  choose_interface_names(&names, &copy->input, "input");
  choose_interface_names(&names, &copy->output, "output");
  onnxi_rename_values(ctx, copy, NULL, note_taken_name, &names);
  onnxi_rename_values(ctx, copy, NULL, new_interface_name, &names);
  if (!onnx_failed(ctx)) *model->graph = *copy;
  return names.changes;
}

/* ---- set_unique_name_for_nodes ---- */

typedef struct {
  onnx_context *ctx;
  onnx_map owners; /* from each name to the first node that has it */
  size_t next_suffix;
  size_t changes;
} node_names;

static void claim_node_name(node_names *names, onnx_node *node) {
  if (node->name.size) claim_name(names->ctx, &names->owners, node->name, node);
}

static void give_node_own_name(node_names *names, onnx_node *node) {
  if (onnx_map_get(&names->owners, node->name) == node) return;
  onnx_string name;
  do {
    name = numbered_name(names->ctx, node->op_type, names->next_suffix);
    names->next_suffix++;
  } while (!claim_name(names->ctx, &names->owners, name, node));
  if (onnx_failed(names->ctx)) return;
  node->name = name;
  names->changes++;
}

/* Visits nodes in the order of the file, where a node's subgraphs come before the next node. */
static void for_each_node_to_name(node_names *names, onnx_graph *graph,
                                  void (*visit)(node_names *names, onnx_node *node)) {
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_node *node = graph->node.data[i];
    visit(names, node);
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(node, &cursor)) for_each_node_to_name(names, cursor.graph, visit);
  }
}

size_t onnxi_name_nodes(onnx_context *ctx, onnx_graph *graph) {
  node_names names;
  memset(&names, 0, sizeof names);
  names.ctx = ctx;
  for_each_node_to_name(&names, graph, claim_node_name);
  for_each_node_to_name(&names, graph, give_node_own_name);
  return names.changes;
}
