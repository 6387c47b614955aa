/* Saving a model with its external data.
 *
 * Two files cannot be replaced in one step. So where new weights are to replace old ones, they
 * first go to a spare name and the model is switched to that; then the same is done again with the
 * wanted name. Each switch is one rename. */
#include "system.h"

#include <stdlib.h>
#include <string.h>

enum { SMALLEST_EXTERNAL = 1024, DATA_ALIGNMENT = 4096, PROGRESS_STEP = 1 << 24 };

/* Writers align to this at most: a wider gap is where weights were that the model has lost. */
#define WIDEST_PADDING 65536U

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
  size_t count;
  uint64_t size;
  int has_gaps;
} data_store;

static void collect_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  onnx_tensors *tensors = (onnx_tensors *)user;
  if (tensor->data_location == ONNX_EXTERNAL && !tensor->external_bytes.data)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "tensor '%.*s': its external data was not loaded",
              ONNX_FORMAT(tensor->name));
  if (tensor->data_location == ONNX_EXTERNAL && tensor->raw_data.size)
    onnx_read_tensor(ctx, tensor, 0, NULL, 0); /* which says what is wrong */
  if (!temporary && onnx_reserve(ctx, tensors, 1, sizeof(onnx_tensor *)))
    tensors->data[tensors->count++] = tensor;
}

/* Makes a large tensor's values its raw_data, and says whether it is one. */
static int is_large(onnx_context *ctx, onnx_tensor *tensor) {
  int64_t count = onnx_tensor_count(tensor);
  uint64_t size =
      count < 0 ? 0 : ((uint64_t)count * (uint64_t)onnx_data_type_bits(tensor->data_type) + 7) / 8;
  if (tensor->raw_data.size || size < SMALLEST_EXTERNAL)
    return tensor->raw_data.size >= SMALLEST_EXTERNAL;
  if (onnx_read_tensor(ctx, tensor, 0, NULL, 0)) return 0;
  onnx_string raw = tensor->float_data.size ? tensor->float_data : tensor->double_data,
              none = {NULL, 0};
  if (raw.size != size) {
    void *values = onnx_scratch(ctx, (size_t)size, 1);
    onnx_read_tensor(ctx, tensor, tensor->data_type, values, (size_t)count);
    const onnx_tensor *made = onnx_make_tensor(ctx, NULL, tensor->data_type, &count, 1,
                                               tensor->data_type, values, (size_t)count);
    if (!made) return 0;
    raw = made->raw_data;
  }
  tensor->raw_data = raw;
  tensor->float_data = tensor->double_data = tensor->int32_data = tensor->int64_data =
      tensor->uint64_data = none;
  return 1;
}

static void lay_out_anew(data_store *store, int external) {
  store->count = 0;
  store->size = 0;
  for (size_t i = 0; i < store->tensors.count; i++)
    if (store->tensors.data[i]->data_location == ONNX_EXTERNAL)
      onnxi_inline_tensor(store->tensors.data[i]);
  for (size_t i = 0; external && i < store->tensors.count; i++) {
    onnx_tensor *tensor = store->tensors.data[i];
    size_t mark = onnx_begin(store->ctx);
    /* One that is external by now stands twice in the model, and has its piece. */
    int moves = tensor->data_location != ONNX_EXTERNAL && is_large(store->ctx, tensor);
    if (onnx_end(store->ctx, mark) || !moves) continue;
    data_piece *piece = &store->pieces[store->count++];
    tensor->external_bytes = tensor->raw_data;
    tensor->raw_data = onnx_text(NULL);
    tensor->data_location = ONNX_EXTERNAL;
    piece->tensor = tensor;
    piece->offset = (store->size + DATA_ALIGNMENT - 1) / DATA_ALIGNMENT * DATA_ALIGNMENT;
    store->size = piece->offset + tensor->external_bytes.size;
  }
}

static int by_offset(const void *a, const void *b) {
  const data_piece *x = (const data_piece *)a, *y = (const data_piece *)b;
  if (x->offset != y->offset) return x->offset < y->offset ? -1 : 1;
  return (x->tensor->external_bytes.size != 0) - (y->tensor->external_bytes.size != 0);
}

/* Takes the layout from the tensors, if they all lie in one file beside the model and do not
 * overlap unless they are equal. Returns the name of that file, or null. */
static const char *adopt_layout(data_store *store) {
  onnx_context *ctx = store->ctx;
  const char *name = NULL;
  for (size_t i = 0; i < store->tensors.count; i++) {
    onnx_tensor *tensor = store->tensors.data[i];
    uint64_t size = tensor->external_bytes.size;
    if (tensor->data_location != ONNX_EXTERNAL) continue;
    onnx_string location = onnxi_external_key(tensor, "location");
    store->pieces[store->count].tensor = tensor;
    store->pieces[store->count++].offset = onnxi_external_number(ctx, tensor, "offset", 0);
    if (!location.size) return NULL;
    if (!name) name = onnxi_external_location(ctx, tensor);
    if (!onnx_is(location, name) || strchr(name, '/') ||
        onnxi_external_number(ctx, tensor, "length", size) != size)
      return NULL;
  }
  qsort(store->pieces, store->count, sizeof *store->pieces, by_offset);
  for (const data_piece *piece = store->pieces; piece < store->pieces + store->count; piece++) {
    onnx_string bytes = piece->tensor->external_bytes;
    if (piece->offset < store->size &&
        (piece->offset != piece[-1].offset || !onnx_same(bytes, piece[-1].tensor->external_bytes)))
      return NULL;
    store->has_gaps |= piece->offset >= store->size + WIDEST_PADDING;
    store->size = piece->offset + bytes.size;
  }
  return name;
}

