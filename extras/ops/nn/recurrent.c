/* RNN, GRU and LSTM. They share their inputs and their rule; the variant is the number of gates. */
#include "recurrent.h"

#include "../kernels/simd/functions.h"

#include <math.h>

enum { RNN_FORWARD, RNN_REVERSE, RNN_BIDIRECTIONAL };

static int rnn_direction(onnx_call *call) {
  return onnxi_choice(call, "direction", "forward reverse bidirectional");
}

/* ---- The rule ---- */

typedef struct {
  int batch_first;
  onnx_size directions;
  onnx_size steps;
  onnx_size batch;
  onnx_size input_size;
  onnx_size hidden_size;
} rnn_sizes;

/* Returns an input's size along an axis, and refuses a rank other than `rank`. */
static onnx_size rnn_input_size(onnx_call *call, size_t index, int32_t rank, int axis) {
  if (!onnxi_has_rank(call, index, rank, rank)) return ONNX_UNKNOWN;
  return onnx_in(call, index)->dims[axis];
}

static rnn_sizes read_rnn_sizes(onnx_call *call) {
  rnn_sizes sizes;
  sizes.batch_first = onnx_get_int(NODE(call), "layout", 0) != 0;
  sizes.directions = rnn_direction(call) == RNN_BIDIRECTIONAL ? 2 : 1;
  int batch_axis = sizes.batch_first ? 0 : 1;
  sizes.steps = rnn_input_size(call, ONNXI_RNN_X, 3, 1 - batch_axis);
  sizes.batch = rnn_input_size(call, ONNXI_RNN_X, 3, batch_axis);
  sizes.input_size = rnn_input_size(call, ONNXI_RNN_X, 3, 2);
  sizes.hidden_size = rnn_input_size(call, ONNXI_RNN_R, 3, 2);
  if (!onnx_find_attribute(NODE(call), "hidden_size")) return sizes;
  sizes.hidden_size = onnx_get_int(NODE(call), "hidden_size", 0);
  if (sizes.hidden_size < 0) {
    onnx_refuse(call, "hidden_size must not be negative");
    sizes.hidden_size = 0;
  }
  return sizes;
}

static void validate_rnn_input(onnx_call *call, size_t index, const onnx_size *dims, int32_t rank) {
  for (int32_t i = 0; i < rank; i++) {
    onnx_size size = rnn_input_size(call, index, rank, i);
    if (size >= 0 && ONNXI_IS_NUMBER(dims[i]) && size != dims[i])
      onnx_refuse(call, "axis %d of input %zu must have the size %lld", (int)i, index,
                  (long long)dims[i]);
  }
}

/* Sets the shapes of the outputs. `state` gets the one that all initial and last states have. */
static void shape_rnn_outputs(onnx_call *call, int32_t type, const rnn_sizes *sizes,
                              onnx_size *state) {
  onnx_size y[] = {sizes->steps, sizes->directions, sizes->batch, sizes->hidden_size};
  state[0] = sizes->directions;
  state[1] = sizes->batch;
  state[2] = sizes->hidden_size;
  if (sizes->batch_first) {
    y[0] = sizes->batch;
    y[1] = sizes->steps;
    y[2] = sizes->directions;
    state[0] = sizes->batch;
    state[1] = sizes->directions;
  }
  onnx_shape_out(call, ONNXI_RNN_Y, type, y, 4);
  onnx_shape_out(call, ONNXI_RNN_LAST_HIDDEN, type, state, 3);
  if (VARIANT(call) == ONNXI_LSTM_GATES)
    onnx_shape_out(call, ONNXI_RNN_LAST_CELL, type, state, 3);
  else if (HAS_IN(call, ONNXI_RNN_CELL) || HAS_IN(call, ONNXI_RNN_PEEPHOLES) ||
           HAS_OUT(call, ONNXI_RNN_LAST_CELL))
    onnx_refuse(call, "it has at most 6 inputs and 2 outputs");
}

