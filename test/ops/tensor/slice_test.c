/* Slice. */
#include "test.h"

#define SLICED(start, end, step)                                                                   \
  "const a int64[1]{" start "}; const b int64[1]{" end "}; const c int64[1]{" step "};"            \
  "y = Slice(x,a,b,,c)"

TEST(slice_keeps_symbols) {
  CHECK_TEXT(inferred(ctx, "in x float[N,3];" SLICED("0", "2147483647", "1")), "float[N,3]");
  CHECK_TEXT(inferred(ctx, "in x float[N];" SLICED("-1", "-2147483648", "-1")), "float[N]");
  CHECK_TEXT(inferred(ctx, "in x float[N];" SLICED("1", "2147483647", "1")), "float[max(N-1,0)]");
  CHECK_TEXT(inferred(ctx, "in x float[N];" SLICED("0", "-1", "1")), "float[max(N-1,0)]");
  CHECK_TEXT(inferred(ctx, "in x float[512]; in t float[S]; s = Shape(t); const z int64[1]{0};"
                           "y = Slice(x,z,s)"),
             "float[min(S,512)]");
  CHECK_TEXT(inferred(ctx, "in x float[N,3]; in s int64[1]; y = Slice(x,s,s)"), "float[?,3]");
  CHECK_TEXT(inferred(ctx, "opset 9; in x float[A,B,C]; s = Shape(x);"
                           "t = Slice(s) starts=[-2] ends=[9]; y = ConstantOfShape(t)"),
             "float[B,C]");
}

TEST(slice_clamps_its_bounds) {
  CHECK_TEXT(computed(ctx, "const x float[5]{0,1,2,3,4};" SLICED("9", "-9", "-2")),
             "float[3]{4,2,0}");
  CHECK_TEXT(computed(ctx, "const x float[3]{0,1,2};" SLICED("2", "1", "1")), "float[0]{}");
  CHECK_TEXT(computed(ctx, "const x float[0];" SLICED("-1", "-9", "-1")), "float[0]{}");
  CHECK_HAS(computed(ctx, "const x float[3]{0};" SLICED("0", "1", "0")), "must not be 0");
}

TEST(a_backward_slice_to_the_largest_integer_is_sized_only_in_a_run) {
#define TO_LARGEST                                                                                 \
  "const x float[2]{1,2}; const m int64[1]{-1}; const e int64[1]{2147483647}; y=Slice(x,m,e,m,m)"
  CHECK_TEXT(inferred(ctx, TO_LARGEST), "float[?]");
  CHECK_TEXT(computed(ctx, TO_LARGEST), "float[2]{2,1}");
}
