/* The training optimizers. */
#include "test.h"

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
