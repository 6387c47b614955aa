/* Passes that move constant scales and shifts into the weights beside them. */
#include "simplifier.h"

#include <math.h>

#define AFFINE_OPERATORS "Add Sub Mul Div BatchNormalization"

/* The inputs of BatchNormalization; and those that Conv, Gemm and MatMul have after the data. */
enum { AFFINE_BN_SCALE = 1, AFFINE_BN_BIAS, AFFINE_BN_MEAN, AFFINE_BN_VARIANCE, AFFINE_BN_INPUTS };
enum { AFFINE_WEIGHT_INPUT = 1, AFFINE_BIAS_INPUT = 2 };

enum {
  AFFINE_CHANNEL_AXIS = 1,
  AFFINE_MAX_CHANNELS = 1024 * 1024,
  AFFINE_BN_OPSET = 7,         /* Before it, BatchNormalization trains by default. */
  AFFINE_MAX_MEAN_SHIFT = 1024 /* A larger shift would swamp the digits of a mean. */
};

/* A new weight must stay well inside the range of float, and a merged factor must be ordinary. */
#define AFFINE_MAX_WEIGHT 1e30
#define AFFINE_MIN_FACTOR 1e-12
#define AFFINE_MAX_FACTOR 1e12

/* ---- Reading a step as an affine map ---- */

/* y = x * scale + shift, with `count` scales and shifts along one axis. */
typedef struct {
  const onnx_value *x;
  size_t count;
  double *scale;
  double *shift;
  int has_scale; /* If not, the scales are all 1. */
  int has_shift; /* If not, the shifts are all 0. */
} affine_map;

static int is_float_or_double(const onnx_value *value) {
  return value->elem_type == ONNX_FLOAT || value->elem_type == ONNX_DOUBLE;
}

/* A constant's values in scratch memory, or null unless it has exactly `count`. */
static double *constant_as_doubles(onnx_rewriter *rw, const onnx_value *value, int64_t count) {
  if (!value->constant || onnx_tensor_count(value->constant) != count) return NULL;
  /* The storage is checked before any memory is taken for it. */
  if (onnx_read_constant(rw, value, 0, NULL, SIZE_MAX) != count) return NULL;
  double *values = (double *)onnx_scratch(rw->ctx, (size_t)count, sizeof *values);
  if (!values) return NULL;
  if (onnx_read_constant(rw, value, ONNX_DOUBLE, values, (size_t)count) != count) return NULL;
  return values;
}

/* Whether a BatchNormalization is in inference mode, with constant statistics for each channel. */
static int normalizes_by_constants(const onnx_step *norm) {
  for (size_t i = 1; i < AFFINE_BN_INPUTS; i++)
    if (!onnx_input(norm, i)->constant || onnx_output(norm, i)->name.size) return 0;
  if (norm->opset < AFFINE_BN_OPSET || onnx_get_int(norm->node, "training_mode", 0)) return 0;
  return onnx_get_int(norm->node, "spatial", 1) != 0;
}

/* The x of a step that is an affine map of x, or null for any other step. Accepts null. */
static const onnx_value *affine_operand(const onnx_step *step) {
  if (!onnx_step_is(step, AFFINE_OPERATORS)) return NULL;
  if (onnx_step_is(step, "BatchNormalization"))
    return normalizes_by_constants(step) ? onnx_input(step, 0) : NULL;
  if (step->opset < ONNXI_NUMPY_BROADCAST_OPSET) return NULL;
  if (onnx_input(step, 1)->constant) return onnx_input(step, 0);
  if (onnx_input(step, 0)->constant && onnx_step_is(step, "Add Mul")) return onnx_input(step, 1);
  return NULL;
}

/* The input of an Add, Sub, Mul or Div that is not `x`. */
static const onnx_value *affine_constant(const onnx_step *step, const onnx_value *x) {
  if (onnx_input(step, 0) == x) return onnx_input(step, 1);
  return onnx_input(step, 0);
}

