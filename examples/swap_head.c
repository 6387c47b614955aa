/* Replaces a classifier's last Gemm or MatMul, and all after it, by a layer of zeros for other
 * classes, as before fine-tuning. Usage: swap_head IN OUT CLASSES */
#include "onnx_files.h"
#include "onnx_ops.h"

#include <stdlib.h>

enum { MAX_CLASSES = 1000000, FIRST_IR_WITH_PLAIN_INITIALIZERS = 4 };

/* The input of the last Gemm or MatMul, or null. */
static const onnx_value_info *find_features(const onnx_graph *graph) {
  for (size_t i = graph->node.count; i > 0; i--) {
    const onnx_node *node = graph->node.data[i - 1];
    int is_layer = onnx_is(node->op_type, "Gemm") || onnx_is(node->op_type, "MatMul");
    if (is_layer && node->input.count) return onnx_find_value_info(graph, node->input.data[0]);
  }
  return NULL;
}

/* The number of columns, or 0 if the value is not a matrix of known width. */
static int64_t width_of(const onnx_value_info *matrix) {
  const onnx_shape *shape = &matrix->type.tensor_type.shape;
  if (shape->dim.count != 2) return 0;
  return shape->dim.data[1].dim_value;
}

static void add_zeros(onnx_context *ctx, onnx_model *model, const char *name, const int64_t *dims,
                      size_t rank) {
  size_t count = 1;
  for (size_t axis = 0; axis < rank; axis++) count *= (size_t)dims[axis];
  const float *zeros = onnx_alloc(ctx, count, sizeof *zeros);
  onnx_tensor *tensor =
      onnx_make_tensor(ctx, name, ONNX_FLOAT, dims, rank, ONNX_FLOAT, zeros, count);
  onnx_add_initializer(ctx, model->graph, tensor);
  /* In older models, every initializer must be listed as an input too. */
  if (model->ir_version < FIRST_IR_WITH_PLAIN_INITIALIZERS) {
    onnx_value_info *input = onnx_make_tensor_value_info(ctx, name, ONNX_FLOAT, dims, rank);
    onnx_add_input(ctx, model->graph, input);
  }
}

static int swap_head(onnx_context *ctx, onnx_model *model, int64_t classes) {
  onnx_graph *graph = model->graph;
  const onnx_value_info *features = find_features(graph);
  if (!features || width_of(features) < 1) {
    return onnx_fail(ctx, ONNX_ERROR_ARGUMENT, "no last layer reads a matrix of known width");
  }

  onnx_node *head = onnx_make_node(ctx, "Gemm", ONNX_NAMES("", "head.weight", "head.bias"),
                                   ONNX_NAMES("head.scores"));
  onnx_set_input(ctx, head, 0, features->name);
  onnx_add_node(ctx, graph, head);
  add_zeros(ctx, model, "head.weight", ONNX_INTS(width_of(features), classes));
  add_zeros(ctx, model, "head.bias", ONNX_INTS(classes));
  graph->output.count = 0;
  onnx_value_info *scores =
      onnx_make_tensor_value_info(ctx, "head.scores", ONNX_FLOAT, ONNX_INTS(-1, classes));
  onnx_add_output(ctx, graph, scores);

  /* Now nothing reads the old layer and its weights. */
  const onnx_pass *cleanup[] = {onnx_pass_eliminate_deadend(),
                                onnx_pass_eliminate_unused_initializer()};
  return onnx_run_passes(ctx, model, cleanup, 2, NULL);
}

int main(int argc, char **argv) {
  long classes = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
  if (classes < 1 || classes > MAX_CLASSES) {
    fputs("usage: swap_head IN OUT CLASSES\n", stderr);
    return 2;
  }
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model;
  int error = onnx_open_model(ctx, argv[1], NULL, &model);
  if (!error) error = onnx_infer_shapes(ctx, model, NULL);
  if (!error) error = swap_head(ctx, model, classes);
  if (!error) error = onnx_check_model(ctx, model);
  if (!error) error = onnx_store_model(ctx, model, argv[2], NULL);
  if (error) fprintf(stderr, "%s\n", onnx_message(ctx));
  onnx_destroy(ctx);
  return error ? 1 : 0;
}
