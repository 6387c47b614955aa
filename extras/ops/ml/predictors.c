/* Linear models and support vector machines, and how any predictor's scores become its outputs.
 * The specification leaves two-class models and single scores open: they follow onnxruntime. */
#include "ml.h"

#include <math.h>

/* ---- Shapes ---- */

int onnxi_needs_outputs(onnx_call *call, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!HAS_OUT(call, i)) return onnx_refuse(call, "output %zu is required", i);
  return 1;
}

int onnxi_samples(onnx_call *call, size_t index, onnx_size *rows, onnx_size *features) {
  const onnx_array *x = onnx_in(call, index);
  *rows = *features = ONNX_UNKNOWN;
  if (x->type == ONNX_STRING) onnx_refuse(call, "input %zu must hold numbers", index);
  if (onnxi_has_rank(call, index, 1, 2)) {
    *rows = x->rank == 1 ? 1 : x->dims[0];
    *features = x->dims[x->rank - 1];
  }
  return onnxi_needs_outputs(call, 1) && !onnx_failed(onnxi_call_context(call));
}

onnxi_column onnxi_class_labels(onnx_call *call) { return onnxi_find_column(call, "classlabels_"); }

int onnxi_shape_classifier(onnx_call *call, onnx_size width) {
  onnxi_column labels = onnxi_class_labels(call);
  onnx_size dims[2], features;
  if (!labels.data || labels.type == ONNX_FLOAT)
    return onnx_refuse(call, "class labels are required, as integers or strings");
  if (!onnxi_samples(call, 0, dims, &features)) return 0;
  dims[1] = width ? width : (onnx_size)labels.count;
  onnx_shape_out(call, 0, labels.type, dims, 1);
  onnx_shape_out(call, 1, ONNX_FLOAT, dims, 2);
  onnxi_post_transform(call);
  return onnxi_needs_outputs(call, 2);
}

/* Refuses a list that is not a matrix with `rows` rows and a column for each feature. */
static void match_features(onnx_call *call, const char *name, onnx_size rows) {
  onnx_size samples, features, count = onnxi_floats_of(call, name).count;
  if (rows < 1 || count % rows)
    onnx_refuse(call, "%s do not make %lld rows", name, (long long)rows);
  else if (onnxi_samples(call, 0, &samples, &features))
    onnxi_size_match(call, features, count / rows, "the input's and the model's features");
}

/* ---- Scores ---- */

