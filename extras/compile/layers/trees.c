/* Lowers classical machine learning on floats: tree ensembles, linear models, Scaler and
 * Normalizer. The rules for two classes are those of extras/ops/ml. */
#include "../kernel_text.h"
#include "forest_tables.h"

/* ---- Scores and labels ---- */

static int predictor_classifies(const onnxi_step *step) {
  return onnxi_step_is(step, "TreeEnsembleClassifier LinearClassifier");
}

static onnxi_tensor *predictor_scores(const onnxi_step *step) {
  return step->outputs[predictor_classifies(step) ? ONNXI_OUTPUT_SCORES : 0];
}

static onnxi_score_transform score_transform_of(int transform) {
  switch (transform) {
  case ONNXI_POST_SOFTMAX: return onnxi_scores_softmax;
  case ONNXI_POST_LOGISTIC: return onnxi_scores_logistic;
  case ONNXI_POST_SOFTMAX_ZERO: return onnxi_scores_softmax_zero;
  case ONNXI_POST_PROBIT: return onnxi_scores_probit;
  default: return NULL;
  }
}

static onnxi_decision plain_decision(onnxi_compiler *compiler, const onnxi_step *step,
                                     int transform) {
  onnxi_decision decision;
  memset(&decision, 0, sizeof decision);
  decision.width = (size_t)predictor_scores(step)->shape.dims[1];
  decision.transform = score_transform_of(transform);
  if (!predictor_classifies(step)) return decision;
  onnxi_column labels = onnxi_class_labels(step->call);
  decision.labels =
      (const int64_t *)onnxi_flash_copy(compiler, "labels", ONNX_INT64, labels.data, labels.count);
  return decision;
}

/* Has the decision do what onnxi_pair_scores does. */
static void pair_decision_scores(onnxi_decision *decision, int is_probability, int transform) {
  decision->is_paired = 1;
  if (is_probability && transform != ONNXI_POST_LOGISTIC) decision->pair_total = 1;
  if (transform != ONNXI_POST_LOGISTIC && transform != ONNXI_POST_PROBIT)
    decision->transform = NULL;
}

static int64_t *write_predicted_labels(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!predictor_classifies(step)) return NULL;
  return (int64_t *)onnxi_write(compiler, step->outputs[ONNXI_OUTPUT_LABELS], ONNXI_PLAIN_ORDER);
}

/* ---- Trees ---- */

/* The reader only fills the forest in a call that runs. */
static const onnxi_forest *read_step_forest(const onnxi_step *step, size_t targets) {
  onnxi_call_mode mode = step->call->mode;
  step->call->mode = ONNXI_CALL_RUNS;
  const onnxi_forest *forest = onnxi_prepared_forest(step->call, targets);
  step->call->mode = mode;
  return forest;
}

static onnxi_decision forest_decision(onnxi_compiler *compiler, const onnxi_step *step,
                                      const onnxi_forest *forest) {
  int transform = onnxi_trees_transform(step->call);
  onnxi_decision decision = plain_decision(compiler, step, transform);
  if (!predictor_classifies(step) || decision.width != 2 || !forest->has_one_target)
    return decision;
  int is_probability = !forest->has_negative_vote;
  decision.has_lone_score = 1;
  decision.lone_index = forest->votes[0].target;
  if (is_probability) decision.threshold = 0.5f;
  if (decision.lone_index == 0 && forest->base_count < 2)
    pair_decision_scores(&decision, is_probability, transform);
  return decision;
}

static int lower_tree_ensemble(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *scores = predictor_scores(step);
  size_t targets = (size_t)scores->shape.dims[1];
  if (targets > ONNXI_MORE_VOTES)
    return onnxi_cannot_compile(compiler, "it has more than %d targets", ONNXI_MORE_VOTES);
  const onnxi_forest *forest = read_step_forest(step, targets);
  if (!forest) return 1;
  onnxi_trees_params params;
  memset(&params, 0, sizeof params);
  params.rows = (size_t)scores->shape.dims[0];
  params.features = onnxi_feature_count(step->call);
  if (forest->last_feature >= (int64_t)params.features)
    return onnxi_cannot_compile(compiler, "a tree reads feature %lld of %zu",
                                (long long)forest->last_feature, params.features);
  if (forest->last_feature >= ONNXI_MAX_TREE_FEATURES)
    return onnxi_cannot_compile(compiler, "trees may only read the first %d features",
                                ONNXI_MAX_TREE_FEATURES);
  if (forest->member_count > ONNXI_MAX_TREE_MEMBERS)
    return onnxi_cannot_compile(compiler, "it has more than %d members", ONNXI_MAX_TREE_MEMBERS);

  const float *x = (const float *)onnxi_read(compiler, step->inputs[0], ONNXI_PLAIN_ORDER);
  params.aggregate = onnxi_trees_aggregate(step->call);
  params.decision = forest_decision(compiler, step, forest);
  onnxi_flash_forest(compiler, forest, &params);
  float *y = (float *)onnxi_write(compiler, scores, ONNXI_PLAIN_ORDER);
  int64_t *labels = write_predicted_labels(compiler, step);
  uint8_t *has_vote = (uint8_t *)onnxi_layer_workspace(compiler, targets);
  onnxi_emit_tree_ensemble(compiler, &params, x, y, labels, has_vote);
  return 1;
}

