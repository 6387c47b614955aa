#include "extras/ops/kernels/window.h"
#include "test.h"

TEST(window_kernel_unfolds_an_image_with_its_padding) {
  (void)ctx;
  const onnxi_window_axis axes[] = {
      {.input = 2, .output = 2, .kernel = 2, .stride = 1, .dilation = 1, .pad_end = 1},
      {.input = 3, .output = 2, .kernel = 2, .stride = 2, .dilation = 1, .pad_begin = 1}};
  onnxi_sliding_window window = {axes, 2};
  onnxi_operand patches = {.data = "abcdef",
                           .element_size = 1,
                           .row_step = 6,
                           .window = &window,
                           .taps = 4,
                           .padding = '.'};
  const char *expected[] = {".b.e", "acdf", ".e..", "df.."};
  for (size_t tap = 0; tap < COUNT(expected); tap++) {
    char row[5] = "";
    onnxi_operand_row(&patches, tap, 0, 4, row);
    CHECK_TEXT(row, expected[tap]);
  }
}
