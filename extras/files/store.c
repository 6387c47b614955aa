/* Saving a model with its external data.
 *
 * Two files cannot be replaced in one step. So where new weights are to replace old ones, they
 * first go to a spare name and the model is switched to that; then the same is done again with the
 * wanted name. Each switch is one rename. */
#include "external.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_EXTERNAL = 1024, DATA_ALIGNMENT = 4096, PROGRESS_STEP = 1 << 24 };

/* No writer pads this much. A wider gap held weights that the model no longer has. */
#define WIDEST_PADDING 65536U

/* A tensor and its position in the data file. */
typedef struct {
  onnx_tensor *tensor;
  uint64_t offset;
} data_piece;

typedef struct {
  onnx_context *ctx;
  onnx_model *model;
  const char *path;
  onnx_store_options options;
  onnx_tensors tensors; /* all that are not temporary */
  data_piece *pieces;   /* of the data file, by offset */
  size_t count;         /* of pieces */
  uint64_t size;        /* of the data file */
  int has_gaps;
} data_store;

/* ---- Laying out the data file ---- */

static void collect_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  onnx_tensors *tensors = (onnx_tensors *)user;
  if (tensor->data_location == ONNX_EXTERNAL) {
    if (!tensor->external_bytes.data) {
      onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "tensor '%.*s': its external data was not loaded",
                ONNX_FORMAT(tensor->name));
    }
    /* An external tensor must not have raw_data. Reading it fails with a message that says so. */
    if (tensor->raw_data.size) onnx_read_tensor(ctx, tensor, ONNX_UNDEFINED, NULL, 0);
  }
  if (temporary || !onnx_reserve(ctx, tensors, 1, sizeof(onnx_tensor *))) return;
  tensors->data[tensors->count++] = tensor;
}

/* Returns the values of a typed field as `size` raw bytes, or an absent string after a failure. */
static onnx_string typed_values_as_raw(onnx_context *ctx, const onnx_tensor *tensor,
                                       uint64_t size) {
  if (onnx_read_tensor(ctx, tensor, ONNX_UNDEFINED, NULL, 0)) return onnx_text(NULL);
  /* Packed floats and doubles are raw bytes already. */
  onnx_string packed = tensor->float_data.size ? tensor->float_data : tensor->double_data;
  if (packed.size == size) return packed;

  int32_t type = tensor->data_type;
  int64_t count = onnx_tensor_count(tensor);
  void *values = onnx_scratch(ctx, (size_t)size, 1);
  onnx_read_tensor(ctx, tensor, type, values, (size_t)count);
  const onnx_tensor *raw =
      onnx_make_tensor(ctx, NULL, type, &count, 1, type, values, (size_t)count);
  if (!raw) return onnx_text(NULL);
  return raw->raw_data;
}

/* Moves the values of a large tensor from its typed field to its raw_data. */
static void make_raw_if_large(onnx_context *ctx, onnx_tensor *tensor) {
  const onnx_string absent = {NULL, 0};
  uint64_t size = onnxi_raw_data_size(tensor);
  if (tensor->raw_data.size || size < SMALLEST_EXTERNAL) return;
  size_t mark = onnx_begin(ctx);
  onnx_string raw = typed_values_as_raw(ctx, tensor, size);
  if (onnx_end(ctx, mark)) return;
  tensor->raw_data = raw;
  tensor->float_data = absent;
  tensor->double_data = absent;
  tensor->int32_data = absent;
  tensor->int64_data = absent;
  tensor->uint64_data = absent;
}

static void move_tensors_inline(data_store *store) {
  store->count = 0;
  store->size = 0;
  for (size_t i = 0; i < store->tensors.count; i++) {
    onnx_tensor *tensor = store->tensors.data[i];
    if (tensor->data_location == ONNX_EXTERNAL) onnxi_inline_tensor(tensor);
  }
}

