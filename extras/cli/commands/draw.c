/* onnxc draw: the graph as Graphviz DOT. Weights are lines in their readers' boxes, types label
 * the edges, and a subgraph is a frame with a dashed edge to its node. */
#include "../../ops/runtime/family.h"
#include "../cli.h"

enum { MAX_WEIGHT_VALUES = 6, MAX_LIST_ITEMS = 8, MAX_LABEL_BYTES = 48, ELLIPSIS_BYTES = 3 };

/* Boxes are numbered from 1. */
enum { NO_BOX = 0 };

typedef struct {
  size_t box; /* The box that it comes from. */
  const onnx_tensor *weight;
  onnx_string type; /* The start of its type's text, or nothing. */
} drawn_value;

typedef struct drawn_scope {
  onnx_map values;
  const struct drawn_scope *outer;
} drawn_scope;

typedef struct {
  size_t from;
  size_t to;
  onnx_string type;
  int is_dashed;
} drawn_edge;

typedef struct {
  onnx_context *ctx;
  size_t box_count;
  onnx_map flags_by_op_type; /* It holds the operators that have a colour. */
  /* Edges are written last, because one within a frame would pull both its ends into it. */
  ONNX_LIST(drawn_edge) edges;
} drawing;

/* ---- Colours ---- */

#define BLUE "#cfe2f8"
#define ORANGE "#fbe3c9"
#define GREEN "#d8efd3"
#define PURPLE "#ebdcf3"

#define COLORED_OPERATORS (ONNXI_PRODUCT | ONNXI_ACTIVATION | ONNXI_AGGREGATES)

static void index_colored_operators(drawing *canvas) {
  for (size_t i = 0; onnx_operator_at(i); i++) {
    const onnx_operator *op = onnx_operator_at(i);
    if (!(op->flags & COLORED_OPERATORS)) continue;
    uint16_t *flags = onnx_alloc(canvas->ctx, 1, sizeof *flags);
    void **slot = onnx_map_put(canvas->ctx, &canvas->flags_by_op_type, onnx_text(op->op_type));
    if (!flags || !slot) return;
    *flags = op->flags;
    *slot = flags;
  }
}

static int has_body(const onnx_node *node) {
  onnx_subgraph_cursor body = {0};
  return onnx_next_subgraph(node, &body) != NULL;
}

/* The domain does not count, so that another domain's Gelu looks like the standard one. */
static const char *color_of(const drawing *canvas, const onnx_node *node) {
  if (has_body(node)) return PURPLE;
  const uint16_t *flags = onnx_map_get(&canvas->flags_by_op_type, node->op_type);
  if (!flags) return "white";
  if (*flags & ONNXI_PRODUCT) return BLUE;
  if (*flags & ONNXI_ACTIVATION) return ORANGE;
  return GREEN;
}

/* ---- Labels ---- */

/* Prints `prefix` as it is, and then `text` escaped. A long text is cut between two characters. */
static void label(const char *prefix, onnx_string text) {
  int is_long = text.size > MAX_LABEL_BYTES;
  if (is_long) {
    text.size = MAX_LABEL_BYTES - ELLIPSIS_BYTES;
    while (text.size && is_utf8_continuation(text.data[text.size])) text.size--;
  }
  printf("%s", prefix);
  put_text(stdout, text, FOR_DOT);
  if (is_long) printf("...");
}

static const char *before_item(size_t index) { return index == 0 ? " = " : ", "; }

static void label_weight(onnx_context *ctx, const onnx_tensor *tensor) {
  label(": ", tensor_text_start(ctx, tensor, MAX_LABEL_BYTES));
  if (tensor->dims.count > 1) return;
  int64_t count = onnx_tensor_count(tensor);
  int is_short_vector = count >= 1 && count <= MAX_WEIGHT_VALUES;
  if (!is_short_vector || onnx_failed(ctx)) return;
  double values[MAX_WEIGHT_VALUES];
  if (onnx_read_tensor(ctx, tensor, ONNX_DOUBLE, values, (size_t)count)) {
    onnx_clear(ctx); /* Strings and external data are drawn without their values. */
    return;
  }
  for (size_t i = 0; i < (size_t)count; i++) printf("%s%g", before_item(i), values[i]);
}

static void label_list(const onnx_attribute *attribute, size_t count) {
  for (size_t i = 0; i < count && i < MAX_LIST_ITEMS; i++) {
    if (attribute->type == ONNX_ATTR_INTS) {
      printf("%s%lld", before_item(i), (long long)attribute->value.ints.data[i]);
    } else if (attribute->type == ONNX_ATTR_FLOATS) {
      printf("%s%g", before_item(i), (double)attribute->value.floats.data[i]);
    } else {
      label(before_item(i), attribute->value.strings.data[i]);
    }
  }
  if (count > MAX_LIST_ITEMS) printf("... (%zu)", count);
}

