/* If, Loop, Scan and SequenceMap. */
#include "test.h"

#define BRANCHES(yes, no)                                                                          \
  "y=If(c) then_branch={const a " yes "; out a} else_branch={const b " no "; out b}"
/* A body that carries v to w, and goes on. */
#define BODY(rest) " body={in i; in c; in v; d=Identity(c); out d; out w; " rest "}"
#define SUMS " body={in v; in e; w=Add(v,e); s=Identity(w); out w; out s} num_scan_inputs=1"

TEST(if_infers_what_its_branches_share) {
  CHECK_TEXT(inferred(ctx, "in c bool[];" BRANCHES("float[2,3]{1}", "float[2,4]{1}")),
             "float[2,?]");
  CHECK_TEXT(inferred(ctx, "in c bool[];" BRANCHES("float[2,3]{1}", "float[2]{1}")), "float");
  CHECK_TEXT(inferred(ctx, "const c bool[]{0};" BRANCHES("float[2,3]{1}", "float[4]{1}")),
             "float[4]");
  CHECK_HAS(inferred(ctx, "in c bool[];" BRANCHES("float[]{1}", "int32[]{1}")),
            "both float and int32");
  CHECK_HAS(inferred(ctx, "in c bool[2];" BRANCHES("float[]{1}", "float[]{1}")),
            "must be one bool");
}

TEST(if_runs_one_branch) {
  CHECK_TEXT(computed(ctx, "const c bool[1]{1};" BRANCHES("float[1]{1}", "float[2]{2}")),
             "float[1]{1}");
  CHECK_TEXT(computed(ctx, "const c bool[]{0};" BRANCHES("float[1]{1}", "float[2]{2}")),
             "float[2]{2,2}");
}

TEST(loop_widens_shapes_until_they_hold) {
  CHECK_TEXT(inferred(ctx, "in n int64[]; in x float[N,3]; y=Loop(n,,x)" BODY("w=Neg(v)")),
             "float[N,3]");
  CHECK_TEXT(
      inferred(ctx, "in n int64[]; in x float[2,3]; y=Loop(n,,x)" BODY("w=Concat(v,x) axis=0")),
      "float[?,3]");
  CHECK_TEXT(inferred(ctx, "in n int64[]; in x float[2]; const a int64[1]{0}; y=Loop(n,,x)" BODY(
                               "w=Unsqueeze(v,a)")),
             "float");
  /* The change takes three iterations to reach y. */
  CHECK_TEXT(
      inferred(
          ctx,
          "in n int64[]; in x float[2]; y,p,q=Loop(n,,x,x,x) body={in i; in c; in u; in v; in w;"
          "g=Concat(w,w) axis=0; out c; out v; out w; out g}"),
      "float");
}

TEST(loop_knows_its_trips_only_if_it_cannot_stop_early) {
  CHECK_TEXT(
      inferred(ctx, "const n int64[]{4}; in x float[N]; z,y=Loop(n,,x)" BODY("w=Neg(v); out v")),
      "float[4,N]");
  CHECK_TEXT(inferred(ctx, "const n int64[]{4}; in g bool[]; in x float[N]; z,y=Loop(n,g,x)" BODY(
                               "w=Neg(v); out v")),
             "float[?,N]");
  CHECK_TEXT(
      inferred(ctx, "const n int64[]{4}; in g bool[]; y=Loop(n,) body={in i; in c; out g; out i}"),
      "int64[?]");
}