static void point_tensors_at(data_store *store, const char *name) {
  onnx_string location = onnx_copy_text(store->ctx, name);
  for (size_t i = 0; i < store->count; i++) {
    onnx_tensor *tensor = store->pieces[i].tensor;
    char offset[24], length[24];
    (void)snprintf(offset, sizeof offset, "%llu", (unsigned long long)store->pieces[i].offset);
    (void)snprintf(length, sizeof length, "%llu", (unsigned long long)tensor->external_bytes.size);
    onnx_entry entries[] = {{NULL, onnx_text("location"), location},
                            {NULL, onnx_text("offset"), onnx_copy_text(store->ctx, offset)},
                            {NULL, onnx_text("length"), onnx_copy_text(store->ctx, length)}};
    tensor->external_data.count = tensor->external_data.capacity = 0; /* the old list stays */
    if (!onnx_reserve(store->ctx, &tensor->external_data, 3, sizeof *entries)) return;
    memcpy(tensor->external_data.data, entries, sizeof entries);
    tensor->external_data.count = 3;
  }
}

static void write_span(const data_store *store, onnxi_new_file *file, uint64_t offset,
                       const char *data, size_t size) {
  for (size_t done = 0, step; done < size && !onnx_failed(store->ctx); done += step) {
    step = size - done < (size_t)PROGRESS_STEP ? size - done : (size_t)PROGRESS_STEP;
    onnxi_append_to_file(file, data + done, step);
    if (store->options.progress)
      store->options.progress(store->options.user, offset + done + step, store->size);
  }
}

static void write_data(const data_store *store, const char *path) {
  static const char padding[DATA_ALIGNMENT] = {0};
  onnxi_new_file file;
  onnxi_start_file(store->ctx, &file, path, 0);
  uint64_t end = 0;
  for (const data_piece *piece = store->pieces; piece < store->pieces + store->count; piece++) {
    onnx_string bytes = piece->tensor->external_bytes;
    if (piece->offset < end) continue; /* it equals the one before */
    for (uint64_t step; end < piece->offset; end += step) {
      step = piece->offset - end < sizeof padding ? piece->offset - end : sizeof padding;
      onnxi_append_to_file(&file, padding, (size_t)step);
    }
    write_span(store, &file, end, bytes.data, bytes.size);
    end += bytes.size;
  }
  onnxi_finish_file(&file);
}

/* A link is followed only without external data, which lies beside the link and not its target. */
static void write_model(const data_store *store) {
  onnxi_new_file file;
  onnxi_start_file(store->ctx, &file, store->path, !store->count);
  onnx_write(store->ctx, ONNX_MODEL(store->model), onnxi_append_to_file, &file);
  onnxi_finish_file(&file);
}

static const char *beside(onnx_context *ctx, const char *path, const char *name) {
  onnx_string folder = onnxi_folder_of(path);
  return onnxi_join_path(ctx, folder.size ? folder : onnx_text("./"), onnx_text(name));
}

/* Writes a data file that no model uses, then the model. */
static void switch_to(data_store *store, const char *name) {
  const char *path = beside(store->ctx, store->path, name);
  write_data(store, path);
  if (onnx_failed(store->ctx)) return;
  write_model(store);
  if (onnx_failed(store->ctx)) onnxi_remove_file(path);
}

typedef struct {
  const char *model, *data;
  int found;
} data_search;

static void look_for_data(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  data_search *search = (data_search *)user;
  (void)temporary;
  if (!search->found && tensor->data_location == ONNX_EXTERNAL)
    search->found = onnxi_is_same_file(
        beside(ctx, search->model, onnxi_external_location(ctx, tensor)), search->data);
}

static int uses_data(const char *model_path, const char *data_path) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_open_options options = {1, 0};
  data_search search = {model_path, data_path, 0};
  onnx_model *model;
  if (onnxi_sort_of_file(model_path, 1) == FILE_REGULAR &&
      !onnx_open_model(ctx, model_path, &options, &model))
    onnx_visit_tensors(ctx, model, look_for_data, &search);
  onnx_destroy(ctx);
  return search.found;
}

static int is_free(const data_store *store, const char *name) {
  return onnxi_sort_of_file(beside(store->ctx, store->path, name), 0) == FILE_MISSING &&
         strcmp(name, store->path + onnxi_folder_of(store->path).size) != 0;
}

