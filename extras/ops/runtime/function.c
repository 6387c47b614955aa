/* Local functions: finding them, and making a body ready for one caller. */
#include "driver.h"

enum { MAX_CALL_ATTRIBUTES = 1024, COPIED_PER_NODE = 256, FEW_IMPORTS = 16 };

/* The map that a map of maps has for a key, made if need be. */
static onnx_map *inner_map(onnx_context *ctx, onnx_map *map, onnx_string key) {
  void **slot = map ? onnx_map_put(ctx, map, key) : NULL;
  if (slot && !*slot) *slot = onnx_scratch(ctx, 1, sizeof *map);
  return slot ? (onnx_map *)*slot : NULL;
}

static onnx_string domain_key(onnx_string domain) {
  return onnx_is_default_domain(domain) ? onnx_text("") : domain;
}

void onnxi_open_library(onnx_context *ctx, onnxi_library *library, const onnx_model *model) {
  memset(library, 0, sizeof *library);
  onnx_toggle_scratch(ctx);
  library->functions = onnx_decode_functions(ctx, model, &library->count);
  onnx_toggle_scratch(ctx);
  if (library->count)
    library->expanded = (size_t *)onnx_scratch(ctx, library->count, sizeof *library->expanded);
  for (size_t i = 0; i < library->count; i++) {
    onnx_function *function = &library->functions[i];
    onnx_map *overloads = inner_map(ctx, inner_map(ctx, &library->by_name, function->body.name),
                                    domain_key(function->domain));
    void **slot = overloads ? onnx_map_put(ctx, overloads, function->overload) : NULL;
    if (slot) *slot = function;
  }
}

const onnx_function *onnxi_find_function(const onnxi_library *library, const onnx_node *node) {
  const onnx_map *map = (const onnx_map *)onnx_map_get(&library->by_name, node->op_type);
  if (map) map = (const onnx_map *)onnx_map_get(map, domain_key(node->domain));
  return map ? (const onnx_function *)onnx_map_get(map, node->rare ? node->rare->overload
                                                                   : onnx_text(""))
             : NULL;
}

int64_t onnxi_find_opset(onnx_context *ctx, onnxi_library *library, const onnx_opsets *imports,
                         onnx_string domain) {
  onnx_string key = {(const char *)imports, sizeof *imports};
  if (imports->count <= FEW_IMPORTS) return onnx_get_opset(imports, domain);
  onnx_map *index = (onnx_map *)onnx_map_get(&library->imports, key);
  void *lasting = index ? NULL : onnx_scratch(ctx, 1, key.size);
  if (lasting)
    key.data = (const char *)memcpy(lasting, key.data, key.size),
    index = inner_map(ctx, &library->imports, key);
  for (size_t i = 0; lasting && index && i < imports->count; i++) {
    void **slot = onnx_map_put(ctx, index, imports->data[i].domain);
    if (slot) *slot = &imports->data[i];
  }
  const onnx_opset *import = index ? (const onnx_opset *)onnx_map_get(index, domain) : NULL;
  if (!import && index && onnx_is_default_domain(domain))
    import = (const onnx_opset *)onnx_map_get(index, onnx_text(domain.size ? "" : "ai.onnx"));
  return import ? import->version : 0;
}

/* ---- Limits ---- */

static size_t count_expanded(onnx_context *ctx, onnxi_library *library, const onnx_graph *graph);

/* Each function is counted once, so that one which would expand too far is refused at no cost. */
static size_t size_of_function(onnx_context *ctx, onnxi_library *library,
                               const onnx_function *function) {
  const size_t being_counted = (size_t)-1;
  size_t *known = &library->expanded[function - library->functions];
  if (*known == being_counted) {
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "function %.*s calls itself, and so expands without end",
              ONNX_FORMAT(function->body.name));
    return 0;
  }
  if (*known) return *known;
  *known = being_counted;
  size_t size = count_expanded(ctx, library, &function->body);
  return *known = onnx_failed(ctx) ? 0 : size;
}

