/* Gemm, MatMul and Einsum in generated code. */
#include "compiled.h"

#define WEIGHTS "{0.5,-1,0.25,2,-0.75,1.5,-0.125}"

static const double product_tolerance = 1e-4;

TEST(compiled_gemm_takes_every_attribute_and_rank) {
  CHECK_TEXT(compiled(ctx,
                      "opset 29; in a float[3,5]; in t float[2,5,3]; in v float[5];"
                      "in b float[5,13]; in c float[2,3,1]; const w float[13,5]" WEIGHTS ";"
                      "const r float[13]" WEIGHTS "; const nan float[]{nan};"
                      "y1 = Gemm(a,w,r) transB=1 alpha=0.5 beta=-2.0; y2 = Gemm(t,b,c) transA=1;"
                      "y3 = Gemm(t,w) transA=1 transB=1; y4 = Gemm(v,b,r) transA=1;"
                      "y5 = Gemm(a,b,nan) beta=0.0; out y1; out y2; out y3; out y4; out y5",
                      product_tolerance),
             "dense_float dense_float dense_float dense_float dense_float");
}

TEST(compiled_matmul_broadcasts_stacks_and_takes_vectors) {
  CHECK_TEXT(compiled(ctx,
                      "in a float[2,1,3,5]; in b float[4,5,9]; in v float[5]; in c float[4,5,1];"
                      "in r float[4,1,5]; y1 = MatMul(a,b); y2 = MatMul(v,b); y3 = MatMul(a,v);"
                      "y4 = MatMul(v,v); y5 = MatMul(r,c); out y1; out y2; out y3; out y4; out y5",
                      product_tolerance),
             "dense_float dense_float dense_float dense_float dense_float");
}

TEST(compiled_matmul_absorbs_a_bias_and_a_relu) {
  CHECK_TEXT(compiled(ctx,
                      "in x float[2,3,5]; const w float[5,6]" WEIGHTS "; const b float[6]" WEIGHTS
                      "; p = MatMul(x,w); s = Add(p,b); y = Relu(s); out y",
                      product_tolerance),
             "dense_float");
}

TEST(compiled_einsum_reads_its_operands_in_place) {
  CHECK_TEXT(compiled(ctx,
                      "in a float[2,3,4,5]; in b float[2,6,4,5]; in s float[3,4,4];"
                      "y1 = Einsum(a,b) equation='bqhd,bkhd->bhqk';"
                      "y2 = Einsum(a,b) equation='bqhd,bkhd->kbq';"
                      "y3 = Einsum(a,b) equation='bqhd,bkhd->qkbhd';"
                      "y4 = Einsum(s) equation='...ii->...'; out y1; out y2; out y3; out y4",
                      product_tolerance),
             "dense_float dense_float dense_float dense_float");
}

TEST(compile_refuses_an_einsum_that_is_no_matrix_product) {
  const char *refusals = compiled(ctx,
                                  "in a float[2,3]; in b float[3,2];"
                                  "y1 = Einsum(a,b) equation='ij,ji';"
                                  "y2 = Einsum(a,b,a) equation='ij,jk,kl'; out y1; out y2",
                                  product_tolerance);
  CHECK_HAS(refusals, "must be adjacent");
  CHECK_HAS(refusals, "more than two inputs");
}
