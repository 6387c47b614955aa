/* Linear quantization and its inverse, with a scale for the tensor, along an axis, or by blocks. */
#include "../math/elementwise.h"

enum {
  QUANTIZED_BYTES = 1 << ONNX_UINT8 | 1 << ONNX_INT8,
  QUANTIZED_SIGNED = 1 << ONNX_INT8 | 1 << ONNX_INT16 | 1 << ONNX_INT4 | 1 << ONNX_INT2,
  QUANTIZED_TYPES = QUANTIZED_BYTES | QUANTIZED_SIGNED | 1 << ONNX_UINT16 | 1 << ONNX_UINT4 |
                    1 << ONNX_UINT2 | ONNXI_TAKES_FLOAT8 | 1 << ONNX_FLOAT4E2M1,
  UNQUANTIZED_TYPES = ONNXI_TAKES_REALS & ~(1 << ONNX_DOUBLE)
};

/* ---- Rules ---- */

static int32_t type_attribute(onnx_call *call, const char *name) {
  int64_t type = onnx_get_int(NODE(call), name, 0);
  return type >= 0 && type <= ONNX_INT2
             ? (int32_t)type
             : onnx_refuse(call, "attribute '%s' must be a data type", name);
}

static void check_scales(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *scale = onnx_in(call, 1), *zero = onnx_in(call, 2);
  int64_t block = onnx_get_int(NODE(call), "block_size", 0), count = onnx_array_count(scale);
  if (block < 0) onnx_refuse(call, "block_size must not be negative");
  if (count >= 0 && onnx_array_count(zero) >= 0)
    onnxi_size_match(call, count, onnx_array_count(zero), "the numbers of scales and zero points");
  if (count < 0 || count == 1 || x->rank < 0 || block < 0) return;
  int32_t axis = onnxi_axis(call, x->rank == 1 ? 0 : onnx_get_int(NODE(call), "axis", 1), x->rank);
  int32_t rank = block ? x->rank : 1;
  if (axis < 0 || !onnxi_has_rank(call, 1, rank, rank)) return;
  for (int32_t i = 0; i < rank; i++) {
    onnx_size size = x->dims[block ? i : axis];
    if (block && i == axis && size > 0) size = (size - 1) / block + 1;
    onnxi_size_match(call, scale->dims[i], size,
                     block ? "the numbers of scales and blocks"
                           : "the number of scales and the axis's size");
  }
}

static void quantize_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *zero = onnx_in(call, 2);
  int32_t type = type_attribute(call, "output_dtype");
  if (type && zero->type && type != zero->type)
    onnx_refuse(call, "output_dtype must be the zero point's type");
  if (!type) type = HAS_IN(call, 2) ? zero->type : ONNX_UINT8;
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  onnxi_takes_type(call, type, QUANTIZED_TYPES);
  onnxi_takes_type(call, x->type, UNQUANTIZED_TYPES | 1 << ONNX_INT32);
  onnxi_takes_type(call, onnx_in(call, 1)->type,
                   UNQUANTIZED_TYPES | 1 << ONNX_INT32 | 1 << ONNX_FLOAT8E8M0);
  check_scales(call);
}

static void dequantize_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *scale = onnx_in(call, 1), *zero = onnx_in(call, 2);
  int32_t type = type_attribute(call, "output_dtype");
  if (!type) type = OPSET(call) < 19 ? ONNX_FLOAT : scale->type;
  onnx_shape_out(call, 0, type, x->dims, x->rank);
  onnxi_takes_type(call, x->type, QUANTIZED_TYPES | 1 << ONNX_INT32);
  onnxi_takes_type(call, scale->type, UNQUANTIZED_TYPES | 1 << ONNX_FLOAT8E8M0);
  onnxi_takes_type(call, type, UNQUANTIZED_TYPES | 1 << ONNX_FLOAT8E8M0);
  if (x->type && zero->type && x->type != zero->type)
    onnx_refuse(call, "the zero point must have the input's type");
  check_scales(call);
}

static void dynamic_quantize_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_shape_out(call, 0, ONNX_UINT8, x->dims, x->rank);
  onnx_shape_out(call, 1, ONNX_FLOAT, NULL, 0);
  onnx_shape_out(call, 2, ONNX_UINT8, NULL, 0);
  onnxi_takes_type(call, x->type, 1 << ONNX_FLOAT);
}

/* ---- Which scale an element has ---- */

