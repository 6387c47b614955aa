/* Reductions over any set of axes. */
#include "test.h"

TEST(reductions_keep_symbols_and_ranks) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,S,8]; y = ReduceMean(x) axes=[-1]"),
             "float[N,S,1]");
  CHECK_TEXT(
      inferred(ctx,
               "opset 18; in x float[N,S,8]; const a int64[1]{1}; y = ReduceMax(x,a) keepdims=0"),
      "float[N,8]");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[N,1,8]; in a int64[2]; y = ReduceL1(x,a)"),
             "float[?,1,?]");
  CHECK_TEXT(
      inferred(ctx, "opset 18; in x float[N,1,8]; in a int64[1]; y = ReduceL2(x,a) keepdims=0"),
      "float[?,?]");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[N,8]; y = ReduceSum(x) noop_with_empty_axes=1"),
             "float[N,8]");
  CHECK_HAS(inferred(ctx, "opset 13; in x float[N,8]; y = ReduceMin(x) axes=[2]"),
            "axis 2 is out of range");
}

TEST(reductions_of_sizes_flow_as_symbols) {
  CHECK_TEXT(
      inferred(
          ctx,
          "opset 13; in x float[1,N,1]; s = Shape(x); p = ReduceProd(s); y = ConstantOfShape(p)"),
      "float[N]");
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,1]; s = Shape(x); t = ReduceSum(s); const c "
                           "int64[1]{1}; p = Sub(t,c); y = ConstantOfShape(p)"),
             "float[N]");
  CHECK_TEXT(
      inferred(
          ctx,
          "opset 13; in x float[2,7,3]; s = Shape(x); p = ReduceMax(s); y = ConstantOfShape(p)"),
      "float[7]");
  CHECK_TEXT(
      inferred(ctx,
               "opset 13; in x float[N,N]; s = Shape(x); p = ReduceMin(s); y = ConstantOfShape(p)"),
      "float[N]");
  CHECK_TEXT(inferred(ctx, "opset 13; const s int64[3]{4000000000}; y = ReduceProd(s)"),
             "int64[1]");
}

TEST(reductions_of_floats) {
  CHECK_TEXT(computed(ctx, "opset 11; const x float[2,3]{1,2,3,4,5,6}; y = ReduceSum(x) axes=[0]"),
             "float[1,3]{5,7,9}");
  CHECK_TEXT(
      computed(ctx,
               "opset 13; const x float[2,3]{1,2,3,4,5,6}; y = ReduceMean(x) axes=[1] keepdims=0"),
      "float[2]{2,5}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,3]{1,2,3,4,5,6}; y = ReduceProd(x) axes=[1]"),
             "float[2,1]{6,120}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2,3]{1,2,3,4,5,6}; y = ReduceSumSquare(x)"),
             "float[1,1]{91}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[21]{3,-4,9}; y = ReduceMin(x)"),
             "float[1]{-4}");
  CHECK_TEXT(computed(ctx, "opset 13; const x double[2]{3,-4}; y = ReduceL2(x)"), "double[1]{5}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{3,-4}; y = ReduceL1(x)"), "float[1]{7}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[4]{0.25}; y = ReduceLogSum(x)"), "float[1]{0}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{1000,-1000}; y = ReduceLogSumExp(x)"),
             "float[1]{1000}");
}

TEST(reductions_pass_on_a_nan_and_start_from_the_identity) {
  CHECK_HAS(computed(ctx, "opset 13; const x float[16]{1,nan,3,4,5,6,7,8}; y = ReduceMax(x)"),
            "nan");
  CHECK_HAS(
      computed(ctx, "opset 13; const x float[2,4]{nan,2,3,4,5,6,7,8}; y = ReduceMin(x) axes=[0]"),
      "nan,2,3,4");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[16]{inf,-inf}; y = ReduceMax(x)"),
             "float[1]{inf}");
  CHECK_TEXT(computed(ctx, "opset 13; const x float[0]{}; y = ReduceMax(x)"), "float[1]{-inf}");
  CHECK_TEXT(computed(ctx, "opset 13; const x int8[0]{}; y = ReduceMin(x)"), "int8[1]{127}");
}

TEST(reductions_of_integers_are_exact) {
  CHECK_TEXT(computed(ctx, "opset 13; const x int64[2]{4503599627370497,4503599627370496}; s = "
                           "ReduceSum(x); const c int64[1]{9007199254740992}; y = Sub(s,c)"),
             "int64[1]{1}");
  CHECK_TEXT(computed(ctx, "opset 13; const x int32[2]{-3,-4}; y = ReduceMean(x)"), "int32[1]{-3}");
  CHECK_TEXT(computed(ctx, "opset 13; const x int32[2]{-3,2}; y = ReduceMax(x)"), "int32[1]{2}");
}

TEST(an_empty_input_with_vast_axes_is_refused) {
  CHECK_HAS(computed(ctx, "const x float[9223372036854775806,2,0]; y=ReduceMin(x)"), "overflows");
  CHECK_HAS(computed(ctx, "const x float[2147483648,0]; y=ReduceMin(x)"), "input is too large");
  CHECK_TEXT(computed(ctx, "const x float[16000000,0]; y=ReduceSum(x)"), "float[1,1]{0}");
}
