#include "../../../extras/ops/kernels/recurrent.h"
#include "compiled.h"

#define VALUES "{0.3,-0.7,0.1,0.9,-0.2,0.5,-0.4}; "

TEST(compiled_recurrent_layers_agree_with_a_session) {
  const char *layers = compiled(
      ctx,
      "opset 14; in x float[3,2,5]; in h float[2,2,2]; in c float[2,2,2]; in n int32[2]; "
      "const w float[2,8,5]" VALUES "const r float[2,8,2]" VALUES "const b float[2,16]" VALUES
      "const p float[2,6]" VALUES "const gw float[1,6,5]" VALUES "const gr float[1,6,2]" VALUES
      "const gb float[1,12]" VALUES "const rw float[1,2,5]" VALUES "const rr float[1,2,2]" VALUES
      "const m int32[2]{3,2}; "
      "y,yh,yc = LSTM(x,w,r,b,m,h,c,p) hidden_size=2 direction='bidirectional' clip=0.8; "
      "g,gh = GRU(x,gw,gr,gb) hidden_size=2 layout=1 linear_before_reset=1; "
      "u,uh = GRU(x,gw,gr,gb,n) hidden_size=2 activations=['HardSigmoid','Elu']; "
      "v = RNN(x,rw,rr) hidden_size=2 direction='reverse' activations=['LeakyRelu']; "
      "out y; out yh; out yc; out g; out gh; out uh; out v",
      1e-5);
  CHECK_TEXT(layers, "rnn_with_lengths rnn rnn_with_lengths rnn");
}

TEST(a_constant_sequence_length_out_of_range_is_not_compiled) {
  CHECK_HAS(compiled(ctx,
                     "opset 14; in x float[3,1,1]; const w float[1,1,1]{1}; const n int32[1]{4}; "
                     "y = RNN(x,w,w,,n) hidden_size=1; out y",
                     0),
            "sequence_lens must be from 0 to 3");
}

TEST(compiled_sequence_lengths_from_the_data_are_checked) {
  (void)ctx;
  onnxi_rnn_params params = {.steps = 3, .batch = 1};
  onnxi_rnn_tensors tensors = {0};
  const int32_t lengths[] = {-1, 4};
  int64_t wide;
  CHECK(!onnxi_rnn_with_lengths(&params, &tensors, &lengths[0], &wide, NULL));
  CHECK(!onnxi_rnn_with_lengths(&params, &tensors, &lengths[1], &wide, NULL));
}
