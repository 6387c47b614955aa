/* The operators of ai.onnx.ml that encode categories through a table: CategoryMapper, LabelEncoder
 * and OneHotEncoder. */
#include "lookup.h"

#include <math.h>

enum { ENCODER_OF_LABELS, ENCODER_OF_CATEGORIES };

/* From the first of these opsets LabelEncoder has keys and values. From the second, a key that is
 * NaN matches NaN. */
enum { LABEL_KEYS_OPSET = 2, LABEL_NAN_OPSET = 4 };

typedef struct {
  onnxi_column keys;
  onnxi_column values;
} label_columns;

typedef struct {
  onnxi_lookup table;
  const void *values;
  const void *fallback; /* It is null unless default_tensor gives it. */
} label_table;

static const label_table *prepared_labels(onnx_call *call, label_columns columns, int last_wins) {
  const label_table *kept = (const label_table *)onnxi_prepared(call);
  if (kept) return kept;
  int32_t key_type = onnxi_lookup_type(columns.keys.type);
  int32_t value_type = columns.values.type;
  label_table *labels = (label_table *)onnxi_prepared_memory(call, 1, sizeof *labels);
  const void *keys = onnxi_column_as(call, columns.keys, key_type);
  void *order = onnxi_prepared_memory(call, columns.keys.count, sizeof(size_t));
  const void *values = onnxi_column_as(call, columns.values, value_type);
  const void *fallback = NULL;
  if (columns.values.count)
    fallback = onnxi_column_as(call, onnxi_find_column(call, "default_tensor"), value_type);
  if (!onnx_ready(call)) return NULL;

  labels->table = onnxi_make_lookup(key_type, keys, columns.keys.count, order);
  labels->table.last_wins = last_wins;
  labels->values = values;
  labels->fallback = fallback;
  onnxi_sort_lookup(&labels->table);
  onnxi_keep(call, labels);
  return labels;
}

/* ---- CategoryMapper and LabelEncoder ---- */

/* CategoryMapper and the first LabelEncoder map strings to integers or back, by the input's type.
 */
static int maps_either_way(onnx_call *call) {
  return VARIANT(call) == ENCODER_OF_CATEGORIES || OPSET(call) < LABEL_KEYS_OPSET;
}

/* The first LabelEncoder's integers are the positions of its strings, so they have no column. */
static int integers_are_positions(onnx_call *call) {
  return VARIANT(call) == ENCODER_OF_LABELS && OPSET(call) < LABEL_KEYS_OPSET;
}

static label_columns read_label_columns(onnx_call *call) {
  label_columns columns;
  if (!maps_either_way(call)) {
    columns.keys = onnxi_find_column(call, "keys_");
    columns.values = onnxi_find_column(call, "values_");
    return columns;
  }
  onnxi_column strings;
  onnxi_column integers = {ONNX_UNDEFINED, 0, NULL, NULL};
  if (integers_are_positions(call)) {
    strings = onnxi_find_column(call, "classes_strings");
  } else {
    strings = onnxi_find_column(call, "cats_strings");
    integers = onnxi_find_column(call, "cats_int64s");
  }
  if (onnx_in(call, 0)->type == ONNX_STRING) {
    columns.keys = strings;
    columns.values = integers;
  } else {
    columns.keys = integers;
    columns.values = strings;
  }
  return columns;
}

static int32_t label_output_type(onnx_call *call, label_columns columns) {
  int32_t input_type = onnx_in(call, 0)->type;
  if (!maps_either_way(call)) return columns.values.type;
  if (input_type == ONNX_UNDEFINED) return ONNX_UNDEFINED;
  return input_type == ONNX_STRING ? ONNX_INT64 : ONNX_STRING;
}

/* Without keys, the input may hold strings or integers. */
static int fits_label_keys(int32_t input_type, onnxi_column keys) {
  if (!keys.count) return !onnx_is_float(input_type);
  return onnxi_lookup_type(input_type) == onnxi_lookup_type(keys.type);
}

static void label_encoder_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  label_columns columns = read_label_columns(call);
  int32_t type = label_output_type(call, columns);
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  if (!onnxi_needs_outputs(call, 1)) return;

  int lacks_keys = !columns.keys.count && VARIANT(call) == ENCODER_OF_LABELS;
  int is_unpaired = columns.keys.count != columns.values.count;
  if (!integers_are_positions(call) && (lacks_keys || is_unpaired))
    onnx_refuse(call, "there must be keys, and as many values");
  else if (x->type && !fits_label_keys(x->type, columns.keys))
    onnx_refuse(call, "the input must have the keys' type");
  else if (type && columns.values.count && columns.values.type != type)
    onnx_refuse(call, "the values must be %s", onnx_data_type_name(type));
}

