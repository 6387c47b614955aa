/* The operators of ai.onnx.ml that prepare features: scaling, picking, encoding, and maps. */
#include "ml.h"

#include <math.h>

static size_t last_axis_size(const onnx_array *x) {
  return x->rank > 0 ? (size_t)x->dims[x->rank - 1] : 1;
}

/* ---- Element by element. The variant is the output's type, or 0 for the input's ---- */

static void numeric_feature_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->type == ONNX_STRING) onnx_refuse(call, "the input must hold numbers");
  onnxi_needs_outputs(call, 1);
  onnx_shape_out(call, 0, VARIANT(call) ? VARIANT(call) : x->type, x->dims, x->rank);
}

static void check_per_feature(onnx_call *call, const char *name, size_t count) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size features = x->rank > 0 ? x->dims[x->rank - 1] : x->rank ? ONNX_UNKNOWN : 1;
  if (!count || (count > 1 && features >= 0 && features != (onnx_size)count))
    onnx_refuse(call, "%s must have one item, or one for each feature", name);
}

static void binarizer_kernel(onnx_call *call) {
  double threshold = (double)onnx_get_float(NODE(call), "threshold", 0);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!onnx_ready(call)) return;
  for (size_t i = onnxi_elements(onnx_in(call, 0)); i--;) y[i] = x[i] > threshold;
}

static void scaler_rule(onnx_call *call) {
  size_t offsets = onnxi_floats_of(call, "offset").count,
         scales = onnxi_floats_of(call, "scale").count;
  numeric_feature_rule(call);
  if (offsets) check_per_feature(call, "offset", offsets);
  if (scales) check_per_feature(call, "scale", scales);
}

/* The difference rounds as in float arithmetic, since a tree may compare the result exactly. */
static void scaler_kernel(onnx_call *call) {
  onnx_floats offset = onnxi_floats_of(call, "offset"), scale = onnxi_floats_of(call, "scale");
  size_t count = onnxi_elements(onnx_in(call, 0)), width = last_axis_size(onnx_in(call, 0));
  int in_double = onnx_in(call, 0)->type == ONNX_DOUBLE;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  float *y = (float *)onnx_out(call, 0)->data;
  if (!onnx_ready(call)) return;
  for (size_t row = 0; row < count; row += width)
    for (size_t i = 0; i < width; i++) {
      double moved =
          x[row + i] - (double)(offset.count ? offset.data[offset.count > 1 ? i : 0] : 0);
      y[row + i] = (float)((in_double ? moved : (double)(float)moved) *
                           (double)(scale.count ? scale.data[scale.count > 1 ? i : 0] : 1));
    }
}

static void imputer_rule(onnx_call *call) {
  int32_t type = onnx_in(call, 0)->type;
  const char *name = onnxi_is_float(type) ? "imputed_value_floats" : "imputed_value_int64s";
  numeric_feature_rule(call);
  if (type)
    check_per_feature(call, name,
                      onnxi_is_float(type) ? onnxi_floats_of(call, name).count
                                           : onnxi_ints_of(call, name).count);
}

static void imputer_kernel(onnx_call *call) {
  onnx_floats floats = onnxi_floats_of(call, "imputed_value_floats");
  onnx_ints ints = onnxi_ints_of(call, "imputed_value_int64s");
  double missing_float = (double)onnx_get_float(NODE(call), "replaced_value_float", 0);
  int64_t missing_int = onnx_get_int(NODE(call), "replaced_value_int64", 0);
  int32_t type = onnxi_lookup_type(onnx_in(call, 0)->type);
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call)) return;
  for (size_t i = onnxi_elements(onnx_in(call, 0)); i--;)
    if (type == ONNX_INT64) {
      int64_t value = ((const int64_t *)x)[i];
      ((int64_t *)y)[i] = value == missing_int ? ints.data[i % ints.count] : value;
    } else {
      double value = ((const double *)x)[i];
      int missing = value == missing_float || (isnan(value) && isnan(missing_float));
      ((double *)y)[i] = missing ? (double)floats.data[i % floats.count] : value;
    }
}

