/* Pools: the greatest, the mean or the norm of each window, or of each whole plane.
 *
 * One loop serves every rank and type, window by window. Floats in one or two dimensions have a
 * quicker way: a window's rows are pooled first and then its columns, whole lines at a time. */
#include "../runtime/family.h"

#include <math.h>

enum { POOL_MAX, POOL_AVERAGE, POOL_NORM, POOL_GLOBAL = 4 };

typedef struct {
  onnxi_window window;
  int method, counts_pads, column_major;
  int32_t type; /* of x and y */
  const void *x;
  void *y;
  int64_t *indices;
  double p, (*power)(double, double); /* a pointer, so that only the norms link pow */
  size_t planes, tasks, input_size, output_size;
  float *lines; /* for each task `band` lines, `pitch` apart; then each column's divisor */
  size_t band, pitch;
} pool_job;

/* ---- Rule ---- */

static int pool_window(onnx_call *call, onnxi_window *w) {
  const onnx_array *x = onnx_in(call, 0);
  if (!(VARIANT(call) & POOL_GLOBAL))
    return onnxi_read_window(call, w, x, NULL) && onnxi_slide_window(call, w);
  w->rank = x->rank - 2;
  for (int32_t i = 0; i < w->rank; i++) {
    w->input[i] = w->kernel[i] = x->dims[i + 2];
    w->output[i] = w->stride[i] = w->dilation[i] = 1;
    w->begin[i] = w->end[i] = 0;
  }
  return 1;
}

static void pool_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_ints *kernel = onnx_get_ints(NODE(call), "kernel_shape");
  int64_t rank = x->rank < 0 && kernel ? (int64_t)kernel->count + 2 : x->rank;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  onnxi_window window;
  if (onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK) && pool_window(call, &window))
    for (int32_t i = 0; i < x->rank; i++) y->dims[i] = i < 2 ? x->dims[i] : window.output[i - 2];
  if (VARIANT(call) == POOL_MAX) onnx_shape_out(call, 1, ONNX_INT64, y->dims, y->rank);
}

/* ---- Window by window ---- */

/* How many taps of window `at` on an axis lie from `low` to before `high`, and where they start. */
static int64_t pool_taps(const onnxi_window *w, int32_t axis, int64_t at, int64_t low, int64_t high,
                         int64_t *first) {
  int64_t step = w->dilation[axis], start = at * w->stride[axis] - w->begin[axis];
  int64_t count = w->kernel[axis];
  if (start < low) {
    int64_t skipped = step == 1 ? low - start : (low - start + step - 1) / step;
    start += skipped * step;
    count -= skipped;
  }
  if (start + (count - 1) * step >= high)
    count = step == 1 ? high - start : (high - start + step - 1) / step;
  *first = count > 0 ? start : 0;
  return count > 0 ? count : 0;
}

/* An axis's share of a mean's divisor. What ceil_mode adds beyond the pads never counts. */
static float pool_divisor(const pool_job *job, int32_t axis, int64_t at) {
  const onnxi_window *w = &job->window;
  int64_t first, count = pool_taps(w, axis, at, job->counts_pads ? -w->begin[axis] : 0,
                                   w->input[axis] + (job->counts_pads ? w->end[axis] : 0), &first);
  return count ? (float)count : 1;
}

static double pool_load(const pool_job *job, size_t at) {
  switch (job->type) {
  case ONNX_FLOAT: return (double)((const float *)job->x)[at];
  case ONNX_INT8: return ((const int8_t *)job->x)[at];
  case ONNX_UINT8: return ((const uint8_t *)job->x)[at];
  default: return ((const double *)job->x)[at];
  }
}

static void pool_store(const pool_job *job, size_t at, double value) {
  switch (job->type) {
  case ONNX_FLOAT: ((float *)job->y)[at] = (float)value; break;
  case ONNX_INT8: ((int8_t *)job->y)[at] = (int8_t)(value < INT8_MIN ? INT8_MIN : value); break;
  case ONNX_UINT8: ((uint8_t *)job->y)[at] = (uint8_t)(value < 0 ? 0 : value); break;
  default: ((double *)job->y)[at] = value;
  }
}

/* A place in a plane, counted with the first axis running fastest. */
static size_t pool_column_major(const onnxi_window *w, size_t place) {
  size_t result = 0;
  for (int32_t i = w->rank; i--; place /= (size_t)w->input[i])
    result = result * (size_t)w->input[i] + place % (size_t)w->input[i];
  return result;
}

