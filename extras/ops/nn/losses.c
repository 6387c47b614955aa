/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. Both take scores [N, C, ...], labels
 * [N, ...] and perhaps a weight for each class. */
#include "../math/lines.h"

#include <math.h>

enum { LOSS_OF_LOGARITHMS, LOSS_OF_SCORES };
enum { LOSS_MEAN, LOSS_SUM, LOSS_NONE };
enum { LOSS_INPUT_SCORES, LOSS_INPUT_LABELS, LOSS_INPUT_WEIGHTS };
enum { LOSS_OUTPUT_LOSS, LOSS_OUTPUT_LOG_PROB };
enum { LOSS_CLASS_AXIS = 1 };

static int loss_reduction(onnx_call *call) {
  return onnxi_choice(call, "reduction", "mean sum none");
}

static void loss_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, LOSS_INPUT_SCORES);
  const onnx_array *labels = onnx_in(call, LOSS_INPUT_LABELS);
  onnx_array *loss = onnx_shape_out(call, LOSS_OUTPUT_LOSS, x->type, labels->dims, labels->rank);
  if (onnxi_has_rank(call, LOSS_INPUT_SCORES, 2, ONNX_MAX_RANK)) {
    loss->rank = x->rank - 1;
    int knows_labels = onnxi_has_rank(call, LOSS_INPUT_LABELS, loss->rank, loss->rank);
    for (int32_t i = 0; i < loss->rank; i++) {
      int32_t score_axis = i < LOSS_CLASS_AXIS ? i : i + 1;
      onnx_size label_size = knows_labels ? labels->dims[i] : ONNX_UNKNOWN;
      loss->dims[i] = onnxi_size_match(call, x->dims[score_axis], label_size,
                                       "the sizes of the scores and the labels");
    }
  }
  if (onnxi_has_rank(call, LOSS_INPUT_WEIGHTS, 1, 1) && x->rank >= 2)
    onnxi_size_match(call, x->dims[LOSS_CLASS_AXIS], onnx_in(call, LOSS_INPUT_WEIGHTS)->dims[0],
                     "the numbers of classes and of weights");
  if (loss_reduction(call) != LOSS_NONE) loss->rank = 0;
  if (VARIANT(call) == LOSS_OF_SCORES) onnx_out_like(call, LOSS_OUTPUT_LOG_PROB, x);
}

/* These are the scores of one sample. Less `maximum` and `log_sum`, they are log-probabilities. */
typedef struct {
  const void *x;
  int32_t type;
  size_t start;
  size_t step;
  size_t classes;
  double maximum;
  double log_sum;
} loss_sample;

static double loss_score(const loss_sample *sample, size_t label) {
  return onnxi_real_at(sample->x, sample->type, sample->start + label * sample->step);
}

static double loss_log_probability(const loss_sample *sample, size_t label) {
  return loss_score(sample, label) - sample->maximum - sample->log_sum;
}

/* Takes the sample's LogSoftmax, and writes it to `log_prob` unless that is null. */
static void normalize_loss_sample(loss_sample *sample, void *log_prob) {
  sample->maximum = -HUGE_VAL;
  for (size_t i = 0; i < sample->classes; i++)
    sample->maximum = fmax(sample->maximum, loss_score(sample, i));
  /* Each maximum adds 1 to the sum of exponentials, which would absorb the small terms. */
  double maxima = 0;
  double others = 0;
  for (size_t i = 0; i < sample->classes; i++) {
    double shifted = loss_score(sample, i) - sample->maximum;
    if (shifted == 0)
      maxima += 1;
    else
      others += exp(shifted);
  }
  sample->log_sum = log1p(others + (maxima - 1));
  if (!log_prob) return;
  for (size_t i = 0; i < sample->classes; i++)
    onnxi_set_real(log_prob, sample->type, sample->start + i * sample->step,
                   loss_log_probability(sample, i));
}

static void loss_kernel(onnx_call *call) {
  int32_t type = onnxi_real_type(call);
  int takes_scores = VARIANT(call) == LOSS_OF_SCORES;
  int reduction = loss_reduction(call);
  const void *x = onnx_read_as(call, LOSS_INPUT_SCORES, type);
  const void *weights = onnx_read_as(call, LOSS_INPUT_WEIGHTS, type);
  const int64_t *labels = (const int64_t *)onnx_read_as(call, LOSS_INPUT_LABELS, ONNX_INT64);
  void *y = onnx_write_as(call, LOSS_OUTPUT_LOSS, type);
  void *log_prob = takes_scores ? onnx_write_as(call, LOSS_OUTPUT_LOG_PROB, type) : NULL;
  if (!onnx_ready(call)) return;

  int has_ignore_index = onnx_find_attribute(NODE(call), "ignore_index") != NULL;
  int64_t ignore_index = onnx_get_int(NODE(call), "ignore_index", 0);
  onnxi_lines lines =
      onnxi_lines_of(onnx_in(call, LOSS_INPUT_SCORES), LOSS_CLASS_AXIS, LOSS_CLASS_AXIS + 1);
  size_t count = onnxi_elements(onnx_in(call, LOSS_INPUT_LABELS));
  double total = 0;
  double total_weight = 0;
  for (size_t i = 0; i < count; i++) {
    loss_sample sample = {x, type, onnxi_line_start(&lines, i), lines.inner, lines.size, 0, 0};
    if (takes_scores) normalize_loss_sample(&sample, log_prob);
    double loss = 0;
    if (!has_ignore_index || labels[i] != ignore_index) {
      if (labels[i] < 0 || (uint64_t)labels[i] >= sample.classes) {
        onnx_refuse(call, "label %lld is out of range for %zu classes", (long long)labels[i],
                    sample.classes);
        return;
      }
      size_t label = (size_t)labels[i];
      double weight = weights ? onnxi_real_at(weights, type, label) : 1;
      loss = -weight * loss_log_probability(&sample, label);
      total += loss;
      total_weight += weight;
    }
    if (y && reduction == LOSS_NONE) onnxi_set_real(y, type, i, loss);
  }
  if (y && reduction == LOSS_SUM) onnxi_set_real(y, type, 0, total);
  if (y && reduction == LOSS_MEAN) onnxi_set_real(y, type, 0, total / total_weight);
}

OPERATOR(NegativeLogLikelihoodLoss, loss_rule, loss_kernel, 2, 0, LOSS_OF_LOGARITHMS)
OPERATOR(SoftmaxCrossEntropyLoss, loss_rule, loss_kernel, 2, 0, LOSS_OF_SCORES)
