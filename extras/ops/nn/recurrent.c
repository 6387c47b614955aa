/* RNN, GRU and LSTM. They share their inputs, their loop over time and the product with the input,
 * which is taken for the whole sequence at once; each has its own step. */
#include "../math/lines.h"
#include "../kernels/simd/functions.h"

#include <math.h>

enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 }; /* the variants */
enum { RNN_X, RNN_W, RNN_R, RNN_BIAS, RNN_LENGTHS, RNN_HIDDEN, RNN_CELL, RNN_PEEPHOLES };
enum { RNN_FORWARD, RNN_REVERSE, RNN_BIDIRECTIONAL };

static int rnn_direction(onnx_call *call) {
  return onnxi_choice(call, "direction", "forward reverse bidirectional");
}

/* ---- Shapes ---- */

/* An input's size along an axis; refuses a rank other than `rank`. */
static onnx_size rnn_size(onnx_call *call, size_t index, int32_t rank, int axis) {
  return onnxi_has_rank(call, index, rank, rank) ? onnx_in(call, index)->dims[axis] : ONNX_UNKNOWN;
}

static void rnn_expect(onnx_call *call, size_t index, const onnx_size *dims, int32_t rank) {
  for (int32_t i = 0; i < rank; i++) {
    onnx_size size = rnn_size(call, index, rank, i);
    if (size >= 0 && ONNXI_IS_NUMBER(dims[i]) && size != dims[i])
      onnx_refuse(call, "axis %d of input %zu must have the size %lld", (int)i, index,
                  (long long)dims[i]);
  }
}

static void recurrent_rule(onnx_call *call) {
  int32_t type = onnxi_common_type(call, RNN_X, 4), gates = VARIANT(call);
  int batch_first = onnx_get_int(NODE(call), "layout", 0) != 0;
  onnx_size directions = rnn_direction(call) == RNN_BIDIRECTIONAL ? 2 : 1;
  onnx_size steps = rnn_size(call, RNN_X, 3, batch_first);
  onnx_size batch = rnn_size(call, RNN_X, 3, !batch_first), inputs = rnn_size(call, RNN_X, 3, 2);
  onnx_size hidden = rnn_size(call, RNN_R, 3, 2);
  if (onnx_find_attribute(NODE(call), "hidden_size")) {
    hidden = onnx_get_int(NODE(call), "hidden_size", 0);
    if (hidden < 0) hidden = onnx_refuse(call, "hidden_size must not be negative");
  }
  onnx_size width = onnxi_size_mul(call, hidden, gates);
  onnx_size w[] = {directions, width, inputs}, r[] = {directions, width, hidden};
  onnx_size bias[] = {directions, onnxi_size_mul(call, width, 2)};
  onnx_size peepholes[] = {directions, onnxi_size_mul(call, hidden, 3)};
  onnx_size state[] = {batch_first ? batch : directions, batch_first ? directions : batch, hidden};
  onnx_size y[] = {batch_first ? batch : steps, batch_first ? steps : directions, state[1], hidden};
  onnx_shape_out(call, 0, type, y, 4);
  onnx_shape_out(call, 1, type, state, 3);
  if (gates == LSTM_GATES)
    onnx_shape_out(call, 2, type, state, 3);
  else if (HAS_IN(call, RNN_CELL) || HAS_IN(call, RNN_PEEPHOLES) || HAS_OUT(call, 2))
    onnx_refuse(call, "it has at most 6 inputs and 2 outputs");
  if (type && !onnxi_is_float(type)) onnx_refuse(call, "input 0 must hold floats");
  rnn_expect(call, RNN_W, w, 3);
  rnn_expect(call, RNN_R, r, 3);
  rnn_expect(call, RNN_BIAS, bias, 2);
  rnn_expect(call, RNN_LENGTHS, &batch, 1);
  rnn_expect(call, RNN_HIDDEN, state, 3);
  rnn_expect(call, RNN_CELL, state, 3);
  rnn_expect(call, RNN_PEEPHOLES, peepholes, 2);
  if (!onnxi_is_inferring(call)) return;
  onnx_size work[] = {steps, batch, directions, width, onnxi_size_add(call, inputs, hidden)};
  onnxi_set_work(call, onnxi_size_product(call, work, 5));
}

