/* Requantization of the sums of integer products, and the choice of its multipliers. */
#include "sums.h"

#include "pairs.h"

/* ---- Choosing multipliers ----
 *
 * The largest ratio sets the shifts. The others get fewer bits, but rounding a multiplier moves no
 * result by more than a quarter of a step, however large the sum. */

int onnxi_choose_multipliers(onnxi_requantization *requantization, const float *ratios,
                             size_t count, int32_t largest_sum, const onnxi_quantization *result,
                             int32_t *multipliers) {
  /* A zero point that is shifted further could overflow when it is added to a high word. */
  enum { MAX_RIGHT_SHIFT = 22, MAX_LEFT_SHIFT = 30 };
  const float word = 4294967296.0f;
  float largest = 0;
  for (size_t i = 0; i < count; i++) {
    if (!(ratios[i] >= 0)) return 0;
    if (ratios[i] > largest) largest = ratios[i];
  }

  int32_t shift = MAX_RIGHT_SHIFT;
  float factor = word * (float)((int32_t)1 << MAX_RIGHT_SHIFT);
  while (largest * factor >= word / 2) {
    shift--;
    factor /= 2;
    if (shift <= -MAX_LEFT_SHIFT) return 0;
  }
  /* Rounding takes a right shift of at least 1. */
  int32_t right = shift > 1 ? shift : 1;
  int32_t left = right - shift;
  if (largest_sum > INT32_MAX >> left) return 0;

  for (size_t i = 0; i < count; i++) {
    float exact = ratios[i] * factor;
    int32_t whole = (int32_t)exact;
    multipliers[i] = whole + (exact - (float)whole >= 0.5f);
  }
  requantization->multipliers = multipliers;
  requantization->multiplier_step = count > 1;
  requantization->left_shift = left;
  requantization->right_shift = right;
  requantization->offset = (2 * result->zero_point + 1) * ((int32_t)1 << (right - 1));
  requantization->low = onnxi_lowest_quantized(result->is_signed);
  requantization->high = onnxi_highest_quantized(result->is_signed);
  return 1;
}

/* ---- Storing results ---- */

static void store_exact_sums(const int32_t *biases, const onnxi_sum_block *block, int32_t *y) {
  for (size_t i = 0; i < block->filters; i++) {
    size_t filter = block->first + i;
    for (size_t pixel = 0; pixel < block->pixels; pixel++)
      y[filter * block->filter_step + pixel * block->pixel_step] =
          block->sums[i * block->sum_step + pixel] + biases[filter];
  }
}

#if ONNXI_ARM_DSP
/* Clamps by saturating twice: with `low` moved to 0, and then with `high` moved to 255. */
static inline uint8_t requantize_sum(const onnxi_requantization *rule, int32_t sum,
                                     int32_t multiplier) {
  int32_t low = rule->low < rule->high ? rule->low : rule->high;
  int32_t offset = rule->offset - low * ((int32_t)1 << rule->right_shift);
  int32_t headroom = UINT8_MAX - (rule->high - low);
  int32_t value = (int32_t)((uint32_t)sum << rule->left_shift);
  __asm__("smmla %0, %0, %1, %2" : "+r"(value) : "r"(multiplier), "r"(offset));
  value >>= rule->right_shift;
  __asm__("usat %0, #8, %0" : "+r"(value));
  __asm__("uqadd8 %0, %0, %1" : "+r"(value) : "r"(headroom));
  return (uint8_t)(value + rule->high + 1);
}
#else
static inline uint8_t requantize_sum(const onnxi_requantization *rule, int32_t sum,
                                     int32_t multiplier) {
  int32_t widened = (int32_t)((uint32_t)sum << rule->left_shift);
  int32_t high_word = (int32_t)((int64_t)widened * multiplier >> 32);
  int32_t value = (high_word + rule->offset) >> rule->right_shift;
  if (value < rule->low) value = rule->low;
  if (value > rule->high) value = rule->high;
  return (uint8_t)value;
}
#endif

/* This and the next copy their parameters, which any byte that they store might change. */
static void requantize_pixel(const onnxi_requantization *requantization,
                             const onnxi_sum_block *block, const int32_t *sums, uint8_t *y) {
  const onnxi_requantization rule = *requantization;
  const onnxi_sum_block part = *block;
  const int32_t *bias = rule.biases + part.first;
  const int32_t *end = bias + part.filters;
  const int32_t *multiplier = rule.multipliers + part.first * rule.multiplier_step;
  size_t from = 0;
  size_t to = part.first * part.filter_step;
  do {
    y[to] = requantize_sum(&rule, sums[from] + *bias, *multiplier);
    multiplier += rule.multiplier_step;
    from += part.sum_step;
    to += part.filter_step;
    bias++;
  } while (bias != end);
}

static void requantize_tile(const onnxi_requantization *requantization,
                            const onnxi_sum_block *block, uint8_t *y) {
  const onnxi_requantization rule = *requantization;
  const onnxi_sum_block part = *block;
  const int32_t *sums = part.sums;
  for (size_t filter = part.first; filter < part.first + part.filters; filter++) {
    int32_t bias = rule.biases[filter];
    int32_t multiplier = rule.multipliers[filter * rule.multiplier_step];
    uint8_t *to = y + filter * part.filter_step;
    to[0] = requantize_sum(&rule, sums[0] + bias, multiplier);
    to[part.pixel_step] = requantize_sum(&rule, sums[1] + bias, multiplier);
    to[2 * part.pixel_step] = requantize_sum(&rule, sums[2] + bias, multiplier);
    to[3 * part.pixel_step] = requantize_sum(&rule, sums[3] + bias, multiplier);
    sums += ONNXI_TILE_PIXELS;
  }
}

void onnxi_store_results(const onnxi_requantization *requantization, const onnxi_sum_block *block,
                         void *y) {
  if (!requantization->multipliers) {
    store_exact_sums(requantization->biases, block, (int32_t *)y);
  } else if (block->pixels == ONNXI_TILE_PIXELS) {
    requantize_tile(requantization, block, (uint8_t *)y);
  } else {
    for (size_t i = 0; i < block->pixels; i++)
      requantize_pixel(requantization, block, block->sums + i,
                       (uint8_t *)y + i * block->pixel_step);
  }
}

void onnxi_sums_to_floats(void *values, size_t pixels, size_t channels, const float *scales,
                          const float *biases, float low, float high) {
  char *place = (char *)values;
  for (size_t pixel = 0; pixel < pixels; pixel++) {
    for (size_t channel = 0; channel < channels; channel++) {
      int32_t sum;
      memcpy(&sum, place, sizeof sum);
      float value = onnxi_clamp((float)sum * scales[channel] + biases[channel], low, high);
      memcpy(place, &value, sizeof value);
      place += sizeof value;
    }
  }
}
