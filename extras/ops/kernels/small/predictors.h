/* Classical machine learning in float: scores and labels, linear models, and the scaling of
 * features. Not public. */
#ifndef ONNXC_KERNELS_SMALL_PREDICTORS_H
#define ONNXC_KERNELS_SMALL_PREDICTORS_H

#include "../kernel.h"

/* The values of post_transform. */
enum {
  ONNXI_POST_NONE,
  ONNXI_POST_SOFTMAX,
  ONNXI_POST_LOGISTIC,
  ONNXI_POST_SOFTMAX_ZERO,
  ONNXI_POST_PROBIT
};

/* The values of Normalizer's norm. */
enum { ONNXI_FEATURE_NORM_MAX, ONNXI_FEATURE_NORM_L1, ONNXI_FEATURE_NORM_L2 };

/* A post transform. Each but probit leaves a single score as it is. */
typedef void (*onnxi_score_transform)(float *scores, size_t count);

ONNX_LINKAGE void onnxi_scores_softmax(float *scores, size_t count);
ONNX_LINKAGE void onnxi_scores_softmax_zero(float *scores, size_t count);
ONNX_LINKAGE void onnxi_scores_logistic(float *scores, size_t count);
ONNX_LINKAGE void onnxi_scores_probit(float *scores, size_t count);

/* How a sample's scores become its outputs. */
typedef struct {
  size_t width;                    /* the number of scores */
  const int64_t *labels;           /* It is null for a regressor. */
  onnxi_score_transform transform; /* It may be null. */
  /* With this, there are two classes and one score, which is at `lone_index`. */
  int has_lone_score;
  size_t lone_index;
  float threshold; /* The second class wins if that score is greater. */
  int is_paired;   /* Whether the scores become `pair_total` less the score, and the score. */
  float pair_total;
} onnxi_decision;

/* Finishes one sample. `best` is the class that wins, unless there is a lone score. */
ONNX_LINKAGE void onnxi_decide(const onnxi_decision *decision, float *scores, size_t best,
                               int64_t *labels, size_t row);

typedef struct {
  size_t rows;
  size_t features;
  const float *weights;
  const float *intercepts; /* It may be null. */
  onnxi_decision decision;
} onnxi_linear_model_params;

ONNX_LINKAGE void onnxi_linear_model(const onnxi_linear_model_params *params, const float *x,
                                     float *scores, int64_t *labels);

/* In both of these `y` may equal `x`. */
ONNX_LINKAGE void onnxi_scale_features(size_t rows, size_t features, const float *offsets,
                                       const float *scales, const float *x, float *y);
ONNX_LINKAGE void onnxi_normalize_features(size_t rows, size_t features, int kind, const float *x,
                                           float *y);

#endif
