/* onnxc run: inputs from files or made up, outputs to the terminal or to files, and timing. */
#define _POSIX_C_SOURCE 200809L
#include "values.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef _WIN32
#define mkdir(path, mode) mkdir(path)
#endif

long long count_option(const invocation *call, const char *name, long long fallback,
                       long long most) {
  const char *text = option(call, name);
  char *end = NULL;
  long long count = text ? strtoll(text, &end, 10) : fallback;
  if (!text || (!*end && count >= 1 && count <= most)) return count;
  usage_error(call, "%s takes a number from 1 to %lld, not '%s'", name, most, text);
  return -1;
}

onnx_session *open_session(const invocation *call, const onnx_model *model,
                           onnx_session_options *options) {
  onnx_status status;
  if (onnx_failed(call->ctx)) return NULL;
  options->config.allocate = allocate_pages;
  options->config.max_memory = physical_memory();
  if (!options->config.max_iterations) options->config.max_iterations = 10000000;
  onnx_session *session = onnx_session_create(model, options, &status);
  if (!session) onnx_fail(call->ctx, status.code, "%s", status.message);
  return session;
}

onnx_session *open_for_feeds(const invocation *call, const onnx_model *model,
                             onnx_session_options *options, feed_list *feeds, feed_source gather) {
  onnx_session *session = open_session(call, model, options);
  if (session) gather(call, model, session, feeds);
  options->target = option(call, "--target");
  if (!options->target || !strcmp(options->target, "cpu")) return session;
  for (size_t i = 0; i < feeds->count; i++) { /* the names may be the first session's */
    text_buffer name = {0};
    append_string(call->ctx, &name, onnx_text(feeds->data[i].name));
    feeds->data[i].name = contents(&name).data;
  }
  onnx_session_close(session);
  options->config.shapes = feeds->data;
  options->config.shape_count = feeds->count;
  return open_session(call, model, options);
}

static const char **names_of(onnx_context *ctx, const onnx_feed *ports, size_t count) {
  const char **names = onnx_alloc(ctx, count, sizeof *names);
  for (size_t i = 0; names && i < count; i++) names[i] = ports[i].name;
  return names;
}

const onnx_array **run_session(onnx_context *ctx, onnx_session *session, const feed_list *feeds,
                               const onnx_feed *fetches, size_t count) {
  const char **names = names_of(ctx, fetches, count);
  const onnx_array **results = onnx_alloc(ctx, count, sizeof *results);
  onnx_status status;
  if (results &&
      onnx_session_run(session, feeds->data, feeds->count, names, count, results, &status))
    onnx_fail(ctx, status.code, "%s", status.message);
  return onnx_failed(ctx) ? NULL : results;
}

/* ---- Inputs and outputs ---- */

static void read_input(onnx_context *ctx, const char *text, const onnx_feed *inputs, size_t count,
                       feed_list *feeds) {
  const char *equals = access(text, F_OK) ? strchr(text, '=') : NULL;
  const char *name = count == 1 ? inputs->name : "", *own;
  for (size_t i = 0, size; i < count; i++) /* a name may hold = too */
    if (!strncmp(text, inputs[i].name, size = strlen(inputs[i].name)) && text[size] == '=')
      equals = text + size;
  text_buffer given = {0};
  if (equals)
    append_string(ctx, &given, (onnx_string){text, (size_t)(equals - text)}),
        name = contents(&given).data;
  const onnx_feed *input = find_feed(inputs, count, name);
  onnx_array *value =
      read_value(ctx, equals ? equals + 1 : text, input ? &input->value : NULL, &own);
  if (!*name) input = find_feed(inputs, count, name = own);
  if (!*name)
    onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "say which input %s is for: --input NAME=FILE", text);
  if (value && input && value->type == ONNX_DOUBLE && input->value.type == ONNX_FLOAT &&
      value->kind == ONNX_IS_TENSOR) {
    void *floats = onnx_alloc(ctx, onnx_array_bytes(value), 1);
    if (floats)
      onnx_convert(ONNX_FLOAT, floats, ONNX_DOUBLE, value->data, (size_t)onnx_array_count(value));
    value->data = floats;
    value->type = ONNX_FLOAT;
    notice("input '%s' is converted from float64 to float32", name);
  }
  set_feed(ctx, feeds, name, value);
}

static void gather_feeds(const invocation *call, const onnx_model *model,
                         const onnx_session *session, feed_list *feeds) {
  size_t count;
  const onnx_feed *inputs = onnx_session_inputs(session, &count);
  const char *text = option(call, "--data");
  if (text) read_data_set(call->ctx, model, text, "input", inputs, count, feeds);
  for (size_t i = 0; (text = next_option(call, "--input", &i)) != NULL;)
    read_input(call->ctx, text, inputs, count, feeds);
  if (!option(call, "--data") && !option(call, "--input") &&
      add_random_feeds(call, session, feeds, 1) && !onnx_failed(call->ctx))
    notice("no inputs are given, so it runs on seeded random ones; an open size is 1 unless "
           "--input-shape sets it");
}

