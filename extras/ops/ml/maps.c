/* The operators of ai.onnx.ml that read or make maps: DictVectorizer, CastMap and ZipMap. */
#include "scores.h"

/* A map's items are two tensors. */
enum { MAP_ITEM_KEYS, MAP_ITEM_VALUES, MAP_ITEM_COUNT };

static int map_items_agree(const onnx_array *map, int32_t key_type) {
  if (map->count != MAP_ITEM_COUNT) return 0;
  const onnx_array *keys = map->items[MAP_ITEM_KEYS];
  const onnx_array *values = map->items[MAP_ITEM_VALUES];
  if (keys->type != key_type || values->type != map->type) return 0;
  return onnx_array_count(keys) >= 0 && onnx_array_count(keys) == onnx_array_count(values);
}

/* Shapes the output as one row, which is made from a map with keys of `key_type`. */
static void shape_row_of_map(onnx_call *call, int32_t key_type, int32_t type, onnx_size width) {
  const onnx_array *map = onnx_in(call, 0);
  int is_map = map->kind == ONNX_IS_MAP;
  int is_unknown = !map->type && onnxi_is_inferring(call);
  if (!is_map && !is_unknown)
    onnx_refuse(call, "the input must be a map");
  else if (map->key_type && map->key_type != key_type)
    onnx_refuse(call, "the map's keys must be %s", onnx_data_type_name(key_type));
  else if (is_map && map->items && !map_items_agree(map, key_type))
    onnx_refuse(call, "the map must hold keys of its type, and as many values");
  onnxi_needs_outputs(call, 1);
  const onnx_size dims[] = {1, width};
  onnx_shape_out(call, 0, type, dims, 2);
}

/* Sorts the input's keys into `table`, and finds its values. Gives 0 if the kernel should return.
 */
static int open_input_map(onnx_call *call, onnxi_lookup *table, const char **values) {
  const onnx_array *const *items = onnx_in(call, 0)->items;
  if (!items) {
    onnx_unsupported(call, "the map's items must be known");
    return 0;
  }
  const onnx_array *keys = items[MAP_ITEM_KEYS];
  size_t count = onnxi_elements(keys);
  void *order = onnx_workspace(call, count, sizeof(size_t));
  if (!onnx_ready(call)) return 0;
  *table = onnxi_make_lookup(keys->type, keys->data, count, order);
  *values = (const char *)items[MAP_ITEM_VALUES]->data;
  onnxi_sort_lookup(table);
  return 1;
}

/* ---- DictVectorizer ---- */

static onnxi_column map_vocabulary(onnx_call *call) {
  onnxi_column strings = onnxi_find_column(call, "string_vocabulary");
  if (strings.count) return strings;
  return onnxi_find_column(call, "int64_vocabulary");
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
  const char *values;
  if (!open_input_map(call, &table, &values)) return;

  for (size_t i = 0; i < words.count; i++) {
    size_t found = onnxi_look_up(&table, words.data, i, 1);
    if (found != ONNXI_NOT_FOUND)
      memcpy((char *)y->data + i * size, values + found * size, size);
    else if (y->type == ONNX_STRING)
      ((onnx_string *)y->data)[i] = onnx_text("");
    else
      memset((char *)y->data + i * size, 0, size);
  }
}

/* ---- CastMap ---- */

/* The dense form lists the values in the order of their keys. The sparse one puts each at its key.
 */
static int map_form_is_sparse(onnx_call *call) {
  return onnxi_choice(call, "map_form", "DENSE SPARSE");
}

static void cast_map_rule(onnx_call *call) {
  static const int32_t types[] = {ONNX_FLOAT, ONNX_STRING, ONNX_INT64};
  const onnx_array *map = onnx_in(call, 0);
  onnx_size width = ONNX_UNKNOWN;
  if (map_form_is_sparse(call)) {
    width = onnx_get_int(NODE(call), "max_map", 1);
    if (width < 1) onnx_refuse(call, "max_map must be positive");
  } else if (map->kind == ONNX_IS_MAP && map->items && map->count == MAP_ITEM_COUNT) {
    width = onnx_array_count(map->items[MAP_ITEM_KEYS]);
  }
  int32_t type = types[onnxi_choice(call, "cast_to", "TO_FLOAT TO_STRING TO_INT64")];
  shape_row_of_map(call, ONNX_INT64, type, width);
}

