/* Reading and validating an ensemble of decision trees, from either of its two encodings. */
#include "forest.h"

#include <math.h>

/* ---- What both encodings share ---- */

static const int64_t *tree_ints(onnx_call *call, const char *name, size_t count) {
  onnx_ints list = onnxi_ints_of(call, name);
  if (list.count != count) onnx_refuse(call, "%s must have %zu items", name, count);
  return list.data;
}

static const void *tree_column(onnx_call *call, const char *name, size_t count, int32_t type) {
  onnxi_column column = onnxi_find_column(call, name);
  if (column.count != count) onnx_refuse(call, "%s must have %zu items", name, count);
  return onnxi_column_as(call, column, type);
}

/* Refuses an index that is not below `count`, and then gives 0. */
static uint32_t tree_index(onnx_call *call, int64_t index, size_t count, const char *what) {
  if (index >= 0 && (uint64_t)index < count) return (uint32_t)index;
  onnx_refuse(call, "%s %lld is out of range", what, (long long)index);
  return 0;
}

static void allocate_forest(onnx_call *call, onnxi_forest *forest) {
  if (forest->node_count > INT32_MAX || forest->vote_count > INT32_MAX)
    onnx_unsupported(call, "the trees have 2^31 nodes or more");
  forest->nodes =
      (onnxi_tree_node *)onnxi_prepared_memory(call, forest->node_count, sizeof *forest->nodes);
  forest->votes =
      (onnxi_tree_vote *)onnxi_prepared_memory(call, forest->vote_count, sizeof *forest->votes);
  forest->roots = (uint32_t *)onnxi_prepared_memory(call, forest->root_count, sizeof(uint32_t));
  if (onnx_ready(call)) memset(forest->nodes, 0, forest->node_count * sizeof *forest->nodes);
}

/* Reads the tests of the first `count` nodes, whose modes are set already. */
static void read_splits(onnx_call *call, onnxi_forest *forest, size_t count, const double *splits) {
  const char *const missing_name = "nodes_missing_value_tracks_true";
  const int64_t *features = tree_ints(call, "nodes_featureids", count);
  const int64_t *missing_is_true = NULL;
  if (onnxi_ints_of(call, missing_name).count)
    missing_is_true = tree_ints(call, missing_name, count);

  for (size_t i = 0; i < count && onnx_ready(call); i++) {
    onnxi_tree_node *node = &forest->nodes[i];
    if (node->mode == ONNXI_TREE_LEAF) continue;
    if (node->mode != ONNXI_TREE_MEMBER) node->split = splits[i];
    node->feature = tree_index(call, features[i], INT32_MAX, "feature");
    node->missing_is_true = missing_is_true && missing_is_true[i];
    if (features[i] > forest->last_feature) forest->last_feature = features[i];
  }
}

/* Puts a vote at the front of a leaf's list. */
static void add_vote(onnxi_forest *forest, size_t index, onnxi_tree_node *leaf, uint32_t target,
                     double weight) {
  onnxi_tree_vote vote = {weight, target, leaf->feature};
  forest->votes[index] = vote;
  leaf->feature = (uint32_t)index + 1;
}

/* ---- Nodes by position. The leaves are listed apart, and go after the branches ---- */

/* Gives the position after the set of members that starts at `start`. */
static size_t skip_member_set(const onnxi_forest *forest, size_t start) {
  for (size_t i = start; i < forest->member_count; i++)
    if (isnan(forest->members[i])) return i + 1;
  return forest->member_count;
}