int onnxi_post_transform(onnx_call *call) {
  return onnxi_choice(call, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

static double logistic_score(double x) { return 1 / (1 + exp(-x)); }

/* Through Winitzki's approximation of the inverse error function, as in onnxruntime. */
static double probit_score(double p) {
  const double a = 0.147, pi = 3.14159265358979323846;
  double logarithm = log(4 * p * (1 - p)), middle = 2 / (pi * a) + logarithm / 2;
  double size = sqrt(2 * (sqrt(middle * middle - logarithm / a) - middle));
  return p < 0.5 ? -size : size;
}

void onnxi_transform_scores(double *scores, size_t count, int transform) {
  double top = -HUGE_VAL, sum = 0;
  if (transform == POST_PROBIT)
    for (size_t i = 0; i < count; i++) scores[i] = probit_score(scores[i]);
  if (count < 2 || transform == POST_PROBIT || transform == POST_NONE) return;
  if (transform == POST_LOGISTIC) {
    for (size_t i = 0; i < count; i++) scores[i] = logistic_score(scores[i]);
    return;
  }
  for (size_t i = 0; i < count; i++) top = scores[i] > top ? scores[i] : top;
  for (size_t i = 0; i < count; i++) {
    int stays_zero = transform == POST_SOFTMAX_ZERO && fabs(scores[i]) <= 1e-7;
    sum += scores[i] = stays_zero ? 0 : exp(scores[i] - top);
  }
  for (size_t i = 0; i < count; i++) scores[i] /= sum;
}

void onnxi_pair_scores(double *scores, double score, int is_probability, int transform) {
  scores[0] = is_probability && transform != POST_LOGISTIC ? 1 - score : -score;
  scores[1] = score;
  if (transform == POST_LOGISTIC || transform == POST_PROBIT)
    onnxi_transform_scores(scores, 2, transform);
}

void onnxi_put_label(onnx_call *call, onnxi_column labels, size_t row, size_t chosen) {
  size_t size = onnxi_element_size(call, labels.type);
  memcpy((char *)onnx_out(call, 0)->data + row * size, (const char *)labels.data + chosen * size,
         size);
}

static size_t best_score(const double *scores, size_t count) {
  size_t best = 0;
  for (size_t i = 1; i < count; i++)
    if (scores[i] > scores[best]) best = i;
  return best;
}

/* ---- Linear models ---- */

static double weighted_sum(const float *weights, size_t first, const double *x, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += (double)weights[first + i] * x[i];
  return sum;
}

static size_t feature_count(const onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  return (size_t)x->dims[x->rank - 1];
}

static void linear_regressor_rule(onnx_call *call) {
  onnx_size dims[2], features, intercepts = onnxi_floats_of(call, "intercepts").count;
  if (!onnxi_samples(call, 0, dims, &features)) return;
  dims[1] = onnx_get_int(NODE(call), "targets", 1);
  match_features(call, "coefficients", dims[1]);
  if (intercepts && intercepts != dims[1]) onnx_refuse(call, "each target must have one intercept");
  onnxi_post_transform(call);
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

static void linear_classifier_rule(onnx_call *call) {
  if (!onnxi_shape_classifier(call, 0)) return;
  onnx_size classes = onnx_out(call, 1)->dims[1], rows = onnxi_floats_of(call, "intercepts").count;
  if (rows && rows != classes && (rows != 1 || classes != 2))
    onnx_refuse(call, "each class must have one intercept, or two classes share one");
  match_features(call, "coefficients", rows ? rows : classes);
}

/* The variant is the output that takes the scores: 1 for the classifier. */
static void linear_model_kernel(onnx_call *call) {
  size_t classifies = (size_t)VARIANT(call), features = feature_count(call);
  const onnx_size *dims = onnx_out(call, classifies)->dims;
  onnx_floats weights = onnxi_floats_of(call, "coefficients"),
              bias = onnxi_floats_of(call, "intercepts");
  onnxi_column labels = onnxi_class_labels(call);
  size_t width = (size_t)dims[1], count = bias.count ? bias.count : width;
  int transform = onnxi_post_transform(call);
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, classifies, ONNX_DOUBLE);
  if (!onnx_ready(call)) return;
  for (size_t row = 0; row < (size_t)dims[0]; row++, x += features, y += width) {
    for (size_t i = 0; i < count; i++)
      y[i] = weighted_sum(weights.data, i * features, x, features) +
             (double)(bias.count ? bias.data[i] : 0);
    if (classifies)
      onnxi_put_label(call, labels, row, count < width ? (size_t)(y[0] > 0) : best_score(y, count));
    if (count < width)
      onnxi_pair_scores(y, y[0], 1, transform);
    else
      onnxi_transform_scores(y, count, transform);
  }
}

/* ---- Support vector machines ---- */

enum { SVM_LINEAR, SVM_POLYNOMIAL, SVM_RADIAL, SVM_SIGMOID };
typedef struct {
  int kernel;
  double gamma, offset, degree;
  onnx_floats vectors, coefficients, rho, prob_a, prob_b;
  onnx_ints per_class;
  size_t vector_count; /* of a classifier; 0 if it is linear */
} svm_model;

static svm_model read_svm(onnx_call *call) {
  onnx_floats parameters = onnxi_floats_of(call, "kernel_params");
  svm_model svm;
  memset(&svm, 0, sizeof svm);
  svm.kernel = onnxi_choice(call, "kernel_type", "LINEAR POLY RBF SIGMOID");
  if (parameters.count >= 3) {
    svm.gamma = (double)parameters.data[0];
    svm.offset = (double)parameters.data[1];
    svm.degree = (double)parameters.data[2];
  } else if (parameters.count)
    onnx_refuse(call, "kernel_params must be gamma, coef0 and degree");
  svm.vectors = onnxi_floats_of(call, "support_vectors");
  svm.coefficients = onnxi_floats_of(call, "coefficients");
  svm.rho = onnxi_floats_of(call, "rho");
  svm.prob_a = onnxi_floats_of(call, "prob_a");
  svm.prob_b = onnxi_floats_of(call, "prob_b");
  svm.per_class = onnxi_ints_of(call, "vectors_per_class");
  for (size_t i = 0; i < svm.per_class.count; i++)
    if ((uint64_t)svm.per_class.data[i] > svm.coefficients.count - svm.vector_count)
      onnx_refuse(call, "vectors_per_class does not fit the coefficients");
    else
      svm.vector_count += (size_t)svm.per_class.data[i];
  if (!svm.rho.count) onnx_refuse(call, "attribute 'rho' is required");
  return svm;
}

static double svm_similarity(const svm_model *svm, size_t vector, const double *x, size_t count) {
  double sum = 0;
  if (svm->kernel == SVM_RADIAL) {
    for (size_t i = 0; i < count; i++) {
      double difference = x[i] - (double)svm->vectors.data[vector * count + i];
      sum += difference * difference;
    }
    return exp(-svm->gamma * sum);
  }
  sum = weighted_sum(svm->vectors.data, vector * count, x, count);
  if (svm->kernel == SVM_LINEAR) return sum;
  sum = svm->gamma * sum + svm->offset;
  return svm->kernel == SVM_SIGMOID ? tanh(sum) : pow(sum, svm->degree);
}

static void svm_regressor_rule(onnx_call *call) {
  onnx_size dims[2] = {0, 1}, features, supports = onnx_get_int(NODE(call), "n_supports", 0);
  if (!onnxi_samples(call, 0, dims, &features)) return;
  if (supports > (onnx_size)read_svm(call).coefficients.count)
    onnx_refuse(call, "each support vector must have a coefficient");
  match_features(call, supports ? "support_vectors" : "coefficients", supports ? supports : 1);
  onnx_shape_out(call, 0, ONNX_FLOAT, dims, 2);
}

static void svm_regressor_kernel(onnx_call *call) {
  svm_model svm = read_svm(call);
  size_t features = feature_count(call),
         supports = (size_t)onnx_get_int(NODE(call), "n_supports", 0);
  int one_class = onnx_get_int(NODE(call), "one_class", 0) != 0;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  onnx_array *y = onnx_out(call, 0);
  if (!onnx_ready(call)) return;
  for (size_t row = 0; row < (size_t)y->dims[0]; row++, x += features) {
    double sum = (double)svm.rho.data[0];
    if (!supports) sum += weighted_sum(svm.coefficients.data, 0, x, features);
    for (size_t i = 0; i < supports; i++)
      sum += (double)svm.coefficients.data[i] * svm_similarity(&svm, i, x, features);
    ((float *)y->data)[row] = (float)(!one_class ? sum : sum > 0 ? 1 : -1);
  }
}

static void svm_classifier_rule(onnx_call *call) {
  svm_model svm = read_svm(call);
  onnx_size classes = (onnx_size)onnxi_class_labels(call).count,
            vectors = (onnx_size)svm.vector_count;
  onnx_size pairs = onnxi_size_mul(call, classes, classes - 1) / 2;
  if (!onnxi_shape_classifier(call, vectors && !svm.prob_a.count && classes > 2 ? pairs : 0))
    return;
  match_features(call, vectors ? "support_vectors" : "coefficients", vectors ? vectors : classes);
  if (!vectors) return;
  if (classes < 2 || svm.per_class.count != classes)
    onnx_refuse(call, "vectors_per_class must have an item for each of two or more classes");
  else if (svm.coefficients.count / vectors < classes - 1)
    onnx_refuse(call, "each support vector must have a coefficient for each other class");
  else if (svm.rho.count < pairs ||
           (svm.prob_a.count && (svm.prob_a.count < pairs || svm.prob_b.count < pairs)))
    onnx_refuse(call, "rho, prob_a and prob_b must have an item for each pair of classes");
}

/* One against one: a margin for each pair of classes, and a vote for its winner. */
static void svm_contests(const svm_model *svm, const double *similar, double *margins,
                         double *votes) {
  size_t classes = svm->per_class.count, stride = svm->vector_count, pair = 0;
  const int64_t *sizes = svm->per_class.data;
  const float *weights = svm->coefficients.data;
  for (size_t i = 0; i < classes; i++) votes[i] = 0;
  for (size_t i = 0, own = 0; i < classes; own += (size_t)sizes[i++])
    for (size_t j = i + 1, other = own + (size_t)sizes[i]; j < classes;
         other += (size_t)sizes[j++]) {
      margins[pair] =
          weighted_sum(weights, (j - 1) * stride + own, similar + own, (size_t)sizes[i]) +
          weighted_sum(weights, i * stride + other, similar + other, (size_t)sizes[j]) +
          (double)svm->rho.data[pair];
      votes[margins[pair++] > 0 ? i : j]++;
    }
}

/* The second method of Wu, Lin and Weng (2004): the distribution p with the least p'Qp, by
 * coordinate descent. It stops where libsvm does, so that the results agree. */
static void svm_probabilities(const svm_model *svm, const double *margins, double *q, double *p) {
  size_t count = svm->per_class.count;
  double *qp = q + count * count;
  for (size_t i = 0; i < count; i++) {
    q[i * count + i] = 0;
    p[i] = 1 / (double)count;
  }
  for (size_t i = 0, pair = 0; i < count; i++)
    for (size_t j = i + 1; j < count; j++, pair++) {
      double wins = logistic_score(-margins[pair] * (double)svm->prob_a.data[pair] -
                                   (double)svm->prob_b.data[pair]);
      wins = fmin(fmax(wins, 1e-7), 1 - 1e-7);
      q[i * count + i] += (1 - wins) * (1 - wins);
      q[j * count + j] += wins * wins;
      q[i * count + j] = q[j * count + i] = wins * (wins - 1);
    }
  for (int sweep = 0; sweep < 100; sweep++) {
    double value = 0, error = 0;
    for (size_t i = 0; i < count; i++) {
      qp[i] = 0;
      for (size_t j = 0; j < count; j++) qp[i] += q[i * count + j] * p[j];
      value += p[i] * qp[i];
    }
    for (size_t i = 0; i < count; i++) error = fmax(error, fabs(qp[i] - value));
    if (error < 0.005 / (double)count) return;
    for (size_t i = 0; i < count; i++) {
      double step = (value - qp[i]) / q[i * count + i], shrink = 1 / (1 + step);
      p[i] += step;
      value = 0;
      for (size_t j = 0; j < count; j++) {
        p[j] *= shrink;
        qp[j] = shrink * (qp[j] + step * q[i * count + j]);
        value += p[j] * qp[j];
      }
    }
  }
}

static void svm_classifier_kernel(onnx_call *call) {
  svm_model svm = read_svm(call);
  onnxi_column labels = onnxi_class_labels(call);
  const onnx_size *dims = onnx_out(call, 1)->dims;
  size_t features = feature_count(call), classes = labels.count, width = (size_t)dims[1];
  int transform = onnxi_post_transform(call), calibrated = svm.vector_count && svm.prob_a.count;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 1, ONNX_DOUBLE);
  double *similar = (double *)onnx_workspace(call, svm.vector_count, sizeof(double));
  double *votes = (double *)onnx_workspace(call, classes, sizeof(double));
  double *margins = (double *)onnx_workspace(call, svm.rho.count, sizeof(double));
  double *q =
      (double *)onnx_workspace(call, calibrated ? classes + 1 : 0, classes * sizeof(double));
  if (!onnx_ready(call)) return;
  for (size_t row = 0; row < (size_t)dims[0]; row++, x += features, y += width) {
    for (size_t i = 0; i < svm.vector_count; i++) similar[i] = svm_similarity(&svm, i, x, features);
    if (svm.vector_count)
      svm_contests(&svm, similar, calibrated ? margins : y, votes);
    else
      for (size_t i = 0; i < classes; i++)
        votes[i] = y[i] = weighted_sum(svm.coefficients.data, i * features, x, features) +
                          (double)svm.rho.data[0];
    onnxi_put_label(call, labels, row, best_score(votes, classes));
    if (calibrated) svm_probabilities(&svm, margins, q, y);
    if (svm.vector_count && !calibrated && classes == 2)
      onnxi_pair_scores(y, y[0], transform != POST_NONE, transform);
    else
      onnxi_transform_scores(y, width, transform);
  }
}

ML_OPERATOR(LinearClassifier, linear_classifier_rule, linear_model_kernel, 1, 0, 1)
ML_OPERATOR(LinearRegressor, linear_regressor_rule, linear_model_kernel, 1, 0, 0)
ML_OPERATOR(SVMClassifier, svm_classifier_rule, svm_classifier_kernel, 1, 0, 0)
ML_OPERATOR(SVMRegressor, svm_regressor_rule, svm_regressor_kernel, 1, 0, 0)
