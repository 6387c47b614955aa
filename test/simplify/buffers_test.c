/* Long chains and many calls must not keep a tensor for each link. */
#include "simplifying.h"

#include <stdio.h>
#include <string.h>

enum { TEXT_CAPACITY = 1 << 16, MEMORY_LIMIT = 8 << 20 };

/* Simplifies `head`, `count` links and `tail` within MEMORY_LIMIT. In a link, < stands for its own
 * number and > for the next. Returns a copy of the result, or null. */
static onnx_model *simplified_chain(onnx_context *ctx, const char *head, const char *link,
                                    int count, const char *tail) {
  char *text = onnx_alloc(ctx, TEXT_CAPACITY, 1);
  char *end = text + sprintf(text, "%s", head);
  for (int i = 0; i < count; i++) {
    for (const char *c = link; *c; c++) {
      if (*c == '<' || *c == '>')
        end += sprintf(end, "%d", i + (*c == '>'));
      else
        *end++ = *c;
    }
  }
  sprintf(end, "%s", tail);
  onnx_context *poor = onnx_create(&(onnx_options){.max_memory = MEMORY_LIMIT});
  onnx_model *model = onnx_copy(poor, ONNX_MODEL(with_output(ctx, text)));
  int code = onnx_simplify(poor, model, NULL, NULL);
  CHECK_TEXT(code ? onnx_message(poor) : "", "");
  model = code ? NULL : onnx_copy(ctx, ONNX_MODEL(model));
  onnx_destroy(poor);
  return model;
}

static double last_element(onnx_context *ctx, const onnx_model *model, size_t input) {
  const onnx_graph *graph = model->graph;
  const onnx_tensor *tensor = onnx_find_initializer(graph, graph->node.data[0]->input.data[input]);
  size_t count = (size_t)onnx_tensor_count(tensor);
  double *values = onnx_alloc(ctx, count, sizeof *values);
  CHECK_OK(onnx_read_tensor(ctx, tensor, ONNX_DOUBLE, values, count));
  return values[count - 1];
}

TEST(a_chain_of_constant_nodes_keeps_only_its_last_link) {
  const onnx_model *model =
      simplified_chain(ctx, "in x float[25000]; const t0 float[25000]{1}; const k float[]{1}; ",
                       "n<=Neg(t<); t>=Sub(k,n<); ", 100, "y=Mul(x,t100)");
  REQUIRE(model && model->graph->node.count == 1);
  CHECK_NEAR(last_element(ctx, model, 1), 101, 0);
}

TEST(a_constant_that_is_still_read_keeps_its_bytes) {
  const onnx_model *model =
      simplified_chain(ctx, "in x int8[5000]; const t0 int8[5000]{1}; const k int8[]{1}; ",
                       "t>=Add(t<,k); ", 20, "y=Max(x,t3,t20)");
  REQUIRE(model && model->graph->node.count == 1);
  CHECK_NEAR(last_element(ctx, model, 1), 4, 0);
  CHECK_NEAR(last_element(ctx, model, 2), 21, 0);
}

TEST(a_chain_of_scales_and_shifts_copies_the_weight_once) {
  static const char *const heads[] = {
      "in x float[N,160]; const w float[160,160]{3}; const k float[]{-1}; t0=MatMul(x,w); ",
      "in x float[N,160]; const w float[160,160]{3}; const k float[]{-1}; t0=Gemm(x,w) transB=1; ",
      "in x float[N,160,4]; const w float[160,160,1]{3}; const k float[]{-1}; t0=Conv(x,w); "};
  for (size_t i = 0; i < COUNT(heads); i++) {
    const onnx_model *model =
        simplified_chain(ctx, heads[i], "a<=Add(t<,k); t>=Mul(a<,k); ", 201, "y=Identity(t201)");
    REQUIRE(model && model->graph->node.count == 1);
    CHECK_NEAR(last_element(ctx, model, 1), -3, 0);
    CHECK_NEAR(last_element(ctx, model, 2), 1, 0);
  }
}

TEST(inlined_calls_share_the_constant_of_their_function) {
  const onnx_model *model = simplified_chain(
      ctx,
      LOCAL "function {in a; w=Constant() value=float[224,224]{2}; k=Constant() value=float[]{3}; "
            "p=MatMul(a,w); b=Mul(p,k); out b} F my; in t0 float[N,224]; ",
      "t>=my.F(t<); ", 200, "y=Neg(t200)");
  REQUIRE(model);
  CHECK_INT(model->graph->initializer.count, 2);
}

#define CALLS_NEXT_TWICE "function {in a; t=my.F>(a); b=my.F>(t); out b} F< my; "

TEST(nested_calls_cost_what_they_expand_to) {
  const onnx_model *model = simplified_chain(
      ctx, LOCAL, CALLS_NEXT_TWICE, 10, "function {in a; b=Sin(a); out b} F10 my; " X "y=my.F0(x)");
  REQUIRE(model);
  CHECK_INT(model->graph->node.count, 1024);
}