static int read_normalization_map(onnx_rewriter *rw, const onnx_step *norm, affine_map *map) {
  double *inputs[AFFINE_BN_INPUTS];
  for (size_t i = AFFINE_BN_SCALE; i < AFFINE_BN_INPUTS; i++) {
    inputs[i] = constant_as_doubles(rw, onnx_input(norm, i), (int64_t)map->count);
    if (!inputs[i]) return 0;
  }
  double epsilon = (double)onnx_get_float(norm->node, "epsilon", 1e-5F);
  map->scale = inputs[AFFINE_BN_SCALE];
  map->shift = inputs[AFFINE_BN_BIAS];
  map->has_scale = 1;
  map->has_shift = 1;
  for (size_t i = 0; i < map->count; i++) {
    map->scale[i] /= sqrt(inputs[AFFINE_BN_VARIANCE][i] + epsilon);
    map->shift[i] -= inputs[AFFINE_BN_MEAN][i] * map->scale[i];
  }
  return 1;
}

static int read_arithmetic_map(onnx_rewriter *rw, const onnx_step *step, int32_t axis,
                               affine_map *map) {
  const onnx_value *constant = affine_constant(step, map->x);
  int64_t count = (int64_t)map->count;
  int64_t length = onnx_tensor_count(constant->constant);
  int lies_along_axis = length == count && onnx_dim(constant, axis - map->x->rank) == count;
  if (constant->rank > map->x->rank || (length != 1 && !lies_along_axis)) return 0;
  const double *values = constant_as_doubles(rw, constant, length);
  map->scale = (double *)onnx_scratch(rw->ctx, map->count, sizeof(double));
  map->shift = (double *)onnx_scratch(rw->ctx, map->count, sizeof(double));
  if (!values || !map->scale || !map->shift) return 0;

  int is_inverse = onnx_step_is(step, "Sub Div");
  map->has_scale = onnx_step_is(step, "Mul Div");
  map->has_shift = !map->has_scale;
  for (size_t i = 0; i < map->count; i++) {
    double value = values[i % (size_t)length];
    map->scale[i] = 1;
    map->shift[i] = 0;
    if (map->has_scale)
      map->scale[i] = is_inverse ? 1 / value : value;
    else
      map->shift[i] = is_inverse ? -value : value;
  }
  return 1;
}

/* Returns 0 unless the step is an affine map that varies only along `axis`, of size `count`. */
static int read_affine_map(onnx_rewriter *rw, const onnx_step *step, int32_t axis, int64_t count,
                           affine_map *map) {
  map->x = affine_operand(step);
  if (!map->x || !is_float_or_double(map->x) || axis >= map->x->rank) return 0;
  if (count < 1 || count > AFFINE_MAX_CHANNELS) return 0;
  map->count = (size_t)count;
  if (!onnx_step_is(step, "BatchNormalization")) return read_arithmetic_map(rw, step, axis, map);
  if (axis != AFFINE_CHANNEL_AXIS) return 0;
  return read_normalization_map(rw, step, map);
}

/* ---- Writing new weights ---- */

/* A node that is to take the place of a step. */
typedef struct {
  onnx_rewriter *rw;
  onnx_step *step;
  onnx_node *node;
} affine_draft;

/* Has the node read new values as its input `index`, with the type and the shape of `like` and a
 * name made from its name. Returns 0 if a value has overflowed. */
static int set_draft_weight(const affine_draft *draft, size_t index, const onnx_value *like,
                            const double *values) {
  onnx_context *ctx = draft->rw->ctx;
  size_t count = 1;
  for (int32_t i = 0; i < like->rank; i++) count *= (size_t)like->dims[i];
  for (size_t i = 0; i < count; i++)
    if (isnan(values[i]) || fabs(values[i]) >= AFFINE_MAX_WEIGHT) return 0;
  onnx_tensor *tensor = onnx_make_tensor(ctx, NULL, like->elem_type, like->dims, (size_t)like->rank,
                                         ONNX_DOUBLE, values, count);
  onnx_string name = onnx_add_constant(draft->rw, draft->step, tensor, like->name);
  onnx_set_input(ctx, draft->node, index, name);
  return 1;
}