static size_t count_expanded(onnx_context *ctx, onnxi_library *library, const onnx_graph *graph) {
  const size_t most = (size_t)-1 / 4;
  size_t total = 1;
  if (!graph || !onnx_nest(ctx, 3)) return total;
  for (size_t i = 0; i < graph->node.count && total < most && !onnx_failed(ctx); i++) {
    const onnx_node *node = graph->node.data[i];
    const onnx_function *function = onnxi_find_function(library, node);
    total += 1 + (function ? size_of_function(ctx, library, function) : 0);
    for (size_t k = 0; !function && k < node->attribute.count && total < most; k++)
      if (node->attribute.data[k].type == ONNX_ATTR_GRAPH)
        total += count_expanded(ctx, library, node->attribute.data[k].value.g);
  }
  onnx_nest(ctx, -3);
  return total < most ? total : most;
}

static void too_many_nodes(onnx_context *ctx) {
  onnx_fail(ctx, ONNX_ERROR_LIMIT,
            "functions and bodies expand to more nodes than max_nodes allows");
}

/* ---- Binding ---- */

typedef struct {
  onnx_context *ctx;
  const onnx_node *caller, *defaults; /* null to leave references as they are */
  uint64_t *copied, most_copied;      /* bytes, so that wide nodes count for what they cost */
} binding;

static void charge_copy(const binding *b, uint64_t bytes) {
  if ((*b->copied += bytes) > b->most_copied) too_many_nodes(b->ctx);
}

/* Inference reads a small tensor anew for each call, and copies it if it cannot point at it. */
static void charge_tensor(const binding *b, const onnx_tensor *tensor) {
  int64_t count = tensor && !onnx_view_tensor(tensor) ? onnx_tensor_count(tensor) : 0;
  charge_copy(b, count > 0 && count <= ONNXI_MAX_READ_CONSTANT ? (uint64_t)count * 4 : 0);
}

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
  charge_copy(b,
              sizeof *original +
                  ((uint64_t)original->input.count + original->output.count) * sizeof(onnx_string) +
                  (uint64_t)original->attribute.count * sizeof(onnx_attribute));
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
    if (attribute->type == ONNX_ATTR_TENSOR) charge_tensor(b, source->value.t);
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
  charge_copy(b, ((uint64_t)original->input.count + original->output.count +
                  original->value_info.count + original->initializer.count) *
                         sizeof(onnx_value_info) +
                     onnx_unknown(original).size);
  for (size_t i = 0; i < original->initializer.count; i++)
    charge_tensor(b, original->initializer.data[i]);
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
  uint64_t copied = 0;
  binding b = {ctx, NULL, NULL, &copied, UINT64_MAX};
  if (!graph) onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the graph is null");
  return graph ? bind_graph(&b, graph) : NULL;
}

static onnx_graph *bind_body(const binding *b, const onnx_function *function) {
  onnx_context *ctx = b->ctx;
  const onnx_node *caller = b->caller;
  if (caller->attribute.count > MAX_CALL_ATTRIBUTES ||
      b->defaults->attribute.count > MAX_CALL_ATTRIBUTES)
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "function %.*s has more than %d attributes",
              ONNX_FORMAT(function->body.name), MAX_CALL_ATTRIBUTES);
  if (caller->input.count > function->body.input.count ||
      caller->output.count > function->body.output.count)
    onnx_fail(ctx, ONNX_ERROR_INVALID,
              "function %.*s is called with more inputs or outputs than it has",
              ONNX_FORMAT(function->body.name));
  return bind_graph(b, &function->body);
}

onnx_graph *onnxi_bind_function(onnx_context *ctx, const onnx_function *function,
                                const onnx_node *caller) {
  uint64_t copied = 0;
  binding b = {ctx, caller, &function->defaults, &copied, (uint64_t)COPIED_PER_NODE << 20};
  return bind_body(&b, function);
}

onnx_graph *onnxi_expand_call(onnx_context *ctx, onnxi_library *library,
                              const onnx_function *function, const onnx_node *caller,
                              size_t nodes_left) {
  if (library->most_nodes < nodes_left) library->most_nodes = nodes_left;
  uint64_t nodes = library->most_nodes < UINT32_MAX ? library->most_nodes : UINT32_MAX;
  binding b = {ctx, caller, &function->defaults, &library->copied,
               (nodes + (1 << 16)) * COPIED_PER_NODE};
  if (size_of_function(ctx, library, function) > nodes_left) too_many_nodes(ctx);
  return bind_body(&b, function);
}