enum { NORM_BY_MAX, NORM_BY_L1, NORM_BY_L2 };
static void feature_normalizer_rule(onnx_call *call) {
  numeric_feature_rule(call);
  onnxi_has_rank(call, 0, 1, 2);
  onnxi_choice(call, "norm", "MAX L1 L2");
}

static void feature_normalizer_kernel(onnx_call *call) {
  size_t count = onnxi_elements(onnx_in(call, 0)), width = last_axis_size(onnx_in(call, 0));
  int norm = onnxi_choice(call, "norm", "MAX L1 L2");
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  float *y = (float *)onnx_out(call, 0)->data;
  if (!onnx_ready(call)) return;
  for (size_t row = 0; row < count; row += width) {
    double size = norm == NORM_BY_MAX ? -HUGE_VAL : 0;
    for (size_t i = row; i < row + width; i++)
      size = norm == NORM_BY_MAX ? fmax(size, x[i])
                                 : size + (norm == NORM_BY_L1 ? fabs(x[i]) : x[i] * x[i]);
    if (norm == NORM_BY_L2) size = sqrt(size);
    for (size_t i = row; i < row + width; i++) y[i] = (float)(size == 0 ? x[i] : x[i] / size);
  }
}

/* ---- Picking and joining features ---- */

static void feature_extractor_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  onnx_array *y = onnx_out_like(call, 0, x);
  if (indices->type && indices->type != ONNX_INT64) onnx_refuse(call, "the indices must be int64");
  if (!onnxi_needs_outputs(call, 1) || !onnxi_has_rank(call, 0, 1, ONNX_MAX_RANK)) return;
  if (x->rank == 1) { /* one sample, as onnxruntime has it */
    y->rank = 2;
    y->dims[0] = 1;
  }
  y->dims[y->rank - 1] = onnxi_size_product(call, indices->dims, indices->rank);
}

static void feature_extractor_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_in(call, 1)->data;
  size_t size = onnxi_element_size(call, x->type), width = last_axis_size(x),
         picked = last_axis_size(y);
  for (size_t i = 0; i < picked && onnx_ready(call); i++)
    if ((uint64_t)indices[i] >= width)
      onnx_refuse(call, "index %lld is out of range for %zu features", (long long)indices[i],
                  width);
  if (!picked || !onnx_ready(call)) return;
  for (size_t i = onnxi_elements(y); i--;)
    memcpy((char *)y->data + i * size,
           (const char *)x->data + (i / picked * width + (size_t)indices[i % picked]) * size, size);
}

