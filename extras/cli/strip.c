/* Drops what a model holds only for people: all doc strings, and the nodes' metadata. */
#include "cli.h"

static void drop_doc_string(onnx_rare *rare) {
  if (rare) rare->doc_string = onnx_text(NULL);
}

static void strip_node(onnx_node *node) {
  drop_doc_string(node->rare);
  if (node->rare) node->rare->metadata_props.count = 0;
  for (size_t i = 0; i < node->attribute.count; i++) drop_doc_string(node->attribute.data[i].rare);
}

static void strip_value_infos(const onnx_value_infos *infos) {
  for (size_t i = 0; i < infos->count; i++) drop_doc_string(infos->data[i]->rare);
}

static void strip_graph(onnx_context *ctx, onnx_graph *graph, void *user) {
  (void)ctx;
  (void)user;
  drop_doc_string(graph->rare);
  for (size_t i = 0; i < graph->node.count; i++) strip_node(graph->node.data[i]);
  strip_value_infos(&graph->input);
  strip_value_infos(&graph->output);
  strip_value_infos(&graph->value_info);
}

static void strip_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)ctx;
  (void)temporary;
  (void)user;
  drop_doc_string(tensor->rare);
}

/* ---- Functions, which a model keeps as bytes ---- */

static onnx_string strip_encoded_node(onnx_context *ctx, onnx_string bytes) {
  onnx_node *node = onnx_decode_part(ctx, ONNX_KIND_NODE, bytes);
  if (!node) return bytes;
  onnx_graph holder = {.node = {.data = &node, .count = 1}};
  onnx_visit_graphs(ctx, &holder, strip_graph, NULL);
  onnx_encode(ctx, ONNX_NODE(node), &bytes);
  return bytes;
}

static onnx_string strip_encoded_function(onnx_context *ctx, onnx_string function) {
  text_buffer stripped = {0};
  onnx_field field;
  onnx_string encoded;
  while (next_encoded_field(&function, &field, &encoded)) {
    int is_bytes = field.wire_type == ONNX_WIRE_BYTES;
    if (is_bytes && field.number == ONNX_FIELD_FUNCTION_DOC_STRING) continue;
    if (is_bytes && field.number == ONNX_FIELD_FUNCTION_NODE) {
      append_bytes_field(ctx, &stripped, field.number, strip_encoded_node(ctx, field.bytes));
    } else {
      append_string(ctx, &stripped, encoded);
    }
  }
  return contents(&stripped);
}

static void strip_functions(onnx_context *ctx, onnx_model *model) {
  onnx_strings functions = {0};
  onnx_string cursor = onnx_unknown(model);
  onnx_string function;
  while (onnx_next_bytes(&cursor, ONNX_FIELD_MODEL_FUNCTIONS, &function)) {
    if (!onnx_reserve(ctx, &functions, 1, sizeof function) || !functions.data) return;
    functions.data[functions.count++] = strip_encoded_function(ctx, function);
  }
  if (functions.count) onnx_set_functions(ctx, model, functions.data, functions.count);
}

void strip_model(onnx_context *ctx, onnx_model *model) {
  drop_doc_string(model->rare);
  onnx_visit_graphs(ctx, model->graph, strip_graph, NULL);
  strip_functions(ctx, model);
  onnx_visit_tensors(ctx, model, strip_tensor, NULL);
}
