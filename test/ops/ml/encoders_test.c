/* CategoryMapper, LabelEncoder and OneHotEncoder. */
#include "test.h"

#define ML(version, inputs, node) "import ai.onnx.ml " #version "; " inputs "; y = ai.onnx.ml." node

TEST(labels_are_looked_up_or_take_the_default) {
  CHECK_TEXT(computed(ctx, ML(1, "const x string[2]{'b','z'}",
                              "LabelEncoder(x) classes_strings=['a','b']")),
             "int64[2]{1,-1}");
  CHECK_TEXT(computed(ctx, ML(1, "const x int64[3]{1,2,-1}",
                              "LabelEncoder(x) classes_strings=['a','b'] default_string='?'")),
             "string[3]{'b','?','?'}");
  CHECK_TEXT(computed(ctx, ML(4, "const x float[2]{nan,1}",
                              "LabelEncoder(x) keys_floats=[2.0,nan] values_int64s=[5,6]")),
             "int64[2]{6,-1}");
  CHECK_TEXT(computed(ctx, ML(1, "const x int64[2]{9,4}",
                              "CategoryMapper(x) cats_int64s=[9,3] cats_strings=['a','b']")),
             "string[2]{'a','_Unused'}");
}

TEST(labels_become_one_hot_rows) {
  CHECK_TEXT(computed(ctx, ML(1, "const x int64[3]{5,1,9}", "OneHotEncoder(x) cats_int64s=[1,5]")),
             "float[3,2]{0,1,1,0,0,0}");
}
