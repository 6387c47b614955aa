/* DeformConv, a convolution whose taps are moved by offsets that vary with the position. For a tile
 * of positions it samples the patches that the filters see, and multiplies them by the weights. */
#include "sample.h"

enum { DEFORM_X, DEFORM_WEIGHT, DEFORM_OFFSET, DEFORM_BIAS, DEFORM_MASK, DEFORM_INPUTS };

/* The positions in a tile, where a large workspace is welcome. Elsewhere a tile has one. */
enum { DEFORM_TUNED_TILE = 192 };

/* ---- The rule ---- */

static int deform_window(onnx_call *call, onnxi_window *window) {
  const onnx_array *x = onnx_in(call, DEFORM_X);
  const onnx_array *weight = onnx_in(call, DEFORM_WEIGHT);
  int is_known = onnxi_has_rank(call, DEFORM_WEIGHT, x->rank, x->rank);
  onnx_size kernel[ONNXI_MAX_SPATIAL];
  for (int32_t i = 2; i < x->rank; i++) kernel[i - 2] = is_known ? weight->dims[i] : ONNX_UNKNOWN;
  if (!onnxi_read_window(call, window, x, kernel)) return 0;
  return onnxi_slide_window(call, window);
}

/* The offsets and the mask have the output's shape, except for their channels. */
static void deform_match(onnx_call *call, size_t index, onnx_size channels, const char *what) {
  const onnx_array *input = onnx_in(call, index);
  onnx_array *y = onnx_out(call, 0);
  if (!onnxi_has_rank(call, index, y->rank, y->rank)) return;
  for (int32_t i = 0; i < y->rank; i++) {
    if (i == 1)
      onnxi_size_match(call, channels, input->dims[i], what);
    else
      y->dims[i] = onnxi_size_match(call, y->dims[i], input->dims[i], what);
  }
}

static int deform_may_divide(onnx_size channels, int64_t groups) {
  return channels < 0 || channels % groups == 0;
}

static void deform_conv_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, DEFORM_X);
  const onnx_array *weight = onnx_in(call, DEFORM_WEIGHT);
  int32_t rank = x->rank < 0 ? weight->rank : x->rank;
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, DEFORM_INPUTS), NULL, rank);
  int64_t groups = onnx_get_int(NODE(call), "group", 1);
  int64_t offset_groups = onnx_get_int(NODE(call), "offset_group", 1);
  if (groups < 1 || offset_groups < 1) {
    onnx_refuse(call, "group and offset_group must be positive");
    return;
  }
  onnxi_window window;
  if (x->rank < 0 || !deform_window(call, &window)) return;
  y->dims[0] = x->dims[0];
  memcpy(y->dims + 2, window.output, (size_t)window.rank * sizeof *window.output);
  onnx_size taps = onnxi_size_product(call, window.kernel, window.rank);

  onnx_size group_channels = ONNX_UNKNOWN;
  if (weight->rank == x->rank) {
    y->dims[1] = weight->dims[0];
    group_channels = weight->dims[1];
  }
  onnxi_size_match(call, x->dims[1], onnxi_size_mul(call, group_channels, groups),
                   "the input's channels and the weight's times group");
  if (!deform_may_divide(y->dims[1], groups) || !deform_may_divide(x->dims[1], offset_groups))
    onnx_refuse(call, "group must divide the output's channels, and offset_group the input's");
  if (onnxi_has_rank(call, DEFORM_BIAS, 1, 1))
    onnxi_size_match(call, y->dims[1], onnx_in(call, DEFORM_BIAS)->dims[0],
                     "the numbers of filters and biases");

  onnx_size points = onnxi_size_mul(call, taps, offset_groups);
  onnx_size coordinates = onnxi_size_mul(call, points, window.rank);
  deform_match(call, DEFORM_OFFSET, coordinates, "the needed and the offset's sizes");
  deform_match(call, DEFORM_MASK, points, "the needed and the mask's sizes");
  if (!onnxi_is_inferring(call)) return;
  onnx_size filter_size = onnxi_size_mul(call, group_channels, taps);
  onnx_size results = onnxi_size_product(call, y->dims, y->rank);
  onnxi_set_work(call, onnxi_size_mul(call, results, filter_size));
}

/* ---- The kernel ---- */

typedef struct {
  onnxi_window window;
  onnxi_sampler sampler;
  onnxi_sample_input x, offsets, mask, weight, bias;
  onnxi_sample_output y;
  onnxi_sample_output patches; /* For each position of a tile, each channel's value at each tap. */
  size_t channels, filters, groups, offset_groups;
  size_t area;      /* The pixels in a channel of the input. */
  size_t positions; /* The pixels in a channel of the output. */
  size_t taps;
  size_t patch_size;  /* The channels times the taps. */
  size_t filter_size; /* The part of a patch that belongs to one group. */
} deform_job;

/* Locates a tap at a position of the output. `point` counts the taps of all images and groups. */
static void deform_locate(deform_job *job, size_t point, size_t position) {
  const onnxi_window *window = &job->window;
  int64_t position_rest = (int64_t)position;
  int64_t tap_rest = (int64_t)(point % job->taps);
  double coordinates[ONNXI_MAX_SPATIAL];
  for (int32_t i = window->rank - 1; i >= 0; i--) {
    int64_t window_start = position_rest % window->output[i] * window->stride[i] - window->begin[i];
    int64_t within_window = tap_rest % window->kernel[i] * window->dilation[i];
    size_t offset_channel = point * (size_t)window->rank + (size_t)i;
    double offset = onnxi_sample_get(job->offsets, offset_channel * job->positions + position);
    coordinates[i] = (double)(window_start + within_window) + offset;
    position_rest /= window->output[i];
    tap_rest /= window->kernel[i];
  }
  onnxi_sampler_locate(&job->sampler, coordinates);
}

