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
  AFFINE_BN_OPSET = 7 /* Before it, BatchNormalization trains by default. */
};

/* What may be merged, so that no more than rounding in the last places changes. A new weight must
 * stay well inside the range of float. A factor must be ordinary, or a result might overflow or
 * underflow before a later factor scales it back. Adding a large shift may be meant to round, and
 * so may adding and then taking away one that is many times the size of the data. */
#define AFFINE_MAX_WEIGHT 1e30
#define AFFINE_MIN_WEIGHT 1e-30
#define AFFINE_MIN_FACTOR 1e-12
#define AFFINE_MAX_FACTOR 1e12
#define AFFINE_MAX_SHIFT 1024
#define AFFINE_MAX_CANCELLATION 256

static int is_ordinary_factor(double factor) {
  return fabs(factor) > AFFINE_MIN_FACTOR && fabs(factor) < AFFINE_MAX_FACTOR;
}

/* Whether a shift is much larger than the data, and mostly gone from the sum that it joins. */
static int cancels_large_shift(double shift, double sum, double data) {
  return fabs(shift) > AFFINE_MAX_CANCELLATION * data && 2 * fabs(sum) < fabs(shift);
}

/* ---- Reading a step as an affine map ---- */

/* y = x * scale + shift, with `count` scales and shifts along one axis. */
typedef struct {
  const onnx_value *x;
  size_t count;
  double *scale;
  double *shift;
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
  for (size_t i = 0; i < map->count; i++) {
    map->scale[i] /= sqrt(inputs[AFFINE_BN_VARIANCE][i] + epsilon);
    map->shift[i] -= inputs[AFFINE_BN_MEAN][i] * map->scale[i];
  }
  return 1;
}

static int read_arithmetic_map(onnx_rewriter *rw, const onnx_step *step, int32_t rank, int32_t axis,
                               affine_map *map) {
  const onnx_value *constant = affine_constant(step, map->x);
  int64_t count = (int64_t)map->count;
  int64_t length = onnx_tensor_count(constant->constant);
  int lies_along_axis = length == count && onnx_dim(constant, axis - rank) == count;
  if (constant->rank > rank || (length != 1 && !lies_along_axis)) return 0;
  const double *values = constant_as_doubles(rw, constant, length);
  map->scale = (double *)onnx_scratch(rw->ctx, map->count, sizeof(double));
  map->shift = (double *)onnx_scratch(rw->ctx, map->count, sizeof(double));
  if (!values || !map->scale || !map->shift) return 0;

  int is_inverse = onnx_step_is(step, "Sub Div");
  int is_scaling = onnx_step_is(step, "Mul Div");
  for (size_t i = 0; i < map->count; i++) {
    double value = values[i % (size_t)length];
    map->scale[i] = 1;
    map->shift[i] = 0;
    if (is_scaling) {
      if (value != 0 && !is_ordinary_factor(value)) return 0;
      map->scale[i] = is_inverse ? 1 / value : value;
    } else {
      if (fabs(value) >= AFFINE_MAX_SHIFT) return 0;
      map->shift[i] = is_inverse ? -value : value;
    }
  }
  return 1;
}

/* Returns 0 unless the step is an affine map of a value of this rank, and varies only along `axis`,
 * of the size that the map has. */
static int read_affine_map(onnx_rewriter *rw, const onnx_step *step, int32_t rank, int32_t axis,
                           affine_map *map) {
  map->x = affine_operand(step);
  if (!map->x || axis >= rank) return 0;
  if (!onnx_step_is(step, "BatchNormalization"))
    return read_arithmetic_map(rw, step, rank, axis, map);
  if (axis != AFFINE_CHANNEL_AXIS) return 0;
  return read_normalization_map(rw, step, map);
}

static double peak_magnitude(const double *values, size_t count) {
  double peak = 0;
  for (size_t i = 0; i < count; i++)
    if (fabs(values[i]) > peak) peak = fabs(values[i]);
  return peak;
}

/* ---- Chains of maps ----
 * A pass takes in all the maps that follow each other, and then writes its weights once. */

