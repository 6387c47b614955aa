/* Passes that remove Transposes: into a matrix product, or across elementwise operators. */
#include "simplifier.h"

enum {
  GEMM_WITHOUT_BIAS_OPSET = 11, /* From this one on, Gemm's third input may be left out. */
  CROSSING_MAX_NODES = 12,      /* elementwise nodes that one Transpose moves across */
  CROSSING_MAX_INPUTS = 4       /* of each of those */
};

int onnxi_read_permutation(const onnx_step *transpose, int32_t rank, int64_t *perm) {
  const onnx_ints *given = onnx_get_ints(transpose->node, "perm");
  if (rank < 0 || rank > ONNX_MAX_RANK) return 0;
  if (given && given->count != (uint32_t)rank) return 0;
  char is_taken[ONNX_MAX_RANK] = {0};
  for (int32_t i = 0; i < rank; i++) {
    int64_t axis = given ? given->data[i] : rank - 1 - i;
    if (axis < 0 || axis >= rank || is_taken[axis]) return 0;
    is_taken[axis] = 1;
    perm[i] = axis;
  }
  return 1;
}

static int is_identity_order(const int64_t *perm, int32_t rank) {
  for (int32_t i = 0; i < rank; i++)
    if (perm[i] != i) return 0;
  return 1;
}

/* MatMul(Transpose(A), B) -> Gemm(A, B, transA = 1), and likewise for B, for float matrices */
SIMPLIFY_PASS(fuse_transpose_into_matmul, "MatMul", 0,
              "Turn a MatMul of a transposed matrix into a Gemm") {
  static const char *const attributes[] = {"transA", "transB"};
  const onnx_value *a = onnx_input(step, 0);
  const onnx_value *b = onnx_input(step, 1);
  if (step->opset < GEMM_WITHOUT_BIAS_OPSET) return 0;
  if (a->rank != 2 || b->rank != 2 || a->elem_type != ONNX_FLOAT) return 0;
  for (size_t side = 0; side < 2; side++) {
    const onnx_step *transpose = onnx_sole_producer(onnx_input(step, side), "Transpose");
    int64_t perm[2];
    if (!transpose || !onnxi_read_permutation(transpose, 2, perm)) continue;
    if (is_identity_order(perm, 2)) continue;

    onnx_node *gemm = onnx_draft(rw, step);
    if (!gemm) return 0;
    gemm->op_type = onnx_text("Gemm");
    onnx_set_input(rw->ctx, gemm, side, onnx_input(transpose, 0)->name);
    onnx_set_int(rw->ctx, gemm, attributes[side], 1);
    return onnx_commit(rw, step, gemm);
  }
  return 0;
}

/* ---- Across elementwise operators: whether it can be done ---- */

/* A Transpose on its way back through the elementwise nodes that compute its input. */
typedef struct {
  onnx_rewriter *rw;
  onnx_step *step; /* that Transpose */
  int32_t rank;
  int64_t perm[ONNX_MAX_RANK];
  int crossed_nodes;
  int met_transposes; /* at the far side of those nodes */
} transpose_crossing;

/* The elementwise step that computes a value for its one reader, or null. */
static const onnx_step *elementwise_producer(const onnx_value *value) {
  const onnx_step *step = value->producer;
  if (!step || step->opset < ONNXI_NUMPY_BROADCAST_OPSET) return NULL;
  if (step->node->input.count > CROSSING_MAX_INPUTS || step->node->output.count != 1) return NULL;
  const onnx_operator *op = onnxi_operator_of_step(step);
  if (!op || !(op->flags & ONNX_ELEMENTWISE)) return NULL;
  return onnx_sole_producer(value, op->op_type);
}

/* Gives the permutation that does the work of `first` and then of the crossing one, or returns 0.
 */
static int compose_with_crossing(const transpose_crossing *crossing, const onnx_step *first,
                                 int64_t *composed) {
  int64_t perm[ONNX_MAX_RANK];
  if (!onnxi_read_permutation(first, crossing->rank, perm)) return 0;
  for (int32_t i = 0; i < crossing->rank; i++) composed[i] = perm[crossing->perm[i]];
  return 1;
}

/* An input that is left out, or has one element, broadcasts alike in any layout. */
static int is_free_of_layout(const transpose_crossing *crossing, const onnx_value *value) {
  if (!value->name.size) return 1;
  return value->rank <= crossing->rank && onnx_array_count(onnxi_known(crossing->rw, value)) == 1;
}

/* The two must cancel, or else the earlier one must have no other reader. */
static int can_merge_with_crossing(const transpose_crossing *crossing, const onnx_step *transpose) {
  const onnx_value *source = onnx_input(transpose, 0);
  int is_shadowed = onnx_value_at(crossing->step, source->name) != source;
  int64_t composed[ONNX_MAX_RANK];
  if (is_shadowed || !compose_with_crossing(crossing, transpose, composed)) return 0;
  if (is_identity_order(composed, crossing->rank)) return 1;
  return onnx_sole_producer(onnx_output(transpose, 0), "Transpose") != NULL;
}