/* ---- Linear models and features ---- */

static const float *flash_attribute_floats(onnxi_compiler *compiler, const onnxi_step *step,
                                           const char *name) {
  onnx_floats list = onnxi_floats_of(step->call, name);
  if (!list.count) return NULL;
  return (const float *)onnxi_flash_copy(compiler, name, ONNX_FLOAT, list.data, list.count);
}

static int lower_linear_model(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *scores = predictor_scores(step);
  const float *x = (const float *)onnxi_read(compiler, step->inputs[0], ONNXI_PLAIN_ORDER);
  int transform = onnxi_post_transform(step->call);
  onnxi_linear_model_params params;
  params.rows = (size_t)scores->shape.dims[0];
  params.features = onnxi_feature_count(step->call);
  params.weights = flash_attribute_floats(compiler, step, "coefficients");
  params.intercepts = flash_attribute_floats(compiler, step, "intercepts");
  params.decision = plain_decision(compiler, step, transform);
  if (params.decision.width == 2 && onnxi_floats_of(step->call, "intercepts").count == 1) {
    params.decision.has_lone_score = 1;
    pair_decision_scores(&params.decision, 1, transform);
  }
  float *y = (float *)onnxi_write(compiler, scores, ONNXI_PLAIN_ORDER);
  int64_t *labels = write_predicted_labels(compiler, step);
  onnxi_emit_linear_model(compiler, &params, x, y, labels);
  return 1;
}

/* The list may be missing, hold one value for all features, or hold one for each. */
static const float *flash_per_feature(onnxi_compiler *compiler, const onnxi_step *step,
                                      const char *name, float fallback) {
  onnx_floats list = onnxi_floats_of(step->call, name);
  if (list.count > 1) return flash_attribute_floats(compiler, step, name);
  size_t features = onnxi_feature_count(step->call);
  float *values = (float *)onnxi_flash_array(compiler, name, ONNX_FLOAT, features);
  for (size_t i = 0; values && i < features; i++) values[i] = list.count ? list.data[0] : fallback;
  return values;
}

static int lower_feature_scaling(onnxi_compiler *compiler, const onnxi_step *step) {
  size_t features = onnxi_feature_count(step->call);
  size_t rows = onnxi_elements(&step->inputs[0]->shape) / features;
  const float *x = (const float *)onnxi_read(compiler, step->inputs[0], ONNXI_PLAIN_ORDER);
  float *y = (float *)onnxi_write(compiler, step->outputs[0], ONNXI_PLAIN_ORDER);
  onnxi_layer *layer;
  if (onnxi_step_is(step, "Scaler")) {
    const float *offsets = flash_per_feature(compiler, step, "offset", 0);
    const float *scales = flash_per_feature(compiler, step, "scale", 1);
    layer = onnxi_emit_scale_features(compiler, rows, features, offsets, scales, x, y);
  } else {
    int kind = onnxi_feature_norm_kind(step->call);
    layer = onnxi_emit_normalize_features(compiler, rows, features, kind, x, y);
  }
  onnxi_allow_in_place(compiler, layer, y, x);
  return 1;
}

static onnxi_lowering *predictor_lowering_of(const onnxi_step *step) {
  if (onnxi_step_is(step, "TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor"))
    return lower_tree_ensemble;
  if (onnxi_step_is(step, "LinearClassifier LinearRegressor")) return lower_linear_model;
  if (onnxi_step_is(step, "Scaler Normalizer")) return lower_feature_scaling;
  return NULL;
}

int onnxi_lower_trees(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_lowering *lower = predictor_lowering_of(step);
  if (!lower) return 0;
  if (step->inputs[0]->shape.type != ONNX_FLOAT)
    return onnxi_cannot_compile(compiler, "its input must hold float");
  return lower(compiler, step);
}
