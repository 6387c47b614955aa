/* Holds the integer convolutions and matrix products to plain loops, over seeded shapes. Buffers
 * have exactly their stated sizes, so that a sanitizer sees any access outside them. */
#include "extras/ops/kernels/int8/conv.h"
#include "extras/ops/kernels/int8/dense.h"
#include "test.h"

enum { TRIALS = 150, MAX_FILTERS = 80 };

typedef struct {
  onnxi_int8_conv_params params;
  size_t filters;
  size_t depth;
  size_t input_size;
  size_t output_count;
  uint8_t *x;
  int8_t *weights;
  int8_t zero_points[MAX_FILTERS];
  int32_t biases[MAX_FILTERS];
  int32_t multipliers[MAX_FILTERS];
  float ratios[MAX_FILTERS];
  onnxi_quantization result;
} trial;

typedef void conv_kernel(const onnxi_int8_conv_params *params, const void *x, const int8_t *weights,
                         void *y, void *workspace);

static int32_t between(int32_t low, int32_t high) {
  return low + (int32_t)random_below((uint32_t)(high - low + 1));
}

static void *rubbish(size_t size) {
  uint8_t *bytes = malloc(onnxi_max_size(size, 1));
  for (size_t i = 0; i < size; i++) bytes[i] = (uint8_t)random_below(ONNXI_BYTE_VALUES);
  return bytes;
}

static onnxi_int8_axis random_axis(void) {
  onnxi_int8_axis axis = {.input = between(1, 7), .kernel = between(1, 3)};
  axis.stride = between(1, 2);
  axis.dilation = between(1, 2);
  axis.pad_begin = between(0, 2);
  int32_t slack = axis.input + axis.pad_begin + between(0, 2) - (axis.kernel - 1) * axis.dilation;
  axis.output = slack > 0 ? (slack - 1) / axis.stride + 1 : 1;
  return axis;
}

static onnxi_int8_conv_params random_shape(int32_t groups, int32_t channels, int32_t filters) {
  onnxi_int8_conv_params params = {
      .groups = (size_t)groups, .channels = (size_t)channels, .filters = (size_t)filters};
  params.images = (size_t)between(1, 2);
  params.vertical = random_axis();
  params.horizontal = random_axis();
  return params;
}

/* Gives the numbers to a trial that has its shape. */
static void fill(trial *t, int has_zero_points) {
  onnxi_int8_conv_params *params = &t->params;
  t->filters = params->groups * params->filters;
  t->depth = params->channels * onnxi_int8_taps(params);
  t->input_size =
      params->images * onnxi_int8_input_pixels(params) * params->groups * params->channels;
  t->output_count = params->images * onnxi_int8_output_pixels(params) * t->filters;
  params->weight_step = t->depth + (size_t)between(0, 3);
  t->x = rubbish(t->input_size);
  t->weights = rubbish(t->filters * params->weight_step);
  params->input.is_signed = between(0, 1);
  params->input.zero_point = onnxi_lowest_quantized(params->input.is_signed) + between(0, 255);
  t->result.is_signed = between(0, 1);
  t->result.zero_point = onnxi_lowest_quantized(t->result.is_signed) + between(0, 255);
  for (size_t i = 0; i < t->filters; i++) {
    t->zero_points[i] = (int8_t)(has_zero_points ? between(-128, 127) : 0);
    t->biases[i] = between(-9000, 9000);
    t->ratios[i] = (float)between(1, 1000) / 300000;
  }
  params->weight_zero_points = has_zero_points ? t->zero_points : NULL;
  params->output.biases = t->biases;
  if (between(0, 2))
    onnxi_choose_multipliers(&params->output, t->ratios, t->filters, INT32_MAX, &t->result,
                             t->multipliers);
}

static int32_t plain_sum(const trial *t, size_t image, size_t pixel, size_t filter) {
  const onnxi_int8_conv_params *p = &t->params;
  size_t pixels = onnxi_int8_input_pixels(p);
  size_t all_channels = p->groups * p->channels;
  int32_t top = (int32_t)pixel / p->horizontal.output * p->vertical.stride - p->vertical.pad_begin;
  int32_t left =
      (int32_t)pixel % p->horizontal.output * p->horizontal.stride - p->horizontal.pad_begin;
  int32_t sum = t->biases[filter];
  for (size_t k = 0; k < t->depth; k++) {
    int32_t tap = (int32_t)(p->channels_first ? k % onnxi_int8_taps(p) : k / p->channels);
    size_t channel = p->channels_first ? k / onnxi_int8_taps(p) : k % p->channels;
    channel += filter / p->filters * p->channels;
    int32_t row = top + tap / p->horizontal.kernel * p->vertical.dilation;
    int32_t column = left + tap % p->horizontal.kernel * p->horizontal.dilation;
    if (row < 0 || row >= p->vertical.input || column < 0 || column >= p->horizontal.input)
      continue;
    size_t at = (size_t)row * (size_t)p->horizontal.input + (size_t)column;
    at = p->channels_first ? channel * pixels + at : at * all_channels + channel;
    int32_t value = onnxi_byte_value(t->x[image * pixels * all_channels + at], p->input.is_signed);
    sum += (value - p->input.zero_point) *
           (t->weights[filter * p->weight_step + k] - t->zero_points[filter]);
  }
  return sum;
}

