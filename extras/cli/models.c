/* Opening, walking and saving models for the commands; and the commands that do little more:
 * print, check, infer and convert. */
#define _POSIX_C_SOURCE 200809L
#include "cli.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

onnx_model *open_model(const invocation *call, const char *path, int needs) {
  onnx_open_options options = {!(needs & NEEDS_WEIGHTS), option(call, "--trust-links") != NULL};
  onnx_model *model;
  if (onnx_open_model(call->ctx, path, &options, &model)) return NULL;
  if (!model->graph && needs & NEEDS_GRAPH) {
    onnx_fail(call->ctx, ONNX_ERROR_INVALID, "%s has no graph: it is truncated, or no ONNX model",
              path);
    return NULL;
  }
  int64_t opset = onnx_get_opset(&model->opset_import, onnx_text(""));
  if (!model->graph) notice("%s has no graph: it is truncated, or no ONNX model", path);
  if (model->ir_version > ONNX_NEWEST_IR || opset > ONNX_NEWEST_OPSET)
    notice("%s (IR %lld, opset %lld) is newer than this onnxc (IR %d, opset %d); what it does not "
           "know is left as it is",
           path, (long long)model->ir_version, (long long)opset, ONNX_NEWEST_IR, ONNX_NEWEST_OPSET);
  return model;
}

static void show_progress(void *user, uint64_t done, uint64_t total) {
  (void)user;
  if (total < 100000000) return;
  if (done < total)
    (void)fprintf(stderr, "\rwriting weights: %2u%%", (unsigned)(done * 100 / total));
  else
    (void)fprintf(stderr, "\r%20s\r", "");
}

void store_model(const invocation *call, onnx_model *model, uint32_t weights) {
  onnx_store_options options = {weights, call->words[0], isatty(2) ? show_progress : NULL, NULL};
  onnx_store_model(call->ctx, model, call->words[1], &options);
}

static void add_external_size(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)ctx, (void)temporary;
  *(uint64_t *)user += tensor->external_bytes.size;
}

uint64_t size_of(onnx_context *ctx, onnx_model *model, uint64_t *external) {
  uint64_t size = 0;
  *external = 0;
  onnx_encoded_size(ctx, ONNX_MODEL(model), &size);
  onnx_visit_tensors(ctx, model, add_external_size, external);
  return size + *external;
}

void each_graph(onnx_graph *graph, void (*visit)(onnx_graph *, void *), void *user) {
  visit(graph, user);
  for (size_t i = 0; i < graph->node.count; i++) {
    for (size_t k = 0, count; k < graph->node.data[i]->attribute.count; k++) {
      onnx_graph *const *graphs = onnx_get_graphs(&graph->node.data[i]->attribute.data[k], &count);
      for (size_t g = 0; g < count; g++) each_graph(graphs[g], visit, user);
    }
  }
}

/* ---- Counting operators ---- */

typedef struct {
  onnx_context *ctx;
  operator_counts *counts;
  int column;
} counter;

static void count_graph(onnx_graph *graph, void *user) {
  const counter *c = user;
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_string name = graph->node.data[i]->op_type;
    if (!onnx_is_default_domain(graph->node.data[i]->domain)) {
      text_buffer text = {0};
      append_string(c->ctx, &text, graph->node.data[i]->domain);
      append(c->ctx, &text, ".");
      append_string(c->ctx, &text, name);
      name = contents(&text);
    }
    void **slot = onnx_map_put(c->ctx, &c->counts->by_name, name);
    if (slot && !*slot) *slot = onnx_alloc(c->ctx, 1, sizeof(operator_count));
    if (!slot || !*slot) return;
    operator_count *row = *slot;
    row->name = name;
    row->count[c->column]++;
    c->counts->nodes[c->column]++;
  }
}

void count_operators(onnx_context *ctx, const onnx_model *model, operator_counts *counts,
                     int column) {
  counter c = {ctx, counts, column};
  each_graph(model->graph, count_graph, &c);
}

static int by_frequency(const void *a, const void *b) {
  const operator_count *x = ((const onnx_map_item *)a)->value,
                       *y = ((const onnx_map_item *)b)->value;
  if (x->count[0] != y->count[0]) return x->count[0] > y->count[0] ? -1 : 1;
  size_t size = x->name.size < y->name.size ? x->name.size : y->name.size;
  int order = size ? memcmp(x->name.data, y->name.data, size) : 0;
  return order ? order : x->name.size < y->name.size ? -1 : 1;
}

void sort_operators(operator_counts *counts) {
  if (counts->by_name.items.count)
    qsort(counts->by_name.items.data, counts->by_name.items.count, sizeof(onnx_map_item),
          by_frequency);
}

