/* Attention. */
#include "test.h"

/* All scores are equal, so a query gets the mean of the values that it sees. */
#define EVEN_SCORES "opset 24; const q float[1,1,2,1]{0}; const v float[1,1,2,1]{2,6};"

TEST(attention_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 23; in q float[N,S,32]; in k float[N,T,16]; in v float[N,T,6];"
                           "y = Attention(q,k,v) q_num_heads=4 kv_num_heads=2"),
             "float[N,S,12]");
  CHECK_TEXT(inferred(ctx, "opset 23; in q float[N,2,1,8]; in p float[N,2,6,8];"
                           "a,y,b = Attention(q,q,q,,p,p)"),
             "float[N,2,7,8]");
}

TEST(attention_sees_only_the_keys_that_are_not_masked) {
  CHECK_TEXT(computed(ctx, EVEN_SCORES "y = Attention(q,q,v)"), "float[1,1,2,1]{4,4}");
  CHECK_TEXT(computed(ctx, EVEN_SCORES "y = Attention(q,q,v) is_causal=1 softcap=1.0"),
             "float[1,1,2,1]{2,4}");
  CHECK_TEXT(computed(ctx, EVEN_SCORES "const m bool[2,2]{0,1,0,0}; y = Attention(q,q,v,m)"),
             "float[1,1,2,1]{6,0}");
  CHECK_TEXT(computed(ctx, EVEN_SCORES "const n int64[1]{1}; y = Attention(q,q,v,,,,n)"),
             "float[1,1,2,1]{2,2}");
}

TEST(attention_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, EVEN_SCORES "const n int64[1]{3}; y = Attention(q,q,v,,,,n)"),
            "nonpad_kv_seqlen holds 3");
  CHECK_HAS(computed(ctx, EVEN_SCORES "const m bool[2,3]{1}; y = Attention(q,q,v,m)"),
            "longer than the keys");
  CHECK_HAS(computed(ctx, EVEN_SCORES "y = Attention(q,q,v,,q)"), "given together");
  CHECK_HAS(computed(ctx, EVEN_SCORES "const k float[1,2,2,1]{0}; y = Attention(q,k,k)"),
            "a multiple");
}

TEST(attention_refuses_queries_of_too_high_a_rank) {
  CHECK_HAS(computed(ctx, "opset 23; const q float[1,1,1,1,1,1]{1}; y=Attention(q,q,q)"),
            "must have rank 4 or less");
}
