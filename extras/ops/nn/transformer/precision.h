/* Computing in float what the specification states in float16 or bfloat16. Not public. */
#ifndef ONNXC_OPS_PRECISION_H
#define ONNXC_OPS_PRECISION_H

#include "../../runtime/family.h"

static inline int onnxi_is_half_precision(int32_t type) {
  return type == ONNX_FLOAT16 || type == ONNX_BFLOAT16;
}

/* These round to the nearest float16 or bfloat16. For any other type they change nothing. */
ONNX_LINKAGE void onnxi_round_row_to(int32_t type, float *row, size_t count);
ONNX_LINKAGE float onnxi_rounded_to(int32_t type, float value);

/* Returns the type in the attribute softmax_precision. It refuses one that is not a float of 16
 * bits or more. Without the attribute, and after a refusal, it returns `otherwise`. */
ONNX_LINKAGE int32_t onnxi_softmax_precision(onnx_call *call, int32_t otherwise);

#endif
