/* Linear and cubic resizing of floats for firmware, from taps that were worked out ahead. Not
 * public.
 *
 * There is one pass for each axis that changes. A plane is the part of a tensor from the first such
 * axis on. */
#ifndef ONNXC_KERNELS_SMALL_INTERPOLATE_H
#define ONNXC_KERNELS_SMALL_INTERPOLATE_H

#include "../kernel.h"

/* A position whose first tap is at this place takes the extrapolation value. */
enum { ONNXI_TAP_OUTSIDE = -1 };

typedef struct {
  int32_t at; /* A position on the input's axis. */
  float weight;
} onnxi_weighted_tap;

typedef struct {
  uint32_t outer;  /* The product of a plane's sizes before the axis, at the time of this pass. */
  uint32_t input;  /* The size of the axis before the pass. */
  uint32_t output; /* Its size after it. */
  uint32_t inner;  /* The product of the sizes after the axis. */
  uint32_t width;  /* The taps of each position. */
} onnxi_interpolation_pass;

typedef struct {
  const onnxi_interpolation_pass *passes;
  const onnxi_weighted_tap *taps; /* Those of each position of each pass, in turn. */
  uint32_t pass_count;
  uint32_t planes;
  uint32_t input_plane; /* The elements in a plane: before, after, and at most between passes. */
  uint32_t output_plane;
  uint32_t intermediate_plane;
  float extrapolation;
} onnxi_interpolation_params;

/* The workspace has one intermediate plane for two passes, and two for more. */
ONNX_LINKAGE void onnxi_interpolate_float(const onnxi_interpolation_params *params, const float *x,
                                          float *y, float *workspace);

#endif
