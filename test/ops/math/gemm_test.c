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
