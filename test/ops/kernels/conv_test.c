#include "extras/ops/kernels/conv.h"
#include "test.h"

/* Two taps slide over three elements, and so have two positions. */
static const onnxi_window_axis axis = {
    .input = 3, .output = 2, .kernel = 2, .stride = 1, .dilation = 1};
static const float weights[] = {1, 10};
static const float bias = 100;

static onnxi_conv_params one_channel(size_t input_size, size_t output_size) {
  return (onnxi_conv_params){.window = {&axis, 1},
                             .images = 1,
                             .groups = 1,
                             .inputs = 1,
                             .outputs = 1,
                             .taps = 2,
                             .input_size = input_size,
                             .output_size = output_size,
                             .low = 0,
                             .high = 1000};
}

TEST(conv_kernel_runs_as_a_batch_of_products) {
  (void)ctx;
  onnxi_conv_params params = one_channel(3, 2);
  const float x[] = {1, 2, 3};
  float y[2];
  float workspace[ONNXI_SMALL_BLOCK];
  onnxi_product_batch batch;
  onnxi_describe_conv(&batch, &params, x, weights, &bias, y);
  batch.workspace_size = onnxi_product_workspace_size(&batch.first, COUNT(workspace));
  onnxi_multiply_batch(&batch, 0, workspace);
  CHECK_NEAR(y[0], 121, 0);
  CHECK_NEAR(y[1], 132, 0);
}

TEST(conv_transpose_kernel_adds_patches_that_overlap) {
  (void)ctx;
  onnxi_conv_transpose_params params = {.conv = one_channel(2, 3)};
  onnxi_choose_conv_transpose_blocks(&params, 0);
  const float x[] = {1, 2};
  float y[3];
  float workspace[4];
  REQUIRE(onnxi_conv_transpose_workspace_size(&params) == COUNT(workspace));
  onnxi_conv_transpose(&params, x, weights, &bias, y, workspace);
  CHECK_NEAR(y[0], 101, 0);
  CHECK_NEAR(y[1], 112, 0);
  CHECK_NEAR(y[2], 120, 0);
}
