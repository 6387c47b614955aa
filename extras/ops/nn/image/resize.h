/* What Resize shares with the compiler. Not public. */
#ifndef ONNXC_OPS_RESIZE_H
#define ONNXC_OPS_RESIZE_H

#include "../../runtime/family.h"
#include "resample.h"

/* Plans the passes of a node whose shapes and lists are known, but gives their taps no memory.
 * `axes`, to which `params` refers, has ONNX_MAX_RANK elements. Returns 0 if the node is refused.
 */
ONNX_LINKAGE int onnxi_plan_resize(onnx_call *call, onnxi_resample_params *params,
                                   onnxi_resample_axis *axes);

#endif
