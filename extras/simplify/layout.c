/* Passes over the operators that only move data: reshapes, slices and transposes. */
#include "simplifier.h"

/* ---- Reshapes ---- */

static int same_shape(const onnx_array *a, const onnx_array *b) {
  return a->kind == ONNX_IS_TENSOR && a->rank >= 0 && a->rank == b->rank &&
         !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(onnx_size));
}

/* The permutation of a Transpose of this rank; 0 if it has none. */
static int permutation_of(const onnx_step *transpose, int32_t rank, int64_t *perm) {
  const onnx_ints *given = onnx_get_ints(transpose->node, "perm");
  uint32_t seen = 0;
  if (rank < 0 || (given && given->count != (uint32_t)rank)) return 0;
  for (int32_t i = 0; i < rank; i++) {
    perm[i] = given ? given->data[i] : rank - 1 - i;
    if (perm[i] >= 0 && perm[i] < rank) seen |= 1U << perm[i];
  }
  return seen + 1 == 1U << rank;
}

/* Whether a step leaves the elements in their order. A Transpose does if it moves only ones. */
static int keeps_order(onnx_rewriter *rw, const onnx_step *step) {
  if (!onnx_step_is(step, "Transpose"))
    return onnx_step_is(step, "Reshape Flatten Squeeze Unsqueeze");
  const onnx_array *x = onnxi_known(rw, onnx_input(step, 0));
  int64_t perm[ONNX_MAX_RANK], last = -1;
  if (!permutation_of(step, x->rank, perm)) return 0;
  for (int32_t i = 0; i < x->rank; i++) {
    if (x->dims[perm[i]] == 1) continue;
    if (perm[i] < last) return 0;
    last = perm[i];
  }
  return 1;
}

static int steps_forward(onnx_rewriter *rw, const onnx_step *slice) {
  int64_t steps[ONNX_MAX_RANK],
      count = onnx_input(slice, 4)->name.size
                  ? onnx_read_constant(rw, onnx_input(slice, 4), ONNX_INT64, steps, ONNX_MAX_RANK)
                  : 0;
  while (count > 0 && steps[count - 1] > 0) count--;
  return !count;
}

/* f(x) -> x, where f only reshapes, repeats or cuts, and leaves the shape as it is */
SIMPLIFY_PASS(eliminate_same_shape, "Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice",
              0, "Remove what reshapes, repeats or slices to the same shape") {
  if (!same_shape(onnxi_known(rw, onnx_input(step, 0)), onnxi_known(rw, onnx_output(step, 0))))
    return 0;
  if (onnx_step_is(step, "Slice") ? !steps_forward(rw, step)
                                  : onnx_step_is(step, "Transpose") && !keeps_order(rw, step))
    return 0;
  return onnx_replace(rw, onnx_output(step, 0), onnx_input(step, 0));
}

/* Commits Reshape(x, a constant) if that can give `y`: with 0 for a size that stays in its place,
 * and -1 for one other. A -1 fails beside a 0 that copies an empty axis, so the two meet only
 * where the model failed alike: it had a -1 for the size `open`, and that is not copied. */
static int reshape_by_constant(onnx_rewriter *rw, onnx_step *step, const onnx_value *x,
                               const onnx_array *y, onnx_size open) {
  const onnx_array *from = onnxi_known(rw, x);
  int64_t target[ONNX_MAX_RANK], copies = 0, inferred = 0;
  if (y->rank < 0 || step->opset < 5) return 0;
  for (int32_t i = 0; i < y->rank; i++) {
    if (!y->dims[i]) return 0;
    target[i] = y->dims[i] > 0                                  ? y->dims[i]
                : i < from->rank && from->dims[i] == y->dims[i] ? 0
                                                                : -1;
    copies += !target[i];
    if (!target[i] && y->dims[i] == open) open = 0;
    inferred += target[i] < 0;
  }
  if (inferred > 1 || (inferred && copies && !open)) return 0;
  onnx_string inputs[] = {x->name, onnxi_add_ints(rw, step, target, y->rank, "shape")};
  return onnx_commit(rw, step, onnxi_node_of(rw, "Reshape", inputs, 2));
}

