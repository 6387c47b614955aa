/* What the families of operators share, beyond onnx_ops.h. Not public.
 *
 * A family's file has, for each operator, its rule, its kernel, and an OPERATOR line. A rule first
 * sets the outputs' types, and then as much of their shapes as follows for certain from what is
 * known. It refuses only what is certainly wrong. */
#ifndef ONNXC_OPS_FAMILY_H
#define ONNXC_OPS_FAMILY_H

#include "../onnx_ops.h"

#include "../kernels/kernel.h"
#include "../kernels/matrix.h"
#include "../kernels/simd/isa.h"

/* Flags that only the built-in operators have, beside those of onnx_ops.h. */
enum {
  ONNXI_TAKES_ANY_KIND = 0x100, /* Its inputs may be sequences, maps and optionals too. */
  ONNXI_CLAMPS = 0x200,         /* Its kernel applies a Relu or Clip that was fused into it. */
  ONNXI_HALF_AS_FLOAT =
      0x400, /* A session may run it on float16 by converting to float and back. */
  /* The part that it plays in a network, which a drawing shows as a colour. */
  ONNXI_PRODUCT = 0x800,
  ONNXI_ACTIVATION = 0x1000,
  ONNXI_AGGREGATES = 0x2000
};

/* Defines onnx_op_NAME, and onnxi_rule_NAME, which leaves the kernel unlinked. */
#define OPERATOR_IN(domain, name, rule, kernel, required_inputs, flags, variant)                   \
  const onnx_operator *onnx_op_##name(void) {                                                      \
    static const char op_type[] = #name;                                                           \
    static const onnx_operator row = {domain,          op_type, rule,    kernel,                   \
                                      required_inputs, flags,   variant, NULL};                    \
    return &row;                                                                                   \
  }                                                                                                \
  const onnx_operator *onnxi_rule_##name(void) {                                                   \
    static const char op_type[] = #name;                                                           \
    static const onnx_operator row = {domain,          op_type, rule,    NULL,                     \
                                      required_inputs, flags,   variant, NULL};                    \
    return &row;                                                                                   \
  }
#define OPERATOR(...) OPERATOR_IN("", __VA_ARGS__)
#define ML_OPERATOR(...) OPERATOR_IN("ai.onnx.ml", __VA_ARGS__)
#define TRAINING_OPERATOR(...) OPERATOR_IN("ai.onnx.preview.training", __VA_ARGS__)
#define DECLARE_RULE(name) ONNX_LINKAGE const onnx_operator *onnxi_rule_##name(void);
ONNX_OPERATORS(DECLARE_RULE)

#define NODE(call) onnx_call_node(call)
#define OPSET(call) onnx_call_opset(call)
#define VARIANT(call) (onnx_call_operator(call)->variant)
#define IS_STANDARD(op) onnx_is_default_domain(onnx_text((op)->domain))
#define HAS_IN(call, index) (onnx_in(call, index)->kind != ONNX_IS_NOTHING)
#define HAS_OUT(call, index) (onnx_out(call, index)->kind != ONNX_IS_NOTHING)

/* ---- Sizes (call.c): on numbers they refuse overflow; on symbols they keep what can be kept ----
 */

#define ONNXI_IS_NUMBER(size) ((uint64_t)(size) - (uint64_t)ONNX_UNKNOWN > 0xffffffffU)
ONNX_LINKAGE onnx_size onnxi_size_add(onnx_call *call, onnx_size a, onnx_size b);
ONNX_LINKAGE onnx_size onnxi_size_sub(onnx_call *call, onnx_size a, onnx_size b);
ONNX_LINKAGE onnx_size onnxi_size_mul(onnx_call *call, onnx_size a, onnx_size b);
/* Rounds toward zero, and refuses a zero divisor. A symbol `a` must stand for no negative number,
 * as in any size that a valid node computes; `b` cancels where it divides `a`. */
ONNX_LINKAGE onnx_size onnxi_size_div(onnx_call *call, onnx_size a, onnx_size b);
ONNX_LINKAGE onnx_size onnxi_size_min(onnx_call *call, onnx_size a, onnx_size b);
ONNX_LINKAGE onnx_size onnxi_size_max(onnx_call *call, onnx_size a, onnx_size b);
ONNX_LINKAGE onnx_size onnxi_size_product(onnx_call *call, const onnx_size *sizes, int64_t count);
/* Whether it is surely not negative; a < b for certain if b - a - 1 is. */
ONNX_LINKAGE int onnxi_size_is_natural(onnx_call *call, onnx_size size);
/* The better known of two that must be equal; refuses two different numbers, naming `what`. */
ONNX_LINKAGE onnx_size onnxi_size_match(onnx_call *call, onnx_size a, onnx_size b,
                                        const char *what);
ONNX_LINKAGE onnx_size onnxi_size_broadcast(onnx_call *call, onnx_size a, onnx_size b);

/* ---- For rules (call.c). Those that return int give 0 when the rule should return ---- */

