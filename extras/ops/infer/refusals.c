/* A model may hold a node that is invalid for the shapes that reach it, such as a Squeeze in a
 * branch that is never taken. Checkers and runtimes accept it as long as they cannot infer those
 * shapes. So the values that such a node depends on are declared with their types alone.
 *
 * Values are known by name, in whatever scope, which can only withhold too much. */
#include "inference.h"

void onnxi_withhold_names(onnxi_inference *inference, const onnx_strings *names) {
  for (size_t i = 0; i < names->count; i++) {
    if (!names->data[i].size) continue;
    void **slot = onnx_map_put(inference->ctx, &inference->withheld, names->data[i]);
    if (slot) *slot = inference;
  }
}

int onnxi_is_withheld(const onnxi_inference *inference, onnx_string name) {
  return onnx_map_get(&inference->withheld, name) != NULL;
}

static int has_withheld_output(const onnxi_inference *inference, const onnx_node *node) {
  for (size_t i = 0; i < node->output.count; i++)
    if (onnxi_is_withheld(inference, node->output.data[i])) return 1;
  return 0;
}

static int has_withheld_input(const onnxi_inference *inference, const onnx_graph *body) {
  for (size_t i = 0; i < body->input.count; i++)
    if (onnxi_is_withheld(inference, body->input.data[i]->name)) return 1;
  return 0;
}

static void withhold_body_outputs(onnxi_inference *inference, const onnx_graph *body) {
  for (size_t i = 0; i < body->output.count; i++) {
    onnx_strings name = {&body->output.data[i]->name, 1, 0};
    onnxi_withhold_names(inference, &name);
  }
}

void onnxi_withhold_sources(onnxi_inference *inference, const onnx_graph *graph) {
  if (!onnx_nest(inference->ctx, ONNXI_LEVELS_PER_GRAPH)) return;
  for (size_t i = graph->node.count; i > 0; i--) {
    const onnx_node *node = graph->node.data[i - 1];
    int is_source = has_withheld_output(inference, node);
    int feeds_source = 0;
    onnx_subgraph_cursor cursor = {NULL, NULL, 0};
    while (onnx_next_subgraph(node, &cursor)) {
      if (is_source) withhold_body_outputs(inference, cursor.graph);
      onnxi_withhold_sources(inference, cursor.graph);
      if (has_withheld_input(inference, cursor.graph)) feeds_source = 1;
    }
    if (is_source || feeds_source) onnxi_withhold_names(inference, &node->input);
  }
  onnx_nest(inference->ctx, -ONNXI_LEVELS_PER_GRAPH);
}
