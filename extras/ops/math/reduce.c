/* Reductions over any set of axes, and running sums and products along one. */
#include "lines.h"

#include <math.h>

/* From REDUCE_L2 on, the result is real even where the terms are integers. */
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

/* ---- Shapes ---- */

/* A bit for each axis that is reduced; or -1, and then `count` may still tell how many. */
static int32_t reduced_axes(onnx_call *call, int64_t *count) {
  onnx_size axes[2 * ONNX_MAX_RANK];
  int32_t rank = onnx_in(call, 0)->rank, mask = 0;
  *count = onnxi_in_list(call, 1, "axes", axes, sizeof axes / sizeof *axes);
  if (*count == ONNXI_LIST_ABSENT) *count = 0;
  if (rank < 0 || !onnxi_all_numbers(axes, *count)) return -1;
  if (!*count && !onnx_get_int(NODE(call), "noop_with_empty_axes", 0)) return (1 << rank) - 1;
  for (int64_t i = 0; i < *count; i++) {
    int32_t axis = onnxi_axis(call, axes[i], rank);
    if (axis < 0) return -1;
    mask |= 1 << axis;
  }
  return mask;
}

/* A list of sizes that is reduced to one, as in ReduceProd(Shape(x)). */
static void reduce_sizes(onnx_call *call) {
  static onnx_size (*const combine[])(onnx_call *, onnx_size, onnx_size) = {
      onnxi_size_add, NULL, onnxi_size_max, onnxi_size_min, onnxi_size_mul};
  int32_t kind = VARIANT(call), type = onnx_in(call, 0)->type;
  if (kind > REDUCE_PRODUCT || !combine[kind] || (type != ONNX_INT64 && type != ONNX_INT32) ||
      onnx_array_count(onnx_out(call, 0)) != 1)
    return;
  onnx_size terms[ONNXI_MAX_SIZES];
  int64_t count = onnxi_in_list(call, 0, NULL, terms, ONNXI_MAX_SIZES);
  int multiplies = kind == REDUCE_PRODUCT, grows = multiplies || kind == REDUCE_SUM;
  if (count < !grows) return;
  /* A result that may wrap around is valid, but is no size. */
  double bound = 1;
  for (int64_t i = 0; grows && i < count; i++) {
    double term = ONNXI_IS_NUMBER(terms[i]) && terms[i] ? fabs((double)terms[i]) : 1;
    bound = multiplies ? bound * term : bound + term;
  }
  onnx_size *result = bound > (type == ONNX_INT32 ? 2e9 : 1e15) ? NULL : onnxi_out_sizes(call, 0);
  if (!result) return;
  *result = count ? terms[0] : multiplies;
  for (int64_t i = 1; i < count; i++) *result = combine[kind](call, *result, terms[i]);
}

static void reduce_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int keeps = onnx_get_int(NODE(call), "keepdims", 1) != 0;
  int64_t count;
  int32_t mask = reduced_axes(call, &count);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  if (x->rank < 0) {
    if (!keeps && !count && !onnx_get_int(NODE(call), "noop_with_empty_axes", 0)) y->rank = 0;
  } else if (mask < 0 && !keeps) {
    if (count == 1) onnx_shape_out(call, 0, x->type, NULL, x->rank - 1); /* more may repeat */
  } else {
    y->rank = 0;
    for (int32_t i = 0; i < x->rank; i++)
      if (mask < 0)
        y->dims[y->rank++] = x->dims[i] == 1 ? 1 : ONNX_UNKNOWN;
      else if (keeps || !(mask >> i & 1))
        y->dims[y->rank++] = mask >> i & 1 ? 1 : x->dims[i];
  }
  if (onnxi_is_inferring(call)) reduce_sizes(call);
}

/* ---- Kernels ---- */

typedef struct {
  const onnx_array *shape;
  const void *x;
  void *y;
  int32_t kind, type; /* x and y are float, double or int64 */
  int32_t split;      /* the axis, not reduced, that threads divide; or -1 */
  size_t results, terms;
  ptrdiff_t x_steps[ONNX_MAX_RANK], y_steps[ONNX_MAX_RANK];
} reduction;

static void plan_reduction(onnx_call *call, reduction *r) {
  int64_t count;
  int32_t mask = reduced_axes(call, &count);
  size_t elements = 1;
  r->split = -1;
  r->results = r->terms = 1;
  for (int32_t i = r->shape->rank; i--;) {
    size_t size = (size_t)r->shape->dims[i];
    r->x_steps[i] = (ptrdiff_t)elements;
    r->y_steps[i] = mask >> i & 1 ? 0 : (ptrdiff_t)r->results;
    elements *= size;
    *(mask >> i & 1 ? &r->terms : &r->results) *= size;
    if (r->y_steps[i] && size > 1) r->split = i;
  }
}

