/* A model's local functions: finding them, and making a body ready for one caller. Both the number
 * of nodes that a call expands to and the bytes that it copies are limited. */
#include "driver.h"

enum {
  MAX_CALL_ATTRIBUTES = 1024,
  COPIED_BYTES_PER_NODE = 256, /* This turns a limit on nodes into a limit on copied bytes. */
  MAX_UNINDEXED_IMPORTS = 16
};

/* ---- Finding functions and opsets ---- */

/* Returns the map that a map of maps holds for a key, and makes it if it is missing. */
static onnx_map *library_inner_map(onnx_context *ctx, onnx_map *map, onnx_string key) {
  if (!map) return NULL;
  void **slot = onnx_map_put(ctx, map, key);
  if (!slot) return NULL;
  if (!*slot) *slot = onnx_scratch(ctx, 1, sizeof *map);
  return (onnx_map *)*slot;
}

/* The default domain has two spellings, which must share one key. */
static onnx_string library_domain_key(onnx_string domain) {
  if (onnx_is_default_domain(domain)) return onnx_text("");
  return domain;
}

void onnxi_open_library(onnx_context *ctx, onnxi_library *library, const onnx_model *model) {
  memset(library, 0, sizeof *library);
  onnx_toggle_scratch(ctx);
  library->functions = onnx_decode_functions(ctx, model, &library->count);
  onnx_toggle_scratch(ctx);
  if (!library->count) return;
  library->expansions =
      (onnxi_expansion *)onnx_scratch(ctx, library->count, sizeof(onnxi_expansion));
  for (size_t i = 0; i < library->count; i++) {
    onnx_function *function = &library->functions[i];
    onnx_map *domains = library_inner_map(ctx, &library->by_name, function->body.name);
    onnx_map *overloads = library_inner_map(ctx, domains, library_domain_key(function->domain));
    if (!overloads) return;
    void **slot = onnx_map_put(ctx, overloads, function->overload);
    if (slot) *slot = function;
  }
}

const onnx_function *onnxi_find_function(const onnxi_library *library, const onnx_node *node) {
  const onnx_map *domains = (const onnx_map *)onnx_map_get(&library->by_name, node->op_type);
  if (!domains) return NULL;
  const onnx_map *overloads =
      (const onnx_map *)onnx_map_get(domains, library_domain_key(node->domain));
  if (!overloads) return NULL;
  onnx_string overload = node->rare ? node->rare->overload : onnx_text("");
  return (const onnx_function *)onnx_map_get(overloads, overload);
}

/* Returns a map from domains to imports, which is built on first use. Its key in the library is the
 * bytes of the list's struct, which say where the list is and how long it is. */
static const onnx_map *library_import_index(onnx_context *ctx, onnxi_library *library,
                                            const onnx_opsets *imports) {
  onnx_string key = {(const char *)imports, sizeof *imports};
  onnx_map *index = (onnx_map *)onnx_map_get(&library->imports, key);
  if (index) return index;
  char *lasting_key = (char *)onnx_scratch(ctx, 1, key.size);
  if (!lasting_key) return NULL;
  memcpy(lasting_key, key.data, key.size);
  key.data = lasting_key;
  index = library_inner_map(ctx, &library->imports, key);
  if (!index) return NULL;
  for (size_t i = 0; i < imports->count; i++) {
    void **slot = onnx_map_put(ctx, index, imports->data[i].domain);
    if (slot) *slot = &imports->data[i];
  }
  return index;
}

int64_t onnxi_find_opset(onnx_context *ctx, onnxi_library *library, const onnx_opsets *imports,
                         onnx_string domain) {
  if (imports->count <= MAX_UNINDEXED_IMPORTS) return onnx_get_opset(imports, domain);
  const onnx_map *index = library_import_index(ctx, library, imports);
  if (!index) return 0;
  const onnx_opset *opset = (const onnx_opset *)onnx_map_get(index, domain);
  if (!opset && onnx_is_default_domain(domain)) {
    const char *other_spelling = domain.size ? "" : "ai.onnx";
    opset = (const onnx_opset *)onnx_map_get(index, onnx_text(other_spelling));
  }
  if (!opset) return 0;
  return opset->version;
}

/* ---- Counting the nodes of an expansion ---- */

static size_t expanded_graph_size(onnx_context *ctx, onnxi_library *library,
                                  const onnx_graph *graph);

