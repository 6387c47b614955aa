/* Reductions over any set of axes. */
#include "../kernels/binary.h"
#include "lines.h"
#include "type_sets.h"

#include <math.h>

/* The variants. From REDUCE_L2 on, the result is real even where the terms are integers. */
enum {
  REDUCE_SUM,
  REDUCE_MEAN,
  REDUCE_MAX,
  REDUCE_MIN,
  REDUCE_PRODUCT,
  REDUCE_L1,
  REDUCE_SQUARES,
  REDUCE_L2,
  REDUCE_LOG_SUM,
  REDUCE_LOG_SUM_EXP
};

enum { REDUCE_INPUT_AXES = 1 };

/* ---- The rule ---- */

typedef struct {
  int known;
  uint32_t mask; /* If they are known, this has a bit for each axis that is reduced. */
  int64_t count; /* This is the length of the list, which may be known even if its items are not. */
} reduced_axes;

static int axis_is_reduced(reduced_axes axes, int32_t axis) {
  return (axes.mask & (1U << axis)) != 0;
}

static int reduces_every_axis(const onnx_call *call, reduced_axes axes) {
  return axes.count == 0 && !onnx_get_int(NODE(call), "noop_with_empty_axes", 0);
}

static reduced_axes read_reduced_axes(onnx_call *call) {
  onnx_size list[2 * ONNX_MAX_RANK];
  int32_t rank = onnx_in(call, 0)->rank;
  reduced_axes axes = {0, 0, 0};
  axes.count = onnxi_in_list(call, REDUCE_INPUT_AXES, "axes", list, sizeof list / sizeof *list);
  if (axes.count == ONNXI_LIST_ABSENT) axes.count = 0;
  if (rank < 0 || !onnxi_all_numbers(list, axes.count)) return axes;
  if (reduces_every_axis(call, axes)) axes.mask = (1U << rank) - 1;
  for (int64_t i = 0; i < axes.count; i++) {
    int32_t axis = onnxi_axis(call, list[i], rank);
    if (axis < 0) return axes;
    axes.mask |= 1U << axis;
  }
  axes.known = 1;
  return axes;
}

uint32_t onnxi_reduced_axes(onnx_call *call) { return read_reduced_axes(call).mask; }

/* A sum or a product that wraps around is valid, but cannot be followed as a size. */
static int reduced_size_may_wrap(int kind, int32_t type, const onnx_size *terms, int64_t count) {
  const double safe_in_int32 = 2e9;
  const double safe_in_int64 = 1e15;
  double bound = 1;
  for (int64_t i = 0; i < count; i++) {
    double term = 1;
    if (ONNXI_IS_NUMBER(terms[i]) && terms[i] != 0) term = fabs((double)terms[i]);
    if (kind == REDUCE_PRODUCT) bound *= term;
    if (kind == REDUCE_SUM) bound += term;
  }
  return bound > (type == ONNX_INT32 ? safe_in_int32 : safe_in_int64);
}

static onnx_size reduce_two_sizes(onnx_call *call, int kind, onnx_size a, onnx_size b) {
  switch (kind) {
  case REDUCE_MAX: return onnxi_size_max(call, a, b);
  case REDUCE_MIN: return onnxi_size_min(call, a, b);
  case REDUCE_PRODUCT: return onnxi_size_mul(call, a, b);
  default: return onnxi_size_add(call, a, b);
  }
}

/* Follows a list of sizes that is reduced to one, as in ReduceProd(Shape(x)). */
static void reduce_sizes(onnx_call *call) {
  int kind = VARIANT(call);
  int32_t type = onnx_in(call, 0)->type;
  int is_extreme = kind == REDUCE_MAX || kind == REDUCE_MIN;
  if (!is_extreme && kind != REDUCE_SUM && kind != REDUCE_PRODUCT) return;
  if (type != ONNX_INT64 && type != ONNX_INT32) return;
  if (onnx_array_count(onnx_out(call, 0)) != 1) return;

  onnx_size terms[ONNXI_MAX_SIZES];
  int64_t count = onnxi_in_list(call, 0, NULL, terms, ONNXI_MAX_SIZES);
  if (count < 0 || (count == 0 && is_extreme)) return;
  if (reduced_size_may_wrap(kind, type, terms, count)) return;
  onnx_size *result = onnxi_out_sizes(call, 0);
  if (!result) return;
  if (count == 0) {
    *result = kind == REDUCE_PRODUCT ? 1 : 0;
    return;
  }
  *result = terms[0];
  for (int64_t i = 1; i < count; i++) *result = reduce_two_sizes(call, kind, *result, terms[i]);
}

