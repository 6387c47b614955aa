/* Gather, GatherElements and GatherND. */
#include "test.h"

#define DATA "opset 24; const x float[2,3]{1,2,3,4,5,6};"

TEST(gathers_count_negative_indices_from_the_end) {
  CHECK_TEXT(computed(ctx, DATA "const i int32[2]{-1,0}; y = Gather(x,i) axis=1"),
             "float[2,2]{3,1,6,4}");
  CHECK_TEXT(computed(ctx, DATA "const i int64[1,2]{-1,0}; y = GatherElements(x,i)"),
             "float[1,2]{4,2}");
  CHECK_TEXT(computed(ctx, DATA "const i int64[2,1]{-1,0}; y = GatherND(x,i) batch_dims=1"),
             "float[2]{3,4}");
}

TEST(gathers_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "in x float[V,8]; in i int64[B,S]; y = Gather(x,i)"), "float[B,S,8]");
  CHECK_TEXT(inferred(ctx, "in x float[V,8]; in i int64[B,1]; y = GatherND(x,i)"), "float[B,8]");
  CHECK_TEXT(inferred(ctx, "in x float[A,B,C]; s = Shape(x); const i int64[2]{-1,0};"
                           "t = Gather(s,i); y = ConstantOfShape(t)"),
             "float[C,A]");
}
