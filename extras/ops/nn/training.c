/* Operators for training: the two losses, and one step of each optimizer. */
#include "../math/lines.h"

#include <math.h>

/* ---- Losses: of scores [N, C, ...] and labels [N, ...], with a weight for each class ---- */

enum { LOSS_OF_LOGARITHMS, LOSS_OF_SCORES };
enum { LOSS_MEAN, LOSS_SUM, LOSS_EACH };

static int loss_reduction(onnx_call *call) {
  return onnxi_choice(call, "reduction", "mean sum none");
}

static void loss_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *labels = onnx_in(call, 1);
  onnx_array *loss = onnx_shape_out(call, 0, x->type, labels->dims, labels->rank);
  if (onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK)) {
    int labelled = onnxi_has_rank(call, 1, x->rank - 1, x->rank - 1);
    loss->rank = x->rank - 1;
    for (int32_t i = 0; i < loss->rank; i++)
      loss->dims[i] =
          onnxi_size_match(call, x->dims[i + (i > 0)], labelled ? labels->dims[i] : ONNX_UNKNOWN,
                           "the sizes of the scores and the labels");
  }
  if (onnxi_has_rank(call, 2, 1, 1) && x->rank >= 2)
    onnxi_size_match(call, x->dims[1], onnx_in(call, 2)->dims[0],
                     "the numbers of classes and of weights");
  if (loss_reduction(call) != LOSS_EACH) loss->rank = 0;
  if (VARIANT(call) == LOSS_OF_SCORES) onnx_out_like(call, 1, x);
}

static double log_sum_of_line(const void *x, int32_t type, const onnxi_lines *lines, size_t start,
                              double *peak) {
  double sum = 0;
  *peak = -HUGE_VAL;
  for (size_t i = 0; i < lines->size; i++)
    *peak = fmax(*peak, onnxi_real_at(x, type, start + i * lines->inner));
  for (size_t i = 0; i < lines->size; i++)
    sum += exp(onnxi_real_at(x, type, start + i * lines->inner) - *peak);
  return log(sum);
}

static void loss_kernel(onnx_call *call) {
  int32_t type = onnxi_real_type(call);
  int of_scores = VARIANT(call) == LOSS_OF_SCORES, mode = loss_reduction(call);
  const void *x = onnx_read_as(call, 0, type), *weights = onnx_read_as(call, 2, type);
  const int64_t *labels = (const int64_t *)onnx_read_as(call, 1, ONNX_INT64);
  void *y = onnx_write_as(call, 0, type);
  void *logarithms = of_scores ? onnx_write_as(call, 1, type) : NULL;
  if (!onnx_ready(call)) return;
  int ignores = onnx_find_attribute(NODE(call), "ignore_index") != NULL;
  int64_t ignored = onnx_get_int(NODE(call), "ignore_index", 0);
  onnxi_lines lines = onnxi_lines_of(onnx_in(call, 0), 1, 2);
  double total = 0, total_weight = 0;
  for (size_t line = 0, count = onnxi_elements(onnx_in(call, 1)); line < count; line++) {
    size_t start = onnxi_line_start(&lines, line);
    double peak = 0, loss = 0;
    double log_sum = of_scores ? log_sum_of_line(x, type, &lines, start, &peak) : 0;
    for (size_t i = 0, at = start; logarithms && i < lines.size; i++, at += lines.inner)
      onnxi_set_real(logarithms, type, at, onnxi_real_at(x, type, at) - peak - log_sum);
    if (!ignores || labels[line] != ignored) {
      if ((uint64_t)labels[line] >= lines.size) {
        onnx_refuse(call, "label %lld is out of range for %zu classes", (long long)labels[line],
                    lines.size);
        return;
      }
      size_t label = (size_t)labels[line];
      double weight = weights ? onnxi_real_at(weights, type, label) : 1;
      loss = -weight * (onnxi_real_at(x, type, start + label * lines.inner) - peak - log_sum);
      total += loss;
      total_weight += weight;
    }
    if (y && mode == LOSS_EACH) onnxi_set_real(y, type, line, loss);
  }
  if (y && mode != LOSS_EACH)
    onnxi_set_real(y, type, 0, mode == LOSS_SUM ? total : total / total_weight);
}

OPERATOR(NegativeLogLikelihoodLoss, loss_rule, loss_kernel, 2, 0, LOSS_OF_LOGARITHMS)
OPERATOR(SoftmaxCrossEntropyLoss, loss_rule, loss_kernel, 2, 0, LOSS_OF_SCORES)

/* ---- Optimizers ----
 * The inputs are the rate, the step's number, and then lists of equal length: the tensors, their
 * gradients, and one or two states. The outputs are those lists anew, without the gradients. */

enum { OPTIMIZER_ADAGRAD, OPTIMIZER_ADAM, OPTIMIZER_MOMENTUM };

static size_t optimizer_output_lists(onnx_call *call) {
  return VARIANT(call) == OPTIMIZER_ADAM ? 3 : 2;
}

