/* An operator of your own, in a domain of your own: com.example.RowSum, from [N, K] to [N].
 * One shape rule serves both inference and the session. */
#include "onnx_session.h"

static void row_sum_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->rank >= 0 && x->rank != 2) onnx_refuse(call, "the input must be a matrix");
  /* During inference the input's shape may be unknown, and then so is the number of rows. */
  const onnx_size *rows = x->rank == 2 ? &x->dims[0] : NULL;
  onnx_shape_out(call, 0, x->type, rows, 1);
}

static void row_sum_kernel(onnx_call *call) {
  onnx_size rows = onnx_in(call, 0)->dims[0];
  onnx_size columns = onnx_in(call, 0)->dims[1];
  const float *x = onnx_read_as(call, 0, ONNX_FLOAT);
  float *y = onnx_write_as(call, 0, ONNX_FLOAT);
  if (!onnx_ready(call) || !y) return;
  for (onnx_size row = 0; row < rows; row++) {
    y[row] = 0;
    for (onnx_size column = 0; column < columns; column++) y[row] += x[row * columns + column];
  }
}

static const onnx_operator row_sum = {.domain = "com.example",
                                      .op_type = "RowSum",
                                      .rule = row_sum_rule,
                                      .kernel = row_sum_kernel,
                                      .required_inputs = 1};

static onnx_model *build(onnx_context *ctx) {
  onnx_node *node = onnx_make_node(ctx, "RowSum", ONNX_NAMES("x"), ONNX_NAMES("y"));
  onnx_set_domain(ctx, node, "com.example");
  onnx_value_info *input = onnx_make_tensor_value_info(ctx, "x", ONNX_FLOAT, ONNX_INTS(-1, 3));
  onnx_value_info *output = onnx_make_tensor_value_info(ctx, "y", ONNX_FLOAT, ONNX_INTS(-1));
  onnx_graph *graph =
      onnx_make_graph(ctx, "sums", ONNX_NODES(node), ONNX_INFOS(input), ONNX_INFOS(output));
  onnx_model *model = onnx_make_model(ctx, graph, 17);
  onnx_set_opset(ctx, model, "com.example", 1);
  return model;
}

static void print_sums(onnx_session *session, onnx_status *status) {
  float numbers[] = {1, 2, 3, 4, 5, 6};
  onnx_feed x = {"x", {.type = ONNX_FLOAT, .rank = 2, .dims = {2, 3}, .data = numbers}};
  const onnx_array *y;
  if (onnx_session_run(session, &x, 1, ONNX_NAMES("y"), &y, status)) return;
  const float *sums = y->data;
  printf("%g %g\n", sums[0], sums[1]);
}

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  const onnx_operator *operators[] = {&row_sum};
  onnx_session_options options = {.config = {.operators = operators, .operator_count = 1}};
  onnx_status status;
  onnx_session *session = onnx_session_create(build(ctx), &options, &status);
  if (session) print_sums(session, &status);
  if (status.code) fprintf(stderr, "%s\n", status.message);
  onnx_session_close(session);
  onnx_destroy(ctx);
  return status.code ? 1 : 0;
}
