/* Linear models. */
#include "test.h"

#define ON_TWO_ROWS "import ai.onnx.ml 1; const x float[2,1]{0,1}; "
#define ONE_LINE                                                                                   \
  " = ai.onnx.ml.LinearClassifier(x) coefficients=[1.0] intercepts=[-0.25] "                       \
  "classlabels_strings=['no','yes']"

TEST(a_linear_classifier_of_two_may_have_one_line) {
  CHECK_TEXT(computed(ctx, ON_TWO_ROWS "y,z" ONE_LINE), "string[2]{'no','yes'}");
  CHECK_TEXT(computed(ctx, ON_TWO_ROWS "l,y" ONE_LINE), "float[2,2]{1.25,-0.25,0.25,0.75}");
  CHECK_TEXT(computed(ctx, ON_TWO_ROWS "l,y" ONE_LINE " post_transform='LOGISTIC'"),
             "float[2,2]{0.562177,0.437824,0.320821,0.679179}");
}
