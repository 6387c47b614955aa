/* Adds and multiplies quantized tensors. Floats serve only to prepare the parameters. */
#include "arithmetic.h"

#include <math.h>

/* With the most, an offset of 255 steps still fits. With the fewest, the rounding of two
 * multipliers costs a quarter of a step at worst. */
enum { MOST_FRACTION_BITS = 22, FEWEST_FRACTION_BITS = 10 };

/* A product's multiplier has this many more fractional bits than its result. */
enum { BYTE_PRODUCT_EXTRA_BITS = 16 };

/* ---- Preparing ---- */

static float two_to_the(uint32_t power) { return (float)((uint32_t)1 << power); }

static int32_t nearest_quantized(float real, onnxi_quantization y) {
  float lowest = (float)(onnxi_lowest_quantized(y.is_signed) - y.zero_point);
  float highest = (float)(onnxi_highest_quantized(y.is_signed) - y.zero_point);
  return (int32_t)rintf(onnxi_clamp(real / y.scale, lowest, highest)) + y.zero_point;
}

int onnxi_prepare_byte_rounding(onnxi_byte_rounding *rounding, float largest, onnxi_quantization y,
                                float low, float high) {
  int is_regular = isfinite(largest) && isfinite(y.scale) && y.scale > 0 && low <= high;
  if (!is_regular) return 0;
  uint32_t shift = MOST_FRACTION_BITS;
  while (largest >= two_to_the(ONNXI_FIXED_POINT_BITS - shift)) {
    if (shift == FEWEST_FRACTION_BITS) return 0;
    shift--;
  }
  int32_t step = (int32_t)1 << shift;
  rounding->shift = shift;
  rounding->low = nearest_quantized(low, y);
  rounding->range = (uint32_t)(nearest_quantized(high, y) - rounding->low);
  rounding->offset = (y.zero_point - rounding->low) * step + step / 2;
  return 1;
}

int32_t onnxi_to_fixed_point(const onnxi_byte_rounding *rounding, float steps, int extra_bits) {
  return (int32_t)rintf(steps * two_to_the(rounding->shift) * two_to_the((uint32_t)extra_bits));
}

static void prepare_byte_pair(onnxi_byte_pair_params *params, onnxi_quantization a,
                              onnxi_quantization b) {
  memset(params, 0, sizeof *params);
  for (size_t i = 0; i < ONNXI_BYTE_PAIR_AXES; i++) params->axes[i].count = 1;
  params->a.flip = onnxi_unsigned_flip(a.is_signed);
  params->a.zero_point = a.zero_point + params->a.flip;
  params->b.flip = onnxi_unsigned_flip(b.is_signed);
  params->b.zero_point = b.zero_point + params->b.flip;
}

int onnxi_prepare_add_int8(onnxi_byte_pair_params *params, onnxi_quantization a,
                           onnxi_quantization b, onnxi_quantization y, float low, float high) {
  float a_steps = a.scale / y.scale;
  float b_steps = b.scale / y.scale;
  float largest = ONNXI_BYTE_VALUES * (fabsf(a_steps) + fabsf(b_steps));
  prepare_byte_pair(params, a, b);
  if (!onnxi_prepare_byte_rounding(&params->rounding, largest, y, low, high)) return 0;
  params->a.multiplier = onnxi_to_fixed_point(&params->rounding, a_steps, 0);
  params->b.multiplier = onnxi_to_fixed_point(&params->rounding, b_steps, 0);
  return 1;
}

int onnxi_prepare_mul_int8(onnxi_byte_pair_params *params, onnxi_quantization a,
                           onnxi_quantization b, onnxi_quantization y, float low, float high) {
  float steps = a.scale * b.scale / y.scale;
  float largest = ONNXI_BYTE_VALUES * ONNXI_BYTE_VALUES * fabsf(steps);
  prepare_byte_pair(params, a, b);
  if (!onnxi_prepare_byte_rounding(&params->rounding, largest, y, low, high)) return 0;
  params->a.multiplier = onnxi_to_fixed_point(&params->rounding, steps, BYTE_PRODUCT_EXTRA_BITS);
  return 1;
}

