/* Counts a model's nodes by operator, for one model or for two side by side. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  operator_counts *counts;
  count_column column;
} operator_counter;

onnx_string qualified_name(onnx_context *ctx, onnx_string domain, onnx_string op_type) {
  if (onnx_is_default_domain(domain)) return op_type;
  text_buffer name = {0};
  append_string(ctx, &name, domain);
  append(ctx, &name, ".");
  append_string(ctx, &name, op_type);
  return contents(&name);
}

static void count_node(onnx_context *ctx, const operator_counter *counter, const onnx_node *node) {
  onnx_string name = qualified_name(ctx, node->domain, node->op_type);
  void **slot = onnx_map_put(ctx, &counter->counts->by_name, name);
  if (!slot) return;
  if (!*slot) *slot = onnx_alloc(ctx, 1, sizeof(operator_count));
  operator_count *row = *slot;
  if (!row) return;
  row->name = name;
  row->count[counter->column]++;
  counter->counts->nodes[counter->column]++;
}

static void count_graph(onnx_context *ctx, onnx_graph *graph, void *counter) {
  for (size_t i = 0; i < graph->node.count; i++) count_node(ctx, counter, graph->node.data[i]);
}

void count_operators(onnx_context *ctx, onnx_graph *graph, operator_counts *counts,
                     count_column column) {
  operator_counter counter = {counts, column};
  onnx_visit_graphs(ctx, graph, count_graph, &counter);
}

/* No two rows have the same name. */
static int compare_names(onnx_string a, onnx_string b) {
  size_t common = a.size < b.size ? a.size : b.size;
  if (common > 0) {
    int order = memcmp(a.data, b.data, common);
    if (order != 0) return order;
  }
  return a.size < b.size ? -1 : 1;
}

static int most_frequent_first(const void *first_item, const void *second_item) {
  const operator_count *first = ((const onnx_map_item *)first_item)->value;
  const operator_count *second = ((const onnx_map_item *)second_item)->value;
  if (first->count[COUNT_BEFORE] > second->count[COUNT_BEFORE]) return -1;
  if (first->count[COUNT_BEFORE] < second->count[COUNT_BEFORE]) return 1;
  return compare_names(first->name, second->name);
}

size_t operator_row_count(const operator_counts *counts) { return counts->by_name.items.count; }

const operator_count *operator_row(const operator_counts *counts, size_t index) {
  return counts->by_name.items.data[index].value;
}

void sort_operators(operator_counts *counts) {
  size_t count = operator_row_count(counts);
  if (count) qsort(counts->by_name.items.data, count, sizeof(onnx_map_item), most_frequent_first);
}
