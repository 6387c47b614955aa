/* Softmax and LogSoftmax. */
#include "test.h"

TEST(softmax_follows_the_opset) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,S]; y = Softmax(x)"), "float[N,S]");
  CHECK_HAS(inferred(ctx, "opset 13; in x float[N,S]; y = LogSoftmax(x) axis=2"),
            "axis 2 is out of range");
  CHECK_TEXT(computed(ctx, "opset 11; const x float[2,2]{1000}; y = Softmax(x) axis=0"),
             "float[2,2]{0.25,0.25,0.25,0.25}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,2]{1000}; y = Softmax(x) axis=0"),
             "float[2,2]{0.5,0.5,0.5,0.5}");
}

TEST(softmax_takes_masked_and_distant_scores) {
  CHECK_TEXT(computed(ctx, "opset 13; const x float[3]{5,-inf,5}; y = Softmax(x)"),
             "float[3]{0.5,0,0.5}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{0,-500}; y = LogSoftmax(x)"),
             "float[2]{0,-500}");
  CHECK_TEXT(computed(ctx, "opset 13; const x double[2]{900,-900}; y = LogSoftmax(x)"),
             "double[2]{0,-1800}");
}

TEST(log_softmax_keeps_a_logarithm_near_zero) {
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{0,-20}; y = LogSoftmax(x)"),
             "float[2]{-2.06115e-09,-20}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,2]{0,3,-20,3}; y = LogSoftmax(x) axis=0"),
             "float[2,2]{-2.06115e-09,-0.693147,-20,-0.693147}");
  CHECK_TEXT(computed(ctx, "opset 13; const x double[2]{-40,0}; y = LogSoftmax(x)"),
             "double[2]{-40,-4.24835e-18}");
}
