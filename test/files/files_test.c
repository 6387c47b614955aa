/* extras/files: accidents, external data, and saves that lose nothing. */
#define _XOPEN_SOURCE 700
#define _FILE_OFFSET_BITS 64
#include "onnx_files.h"
#include "test.h"

#include <dirent.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const onnx_store_options external = {.weights = ONNX_WEIGHTS_EXTERNAL};

static onnx_model *weighted(onnx_context *ctx, int seed) {
  char text[200];
  snprintf(text, sizeof text,
           "const a float[20000]{%d,2,3}; const b int16[600]{-4,%d}; const c float[1]{6};"
           "const d float[300]{7}",
           seed, seed);
  onnx_model *model = parse_model(ctx, text);
  for (int i = 1; model && i < 4; i++) onnx_store_typed(ctx, model->graph->initializer.data[i]);
  return model;
}

static onnx_model *opened(onnx_context *ctx, const char *path) {
  onnx_model *model;
  CHECK_OK(onnx_open_model(ctx, path, NULL, &model));
  return model;
}

/* The seed of the weights at `path`, or -1 if they are not all of one. */
static int seed_at(onnx_context *ctx, const char *path) {
  const onnx_model *model = opened(ctx, path);
  float *a = onnx_alloc(ctx, 20000, sizeof *a), b[600], d[300];
  if (!model || onnx_read_tensor(ctx, model->graph->initializer.data[0], ONNX_FLOAT, a, 20000) ||
      onnx_read_tensor(ctx, model->graph->initializer.data[1], ONNX_FLOAT, b, 600) ||
      onnx_read_tensor(ctx, model->graph->initializer.data[3], ONNX_FLOAT, d, 300))
    return -1;
  return a[19998] == b[599] && b[0] == -4 && d[299] == 7 ? (int)a[0] : -1;
}

static int files_in(const char *path) {
  DIR *folder = opendir(path);
  int count = -2;
  while (folder && readdir(folder)) count++;
  if (folder) closedir(folder);
  return count;
}

static long size_of(const char *path) {
  struct stat facts;
  return stat(path, &facts) ? -1 : (long)facts.st_size;
}

/* An int8[4] with these external keys; null leaves one out. */
static onnx_tensor *outside(onnx_context *ctx, const char *location, const char *offset,
                            const char *length) {
  const char *pairs[][2] = {{"location", location}, {"offset", offset}, {"length", length}};
  onnx_tensor *tensor = parse_tensor(ctx, "int8[4]{0}");
  tensor->raw_data = onnx_text(NULL);
  tensor->data_location = ONNX_EXTERNAL;
  onnx_reserve(ctx, &tensor->external_data, 3, sizeof(onnx_entry));
  for (size_t i = 0; i < 3; i++)
    if (pairs[i][1])
      tensor->external_data.data[tensor->external_data.count++] =
          (onnx_entry){NULL, onnx_text(pairs[i][0]), onnx_text(pairs[i][1])};
  return tensor;
}

static void save_with(onnx_context *ctx, const char *path, onnx_tensor *const *tensors,
                      size_t count) {
  onnx_model *model = parse_model(ctx, "");
  for (size_t i = 0; i < count; i++) onnx_add_initializer(ctx, model->graph, tensors[i]);
  CHECK_OK(onnx_save_model(ctx, model, path));
}

