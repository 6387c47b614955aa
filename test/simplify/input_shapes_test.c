#include "simplifying.h"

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

TEST(fixed_shapes_reach_into_loops_in_the_first_run) {
  onnx_model *model = with_output(ctx, "opset 9; in x float[N,2]; in n int64[]; y=Loop(n,,x) "
                                       "body={in i int64[]; in c bool[]; in v float; "
                                       "s=Slice(v) starts=[0] ends=[9223372036854775807] axes=[1]; "
                                       "w=Neg(s); d=Identity(c); out d; out w}");
  CHECK_OK(fix(ctx, model, "x", ONNX_INTS(3, 2)));
  CHECK_HAS(describe(ctx, model->graph), "w=Neg(v)");
}
