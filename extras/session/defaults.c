/* Each thread's stacks of default models and sessions. They are the library's only state outside a
 * context. */
#include "program.h"

#ifndef ONNX_NO_DEFAULTS

#ifdef _MSC_VER
#define THREAD_LOCAL __declspec(thread)
#else
#define THREAD_LOCAL __thread
#endif

enum { MAX_DEFAULTS = 64 };

typedef struct {
  void *items[MAX_DEFAULTS];
  uint8_t closed[MAX_DEFAULTS]; /* A closed session stays until it is popped. */
  size_t count;
} default_stack;

static THREAD_LOCAL default_stack default_models;
static THREAD_LOCAL default_stack default_sessions;

static int push_default(default_stack *stack, void *item, onnx_status *status) {
  if (!item) return onnxi_report_status(status, ONNX_ERROR_ARGUMENT, "null cannot be a default");
  if (stack->count == MAX_DEFAULTS)
    return onnxi_report_status(status, ONNX_ERROR_LIMIT, "defaults nest more than 64 deep");
  stack->closed[stack->count] = 0;
  stack->items[stack->count] = item;
  stack->count++;
  return onnxi_report_status(status, ONNX_OK, "");
}

static int pop_default(default_stack *stack, const void *item, onnx_status *status) {
  if (!stack->count || stack->items[stack->count - 1] != item)
    return onnxi_report_status(status, ONNX_ERROR_ARGUMENT,
                               "it is not the innermost default: scopes must be left in order");
  stack->count--;
  return onnxi_report_status(status, ONNX_OK, "");
}

static void *top_default(const default_stack *stack) {
  if (!stack->count) return NULL;
  size_t top = stack->count - 1;
  if (stack->closed[top]) return NULL;
  return stack->items[top];
}

int onnx_push_model(onnx_model *model, onnx_status *status) {
  return push_default(&default_models, model, status);
}

int onnx_pop_model(const onnx_model *model, onnx_status *status) {
  return pop_default(&default_models, model, status);
}

int onnx_push_session(onnx_session *session, onnx_status *status) {
  return push_default(&default_sessions, session, status);
}

int onnx_pop_session(const onnx_session *session, onnx_status *status) {
  return pop_default(&default_sessions, session, status);
}

onnx_model *onnx_default_model(void) { return (onnx_model *)top_default(&default_models); }

onnx_session *onnx_default_session(void) { return (onnx_session *)top_default(&default_sessions); }

void onnxi_forget_session(const onnx_session *session) {
  for (size_t i = 0; i < default_sessions.count; i++)
    if (default_sessions.items[i] == session) default_sessions.closed[i] = 1;
}

#endif
