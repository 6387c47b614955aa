/* Identity, Flatten, Reshape, Squeeze and Unsqueeze. */
#include "test.h"

#define SHAPE_OF_X "opset 18; in x float[B,S,384]; s = Shape(x); "

TEST(reshape_splits_the_heads_of_a_transformer) {
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "const i int64[2]{0,1}; const h int64[2]{12,-1};"
                                      "b = Gather(s,i); t = Concat(b,h) axis=0; y = Reshape(x,t)"),
             "float[B,S,12,32]");
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "const t int64[2]{-1,32}; y = Reshape(x,t)"),
             "float[12*B*S,32]");
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "const t int64[4]{0,0,-1,4}; y = Reshape(x,t)"),
             "float[B,S,96,4]");
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "in t int64[2]; y = Reshape(x,t)"), "float[?,?]");
}

TEST(reshape_tells_a_size_of_zero_from_a_copy) {
  CHECK_TEXT(computed(ctx, "opset 14; const x float[0,3]; const t int64[2]{3,0};"
                           "y = Reshape(x,t) allowzero=1"),
             "float[3,0]{}");
  CHECK_TEXT(computed(ctx, "const x float[0,2,3]; const t int64[2]{0,-1}; y = Reshape(x,t)"),
             "float[0,6]{}");
}

TEST(reshape_refuses_a_shape_that_does_not_fit) {
#define RESHAPED(shape) "opset 14; in x float[2,3]; const t int64" shape "; y = Reshape(x,t)"
  CHECK_HAS(inferred(ctx, RESHAPED("[2]{4,2}")), "number of elements must be equal");
  CHECK_HAS(inferred(ctx, RESHAPED("[2]{4,-1}")), "6 elements do not divide by 4");
  CHECK_HAS(inferred(ctx, RESHAPED("[2]{-1,-1}")), "only one size may be -1");
  CHECK_HAS(inferred(ctx, RESHAPED("[2]{-2,-3}")), "holds -2");
  CHECK_HAS(inferred(ctx, RESHAPED("[3]{6,1,0}")), "0 copies axis 2");
  CHECK_HAS(inferred(ctx, RESHAPED("[2]{0,-1}") " allowzero=1"), "beside a size of 0");
}

TEST(views_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "in x float[B,S,4]; y = Flatten(x) axis=-1"), "float[B*S,4]");
  CHECK_TEXT(inferred(ctx, "in x float[B,4]; y = Flatten(x) axis=2"), "float[4*B,1]");
  CHECK_TEXT(inferred(ctx, "in x float[B,4]; y = Identity(x)"), "float[B,4]");
  CHECK_TEXT(inferred(ctx, "opset 11; in x float[B,4]; y = Unsqueeze(x) axes=[-1,0]"),
             "float[1,B,4,1]");
  CHECK_TEXT(inferred(ctx, "opset 11; in x float[B,S,1]; y = Squeeze(x) axes=[0,-1]"), "float[S]");
  CHECK_TEXT(inferred(ctx, "in x float[1,3,1]; y = Squeeze(x)"), "float[3]");
  CHECK_TEXT(inferred(ctx, "in x float[B,3,1]; y = Squeeze(x)"), "float");
}

TEST(views_refuse_bad_axes) {
  CHECK_HAS(inferred(ctx, "in x float[2,4]; y = Flatten(x) axis=3"), "axis 3 is out of range");
  CHECK_HAS(inferred(ctx, "opset 11; in x float[2]; y = Squeeze(x) axes=[0]"), "the size 1");
  CHECK_HAS(inferred(ctx, "opset 11; in x float[2]; y = Unsqueeze(x) axes=[0,-3]"), "named twice");
}

TEST(identity_keeps_its_input) {
  CHECK_TEXT(computed(ctx, "const x int32[2]{3,-4}; y = Identity(x)"), "int32[2]{3,-4}");
}

TEST(a_run_of_reshape_solves_minus_one_beside_a_zero) {
#define EMPTY_BATCH "const s int64[3]{0,3,-1}; y=Reshape(x,s) allowzero=1"
  CHECK_TEXT(computed(ctx, "const x float[0,4,6]{};" EMPTY_BATCH), "float[0,3,8]{}");
  CHECK_HAS(computed(ctx, "const x float[0,4]{};" EMPTY_BATCH), "do not divide");
  CHECK_HAS(computed(ctx, "const x float[3]{1};" EMPTY_BATCH), "ambiguous");
}
