/* The operators of ai.onnx.ml that prepare features. */
#include "test.h"

#define ML(version, inputs, node) "import ai.onnx.ml " #version "; " inputs "; y = ai.onnx.ml." node
#define SCORES "const p float[1,2]{0.25,3}; const i int64[]{0}; "
#define A_MAP SCORES "s = ai.onnx.ml.ZipMap(p) classlabels_int64s=[2,0]; m = SequenceAt(s,i)"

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

TEST(maps_become_rows) {
  CHECK_TEXT(computed(ctx, ML(1, A_MAP, "DictVectorizer(m) int64_vocabulary=[0,1,2]")),
             "float[1,3]{3,0,0.25}");
  CHECK_TEXT(computed(ctx, ML(1, A_MAP, "CastMap(m)")), "float[1,2]{3,0.25}");
  CHECK_TEXT(
      computed(ctx, ML(1, A_MAP, "CastMap(m) cast_to='TO_INT64' map_form='SPARSE' max_map=4")),
      "int64[1,4]{3,0,0,0}");
  CHECK_HAS(computed(ctx, ML(1, A_MAP, "DictVectorizer(m) string_vocabulary=['a']")),
            "keys must be string");
  CHECK_HAS(computed(ctx, ML(1, "const x float[1]{1}", "CastMap(x)")), "must be a map");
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
