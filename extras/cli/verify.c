/* onnxc optimize --verify: runs the model as it was and as it has become, and compares. */
#include "values.h"

/* Made-up inputs have the first of these open sizes that the original can run. */
static const int64_t open_sizes[] = {32, 1, 224};

static const onnx_array **run_original(const invocation *call, const onnx_model *model,
                                       onnx_session *session, feed_list *feeds) {
  size_t input_count, count;
  const onnx_feed *inputs = onnx_session_inputs(session, &input_count),
                  *outputs = onnx_session_outputs(session, &count);
  const char *folder = option(call, "--data");
  const onnx_array **results = NULL;
  if (folder) read_data_set(call->ctx, model, folder, "input", inputs, input_count, feeds);
  if (folder || !session) return run_session(call->ctx, session, feeds, outputs, count);
  for (size_t i = 0; !results && i < sizeof open_sizes / sizeof *open_sizes; i++) {
    onnx_clear(call->ctx);
    feeds->count = 0;
    add_random_feeds(call, session, feeds, open_sizes[i]);
    results = run_session(call->ctx, session, feeds, outputs, count);
  }
  return results;
}

double verify(const invocation *call, onnx_model *original, const onnx_model *optimized) {
  onnx_context *ctx = call->ctx;
  onnx_session_options options = {0};
  tolerance within = {1e-4, 1e-5, 5 * share_for(original), 0};
  feed_list feeds = {0};
  size_t count, input_count, same_count;
  onnx_session *before = open_session(call, original, &options);
  const onnx_array **expected = run_original(call, original, before, &feeds);
  if (!expected)
    onnx_locate(ctx, "nothing is written, as --verify cannot run the model%s: ",
                before && !option(call, "--data") ? " on made-up inputs (try --data)" : "");
  onnx_session *after = open_session(call, optimized, &options);
  const onnx_feed *outputs = onnx_session_outputs(after, &count),
                  *inputs = onnx_session_inputs(after, &input_count);
  const onnx_feed *old_inputs = onnx_session_inputs(before, &same_count);
  for (size_t i = 0; i < feeds.count && same_count == input_count;
       i++) { /* they may have been renamed */
    const onnx_feed *old = find_feed(old_inputs, same_count, feeds.data[i].name);
    if (old) feeds.data[i].name = inputs[old - old_inputs].name;
  }
  const onnx_array **results = run_session(ctx, after, &feeds, outputs, count);
  for (size_t i = 0; expected && results && i < count && !onnx_failed(ctx); i++) {
    compare_values(ctx, results[i], expected[i], &within);
    if (onnx_failed(ctx)) onnx_locate(ctx, "output '%s': ", outputs[i].name);
  }
  if (expected && onnx_failed(ctx))
    onnx_locate(ctx, "nothing is written, as --verify found a difference: ");
  onnx_session_close(before);
  onnx_session_close(after);
  return within.largest_difference;
}
