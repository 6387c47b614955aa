#include "extras/ops/kernels/pool.h"
#include "test.h"

enum { MAX_SIDE = 24 };

static onnxi_window_axis random_axis(void) {
  onnxi_window_axis axis;
  axis.input = 7 + random_below(10);
  axis.kernel = 1 + random_below(4);
  axis.stride = 1 + random_below(3);
  axis.dilation = 1 + random_below(2);
  axis.pad_begin = random_below(3);
  axis.pad_end = random_below(3);
  int64_t padded = axis.pad_begin + axis.input + axis.pad_end;
  axis.output = (padded - (axis.kernel - 1) * axis.dilation - 1) / axis.stride + 1;
  return axis;
}

/* The values are small whole numbers, so sums are exact in any order. */
TEST(pool_kernels_agree_by_lines_and_by_windows) {
  (void)ctx;
  for (int round = 0; round < 300; round++) {
    onnxi_window_axis axes[2];
    axes[0] = random_axis();
    axes[1] = random_axis();
    onnxi_pool_params params = {.window = {axes, 2}, .element = ONNXI_POOL_FLOATS};
    params.input_size = (size_t)(axes[0].input * axes[1].input);
    params.output_size = (size_t)(axes[0].output * axes[1].output);
    params.method = round % 2 ? ONNXI_POOL_MAX : ONNXI_POOL_AVERAGE;
    params.counts_pads = (int)random_below(2);
    params.band = 1 + random_below(4);

    float x[MAX_SIDE * MAX_SIDE];
    float by_lines[MAX_SIDE * MAX_SIDE];
    float by_windows[MAX_SIDE * MAX_SIDE];
    for (size_t i = 0; i < params.input_size; i++) x[i] = (float)random_below(99) - 49;
    float *workspace = malloc(onnxi_pool_workspace_size(&params) * sizeof *workspace);
    REQUIRE(workspace);
    onnxi_pool_by_lines(&params, x, by_lines, 0, 1, workspace);
    free(workspace);
    onnxi_pool_by_windows(&params, x, by_windows, NULL, 0, 1);
    size_t wrong = 0;
    for (size_t i = 0; i < params.output_size; i++)
      if (by_lines[i] != by_windows[i]) wrong++;
    CHECK_INT(wrong, 0);
  }
}

TEST(pool_kernel_reduces_whole_planes) {
  (void)ctx;
  float x[37];
  for (size_t i = 0; i < COUNT(x); i++) x[i] = (float)(i * 5 % COUNT(x));
  onnxi_pool_params params = {.input_size = COUNT(x), .output_size = 1, .method = ONNXI_POOL_MAX};
  float y;
  onnxi_pool_whole_planes(&params, x, &y, 0, 1);
  CHECK_NEAR(y, 36, 0);
  params.method = ONNXI_POOL_AVERAGE;
  onnxi_pool_whole_planes(&params, x, &y, 0, 1);
  CHECK_NEAR(y, 18, 0);
}
