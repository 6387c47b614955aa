/* Lowers convolutions and matrix products of 8-bit integers by constant weights: Conv, Gemm and
 * MatMul of dequantized tensors, and ConvInteger and MatMulInteger. A matrix product is described
 * as a pointwise convolution with a pixel for each row. */
#include "../../ops/kernels/int8/conv.h"
#include "../../ops/kernels/int8/dense.h"
#include "../kernel_text.h"
#include "integer_weights.h"

enum { INTEGER_X, INTEGER_W, INTEGER_BIAS };
enum { INTEGER_X_ZERO_POINT = 2, INTEGER_W_ZERO_POINT = 3 };

/* The kernels count positions in int32, and add two or three of them. */
enum { INTEGER_MAX_POSITION = INT32_MAX / 4 };

typedef struct {
  onnxi_compiler *compiler;
  const onnxi_step *step;
  int is_exact; /* Whether the operator takes integers and gives int32. */
  int32_t filter_axis;
  onnxi_order order;
  onnxi_int8_conv_params conv;
  onnxi_integer_filters filters;
  const void *x;
  void *y;
} integer_layer;

static const onnx_array *integer_layer_shape(const integer_layer *layer, size_t input) {
  return &onnxi_step_input(layer->step, input)->shape;
}

/* ---- Shapes ---- */

static onnxi_int8_axis pointwise_int8_axis(size_t size) {
  onnxi_int8_axis axis = {(int32_t)size, (int32_t)size, 1, 1, 1, 0};
  return axis;
}

static int describe_int8_axis(const onnxi_window *window, int32_t i, onnxi_int8_axis *axis) {
  const int64_t limit = INTEGER_MAX_POSITION;
  if (window->stride[i] > limit / window->output[i] ||
      window->dilation[i] > limit / window->kernel[i] || window->begin[i] > limit)
    return 0;
  axis->input = (int32_t)window->input[i];
  axis->output = (int32_t)window->output[i];
  axis->kernel = (int32_t)window->kernel[i];
  axis->stride = (int32_t)window->stride[i];
  axis->dilation = (int32_t)window->dilation[i];
  axis->pad_begin = (int32_t)window->begin[i];
  return 1;
}

static int describe_integer_conv(integer_layer *layer) {
  const onnx_array *x = integer_layer_shape(layer, INTEGER_X);
  const onnx_array *w = integer_layer_shape(layer, INTEGER_W);
  onnxi_int8_conv_params *conv = &layer->conv;
  onnxi_window window;
  if (!onnxi_read_window(layer->step->call, &window, x, w->dims + 2) ||
      !onnxi_slide_window(layer->step->call, &window))
    return 0;
  if (window.rank != 1 && window.rank != 2) return 0;
  conv->vertical = pointwise_int8_axis(1);
  if (window.rank == 2 && !describe_int8_axis(&window, 0, &conv->vertical)) return 0;
  if (!describe_int8_axis(&window, window.rank - 1, &conv->horizontal)) return 0;

  conv->images = (size_t)x->dims[0];
  conv->channels = (size_t)w->dims[1];
  conv->groups = (size_t)x->dims[1] / conv->channels;
  conv->filters = (size_t)w->dims[0] / conv->groups;
  layer->order = ONNXI_CHANNELS_LAST;
  return 1;
}

static int describe_integer_matmul(integer_layer *layer) {
  const onnx_array *w = integer_layer_shape(layer, INTEGER_W);
  const onnx_node *node = layer->step->node;
  int is_gemm = onnxi_step_is(layer->step, "Gemm");
  if (w->rank != 2 || (is_gemm && onnx_get_int(node, "transA", 0))) return 0;
  layer->filter_axis = is_gemm && onnx_get_int(node, "transB", 0) ? 0 : 1;

  onnxi_int8_conv_params *conv = &layer->conv;
  conv->images = 1;
  conv->groups = 1;
  conv->filters = (size_t)w->dims[layer->filter_axis];
  conv->channels = (size_t)w->dims[1 - layer->filter_axis];
  conv->vertical = pointwise_int8_axis(1);
  conv->horizontal = pointwise_int8_axis(
      (size_t)onnx_array_count(integer_layer_shape(layer, INTEGER_X)) / conv->channels);
  layer->order = ONNXI_PLAIN_ORDER;
  return 1;
}

