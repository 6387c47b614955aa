/* Builds Gemm(Transpose(X1), X2, transA = 1) and optimizes it: the Transpose goes, and transA
 * becomes 0. Shows the nodes before and after, and saves gemm.onnx and gemm_optimized.onnx.
 *
 *     cc -std=c99 -I. examples/gemm.c onnx.c wire.c passes.c */
#include "onnx.h"

static onnx_model *build(onnx_context *ctx) {
  onnx_value_info *x1 = onnx_make_tensor_value_info(ctx, "X1", ONNX_FLOAT, ONNX_INTS(5, 5));
  onnx_value_info *x2 = onnx_make_tensor_value_info(ctx, "X2", ONNX_FLOAT, ONNX_INTS(5, 5));
  onnx_value_info *y = onnx_make_tensor_value_info(ctx, "Y", ONNX_FLOAT, ONNX_INTS(5, 5));

  onnx_node *transpose =
      onnx_make_node(ctx, "Transpose", ONNX_NAMES("X1"), ONNX_NAMES("transpose_out"));
  onnx_set_ints(ctx, transpose, "perm", ONNX_INTS(1, 0));
  onnx_node *gemm = onnx_make_node(ctx, "Gemm", ONNX_NAMES("transpose_out", "X2"), ONNX_NAMES("Y"));
  onnx_set_int(ctx, gemm, "transA", 1);

  onnx_graph *graph = onnx_make_graph(ctx, "test-model", ONNX_NODES(transpose, gemm),
                                      ONNX_INFOS(x1, x2), ONNX_INFOS(y));
  onnx_model *model = onnx_make_model(ctx, graph, 11);
  onnx_set_producer(ctx, model, "onnx_example", NULL);
  return model;
}

static int show_nodes(onnx_context *ctx, const char *title, const onnx_graph *graph) {
  for (size_t i = 0; i < graph->node.count; i++) {
    printf("# %s: node %zu of %u\n", title, i + 1, (unsigned)graph->node.count);
    int error = onnx_print(ctx, ONNX_NODE(graph->node.data[i]), stdout);
    if (error) return error;
  }
  return ONNX_OK;
}

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model = build(ctx);
  onnx_optimize_options options = {.names = ONNX_NAMES("fuse_transpose_into_gemm")};

  int error = onnx_check_model(ctx, model);
  if (!error) error = onnx_save_model(ctx, model, "gemm.onnx");
  if (!error) error = show_nodes(ctx, "Before", model->graph);
  if (!error) error = onnx_optimize(ctx, model, &options, NULL);
  if (!error) error = show_nodes(ctx, "After", model->graph);
  if (!error) error = onnx_save_model(ctx, model, "gemm_optimized.onnx");
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
