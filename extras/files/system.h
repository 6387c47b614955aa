/* What extras/files needs of the operating system. Not public. */
#ifndef ONNXC_FILES_SYSTEM_H
#define ONNXC_FILES_SYSTEM_H

#include "onnx_files.h"

typedef enum { FILE_MISSING, FILE_REGULAR, FILE_FOLDER, FILE_LINK, FILE_OTHER } onnxi_file_sort;

/* Unless it is to `follow` them, a symbolic link or a file with several names is a link. */
ONNX_LINKAGE onnxi_file_sort onnxi_sort_of_file(const char *path, int follow);
ONNX_LINKAGE int onnxi_is_same_file(const char *a, const char *b);
ONNX_LINKAGE void onnxi_remove_file(const char *path);

/* A file being written. It takes its name only when it is finished without a failure. */
typedef struct {
  onnx_context *ctx;
  FILE *stream;
  const char *path, *target, *draft;
} onnxi_new_file;

/* Unless it is to `follow` a symbolic link, it replaces the link. */
ONNX_LINKAGE void onnxi_start_file(onnx_context *ctx, onnxi_new_file *file, const char *path,
                                   int follow);
ONNX_LINKAGE int onnxi_append_to_file(void *file, const void *data,
                                      size_t size); /* an onnx_writer */
ONNX_LINKAGE void onnxi_finish_file(onnxi_new_file *file);

/* Joins two strings into a C string in scratch memory; "" after a failure. */
ONNX_LINKAGE const char *onnxi_join_path(onnx_context *ctx, onnx_string a, onnx_string b);
/* All up to and with the last separator. */
ONNX_LINKAGE onnx_string onnxi_folder_of(const char *path);
/* An external tensor's location, offset or length; absent if it has none. */
ONNX_LINKAGE onnx_string onnxi_external_key(const onnx_tensor *tensor, const char *key);
/* The number there, or `fallback`. Fails if it is no number. */
ONNX_LINKAGE uint64_t onnxi_external_number(onnx_context *ctx, const onnx_tensor *tensor,
                                            const char *key, uint64_t fallback);
/* The location with plain separators and no "." or "..". Fails if it leaves the folder. */
ONNX_LINKAGE const char *onnxi_external_location(onnx_context *ctx, const onnx_tensor *tensor);
ONNX_LINKAGE void onnxi_inline_tensor(onnx_tensor *tensor);

#endif
