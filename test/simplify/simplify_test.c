#include "onnx_simplify.h"
#include "test.h"

static onnx_model *with_output(onnx_context *ctx, const char *text) {
  onnx_model *model = parse_model(ctx, text);
  if (model && !model->graph->output.count)
    onnx_add_output(ctx, model->graph, onnx_make_tensor_value_info(ctx, "y", 0, ONNX_NO_SHAPE));
  return model;
}

/* Runs one pass, or with null the defaults, twice. A null `after` says that nothing may change. */
static void expect(onnx_context *ctx, int line, const char *pass, const char *before,
                   const char *after) {
  onnx_model *model = with_output(ctx, before);
  onnx_simplify_options options = {.passes = {.names = pass ? &pass : NULL, 1}};
  onnx_report report;
  REQUIRE(model);
  const char *wanted = after ? after : describe(ctx, model->graph);
  for (int turn = 0; turn < 2; turn++) {
    check_code(__FILE__, line, ctx, onnx_simplify(ctx, model, &options, &report), ONNX_OK, "");
    check_int(__FILE__, line, report.changes != 0, after && !turn);
  }
  check_same(__FILE__, line, onnx_text(describe(ctx, model->graph)), onnx_text(wanted));
}

#define BECOMES(before, after) expect(ctx, __LINE__, pass, before, after)
#define STAYS(before) expect(ctx, __LINE__, pass, before, NULL)
#define X "in x float[2,3]; "
#define BATCH "in x float[N,3,4]; "
#define NUMBERS "const zero int64[1]{0}; const one int64[1]{1}; const two int64[1]{2}; "
#define THEN_NEG "; y=Neg(t)"
#define NEG "y=Neg(x)"

/* ---- Graphs in the place of nodes ---- */

#define LOCAL "import my 1; "
#define TWICE LOCAL "function {in a; t=Neg(a); b=Elu(t) alpha=@k; out b} F my; "

TEST(functions_are_inlined_with_their_attributes_and_fresh_names) {
  const char *pass = "inline_functions";
  BECOMES(TWICE X "t=my.F(x) k=2.0; y=my.F(t)",
          "t__1=Neg(x); b=Elu(t__1) alpha=2; t__2=Neg(b); y=Elu(t__2)");
  BECOMES(TWICE "function {in a; b=my.F(a) k=@j; out b} G my; " X "y=my.G(x) j=3.0",
          "t=Neg(x); y=Elu(t) alpha=3");
  BECOMES(LOCAL "function {in a; in l; in h; b=Clip(a,l,h); c=Abs(a); out b; out c} F my; " X
                "y=my.F(x,,x)",
          "y=Clip(x,,x)");
  BECOMES(LOCAL "function {in a; out a} F my; " X "y=my.F(x); out y float", "y=Identity(x)");
  STAYS("opset 11; " TWICE "opset 13; " X "y=my.F(x)");
  STAYS(TWICE X "y=my.Other(x)");
  STAYS(LOCAL "function {in a; b=If(a) then_branch=@g:5 else_branch=@g:5; out b} F my; "
              "in a bool[]; in c bool[]; y=my.F(c) g={s=Not(a); out s}");
}

TEST(only_functions_that_are_still_called_stay) {
  onnx_model *model =
      with_output(ctx, "opset 11; " TWICE "function {in a; b=my.F(a); out b} Old my; opset 13; "
                       "function {in a; b=my.Old(a); out b} New my; " X "y=my.New(x)");
  size_t count;
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  const onnx_function *functions = onnx_decode_functions(ctx, model, &count);
  REQUIRE(count == 2);
  CHECK_SAME(functions[1].body.name, onnx_text("Old"));
}

TEST(a_function_that_calls_itself_is_refused) {
  const char *text = LOCAL "function {in a; b=my.F(a); out b} F my; " X "y=my.F(x)";
  CHECK_FAILS(onnx_simplify(ctx, with_output(ctx, text), NULL, NULL), ONNX_ERROR_LIMIT, "");
}

#define BRANCHES "then_branch={const k float[]{2}; s=Mul(x,k); out s} else_branch={s=Abs(x); out s}"

TEST(an_if_on_a_constant_is_its_branch) {
  const char *pass = "eliminate_if_with_const_cond";
  BECOMES(X "const c bool[]{1}; y=If(c) " BRANCHES, "y=Mul(x,{2})");
  BECOMES(BATCH NUMBERS "z=Shape(x) start=1 end=2; c=Equal(z,two); y=If(c) " BRANCHES, "y=Abs(x)");
  STAYS(BATCH NUMBERS "z=Shape(x) end=1; c=Equal(z,two); y=If(c) " BRANCHES);
  STAYS(X "in c bool[]; const c bool[]{1}; y=If(c) " BRANCHES);
}

