/* Passes that know an operator by the smaller ones that exporters spell it with. */
#include "simplifier.h"

#include <math.h>

/* Whether a value is one float near `wanted`, of a rank that broadcasts nothing onto `x`. */
static int is_about(onnx_rewriter *rw, const onnx_value *value, double wanted,
                    const onnx_value *x) {
  double number;
  return (!value->rank || value->rank <= x->rank) &&
         onnx_read_constant(rw, value, ONNX_DOUBLE, &number, 1) == 1 &&
         fabs(number - wanted) <= 1e-6 * fabs(wanted);
}

/* The x of a step that is x + c, or x * c in any spelling, for c near `wanted`; else null. */
static onnx_value *operand_of(onnx_rewriter *rw, const onnx_step *step, const char *op_type,
                              double wanted) {
  onnx_value *a = onnx_input(step, 0), *b = onnx_input(step, 1);
  if (!step || step->opset < 7) return NULL;
  if (*op_type == 'M' && onnx_step_is(step, "Div"))
    return is_about(rw, b, 1 / wanted, a) ? a : NULL;
  return !onnx_step_is(step, op_type) ? NULL
         : is_about(rw, b, wanted, a) ? a
         : is_about(rw, a, wanted, b) ? b
                                      : NULL;
}

/* The same for the step behind a value that has no other reader. Accepts null. */
static onnx_value *behind(onnx_rewriter *rw, const onnx_value *value, const char *op_type,
                          double wanted) {
  return value ? operand_of(rw, onnx_sole_producer(value, "Add Mul Div"), op_type, wanted) : NULL;
}

static int become_unary(onnx_rewriter *rw, onnx_step *step, const char *op_type,
                        const onnx_value *x) {
  return x && x->elem_type == ONNX_FLOAT &&
         onnx_commit(rw, step, onnxi_node_of(rw, op_type, &x->name, 1));
}

/* Where(Not(c), a, b) -> Where(c, b, a) */
SIMPLIFY_PASS(rewrite_where, "Where", 0,
              "Swap the choices of a Where in place of negating its condition") {
  const onnx_step *negation = onnx_producer(onnx_input(step, 0), "Not");
  onnx_string inputs[] = {onnx_input(negation, 0)->name, onnx_input(step, 2)->name,
                          onnx_input(step, 1)->name};
  return negation && onnx_commit(rw, step, onnxi_node_of(rw, "Where", inputs, 3));
}

/* ---- Activations: each is x times a gate of x times a number, in any order ---- */

typedef const onnx_value *(*gate_matcher)(onnx_rewriter *rw, const onnx_value *gate);

static const onnx_value *gated_pair(onnx_rewriter *rw, const onnx_step *product,
                                    gate_matcher input_of, double factor) {
  for (size_t side = 0; onnx_step_is(product, "Mul") && side < 2; side++) {
    const onnx_value *x = onnx_input(product, side), *gate = onnx_input(product, 1 - side),
                     *inner = input_of(rw, gate);
    if (factor == 1 ? inner == x : (inner && inner == behind(rw, x, "Mul", factor))) return inner;
    if (factor != 1 && (gate = behind(rw, gate, "Mul", factor)) != NULL && input_of(rw, gate) == x)
      return x;
  }
  return NULL;
}

static const onnx_value *gated_input(onnx_rewriter *rw, const onnx_step *step,
                                     gate_matcher input_of, double factor) {
  const onnx_value *unscaled = operand_of(rw, step, "Mul", factor);
  return unscaled ? gated_pair(rw, onnx_sole_producer(unscaled, "Mul"), input_of, 1)
                  : gated_pair(rw, step, input_of, factor);
}

/* Erf(x / sqrt(2)) + 1 */
static const onnx_value *input_of_erf_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_value *erf_result = behind(rw, gate, "Add", 1);
  const onnx_step *step = erf_result ? onnx_sole_producer(erf_result, "Erf") : NULL;
  return step ? behind(rw, onnx_input(step, 0), "Mul", sqrt(0.5)) : NULL;
}

