/* The normalization kernels, called alone. */
#include "test.h"

#include "extras/ops/kernels/normalize.h"

#include <math.h>

TEST(the_batch_norm_kernel_gives_the_same_in_one_step_or_two) {
  (void)ctx;
  const float x[] = {1, 10, 3, 30};
  const float scale[] = {1, 2};
  const float bias[] = {0, 5};
  const float mean[] = {2, 20};
  const float variance[] = {1, 100};
  const double expected[] = {-1, 3, 1, 7};
  float y[4];
  onnxi_batch_norm_params params = {
      .norm = {.x = x, .scale = scale, .bias = bias, .y = y, .low = -INFINITY, .high = INFINITY},
      .batch = 2,
      .channels = 2,
      .plane = 1,
      .mean = mean,
      .variance = variance};
  onnxi_batch_norm(&params, 0, 2);
  for (size_t i = 0; i < COUNT(y); i++) CHECK_NEAR((double)y[i], expected[i], 1e-6);

  float workspace[4];
  REQUIRE(onnxi_batch_norm_workspace_size(&params) == sizeof workspace);
  memset(y, 0, sizeof y);
  onnxi_batch_norm_prepare(&params, workspace, 0, 2);
  onnxi_batch_norm_apply(&params, workspace, 0, 2);
  for (size_t i = 0; i < COUNT(y); i++) CHECK_NEAR((double)y[i], expected[i], 1e-6);
}

TEST(the_layer_norm_kernel_does_only_its_range) {
  (void)ctx;
  double x[] = {1, 3, 10, 30};
  const double scale[] = {1, 2};
  onnxi_layer_norm_params params = {
      .norm = {.is_double = 1, .x = x, .scale = scale, .y = x, .low = -INFINITY, .high = INFINITY},
      .size = 2,
      .centered = 1};
  onnxi_layer_norm(&params, 1, 2);
  const double expected[] = {1, 3, -1, 2};
  for (size_t i = 0; i < COUNT(x); i++) CHECK_NEAR(x[i], expected[i], 1e-12);
}
