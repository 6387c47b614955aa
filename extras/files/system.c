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

typedef struct {
  wchar_t text[4096];
} wide_path;

static wide_path widen_path(const char *path) {
  wide_path wide;
  if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, wide.text, 4096)) wide.text[0] = 0;
  return wide;
}

static int describe_file(const char *path, int follow, BY_HANDLE_FILE_INFORMATION *facts) {
  wide_path wide = widen_path(path);
  DWORD flags = FILE_FLAG_BACKUP_SEMANTICS | (follow ? 0U : FILE_FLAG_OPEN_REPARSE_POINT);
  HANDLE file = CreateFileW(wide.text, 0, 7, NULL, OPEN_EXISTING, flags, NULL);
  if (file == INVALID_HANDLE_VALUE) return 0;
  if (!GetFileInformationByHandle(file, facts)) facts->dwFileAttributes = FILE_ATTRIBUTE_DEVICE;
  return CloseHandle(file);
}

onnxi_file_sort onnxi_sort_of_file(const char *path, int follow) {
  BY_HANDLE_FILE_INFORMATION facts;
  if (!describe_file(path, follow, &facts)) return FILE_MISSING;
  if (facts.dwFileAttributes & FILE_ATTRIBUTE_DEVICE) return FILE_OTHER;
  if (!follow &&
      (facts.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT || facts.nNumberOfLinks > 1))
    return FILE_LINK;
  return facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FILE_FOLDER : FILE_REGULAR;
}

int onnxi_is_same_file(const char *a, const char *b) {
  BY_HANDLE_FILE_INFORMATION x, y;
  return describe_file(a, 1, &x) && describe_file(b, 1, &y) && x.nFileIndexLow == y.nFileIndexLow &&
         x.nFileIndexHigh == y.nFileIndexHigh && x.dwVolumeSerialNumber == y.dwVolumeSerialNumber;
}

void onnxi_remove_file(const char *path) {
  wide_path wide = widen_path(path);
  DeleteFileW(wide.text);
}

static FILE *open_stream(const char *path, int writing) {
  wide_path wide = widen_path(path);
  return _wfopen(wide.text, writing ? L"wb" : L"rb");
}

static FILE *binary_stream(FILE *stream) { return _setmode(_fileno(stream), _O_BINARY), stream; }
static const char *follow_links(onnx_context *ctx, const char *path) { return (void)ctx, path; }
static FILE *create_like(const char *draft, const char *target) {
  return (void)target, open_stream(draft, 1);
}
static int reach_disk(FILE *stream) { return !_commit(_fileno(stream)); }
static unsigned long process_number(void) { return GetCurrentProcessId(); }
static void unmap(void *data, size_t size) { (void)size, UnmapViewOfFile(data); }

static int replace_file(const char *draft, const char *target) {
  wide_path from = widen_path(draft), to = widen_path(target);
  errno = EACCES;
  return MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH);
}

/* Windows does not replace a mapped file, so only large ones are mapped. */
static void *map_stream(FILE *stream, uint64_t *size) {
  __int64 length = _filelengthi64(_fileno(stream));
  *size = length > 0 ? (uint64_t)length : 0;
  if (length < 256 << 20) return NULL;
  HANDLE mapping =
      CreateFileMappingW((HANDLE)_get_osfhandle(_fileno(stream)), NULL, PAGE_READONLY, 0, 0, NULL);
  void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
  if (mapping) CloseHandle(mapping);
  return data;
}

#else
#include <sys/mman.h>
#include <unistd.h>

/* In the single header it is too late to ask a strict C compiler for POSIX. */
#if defined ONNXC_IMPLEMENTED && defined __STRICT_ANSI__ && !defined __cplusplus
int lstat(const char *path, struct stat *facts);
int fchmod(int descriptor, mode_t mode);
int fsync(int descriptor);
int fileno(FILE *stream);
FILE *fdopen(int descriptor, const char *mode);
char *realpath(const char *path, char *resolved);
#endif

onnxi_file_sort onnxi_sort_of_file(const char *path, int follow) {
  struct stat facts;
  if (follow ? stat(path, &facts) : lstat(path, &facts)) return FILE_MISSING;
  if (S_ISREG(facts.st_mode)) return follow || facts.st_nlink < 2 ? FILE_REGULAR : FILE_LINK;
  return S_ISDIR(facts.st_mode) ? FILE_FOLDER : S_ISLNK(facts.st_mode) ? FILE_LINK : FILE_OTHER;
}

