/* How far before its input the output of an integer convolution must start. That is the most by
 * which the bytes written so far ever pass the lowest byte of the input that is still to be read.
 */
#include "conv.h"

/* Gives the lowest coordinate that the window reads at a position, or -1 if it sees only padding.
 */
static int32_t lowest_tap_inside(const onnxi_int8_axis *axis, int32_t position) {
  int32_t origin = onnxi_int8_origin(axis, position);
  int32_t skipped = origin < 0 ? (-origin - 1) / axis->dilation + 1 : 0;
  if (skipped >= axis->kernel) return -1;
  int32_t coordinate = origin + skipped * axis->dilation;
  return coordinate < axis->input ? coordinate : -1;
}

/* Gives the lowest byte that an output pixel reads, or SIZE_MAX if it reads none. */
static size_t lowest_byte_read(const onnxi_int8_conv_params *params, size_t image, size_t pixel) {
  int32_t row = lowest_tap_inside(&params->vertical, (int32_t)pixel / params->horizontal.output);
  int32_t column =
      lowest_tap_inside(&params->horizontal, (int32_t)pixel % params->horizontal.output);
  if (row < 0 || column < 0) return SIZE_MAX;
  size_t within = (size_t)row * (size_t)params->horizontal.input + (size_t)column;
  return (image * onnxi_int8_input_pixels(params) + within) * params->groups * params->channels;
}

/* The kernel reads for `tile` pixels, and then writes their results. With `interleaves` it writes
 * some of those results before it has read all, and the margin allows for all of them. */
static size_t margin_of_tiles(const onnxi_int8_conv_params *params, size_t tile, int interleaves) {
  size_t pixels = onnxi_int8_output_pixels(params);
  size_t pixel_size = params->groups * params->filters * onnxi_requantized_size(&params->output);
  size_t margin = 0;
  for (size_t image = 0; image < params->images; image++) {
    for (size_t pixel = 0; pixel < pixels; pixel++) {
      size_t done = pixel - pixel % tile;
      if (interleaves) done = onnxi_min_size(done + tile, pixels);
      size_t written = (image * pixels + done) * pixel_size;
      size_t lowest = lowest_byte_read(params, image, pixel);
      if (written > lowest) margin = onnxi_max_size(margin, written - lowest);
    }
  }
  return margin;
}

size_t onnxi_int8_conv_margin(const onnxi_int8_conv_params *params) {
  return margin_of_tiles(params, ONNXI_TILE_PIXELS, params->groups > 1);
}

size_t onnxi_int8_depthwise_margin(const onnxi_int8_conv_params *params) {
  return margin_of_tiles(params, 1, 0);
}
