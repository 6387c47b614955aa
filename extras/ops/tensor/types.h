/* Questions about data types, for operators that take or make tensors of many. Not public. */
#ifndef ONNXC_OPS_TENSOR_TYPES_H
#define ONNXC_OPS_TENSOR_TYPES_H

#include "../runtime/family.h"

/* Whether the elements of a known type are real numbers, and not strings or complex numbers. */
ONNX_LINKAGE int onnxi_holds_reals(int32_t type);
/* Whether an attribute's value names an integer type of 8 bits or more, or a floating-point type of
 * 16 bits or more. These are the numbers that operators such as EyeLike can make. */
ONNX_LINKAGE int onnxi_names_common_number(int64_t type);

/* A type of whole bytes that holds every value of `type`. */
ONNX_LINKAGE int32_t onnxi_unpacked_type(int32_t type);
/* The one of float, double, int64 and uint64 that holds every value of a type of real numbers. */
ONNX_LINKAGE int32_t onnxi_widened_type(int32_t type);
/* An element that is zero, or the empty string. */
ONNX_LINKAGE const void *onnxi_zero_of(int32_t type);

#endif
