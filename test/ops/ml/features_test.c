/* The operators of ai.onnx.ml that prepare numeric features. */
#include "test.h"

#define ML(version, inputs, node) "import ai.onnx.ml " #version "; " inputs "; y = ai.onnx.ml." node

TEST(feature_operators_keep_the_batch_symbol) {
  CHECK_TEXT(inferred(ctx, ML(1, "in x int64[N,2]", "Scaler(x) scale=[1.0,2.0]")), "float[N,2]");
  CHECK_TEXT(inferred(ctx, ML(1, "in x double[N,2]", "Normalizer(x)")), "float[N,2]");
  CHECK_TEXT(inferred(ctx, ML(1, "in x string[N]", "OneHotEncoder(x) cats_strings=['a','b']")),
             "float[N,2]");
  CHECK_TEXT(inferred(ctx, ML(1, "in x int32[N,9]; in i int64[K]", "ArrayFeatureExtractor(x,i)")),
             "int32[N,K]");
  CHECK_TEXT(
      inferred(ctx, ML(1, "in x float[N,3]", "FeatureVectorizer(x,x) inputdimensions=[3,4]")),
      "float[N,7]");
  CHECK_TEXT(inferred(ctx, ML(2, "in x float[N]",
                              "LabelEncoder(x) keys_floats=[1.0] values_strings=['a']")),
             "string[N]");
}

TEST(features_are_scaled_and_filled_in) {
  CHECK_TEXT(
      computed(ctx, ML(1, "const x float[2,2]{1,2,3,4}", "Scaler(x) offset=[1.0] scale=[2.0,3.0]")),
      "float[2,2]{0,3,4,9}");
  CHECK_TEXT(computed(ctx, ML(1, "const x int32[3]{1,2,3}", "Binarizer(x) threshold=2.0")),
             "int32[3]{0,0,1}");
  CHECK_TEXT(computed(ctx, ML(1, "const x float[2,2]{3,-4,0,0}", "Normalizer(x) norm='L2'")),
             "float[2,2]{0.6,-0.8,0,0}");
  CHECK_TEXT(
      computed(ctx, ML(1, "const x float[2,2]{1,nan,nan,4}",
                       "Imputer(x) imputed_value_floats=[7.0,8.0] replaced_value_float=nan")),
      "float[2,2]{1,8,7,4}");
  CHECK_TEXT(computed(ctx, ML(1, "const x int64[3]{1,2,3}",
                              "FeatureVectorizer(x,x) inputdimensions=[2,4]")),
             "float[1,6]{1,2,1,2,3,0}");
}

TEST(features_that_do_not_fit_are_refused) {
  CHECK_HAS(inferred(ctx, ML(1, "in x float[N,3]", "Scaler(x) scale=[1.0,2.0]")),
            "one for each feature");
  CHECK_HAS(inferred(ctx, ML(1, "in x float[N,3]", "ZipMap(x) classlabels_int64s=[1,2]")),
            "are 3 and 2");
  CHECK_HAS(
      inferred(ctx, ML(2, "in x int64[N]", "LabelEncoder(x) keys_int64s=[1,2] values_int64s=[1]")),
      "as many values");
  CHECK_HAS(computed(ctx, ML(1, "const x float[2]{1}; const i int64[1]{2}",
                             "ArrayFeatureExtractor(x,i)")),
            "index 2 is out of range");
  CHECK_HAS(
      computed(ctx, ML(1, "const x int64[2]{1,5}", "OneHotEncoder(x) cats_int64s=[1] zeros=0")),
      "element 1 is in no category");
}

TEST(features_are_picked_by_their_indices) {
  CHECK_TEXT(computed(ctx, ML(1, "const x float[2,3]{1,2,3,4,5,6}; const i int64[2]{2,0}",
                              "ArrayFeatureExtractor(x,i)")),
             "float[2,2]{3,1,6,4}");
}
