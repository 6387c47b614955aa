/* Recurrent layers. RNN, GRU and LSTM share the loop over time and the product with the input, and
 * each has its own step. */
#include "recurrent.h"

#include <math.h>

/* ---- Activations ---- */

float onnxi_rnn_relu(const onnxi_rnn_activation *activation, float x) {
  (void)activation;
  if (x < 0) return 0;
  return x;
}

float onnxi_rnn_softsign(const onnxi_rnn_activation *activation, float x) {
  (void)activation;
  return x / (1 + fabsf(x));
}

float onnxi_rnn_softplus(const onnxi_rnn_activation *activation, float x) {
  (void)activation;
  float positive_part = x > 0 ? x : 0;
  return positive_part + log1pf(expf(-fabsf(x)));
}

float onnxi_rnn_leaky_relu(const onnxi_rnn_activation *activation, float x) {
  if (x < 0) return activation->alpha * x;
  return x;
}

float onnxi_rnn_thresholded_relu(const onnxi_rnn_activation *activation, float x) {
  if (x > activation->alpha) return x;
  return 0;
}

float onnxi_rnn_elu(const onnxi_rnn_activation *activation, float x) {
  if (x < 0) return activation->alpha * expm1f(x);
  return x;
}

float onnxi_rnn_affine(const onnxi_rnn_activation *activation, float x) {
  return activation->alpha * x + activation->beta;
}

float onnxi_rnn_scaled_tanh(const onnxi_rnn_activation *activation, float x) {
  return activation->alpha * tanhf(activation->beta * x);
}

float onnxi_rnn_hard_sigmoid(const onnxi_rnn_activation *activation, float x) {
  return onnxi_clamp(activation->alpha * x + activation->beta, 0, 1);
}

static void rnn_apply(const onnxi_rnn_activation *activation, float *y, const float *x,
                      size_t count) {
  if (activation->of_array)
    activation->of_array(y, x, count);
  else
    for (size_t i = 0; i < count; i++) y[i] = activation->of_value(activation, x[i]);
}

/* ---- What the steps share ---- */

/* These are the standard's names for a cell's activations. */
enum { RNN_ACTIVATION_F, RNN_ACTIVATION_G, RNN_ACTIVATION_H };

/* One direction of a layer, at one time. */
struct onnxi_rnn_state {
  const onnxi_rnn_params *params;
  const onnxi_rnn_activation *activations;
  const float *w;
  const float *r;
  const float *bias; /* This is W's bias followed by R's, or null. */
  const float
      *reset_bias; /* This is the part of a GRU's bias that its reset gate scales, or null. */
  const float *peepholes;
  const int64_t *lengths;
  size_t time;
  float *gates; /* Each sequence of the batch has a row, which holds X W' + B before a step. */
  size_t gate_step;
  float *hidden; /* This and the next are [batch, hidden_size]. */
  float *cell;   /* A GRU has no cell state, and uses this as scratch memory. */
};

static int rnn_has_ended(const onnxi_rnn_state *state, size_t row) {
  return state->lengths && state->time >= (size_t)state->lengths[row];
}

static void rnn_activate(const onnxi_rnn_state *state, size_t activation, float *x, size_t count) {
  float clip = state->params->clip;
  if (clip < INFINITY) ONNXI_MAP_ROW(x, count, i, onnxi_clamp(x[i], -clip, clip));
  rnn_apply(&state->activations[activation], x, x, count);
}

/* Returns the product that adds `from` R' to `count` of the gates, starting at `first`. */
static onnxi_rnn_product rnn_recurrence(const onnxi_rnn_state *state, const float *from,
                                        size_t first, size_t count) {
  size_t n = state->params->hidden_size;
  onnxi_rnn_product product;
  product.m = state->params->batch;
  product.n = count * n;
  product.k = n;
  product.a = from;
  product.a_step = n;
  product.b = state->r + first * n * n;
  product.beta = 1;
  product.c = state->gates + first * n;
  product.c_step = state->gate_step;
  return product;
}

static void rnn_multiply(const onnxi_rnn_state *state, onnxi_rnn_product product) {
  state->params->multiply(state->params->user, &product);
}

static void rnn_add_product(float *y, const float *a, const float *b, size_t count) {
  ONNXI_MAP_ROW(y, count, i, y[i] + a[i] * b[i]);
}

