/* Mapping, creating, locking and renaming files, on POSIX and on Windows. */
#if !defined _WIN32 && !defined _XOPEN_SOURCE && !defined ONNXC_IMPLEMENTED
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#define _DARWIN_C_SOURCE /* for flock */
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

static onnx_file_id id_of_status(const BY_HANDLE_FILE_INFORMATION *status) {
  onnx_file_id id;
  id.device = status->dwVolumeSerialNumber;
  id.number = (uint64_t)status->nFileIndexHigh << 32 | status->nFileIndexLow;
  return id;
}

int onnx_identify_file(const char *path, onnx_file_id *id) {
  BY_HANDLE_FILE_INFORMATION status;
  memset(&status, 0, sizeof status);
  int exists = onnxi_is_standard_stream(path)
                   ? GetFileInformationByHandle(GetStdHandle(STD_INPUT_HANDLE), &status)
                   : describe_file(path, ONNXI_FOLLOW_LINKS, &status);
  *id = id_of_status(&status);
  return exists != 0;
}

int onnx_kind_of_output(const char *path) {
  if (onnxi_is_standard_stream(path)) return ONNX_OUTPUT_STANDARD;
  if (onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) == ONNXI_FILE_OTHER) return ONNX_OUTPUT_STREAM;
  return ONNX_OUTPUT_FILE;
}

/* Windows enforces its locks, so this one covers a byte far past the end of the file. */
int onnxi_lock_file(const char *path, onnxi_file_lock *lock) {
  const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const DWORD flags = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
  wide_path wide = widen_path(path);
  HANDLE file = CreateFileW(wide.text, GENERIC_READ, sharing, NULL, OPEN_EXISTING, 0, NULL);
  if (file == INVALID_HANDLE_VALUE) return 0;
  OVERLAPPED place;
  memset(&place, 0, sizeof place);
  place.OffsetHigh = INT32_MAX;
  BY_HANDLE_FILE_INFORMATION status;
  if (!LockFileEx(file, flags, 0, 1, 0, &place) || !GetFileInformationByHandle(file, &status)) {
    CloseHandle(file);
    return 0;
  }
  lock->is_held = 1;
  lock->handle = (intptr_t)file;
  lock->file = id_of_status(&status);
  return 1;
}

static void close_handle(intptr_t handle) { CloseHandle((HANDLE)handle); }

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

const char *onnxi_follow_links(onnx_context *ctx, const char *path) {
  (void)ctx;
  return path;
}

/* A new file takes the access rules of its folder. */
FILE *onnxi_create_file(const char *path, const onnxi_file_access *access) {
  (void)access;
  wide_path wide = widen_path(path);
  int flags = _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY;
  int descriptor = _wopen(wide.text, flags, _S_IREAD | _S_IWRITE);
  if (descriptor < 0) return NULL;
  FILE *stream = _fdopen(descriptor, "wb");
  if (!stream) {
    _close(descriptor);
    onnxi_remove_file(path);
  }
  return stream;
}

int onnxi_sync_to_disk(FILE *stream) { return _commit(_fileno(stream)) == 0; }
unsigned long onnxi_process_number(void) { return GetCurrentProcessId(); }

