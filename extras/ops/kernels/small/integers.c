/* Integers of any width, and bools: single operations and casts. */
#include "integers.h"

#include <math.h>

uint64_t onnxi_load_integer(const onnxi_integer_type *type, const void *array, size_t index) {
  uint64_t value;
  switch (type->size) {
  case sizeof(uint8_t): value = ((const uint8_t *)array)[index]; break;
  case sizeof(uint16_t): value = ((const uint16_t *)array)[index]; break;
  case sizeof(uint32_t): value = ((const uint32_t *)array)[index]; break;
  default: return ((const uint64_t *)array)[index];
  }
  if (type->is_bool) return value != 0;
  if (!type->is_signed) return value;
  uint64_t sign = (uint32_t)1 << (8 * type->size - 1);
  return (value ^ sign) - sign;
}

void onnxi_store_integer(const onnxi_integer_type *type, void *array, size_t index,
                         uint64_t value) {
  if (type->is_bool) value = value != 0;
  switch (type->size) {
  case sizeof(uint8_t): ((uint8_t *)array)[index] = (uint8_t)value; break;
  case sizeof(uint16_t): ((uint16_t *)array)[index] = (uint16_t)value; break;
  case sizeof(uint32_t): ((uint32_t *)array)[index] = (uint32_t)value; break;
  default: ((uint64_t *)array)[index] = value; break;
  }
}

/* ---- One pair ---- */

uint64_t onnxi_add_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a + b;
}

uint64_t onnxi_sub_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a - b;
}

uint64_t onnxi_mul_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a * b;
}

uint64_t onnxi_and_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a & b;
}

uint64_t onnxi_or_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a | b;
}

uint64_t onnxi_xor_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  (void)sign_bit;
  return a ^ b;
}

uint64_t onnxi_max_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  return onnxi_integer_is_less(a, b, sign_bit) ? b : a;
}

uint64_t onnxi_min_integer(uint64_t a, uint64_t b, uint64_t sign_bit) {
  return onnxi_integer_is_less(a, b, sign_bit) ? a : b;
}

/* ---- Loops ---- */

void onnxi_map_integers(const onnxi_integer_map *map, const void *x, void *y, size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint64_t value = onnxi_load_integer(&map->type, x, i);
    onnxi_store_integer(&map->type, y, i, map->function(&map->params, value));
  }
}

void onnxi_cast_integers(const onnxi_integer_type *from, const onnxi_integer_type *to,
                         const void *x, void *y, size_t count) {
  for (size_t i = 0; i < count; i++) onnxi_store_integer(to, y, i, onnxi_load_integer(from, x, i));
}

/* The casts between floats and 64 bits go through 32 bits, since the routines that compilers call
 * for them on small processors compute in doubles. */

/* A bit that is shifted out sticks to the lowest one, so that the result is rounded only once. */
static float float_of_magnitude(uint64_t magnitude) {
  float scale = 1;
  while (magnitude > UINT32_MAX) {
    magnitude = (magnitude >> 1) | (magnitude & 1);
    scale *= 2;
  }
  return (float)(uint32_t)magnitude * scale;
}

void onnxi_cast_to_floats(const onnxi_integer_type *from, const void *x, float *y, size_t count) {
  uint64_t sign_bit = onnxi_sign_bit_of(from);
  for (size_t i = 0; i < count; i++) {
    uint64_t value = onnxi_load_integer(from, x, i);
    float magnitude = float_of_magnitude(onnxi_magnitude(value, sign_bit));
    y[i] = (value & sign_bit) ? -magnitude : magnitude;
  }
}

static uint64_t truncate_float(float value) {
  const float two_to_32 = 4294967296.0f;
  const float two_to_64 = two_to_32 * two_to_32;
  int is_in_range = value > -two_to_64 / 2 && value < two_to_64;
  if (!is_in_range) return ONNXI_SIGN_BIT;
  float magnitude = fabsf(value);
  uint32_t high = (uint32_t)(magnitude / two_to_32);
  uint32_t low = (uint32_t)(magnitude - (float)high * two_to_32);
  uint64_t whole = (uint64_t)high << 32 | low;
  return value < 0 ? 0 - whole : whole;
}

void onnxi_cast_from_floats(const onnxi_integer_type *to, const float *x, void *y, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (to->is_bool)
      onnxi_store_integer(to, y, i, x[i] != 0);
    else
      onnxi_store_integer(to, y, i, truncate_float(x[i]));
  }
}