/* ---- RNN ---- */

void onnxi_rnn_step(const onnxi_rnn_state *state) {
  size_t n = state->params->hidden_size;
  rnn_multiply(state, rnn_recurrence(state, state->hidden, 0, ONNXI_RNN_GATES));
  for (size_t row = 0; row < state->params->batch; row++) {
    if (rnn_has_ended(state, row)) continue;
    float *hidden = state->hidden + row * n;
    memcpy(hidden, state->gates + row * state->gate_step, n * sizeof *hidden);
    rnn_activate(state, RNN_ACTIVATION_F, hidden, n);
  }
}

/* ---- GRU ---- */

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE };

static float *rnn_gate(const onnxi_rnn_state *state, size_t row, size_t gate) {
  return state->gates + row * state->gate_step + gate * state->params->hidden_size;
}

/* Adds reset * (hidden R' + bias) to the candidate. */
static void gru_reset_after_product(const onnxi_rnn_state *state) {
  size_t n = state->params->hidden_size;
  float *scratch = state->cell;
  onnxi_rnn_product product = rnn_recurrence(state, state->hidden, GRU_CANDIDATE, 1);
  product.beta = 0;
  product.c = scratch;
  product.c_step = n;
  rnn_multiply(state, product);
  for (size_t row = 0; row < state->params->batch; row++) {
    const float *reset = rnn_gate(state, row, GRU_RESET);
    float *candidate = rnn_gate(state, row, GRU_CANDIDATE);
    if (state->reset_bias) rnn_add_product(candidate, reset, state->reset_bias, n);
    rnn_add_product(candidate, reset, scratch + row * n, n);
  }
}

/* Adds (reset * hidden) R' to the candidate. */
static void gru_reset_before_product(const onnxi_rnn_state *state) {
  size_t n = state->params->hidden_size;
  float *scratch = state->cell;
  for (size_t row = 0; row < state->params->batch; row++) {
    const float *reset = rnn_gate(state, row, GRU_RESET);
    const float *hidden = state->hidden + row * n;
    ONNXI_MAP_ROW(scratch + row * n, n, i, reset[i] * hidden[i]);
  }
  rnn_multiply(state, rnn_recurrence(state, scratch, GRU_CANDIDATE, 1));
}

void onnxi_gru_step(const onnxi_rnn_state *state) {
  size_t n = state->params->hidden_size;
  size_t batch = state->params->batch;
  /* The update and reset gates lie side by side, and are computed together. */
  rnn_multiply(state, rnn_recurrence(state, state->hidden, GRU_UPDATE, 2));
  for (size_t row = 0; row < batch; row++)
    rnn_activate(state, RNN_ACTIVATION_F, rnn_gate(state, row, GRU_UPDATE), 2 * n);

  if (state->params->linear_before_reset)
    gru_reset_after_product(state);
  else
    gru_reset_before_product(state);

  for (size_t row = 0; row < batch; row++) {
    if (rnn_has_ended(state, row)) continue;
    const float *update = rnn_gate(state, row, GRU_UPDATE);
    float *candidate = rnn_gate(state, row, GRU_CANDIDATE);
    float *hidden = state->hidden + row * n;
    rnn_activate(state, RNN_ACTIVATION_G, candidate, n);
    ONNXI_MAP_ROW(hidden, n, i, (1 - update[i]) * candidate[i] + update[i] * hidden[i]);
  }
}

/* ---- LSTM ---- */

/* The first three gates have peepholes, in this same order. */
enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE };

/* Returns the gate's values, after adding its peephole and applying its activation. */
static float *lstm_open_gate(const onnxi_rnn_state *state, size_t row, size_t gate) {
  size_t n = state->params->hidden_size;
  float *values = rnn_gate(state, row, gate);
  if (state->peepholes)
    rnn_add_product(values, state->peepholes + gate * n, state->cell + row * n, n);
  rnn_activate(state, RNN_ACTIVATION_F, values, n);
  return values;
}