static void pool_one_window(const pool_job *job, size_t plane, size_t position) {
  const onnxi_window *w = &job->window;
  size_t count[ONNXI_MAX_SPATIAL], left[ONNXI_MAX_SPATIAL], step[ONNXI_MAX_SPATIAL];
  size_t place = 0, taps = 1, best = 0, rest = position, span = 1, base = plane * job->input_size;
  double result = job->method == POOL_MAX ? -HUGE_VAL : 0, divisor = 1;
  for (int32_t i = w->rank; i--; rest /= (size_t)w->output[i], span *= (size_t)w->input[i]) {
    int64_t first, at = (int64_t)(rest % (size_t)w->output[i]);
    taps *= left[i] = count[i] = (size_t)pool_taps(w, i, at, 0, w->input[i], &first);
    place += (size_t)first * span;
    step[i] = (size_t)w->dilation[i] * span;
    if (job->method == POOL_AVERAGE) divisor *= (double)pool_divisor(job, i, at);
  }
  for (size_t tap = 0; tap < taps; tap++) {
    double value = pool_load(job, base + place);
    if (job->method != POOL_MAX) {
      result += job->power ? job->power(value < 0 ? -value : value, job->p) : value;
    } else if (!tap || value > result) {
      result = value;
      best = place;
    }
    for (int32_t i = w->rank; i--; place -= step[i] * count[i], left[i] = count[i]) {
      place += step[i];
      if (--left[i]) break;
    }
  }
  position += plane * job->output_size;
  pool_store(job, position, job->power ? job->power(result, 1 / job->p) : result / divisor);
  if (job->indices)
    job->indices[position] =
        taps ? (int64_t)(base + (job->column_major ? pool_column_major(w, best) : best)) : -1;
}

/* ---- Line by line ---- */

#define POOL_GREATER(a, b) ((a) > (b) ? (a) : (b))
#define POOL_SUM(a, b) ((a) + (b))
#define POOL_LANES for (size_t lane = 0; lane < 4; lane++)

/* Fills `to` four lanes at a time, which compilers make a vector. The last four may overlap. */
#define POOL_GROUPS(STRIDE, FIRST, MORE)                                                           \
  for (size_t next = 0, last = count - 4;; next += 4) {                                            \
    size_t i = next < last ? next : last;                                                          \
    const float *p = from + i * (STRIDE);                                                          \
    float a[4];                                                                                    \
    POOL_LANES a[lane] = FIRST;                                                                    \
    MORE;                                                                                          \
    POOL_LANES to[i + lane] = a[lane];                                                             \
    if (next >= last) return;                                                                      \
  }

/* to[i] combines from[i * stride + k * step] for each k below `taps`. The usual windows have loops
 * of their own; at a stride of 2, neighbours are read in pairs, and so is a maximum's third tap. */
#define POOL_LINE(name, COMBINE, THIRD)                                                            \
  static void name(float *to, const float *from, size_t count, size_t stride, size_t taps,         \
                   size_t step) {                                                                  \
    if (count >= 4 && stride == 1 && taps == 2)                                                    \
      POOL_GROUPS(1, COMBINE(p[lane], p[lane + step]), (void)0)                                    \
    if (count >= 4 && stride == 1 && taps == 3)                                                    \
      POOL_GROUPS(1, COMBINE(p[lane], p[lane + step]),                                             \
                  POOL_LANES a[lane] = COMBINE(a[lane], p[lane + 2 * step]))                       \
    if (count >= 4 && stride == 1)                                                                 \
      POOL_GROUPS(1, p[lane],                                                                      \
                  for (size_t k = 1; k < taps; k++) POOL_LANES a[lane] =                           \
                      COMBINE(a[lane], p[lane + k * step]))                                        \
    if (count >= 4 && stride == 2 && step == 1 && taps == 2)                                       \
      POOL_GROUPS(2, COMBINE(p[2 * lane], p[2 * lane + 1]), (void)0)                               \
    if (count >= 4 && stride == 2 && step == 1 && taps == 3)                                       \
      POOL_GROUPS(2, COMBINE(p[2 * lane], p[2 * lane + 1]),                                        \
                  POOL_LANES a[lane] = COMBINE(a[lane], THIRD))                                    \
    for (size_t i = 0; i < count; i++) {                                                           \
      float value = from[i * stride];                                                              \
      for (size_t k = 1; k < taps; k++) value = COMBINE(value, from[i * stride + k * step]);       \
      to[i] = value;                                                                               \
    }                                                                                              \
  }
POOL_LINE(pool_max_line, POOL_GREATER, POOL_GREATER(p[2 * lane + 1], p[2 * lane + 2]))
POOL_LINE(pool_sum_line, POOL_SUM, p[2 * lane + 2])

static void pool_divide(float *line, const float *divisors, float factor, size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) {
    float means[4];
    POOL_LANES means[lane] = line[i + lane] / (divisors[i + lane] * factor);
    POOL_LANES line[i + lane] = means[lane];
  }
  for (; i < count; i++) line[i] /= divisors[i] * factor;
}

