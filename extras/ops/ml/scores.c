/* The shapes of a predictor's samples and results, and how its scores become its outputs.
 * The specification leaves two-class models and single scores open, so they follow onnxruntime. */
#include "scores.h"

#include <math.h>

/* ---- Shapes ---- */

int onnxi_samples(onnx_call *call, size_t index, onnx_size *rows, onnx_size *features) {
  const onnx_array *x = onnx_in(call, index);
  *rows = ONNX_UNKNOWN;
  *features = ONNX_UNKNOWN;
  if (x->type == ONNX_STRING) onnx_refuse(call, "input %zu must hold numbers", index);
  if (onnxi_has_rank(call, index, 1, 2)) {
    *rows = x->rank == 1 ? 1 : x->dims[0];
    *features = x->dims[x->rank - 1];
  }
  onnxi_needs_outputs(call, 1);
  return !onnx_failed(onnxi_call_context(call));
}

onnxi_column onnxi_class_labels(onnx_call *call) { return onnxi_find_column(call, "classlabels_"); }

int onnxi_shape_classifier(onnx_call *call, onnx_size width) {
  onnxi_column labels = onnxi_class_labels(call);
  if (!labels.data || labels.type == ONNX_FLOAT)
    return onnx_refuse(call, "class labels are required, as integers or strings");
  onnx_size rows;
  onnx_size features;
  if (!onnxi_samples(call, 0, &rows, &features)) return 0;
  if (!width) width = (onnx_size)labels.count;
  const onnx_size dims[] = {rows, width};
  onnx_shape_out(call, ONNXI_OUTPUT_LABELS, labels.type, dims, 1);
  onnx_shape_out(call, ONNXI_OUTPUT_SCORES, ONNX_FLOAT, dims, 2);
  onnxi_post_transform(call); /* This refuses an unknown transform. */
  return onnxi_needs_outputs(call, 2);
}

void onnxi_match_features(onnx_call *call, const char *name, onnx_size rows) {
  onnx_size count = onnxi_floats_of(call, name).count;
  if (rows < 1 || count % rows) {
    onnx_refuse(call, "%s do not make %lld rows", name, (long long)rows);
    return;
  }
  onnx_size samples;
  onnx_size features;
  if (!onnxi_samples(call, 0, &samples, &features)) return;
  onnxi_size_match(call, features, count / rows, "the input's and the model's features");
}

size_t onnxi_feature_count(const onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  return x->rank > 0 ? (size_t)x->dims[x->rank - 1] : 1;
}

/* ---- Scores ---- */

double onnxi_weighted_sum(const float *weights, size_t first, const double *x, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += (double)weights[first + i] * x[i];
  return sum;
}

int onnxi_post_transform(onnx_call *call) {
  return onnxi_choice(call, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

double onnxi_logistic(double x) { return 1 / (1 + exp(-x)); }

/* This uses Winitzki's approximation of the inverse error function, as onnxruntime does. */
static double probit_score(double probability) {
  const double winitzki = 0.147;
  const double pi = 3.14159265358979323846;
  double logarithm = log(4 * probability * (1 - probability));
  double middle = 2 / (pi * winitzki) + logarithm / 2;
  double magnitude = sqrt(2 * (sqrt(middle * middle - logarithm / winitzki) - middle));
  return probability < 0.5 ? -magnitude : magnitude;
}

static void softmax_scores(double *scores, size_t count, int keeps_zeros) {
  const double nearly_zero = 1e-7;
  double maximum = -HUGE_VAL;
  for (size_t i = 0; i < count; i++)
    if (scores[i] > maximum) maximum = scores[i];

  double sum = 0;
  for (size_t i = 0; i < count; i++) {
    if (keeps_zeros && fabs(scores[i]) <= nearly_zero)
      scores[i] = 0;
    else
      scores[i] = exp(scores[i] - maximum);
    sum += scores[i];
  }
  for (size_t i = 0; i < count; i++) scores[i] /= sum;
}

void onnxi_transform_scores(double *scores, size_t count, int transform) {
  if (transform == ONNXI_POST_PROBIT) {
    for (size_t i = 0; i < count; i++) scores[i] = probit_score(scores[i]);
    return;
  }
  /* The other transforms leave a single score as it is. */
  if (transform == ONNXI_POST_NONE || count < 2) return;
  if (transform == ONNXI_POST_LOGISTIC) {
    for (size_t i = 0; i < count; i++) scores[i] = onnxi_logistic(scores[i]);
    return;
  }
  softmax_scores(scores, count, transform == ONNXI_POST_SOFTMAX_ZERO);
}

void onnxi_pair_scores(double *scores, double score, int is_probability, int transform) {
  if (is_probability && transform != ONNXI_POST_LOGISTIC)
    scores[0] = 1 - score;
  else
    scores[0] = -score;
  scores[1] = score;
  if (transform == ONNXI_POST_LOGISTIC || transform == ONNXI_POST_PROBIT)
    onnxi_transform_scores(scores, 2, transform);
}

size_t onnxi_best_score(const double *scores, size_t count) {
  size_t best = 0;
  for (size_t i = 1; i < count; i++)
    if (scores[i] > scores[best]) best = i;
  return best;
}

void onnxi_put_label(onnx_call *call, onnxi_column labels, size_t row, size_t chosen) {
  size_t size = onnxi_element_size(call, labels.type);
  char *output = (char *)onnx_out(call, ONNXI_OUTPUT_LABELS)->data;
  memcpy(output + row * size, (const char *)labels.data + chosen * size, size);
}
