/* The kernels of two tensors, called alone. */
#include "test.h"

#include "extras/ops/kernels/binary.h"

TEST(binary_kernels_let_either_operand_stay) {
  (void)ctx;
  const float a[] = {1, 2, 3, 4, 5};
  const float b[] = {10, 20, 30, 40, 50};
  float y[5];
  onnxi_binary_params params = {.count = 5, .a_advances = 1, .low = 12, .high = 14};
  onnxi_add_floats(&params, a, b, y);
  const int clamped[] = {12, 12, 13, 14, 14};
  for (size_t i = 0; i < COUNT(y); i++) CHECK_INT(y[i], clamped[i]);

  params.a_advances = 0;
  params.b_advances = 1;
  onnxi_sub_floats(&params, a, b, y);
  for (size_t i = 0; i < COUNT(y); i++) CHECK_INT(y[i], 1 - b[i]);
}

TEST(integer_division_kernels_differ_in_the_remainders_sign) {
  (void)ctx;
  CHECK_INT(onnxi_div_integer((uint64_t)-7, 2, ONNXI_SIGN_BIT), -3);
  CHECK_INT(onnxi_fmod_integer((uint64_t)-7, 2, ONNXI_SIGN_BIT), -1);
  CHECK_INT(onnxi_mod_integer((uint64_t)-7, 2, ONNXI_SIGN_BIT), 1);
}
