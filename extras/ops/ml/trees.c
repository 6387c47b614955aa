/* Ensembles of decision trees. Both encodings, by node ids and by positions, are checked and turned
 * into one form, which a session keeps. Two classes that both have votes are decided like any
 * number of classes, by the greater score. */
#include "ml.h"

#include <math.h>

enum { TREES_BY_POSITION, TREES_REGRESS, TREES_CLASSIFY }; /* the variants */
enum { TREES_AVERAGE, TREES_SUM, TREES_MIN, TREES_MAX };   /* aggregate_function */
enum { TREE_LEQ, TREE_LT, TREE_GTE, TREE_GT, TREE_EQ, TREE_NEQ, TREE_MEMBER, TREE_LEAF };

typedef struct {
  double split;     /* of TREE_MEMBER: where its set starts among the members */
  uint32_t feature; /* of a leaf: its first vote, counted from 1, or 0 */
  uint32_t next[2]; /* if false, and if true */
  uint8_t mode, missing_is_true;
} tree_node;

typedef struct {
  double weight;
  uint32_t target, next; /* the leaf's next vote, counted from 1, or 0 */
} tree_vote;

typedef struct {
  tree_node *nodes;
  tree_vote *votes;
  uint32_t *roots;
  size_t node_count, vote_count, root_count, base_count;
  const double *members, *bases; /* each set of members ends in NaN, but for the last */
  size_t member_count;
  int64_t last_feature;
  int has_negative_vote, has_one_target;
} tree_forest;

/* ---- Rules ---- */

static int trees_aggregate(onnx_call *call) {
  static const int named[] = {TREES_SUM, TREES_AVERAGE, TREES_MIN, TREES_MAX};
  if (VARIANT(call) != TREES_BY_POSITION)
    return named[onnxi_choice(call, "aggregate_function", "SUM AVERAGE MIN MAX")];
  int64_t code = onnx_get_int(NODE(call), "aggregate_function", TREES_SUM);
  return code >= 0 && code <= TREES_MAX ? (int)code
                                        : onnx_refuse(call, "aggregate_function must be 0 to 3");
}

static int trees_transform(onnx_call *call) {
  if (VARIANT(call) != TREES_BY_POSITION) return onnxi_post_transform(call);
  int64_t code = onnx_get_int(NODE(call), "post_transform", 0);
  return code >= 0 && code <= POST_PROBIT ? (int)code
                                          : onnx_refuse(call, "post_transform must be 0 to 4");
}

static void tree_regressor_rule(onnx_call *call) {
  onnx_size dims[2], features;
  if (!onnxi_samples(call, 0, dims, &features)) return;
  dims[1] = onnx_get_int(NODE(call), "n_targets", ONNX_UNKNOWN);
  if ((dims[1] < 1 || dims[1] >> 31) && (dims[1] != ONNX_UNKNOWN || !onnxi_is_inferring(call)))
    onnx_refuse(call, "n_targets must be from 1 to 2^31 - 1");
  trees_aggregate(call);
  trees_transform(call);
  onnx_shape_out(call, 0, VARIANT(call) == TREES_REGRESS ? ONNX_FLOAT : onnx_in(call, 0)->type,
                 dims, 2);
}

static void tree_classifier_rule(onnx_call *call) { onnxi_shape_classifier(call, 0); }

/* ---- Preparing ---- */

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

static uint32_t tree_index(onnx_call *call, int64_t index, size_t count, const char *what) {
  if (index >= 0 && (uint64_t)index < count) return (uint32_t)index;
  return (uint32_t)onnx_refuse(call, "%s %lld is out of range", what, (long long)index);
}

