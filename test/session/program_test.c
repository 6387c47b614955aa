#include "sessions.h"

TEST(unsupported_operators_are_all_named_at_creation) {
  CHECK(!open_on(
      ctx, NULL,
      "import my 1; in x; a=my.One(x); b=Two(a); c=my.One(b); y=If(c) g={t=my.Three(x); out t}",
      PLAIN));
  CHECK_INT(status.code, ONNX_ERROR_UNSUPPORTED);
  CHECK_TEXT(status.message, "unsupported operators: my.One, Two, my.Three");
  CHECK(!open_on(ctx, NULL, "opset 99; in x; y=Relu(x)", PLAIN));
  CHECK_HAS(status.message, "Relu at opset 99");
}

TEST(functions_run_with_their_callers_attributes) {
  CHECK_TEXT(computed(ctx,
                      "import my 1; function {in a; b=LeakyRelu(a) alpha=@k; out b} Leak my;"
                      "function {in a; in low; t=my.Leak(a) k=@j; b=Clip(t,low); out b} Outer my;"
                      "const x float[2]{-8,2}; t=my.Outer(x) j=0.5; y=my.Leak(t) k=0.25"),
             "float[2]{-1,2}");
  CHECK_HAS(
      computed(
          ctx,
          "import my 1; function {in a; b=my.F(a); out b} F my; const x float[]{1}; y=my.F(x)"),
      "F calls itself");
  CHECK_TEXT(computed(ctx, "y=Neg(t); t=Abs(x); const x float[]{-1}"), "float[]{-1}");
}

static void one_float_rule(onnx_call *call) { onnx_shape_out(call, 0, ONNX_FLOAT, ONNX_INTS(1)); }

static void counting_kernel(onnx_call *call) {
  float *y = onnx_write_as(call, 0, ONNX_FLOAT);
  float *runs = onnx_call_operator(call)->user;
  if (!onnx_ready(call)) return;
  *runs += 1;
  *y = *runs;
}

TEST(what_replaces_a_random_operator_is_computed_in_every_run) {
  float runs = 0;
  const onnx_operator own = {
      .op_type = "RandomUniform", .rule = one_float_rule, .kernel = counting_kernel, .user = &runs};
  const onnx_operator *list = &own;
  onnx_session *s = open_on(ctx, NULL, "y=RandomUniform() shape=[1]",
                            (onnx_session_config){.operators = &list, 1});
  CHECK_TEXT(fetch(ctx, s, "y", NULL, 0), "float[1]{1}");
  CHECK_TEXT(fetch(ctx, s, "y", NULL, 0), "float[1]{2}");
  onnx_session_close(s);
}

TEST(each_call_and_each_subgraph_has_its_own_random_stream) {
  const char *calls = "import my 1; function {in i; o=RandomUniformLike(i); out o} F my;"
                      "in x float[1]; a=my.F(x); b=my.F(x); c=my.F(x);"
                      "p=Equal(a,b); q=Equal(b,c); y=Or(p,q); out y";
  onnx_feed x = feed(ctx, "x", "float[1]{0}");
  for (int target = 0; target < 2; target++) {
    onnx_session *s = open_on(ctx, target ? "static" : "cpu", calls, PLAIN);
    CHECK_TEXT(fetch(ctx, s, "y", &x, 1), "bool[1]{0}");
    onnx_session_close(s);
  }
  const char *branches = repeated(ctx, "const c bool[]{1};",
                                  "r$=If(c) then_branch={o=RandomNormal() shape=[1]; out o} "
                                  "else_branch={o=RandomNormal() shape=[1]; out o};",
                                  2, "y=Equal(r0,r1); out y");
  onnx_session *s = open_on(ctx, NULL, branches, PLAIN);
  CHECK_TEXT(fetch(ctx, s, "y", NULL, 0), "bool[1]{0}");
  onnx_session_close(s);
}

TEST(a_seed_in_a_function_draws_what_it_draws_outside) {
  CHECK_TEXT(computed(ctx,
                      "import my 1; function {in i; o=RandomUniformLike(i) seed=3.0; out o} F my;"
                      "const x float[1]{0}; a=my.F(x); b=my.F(x);"
                      "c=RandomUniformLike(x) seed=3.0; y=Equal(b,c)"),
             "bool[1]{1}");
}
