/* RoiAlign and MaxRoiPool. Each cuts regions of interest into bins, and pools what lies in a bin.
 */
#include "sample.h"

#include <math.h>

enum { ROI_INPUT_IMAGE, ROI_INPUT_REGIONS, ROI_INPUT_BATCH_INDICES };

/* Sets the output to [regions, channels, height, width]. A region has `length` numbers. */
static void roi_shape_output(onnx_call *call, onnx_array *y, const int64_t *bins, int64_t length,
                             const char *mismatch) {
  const onnx_array *regions = onnx_in(call, ROI_INPUT_REGIONS);
  y->dims[2] = bins[0];
  y->dims[3] = bins[1];
  if (onnxi_has_rank(call, ROI_INPUT_IMAGE, 4, 4))
    y->dims[1] = onnx_in(call, ROI_INPUT_IMAGE)->dims[1];
  if (!onnxi_has_rank(call, ROI_INPUT_REGIONS, 2, 2)) return;
  y->dims[0] = regions->dims[0];
  onnxi_size_match(call, regions->dims[1], length, mismatch);
}

/* ---- RoiAlign ---- */

enum { ROI_LEFT, ROI_TOP, ROI_RIGHT, ROI_BOTTOM, ROI_CORNERS };
enum { ROI_AVERAGE, ROI_MAX };
enum { ROI_HALF_PIXEL, ROI_OUTPUT_HALF_PIXEL };

/* Before this opset coordinates are never shifted by half a pixel. */
enum { ROI_HALF_PIXEL_OPSET = 16 };

/* These bound a bin's samples along an axis, so that a huge region cannot take forever. */
enum { ROI_MAX_SAMPLES_PER_PIXEL = 4, ROI_MAX_EXTRA_SAMPLES = 256 };

/* How a region is cut along one axis. */
typedef struct {
  double start;
  double bin_size;
  size_t samples; /* The samples in each bin. */
} roi_axis;

typedef struct {
  onnxi_sampler sampler;
  onnxi_sample_input x;
  int mode;
  size_t channels;
  size_t area;      /* The pixels in a channel. */
  roi_axis axes[2]; /* The current region's rows and columns. */
  double *results;  /* The current bin's result in each channel. */
} roi_align_job;

static void roi_align_rule(onnx_call *call) {
  onnx_array *y = onnx_shape_out(call, 0, onnx_in(call, ROI_INPUT_IMAGE)->type, NULL, 4);
  int64_t bins[2];
  bins[0] = onnx_get_int(NODE(call), "output_height", 1);
  bins[1] = onnx_get_int(NODE(call), "output_width", 1);
  if (bins[0] < 1 || bins[1] < 1) {
    onnx_refuse(call, "output_height and output_width must be positive");
    return;
  }
  roi_shape_output(call, y, bins, ROI_CORNERS, "a region's length and 4");
  if (onnxi_has_rank(call, ROI_INPUT_BATCH_INDICES, 1, 1))
    y->dims[0] = onnxi_size_match(call, y->dims[0], onnx_in(call, ROI_INPUT_BATCH_INDICES)->dims[0],
                                  "the numbers of regions and of batch indices");
}

static int roi_align_is_half_pixel(onnx_call *call) {
  if (OPSET(call) < ROI_HALF_PIXEL_OPSET) return 0;
  int mode = onnxi_choice(call, "coordinate_transformation_mode", "half_pixel output_half_pixel");
  return mode == ROI_HALF_PIXEL;
}

/* Cuts a region into rows and columns. Returns 0 on failure. */
static int roi_align_cut(onnx_call *call, roi_axis *axes, onnxi_sample_input regions,
                         size_t region) {
  static const size_t low_corner[2] = {ROI_TOP, ROI_LEFT};
  static const size_t high_corner[2] = {ROI_BOTTOM, ROI_RIGHT};
  int is_half_pixel = roi_align_is_half_pixel(call);
  double scale = (double)onnx_get_float(NODE(call), "spatial_scale", 1);
  int64_t sampling_ratio = onnx_get_int(NODE(call), "sampling_ratio", 0);
  for (size_t i = 0; i < 2; i++) {
    double start = onnxi_sample_get(regions, region * ROI_CORNERS + low_corner[i]) * scale;
    double end = onnxi_sample_get(regions, region * ROI_CORNERS + high_corner[i]) * scale;
    double length = end - start;
    if (is_half_pixel)
      start -= 0.5;
    else if (length < 1)
      length = 1;
    axes[i].start = start;
    axes[i].bin_size = length / (double)onnx_out(call, 0)->dims[2 + i];

    double samples = (double)sampling_ratio;
    if (sampling_ratio <= 0) samples = (double)ceilf((float)axes[i].bin_size);
    double pixels = (double)onnx_in(call, ROI_INPUT_IMAGE)->dims[2 + i];
    if (isnan(samples) || samples > ROI_MAX_SAMPLES_PER_PIXEL * pixels + ROI_MAX_EXTRA_SAMPLES) {
      onnx_unsupported(call, "region %zu needs far more samples than there are pixels", region);
      return 0;
    }
    axes[i].samples = samples > 0 ? (size_t)samples : 0;
  }
  return !onnx_failed(onnxi_call_context(call));
}