static void allocate_forest(onnx_call *call, tree_forest *forest) {
  if (forest->node_count >> 31 || forest->vote_count >> 31)
    onnx_unsupported(call, "the trees have 2^31 nodes or more");
  forest->nodes = (tree_node *)onnxi_prepared_memory(call, forest->node_count, sizeof(tree_node));
  forest->votes = (tree_vote *)onnxi_prepared_memory(call, forest->vote_count, sizeof(tree_vote));
  forest->roots = (uint32_t *)onnxi_prepared_memory(call, forest->root_count, sizeof(uint32_t));
  if (onnx_ready(call)) memset(forest->nodes, 0, forest->node_count * sizeof(tree_node));
}

/* Reads what both encodings say alike about the first `count` nodes, whose modes are set. */
static void read_splits(onnx_call *call, tree_forest *forest, size_t count, const double *splits) {
  const char *const name = "nodes_missing_value_tracks_true";
  const int64_t *features = tree_ints(call, "nodes_featureids", count);
  const int64_t *missing = onnxi_ints_of(call, name).count ? tree_ints(call, name, count) : NULL;
  for (size_t i = 0; i < count && onnx_ready(call); i++) {
    tree_node *node = &forest->nodes[i];
    if (node->mode == TREE_LEAF) continue;
    if (node->mode != TREE_MEMBER) node->split = splits[i];
    node->feature = tree_index(call, features[i], INT32_MAX, "feature");
    node->missing_is_true = missing && missing[i];
    if (features[i] > forest->last_feature) forest->last_feature = features[i];
  }
}

/* Votes are added from the last to the first, so that a leaf lists them in their order. */
static void add_vote(tree_forest *forest, size_t index, tree_node *leaf, uint32_t target,
                     double weight) {
  tree_vote vote = {weight, target, leaf->feature};
  forest->votes[index] = vote;
  leaf->feature = (uint32_t)index + 1;
}

static void read_trees_by_position(onnx_call *call, tree_forest *forest, size_t targets) {
  onnx_ints roots = onnxi_ints_of(call, "tree_roots"), ids = onnxi_ints_of(call, "leaf_targetids");
  onnxi_column members = onnxi_find_column(call, "membership_values");
  size_t count = onnxi_ints_of(call, "nodes_featureids").count, member = 0;
  const int64_t *next[2] = {tree_ints(call, "nodes_falsenodeids", count),
                            tree_ints(call, "nodes_truenodeids", count)};
  const int64_t *to_leaf[2] = {tree_ints(call, "nodes_falseleafs", count),
                               tree_ints(call, "nodes_trueleafs", count)};
  const int64_t *modes = (const int64_t *)tree_column(call, "nodes_modes", count, ONNX_INT64);
  const double *splits = (const double *)tree_column(call, "nodes_splits", count, ONNX_DOUBLE);
  const double *weights = (const double *)tree_column(call, "leaf_weights", ids.count, ONNX_DOUBLE);
  forest->members = (const double *)onnxi_column_as(call, members, ONNX_DOUBLE);
  forest->member_count = members.count;
  forest->node_count = count + ids.count;
  forest->vote_count = ids.count;
  forest->root_count = roots.count;
  allocate_forest(call, forest);
  if (!onnx_ready(call)) return;
  for (size_t i = 0; i < roots.count; i++)
    forest->roots[i] = tree_index(call, roots.data[i], count, "root");
  for (size_t i = 0; i < count; i++) {
    tree_node *node = &forest->nodes[i];
    node->mode = (uint8_t)tree_index(call, modes[i], TREE_LEAF, "mode");
    for (int side = 0; side < 2; side++)
      node->next[side] = to_leaf[side][i]
                             ? (uint32_t)count + tree_index(call, next[side][i], ids.count, "leaf")
                             : tree_index(call, next[side][i], count, "node");
    if (node->mode != TREE_MEMBER) continue;
    if (member >= members.count) onnx_refuse(call, "membership_values has no set for node %zu", i);
    node->split = (double)member;
    while (member < members.count && !isnan(forest->members[member++])) continue;
  }
  for (size_t i = 0; i < ids.count; i++) {
    forest->nodes[count + i].mode = TREE_LEAF;
    add_vote(forest, i, &forest->nodes[count + i], tree_index(call, ids.data[i], targets, "target"),
             weights[i]);
  }
  read_splits(call, forest, count, splits);
}

