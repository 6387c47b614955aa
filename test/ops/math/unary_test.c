/* Operators on each element of one tensor. */
#include "test.h"

TEST(unary_operators_keep_the_shape) {
  CHECK_TEXT(inferred(ctx, "in x float[N,3]; out y; y = Relu(x)"), "float[N,3]");
  CHECK_TEXT(inferred(ctx, "in x double[N]; out y; y = IsNaN(x)"), "bool[N]");
  CHECK_HAS(inferred(ctx, "in x float[N]; in m float[2]; out y; y = Clip(x,m)"),
            "must be one number");
  CHECK_HAS(computed(ctx, "const x string[1]{'a'}; out y; y = Abs(x)"), "string");
  CHECK_HAS(computed(ctx, "opset 20; const x float[1]{1}; out y; y = Gelu(x) approximate='fast'"),
            "none tanh");
}

TEST(unary_operators_compute_floats) {
  static const char *const rows[][2] = {{"Abs(x)", "{3,0.5,0,1.5,4}"},
                                        {"Neg(x)", "{3,0.5,-0,-1.5,-4}"},
                                        {"Relu(x)", "{0,0,0,1.5,4}"},
                                        {"Sign(x)", "{-1,-1,0,1,1}"},
                                        {"Floor(x)", "{-3,-1,0,1,4}"},
                                        {"Round(x)", "{-3,-0,0,2,4}"},
                                        {"LeakyRelu(x) alpha=0.5", "{-1.5,-0.25,0,1.5,4}"},
                                        {"HardSigmoid(x) alpha=0.25", "{0,0.375,0.5,0.875,1}"},
                                        {"ThresholdedRelu(x) alpha=1.5", "{0,0,0,0,4}"},
                                        {"Shrink(x) bias=1.0", "{-2,0,0,0.5,3}"}};
  for (size_t i = 0; i < 2 * COUNT(rows); i++) {
    char text[200];
    snprintf(text, sizeof text, "const x %s[5]{-3,-0.5,0,1.5,4}; out y; y = %s",
             i % 2 ? "float" : "double", rows[i / 2][0]);
    CHECK_HAS(computed(ctx, text), rows[i / 2][1]);
  }
}

TEST(clip_follows_its_opset) {
  CHECK_TEXT(computed(ctx, "opset 6; const x float[3]{-2,0,2}; out y; y = Clip(x) min=-1.0"),
             "float[3]{-1,0,2}");
  CHECK_TEXT(computed(ctx, "const x int8[3]{-2,0,2}; const m int8[]{1}; out y; y = Clip(x,,m)"),
             "int8[3]{-2,0,1}");
  CHECK_TEXT(
      computed(
          ctx,
          "const x float[2]{0,9}; const a float[]{5}; const b float[]{1}; out y; y = Clip(x,a,b)"),
      "float[2]{1,1}");
}

TEST(unary_integers_wrap) {
  CHECK_TEXT(computed(ctx, "const x int8[2]{-128,-5}; out y; y = Abs(x)"), "int8[2]{-128,5}");
  CHECK_TEXT(computed(ctx, "opset 18; const x uint8[1]{1}; out y; y = BitwiseNot(x)"),
             "uint8[1]{254}");
  CHECK_TEXT(computed(ctx, "const x bool[2]{0,1}; out y; y = Not(x)"), "bool[2]{1,0}");
}