static void feature_vectorizer_rule(onnx_call *call) {
  onnx_ints widths = onnxi_ints_of(call, "inputdimensions");
  onnx_size dims[2] = {ONNX_UNKNOWN, 0};
  if (widths.count != NODE(call)->input.count)
    onnx_refuse(call, "inputdimensions must have an item for each input");
  for (size_t i = 0; i < widths.count; i++) {
    const onnx_array *x = onnx_in(call, i);
    if (!HAS_IN(call, i) || x->type == ONNX_STRING)
      onnx_refuse(call, "input %zu must hold numbers", i);
    if (widths.data[i] < 0) onnx_refuse(call, "inputdimensions must not be negative");
    if (onnxi_has_rank(call, i, 1, ONNX_MAX_RANK))
      dims[0] = onnxi_size_match(call, dims[0], x->rank == 1 ? 1 : x->dims[0], "the inputs' rows");
    dims[1] = onnxi_size_add(call, dims[1], widths.data[i]);
  }
  onnxi_needs_outputs(call, 1);
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

/* Each input is cut, or padded with zeros, to its stated width. */
static void feature_vectorizer_kernel(onnx_call *call) {
  onnx_ints widths = onnxi_ints_of(call, "inputdimensions");
  const onnx_array *y = onnx_out(call, 0);
  for (size_t i = 0, first = 0; i < widths.count; first += (size_t)widths.data[i++]) {
    const onnx_array *input = onnx_in(call, i);
    size_t width = (size_t)widths.data[i], given = onnxi_span(input, input->rank > 1, input->rank);
    const double *x = (const double *)onnx_read_as(call, i, ONNX_DOUBLE);
    for (size_t row = 0; width && row < (size_t)y->dims[0] && onnx_ready(call); row++) {
      float *to = (float *)y->data + row * (size_t)y->dims[1] + first;
      for (size_t k = 0; k < width; k++) to[k] = k < given ? (float)x[row * given + k] : 0;
    }
  }
}

/* ---- Encoding by tables ---- */

typedef struct {
  onnxi_lookup table;
  const void *values, *fallback; /* the second only if default_tensor gives it */
} label_table;

static const label_table *prepared_labels(onnx_call *call, onnxi_column keys, onnxi_column values,
                                          int last_wins) {
  const label_table *kept = (const label_table *)onnxi_prepared(call);
  if (kept) return kept;
  int32_t type = onnxi_lookup_type(keys.type);
  label_table *place = (label_table *)onnxi_prepared_memory(call, 1, sizeof *place);
  label_table made = {
      {type, last_wins, keys.count, 1, onnxi_column_as(call, keys, type),
       (size_t *)onnxi_prepared_memory(call, keys.count, sizeof(size_t))},
      onnxi_column_as(call, values, values.type),
      values.count ? onnxi_column_as(call, onnxi_find_column(call, "default_tensor"), values.type)
                   : NULL};
  if (!onnx_ready(call)) return NULL;
  onnxi_sort_lookup(&made.table);
  *place = made;
  onnxi_keep(call, place);
  return place;
}

/* CategoryMapper (variant 1) and the first LabelEncoder map either way, by the input's type. The
 * latter's integers are positions, and have no column. Returns the output's type. */
static int32_t label_columns(onnx_call *call, onnxi_column *keys, onnxi_column *values) {
  int32_t type = onnx_in(call, 0)->type;
  if (!VARIANT(call) && OPSET(call) >= 2) {
    *keys = onnxi_find_column(call, "keys_");
    *values = onnxi_find_column(call, "values_");
    return values->type;
  }
  *(type == ONNX_STRING ? keys : values) =
      onnxi_find_column(call, VARIANT(call) ? "cats_strings" : "classes_strings");
  memset(type == ONNX_STRING ? values : keys, 0, sizeof *keys);
  if (VARIANT(call))
    *(type == ONNX_STRING ? values : keys) = onnxi_find_column(call, "cats_int64s");
  return type == ONNX_STRING ? ONNX_INT64 : type ? ONNX_STRING : 0;
}

static void label_encoder_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnxi_column keys, values;
  int32_t type = label_columns(call, &keys, &values);
  int by_position = !VARIANT(call) && OPSET(call) < 2;
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  if (!onnxi_needs_outputs(call, 1)) return;
  if (!by_position && (keys.count != values.count || (!keys.count && !VARIANT(call))))
    onnx_refuse(call, "there must be keys, and as many values");
  else if (x->type &&
           onnxi_lookup_type(x->type) != onnxi_lookup_type(keys.count               ? keys.type
                                                           : x->type == ONNX_STRING ? ONNX_STRING
                                                                                    : ONNX_INT64))
    onnx_refuse(call, "the input must have the keys' type");
  else if (type && values.count && values.type != type)
    onnx_refuse(call, "the values must be %s", onnx_data_type_name(type));
}

