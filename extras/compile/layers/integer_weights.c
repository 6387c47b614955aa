/* Turns the weights, biases and scales of a quantized product into int8 filters and the integers
 * that requantize their sums, and proves that nothing overflows. */
#include "integer_weights.h"

#include <math.h>
#include <stdlib.h>

/* ---- Weights ---- */

/* Takes the zero point off the weights if they still fit an int8, as that costs nothing at run
 * time. Otherwise it only moves uint8 into that range. */
static void narrow_filter(onnxi_integer_filters *filters, size_t filter) {
  const onnxi_quantized_constant *weights = &filters->weights;
  const uint8_t *bytes = (const uint8_t *)weights->values->data + filter * filters->filter_step;
  int is_signed = weights->values->type == ONNX_INT8;
  int32_t zero_point = weights->zero_points[filter % weights->count];
  int32_t taken = zero_point;
  for (size_t k = 0; k < filters->depth; k++) {
    int32_t centered = onnxi_byte_value(bytes[k * filters->depth_step], is_signed) - zero_point;
    if (centered < INT8_MIN || centered > INT8_MAX)
      taken = onnxi_lowest_quantized(is_signed) - INT8_MIN;
  }
  for (size_t k = 0; k < filters->depth; k++)
    filters->values[filter * filters->depth + k] =
        (int8_t)(onnxi_byte_value(bytes[k * filters->depth_step], is_signed) - taken);
  filters->zero_points[filter] = (int8_t)(zero_point - taken);
  if (zero_point != taken) filters->has_zero_points = 1;
}

/* Gives a bound on a filter's sum, and on each partial sum on the way to it. */
static double reach_of_filter(const onnxi_integer_filters *filters, size_t filter) {
  double total = 0;
  for (size_t k = 0; k < filters->depth; k++)
    total += abs(filters->values[filter * filters->depth + k]) + abs(filters->zero_points[filter]);
  return total * UINT8_MAX;
}

/* ---- Requantization ---- */

static double within_magnitude(double value, double bound) {
  return fmax(-bound, fmin(value, bound));
}

/* Gives a bias in the units of its sum. Returns 0 if no int32 that leaves room for the sum comes
 * within a quarter of a step of the result. */
static int quantize_bias(double exact, double ratio, double reach, int32_t *bias) {
  const double tolerance = 0.25;
  /* Any larger bias saturates every result just as this one does. */
  double wanted = within_magnitude(exact, ceil(reach + ONNXI_BYTE_VALUES / ratio));
  double stored = within_magnitude(nearbyint(wanted), INT32_MAX - reach);
  *bias = (int32_t)stored;
  return !isnan(exact) && fabs(stored - wanted) * ratio <= tolerance;
}

/* Moves a bound of Relu or Clip to the integers of the result. */
static int32_t quantize_clamp_bound(float bound, const onnxi_quantization *result) {
  double value = nearbyint((double)(bound / result->scale)) + result->zero_point;
  value = fmax(value, onnxi_lowest_quantized(result->is_signed));
  return (int32_t)fmin(value, onnxi_highest_quantized(result->is_signed));
}

static int choose_requantization(onnx_context *ctx, onnxi_integer_filters *filters,
                                 int32_t *biases) {
  const onnxi_epilogue *epilogue = &filters->epilogue;
  const onnxi_quantization *result = &epilogue->quantization;
  float *ratios = (float *)onnx_scratch(ctx, filters->filters, sizeof(float));
  int32_t *multipliers = (int32_t *)onnx_scratch(ctx, filters->filters, sizeof(int32_t));
  if (!ratios || !multipliers) return 0;
  if (!(result->scale > 0) || isnan(epilogue->low) || isnan(epilogue->high)) return 0;

  double largest_sum = 0;
  size_t count = 1;
  for (size_t i = 0; i < filters->filters; i++) {
    double scale = onnxi_scale_of_sum(filters, i);
    double ratio = scale / (double)result->scale;
    double reach = reach_of_filter(filters, i);
    if (!(ratio > 0 && ratio < INT32_MAX)) return 0;
    if (!quantize_bias(filters->biases[i] / scale, ratio, reach, &biases[i])) return 0;
    largest_sum = fmax(largest_sum, reach + fabs((double)biases[i]));
    ratios[i] = (float)ratio;
    if (ratios[i] != ratios[0]) count = filters->filters;
  }
  if (!onnxi_choose_multipliers(&filters->output, ratios, count, (int32_t)largest_sum, result,
                                multipliers))
    return 0;
  filters->output.low = quantize_clamp_bound(epilogue->low, result);
  filters->output.high = quantize_clamp_bound(epilogue->high, result);
  return 1;
}

int onnxi_prepare_filters(onnx_context *ctx, onnxi_integer_filters *filters) {
  int32_t *biases = (int32_t *)onnx_scratch(ctx, filters->filters, sizeof(int32_t));
  filters->values = (int8_t *)onnx_scratch(ctx, filters->filters * filters->depth, sizeof(int8_t));
  filters->zero_points = (int8_t *)onnx_scratch(ctx, filters->filters, sizeof(int8_t));
  if (!biases || !filters->values || !filters->zero_points) return 0;
  for (size_t i = 0; i < filters->filters; i++) {
    narrow_filter(filters, i);
    if (reach_of_filter(filters, i) > INT32_MAX) return 0;
    biases[i] = 0;
  }
  filters->output.biases = biases;
  return !filters->epilogue.is_quantized || choose_requantization(ctx, filters, biases);
}

/* ---- Flash ---- */

onnxi_requantization onnxi_flash_requantization(onnxi_compiler *compiler,
                                                const onnxi_integer_filters *filters) {
  onnxi_requantization output = filters->output;
  output.biases = (const int32_t *)onnxi_flash_copy(compiler, "biases", ONNX_INT32, output.biases,
                                                    filters->filters);
  if (!output.multipliers) return output;
  size_t count = output.multiplier_step ? filters->filters : 1;
  output.multipliers = (const int32_t *)onnxi_flash_copy(compiler, "multipliers", ONNX_INT32,
                                                         output.multipliers, count);
  return output;
}

const int8_t *onnxi_flash_zero_points(onnxi_compiler *compiler,
                                      const onnxi_integer_filters *filters) {
  if (!filters->has_zero_points) return NULL;
  return (const int8_t *)onnxi_flash_copy(compiler, "zero_points", ONNX_INT8, filters->zero_points,
                                          filters->filters);
}