/* Makes the large tensors external, and gives each an aligned piece of a new data file. */
static void move_large_tensors_out(data_store *store) {
  for (size_t i = 0; i < store->tensors.count; i++) {
    onnx_tensor *tensor = store->tensors.data[i];
    /* One that is external by now stands twice in the model, and already has its piece. */
    if (tensor->data_location == ONNX_EXTERNAL) continue;
    make_raw_if_large(store->ctx, tensor);
    if (onnx_failed(store->ctx)) return;
    if (tensor->raw_data.size < SMALLEST_EXTERNAL) continue;
    tensor->external_bytes = tensor->raw_data;
    tensor->raw_data = onnx_text(NULL);
    tensor->data_location = ONNX_EXTERNAL;
    data_piece *piece = &store->pieces[store->count++];
    piece->tensor = tensor;
    piece->offset = (store->size + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    store->size = piece->offset + tensor->external_bytes.size;
  }
}

/* Orders pieces by offset. At one offset the empty ones come first, so that they overlap nothing.
 */
static int compare_data_pieces(const void *a, const void *b) {
  const data_piece *first = (const data_piece *)a;
  const data_piece *second = (const data_piece *)b;
  if (first->offset < second->offset) return -1;
  if (first->offset > second->offset) return 1;
  int first_is_empty = first->tensor->external_bytes.size == 0;
  int second_is_empty = second->tensor->external_bytes.size == 0;
  if (first_is_empty == second_is_empty) return 0;
  return first_is_empty ? -1 : 1;
}

/* Makes a piece for each external tensor at the offset that it states. Returns the name of their
 * file, or null unless they all lie unpadded in one file beside the model. */
static const char *collect_stated_pieces(data_store *store) {
  onnx_context *ctx = store->ctx;
  const char *name = NULL;
  for (size_t i = 0; i < store->tensors.count; i++) {
    onnx_tensor *tensor = store->tensors.data[i];
    if (tensor->data_location != ONNX_EXTERNAL) continue;
    data_piece *piece = &store->pieces[store->count++];
    piece->tensor = tensor;
    piece->offset = onnxi_external_number(ctx, tensor, "offset", 0);
    onnx_string location = onnxi_external_key(tensor, "location");
    if (!location.size) return NULL;
    if (!name) name = onnxi_external_location(ctx, tensor);
    if (!onnx_is(location, name) || strchr(name, '/')) return NULL;
    uint64_t size = tensor->external_bytes.size;
    if (onnxi_external_number(ctx, tensor, "length", size) != size) return NULL;
  }
  return name;
}

static int is_same_piece(const data_piece *a, const data_piece *b) {
  return a->offset == b->offset && onnx_same(a->tensor->external_bytes, b->tensor->external_bytes);
}

/* Takes the layout from the tensors, if they all lie in one file beside the model and do not
 * overlap unless they are equal. Returns the name of that file, or null. */
static const char *adopt_layout(data_store *store) {
  const char *name = collect_stated_pieces(store);
  if (!name) return NULL;
  qsort(store->pieces, store->count, sizeof *store->pieces, compare_data_pieces);
  for (size_t i = 0; i < store->count; i++) {
    const data_piece *piece = &store->pieces[i];
    int overlaps_previous = piece->offset < store->size;
    if (overlaps_previous && !is_same_piece(piece, piece - 1)) return NULL;
    if (piece->offset >= store->size + WIDEST_PADDING) store->has_gaps = 1;
    store->size = piece->offset + piece->tensor->external_bytes.size;
  }
  return name;
}

static onnx_entry external_number_entry(onnx_context *ctx, const char *key, uint64_t number) {
  char digits[24];
  (void)snprintf(digits, sizeof digits, "%llu", (unsigned long long)number);
  onnx_entry entry = {NULL, onnx_text(key), onnx_copy_text(ctx, digits)};
  return entry;
}

static void point_tensors_at(data_store *store, const char *name) {
  enum { KEY_COUNT = 3 };
  onnx_context *ctx = store->ctx;
  onnx_entry location = {NULL, onnx_text("location"), onnx_copy_text(ctx, name)};
  for (size_t i = 0; i < store->count; i++) {
    onnx_tensor *tensor = store->pieces[i].tensor;
    /* The old list is left as it is, since a failed save restores it. */
    onnx_entry *entries = (onnx_entry *)onnx_alloc(ctx, KEY_COUNT, sizeof *entries);
    if (!entries) return;
    entries[0] = location;
    entries[1] = external_number_entry(ctx, "offset", store->pieces[i].offset);
    entries[2] = external_number_entry(ctx, "length", tensor->external_bytes.size);
    tensor->external_data.data = entries;
    tensor->external_data.count = KEY_COUNT;
    tensor->external_data.capacity = KEY_COUNT;
  }
}

/* ---- Writing the files ---- */

static void write_padding(onnxi_new_file *file, uint64_t size) {
  static const char zeros[DATA_ALIGNMENT] = {0};
  while (size > 0) {
    size_t step = size < sizeof zeros ? (size_t)size : sizeof zeros;
    onnxi_append_to_file(file, zeros, step);
    size -= step;
  }
}

static void write_piece(const data_store *store, onnxi_new_file *file, const data_piece *piece) {
  onnx_string bytes = piece->tensor->external_bytes;
  size_t done = 0;
  while (done < bytes.size && !onnx_failed(store->ctx)) {
    size_t step = bytes.size - done;
    if (step > PROGRESS_STEP) step = PROGRESS_STEP;
    onnxi_append_to_file(file, bytes.data + done, step);
    done += step;
    if (store->options.progress)
      store->options.progress(store->options.user, piece->offset + done, store->size);
  }
}

static void write_data(const data_store *store, const char *path) {
  onnxi_new_file file;
  onnxi_start_file(store->ctx, &file, path, ONNXI_KEEP_LINKS);
  uint64_t end = 0;
  for (size_t i = 0; i < store->count; i++) {
    const data_piece *piece = &store->pieces[i];
    if (piece->offset < end) continue; /* It equals the one before. */
    write_padding(&file, piece->offset - end);
    write_piece(store, &file, piece);
    end = piece->offset + piece->tensor->external_bytes.size;
  }
  onnxi_finish_file(&file);
}

/* A link is followed only without external data, which lies beside the link and not its target. */
static void write_model(const data_store *store) {
  int follow = store->count ? ONNXI_KEEP_LINKS : ONNXI_FOLLOW_LINKS;
  onnxi_new_file file;
  onnxi_start_file(store->ctx, &file, store->path, follow);
  onnx_write(store->ctx, ONNX_MODEL(store->model), onnxi_append_to_file, &file);
  onnxi_finish_file(&file);
}

static const char *data_path_of(const data_store *store, const char *name) {
  return onnxi_path_beside(store->ctx, store->path, name);
}

/* Writes a data file that no model uses, and then the model that refers to it. */
static void switch_to(data_store *store, const char *name) {
  const char *path = data_path_of(store, name);
  write_data(store, path);
  if (onnx_failed(store->ctx)) return;
  write_model(store);
  if (onnx_failed(store->ctx)) onnxi_remove_file(path);
}

/* ---- Choosing the data file's name ---- */

typedef struct {
  const char *model_path;
  const char *data_path;
  int found;
} data_search;

static void look_for_data(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  data_search *search = (data_search *)user;
  (void)temporary;
  if (search->found || tensor->data_location != ONNX_EXTERNAL) return;
  const char *location = onnxi_external_location(ctx, tensor);
  const char *path = onnxi_path_beside(ctx, search->model_path, location);
  search->found = onnxi_is_same_file(path, search->data_path);
}

/* Whether there is a model at `model_path` that has external data in the file at `data_path`. */
static int uses_data(const char *model_path, const char *data_path) {
  if (onnxi_kind_of_file(model_path, ONNXI_FOLLOW_LINKS) != ONNXI_FILE_REGULAR) return 0;
  onnx_context *ctx = onnx_create(NULL);
  onnx_open_options options = {0, 0};
  options.skip_external = 1;
  data_search search = {model_path, data_path, 0};
  onnx_model *model;
  if (onnx_open_model(ctx, model_path, &options, &model) == ONNX_OK)
    onnx_visit_tensors(ctx, model, look_for_data, &search);
  onnx_destroy(ctx);
  return search.found;
}

static const char *model_file_name(const data_store *store) {
  return store->path + onnxi_folder_of(store->path).size;
}

static int is_unused_data_name(const data_store *store, const char *name) {
  if (strcmp(name, model_file_name(store)) == 0) return 0;
  return onnxi_kind_of_file(data_path_of(store, name), ONNXI_KEEP_LINKS) == ONNXI_FILE_MISSING;
}

/* A data file may be replaced if it is the old model's, and no other's as far as can be known. */
static int may_replace_data(const data_store *store, const char *name) {
  const char *path = data_path_of(store, name);
  const char *source = store->options.source;
  if (onnxi_kind_of_file(path, ONNXI_KEEP_LINKS) != ONNXI_FILE_REGULAR) return 0;
  if (onnxi_kind_of_file(store->path, ONNXI_KEEP_LINKS) != ONNXI_FILE_REGULAR) return 0;
  if (!uses_data(store->path, path)) return 0;
  if (!source || onnxi_is_same_file(source, store->path)) return 1;
  return !uses_data(source, path);
}

static int bytes_hold_pieces(const data_store *store, onnx_string file) {
  if (file.size < store->size) return 0;
  for (size_t i = 0; i < store->count; i++) {
    onnx_string bytes = store->pieces[i].tensor->external_bytes;
    if (memcmp(file.data + store->pieces[i].offset, bytes.data, bytes.size) != 0) return 0;
  }
  return 1;
}

/* Whether the old model's data file has every piece in its place already. */
static int holds_pieces(const data_store *store, const char *name) {
  const char *path = data_path_of(store, name);
  if (onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) != ONNXI_FILE_REGULAR ||
      !uses_data(store->path, path))
    return 0;
  onnx_context *ctx = onnx_create(NULL);
  onnx_string file;
  int holds = 0;
  if (onnx_map_file(ctx, path, &file) == ONNX_OK) holds = bytes_hold_pieces(store, file);
  onnx_destroy(ctx);
  return holds;
}