TEST(a_branch_is_not_left_half_inlined) {
  const char *pass = "eliminate_if_with_const_cond";
  STAYS(X "const c bool[]{1}; t,y=If(c) then_branch={r=RandomNormalLike(x); y=Neg(r); out r; out y}"
          " else_branch={r=Abs(x); s=Abs(x); out r; out s}; z=Abs(t); out y float; out z float");
}

TEST(equal_nodes_of_one_inlined_body_merge_into_the_first) {
  const char *pass = NULL;
  BECOMES(LOCAL "function {in a; p=Sin(a); b=Neg(p); c=Abs(b); d=Neg(p); e=Sub(c,d); out e} F my;" X
                "y=my.F(x)",
          "p=Sin(x); b=Neg(p); c=Abs(b); y=Sub(c,b)");
}

/* ---- Constants and sizes ---- */

TEST(known_sizes_become_constants_and_dynamic_ones_stay) {
  const char *pass = "eliminate_shape_op";
  BECOMES(X "s=Shape(x); n=Size(x); y=Mul(s,n)", "y=Mul({2,3},{6})");
  BECOMES(X "y=Shape(x)", "y=Constant() value={2,3}");
  STAYS("opset 8; " X "y=Shape(x)");
  STAYS(BATCH "a=Neg(x); info a float[1,3,4]; t=Shape(a)" THEN_NEG);
  STAYS("in x float[0,3]; t=Shape(x)" THEN_NEG);
  STAYS(X "y=Loop(,,x) body={in i; in c; in v float[2,3]; s=Shape(v); w=Tile(v,s); out c; out w}");
  pass = "eliminate_shape_gather";
  BECOMES(BATCH NUMBERS "s=Shape(x); t=Gather(s,two)" THEN_NEG, "y=Neg({4})");
  STAYS(BATCH NUMBERS "s=Shape(x); t=Gather(s,zero)" THEN_NEG);
  pass = "eliminate_slice_after_shape";
  BECOMES(BATCH NUMBERS "s=Shape(x); t=Slice(s,one,two)" THEN_NEG, "y=Neg({3})");
  STAYS(BATCH NUMBERS "s=Shape(x); t=Slice(s,zero,two)" THEN_NEG);
}

TEST(an_attribute_without_a_type_hides_the_shape) {
  onnx_model *model = with_output(ctx, X "t=Transpose(x) perm=[0,1]; y=Shape(t)");
  model->graph->node.data[0]->attribute.data[0].type = ONNX_ATTR_UNDEFINED;
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  CHECK_INT(model->graph->node.count, 2);
}

TEST(the_graph_around_a_custom_operator_is_simplified) {
  const char *pass = NULL;
  BECOMES(LOCAL X "const k float[]{2}; n=Neg(k); t=my.Neg(n); info t float[5]; s=Shape(t); "
                  "u=my.Neg(n); y=my.Use(s,t,u)",
          "t=Neg({-2}); u=Neg({-2}); y=Use({5},t,u)");
}

TEST(constants_fold) {
  const char *pass = "fold_constants";
  BECOMES(X "const k float[2]{1,2}; a,b=Split(k); t=Sub(a,b); y=Add(x,t)", "y=Add(x,{-1})");
  BECOMES("const k int64[]{9007199254740993}; y=Neg(k)", "y=Constant() value={-9007199254740993}");
  BECOMES(X "const k float[0]{}; t=Neg(k); y=Concat(x,t) axis=0", "y=Concat(x,{}) axis=0");
  BECOMES("opset 9; ir 3; in c bool[]; in k float[]; const k float[]{1}; "
          "y=If(c) then_branch={t=Neg(k); s=Sub(t,c); out s}",
          "y=If(c) then_branch={t=Constant() value={-1}; s=Sub(t,c)}");
  STAYS("in k float[]; const k float[]{1}; y=Neg(k)");
  STAYS("const k float[]{1}; y=RandomNormalLike(k)");
  STAYS("const k int8[]{1}; const s float[]{2}; y=DequantizeLinear(k,s)");
  STAYS("const k float[]{1}; y=SequenceConstruct(k)");
  STAYS("opset 18; const k float[]{1}; y=Optional(k)");
  STAYS("const k float[2]{1}; const i int64[]{5}; y=Gather(k,i)");
}

