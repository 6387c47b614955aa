/* Predicting with ensembles of decision trees: TreeEnsemble, TreeEnsembleClassifier and
 * TreeEnsembleRegressor. Two classes that both have votes are decided like any number of classes,
 * by the greater score. */
#include "forest.h"

#include <math.h>

/* ---- Rules ---- */

int onnxi_trees_aggregate(onnx_call *call) {
  static const int named[] = {ONNXI_TREES_SUM, ONNXI_TREES_AVERAGE, ONNXI_TREES_MIN,
                              ONNXI_TREES_MAX};
  if (VARIANT(call) != ONNXI_TREES_BY_POSITION)
    return named[onnxi_choice(call, "aggregate_function", "SUM AVERAGE MIN MAX")];
  int64_t code = onnx_get_int(NODE(call), "aggregate_function", ONNXI_TREES_SUM);
  if (code >= 0 && code <= ONNXI_TREES_MAX) return (int)code;
  onnx_refuse(call, "aggregate_function must be 0 to 3");
  return ONNXI_TREES_SUM;
}

int onnxi_trees_transform(onnx_call *call) {
  if (VARIANT(call) != ONNXI_TREES_BY_POSITION) return onnxi_post_transform(call);
  int64_t code = onnx_get_int(NODE(call), "post_transform", ONNXI_POST_NONE);
  if (code >= 0 && code <= ONNXI_POST_PROBIT) return (int)code;
  onnx_refuse(call, "post_transform must be 0 to 4");
  return ONNXI_POST_NONE;
}

static void tree_regressor_rule(onnx_call *call) {
  onnx_size rows;
  onnx_size features;
  if (!onnxi_samples(call, 0, &rows, &features)) return;
  onnx_size targets = onnx_get_int(NODE(call), "n_targets", ONNX_UNKNOWN);
  int may_stay_unknown = targets == ONNX_UNKNOWN && onnxi_is_inferring(call);
  if ((targets < 1 || targets > INT32_MAX) && !may_stay_unknown)
    onnx_refuse(call, "n_targets must be from 1 to 2^31 - 1");
  /* These two refuse unknown values. */
  onnxi_trees_aggregate(call);
  onnxi_trees_transform(call);
  int32_t type = VARIANT(call) == ONNXI_TREES_REGRESS ? ONNX_FLOAT : onnx_in(call, 0)->type;
  const onnx_size dims[] = {rows, targets};
  onnx_shape_out(call, 0, type, dims, 2);
}

static void tree_classifier_rule(onnx_call *call) { onnxi_shape_classifier(call, 0); }

/* ---- Predicting ---- */

typedef struct {
  const onnxi_forest *forest;
  size_t targets;
  int aggregate;
  int transform;
  int is_double; /* Whether the input holds doubles. */
  int classifies;
  uint8_t *has_vote; /* It has a flag for each target. */
} trees_job;

static int is_tree_member(const onnxi_forest *forest, const onnxi_tree_node *node, double x) {
  for (size_t i = (size_t)node->split; i < forest->member_count; i++) {
    if (isnan(forest->members[i])) return 0;
    if (x == forest->members[i]) return 1;
  }
  return 0;
}

static int branch_holds(const onnxi_forest *forest, const onnxi_tree_node *node, double x) {
  if (node->missing_is_true && isnan(x)) return 1;
  /* Most trees use only this test, so it goes before the switch. */
  if (node->mode == ONNXI_TREE_LEQ) return x <= node->split;
  switch (node->mode) {
  case ONNXI_TREE_LT: return x < node->split;
  case ONNXI_TREE_GTE: return x >= node->split;
  case ONNXI_TREE_GT: return x > node->split;
  case ONNXI_TREE_EQ: return x == node->split;
  case ONNXI_TREE_NEQ: return x != node->split;
  default: return is_tree_member(forest, node, x);
  }
}

static const onnxi_tree_node *find_leaf(const onnxi_forest *forest, size_t tree, const double *x) {
  const onnxi_tree_node *node = &forest->nodes[forest->roots[tree]];
  while (node->mode != ONNXI_TREE_LEAF) {
    int side = branch_holds(forest, node, x[node->feature]);
    node = &forest->nodes[node->next[side]];
  }
  return node;
}

/* Unless the input is double, a sum rounds to float at each step. Ten votes of 0.1 that are split
 * evenly then make 0.5, and not a little more, which would win. */
static double add_score(const trees_job *job, double a, double b) {
  return job->is_double ? a + b : (double)(float)(a + b);
}