/* Readers take a backslash, a colon or two dots in a location for a way out of the folder. */
static void sanitize_data_name(char *name) {
  for (char *at = name; *at; at++) {
    int starts_two_dots = at[0] == '.' && at[1] == '.';
    if (*at == '\\' || *at == ':' || starts_two_dots) *at = '_';
  }
}

typedef enum { DATA_NAME_UNUSED, DATA_NAME_UNUSED_OR_REPLACEABLE } data_name_rule;

/* Returns the first of model.onnx.data, model.onnx.1.data and so on that meets the rule. */
static const char *choose_data_name(const data_store *store, data_name_rule rule) {
  const char *stem = model_file_name(store);
  size_t capacity = strlen(stem) + sizeof ".4294967295.data";
  char *name = (char *)onnx_scratch(store->ctx, capacity, 1);
  if (!name) return "";
  for (unsigned number = 0; !onnx_failed(store->ctx); number++) {
    if (number)
      (void)snprintf(name, capacity, "%s.%u.data", stem, number);
    else
      (void)snprintf(name, capacity, "%s.data", stem);
    sanitize_data_name(name);
    if (is_unused_data_name(store, name)) return name;
    if (rule == DATA_NAME_UNUSED_OR_REPLACEABLE && may_replace_data(store, name)) return name;
  }
  return "";
}

