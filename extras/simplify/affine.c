/* Passes that move constant scales and shifts into the weights beside them. */
#include "simplifier.h"

#include <math.h>

/* y = x * scale + shift along one axis, from Add, Sub, Mul, Div or BatchNormalization. */
typedef struct {
  const onnx_value *x;
  size_t count;
  double *scale, *shift;
  int scales, shifts;
} affine_map;

static int is_plain_float(const onnx_value *value) {
  return value->elem_type == ONNX_FLOAT || value->elem_type == ONNX_DOUBLE;
}

static double *doubles_of(onnx_rewriter *rw, const onnx_value *value, int64_t count) {
  double *values = value->constant && onnx_tensor_count(value->constant) == count &&
                           onnx_read_constant(rw, value, 0, NULL, (size_t)-1) == count
                       ? (double *)onnx_scratch(rw->ctx, (size_t)count, sizeof *values)
                       : NULL;
  return values && onnx_read_constant(rw, value, ONNX_DOUBLE, values, (size_t)count) == count
             ? values
             : NULL;
}

static int normalizes_by_constants(const onnx_step *step) {
  for (size_t i = 1; i < 5; i++)
    if (!onnx_input(step, i)->constant || onnx_output(step, i)->name.size) return 0;
  return step->opset >= 7 && !onnx_get_int(step->node, "training_mode", 0) &&
         onnx_get_int(step->node, "spatial", 1);
}

/* The operand of an affine step that is not constant; null for any other step. */
static const onnx_value *affine_operand(const onnx_step *step) {
  if (onnx_step_is(step, "BatchNormalization"))
    return normalizes_by_constants(step) ? onnx_input(step, 0) : NULL;
  if (!onnx_step_is(step, "Add Sub Mul Div") || step->opset < 7) return NULL;
  if (onnx_input(step, 1)->constant) return onnx_input(step, 0);
  return onnx_input(step, 0)->constant && onnx_step_is(step, "Add Mul") ? onnx_input(step, 1)
                                                                        : NULL;
}

/* Fails unless the step varies along `axis` alone, which has `count` elements. */
static int read_affine(onnx_rewriter *rw, const onnx_step *step, int32_t axis, int64_t count,
                       affine_map *map) {
  const onnx_value *x = map->x = affine_operand(step);
  if (!x || !is_plain_float(x) || count < 1 || count > 1 << 20 || axis >= x->rank) return 0;
  map->count = (size_t)count;
  if (onnx_step_is(step, "BatchNormalization")) {
    double *rows[4];
    for (size_t i = 0; i < 4; i++)
      if (axis != 1 || (rows[i] = doubles_of(rw, onnx_input(step, i + 1), count)) == NULL) return 0;
    for (size_t i = 0; i < map->count; i++) {
      rows[0][i] /= sqrt(rows[3][i] + (double)onnx_get_float(step->node, "epsilon", 1e-5F));
      rows[1][i] -= rows[2][i] * rows[0][i];
    }
    map->scale = rows[0];
    map->shift = rows[1];
    return map->scales = map->shifts = 1;
  }
  const onnx_value *operand = onnx_input(step, onnx_input(step, 0) == x);
  int64_t length = onnx_tensor_count(operand->constant);
  if (operand->rank > x->rank ||
      (length != 1 && (length != count || onnx_dim(operand, axis - x->rank) != count)))
    return 0;
  const double *values = doubles_of(rw, operand, length);
  map->scale = (double *)onnx_scratch(rw->ctx, 2 * map->count, sizeof(double));
  if (!values || !map->scale) return 0;
  map->shift = map->scale + count;
  map->shifts = !(map->scales = onnx_step_is(step, "Mul Div"));
  for (size_t i = 0; i < map->count; i++) {
    double value = values[length == 1 ? 0 : i];
    map->scale[i] = map->shifts ? 1 : onnx_step_is(step, "Div") ? 1 / value : value;
    map->shift[i] = map->scales ? 0 : onnx_step_is(step, "Sub") ? -value : value;
  }
  return 1;
}

