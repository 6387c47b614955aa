/* Products of float matrices for firmware: a few sums at a time in registers, with every operand
 * read in place and no workspace. Not public. */
#ifndef ONNXC_KERNELS_SMALL_DENSE_H
#define ONNXC_KERNELS_SMALL_DENSE_H

#include "../kernel.h"

/* ---- Sums of products ---- */

enum { ONNXI_FOUR_SUMS = 4, ONNXI_EIGHT_SUMS = 8 };

/* An axis, and how far one step along it moves in each operand. A step of 0 broadcasts. */
typedef struct {
  uint32_t size;
  uint32_t a_step;
  uint32_t b_step;
  uint32_t addend_step;
} onnxi_dense_axis;

static inline float onnxi_sum_products(const float *a, size_t a_step, const float *b, size_t b_step,
                                       size_t count) {
  float sum = 0;
  for (size_t i = 0; i < count; i++) sum += a[i * a_step] * b[i * b_step];
  return sum;
}

/* Does the same for four columns of B, which lie `column_step` apart. */
static inline void onnxi_sum_four_columns(const float *a, size_t a_step, const float *b,
                                          size_t b_step, size_t column_step, size_t count,
                                          float *sums) {
  float sum0 = 0;
  float sum1 = 0;
  float sum2 = 0;
  float sum3 = 0;
  for (size_t i = 0; i < count; i++) {
    float factor = a[i * a_step];
    const float *row = b + i * b_step;
    sum0 += factor * row[0];
    sum1 += factor * row[column_step];
    sum2 += factor * row[2 * column_step];
    sum3 += factor * row[3 * column_step];
  }
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
}

/* ---- Products ---- */

/* Y = alpha A B + beta addend, clamped between `low` and `high`. Y is contiguous. */
typedef struct {
  const onnxi_dense_axis *row_axes; /* All axes of Y but the last, from the innermost. */
  uint32_t row_rank;
  uint32_t rows;            /* The product of their sizes. */
  onnxi_dense_axis columns; /* The last axis of Y, along which A does not move. */
  onnxi_dense_axis depth;   /* The axis that is summed over. */
  float alpha;
  float beta;
  float low;
  float high;
} onnxi_dense_params;

/* `addend` may be null. */
ONNX_LINKAGE void onnxi_dense_float(const onnxi_dense_params *params, const float *a,
                                    const float *b, const float *addend, float *y);

#endif
