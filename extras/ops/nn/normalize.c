/* Normalizations: over the batch, a layer, a group of channels, a line or a neighbourhood.
 * A variance is taken around the mean, in a second pass, as E[x^2] - E[x]^2 cancels badly. */
#include "../math/lines.h"

#include <math.h>

/* ---- What they share ---- */

typedef struct {
  int32_t type; /* of all the arrays: float or double */
  const void *x, *scale, *bias;
  void *y;
  double epsilon;
  float low, high;
} normalization;

typedef struct {
  double mean, variance;
} norm_moments;

static normalization start_normalization(onnx_call *call) {
  normalization n;
  n.type = onnxi_real_type(call);
  n.x = onnx_read_as(call, 0, n.type);
  n.scale = onnx_read_as(call, 1, n.type);
  n.bias = onnx_read_as(call, 2, n.type);
  n.y = onnx_write_as(call, 0, n.type);
  n.epsilon = (double)onnx_get_float(NODE(call), "epsilon", 1e-5F);
  onnxi_fused_clamp(call, &n.low, &n.high);
  if (!HAS_OUT(call, 0)) onnx_refuse(call, "output 0 is required");
  return n;
}

static double norm_sum(const normalization *n, size_t at, size_t count) {
  if (n->type == ONNX_FLOAT) return (double)onnxi_row_sum((const float *)n->x + at, count);
  double sum = 0;
  for (size_t i = at; i < at + count; i++) sum += ((const double *)n->x)[i];
  return sum;
}

static double norm_squares(const normalization *n, size_t at, size_t count, double center) {
  if (n->type == ONNX_FLOAT)
    return (double)onnxi_row_squares((const float *)n->x + at, count, (float)center);
  const double *x = (const double *)n->x;
  double sum = 0;
  for (size_t i = at; i < at + count; i++) sum += (x[i] - center) * (x[i] - center);
  return sum;
}

/* Of `runs` runs of `count` elements, which start `step` apart. */
static norm_moments moments_of_runs(const normalization *n, size_t at, size_t count, size_t runs,
                                    size_t step) {
  norm_moments m = {0, 0};
  for (size_t i = 0; count && i < runs; i++) m.mean += norm_sum(n, at + i * step, count);
  m.mean /= (double)(count * runs);
  for (size_t i = 0; count && i < runs; i++)
    m.variance += norm_squares(n, at + i * step, count, m.mean);
  m.variance /= (double)(count * runs);
  return m;
}

/* Normalizes a run whose elements share one scale and one bias. */
static void normalize_run(const normalization *n, size_t at, size_t count, norm_moments m,
                          size_t channel) {
  double factor = onnxi_real_at(n->scale, n->type, channel) / sqrt(m.variance + n->epsilon);
  double offset = onnxi_real_at(n->bias, n->type, channel);
  if (n->type == ONNX_FLOAT) {
    onnxi_affine map = {(float)m.mean, (float)factor, (float)offset, n->low, n->high};
    onnxi_row_affine((float *)n->y + at, (const float *)n->x + at, count, map);
    return;
  }
  for (size_t i = at; i < at + count; i++) {
    double y = (((const double *)n->x)[i] - m.mean) * factor + offset;
    double low = (double)n->low, high = (double)n->high;
    ((double *)n->y)[i] = y < low ? low : y > high ? high : y;
  }
}

/* Inputs 1 to `last` must have the shape `dims`, which learns from them. */
static void match_norm_parameters(onnx_call *call, size_t last, onnx_size *dims, int32_t rank) {
  for (size_t i = 1; i <= last; i++)
    for (int32_t k = 0; k < rank && onnxi_has_rank(call, i, rank, rank); k++)
      dims[k] = onnxi_size_match(call, dims[k], onnx_in(call, i)->dims[k],
                                 "the number of channels and a parameter's size");
}

/* ---- BatchNormalization ---- */

