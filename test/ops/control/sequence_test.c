/* Sequences. */
#include "test.h"

#define UNLIKE "in a float[N,2]; in b float[N,3]; s=SequenceConstruct(a,b);"
#define PAIR "const a int32[1]{1}; const b int32[2]{2,3}; s=SequenceConstruct(a,b);"
#define JOINED "; y=ConcatFromSequence(t) axis=0"

TEST(sequences_remember_the_shapes_of_their_items) {
  CHECK_TEXT(inferred(ctx, UNLIKE "const i int64[]{-1}; y=SequenceAt(s,i)"), "float[N,3]");
  CHECK_TEXT(inferred(ctx, UNLIKE "in i int64[]; y=SequenceAt(s,i)"), "float[N,?]");
  CHECK_TEXT(inferred(ctx, UNLIKE "t=SequenceInsert(s,a); y=ConcatFromSequence(t) axis=1"),
             "float[N,7]");
  CHECK_TEXT(inferred(ctx, UNLIKE "t=SequenceErase(s)" JOINED " new_axis=1"), "float[1,N,2]");
  CHECK_HAS(inferred(ctx, UNLIKE "y=ConcatFromSequence(s) axis=0"), "are 2 and 3");
  CHECK_HAS(inferred(ctx, UNLIKE "const i int64[]{2}; y=SequenceAt(s,i)"),
            "position 2 is out of range");
}

TEST(a_sequence_that_a_loop_fills_keeps_its_items_shape) {
  CHECK_TEXT(
      inferred(ctx, "in n int64[]; in x float[N,3]; e=SequenceEmpty(); t=Loop(n,,e) body={in i; in "
                    "c; in v; w=SequenceInsert(v,x); out c; out w}" JOINED " new_axis=1"),
      "float[?,N,3]");
}

TEST(appending_leaves_the_sequences_that_share_a_list_as_they_were) {
  CHECK_TEXT(
      computed(
          ctx,
          "const n int64[]{6}; const a int64[]{7}; const b int64[]{8}; e=SequenceEmpty() dtype=7;"
          "s=Loop(n,,e) body={in i; in c; in v; w=SequenceInsert(v,i); out c; out w};"
          "p=SequenceInsert(s,a); q=SequenceInsert(s,b); r=SequenceInsert(p,b);"
          "ss=ConcatFromSequence(s) axis=0 new_axis=1; qq=ConcatFromSequence(q) axis=0 new_axis=1;"
          "rr=ConcatFromSequence(r) axis=0 new_axis=1; y=Concat(ss,qq,rr) axis=0"),
      "int64[21]{0,1,2,3,4,5,0,1,2,3,4,5,8,0,1,2,3,4,5,7,8}");
}

TEST(sequences_are_edited_by_position) {
  CHECK_TEXT(computed(ctx, PAIR "const i int32[]{-1}; t=SequenceInsert(s,a,i)" JOINED),
             "int32[4]{1,1,2,3}");
  CHECK_TEXT(computed(ctx, PAIR "const i int64[]{2}; t=SequenceInsert(s,a,i)" JOINED),
             "int32[4]{1,2,3,1}");
  CHECK_TEXT(computed(ctx, PAIR "const i int64[]{0}; t=SequenceErase(s,i)" JOINED),
             "int32[2]{2,3}");
  CHECK_TEXT(computed(ctx, PAIR "y=SequenceLength(s)"), "int64[]{2}");
  CHECK_HAS(computed(ctx, PAIR "const i int64[]{-3}; y=SequenceAt(s,i)"), "out of range");
  CHECK_HAS(computed(ctx, PAIR "const f float[1]{1}; t=SequenceInsert(s,f)" JOINED),
            "must be int32");
  CHECK_HAS(computed(ctx, "s=SequenceEmpty(); t=SequenceErase(s); y=SequenceLength(t)"),
            "is empty");
  CHECK_HAS(computed(ctx, PAIR "y=SequenceLength(a)"), "must be a sequence");
}

TEST(split_to_sequence_cuts_along_an_axis) {
#define CUT(split)                                                                                 \
  "const x int32[2,3]{1,2,3,4,5,6}; const i int64[]{-1}; const k " split                           \
  "; s=SplitToSequence(x,k) axis=1; y=SequenceAt(s,i)"
  CHECK_TEXT(computed(ctx, CUT("int64[]{2}")), "int32[2,1]{3,6}");
  CHECK_TEXT(computed(ctx, CUT("int32[3]{1,0,2}")), "int32[2,2]{2,3,5,6}");
  CHECK_TEXT(inferred(ctx, CUT("int64[]{2}")), "int32[2,1]");
  CHECK_HAS(computed(ctx, CUT("int64[2]{4,-1}")), "negative length");
  CHECK_HAS(computed(ctx, CUT("int64[2]{2,2}")), "are 4 and 3");
  CHECK_HAS(computed(ctx, CUT("int64[]{0}")), "must be positive");
  CHECK_TEXT(
      inferred(ctx,
               "in x float[T,N]; in i int64[]; s=SplitToSequence(x) keepdims=0; y=SequenceAt(s,i)"),
      "float[N]");
  CHECK_HAS(computed(ctx, "const x float[1000000,0]{}; s=SplitToSequence(x); y=SequenceLength(s)"),
            "more than 65536 parts");
}
