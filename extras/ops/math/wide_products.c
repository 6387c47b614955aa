/* Products that float arithmetic would spoil: of doubles, of integers and of quantized numbers. */
#include "products.h"

#include <stdlib.h>

/* ---- Doubles and integers ---- */

int32_t onnxi_product_type(onnx_call *call, int32_t type) {
  if (type == ONNX_FLOAT || type == ONNX_FLOAT16 || type == ONNX_BFLOAT16) return ONNX_FLOAT;
  if (type == ONNX_INT32 || type == ONNX_INT64 || type == ONNX_UINT32 || type == ONNX_UINT64)
    return ONNX_INT64;
  if (type != ONNX_DOUBLE) onnx_unsupported(call, "it does not take %s", onnx_data_type_name(type));
  return ONNX_DOUBLE;
}

void onnxi_add_wide_product(int32_t type, size_t m, size_t n, size_t k, const onnxi_operand *a,
                            const onnxi_operand *b, void *c) {
  enum { WIDTH = 32 };
  union {
    double reals[WIDTH];
    uint64_t integers[WIDTH];
  } room;
  for (size_t column = 0; column < n; column += WIDTH)
    for (size_t inner = 0; inner < k; inner++) {
      size_t count = onnxi_min_size(WIDTH, n - column);
      const void *line = onnxi_operand_row(b, inner, column, count, &room), *factors = a->data;
      for (size_t row = 0; row < m; row++) {
        size_t from = row * a->row_step + inner * a->column_step, to = row * n + column;
        if (type == ONNX_DOUBLE)
          for (size_t j = 0; j < count; j++)
            ((double *)c)[to + j] += ((const double *)factors)[from] * ((const double *)line)[j];
        else
          for (size_t j = 0; j < count; j++)
            ((uint64_t *)c)[to + j] +=
                ((const uint64_t *)factors)[from] * ((const uint64_t *)line)[j];
      }
    }
}

void onnxi_clamp_doubles(const onnx_call *call, double *values, size_t count) {
  float low, high;
  onnxi_fused_clamp(call, &low, &high);
  for (size_t i = 0; i < count; i++) {
    if (values[i] < (double)low) values[i] = (double)low;
    if (values[i] > (double)high) values[i] = (double)high;
  }
}

/* ---- Quantized numbers ----
 * Less their zero points they are at most 255 in size, so any sum of up to 256 of their products
 * is below 2^24, and exact as a float. Blocks of that depth go through the float multiply, and are
 * added up as integers. Rows of a block are padded to whole chunks, whose loops vectorize. */

#if defined __GNUC__ || defined _MSC_VER
#define UNALIASED __restrict
#else
#define UNALIASED
#endif

enum { EXACT_DEPTH = 256, BYTE_CHUNK = 16 };

static size_t whole_chunks(size_t count) {
  return onnxi_ceil_divide(count, BYTE_CHUNK) * BYTE_CHUNK;
}

void onnxi_validate_quantized(onnx_call *call, size_t values, size_t zero) {
  int32_t type = onnx_in(call, values)->type, zero_type = onnx_in(call, zero)->type;
  if (type && zero_type && type != zero_type)
    onnx_refuse(call, "input %zu must be %s like input %zu", zero, onnx_data_type_name(type),
                values);
  if (type && type != ONNX_INT8 && type != ONNX_UINT8 && !onnxi_is_inferring(call))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(type));
}

static void read_quantized(onnx_call *call, onnxi_quantized *q, size_t values, size_t zero,
                           int scaled) {
  memset(q, 0, sizeof *q);
  q->values.data = (const char *)onnx_in(call, values)->data;
  q->values.size = q->values.column_step = 1;
  q->sign = onnx_in(call, values)->type == ONNX_INT8 ? 0x80 : 0;
  q->zero = (const uint8_t *)onnx_in(call, zero)->data;
  q->zero_step = onnxi_elements(onnx_in(call, zero)) > 1;
  if (!scaled) return;
  q->scale = (const float *)onnx_read_as(call, zero - 1, ONNX_FLOAT);
  q->scale_step = onnxi_elements(onnx_in(call, zero - 1)) > 1;
}

