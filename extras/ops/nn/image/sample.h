/* Reading images between their pixels, for GridSample, RoiAlign and DeformConv. Not public.
 *
 * A point becomes a list of weighted pixels once, and that list serves all of its channels. */
#ifndef ONNXC_OPS_SAMPLE_H
#define ONNXC_OPS_SAMPLE_H

#include "../../math/lines.h"

/* ---- Tensors as floats or doubles: floats where they hold every value of the type ---- */

typedef struct {
  const void *data;
  int32_t type;
} onnxi_sample_input;

typedef struct {
  void *data;
  int32_t type;
} onnxi_sample_output;

ONNX_LINKAGE onnxi_sample_input onnxi_sample_read(onnx_call *call, size_t index);
ONNX_LINKAGE onnxi_sample_output onnxi_sample_write(onnx_call *call);

static inline double onnxi_sample_get(onnxi_sample_input input, size_t at) {
  return onnxi_real_at(input.data, input.type, at);
}

static inline void onnxi_sample_put(onnxi_sample_output output, size_t at, double value) {
  onnxi_set_real(output.data, output.type, at, value);
}

/* ---- Points ---- */

enum { ONNXI_SAMPLE_LINEAR, ONNXI_SAMPLE_NEAREST, ONNXI_SAMPLE_CUBIC };
enum { ONNXI_SAMPLE_ZEROS, ONNXI_SAMPLE_BORDER, ONNXI_SAMPLE_REFLECTION };
enum { ONNXI_SAMPLE_MAX_TAPS = 64 };

typedef struct {
  int mode;
  int padding;
  int aligns_corners;
  int32_t rank; /* The rank and the sizes are those of the image's spatial axes. */
  const onnx_size *dims;
  /* These are the taps of the current point: pixels, by offset in a channel, and their weights. */
  size_t count;
  size_t offsets[ONNXI_SAMPLE_MAX_TAPS];
  double weights[ONNXI_SAMPLE_MAX_TAPS];
} onnxi_sampler;

/* Prepares to sample the first input. Returns whether there is any output to compute. */
ONNX_LINKAGE int onnxi_sampler_start(onnx_call *call, onnxi_sampler *sampler, int mode,
                                     int padding);
/* Lists the taps around a point. A coordinate that is NaN counts as far outside the image. */
ONNX_LINKAGE void onnxi_sampler_locate(onnxi_sampler *sampler, const double *coordinates);

/* The value at the current point, in the channel that starts at the offset `channel`. */
static inline double onnxi_sampler_value(const onnxi_sampler *sampler, onnxi_sample_input x,
                                         size_t channel) {
  double sum = 0;
  for (size_t i = 0; i < sampler->count; i++)
    sum += sampler->weights[i] * onnxi_sample_get(x, channel + sampler->offsets[i]);
  return sum;
}

#endif
