/* Products of float matrices, in portable C.
 *
 * A block of B stays in the cache while the rows of A pass over it. Elements of A are only ever
 * broadcast, so A is read in place, and a convolution's weights are never copied. */
#include "matrix.h"

#include <math.h>

void onnxi_describe_product(onnxi_product *product, size_t m, size_t n, size_t k) {
  memset(product, 0, sizeof *product);
  product->m = m;
  product->n = n;
  product->k = k;
  product->c_step = n;
  product->alpha = 1;
  product->beta = 1;
  product->low = -INFINITY;
  product->high = INFINITY;
}

/* ---- Cutting B into blocks ---- */

/* Blocks are this deep, unless B is so narrow that deeper ones fit. */
enum { USUAL_BLOCK_DEPTH = 384 };

static size_t whole_panel_columns(size_t columns) {
  return onnxi_ceil_divide(columns, ONNXI_PANEL) * ONNXI_PANEL;
}

size_t onnxi_product_workspace_size(const onnxi_product *product, size_t limit) {
  size_t width = whole_panel_columns(onnxi_min_size(product->n, limit));
  size_t depth = onnxi_min_size(product->k, ONNXI_MAX_BLOCK_DEPTH) + ONNXI_LANES;
  return onnxi_min_size(limit, width * depth);
}

/* Cuts `size` into the fewest equal parts of at most `limit`, and returns the size of a part. If
 * there are several, it is a multiple of `unit`. */
static size_t even_part_size(size_t size, size_t limit, size_t unit) {
  size_t largest = limit / unit * unit;
  if (size <= largest) return size;
  size_t parts = onnxi_ceil_divide(size, largest);
  return onnxi_ceil_divide(onnxi_ceil_divide(size, parts), unit) * unit;
}

/* Completes the walk's block from its corner, and describes its part of the product. */
static void enter_block(onnxi_block_walk *walk, const onnxi_product *product) {
  onnxi_rectangle *block = &walk->block;
  block->rows = onnxi_min_size(walk->depth, product->k - block->row);
  block->columns = onnxi_min_size(walk->width, walk->end - block->column);

  onnxi_product *part = &walk->part;
  *part = *product;
  part->n = block->columns;
  part->k = block->rows;
  part->a.data = onnxi_matrix_at(&product->a, 0, block->row);
  part->c += block->column;
  if (block->row == 0) {
    part->d.data = onnxi_matrix_at(&product->d, 0, block->column);
  } else {
    /* A later block adds to what the earlier ones left in C. */
    part->d = onnxi_matrix_of(part->c, part->c_step, 1);
    part->beta = 1;
  }
  if (block->row + block->rows < product->k) {
    /* Only complete sums may be clamped. */
    part->low = -INFINITY;
    part->high = INFINITY;
  }
}

void onnxi_first_block(onnxi_block_walk *walk, const onnxi_product *product, size_t first,
                       size_t end, size_t capacity) {
  size_t columns = whole_panel_columns(end - first);
  size_t max_depth = onnxi_max_size(capacity / columns, USUAL_BLOCK_DEPTH);
  if (product->packed || max_depth > ONNXI_MAX_BLOCK_DEPTH) max_depth = ONNXI_MAX_BLOCK_DEPTH;
  max_depth = onnxi_min_size(max_depth, capacity / ONNXI_PANEL);
  walk->depth = even_part_size(product->k, max_depth, ONNXI_LANES);
  walk->width = even_part_size(columns, capacity / onnxi_max_size(walk->depth, 1), ONNXI_PANEL);
  walk->end = end;
  walk->block.row = 0;
  walk->block.column = first;
  enter_block(walk, product);
}

int onnxi_next_block(onnxi_block_walk *walk, const onnxi_product *product) {
  onnxi_rectangle *block = &walk->block;
  block->row += block->rows;
  if (block->row == product->k) {
    block->row = 0;
    block->column += block->columns;
    if (block->column == walk->end) return 0;
  }
  enter_block(walk, product);
  return 1;
}

onnxi_panels onnxi_panels_in_place(const onnxi_matrix *b, const onnxi_rectangle *block) {
  onnxi_panels panels = {*b, ONNXI_PANEL * b->column_step};
  /* A matrix without rows has no columns to point at. */
  if (block->rows) panels.first.data = onnxi_matrix_at(b, block->row, block->column);
  return panels;
}

/* ---- Multiplying ---- */

void onnxi_store_sums(const onnxi_product *product, const float *sums, size_t count, size_t row,
                      size_t column, onnxi_sum_direction direction) {
  const float *d = onnxi_matrix_at(&product->d, row, column);
  float *c = product->c + row * product->c_step + column;
  ptrdiff_t d_step = product->d.column_step;
  size_t c_step = 1;
  if (direction == ONNXI_DOWN_COLUMN) {
    d_step = product->d.row_step;
    c_step = product->c_step;
  }
  /* These are copies, or each store to C would make the compiler load them again. */
  float alpha = product->alpha;
  float beta = product->beta;
  float low = product->low;
  float high = product->high;
  for (size_t i = 0; i < count; i++) {
    float addend = d ? beta * d[(ptrdiff_t)i * d_step] : 0;
    c[i * c_step] = onnxi_clamp(alpha * sums[i] + addend, low, high);
  }
}

