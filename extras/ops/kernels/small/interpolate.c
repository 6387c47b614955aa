/* Resizes planes of floats, one axis after another. */
#include "interpolate.h"

/* Computes the `inner` elements of one position. */
static void interpolate_position(const onnxi_interpolation_pass *pass,
                                 const onnxi_weighted_tap *taps, const float *x, float *y) {
  for (size_t i = 0; i < pass->inner; i++) {
    float sum = 0;
    for (size_t k = 0; k < pass->width; k++)
      sum += x[(size_t)taps[k].at * pass->inner + i] * taps[k].weight;
    y[i] = sum;
  }
}

static void interpolate_axis(const onnxi_interpolation_pass *pass, const onnxi_weighted_tap *taps,
                             float extrapolation, const float *x, float *y) {
  for (size_t slab = 0; slab < pass->outer; slab++) {
    for (size_t position = 0; position < pass->output; position++) {
      const onnxi_weighted_tap *own = taps + position * pass->width;
      if (own->at == ONNXI_TAP_OUTSIDE) {
        for (size_t i = 0; i < pass->inner; i++) y[i] = extrapolation;
      } else {
        interpolate_position(pass, own, x, y);
      }
      y += pass->inner;
    }
    x += (size_t)pass->input * pass->inner;
  }
}

/* The last pass writes the output. Those before it take turns at the workspace's two planes. */
void onnxi_interpolate_float(const onnxi_interpolation_params *params, const float *x, float *y,
                             float *workspace) {
  for (size_t plane = 0; plane < params->planes; plane++) {
    const onnxi_weighted_tap *taps = params->taps;
    const float *from = x + plane * params->input_plane;
    for (size_t i = 0; i < params->pass_count; i++) {
      const onnxi_interpolation_pass *pass = &params->passes[i];
      float *to = y + plane * params->output_plane;
      if (i + 1 < params->pass_count) to = workspace + i % 2 * params->intermediate_plane;
      interpolate_axis(pass, taps, params->extrapolation, from, to);
      taps += (size_t)pass->output * pass->width;
      from = to;
    }
  }
}
