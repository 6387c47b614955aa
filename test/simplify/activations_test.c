#include "simplifying.h"

#define GATED "const o float[]{1}; const h float[]{0.5}; g=Add(f,o); p=Mul(x,g); y=Mul(p,h)"
#define ERF(root) X "const r float[]{" root "}; d=Div(x,r); f=Erf(d); " GATED

TEST(gelu_is_rebuilt) {
  const char *pass = "fuse_gelu";
  BECOMES("opset 20; " ERF("1.4142135"), "y=Gelu(x)");
  BECOMES("opset 20; " X "const t float[]{3}; const k float[]{0.044715}; "
          "const s float[]{0.7978846}; c=Pow(x,t); m=Mul(c,k); a=Add(x,m); i=Mul(s,a); "
          "f=Tanh(i); " GATED,
          "y=Gelu(x) approximate='tanh'");
  STAYS("opset 19; " ERF("1.4142135"));
  STAYS("opset 20; " ERF("1.41"));
}

TEST(hard_sigmoid_and_hard_swish_are_rebuilt) {
  const char *pass = "fuse_hard_sigmoid";
  BECOMES(X RELU6("0") "y=Div(c,s)", "y=HardSigmoid(x) alpha=0.166667");
  STAYS(X RELU6("1") "y=Div(c,s)");
  STAYS("in x double[2]; " RELU6("0") "y=Div(c,s)");
  pass = NULL;
  BECOMES(X RELU6("0") "p=Mul(x,c); y=Div(p,s)", "y=HardSwish(x)");
  pass = "fuse_hard_swish";
  STAYS(X "h=HardSigmoid(x); y=Mul(x,h)");
  STAYS("opset 13; " X "h=HardSigmoid(x) alpha=0.16666667; y=Mul(x,h)");
}
