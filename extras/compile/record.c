/* Records the call of a kernel as a layer. It copies the arguments and the structs that they point
 * to, since those are a lowering's locals, and reports each address in a buffer. */
#include "writer.h"

typedef struct {
  onnxi_compiler *compiler;
  onnxi_layer *layer;
} call_recorder;

static void record_value(call_recorder *recorder, const onnxi_c_type *type, const char *name,
                         char *value);

const onnxi_c_function *onnxi_function_in(const void *value) {
  onnxi_any_function address;
  memcpy(&address, value, sizeof address);
  for (const onnxi_c_function *row = onnxi_carried()->functions; row->name; row++) {
    if (row->address == address) return row;
  }
  return NULL;
}

static void fail_to_record(call_recorder *recorder, const char *name, const char *cause) {
  onnx_fail(recorder->compiler->ctx, ONNX_ERROR_ARGUMENT, "internal error: '%s' of %s %s", name,
            recorder->layer->kernel, cause);
}

static const void *record_copy(call_recorder *recorder, const onnxi_c_type *type, const char *name,
                               const void *value) {
  /* The gap keeps the copy from starting where a buffer ends, which would count as within it. */
  const size_t gap = ONNXI_BUFFER_ALIGNMENT;
  char *block = (char *)onnx_scratch(recorder->compiler->ctx, 1, gap + type->size);
  if (!block) return NULL;
  memcpy(block + gap, value, type->size);
  record_value(recorder, type, name, block + gap);
  return block + gap;
}

static void record_pointer(call_recorder *recorder, const onnxi_c_type *target, const char *name,
                           char *value) {
  const void *address;
  memcpy(&address, value, sizeof address);
  if (!address || onnxi_use_address(recorder->compiler, recorder->layer, address)) return;
  if (target->kind != ONNXI_C_STRUCT) {
    fail_to_record(recorder, name, "points into no buffer");
    return;
  }
  if (!onnx_nest(recorder->compiler->ctx, 1)) return;
  address = record_copy(recorder, target, name, address);
  onnx_nest(recorder->compiler->ctx, -1);
  memcpy(value, &address, sizeof address);
}

static void record_function(call_recorder *recorder, const char *name, const char *value) {
  onnxi_any_function address;
  memcpy(&address, value, sizeof address);
  if (address && !onnxi_function_in(value)) {
    fail_to_record(recorder, name, "is a function that generated code cannot carry");
  }
}

static void record_value(call_recorder *recorder, const onnxi_c_type *type, const char *name,
                         char *value) {
  const onnxi_c_type *target = onnxi_c_type_at(type->target);
  if (onnx_failed(recorder->compiler->ctx)) return;
  if (type->kind == ONNXI_C_POINTER) {
    record_pointer(recorder, target, name, value);
  } else if (type->kind == ONNXI_C_FUNCTION) {
    record_function(recorder, name, value);
  } else if (type->kind == ONNXI_C_ARRAY) {
    for (size_t offset = 0; offset < type->size; offset += target->size) {
      record_value(recorder, target, name, value + offset);
    }
  } else if (type->kind == ONNXI_C_STRUCT) {
    for (size_t i = 0; i < type->member_count; i++) {
      const onnxi_c_member *field = onnxi_c_member_at(type->first_member + i);
      record_value(recorder, onnxi_c_type_at(field->type), field->name, value + field->offset);
    }
  }
}

onnxi_layer *onnxi_record_call(onnxi_compiler *compiler, const onnxi_c_kernel *kernel,
                               const void *const *passed) {
  call_recorder recorder;
  recorder.compiler = compiler;
  recorder.layer = onnxi_add_layer(compiler, kernel->name, kernel->parameter_count);
  if (!recorder.layer) return NULL;
  for (size_t i = 0; i < kernel->parameter_count; i++) {
    const onnxi_c_member *parameter = onnxi_c_member_at(kernel->first_parameter + i);
    const onnxi_c_type *type = onnxi_c_type_at(parameter->type);
    recorder.layer->arguments[i].pointer = record_copy(&recorder, type, parameter->name, passed[i]);
  }
  return onnx_failed(compiler->ctx) ? NULL : recorder.layer;
}
