/* The pass that rebuilds LayerNormalization from its parts. The standardizing part becomes the
 * operator first, with a scale of ones. A Mul and an Add after it then move into its inputs. */
#include "simplifier.h"

enum {
  REBUILT_NORM_OPSET = 17,
  REBUILT_NORM_SCALE_INPUT = 1,
  REBUILT_NORM_BIAS_INPUT = 2,
  REBUILT_NORM_MAX_ONES = 16 * 1024 /* elements of a scale that is made up */
};

/* ---- Standardizing ---- */

/* (x - mean(x)) / Sqrt(mean((x - mean(x))^2) + epsilon), with means over the last axes. */
typedef struct {
  const onnx_value *x;
  int64_t axis_count;
  double epsilon;
} standardization;

/* The number of last axes that a ReduceMean reduces to size 1, or 0 if it does anything else. */
static int64_t count_trailing_mean_axes(onnx_rewriter *rw, const onnx_step *mean, int32_t rank) {
  const onnx_ints *attribute = onnx_get_ints(mean->node, "axes");
  int64_t from_input[ONNX_MAX_RANK];
  const int64_t *axes = from_input;
  int64_t count;
  if (attribute) {
    axes = attribute->data;
    count = attribute->count;
  } else {
    count = onnx_read_constant(rw, onnx_input(mean, 1), ONNX_INT64, from_input, ONNX_MAX_RANK);
  }
  if (count < 1 || count > rank || !onnx_get_int(mean->node, "keepdims", 1)) return 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t from_end = i - count;
    if (axes[i] != from_end && axes[i] != rank + from_end) return 0;
  }
  return count;
}

/* Whether a value is centred^2 or centred * centred, where `centred` has the rank of `x`. */
static int is_square_of_centred(onnx_rewriter *rw, const onnx_value *value,
                                const onnx_value *centred, const onnx_value *x) {
  const onnx_step *square = onnx_sole_producer(value, "Pow Mul");
  if (!square || onnx_input(square, 0) != centred) return 0;
  if (onnx_step_is(square, "Mul")) return onnx_input(square, 1) == centred;
  return onnxi_is_scalar_near(rw, onnx_input(square, 1), 2, x);
}

static int match_standardization(onnx_rewriter *rw, const onnx_step *division,
                                 standardization *found) {
  /* The numerator is x - mean(x). */
  const onnx_value *centred = onnx_input(division, 0);
  const onnx_step *difference = onnx_producer(centred, "Sub");
  if (!difference) return 0;
  const onnx_value *x = onnx_input(difference, 0);
  const onnx_step *mean = onnx_sole_producer(onnx_input(difference, 1), "ReduceMean");
  if (!mean || onnx_input(mean, 0) != x || x->elem_type != ONNX_FLOAT) return 0;

  /* The denominator is Sqrt(variance + epsilon), with the terms in either order. */
  const onnx_step *root = onnx_sole_producer(onnx_input(division, 1), "Sqrt");
  if (!root) return 0;
  const onnx_step *sum = onnx_sole_producer(onnx_input(root, 0), "Add");
  if (!sum) return 0;
  size_t epsilon_side = onnx_input(sum, 0)->constant ? 0 : 1;
  const onnx_value *epsilon = onnx_input(sum, epsilon_side);
  const onnx_step *variance = onnx_sole_producer(onnx_input(sum, 1 - epsilon_side), "ReduceMean");
  if (!variance || !is_square_of_centred(rw, onnx_input(variance, 0), centred, x)) return 0;
  if (epsilon->rank > x->rank) return 0;
  if (onnx_read_constant(rw, epsilon, ONNX_DOUBLE, &found->epsilon, 1) != 1) return 0;

  found->x = x;
  found->axis_count = count_trailing_mean_axes(rw, mean, x->rank);
  if (!found->axis_count) return 0;
  return found->axis_count == count_trailing_mean_axes(rw, variance, x->rank);
}