void onnxi_lstm_step(const onnxi_rnn_state *state) {
  size_t n = state->params->hidden_size;
  rnn_multiply(state, rnn_recurrence(state, state->hidden, 0, ONNXI_LSTM_GATES));
  for (size_t row = 0; row < state->params->batch; row++) {
    if (rnn_has_ended(state, row)) continue;
    float *hidden = state->hidden + row * n;
    float *cell = state->cell + row * n;
    const float *input = lstm_open_gate(state, row, LSTM_INPUT);
    float *forget = lstm_open_gate(state, row, LSTM_FORGET);
    if (state->params->input_forget) ONNXI_MAP_ROW(forget, n, i, 1 - input[i]);
    float *candidate = rnn_gate(state, row, LSTM_CANDIDATE);
    rnn_activate(state, RNN_ACTIVATION_G, candidate, n);
    ONNXI_MAP_ROW(cell, n, i, forget[i] * cell[i] + input[i] * candidate[i]);

    const float *output = lstm_open_gate(state, row, LSTM_OUTPUT);
    /* As in onnxruntime, the cell state is not clipped. */
    rnn_apply(&state->activations[RNN_ACTIVATION_H], hidden, cell, n);
    ONNXI_MAP_ROW(hidden, n, i, hidden[i] * output[i]);
  }
}

/* ---- The loop over time ---- */

static size_t rnn_gate_width(const onnxi_rnn_params *params) {
  return params->gates * params->hidden_size;
}

static size_t rnn_projected_rows(const onnxi_rnn_params *params) {
  return params->projects_at_once ? params->steps * params->batch : params->batch;
}

/* The workspace holds the gates, the hidden state and the cell state, in that order. */
size_t onnxi_rnn_workspace_size(const onnxi_rnn_params *params) {
  uint64_t vectors =
      (uint64_t)rnn_projected_rows(params) * params->gates + 2 * (uint64_t)params->batch;
  size_t vector_size = params->hidden_size * sizeof(float);
  if (vectors > SIZE_MAX / vector_size) return SIZE_MAX;
  return (size_t)vectors * vector_size;
}

/* Fills `gates` with X W' + B, for rows of the input that lie `x_step` apart. */
static void rnn_project(const onnxi_rnn_state *state, float *gates, const float *x, size_t x_step) {
  const onnxi_rnn_params *params = state->params;
  size_t rows = rnn_projected_rows(params);
  size_t width = rnn_gate_width(params);
  onnxi_rnn_product product = {rows,  width, params->input_size, x, x_step, state->w, 0,
                               gates, width};
  if (state->bias) {
    size_t summed = state->reset_bias ? GRU_CANDIDATE * params->hidden_size : width;
    memcpy(gates, state->bias, width * sizeof *gates);
    for (size_t i = 0; i < summed; i++) gates[i] += state->bias[width + i];
    for (size_t row = 1; row < rows; row++)
      memcpy(gates + row * width, gates, width * sizeof *gates);
    product.beta = 1;
  }
  rnn_multiply(state, product);
}

/* Copies a row of a state. A null source stands for zeros, and a null target is not wanted. */
static void rnn_copy_row(float *to, size_t to_row, const float *from, size_t from_row,
                         size_t size) {
  if (!to) return;
  if (from)
    memcpy(to + to_row * size, from + from_row * size, size * sizeof *to);
  else
    memset(to + to_row * size, 0, size * sizeof *to);
}

/* Returns the row that belongs to a sequence of the batch in the initial and the last states. */
static size_t rnn_state_row(const onnxi_rnn_params *params, size_t direction, size_t row) {
  if (params->batch_first) return row * params->directions + direction;
  return direction * params->batch + row;
}

static size_t rnn_output_row(const onnxi_rnn_params *params, size_t direction, size_t time,
                             size_t row) {
  if (params->batch_first) return (row * params->steps + time) * params->directions + direction;
  return (time * params->directions + direction) * params->batch + row;
}

static void rnn_start_direction(onnxi_rnn_state *state, const onnxi_rnn_tensors *tensors,
                                size_t direction) {
  const onnxi_rnn_params *params = state->params;
  size_t n = params->hidden_size;
  size_t width = rnn_gate_width(params);
  state->activations = params->activations[direction];
  state->w = tensors->w + direction * width * params->input_size;
  state->r = tensors->r + direction * width * n;
  if (tensors->bias) {
    state->bias = tensors->bias + direction * 2 * width;
    if (params->linear_before_reset) state->reset_bias = state->bias + width + GRU_CANDIDATE * n;
  }
  if (tensors->peepholes)
    state->peepholes = tensors->peepholes + direction * ONNXI_LSTM_PEEPHOLES * n;
  for (size_t row = 0; row < params->batch; row++) {
    size_t from = rnn_state_row(params, direction, row);
    rnn_copy_row(state->hidden, row, tensors->initial_hidden, from, n);
    rnn_copy_row(state->cell, row, tensors->initial_cell, from, n);
  }
}

