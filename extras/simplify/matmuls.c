/* Passes that make MatMuls, on request: one from three that share an input, or from an Einsum. */
#include "simplifier.h"

/* ---- Query, key and value ---- */

enum {
  QKV_COUNT = 3,
  QKV_MAX_READERS = 16,         /* of the shared input, that are looked at */
  QKV_NEGATIVE_AXIS_OPSET = 11, /* From this one on, a Split's axis may count from the end. */
  QKV_SIZES_INPUT_OPSET = 13    /* From this one on, its sizes are an input. */
};

/* Whether a step, which may be null, multiplies by a constant matrix other than `x`. */
static int is_qkv_projection(const onnx_step *step, const onnx_value *x) {
  if (!onnx_step_is(step, "MatMul")) return 0;
  const onnx_value *weight = onnx_input(step, 1);
  return weight->constant && weight->rank == 2 && weight != x;
}

/* Returns 0 unless the step's graph has exactly three projections of its input. */
static int find_qkv_projections(onnx_rewriter *rw, const onnx_step *step, onnx_step **found) {
  const onnx_value *x = onnx_input(step, 0);
  onnx_step *readers[QKV_MAX_READERS];
  size_t count = 0;
  for (size_t left = onnx_readers(x, readers, QKV_MAX_READERS); left > 0; left--) {
    onnx_step *reader = readers[left - 1];
    if (!is_qkv_projection(reader, x) || reader->graph != step->graph) continue;
    if (count == QKV_COUNT || !onnx_output(reader, 0)->reader_count) return 0;
    if (!onnxi_may_rewrite_weight(rw, onnx_input(reader, 1))) return 0;
    found[count++] = reader;
  }
  return count == QKV_COUNT;
}

/* The merged product goes before the step, so that must be the earliest of the three. */
static int is_first_qkv_projection(const onnx_step *step, onnx_step *const *projections) {
  int is_among_them = 0;
  for (size_t i = 0; i < QKV_COUNT; i++) {
    if (projections[i] == step)
      is_among_them = 1;
    else if (projections[i]->position <= step->position)
      return 0;
  }
  return is_among_them;
}

/* The three weights side by side, or null. */
static onnx_tensor *join_qkv_weights(onnx_rewriter *rw, onnx_step *const *projections) {
  const onnx_tensor *weights[QKV_COUNT];
  for (size_t i = 0; i < QKV_COUNT; i++) weights[i] = onnx_input(projections[i], 1)->constant;
  onnx_node *concat =
      onnx_make_node(rw->ctx, "Concat", ONNX_NAMES("q", "k", "v"), ONNX_NAMES("all"));
  onnx_set_int(rw->ctx, concat, "axis", 1);
  onnx_tensor *joined;
  if (!onnxi_evaluate_node(rw, concat, weights, &joined)) return NULL;
  return joined;
}

/* Inserts the Split that cuts the merged product along its last axis into the three results. */
static const onnx_step *insert_qkv_split(onnx_rewriter *rw, onnx_step *step, onnx_string product,
                                         onnx_step *const *projections) {
  onnx_context *ctx = rw->ctx;
  onnx_node *split = onnx_make_node(ctx, "Split", ONNX_NONE, ONNX_NAMES("q", "k", "v"));
  if (!split) return NULL;
  onnx_set_input(ctx, split, 0, product);
  int64_t axis = -1;
  if (step->opset < QKV_NEGATIVE_AXIS_OPSET) axis += onnx_input(step, 0)->rank;
  onnx_set_int(ctx, split, "axis", axis);

  int64_t widths[QKV_COUNT];
  for (size_t i = 0; i < QKV_COUNT; i++) widths[i] = onnx_dim(onnx_input(projections[i], 1), 1);
  if (step->opset < QKV_SIZES_INPUT_OPSET)
    onnx_set_ints(ctx, split, "split", widths, QKV_COUNT);
  else
    onnx_set_input(ctx, split, 1, onnxi_add_ints(rw, step, widths, QKV_COUNT, "qkv_widths"));
  for (size_t i = 0; i < QKV_COUNT; i++)
    split->output.data[i] = onnx_fresh_name(rw, onnx_output(projections[i], 0)->name);
  return onnx_insert_node(rw, step, split);
}

/* Three MatMuls of one value by constant matrices -> Split(MatMul(x, the three side by side)) */
SIMPLIFY_PASS(fuse_qkv, "MatMul", 1, "Merge three MatMuls of one value into one and a Split") {
  const onnx_value *x = onnx_input(step, 0);
  onnx_step *projections[QKV_COUNT];
  if (x->rank < 1 && step->opset < QKV_NEGATIVE_AXIS_OPSET) return 0;
  if (!find_qkv_projections(rw, step, projections)) return 0;
  if (!is_first_qkv_projection(step, projections)) return 0;
  onnx_tensor *joined = join_qkv_weights(rw, projections);
  if (!joined) return 0;

  onnx_string inputs[] = {x->name, onnx_add_constant(rw, step, joined, onnx_text("qkv_weight"))};
  onnx_node *matmul = onnxi_node_of(rw, "MatMul", inputs, 2);
  onnx_string product = onnxi_insert_result(rw, step, matmul, onnx_text("qkv"));
  const onnx_step *split = insert_qkv_split(rw, step, product, projections);
  if (!split) return 0;
  onnx_value *old_results[QKV_COUNT];
  onnx_value *new_results[QKV_COUNT];
  for (size_t i = 0; i < QKV_COUNT; i++) {
    old_results[i] = onnx_output(projections[i], 0);
    new_results[i] = onnx_output(split, i);
  }
  return onnxi_replace_together(rw, old_results, new_results, QKV_COUNT);
}