/* A .npy file is named after its output, as far as that is safe and distinct. */
static const char *output_path(onnx_context *ctx, const char *folder, const char *name,
                               size_t index, int as_pb, onnx_map *used) {
  text_buffer path = {0};
  append_string(ctx, &path, onnx_text(folder));
  append(ctx, &path, as_pb ? "/output_%zu" : "/", index);
  for (size_t i = 0; !as_pb && name[i] && i < 100; i++) {
    int is_plain =
        strchr("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", name[i]) ||
        (i && strchr(".-", name[i]));
    append(ctx, &path, "%c", is_plain ? name[i] : '_');
  }
  while (onnx_map_get(used, contents(&path)) && !onnx_failed(ctx))
    append(ctx, &path, "_%zu", index);
  void **slot = onnx_map_put(ctx, used, contents(&path));
  if (slot) *slot = used;
  append(ctx, &path, as_pb ? ".pb" : ".npy");
  return contents(&path).data;
}

static void write_outputs(const invocation *call, const feed_list *fetches,
                          const onnx_array **results, int as_pb) {
  onnx_context *ctx = call->ctx;
  const char *folder = option(call, "--output-dir");
  onnx_string *files = onnx_alloc(ctx, fetches->count, sizeof *files);
  onnx_map used = {0};
  text_buffer path = {0};
  for (size_t i = 0; files && i < fetches->count; i++)
    files[i] =
        as_pb ? encode_pb(ctx, fetches->data[i].name, results[i], fetches->data[i].value.optional)
              : encode_npy(ctx, results[i]);
  for (const char *at = folder; *at && !onnx_failed(ctx); at++) {
    append(ctx, &path, "%c", *at);
    if ((at[1] == '/' || !at[1]) && mkdir(contents(&path).data, 0777) && errno != EEXIST && !at[1])
      onnx_fail(ctx, ONNX_ERROR_IO, "cannot make the folder %s: %s", folder, strerror(errno));
  }
  const char **paths = onnx_alloc(ctx, fetches->count, sizeof *paths);
  for (size_t i = 0; paths && i < fetches->count; i++) { /* before any is written */
    struct stat facts;
    paths[i] = output_path(ctx, folder, fetches->data[i].name, i, as_pb, &used);
    if (!stat(paths[i], &facts) && S_ISDIR(facts.st_mode))
      onnx_fail(ctx, ONNX_ERROR_IO, "cannot write %s: it is a folder", paths[i]);
  }
  for (size_t i = 0; files && paths && i < fetches->count; i++) {
    if (onnx_write_file(ctx, paths[i], files[i].data, files[i].size)) return;
    put_text(stdout, onnx_text(paths[i]), FOR_TERMINAL);
    puts("");
  }
}

/* ---- Timing ---- */

typedef struct {
  const onnx_node *node;
  double time;
  size_t calls;
} timing;

typedef struct {
  onnx_context *ctx;
  onnx_map by_node, by_type;
  ONNX_LIST(timing *) open; /* a node's time leaves out that of its bodies */
  double since;
} profile;

static timing *timing_for(profile *p, onnx_map *map, onnx_string key, const onnx_node *node) {
  timing *found = onnx_map_get(map, key),
         *made = found ? NULL : onnx_alloc(p->ctx, 1, sizeof *made);
  if (!made) return found;
  made->node = node;
  void **slot = onnx_map_put(
      p->ctx, map,
      map == &p->by_node ? (onnx_string){(const char *)&made->node, sizeof node} : key);
  return slot ? *slot = made : NULL;
}

static void observe(void *user, const onnx_node *node, int done) {
  profile *p = user;
  if (p->open.count) p->open.data[p->open.count - 1]->time += milliseconds() - p->since;
  timing *own =
      done ? NULL
           : timing_for(p, &p->by_node, (onnx_string){(const char *)&node, sizeof node}, node);
  if (own && onnx_reserve(p->ctx, &p->open, 1, sizeof own)) p->open.data[p->open.count++] = own;
  p->open.count -= done && p->open.count;
  p->since = milliseconds();
}

static int slowest_first(const void *a, const void *b) {
  const timing *x = ((const onnx_map_item *)a)->value, *y = ((const onnx_map_item *)b)->value;
  return (x->time < y->time) - (x->time > y->time);
}

