/* Reading images between their pixels: at a grid's points, in regions, and under a kernel that is
 * bent. A point becomes a list of weighted pixels once, and that serves all of its channels. */
#include "../runtime/family.h"

#include <math.h>

enum { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC };
enum { SAMPLE_ZEROS, SAMPLE_BORDER, SAMPLE_REFLECTION };
enum { SAMPLE_MAX_TAPS = 64 };

typedef struct {
  int mode, padding, corners;
  int32_t rank;
  const onnx_size *dims; /* of the spatial axes */
  size_t count, places[SAMPLE_MAX_TAPS];
  double weights[SAMPLE_MAX_TAPS];
} sample_point;

/* ---- Tensors as floats or doubles ---- */

typedef struct {
  const void *data;
  int is_float;
} sample_input;

typedef struct {
  void *data;
  int is_float;
} sample_output;

static int sample_as_float(int32_t type) { return onnxi_is_float(type) && type != ONNX_DOUBLE; }

static sample_input sample_read(onnx_call *call, size_t index) {
  sample_input input = {NULL, sample_as_float(onnx_in(call, index)->type)};
  input.data = onnx_read_as(call, index, input.is_float ? ONNX_FLOAT : ONNX_DOUBLE);
  return input;
}

static sample_output sample_write(onnx_call *call) {
  sample_output output = {NULL, sample_as_float(onnx_out(call, 0)->type)};
  output.data = onnx_write_as(call, 0, output.is_float ? ONNX_FLOAT : ONNX_DOUBLE);
  return output;
}

static double sample_get(sample_input input, size_t at) {
  return input.is_float ? (double)((const float *)input.data)[at]
                        : ((const double *)input.data)[at];
}

static void sample_put(sample_output output, size_t at, double value) {
  if (output.is_float)
    ((float *)output.data)[at] = (float)value;
  else
    ((double *)output.data)[at] = value;
}

/* ---- Points ---- */

/* Returns whether there is any output to compute. */
static int sample_start(onnx_call *call, sample_point *point, int mode, int padding) {
  const onnx_array *x = onnx_in(call, 0);
  point->mode = mode;
  point->padding = padding;
  point->corners = onnx_get_int(NODE(call), "align_corners", 0) != 0;
  point->rank = x->rank - 2;
  point->dims = x->dims + 2;
  int32_t most = mode == SAMPLE_CUBIC ? 3 : mode == SAMPLE_LINEAR ? 6 : ONNXI_MAX_SPATIAL;
  if (point->rank > most)
    return onnx_unsupported(call, "it interpolates in at most %d dimensions", (int)most);
  return HAS_OUT(call, 0) && onnxi_elements(onnx_out(call, 0));
}

/* The pixel that stands for `at` on an axis, or -1 for a zero. */
static int64_t sample_pixel(const sample_point *point, int64_t at, int64_t size) {
  if (at >= 0 && at < size) return at;
  if (point->padding == SAMPLE_ZEROS || !size) return -1;
  if (point->padding == SAMPLE_BORDER || size == 1) return at < 0 ? 0 : size - 1;
  int64_t period = 2 * (size - point->corners), phase = (at % period + period) % period;
  return phase < size ? phase : period - phase - !point->corners;
}

/* Keys's cubic with a = -0.75, or a triangle. */
static double sample_weight(int mode, double d) {
  if (mode != SAMPLE_CUBIC) return mode == SAMPLE_LINEAR ? 1 - d : 1;
  return d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * -0.75;
}

