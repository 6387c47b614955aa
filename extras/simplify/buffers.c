/* Using the memory of removed constants again. A context frees nothing singly, so without this a
 * chain of folded nodes would keep the tensor of every link. */
#include "simplifier.h"

/* A search looks at one buffer for so many bytes that it wants, which keeps the time linear. */
enum { BUFFER_BYTES_PER_PROBE = 64 };

/* Inference keeps pointers to the elements of smaller constants. */
static int is_worth_a_buffer(int64_t element_count) {
  return element_count > ONNXI_MAX_READ_CONSTANT;
}

static void forget_buffer(onnxi_simplifier *simplifier, size_t index) {
  simplifier->buffers.count--;
  simplifier->buffers.data[index] = simplifier->buffers.data[simplifier->buffers.count];
}

/* Returns a free buffer of `size` bytes or up to twice that, or null. */
static char *take_free_buffer(onnxi_simplifier *simplifier, size_t size) {
  size_t probes = size / BUFFER_BYTES_PER_PROBE;
  if (probes > simplifier->buffers.count) probes = simplifier->buffers.count;
  for (size_t i = 0; i < probes; i++) {
    simplifier->next_buffer = (simplifier->next_buffer + 1) % simplifier->buffers.count;
    onnxi_weight_buffer buffer = simplifier->buffers.data[simplifier->next_buffer];
    int fits = buffer.bytes.size >= size && buffer.bytes.size / 2 <= size;
    if (!fits || buffer.value->reader_count) continue;
    forget_buffer(simplifier, simplifier->next_buffer);
    char *bytes; /* They are the context's own, so they may be written. */
    memcpy(&bytes, &buffer.bytes.data, sizeof bytes);
    return bytes;
  }
  return NULL;
}

onnx_tensor *onnxi_tensor_in_free_buffer(onnx_rewriter *rw, const onnx_array *array) {
  onnx_context *ctx = rw->ctx;
  char *buffer = NULL;
  if (array->type != ONNX_STRING && is_worth_a_buffer(onnx_array_count(array)))
    buffer = take_free_buffer(SIMPLIFIER(rw), onnx_array_bytes(array));
  if (!buffer) return onnx_tensor_from_array(ctx, NULL, array);

  /* A temporary tensor has the elements as a file stores them. */
  size_t mark = onnx_begin(ctx);
  onnx_toggle_scratch(ctx);
  const onnx_tensor *stored = onnx_tensor_from_array(ctx, NULL, array);
  onnx_toggle_scratch(ctx);
  size_t size = stored ? stored->raw_data.size : 0;
  if (stored) memcpy(buffer, stored->raw_data.data, size);
  onnx_end(ctx, mark);
  return onnx_borrow_tensor(ctx, NULL, array->type, array->dims, (size_t)array->rank, buffer, size);
}

void onnxi_note_buffer(onnx_rewriter *rw, const onnx_value *value) {
  onnxi_simplifier *simplifier = SIMPLIFIER(rw);
  if (!simplifier->reuses_buffers || !value || value->producer || !value->reader_count) return;
  if (!is_worth_a_buffer(onnx_tensor_count(value->constant))) return;
  onnxi_weight_buffer buffer = {value, value->constant->raw_data};
  onnx_toggle_scratch(rw->ctx);
  int is_reserved = onnx_reserve(rw->ctx, &simplifier->buffers, 1, sizeof buffer);
  onnx_toggle_scratch(rw->ctx);
  if (is_reserved) simplifier->buffers.data[simplifier->buffers.count++] = buffer;
}

void onnxi_keep_buffers_of_bodies(onnx_rewriter *rw) {
  onnxi_simplifier *simplifier = SIMPLIFIER(rw);
  for (size_t i = simplifier->buffers.count; i > 0; i--)
    if (simplifier->buffers.data[i - 1].value->graph != rw->model->graph)
      forget_buffer(simplifier, i - 1);
}
