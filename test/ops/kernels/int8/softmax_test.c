/* Softmax and ArgMax of bytes. */
#include "../../../../extras/ops/kernels/int8/softmax.h"
#include "random_bytes.h"

enum { SOFTMAX_CAPACITY = 3000 };

static double softmax_error(onnxi_lines lines, onnxi_quantization qx, onnxi_quantization qy) {
  onnxi_byte_softmax_params params;
  if (!onnxi_prepare_softmax_int8(&params, lines, qx, qy)) return INFINITY;
  uint32_t exponentials[ONNXI_BYTE_VALUES];
  onnxi_tabulate_exponentials(exponentials, qx.scale);
  uint8_t x[SOFTMAX_CAPACITY];
  uint8_t y[SOFTMAX_CAPACITY];
  fill_with_random_bytes(x, sizeof x);
  memcpy(y, x, sizeof x);
  onnxi_softmax_int8(&params, exponentials, y, y);

  double worst = 0;
  for (size_t line = 0; line < lines.count; line++) {
    size_t start = onnxi_line_start(&lines, line);
    size_t end = start + lines.size * lines.inner;
    double sum = 0;
    for (size_t i = start; i < end; i += lines.inner) sum += exp(real_of_byte(x[i], qx));
    for (size_t i = start; i < end; i += lines.inner)
      worst = fmax(worst, steps_between(y[i], exp(real_of_byte(x[i], qx)) / sum, qy));
  }
  return worst;
}

TEST(int8_softmax_rounds_to_the_nearest_step_in_place) {
  (void)ctx;
  const onnxi_lines shapes[] = {{6, 1, 1}, {6, 2, 3}, {4, 12, 1}, {2, 1500, 2}};
  for (size_t round = 0; round < 100; round++) {
    onnxi_quantization qx = random_quantization(0.02F);
    onnxi_quantization qy = random_quantization(round % 3 ? 0.001F : 0.00001F);
    CHECK_NEAR(softmax_error(shapes[round % COUNT(shapes)], qx, qy), 0, 0.52);
  }
}

TEST(int8_softmax_declines_long_lines_and_irregular_scales) {
  (void)ctx;
  const onnxi_quantization usual = {1.0F / 256, 0, 0};
  const onnxi_quantization negative = {-1, 0, 0};
  onnxi_byte_softmax_params params;
  CHECK(onnxi_prepare_softmax_int8(&params, (onnxi_lines){1, 65536, 1}, usual, usual));
  CHECK(!onnxi_prepare_softmax_int8(&params, (onnxi_lines){1, 65537, 1}, usual, usual));
  CHECK(!onnxi_prepare_softmax_int8(&params, (onnxi_lines){1, 2, 1}, negative, usual));
  CHECK(!onnxi_prepare_softmax_int8(&params, (onnxi_lines){1, 2, 1}, usual, negative));
}

TEST(int8_arg_max_heeds_the_sign_and_ties) {
  (void)ctx;
  const int8_t x[] = {5, -3, 5, -3, 0};
  const struct {
    int32_t flip;
    int takes_last;
    int64_t index;
  } cases[] = {{0x80, 0, 0}, {0x80, 1, 2}, {0, 0, 1}, {0x7f, 1, 3}, {0xff, 0, 4}};
  for (size_t i = 0; i < COUNT(cases); i++) {
    onnxi_byte_arg_max_params params = {{1, COUNT(x), 1}, cases[i].flip, cases[i].takes_last};
    int64_t y = -1;
    onnxi_arg_max_int8(&params, x, &y);
    CHECK_INT(y, cases[i].index);
  }
}
