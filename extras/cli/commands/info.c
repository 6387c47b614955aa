/* onnxc info: a model in brief, for people or as JSON. */
#include "../cli.h"
#include "onnx_session.h"

#include <string.h>

static const option_spec options[] = {
    {"--nodes", NULL, "List the nodes too"},
    {"--json", NULL, "Print JSON"},
};

/* ---- Gathering the facts ---- */

typedef struct {
  size_t tensors;
  uint64_t values;
  uint64_t bytes;
  uint64_t external_bytes;
  uint64_t bytes_by_type[ONNX_NEWEST_DATA_TYPE + 1];
} weight_totals;

typedef struct {
  onnx_context *ctx;
  const onnx_model *model;
  operator_counts operators;
  onnx_map initializers; /* Those of the main graph, by name. */
  size_t function_count;
  weight_totals weights;
  onnx_work work;
  size_t static_bytes;   /* The buffer of a static session, or 0 if that cannot run the model. */
  size_t embedded_bytes; /* The same when all weights are used in place. */
} summary;

static void add_weight(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  weight_totals *totals = user;
  (void)ctx;
  (void)temporary;
  int64_t count = onnx_tensor_count(tensor);
  uint64_t size = tensor_size(tensor);
  totals->tensors++;
  if (count > 0) totals->values += (uint64_t)count;
  totals->bytes += size;
  if (tensor->data_location == ONNX_EXTERNAL) totals->external_bytes += size;
  int32_t type = tensor->data_type;
  if (type > ONNX_UNDEFINED && type <= ONNX_NEWEST_DATA_TYPE) totals->bytes_by_type[type] += size;
}

static void measure_static_session(summary *facts, const char *path) {
  const onnx_model *model = facts->model;
  /* A plan needs the small weights, which may be external, so the model is opened with them. */
  if (facts->weights.external_bytes && strcmp(path, "-") != 0) {
    onnx_model *with_weights;
    if (onnx_open_model(facts->ctx, path, NULL, &with_weights)) {
      onnx_clear(facts->ctx);
      return;
    }
    model = with_weights;
  }
  onnx_static_needs needs = {0};
  onnx_measure_static(model, NULL, &needs, NULL);
  facts->static_bytes = needs.buffer_size;
  facts->embedded_bytes = needs.buffer_size - needs.copied_weights;
}

static void summarize(summary *facts, onnx_model *model, const char *path) {
  onnx_context *ctx = facts->ctx;
  facts->model = model;
  count_operators(ctx, model->graph, &facts->operators, COUNT_BEFORE);
  onnx_visit_tensors(ctx, model, add_weight, &facts->weights);
  onnx_decode_functions(ctx, model, &facts->function_count);
  for (size_t i = 0; i < model->graph->initializer.count; i++) {
    onnx_tensor *initializer = model->graph->initializer.data[i];
    void **slot = onnx_map_put(ctx, &facts->initializers, initializer->name);
    if (slot) *slot = initializer;
  }
  if (onnx_failed(ctx)) return;
  sort_operators(&facts->operators);
  if (onnx_count_work(ctx, model, &facts->work)) {
    facts->work.uncounted_nodes++; /* The count so far is then a lower bound. */
    onnx_clear(ctx);
  }
  measure_static_session(facts, path);
}

static int has_initializer(const summary *facts, const onnx_value_info *info) {
  return onnx_map_get(&facts->initializers, info->name) != NULL;
}

static onnx_entries metadata_of(const onnx_model *model) {
  if (!model->rare) return (onnx_entries){0};
  return model->rare->metadata_props;
}

static onnx_string domain_text(onnx_string domain) {
  return domain.size ? domain : onnx_text("ai.onnx");
}

static const char *separator(size_t index) { return index == 0 ? "" : ", "; }

/* ---- For people ---- */

enum { MAX_ALIGNED_NAME = 47, MAX_METADATA_BYTES = 100, OPERATOR_WIDTH = 24, INDENT = 2 };

