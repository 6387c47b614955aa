/* Softmax and LogSoftmax. The largest of a line is subtracted first, so that exp cannot overflow.
 */
#include "rows.h"
#include "simd_math.h"

#include <math.h>

static int32_t softmax_axis(onnx_call *call) {
  int64_t axis = onnx_get_int(NODE(call), "axis", OPSET(call) < 13 ? 1 : -1);
  return onnx_axis(call, axis, onnx_in(call, 0)->rank);
}

/* Before opset 13, all axes from the given one count as one. */
int onnx_softmax_lines(onnx_call *call, onnx_lines *lines) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = softmax_axis(call);
  if (axis >= 0) *lines = onnx_lines_of(x, axis, OPSET(call) < 13 ? x->rank : axis + 1);
  return axis >= 0;
}

void onnx_softmax_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  softmax_axis(call);
}

typedef struct {
  const onnx_call *call;
  const void *x;
  void *y;
  onnx_lines lines;
  int logarithm;
} softmax_job;

enum { SOFTMAX_TILE = 64 };

/* Lines of floats that are contiguous. */
static void softmax_rows(const void *user, size_t first, size_t end) {
  const softmax_job *job = (const softmax_job *)user;
  size_t size = job->lines.size;
  for (size_t row = first; row < end; row++) {
    const float *x = (const float *)job->x + row * size;
    float *y = (float *)job->y + row * size, peak = onnx_row_extreme(x, size, 1);
    MAP_ROW(y, size, i, x[i] - peak);
    if (job->logarithm) {
      float powers[SOFTMAX_TILE], sum = 0;
      for (size_t i = 0; i < size; i += SOFTMAX_TILE) {
        size_t width = size - i < SOFTMAX_TILE ? size - i : (size_t)SOFTMAX_TILE;
        onnx_exp_floats(job->call, powers, y + i, width);
        sum += onnx_row_sum(powers, width);
      }
      float shift = logf(sum);
      MAP_ROW(y, size, i, y[i] - shift);
    } else {
      onnx_exp_floats(job->call, y, y, size);
      float factor = 1 / onnx_row_sum(y, size);
      MAP_ROW(y, size, i, y[i] * factor);
    }
  }
}

/* Lines of floats that lie side by side, a tile of them at a time. */
static void softmax_columns(const void *user, size_t first, size_t end) {
  const softmax_job *job = (const softmax_job *)user;
  size_t inner = job->lines.inner, extent = job->lines.size * inner;
  for (size_t line = first, width; line < end; line += width) {
    width = end - line < SOFTMAX_TILE ? end - line : (size_t)SOFTMAX_TILE;
    if (width > inner - line % inner) width = inner - line % inner;
    const float *x = (const float *)job->x + line_start(&job->lines, line);
    float *y = (float *)job->y + line_start(&job->lines, line);
    float peak[SOFTMAX_TILE] = {0}, sum[SOFTMAX_TILE] = {0}, spare[SOFTMAX_TILE];
    memcpy(peak, x, width * sizeof *x);
    for (size_t at = inner; at < extent; at += inner)
      MAP_ROW(peak, width, i, x[at + i] > peak[i] ? x[at + i] : peak[i]);
    for (size_t at = 0; at < extent; at += inner) {
      float *powers = job->logarithm ? spare : y + at;
      MAP_ROW(y + at, width, i, x[at + i] - peak[i]);
      onnx_exp_floats(job->call, powers, y + at, width);
      MAP_ROW(sum, width, i, sum[i] + powers[i]);
    }
    for (size_t i = 0; i < width; i++) sum[i] = job->logarithm ? logf(sum[i]) : 1 / sum[i];
    for (size_t at = 0; at < extent; at += inner)
      if (job->logarithm)
        MAP_ROW(y + at, width, i, y[at + i] - sum[i]);
      else
        MAP_ROW(y + at, width, i, y[at + i] * sum[i]);
  }
}

static void softmax_doubles(const void *user, size_t first, size_t end) {
  const softmax_job *job = (const softmax_job *)user;
  size_t inner = job->lines.inner, extent = job->lines.size * inner;
  for (size_t line = first; line < end; line++) {
    const double *x = (const double *)job->x + line_start(&job->lines, line);
    double *y = (double *)job->y + line_start(&job->lines, line), peak = *x, sum = 0;
    for (size_t at = 0; at < extent; at += inner) peak = x[at] > peak ? x[at] : peak;
    for (size_t at = 0; at < extent; at += inner) sum += exp(x[at] - peak);
    for (size_t at = 0; at < extent; at += inner)
      y[at] = job->logarithm ? x[at] - peak - log(sum) : exp(x[at] - peak) / sum;
  }
}

static void softmax_kernel(onnx_call *call) {
  int32_t type = onnx_real_type(call);
  softmax_job job;
  job.call = call;
  job.x = onnx_read_as(call, 0, type);
  job.y = onnx_write_as(call, 0, type);
  job.logarithm = VARIANT(call);
  if (!onnx_ready(call) || !job.y || !onnx_softmax_lines(call, &job.lines)) return;
  onnx_rows_task floats = job.lines.inner == 1 ? softmax_rows : softmax_columns;
  onnx_parallel_rows(call, job.lines.count, job.lines.size,
                     type == ONNX_FLOAT ? floats : softmax_doubles, &job);
}

OPERATOR(LogSoftmax, onnx_softmax_rule, softmax_kernel, 1, ONNX_IN_PLACE, 1)
OPERATOR(Softmax, onnx_softmax_rule, softmax_kernel, 1, ONNX_IN_PLACE, 0)