/* Tanh((x + x^3 * 0.044715) * sqrt(2 / pi)) + 1 */
static const onnx_value *input_of_tanh_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_value *value = behind(rw, gate, "Add", 1);
  const onnx_step *step = value ? onnx_sole_producer(value, "Tanh") : NULL;
  value = step ? behind(rw, onnx_input(step, 0), "Mul", 0.7978845608) : NULL;
  step = value ? onnx_sole_producer(value, "Add") : NULL;
  for (size_t side = 0; step && side < 2; side++) {
    const onnx_value *x = onnx_input(step, side),
                     *cube = behind(rw, onnx_input(step, 1 - side), "Mul", 0.044715);
    const onnx_step *power = cube ? onnx_sole_producer(cube, "Pow") : NULL;
    if (power && onnx_input(power, 0) == x && is_about(rw, onnx_input(power, 1), 3, x)) return x;
  }
  return NULL;
}

SIMPLIFY_PASS(fuse_gelu, "Mul Div", 0, "Rebuild Gelu from its parts, from opset 20") {
  if (step->opset < 20) return 0;
  const onnx_value *x = gated_input(rw, step, input_of_tanh_gate, 0.5);
  if (!x) return become_unary(rw, step, "Gelu", gated_input(rw, step, input_of_erf_gate, 0.5));
  onnx_node *gelu = onnxi_node_of(rw, "Gelu", &x->name, 1);
  onnx_set_string(rw->ctx, gelu, "approximate", "tanh");
  return x->elem_type == ONNX_FLOAT && onnx_commit(rw, step, gelu);
}

/* Clip(x + 3, 0, 6) */
static const onnx_value *input_of_clip_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_step *clip = onnx_sole_producer(gate, "Clip");
  if (!clip) return NULL;
  int is_relu6 = clip->opset < 11 ? onnx_get_float(clip->node, "min", 1) == 0 &&
                                        onnx_get_float(clip->node, "max", 0) == 6
                                  : is_about(rw, onnx_input(clip, 1), 0, gate) &&
                                        is_about(rw, onnx_input(clip, 2), 6, gate);
  return is_relu6 ? behind(rw, onnx_input(clip, 0), "Add", 3) : NULL;
}

/* Clip(x + 3, 0, 6) / 6 -> HardSigmoid(x), also with a factor x in between */
SIMPLIFY_PASS(fuse_hard_sigmoid, "Mul Div", 0, "Rebuild HardSigmoid from its parts") {
  const onnx_value *gate = operand_of(rw, step, "Mul", 1.0 / 6),
                   *alone = gate ? input_of_clip_gate(rw, gate) : NULL;
  const onnx_value *x = alone ? alone : gated_input(rw, step, input_of_clip_gate, 1.0 / 6);
  if (!x || x->elem_type != ONNX_FLOAT) return 0;
  onnx_node *sigmoid = onnxi_node_of(rw, "HardSigmoid", &x->name, 1);
  onnx_set_float(rw->ctx, sigmoid, "alpha", 1.0F / 6);
  if (alone) return onnx_commit(rw, step, sigmoid);
  onnx_string inputs[] = {x->name,
                          onnxi_insert_result(rw, step, sigmoid, onnx_output(step, 0)->name)};
  return onnx_commit(rw, step, onnxi_node_of(rw, "Mul", inputs, 2));
}

static const onnx_value *input_of_hard_sigmoid(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_step *step = onnx_sole_producer(gate, "HardSigmoid");
  (void)rw;
  return step && fabsf(6 * onnx_get_float(step->node, "alpha", 0) - 1) < 1e-6F &&
                 onnx_get_float(step->node, "beta", 0.5F) == 0.5F
             ? onnx_input(step, 0)
             : NULL;
}