static void set_reduced_shape(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int keeps_axes = onnx_get_int(NODE(call), "keepdims", 1) != 0;
  reduced_axes axes = read_reduced_axes(call);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  if (x->rank < 0) {
    if (!keeps_axes && reduces_every_axis(call, axes)) y->rank = 0;
    return;
  }
  if (!axes.known && !keeps_axes) {
    /* A longer list may name an axis twice, so it does not tell the rank. */
    if (axes.count == 1) onnx_shape_out(call, 0, x->type, NULL, x->rank - 1);
    return;
  }
  y->rank = 0;
  for (int32_t i = 0; i < x->rank; i++) {
    if (!axes.known)
      y->dims[y->rank++] = x->dims[i] == 1 ? 1 : ONNX_UNKNOWN;
    else if (!axis_is_reduced(axes, i))
      y->dims[y->rank++] = x->dims[i];
    else if (keeps_axes)
      y->dims[y->rank++] = 1;
  }
}

static void reduce_rule(onnx_call *call) {
  set_reduced_shape(call);
  if (onnxi_is_inferring(call)) reduce_sizes(call);
}

/* ---- What the loops share ---- */

typedef struct {
  const onnx_array *input;
  int kind;
  int32_t type; /* x and y hold this type, which is float, double or int64. */
  const void *x;
  void *y;
  size_t results;
  size_t terms; /* This many go into each result. */
  int32_t
      split_axis; /* Threads divide this axis, which is not reduced. It is -1 if there is none. */
  ptrdiff_t x_steps[ONNX_MAX_RANK];
  ptrdiff_t y_steps[ONNX_MAX_RANK];
} reduce_job;

static void plan_reduction(onnx_call *call, reduce_job *job) {
  reduced_axes axes = read_reduced_axes(call);
  size_t elements = 1;
  job->split_axis = -1;
  job->results = 1;
  job->terms = 1;
  for (int32_t i = job->input->rank - 1; i >= 0; i--) {
    size_t size = (size_t)job->input->dims[i];
    job->x_steps[i] = (ptrdiff_t)elements;
    elements *= size;
    if (axis_is_reduced(axes, i)) {
      job->y_steps[i] = 0;
      job->terms *= size;
    } else {
      job->y_steps[i] = (ptrdiff_t)job->results;
      job->results *= size;
      if (size > 1) job->split_axis = i;
    }
  }
}

/* Walks x and y, from index `first` of the split axis. A run has stride 1 in x, and 1 or 0 in y. */
static void start_reduction_walk(onnxi_walk *walk, const reduce_job *job, size_t first) {
  ptrdiff_t x_start = 0;
  ptrdiff_t y_start = 0;
  if (first) {
    x_start = (ptrdiff_t)first * job->x_steps[job->split_axis];
    y_start = (ptrdiff_t)first * job->y_steps[job->split_axis];
  }
  onnxi_walk_start(walk, job->input);
  onnxi_walk_strided(walk, job->x_steps, x_start);
  onnxi_walk_strided(walk, job->y_steps, y_start);
}

static double reduction_identity(int kind) {
  switch (kind) {
  case REDUCE_MAX: return -HUGE_VAL;
  case REDUCE_MIN: return HUGE_VAL;
  case REDUCE_PRODUCT: return 1;
  default: return 0;
  }
}

static double reduction_step(int kind, double total, double x) {
  switch (kind) {
  case REDUCE_MAX: return x > total || isnan(x) ? x : total;
  case REDUCE_MIN: return x < total || isnan(x) ? x : total;
  case REDUCE_PRODUCT: return total * x;
  case REDUCE_L1: return total + fabs(x);
  case REDUCE_SQUARES:
  case REDUCE_L2: return total + x * x;
  default: return total + x;
  }
}

static double reduction_result(const reduce_job *job, double total) {
  switch (job->kind) {
  case REDUCE_MEAN: return total / (double)job->terms;
  case REDUCE_L2: return sqrt(total);
  case REDUCE_LOG_SUM: return log(total);
  default: return total;
  }
}

/* ---- The common reductions of floats, which accumulate in the output itself ---- */

static float reduce_row_into_one(int kind, float total, const float *x, size_t count) {
  switch (kind) {
  case REDUCE_MAX:
    return (float)reduction_step(kind, (double)total, (double)onnxi_row_extreme(x, count, 1));
  case REDUCE_MIN:
    return (float)reduction_step(kind, (double)total, (double)onnxi_row_extreme(x, count, -1));
  case REDUCE_SQUARES:
  case REDUCE_L2: return total + onnxi_row_squares(x, count, 0);
  default: return total + onnxi_row_sum(x, count);
  }
}