/* The scales of a weight, and the offsets that go with it, for each channel. */
typedef struct {
  onnx_rewriter *rw;
  size_t mark;  /* The chain is scratch memory, from this mark on. */
  int32_t rank; /* of the values that the maps take */
  int32_t axis; /* along which they vary */
  size_t count;
  double *scales;
  double *offsets;
  const onnx_value *weight;
  double *weights; /* Its values, or null until they are needed. */
  double peak;     /* The largest magnitude among them. */
} affine_chain;

/* Starts with scales of 1 and offsets of 0. After success, the caller must call commit_chain. */
static int start_chain(affine_chain *chain, onnx_rewriter *rw, const onnx_value *x, int32_t axis,
                       int64_t count, const onnx_value *weight) {
  if (!is_float_or_double(x) || count < 1 || count > AFFINE_MAX_CHANNELS) return 0;
  memset(chain, 0, sizeof *chain);
  chain->rw = rw;
  chain->mark = onnx_begin(rw->ctx);
  chain->rank = x->rank;
  chain->axis = axis;
  chain->count = (size_t)count;
  chain->weight = weight;
  chain->scales = (double *)onnx_scratch(rw->ctx, 2 * chain->count, sizeof(double));
  if (!chain->scales) {
    onnx_end(rw->ctx, chain->mark);
    return 0;
  }
  chain->offsets = chain->scales + chain->count;
  for (size_t i = 0; i < chain->count; i++) chain->scales[i] = 1;
  return 1;
}

/* Reads the chain's weight, or returns 0 if it may not be rewritten. The small scale of a
 * normalization always may. */
static int load_chain_weight(affine_chain *chain, int is_small) {
  if (!is_float_or_double(chain->weight)) return 0;
  if (!is_small && !onnxi_may_rewrite_weight(chain->rw, chain->weight)) return 0;
  int64_t count = onnx_tensor_count(chain->weight->constant);
  chain->weights = constant_as_doubles(chain->rw, chain->weight, count);
  if (!chain->weights) return 0;
  chain->peak = peak_magnitude(chain->weights, (size_t)count);
  return 1;
}

static int is_in_weight_range(double value) { return fabs(value) < AFFINE_MAX_WEIGHT; }

/* Whether the weight can be scaled by the map too, without overflow or underflow. */
static int chain_can_scale(const affine_chain *chain, const affine_map *map) {
  double before = 0;
  double after = 0;
  for (size_t i = 0; i < chain->count; i++) {
    if (map->scale[i] == 1) continue;
    double peak = chain->peak * fabs(chain->scales[i]);
    if (!chain->weights || !is_in_weight_range(peak * map->scale[i])) return 0;
    before = fmax(before, peak);
    after = fmax(after, peak * fabs(map->scale[i]));
  }
  return after == 0 || after >= before || after > AFFINE_MIN_WEIGHT;
}

/* Each of these takes a map into the chain, or changes nothing and returns 0. */
typedef int (*chain_extender)(affine_chain *chain, const affine_map *map);

/* (x * scales + offsets) * s + t. A weight that is not loaded is taken to be about 1. */
static int append_to_chain(affine_chain *chain, const affine_map *map) {
  double peak = chain->weights ? chain->peak : 1;
  if (!chain_can_scale(chain, map)) return 0;
  for (size_t i = 0; i < chain->count; i++) {
    double offset = chain->offsets[i] * map->scale[i];
    double data = peak * fabs(chain->scales[i] * map->scale[i]);
    double sum = offset + map->shift[i];
    if (!is_in_weight_range(sum) || cancels_large_shift(offset, sum, data)) return 0;
  }
  for (size_t i = 0; i < chain->count; i++) {
    chain->scales[i] *= map->scale[i];
    chain->offsets[i] = chain->offsets[i] * map->scale[i] + map->shift[i];
  }
  return 1;
}

/* ((x * s + t) - offsets) * scales, where the offsets are a normalization's means. */
static int prepend_to_chain(affine_chain *chain, const affine_map *map) {
  if (!chain_can_scale(chain, map)) return 0;
  for (size_t i = 0; i < chain->count; i++) {
    double difference = chain->offsets[i] - map->shift[i];
    if (!is_in_weight_range(difference / map->scale[i])) return 0;
    if (cancels_large_shift(map->shift[i], difference, fabs(map->scale[i]))) return 0;
  }
  for (size_t i = 0; i < chain->count; i++) {
    chain->scales[i] *= map->scale[i];
    chain->offsets[i] = (chain->offsets[i] - map->shift[i]) / map->scale[i];
  }
  return 1;
}

