/* GroupedMatMul. */
#include "test.h"

#define EXPERTS(type)                                                                              \
  "opset 29; const x " type "[2,2]{1,2,3,4}; const w " type "[2,2,2]{1,0,0,1,1,2,3,4}; "           \
  "const b " type "[2,2]{10,20,30,40}; const i int32[2,2]{1,0,1,1}; "

TEST(each_token_meets_the_groups_that_it_selects) {
  CHECK_TEXT(computed(ctx, EXPERTS("float") "y = GroupedMatMul(x,w,i)"),
             "float[2,2,2]{7,10,1,2,15,22,15,22}");
  CHECK_TEXT(computed(ctx, EXPERTS("float") "y = GroupedMatMul(x,w,i,b) transB=1"),
             "float[2,2,2]{35,51,11,22,41,65,41,65}");
  CHECK_TEXT(computed(ctx, EXPERTS("double") "y = GroupedMatMul(x,w,i,b) transB=1"),
             "double[2,2,2]{35,51,11,22,41,65,41,65}");
}

TEST(a_group_may_have_more_tokens_than_a_tile) {
  CHECK_TEXT(computed(ctx, "opset 29; const s int64[2]{100,2}; const w float[1,2,1]{3,4}; "
                           "const t float[1,2]{1,2}; x = Expand(t,s); const z int64[]{0}; "
                           "i = Expand(z,s); p = GroupedMatMul(x,w,i); y = ReduceSum(p)"),
             "float[1,1,1]{2200}");
}

TEST(tokens_without_features_give_the_bias) {
  CHECK_TEXT(computed(ctx, EXPERTS("float") "const e float[2,0]{}; const f float[2,0,2]{}; "
                                            "y = GroupedMatMul(e,f,i,b)"),
             "float[2,2,2]{30,40,10,20,30,40,30,40}");
}

TEST(grouped_matmul_keeps_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 29; in x float[M,K]; in w float[G,5,K]; in i int64[?,S]; "
                           "y = GroupedMatMul(x,w,i) transB=1"),
             "float[M,S,5]");
}

TEST(grouped_matmul_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, EXPERTS("float") "const j int64[2,1]{0,-1}; y = GroupedMatMul(x,w,j)"),
            "index -1 is out of range");
  CHECK_HAS(computed(ctx, EXPERTS("float") "const j int64[2,1]{0,2}; y = GroupedMatMul(x,w,j)"),
            "index 2 is out of range");
  CHECK_HAS(computed(ctx, EXPERTS("float") "const c float[1,2]{1,2}; y = GroupedMatMul(x,w,i,c)"),
            "numbers of groups");
}