/* Prints `prefix` as it is, and then `text` escaped. */
static void show(const char *prefix, onnx_string text) {
  (void)fputs(prefix, stdout);
  put_text(stdout, text, FOR_TERMINAL);
}

static void show_header(const summary *facts) {
  const onnx_model *model = facts->model;
  printf("IR version  %lld\nOpsets     ", (long long)model->ir_version);
  for (size_t i = 0; i < model->opset_import.count; i++) {
    const onnx_opset *opset = &model->opset_import.data[i];
    show(i == 0 ? " " : ", ", domain_text(opset->domain));
    printf(" %lld", (long long)opset->version);
  }
  if (model->producer_name.size) {
    show("\nProducer    ", model->producer_name);
    if (model->producer_version.size) show(" ", model->producer_version);
  }
  show("\nGraph       ", model->graph->name);
  printf("\nNodes       %zu\n", facts->operators.nodes[COUNT_BEFORE]);
  if (facts->function_count) printf("Functions   %zu\n", facts->function_count);
}

static void show_costs(const summary *facts) {
  const onnx_work *work = &facts->work;
  if (work->multiply_accumulates || work->uncounted_nodes) {
    printf("MACs        ");
    if (work->uncounted_nodes) printf("at least ");
    printf("%llu multiply-accumulates", (unsigned long long)work->multiply_accumulates);
    if (work->assumed_sizes) printf(", with each open input size as 1");
    puts("");
  }
  if (facts->static_bytes) {
    printf("Static RAM  %zu bytes for a static session, %zu after `onnxc embed`\n",
           facts->static_bytes, facts->embedded_bytes);
  }
}

static void show_weights(onnx_context *ctx, const weight_totals *weights) {
  printf("Weights     %s: %llu values in %zu tensors", size_text(ctx, weights->bytes),
         (unsigned long long)weights->values, weights->tensors);
  if (weights->external_bytes) printf(", %s external", size_text(ctx, weights->external_bytes));
  puts("");
  for (int32_t type = 0; type <= ONNX_NEWEST_DATA_TYPE; type++) {
    uint64_t bytes = weights->bytes_by_type[type];
    if (bytes) printf("  %-9s %s\n", onnx_data_type_name(type), size_text(ctx, bytes));
  }
}

static void show_metadata(onnx_entries metadata) {
  if (metadata.count) puts("\nMetadata");
  for (size_t i = 0; i < metadata.count; i++) {
    onnx_string value = metadata.data[i].value;
    const char *ending = value.size > MAX_METADATA_BYTES ? "..." : "";
    if (ending[0]) value.size = MAX_METADATA_BYTES - strlen(ending);
    show("  ", metadata.data[i].key);
    show(": ", value);
    puts(ending);
  }
}

/* With `hides_weights`, the values that have an initializer are only counted. */
static void show_values(const summary *facts, const char *title, const onnx_value_infos *values,
                        int hides_weights) {
  size_t width = 0;
  size_t hidden = 0;
  for (size_t i = 0; i < values->count; i++) {
    size_t length = values->data[i]->name.size;
    if (hides_weights && has_initializer(facts, values->data[i])) {
      hidden++;
    } else if (length > width && length <= MAX_ALIGNED_NAME) {
      width = length;
    }
  }
  printf("\n%s\n", title);
  for (size_t i = 0; i < values->count; i++) {
    const onnx_value_info *info = values->data[i];
    if (hides_weights && has_initializer(facts, info)) continue;
    printf("  ");
    put_padded(stdout, info->name, width);
    show("  ", type_text(facts->ctx, &info->type));
    puts("");
  }
  if (hidden) printf("  and %zu that have an initializer\n", hidden);
}

