/* onnxc info: a model in brief, for people or as JSON. */
#include "cli.h"
#include "onnx_session.h"

#include <string.h>

typedef struct {
  onnx_context *ctx;
  const onnx_model *model;
  operator_counts operators;
  onnx_map initializers; /* of the main graph, by name */
  onnx_work work;
  onnx_static_needs needs; /* zero if a static session cannot run it */
  size_t functions, tensors;
  uint64_t parameters, bytes, external_bytes, bytes_by_type[ONNX_INT2 + 1];
} summary;

static void add_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  summary *s = user;
  uint64_t size = tensor_size(tensor);
  (void)ctx, (void)temporary;
  s->tensors++;
  s->parameters += onnx_tensor_count(tensor) < 0 ? 0 : (uint64_t)onnx_tensor_count(tensor);
  s->bytes += size;
  if (tensor->data_location == ONNX_EXTERNAL) s->external_bytes += size;
  if (size && tensor->data_type > 0 && tensor->data_type <= ONNX_INT2)
    s->bytes_by_type[tensor->data_type] += size;
}

static onnx_string domain_text(onnx_string domain) {
  return domain.size ? domain : onnx_text("ai.onnx");
}

/* ---- For people ---- */

static void show(const char *before, onnx_string text) {
  (void)fputs(before, stdout);
  put_text(stdout, text, FOR_TERMINAL);
}

static void show_values(const summary *s, const char *title, const onnx_value_infos *list,
                        int are_inputs) {
  size_t width = 0, hidden = 0;
  printf("\n%s\n", title);
  for (int printing = 0; printing < 2; printing++) {
    for (size_t i = 0; i < list->count; i++) {
      onnx_string name = list->data[i]->name;
      if (are_inputs && onnx_map_get(&s->initializers, name)) {
        hidden += (size_t)printing;
      } else if (printing) {
        printf("  ");
        put_padded(stdout, name, width);
        show("  ", type_text(s->ctx, &list->data[i]->type));
        puts("");
      } else if (name.size > width && name.size < 48) {
        width = name.size;
      }
    }
  }
  if (hidden) printf("  and %zu that have an initializer\n", hidden);
}

static void show_nodes(const onnx_graph *graph, int indent) {
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    printf("%*s", indent, "");
    for (size_t k = 0; k < node->output.count; k++) show(k ? ", " : "", node->output.data[k]);
    show(" = ", node->op_type);
    printf("(");
    for (size_t k = 0; k < node->input.count; k++) show(k ? ", " : "", node->input.data[k]);
    show(node->name.size ? ")  # " : ")", node->name);
    puts("");
    for (size_t k = 0, count; k < node->attribute.count; k++) {
      onnx_graph *const *graphs = onnx_get_graphs(&node->attribute.data[k], &count);
      for (size_t g = 0; g < count; g++) {
        printf("%*s", indent, "");
        show("  ", node->attribute.data[k].name);
        puts(":");
        show_nodes(graphs[g], indent + 4);
      }
    }
  }
}

static void show_summary(const summary *s, int with_nodes) {
  const onnx_model *model = s->model;
  const operator_count *row;
  printf("IR version  %lld\nOpsets     ", (long long)model->ir_version);
  for (size_t i = 0; i < model->opset_import.count; i++) {
    show(i ? ", " : " ", domain_text(model->opset_import.data[i].domain));
    printf(" %lld", (long long)model->opset_import.data[i].version);
  }
  if (model->producer_name.size) show("\nProducer    ", model->producer_name);
  if (model->producer_name.size && model->producer_version.size) show(" ", model->producer_version);
  show("\nGraph       ", model->graph->name);
  printf("\nNodes       %zu\n", s->operators.nodes[0]);
  if (s->functions) printf("Functions   %zu\n", s->functions);
  if (s->work.multiply_accumulates || s->work.uncounted_nodes)
    printf("MACs        %s%llu multiply-accumulates%s\n",
           s->work.uncounted_nodes ? "at least " : "",
           (unsigned long long)s->work.multiply_accumulates,
           s->work.assumed_sizes ? ", with each open input size as 1" : "");
  if (s->needs.buffer_size)
    printf("Static RAM  %zu bytes for a static session, %zu after `onnxc embed`\n",
           s->needs.buffer_size, s->needs.buffer_size - s->needs.copied_weights);
  printf("Weights     %s: %llu values in %zu tensors", size_text(s->ctx, s->bytes),
         (unsigned long long)s->parameters, s->tensors);
  if (s->external_bytes) printf(", %s external", size_text(s->ctx, s->external_bytes));
  puts("");
  for (int32_t type = 1; type <= ONNX_INT2; type++)
    if (s->bytes_by_type[type])
      printf("  %-9s %s\n", onnx_data_type_name(type), size_text(s->ctx, s->bytes_by_type[type]));
  for (size_t i = 0; model->rare && i < model->rare->metadata_props.count; i++) {
    onnx_string value = model->rare->metadata_props.data[i].value;
    int is_long = value.size > 100;
    if (is_long) value.size = 97;
    show(i ? "  " : "\nMetadata\n  ", model->rare->metadata_props.data[i].key);
    show(": ", value);
    puts(is_long ? "..." : "");
  }
  show_values(s, "Inputs", &model->graph->input, 1);
  show_values(s, "Outputs", &model->graph->output, 0);
  puts("\nOperators");
  for (size_t i = 0; (row = operator_row(&s->operators, i)) != NULL; i++) {
    printf("  ");
    put_padded(stdout, row->name, 24);
    printf(" %6zu\n", row->count[0]);
  }
  if (with_nodes) puts("\nNodes"), show_nodes(model->graph, 2);
}

/* ---- As JSON ---- */

