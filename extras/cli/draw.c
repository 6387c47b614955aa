/* onnxc draw: the graph as Graphviz DOT. Weights are lines in their readers' boxes, types label
 * the edges, and a subgraph is a frame with a dashed edge to its node. */
#include "cli.h"

#include <string.h>

enum { MOST_ITEMS = 6, MOST_BYTES = 48 };

typedef struct {
  size_t box; /* the number of the box that it comes from, or 0 */
  const onnx_tensor *weight;
  const onnx_type *type;
} drawn_value;

typedef struct drawn_scope {
  onnx_map values;
  const struct drawn_scope *outer;
} drawn_scope;

typedef struct {
  size_t from, to;
  const onnx_type *type;
  int dashed;
} drawn_edge;

typedef struct {
  onnx_context *ctx;
  size_t boxes;
  ONNX_LIST(drawn_edge) edges; /* written last: an edge within a frame would pull its ends in */
} drawing;

static drawn_value *value_named(drawing *d, drawn_scope *scope, onnx_string name) {
  void **slot = onnx_map_put(d->ctx, &scope->values, name);
  if (slot && !*slot) *slot = onnx_alloc(d->ctx, 1, sizeof(drawn_value));
  return slot ? *slot : NULL;
}

static const drawn_value *source_of(const drawn_scope *scope, onnx_string name) {
  for (; scope && name.size; scope = scope->outer) {
    const drawn_value *value = onnx_map_get(&scope->values, name);
    if (value && (value->box || value->weight)) return value;
  }
  return NULL;
}

static void add_edge(drawing *d, drawn_edge edge) {
  if (edge.from && onnx_reserve(d->ctx, &d->edges, 1, sizeof edge))
    d->edges.data[d->edges.count++] = edge;
}

static void label(const char *before, onnx_string text) {
  int is_long = text.size > MOST_BYTES;
  if (is_long) text.size = MOST_BYTES - 3;
  while (is_long && text.size && (text.data[text.size] & 0xc0) == 0x80) text.size--;
  printf("%s", before);
  put_text(stdout, text, FOR_DOT);
  printf("%s", is_long ? "..." : "");
}

static void label_weight(drawing *d, const char *before, const onnx_tensor *tensor) {
  double values[MOST_ITEMS];
  int64_t count = onnx_tensor_count(tensor);
  label(before, tensor_text(d->ctx, tensor));
  if (count < 1 || count > MOST_ITEMS || tensor->dims.count > 1 || onnx_failed(d->ctx)) return;
  if (onnx_read_tensor(d->ctx, tensor, ONNX_DOUBLE, values, (size_t)count)) count = 0;
  onnx_clear(d->ctx);
  for (int64_t i = 0; i < count; i++) printf(i ? ", %g" : " = %g", values[i]);
}

static void label_attribute(drawing *d, const onnx_attribute *attribute) {
  size_t count = attribute->type == ONNX_ATTR_INTS || attribute->type == ONNX_ATTR_FLOATS ||
                         attribute->type == ONNX_ATTR_STRINGS
                     ? attribute->value.ints.count
                     : 0;
  label("\\n", attribute->name);
  if (attribute->type == ONNX_ATTR_INT) printf(" = %lld", (long long)attribute->value.i);
  if (attribute->type == ONNX_ATTR_FLOAT) printf(" = %g", (double)attribute->value.f);
  if (attribute->type == ONNX_ATTR_STRING) label(" = ", attribute->value.s);
  if (attribute->type == ONNX_ATTR_TENSOR && attribute->value.t)
    label_weight(d, ": ", attribute->value.t);
  for (size_t i = 0; i < count && i < MOST_ITEMS + 2; i++) {
    printf("%s", i ? ", " : " = ");
    if (attribute->type == ONNX_ATTR_INTS)
      printf("%lld", (long long)attribute->value.ints.data[i]);
    else if (attribute->type == ONNX_ATTR_FLOATS)
      printf("%g", (double)attribute->value.floats.data[i]);
    else
      label("", attribute->value.strings.data[i]);
  }
  if (count > MOST_ITEMS + 2) printf("... (%zu)", count);
}

static size_t draw_port(drawing *d, const onnx_value_info *info) {
  printf("  n%zu [shape=ellipse, fillcolor=\"#eeeeee\", ", ++d->boxes);
  label("label=\"", info->name);
  puts("\"];");
  return d->boxes;
}

