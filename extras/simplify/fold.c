/* Passes that make constants: by running a kernel, or from what inference knows of sizes. */
#include "simplifier.h"

#include <math.h>

enum { FOLD_WORKSPACE = 16 << 20 };

/* The bytes that a kernel may yet ask for. */
typedef struct {
  size_t results, workspace;
} fold_budget;

static void *fold_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  fold_budget *budget = (fold_budget *)call->host;
  size_t *left = lifetime == ONNXI_FOR_CALL ? &budget->workspace : &budget->results;
  if (size > *left) return onnx_unsupported(call, "it is too large to fold"), (void *)NULL;
  *left -= size;
  return onnx_scratch(call->ctx, size, 1);
}

/* The bytes that it takes in a file, where equal strings are not shared. */
static uint64_t written_size(const onnx_array *array) {
  const onnx_string *strings = array->type == ONNX_STRING ? (const onnx_string *)array->data : NULL;
  uint64_t size = strings ? 0 : onnx_array_bytes(array);
  for (int64_t i = strings ? onnx_array_count(array) : 0; strings && i-- > 0;)
    size += strings[i].size + 2;
  return size;
}

/* Whether a float array holds NaN, or a magnitude of `limit` or more. */
static int reaches(const onnx_array *array, double limit) {
  size_t width =
      array && onnxi_is_float(array->type) ? (size_t)onnx_data_type_bits(array->type) / 8 : 0;
  for (size_t i = width ? onnxi_elements(array) : 0; i--;) {
    double value;
    onnx_convert(ONNX_DOUBLE, &value, array->type, (const char *)array->data + i * width, 1);
    if (!(fabs(value) < limit)) return 1;
  }
  return 0;
}

/* Where runtimes give different results, the model's own runtime is left to give its. */
static int is_disputed(const onnx_step *step, const onnx_array *x, const onnx_array *y) {
  if (!x || !y) return 0;
  if (onnx_step_is(step, "Cast CastLike")) {
    int bits = onnx_data_type_bits(y->type);
    if (x->type == ONNX_STRING || onnxi_is_float(y->type) || y->type == ONNX_BOOL)
      return x->type == ONNX_STRING;
    return reaches(x, bits < 8 ? 0 : bits < 64 ? 2147483648.0 : 9e18);
  }
  if (onnx_step_is(
          step,
          "ArgMax ArgMin ReduceMax ReduceMin ReduceMean ReduceLogSumExp Hardmax TopK Unique Clip"))
    return reaches(x, HUGE_VAL) || reaches(y, HUGE_VAL);
  /* A chain of float16 nodes may be run in float. */
  return y->type == ONNX_FLOAT16 && x->type == y->type && reaches(y, HUGE_VAL) &&
         !reaches(x, HUGE_VAL);
}

int onnxi_evaluate(onnx_rewriter *rw, const onnx_step *step, const onnx_tensor *const *tensors,
                   onnx_tensor **results, size_t limit) {
  static const onnxi_driver driver = {fold_memory, NULL, NULL, NULL, NULL, NULL, NULL, NULL};
  onnx_context *ctx = rw->ctx;
  const onnx_node *node = step->node;
  const onnx_operator *op = onnxi_find_operator(node, NULL, 0, onnx_operator_at);
  if (onnx_failed(ctx) || !op || !(op->kernel || op->flags & ONNX_VIEW)) return 0;
  size_t mark = onnx_begin(ctx);
  const onnx_array **inputs =
      (const onnx_array **)onnx_scratch(ctx, node->input.count, sizeof *inputs);
  onnx_array **outputs = (onnx_array **)onnx_scratch(ctx, node->output.count, sizeof *outputs);
  fold_budget budget = {limit, limit < (size_t)-1 / 16 ? 8 * limit + FOLD_WORKSPACE : limit};
  uint64_t random_state = 0;
  onnx_call call;
  onnx_toggle_scratch(ctx);
  for (size_t i = 0; inputs && i < node->input.count; i++)
    inputs[i] = tensors[i] ? onnx_array_from_tensor(ctx, tensors[i]) : NULL;
  for (size_t i = 0; outputs && i < node->output.count; i++)
    outputs[i] =
        node->output.data[i].size ? (onnx_array *)onnx_alloc(ctx, 1, sizeof(onnx_array)) : NULL;
  onnx_toggle_scratch(ctx);
  memset(&call, 0, sizeof call);
  call.ctx = ctx;
  call.driver = &driver;
  call.host = &budget;
  call.mode = ONNXI_CALL_RUNS;
  call.node = node;
  call.op = op;
  call.opset = step->opset;
  call.inputs = inputs;
  call.outputs = outputs;
  call.random_state = &random_state;
  if (outputs && !onnx_failed(ctx) && onnxi_apply_rule(&call) && onnxi_apply_kernel(&call)) {
    if (inputs && node->input.count && node->output.count &&
        is_disputed(step, inputs[0], outputs[0]))
      onnx_unsupported(&call, "runtimes disagree on it");
    for (size_t i = 0; i < node->output.count; i++)
      if (outputs[i] && (outputs[i]->optional || written_size(outputs[i]) > limit))
        onnx_unsupported(&call, "it is no small tensor");
    for (size_t i = 0; i < node->output.count; i++)
      results[i] = outputs[i] ? onnx_tensor_from_array(ctx, NULL, outputs[i]) : NULL;
  }
  int code = onnx_end(ctx, mark);
  if (code != ONNX_ERROR_MEMORY) onnx_clear(ctx);
  return !code;
}

