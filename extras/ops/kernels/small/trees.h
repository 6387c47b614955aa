/* Ensembles of decision trees on floats, from compact tables. Not public. */
#ifndef ONNXC_KERNELS_SMALL_TREES_H
#define ONNXC_KERNELS_SMALL_TREES_H

#include "predictors.h"

/* A node's mode is its test, in the order in which TreeEnsemble numbers them. */
enum {
  ONNXI_TREE_LEQ,
  ONNXI_TREE_LT,
  ONNXI_TREE_GTE,
  ONNXI_TREE_GT,
  ONNXI_TREE_EQ,
  ONNXI_TREE_NEQ,
  ONNXI_TREE_MEMBER,
  ONNXI_TREE_LEAF
};

/* These are the values of TreeEnsemble's aggregate_function. */
enum { ONNXI_TREES_AVERAGE, ONNXI_TREES_SUM, ONNXI_TREES_MIN, ONNXI_TREES_MAX };

/* This bit of a vote's target says that the next vote is of the same leaf. */
enum { ONNXI_MORE_VOTES = 0x8000 };

typedef struct {
  float split; /* For ONNXI_TREE_MEMBER, it is where the branch's set starts among the members. */
  uint16_t feature;
  uint8_t mode;
  uint8_t missing_is_true;
} onnxi_tree_branch;

/* A link below `branch_count` leads to that branch. Any other is `branch_count` plus the first vote
 * of a leaf, which is `vote_count` if the leaf has none. */
typedef struct {
  size_t rows;
  size_t features;
  size_t tree_count;
  size_t branch_count;
  size_t vote_count;
  const onnxi_tree_branch *branches;
  /* One of these two is null. The other has two links for each branch, to follow if its test fails
   * and if it holds, and then a link to each root. */
  const uint16_t *short_links;
  const uint32_t *long_links;
  const float *members; /* Each set ends in NaN. */
  const float *weights;
  const uint16_t *targets;
  const float *bases;
  size_t base_count;
  int aggregate;
  onnxi_decision decision;
} onnxi_trees_params;

/* `has_vote` is a workspace with a byte for each score of a sample. */
ONNX_LINKAGE void onnxi_tree_ensemble(const onnxi_trees_params *params, const float *x,
                                      float *scores, int64_t *labels, uint8_t *has_vote);

#endif