static uint8_t tree_mode_named(onnx_call *call, onnx_string name) {
  static const char names[][11] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                   "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  if (onnx_is(name, "LEAF")) return TREE_LEAF;
  for (size_t mode = 0; mode < TREE_MEMBER; mode++)
    if (onnx_is(name, names[mode])) return (uint8_t)mode;
  return (uint8_t)onnx_refuse(call, "mode '%.*s' is unknown", ONNX_FORMAT(name));
}

static uint32_t find_tree_node(onnx_call *call, const onnxi_lookup *table, int64_t tree,
                               int64_t id) {
  const int64_t key[2] = {tree, id};
  size_t found = onnxi_look_up(table, key, 0, 1);
  if (found != ONNXI_NOT_FOUND) return (uint32_t)found;
  return (uint32_t)onnx_refuse(call, "tree %lld has no node %lld", (long long)tree, (long long)id);
}

static void read_trees_by_id(onnx_call *call, tree_forest *forest, size_t targets) {
  static const char names[2][4][15] = {
      {"target_ids", "target_treeids", "target_nodeids", "target_weights"},
      {"class_ids", "class_treeids", "class_nodeids", "class_weights"}};
  const char(*name)[15] = names[VARIANT(call) == TREES_CLASSIFY];
  onnx_ints trees = onnxi_ints_of(call, "nodes_treeids"), voted = onnxi_ints_of(call, name[0]);
  onnxi_column bases = onnxi_find_column(call, "base_values");
  size_t count = trees.count;
  const int64_t *ids = tree_ints(call, "nodes_nodeids", count);
  const int64_t *next[2] = {tree_ints(call, "nodes_falsenodeids", count),
                            tree_ints(call, "nodes_truenodeids", count)};
  const int64_t *vote_trees = tree_ints(call, name[1], voted.count),
                *vote_nodes = tree_ints(call, name[2], voted.count);
  const onnx_string *modes =
      (const onnx_string *)tree_column(call, "nodes_modes", count, ONNX_STRING);
  const double *splits = (const double *)tree_column(call, "nodes_values", count, ONNX_DOUBLE);
  const double *weights = (const double *)tree_column(call, name[3], voted.count, ONNX_DOUBLE);
  int64_t *keys = (int64_t *)onnx_workspace(call, count, 2 * sizeof *keys);
  onnxi_lookup table = {ONNX_INT64, 0,    count,
                        2,          keys, (size_t *)onnx_workspace(call, count, sizeof(size_t))};
  if (bases.count && bases.count != targets &&
      (targets != 2 || VARIANT(call) != TREES_CLASSIFY || bases.count > 2))
    onnx_refuse(call, "base_values must have %zu items", targets);
  forest->bases = (const double *)onnxi_column_as(call, bases, ONNX_DOUBLE);
  forest->base_count = bases.count;
  forest->node_count = count;
  forest->vote_count = voted.count;
  for (size_t i = 0; i < count; i++) forest->root_count += !i || trees.data[i] != trees.data[i - 1];
  allocate_forest(call, forest);
  if (!onnx_ready(call)) return;
  for (size_t i = 0, root = 0; i < count; i++) {
    if (!i || trees.data[i] != trees.data[i - 1]) forest->roots[root++] = (uint32_t)i;
    keys[2 * i] = trees.data[i];
    keys[2 * i + 1] = ids[i];
  }
  onnxi_sort_lookup(&table);
  for (size_t i = 0; i < count && onnx_ready(call); i++) {
    tree_node *node = &forest->nodes[i];
    size_t at = table.order[i];
    if (i && !memcmp(keys + 2 * at, keys + 2 * table.order[i - 1], 2 * sizeof *keys))
      onnx_refuse(call, "tree %lld has node %lld twice", (long long)trees.data[at],
                  (long long)ids[at]);
    node->mode = tree_mode_named(call, modes[i]);
    for (int side = 0; side < 2 && node->mode != TREE_LEAF; side++)
      node->next[side] = find_tree_node(call, &table, trees.data[i], next[side][i]);
  }
  read_splits(call, forest, count, splits);
  forest->has_one_target = voted.count > 0;
  for (size_t i = voted.count; i-- && onnx_ready(call);) {
    uint32_t at = find_tree_node(call, &table, vote_trees[i], vote_nodes[i]);
    tree_node ignored = {0, 0, {0, 0}, TREE_LEAF, 0}; /* old converters give branches weights too */
    add_vote(forest, i,
             count && forest->nodes[at].mode == TREE_LEAF ? &forest->nodes[at] : &ignored,
             tree_index(call, voted.data[i], targets, "target"), weights[i]);
    forest->has_negative_vote |= weights[i] < 0;
    forest->has_one_target &= voted.data[i] == voted.data[0];
  }
}