/* ---- Activations ---- */

typedef enum {
  GATE_SIGMOID,
  GATE_TANH,
  GATE_RELU,
  GATE_SOFTSIGN,
  GATE_SOFTPLUS,
  GATE_LEAKY_RELU, /* from here they take an alpha */
  GATE_THRESHOLDED_RELU,
  GATE_ELU,
  GATE_AFFINE, /* and from here a beta */
  GATE_SCALED_TANH,
  GATE_HARD_SIGMOID,
  GATE_KINDS
} gate_kind;

typedef struct {
  gate_kind kind;
  float alpha, beta;
} gate_function;

/* Exporters spell these names in either case. */
static int gate_is_named(onnx_string given, const char *lower) {
  if (given.size != strlen(lower)) return 0;
  for (size_t i = 0; i < given.size; i++)
    if ((given.data[i] | ('a' - 'A')) != lower[i]) return 0;
  return 1;
}

static float gate_parameter(onnx_call *call, const char *name, size_t index, float fallback) {
  const onnx_attribute *list = onnx_find_attribute(NODE(call), name);
  return list && list->type == ONNX_ATTR_FLOATS && index < list->value.floats.count
             ? list->value.floats.data[index]
             : fallback;
}

/* Alphas and betas go, in order, to the functions that take them. */
static void read_gate_functions(onnx_call *call, gate_function *functions, size_t each,
                                size_t directions) {
  static const struct {
    char name[16];
    float alpha, beta;
  } known[GATE_KINDS] = {{"sigmoid", 0, 0},
                         {"tanh", 0, 0},
                         {"relu", 0, 0},
                         {"softsign", 0, 0},
                         {"softplus", 0, 0},
                         {"leakyrelu", 0.01f, 0},
                         {"thresholdedrelu", 1, 0},
                         {"elu", 1, 0},
                         {"affine", 1, 0},
                         {"scaledtanh", 1, 1},
                         {"hardsigmoid", 0.2f, 0.5f}};
  const onnx_attribute *names = onnx_find_attribute(NODE(call), "activations");
  size_t given = names && names->type == ONNX_ATTR_STRINGS ? names->value.strings.count : 0;
  size_t count = each * directions, alphas = 0, betas = 0;
  /* RNN's default has two names even for one direction. */
  if (given && given != count && !(count == 1 && given == 2))
    onnx_refuse(call, "activations must have %zu names", count);
  for (size_t i = 0; i < count; i++) {
    int kind = i < given || (each > 1 && i % each == 0) ? GATE_SIGMOID : GATE_TANH;
    if (i < given) {
      onnx_string name = names->value.strings.data[i];
      while (kind < GATE_KINDS && !gate_is_named(name, known[kind].name)) kind++;
      if (kind == GATE_KINDS)
        kind = onnx_unsupported(call, "activation '%.*s' is unknown", ONNX_FORMAT(name));
    }
    functions[i].kind = (gate_kind)kind;
    if (kind >= GATE_LEAKY_RELU)
      functions[i].alpha = gate_parameter(call, "activation_alpha", alphas++, known[kind].alpha);
    if (kind >= GATE_AFFINE)
      functions[i].beta = gate_parameter(call, "activation_beta", betas++, known[kind].beta);
  }
}