static onnxi_expansion *expansion_of(const onnxi_library *library, const onnx_function *function) {
  return &library->expansions[function - library->functions];
}

/* Each function is counted only once, so one that would expand too far is refused quickly. */
static size_t expanded_function_size(onnx_context *ctx, onnxi_library *library,
                                     const onnx_function *function) {
  const size_t being_counted = SIZE_MAX;
  size_t *cached = &expansion_of(library, function)->nodes;
  if (*cached == being_counted) {
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "function %.*s calls itself, and so expands without end",
              ONNX_FORMAT(function->body.name));
    return 0;
  }
  if (*cached) return *cached;
  *cached = being_counted;
  size_t size = expanded_graph_size(ctx, library, &function->body);
  if (onnx_failed(ctx)) size = 0;
  *cached = size;
  return size;
}

/* The graph itself counts as one node. The total saturates, so that it cannot overflow. */
static size_t expanded_graph_size(onnx_context *ctx, onnxi_library *library,
                                  const onnx_graph *graph) {
  const size_t saturated = SIZE_MAX / 4;
  size_t total = 1;
  if (!graph) return total;
  if (!onnx_nest(ctx, ONNXI_LEVELS_PER_GRAPH)) return total;
  for (size_t i = 0; i < graph->node.count; i++) {
    if (total >= saturated || onnx_failed(ctx)) break;
    const onnx_node *node = graph->node.data[i];
    const onnx_function *function = onnxi_find_function(library, node);
    total++;
    if (function) {
      total += expanded_function_size(ctx, library, function);
      continue;
    }
    for (size_t k = 0; k < node->attribute.count; k++) {
      const onnx_attribute *attribute = &node->attribute.data[k];
      if (attribute->type == ONNX_ATTR_GRAPH && total < saturated)
        total += expanded_graph_size(ctx, library, attribute->value.g);
    }
  }
  onnx_nest(ctx, -ONNXI_LEVELS_PER_GRAPH);
  if (total > saturated) return saturated;
  return total;
}

void onnxi_fail_max_nodes(onnx_context *ctx) {
  onnx_fail(ctx, ONNX_ERROR_LIMIT,
            "functions and bodies expand to more nodes than max_nodes allows");
}

int onnxi_validate_expansion(onnx_context *ctx, onnxi_library *library, const onnx_graph *graph,
                             size_t max_nodes, size_t bytes_per_node) {
  if (!library->count || onnx_failed(ctx)) return !onnx_failed(ctx);
  size_t count = expanded_graph_size(ctx, library, graph);
  if (count > max_nodes) onnxi_fail_max_nodes(ctx);
  if (onnx_failed(ctx)) return 0;
  /* Only a request tells what an allocator would give. It is given back at once. */
  size_t mark = onnx_begin(ctx);
  onnx_scratch(ctx, count, bytes_per_node);
  int code = onnx_end(ctx, mark);
  if (code == ONNX_OK) return 1;
  onnx_clear(ctx);
  onnx_fail(ctx, code, "out of memory: functions would expand to %zu nodes", count);
  return 0;
}

/* ---- Copying a body, with the caller's attributes in place of references ---- */

typedef struct {
  onnx_context *ctx;
  const onnx_node *caller;   /* If it is null, references stay as they are. */
  const onnx_node *defaults; /* Its attributes are the function's defaults. */
  uint64_t *copied;          /* Bytes are counted, so that a wide node costs what it takes. */
  uint64_t max_copied;
  int *has_references; /* This is set when a reference is met. */
} function_binding;

static void charge_copied_bytes(const function_binding *binding, uint64_t bytes) {
  *binding->copied += bytes;
  if (*binding->copied > binding->max_copied) onnxi_fail_max_nodes(binding->ctx);
}

/* Inference reads a small tensor anew for each call, and copies it if it cannot point at it. */
static void charge_copied_tensor(const function_binding *binding, const onnx_tensor *tensor) {
  const uint64_t typical_element_size = 4;
  if (!tensor || onnx_view_tensor(tensor)) return;
  int64_t count = onnx_tensor_count(tensor);
  if (count > 0 && count <= ONNXI_MAX_READ_CONSTANT)
    charge_copied_bytes(binding, (uint64_t)count * typical_element_size);
}

static void *bind_struct(onnx_context *ctx, const void *original, size_t size) {
  void *copy = onnx_alloc(ctx, 1, size);
  if (copy) memcpy(copy, original, size);
  return copy;
}

