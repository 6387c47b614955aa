/* onnxc test: runs case folders, as ONNX's backend tests lay them out, and compares. */
#define _POSIX_C_SOURCE 200809L
#include "values.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  size_t passed, failed, skipped;
} tally;

static const char *within_folder(onnx_context *ctx, const char *folder, const char *name) {
  text_buffer path = {0};
  append_string(ctx, &path, onnx_text(folder));
  if (*folder && folder[strlen(folder) - 1] != '/') append(ctx, &path, "/");
  append_string(ctx, &path, onnx_text(name));
  return contents(&path).data;
}

static void look_for_coarse_types(onnx_graph *graph, void *coarse) {
  for (size_t i = 0; i < graph->initializer.count; i++)
    *(int *)coarse |= graph->initializer.data[i]->data_type == ONNX_FLOAT16;
  for (size_t i = 0; i < graph->node.count; i++) {
    onnx_string op_type = graph->node.data[i]->op_type;
    *(int *)coarse |=
        onnx_is(op_type, "QuantizeLinear") || onnx_is(op_type, "DynamicQuantizeLinear");
  }
}

double share_for(onnx_model *model) {
  int coarse = 0;
  each_graph(model->graph, look_for_coarse_types, &coarse);
  return coarse ? 3e-2 : 1e-3;
}

static void read_number(const char *text, double *number) {
  if (text) *number = strtod(text + strcspn(text, "0123456789."), NULL);
}

/* The backend tests' tolerance for a lone node. Through many, rounding adds up. */
static tolerance tolerance_for(const invocation *call, const char *folder, onnx_model *model) {
  tolerance within = {1e-3, 1e-7, model->graph->node.count > 1 ? share_for(model) : 0, 0};
  const char *path = within_folder(call->ctx, folder, "data.json");
  onnx_string bytes;
  text_buffer json = {0};
  if (!access(path, F_OK) && !onnx_map_file(call->ctx, path, &bytes))
    append_string(call->ctx, &json, bytes);
  read_number(strstr(contents(&json).data, "\"rtol\""), &within.relative);
  read_number(strstr(contents(&json).data, "\"atol\""), &within.absolute);
  read_number(option(call, "--rtol"), &within.relative);
  read_number(option(call, "--atol"), &within.absolute);
  if (option(call, "--rtol") || option(call, "--atol")) within.share = 0;
  read_number(option(call, "--share"), &within.share);
  return within;
}

static void feeds_of_set(const invocation *call, const onnx_model *model,
                         const onnx_session *session, feed_list *feeds) {
  size_t count;
  const onnx_feed *inputs = onnx_session_inputs(session, &count);
  read_data_set(call->ctx, model, call->words[0], "input", inputs, count, feeds);
}

/* Returns the number of outputs compared. */
static size_t test_set(const invocation *outer, onnx_model *model, const char *set,
                       tolerance within) {
  invocation call = *outer;
  onnx_context *ctx = call.ctx;
  onnx_session_options options = {0};
  feed_list feeds = {0}, expected = {0};
  size_t count;
  call.words = &set;
  onnx_session *session = open_for_feeds(&call, model, &options, &feeds, feeds_of_set);
  const onnx_feed *outputs = onnx_session_outputs(session, &count);
  read_data_set(ctx, model, set, "output", outputs, count, &expected);
  const onnx_array **results = run_session(ctx, session, &feeds, expected.data, expected.count);
  for (size_t i = 0; results && i < expected.count && !onnx_failed(ctx); i++) {
    compare_values(ctx, results[i], &expected.data[i].value, &within);
    if (onnx_failed(ctx))
      onnx_locate(ctx, "%s: output '%s' is wrong: ", strrchr(set, '/') + 1, expected.data[i].name);
  }
  onnx_session_close(session);
  return expected.count;
}

static int by_text(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* The folders within a folder that start with `prefix`, in order. */
static const char **folders_in(onnx_context *ctx, const char *folder, const char *prefix,
                               size_t *count) {
  ONNX_LIST(const char *) paths = {0};
  DIR *listing = opendir(folder);
  for (const struct dirent *item; listing && (item = readdir(listing)) != NULL;) {
    const char *path = within_folder(ctx, folder, item->d_name);
    if (*item->d_name == '.' || strncmp(item->d_name, prefix, strlen(prefix)) != 0 ||
        access(within_folder(ctx, path, "."), F_OK))
      continue;
    if (onnx_reserve(ctx, &paths, 1, sizeof path) && paths.data) paths.data[paths.count++] = path;
  }
  if (listing) closedir(listing);
  if (paths.data) qsort(paths.data, paths.count, sizeof *paths.data, by_text);
  *count = paths.count;
  return paths.data;
}

static void test_case(const invocation *outer, const char *folder, tally *sum) {
  invocation call = *outer;
  onnx_context *ctx = call.ctx = onnx_create(NULL);
  size_t mark = onnx_begin(ctx), count, compared = 0;
  onnx_model *model =
      open_model(&call, within_folder(ctx, folder, "model.onnx"), NEEDS_GRAPH | NEEDS_WEIGHTS);
  const char **sets = folders_in(ctx, folder, "test_data_set_", &count);
  for (size_t i = 0; model && i < count && !onnx_failed(ctx); i++)
    compared += test_set(&call, model, sets[i], tolerance_for(&call, folder, model));
  int code = onnx_end(ctx, mark);
  printf("%-8s", code == ONNX_ERROR_UNSUPPORTED ? "REFUSED"
                 : code                         ? "FAIL"
                 : compared                     ? "ok"
                                                : "skipped");
  put_text(stdout, onnx_text(folder), FOR_TERMINAL);
  printf("%s%s\n", code || !compared ? ": " : "",
         code       ? onnx_message(ctx)
         : compared ? ""
                    : "it has no expected outputs");
  (void)fflush(stdout);
  ++*(code ? &sum->failed : compared ? &sum->passed : &sum->skipped);
  onnx_destroy(ctx);
}

int command_test(const invocation *call) {
  static const char *const numbers[] = {"--rtol", "--atol", "--share"};
  tally sum = {0};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    const char *text = option(call, numbers[i]);
    char *end;
    if (text && (!strchr("0123456789.", *text) || !(strtod(text, &end) < 1e300) || *end))
      return usage_error(call, "%s takes a number of 0 or more, not '%s'", numbers[i], text);
  }
  for (size_t i = 0; i < call->word_count; i++) {
    size_t count = 0, found = 0;
    const char **cases = access(within_folder(call->ctx, call->words[i], "model.onnx"), F_OK)
                             ? folders_in(call->ctx, call->words[i], "", &count)
                             : NULL;
    for (size_t k = 0; k < count; k++)
      if (!access(within_folder(call->ctx, cases[k], "model.onnx"), F_OK))
        test_case(call, cases[k], &sum), found++;
    if (!found) test_case(call, call->words[i], &sum);
  }
  printf("%zu passed, %zu failed", sum.passed, sum.failed);
  if (sum.skipped) printf(", %zu skipped", sum.skipped);
  puts("");
  return sum.failed || !sum.passed ? EXIT_FAILED : EXIT_OK;
}