static int fits_integer_kernels(const onnx_array *shape) {
  size_t count = (size_t)onnx_array_count(shape);
  return count > 0 && count <= INTEGER_MAX_POSITION;
}

static int describe_integer_shapes(integer_layer *layer) {
  if (!fits_integer_kernels(integer_layer_shape(layer, INTEGER_X)) ||
      !fits_integer_kernels(integer_layer_shape(layer, INTEGER_W)) ||
      !fits_integer_kernels(&onnxi_step_output(layer->step, 0)->shape))
    return 0;
  int is_conv = onnxi_step_is(layer->step, "Conv ConvInteger");
  if (!(is_conv ? describe_integer_conv(layer) : describe_integer_matmul(layer))) return 0;

  onnxi_integer_filters *filters = &layer->filters;
  filters->filters = layer->conv.groups * layer->conv.filters;
  filters->depth = layer->conv.channels * onnxi_int8_taps(&layer->conv);
  filters->filter_step = layer->filter_axis == 0 ? filters->depth : 1;
  filters->depth_step = layer->filter_axis == 0 ? 1 : filters->filters;
  return 1;
}

/* ---- Numbers ---- */

static int holds_8_bit_integers(const onnx_array *array) {
  return array->type == ONNX_INT8 || array->type == ONNX_UINT8;
}

/* Whether a tensor is constant, with one value for all filters or a row of one for each. */
static int is_row_of_constants(const onnxi_tensor *tensor, size_t filters) {
  const onnx_array *shape = &tensor->shape;
  if (!shape->data) return 0;
  size_t count = (size_t)onnx_array_count(shape);
  return count == 1 || (count == filters && (size_t)shape->dims[shape->rank - 1] == filters);
}

/* Gives a zero point for each of `count` filters, or null if they are not constant. */
static const int32_t *read_exact_zero_points(const integer_layer *layer, size_t input,
                                             size_t count) {
  const onnxi_tensor *tensor = onnxi_step_input(layer->step, input);
  if (tensor && !is_row_of_constants(tensor, count)) return NULL;
  int32_t *zero_points = (int32_t *)onnx_scratch(layer->compiler->ctx, count, sizeof(int32_t));
  if (!zero_points || !tensor) return zero_points;
  const uint8_t *bytes = (const uint8_t *)tensor->shape.data;
  for (size_t i = 0; i < count; i++)
    zero_points[i] = onnxi_byte_value(bytes[i % (size_t)onnx_array_count(&tensor->shape)],
                                      tensor->shape.type == ONNX_INT8);
  return zero_points;
}

static int read_exact_factors(integer_layer *layer) {
  onnxi_integer_filters *filters = &layer->filters;
  const onnx_array *x = integer_layer_shape(layer, INTEGER_X);
  const onnx_array *w = integer_layer_shape(layer, INTEGER_W);
  if (!w->data || !holds_8_bit_integers(x) || !holds_8_bit_integers(w)) return 0;
  const int32_t *zero_point = read_exact_zero_points(layer, INTEGER_X_ZERO_POINT, 1);
  filters->weights.values = w;
  filters->weights.count = filters->filters;
  filters->weights.zero_points =
      read_exact_zero_points(layer, INTEGER_W_ZERO_POINT, filters->filters);
  if (!zero_point || !filters->weights.zero_points) return 0;
  filters->input.zero_point = *zero_point;
  filters->input.is_signed = x->type == ONNX_INT8;
  filters->epilogue.result = onnxi_step_output(layer->step, 0);
  return 1;
}

static int add_filter_biases(onnxi_integer_filters *filters, const onnxi_tensor *bias,
                             float factor) {
  if (!bias) return 1;
  if (bias->shape.type != ONNX_FLOAT || !is_row_of_constants(bias, filters->filters)) return 0;
  const float *values = (const float *)bias->shape.data;
  size_t count = (size_t)onnx_array_count(&bias->shape);
  for (size_t i = 0; i < filters->filters; i++)
    filters->biases[i] += (double)factor * (double)values[i % count];
  return 1;
}

