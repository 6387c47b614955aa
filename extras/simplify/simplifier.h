/* What the passes of extras/simplify share. Not public. */
#ifndef ONNXC_SIMPLIFIER_H
#define ONNXC_SIMPLIFIER_H

#include "../ops/infer/inference.h"
#include "onnx_simplify.h"

typedef struct {
  onnxi_inference inference; /* first, so that its callbacks find the rest */
  onnx_model *model;
  onnx_map bodies; /* graphs' addresses to what was last inferred of their values */
  size_t max_growth;
} onnxi_simplifier;

#define SIMPLIFIER(rw) ((onnxi_simplifier *)(rw)->infer_state)

/* clang-format off */
#define SIMPLIFY_PASSES(X) \
  X(inline_functions) X(eliminate_if_with_const_cond) X(eliminate_shape_op) \
  X(eliminate_shape_gather) X(eliminate_slice_after_shape) X(fold_constants) \
  X(eliminate_stale_shape) X(eliminate_same_shape) X(eliminate_equal_shapes) \
  X(fuse_concat_into_reshape) X(fuse_transpose_into_matmul) \
  X(fuse_reshape_chain) X(fuse_consecutive_slices) X(fuse_transposes_across_elementwise) \
  X(rewrite_where) X(fuse_affine_into_gemm) X(fuse_affine_into_bn) X(fuse_scale_before_conv) \
  X(fuse_consecutive_scales) X(fuse_layer_normalization) X(fuse_gelu) X(fuse_hard_sigmoid) \
  X(fuse_hard_swish) X(fuse_qkv) X(replace_einsum_with_matmul) X(rename_input_output) \
  X(set_unique_name_for_nodes)
/* clang-format on */
SIMPLIFY_PASSES(ONNX_DECLARE_PASS)

#define SIMPLIFY_PASS_OF(name, op_types, function, opt_in, description)                            \
  static int guarded_##name(onnx_rewriter *rw, onnx_step *step) {                                  \
    return onnxi_is_simplifying(rw) && function(rw, step);                                         \
  }                                                                                                \
  const onnx_pass *onnx_pass_##name(void) {                                                        \
    static const onnx_pass pass = {#name, description, op_types, guarded_##name, NULL, opt_in};    \
    return &pass;                                                                                  \
  }
#define SIMPLIFY_PASS(name, op_types, opt_in, description)                                         \
  static int name(onnx_rewriter *rw, onnx_step *step);                                             \
  SIMPLIFY_PASS_OF(name, op_types, name, opt_in, description)                                      \
  static int name(onnx_rewriter *rw, onnx_step *step)

/* simplify.c. Fails unless the passes were started by onnx_simplify. */
ONNX_LINKAGE int onnxi_is_simplifying(onnx_rewriter *rw);
/* What inference knows of a value; never null. */
ONNX_LINKAGE const onnx_array *onnxi_known(onnx_rewriter *rw, const onnx_value *value);
/* A node with these inputs and no outputs, to commit; and the same inserted, giving its result. */
ONNX_LINKAGE onnx_node *onnxi_node_of(onnx_rewriter *rw, const char *op_type,
                                      const onnx_string *inputs, size_t count);
ONNX_LINKAGE onnx_string onnxi_insert_result(onnx_rewriter *rw, onnx_step *step, onnx_node *node,
                                             onnx_string hint);
ONNX_LINKAGE onnx_string onnxi_add_ints(onnx_rewriter *rw, const onnx_step *step,
                                        const int64_t *values, int64_t count, const char *hint);
/* Whether a value's name is bound: it is a graph's output, or stands in bytes. */
ONNX_LINKAGE int onnxi_is_exposed(onnx_rewriter *rw, const onnx_value *value);
/* Replaces values that are computed together. Those that may refuse go first, and a refusal ends
 * it, so that the old and the new computation do not both stay. */
ONNX_LINKAGE int onnxi_replace_together(onnx_rewriter *rw, onnx_value *const *values,
                                        onnx_value *const *by, size_t count);
/* Whether a weight may be copied with changes: it is small, or has no other reader; and if it is
 * external, memory allows it. */
ONNX_LINKAGE int onnxi_may_rewrite_weight(onnx_rewriter *rw, const onnx_value *weight);

/* fold.c. Runs one node of the default domain on constants. Returns 0, with no failure but for lack
 * of memory, if it cannot or if the results take more than `limit` bytes. */
ONNX_LINKAGE int onnxi_evaluate(onnx_rewriter *rw, const onnx_step *step,
                                const onnx_tensor *const *inputs, onnx_tensor **outputs,
                                size_t limit);

/* inline.c and names.c: changes to a whole model, after the passes. They return how many. */
ONNX_LINKAGE void onnxi_drop_unused_functions(onnx_context *ctx, onnx_model *model);
ONNX_LINKAGE size_t onnxi_rename_interface(onnx_context *ctx, onnx_model *model);
ONNX_LINKAGE size_t onnxi_name_nodes(onnx_context *ctx, onnx_graph *graph);

/* names.c. Whether all names in a graph can be changed: none stands in bytes, as that of a sparse
 * tensor does. */
ONNX_LINKAGE int onnxi_is_renamable(const onnx_graph *graph);
/* Renames values in a graph and those within it. A name that is defined there becomes
 * what `rename` gives, which for an inner graph is asked with a depth above 0; one that is not is
 * looked up in `outer`, a table of onnx_string, and else stays. */
typedef onnx_string (*onnxi_renamer)(void *user, onnx_string name, int depth);
ONNX_LINKAGE void onnxi_rename_values(onnx_context *ctx, onnx_graph *graph, const onnx_map *outer,
                                      onnxi_renamer rename, void *user);

#endif