/* Lists the pixels around `coordinates`. What is not a number is far outside. */
static void sample_locate(sample_point *point, const double *coordinates) {
  int64_t width = point->mode == SAMPLE_CUBIC ? 4 : point->mode == SAMPLE_LINEAR ? 2 : 1;
  point->count = 1;
  point->places[0] = 0;
  point->weights[0] = 1;
  for (int32_t axis = 0; axis < point->rank && axis < ONNXI_MAX_SPATIAL; axis++) {
    double at = coordinates[axis] > 1e15    ? 1e15
                : coordinates[axis] > -1e15 ? coordinates[axis]
                                            : -1e15;
    int64_t first = width == 1 ? (int64_t)nearbyint(at) : (int64_t)floor(at) + 1 - width / 2;
    size_t pixels[4], found = 0;
    double weights[4];
    for (int64_t tap = first; tap < first + width; tap++) {
      int64_t pixel = sample_pixel(point, tap, point->dims[axis]);
      if (pixel < 0) continue;
      pixels[found] = (size_t)pixel;
      weights[found++] = sample_weight(point->mode, fabs((double)tap - at));
    }
    for (size_t i = point->count; i--;)
      for (size_t k = found; k--;) {
        point->places[i * found + k] = point->places[i] * (size_t)point->dims[axis] + pixels[k];
        point->weights[i * found + k] = point->weights[i] * weights[k];
      }
    point->count *= found;
  }
}

static double sample_value(const sample_point *point, sample_input x, size_t plane) {
  double sum = 0;
  for (size_t i = 0; i < point->count; i++)
    sum += point->weights[i] * sample_get(x, plane + point->places[i]);
  return sum;
}

/* ---- GridSample and AffineGrid ---- */

static void grid_sample_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *grid = onnx_in(call, 1);
  int32_t rank = x->rank >= 0 ? x->rank : grid->rank >= 0 || OPSET(call) >= 20 ? grid->rank : 4;
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, rank);
  if (rank >= 0 && rank < 3) onnx_refuse(call, "the inputs must have rank 3 or more");
  if (rank < 3) return;
  if (x->rank >= 0) memcpy(y->dims, x->dims, 2 * sizeof *x->dims);
  if (!onnxi_has_rank(call, 1, rank, rank)) return;
  y->dims[0] = onnxi_size_match(call, y->dims[0], grid->dims[0], "the batch sizes");
  for (int32_t i = 2; i < rank; i++) y->dims[i] = grid->dims[i - 1];
  onnxi_size_match(call, grid->dims[rank - 1], rank - 2,
                   "the grid's last size and the spatial rank");
}

/* From -1..1 to pixels. A float is rounded at each step, since ties decide what is nearest. */
static double grid_to_pixels(const sample_point *point, sample_input grid, size_t at,
                             int64_t size) {
  if (grid.is_float && point->mode == SAMPLE_NEAREST) {
    float scaled = (((const float *)grid.data)[at] + 1) * (float)(size - point->corners);
    return (double)(scaled - (float)!point->corners) / 2;
  }
  return ((sample_get(grid, at) + 1) * (double)(size - point->corners) - !point->corners) / 2;
}

static void grid_sample_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  int mode = onnxi_choice(call, "mode", "linear nearest cubic bilinear bicubic");
  sample_point point;
  if (input->type == ONNX_INT64 || input->type == ONNX_UINT64)
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(input->type));
  if (!sample_start(call, &point, mode > SAMPLE_CUBIC ? (mode - 3) * SAMPLE_CUBIC : mode,
                    onnxi_choice(call, "padding_mode", "zeros border reflection")))
    return;
  sample_input x = sample_read(call, 0), grid = sample_read(call, 1);
  sample_output y = sample_write(call);
  if (!onnx_ready(call)) return;
  size_t area = onnxi_span(input, 2, input->rank), points = onnxi_span(output, 2, output->rank);
  size_t channels = (size_t)input->dims[1], next = 0;
  for (size_t image = 0; image < (size_t)input->dims[0]; image++)
    for (size_t i = 0; i < points; i++) {
      double at[ONNXI_MAX_SPATIAL] = {0};
      for (int32_t axis = point.rank; axis--;)
        at[axis] = grid_to_pixels(&point, grid, next++, point.dims[axis]);
      sample_locate(&point, at);
      for (size_t plane = image * channels; plane < (image + 1) * channels; plane++)
        sample_put(y, plane * points + i, sample_value(&point, x, plane * area));
    }
}

