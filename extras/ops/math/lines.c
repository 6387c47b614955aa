/* Lines through a tensor, their division among threads, and loops over rows of floats that are
 * written so that plain C vectorizes. */
#include "lines.h"

int32_t onnxi_real_type(onnx_call *call) {
  int32_t first = onnx_in(call, 0)->type;
  if (!onnxi_is_float(first))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(first));
  for (size_t i = 0; i < NODE(call)->input.count; i++)
    if (onnx_in(call, i)->type == ONNX_DOUBLE) return ONNX_DOUBLE;
  return ONNX_FLOAT;
}

onnxi_lines onnxi_lines_of(const onnx_array *x, int32_t first, int32_t end) {
  onnxi_lines lines = {0, onnxi_span(x, first, end), onnxi_span(x, end, x->rank)};
  if (lines.size) lines.count = onnxi_elements(x) / lines.size;
  return lines;
}

/* ---- Threads ---- */

typedef struct {
  onnxi_rows_task task;
  const void *job;
  size_t count, share;
} row_shares;

static void run_row_share(void *user, size_t index) {
  const row_shares *shares = (const row_shares *)user;
  size_t first = index * shares->share, end = first + shares->share;
  shares->task(shares->job, first, end < shares->count ? end : shares->count);
}

void onnxi_parallel_rows(onnx_call *call, size_t count, size_t size, onnxi_rows_task task,
                         const void *job) {
  enum { WORTH_THREADS = 1 << 15 };
  size_t parts = count * size < WORTH_THREADS ? 1 : onnxi_threads(call);
  row_shares shares = {task, job, count, (count + parts - 1) / parts};
  if (count)
    onnxi_parallel(call, (count + shares.share - 1) / shares.share, run_row_share, &shares);
}