static void show_profile(profile *p, double runs) {
  double total = 0;
  for (size_t i = 0; i < p->by_node.items.count; i++) {
    const timing *own = p->by_node.items.data[i].value;
    timing *sum = timing_for(p, &p->by_type, own->node->op_type, own->node);
    if (sum) sum->time += own->time, sum->calls++, total += own->time;
  }
  for (int nodes = 0; nodes < 2 && total > 0; nodes++) {
    onnx_map *map = nodes ? &p->by_node : &p->by_type;
    qsort(map->items.data, map->items.count, sizeof *map->items.data, slowest_first);
    printf("\n%-24s %10s %6s  %s\n", nodes ? "Slowest nodes" : "Operator", "ms a run", "Share",
           nodes ? "Name" : "Nodes");
    for (size_t i = 0; i < map->items.count && (!nodes || i < 10); i++) {
      const timing *row = map->items.data[i].value;
      printf("  ");
      put_padded(stdout, row->node->op_type, 22);
      printf(" %10.3f %5.1f%%  ", row->time / runs, 100 * row->time / total);
      if (nodes)
        put_text(stdout, row->node->name.size ? row->node->name : row->node->output.data[0],
                 FOR_TERMINAL);
      else
        printf("%zu", row->calls);
      puts("");
    }
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Runs `repeat` times. The first run prepares the weights, so with more it is not counted. */
static const onnx_array **run_timed(const invocation *call, onnx_session *session,
                                    const feed_list *feeds, const feed_list *fetches, double *times,
                                    size_t repeat, profile *p) {
  const onnx_array **results = NULL;
  for (size_t i = 0; times && i < repeat && !onnx_failed(call->ctx); i++) {
    for (size_t k = 0; i == 1 && k < p->by_node.items.count; k++)
      ((timing *)p->by_node.items.data[k].value)->time = 0;
    double start = milliseconds();
    results = run_session(call->ctx, session, feeds, fetches->data, fetches->count);
    times[i] = milliseconds() - start;
  }
  return results;
}

int command_run(const invocation *call) {
  onnx_context *ctx = call->ctx;
  const char *format = option(call, "--format"), *text;
  long long threads = count_option(call, "--threads", 1, 256),
            repeat = count_option(call, "--repeat", 1, 10000000);
  long long iterations = count_option(call, "--max-iterations", 0, INT64_MAX);
  feed_list feeds = {0}, fetches = {0}, shapes = {0};
  profile p = {.ctx = ctx};
  if (threads < 0 || repeat < 0 || iterations < 0 || !parse_shapes(call, &shapes))
    return EXIT_USAGE;
  if (format && strcmp(format, "npy") != 0 && strcmp(format, "pb") != 0)
    return usage_error(call, "--format is npy or pb, not '%s'", format);
  if (format && !option(call, "--output-dir"))
    return usage_error(call, "--format needs --output-dir");
  onnx_session_options options = {
      .config = {.user = &p,
                 .max_iterations = (uint64_t)iterations,
                 .parallel_for = parallel_for,
                 .threads = (size_t)threads,
                 .observe = option(call, "--profile") ? observe : NULL}};
  double start = milliseconds(), *times = onnx_alloc(ctx, (size_t)repeat, sizeof *times);
  const onnx_model *model = open_model(call, call->words[0], NEEDS_GRAPH | NEEDS_WEIGHTS);
  onnx_session *session = open_for_feeds(call, model, &options, &feeds, gather_feeds);
  double opening = milliseconds() - start;
  size_t count;
  const onnx_feed *outputs = onnx_session_outputs(session, &count), *declared;
  start_threads(ctx, (size_t)threads);
  for (size_t i = 0; (text = next_option(call, "--output", &i)) != NULL;)
    set_feed(ctx, &fetches, text,
             (declared = find_feed(outputs, count, text)) != NULL ? &declared->value
                                                                  : &(onnx_array){0});
  for (size_t i = 0; !option(call, "--output") && i < count &&
                     onnx_reserve(ctx, &fetches, 1, sizeof *outputs) && fetches.data;
       i++)
    fetches.data[fetches.count++] = outputs[i];
  const onnx_array **results =
      run_timed(call, session, &feeds, &fetches, times, (size_t)repeat, &p);
  if (results && option(call, "--output-dir"))
    write_outputs(call, &fetches, results, format && *format == 'p');
  for (size_t i = 0; results && !option(call, "--output-dir") && i < fetches.count; i++) {
    put_text(stdout, onnx_text(fetches.data[i].name), FOR_TERMINAL);
    printf(": ");
    print_value(stdout, results[i]);
    puts("");
  }
  if (results && option(call, "--repeat")) {
    double first = times[0];
    qsort(times, (size_t)repeat, sizeof *times, ascending);
    printf("Latency of %lld runs: min %.3f ms, median %.3f ms, max %.3f ms; opening %.3f ms, first "
           "run %.3f ms\n",
           repeat, times[0], times[repeat / 2], times[repeat - 1], opening, first);
  }
  if (results) show_profile(&p, repeat > 1 ? (double)repeat - 1 : 1);
  onnx_session_close(session);
  return EXIT_OK;
}
