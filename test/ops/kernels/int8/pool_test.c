/* Pools of bytes, against doubles, with the output over the input. */
#include "../../../../extras/ops/kernels/int8/pool.h"
#include "random_bytes.h"

enum { POOL_CAPACITY = 2048 };

static onnxi_window_axis random_pool_axis(void) {
  onnxi_window_axis axis;
  axis.kernel = 1 + random_below(3);
  axis.stride = 1 + random_below(3);
  axis.dilation = 1 + random_below(2);
  axis.pad_begin = random_below(3);
  axis.pad_end = random_below(3);
  int64_t extent = (axis.kernel - 1) * axis.dilation + 1;
  axis.input = extent + random_below(4);
  int64_t slack = axis.pad_begin + axis.input + axis.pad_end - extent;
  if (random_below(2)) slack += axis.stride - 1;
  axis.output = slack / axis.stride + 1;
  return axis;
}

typedef struct {
  double largest;
  double mean;
} pooled;

static pooled pool_exactly(const onnxi_byte_pool_params *params, const uint8_t *x,
                           onnxi_quantization q, int index) {
  const onnxi_byte_pool_axis *v = &params->vertical;
  const onnxi_byte_pool_axis *h = &params->horizontal;
  int inner = (int)params->inner;
  int pixel = index / inner;
  int image = pixel / h->output / v->output;
  pooled result = {-INFINITY, 0};
  int divisor = 0;
  for (int tap = 0; tap < v->kernel * h->kernel; tap++) {
    int row = pixel / h->output % v->output * v->stride + tap / h->kernel * v->dilation;
    int column = pixel % h->output * h->stride + tap % h->kernel * h->dilation;
    row -= v->pad_begin;
    column -= h->pad_begin;
    if (row >= v->input + v->pad_end || column >= h->input + h->pad_end) continue;
    int is_inside = row >= 0 && row < v->input && column >= 0 && column < h->input;
    divisor += is_inside || params->counts_pads;
    if (!is_inside) continue;
    int at = ((image * v->input + row) * h->input + column) * inner + index % inner;
    result.largest = fmax(result.largest, real_of_byte(x[at], q));
    result.mean += real_of_byte(x[at], q);
  }
  if (divisor) result.mean /= divisor;
  return result;
}

TEST(int8_pools_are_right_over_their_own_input) {
  (void)ctx;
  for (int round = 0; round < 400; round++) {
    onnxi_window_axis axes[2];
    axes[0] = random_pool_axis();
    axes[1] = random_pool_axis();
    onnxi_sliding_window window = {axes, 1 + round % 2};
    onnxi_quantization qx = random_quantization(0.02F);
    onnxi_quantization qy = random_quantization(0.01F);
    size_t outer = 1 + random_below(2);
    onnxi_byte_pool_params params;
    REQUIRE(onnxi_prepare_pool_int8(&params, &window, outer, 1 + random_below(3), qx.is_signed));
    REQUIRE(onnxi_prepare_average_pool_int8(&params, qx, qy, -INFINITY, INFINITY));
    params.counts_pads = (int)random_below(2);

    uint8_t x[POOL_CAPACITY];
    uint8_t maxima[2 * POOL_CAPACITY];
    uint8_t means[2 * POOL_CAPACITY];
    size_t margin = onnxi_pool_int8_margin(&params);
    fill_with_random_bytes(x, sizeof x);
    memcpy(maxima + margin, x, sizeof x);
    memcpy(means + margin, x, sizeof x);
    onnxi_max_pool_int8(&params, maxima + margin, maxima);
    onnxi_average_pool_int8(&params, means + margin, means);

    int count = (int)(outer * params.inner) * params.vertical.output * params.horizontal.output;
    int has_empty_window = 0;
    for (int i = 0; i < count; i++) {
      pooled exact = pool_exactly(&params, x, qx, i);
      has_empty_window |= isinf(exact.largest) != 0;
      REQUIRE(steps_between(maxima[i], exact.largest, qx) < 0.001);
      REQUIRE(steps_between(means[i], exact.mean, qy) < 0.51);
    }
    CHECK_INT(onnxi_pool_int8_has_empty_window(&params), has_empty_window);
  }
}

TEST(int8_mean_of_the_largest_plane_is_right_and_a_larger_is_declined) {
  (void)ctx;
  enum { SIDE = 512 };
  static uint8_t x[SIDE * SIDE];
  onnxi_window_axis axes[] = {{SIDE, 1, SIDE, 1, 1, 0, 0}, {SIDE, 1, SIDE, 1, 1, 0, 0}};
  onnxi_sliding_window window = {axes, 2};
  onnxi_quantization qx = {1, 0, 0};
  onnxi_quantization qy = {1.01F, 0, 0};
  onnxi_byte_pool_params params;
  REQUIRE(onnxi_prepare_pool_int8(&params, &window, 1, 1, 0));
  REQUIRE(onnxi_prepare_average_pool_int8(&params, qx, qy, -INFINITY, INFINITY));
  uint8_t y;
  memset(x, UINT8_MAX, sizeof x);
  onnxi_average_pool_int8(&params, x, &y);
  CHECK_INT(y, 252);
  params.vertical.kernel++;
  CHECK(!onnxi_prepare_average_pool_int8(&params, qx, qy, -INFINITY, INFINITY));
}