/* ---- Saving ---- */

/* Standard output, a pipe or a device has no folder for a data file. */
static int is_stream_or_device(const char *path) {
  return onnxi_is_standard_stream(path) ||
         onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) == ONNXI_FILE_OTHER;
}

static void store_with_new_data(data_store *store) {
  onnx_context *ctx = store->ctx;
  if (is_stream_or_device(store->path)) {
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT,
              "external data needs a folder: write to a file, or move the weights inline");
    return;
  }
  const char *wanted = choose_data_name(store, DATA_NAME_UNUSED_OR_REPLACEABLE);
  const char *spare = choose_data_name(store, DATA_NAME_UNUSED);
  point_tensors_at(store, spare);
  switch_to(store, spare);
  if (onnx_failed(ctx) || strcmp(wanted, spare) == 0) return;
  point_tensors_at(store, wanted);
  switch_to(store, wanted);
  if (onnx_failed(ctx)) {
    onnx_clear(ctx); /* The save has succeeded anyway, under the spare name. */
    point_tensors_at(store, spare);
    return;
  }
  onnxi_remove_file(data_path_of(store, spare));
}

static int exceeds_protobuf_limit(const data_store *store) {
  uint64_t size = 0;
  if (onnx_encoded_size(store->ctx, ONNX_MODEL(store->model), &size)) return 0;
  return size > INT32_MAX;
}

