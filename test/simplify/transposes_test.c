#include "simplifying.h"

TEST(transposes_cancel_across_elementwise_operators) {
  const char *pass = "fuse_transposes_across_elementwise";
  BECOMES(X "const k float[3,2]{1,2,3,4,5,6}; a=Transpose(x); b=Add(a,k); c=Relu(b); "
            "y=Transpose(c)",
          "b__2=Add(x,{1,3,5,2,4,6}); y=Relu(b__2)");
  BECOMES(BATCH "a=Transpose(x) perm=[1,0,2]; b=Relu(a); y=Transpose(b)",
          "a__1=Transpose(x) perm=[2,0,1]; y=Relu(a__1)");
  STAYS(X "in k float[2]; a=Transpose(x); b=Add(a,k); y=Transpose(b)");
  STAYS(X "a=Transpose(x); b=Softmax(a); y=Transpose(b)");
  STAYS(X "a=Transpose(x); b=Relu(a); y=Transpose(b); out y; out b");
  STAYS(X "a=Transpose(x); "
          "y=Loop(,,x) body={in i; in c; in x; b=Neg(a); d=Relu(b); s=Transpose(d); out c; out s}");
}

TEST(a_matmul_of_matrices_takes_in_a_transpose_or_a_shift) {
  const char *pass = NULL;
  BECOMES(X "t=Transpose(x); y=MatMul(x,t)", "y=Gemm(x,x) transB=1");
  BECOMES(X "const w float[3,1]{1}; const k float[1]{2}; t=MatMul(x,w); y=Sub(t,k)",
          "y=Gemm(x,{1,1,1},{-2})");
  STAYS(BATCH "t=Transpose(x) perm=[0,2,1]; y=MatMul(x,t)");
}

TEST(transposes_cancel_across_all_that_the_rows_call_elementwise) {
  const char *pass = "fuse_transposes_across_elementwise";
  BECOMES(X "a=Transpose(x); b=Atan(a); y=Transpose(b)", "y=Atan(x)");
  BECOMES(X "a=Transpose(x); b=IsNaN(a); y=Transpose(b)", "y=IsNaN(x)");
  BECOMES(X "const k float[3,2]{1,2,3,4,5,6}; a=Transpose(x); b=Less(a,k); y=Transpose(b)",
          "y=Less(x,{1,3,5,2,4,6})");
  BECOMES("in x bool[2,3]; const k bool[3,2]{1,0}; a=Transpose(x); b=Xor(a,k); y=Transpose(b)",
          "y=Xor(x,{1,1,1,0,0,0})");
  STAYS("opset 19; in x string[2,3]; const k string[2]{'a','b'}; a=Transpose(x); b=Equal(a,k); "
        "y=Transpose(b)");
  STAYS("opset 6; " X "a=Transpose(x); b=Less(a,a); y=Transpose(b)");
}