/* The input that an output renews. */
static size_t renewed_input(size_t output, size_t tensors) {
  return 2 + output + (output < tensors ? 0 : tensors);
}

static void optimizer_rule(onnx_call *call) {
  size_t lists = optimizer_output_lists(call), inputs = NODE(call)->input.count - 2;
  size_t tensors = inputs / (lists + 1);
  if (inputs % (lists + 1) || NODE(call)->output.count != tensors * lists) {
    onnx_refuse(call, "each tensor takes %zu inputs and %zu outputs", lists + 1, lists);
    return;
  }
  for (size_t i = 2; i < inputs + 2; i++)
    if (!HAS_IN(call, i)) onnx_refuse(call, "input %zu is required", i);
  for (size_t i = 0; i < tensors * lists; i++)
    onnx_out_like(call, i, onnx_in(call, renewed_input(i, tensors)));
}

typedef struct {
  int kind, nesterov;
  double rate, alpha, beta, epsilon, decay, decay_after;
} optimizer_step;

static optimizer_step read_optimizer_step(onnx_call *call) {
  const onnx_node *node = NODE(call);
  optimizer_step s;
  double number = 0;
  s.kind = VARIANT(call);
  s.rate = 0;
  onnxi_in_scalar(call, 0, &s.rate);
  onnxi_in_scalar(call, 1, &number);
  s.nesterov = s.kind == OPTIMIZER_MOMENTUM && onnxi_choice(call, "mode", "standard nesterov");
  s.alpha = (double)onnx_get_float(node, "alpha", 0.9F);
  s.beta = (double)onnx_get_float(node, "beta", 0.999F);
  s.epsilon = (double)onnx_get_float(node, "epsilon", 1e-6F);
  s.decay = (double)onnx_get_float(node, "norm_coefficient", 0);
  s.decay_after = (double)onnx_get_float(node, "norm_coefficient_post", 0);
  if (s.kind == OPTIMIZER_ADAGRAD)
    s.rate /= 1 + number * (double)onnx_get_float(node, "decay_factor", 0);
  if (s.kind == OPTIMIZER_ADAM && number > 0)
    s.rate *= sqrt(1 - pow(s.beta, number)) / (1 - pow(s.alpha, number));
  if (s.kind == OPTIMIZER_MOMENTUM && number <= 0) s.beta = 1;
  return s;
}

/* `v` holds an element of a tensor, and then its states. */
static void apply_optimizer_step(const optimizer_step *s, double *v, double gradient) {
  double g = gradient + s->decay * v[0];
  if (s->kind == OPTIMIZER_ADAGRAD) {
    v[1] += g * g;
    v[0] -= s->rate * g / (sqrt(v[1]) + s->epsilon);
  } else if (s->kind == OPTIMIZER_ADAM) {
    v[1] = s->alpha * v[1] + (1 - s->alpha) * g;
    v[2] = s->beta * v[2] + (1 - s->beta) * g * g;
    v[0] = (1 - s->decay_after) * (v[0] - s->rate * v[1] / (sqrt(v[2]) + s->epsilon));
  } else {
    v[1] = s->alpha * v[1] + s->beta * g;
    v[0] -= s->rate * (s->nesterov ? g + s->alpha * v[1] : v[1]);
  }
}

static void optimizer_kernel(onnx_call *call) {
  size_t lists = optimizer_output_lists(call), tensors = NODE(call)->output.count / lists;
  int32_t type = onnxi_real_type(call);
  optimizer_step step = read_optimizer_step(call);
  for (size_t t = 0; t < tensors; t++) {
    const onnx_array *x = onnx_in(call, 2 + t);
    const void *gradient = onnx_read_as(call, 2 + tensors + t, type), *before[3];
    void *after[3];
    for (size_t k = 0; k < lists; k++) {
      const onnx_array *other = onnx_in(call, 2 + (k + 1) * tensors + t);
      if (other->rank != x->rank ||
          memcmp(other->dims, x->dims, (size_t)x->rank * sizeof *x->dims) != 0)
        onnx_unsupported(call, "a gradient or a state has another shape than its tensor");
      before[k] = onnx_read_as(call, renewed_input(k * tensors + t, tensors), type);
      after[k] = onnx_write_as(call, k * tensors + t, type);
    }
    for (size_t i = 0, count = onnx_ready(call) ? onnxi_elements(x) : 0; i < count; i++) {
      double values[3] = {0, 0, 0};
      for (size_t k = 0; k < lists; k++) values[k] = onnxi_real_at(before[k], type, i);
      apply_optimizer_step(&step, values, onnxi_real_at(gradient, type, i));
      for (size_t k = 0; k < lists; k++)
        if (after[k]) onnxi_set_real(after[k], type, i, values[k]);
    }
  }
}

TRAINING_OPERATOR(Adagrad, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_ADAGRAD)
TRAINING_OPERATOR(Adam, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_ADAM)
TRAINING_OPERATOR(Momentum, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_MOMENTUM)
