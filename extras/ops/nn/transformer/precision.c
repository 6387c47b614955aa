/* Rounding between the steps of an operator, and the attribute softmax_precision. */
#include "precision.h"

enum { ROUNDING_CHUNK = 64 };

void onnxi_round_row_to(int32_t type, float *row, size_t count) {
  if (!onnxi_is_half_precision(type)) return;
  uint16_t halves[ROUNDING_CHUNK];
  for (size_t done = 0; done < count; done += ROUNDING_CHUNK) {
    size_t length = onnxi_min_size(count - done, ROUNDING_CHUNK);
    onnx_convert(type, halves, ONNX_FLOAT, row + done, length);
    onnx_convert(ONNX_FLOAT, row + done, type, halves, length);
  }
}

float onnxi_rounded_to(int32_t type, float value) {
  onnxi_round_row_to(type, &value, 1);
  return value;
}

int32_t onnxi_softmax_precision(onnx_call *call, int32_t otherwise) {
  if (!onnx_find_attribute(NODE(call), "softmax_precision")) return otherwise;
  int64_t type = onnx_get_int(NODE(call), "softmax_precision", 0);
  if (type == ONNX_FLOAT || type == ONNX_DOUBLE || type == ONNX_FLOAT16 || type == ONNX_BFLOAT16)
    return (int32_t)type;
  onnx_refuse(call, "softmax_precision must be float, double, float16 or bfloat16");
  return otherwise;
}