/* Scales a weight along the axis whose elements lie `stride` apart. */
static int scale_draft_weight(const affine_draft *draft, const onnx_value *weight,
                              const affine_map *map, size_t stride) {
  if (weight->elem_type != map->x->elem_type) return 0;
  if (!onnxi_may_rewrite_weight(draft->rw, weight)) return 0;
  int64_t count = onnx_tensor_count(weight->constant);
  double *values = constant_as_doubles(draft->rw, weight, count);
  if (!values) return 0;
  for (size_t i = 0; i < (size_t)count; i++) values[i] *= map->scale[i / stride % map->count];
  return set_draft_weight(draft, AFFINE_WEIGHT_INPUT, weight, values);
}

/* ---- Into a matrix product ---- */

/* Whether a Gemm's bias is left out, or is a constant that is the same for all rows. */
static int is_bias_of_columns(const onnx_value *bias, int64_t columns) {
  if (!bias->constant) return !bias->name.size;
  int64_t length = onnx_tensor_count(bias->constant);
  if (length <= 1) return length == 1;
  return length == columns && onnx_dim(bias, -1) == columns;
}

/* Adds beta * C * scale to the map's shifts. */
static int merge_gemm_bias(onnx_rewriter *rw, const onnx_step *gemm, affine_map *map) {
  const onnx_value *bias = onnx_input(gemm, AFFINE_BIAS_INPUT);
  int64_t length = onnx_tensor_count(bias->constant);
  const double *values = constant_as_doubles(rw, bias, length);
  if (!values) return 0;
  double beta = (double)onnx_get_float(gemm->node, "beta", 1);
  for (size_t i = 0; i < map->count; i++)
    map->shift[i] += beta * values[i % (size_t)length] * map->scale[i];
  map->has_shift = 1;
  return 1;
}

/* Makes the map's shifts the bias of a Gemm. */
static int set_draft_bias(const affine_draft *draft, const onnx_value *old_bias,
                          const affine_map *map) {
  int64_t columns = (int64_t)map->count;
  onnx_value like;
  memset(&like, 0, sizeof like);
  like.name = old_bias->name.size ? old_bias->name : onnx_text("bias");
  like.elem_type = map->x->elem_type;
  like.rank = 1;
  like.dims = &columns;
  onnx_remove_attribute(draft->node, "beta");
  return set_draft_weight(draft, AFFINE_BIAS_INPUT, &like, map->shift);
}

/* Gemm(A, B, C) * s + t -> Gemm(A, B * s, beta * C * s + t)
 * MatMul(A, B) * s -> MatMul(A, B * s); with a shift it becomes a Gemm */
SIMPLIFY_PASS(fuse_affine_into_gemm, AFFINE_OPERATORS, 0,
              "Fold a constant scale or shift into the Gemm or MatMul before it") {
  const onnx_value *x = affine_operand(step);
  if (!x || x->rank < 1) return 0;
  const onnx_step *product = onnx_sole_producer(x, "Gemm MatMul");
  if (!product) return 0;
  const onnx_value *weight = onnx_input(product, AFFINE_WEIGHT_INPUT);
  const onnx_value *bias = onnx_input(product, AFFINE_BIAS_INPUT);
  int is_gemm = onnx_step_is(product, "Gemm");
  int is_transposed = is_gemm && onnx_get_int(product->node, "transB", 0);
  int becomes_gemm = !is_gemm && !onnx_step_is(step, "Mul Div");
  int64_t columns = onnx_dim(weight, is_transposed ? 0 : 1);
  if (weight->rank != 2 || !is_bias_of_columns(bias, columns)) return 0;
  if (becomes_gemm && onnx_input(product, 0)->rank != 2) return 0;
  affine_map map;
  if (!read_affine_map(rw, step, x->rank - 1, columns, &map)) return 0;
  if (bias->constant && !merge_gemm_bias(rw, product, &map)) return 0;

  affine_draft draft = {rw, step, onnx_draft(rw, product)};
  if (!draft.node) return 0;
  if (becomes_gemm) draft.node->op_type = onnx_text("Gemm");
  size_t stride = is_transposed ? (size_t)onnx_dim(weight, 1) : 1;
  if (map.has_scale && !scale_draft_weight(&draft, weight, &map, stride)) return 0;
  if (map.has_shift && !set_draft_bias(&draft, bias, &map)) return 0;
  return onnx_commit(rw, step, draft.node);
}

