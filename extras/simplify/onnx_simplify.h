/* The passes that infer shapes or evaluate operators, and one call that runs them with the core's.
 * SPDX-License-Identifier: MIT */
#ifndef ONNXC_SIMPLIFY_H
#define ONNXC_SIMPLIFY_H

#include "onnx_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct onnx_input_shape {
  const char *name;
  const int64_t *dims;
  size_t rank;
} onnx_input_shape;

/* Zero is the default. */
typedef struct onnx_simplify_options {
  onnx_optimize_options passes; /* chosen among the core's, these and your own; `infer` is unused */
  onnx_infer_options inference; /* your operators' rules; max_nodes also bounds inlining */
  const onnx_input_shape *shapes; /* inputs to fix; a shape that contradicts the model is refused */
  size_t shape_count;
  size_t max_growth; /* the bytes that folding one node may add; the default is 16 KiB */
} onnx_simplify_options;

/* Operation. As onnx_optimize, with these passes too, and with sizes inferred from the inputs in
 * place of those declared. `options` and `report` may be null. */
ONNX_LINKAGE int onnx_simplify(onnx_context *ctx, onnx_model *model,
                               const onnx_simplify_options *options, onnx_report *report);

/* The passes that it adds, then null. Outside onnx_simplify they fail. */
ONNX_LINKAGE const onnx_pass *onnx_simplify_pass_at(size_t index);

#ifdef __cplusplus
}
#endif
#endif