TEST(folding_grows_a_file_only_up_to_the_cap) {
  const char *pass = "fold_constants", *text = "const s int64[1]{5000}; y=ConstantOfShape(s)";
  STAYS(text);
  STAYS("const s int64[1]{900}; const k string[1]{'thirty-letters-are-in-this-one'}; y=Tile(k,s)");
  onnx_model *model = with_output(ctx, text);
  CHECK_OK(onnx_simplify(ctx, model, &(onnx_simplify_options){.max_growth = 20000}, NULL));
  CHECK_SAME(model->graph->node.data[0]->op_type, onnx_text("Constant"));
}

TEST(a_contradicted_value_info_loses_its_shape_but_an_output_does_not) {
  onnx_model *model = parse_model(ctx, X "a=Neg(x); b=Abs(a); c=Sin(b); y=Cos(c); out y float[9,3];"
                                         "info a float[1,3]; info b float[6]; info c float[M,3]");
  const char *expected[] = {"float", "float", "float[M,3]"};
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  for (size_t i = 0; i < 3; i++)
    CHECK_TEXT(describe_type(ctx, model->graph->value_info.data[i]), expected[i]);
  CHECK_TEXT(describe_type(ctx, model->graph->output.data[0]), "float[9,3]");
}

TEST(equal_sizes_are_computed_once) {
  const char *pass = "eliminate_equal_shapes";
  BECOMES(BATCH "a=Shape(x); t=Neg(x); b=Shape(t); y=Concat(a,b) axis=0",
          "a=Shape(x); y=Concat(a,a) axis=0");
  STAYS(BATCH "in z float[N,3,4]; a=Shape(x); b=Shape(z); y=Concat(a,b) axis=0");
}

/* ---- Layout ---- */

TEST(what_keeps_the_shape_and_the_order_goes) {
  const char *pass = "eliminate_same_shape";
  BECOMES(BATCH "s=Shape(x); a=Expand(x,s); t=Reshape(a,s)" THEN_NEG, NEG);
  BECOMES(X NUMBERS "t=Slice(x,zero,two)" THEN_NEG, NEG);
  BECOMES("in x float[1,1,3]; t=Transpose(x) perm=[1,0,2]" THEN_NEG, NEG);
  STAYS(BATCH NUMBERS "t=Slice(x,zero,two)" THEN_NEG);
  STAYS(X NUMBERS "const m int64[1]{-1}; const e int64[1]{-9}; t=Slice(x,m,e,zero,m)" THEN_NEG);
  STAYS("in x float[3,3]; t=Transpose(x)" THEN_NEG);
}

#define OPEN "const open int64[1]{-1}; "

TEST(a_computed_reshape_target_becomes_a_constant) {
  const char *pass = "fuse_concat_into_reshape";
  BECOMES(BATCH OPEN "n=Shape(x) end=1; s=Concat(n,open) axis=0; y=Reshape(x,s)",
          "y=Reshape(x,{0,12})");
  BECOMES("in x float[N,M,4]; " OPEN "n=Shape(x) end=1; s=Concat(n,open) axis=0; y=Reshape(x,s)",
          "y=Reshape(x,{0,-1})");
  STAYS("in x float[N,M]; in s int64[2]; y=Reshape(x,s)");
  /* These run on an empty batch, and {0,-1} would not. */
  STAYS("in x float[N,M,4]; f=Flatten(x); s=Shape(f); y=Reshape(x,s)");
  STAYS("in x float[N,M,4]; " OPEN
        "f=Flatten(x); m=Shape(f) start=1; s=Concat(open,m) axis=0; y=Reshape(x,s)");
}

TEST(chains_of_reshapes_merge) {
  const char *pass = "fuse_reshape_chain";
  BECOMES(BATCH NUMBERS "f=Flatten(x); y=Unsqueeze(f,two)", "y=Reshape(x,{0,12,1})");
  BECOMES(BATCH NUMBERS OPEN "u=Unsqueeze(x,one); y=Reshape(u,open)", "y=Reshape(x,{-1})");
  BECOMES(BATCH "f=Flatten(x); s=Shape(x); t=Reshape(f,s)" THEN_NEG, NEG);
  STAYS(BATCH "t=Transpose(x); y=Flatten(t)");
  STAYS("in x float[N,M,4]; " OPEN "f=Flatten(x); s=Shape(f); r=Reshape(x,open); y=Reshape(r,s)");
}

