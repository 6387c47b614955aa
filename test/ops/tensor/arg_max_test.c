/* ArgMax, ArgMin and Hardmax. */
#include "test.h"

TEST(ties_go_to_the_first_unless_the_last_is_asked_for) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,S,8]; y = ArgMax(x) axis=1 keepdims=0"),
             "int64[N,8]");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; y = ArgMax(x)"),
             "int64[1]{1}");
  CHECK_TEXT(
      computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; y = ArgMin(x) select_last_index=1"),
      "int64[1]{4}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{-0.0,0}; y = ArgMax(x)"), "int64[1]{0}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; y = Hardmax(x)"),
             "float[5]{0,1,0,0,0}");
  CHECK_HAS(computed(ctx, "opset 13; const x float[0]{}; y = ArgMax(x)"), "the axis is empty");
}
