/* Resize, and Upsample, which came before it. This file finds the output's shape, and plans the
 * passes that the loops in resample.c make. */
#include "resize.h"

#include "../../tensor/copy.h"

#include <math.h>

enum { RESIZE_INPUT_X, RESIZE_INPUT_ROI, RESIZE_INPUT_SCALES, RESIZE_INPUT_SIZES };
enum { RESIZE_OLD_INPUT_SCALES = 1 };
enum { RESIZE_STRETCH, RESIZE_NOT_LARGER, RESIZE_NOT_SMALLER };

enum {
  RESIZE_SCALES_ATTRIBUTE_OPSET = 7, /* Before it, there are height_scale and width_scale. */
  RESIZE_SCALES_INPUT_OPSET = 9,     /* Before it, the scales are an attribute. */
  RESIZE_ROI_OPSET = 11              /* It adds roi, sizes, cubic and the choice of transforms. */
};

/* A size below this fits an onnx_size. */
#define RESIZE_MAX_SIZE 1e18

/* These are the largest whole factor and divisor of a size that are applied to it exactly. */
#define RESIZE_MAX_FACTOR 1e9
enum { RESIZE_MAX_DIVISOR = 1024 };

/* An output with fewer elements is not worth threads. */
#define RESIZE_PARALLEL_ELEMENTS ((size_t)1 << 16)

/* ---- The output's shape ---- */

typedef struct {
  onnx_size dims[ONNX_MAX_RANK];
  double scale[ONNX_MAX_RANK];
  int32_t axes[ONNX_MAX_RANK]; /* The axes that the lists scales, sizes and roi refer to. */
  int32_t axis_count;
  int is_by_scales;
} resize_target;

static int resize_aspect_policy(onnx_call *call) {
  return onnxi_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
}

static int resize_read_axes(onnx_call *call, resize_target *target, int32_t rank) {
  const onnx_ints *axes = onnx_get_ints(NODE(call), "axes");
  if (!axes || axes->count == 0) {
    target->axis_count = rank;
    for (int32_t i = 0; i < rank; i++) target->axes[i] = i;
    return 1;
  }
  if (axes->count > (uint32_t)rank) return onnx_refuse(call, "there are too many axes");
  target->axis_count = (int32_t)axes->count;
  int32_t seen = 0;
  for (int32_t i = 0; i < target->axis_count; i++) {
    int32_t axis = onnxi_axis(call, axes->data[i], rank);
    if (axis < 0 || onnxi_set_has_axis(seen, axis))
      return onnx_refuse(call, "axes must be valid and distinct");
    seen |= 1 << axis;
    target->axes[i] = axis;
  }
  return 1;
}

/* Returns floor(size * scale). A whole scale, or one over a power of two, is applied exactly and
 * keeps a symbol. Any other product is rounded to a float first, as in onnxruntime, but not in the
 * reference's inference. */
static onnx_size resize_scaled(onnx_call *call, onnx_size size, double scale) {
  if (scale >= 1 && scale < RESIZE_MAX_FACTOR && scale == floor(scale))
    return onnxi_size_mul(call, size, (int64_t)scale);
  for (int64_t divisor = 2; divisor <= RESIZE_MAX_DIVISOR; divisor *= 2)
    if (scale * (double)divisor == 1) return onnxi_size_div(call, size, divisor);
  if (size < 0) return ONNX_UNKNOWN;
  double product = (double)size * scale;
  if (product < RESIZE_MAX_SIZE)
    return onnxi_size_dispute(call, (onnx_size)(float)product, (onnx_size)product);
  onnx_refuse(call, "a size overflows");
  return ONNX_UNKNOWN;
}