TEST(slices_of_different_axes_merge) {
  const char *pass = "fuse_consecutive_slices";
  BECOMES(X NUMBERS OPEN "a=Slice(x,one,two); y=Slice(a,zero,two,open,two)",
          "y=Slice(x,{1,0},{2,2},{0,1},{1,2})");
  BECOMES("opset 9; " X "a=Slice(x) starts=[1] ends=[2]; y=Slice(a) starts=[0] ends=[1] axes=[1]",
          "y=Slice(x) axes=[0,1] ends=[2,1] starts=[1,0]");
  STAYS(X NUMBERS OPEN "a=Slice(x,one,two,one); y=Slice(a,zero,one,open)");
  STAYS("in x float; " NUMBERS OPEN "a=Slice(x,one,two,one); y=Slice(a,zero,one,open)");
  STAYS(X NUMBERS "in e int64[1]; a=Slice(x,one,e); y=Slice(a,zero,two,one)");
}

TEST(transposes_cancel_across_elementwise_operators) {
  const char *pass = "fuse_transposes_across_elementwise";
  BECOMES(X "const k float[3,2]{1,2,3,4,5,6}; a=Transpose(x); b=Add(a,k); c=Relu(b); "
            "y=Transpose(c)",
          "b__2=Add(x,{1,3,5,2,4,6}); y=Relu(b__2)");
  BECOMES(BATCH "a=Transpose(x) perm=[1,0,2]; b=Relu(a); y=Transpose(b)",
          "a__1=Transpose(x) perm=[2,0,1]; y=Relu(a__1)");
  STAYS(X "in k float[2]; a=Transpose(x); b=Add(a,k); y=Transpose(b)");
  STAYS(X "a=Transpose(x); b=Softmax(a); y=Transpose(b)");
  STAYS(X "a=Transpose(x); b=Relu(a); y=Transpose(b); out y; out b");
  STAYS(X "a=Transpose(x); "
          "y=Loop(,,x) body={in i; in c; in x; b=Neg(a); d=Relu(b); s=Transpose(d); out c; out s}");
}

/* ---- Scales and shifts ---- */

#define WEIGHT "in x float[N,2]; const w float[2,2]{1,2,3,4}; const k float[2]{2,10}; "
#define NORM                                                                                       \
  "const s float[2]{2,6}; const b float[2]{1,0}; const m float[2]{1,2}; const v float[2]{1,4}; "

TEST(scales_and_shifts_fold_into_a_product) {
  const char *pass = "fuse_affine_into_gemm";
  BECOMES(WEIGHT "p=MatMul(x,w); y=Mul(k,p)", "y=MatMul(x,{2,20,6,40})");
  BECOMES(WEIGHT "p=Gemm(x,w,k) beta=0.5 transB=1; q=Mul(p,k); y=Sub(q,k)",
          "y=Gemm(x,{2,4,30,40},{0,40}) transB=1");
  BECOMES(WEIGHT NORM "p=Gemm(x,w); y=BatchNormalization(p,s,b,m,v) epsilon=0.0",
          "y=Gemm(x,{2,6,6,12},{-1,-6})");
  STAYS(WEIGHT "p=MatMul(x,w); y=Div(k,p)");
  STAYS(WEIGHT "const r float[2,1]{2,3}; p=MatMul(x,w); y=Mul(p,r)");
  STAYS(WEIGHT "const z float[]{0}; p=MatMul(x,w); y=Div(p,z)");
  STAYS(WEIGHT "p=Gemm(x,w,w); y=Mul(p,k)");
  STAYS("in x int64[2,2]; const w int64[2,2]{3}; p=MatMul(x,w); y=Div(p,w)");
}

TEST(scales_and_shifts_fold_into_a_normalization) {
  const char *pass = "fuse_affine_into_bn";
  BECOMES(WEIGHT NORM "n=BatchNormalization(x,s,b,m,v); y=Mul(n,k)",
          "y=BatchNormalization(x,{4,60},{2,0},{1,2},{1,4})");
  BECOMES(WEIGHT NORM "a=Add(x,k); y=BatchNormalization(a,s,b,m,v)",
          "y=BatchNormalization(x,{2,6},{1,0},{-1,-8},{1,4})");
  STAYS(WEIGHT NORM "in u float[N,1]; a=Add(u,k); y=BatchNormalization(a,s,b,m,v)");
  STAYS(WEIGHT NORM "a=Mul(x,b); y=BatchNormalization(a,s,b,m,v)");
  STAYS(WEIGHT NORM "n=BatchNormalization(x,s,b,m,v) training_mode=1; y=Mul(n,k)");
}

#define SIGNAL "in x float[1,2,4]; const w float[2,2,1]{1,2,3,4}; const k float[2,1]{2,10}; "