int onnxi_replace_file(const char *draft, const char *target) {
  wide_path from = widen_path(draft);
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
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/types.h>
#include <unistd.h>

/* ---- POSIX ---- */

/* In the single header it is too late to ask a strict C compiler for POSIX. */
#if defined ONNXC_IMPLEMENTED && defined __STRICT_ANSI__ && !defined __cplusplus
int lstat(const char *path, struct stat *status);
int fchmod(int descriptor, mode_t mode);
int fchown(int descriptor, uid_t owner, gid_t group);
ssize_t readlink(const char *path, char *target, size_t capacity);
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

static int describe_input(const char *path, struct stat *status) {
  if (onnxi_is_standard_stream(path)) return fstat(STDIN_FILENO, status) == 0;
  return stat(path, status) == 0;
}

static onnx_file_id id_of_status(const struct stat *status) {
  onnx_file_id id = {(uint64_t)status->st_dev, (uint64_t)status->st_ino};
  return id;
}

int onnx_identify_file(const char *path, onnx_file_id *id) {
  struct stat status;
  if (!describe_input(path, &status)) return 0;
  *id = id_of_status(&status);
  return 1;
}

enum { LINK_PATH_CAPACITY = 4096, LONGEST_LINK_CHAIN = 40 };

static int is_in_descriptor_folder(const char *path) {
  char folder[LINK_PATH_CAPACITY];
  (void)snprintf(folder, sizeof folder, "%.*s.", (int)onnxi_folder_of(path).size, path);
  return onnxi_is_same_file(folder, "/dev/fd") || onnxi_is_same_file(folder, "/proc/self/fd");
}

/* Whether a path, or a link on the way from it, names an open descriptor as /dev/fd/3 does. */
static int leads_to_descriptor(const char *path) {
  char current[LINK_PATH_CAPACITY];
  char target[LINK_PATH_CAPACITY];
  (void)snprintf(current, sizeof current, "%s", path);
  for (int step = 0; step < LONGEST_LINK_CHAIN; step++) {
    if (is_in_descriptor_folder(current)) return 1;
    ssize_t size = readlink(current, target, sizeof target);
    if (size <= 0) return 0;
    size_t kept = target[0] == '/' ? 0 : onnxi_folder_of(current).size;
    if (kept + (size_t)size >= sizeof current) return 0;
    memcpy(current + kept, target, (size_t)size);
    current[kept + (size_t)size] = '\0';
  }
  return 0;
}

int onnx_kind_of_output(const char *path) {
  if (onnxi_is_standard_stream(path)) return ONNX_OUTPUT_STANDARD;
  int is_stream = onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) == ONNXI_FILE_OTHER;
  if (!is_stream && !leads_to_descriptor(path)) return ONNX_OUTPUT_FILE;
  struct stat output;
  if (fstat(STDOUT_FILENO, &output) == 0 && onnxi_names_file(path, id_of_status(&output)))
    return ONNX_OUTPUT_STANDARD;
  return ONNX_OUTPUT_STREAM;
}

/* A file system without locks is no reason to fail. */
int onnxi_lock_file(const char *path, onnxi_file_lock *lock) {
  int descriptor = open(path, O_RDONLY | O_NONBLOCK);
  if (descriptor < 0) return 0;
  int is_taken = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat status;
  if (is_taken || fstat(descriptor, &status) != 0) {
    close(descriptor);
    return 0;
  }
  lock->is_held = 1;
  lock->handle = descriptor;
  lock->file = id_of_status(&status);
  return 1;
}

static void close_handle(intptr_t handle) { close((int)handle); }

void onnxi_remove_file(const char *path) { unlink(path); }

static int ends_folder_name(char character) { return character == '/'; }
static FILE *open_stream(const char *path, const char *mode) { return fopen(path, mode); }
static FILE *binary_stream(FILE *stream) { return stream; }
unsigned long onnxi_process_number(void) { return (unsigned long)getpid(); }
static void unmap(void *data, size_t size) { munmap(data, size); }

int onnxi_replace_file(const char *draft, const char *target) { return rename(draft, target) == 0; }

/* EINVAL says that the file system cannot synchronize, which is no reason to fail. */
int onnxi_sync_to_disk(FILE *stream) { return fsync(fileno(stream)) == 0 || errno == EINVAL; }

const char *onnxi_follow_links(onnx_context *ctx, const char *path) {
  char *real = realpath(path, NULL);
  if (!real) return path;
  const char *copy = onnxi_join_path(ctx, onnx_text(real), onnx_text(""));
  free(real);
  return copy;
}

typedef struct {
  int is_exact; /* Otherwise the umask applies, and the owner is whoever saves. */
  int has_group;
  mode_t mode;
  uid_t owner;
  gid_t group;
} file_permissions;