/* If they are not known, `scales` is null, and `count` may be negative. */
static int resize_apply_scales(onnx_call *call, resize_target *target, const float *scales,
                               int64_t count) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  if (count >= 0 && count != target->axis_count)
    return onnx_refuse(call, "scales must have %d values", (int)target->axis_count);
  target->is_by_scales = 1;
  if (!scales) return 1;
  for (int32_t i = 0; i < count; i++) {
    int32_t axis = target->axes[i];
    double scale = (double)scales[i];
    if (isnan(scale) || scale <= 0) return onnx_refuse(call, "a scale must be positive");
    target->scale[axis] = scale;
    target->dims[axis] = resize_scaled(call, x->dims[axis], scale);
  }
  return 1;
}

static int resize_by_scales(onnx_call *call, resize_target *target, size_t scales_input) {
  if (OPSET(call) < RESIZE_SCALES_ATTRIBUTE_OPSET) {
    float values[4] = {1, 1, 0, 0};
    values[2] = onnx_get_float(NODE(call), "height_scale", 0);
    values[3] = onnx_get_float(NODE(call), "width_scale", 0);
    return resize_apply_scales(call, target, values, 4);
  }
  const onnx_attribute *list = onnx_find_attribute(NODE(call), "scales");
  if (OPSET(call) < RESIZE_SCALES_INPUT_OPSET && list && list->type == ONNX_ATTR_FLOATS)
    return resize_apply_scales(call, target, list->value.floats.data, list->value.floats.count);

  const onnx_array *scales = onnx_in(call, scales_input);
  int may_be_floats = !scales->type || scales->type == ONNX_FLOAT;
  if (HAS_IN(call, scales_input) && may_be_floats)
    return resize_apply_scales(call, target, (const float *)scales->data, onnx_array_count(scales));
  if (OPSET(call) < RESIZE_ROI_OPSET) return onnx_refuse(call, "it needs scales, as floats");
  return onnx_refuse(call, "it needs scales, as floats, or sizes");
}

/* Gives all listed axes one scale: the smallest or the largest of those that their sizes ask for.
 */
static int resize_keep_aspect_ratio(onnx_call *call, resize_target *target, int policy) {
  const onnx_size *input = onnx_in(call, RESIZE_INPUT_X)->dims;
  double common = -1;
  for (int32_t i = 0; i < target->axis_count; i++) {
    int32_t axis = target->axes[i];
    if (input[axis] == 0) continue;
    double scale = target->scale[axis];
    int is_stricter = policy == RESIZE_NOT_LARGER ? scale < common : scale > common;
    if (common < 0 || is_stricter) common = scale;
  }
  for (int32_t i = 0; i < target->axis_count; i++) {
    int32_t axis = target->axes[i];
    double size = common * (double)input[axis] + 0.5;
    if (size > RESIZE_MAX_SIZE) return onnx_refuse(call, "a size overflows");
    target->scale[axis] = common;
    /* onnxruntime computes in float, and the reference's inference in double. */
    float narrow_size = (float)common * (float)input[axis];
    target->dims[axis] =
        onnxi_size_dispute(call, (onnx_size)((double)narrow_size + 0.5), (onnx_size)size);
  }
  return 1;
}

static int resize_by_sizes(onnx_call *call, resize_target *target) {
  const onnx_size *input = onnx_in(call, RESIZE_INPUT_X)->dims;
  int policy = resize_aspect_policy(call);
  onnx_size sizes[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, RESIZE_INPUT_SIZES, NULL, sizes, ONNX_MAX_RANK);
  if (count < 0) return 1;
  if (count != target->axis_count)
    return onnx_refuse(call, "sizes must have %d values", (int)target->axis_count);
  for (int32_t i = 0; i < count; i++) {
    int32_t axis = target->axes[i];
    onnx_size size = sizes[i];
    int grows_from_nothing = size > 0 && input[axis] == 0;
    if (grows_from_nothing || (size < 0 && ONNXI_IS_NUMBER(size)))
      return onnx_refuse(call, "axis %d cannot get the size %lld", (int)axis, (long long)size);
    if (policy == RESIZE_STRETCH)
      target->dims[axis] = size;
    else if (size < 0 || input[axis] < 0)
      return 1; /* Without all the numbers, the common scale and the sizes stay unknown. */
    if (input[axis] > 0) target->scale[axis] = (double)size / (double)input[axis];
  }
  if (policy == RESIZE_STRETCH) return 1;
  return resize_keep_aspect_ratio(call, target, policy);
}

