/* Quantized convolutions and matrix products, compiled and held to a session. */
#include "compiled.h"

/* Lists of 7 and 11 values repeat, so that no two filters are alike. */
#define SIGNED "{-128,55,3,127,-40,-9,71,-66,18,0,-101}"
#define UNSIGNED "{0,255,90,131,17,200,64}"
#define SCALES                                                                                     \
  "opset 17; const s float[]{0.03}; const z int8[]{-7}; const v float[]{0.004};"                   \
  "const u uint8[]{100}; const r float[]{0.07}; const o int8[]{0};"

TEST(compiled_integer_convolutions_are_within_one_step) {
  const char *kernels = compiled(
      ctx,
      SCALES "in p int8[2,6,7,5]; x = DequantizeLinear(p,s,z);"
             "const k1 int8[4,3,3,2]" SIGNED "; const s1 float[4]{0.004,0.001,0.006,0.00002};"
             "const z1 int8[4]{0,5,-3,0}; w1 = DequantizeLinear(k1,s1,z1) axis=0;"
             "const b1 float[4]{0.5,-2,0.01,3};"
             "c1 = Conv(x,w1,b1) group=2 dilations=[2,1] strides=[1,2] pads=[2,0,1,1];"
             "a1 = Relu(c1); y1 = QuantizeLinear(a1,r,u); out y1 uint8;"
             "const k2 int8[12,1,3,3]" SIGNED "; w2 = DequantizeLinear(k2,v,o);"
             "c2 = Conv(x,w2) group=6 auto_pad='SAME_LOWER' strides=[2,2];"
             "y2 = QuantizeLinear(c2,r,z); out y2 int8;"
             "const k3 int8[3,6,7,5]" SIGNED "; w3 = DequantizeLinear(k3,v,o);"
             "y3 = Conv(x,w3); out y3 float;"
             "in q uint8[1,3,11]; t = DequantizeLinear(q,s,u);"
             "const k4 uint8[3,1,4]" UNSIGNED "; w4 = DequantizeLinear(k4,v,u);"
             "c4 = Conv(t,w4) group=3 pads=[3,0]; y4 = QuantizeLinear(c4,r,z); out y4 int8;"
             "const k5 uint8[12,1,3,2]" UNSIGNED "; const z5 uint8[12]{100,3,250,128,77};"
             "const s5 float[12]{0.004,0.001}; w5 = DequantizeLinear(k5,s5,z5) axis=0;"
             "c5 = Conv(x,w5) group=6 pads=[1,1,1,0]; y5 = QuantizeLinear(c5,r,z); out y5 int8;"
             "in e int8[1,4,5]; f = DequantizeLinear(e,s,z); const k6 int8[8,1,3]" SIGNED ";"
             "w6 = DequantizeLinear(k6,v,o); c6 = Conv(f,w6) group=4 pads=[1,1];"
             "y6 = QuantizeLinear(c6,r,z); out y6 int8",
      1);
  CHECK_HAS(kernels, "int8_conv");
  CHECK_HAS(kernels, "int8_depthwise_packed");
  CHECK_HAS(kernels, "int8_depthwise_wide");
  CHECK_HAS(kernels, "int8_dense sums_to_floats");
}

TEST(compiled_integer_matrix_products_are_within_one_step) {
  const char *kernels = compiled(
      ctx,
      SCALES "in p uint8[2,3,9]; x = DequantizeLinear(p,s,u);"
             "const k1 int8[9,5]" SIGNED "; const s1 float[5]{0.004,0.001,0.002};"
             "const z1 int8[5]{0}; w1 = DequantizeLinear(k1,s1,z1) axis=1;"
             "const b float[5]{1,-2,0.3,1e9,-1e9}; m = MatMul(x,w1); a = Add(m,b);"
             "y1 = QuantizeLinear(a,r,z); out y1 int8;"
             "f = Flatten(x); const k2 uint8[5,27]" UNSIGNED "; w2 = DequantizeLinear(k2,v,u);"
             "g = Gemm(f,w2,b) transB=1 alpha=0.5 beta=2.0;"
             "const low float[]{-1}; const high float[]{2}; c = Clip(g,low,high);"
             "y2 = QuantizeLinear(c,r,z); out y2 int8",
      1);
  CHECK_HAS(kernels, "int8_conv");
  CHECK_HAS(kernels, "int8_dense");
}

TEST(compiled_conv_integer_and_matmul_integer_are_exact) {
  const char *kernels =
      compiled(ctx,
               SCALES "in p uint8[1,3,5,5]; const k1 uint8[4,3,2,2]" UNSIGNED ";"
                      "y1 = ConvInteger(p,k1,u,u) pads=[1,0,0,1]; out y1 int32;"
                      "in q int8[2,6]; const k2 int8[6,3]" SIGNED "; const z2 int8[3]{4,0,-90};"
                      "y2 = MatMulInteger(q,k2,z,z2); out y2 int32",
               0);
  CHECK_HAS(kernels, "int8_conv");
  CHECK_HAS(kernels, "int8_dense");
}

TEST(compiled_product_with_scales_along_its_depth_falls_back_to_float) {
  const char *kernels =
      compiled(ctx,
               SCALES "in p int8[1,3]; x = DequantizeLinear(p,s,z); const k int8[3,3]" SIGNED ";"
                      "const s1 float[3]{0.004,0.001,0.02}; const z1 int8[3]{0};"
                      "w = DequantizeLinear(k,s1,z1) axis=0; m = MatMul(x,w);"
                      "y = QuantizeLinear(m,r,z); out y int8",
               1);
  CHECK(!strstr(kernels, "int8_dense"));
}
