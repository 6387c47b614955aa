/* Resize, and Upsample which came before it.
 *
 * Every mode is separable: each place on an output axis has a few taps on the input's. Nearest has
 * one, and copies elements of any type. The others weigh theirs, an axis at a time. */
#include "../runtime/family.h"

#include <math.h>

enum { RESIZE_NEAREST, RESIZE_LINEAR, RESIZE_CUBIC };
enum {
  RESIZE_HALF_PIXEL,
  RESIZE_SYMMETRIC,
  RESIZE_PYTORCH,
  RESIZE_CORNERS,
  RESIZE_ASYMMETRIC,
  RESIZE_TF_HALF_PIXEL,
  RESIZE_CROP
};
enum { RESIZE_PREFER_FLOOR, RESIZE_PREFER_CEIL, RESIZE_FLOOR, RESIZE_CEIL };

typedef struct {
  onnx_size dims[ONNX_MAX_RANK];
  double scale[ONNX_MAX_RANK];
  int32_t axes[ONNX_MAX_RANK], axis_count; /* those that scales, sizes and roi speak of */
  int by_scales;
} resize_target;

typedef struct {
  size_t at;
  double weight;
  float single;    /* the weight as a float */
  int32_t outside; /* the place takes the extrapolation value */
} resize_tap;

typedef struct {
  int32_t axis;
  size_t input, output, width; /* sizes, and taps for each place */
  size_t outer, inner;         /* elements of a plane before and after the axis, at its turn */
  double scale, length;        /* the output's length before rounding */
  double start, end;           /* of the crop */
  resize_tap *taps;
} resize_axis;

typedef struct {
  int mode, transform, rounding, antialias, excludes, is_double;
  double cubic;
  resize_axis axes[ONNX_MAX_RANK]; /* those that change, in the order of their turns */
  int32_t count;
  const char *x;
  char *y, *between; /* each task has two buffers of `largest` elements there */
  size_t size;       /* of an element */
  size_t planes, tasks, input_size, output_size, largest; /* a plane starts at the first change */
} resize_job;

/* ---- The output's shape ---- */

static int resize_read_axes(onnx_call *call, resize_target *target, int32_t rank) {
  const onnx_ints *axes = onnx_get_ints(NODE(call), "axes");
  int given = axes && axes->count;
  if (given && axes->count > (uint32_t)rank) return onnx_refuse(call, "there are too many axes");
  target->axis_count = given ? (int32_t)axes->count : rank;
  for (int32_t i = 0, seen = 0; i < target->axis_count; i++) {
    int32_t axis = target->axes[i] = given ? onnxi_axis(call, axes->data[i], rank) : i;
    if (axis < 0 || seen >> axis & 1) return onnx_refuse(call, "axes must be valid and distinct");
    seen |= 1 << axis;
    target->dims[axis] = ONNX_UNKNOWN;
  }
  return 1;
}

/* floor(size * scale). A whole number, or one over a power of two, is exact and keeps a symbol. Any
 * other product is rounded to a float first, as onnxruntime does. */
static onnx_size resize_scaled(onnx_call *call, onnx_size size, double scale) {
  if (scale >= 1 && scale < 1e9 && scale == floor(scale))
    return onnxi_size_mul(call, size, (int64_t)scale);
  for (int64_t divisor = 2; divisor <= 1024; divisor *= 2)
    if (scale * (double)divisor == 1) return onnxi_size_div(call, size, divisor);
  if (size < 0) return ONNX_UNKNOWN;
  if (!((double)size * scale < 1e18)) return onnx_refuse(call, "a size overflows"), ONNX_UNKNOWN;
  return (onnx_size)(float)((double)size * scale);
}

