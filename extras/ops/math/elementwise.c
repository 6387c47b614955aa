/* What the elementwise operators share: types, known values, conversions and threads. */
#include "elementwise.h"

/* ---- For rules ---- */

int onnxi_takes_type(onnx_call *call, int32_t type, int32_t types) {
  return !type || onnxi_type_is_among(type, types) ||
         onnx_refuse(call, "it does not take %s", onnx_data_type_name(type));
}

onnx_size onnxi_fitting_size(int32_t type, int64_t value) {
  int fits = type != ONNX_INT32 || (value >= INT32_MIN && value <= INT32_MAX);
  return fits && ONNXI_IS_NUMBER(value) ? value : ONNX_UNKNOWN;
}

onnx_size onnxi_known_element(const onnx_array *array, size_t index) {
  int64_t value = 0;
  if (!onnxi_type_is_among(array->type, ONNXI_TAKES_SIZES)) return ONNX_UNKNOWN;
  if (array->sizes) return array->sizes[index];
  if (!array->data) return ONNX_UNKNOWN;
  onnxi_load_elements(ONNX_INT64, &value, array, index, 1);
  return onnxi_fitting_size(ONNX_INT64, value);
}

/* ---- Conversions ---- */

#define CONVERT_PAIR(source, source_type, target, target_type, value)                              \
  if (from_type == ONNX_##source && to_type == ONNX_##target) {                                    \
    const source_type *x = (const source_type *)from;                                              \
    for (size_t i = 0; i < count; i++) ((target_type *)to)[i] = (target_type)(value);              \
    return;                                                                                        \
  }

static void convert_elements(int32_t to_type, void *to, int32_t from_type, const void *from,
                             size_t count) {
#ifndef __OPTIMIZE_SIZE__
  CONVERT_PAIR(FLOAT, float, DOUBLE, double, x[i])
  CONVERT_PAIR(DOUBLE, double, FLOAT, float, x[i])
  CONVERT_PAIR(BOOL, uint8_t, INT64, int64_t, x[i] != 0)
  CONVERT_PAIR(INT64, int64_t, BOOL, uint8_t, x[i] != 0)
  CONVERT_PAIR(INT32, int32_t, INT64, int64_t, x[i])
  CONVERT_PAIR(INT64, int64_t, INT32, uint32_t, x[i])
  CONVERT_PAIR(BOOL, uint8_t, FLOAT, float, x[i] != 0)
  CONVERT_PAIR(UINT8, uint8_t, FLOAT, float, x[i])
  CONVERT_PAIR(INT8, int8_t, FLOAT, float, x[i])
  CONVERT_PAIR(INT32, int32_t, FLOAT, float, x[i])
  CONVERT_PAIR(INT64, int64_t, FLOAT, float, x[i])
#endif
  onnx_convert(to_type, to, from_type, from, count);
}

static char *element_address(const onnx_array *array, size_t index) {
  size_t bits = (size_t)onnx_data_type_bits(array->type);
  return (char *)array->data + (bits < 8 ? index * bits / 8 : index * (bits / 8));
}

void onnxi_load_elements(int32_t type, void *to, const onnx_array *from, size_t first,
                         size_t count) {
  convert_elements(type, to, from->type, element_address(from, first), count);
}

void onnxi_store_elements(const onnx_array *to, size_t first, int32_t type, const void *from,
                          size_t count) {
  convert_elements(to->type, element_address(to, first), type, from, count);
}

void onnxi_store_reals(const onnx_array *to, size_t first, const double *from, size_t count,
                       int saturate) {
  /* For E4M3FN, E4M3FNUZ, E5M2 and E5M2FNUZ: halfway from the largest number to the next, and the
   * code for what is beyond. A tie rounds to even, which is down for the first alone. */
  static const uint16_t halfway[] = {464, 248, 61440, 61440};
  static const uint8_t beyond[] = {0x7f, 0x80, 0x7c, 0x80};
  onnxi_store_elements(to, first, ONNX_DOUBLE, from, count);
  if (saturate || !onnxi_type_is_among(to->type, ONNXI_TAKES_FLOAT8)) return;
  int32_t format = to->type - ONNX_FLOAT8E4M3FN;
  for (size_t i = 0; i < count; i++) {
    double size = from[i] < 0 ? -from[i] : from[i];
    if (size > halfway[format] || (format && size == halfway[format]))
      ((uint8_t *)to->data)[first + i] = (uint8_t)(beyond[format] | (from[i] < 0 ? 0x80 : 0));
  }
}

/* ---- Threads ---- */

typedef struct {
  void (*work)(void *job, size_t first, size_t end);
  void *job;
  size_t count, each;
} element_ranges;

static void run_element_range(void *user, size_t index) {
  const element_ranges *ranges = (const element_ranges *)user;
  size_t first = index * ranges->each;
  ranges->work(ranges->job, first, SMALLER_OF(first + ranges->each, ranges->count));
}

void onnxi_split_elements(onnx_call *call, size_t count,
                          void (*work)(void *job, size_t first, size_t end), void *job) {
  const size_t least = 16384; /* fewer are done before another thread wakes */
  size_t share = (count / onnxi_threads(call) / 64 + 1) * 64;
  element_ranges ranges = {work, job, count,
                           count < 2 * least ? 2 * least
                           : share < least   ? least
                                             : share};
  onnxi_parallel(call, (count + ranges.each - 1) / ranges.each, run_element_range, &ranges);
}