/* Whether a value can be had transposed without one more node. */
static int can_cross(transpose_crossing *crossing, const onnx_value *value) {
  if (is_free_of_layout(crossing, value)) return 1;
  if (value->constant) {
    if (value->rank > crossing->rank || onnx_data_type_bits(value->elem_type) < 8) return 0;
    return onnxi_may_rewrite_weight(crossing->rw, value);
  }
  if (value->rank != crossing->rank) return 0;

  const onnx_step *transpose = onnx_producer(value, "Transpose");
  if (transpose) {
    crossing->met_transposes++;
    return can_merge_with_crossing(crossing, transpose);
  }
  const onnx_step *step = elementwise_producer(value);
  if (!step || crossing->crossed_nodes == CROSSING_MAX_NODES) return 0;
  crossing->crossed_nodes++;
  for (size_t i = 0; i < step->node->input.count; i++)
    if (!can_cross(crossing, onnx_input(step, i))) return 0;
  return 1;
}

/* ---- Across elementwise operators: the edit ---- */

/* The constant first gets leading axes of size 1, as broadcasting would give it. */
static onnx_string crossed_constant(const transpose_crossing *crossing, const onnx_value *value) {
  onnx_rewriter *rw = crossing->rw;
  int32_t added_axes = crossing->rank - value->rank;
  int64_t dims[ONNX_MAX_RANK];
  for (int32_t i = 0; i < added_axes; i++) dims[i] = 1;
  for (int32_t i = 0; i < value->rank; i++) dims[added_axes + i] = value->dims[i];
  onnx_tensor padded = *value->constant;
  padded.dims.data = dims;
  padded.dims.count = (uint32_t)crossing->rank;

  onnx_node *transpose = onnx_make_node(rw->ctx, "Transpose", ONNX_NAMES("x"), ONNX_NAMES("y"));
  onnx_set_ints(rw->ctx, transpose, "perm", crossing->perm, (size_t)crossing->rank);
  const onnx_tensor *input = &padded;
  onnx_tensor *result = NULL;
  onnxi_evaluate_node(rw, transpose, &input, &result);
  return onnx_add_constant(rw, crossing->step, result, value->name);
}

static onnx_string crossed_transpose(const transpose_crossing *crossing, const onnx_step *first) {
  onnx_string source = onnx_input(first, 0)->name;
  int64_t composed[ONNX_MAX_RANK] = {0};
  compose_with_crossing(crossing, first, composed);
  if (is_identity_order(composed, crossing->rank)) return source;
  onnx_node *merged = onnxi_node_of(crossing->rw, "Transpose", &source, 1);
  onnx_set_ints(crossing->rw->ctx, merged, "perm", composed, (size_t)crossing->rank);
  return onnxi_insert_result(crossing->rw, crossing->step, merged, onnx_output(first, 0)->name);
}

static onnx_string crossed_value(const transpose_crossing *crossing, const onnx_value *value);

/* An elementwise node like the step's, that reads its inputs transposed. */
static onnx_node *crossed_node(const transpose_crossing *crossing, const onnx_step *step) {
  onnx_context *ctx = crossing->rw->ctx;
  onnx_node *node = (onnx_node *)onnx_alloc(ctx, 1, sizeof *node);
  if (!node) return NULL;
  node->op_type = step->node->op_type;
  node->domain = step->node->domain;
  node->attribute = step->node->attribute;
  for (size_t i = 0; i < step->node->input.count; i++)
    onnx_set_input(ctx, node, i, crossed_value(crossing, onnx_input(step, i)));
  return node;
}

/* Makes the transposed form of a value that can_cross has accepted, and returns its name. */
static onnx_string crossed_value(const transpose_crossing *crossing, const onnx_value *value) {
  if (is_free_of_layout(crossing, value)) return value->name;
  if (value->constant) return crossed_constant(crossing, value);
  if (onnx_producer(value, "Transpose")) return crossed_transpose(crossing, value->producer);
  onnx_node *node = crossed_node(crossing, value->producer);
  return onnxi_insert_result(crossing->rw, crossing->step, node, value->name);
}

/* Transpose(f(Transpose(x), constants)) -> f(x, constants transposed), for elementwise f */
SIMPLIFY_PASS(fuse_transposes_across_elementwise, "Transpose", 0,
              "Cancel or merge Transposes with elementwise operators between") {
  const onnx_value *value = onnx_input(step, 0);
  transpose_crossing crossing = {rw, step, value->rank, {0}, 0, 0};
  if (!elementwise_producer(value)) return 0;
  if (!onnxi_read_permutation(step, crossing.rank, crossing.perm)) return 0;
  if (!can_cross(&crossing, value) || !crossing.met_transposes) return 0;
  return onnx_commit(rw, step, crossed_node(&crossing, value->producer));
}
