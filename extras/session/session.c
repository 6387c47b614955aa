/* The public functions of a session: choosing a factory, listing inputs and outputs, passing runs
 * on to the factory, and reporting failures. */
#include "program.h"

enum { SESSION_CPU_FACTORY, SESSION_STATIC_FACTORY, SESSION_BUILT_IN_FACTORIES };

struct onnx_session {
  onnx_context *ctx;
  const onnx_factory *factory;
  void *state; /* the factory's own */
  onnx_feed *inputs;
  onnx_feed *outputs;
  size_t input_count;
  size_t output_count;
};

int onnxi_report_status(onnx_status *status, int code, const char *message) {
  if (!status) return code;
  if (code == ONNX_OK) message = "";
  status->code = code;
  onnxi_format(status->message, sizeof status->message, "%s", message);
  return code;
}

/* ---- Creating ---- */

/* Gives a feed the declared type and shape, and a copy of the name that ends in NUL. */
static void describe_as_feed(onnx_context *ctx, onnx_feed *feed, const onnx_value_info *info) {
  char *name = (char *)onnx_alloc(ctx, info->name.size + 1, 1);
  if (!name) return;
  if (info->name.size) memcpy(name, info->name.data, info->name.size);
  feed->name = name;
  onnxi_array_of_type(ctx, &feed->value, &info->type);
}

/* Describes a graph's inputs or outputs, except those among `weights`, which may be null. */
static onnx_feed *list_as_feeds(onnx_context *ctx, const onnx_value_infos *infos,
                                const onnx_tensors *weights, size_t *count) {
  size_t mark = onnx_begin(ctx);
  onnx_map skipped;
  memset(&skipped, 0, sizeof skipped);
  if (weights) {
    for (size_t i = 0; i < weights->count; i++) {
      void **entry = onnx_map_put(ctx, &skipped, weights->data[i]->name);
      if (entry) *entry = weights->data[i];
    }
  }
  for (size_t i = 0; i < infos->count; i++)
    if (!onnx_map_get(&skipped, infos->data[i]->name)) *count += 1;

  onnx_feed *feeds = (onnx_feed *)onnx_alloc(ctx, *count, sizeof *feeds);
  if (feeds) {
    onnx_feed *next = feeds;
    for (size_t i = 0; i < infos->count; i++)
      if (!onnx_map_get(&skipped, infos->data[i]->name))
        describe_as_feed(ctx, next++, infos->data[i]);
  }
  if (onnx_end(ctx, mark) != ONNX_OK) return NULL;
  return feeds;
}

/* What a null model stands for: this thread's default, or else an empty one. */
static const onnx_model *fallback_session_model(onnx_context *ctx) {
#ifndef ONNX_NO_DEFAULTS
  if (onnx_default_model()) return onnx_default_model();
#endif
  onnx_model *empty = (onnx_model *)onnx_alloc(ctx, 1, sizeof *empty);
  if (empty) empty->graph = (onnx_graph *)onnx_alloc(ctx, 1, sizeof(onnx_graph));
  return empty;
}

static void start_session(onnx_session *session, const onnx_model *model,
                          const onnx_session_options *options) {
  onnx_context *ctx = session->ctx;
  if (!model) model = fallback_session_model(ctx);
  if (!model) return;
  const onnx_graph *graph = model->graph;
  if (!graph) {
    onnx_fail(ctx, ONNX_ERROR_INVALID, "the model has no graph");
    return;
  }
  session->inputs = list_as_feeds(ctx, &graph->input, &graph->initializer, &session->input_count);
  if (session->inputs)
    session->outputs = list_as_feeds(ctx, &graph->output, NULL, &session->output_count);
  if (session->outputs)
    session->state = session->factory->create(ctx, model, options);
  else
    onnx_fail(ctx, ONNX_ERROR_MEMORY, "out of memory");
}

static onnx_context *create_session_context(const onnx_session_config *config) {
  onnx_options options;
  memset(&options, 0, sizeof options);
  options.buffer = config->buffer;
  options.buffer_size = config->buffer_size;
  options.allocate = config->allocate;
  options.user = config->user;
  options.max_memory = config->max_memory;
  options.max_depth = config->max_depth;
  return onnx_create(&options);
}