static int read_dequantized_factors(integer_layer *layer) {
  const onnxi_step *step = layer->step;
  const onnxi_tensor *x = onnxi_step_input(step, INTEGER_X);
  const onnxi_quantized_constant *weights = onnxi_step_input(step, INTEGER_W)->quantized_constant;
  if (!x->is_quantized || x->shape.type != ONNX_FLOAT) return 0;
  if (!weights || !holds_8_bit_integers(weights->values)) return 0;
  if (weights->count > 1 && weights->axis != layer->filter_axis) return 0;

  int is_gemm = onnxi_step_is(step, "Gemm");
  float alpha = is_gemm ? onnx_get_float(step->node, "alpha", 1) : 1;
  float beta = is_gemm ? onnx_get_float(step->node, "beta", 1) : 1;
  int fusable = ONNXI_FUSE_CLAMP;
  if (layer->order == ONNXI_PLAIN_ORDER) fusable |= ONNXI_FUSE_BIAS;

  onnxi_integer_filters *filters = &layer->filters;
  filters->weights = *weights;
  filters->input.zero_point = x->quantization.zero_point;
  filters->input.is_signed = x->quantization.is_signed;
  filters->input_scale = alpha * x->quantization.scale;
  filters->epilogue = onnxi_find_epilogue(layer->compiler, step, fusable);
  filters->biases = (double *)onnx_scratch(layer->compiler->ctx, filters->filters, sizeof(double));
  return filters->biases &&
         add_filter_biases(filters, onnxi_step_input(step, INTEGER_BIAS), beta) &&
         add_filter_biases(filters, filters->epilogue.bias, 1);
}

/* ---- Layers ---- */

/* Gives element k of a filter, where the channels of one tap lie together. */
static int8_t channels_last_weight(const integer_layer *layer, size_t filter, size_t k) {
  size_t channel = k % layer->conv.channels;
  size_t tap = k / layer->conv.channels;
  const int8_t *values = layer->filters.values + filter * layer->filters.depth;
  return values[channel * onnxi_int8_taps(&layer->conv) + tap];
}

static int8_t *flash_integer_weights(const integer_layer *layer, size_t count) {
  return (int8_t *)onnxi_flash_array(layer->compiler, "weights", ONNX_INT8, count);
}

static const int8_t *flash_filter_rows(integer_layer *layer, size_t step) {
  int8_t *weights = flash_integer_weights(layer, layer->filters.filters * step);
  if (!weights) return NULL;
  for (size_t filter = 0; filter < layer->filters.filters; filter++)
    for (size_t k = 0; k < layer->filters.depth; k++)
      weights[filter * step + k] = channels_last_weight(layer, filter, k);
  layer->conv.weight_step = step;
  return weights;
}

static const int8_t *flash_depthwise_taps(const integer_layer *layer) {
  const onnxi_int8_conv_params *conv = &layer->conv;
  int8_t *weights = flash_integer_weights(layer, layer->filters.filters * layer->filters.depth);
  if (!weights) return NULL;
  int8_t *to = weights;
  for (size_t tap = 0; tap < layer->filters.depth; tap++)
    for (size_t filter = 0; filter < conv->filters; filter++)
      for (size_t group = 0; group < conv->groups; group++)
        *to++ = channels_last_weight(layer, group * conv->filters + filter, tap);
  return weights;
}

static const int16_t *flash_wide_taps(const integer_layer *layer) {
  const onnxi_int8_conv_params *conv = &layer->conv;
  size_t taps = layer->filters.depth;
  size_t elements = onnxi_ceil_divide(conv->groups, ONNXI_QUAD) * ONNXI_QUAD;
  int16_t *weights = (int16_t *)onnxi_flash_array(layer->compiler, "weights", ONNX_INT16,
                                                  conv->filters * elements * taps);
  if (!weights) return NULL;
  for (size_t i = 0; i < conv->filters * elements; i++) {
    size_t group = onnxi_int8_wide_group(conv->groups, i % elements);
    size_t filter = group * conv->filters + i / elements;
    int16_t *to = weights + (i - i % ONNXI_QUAD) * taps + onnxi_place_in_quad(i);
    for (size_t tap = 0; tap < taps; tap++)
      to[tap * ONNXI_QUAD] =
          (int16_t)(channels_last_weight(layer, filter, tap) - layer->filters.zero_points[filter]);
  }
  return weights;
}