/* Only NaN differs from itself. The tests are joined by | because a branch would not vectorize. */
static void reduce_row_into_row(int kind, float *y, const float *x, size_t count) {
  switch (kind) {
  case REDUCE_MAX:
    ONNXI_MAP_ROW(y, count, i, ((x[i] > y[i]) | (x[i] != x[i])) ? x[i] : y[i]);
    break;
  case REDUCE_MIN:
    ONNXI_MAP_ROW(y, count, i, ((x[i] < y[i]) | (x[i] != x[i])) ? x[i] : y[i]);
    break;
  case REDUCE_SQUARES:
  case REDUCE_L2: ONNXI_MAP_ROW(y, count, i, y[i] + x[i] * x[i]); break;
  default: ONNXI_MAP_ROW(y, count, i, y[i] + x[i]); break;
  }
}

static void reduce_floats_task(const void *user, size_t first, size_t end) {
  const reduce_job *job = (const reduce_job *)user;
  onnxi_walk walk;
  start_reduction_walk(&walk, job, first);
  if (job->split_axis >= 0) walk.dims[job->split_axis] = (ptrdiff_t)(end - first);
  while (onnxi_walk_next(&walk)) {
    const float *x = (const float *)job->x + walk.at[0];
    float *y = (float *)job->y + walk.at[1];
    if (walk.stride[1])
      reduce_row_into_row(job->kind, y, x, (size_t)walk.run);
    else
      *y = reduce_row_into_one(job->kind, *y, x, (size_t)walk.run);
  }
}

static void reduce_floats(onnx_call *call, const reduce_job *job) {
  float *y = (float *)job->y;
  float identity = (float)reduction_identity(job->kind);
  for (size_t i = 0; i < job->results; i++) y[i] = identity;
  size_t parts = 1;
  if (job->split_axis >= 0) parts = (size_t)job->input->dims[job->split_axis];
  onnxi_parallel_rows(call, parts, job->results / parts * job->terms, reduce_floats_task, job);
  for (size_t i = 0; i < job->results; i++) y[i] = (float)reduction_result(job, (double)y[i]);
}

/* ---- The other reductions of real numbers, which accumulate in doubles ---- */

/* With `shifts`, each term is exp(x - shift). */
static void accumulate_doubles(const reduce_job *job, int kind, double *totals,
                               const double *shifts) {
  for (size_t i = 0; i < job->results; i++) totals[i] = reduction_identity(kind);
  onnxi_walk walk;
  start_reduction_walk(&walk, job, 0);
  while (onnxi_walk_next(&walk)) {
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      ptrdiff_t to = walk.at[1] + i * walk.stride[1];
      double term = onnxi_real_at(job->x, job->type, (size_t)(walk.at[0] + i));
      if (shifts) term = exp(term - shifts[to]);
      totals[to] = reduction_step(kind, totals[to], term);
    }
  }
}

static void reduce_doubles(const reduce_job *job, double *totals) {
  accumulate_doubles(job, job->kind, totals, NULL);
  for (size_t i = 0; i < job->results; i++)
    onnxi_set_real(job->y, job->type, i, reduction_result(job, totals[i]));
}

/* The maximum is subtracted from the terms, so that exp cannot overflow. */
static void reduce_log_sum_exp(const reduce_job *job, double *totals, double *shifts) {
  accumulate_doubles(job, REDUCE_MAX, shifts, NULL);
  for (size_t i = 0; i < job->results; i++)
    if (isinf(shifts[i])) shifts[i] = 0;
  accumulate_doubles(job, REDUCE_SUM, totals, shifts);
  for (size_t i = 0; i < job->results; i++)
    onnxi_set_real(job->y, job->type, i, log(totals[i]) + shifts[i]);
}

/* ---- Integers and bools, which are widened to 64 bits and wrap around ---- */

static uint64_t highest_integer(int32_t type, uint64_t sign_bit) {
  if (type == ONNX_BOOL) return 1;
  uint64_t all_ones = UINT64_MAX >> (64 - onnx_data_type_bits(type));
  return sign_bit ? all_ones >> 1 : all_ones;
}

static uint64_t integer_reduction_identity(int kind, int32_t type, uint64_t sign_bit) {
  if (kind == REDUCE_PRODUCT) return 1;
  if (kind == REDUCE_MIN) return highest_integer(type, sign_bit);
  if (kind == REDUCE_MAX && sign_bit) return ~highest_integer(type, sign_bit);
  return 0;
}

