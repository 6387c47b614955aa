/* Lists of named values: what a session takes and gives, and what a run is fed. */
#include "data.h"

#include <string.h>

port_list inputs_of(const onnx_session *session) {
  port_list inputs;
  inputs.data = onnx_session_inputs(session, &inputs.count);
  return inputs;
}

port_list outputs_of(const onnx_session *session) {
  port_list outputs;
  outputs.data = onnx_session_outputs(session, &outputs.count);
  return outputs;
}

port_list ports_of(const feed_list *feeds) { return (port_list){feeds->data, feeds->count}; }

const onnx_feed *find_port(port_list ports, const char *name) {
  for (size_t i = 0; i < ports.count; i++) {
    if (strcmp(ports.data[i].name, name) == 0) return &ports.data[i];
  }
  return NULL;
}

void set_feed(onnx_context *ctx, feed_list *feeds, const char *name, const onnx_array *value) {
  if (!onnx_reserve(ctx, feeds, 1, sizeof *feeds->data) || !feeds->data) return;
  const onnx_feed feed = {name, *value};
  const onnx_feed *old = find_port(ports_of(feeds), name);
  if (old) {
    feeds->data[old - feeds->data] = feed;
  } else {
    feeds->data[feeds->count++] = feed;
  }
}
