/* Other programs, and a private folder for their files. Both need POSIX. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#define _DARWIN_C_SOURCE
#include "cli.h"
#include "file_guard.h"

#ifdef _WIN32

#define NEEDS_POSIX "building and running generated code needs a POSIX system"

const char *const *make_temporary_folder(onnx_context *ctx, const char *const *names,
                                         size_t count) {
  (void)names;
  (void)count;
  onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, NEEDS_POSIX);
  return NULL;
}

void remove_temporary_folder(const char *folder) { (void)folder; }

int run_process(onnx_context *ctx, const char *const *arguments) {
  (void)arguments;
  onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, NEEDS_POSIX);
  return 0;
}

#else

#include <dirent.h>
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

enum {
  SIGNAL_STATUS = 128
}; /* A shell adds this to the number of the signal that ended a program. */

const char *const *make_temporary_folder(onnx_context *ctx, const char *const *names,
                                         size_t count) {
  const char *parent = getenv("TMPDIR");
  if (!parent || !parent[0]) parent = "/tmp";
  const char *pattern = join_path(ctx, parent, "onnxc-XXXXXX");
  char *folder = onnx_alloc(ctx, strlen(pattern) + 1, 1);
  const char **paths = onnx_alloc(ctx, count + 2, sizeof *paths);
  if (!folder || !paths) return NULL;
  memcpy(folder, pattern, strlen(pattern) + 1);
  if (!mkdtemp(folder)) {
    onnx_fail(ctx, ONNX_ERROR_IO, "cannot make a folder in %s: %s", parent, strerror(errno));
    return NULL;
  }
  for (size_t i = 0; i < count; i++) paths[i] = join_path(ctx, folder, names[i]);
  paths[count] = folder;
  record_temporary_paths(paths);
  return paths;
}

/* It lists the folder, as a compiler's options may have added files of any name. */
void remove_temporary_folder(const char *folder) {
  DIR *listing = opendir(folder);
  if (listing) {
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
      (void)unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
  }
  (void)rmdir(folder);
  record_temporary_paths(NULL);
}

int run_process(onnx_context *ctx, const char *const *arguments) {
  if (onnx_failed(ctx)) return 0;
  /* The arguments are only read, though posix_spawn's prototype does not say so. */
  char *const *words;
  memcpy(&words, &arguments, sizeof words);
  pid_t child;
  int status = 0;
  int error = posix_spawn(&child, arguments[0], NULL, NULL, words, environ);
  if (!error && waitpid(child, &status, 0) < 0) error = errno;
  if (error) onnx_fail(ctx, ONNX_ERROR_IO, "cannot run %s: %s", arguments[0], strerror(error));
  if (WIFSIGNALED(status)) return SIGNAL_STATUS + WTERMSIG(status);
  return WEXITSTATUS(status);
}

#endif