TEST(a_file_that_is_no_model_is_named_as_what_it_is) {
  const struct {
    onnx_string bytes;
    const char *what;
  } cases[] = {{BYTES(""), "it is empty"},
               {BYTES("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"},
               {BYTES("\xef\xbb\xbf\n<!DOCTYPE html>"), "an HTML page"},
               {BYTES("\x1f\x8b\x08\0"), "gzip"},
               {BYTES("PK\x03\x04\0\0"), "zip archive or a PyTorch checkpoint"},
               {BYTES("\x80\x02\x8a\x0al"), "PyTorch checkpoint"},
               {BYTES("\x1c\0\0\0TFL3"), "TFLite"},
               {BYTES("\x08\0\0\0\0\0\0\0{\"a\":{}}"), "safetensors"},
               {BYTES("ir_version: 8\ngraph {\n}\n"), "text format"},
               {BYTES("{\"irVersion\": \"8\"}"), "text format"},
               {BYTES("Not Found"), "it is text"},
               {BYTES("\x08\x01\x10\x03\x4a\x01z"), "a lone tensor"},
               {BYTES("\x08\x08\x3a\x10\x0a"), "is truncated or damaged: graph: length 16"},
               {BYTES("\x08\x08\x0e"), "accident.onnx: ir_version: wire type 6"}};
  onnx_model *model;
  for (size_t i = 0; i < COUNT(cases); i++) {
    CHECK_OK(onnx_write_file(ctx, "accident.onnx", cases[i].bytes.data, cases[i].bytes.size));
    CHECK_FAILS(onnx_open_model(ctx, "accident.onnx", NULL, &model), ONNX_ERROR_FORMAT,
                cases[i].what);
    CHECK(!model);
  }
  CHECK_FAILS(onnx_open_model(ctx, ".", NULL, &model), ONNX_ERROR_IO, "is a folder");
  CHECK_FAILS(onnx_open_model(ctx, "absent", NULL, &model), ONNX_ERROR_IO, "cannot open absent");
}

TEST(external_locations_stay_within_the_folder) {
  static const struct {
    const char *location, *offset, *length;
    int code;
    const char *text; /* the bytes, or the complaint */
  } cases[] = {{"sub/w", NULL, NULL, ONNX_OK, "0123"},
               {".\\sub\\w", "2", "4", ONNX_OK, "2345"},
               {"./sub/../sub//w", "6", NULL, ONNX_OK, "6789"},
               {"sub/w", "7", "4", ONNX_ERROR_FORMAT, "it has 10 bytes, but 11 are needed"},
               {"sub/w", "0", "3", ONNX_ERROR_INVALID, "its shape needs 4 bytes"},
               {"sub/w", "-1", NULL, ONNX_ERROR_INVALID, "'-1' is not a number"},
               {"sub/w", "18446744073709551617", NULL, ONNX_ERROR_INVALID, "is not a number"},
               {"sub/v", NULL, NULL, ONNX_ERROR_IO, "within/sub/v is missing"},
               {"sub", NULL, NULL, ONNX_ERROR_INVALID, "not a regular file"},
               {NULL, NULL, NULL, ONNX_ERROR_INVALID, "within the model's folder"},
               {"/sub/w", NULL, NULL, ONNX_ERROR_INVALID, "within the model's folder"},
               {"C:\\w", NULL, NULL, ONNX_ERROR_INVALID, "within the model's folder"},
               {"sub\\..\\..\\within/sub/w", NULL, NULL, ONNX_ERROR_INVALID, "within the model's"},
               {"to_file", NULL, NULL, ONNX_ERROR_INVALID, "--trust-links"},
               {"to_folder/w", NULL, NULL, ONNX_ERROR_INVALID, "--trust-links"},
               {"hard", NULL, NULL, ONNX_ERROR_INVALID, "--trust-links"}};
  REQUIRE(!mkdir("within", 0777) && !mkdir("within/sub", 0777));
  CHECK_OK(onnx_write_file(ctx, "within/sub/w", "0123456789", 10));
  CHECK_OK(onnx_write_file(ctx, "within/twin", "0123", 4));
  REQUIRE(!symlink("sub/w", "within/to_file") && !symlink("sub", "within/to_folder") &&
          !link("within/twin", "within/hard"));
  for (size_t i = 0; i < COUNT(cases); i++) {
    onnx_tensor *tensor = outside(ctx, cases[i].location, cases[i].offset, cases[i].length);
    onnx_open_options trusting = {.trust_links = 1}, skipping = {.skip_external = 1};
    onnx_model *model;
    save_with(ctx, "within/m.onnx", &tensor, 1);
    CHECK_FAILS(onnx_open_model(ctx, "within/m.onnx", NULL, &model), cases[i].code,
                cases[i].code ? cases[i].text : "");
    if (model) CHECK(onnx_is(model->graph->initializer.data[0]->external_bytes, cases[i].text));
    CHECK_INT(!onnx_open_model(ctx, "within/m.onnx", &trusting, &model),
              !cases[i].code || !strcmp(cases[i].text, "--trust-links"));
    CHECK_OK(onnx_open_model(ctx, "within/m.onnx", &skipping, &model));
    CHECK_FAILS(onnx_store_model(ctx, model, "within/n.onnx", NULL), ONNX_ERROR_ARGUMENT,
                "was not loaded");
  }
}

TEST(weights_move_out_along_and_back_in) {
  REQUIRE(!mkdir("from", 0777) && !mkdir("to", 0777));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "from/m.onnx", &external));
  CHECK_INT(size_of("from/m.onnx.data"), 21 * 4096 + 1200);
  CHECK_OK(onnx_store_model(ctx, opened(ctx, "from/m.onnx"), "to/n \xc3\xa9.onnx", NULL));
  CHECK_INT(size_of("to/m.onnx.data"), 21 * 4096 + 1200);
  CHECK_INT(seed_at(ctx, "to/n \xc3\xa9.onnx"), 1);
  CHECK_OK(onnx_store_model(ctx, opened(ctx, "from/m.onnx"), "to/whole.onnx",
                            &(onnx_store_options){.weights = ONNX_WEIGHTS_INLINE}));
  CHECK(seed_at(ctx, "to/whole.onnx") == 1 && files_in("to") == 3);
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 2), "to/a:b\\c..onnx", &external));
  CHECK(seed_at(ctx, "to/a:b\\c..onnx") == 2 && size_of("to/a_b_c_.onnx.data") > 0);
}