/* Takes away nodes without parents for as long as there are any: what stays is on a cycle. */
static void check_tree_shapes(onnx_call *call, const tree_forest *forest) {
  const tree_node *nodes = forest->nodes;
  size_t count = forest->node_count, freed = 0;
  uint32_t *parents = (uint32_t *)onnx_workspace(call, count, sizeof *parents);
  uint32_t *queue = (uint32_t *)onnx_workspace(call, count, sizeof *queue);
  int orphan_roots = 1;
  if (!onnx_ready(call)) return;
  memset(parents, 0, count * sizeof *parents);
  for (size_t i = 0; i < count; i++)
    for (int side = 0; side < 2 && nodes[i].mode != TREE_LEAF; side++)
      parents[nodes[i].next[side]]++;
  for (size_t i = 0; i < forest->root_count; i++) orphan_roots &= !parents[forest->roots[i]];
  for (size_t i = 0; i < count; i++)
    if (!parents[i]) queue[freed++] = (uint32_t)i;
  for (size_t i = 0; i < freed; i++)
    for (int side = 0; side < 2 && nodes[queue[i]].mode != TREE_LEAF; side++)
      if (!--parents[nodes[queue[i]].next[side]]) queue[freed++] = nodes[queue[i]].next[side];
  if (freed < count)
    onnx_refuse(call, "a tree has a cycle");
  else if (!orphan_roots && VARIANT(call) != TREES_BY_POSITION)
    onnx_unsupported(call, "a tree's nodes must stand together, with its root first");
}

static const tree_forest *prepared_forest(onnx_call *call, size_t targets) {
  const tree_forest *kept = (const tree_forest *)onnxi_prepared(call);
  if (kept) return kept;
  tree_forest forest, *place = (tree_forest *)onnxi_prepared_memory(call, 1, sizeof forest);
  memset(&forest, 0, sizeof forest);
  forest.last_feature = -1;
  if (VARIANT(call) == TREES_BY_POSITION)
    read_trees_by_position(call, &forest, targets);
  else
    read_trees_by_id(call, &forest, targets);
  if (!forest.root_count) onnx_refuse(call, "there are no trees");
  check_tree_shapes(call, &forest);
  if (!onnx_ready(call)) return NULL;
  *place = forest;
  onnxi_keep(call, place);
  return place;
}

/* ---- Predicting ---- */

static int branch_holds(const tree_forest *forest, const tree_node *node, double x) {
  if (node->mode == TREE_LEQ) return x <= node->split;
  switch (node->mode) {
  case TREE_LT: return x < node->split;
  case TREE_GTE: return x >= node->split;
  case TREE_GT: return x > node->split;
  case TREE_EQ: return x == node->split;
  case TREE_NEQ: return x != node->split;
  default: break;
  }
  for (size_t i = (size_t)node->split; i < forest->member_count && !isnan(forest->members[i]); i++)
    if (x == forest->members[i]) return 1;
  return 0;
}

