/* Fast convolutions in one and two dimensions, over staged images (see dense.h). Most are filtered
 * directly, a band of rows at a time. Those with many weights or narrow rows are products, whose
 * panels are packed from the staged image. */
#include "../math/products.h"

enum {
  DIRECT_WEIGHTS = 48 * 1024, /* floats in a group: they share the second cache with a band */
  STAGED_BAND = 40 * 1024,
  STAGED_AT_ONCE = 4096,        /* floats: they stay in the first cache */
  STAGE_SLACK = 2 * ONNXI_PANEL /* whole vectors are read from around a staged image */
};

typedef struct {
  const onnxi_simd *simd;
  const onnxi_convolution *convolution;
  onnxi_staging staging;
  onnxi_filter filter;
  const float *x;
  float *staged;
  size_t tasks, room; /* floats for each task */
  size_t batch, band; /* channels or groups, and rows of the output, staged at once */
} staged_convolution;

/* Returns the staged size, or 0 where strides, dilations or pads would make it mostly waste. */
static size_t stage_axis(onnxi_staged_axis *axis, const onnxi_window *w, int32_t i) {
  static const onnxi_staged_axis flat = {1, 1, 1, 1, 1, 0, 1, 1, 0};
  *axis = flat;
  if (i < 0) return 1;
  int64_t reach = (w->kernel[i] - 1) * w->dilation[i], stride = w->stride[i];
  int64_t phases = reach < stride ? reach + 1 : stride, size = w->output[i] + reach / stride;
  if ((size | w->input[i] | w->begin[i]) >> 24 ||
      phases * size > 2 * (w->input[i] + w->output[i]) + 32)
    return 0;
  axis->input = (size_t)w->input[i];
  axis->output = (size_t)w->output[i];
  axis->kernel = (size_t)w->kernel[i];
  axis->stride = (size_t)stride;
  axis->dilation = (size_t)w->dilation[i];
  axis->begin = (size_t)w->begin[i];
  axis->phases = (size_t)phases;
  axis->size = (size_t)size;
  return axis->phases * axis->size;
}

/* Sets a channel's size, and lists where each tap of a group is, for the first position. */
static void lay_out_taps(onnx_call *call, staged_convolution *s) {
  const onnxi_staged_axis *y = &s->staging.y, *x = &s->staging.x;
  /* Staging writes whole vectors. */
  s->staging.channel_size = y->phases * y->size * x->phases * x->size + ONNXI_LANES;
  uint32_t *offsets = (uint32_t *)onnx_workspace(call, s->filter.taps, sizeof *offsets);
  s->filter.offsets = offsets;
  if (!onnx_ready(call)) return;
  size_t count = 0;
  for (size_t down = 0; down < y->kernel * y->dilation; down += y->dilation)
    for (size_t across = 0; across < x->kernel * x->dilation; across += x->dilation) {
      size_t phase = down % y->stride * x->phases + across % x->stride;
      offsets[count++] =
          (uint32_t)((phase * y->size + down / y->stride) * x->size + across / x->stride);
    }
  for (size_t i = count; i < s->filter.taps; i++)
    offsets[i] = offsets[i - count] + (uint32_t)s->staging.channel_size;
}

/* ---- Directly ---- */

/* Filtering wastes the lanes past the end of a row. Packing wastes none, but takes as long as
 * half a vector of output channels does. */
static int suits_filter(const staged_convolution *s) {
  const onnxi_convolution *c = s->convolution;
  size_t width = s->staging.x.output, waste = (0 - width) % s->simd->spot_size;
  if (c->outputs <= 2) return 1;
  return c->outputs * s->filter.taps <= DIRECT_WEIGHTS &&
         c->outputs * waste <= s->simd->spot_size / 2 * width &&
         c->images * c->groups * s->staging.y.output >= s->tasks;
}

/* The work is every group of every image, for one band after another. */
static void filter_task(void *user, size_t task) {
  const staged_convolution *s = (const staged_convolution *)user;
  const onnxi_convolution *c = s->convolution;
  onnxi_staging staging = s->staging;
  onnxi_staged_axis *down = &staging.y;
  onnxi_filter filter = s->filter;
  size_t groups = c->images * c->groups, all = groups * onnxi_ceil_divide(down->output, s->band);
  size_t first = all * task / s->tasks, end = all * (task + 1) / s->tasks;
  float *staged = s->staged + task * s->room;
  for (size_t at = first, count; at < end; at += count) {
    size_t group = at % groups, channel = group % c->groups * c->outputs;
    count = onnxi_min_size(onnxi_min_size(s->batch, groups - group), end - at);
    down->first = at / groups * s->band;
    int passes_image = (down->first + down->size) * down->stride > down->begin + down->input;
    if (at == first || (!group && passes_image)) memset(staged, 0, s->room * sizeof *staged);
    s->simd->stage(&staging, s->x + group * c->inputs * c->input_size, count * c->inputs, staged);
    size_t rows = onnxi_min_size(s->band, down->output - down->first);
    filter.spot_count = rows * onnxi_ceil_divide(staging.x.output, s->simd->spot_size);
    filter.band_size = rows * staging.x.output;
    float *y = (float *)c->y + group * c->outputs * c->output_size + down->first * staging.x.output;
    for (size_t i = 0; i < count; i++) {
      s->simd->filter(&filter, staged + i * c->inputs * staging.channel_size,
                      (const float *)c->w + channel * filter.taps,
                      c->bias ? (const float *)c->bias + channel : NULL,
                      y + i * c->outputs * c->output_size);
      channel += c->outputs;
      if (channel == c->groups * c->outputs) channel = 0;
    }
  }
}

