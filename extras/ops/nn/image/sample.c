/* Turning a point in an image into weighted pixels. Interpolation is separable, so the taps of a
 * point are all combinations of its taps along each axis. */
#include "sample.h"

#include <math.h>

/* The taps along one axis. */
enum { SAMPLE_NEAREST_WIDTH = 1, SAMPLE_LINEAR_WIDTH = 2, SAMPLE_CUBIC_WIDTH = 4 };

/* With more axes than these a point would have more than ONNXI_SAMPLE_MAX_TAPS taps. */
enum { SAMPLE_MAX_LINEAR_RANK = 6, SAMPLE_MAX_CUBIC_RANK = 3 };

/* Coordinates are clamped to this, which is outside any image and converts to an integer. */
#define SAMPLE_FAR_OUTSIDE 1e15

/* ---- Tensors ---- */

static int32_t sample_type_for(int32_t type) {
  if (onnx_is_float(type) && type != ONNX_DOUBLE) return ONNX_FLOAT;
  return ONNX_DOUBLE;
}

onnxi_sample_input onnxi_sample_read(onnx_call *call, size_t index) {
  onnxi_sample_input input;
  input.type = sample_type_for(onnx_in(call, index)->type);
  input.data = onnx_read_as(call, index, input.type);
  return input;
}

onnxi_sample_output onnxi_sample_write(onnx_call *call) {
  onnxi_sample_output output;
  output.type = sample_type_for(onnx_out(call, 0)->type);
  output.data = onnx_write_as(call, 0, output.type);
  return output;
}

/* ---- Points ---- */

static int32_t sample_max_rank(int mode) {
  if (mode == ONNXI_SAMPLE_CUBIC) return SAMPLE_MAX_CUBIC_RANK;
  if (mode == ONNXI_SAMPLE_LINEAR) return SAMPLE_MAX_LINEAR_RANK;
  return ONNXI_MAX_SPATIAL;
}

int onnxi_sampler_start(onnx_call *call, onnxi_sampler *sampler, int mode, int padding) {
  const onnx_array *x = onnx_in(call, 0);
  sampler->mode = mode;
  sampler->padding = padding;
  sampler->aligns_corners = onnx_get_int(NODE(call), "align_corners", 0) != 0;
  sampler->rank = x->rank - 2;
  sampler->dims = x->dims + 2;
  int32_t max_rank = sample_max_rank(mode);
  if (sampler->rank > max_rank)
    return onnx_unsupported(call, "it interpolates in at most %d dimensions", (int)max_rank);
  return HAS_OUT(call, 0) && onnxi_elements(onnx_out(call, 0)) > 0;
}

/* With aligned corners the mirror is the centre of the outermost pixel. Otherwise it is that
 * pixel's outer edge, so the pixel shows twice. */
static int64_t sample_reflect(int64_t at, int64_t size, int aligns_corners) {
  int64_t period = 2 * size;
  if (aligns_corners) period -= 2;
  int64_t phase = (at % period + period) % period;
  if (phase < size) return phase;
  if (aligns_corners) return period - phase;
  return period - phase - 1;
}

/* The pixel that stands for `at` on an axis, or -1 for a zero. */
static int64_t sample_pixel(const onnxi_sampler *sampler, int64_t at, int64_t size) {
  if (at >= 0 && at < size) return at;
  if (sampler->padding == ONNXI_SAMPLE_ZEROS || size == 0) return -1;
  if (sampler->padding == ONNXI_SAMPLE_REFLECTION && size > 1)
    return sample_reflect(at, size, sampler->aligns_corners);
  if (at < 0) return 0;
  return size - 1;
}

/* The weight at the distance d. The cubic is that of Keys, with a = -0.75. */
static double sample_weight(int mode, double d) {
  if (mode == ONNXI_SAMPLE_NEAREST) return 1;
  if (mode == ONNXI_SAMPLE_LINEAR) return 1 - d;
  if (d <= 1) return (1.25 * d - 2.25) * d * d + 1;
  return (((d - 5) * d + 8) * d - 4) * -0.75;
}

typedef struct {
  size_t count;
  size_t pixels[SAMPLE_CUBIC_WIDTH];
  double weights[SAMPLE_CUBIC_WIDTH];
} sample_axis_taps;

static void sample_along_axis(const onnxi_sampler *sampler, sample_axis_taps *taps, double at,
                              int64_t size) {
  if (at > SAMPLE_FAR_OUTSIDE) at = SAMPLE_FAR_OUTSIDE;
  if (isnan(at) || at < -SAMPLE_FAR_OUTSIDE) at = -SAMPLE_FAR_OUTSIDE;
  int64_t first;
  int64_t width;
  if (sampler->mode == ONNXI_SAMPLE_NEAREST) {
    first = (int64_t)nearbyint(at);
    width = SAMPLE_NEAREST_WIDTH;
  } else if (sampler->mode == ONNXI_SAMPLE_LINEAR) {
    first = (int64_t)floor(at);
    width = SAMPLE_LINEAR_WIDTH;
  } else {
    first = (int64_t)floor(at) - 1;
    width = SAMPLE_CUBIC_WIDTH;
  }
  taps->count = 0;
  for (int64_t tap = first; tap < first + width; tap++) {
    int64_t pixel = sample_pixel(sampler, tap, size);
    if (pixel < 0) continue;
    taps->pixels[taps->count] = (size_t)pixel;
    taps->weights[taps->count] = sample_weight(sampler->mode, fabs((double)tap - at));
    taps->count++;
  }
}

/* Replaces each tap so far by its combinations with those along one more axis. This goes from the
 * last tap to the first, so that it overwrites none before reading it. */
static void sample_combine_taps(onnxi_sampler *sampler, const sample_axis_taps *taps, size_t size) {
  for (size_t i = sampler->count; i > 0; i--) {
    size_t offset = sampler->offsets[i - 1] * size;
    double weight = sampler->weights[i - 1];
    size_t first = (i - 1) * taps->count;
    for (size_t k = 0; k < taps->count; k++) {
      sampler->offsets[first + k] = offset + taps->pixels[k];
      sampler->weights[first + k] = weight * taps->weights[k];
    }
  }
  sampler->count *= taps->count;
}

void onnxi_sampler_locate(onnxi_sampler *sampler, const double *coordinates) {
  sampler->count = 1;
  sampler->offsets[0] = 0;
  sampler->weights[0] = 1;
  for (int32_t axis = 0; axis < sampler->rank; axis++) {
    sample_axis_taps taps;
    sample_along_axis(sampler, &taps, coordinates[axis], sampler->dims[axis]);
    sample_combine_taps(sampler, &taps, (size_t)sampler->dims[axis]);
  }
}
