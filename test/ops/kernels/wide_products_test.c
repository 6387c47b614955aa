#include "extras/ops/kernels/wide_products.h"
#include "test.h"

TEST(wide_product_kernel_adds_and_wraps_around) {
  (void)ctx;
  const uint64_t a[] = {UINT64_MAX, 2};
  const uint64_t b[] = {3, 4};
  uint64_t c = 10;
  onnxi_wide_product product = {.m = 1, .n = 1, .k = 2, .is_integer = 1};
  product.a = onnxi_operand_of(a, sizeof *a, 2, 1);
  product.b = onnxi_operand_of(b, sizeof *b, 1, 1);
  onnxi_add_wide_product(&product, &c);
  CHECK_INT(c, 15);
}

TEST(quantized_product_kernel_takes_zero_points_and_a_bias) {
  (void)ctx;
  const int8_t a[] = {-1, 2};
  const uint8_t b[] = {11, 25, 13, 27};
  const uint8_t b_zeros[] = {10, 20};
  const int32_t bias = 100;
  onnxi_quantized_product product = {.m = 1, .n = 2, .k = 2, .bias = &bias};
  product.a = (onnxi_quantized){.values = onnxi_operand_of(a, 1, 2, 1), .sign = ONNXI_INT8_SIGN};
  product.b =
      (onnxi_quantized){.values = onnxi_operand_of(b, 1, 2, 1), .zero = b_zeros, .zero_step = 1};
  onnxi_choose_quantized_blocks(&product, 0);
  float *workspace = malloc(onnxi_quantized_workspace_size(&product) * sizeof *workspace);
  REQUIRE(workspace);
  int32_t c[2];
  onnxi_multiply_quantized(&product, c, workspace);
  free(workspace);
  CHECK_INT(c[0], 105);
  CHECK_INT(c[1], 109);
}
