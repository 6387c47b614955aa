/* Concat and Split. */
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

TEST(concat_keeps_every_part_of_a_packed_type) {
  CHECK_TEXT(
      computed(ctx, "const a uint4[3]{1,2,3}; const b uint4[2]{14,15}; y=Concat(a,b,a) axis=0"),
      "uint4[8]{1,2,3,14,15,1,2,3}");
}

TEST(a_run_of_concat_skips_an_empty_input_of_other_sizes) {
#define BESIDE "const x float[1,2]{1,2}; y=Concat(e,x,e) axis=0"
  CHECK_TEXT(computed(ctx, "const e float[0,5]{};" BESIDE), "float[1,2]{1,2}");
  CHECK_HAS(computed(ctx, "const e float[3,0]{};" BESIDE), "would leave a gap");
  CHECK_TEXT(inferred(ctx, "in e float[0,5]; in x float[a,b]; y=Concat(e,x) axis=0"), "float[a,b]");
}
