#include "extras/ops/kernels/matrix.h"
#include "test.h"

TEST(matrix_kernel_clamps_only_complete_sums) {
  (void)ctx;
  /* The first half of the terms sums to far above the bound, and the second half undoes that. */
  enum { DEPTH = 2 * ONNXI_MAX_BLOCK_DEPTH };
  static float a[DEPTH];
  for (size_t i = 0; i < DEPTH; i++) a[i] = i < DEPTH / 2 ? 1 : -1;
  const float one = 1;
  const float d[] = {3, 50};
  float c[2];
  onnxi_product product;
  onnxi_describe_product(&product, 1, 2, DEPTH);
  product.a = onnxi_matrix_of(a, DEPTH, 1);
  product.b = onnxi_matrix_of(&one, 0, 0);
  product.d = onnxi_matrix_of(d, 0, 1);
  product.c = c;
  product.high = 6;
  onnxi_multiply_columns(&product, 0, 2, NULL, 0);
  CHECK_NEAR(c[0], 3, 0);
  CHECK_NEAR(c[1], 6, 0);
}