int onnxi_is_same_file(const char *a, const char *b) {
  struct stat x, y;
  return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

void onnxi_remove_file(const char *path) { unlink(path); }

static FILE *open_stream(const char *path, int writing) {
  return fopen(path, writing ? "wb" : "rb");
}
static FILE *binary_stream(FILE *stream) { return stream; }
static int reach_disk(FILE *stream) { return !fsync(fileno(stream)) || errno == EINVAL; }
static unsigned long process_number(void) { return (unsigned long)getpid(); }
static int replace_file(const char *draft, const char *target) { return !rename(draft, target); }
static void unmap(void *data, size_t size) { munmap(data, size); }

static const char *follow_links(onnx_context *ctx, const char *path) {
  char *real = realpath(path, NULL);
  const char *copy = real ? onnxi_join_path(ctx, onnx_text(real), onnx_text("")) : path;
  free(real);
  return copy;
}

/* A new file with the permissions of the one that it is to replace. */
static FILE *create_like(const char *draft, const char *target) {
  struct stat old;
  int descriptor = open(draft, O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (descriptor < 0) return NULL;
  if (!stat(target, &old)) fchmod(descriptor, old.st_mode & 0777);
  FILE *stream = fdopen(descriptor, "wb");
  if (!stream) close(descriptor), unlink(draft);
  return stream;
}

static void *map_stream(FILE *stream, uint64_t *size) {
  struct stat facts;
  *size = !fstat(fileno(stream), &facts) && S_ISREG(facts.st_mode) ? (uint64_t)facts.st_size : 0;
  if (!*size || *size != (size_t)*size) return NULL;
  void *data = mmap(NULL, (size_t)*size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  return data == MAP_FAILED ? NULL : data;
}
#endif

static void fail_with_errno(onnx_context *ctx, const char *verb, const char *path) {
  onnx_fail(ctx, ONNX_ERROR_IO, "cannot %s %s: %s", verb, path, strerror(errno));
}

const char *onnxi_join_path(onnx_context *ctx, onnx_string a, onnx_string b) {
  char *text = (char *)onnx_scratch(ctx, a.size + b.size + 1, 1);
  if (text && a.size) memcpy(text, a.data, a.size);
  if (text && b.size) memcpy(text + a.size, b.data, b.size);
  return text ? text : "";
}

onnx_string onnxi_folder_of(const char *path) {
  onnx_string folder = onnx_text(path);
#ifdef _WIN32
  while (folder.size && !strchr("/\\:", path[folder.size - 1])) folder.size--;
#else
  while (folder.size && path[folder.size - 1] != '/') folder.size--;
#endif
  return folder;
}

static onnx_string read_stream(onnx_context *ctx, FILE *stream, const char *path,
                               uint64_t expected) {
  ONNX_LIST(char) bytes = {NULL, 0, 0};
  while (!feof(stream) && onnx_reserve(ctx, &bytes, bytes.count ? 1 : (size_t)expected + 4096, 1) &&
         bytes.data) {
    bytes.count +=
        (uint32_t)fread(bytes.data + bytes.count, 1, bytes.capacity - bytes.count, stream);
    if (ferror(stream)) fail_with_errno(ctx, "read", path);
    if (bytes.count == INT32_MAX && !feof(stream))
      onnx_fail(ctx, ONNX_ERROR_LIMIT, "cannot read %s: a stream must be under 2 GiB", path);
  }
  onnx_string all = {bytes.data, bytes.count};
  return all;
}

int onnx_map_file(onnx_context *ctx, const char *path, onnx_string *bytes) {
  size_t mark = onnx_begin(ctx);
  int is_standard = !strcmp(path, "-");
  uint64_t size = 0;
  *bytes = onnx_text(NULL);
  if (onnxi_sort_of_file(path, 1) == FILE_FOLDER && !is_standard)
    onnx_fail(ctx, ONNX_ERROR_IO, "%s is a folder, not a file", path);
  FILE *stream = onnx_failed(ctx) ? NULL
                 : is_standard    ? binary_stream(stdin)
                                  : open_stream(path, 0);
  if (!stream) return fail_with_errno(ctx, "open", path), onnx_end(ctx, mark);
  void *data = is_standard ? NULL : map_stream(stream, &size);
  if (!data) {
    *bytes = read_stream(ctx, stream, path, size);
  } else if (onnx_defer(ctx, unmap, data, (size_t)size)) {
    bytes->data = (const char *)data;
    bytes->size = (size_t)size;
  }
  if (!is_standard) (void)fclose(stream);
  return onnx_end(ctx, mark);
}

void onnxi_start_file(onnx_context *ctx, onnxi_new_file *file, const char *path, int follow) {
  onnxi_file_sort sort = onnxi_sort_of_file(path, 1);
  memset(file, 0, sizeof *file);
  file->ctx = ctx;
  file->path = path;
  if (onnx_failed(ctx)) return;
  if (!strcmp(path, "-")) {
    file->stream = binary_stream(stdout);
  } else if (sort == FILE_OTHER || sort == FILE_FOLDER) { /* a device or a pipe must stay one */
    file->stream = open_stream(path, 1);
  } else {
    file->target = follow ? follow_links(ctx, path) : path;
    for (int attempt = 0; !file->stream && attempt < 100 && (!attempt || errno == EEXIST);
         attempt++) {
      char name[48];
      (void)snprintf(name, sizeof name, ".onnxc-%lu-%d.tmp", process_number(), attempt);
      file->draft = onnxi_join_path(ctx, onnxi_folder_of(file->target), onnx_text(name));
      file->stream = create_like(file->draft, file->target);
    }
  }
  if (!file->stream) fail_with_errno(ctx, "write", path);
}

int onnxi_append_to_file(void *user, const void *data, size_t size) {
  const onnxi_new_file *file = (const onnxi_new_file *)user;
  if (size && !onnx_failed(file->ctx) && fwrite(data, 1, size, file->stream) != size)
    fail_with_errno(file->ctx, "write", file->path);
  return onnx_failed(file->ctx);
}

void onnxi_finish_file(onnxi_new_file *file) {
  onnx_context *ctx = file->ctx;
  if (!file->stream) return;
  if (fflush(file->stream) || (file->draft && !onnx_failed(ctx) && !reach_disk(file->stream)))
    fail_with_errno(ctx, "write", file->path);
  if (file->stream != stdout && fclose(file->stream)) fail_with_errno(ctx, "write", file->path);
  if (!file->draft) return;
  if (!onnx_failed(ctx) && !replace_file(file->draft, file->target))
    fail_with_errno(ctx, "write", file->path);
  if (onnx_failed(ctx)) onnxi_remove_file(file->draft);
}

int onnx_write_file(onnx_context *ctx, const char *path, const void *data, size_t size) {
  size_t mark = onnx_begin(ctx);
  onnxi_new_file file;
  onnxi_start_file(ctx, &file, path, 1);
  onnxi_append_to_file(&file, data, size);
  onnxi_finish_file(&file);
  return onnx_end(ctx, mark);
}