/* x * HardSigmoid(x, alpha = 1/6) -> HardSwish(x) */
SIMPLIFY_PASS(fuse_hard_swish, "Mul", 0, "Rebuild HardSwish from its parts, from opset 14") {
  return step->opset >= 14 &&
         become_unary(rw, step, "HardSwish", gated_pair(rw, step, input_of_hard_sigmoid, 1));
}

/* ---- LayerNormalization ---- */

/* How many of the last axes a ReduceMean keeps as ones; 0 if it does anything else. */
static int64_t trailing_mean(onnx_rewriter *rw, const onnx_step *mean, int32_t rank) {
  const onnx_ints *given = mean ? onnx_get_ints(mean->node, "axes") : NULL;
  int64_t axes[ONNX_MAX_RANK],
      count = given && given->count <= ONNX_MAX_RANK
                  ? (int64_t)given->count
                  : onnx_read_constant(rw, onnx_input(mean, 1), ONNX_INT64, axes, ONNX_MAX_RANK);
  if (!mean || count < 1 || count > rank || !onnx_get_int(mean->node, "keepdims", 1)) return 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t axis = given ? given->data[i] : axes[i];
    if (axis != i - count && axis != rank + i - count) return 0;
  }
  return count;
}

/* (x - mean) / Sqrt(mean((x - mean)^2) + epsilon): gives x, or null. */
static const onnx_value *standardized(onnx_rewriter *rw, const onnx_step *division, int64_t *axes,
                                      double *epsilon) {
  const onnx_value *centred = onnx_input(division, 0);
  const onnx_step *difference = onnx_producer(centred, "Sub"),
                  *root = onnx_sole_producer(onnx_input(division, 1), "Sqrt");
  const onnx_step *sum = onnx_sole_producer(onnx_input(root, 0), "Add"),
                  *mean = onnx_sole_producer(onnx_input(difference, 1), "ReduceMean");
  size_t side = onnx_input(sum, 0)->constant != NULL;
  const onnx_step *variance = onnx_sole_producer(onnx_input(sum, side), "ReduceMean"),
                  *square = onnx_sole_producer(onnx_input(variance, 0), "Pow Mul");
  const onnx_value *x = onnx_input(difference, 0), *small = onnx_input(sum, 1 - side);
  if (!square || !mean || onnx_input(mean, 0) != x || onnx_input(square, 0) != centred ||
      x->elem_type != ONNX_FLOAT)
    return NULL;
  if (onnx_step_is(square, "Pow") ? !is_about(rw, onnx_input(square, 1), 2, x)
                                  : onnx_input(square, 1) != centred)
    return NULL;
  if (small->rank > x->rank || onnx_read_constant(rw, small, ONNX_DOUBLE, epsilon, 1) != 1)
    return NULL;
  *axes = trailing_mean(rw, mean, x->rank);
  return *axes && *axes == trailing_mean(rw, variance, x->rank) ? x : NULL;
}

static int has_last_axes_of(const onnx_value *value, const onnx_value *x, int64_t count) {
  for (int64_t i = 1; i <= count; i++)
    if (onnx_dim(value, -i) < 1 || onnx_dim(value, -i) != onnx_dim(x, -i)) return 0;
  return value->rank == count;
}

enum { MAX_NORMALIZED = 1 << 14 }; /* elements of a scale that is made up */

static int holds_only_ones(onnx_rewriter *rw, const onnx_value *value) {
  int64_t left = onnx_read_constant(rw, value, 0, NULL, MAX_NORMALIZED);
  double *values = left > 0 ? (double *)onnx_scratch(rw->ctx, (size_t)left, sizeof *values) : NULL;
  if (!values || onnx_read_constant(rw, value, ONNX_DOUBLE, values, (size_t)left) < 0) return 0;
  while (left && values[left - 1] == 1) left--;
  return !left;
}

