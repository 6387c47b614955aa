/* Opening a model: saying what a file is when it is no model, and finding external data. */
#include "system.h"

#include <string.h>

/* ---- Accidents ---- */

static int holds_at(onnx_string bytes, size_t offset, const char *text) {
  return bytes.size >= offset + strlen(text) && !memcmp(bytes.data + offset, text, strlen(text));
}

static int is_lone_tensor(onnx_context *ctx, onnx_string bytes) {
  onnx_tensor *tensor;
  int is_tensor = !onnx_decode_tensor(ctx, bytes.data, bytes.size, &tensor) &&
                  !onnx_read_tensor(ctx, tensor, 0, NULL, 0);
  onnx_clear(ctx);
  return is_tensor;
}

static const char *what_it_is(onnx_context *ctx, onnx_string bytes) {
  static const struct {
    size_t offset;
    const char *magic, *what;
  } sorts[] = {
      {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
      {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
      {0, "PK\x03\x04", "a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX"},
      {0, "\x80\x02\x8a", "a PyTorch checkpoint; export it to ONNX"},
      {4, "TFL3", "a TFLite model; convert it to ONNX"},
      {4, "ORTM", "in onnxruntime's own ORT format; use the model that it was made from"},
      {8, "{\"", "a safetensors file, which has weights but no graph; export the model to ONNX"},
      {0, "GGUF", "a GGUF file; export the model to ONNX"},
      {0, "\x89HDF", "an HDF5 or Keras file; convert it to ONNX"},
      {0, "\x93NUMPY", "a NumPy array"}};
  onnx_string text = bytes;
  if (!bytes.size) return "empty";
  for (size_t i = 0; i < sizeof sorts / sizeof *sorts; i++)
    if (holds_at(bytes, sorts[i].offset, sorts[i].magic)) return sorts[i].what;
  while (text.size && *text.data && strchr(" \t\r\n\xef\xbb\xbf", *text.data))
    text.data++, text.size--;
  for (size_t i = 0; i < text.size && i < 256; i++) {
    if ((uint8_t)text.data[i] < '\t')
      return is_lone_tensor(ctx, bytes) ? "a lone tensor (a TensorProto)" : NULL;
  }
  for (size_t i = 0; i < text.size && i < 256; i++)
    if (holds_at(text, i, "ir_version") || holds_at(text, i, "irVersion") ||
        holds_at(text, i, "graph {"))
      return "a model in text format; only the binary format can be read";
  return holds_at(text, 0, "<") ? "an HTML page; download the raw file" : "text";
}

/* ---- External data ---- */

onnx_string onnxi_external_key(const onnx_tensor *tensor, const char *key) {
  for (size_t i = tensor->external_data.count; i--;)
    if (onnx_is(tensor->external_data.data[i].key, key)) return tensor->external_data.data[i].value;
  return onnx_text(NULL);
}

uint64_t onnxi_external_number(onnx_context *ctx, const onnx_tensor *tensor, const char *key,
                               uint64_t fallback) {
  onnx_string text = onnxi_external_key(tensor, key);
  uint64_t number = 0;
  size_t i = 0;
  if (!text.data) return fallback;
  for (; i < text.size && text.data[i] >= '0' && text.data[i] <= '9' && number >> 59 == 0; i++)
    number = number * 10 + (uint64_t)(text.data[i] - '0');
  if (!i || i < text.size)
    onnx_fail(ctx, ONNX_ERROR_INVALID, "external %s '%.*s' is not a number of bytes", key,
              ONNX_FORMAT(text));
  return number;
}

const char *onnxi_external_location(onnx_context *ctx, const onnx_tensor *tensor) {
  onnx_string given = onnxi_external_key(tensor, "location");
  char *plain = (char *)onnx_scratch(ctx, given.size + 2, 1);
  size_t size = 0;
  int escapes = !given.size || strchr("/\\", *given.data) || memchr(given.data, 0, given.size) ||
                (given.size > 1 && given.data[1] == ':');
  for (size_t start = 0, end = 0; plain && !escapes && start < given.size; start = end + 1) {
    for (end = start; end < given.size && !strchr("/\\", given.data[end]);) end++;
    onnx_string part = {given.data + start, end - start};
    if (onnx_is(part, "..")) {
      escapes = !size;
      for (size -= size != 0; size && plain[size - 1] != '/';) size--;
    } else if (part.size && !onnx_is(part, ".")) {
      memcpy(plain + size, part.data, part.size);
      size += part.size;
      plain[size++] = '/';
    }
  }
  if (!plain || escapes || !size) {
    onnx_fail(ctx, ONNX_ERROR_INVALID,
              "external location '%.*s' must be a relative path within the model's folder",
              ONNX_FORMAT(given));
    return "";
  }
  plain[size - 1] = 0;
  return plain;
}

void onnxi_inline_tensor(onnx_tensor *tensor) {
  tensor->raw_data = tensor->external_bytes;
  tensor->external_bytes = onnx_text(NULL);
  tensor->data_location = 0;
  tensor->external_data.count = 0;
}

typedef struct {
  onnx_string folder;
  int trust_links;
  onnx_map files; /* locations to their bytes */
} data_loader;

static void vet_path(onnx_context *ctx, const data_loader *loader, const char *location) {
  for (onnx_string part = {location, 0}; part.size < strlen(location) && !onnx_failed(ctx);) {
    part.size += 1 + strcspn(location + part.size + 1, "/");
    const char *path = onnxi_join_path(ctx, loader->folder, part);
    onnxi_file_sort sort = onnxi_sort_of_file(path, loader->trust_links);
    if (sort == FILE_MISSING)
      onnx_fail(ctx, ONNX_ERROR_IO, "its external data file %s is missing", path);
    if (sort == FILE_LINK)
      onnx_fail(ctx, ONNX_ERROR_INVALID,
                "its external data %s is a link, which may lead out of the model's folder; allow "
                "that with --trust-links (trust_links in C)",
                path);
    if (!location[part.size] && sort != FILE_REGULAR)
      onnx_fail(ctx, ONNX_ERROR_INVALID, "its external data %s is not a regular file", path);
  }
}

static const onnx_string *map_location(onnx_context *ctx, data_loader *loader,
                                       const char *location) {
  const void *known = onnx_map_get(&loader->files, onnx_text(location));
  if (known) return (const onnx_string *)known;
  onnx_string key = onnx_copy_text(ctx, location);
  onnx_toggle_scratch(ctx); /* the map must last: scratch memory goes with a temporary tensor */
  void **slot = onnx_map_put(ctx, &loader->files, key);
  onnx_toggle_scratch(ctx);
  if (!slot) return NULL;
  onnx_string *bytes = (onnx_string *)(*slot = onnx_alloc(ctx, 1, sizeof *bytes));
  vet_path(ctx, loader, location);
  const char *path = onnxi_join_path(ctx, loader->folder.size ? loader->folder : onnx_text("./"),
                                     onnx_text(location));
  return bytes && !onnx_map_file(ctx, path, bytes) ? bytes : NULL;
}

static void load_tensor(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *user) {
  if (tensor->data_location != ONNX_EXTERNAL) return;
  const char *location = onnxi_external_location(ctx, tensor);
  const onnx_string *file = map_location(ctx, (data_loader *)user, location);
  uint64_t size = file ? file->size : 0, offset = onnxi_external_number(ctx, tensor, "offset", 0);
  uint64_t length = onnxi_external_number(ctx, tensor, "length", offset < size ? size - offset : 0);
  uint64_t bits = (uint64_t)onnx_data_type_bits(tensor->data_type);
  uint64_t needed =
      onnx_tensor_count(tensor) < 0 ? 0 : ((uint64_t)onnx_tensor_count(tensor) * bits + 7) / 8;
  if (!onnxi_external_key(tensor, "length").data && needed) length = needed; /* others may follow */
  uint64_t end = offset + length; /* neither reaches 2^63 */
  if (end > size)
    onnx_fail(ctx, ONNX_ERROR_FORMAT,
              "its external data file %s is too short: it has %lld bytes, but %lld are needed",
              location, (long long)size, (long long)end);
  if (length < needed)
    onnx_fail(ctx, ONNX_ERROR_INVALID,
              "its external length is %lld, but its shape needs %lld bytes", (long long)length,
              (long long)needed);
  if (!file || onnx_failed(ctx)) {
    onnx_locate(ctx, "tensor '%.*s': ", ONNX_FORMAT(tensor->name));
    return;
  }
  tensor->external_bytes.data = file->data + offset;
  tensor->external_bytes.size = (size_t)(needed ? needed : length); /* the rest is padding */
  if (temporary) onnxi_inline_tensor(tensor); /* external_bytes would not outlast this call */
}

static void explain(onnx_context *ctx, const char *name, onnx_string bytes) {
  int code = onnx_failed(ctx);
  char cause[sizeof(onnx_status)];
  (void)snprintf(cause, sizeof cause, "%s", onnx_message(ctx));
  onnx_clear(ctx);
  const char *what = what_it_is(ctx, bytes);
  if (what)
    onnx_fail(ctx, ONNX_ERROR_FORMAT, "%s is not an ONNX model: it is %s", name, what);
  else if (code)
    onnx_fail(ctx, code, "%s%s: %s", name,
              strstr(cause, "end of the file") ? " is truncated or damaged" : "", cause);
}

int onnx_open_model(onnx_context *ctx, const char *path, const onnx_open_options *options,
                    onnx_model **model) {
  size_t mark = onnx_begin(ctx);
  const char *name = strcmp(path, "-") ? path : "standard input";
  onnx_string bytes;
  data_loader loader;
  *model = NULL;
  if (onnx_map_file(ctx, path, &bytes)) return onnx_end(ctx, mark);
  if (onnx_decode_model(ctx, bytes.data, bytes.size, model) || !(*model)->graph)
    explain(ctx, name, bytes);
  memset(&loader, 0, sizeof loader);
  loader.folder = onnxi_folder_of(path);
  loader.trust_links = options && options->trust_links;
  if (!onnx_failed(ctx) && !(options && options->skip_external) &&
      onnx_visit_tensors(ctx, *model, load_tensor, &loader))
    onnx_locate(ctx, "%s: ", name);
  if (onnx_failed(ctx)) *model = NULL;
  return onnx_end(ctx, mark);
}
