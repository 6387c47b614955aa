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

/* Each of these sets the fields of blank parameters that its operator needs. */

/* These are the bounds that hold unless an input gives others. */
static inline void onnxi_read_clip(onnx_call *call, onnxi_unary_params *params) {
  float widest = OPSET(call) < ONNXI_CLIP_BOUNDS_AS_INPUTS_OPSET ? FLT_MAX : INFINITY;
  params->low = onnx_get_float(NODE(call), "min", -widest);
  params->high = onnx_get_float(NODE(call), "max", widest);
}

static inline void onnxi_read_is_inf(onnx_call *call, onnxi_unary_params *params) {
  if (onnx_get_int(NODE(call), "detect_negative", 1)) params->alpha = 1;
  if (onnx_get_int(NODE(call), "detect_positive", 1)) params->beta = 1;
}

static inline void onnxi_read_relu(onnx_call *call, onnxi_unary_params *params) {
  (void)call;
  params->high = INFINITY;
}

static inline void onnxi_read_leaky_relu(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 0.01f);
}

static inline void onnxi_read_thresholded_relu(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 1);
}

static inline void onnxi_read_hard_sigmoid(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 0.2f);
  params->beta = onnx_get_float(NODE(call), "beta", 0.5f);
  params->high = 1;
}

static inline void onnxi_read_shrink(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "lambd", 0.5f);
  params->beta = onnx_get_float(NODE(call), "bias", 0);
}

static inline void onnxi_read_hard_swish(onnx_call *call, onnxi_unary_params *params) {
  (void)call;
  params->alpha = 1.0f / 6;
  params->beta = 0.5f;
  params->high = 1;
}

static inline void onnxi_read_celu(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 1);
}

static inline void onnxi_read_elu(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 1);
  params->beta = 1;
}

static inline void onnxi_read_selu(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 1.67326319f);
  params->beta = onnx_get_float(NODE(call), "gamma", 1.05070102f);
}

static inline void onnxi_read_swish(onnx_call *call, onnxi_unary_params *params) {
  params->alpha = onnx_get_float(NODE(call), "alpha", 1);
}

static inline int onnxi_gelu_is_by_tanh(onnx_call *call) {
  enum { EXACT, BY_TANH };
  return onnxi_choice(call, "approximate", "none tanh") == BY_TANH;
}

#endif