static void count_vote(const trees_job *job, const onnxi_tree_vote *vote, double *scores) {
  double *score = &scores[vote->target];
  int is_first = !job->has_vote[vote->target];
  job->has_vote[vote->target] = 1;
  if (job->aggregate == ONNXI_TREES_MIN) {
    if (is_first || vote->weight < *score) *score = vote->weight;
  } else if (job->aggregate == ONNXI_TREES_MAX) {
    if (is_first || vote->weight > *score) *score = vote->weight;
  } else {
    *score = add_score(job, *score, vote->weight);
  }
}

static void gather_votes(const trees_job *job, const double *x, double *scores) {
  const onnxi_forest *forest = job->forest;
  memset(scores, 0, job->targets * sizeof *scores);
  memset(job->has_vote, 0, job->targets);
  for (size_t tree = 0; tree < forest->root_count; tree++) {
    uint32_t number = find_leaf(forest, tree, x)->feature;
    while (number) {
      const onnxi_tree_vote *vote = &forest->votes[number - 1];
      count_vote(job, vote, scores);
      number = vote->next;
    }
  }
}

/* Decides between two classes of which only one has votes. That score is the second class's,
 * whichever id it has, and it is a probability if no vote is negative. */
static size_t decide_of_two(const trees_job *job, double *scores) {
  const onnxi_forest *forest = job->forest;
  size_t target = forest->votes[0].target;
  int is_probability = !forest->has_negative_vote;
  double score = scores[target];
  scores[1 - target] = 0;
  if (target == 0 && forest->base_count < 2)
    onnxi_pair_scores(scores, score, is_probability, job->transform);
  else
    onnxi_transform_scores(scores, 2, job->transform);
  double threshold = is_probability ? 0.5 : 0;
  return score > threshold ? 1 : 0;
}

/* Fills the scores of one sample, and returns its class. */
static size_t predict_with_trees(const trees_job *job, const double *x, double *scores) {
  const onnxi_forest *forest = job->forest;
  gather_votes(job, x, scores);
  size_t best = 0;
  for (size_t i = 0; i < job->targets; i++) {
    if (job->aggregate == ONNXI_TREES_AVERAGE) scores[i] /= (double)forest->root_count;
    if (i < forest->base_count) {
      scores[i] = add_score(job, scores[i], forest->bases[i]);
      job->has_vote[i] = 1;
    }
    if (job->has_vote[i] && (!job->has_vote[best] || scores[i] > scores[best])) best = i;
  }
  if (job->classifies && job->targets == 2 && forest->has_one_target)
    return decide_of_two(job, scores);
  onnxi_transform_scores(scores, job->targets, job->transform);
  return best;
}

static void trees_kernel(onnx_call *call) {
  trees_job job;
  job.classifies = VARIANT(call) == ONNXI_TREES_CLASSIFY;
  size_t score_output = job.classifies ? ONNXI_OUTPUT_SCORES : 0;
  size_t rows = (size_t)onnx_out(call, score_output)->dims[0];
  size_t features = onnxi_feature_count(call);
  onnxi_column labels = onnxi_class_labels(call);
  job.targets = (size_t)onnx_out(call, score_output)->dims[1];
  job.aggregate = onnxi_trees_aggregate(call);
  job.transform = onnxi_trees_transform(call);
  job.is_double = onnx_in(call, 0)->type == ONNX_DOUBLE;
  job.forest = onnxi_prepared_forest(call, job.targets);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, score_output, ONNX_DOUBLE);
  job.has_vote = (uint8_t *)onnx_workspace(call, job.targets, 1);
  if (!job.forest || !onnx_ready(call)) return;
  if (job.forest->last_feature >= (int64_t)features) {
    onnx_refuse(call, "a tree reads feature %lld of %zu", (long long)job.forest->last_feature,
                features);
    return;
  }

  for (size_t row = 0; row < rows; row++) {
    size_t chosen = predict_with_trees(&job, x + row * features, y + row * job.targets);
    if (job.classifies) onnxi_put_label(call, labels, row, chosen);
  }
}

ML_OPERATOR(TreeEnsemble, tree_regressor_rule, trees_kernel, 1, 0, ONNXI_TREES_BY_POSITION)
ML_OPERATOR(TreeEnsembleClassifier, tree_classifier_rule, trees_kernel, 1, 0, ONNXI_TREES_CLASSIFY)
ML_OPERATOR(TreeEnsembleRegressor, tree_regressor_rule, trees_kernel, 1, 0, ONNXI_TREES_REGRESS)