ONNX_LINKAGE onnx_context *onnxi_call_context(const onnx_call *call); /* to ask onnx_failed */
ONNX_LINKAGE int onnxi_is_inferring(const onnx_call *call);
/* Whether an input's rank is known; refuses it if it is not from `least` to `most`. */
ONNX_LINKAGE int onnxi_has_rank(onnx_call *call, size_t index, int32_t least, int32_t most);
/* The type of those among `count` inputs from `first` that have one; refuses a mix. */
ONNX_LINKAGE int32_t onnxi_common_type(onnx_call *call, size_t first, size_t count);
/* An axis from 0 to rank - 1, or -1: if the rank is unknown, or refused as out of range. */
ONNX_LINKAGE int32_t onnxi_axis(onnx_call *call, int64_t axis, int32_t rank);
/* Broadcasts `shape` with `dims`. An unknown rank, -1, makes the result's unknown. */
ONNX_LINKAGE void onnxi_broadcast(onnx_call *call, onnx_array *shape, const onnx_size *dims,
                                  int32_t rank);
/* Leaves in `into` only what holds for `other` too, as after an If. Types must agree. */
ONNX_LINKAGE void onnxi_either(onnx_call *call, onnx_array *into, const onnx_array *other);

/* A list of integers: an input's elements, each of which may be a symbol or unknown; or, with that
 * input left out, the attribute `name`, which may be null. Returns how many, or one of these. More
 * than `capacity` is unknown during inference, and refused in a run. */
enum { ONNXI_LIST_UNKNOWN = -1, ONNXI_LIST_ABSENT = -2 };
ONNX_LINKAGE int64_t onnxi_in_list(onnx_call *call, size_t index, const char *name, onnx_size *list,
                                   size_t capacity);
ONNX_LINKAGE int onnxi_all_numbers(const onnx_size *list, int64_t count); /* 0 if count < 0 */
/* The one element of an input of any numeric type, if it is there and known. */
ONNX_LINKAGE int onnxi_in_scalar(onnx_call *call, size_t index, double *value);
/* During inference, where an output with its shape set is a small integer or bool tensor: room for
 * its elements, all unknown at first. Else null. An ONNX_VIEW passes them on by itself. */
enum { ONNXI_MAX_SIZES = 64 };
ONNX_LINKAGE onnx_size *onnxi_out_sizes(onnx_call *call, size_t index);
ONNX_LINKAGE void onnxi_set_work(onnx_call *call, onnx_size multiply_accumulates);
/* The index of a string attribute among `choices`, as "zeros border reflection", the first being
 * the default; refuses any other, and then gives 0. */
ONNX_LINKAGE int onnxi_choice(onnx_call *call, const char *name, const char *choices);

/* ---- For kernels (call.c) ---- */

/* Counts of elements, as sizes in a run fit size_t: of all axes, and of those from `first` to
 * before `end`. */
ONNX_LINKAGE size_t onnxi_elements(const onnx_array *array);
ONNX_LINKAGE size_t onnxi_span(const onnx_array *array, int32_t first, int32_t end);
/* Bytes in an element, that of a string being its slice. Refuses packed types, and gives 0. */
ONNX_LINKAGE size_t onnxi_element_size(onnx_call *call, int32_t type);
ONNX_LINKAGE int onnxi_is_float(int32_t type);
/* Copies a tensor attribute's values as `type` to workspace, or gives null; sets `count`. */
ONNX_LINKAGE const void *onnxi_attribute_values(onnx_call *call, const onnx_tensor *tensor,
                                                int32_t type, size_t *count);
/* Bytes for new strings. Strings are shared by their slices, and last as long as the results. */
ONNX_LINKAGE char *onnxi_string_bytes(onnx_call *call, size_t size);
/* Work on constants is done once: a place that keeps a pointer from run to run, null at first; and
 * zeroed memory that lasts as long, aligned to 64. The place is null where nothing may be kept. */
ONNX_LINKAGE void **onnxi_kept_state(onnx_call *call);
ONNX_LINKAGE void *onnxi_kept_memory(onnx_call *call, size_t count, size_t size);
ONNX_LINKAGE int onnxi_in_is_constant(const onnx_call *call, size_t index);
/* Whether instruction-set code and large workspace are wanted, as in the cpu session. */
ONNX_LINKAGE int onnxi_is_tuned(const onnx_call *call);
/* The instruction set that this call's kernels may use. */
static inline onnxi_isa onnxi_call_isa(const onnx_call *call) {
  return ONNXI_HAS_SIMD && onnxi_is_tuned(call) ? onnxi_widest_isa() : ONNXI_ISA_PORTABLE;
}
/* The bounds of a Relu or Clip that was merged into this node; else infinite. Only an operator with
 * the flag ONNXI_CLAMPS has them. */
ONNX_LINKAGE void onnxi_fused_clamp(const onnx_call *call, float *low, float *high);
/* Runs task(user, i) for each i below `count`, up to onnxi_threads at a time. A task must not use
 * the call. */
ONNX_LINKAGE size_t onnxi_threads(const onnx_call *call);
ONNX_LINKAGE void onnxi_parallel(onnx_call *call, size_t count,
                                 void (*task)(void *user, size_t index), void *user);
ONNX_LINKAGE uint64_t *onnxi_random_state(onnx_call *call); /* this node's; 0 at first */

