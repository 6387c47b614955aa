/* What the passes of extras/simplify share. Not public. */
#ifndef ONNXC_SIMPLIFIER_H
#define ONNXC_SIMPLIFIER_H

#include "../ops/infer/inference.h"
#include "onnx_simplify.h"

/* The bytes of a large constant that a pass made. They are free once nothing reads the constant. */
typedef struct {
  const onnx_value *value;
  onnx_string bytes;
} onnxi_weight_buffer;

typedef struct {
  onnxi_inference inference; /* It comes first, so that its callbacks can find the rest. */
  onnx_model *model;
  onnx_map bodies; /* from each subgraph's address to what was last inferred of its values */
  size_t max_growth;
  ONNX_LIST(onnxi_weight_buffer) buffers;
  size_t next_buffer; /* where the search for a free one goes on */
  int reuses_buffers; /* It is 0 if the caller has passes, which might share a constant's bytes. */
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
#define DECLARE_SIMPLIFY_PASS(name) ONNX_LINKAGE const onnx_pass *onnxi_pass_##name(void);
SIMPLIFY_PASSES(DECLARE_SIMPLIFY_PASS)

/* SIMPLIFY_PASS_OF defines onnxi_pass_NAME from a function. SIMPLIFY_PASS does so too, and is
 * followed by the body of that function, whose parameters are `rw` and `step`. */
#define SIMPLIFY_PASS_OF(name, op_types, function, opt_in, description)                            \
  static int guarded_##name(onnx_rewriter *rw, onnx_step *step) {                                  \
    if (!onnxi_is_simplifying(rw)) return 0;                                                       \
    return function(rw, step);                                                                     \
  }                                                                                                \
  const onnx_pass *onnxi_pass_##name(void) {                                                       \
    static const onnx_pass pass = {#name,  description,          op_types, guarded_##name, NULL,   \
                                   opt_in, onnx_knows_attributes};                                 \
    return &pass;                                                                                  \
  }
#define SIMPLIFY_PASS(name, op_types, opt_in, description)                                         \
  static int name(onnx_rewriter *rw, onnx_step *step);                                             \
  SIMPLIFY_PASS_OF(name, op_types, name, opt_in, description)                                      \
  static int name(onnx_rewriter *rw, onnx_step *step)

/* Before this opset, Add and its like broadcast only on request, and by other rules. */
enum { ONNXI_NUMPY_BROADCAST_OPSET = 7 };

/* ---- simplify.c ---- */

/* Fails, and returns 0, unless the passes were started by onnx_simplify. */
ONNX_LINKAGE int onnxi_is_simplifying(onnx_rewriter *rw);

/* ---- facts.c: what inference knows ---- */

/* What is known of a value. Never null. */
ONNX_LINKAGE const onnx_array *onnxi_known(onnx_rewriter *rw, const onnx_value *value);
/* The optimizer's `infer` callback, and the inference's `record` callback. */
ONNX_LINKAGE void onnxi_infer_step(onnx_rewriter *rw, onnx_step *step);
ONNX_LINKAGE void onnxi_record_body(onnxi_inference *inference, const onnx_graph *graph,
                                    const onnxi_facts *facts);
/* What inference found to hold for a body's value in all iterations, or null. */
ONNX_LINKAGE const onnx_array *onnxi_known_in_body(onnx_rewriter *rw, const onnx_value *value);

/* ---- disputes.c ---- */

/* Whether making `value` this constant would let the reference infer a size that is disputed. */
ONNX_LINKAGE int onnxi_reveals_dispute(onnx_rewriter *rw, const onnx_value *value,
                                       const onnx_tensor *constant);

/* ---- declarations.c ---- */

/* Removes each value_info that contradicts an output of its graph, and returns how many. */
ONNX_LINKAGE size_t onnxi_drop_contradicting_infos(onnx_context *ctx, onnx_graph *graph);

/* ---- buffers.c: using the memory of removed constants again ---- */

/* Builder. Does as onnx_tensor_from_array, but in a free buffer if there is one. */
ONNX_LINKAGE onnx_tensor *onnxi_tensor_in_free_buffer(onnx_rewriter *rw, const onnx_array *array);
/* Notes a constant that was made from such a tensor. Accepts null. */
ONNX_LINKAGE void onnxi_note_buffer(onnx_rewriter *rw, const onnx_value *value);
/* Keeps the constants of subgraphs from being freed, for the sake of a clone that shares them. */
ONNX_LINKAGE void onnxi_keep_buffers_of_bodies(onnx_rewriter *rw);

/* ---- input_shapes.c ---- */

/* Gives the inputs the shapes of the options. After a refusal the inputs are as they were. */
ONNX_LINKAGE void onnxi_fix_input_shapes(onnx_context *ctx, onnx_model *model,
                                         const onnx_simplify_options *options);

