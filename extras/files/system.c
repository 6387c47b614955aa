/* Mapping files and replacing them atomically, on POSIX and on Windows. */
#if !defined _WIN32 && !defined _XOPEN_SOURCE && !defined ONNXC_IMPLEMENTED
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#endif
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#ifdef _WIN32
#include <io.h>
#include <windows.h>

/* ---- Windows ---- */

enum { WIDE_PATH_CAPACITY = 4096 };

typedef struct {
  wchar_t text[WIDE_PATH_CAPACITY];
} wide_path;

static wide_path widen_path(const char *path) {
  wide_path wide;
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.text, WIDE_PATH_CAPACITY)) wide.text[0] = 0;
  return wide;
}

static int describe_file(const char *path, int follow, BY_HANDLE_FILE_INFORMATION *status) {
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  wide_path wide = widen_path(path);
  DWORD flags = FILE_FLAG_BACKUP_SEMANTICS; /* This lets a folder be opened too. */
  if (!follow) flags |= FILE_FLAG_OPEN_REPARSE_POINT;
  HANDLE file = CreateFileW(wide.text, 0, sharing, NULL, OPEN_EXISTING, flags, NULL);
  if (file == INVALID_HANDLE_VALUE) return 0;
  if (!GetFileInformationByHandle(file, status)) status->dwFileAttributes = FILE_ATTRIBUTE_DEVICE;
  return CloseHandle(file);
}

onnxi_file_kind onnxi_kind_of_file(const char *path, int follow) {
  BY_HANDLE_FILE_INFORMATION status;
  if (!describe_file(path, follow, &status)) return ONNXI_FILE_MISSING;
  DWORD attributes = status.dwFileAttributes;
  if (attributes & FILE_ATTRIBUTE_DEVICE) return ONNXI_FILE_OTHER;
  int is_link = (attributes & FILE_ATTRIBUTE_REPARSE_POINT) || status.nNumberOfLinks > 1;
  if (is_link && !follow) return ONNXI_FILE_LINK;
  if (attributes & FILE_ATTRIBUTE_DIRECTORY) return ONNXI_FILE_FOLDER;
  return ONNXI_FILE_REGULAR;
}

int onnxi_is_same_file(const char *a, const char *b) {
  BY_HANDLE_FILE_INFORMATION first;
  BY_HANDLE_FILE_INFORMATION second;
  if (!describe_file(a, ONNXI_FOLLOW_LINKS, &first)) return 0;
  if (!describe_file(b, ONNXI_FOLLOW_LINKS, &second)) return 0;
  return first.dwVolumeSerialNumber == second.dwVolumeSerialNumber &&
         first.nFileIndexHigh == second.nFileIndexHigh &&
         first.nFileIndexLow == second.nFileIndexLow;
}

void onnxi_remove_file(const char *path) {
  wide_path wide = widen_path(path);
  DeleteFileW(wide.text);
}

static int ends_folder_name(char character) { return strchr("/\\:", character) != NULL; }

static FILE *open_stream(const char *path, const char *mode) {
  wide_path wide = widen_path(path);
  return _wfopen(wide.text, mode[0] == 'w' ? L"wb" : L"rb");
}

static FILE *binary_stream(FILE *stream) {
  _setmode(_fileno(stream), _O_BINARY);
  return stream;
}

static const char *follow_links(onnx_context *ctx, const char *path) {
  (void)ctx;
  return path;
}

static FILE *create_like(const char *temporary, const char *target) {
  (void)target;
  return open_stream(temporary, "wb");
}

static int sync_to_disk(FILE *stream) { return _commit(_fileno(stream)) == 0; }
static unsigned long process_number(void) { return GetCurrentProcessId(); }

static int replace_file(const char *temporary, const char *target) {
  wide_path from = widen_path(temporary);
  wide_path to = widen_path(target);
  errno = EACCES; /* The caller reports errno, which MoveFileExW does not set. */
  return MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
}

static void unmap(void *data, size_t size) {
  (void)size;
  UnmapViewOfFile(data);
}

/* Windows does not replace a mapped file, so only large ones are mapped. */
static void *map_stream(FILE *stream, uint64_t *size) {
  const __int64 smallest_mapped = 256 << 20;
  __int64 length = _filelengthi64(_fileno(stream));
  *size = length > 0 ? (uint64_t)length : 0;
  if (length < smallest_mapped) return NULL;
  HANDLE file = (HANDLE)_get_osfhandle(_fileno(stream));
  HANDLE mapping = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
  if (!mapping) return NULL;
  void *data = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  CloseHandle(mapping);
  return data;
}

#else
#include <sys/mman.h>
#include <unistd.h>

/* ---- POSIX ---- */

