/* One step of each training optimizer: Adagrad, Adam and Momentum.
 *
 * The inputs are the learning rate, the step's number, and then lists of equal length: the tensors,
 * their gradients, and one or two states. The outputs are the new tensors and the new states. */
#include "../math/lines.h"

#include <math.h>

enum { OPTIMIZER_ADAGRAD, OPTIMIZER_ADAM, OPTIMIZER_MOMENTUM };
enum { OPTIMIZER_INPUT_RATE, OPTIMIZER_INPUT_STEP, OPTIMIZER_INPUT_LISTS };

/* These are the lists of outputs. Only Adam has the last. */
enum { OPTIMIZER_TENSOR, OPTIMIZER_STATE, OPTIMIZER_SECOND_STATE, OPTIMIZER_MAX_LISTS };

static size_t optimizer_output_lists(onnx_call *call) {
  if (VARIANT(call) == OPTIMIZER_ADAM) return OPTIMIZER_MAX_LISTS;
  return OPTIMIZER_MAX_LISTS - 1;
}

/* Gives the input whose new value an output is. The gradients have no output. */
static size_t renewed_input(size_t output, size_t tensors) {
  size_t gradients_before = output < tensors ? 0 : tensors;
  return OPTIMIZER_INPUT_LISTS + gradients_before + output;
}

static void optimizer_rule(onnx_call *call) {
  size_t output_lists = optimizer_output_lists(call);
  size_t input_lists = output_lists + 1;
  size_t listed_inputs = NODE(call)->input.count - OPTIMIZER_INPUT_LISTS;
  size_t tensors = listed_inputs / input_lists;
  if (listed_inputs % input_lists || NODE(call)->output.count != tensors * output_lists) {
    onnx_refuse(call, "each tensor takes %zu inputs and %zu outputs", input_lists, output_lists);
    return;
  }
  for (size_t i = OPTIMIZER_INPUT_LISTS; i < NODE(call)->input.count; i++)
    if (!HAS_IN(call, i)) onnx_refuse(call, "input %zu is required", i);
  for (size_t i = 0; i < tensors * output_lists; i++)
    onnx_out_like(call, i, onnx_in(call, renewed_input(i, tensors)));
}

typedef struct {
  int kind;
  int nesterov;
  double rate;
  double alpha;
  double beta;
  double epsilon;
  double norm_coefficient;
  double norm_coefficient_post;
} optimizer_step;

static optimizer_step read_optimizer_step(onnx_call *call) {
  const onnx_node *node = NODE(call);
  optimizer_step step;
  memset(&step, 0, sizeof step);
  double number = 0;
  onnxi_in_scalar(call, OPTIMIZER_INPUT_RATE, &step.rate);
  onnxi_in_scalar(call, OPTIMIZER_INPUT_STEP, &number);
  step.kind = VARIANT(call);
  step.alpha = (double)onnx_get_float(node, "alpha", 0.9F);
  step.beta = (double)onnx_get_float(node, "beta", 0.999F);
  step.epsilon = (double)onnx_get_float(node, "epsilon", 1e-6F);
  step.norm_coefficient = (double)onnx_get_float(node, "norm_coefficient", 0);
  step.norm_coefficient_post = (double)onnx_get_float(node, "norm_coefficient_post", 0);
  if (step.kind == OPTIMIZER_ADAGRAD) {
    step.rate /= 1 + number * (double)onnx_get_float(node, "decay_factor", 0);
  } else if (step.kind == OPTIMIZER_ADAM) {
    if (number > 0) step.rate *= sqrt(1 - pow(step.beta, number)) / (1 - pow(step.alpha, number));
  } else {
    step.nesterov = onnxi_choice(call, "mode", "standard nesterov");
    if (number <= 0) step.beta = 1;
  }
  return step;
}

/* Renews one element of a tensor, and its states. */
static void apply_optimizer_step(const optimizer_step *step, double *values, double raw_gradient) {
  double *x = &values[OPTIMIZER_TENSOR];
  double *state = &values[OPTIMIZER_STATE];
  double gradient = raw_gradient + step->norm_coefficient * *x;
  if (step->kind == OPTIMIZER_ADAGRAD) {
    *state += gradient * gradient;
    *x -= step->rate * gradient / (sqrt(*state) + step->epsilon);
  } else if (step->kind == OPTIMIZER_ADAM) {
    double *squares = &values[OPTIMIZER_SECOND_STATE];
    *state = step->alpha * *state + (1 - step->alpha) * gradient;
    *squares = step->beta * *squares + (1 - step->beta) * gradient * gradient;
    *x -= step->rate * *state / (sqrt(*squares) + step->epsilon);
    *x *= 1 - step->norm_coefficient_post;
  } else {
    *state = step->alpha * *state + step->beta * gradient;
    double direction = step->nesterov ? gradient + step->alpha * *state : *state;
    *x -= step->rate * direction;
  }
}

static void optimize_tensor(onnx_call *call, const optimizer_step *step, int32_t type,
                            size_t tensor) {
  size_t lists = optimizer_output_lists(call);
  size_t tensors = NODE(call)->output.count / lists;
  size_t own_input = OPTIMIZER_INPUT_LISTS + tensor;
  const onnx_array *x = onnx_in(call, own_input);
  const void *gradient = onnx_read_as(call, own_input + tensors, type);
  const void *before[OPTIMIZER_MAX_LISTS];
  void *after[OPTIMIZER_MAX_LISTS];
  for (size_t k = 0; k < lists; k++) {
    const onnx_array *other = onnx_in(call, own_input + (k + 1) * tensors);
    size_t shape_bytes = (size_t)x->rank * sizeof *x->dims;
    if (other->rank != x->rank || memcmp(other->dims, x->dims, shape_bytes) != 0)
      onnx_unsupported(call, "a gradient or a state has another shape than its tensor");
    size_t output = k * tensors + tensor;
    before[k] = onnx_read_as(call, renewed_input(output, tensors), type);
    after[k] = onnx_write_as(call, output, type);
  }
  if (!onnx_ready(call)) return;

  size_t count = onnxi_elements(x);
  for (size_t i = 0; i < count; i++) {
    double values[OPTIMIZER_MAX_LISTS] = {0};
    for (size_t k = 0; k < lists; k++) values[k] = onnxi_real_at(before[k], type, i);
    apply_optimizer_step(step, values, onnxi_real_at(gradient, type, i));
    for (size_t k = 0; k < lists; k++)
      if (after[k]) onnxi_set_real(after[k], type, i, values[k]);
  }
}

static void optimizer_kernel(onnx_call *call) {
  size_t tensors = NODE(call)->output.count / optimizer_output_lists(call);
  int32_t type = onnxi_real_type(call);
  optimizer_step step = read_optimizer_step(call);
  for (size_t tensor = 0; tensor < tensors; tensor++) optimize_tensor(call, &step, type, tensor);
}

TRAINING_OPERATOR(Adagrad, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_ADAGRAD)
TRAINING_OPERATOR(Adam, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_ADAM)
TRAINING_OPERATOR(Momentum, optimizer_rule, optimizer_kernel, 3, 0, OPTIMIZER_MOMENTUM)
