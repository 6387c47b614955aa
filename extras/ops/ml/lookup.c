/* Attributes that are long lists, and the lookup tables that are prepared from them. */
#include "ml.h"

/* ---- Lists ---- */

onnx_ints onnxi_ints_of(const onnx_call *call, const char *name) {
  const onnx_ints none = {NULL, 0, 0}, *ints = onnx_get_ints(NODE(call), name);
  return ints ? *ints : none;
}

onnx_floats onnxi_floats_of(const onnx_call *call, const char *name) {
  const onnx_floats none = {NULL, 0, 0};
  const onnx_attribute *found = onnx_find_attribute(NODE(call), name);
  return found && found->type == ONNX_ATTR_FLOATS ? found->value.floats : none;
}

static onnxi_column plain_column(int32_t type, size_t count, const void *data) {
  onnxi_column column = {type, count, data, NULL};
  return column;
}

static onnxi_column column_of(onnx_call *call, const onnx_attribute *from) {
  onnxi_column column = {0, 0, NULL, NULL};
  switch (from->type) {
  case ONNX_ATTR_INTS:
    return plain_column(ONNX_INT64, from->value.ints.count, from->value.ints.data);
  case ONNX_ATTR_FLOATS:
    return plain_column(ONNX_FLOAT, from->value.floats.count, from->value.floats.data);
  case ONNX_ATTR_STRINGS:
    return plain_column(ONNX_STRING, from->value.strings.count, from->value.strings.data);
  default: break;
  }
  const onnx_tensor *tensor = from->type == ONNX_ATTR_TENSOR ? from->value.t : NULL;
  int64_t count = tensor ? onnx_tensor_count(tensor) : 0;
  if (count < 0 || count >> 31)
    onnx_refuse(call, "attribute '%.*s' has no valid shape", ONNX_FORMAT(from->name));
  else if (count) {
    column = plain_column(tensor->data_type, (size_t)count, NULL);
    column.tensor = tensor;
  }
  return column;
}

onnxi_column onnxi_find_column(onnx_call *call, const char *prefix) {
  const onnx_node *node = NODE(call);
  size_t size = strlen(prefix);
  for (size_t i = 0; i < node->attribute.count; i++) {
    const onnx_attribute *attribute = &node->attribute.data[i];
    if (attribute->name.size < size || memcmp(attribute->name.data, prefix, size) != 0) continue;
    onnxi_column column = column_of(call, attribute);
    if (column.count) return column;
  }
  return plain_column(0, 0, NULL);
}

void *onnxi_prepared_memory(onnx_call *call, size_t count, size_t size) {
  return onnxi_kept_state(call) ? onnxi_kept_memory(call, count, size)
                                : onnx_workspace(call, count, size);
}

const void *onnxi_prepared(onnx_call *call) {
  return onnxi_kept_state(call) ? *onnxi_kept_state(call) : NULL;
}

void onnxi_keep(onnx_call *call, void *prepared) {
  if (onnxi_kept_state(call) && onnx_ready(call)) *onnxi_kept_state(call) = prepared;
}

const void *onnxi_column_as(onnx_call *call, onnxi_column column, int32_t type) {
  onnx_context *ctx = onnxi_call_context(call);
  if (!column.count || (column.data && column.type == type)) return column.data;
  if ((column.type == ONNX_STRING) != (type == ONNX_STRING) || column.type == ONNX_COMPLEX64 ||
      column.type == ONNX_COMPLEX128)
    onnx_refuse(call, "an attribute holds %s in place of %s", onnx_data_type_name(column.type),
                onnx_data_type_name(type));
  else if (column.tensor && onnx_read_tensor(ctx, column.tensor, type, NULL, 0))
    onnx_refuse(call, "a tensor attribute cannot be read");
  void *items = onnxi_prepared_memory(call, column.count, onnxi_element_size(call, type));
  if (!onnx_ready(call)) return NULL;
  if (column.tensor)
    onnx_read_tensor(ctx, column.tensor, type, items, column.count);
  else
    onnx_convert(type, items, column.type, column.data, column.count);
  return items;
}

/* ---- Tables ---- */

int32_t onnxi_lookup_type(int32_t type) {
  return type == ONNX_STRING ? ONNX_STRING : onnxi_is_float(type) ? ONNX_DOUBLE : ONNX_INT64;
}

static int compare_key_items(int32_t type, const void *a, size_t i, const void *b, size_t k) {
  if (type == ONNX_INT64) {
    int64_t x = ((const int64_t *)a)[i], y = ((const int64_t *)b)[k];
    return (x > y) - (x < y);
  }
  if (type == ONNX_DOUBLE) {
    double x = ((const double *)a)[i], y = ((const double *)b)[k];
    return (x > y) - (x < y) + (x != x) - (y != y);
  }
  onnx_string x = ((const onnx_string *)a)[i], y = ((const onnx_string *)b)[k];
  if (x.size != y.size) return x.size < y.size ? -1 : 1;
  return x.size ? memcmp(x.data, y.data, x.size) : 0;
}

static int compare_key(const onnxi_lookup *table, size_t key, const void *items, size_t first,
                       size_t step) {
  int order = 0;
  for (size_t i = 0; i < table->width && !order; i++)
    order = compare_key_items(table->type, table->keys, key * table->width + i, items,
                              first + i * step);
  return order;
}

static int key_precedes(const onnxi_lookup *table, size_t a, size_t b) {
  int order = compare_key(table, a, table->keys, b * table->width, 1);
  return order ? order < 0 : table->last_wins ? a > b : a < b;
}

/* Puts `key` in the heap of `count` places, at or below the vacant one `at`. */
static void sink_key(onnxi_lookup *table, size_t key, size_t at, size_t count) {
  size_t *order = table->order;
  for (size_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && key_precedes(table, order[child], order[child + 1]);
    if (!key_precedes(table, key, order[child])) break;
    order[at] = order[child];
  }
  order[at] = key;
}

void onnxi_sort_lookup(onnxi_lookup *table) {
  size_t *order = table->order, count = table->count;
  int sorted = 1;
  for (size_t i = 0; i < count; i++) {
    order[i] = i;
    sorted = sorted && (!i || key_precedes(table, i - 1, i));
  }
  if (sorted) return;
  for (size_t i = count / 2; i--;) sink_key(table, order[i], i, count);
  while (--count) {
    size_t key = order[count];
    order[count] = order[0];
    sink_key(table, key, 0, count);
  }
}

size_t onnxi_look_up(const onnxi_lookup *table, const void *items, size_t first, size_t step) {
  size_t found = ONNXI_NOT_FOUND;
  for (size_t low = 0, high = table->count; low < high;) {
    size_t middle = low + (high - low) / 2;
    int order = compare_key(table, table->order[middle], items, first, step);
    if (!order) found = table->order[middle];
    if (order < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return found;
}
