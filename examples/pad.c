/* Builds a model of one Pad node, prints it, checks it and saves it as pad.onnx.
 *
 *     cc -std=c99 -I. examples/pad.c onnx.c wire.c passes.c */
#include "onnx.h"

int main(void) {
  onnx_context *ctx = onnx_create(NULL);

  onnx_value_info *x = onnx_make_tensor_value_info(ctx, "X", ONNX_FLOAT, ONNX_INTS(1, 2));
  onnx_value_info *y = onnx_make_tensor_value_info(ctx, "Y", ONNX_FLOAT, ONNX_INTS(1, 4));

  onnx_node *pad = onnx_make_node(ctx, "Pad", ONNX_NAMES("X"), ONNX_NAMES("Y"));
  onnx_set_string(ctx, pad, "mode", "constant");
  onnx_set_float(ctx, pad, "value", 1.5F);
  onnx_set_ints(ctx, pad, "pads", ONNX_INTS(0, 1, 0, 1));

  onnx_graph *graph =
      onnx_make_graph(ctx, "test-model", ONNX_NODES(pad), ONNX_INFOS(x), ONNX_INFOS(y));
  onnx_model *model = onnx_make_model(ctx, graph, 10);
  onnx_set_producer(ctx, model, "onnx_example", NULL);

  /* If a builder has failed, the first operation returns that failure. */
  int error = onnx_print(ctx, ONNX_MODEL(model), stdout);
  if (!error) error = onnx_check_model(ctx, model);
  if (!error) error = onnx_save_model(ctx, model, "pad.onnx");
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
