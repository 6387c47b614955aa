/* Products of doubles, of integers and of quantized numbers. */
#include "wide_products.h"

/* ---- Doubles and 64-bit integers ---- */

/* This many elements of a row of B are kept on the stack at once. */
enum { WIDE_ROW_PIECE = 32 };

/* Adds the outer product of column `inner` of A and a piece of a row of B. */
static void add_outer_doubles(const onnxi_wide_product *product, size_t inner, const double *b,
                              size_t count, double *c) {
  const double *a = (const double *)(const void *)product->a.data + inner * product->a.column_step;
  for (size_t row = 0; row < product->m; row++) {
    double factor = a[row * product->a.row_step];
    double *sums = c + row * product->n;
    for (size_t j = 0; j < count; j++) sums[j] += factor * b[j];
  }
}

static void add_outer_integers(const onnxi_wide_product *product, size_t inner, const uint64_t *b,
                               size_t count, uint64_t *c) {
  const uint64_t *a =
      (const uint64_t *)(const void *)product->a.data + inner * product->a.column_step;
  for (size_t row = 0; row < product->m; row++) {
    uint64_t factor = a[row * product->a.row_step];
    uint64_t *sums = c + row * product->n;
    for (size_t j = 0; j < count; j++) sums[j] += factor * b[j];
  }
}

void onnxi_add_wide_product(const onnxi_wide_product *product, void *c) {
  union {
    double reals[WIDE_ROW_PIECE];
    uint64_t integers[WIDE_ROW_PIECE];
  } buffer;
  for (size_t column = 0; column < product->n; column += WIDE_ROW_PIECE) {
    size_t count = onnxi_min_size(WIDE_ROW_PIECE, product->n - column);
    for (size_t inner = 0; inner < product->k; inner++) {
      const void *b = onnxi_operand_row(&product->b, inner, column, count, &buffer);
      if (product->is_integer)
        add_outer_integers(product, inner, (const uint64_t *)b, count, (uint64_t *)c + column);
      else
        add_outer_doubles(product, inner, (const double *)b, count, (double *)c + column);
    }
  }
}

void onnxi_clamp_doubles(double *values, size_t count, float low, float high) {
  for (size_t i = 0; i < count; i++) {
    if (values[i] < (double)low) values[i] = (double)low;
    if (values[i] > (double)high) values[i] = (double)high;
  }
}

/* ---- Quantized numbers: from bytes to floats ----
 *
 * Less its zero point, a value is at most 255 in magnitude. So any sum of up to 256 products is
 * below 2^24, and exact as a float. Blocks of that depth go through the float multiply, and their
 * results are added up as integers. Rows of a block are padded to whole chunks, because compilers
 * vectorize loops of a fixed length. */

#if defined __GNUC__ || defined _MSC_VER
#define CHUNK_RESTRICT __restrict
#else
#define CHUNK_RESTRICT
#endif

enum { EXACT_DEPTH = 256, BYTE_CHUNK = ONNXI_QUANTIZED_CHUNK };

static size_t whole_chunks(size_t count) {
  return onnxi_ceil_divide(count, BYTE_CHUNK) * BYTE_CHUNK;
}

/* The zero point of a row or a column, as if the values were uint8. */
static int unsigned_zero_point(const onnxi_quantized *matrix, size_t index) {
  int zero = matrix->zero ? matrix->zero[index * matrix->zero_step] : 0;
  return zero ^ matrix->sign;
}

static void widen_chunk(float *CHUNK_RESTRICT to, const uint8_t *CHUNK_RESTRICT from, uint8_t sign,
                        const float *CHUNK_RESTRICT zeros) {
  for (size_t i = 0; i < BYTE_CHUNK; i++) to[i] = (float)(uint8_t)(from[i] ^ sign) - zeros[i];
}

/* With a `zero_step` of 0, `zeros` holds one chunk of equal values. */
static void widen_bytes(float *to, const void *bytes, size_t count, uint8_t sign,
                        const float *zeros, size_t zero_step) {
  const uint8_t *from = (const uint8_t *)bytes;
  size_t i = 0;
  for (; i + BYTE_CHUNK <= count; i += BYTE_CHUNK)
    widen_chunk(to + i, from + i, sign, zeros + i * zero_step);
  for (; i < count; i++) to[i] = (float)(from[i] ^ sign) - zeros[i * zero_step];
}

void onnxi_widen_quantized(const onnxi_quantized *matrix, size_t row, size_t first, size_t count,
                           float *to) {
  float zero = (float)unsigned_zero_point(matrix, row);
  float zeros[BYTE_CHUNK];
  for (size_t j = 0; j < BYTE_CHUNK; j++) zeros[j] = zero;
  widen_bytes(to, matrix->values.data + first, count, matrix->sign, zeros, 0);
}