/* Multiplies one row of A by the panel that starts at `column`. */
static void multiply_row_by_panel(const onnxi_product *part, const onnxi_panels *panels, size_t row,
                                  size_t column) {
  size_t count = onnxi_min_size(ONNXI_PANEL, part->n - column);
  ptrdiff_t a_start = (ptrdiff_t)row * part->a.row_step;
  ptrdiff_t b_start = (ptrdiff_t)(column / ONNXI_PANEL) * panels->panel_step;
  ptrdiff_t step = panels->first.column_step;
  float sums[ONNXI_PANEL] = {0};
  for (size_t i = 0; i < part->k; i++) {
    float a = part->a.data[a_start + (ptrdiff_t)i * part->a.column_step];
    const float *b = &panels->first.data[b_start + (ptrdiff_t)i * panels->first.row_step];
    if (count == ONNXI_PANEL && step == 1) {
      /* Compilers vectorize this form. */
      for (size_t j = 0; j < ONNXI_PANEL; j++) sums[j] += a * b[j];
    } else {
      for (size_t j = 0; j < count; j++) sums[j] += a * b[(ptrdiff_t)j * step];
    }
  }
  onnxi_store_sums(part, sums, count, row, column, ONNXI_ALONG_ROW);
}

void onnxi_multiply_columns(const onnxi_product *product, size_t first, size_t end,
                            float *workspace, size_t workspace_size) {
  if (first == end) return;
  size_t capacity = product->fetch ? workspace_size : (size_t)ONNXI_LARGE_BLOCK;
  onnxi_block_walk walk;
  onnxi_first_block(&walk, product, first, end, capacity);
  do {
    onnxi_panels panels;
    if (product->fetch)
      panels = product->fetch(product, &walk.block, workspace);
    else
      panels = onnxi_panels_in_place(&product->b, &walk.block);
    for (size_t column = 0; column < walk.part.n; column += ONNXI_PANEL)
      for (size_t row = 0; row < walk.part.m; row++)
        multiply_row_by_panel(&walk.part, &panels, row, column);
  } while (onnxi_next_block(&walk, product));
}

/* ---- Sharing a batch among tasks ---- */

enum {
  SHARED_ROW_UNIT = 2,
  AMPLE_ROW_SHARE = 8 * ONNXI_STRIP,
  AMPLE_COLUMN_SHARE = 6 * ONNXI_PANEL
};

void onnxi_describe_batch(onnxi_product_batch *batch, size_t m, size_t n, size_t k) {
  memset(batch, 0, sizeof *batch);
  batch->count = 1;
  batch->tasks = 1;
  onnxi_describe_product(&batch->first, m, n, k);
}

/* A task that takes rows must pack all of B, so tasks take columns if there are enough to share
 * evenly. But if B is packed already, rows stay with the thread that has them in its cache from
 * the previous operator. */
static int is_shared_by_rows(const onnxi_product *product, size_t shares) {
  if (shares == 1) return 0;
  if (product->packed && product->m >= AMPLE_ROW_SHARE * shares) return 1;
  return product->n < AMPLE_COLUMN_SHARE * shares && product->m > product->n;
}

/* Shares start at multiples of `unit`, and the last takes the remainder. */
static size_t share_boundary(size_t size, size_t unit, size_t share, size_t shares) {
  if (share == shares) return size;
  return size / unit * share / shares * unit;
}

/* Computes one of `shares` equal shares of product `index`. */
static void multiply_share(const onnxi_product_batch *batch, size_t index, size_t share,
                           size_t shares, float *workspace) {
  onnxi_product product = batch->first;
  if (batch->locate) batch->locate(batch->layout, index, &product);
  if (!product.m || !product.n) return;

  int by_rows = is_shared_by_rows(&product, shares);
  size_t size = by_rows ? product.m : product.n;
  size_t unit = by_rows ? (size_t)SHARED_ROW_UNIT : (size_t)ONNXI_PANEL;
  size_t first = share_boundary(size, unit, share, shares);
  size_t end = share_boundary(size, unit, share + 1, shares);
  if (first == end) return;
  if (by_rows) {
    product.m = end - first;
    product.a.data = onnxi_matrix_at(&product.a, first, 0);
    product.d.data = onnxi_matrix_at(&product.d, first, 0);
    product.c += first * product.c_step;
    first = 0;
    end = product.n;
  }

  if (batch->tuned)
    batch->tuned(batch->routines, &product, first, end, workspace, batch->workspace_size);
  else
    onnxi_multiply_columns(&product, first, end, workspace, batch->workspace_size);
}

/* Each task takes an equal number of whole products, and a share of each one that is left over. */
void onnxi_multiply_batch(const onnxi_product_batch *batch, size_t task, float *workspace) {
  size_t each = batch->count / batch->tasks;
  for (size_t index = task * each; index < (task + 1) * each; index++)
    multiply_share(batch, index, 0, 1, workspace);
  for (size_t index = batch->tasks * each; index < batch->count; index++)
    multiply_share(batch, index, task, batch->tasks, workspace);
}