/* Ones in the shape of the normalized axes, or null if that is unknown or too large. */
static onnx_tensor *make_scale_of_ones(onnx_rewriter *rw, const standardization *found) {
  onnx_array scale = *onnxi_known(rw, found->x);
  const onnx_size *last_dims = scale.dims + scale.rank - found->axis_count;
  memmove(scale.dims, last_dims, (size_t)found->axis_count * sizeof *scale.dims);
  scale.rank = (int32_t)found->axis_count;
  int64_t count = onnx_array_count(&scale);
  if (count < 1 || count > REBUILT_NORM_MAX_ONES) return NULL;
  float *ones = (float *)onnx_scratch(rw->ctx, (size_t)count, sizeof *ones);
  if (!ones) return NULL;
  for (int64_t i = 0; i < count; i++) ones[i] = 1;
  scale.data = ones;
  return onnx_tensor_from_array(rw->ctx, NULL, &scale);
}

/* standardized(x) -> LayerNormalization(x, ones) */
static int rebuild_layer_norm(onnx_rewriter *rw, onnx_step *division) {
  standardization found;
  if (!match_standardization(rw, division, &found)) return 0;
  onnx_tensor *ones = make_scale_of_ones(rw, &found);
  if (!ones) return 0;
  onnx_string scale = onnx_add_constant(rw, division, ones, onnx_text("ones"));
  onnx_string inputs[] = {found.x->name, scale};
  onnx_node *norm = onnxi_node_of(rw, "LayerNormalization", inputs, 2);
  onnx_set_int(rw->ctx, norm, "axis", -found.axis_count);
  onnx_set_float(rw->ctx, norm, "epsilon", (float)found.epsilon);
  return onnx_commit(rw, division, norm);
}

/* ---- The scale and the bias ---- */

static int has_fixed_shape_of_scale(const onnx_value *value, const onnx_value *scale) {
  if (scale->rank < 1 || value->rank != scale->rank) return 0;
  for (int32_t i = 0; i < scale->rank; i++)
    if (onnx_dim(value, i) < 1 || onnx_dim(value, i) != onnx_dim(scale, i)) return 0;
  return 1;
}

static int holds_only_ones(onnx_rewriter *rw, const onnx_value *value) {
  int64_t count = onnx_read_constant(rw, value, 0, NULL, REBUILT_NORM_MAX_ONES);
  if (count < 1) return 0;
  double *values = (double *)onnx_scratch(rw->ctx, (size_t)count, sizeof *values);
  if (!values || onnx_read_constant(rw, value, ONNX_DOUBLE, values, (size_t)count) < 0) return 0;
  for (int64_t i = 0; i < count; i++)
    if (values[i] != 1) return 0;
  return 1;
}

/* LayerNormalization(x, ones) * scale -> LayerNormalization(x, scale)
 * LayerNormalization(x, scale) + bias -> LayerNormalization(x, scale, bias) */
static int absorb_into_layer_norm(onnx_rewriter *rw, onnx_step *step) {
  int is_scaling = onnx_step_is(step, "Mul");
  for (size_t side = 0; side < 2; side++) {
    const onnx_step *norm = onnx_sole_producer(onnx_input(step, side), "LayerNormalization");
    if (!norm || onnxi_has_input(norm, REBUILT_NORM_BIAS_INPUT)) continue;
    const onnx_value *operand = onnx_input(step, 1 - side);
    const onnx_value *scale = onnx_input(norm, REBUILT_NORM_SCALE_INPUT);
    if (!has_fixed_shape_of_scale(operand, scale)) continue;
    if (is_scaling && !holds_only_ones(rw, scale)) continue;

    onnx_node *fused = onnx_draft(rw, norm);
    size_t input = is_scaling ? REBUILT_NORM_SCALE_INPUT : REBUILT_NORM_BIAS_INPUT;
    onnx_set_input(rw->ctx, fused, input, operand->name);
    return onnx_commit(rw, step, fused);
  }
  return 0;
}

SIMPLIFY_PASS(fuse_layer_normalization, "Div Mul Add", 0,
              "Rebuild LayerNormalization from its parts, from opset 17") {
  if (step->opset < REBUILT_NORM_OPSET) return 0;
  if (onnx_step_is(step, "Div")) return rebuild_layer_norm(rw, step);
  return absorb_into_layer_norm(rw, step);
}