static void label_encoder_kernel(onnx_call *call) {
  onnxi_column keys, values;
  int32_t type = label_columns(call, &keys, &values),
          key_type = onnxi_lookup_type(onnx_in(call, 0)->type);
  size_t size = onnxi_element_size(call, type);
  onnx_string text = onnx_get_string(NODE(call), "default_string", "_Unused");
  int64_t integer = onnx_get_int(NODE(call), "default_int64", -1), number[2];
  float real = onnx_get_float(NODE(call), "default_float", -0.0F);
  int finds_nan = key_type != ONNX_DOUBLE || OPSET(call) >= 4;
  const label_table *labels = prepared_labels(call, keys, values, VARIANT(call) || OPSET(call) < 2);
  const void *x = onnx_read_as(call, 0, key_type);
  char *y = (char *)onnx_out(call, 0)->data;
  if (!labels || !onnx_ready(call)) return;
  if (onnxi_is_float(type))
    onnx_convert(type, number, ONNX_FLOAT, &real, 1);
  else if (type != ONNX_STRING)
    onnx_convert(type, number, ONNX_INT64, &integer, 1);
  const void *fallback = labels->fallback      ? labels->fallback
                         : type == ONNX_STRING ? (const void *)&text
                                               : number;
  for (size_t i = onnxi_elements(onnx_in(call, 0)); i--;) {
    size_t at = finds_nan || !isnan(((const double *)x)[i]) ? onnxi_look_up(&labels->table, x, i, 1)
                                                            : ONNXI_NOT_FOUND;
    if (!keys.count && values.count && ((const uint64_t *)x)[i] < values.count)
      at = (size_t)((const uint64_t *)x)[i];
    int64_t position = (int64_t)at;
    memcpy(y + i * size,
           at == ONNXI_NOT_FOUND ? fallback
           : values.count        ? (const void *)((const char *)labels->values + at * size)
                                 : &position,
           size);
  }
}

static void one_hot_encoder_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnxi_column categories = onnxi_find_column(call, "cats_");
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, NULL, x->rank < 0 ? -1 : x->rank + 1);
  for (int32_t i = 0; i < y->rank; i++)
    y->dims[i] = i < x->rank ? x->dims[i] : (onnx_size)categories.count;
  if (categories.type != ONNX_STRING && categories.type != ONNX_INT64)
    onnx_refuse(call, "cats_int64s or cats_strings is required");
  else if (x->type && (x->type == ONNX_STRING) != (categories.type == ONNX_STRING))
    onnx_refuse(call, "the input must have the categories' type");
  onnxi_needs_outputs(call, 1);
}

static void one_hot_encoder_kernel(onnx_call *call) {
  onnxi_column categories = onnxi_find_column(call, "cats_"), none = {0, 0, NULL, NULL};
  const label_table *labels = prepared_labels(call, categories, none, 1);
  const void *x = onnx_read_as(call, 0, categories.type);
  int allows_unknown = onnx_get_int(NODE(call), "zeros", 1) != 0;
  onnx_array *y = onnx_out(call, 0);
  if (!labels || !onnx_ready(call)) return;
  memset(y->data, 0, onnx_array_bytes(y));
  for (size_t i = 0, count = onnxi_elements(onnx_in(call, 0)); i < count; i++) {
    size_t at = onnxi_look_up(&labels->table, x, i, 1);
    if (at != ONNXI_NOT_FOUND)
      ((float *)y->data)[i * categories.count + at] = 1;
    else if (!allows_unknown)
      onnx_refuse(call, "element %zu is in no category, and zeros is 0", i);
  }
}

/* ---- Maps ---- */

/* Shapes the output as one row, made from a map with keys of `key_type`. */
static void shape_row_of_map(onnx_call *call, int32_t key_type, int32_t type, onnx_size width) {
  const onnx_array *map = onnx_in(call, 0);
  const onnx_size dims[2] = {1, width};
  int is_map = map->kind == ONNX_IS_MAP;
  if (!is_map && (map->type || !onnxi_is_inferring(call)))
    onnx_refuse(call, "the input must be a map");
  else if (map->key_type && map->key_type != key_type)
    onnx_refuse(call, "the map's keys must be %s", onnx_data_type_name(key_type));
  else if (is_map && map->items &&
           (map->count != 2 || map->items[0]->type != key_type ||
            map->items[1]->type != map->type || onnx_array_count(map->items[0]) < 0 ||
            onnx_array_count(map->items[0]) != onnx_array_count(map->items[1])))
    onnx_refuse(call, "the map must hold keys of its type, and as many values");
  onnxi_needs_outputs(call, 1);
  onnx_shape_out(call, 0, type, dims, 2);
}