/* Where the target of a Reshape holds a number; else -1. */
static int64_t find_in_target(onnx_rewriter *rw, const onnx_step *step, int64_t number) {
  const onnx_array *target =
      onnx_step_is(step, "Reshape") ? onnxi_known(rw, onnx_input(step, 1)) : NULL;
  const onnx_size *sizes = !target || target->type != ONNX_INT64 ? NULL
                           : target->sizes                       ? target->sizes
                                                                 : (const onnx_size *)target->data;
  for (int64_t i = sizes ? onnx_array_count(target) : 0; sizes && i-- > 0;)
    if (sizes[i] == number) return i;
  return -1;
}

/* The size that the -1 of a Reshape stands for; 0 without one. */
static onnx_size open_size(onnx_rewriter *rw, const onnx_step *step) {
  const onnx_array *y = onnxi_known(rw, onnx_output(step, 0));
  int64_t axis = find_in_target(rw, step, -1);
  return axis >= 0 && axis < y->rank ? y->dims[axis] : 0;
}

/* Reshape(x, Concat(batch, 3, 4)) -> Reshape(x, [0, 3, 4]) */
SIMPLIFY_PASS(fuse_concat_into_reshape, "Reshape", 0, "Make a computed Reshape target a constant") {
  return !onnx_input(step, 1)->constant &&
         reshape_by_constant(rw, step, onnx_input(step, 0), onnxi_known(rw, onnx_output(step, 0)),
                             open_size(rw, step));
}

/* Squeeze(Reshape(x)) and the like -> Reshape(x), or x */
SIMPLIFY_PASS(fuse_reshape_chain, "Reshape Flatten Squeeze Unsqueeze Transpose", 0,
              "Merge reshapes, squeezes and transposes of ones") {
  const onnx_step *before =
      onnx_producer(onnx_input(step, 0), "Reshape Flatten Squeeze Unsqueeze Transpose");
  if (!before || !keeps_order(rw, step) || !keeps_order(rw, before)) return 0;
  onnx_value *x = onnx_input(before, 0);
  const onnx_array *y = onnxi_known(rw, onnx_output(step, 0)),
                   *target = onnxi_known(rw, onnx_input(step, 1));
  if (same_shape(onnxi_known(rw, x), y)) return onnx_replace(rw, onnx_output(step, 0), x);
  if (onnx_step_is(step, "Reshape") && target->data && find_in_target(rw, step, 0) < 0) {
    onnx_node *reshape = onnx_draft(rw, step);
    onnx_set_input(rw->ctx, reshape, 0, x->name);
    return onnx_commit(rw, step, reshape);
  }
  return onnx_input(step, 0)->reader_count == 1 &&
         reshape_by_constant(rw, step, x, y,
                             open_size(rw, onnx_step_is(step, "Reshape") ? step : before));
}

/* ---- Slices ---- */

/* Rows of starts, ends, axes and steps, in the order of the inputs. */
typedef struct {
  int64_t count, rows[4][2 * ONNX_MAX_RANK];
} slice_bounds;

static const char slice_names[4][7] = {"starts", "ends", "axes", "steps"};

static int add_bounds(onnx_rewriter *rw, const onnx_step *slice, slice_bounds *bounds) {
  int64_t count = -1;
  for (size_t row = 0; row < 4; row++) {
    const onnx_ints *given =
        slice->opset < 10 && row < 3 ? onnx_get_ints(slice->node, slice_names[row]) : NULL;
    int64_t *values = bounds->rows[row] + bounds->count,
            length = given && given->count <= ONNX_MAX_RANK ? (int64_t)given->count : -1;
    if (length > 0) memcpy(values, given->data, given->count * sizeof *values);
    if (onnx_input(slice, row + 1)->name.size)
      length =
          onnx_read_constant(rw, onnx_input(slice, row + 1), ONNX_INT64, values, ONNX_MAX_RANK);
    else if (!given && row >= 2)
      for (length = 0; length < count; length++) values[length] = row == 2 ? length : 1;
    if (length < 1 || (row && length != count)) return 0;
    count = length;
  }
  bounds->count += count;
  return 1;
}