int onnxi_sums_are_exact(const onnxi_quantized_product *product) {
  if (product->k <= EXACT_DEPTH) return 1;
  for (size_t row = 0; row < product->m; row++) {
    const uint8_t *bytes = (const uint8_t *)product->a.values.data + row * product->k;
    int zero = unsigned_zero_point(&product->a, row);
    int32_t magnitudes = 0;
    for (size_t i = 0; i < product->k; i++) {
      int value = (bytes[i] ^ product->a.sign) - zero;
      magnitudes += value < 0 ? -value : value;
      if (magnitudes > UINT8_MAX * EXACT_DEPTH) return 0;
    }
  }
  return 1;
}

/* ---- Quantized numbers: from sums to results ---- */

static void accumulate_chunk(uint32_t *CHUNK_RESTRICT sums, const float *CHUNK_RESTRICT partial) {
  for (size_t i = 0; i < BYTE_CHUNK; i++) sums[i] += (uint32_t)(int32_t)partial[i];
}

static void requantize_chunk(uint8_t *CHUNK_RESTRICT to, const int32_t *CHUNK_RESTRICT sums,
                             const float *CHUNK_RESTRICT scales, int zero, uint8_t sign) {
  /* Adding 1.5 * 2^23 rounds to the nearest integer, ties to even, and leaves it in the low bits.
   */
  const float rounding_offset = 12582912.0F;
  float low = (float)-zero;
  float high = (float)(UINT8_MAX - zero);
  float rounded[BYTE_CHUNK];
  uint32_t bits[BYTE_CHUNK];
  for (size_t i = 0; i < BYTE_CHUNK; i++) {
    float value = (float)sums[i] * scales[i];
    float raised = value > low ? value : low; /* Unlike onnxi_clamp, this turns NaN into `low`. */
    rounded[i] = raised < high ? raised : high;
  }
  for (size_t i = 0; i < BYTE_CHUNK; i++) rounded[i] += rounding_offset;
  memcpy(bits, rounded, sizeof bits);
  for (size_t i = 0; i < BYTE_CHUNK; i++) to[i] = (uint8_t)((bits[i] + (uint32_t)zero) ^ sign);
}

static void requantize_row(const onnxi_quantized_product *product, const int32_t *sums, size_t row,
                           size_t column, size_t count, uint8_t *to) {
  float a_scale = product->a.scale[row * product->a.scale_step];
  const float *b_scales = product->b.scale + column * product->b.scale_step;
  float c_scale = *product->c.scale;
  int zero = unsigned_zero_point(&product->c, 0);

  float first_scale = a_scale * b_scales[0] / c_scale;
  float scales[BYTE_CHUNK];
  for (size_t j = 0; j < BYTE_CHUNK; j++) scales[j] = first_scale;

  for (size_t i = 0; i < count; i += BYTE_CHUNK) {
    size_t width = onnxi_min_size(BYTE_CHUNK, count - i);
    if (product->b.scale_step)
      for (size_t j = 0; j < width; j++) scales[j] = a_scale * b_scales[i + j] / c_scale;
    uint8_t bytes[BYTE_CHUNK];
    requantize_chunk(bytes, sums + i, scales, zero, product->c.sign);
    memcpy(to + i, bytes, width);
  }
}

/* Adds the bias to part of a row, and stores it in C. `sums` is padded to whole chunks. */
static void store_quantized_row(const onnxi_quantized_product *product, uint32_t *sums, size_t row,
                                size_t column, size_t count, void *c) {
  if (product->bias) {
    uint32_t bias = (uint32_t)product->bias[row];
    for (size_t i = 0; i < count; i += BYTE_CHUNK)
      for (size_t j = 0; j < BYTE_CHUNK; j++) sums[i + j] += bias;
  }
  size_t start = row * product->n + column;
  if (product->c.scale)
    requantize_row(product, (const int32_t *)sums, row, column, count, (uint8_t *)c + start);
  else
    memcpy((uint32_t *)c + start, sums, count * sizeof *sums);
}

void onnxi_finish_quantized(const onnxi_quantized_product *product, const float *sums, void *c) {
  enum { PIECE = 16 * BYTE_CHUNK };
  for (size_t row = 0; row < product->m; row++) {
    for (size_t column = 0; column < product->n; column += PIECE) {
      const float *from = sums + row * product->n + column;
      size_t count = onnxi_min_size(PIECE, product->n - column);
      uint32_t integers[PIECE];
      memset(integers, 0, whole_chunks(count) * sizeof *integers);
      for (size_t j = 0; j < count; j += BYTE_CHUNK) accumulate_chunk(integers + j, from + j);
      store_quantized_row(product, integers, row, column, count, c);
    }
  }
}

/* ---- Quantized numbers: block by block ---- */