/* Gives a list an array of its own: onnx_reserve copies the items of one that has no capacity. */
static int unshare_list(onnx_context *ctx, void *list, uint32_t count, uint32_t *capacity,
                        size_t item_size) {
  *capacity = 0;
  if (!count) return 1;
  return onnx_reserve(ctx, list, 0, item_size);
}
#define UNSHARE_LIST(ctx, list)                                                                    \
  unshare_list(ctx, &(list), (list).count, &(list).capacity, sizeof *(list).data)

static const onnx_attribute *find_bound_attribute(const onnx_node *node, onnx_string name) {
  for (size_t i = 0; i < node->attribute.count; i++)
    if (onnx_same(node->attribute.data[i].name, name)) return &node->attribute.data[i];
  return NULL;
}

static onnx_graph *bind_graph(const function_binding *binding, const onnx_graph *original);

/* Appends a copy of an attribute to a node. A reference that has no value is dropped. */
static void bind_attribute(const function_binding *outer, onnx_node *node,
                           const onnx_attribute *original) {
  function_binding binding = *outer;
  const onnx_attribute *source = original;
  if (outer->caller && original->rare && original->rare->ref_attr_name.size) {
    *outer->has_references = 1;
    source = find_bound_attribute(outer->caller, original->rare->ref_attr_name);
    if (!source) source = find_bound_attribute(outer->defaults, original->rare->ref_attr_name);
    if (!source) return;
    binding.caller = NULL; /* References within the value belong to the caller's own scope. */
  }
  onnx_attribute *copy = &node->attribute.data[node->attribute.count];
  node->attribute.count++;
  *copy = *source;
  copy->name = original->name;
  if (copy->type == ONNX_ATTR_TENSOR) {
    charge_copied_tensor(outer, source->value.t);
  } else if (copy->type == ONNX_ATTR_GRAPH && source->value.g) {
    copy->value.g = bind_graph(&binding, source->value.g);
  } else if (copy->type == ONNX_ATTR_GRAPHS) {
    if (!UNSHARE_LIST(outer->ctx, copy->value.graphs)) return;
    for (size_t i = 0; i < source->value.graphs.count; i++)
      copy->value.graphs.data[i] = bind_graph(&binding, source->value.graphs.data[i]);
  }
}

static onnx_node *bind_node(const function_binding *binding, const onnx_node *original) {
  onnx_context *ctx = binding->ctx;
  uint64_t name_count = (uint64_t)original->input.count + original->output.count;
  uint64_t attribute_bytes = (uint64_t)original->attribute.count * sizeof(onnx_attribute);
  charge_copied_bytes(binding,
                      sizeof *original + name_count * sizeof(onnx_string) + attribute_bytes);
  onnx_node *node = (onnx_node *)bind_struct(ctx, original, sizeof *node);
  if (!node) return NULL;
  if (!UNSHARE_LIST(ctx, node->input)) return NULL;
  if (!UNSHARE_LIST(ctx, node->output)) return NULL;
  if (!UNSHARE_LIST(ctx, node->attribute)) return NULL;
  node->attribute.count = 0;
  for (size_t i = 0; i < original->attribute.count; i++)
    bind_attribute(binding, node, &original->attribute.data[i]);
  return node;
}

static void bind_declarations(onnx_context *ctx, onnx_value_infos *list) {
  if (!UNSHARE_LIST(ctx, *list)) return;
  for (size_t i = 0; i < list->count; i++)
    list->data[i] = (onnx_value_info *)bind_struct(ctx, list->data[i], sizeof(onnx_value_info));
}

static onnx_graph *bind_graph(const function_binding *binding, const onnx_graph *original) {
  onnx_context *ctx = binding->ctx;
  uint64_t value_count = (uint64_t)original->input.count + original->output.count +
                         original->value_info.count + original->initializer.count;
  charge_copied_bytes(binding, value_count * sizeof(onnx_value_info) + onnx_unknown(original).size);
  for (size_t i = 0; i < original->initializer.count; i++)
    charge_copied_tensor(binding, original->initializer.data[i]);

  onnx_graph *graph = (onnx_graph *)bind_struct(ctx, original, sizeof *graph);
  if (!graph) return NULL;
  if (!onnx_nest(ctx, ONNXI_LEVELS_PER_GRAPH)) return NULL;
  bind_declarations(ctx, &graph->input);
  bind_declarations(ctx, &graph->output);
  bind_declarations(ctx, &graph->value_info);
  if (UNSHARE_LIST(ctx, graph->initializer)) {
    onnx_tensor **tensors = graph->initializer.data;
    for (size_t i = 0; i < graph->initializer.count; i++)
      tensors[i] = (onnx_tensor *)bind_struct(ctx, tensors[i], sizeof(onnx_tensor));
  }
  if (UNSHARE_LIST(ctx, graph->node)) {
    for (size_t i = 0; i < graph->node.count; i++)
      graph->node.data[i] = bind_node(binding, graph->node.data[i]);
  }
  onnx_nest(ctx, -ONNXI_LEVELS_PER_GRAPH);
  if (onnx_failed(ctx)) return NULL;
  return graph;
}

