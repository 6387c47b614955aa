/* Attributes that are long lists, and the lookup tables that are prepared from them. */
#include "lookup.h"

#include <math.h>

int onnxi_needs_outputs(onnx_call *call, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!HAS_OUT(call, i)) return onnx_refuse(call, "output %zu is required", i);
  return 1;
}

/* ---- Lists ---- */

onnx_ints onnxi_ints_of(const onnx_call *call, const char *name) {
  const onnx_ints none = {NULL, 0, 0};
  const onnx_ints *ints = onnx_get_ints(NODE(call), name);
  return ints ? *ints : none;
}

onnx_floats onnxi_floats_of(const onnx_call *call, const char *name) {
  const onnx_floats none = {NULL, 0, 0};
  const onnx_attribute *found = onnx_find_attribute(NODE(call), name);
  if (!found || found->type != ONNX_ATTR_FLOATS) return none;
  return found->value.floats;
}

static onnxi_column list_column(int32_t type, size_t count, const void *data) {
  onnxi_column column = {type, count, data, NULL};
  return column;
}

static onnxi_column empty_column(void) { return list_column(ONNX_UNDEFINED, 0, NULL); }

static onnxi_column tensor_column(onnx_call *call, const onnx_attribute *attribute) {
  const onnx_tensor *tensor = attribute->value.t;
  if (!tensor) return empty_column();
  int64_t count = onnx_tensor_count(tensor);
  if (count < 0 || count > INT32_MAX) {
    onnx_refuse(call, "attribute '%.*s' has no valid shape", ONNX_FORMAT(attribute->name));
    return empty_column();
  }
  onnxi_column column = {tensor->data_type, (size_t)count, NULL, tensor};
  return column;
}

static onnxi_column column_of(onnx_call *call, const onnx_attribute *from) {
  switch (from->type) {
  case ONNX_ATTR_INTS:
    return list_column(ONNX_INT64, from->value.ints.count, from->value.ints.data);
  case ONNX_ATTR_FLOATS:
    return list_column(ONNX_FLOAT, from->value.floats.count, from->value.floats.data);
  case ONNX_ATTR_STRINGS:
    return list_column(ONNX_STRING, from->value.strings.count, from->value.strings.data);
  case ONNX_ATTR_TENSOR: return tensor_column(call, from);
  default: return empty_column();
  }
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
  return empty_column();
}

const void *onnxi_column_as(onnx_call *call, onnxi_column column, int32_t type) {
  onnx_context *ctx = onnxi_call_context(call);
  if (!column.count) return column.data;
  if (column.data && column.type == type) return column.data;

  int mixes_text_and_numbers = (column.type == ONNX_STRING) != (type == ONNX_STRING);
  int is_complex = column.type == ONNX_COMPLEX64 || column.type == ONNX_COMPLEX128;
  if (mixes_text_and_numbers || is_complex)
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

/* ---- What is prepared ---- */

void *onnxi_prepared_memory(onnx_call *call, size_t count, size_t size) {
  if (onnxi_kept_state(call)) return onnxi_kept_memory(call, count, size);
  return onnx_workspace(call, count, size);
}

const void *onnxi_prepared(onnx_call *call) {
  void **state = onnxi_kept_state(call);
  return state ? *state : NULL;
}

void onnxi_keep(onnx_call *call, void *prepared) {
  void **state = onnxi_kept_state(call);
  if (state && onnx_ready(call)) *state = prepared;
}

/* ---- Tables ---- */

int32_t onnxi_lookup_type(int32_t type) {
  if (type == ONNX_STRING) return ONNX_STRING;
  return onnx_is_float(type) ? ONNX_DOUBLE : ONNX_INT64;
}

onnxi_lookup onnxi_make_lookup(int32_t type, const void *keys, size_t count, void *order) {
  onnxi_lookup table = {type, 0, count, 1, keys, (size_t *)order};
  return table;
}

static int compare_integer_keys(int64_t a, int64_t b) {
  if (a == b) return 0;
  return a < b ? -1 : 1;
}

/* NaN is above every number. */
static int compare_real_keys(double a, double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return a < b || isnan(b) ? -1 : 1;
}

/* Shorter strings come first, which is quicker to decide than the dictionary's order. */
static int compare_string_keys(onnx_string a, onnx_string b) {
  if (a.size != b.size) return a.size < b.size ? -1 : 1;
  if (!a.size) return 0;
  return memcmp(a.data, b.data, a.size);
}

static int compare_key_items(int32_t type, const void *a, size_t i, const void *b, size_t k) {
  if (type == ONNX_INT64)
    return compare_integer_keys(((const int64_t *)a)[i], ((const int64_t *)b)[k]);
  if (type == ONNX_DOUBLE) return compare_real_keys(((const double *)a)[i], ((const double *)b)[k]);
  return compare_string_keys(((const onnx_string *)a)[i], ((const onnx_string *)b)[k]);
}

static int compare_key(const onnxi_lookup *table, size_t key, const void *items, size_t first,
                       size_t step) {
  for (size_t i = 0; i < table->width; i++) {
    size_t own = key * table->width + i;
    int order = compare_key_items(table->type, table->keys, own, items, first + i * step);
    if (order) return order;
  }
  return 0;
}

static int key_precedes(const onnxi_lookup *table, size_t a, size_t b) {
  int order = compare_key(table, a, table->keys, b * table->width, 1);
  if (order) return order < 0;
  return table->last_wins ? a > b : a < b;
}

/* Puts `key` in a heap of `count` places, at the vacant place or below it. */
static void sift_key_down(onnxi_lookup *table, size_t key, size_t vacant, size_t count) {
  size_t *order = table->order;
  while (2 * vacant + 1 < count) {
    size_t child = 2 * vacant + 1;
    if (child + 1 < count && key_precedes(table, order[child], order[child + 1])) child++;
    if (!key_precedes(table, key, order[child])) break;
    order[vacant] = order[child];
    vacant = child;
  }
  order[vacant] = key;
}

static int keys_are_in_order(const onnxi_lookup *table) {
  for (size_t i = 1; i < table->count; i++)
    if (!key_precedes(table, i - 1, i)) return 0;
  return 1;
}

/* This is heapsort, which needs no memory and has no slow case. */
void onnxi_sort_lookup(onnxi_lookup *table) {
  size_t *order = table->order;
  for (size_t i = 0; i < table->count; i++) order[i] = i;
  if (keys_are_in_order(table)) return;
  for (size_t parent = table->count / 2; parent > 0; parent--)
    sift_key_down(table, order[parent - 1], parent - 1, table->count);
  for (size_t last = table->count - 1; last > 0; last--) {
    size_t key = order[last];
    order[last] = order[0];
    sift_key_down(table, key, 0, last);
  }
}

size_t onnxi_look_up(const onnxi_lookup *table, const void *items, size_t first, size_t step) {
  size_t found = ONNXI_NOT_FOUND;
  size_t low = 0;
  size_t high = table->count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    int order = compare_key(table, table->order[middle], items, first, step);
    if (order == 0) found = table->order[middle];
    if (order < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return found;
}
