/* Remembering what calls of functions gave. A call like an earlier one has that one's results, so
 * functions that call each other many times are inferred once for each kind of call. A key holds
 * contents, and no address of anything that its owner could change. */
#include "inference.h"

/* A call with a larger key is not remembered, nor one with larger contents in a result. */
enum { MAX_CALL_KEY = 4096, MAX_REMEMBERED_CONTENTS = 512 };

typedef struct {
  onnx_array *results;
  onnx_work work;
} remembered_call;

/* ---- Keys ---- */

typedef struct {
  char *bytes;
  size_t size;
  int is_usable;
} call_key;

static void add_key_bytes(call_key *key, const void *bytes, size_t size) {
  if (size > MAX_CALL_KEY - key->size) {
    key->is_usable = 0;
    return;
  }
  if (size) memcpy(key->bytes + key->size, bytes, size);
  key->size += size;
}

static void add_key_number(call_key *key, int64_t number) {
  add_key_bytes(key, &number, sizeof number);
}

static void add_key_list(call_key *key, const void *items, size_t count, size_t item_size) {
  add_key_number(key, (int64_t)count);
  add_key_bytes(key, items, count * item_size);
}

static void add_key_attribute(call_key *key, const onnx_attribute *attribute) {
  add_key_list(key, attribute->name.data, attribute->name.size, 1);
  add_key_number(key, attribute->type);
  switch (attribute->type) {
  case ONNX_ATTR_INT: add_key_number(key, attribute->value.i); break;
  case ONNX_ATTR_FLOAT: add_key_bytes(key, &attribute->value.f, sizeof(float)); break;
  case ONNX_ATTR_STRING:
    add_key_list(key, attribute->value.s.data, attribute->value.s.size, 1);
    break;
  case ONNX_ATTR_INTS:
    add_key_list(key, attribute->value.ints.data, attribute->value.ints.count, sizeof(int64_t));
    break;
  case ONNX_ATTR_FLOATS:
    add_key_list(key, attribute->value.floats.data, attribute->value.floats.count, sizeof(float));
    break;
  default: key->is_usable = 0;
  }
}

/* Returns whether all that is known of the contents can be copied as bytes. */
static int has_flat_contents(const onnx_array *array) {
  if (array->items) return 0;
  if (!array->data) return 1;
  return array->type != ONNX_STRING && onnx_array_bytes(array) <= MAX_REMEMBERED_CONTENTS;
}

static size_t known_size_count(const onnx_array *array) {
  int64_t count = onnx_array_count(array);
  return array->sizes && count > 0 ? (size_t)count : 0;
}

static void add_key_argument(call_key *key, const onnx_array *array) {
  uint8_t is_given = array != NULL;
  add_key_bytes(key, &is_given, 1);
  if (!array) return;
  if (!has_flat_contents(array)) key->is_usable = 0;
  const int32_t header[] = {array->type,     array->rank,    array->kind,
                            array->optional, array->of_maps, array->key_type};
  add_key_bytes(key, header, sizeof header);
  add_key_number(key, array->count);
  if (array->rank > 0) add_key_bytes(key, array->dims, (size_t)array->rank * sizeof(onnx_size));
  add_key_list(key, array->data, array->data ? onnx_array_bytes(array) : 0, 1);
  add_key_list(key, array->sizes, known_size_count(array), sizeof(onnx_size));
}

/* Returns an absent string for a call that cannot be remembered. The next key overwrites it. */
static onnx_string key_of_call(onnxi_inference *inference, const onnxi_function_call *call) {
  if (!inference->call_key)
    inference->call_key = (char *)onnx_scratch(inference->ctx, MAX_CALL_KEY, 1);
  if (!inference->call_key) return onnx_text(NULL);
  const onnx_node *node = call->node;
  call_key key = {inference->call_key, 0, 1};
  const int64_t header[] = {call->function - inference->library.functions, inference->strict,
                            node->input.count, node->output.count};
  add_key_bytes(&key, header, sizeof header);
  for (size_t i = 0; i < node->input.count; i++) add_key_argument(&key, call->inputs[i]);
  for (size_t i = 0; i < node->attribute.count; i++)
    add_key_attribute(&key, &node->attribute.data[i]);
  onnx_string bytes = {key.bytes, key.size};
  return key.is_usable ? bytes : onnx_text(NULL);
}

/* ---- Results ---- */

/* A symbol that was made within the call stands for another number in the next one. */
static int holds_for_any_call(const onnxi_symbols *symbols, const onnx_array *result,
                              size_t symbol_count) {
  for (int32_t i = 0; i < result->rank; i++)
    if (onnxi_is_newer(symbols, result->dims[i], symbol_count)) return 0;
  size_t size_count = known_size_count(result);
  for (size_t i = 0; i < size_count; i++)
    if (onnxi_is_newer(symbols, result->sizes[i], symbol_count)) return 0;
  return has_flat_contents(result);
}

static void *copy_into_scratch(onnx_context *ctx, const void *bytes, size_t size) {
  void *copy = onnx_scratch(ctx, size, 1);
  if (copy) memcpy(copy, bytes, size);
  return copy;
}

void onnxi_remember_call(onnxi_inference *inference, const onnxi_function_call *call,
                         const onnx_array *const *results) {
  onnx_context *ctx = inference->ctx;
  size_t count = call->node->output.count;
  for (size_t i = 0; i < count; i++)
    if (!holds_for_any_call(&inference->symbols, results[i], call->symbols_before)) return;
  onnx_string key = key_of_call(inference, call);
  if (!key.data) return;
  key.data = (const char *)copy_into_scratch(ctx, key.data, key.size);
  remembered_call *remembered = (remembered_call *)onnx_scratch(ctx, 1, sizeof *remembered);
  onnx_array *copies = (onnx_array *)onnx_scratch(ctx, count, sizeof *copies);
  if (!key.data || !remembered || !copies) return;
  for (size_t i = 0; i < count; i++) {
    copies[i] = *results[i];
    if (results[i]->data)
      copies[i].data = copy_into_scratch(ctx, results[i]->data, onnx_array_bytes(results[i]));
  }
  remembered->results = copies;
  remembered->work.multiply_accumulates =
      inference->work.multiply_accumulates - call->work_before.multiply_accumulates;
  remembered->work.uncounted_nodes =
      inference->work.uncounted_nodes - call->work_before.uncounted_nodes;
  void **slot = onnx_map_put(ctx, &inference->calls, key);
  if (slot) *slot = remembered;
}

const onnx_array *onnxi_recall_call(onnxi_inference *inference, const onnxi_function_call *call) {
  onnx_string key = key_of_call(inference, call);
  if (!key.data) return NULL;
  const remembered_call *remembered = (const remembered_call *)onnx_map_get(&inference->calls, key);
  if (!remembered) return NULL;
  inference->work.multiply_accumulates += remembered->work.multiply_accumulates;
  inference->work.uncounted_nodes += remembered->work.uncounted_nodes;
  return remembered->results;
}
