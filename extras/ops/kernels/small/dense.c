/* Products of float matrices, one row of the result at a time. */
#include "dense.h"

/* Adjacent columns share one pointer, which leaves registers for eight sums. */
static void dense_sum_eight_columns(const onnxi_dense_axis *depth, const float *a, const float *b,
                                    float *sums) {
  float sum0 = 0;
  float sum1 = 0;
  float sum2 = 0;
  float sum3 = 0;
  float sum4 = 0;
  float sum5 = 0;
  float sum6 = 0;
  float sum7 = 0;
  for (size_t i = 0; i < depth->size; i++) {
    float factor = a[i * depth->a_step];
    const float *row = b + i * depth->b_step;
    sum0 += factor * row[0];
    sum1 += factor * row[1];
    sum2 += factor * row[2];
    sum3 += factor * row[3];
    sum4 += factor * row[4];
    sum5 += factor * row[5];
    sum6 += factor * row[6];
    sum7 += factor * row[7];
  }
  sums[0] = sum0;
  sums[1] = sum1;
  sums[2] = sum2;
  sums[3] = sum3;
  sums[4] = sum4;
  sums[5] = sum5;
  sums[6] = sum6;
  sums[7] = sum7;
}

/* Sums as many of the `left` columns as go at once, and returns their number. */
static size_t dense_sum_columns(const onnxi_dense_params *params, const float *a, const float *b,
                                size_t left, float *sums) {
  const onnxi_dense_axis *depth = &params->depth;
  size_t column_step = params->columns.b_step;
  if (left >= ONNXI_EIGHT_SUMS && column_step == 1) {
    dense_sum_eight_columns(depth, a, b, sums);
    return ONNXI_EIGHT_SUMS;
  }
  if (left < ONNXI_FOUR_SUMS) {
    *sums = onnxi_sum_products(a, depth->a_step, b, depth->b_step, depth->size);
    return 1;
  }
  /* With constant steps, the loads advance their own pointers. */
  if (depth->a_step == 1 && depth->b_step == 1)
    onnxi_sum_four_columns(a, 1, b, 1, column_step, depth->size, sums);
  else
    onnxi_sum_four_columns(a, depth->a_step, b, depth->b_step, column_step, depth->size, sums);
  return ONNXI_FOUR_SUMS;
}

static void dense_row(const onnxi_dense_params *params, const float *a, const float *b,
                      const float *addend, float *y) {
  size_t columns = params->columns.size;
  size_t done = 0;
  while (done < columns)
    done +=
        dense_sum_columns(params, a, b + done * params->columns.b_step, columns - done, y + done);

  /* These are copies, or each store to Y would make the compiler load them again. */
  float alpha = params->alpha;
  float beta = params->beta;
  float low = params->low;
  float high = params->high;
  for (size_t i = 0; i < columns; i++) {
    float value = alpha * y[i];
    if (addend) value += beta * addend[i * params->columns.addend_step];
    y[i] = onnxi_clamp(value, low, high);
  }
}

void onnxi_dense_float(const onnxi_dense_params *params, const float *a, const float *b,
                       const float *addend, float *y) {
  for (size_t row = 0; row < params->rows; row++) {
    const float *row_a = a;
    const float *row_b = b;
    const float *row_addend = addend;
    size_t rest = row;
    for (size_t i = 0; i < params->row_rank; i++) {
      const onnxi_dense_axis *axis = &params->row_axes[i];
      size_t position = rest % axis->size;
      rest /= axis->size;
      row_a += position * axis->a_step;
      row_b += position * axis->b_step;
      if (addend) row_addend += position * axis->addend_step;
    }
    dense_row(params, row_a, row_b, row_addend, y + row * params->columns.size);
  }
}
