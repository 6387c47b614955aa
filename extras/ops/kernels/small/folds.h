/* Reductions over any axes, and searches and running sums along lines. Not public. */
#ifndef ONNXC_KERNELS_SMALL_FOLDS_H
#define ONNXC_KERNELS_SMALL_FOLDS_H

#include "../rows.h"
#include "integers.h"
#include "nest.h"

/* ---- Folds: each takes `count` floats that lie `step` apart into a total ---- */

typedef float onnxi_fold(float total, const float *x, size_t count, size_t step);

ONNX_LINKAGE onnxi_fold onnxi_fold_sum;
ONNX_LINKAGE onnxi_fold onnxi_fold_magnitudes;
ONNX_LINKAGE onnxi_fold onnxi_fold_squares;
ONNX_LINKAGE onnxi_fold onnxi_fold_product;
/* Any NaN is the result of these two. */
ONNX_LINKAGE onnxi_fold onnxi_fold_max;
ONNX_LINKAGE onnxi_fold onnxi_fold_min;

/* ---- Reductions ---- */

/* Both nests step through the input alone. */
typedef struct {
  onnxi_nest results; /* This leads to each result's first term, in the order of the output. */
  onnxi_nest terms;   /* This leads from there to the others. */
} onnxi_reduction;

typedef struct {
  float identity;
  float (*fold)(float total, const float *x, size_t count, size_t step);
  float divisor;
} onnxi_float_fold;

ONNX_LINKAGE void onnxi_reduce_floats(const onnxi_float_fold *fold,
                                      const onnxi_reduction *reduction, const float *x, float *y);
ONNX_LINKAGE void onnxi_log_sum_exp_floats(const onnxi_reduction *reduction, const float *x,
                                           float *y);
ONNX_LINKAGE void onnxi_reduce_integers(const onnxi_integer_operation *operation,
                                        const onnxi_reduction *reduction, const void *x, void *y);

/* ---- The index of each line's largest or smallest element. NaN counts as both ---- */

typedef struct {
  onnxi_lines lines;
  int smallest;
  int takes_last; /* Of equal elements it is otherwise the first. */
} onnxi_search_params;

ONNX_LINKAGE void onnxi_arg_extreme_floats(const onnxi_search_params *params, const float *x,
                                           int64_t *y);
ONNX_LINKAGE void onnxi_arg_extreme_integers(const onnxi_integer_type *type,
                                             const onnxi_search_params *params, const void *x,
                                             int64_t *y);

/* ---- Running sums. `y` may equal `x` ---- */

typedef struct {
  onnxi_lines lines;
  int exclusive; /* A result leaves out the term at its own position. */
  int reverse;
} onnxi_running_sum_params;

ONNX_LINKAGE void onnxi_running_sum_floats(const onnxi_running_sum_params *params, const float *x,
                                           float *y);
ONNX_LINKAGE void onnxi_running_sum_integers(const onnxi_integer_type *type,
                                             const onnxi_running_sum_params *params, const void *x,
                                             void *y);

#endif
