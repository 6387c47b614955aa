#ifdef HEADER
#define ONNX_IMPLEMENTATION
#include HEADER
#else
#include "onnx.h"
#endif

onnx_model *negation(onnx_context *ctx);
onnx_model *negation(onnx_context *ctx) {
  onnx_node *copy = onnx_make_node(ctx, "Identity", ONNX_NAMES("x"), ONNX_NAMES("t"));
  onnx_node *negate = onnx_make_node(ctx, "Neg", ONNX_NAMES("t"), ONNX_NAMES("y"));
  onnx_value_info *x = onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(1));
  onnx_value_info *y = onnx_make_tensor_value_info(ctx, "y", ONNX_FLOAT, ONNX_INTS(1));
  return onnx_make_model(
      ctx, onnx_make_graph(ctx, "g", ONNX_NODES(copy, negate), ONNX_INFOS(x), ONNX_INFOS(y)), 17);
}