static void rnn_run_direction(onnxi_rnn_state *state, const onnxi_rnn_tensors *tensors,
                              size_t direction, float *gates) {
  const onnxi_rnn_params *params = state->params;
  size_t width = rnn_gate_width(params);
  size_t features = params->input_size;
  /* This many rows of the input lead to the next time, and to the next sequence. */
  size_t rows_per_time = params->batch_first ? 1 : params->batch;
  size_t rows_per_sequence = params->batch_first ? params->steps : 1;
  int backward = params->reverse || direction > 0;
  if (params->steps == 0) return;
  if (params->projects_at_once) rnn_project(state, gates, tensors->x, features);

  for (size_t step = 0; step < params->steps; step++) {
    state->time = backward ? params->steps - 1 - step : step;
    size_t first_row = state->time * rows_per_time;
    if (params->projects_at_once) {
      state->gates = gates + first_row * width;
      state->gate_step = rows_per_sequence * width;
    } else {
      state->gates = gates;
      state->gate_step = width;
      rnn_project(state, gates, tensors->x + first_row * features, rows_per_sequence * features);
    }
    params->cell(state);
    for (size_t row = 0; row < params->batch; row++) {
      const float *hidden = rnn_has_ended(state, row) ? NULL : state->hidden;
      size_t to = rnn_output_row(params, direction, state->time, row);
      rnn_copy_row(tensors->y, to, hidden, row, params->hidden_size);
    }
  }
}

static void rnn_finish_direction(const onnxi_rnn_state *state, const onnxi_rnn_tensors *tensors,
                                 size_t direction) {
  const onnxi_rnn_params *params = state->params;
  size_t n = params->hidden_size;
  for (size_t row = 0; row < params->batch; row++) {
    size_t to = rnn_state_row(params, direction, row);
    /* As in onnxruntime, an empty sequence gives zeros, and not its initial state. */
    int is_empty = params->steps == 0 || (state->lengths && state->lengths[row] == 0);
    rnn_copy_row(tensors->last_hidden, to, is_empty ? NULL : state->hidden, row, n);
    rnn_copy_row(tensors->last_cell, to, is_empty ? NULL : state->cell, row, n);
  }
}

void onnxi_rnn(const onnxi_rnn_params *params, const onnxi_rnn_tensors *tensors, float *workspace) {
  onnxi_rnn_state state;
  memset(&state, 0, sizeof state);
  state.params = params;
  state.lengths = tensors->lengths;
  state.hidden = workspace + rnn_projected_rows(params) * rnn_gate_width(params);
  state.cell = state.hidden + params->batch * params->hidden_size;
  for (size_t direction = 0; direction < params->directions; direction++) {
    rnn_start_direction(&state, tensors, direction);
    rnn_run_direction(&state, tensors, direction, workspace);
    rnn_finish_direction(&state, tensors, direction);
  }
}

int onnxi_rnn_with_lengths(const onnxi_rnn_params *params, const onnxi_rnn_tensors *tensors,
                           const int32_t *lengths, int64_t *wide_lengths, float *workspace) {
  for (size_t row = 0; row < params->batch; row++) {
    if (lengths[row] < 0 || (size_t)lengths[row] > params->steps) return 0;
    wide_lengths[row] = lengths[row];
  }
  onnxi_rnn_tensors with_lengths = *tensors;
  with_lengths.lengths = wide_lengths;
  onnxi_rnn(params, &with_lengths, workspace);
  return 1;
}

void onnxi_rnn_plain_product(void *user, const onnxi_rnn_product *product) {
  (void)user;
  for (size_t row = 0; row < product->m; row++) {
    const float *a = product->a + row * product->a_step;
    const float *b = product->b;
    float *c = product->c + row * product->c_step;
    for (size_t column = 0; column < product->n; column++) {
      float sum = 0;
      for (size_t i = 0; i < product->k; i++) sum += a[i] * b[i];
      if (product->beta != 0) sum += product->beta * c[column];
      c[column] = sum;
      b += product->k;
    }
  }
}