static void recurrent_rule(onnx_call *call) {
  int32_t type = onnxi_common_type(call, ONNXI_RNN_X, ONNXI_RNN_BIAS + 1);
  rnn_sizes sizes = read_rnn_sizes(call);
  onnx_size hidden = sizes.hidden_size;
  onnx_size width = onnxi_size_mul(call, hidden, VARIANT(call));
  onnx_size w[] = {sizes.directions, width, sizes.input_size};
  onnx_size r[] = {sizes.directions, width, hidden};
  onnx_size bias[] = {sizes.directions, onnxi_size_mul(call, width, 2)};
  onnx_size peepholes[] = {sizes.directions, onnxi_size_mul(call, hidden, ONNXI_LSTM_PEEPHOLES)};
  onnx_size state[3];
  shape_rnn_outputs(call, type, &sizes, state);

  if (type && !onnx_is_float(type)) onnx_refuse(call, "input 0 must hold floats");
  validate_rnn_input(call, ONNXI_RNN_W, w, 3);
  validate_rnn_input(call, ONNXI_RNN_R, r, 3);
  validate_rnn_input(call, ONNXI_RNN_BIAS, bias, 2);
  validate_rnn_input(call, ONNXI_RNN_LENGTHS, &sizes.batch, 1);
  validate_rnn_input(call, ONNXI_RNN_HIDDEN, state, 3);
  validate_rnn_input(call, ONNXI_RNN_CELL, state, 3);
  validate_rnn_input(call, ONNXI_RNN_PEEPHOLES, peepholes, 2);

  if (!onnxi_is_inferring(call)) return;
  onnx_size depth = onnxi_size_add(call, sizes.input_size, hidden);
  onnx_size work[] = {sizes.steps, sizes.batch, sizes.directions, width, depth};
  onnxi_set_work(call, onnxi_size_product(call, work, sizeof work / sizeof *work));
}

/* ---- Activations ---- */

typedef struct {
  const char *name;
  onnxi_array_function (*of_array_for)(onnxi_isa isa);
  onnxi_rnn_function *of_value;
  int parameters; /* With one it takes an alpha, and with two a beta as well. */
  float default_alpha;
  float default_beta;
} rnn_activation_row;

enum { RNN_SIGMOID_ROW, RNN_TANH_ROW };

static const rnn_activation_row rnn_activation_rows[] = {
    {"sigmoid", onnxi_sigmoid_for, NULL, 0, 0, 0},
    {"tanh", onnxi_tanh_for, NULL, 0, 0, 0},
    {"relu", NULL, onnxi_rnn_relu, 0, 0, 0},
    {"softsign", NULL, onnxi_rnn_softsign, 0, 0, 0},
    {"softplus", NULL, onnxi_rnn_softplus, 0, 0, 0},
    {"leakyrelu", NULL, onnxi_rnn_leaky_relu, 1, 0.01f, 0},
    {"thresholdedrelu", NULL, onnxi_rnn_thresholded_relu, 1, 1, 0},
    {"elu", NULL, onnxi_rnn_elu, 1, 1, 0},
    {"affine", NULL, onnxi_rnn_affine, 2, 1, 0},
    {"scaledtanh", NULL, onnxi_rnn_scaled_tanh, 2, 1, 1},
    {"hardsigmoid", NULL, onnxi_rnn_hard_sigmoid, 2, 0.2f, 0.5f}};

/* Exporters spell these names in either case. */
static int rnn_name_matches(onnx_string given, const char *lower_case) {
  const int lower_case_bit = 'a' - 'A';
  if (given.size != strlen(lower_case)) return 0;
  for (size_t i = 0; i < given.size; i++)
    if ((given.data[i] | lower_case_bit) != lower_case[i]) return 0;
  return 1;
}

/* After failing the call it still returns a row. */
static const rnn_activation_row *find_rnn_activation(onnx_call *call, onnx_string name) {
  for (size_t i = 0; i < sizeof rnn_activation_rows / sizeof *rnn_activation_rows; i++)
    if (rnn_name_matches(name, rnn_activation_rows[i].name)) return &rnn_activation_rows[i];
  onnx_unsupported(call, "activation '%.*s' is unknown", ONNX_FORMAT(name));
  return &rnn_activation_rows[RNN_SIGMOID_ROW];
}

