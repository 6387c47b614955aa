/* The loops over rows, called alone. */
#include "test.h"

#include "extras/ops/kernels/rows.h"

#include <math.h>

TEST(row_loops_cover_blocks_and_their_remainder) {
  (void)ctx;
  enum { SIZE = 1035 };
  static float x[SIZE];
  for (size_t i = 0; i < SIZE; i++) x[i] = (float)(i % 3);
  CHECK_INT(onnxi_row_sum(x, SIZE), SIZE);
  CHECK_INT(onnxi_row_squares(x, SIZE, 1), SIZE / 3 * 2);
  CHECK_INT(onnxi_row_extreme(x, SIZE, 1), 2);
  CHECK_INT(onnxi_row_extreme(x, SIZE, -1), 0);
  x[5] = NAN;
  CHECK(isnan(onnxi_row_extreme(x, SIZE, 1)));
}
