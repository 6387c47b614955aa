/* Runs products of floats for a call: with its workspace, its threads and its instruction set. */
#include "products.h"

#include "../runtime/driver.h"

enum {
  CACHE_LINE_BYTES = 64,
  CACHE_LINE_FLOATS = CACHE_LINE_BYTES / sizeof(float),
  PRODUCT_TASK_WORK = 1 << 17, /* This many multiply-accumulates pay for a task. */
  STACK_BLOCK_FLOATS = 4096    /* The stack can spare a block of B of this size. */
};

size_t onnxi_tasks_for(const onnx_call *call, size_t outputs, size_t depth) {
  size_t outputs_per_task = 1 + PRODUCT_TASK_WORK / (depth + 1);
  return onnxi_min_size(onnxi_threads(call), 1 + outputs / outputs_per_task);
}

static float *align_to_cache_line(float *floats) {
  size_t gap = (0 - (uintptr_t)floats) % CACHE_LINE_BYTES;
  return floats + gap / sizeof *floats;
}

float *onnxi_aligned_floats(onnx_call *call, size_t count, size_t times) {
  float *floats = (float *)onnx_workspace(call, count + CACHE_LINE_FLOATS, times * sizeof(float));
  return floats ? align_to_cache_line(floats) : NULL;
}

/* ---- Packed weights ---- */

enum { PACKED_INPUT = 1 }; /* B is this input of MatMul and of Gemm. */

/* What decides the bytes of a packed copy. Its members are equally wide, so it has no padding. */
typedef struct {
  const void *stored;
  size_t type;
  size_t k;
  size_t n;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
} packing_key;

/* The place for the copy that all nodes share which read this weight in this way, or null. */
static void **shared_packing(onnx_call *call, const onnxi_product *product) {
  if (!call->packed_weights) return NULL;
  packing_key *key = (packing_key *)onnx_scratch(call->ctx, 1, sizeof *key);
  if (!key) return NULL;
  const onnx_array *weight = call->stored_inputs[PACKED_INPUT];
  key->stored = weight->data;
  key->type = (size_t)weight->type;
  key->k = product->k;
  key->n = product->n;
  key->row_step = product->b.row_step;
  key->column_step = product->b.column_step;
  onnx_string bytes = {(const char *)key, sizeof *key};
  return onnx_map_put(call->ctx, call->packed_weights, bytes);
}

static float *pack_weight(onnx_call *call, const onnxi_simd *simd, const onnxi_product *product) {
  void **shared = shared_packing(call, product);
  if (shared && *shared) return (float *)*shared;
  size_t panel_rows = onnxi_ceil_divide(product->n, ONNXI_PANEL) * product->k;
  float *packed = (float *)onnxi_kept_memory(call, panel_rows, ONNXI_PANEL * sizeof(float));
  if (!packed) return NULL;
  simd->pack(product->b, product->k, product->n, packed);
  if (shared) *shared = packed;
  return packed;
}

void onnxi_keep_packed(onnx_call *call, onnxi_product *product) {
  const onnxi_simd *simd = onnxi_simd_of(call);
  if (!simd) return;
  void **state = onnxi_kept_state(call);
  if (!state || !onnx_ready(call) || !onnxi_simd_gains_by_packing(product)) return;

  /* The first run only leaves a null pointer, which tells the second that it is the second. */
  float **packed = (float **)*state;
  if (!packed) {
    *state = onnxi_kept_memory(call, 1, sizeof *packed);
    return;
  }
  if (!*packed) *packed = pack_weight(call, simd, product);
  product->packed = *packed;
}

/* ---- Batches ---- */

static void choose_tasks_and_routines(const onnx_call *call, onnxi_product_batch *batch) {
  const onnxi_product *product = &batch->first;
  batch->tasks = onnxi_tasks_for(call, batch->count * product->m * product->n, product->k);
  batch->routines = onnxi_simd_of(call);
  if (ONNXI_HAS_SIMD && batch->routines) batch->tuned = onnxi_simd_multiply_columns;
}

static int batch_needs_workspace(const onnxi_product_batch *batch) {
  const onnxi_product *product = &batch->first;
  if (ONNXI_HAS_SIMD && batch->tuned)
    return !product->packed && !onnxi_simd_reads_in_place(product);
  return product->fetch != NULL;
}

float *onnxi_plan_products(onnx_call *call, onnxi_product_batch *batch) {
  choose_tasks_and_routines(call, batch);
  if (!batch_needs_workspace(batch)) return NULL;
  size_t limit = onnxi_is_tuned(call) ? ONNXI_LARGE_BLOCK : ONNXI_SMALL_BLOCK;
  batch->workspace_size = onnxi_product_workspace_size(&batch->first, limit);
  return onnxi_aligned_floats(call, batch->workspace_size, batch->tasks);
}

typedef struct {
  const onnxi_product_batch *batch;
  float *workspace;
} products_job;

static void products_task(void *user, size_t task) {
  const products_job *job = (const products_job *)user;
  float *workspace = job->workspace;
  if (workspace) workspace += task * job->batch->workspace_size;
  onnxi_multiply_batch(job->batch, task, workspace);
}

void onnxi_run_products(onnx_call *call, const onnxi_product_batch *batch, float *workspace) {
  products_job job;
  job.batch = batch;
  job.workspace = workspace;
  onnxi_parallel(call, batch->tasks, products_task, &job);
}

/* ---- Single products, for which no workspace was planned ---- */

static void stack_product_task(void *user, size_t task) {
  float workspace[STACK_BLOCK_FLOATS + CACHE_LINE_FLOATS];
  onnxi_multiply_batch((const onnxi_product_batch *)user, task, align_to_cache_line(workspace));
}

static void run_single_product(onnx_call *call, onnxi_product_batch *batch) {
  choose_tasks_and_routines(call, batch);
  if (ONNXI_HAS_SIMD && batch->tuned) {
    batch->workspace_size = STACK_BLOCK_FLOATS;
    onnxi_parallel(call, batch->tasks, stack_product_task, batch);
  } else {
    onnxi_run_products(call, batch, NULL);
  }
}

static void run_product_for_kernel(void *call, const onnxi_product *product) {
  onnxi_product_batch batch;
  onnxi_describe_batch(&batch, product->m, product->n, product->k);
  batch.first = *product;
  run_single_product((onnx_call *)call, &batch);
}

onnxi_product_runner onnxi_product_runner_of(onnx_call *call) {
  onnxi_product_runner runner = {run_product_for_kernel, call};
  return runner;
}

void onnxi_multiply(onnx_call *call, size_t m, size_t n, size_t k, float alpha, onnxi_matrix a,
                    onnxi_matrix b, float beta, float *c, size_t c_step) {
  onnxi_product_batch batch;
  onnxi_describe_batch(&batch, m, n, k);
  onnxi_product *product = &batch.first;
  product->alpha = alpha;
  product->beta = beta;
  product->a = a;
  product->b = b;
  if (beta != 0) product->d = onnxi_matrix_of(c, c_step, 1);
  product->c = c;
  product->c_step = c_step;
  run_single_product(call, &batch);
}
