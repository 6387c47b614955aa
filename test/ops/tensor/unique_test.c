/* Unique. */
#include "test.h"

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

TEST(unique_takes_an_empty_input_up_to_its_limit) {
  CHECK_TEXT(computed(ctx, "const x float[1048576,0]{}; y=Unique(x) axis=0"), "float[1,0]{}");
  CHECK_HAS(computed(ctx, "const x float[1048577,0]{}; y=Unique(x) axis=0"), "more than 2^20");
}