/* Saves with the data file's name and offsets unchanged. Returns 0 if they cannot be kept. */
static int store_in_same_layout(data_store *store) {
  const char *name = adopt_layout(store);
  if (!name) return 0;
  if (!store->has_gaps && is_unused_data_name(store, name)) {
    switch_to(store, name);
    return 1;
  }
  if (!holds_pieces(store, name)) return 0;
  write_model(store);
  return 1;
}

static int has_external_tensor(const onnx_tensors *tensors) {
  for (size_t i = 0; i < tensors->count; i++)
    if (tensors->data[i]->data_location == ONNX_EXTERNAL) return 1;
  return 0;
}

static void store_model_and_data(data_store *store) {
  const char *source = store->options.source;
  int has_external = has_external_tensor(&store->tensors);
  if (has_external && source && uses_data(source, store->path)) {
    onnx_fail(store->ctx, ONNX_ERROR_ARGUMENT, "cannot write %s: it holds the weights of %s",
              store->path, source);
    return;
  }
  int wants_external = store->options.weights == ONNX_WEIGHTS_EXTERNAL;
  if (store->options.weights == ONNX_WEIGHTS_AS_THEY_ARE && !is_stream_or_device(store->path)) {
    int is_too_large = exceeds_protobuf_limit(store);
    if (!is_too_large) {
      if (store_in_same_layout(store)) return;
    }
    wants_external = has_external || is_too_large;
  }
  move_tensors_inline(store);
  if (wants_external) move_large_tensors_out(store);
  if (store->count)
    store_with_new_data(store);
  else
    write_model(store);
}

int onnx_store_model(onnx_context *ctx, onnx_model *model, const char *path,
                     const onnx_store_options *options) {
  size_t mark = onnx_begin(ctx);
  data_store store;
  memset(&store, 0, sizeof store);
  store.ctx = ctx;
  store.model = model;
  store.path = path;
  if (options) store.options = *options;
  onnx_visit_tensors(ctx, model, collect_tensor, &store.tensors);
  size_t count = store.tensors.count;
  store.pieces = (data_piece *)onnx_scratch(ctx, count, sizeof *store.pieces);
  onnx_tensor *backup = (onnx_tensor *)onnx_scratch(ctx, count, sizeof *backup);
  if (!store.pieces || !backup) return onnx_end(ctx, mark);

  for (size_t i = 0; i < count; i++) backup[i] = *store.tensors.data[i];
  store_model_and_data(&store);
  if (onnx_failed(ctx)) {
    for (size_t i = 0; i < count; i++) *store.tensors.data[i] = backup[i];
  }
  return onnx_end(ctx, mark);
}