/* ---- Einsum ---- */

/* A product's equation has three terms of one rank, a comma and an arrow. */
enum {
  EQUATION_TERMS = 3,
  EQUATION_PUNCTUATION = 3,
  EQUATION_MIN_SIZE = EQUATION_TERMS * 2 + EQUATION_PUNCTUATION,
  EQUATION_MAX_SIZE = EQUATION_TERMS * ONNX_MAX_RANK + EQUATION_PUNCTUATION
};

/* "a,b->y", where each term has `rank` labels. */
typedef struct {
  char text[EQUATION_MAX_SIZE]; /* without spaces */
  size_t rank;
  const char *a;
  const char *b;
  const char *y;
} product_equation;

/* Returns 0 for an equation of any other form. */
static int split_product_equation(onnx_string given, product_equation *equation) {
  size_t size = 0;
  for (size_t i = 0; i < given.size; i++) {
    if (given.data[i] == ' ') continue;
    if (size == EQUATION_MAX_SIZE) return 0;
    equation->text[size++] = given.data[i];
  }
  if (size < EQUATION_MIN_SIZE || (size - EQUATION_PUNCTUATION) % EQUATION_TERMS != 0) return 0;
  size_t rank = (size - EQUATION_PUNCTUATION) / EQUATION_TERMS;
  const char *comma = equation->text + rank;
  const char *arrow = comma + 1 + rank;
  equation->rank = rank;
  equation->a = equation->text;
  equation->b = comma + 1;
  equation->y = arrow + 2;
  return *comma == ',' && memcmp(arrow, "->", 2) == 0;
}

static int is_equation_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/* Whether the equation is "...ij,...jk->...ik", or with "...kj" as a transposed second term. */
static int is_matrix_product_equation(const product_equation *equation, int *is_transposed) {
  const char *a = equation->a;
  const char *b = equation->b;
  const char *y = equation->y;
  size_t batch_rank = equation->rank - 2;
  char i = a[batch_rank];
  char j = a[batch_rank + 1];
  char k = y[batch_rank + 1];
  for (size_t axis = 0; axis < equation->rank; axis++) {
    int is_repeated = a[axis] == k || memchr(a, a[axis], axis) != NULL;
    if (is_repeated || !is_equation_letter(a[axis])) return 0;
  }
  if (memcmp(a, b, batch_rank) != 0 || memcmp(a, y, batch_rank) != 0) return 0;
  if (y[batch_rank] != i) return 0;
  *is_transposed = b[batch_rank] == k && b[batch_rank + 1] == j;
  return *is_transposed || (b[batch_rank] == j && b[batch_rank + 1] == k);
}

static onnx_string insert_matrix_transpose(onnx_rewriter *rw, onnx_step *step, onnx_string name,
                                           size_t rank) {
  int64_t perm[ONNX_MAX_RANK];
  for (size_t i = 0; i < rank; i++) perm[i] = (int64_t)i;
  perm[rank - 2] = (int64_t)rank - 1;
  perm[rank - 1] = (int64_t)rank - 2;
  onnx_node *transpose = onnxi_node_of(rw, "Transpose", &name, 1);
  onnx_set_ints(rw->ctx, transpose, "perm", perm, rank);
  return onnxi_insert_result(rw, step, transpose, name);
}

/* Einsum("bij,bjk->bik") -> MatMul, and "bij,bkj->bik" with a Transpose, for any batch letters */
SIMPLIFY_PASS(replace_einsum_with_matmul, "Einsum", 1,
              "Turn an Einsum that is a matrix product into MatMul") {
  const onnx_value *a = onnx_input(step, 0);
  const onnx_value *b = onnx_input(step, 1);
  if (step->node->input.count != 2) return 0;
  if (a->elem_type != ONNX_FLOAT && a->elem_type != ONNX_DOUBLE) return 0;
  product_equation equation;
  int is_transposed;
  if (!split_product_equation(onnx_get_string(step->node, "equation", ""), &equation)) return 0;
  if (!is_matrix_product_equation(&equation, &is_transposed)) return 0;
  /* Einsum broadcasts an inner size of 1, and MatMul does not. Two open sizes are taken to match.
   */
  int64_t inner_axis_of_b = is_transposed ? -1 : -2;
  if (onnx_dim(a, -1) != onnx_dim(b, inner_axis_of_b)) return 0;

  onnx_string inputs[] = {a->name, b->name};
  if (is_transposed) inputs[1] = insert_matrix_transpose(rw, step, b->name, equation.rank);
  return onnx_commit(rw, step, onnxi_node_of(rw, "MatMul", inputs, 2));
}
