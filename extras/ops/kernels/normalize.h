/* Normalizations: over the batch, a group of channels, a layer, a line or a neighbourhood.
 * Not public. Those that take `first` and `end` do that range of their work. */
#ifndef ONNXC_KERNELS_NORMALIZE_H
#define ONNXC_KERNELS_NORMALIZE_H

#include "rows.h"

/* What all of them take. `y` may equal `x`, except in LRN. */
typedef struct {
  int is_double; /* All arrays of the call hold doubles if it is set, and otherwise floats. */
  const void *x;
  const void *scale;
  const void *bias;
  void *y;
  double epsilon;
  float low; /* Batch normalization clamps its results. For the others these must be infinite. */
  float high;
} onnxi_norm;

typedef struct {
  double mean;
  double variance;
} onnxi_moments;

/* ---- Batch normalization of [batch, channels, plane] ---- */

typedef struct {
  onnxi_norm norm;
  size_t batch;
  size_t channels;
  size_t plane;
  const void *mean;
  const void *variance;
  int training; /* If it is set, the batch's own moments normalize it. */
  double momentum;
  /* These are outputs, and each may be null. */
  void *running_mean;
  void *running_variance;
  void *batch_mean;
  void *batch_variance;
} onnxi_batch_norm_params;

/* The range is of channels. */
ONNX_LINKAGE void onnxi_batch_norm(const onnxi_batch_norm_params *params, size_t first, size_t end);

/* Where each plane is a single float, two steps are faster. The first takes a range of channels,
 * and leaves their factors and offsets in the workspace. The second takes a range of samples. */
ONNX_LINKAGE size_t onnxi_batch_norm_workspace_size(const onnxi_batch_norm_params *params);
ONNX_LINKAGE void onnxi_batch_norm_prepare(const onnxi_batch_norm_params *params, float *workspace,
                                           size_t first, size_t end);
ONNX_LINKAGE void onnxi_batch_norm_apply(const onnxi_batch_norm_params *params,
                                         const float *workspace, size_t first, size_t end);

/* ---- Group normalization of [groups, planes, plane]. The range is of all samples' groups ---- */

typedef struct {
  onnxi_norm norm;
  size_t planes;     /* A group has this many. */
  size_t plane;      /* This many elements share one scale and one bias. */
  size_t parameters; /* This is the number of scales, and so of the planes in a sample. */
} onnxi_group_norm_params;

ONNX_LINKAGE void onnxi_group_norm(const onnxi_group_norm_params *params, size_t first, size_t end);

/* ---- Layer normalization of [rows, size]. The range is of rows, and the bias may be null ---- */

typedef struct {
  onnxi_norm norm;
  size_t size;
  size_t scale_step; /* These lead from one row's parameters to the next's, and may be 0. */
  size_t bias_step;
  int centered; /* If it is 0, the mean is taken as zero, which gives RMS normalization. */
  /* These are outputs, and each may be null. */
  void *mean;
  void *inverse_deviation;
} onnxi_layer_norm_params;

ONNX_LINKAGE void onnxi_layer_norm(const onnxi_layer_norm_params *params, size_t first, size_t end);

/* ---- Division of each line by its L1 or L2 norm ---- */

typedef struct {
  onnxi_norm norm;
  onnxi_lines lines;
  int p;
} onnxi_lp_norm_params;

ONNX_LINKAGE void onnxi_lp_norm(const onnxi_lp_norm_params *params);

/* ---- Mean and variance normalization over any axes ----
 * The caller zeroes the moments, and then goes over the whole input with each pass in turn. */

/* Consecutive elements, and the moments that they belong to. */
typedef struct {
  size_t first;
  size_t count;
  onnxi_moments *moments;
  size_t moments_step; /* This is 0 if all of the run shares one pair. */
  double terms;        /* This many elements of the input belong to each pair. */
} onnxi_moments_run;

typedef void onnxi_moments_pass(const onnxi_norm *norm, const onnxi_moments_run *run);

/* This adds the elements to `mean`, which the caller must then divide by `terms`. */
ONNX_LINKAGE onnxi_moments_pass onnxi_moments_add_terms;
/* This adds their squared deviations to `variance`, which stays a sum. */
ONNX_LINKAGE onnxi_moments_pass onnxi_moments_add_squares;
/* This adds `epsilon` outside the square root. */
ONNX_LINKAGE onnxi_moments_pass onnxi_moments_normalize;

/* ---- Local response normalization of [batch, channels, plane]. The range is of planes ---- */

typedef struct {
  onnxi_norm norm;
  size_t channels;
  size_t plane;
  uint64_t size; /* A neighbourhood has this many channels. */
  double alpha;  /* This is already divided by `size`. */
  double beta;
  double bias;
} onnxi_lrn_params;

ONNX_LINKAGE void onnxi_lrn(const onnxi_lrn_params *params, size_t first, size_t end);

#endif
