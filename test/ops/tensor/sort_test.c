/* Operators that put elements in order. */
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

TEST(unique_finds_values_slices_and_strings) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,3]; y = Unique(x) axis=0"), "float[?,3]");
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,3]; v,i,y = Unique(x) axis=0"), "int64[N]");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; y = Unique(x)"),
             "float[3]{-1,2,7}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; v,i,y = Unique(x) sorted=0"),
             "int64[5]{0,1,2,1,2}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[5]{2,7,-1,7,-1}; v,i,j,y = Unique(x)"),
             "int64[3]{2,1,2}");
  CHECK_TEXT(computed(ctx, "opset 13; const x int8[2,3]{1,1,1,5,4,5}; y = Unique(x) axis=1"),
             "int8[2,2]{1,1,4,5}");
  CHECK_TEXT(computed(ctx, "opset 13; const x string[4]{'b','ab','a','b'}; v,y = Unique(x)"),
             "int64[3]{2,1,0}");
}
