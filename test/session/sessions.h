/* What the tests of the sessions share: opening one, running it, and two models. */
#ifndef TEST_SESSIONS_H
#define TEST_SESSIONS_H

#include "onnx_session.h"
#include "test.h"

static onnx_status status;

static inline onnx_feed feed(onnx_context *ctx, const char *name, const char *tensor) {
  return (onnx_feed){name, *onnx_array_from_tensor(ctx, parse_tensor(ctx, tensor))};
}

/* The one fetch as text, or the failure. */
static inline const char *fetch(onnx_context *ctx, onnx_session *session, const char *name,
                                const onnx_feed *feeds, size_t count) {
  const onnx_array *result;
  if (!session || onnx_session_run(session, feeds, count, &name, 1, &result, &status))
    return status.message;
  return describe_tensor(ctx, onnx_tensor_from_array(ctx, NULL, result));
}

static inline onnx_session *open_on(onnx_context *ctx, const char *target, const char *text,
                                    onnx_session_config config) {
  return onnx_session_create(parse_model(ctx, text), &(onnx_session_options){target, config},
                             &status);
}

/* A model's text: `head`, then `step` for each i below `count`, then `tail`. In `step`, a $ stands
 * for i and a # for i + 1. */
static inline const char *repeated(onnx_context *ctx, const char *head, const char *step, int count,
                                   const char *tail) {
  const size_t max_digits = 10;
  size_t capacity = strlen(head) + (size_t)count * strlen(step) * max_digits + strlen(tail) + 1;
  char *text = onnx_alloc(ctx, capacity, 1);
  size_t size = (size_t)snprintf(text, capacity, "%s", head);
  for (int i = 0; i < count; i++) {
    for (const char *at = step; *at; at++) {
      if (*at == '$' || *at == '#') {
        size += (size_t)snprintf(text + size, capacity - size, "%d", *at == '$' ? i : i + 1);
      } else {
        text[size++] = *at;
      }
    }
  }
  snprintf(text + size, capacity - size, "%s", tail);
  return text;
}

#define FEEDS(...) ONNX_ITEMS(onnx_feed, __VA_ARGS__)
#define PLAIN ((onnx_session_config){0})

static const char chain[] =
    "in x float[N,2]; in w float[2]; const w float[2]{10,20}; in other float[1];"
    "k=Neg(w); a=Sub(x,k); b=Relu(a); y=Mul(b,x); z=Neg(other); out y float[N,2]; out z";

static const char network[] = "in x float[N,1,4,4]; const w float[2,1,3,3]{1,-1,2}; const z "
                              "int64[1]{0}; const m int64[1]{-1}; const v float[8,2]{1,0,-1};"
                              "c=Conv(x,w); r=Relu(c); s=Shape(r); n=Gather(s,z); t=Concat(n,m) "
                              "axis=0; f=Reshape(r,t); g=MatMul(f,v); y=Add(g,g); out y";

#endif