/* Up to one pixel beyond the image a sample has the border's value. Further out it has no taps. */
static void roi_align_locate(roi_align_job *job, const size_t *bin, size_t sample) {
  size_t steps[2] = {sample / job->axes[1].samples, sample % job->axes[1].samples};
  double coordinates[2];
  job->sampler.count = 0;
  for (size_t i = 0; i < 2; i++) {
    const roi_axis *axis = &job->axes[i];
    double within_bin = ((double)steps[i] + 0.5) / (double)axis->samples;
    double at = axis->start + ((double)bin[i] + within_bin) * axis->bin_size;
    double last = (double)job->sampler.dims[i] - 1;
    if (at < -1 || at > last + 1) return;
    if (at < 0)
      at = 0;
    else if (at > last)
      at = last;
    coordinates[i] = at;
  }
  onnxi_sampler_locate(&job->sampler, coordinates);
}

/* Mode max takes the greatest of a sample's weighted pixels, and not their sum. */
static double roi_align_greatest(const onnxi_sampler *sampler, onnxi_sample_input x,
                                 size_t channel) {
  if (sampler->count == 0) return 0;
  double greatest = -HUGE_VAL;
  for (size_t i = 0; i < sampler->count; i++) {
    double value = sampler->weights[i] * onnxi_sample_get(x, channel + sampler->offsets[i]);
    if (value > greatest) greatest = value;
  }
  return greatest;
}

/* Sets the results for a bin, which is given as its row and its column. */
static void roi_align_pool_bin(roi_align_job *job, size_t image, const size_t *bin) {
  size_t samples = job->axes[0].samples * job->axes[1].samples;
  double *results = job->results;
  double initial = 0;
  if (job->mode == ROI_MAX && samples > 0) initial = -HUGE_VAL;
  for (size_t c = 0; c < job->channels; c++) results[c] = initial;

  for (size_t sample = 0; sample < samples; sample++) {
    roi_align_locate(job, bin, sample);
    for (size_t c = 0; c < job->channels; c++) {
      size_t channel = (image * job->channels + c) * job->area;
      if (job->mode == ROI_MAX)
        results[c] = fmax(results[c], roi_align_greatest(&job->sampler, job->x, channel));
      else
        results[c] += onnxi_sampler_value(&job->sampler, job->x, channel);
    }
  }
  if (job->mode == ROI_AVERAGE && samples > 0)
    for (size_t c = 0; c < job->channels; c++) results[c] /= (double)samples;
}

static void roi_align_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, ROI_INPUT_IMAGE);
  const onnx_array *output = onnx_out(call, 0);
  roi_align_job job;
  job.mode = onnxi_choice(call, "mode", "avg max");
  if (!onnxi_sampler_start(call, &job.sampler, ONNXI_SAMPLE_LINEAR, ONNXI_SAMPLE_BORDER)) return;
  job.channels = (size_t)input->dims[1];
  job.area = onnxi_span(input, 2, 4);
  job.x = onnxi_sample_read(call, ROI_INPUT_IMAGE);
  onnxi_sample_input regions = onnxi_sample_read(call, ROI_INPUT_REGIONS);
  const int64_t *images = (const int64_t *)onnx_read_as(call, ROI_INPUT_BATCH_INDICES, ONNX_INT64);
  onnxi_sample_output y = onnxi_sample_write(call);
  job.results = (double *)onnx_workspace(call, job.channels, sizeof *job.results);
  if (!onnx_ready(call)) return;

  size_t bins = onnxi_span(output, 2, 4);
  size_t columns = (size_t)output->dims[3];
  for (size_t region = 0; region < (size_t)output->dims[0]; region++) {
    if (images[region] < 0 || images[region] >= input->dims[0]) {
      onnx_refuse(call, "batch index %lld is out of range", (long long)images[region]);
      return;
    }
    if (!roi_align_cut(call, job.axes, regions, region)) return;
    for (size_t i = 0; i < bins; i++) {
      size_t bin[2] = {i / columns, i % columns};
      roi_align_pool_bin(&job, (size_t)images[region], bin);
      for (size_t c = 0; c < job.channels; c++)
        onnxi_sample_put(y, (region * job.channels + c) * bins + i, job.results[c]);
    }
  }
}

