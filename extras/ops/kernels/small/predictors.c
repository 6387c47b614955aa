/* Classical machine learning in float: scores and labels, linear models, and the scaling of
 * features. Sessions compute these in double, in extras/ops/ml. */
#include "predictors.h"

#include <math.h>

/* ---- Scores ---- */

static float greatest_float(const float *values, size_t count) {
  float greatest = -INFINITY;
  for (size_t i = 0; i < count; i++)
    if (values[i] > greatest) greatest = values[i];
  return greatest;
}

/* A score whose magnitude is at most `nearly_zero` becomes 0. */
static void softmax_float_scores(float *scores, size_t count, float nearly_zero) {
  if (count < 2) return;
  float greatest = greatest_float(scores, count);
  float sum = 0;
  for (size_t i = 0; i < count; i++) {
    scores[i] = fabsf(scores[i]) <= nearly_zero ? 0 : expf(scores[i] - greatest);
    sum += scores[i];
  }
  for (size_t i = 0; i < count; i++) scores[i] /= sum;
}

void onnxi_scores_softmax(float *scores, size_t count) { softmax_float_scores(scores, count, -1); }

void onnxi_scores_softmax_zero(float *scores, size_t count) {
  softmax_float_scores(scores, count, 1e-7f);
}

void onnxi_scores_logistic(float *scores, size_t count) {
  if (count < 2) return;
  for (size_t i = 0; i < count; i++) scores[i] = 1 / (1 + expf(-scores[i]));
}

/* This uses Winitzki's approximation of the inverse error function, as onnxruntime does. */
void onnxi_scores_probit(float *scores, size_t count) {
  const float winitzki = 0.147f;
  const float pi = 3.14159265f;
  for (size_t i = 0; i < count; i++) {
    float logarithm = logf(4 * scores[i] * (1 - scores[i]));
    float middle = 2 / (pi * winitzki) + logarithm / 2;
    float magnitude = sqrtf(2 * (sqrtf(middle * middle - logarithm / winitzki) - middle));
    scores[i] = scores[i] < 0.5f ? -magnitude : magnitude;
  }
}

void onnxi_decide(const onnxi_decision *decision, float *scores, size_t best, int64_t *labels,
                  size_t row) {
  if (decision->has_lone_score) {
    float score = scores[decision->lone_index];
    best = score > decision->threshold ? 1 : 0;
    scores[1 - decision->lone_index] = 0;
    if (decision->is_paired) {
      scores[0] = decision->pair_total - score;
      scores[1] = score;
    }
  }
  if (decision->transform) decision->transform(scores, decision->width);
  if (labels) labels[row] = decision->labels[best];
}

/* ---- Linear models ---- */

void onnxi_linear_model(const onnxi_linear_model_params *params, const float *x, float *scores,
                        int64_t *labels) {
  size_t functions = params->decision.has_lone_score ? 1 : params->decision.width;
  for (size_t row = 0; row < params->rows; row++) {
    size_t best = 0;
    for (size_t function = 0; function < functions; function++) {
      const float *weights = params->weights + function * params->features;
      float sum = 0;
      for (size_t i = 0; i < params->features; i++) sum += weights[i] * x[i];
      if (params->intercepts) sum += params->intercepts[function];
      scores[function] = sum;
      if (sum > scores[best]) best = function;
    }
    onnxi_decide(&params->decision, scores, best, labels, row);
    x += params->features;
    scores += params->decision.width;
  }
}

/* ---- Features ---- */

void onnxi_scale_features(size_t rows, size_t features, const float *offsets, const float *scales,
                          const float *x, float *y) {
  for (size_t start = 0; start < rows * features; start += features)
    for (size_t i = 0; i < features; i++) y[start + i] = (x[start + i] - offsets[i]) * scales[i];
}

static float norm_of_features(int kind, const float *x, size_t count) {
  if (kind == ONNXI_FEATURE_NORM_MAX) return greatest_float(x, count);
  float sum = 0;
  if (kind == ONNXI_FEATURE_NORM_L1) {
    for (size_t i = 0; i < count; i++) sum += fabsf(x[i]);
    return sum;
  }
  for (size_t i = 0; i < count; i++) sum += x[i] * x[i];
  return sqrtf(sum);
}

void onnxi_normalize_features(size_t rows, size_t features, int kind, const float *x, float *y) {
  for (size_t start = 0; start < rows * features; start += features) {
    float norm = norm_of_features(kind, x + start, features);
    if (norm == 0) norm = 1;
    for (size_t i = start; i < start + features; i++) y[i] = x[i] / norm;
  }
}
