/* Softmax and the normalizations, without doubles and without tiles on the stack. In all of them
 * `y` may equal `x`. Not public. */
#ifndef ONNXC_KERNELS_SMALL_NORMS_H
#define ONNXC_KERNELS_SMALL_NORMS_H

#include "../rows.h"

/* ---- Along lines ---- */

ONNX_LINKAGE void onnxi_softmax_lines_floats(const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE void onnxi_log_softmax_floats(const onnxi_lines *lines, const float *x, float *y);
/* A line whose norm is 0 gives zeros. */
ONNX_LINKAGE void onnxi_l1_norm_floats(const onnxi_lines *lines, const float *x, float *y);
ONNX_LINKAGE void onnxi_l2_norm_floats(const onnxi_lines *lines, const float *x, float *y);

/* ---- Over each row ---- */

typedef struct {
  size_t rows;
  size_t size;
  int centered; /* If it is 0, the mean is taken as zero, which gives RMS normalization. */
  float epsilon;
  const float *scale; /* Each of these two is one row, or null. */
  const float *bias;
} onnxi_row_norm_params;

/* The last two outputs may be null. */
ONNX_LINKAGE void onnxi_layer_norm_floats(const onnxi_row_norm_params *params, const float *x,
                                          float *y, float *means, float *inverse_deviations);

/* ---- By channel, in either order ---- */

typedef struct {
  size_t batch;
  size_t channels;
  size_t plane; /* A channel of a sample has this many elements. */
  size_t channel_step;
  size_t plane_step;
  float epsilon;
  float low; /* The results are clamped between these bounds. */
  float high;
} onnxi_channel_norm_params;

ONNX_LINKAGE void onnxi_batch_norm_floats(const onnxi_channel_norm_params *params, const float *x,
                                          const float *scale, const float *bias, const float *mean,
                                          const float *variance, float *y);
/* A group has `group_size` channels, and `sharing` neighbouring ones have one scale and bias. */
ONNX_LINKAGE void onnxi_group_norm_floats(const onnxi_channel_norm_params *params,
                                          size_t group_size, size_t sharing, const float *x,
                                          const float *scale, const float *bias, float *y);

#endif