/* Sorts the input's keys, and returns its values; or null if the kernel should return. */
static const char *open_input_map(onnx_call *call, onnxi_lookup *table) {
  const onnx_array *const *items = onnx_in(call, 0)->items;
  if (!items) return onnx_unsupported(call, "the map's items must be known"), (const char *)NULL;
  size_t count = onnxi_elements(items[0]);
  onnxi_lookup made = {items[0]->type, 0,
                       count,          1,
                       items[0]->data, (size_t *)onnx_workspace(call, count, sizeof(size_t))};
  if (!onnx_ready(call)) return NULL;
  *table = made;
  onnxi_sort_lookup(table);
  return count ? (const char *)items[1]->data : "";
}

static onnxi_column map_vocabulary(onnx_call *call) {
  onnxi_column words = onnxi_find_column(call, "string_vocabulary");
  return words.count ? words : onnxi_find_column(call, "int64_vocabulary");
}

static void dict_vectorizer_rule(onnx_call *call) {
  onnxi_column words = map_vocabulary(call);
  if (!words.data || words.type == ONNX_FLOAT) onnx_refuse(call, "a vocabulary is required");
  shape_row_of_map(call, words.type, onnx_in(call, 0)->type, (onnx_size)words.count);
}

static void dict_vectorizer_kernel(onnx_call *call) {
  onnxi_column words = map_vocabulary(call);
  onnx_array *y = onnx_out(call, 0);
  size_t size = onnxi_element_size(call, y->type);
  onnxi_lookup table;
  const char *values = open_input_map(call, &table);
  for (size_t i = 0; values && i < words.count; i++) {
    size_t at = onnxi_look_up(&table, words.data, i, 1);
    if (at != ONNXI_NOT_FOUND)
      memcpy((char *)y->data + i * size, values + at * size, size);
    else if (y->type == ONNX_STRING)
      ((onnx_string *)y->data)[i] = onnx_text("");
    else
      memset((char *)y->data + i * size, 0, size);
  }
}

static void cast_map_rule(onnx_call *call) {
  static const int32_t types[] = {ONNX_FLOAT, ONNX_STRING, ONNX_INT64};
  const onnx_array *map = onnx_in(call, 0);
  onnx_size width = map->kind == ONNX_IS_MAP && map->items && map->count == 2
                        ? onnx_array_count(map->items[0])
                        : ONNX_UNKNOWN;
  if (onnxi_choice(call, "map_form", "DENSE SPARSE") &&
      (width = onnx_get_int(NODE(call), "max_map", 1)) < 1)
    onnx_refuse(call, "max_map must be positive");
  shape_row_of_map(call, ONNX_INT64,
                   types[onnxi_choice(call, "cast_to", "TO_FLOAT TO_STRING TO_INT64")], width);
}

/* DENSE lists the values in the order of their keys; SPARSE puts each at its key. */
static void cast_map_kernel(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  int32_t from = onnx_in(call, 0)->type;
  int sparse = onnxi_choice(call, "map_form", "DENSE SPARSE");
  size_t size = onnxi_element_size(call, y->type), from_size = onnxi_element_size(call, from);
  if (from != y->type && from != ONNX_FLOAT)
    onnx_unsupported(call, "it does not cast from %s", onnx_data_type_name(from));
  else if (from != y->type && y->type == ONNX_STRING)
    onnx_unsupported(call, "it does not cast numbers to strings");
  onnxi_lookup table;
  const char *values = open_input_map(call, &table);
  if (!values) return;
  if (sparse && table.count && ((const int64_t *)table.keys)[table.order[0]] < 0)
    onnx_refuse(call, "a key is negative");
  for (int64_t i = 0; i < y->dims[1]; i++) {
    size_t at = sparse ? onnxi_look_up(&table, &i, 0, 1) : table.order[i];
    char *to = (char *)y->data + (size_t)i * size;
    if (y->type == ONNX_STRING)
      ((onnx_string *)y->data)[i] = at == ONNXI_NOT_FOUND
                                        ? onnx_text("0.f")
                                        : ((const onnx_string *)(const void *)values)[at];
    else if (at == ONNXI_NOT_FOUND)
      memset(to, 0, size);
    else
      onnx_convert(y->type, to, from, values + at * from_size, 1);
  }
}

