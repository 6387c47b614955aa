/* Float tensors that generated code holds as bytes. */
#include "compiled.h"

#define SCALES                                                                                     \
  "opset 18; const s float[]{0.05}; const z int8[]{-7}; const t float[]{0.02}; "                   \
  "const u uint8[]{30}; "

TEST(a_compiled_function_of_one_quantized_tensor_is_one_table) {
  CHECK_TEXT(compiled(ctx,
                      SCALES "in x int8[300]; const k float[]{1.5}; f=DequantizeLinear(x,s,z); "
                             "g=Mul(f,k); h=Sigmoid(g); m=Mul(f,h); y=QuantizeLinear(m,t,u); "
                             "out y uint8",
                      0),
             "look_up_bytes");
}

TEST(compiled_floats_are_quantized_and_dequantized_at_the_ends) {
  CHECK_TEXT(compiled(ctx,
                      SCALES "in x float[300]; q=QuantizeLinear(x,t,u); f=DequantizeLinear(q,t,u); "
                             "y=Tanh(f); out f float; out y float",
                      1e-6),
             "quantize_floats dequantize_bytes look_up_floats");
}

TEST(a_scale_for_each_channel_of_an_activation_cannot_be_compiled) {
  CHECK_HAS(compiled(ctx,
                     "opset 18; in x int8[1,2]; const s float[2]{1,2}; y=DequantizeLinear(x,s); "
                     "out y float",
                     0),
            "DequantizeLinear 'y': an activation must go between float and int8 or uint8");
}