/* Returns the next of an attribute's floats, and counts it in `used`. */
static float next_rnn_parameter(onnx_call *call, const char *name, size_t *used, float fallback) {
  const onnx_attribute *list = onnx_find_attribute(NODE(call), name);
  if (!list || list->type != ONNX_ATTR_FLOATS || *used >= list->value.floats.count) return fallback;
  float value = list->value.floats.data[*used];
  *used += 1;
  return value;
}

/* Alphas and betas go, in order, to the activations that take them. */
static void read_rnn_activations(onnx_call *call, onnxi_rnn_params *params) {
  size_t per_direction = params->gates == ONNXI_RNN_GATES ? 1 : params->gates - 1;
  size_t count = per_direction * params->directions;
  const onnx_attribute *names = onnx_find_attribute(NODE(call), "activations");
  size_t given = 0;
  if (names && names->type == ONNX_ATTR_STRINGS) given = names->value.strings.count;
  /* RNN's default has two names even for one direction. */
  int has_spare_name = count == 1 && given == 2;
  if (given && given != count && !has_spare_name)
    onnx_refuse(call, "activations must have %zu names", count);

  size_t alphas = 0;
  size_t betas = 0;
  for (size_t i = 0; i < count; i++) {
    size_t position = i % per_direction;
    const rnn_activation_row *row = &rnn_activation_rows[RNN_TANH_ROW];
    if (i < given)
      row = find_rnn_activation(call, names->value.strings.data[i]);
    else if (position == 0 && params->gates != ONNXI_RNN_GATES)
      row = &rnn_activation_rows[RNN_SIGMOID_ROW];

    onnxi_rnn_activation *activation = &params->activations[i / per_direction][position];
    if (row->of_array_for) activation->of_array = row->of_array_for(onnxi_call_isa(call));
    activation->of_value = row->of_value;
    if (row->parameters >= 1)
      activation->alpha = next_rnn_parameter(call, "activation_alpha", &alphas, row->default_alpha);
    if (row->parameters >= 2)
      activation->beta = next_rnn_parameter(call, "activation_beta", &betas, row->default_beta);
  }
}

/* ---- The kernels ---- */

static void multiply_for_rnn(void *user, const onnxi_rnn_product *product) {
  onnxi_matrix a = {product->a, (ptrdiff_t)product->a_step, 1};
  onnxi_matrix b_transposed = {product->b, 1, (ptrdiff_t)product->k};
  onnxi_multiply((onnx_call *)user, product->m, product->n, product->k, 1, a, b_transposed,
                 product->beta, product->c, product->c_step);
}

/* Reads all but the activations. */
static void read_rnn_params(onnx_call *call, onnxi_rnn_cell *cell, onnxi_rnn_params *params) {
  rnn_sizes sizes = read_rnn_sizes(call);
  memset(params, 0, sizeof *params);
  params->cell = cell;
  params->gates = (size_t)VARIANT(call);
  params->steps = (size_t)sizes.steps;
  params->batch = (size_t)sizes.batch;
  params->input_size = (size_t)sizes.input_size;
  params->hidden_size = (size_t)sizes.hidden_size;
  params->directions = (size_t)sizes.directions;
  params->batch_first = sizes.batch_first;
  params->reverse = rnn_direction(call) == RNN_REVERSE;
  params->clip = onnx_get_float(NODE(call), "clip", INFINITY);
  params->input_forget = onnx_get_int(NODE(call), "input_forget", 0) != 0;
  if (params->gates == ONNXI_GRU_GATES)
    params->linear_before_reset = onnx_get_int(NODE(call), "linear_before_reset", 0) != 0;
  params->projects_at_once = onnxi_is_tuned(call); /* In other sessions memory is scarce. */
  params->multiply = multiply_for_rnn;
  params->user = call;
}