TEST(a_scale_folds_into_the_conv_after_it) {
  const char *pass = "fuse_scale_before_conv";
  BECOMES(SIGNAL "a=Mul(x,k); y=Conv(a,w)", "y=Conv(x,{2,20,6,40})");
  STAYS(SIGNAL "a=Add(x,k); y=Conv(a,w)");
  STAYS(SIGNAL "const g float[2,1,1]{1}; a=Mul(x,k); y=Conv(a,g) group=2");
  STAYS(SIGNAL "in u float[1,1,4]; a=Mul(u,k); y=Conv(a,w)");
}

TEST(two_scales_are_one) {
  const char *pass = "fuse_consecutive_scales";
  BECOMES(X "const a float[]{6}; const b float[1]{4}; t=Mul(a,x); y=Div(t,b)", "y=Mul(x,{1.5})");
  STAYS(X "const a float[]{1e30}; t=Mul(a,x); y=Mul(t,a)");
  STAYS("in x int64[2]; const a int64[]{2}; t=Div(x,a); y=Mul(t,a)");
  STAYS("in x float16[2]; const a float16[]{2}; t=Div(x,a); y=Mul(t,a)");
}

/* ---- Operators from their parts ---- */

TEST(where_swaps_its_choices_in_place_of_a_not) {
  const char *pass = "rewrite_where";
  BECOMES(X "in c bool[]; in z; n=Not(c); y=Where(n,x,z)", "y=Where(c,z,x)");
  STAYS(X "in c bool[]; n=And(c,c); y=Where(n,x,x)");
}

#define STANDARDIZED(axis)                                                                         \
  "const e float[]{0.5}; const g float[3]{2}; m=ReduceMean(x) axes=[" axis "]; d=Sub(x,m); "       \
  "q=Mul(d,d); v=ReduceMean(q) axes=[" axis "]; a=Add(v,e); r=Sqrt(a); n=Div(d,r); "

TEST(layer_normalization_is_rebuilt) {
  const char *pass = "fuse_layer_normalization";
  BECOMES(X STANDARDIZED("1") "s=Mul(g,n); y=Add(s,g)",
          "y=LayerNormalization(x,{2,2,2},{2,2,2}) axis=-1 epsilon=0.5");
  BECOMES(X STANDARDIZED("-1") "s=Add(g,n); y=Mul(s,g)",
          "s=LayerNormalization(x,{1,1,1},{2,2,2}) axis=-1 epsilon=0.5; y=Mul(s,{2,2,2})");
  STAYS(X STANDARDIZED("0") "y=Neg(n)");
  STAYS("opset 16; " X STANDARDIZED("1") "y=Neg(n)");
  STAYS("in x float[2,N]; " STANDARDIZED("1") "y=Neg(n)");
  STAYS(X "const g float[3]{1,1,2}; n=LayerNormalization(x,g); y=Mul(n,g)");
}

TEST(a_scale_of_ones_is_known_wherever_its_bytes_lie) {
  for (size_t offset = 0; offset < 4; offset++) {
    onnx_model *model = with_output(
        ctx, X "const o float[3]{1}; const g float[3]{2}; n=LayerNormalization(x,o); y=Mul(n,g)");
    onnx_string *raw = &model->graph->initializer.data[0]->raw_data;
    raw->data = memcpy((char *)onnx_alloc(ctx, 16, 1) + offset, raw->data, raw->size);
    CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
    CHECK_TEXT(describe(ctx, model->graph), "y=LayerNormalization(x,{2,2,2})");
  }
}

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

#define RELU6(low)                                                                                 \
  "const t float[]{3}; const z float[]{" low "}; const s float[]{6}; a=Add(x,t); c=Clip(a,z,s); "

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

/* ---- On request ---- */

#define QKV                                                                                        \
  "const a float[2,1]{1,2}; const b float[2,1]{3,4}; const c float[2,1]{5,6}; "                    \
  "q=MatMul(x,a); k=MatMul(x,b); "

TEST(three_products_of_one_value_merge) {
  const char *pass = "fuse_qkv";
  BECOMES("opset 11; in x float[N,2]; " QKV "v=MatMul(x,c); y=Sum(q,k,v)",
          "qkv=MatMul(x,{1,3,5,2,4,6}); q__1,k__2,v__3=Split(qkv) axis=-1 split=[1,1,1]; "
          "y=Sum(q__1,k__2,v__3)");
  STAYS("in x float[N,2]; " QKV "y=Sum(q,k)");
  STAYS("const x float[2,2]{1}; in z float[2,2]; " QKV "v=MatMul(z,x); y=Sum(q,k,v)");
}