/* Slice(Slice(x, some axes), other axes) -> Slice(x, all of them) */
SIMPLIFY_PASS(fuse_consecutive_slices, "Slice", 0, "Merge Slices of different axes") {
  const onnx_step *before = onnx_sole_producer(onnx_input(step, 0), "Slice");
  int32_t rank = onnx_input(step, 0)->rank;
  slice_bounds bounds;
  bounds.count = 0;
  if (!before || !add_bounds(rw, before, &bounds) || !add_bounds(rw, step, &bounds)) return 0;
  int64_t *axes = bounds.rows[2];
  for (int64_t i = 0; i < bounds.count; i++) {
    if (axes[i] < 0 && rank > 0) axes[i] += rank;
    for (int64_t k = 0; k < i; k++)
      if (axes[k] == axes[i] || (axes[k] < 0) != (axes[i] < 0)) return 0;
  }
  onnx_node *slice = onnxi_node_of(rw, "Slice", &onnx_input(before, 0)->name, 1);
  for (size_t row = 0; row < (step->opset < 10 ? 3U : 4U); row++) {
    if (step->opset < 10)
      onnx_set_ints(rw->ctx, slice, slice_names[row], bounds.rows[row], (size_t)bounds.count);
    else
      onnx_set_input(rw->ctx, slice, row + 1,
                     onnxi_add_ints(rw, step, bounds.rows[row], bounds.count, slice_names[row]));
  }
  return onnx_commit(rw, step, slice);
}

/* MatMul(Transpose(A), B) -> Gemm(A, B, transA = 1), and so for B, for float matrices */
SIMPLIFY_PASS(fuse_transpose_into_matmul, "MatMul", 0,
              "Turn a MatMul of a transposed matrix into a Gemm") {
  const onnx_value *a = onnx_input(step, 0), *b = onnx_input(step, 1);
  if (step->opset < 11 || a->rank != 2 || b->rank != 2 || a->elem_type != ONNX_FLOAT) return 0;
  for (size_t i = 0; i < 2; i++) {
    const onnx_step *transpose = onnx_sole_producer(onnx_input(step, i), "Transpose");
    int64_t perm[2];
    if (!transpose || !permutation_of(transpose, 2, perm) || !perm[0]) continue;
    onnx_node *gemm = onnx_draft(rw, step);
    if (gemm) gemm->op_type = onnx_text("Gemm");
    onnx_set_input(rw->ctx, gemm, i, onnx_input(transpose, 0)->name);
    onnx_set_int(rw->ctx, gemm, i ? "transB" : "transA", 1);
    return onnx_commit(rw, step, gemm);
  }
  return 0;
}

/* ---- Transposes across elementwise operators ---- */

enum { MAX_CROSSED = 12 };

typedef struct {
  onnx_rewriter *rw;
  onnx_step *step;
  int32_t rank;
  int64_t perm[ONNX_MAX_RANK];
  int crossed, met; /* nodes, and Transposes at their far side */
} crossing;

static const onnx_step *elementwise_producer(const onnx_value *value) {
  const onnx_step *step = onnx_sole_producer(
      value,
      "Abs Add Cast Ceil Celu Clip Cos Div Elu Mish Sin Softsign ThresholdedRelu Erf Exp Floor "
      "Gelu HardSigmoid HardSwish LeakyRelu Log Max "
      "Min Mul Neg Pow PRelu Reciprocal Relu Round Selu Sigmoid Sign Softplus Sqrt Sub Sum Tanh "
      "Where");
  return step && step->opset >= 7 && step->node->input.count <= 4 && step->node->output.count == 1
             ? step
             : NULL;
}

/* The one permutation that does both. Returns whether it moves anything, or -1. */
static int compose(const crossing *c, const onnx_step *first, int64_t *both) {
  int64_t perm[ONNX_MAX_RANK];
  int moves = 0;
  if (!permutation_of(first, c->rank, perm)) return -1;
  for (int32_t i = 0; i < c->rank; i++) moves |= (both[i] = perm[c->perm[i]]) != i;
  return moves;
}

static int is_single(const crossing *c, const onnx_value *value) {
  return !value->name.size ||
         (value->rank <= c->rank && onnx_array_count(onnxi_known(c->rw, value)) == 1);
}