static void emit_tiled_layer(integer_layer *layer) {
  onnxi_compiler *compiler = layer->compiler;
  const onnxi_int8_conv_params *conv = &layer->conv;
  size_t step = onnxi_ceil_divide(layer->filters.depth, ONNXI_QUAD) * ONNXI_QUAD;
  const int8_t *weights = flash_filter_rows(layer, step);
  void *workspace = onnxi_layer_workspace(compiler, onnxi_int8_conv_workspace_size(conv));
  onnxi_layer *call = onnxi_emit_int8_conv(compiler, conv, layer->x, weights, layer->y, workspace);
  onnxi_allow_overlap(compiler, call, layer->y, layer->x, onnxi_int8_conv_margin(conv));
}

/* Wide weights take twice the flash. They serve where packed ones cannot, and where a few groups
 * fill their quads badly. */
static int suits_wide_weights(const integer_layer *layer) {
  enum { FEW_GROUPS = 16 };
  size_t groups = layer->conv.groups;
  if (groups == 1) return 0;
  return layer->filters.has_zero_points || (groups < FEW_GROUPS && groups % ONNXI_QUAD != 0);
}

static void emit_depthwise_layer(integer_layer *layer) {
  onnxi_compiler *compiler = layer->compiler;
  const onnxi_int8_conv_params *conv = &layer->conv;
  int is_wide = suits_wide_weights(layer);
  size_t size = is_wide ? onnxi_int8_depthwise_wide_workspace_size(conv)
                        : onnxi_int8_depthwise_workspace_size(conv);
  void *workspace = onnxi_layer_workspace(compiler, size);
  onnxi_layer *call;
  if (is_wide) {
    const int16_t *weights = flash_wide_taps(layer);
    call = onnxi_emit_int8_depthwise_wide(compiler, conv, layer->x, weights, layer->y, workspace);
  } else if (conv->groups >= ONNXI_QUAD) {
    const int8_t *weights = flash_depthwise_taps(layer);
    call = onnxi_emit_int8_depthwise_packed(compiler, conv, layer->x, weights, layer->y, workspace);
  } else {
    const int8_t *weights = flash_filter_rows(layer, layer->filters.depth);
    call = onnxi_emit_int8_depthwise(compiler, conv, layer->x, weights, layer->y, workspace);
  }
  onnxi_allow_overlap(compiler, call, layer->y, layer->x, onnxi_int8_depthwise_margin(conv));
}

static void emit_dense_layer(const integer_layer *layer) {
  onnxi_compiler *compiler = layer->compiler;
  onnxi_int8_dense_params dense;
  memset(&dense, 0, sizeof dense);
  dense.rows = layer->conv.images * onnxi_int8_output_pixels(&layer->conv);
  dense.depth = layer->filters.depth;
  dense.filters = layer->filters.filters;
  dense.weight_zero_points = layer->conv.weight_zero_points;
  dense.input = layer->conv.input;
  dense.output = layer->conv.output;

  int8_t *weights = flash_integer_weights(layer, onnxi_int8_dense_packed_size(&dense));
  if (!weights) return;
  for (size_t filter = 0; filter < dense.filters; filter++)
    for (size_t k = 0; k < dense.depth; k++)
      weights[onnxi_int8_dense_packed_index(&dense, filter, k)] =
          channels_last_weight(layer, filter, k);
  void *workspace = onnxi_layer_workspace(compiler, onnxi_int8_dense_workspace_size(&dense));
  onnxi_layer *call =
      onnxi_emit_int8_dense(compiler, &dense, layer->x, weights, layer->y, workspace);
  onnxi_allow_overlap(compiler, call, layer->y, layer->x, onnxi_int8_dense_margin(&dense));
}

