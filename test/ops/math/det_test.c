#include "test.h"

TEST(det_pivots_and_keeps_the_batch) {
  CHECK_TEXT(inferred(ctx, "in x float[N,3,3]; y = Det(x)"), "float[N]");
  CHECK_TEXT(computed(ctx, "const x float[2,2,2]{0,2,3,0,1,2,2,4}; y = Det(x)"), "float[2]{-6,0}");
  CHECK_HAS(computed(ctx, "const x float[2,3]{1}; y = Det(x)"), "rows and columns");
}
