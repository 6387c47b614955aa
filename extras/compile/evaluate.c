/* Applying an operator on the host: its rule for the shapes, and its kernel for what is constant.
 */
#include "tensors.h"

static void *host_call_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  (void)lifetime;
  return onnx_scratch(call->ctx, size, 1);
}

onnx_call *onnxi_host_call(onnxi_compiler *compiler, const onnx_node *node,
                           const onnx_array *const *inputs) {
  static const onnxi_driver driver = {host_call_memory, NULL, NULL, NULL, NULL, NULL, NULL, NULL};
  onnx_context *ctx = compiler->ctx;
  const onnx_operator *op = onnxi_find_operator(node, NULL, 0, onnx_operator_at);
  int64_t opset = onnx_get_opset(&compiler->model->opset_import, node->domain);
  if (!op || !onnxi_knows_opset(node->domain, opset)) return NULL;

  onnx_call *call = (onnx_call *)onnx_scratch(ctx, 1, sizeof *call);
  onnx_array **outputs = (onnx_array **)onnx_scratch(ctx, node->output.count, sizeof *outputs);
  onnx_array *arrays = (onnx_array *)onnx_scratch(ctx, node->output.count, sizeof *arrays);
  if (!call || !outputs || !arrays || !inputs) return NULL;
  for (size_t i = 0; i < node->output.count; i++)
    if (node->output.data[i].size) outputs[i] = &arrays[i];
  call->ctx = ctx;
  call->driver = &driver;
  call->mode = ONNXI_CALL_PLANS;
  call->node = node;
  call->op = op;
  call->opset = (int32_t)opset;
  call->inputs = inputs;
  call->outputs = outputs;
  return call;
}

/* A quantized operator of an earlier opset expands to nodes that have `axis` too. */
int onnxi_understands_attributes(const onnxi_compiler *compiler, const onnx_node *node) {
  enum { PER_AXIS_OPSET = 13 };
  int64_t opset = onnx_get_opset(&compiler->model->opset_import, node->domain);
  int converts =
      onnx_is(node->op_type, "QuantizeLinear") || onnx_is(node->op_type, "DequantizeLinear");
  if (converts && opset < PER_AXIS_OPSET) opset = PER_AXIS_OPSET;
  return onnx_knows_attributes(node, (int32_t)opset);
}

onnx_array *const *onnxi_compute(onnxi_compiler *compiler, const onnx_node *node,
                                 const onnx_array *const *inputs) {
  onnx_call *call = onnxi_host_call(compiler, node, inputs);
  if (!call) return NULL;
  call->mode = ONNXI_CALL_RUNS;
  if (!onnxi_apply_rule(call) || !onnxi_apply_kernel(call)) return NULL;
  return call->outputs;
}

const onnx_array **onnxi_step_arrays(onnxi_compiler *compiler, const onnxi_step *step) {
  size_t count = step->node->input.count;
  const onnx_array **arrays =
      (const onnx_array **)onnx_scratch(compiler->ctx, count, sizeof *arrays);
  if (!arrays) return NULL;
  for (size_t i = 0; i < count; i++)
    if (step->inputs[i]) arrays[i] = &step->inputs[i]->shape;
  return arrays;
}
