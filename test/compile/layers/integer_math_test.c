/* Sums, products, pools, Softmax and ArgMax of quantized tensors, compiled and held to a session.
 */
#include "compiled.h"

/* The image x has its channels first, and t has them last in memory. */
#define IMAGES                                                                                     \
  "opset 17; in p int8[2,3,5,4]; in q uint8[2,5,4,3];"                                             \
  "const s float[]{0.03}; const z int8[]{-7}; const v float[]{0.02}; const w uint8[]{140};"        \
  "x = DequantizeLinear(p,s,z); r = Transpose(q) perm=[0,3,1,2]; t = DequantizeLinear(r,v,w);"

static int count_kernels(const char *kernels, const char *name) {
  int count = 0;
  for (const char *at = strstr(kernels, name); at; at = strstr(at + 1, name)) count++;
  return count;
}

TEST(compiled_int8_arithmetic_broadcasts_in_either_order) {
  const char *kernels =
      compiled(ctx,
               IMAGES "const k int8[3,1,1]{-100,3,90}; c = DequantizeLinear(k,v,z);"
                      "a = Sub(c,t); b = Relu(a); y1 = QuantizeLinear(b,s,z); out y1 int8;"
                      "g = GlobalAveragePool(t); h = QuantizeLinear(g,v,w);"
                      "i = DequantizeLinear(h,v,w);"
                      "m = Mul(i,x); y2 = QuantizeLinear(m,s,w); out y2 uint8;"
                      "n = Add(x,t); y3 = QuantizeLinear(n,s,z); out y3 int8",
               1);
  CHECK_INT(count_kernels(kernels, "add_int8"), 2);
  CHECK_INT(count_kernels(kernels, "mul_int8"), 1);
  CHECK_INT(count_kernels(kernels, "average_pool_int8"), 1);
}

TEST(compiled_int8_sum_does_not_overwrite_another_view_of_its_input) {
  const char *kernels = compiled(ctx,
                                 "opset 17; in p int8[1,4,4]; const s float[]{0.03};"
                                 "const z int8[]{0}; x = DequantizeLinear(p,s,z);"
                                 "t = Transpose(x) perm=[0,2,1]; a = Sub(x,t);"
                                 "y = QuantizeLinear(a,s,z); out y int8",
                                 0);
  CHECK_HAS(kernels, "add_int8");
}

TEST(compiled_int8_means_and_softmax_take_any_axes) {
  const char *kernels = compiled(
      ctx,
      IMAGES "const u float[]{0.00390625}; const o int8[]{-128};"
             "a = AveragePool(t) kernel_shape=[3,2] strides=[2,2] pads=[1,1,0,0] ceil_mode=1"
             " count_include_pad=1; y1 = QuantizeLinear(a,s,z); out y1 int8;"
             "b = ReduceMean(t) axes=[1] keepdims=0; y2 = QuantizeLinear(b,v,z); out y2 int8;"
             "c = ReduceMean(t) axes=[2] keepdims=0; y3 = QuantizeLinear(c,v,z); out y3 int8;"
             "d = ReduceMean(x) axes=[1,2]; y4 = QuantizeLinear(d,v,z); out y4 int8;"
             "e = Softmax(t) axis=1; y5 = QuantizeLinear(e,u,o); out y5 int8;"
             "f = Softmax(x) axis=2; y6 = QuantizeLinear(f,u,o); out y6 int8",
      1);
  CHECK_INT(count_kernels(kernels, "average_pool_int8"), 4);
  CHECK_INT(count_kernels(kernels, "softmax_int8"), 2);
}

TEST(compiled_int8_maxima_are_exact_and_need_no_quantize) {
  const char *kernels =
      compiled(ctx,
               IMAGES "y1 = MaxPool(p) kernel_shape=[2,2] pads=[1,1,1,1]; out y1 int8;"
                      "y2 = MaxPool(t) kernel_shape=[2,2] dilations=[2,1]; out y2 float;"
                      "y3 = GlobalMaxPool(x); out y3 float;"
                      "y4 = ArgMax(t) axis=1; out y4 int64;"
                      "y5 = ArgMin(r) axis=2 keepdims=0 select_last_index=1; out y5 int64",
               1e-6);
  CHECK_INT(count_kernels(kernels, "max_pool_int8"), 3);
  CHECK_INT(count_kernels(kernels, "arg_max_int8"), 2);
}