/* In the single header it is too late to ask a strict C compiler for POSIX. */
#if defined ONNXC_IMPLEMENTED && defined __STRICT_ANSI__ && !defined __cplusplus
int lstat(const char *path, struct stat *status);
int fchmod(int descriptor, mode_t mode);
int fsync(int descriptor);
int fileno(FILE *stream);
FILE *fdopen(int descriptor, const char *mode);
char *realpath(const char *path, char *resolved);
#endif

onnxi_file_kind onnxi_kind_of_file(const char *path, int follow) {
  struct stat status;
  int result = follow ? stat(path, &status) : lstat(path, &status);
  if (result != 0) return ONNXI_FILE_MISSING;
  if (S_ISDIR(status.st_mode)) return ONNXI_FILE_FOLDER;
  if (S_ISLNK(status.st_mode)) return ONNXI_FILE_LINK;
  if (!S_ISREG(status.st_mode)) return ONNXI_FILE_OTHER;
  if (!follow && status.st_nlink > 1) return ONNXI_FILE_LINK;
  return ONNXI_FILE_REGULAR;
}

int onnxi_is_same_file(const char *a, const char *b) {
  struct stat first;
  struct stat second;
  if (stat(a, &first) != 0 || stat(b, &second) != 0) return 0;
  return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

void onnxi_remove_file(const char *path) { unlink(path); }

static int ends_folder_name(char character) { return character == '/'; }
static FILE *open_stream(const char *path, const char *mode) { return fopen(path, mode); }
static FILE *binary_stream(FILE *stream) { return stream; }
static unsigned long process_number(void) { return (unsigned long)getpid(); }
static void unmap(void *data, size_t size) { munmap(data, size); }

static int replace_file(const char *temporary, const char *target) {
  return rename(temporary, target) == 0;
}

/* EINVAL says that the file system cannot synchronize, which is no reason to fail. */
static int sync_to_disk(FILE *stream) { return fsync(fileno(stream)) == 0 || errno == EINVAL; }

static const char *follow_links(onnx_context *ctx, const char *path) {
  char *real = realpath(path, NULL);
  if (!real) return path;
  const char *copy = onnxi_join_path(ctx, onnx_text(real), onnx_text(""));
  free(real);
  return copy;
}

/* Creates a file with the permissions of the one that it is to replace. */
static FILE *create_like(const char *temporary, const char *target) {
  int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (descriptor < 0) return NULL;
  struct stat old;
  if (stat(target, &old) == 0) fchmod(descriptor, old.st_mode & 0777);
  FILE *stream = fdopen(descriptor, "wb");
  if (!stream) {
    close(descriptor);
    unlink(temporary);
  }
  return stream;
}

/* Returns null if the file cannot be mapped. Sets `size` in any case, to 0 if it is unknown. */
static void *map_stream(FILE *stream, uint64_t *size) {
  struct stat status;
  *size = 0;
  if (fstat(fileno(stream), &status) != 0 || !S_ISREG(status.st_mode)) return NULL;
  *size = (uint64_t)status.st_size;
  int fits_address_space = *size == (size_t)*size;
  if (*size == 0 || !fits_address_space) return NULL;
  void *data = mmap(NULL, (size_t)*size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  if (data == MAP_FAILED) return NULL;
  return data;
}
#endif

/* ---- Paths ---- */

int onnxi_is_standard_stream(const char *path) { return strcmp(path, "-") == 0; }

const char *onnxi_join_path(onnx_context *ctx, onnx_string a, onnx_string b) {
  char *text = (char *)onnx_scratch(ctx, a.size + b.size + 1, 1);
  if (!text) return "";
  if (a.size) memcpy(text, a.data, a.size);
  if (b.size) memcpy(text + a.size, b.data, b.size);
  return text;
}

onnx_string onnxi_folder_of(const char *path) {
  onnx_string folder = onnx_text(path);
  while (folder.size && !ends_folder_name(path[folder.size - 1])) folder.size--;
  return folder;
}

const char *onnxi_path_beside(onnx_context *ctx, const char *path, const char *name) {
  onnx_string folder = onnxi_folder_of(path);
  if (!folder.size) folder = onnx_text("./");
  return onnxi_join_path(ctx, folder, onnx_text(name));
}

/* ---- Reading ---- */

static void fail_with_errno(onnx_context *ctx, const char *verb, const char *path) {
  onnx_fail(ctx, ONNX_ERROR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

static onnx_string read_stream(onnx_context *ctx, FILE *stream, const char *path,
                               uint64_t expected_size) {
  const size_t spare = 4096; /* With space to spare, the first read finds the end of the file. */
  ONNX_LIST(char) buffer = {NULL, 0, 0};
  size_t more = (size_t)expected_size + spare;
  while (!feof(stream)) {
    if (!onnx_reserve(ctx, &buffer, more, 1) || !buffer.data) break;
    size_t size = fread(buffer.data + buffer.count, 1, buffer.capacity - buffer.count, stream);
    buffer.count += (uint32_t)size;
    if (ferror(stream)) fail_with_errno(ctx, "read", path);
    if (buffer.count == INT32_MAX && !feof(stream))
      onnx_fail(ctx, ONNX_ERROR_LIMIT, "cannot read %s: a stream must be under 2 GiB", path);
    more = 1; /* A full list doubles its capacity. */
  }
  onnx_string bytes = {buffer.data, buffer.count};
  return bytes;
}

static void map_or_read_file(onnx_context *ctx, const char *path, onnx_string *bytes) {
  if (onnxi_is_standard_stream(path)) {
    *bytes = read_stream(ctx, binary_stream(stdin), path, 0);
    return;
  }
  if (onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) == ONNXI_FILE_FOLDER) {
    onnx_fail(ctx, ONNX_ERROR_IO, "%s is a folder, not a file", path);
    return;
  }
  FILE *stream = open_stream(path, "rb");
  if (!stream) {
    fail_with_errno(ctx, "open", path);
    return;
  }
  uint64_t size;
  void *data = map_stream(stream, &size);
  if (!data) {
    *bytes = read_stream(ctx, stream, path, size);
  } else if (onnx_defer(ctx, unmap, data, (size_t)size)) {
    bytes->data = (const char *)data;
    bytes->size = (size_t)size;
  }
  (void)fclose(stream);
}

int onnx_map_file(onnx_context *ctx, const char *path, onnx_string *bytes) {
  size_t mark = onnx_begin(ctx);
  *bytes = onnx_text(NULL);
  if (!onnx_failed(ctx)) map_or_read_file(ctx, path, bytes);
  return onnx_end(ctx, mark);
}

/* ---- Writing ---- */

/* Creates a file with an unused name in the target's folder, so that a rename can replace it. */
static void create_temporary_file(onnxi_new_file *file) {
  const int most_attempts = 100;
  for (int attempt = 0; attempt < most_attempts; attempt++) {
    char name[48];
    (void)snprintf(name, sizeof name, ".onnxc-%lu-%d.tmp", process_number(), attempt);
    file->temporary = onnxi_join_path(file->ctx, onnxi_folder_of(file->target), onnx_text(name));
    file->stream = create_like(file->temporary, file->target);
    if (file->stream || errno != EEXIST) return;
  }
}

void onnxi_start_file(onnx_context *ctx, onnxi_new_file *file, const char *path, int follow) {
  memset(file, 0, sizeof *file);
  file->ctx = ctx;
  file->path = path;
  if (onnx_failed(ctx)) return;
  onnxi_file_kind kind = onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS);
  if (onnxi_is_standard_stream(path)) {
    file->stream = binary_stream(stdout);
  } else if (kind == ONNXI_FILE_OTHER || kind == ONNXI_FILE_FOLDER) {
    /* A device or a pipe must not be replaced by a file. For a folder this fails, and says why. */
    file->stream = open_stream(path, "wb");
  } else {
    file->target = follow ? follow_links(ctx, path) : path;
    create_temporary_file(file);
  }
  if (!file->stream) fail_with_errno(ctx, "write", path);
}

int onnxi_append_to_file(void *user, const void *data, size_t size) {
  const onnxi_new_file *file = (const onnxi_new_file *)user;
  if (!size || onnx_failed(file->ctx)) return onnx_failed(file->ctx);
  if (fwrite(data, 1, size, file->stream) != size) fail_with_errno(file->ctx, "write", file->path);
  return onnx_failed(file->ctx);
}

void onnxi_finish_file(onnxi_new_file *file) {
  onnx_context *ctx = file->ctx;
  if (!file->stream) return;
  if (fflush(file->stream) != 0) fail_with_errno(ctx, "write", file->path);
  if (file->stream == stdout) return;
  if (file->temporary && !onnx_failed(ctx)) {
    if (!sync_to_disk(file->stream)) fail_with_errno(ctx, "write", file->path);
  }
  if (fclose(file->stream) != 0) fail_with_errno(ctx, "write", file->path);
  if (!file->temporary) return;
  if (!onnx_failed(ctx)) {
    if (!replace_file(file->temporary, file->target)) fail_with_errno(ctx, "write", file->path);
  }
  if (onnx_failed(ctx)) onnxi_remove_file(file->temporary);
}

int onnx_write_file(onnx_context *ctx, const char *path, const void *data, size_t size) {
  size_t mark = onnx_begin(ctx);
  onnxi_new_file file;
  onnxi_start_file(ctx, &file, path, ONNXI_FOLLOW_LINKS);
  onnxi_append_to_file(&file, data, size);
  onnxi_finish_file(&file);
  return onnx_end(ctx, mark);
}
