/* Trilu. */
#include "test.h"

TEST(trilu_keeps_one_side_of_a_diagonal) {
#define MATRIX "opset 14; const x float[2,3]{1,2,3,4,5,6};"
  CHECK_TEXT(computed(ctx, MATRIX "y = Trilu(x)"), "float[2,3]{1,2,3,0,5,6}");
  CHECK_TEXT(computed(ctx, MATRIX "const k int64[]{-1}; y = Trilu(x,k) upper=0"),
             "float[2,3]{0,0,0,4,0,0}");
  CHECK_HAS(inferred(ctx, "opset 14; in x float[3]; y = Trilu(x)"), "rank 2 or more");
}