/* In opsets 7 and 8, spatial=0 makes each element of a sample its own channel. */
static int batch_norm_is_spatial(onnx_call *call) {
  return OPSET(call) < 7 || OPSET(call) > 8 || onnx_get_int(NODE(call), "spatial", 1);
}

static int batch_norm_gives_moments(onnx_call *call) {
  return HAS_OUT(call, 1) || HAS_OUT(call, 2) || HAS_OUT(call, 3) || HAS_OUT(call, 4);
}

static int batch_norm_trains(onnx_call *call) {
  if (OPSET(call) >= 14) return onnx_get_int(NODE(call), "training_mode", 0) != 0;
  return batch_norm_gives_moments(call) && !onnx_get_int(NODE(call), "is_test", 0);
}

static void batch_norm_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out_like(call, 0, x), parameter = *x;
  int known = onnxi_has_rank(call, 0, 1, ONNX_MAX_RANK), spatial = batch_norm_is_spatial(call);
  parameter.rank = spatial || x->rank == 1 ? 1 : known ? x->rank - 1 : -1;
  for (int32_t i = 0; i < parameter.rank; i++)
    parameter.dims[i] = !known ? ONNX_UNKNOWN : x->rank == 1 ? 1 : x->dims[i + 1];
  match_norm_parameters(call, 4, parameter.dims, parameter.rank);
  for (int32_t i = 0; i < parameter.rank && i + 1 < x->rank; i++)
    y->dims[i + 1] = parameter.dims[i];
  for (size_t i = 1; i <= 4; i++)
    onnx_shape_out(call, i, onnx_in(call, i % 2 ? 3 : 4)->type, parameter.dims, parameter.rank);
  if (OPSET(call) >= 14 && !batch_norm_trains(call) && batch_norm_gives_moments(call))
    onnx_refuse(call, "only training_mode gives more than one output");
}

typedef struct {
  normalization n;
  size_t batch, channels, plane;
  const void *mean, *variance;
  void *moments[4]; /* outputs, or null: the running mean and variance, then the batch's */
  float *factors;   /* where planes are single floats: each channel's factor, then each offset */
  double momentum;
  int trains;
} batch_norm_job;

static void batch_norm_channels(const void *user, size_t first, size_t end) {
  const batch_norm_job *job = (const batch_norm_job *)user;
  const normalization *n = &job->n;
  size_t sample = job->channels * job->plane;
  for (size_t c = first; c < end; c++) {
    norm_moments old = {onnxi_real_at(job->mean, n->type, c),
                        onnxi_real_at(job->variance, n->type, c)};
    norm_moments m =
        job->trains ? moments_of_runs(n, c * job->plane, job->plane, job->batch, sample) : old;
    double moments[4] = {m.mean + (old.mean - m.mean) * job->momentum,
                         m.variance + (old.variance - m.variance) * job->momentum, m.mean,
                         m.variance};
    for (size_t i = 0; i < 4; i++)
      if (job->moments[i]) onnxi_set_real(job->moments[i], n->type, c, moments[i]);
    if (job->factors) {
      double factor = onnxi_real_at(n->scale, n->type, c) / sqrt(m.variance + n->epsilon);
      job->factors[c] = (float)factor;
      job->factors[job->channels + c] =
          (float)(onnxi_real_at(n->bias, n->type, c) - m.mean * factor);
    } else {
      for (size_t i = 0; job->plane && i < job->batch; i++)
        normalize_run(n, i * sample + c * job->plane, job->plane, m, c);
    }
  }
}

static void batch_norm_samples(const void *user, size_t first, size_t end) {
  const batch_norm_job *job = (const batch_norm_job *)user;
  onnxi_affine map = {0, 1, 0, job->n.low, job->n.high};
  for (size_t at = first * job->channels; at < end * job->channels; at += job->channels)
    onnxi_row_scaled((float *)job->n.y + at, (const float *)job->n.x + at, job->channels, map,
                     job->factors, job->factors + job->channels);
}

