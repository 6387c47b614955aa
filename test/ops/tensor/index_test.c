/* The operators that take positions from a tensor. */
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

TEST(scatters_replace_or_reduce) {
#define SCATTERED                                                                                  \
  DATA "const i int64[1,2]{1,1}; const u float[1,2]{7,3}; y = ScatterElements(x,i,u)"
  CHECK_TEXT(computed(ctx, SCATTERED), "float[2,3]{1,2,3,7,3,6}");
  CHECK_TEXT(computed(ctx, SCATTERED " axis=1 reduction='add'"), "float[2,3]{1,12,3,4,5,6}");
  CHECK_TEXT(computed(ctx, SCATTERED " reduction='min'"), "float[2,3]{1,2,3,4,3,6}");
  CHECK_TEXT(computed(ctx, DATA "const i int64[1,1]{-1}; const u float[1,3]{2};"
                                "y = ScatterND(x,i,u) reduction='mul'"),
             "float[2,3]{1,2,3,8,10,12}");
}

TEST(indices_out_of_range_are_refused) {
  CHECK_HAS(computed(ctx, DATA "const i int64[]{2}; y = Gather(x,i)"), "index 2 is out of range");
  CHECK_HAS(computed(ctx, DATA "const i int64[1,1]{-3}; y = GatherElements(x,i)"), "index -3");
  CHECK_HAS(computed(ctx, DATA "const i int64[1,4]{0}; y = GatherElements(x,i)"), "on axis 1");
  CHECK_HAS(computed(ctx, DATA "const i int64[2]{1,3}; y = GatherND(x,i)"), "index 3");
  CHECK_HAS(computed(ctx, DATA "const i int64[3]{0}; y = GatherND(x,i)"), "3 indices in a tuple");
  CHECK_HAS(computed(ctx, DATA "const i int64[2,3]{2}; y = ScatterElements(x,i,x)"), "index 2");
  CHECK_HAS(computed(ctx, DATA "const i int64[2,1]{2}; y = ScatterND(x,i,x)"), "index 2");
  CHECK_HAS(computed(ctx, DATA "const i int64[3,1]{0}; y = ScatterND(x,i,x)"), "are 2 and 3");
}

TEST(tensor_scatter_wraps_only_when_circular) {
#define CACHED                                                                                     \
  DATA "const u float[2,2]{7,8}; const i int64[2]{0,2}; y = TensorScatter(x,u,i) axis=1"
  CHECK_TEXT(computed(ctx, CACHED " mode='circular'"), "float[2,3]{7,8,3,8,5,7}");
  CHECK_HAS(computed(ctx, CACHED), "does not fit the cache at index 2");
}

TEST(compress_and_non_zero_have_sizes_from_data) {
  CHECK_TEXT(computed(ctx, DATA "const c bool[2]{0,1}; y = Compress(x,c) axis=1"),
             "float[2,1]{2,5}");
  CHECK_TEXT(computed(ctx, DATA "const c bool[5]{1,0}; y = Compress(x,c)"), "float[3]{1,3,5}");
  CHECK_HAS(computed(ctx, DATA "const c bool[3]{1}; y = Compress(x,c) axis=0"), "index 2");
  CHECK_TEXT(computed(ctx, "const x float[2,2]{0,0.5,-1,0}; y = NonZero(x)"),
             "int64[2,2]{0,1,1,0}");
  CHECK_TEXT(inferred(ctx, "in x float[N,2]; y = NonZero(x)"), "int64[2,?]");
}

TEST(one_hot_ignores_indices_out_of_range) {
#define HOT "const i int64[3]{-1,0,2}; const d int64[]{2}; const v float[2]{3,7}; y = OneHot(i,d,v)"
  CHECK_TEXT(computed(ctx, "opset 11;" HOT), "float[3,2]{3,7,7,3,3,3}");
  CHECK_TEXT(computed(ctx, "opset 9;" HOT " axis=0"), "float[2,3]{3,7,3,3,3,3}");
}
