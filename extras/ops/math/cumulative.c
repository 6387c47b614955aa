/* CumSum, CumProd and LogCumSumExp: running totals along one axis. Integers wrap around. */
#include "lines.h"
#include "type_sets.h"

#include <math.h>

/* ---- CumSum and CumProd ---- */

enum { CUMULATIVE_SUM, CUMULATIVE_PRODUCT };
enum { CUMULATIVE_INPUT_AXIS = 1 };

/* Returns -1 if the axis is unknown or refused. */
static int32_t cumulative_axis(onnx_call *call) {
  int64_t count = onnx_array_count(onnx_in(call, CUMULATIVE_INPUT_AXIS));
  if (count >= 0 && count != 1) {
    onnx_refuse(call, "the axis must be one integer");
    return -1;
  }
  onnx_size axis = ONNX_UNKNOWN;
  onnxi_in_list(call, CUMULATIVE_INPUT_AXIS, NULL, &axis, 1);
  if (!ONNXI_IS_NUMBER(axis)) return -1;
  return onnxi_axis(call, axis, onnx_in(call, 0)->rank);
}

static void cumulative_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  cumulative_axis(call); /* This refuses an axis that is out of range. */
}

typedef struct {
  int32_t type; /* x and y hold this type, which is float, double or int64. */
  const void *x;
  void *y;
  onnxi_lines lines;
  int multiplies;
  int exclusive; /* A result leaves out the term at its own position. */
  int reverse;
} cumulative_job;

/* Returns the index of the term that is taken at `step`, in the line that begins at `start`. */
static size_t cumulative_index(const cumulative_job *job, size_t start, size_t step) {
  size_t position = job->reverse ? job->lines.size - 1 - step : step;
  return start + position * job->lines.inner;
}

static void cumulate_integers(const cumulative_job *job, size_t start) {
  uint64_t total = job->multiplies ? 1 : 0;
  for (size_t step = 0; step < job->lines.size; step++) {
    size_t at = cumulative_index(job, start, step);
    uint64_t term = ((const uint64_t *)job->x)[at];
    uint64_t before = total;
    total = job->multiplies ? total * term : total + term;
    ((uint64_t *)job->y)[at] = job->exclusive ? before : total;
  }
}

static void cumulate_reals(const cumulative_job *job, size_t start) {
  double total = job->multiplies ? 1 : 0;
  for (size_t step = 0; step < job->lines.size; step++) {
    size_t at = cumulative_index(job, start, step);
    double term = onnxi_real_at(job->x, job->type, at);
    double before = total;
    total = job->multiplies ? total * term : total + term;
    onnxi_set_real(job->y, job->type, at, job->exclusive ? before : total);
  }
}

static void cumulative_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  cumulative_job job;
  job.type = onnx_is_float(input->type) ? onnxi_real_type(call) : ONNX_INT64;
  job.x = onnx_read_as(call, 0, job.type);
  job.y = onnx_write_as(call, 0, job.type);
  if (!onnx_ready(call) || !job.y) return;
  int32_t axis = cumulative_axis(call);
  job.lines = onnxi_lines_of(input, axis, axis + 1);
  job.multiplies = VARIANT(call) == CUMULATIVE_PRODUCT;
  job.exclusive = onnx_get_int(NODE(call), "exclusive", 0) != 0;
  job.reverse = onnx_get_int(NODE(call), "reverse", 0) != 0;
  for (size_t line = 0; line < job.lines.count; line++) {
    size_t start = onnxi_line_start(&job.lines, line);
    if (job.type == ONNX_INT64)
      cumulate_integers(&job, start);
    else
      cumulate_reals(&job, start);
  }
}

OPERATOR(CumProd, cumulative_rule, cumulative_kernel, 2, 0, CUMULATIVE_PRODUCT)
OPERATOR(CumSum, cumulative_rule, cumulative_kernel, 2, 0, CUMULATIVE_SUM)

/* ---- LogCumSumExp ---- */

static int32_t log_cumulative_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), onnx_in(call, 0)->rank);
}

static void log_cumulative_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_takes_type(call, onnx_in(call, 0)->type, ONNXI_TAKES_REALS);
  log_cumulative_axis(call); /* This refuses an axis that is out of range. */
}

/* This is log(exp(a) + exp(b)), arranged so that exp cannot overflow. */
static double log_of_added_exponentials(double a, double b) {
  if (isnan(a) || isnan(b)) return a + b;
  double larger = a > b ? a : b;
  if (isinf(larger)) return larger;
  return larger + log1p(exp(-fabs(a - b)));
}

static void log_cumulative_kernel(onnx_call *call) {
  int32_t type = onnxi_real_type(call);
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  int32_t axis = log_cumulative_axis(call);
  onnxi_lines lines = onnxi_lines_of(onnx_in(call, 0), axis, axis + 1);
  for (size_t line = 0; line < lines.count; line++) {
    size_t start = onnxi_line_start(&lines, line);
    double total = -HUGE_VAL;
    for (size_t step = 0; step < lines.size; step++) {
      size_t at = start + step * lines.inner;
      total = log_of_added_exponentials(total, onnxi_real_at(x, type, at));
      onnxi_set_real(y, type, at, total);
    }
  }
}

OPERATOR(LogCumSumExp, log_cumulative_rule, log_cumulative_kernel, 1, ONNX_IN_PLACE, 0)
