/* The shapes that a body would give, without running it. Not public. */
#ifndef ONNXC_SESSION_BODY_SHAPES_H
#define ONNXC_SESSION_BODY_SHAPES_H

#include "program.h"

/* Serves as `infer_body` for a call of the instruction `owner`. */
ONNX_LINKAGE void onnxi_infer_body_shapes(onnx_call *call, const onnxi_instruction *owner,
                                          const onnx_graph *graph, const onnx_array *const *inputs,
                                          const onnx_array **outputs);

#endif
