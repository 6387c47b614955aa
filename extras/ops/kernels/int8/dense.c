/* Multiplies rows of 8-bit integers by a matrix, a row at a time. */
#include "dense.h"

enum { DENSE_SQUARE = ONNXI_QUAD * ONNXI_QUAD, DENSE_BLOCK_FILTERS = 16 };

/* ---- Packed weights ---- */

static size_t dense_quads(const onnxi_int8_dense_params *params) {
  return onnxi_ceil_divide(params->depth, ONNXI_QUAD);
}

size_t onnxi_int8_dense_packed_size(const onnxi_int8_dense_params *params) {
  return onnxi_ceil_divide(params->filters, ONNXI_QUAD) * dense_quads(params) * DENSE_SQUARE;
}

size_t onnxi_int8_dense_packed_index(const onnxi_int8_dense_params *params, size_t filter,
                                     size_t element) {
  size_t square = filter / ONNXI_QUAD * dense_quads(params) + element / ONNXI_QUAD;
  return square * DENSE_SQUARE + filter % ONNXI_QUAD * ONNXI_QUAD + element % ONNXI_QUAD;
}

size_t onnxi_int8_dense_workspace_size(const onnxi_int8_dense_params *params) {
  return DENSE_BLOCK_FILTERS * sizeof(int32_t) + dense_quads(params) * ONNXI_QUAD * sizeof(int16_t);
}

/* A row is widened whole before any of its results is written. */
size_t onnxi_int8_dense_margin(const onnxi_int8_dense_params *params) {
  size_t row_size = params->filters * onnxi_requantized_size(&params->output);
  return row_size > params->depth ? (params->rows - 1) * (row_size - params->depth) : 0;
}

#if ONNXI_ARM_DSP
/* Adds the products of a square of weights, and returns the row's next quad. */
static inline const int16_t *add_dense_square(int32_t *sums, const int16_t *row,
                                              const int8_t *weights) {
  uint32_t even;
  uint32_t odd;
  row = onnxi_load_pairs(row, &even, &odd);
#pragma GCC unroll 4
  for (int filter = 0; filter < ONNXI_QUAD; filter++) {
    uint32_t word = onnxi_load_quad(weights + filter * ONNXI_QUAD);
    sums[filter] = onnxi_add_both_products(sums[filter], even, onnxi_even_int8(word));
    sums[filter] = onnxi_add_both_products(sums[filter], odd, onnxi_odd_int8(word));
  }
  return row;
}
#else
static inline const int16_t *add_dense_square(int32_t *sums, const int16_t *row,
                                              const int8_t *weights) {
  for (size_t filter = 0; filter < ONNXI_QUAD; filter++)
    sums[filter] += onnxi_quad_product(row, weights + filter * ONNXI_QUAD);
  return row + ONNXI_QUAD;
}
#endif

/* Sets the sums of four filters. */
static ONNXI_OWN_REGISTERS void multiply_dense_row(const int16_t *row, const int8_t *weights,
                                                   size_t quads, int32_t *to) {
  int32_t sums[ONNXI_QUAD] = {0, 0, 0, 0};
  const int8_t *end = weights + quads * DENSE_SQUARE;
  do {
    row = add_dense_square(sums, row, weights);
    weights += DENSE_SQUARE;
  } while (weights != end);
  to[0] = sums[0];
  to[1] = sums[1];
  to[2] = sums[2];
  to[3] = sums[3];
}

void onnxi_int8_dense(const onnxi_int8_dense_params *params, const void *x, const int8_t *weights,
                      void *y, void *workspace) {
  onnxi_sum_block block = {(int32_t *)workspace, 1, 0, 1, 1, 0, 1};
  int16_t *row = (int16_t *)(block.sums + DENSE_BLOCK_FILTERS);
  size_t quads = dense_quads(params);
  size_t row_size = params->filters * onnxi_requantized_size(&params->output);
  const int8_t *zero_points = params->weight_zero_points;
  for (size_t i = 0; i < params->rows; i++) {
    onnxi_widen_quads(&params->input, (const uint8_t *)x + i * params->depth, params->depth, row,
                      ONNXI_QUAD);
    int32_t total = zero_points ? onnxi_sum_of_quads(row, quads) : 0;
    for (block.first = 0; block.first < params->filters; block.first += DENSE_BLOCK_FILTERS) {
      block.filters = onnxi_min_size(params->filters - block.first, DENSE_BLOCK_FILTERS);
      for (size_t j = 0; j < block.filters; j += ONNXI_QUAD)
        multiply_dense_row(row, weights + (block.first + j) * quads * ONNXI_QUAD, quads,
                           block.sums + j);
      if (zero_points) {
        for (size_t j = 0; j < block.filters; j++)
          block.sums[j] -= zero_points[block.first + j] * total;
      }
      onnxi_store_results(&params->output, &block, (char *)y + i * row_size);
    }
  }
}

/* ---- Weights as they lie in a model ---- */

void onnxi_int8_dense_strided(const onnxi_int8_dense_params *params, const void *x,
                              const int8_t *weights, size_t filter_step, size_t depth_step,
                              void *y) {
  int32_t flip = -onnxi_lowest_quantized(params->input.is_signed);
  int32_t zero = params->input.zero_point + flip;
  size_t row_size = params->filters * onnxi_requantized_size(&params->output);
  for (size_t i = 0; i < params->rows; i++) {
    const uint8_t *row = (const uint8_t *)x + i * params->depth;
    for (size_t filter = 0; filter < params->filters; filter++) {
      const int8_t *factors = weights + filter * filter_step;
      int32_t weight_zero = params->weight_zero_points ? params->weight_zero_points[filter] : 0;
      int32_t sum = 0;
      for (size_t k = 0; k < params->depth; k++)
        sum += ((row[k] ^ flip) - zero) * (factors[k * depth_step] - weight_zero);
      onnxi_sum_block block = {&sum, 1, filter, 1, 1, 0, 1};
      onnxi_store_results(&params->output, &block, (char *)y + i * row_size);
    }
  }
}
