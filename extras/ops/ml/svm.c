/* Support vector machines: SVMClassifier and SVMRegressor. */
#include "scores.h"

#include <math.h>

enum { SVM_LINEAR, SVM_POLYNOMIAL, SVM_RADIAL, SVM_SIGMOID };
enum { SVM_PARAMETER_GAMMA, SVM_PARAMETER_COEF0, SVM_PARAMETER_DEGREE, SVM_PARAMETER_COUNT };

typedef struct {
  int kernel_type;
  double gamma;
  double coef0;
  double degree;
  onnx_floats vectors;
  onnx_floats coefficients;
  onnx_floats rho;
  onnx_floats prob_a;
  onnx_floats prob_b;
  onnx_ints vectors_per_class;
  size_t vector_count; /* Only a classifier has it, and a linear one has 0. */
} svm_model;

static svm_model read_svm(onnx_call *call) {
  svm_model svm;
  memset(&svm, 0, sizeof svm);
  svm.kernel_type = onnxi_choice(call, "kernel_type", "LINEAR POLY RBF SIGMOID");
  onnx_floats parameters = onnxi_floats_of(call, "kernel_params");
  if (parameters.count >= SVM_PARAMETER_COUNT) {
    svm.gamma = (double)parameters.data[SVM_PARAMETER_GAMMA];
    svm.coef0 = (double)parameters.data[SVM_PARAMETER_COEF0];
    svm.degree = (double)parameters.data[SVM_PARAMETER_DEGREE];
  } else if (parameters.count) {
    onnx_refuse(call, "kernel_params must be gamma, coef0 and degree");
  }
  svm.vectors = onnxi_floats_of(call, "support_vectors");
  svm.coefficients = onnxi_floats_of(call, "coefficients");
  svm.rho = onnxi_floats_of(call, "rho");
  svm.prob_a = onnxi_floats_of(call, "prob_a");
  svm.prob_b = onnxi_floats_of(call, "prob_b");
  svm.vectors_per_class = onnxi_ints_of(call, "vectors_per_class");
  for (size_t i = 0; i < svm.vectors_per_class.count; i++) {
    int64_t count = svm.vectors_per_class.data[i];
    if (count < 0 || (uint64_t)count > svm.coefficients.count - svm.vector_count)
      onnx_refuse(call, "vectors_per_class does not fit the coefficients");
    else
      svm.vector_count += (size_t)count;
  }
  if (!svm.rho.count) onnx_refuse(call, "attribute 'rho' is required");
  return svm;
}

/* Applies the machine's kernel function to a support vector and a sample. */
static double svm_similarity(const svm_model *svm, size_t vector, const double *x,
                             size_t features) {
  size_t first = vector * features;
  if (svm->kernel_type == SVM_RADIAL) {
    double squared_distance = 0;
    for (size_t i = 0; i < features; i++) {
      double difference = x[i] - (double)svm->vectors.data[first + i];
      squared_distance += difference * difference;
    }
    return exp(-svm->gamma * squared_distance);
  }
  double product = onnxi_weighted_sum(svm->vectors.data, first, x, features);
  if (svm->kernel_type == SVM_LINEAR) return product;
  double scaled = svm->gamma * product + svm->coef0;
  if (svm->kernel_type == SVM_SIGMOID) return tanh(scaled);
  return pow(scaled, svm->degree);
}

/* ---- SVMRegressor ---- */

