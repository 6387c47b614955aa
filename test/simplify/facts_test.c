#include "simplifying.h"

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

TEST(inference_does_not_look_through_an_unknown_attribute) {
  const char *pass = NULL;
  STAYS(X "t=Relu(x) future=1; y=Shape(t)");
  STAYS(X "t=Transpose(x) perm=1; y=Shape(t)");
  STAYS(X "in c bool[]; t=If(c) then_branch={s=Neg(x) future=1; out s} "
          "else_branch={s=Abs(x); out s}; y=Shape(t)");
  STAYS("const k float[]{1}; y=Neg(k) future=1");
  STAYS(TWICE X "y=my.F(x) future=1");
}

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