static void read_trees_by_position(onnx_call *call, onnxi_forest *forest, size_t targets) {
  onnx_ints roots = onnxi_ints_of(call, "tree_roots");
  onnx_ints leaf_targets = onnxi_ints_of(call, "leaf_targetids");
  onnxi_column members = onnxi_find_column(call, "membership_values");
  size_t branches = onnxi_ints_of(call, "nodes_featureids").count;
  size_t leaves = leaf_targets.count;
  const int64_t *next[2] = {tree_ints(call, "nodes_falsenodeids", branches),
                            tree_ints(call, "nodes_truenodeids", branches)};
  const int64_t *is_leaf[2] = {tree_ints(call, "nodes_falseleafs", branches),
                               tree_ints(call, "nodes_trueleafs", branches)};
  const int64_t *modes = (const int64_t *)tree_column(call, "nodes_modes", branches, ONNX_INT64);
  const double *splits = (const double *)tree_column(call, "nodes_splits", branches, ONNX_DOUBLE);
  const double *weights = (const double *)tree_column(call, "leaf_weights", leaves, ONNX_DOUBLE);
  forest->members = (const double *)onnxi_column_as(call, members, ONNX_DOUBLE);
  forest->member_count = members.count;
  forest->node_count = branches + leaves;
  forest->vote_count = leaves;
  forest->root_count = roots.count;
  allocate_forest(call, forest);
  if (!onnx_ready(call)) return;

  for (size_t i = 0; i < roots.count; i++)
    forest->roots[i] = tree_index(call, roots.data[i], branches, "root");

  size_t next_set = 0;
  for (size_t i = 0; i < branches; i++) {
    onnxi_tree_node *node = &forest->nodes[i];
    node->mode = (uint8_t)tree_index(call, modes[i], ONNXI_TREE_LEAF, "mode");
    for (int side = 0; side < 2; side++) {
      if (is_leaf[side][i])
        node->next[side] = (uint32_t)branches + tree_index(call, next[side][i], leaves, "leaf");
      else
        node->next[side] = tree_index(call, next[side][i], branches, "node");
    }
    if (node->mode != ONNXI_TREE_MEMBER) continue;
    if (next_set >= members.count)
      onnx_refuse(call, "membership_values has no set for node %zu", i);
    node->split = (double)next_set;
    next_set = skip_member_set(forest, next_set);
  }

  for (size_t i = 0; i < leaves; i++) {
    onnxi_tree_node *leaf = &forest->nodes[branches + i];
    leaf->mode = ONNXI_TREE_LEAF;
    add_vote(forest, i, leaf, tree_index(call, leaf_targets.data[i], targets, "target"),
             weights[i]);
  }
  read_splits(call, forest, branches, splits);
}

/* ---- Nodes by id ---- */

/* A node's key is the id of its tree, and then its own. */
enum { TREE_KEY_WIDTH = 2 };

typedef struct {
  size_t count;
  const int64_t *trees;
  const int64_t *ids;
  const int64_t *next[2];
  const onnx_string *modes;
  const double *splits;
} tree_node_lists;

typedef struct {
  size_t count;
  const int64_t *targets;
  const int64_t *trees;
  const int64_t *nodes;
  const double *weights;
} tree_vote_lists;

static tree_node_lists read_node_lists(onnx_call *call) {
  onnx_ints trees = onnxi_ints_of(call, "nodes_treeids");
  tree_node_lists lists;
  lists.count = trees.count;
  lists.trees = trees.data;
  lists.ids = tree_ints(call, "nodes_nodeids", lists.count);
  lists.next[0] = tree_ints(call, "nodes_falsenodeids", lists.count);
  lists.next[1] = tree_ints(call, "nodes_truenodeids", lists.count);
  lists.modes = (const onnx_string *)tree_column(call, "nodes_modes", lists.count, ONNX_STRING);
  lists.splits = (const double *)tree_column(call, "nodes_values", lists.count, ONNX_DOUBLE);
  return lists;
}

static tree_vote_lists read_vote_lists(onnx_call *call) {
  typedef struct {
    const char *targets, *trees, *nodes, *weights;
  } attribute_names;
  static const attribute_names of_regressor = {"target_ids", "target_treeids", "target_nodeids",
                                               "target_weights"};
  static const attribute_names of_classifier = {"class_ids", "class_treeids", "class_nodeids",
                                                "class_weights"};
  const attribute_names *names = &of_regressor;
  if (VARIANT(call) == ONNXI_TREES_CLASSIFY) names = &of_classifier;

  onnx_ints targets = onnxi_ints_of(call, names->targets);
  tree_vote_lists lists;
  lists.count = targets.count;
  lists.targets = targets.data;
  lists.trees = tree_ints(call, names->trees, lists.count);
  lists.nodes = tree_ints(call, names->nodes, lists.count);
  lists.weights = (const double *)tree_column(call, names->weights, lists.count, ONNX_DOUBLE);
  return lists;
}