/* Unless the input is double, sums round to float at each step. Ten votes of 0.1 split evenly then
 * make 0.5, and not a little more, which would win. */
static double add_score(double a, double b, int in_double) {
  return in_double ? a + b : (double)(float)(a + b);
}

static void gather_votes(const tree_forest *forest, const double *x, int aggregate, int in_double,
                         double *scores, uint8_t *voted) {
  for (size_t i = 0; i < forest->root_count; i++) {
    const tree_node *node = &forest->nodes[forest->roots[i]];
    while (node->mode != TREE_LEAF) {
      double value = x[node->feature];
      node = &forest->nodes[node->next[branch_holds(forest, node, value) |
                                       (node->missing_is_true & (value != value))]];
    }
    for (uint32_t at = node->feature; at; at = forest->votes[at - 1].next) {
      const tree_vote *vote = &forest->votes[at - 1];
      double *score = &scores[vote->target];
      if (aggregate <= TREES_SUM)
        *score = add_score(*score, vote->weight, in_double);
      else if (!voted[vote->target] ||
               (aggregate == TREES_MIN ? vote->weight < *score : vote->weight > *score))
        *score = vote->weight;
      voted[vote->target] = 1;
    }
  }
}

/* Two classes with votes for only one: that score is the second class's, whichever id it has. It is
 * a probability if no vote is negative. Returns the class. */
static size_t decide_of_two(const tree_forest *forest, double *scores, int transform) {
  size_t target = forest->votes[0].target;
  double score = scores[target];
  scores[!target] = 0;
  if (!target && forest->base_count < 2)
    onnxi_pair_scores(scores, score, !forest->has_negative_vote, transform);
  else
    onnxi_transform_scores(scores, 2, transform);
  return score > (forest->has_negative_vote ? 0 : 0.5);
}

static void trees_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  size_t classifies = VARIANT(call) == TREES_CLASSIFY,
         features = (size_t)input->dims[input->rank - 1];
  const onnx_size *dims = onnx_out(call, classifies)->dims;
  size_t targets = (size_t)dims[1];
  onnxi_column labels = onnxi_class_labels(call);
  int aggregate = trees_aggregate(call), transform = trees_transform(call);
  int in_double = input->type == ONNX_DOUBLE;
  const tree_forest *forest = prepared_forest(call, targets);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, classifies, ONNX_DOUBLE);
  uint8_t *voted = (uint8_t *)onnx_workspace(call, targets, 1);
  if (forest && forest->last_feature >= (int64_t)features)
    onnx_refuse(call, "a tree reads feature %lld of %zu", (long long)forest->last_feature,
                features);
  if (!forest || !onnx_ready(call)) return;
  for (size_t row = 0; row < (size_t)dims[0]; row++, x += features, y += targets) {
    size_t best = 0;
    memset(y, 0, targets * sizeof *y);
    memset(voted, 0, targets);
    gather_votes(forest, x, aggregate, in_double, y, voted);
    for (size_t i = 0; i < targets; i++) {
      if (aggregate == TREES_AVERAGE) y[i] /= (double)forest->root_count;
      if (i < forest->base_count) y[i] = add_score(y[i], forest->bases[i], in_double);
      voted[i] |= i < forest->base_count;
      if (voted[i] && (!voted[best] || y[i] > y[best])) best = i;
    }
    if (classifies && targets == 2 && forest->has_one_target)
      best = decide_of_two(forest, y, transform);
    else
      onnxi_transform_scores(y, targets, transform);
    if (classifies) onnxi_put_label(call, labels, row, best);
  }
}

ML_OPERATOR(TreeEnsemble, tree_regressor_rule, trees_kernel, 1, 0, TREES_BY_POSITION)
ML_OPERATOR(TreeEnsembleClassifier, tree_classifier_rule, trees_kernel, 1, 0, TREES_CLASSIFY)
ML_OPERATOR(TreeEnsembleRegressor, tree_regressor_rule, trees_kernel, 1, 0, TREES_REGRESS)
