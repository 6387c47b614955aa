/* Decodes a model from flash and encodes it again, to the same bytes. */
#include "board.h"
#include "onnx.h"

#include <string.h>

extern const unsigned char model_data[];
extern const size_t model_size;

static int compare(void *done, const void *data, size_t size) {
  *(size_t *)done += size;
  return memcmp(model_data + *(size_t *)done - size, data, size);
}

int firmware(void) {
  static char memory[32768];
  onnx_context *ctx = onnx_create(&(onnx_options){.buffer = memory, .buffer_size = sizeof memory});
  onnx_model *model;
  size_t done = 0;
  if (onnx_decode_model(ctx, model_data, model_size, &model)) return complain("decoding failed");
  report("ram", onnx_peak_memory(ctx));
  if (onnx_write(ctx, ONNX_MODEL(model), compare, &done) || done != model_size)
    return complain("the bytes differ");
  return 0;
}