static void read_base_values(onnx_call *call, onnxi_forest *forest, size_t targets) {
  onnxi_column bases = onnxi_find_column(call, "base_values");
  int two_share_one = VARIANT(call) == ONNXI_TREES_CLASSIFY && targets == 2 && bases.count == 1;
  if (bases.count && bases.count != targets && !two_share_one)
    onnx_refuse(call, "base_values must have %zu items", targets);
  forest->bases = (const double *)onnxi_column_as(call, bases, ONNX_DOUBLE);
  forest->base_count = bases.count;
}

static uint8_t tree_mode_named(onnx_call *call, onnx_string name) {
  static const char names[][sizeof "BRANCH_LEQ"] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                                    "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (onnx_is(name, "LEAF")) return ONNXI_TREE_LEAF;
  for (size_t mode = 0; mode < sizeof names / sizeof *names; mode++)
    if (onnx_is(name, names[mode])) return (uint8_t)mode;
  onnx_refuse(call, "mode '%.*s' is unknown", ONNX_FORMAT(name));
  return 0;
}

static uint32_t find_tree_node(onnx_call *call, const onnxi_lookup *table, int64_t tree,
                               int64_t id) {
  const int64_t key[TREE_KEY_WIDTH] = {tree, id};
  size_t found = onnxi_look_up(table, key, 0, 1);
  if (found != ONNXI_NOT_FOUND) return (uint32_t)found;
  onnx_refuse(call, "tree %lld has no node %lld", (long long)tree, (long long)id);
  return 0;
}

static int starts_tree(const tree_node_lists *nodes, size_t index) {
  return index == 0 || nodes->trees[index] != nodes->trees[index - 1];
}

static void link_tree_nodes(onnx_call *call, onnxi_forest *forest, const tree_node_lists *nodes,
                            const onnxi_lookup *table) {
  size_t roots = 0;
  for (size_t i = 0; i < nodes->count && onnx_ready(call); i++) {
    onnxi_tree_node *node = &forest->nodes[i];
    if (starts_tree(nodes, i)) forest->roots[roots++] = (uint32_t)i;
    if (find_tree_node(call, table, nodes->trees[i], nodes->ids[i]) != i)
      onnx_refuse(call, "tree %lld has node %lld twice", (long long)nodes->trees[i],
                  (long long)nodes->ids[i]);
    node->mode = tree_mode_named(call, nodes->modes[i]);
    if (node->mode == ONNXI_TREE_LEAF) continue;
    for (int side = 0; side < 2; side++)
      node->next[side] = find_tree_node(call, table, nodes->trees[i], nodes->next[side][i]);
  }
}

/* Votes are added from the last to the first, so that a leaf lists them in their order. */
static void link_tree_votes(onnx_call *call, onnxi_forest *forest, const tree_vote_lists *votes,
                            const onnxi_lookup *table, size_t targets) {
  forest->has_one_target = votes->count > 0;
  for (size_t left = votes->count; left > 0 && onnx_ready(call); left--) {
    size_t i = left - 1;
    uint32_t found = find_tree_node(call, table, votes->trees[i], votes->nodes[i]);
    uint32_t target = tree_index(call, votes->targets[i], targets, "target");
    if (!onnx_ready(call)) return;
    /* Old converters give votes to branches too, and those count for nothing. */
    onnxi_tree_node ignored = {0, 0, {0, 0}, ONNXI_TREE_LEAF, 0};
    onnxi_tree_node *leaf = &forest->nodes[found];
    if (leaf->mode != ONNXI_TREE_LEAF) leaf = &ignored;
    add_vote(forest, i, leaf, target, votes->weights[i]);
    if (votes->weights[i] < 0) forest->has_negative_vote = 1;
    if (votes->targets[i] != votes->targets[0]) forest->has_one_target = 0;
  }
}

