/* The loops of Resize. They know nothing of models, and allocate nothing. Not public.
 *
 * Every mode is separable: each position on an output axis has a few taps on the input's axis.
 * Nearest has one tap, and copies elements of any type. The other modes weigh their taps, in one
 * pass for each axis. A plane is the part of a tensor from the first axis that changes on. */
#ifndef ONNXC_OPS_RESAMPLE_H
#define ONNXC_OPS_RESAMPLE_H

#include "../../kernels/kernel.h"

/* The values of the attributes mode, coordinate_transformation_mode and nearest_mode. */
enum { ONNXI_RESIZE_NEAREST, ONNXI_RESIZE_LINEAR, ONNXI_RESIZE_CUBIC };
enum {
  ONNXI_RESIZE_HALF_PIXEL,
  ONNXI_RESIZE_HALF_PIXEL_SYMMETRIC,
  ONNXI_RESIZE_PYTORCH_HALF_PIXEL,
  ONNXI_RESIZE_ALIGN_CORNERS,
  ONNXI_RESIZE_ASYMMETRIC,
  ONNXI_RESIZE_TF_HALF_PIXEL,
  ONNXI_RESIZE_CROP
};
enum {
  ONNXI_RESIZE_PREFER_FLOOR,
  ONNXI_RESIZE_PREFER_CEIL,
  ONNXI_RESIZE_FLOOR,
  ONNXI_RESIZE_CEIL,
  ONNXI_RESIZE_BY_SCALE /* Before there is a nearest_mode: ceil to shrink, and floor to grow. */
};

typedef struct {
  size_t at;
  double weight;
  float float_weight;
  int32_t is_outside; /* In a position's first tap: the position takes the extrapolation value. */
} onnxi_resample_tap;

typedef struct {
  int32_t axis;
  size_t input;  /* The size before resizing. */
  size_t output; /* The size after it. */
  size_t outer;  /* The product of a plane's sizes before this axis, at the time of its pass. */
  size_t inner;  /* The product of those after it. */
  double scale;
  double length; /* The output's size before it was rounded. */
  double crop_start;
  double crop_end;
  size_t width; /* The taps of each position. */
  onnxi_resample_tap *taps;
} onnxi_resample_axis;

typedef struct {
  int mode;
  int transform;
  int rounding;
  int antialias;
  int excludes_outside;
  double cubic_coefficient;
  size_t size; /* The bytes in an element. Interpolation tells floats from doubles by it. */
  const onnxi_resample_axis *axes; /* The axes that change, in the order of their passes. */
  int32_t axis_count;
  size_t input_plane; /* The elements in a plane: before, after, and at most between two passes. */
  size_t output_plane;
  size_t intermediate_plane;
} onnxi_resample_params;

/* Ties decide what is nearest, so in that mode each step of a coordinate's computation is rounded
 * to a float, as in onnxruntime. In the other modes this returns its argument. */
ONNX_LINKAGE double onnxi_resample_round_step(const onnxi_resample_params *params, double value);
/* The taps that each position on an axis needs. */
ONNX_LINKAGE size_t onnxi_resample_width(const onnxi_resample_params *params, double scale);
ONNX_LINKAGE void onnxi_resample_fill_taps(const onnxi_resample_params *params,
                                           const onnxi_resample_axis *axis);

/* How many intermediate planes the workspace of onnxi_resample holds. */
ONNX_LINKAGE size_t onnxi_resample_buffers(const onnxi_resample_params *params);
/* Resizes the planes from `first` to before `end`. */
ONNX_LINKAGE void onnxi_resample(const onnxi_resample_params *params, const char *x, char *y,
                                 char *workspace, size_t first, size_t end);

#endif
