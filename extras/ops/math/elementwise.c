/* What the elementwise operators share: known elements, conversions and threads. */
#include "elementwise.h"

#include <math.h>

/* ---- For rules ---- */

onnx_size onnxi_fitting_size(int32_t type, int64_t value) {
  if (type == ONNX_INT32 && (value < INT32_MIN || value > INT32_MAX)) return ONNX_UNKNOWN;
  if (!ONNXI_IS_NUMBER(value)) return ONNX_UNKNOWN;
  return value;
}

onnx_size onnxi_known_element(const onnx_array *array, size_t index) {
  if (!onnxi_type_is_among(array->type, ONNXI_TAKES_SIZES)) return ONNX_UNKNOWN;
  if (array->sizes) return array->sizes[index];
  if (!array->data) return ONNX_UNKNOWN;
  int64_t value = 0;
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
  if (bits < 8) return (char *)array->data + index * bits / 8;
  return (char *)array->data + index * (bits / 8);
}

void onnxi_load_elements(int32_t type, void *to, const onnx_array *from, size_t first,
                         size_t count) {
  convert_elements(type, to, from->type, element_address(from, first), count);
}

void onnxi_store_elements(const onnx_array *to, size_t first, int32_t type, const void *from,
                          size_t count) {
  convert_elements(to->type, element_address(to, first), type, from, count);
}

/* How a float8 format overflows when it does not saturate. */
typedef struct {
  int32_t type;
  uint16_t halfway;      /* This lies midway between the largest number and the next step. */
  uint8_t tie_overflows; /* A tie rounds to even, which is upward in most formats. */
  uint8_t code;          /* This is infinity if the format has one, and otherwise NaN. */
} float8_overflow;

static const float8_overflow *find_float8_overflow(int32_t type) {
  static const float8_overflow formats[] = {{ONNX_FLOAT8E4M3FN, 464, 0, 0x7f},
                                            {ONNX_FLOAT8E4M3FNUZ, 248, 1, 0x80},
                                            {ONNX_FLOAT8E5M2, 61440, 1, 0x7c},
                                            {ONNX_FLOAT8E5M2FNUZ, 61440, 1, 0x80}};
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
    if (formats[i].type == type) return &formats[i];
  return NULL;
}

void onnxi_store_reals(const onnx_array *to, size_t first, const double *from, size_t count,
                       int saturate) {
  enum { FLOAT8_SIGN_BIT = 0x80 };
  onnxi_store_elements(to, first, ONNX_DOUBLE, from, count);
  if (saturate) return;
  const float8_overflow *overflow = find_float8_overflow(to->type);
  if (!overflow) return;
  uint8_t *codes = (uint8_t *)to->data + first;
  for (size_t i = 0; i < count; i++) {
    double magnitude = fabs(from[i]);
    int is_tie = magnitude == overflow->halfway;
    if (magnitude > overflow->halfway || (is_tie && overflow->tie_overflows)) {
      codes[i] = overflow->code;
      if (from[i] < 0) codes[i] |= FLOAT8_SIGN_BIT;
    }
  }
}

/* ---- Threads ---- */

enum {
  MIN_ELEMENT_SHARE = 16384,  /* Fewer elements are done before another thread wakes. */
  ELEMENT_SHARE_MULTIPLE = 64 /* So each share is a whole number of chunks and of vectors. */
};

typedef struct {
  onnxi_elements_task task;
  void *job;
  size_t count;
  size_t share;
} element_shares;

static size_t element_share(const onnx_call *call, size_t count) {
  const size_t two_shares = (size_t)2 * MIN_ELEMENT_SHARE;
  if (count < two_shares) return two_shares;
  size_t multiples = count / onnxi_threads(call) / ELEMENT_SHARE_MULTIPLE + 1;
  return onnxi_max_size(multiples * ELEMENT_SHARE_MULTIPLE, MIN_ELEMENT_SHARE);
}

static void run_element_share(void *user, size_t index) {
  const element_shares *shares = (const element_shares *)user;
  size_t first = index * shares->share;
  shares->task(shares->job, first, onnxi_min_size(first + shares->share, shares->count));
}

void onnxi_split_elements(onnx_call *call, size_t count, onnxi_elements_task task, void *job) {
  element_shares shares = {task, job, count, element_share(call, count)};
  onnxi_parallel(call, onnxi_ceil_divide(count, shares.share), run_element_share, &shares);
}
