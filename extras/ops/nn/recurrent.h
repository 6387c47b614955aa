/* Reading RNN, GRU and LSTM nodes, for their kernels and for the compiler. Not public. */
#ifndef ONNXC_OPS_RECURRENT_H
#define ONNXC_OPS_RECURRENT_H

#include "../kernels/recurrent.h"
#include "../runtime/family.h"

/* The inputs, and the outputs. */
enum {
  ONNXI_RNN_X,
  ONNXI_RNN_W,
  ONNXI_RNN_R,
  ONNXI_RNN_BIAS,
  ONNXI_RNN_LENGTHS,
  ONNXI_RNN_HIDDEN,
  ONNXI_RNN_CELL,
  ONNXI_RNN_PEEPHOLES
};
enum { ONNXI_RNN_Y, ONNXI_RNN_LAST_HIDDEN, ONNXI_RNN_LAST_CELL };

/* Fills the parameters of a node that its rule has accepted. Returns 0 after refusing it, or if its
 * outputs are empty. */
ONNX_LINKAGE int onnxi_read_rnn(onnx_call *call, onnxi_rnn_cell *cell, onnxi_rnn_params *params);

#endif