TEST(a_save_replaces_only_its_own_data_file) {
  onnx_store_options from_copy = {.weights = ONNX_WEIGHTS_EXTERNAL, .source = "own/copy.onnx"};
  struct stat before, after;
  onnx_string bytes;
  REQUIRE(!mkdir("own", 0777));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "own/m.onnx", &external));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 2), "own/m.onnx", &external));
  CHECK(seed_at(ctx, "own/m.onnx") == 2 && files_in("own") == 2);

  REQUIRE(!chmod("own/m.onnx", 0640) && !stat("own/m.onnx.data", &before));
  CHECK_OK(onnx_store_model(ctx, opened(ctx, "own/m.onnx"), "own/m.onnx", NULL));
  CHECK(!stat("own/m.onnx.data", &after) && after.st_ino == before.st_ino);
  CHECK(!stat("own/m.onnx", &after) && (after.st_mode & 0777) == 0640);

  CHECK_OK(onnx_map_file(ctx, "own/m.onnx", &bytes));
  CHECK_OK(onnx_write_file(ctx, "own/copy.onnx", bytes.data, bytes.size));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 3), "own/m.onnx", &from_copy));
  CHECK(seed_at(ctx, "own/m.onnx") == 3 && seed_at(ctx, "own/copy.onnx") == 2);

  REQUIRE(!rename("own/m.onnx.1.data", "elsewhere") &&
          !symlink("../elsewhere", "own/m.onnx.1.data"));
  REQUIRE(!stat("elsewhere", &before));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 4), "own/m.onnx", &external));
  CHECK(seed_at(ctx, "own/m.onnx") == 4 && seed_at(ctx, "own/copy.onnx") == 2);
  CHECK(!stat("elsewhere", &after) && after.st_ino == before.st_ino);
}

