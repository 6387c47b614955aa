/* RNN, GRU and LSTM. */
#include "test.h"

/* h = x + 2 h, exactly */
#define LINEAR_RNN "const w float[1,1,1]{1}; const r float[1,1,1]{2}; "
#define AFFINE " activations=['Affine']"

TEST(recurrent_shapes_keep_symbols_in_both_layouts) {
  CHECK_TEXT(inferred(ctx, "in x float[T,N,5]; in w float[2,12,5]; in r float[2,12,3];"
                           "y = LSTM(x,w,r) direction='bidirectional'"),
             "float[T,2,N,3]");
  CHECK_TEXT(inferred(ctx, "opset 14; in x float[N,T,5]; in w float; in r float;"
                           "all,y = GRU(x,w,r) hidden_size=3 layout=1"),
             "float[N,1,3]");
}

TEST(rnn_runs_each_sequence_for_its_own_length) {
  CHECK_TEXT(computed(ctx, LINEAR_RNN "const x float[3,2,1]{1,10,2,20,3,30}; const n int32[2]{3,2};"
                                      "y = RNN(x,w,r,,n)" AFFINE),
             "float[3,1,2,1]{1,10,4,40,11,0}");
  CHECK_TEXT(computed(ctx, LINEAR_RNN "const x float[3,2,1]{1,10,2,20,3,30}; const n int32[2]{3,2};"
                                      "y = RNN(x,w,r,,n) direction='reverse'" AFFINE),
             "float[3,1,2,1]{17,50,8,20,3,0}");
  CHECK_TEXT(computed(ctx, "opset 14;" LINEAR_RNN "const x float[2,3,1]{1,2,3,10,20,30};"
                           "y = RNN(x,w,r) layout=1" AFFINE),
             "float[2,3,1,1]{1,4,11,10,40,110}");
}

TEST(gates_at_one_half_halve_the_state) {
  CHECK_TEXT(computed(ctx, "const x float[2,1,1]{1}; const w float[1,3,1]{0};"
                           "const h float[1,1,1]{8}; y = GRU(x,w,w,,,h)"),
             "float[2,1,1,1]{4,2}");
  CHECK_TEXT(computed(ctx, "const x float[2,1,1]{1}; const w float[1,4,1]{0};"
                           "const c float[1,1,1]{8}; all,h,y = LSTM(x,w,w,,,,c)"),
             "float[1,1,1]{2}");
}

TEST(recurrent_layers_refuse_what_does_not_fit) {
  CHECK_HAS(computed(ctx, LINEAR_RNN "const x float[3,1,1]{1}; y = LSTM(x,w,r)"),
            "axis 1 of input 1 must have the size 4");
  CHECK_HAS(computed(ctx, LINEAR_RNN "const x float[3,1,1]{1}; const n int32[1]{4};"
                                     "y = RNN(x,w,r,,n)"),
            "sequence_lens holds 4");
  CHECK_HAS(computed(ctx, LINEAR_RNN "const x float[3,1,1]{1}; y = RNN(x,w,r) activations=['Sin']"),
            "activation 'Sin' is unknown");
}
