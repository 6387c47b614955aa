#include "extras/ops/kernels/int8/sums.h"
#include "test.h"

enum { REFUSED = 1000 };

/* Requantizes one sum to an int8 whose zero point is 3, beside a filter with the ratio `other`. */
static int32_t requantized(int32_t sum, float ratio, float other) {
  const onnxi_quantization result = {.scale = 1, .zero_point = 3, .is_signed = 1};
  const float ratios[] = {ratio, other};
  const int32_t bias = 0;
  int32_t multipliers[2];
  onnxi_requantization rule = {.biases = &bias};
  if (!onnxi_choose_multipliers(&rule, ratios, 2, abs(sum), &result, multipliers)) return REFUSED;
  onnxi_sum_block block = {.sums = &sum, .sum_step = 1, .filters = 1, .pixels = 1};
  int8_t y;
  onnxi_store_results(&rule, &block, &y);
  return y;
}

TEST(int8_sums_round_and_saturate_for_ratios_of_any_size) {
  (void)ctx;
  CHECK_INT(requantized(1060, 0.01f, 0), 14);
  CHECK_INT(requantized(-1060, 0.01f, 0), -8);
  CHECK_INT(requantized(-7, 12.3f, 0), -83);
  CHECK_INT(requantized(INT32_MAX, 0.2f, 0), 127);
  CHECK_INT(requantized(-INT32_MAX, 0.2f, 0), -128);
  CHECK_INT(requantized(INT32_MAX, 1e-20f, 0), 3);
  CHECK_INT(requantized(2000000000, 5e-8f, 0.2f), 103);
}

TEST(int8_multipliers_are_refused_where_a_sum_could_overflow) {
  (void)ctx;
  CHECK_INT(requantized(1 << 30, 0.3f, 0), REFUSED);
  CHECK_INT(requantized(1, 1e30f, 0), REFUSED);
  CHECK_INT(requantized(1, -1, 0), REFUSED);
}
