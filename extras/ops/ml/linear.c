/* LinearClassifier and LinearRegressor. */
#include "scores.h"

enum { LINEAR_REGRESSES, LINEAR_CLASSIFIES };

static void linear_regressor_rule(onnx_call *call) {
  onnx_size rows;
  onnx_size features;
  if (!onnxi_samples(call, 0, &rows, &features)) return;
  onnx_size targets = onnx_get_int(NODE(call), "targets", 1);
  onnx_size intercepts = onnxi_floats_of(call, "intercepts").count;
  onnxi_match_features(call, "coefficients", targets);
  if (intercepts && intercepts != targets) onnx_refuse(call, "each target must have one intercept");
  onnxi_post_transform(call); /* This refuses an unknown transform. */
  const onnx_size dims[] = {rows, targets};
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

static void linear_classifier_rule(onnx_call *call) {
  if (!onnxi_shape_classifier(call, 0)) return;
  onnx_size classes = onnx_out(call, ONNXI_OUTPUT_SCORES)->dims[1];
  onnx_size functions = onnxi_floats_of(call, "intercepts").count;
  if (!functions) functions = classes;
  int two_share_one = functions == 1 && classes == 2;
  if (functions != classes && !two_share_one)
    onnx_refuse(call, "each class must have one intercept, or two classes share one");
  onnxi_match_features(call, "coefficients", functions);
}

static void linear_model_kernel(onnx_call *call) {
  int classifies = VARIANT(call) == LINEAR_CLASSIFIES;
  size_t score_output = classifies ? ONNXI_OUTPUT_SCORES : 0;
  size_t rows = (size_t)onnx_out(call, score_output)->dims[0];
  size_t width = (size_t)onnx_out(call, score_output)->dims[1];
  size_t features = onnxi_feature_count(call);
  onnx_floats weights = onnxi_floats_of(call, "coefficients");
  onnx_floats intercepts = onnxi_floats_of(call, "intercepts");
  size_t functions = intercepts.count ? intercepts.count : width;
  onnxi_column labels = onnxi_class_labels(call);
  int transform = onnxi_post_transform(call);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, score_output, ONNX_DOUBLE);
  if (!onnx_ready(call)) return;

  for (size_t row = 0; row < rows; row++) {
    double *scores = y + row * width;
    for (size_t i = 0; i < functions; i++) {
      double intercept = intercepts.count ? (double)intercepts.data[i] : 0;
      scores[i] = onnxi_weighted_sum(weights.data, i * features, x + row * features, features);
      scores[i] += intercept;
    }
    if (functions < width) {
      /* Two classes share one function, whose sign decides. */
      onnxi_put_label(call, labels, row, scores[0] > 0 ? 1 : 0);
      onnxi_pair_scores(scores, scores[0], 1, transform);
      continue;
    }
    if (classifies) onnxi_put_label(call, labels, row, onnxi_best_score(scores, width));
    onnxi_transform_scores(scores, width, transform);
  }
}

ML_OPERATOR(LinearClassifier, linear_classifier_rule, linear_model_kernel, 1, 0, LINEAR_CLASSIFIES)
ML_OPERATOR(LinearRegressor, linear_regressor_rule, linear_model_kernel, 1, 0, LINEAR_REGRESSES)
