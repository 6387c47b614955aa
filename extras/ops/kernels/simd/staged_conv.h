/* Fast float convolutions of rank 1 and 2, over staged images. Not public.
 *
 * Most are filtered directly, a band of rows at a time. Those with many weights or short rows are
 * computed as products, whose panels are packed from the staged image. */
#ifndef ONNXC_KERNELS_SIMD_STAGED_CONV_H
#define ONNXC_KERNELS_SIMD_STAGED_CONV_H

#include "../conv.h"
#include "products.h"

typedef struct {
  /* onnxi_start_staged_conv sets these, and a plan completes them. */
  const onnxi_simd *simd;
  const onnxi_conv_params *conv;
  onnxi_staging staging;
  onnxi_filter filter;
  size_t batch;       /* The groups, or for products the channels, that are staged at once. */
  size_t band;        /* The rows of the output that are filtered at once. */
  size_t staged_size; /* The floats of `staged`: for each task if filtering, or else in all. */
  /* The caller sets these. */
  size_t tasks;
  const float *x;
  const float *w;
  const float *bias;
  float *y;
  float *staged;
} onnxi_staged_conv;

/* Returns 0 if staging does not suit the convolution. */
ONNX_LINKAGE int onnxi_start_staged_conv(onnxi_staged_conv *job, const onnxi_simd *simd,
                                         const onnxi_conv_params *conv);
/* Whether filtering is faster than products. It depends on `tasks`. */
ONNX_LINKAGE int onnxi_suits_filtering(const onnxi_staged_conv *job);
/* Both ways call this after their plan. It fills filter.taps offsets, and keeps the pointer. */
ONNX_LINKAGE void onnxi_list_staged_taps(onnxi_staged_conv *job, uint32_t *offsets);

/* ---- By filtering ---- */

ONNX_LINKAGE void onnxi_plan_filtering(onnxi_staged_conv *job);
/* Fills filter.segment_count segments, and keeps the pointer. */
ONNX_LINKAGE void onnxi_list_segments(onnxi_staged_conv *job, onnxi_segment *segments);
ONNX_LINKAGE void onnxi_filter_share(const onnxi_staged_conv *job, size_t task);

/* ---- As products ---- */

/* Also changes the batch of onnxi_describe_conv to one image's products. Their B is to be `staged`.
 */
ONNX_LINKAGE void onnxi_plan_staged_products(onnxi_staged_conv *job, onnxi_product_batch *batch);
/* Stages one task's share of the image at `x`. */
ONNX_LINKAGE void onnxi_stage_share(const onnxi_staged_conv *job, size_t task);

#endif
