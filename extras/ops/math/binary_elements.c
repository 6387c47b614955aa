/* Combining one pair of integers: numbers, which wrap, and during inference symbols too. That is
 * how sizes are followed through the arithmetic that a model does on shapes. */
#include "binary.h"

/* ---- Numbers ---- */

enum { WIDENED_INTEGER_BITS = 64 };

/* The vacated bits are copies of the sign. A negative count reads as a vast one. */
static uint64_t shift_integer_right(uint64_t a, uint64_t count, uint64_t sign_bit) {
  uint64_t fill = (a & sign_bit) ? UINT64_MAX : 0;
  if (count >= WIDENED_INTEGER_BITS) return fill;
  return ((a ^ fill) >> count) ^ fill;
}

uint64_t onnxi_combine_integers(int operation, uint64_t a, uint64_t b, uint64_t sign_bit) {
  switch (operation) {
  case ONNXI_BINARY_MAX: return onnxi_integer_is_less(b, a, sign_bit) ? a : b;
  case ONNXI_BINARY_MIN: return onnxi_integer_is_less(a, b, sign_bit) ? a : b;
  case ONNXI_BINARY_ADD: return a + b;
  case ONNXI_BINARY_SUB: return a - b;
  case ONNXI_BINARY_MUL: return a * b;
  case ONNXI_BINARY_DIV: return onnxi_div_integer(a, b, sign_bit);
  case ONNXI_BINARY_MOD: return onnxi_mod_integer(a, b, sign_bit);
  case ONNXI_BINARY_FMOD: return onnxi_fmod_integer(a, b, sign_bit);
  case ONNXI_BINARY_POW: return onnxi_pow_integer(a, b, sign_bit);
  case ONNXI_BINARY_PRELU: return (a & sign_bit) ? a * b : a;
  case ONNXI_BINARY_AND:
  case ONNXI_BINARY_BITWISE_AND: return a & b;
  case ONNXI_BINARY_OR:
  case ONNXI_BINARY_BITWISE_OR: return a | b;
  case ONNXI_BINARY_XOR:
  case ONNXI_BINARY_BITWISE_XOR: return a ^ b;
  case ONNXI_BINARY_SHIFT_LEFT: return b < WIDENED_INTEGER_BITS ? a << b : 0;
  case ONNXI_BINARY_SHIFT_RIGHT: return shift_integer_right(a, b, sign_bit);
  case ONNXI_BINARY_EQUAL: return a == b;
  case ONNXI_BINARY_GREATER: return (a ^ sign_bit) > (b ^ sign_bit);
  case ONNXI_BINARY_LESS: return (a ^ sign_bit) < (b ^ sign_bit);
  case ONNXI_BINARY_LESS_OR_EQUAL: return (a ^ sign_bit) <= (b ^ sign_bit);
  default: return (a ^ sign_bit) >= (b ^ sign_bit);
  }
}

/* ---- Symbols ----
 * An expression in symbols is assumed not to overflow, since it counts the elements of tensors.
 * That would not be safe beside a large number, so there the result is unknown. */

/* A number beside a symbol may have this many bits, and a factor that many fewer. */
enum { MODEST_INT64_BITS = 40, MODEST_INT32_BITS = 24, MODEST_FACTOR_MARGIN = 10 };

static int is_modest_size(onnx_size size, int bits) {
  if (!ONNXI_IS_NUMBER(size)) return 1;
  int64_t limit = (int64_t)1 << bits;
  return size < limit && size > -limit;
}

/* Returns whether a + gap <= b for certain. One of them is a symbol, and the gap is 0 or 1. */
static int surely_at_most(onnx_call *call, onnx_size a, int gap, onnx_size b) {
  if (ONNXI_IS_NUMBER(a) && a < 0 && onnxi_size_is_natural(call, b)) return 1;
  if (!is_modest_size(a, MODEST_INT64_BITS) || !is_modest_size(b, MODEST_INT64_BITS)) return 0;
  onnx_size difference = onnxi_size_sub(call, b, a);
  return onnxi_size_is_natural(call, onnxi_size_add(call, difference, -gap));
}

/* Returns the truth of a + gap <= b: 1, 0 or unknown. */
static onnx_size symbols_are_ordered(onnx_call *call, onnx_size a, int gap, onnx_size b) {
  if (surely_at_most(call, a, gap, b)) return 1;
  if (surely_at_most(call, b, 1 - gap, a)) return 0;
  return ONNX_UNKNOWN;
}