static void zip_map_rule(onnx_call *call) {
  onnxi_column labels = onnxi_class_labels(call);
  onnx_size rows, classes;
  if (!labels.data || labels.type == ONNX_FLOAT)
    onnx_refuse(call, "class labels are required, as integers or strings");
  if (!onnxi_samples(call, 0, &rows, &classes)) return;
  onnxi_size_match(call, classes, (onnx_size)labels.count, "the numbers of scores and labels");
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, NULL, 0);
  y->kind = ONNX_IS_SEQUENCE;
  y->of_maps = 1;
  y->key_type = labels.type;
  y->count = rows >= 0 ? rows : -1;
}

/* A new map from shared keys to as many scores, or null. */
static onnx_array *zip_scores(onnx_call *call, const onnx_array *keys, const float *scores) {
  onnx_array *values = onnxi_new_array(call, ONNX_FLOAT, keys->dims, 1);
  onnx_array *map = onnxi_new_array(call, ONNX_FLOAT, NULL, -1);
  if (values && map) {
    const onnx_array *items[2] = {keys, values};
    memcpy(values->data, scores, onnx_array_bytes(values));
    onnxi_set_items(call, map, ONNX_IS_MAP, items, 2);
    map->rank = 0;
    map->key_type = keys->type;
  }
  onnxi_release(call, values);
  return map;
}

static void zip_map_kernel(onnx_call *call) {
  onnxi_column labels = onnxi_class_labels(call);
  onnx_size classes = (onnx_size)labels.count;
  size_t rows = (size_t)onnx_out(call, 0)->count, made = 0;
  const float *x = (const float *)onnx_read_as(call, 0, ONNX_FLOAT);
  const onnx_array **maps = (const onnx_array **)onnx_workspace(call, rows, sizeof *maps);
  onnx_array *keys = onnx_ready(call) ? onnxi_new_array(call, labels.type, &classes, 1) : NULL;
  if (!keys) return;
  memcpy(keys->data, labels.data, onnx_array_bytes(keys));
  for (; made < rows && onnx_ready(call); made++)
    maps[made] = zip_scores(call, keys, x + made * labels.count);
  if (onnx_ready(call)) onnxi_set_items(call, onnx_out(call, 0), ONNX_IS_SEQUENCE, maps, rows);
  while (made) onnxi_release(call, maps[--made]);
  onnxi_release(call, keys);
}

ML_OPERATOR(ArrayFeatureExtractor, feature_extractor_rule, feature_extractor_kernel, 2, 0, 0)
ML_OPERATOR(Binarizer, numeric_feature_rule, binarizer_kernel, 1, 0, 0)
ML_OPERATOR(CastMap, cast_map_rule, cast_map_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
ML_OPERATOR(CategoryMapper, label_encoder_rule, label_encoder_kernel, 1, 0, 1)
ML_OPERATOR(DictVectorizer, dict_vectorizer_rule, dict_vectorizer_kernel, 1, ONNXI_TAKES_ANY_KIND,
            0)
ML_OPERATOR(FeatureVectorizer, feature_vectorizer_rule, feature_vectorizer_kernel, 1, 0, 0)
ML_OPERATOR(Imputer, imputer_rule, imputer_kernel, 1, 0, 0)
ML_OPERATOR(LabelEncoder, label_encoder_rule, label_encoder_kernel, 1, 0, 0)
ML_OPERATOR(Normalizer, feature_normalizer_rule, feature_normalizer_kernel, 1, 0, ONNX_FLOAT)
ML_OPERATOR(OneHotEncoder, one_hot_encoder_rule, one_hot_encoder_kernel, 1, 0, 0)
ML_OPERATOR(Scaler, scaler_rule, scaler_kernel, 1, 0, ONNX_FLOAT)
ML_OPERATOR(ZipMap, zip_map_rule, zip_map_kernel, 1, 0, 0)
