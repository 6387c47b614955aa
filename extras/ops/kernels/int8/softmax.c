/* Softmax through a table of exponentials, and the search for the largest byte of a line. */
#include "softmax.h"

#include <math.h>

/* The table holds 1 as 2^30. A line's sum is cut to 16 bits, so that a division of 32 bits leaves
 * as many in the quotient. The limits keep every shift below 64 and every result within 32 bits. */
enum {
  BYTE_SOFTMAX_ONE = 1 << 30,
  BYTE_SOFTMAX_MAX_SIZE = 1 << 16,
  BYTE_SOFTMAX_MAX_STEPS = 1 << 24
};

int onnxi_prepare_softmax_int8(onnxi_byte_softmax_params *params, onnxi_lines lines,
                               onnxi_quantization x, onnxi_quantization y) {
  const float top_bit = 2147483648.0F;
  float steps = 1 / y.scale;
  int is_regular =
      isfinite(x.scale) && x.scale > 0 && steps >= 1 && steps <= BYTE_SOFTMAX_MAX_STEPS;
  if (!is_regular || lines.size > BYTE_SOFTMAX_MAX_SIZE) return 0;
  params->lines = lines;
  params->flip = onnxi_unsigned_flip(x.is_signed);
  params->shift = 0;
  while (steps < top_bit) {
    steps *= 2;
    params->shift++;
  }
  params->multiplier = (uint32_t)steps;
  params->zero_point = y.zero_point;
  params->highest = onnxi_highest_quantized(y.is_signed);
  return 1;
}

void onnxi_tabulate_exponentials(uint32_t *exponentials, float input_scale) {
  for (int distance = 0; distance < ONNXI_BYTE_VALUES; distance++)
    exponentials[distance] =
        (uint32_t)(expf((float)-distance * input_scale) * (float)BYTE_SOFTMAX_ONE);
}

static size_t find_largest_byte(const onnxi_lines *lines, const uint8_t *x, int32_t flip,
                                int takes_last) {
  size_t index = 0;
  int32_t largest = x[0] ^ flip;
  for (size_t i = 1; i < lines->size; i++) {
    int32_t value = x[i * lines->inner] ^ flip;
    if (value < largest || (value == largest && !takes_last)) continue;
    largest = value;
    index = i;
  }
  return index;
}

static void softmax_of_byte_line(const onnxi_byte_softmax_params *params,
                                 const uint32_t *exponentials, const uint8_t *x, uint8_t *y) {
  const size_t step = params->lines.inner;
  const size_t end = params->lines.size * step;
  const int32_t flip = params->flip;
  int32_t largest = x[find_largest_byte(&params->lines, x, flip, 0) * step] ^ flip;
  uint64_t sum = 0;
  for (size_t i = 0; i < end; i += step) sum += exponentials[largest - (x[i] ^ flip)];

  uint32_t shift = params->shift;
  while (sum > UINT16_MAX) {
    sum >>= 1;
    shift++;
  }
  /* Setting the last bit makes up on average for those that were cut. */
  uint32_t factor = params->multiplier / ((uint32_t)sum | 1);
  for (size_t i = 0; i < end; i += step) {
    uint64_t product = (uint64_t)exponentials[largest - (x[i] ^ flip)] * factor;
    int32_t half_steps = (int32_t)(product >> (shift - 1));
    int32_t result = (half_steps + 1) / 2 + params->zero_point;
    y[i] = (uint8_t)(result < params->highest ? result : params->highest);
  }
}

void onnxi_softmax_int8(const onnxi_byte_softmax_params *params, const uint32_t *exponentials,
                        const void *x, void *y) {
  for (size_t line = 0; line < params->lines.count; line++) {
    size_t start = onnxi_line_start(&params->lines, line);
    softmax_of_byte_line(params, exponentials, (const uint8_t *)x + start, (uint8_t *)y + start);
  }
}

void onnxi_arg_max_int8(const onnxi_byte_arg_max_params *params, const void *x, int64_t *y) {
  for (size_t line = 0; line < params->lines.count; line++) {
    const uint8_t *first = (const uint8_t *)x + onnxi_line_start(&params->lines, line);
    y[line] = (int64_t)find_largest_byte(&params->lines, first, params->flip, params->takes_last);
  }
}