static void affine_grid_rule(onnx_call *call) {
  const onnx_array *theta = onnx_in(call, 0);
  onnx_size size[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(call, 1, NULL, size, ONNX_MAX_RANK), rank = count;
  int has_theta = onnxi_has_rank(call, 0, 3, 3);
  if (rank < 0 && has_theta && (theta->dims[1] == 2 || theta->dims[1] == 3))
    rank = theta->dims[1] + 2;
  onnx_array *y = onnx_shape_out(call, 0, theta->type, NULL, rank);
  if (rank >= 0 && rank != 4 && rank != 5) onnx_refuse(call, "size must have 4 or 5 values");
  if (rank != 4 && rank != 5) return;
  for (int64_t i = 0; i < count; i++)
    if (i != 1) y->dims[i ? i - 1 : 0] = size[i];
  y->dims[rank - 1] = rank - 2;
  if (!has_theta) return;
  y->dims[0] = onnxi_size_match(call, y->dims[0], theta->dims[0], "the batch sizes");
  onnxi_size_match(call, theta->dims[1], rank - 2, "theta's rows and the spatial rank");
  onnxi_size_match(call, theta->dims[2], rank - 1, "theta's columns and the spatial rank plus 1");
}

static void affine_grid_kernel(onnx_call *call) {
  const onnx_array *grid = onnx_out(call, 0);
  int corners = onnx_get_int(NODE(call), "align_corners", 0) != 0;
  sample_input theta = sample_read(call, 0);
  sample_output y = sample_write(call);
  if (!onnx_ready(call) || !y.data) return;
  size_t rank = grid->rank == 4 ? 2 : 3;
  for (size_t i = 0, count = onnxi_elements(grid) / rank; i < count; i++) {
    double at[3];
    size_t rest = i;
    for (size_t k = 0; k < rank; k++) {
      size_t size = (size_t)grid->dims[rank - k], place = rest % size;
      double span = (double)size - corners;
      at[k] = span > 0 ? (2 * (double)place + !corners) / span - 1 : -1;
      rest /= size;
    }
    for (size_t row = 0; row < rank; row++) {
      size_t first = (rest * rank + row) * (rank + 1);
      double sum = sample_get(theta, first + rank);
      for (size_t k = 0; k < rank; k++) sum += sample_get(theta, first + k) * at[k];
      sample_put(y, i * rank + row, sum);
    }
  }
}

/* ---- RoiAlign ---- */

static void roi_align_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *rois = onnx_in(call, 1);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, 4);
  int64_t height = onnx_get_int(NODE(call), "output_height", 1);
  int64_t width = onnx_get_int(NODE(call), "output_width", 1);
  if (height < 1 || width < 1) {
    onnx_refuse(call, "output_height and output_width must be positive");
    return;
  }
  y->dims[2] = height;
  y->dims[3] = width;
  if (onnxi_has_rank(call, 0, 4, 4)) y->dims[1] = x->dims[1];
  if (onnxi_has_rank(call, 1, 2, 2)) {
    y->dims[0] = rois->dims[0];
    onnxi_size_match(call, rois->dims[1], 4, "a region's length and 4");
  }
  if (onnxi_has_rank(call, 2, 1, 1))
    y->dims[0] = onnxi_size_match(call, y->dims[0], onnx_in(call, 2)->dims[0],
                                  "the numbers of regions and of batch indices");
}

typedef struct {
  double start[2], bin[2]; /* down, and across */
  size_t samples[2];       /* in a bin */
} roi_grid;

