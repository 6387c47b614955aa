/* A pass of your own, run beside the built-in ones: Neg(Neg(x)) -> x.
 *
 *     cc -std=c99 -I. examples/custom_pass.c onnx.c wire.c passes.c */
#include "onnx.h"

/* This is called for each Neg. The optimizer removes the nodes that are left without a reader. */
static int cancel_negations(onnx_rewriter *rw, onnx_step *step) {
  onnx_step *inner = onnx_producer(onnx_input(step, 0), "Neg");
  if (!inner) return 0;
  return onnx_replace(rw, onnx_output(step, 0), onnx_input(inner, 0));
}

static const onnx_pass pass = {.name = "cancel_negations",
                               .description = "Remove two Negs in a row",
                               .op_types = "Neg",
                               .rewrite_node = cancel_negations};

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_graph *graph = onnx_make_graph(ctx, "twice", ONNX_NONE, ONNX_NONE, ONNX_NONE);
  onnx_add_input(ctx, graph, onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(4)));
  onnx_add_node(ctx, graph, onnx_make_node(ctx, "Neg", ONNX_NAMES("x"), ONNX_NAMES("a")));
  onnx_add_node(ctx, graph, onnx_make_node(ctx, "Neg", ONNX_NAMES("a"), ONNX_NAMES("b")));
  onnx_add_node(ctx, graph, onnx_make_node(ctx, "Relu", ONNX_NAMES("b"), ONNX_NAMES("y")));
  onnx_add_output(ctx, graph, onnx_make_tensor_value_info(ctx, "y", ONNX_FLOAT, ONNX_INTS(4)));
  onnx_model *model = onnx_make_model(ctx, graph, 17);

  const onnx_pass *extra = &pass;
  onnx_optimize_options options = {.extra = &extra, .extra_count = 1};
  onnx_report report;
  int error = onnx_optimize(ctx, model, &options, &report);
  if (!error) error = onnx_print(ctx, ONNX_NODE(graph->node.data[0]), stdout);
  if (!error) printf("%zu change, %u node left\n", report.changes, (unsigned)graph->node.count);
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
