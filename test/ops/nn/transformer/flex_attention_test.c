/* FlexAttention. */
#include "test.h"

#define FLEX "import ai.onnx.preview 1;"
/* All scores are equal, so a query gets the mean of the values. */
#define FLEX_ON_EVEN_SCORES                                                                        \
  FLEX "const q float[1,2,1,1]{0}; const k float[1,1,2,1]{0}; const v float[1,1,2,1]{2,6};"        \
       "y = ai.onnx.preview.FlexAttention(q,k,v)"

TEST(flex_attention_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, FLEX "in q float[N,4,S,8]; in k float[N,2,T,8]; in v float[N,2,T,3];"
                                "y = ai.onnx.preview.FlexAttention(q,k,v) "
                                "score_mod={in s float; t = Tanh(s); out t}"),
             "float[N,4,S,3]");
}

TEST(flex_attention_passes_scores_and_probabilities_through_its_subgraphs) {
  CHECK_TEXT(computed(ctx, FLEX_ON_EVEN_SCORES), "float[1,2,1,1]{4,4}");
  CHECK_TEXT(computed(ctx, FLEX_ON_EVEN_SCORES " score_mod={in s float;"
                                               "const m float[2,1,2]{0,-1000,-1000,0};"
                                               "t = Add(s,m); out t}"),
             "float[1,2,1,1]{2,6}");
  CHECK_TEXT(computed(ctx, FLEX_ON_EVEN_SCORES " prob_mod={in p float; t = Mul(p,p); out t}"),
             "float[1,2,1,1]{2,2}");
}

TEST(flex_attention_refuses_a_subgraph_that_changes_the_type_or_the_shape) {
  CHECK_HAS(computed(ctx, FLEX_ON_EVEN_SCORES " score_mod={in s float; t = Transpose(s); out t}"),
            "score_mod must keep");
  CHECK_HAS(computed(ctx, FLEX_ON_EVEN_SCORES " prob_mod={in p float; t = Cast(p) to=10; out t}"),
            "prob_mod must keep");
}