static void label_attribute(onnx_context *ctx, const onnx_attribute *attribute) {
  label("\\n", attribute->name);
  switch (attribute->type) {
  case ONNX_ATTR_INT: printf(" = %lld", (long long)attribute->value.i); break;
  case ONNX_ATTR_FLOAT: printf(" = %g", (double)attribute->value.f); break;
  case ONNX_ATTR_STRING: label(" = ", attribute->value.s); break;
  case ONNX_ATTR_TENSOR:
    if (attribute->value.t) label_weight(ctx, attribute->value.t);
    break;
  case ONNX_ATTR_INTS: label_list(attribute, attribute->value.ints.count); break;
  case ONNX_ATTR_FLOATS: label_list(attribute, attribute->value.floats.count); break;
  case ONNX_ATTR_STRINGS: label_list(attribute, attribute->value.strings.count); break;
  default: break;
  }
}

/* ---- Values ---- */

/* Finds or adds a value in this very scope. It is null after a failure. */
static drawn_value *define_value(drawing *canvas, drawn_scope *scope, onnx_string name) {
  void **slot = onnx_map_put(canvas->ctx, &scope->values, name);
  if (!slot) return NULL;
  if (!*slot) *slot = onnx_alloc(canvas->ctx, 1, sizeof(drawn_value));
  return *slot;
}

/* The innermost value of that name that has a source. A scope may only declare an outer value. */
static const drawn_value *find_source(const drawn_scope *scope, onnx_string name) {
  if (!name.size) return NULL;
  for (; scope; scope = scope->outer) {
    const drawn_value *value = onnx_map_get(&scope->values, name);
    if (value && (value->box != NO_BOX || value->weight)) return value;
  }
  return NULL;
}

static void define_weights(drawing *canvas, drawn_scope *scope, const onnx_tensors *weights) {
  for (size_t i = 0; i < weights->count; i++) {
    drawn_value *value = define_value(canvas, scope, weights->data[i]->name);
    if (value) value->weight = weights->data[i];
  }
}

static void define_types(drawing *canvas, drawn_scope *scope, const onnx_value_infos *infos) {
  for (size_t i = 0; i < infos->count; i++) {
    drawn_value *value = define_value(canvas, scope, infos->data[i]->name);
    const onnx_type *type = &infos->data[i]->type;
    if (value && type->present) value->type = type_text_start(canvas->ctx, type, MAX_LABEL_BYTES);
  }
}

static void define_outputs(drawing *canvas, drawn_scope *scope, const onnx_node *node, size_t box) {
  for (size_t i = 0; i < node->output.count; i++) {
    drawn_value *value = define_value(canvas, scope, node->output.data[i]);
    if (value) value->box = box;
  }
}

/* ---- Boxes and edges ---- */

static void add_edge(drawing *canvas, drawn_edge edge) {
  if (edge.from == NO_BOX) return;
  if (!onnx_reserve(canvas->ctx, &canvas->edges, 1, sizeof edge)) return;
  canvas->edges.data[canvas->edges.count++] = edge;
}

static size_t new_box(drawing *canvas) {
  canvas->box_count++;
  return canvas->box_count;
}

/* Draws an input or an output of a graph, and returns its box. */
static size_t draw_port(drawing *canvas, onnx_string name) {
  size_t box = new_box(canvas);
  printf("  n%zu [shape=ellipse, fillcolor=\"#eeeeee\", ", box);
  label("label=\"", name);
  puts("\"];");
  return box;
}

static void draw_graph(drawing *canvas, const onnx_graph *graph, const drawn_scope *outer,
                       size_t owner_box);

static void draw_bodies(drawing *canvas, const onnx_node *node, const drawn_scope *scope,
                        size_t box) {
  onnx_subgraph_cursor body = {0};
  while (onnx_next_subgraph(node, &body)) {
    printf("  subgraph cluster_%zu {\n  style=rounded; color=gray60; ", new_box(canvas));
    label("label=\"", body.attribute->name);
    puts("\";");
    draw_graph(canvas, body.graph, scope, box);
    puts("  }");
  }
}

static void draw_node(drawing *canvas, const onnx_node *node, const drawn_scope *scope,
                      size_t box) {
  printf("  n%zu [fillcolor=\"%s\", ", box, color_of(canvas, node));
  label("tooltip=\"", node->name);
  label("\", label=\"", node->op_type);
  for (size_t i = 0; i < node->attribute.count; i++) {
    label_attribute(canvas->ctx, &node->attribute.data[i]);
  }
  for (size_t i = 0; i < node->input.count; i++) {
    const drawn_value *source = find_source(scope, node->input.data[i]);
    if (!source) continue;
    if (source->weight) {
      label("\\n", node->input.data[i]);
      label_weight(canvas->ctx, source->weight);
    } else {
      add_edge(canvas, (drawn_edge){.from = source->box, .to = box, .type = source->type});
    }
  }
  puts("\"];");
  draw_bodies(canvas, node, scope, box);
}