static void cast_map_kernel(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  int32_t value_type = onnx_in(call, 0)->type;
  int is_sparse = map_form_is_sparse(call);
  size_t size = onnxi_element_size(call, y->type);
  size_t value_size = onnxi_element_size(call, value_type);
  if (value_type != y->type && value_type != ONNX_FLOAT)
    onnx_unsupported(call, "it does not cast from %s", onnx_data_type_name(value_type));
  else if (value_type != y->type && y->type == ONNX_STRING)
    onnx_unsupported(call, "it does not cast numbers to strings");
  onnxi_lookup table;
  const char *values;
  if (!open_input_map(call, &table, &values)) return;
  if (is_sparse && table.count && ((const int64_t *)table.keys)[table.order[0]] < 0)
    onnx_refuse(call, "a key is negative");

  for (int64_t i = 0; i < y->dims[1]; i++) {
    size_t found = is_sparse ? onnxi_look_up(&table, &i, 0, 1) : table.order[i];
    char *to = (char *)y->data + (size_t)i * size;
    if (found == ONNXI_NOT_FOUND && y->type == ONNX_STRING)
      ((onnx_string *)y->data)[i] = onnx_text("0.f"); /* This is what onnxruntime pads with. */
    else if (found == ONNXI_NOT_FOUND)
      memset(to, 0, size);
    else if (y->type == ONNX_STRING)
      memcpy(to, values + found * size, size);
    else
      onnx_convert(y->type, to, value_type, values + found * value_size, 1);
  }
}

/* ---- ZipMap ---- */

static void zip_map_rule(onnx_call *call) {
  onnxi_column labels = onnxi_class_labels(call);
  if (!labels.data || labels.type == ONNX_FLOAT)
    onnx_refuse(call, "class labels are required, as integers or strings");
  onnx_size rows;
  onnx_size classes;
  if (!onnxi_samples(call, 0, &rows, &classes)) return;
  onnxi_size_match(call, classes, (onnx_size)labels.count, "the numbers of scores and labels");
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, NULL, 0);
  y->kind = ONNX_IS_SEQUENCE;
  y->of_maps = 1;
  y->key_type = labels.type;
  y->count = rows >= 0 ? rows : -1;
}

/* Makes a map from the shared keys to as many scores. Gives null on failure. */
static onnx_array *zip_scores(onnx_call *call, const onnx_array *keys, const float *scores) {
  onnx_array *values = onnxi_new_array(call, ONNX_FLOAT, keys->dims, 1);
  onnx_array *map = onnxi_new_array(call, ONNX_FLOAT, NULL, -1);
  if (values && map) {
    const onnx_array *items[MAP_ITEM_COUNT] = {keys, values};
    memcpy(values->data, scores, onnx_array_bytes(values));
    onnxi_set_items(call, map, ONNX_IS_MAP, items, MAP_ITEM_COUNT);
    map->rank = 0;
    map->key_type = keys->type;
  }
  onnxi_release(call, values);
  return map;
}

static void zip_map_kernel(onnx_call *call) {
  onnxi_column labels = onnxi_class_labels(call);
  onnx_size classes = (onnx_size)labels.count;
  size_t rows = (size_t)onnx_out(call, 0)->count;
  const float *x = (const float *)onnx_read_as(call, 0, ONNX_FLOAT);
  const onnx_array **maps = (const onnx_array **)onnx_workspace(call, rows, sizeof *maps);
  if (!onnx_ready(call)) return;
  onnx_array *keys = onnxi_new_array(call, labels.type, &classes, 1);
  if (!keys) return;
  memcpy(keys->data, labels.data, onnx_array_bytes(keys));

  size_t made = 0;
  while (made < rows && onnx_ready(call)) {
    maps[made] = zip_scores(call, keys, x + made * labels.count);
    made++;
  }
  if (onnx_ready(call)) onnxi_set_items(call, onnx_out(call, 0), ONNX_IS_SEQUENCE, maps, rows);
  for (size_t i = 0; i < made; i++) onnxi_release(call, maps[i]);
  onnxi_release(call, keys);
}

ML_OPERATOR(CastMap, cast_map_rule, cast_map_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
ML_OPERATOR(DictVectorizer, dict_vectorizer_rule, dict_vectorizer_kernel, 1, ONNXI_TAKES_ANY_KIND,
            0)
ML_OPERATOR(ZipMap, zip_map_rule, zip_map_kernel, 1, 0, 0)
