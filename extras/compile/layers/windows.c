/* Convolutions and pools in float, with their images in plain order. */
#include "../../ops/kernels/small/sliding.h"
#include "../../ops/nn/window_axes.h"
#include "../kernel_text.h"
#include "products.h"

enum { SLIDING_INPUT_X, SLIDING_INPUT_W, SLIDING_INPUT_BIAS };
enum { SLIDING_OUTPUT_Y, SLIDING_OUTPUT_INDICES };

/* An image is [N, C, ...]. */
enum { SLIDING_SPATIAL_AXIS = 2 };

/* The kernels add and subtract a few coordinates in 32 bits, so none may be larger than this. */
enum { SLIDING_MAX_COORDINATE = 1 << 28 };

/* ---- Windows ---- */

static int window_axis_is_narrow(const onnxi_window *window, int32_t axis) {
  const int64_t numbers[] = {window->input[axis],  window->output[axis],   window->kernel[axis],
                             window->stride[axis], window->dilation[axis], window->begin[axis],
                             window->end[axis]};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    if (numbers[i] > SLIDING_MAX_COORDINATE) return 0;
  return window->output[axis] * window->stride[axis] <= SLIDING_MAX_COORDINATE;
}

/* Returns 0 if it has said why the window cannot be compiled. */
static int validate_narrow_window(onnxi_compiler *compiler, const onnxi_window *window) {
  for (int32_t i = 0; i < window->rank; i++) {
    if (window_axis_is_narrow(window, i)) continue;
    onnxi_cannot_compile(compiler, "its window reaches further than %d elements",
                         (int)SLIDING_MAX_COORDINATE);
    return 0;
  }
  return 1;
}

static size_t multiply_window_sizes(const onnx_size *sizes, int32_t rank) {
  size_t product = 1;
  for (int32_t i = 0; i < rank; i++) product *= (size_t)sizes[i];
  return product;
}

static onnxi_narrow_window narrow_window_in_flash(onnxi_compiler *compiler,
                                                  const onnxi_window *window) {
  onnxi_narrow_window narrow;
  narrow.rank = (uint32_t)window->rank;
  narrow.pixels = (uint32_t)multiply_window_sizes(window->input, window->rank);
  narrow.positions = (uint32_t)multiply_window_sizes(window->output, window->rank);
  onnxi_narrow_axis *axes = ONNXI_FLASH_STRUCTS(compiler, "window", onnxi_narrow_axis, narrow.rank);
  narrow.axes = axes;
  for (int32_t i = 0; axes && i < window->rank; i++) {
    onnxi_narrow_axis *axis = &axes[window->rank - 1 - i];
    axis->input = (int32_t)window->input[i];
    axis->output = (int32_t)window->output[i];
    axis->kernel = (int32_t)window->kernel[i];
    axis->stride = (int32_t)window->stride[i];
    axis->dilation = (int32_t)window->dilation[i];
    axis->pad_begin = (int32_t)window->begin[i];
    axis->pad_end = (int32_t)window->end[i];
  }
  return narrow;
}

/* A list starts with one tap, even if the image is empty. */
static onnxi_inside_tap *inside_taps_workspace(onnxi_compiler *compiler,
                                               const onnxi_window *window) {
  size_t count = 1;
  for (int32_t i = 0; i < window->rank; i++) {
    size_t inside = onnxi_min_size((size_t)window->kernel[i], (size_t)window->input[i]);
    count *= onnxi_max_size(inside, 1);
  }
  return (onnxi_inside_tap *)onnxi_layer_workspace(compiler, count * sizeof(onnxi_inside_tap));
}

/* ---- Convolutions ---- */

static int window_is_one_pixel(const onnxi_window *window) {
  for (int32_t i = 0; i < window->rank; i++) {
    if (window->kernel[i] != 1 || window->stride[i] != 1) return 0;
    if (window->begin[i] || window->input[i] != window->output[i]) return 0;
  }
  return 1;
}

/* Sets all but the window and the bounds. */
static void read_float_conv_sizes(const onnxi_step *step, const onnxi_window *window,
                                  onnxi_float_conv_params *params) {
  const onnx_array *x = &onnxi_step_input(step, SLIDING_INPUT_X)->shape;
  const onnx_array *y = &onnxi_step_output(step, SLIDING_OUTPUT_Y)->shape;
  int64_t groups = onnx_get_int(step->node, "group", 1);
  memset(params, 0, sizeof *params);
  params->images = (uint32_t)x->dims[0];
  params->groups = (uint32_t)groups;
  params->inputs = (uint32_t)(x->dims[1] / groups);
  params->outputs = (uint32_t)(y->dims[1] / groups);
  params->taps = (uint32_t)multiply_window_sizes(window->kernel, window->rank);
}

