/* Passes that rebuild activations from the smaller operators that exporters spell them with. Each
 * is x times a gate of x times a number, multiplied in any order.
 *
 * A matcher returns the x of its pattern, or null. It accepts null too, so matchers can be chained.
 */
#include "simplifier.h"

#include <math.h>

enum {
  REBUILT_GELU_OPSET = 20,
  REBUILT_HARD_SWISH_OPSET = 14,
  GATE_CLIP_INPUTS_OPSET = 11 /* Before it, the bounds of a Clip are attributes. */
};

/* The constants of Gelu's approximation by tanh. */
#define GATE_SQRT_2_OVER_PI 0.7978845608
#define GATE_CUBE_FACTOR 0.044715

/* ---- Arithmetic with a constant ---- */

/* The input of a commutative step that stands beside a constant near `wanted`. */
static const onnx_value *operand_beside(onnx_rewriter *rw, const onnx_step *step, double wanted) {
  if (!step || step->opset < ONNXI_NUMPY_BROADCAST_OPSET) return NULL;
  const onnx_value *a = onnx_input(step, 0);
  const onnx_value *b = onnx_input(step, 1);
  if (onnxi_is_scalar_near(rw, b, wanted, a)) return a;
  if (onnxi_is_scalar_near(rw, a, wanted, b)) return b;
  return NULL;
}

/* Matches a step that is x * factor, or x / (1 / factor). */
static const onnx_value *match_scaling_step(onnx_rewriter *rw, const onnx_step *step,
                                            double factor) {
  if (onnx_step_is(step, "Mul")) return operand_beside(rw, step, factor);
  if (!onnx_step_is(step, "Div") || step->opset < ONNXI_NUMPY_BROADCAST_OPSET) return NULL;
  const onnx_value *x = onnx_input(step, 0);
  if (!onnxi_is_scalar_near(rw, onnx_input(step, 1), 1 / factor, x)) return NULL;
  return x;
}

/* The rest match a value that has no other reader, so that its producer goes with the rewrite. */
static const onnx_step *match_producer(const onnx_value *value, const char *op_types) {
  if (!value) return NULL;
  return onnx_sole_producer(value, op_types);
}

/* op_type(x) */
static const onnx_value *match_unary(const onnx_value *value, const char *op_type) {
  const onnx_step *step = match_producer(value, op_type);
  if (!step) return NULL;
  return onnx_input(step, 0);
}

/* x * factor */
static const onnx_value *match_scaled(onnx_rewriter *rw, const onnx_value *value, double factor) {
  return match_scaling_step(rw, match_producer(value, "Mul Div"), factor);
}

/* x + term */
static const onnx_value *match_shifted(onnx_rewriter *rw, const onnx_value *value, double term) {
  return operand_beside(rw, match_producer(value, "Add"), term);
}

/* ---- Products with a gate ---- */

typedef const onnx_value *(*gate_matcher)(onnx_rewriter *rw, const onnx_value *gate);

/* x * gate(x) */
static const onnx_value *match_gated(onnx_rewriter *rw, const onnx_step *product,
                                     gate_matcher match_gate) {
  if (!onnx_step_is(product, "Mul")) return NULL;
  for (size_t side = 0; side < 2; side++) {
    const onnx_value *x = onnx_input(product, side);
    if (match_gate(rw, onnx_input(product, 1 - side)) == x) return x;
  }
  return NULL;
}

/* (x * gate(x)) * factor, (x * factor) * gate(x), or x * (gate(x) * factor) */
static const onnx_value *match_scaled_gated(onnx_rewriter *rw, const onnx_step *step,
                                            gate_matcher match_gate, double factor) {
  const onnx_value *unscaled = match_scaling_step(rw, step, factor);
  if (unscaled) return match_gated(rw, onnx_sole_producer(unscaled, "Mul"), match_gate);
  if (!onnx_step_is(step, "Mul")) return NULL;
  for (size_t side = 0; side < 2; side++) {
    const onnx_value *linear = onnx_input(step, side);
    const onnx_value *gate = onnx_input(step, 1 - side);
    const onnx_value *x = match_gate(rw, gate);
    if (x && x == match_scaled(rw, linear, factor)) return x;
    if (match_gate(rw, match_scaled(rw, gate, factor)) == linear) return linear;
  }
  return NULL;
}

/* ---- Gelu ---- */

/* Erf(x / sqrt(2)) + 1 */
static const onnx_value *match_erf_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_value *argument = match_unary(match_shifted(rw, gate, 1), "Erf");
  return match_scaled(rw, argument, sqrt(0.5));
}