/* Whether the value can be had transposed without one more node. */
static int can_cross(crossing *c, const onnx_value *value) {
  const onnx_step *transpose = onnx_producer(value, "Transpose"),
                  *step = elementwise_producer(value);
  int64_t both[ONNX_MAX_RANK];
  if (is_single(c, value)) return 1;
  if (value->constant)
    return value->rank <= c->rank && onnx_data_type_bits(value->elem_type) >= 8 &&
           onnxi_may_rewrite_weight(c->rw, value);
  if (value->rank != c->rank) return 0;
  if (transpose &&
      onnx_value_at(c->step, onnx_input(transpose, 0)->name) != onnx_input(transpose, 0))
    return 0; /* an inner graph has another value of that name */
  if (transpose)
    return c->met++, !compose(c, transpose, both) || (compose(c, transpose, both) > 0 &&
                                                      onnx_sole_producer(value, "Transpose"));
  for (size_t i = 0; step && i < step->node->input.count; i++)
    if ((!i && ++c->crossed > MAX_CROSSED) || !can_cross(c, onnx_input(step, i))) return 0;
  return step != NULL;
}

static onnx_string transposed_constant(const crossing *c, const onnx_value *value) {
  onnx_context *ctx = c->rw->ctx;
  onnx_node *node = onnx_make_node(ctx, "Transpose", ONNX_NAMES("x"), ONNX_NAMES("y"));
  onnx_tensor padded = *value->constant, *result = NULL;
  const onnx_tensor *input = &padded;
  int64_t dims[ONNX_MAX_RANK];
  for (int32_t i = 0; i < c->rank; i++)
    dims[i] = i < c->rank - value->rank ? 1 : value->dims[i - c->rank + value->rank];
  padded.dims.data = dims;
  padded.dims.count = (uint32_t)c->rank;
  onnx_set_ints(ctx, node, "perm", c->perm, (size_t)c->rank);
  const onnx_step transpose = {node, NULL, NULL, ONNX_NEWEST_OPSET, 0, 0};
  if (node) onnxi_evaluate(c->rw, &transpose, &input, &result, (size_t)-1);
  return onnx_add_constant(c->rw, c->step, result, value->name);
}

static onnx_string cross(const crossing *c, const onnx_value *value);

static onnx_node *crossed_node(const crossing *c, const onnx_step *step) {
  onnx_node *node = (onnx_node *)onnx_alloc(c->rw->ctx, 1, sizeof *node);
  if (!node) return NULL;
  node->op_type = step->node->op_type;
  node->domain = step->node->domain;
  node->attribute = step->node->attribute;
  for (size_t i = 0; i < step->node->input.count; i++)
    onnx_set_input(c->rw->ctx, node, i, cross(c, onnx_input(step, i)));
  return node;
}

static onnx_string cross(const crossing *c, const onnx_value *value) {
  const onnx_step *transpose = onnx_producer(value, "Transpose");
  int64_t both[ONNX_MAX_RANK];
  if (is_single(c, value)) return value->name;
  if (value->constant) return transposed_constant(c, value);
  if (!transpose)
    return onnxi_insert_result(c->rw, c->step, crossed_node(c, value->producer), value->name);
  if (!compose(c, transpose, both)) return onnx_input(transpose, 0)->name;
  onnx_node *node = onnxi_node_of(c->rw, "Transpose", &onnx_input(transpose, 0)->name, 1);
  onnx_set_ints(c->rw->ctx, node, "perm", both, (size_t)c->rank);
  return onnxi_insert_result(c->rw, c->step, node, value->name);
}

/* Transpose(f(Transpose(x), constants)) -> f(x, constants transposed), for elementwise f */
SIMPLIFY_PASS(fuse_transposes_across_elementwise, "Transpose", 0,
              "Cancel or merge Transposes with elementwise operators between") {
  const onnx_value *value = onnx_input(step, 0);
  crossing c = {rw, step, value->rank, {0}, 0, 0};
  if (!elementwise_producer(value) || c.rank > ONNX_MAX_RANK ||
      !permutation_of(step, c.rank, c.perm) || !can_cross(&c, value) || !c.met)
    return 0;
  return onnx_commit(rw, step, crossed_node(&c, value->producer));
}
