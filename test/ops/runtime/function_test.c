/* Binding and counting functions. */
#include "../../../extras/ops/runtime/driver.h"
#include "test.h"

TEST(calls_share_a_body_unless_it_takes_attributes) {
  onnx_model *model = parse_model(
      ctx, "import my 1; function {b=Constant() value=float[2]{1,2}; out b} F my; "
           "function {in a; b=Elu(a) alpha=@k:1; out b} G my; p=my.F(); y=my.G(p) k=0.5");
  onnxi_library library;
  onnxi_open_library(ctx, &library, model);
  const onnx_function *plain = &library.functions[0];
  const onnx_function *with_attribute = &library.functions[1];
  onnx_node **callers = model->graph->node.data;
  const onnx_graph *first = onnxi_read_call(ctx, &library, plain, callers[0], 100);
  REQUIRE(first);
  CHECK(first->node.data[0]->attribute.data[0].value.t ==
        plain->body.node.data[0]->attribute.data[0].value.t);
  CHECK(onnxi_read_call(ctx, &library, plain, callers[0], 100) == &plain->body);
  onnxi_read_call(ctx, &library, with_attribute, callers[1], 100);
  const onnx_graph *second = onnxi_read_call(ctx, &library, with_attribute, callers[1], 100);
  REQUIRE(second);
  CHECK_NEAR(onnx_get_float(second->node.data[0], "alpha", 0), 0.5, 0);
}

TEST(an_expansion_is_counted_against_nodes_and_memory) {
  const onnx_model *model = parse_model(
      ctx, "import my 1; function {in a; t=Neg(a); b=Neg(t); out b} F my; p=my.F(x); y=my.F(p)");
  onnx_context *small = onnx_create(&(onnx_options){.max_memory = 1 << 20});
  onnxi_library library;
  onnxi_open_library(small, &library, model);
  CHECK(onnxi_validate_expansion(small, &library, model->graph, 9, 100));
  CHECK(!onnxi_validate_expansion(small, &library, model->graph, 8, 100));
  CHECK_INT(onnx_failed(small), ONNX_ERROR_LIMIT);
  onnx_clear(small);
  CHECK(!onnxi_validate_expansion(small, &library, model->graph, 9, 1 << 18));
  CHECK_INT(onnx_failed(small), ONNX_ERROR_MEMORY);
  CHECK_HAS(onnx_message(small), "expand to 9 nodes");
  onnx_destroy(small);
}