/* Whether the data file is the old model's, and only that one's as far as can be known. */
static int is_ours(const data_store *store, const char *name) {
  const char *path = beside(store->ctx, store->path, name), *source = store->options.source;
  return onnxi_sort_of_file(path, 0) == FILE_REGULAR &&
         onnxi_sort_of_file(store->path, 0) == FILE_REGULAR && uses_data(store->path, path) &&
         (!source || onnxi_is_same_file(source, store->path) || !uses_data(source, path));
}

/* Whether the old model's data file has every piece in its place already. */
static int holds_pieces(const data_store *store, const char *name) {
  const char *path = beside(store->ctx, store->path, name);
  onnx_context *ctx = onnx_create(NULL);
  onnx_string file;
  int holds = onnxi_sort_of_file(path, 1) == FILE_REGULAR && uses_data(store->path, path) &&
              !onnx_map_file(ctx, path, &file) && file.size >= store->size;
  for (size_t i = 0; holds && i < store->count; i++) {
    onnx_string bytes = store->pieces[i].tensor->external_bytes;
    holds = !memcmp(file.data + store->pieces[i].offset, bytes.data, bytes.size);
  }
  onnx_destroy(ctx);
  return holds;
}

/* The first of model.onnx.data, model.onnx.1.data... that is free, or with `or_ours` is that.
 * Readers take a backslash, a colon or two dots in a location for a way out of the folder. */
static const char *choose_name(const data_store *store, int or_ours) {
  const char *stem = store->path + onnxi_folder_of(store->path).size;
  size_t capacity = strlen(stem) + 24;
  char *name = (char *)onnx_scratch(store->ctx, capacity, 1);
  for (unsigned number = 0; name && !onnx_failed(store->ctx); number++) {
    if (number)
      (void)snprintf(name, capacity, "%s.%u.data", stem, number);
    else
      (void)snprintf(name, capacity, "%s.data", stem);
    for (char *at = name; *at; at++)
      if (*at == '\\' || *at == ':' || (*at == '.' && at[1] == '.')) *at = '_';
    if (is_free(store, name) || (or_ours && is_ours(store, name))) return name;
  }
  return "";
}

static void store_anew(data_store *store) {
  const char *wanted = choose_name(store, 1), *spare = choose_name(store, 0);
  if (!strcmp(store->path, "-") || onnxi_sort_of_file(store->path, 1) == FILE_OTHER)
    onnx_fail(store->ctx, ONNX_ERROR_ARGUMENT,
              "external data needs a folder: write to a file, or move the weights inline");
  point_tensors_at(store, spare);
  switch_to(store, spare);
  if (onnx_failed(store->ctx) || !strcmp(wanted, spare)) return;
  point_tensors_at(store, wanted);
  switch_to(store, wanted);
  if (!onnx_failed(store->ctx)) {
    onnxi_remove_file(beside(store->ctx, store->path, spare));
    return;
  }
  onnx_clear(store->ctx); /* the model is whole under the spare name */
  point_tensors_at(store, spare);
}

int onnx_store_model(onnx_context *ctx, onnx_model *model, const char *path,
                     const onnx_store_options *options) {
  size_t mark = onnx_begin(ctx);
  data_store store;
  uint64_t size = 0;
  memset(&store, 0, sizeof store);
  store.ctx = ctx;
  store.model = model;
  store.path = path;
  if (options) store.options = *options;
  onnx_visit_tensors(ctx, model, collect_tensor, &store.tensors);
  store.pieces = (data_piece *)onnx_scratch(ctx, store.tensors.count, sizeof *store.pieces);
  onnx_tensor *before = (onnx_tensor *)onnx_scratch(ctx, store.tensors.count, sizeof *before);
  if (!store.pieces || !before) return onnx_end(ctx, mark);
  int has_external = 0;
  for (size_t i = 0; i < store.tensors.count; i++)
    has_external |= (before[i] = *store.tensors.data[i]).data_location == ONNX_EXTERNAL;
  if (has_external && store.options.source && uses_data(store.options.source, path))
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "cannot write %s: it holds the weights of %s", path,
              store.options.source);
  int to_file = strcmp(path, "-") != 0 && onnxi_sort_of_file(path, 1) != FILE_OTHER;
  int as_they_are = to_file && store.options.weights == ONNX_WEIGHTS_AS_THEY_ARE;
  int too_large = as_they_are && !onnx_encoded_size(ctx, ONNX_MODEL(model), &size) && size >> 31;
  const char *name = as_they_are && !too_large ? adopt_layout(&store) : NULL;

  if (name && !store.has_gaps && is_free(&store, name)) {
    switch_to(&store, name);
  } else if (name && holds_pieces(&store, name)) {
    write_model(&store);
  } else {
    lay_out_anew(&store,
                 store.options.weights == ONNX_WEIGHTS_EXTERNAL || too_large || store.count);
    if (store.count)
      store_anew(&store);
    else
      write_model(&store);
  }
  for (size_t i = 0; onnx_failed(ctx) && i < store.tensors.count; i++)
    *store.tensors.data[i] = before[i];
  return onnx_end(ctx, mark);
}