static int extend_chain(affine_chain *chain, const onnx_step *step, chain_extender extend) {
  size_t mark = onnx_begin(chain->rw->ctx);
  affine_map map = {NULL, chain->count, NULL, NULL};
  int is_extended = read_affine_map(chain->rw, step, chain->rank, chain->axis, &map);
  if (is_extended) is_extended = extend(chain, &map);
  onnx_end(chain->rw->ctx, mark);
  return is_extended;
}

/* Returns the only reader of a step's result, if it is one of `op_types` and maps that result. */
static onnx_step *next_in_chain(const onnx_step *step, const char *op_types) {
  const onnx_value *result = onnx_output(step, 0);
  onnx_step *next = NULL;
  if (result->reader_count == 1) onnx_readers(result, &next, 1);
  if (!next || !onnx_step_is(next, op_types) || next->graph != step->graph) return NULL;
  return affine_operand(next) == result ? next : NULL;
}

/* Appends `step` and the `op_types` after it. Returns the last that it took, or null. */
static onnx_step *append_steps(affine_chain *chain, onnx_step *step, const char *op_types) {
  onnx_step *last = NULL;
  while (step && extend_chain(chain, step, append_to_chain)) {
    last = step;
    step = next_in_chain(step, op_types);
  }
  return last;
}

/* Prepends the `op_types` that compute `x`. Returns the value that the first of them reads. */
static const onnx_value *prepend_steps(affine_chain *chain, const onnx_value *x,
                                       const char *op_types) {
  for (;;) {
    const onnx_step *before = onnx_sole_producer(x, op_types);
    const onnx_value *source = affine_operand(before);
    if (!source || source->rank != chain->rank) return x;
    /* The map must not be what broadcasts its input to all the channels. */
    if (chain->count != 1 && onnx_dim(source, chain->axis) != (int64_t)chain->count) return x;
    if (!extend_chain(chain, before, prepend_to_chain)) return x;
    x = source;
  }
}

/* ---- Writing new weights ---- */

/* Makes a tensor with the type and the shape of `like`. It narrows the values in place. */
static onnx_tensor *affine_tensor(onnx_rewriter *rw, const onnx_value *like, double *values) {
  onnx_array array;
  onnxi_blank_array(&array);
  array.type = like->elem_type;
  array.rank = like->rank;
  array.data = values;
  for (int32_t i = 0; i < like->rank; i++) array.dims[i] = like->dims[i];
  size_t count = onnxi_elements(&array);
  for (size_t i = 0; array.type == ONNX_FLOAT && i < count; i++) {
    float narrow = (float)values[i];
    memcpy((char *)values + i * sizeof narrow, &narrow, sizeof narrow);
  }
  return onnxi_tensor_in_free_buffer(rw, &array);
}

/* Returns the weight, scaled along the axis whose elements lie `stride` apart, or null if all the
 * scales are 1. */
static onnx_tensor *scaled_chain_weight(const affine_chain *chain, size_t stride) {
  size_t unscaled = 0;
  while (unscaled < chain->count && chain->scales[unscaled] == 1) unscaled++;
  if (unscaled == chain->count) return NULL;
  size_t count = (size_t)onnx_tensor_count(chain->weight->constant);
  for (size_t i = 0; i < count; i++) chain->weights[i] *= chain->scales[i / stride % chain->count];
  return affine_tensor(chain->rw, chain->weight, chain->weights);
}

/* A node that is to take the place of a step: `source`, with the inputs below. */
typedef struct {
  onnx_step *step; /* If it is null, nothing changes. */
  const onnx_step *source;
  const onnx_value *x;
  size_t stride;             /* of the weight's scaled axis */
  const onnx_value *offsets; /* Their type, shape and name, or null if the node takes none. */
  size_t offsets_input;
} affine_edit;

static void set_new_weight(onnx_rewriter *rw, const onnx_step *step, onnx_node *node, size_t input,
                           onnx_tensor *tensor, onnx_string hint) {
  if (tensor) onnx_set_input(rw->ctx, node, input, onnx_add_constant(rw, step, tensor, hint));
}