static void show_operators(const operator_counts *operators) {
  puts("\nOperators");
  for (size_t i = 0; i < operator_row_count(operators); i++) {
    const operator_count *row = operator_row(operators, i);
    printf("  ");
    put_padded(stdout, row->name, OPERATOR_WIDTH);
    printf(" %6zu\n", row->count[COUNT_BEFORE]);
  }
}

static void show_names(const onnx_strings *names) {
  for (size_t i = 0; i < names->count; i++) show(separator(i), names->data[i]);
}

static void show_nodes(const onnx_graph *graph, int indent) {
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    printf("%*s", indent, "");
    show_names(&node->output);
    show(" = ", node->op_type);
    printf("(");
    show_names(&node->input);
    printf(")");
    if (node->name.size) show("  # ", node->name);
    puts("");
    onnx_subgraph_cursor body = {0};
    while (onnx_next_subgraph(node, &body)) {
      printf("%*s", indent + INDENT, "");
      show("", body.attribute->name);
      puts(":");
      show_nodes(body.graph, indent + 2 * INDENT);
    }
  }
}

static void show_summary(const summary *facts, int with_nodes) {
  const onnx_graph *graph = facts->model->graph;
  show_header(facts);
  show_costs(facts);
  show_weights(facts->ctx, &facts->weights);
  show_metadata(metadata_of(facts->model));
  show_values(facts, "Inputs", &graph->input, 1);
  show_values(facts, "Outputs", &graph->output, 0);
  show_operators(&facts->operators);
  if (with_nodes) {
    puts("\nNodes");
    show_nodes(graph, INDENT);
  }
}

/* ---- As JSON ---- */

/* Prints `prefix` as it is, and then `text` as a JSON string. */
static void json_string(const char *prefix, onnx_string text) {
  printf("%s\"", prefix);
  put_text(stdout, text, FOR_JSON);
  putchar('"');
}

/* Starts a member of the outermost object, other than its first. */
static void json_member(const char *key) { printf(",\n  \"%s\": ", key); }

/* Starts an object in a list, on a line of its own. */
static void json_named_item(size_t index, onnx_string name) {
  if (index > 0) putchar(',');
  json_string("\n    {\"name\": ", name);
}

static void json_header(const summary *facts) {
  const onnx_model *model = facts->model;
  printf("\n  \"ir_version\": %lld", (long long)model->ir_version);
  json_member("opsets");
  putchar('{');
  for (size_t i = 0; i < model->opset_import.count; i++) {
    const onnx_opset *opset = &model->opset_import.data[i];
    json_string(separator(i), domain_text(opset->domain));
    printf(": %lld", (long long)opset->version);
  }
  putchar('}');
  json_member("producer_name");
  json_string("", model->producer_name);
  json_member("producer_version");
  json_string("", model->producer_version);
  json_member("graph");
  json_string("", model->graph->name);
  json_member("node_count");
  printf("%zu", facts->operators.nodes[COUNT_BEFORE]);
  json_member("function_count");
  printf("%zu", facts->function_count);
}

static void json_costs(const summary *facts) {
  const weight_totals *weights = &facts->weights;
  json_member("weights");
  printf("{\"tensors\": %zu, \"values\": %llu, \"bytes\": %llu, \"external_bytes\": %llu}",
         weights->tensors, (unsigned long long)weights->values, (unsigned long long)weights->bytes,
         (unsigned long long)weights->external_bytes);
  json_member("macs");
  printf("%llu", (unsigned long long)facts->work.multiply_accumulates);
  json_member("macs_uncounted_nodes");
  printf("%zu", facts->work.uncounted_nodes);
  json_member("macs_sizes_taken_as_1");
  printf("%zu", facts->work.assumed_sizes);
  if (facts->static_bytes) {
    json_member("static_session");
    printf("{\"bytes\": %zu, \"embedded_bytes\": %zu}", facts->static_bytes, facts->embedded_bytes);
  }
}

static void json_metadata(onnx_entries metadata) {
  json_member("metadata");
  putchar('{');
  for (size_t i = 0; i < metadata.count; i++) {
    json_string(separator(i), metadata.data[i].key);
    json_string(": ", metadata.data[i].value);
  }
  putchar('}');
}