/* standardized(x) -> LayerNormalization(x, ones); then * scale and + bias go into its inputs */
SIMPLIFY_PASS(fuse_layer_normalization, "Div Mul Add", 0,
              "Rebuild LayerNormalization from its parts, from opset 17") {
  int64_t axes;
  double epsilon;
  const onnx_value *x = step->opset >= 17 && onnx_step_is(step, "Div")
                            ? standardized(rw, step, &axes, &epsilon)
                            : NULL;
  if (x) { /* with a scale of ones, which a Mul that follows replaces */
    onnx_array shape = *onnxi_known(rw, x);
    memmove(shape.dims, shape.dims + shape.rank - axes, (size_t)axes * sizeof *shape.dims);
    shape.rank = (int32_t)axes;
    int64_t count = onnx_array_count(&shape);
    float *ones = count > 0 && count <= MAX_NORMALIZED
                      ? (float *)onnx_scratch(rw->ctx, (size_t)count, sizeof *ones)
                      : NULL;
    if ((shape.data = ones) == NULL) return 0;
    while (count) ones[--count] = 1;
    onnx_string inputs[] = {
        x->name, onnx_add_constant(rw, step, onnx_tensor_from_array(rw->ctx, NULL, &shape),
                                   onnx_text("ones"))};
    onnx_node *norm = onnxi_node_of(rw, "LayerNormalization", inputs, 2);
    onnx_set_int(rw->ctx, norm, "axis", -axes);
    onnx_set_float(rw->ctx, norm, "epsilon", (float)epsilon);
    return onnx_commit(rw, step, norm);
  }
  for (size_t side = 0; side < 2 && step->opset >= 17 && !onnx_step_is(step, "Div"); side++) {
    const onnx_step *norm = onnx_sole_producer(onnx_input(step, side), "LayerNormalization");
    const onnx_value *operand = onnx_input(step, 1 - side), *scale = onnx_input(norm, 1);
    if (!norm || onnx_input(norm, 2)->name.size || scale->rank < 1 ||
        !has_last_axes_of(operand, scale, scale->rank))
      continue;
    if (onnx_step_is(step, "Mul") && !holds_only_ones(rw, scale)) continue;
    onnx_node *fused = onnx_draft(rw, norm);
    onnx_set_input(rw->ctx, fused, onnx_step_is(step, "Mul") ? 1 : 2, operand->name);
    return onnx_commit(rw, step, fused);
  }
  return 0;
}

/* ---- On request ---- */

/* Three MatMuls of one value by constant matrices -> Split(MatMul(x, the three side by side)) */
SIMPLIFY_PASS(fuse_qkv, "MatMul", 1, "Merge three MatMuls of one value into one and a Split") {
  onnx_step *readers[16], *found[3];
  const onnx_value *x = onnx_input(step, 0);
  const onnx_tensor *weights[3];
  int64_t widths[3];
  size_t count = 0;
  for (size_t i = onnx_readers(x, readers, 16); i--;) {
    const onnx_value *weight = onnx_input(readers[i], 1);
    if (!onnx_step_is(readers[i], "MatMul") || !weight->constant || weight->rank != 2 ||
        readers[i]->graph != step->graph || weight == x)
      continue;
    if (count == 3 || !onnxi_may_rewrite_weight(rw, weight) ||
        !onnx_output(readers[i], 0)->reader_count)
      return 0;
    found[count] = readers[i];
    weights[count] = weight->constant;
    widths[count++] = onnx_dim(weight, 1);
  }
  for (size_t i = 0; i < count; i++) /* at the first of them */
    if (found[i] != step && found[i]->position <= step->position) return 0;
  if (count != 3 || (step != found[0] && step != found[1] && step != found[2]) ||
      (x->rank < 1 && step->opset < 11))
    return 0;
  onnx_node *concat =
      onnx_make_node(rw->ctx, "Concat", ONNX_NAMES("q", "k", "v"), ONNX_NAMES("all"));
  onnx_tensor *joined;
  onnx_set_int(rw->ctx, concat, "axis", 1);
  const onnx_step joining = {concat, NULL, NULL, ONNX_NEWEST_OPSET, 0, 0};
  if (!concat || !onnxi_evaluate(rw, &joining, weights, &joined, (size_t)-1)) return 0;
  onnx_string inputs[] = {x->name, onnx_add_constant(rw, step, joined, onnx_text("qkv_weight"))};
  inputs[0] =
      onnxi_insert_result(rw, step, onnxi_node_of(rw, "MatMul", inputs, 2), onnx_text("qkv"));
  onnx_node *split = onnx_make_node(rw->ctx, "Split", ONNX_NONE, ONNX_NAMES("q", "k", "v"));
  onnx_set_input(rw->ctx, split, 0, inputs[0]);
  onnx_set_int(rw->ctx, split, "axis", step->opset < 11 ? x->rank - 1 : -1);
  if (step->opset < 13)
    onnx_set_ints(rw->ctx, split, "split", widths, 3);
  else
    onnx_set_input(rw->ctx, split, 1, onnxi_add_ints(rw, step, widths, 3, "qkv_widths"));
  for (size_t i = 0; split && i < 3; i++)
    split->output.data[i] = onnx_fresh_name(rw, onnx_output(found[i], 0)->name);
  const onnx_step *parts = onnx_insert_node(rw, step, split);
  onnx_value *products[3], *pieces[3];
  for (size_t i = 0; i < 3; i++)
    products[i] = onnx_output(found[i], 0), pieces[i] = onnx_output(parts, i);
  return onnxi_replace_together(rw, products, pieces, 3);
}