static uint64_t integer_reduction_step(int kind, uint64_t total, uint64_t x, uint64_t sign_bit) {
  switch (kind) {
  case REDUCE_MAX: return onnxi_integer_is_less(total, x, sign_bit) ? x : total;
  case REDUCE_MIN: return onnxi_integer_is_less(x, total, sign_bit) ? x : total;
  case REDUCE_PRODUCT: return total * x;
  case REDUCE_SQUARES: return total + x * x;
  case REDUCE_L1: return total + onnxi_magnitude(x, sign_bit);
  default: return total + x;
  }
}

static void reduce_integers(const reduce_job *job) {
  const uint64_t *x = (const uint64_t *)job->x;
  uint64_t *y = (uint64_t *)job->y;
  int32_t type = job->input->type;
  uint64_t sign_bit = onnxi_type_is_among(type, ONNXI_TAKES_SIGNED) ? ONNXI_SIGN_BIT : 0;
  uint64_t identity = integer_reduction_identity(job->kind, type, sign_bit);
  for (size_t i = 0; i < job->results; i++) y[i] = identity;

  onnxi_walk walk;
  start_reduction_walk(&walk, job, 0);
  while (onnxi_walk_next(&walk)) {
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      ptrdiff_t to = walk.at[1] + i * walk.stride[1];
      y[to] = integer_reduction_step(job->kind, y[to], x[walk.at[0] + i], sign_bit);
    }
  }
  if (job->kind != REDUCE_MEAN || job->terms == 0) return;
  for (size_t i = 0; i < job->results; i++) y[i] = onnxi_div_integer(y[i], job->terms, sign_bit);
}

/* ---- The kernel ---- */

static int32_t reduction_type(onnx_call *call) {
  if (onnx_is_float(onnx_in(call, 0)->type)) return onnxi_real_type(call);
  if (VARIANT(call) >= REDUCE_L2) return ONNX_DOUBLE;
  return ONNX_INT64;
}

/* Returns how many doubles of workspace each result needs. */
static size_t doubles_for_each_result(const reduce_job *job) {
  if (job->type == ONNX_INT64) return 0;
  if (job->kind == REDUCE_LOG_SUM_EXP) return 2;
  if (job->type == ONNX_DOUBLE || job->kind == REDUCE_PRODUCT || job->kind == REDUCE_L1) return 1;
  return 0;
}

static void reduce_kernel(onnx_call *call) {
  reduce_job job;
  job.input = onnx_in(call, 0);
  job.kind = VARIANT(call);
  job.type = reduction_type(call);
  job.x = onnx_read_as(call, 0, job.type);
  job.y = onnx_write_as(call, 0, job.type);
  size_t results = onnxi_elements(onnx_out(call, 0));
  size_t doubles = doubles_for_each_result(&job);
  double *totals = NULL;
  if (doubles) totals = (double *)onnx_workspace(call, results, doubles * sizeof *totals);
  if (!onnx_ready(call) || !job.y || results == 0) return;

  plan_reduction(call, &job);
  if (job.type == ONNX_INT64)
    reduce_integers(&job);
  else if (!totals)
    reduce_floats(call, &job);
  else if (job.kind == REDUCE_LOG_SUM_EXP)
    reduce_log_sum_exp(&job, totals, totals + results);
  else
    reduce_doubles(&job, totals);
}

OPERATOR(ReduceL1, reduce_rule, reduce_kernel, 1, 0, REDUCE_L1)
OPERATOR(ReduceL2, reduce_rule, reduce_kernel, 1, 0, REDUCE_L2)
OPERATOR(ReduceLogSum, reduce_rule, reduce_kernel, 1, 0, REDUCE_LOG_SUM)
OPERATOR(ReduceLogSumExp, reduce_rule, reduce_kernel, 1, 0, REDUCE_LOG_SUM_EXP)
OPERATOR(ReduceMax, reduce_rule, reduce_kernel, 1, 0, REDUCE_MAX)
OPERATOR(ReduceMean, reduce_rule, reduce_kernel, 1, ONNXI_HALF_AS_FLOAT, REDUCE_MEAN)
OPERATOR(ReduceMin, reduce_rule, reduce_kernel, 1, 0, REDUCE_MIN)
OPERATOR(ReduceProd, reduce_rule, reduce_kernel, 1, 0, REDUCE_PRODUCT)
OPERATOR(ReduceSum, reduce_rule, reduce_kernel, 1, 0, REDUCE_SUM)
OPERATOR(ReduceSumSquare, reduce_rule, reduce_kernel, 1, 0, REDUCE_SQUARES)
