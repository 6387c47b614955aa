/* What sequences and control flow share: cutting tensors into parts, joining them, and asking what
 * is known of a value. This header is private. */
#ifndef ONNXC_OPS_CONTROL_VALUES_H
#define ONNXC_OPS_CONTROL_VALUES_H

#include "../runtime/family.h"

/* ---- Parts of tensors ---- */

/* These copy `part` out of `whole`, or into it, at `start` along an axis. The part has the whole's
 * other sizes, and may lack that axis. */
ONNX_LINKAGE void onnxi_read_part(onnx_call *call, const onnx_array *whole, int32_t axis,
                                  size_t start, onnx_array *part);
ONNX_LINKAGE void onnxi_write_part(onnx_call *call, onnx_array *whole, int32_t axis, size_t start,
                                   const onnx_array *part);
/* Returns whether a kernel may go on to cut a tensor into `count` parts. The number is limited for
 * an empty tensor, which could ask for billions. */
ONNX_LINKAGE int onnxi_may_cut(onnx_call *call, const onnx_array *whole, int64_t count);
/* These edit a shape, unless its rank is unknown. */
ONNX_LINKAGE void onnxi_remove_axis(onnx_array *shape, int32_t axis);
ONNX_LINKAGE void onnxi_insert_axis(onnx_call *call, onnx_array *shape, int32_t axis,
                                    onnx_size size);

/* ---- What is known of values ---- */

/* Returns whether an input is present and may be of this kind, and refuses it if not. */
ONNX_LINKAGE int onnxi_has_kind(onnx_call *call, size_t index, int kind);
/* Returns the element of an integer or bool tensor that has just one. It may be a symbol, or
 * unknown. */
ONNX_LINKAGE onnx_size onnxi_sole_element(const onnx_array *array);
/* Keeps the type and the shape, and drops what is known of the contents. */
ONNX_LINKAGE void onnxi_forget_contents(onnx_array *array);
/* Returns what holds for every item of a sequence. */
ONNX_LINKAGE onnx_array onnxi_any_item(const onnx_array *sequence);

#endif