/* Pools the rows of a band of windows into `lines`, whose margins are the pads, then the lines. */
static void pool_by_lines(const pool_job *job, size_t plane, float *lines) {
  const onnxi_window *w = &job->window;
  const float *x = (const float *)job->x + plane * job->input_size;
  float *y = (float *)job->y + plane * job->output_size;
  int is_max = job->method == POOL_MAX;
  size_t width = (size_t)w->input[1], rows = (size_t)w->output[0], columns = (size_t)w->output[1];
  void (*combine)(float *, const float *, size_t, size_t, size_t, size_t) =
      is_max ? pool_max_line : pool_sum_line;
  for (size_t top = 0; top < rows; top += job->band) {
    size_t band = rows - top < job->band ? rows - top : job->band;
    for (size_t i = 0; i < band; i++) {
      float *line = lines + i * job->pitch + w->begin[1];
      int64_t first, taps = pool_taps(w, 0, (int64_t)(top + i), 0, w->input[0], &first);
      if (taps)
        combine(line, x + (size_t)first * width, width, 1, (size_t)taps,
                (size_t)w->dilation[0] * width);
      for (size_t k = 0; !taps && k < width; k++) line[k] = is_max ? -INFINITY : 0;
    }
    for (size_t i = 0; i < band; i++, y += columns) {
      combine(y, lines + i * job->pitch, columns, (size_t)w->stride[1], (size_t)w->kernel[1],
              (size_t)w->dilation[1]);
      if (!is_max)
        pool_divide(y, job->lines + job->tasks * job->band * job->pitch,
                    pool_divisor(job, 0, (int64_t)(top + i)), columns);
    }
  }
}

/* Chooses lines where the pads are in proportion to the input. One dimension is one row of two. */
static void pool_plan_lines(onnx_call *call, pool_job *job) {
  onnxi_window *w = &job->window;
  if (w->rank == 1) {
    int64_t *lists[] = {w->input, w->output, w->kernel, w->stride, w->dilation, w->begin, w->end};
    for (size_t i = 0; i < 7; i++) {
      lists[i][1] = lists[i][0];
      lists[i][0] = i < 5;
    }
    w->rank = 2;
  }
  int64_t reach = (w->output[1] - 1) * w->stride[1] + (w->kernel[1] - 1) * w->dilation[1] + 1;
  int64_t pitch = POOL_GREATER(reach, w->begin[1] + w->input[1]);
  if (pitch / 4 > w->input[1] + 16 || (!onnxi_is_tuned(call) && pitch > 64)) return;
  job->pitch = (size_t)pitch;
  job->band = onnxi_is_tuned(call) && pitch < 1024 ? 8 : 1;
  size_t size = job->tasks * job->band * job->pitch;
  job->lines = (float *)onnx_workspace(call, size + (size_t)w->output[1], sizeof(float));
  if (!onnx_ready(call)) return;
  for (size_t i = 0; i < size; i++) job->lines[i] = job->method == POOL_MAX ? -INFINITY : 0;
  for (int64_t i = 0; i < w->output[1]; i++) job->lines[size + (size_t)i] = pool_divisor(job, 1, i);
}

/* ---- Whole planes of floats ---- */

static float pool_plane_max(const float *x, size_t count) {
  float most[16];
  size_t rows = count / 16;
  if (rows) pool_max_line(most, x, 16, 1, rows, 16);
  float result = x[0];
  for (size_t i = 0; rows && i < 16; i++) result = POOL_GREATER(result, most[i]);
  for (size_t i = rows * 16; i < count; i++) result = POOL_GREATER(result, x[i]);
  return result;
}

/* Sums in pieces, so that the error does not grow with the plane. */
static float pool_plane_mean(const float *x, size_t count) {
  double total = 0;
  size_t i = 0;
  while (i + 8 <= count) {
    float a[4] = {0, 0, 0, 0}, b[4] = {0, 0, 0, 0};
    for (size_t end = count - i < 512 ? count : i + 512; i + 8 <= end; i += 8) {
      POOL_LANES a[lane] += x[i + lane];
      POOL_LANES b[lane] += x[i + 4 + lane];
    }
    POOL_LANES a[lane] += b[lane];
    total += (double)((a[0] + a[2]) + (a[1] + a[3]));
  }
  for (; i < count; i++) total += (double)x[i];
  return (float)(total / (double)count);
}

/* Whether there is one window, which is the plane. */
static int pool_is_whole(const onnxi_window *w) {
  for (int32_t i = 0; i < w->rank; i++)
    if (w->kernel[i] != w->input[i] || w->output[i] != 1 || w->dilation[i] != 1 || w->begin[i])
      return 0;
  return 1;
}

