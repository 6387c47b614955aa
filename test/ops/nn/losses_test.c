/* The two losses. */
#include "test.h"

TEST(losses_weigh_ignore_and_check_labels) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,5,D]; in l int64[?,?]; y = "
                           "SoftmaxCrossEntropyLoss(x,l) reduction='none'"),
             "float[N,D]");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,3]{1,2,3,4,5,6}; const w float[3]{1,2,3}; "
                           "const l int64[2]{0,2}; y = NegativeLogLikelihoodLoss(x,l,w)"),
             "float[]{-4.75}");
  CHECK_TEXT(computed(ctx,
                      "opset 13; const x float[2,3]{1,2,3,4,5,6}; const w float[3]{1,2,3}; const l "
                      "int32[2]{-1,2}; y = NegativeLogLikelihoodLoss(x,l,w) ignore_index=-1"),
             "float[]{-6}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[1,2]{900,0}; const l int64[1]{1}; y = "
                           "SoftmaxCrossEntropyLoss(x,l)"),
             "float[]{900}");
  CHECK_HAS(computed(ctx, "opset 13; const x float[2,3]{1,2,3,4,5,6}; const w float[3]{1,2,3}; "
                          "const l int64[2]{0,3}; y = SoftmaxCrossEntropyLoss(x,l)"),
            "label 3 is out of range");
}

TEST(a_confident_sample_keeps_its_small_loss) {
  CHECK_TEXT(computed(ctx, "opset 13; const x double[1,2]{-40,0}; const t int64[1]{1}; "
                           "y = SoftmaxCrossEntropyLoss(x,t)"),
             "double[]{4.24835e-18}");
}
