/* Half precision in a tuned session: common arithmetic runs its float kernel between two vector
 * conversions, which is many times faster than converting element by element. */
#include "program.h"

#include "../ops/math/products.h"

enum { MOST_HALF_INPUTS = 5 };

/* These compute in float or wider anyway, and neither keep nor share an input. */
static int is_float_arithmetic(const onnx_operator *op) {
  static const char names[] =
      " Add AveragePool BatchNormalization Clip Conv ConvTranspose Div Erf Exp Gelu Gemm"
      " GlobalAveragePool HardSigmoid HardSwish InstanceNormalization LayerNormalization LeakyRelu"
      " MatMul MaxPool Mul Pow ReduceMean Relu Sigmoid Softmax Sqrt Sub Tanh ";
  size_t size = strlen(op->op_type);
  for (const char *at = names; at[1]; at = strchr(at + 1, ' '))
    if (!strncmp(at + 1, op->op_type, size) && at[size + 1] == ' ') return IS_STANDARD(op);
  return 0;
}

int onnxi_runs_as_float(const onnx_call *call, const onnx_session_config *config) {
  if (call->node->output.count != 1 || !call->outputs[0] || call->outputs[0]->type != ONNX_FLOAT16)
    return 0;
  for (size_t i = 0; i < config->operator_count; i++)
    if (config->operators[i] == call->op) return 0;
  return call->node->input.count <= MOST_HALF_INPUTS && onnxi_simd_of(call) &&
         is_float_arithmetic(call->op);
}

/* The same shape in float, in workspace. */
static void make_float_like(onnx_call *call, onnx_array *wide, const onnx_array *half) {
  *wide = *half;
  wide->type = ONNX_FLOAT;
  wide->data = onnx_workspace(call, onnxi_elements(half), sizeof(float));
}

void onnxi_apply_as_float(onnx_call *call) {
  const onnxi_simd *simd = onnxi_simd_of(call);
  onnx_array wide[MOST_HALF_INPUTS], result, *output = &result, *half = call->outputs[0];
  const onnx_array *inputs[MOST_HALF_INPUTS];
  if (!simd || (!half->data && !onnx_allocate_out(call, half))) return;
  for (size_t i = 0; i < call->node->input.count; i++) {
    const onnx_array *given = inputs[i] = call->inputs[i];
    if (!given || given->type != ONNX_FLOAT16) continue;
    make_float_like(call, &wide[i], given);
    if (!onnx_ready(call)) return;
    simd->widen((float *)wide[i].data, (const uint16_t *)given->data, onnxi_elements(given));
    inputs[i] = &wide[i];
  }
  make_float_like(call, &result, half);
  onnx_call in_float = *call;
  in_float.inputs = inputs;
  in_float.outputs = &output;
  if (onnx_ready(call) && onnxi_apply_kernel(&in_float))
    simd->narrow((uint16_t *)half->data, (const float *)result.data, onnxi_elements(half));
}