static int is_right(const trial *t, const void *y, size_t index) {
  size_t pixels = onnxi_int8_output_pixels(&t->params);
  size_t pixel = t->params.channels_first ? index % pixels : index / t->filters % pixels;
  size_t filter = t->params.channels_first ? index / pixels % t->filters : index % t->filters;
  int32_t sum = plain_sum(t, index / pixels / t->filters, pixel, filter);
  if (!t->params.output.multipliers) return ((const int32_t *)y)[index] == sum;
  float exact = onnxi_clamp((float)sum * t->ratios[filter] + (float)t->result.zero_point,
                            (float)onnxi_lowest_quantized(t->result.is_signed),
                            (float)onnxi_highest_quantized(t->result.is_signed));
  float error = (float)onnxi_byte_value(((const uint8_t *)y)[index], t->result.is_signed) - exact;
  return error > -0.501f && error < 0.501f;
}

static size_t count_wrong(const trial *t, const void *y) {
  size_t wrong = 0;
  for (size_t i = 0; i < t->output_count; i++) wrong += !is_right(t, y, i);
  return wrong;
}

static size_t output_size(const trial *t) {
  return t->output_count * onnxi_requantized_size(&t->params.output);
}

/* Gives room for the output, with the input `margin` bytes after its start. */
static uint8_t *overlapping(const trial *t, size_t margin) {
  uint8_t *y = rubbish(onnxi_max_size(output_size(t), margin + t->input_size));
  memcpy(y + margin, t->x, t->input_size);
  return y;
}

static size_t wrong_in_run(const trial *t, conv_kernel *kernel, const int8_t *weights,
                           size_t workspace_size, size_t margin) {
  if (t->params.channels_first) margin = output_size(t);
  uint8_t *y = overlapping(t, margin);
  void *workspace = rubbish(workspace_size);
  kernel(&t->params, y + margin, weights, y, workspace);
  size_t wrong = count_wrong(t, y);
  free(workspace);
  free(y);
  return wrong;
}

static void release(trial *t) {
  free(t->x);
  free(t->weights);
}

TEST(int8_conv_matches_plain_loops_at_exactly_its_margin) {
  (void)ctx;
  for (int i = 0; i < TRIALS; i++) {
    int32_t channels = between(1, 9);
    int32_t filters = i % 10 ? between(1, 6) : between(31, 40);
    trial t = {.params = random_shape(between(1, 2), channels, filters)};
    t.params.channels_first = i % 3 == 0;
    fill(&t, i % 4 == 0);
    CHECK_INT(wrong_in_run(&t, onnxi_int8_conv, t.weights,
                           onnxi_int8_conv_workspace_size(&t.params),
                           onnxi_int8_conv_margin(&t.params)),
              0);
    release(&t);
  }
}

TEST(int8_depthwise_matches_plain_loops_at_exactly_its_margin) {
  (void)ctx;
  for (int i = 0; i < TRIALS; i++) {
    trial t = {.params = random_shape(between(1, 7), 1, 1 + i % 3)};
    t.params.channels_first = between(0, 1);
    fill(&t, i % 2);
    CHECK_INT(wrong_in_run(&t, onnxi_int8_depthwise, t.weights,
                           onnxi_int8_depthwise_workspace_size(&t.params),
                           onnxi_int8_depthwise_margin(&t.params)),
              0);
    release(&t);
  }
}

TEST(int8_packed_depthwise_matches_plain_loops_at_exactly_its_margin) {
  (void)ctx;
  for (int i = 0; i < TRIALS; i++) {
    trial t = {.params = random_shape(between(4, 13), 1, 1 + i % 3)};
    fill(&t, 0);
    int8_t *packed = rubbish(t.filters * t.depth);
    for (size_t filter = 0; filter < t.filters; filter++) {
      size_t place = filter % t.params.filters * t.params.groups + filter / t.params.filters;
      for (size_t tap = 0; tap < t.depth; tap++)
        packed[tap * t.filters + place] = t.weights[filter * t.params.weight_step + tap];
    }
    CHECK_INT(wrong_in_run(&t, onnxi_int8_depthwise_packed, packed,
                           onnxi_int8_depthwise_workspace_size(&t.params),
                           onnxi_int8_depthwise_margin(&t.params)),
              0);
    free(packed);
    release(&t);
  }
}