/* ---- Kernels ---- */

static int pool_is_plain(const pool_job *job) {
  return job->type == ONNX_FLOAT && !job->power && !job->indices && job->input_size;
}

static void pool_task(void *user, size_t task) {
  const pool_job *job = (const pool_job *)user;
  size_t share = (job->planes + job->tasks - 1) / job->tasks, size = job->input_size;
  int whole = pool_is_plain(job) && pool_is_whole(&job->window);
  for (size_t plane = task * share; plane < (task + 1) * share && plane < job->planes; plane++) {
    if (whole) {
      const float *x = (const float *)job->x + plane * size;
      ((float *)job->y)[plane] =
          job->method == POOL_MAX ? pool_plane_max(x, size) : pool_plane_mean(x, size);
    } else if (job->lines) {
      pool_by_lines(job, plane, job->lines + task * job->band * job->pitch);
    } else {
      for (size_t i = 0; i < job->output_size; i++) pool_one_window(job, plane, i);
    }
  }
}

static void pool_run(onnx_call *call, double (*power)(double, double), double p) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  pool_job job;
  memset(&job, 0, sizeof job);
  job.method = VARIANT(call) & ~POOL_GLOBAL;
  int bytes = job.method == POOL_MAX && (x->type == ONNX_INT8 || x->type == ONNX_UINT8);
  int has_indices = VARIANT(call) == POOL_MAX && HAS_OUT(call, 1);
  if (!bytes && !onnxi_is_float(x->type))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(x->type));
  if (!HAS_OUT(call, 0)) onnx_refuse(call, "output 0 is required");
  if (!pool_window(call, &job.window) || !onnxi_elements(y)) return;
  job.power = power;
  job.p = p;
  job.counts_pads = onnx_get_int(NODE(call), "count_include_pad", 0) != 0;
  job.column_major = onnx_get_int(NODE(call), "storage_order", 0) != 0;
  job.type = x->type == ONNX_DOUBLE || (bytes && !onnxi_is_tuned(call)) ? x->type : ONNX_FLOAT;
  job.x = onnx_read_as(call, 0, job.type);
  job.y = onnx_write_as(call, 0, job.type);
  job.indices = has_indices ? (int64_t *)onnx_out(call, 1)->data : NULL;
  job.planes = onnxi_span(x, 0, 2);
  job.input_size = onnxi_span(x, 2, x->rank);
  job.output_size = onnxi_span(y, 2, y->rank);
  job.tasks = onnxi_elements(x) >> 16 ? onnxi_threads(call) : 1;
  if (pool_is_plain(&job) && !has_indices && job.window.rank <= 2 && !pool_is_whole(&job.window))
    pool_plan_lines(call, &job);
  if (!onnx_ready(call)) return;
  onnxi_parallel(call, job.tasks, pool_task, &job);
  /* A window of pads alone gave minus infinity, which is no byte. */
  float least = x->type == ONNX_INT8 ? INT8_MIN : 0, *results = (float *)job.y;
  for (size_t i = bytes && job.type == ONNX_FLOAT ? onnxi_elements(y) : 0; i--;)
    results[i] = POOL_GREATER(results[i], least);
}

static void pool_kernel(onnx_call *call) { pool_run(call, NULL, 1); }

static double pool_power(double base, double exponent) {
  return exponent == 2 ? base * base : exponent == 1 ? base : pow(base, exponent);
}

static void pool_norm_kernel(onnx_call *call) {
  double p = OPSET(call) < 2 ? (double)onnx_get_float(NODE(call), "p", 2)
                             : (double)onnx_get_int(NODE(call), "p", 2);
  if (p > 0)
    pool_run(call, pool_power, p);
  else
    onnx_refuse(call, "p must be positive");
}

OPERATOR(AveragePool, pool_rule, pool_kernel, 1, ONNXI_HALF_AS_FLOAT | ONNXI_AGGREGATES,
         POOL_AVERAGE)
OPERATOR(GlobalAveragePool, pool_rule, pool_kernel, 1, ONNXI_HALF_AS_FLOAT | ONNXI_AGGREGATES,
         POOL_GLOBAL | POOL_AVERAGE)
OPERATOR(GlobalLpPool, pool_rule, pool_norm_kernel, 1, 0, POOL_GLOBAL | POOL_NORM)
OPERATOR(GlobalMaxPool, pool_rule, pool_kernel, 1, 0, POOL_GLOBAL | POOL_MAX)
OPERATOR(LpPool, pool_rule, pool_norm_kernel, 1, 0, POOL_NORM)
OPERATOR(MaxPool, pool_rule, pool_kernel, 1, ONNXI_HALF_AS_FLOAT | ONNXI_AGGREGATES, POOL_MAX)