static void batch_norm_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  batch_norm_job job;
  job.n = start_normalization(call);
  job.batch = (size_t)x->dims[0];
  job.channels = onnxi_elements(onnx_in(call, 1));
  job.plane = batch_norm_is_spatial(call) ? onnxi_span(x, 2, x->rank) : 1;
  job.mean = onnx_read_as(call, 3, job.n.type);
  job.variance = onnx_read_as(call, 4, job.n.type);
  for (size_t i = 0; i < 4; i++) job.moments[i] = onnx_write_as(call, i + 1, job.n.type);
  job.momentum = (double)onnx_get_float(NODE(call), "momentum", 0.9F);
  job.trains = batch_norm_trains(call);
  int flat = job.plane == 1 && job.batch > 1 && job.n.type == ONNX_FLOAT && onnxi_is_tuned(call);
  job.factors = flat ? (float *)onnx_workspace(call, job.channels, 2 * sizeof(float)) : NULL;
  if (!onnx_ready(call)) return;
  onnxi_parallel_rows(call, job.channels, flat ? 1 : job.batch * job.plane, batch_norm_channels,
                      &job);
  if (flat) onnxi_parallel_rows(call, job.batch, job.channels, batch_norm_samples, &job);
}

OPERATOR(BatchNormalization, batch_norm_rule, batch_norm_kernel, 5,
         ONNX_IN_PLACE | ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_AGGREGATES, 0)

/* ---- GroupNormalization, and InstanceNormalization, whose groups are single channels ---- */

enum { NORM_OF_GROUPS, NORM_OF_INSTANCES };

static int scales_whole_groups(onnx_call *call) {
  return VARIANT(call) == NORM_OF_GROUPS && OPSET(call) < 21;
}

static void group_norm_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out_like(call, 0, x);
  int known = onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK);
  onnx_size channels = known ? x->dims[1] : ONNX_UNKNOWN;
  onnx_size groups = onnx_get_int(NODE(call), "num_groups", 0);
  if (VARIANT(call) == NORM_OF_GROUPS && (groups < 1 || (channels >= 0 && channels % groups))) {
    onnx_refuse(call, "num_groups is %lld, but must divide the channels", (long long)groups);
    return;
  }
  match_norm_parameters(call, 2, scales_whole_groups(call) ? &groups : &channels, 1);
  if (known) y->dims[1] = channels;
}

typedef struct {
  normalization n;
  size_t planes, plane; /* in a group, and elements in each; a plane has one scale and bias */
  size_t parameters;
} group_norm_job;

static void normalize_groups(const void *user, size_t first, size_t end) {
  const group_norm_job *job = (const group_norm_job *)user;
  size_t size = job->planes * job->plane;
  for (size_t group = first; group < end; group++) {
    norm_moments m = moments_of_runs(&job->n, group * size, size, 1, 0);
    for (size_t i = group * job->planes; i < (group + 1) * job->planes; i++)
      normalize_run(&job->n, i * job->plane, job->plane, m, i % job->parameters);
  }
}

static void group_norm_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  group_norm_job job = {start_normalization(call), 0, 0, onnxi_elements(onnx_in(call, 1))};
  if (!onnx_ready(call) || !onnxi_elements(x)) return;
  size_t groups = VARIANT(call) == NORM_OF_GROUPS
                      ? (size_t)onnx_get_int(NODE(call), "num_groups", 1)
                      : job.parameters;
  job.planes = job.parameters / groups;
  job.plane = onnxi_span(x, 1, x->rank) / job.parameters;
  onnxi_parallel_rows(call, (size_t)x->dims[0] * groups, job.planes * job.plane, normalize_groups,
                      &job);
}

OPERATOR(GroupNormalization, group_norm_rule, group_norm_kernel, 3, ONNX_IN_PLACE, NORM_OF_GROUPS)
OPERATOR(InstanceNormalization, group_norm_rule, group_norm_kernel, 3,
         ONNX_IN_PLACE | ONNXI_HALF_AS_FLOAT, NORM_OF_INSTANCES)

/* ---- LayerNormalization, and RMSNormalization, which takes the mean as zero ---- */

