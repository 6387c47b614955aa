/* optimize_core IN OUT: the four files alone, as the command would add its extras. */
#include "onnx.h"

int main(int argc, char **argv) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  int failed = argc != 3 || onnx_load_model(ctx, argv[1], &model) ||
               onnx_optimize(ctx, model, NULL, NULL) || onnx_save_model(ctx, model, argv[2]);
  if (failed) fprintf(stderr, "optimize_core IN OUT: %s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return failed;
}