static void draw_graph(drawing *canvas, const onnx_graph *graph, const drawn_scope *outer,
                       size_t owner_box) {
  drawn_scope scope = {.outer = outer};
  size_t first_box = canvas->box_count + 1;
  canvas->box_count += graph->node.count;

  define_weights(canvas, &scope, &graph->initializer);
  define_types(canvas, &scope, &graph->value_info);
  define_types(canvas, &scope, &graph->output);
  define_types(canvas, &scope, &graph->input);
  for (size_t i = 0; i < graph->input.count; i++) {
    onnx_string name = graph->input.data[i]->name;
    drawn_value *value = define_value(canvas, &scope, name);
    if (value && !value->weight) value->box = draw_port(canvas, name);
  }
  /* All outputs are defined first, because the nodes may not be in topological order. */
  for (size_t i = 0; i < graph->node.count; i++) {
    define_outputs(canvas, &scope, graph->node.data[i], first_box + i);
  }
  for (size_t i = 0; i < graph->node.count; i++) {
    draw_node(canvas, graph->node.data[i], &scope, first_box + i);
  }
  for (size_t i = 0; i < graph->output.count; i++) {
    onnx_string name = graph->output.data[i]->name;
    const drawn_value *source = find_source(&scope, name);
    size_t port = draw_port(canvas, name);
    if (source)
      add_edge(canvas, (drawn_edge){.from = source->box, .to = port, .type = source->type});
    if (owner_box != NO_BOX) {
      add_edge(canvas, (drawn_edge){.from = port, .to = owner_box, .is_dashed = 1});
    }
  }
}

static void draw_edge(const drawn_edge *edge) {
  printf("  n%zu -> n%zu [", edge->from, edge->to);
  if (edge->is_dashed) printf("style=dashed");
  if (edge->type.size) {
    label("label=\" ", edge->type);
    putchar('"');
  }
  puts("];");
}

/* ---- Long names of sizes ----
 * Inference may copy a size's name for each value, and no label shows much of it. So a long one is
 * first cut to a little more than a label, and numbered to keep it apart from the others. */

static void shorten_size_name(onnx_context *ctx, onnx_map *short_names, onnx_dimension *dim) {
  if (!dim->dim_param || dim->dim_param->size <= MAX_LABEL_BYTES) return;
  void **slot = onnx_map_put(ctx, short_names, *dim->dim_param);
  if (!slot) return;
  if (!*slot) {
    onnx_string *name = onnx_alloc(ctx, 1, sizeof *name);
    if (!name) return;
    text_buffer text = {0};
    append_string(ctx, &text, (onnx_string){dim->dim_param->data, MAX_LABEL_BYTES});
    append(ctx, &text, "_%zu", (size_t)short_names->items.count);
    *name = contents(&text);
    *slot = name;
  }
  dim->dim_param = *slot;
}

static void shorten_declared_sizes(onnx_context *ctx, onnx_map *short_names,
                                   const onnx_value_infos *infos) {
  for (size_t i = 0; i < infos->count; i++) {
    onnx_shape *shape = &infos->data[i]->type.tensor_type.shape;
    for (size_t axis = 0; axis < shape->dim.count; axis++) {
      shorten_size_name(ctx, short_names, &shape->dim.data[axis]);
    }
  }
}

static void shorten_size_names(onnx_context *ctx, onnx_graph *graph, void *short_names) {
  shorten_declared_sizes(ctx, short_names, &graph->input);
  shorten_declared_sizes(ctx, short_names, &graph->output);
  shorten_declared_sizes(ctx, short_names, &graph->value_info);
}

/* ---- The command ---- */

static int run_draw(const invocation *call) {
  onnx_context *ctx = call->ctx;
  onnx_model *model = open_model(call, call->operands[0], NEEDS_GRAPH);
  if (!model) return EXIT_FAILED;
  onnx_map short_names = {0};
  onnx_visit_graphs(ctx, model->graph, shorten_size_names, &short_names);
  /* A model whose shapes do not fit together is still worth drawing. */
  if (onnx_infer_shapes(ctx, model, NULL)) {
    notice("shapes are not inferred: %s", onnx_message(ctx));
    onnx_clear(ctx);
  }

  drawing canvas = {.ctx = ctx};
  index_colored_operators(&canvas);
  puts("digraph model {");
  puts("  graph [fontname=Helvetica, fontsize=10, ranksep=0.3];");
  puts(
      "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=10, height=0.3];");
  puts("  edge [fontname=Helvetica, fontsize=9, fontcolor=gray30, color=gray40, arrowsize=0.7];");
  draw_graph(&canvas, model->graph, NULL, NO_BOX);
  for (size_t i = 0; i < canvas.edges.count; i++) draw_edge(&canvas.edges.data[i]);
  puts("}");
  return EXIT_OK;
}

const command_spec draw_command = {
    .name = "draw",
    .operands = "MODEL",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Print the graph as Graphviz DOT",
    .example = "model.onnx | dot -Tsvg > model.svg",
    .run = run_draw,
};
