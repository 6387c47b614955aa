/* Lays out staged images, and shares the work on them among tasks, for any instruction set. */
#include "staged_conv.h"

/* These are all counts of floats. */
enum {
  MAX_FILTER_WEIGHTS = 48 * 1024, /* A group's weights share the L2 cache with a staged band. */
  MAX_STAGED_BAND = 40 * 1024,
  STAGED_AT_ONCE = 4096,          /* So many stay in the L1 cache. */
  STAGED_SLACK = 2 * ONNXI_PANEL, /* Whole vectors are read from beyond a staged image. */
  STAGED_AXIS_LIMIT = 1 << 24
};

/* ---- Layout ---- */

/* Returns the staged size, or 0 where strides, dilations or pads would make it mostly waste. */
static size_t lay_out_staged_axis(onnxi_staged_axis *staged, const onnxi_window_axis *axis) {
  enum { TOLERATED_WASTE = 32 };
  int64_t reach = (axis->kernel - 1) * axis->dilation;
  int64_t phases = reach < axis->stride ? reach + 1 : axis->stride;
  int64_t phase_size = axis->output + reach / axis->stride;
  if (phase_size >= STAGED_AXIS_LIMIT || axis->input >= STAGED_AXIS_LIMIT) return 0;
  if (axis->pad_begin >= STAGED_AXIS_LIMIT) return 0;
  if (phases * phase_size > 2 * (axis->input + axis->output) + TOLERATED_WASTE) return 0;

  staged->input = (size_t)axis->input;
  staged->output = (size_t)axis->output;
  staged->kernel = (size_t)axis->kernel;
  staged->stride = (size_t)axis->stride;
  staged->dilation = (size_t)axis->dilation;
  staged->pad_begin = (size_t)axis->pad_begin;
  staged->phases = (size_t)phases;
  staged->phase_size = (size_t)phase_size;
  staged->first_output = 0;
  return staged->phases * staged->phase_size;
}

int onnxi_start_staged_conv(onnxi_staged_conv *job, const onnxi_simd *simd,
                            const onnxi_conv_params *conv) {
  const onnxi_sliding_window *window = &conv->window;
  if (window->rank > 2 || !conv->inputs || !conv->input_size) return 0;
  uint64_t height = lay_out_staged_axis(&job->staging.y, onnxi_vertical_axis(window));
  uint64_t width = lay_out_staged_axis(&job->staging.x, onnxi_horizontal_axis(window));
  if (!height || !width) return 0;
  /* Offsets within a staged group have 32 bits. */
  if (height * width + ONNXI_LANES > INT32_MAX / conv->inputs) return 0;

  job->simd = job->staging.x.output <= ONNXI_LANES ? simd->for_short_rows : simd;
  job->conv = conv;
  job->filter.taps = conv->inputs * conv->taps;
  return 1;
}

/* Filtering wastes the lanes past the end of a row. Packing wastes none, but takes as long as
 * filtering half a vector of output channels. */
int onnxi_suits_filtering(const onnxi_staged_conv *job) {
  const onnxi_conv_params *conv = job->conv;
  if (conv->outputs <= 2) return 1;
  if (conv->outputs * job->filter.taps > MAX_FILTER_WEIGHTS) return 0;

  size_t lanes = job->simd->segment_size;
  size_t width = job->staging.x.output;
  size_t wasted_lanes = onnxi_ceil_divide(width, lanes) * lanes - width;
  if (conv->outputs * wasted_lanes > lanes / 2 * width) return 0;
  size_t rows = conv->images * conv->groups * job->staging.y.output;
  return rows >= job->tasks;
}

/* A channel has one spare vector, because staging writes whole vectors. */
static void size_staged_channel(onnxi_staging *staging) {
  size_t height = staging->y.phases * staging->y.phase_size;
  size_t width = staging->x.phases * staging->x.phase_size;
  staging->channel_size = height * width + ONNXI_LANES;
}

/* An offset says where in a staged group a tap looks from the first position. */
void onnxi_list_staged_taps(onnxi_staged_conv *job, uint32_t *offsets) {
  const onnxi_staged_axis *y = &job->staging.y;
  const onnxi_staged_axis *x = &job->staging.x;
  size_t count = 0;
  for (size_t down = 0; down < y->kernel * y->dilation; down += y->dilation) {
    for (size_t across = 0; across < x->kernel * x->dilation; across += x->dilation) {
      size_t phase = down % y->stride * x->phases + across % x->stride;
      size_t row = phase * y->phase_size + down / y->stride;
      offsets[count++] = (uint32_t)(row * x->phase_size + across / x->stride);
    }
  }
  for (size_t i = count; i < job->filter.taps; i++)
    offsets[i] = offsets[i - count] + (uint32_t)job->staging.channel_size;
  job->filter.tap_offsets = offsets;
}

/* ---- By filtering ---- */

static size_t segments_in_row(const onnxi_staged_conv *job) {
  return onnxi_ceil_divide(job->staging.x.output, job->simd->segment_size);
}

/* Neighbouring bands both stage `overlap` rows. A band fits the cache, unless that would make the
 * overlap more than a quarter of it. */
static size_t choose_band_rows(const onnxi_staged_conv *job, size_t overlap) {
  enum { AMPLE_GROUPS_PER_TASK = 8 };
  const onnxi_staging *staging = &job->staging;
  size_t row_size =
      job->conv->inputs * staging->y.phases * staging->x.phases * staging->x.phase_size;
  size_t staged_rows = onnxi_max_size(MAX_STAGED_BAND / row_size, 4 * overlap + 1);
  size_t bands = onnxi_ceil_divide(staging->y.output, staged_rows - overlap);
  if (job->conv->images * job->conv->groups < AMPLE_GROUPS_PER_TASK * job->tasks)
    bands = onnxi_ceil_divide(bands, job->tasks) * job->tasks;
  return onnxi_ceil_divide(staging->y.output, bands);
}