/* Einsum("bij,bjk->bik") -> MatMul, and "bij,bkj->bik" with a Transpose, for any batch letters */
SIMPLIFY_PASS(replace_einsum_with_matmul, "Einsum", 1,
              "Turn an Einsum that is a matrix product into MatMul") {
  onnx_string given = onnx_get_string(step->node, "equation", "");
  char text[3 * ONNX_MAX_RANK + 4];
  size_t size = 0;
  for (size_t i = 0; i < given.size; i++)
    if (given.data[i] != ' ' && size++ < sizeof text) text[size - 1] = given.data[i];
  size_t rank = size / 3 - 1;
  if (size < 9 || size >= sizeof text || size % 3 || step->node->input.count != 2) return 0;
  const char *a = text, *b = a + rank + 1, *y = b + rank + 2;
  char i = a[rank - 2], j = a[rank - 1], k = y[rank - 1];
  for (size_t at = 0; at < rank; at++)
    if (!((a[at] | 0x20) >= 'a' && (a[at] | 0x20) <= 'z') || memchr(a, a[at], at) || a[at] == k)
      return 0;
  int straight = b[rank - 2] == j && b[rank - 1] == k,
      turned = b[rank - 2] == k && b[rank - 1] == j;
  if (b[-1] != ',' || y[-2] != '-' || y[-1] != '>' || memcmp(a, b, rank - 2) != 0 ||
      memcmp(a, y, rank - 2) != 0 || y[rank - 2] != i)
    return 0;
  const onnx_value *left = onnx_input(step, 0), *right = onnx_input(step, 1);
  /* Einsum stretches an inner size of 1, and MatMul does not. Two open ones are taken to match. */
  int may_broadcast = onnx_dim(left, -1) != onnx_dim(right, straight ? -2 : -1);
  if (!(straight || turned) || may_broadcast ||
      (left->elem_type != ONNX_FLOAT && left->elem_type != ONNX_DOUBLE))
    return 0;
  onnx_string inputs[] = {left->name, right->name};
  if (turned) {
    int64_t perm[ONNX_MAX_RANK];
    for (size_t at = 0; at < rank; at++)
      perm[at] = (int64_t)(at + 2 < rank ? at : 2 * rank - 3 - at);
    onnx_node *transpose = onnxi_node_of(rw, "Transpose", &right->name, 1);
    onnx_set_ints(rw->ctx, transpose, "perm", perm, rank);
    inputs[1] = onnxi_insert_result(rw, step, transpose, right->name);
  }
  return onnx_commit(rw, step, onnxi_node_of(rw, "MatMul", inputs, 2));
}
