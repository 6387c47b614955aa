/* What the elementwise operators share, Cast and quantization included. Not public.
 *
 * Common operators have loops for float. All else goes a chunk at a time through double or int64 on
 * the stack, so it needs no workspace, and may work in place. */
#ifndef ONNXC_OPS_ELEMENTWISE_H
#define ONNXC_OPS_ELEMENTWISE_H

#include "../kernels/unary.h"
#include "../runtime/family.h"
#include "type_sets.h"

/* ---- For rules ---- */

/* Returns whether anything may be known of the array's elements. */
static inline int onnxi_has_elements(const onnx_array *array) {
  return array->sizes || array->data;
}

/* During inference, returns an element of a small integer or bool tensor, as far as it is known. */
ONNX_LINKAGE onnx_size onnxi_known_element(const onnx_array *array, size_t index);
/* Returns a result of that type as a size. It is unknown if it does not fit the type, or would be
 * taken for a symbol. */
ONNX_LINKAGE onnx_size onnxi_fitting_size(int32_t type, int64_t value);

/* ---- For kernels ---- */

/* This many elements of any type fill whole bytes. */
enum { ONNXI_CHUNK = 16 };

typedef union {
  double reals[ONNXI_CHUNK];
  uint64_t integers[ONNXI_CHUNK]; /* Signed ones are in two's complement, so that they wrap. */
} onnxi_chunk;

/* Returns the bit that marks a negative element of this type once it is widened, or 0 for an
 * unsigned integer. */
static inline uint64_t onnxi_sign_bit(int32_t type) {
  return onnxi_type_is_among(type, ONNXI_TAKES_UNSIGNED) ? 0 : ONNXI_SIGN_BIT;
}

/* These are onnx_convert from or to an array's elements, with faster loops for common pairs of
 * types. In a packed type, element `first` must start a byte. */
ONNX_LINKAGE void onnxi_load_elements(int32_t type, void *to, const onnx_array *from, size_t first,
                                      size_t count);
ONNX_LINKAGE void onnxi_store_elements(const onnx_array *to, size_t first, int32_t type,
                                       const void *from, size_t count);
/* Stores doubles. Without `saturate`, those beyond a float8's range become infinite or NaN. */
ONNX_LINKAGE void onnxi_store_reals(const onnx_array *to, size_t first, const double *from,
                                    size_t count, int saturate);

/* Runs `task` over the elements below `count`. If there are many, each thread gets a range. */
typedef void (*onnxi_elements_task)(void *job, size_t first, size_t end);
ONNX_LINKAGE void onnxi_split_elements(onnx_call *call, size_t count, onnxi_elements_task task,
                                       void *job);

#endif
