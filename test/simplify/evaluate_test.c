#include "simplifying.h"

TEST(what_runtimes_dispute_is_not_folded) {
  const char *pass = "fold_constants";
  STAYS("const x float[]{3e10}; y=Cast(x) to=6");
  STAYS("opset 21; const x float[2]{1.5}; y=Cast(x) to=22");
  STAYS("const x string[]{'1e3'}; y=Cast(x) to=6");
  STAYS("const x float[0]{}; y=ReduceMean(x)");
  STAYS("const x float16[]{300}; y=Mul(x,x)");
  STAYS("in c bool[]; const x float[]{1}; z=If(c) a={k=Neg(c); out k}; k=Neg(x); y=Add(k,z)");
  CHECK_TEXT(computed(ctx, "const x float[1,2]{1}; const a int64[0]{}; y=Squeeze(x,a)"),
             "float[2]{1,1}");
  CHECK_TEXT(computed(ctx, "const x float[2]{1,2}; const m int64[1]{-1}; const e "
                           "int64[1]{2147483647}; y=Slice(x,m,e,m,m)"),
             "float[2]{2,1}");
}

TEST(a_disputed_size_is_not_folded) {
  const char *pass = NULL;
  STAYS("const x float[10]{1}; const s float[1]{0.7}; y=Resize(x,,s)");
  STAYS("in x float[10]; const s float[1]{0.7}; t=Resize(x,,s); y=Shape(t)");
  STAYS("const x float[3]{1,2,3}; const s float[1]{1.1}; y=Resize(x,,s)");
}