void onnxi_plan_quantized(onnx_call *call, onnxi_quantized_product *p, int scaled, int first) {
  int tuned = onnxi_is_tuned(call);
  read_quantized(call, &p->a, onnxi_factor_input(scaled, first), onnxi_zero_input(scaled, first),
                 scaled);
  read_quantized(call, &p->b, onnxi_factor_input(scaled, !first), onnxi_zero_input(scaled, !first),
                 scaled);
  p->c.scale = NULL;
  if (scaled) {
    onnxi_validate_quantized(call, 7, 7);
    if (onnxi_elements(onnx_in(call, 6)) != 1 || onnxi_elements(onnx_in(call, 7)) != 1)
      onnx_unsupported(call, "the output must have one scale and one zero point");
    read_quantized(call, &p->c, 7, 7, 1);
  }
  p->a.values.row_step = p->k;
  p->b.values.row_step = p->n;
  p->bias = NULL;
  p->rows = onnxi_min_size(p->m, tuned ? 132 : 8);
  p->columns = whole_chunks(onnxi_min_size(p->n, tuned ? 128 : 16));
  p->depth = whole_chunks(onnxi_min_size(p->k, tuned ? EXACT_DEPTH : 16));
  /* Blocks of A, of B, of their product and of the sums; B's zero points; a line of bytes. */
  p->room = onnxi_aligned_floats(
      call, (p->rows + p->columns) * p->depth + (2 * p->rows + 2) * p->columns, 1);
}

static int zero_point(const onnxi_quantized *q, size_t index) {
  return (q->zero ? q->zero[index * q->zero_step] : 0) ^ q->sign;
}

static void widen_chunk(float *UNALIASED to, const uint8_t *UNALIASED from, uint8_t sign,
                        const float *UNALIASED zeros) {
  for (size_t i = 0; i < BYTE_CHUNK; i++) to[i] = (float)(uint8_t)(from[i] ^ sign) - zeros[i];
}

static void widen_bytes(float *to, const void *bytes, size_t count, uint8_t sign,
                        const float *zeros, size_t zero_step) {
  const uint8_t *from = (const uint8_t *)bytes;
  size_t i = 0;
  for (; i + BYTE_CHUNK <= count; i += BYTE_CHUNK)
    widen_chunk(to + i, from + i, sign, zeros + i * zero_step);
  for (; i < count; i++) to[i] = (float)(from[i] ^ sign) - zeros[i * zero_step];
}

static void add_chunk(uint32_t *UNALIASED sums, const float *UNALIASED part) {
  for (size_t i = 0; i < BYTE_CHUNK; i++) sums[i] += (uint32_t)(int32_t)part[i];
}

/* Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves that in the low bits. */
static void narrow_chunk(uint8_t *UNALIASED to, const int32_t *UNALIASED sums,
                         const float *UNALIASED scales, int zero, uint8_t sign) {
  float low = (float)-zero, high = (float)(255 - zero), rounded[BYTE_CHUNK];
  uint32_t bits[BYTE_CHUNK];
  for (size_t i = 0; i < BYTE_CHUNK; i++) {
    float value = (float)sums[i] * scales[i];
    value = value > low ? value : low;
    rounded[i] = value < high ? value : high;
  }
  for (size_t i = 0; i < BYTE_CHUNK; i++) rounded[i] += 12582912.0F;
  memcpy(bits, rounded, sizeof bits);
  for (size_t i = 0; i < BYTE_CHUNK; i++) to[i] = (uint8_t)((bits[i] + (uint32_t)zero) ^ sign);
}

static void requantize_row(const onnxi_quantized_product *p, const int32_t *sums, size_t row,
                           size_t column, size_t count, uint8_t *to) {
  float scales[BYTE_CHUNK] = {0}, a_scale = p->a.scale[row * p->a.scale_step];
  uint8_t bytes[BYTE_CHUNK];
  for (size_t i = 0; i < count; i += BYTE_CHUNK) {
    size_t some = onnxi_min_size(BYTE_CHUNK, count - i);
    for (size_t j = 0; j < some && (!i || p->b.scale_step); j++)
      scales[j] = j && !p->b.scale_step
                      ? scales[0]
                      : a_scale * p->b.scale[(column + i + j) * p->b.scale_step] / *p->c.scale;
    narrow_chunk(bytes, sums + i, scales, zero_point(&p->c, 0), p->c.sign);
    memcpy(to + i, bytes, some);
  }
}

