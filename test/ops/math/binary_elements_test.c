/* The integers and symbols that flow through arithmetic during inference. */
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
