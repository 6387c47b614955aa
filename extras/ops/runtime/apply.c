/* Applying an operator to a node: its rule, and then its kernel. The checks that hold for every
 * operator stand here, so that no rule or kernel repeats them. */
#include "runtime.h"

/* ---- The rule ---- */

static int validate_call_inputs(onnx_call *call) {
  size_t count = call->node->input.count;
  for (size_t i = 0; i < call->op->required_inputs; i++)
    if (i >= count || !call->inputs[i]) return onnx_refuse(call, "input %zu is required", i);
  if (call->op->flags & ONNXI_TAKES_ANY_KIND) return 1;
  for (size_t i = 0; i < count; i++)
    if (call->inputs[i] && call->inputs[i]->kind != ONNX_IS_TENSOR)
      return onnx_refuse(call, "input %zu must be a tensor", i);
  return 1;
}

static int validate_call_outputs(onnx_call *call) {
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    if (!output) continue;
    for (int32_t axis = 0; axis < output->rank; axis++) {
      onnx_size size = output->dims[axis];
      if (size < 0 && ONNXI_IS_NUMBER(size))
        return onnx_refuse(call, "output %zu would have the size %lld", i, (long long)size);
    }
  }
  return !onnx_failed(call->ctx);
}

int onnxi_apply_rule(onnx_call *call) {
  call->work = 0;
  call->is_disputed = 0;
  call->conversions = NULL;
  for (size_t i = 0; i < call->node->output.count; i++)
    if (call->outputs[i]) onnxi_blank_array(call->outputs[i]);
  if (!validate_call_inputs(call)) return 0;
  if (call->op->rule) call->op->rule(call);
  return validate_call_outputs(call);
}

/* ---- The kernel ---- */

static int is_unallocated_output(const onnx_array *output) {
  return output && output->kind == ONNX_IS_TENSOR && !output->data;
}

/* The first output of a view is an alias of the first input. */
static int alias_view_output(onnx_call *call, onnx_array *output) {
  const onnx_array *input = onnx_in(call, 0);
  if (onnx_array_count(output) < 0 || onnx_array_bytes(output) != onnx_array_bytes(input))
    return onnx_refuse(call, "the output's shape does not hold the input's elements");
  output->data = input->data;
  if (call->driver->retain) call->driver->retain(output, input);
  return 1;
}

/* An output whose shape the rule left open is the kernel's to allocate. */
static void allocate_shaped_outputs(onnx_call *call) {
  for (size_t i = 0; i < call->node->output.count; i++) {
    onnx_array *output = call->outputs[i];
    if (is_unallocated_output(output) && onnxi_all_numbers(output->dims, output->rank))
      onnx_allocate_out(call, output);
  }
}

/* Converts what the kernel wrote through onnx_write_as, and checks that no output is missing. */
static int finish_call_outputs(onnx_call *call) {
  for (const onnxi_conversion *pending = call->conversions; pending; pending = pending->next) {
    const onnx_array *output = pending->output;
    onnx_convert(output->type, output->data, pending->type, pending->data, onnxi_elements(output));
  }
  for (size_t i = 0; i < call->node->output.count; i++)
    if (is_unallocated_output(call->outputs[i]))
      return onnx_refuse(call, "it has no output %zu", i);
  return 1;
}

int onnxi_apply_kernel(onnx_call *call) {
  const onnx_operator *op = call->op;
  onnx_array *first = onnx_out(call, 0);
  /* The size of its memory bounds the shape of any input but an empty one. */
  for (size_t i = 0; i < call->node->input.count; i++)
    if (call->inputs[i] && !onnxi_elements(call->inputs[i]))
      onnxi_validate_extent(call, call->inputs[i], "input");
  if (call->mode == ONNXI_CALL_RUNS) {
    if ((op->flags & ONNX_VIEW) && is_unallocated_output(first)) {
      if (!alias_view_output(call, first)) return 0;
    }
    allocate_shaped_outputs(call);
  }
  if (op->kernel && !onnx_failed(call->ctx)) op->kernel(call);
  if (!onnx_ready(call)) return !onnx_failed(call->ctx);
  return finish_call_outputs(call);
}
