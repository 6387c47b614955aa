/* Running one node on constants for a pass, within a budget of memory. */
#include "simplifier.h"

#include <math.h>

enum {
  /* A kernel's workspace may take so many bytes, and so many more for each byte of its results. */
  FOLD_BASE_WORKSPACE = 16 * 1024 * 1024,
  FOLD_WORKSPACE_PER_BYTE = 8,
  FOLD_SCAN_BLOCK = 128,   /* elements that are converted at a time */
  FOLD_STRING_OVERHEAD = 2 /* the tag and the length of a string in a file */
};

/* A float of these magnitudes or more may not fit an integer. */
#define FOLD_INT32_RANGE 2147483648.0
#define FOLD_INT64_RANGE 9e18

/* The bytes that a kernel may still ask for. */
typedef struct {
  size_t results;
  size_t workspace;
} fold_budget;

static fold_budget fold_budget_for(size_t limit) {
  fold_budget budget = {limit, limit};
  if (limit < SIZE_MAX / 2 / FOLD_WORKSPACE_PER_BYTE)
    budget.workspace = FOLD_WORKSPACE_PER_BYTE * limit + FOLD_BASE_WORKSPACE;
  return budget;
}

static void *fold_memory(onnx_call *call, size_t size, onnxi_lifetime lifetime) {
  fold_budget *budget = (fold_budget *)call->host;
  size_t *left = lifetime == ONNXI_FOR_CALL ? &budget->workspace : &budget->results;
  if (size > *left) {
    onnx_unsupported(call, "it is too large to fold");
    return NULL;
  }
  *left -= size;
  return onnx_scratch(call->ctx, size, 1);
}

/* ---- Results that must not become constants ---- */

/* The bytes that an array takes in a file, where equal strings are not shared. */
static uint64_t folded_file_size(const onnx_array *array) {
  if (array->type != ONNX_STRING || !array->data) return onnx_array_bytes(array);
  const onnx_string *strings = (const onnx_string *)array->data;
  int64_t count = onnx_array_count(array);
  uint64_t size = 0;
  for (int64_t i = 0; i < count; i++) size += strings[i].size + FOLD_STRING_OVERHEAD;
  return size;
}

/* Whether an array of floats, of 8 bits or more, holds a NaN or a magnitude of `limit` or more. */
static int reaches_magnitude(const onnx_array *array, double limit) {
  size_t width = (size_t)onnx_data_type_bits(array->type) / 8;
  if (!onnx_is_float(array->type) || !width) return 0;
  size_t count = onnxi_elements(array);
  for (size_t start = 0; start < count; start += FOLD_SCAN_BLOCK) {
    double values[FOLD_SCAN_BLOCK];
    size_t length = count - start;
    if (length > FOLD_SCAN_BLOCK) length = FOLD_SCAN_BLOCK;
    onnx_convert(ONNX_DOUBLE, values, array->type, (const char *)array->data + start * width,
                 length);
    for (size_t i = 0; i < length; i++)
      if (isnan(values[i]) || fabs(values[i]) >= limit) return 1;
  }
  return 0;
}

static int holds_non_finite(const onnx_array *array) { return reaches_magnitude(array, HUGE_VAL); }

/* Runtimes differ on parsing strings, on floats that are out of an integer's range, and on rounding
 * any float to an integer of less than a byte. */
static int is_disputed_cast(const onnx_array *x, int32_t to) {
  if (x->type == ONNX_STRING) return 1;
  if (onnx_is_float(to) || to == ONNX_BOOL) return 0;
  int bits = onnx_data_type_bits(to);
  if (bits < 8) return reaches_magnitude(x, 0);
  if (bits < 64) return reaches_magnitude(x, FOLD_INT32_RANGE);
  return reaches_magnitude(x, FOLD_INT64_RANGE);
}

/* Where runtimes give different results, the node is left for the model's own runtime. */
static int is_disputed_result(const onnx_step *step, const onnx_array *x, const onnx_array *y) {
  if (!x || !y) return 0;
  if (onnx_step_is(step, "Cast CastLike")) return is_disputed_cast(x, y->type);
  if (onnx_step_is(step, "ArgMax ArgMin ReduceMax ReduceMin ReduceMean ReduceLogSumExp Hardmax "
                         "TopK Unique Clip"))
    return holds_non_finite(x) || holds_non_finite(y);
  /* A runtime may compute a chain of float16 nodes in float, where this would not overflow. */
  if (x->type != ONNX_FLOAT16 || y->type != ONNX_FLOAT16) return 0;
  return holds_non_finite(y) && !holds_non_finite(x);
}

