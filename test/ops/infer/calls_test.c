/* Remembering what calls of functions gave. */
#include "onnx_ops.h"
#include "test.h"

/* Each function but the last calls the next one twice. */
static onnx_model *doubling_functions(onnx_context *ctx, int depth, const char *last_body) {
  char text[4096];
  int size = snprintf(text, sizeof text, "import my 1; in x float[2,2]; y=my.F0(x);");
  for (int i = 0; i < depth; i++)
    size += snprintf(text + size, sizeof text - (size_t)size,
                     "function {in a; t=my.F%d(a); b=my.F%d(t); out b} F%d my;", i + 1, i + 1, i);
  snprintf(text + size, sizeof text - (size_t)size, "function {in a; %s; out b} F%d my", last_body,
           depth);
  return parse_model(ctx, text);
}

TEST(equal_calls_are_inferred_once_and_all_counted) {
  onnx_model *model = doubling_functions(ctx, 15, "b=MatMul(a,a)");
  onnx_work work;
  CHECK_OK(onnx_count_work(ctx, model, &work));
  CHECK_INT(work.multiply_accumulates, 8 << 15);
  CHECK(onnx_peak_memory(ctx) < 1 << 20);
}

TEST(calls_that_all_differ_fit_in_bounded_memory) {
  onnx_model *model = doubling_functions(ctx, 15, "n=NonZero(a); b=Cast(n) to=1");
  CHECK_OK(onnx_check_shapes(ctx, model, NULL));
  CHECK(onnx_peak_memory(ctx) < 80 << 20);
}

TEST(functions_that_expand_too_far_are_refused_before_memory_is_spent) {
  onnx_model *model = doubling_functions(ctx, 40, "b=Neg(a)");
  CHECK_FAILS(onnx_infer_shapes(ctx, model, NULL), ONNX_ERROR_LIMIT, "max_depth");
  model = doubling_functions(ctx, 30, "b=Neg(a)");
  CHECK_FAILS(onnx_infer_shapes(ctx, model, NULL), ONNX_ERROR_LIMIT, "max_nodes");
  CHECK(onnx_peak_memory(ctx) < 1 << 20);
}

TEST(calls_that_differ_in_contents_or_attributes_are_told_apart) {
  CHECK_TEXT(inferred(ctx, "import my 1; function {in a; in s; b=Reshape(a,s); out b} F my; "
                           "in x float[6]; const p int64[2]{2,3}; const q int64[2]{3,2}; "
                           "t=my.F(x,p); y=my.F(x,q)"),
             "float[3,2]");
  CHECK_TEXT(inferred(ctx, "import my 1; function {in a; b=Concat(a,a) axis=@k:2; out b} F my; "
                           "in x float[1,1]; t=my.F(x) k=0; y=my.F(x) k=1"),
             "float[1,2]");
}

TEST(each_call_has_its_own_unknown_sizes) {
  onnx_model *model = parse_model(ctx, "import my 1; function {in a; b=NonZero(a); out b} F my; "
                                       "in x float[4]; in z float[4]; t=my.F(x); y=my.F(z)");
  CHECK_OK(onnx_infer_shapes(ctx, model, NULL));
  const onnx_shape *t = &onnx_find_value_info(model->graph, BYTES("t"))->type.tensor_type.shape;
  const onnx_shape *y = &onnx_find_value_info(model->graph, BYTES("y"))->type.tensor_type.shape;
  CHECK(!onnx_same(*t->dim.data[1].dim_param, *y->dim.data[1].dim_param));
}
