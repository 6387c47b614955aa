/* Checking, inference and the passes take any model, and leave a valid one valid. */
#include "fuzz.h"
#include "onnx_simplify.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const onnx_simplify_options options = {.inference.max_nodes = FUZZ_MAX_NODES};
  onnx_context *ctx = fuzz_context();
  onnx_model *model = fuzz_model(ctx, data, size);
  int valid = model && !onnx_check_model(ctx, model);
  onnx_string rest = onnx_unknown(model), function;
  /* The checker does not hold a function's nodes against a call; after inlining it does. */
  int has_functions = onnx_next_bytes(&rest, 25, &function);
  if (model) onnx_check_shapes(ctx, model, &options.inference);
  for (int stage = 0; model && stage < 3; stage++) {
    static const char *const stages[] = {"inference", "optimizing", "simplifying"};
    if (stage == 0) onnx_infer_shapes(ctx, model, &options.inference);
    if (stage == 1) onnx_optimize(ctx, model, NULL, NULL);
    if (stage == 2) onnx_simplify(ctx, model, &options, NULL);
    ENSURE(!onnx_failed(ctx), onnx_message(ctx));
    int code = valid && !(stage == 2 && has_functions) ? onnx_check_model(ctx, model) : ONNX_OK;
    if (code) (void)fprintf(stderr, "after %s\n", stages[stage]);
    ENSURE(code != ONNX_ERROR_INVALID, onnx_message(ctx));
    onnx_string bytes;
    onnx_encode(ctx, ONNX_MODEL(model), &bytes);
    onnx_reset(ctx);
    model = fuzz_model(ctx, data, size);
  }
  onnx_destroy(ctx);
  return 0;
}
