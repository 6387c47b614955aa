/* Operators on tensors that broadcast, and the values that flow through them during inference. */
#include "test.h"

/* The shape that `nodes` compute as r, from s = [N,M], its parts n and m, and a constant k. */
static const char *flowed(onnx_context *ctx, const char *constant, const char *nodes) {
  char text[500];
  snprintf(text, sizeof text,
           "opset 18; in x float[N,M]; const k int64[1]{%s}; const two int64[1]{2}; out y; s = "
           "Shape(x); n = Shape(x) end=1; m = Shape(x) start=1; %s; y = ConstantOfShape(r)",
           constant, nodes);
  return inferred(ctx, text);
}

TEST(binary_operators_broadcast_symbols) {
  CHECK_TEXT(inferred(ctx, "in a float[N,1,3]; in b float[M,1]; out y; y = Add(a,b)"),
             "float[N,M,3]");
  CHECK_TEXT(inferred(ctx, "in a float[N]; in b float[4]; out y; y = Less(a,b)"), "bool[4]");
  CHECK_TEXT(inferred(ctx, "in a float[N,C]; in b float[K]; out y; y = PRelu(a,b)"), "float[N,C]");
  CHECK_TEXT(inferred(ctx, "in c bool[N,1]; in a int8[3]; out y; y = Where(c,a,a)"), "int8[N,3]");
  CHECK_HAS(inferred(ctx, "in a float[2]; in b float[3]; out y; y = Sum(a,a,b)"),
            "do not broadcast");
  CHECK_HAS(computed(ctx, "const a float[1]{1}; const b double[1]{1}; out y; y = Mul(a,b)"),
            "must be float");
}

TEST(sizes_flow_through_arithmetic) {
  CHECK_TEXT(flowed(ctx, "3", "r = Add(s,k)"), "float[N+3,M+3]");
  CHECK_TEXT(flowed(ctx, "3", "p = Mul(n,m); r = Div(p,n)"), "float[M]");
  CHECK_TEXT(flowed(ctx, "3", "p = Mul(n,k); q = Add(p,two); r = Mod(q,k)"), "float[2]");
  CHECK_TEXT(flowed(ctx, "-7", "r = Mod(k,two)"), "float[1]");
  CHECK_TEXT(flowed(ctx, "0", "p = Neg(n); r = Abs(p)"), "float[N]");
  CHECK_TEXT(flowed(ctx, "-1", "r = Max(k,n,k)"), "float[N]");
  CHECK_TEXT(flowed(ctx, "9223372036854775807", "r = Min(s,k)"), "float[N,M]");
  CHECK_TEXT(flowed(ctx, "0", "p = Cast(s) to=6; r = Cast(p) to=7"), "float[N,M]");
}

TEST(sizes_flow_through_conditions) {
  CHECK_TEXT(flowed(ctx, "-1", "c = Equal(s,k); r = Where(c,two,s)"), "float[N,M]");
  CHECK_TEXT(flowed(ctx, "0", "c = GreaterOrEqual(n,k); r = Where(c,n,m)"), "float[N]");
  CHECK_TEXT(flowed(ctx, "0", "c = Less(n,k); d = Not(c); r = Cast(d) to=7"), "float[1]");
  CHECK_TEXT(flowed(ctx, "0", "c = Less(n,k); d = Less(n,m); e = And(c,d); r = Where(e,n,m)"),
             "float[M]");
  CHECK_TEXT(flowed(ctx, "0", "c = Equal(n,n); d = Less(n,m); e = Or(d,c); r = Where(e,n,m)"),
             "float[N]");
}

