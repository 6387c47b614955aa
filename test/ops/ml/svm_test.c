/* Support vector machines. */
#include "test.h"

#define ON_TWO_ROWS "import ai.onnx.ml 1; const x float[2,1]{0,1}; "
#define THREE_CLASSES                                                                              \
  " = ai.onnx.ml.SVMClassifier(x) classlabels_ints=[4,5,6] vectors_per_class=[1,1,1] "             \
  "coefficients=[1.0,-1,-1,1,1,-1] "

TEST(support_vectors_vote_in_pairs) {
  CHECK_TEXT(
      computed(ctx, ON_TWO_ROWS "l,y" THREE_CLASSES "support_vectors=[1.0,2,4] rho=[0.5,0.5,0.5]"),
      "float[2,3]{0.5,0.5,0.5,-0.5,-2.5,-1.5}");
  CHECK_TEXT(
      computed(ctx, ON_TWO_ROWS "y,z" THREE_CLASSES "support_vectors=[1.0,2,4] rho=[0.5,0.5,0.5]"),
      "int64[2]{4,6}");
  CHECK_TEXT(computed(ctx, ON_TWO_ROWS
                      "y = ai.onnx.ml.SVMRegressor(x) n_supports=1 support_vectors=[2.0] "
                      "coefficients=[3.0] rho=[1.0] kernel_type='POLY' kernel_params=[1.0,1,2]"),
             "float[2,1]{4,28}");
}
