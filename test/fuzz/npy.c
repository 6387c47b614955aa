/* What reads as a .npy file is written as one that reads the same. */
#include "../../extras/cli/values.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  onnx_context *ctx = fuzz_context();
  const onnx_array *array = decode_npy(ctx, (onnx_string){(const char *)data, size});
  onnx_string bytes = array ? encode_npy(ctx, array) : onnx_text(NULL);
  if (!onnx_failed(ctx)) {
    const onnx_array *again = decode_npy(ctx, bytes);
    ENSURE(again, onnx_message(ctx));
    const onnx_tensor *first = onnx_tensor_from_array(ctx, NULL, array);
    ENSURE(onnx_equal(ctx, ONNX_TENSOR(first), onnx_tensor_from_array(ctx, NULL, again)),
           onnx_message(ctx));
  }
  onnx_destroy(ctx);
  return 0;
}