static int roi_align_grid(onnx_call *call, roi_grid *grid, sample_input rois, size_t region) {
  int shifts = OPSET(call) >= 16 && !onnxi_choice(call, "coordinate_transformation_mode",
                                                  "half_pixel output_half_pixel");
  double scale = (double)onnx_get_float(NODE(call), "spatial_scale", 1);
  int64_t ratio = onnx_get_int(NODE(call), "sampling_ratio", 0);
  for (size_t i = 0; i < 2; i++) {
    double start = sample_get(rois, region * 4 + 1 - i) * scale;
    double length = sample_get(rois, region * 4 + 3 - i) * scale - start;
    grid->start[i] = start - (shifts ? 0.5 : 0);
    grid->bin[i] = (!shifts && length < 1 ? 1 : length) / (double)onnx_out(call, 0)->dims[i + 2];
    double samples = ratio > 0 ? (double)ratio : (double)ceilf((float)grid->bin[i]);
    if (!(samples <= 4 * (double)onnx_in(call, 0)->dims[i + 2] + 256))
      return onnx_unsupported(call, "region %zu needs far more samples than there are pixels",
                              region);
    grid->samples[i] = samples > 0 ? (size_t)samples : 0;
  }
  return !onnx_failed(onnxi_call_context(call));
}

/* Up to a pixel beyond the image a sample is the border's, and then it is zero. */
static void roi_align_locate(sample_point *point, const roi_grid *grid, const size_t *bin,
                             size_t sample) {
  size_t steps[2] = {sample / grid->samples[1], sample % grid->samples[1]};
  double at[ONNXI_MAX_SPATIAL] = {0};
  point->count = 0;
  for (size_t i = 0; i < 2; i++) {
    double last = (double)point->dims[i] - 1;
    at[i] = grid->start[i] +
            ((double)bin[i] + ((double)steps[i] + 0.5) / (double)grid->samples[i]) * grid->bin[i];
    if (at[i] < -1 || at[i] > last + 1) return;
    at[i] = at[i] < 0 ? 0 : at[i] > last ? last : at[i];
  }
  sample_locate(point, at);
}

/* Mode max takes the greatest of a sample's weighted pixels, not of their sums. */
static double roi_align_greatest(const sample_point *point, sample_input x, size_t plane) {
  double most = point->count ? -HUGE_VAL : 0;
  for (size_t i = 0; i < point->count; i++) {
    double value = point->weights[i] * sample_get(x, plane + point->places[i]);
    if (value > most) most = value;
  }
  return most;
}

static void roi_align_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  int is_max = onnxi_choice(call, "mode", "avg max");
  sample_point point;
  roi_grid grid = {{0, 0}, {0, 0}, {0, 0}};
  if (!sample_start(call, &point, SAMPLE_LINEAR, SAMPLE_BORDER)) return;
  size_t channels = (size_t)input->dims[1], area = onnxi_span(input, 2, 4);
  size_t bins = onnxi_span(output, 2, 4), columns = (size_t)output->dims[3];
  sample_input x = sample_read(call, 0), rois = sample_read(call, 1);
  const int64_t *images = (const int64_t *)onnx_read_as(call, 2, ONNX_INT64);
  sample_output y = sample_write(call);
  double *results = (double *)onnx_workspace(call, channels, sizeof *results);
  for (size_t region = 0; onnx_ready(call) && region < (size_t)output->dims[0]; region++) {
    if (images[region] < 0 || images[region] >= input->dims[0])
      onnx_refuse(call, "batch index %lld is out of range", (long long)images[region]);
    if (!roi_align_grid(call, &grid, rois, region)) return;
    size_t samples = grid.samples[0] * grid.samples[1], first = (size_t)images[region] * channels;
    for (size_t i = 0; i < bins; i++) {
      size_t bin[2] = {i / columns, i % columns};
      for (size_t c = 0; c < channels; c++) results[c] = is_max && samples ? -HUGE_VAL : 0;
      for (size_t sample = 0; sample < samples; sample++) {
        roi_align_locate(&point, &grid, bin, sample);
        for (size_t c = 0; c < channels; c++)
          results[c] = is_max ? fmax(results[c], roi_align_greatest(&point, x, (first + c) * area))
                              : results[c] + sample_value(&point, x, (first + c) * area);
      }
      for (size_t c = 0; c < channels; c++)
        sample_put(y, (region * channels + c) * bins + i,
                   is_max || !samples ? results[c] : results[c] / (double)samples);
    }
  }
}

/* ---- DeformConv ---- */