/* Frees the chain, and makes the edit. */
static int commit_chain(const affine_chain *chain, const affine_edit *edit) {
  onnx_rewriter *rw = chain->rw;
  onnx_tensor *weight = NULL;
  onnx_tensor *offsets = NULL;
  if (edit->step) weight = scaled_chain_weight(chain, edit->stride);
  if (edit->step && edit->offsets) offsets = affine_tensor(rw, edit->offsets, chain->offsets);
  /* Edits add to the index, which is scratch memory too, so they must come after this. */
  if (onnx_end(rw->ctx, chain->mark) != ONNX_OK || !edit->step) return 0;

  onnx_node *node = onnx_draft(rw, edit->source);
  if (!node) return 0;
  onnx_set_input(rw->ctx, node, 0, edit->x->name);
  set_new_weight(rw, edit->step, node, AFFINE_WEIGHT_INPUT, weight, chain->weight->name);
  if (offsets) {
    set_new_weight(rw, edit->step, node, edit->offsets_input, offsets, edit->offsets->name);
    if (onnx_step_is(edit->source, "MatMul")) node->op_type = onnx_text("Gemm");
    onnx_remove_attribute(node, "beta");
  }
  if (!onnx_commit(rw, edit->step, node)) return 0;
  if (weight) onnxi_note_buffer(rw, onnx_input(edit->step, AFFINE_WEIGHT_INPUT));
  return 1;
}

/* Starts the chain's offsets as `factor` times a constant, which has one number or one for each
 * channel. */
static int read_chain_offsets(affine_chain *chain, const onnx_value *offsets, double factor) {
  int64_t length = onnx_tensor_count(offsets->constant);
  if (!is_float_or_double(offsets) || offsets->rank > ONNX_MAX_RANK) return 0;
  const double *values = constant_as_doubles(chain->rw, offsets, length);
  if (!values) return 0;
  for (size_t i = 0; i < chain->count; i++) chain->offsets[i] = factor * values[i % (size_t)length];
  return 1;
}

/* ---- Into a matrix product ---- */

/* Whether a Gemm's bias is left out, or is a constant that is the same for all rows. */
static int is_bias_of_columns(const onnx_value *bias, int64_t columns) {
  if (!bias->constant) return !bias->name.size;
  int64_t length = onnx_tensor_count(bias->constant);
  if (length <= 1) return length == 1;
  return length == columns && onnx_dim(bias, -1) == columns;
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
  int is_transposed = onnx_get_int(product->node, "transB", 0) != 0;
  int takes_shifts = onnx_step_is(product, "Gemm") || onnx_input(product, 0)->rank == 2;
  const char *op_types = takes_shifts ? AFFINE_OPERATORS : "Mul Div";
  int64_t columns = onnx_dim(weight, is_transposed ? 0 : 1);
  if (weight->rank != 2 || !is_bias_of_columns(bias, columns)) return 0;
  if (!onnx_step_is(step, op_types)) return 0;
  affine_chain chain;
  if (!start_chain(&chain, rw, x, x->rank - 1, columns, weight)) return 0;

  size_t stride = is_transposed ? (size_t)onnx_dim(weight, 1) : 1;
  affine_edit edit = {NULL, product, onnx_input(product, 0), stride, NULL, AFFINE_BIAS_INPUT};
  double beta = (double)onnx_get_float(product->node, "beta", 1);
  load_chain_weight(&chain, 0); /* Without it, shifts can still be taken. */
  if (!bias->constant || read_chain_offsets(&chain, bias, beta))
    edit.step = append_steps(&chain, step, op_types);

  onnx_value new_bias;
  memset(&new_bias, 0, sizeof new_bias);
  new_bias.name = bias->name.size ? bias->name : onnx_text("bias");
  new_bias.elem_type = x->elem_type;
  new_bias.rank = 1;
  new_bias.dims = &columns;
  int is_shifted = peak_magnitude(chain.offsets, chain.count) > 0;
  if (bias->constant || is_shifted) edit.offsets = &new_bias;
  return commit_chain(&chain, &edit);
}

/* ---- Into a normalization ---- */

/* BatchNormalization(x, scale, bias) * s + t -> BatchNormalization(x, scale * s, bias * s + t)
 * BatchNormalization(x * s + t, scale, mean) -> BatchNormalization(x, scale * s, (mean - t) / s) */
