/* Whole operations on tensors that broadcast. */
#include "combine.h"

#include "../copy.h"

#include <math.h>

/* ---- Arithmetic ---- */

void onnxi_broadcast_floats(const onnxi_float_operation *operation, const onnxi_nest *nest,
                            const float *a, const float *b, float *y) {
  onnxi_binary_params row;
  row.count = nest->row.count;
  row.a_advances = nest->row.steps[0] != 0;
  row.b_advances = nest->row.steps[1] != 0;
  row.low = operation->low;
  row.high = operation->high;
  onnxi_nest_cursor cursor;
  onnxi_first_row(nest, &cursor);
  do {
    operation->function(&row, a + cursor.at[0], b + cursor.at[1], y);
    y += row.count;
  } while (onnxi_next_row(nest, &cursor));
}

void onnxi_powf_floats(const onnxi_binary_params *params, const float *a, const float *b,
                       float *y) {
  for (size_t i = 0; i < params->count; i++) {
    y[i] = powf(*a, *b);
    if (params->a_advances) a++;
    if (params->b_advances) b++;
  }
}

/* Gives the index of an operand's element at position `i` of the cursor's row. */
static size_t index_in_row(const onnxi_nest *nest, const onnxi_nest_cursor *cursor, size_t operand,
                           size_t i) {
  return cursor->at[operand] + i * nest->row.steps[operand];
}

void onnxi_broadcast_integers(const onnxi_integer_operation *operation, const onnxi_nest *nest,
                              const void *a, const void *b, void *y) {
  const onnxi_integer_type *type = &operation->type;
  uint64_t sign_bit = onnxi_sign_bit_of(type);
  size_t written = 0;
  onnxi_nest_cursor cursor;
  onnxi_first_row(nest, &cursor);
  do {
    for (size_t i = 0; i < nest->row.count; i++) {
      uint64_t left = onnxi_load_integer(type, a, index_in_row(nest, &cursor, 0, i));
      uint64_t right = onnxi_load_integer(type, b, index_in_row(nest, &cursor, 1, i));
      onnxi_store_integer(type, y, written++, operation->function(left, right, sign_bit));
    }
  } while (onnxi_next_row(nest, &cursor));
}

/* ---- Comparing and selecting ---- */

static int outcome_of_floats(float a, float b) {
  if (a < b) return ONNXI_IF_LESS;
  if (a > b) return ONNXI_IF_GREATER;
  return a == b ? ONNXI_IF_EQUAL : 0;
}

void onnxi_compare_floats(const onnxi_nest *nest, int outcomes, const float *a, const float *b,
                          uint8_t *y) {
  onnxi_nest_cursor cursor;
  onnxi_first_row(nest, &cursor);
  do {
    for (size_t i = 0; i < nest->row.count; i++) {
      float left = a[index_in_row(nest, &cursor, 0, i)];
      float right = b[index_in_row(nest, &cursor, 1, i)];
      *y++ = (outcome_of_floats(left, right) & outcomes) != 0;
    }
  } while (onnxi_next_row(nest, &cursor));
}

static int outcome_of_integers(uint64_t a, uint64_t b, uint64_t sign_bit) {
  if (a == b) return ONNXI_IF_EQUAL;
  return onnxi_integer_is_less(a, b, sign_bit) ? ONNXI_IF_LESS : ONNXI_IF_GREATER;
}

void onnxi_compare_integers(const onnxi_integer_type *type, const onnxi_nest *nest, int outcomes,
                            const void *a, const void *b, uint8_t *y) {
  uint64_t sign_bit = onnxi_sign_bit_of(type);
  onnxi_nest_cursor cursor;
  onnxi_first_row(nest, &cursor);
  do {
    for (size_t i = 0; i < nest->row.count; i++) {
      uint64_t left = onnxi_load_integer(type, a, index_in_row(nest, &cursor, 0, i));
      uint64_t right = onnxi_load_integer(type, b, index_in_row(nest, &cursor, 1, i));
      *y++ = (outcome_of_integers(left, right, sign_bit) & outcomes) != 0;
    }
  } while (onnxi_next_row(nest, &cursor));
}

void onnxi_select_elements(const onnxi_nest *nest, size_t element_size, const uint8_t *condition,
                           const void *a, const void *b, void *y) {
  char *to = (char *)y;
  onnxi_nest_cursor cursor;
  onnxi_first_row(nest, &cursor);
  do {
    for (size_t i = 0; i < nest->row.count; i++) {
      const char *from;
      if (condition[index_in_row(nest, &cursor, 0, i)])
        from = (const char *)a + index_in_row(nest, &cursor, 1, i) * element_size;
      else
        from = (const char *)b + index_in_row(nest, &cursor, 2, i) * element_size;
      if (from != to) onnxi_copy_run(to, from, element_size);
      to += element_size;
    }
  } while (onnxi_next_row(nest, &cursor));
}