static onnx_size compare_symbols(onnx_call *call, int operation, onnx_size a, onnx_size b) {
  if (a == b) return operation != ONNXI_BINARY_LESS && operation != ONNXI_BINARY_GREATER;
  switch (operation) {
  case ONNXI_BINARY_LESS: return symbols_are_ordered(call, a, 1, b);
  case ONNXI_BINARY_LESS_OR_EQUAL: return symbols_are_ordered(call, a, 0, b);
  case ONNXI_BINARY_GREATER: return symbols_are_ordered(call, b, 1, a);
  case ONNXI_BINARY_GREATER_OR_EQUAL: return symbols_are_ordered(call, b, 0, a);
  default: break;
  }
  if (surely_at_most(call, a, 1, b) || surely_at_most(call, b, 1, a)) return 0;
  return ONNX_UNKNOWN;
}

static onnx_size divide_symbols(onnx_call *call, int operation, onnx_size a, onnx_size b) {
  if (!onnxi_size_is_natural(call, a) || !onnxi_size_is_natural(call, b)) return ONNX_UNKNOWN;
  onnx_size quotient = onnxi_size_div(call, a, b);
  if (operation == ONNXI_BINARY_DIV) return quotient;
  return onnxi_size_sub(call, a, onnxi_size_mul(call, quotient, b));
}

static onnx_size combine_symbols(onnx_call *call, int operation, int32_t type, onnx_size a,
                                 onnx_size b) {
  if (onnxi_binary_compares(operation)) return compare_symbols(call, operation, a, b);
  if (operation == ONNXI_BINARY_MIN) return onnxi_size_min(call, a, b);
  if (operation == ONNXI_BINARY_MAX) return onnxi_size_max(call, a, b);

  int bits = type == ONNX_INT64 ? MODEST_INT64_BITS : MODEST_INT32_BITS;
  if (operation == ONNXI_BINARY_MUL) bits -= MODEST_FACTOR_MARGIN;
  if (!is_modest_size(a, bits) || !is_modest_size(b, bits)) return ONNX_UNKNOWN;
  if (onnxi_binary_divides(operation)) return divide_symbols(call, operation, a, b);
  switch (operation) {
  case ONNXI_BINARY_ADD: return onnxi_size_add(call, a, b);
  case ONNXI_BINARY_MUL: return onnxi_size_mul(call, a, b);
  case ONNXI_BINARY_SUB: return onnxi_size_sub(call, a, b);
  default: return ONNX_UNKNOWN;
  }
}

/* ---- Sizes, which are numbers, symbols or unknown ---- */

static int result_has_wrapped(int operation, int64_t a, int64_t b, int64_t result) {
  int negates_lowest = a == INT64_MIN && b == -1;
  switch (operation) {
  case ONNXI_BINARY_ADD: return (result < a) != (b < 0);
  case ONNXI_BINARY_SUB: return (result > a) != (b < 0);
  case ONNXI_BINARY_MUL: return negates_lowest || (b != 0 && result / b != a);
  case ONNXI_BINARY_DIV: return negates_lowest;
  default: return 0;
  }
}

onnx_size onnxi_combine_sizes(onnx_call *call, int operation, int32_t type, onnx_size a,
                              onnx_size b) {
  if (operation == ONNXI_BINARY_AND && (a == 0 || b == 0)) return 0;
  if (operation == ONNXI_BINARY_OR && (a == 1 || b == 1)) return 1;
  if (a == ONNX_UNKNOWN || b == ONNX_UNKNOWN) return ONNX_UNKNOWN;
  if (onnxi_binary_divides(operation) && b == 0) return ONNX_UNKNOWN;
  if (!ONNXI_IS_NUMBER(a) || !ONNXI_IS_NUMBER(b))
    return combine_symbols(call, operation, type, a, b);
  uint64_t result = onnxi_combine_integers(operation, (uint64_t)a, (uint64_t)b, ONNXI_SIGN_BIT);
  if (result_has_wrapped(operation, a, b, (int64_t)result)) return ONNX_UNKNOWN;
  return onnxi_fitting_size(type, (int64_t)result);
}

onnx_size onnxi_broadcast_element(const onnx_array *operand, const onnx_array *y, size_t index) {
  if (!onnxi_has_elements(operand)) return ONNX_UNKNOWN;
  size_t at = 0;
  size_t step = 1;
  for (int32_t from_end = 1; from_end <= y->rank && from_end <= operand->rank; from_end++) {
    size_t size = (size_t)y->dims[y->rank - from_end];
    size_t operand_size = (size_t)operand->dims[operand->rank - from_end];
    if (operand_size != 1) at += index % size * step;
    step *= operand_size;
    index /= size;
  }
  return onnxi_known_element(operand, at);
}

onnx_size *onnxi_derived_sizes(onnx_call *call) {
  if (!onnxi_is_inferring(call) || onnx_failed(onnxi_call_context(call))) return NULL;
  for (size_t i = 0; i < NODE(call)->input.count; i++)
    if (onnxi_has_elements(onnx_in(call, i))) return onnxi_out_sizes(call, 0);
  return NULL;
}