/* This holds one element of any type. */
typedef union {
  onnx_string text;
  int64_t number[2];
} label_element;

static label_element default_label(onnx_call *call, int32_t type) {
  label_element label;
  if (type == ONNX_STRING) {
    label.text = onnx_get_string(NODE(call), "default_string", "_Unused");
  } else if (onnx_is_float(type)) {
    float real = onnx_get_float(NODE(call), "default_float", -0.0F);
    onnx_convert(type, label.number, ONNX_FLOAT, &real, 1);
  } else {
    int64_t integer = onnx_get_int(NODE(call), "default_int64", -1);
    onnx_convert(type, label.number, ONNX_INT64, &integer, 1);
  }
  return label;
}

/* Gives the position in the table of the input's element `index`, or ONNXI_NOT_FOUND. */
static size_t find_label(onnx_call *call, const label_table *labels, size_t value_count,
                         const void *x, size_t index) {
  const onnxi_lookup *table = &labels->table;
  if (!table->count) {
    uint64_t position = value_count ? ((const uint64_t *)x)[index] : 0;
    return position < value_count ? (size_t)position : ONNXI_NOT_FOUND;
  }
  int is_nan = table->type == ONNX_DOUBLE && isnan(((const double *)x)[index]);
  if (is_nan && OPSET(call) < LABEL_NAN_OPSET) return ONNXI_NOT_FOUND;
  return onnxi_look_up(table, x, index, 1);
}

static void label_encoder_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  label_columns columns = read_label_columns(call);
  int32_t type = label_output_type(call, columns);
  size_t size = onnxi_element_size(call, type);
  const label_table *labels = prepared_labels(call, columns, maps_either_way(call));
  const void *x = onnx_read_as(call, 0, onnxi_lookup_type(input->type));
  char *y = (char *)onnx_out(call, 0)->data;
  if (!labels || !onnx_ready(call)) return;

  label_element by_default = default_label(call, type);
  const void *fallback = labels->fallback ? labels->fallback : &by_default;
  size_t count = onnxi_elements(input);
  for (size_t i = 0; i < count; i++) {
    size_t found = find_label(call, labels, columns.values.count, x, i);
    int64_t position = (int64_t)found;
    if (found == ONNXI_NOT_FOUND)
      memcpy(y + i * size, fallback, size);
    else if (columns.values.count)
      memcpy(y + i * size, (const char *)labels->values + found * size, size);
    else
      memcpy(y + i * size, &position, size);
  }
}

/* ---- OneHotEncoder ---- */

static void one_hot_encoder_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnxi_column categories = onnxi_find_column(call, "cats_");
  int32_t rank = x->rank < 0 ? -1 : x->rank + 1;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, NULL, rank);
  if (y->rank > 0) {
    memcpy(y->dims, x->dims, (size_t)x->rank * sizeof *x->dims);
    y->dims[x->rank] = (onnx_size)categories.count;
  }
  if (categories.type != ONNX_STRING && categories.type != ONNX_INT64)
    onnx_refuse(call, "cats_int64s or cats_strings is required");
  else if (x->type && (x->type == ONNX_STRING) != (categories.type == ONNX_STRING))
    onnx_refuse(call, "the input must have the categories' type");
  onnxi_needs_outputs(call, 1);
}

static void one_hot_encoder_kernel(onnx_call *call) {
  label_columns columns;
  memset(&columns, 0, sizeof columns);
  columns.keys = onnxi_find_column(call, "cats_");
  const label_table *labels = prepared_labels(call, columns, 1);
  const void *x = onnx_read_as(call, 0, columns.keys.type);
  int allows_unknown = onnx_get_int(NODE(call), "zeros", 1) != 0;
  onnx_array *y = onnx_out(call, 0);
  if (!labels || !onnx_ready(call)) return;

  memset(y->data, 0, onnx_array_bytes(y));
  size_t count = onnxi_elements(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++) {
    size_t category = onnxi_look_up(&labels->table, x, i, 1);
    if (category != ONNXI_NOT_FOUND)
      ((float *)y->data)[i * columns.keys.count + category] = 1;
    else if (!allows_unknown)
      onnx_refuse(call, "element %zu is in no category, and zeros is 0", i);
  }
}

ML_OPERATOR(CategoryMapper, label_encoder_rule, label_encoder_kernel, 1, 0, ENCODER_OF_CATEGORIES)
ML_OPERATOR(LabelEncoder, label_encoder_rule, label_encoder_kernel, 1, 0, ENCODER_OF_LABELS)
ML_OPERATOR(OneHotEncoder, one_hot_encoder_rule, one_hot_encoder_kernel, 1, 0, 0)
