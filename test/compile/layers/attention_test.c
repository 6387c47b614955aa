/* Attention in generated code. */
#include "compiled.h"

static const double attention_tolerance = 1e-5;

TEST(compiled_attention_takes_masks_windows_and_shared_heads) {
  CHECK_TEXT(compiled(ctx,
                      "opset 25; in q float[2,4,3,5]; in k float[2,2,6,5]; in v float[2,2,6,7];"
                      "in bias float[4,1,4]; const seen bool[3,6]{1,0,1,1,0,1,0,0,0,0,0,0};"
                      "y1 = Attention(q,k,v,bias) softcap=0.5 scale=2.0;"
                      "y2 = Attention(q,k,v,seen);"
                      "y3 = Attention(q,k,v) left_window_size=1 right_window_size=2;"
                      "out y1; out y2; out y3",
                      attention_tolerance),
             "attend_float attend_float attend_float");
}

TEST(compiled_attention_appends_to_its_past) {
  CHECK_TEXT(compiled(ctx,
                      "opset 23; in q float[2,3,8]; in k float[2,3,4]; in v float[2,3,10];"
                      "in pk float[2,2,4,2]; in pv float[2,2,4,5];"
                      "y,nk,nv = Attention(q,k,v,,pk,pv) q_num_heads=4 kv_num_heads=2 is_causal=1;"
                      "out y; out nk; out nv",
                      attention_tolerance),
             "append_to_cache append_to_cache attend_float");
}

TEST(compile_refuses_attention_that_gives_its_scores) {
  CHECK_HAS(compiled(ctx, "opset 23; in q float[1,1,2,2]; y,,,s = Attention(q,q,q); out y; out s",
                     attention_tolerance),
            "qk_matmul_output");
}
