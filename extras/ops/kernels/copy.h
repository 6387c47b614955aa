/* Copying elements of any size that lie at regular steps, and filling. Not public. */
#ifndef ONNXC_KERNELS_COPY_H
#define ONNXC_KERNELS_COPY_H

#include "kernel.h"

/* This is twice a tensor's largest rank, since Tile takes two axes for each of the tensor's. */
enum { ONNXI_MAX_BLOCK_RANK = 24 };

typedef struct {
  ptrdiff_t count;
  ptrdiff_t to;   /* The step in the target, in elements. */
  ptrdiff_t from; /* The step in the source, which may be zero or negative. */
} onnxi_block_axis;

/* The elements that a copy takes, and where it puts them. A block starts with a rank of 0. */
typedef struct {
  int32_t rank;
  onnxi_block_axis axes[ONNXI_MAX_BLOCK_RANK];
} onnxi_strided_block;

/* Adds an axis inside those that the block has. */
ONNX_LINKAGE void onnxi_add_axis(onnxi_strided_block *block, int64_t count, size_t to, size_t from);
/* Sets the `to` steps so that the axes fill the target in order. */
ONNX_LINKAGE void onnxi_pack_target(onnxi_strided_block *block);
/* Exchanges the steps of the source and the target, to describe the copy back. */
ONNX_LINKAGE void onnxi_reverse_block(onnxi_strided_block *block);
/* Copies a block of elements of `size` bytes. No element may be both read and written. The block
 * serves as workspace, and is left with no axes. */
ONNX_LINKAGE void onnxi_copy_block(onnxi_strided_block *block, char *to, const char *from,
                                   size_t size);
/* Writes `count` copies of an element of `size` bytes. */
ONNX_LINKAGE void onnxi_fill(char *to, const void *element, size_t size, size_t count);

/* ---- Blocks from a table, which may lie in flash ---- */

/* A block is a row of numbers: where it starts in the target and in the source, and then its axes
 * from the outermost. An axis is a count, and a step in each. All are in elements. */
enum { ONNXI_TABLE_TO, ONNXI_TABLE_FROM, ONNXI_TABLE_AXES };
enum { ONNXI_TABLE_COUNT, ONNXI_TABLE_TO_STEP, ONNXI_TABLE_FROM_STEP, ONNXI_TABLE_AXIS_WIDTH };
enum { ONNXI_TABLE_MAX_RANK = 6 };

typedef struct {
  const int32_t *blocks;
  size_t count;
  size_t rank; /* Every block has this many axes. */
  size_t element_size;
} onnxi_copy_table_params;

ONNX_LINKAGE void onnxi_copy_table(const onnxi_copy_table_params *params, const void *x, void *y);

/* This is memcpy, but the sizes of common elements cost no call. */
static inline void onnxi_copy_run(char *to, const char *from, size_t size) {
  if (size == 4)
    memcpy(to, from, 4);
  else if (size == 8)
    memcpy(to, from, 8);
  else if (size == 1)
    *to = *from;
  else
    memcpy(to, from, size);
}

#endif