void onnxi_choose_quantized_blocks(onnxi_quantized_product *product, int large) {
  enum { SMALL_ROWS = 8, LARGE_ROWS = 22 * ONNXI_STRIP, LARGE_COLUMNS = 8 * BYTE_CHUNK };
  size_t rows = SMALL_ROWS;
  size_t columns = BYTE_CHUNK;
  size_t depth = BYTE_CHUNK;
  if (large) {
    rows = LARGE_ROWS;
    columns = LARGE_COLUMNS;
    depth = EXACT_DEPTH;
  }
  product->block_rows = onnxi_min_size(product->m, rows);
  product->block_columns = whole_chunks(onnxi_min_size(product->n, columns));
  product->block_depth = whole_chunks(onnxi_min_size(product->k, depth));
}

/* The parts of the workspace, in order. */
typedef struct {
  float *a;
  float *b;
  float *partial; /* The product of those two blocks. */
  float *b_zeros;
  float *b_bytes; /* One row of B, where it must be unfolded. */
  uint32_t *sums;
} quantized_buffers;

size_t onnxi_quantized_workspace_size(const onnxi_quantized_product *product) {
  size_t factors = (product->block_rows + product->block_columns) * product->block_depth;
  size_t results = product->block_rows * product->block_columns;
  return factors + 2 * results + 2 * product->block_columns;
}

static quantized_buffers divide_quantized_workspace(const onnxi_quantized_product *product,
                                                    float *workspace) {
  quantized_buffers buffers;
  buffers.a = workspace;
  buffers.b = buffers.a + product->block_rows * product->block_depth;
  buffers.partial = buffers.b + product->block_depth * product->block_columns;
  buffers.b_zeros = buffers.partial + product->block_rows * product->block_columns;
  buffers.b_bytes = buffers.b_zeros + product->block_columns;
  buffers.sums = (uint32_t *)(void *)(buffers.b_bytes + product->block_columns);
  return buffers;
}

/* Adds the terms of one block's depth, from `inner` on, to the sums of a block of C. */
static void accumulate_quantized_terms(const onnxi_quantized_product *product,
                                       const onnxi_rectangle *block, size_t inner,
                                       const quantized_buffers *buffers) {
  size_t depth = onnxi_min_size(product->block_depth, product->k - inner);
  size_t width = whole_chunks(block->columns);
  for (size_t i = 0; i < block->rows; i++) {
    size_t row = block->row + i;
    onnxi_widen_quantized(&product->a, row, row * product->k + inner, depth,
                          buffers->a + i * depth);
  }
  for (size_t i = 0; i < depth; i++) {
    const void *bytes = onnxi_operand_row(&product->b.values, inner + i, block->column,
                                          block->columns, buffers->b_bytes);
    widen_bytes(buffers->b + i * width, bytes, block->columns, product->b.sign, buffers->b_zeros,
                1);
  }

  onnxi_product floats;
  onnxi_describe_product(&floats, block->rows, block->columns, depth);
  floats.a = onnxi_matrix_of(buffers->a, depth, 1);
  floats.b = onnxi_matrix_of(buffers->b, width, 1);
  floats.c = buffers->partial;
  floats.c_step = width;
  onnxi_run_product(&product->runner, &floats);

  for (size_t i = 0; i < block->rows * width; i += BYTE_CHUNK)
    accumulate_chunk(buffers->sums + i, buffers->partial + i);
}

static void multiply_quantized_block(const onnxi_quantized_product *product,
                                     const onnxi_rectangle *block, void *c,
                                     const quantized_buffers *buffers) {
  size_t width = whole_chunks(block->columns);
  for (size_t j = 0; j < block->columns; j++)
    buffers->b_zeros[j] = (float)unsigned_zero_point(&product->b, block->column + j);
  memset(buffers->partial, 0, block->rows * width * sizeof *buffers->partial);
  memset(buffers->sums, 0, block->rows * width * sizeof *buffers->sums);

  for (size_t inner = 0; inner < product->k; inner += product->block_depth)
    accumulate_quantized_terms(product, block, inner, buffers);
  for (size_t i = 0; i < block->rows; i++)
    store_quantized_row(product, buffers->sums + i * width, block->row + i, block->column,
                        block->columns, c);
}

void onnxi_multiply_quantized(const onnxi_quantized_product *product, void *c, float *workspace) {
  quantized_buffers buffers = divide_quantized_workspace(product, workspace);
  onnxi_rectangle block;
  for (block.column = 0; block.column < product->n; block.column += block.columns) {
    block.columns = onnxi_min_size(product->block_columns, product->n - block.column);
    for (block.row = 0; block.row < product->m; block.row += block.rows) {
      block.rows = onnxi_min_size(product->block_rows, product->m - block.row);
      multiply_quantized_block(product, &block, c, &buffers);
    }
  }
}