/* ---- Into a normalization ---- */

/* The two inputs of a BatchNormalization that take in a map: its scale, and its bias or its mean.
 */
typedef struct {
  const onnx_step *norm;
  size_t offset_input;
  int64_t channels;
  double *scales;
  double *offsets;
} affine_target;

/* Reads them, and the map that `other` is. Returns 0 unless the two can be merged. */
static int read_affine_target(onnx_rewriter *rw, affine_target *target, const onnx_step *other,
                              affine_map *map) {
  const onnx_value *scale = onnx_input(target->norm, AFFINE_BN_SCALE);
  const onnx_value *offset = onnx_input(target->norm, target->offset_input);
  if (!normalizes_by_constants(target->norm)) return 0;
  if (!is_float_or_double(scale) || !is_float_or_double(offset)) return 0;
  target->channels = onnx_tensor_count(scale->constant);
  if (!read_affine_map(rw, other, AFFINE_CHANNEL_AXIS, target->channels, map)) return 0;
  target->scales = constant_as_doubles(rw, scale, target->channels);
  target->offsets = constant_as_doubles(rw, offset, target->channels);
  return target->scales && target->offsets;
}

/* The step becomes the normalization of `x`, with the target's new values. */
static int commit_affine_target(onnx_rewriter *rw, onnx_step *step, const affine_target *target,
                                const onnx_value *x) {
  const onnx_value *scale = onnx_input(target->norm, AFFINE_BN_SCALE);
  const onnx_value *offset = onnx_input(target->norm, target->offset_input);
  affine_draft draft = {rw, step, onnx_draft(rw, target->norm)};
  onnx_set_input(rw->ctx, draft.node, 0, x->name);
  if (!set_draft_weight(&draft, AFFINE_BN_SCALE, scale, target->scales)) return 0;
  if (!set_draft_weight(&draft, target->offset_input, offset, target->offsets)) return 0;
  return onnx_commit(rw, step, draft.node);
}

/* BatchNormalization(x, scale, bias) * s + t -> BatchNormalization(x, scale * s, bias * s + t) */
static int fuse_affine_after_bn(onnx_rewriter *rw, onnx_step *step, const onnx_step *norm) {
  affine_target target = {norm, AFFINE_BN_BIAS, 0, NULL, NULL};
  affine_map map;
  if (!read_affine_target(rw, &target, step, &map)) return 0;
  for (size_t i = 0; i < map.count; i++) {
    target.scales[i] *= map.scale[i];
    target.offsets[i] = target.offsets[i] * map.scale[i] + map.shift[i];
  }
  return commit_affine_target(rw, step, &target, onnx_input(norm, 0));
}

