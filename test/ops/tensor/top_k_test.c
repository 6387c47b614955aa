/* TopK. */
#include "test.h"

TEST(top_k_is_stable) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,9]; const k int64[1]{3}; v,y = TopK(x,k)"),
             "int64[N,3]");
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,9]; in k int64[1]; y,i = TopK(x,k)"),
             "float[N,?]");
  CHECK_TEXT(
      computed(ctx,
               "opset 13; const x float[5]{2,7,-1,7,-1}; const k int64[1]{4}; v,y = TopK(x,k)"),
      "int64[4]{1,3,0,2}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; const k int64[1]{3}; y,i = "
                           "TopK(x,k) largest=0"),
             "float[3]{-1,-1,2}");
  CHECK_TEXT(computed(ctx, "opset 9; const x float[5]{2,7,-1,7,-1}; y,i = TopK(x) k=1"),
             "float[1]{7}");
  CHECK_HAS(
      computed(ctx,
               "opset 13; const x float[5]{2,7,-1,7,-1}; const k int64[1]{6}; y,i = TopK(x,k)"),
      "k is 6");
}
