/* Reading at positions that come from the data. Not public.
 * A negative index counts from the end. Each gather returns whether all indices were in range. */
#ifndef ONNXC_KERNELS_SMALL_GATHER_H
#define ONNXC_KERNELS_SMALL_GATHER_H

#include "../kernel.h"

/* The data is `blocks` arrays of slices. A tuple of indices picks a slice from such an array. */
typedef struct {
  size_t blocks;
  size_t tuples; /* This many slices are picked from each block. */
  size_t tuple_length;
  const uint32_t *sizes; /* It has the size of the axis for each index of a tuple. */
  size_t slice_bytes;
  size_t block_bytes;
  int shares_indices;   /* Whether all blocks use the same tuples. */
  int has_wide_indices; /* Whether they are int64, and not int32. */
} onnxi_gather_params;

ONNX_LINKAGE int onnxi_gather_slices(const onnxi_gather_params *params, const void *x,
                                     const void *indices, void *y);

typedef struct {
  size_t count;
  size_t rank;
  size_t axis;
  size_t element_bytes;
  const uint32_t *data_sizes;
  const uint32_t *index_sizes;
  int has_wide_indices;
} onnxi_gather_elements_params;

ONNX_LINKAGE int onnxi_gather_elements(const onnxi_gather_elements_params *params, const void *x,
                                       const void *indices, void *y);

/* The output is [outer, depth, inner]. An index that is out of range leaves its whole line off. */
typedef struct {
  size_t outer;
  size_t depth;
  size_t inner;
  size_t element_bytes;
  int counts_from_end; /* Without this, a negative index is out of range. */
  int has_wide_indices;
} onnxi_one_hot_params;

/* `values` has two elements: off and on. */
ONNX_LINKAGE void onnxi_one_hot_lines(const onnxi_one_hot_params *params, const void *indices,
                                      const void *values, void *y);

#endif
