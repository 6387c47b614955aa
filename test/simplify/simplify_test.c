#include "simplifying.h"

#define MATRIX_OUT "; out y float[?,?]"

TEST(a_pass_that_is_not_built_says_so) {
  onnx_simplify_options options = {.passes = {.add = ONNX_NAMES("split_init")}};
  CHECK_FAILS(onnx_simplify(ctx, with_output(ctx, X NEG), &options, NULL), ONNX_ERROR_ARGUMENT,
              "is not built");
}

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

TEST(the_simplifiers_passes_refuse_to_run_without_it) {
  const onnx_pass *pass = onnx_simplify_pass_at(0);
  CHECK_FAILS(onnx_run_passes(ctx, with_output(ctx, X NEG), &pass, 1, NULL), ONNX_ERROR_ARGUMENT,
              "only through onnx_simplify");
}
