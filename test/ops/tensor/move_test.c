/* The operators that join, cut, repeat or reorder. */
#include "test.h"

TEST(concat_and_split_are_inverses) {
  CHECK_TEXT(inferred(ctx, "in a float[N,2]; in b float[M,2]; y = Concat(a,b,a) axis=-2"),
             "float[M+2*N,2]");
  CHECK_TEXT(computed(ctx, "const a float[2,1]{1,2}; const e float[2,0];"
                           "const b float[2,2]{3,4,5,6}; y = Concat(a,e,b) axis=1"),
             "float[2,3]{1,3,4,2,5,6}");
  CHECK_TEXT(computed(ctx, "opset 11; const x float[2,3]{1,3,4,2,5,6};"
                           "a,y = Split(x) axis=1 split=[1,2]"),
             "float[2,2]{3,4,5,6}");
  CHECK_TEXT(computed(ctx, "opset 18; const x float[5]{1,2,3,4,5}; a,y = Split(x) num_outputs=2"),
             "float[2]{4,5}");
  CHECK_TEXT(inferred(ctx, "in x float[A,B,C,D]; s = Shape(x); a,b = Split(s);"
                           "t = Concat(b,a) axis=0; y = ConstantOfShape(t)"),
             "float[C,D,A,B]");
}

TEST(concat_gives_resize_its_scales) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,3,H,4]; const a float[2]{1};"
                           "const b float[2]{2}; s = Concat(a,b) axis=0; y = Resize(x,,s)"),
             "float[N,3,2*H,8]");
}

TEST(concat_and_split_refuse_parts_that_do_not_fit) {
  CHECK_HAS(inferred(ctx, "in a float[1,2]; in b float[1,3]; y = Concat(a,b) axis=0"),
            "are 2 and 3");
  CHECK_HAS(inferred(ctx, "in a float[1,2]; in b float[2]; y = Concat(a,b) axis=0"), "rank 2");
  CHECK_HAS(inferred(ctx, "opset 13; in x float[5]; a,y = Split(x)"), "sum of its parts");
  CHECK_HAS(inferred(ctx, "opset 11; in x float[5]; a,y = Split(x) split=[6,-1]"), "part 1");
  CHECK_HAS(inferred(ctx, "opset 11; in x float[5]; a,y = Split(x) split=[5]"), "each part");
}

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

TEST(expand_and_tile_repeat) {
  CHECK_TEXT(computed(ctx, "const x float[2,1]{1,2}; const s int64[3]{1,1,2}; y = Expand(x,s)"),
             "float[1,2,2]{1,1,2,2}");
  CHECK_TEXT(computed(ctx, "const x string[2]{'a','b'}; const r int64[1]{2}; y = Tile(x,r)"),
             "string[4]{'a','b','a','b'}");
  CHECK_TEXT(inferred(ctx, "in x float[1,S]; in t float[B,1]; s = Shape(t); y = Expand(x,s)"),
             "float[B,S]");
  CHECK_TEXT(inferred(ctx, "in x float[N]; s = Shape(x); const r int64[1]{2}; t = Tile(s,r);"
                           "y = Expand(x,t)"),
             "float[N,N]");
  CHECK_HAS(inferred(ctx, "in x float[2]; const s int64[1]{3}; y = Expand(x,s)"), "broadcast");
  CHECK_HAS(inferred(ctx, "in x float[0]; const r int64[1]{-1}; y = Tile(x,r)"), "negative");
}

TEST(transpose_permutes_axes) {
  CHECK_TEXT(inferred(ctx, "in x float[A,B,3]; y = Transpose(x) perm=[1,2,0]"), "float[B,3,A]");
  CHECK_TEXT(computed(ctx, "const x float[2,3]{1,2,3,4,5,6}; y = Transpose(x)"),
             "float[3,2]{1,4,2,5,3,6}");
  CHECK_TEXT(computed(ctx, "opset 21; const x int4[2,3]{1,-2,3,4,5,-8}; y = Transpose(x)"),
             "int4[3,2]{1,4,-2,5,3,-8}");
  CHECK_HAS(inferred(ctx, "in x float[2,3]; y = Transpose(x) perm=[1,1]"), "each axis once");
  CHECK_HAS(inferred(ctx, "in x float[2,3]; y = Transpose(x) perm=[0]"), "each axis once");
}

TEST(depth_and_space_trade_blocks) {
#define DEEP "const x float[1,8,1,1]{0,1,2,3,4,5,6,7}; y = DepthToSpace(x) blocksize=2"
  CHECK_TEXT(computed(ctx, DEEP), "float[1,2,2,2]{0,2,4,6,1,3,5,7}");
  CHECK_TEXT(computed(ctx, DEEP " mode='CRD'"), "float[1,2,2,2]{0,1,2,3,4,5,6,7}");
  CHECK_TEXT(computed(ctx, "const x float[1,2,2,2]{0,2,4,6,1,3,5,7};"
                           "y = SpaceToDepth(x) blocksize=2"),
             "float[1,8,1,1]{0,1,2,3,4,5,6,7}");
  CHECK_TEXT(inferred(ctx, "in x float[N,8,H,W]; y = DepthToSpace(x) blocksize=2"),
             "float[N,2,2*H,2*W]");
  CHECK_HAS(inferred(ctx, "in x float[1,1,3,4]; y = SpaceToDepth(x) blocksize=2"), "divide by 2");
}

TEST(reverse_sequence_checks_its_lengths) {
#define REVERSED(lengths)                                                                          \
  "const x float[2,3]{1,2,3,4,5,6}; const n int64[2]{" lengths "};"                                \
  "y = ReverseSequence(x,n) batch_axis=0 time_axis=1"
  CHECK_TEXT(computed(ctx, REVERSED("2,3")), "float[2,3]{2,1,3,6,5,4}");
  CHECK_HAS(computed(ctx, REVERSED("2,4")), "length 4 is out of range");
}

TEST(concat_keeps_every_part_of_a_packed_type) {
  CHECK_TEXT(
      computed(ctx, "const a uint4[3]{1,2,3}; const b uint4[2]{14,15}; y=Concat(a,b,a) axis=0"),
      "uint4[8]{1,2,3,14,15,1,2,3}");
}