static void emit_sums_to_floats(const integer_layer *layer) {
  onnxi_compiler *compiler = layer->compiler;
  const onnxi_integer_filters *filters = &layer->filters;
  float *scales = (float *)onnxi_flash_array(compiler, "scales", ONNX_FLOAT, filters->filters);
  float *biases = (float *)onnxi_flash_array(compiler, "biases", ONNX_FLOAT, filters->filters);
  if (!scales || !biases) return;
  for (size_t i = 0; i < filters->filters; i++) {
    scales[i] = (float)onnxi_scale_of_sum(filters, i);
    biases[i] = (float)filters->biases[i];
  }
  size_t pixels = layer->conv.images * onnxi_int8_output_pixels(&layer->conv);
  onnxi_emit_sums_to_floats(compiler, layer->y, pixels, filters->filters, scales, biases,
                            filters->epilogue.low, filters->epilogue.high);
}

/* ---- Choosing the kernel ---- */

static int window_covers_axis(const onnxi_int8_axis *axis) {
  return axis->output == 1 && axis->kernel == axis->input && axis->dilation == 1 &&
         !axis->pad_begin;
}

/* Whether the patches are consecutive rows of the input, and too few to fill a tile. */
static int suits_dense_kernel(const onnxi_int8_conv_params *conv) {
  if (conv->groups > 1 || onnxi_int8_output_pixels(conv) >= ONNXI_TILE_PIXELS) return 0;
  return (onnxi_int8_is_pointwise(&conv->vertical) && onnxi_int8_is_pointwise(&conv->horizontal)) ||
         (window_covers_axis(&conv->vertical) && window_covers_axis(&conv->horizontal));
}

/* Gathering a patch pays once enough filters share it. */
static int suits_depthwise_kernel(const integer_layer *layer) {
  enum { FILTERS_TO_BEAT_SINGLE = 4, FILTERS_TO_BEAT_PACKED = 16 };
  if (layer->conv.channels > 1) return 0;
  if (layer->conv.groups >= ONNXI_QUAD) return layer->conv.filters < FILTERS_TO_BEAT_PACKED;
  return layer->conv.filters < FILTERS_TO_BEAT_SINGLE * layer->conv.groups;
}

static int takes_wide_weights(const integer_layer *layer) {
  return suits_depthwise_kernel(layer) && suits_wide_weights(layer);
}

static void place_integer_layer(integer_layer *layer) {
  onnxi_compiler *compiler = layer->compiler;
  const onnxi_epilogue *epilogue = &layer->filters.epilogue;
  onnxi_tensor *x = onnxi_step_input(layer->step, INTEGER_X);
  if (layer->is_exact) {
    layer->x = onnxi_read(compiler, x, layer->order);
  } else {
    layer->x = onnxi_read_quantized(compiler, x, layer->order);
    onnxi_absorb(compiler, epilogue);
  }
  if (epilogue->is_quantized)
    layer->y =
        onnxi_write_quantized(compiler, epilogue->result, layer->order, epilogue->quantization);
  else
    layer->y = onnxi_write(compiler, epilogue->result, layer->order);
  layer->conv.input = layer->filters.input;
  layer->conv.output = onnxi_flash_requantization(compiler, &layer->filters);
  if (!takes_wide_weights(layer))
    layer->conv.weight_zero_points = onnxi_flash_zero_points(compiler, &layer->filters);
}

int onnxi_lower_integer_products(onnxi_compiler *compiler, const onnxi_step *step) {
  integer_layer layer;
  memset(&layer, 0, sizeof layer);
  layer.compiler = compiler;
  layer.step = step;
  layer.is_exact = onnxi_step_is(step, "ConvInteger MatMulInteger");
  if (!layer.is_exact && !onnxi_step_is(step, "Conv Gemm MatMul")) return 0;
  if (!describe_integer_shapes(&layer)) return 0;
  if (!(layer.is_exact ? read_exact_factors(&layer) : read_dequantized_factors(&layer))) return 0;
  if (!onnxi_prepare_filters(compiler->ctx, &layer.filters)) return 0;

  place_integer_layer(&layer);
  if (suits_dense_kernel(&layer.conv))
    emit_dense_layer(&layer);
  else if (suits_depthwise_kernel(&layer))
    emit_depthwise_layer(&layer);
  else
    emit_tiled_layer(&layer);
  if (!layer.is_exact && !layer.filters.epilogue.is_quantized) emit_sums_to_floats(&layer);
  return 1;
}