enum { NORM_AROUND_MEAN, NORM_AROUND_ZERO };

static int32_t trailing_norm_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", -1), onnx_in(call, 0)->rank);
}

static void layer_norm_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = trailing_norm_axis(call), centered = VARIANT(call) == NORM_AROUND_MEAN;
  onnx_array *y = onnx_shape_out(call, 0, onnx_in(call, !centered)->type, x->dims, x->rank);
  for (size_t i = 1; i <= 2 && x->rank >= 0; i++) {
    const onnx_array *parameter = onnx_in(call, i);
    for (int32_t k = 1; k <= parameter->rank && onnxi_has_rank(call, i, 0, x->rank); k++) {
      onnx_size size = parameter->dims[parameter->rank - k], *own = &y->dims[x->rank - k];
      if (size >= 0 && size != 1)
        *own = onnxi_size_match(call, *own, size, "the sizes of the input and its scale or bias");
    }
  }
  int64_t stash = onnx_get_int(NODE(call), "stash_type", ONNX_FLOAT);
  if (stash != (int32_t)stash || !onnxi_is_float((int32_t)stash))
    onnx_refuse(call, "stash_type %lld is no floating-point type", (long long)stash);
  for (size_t i = 1; i <= 2 && centered; i++) {
    onnx_array *moment = onnx_shape_out(call, i, (int32_t)stash, x->dims, axis < 0 ? -1 : x->rank);
    for (int32_t k = axis; k >= 0 && k < x->rank; k++) moment->dims[k] = 1;
  }
}

typedef struct {
  normalization n;
  size_t size, scale_step, bias_step; /* of a row; and from one row's parameters to the next's */
  void *mean, *inverse_deviation;     /* outputs, or null */
  int centered;
} layer_norm_job;

/* Gives a parameter as one row that all rows share; or else broadcasts it in full. */
static const void *layer_parameter(onnx_call *call, const layer_norm_job *job, size_t index,
                                   const void *data, size_t *step) {
  const onnx_array *x = onnx_in(call, 0), *parameter = onnx_in(call, index);
  int32_t first = parameter->rank - (x->rank - trailing_norm_axis(call));
  *step = 0;
  if (!HAS_IN(call, index) ||
      (onnxi_elements(parameter) == job->size && onnxi_span(parameter, 0, first) == 1))
    return data;
  int32_t type = job->n.type;
  void *full = onnx_workspace(call, onnxi_elements(x), onnxi_element_size(call, type));
  *step = job->size;
  onnxi_walk w;
  onnxi_walk_start(&w, x);
  onnxi_walk_broadcast(&w, x);
  onnxi_walk_broadcast(&w, parameter);
  while (onnx_ready(call) && onnxi_walk_next(&w))
    for (ptrdiff_t i = 0; i < w.run; i++)
      onnxi_set_real(full, type, (size_t)(w.at[0] + i),
                     onnxi_real_at(data, type, (size_t)(w.at[1] + i * w.stride[1])));
  return full;
}

static void normalize_layers(const void *user, size_t first, size_t end) {
  const layer_norm_job *job = (const layer_norm_job *)user;
  const normalization *n = &job->n;
  size_t size = job->size;
  for (size_t row = first; row < end; row++) {
    size_t at = row * size, scale = row * job->scale_step, bias = row * job->bias_step;
    double mean = job->centered ? norm_sum(n, at, size) / (double)size : 0;
    double factor = 1 / sqrt(norm_squares(n, at, size, mean) / (double)size + n->epsilon);
    if (job->mean) onnxi_set_real(job->mean, n->type, row, mean);
    if (job->inverse_deviation) onnxi_set_real(job->inverse_deviation, n->type, row, factor);
    if (n->type == ONNX_FLOAT) {
      onnxi_affine map = {(float)mean, (float)factor, 0, n->low, n->high};
      onnxi_row_scaled((float *)n->y + at, (const float *)n->x + at, size, map,
                       (const float *)n->scale + scale,
                       n->bias ? (const float *)n->bias + bias : NULL);
      continue;
    }
    for (size_t i = 0; i < size; i++)
      ((double *)n->y)[at + i] = (onnxi_real_at(n->x, n->type, at + i) - mean) * factor *
                                     onnxi_real_at(n->scale, n->type, scale + i) +
                                 (n->bias ? onnxi_real_at(n->bias, n->type, bias + i) : 0);
  }
}

