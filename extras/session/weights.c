/* The weights of a program. Each is read when it is first needed, and only once, however many calls
 * of a function hold it. */
#include "program.h"

enum {
  WEIGHT_MAX_SPARSE_BYTES = 0x7fffffff,
  WEIGHT_ALIGNMENT = 8, /* onnx_alloc rounds sizes up to this. */
  WEIGHT_MAX_GROWTH = 2 /* A 16-bit element may be stored as a varint of one byte. */
};

/* An unread slot's `weight_array` is null, or points to this. */
typedef struct {
  onnx_array array;   /* It has no data until the weight is read. */
  onnx_string sparse; /* a SparseTensorProto, if the weight is one */
  onnx_string name;   /* of a sparse weight */
  int is_measured;
} shared_weight;

static shared_weight *shared_weight_of(const onnxi_slot *slot) {
  return (shared_weight *)(void *)slot->weight_array;
}

/* Each call of a function has its own copy of a tensor's struct. The copies have equal bytes, so
 * those are the key. */
onnx_array *onnxi_share_weight(onnx_context *ctx, onnx_map *known, const onnx_tensor *tensor) {
  onnx_string key = {(const char *)tensor, sizeof *tensor};
  void **entry = onnx_map_put(ctx, known, key);
  if (!entry) return NULL;
  if (!*entry) *entry = onnx_alloc(ctx, 1, sizeof(shared_weight));
  return (onnx_array *)*entry;
}

/* ---- Sparse weights ---- */

/* The key says where the bytes are, so that it is short. */
static onnx_string sparse_weight_key(const onnx_string *sparse) {
  onnx_string key = {(const char *)sparse, sizeof *sparse};
  return key;
}

static shared_weight *new_sparse_weight(onnx_context *ctx, onnx_map *known, onnx_string sparse) {
  shared_weight *weight = (shared_weight *)onnx_alloc(ctx, 1, sizeof *weight);
  if (!weight) return NULL;
  const onnx_array *dense =
      onnxi_array_from_sparse(ctx, sparse, ONNXI_SMALL_WEIGHT_BYTES, &weight->name);
  if (!dense) return NULL;
  if (onnx_array_bytes(dense) > WEIGHT_MAX_SPARSE_BYTES)
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "sparse tensor '%.*s' would take 2 GiB or more",
              ONNX_FORMAT(weight->name));
  weight->array = *dense;
  weight->sparse = sparse;
  void **entry = onnx_map_put(ctx, known, sparse_weight_key(&weight->sparse));
  if (entry) *entry = weight;
  return weight;
}

onnx_array *onnxi_share_sparse_weight(onnx_context *ctx, onnx_map *known, onnx_string sparse,
                                      onnx_string *name) {
  shared_weight *weight = (shared_weight *)onnx_map_get(known, sparse_weight_key(&sparse));
  if (!weight) weight = new_sparse_weight(ctx, known, sparse);
  if (!weight) return NULL;
  *name = weight->name;
  return &weight->array;
}

static onnx_array *densify_weight(onnx_context *ctx, const onnxi_slot *slot, size_t limit) {
  onnx_string name;
  return onnxi_array_from_sparse(ctx, shared_weight_of(slot)->sparse, limit, &name);
}

/* ---- Reading ---- */

int onnxi_is_weight_unread(const onnxi_slot *slot) {
  if (slot->weight_array) return !slot->weight_array->data;
  return slot->weight != NULL;
}

int onnxi_describe_weight(const onnxi_slot *slot, onnx_array *array) {
  const onnx_tensor *weight = slot->weight;
  if (!weight || !onnxi_is_weight_unread(slot)) {
    *array = *slot->weight_array;
    return 1;
  }
  if (weight->dims.count > ONNX_MAX_RANK || onnx_tensor_count(weight) < 0) return 0;
  const void *view = onnx_view_tensor(weight);
  array->type = weight->data_type;
  array->rank = (int32_t)weight->dims.count;
  if (array->rank) memcpy(array->dims, weight->dims.data, weight->dims.count * sizeof(onnx_size));
  memcpy(&array->data, &view, sizeof view); /* This drops the const; no kernel writes an input. */
  return 1;
}

void onnxi_read_weight(onnx_context *ctx, onnxi_slot *slot) {
  onnx_array *array = slot->weight ? onnx_array_from_tensor(ctx, slot->weight)
                                   : densify_weight(ctx, slot, WEIGHT_MAX_SPARSE_BYTES);
  if (!array || onnx_failed(ctx)) return;
  if (slot->weight_array)
    *slot->weight_array = *array;
  else
    slot->weight_array = array;
}

static size_t weight_allocation(size_t size) {
  size_t padding = (0 - size) % WEIGHT_ALIGNMENT;
  return size + padding + sizeof(onnx_array);
}

size_t onnxi_measure_weight(onnx_context *ctx, const onnxi_slot *slot, size_t size) {
  shared_weight *shared = shared_weight_of(slot);
  if (!shared) return weight_allocation(size);
  if (shared->is_measured) return 0;
  shared->is_measured = 1;
  if (slot->weight) return weight_allocation(size);

  /* Reading decodes the sparse tensor again, as this does, and may copy its values and indices. */
  densify_weight(ctx, slot, 0);
  return weight_allocation(size) + weight_allocation(shared->sparse.size * WEIGHT_MAX_GROWTH) +
         weight_allocation(WEIGHT_ALIGNMENT);
}