static int resize_by_scales(onnx_call *call, resize_target *target, size_t index) {
  const onnx_array *x = onnx_in(call, 0), *scales = onnx_in(call, index);
  const onnx_attribute *listed = onnx_find_attribute(NODE(call), "scales");
  float values[ONNX_MAX_RANK] = {1, 1};
  const void *data = scales->data;
  int64_t count = onnx_array_count(scales);
  if (OPSET(call) < 7) {
    values[2] = onnx_get_float(NODE(call), "height_scale", 0);
    values[3] = onnx_get_float(NODE(call), "width_scale", 0);
    data = values;
    count = 4;
  } else if (OPSET(call) < 9 && listed && listed->type == ONNX_ATTR_FLOATS) {
    data = listed->value.floats.data;
    count = listed->value.floats.count;
  } else if (!HAS_IN(call, index) || (scales->type && scales->type != ONNX_FLOAT)) {
    return onnx_refuse(call, "it needs scales, as floats%s", OPSET(call) < 11 ? "" : ", or sizes");
  }
  if (count >= 0 && count != target->axis_count)
    return onnx_refuse(call, "scales must have %d values", (int)target->axis_count);
  for (int32_t i = 0; data && i < count; i++) {
    int32_t axis = target->axes[i];
    double scale = target->scale[axis] = (double)((const float *)data)[i];
    if (!(scale > 0)) return onnx_refuse(call, "a scale must be positive");
    target->dims[axis] = resize_scaled(call, x->dims[axis], scale);
  }
  return target->by_scales = 1;
}

static int resize_by_sizes(onnx_call *call, resize_target *target) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  const onnx_size *input = onnx_in(call, 0)->dims;
  int policy = onnxi_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  onnx_size sizes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, 3, NULL, sizes, ONNX_MAX_RANK);
  double common = -1;
  if (count >= 0 && count != target->axis_count)
    return onnx_refuse(call, "sizes must have %d values", (int)target->axis_count);
  for (int32_t i = 0; i < count; i++) {
    int32_t axis = target->axes[i];
    if (ONNXI_IS_NUMBER(sizes[i]) && (sizes[i] < 0 || (sizes[i] && !input[axis])))
      return onnx_refuse(call, "axis %d cannot get the size %lld", (int)axis, (long long)sizes[i]);
    if (!policy) target->dims[axis] = sizes[i];
    if (policy && (sizes[i] < 0 || input[axis] < 0)) return 1;
    if (input[axis] <= 0) continue;
    double scale = target->scale[axis] = (double)sizes[i] / (double)input[axis];
    if (common < 0 || (policy == NOT_LARGER ? scale < common : scale > common)) common = scale;
  }
  for (int32_t i = 0; policy && i < count; i++) {
    double size = common * (double)input[target->axes[i]] + 0.5;
    if (size > 1e18) return onnx_refuse(call, "a size overflows");
    target->scale[target->axes[i]] = common;
    target->dims[target->axes[i]] = (onnx_size)size;
  }
  return 1;
}

static int resize_read_target(onnx_call *call, resize_target *target) {
  const onnx_array *x = onnx_in(call, 0);
  memset(target, 0, sizeof *target);
  for (int32_t i = 0; i < x->rank; i++) {
    target->dims[i] = x->dims[i];
    target->scale[i] = 1;
  }
  if (!resize_read_axes(call, target, x->rank)) return 0;
  if (OPSET(call) < 11) return resize_by_scales(call, target, 1);
  int64_t scales = HAS_IN(call, 2) ? onnx_array_count(onnx_in(call, 2)) : 0;
  int64_t sizes = HAS_IN(call, 3) ? onnx_array_count(onnx_in(call, 3)) : 0;
  if (scales > 0 && sizes > 0) return onnx_refuse(call, "it takes scales or sizes, not both");
  return scales > 0 || !sizes ? resize_by_scales(call, target, 2) : resize_by_sizes(call, target);
}

static void resize_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  resize_target target;
  onnx_size sizes[ONNX_MAX_RANK];
  onnx_shape_out(call, 0, x->type, NULL, x->rank);
  if (onnxi_has_rank(call, 0, 1, ONNX_MAX_RANK) && resize_read_target(call, &target))
    onnx_shape_out(call, 0, x->type, target.dims, x->rank);
  if (x->rank >= 0 || onnx_get_ints(NODE(call), "axes")) return;
  int64_t rank = onnxi_in_list(call, 3, NULL, sizes, ONNX_MAX_RANK);
  int stretches = !onnxi_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  if (rank > 0) onnx_shape_out(call, 0, x->type, stretches ? sizes : NULL, rank);
}

/* ---- Taps ---- */

/* Ties decide what is nearest, so there each step is rounded to a float, as in onnxruntime. */
static double resize_step(const resize_job *job, double value) {
  return job->mode == RESIZE_NEAREST && fabs(value) < 1e30 ? (double)(float)value : value;
}