static void validate_folded_results(onnx_call *call, const onnx_step *step, size_t limit) {
  const onnx_node *node = step->node;
  if (call->is_disputed) onnx_unsupported(call, "implementations disagree on its result");
  if (node->input.count && node->output.count &&
      is_disputed_result(step, call->inputs[0], call->outputs[0]))
    onnx_unsupported(call, "runtimes disagree on its result");
  for (size_t i = 0; i < node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    if (output && (output->optional || folded_file_size(output) > limit))
      onnx_unsupported(call, "its result is not a small tensor");
  }
}

/* ---- The call ---- */

/* Gives a call its inputs and blank outputs, all in scratch memory. */
static void make_fold_arrays(onnx_call *call, const onnx_tensor *const *tensors) {
  onnx_context *ctx = call->ctx;
  const onnx_node *node = call->node;
  const onnx_array **inputs =
      (const onnx_array **)onnx_scratch(ctx, node->input.count, sizeof *inputs);
  onnx_array **outputs = (onnx_array **)onnx_scratch(ctx, node->output.count, sizeof *outputs);
  call->inputs = inputs;
  call->outputs = outputs;
  if (!inputs || !outputs) return;
  onnx_toggle_scratch(ctx);
  for (size_t i = 0; i < node->input.count; i++)
    if (tensors[i]) inputs[i] = onnx_array_from_tensor(ctx, tensors[i]);
  for (size_t i = 0; i < node->output.count; i++)
    if (node->output.data[i].size)
      outputs[i] = (onnx_array *)onnx_alloc(ctx, 1, sizeof(onnx_array));
  onnx_toggle_scratch(ctx);
}

static void run_on_constants(onnx_rewriter *rw, const onnx_operator *op, const onnx_step *step,
                             const onnx_tensor *const *tensors, onnx_tensor **results,
                             size_t limit) {
  static const onnxi_driver driver = {fold_memory, NULL, NULL, NULL, NULL, NULL, NULL, NULL};
  onnx_context *ctx = rw->ctx;
  fold_budget budget = fold_budget_for(limit);
  uint64_t random_state = 0;
  onnx_call call;
  memset(&call, 0, sizeof call);
  call.ctx = ctx;
  call.driver = &driver;
  call.host = &budget;
  call.mode = ONNXI_CALL_RUNS;
  call.node = step->node;
  call.op = op;
  call.opset = step->opset;
  call.random_state = &random_state;
  make_fold_arrays(&call, tensors);
  if (!call.inputs || !call.outputs || onnx_failed(ctx)) return;

  if (!onnxi_apply_rule(&call)) return;
  if (!onnxi_apply_kernel(&call)) return;
  validate_folded_results(&call, step, limit);
  if (onnx_failed(ctx)) return;
  for (size_t i = 0; i < step->node->output.count; i++)
    results[i] = call.outputs[i] ? onnxi_tensor_in_free_buffer(rw, call.outputs[i]) : NULL;
}

int onnxi_evaluate(onnx_rewriter *rw, const onnx_step *step, const onnx_tensor *const *tensors,
                   onnx_tensor **results, size_t limit) {
  onnx_context *ctx = rw->ctx;
  const onnx_operator *op = onnxi_find_operator(step->node, NULL, 0, onnx_operator_at);
  if (onnx_failed(ctx) || !op) return 0;
  if (!op->kernel && !(op->flags & ONNX_VIEW)) return 0;
  size_t mark = onnx_begin(ctx);
  run_on_constants(rw, op, step, tensors, results, limit);
  int code = onnx_end(ctx, mark);
  if (code != ONNX_ERROR_MEMORY) onnx_clear(ctx);
  return code == ONNX_OK;
}

int onnxi_evaluate_node(onnx_rewriter *rw, onnx_node *node, const onnx_tensor *const *tensors,
                        onnx_tensor **results) {
  if (!node) return 0;
  const onnx_step step = {node, NULL, NULL, ONNX_NEWEST_OPSET, 0, 0};
  return onnxi_evaluate(rw, &step, tensors, results, SIZE_MAX);
}
