/* One operator in one line of a test. See test.h. */
#include "onnx_session.h"
#include "test.h"

#include <math.h>

static const char *take_message(onnx_context *ctx) {
  static char message[sizeof(onnx_status)];
  snprintf(message, sizeof message, "%s", onnx_message(ctx));
  onnx_clear(ctx);
  return message;
}

/* ---- Which operators the tests reach ---- */

enum { MAX_OPERATORS = 512 };
static char reached[MAX_OPERATORS];

static size_t operator_index(onnx_string domain, onnx_string op_type) {
  size_t index = 0;
  for (const onnx_operator *op; (op = onnx_operator_at(index)) != NULL; index++)
    if (onnx_is(op_type, op->op_type) && onnx_is(domain, op->domain)) break;
  return index;
}

static void note_operators(const onnx_graph *graph) {
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    reached[operator_index(node->domain, node->op_type)] = 1;
  }
}

int was_computed(const char *domain, const char *op_type) {
  return reached[operator_index(onnx_text(domain), onnx_text(op_type))];
}

/* ---- Running ---- */

/* Gives y as a tensor; or null, with a failure or another kind of value described in `status`. */
static const onnx_tensor *run_for_y(onnx_context *ctx, const onnx_model *model, const char *target,
                                    onnx_status *status) {
  const onnx_session_options options = {.target = target};
  const onnx_tensor *tensor = NULL;
  const onnx_array *y;
  onnx_session *session = onnx_session_create(model, &options, status);
  if (session && !onnx_session_run(session, NULL, 0, ONNX_NAMES("y"), &y, status)) {
    if (y->kind == ONNX_IS_TENSOR)
      tensor = onnx_tensor_from_array(ctx, NULL, y);
    else
      onnx_describe_array(y, status->message, sizeof status->message);
  }
  onnx_session_close(session);
  return tensor;
}

/* Portable and SIMD code may round differently in the last places. */
static int nearly_equal(onnx_context *ctx, const onnx_tensor *a, const onnx_tensor *b) {
  const double tolerance = 1e-5;
  if (onnx_equal(ctx, ONNX_TENSOR(a), b)) return 1;
  size_t count = (size_t)onnx_tensor_count(a);
  if (a->data_type != ONNX_FLOAT || b->data_type != ONNX_FLOAT) return 0;
  if (a->dims.count != b->dims.count || onnx_tensor_count(b) != (int64_t)count) return 0;
  double *x = onnx_alloc(ctx, count, sizeof *x);
  double *y = onnx_alloc(ctx, count, sizeof *y);
  if (onnx_read_tensor(ctx, a, ONNX_DOUBLE, x, count)) return 0;
  if (onnx_read_tensor(ctx, b, ONNX_DOUBLE, y, count)) return 0;
  for (size_t i = 0; i < count; i++) {
    int same = x[i] == y[i] || (isnan(x[i]) && isnan(y[i]));
    if (!same && !(fabs(x[i] - y[i]) <= tolerance * (1 + fabs(y[i])))) return 0;
  }
  return 1;
}

static void check_static_session(onnx_context *ctx, const onnx_model *model, const char *text,
                                 const onnx_tensor *expected) {
  onnx_status status;
  const onnx_tensor *got = run_for_y(ctx, model, "static", &status);
  if (!got && strstr(status.message, "static session")) return;
  if (!got && strstr(status.message, "nothing before defines")) return; /* It does not sort. */
  if (got && nearly_equal(ctx, got, expected)) return;
  const char *said = got ? describe_tensor(ctx, got) : status.message;
  check(__FILE__, __LINE__, 0, "the static session gives %s for %s", said, text);
}

const char *computed(onnx_context *ctx, const char *text) {
  static onnx_status status;
  const onnx_model *model = parse_model(ctx, text);
  if (!model) return take_message(ctx);
  const onnx_tensor *y = run_for_y(ctx, model, "cpu", &status);
  if (!status.code) note_operators(model->graph);
  if (!y) return status.message;
  check_static_session(ctx, model, text, y);
  return describe_tensor(ctx, y);
}

const char *inferred(onnx_context *ctx, const char *text) {
  onnx_model *model = parse_model(ctx, text);
  if (onnx_check_shapes(ctx, model, NULL) || onnx_infer_shapes(ctx, model, NULL))
    return take_message(ctx);
  const onnx_value_info *y = onnx_find_value_info(model->graph, onnx_text("y"));
  for (size_t i = 0; y && i < y->type.tensor_type.shape.dim.count; i++) {
    onnx_dimension *dim = &y->type.tensor_type.shape.dim.data[i];
    if (dim->dim_param && dim->dim_param->size > 5 && !memcmp(dim->dim_param->data, "unk__", 5))
      dim->dim_param = NULL;
  }
  return describe_type(ctx, y);
}
