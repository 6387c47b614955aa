/* OneHot. */
#include "test.h"

TEST(one_hot_ignores_indices_out_of_range) {
#define HOT "const i int64[3]{-1,0,2}; const d int64[]{2}; const v float[2]{3,7}; y = OneHot(i,d,v)"
  CHECK_TEXT(computed(ctx, "opset 11;" HOT), "float[3,2]{3,7,7,3,3,3}");
  CHECK_TEXT(computed(ctx, "opset 9;" HOT " axis=0"), "float[2,3]{3,7,3,3,3,3}");
}
