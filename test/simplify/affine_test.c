#include "simplifying.h"

TEST(scales_and_shifts_fold_into_a_product) {
  const char *pass = "fuse_affine_into_gemm";
  BECOMES(WEIGHT "p=MatMul(x,w); y=Mul(k,p)", "y=MatMul(x,{2,20,6,40})");
  BECOMES(WEIGHT "p=Gemm(x,w,k) beta=0.5 transB=1; q=Mul(p,k); y=Sub(q,k)",
          "y=Gemm(x,{2,4,30,40},{0,40}) transB=1");
  BECOMES(WEIGHT NORM "p=Gemm(x,w); y=BatchNormalization(p,s,b,m,v) epsilon=0.0",
          "y=Gemm(x,{2,6,6,12},{-1,-6})");
  STAYS(WEIGHT "p=MatMul(x,w); y=Div(k,p)");
  STAYS(WEIGHT "const r float[2,1]{2,3}; p=MatMul(x,w); y=Mul(p,r)");
  STAYS(WEIGHT "const z float[]{0}; p=MatMul(x,w); y=Div(p,z)");
  STAYS(WEIGHT "p=Gemm(x,w,w); y=Mul(p,k)");
  STAYS("in x int64[2,2]; const w int64[2,2]{3}; p=MatMul(x,w); y=Div(p,w)");
}

TEST(scales_and_shifts_fold_into_a_normalization) {
  const char *pass = "fuse_affine_into_bn";
  BECOMES(WEIGHT NORM "n=BatchNormalization(x,s,b,m,v); y=Mul(n,k)",
          "y=BatchNormalization(x,{4,60},{2,0},{1,2},{1,4})");
  BECOMES(WEIGHT NORM "a=Add(x,k); y=BatchNormalization(a,s,b,m,v)",
          "y=BatchNormalization(x,{2,6},{1,0},{-1,-8},{1,4})");
  STAYS(WEIGHT NORM "in u float[N,1]; a=Add(u,k); y=BatchNormalization(a,s,b,m,v)");
  STAYS(WEIGHT NORM "a=Mul(x,b); y=BatchNormalization(a,s,b,m,v)");
  STAYS(WEIGHT NORM "n=BatchNormalization(x,s,b,m,v) training_mode=1; y=Mul(n,k)");
}

TEST(a_scale_folds_into_the_conv_after_it) {
  const char *pass = "fuse_scale_before_conv";
  BECOMES(SIGNAL "a=Mul(x,k); y=Conv(a,w)", "y=Conv(x,{2,20,6,40})");
  STAYS(SIGNAL "a=Add(x,k); y=Conv(a,w)");
  STAYS(SIGNAL "const g float[2,1,1]{1}; a=Mul(x,k); y=Conv(a,g) group=2");
  STAYS(SIGNAL "in u float[1,1,4]; a=Mul(u,k); y=Conv(a,w)");
}

TEST(two_scales_are_one) {
  const char *pass = "fuse_consecutive_scales";
  BECOMES(X "const a float[]{6}; const b float[1]{4}; t=Mul(a,x); y=Div(t,b)", "y=Mul(x,{1.5})");
  STAYS(X "const a float[]{1e30}; t=Mul(a,x); y=Mul(t,a)");
  STAYS("in x int64[2]; const a int64[]{2}; t=Div(x,a); y=Mul(t,a)");
  STAYS("in x float16[2]; const a float16[]{2}; t=Div(x,a); y=Mul(t,a)");
}

#define MATRIX "in x float[N,2]; const w float[2,2]{1,2,3,4}; "

TEST(constants_merge_only_where_no_more_than_rounding_changes) {
  const char *pass = NULL;
  STAYS(MATRIX "const c float[]{12582912}; p=MatMul(x,w); t=Add(p,c); y=Sub(t,c)");
  STAYS(
      "in x float[N,1]; const w float[1,1]{1e-4}; const c float[]{512}; p=Gemm(x,w,c); y=Sub(p,c)");
  STAYS(MATRIX "const c float[]{1e-40}; p=MatMul(x,w); t=Mul(p,c); y=Div(t,c)");
  STAYS("in x float[N,2]; " NORM
        "const c float[]{12582912}; n=BatchNormalization(x,s,b,m,v); t=Add(n,c); y=Sub(t,c)");
  STAYS(X "const a float[]{1e30}; const b float[]{1e-30}; t=Mul(x,a); y=Mul(t,b)");
}