OPERATOR(RoiAlign, roi_align_rule, roi_align_kernel, 3, 0, 0)

/* ---- MaxRoiPool. Here a region is the index of its image, and then its corners ---- */

enum { ROI_POOL_REGION_LENGTH = 1 + ROI_CORNERS };

typedef struct {
  size_t first;
  size_t end;
} roi_pixel_range;

static void max_roi_pool_rule(onnx_call *call) {
  onnx_array *y = onnx_shape_out(call, 0, onnx_in(call, ROI_INPUT_IMAGE)->type, NULL, 4);
  const onnx_ints *bins = onnx_get_ints(NODE(call), "pooled_shape");
  if (!bins || bins->count != 2 || bins->data[0] < 1 || bins->data[1] < 1) {
    onnx_refuse(call, "pooled_shape must have 2 positive values");
    return;
  }
  roi_shape_output(call, y, bins->data, ROI_POOL_REGION_LENGTH, "a region's length and 5");
}

/* Clamps a position to the range from 0 to `size`. NaN becomes 0. */
static size_t roi_pool_clamp(double at, onnx_size size) {
  if (at >= (double)size) return (size_t)size;
  if (at > 0) return (size_t)at;
  return 0;
}

/* The pixels of one bin along an axis. A region includes both of its corners. */
static roi_pixel_range roi_pool_range(float low, float high, size_t bin, onnx_size bins,
                                      onnx_size size) {
  float start = roundf(low);
  float bin_size = fmaxf(roundf(high) - start + 1, 1) / (float)bins;
  roi_pixel_range range;
  range.first = roi_pool_clamp((double)start + (double)floorf((float)bin * bin_size), size);
  range.end = roi_pool_clamp((double)start + (double)ceilf((float)(bin + 1) * bin_size), size);
  return range;
}

/* The greatest pixel in a bin, or 0 if it is empty. */
static float roi_pool_bin(const float *x, size_t channel, size_t width, roi_pixel_range rows,
                          roi_pixel_range columns) {
  if (rows.first >= rows.end || columns.first >= columns.end) return 0;
  float greatest = -INFINITY;
  for (size_t i = rows.first; i < rows.end; i++) {
    const float *row = x + channel + i * width;
    for (size_t j = columns.first; j < columns.end; j++)
      if (row[j] > greatest) greatest = row[j];
  }
  return greatest;
}

static void roi_pool_region(onnx_call *call, float *y, const float *x, size_t image,
                            const float *corners) {
  const onnx_array *input = onnx_in(call, ROI_INPUT_IMAGE);
  const onnx_array *output = onnx_out(call, 0);
  float scale = onnx_get_float(NODE(call), "spatial_scale", 1);
  size_t channels = (size_t)input->dims[1];
  size_t area = onnxi_span(input, 2, 4);
  size_t bins = onnxi_span(output, 2, 4);
  size_t bin_columns = (size_t)output->dims[3];
  for (size_t bin = 0; bin < bins; bin++) {
    roi_pixel_range rows = roi_pool_range(corners[ROI_TOP] * scale, corners[ROI_BOTTOM] * scale,
                                          bin / bin_columns, output->dims[2], input->dims[2]);
    roi_pixel_range columns = roi_pool_range(corners[ROI_LEFT] * scale, corners[ROI_RIGHT] * scale,
                                             bin % bin_columns, output->dims[3], input->dims[3]);
    for (size_t c = 0; c < channels; c++) {
      size_t channel = (image * channels + c) * area;
      y[c * bins + bin] = roi_pool_bin(x, channel, (size_t)input->dims[3], rows, columns);
    }
  }
}

static void max_roi_pool_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, ROI_INPUT_IMAGE);
  const onnx_array *output = onnx_out(call, 0);
  const float *x = (const float *)onnx_read_as(call, ROI_INPUT_IMAGE, ONNX_FLOAT);
  const float *regions = (const float *)onnx_read_as(call, ROI_INPUT_REGIONS, ONNX_FLOAT);
  float *y = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  if (!onnx_is_float(input->type))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(input->type));
  if (!onnx_ready(call) || !y || onnxi_elements(output) == 0) return;
  for (size_t i = 0; i < (size_t)output->dims[0]; i++) {
    const float *region = regions + i * ROI_POOL_REGION_LENGTH;
    double image = (double)region[0];
    if (isnan(image) || image < 0 || image >= (double)input->dims[0]) {
      onnx_refuse(call, "the batch index of region %zu is out of range", i);
      return;
    }
    roi_pool_region(call, y + i * onnxi_span(output, 1, 4), x, (size_t)image, region + 1);
  }
}

OPERATOR(MaxRoiPool, max_roi_pool_rule, max_roi_pool_kernel, 2, 0, 0)