TEST(loop_carries_and_stacks) {
#define DOUBLING(trips, outputs)                                                                   \
  "const n int64[]{" trips "}; const x float[2]{1,3};" outputs                                     \
  "=Loop(n,,x)" BODY("w=Add(v,v); out v")
  CHECK_TEXT(computed(ctx, DOUBLING("3", "y,z")), "float[2]{8,24}");
  CHECK_TEXT(computed(ctx, DOUBLING("3", "z,y")), "float[3,2]{1,3,2,6,4,12}");
  CHECK_TEXT(computed(ctx, DOUBLING("0", "y,z")), "float[2]{1,3}");
  CHECK_TEXT(computed(ctx, DOUBLING("-1", "z,y")), "float[0,2]{}");
  CHECK_TEXT(
      computed(ctx, "const k int64[]{4}; y=Loop(,) body={in i; in c; d=Less(i,k); out d; out i}"),
      "int64[5]{0,1,2,3,4}");
  CHECK_HAS(computed(ctx, "const n int64[]{2}; const x float[1]{1}; z,y=Loop(n,,x)" BODY(
                              "w=Concat(v,v) axis=0; out v")),
            "keep its type and shape");
  CHECK_HAS(computed(ctx, "const n int64[]{0}; y=Loop(n,) body={in i; out i}"),
            "must have 2 inputs");
}

TEST(loop_of_no_trips_survives_a_body_that_cannot_run) {
  CHECK_TEXT(computed(ctx, "const n int64[]{0}; s=SequenceEmpty(); y=Loop(n,) body={in i; in c; "
                           "e=SequenceAt(s,i); out c; out e float[K,3]}"),
             "float[0,0,3]{}");
}

TEST(scan_follows_axes_and_directions) {
#define ROWS                                                                                       \
  "const h float[2]{0}; const x float[2,3]{1,2,3,4,5,6}; z,y=Scan(h,x)" SUMS " scan_input_axes=[-" \
  "1]"
  CHECK_TEXT(computed(ctx, ROWS), "float[3,2]{1,4,3,9,6,15}");
  CHECK_TEXT(computed(ctx, ROWS " scan_input_directions=[1] scan_output_axes=[1]"),
             "float[2,3]{3,5,6,6,11,15}");
  CHECK_TEXT(computed(ctx, ROWS " scan_output_directions=[1]"), "float[3,2]{6,15,3,9,1,4}");
  CHECK_HAS(computed(ctx, ROWS " scan_output_axes=[2]"), "axis 2 is out of range");
  CHECK_TEXT(computed(ctx, "const h float[2]{0}; const x float[0,2]{}; z,y=Scan(h,x)" SUMS),
             "float[0,2]{}");
  CHECK_TEXT(
      inferred(ctx, "in h float[N]; in x float[T,N]; z,y=Scan(h,x)" SUMS " scan_output_axes=[-1]"),
      "float[N,T]");
}

TEST(scan_of_opset_8_pads_short_rows) {
#define BATCH(lengths)                                                                             \
  "opset 8; const n int64[2]{" lengths                                                             \
  "}; const h float[2]{0}; const x float[2,3]{1,2,3,4,5,6}; z,y=Scan(n,h,x)" SUMS
  CHECK_TEXT(computed(ctx, BATCH("2,3") " directions=[1]"), "float[2,3]{2,3,0,6,11,15}");
  CHECK_TEXT(computed(ctx, BATCH("0,1")), "float[2,3]{0,0,0,4,0,0}");
  CHECK_HAS(computed(ctx, BATCH("2,4")), "sequence_lens holds 4");
  CHECK_TEXT(inferred(ctx, "opset 8; in h float[B,2]; in x float[B,T,2]; z,y=Scan(,h,x)" SUMS),
             "float[B,T,2]");
}

TEST(sequence_map_applies_its_body_to_each_item) {
#define ADD_EACH " body={in p; in q; r=Add(p,q); out r}; y=ConcatFromSequence(m) axis=0"
#define ITEMS "const a float[1]{1}; const b float[2]{2,3}; s=SequenceConstruct(a,b);"
  CHECK_TEXT(computed(ctx, ITEMS "m=SequenceMap(s,a)" ADD_EACH), "float[3]{2,3,4}");
  CHECK_TEXT(computed(ctx, ITEMS "m=SequenceMap(s,s)" ADD_EACH), "float[3]{2,4,6}");
  CHECK_HAS(computed(ctx, ITEMS "t=SequenceConstruct(a); m=SequenceMap(s,t)" ADD_EACH),
            "lengths must be equal");
  CHECK_TEXT(
      inferred(ctx, "in a float[3,N]; s=SequenceConstruct(a,a); m=SequenceMap(s,a)" ADD_EACH),
      "float[6,N]");
}