TEST(removed_weights_do_not_travel) {
  onnx_model *model = weighted(ctx, 1);
  REQUIRE(!mkdir("full", 0777) && !mkdir("lean", 0777));
  onnx_add_initializer(ctx, model->graph, model->graph->initializer.data[0]);
  CHECK_OK(onnx_store_model(ctx, model, "full/m.onnx", &external));
  CHECK_INT(size_of("full/m.onnx.data"), 21 * 4096 + 1200);
  model->graph->initializer.data += 1;
  model->graph->initializer.count = 1;
  CHECK_OK(onnx_store_model(ctx, model, "lean/m.onnx", NULL));
  CHECK_INT(size_of("lean/m.onnx.data"), 1200);
}

TEST(shared_and_overlapping_data_keep_their_values) {
  REQUIRE(!mkdir("shared", 0777) && !mkdir("shared/to", 0777));
  CHECK_OK(onnx_write_file(ctx, "shared/w", "0123456789", 10));
  for (int overlap = 0; overlap < 2; overlap++) {
    save_with(ctx, "shared/m.onnx",
              ONNX_TENSORS(outside(ctx, "w", "6", "4"), outside(ctx, "w", "1", "4"),
                           outside(ctx, "w", overlap ? "3" : "1", "4")));
    CHECK_OK(onnx_store_model(ctx, opened(ctx, "shared/m.onnx"), "shared/to/m.onnx", NULL));
    const onnx_model *model = opened(ctx, "shared/to/m.onnx");
    REQUIRE(model);
    CHECK_TEXT(describe_tensor(ctx, model->graph->initializer.data[0]), "int8[4]{54,55,56,57}");
    CHECK_TEXT(describe_tensor(ctx, model->graph->initializer.data[2]),
               overlap ? "int8[4]{51,52,53,54}" : "int8[4]{49,50,51,52}");
  }
}

TEST(external_data_within_kept_bytes_comes_inline) {
  onnx_model *model = parse_model(ctx, "");
  const onnx_tensor *tensor = outside(ctx, "sparse.data", NULL, NULL);
  CHECK_OK(onnx_write_file(ctx, "sparse.data", "wxyz", 4));
  onnx_string sparse = onnx_make_sparse_tensor(ctx, tensor, tensor, ONNX_NONE);
  onnx_add_sparse_initializers(ctx, model->graph, &sparse, 1);
  CHECK_OK(onnx_save_model(ctx, model, "sparse.onnx"));
  model = opened(ctx, "sparse.onnx");
  REQUIRE(model);
  CHECK_SAME(onnx_unknown(model->graph), BYTES("\x7a\x18\x0a\x0a\x08\x04\x10\x03\x4a\x04wxyz"
                                               "\x12\x0a\x08\x04\x10\x03\x4a\x04wxyz"));
}

TEST(a_full_disk_leaves_the_old_model_and_its_weights) {
  struct rlimit limit;
  void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
  REQUIRE(!mkdir("disk", 0777) && !getrlimit(RLIMIT_FSIZE, &limit));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "disk/m.onnx", &external));
  for (int round = 0; round < 4; round++) {
    onnx_model *model = weighted(ctx, 2);
    /* In the last round the weights fit, and the model does not. */
    if (round == 3)
      onnx_edit_rare(ctx, model)->doc_string = (onnx_string){onnx_alloc(ctx, 200000, 1), 200000};
    REQUIRE(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){round == 3 ? 100000 : 5000, limit.rlim_max}));
    int code = round ? onnx_store_model(ctx, model, "disk/m.onnx", round > 1 ? &external : NULL)
                     : onnx_save_model(ctx, model, "disk/m.onnx");
    REQUIRE(!setrlimit(RLIMIT_FSIZE, &limit));
    CHECK_FAILS(code, ONNX_ERROR_IO, "cannot write disk/m.onnx");
    CHECK(seed_at(ctx, "disk/m.onnx") == 1 && files_in("disk") == 2);
  }
  signal(SIGXFSZ, handler);
}

/* What a kill would leave is what stands on the disk at that moment. */
static void check_midway(void *ctx, uint64_t done, uint64_t total) {
  CHECK(done <= total && seed_at(ctx, "midway.onnx") > 0);
}