/* ---- rewriting.c: questions and edits that several passes need ---- */

/* The row of a step's operator, whose flags say what kind it is; null unless it is standard. */
ONNX_LINKAGE const onnx_operator *onnxi_operator_of_step(const onnx_step *step);
ONNX_LINKAGE int onnxi_has_input(const onnx_step *step, size_t index);
/* Whether a value is a single constant near `wanted`, whose rank does not broadcast `x`. */
ONNX_LINKAGE int onnxi_is_scalar_near(onnx_rewriter *rw, const onnx_value *value, double wanted,
                                      const onnx_value *x);
/* Whether a value's name cannot change: it is a graph's output, or stands in undecoded bytes. */
ONNX_LINKAGE int onnxi_is_exposed(onnx_rewriter *rw, const onnx_value *value);
/* Whether a weight may be copied with changes. It must be small or have no other reader, and if it
 * is external there must be memory for it. */
ONNX_LINKAGE int onnxi_may_rewrite_weight(onnx_rewriter *rw, const onnx_value *weight);

/* Builder. A node with these inputs and no outputs, to commit or to insert. */
ONNX_LINKAGE onnx_node *onnxi_node_of(onnx_rewriter *rw, const char *op_type,
                                      const onnx_string *inputs, size_t count);
/* Builder. Inserts such a node before `step`, and returns the fresh name of its one result. */
ONNX_LINKAGE onnx_string onnxi_insert_result(onnx_rewriter *rw, onnx_step *step, onnx_node *node,
                                             onnx_string hint);
/* Builder. Adds a constant vector of int64, and returns its fresh name. */
ONNX_LINKAGE onnx_string onnxi_add_ints(onnx_rewriter *rw, const onnx_step *step,
                                        const int64_t *values, int64_t count, const char *hint);
/* Replaces values that are computed together, and returns whether any was replaced. Those whose
 * replacement may be refused go first, and a refusal ends it, so that the old and the new
 * computation do not both stay. */
ONNX_LINKAGE int onnxi_replace_together(onnx_rewriter *rw, onnx_value *const *values,
                                        onnx_value *const *by, size_t count);

/* ---- evaluate.c ---- */

/* Runs one node of the default domain on constants. Returns 0 if it cannot, or if the results take
 * more than `limit` bytes. That is a failure of the context only if memory ran out. */
ONNX_LINKAGE int onnxi_evaluate(onnx_rewriter *rw, const onnx_step *step,
                                const onnx_tensor *const *tensors, onnx_tensor **results,
                                size_t limit);
/* The same for a node of the newest opset that is in no graph, without a limit. */
ONNX_LINKAGE int onnxi_evaluate_node(onnx_rewriter *rw, onnx_node *node,
                                     const onnx_tensor *const *tensors, onnx_tensor **results);

/* ---- transposes.c ---- */

/* Reads the permutation of a Transpose of this rank. Returns 0 if it has no valid one. */
ONNX_LINKAGE int onnxi_read_permutation(const onnx_step *transpose, int32_t rank, int64_t *perm);

/* ---- inline.c and names.c: changes to a whole model, before or after the passes ---- */

/* Inlines the calls of functions ahead of the other passes, and adds the changes to `early`, which
 * has a row for each of ONNXI_EARLY_PASS_COUNT passes. It refuses an expansion past the limits. */
enum { ONNXI_EARLY_PASS_COUNT = 3 };
ONNX_LINKAGE void onnxi_inline_early(onnxi_simplifier *simplifier,
                                     const onnx_optimize_options *options, onnx_pass_report *early);
ONNX_LINKAGE void onnxi_drop_unused_functions(onnx_context *ctx, onnx_model *model);
/* Each returns the number of names that it changed. */
ONNX_LINKAGE size_t onnxi_rename_interface(onnx_context *ctx, onnx_model *model);
ONNX_LINKAGE size_t onnxi_name_nodes(onnx_context *ctx, onnx_graph *graph);

/* ---- renaming.c ---- */

/* Whether all names in a graph can be changed. One that stands in undecoded bytes, as that of a
 * sparse tensor does, cannot. */
ONNX_LINKAGE int onnxi_is_renamable(const onnx_graph *graph);
/* Gives the new name of a value. `depth` is 0 in the outermost graph that is being renamed. */
typedef onnx_string (*onnxi_renamer)(void *user, onnx_string name, int depth);
/* Renames the values of a graph and of the graphs within it. A name that is defined there becomes
 * what `rename` gives. Any other is looked up in `outer`, a map to onnx_string that may be null,
 * and stays if it is not found. */
ONNX_LINKAGE void onnxi_rename_values(onnx_context *ctx, onnx_graph *graph, const onnx_map *outer,
                                      onnxi_renamer rename, void *user);

#endif
