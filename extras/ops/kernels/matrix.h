/* Products of float matrices. Not public.
 *
 * Gemm, MatMul and the convolutions describe their work as products. matrix.c shares those among
 * tasks, cuts them into blocks, and multiplies the blocks in portable C. */
#ifndef ONNXC_KERNELS_MATRIX_H
#define ONNXC_KERNELS_MATRIX_H

#include "kernel.h"

/* Element (i, j) is at data[i * row_step + j * column_step]. */
typedef struct {
  const float *data;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
} onnxi_matrix;

static inline onnxi_matrix onnxi_matrix_of(const float *data, size_t row_step, size_t column_step) {
  onnxi_matrix matrix = {data, (ptrdiff_t)row_step, (ptrdiff_t)column_step};
  return matrix;
}

/* The address of an element, or null if the matrix has no data. */
static inline const float *onnxi_matrix_at(const onnxi_matrix *matrix, size_t row, size_t column) {
  if (!matrix->data) return NULL;
  return matrix->data +
         ((ptrdiff_t)row * matrix->row_step + (ptrdiff_t)column * matrix->column_step);
}

/* ---- One product ---- */

enum {
  ONNXI_LANES = 8,  /* A vector has this many floats. */
  ONNXI_PANEL = 16, /* A panel of B has this many columns. */
  ONNXI_STRIP = 6,  /* A strip of A has at most this many rows. */
  ONNXI_MAX_BLOCK_DEPTH = 1024,
  ONNXI_LARGE_BLOCK = 48 * 1024, /* A block of B with this many floats fits the L2 cache. */
  ONNXI_SMALL_BLOCK = 512        /* A microcontroller can spare this many. */
};

/* A block of B, as panels of ONNXI_PANEL columns. */
typedef struct {
  onnxi_matrix first;
  ptrdiff_t panel_step;
} onnxi_panels;

/* A rectangle within a matrix. */
typedef struct {
  size_t row;
  size_t rows;
  size_t column;
  size_t columns;
} onnxi_rectangle;

/* C = alpha A B + beta D, clamped between `low` and `high`, for A of m by k and B of k by n. */
typedef struct onnxi_product {
  size_t m;
  size_t n;
  size_t k;
  float alpha;
  float beta;
  float low;
  float high;
  onnxi_matrix a;
  onnxi_matrix b;
  onnxi_matrix d; /* Its data may be null, or C itself. Its column step is 0 or 1. */
  float *c;
  size_t c_step;       /* The distance between rows of C. */
  const float *packed; /* Null, or all of B in packed panels. Only tuned code reads it. */
  /* Null, unless B is not a matrix in memory. Then this builds a block of B in the workspace. */
  onnxi_panels (*fetch)(const struct onnxi_product *product, const onnxi_rectangle *block,
                        float *workspace);
  const void *source; /* This is for the use of `fetch`. */
} onnxi_product;

/* Describes a plain C = A B with a contiguous C. The caller then sets the operands. */
ONNX_LINKAGE void onnxi_describe_product(onnxi_product *product, size_t m, size_t n, size_t k);

/* The floats of workspace for a block of B, up to `limit`. A product that reads B in place needs
 * none. */
ONNX_LINKAGE size_t onnxi_product_workspace_size(const onnxi_product *product, size_t limit);

/* Computes the columns of C from `first`, a multiple of ONNXI_PANEL, to before `end`. */
ONNX_LINKAGE void onnxi_multiply_columns(const onnxi_product *product, size_t first, size_t end,
                                         float *workspace, size_t workspace_size);

/* Lets a kernel hand its inner products to threads or to tuned code. They have no `fetch`. */
typedef struct {
  void (*run)(void *user, const onnxi_product *product); /* Null selects the portable code. */
  void *user;
} onnxi_product_runner;

static inline void onnxi_run_product(const onnxi_product_runner *runner,
                                     const onnxi_product *product) {
  if (runner->run)
    runner->run(runner->user, product);
  else
    onnxi_multiply_columns(product, 0, product->n, NULL, 0);
}

/* ---- Batches ---- */

/* Products of one size, which `tasks` tasks share. */
typedef struct {
  size_t count;
  size_t tasks;
  size_t workspace_size; /* The floats for each task. */
  /* Moves the pointers of a copy of `first` to product `index`. It may be null for one product. */
  void (*locate)(const void *layout, size_t index, onnxi_product *product);
  const void *layout;
  /* Null, or a replacement for onnxi_multiply_columns, which receives `routines`. */
  void (*tuned)(const void *routines, const onnxi_product *product, size_t first, size_t end,
                float *workspace, size_t workspace_size);
  const void *routines;
  onnxi_product first;
} onnxi_product_batch;

/* Describes a batch of one plain product, for one task and the portable code. */
ONNX_LINKAGE void onnxi_describe_batch(onnxi_product_batch *batch, size_t m, size_t n, size_t k);
/* Computes one task's share. `workspace` is that task's own. */
ONNX_LINKAGE void onnxi_multiply_batch(const onnxi_product_batch *batch, size_t task,
                                       float *workspace);

/* ---- The steps that tuned code shares with the portable code ---- */

/* A walk over the blocks of B, down each band of columns in turn. */
typedef struct {
  size_t depth; /* The rows of a full block. */
  size_t width; /* The columns of a full block. */
  size_t end;   /* The column where the walk ends. */
  onnxi_rectangle block;
  onnxi_product part; /* What the block adds to C. The caller supplies its B as panels. */
} onnxi_block_walk;

/* Starts at the first block of the columns from `first` to before `end`. A block has at most
 * `capacity` floats. There is one even if k is 0. */
ONNX_LINKAGE void onnxi_first_block(onnxi_block_walk *walk, const onnxi_product *product,
                                    size_t first, size_t end, size_t capacity);
/* Returns 0 after the last block. */
ONNX_LINKAGE int onnxi_next_block(onnxi_block_walk *walk, const onnxi_product *product);
ONNX_LINKAGE onnxi_panels onnxi_panels_in_place(const onnxi_matrix *b,
                                                const onnxi_rectangle *block);

typedef enum { ONNXI_ALONG_ROW, ONNXI_DOWN_COLUMN } onnxi_sum_direction;
/* Turns `count` sums of A B into elements of C, starting at (row, column). */
ONNX_LINKAGE void onnxi_store_sums(const onnxi_product *product, const float *sums, size_t count,
                                   size_t row, size_t column, onnxi_sum_direction direction);

#endif
