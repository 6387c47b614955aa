/* Sets of data types: which group a type belongs to. */
#include "type_sets.h"

/* Returns the group for a width among those of one class, of which `packed` is the first. */
static onnxi_type_set group_of_width(onnxi_type_set packed, int bits) {
  switch (bits) {
  case 8: return packed << 1;
  case 16: return packed << 2;
  case 32: return packed << 3;
  case 64: return packed << 4;
  default: return bits < 8 ? packed : 0;
  }
}

static onnxi_type_set group_of_type(int32_t type) {
  if (type == ONNX_FLOAT8E8M0) return ONNXI_TAKES_EXPONENT;
  int bits = onnx_data_type_bits(type);
  switch (onnx_data_type_class(type)) {
  case ONNX_CLASS_SIGNED: return group_of_width(ONNXI_TAKES_PACKED_INT, bits);
  case ONNX_CLASS_UNSIGNED: return group_of_width(ONNXI_TAKES_PACKED_UINT, bits);
  case ONNX_CLASS_FLOAT: return group_of_width(ONNXI_TAKES_PACKED_FLOAT, bits);
  case ONNX_CLASS_BOOL: return ONNXI_TAKES_BOOL;
  case ONNX_CLASS_STRING: return ONNXI_TAKES_STRING;
  case ONNX_CLASS_COMPLEX: return ONNXI_TAKES_COMPLEX;
  default: return 0;
  }
}

int onnxi_type_is_among(int32_t type, onnxi_type_set types) {
  return (group_of_type(type) & types) != 0;
}

int onnxi_takes_type(onnx_call *call, int32_t type, onnxi_type_set types) {
  if (!type || onnxi_type_is_among(type, types)) return 1;
  onnx_refuse(call, "it does not take %s", onnx_data_type_name(type));
  return 0;
}