/* The tensor is seen as [outer, length, inner], with the axis in the middle. */
typedef struct {
  const onnx_array *x, *y;
  const float *scales, *zeros; /* the second may be null */
  size_t length, inner, block; /* the last is 0 without blocks */
  int32_t precision;           /* of the division */
  int saturate;
} quantize_job;

static int start_quantize_job(onnx_call *call, quantize_job *job) {
  const onnx_array *x = job->x = onnx_in(call, 0);
  job->y = onnx_out(call, 0);
  job->scales = (const float *)onnx_read_as(call, 1, ONNX_FLOAT);
  job->zeros = (const float *)onnx_read_as(call, 2, ONNX_FLOAT);
  job->length = 1;
  job->inner = onnxi_elements(x);
  job->block = 0;
  if (onnxi_elements(onnx_in(call, 1)) != 1) {
    int32_t axis =
        onnxi_axis(call, x->rank == 1 ? 0 : onnx_get_int(NODE(call), "axis", 1), x->rank);
    int64_t block = onnx_get_int(NODE(call), "block_size", 0);
    job->length = (size_t)x->dims[axis];
    job->inner = onnxi_span(x, axis + 1, x->rank);
    job->block = (size_t)SMALLER_OF(block, x->dims[axis]);
  }
  return onnx_ready(call) && HAS_OUT(call, 0);
}

/* Gives the scale and zero point of an element, and how many from there to `end` share them. */
static size_t find_scale(const quantize_job *job, size_t at, size_t end, float *scale,
                         float *zero) {
  size_t row = at / job->inner, column = at % job->inner, along = row % job->length;
  size_t index = along, run = job->inner - column;
  if (job->block) {
    size_t blocks = (job->length - 1) / job->block + 1;
    index = (row / job->length * blocks + along / job->block) * job->inner + column;
    run = job->inner > 1 ? 1 : SMALLER_OF(job->block - along % job->block, job->length - along);
  }
  *scale = job->scales[index];
  *zero = job->zeros ? job->zeros[index] : 0;
  return SMALLER_OF(run, end - at);
}

/* Any types: `formula` gets each element as a double. */
static void scale_in_chunks(const quantize_job *job, size_t first, size_t end,
                            double (*formula)(const quantize_job *, double, float, float)) {
  double values[ONNXI_CHUNK];
  float scale = 1, zero = 0;
  for (size_t run = 0; first < end; first += ONNXI_CHUNK) {
    size_t count = SMALLER_OF(end - first, (size_t)ONNXI_CHUNK);
    onnxi_load_elements(ONNX_DOUBLE, values, job->x, first, count);
    for (size_t i = 0; i < count; i++, run--) {
      if (!run) run = find_scale(job, first + i, end, &scale, &zero);
      values[i] = formula(job, values[i], scale, zero);
    }
    onnxi_store_reals(job->y, first, values, count, job->saturate);
  }
}

/* ---- Quantizing ---- */

/* The integer nearest to x within the bounds, ties to even; `low` for NaN. Beside 1.5 * 2^23 a
 * float's last place is 1, so the addition rounds, and the low bits of the sum are the result. */
static inline int32_t nearest_within(float x, float low, float high) {
  int32_t bits;
  x = x > low ? x : low;
  x = (x < high ? x : high) + 12582912.0f;
  memcpy(&bits, &x, sizeof bits);
  return bits - 0x4b400000;
}

static double rounded_to_type(int32_t type, double value) {
  double narrowed;
  onnx_convert(type, &narrowed, ONNX_DOUBLE, &value, 1);
  onnx_convert(ONNX_DOUBLE, &value, type, &narrowed, 1);
  return value;
}

static double quantized_value(const quantize_job *job, double x, float scale, float zero) {
  int32_t type = job->y->type, precision = job->precision;
  double quotient = precision == ONNX_FLOAT
                        ? (double)((float)x / scale)
                        : rounded_to_type(precision, rounded_to_type(precision, x) /
                                                         rounded_to_type(precision, (double)scale));
  if (onnxi_is_float(type)) return quotient + (double)zero;
  float levels = (float)((int32_t)1 << onnx_data_type_bits(type));
  float low = (onnxi_type_is_among(type, QUANTIZED_SIGNED) ? -levels / 2 : 0) - zero;
  return nearest_within((float)quotient, low, low + levels - 1) + (int32_t)zero;
}