static void json_shape(const onnx_shape *shape) {
  if (!shape->present) {
    printf("null");
    return;
  }
  putchar('[');
  for (size_t i = 0; i < shape->dim.count; i++) {
    const onnx_dimension *dim = &shape->dim.data[i];
    if (dim->dim_param) {
      json_string(separator(i), *dim->dim_param);
    } else if (has_dim_value(dim)) {
      printf("%s%lld", separator(i), (long long)dim->dim_value);
    } else {
      printf("%snull", separator(i));
    }
  }
  putchar(']');
}

static void json_values(const summary *facts, const char *key, const onnx_value_infos *values) {
  json_member(key);
  putchar('[');
  for (size_t i = 0; i < values->count; i++) {
    const onnx_value_info *info = values->data[i];
    const onnx_tensor_type *tensor = &info->type.tensor_type;
    onnx_string type = onnx_text(onnx_data_type_name(tensor->elem_type));
    if (!tensor->present) type = type_text(facts->ctx, &info->type);
    json_named_item(i, info->name);
    json_string(", \"type\": ", type);
    printf(", \"shape\": ");
    json_shape(&tensor->shape);
    if (has_initializer(facts, info)) printf(", \"initializer\": true");
    putchar('}');
  }
  printf("\n  ]");
}

static void json_operators(const operator_counts *operators) {
  json_member("operators");
  putchar('{');
  for (size_t i = 0; i < operator_row_count(operators); i++) {
    const operator_count *row = operator_row(operators, i);
    json_string(separator(i), row->name);
    printf(": %zu", row->count[COUNT_BEFORE]);
  }
  putchar('}');
}

static void json_names(const char *key, const onnx_strings *names) {
  printf(", \"%s\": [", key);
  for (size_t i = 0; i < names->count; i++) json_string(separator(i), names->data[i]);
  putchar(']');
}

static void json_nodes(onnx_context *ctx, onnx_graph *graph, void *user) {
  size_t *printed = user;
  (void)ctx;
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    json_named_item(*printed + i, node->name);
    json_string(", \"op_type\": ", node->op_type);
    json_string(", \"domain\": ", node->domain);
    json_string(", \"graph\": ", graph->name);
    json_names("input", &node->input);
    json_names("output", &node->output);
    putchar('}');
  }
  *printed += graph->node.count;
}

static void json_summary(const summary *facts, int with_nodes) {
  onnx_graph *graph = facts->model->graph;
  putchar('{');
  json_header(facts);
  json_costs(facts);
  json_metadata(metadata_of(facts->model));
  json_values(facts, "inputs", &graph->input);
  json_values(facts, "outputs", &graph->output);
  json_operators(&facts->operators);
  if (with_nodes) {
    size_t printed = 0;
    json_member("nodes");
    putchar('[');
    onnx_visit_graphs(facts->ctx, graph, json_nodes, &printed);
    printf("\n  ]");
  }
  puts("\n}");
}

/* ---- The command ---- */

static int run_info(const invocation *call) {
  const char *path = call->operands[0];
  onnx_model *model = open_model(call, path, NEEDS_GRAPH);
  if (!model) return EXIT_FAILED;
  summary facts = {.ctx = call->ctx};
  summarize(&facts, model, path);
  if (onnx_failed(call->ctx)) return EXIT_FAILED;
  int with_nodes = has_option(call, "--nodes");
  if (has_option(call, "--json")) {
    json_summary(&facts, with_nodes);
  } else {
    show_summary(&facts, with_nodes);
  }
  return EXIT_OK;
}

const command_spec info_command = {
    .name = "info",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Show versions, inputs, outputs, operators and weights",
    .example = "model.onnx --nodes",
    .options = options,
    .option_count = COUNT_OF(options),
    .run = run_info,
};