/* Walks x, then y, from `first` along the split axis. A run has stride 1 in x, and 1 or 0 in y. */
static void walk_reduction(onnxi_walk *walk, const reduction *r, size_t first) {
  onnxi_walk_start(walk, r->shape);
  onnxi_walk_strided(walk, r->x_steps, first ? (ptrdiff_t)first * r->x_steps[r->split] : 0);
  onnxi_walk_strided(walk, r->y_steps, first ? (ptrdiff_t)first * r->y_steps[r->split] : 0);
}

static double reduction_start(int32_t kind) {
  return kind == REDUCE_MAX ? -HUGE_VAL : kind == REDUCE_MIN ? HUGE_VAL : kind == REDUCE_PRODUCT;
}

static double reduction_step(int32_t kind, double total, double x) {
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

static double reduction_end(const reduction *r, double total) {
  return r->kind == REDUCE_MEAN      ? total / (double)r->terms
         : r->kind == REDUCE_L2      ? sqrt(total)
         : r->kind == REDUCE_LOG_SUM ? log(total)
                                     : total;
}

static void reduce_float_runs(const void *job, size_t first, size_t end) {
  const reduction *r = (const reduction *)job;
  int squares = r->kind == REDUCE_SQUARES || r->kind == REDUCE_L2;
  float sign = (float)((r->kind == REDUCE_MAX) - (r->kind == REDUCE_MIN));
  onnxi_walk w;
  walk_reduction(&w, r, first);
  if (r->split >= 0) w.dims[r->split] = (ptrdiff_t)(end - first);
  while (onnxi_walk_next(&w)) {
    const float *x = (const float *)r->x + w.at[0];
    float *y = (float *)r->y + w.at[1];
    size_t run = (size_t)w.run;
    if (!w.stride[1] && sign != 0)
      *y = (float)reduction_step(r->kind, (double)*y, (double)onnxi_row_extreme(x, run, sign));
    else if (!w.stride[1])
      *y += squares ? onnxi_row_squares(x, run, 0) : onnxi_row_sum(x, run);
    else if (sign != 0)
      ONNXI_MAP_ROW(y, run, i, ((sign * x[i] > sign * y[i]) | (x[i] != x[i])) ? x[i] : y[i]);
    else if (squares)
      ONNXI_MAP_ROW(y, run, i, y[i] + x[i] * x[i]);
    else
      ONNXI_MAP_ROW(y, run, i, y[i] + x[i]);
  }
}

/* The common reductions of floats gather in the output itself. */
static void reduce_floats(onnx_call *call, const reduction *r) {
  float *y = (float *)r->y, start = (float)reduction_start(r->kind);
  size_t parts = r->split < 0 ? 1 : (size_t)r->shape->dims[r->split];
  for (size_t i = 0; i < r->results; i++) y[i] = start;
  onnxi_parallel_rows(call, parts, r->results / parts * r->terms, reduce_float_runs, r);
  for (size_t i = 0; i < r->results; i++) y[i] = (float)reduction_end(r, (double)y[i]);
}

/* Gathers in `totals`. With `shifts`, the terms are exp(x - shift). */
static void gather_reals(const reduction *r, int32_t kind, double *totals, const double *shifts) {
  onnxi_walk w;
  for (size_t i = 0; i < r->results; i++) totals[i] = reduction_start(kind);
  for (walk_reduction(&w, r, 0); onnxi_walk_next(&w);)
    for (ptrdiff_t i = 0, to = w.at[1]; i < w.run; i++, to += w.stride[1]) {
      double x = onnxi_real_at(r->x, r->type, (size_t)(w.at[0] + i));
      totals[to] = reduction_step(kind, totals[to], shifts ? exp(x - shifts[to]) : x);
    }
}

static void reduce_reals(const reduction *r, double *totals, double *shifts) {
  if (shifts) gather_reals(r, REDUCE_MAX, shifts, NULL);
  for (size_t i = 0; shifts && i < r->results; i++)
    if (isinf(shifts[i])) shifts[i] = 0;
  gather_reals(r, r->kind, totals, shifts);
  for (size_t i = 0; i < r->results; i++)
    onnxi_set_real(r->y, r->type, i,
                   shifts ? log(totals[i]) + shifts[i] : reduction_end(r, totals[i]));
}

/* Integers and bools, widened to 64 bits, wrap around. */
static void reduce_integers(const reduction *r) {
  int32_t type = r->shape->type, kind = r->kind;
  int is_signed =
      type == ONNX_INT8 || type == ONNX_INT16 || type == ONNX_INT32 || type == ONNX_INT64;
  int bits = type == ONNX_BOOL ? 1 : onnx_data_type_bits(type);
  uint64_t highest = UINT64_MAX >> (64 - bits + is_signed), sign = (uint64_t)is_signed << 63;
  uint64_t lowest = is_signed ? ~highest : 0, *y = (uint64_t *)r->y;
  for (size_t i = 0; i < r->results; i++)
    y[i] = kind == REDUCE_MAX ? lowest : kind == REDUCE_MIN ? highest : kind == REDUCE_PRODUCT;
  onnxi_walk w;
  for (walk_reduction(&w, r, 0); onnxi_walk_next(&w);)
    for (ptrdiff_t i = 0, to = w.at[1]; i < w.run; i++, to += w.stride[1]) {
      uint64_t x = ((const uint64_t *)r->x)[w.at[0] + i];
      if (kind == REDUCE_MAX || kind == REDUCE_MIN)
        y[to] = ((x ^ sign) > (y[to] ^ sign)) == (kind == REDUCE_MAX) ? x : y[to];
      else if (kind == REDUCE_PRODUCT)
        y[to] *= x;
      else
        y[to] += kind == REDUCE_SQUARES ? x * x : kind == REDUCE_L1 && x & sign ? 0 - x : x;
    }
  for (size_t i = 0; kind == REDUCE_MEAN && r->terms && i < r->results; i++)
    y[i] = y[i] & sign ? 0 - (0 - y[i]) / r->terms : y[i] / r->terms;
}

static void reduce_kernel(onnx_call *call) {
  reduction r;
  size_t results = onnxi_elements(onnx_out(call, 0));
  r.shape = onnx_in(call, 0);
  r.kind = VARIANT(call);
  r.type = onnxi_is_float(r.shape->type) ? onnxi_real_type(call)
           : r.kind >= REDUCE_L2         ? ONNX_DOUBLE
                                         : ONNX_INT64;
  r.x = onnx_read_as(call, 0, r.type);
  r.y = onnx_write_as(call, 0, r.type);
  int shifted = r.kind == REDUCE_LOG_SUM_EXP;
  int wide = r.type == ONNX_DOUBLE ||
             (r.type == ONNX_FLOAT && (shifted || r.kind == REDUCE_PRODUCT || r.kind == REDUCE_L1));
  double *totals = wide ? (double *)onnx_workspace(call, results << shifted, sizeof *totals) : NULL;
  if (!onnx_ready(call) || !r.y || !results) return;
  plan_reduction(call, &r);
  if (wide)
    reduce_reals(&r, totals, shifted ? totals + results : NULL);
  else if (r.type == ONNX_FLOAT)
    reduce_floats(call, &r);
  else
    reduce_integers(&r);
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

/* ---- CumSum and CumProd ---- */

static int32_t cumulative_axis(onnx_call *call) {
  onnx_size axis = ONNX_UNKNOWN;
  int64_t count = onnx_array_count(onnx_in(call, 1));
  if (count >= 0 && count != 1) return onnx_refuse(call, "the axis must be one integer") - 1;
  onnxi_in_list(call, 1, NULL, &axis, 1);
  return ONNXI_IS_NUMBER(axis) ? onnxi_axis(call, axis, onnx_in(call, 0)->rank) : -1;
}

static void cumulative_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  cumulative_axis(call);
}

static void cumulative_kernel(onnx_call *call) {
  const onnx_array *shape = onnx_in(call, 0);
  int32_t type = onnxi_is_float(shape->type) ? onnxi_real_type(call) : ONNX_INT64;
  const void *x = onnx_read_as(call, 0, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  int32_t axis = cumulative_axis(call);
  int multiplies = VARIANT(call) == REDUCE_PRODUCT;
  int exclusive = onnx_get_int(NODE(call), "exclusive", 0) != 0;
  int reverse = onnx_get_int(NODE(call), "reverse", 0) != 0;
  onnxi_lines lines = onnxi_lines_of(shape, axis, axis + 1);
  for (size_t line = 0; line < lines.count; line++) {
    size_t start = onnxi_line_start(&lines, line);
    uint64_t whole = (uint64_t)multiplies;
    double real = multiplies;
    for (size_t i = 0; i < lines.size; i++) {
      size_t at = start + (reverse ? lines.size - 1 - i : i) * lines.inner;
      if (type == ONNX_INT64) {
        uint64_t term = ((const uint64_t *)x)[at], before = whole;
        whole = multiplies ? whole * term : whole + term;
        ((uint64_t *)y)[at] = exclusive ? before : whole;
      } else {
        double term = onnxi_real_at(x, type, at), before = real;
        real = multiplies ? real * term : real + term;
        onnxi_set_real(y, type, at, exclusive ? before : real);
      }
    }
  }
}

OPERATOR(CumProd, cumulative_rule, cumulative_kernel, 2, 0, REDUCE_PRODUCT)
OPERATOR(CumSum, cumulative_rule, cumulative_kernel, 2, 0, REDUCE_SUM)