onnx_session *onnx_session_create_with(const onnx_factory *factory, const onnx_model *model,
                                       const onnx_session_options *options, onnx_status *status) {
  onnx_session_options defaults;
  memset(&defaults, 0, sizeof defaults);
  if (!options) options = &defaults;
  const onnx_session_config *config = &options->config;
  onnx_context *ctx = create_session_context(config);
  onnx_session *session = (onnx_session *)onnx_alloc(ctx, 1, sizeof *session);
  if (session) {
    session->ctx = ctx;
    session->factory = factory;
    start_session(session, model, options);
  }

  int code = onnx_failed(ctx);
  if (code == ONNX_ERROR_MEMORY && config->buffer)
    onnx_locate(ctx, "the buffer of %zu bytes is too small: ", config->buffer_size);
  const char *message = onnx_message(ctx);
  if (!ctx && config->buffer) message = "the buffer is too small";
  onnxi_report_status(status, code, message);
  if (code == ONNX_OK) return session;

  if (session && session->state && factory->close) factory->close(session->state);
  onnx_destroy(ctx);
  return NULL;
}

/* ---- Choosing a factory ---- */

/* The built-in factories, then those of the config. */
static const onnx_factory *session_factory_at(const onnx_session_config *config, size_t index) {
  if (index == SESSION_CPU_FACTORY) return onnx_cpu_factory();
  if (index == SESSION_STATIC_FACTORY) return onnx_static_factory();
  return config->factories[index - SESSION_BUILT_IN_FACTORIES];
}

static int factory_accepts(const onnx_factory *factory, const char *target) {
  if (factory->accepts) return factory->accepts(target);
  return strcmp(factory->target, target) == 0;
}

/* The one factory that accepts the target. With none or several, reports that and returns null. */
static const onnx_factory *choose_factory(const onnx_session_options *options,
                                          onnx_status *status) {
  const onnx_factory *chosen = NULL;
  size_t accepting = 0;
  char targets[150];
  size_t size = 0;
  for (size_t i = 0; i < SESSION_BUILT_IN_FACTORIES + options->config.factory_count; i++) {
    const onnx_factory *factory = session_factory_at(&options->config, i);
    const char *separator = i ? ", " : "";
    size += onnxi_format(targets + size, sizeof targets - size, "%s%s", separator, factory->target);
    if (!factory_accepts(factory, options->target)) continue;
    chosen = factory;
    accepting++;
  }
  if (accepting == 1) return chosen;

  char message[sizeof(onnx_status)];
  onnx_string target = onnx_text(options->target);
  onnxi_format(message, sizeof message, "%s factory accepts the target '%.*s'; the targets are: %s",
               accepting ? "more than one" : "no", ONNX_FORMAT(target), targets);
  onnxi_report_status(status, ONNX_ERROR_ARGUMENT, message);
  return NULL;
}

onnx_session *onnx_session_create(const onnx_model *model, const onnx_session_options *options,
                                  onnx_status *status) {
  onnx_session_options chosen;
  memset(&chosen, 0, sizeof chosen);
  if (options) chosen = *options;
  if (!chosen.target || !*chosen.target) chosen.target = "cpu";
  if (!chosen.config.built_in) chosen.config.built_in = onnx_operator_at;
  const onnx_factory *factory = choose_factory(&chosen, status);
  if (!factory) return NULL;
  return onnx_session_create_with(factory, model, &chosen, status);
}

/* ---- Using a session ---- */

void onnx_session_close(onnx_session *session) {
  if (!session) return;
#ifndef ONNX_NO_DEFAULTS
  onnxi_forget_session(session);
#endif
  if (session->factory->close) session->factory->close(session->state);
  onnx_destroy(session->ctx);
}

int onnx_session_run(onnx_session *session, const onnx_feed *feeds, size_t feed_count,
                     const char *const *fetches, size_t fetch_count, const onnx_array **results,
                     onnx_status *status) {
  int code = ONNX_ERROR_ARGUMENT;
  const char *message = "the session is null";
  if (session) {
    onnx_context *ctx = session->ctx;
    size_t mark = onnx_begin(ctx);
    session->factory->run(ctx, session->state, feeds, feed_count, fetches, fetch_count, results);
    code = onnx_end(ctx, mark);
    message = onnx_message(ctx);
  }
  if (code != ONNX_OK)
    for (size_t i = 0; i < fetch_count; i++) results[i] = NULL;
  return onnxi_report_status(status, code, message);
}

const onnx_feed *onnx_session_inputs(const onnx_session *session, size_t *count) {
  if (count) *count = 0;
  if (!session) return NULL;
  if (count) *count = session->input_count;
  return session->inputs;
}

const onnx_feed *onnx_session_outputs(const onnx_session *session, size_t *count) {
  if (count) *count = 0;
  if (!session) return NULL;
  if (count) *count = session->output_count;
  return session->outputs;
}