static void quantize_range(void *user, size_t first, size_t end) {
  const quantize_job *job = (const quantize_job *)user;
  if (job->x->type != ONNX_FLOAT || job->precision != ONNX_FLOAT ||
      !onnxi_type_is_among(job->y->type, QUANTIZED_BYTES)) {
    scale_in_chunks(job, first, end, quantized_value);
    return;
  }
  for (size_t count; first < end; first += count) {
    float scale, zero;
    count = find_scale(job, first, end, &scale, &zero);
    const float *x = (const float *)job->x->data + first;
    uint8_t *y = (uint8_t *)job->y->data + first;
    float low = (job->y->type == ONNX_INT8 ? -128.0f : 0) - zero, high = low + 255;
    int32_t offset = (int32_t)zero;
    EACH_ELEMENT(uint8_t, y, count, (uint8_t)(nearest_within(x[i] / scale, low, high) + offset));
  }
}

static void quantize_kernel(onnx_call *call) {
  quantize_job job;
  int32_t scale_type = onnx_in(call, 1)->type;
  job.saturate = onnx_get_int(NODE(call), "saturate", 1) != 0;
  job.precision = type_attribute(call, "precision");
  /* Only opset 23 says that the scale's type is that of the division. */
  if (!job.precision)
    job.precision = OPSET(call) >= 23 && onnxi_type_is_among(scale_type, ONNXI_TAKES_REALS)
                        ? scale_type
                        : ONNX_FLOAT;
  if (!onnxi_type_is_among(job.precision, UNQUANTIZED_TYPES))
    onnx_unsupported(call, "it does not divide in %s", onnx_data_type_name(job.precision));
  if (start_quantize_job(call, &job))
    onnxi_split_elements(call, onnxi_elements(job.x), quantize_range, &job);
}

static void dynamic_quantize_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  if (!onnx_ready(call)) return;
  const float *x = (const float *)input->data;
  size_t count = onnxi_elements(input);
  float lows[8] = {0}, highs[8] = {0}, low = 0, high = 0;
  for (size_t i = 0; i + 8 <= count; i += 8)
    for (size_t k = 0; k < 8; k++) {
      lows[k] = x[i + k] < lows[k] ? x[i + k] : lows[k];
      highs[k] = x[i + k] > highs[k] ? x[i + k] : highs[k];
    }
  for (size_t k = 0; k < 16 + count % 8; k++) {
    float value = k < 8 ? lows[k] : k < 16 ? highs[k - 8] : x[count - (k - 15)];
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  float scale = high == low ? 1 : (high - low) / 255;
  float zero = (float)nearest_within(-low / scale, 0, 255);
  quantize_job job = {input, onnx_out(call, 0), &scale, &zero, 1, count, 0, ONNX_FLOAT, 1};
  if (HAS_OUT(call, 0)) onnxi_split_elements(call, count, quantize_range, &job);
  if (HAS_OUT(call, 1)) *(float *)onnx_out(call, 1)->data = scale;
  if (HAS_OUT(call, 2)) *(uint8_t *)onnx_out(call, 2)->data = (uint8_t)zero;
}

/* ---- Dequantizing ---- */

static double dequantized_value(const quantize_job *job, double x, float scale, float zero) {
  (void)job;
  return (double)((float)(x - (double)zero) * scale);
}

static void dequantize_range(void *user, size_t first, size_t end) {
  const quantize_job *job = (const quantize_job *)user;
  if (job->y->type != ONNX_FLOAT || !onnxi_type_is_among(job->x->type, QUANTIZED_BYTES)) {
    scale_in_chunks(job, first, end, dequantized_value);
    return;
  }
  uint8_t flip = job->x->type == ONNX_INT8 ? 128 : 0; /* makes int8 a uint8 that is 128 greater */
  for (size_t count; first < end; first += count) {
    float scale, zero;
    count = find_scale(job, first, end, &scale, &zero);
    const uint8_t *x = (const uint8_t *)job->x->data + first;
    float *y = (float *)job->y->data + first, offset = zero + (float)flip;
    EACH_OF_LANES(16, float, y, count, ((float)(x[i] ^ flip) - offset) * scale);
  }
}

static void dequantize_kernel(onnx_call *call) {
  quantize_job job;
  job.saturate = 1;
  job.precision = ONNX_FLOAT;
  if (start_quantize_job(call, &job))
    onnxi_split_elements(call, onnxi_elements(job.x), dequantize_range, &job);
}

OPERATOR(DequantizeLinear, dequantize_rule, dequantize_kernel, 2, 0, 0)
OPERATOR(DynamicQuantizeLinear, dynamic_quantize_rule, dynamic_quantize_kernel, 1, 0, 0)
OPERATOR(QuantizeLinear, quantize_rule, quantize_kernel, 2, 0, 0)