/* Where a place in the output lies in the input. */
static double resize_source(const resize_job *job, const resize_axis *a, double x) {
  double scale = resize_step(job, a->scale), last = (double)a->input - 1;
  double centre = resize_step(job, (x + 0.5) / scale), span = resize_step(job, a->end - a->start);
  switch (job->transform) {
  case RESIZE_SYMMETRIC:
    return (double)a->input / 2 * (1 - (double)a->output / a->length) + centre - 0.5;
  case RESIZE_PYTORCH: return a->output > 1 ? centre - 0.5 : 0;
  case RESIZE_CORNERS: return a->output > 1 ? x * last / (a->length - 1) : 0;
  case RESIZE_ASYMMETRIC: return x / scale;
  case RESIZE_TF_HALF_PIXEL: return centre;
  case RESIZE_CROP:
    return a->output > 1 ? a->start * last + x * span * last / ((double)a->output - 1)
                         : (a->start + a->end) * last / 2;
  default: return centre - 0.5;
  }
}

static size_t resize_inside(const resize_axis *a, double at) {
  return at >= (double)a->input ? a->input - 1 : at > 0 ? (size_t)at : 0;
}

/* A tie that rounding has moved by less than a millionth is still a tie. */
static double resize_nearest_place(const resize_job *job, const resize_axis *a, double at) {
  switch (job->rounding) {
  case RESIZE_PREFER_FLOOR: return ceil(at - 0.500001);
  case RESIZE_PREFER_CEIL: return floor(at + 0.500001);
  case RESIZE_FLOOR: return floor(at);
  case RESIZE_CEIL: return ceil(at);
  default: return a->scale < 1 ? ceil(at) : floor(at); /* before opset 11 */
  }
}

