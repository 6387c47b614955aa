/* What the predictors share: the shapes of their samples and results, and how scores become
 * outputs. Not public. */
#ifndef ONNXC_OPS_SCORES_H
#define ONNXC_OPS_SCORES_H

#include "../kernels/small/predictors.h"
#include "lookup.h"

/* The outputs of a classifier. */
enum { ONNXI_OUTPUT_LABELS, ONNXI_OUTPUT_SCORES };

/* ---- For rules. Those that return int give 0 when the rule should return ---- */

/* Gives the rows and the features of an input [N, F] or [F], as far as they are known. */
ONNX_LINKAGE int onnxi_samples(onnx_call *call, size_t index, onnx_size *rows, onnx_size *features);
/* Shapes the labels [N] and the scores [N, width]. A width of 0 means a score for each class. */
ONNX_LINKAGE int onnxi_shape_classifier(onnx_call *call, onnx_size width);
/* Refuses a list of floats that is not a matrix with `rows` rows and a column for each feature. */
ONNX_LINKAGE void onnxi_match_features(onnx_call *call, const char *name, onnx_size rows);

/* ---- For kernels ---- */

/* Gives the size of the first input's last axis, or 1 for a scalar. */
ONNX_LINKAGE size_t onnxi_feature_count(const onnx_call *call);
/* Gives the sum of weights[first + i] * x[i], for each i below `count`. */
ONNX_LINKAGE double onnxi_weighted_sum(const float *weights, size_t first, const double *x,
                                       size_t count);
ONNX_LINKAGE double onnxi_logistic(double x);
ONNX_LINKAGE int onnxi_feature_norm_kind(onnx_call *call);
ONNX_LINKAGE int onnxi_post_transform(onnx_call *call);
ONNX_LINKAGE void onnxi_transform_scores(double *scores, size_t count, int transform);
/* Makes two classes' scores from the second's alone, which is a probability or else a margin. */
ONNX_LINKAGE void onnxi_pair_scores(double *scores, double score, int is_probability,
                                    int transform);
/* Gives the index of the first of the greatest scores. */
ONNX_LINKAGE size_t onnxi_best_score(const double *scores, size_t count);
ONNX_LINKAGE onnxi_column onnxi_class_labels(onnx_call *call);
ONNX_LINKAGE void onnxi_put_label(onnx_call *call, onnxi_column labels, size_t row, size_t chosen);

#endif