static void quote(const char *before, onnx_string text) {
  printf("%s\"", before);
  put_text(stdout, text, FOR_JSON);
  printf("\"");
}

static void json_values(const summary *s, const char *key, const onnx_value_infos *list) {
  printf(",\n  \"%s\": [", key);
  for (size_t i = 0; i < list->count; i++) {
    const onnx_value_info *info = list->data[i];
    const onnx_tensor_type *tensor = &info->type.tensor_type;
    quote(i ? ",\n    {\"name\": " : "\n    {\"name\": ", info->name);
    quote(", \"type\": ", tensor->present ? onnx_text(onnx_data_type_name(tensor->elem_type))
                                          : type_text(s->ctx, &info->type));
    printf(", \"shape\": %s", tensor->shape.present ? "[" : "null");
    for (size_t k = 0; k < tensor->shape.dim.count; k++) {
      const onnx_dimension *dim = &tensor->shape.dim.data[k];
      printf("%s", k ? ", " : "");
      if (dim->dim_param)
        quote("", *dim->dim_param);
      else if (dim->dim_value || (dim->rare && dim->rare->present))
        printf("%lld", (long long)dim->dim_value);
      else
        printf("null");
    }
    printf("%s%s}", tensor->shape.present ? "]" : "",
           onnx_map_get(&s->initializers, info->name) ? ", \"initializer\": true" : "");
  }
  printf("\n  ]");
}

static void json_names(const char *key, const onnx_strings *names) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; i < names->count; i++) quote(i ? ", " : "", names->data[i]);
  printf("]");
}

static void json_nodes(onnx_graph *graph, void *user) {
  size_t *printed = user;
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    quote((*printed)++ ? ",\n    {\"name\": " : "\n    {\"name\": ", node->name);
    quote(", \"op_type\": ", node->op_type);
    quote(", \"domain\": ", node->domain);
    quote(", \"graph\": ", graph->name);
    json_names("input", &node->input);
    json_names("output", &node->output);
    printf("}");
  }
}

static void json_summary(const summary *s, int with_nodes) {
  const onnx_model *model = s->model;
  const operator_count *row;
  size_t printed = 0;
  printf("{\n  \"ir_version\": %lld,\n  \"opsets\": {", (long long)model->ir_version);
  for (size_t i = 0; i < model->opset_import.count; i++) {
    quote(i ? ", " : "", domain_text(model->opset_import.data[i].domain));
    printf(": %lld", (long long)model->opset_import.data[i].version);
  }
  quote("},\n  \"producer_name\": ", model->producer_name);
  quote(",\n  \"producer_version\": ", model->producer_version);
  quote(",\n  \"graph\": ", model->graph->name);
  printf(",\n  \"node_count\": %zu,\n  \"function_count\": %zu,\n", s->operators.nodes[0],
         s->functions);
  printf("  \"weights\": {\"tensors\": %zu, \"values\": %llu, \"bytes\": %llu, \"external_bytes\": "
         "%llu}",
         s->tensors, (unsigned long long)s->parameters, (unsigned long long)s->bytes,
         (unsigned long long)s->external_bytes);
  printf(",\n  \"macs\": %llu,\n  \"macs_uncounted_nodes\": %zu,\n  \"macs_sizes_taken_as_1\": %zu",
         (unsigned long long)s->work.multiply_accumulates, s->work.uncounted_nodes,
         s->work.assumed_sizes);
  if (s->needs.buffer_size)
    printf(",\n  \"static_session\": {\"bytes\": %zu, \"embedded_bytes\": %zu}",
           s->needs.buffer_size, s->needs.buffer_size - s->needs.copied_weights);
  printf(",\n  \"metadata\": {");
  for (size_t i = 0; model->rare && i < model->rare->metadata_props.count; i++) {
    quote(i ? ", " : "", model->rare->metadata_props.data[i].key);
    quote(": ", model->rare->metadata_props.data[i].value);
  }
  printf("}");
  json_values(s, "inputs", &model->graph->input);
  json_values(s, "outputs", &model->graph->output);
  printf(",\n  \"operators\": {");
  for (size_t i = 0; (row = operator_row(&s->operators, i)) != NULL; i++) {
    quote(i ? ", " : "", row->name);
    printf(": %zu", row->count[0]);
  }
  printf("}%s", with_nodes ? ",\n  \"nodes\": [" : "");
  if (with_nodes) each_graph(model->graph, json_nodes, &printed);
  printf("%s\n}\n", with_nodes ? "\n  ]" : "");
}

int command_info(const invocation *call) {
  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH);
  summary s = {.ctx = call->ctx, .model = model};
  if (!model) return EXIT_FAILED;
  count_operators(s.ctx, model, &s.operators, 0);
  onnx_visit_tensors(s.ctx, model, add_tensor, &s);
  onnx_decode_functions(s.ctx, model, &s.functions);
  for (size_t i = 0; i < model->graph->initializer.count; i++) {
    void **slot = onnx_map_put(s.ctx, &s.initializers, model->graph->initializer.data[i]->name);
    if (slot) *slot = model->graph->initializer.data[i];
  }
  if (onnx_failed(s.ctx)) return EXIT_FAILED;
  if (onnx_count_work(s.ctx, model, &s.work)) s.work.uncounted_nodes++, onnx_clear(s.ctx);
  onnx_model *whole = model; /* a plan needs the small weights, which may be external */
  if (s.external_bytes && strcmp(call->words[0], "-") != 0 &&
      onnx_open_model(s.ctx, call->words[0], NULL, &whole))
    onnx_clear(s.ctx);
  if (whole) onnx_measure_static(whole, NULL, &s.needs, NULL);
  sort_operators(&s.operators);
  (option(call, "--json") ? json_summary : show_summary)(&s, option(call, "--nodes") != NULL);
  return EXIT_OK;
}
