/* The experimental operators that the standard had up to opset 9. The checker still accepts them,
 * and conversions from Core ML hold them. They mean what they mean in onnxruntime. */
#include "../kernels/unary.h"
#include "../math/lines.h"
#include "../math/type_sets.h"
#include "../tensor/copy.h"

#include <math.h>

enum { EXPERIMENTAL_IMAGE_RANK = 4 };

/* The checker has no signatures for these operators, so each kernel names the attributes that it
 * knows, at most two. A place that is not needed is null. */
static void refuse_other_attributes(onnx_call *call, const char *first, const char *second) {
  const onnx_node *node = NODE(call);
  for (size_t i = 0; i < node->attribute.count; i++) {
    onnx_string name = node->attribute.data[i].name;
    int is_known = (first && onnx_is(name, first)) || (second && onnx_is(name, second));
    if (!is_known) onnx_unsupported(call, "attribute '%.*s' is unknown", ONNX_FORMAT(name));
  }
}

static void experimental_reals_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_takes_type(call, onnx_in(call, 0)->type, ONNXI_TAKES_REALS);
}

/* ---- Affine, ParametricSoftplus, Scale and ScaledTanh ---- */

typedef double experimental_curve(double alpha, double beta, double x);

static double affine_curve(double alpha, double beta, double x) { return alpha * x + beta; }

static double scaled_tanh_curve(double alpha, double beta, double x) {
  return alpha * tanh(beta * x);
}

static double parametric_softplus_curve(double alpha, double beta, double x) {
  return alpha * onnxi_softplus_double(NULL, beta * x);
}

static void apply_experimental_curve(onnx_call *call, experimental_curve *curve, float alpha,
                                     float beta) {
  int32_t type = onnxi_real_type(call);
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  size_t count = onnxi_elements(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++)
    onnxi_set_real(y, type, i, curve((double)alpha, (double)beta, onnxi_real_at(x, type, i)));
}

static void apply_curve_of_alpha_and_beta(onnx_call *call, experimental_curve *curve) {
  refuse_other_attributes(call, "alpha", "beta");
  float alpha = onnx_get_float(NODE(call), "alpha", 1);
  float beta = onnx_get_float(NODE(call), "beta", 0);
  apply_experimental_curve(call, curve, alpha, beta);
}

static void require_alpha_and_beta(onnx_call *call) {
  if (!onnx_find_attribute(NODE(call), "alpha") || !onnx_find_attribute(NODE(call), "beta"))
    onnx_refuse(call, "attributes 'alpha' and 'beta' are required");
}

static void affine_kernel(onnx_call *call) { apply_curve_of_alpha_and_beta(call, affine_curve); }

static void parametric_softplus_kernel(onnx_call *call) {
  require_alpha_and_beta(call);
  apply_curve_of_alpha_and_beta(call, parametric_softplus_curve);
}

static void scaled_tanh_kernel(onnx_call *call) {
  require_alpha_and_beta(call);
  apply_curve_of_alpha_and_beta(call, scaled_tanh_curve);
}

/* Adding a negative zero changes no number, not even the sign of a zero. */
static void plain_scale_kernel(onnx_call *call) {
  refuse_other_attributes(call, "scale", NULL);
  apply_experimental_curve(call, affine_curve, onnx_get_float(NODE(call), "scale", 1), -0.0F);
}

OPERATOR(Affine, experimental_reals_rule, affine_kernel, 1, ONNX_IN_PLACE, 0)
OPERATOR(ParametricSoftplus, experimental_reals_rule, parametric_softplus_kernel, 1, ONNX_IN_PLACE,
         0)
OPERATOR(Scale, experimental_reals_rule, plain_scale_kernel, 1, ONNX_IN_PLACE, 0)
OPERATOR(ScaledTanh, experimental_reals_rule, scaled_tanh_kernel, 1, ONNX_IN_PLACE, 0)

/* ---- ImageScaler: one scale, and a bias for each channel ---- */

/* Returns null if there is none. */
static const onnx_floats *image_scaler_bias(const onnx_call *call) {
  const onnx_attribute *bias = onnx_find_attribute(NODE(call), "bias");
  if (!bias || bias->type != ONNX_ATTR_FLOATS || bias->value.floats.count == 0) return NULL;
  return &bias->value.floats;
}

static void image_scaler_rule(onnx_call *call) {
  experimental_reals_rule(call);
  if (!onnxi_has_rank(call, 0, EXPERIMENTAL_IMAGE_RANK, ONNX_MAX_RANK)) return;
  const onnx_floats *bias = image_scaler_bias(call);
  if (bias)
    onnxi_size_match(call, onnx_in(call, 0)->dims[1], (onnx_size)bias->count,
                     "the numbers of channels and of biases");
}