const operator_count *operator_row(const operator_counts *counts, size_t index) {
  return index < counts->by_name.items.count ? counts->by_name.items.data[index].value : NULL;
}

/* ---- print, check, infer, convert ---- */

int command_print(const invocation *call) {
  const onnx_model *model = open_model(call, call->words[0], 0);
  return onnx_print(call->ctx, ONNX_MODEL(model), stdout);
}

int command_check(const invocation *call) {
  const char *path = call->words[0];
  const onnx_model *model = open_model(call, path, NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  if (onnx_check_model(call->ctx, model) ||
      (option(call, "--full") && onnx_check_shapes(call->ctx, model, NULL))) {
    onnx_locate(call->ctx, "%s: ", path);
    return EXIT_FAILED;
  }
  put_text(stdout, onnx_text(path), FOR_TERMINAL);
  puts(": ok");
  return EXIT_OK;
}

void try_to_infer(onnx_context *ctx, onnx_model *model) {
  if (!onnx_failed(ctx) && onnx_infer_shapes(ctx, model, NULL)) {
    notice("shapes are not inferred: %s", onnx_message(ctx));
    onnx_clear(ctx);
  }
}

int command_infer(const invocation *call) {
  onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH | NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  if (onnx_infer_shapes(call->ctx, model, NULL)) onnx_locate(call->ctx, "%s: ", call->words[0]);
  store_model(call, model, ONNX_WEIGHTS_AS_THEY_ARE);
  return EXIT_OK;
}

static void strip_part(void *part) {
  onnx_rare *rare = *(onnx_rare **)part;
  if (rare) rare->doc_string = onnx_text(NULL);
}

static void strip_node(onnx_node *node) {
  strip_part(node);
  if (node->rare) node->rare->metadata_props.count = 0;
  for (size_t i = 0; i < node->attribute.count; i++) strip_part(&node->attribute.data[i]);
}

static void strip_graph(onnx_graph *graph, void *user) {
  const onnx_value_infos *lists[] = {&graph->input, &graph->output, &graph->value_info};
  (void)user;
  strip_part(graph);
  for (size_t i = 0; i < graph->node.count; i++) strip_node(graph->node.data[i]);
  for (size_t which = 0; which < 3; which++)
    for (size_t i = 0; i < lists[which]->count; i++) strip_part(lists[which]->data[i]);
}

static void strip_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  (void)ctx, (void)temporary, (void)user;
  strip_part(tensor);
}

static void append_field(onnx_context *ctx, text_buffer *message, const onnx_field *field) {
  onnx_string bytes = {0};
  onnx_put_fields(ctx, &bytes, field, 1);
  append_string(ctx, message, bytes);
}

/* Rewrites a model's unknown bytes, or with `is_function` a function's. */
static onnx_string strip_bytes(onnx_context *ctx, onnx_string bytes, int is_function) {
  enum { FUNCTION = 25, NODE = 7, DOC_STRING = 8 };
  text_buffer out = {0};
  onnx_string whole = bytes;
  for (onnx_field field; onnx_next_field(&bytes, &field); whole = bytes) {
    uint32_t number = field.wire_type == ONNX_WIRE_BYTES ? field.number : 0;
    whole.size -= bytes.size;
    if (!is_function && number == FUNCTION) {
      field.bytes = strip_bytes(ctx, field.bytes, 1);
      append_field(ctx, &out, &field);
    } else if (is_function && number == NODE) {
      onnx_node *node = onnx_decode_part(ctx, ONNX_KIND_NODE, field.bytes);
      onnx_graph holder = {.node = {&node, 1, 0}};
      if (node) each_graph(&holder, strip_graph, NULL);
      onnx_encode(ctx, ONNX_NODE(node), &field.bytes);
      append_field(ctx, &out, &field);
    } else if (!is_function || number != DOC_STRING) {
      append_string(ctx, &out, whole);
    }
  }
  return contents(&out);
}

int command_convert(const invocation *call) {
  const char *external = option(call, "--external-data"), *inlined = option(call, "--inline-data");
  if (external && inlined)
    return usage_error(call, "--external-data and --inline-data exclude each other");
  onnx_model *model = open_model(call, call->words[0], NEEDS_WEIGHTS);
  if (!model) return EXIT_FAILED;
  if (option(call, "--strip")) {
    strip_part(model);
    if (model->graph) each_graph(model->graph, strip_graph, NULL);
    if (model->rare) model->rare->unknown = strip_bytes(call->ctx, model->rare->unknown, 0);
    onnx_visit_tensors(call->ctx, model, strip_tensor, NULL);
  }
  store_model(call, model,
              external  ? ONNX_WEIGHTS_EXTERNAL
              : inlined ? ONNX_WEIGHTS_INLINE
                        : ONNX_WEIGHTS_AS_THEY_ARE);
  return EXIT_OK;
}