/* The length of an optional list, for which empty and left out are the same. */
static int64_t resize_list_length(onnx_call *call, size_t input) {
  if (!HAS_IN(call, input)) return 0;
  return onnx_array_count(onnx_in(call, input));
}

static int resize_read_target(onnx_call *call, resize_target *target) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  memset(target, 0, sizeof *target);
  for (int32_t i = 0; i < x->rank; i++) {
    target->dims[i] = x->dims[i];
    target->scale[i] = 1;
  }
  if (!resize_read_axes(call, target, x->rank)) return 0;
  for (int32_t i = 0; i < target->axis_count; i++) target->dims[target->axes[i]] = ONNX_UNKNOWN;
  if (OPSET(call) < RESIZE_ROI_OPSET)
    return resize_by_scales(call, target, RESIZE_OLD_INPUT_SCALES);

  int64_t scales = resize_list_length(call, RESIZE_INPUT_SCALES);
  int64_t sizes = resize_list_length(call, RESIZE_INPUT_SIZES);
  if (scales > 0 && sizes > 0) return onnx_refuse(call, "it takes scales or sizes, not both");
  if (scales > 0 || sizes == 0) return resize_by_scales(call, target, RESIZE_INPUT_SCALES);
  return resize_by_sizes(call, target);
}

/* Even if the input's rank is unknown, a list of sizes for all axes tells the output's. */
static void resize_shape_from_sizes(onnx_call *call, int32_t type) {
  if (onnx_get_ints(NODE(call), "axes")) return;
  onnx_size sizes[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, RESIZE_INPUT_SIZES, NULL, sizes, ONNX_MAX_RANK);
  const onnx_size *dims = resize_aspect_policy(call) == RESIZE_STRETCH ? sizes : NULL;
  if (rank > 0) onnx_shape_out(call, 0, type, dims, rank);
}

/* If no size changes, onnxruntime copies the input whatever the scales are. A run follows the
 * specification instead. */
static int resize_scales_within_shape(const resize_target *target, const onnx_array *x) {
  int is_scaled = 0;
  for (int32_t i = 0; i < x->rank; i++) {
    if (target->dims[i] != x->dims[i]) return 0;
    if (target->scale[i] != 1) is_scaled = 1;
  }
  return is_scaled;
}

static void resize_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  onnx_shape_out(call, 0, x->type, NULL, x->rank);
  if (x->rank < 0) {
    resize_shape_from_sizes(call, x->type);
    return;
  }
  if (!onnxi_has_rank(call, RESIZE_INPUT_X, 1, ONNX_MAX_RANK)) return;
  resize_target target;
  if (!resize_read_target(call, &target)) return;
  onnx_shape_out(call, 0, x->type, target.dims, x->rank);
  if (resize_scales_within_shape(&target, x)) onnxi_dispute_result(call);
}

/* ---- Planning the passes ---- */

typedef struct {
  onnxi_resample_params params;
  onnxi_resample_axis axes[ONNX_MAX_RANK];
  int32_t type; /* The type to compute in. */
  const char *x;
  char *y;
  char *workspace;
  size_t task_workspace; /* The bytes of it that each task has. */
  size_t planes;
  size_t tasks;
} resize_job;

static void resize_read_modes(onnx_call *call, onnxi_resample_params *params) {
  params->transform = ONNXI_RESIZE_ASYMMETRIC;
  params->rounding = ONNXI_RESIZE_BY_SCALE;
  if (OPSET(call) < RESIZE_SCALES_ATTRIBUTE_OPSET) {
    params->mode = onnxi_choice(call, "mode", "nearest bilinear");
  } else if (OPSET(call) < RESIZE_ROI_OPSET) {
    params->mode = onnxi_choice(call, "mode", "nearest linear");
  } else {
    params->mode = onnxi_choice(call, "mode", "nearest linear cubic");
    params->transform = onnxi_choice(call, "coordinate_transformation_mode",
                                     "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                     "align_corners asymmetric tf_half_pixel_for_nn "
                                     "tf_crop_and_resize");
    params->rounding =
        onnxi_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
  }
  params->antialias = onnx_get_int(NODE(call), "antialias", 0) != 0;
  params->excludes_outside = onnx_get_int(NODE(call), "exclude_outside", 0) != 0;
  params->cubic_coefficient = (double)onnx_get_float(NODE(call), "cubic_coeff_a", -0.75F);
}