static int deform_window(onnx_call *call, onnxi_window *window) {
  const onnx_array *x = onnx_in(call, 0), *weight = onnx_in(call, 1);
  onnx_size kernel[ONNXI_MAX_SPATIAL];
  int is_known = onnxi_has_rank(call, 1, x->rank, x->rank);
  for (int32_t i = 2; i < x->rank; i++) kernel[i - 2] = is_known ? weight->dims[i] : ONNX_UNKNOWN;
  return onnxi_read_window(call, window, x, kernel) && onnxi_slide_window(call, window);
}

/* The offsets and the mask have the output's shape, but for their channels. */
static void deform_match(onnx_call *call, size_t index, onnx_size channels, const char *what) {
  onnx_array *y = onnx_out(call, 0);
  if (!onnxi_has_rank(call, index, y->rank, y->rank)) return;
  for (int32_t i = 0; i < y->rank; i++) {
    onnx_size size =
        onnxi_size_match(call, i == 1 ? channels : y->dims[i], onnx_in(call, index)->dims[i], what);
    if (i != 1) y->dims[i] = size;
  }
}

static void deform_conv_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *weight = onnx_in(call, 1);
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, 5), NULL,
                                 x->rank < 0 ? weight->rank : x->rank);
  int64_t groups = onnx_get_int(NODE(call), "group", 1);
  int64_t offset_groups = onnx_get_int(NODE(call), "offset_group", 1);
  onnxi_window w;
  if (groups < 1 || offset_groups < 1) {
    onnx_refuse(call, "group and offset_group must be positive");
    return;
  }
  if (x->rank < 0 || !deform_window(call, &w)) return;
  y->dims[0] = x->dims[0];
  memcpy(y->dims + 2, w.output, (size_t)w.rank * sizeof *w.output);
  onnx_size taps = onnxi_size_product(call, w.kernel, w.rank), depth = ONNX_UNKNOWN;
  if (weight->rank == x->rank) {
    y->dims[1] = weight->dims[0];
    depth = weight->dims[1];
  }
  onnxi_size_match(call, x->dims[1], onnxi_size_mul(call, depth, groups),
                   "the input's channels and the weight's times group");
  if ((y->dims[1] > 0 && y->dims[1] % groups) || (x->dims[1] > 0 && x->dims[1] % offset_groups))
    onnx_refuse(call, "group must divide the output's channels, and offset_group the input's");
  if (onnxi_has_rank(call, 3, 1, 1))
    onnxi_size_match(call, y->dims[1], onnx_in(call, 3)->dims[0],
                     "the numbers of filters and biases");
  onnx_size points = onnxi_size_mul(call, taps, offset_groups);
  deform_match(call, 2, onnxi_size_mul(call, points, w.rank), "the needed and the offset's sizes");
  deform_match(call, 4, points, "the needed and the mask's sizes");
  if (onnxi_is_inferring(call))
    onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, y->dims, y->rank),
                                        onnxi_size_mul(call, depth, taps)));
}

typedef struct {
  onnxi_window window;
  sample_point point;
  sample_input x, offsets, mask;
  size_t channels, area, taps, positions, offset_groups;
} deform_job;

/* Writes what the kernel sees at one position of one image, in the order of a filter's weights. */
static void deform_gather(deform_job *job, size_t image, size_t position, sample_output to,
                          size_t first) {
  const onnxi_window *w = &job->window;
  size_t share = job->channels / job->offset_groups;
  for (size_t k = 0; share && k < job->offset_groups * job->taps; k++) {
    size_t row = image * job->offset_groups * job->taps + k, tap = k % job->taps;
    int64_t place = (int64_t)position, rest = (int64_t)tap;
    double at[ONNXI_MAX_SPATIAL] = {0};
    for (int32_t i = w->rank; i--; place /= w->output[i], rest /= w->kernel[i])
      at[i] =
          (double)(place % w->output[i] * w->stride[i] + rest % w->kernel[i] * w->dilation[i] -
                   w->begin[i]) +
          sample_get(job->offsets, (row * (size_t)w->rank + (size_t)i) * job->positions + position);
    sample_locate(&job->point, at);
    double factor = job->mask.data ? sample_get(job->mask, row * job->positions + position) : 1;
    for (size_t c = k / job->taps * share, end = c + share; c < end; c++)
      sample_put(to, first + c * job->taps + tap,
                 factor *
                     sample_value(&job->point, job->x, (image * job->channels + c) * job->area));
  }
}

