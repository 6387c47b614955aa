/* What sequences and control flow share: cutting tensors into parts, and joining them. Not public.
 */
#ifndef ONNXC_OPS_SEQUENCE_H
#define ONNXC_OPS_SEQUENCE_H

#include "../runtime/family.h"

/* Copies `part` out of `whole`, or into it, at `start` along an axis. The part has the whole's
 * other sizes, and may lack that axis. */
ONNX_LINKAGE void onnxi_read_part(onnx_call *call, const onnx_array *whole, int32_t axis,
                                  size_t start, onnx_array *part);
ONNX_LINKAGE void onnxi_write_part(onnx_call *call, onnx_array *whole, int32_t axis, size_t start,
                                   const onnx_array *part);
/* Whether `count` parts are in proportion to the tensor; an empty one could ask for billions. */
ONNX_LINKAGE int onnxi_may_cut(onnx_call *call, const onnx_array *whole, int64_t count);
/* Each edits a shape, unless its rank is unknown. */
ONNX_LINKAGE void onnxi_remove_axis(onnx_array *shape, int32_t axis);
ONNX_LINKAGE void onnxi_insert_axis(onnx_call *call, onnx_array *shape, int32_t axis,
                                    onnx_size size);

/* Whether an input is there and may be of this kind; refuses it if not. */
ONNX_LINKAGE int onnxi_has_kind(onnx_call *call, size_t index, int kind);
/* The element of an integer or bool tensor that has just one: a number, a symbol or unknown. */
ONNX_LINKAGE onnx_size onnxi_sole_element(const onnx_array *array);
/* Keeps the type and the shape, and drops what is known of the contents. */
ONNX_LINKAGE void onnxi_forget_contents(onnx_array *array);
/* What holds for each item of a sequence. */
ONNX_LINKAGE onnx_array onnxi_any_item(const onnx_array *sequence);

#endif
