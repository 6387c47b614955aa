/* Convolutions of 8-bit integers, in one or two dimensions. Not public.
 *
 * Inputs are int8 or uint8, and weights are int8. The caller makes sure that no size is 0, and that
 * sums and positions fit an int32. Workspaces are aligned as int32. dense.h has matrix products. */
#ifndef ONNXC_KERNELS_INT8_CONV_H
#define ONNXC_KERNELS_INT8_CONV_H

#include "pairs.h"
#include "sums.h"

/* How the window slides along one axis. The vertical axis of a 1-D window is all ones, without
 * padding. */
typedef struct {
  int32_t input;
  int32_t output;
  int32_t kernel;
  int32_t stride;
  int32_t dilation;
  int32_t pad_begin;
} onnxi_int8_axis;

typedef struct {
  size_t images;
  onnxi_int8_axis vertical;
  onnxi_int8_axis horizontal;
  size_t groups;
  size_t channels; /* The input channels of one group. */
  size_t filters;  /* The output channels of one group. */
  /* With this flag the input and the output are NCHW and the weights OIHW, as in ONNX. Without it
   * they are NHWC and OHWI. */
  int channels_first;
  /* The distance between filters, which may have any alignment. A multiple of 4 is fastest. */
  size_t weight_step;
  const int8_t *weight_zero_points; /* One for each filter, or null if all are 0. */
  onnxi_byte_coding input;
  onnxi_requantization output;
} onnxi_int8_conv_params;

static inline size_t onnxi_int8_taps(const onnxi_int8_conv_params *params) {
  return (size_t)params->vertical.kernel * (size_t)params->horizontal.kernel;
}

static inline size_t onnxi_int8_input_pixels(const onnxi_int8_conv_params *params) {
  return (size_t)params->vertical.input * (size_t)params->horizontal.input;
}

static inline size_t onnxi_int8_output_pixels(const onnxi_int8_conv_params *params) {
  return (size_t)params->vertical.output * (size_t)params->horizontal.output;
}

/* Gives the coordinate of the first tap of the window at a position. */
static inline int32_t onnxi_int8_origin(const onnxi_int8_axis *axis, int32_t position) {
  return position * axis->stride - axis->pad_begin;
}

static inline int onnxi_int8_is_inside(const onnxi_int8_axis *axis, int32_t coordinate) {
  return (uint32_t)coordinate < (uint32_t)axis->input;
}

static inline int onnxi_int8_window_is_inside(const onnxi_int8_axis *axis, int32_t origin) {
  return origin >= 0 && origin + (axis->kernel - 1) * axis->dilation < axis->input;
}

static inline int onnxi_int8_is_pointwise(const onnxi_int8_axis *axis) {
  return axis->kernel == 1 && axis->stride == 1 && !axis->pad_begin && axis->input == axis->output;
}

/* Describes the sums of one filter at one pixel, with the steps of the layer's output. */
static inline onnxi_sum_block onnxi_int8_conv_block(const onnxi_int8_conv_params *params,
                                                    int32_t *sums, size_t sum_step) {
  onnxi_sum_block block = {sums, sum_step, 0, 1, 1, params->groups * params->filters, 1};
  if (params->channels_first) {
    block.pixel_step = 1;
    block.filter_step = onnxi_int8_output_pixels(params);
  }
  return block;
}

/* ---- Any convolution (conv.c) ---- */

ONNX_LINKAGE size_t onnxi_int8_conv_workspace_size(const onnxi_int8_conv_params *params);
ONNX_LINKAGE void onnxi_int8_conv(const onnxi_int8_conv_params *params, const void *x,
                                  const int8_t *weights, void *y, void *workspace);

/* ---- Groups of one input channel (depthwise.c) ---- */

ONNX_LINKAGE size_t onnxi_int8_depthwise_workspace_size(const onnxi_int8_conv_params *params);
/* Takes the same weights as onnxi_int8_conv. */
ONNX_LINKAGE void onnxi_int8_depthwise(const onnxi_int8_conv_params *params, const void *x,
                                       const int8_t *weights, void *y, void *workspace);
/* Is faster, but needs channels last, at least four groups, and weights without zero points. The
 * axes of the weights are the tap, the filter within its group, and the group. */
ONNX_LINKAGE void onnxi_int8_depthwise_packed(const onnxi_int8_conv_params *params, const void *x,
                                              const int8_t *weights, void *y, void *workspace);

ONNX_LINKAGE size_t onnxi_int8_depthwise_wide_workspace_size(const onnxi_int8_conv_params *params);
/* Wide weights are int16 that have had their zero points taken off. They need channels last and
 * at least two groups. Their axes are the filter within its group, the quad of groups, the tap, and
 * the place in a widened quad. */
ONNX_LINKAGE void onnxi_int8_depthwise_wide(const onnxi_int8_conv_params *params, const void *x,
                                            const int16_t *weights, void *y, void *workspace);

/* Gives the group of an element of the wide quads. The last quad steps back rather than pass the
 * last group. If there are fewer than four groups, only its second pair does. */
static inline size_t onnxi_int8_wide_group(size_t groups, size_t element) {
  size_t length = groups < ONNXI_QUAD ? ONNXI_PAIR : ONNXI_QUAD;
  size_t within = element % length;
  return onnxi_min_size(element - within, groups - length) + within;
}

/* ---- Overlap (margins.c) ----
 * With channels last, `y` may overlap `x` if it starts at least this many bytes earlier. */

ONNX_LINKAGE size_t onnxi_int8_conv_margin(const onnxi_int8_conv_params *params);
ONNX_LINKAGE size_t onnxi_int8_depthwise_margin(const onnxi_int8_conv_params *params);

#endif