static void convolve_directly(onnx_call *call, staged_convolution *s) {
  const onnxi_convolution *c = s->convolution;
  onnxi_staged_axis *y = &s->staging.y, *x = &s->staging.x;
  size_t groups = c->images * c->groups, overlap = y->size - y->output;
  size_t fit = STAGED_BAND / (c->inputs * y->phases * x->phases * x->size);
  size_t bands =
      onnxi_ceil_divide(y->output, fit > 4 * overlap + 1 ? fit - overlap : 3 * overlap + 1);
  if (groups < 8 * s->tasks) bands = onnxi_ceil_divide(bands, s->tasks) * s->tasks;
  s->band = onnxi_ceil_divide(y->output, bands);
  y->size = s->band + overlap;
  lay_out_taps(call, s);
  size_t group_size = c->inputs * s->staging.channel_size;
  onnxi_spot *spot = (onnxi_spot *)onnx_workspace(
      call, s->band * onnxi_ceil_divide(x->output, s->simd->spot_size), sizeof *spot);
  s->batch = onnxi_min_size(groups, onnxi_ceil_divide(STAGED_AT_ONCE, group_size));
  s->room = s->batch * group_size + STAGE_SLACK;
  s->staged = onnxi_aligned_floats(call, s->room, s->tasks);
  if (!onnx_ready(call)) return;
  s->filter.spots = spot;
  for (size_t row = 0; row < s->band; row++)
    for (size_t column = 0; column < x->output; column += s->simd->spot_size, spot++) {
      spot->from = (uint32_t)(row * x->size + column);
      spot->to = (uint32_t)(row * x->output + column);
    }
  s->filter.channels = c->outputs;
  s->filter.channel_step = c->output_size;
  onnxi_fused_clamp(call, &s->filter.low, &s->filter.high);
  onnxi_parallel(call, s->tasks, filter_task, s);
}

/* ---- As products ---- */

static void stage_task(void *user, size_t task) {
  const staged_convolution *s = (const staged_convolution *)user;
  const onnxi_convolution *c = s->convolution;
  size_t all = c->groups * c->inputs, end = all * (task + 1) / s->tasks;
  for (size_t first = all * task / s->tasks; first < end; first += s->batch) {
    size_t count = onnxi_min_size(s->batch, end - first);
    float *staged = s->staged + first * s->staging.channel_size;
    memset(staged, 0, count * s->staging.channel_size * sizeof *staged);
    s->simd->stage(&s->staging, s->x + first * c->input_size, count, staged);
  }
}

static onnxi_panels fetch_staged(const onnxi_product *p, size_t row, size_t rows, size_t column,
                                 size_t columns, float *room) {
  const staged_convolution *s = (const staged_convolution *)p->source;
  onnxi_panels panels = {{room, ONNXI_PANEL, 1}, (ptrdiff_t)(rows * ONNXI_PANEL)};
  s->simd->pack_staged(&s->staging, p->b.data, s->filter.offsets + row, rows, column, columns,
                       room);
  return panels;
}

static void convolve_by_products(onnx_call *call, staged_convolution *s, onnxi_products *products) {
  const onnxi_convolution *c = s->convolution;
  lay_out_taps(call, s);
  size_t channels = c->groups * c->inputs, size = channels * s->staging.channel_size;
  onnxi_product *p = &products->model;
  p->fetch = fetch_staged;
  p->source = s;
  products->count = c->groups;
  onnxi_plan_products(call, products);
  s->batch = onnxi_ceil_divide(STAGED_AT_ONCE, s->staging.channel_size);
  s->staged = onnxi_aligned_floats(call, size + STAGE_SLACK, 1);
  if (!onnx_ready(call)) return;
  memset(s->staged + size, 0, STAGE_SLACK * sizeof(float));
  p->b = onnxi_matrix_of(s->staged, s->staging.channel_size, 1);
  for (size_t image = 0; image < c->images; image++) {
    onnxi_parallel(call, s->tasks, stage_task, s);
    onnxi_run_products(call, products);
    s->x += channels * c->input_size;
    p->c += c->groups * p->m * p->n;
  }
}

int onnxi_convolve_staged(onnx_call *call, const onnxi_convolution *c, onnxi_products *products) {
  const onnxi_window *w = &c->window;
  staged_convolution s;
  s.simd = onnxi_simd_of(call);
  if (!s.simd || w->rank > 2 || !c->inputs || !c->input_size) return 0;
  uint64_t size =
      (uint64_t)stage_axis(&s.staging.y, w, w->rank - 2) * stage_axis(&s.staging.x, w, w->rank - 1);
  if (!size || size + ONNXI_LANES > INT32_MAX / c->inputs) return 0;
  if (s.staging.x.output <= ONNXI_LANES) s.simd = s.simd->slim;
  s.convolution = c;
  s.x = (const float *)c->x;
  s.filter.taps = c->inputs * c->taps;
  s.tasks = onnxi_tasks_for(call, c->images * c->groups * c->outputs * c->output_size,
                            s.filter.taps + 32);
  if (suits_filter(&s))
    convolve_directly(call, &s);
  else
    convolve_by_products(call, &s, products);
  return 1;
}