static float gate_bound(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

static float gate_value(const gate_function *f, float x) {
  switch (f->kind) {
  case GATE_SOFTSIGN: return x / (1 + fabsf(x));
  case GATE_SOFTPLUS: return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
  case GATE_LEAKY_RELU: return x < 0 ? f->alpha * x : x;
  case GATE_THRESHOLDED_RELU: return x > f->alpha ? x : 0;
  case GATE_ELU: return x < 0 ? f->alpha * expm1f(x) : x;
  case GATE_AFFINE: return f->alpha * x + f->beta;
  case GATE_SCALED_TANH: return f->alpha * tanhf(f->beta * x);
  case GATE_HARD_SIGMOID: return gate_bound(f->alpha * x + f->beta, 0, 1);
  default: return x < 0 ? 0 : x;
  }
}

static void gate_apply(const onnx_call *call, const gate_function *f, float *to, const float *from,
                       size_t count) {
  if (f->kind == GATE_SIGMOID)
    onnxi_sigmoid_for(onnxi_call_isa(call))(to, from, count);
  else if (f->kind == GATE_TANH)
    onnxi_tanh_for(onnxi_call_isa(call))(to, from, count);
  else
    for (size_t i = 0; i < count; i++) to[i] = gate_value(f, from[i]);
}

/* ---- Steps ---- */

/* One direction at one time. */
typedef struct {
  onnx_call *call;
  size_t batch, size; /* `size` is hidden_size */
  const gate_function *functions;
  const float *r, *peepholes;
  const float *reset_bias; /* the part of a GRU's bias that its reset gate scales, or null */
  float clip;
  int input_forget, linear_before_reset;
  float *gates; /* for each of the batch, `gate_step` apart: X W' + B at first */
  size_t gate_step;
  float *hidden, *cell, *spare; /* each [batch, size] */
  const int64_t *lengths;
  size_t time;
} rnn_layer;

static int rnn_has_ended(const rnn_layer *l, size_t row) {
  return l->lengths && l->time >= (size_t)l->lengths[row];
}

static void rnn_activate(const rnn_layer *l, size_t function, float *x, size_t count) {
  if (l->clip < INFINITY)
    for (size_t i = 0; i < count; i++) x[i] = gate_bound(x[i], -l->clip, l->clip);
  gate_apply(l->call, &l->functions[function], x, x, count);
}

/* to = state R' + beta to, for `count` of R's gates from `first`. */
static void rnn_recur(const rnn_layer *l, const float *state, size_t first, size_t count,
                      float beta, float *to, size_t to_step) {
  size_t n = l->size;
  onnxi_matrix a = {state, (ptrdiff_t)n, 1}, b = {l->r + first * n * n, 1, (ptrdiff_t)n};
  onnxi_multiply(l->call, l->batch, count * n, n, 1, a, b, beta, to, to_step);
}

static void rnn_add_product(float *to, const float *a, const float *b, size_t count) {
  ONNXI_MAP_ROW(to, count, i, to[i] + a[i] * b[i]);
}

static void rnn_step(const rnn_layer *l) {
  rnn_recur(l, l->hidden, 0, 1, 1, l->gates, l->gate_step);
  for (size_t row = 0, n = l->size; row < l->batch; row++) {
    if (rnn_has_ended(l, row)) continue;
    memcpy(l->hidden + row * n, l->gates + row * l->gate_step, n * sizeof(float));
    rnn_activate(l, 0, l->hidden + row * n, n);
  }
}

static void gru_step(const rnn_layer *l) {
  size_t n = l->size;
  rnn_recur(l, l->hidden, 0, 2, 1, l->gates, l->gate_step);
  if (l->linear_before_reset) rnn_recur(l, l->hidden, 2, 1, 0, l->spare, n);
  for (size_t row = 0; row < l->batch; row++) {
    float *update = l->gates + row * l->gate_step, *reset = update + n, *spare = l->spare + row * n;
    rnn_activate(l, 0, update, 2 * n);
    if (l->reset_bias) rnn_add_product(reset + n, reset, l->reset_bias, n);
    if (l->linear_before_reset)
      rnn_add_product(reset + n, reset, spare, n);
    else
      ONNXI_MAP_ROW(spare, n, i, reset[i] * l->hidden[row * n + i]);
  }
  if (!l->linear_before_reset) rnn_recur(l, l->spare, 2, 1, 1, l->gates + 2 * n, l->gate_step);
  for (size_t row = 0; row < l->batch; row++) {
    if (rnn_has_ended(l, row)) continue;
    float *update = l->gates + row * l->gate_step, *fresh = update + 2 * n;
    float *hidden = l->hidden + row * n;
    rnn_activate(l, 1, fresh, n);
    ONNXI_MAP_ROW(hidden, n, i, (1 - update[i]) * fresh[i] + update[i] * hidden[i]);
  }
}

static void lstm_step(const rnn_layer *l) {
  rnn_recur(l, l->hidden, 0, 4, 1, l->gates, l->gate_step);
  for (size_t row = 0, n = l->size; row < l->batch; row++) {
    if (rnn_has_ended(l, row)) continue;
    float *input = l->gates + row * l->gate_step, *output = input + n, *forget = output + n;
    float *fresh = forget + n, *hidden = l->hidden + row * n, *cell = l->cell + row * n;
    if (l->peepholes) {
      rnn_add_product(input, l->peepholes, cell, n);
      rnn_add_product(forget, l->peepholes + 2 * n, cell, n);
    }
    rnn_activate(l, 0, input, n);
    rnn_activate(l, 0, forget, n);
    rnn_activate(l, 1, fresh, n);
    if (l->input_forget)
      for (size_t i = 0; i < n; i++) forget[i] = 1 - input[i];
    ONNXI_MAP_ROW(cell, n, i, forget[i] * cell[i] + input[i] * fresh[i]);
    if (l->peepholes) rnn_add_product(output, l->peepholes + n, cell, n);
    rnn_activate(l, 0, output, n);
    gate_apply(l->call, &l->functions[2], hidden, cell, n); /* onnxruntime does not clip a cell */
    ONNXI_MAP_ROW(hidden, n, i, hidden[i] * output[i]);
  }
}

/* ---- The loop over time ---- */

/* Fills the gates of `rows` rows of the input with X W' + B. */
static void rnn_project(const rnn_layer *l, float *gates, size_t rows, onnxi_matrix x,
                        const float *w, const float *bias) {
  size_t width = (size_t)VARIANT(l->call) * l->size;
  size_t inputs = (size_t)onnx_in(l->call, RNN_X)->dims[2];
  onnxi_matrix weights = {w, 1, (ptrdiff_t)inputs};
  if (bias) {
    memcpy(gates, bias, width * sizeof(float));
    for (size_t i = 0; i < (l->reset_bias ? 2 * l->size : width); i++) gates[i] += bias[width + i];
    for (size_t row = 1; row < rows; row++)
      memcpy(gates + row * width, gates, width * sizeof(float));
  }
  onnxi_multiply(l->call, rows, width, inputs, 1, x, weights, bias ? 1 : 0, gates, width);
}

/* Copies a row between two states, either of which may be null: that is zeros, or not wanted. */
static void rnn_copy(float *to, size_t to_row, const float *from, size_t from_row, size_t size) {
  if (to && from)
    memcpy(to + to_row * size, from + from_row * size, size * sizeof(float));
  else if (to)
    memset(to + to_row * size, 0, size * sizeof(float));
}

static void recurrent_kernel(onnx_call *call) {
  const onnx_size *dims = onnx_in(call, RNN_X)->dims;
  int batch_first = onnx_get_int(NODE(call), "layout", 0) != 0, direction = rnn_direction(call);
  size_t steps = (size_t)dims[batch_first], batch = (size_t)dims[!batch_first];
  size_t inputs = (size_t)dims[2], n = (size_t)onnx_in(call, RNN_R)->dims[2];
  size_t gate_count = (size_t)VARIANT(call), width = gate_count * n;
  size_t directions = direction == RNN_BIDIRECTIONAL ? 2 : 1;
  size_t function_count = gate_count == RNN_GATES ? 1 : gate_count - 1;
  if (!batch || !n) return;
  if (!inputs) onnx_unsupported(call, "the input has no features");
  gate_function functions[6];
  read_gate_functions(call, functions, function_count, directions);
  const float *in[RNN_PEEPHOLES + 1] = {NULL};
  for (size_t i = 0; i <= RNN_PEEPHOLES; i++)
    if (i != RNN_LENGTHS) in[i] = (const float *)onnx_read_as(call, i, ONNX_FLOAT);
  float *y = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  float *last_hidden = (float *)onnx_write_as(call, 1, ONNX_FLOAT);
  float *last_cell = (float *)onnx_write_as(call, 2, ONNX_FLOAT);
  int at_once = onnxi_is_tuned(call); /* else memory is scarce, and each step projects its own */
  float *gates =
      (float *)onnx_workspace(call, at_once ? steps * batch : batch, width * sizeof(float));
  rnn_layer l;
  l.call = call;
  l.batch = batch;
  l.size = n;
  l.clip = onnx_get_float(NODE(call), "clip", INFINITY);
  l.input_forget = onnx_get_int(NODE(call), "input_forget", 0) != 0;
  l.linear_before_reset =
      gate_count == GRU_GATES && onnx_get_int(NODE(call), "linear_before_reset", 0);
  l.gate_step = at_once && batch_first ? steps * width : width;
  l.hidden = (float *)onnx_workspace(call, batch, 2 * n * sizeof(float));
  l.lengths = (const int64_t *)onnx_read_as(call, RNN_LENGTHS, ONNX_INT64);
  if (!(l.clip > 0)) onnx_refuse(call, "clip must be positive");
  if (!onnx_ready(call)) return;
  l.cell = l.spare = l.hidden + batch * n; /* no operator has both */
  for (size_t row = 0; l.lengths && row < batch; row++)
    if ((uint64_t)l.lengths[row] > steps) {
      onnx_refuse(call, "sequence_lens holds %lld, which is not from 0 to %zu",
                  (long long)l.lengths[row], steps);
      return;
    }

  size_t time_rows = batch_first ? 1 : batch, batch_rows = batch_first ? steps : 1; /* in X */
  for (size_t d = 0; d < directions; d++) {
    const float *w = in[RNN_W] + d * width * inputs;
    const float *bias = in[RNN_BIAS] ? in[RNN_BIAS] + d * 2 * width : NULL;
    l.functions = functions + d * function_count;
    l.r = in[RNN_R] + d * width * n;
    l.peepholes = in[RNN_PEEPHOLES] ? in[RNN_PEEPHOLES] + d * 3 * n : NULL;
    l.reset_bias = bias && l.linear_before_reset ? bias + width + 2 * n : NULL;
    for (size_t row = 0; row < batch; row++) {
      size_t at = batch_first ? row * directions + d : d * batch + row;
      rnn_copy(l.hidden, row, in[RNN_HIDDEN], at, n);
      rnn_copy(l.cell, row, in[RNN_CELL], at, n);
    }
    onnxi_matrix all = {in[RNN_X], (ptrdiff_t)inputs, 1};
    if (at_once && steps) rnn_project(&l, gates, steps * batch, all, w, bias);
    for (size_t step = 0; step < steps; step++) {
      size_t time = l.time = d || direction == RNN_REVERSE ? steps - 1 - step : step;
      onnxi_matrix now = {all.data + time * time_rows * inputs, (ptrdiff_t)(batch_rows * inputs),
                          1};
      if (!at_once) rnn_project(&l, gates, batch, now, w, bias);
      l.gates = at_once ? gates + time * time_rows * width : gates;
      (gate_count == LSTM_GATES ? lstm_step : gate_count == GRU_GATES ? gru_step : rnn_step)(&l);
      for (size_t row = 0; row < batch; row++) {
        size_t at = batch_first ? (row * steps + time) * directions + d
                                : (time * directions + d) * batch + row;
        rnn_copy(y, at, rnn_has_ended(&l, row) ? NULL : l.hidden, row, n);
      }
    }
    for (size_t row = 0; row < batch; row++) {
      size_t at = batch_first ? row * directions + d : d * batch + row;
      int empty = !steps || (l.lengths && !l.lengths[row]); /* gives zeros, as in onnxruntime */
      rnn_copy(last_hidden, at, empty ? NULL : l.hidden, row, n);
      rnn_copy(last_cell, at, empty ? NULL : l.cell, row, n);
    }
  }
}

OPERATOR(GRU, recurrent_rule, recurrent_kernel, 3, ONNXI_PRODUCT, GRU_GATES)
OPERATOR(LSTM, recurrent_rule, recurrent_kernel, 3, ONNXI_PRODUCT, LSTM_GATES)
OPERATOR(RNN, recurrent_rule, recurrent_kernel, 3, ONNXI_PRODUCT, RNN_GATES)
