#include "simplifying.h"

TEST(what_keeps_the_shape_and_the_order_goes) {
  const char *pass = "eliminate_same_shape";
  BECOMES(BATCH "s=Shape(x); a=Expand(x,s); t=Reshape(a,s)" THEN_NEG, NEG);
  BECOMES(X NUMBERS "t=Slice(x,zero,two)" THEN_NEG, NEG);
  BECOMES("in x float[1,1,3]; t=Transpose(x) perm=[1,0,2]" THEN_NEG, NEG);
  STAYS(BATCH NUMBERS "t=Slice(x,zero,two)" THEN_NEG);
  STAYS(X NUMBERS "const m int64[1]{-1}; const e int64[1]{-9}; t=Slice(x,m,e,zero,m)" THEN_NEG);
  STAYS("in x float[3,3]; t=Transpose(x)" THEN_NEG);
}

TEST(a_computed_reshape_target_becomes_a_constant) {
  const char *pass = "fuse_concat_into_reshape";
  BECOMES(BATCH OPEN "n=Shape(x) end=1; s=Concat(n,open) axis=0; y=Reshape(x,s)",
          "y=Reshape(x,{0,12})");
  BECOMES("in x float[N,M,4]; " OPEN "n=Shape(x) end=1; s=Concat(n,open) axis=0; y=Reshape(x,s)",
          "y=Reshape(x,{0,-1})");
  STAYS("in x float[N,M]; in s int64[2]; y=Reshape(x,s)");
  /* These run on an empty batch, and {0,-1} would not. */
  STAYS("in x float[N,M,4]; f=Flatten(x); s=Shape(f); y=Reshape(x,s)");
  STAYS("in x float[N,M,4]; " OPEN
        "f=Flatten(x); m=Shape(f) start=1; s=Concat(open,m) axis=0; y=Reshape(x,s)");
}

TEST(chains_of_reshapes_merge) {
  const char *pass = "fuse_reshape_chain";
  BECOMES(BATCH NUMBERS "f=Flatten(x); y=Unsqueeze(f,two)", "y=Reshape(x,{0,12,1})");
  BECOMES(BATCH NUMBERS OPEN "u=Unsqueeze(x,one); y=Reshape(u,open)", "y=Reshape(x,{-1})");
  BECOMES(BATCH "f=Flatten(x); s=Shape(x); t=Reshape(f,s)" THEN_NEG, NEG);
  STAYS(BATCH "t=Transpose(x); y=Flatten(t)");
  STAYS("in x float[N,M,4]; " OPEN "f=Flatten(x); s=Shape(f); r=Reshape(x,open); y=Reshape(r,s)");
}

#define SIZE_OF_X "in x float[N,4]; " NUMBERS OPEN "n=Shape(x) end=1; "
#define THEN_RESHAPE "s=Concat(h,open) axis=0; y=Reshape(x,s)"

TEST(a_computed_size_in_a_target_counts_only_if_it_cannot_be_zero) {
  CHECK_TEXT(inferred(ctx, SIZE_OF_X "h=Div(n,two); " THEN_RESHAPE), "float[?,?]");
  CHECK_TEXT(inferred(ctx, SIZE_OF_X "h=Sub(n,one); " THEN_RESHAPE), "float[?,?]");
  CHECK_TEXT(inferred(ctx, SIZE_OF_X "h=Mul(n,two); " THEN_RESHAPE), "float[2*N,2]");
  CHECK_HAS(inferred(ctx, SIZE_OF_X "m=Add(n,one); h=Div(m,two); " THEN_RESHAPE), "floor((N+1)/2)");
}