static void layer_norm_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = trailing_norm_axis(call);
  layer_norm_job job;
  job.n = start_normalization(call);
  job.size = onnxi_span(x, axis, x->rank);
  job.centered = VARIANT(call) == NORM_AROUND_MEAN;
  job.n.scale = layer_parameter(call, &job, 1, job.n.scale, &job.scale_step);
  job.n.bias = layer_parameter(call, &job, 2, job.n.bias, &job.bias_step);
  job.mean = job.centered ? onnx_write_as(call, 1, job.n.type) : NULL;
  job.inverse_deviation = job.centered ? onnx_write_as(call, 2, job.n.type) : NULL;
  if (onnx_ready(call) && (job.size || job.mean || job.inverse_deviation))
    onnxi_parallel_rows(call, onnxi_span(x, 0, axis), job.size, normalize_layers, &job);
}

OPERATOR(LayerNormalization, layer_norm_rule, layer_norm_kernel, 2,
         ONNX_IN_PLACE | ONNXI_HALF_AS_FLOAT | ONNXI_AGGREGATES, NORM_AROUND_MEAN)
OPERATOR(RMSNormalization, layer_norm_rule, layer_norm_kernel, 2, ONNX_IN_PLACE, NORM_AROUND_ZERO)

/* ---- LpNormalization ---- */

static void lp_norm_rule(onnx_call *call) {
  int64_t p = onnx_get_int(NODE(call), "p", 2);
  onnx_out_like(call, 0, onnx_in(call, 0));
  trailing_norm_axis(call);
  if (p != 1 && p != 2) onnx_refuse(call, "p is %lld, but must be 1 or 2", (long long)p);
}

static void lp_norm_kernel(onnx_call *call) {
  normalization n = start_normalization(call);
  if (!onnx_ready(call)) return;
  int32_t axis = trailing_norm_axis(call);
  int squares = onnx_get_int(NODE(call), "p", 2) == 2;
  onnxi_lines lines = onnxi_lines_of(onnx_in(call, 0), axis, axis + 1);
  for (size_t line = 0; line < lines.count; line++) {
    size_t start = onnxi_line_start(&lines, line), end = start + lines.size * lines.inner;
    double norm = 0;
    for (size_t at = start; at < end; at += lines.inner) {
      double x = onnxi_real_at(n.x, n.type, at);
      norm += squares ? x * x : fabs(x);
    }
    if (squares) norm = sqrt(norm);
    for (size_t at = start; at < end; at += lines.inner)
      onnxi_set_real(n.y, n.type, at, norm == 0 ? 0 : onnxi_real_at(n.x, n.type, at) / norm);
  }
}

OPERATOR(LpNormalization, lp_norm_rule, lp_norm_kernel, 1, ONNX_IN_PLACE, 0)

/* ---- MeanVarianceNormalization ---- */

/* The input's shape, with 1 for each axis that the moments are taken over: all, if none is named.
 */
static onnx_array moments_shape(onnx_call *call) {
  static const int64_t usual[] = {0, 2, 3};
  const onnx_ints *axes = onnx_get_ints(NODE(call), "axes");
  onnx_array shape = *onnx_in(call, 0);
  size_t count = axes ? axes->count : sizeof usual / sizeof *usual;
  for (int32_t i = 0; !count && i < shape.rank; i++) shape.dims[i] = 1;
  for (size_t i = 0; i < count; i++) {
    int32_t axis = onnxi_axis(call, axes ? axes->data[i] : usual[i], shape.rank);
    if (axis >= 0) shape.dims[axis] = 1;
  }
  return shape;
}

static void mean_variance_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  moments_shape(call);
}

