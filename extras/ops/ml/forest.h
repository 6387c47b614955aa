/* An ensemble of decision trees in one form, whichever operator encoded it. Not public. */
#ifndef ONNXC_OPS_FOREST_H
#define ONNXC_OPS_FOREST_H

#include "../kernels/small/trees.h"
#include "scores.h"

/* These are the variants of the operators. TreeEnsemble names a node by its position, and the two
 * older operators name it by the ids of its tree and of itself. */
enum { ONNXI_TREES_BY_POSITION, ONNXI_TREES_REGRESS, ONNXI_TREES_CLASSIFY };

typedef struct {
  double split; /* For ONNXI_TREE_MEMBER, it is where the node's set starts among the members. */
  uint32_t feature; /* For a leaf, it is the first vote, counted from 1, or 0 for none. */
  uint32_t next[2]; /* These are the nodes that follow if the test fails, and if it holds. */
  uint8_t mode;
  uint8_t missing_is_true;
} onnxi_tree_node;

typedef struct {
  double weight;
  uint32_t target;
  uint32_t next; /* It is the leaf's next vote, counted from 1, or 0 for none. */
} onnxi_tree_vote;

typedef struct {
  onnxi_tree_node *nodes;
  size_t node_count;
  onnxi_tree_vote *votes;
  size_t vote_count;
  uint32_t *roots;
  size_t root_count;
  const double *bases;
  size_t base_count;
  const double *members; /* Each set of members ends in NaN, except the last. */
  size_t member_count;
  int64_t last_feature; /* It is the highest feature that a node reads, or -1. */
  int has_negative_vote;
  int has_one_target;
} onnxi_forest;

/* Each reads an attribute of any of the three operators, and refuses an unknown value. */
ONNX_LINKAGE int onnxi_trees_aggregate(onnx_call *call);
ONNX_LINKAGE int onnxi_trees_transform(onnx_call *call);

/* For kernels. Reads and validates the node's trees, once where the session can keep them. Gives
 * null if the kernel should return. */
ONNX_LINKAGE const onnxi_forest *onnxi_prepared_forest(onnx_call *call, size_t targets);

#endif
