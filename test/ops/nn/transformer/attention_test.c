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

/* The scores are 0 and 100, and the cap turns them into 0 and 2. */
#define CAPPED_SCORES                                                                              \
  "opset 23; const q float[1,1,1,1]{1}; const k float[1,1,2,1]{0,100};"                            \
  "const v float[1,1,2,1]{2,6};"

TEST(attention_caps_the_scores_before_it_adds_the_mask) {
  CHECK_TEXT(computed(ctx, CAPPED_SCORES "const m float[2]{0,-1000};"
                                         "y = Attention(q,k,v,m) softcap=2.0"),
             "float[1,1,1,1]{2}");
}

#define SCORES_IN_MODE(mode)                                                                       \
  CAPPED_SCORES "const m float[2]{3,1};"                                                           \
                "a,b,c,y = Attention(q,k,v,m) softcap=2.0 qk_matmul_output_mode=" #mode

TEST(attention_gives_the_scores_of_each_stage) {
  CHECK_TEXT(computed(ctx, SCORES_IN_MODE(0)), "float[1,1,1,2]{0,100}");
  CHECK_TEXT(computed(ctx, SCORES_IN_MODE(1)), "float[1,1,1,2]{0,2}");
  CHECK_TEXT(computed(ctx, SCORES_IN_MODE(2)), "float[1,1,1,2]{3,3}");
  CHECK_TEXT(computed(ctx, SCORES_IN_MODE(3)), "float[1,1,1,2]{0.5,0.5}");
  CHECK_TEXT(computed(ctx, CAPPED_SCORES "a,b,c,y = Attention(q,k,v) softcap=2.0 is_causal=1 "
                                         "qk_matmul_output_mode=1"),
             "float[1,1,1,2]{0,2}");
}

#define FOUR_KEYS                                                                                  \
  "opset 25; const q float[1,1,2,1]{0}; const k float[1,1,4,1]{0};"                                \
  "const v float[1,1,4,1]{2,4,12,22};"

TEST(causal_attention_ends_at_the_last_key_that_is_not_padding) {
  CHECK_TEXT(computed(ctx, FOUR_KEYS "const n int64[1]{3}; y = Attention(q,k,v,,,,n) is_causal=1"),
             "float[1,1,2,1]{3,6}");
  CHECK_TEXT(computed(ctx, FOUR_KEYS "const n int64[1]{1}; y = Attention(q,k,v,,,,n) is_causal=1"),
             "float[1,1,2,1]{0,2}");
}

TEST(attention_windows_limit_each_side) {
  CHECK_TEXT(computed(ctx, FOUR_KEYS "y = Attention(k,k,v) left_window_size=1 is_causal=1"),
             "float[1,1,4,1]{2,3,8,17}");
  CHECK_TEXT(computed(ctx, FOUR_KEYS "y = Attention(k,k,v) left_window_size=0 right_window_size=1"),
             "float[1,1,4,1]{3,8,17,22}");
  CHECK_TEXT(computed(ctx, FOUR_KEYS "y = Attention(q,k,v) left_window_size=9223372036854775807 "
                                     "right_window_size=9223372036854775807"),
             "float[1,1,2,1]{10,10}");
  CHECK_HAS(computed(ctx, FOUR_KEYS "y = Attention(q,k,v) left_window_size=-2"),
            "left_window_size must be -1 or more");
}

TEST(attention_windows_follow_the_cache) {
  CHECK_TEXT(computed(ctx, FOUR_KEYS "y = Attention(q,q,q,,k,v) left_window_size=1 is_causal=1"),
             "float[1,1,2,1]{11,0}");
  CHECK_TEXT(computed(ctx, FOUR_KEYS "const n int64[1]{4}; const m bool[4]{1,1,0,1};"
                                     "y = Attention(q,k,v,m,,,n) left_window_size=1"),
             "float[1,1,2,1]{13,22}");
}

TEST(attention_refuses_the_combinations_that_opset_25_forbids) {
  CHECK_HAS(computed(ctx, FOUR_KEYS "y,a = Attention(q,k,v)"), "asked for together");
  CHECK_HAS(computed(ctx, FOUR_KEYS "const n int64[1]{1}; y = Attention(q,k,v,,k,v,n)"),
            "nonpad_kv_seqlen cannot");
  CHECK_HAS(computed(ctx, FOUR_KEYS "y = Attention(q,k,v) q_num_heads=1"), "rank 3");
}

/* The scores 256 and 257 are the same bfloat16. */
#define CLOSE_SCORES                                                                               \
  "opset 24; const q float[1,1,1,1]{1}; const k float[1,1,2,1]{256,257};"                          \
  "const v float[1,1,2,1]{2,6};"

TEST(attention_computes_the_softmax_in_the_precision_that_is_asked_for) {
  CHECK_TEXT(computed(ctx, CLOSE_SCORES "y = Attention(q,k,v) softmax_precision=16"),
             "float[1,1,1,1]{4}");
  CHECK_HAS(computed(ctx, CLOSE_SCORES "y = Attention(q,k,v) softmax_precision=11"), "{4.9242");
  CHECK_HAS(computed(ctx, CLOSE_SCORES "y = Attention(q,k,v) softmax_precision=7"),
            "softmax_precision must be");
}

TEST(attention_in_half_precision_rounds_its_scores_and_keeps_its_keys) {
  CHECK_TEXT(computed(ctx, "opset 24; const q float16[1,1,1,2]{1};"
                           "const k float16[1,1,2,2]{2048,0,2048,1}; const v float16[1,1,2,1]{2,6};"
                           "y = Attention(q,k,v) scale=1.0"),
             "float16[1,1,1,1]{4}");
  CHECK_TEXT(computed(ctx, "opset 24; const q float16[1,1,1,1]{3};"
                           "a,y,b = Attention(q,q,q,,q,q) scale=4.0"),
             "float16[1,1,2,1]{3,3}");
}