/* Has `node` read new values in the place of `like`. Refuses what overflowed. */
static int set_weight(onnx_rewriter *rw, const onnx_step *step, onnx_node *node, size_t index,
                      const onnx_value *like, const double *values) {
  size_t count = (size_t)onnx_tensor_count(like->constant);
  for (size_t i = 0; i < count; i++)
    if (!(fabs(values[i]) < 1e30)) return 0;
  onnx_tensor *tensor = onnx_make_tensor(rw->ctx, NULL, like->elem_type, like->dims,
                                         (size_t)like->rank, ONNX_DOUBLE, values, count);
  onnx_set_input(rw->ctx, node, index, onnx_add_constant(rw, step, tensor, like->name));
  return 1;
}

/* Multiplies each run of `run` elements by the next scale, round and round. */
static int scale_weight(onnx_rewriter *rw, const onnx_step *step, onnx_node *node,
                        const onnx_value *weight, const affine_map *map, size_t run) {
  if (weight->elem_type != map->x->elem_type || !onnxi_may_rewrite_weight(rw, weight)) return 0;
  size_t count = (size_t)onnx_tensor_count(weight->constant);
  double *values = doubles_of(rw, weight, (int64_t)count);
  for (size_t i = 0; values && i < count; i++) values[i] *= map->scale[i / run % map->count];
  return values && set_weight(rw, step, node, 1, weight, values);
}

/* Gemm(A, B, C) * s + t -> Gemm(A, B * s, beta * C * s + t),
 * MatMul(A, B) * s -> MatMul(A, B * s) */
SIMPLIFY_PASS(fuse_affine_into_gemm, "Add Sub Mul Div BatchNormalization", 0,
              "Fold a constant scale or shift into the Gemm or MatMul before it") {
  const onnx_value *x = affine_operand(step);
  const onnx_step *product = x ? onnx_sole_producer(x, "Gemm MatMul") : NULL;
  const onnx_value *weight = onnx_input(product, 1), *bias = onnx_input(product, 2);
  affine_map map;
  if (!product || weight->rank != 2 || x->rank < 1 || (bias->name.size && !bias->constant))
    return 0;
  int is_gemm = onnx_step_is(product, "Gemm"),
      by_rows = is_gemm && onnx_get_int(product->node, "transB", 0);
  int64_t columns = onnx_dim(weight, !by_rows),
          length = bias->constant ? onnx_tensor_count(bias->constant) : 0;
  int becomes_gemm = !is_gemm && !onnx_step_is(step, "Mul Div");
  if ((becomes_gemm && onnx_input(product, 0)->rank != 2) ||
      (length > 1 && (length != columns || onnx_dim(bias, -1) != columns)))
    return 0;
  if (!read_affine(rw, step, x->rank - 1, columns, &map)) return 0;
  onnx_node *fused = onnx_draft(rw, product);
  if (fused && becomes_gemm) fused->op_type = onnx_text("Gemm");
  const double *old = length ? doubles_of(rw, bias, length) : NULL;
  if ((bias->name.size && !old) ||
      (map.scales &&
       !scale_weight(rw, step, fused, weight, &map, by_rows ? (size_t)onnx_dim(weight, 1) : 1)))
    return 0;
  for (size_t i = 0; old && i < map.count; i++)
    map.shift[i] +=
        (double)onnx_get_float(product->node, "beta", 1) * old[length == 1 ? 0 : i] * map.scale[i];
  if (old || map.shifts) {
    onnx_tensor shape =
        *(bias->constant ? bias->constant : onnx_input(step, onnx_input(step, 0) == x)->constant);
    onnx_value like = {bias->name.size ? bias->name : onnx_text("bias"),
                       NULL,
                       NULL,
                       &shape,
                       NULL,
                       0,
                       x->elem_type,
                       1,
                       &columns,
                       NULL};
    shape.dims.data = &columns;
    shape.dims.count = 1;
    if (fused) onnx_remove_attribute(fused, "beta");
    if (!set_weight(rw, step, fused, 2, &like, map.shift)) return 0;
  }
  return onnx_commit(rw, step, fused);
}