/* Nearest copies the input's own type. Integers are interpolated as doubles, and then rounded. */
static int32_t resize_compute_type(onnx_call *call, const onnxi_resample_params *params) {
  int32_t type = onnx_in(call, RESIZE_INPUT_X)->type;
  int is_nearest = params->mode == ONNXI_RESIZE_NEAREST;
  int is_rounded = !is_nearest && !onnx_is_float(type);
  int is_too_wide = is_rounded && onnxi_element_size(call, type) > sizeof(int32_t);
  int lacks_extrapolation = params->transform == ONNXI_RESIZE_CROP && !onnxi_holds_reals(type);
  if (is_too_wide || lacks_extrapolation)
    onnx_unsupported(call, "in this mode it does not take %s", onnx_data_type_name(type));
  if (is_nearest) return type;
  if (is_rounded || type == ONNX_DOUBLE) return ONNX_DOUBLE;
  return ONNX_FLOAT;
}

/* The part of each axis that is resized, as fractions of it. */
typedef struct {
  double start[ONNX_MAX_RANK];
  double end[ONNX_MAX_RANK];
  int32_t cropped_axes; /* The set of the axes that are cropped, or may be in another run. */
} resize_crop;

static void resize_read_crop(onnx_call *call, resize_crop *crop, const resize_target *target,
                             int transform) {
  for (int32_t axis = 0; axis < ONNX_MAX_RANK; axis++) {
    crop->start[axis] = 0;
    crop->end[axis] = 1;
  }
  crop->cropped_axes = 0;
  const onnx_array *roi = onnx_in(call, RESIZE_INPUT_ROI);
  if (transform != ONNXI_RESIZE_CROP || onnxi_elements(roi) == 0) return;
  if (onnx_array_count(roi) != 2 * (int64_t)target->axis_count || !onnx_is_float(roi->type)) {
    onnx_refuse(call, "roi must have %d floats", 2 * (int)target->axis_count);
    return;
  }
  double values[2 * ONNX_MAX_RANK];
  if (roi->data) onnx_convert(ONNX_DOUBLE, values, roi->type, roi->data, onnxi_elements(roi));
  for (int32_t i = 0; i < target->axis_count; i++) {
    int32_t axis = target->axes[i];
    if (roi->data) {
      crop->start[axis] = values[i];
      crop->end[axis] = values[target->axis_count + i];
    }
    /* A static session must plan for a crop that it has not seen. */
    int is_whole = crop->start[axis] == 0 && crop->end[axis] == 1;
    if (!is_whole || !onnxi_in_is_constant(call, RESIZE_INPUT_ROI)) crop->cropped_axes |= 1 << axis;
  }
}

/* Lists the axes that change, from the outermost. */
static void resize_list_axes(onnx_call *call, resize_job *job, const resize_target *target) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  onnxi_resample_params *params = &job->params;
  resize_crop crop;
  resize_read_crop(call, &crop, target, params->transform);
  params->axes = job->axes;
  for (int32_t i = 0; i < x->rank; i++) {
    int is_scaled = target->scale[i] != 1 || target->dims[i] != x->dims[i];
    if (!is_scaled && !onnxi_set_has_axis(crop.cropped_axes, i)) continue;
    onnxi_resample_axis *axis = &job->axes[params->axis_count++];
    axis->axis = i;
    axis->input = (size_t)x->dims[i];
    axis->output = (size_t)target->dims[i];
    axis->scale = target->scale[i];
    axis->length = (double)axis->output;
    if (target->is_by_scales)
      axis->length = onnxi_resample_round_step(params, axis->scale * (double)axis->input);
    axis->crop_start = crop.start[i];
    axis->crop_end = crop.end[i];
    axis->width = onnxi_resample_width(params, axis->scale);
  }
}

