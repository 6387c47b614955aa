/* The kernels of one tensor, called alone. */
#include "test.h"

#include "extras/ops/kernels/unary.h"

TEST(gated_kernels_work_in_place_across_tiles) {
  (void)ctx;
  enum { SIZE = 301 };
  float x[SIZE];
  for (int i = 0; i < SIZE; i++) x[i] = (float)(i - 150) / 50;
  onnxi_unary_params params = {.function = onnxi_erf_floats};
  onnxi_gelu_floats(&params, x, x, SIZE);
  for (int i = 0; i < SIZE; i++)
    CHECK_NEAR((double)x[i], onnxi_gelu_double(&params, (i - 150) / 50.0), 1e-5);
}

TEST(the_integer_clip_kernel_follows_the_sign_bit) {
  (void)ctx;
  onnxi_unary_params params = {.integer_low = 1, .integer_high = 5};
  CHECK_INT(onnxi_clip_integer(&params, UINT64_MAX), 5);
  params.sign_bit = ONNXI_SIGN_BIT;
  CHECK_INT(onnxi_clip_integer(&params, UINT64_MAX), 1);
}
