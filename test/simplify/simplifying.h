/* What the tests of the simplifier share: running a pass, and pieces of models. */
#ifndef TEST_SIMPLIFYING_H
#define TEST_SIMPLIFYING_H

#include "onnx_simplify.h"
#include "test.h"

static inline onnx_model *with_output(onnx_context *ctx, const char *text) {
  onnx_model *model = parse_model(ctx, text);
  if (model && !model->graph->output.count)
    onnx_add_output(ctx, model->graph, onnx_make_tensor_value_info(ctx, "y", 0, ONNX_NO_SHAPE));
  return model;
}

/* Runs one pass, or with null the defaults, twice. A null `after` says that nothing may change. */
static inline void expect(onnx_context *ctx, const char *file, int line, const char *pass,
                          const char *before, const char *after) {
  onnx_model *model = with_output(ctx, before);
  onnx_simplify_options options = {.passes = {.names = pass ? &pass : NULL, 1}};
  onnx_report report;
  REQUIRE(model);
  const char *wanted = after ? after : describe(ctx, model->graph);
  for (int turn = 0; turn < 2; turn++) {
    check_code(file, line, ctx, onnx_simplify(ctx, model, &options, &report), ONNX_OK, "");
    check_int(file, line, report.changes != 0, after && !turn);
  }
  check_same(file, line, onnx_text(describe(ctx, model->graph)), onnx_text(wanted));
}

#define BECOMES(before, after) expect(ctx, __FILE__, __LINE__, pass, before, after)
#define STAYS(before) expect(ctx, __FILE__, __LINE__, pass, before, NULL)
#define X "in x float[2,3]; "
#define BATCH "in x float[N,3,4]; "
#define NUMBERS "const zero int64[1]{0}; const one int64[1]{1}; const two int64[1]{2}; "
#define THEN_NEG "; y=Neg(t)"
#define NEG "y=Neg(x)"
#define LOCAL "import my 1; "
#define TWICE LOCAL "function {in a; t=Neg(a); b=Elu(t) alpha=@k; out b} F my; "
#define BRANCHES "then_branch={const k float[]{2}; s=Mul(x,k); out s} else_branch={s=Abs(x); out s}"
#define OPEN "const open int64[1]{-1}; "
#define WEIGHT "in x float[N,2]; const w float[2,2]{1,2,3,4}; const k float[2]{2,10}; "
#define NORM                                                                                       \
  "const s float[2]{2,6}; const b float[2]{1,0}; const m float[2]{1,2}; const v float[2]{1,4}; "
#define SIGNAL "in x float[1,2,4]; const w float[2,2,1]{1,2,3,4}; const k float[2,1]{2,10}; "
#define STANDARDIZED(axis)                                                                         \
  "const e float[]{0.5}; const g float[3]{2}; m=ReduceMean(x) axes=[" axis "]; d=Sub(x,m); "       \
  "q=Mul(d,d); v=ReduceMean(q) axes=[" axis "]; a=Add(v,e); r=Sqrt(a); n=Div(d,r); "
#define RELU6(low)                                                                                 \
  "const t float[]{3}; const z float[]{" low "}; const s float[]{6}; a=Add(x,t); c=Clip(a,z,s); "
#define QKV                                                                                        \
  "const a float[2,1]{1,2}; const b float[2,1]{3,4}; const c float[2,1]{5,6}; "                    \
  "q=MatMul(x,a); k=MatMul(x,b); "

#endif
