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

/* Who may use a new file. Any of the paths may be null, or name no file. */
typedef struct {
  const char *like;      /* It gets this file's permissions, owner and group. */
  const char *limits[2]; /* It is at least as private as these. */
} onnxi_file_access;

/* Returns null, with errno set to EEXIST, if the name is taken. */
ONNX_LINKAGE FILE *onnxi_create_file(const char *path, const onnxi_file_access *access);
/* Opens an output that is not an ONNX_OUTPUT_FILE. */
ONNX_LINKAGE FILE *onnxi_open_output_stream(const char *path);
/* These two return 0 and set errno if they fail. */
ONNX_LINKAGE int onnxi_sync_to_disk(FILE *stream);
ONNX_LINKAGE int onnxi_replace_file(const char *draft, const char *target);
ONNX_LINKAGE const char *onnxi_follow_links(onnx_context *ctx, const char *path);
ONNX_LINKAGE unsigned long onnxi_process_number(void);
ONNX_LINKAGE void onnxi_fail_with_errno(onnx_context *ctx, const char *verb, const char *path);

/* An advisory lock. It follows its file through a rename, and ends with the process. */
typedef struct {
  int is_held;
  intptr_t handle;
  onnx_file_id file;
} onnxi_file_lock;

/* This never waits. It returns 0 if another save holds the file. */
ONNX_LINKAGE int onnxi_lock_file(const char *path, onnxi_file_lock *lock);
/* Does nothing unless the lock is held. */
ONNX_LINKAGE void onnxi_unlock_file(onnxi_file_lock *lock);
/* Whether `path` leads to that file now. */
ONNX_LINKAGE int onnxi_names_file(const char *path, onnx_file_id id);

/* Returns whether a path is "-", which stands for standard input or output. */
ONNX_LINKAGE int onnxi_is_standard_stream(const char *path);
/* Joins two strings into a C string in scratch memory. Returns "" after a failure. */
ONNX_LINKAGE const char *onnxi_join_path(onnx_context *ctx, onnx_string a, onnx_string b);
/* Returns the start of a path, up to and including its last separator. */
ONNX_LINKAGE onnx_string onnxi_folder_of(const char *path);
/* Returns the path of `name` in the folder of `path`, in scratch memory. It is never "-". */
ONNX_LINKAGE const char *onnxi_path_beside(onnx_context *ctx, const char *path, const char *name);

#endif
