/* Convolutions of any rank, over images laid out as [N, C, ...]. Each group of each image is the
 * product of its weights and its patches. Not public. */
#ifndef ONNXC_KERNELS_CONV_H
#define ONNXC_KERNELS_CONV_H

#include "wide_products.h"

typedef struct {
  onnxi_sliding_window window;
  size_t images;
  size_t groups;
  size_t inputs;      /* The input channels of one group. */
  size_t outputs;     /* The output channels of one group. */
  size_t taps;        /* The elements of the window. */
  size_t input_size;  /* The elements of one input channel. */
  size_t output_size; /* The elements of one output channel. */
  float low;          /* Plain convolutions clamp their results between these two. */
  float high;
} onnxi_conv_params;

/* Describes a float convolution as a batch for onnxi_multiply_batch, which needs a workspace if the
 * product has a `fetch`. The batch refers to `params`. Here and below, `bias` may be null. */
ONNX_LINKAGE void onnxi_describe_conv(onnxi_product_batch *batch, const onnxi_conv_params *params,
                                      const float *x, const float *w, const float *bias, float *y);

ONNX_LINKAGE void onnxi_conv_doubles(const onnxi_conv_params *params, const double *x,
                                     const double *w, const double *bias, double *y);

/* `first` is the product of the first group, with the weights as A and the images as B. Its
 * workspace has the size that onnxi_quantized_workspace_size gives. */
ONNX_LINKAGE void onnxi_conv_quantized(const onnxi_conv_params *params,
                                       const onnxi_quantized_product *first, void *y,
                                       float *workspace);

/* ---- Transposed convolutions ---- */

typedef struct {
  onnxi_conv_params conv; /* Its window slides over the output, with a position for each input. */
  size_t block_rows;      /* onnxi_choose_conv_transpose_blocks sets these two. */
  size_t block_columns;
  onnxi_product_runner runner;
} onnxi_conv_transpose_params;

/* Large blocks are faster, and small ones suit a microcontroller. */
ONNX_LINKAGE void onnxi_choose_conv_transpose_blocks(onnxi_conv_transpose_params *params,
                                                     int large);
/* The size is in floats. */
ONNX_LINKAGE size_t onnxi_conv_transpose_workspace_size(const onnxi_conv_transpose_params *params);
ONNX_LINKAGE void onnxi_conv_transpose(const onnxi_conv_transpose_params *params, const float *x,
                                       const float *w, const float *bias, float *y,
                                       float *workspace);

#endif