/* ---- Runs along the innermost axis ----
 * They copy their parameters, since a store of a byte might change those for all a compiler knows.
 */

static inline void add_spaced_bytes(const onnxi_byte_pair_params *params, const uint8_t *a,
                                    size_t a_step, const uint8_t *b, size_t b_step, uint8_t *y) {
  const onnxi_byte_operand left = params->a;
  const onnxi_byte_operand right = params->b;
  const onnxi_byte_rounding rounding = params->rounding;
  const size_t count = params->axes[0].count;
  int32_t of_zero_points = left.zero_point * left.multiplier + right.zero_point * right.multiplier;
  int32_t offset = rounding.offset - of_zero_points;
  for (size_t i = 0; i < count; i++) {
    int32_t sum = offset + (a[i * a_step] ^ left.flip) * left.multiplier;
    sum += (b[i * b_step] ^ right.flip) * right.multiplier;
    y[i] = onnxi_round_to_byte(&rounding, sum);
  }
}

/* With steps that are known to be 1, the loop fits the registers of a small processor. */
static void add_byte_run(const onnxi_byte_pair_params *params, const uint8_t *a, const uint8_t *b,
                         uint8_t *y) {
  const onnxi_byte_pair_axis *run = &params->axes[0];
  if (run->a_step == 1 && run->b_step == 1)
    add_spaced_bytes(params, a, 1, b, 1, y);
  else
    add_spaced_bytes(params, a, run->a_step, b, run->b_step, y);
}

static void multiply_byte_run(const onnxi_byte_pair_params *params, const uint8_t *a,
                              const uint8_t *b, uint8_t *y) {
  const onnxi_byte_operand left = params->a;
  const onnxi_byte_operand right = params->b;
  const onnxi_byte_rounding rounding = params->rounding;
  const onnxi_byte_pair_axis run = params->axes[0];
  for (size_t i = 0; i < run.count; i++) {
    int32_t product = (a[i * run.a_step] ^ left.flip) - left.zero_point;
    product *= (b[i * run.b_step] ^ right.flip) - right.zero_point;
    int64_t scaled = (int64_t)product * left.multiplier / ((int32_t)1 << BYTE_PRODUCT_EXTRA_BITS);
    y[i] = onnxi_round_to_byte(&rounding, (int32_t)scaled + rounding.offset);
  }
}

/* ---- Whole tensors ---- */

typedef void byte_pair_run(const onnxi_byte_pair_params *params, const uint8_t *a, const uint8_t *b,
                           uint8_t *y);

static void walk_byte_pair(const onnxi_byte_pair_params *params, byte_pair_run *run,
                           const uint8_t *a, const uint8_t *b, uint8_t *y) {
  const onnxi_byte_pair_axis *axes = params->axes;
  for (size_t i = 0; i < axes[3].count; i++) {
    for (size_t j = 0; j < axes[2].count; j++) {
      size_t a_start = i * axes[3].a_step + j * axes[2].a_step;
      size_t b_start = i * axes[3].b_step + j * axes[2].b_step;
      for (size_t k = 0; k < axes[1].count; k++) {
        run(params, a + a_start + k * axes[1].a_step, b + b_start + k * axes[1].b_step, y);
        y += axes[0].count;
      }
    }
  }
}

void onnxi_add_int8(const onnxi_byte_pair_params *params, const void *a, const void *b, void *y) {
  walk_byte_pair(params, add_byte_run, (const uint8_t *)a, (const uint8_t *)b, (uint8_t *)y);
}

void onnxi_mul_int8(const onnxi_byte_pair_params *params, const void *a, const void *b, void *y) {
  walk_byte_pair(params, multiply_byte_run, (const uint8_t *)a, (const uint8_t *)b, (uint8_t *)y);
}
