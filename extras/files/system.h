/* What extras/files needs of the operating system. This header is private. */
#ifndef ONNXC_FILES_SYSTEM_H
#define ONNXC_FILES_SYSTEM_H

#include "onnx_files.h"

typedef enum {
  ONNXI_FILE_MISSING,
  ONNXI_FILE_REGULAR,
  ONNXI_FILE_FOLDER,
  ONNXI_FILE_LINK,
  ONNXI_FILE_OTHER
} onnxi_file_kind;

enum { ONNXI_KEEP_LINKS, ONNXI_FOLLOW_LINKS };

/* Unless links are followed, both a symbolic link and a file with several names count as links. */
ONNX_LINKAGE onnxi_file_kind onnxi_kind_of_file(const char *path, int follow);
ONNX_LINKAGE int onnxi_is_same_file(const char *a, const char *b);
ONNX_LINKAGE void onnxi_remove_file(const char *path);

/* A file that is being written. It takes its name only when it is finished without a failure. */
typedef struct {
  onnx_context *ctx;
  FILE *stream;
  const char *path;      /* as the caller gave it, for messages */
  const char *target;    /* the file to replace */
  const char *temporary; /* the file that is written first; null for a stream or a device */
} onnxi_new_file;

/* Unless links are followed, a symbolic link at `path` is itself replaced. */
ONNX_LINKAGE void onnxi_start_file(onnx_context *ctx, onnxi_new_file *file, const char *path,
                                   int follow);
/* This is an onnx_writer, whose `user` is an onnxi_new_file. */
ONNX_LINKAGE int onnxi_append_to_file(void *user, const void *data, size_t size);
ONNX_LINKAGE void onnxi_finish_file(onnxi_new_file *file);

/* Returns whether a path is "-", which stands for standard input or output. */
ONNX_LINKAGE int onnxi_is_standard_stream(const char *path);
/* Joins two strings into a C string in scratch memory. Returns "" after a failure. */
ONNX_LINKAGE const char *onnxi_join_path(onnx_context *ctx, onnx_string a, onnx_string b);
/* Returns the start of a path, up to and including its last separator. */
ONNX_LINKAGE onnx_string onnxi_folder_of(const char *path);
/* Returns the path of `name` in the folder of `path`, in scratch memory. It is never "-". */
ONNX_LINKAGE const char *onnxi_path_beside(onnx_context *ctx, const char *path, const char *name);

#endif