static void mean_variance_kernel(onnx_call *call) {
  enum { TAKE_MEAN, TAKE_VARIANCE, APPLY_MOMENTS };
  const onnx_array *input = onnx_in(call, 0);
  normalization n = start_normalization(call);
  onnx_array shape = moments_shape(call);
  size_t count = onnxi_elements(input) ? onnxi_elements(&shape) : 0;
  norm_moments *moments = (norm_moments *)onnx_workspace(call, count, sizeof *moments);
  if (!onnx_ready(call) || !count) return;
  double terms = (double)onnxi_elements(input) / (double)count;
  memset(moments, 0, count * sizeof *moments);
  for (int pass = TAKE_MEAN; pass <= APPLY_MOMENTS; pass++) {
    onnxi_walk w;
    onnxi_walk_start(&w, input);
    onnxi_walk_broadcast(&w, input);
    onnxi_walk_broadcast(&w, &shape);
    while (onnxi_walk_next(&w))
      for (ptrdiff_t i = 0; i < w.run; i++) {
        norm_moments *m = &moments[w.at[1] + i * w.stride[1]];
        size_t at = (size_t)(w.at[0] + i);
        double x = onnxi_real_at(n.x, n.type, at);
        if (pass == TAKE_MEAN)
          m->mean += x;
        else if (pass == TAKE_VARIANCE)
          m->variance += (x - m->mean) * (x - m->mean);
        else
          onnxi_set_real(n.y, n.type, at, (x - m->mean) / (sqrt(m->variance / terms) + 1e-9));
      }
    for (size_t i = 0; pass == TAKE_MEAN && i < count; i++) moments[i].mean /= terms;
  }
}

OPERATOR(MeanVarianceNormalization, mean_variance_rule, mean_variance_kernel, 1, ONNX_IN_PLACE, 0)

/* ---- LRN ---- */

static void lrn_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK);
  if (onnx_get_int(NODE(call), "size", 0) < 1) onnx_refuse(call, "size must be positive");
}

typedef struct {
  normalization n;
  size_t channels, plane;
  uint64_t size;
  double alpha, beta, bias;
} lrn_job;

static void lrn_planes(const void *user, size_t first, size_t end) {
  const lrn_job *job = (const lrn_job *)user;
  const normalization *n = &job->n;
  for (size_t plane = first; plane < end; plane++) {
    size_t before = plane % job->channels, after = job->channels - 1 - before;
    if (before > (job->size - 1) / 2) before = (size_t)((job->size - 1) / 2);
    if (after > job->size / 2) after = (size_t)(job->size / 2);
    for (size_t at = plane * job->plane; at < (plane + 1) * job->plane; at++) {
      double sum = 0;
      for (size_t i = at - before * job->plane; i <= at + after * job->plane; i += job->plane)
        sum += onnxi_real_at(n->x, n->type, i) * onnxi_real_at(n->x, n->type, i);
      double base = job->bias + job->alpha * sum;
      double divisor = job->beta == 0.75 ? sqrt(base * sqrt(base)) : pow(base, job->beta);
      onnxi_set_real(n->y, n->type, at, onnxi_real_at(n->x, n->type, at) / divisor);
    }
  }
}

static void lrn_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  lrn_job job;
  job.n = start_normalization(call);
  job.channels = (size_t)x->dims[1];
  job.plane = onnxi_span(x, 2, x->rank);
  job.size = (uint64_t)onnx_get_int(NODE(call), "size", 1);
  job.alpha = (double)onnx_get_float(NODE(call), "alpha", 1e-4F) / (double)job.size;
  job.beta = (double)onnx_get_float(NODE(call), "beta", 0.75F);
  job.bias = (double)onnx_get_float(NODE(call), "bias", 1);
  if (onnx_ready(call) && job.plane)
    onnxi_parallel_rows(call, onnxi_span(x, 0, 2), job.plane, lrn_planes, &job);
}

OPERATOR(LRN, lrn_rule, lrn_kernel, 1, 0, 0)