static void svm_regressor_rule(onnx_call *call) {
  onnx_size rows;
  onnx_size features;
  if (!onnxi_samples(call, 0, &rows, &features)) return;
  onnx_size supports = onnx_get_int(NODE(call), "n_supports", 0);
  if (supports > (onnx_size)read_svm(call).coefficients.count)
    onnx_refuse(call, "each support vector must have a coefficient");
  if (supports)
    onnxi_match_features(call, "support_vectors", supports);
  else
    onnxi_match_features(call, "coefficients", 1);
  const onnx_size dims[] = {rows, 1};
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

static void svm_regressor_kernel(onnx_call *call) {
  svm_model svm = read_svm(call);
  size_t features = onnxi_feature_count(call);
  size_t supports = (size_t)onnx_get_int(NODE(call), "n_supports", 0);
  int one_class = onnx_get_int(NODE(call), "one_class", 0) != 0;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  onnx_array *y = onnx_out(call, 0);
  if (!onnx_ready(call)) return;

  for (size_t row = 0; row < (size_t)y->dims[0]; row++) {
    const double *sample = x + row * features;
    double score = (double)svm.rho.data[0];
    if (!supports) score += onnxi_weighted_sum(svm.coefficients.data, 0, sample, features);
    for (size_t i = 0; i < supports; i++)
      score += (double)svm.coefficients.data[i] * svm_similarity(&svm, i, sample, features);
    if (one_class) score = score > 0 ? 1 : -1;
    ((float *)y->data)[row] = (float)score;
  }
}

/* ---- SVMClassifier ---- */

static void svm_classifier_rule(onnx_call *call) {
  svm_model svm = read_svm(call);
  onnx_size classes = (onnx_size)onnxi_class_labels(call).count;
  onnx_size vectors = (onnx_size)svm.vector_count;
  onnx_size pairs = onnxi_size_mul(call, classes, classes - 1) / 2;
  int scores_are_margins = vectors && !svm.prob_a.count && classes > 2;
  if (!onnxi_shape_classifier(call, scores_are_margins ? pairs : 0)) return;
  if (!vectors) {
    onnxi_match_features(call, "coefficients", classes);
    return;
  }
  onnxi_match_features(call, "support_vectors", vectors);
  int lacks_calibration =
      svm.prob_a.count && (svm.prob_a.count < pairs || svm.prob_b.count < pairs);
  if (classes < 2 || svm.vectors_per_class.count != classes)
    onnx_refuse(call, "vectors_per_class must have an item for each of two or more classes");
  else if (svm.coefficients.count / vectors < classes - 1)
    onnx_refuse(call, "each support vector must have a coefficient for each other class");
  else if (svm.rho.count < pairs || lacks_calibration)
    onnx_refuse(call, "rho, prob_a and prob_b must have an item for each pair of classes");
}

/* Gives a margin for each pair of classes, and a vote to the winner of each pair. */
static void svm_one_against_one(const svm_model *svm, const double *similarities, double *margins,
                                double *votes) {
  size_t classes = svm->vectors_per_class.count;
  const float *weights = svm->coefficients.data;
  for (size_t i = 0; i < classes; i++) votes[i] = 0;

  size_t pair = 0;
  size_t own_first = 0;
  for (size_t own = 0; own < classes; own++) {
    size_t own_count = (size_t)svm->vectors_per_class.data[own];
    size_t other_first = own_first + own_count;
    for (size_t other = own + 1; other < classes; other++) {
      size_t other_count = (size_t)svm->vectors_per_class.data[other];
      double own_sum = onnxi_weighted_sum(weights, (other - 1) * svm->vector_count + own_first,
                                          similarities + own_first, own_count);
      double other_sum = onnxi_weighted_sum(weights, own * svm->vector_count + other_first,
                                            similarities + other_first, other_count);
      margins[pair] = own_sum + other_sum + (double)svm->rho.data[pair];
      size_t winner = margins[pair] > 0 ? own : other;
      votes[winner]++;
      pair++;
      other_first += other_count;
    }
    own_first += own_count;
  }
}

/* Fills the matrix Q of svm_probabilities, from the probability that one class beats another. */
static void svm_coupling_matrix(const svm_model *svm, const double *margins, double *q) {
  const double least_probability = 1e-7;
  size_t classes = svm->vectors_per_class.count;
  for (size_t i = 0; i < classes; i++) q[i * classes + i] = 0;

  size_t pair = 0;
  for (size_t i = 0; i < classes; i++) {
    for (size_t j = i + 1; j < classes; j++) {
      double slope = (double)svm->prob_a.data[pair];
      double offset = (double)svm->prob_b.data[pair];
      double wins = onnxi_logistic(-margins[pair] * slope - offset);
      wins = fmin(fmax(wins, least_probability), 1 - least_probability);
      q[i * classes + i] += (1 - wins) * (1 - wins);
      q[j * classes + j] += wins * wins;
      q[i * classes + j] = wins * (wins - 1);
      q[j * classes + i] = wins * (wins - 1);
      pair++;
    }
  }
}

/* This is the second method of Wu, Lin and Weng (2004). It finds the distribution p with the least
 * p'Qp by coordinate descent, and stops where libsvm does, so that the results agree.
 * The workspace holds Q and then the vector Qp. */
static void svm_probabilities(const svm_model *svm, const double *margins, double *workspace,
                              double *p) {
  enum { MAX_SWEEPS = 100 };
  size_t classes = svm->vectors_per_class.count;
  const double tolerance = 0.005 / (double)classes;
  double *q = workspace;
  double *qp = workspace + classes * classes;
  svm_coupling_matrix(svm, margins, q);
  for (size_t i = 0; i < classes; i++) p[i] = 1 / (double)classes;

  for (int sweep = 0; sweep < MAX_SWEEPS; sweep++) {
    double pqp = 0;
    for (size_t i = 0; i < classes; i++) {
      qp[i] = 0;
      for (size_t j = 0; j < classes; j++) qp[i] += q[i * classes + j] * p[j];
      pqp += p[i] * qp[i];
    }
    double error = 0;
    for (size_t i = 0; i < classes; i++) error = fmax(error, fabs(qp[i] - pqp));
    if (error < tolerance) return;

    for (size_t i = 0; i < classes; i++) {
      double step = (pqp - qp[i]) / q[i * classes + i];
      double shrink = 1 / (1 + step);
      p[i] += step;
      pqp = 0;
      for (size_t j = 0; j < classes; j++) {
        p[j] *= shrink;
        qp[j] = shrink * (qp[j] + step * q[i * classes + j]);
        pqp += p[j] * qp[j];
      }
    }
  }
}

typedef struct {
  svm_model svm;
  size_t features;
  size_t classes;
  size_t width; /* The number of scores for a sample. */
  int transform;
  int is_calibrated; /* Whether its scores are probabilities. */
  double *similarities;
  double *votes;
  double *margins;
  double *coupling;
} svm_classifier;

/* Fills the scores of one sample, and returns its class. */
static size_t svm_classify(const svm_classifier *job, const double *x, double *scores) {
  const svm_model *svm = &job->svm;
  if (!svm->vector_count) {
    for (size_t i = 0; i < job->classes; i++) {
      scores[i] = onnxi_weighted_sum(svm->coefficients.data, i * job->features, x, job->features);
      scores[i] += (double)svm->rho.data[0];
    }
    size_t best = onnxi_best_score(scores, job->classes);
    onnxi_transform_scores(scores, job->width, job->transform);
    return best;
  }

  for (size_t i = 0; i < svm->vector_count; i++)
    job->similarities[i] = svm_similarity(svm, i, x, job->features);
  double *margins = job->is_calibrated ? job->margins : scores;
  svm_one_against_one(svm, job->similarities, margins, job->votes);
  if (job->is_calibrated) svm_probabilities(svm, margins, job->coupling, scores);
  if (!job->is_calibrated && job->classes == 2)
    onnxi_pair_scores(scores, scores[0], job->transform != ONNXI_POST_NONE, job->transform);
  else
    onnxi_transform_scores(scores, job->width, job->transform);
  return onnxi_best_score(job->votes, job->classes);
}

static void svm_classifier_kernel(onnx_call *call) {
  onnxi_column labels = onnxi_class_labels(call);
  const onnx_size *dims = onnx_out(call, ONNXI_OUTPUT_SCORES)->dims;
  svm_classifier job;
  job.svm = read_svm(call);
  job.features = onnxi_feature_count(call);
  job.classes = labels.count;
  job.width = (size_t)dims[1];
  job.transform = onnxi_post_transform(call);
  job.is_calibrated = job.svm.vector_count && job.svm.prob_a.count;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, ONNXI_OUTPUT_SCORES, ONNX_DOUBLE);
  size_t coupling_rows = job.is_calibrated ? job.classes + 1 : 0;
  job.similarities = (double *)onnx_workspace(call, job.svm.vector_count, sizeof(double));
  job.votes = (double *)onnx_workspace(call, job.classes, sizeof(double));
  job.margins = (double *)onnx_workspace(call, job.svm.rho.count, sizeof(double));
  job.coupling = (double *)onnx_workspace(call, coupling_rows, job.classes * sizeof(double));
  if (!onnx_ready(call)) return;

  for (size_t row = 0; row < (size_t)dims[0]; row++) {
    size_t chosen = svm_classify(&job, x + row * job.features, y + row * job.width);
    onnxi_put_label(call, labels, row, chosen);
  }
}

ML_OPERATOR(SVMClassifier, svm_classifier_rule, svm_classifier_kernel, 1, 0, 0)
ML_OPERATOR(SVMRegressor, svm_regressor_rule, svm_regressor_kernel, 1, 0, 0)