/* ---- Values that hold values, and bodies (call.c). These serve rules and kernels alike ----
 * In a run arrays are shared and counted. What onnxi_new_array and onnxi_run_body give is the
 * caller's to release; all else is only lent. During inference nothing needs releasing. */

/* A tensor; in a run it has data, not cleared. With a negative rank, a blank for onnxi_set_items.
 */
ONNX_LINKAGE onnx_array *onnxi_new_array(onnx_call *call, int32_t type, const onnx_size *dims,
                                         int32_t rank);
ONNX_LINKAGE void onnxi_release(onnx_call *call, const onnx_array *array); /* accepts null */
/* `to`, an output or a blank, becomes `source` without a copy. */
ONNX_LINKAGE void onnxi_share(onnx_call *call, onnx_array *to, const onnx_array *source);
/* `to` becomes a sequence or a map of these items. The rest of it is the caller's to set. */
ONNX_LINKAGE void onnxi_set_items(onnx_call *call, onnx_array *to, int kind,
                                  const onnx_array *const *items, size_t count);
/* Output 0 becomes the sequence with one more item at its end, in constant time on average. Returns
 * 0, having done nothing, if the driver has no such way. */
ONNX_LINKAGE int onnxi_append_item(onnx_call *call, const onnx_array *sequence,
                                   const onnx_array *item);
/* Infers or runs the graph in an attribute. The counts must be the graph's, or it refuses. Each
 * call in a run counts as an iteration against the session's limit. Returns 0 on failure. */
ONNX_LINKAGE int onnxi_run_body(onnx_call *call, const char *attribute,
                                const onnx_array *const *inputs, size_t input_count,
                                const onnx_array **outputs, size_t output_count);
/* What a type declares, without its symbols. */
ONNX_LINKAGE void onnxi_array_of_type(onnx_context *ctx, onnx_array *array, const onnx_type *type);

/* ---- Walking several tensors in step (walk.c) ----
 *     onnxi_walk_start(&w, y);  onnxi_walk_broadcast(&w, y);  onnxi_walk_broadcast(&w, x);
 *     while (onnxi_walk_next(&w))
 *       for (ptrdiff_t i = 0; i < w.run; i++) Y[w.at[0] + i] = X[w.at[1] + i * w.stride[1]];
 * Axes are merged where all operands allow it, so runs are as long as they can be. */

enum { ONNXI_MAX_OPERANDS = 4 };
typedef struct {
  ptrdiff_t run, at[ONNXI_MAX_OPERANDS], stride[ONNXI_MAX_OPERANDS]; /* in elements */
  int32_t rank, operands, started;
  ptrdiff_t dims[ONNX_MAX_RANK], index[ONNX_MAX_RANK], steps[ONNXI_MAX_OPERANDS][ONNX_MAX_RANK];
} onnxi_walk;

ONNX_LINKAGE void onnxi_walk_start(onnxi_walk *walk, const onnx_array *shape);
/* Each adds the next operand: one that broadcasts to the shape; or any, by its steps for each axis.
 */
ONNX_LINKAGE void onnxi_walk_broadcast(onnxi_walk *walk, const onnx_array *operand);
ONNX_LINKAGE void onnxi_walk_strided(onnxi_walk *walk, const ptrdiff_t *steps, ptrdiff_t start);
ONNX_LINKAGE int onnxi_walk_next(onnxi_walk *walk);

/* ---- Sliding windows, for convolutions and pools (walk.c) ---- */

enum { ONNXI_MAX_SPATIAL = ONNX_MAX_RANK - 2 };
typedef struct {
  int32_t rank; /* of the spatial axes */
  onnx_size input[ONNXI_MAX_SPATIAL], output[ONNXI_MAX_SPATIAL], kernel[ONNXI_MAX_SPATIAL];
  int64_t stride[ONNXI_MAX_SPATIAL], dilation[ONNXI_MAX_SPATIAL];
  onnx_size begin[ONNXI_MAX_SPATIAL], end[ONNXI_MAX_SPATIAL]; /* pads, with auto_pad resolved */
} onnxi_window;

/* Reads kernel_shape, strides, dilations and pads for an input [N, C, ...] of known rank, and
 * refuses what is out of range. `kernel`, a weight's spatial sizes, may be null. */
ONNX_LINKAGE int onnxi_read_window(onnx_call *call, onnxi_window *window, const onnx_array *x,
                                   const onnx_size *kernel);
/* Then applies auto_pad and ceil_mode, and sets `output`. */
ONNX_LINKAGE int onnxi_slide_window(onnx_call *call, onnxi_window *window);

/* ---- The matrix multiply (multiply.c) ---- */

/* C = alpha A B + beta C, for A of m by k and B of k by n. C has rows `c_step` apart, and is not
 * read if beta is 0. Call it after onnx_ready, as often as needed. */
ONNX_LINKAGE void onnxi_multiply(onnx_call *call, size_t m, size_t n, size_t k, float alpha,
                                 onnxi_matrix a, onnxi_matrix b, float beta, float *c,
                                 size_t c_step);

#endif
