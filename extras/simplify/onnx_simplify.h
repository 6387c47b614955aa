/* The passes that infer shapes or evaluate operators, and one call that runs them with the core's.
 * SPDX-License-Identifier: MIT */
#ifndef ONNXC_SIMPLIFY_H
#define ONNXC_SIMPLIFY_H

#include "onnx_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A fixed shape for the input of this name. */
typedef struct onnx_input_shape {
  const char *name;
  const int64_t *dims;
  size_t rank;
} onnx_input_shape;

/* Zero is the default of every field. */
typedef struct onnx_simplify_options {
  /* Chooses among the core's passes, these and your own. Its `infer` is not used. */
  onnx_optimize_options passes;
  /* Has the rules of your own operators. Its `max_nodes` also limits inlining. */
  onnx_infer_options inference;
  /* The inputs to fix. A shape that contradicts the model is refused. */
  const onnx_input_shape *shapes;
  size_t shape_count;
  /* The bytes that folding one node may add to the model. The default is 16 KiB. */
  size_t max_growth;
} onnx_simplify_options;

/* Operation. Works as onnx_optimize does, but has these passes too, and trusts the sizes that it
 * infers from the inputs over those that are declared. `options` and `report` may be null. */
ONNX_LINKAGE int onnx_simplify(onnx_context *ctx, onnx_model *model,
                               const onnx_simplify_options *options, onnx_report *report);

/* The passes that onnx_simplify adds, then null. They fail if anything else runs them. */
ONNX_LINKAGE const onnx_pass *onnx_simplify_pass_at(size_t index);

#ifdef __cplusplus
}
#endif
#endif