void onnxi_plan_filtering(onnxi_staged_conv *job) {
  const onnxi_conv_params *conv = job->conv;
  size_t overlap = job->staging.y.phase_size - job->staging.y.output;
  job->band = choose_band_rows(job, overlap);
  job->staging.y.phase_size = job->band + overlap;
  size_staged_channel(&job->staging);

  size_t group_size = conv->inputs * job->staging.channel_size;
  size_t cached_groups = onnxi_ceil_divide(STAGED_AT_ONCE, group_size);
  job->batch = onnxi_min_size(conv->images * conv->groups, cached_groups);
  job->staged_size = job->batch * group_size + STAGED_SLACK;

  job->filter.segment_count = job->band * segments_in_row(job);
  job->filter.channels = conv->outputs;
  job->filter.channel_step = conv->output_size;
  job->filter.low = conv->low;
  job->filter.high = conv->high;
}

void onnxi_list_segments(onnxi_staged_conv *job, onnxi_segment *segments) {
  const onnxi_staged_axis *x = &job->staging.x;
  job->filter.segments = segments;
  for (size_t row = 0; row < job->band; row++) {
    for (size_t column = 0; column < x->output; column += job->simd->segment_size) {
      segments->from = (uint32_t)(row * x->phase_size + column);
      segments->to = (uint32_t)(row * x->output + column);
      segments++;
    }
  }
}

/* Filters the band that starts at `first_row`, in `count` staged groups from `group` on. */
static void filter_staged_groups(const onnxi_staged_conv *job, const float *staged,
                                 size_t first_row, size_t group, size_t count) {
  const onnxi_conv_params *conv = job->conv;
  size_t width = job->staging.x.output;
  size_t rows = onnxi_min_size(job->band, job->staging.y.output - first_row);
  onnxi_filter filter = job->filter;
  filter.segment_count = rows * segments_in_row(job);
  filter.band_size = rows * width;

  size_t group_outputs = conv->outputs * conv->output_size;
  float *y = job->y + group * group_outputs + first_row * width;
  size_t channel = group % conv->groups * conv->outputs;
  for (size_t i = 0; i < count; i++) {
    const float *bias = job->bias ? job->bias + channel : NULL;
    job->simd->filter(&filter, staged, job->w + channel * filter.taps, bias, y + i * group_outputs);
    staged += conv->inputs * job->staging.channel_size;
    channel += conv->outputs;
    if (channel == conv->groups * conv->outputs) channel = 0;
  }
}

/* Such a band has padding where the band before it left rows of the image. */
static int band_passes_image(const onnxi_staged_axis *y) {
  return (y->first_output + y->phase_size) * y->stride > y->pad_begin + y->input;
}

/* The items of work are every group of every image, for one band after another. */
void onnxi_filter_share(const onnxi_staged_conv *job, size_t task) {
  const onnxi_conv_params *conv = job->conv;
  onnxi_staging staging = job->staging;
  float *staged = job->staged + task * job->staged_size;
  size_t groups = conv->images * conv->groups;
  size_t items = groups * onnxi_ceil_divide(staging.y.output, job->band);
  size_t first = items * task / job->tasks;
  size_t end = items * (task + 1) / job->tasks;

  size_t item = first;
  while (item < end) {
    size_t group = item % groups;
    size_t count = onnxi_min_size(onnxi_min_size(job->batch, groups - group), end - item);
    staging.y.first_output = item / groups * job->band;
    if (item == first || (group == 0 && band_passes_image(&staging.y)))
      memset(staged, 0, job->staged_size * sizeof *staged);
    const float *x = job->x + group * conv->inputs * conv->input_size;
    job->simd->stage(&staging, x, count * conv->inputs, staged);
    filter_staged_groups(job, staged, staging.y.first_output, group, count);
    item += count;
  }
}

/* ---- As products ---- */

static onnxi_panels fetch_staged_patches(const onnxi_product *product, const onnxi_rectangle *block,
                                         float *workspace) {
  const onnxi_staged_conv *job = (const onnxi_staged_conv *)product->source;
  job->simd->pack_staged(&job->staging, product->b.data, job->filter.tap_offsets, block, workspace);
  return onnxi_packed_panels(workspace, block->rows);
}

void onnxi_plan_staged_products(onnxi_staged_conv *job, onnxi_product_batch *batch) {
  size_staged_channel(&job->staging);
  size_t channel_size = job->staging.channel_size;
  job->batch = onnxi_ceil_divide(STAGED_AT_ONCE, channel_size);
  job->staged_size = job->conv->groups * job->conv->inputs * channel_size + STAGED_SLACK;

  batch->count = job->conv->groups;
  batch->first.b = onnxi_matrix_of(NULL, channel_size, 1);
  batch->first.fetch = fetch_staged_patches;
  batch->first.source = job;
}

void onnxi_stage_share(const onnxi_staged_conv *job, size_t task) {
  size_t channel_size = job->staging.channel_size;
  size_t channels = job->conv->groups * job->conv->inputs;
  size_t first = channels * task / job->tasks;
  size_t end = channels * (task + 1) / job->tasks;
  for (size_t channel = first; channel < end; channel += job->batch) {
    size_t count = onnxi_min_size(job->batch, end - channel);
    float *staged = job->staged + channel * channel_size;
    memset(staged, 0, count * channel_size * sizeof *staged);
    job->simd->stage(&job->staging, job->x + channel * job->conv->input_size, count, staged);
  }
  if (task == 0) memset(job->staged + channels * channel_size, 0, STAGED_SLACK * sizeof(float));
}
