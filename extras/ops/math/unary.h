/* The attributes of unary operators and their defaults, as the parameters of their kernels.
 * Sessions and the compiler both read them here. Not public. */
#ifndef ONNXC_OPS_UNARY_H
#define ONNXC_OPS_UNARY_H

#include "elementwise.h"

#include <float.h>
#include <math.h>

enum { ONNXI_CLIP_INPUT_MIN = 1, ONNXI_CLIP_INPUT_MAX, ONNXI_CLIP_INPUT_COUNT };
enum { ONNXI_CLIP_BOUNDS_AS_INPUTS_OPSET = 11 };

static inline onnxi_unary_params onnxi_blank_unary_params(void) {
  onnxi_unary_params params;
  memset(&params, 0, sizeof params);
  return params;
}

static inline onnxi_unary_params onnxi_read_alpha(onnx_call *call, float fallback) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.alpha = onnx_get_float(NODE(call), "alpha", fallback);
  return params;
}

/* These are the bounds that hold unless an input gives others. */
static inline onnxi_unary_params onnxi_clip_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  float widest = OPSET(call) < ONNXI_CLIP_BOUNDS_AS_INPUTS_OPSET ? FLT_MAX : INFINITY;
  params.low = onnx_get_float(NODE(call), "min", -widest);
  params.high = onnx_get_float(NODE(call), "max", widest);
  return params;
}

static inline onnxi_unary_params onnxi_is_inf_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  if (onnx_get_int(NODE(call), "detect_negative", 1)) params.alpha = 1;
  if (onnx_get_int(NODE(call), "detect_positive", 1)) params.beta = 1;
  return params;
}

static inline onnxi_unary_params onnxi_relu_params(onnx_call *call) {
  (void)call;
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.high = INFINITY;
  return params;
}

static inline onnxi_unary_params onnxi_leaky_relu_params(onnx_call *call) {
  return onnxi_read_alpha(call, 0.01f);
}

static inline onnxi_unary_params onnxi_thresholded_relu_params(onnx_call *call) {
  return onnxi_read_alpha(call, 1);
}

static inline onnxi_unary_params onnxi_hard_sigmoid_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_read_alpha(call, 0.2f);
  params.beta = onnx_get_float(NODE(call), "beta", 0.5f);
  params.high = 1;
  return params;
}

static inline onnxi_unary_params onnxi_shrink_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.alpha = onnx_get_float(NODE(call), "lambd", 0.5f);
  params.beta = onnx_get_float(NODE(call), "bias", 0);
  return params;
}

static inline onnxi_unary_params onnxi_hard_swish_params(onnx_call *call) {
  (void)call;
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.alpha = 1.0f / 6;
  params.beta = 0.5f;
  params.high = 1;
  return params;
}

static inline onnxi_unary_params onnxi_celu_params(onnx_call *call) {
  return onnxi_read_alpha(call, 1);
}

static inline onnxi_unary_params onnxi_elu_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_read_alpha(call, 1);
  params.beta = 1;
  return params;
}

static inline onnxi_unary_params onnxi_selu_params(onnx_call *call) {
  onnxi_unary_params params = onnxi_read_alpha(call, 1.67326319f);
  params.beta = onnx_get_float(NODE(call), "gamma", 1.05070102f);
  return params;
}

static inline onnxi_unary_params onnxi_swish_params(onnx_call *call) {
  return onnxi_read_alpha(call, 1);
}

static inline int onnxi_gelu_is_by_tanh(onnx_call *call) {
  enum { EXACT, BY_TANH };
  return onnxi_choice(call, "approximate", "none tanh") == BY_TANH;
}

#endif