/* BatchNormalization(x) * s + t, and BatchNormalization(x * s + t) -> BatchNormalization(x) */
SIMPLIFY_PASS(fuse_affine_into_bn, "Add Sub Mul Div BatchNormalization", 0,
              "Fold a constant scale or shift into the BatchNormalization beside it") {
  const onnx_value *x = affine_operand(step);
  const onnx_step *before = x ? onnx_sole_producer(x, "Add Sub Mul Div BatchNormalization") : NULL;
  int follows = onnx_step_is(before, "BatchNormalization");
  const onnx_step *norm = follows ? before : step;
  const onnx_value *scale = onnx_input(norm, 1), *shift = onnx_input(norm, follows ? 2 : 3);
  affine_map map;
  if (!before || !onnx_step_is(norm, "BatchNormalization") || !normalizes_by_constants(norm) ||
      !is_plain_float(scale) || !is_plain_float(shift))
    return 0;
  int64_t channels = onnx_tensor_count(scale->constant);
  if (!read_affine(rw, follows ? step : before, 1, channels, &map) ||
      (!follows && channels != 1 && onnx_dim(map.x, 1) != channels))
    return 0;
  double *scales = doubles_of(rw, scale, channels), *shifts = doubles_of(rw, shift, channels);
  if (!scales || !shifts) return 0;
  for (size_t i = 0; i < map.count; i++) {
    if (!follows && fabs(map.shift[i]) > 1024) return 0; /* in the mean it would swamp the digits */
    scales[i] *= map.scale[i];
    shifts[i] = follows ? shifts[i] * map.scale[i] + map.shift[i]
                        : (shifts[i] - map.shift[i]) / map.scale[i];
  }
  onnx_node *fused = onnx_draft(rw, norm);
  if (!follows) onnx_set_input(rw->ctx, fused, 0, map.x->name);
  return set_weight(rw, step, fused, 1, scale, scales) &&
         set_weight(rw, step, fused, follows ? 2 : 3, shift, shifts) &&
         onnx_commit(rw, step, fused);
}

/* Conv(x * s, W) -> Conv(x, W * s). A shift cannot move, as padding would then be shifted too. */
SIMPLIFY_PASS(fuse_scale_before_conv, "Conv", 0,
              "Fold a constant Mul or Div into the Conv after it") {
  const onnx_step *before = onnx_sole_producer(onnx_input(step, 0), "Mul Div");
  const onnx_value *weight = onnx_input(step, 1), *x = before ? affine_operand(before) : NULL;
  affine_map map;
  if (!x || !weight->constant || weight->rank < 3 || x->rank != weight->rank) return 0;
  int64_t count = onnx_tensor_count(onnx_input(before, onnx_input(before, 0) == x)->constant),
          each = onnx_dim(weight, 1), rows = onnx_dim(weight, 0);
  if (each < 1 || rows < 1 ||
      (count != 1 &&
       (count != each || count != onnx_dim(x, 1) || onnx_get_int(step->node, "group", 1) != 1)))
    return 0;
  if (!read_affine(rw, before, 1, count, &map)) return 0;
  onnx_node *conv = onnx_draft(rw, step);
  onnx_set_input(rw->ctx, conv, 0, x->name);
  return scale_weight(rw, step, conv, weight, &map,
                      (size_t)(onnx_tensor_count(weight->constant) / rows / each)) &&
         onnx_commit(rw, step, conv);
}

/* x * a * b -> x * (a * b), for single numbers with a product of ordinary size */
SIMPLIFY_PASS(fuse_consecutive_scales, "Mul Div", 0,
              "Merge two multiplications by single numbers") {
  const onnx_value *middle = affine_operand(step);
  const onnx_step *before = middle ? onnx_sole_producer(middle, "Mul Div") : NULL;
  affine_map first, second;
  if (!before || middle->rank < 1 || !read_affine(rw, before, 0, 1, &first) ||
      !read_affine(rw, step, 0, 1, &second))
    return 0;
  double both = *first.scale * *second.scale;
  if (!(fabs(both) > 1e-12 && fabs(both) < 1e12)) return 0;
  onnx_node *product = onnxi_node_of(rw, "Mul", &first.x->name, 1);
  return set_weight(rw, step, product, 1, onnx_input(before, onnx_input(before, 0) == first.x),
                    &both) &&
         onnx_commit(rw, step, product);
}