TEST(the_model_is_whole_at_every_moment_of_a_save) {
  onnx_context *observer = onnx_create(NULL);
  onnx_store_options options = {ONNX_WEIGHTS_EXTERNAL, NULL, check_midway, observer};
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "midway.onnx", &external));
  size_t before = onnx_peak_memory(observer);
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 2), "midway.onnx", &options));
  CHECK(onnx_peak_memory(observer) > before && seed_at(ctx, "midway.onnx") == 2);
  onnx_destroy(observer);
}

TEST(any_allocation_of_a_save_over_the_input_may_fail) {
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "sweep.onnx", &external));
  for (size_t fail_at = 0, requests = 0; fail_at <= requests; fail_at++) {
    failing_heap heap = {fail_at, 0, 0};
    onnx_context *own = failing_context(&heap), *observer = onnx_create(NULL);
    onnx_model *model;
    int code = onnx_open_model(own, "sweep.onnx", NULL, &model);
    if (!code) code = onnx_store_model(own, model, "sweep.onnx", &external);
    CHECK(!code || (fail_at && code == ONNX_ERROR_MEMORY));
    if (!fail_at) requests = heap.requests;
    onnx_destroy(own);
    CHECK(!heap.live && seed_at(observer, "sweep.onnx") == 1);
    onnx_destroy(observer);
  }
}

TEST(a_save_with_weights_replaces_a_link_and_spares_its_target) {
  REQUIRE(!mkdir("blobs", 0777) && !mkdir("snapshot", 0777));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "blobs/m.onnx", &external));
  REQUIRE(!symlink("../blobs/m.onnx", "snapshot/m.onnx") &&
          !symlink("m.onnx", "blobs/latest.onnx"));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 2), "snapshot/m.onnx", &external));
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 3), "blobs/latest.onnx", &external));
  CHECK(seed_at(ctx, "blobs/m.onnx") == 1 && seed_at(ctx, "snapshot/m.onnx") == 2);
  CHECK_INT(seed_at(ctx, "blobs/latest.onnx"), 3);
}

TEST(a_failed_save_leaves_the_model_in_memory_as_it_was) {
  CHECK_OK(onnx_store_model(ctx, weighted(ctx, 1), "kept.onnx", &external));
  onnx_model *models[] = {weighted(ctx, 1), opened(ctx, "kept.onnx")};
  for (size_t i = 0; i < COUNT(models); i++) {
    const void *before = onnx_copy(ctx, ONNX_MODEL(models[i]));
    CHECK_FAILS(onnx_store_model(ctx, models[i], "nowhere/m.onnx", &external), ONNX_ERROR_IO,
                "nowhere");
    CHECK(onnx_equal(ctx, ONNX_MODEL(models[i]), before));
  }
  CHECK_FAILS(onnx_store_model(ctx, models[1], "kept.onnx.data",
                               &(onnx_store_options){.source = "kept.onnx"}),
              ONNX_ERROR_ARGUMENT, "holds the weights of kept.onnx");
  CHECK_INT(seed_at(ctx, "kept.onnx"), 1);
  REQUIRE(models[1]);
  onnx_tensor *tensor = models[1]->graph->initializer.data[0];
  tensor->raw_data = tensor->external_bytes;
  CHECK_FAILS(onnx_store_model(ctx, models[1], "both.onnx", NULL), ONNX_ERROR_INVALID,
              "set its data_location to 0");
}

TEST(external_data_may_be_longer_than_its_tensor) {
  onnx_tensor *tensor = outside(ctx, "padded", "1", "8");
  CHECK_OK(onnx_write_file(ctx, "padded", "0123456789", 10));
  save_with(ctx, "padded.onnx", &tensor, 1);
  const onnx_model *model = opened(ctx, "padded.onnx");
  REQUIRE(model);
  CHECK_SAME(model->graph->initializer.data[0]->external_bytes, BYTES("1234"));
}
