/* Passes over the operators that change a shape and leave the elements in their order. */
#include "simplifier.h"

/* A Transpose counts among them only if keeps_element_order says so. */
#define RESHAPING_OPERATORS "Reshape Flatten Squeeze Unsqueeze Transpose"

enum {
  RESHAPE_TARGET_OPSET = 5, /* From this one on, the target is an input. */
  RESHAPE_TARGET_INPUT = 1,
  SAME_SHAPE_STEPS_INPUT = 4 /* of a Slice */
};

/* What two numbers in a target mean: the input's size on that axis, and whatever size is left. */
enum { TARGET_COPIES = 0, TARGET_INFERS = -1 };

static int have_same_known_shape(const onnx_array *a, const onnx_array *b) {
  if (a->kind != ONNX_IS_TENSOR || a->rank < 0 || a->rank != b->rank) return 0;
  return memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(onnx_size)) == 0;
}

/* A view keeps the order, and so does a Transpose that moves only axes of size 1. */
static int keeps_element_order(onnx_rewriter *rw, const onnx_step *step) {
  if (!onnx_step_is(step, "Transpose")) {
    const onnx_operator *op = onnxi_operator_of_step(step);
    return op && op->flags & ONNX_VIEW;
  }
  const onnx_array *x = onnxi_known(rw, onnx_input(step, 0));
  int64_t perm[ONNX_MAX_RANK];
  if (!onnxi_read_permutation(step, x->rank, perm)) return 0;
  int64_t last_axis = -1;
  for (int32_t i = 0; i < x->rank; i++) {
    if (x->dims[perm[i]] == 1) continue;
    if (perm[i] < last_axis) return 0;
    last_axis = perm[i];
  }
  return 1;
}

static int slice_steps_forward(onnx_rewriter *rw, const onnx_step *slice) {
  if (!onnxi_has_input(slice, SAME_SHAPE_STEPS_INPUT)) return 1;
  const onnx_value *given = onnx_input(slice, SAME_SHAPE_STEPS_INPUT);
  int64_t steps[ONNX_MAX_RANK];
  int64_t count = onnx_read_constant(rw, given, ONNX_INT64, steps, ONNX_MAX_RANK);
  if (count < 0) return 0;
  for (int64_t i = 0; i < count; i++)
    if (steps[i] <= 0) return 0;
  return 1;
}

/* f(x) -> x, where f only reshapes, repeats or slices, and leaves the shape as it is */
SIMPLIFY_PASS(eliminate_same_shape, RESHAPING_OPERATORS " Expand Tile Slice", 0,
              "Remove what reshapes, repeats or slices to the same shape") {
  onnx_value *x = onnx_input(step, 0);
  onnx_value *y = onnx_output(step, 0);
  if (!have_same_known_shape(onnxi_known(rw, x), onnxi_known(rw, y))) return 0;
  if (onnx_step_is(step, "Slice") && !slice_steps_forward(rw, step)) return 0;
  if (onnx_step_is(step, "Transpose") && !keeps_element_order(rw, step)) return 0;
  return onnx_replace(rw, y, x);
}

/* ---- Targets ---- */

/* The last axis where the target of a Reshape is known to hold `number`, or -1. */
static int64_t find_in_reshape_target(onnx_rewriter *rw, const onnx_step *step, int64_t number) {
  if (!onnx_step_is(step, "Reshape")) return -1;
  const onnx_array *target = onnxi_known(rw, onnx_input(step, RESHAPE_TARGET_INPUT));
  if (target->type != ONNX_INT64) return -1;
  const onnx_size *sizes = target->sizes;
  if (!sizes) sizes = (const onnx_size *)target->data;
  if (!sizes) return -1;
  for (int64_t axis = onnx_array_count(target) - 1; axis >= 0; axis--)
    if (sizes[axis] == number) return axis;
  return -1;
}

/* The size that the -1 in a Reshape's target stands for, or 0 if there is none. */
static onnx_size size_left_to_reshape(onnx_rewriter *rw, const onnx_step *step) {
  const onnx_array *y = onnxi_known(rw, onnx_output(step, 0));
  int64_t axis = find_in_reshape_target(rw, step, TARGET_INFERS);
  if (axis < 0 || axis >= y->rank) return 0;
  return y->dims[axis];
}

