/* The type that an operator computes in, the lines through its input, and their division among
 * threads. */
#include "lines.h"

int32_t onnxi_real_type(onnx_call *call) {
  int32_t first = onnx_in(call, 0)->type;
  if (!onnx_is_float(first))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(first));
  for (size_t i = 0; i < NODE(call)->input.count; i++)
    if (onnx_in(call, i)->type == ONNX_DOUBLE) return ONNX_DOUBLE;
  return ONNX_FLOAT;
}

onnxi_lines onnxi_lines_of(const onnx_array *x, int32_t first, int32_t end) {
  onnxi_lines lines;
  lines.size = onnxi_span(x, first, end);
  lines.inner = onnxi_span(x, end, x->rank);
  lines.count = lines.size ? onnxi_elements(x) / lines.size : 0;
  return lines;
}

/* ---- Threads ---- */

/* Fewer elements are done before another thread wakes. */
enum { MIN_ELEMENTS_FOR_ROW_THREADS = 32768 };

typedef struct {
  onnxi_rows_task task;
  const void *job;
  size_t count;
  size_t share;
} row_shares;

static void run_row_share(void *user, size_t index) {
  const row_shares *shares = (const row_shares *)user;
  size_t first = index * shares->share;
  shares->task(shares->job, first, onnxi_min_size(first + shares->share, shares->count));
}

void onnxi_parallel_rows(onnx_call *call, size_t count, size_t size, onnxi_rows_task task,
                         const void *job) {
  if (count == 0) return;
  size_t threads = 1;
  if (count * size >= MIN_ELEMENTS_FOR_ROW_THREADS) threads = onnxi_threads(call);
  row_shares shares = {task, job, count, onnxi_ceil_divide(count, threads)};
  onnxi_parallel(call, onnxi_ceil_divide(count, shares.share), run_row_share, &shares);
}