SIMPLIFY_PASS(fuse_affine_into_bn, AFFINE_OPERATORS, 0,
              "Fold a constant scale or shift into the BatchNormalization beside it") {
  const onnx_value *x = affine_operand(step);
  if (!x) return 0;
  const onnx_step *before = onnx_sole_producer(x, AFFINE_OPERATORS);
  int is_after_norm = onnx_step_is(before, "BatchNormalization");
  const onnx_step *norm = is_after_norm ? before : step;
  if (!before || !onnx_step_is(norm, "BatchNormalization")) return 0;
  if (!normalizes_by_constants(norm)) return 0;
  size_t offsets_input = is_after_norm ? AFFINE_BN_BIAS : AFFINE_BN_MEAN;
  const onnx_value *scale = onnx_input(norm, AFFINE_BN_SCALE);
  const onnx_value *offsets = onnx_input(norm, offsets_input);
  int64_t channels = onnx_tensor_count(scale->constant);
  if (scale->rank != 1 || onnx_tensor_count(offsets->constant) != channels) return 0;
  affine_chain chain;
  if (!start_chain(&chain, rw, x, AFFINE_CHANNEL_AXIS, channels, scale)) return 0;

  affine_edit edit = {NULL, norm, onnx_input(norm, 0), 1, offsets, offsets_input};
  int is_read = load_chain_weight(&chain, 1) && read_chain_offsets(&chain, offsets, 1);
  if (is_read && is_after_norm) {
    edit.step = append_steps(&chain, step, AFFINE_OPERATORS);
  } else if (is_read) {
    edit.x = prepend_steps(&chain, x, "Add Sub Mul Div");
    if (edit.x != x) edit.step = step;
  }
  return commit_chain(&chain, &edit);
}

/* ---- Scales alone ---- */

/* Conv(x * s, W) -> Conv(x, W * s). A shift cannot move, as padding would then be shifted too. */
SIMPLIFY_PASS(fuse_scale_before_conv, "Conv", 0,
              "Fold a constant Mul or Div into the Conv after it") {
  const onnx_value *x = onnx_input(step, 0);
  const onnx_value *source = affine_operand(onnx_sole_producer(x, "Mul Div"));
  const onnx_value *weight = onnx_input(step, AFFINE_WEIGHT_INPUT);
  if (!source || !weight->constant || weight->rank < 3 || x->rank != weight->rank) return 0;
  int64_t filters = onnx_dim(weight, 0);
  int64_t channels = onnx_dim(weight, AFFINE_CHANNEL_AXIS);
  if (filters < 1 || channels < 1) return 0;
  int is_per_channel = channels == onnx_dim(source, AFFINE_CHANNEL_AXIS) &&
                       onnx_get_int(step->node, "group", 1) == 1;
  affine_chain chain;
  if (!start_chain(&chain, rw, x, AFFINE_CHANNEL_AXIS, is_per_channel ? channels : 1, weight))
    return 0;

  size_t kernel_size = (size_t)(onnx_tensor_count(weight->constant) / filters / channels);
  affine_edit edit = {NULL, step, x, kernel_size, NULL, 0};
  if (load_chain_weight(&chain, 0)) edit.x = prepend_steps(&chain, x, "Mul Div");
  if (edit.x != x) edit.step = step;
  return commit_chain(&chain, &edit);
}

/* x * a * b -> x * (a * b), for single numbers that are of ordinary size, as their product is */
SIMPLIFY_PASS(fuse_consecutive_scales, "Mul Div", 0,
              "Merge two multiplications by single numbers") {
  const onnx_value *middle = affine_operand(step);
  if (!middle || !is_float_or_double(middle)) return 0;
  const onnx_step *before = onnx_sole_producer(middle, "Mul Div");
  const onnx_value *x = affine_operand(before);
  affine_map first = {NULL, 1, NULL, NULL};
  affine_map second = first;
  if (!x || !read_affine_map(rw, before, x->rank, 0, &first)) return 0;
  if (!read_affine_map(rw, step, x->rank, 0, &second)) return 0;
  double factor = first.scale[0] * second.scale[0];
  if (!is_ordinary_factor(factor)) return 0;

  const onnx_value *like = affine_constant(before, x);
  onnx_node *node = onnxi_node_of(rw, "Mul", &x->name, 1);
  set_new_weight(rw, step, node, 1, affine_tensor(rw, like, &factor), like->name);
  return onnx_commit(rw, step, node);
}
