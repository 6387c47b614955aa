/* On the host: saves a small network and an input for it, for when no real model is at hand. */
#include "onnx_files.h"

static onnx_tensor *pattern(onnx_context *ctx, const char *name, const int64_t *dims, size_t rank) {
  float values[1024];
  size_t count = 1;
  for (size_t i = 0; i < rank; i++) count *= (size_t)dims[i];
  for (size_t i = 0; i < count; i++) values[i] = (float)(i * 7 % 13) / 13 - 0.4F;
  return onnx_make_tensor(ctx, name, ONNX_FLOAT, dims, rank, ONNX_FLOAT, values, count);
}

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_node *conv = onnx_make_node(ctx, "Conv", ONNX_NAMES("x", "w"), ONNX_NAMES("c"));
  onnx_node *relu = onnx_make_node(ctx, "Relu", ONNX_NAMES("c"), ONNX_NAMES("r"));
  onnx_node *flatten = onnx_make_node(ctx, "Flatten", ONNX_NAMES("r"), ONNX_NAMES("f"));
  onnx_node *dense = onnx_make_node(ctx, "MatMul", ONNX_NAMES("f", "v"), ONNX_NAMES("y"));
  onnx_graph *graph =
      onnx_make_graph(ctx, "network", ONNX_NODES(conv, relu, flatten, dense), ONNX_NONE, ONNX_NONE);
  onnx_add_input(ctx, graph,
                 onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(1, 1, 8, 8)));
  onnx_add_output(ctx, graph, onnx_make_tensor_value_info(ctx, "y", ONNX_FLOAT, ONNX_INTS(1, 4)));
  onnx_add_initializer(ctx, graph, pattern(ctx, "w", ONNX_INTS(4, 1, 3, 3)));
  onnx_add_initializer(ctx, graph, pattern(ctx, "v", ONNX_INTS(144, 4)));
  onnx_string input;
  int failed = onnx_save_model(ctx, onnx_make_model(ctx, graph, 13), "model.onnx") ||
               onnx_encode(ctx, ONNX_TENSOR(pattern(ctx, "x", ONNX_INTS(1, 1, 8, 8))), &input) ||
               onnx_write_file(ctx, "test_data_set_0/input_0.pb", input.data, input.size);
  if (failed) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return failed;
}