static int16_t *wide_weights(const trial *t) {
  size_t elements = onnxi_ceil_divide(t->params.groups, ONNXI_QUAD) * ONNXI_QUAD;
  int16_t *wide = rubbish(t->params.filters * elements * t->depth * sizeof(int16_t));
  for (size_t i = 0; i < t->params.filters * elements; i++) {
    size_t group = onnxi_int8_wide_group(t->params.groups, i % elements);
    size_t filter = group * t->params.filters + i / elements;
    for (size_t tap = 0; tap < t->depth; tap++)
      wide[(i / ONNXI_QUAD * t->depth + tap) * ONNXI_QUAD + onnxi_place_in_quad(i)] =
          (int16_t)(t->weights[filter * t->params.weight_step + tap] - t->zero_points[filter]);
  }
  return wide;
}

TEST(int8_wide_depthwise_matches_plain_loops_at_exactly_its_margin) {
  (void)ctx;
  for (int i = 0; i < TRIALS; i++) {
    trial t = {.params = random_shape(between(2, 10), 1, 1 + i % 3)};
    fill(&t, 1);
    int16_t *weights = wide_weights(&t);
    size_t margin = onnxi_int8_depthwise_margin(&t.params);
    uint8_t *y = overlapping(&t, margin);
    void *workspace = rubbish(onnxi_int8_depthwise_wide_workspace_size(&t.params));
    onnxi_int8_depthwise_wide(&t.params, y + margin, weights, y, workspace);
    CHECK_INT(count_wrong(&t, y), 0);
    free(workspace);
    free(y);
    free(weights);
    release(&t);
  }
}

TEST(int8_conv_goes_wrong_one_byte_below_its_margin) {
  (void)ctx;
  const onnxi_int8_axis axis = {
      .input = 8, .output = 8, .kernel = 3, .stride = 1, .dilation = 1, .pad_begin = 1};
  trial t = {.params = {.images = 1,
                        .vertical = axis,
                        .horizontal = axis,
                        .groups = 1,
                        .channels = 4,
                        .filters = 4}};
  fill(&t, 0);
  t.params.output.multipliers = NULL;
  size_t workspace_size = onnxi_int8_conv_workspace_size(&t.params);
  size_t margin = onnxi_int8_conv_margin(&t.params);
  CHECK_INT(wrong_in_run(&t, onnxi_int8_conv, t.weights, workspace_size, margin), 0);
  CHECK(wrong_in_run(&t, onnxi_int8_conv, t.weights, workspace_size, margin - 1) > 0);
  release(&t);
}

static void check_packed_dense(const trial *t, const onnxi_int8_dense_params *dense) {
  int8_t *packed = calloc(onnxi_int8_dense_packed_size(dense), 1);
  for (size_t filter = 0; filter < t->filters; filter++)
    for (size_t k = 0; k < t->depth; k++)
      packed[onnxi_int8_dense_packed_index(dense, filter, k)] =
          t->weights[filter * t->params.weight_step + k];
  size_t margin = onnxi_int8_dense_margin(dense);
  uint8_t *y = overlapping(t, margin);
  void *workspace = rubbish(onnxi_int8_dense_workspace_size(dense));
  onnxi_int8_dense(dense, y + margin, packed, y, workspace);
  CHECK_INT(count_wrong(t, y), 0);
  free(workspace);
  free(y);
  free(packed);
}

TEST(int8_dense_kernels_match_plain_loops) {
  (void)ctx;
  const onnxi_int8_axis single = {.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
  for (int i = 0; i < TRIALS; i++) {
    trial t = {.params = random_shape(1, between(1, 30), 1 + i % 40)};
    t.params.vertical = single;
    t.params.horizontal = single;
    fill(&t, i % 3 == 0);
    onnxi_int8_dense_params dense = {.rows = t.params.images,
                                     .depth = t.depth,
                                     .filters = t.filters,
                                     .weight_zero_points = t.params.weight_zero_points,
                                     .input = t.params.input,
                                     .output = t.params.output};
    check_packed_dense(&t, &dense);
    void *y = rubbish(output_size(&t));
    onnxi_int8_dense_strided(&dense, t.x, t.weights, t.params.weight_step, 1, y);
    CHECK_INT(count_wrong(&t, y), 0);
    free(y);
    release(&t);
  }
}