static double resize_filter(const resize_job *job, double distance) {
  double d = fabs(distance), a = job->cubic;
  if (job->mode == RESIZE_LINEAR) return d < 1 ? 1 - d : 0;
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

/* Against aliasing, the filter is as much wider as the output is smaller. */
static double resize_narrowing(const resize_job *job, const resize_axis *a) {
  return job->antialias && a->scale < 1 ? a->scale : 1;
}

static void resize_fill_taps(const resize_job *job, const resize_axis *a) {
  resize_tap *taps = a->taps;
  for (size_t place = 0; place < a->output; place++, taps += a->width) {
    double at = resize_step(job, resize_source(job, a, (double)place)), total = 0;
    taps->outside =
        job->transform == RESIZE_CROP && !(at >= 0 && (float)at <= (float)(a->input - 1));
    if (taps->outside) at = 0;
    if (job->mode == RESIZE_NEAREST) {
      taps->at = resize_inside(a, resize_nearest_place(job, a, at));
      continue;
    }
    for (size_t k = 0; k < a->width; k++) {
      double tap = floor(at) + 1 + (double)k - (double)a->width / 2;
      int excluded = job->excludes && (tap < 0 || tap >= (double)a->input);
      taps[k].at = resize_inside(a, tap);
      taps[k].weight = excluded ? 0 : resize_filter(job, (tap - at) * resize_narrowing(job, a));
      total += taps[k].weight;
    }
    for (size_t k = 0; k < a->width; k++) {
      taps[k].weight = total != 0 ? taps[k].weight / total : 1 / (double)a->width;
      taps[k].single = (float)taps[k].weight;
    }
  }
}

/* ---- Nearest ---- */

/* Copies the `outer` slabs that are around axis `turn`; it recurs once for each later axis. */
static void resize_copy(const resize_job *job, int32_t turn, char *to, const char *from) {
  const resize_axis *a = &job->axes[turn];
  const resize_tap *taps = a->taps;
  size_t count = a->output, source = a->inner * job->size, target = source;
  int is_last = turn + 1 == job->count;
  for (int32_t i = turn + 1; i < job->count; i++)
    target = target / job->axes[i].input * job->axes[i].output;
  for (size_t slab = 0; slab < a->outer; slab++, from += a->input * source, to += count * target) {
    if (is_last && target == 4) {
      for (size_t i = 0; i < count; i++) memcpy(to + i * 4, from + taps[i].at * 4, 4);
    } else if (is_last && target == 1) {
      for (size_t i = 0; i < count; i++) to[i] = from[taps[i].at];
    } else {
      for (size_t i = 0; i < count; i++)
        if (is_last)
          memcpy(to + i * target, from + taps[i].at * source, target);
        else if (i && taps[i].at == taps[i - 1].at)
          memcpy(to + i * target, to + (i - 1) * target, target);
        else
          resize_copy(job, turn + 1, to + i * target, from + taps[i].at * source);
    }
  }
}

/* The commonest case: each element of 4 bytes becomes a square of four. */
static void resize_double(char *to, const char *from, size_t rows, size_t width) {
  for (size_t row = 0; row < rows; row++, from += width * 4, to += width * 16)
    for (size_t next = 0; next < width; next += 4) {
      size_t i = next + 4 < width ? next : width - 4;
      uint32_t four[4];
      memcpy(four, from + i * 4, sizeof four);
      uint32_t eight[8] = {four[0], four[0], four[1], four[1], four[2], four[2], four[3], four[3]};
      memcpy(to + i * 8, eight, sizeof eight);
      memcpy(to + (width + i) * 8, eight, sizeof eight);
    }
}

static int resize_doubles(const resize_job *job) {
  if (job->count != 2 || job->axes[1].inner * job->size != 4 || job->axes[1].outer != 1) return 0;
  for (const resize_axis *a = job->axes; a < job->axes + 2; a++)
    for (size_t i = 0; i < a->output; i++)
      if (a->output != 2 * a->input || a->taps[i].at != i / 2) return 0;
  return job->axes[1].input >= 4;
}

/* ---- Linear and cubic ---- */

#define RESIZE_LANES for (size_t lane = 0; lane < 4; lane++)

/* One axis's turn. Long runs go four lanes at a time, which compilers make a vector. */
#define RESIZE_TURN(name, T, weight)                                                               \
  static void name(const resize_axis *a, T *to, const T *from) {                                   \
    size_t inner = a->inner, width = a->width;                                                     \
    const resize_tap *end = a->taps + a->output * width;                                           \
    for (size_t slab = 0; slab < a->outer; slab++, from += a->input * inner) {                     \
      const resize_tap *t = a->taps;                                                               \
      for (; inner == 1 && width == 2 && t < end; t += 2)                                          \
        *to++ = from[t[0].at] * t[0].weight + from[t[1].at] * t[1].weight;                         \
      for (; t < end; t += width, to += inner) {                                                   \
        const T *p = from + t[0].at * inner, *q = from + t[1].at * inner;                          \
        T first = t[0].weight, second = t[1].weight;                                               \
        size_t i = 0;                                                                              \
        for (; i + 4 <= inner; i += 4) {                                                           \
          T sums[4];                                                                               \
          RESIZE_LANES sums[lane] = p[i + lane] * first + q[i + lane] * second;                    \
          for (size_t k = 2; k < width; k++)                                                       \
            RESIZE_LANES sums[lane] += from[t[k].at * inner + i + lane] * t[k].weight;             \
          RESIZE_LANES to[i + lane] = sums[lane];                                                  \
        }                                                                                          \
        for (; i < inner; i++) {                                                                   \
          T sum = p[i] * first + q[i] * second;                                                    \
          for (size_t k = 2; k < width; k++) sum += from[t[k].at * inner + i] * t[k].weight;       \
          to[i] = sum;                                                                             \
        }                                                                                          \
      }                                                                                            \
    }                                                                                              \
  }
RESIZE_TURN(resize_turn_floats, float, single)
RESIZE_TURN(resize_turn_doubles, double, weight)

static void resize_interpolate(const resize_job *job, size_t task, void *y, const void *from) {
  for (int32_t turn = 0; turn < job->count; turn++) {
    size_t buffer = job->count > 2 ? 2 * task + (size_t)turn % 2 : task;
    void *to = turn + 1 == job->count ? y : job->between + buffer * job->largest * job->size;
    if (job->is_double)
      resize_turn_doubles(&job->axes[turn], (double *)to, (const double *)from);
    else
      resize_turn_floats(&job->axes[turn], (float *)to, (const float *)from);
    from = to;
  }
}

/* Interpolated integers are rounded, and a cubic's overshoot saturates. */
static void resize_round(double *values, size_t count, int32_t type) {
  int is_signed = type == ONNX_INT8 || type == ONNX_INT16 || type == ONNX_INT32;
  double high = (double)((int64_t)1 << (onnx_data_type_bits(type) - is_signed)) - 1;
  double low = is_signed ? -high - 1 : 0;
  for (size_t i = 0; i < count; i++)
    values[i] = values[i] > high ? high : values[i] > low ? nearbyint(values[i]) : low;
}

/* ---- Kernel ---- */

static void resize_read_modes(onnx_call *call, resize_job *job) {
  const onnx_node *node = NODE(call);
  int is_old = OPSET(call) < 11;
  job->mode = onnxi_choice(call, "mode",
                           OPSET(call) < 7 ? "nearest bilinear"
                           : is_old        ? "nearest linear"
                                           : "nearest linear cubic");
  job->transform = is_old ? (int)RESIZE_ASYMMETRIC
                          : onnxi_choice(call, "coordinate_transformation_mode",
                                         "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                         "align_corners asymmetric tf_half_pixel_for_nn "
                                         "tf_crop_and_resize");
  job->rounding = is_old ? -1
                         : onnxi_choice(call, "nearest_mode",
                                        "round_prefer_floor round_prefer_ceil floor ceil");
  job->antialias = onnx_get_int(node, "antialias", 0) != 0;
  job->excludes = onnx_get_int(node, "exclude_outside", 0) != 0;
  job->cubic = (double)onnx_get_float(node, "cubic_coeff_a", -0.75F);
}

/* Lists the axes that change, from the outermost. */
static void resize_list_axes(onnx_call *call, resize_job *job, const resize_target *target) {
  const onnx_array *x = onnx_in(call, 0);
  double roi[2 * ONNX_MAX_RANK];
  int crops = job->transform == RESIZE_CROP && onnxi_elements(onnx_in(call, 1));
  const onnx_array *given = onnx_in(call, 1);
  if (crops && (onnx_array_count(given) != 2 * target->axis_count || !onnxi_is_float(given->type)))
    crops = onnx_refuse(call, "roi must have %d floats", 2 * (int)target->axis_count);
  if (crops && given->data)
    onnx_convert(ONNX_DOUBLE, roi, given->type, given->data, onnxi_elements(given));
  for (int32_t axis = 0; axis < x->rank; axis++) {
    resize_axis *a = &job->axes[job->count];
    int changes = target->scale[axis] != 1;
    a->axis = axis;
    a->input = (size_t)x->dims[axis];
    a->output = (size_t)target->dims[axis];
    a->scale = target->scale[axis];
    a->length =
        target->by_scales ? resize_step(job, a->scale * (double)a->input) : (double)a->output;
    a->start = 0;
    a->end = 1;
    for (int32_t i = 0; crops && i < target->axis_count; i++) {
      if (target->axes[i] != axis) continue;
      a->start = given->data ? roi[i] : 0;
      a->end = given->data ? roi[target->axis_count + i] : 1;
      /* A static session plans for a crop that it has not seen. */
      changes |= a->start != 0 || a->end != 1 || !onnxi_in_is_constant(call, 1);
    }
    if (!changes && a->input == a->output) continue;
    a->width = job->mode ? 2 * (size_t)ceil(job->mode / resize_narrowing(job, a)) : 1;
    a->taps = (resize_tap *)onnx_workspace(call, a->output, a->width * sizeof *a->taps);
    job->count++;
  }
}

/* Axes that shrink go first, so nothing in between is larger than both ends. The last axis does not
 * vectorize, so it has its turn when there is least to do: between those and the ones that grow. */
static void resize_order_turns(resize_job *job, const onnx_array *x) {
  onnx_array shape = *x;
  int32_t first = job->axes[0].axis;
  for (int32_t i = job->count; i--;) {
    resize_axis a = job->axes[i];
    if (a.output < a.input) continue;
    memmove(job->axes + i, job->axes + i + 1, (size_t)(job->count - 1 - i) * sizeof a);
    job->axes[job->count - 1] = a;
  }
  for (int32_t turn = 0; turn < job->count; turn++) {
    resize_axis *a = &job->axes[turn];
    size_t size = onnxi_span(&shape, first, shape.rank);
    if (turn && size > job->largest) job->largest = size;
    a->outer = onnxi_span(&shape, first, a->axis);
    a->inner = onnxi_span(&shape, a->axis + 1, shape.rank);
    shape.dims[a->axis] = (onnx_size)a->output;
  }
}

static void resize_task(void *user, size_t task) {
  const resize_job *job = (const resize_job *)user;
  size_t share = (job->planes + job->tasks - 1) / job->tasks;
  int doubles = job->mode == RESIZE_NEAREST && resize_doubles(job);
  for (size_t plane = task * share; plane < (task + 1) * share && plane < job->planes; plane++) {
    const char *from = job->x + plane * job->input_size * job->size;
    char *to = job->y + plane * job->output_size * job->size;
    if (doubles)
      resize_double(to, from, job->axes[0].input, job->axes[1].input);
    else if (job->mode == RESIZE_NEAREST)
      resize_copy(job, 0, to, from);
    else
      resize_interpolate(job, task, to, from);
  }
}

/* Overwrites the places that a crop takes from beyond the input. */
static void resize_extrapolate(onnx_call *call, const resize_job *job, int32_t type) {
  const onnx_array *y = onnx_out(call, 0);
  float given = onnx_get_float(NODE(call), "extrapolation_value", 0);
  uint64_t value = 0;
  onnx_convert(type, &value, ONNX_FLOAT, &given, 1);
  for (const resize_axis *a = job->axes; a < job->axes + job->count; a++) {
    size_t inner = onnxi_span(y, a->axis + 1, y->rank), runs = onnxi_span(y, 0, a->axis + 1);
    for (size_t run = 0; run < runs; run++)
      for (size_t i = 0; a->taps[run % a->output * a->width].outside && i < inner; i++)
        memcpy(job->y + (run * inner + i) * job->size, &value, job->size);
  }
}

static void resize_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  resize_target target;
  resize_job job;
  memset(&job, 0, sizeof job);
  resize_read_modes(call, &job);
  if (!HAS_OUT(call, 0) || !resize_read_target(call, &target) || onnx_array_count(y) <= 0) return;
  int rounds = job.mode != RESIZE_NEAREST && !onnxi_is_float(x->type);
  int is_real = x->type != ONNX_STRING && x->type != ONNX_COMPLEX64 && x->type != ONNX_COMPLEX128;
  if ((rounds && onnxi_element_size(call, x->type) > 4) ||
      (job.transform == RESIZE_CROP && !is_real))
    onnx_unsupported(call, "in this mode it does not take %s", onnx_data_type_name(x->type));
  job.is_double = rounds || x->type == ONNX_DOUBLE;
  int32_t type = job.is_double ? ONNX_DOUBLE : ONNX_FLOAT;
  if (job.mode == RESIZE_NEAREST) type = x->type;
  job.size = onnxi_element_size(call, type);
  job.x = (const char *)onnx_read_as(call, 0, type);
  job.y = (char *)onnx_write_as(call, 0, type);
  resize_list_axes(call, &job, &target);
  if (!job.count) {
    if (onnx_ready(call)) memcpy(job.y, job.x, onnxi_elements(y) * job.size);
    return;
  }
  job.planes = onnxi_span(x, 0, job.axes[0].axis);
  job.input_size = onnxi_span(x, job.axes[0].axis, x->rank);
  job.output_size = onnxi_span(y, job.axes[0].axis, y->rank);
  job.tasks = onnxi_elements(y) >> 16 && job.planes > 1 ? onnxi_threads(call) : 1;
  for (int32_t i = 0; i < job.count; i++) {
    job.axes[i].outer = i ? onnxi_span(x, job.axes[i - 1].axis + 1, job.axes[i].axis) : 1;
    job.axes[i].inner = onnxi_span(x, job.axes[i].axis + 1, x->rank);
  }
  if (job.mode != RESIZE_NEAREST) resize_order_turns(&job, x);
  job.between =
      (char *)onnx_workspace(call, job.largest, job.tasks * job.size * (job.count > 2 ? 2 : 1));
  if (!onnx_ready(call)) return;
  for (int32_t i = 0; i < job.count; i++) resize_fill_taps(&job, &job.axes[i]);
  onnxi_parallel(call, job.tasks, resize_task, &job);
  if (job.transform == RESIZE_CROP) resize_extrapolate(call, &job, type);
  if (rounds) resize_round((double *)(void *)job.y, onnxi_elements(y), x->type);
}

OPERATOR(Resize, resize_rule, resize_kernel, 1, 0, 0)
OPERATOR(Upsample, resize_rule, resize_kernel, 1, 0, 0)
