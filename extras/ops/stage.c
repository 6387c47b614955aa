/* Fast convolutions in one and two dimensions, over staged images (see dense.h). Groups with few
 * output channels, as in a depthwise convolution, are filtered directly. Others are products whose
 * panels are packed straight from the staged image. */
#include "dense.h"

enum {
  DIRECT_OUTPUTS = 4,          /* the most channels in a group for which packing does not pay */
  STAGED_AT_ONCE = 4096,       /* floats: they stay in the first cache */
  STAGE_SLACK = 2 * ONNX_PANEL /* whole vectors are read from around a staged image */
};

typedef struct {
  const onnx_simd *simd;
  const onnx_convolution *convolution;
  onnx_staging staging;
  onnx_filter filter;
  const float *x;
  float *staged;
  size_t tasks, batch, room; /* channels or groups staged at once; floats for each task */
} staged_convolution;

/* Returns the staged size, or 0 where strides, dilations or pads would make it mostly waste. */
static size_t stage_axis(onnx_staged_axis *axis, const onnx_window *w, int32_t i) {
  static const onnx_staged_axis flat = {1, 1, 1, 1, 1, 0, 1, 1};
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

/* Where each tap of each of a group's channels is, for the first position. */
static void list_offsets(const staged_convolution *s, uint32_t *offsets) {
  const onnx_staged_axis *y = &s->staging.y, *x = &s->staging.x;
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

static void list_spots(const onnx_staging *staging, onnx_spot *spots, size_t count) {
  size_t i = 0;
  for (size_t row = 0; row < staging->y.output; row++)
    for (size_t column = 0; column < staging->x.output; column += ONNX_LANES, i++) {
      spots[i].from = (uint32_t)(row * staging->x.size + column);
      spots[i].to = (uint32_t)(row * staging->x.output + column);
    }
  for (; i < count; i++) spots[i] = spots[i - 1];
}

static void filter_task(void *user, size_t task) {
  const staged_convolution *s = (const staged_convolution *)user;
  const onnx_convolution *c = s->convolution;
  size_t all = c->images * c->groups, end = all * (task + 1) / s->tasks,
         first = all * task / s->tasks;
  size_t channel = first % c->groups * c->outputs;
  float *staged = s->staged + task * s->room,
        *y = (float *)c->y + first * c->outputs * c->output_size;
  memset(staged, 0, s->room * sizeof *staged);
  for (; first < end; first += s->batch) {
    size_t groups = onnx_least(s->batch, end - first);
    s->simd->stage(&s->staging, s->x + first * c->inputs * c->input_size, groups * c->inputs,
                   staged);
    for (size_t group = 0; group < groups; group++) {
      for (size_t i = 0; i < c->outputs; i++, channel++, y += c->output_size)
        s->simd->filter(&s->filter, staged + group * c->inputs * s->staging.channel_size,
                        (const float *)c->w + channel * s->filter.taps,
                        c->bias ? ((const float *)c->bias)[channel] : 0, y);
      if (channel == c->groups * c->outputs) channel = 0;
    }
  }
}

static void convolve_directly(onnx_call *call, staged_convolution *s) {
  const onnx_convolution *c = s->convolution;
  size_t groups = c->images * c->groups, group_size = c->inputs * s->staging.channel_size;
  size_t count =
      onnx_parts(s->staging.y.output * onnx_parts(s->staging.x.output, ONNX_LANES), ONNX_LANES) *
      ONNX_LANES;
  onnx_spot *spots = (onnx_spot *)onnx_workspace(call, count, sizeof *spots);
  s->tasks = onnx_least(
      groups, onnx_tasks_for(call, groups * c->outputs * c->output_size, 4 * s->filter.taps));
  s->batch = onnx_least(groups, onnx_parts(STAGED_AT_ONCE, group_size));
  s->room = s->batch * group_size + STAGE_SLACK;
  s->staged = onnx_aligned_floats(call, s->room, s->tasks);
  if (!onnx_ready(call)) return;
  list_spots(&s->staging, spots, count);
  s->filter.spots = spots;
  s->filter.spot_count = count;
  s->filter.outputs = c->output_size;
  onnx_fused_clamp(call, &s->filter.low, &s->filter.high);
  onnx_parallel(call, s->tasks, filter_task, s);
}

/* ---- As products ---- */

static void stage_task(void *user, size_t task) {
  const staged_convolution *s = (const staged_convolution *)user;
  const onnx_convolution *c = s->convolution;
  size_t all = c->groups * c->inputs, end = all * (task + 1) / s->tasks;
  for (size_t first = all * task / s->tasks; first < end; first += s->batch) {
    size_t count = onnx_least(s->batch, end - first);
    float *staged = s->staged + first * s->staging.channel_size;
    memset(staged, 0, count * s->staging.channel_size * sizeof *staged);
    s->simd->stage(&s->staging, s->x + first * c->input_size, count, staged);
  }
}

static onnx_panels fetch_staged(const onnx_product *p, size_t row, size_t rows, size_t column,
                                size_t columns, float *room) {
  const staged_convolution *s = (const staged_convolution *)p->source;
  onnx_panels panels = {{room, ONNX_PANEL, 1}, (ptrdiff_t)(rows * ONNX_PANEL)};
  s->simd->pack_staged(&s->staging, p->b.data, s->filter.offsets + row, rows, column, columns,
                       room);
  return panels;
}

static void convolve_by_products(onnx_call *call, staged_convolution *s, onnx_products *products) {
  const onnx_convolution *c = s->convolution;
  size_t channels = c->groups * c->inputs, size = channels * s->staging.channel_size;
  onnx_product *p = &products->model;
  p->fetch = fetch_staged;
  p->source = s;
  products->count = c->groups;
  onnx_plan_products(call, products);
  s->tasks = products->tasks;
  s->batch = onnx_parts(STAGED_AT_ONCE, s->staging.channel_size);
  s->staged = onnx_aligned_floats(call, size + STAGE_SLACK, 1);
  if (!onnx_ready(call)) return;
  memset(s->staged + size, 0, STAGE_SLACK * sizeof(float));
  p->b = onnx_matrix_of(s->staged, s->staging.channel_size, 1);
  for (size_t image = 0; image < c->images; image++) {
    onnx_parallel(call, s->tasks, stage_task, s);
    onnx_run_products(call, products);
    s->x += channels * c->input_size;
    p->c += c->groups * p->m * p->n;
  }
}

int onnx_convolve_staged(onnx_call *call, const onnx_convolution *c, onnx_products *products) {
  const onnx_window *w = &c->window;
  staged_convolution s;
  s.simd = onnx_simd_of(call);
  if (!s.simd || w->rank > 2 || !c->inputs || !c->input_size) return 0;
  uint64_t size =
      (uint64_t)stage_axis(&s.staging.y, w, w->rank - 2) * stage_axis(&s.staging.x, w, w->rank - 1);
  if (!size || size + ONNX_LANES > INT32_MAX / c->inputs) return 0;
  s.staging.channel_size = (size_t)size + ONNX_LANES; /* staging writes whole vectors */
  s.convolution = c;
  s.x = (const float *)c->x;
  s.filter.taps = c->inputs * c->taps;
  uint32_t *offsets = (uint32_t *)onnx_workspace(call, s.filter.taps, sizeof *offsets);
  if (onnx_ready(call)) list_offsets(&s, offsets);
  s.filter.offsets = offsets;
  if (c->outputs <= DIRECT_OUTPUTS)
    convolve_directly(call, &s);
  else
    convolve_by_products(call, &s, products);
  return 1;
}
