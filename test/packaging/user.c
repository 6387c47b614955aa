/* A user's program: with ALL it runs what it builds. HEADER names another header to include, and
 * other.c is a second translation unit. It is C and C++. */
#if defined HEADER
#include HEADER
#elif defined ALL
#include "onnx_session.h"
#else
#include "onnx.h"
#endif

onnx_model *negation(onnx_context *ctx);

int main(void) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model = negation(ctx);
  int failed = onnx_check_model(ctx, model) || onnx_optimize(ctx, model, NULL, NULL) ||
               model->graph->node.count != 1;
#ifdef ALL
  float x = 2;
  onnx_feed feed = {"x", {ONNX_FLOAT, 1, {1}, &x, 0, 0, 0, 0, 0, NULL, NULL}};
  onnx_session *session = onnx_session_create(model, NULL, NULL);
  const onnx_array *y;
  failed = failed || onnx_session_run(session, &feed, 1, ONNX_NAMES("y"), &y, NULL) ||
           *(const float *)y->data != -2;
  onnx_session_close(session);
#endif
  onnx_destroy(ctx);
  return failed;
}