/* Finds a constant target that reshapes `x` to `y`, or returns 0. An open size becomes a 0 if it
 * stays on its axis, and one other may become a -1.
 *
 * A -1 fails beside a 0 that copies an empty axis. So the two may meet only where the model would
 * have failed alike: it had a -1 itself, for the size `inferred_before`, and that is not copied. */
static int find_constant_target(const onnx_array *x, const onnx_array *y, onnx_size inferred_before,
                                int64_t *target) {
  int copied = 0;
  int inferred = 0;
  int may_mix = inferred_before != 0;
  if (y->rank < 0) return 0;
  for (int32_t i = 0; i < y->rank; i++) {
    onnx_size size = y->dims[i];
    if (size == 0) return 0;
    if (size > 0) {
      target[i] = size;
    } else if (i < x->rank && x->dims[i] == size) {
      target[i] = TARGET_COPIES;
      copied++;
      if (size == inferred_before) may_mix = 0;
    } else {
      target[i] = TARGET_INFERS;
      inferred++;
    }
  }
  if (inferred > 1) return 0;
  return may_mix || !inferred || !copied;
}

/* The step becomes Reshape(x, a constant), if such a target gives its output. */
static int commit_constant_reshape(onnx_rewriter *rw, onnx_step *step, const onnx_value *x,
                                   onnx_size inferred_before) {
  const onnx_array *from = onnxi_known(rw, x);
  const onnx_array *to = onnxi_known(rw, onnx_output(step, 0));
  int64_t target[ONNX_MAX_RANK];
  if (step->opset < RESHAPE_TARGET_OPSET) return 0;
  /* Runtimes that transpose a narrow type may have no Reshape for it. */
  if (x->elem_type > ONNX_BFLOAT16 && !onnx_step_is(step, "Reshape")) return 0;
  if (!find_constant_target(from, to, inferred_before, target)) return 0;
  onnx_string inputs[] = {x->name, onnxi_add_ints(rw, step, target, to->rank, "shape")};
  return onnx_commit(rw, step, onnxi_node_of(rw, "Reshape", inputs, 2));
}

/* Reshape(x, Concat(batch, 3, 4)) -> Reshape(x, [0, 3, 4]) */
SIMPLIFY_PASS(fuse_concat_into_reshape, "Reshape", 0, "Make a computed Reshape target a constant") {
  if (onnx_input(step, RESHAPE_TARGET_INPUT)->constant) return 0;
  return commit_constant_reshape(rw, step, onnx_input(step, 0), size_left_to_reshape(rw, step));
}

/* ---- Chains ---- */

/* Whether a step is a Reshape whose target means the same for an input of any shape. */
static int reshape_ignores_input_shape(onnx_rewriter *rw, const onnx_step *step) {
  if (!onnx_step_is(step, "Reshape")) return 0;
  if (!onnxi_known(rw, onnx_input(step, RESHAPE_TARGET_INPUT))->data) return 0;
  return find_in_reshape_target(rw, step, TARGET_COPIES) < 0;
}

/* Squeeze(Reshape(x)) and the like -> Reshape(x), or x */
SIMPLIFY_PASS(fuse_reshape_chain, RESHAPING_OPERATORS, 0,
              "Merge reshapes, squeezes and transposes of ones") {
  const onnx_value *middle = onnx_input(step, 0);
  const onnx_step *before = onnx_producer(middle, RESHAPING_OPERATORS);
  if (!before || !keeps_element_order(rw, step) || !keeps_element_order(rw, before)) return 0;
  onnx_value *x = onnx_input(before, 0);
  onnx_value *y = onnx_output(step, 0);
  if (have_same_known_shape(onnxi_known(rw, x), onnxi_known(rw, y))) return onnx_replace(rw, y, x);

  if (reshape_ignores_input_shape(rw, step)) {
    onnx_node *reshape = onnx_draft(rw, step);
    onnx_set_input(rw->ctx, reshape, 0, x->name);
    return onnx_commit(rw, step, reshape);
  }
  if (middle->reader_count != 1) return 0;
  const onnx_step *last_reshape = onnx_step_is(step, "Reshape") ? step : before;
  return commit_constant_reshape(rw, step, x, size_left_to_reshape(rw, last_reshape));
}
