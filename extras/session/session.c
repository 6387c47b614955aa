/* The session's front: choosing a factory, listing inputs and outputs, and reporting. */
#include "program.h"

struct onnx_session {
  onnx_context *ctx;
  const onnx_factory *factory;
  void *state;
  onnx_feed *inputs, *outputs;
  size_t input_count, output_count;
};

int onnxi_report_status(onnx_status *status, int code, const char *message) {
  if (!status) return code;
  status->code = code;
  onnxi_format(status->message, sizeof status->message, "%s", code ? message : "");
  return code;
}

/* Describes the values of a list, but for those that `weights` names. */
static onnx_feed *list_ports(onnx_context *ctx, const onnx_value_infos *list,
                             const onnx_tensors *weights, size_t *count) {
  size_t mark = onnx_begin(ctx);
  onnx_map skipped;
  memset(&skipped, 0, sizeof skipped);
  for (size_t i = 0; weights && i < weights->count; i++) {
    void **place = onnx_map_put(ctx, &skipped, weights->data[i]->name);
    if (place) *place = ctx;
  }
  size_t most = 0;
  for (size_t i = 0; i < list->count; i++) most += !onnx_map_get(&skipped, list->data[i]->name);
  onnx_feed *ports = (onnx_feed *)onnx_alloc(ctx, most, sizeof *ports);
  for (size_t i = 0; ports && i < list->count; i++) {
    onnx_string name = list->data[i]->name;
    char *text = onnx_map_get(&skipped, name) ? NULL : (char *)onnx_alloc(ctx, name.size + 1, 1);
    if (!text) continue;
    ports[*count].name = name.size ? (const char *)memcpy(text, name.data, name.size) : text;
    onnxi_array_of_type(ctx, &ports[(*count)++].value, &list->data[i]->type);
  }
  return onnx_end(ctx, mark) ? NULL : ports;
}

onnx_session *onnx_session_create_with(const onnx_factory *factory, const onnx_model *model,
                                       const onnx_session_options *options, onnx_status *status) {
  onnx_session_options defaults;
  memset(&defaults, 0, sizeof defaults);
  if (!options) options = &defaults;
  const onnx_session_config *config = &options->config;
  onnx_options memory = {config->buffer,   config->buffer_size, config->allocate,
                         config->user,     config->max_memory,  0,
                         config->max_depth};
  onnx_context *ctx = onnx_create(&memory);
  onnx_session *session = (onnx_session *)onnx_alloc(ctx, 1, sizeof *session);
#ifndef ONNX_NO_DEFAULTS
  if (!model) model = onnx_default_model();
#endif
  onnx_model *empty = model ? NULL : (onnx_model *)onnx_alloc(ctx, 1, sizeof *empty);
  if (empty) empty->graph = (onnx_graph *)onnx_alloc(ctx, 1, sizeof(onnx_graph)), model = empty;
  if (model && !model->graph) onnx_fail(ctx, ONNX_ERROR_INVALID, "the model has no graph");
  if (session && model && model->graph) {
    session->ctx = ctx;
    session->factory = factory;
    session->inputs =
        list_ports(ctx, &model->graph->input, &model->graph->initializer, &session->input_count);
    if (session->inputs)
      session->outputs = list_ports(ctx, &model->graph->output, NULL, &session->output_count);
    if (session->outputs)
      session->state = factory->create(ctx, model, options);
    else
      onnx_fail(ctx, ONNX_ERROR_MEMORY, "out of memory");
  }
  int code = onnx_failed(ctx);
  if (code == ONNX_ERROR_MEMORY && config->buffer)
    onnx_locate(ctx, "the buffer of %zu bytes is too small: ", config->buffer_size);
  if (!onnxi_report_status(status, code,
                           ctx || !config->buffer ? onnx_message(ctx) : "the buffer is too small"))
    return session;
  if (session && session->state && factory->close) factory->close(session->state);
  onnx_destroy(ctx);
  return NULL;
}

onnx_session *onnx_session_create(const onnx_model *model, const onnx_session_options *options,
                                  onnx_status *status) {
  onnx_session_options chosen;
  const onnx_factory *taker = NULL;
  char all[150] = "", message[sizeof(onnx_status)];
  size_t takers = 0;
  memset(&chosen, 0, sizeof chosen);
  if (options) chosen = *options;
  if (!chosen.target || !*chosen.target) chosen.target = "cpu";
  if (!chosen.config.built_in) chosen.config.built_in = onnx_operator_at;
  for (size_t i = 0, size = 0; i < 2 + chosen.config.factory_count; i++) {
    const onnx_factory *factory = i > 1 ? chosen.config.factories[i - 2]
                                  : i   ? onnx_static_factory()
                                        : onnx_cpu_factory();
    size += onnxi_format(all + size, sizeof all - size, "%s%s", i ? ", " : "", factory->target);
    if (factory->accepts ? factory->accepts(chosen.target)
                         : !strcmp(factory->target, chosen.target))
      taker = factory, takers++;
  }
  if (takers == 1) return onnx_session_create_with(taker, model, &chosen, status);
  onnxi_format(message, sizeof message, "%s factory accepts the target '%.*s'; the targets are: %s",
               takers ? "more than one" : "no", ONNX_FORMAT(onnx_text(chosen.target)), all);
  onnxi_report_status(status, ONNX_ERROR_ARGUMENT, message);
  return NULL;
}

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
  if (session) {
    size_t mark = onnx_begin(session->ctx);
    session->factory->run(session->ctx, session->state, feeds, feed_count, fetches, fetch_count,
                          results);
    code = onnx_end(session->ctx, mark);
  }
  for (size_t i = 0; code && i < fetch_count; i++) results[i] = NULL;
  return onnxi_report_status(status, code,
                             session ? onnx_message(session->ctx) : "the session is null");
}

const onnx_feed *onnx_session_inputs(const onnx_session *session, size_t *count) {
  if (count) *count = session ? session->input_count : 0;
  return session ? session->inputs : NULL;
}

const onnx_feed *onnx_session_outputs(const onnx_session *session, size_t *count) {
  if (count) *count = session ? session->output_count : 0;
  return session ? session->outputs : NULL;
}
