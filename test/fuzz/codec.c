/* What decodes also encodes, to bytes that decode to the same model. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static FILE *sink;
  onnx_context *ctx = fuzz_context();
  onnx_model *model, *again;
  onnx_string bytes, bytes_again;
  size_t needed;
  if (!sink) sink = fopen("/dev/null", "w");
  if (!onnx_decode_model(ctx, data, size, &model)) {
    ENSURE(!onnx_encode(ctx, ONNX_MODEL(model), &bytes), onnx_message(ctx));
    ENSURE(!onnx_decode_model(ctx, bytes.data, bytes.size, &again), onnx_message(ctx));
    ENSURE(!onnx_encode(ctx, ONNX_MODEL(again), &bytes_again), onnx_message(ctx));
    ENSURE(onnx_same(bytes, bytes_again), "the second encoding differs");
    ENSURE(onnx_equal(ctx, ONNX_MODEL(model), onnx_copy(ctx, ONNX_MODEL(again))),
           onnx_message(ctx));
    ENSURE(!onnx_decoded_size(ctx, ONNX_KIND_MODEL, data, size, &needed), onnx_message(ctx));
    void *buffer = malloc(needed);
    onnx_context *fixed = onnx_create(&(onnx_options){.buffer = buffer, .buffer_size = needed});
    ENSURE(!onnx_decode_model(fixed, data, size, &again), onnx_message(fixed));
    onnx_destroy(fixed);
    free(buffer);
    onnx_print(ctx, ONNX_MODEL(model), sink);
  }
  onnx_destroy(ctx);
  return 0;
}