/* BatchNormalization(x * s + t, scale, mean) -> BatchNormalization(x, scale * s, (mean - t) / s) */
static int fuse_affine_before_bn(onnx_rewriter *rw, onnx_step *norm, const onnx_step *before) {
  affine_target target = {norm, AFFINE_BN_MEAN, 0, NULL, NULL};
  affine_map map;
  if (!read_affine_target(rw, &target, before, &map)) return 0;
  /* The map must not be what broadcasts x to all the channels. */
  if (target.channels != 1 && onnx_dim(map.x, AFFINE_CHANNEL_AXIS) != target.channels) return 0;
  for (size_t i = 0; i < map.count; i++) {
    if (fabs(map.shift[i]) > AFFINE_MAX_MEAN_SHIFT) return 0;
    target.scales[i] *= map.scale[i];
    target.offsets[i] = (target.offsets[i] - map.shift[i]) / map.scale[i];
  }
  return commit_affine_target(rw, norm, &target, map.x);
}

SIMPLIFY_PASS(fuse_affine_into_bn, AFFINE_OPERATORS, 0,
              "Fold a constant scale or shift into the BatchNormalization beside it") {
  const onnx_value *x = affine_operand(step);
  if (!x) return 0;
  const onnx_step *before = onnx_sole_producer(x, AFFINE_OPERATORS);
  if (!before) return 0;
  if (onnx_step_is(before, "BatchNormalization")) return fuse_affine_after_bn(rw, step, before);
  if (onnx_step_is(step, "BatchNormalization")) return fuse_affine_before_bn(rw, step, before);
  return 0;
}

/* ---- Scales alone ---- */

/* Conv(x * s, W) -> Conv(x, W * s). A shift cannot move, as padding would then be shifted too. */
SIMPLIFY_PASS(fuse_scale_before_conv, "Conv", 0,
              "Fold a constant Mul or Div into the Conv after it") {
  const onnx_step *before = onnx_sole_producer(onnx_input(step, 0), "Mul Div");
  const onnx_value *x = affine_operand(before);
  const onnx_value *weight = onnx_input(step, AFFINE_WEIGHT_INPUT);
  if (!x || !weight->constant || weight->rank < 3 || x->rank != weight->rank) return 0;
  int64_t filters = onnx_dim(weight, 0);
  int64_t channels = onnx_dim(weight, AFFINE_CHANNEL_AXIS);
  if (filters < 1 || channels < 1) return 0;
  int64_t count = onnx_tensor_count(affine_constant(before, x)->constant);
  int is_per_channel = count == channels && count == onnx_dim(x, AFFINE_CHANNEL_AXIS) &&
                       onnx_get_int(step->node, "group", 1) == 1;
  if (count != 1 && !is_per_channel) return 0;
  affine_map map;
  if (!read_affine_map(rw, before, AFFINE_CHANNEL_AXIS, count, &map)) return 0;

  affine_draft draft = {rw, step, onnx_draft(rw, step)};
  size_t kernel_size = (size_t)(onnx_tensor_count(weight->constant) / filters / channels);
  onnx_set_input(rw->ctx, draft.node, 0, x->name);
  if (!scale_draft_weight(&draft, weight, &map, kernel_size)) return 0;
  return onnx_commit(rw, step, draft.node);
}

/* x * a * b -> x * (a * b), for single numbers with a product of ordinary size */
SIMPLIFY_PASS(fuse_consecutive_scales, "Mul Div", 0,
              "Merge two multiplications by single numbers") {
  const onnx_value *middle = affine_operand(step);
  if (!middle || middle->rank < 1) return 0;
  const onnx_step *before = onnx_sole_producer(middle, "Mul Div");
  affine_map first;
  affine_map second;
  if (!before || !read_affine_map(rw, before, 0, 1, &first)) return 0;
  if (!read_affine_map(rw, step, 0, 1, &second)) return 0;
  double factor = first.scale[0] * second.scale[0];
  int is_ordinary = fabs(factor) > AFFINE_MIN_FACTOR && fabs(factor) < AFFINE_MAX_FACTOR;
  if (!is_ordinary) return 0;

  affine_draft draft = {rw, step, onnxi_node_of(rw, "Mul", &first.x->name, 1)};
  if (!set_draft_weight(&draft, 1, affine_constant(before, first.x), &factor)) return 0;
  return onnx_commit(rw, step, draft.node);
}
