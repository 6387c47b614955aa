/* Local functions: finding them, and making a body ready for one caller. */
#include "driver.h"

/* Functions of one name, in different domains or overloads. */
typedef struct namesake {
  const onnx_function *function;
  const struct namesake *next;
} namesake;

void onnx_open_library(onnx_context *ctx, onnx_library *library, const onnx_model *model) {
  memset(library, 0, sizeof *library);
  onnx_toggle_scratch(ctx);
  library->functions = onnx_decode_functions(ctx, model, &library->count);
  onnx_toggle_scratch(ctx);
  for (size_t i = 0; i < library->count; i++) {
    namesake *entry = (namesake *)onnx_scratch(ctx, 1, sizeof *entry);
    void **slot = onnx_map_put(ctx, &library->by_name, library->functions[i].body.name);
    if (!entry || !slot) return;
    entry->function = &library->functions[i];
    entry->next = (const namesake *)*slot;
    *slot = entry;
  }
}

const onnx_function *onnx_find_function(const onnx_library *library, const onnx_node *node) {
  const namesake *entry = (const namesake *)onnx_map_get(&library->by_name, node->op_type);
  for (; entry; entry = entry->next) {
    const onnx_function *f = entry->function;
    int same_domain = onnx_same(f->domain, node->domain) ||
                      (onnx_is_default_domain(f->domain) && onnx_is_default_domain(node->domain));
    if (same_domain && onnx_same(f->overload, node->rare ? node->rare->overload : onnx_text(NULL)))
      return f;
  }
  return NULL;
}

typedef struct {
  onnx_context *ctx;
  const onnx_node *caller, *defaults; /* null to leave references as they are */
} binding;

static void *duplicate(onnx_context *ctx, const void *items, size_t count, size_t size) {
  void *copy = onnx_alloc(ctx, count, size);
  return copy && count ? memcpy(copy, items, count * size) : copy;
}

/* Gives a list an array of its own. */
#define UNSHARE(ctx, list)                                                                         \
  ((list).capacity = 0, !(list).count || onnx_reserve(ctx, &(list), 0, sizeof *(list).data))

static const onnx_attribute *attribute_named(const onnx_node *node, onnx_string name) {
  for (size_t i = 0; i < node->attribute.count; i++)
    if (onnx_same(node->attribute.data[i].name, name)) return &node->attribute.data[i];
  return NULL;
}

static onnx_graph *bind_graph(const binding *b, const onnx_graph *original);

static onnx_node *bind_node(const binding *b, const onnx_node *original) {
  onnx_node *node = (onnx_node *)duplicate(b->ctx, original, 1, sizeof *node);
  if (!node || !UNSHARE(b->ctx, node->input) || !UNSHARE(b->ctx, node->output) ||
      !UNSHARE(b->ctx, node->attribute))
    return NULL;
  node->attribute.count = 0;
  for (size_t i = 0; i < original->attribute.count; i++) {
    const onnx_attribute *source = &original->attribute.data[i];
    binding inner = *b;
    if (b->caller && source->rare && source->rare->ref_attr_name.size) {
      onnx_string name = source->rare->ref_attr_name;
      source = attribute_named(b->caller, name);
      if (!source && (source = attribute_named(b->defaults, name)) == NULL) continue;
      inner.caller = NULL;
    }
    onnx_attribute *attribute = &node->attribute.data[node->attribute.count++];
    *attribute = *source;
    attribute->name = original->attribute.data[i].name;
    if (attribute->type == ONNX_ATTR_GRAPH && source->value.g)
      attribute->value.g = bind_graph(&inner, source->value.g);
    if (attribute->type != ONNX_ATTR_GRAPHS || !UNSHARE(b->ctx, attribute->value.graphs)) continue;
    for (size_t k = 0; k < source->value.graphs.count; k++)
      attribute->value.graphs.data[k] = bind_graph(&inner, source->value.graphs.data[k]);
  }
  return node;
}

static onnx_graph *bind_graph(const binding *b, const onnx_graph *original) {
  onnx_context *ctx = b->ctx;
  onnx_graph *graph = (onnx_graph *)duplicate(ctx, original, 1, sizeof *graph);
  if (!graph || !onnx_nest(ctx, 3)) return NULL;
  onnx_value_infos *lists[] = {&graph->input, &graph->output, &graph->value_info};
  for (size_t which = 0; which < 3 && UNSHARE(ctx, *lists[which]); which++)
    for (size_t i = 0; i < lists[which]->count; i++)
      lists[which]->data[i] =
          (onnx_value_info *)duplicate(ctx, lists[which]->data[i], 1, sizeof(onnx_value_info));
  if (UNSHARE(ctx, graph->initializer))
    for (size_t i = 0; i < graph->initializer.count; i++)
      graph->initializer.data[i] =
          (onnx_tensor *)duplicate(ctx, graph->initializer.data[i], 1, sizeof(onnx_tensor));
  if (UNSHARE(ctx, graph->node))
    for (size_t i = 0; i < graph->node.count; i++)
      graph->node.data[i] = bind_node(b, graph->node.data[i]);
  onnx_nest(ctx, -3);
  return onnx_failed(ctx) ? NULL : graph;
}

onnx_graph *onnx_clone_graph(onnx_context *ctx, const onnx_graph *graph) {
  binding b = {ctx, NULL, NULL};
  return bind_graph(&b, graph);
}

onnx_graph *onnx_bind_function(onnx_context *ctx, const onnx_function *function,
                               const onnx_node *caller) {
  binding b = {ctx, caller, &function->defaults};
  if (caller->input.count > function->body.input.count ||
      caller->output.count > function->body.output.count)
    onnx_fail(ctx, ONNX_ERROR_INVALID,
              "function %.*s is called with more inputs or outputs than it has",
              ONNX_FORMAT(function->body.name));
  return bind_graph(&b, &function->body);
}