static void read_trees_by_id(onnx_call *call, onnxi_forest *forest, size_t targets) {
  tree_node_lists nodes = read_node_lists(call);
  tree_vote_lists votes = read_vote_lists(call);
  int64_t *keys = (int64_t *)onnx_workspace(call, nodes.count, TREE_KEY_WIDTH * sizeof *keys);
  void *order = onnx_workspace(call, nodes.count, sizeof(size_t));
  read_base_values(call, forest, targets);
  forest->node_count = nodes.count;
  forest->vote_count = votes.count;
  for (size_t i = 0; i < nodes.count; i++)
    if (starts_tree(&nodes, i)) forest->root_count++;
  allocate_forest(call, forest);
  if (!onnx_ready(call)) return;

  for (size_t i = 0; i < nodes.count; i++) {
    keys[TREE_KEY_WIDTH * i] = nodes.trees[i];
    keys[TREE_KEY_WIDTH * i + 1] = nodes.ids[i];
  }
  onnxi_lookup table = onnxi_make_lookup(ONNX_INT64, keys, nodes.count, order);
  table.width = TREE_KEY_WIDTH;
  onnxi_sort_lookup(&table);
  link_tree_nodes(call, forest, &nodes, &table);
  read_splits(call, forest, nodes.count, nodes.splits);
  link_tree_votes(call, forest, &votes, &table, targets);
}

/* ---- Validating ---- */

/* Removes nodes without parents for as long as there are any. What stays is on a cycle. */
static int forest_has_cycle(const onnxi_forest *forest, uint32_t *parents, uint32_t *queue) {
  size_t removed = 0;
  for (size_t i = 0; i < forest->node_count; i++)
    if (!parents[i]) queue[removed++] = (uint32_t)i;
  for (size_t i = 0; i < removed; i++) {
    const onnxi_tree_node *node = &forest->nodes[queue[i]];
    if (node->mode == ONNXI_TREE_LEAF) continue;
    for (int side = 0; side < 2; side++) {
      uint32_t child = node->next[side];
      parents[child]--;
      if (!parents[child]) queue[removed++] = child;
    }
  }
  return removed < forest->node_count;
}

static void validate_forest(onnx_call *call, const onnxi_forest *forest) {
  if (!forest->root_count) onnx_refuse(call, "there are no trees");
  uint32_t *parents = (uint32_t *)onnx_workspace(call, forest->node_count, sizeof *parents);
  uint32_t *queue = (uint32_t *)onnx_workspace(call, forest->node_count, sizeof *queue);
  if (!onnx_ready(call)) return;

  memset(parents, 0, forest->node_count * sizeof *parents);
  for (size_t i = 0; i < forest->node_count; i++) {
    const onnxi_tree_node *node = &forest->nodes[i];
    if (node->mode == ONNXI_TREE_LEAF) continue;
    parents[node->next[0]]++;
    parents[node->next[1]]++;
  }
  int a_root_has_a_parent = 0;
  for (size_t i = 0; i < forest->root_count; i++)
    if (parents[forest->roots[i]]) a_root_has_a_parent = 1;

  if (forest_has_cycle(forest, parents, queue))
    onnx_refuse(call, "a tree has a cycle");
  else if (a_root_has_a_parent && VARIANT(call) != ONNXI_TREES_BY_POSITION)
    onnx_unsupported(call, "a tree's nodes must stand together, with its root first");
}

const onnxi_forest *onnxi_prepared_forest(onnx_call *call, size_t targets) {
  const onnxi_forest *kept = (const onnxi_forest *)onnxi_prepared(call);
  if (kept) return kept;
  onnxi_forest *prepared = (onnxi_forest *)onnxi_prepared_memory(call, 1, sizeof *prepared);
  onnxi_forest forest;
  memset(&forest, 0, sizeof forest);
  forest.last_feature = -1;
  if (VARIANT(call) == ONNXI_TREES_BY_POSITION)
    read_trees_by_position(call, &forest, targets);
  else
    read_trees_by_id(call, &forest, targets);
  validate_forest(call, &forest);
  if (!onnx_ready(call)) return NULL;
  *prepared = forest;
  onnxi_keep(call, prepared);
  return prepared;
}
