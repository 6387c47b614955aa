#include "compiled.h"

#define TWO_STUMPS                                                                                 \
  "(x) nodes_treeids=[0,0,0,1,1,1] nodes_nodeids=[0,1,2,0,1,2] nodes_featureids=[0,0,0,1,0,0] "    \
  "nodes_modes=['BRANCH_LEQ','LEAF','LEAF','BRANCH_GT','LEAF','LEAF'] "                            \
  "nodes_values=[0.1,0.0,0.0,-0.2,0.0,0.0] nodes_truenodeids=[1,0,0,1,0,0] "                       \
  "nodes_falsenodeids=[2,0,0,2,0,0] "
#define REGRESSOR                                                                                  \
  " = ai.onnx.ml.TreeEnsembleRegressor" TWO_STUMPS "n_targets=2 target_treeids=[0,0,0,1] "         \
  "target_nodeids=[1,1,2,1] target_ids=[0,1,0,0] target_weights=[0.1,0.2,0.4,0.3] "
#define CLASSIFIER                                                                                 \
  " = ai.onnx.ml.TreeEnsembleClassifier" TWO_STUMPS "class_treeids=[0,0,1,1] "                     \
  "class_nodeids=[1,2,1,2] "

TEST(compiled_tree_regressors_aggregate_their_votes) {
  const char *layers = compiled(ctx,
                                "import ai.onnx.ml 3; in x float[20,2]; "
                                "a" REGRESSOR "base_values=[1.0,2.0]; "
                                "b" REGRESSOR "aggregate_function='MIN'; "
                                "c" REGRESSOR "aggregate_function='MAX'; "
                                "d" REGRESSOR "aggregate_function='AVERAGE' "
                                "post_transform='SOFTMAX_ZERO' base_values=[1.0,0.0]; "
                                "out a; out b; out c; out d",
                                1e-6);
  CHECK_TEXT(layers, "tree_ensemble tree_ensemble tree_ensemble tree_ensemble");
}

TEST(compiled_tree_classifiers_follow_the_rules_for_two_classes) {
  const char *layers = compiled(
      ctx,
      "import ai.onnx.ml 3; in x float[20,2]; "
      "a,b" CLASSIFIER "classlabels_int64s=[7,-3,5] class_ids=[0,1,2,1] "
      "class_weights=[-0.5,0.2,-0.4,0.3] post_transform='SOFTMAX'; "
      "c,d" CLASSIFIER "classlabels_int64s=[0,1] class_ids=[0,0,0,0] "
      "class_weights=[0.1,0.4,0.2,0.3] post_transform='PROBIT'; "
      "e,f" CLASSIFIER "classlabels_int64s=[0,1] class_ids=[0,0,0,0] "
      "class_weights=[-0.6,0.4,0.2,0.3] post_transform='LOGISTIC'; "
      "g,h" CLASSIFIER "classlabels_int64s=[0,1] class_ids=[1,1,1,1] "
      "class_weights=[-0.6,0.4,0.2,0.3]; out a; out b; out c; out d; out e; out f; out g; out h",
      1e-4);
  CHECK_TEXT(layers, "tree_ensemble tree_ensemble tree_ensemble tree_ensemble");
}

/* The input is the float nearest to 0.1, which is above that double, and that nearest to 0.7, which
 * is below. Each tree has a target of its own. */
TEST(compiled_trees_decide_as_their_double_thresholds_do) {
  const char *layers =
      compiled(ctx,
               "import ai.onnx.ml 5; in x float[1,3]; zero = ai.onnx.ml.Scaler(x) scale=[0.0]; "
               "t = ai.onnx.ml.Scaler(zero) offset=[-0.1,-0.7,-2.0]; "
               "y = ai.onnx.ml.TreeEnsemble(t) n_targets=8 tree_roots=[0,1,2,3,4,5,6,7] "
               "nodes_modes=uint8[8]{0,1,2,3,4,5,6,6} nodes_featureids=[0,1,1,0,0,0,0,2] "
               "nodes_splits=double[8]{0.1,0.7,0.7,0.1,0.1,0.1,0,0} "
               "membership_values=double[5]{0.1,nan,0.3,2,nan} nodes_trueleafs=[1,1,1,1,1,1,1,1] "
               "nodes_falseleafs=[1,1,1,1,1,1,1,1] nodes_truenodeids=[0,1,2,3,4,5,6,7] "
               "nodes_falsenodeids=[8,8,8,8,8,8,8,8] leaf_targetids=[0,1,2,3,4,5,6,7,0] "
               "leaf_weights=double[9]{1,1,1,1,1,1,1,1,0}; out y",
               0);
  CHECK_TEXT(layers, "scale_features scale_features tree_ensemble");
}

TEST(compiled_linear_models_and_normalizers_agree_with_a_session) {
  const char *layers = compiled(
      ctx,
      "import ai.onnx.ml 3; in x float[9,2]; n = ai.onnx.ml.Normalizer(x) norm='L2'; "
      "m = ai.onnx.ml.Normalizer(x) norm='L1'; k = ai.onnx.ml.Normalizer(x) norm='MAX'; "
      "a = ai.onnx.ml.LinearRegressor(n) coefficients=[1.0,2.0] intercepts=[0.5]; "
      "b,c = ai.onnx.ml.LinearClassifier(m) classlabels_ints=[4,9] coefficients=[1.0,-2.0] "
      "intercepts=[0.1] post_transform='LOGISTIC'; "
      "d,e = ai.onnx.ml.LinearClassifier(k) classlabels_ints=[4,9,2] post_transform='SOFTMAX' "
      "coefficients=[1.0,-2.0,0.5,0.5,-1.0,0.2]; out a; out b; out c; out d; out e",
      1e-5);
  CHECK_HAS(layers, "linear_model");
}

TEST(a_classifier_with_text_labels_is_not_compiled) {
  CHECK_HAS(compiled(ctx,
                     "import ai.onnx.ml 3; in x float[1,2]; a,b" CLASSIFIER
                     "classlabels_strings=['no','yes'] class_ids=[0,0,0,0] "
                     "class_weights=[0.1,0.4,0.2,0.3]; out b",
                     0),
            "output 0 has a type other than");
}