/* Nearest handles all axes in one descent, so each counts only those since the one before it. */
static void resize_plan_copy(resize_job *job, const onnx_array *x) {
  for (int32_t i = 0; i < job->params.axis_count; i++) {
    onnxi_resample_axis *axis = &job->axes[i];
    axis->outer = 1;
    if (i > 0) axis->outer = onnxi_span(x, job->axes[i - 1].axis + 1, axis->axis);
    axis->inner = onnxi_step_of(x, axis->axis);
  }
}

/* Axes that shrink go first, so that nothing in between is larger than both the input and the
 * output. A pass along the last axis does not vectorize, so it comes when there is least to do:
 * after the others that shrink, and before the others that grow. */
static void resize_plan_passes(resize_job *job, const onnx_array *x) {
  int32_t count = job->params.axis_count;
  int32_t plane_axis = job->axes[0].axis;
  for (int32_t i = count - 1; i >= 0; i--) {
    onnxi_resample_axis moved = job->axes[i];
    if (moved.output < moved.input) continue;
    for (int32_t k = i; k + 1 < count; k++) job->axes[k] = job->axes[k + 1];
    job->axes[count - 1] = moved;
  }
  onnx_array shape = *x;
  for (int32_t pass = 0; pass < count; pass++) {
    onnxi_resample_axis *axis = &job->axes[pass];
    size_t plane = onnxi_span(&shape, plane_axis, shape.rank);
    if (pass > 0 && plane > job->params.intermediate_plane) job->params.intermediate_plane = plane;
    axis->outer = onnxi_span(&shape, plane_axis, axis->axis);
    axis->inner = onnxi_step_of(&shape, axis->axis);
    shape.dims[axis->axis] = (onnx_size)axis->output;
  }
}

/* Divides the work into planes and passes. */
static void resize_plan(onnx_call *call, resize_job *job) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  const onnx_array *y = onnx_out(call, 0);
  onnxi_resample_params *params = &job->params;
  int32_t plane_axis = job->axes[0].axis;
  job->planes = onnxi_span(x, 0, plane_axis);
  params->input_plane = onnxi_span(x, plane_axis, x->rank);
  params->output_plane = onnxi_span(y, plane_axis, y->rank);
  if (params->mode == ONNXI_RESIZE_NEAREST)
    resize_plan_copy(job, x);
  else
    resize_plan_passes(job, x);
}

int onnxi_plan_resize(onnx_call *call, onnxi_resample_params *params, onnxi_resample_axis *axes) {
  resize_job job;
  memset(&job, 0, sizeof job);
  resize_read_modes(call, &job.params);
  resize_target target;
  if (!resize_read_target(call, &target)) return 0;
  resize_list_axes(call, &job, &target);
  if (job.params.axis_count) resize_plan(call, &job);
  memcpy(axes, job.axes, sizeof job.axes);
  *params = job.params;
  params->axes = axes;
  return !onnx_failed(onnxi_call_context(call));
}

/* Shares the planes among tasks, and asks for the workspace of the taps and of the tasks. */
static void resize_plan_tasks(onnx_call *call, resize_job *job) {
  const onnx_array *y = onnx_out(call, 0);
  const onnxi_resample_params *params = &job->params;
  for (int32_t i = 0; i < params->axis_count; i++) {
    onnxi_resample_axis *axis = &job->axes[i];
    axis->taps =
        (onnxi_resample_tap *)onnx_workspace(call, axis->output, axis->width * sizeof *axis->taps);
  }
  job->tasks = 1;
  if (onnxi_elements(y) >= RESIZE_PARALLEL_ELEMENTS && job->planes > 1)
    job->tasks = onnxi_threads(call);
  size_t bytes_per_element = onnxi_resample_buffers(params) * params->size;
  job->task_workspace = params->intermediate_plane * bytes_per_element;
  job->workspace =
      (char *)onnx_workspace(call, params->intermediate_plane, job->tasks * bytes_per_element);
}

