#include "simplifying.h"

TEST(three_products_of_one_value_merge) {
  const char *pass = "fuse_qkv";
  BECOMES("opset 11; in x float[N,2]; " QKV "v=MatMul(x,c); y=Sum(q,k,v)",
          "qkv=MatMul(x,{1,3,5,2,4,6}); q__1,k__2,v__3=Split(qkv) axis=-1 split=[1,1,1]; "
          "y=Sum(q__1,k__2,v__3)");
  STAYS("in x float[N,2]; " QKV "y=Sum(q,k)");
  STAYS("const x float[2,2]{1}; in z float[2,2]; " QKV "v=MatMul(z,x); y=Sum(q,k,v)");
}

TEST(an_einsum_that_is_a_product_becomes_one) {
  const char *pass = "replace_einsum_with_matmul";
  BECOMES(X "in z float[3,2]; y=Einsum(x,z) equation='ij,jk->ik'", "y=MatMul(x,z)");
  BECOMES(BATCH "y=Einsum(x,x) equation='bij,bkj->bik'",
          "x__1=Transpose(x) perm=[0,2,1]; y=MatMul(x,x__1)");
  STAYS(X "y=Einsum(x,x) equation='ij,kj->ki'");
  STAYS(X "y=Einsum(x,x) equation='ij,ij->ii'");
}
