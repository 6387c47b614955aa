/* Linked into the unit tests with --wrap=parse_model, this saves each model that they build to
 * ../models, and its first initializer to ../arrays, as seeds for the fuzzers. */
#include "../../extras/cli/values.h"

onnx_model *real_parse_model(onnx_context *ctx, const char *text) __asm__("__real_parse_model");
onnx_model *saving_parse_model(onnx_context *ctx, const char *text) __asm__("__wrap_parse_model");

static void save(const char *folder, uint32_t hash, onnx_string bytes) {
  char path[40];
  (void)snprintf(path, sizeof path, "../%s/%08x", folder, (unsigned)hash);
  FILE *file = bytes.size && bytes.size < 8192 ? fopen(path, "wb") : NULL;
  if (file) (void)fwrite(bytes.data, 1, bytes.size, file), (void)fclose(file);
}

onnx_model *saving_parse_model(onnx_context *ctx, const char *text) {
  onnx_context *own = onnx_create(NULL);
  onnx_model *model = real_parse_model(own, text);
  onnx_graph *graph = model ? model->graph : NULL;
  onnx_string bytes;
  uint32_t hash = 0;
  for (const char *at = text; *at; at++) hash = hash * 31 + (uint8_t)*at;
  /* Most tests of an operator declare no output. */
  const onnx_node *last = graph && graph->node.count && !graph->output.count
                              ? graph->node.data[graph->node.count - 1]
                              : NULL;
  for (size_t i = 0; last && i < last->output.count; i++) {
    onnx_value_info *output = last->output.data[i].size ? onnx_alloc(own, 1, sizeof *output) : NULL;
    if (output) output->name = last->output.data[i], onnx_add_output(own, graph, output);
  }
  if (last) onnx_infer_shapes(own, model, NULL);
  if (graph && !onnx_encode(own, ONNX_MODEL(model), &bytes)) save("models", hash, bytes);
  const onnx_array *array = graph && graph->initializer.count
                                ? onnx_array_from_tensor(own, graph->initializer.data[0])
                                : NULL;
  if (array) save("arrays", hash, encode_npy(own, array));
  onnx_destroy(own);
  return real_parse_model(ctx, text);
}
