/* Losses and optimizers. */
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

TEST(optimizers_take_one_step) {
  CHECK_TEXT(
      computed(ctx, "import ai.onnx.preview.training 1; const r float[]{0.5}; const t int64[]{0}; "
                    "const x float[1]{8}; const g float[1]{2}; const z float[1]{0}; y,h = "
                    "ai.onnx.preview.training.Adagrad(r,t,x,g,z) epsilon=0.0"),
      "float[1]{7.5}");
  CHECK_TEXT(
      computed(ctx, "import ai.onnx.preview.training 1; const r float[]{0.5}; const t int64[]{0}; "
                    "const x float[1]{8}; const g float[1]{2}; const z float[1]{0}; y,v,h = "
                    "ai.onnx.preview.training.Adam(r,t,x,g,z,z) alpha=0.5 beta=0.75 epsilon=0.0"),
      "float[1]{7.5}");
  CHECK_TEXT(computed(ctx, "import ai.onnx.preview.training 1; const r float[]{0.5}; const t "
                           "int64[]{0}; const x float[1]{8}; const g float[1]{2}; const z "
                           "float[1]{0}; y,v = ai.onnx.preview.training.Momentum(r,t,x,g,z) "
                           "alpha=0.5 beta=0.5 norm_coefficient=0.0 mode='nesterov'"),
             "float[1]{6.5}");
  CHECK_HAS(computed(ctx, "import ai.onnx.preview.training 1; const r float[]{0.5}; const t "
                          "int64[]{0}; const x float[1]{8}; const g float[1]{2}; const z "
                          "float[1]{0}; y,h = ai.onnx.preview.training.Adam(r,t,x,g,z)"),
            "each tensor takes 4 inputs");
}
