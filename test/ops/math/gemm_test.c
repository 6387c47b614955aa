#include "test.h"

#define INFERS(text, expected) CHECK_TEXT(inferred(ctx, text), expected)
#define GIVES(text, expected) CHECK_TEXT(computed(ctx, text), expected)

TEST(gemm_keeps_symbols) {
  INFERS("in a float[K,N]; in b float[5,K]; y = Gemm(a,b) transA=1 transB=1", "float[N,5]");
  INFERS("in a float; in b float; in c float[7]; y = Gemm(a,b,c)", "float[?,7]");
}

TEST(gemm_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, "const a float[2,2]{1}; const c float[3]{1}; y = Gemm(a,a,c)"),
            "and of C");
}

TEST(gemm_computes_in_each_type) {
  GIVES("const a float[2,2]{1,2,3,4}; const c float[2,1]{1,2}; y = Gemm(a,a,c) transA=1 alpha=2.0 "
        "beta=10.0",
        "float[2,2]{30,38,48,60}");
  GIVES("const a float[1,0]{}; const b float[0,2]{}; const c float[]{3}; y = Gemm(a,b,c)",
        "float[1,2]{3,3}");
  GIVES("const a int32[1,2]{3,-4}; const c int32[]{5}; y = Gemm(a,a,c) transB=1 beta=-2.0",
        "int32[1,1]{15}");
}

#define STACK(type)                                                                                \
  "opset 29; const a " type "[2,2,2]{1,2,3,4,5,6,7,8}; const b " type "[2,1]{1,10}; "              \
  "const c " type "[2,1,1]{100,200}; "

TEST(gemm_takes_any_rank_from_opset_29) {
  GIVES(STACK("float") "y = Gemm(a,b)", "float[2,2,1]{21,43,65,87}");
  GIVES(STACK("float") "y = Gemm(a,b,c)", "float[2,2,1]{121,143,265,287}");
  GIVES(STACK("float") "y = Gemm(a,b,c) transA=1", "float[2,2,1]{131,142,275,286}");
  GIVES(STACK("int64") "y = Gemm(a,b,c) transA=1", "int64[2,2,1]{131,142,275,286}");
  GIVES(STACK("float") "const v float[2]{1,2}; y = Gemm(v,b) transA=1", "float[1]{21}");
  INFERS("opset 29; in a float[B,K,M]; in b float[K,5]; y = Gemm(a,b) transA=1", "float[B,M,5]");
  INFERS("opset 29; in a float; in b float[K,5]; y = Gemm(a,b)", "float");
  CHECK_HAS(inferred(ctx, "opset 28; in a float[2,2,2]; in b float[2,2]; y = Gemm(a,b)"),
            "input 0");
}