TEST(an_einsum_that_is_a_product_becomes_one) {
  const char *pass = "replace_einsum_with_matmul";
  BECOMES(X "in z float[3,2]; y=Einsum(x,z) equation='ij,jk->ik'", "y=MatMul(x,z)");
  BECOMES(BATCH "y=Einsum(x,x) equation='bij,bkj->bik'",
          "x__1=Transpose(x) perm=[0,2,1]; y=MatMul(x,x__1)");
  STAYS(X "y=Einsum(x,x) equation='ij,kj->ki'");
  STAYS(X "y=Einsum(x,x) equation='ij,ij->ii'");
}

TEST(the_interface_is_renamed_and_other_values_make_way) {
  const char *pass = "rename_input_output";
  BECOMES(X "in w float[]; const w float[]{1}; input_0=Add(x,w); input_0_1=Abs(input_0); "
            "y=If(w) g={s=Neg(x); out s}",
          "input_0_2=Add(input_0,{1}); input_0_1=Abs(input_0_2); "
          "output_0=If({1}) g={s=Neg(input_0)}");
  onnx_model *model = with_output(ctx, X NEG);
  onnx_edit_rare(ctx, model->graph)->unknown = BYTES("\x72\x03\x0a\x01y");
  CHECK_FAILS(
      onnx_simplify(ctx, model, &(onnx_simplify_options){.passes = {.names = &pass, 1}}, NULL),
      ONNX_ERROR_UNSUPPORTED, "cannot rename");
}

TEST(nodes_get_names_of_their_own) {
  const char *pass = "set_unique_name_for_nodes", *expected[] = {"Neg_1", "Neg_0", "Abs_2"};
  onnx_model *model = with_output(ctx, X "a=Neg(x); b=Neg(a); y=Abs(b)");
  for (size_t i = 1; i < 3; i++) onnx_set_name(ctx, model->graph->node.data[i], "Neg_0");
  CHECK_OK(
      onnx_simplify(ctx, model, &(onnx_simplify_options){.passes = {.names = &pass, 1}}, NULL));
  for (size_t i = 0; i < 3; i++)
    CHECK_SAME(model->graph->node.data[i]->name, onnx_text(expected[i]));
}

TEST(a_pass_that_is_not_built_says_so) {
  onnx_simplify_options options = {.passes = {.add = ONNX_NAMES("split_init")}};
  CHECK_FAILS(onnx_simplify(ctx, with_output(ctx, X NEG), &options, NULL), ONNX_ERROR_ARGUMENT,
              "is not built");
}

static int fix(onnx_context *ctx, onnx_model *model, const char *name, const int64_t *dims,
               size_t rank) {
  onnx_input_shape shape = {name, dims, rank};
  return onnx_simplify(ctx, model, &(onnx_simplify_options){.shapes = &shape, 1}, NULL);
}

TEST(an_input_shape_is_fixed_unless_it_contradicts_the_model) {
  onnx_model *model = parse_model(ctx, "in x float[N,M,4]; in k float[K,1]; const k float[3,1]{2}; "
                                       "const w float[3,1]{2}; y=Add(x,w); out y float[N,?,4]");
  CHECK_FAILS(fix(ctx, model, "z", ONNX_INTS(1)), ONNX_ERROR_INVALID, "no tensor input 'z'");
  CHECK_FAILS(fix(ctx, model, "x", ONNX_INTS(1)), ONNX_ERROR_INVALID, "has rank 3, not 1");
  CHECK_FAILS(fix(ctx, model, "x", ONNX_INTS(1, 3, 5)), ONNX_ERROR_INVALID, "fixed at 4");
  CHECK_FAILS(fix(ctx, model, "x", ONNX_INTS(1, 2, 4)), ONNX_ERROR_INVALID, "contradict");
  CHECK_FAILS(fix(ctx, model, "k", ONNX_INTS(2, 1)), ONNX_ERROR_INVALID, "another shape");
  CHECK_TEXT(describe_type(ctx, model->graph->input.data[0]), "float[N,M,4]");
  CHECK_OK(fix(ctx, model, "x", ONNX_INTS(5, 3, 4)));
  CHECK_TEXT(describe_type(ctx, model->graph->output.data[0]), "float[5,3,4]");
}

/* ---- Memory ---- */

