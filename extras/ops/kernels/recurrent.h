/* Recurrent layers: RNN, GRU and LSTM. Not public.
 * The matrix product, the cell's step and the activations are parameters, so a program links only
 * those that it names. */
#ifndef ONNXC_KERNELS_RECURRENT_H
#define ONNXC_KERNELS_RECURRENT_H

#include "functions.h"
#include "rows.h"

enum { ONNXI_RNN_GATES = 1, ONNXI_GRU_GATES = 3, ONNXI_LSTM_GATES = 4, ONNXI_LSTM_PEEPHOLES = 3 };

/* ---- Activations ---- */

typedef struct onnxi_rnn_activation onnxi_rnn_activation;
typedef float onnxi_rnn_function(const onnxi_rnn_activation *activation, float x);

struct onnxi_rnn_activation {
  onnxi_array_function of_array; /* This is sigmoid or tanh. If it is null, `of_value` serves. */
  onnxi_rnn_function *of_value;
  float alpha;
  float beta;
};

ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_relu;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_softsign;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_softplus;
/* These read `alpha`. */
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_leaky_relu;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_thresholded_relu;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_elu;
/* These read `alpha` and `beta`. */
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_affine;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_scaled_tanh;
ONNX_LINKAGE onnxi_rnn_function onnxi_rnn_hard_sigmoid;

/* ---- The layer ---- */

/* C = A B' + beta C, for A of m by k and a contiguous B of n by k. The steps lead from a row to the
 * next. C must not be read if beta is 0. */
typedef struct {
  size_t m;
  size_t n;
  size_t k;
  const float *a;
  size_t a_step;
  const float *b;
  float beta;
  float *c;
  size_t c_step;
} onnxi_rnn_product;

/* A cell advances the state of a running layer by one step in time. */
typedef struct onnxi_rnn_state onnxi_rnn_state;
typedef void onnxi_rnn_cell(const onnxi_rnn_state *state);

ONNX_LINKAGE onnxi_rnn_cell onnxi_rnn_step;
ONNX_LINKAGE onnxi_rnn_cell onnxi_gru_step;
ONNX_LINKAGE onnxi_rnn_cell onnxi_lstm_step;

typedef struct {
  onnxi_rnn_cell *cell;
  size_t gates; /* This must be the cell's number of gates. */
  size_t steps;
  size_t batch; /* Neither this nor the next two may be 0. */
  size_t input_size;
  size_t hidden_size;
  size_t directions;
  int batch_first;
  int reverse; /* The first direction runs backward, as a second one always does. */
  /* Each direction has the standard's f, and for a GRU g, and for an LSTM g and h. */
  onnxi_rnn_activation activations[2][3];
  float clip;              /* This bounds the inputs of activations, and may be infinite. */
  int input_forget;        /* Only an LSTM reads this. */
  int linear_before_reset; /* Only a GRU may set this. */
  /* If this is set, the input of all steps is multiplied at once, which takes more workspace. */
  int projects_at_once;
  void (*multiply)(void *user, const onnxi_rnn_product *product);
  void *user;
} onnxi_rnn_params;

/* The tensors have the standard's shapes. All but the first three may be null. */
typedef struct {
  const float *x;
  const float *w;
  const float *r;
  const float *bias;
  const int64_t *lengths; /* Each must be from 0 to `steps`. */
  const float *initial_hidden;
  const float *initial_cell;
  const float *peepholes;
  float *y;
  float *last_hidden;
  float *last_cell;
} onnxi_rnn_tensors;

/* Returns the size in bytes, or SIZE_MAX if that is too large to count. */
ONNX_LINKAGE size_t onnxi_rnn_workspace_size(const onnxi_rnn_params *params);
ONNX_LINKAGE void onnxi_rnn(const onnxi_rnn_params *params, const onnxi_rnn_tensors *tensors,
                            float *workspace);
/* Does the same with lengths from the data, which it copies to `wide_lengths`. Returns whether all
 * were from 0 to `steps`. */
ONNX_LINKAGE int onnxi_rnn_with_lengths(const onnxi_rnn_params *params,
                                        const onnxi_rnn_tensors *tensors, const int32_t *lengths,
                                        int64_t *wide_lengths, float *workspace);
/* This is a `multiply` in plain loops, which needs no `user`. */
ONNX_LINKAGE void onnxi_rnn_plain_product(void *user, const onnxi_rnn_product *product);

#endif
