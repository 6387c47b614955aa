/* Writes values into a folder, as NAME.npy or as output_K.pb. */
#define _POSIX_C_SOURCE 200809L
#include "running.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#ifdef _WIN32
#define mkdir(path, mode) mkdir(path)
#endif

enum { MAX_FILE_STEM = 100 };

typedef struct {
  const char *path;
  onnx_string bytes;
} output_file;

/* A name from a model must not lead out of the folder, hide the file or look like an option. */
static void append_safe_name(onnx_context *ctx, text_buffer *path, const char *name) {
  for (size_t i = 0; name[i] && i < MAX_FILE_STEM; i++) {
    int is_inner_mark = i > 0 && (name[i] == '.' || name[i] == '-');
    int is_safe = isalnum((unsigned char)name[i]) || is_inner_mark;
    append(ctx, path, "%c", is_safe ? name[i] : '_');
  }
}

/* `used` holds the earlier paths without their extension. A path that repeats gets its index. */
static const char *output_path(onnx_context *ctx, const char *folder, value_format format,
                               const char *name, size_t index, onnx_map *used) {
  text_buffer path = {0};
  append_string(ctx, &path, onnx_text(folder));
  append(ctx, &path, "/");
  if (format == FORMAT_PB) {
    append(ctx, &path, "output_%zu.pb", index);
    return contents(&path).data;
  }
  append_safe_name(ctx, &path, name);
  while (onnx_map_get(used, contents(&path)) && !onnx_failed(ctx)) {
    append(ctx, &path, "_%zu", index);
  }
  void **slot = onnx_map_put(ctx, used, contents(&path));
  if (slot) *slot = used;
  append(ctx, &path, ".npy");
  return contents(&path).data;
}

/* Makes the missing parents too. A parent that cannot be made shows when the folder itself fails.
 */
static void make_folder(onnx_context *ctx, const char *folder) {
  if (onnx_failed(ctx)) return;
  for (size_t length = 1; folder[length]; length++) {
    if (folder[length] == '/') (void)mkdir(c_string(ctx, (onnx_string){folder, length}), 0777);
  }
  if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
    onnx_fail(ctx, ONNX_ERROR_IO, "cannot make the folder %s: %s", folder, strerror(errno));
  }
}

static int is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void write_outputs(onnx_context *ctx, const char *folder, value_format format, port_list fetches,
                   const onnx_array *const *results) {
  output_file *files = onnx_alloc(ctx, fetches.count, sizeof *files);
  if (!files) return;

  /* Whatever can be refused is refused before the first file is written. */
  onnx_map used = {0};
  for (size_t i = 0; i < fetches.count; i++) {
    const onnx_feed *fetch = &fetches.data[i];
    files[i].path = output_path(ctx, folder, format, fetch->name, i, &used);
    if (format == FORMAT_PB) {
      files[i].bytes = encode_pb(ctx, fetch->name, results[i], fetch->value.optional);
    } else {
      files[i].bytes = encode_npy(ctx, results[i]);
    }
  }
  make_folder(ctx, folder);
  for (size_t i = 0; i < fetches.count; i++) {
    if (is_folder(files[i].path)) {
      onnx_fail(ctx, ONNX_ERROR_IO, "cannot write %s: it is a folder", files[i].path);
    }
  }

  for (size_t i = 0; i < fetches.count; i++) {
    if (onnx_write_file(ctx, files[i].path, files[i].bytes.data, files[i].bytes.size)) return;
    print_name(files[i].path);
    puts("");
  }
}