/* ---- The kernel ---- */

static void resize_task(void *user, size_t task) {
  const resize_job *job = (const resize_job *)user;
  size_t share = onnxi_ceil_divide(job->planes, job->tasks);
  size_t end = onnxi_min_size((task + 1) * share, job->planes);
  char *workspace = job->workspace;
  if (workspace) workspace += task * job->task_workspace;
  onnxi_resample(&job->params, job->x, job->y, workspace, task * share, end);
}

/* Overwrites the positions that a crop takes from beyond the input. */
static void resize_extrapolate(onnx_call *call, const resize_job *job) {
  const onnx_array *y = onnx_out(call, 0);
  float given = onnx_get_float(NODE(call), "extrapolation_value", 0);
  uint64_t value = 0; /* This has space for a real number of any type. */
  onnx_convert(job->type, &value, ONNX_FLOAT, &given, 1);
  size_t size = job->params.size;
  for (int32_t i = 0; i < job->params.axis_count; i++) {
    const onnxi_resample_axis *axis = &job->axes[i];
    size_t inner = onnxi_step_of(y, axis->axis);
    size_t runs = onnxi_span(y, 0, axis->axis + 1);
    for (size_t run = 0; run < runs; run++) {
      size_t position = run % axis->output;
      if (axis->taps[position * axis->width].is_outside)
        onnxi_fill(job->y + run * inner * size, &value, size, inner);
    }
  }
}

/* Rounds interpolated values to an integer type. A cubic's overshoot saturates. */
static void resize_round(double *values, size_t count, int32_t type) {
  double range = (double)((int64_t)1 << onnx_data_type_bits(type));
  double low = 0;
  if (onnx_data_type_class(type) == ONNX_CLASS_SIGNED) low = -range / 2;
  double high = low + range - 1;
  for (size_t i = 0; i < count; i++) {
    if (values[i] > high)
      values[i] = high;
    else if (values[i] > low)
      values[i] = nearbyint(values[i]);
    else
      values[i] = low;
  }
}

static void resize_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, RESIZE_INPUT_X);
  const onnx_array *y = onnx_out(call, 0);
  resize_job job;
  memset(&job, 0, sizeof job);
  onnxi_resample_params *params = &job.params;
  resize_read_modes(call, params);
  resize_target target;
  if (!HAS_OUT(call, 0) || !resize_read_target(call, &target)) return;
  if (onnx_array_count(y) <= 0) return;

  job.type = resize_compute_type(call, params);
  params->size = onnxi_element_size(call, job.type);
  job.x = (const char *)onnx_read_as(call, RESIZE_INPUT_X, job.type);
  job.y = (char *)onnx_write_as(call, 0, job.type);
  resize_list_axes(call, &job, &target);
  if (params->axis_count == 0) {
    if (onnx_ready(call)) memcpy(job.y, job.x, onnxi_elements(y) * params->size);
    return;
  }
  resize_plan(call, &job);
  resize_plan_tasks(call, &job);
  if (!onnx_ready(call)) return;

  for (int32_t i = 0; i < params->axis_count; i++) onnxi_resample_fill_taps(params, &job.axes[i]);
  onnxi_parallel(call, job.tasks, resize_task, &job);
  if (params->transform == ONNXI_RESIZE_CROP) resize_extrapolate(call, &job);
  if (params->mode != ONNXI_RESIZE_NEAREST && !onnx_is_float(x->type))
    resize_round((double *)(void *)job.y, onnxi_elements(y), x->type);
}

OPERATOR(Resize, resize_rule, resize_kernel, 1, 0, 0)
OPERATOR(Upsample, resize_rule, resize_kernel, 1, 0, 0)