/* With a window of one pixel, each group is the product of its weights and its channels. */
static void lower_pointwise_floats(onnxi_compiler *compiler, const onnxi_step *step,
                                   const onnxi_float_conv_params *conv, size_t pixels) {
  size_t inputs = conv->inputs;
  size_t outputs = conv->outputs;
  const onnxi_dense_axis axes[] = {
      onnxi_dense_axis_of(conv->images, 0, conv->groups * inputs * pixels, 0),
      onnxi_dense_axis_of(conv->groups, outputs * inputs, inputs * pixels, outputs),
      onnxi_dense_axis_of(outputs, inputs, 0, 1), onnxi_dense_axis_of(pixels, 0, 1, 0)};
  onnxi_dense_product product;
  memcpy(product.axes, axes, sizeof axes);
  product.rank = (int32_t)(sizeof axes / sizeof *axes);
  product.depth = onnxi_dense_axis_of(inputs, 1, pixels, 0);
  product.alpha = 1;
  product.beta = 1;
  product.b = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_X);
  product.a = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_W);
  product.addend = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_BIAS);
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, ONNXI_FUSE_CLAMP);
  onnxi_add_dense_layer(compiler, &product, &epilogue);
}

static int lower_float_conv(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_window window;
  if (!onnxi_window_of_conv(step->call, &window)) return 1;
  if (!validate_narrow_window(compiler, &window)) return 1;
  onnxi_float_conv_params params;
  read_float_conv_sizes(step, &window, &params);
  int is_transposed = onnxi_step_is(step, "ConvTranspose");
  if (!is_transposed && window_is_one_pixel(&window)) {
    size_t pixels = multiply_window_sizes(window.input, window.rank);
    lower_pointwise_floats(compiler, step, &params, pixels);
    return 1;
  }

  const float *x = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_X);
  const float *w = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_W);
  const float *bias = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_BIAS);
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, ONNXI_FUSE_CLAMP);
  onnxi_absorb(compiler, &epilogue);
  params.window = narrow_window_in_flash(compiler, &window);
  params.low = epilogue.low;
  params.high = epilogue.high;
  float *y = (float *)onnxi_write(compiler, epilogue.result, ONNXI_PLAIN_ORDER);
  onnxi_inside_tap *taps = inside_taps_workspace(compiler, &window);
  if (is_transposed) {
    onnxi_emit_conv_transpose_float(compiler, &params, x, w, bias, y, taps);
  } else if (params.inputs == 1 && params.outputs == 1) {
    onnxi_emit_depthwise_float(compiler, &params, x, w, bias, y, taps);
  } else {
    size_t patch_size = (size_t)params.inputs * params.taps * sizeof(float);
    float *patch = (float *)onnxi_layer_workspace(compiler, patch_size);
    onnxi_emit_conv_float(compiler, &params, x, w, bias, y, taps, patch);
  }
  return 1;
}

/* ---- Pools ---- */

/* Whether there is only one window, which is the image. */
static int window_is_whole_image(const onnxi_window *window) {
  for (int32_t i = 0; i < window->rank; i++) {
    if (window->output[i] != 1 || window->begin[i] || window->dilation[i] != 1) return 0;
    if (window->kernel[i] != window->input[i] || window->input[i] == 0) return 0;
  }
  return 1;
}

static int lower_float_pool(onnxi_compiler *compiler, const onnxi_step *step) {
  if (onnxi_step_output(step, SLIDING_OUTPUT_INDICES))
    return onnxi_cannot_compile(compiler, "it gives the indices of its maxima");
  onnxi_window window;
  if (!onnxi_window_of_pool(step->call, &window)) return 1;
  if (!validate_narrow_window(compiler, &window)) return 1;
  int is_maximum = onnxi_step_is(step, "MaxPool GlobalMaxPool");
  onnxi_tensor *result = onnxi_step_output(step, SLIDING_OUTPUT_Y);
  size_t planes = onnxi_span(&result->shape, 0, SLIDING_SPATIAL_AXIS);
  const float *x = onnxi_read_plain_floats(compiler, step, SLIDING_INPUT_X);
  float *y = (float *)onnxi_write(compiler, result, ONNXI_PLAIN_ORDER);
  if (window_is_whole_image(&window)) {
    size_t pixels = multiply_window_sizes(window.input, window.rank);
    onnxi_layer *layer = is_maximum
                             ? onnxi_emit_global_max_float(compiler, x, y, planes, pixels)
                             : onnxi_emit_global_average_float(compiler, x, y, planes, pixels);
    onnxi_allow_in_place(compiler, layer, y, x);
    return 1;
  }

  onnxi_float_pool_params params;
  params.window = narrow_window_in_flash(compiler, &window);
  params.planes = (uint32_t)planes;
  params.counts_pads = onnx_get_int(step->node, "count_include_pad", 0) != 0;
  onnxi_inside_tap *taps = inside_taps_workspace(compiler, &window);
  if (is_maximum)
    onnxi_emit_max_pool_float(compiler, &params, x, y, taps);
  else
    onnxi_emit_average_pool_float(compiler, &params, x, y, taps);
  return 1;
}

int onnxi_lower_windows(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_makes_floats(step)) return 0;
  if (onnxi_step_is(step, "Conv ConvTranspose")) return lower_float_conv(compiler, step);
  if (onnxi_step_is(step, "MaxPool AveragePool GlobalMaxPool GlobalAveragePool"))
    return lower_float_pool(compiler, step);
  return onnxi_lower_interpolation(compiler, step);
}
