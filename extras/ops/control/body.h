/* What the operators with bodies share: If, Loop, Scan and SequenceMap. This header is private.
 *
 * During inference a rule infers the bodies. In a run it only validates the node, and the kernel
 * runs the bodies and shapes the outputs. Functions that return int give 0 on failure. */
#ifndef ONNXC_OPS_CONTROL_BODY_H
#define ONNXC_OPS_CONTROL_BODY_H

#include "values.h"

/* The arguments and the results of a body. Its inputs are the operator's own, then the carried
 * values, then any slices. Its outputs are the operator's own, then the carried values, then the
 * scan outputs, which are stacked over the iterations. */
typedef struct {
  const onnx_array **inputs;
  const onnx_array **outputs;
  size_t input_count;
  size_t output_count;
  size_t carried_count;
  size_t first_carried_input;
  size_t first_carried_output;
  int owns_carried; /* The initial values are only borrowed. */
} onnxi_body_frame;

/* ---- Frames ---- */

/* These return a list of nulls in workspace. The first has one more null at its end. */
ONNX_LINKAGE const onnx_array **onnxi_new_array_list(onnx_call *call, size_t count);
ONNX_LINKAGE onnx_array **onnxi_new_stack_list(onnx_call *call, size_t count);
/* Releases each array of a list, and leaves null in its place. */
ONNX_LINKAGE void onnxi_release_list(onnx_call *call, const onnx_array **list, size_t count);
/* Starts a frame that carries nothing. It also returns 0 while a session only plans. */
ONNX_LINKAGE int onnxi_open_frame(onnx_call *call, onnxi_body_frame *frame, size_t input_count,
                                  size_t output_count);
ONNX_LINKAGE int onnxi_run_frame(onnx_call *call, const char *attribute, onnxi_body_frame *frame);
/* Returns the graph in the attribute "body", which the rule has validated. */
ONNX_LINKAGE const onnx_graph *onnxi_body_graph(const onnx_call *call);

/* ---- Validating ---- */

/* Refuses a value unless it may be a tensor of `type` with one element. */
ONNX_LINKAGE int onnxi_validate_single(onnx_call *call, const onnx_array *array, int32_t type,
                                       const char *what);
ONNX_LINKAGE int onnxi_validate_scan_output(onnx_call *call, const onnx_array *slice);

/* ---- Inference ---- */

/* This is onnxi_either, except that an empty sequence does not limit the other's items. */
ONNX_LINKAGE void onnxi_widen_value(onnx_call *call, onnx_array *into, const onnx_array *other);
/* Infers the body until what is assumed of the carried values holds for every iteration. */
ONNX_LINKAGE int onnxi_infer_fixed_point(onnx_call *call, onnxi_body_frame *frame);
/* Sets the node's carried outputs: to the body's results if it surely runs, and otherwise to what
 * holds for every iteration. */
ONNX_LINKAGE void onnxi_infer_carried(onnx_call *call, const onnxi_body_frame *frame,
                                      int surely_runs);

/* ---- Carried values in a run ---- */

/* Ends an iteration. Its carried results become the next one's inputs, and the rest is released. */
ONNX_LINKAGE void onnxi_carry_over(onnx_call *call, onnxi_body_frame *frame);
ONNX_LINKAGE void onnxi_release_carried(onnx_call *call, onnxi_body_frame *frame);
/* Makes the carried values the node's first outputs, unless the run failed, and releases them. */
ONNX_LINKAGE void onnxi_output_carried(onnx_call *call, onnxi_body_frame *frame);

/* ---- Scan outputs in a run ---- */

/* Without iterations, scan outputs still need types and shapes, so this puts samples among the
 * frame's outputs. They are as the body declares them or its rules infer them, and open sizes are
 * 0, as in onnxruntime. A body may fail on inputs that were never meant for it, so it is run only
 * if a type is still missing, or if a size is and `needs_sizes` is set. */
ONNX_LINKAGE int onnxi_sample_scan_outputs(onnx_call *call, onnxi_body_frame *frame,
                                           int needs_sizes);
/* Returns a tensor for `length` slices like this one, along an axis that may count from the end. */
ONNX_LINKAGE onnx_array *onnxi_new_stack(onnx_call *call, const onnx_array *slice, int64_t axis,
                                         int64_t length);
/* Copies a slice into a stack. It accepts a null stack. */
ONNX_LINKAGE void onnxi_stack_slice(onnx_call *call, onnx_array *stack, int64_t axis, int64_t index,
                                    const onnx_array *slice);
/* Makes the stacks the outputs from `first` on, unless the run failed, and releases them. */
ONNX_LINKAGE void onnxi_output_stacks(onnx_call *call, size_t first, onnx_array **stacks,
                                      size_t count);

#endif
