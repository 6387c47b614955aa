/* Values that hold values, and nodes that hold graphs. In a run the driver counts the references
 * to each array, so sequences and bodies share tensors and never copy them. */
#include "runtime.h"

/* ---- Making and sharing arrays ---- */

static onnx_array *allocate_array_struct(onnx_call *call) {
  if (onnx_failed(call->ctx)) return NULL;
  if (call->driver->create) return call->driver->create(call);
  return (onnx_array *)onnxi_call_memory(call, 1, sizeof(onnx_array), ONNXI_FOR_RESULTS);
}

onnx_array *onnxi_new_array(onnx_call *call, int32_t type, const onnx_size *dims, int32_t rank) {
  if (rank > ONNX_MAX_RANK)
    onnx_unsupported(call, "rank %d is above the limit of %d", (int)rank, ONNX_MAX_RANK);
  onnx_array *array = allocate_array_struct(call);
  if (!array) return NULL;
  onnxi_blank_array(array);
  array->type = type;
  if (rank < 0) return array;
  array->rank = rank;
  for (int32_t i = 0; i < rank; i++) array->dims[i] = dims ? dims[i] : ONNX_UNKNOWN;
  if (call->mode != ONNXI_CALL_RUNS) return array;
  if (onnx_allocate_out(call, array)) return array;
  onnxi_release(call, array);
  return NULL;
}

void onnxi_release(onnx_call *call, const onnx_array *array) {
  if (array && call->driver->release) call->driver->release(call, array);
}

void onnxi_share(onnx_call *call, onnx_array *to, const onnx_array *source) {
  if (to == &call->spare) return;
  *to = *source;
  if (call->driver->retain) call->driver->retain(to, source);
}

/* ---- Sequences and maps ---- */

void onnxi_set_items(onnx_call *call, onnx_array *to, int kind, const onnx_array *const *items,
                     size_t count) {
  if (to == &call->spare) return;
  const onnx_array **copy =
      (const onnx_array **)onnxi_array_storage(call, to, count * sizeof *copy);
  if (!copy) return;
  for (size_t i = 0; i < count; i++) {
    copy[i] = items[i];
    if (call->driver->retain) call->driver->retain(NULL, items[i]);
  }
  to->kind = (uint8_t)kind;
  to->items = copy;
  to->count = (int64_t)count;
  to->data = NULL;
}

int onnxi_append_item(onnx_call *call, const onnx_array *sequence, const onnx_array *item) {
  if (!call->driver->append || !HAS_OUT(call, 0)) return 0;
  call->driver->append(call, onnx_out(call, 0), sequence, item);
  return 1;
}

/* ---- Bodies ---- */

static const onnx_graph *find_body_attribute(onnx_call *call, const char *attribute) {
  const onnx_attribute *found = onnx_find_attribute(call->node, attribute);
  if (found && found->type == ONNX_ATTR_GRAPH && found->value.g) return found->value.g;
  onnx_refuse(call, "attribute '%s' must be a graph", attribute);
  return NULL;
}

/* Returns whether each of a body's inputs from `first` on has an initializer. */
static int are_initialized_inputs(onnx_context *ctx, const onnx_graph *body, size_t first) {
  if (first == body->input.count) return 1;
  size_t mark = onnx_begin(ctx);
  onnx_map initializers;
  memset(&initializers, 0, sizeof initializers);
  for (size_t i = 0; i < body->initializer.count; i++) {
    void **slot = onnx_map_put(ctx, &initializers, body->initializer.data[i]->name);
    if (slot) *slot = body->initializer.data[i];
  }
  size_t end = first;
  while (end < body->input.count && onnx_map_get(&initializers, body->input.data[end]->name)) end++;
  int code = onnx_end(ctx, mark);
  if (code != ONNX_OK) onnx_fail(ctx, code, "out of memory for a body's initializers");
  return end == body->input.count;
}

const onnx_graph *onnxi_validate_body(onnx_call *call, const char *attribute, size_t input_count,
                                      size_t output_count) {
  const onnx_graph *body = find_body_attribute(call, attribute);
  if (!body) return NULL;
  if (body->output.count == output_count && are_initialized_inputs(call->ctx, body, input_count))
    return body;
  onnx_refuse(call, "%s must have %zu inputs and %zu outputs", attribute, input_count,
              output_count);
  return NULL;
}

int onnxi_run_body(onnx_call *call, const char *attribute, const onnx_array *const *inputs,
                   const onnx_array **outputs, size_t output_count) {
  for (size_t i = 0; i < output_count; i++) outputs[i] = NULL;
  const onnx_graph *body = find_body_attribute(call, attribute);
  if (!body) return 0;
  if (!call->driver->run_body) return onnx_unsupported(call, "a subgraph cannot run here");
  if (onnx_failed(call->ctx)) return 0;
  call->driver->run_body(call, body, inputs, outputs);
  return !onnx_failed(call->ctx);
}

void onnxi_shapes_of_body(onnx_call *call, const onnx_graph *body, const onnx_array *const *inputs,
                          onnx_array *shapes) {
  onnx_context *ctx = call->ctx;
  size_t count = body->output.count;
  for (size_t i = 0; i < count; i++) onnxi_blank_array(&shapes[i]);
  if (!call->infer_body) return;
  size_t mark = onnx_begin(ctx);
  const onnx_array **outputs = (const onnx_array **)onnx_scratch(ctx, count, sizeof *outputs);
  if (outputs) {
    call->infer_body(call, body, inputs, outputs);
    for (size_t i = 0; i < count && !onnx_failed(ctx); i++) {
      shapes[i] = *outputs[i];
      onnxi_keep_only_type(&shapes[i]);
      shapes[i].rank = outputs[i]->rank;
    }
  }
  int code = onnx_end(ctx, mark);
  if (code != ONNX_OK) onnx_fail(ctx, code, "a body's shapes cannot be inferred within the limits");
}

onnxi_widening *onnxi_call_widening(const onnx_call *call) { return call->widening; }
