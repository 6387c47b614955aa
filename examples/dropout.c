/* Builds a model with two Dropouts, and removes only the one whose ratio is 0. Pad and Concat lack
 * required attributes: the checker objects, and the optimizer works all the same. Saves
 * dropout.onnx and dropout_optimized.onnx.
 *
 *     cc -std=c99 -I. examples/dropout.c onnx.c wire.c passes.c */
#include "onnx.h"

static onnx_model *build(onnx_context *ctx) {
  onnx_value_info *x = onnx_make_tensor_value_info(ctx, "X", ONNX_FLOAT, ONNX_INTS(1, 2));
  onnx_value_info *y = onnx_make_tensor_value_info(ctx, "Y", ONNX_FLOAT, ONNX_INTS(1, 4));

  onnx_node *pad = onnx_make_node(ctx, "Pad", ONNX_NAMES("X"), ONNX_NAMES("pad_out"));
  onnx_set_string(ctx, pad, "mode", "constant");
  onnx_set_float(ctx, pad, "value", 1.5F);
  onnx_node *none =
      onnx_make_node(ctx, "Dropout", ONNX_NAMES("pad_out"), ONNX_NAMES("dropout_00_out"));
  onnx_set_float(ctx, none, "ratio", 0);
  onnx_node *half =
      onnx_make_node(ctx, "Dropout", ONNX_NAMES("pad_out"), ONNX_NAMES("dropout_05_out"));
  onnx_set_float(ctx, half, "ratio", 0.5F);
  onnx_node *concat = onnx_make_node(ctx, "Concat", ONNX_NAMES("dropout_00_out", "dropout_05_out"),
                                     ONNX_NAMES("Y"));

  onnx_graph *graph = onnx_make_graph(ctx, "test-model", ONNX_NODES(pad, none, half, concat),
                                      ONNX_INFOS(x), ONNX_INFOS(y));
  onnx_model *model = onnx_make_model(ctx, graph, 10);
  onnx_set_producer(ctx, model, "onnx_example", NULL);
  return model;
}

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model = build(ctx);
  if (onnx_check_model(ctx, model)) fprintf(stderr, "The checker says: %s\n", onnx_message(ctx));

  /* The pass is given by pointer and not by name, so no other pass gets linked. */
  const onnx_pass *pass = onnx_pass_eliminate_nop_dropout();
  int error = onnx_save_model(ctx, model, "dropout.onnx");
  if (!error) error = onnx_run_passes(ctx, model, &pass, 1, NULL);
  if (!error) error = onnx_print(ctx, ONNX_MODEL(model), stdout);
  if (!error) error = onnx_save_model(ctx, model, "dropout_optimized.onnx");
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
