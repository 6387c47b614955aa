/* LinearAttention. */
#include "test.h"

/* Two tokens have one head, whose state is a single number. */
#define TWO_TOKENS                                                                                 \
  "opset 29; const q float[1,2,1]{1}; const v float[1,2,1]{2,6}; const b float[1,2,1]{0.5};"       \
  "const g float[1,2,1]{0,-1000}; const p float[1,1,1,1]{10};"
#define ONE_HEAD " q_num_heads=1 kv_num_heads=1"

TEST(linear_attention_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 27; in q float[N,T,32]; in k float[N,T,16]; in v float[N,T,6];"
                           "y,s = LinearAttention(q,k,v) update_rule='linear' "
                           "q_num_heads=4 kv_num_heads=2"),
             "float[N,T,12]");
  CHECK_TEXT(inferred(ctx, "opset 29; in q float16[N,T,16]; in v float16[N,T,12];"
                           "in p float[N,4,8,3]; a,b,y = LinearAttention(q,q,v,p) "
                           "update_rule='linear' q_num_heads=2 kv_num_heads=2 v_num_heads=4"),
             "float[N,T,4,8,3]");
}

TEST(linear_attention_follows_each_update_rule) {
  CHECK_TEXT(computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v) update_rule='linear'" ONE_HEAD),
             "float[1,2,1]{2,8}");
  CHECK_TEXT(
      computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v,p,g) update_rule='gated'" ONE_HEAD),
      "float[1,2,1]{12,6}");
  CHECK_TEXT(
      computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v,,,b) update_rule='delta'" ONE_HEAD),
      "float[1,2,1]{1,3.5}");
  CHECK_TEXT(computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v,p,g,b) scale=2.0" ONE_HEAD),
             "float[1,2,1]{12,6}");
}

TEST(linear_attention_gives_its_last_state_and_all_of_them) {
  CHECK_TEXT(computed(ctx, TWO_TOKENS "a,y = LinearAttention(q,q,v,p,g,b)" ONE_HEAD),
             "float[1,1,1,1]{3}");
  CHECK_TEXT(computed(ctx, TWO_TOKENS "a,s,y = LinearAttention(q,q,v,p,g,b)" ONE_HEAD),
             "float[1,2,1,1,1]{6,3}");
}

TEST(linear_attention_may_decay_each_row_of_the_state_apart) {
  CHECK_TEXT(computed(ctx, "opset 27; const q float[1,1,2]{0}; const g float[1,1,2]{-1000,0};"
                           "const p float[1,1,2,2]{1,2,3,4};"
                           "a,y = LinearAttention(q,q,q,p,g) update_rule='gated'" ONE_HEAD),
             "float[1,1,2,2]{0,0,3,4}");
}

#define TWO_AND_FOUR_HEADS                                                                         \
  "opset 29; const two float[1,1,2]{1,10}; const four float[1,1,4]{1,2,3,4};"

TEST(linear_attention_shares_heads_between_neighbours) {
  CHECK_TEXT(computed(ctx, TWO_AND_FOUR_HEADS "y,s = LinearAttention(four,two,two) "
                                              "update_rule='linear' q_num_heads=4 kv_num_heads=2"),
             "float[1,1,4]{1,2,300,400}");
  CHECK_TEXT(computed(ctx,
                      TWO_AND_FOUR_HEADS "y,s = LinearAttention(two,two,four) update_rule='linear' "
                                         "q_num_heads=2 kv_num_heads=2 v_num_heads=4"),
             "float[1,1,4]{1,2,300,400}");
}

TEST(linear_attention_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v)" ONE_HEAD), "needs decay");
  CHECK_HAS(
      computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v,,g,b) update_rule='gated'" ONE_HEAD),
      "takes no beta");
  CHECK_HAS(computed(ctx, TWO_TOKENS "const w float[1,2,3]{0};"
                                     "y,s = LinearAttention(q,q,v,,w,b)" ONE_HEAD),
            "the last size of decay");
  CHECK_HAS(computed(ctx, TWO_TOKENS "y,s = LinearAttention(q,q,v) q_num_heads=1 kv_num_heads=0"),
            "a positive multiple");
}
