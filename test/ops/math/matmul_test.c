#include "test.h"

#define INFERS(text, expected) CHECK_TEXT(inferred(ctx, text), expected)
#define GIVES(text, expected) CHECK_TEXT(computed(ctx, text), expected)

TEST(matmul_keeps_symbols) {
  INFERS("in a float[N,1,S,4]; in b float[3,4,T]; y = MatMul(a,b)", "float[N,3,S,T]");
  INFERS("in a float[4]; in b float[N,4,2]; y = MatMul(a,b)", "float[N,2]");
  INFERS("in a uint8[N,4]; in b int8[4]; y = MatMulInteger(a,b)", "int32[N]");
}

TEST(matmul_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, "const a float[2,3]{1}; y = MatMul(a,a)"), "inner sizes");
  CHECK_HAS(computed(ctx, "const a float[]{1}; y = MatMul(a,a)"), "rank 1 or more");
  CHECK_HAS(computed(ctx, "const a int8[1,1]{1}; y = MatMul(a,a)"), "does not take int8");
  CHECK_HAS(computed(ctx, "const a uint8[2,2]{1}; const z uint8[3]{1}; y = MatMulInteger(a,a,z)"),
            "one for each row");
  CHECK_HAS(computed(ctx, "const a uint8[2,2]{1}; const z int8[]{1}; y = MatMulInteger(a,a,,z)"),
            "must be uint8");
}

TEST(matmul_computes_in_each_type) {
  GIVES("const a double[3]{16777217,1,-16777216}; const b double[3]{1}; y = MatMul(a,b)",
        "double[]{2}");
  GIVES("const a int64[2]{1073741825,1073741824}; const b int64[2]{1073741825,-1073741826}; y = "
        "MatMul(a,b)",
        "int64[]{1}");
}

TEST(quantized_products_are_exact) {
  GIVES("const a uint8[1001]{255}; const b int8[1001]{-128}; const z int8[]{127}; p = "
        "MatMulInteger(a,b,,z);"
        "const sum int32[]{-65090025}; y = Sub(p,sum)",
        "int32[]{0}");
  GIVES("const a uint8[2,1]{5}; const b uint8[1,2]{7}; const r uint8[2]{1,2}; const c "
        "uint8[2]{3,4}; y = MatMulInteger(a,b,r,c)",
        "int32[2,2]{16,12,12,9}");
  /* Halves round to even, and results saturate. */
  GIVES("const a int8[4,1]{1,3,-5,127}; const b int8[1,1]{1}; const one float[]{1}; const two "
        "float[]{2};"
        "const z int8[]{0}; const w int8[]{100}; y = QLinearMatMul(a,one,z,b,one,z,two,w)",
        "int8[4,1]{100,102,98,127}");
}