static int describe_regular_file(const char *path, struct stat *status) {
  return path && describe_input(path, status) && S_ISREG(status->st_mode);
}

/* Leaves the group only what everyone else has. */
static mode_t without_group_privilege(mode_t mode) {
  const int bits_per_class = 3;
  mode_t shared = (mode_t)((mode & S_IRWXO) << bits_per_class);
  return mode & (S_IRWXU | shared | S_IRWXO);
}

static void limit_permissions(file_permissions *permissions, const struct stat *limit) {
  mode_t allowed = limit->st_mode & 0777;
  mode_t allowed_to_any_group = without_group_privilege(allowed);
  if (allowed != allowed_to_any_group && !permissions->has_group) {
    permissions->has_group = 1;
    permissions->group = limit->st_gid;
  }
  if (permissions->group != limit->st_gid) allowed = allowed_to_any_group;
  permissions->mode &= allowed | S_IRWXU;
}

static file_permissions choose_permissions(const onnxi_file_access *access) {
  file_permissions permissions = {0, 0, 0666, 0, 0};
  struct stat status;
  if (describe_regular_file(access->like, &status)) {
    permissions.is_exact = 1;
    permissions.has_group = 1;
    permissions.mode = status.st_mode & 0777;
    permissions.owner = status.st_uid;
    permissions.group = status.st_gid;
  }
  for (size_t i = 0; i < sizeof access->limits / sizeof *access->limits; i++)
    if (describe_regular_file(access->limits[i], &status)) limit_permissions(&permissions, &status);
  return permissions;
}

/* Only root can give a file away, and only a member can give it to a group. If the group cannot be
 * kept, the one that the file has instead gains nothing. */
static void apply_permissions(int descriptor, const file_permissions *permissions) {
  const uid_t same_owner = (uid_t)-1;
  struct stat created;
  if (!permissions->has_group || fstat(descriptor, &created) != 0) return;
  mode_t mode = permissions->is_exact ? permissions->mode : created.st_mode & 0777;
  uid_t owner = permissions->is_exact ? permissions->owner : same_owner;
  int keeps_group = fchown(descriptor, owner, permissions->group) == 0 ||
                    fchown(descriptor, same_owner, permissions->group) == 0 ||
                    created.st_gid == permissions->group;
  fchmod(descriptor, keeps_group ? mode : without_group_privilege(mode));
}

FILE *onnxi_create_file(const char *path, const onnxi_file_access *access) {
  file_permissions permissions = choose_permissions(access);
  mode_t first_mode = permissions.is_exact ? S_IRUSR | S_IWUSR : permissions.mode;
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL, first_mode);
  if (descriptor < 0) return NULL;
  apply_permissions(descriptor, &permissions);
  FILE *stream = fdopen(descriptor, "wb");
  if (!stream) {
    close(descriptor);
    unlink(path);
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

int onnxi_names_file(const char *path, onnx_file_id id) {
  onnx_file_id found;
  return onnx_identify_file(path, &found) && found.device == id.device && found.number == id.number;
}

int onnxi_is_same_file(const char *a, const char *b) {
  onnx_file_id id;
  return onnx_identify_file(a, &id) && onnxi_names_file(b, id);
}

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

void onnxi_fail_with_errno(onnx_context *ctx, const char *verb, const char *path) {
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
    if (ferror(stream)) onnxi_fail_with_errno(ctx, "read", path);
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
    onnxi_fail_with_errno(ctx, "open", path);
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

FILE *onnxi_open_output_stream(const char *path) {
  if (onnx_kind_of_output(path) == ONNX_OUTPUT_STANDARD) return binary_stream(stdout);
  /* A descriptor may stand for a file that a shell has opened to append to it. */
  int is_file = onnxi_kind_of_file(path, ONNXI_FOLLOW_LINKS) == ONNXI_FILE_REGULAR;
  return open_stream(path, is_file ? "ab" : "wb");
}

void onnxi_unlock_file(onnxi_file_lock *lock) {
  if (lock->is_held) close_handle(lock->handle);
  lock->is_held = 0;
}
