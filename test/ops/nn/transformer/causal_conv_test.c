/* CausalConvWithState. */
#include "test.h"

#define THREE_SAMPLES "opset 29; const x float[1,1,3]{1,2,3}; const w float[1,1,2]{10,1};"

TEST(causal_conv_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 27; in x float[N,8,T]; in w float[8,1,4];"
                           "y,s = CausalConvWithState(x,w)"),
             "float[N,8,T]");
  CHECK_TEXT(inferred(ctx, "opset 29; in x float[N,C,T]; in w float[8,1,4];"
                           "a,y = CausalConvWithState(x,w) dilation=2"),
             "float[N,8,6]");
}

TEST(causal_conv_starts_from_zeros_or_from_its_state) {
  CHECK_TEXT(computed(ctx, THREE_SAMPLES "y,s = CausalConvWithState(x,w)"),
             "float[1,1,3]{1,12,23}");
  CHECK_TEXT(computed(ctx, THREE_SAMPLES "const b float[1]{100}; const p float[1,1,2]{4,5};"
                                         "y,s = CausalConvWithState(x,w,b,p) dilation=2"),
             "float[1,1,3]{141,152,113}");
}

TEST(causal_conv_keeps_the_last_samples) {
  CHECK_TEXT(computed(ctx, THREE_SAMPLES "a,y = CausalConvWithState(x,w)"), "float[1,1,1]{3}");
  CHECK_TEXT(computed(ctx, THREE_SAMPLES "a,y = CausalConvWithState(x,w) dilation=4"),
             "float[1,1,4]{0,1,2,3}");
  CHECK_TEXT(computed(ctx, THREE_SAMPLES "const p float[1,1,4]{4,5,6,7};"
                                         "a,y = CausalConvWithState(x,w,,p) dilation=4"),
             "float[1,1,4]{7,1,2,3}");
}

TEST(causal_conv_applies_silu_to_each_channel) {
  CHECK_TEXT(computed(ctx, "opset 27; const x float[1,2,1]{1}; const w float[2,1,1]{0,50};"
                           "y,s = CausalConvWithState(x,w) activation='swish'"),
             "float[1,2,1]{0,50}");
  CHECK_HAS(computed(ctx, THREE_SAMPLES "y,s = CausalConvWithState(x,w) activation='silu'"),
            "{0.73105");
}

TEST(causal_conv_refuses_what_does_not_fit) {
  CHECK_HAS(computed(ctx, THREE_SAMPLES "y,s = CausalConvWithState(x,w,,x)"), "past_state");
  CHECK_HAS(computed(ctx, THREE_SAMPLES "y,s = CausalConvWithState(x,w) dilation=0"), "dilation");
  CHECK_HAS(computed(ctx, THREE_SAMPLES "y,s = CausalConvWithState(x,w) activation='relu'"),
            "activation");
  CHECK_HAS(computed(ctx, THREE_SAMPLES "const b float[2]{0}; y,s = CausalConvWithState(x,w,b)"),
            "the bias");
}
