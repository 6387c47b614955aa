/* What the files of this folder share with each other alone. This header is private. */
#ifndef ONNXC_OPS_RUNTIME_H
#define ONNXC_OPS_RUNTIME_H

#include "driver.h"

/* Turns an integer into a size. One that would be mistaken for a symbol becomes unknown. */
static inline onnx_size onnxi_size_of_number(int64_t value) {
  return ONNXI_IS_NUMBER(value) ? value : ONNX_UNKNOWN;
}

/* These are the types that cannot be converted to a real number. */
static inline int onnxi_is_string_or_complex(int32_t type) {
  return type == ONNX_STRING || type == ONNX_COMPLEX64 || type == ONNX_COMPLEX128;
}

/* ---- memory.c. Those that allocate return null once the call has failed ---- */

ONNX_LINKAGE void *onnxi_call_memory(onnx_call *call, size_t count, size_t size,
                                     onnxi_lifetime lifetime);
/* Allocates `size` bytes for an array's data or its items. */
ONNX_LINKAGE void *onnxi_array_storage(onnx_call *call, onnx_array *array, size_t size);
/* Returns whether the shape is known and free of negative sizes, and fails the call if it is too
 * large. `role` is "input" or "output". */
ONNX_LINKAGE int onnxi_validate_extent(onnx_call *call, const onnx_array *array, const char *role);

#endif