/* The step's one result, if inference has all its elements. */
static int fold_known(onnx_rewriter *rw, onnx_step *step) {
  const onnx_value *value = onnx_output(step, 0);
  const onnx_array *array = onnxi_known(rw, value);
  if (step->node->output.count != 1 || !array->data || !array->sizes || value->constant ||
      array->optional)
    return 0;
  onnx_tensor *tensor = onnx_tensor_from_array(rw->ctx, NULL, array);
  return tensor && onnx_fold(rw, step, &tensor);
}

SIMPLIFY_PASS_OF(eliminate_shape_op, "Shape Size", fold_known, 0,
                 "Make a constant of a Shape or Size that is known")
SIMPLIFY_PASS_OF(eliminate_shape_gather, "Gather", fold_known, 0,
                 "Make a constant of a known size taken from a shape")
SIMPLIFY_PASS_OF(eliminate_slice_after_shape, "Slice", fold_known, 0,
                 "Make a constant of known sizes sliced from a shape")

static size_t stored_size(const onnx_tensor *tensor) {
  uint64_t size =
      ((uint64_t)onnx_tensor_count(tensor) * (uint64_t)onnx_data_type_bits(tensor->data_type) + 7) /
      8;
  return size >> 31 ? (size_t)1 << 31 : (size_t)size;
}

/* f(constants) -> a constant, unless the file would grow by more than max_growth. Quantization
 * stays: folding it would turn a quantized model into a float one. */
SIMPLIFY_PASS(fold_constants, NULL, 0, "Compute what depends only on constants") {
  const onnx_node *node = step->node;
  size_t limit = SIMPLIFIER(rw)->max_growth, given = 0;
  int all_constant = 1;
  for (size_t i = 0; i < node->input.count; i++) {
    const onnx_value *input = onnx_input(step, i);
    all_constant &= input->constant || !input->name.size;
    if (!all_constant) break;
    given += input->constant != NULL;
    if (input->constant && input->constant->external_bytes.size > rw->max_external) return 0;
    if (input->constant && input->reader_count == 1 && limit < (size_t)-1 / 2)
      limit += stored_size(input->constant);
  }
  if (!all_constant && !onnxi_known(rw, onnx_output(step, 0))->data) return 0;
  if (onnx_may_vary(rw, step) ||
      onnx_step_is(step, "QuantizeLinear DequantizeLinear DynamicQuantizeLinear"))
    return 0;
  if (!all_constant) return fold_known(rw, step);
  if (!given) return 0;
  const onnx_tensor **inputs =
      (const onnx_tensor **)onnx_scratch(rw->ctx, node->input.count, sizeof *inputs);
  onnx_tensor **outputs =
      (onnx_tensor **)onnx_scratch(rw->ctx, node->output.count, sizeof *outputs);
  for (size_t i = 0; inputs && i < node->input.count; i++)
    inputs[i] = onnx_input(step, i)->constant;
  if (!inputs || !outputs || !onnxi_evaluate(rw, step, inputs, outputs, limit)) return 0;
  return onnx_fold(rw, step, outputs);
}

/* Two small integer tensors that hold the same symbols are one, however they were computed. */
SIMPLIFY_PASS(eliminate_equal_shapes, NULL, 0, "Compute equal sizes and shapes once") {
  onnx_value *value = onnx_output(step, 0);
  const onnx_array *array = onnxi_known(rw, value);
  if (!array->sizes || array->data || array->rank > 1 || step->node->output.count != 1 ||
      onnx_may_vary(rw, step))
    return 0;
  size_t count = onnxi_elements(array);
  int64_t *key = (int64_t *)onnx_scratch(rw->ctx, count + 2, sizeof *key);
  if (!rw->state) rw->state = onnx_scratch(rw->ctx, 1, sizeof(onnx_map));
  if (!key || !rw->state) return 0;
  key[0] = (int64_t)(intptr_t)step->graph;
  key[1] = array->type * 2 + array->rank;
  for (size_t i = 0; i < count; i++)
    if ((key[i + 2] = array->sizes[i]) == ONNX_UNKNOWN) return 0;
  onnx_string bytes = {(const char *)key, (count + 2) * sizeof *key};
  void **slot = onnx_map_put(rw->ctx, (onnx_map *)rw->state, bytes);
  onnx_value *other = slot ? (onnx_value *)*slot : NULL;
  const onnx_step *earlier = other ? other->producer : NULL;
  if (earlier && earlier->revision && earlier->position < step->position)
    return onnx_replace(rw, value, other);
  if (slot) *slot = value;
  return 0;
}
