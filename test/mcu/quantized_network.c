/* On the host: saves a small int8 network in QDQ form, with seeded weights. It has a dense, a
 * depthwise and a pointwise convolution, a residual, two pools and a classifier. */
#include "onnx_files.h"

#include <math.h>

enum { MAX_WEIGHTS = 4096, MAX_NAME = 16, ACTIVATION_ZERO_POINT = -20 };
#define ACTIVATION_SCALE 0.05F

typedef struct {
  onnx_context *ctx;
  onnx_graph *graph;
  unsigned name_count;
  uint32_t seed;
} network;

static const char *new_name(network *net) {
  char *name = onnx_alloc(net->ctx, MAX_NAME, 1);
  if (!name) return "";
  (void)snprintf(name, MAX_NAME, "value%u", net->name_count++);
  return name;
}

/* Each of these adds to the graph, and returns the name of the new value. */

static const char *constant(network *net, int32_t type, const float *values, const int64_t *dims,
                            size_t rank) {
  size_t count = 1;
  for (size_t i = 0; i < rank; i++) count *= (size_t)dims[i];
  const char *name = new_name(net);
  onnx_tensor *tensor =
      onnx_make_tensor(net->ctx, name, type, dims, rank, ONNX_FLOAT, values, count);
  onnx_add_initializer(net->ctx, net->graph, tensor);
  return name;
}

static const char *apply(network *net, const char *op_type, const char *const *inputs,
                         size_t count) {
  const char *name = new_name(net);
  onnx_add_node(net->ctx, net->graph,
                onnx_make_node(net->ctx, op_type, inputs, count, ONNX_NAMES(name)));
  return name;
}

static const char *convert(network *net, const char *op_type, const char *x, float scale,
                           float zero_point) {
  const char *scale_name = constant(net, ONNX_FLOAT, &scale, NULL, 0);
  const char *zero_point_name = constant(net, ONNX_INT8, &zero_point, NULL, 0);
  return apply(net, op_type, ONNX_NAMES(x, scale_name, zero_point_name));
}

static const char *quantized(network *net, const char *x) {
  x = convert(net, "QuantizeLinear", x, ACTIVATION_SCALE, ACTIVATION_ZERO_POINT);
  return convert(net, "DequantizeLinear", x, ACTIVATION_SCALE, ACTIVATION_ZERO_POINT);
}

/* The scale keeps the spread of the activations about the same from layer to layer. */
static const char *weights(network *net, const int64_t *dims, size_t rank) {
  float values[MAX_WEIGHTS];
  for (size_t i = 0; i < MAX_WEIGHTS; i++) {
    net->seed = net->seed * 1664525U + 1013904223U;
    values[i] = (float)((net->seed >> 16) % 255) - 127;
  }
  float fan_in = 1;
  for (size_t i = 1; i < rank; i++) fan_in *= (float)dims[i];
  const char *integers = constant(net, ONNX_INT8, values, dims, rank);
  return convert(net, "DequantizeLinear", integers, 0.02F / sqrtf(fan_in), 0);
}

static onnx_node *last_node(const network *net) {
  if (onnx_failed(net->ctx)) return NULL;
  return net->graph->node.data[net->graph->node.count - 1];
}

static const char *convolve(network *net, const char *x, const char *filters, int64_t pad,
                            int64_t groups) {
  x = apply(net, "Conv", ONNX_NAMES(x, filters));
  onnx_set_ints(net->ctx, last_node(net), "pads", ONNX_INTS(pad, pad, pad, pad));
  onnx_set_int(net->ctx, last_node(net), "group", groups);
  return quantized(net, apply(net, "Relu", ONNX_NAMES(x)));
}

static const char *layers(network *net, const char *x) {
  x = convolve(net, quantized(net, x), weights(net, ONNX_INTS(14, 3, 3, 3)), 0, 1);
  x = apply(net, "MaxPool", ONNX_NAMES(x));
  onnx_set_ints(net->ctx, last_node(net), "kernel_shape", ONNX_INTS(2, 2));
  onnx_set_ints(net->ctx, last_node(net), "strides", ONNX_INTS(2, 2));
  const char *shortcut = quantized(net, x);
  x = convolve(net, shortcut, weights(net, ONNX_INTS(14, 1, 5, 5)), 2, 14);
  x = convolve(net, x, weights(net, ONNX_INTS(14, 14, 1, 1)), 0, 1);
  x = quantized(net, apply(net, "Add", ONNX_NAMES(x, shortcut)));
  x = convolve(net, x, weights(net, ONNX_INTS(22, 14, 3, 3)), 1, 1);
  x = quantized(net, apply(net, "GlobalAveragePool", ONNX_NAMES(x)));
  x = quantized(net, apply(net, "Flatten", ONNX_NAMES(x)));
  x = apply(net, "Gemm", ONNX_NAMES(x, weights(net, ONNX_INTS(7, 22))));
  onnx_set_int(net->ctx, last_node(net), "transB", 1);
  return quantized(net, x);
}

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  network net = {ctx, onnx_make_graph(ctx, "network", ONNX_NONE, ONNX_NONE, ONNX_NONE), 0, 1};
  onnx_add_input(ctx, net.graph,
                 onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(1, 3, 28, 20)));
  const char *y = layers(&net, "x");
  onnx_add_output(ctx, net.graph, onnx_make_tensor_value_info(ctx, y, ONNX_FLOAT, ONNX_INTS(1, 7)));

  enum { INPUT_COUNT = 3 * 28 * 20 };
  float pixels[INPUT_COUNT];
  for (size_t i = 0; i < INPUT_COUNT; i++) pixels[i] = (float)(i * i % 37) / 12 - 1.5F;
  onnx_tensor *x = onnx_make_tensor(ctx, "x", ONNX_FLOAT, ONNX_INTS(1, 3, 28, 20), ONNX_FLOAT,
                                    pixels, INPUT_COUNT);
  onnx_string input;
  int failed = onnx_save_model(ctx, onnx_make_model(ctx, net.graph, 13), "model.onnx") ||
               onnx_encode(ctx, ONNX_TENSOR(x), &input) ||
               onnx_write_file(ctx, "test_data_set_0/input_0.pb", input.data, input.size);
  if (failed) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return failed;
}
