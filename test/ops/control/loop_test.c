/* Loop. */
#include "onnx_ops.h"
#include "test.h"

/* A body that carries v to w, and goes on. */
#define BODY(rest) " body={in i; in c; in v; d=Identity(c); out d; out w; " rest "}"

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

TEST(nested_loops_whose_shapes_grow_are_checked_in_few_passes) {
  enum { DEPTH = 20 };
  char text[DEPTH * 160];
  int size = snprintf(text, sizeof text, "in n int64[]; in x float[1];");
  for (int i = 0; i < DEPTH; i++)
    size += snprintf(text + size, sizeof text - (size_t)size,
                     "y%d=Loop(n,,x) body={in i%d; in c%d; in v%d; out c%d; out w%d; "
                     "w%d=Concat(v%d,x) axis=0;",
                     i, i, i, i, i, i, i, i);
  memset(text + size, '}', DEPTH);
  text[size + DEPTH] = 0;
  onnx_model *model = parse_model(ctx, text);
  const onnx_infer_options options = {.max_nodes = 5000};
  CHECK_OK(onnx_check_shapes(ctx, model, &options));
  CHECK_OK(onnx_infer_shapes(ctx, model, &options));
  const onnx_value_info *outermost = onnx_find_value_info(model->graph, onnx_text("y0"));
  CHECK_INT(outermost->type.tensor_type.shape.dim.count, 1);
}

TEST(loop_of_no_trips_gives_the_shape_that_its_body_infers) {
  CHECK_TEXT(computed(ctx, "const n int64[]{0}; const x float[4]{1}; y=Loop(n,) body={in i; in c; "
                           "w=Neg(x); out c; out w float}"),
             "float[0,4]{}");
  /* This body could not run, as x has no row. */
  CHECK_TEXT(computed(ctx, "const n int64[]{0}; const x float[0,3]{}; y=Loop(n,) body={in i; in c; "
                           "const b float[2,1]{1}; r=Gather(x,i); w=Add(r,b); out c; out w}"),
             "float[0,2,3]{}");
  CHECK_TEXT(computed(ctx,
                      "import my 1; function {in a; in g; b=If(g) then_branch={t=Neg(a); out t} "
                      "else_branch={e=Abs(a); out e}; out b} F my; const n int64[]{0}; "
                      "const x float[5]{1}; z,y=Loop(n,,x)" BODY("w=my.F(v,c); out w float[K]")),
             "float[0,5]{}");
}

TEST(loop_body_may_list_its_initializers_as_last_inputs) {
#define SCALING(rest) "ir 3; const n int64[]{2}; const x float[2]{1,3}; y=Loop(n,,x)" BODY(rest)
  CHECK_TEXT(inferred(ctx, SCALING("in g float[2]; const g float[2]{2}; w=Mul(v,g)")), "float[2]");
  CHECK_TEXT(computed(ctx, SCALING("in g float[2]; const g float[2]{2}; w=Mul(v,g)")),
             "float[2]{4,12}");
  CHECK_HAS(computed(ctx, SCALING("in g; in k; const g float[2]{2}; w=Mul(v,g)")),
            "must have 3 inputs");
}