static const char *color_of(const onnx_node *node) {
  static const char *const families[][2] = {
      {"#cfe2f8", " Conv ConvTranspose Gemm MatMul LSTM GRU RNN Attention Einsum "},
      {"#fbe3c9",
       " Relu Sigmoid Tanh Gelu Clip Softmax LogSoftmax HardSwish HardSigmoid LeakyRelu "},
      {"#d8efd3", " BatchNormalization LayerNormalization MaxPool AveragePool GlobalAveragePool "},
      {"#ebdcf3", " If Loop Scan "}};
  char word[32];
  (void)snprintf(word, sizeof word, " %.*s ", ONNX_FORMAT(node->op_type));
  for (size_t i = 0; i < sizeof families / sizeof *families; i++)
    if (strstr(families[i][1], word)) return families[i][0];
  return "white";
}

static void draw_graph(drawing *d, const onnx_graph *graph, const drawn_scope *outer, size_t owner);

static void draw_node(drawing *d, const onnx_node *node, drawn_scope *scope, size_t box) {
  printf("  n%zu [fillcolor=\"%s\", ", box, color_of(node));
  label("tooltip=\"", node->name);
  label("\", label=\"", node->op_type);
  for (size_t i = 0; i < node->attribute.count; i++) label_attribute(d, &node->attribute.data[i]);
  for (size_t i = 0; i < node->input.count; i++) {
    const drawn_value *value = source_of(scope, node->input.data[i]);
    if (value && value->weight)
      label("\\n", node->input.data[i]), label_weight(d, ": ", value->weight);
    else if (value)
      add_edge(d, (drawn_edge){value->box, box, value->type, 0});
  }
  puts("\"];");
  for (size_t i = 0, count; i < node->attribute.count; i++) {
    onnx_graph *const *graphs = onnx_get_graphs(&node->attribute.data[i], &count);
    for (size_t g = 0; g < count; g++) {
      printf("  subgraph cluster_%zu {\n  style=rounded; color=gray60; ", ++d->boxes);
      label("label=\"", node->attribute.data[i].name);
      puts("\";");
      draw_graph(d, graphs[g], scope, box);
      puts("  }");
    }
  }
}

static void draw_graph(drawing *d, const onnx_graph *graph, const drawn_scope *outer,
                       size_t owner) {
  const onnx_value_infos *lists[] = {&graph->value_info, &graph->output, &graph->input};
  drawn_scope scope = {.outer = outer};
  drawn_value *value;
  size_t first = d->boxes + 1;
  d->boxes += graph->node.count;
  for (size_t i = 0; i < graph->initializer.count &&
                     (value = value_named(d, &scope, graph->initializer.data[i]->name));
       i++)
    value->weight = graph->initializer.data[i];
  for (size_t which = 0; which < 3; which++) {
    for (size_t i = 0;
         i < lists[which]->count && (value = value_named(d, &scope, lists[which]->data[i]->name));
         i++) {
      value->type = &lists[which]->data[i]->type;
      if (lists[which] == &graph->input && !value->weight)
        value->box = draw_port(d, lists[which]->data[i]);
    }
  }
  for (size_t i = 0; i < graph->node.count; i++)
    for (size_t k = 0; k < graph->node.data[i]->output.count; k++)
      if ((value = value_named(d, &scope, graph->node.data[i]->output.data[k])) != NULL)
        value->box = first + i;
  for (size_t i = 0; i < graph->node.count; i++)
    draw_node(d, graph->node.data[i], &scope, first + i);
  for (size_t i = 0; i < graph->output.count; i++) {
    const drawn_value *source = source_of(&scope, graph->output.data[i]->name);
    size_t port = draw_port(d, graph->output.data[i]);
    if (source) add_edge(d, (drawn_edge){source->box, port, source->type, 0});
    if (owner) add_edge(d, (drawn_edge){port, owner, NULL, 1});
  }
}

int command_draw(const invocation *call) {
  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH);
  drawing d = {.ctx = call->ctx};
  if (!model) return EXIT_FAILED;
  try_to_infer(d.ctx, model);
  puts(
      "digraph model {\n  graph [fontname=Helvetica, fontsize=10, ranksep=0.3];\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10, height=0.3];\n"
      "  edge [fontname=Helvetica, fontsize=9, fontcolor=gray30, color=gray40, arrowsize=0.7];");
  draw_graph(&d, model->graph, NULL, 0);
  for (size_t i = 0; i < d.edges.count; i++) {
    const drawn_edge *edge = &d.edges.data[i];
    printf("  n%zu -> n%zu [%s", edge->from, edge->to, edge->dashed ? "style=dashed" : "");
    if (edge->type && edge->type->present)
      label("label=\" ", type_text(d.ctx, edge->type)), printf("\"");
    puts("];");
  }
  puts("}");
  return EXIT_OK;
}