/* Tanh((x + x^3 * 0.044715) * sqrt(2 / pi)) + 1 */
static const onnx_value *match_tanh_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_value *argument = match_unary(match_shifted(rw, gate, 1), "Tanh");
  const onnx_step *sum = match_producer(match_scaled(rw, argument, GATE_SQRT_2_OVER_PI), "Add");
  if (!sum) return NULL;
  for (size_t side = 0; side < 2; side++) {
    const onnx_value *x = onnx_input(sum, side);
    const onnx_value *cube = match_scaled(rw, onnx_input(sum, 1 - side), GATE_CUBE_FACTOR);
    const onnx_step *power = match_producer(cube, "Pow");
    if (!power || onnx_input(power, 0) != x) continue;
    if (onnxi_is_scalar_near(rw, onnx_input(power, 1), 3, x)) return x;
  }
  return NULL;
}

/* x * either gate * 0.5 -> Gelu(x) */
SIMPLIFY_PASS(fuse_gelu, "Mul Div", 0, "Rebuild Gelu from its parts, from opset 20") {
  if (step->opset < REBUILT_GELU_OPSET) return 0;
  const onnx_value *x = match_scaled_gated(rw, step, match_tanh_gate, 0.5);
  int uses_tanh = x != NULL;
  if (!uses_tanh) x = match_scaled_gated(rw, step, match_erf_gate, 0.5);
  if (!x || x->elem_type != ONNX_FLOAT) return 0;
  onnx_node *gelu = onnxi_node_of(rw, "Gelu", &x->name, 1);
  if (uses_tanh) onnx_set_string(rw->ctx, gelu, "approximate", "tanh");
  return onnx_commit(rw, step, gelu);
}

/* ---- HardSigmoid and HardSwish ---- */

static int clips_from_0_to_6(onnx_rewriter *rw, const onnx_step *clip) {
  const onnx_value *y = onnx_output(clip, 0);
  if (clip->opset < GATE_CLIP_INPUTS_OPSET)
    return onnx_get_float(clip->node, "min", -INFINITY) == 0 &&
           onnx_get_float(clip->node, "max", INFINITY) == 6;
  return onnxi_is_scalar_near(rw, onnx_input(clip, 1), 0, y) &&
         onnxi_is_scalar_near(rw, onnx_input(clip, 2), 6, y);
}

/* Clip(x + 3, 0, 6) */
static const onnx_value *match_clip_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const onnx_step *clip = match_producer(gate, "Clip");
  if (!clip || !clips_from_0_to_6(rw, clip)) return NULL;
  return match_shifted(rw, onnx_input(clip, 0), 3);
}

/* Clip(x + 3, 0, 6) / 6 -> HardSigmoid(x)
 * x * Clip(x + 3, 0, 6) / 6 -> x * HardSigmoid(x) */
SIMPLIFY_PASS(fuse_hard_sigmoid, "Mul Div", 0, "Rebuild HardSigmoid from its parts") {
  const onnx_value *x = match_clip_gate(rw, match_scaling_step(rw, step, 1.0 / 6));
  int is_gate_alone = x != NULL;
  if (!is_gate_alone) x = match_scaled_gated(rw, step, match_clip_gate, 1.0 / 6);
  if (!x || x->elem_type != ONNX_FLOAT) return 0;

  onnx_node *sigmoid = onnxi_node_of(rw, "HardSigmoid", &x->name, 1);
  onnx_set_float(rw->ctx, sigmoid, "alpha", 1.0F / 6);
  if (is_gate_alone) return onnx_commit(rw, step, sigmoid);
  onnx_string gate = onnxi_insert_result(rw, step, sigmoid, onnx_output(step, 0)->name);
  onnx_string inputs[] = {x->name, gate};
  return onnx_commit(rw, step, onnxi_node_of(rw, "Mul", inputs, 2));
}

/* HardSigmoid(x, alpha = 1/6, beta = 0.5) */
static const onnx_value *match_hard_sigmoid_gate(onnx_rewriter *rw, const onnx_value *gate) {
  const float tolerance = 1e-6F;
  const onnx_step *sigmoid = match_producer(gate, "HardSigmoid");
  (void)rw;
  if (!sigmoid) return NULL;
  float alpha = onnx_get_float(sigmoid->node, "alpha", 0.2F);
  float beta = onnx_get_float(sigmoid->node, "beta", 0.5F);
  if (fabsf(6 * alpha - 1) < tolerance && beta == 0.5F) return onnx_input(sigmoid, 0);
  return NULL;
}

/* x * HardSigmoid(x, alpha = 1/6) -> HardSwish(x) */
SIMPLIFY_PASS(fuse_hard_swish, "Mul", 0, "Rebuild HardSwish from its parts, from opset 14") {
  if (step->opset < REBUILT_HARD_SWISH_OPSET) return 0;
  const onnx_value *x = match_gated(rw, step, match_hard_sigmoid_gate);
  if (!x || x->elem_type != ONNX_FLOAT) return 0;
  return onnx_commit(rw, step, onnxi_node_of(rw, "HardSwish", &x->name, 1));
}