static void deform_conv_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  deform_job job;
  if (!sample_start(call, &job.point, SAMPLE_LINEAR, SAMPLE_ZEROS) ||
      !deform_window(call, &job.window))
    return;
  job.x = sample_read(call, 0);
  job.offsets = sample_read(call, 2);
  job.mask = sample_read(call, 4);
  job.channels = (size_t)input->dims[1];
  job.area = onnxi_span(input, 2, input->rank);
  job.taps = onnxi_span(onnx_in(call, 1), 2, input->rank);
  job.positions = onnxi_span(output, 2, output->rank);
  job.offset_groups = (size_t)onnx_get_int(NODE(call), "offset_group", 1);
  size_t groups = (size_t)onnx_get_int(NODE(call), "group", 1), filters = (size_t)output->dims[1];
  size_t length = job.channels * job.taps, depth = length / groups, share = filters / groups;
  size_t tile = onnxi_is_tuned(call) ? 192 : 1;
  sample_input weight = sample_read(call, 1), bias = sample_read(call, 3);
  sample_output y = sample_write(call), seen = y;
  seen.data = onnx_workspace(call, length, tile * (y.is_float ? sizeof(float) : sizeof(double)));
  if (!onnx_ready(call)) return;
  for (size_t plane = 0; plane < onnxi_span(output, 0, 2); plane++)
    for (size_t i = 0; i < job.positions; i++)
      sample_put(y, plane * job.positions + i, bias.data ? sample_get(bias, plane % filters) : 0);
  for (size_t image = 0; depth && image < (size_t)output->dims[0]; image++)
    for (size_t start = 0; start < job.positions; start += tile) {
      size_t count = job.positions - start < tile ? job.positions - start : tile;
      size_t first = image * filters * job.positions + start;
      for (size_t i = 0; i < count; i++) deform_gather(&job, image, start + i, seen, i * length);
      for (size_t g = 0; y.is_float && g < groups; g++) {
        onnxi_matrix a = {(const float *)weight.data + g * share * depth, (ptrdiff_t)depth, 1};
        onnxi_matrix b = {(const float *)seen.data + g * depth, 1, (ptrdiff_t)length};
        onnxi_multiply(call, share, count, depth, 1, a, b, 1,
                       (float *)y.data + first + g * share * job.positions, job.positions);
      }
      for (size_t f = 0; !y.is_float && f < filters; f++)
        for (size_t i = 0; i < count; i++)
          for (size_t k = 0; k < depth; k++)
            ((double *)y.data)[first + f * job.positions + i] +=
                sample_get(weight, f * depth + k) *
                ((const double *)seen.data)[i * length + f / share * depth + k];
    }
}

/* ---- ImageDecoder, which has no kernel ---- */

static void image_decoder_rule(onnx_call *call) {
  int is_gray = onnxi_choice(call, "pixel_format", "RGB BGR Grayscale") == 2;
  onnx_shape_out(call, 0, ONNX_UINT8, NULL, 3)->dims[2] = is_gray ? 1 : 3;
  onnxi_has_rank(call, 0, 1, 1);
}

OPERATOR(AffineGrid, affine_grid_rule, affine_grid_kernel, 2, 0, 0)
OPERATOR(DeformConv, deform_conv_rule, deform_conv_kernel, 3, 0, 0)
OPERATOR(GridSample, grid_sample_rule, grid_sample_kernel, 2, 0, 0)
OPERATOR(ImageDecoder, image_decoder_rule, NULL, 1, 0, 0)
OPERATOR(RoiAlign, roi_align_rule, roi_align_kernel, 3, 0, 0)