/* Fills one patch of the tile, in the order of a filter's weights. */
static void deform_sample_patch(deform_job *job, size_t image, size_t position, size_t patch) {
  size_t group_channels = job->channels / job->offset_groups;
  for (size_t group = 0; group < job->offset_groups; group++) {
    for (size_t tap = 0; tap < job->taps; tap++) {
      size_t point = (image * job->offset_groups + group) * job->taps + tap;
      deform_locate(job, point, position);
      double factor = 1;
      if (job->mask.data) factor = onnxi_sample_get(job->mask, point * job->positions + position);
      for (size_t c = group * group_channels; c < (group + 1) * group_channels; c++) {
        size_t channel = (image * job->channels + c) * job->area;
        double value = onnxi_sampler_value(&job->sampler, job->x, channel);
        onnxi_sample_put(job->patches, patch * job->patch_size + c * job->taps + tap,
                         factor * value);
      }
    }
  }
}

/* Adds the products of the weights and `count` patches to y, the first filter's first result. */
static void deform_multiply_floats(onnx_call *call, const deform_job *job, float *y, size_t count) {
  size_t rows = job->filters / job->groups;
  size_t depth = job->filter_size;
  for (size_t group = 0; group < job->groups; group++) {
    const float *weights = (const float *)job->weight.data + group * rows * depth;
    const float *patches = (const float *)job->patches.data + group * depth;
    onnxi_matrix a = {weights, (ptrdiff_t)depth, 1};
    onnxi_matrix b = {patches, 1, (ptrdiff_t)job->patch_size};
    onnxi_multiply(call, rows, count, depth, 1, a, b, 1, y + group * rows * job->positions,
                   job->positions);
  }
}

static void deform_multiply_doubles(const deform_job *job, double *y, size_t count) {
  size_t depth = job->filter_size;
  for (size_t filter = 0; filter < job->filters; filter++) {
    size_t group = filter / (job->filters / job->groups);
    for (size_t i = 0; i < count; i++) {
      const double *patch = (const double *)job->patches.data + i * job->patch_size + group * depth;
      double *sum = &y[filter * job->positions + i];
      for (size_t k = 0; k < depth; k++)
        *sum += onnxi_sample_get(job->weight, filter * depth + k) * patch[k];
    }
  }
}

static void deform_image(onnx_call *call, deform_job *job, size_t image, size_t tile) {
  size_t image_start = image * job->filters * job->positions;
  for (size_t filter = 0; filter < job->filters; filter++) {
    double bias = 0;
    if (job->bias.data) bias = onnxi_sample_get(job->bias, filter);
    for (size_t i = 0; i < job->positions; i++)
      onnxi_sample_put(job->y, image_start + filter * job->positions + i, bias);
  }
  if (job->filter_size == 0) return;
  for (size_t start = 0; start < job->positions; start += tile) {
    size_t count = onnxi_min_size(job->positions - start, tile);
    for (size_t i = 0; i < count; i++) deform_sample_patch(job, image, start + i, i);
    if (job->y.type == ONNX_FLOAT)
      deform_multiply_floats(call, job, (float *)job->y.data + image_start + start, count);
    else
      deform_multiply_doubles(job, (double *)job->y.data + image_start + start, count);
  }
}

static void deform_conv_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, DEFORM_X);
  const onnx_array *output = onnx_out(call, 0);
  deform_job job;
  if (!onnxi_sampler_start(call, &job.sampler, ONNXI_SAMPLE_LINEAR, ONNXI_SAMPLE_ZEROS)) return;
  if (!deform_window(call, &job.window)) return;
  job.channels = (size_t)input->dims[1];
  job.filters = (size_t)output->dims[1];
  job.groups = (size_t)onnx_get_int(NODE(call), "group", 1);
  job.offset_groups = (size_t)onnx_get_int(NODE(call), "offset_group", 1);
  job.area = onnxi_span(input, 2, input->rank);
  job.positions = onnxi_span(output, 2, output->rank);
  job.taps = onnxi_span(onnx_in(call, DEFORM_WEIGHT), 2, input->rank);
  job.patch_size = job.channels * job.taps;
  job.filter_size = job.patch_size / job.groups;

  job.x = onnxi_sample_read(call, DEFORM_X);
  job.offsets = onnxi_sample_read(call, DEFORM_OFFSET);
  job.mask = onnxi_sample_read(call, DEFORM_MASK);
  job.weight = onnxi_sample_read(call, DEFORM_WEIGHT);
  job.bias = onnxi_sample_read(call, DEFORM_BIAS);
  job.y = onnxi_sample_write(call);
  size_t tile = onnxi_is_tuned(call) ? DEFORM_TUNED_TILE : 1;
  size_t size = onnxi_element_size(call, job.y.type);
  job.patches.type = job.y.type;
  job.patches.data = onnx_workspace(call, job.patch_size, tile * size);
  if (!onnx_ready(call)) return;
  for (size_t image = 0; image < (size_t)output->dims[0]; image++)
    deform_image(call, &job, image, tile);
}

OPERATOR(DeformConv, deform_conv_rule, deform_conv_kernel, 3, 0, 0)
