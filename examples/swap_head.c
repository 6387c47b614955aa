/* Replaces a classifier's last Gemm or MatMul, and all after it, by a layer of zeros for other
 * classes, as before fine-tuning. Usage: swap_head IN OUT CLASSES */
#include "onnx_files.h"
#include "onnx_ops.h"

#include <stdlib.h>

static const onnx_node *last_layer(const onnx_graph *graph) {
  for (size_t i = graph->node.count; i--;) {
    const onnx_node *node = graph->node.data[i];
    if ((onnx_is(node->op_type, "Gemm") || onnx_is(node->op_type, "MatMul")) && node->input.count)
      return node;
  }
  return NULL;
}

static void add_zeros(onnx_context *ctx, onnx_model *model, const char *name, const int64_t *dims,
                      size_t rank) {
  size_t count = (size_t)(rank == 2 ? dims[0] * dims[1] : dims[0]);
  const float *zeros = onnx_alloc(ctx, count, sizeof *zeros);
  onnx_add_initializer(
      ctx, model->graph,
      onnx_make_tensor(ctx, name, ONNX_FLOAT, dims, rank, ONNX_FLOAT, zeros, count));
  if (model->ir_version < 4)
    onnx_add_input(ctx, model->graph,
                   onnx_make_tensor_value_info(ctx, name, ONNX_FLOAT, dims, rank));
}

static int swap_head(onnx_context *ctx, onnx_model *model, int64_t classes) {
  onnx_graph *graph = model->graph;
  const onnx_node *old = last_layer(graph);
  const onnx_value_info *features = old ? onnx_find_value_info(graph, old->input.data[0]) : NULL;
  const onnx_shape *shape = features ? &features->type.tensor_type.shape : NULL;
  if (!shape || shape->dim.count != 2 || shape->dim.data[1].dim_value < 1)
    return onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "no last layer reads a matrix of known width");

  onnx_node *head = onnx_make_node(ctx, "Gemm", ONNX_NAMES("", "head.weight", "head.bias"),
                                   ONNX_NAMES("head.scores"));
  onnx_set_input(ctx, head, 0, features->name);
  onnx_add_node(ctx, graph, head);
  add_zeros(ctx, model, "head.weight", ONNX_INTS(shape->dim.data[1].dim_value, classes));
  add_zeros(ctx, model, "head.bias", ONNX_INTS(classes));
  graph->output.count = 0;
  onnx_add_output(
      ctx, graph,
      onnx_make_tensor_value_info(ctx, "head.scores", ONNX_FLOAT, ONNX_INTS(-1, classes)));

  /* Now nothing reads the old layer and its weights. */
  const onnx_pass *tidy[] = {onnx_pass_eliminate_deadend(),
                             onnx_pass_eliminate_unused_initializer()};
  return onnx_run_passes(ctx, model, tidy, 2, NULL);
}

int main(int argc, char **argv) {
  long classes = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
  if (classes < 1 || classes > 1000000)
    return fputs("usage: swap_head IN OUT CLASSES\n", stderr), 2;
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  int failed = onnx_open_model(ctx, argv[1], NULL, &model) || onnx_infer_shapes(ctx, model, NULL) ||
               swap_head(ctx, model, classes) || onnx_check_model(ctx, model) ||
               onnx_store_model(ctx, model, argv[2], NULL);
  if (failed) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return failed;
}
