/* One operator in one line of a test. See test.h. */
#include "onnx_session.h"
#include "test.h"

static const char *take_message(onnx_context *ctx) {
  static char message[sizeof(onnx_status)];
  snprintf(message, sizeof message, "%s", onnx_message(ctx));
  onnx_clear(ctx);
  return message;
}

const char *computed(onnx_context *ctx, const char *text) {
  static onnx_status status;
  const onnx_model *model = parse_model(ctx, text);
  const onnx_array *y;
  if (!model) return take_message(ctx);
  onnx_session *session = onnx_session_create(model, NULL, &status);
  int failed = !session || onnx_session_run(session, NULL, 0, ONNX_NAMES("y"), &y, &status);
  const char *result = failed ? status.message
                       : y->kind == ONNX_IS_TENSOR
                           ? describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, y))
                           : onnx_describe_array(y, status.message, sizeof status.message);
  onnx_session_close(session);
  return result;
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
