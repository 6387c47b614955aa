/* What the predictors share. */
#include "test.h"

#define ON_TWO_ROWS "import ai.onnx.ml 1; const x float[2,1]{0,1}; "
#define ON_A_BATCH "import ai.onnx.ml 1; in x float[N,2]; "
#define ONE_LINE                                                                                   \
  " = ai.onnx.ml.LinearClassifier(x) coefficients=[1.0] intercepts=[-0.25] "                       \
  "classlabels_strings=['no','yes']"
#define THREE_CLASSES                                                                              \
  " = ai.onnx.ml.SVMClassifier(x) classlabels_ints=[4,5,6] vectors_per_class=[1,1,1] "             \
  "coefficients=[1.0,-1,-1,1,1,-1] "

TEST(softmax_zero_keeps_the_zeros) {
  CHECK_TEXT(computed(ctx, ON_TWO_ROWS
                      "y = ai.onnx.ml.LinearRegressor(x) targets=3 coefficients=[0.0,0,2] "
                      "intercepts=[0.0,2,0] post_transform='SOFTMAX_ZERO'"),
             "float[2,3]{0,1,0,0,0.5,0.5}");
}

TEST(predictors_check_their_sizes) {
  CHECK_TEXT(inferred(ctx, ON_A_BATCH "y = ai.onnx.ml.LinearRegressor(x) coefficients=[1.0,2]"),
             "float[N,1]");
  CHECK_HAS(inferred(ctx, ON_A_BATCH "y,z" ONE_LINE), "features must be equal, but are 2 and 1");
  CHECK_HAS(computed(ctx, ON_TWO_ROWS "y,z" THREE_CLASSES "support_vectors=[1.0,2,4] rho=[0.5]"),
            "each pair of classes");
  CHECK_HAS(computed(ctx, ON_TWO_ROWS "y,z" ONE_LINE " post_transform='TANH'"),
            "'TANH' is none of");
}