static void image_scaler_kernel(onnx_call *call) {
  refuse_other_attributes(call, "scale", "bias");
  const onnx_array *input = onnx_in(call, 0);
  int32_t type = onnxi_real_type(call);
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y || !onnxi_elements(input)) return;
  double scale = (double)onnx_get_float(NODE(call), "scale", 1);
  const onnx_floats *bias = image_scaler_bias(call);
  size_t planes = onnxi_span(input, 0, 2);
  size_t plane_size = onnxi_span(input, 2, input->rank);
  for (size_t plane = 0; plane < planes; plane++) {
    double offset = bias ? (double)bias->data[plane % bias->count] : 0;
    for (size_t i = plane * plane_size; i < (plane + 1) * plane_size; i++)
      onnxi_set_real(y, type, i, scale * onnxi_real_at(x, type, i) + offset);
  }
}

OPERATOR(ImageScaler, image_scaler_rule, image_scaler_kernel, 1, ONNX_IN_PLACE, 0)

/* ---- Crop: what lies inside `border`, or a window of the size `scale` at its corner ---- */

enum { CROP_LEFT, CROP_TOP, CROP_RIGHT, CROP_BOTTOM, CROP_BORDERS };
enum { CROP_SCALE_HEIGHT, CROP_SCALE_WIDTH, CROP_SCALES };
enum { CROP_HEIGHT_AXIS = 2, CROP_WIDTH_AXIS };

/* Returns an attribute's sizes, or null if it has none. It refuses any but `count` sizes. */
static const int64_t *read_crop_sizes(onnx_call *call, const char *name, size_t count) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (!list || list->count == 0) return NULL;
  int is_valid = list->count == count;
  for (size_t i = 0; i < list->count; i++)
    if (list->data[i] < 0) is_valid = 0;
  if (is_valid) return list->data;
  onnx_refuse(call, "%s must hold %zu sizes that are not negative", name, count);
  return NULL;
}

/* Returns what remains of a size when `taken` is cut off. */
static onnx_size crop_remainder(onnx_call *call, onnx_size size, int64_t taken) {
  if (size < 0 || taken <= size) return onnxi_size_sub(call, size, taken);
  onnx_refuse(call, "the crop does not fit into the image");
  return ONNX_UNKNOWN;
}

static void crop_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, EXPERIMENTAL_IMAGE_RANK);
  const int64_t *border = read_crop_sizes(call, "border", CROP_BORDERS);
  const int64_t *scale = read_crop_sizes(call, "scale", CROP_SCALES);
  if (!border) {
    onnx_refuse(call, "attribute 'border' is required");
    return;
  }
  if (!onnxi_has_rank(call, 0, EXPERIMENTAL_IMAGE_RANK, EXPERIMENTAL_IMAGE_RANK)) return;
  y->dims[0] = x->dims[0];
  y->dims[1] = x->dims[1];
  onnx_size height = crop_remainder(call, x->dims[CROP_HEIGHT_AXIS], border[CROP_TOP]);
  onnx_size width = crop_remainder(call, x->dims[CROP_WIDTH_AXIS], border[CROP_LEFT]);
  if (!scale) {
    y->dims[CROP_HEIGHT_AXIS] = crop_remainder(call, height, border[CROP_BOTTOM]);
    y->dims[CROP_WIDTH_AXIS] = crop_remainder(call, width, border[CROP_RIGHT]);
    return;
  }
  /* These two refuse a window that does not fit. */
  crop_remainder(call, height, scale[CROP_SCALE_HEIGHT]);
  crop_remainder(call, width, scale[CROP_SCALE_WIDTH]);
  y->dims[CROP_HEIGHT_AXIS] = scale[CROP_SCALE_HEIGHT];
  y->dims[CROP_WIDTH_AXIS] = scale[CROP_SCALE_WIDTH];
}

static void crop_kernel(onnx_call *call) {
  refuse_other_attributes(call, "border", "scale");
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  const onnx_array *x = onnx_in(call, 0);
  const int64_t *border = onnx_get_ints(NODE(call), "border")->data;
  size_t row_step = onnxi_step_of(x, CROP_HEIGHT_AXIS);
  size_t corner = (size_t)border[CROP_TOP] * row_step + (size_t)border[CROP_LEFT];
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < x->rank; i++)
    onnxi_add_axis(&block, onnx_out(call, 0)->dims[i], 0, onnxi_step_of(x, i));
  onnxi_pack_target(&block);
  onnxi_copy_block(&block, move.to, move.from + corner * move.size, move.size);
}

OPERATOR(Crop, crop_rule, crop_kernel, 1, ONNX_MOVES_DATA, 0)

/* ---- DynamicSlice, which is Slice with its bounds as inputs ---- */

static void dynamic_slice_rule(onnx_call *call) { onnxi_rule_Slice()->rule(call); }

static void dynamic_slice_kernel(onnx_call *call) {
  refuse_other_attributes(call, NULL, NULL);
  onnx_op_Slice()->kernel(call);
}

OPERATOR(DynamicSlice, dynamic_slice_rule, dynamic_slice_kernel, 3, ONNX_MOVES_DATA, 0)
