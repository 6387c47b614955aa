/* SwiGLU and GeGLU. */
#include "test.h"

#define GATED(type) "opset 29; const a " type "[3]{-1,0,2}; const b " type "[3]{2,3,-1}; "

TEST(gated_units_multiply_an_activation_of_the_gate) {
  CHECK_TEXT(computed(ctx, GATED("float") "y = SwiGLU(a,b)"), "float[3]{-0.537883,0,-1.76159}");
  CHECK_TEXT(computed(ctx, GATED("double") "y = SwiGLU(a,b) alpha=2.0"),
             "double[3]{-0.238406,0,-1.96403}");
  CHECK_TEXT(computed(ctx, GATED("double") "y = GeGLU(a,b)"), "double[3]{-0.317311,0,-1.9545}");
  CHECK_TEXT(computed(ctx, GATED("float") "y = GeGLU(a,b) approximate='tanh'"),
             "float[3]{-0.317616,0,-1.9546}");
}

TEST(gated_units_learn_sizes_from_both_inputs) {
  CHECK_TEXT(inferred(ctx, "opset 29; in a float[N,?]; in b float[?,4]; y = SwiGLU(a,b)"),
             "float[N,4]");
  CHECK_TEXT(inferred(ctx, "opset 29; in a float; in b float[N,4]; y = GeGLU(a,b)"), "float[N,4]");
}

TEST(gated_units_refuse_broadcasts_and_unknown_forms) {
  CHECK_HAS(computed(ctx, GATED("float") "const c float[1]{1}; y = SwiGLU(a,c)"), "inputs' sizes");
  CHECK_HAS(inferred(ctx, GATED("float") "y = GeGLU(a,b) approximate='erf'"), "approximate");
}
