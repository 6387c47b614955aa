/* Questions about data types, answered from their classes and widths. */
#include "types.h"

int onnxi_holds_reals(int32_t type) {
  int type_class = onnx_data_type_class(type);
  return type_class != ONNX_CLASS_STRING && type_class != ONNX_CLASS_COMPLEX;
}

int onnxi_names_common_number(int64_t type) {
  if (type < 0 || type > ONNX_NEWEST_DATA_TYPE) return 0;
  int bits = onnx_data_type_bits((int32_t)type);
  switch (onnx_data_type_class((int32_t)type)) {
  case ONNX_CLASS_FLOAT: return bits >= 16;
  case ONNX_CLASS_SIGNED:
  case ONNX_CLASS_UNSIGNED: return bits >= 8;
  default: return 0;
  }
}

int32_t onnxi_unpacked_type(int32_t type) {
  int bits = onnx_data_type_bits(type);
  int is_packed = bits > 0 && bits < 8;
  if (!is_packed) return type;
  if (onnx_is_float(type)) return ONNX_FLOAT;
  return ONNX_INT8;
}

int32_t onnxi_widened_type(int32_t type) {
  if (type == ONNX_DOUBLE || type == ONNX_UINT64) return type;
  if (onnx_is_float(type)) return ONNX_FLOAT;
  return ONNX_INT64;
}

const void *onnxi_zero_of(int32_t type) {
  static const onnx_string empty = {"", 0};
  static const double complex_zero[2] = {0, 0};
  if (type == ONNX_STRING) return &empty;
  return complex_zero;
}
