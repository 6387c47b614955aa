/* Sums and products of bytes, against doubles. */
#include "../../../../extras/ops/kernels/int8/arithmetic.h"
#include "random_bytes.h"

enum { PAIR_COUNT = 200 };

/* Gives the largest error in steps, for random scales and bounds. The result overwrites `a`. */
static double pair_error(int multiplies, float least_output_scale) {
  onnxi_quantization qa = random_quantization(0.01F);
  onnxi_quantization qb = random_quantization(0.01F);
  onnxi_quantization qy = random_quantization(least_output_scale);
  if (random_below(2)) qb.scale = -qb.scale;
  float low = random_below(2) ? 0 : -INFINITY;
  float high = random_below(2) ? 6 : INFINITY;
  onnxi_byte_pair_params params;
  int is_ready = multiplies ? onnxi_prepare_mul_int8(&params, qa, qb, qy, low, high)
                            : onnxi_prepare_add_int8(&params, qa, qb, qy, low, high);
  if (!is_ready) return INFINITY;
  size_t b_step = random_below(2);
  params.axes[0] = (onnxi_byte_pair_axis){PAIR_COUNT, 1, b_step};

  uint8_t a[PAIR_COUNT];
  uint8_t b[PAIR_COUNT];
  uint8_t y[PAIR_COUNT];
  fill_with_random_bytes(a, PAIR_COUNT);
  fill_with_random_bytes(b, PAIR_COUNT);
  memcpy(y, a, PAIR_COUNT);
  (multiplies ? onnxi_mul_int8 : onnxi_add_int8)(&params, y, b, y);
  double worst = 0;
  for (size_t i = 0; i < PAIR_COUNT; i++) {
    double left = real_of_byte(a[i], qa);
    double right = real_of_byte(b[i * b_step], qb);
    double exact = multiplies ? left * right : left + right;
    worst = fmax(worst, steps_between(y[i], fmin(fmax(exact, low), high), qy));
  }
  return worst;
}

TEST(int8_sums_and_products_round_to_the_nearest_step) {
  (void)ctx;
  for (int round = 0; round < 200; round++) {
    CHECK_NEAR(pair_error(0, 0.02F), 0, 0.51);
    CHECK_NEAR(pair_error(1, 0.2F), 0, 0.51);
  }
}

TEST(int8_sums_and_products_saturate_for_a_tiny_output_scale) {
  (void)ctx;
  for (int round = 0; round < 200; round++) {
    CHECK_NEAR(pair_error(0, 0.0001F), 0, 0.75);
    CHECK_NEAR(pair_error(1, 0.002F), 0, 0.51);
  }
}

TEST(int8_sums_broadcast_along_four_axes) {
  (void)ctx;
  const onnxi_quantization unit = {1, 0, 0};
  const uint8_t a[] = {1, 2, 3, 4};
  const uint8_t b[] = {10, 20, 30, 40};
  const uint8_t sums[] = {11, 12, 21, 22, 13, 14, 23, 24, 31, 32, 41, 42, 33, 34, 43, 44};
  uint8_t y[COUNT(sums)];
  onnxi_byte_pair_params params;
  REQUIRE(onnxi_prepare_add_int8(&params, unit, unit, unit, -INFINITY, INFINITY));
  params.axes[0] = (onnxi_byte_pair_axis){2, 1, 0};
  params.axes[1] = (onnxi_byte_pair_axis){2, 0, 1};
  params.axes[2] = (onnxi_byte_pair_axis){2, 2, 0};
  params.axes[3] = (onnxi_byte_pair_axis){2, 0, 2};
  onnxi_add_int8(&params, a, b, y);
  CHECK(memcmp(y, sums, sizeof y) == 0);
}

TEST(int8_arithmetic_declines_scales_that_it_cannot_hold) {
  (void)ctx;
  const onnxi_quantization unit = {1, 0, 0};
  const float scales[] = {1e-6F, 0, -1, NAN, INFINITY};
  onnxi_byte_pair_params params;
  for (size_t i = 0; i < COUNT(scales); i++) {
    onnxi_quantization y = {scales[i], 0, 0};
    CHECK(!onnxi_prepare_add_int8(&params, unit, unit, y, -INFINITY, INFINITY));
    CHECK(!onnxi_prepare_mul_int8(&params, unit, unit, y, -INFINITY, INFINITY));
  }
}