/* `sums` has room for whole chunks. */
static void finish_row(const onnxi_quantized_product *p, uint32_t *sums, size_t row, size_t column,
                       size_t count, void *c) {
  size_t at = row * p->n + column;
  uint32_t bias = p->bias ? (uint32_t)p->bias[row] : 0;
  for (size_t j = 0; bias && j < count; j += BYTE_CHUNK)
    for (size_t lane = 0; lane < BYTE_CHUNK; lane++) sums[j + lane] += bias;
  if (p->c.scale)
    requantize_row(p, (const int32_t *)sums, row, column, count, (uint8_t *)c + at);
  else
    memcpy((uint32_t *)c + at, sums, count * sizeof *sums);
}

void onnxi_widen_quantized(const onnxi_quantized *q, size_t row, size_t first, size_t count,
                           float *to) {
  float zeros[BYTE_CHUNK];
  for (size_t j = 0; j < BYTE_CHUNK; j++) zeros[j] = (float)zero_point(q, row);
  widen_bytes(to, q->values.data + first, count, q->sign, zeros, 0);
}

int onnxi_sums_are_exact(const onnxi_quantized_product *p) {
  for (size_t row = 0; p->k > EXACT_DEPTH && row < p->m; row++) {
    const uint8_t *bytes = (const uint8_t *)p->a.values.data + row * p->k;
    int total = 0, zero = zero_point(&p->a, row);
    for (size_t i = 0; i < p->k; i++)
      if ((total += abs((bytes[i] ^ p->a.sign) - zero)) > 255 * EXACT_DEPTH) return 0;
  }
  return 1;
}

void onnxi_finish_quantized(const onnxi_quantized_product *p, const float *sums, void *c) {
  enum { PIECE = 16 * BYTE_CHUNK };
  for (size_t row = 0; row < p->m; row++)
    for (size_t column = 0; column < p->n; column += PIECE) {
      uint32_t whole[PIECE];
      size_t count = onnxi_min_size(PIECE, p->n - column);
      memset(whole, 0, whole_chunks(count) * sizeof *whole);
      for (size_t j = 0; j < count; j += BYTE_CHUNK)
        add_chunk(whole + j, sums + row * p->n + column + j);
      finish_row(p, whole, row, column, count, c);
    }
}

static void quantized_block(onnx_call *call, const onnxi_quantized_product *p, size_t row,
                            size_t column, void *c) {
  size_t rows = onnxi_min_size(p->rows, p->m - row),
         columns = onnxi_min_size(p->columns, p->n - column);
  size_t width = whole_chunks(columns), area = p->rows * p->columns;
  float *a = p->room, *b = a + p->rows * p->depth, *part = b + p->depth * p->columns;
  float *b_zeros = part + area, *line = b_zeros + p->columns;
  uint32_t *sums = (uint32_t *)(void *)(line + p->columns);
  for (size_t j = 0; j < columns; j++) b_zeros[j] = (float)zero_point(&p->b, column + j);
  memset(part, 0, rows * width * sizeof *part);
  memset(sums, 0, rows * width * sizeof *sums);
  for (size_t inner = 0; inner < p->k; inner += p->depth) {
    size_t depth = onnxi_min_size(p->depth, p->k - inner);
    for (size_t i = 0; i < rows; i++)
      onnxi_widen_quantized(&p->a, row + i, (row + i) * p->k + inner, depth, a + i * depth);
    for (size_t i = 0; i < depth; i++)
      widen_bytes(b + i * width, onnxi_operand_row(&p->b.values, inner + i, column, columns, line),
                  columns, p->b.sign, b_zeros, 1);
    onnxi_multiply(call, rows, columns, depth, 1, onnxi_matrix_of(a, depth, 1),
                   onnxi_matrix_of(b, width, 1), 0, part, width);
    for (size_t i = 0; i < rows * width; i += BYTE_CHUNK) add_chunk(sums + i, part + i);
  }
  for (size_t i = 0; i < rows; i++) finish_row(p, sums + i * width, row + i, column, columns, c);
}

void onnxi_multiply_quantized(onnx_call *call, const onnxi_quantized_product *p, void *c) {
  for (size_t column = 0; column < p->n; column += p->columns)
    for (size_t row = 0; row < p->m; row += p->rows) quantized_block(call, p, row, column, c);
}