onnx_graph *onnx_clone_graph(onnx_context *ctx, const onnx_graph *graph) {
  if (!graph) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "the graph is null");
    return NULL;
  }
  uint64_t copied = 0;
  function_binding binding = {ctx, NULL, NULL, &copied, UINT64_MAX, NULL};
  return bind_graph(&binding, graph);
}

/* ---- Calls ---- */

static void validate_function_call(onnx_context *ctx, const onnx_function *function,
                                   const onnx_node *caller) {
  const onnx_graph *body = &function->body;
  if (caller->attribute.count > MAX_CALL_ATTRIBUTES ||
      function->defaults.attribute.count > MAX_CALL_ATTRIBUTES)
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "function %.*s has more than %d attributes",
              ONNX_FORMAT(body->name), MAX_CALL_ATTRIBUTES);
  if (caller->input.count > body->input.count || caller->output.count > body->output.count)
    onnx_fail(ctx, ONNX_ERROR_INVALID,
              "function %.*s is called with more inputs or outputs than it has",
              ONNX_FORMAT(body->name));
}

onnx_graph *onnxi_bind_function(onnx_context *ctx, const onnx_function *function,
                                const onnx_node *caller) {
  const uint64_t max_nodes = (uint64_t)1 << 20;
  uint64_t copied = 0;
  int has_references = 0;
  function_binding binding = {ctx,
                              caller,
                              &function->defaults,
                              &copied,
                              max_nodes * COPIED_BYTES_PER_NODE,
                              &has_references};
  validate_function_call(ctx, function, caller);
  return bind_graph(&binding, &function->body);
}

/* Validates a call against the limits, and returns a binding that charges the library. */
static function_binding open_library_call(onnx_context *ctx, onnxi_library *library,
                                          const onnx_function *function, const onnx_node *caller,
                                          size_t nodes_left) {
  const uint64_t spare_nodes = (uint64_t)1 << 16; /* A small budget still allows wide nodes. */
  if (library->most_nodes < nodes_left) library->most_nodes = nodes_left;
  uint64_t max_nodes = library->most_nodes;
  if (max_nodes > UINT32_MAX) max_nodes = UINT32_MAX;
  function_binding binding = {ctx,
                              caller,
                              &function->defaults,
                              &library->copied,
                              (max_nodes + spare_nodes) * COPIED_BYTES_PER_NODE,
                              &expansion_of(library, function)->has_references};
  if (expanded_function_size(ctx, library, function) > nodes_left) onnxi_fail_max_nodes(ctx);
  validate_function_call(ctx, function, caller);
  return binding;
}

onnx_graph *onnxi_expand_call(onnx_context *ctx, onnxi_library *library,
                              const onnx_function *function, const onnx_node *caller,
                              size_t nodes_left) {
  function_binding binding = open_library_call(ctx, library, function, caller, nodes_left);
  return bind_graph(&binding, &function->body);
}

/* The first call makes a copy, which shows whether the others need one. Those that do not are
 * charged all the same, since reading a wide node takes time too. */
const onnx_graph *onnxi_read_call(onnx_context *ctx, onnxi_library *library,
                                  const onnx_function *function, const onnx_node *caller,
                                  size_t nodes_left) {
  onnxi_expansion *expansion = expansion_of(library, function);
  function_binding binding = open_library_call(ctx, library, function, caller, nodes_left);
  if (expansion->cost && !expansion->has_references) {
    charge_copied_bytes(&binding, expansion->cost);
    return onnx_failed(ctx) ? NULL : &function->body;
  }
  uint64_t copied_before = library->copied;
  const onnx_graph *body = bind_graph(&binding, &function->body);
  if (body) expansion->cost = library->copied - copied_before;
  return body;
}
