/* Ensembles of decision trees. A later attribute replaces an earlier one of its name. */
#include "test.h"

#define ROWS "import ai.onnx.ml 3; const x float[3,1]{0,1,nan}; "
#define STUMP                                                                                      \
  "(x) nodes_treeids=[7,7,7] nodes_nodeids=[0,9,4] nodes_featureids=[0,0,0] "                      \
  "nodes_modes=['BRANCH_LEQ','LEAF','LEAF'] nodes_values=[0.5,0,0] nodes_truenodeids=[9,0,0] "     \
  "nodes_falsenodeids=[4,0,0] "
#define REGRESSOR                                                                                  \
  "y = ai.onnx.ml.TreeEnsembleRegressor" STUMP                                                     \
  "n_targets=1 target_treeids=[7,7] target_nodeids=[9,4] target_ids=[0,0] target_weights=[2.0,3] "
#define CLASSIFIER                                                                                 \
  " = ai.onnx.ml.TreeEnsembleClassifier" STUMP                                                     \
  "classlabels_int64s=[5,6] class_treeids=[7,7] class_nodeids=[9,4] class_ids=[0,0] "              \
  "class_weights=[0.25,0.75] "
#define BY_POSITION                                                                                \
  "import ai.onnx.ml 5; const x double[3,1]{1,2,3}; y = ai.onnx.ml.TreeEnsemble(x) n_targets=1 "   \
  "tree_roots=[0] nodes_featureids=[0] nodes_modes=uint8[1]{6} nodes_splits=double[1]{0} "         \
  "membership_values=double[3]{3,1,nan} nodes_truenodeids=[0] nodes_trueleafs=[1] "                \
  "nodes_falsenodeids=[1] nodes_falseleafs=[1] leaf_targetids=[0,0] "                              \
  "leaf_weights=double[2]{10,20} "

TEST(trees_send_missing_values_where_they_are_told) {
  CHECK_TEXT(computed(ctx, ROWS REGRESSOR "base_values=[10.0]"), "float[3,1]{12,13,13}");
  CHECK_TEXT(computed(ctx, ROWS REGRESSOR "nodes_missing_value_tracks_true=[1,0,0]"),
             "float[3,1]{2,3,2}");
  CHECK_TEXT(inferred(ctx, "import ai.onnx.ml 3; in x double[N,4]; " REGRESSOR), "float[N,1]");
}

TEST(trees_for_two_classes_give_a_probability_or_a_margin) {
  CHECK_TEXT(computed(ctx, ROWS "y,z" CLASSIFIER), "int64[3]{5,6,6}");
  CHECK_TEXT(computed(ctx, ROWS "l,y" CLASSIFIER), "float[3,2]{0.75,0.25,0.25,0.75,0.25,0.75}");
  CHECK_TEXT(computed(ctx, ROWS "y,z" CLASSIFIER "class_weights=[0.25,-1]"), "int64[3]{6,5,5}");
  CHECK_TEXT(computed(ctx, ROWS "l,y" CLASSIFIER "class_weights=[0.25,-1]"),
             "float[3,2]{-0.25,0.25,1,-1,1,-1}");
  CHECK_TEXT(computed(ctx, ROWS "y,z" CLASSIFIER "class_ids=[1,0]"), "int64[3]{6,5,5}");
}

TEST(trees_test_membership) { CHECK_TEXT(computed(ctx, BY_POSITION), "double[3,1]{10,20,10}"); }

TEST(trees_number_their_transforms_as_specified) {
  CHECK_TEXT(computed(ctx, BY_POSITION "n_targets=2 leaf_weights=double[2]{1} post_transform=1"),
             "double[3,2]{0.731059,0.268941,0.731059,0.268941,0.731059,0.268941}");
  CHECK_TEXT(computed(ctx, BY_POSITION "n_targets=2 leaf_weights=double[2]{1} post_transform=2"),
             "double[3,2]{0.731059,0.5,0.731059,0.5,0.731059,0.5}");
}

TEST(broken_trees_are_refused) {
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "nodes_truenodeids=[0,0,0]"), "a tree has a cycle");
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "nodes_truenodeids=[8,0,0]"), "tree 7 has no node 8");
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "nodes_nodeids=[4,9,4]"), "tree 7 has node 4 twice");
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "nodes_featureids=[1,0,0]"), "reads feature 1 of 1");
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "target_ids=[0,1]"), "target 1 is out of range");
  CHECK_HAS(computed(ctx, ROWS REGRESSOR "nodes_values=[0.5]"), "nodes_values must have 3 items");
  CHECK_HAS(computed(ctx, BY_POSITION "nodes_trueleafs=[0]"), "a tree has a cycle");
  CHECK_HAS(computed(ctx, BY_POSITION "nodes_truenodeids=[2]"), "leaf 2 is out of range");
}