static onnxi_rnn_tensors read_rnn_tensors(onnx_call *call) {
  onnxi_rnn_tensors tensors;
  tensors.x = (const float *)onnx_read_as(call, ONNXI_RNN_X, ONNX_FLOAT);
  tensors.w = (const float *)onnx_read_as(call, ONNXI_RNN_W, ONNX_FLOAT);
  tensors.r = (const float *)onnx_read_as(call, ONNXI_RNN_R, ONNX_FLOAT);
  tensors.bias = (const float *)onnx_read_as(call, ONNXI_RNN_BIAS, ONNX_FLOAT);
  tensors.lengths = (const int64_t *)onnx_read_as(call, ONNXI_RNN_LENGTHS, ONNX_INT64);
  tensors.initial_hidden = (const float *)onnx_read_as(call, ONNXI_RNN_HIDDEN, ONNX_FLOAT);
  tensors.initial_cell = (const float *)onnx_read_as(call, ONNXI_RNN_CELL, ONNX_FLOAT);
  tensors.peepholes = (const float *)onnx_read_as(call, ONNXI_RNN_PEEPHOLES, ONNX_FLOAT);
  tensors.y = (float *)onnx_write_as(call, ONNXI_RNN_Y, ONNX_FLOAT);
  tensors.last_hidden = (float *)onnx_write_as(call, ONNXI_RNN_LAST_HIDDEN, ONNX_FLOAT);
  tensors.last_cell = (float *)onnx_write_as(call, ONNXI_RNN_LAST_CELL, ONNX_FLOAT);
  return tensors;
}

/* Returns 0 after refusing. */
static int validate_rnn_lengths(onnx_call *call, const onnxi_rnn_params *params,
                                const int64_t *lengths) {
  if (!lengths) return 1;
  for (size_t row = 0; row < params->batch; row++) {
    if (lengths[row] >= 0 && (uint64_t)lengths[row] <= params->steps) continue;
    onnx_refuse(call, "sequence_lens holds %lld, which is not from 0 to %zu",
                (long long)lengths[row], params->steps);
    return 0;
  }
  return 1;
}

int onnxi_read_rnn(onnx_call *call, onnxi_rnn_cell *cell, onnxi_rnn_params *params) {
  read_rnn_params(call, cell, params);
  if (params->batch == 0 || params->hidden_size == 0) return 0;
  if (params->input_size == 0) onnx_unsupported(call, "the input has no features");
  read_rnn_activations(call, params);
  if (isnan(params->clip) || params->clip <= 0) onnx_refuse(call, "clip must be positive");
  return !onnx_failed(onnxi_call_context(call));
}

static void run_recurrent_layer(onnx_call *call, onnxi_rnn_cell *cell) {
  onnxi_rnn_params params;
  if (!onnxi_read_rnn(call, cell, &params)) return;
  onnxi_rnn_tensors tensors = read_rnn_tensors(call);
  float *workspace = (float *)onnx_workspace(call, onnxi_rnn_workspace_size(&params), 1);
  if (!onnx_ready(call)) return;
  if (!validate_rnn_lengths(call, &params, tensors.lengths)) return;
  onnxi_rnn(&params, &tensors, workspace);
}

static void gru_kernel(onnx_call *call) { run_recurrent_layer(call, onnxi_gru_step); }
static void lstm_kernel(onnx_call *call) { run_recurrent_layer(call, onnxi_lstm_step); }
static void rnn_kernel(onnx_call *call) { run_recurrent_layer(call, onnxi_rnn_step); }

OPERATOR(GRU, recurrent_rule, gru_kernel, 3, ONNXI_PRODUCT, ONNXI_GRU_GATES)
OPERATOR(LSTM, recurrent_rule, lstm_kernel, 3, ONNXI_PRODUCT, ONNXI_LSTM_GATES)
OPERATOR(RNN, recurrent_rule, rnn_kernel, 3, ONNXI_PRODUCT, ONNXI_RNN_GATES)
