/* Float convolutions and pools for firmware, over images of any rank laid out as [N, C, ...]. Not
 * public.
 *
 * At each position of the window, a kernel lists the taps that lie inside the image, and then uses
 * that list for all channels. So no inner loop knows of ranks, strides, dilations or pads. */
#ifndef ONNXC_KERNELS_SMALL_SLIDING_H
#define ONNXC_KERNELS_SMALL_SLIDING_H

#include "../kernel.h"

/* This is an onnxi_window_axis in numbers that a microcontroller's registers hold. */
typedef struct {
  int32_t input;
  int32_t output;
  int32_t kernel;
  int32_t stride;
  int32_t dilation;
  int32_t pad_begin;
  int32_t pad_end;
} onnxi_narrow_axis;

typedef struct {
  const onnxi_narrow_axis *axes; /* They run from the innermost to the outermost. */
  uint32_t rank;
  uint32_t pixels;    /* The elements of one channel of the image that it slides over. */
  uint32_t positions; /* The places where it stops. */
} onnxi_narrow_window;

/* The workspace `taps` of each kernel has one of these for each tap that can be inside at once. */
typedef struct {
  uint32_t pixel;  /* Its index in a channel of the image. */
  uint32_t weight; /* Its index in the window. */
} onnxi_inside_tap;

/* ---- Convolutions. Their `bias` may be null. ---- */

typedef struct {
  onnxi_narrow_window window;
  uint32_t images;
  uint32_t groups;
  uint32_t inputs;  /* The input channels of one group. */
  uint32_t outputs; /* The output channels of one group. */
  uint32_t taps;    /* The elements of the window. */
  float low;        /* Results are clamped between these two. */
  float high;
} onnxi_float_conv_params;

/* The workspace `patch` has inputs * taps floats. */
ONNX_LINKAGE void onnxi_conv_float(const onnxi_float_conv_params *params, const float *x,
                                   const float *w, const float *bias, float *y,
                                   onnxi_inside_tap *taps, float *patch);
/* Takes groups of one input and one output. */
ONNX_LINKAGE void onnxi_depthwise_float(const onnxi_float_conv_params *params, const float *x,
                                        const float *w, const float *bias, float *y,
                                        onnxi_inside_tap *taps);
/* The window slides over the output, with a position for each element of the input. */
ONNX_LINKAGE void onnxi_conv_transpose_float(const onnxi_float_conv_params *params, const float *x,
                                             const float *w, const float *bias, float *y,
                                             onnxi_inside_tap *taps);

/* ---- Pools. A plane is one channel of one image. ---- */

typedef struct {
  onnxi_narrow_window window;
  uint32_t planes;
  int32_t counts_pads; /* Whether a mean's divisor includes the pads. */
} onnxi_float_pool_params;

ONNX_LINKAGE void onnxi_max_pool_float(const onnxi_float_pool_params *params, const float *x,
                                       float *y, onnxi_inside_tap *taps);
ONNX_LINKAGE void onnxi_average_pool_float(const onnxi_float_pool_params *params, const float *x,
                                           float *y, onnxi_inside_tap *taps);

/* These take planes that are not empty. `y` may be `x`. */
ONNX_LINKAGE void onnxi_global_max_float(const float *x, float *y, size_t planes, size_t pixels);
ONNX_LINKAGE void onnxi_global_average_float(const float *x, float *y, size_t planes,
                                             size_t pixels);

#endif