static void fail_each_allocation(onnx_context *ctx, const char *text) {
  onnx_simplify_options options = {
      .passes = {.add = ONNX_NAMES("fuse_qkv", "replace_einsum_with_matmul", "rename_input_output",
                                   "set_unique_name_for_nodes")}};
  onnx_model *whole = parse_model(ctx, text), *model;
  onnx_string bytes;
  REQUIRE(whole);
  CHECK_OK(onnx_encode(ctx, ONNX_MODEL(whole), &bytes));
  CHECK_OK(onnx_simplify(ctx, whole, &options, NULL));
  for (size_t turn = 1, reached = 1; reached; turn++) {
    failing_heap heap = {0};
    onnx_context *poor = failing_context(&heap);
    CHECK_INT(onnx_decode_model(poor, bytes.data, bytes.size, &model), ONNX_OK);
    heap.fail_at = heap.requests + turn;
    int code = onnx_simplify(poor, model, &options, NULL);
    reached = heap.requests >= heap.fail_at;
    CHECK_INT(code, reached ? ONNX_ERROR_MEMORY : ONNX_OK);
    heap.fail_at = 0;
    CHECK_OK(onnx_check_model(ctx, model));
    CHECK_OK(onnx_check_shapes(ctx, model, NULL));
    CHECK_INT(onnx_simplify(poor, model, &options, NULL), ONNX_OK);
    CHECK_OK(onnx_check_shapes(ctx, model, NULL));
    CHECK(model->graph->node.count <= whole->graph->node.count + 1); /* a fusion was cut short */
    onnx_destroy(poor);
    CHECK_INT(heap.live, 0);
  }
}

#define MATRIX_OUT "; out y float[?,?]"

TEST(simplifying_leaves_a_valid_model_wherever_memory_runs_out) {
  static const char *const models[] = {
      TWICE X "const c bool[]{1}; r=If(c) " BRANCHES "; y=my.F(r) k=2.0" MATRIX_OUT,
      BATCH NUMBERS OPEN "n=Shape(x) end=1; m=Neg(one); s=Concat(n,m) axis=0; r=Reshape(x,s); "
                         "a=Slice(r,one,two); y=Slice(a,zero,two,one)" MATRIX_OUT,
      X "const k float[2]{1,2}; a=Transpose(x); b=Add(a,k); c=Relu(b); y=Transpose(c)" MATRIX_OUT,
      WEIGHT NORM "a=Add(x,k); n=BatchNormalization(a,s,b,m,v); p=Gemm(n,w,k) beta=0.5; "
                  "y=Mul(p,k)" MATRIX_OUT,
      SIGNAL "const h float[]{3}; a=Mul(x,k); c=Conv(a,w); f=Flatten(c); d=Mul(f,h); "
             "y=Mul(d,h)" MATRIX_OUT,
      X STANDARDIZED("1") "y=Mul(g,n)" MATRIX_OUT,
      X RELU6("0") "p=Mul(x,c); h=Div(p,s); y=Einsum(h,h) equation='ij,kj->ik'" MATRIX_OUT,
      "in x float[N,2]; " QKV "v=MatMul(x,c); y=Sum(q,k,v)" MATRIX_OUT};
  for (size_t i = 0; i < COUNT(models); i++) fail_each_allocation(ctx, models[i]);
}

TEST(only_a_huge_model_has_its_large_external_weights_left_alone) {
  static float zeros[2 << 20];
  for (size_t others = 0; others <= 128; others += 128) {
    onnx_model *model = with_output(
        ctx,
        "in x float[1,1024,1]; const k float[]{2}; c=Conv(x,w); d=Mul(c,k); n=Neg(w); y=Sum(d,n)");
    REQUIRE(model);
    for (size_t i = 0; i <= others; i++) {
      char name[16];
      (void)snprintf(name, sizeof name, i ? "w%d" : "w", (int)i);
      onnx_tensor *weight =
          onnx_borrow_tensor(ctx, name, ONNX_FLOAT, ONNX_INTS(2048, 1024, 1), zeros, sizeof zeros);
      REQUIRE(weight);
      weight->external_bytes = weight->raw_data;
      weight->raw_data = onnx_text(NULL);
      weight->data_location = ONNX_EXTERNAL;
      onnx_add_initializer(ctx, model->graph, weight);
    }
    CHECK_OK(
        onnx_simplify(ctx, model,
                      &(onnx_simplify_options){
                          .passes = {.names = ONNX_NAMES("fold_constants", "fuse_scale_into_conv")},
                          .max_growth = sizeof zeros},
                      NULL));
    CHECK_INT(model->graph->node.count, others ? 4 : 2);
  }
}

