/* Rewrites no node yet. */
#include "compiler.h"

void onnxi_expand_quantized_operators(onnx_context *ctx, onnx_model *model) {
  (void)ctx;
  (void)model;
}
