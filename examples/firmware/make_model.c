/* On the host: stands in for an exporter. It writes stripes.onnx, a quantized network that scores
 * the horizontal and the vertical edges in an image. */
#include "onnx.h"

static void add(onnx_context *ctx, onnx_graph *graph, const char *op_type,
                const char *const *inputs, size_t input_count, const char *output) {
  onnx_add_node(ctx, graph, onnx_make_node(ctx, op_type, inputs, input_count, ONNX_NAMES(output)));
}

static void add_scalar(onnx_context *ctx, onnx_graph *graph, const char *name, float value) {
  onnx_add_initializer(ctx, graph,
                       onnx_make_tensor(ctx, name, ONNX_FLOAT, NULL, 0, ONNX_FLOAT, &value, 1));
}

int main(void) {
  static const int8_t sobel[] = {1, 2, 1, 0, 0, 0, -1, -2, -1, 1, 0, -1, 2, 0, -2, 1, 0, -1};
  onnx_context *ctx = onnx_create(NULL);
  onnx_graph *graph = onnx_make_graph(ctx, "stripes", ONNX_NONE, ONNX_NONE, ONNX_NONE);
  onnx_add_input(ctx, graph,
                 onnx_make_tensor_value_info(ctx, "image", ONNX_UINT8, ONNX_INTS(1, 1, 16, 16)));
  onnx_add_output(ctx, graph,
                  onnx_make_tensor_value_info(ctx, "scores", ONNX_UINT8, ONNX_INTS(1, 2, 1, 1)));
  onnx_add_initializer(ctx, graph,
                       onnx_make_tensor(ctx, "sobel", ONNX_INT8, ONNX_INTS(2, 1, 3, 3), ONNX_INT8,
                                        sobel, sizeof sobel));
  add_scalar(ctx, graph, "scale", 1.0F / 255);
  add_scalar(ctx, graph, "weight_scale", 0.25F);

  add(ctx, graph, "DequantizeLinear", ONNX_NAMES("image", "scale"), "pixels");
  add(ctx, graph, "DequantizeLinear", ONNX_NAMES("sobel", "weight_scale"), "filters");
  add(ctx, graph, "Conv", ONNX_NAMES("pixels", "filters"), "gradients");
  add(ctx, graph, "Relu", ONNX_NAMES("gradients"), "rising");
  add(ctx, graph, "QuantizeLinear", ONNX_NAMES("rising", "scale"), "rising_quantized");
  add(ctx, graph, "DequantizeLinear", ONNX_NAMES("rising_quantized", "scale"), "edges");
  add(ctx, graph, "GlobalAveragePool", ONNX_NAMES("edges"), "means");
  add(ctx, graph, "QuantizeLinear", ONNX_NAMES("means", "scale"), "scores");

  int failed = onnx_save_model(ctx, onnx_make_model(ctx, graph, 13), "stripes.onnx");
  if (failed) (void)fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return failed;
}