TEST(fixed_shapes_reach_into_loops_in_the_first_run) {
  onnx_model *model = with_output(ctx, "opset 9; in x float[N,2]; in n int64[]; y=Loop(n,,x) "
                                       "body={in i int64[]; in c bool[]; in v float; "
                                       "s=Slice(v) starts=[0] ends=[9223372036854775807] axes=[1]; "
                                       "w=Neg(s); d=Identity(c); out d; out w}");
  CHECK_OK(fix(ctx, model, "x", ONNX_INTS(3, 2)));
  CHECK_HAS(describe(ctx, model->graph), "w=Neg(v)");
}

/* ---- What declarations and runtimes get wrong ---- */

TEST(a_body_has_the_ranks_that_it_is_fed_and_not_those_that_it_declares) {
  const char *pass = "eliminate_shape_op";
  STAYS("in x float[2]; in n int64[]; const a int64[1]{0}; y,z=Loop(n,,x) body={in i; in c; in v "
        "float[]; s=Shape(v); w=Unsqueeze(v,a); out c; out w; out s}");
  BECOMES(X "in n int64[]; y,z=Loop(n,,x) body={in i; in c; in v float[]; s=Shape(v); r=Size(s); "
            "w=Neg(v); t=Neg(r); out c; out w; out t}",
          "y,z=Loop(n,,x) body={w=Neg(v); t=Neg({2})}");
}

TEST(a_sample_size_in_a_declaration_is_not_believed) {
  const char *pass = NULL;
  STAYS("import my 1; in x float[N,6]; t=my.Op(x); info t float[1,6]; y=Shape(t)");
  onnx_model *model = with_output(ctx, "in x float[N,6]; t=Relu(x); info t float[1,6]; y=Neg(t)");
  CHECK_OK(onnx_simplify(ctx, model, NULL, NULL));
  CHECK_TEXT(describe_type(ctx, model->graph->value_info.data[0]), "float");
}

TEST(what_runtimes_dispute_is_not_folded) {
  const char *pass = "fold_constants";
  STAYS("const x float[]{3e10}; y=Cast(x) to=6");
  STAYS("opset 21; const x float[2]{1.5}; y=Cast(x) to=22");
  STAYS("const x string[]{'1e3'}; y=Cast(x) to=6");
  STAYS("const x float[0]{}; y=ReduceMean(x)");
  STAYS("const x float16[]{300}; y=Mul(x,x)");
  STAYS("in c bool[]; const x float[]{1}; z=If(c) a={k=Neg(c); out k}; k=Neg(x); y=Add(k,z)");
  CHECK_TEXT(computed(ctx, "const x float[1,2]{1}; const a int64[0]{}; y=Squeeze(x,a)"),
             "float[2]{1,1}");
  CHECK_TEXT(computed(ctx, "const x float[2]{1,2}; const m int64[1]{-1}; const e "
                           "int64[1]{2147483647}; y=Slice(x,m,e,m,m)"),
             "float[2]{2,1}");
}

TEST(a_matmul_of_matrices_takes_in_a_transpose_or_a_shift) {
  const char *pass = NULL;
  BECOMES(X "t=Transpose(x); y=MatMul(x,t)", "y=Gemm(x,x) transB=1");
  BECOMES(X "const w float[3,1]{1}; const k float[1]{2}; t=MatMul(x,w); y=Sub(t,k)",
          "y=Gemm(x,{1,1,1},{-2})");
  STAYS(BATCH "t=Transpose(x) perm=[0,2,1]; y=MatMul(x,t)");
}

TEST(the_simplifiers_passes_refuse_to_run_without_it) {
  const onnx_pass *pass = onnx_simplify_pass_at(0);
  CHECK_FAILS(onnx_run_passes(ctx, with_output(ctx, X NEG), &pass, 1, NULL), ONNX_ERROR_ARGUMENT,
              "only through onnx_simplify");
}

TEST(a_size_declared_in_a_loop_stays_if_every_iteration_has_it) {
  const char *pass = "eliminate_stale_shape";
  STAYS(X "in n int64[]; y=Loop(n,,x) body={in i; in c; in v; info t float[2,3]; t=Neg(v); "
          "w=Abs(t); out c; out w}");
  onnx_model *model =
      with_output(ctx, X "in n int64[]; y=Loop(n,,x) body={in i; in c; in v; info t float[2,3]; "
                         "t=Neg(v); w=Concat(t,t) axis=0; out c; out w}");
  CHECK_OK(
      onnx_simplify(ctx, model, &(onnx_simplify_options){.passes = {.names = &pass, 1}}, NULL));
  const onnx_graph *body = model->graph->node.data[0]->attribute.data[0].value.g;
  CHECK_INT(body->value_info.data[0]->type.tensor_type.shape.dim.count, 0);
}