TEST(doubtful_sizes_stay_unknown) {
  CHECK_TEXT(flowed(ctx, "0", "c = Greater(n,k); r = Where(c,n,m)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "0", "c = Equal(n,m); r = Cast(c) to=7"), "float[?]");
  CHECK_TEXT(flowed(ctx, "0", "c = Cast(n) to=9; r = Cast(c) to=7"), "float[?]");
  CHECK_TEXT(flowed(ctx, "3", "p = Sub(n,k); r = Div(p,two)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "3", "p = Sub(n,k); r = Abs(p)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "0", "r = Div(two,k)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "0", "r = Mod(n,k)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "9223372036854775807", "r = Add(k,two)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "9223372036854775807", "r = Mul(k,k)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "-9223372036854775807", "r = Sub(k,two)"), "float[?]");
  CHECK_TEXT(flowed(ctx, "65536", "p = Cast(k) to=6; q = Mul(p,p); r = Cast(q) to=7"), "float[?]");
}

static const char *combined(onnx_context *ctx, const char *a, const char *b, const char *node) {
  char text[300];
  snprintf(text, sizeof text, "const a %s; const b %s; out y; y = %s", a, b, node);
  return computed(ctx, text);
}

TEST(binary_operators_compute_floats) {
  CHECK_TEXT(combined(ctx, "float[2,1]{1,2}", "float[3]{1,2,4}", "Div(a,b)"),
             "float[2,3]{1,0.5,0.25,2,1,0.5}");
  CHECK_TEXT(combined(ctx, "float16[2]{1,2}", "float16[]{4}", "Mean(a,b,a,b)"),
             "float16[2]{2.5,3}");
  CHECK_TEXT(combined(ctx, "float[2]{-2,3}", "int32[]{3}", "Pow(a,b)"), "float[2]{-8,27}");
  CHECK_TEXT(combined(ctx, "float[0,2]{}", "float[2]{1}", "Sub(a,b)"), "float[0,2]{}");
  CHECK_TEXT(combined(ctx, "bool[2,1]{1,0}", "string[2]{'p','q'}", "Where(a,b,b)"),
             "string[2,2]{'p','q','p','q'}");
}

TEST(integer_arithmetic_is_exact_and_wraps) {
  CHECK_TEXT(combined(ctx, "int8[2]{127,-128}", "int8[2]{1,-1}", "Add(a,b)"), "int8[2]{-128,127}");
  CHECK_TEXT(combined(ctx, "int16[2]{-7,-32768}", "int16[2]{2,-1}", "Div(a,b)"),
             "int16[2]{-3,-32768}");
  CHECK_TEXT(combined(ctx, "int64[2]{-7,7}", "int64[2]{3,-3}", "Mod(a,b)"), "int64[2]{2,-2}");
  CHECK_TEXT(combined(ctx, "int64[2]{-7,7}", "int64[2]{3,-3}", "Mod(a,b) fmod=1"),
             "int64[2]{-1,1}");
  CHECK_TEXT(combined(ctx, "int64[3]{3,-1,2}", "int64[3]{39,-3,-1}", "Pow(a,b)"),
             "int64[3]{4052555153018976267,-1,0}");
  CHECK_TEXT(combined(ctx, "uint8[]{3}", "uint8[3]{1,7,200}", "BitShift(a,b) direction='LEFT'"),
             "uint8[3]{6,128,0}");
  CHECK_HAS(combined(ctx, "int32[1]{1}", "int32[1]{0}", "Div(a,b)"), "divided by zero");
}

TEST(legacy_broadcast_starts_at_its_axis) {
  CHECK_TEXT(
      combined(ctx, "float[2,2]{1}; opset 6", "float[2]{1,2}", "Add(a,b) broadcast=1 axis=0"),
      "float[2,2]{2,2,3,3}");
  CHECK_TEXT(combined(ctx, "float[1,2,2]{-1}; opset 6", "float[2]{1,2}", "PRelu(a,b)"),
             "float[1,2,2]{-1,-1,-2,-2}");
  CHECK_HAS(combined(ctx, "float[2,2]{1}; opset 6", "float[2]{1,2}", "Add(a,b) broadcast=1 axis=2"),
            "from axis 2");
}

TEST(sums_clamp_only_their_results) {
  CHECK_TEXT(
      computed(ctx,
               "const a float[2]{-3,-9}; const b float[]{2}; out y; t = Sum(a,b,b); y = Relu(t)"),
      "float[2]{1,0}");
  CHECK_TEXT(computed(ctx, "const a float[2]{3,-9}; out y; t = Sum(a); y = Relu(t)"),
             "float[2]{3,0}");
}
