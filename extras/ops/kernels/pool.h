/* Pools: the maximum, the mean or the norm of each window. Not public.
 *
 * A plane is one channel of one image. Each kernel computes the planes from `first` to before
 * `end`. The first serves every case, and the other two are faster where they apply. */
#ifndef ONNXC_KERNELS_POOL_H
#define ONNXC_KERNELS_POOL_H

#include "window.h"

typedef enum { ONNXI_POOL_MAX, ONNXI_POOL_AVERAGE, ONNXI_POOL_NORM } onnxi_pool_method;

typedef enum {
  ONNXI_POOL_FLOATS,
  ONNXI_POOL_DOUBLES,
  ONNXI_POOL_INT8,
  ONNXI_POOL_UINT8
} onnxi_pool_element;

typedef struct {
  onnxi_sliding_window window;
  size_t input_size;  /* The elements of one input plane. */
  size_t output_size; /* The elements of one output plane. */
  onnxi_pool_method method;
  onnxi_pool_element element;
  int counts_pads;  /* Whether a mean's divisor includes the pads. */
  int column_major; /* Whether indices count with the first axis running fastest. */
  size_t band;      /* How many lines onnxi_pool_by_lines holds at once. */
  /* Only a norm has these two. The function is a pointer so that other pools do not link pow. */
  double (*power)(double base, double exponent);
  double p;
} onnxi_pool_params;

ONNX_LINKAGE double onnxi_pool_power(double base, double exponent);

/* Takes any rank, method and element. `indices` is null, or receives the index in x of each
 * maximum, which is -1 for a window that holds only pads. */
ONNX_LINKAGE void onnxi_pool_by_windows(const onnxi_pool_params *params, const void *x, void *y,
                                        int64_t *indices, size_t first, size_t end);

/* ---- The maximum or the mean of floats, in planes that are not empty ---- */

/* Whether there is only one window, which is the plane. onnxi_pool_whole_planes requires that. */
ONNX_LINKAGE int onnxi_pool_covers_plane(const onnxi_pool_params *params);
ONNX_LINKAGE void onnxi_pool_whole_planes(const onnxi_pool_params *params, const float *x, float *y,
                                          size_t first, size_t end);

/* The width of a row of the input together with the pads that the windows reach. */
ONNX_LINKAGE int64_t onnxi_pool_line_width(const onnxi_pool_params *params);
/* The size is in floats. */
ONNX_LINKAGE size_t onnxi_pool_workspace_size(const onnxi_pool_params *params);
/* Takes windows of rank 1 or 2. */
ONNX_LINKAGE void onnxi_pool_by_lines(const onnxi_pool_params *params, const float *x, float *y,
                                      size_t first, size_t end, float *workspace);

#endif
