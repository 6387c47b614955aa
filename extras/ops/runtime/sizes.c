/* Arithmetic on sizes. Numbers are computed here, and an overflow is refused. Anything with a
 * symbol goes to the driver, which has symbols only during inference. */
#include "runtime.h"

static int sizes_are_numbers(onnx_size a, onnx_size b) {
  return ONNXI_IS_NUMBER(a) && ONNXI_IS_NUMBER(b);
}

static onnx_size symbolic_size(onnx_call *call, onnxi_size_operation operation, onnx_size a,
                               onnx_size b) {
  if (call->driver->symbolic) return call->driver->symbolic(call, operation, a, b);
  onnx_refuse(call, "a size is out of range");
  return ONNX_UNKNOWN;
}

static onnx_size refuse_size_overflow(onnx_call *call) {
  onnx_refuse(call, "a size overflows");
  return ONNX_UNKNOWN;
}

static int size_sum_overflows(int64_t a, int64_t b) {
  if (b > 0) return a > INT64_MAX - b;
  return a < INT64_MIN - b;
}

static uint64_t size_magnitude(int64_t value) {
  return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static int size_product_overflows(int64_t a, int64_t b) {
  uint64_t x = size_magnitude(a);
  uint64_t y = size_magnitude(b);
  if (x <= INT32_MAX && y <= INT32_MAX) return 0; /* The common case needs no division. */
  return y != 0 && x > INT64_MAX / y;
}

/* ---- Arithmetic ---- */

onnx_size onnxi_size_add(onnx_call *call, onnx_size a, onnx_size b) {
  if (!sizes_are_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_ADD, a, b);
  if (size_sum_overflows(a, b)) return refuse_size_overflow(call);
  return onnxi_size_of_number(a + b);
}

onnx_size onnxi_size_sub(onnx_call *call, onnx_size a, onnx_size b) {
  return onnxi_size_add(call, a, onnxi_size_mul(call, b, -1));
}

onnx_size onnxi_size_mul(onnx_call *call, onnx_size a, onnx_size b) {
  if (!sizes_are_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_MUL, a, b);
  if (size_product_overflows(a, b)) return refuse_size_overflow(call);
  return onnxi_size_of_number(a * b);
}

onnx_size onnxi_size_div(onnx_call *call, onnx_size a, onnx_size b) {
  if (b == 0) {
    onnx_refuse(call, "a size is divided by zero");
    return ONNX_UNKNOWN;
  }
  if (!sizes_are_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_DIV, a, b);
  if (b == -1) return onnxi_size_mul(call, a, b); /* INT64_MIN / -1 would trap. */
  return onnxi_size_of_number(a / b);
}

onnx_size onnxi_size_product(onnx_call *call, const onnx_size *sizes, int64_t count) {
  if (count < 0) return ONNX_UNKNOWN;
  onnx_size product = 1;
  for (int64_t i = 0; i < count; i++) product = onnxi_size_mul(call, product, sizes[i]);
  return product;
}

/* ---- Comparing ---- */

onnx_size onnxi_size_min(onnx_call *call, onnx_size a, onnx_size b) {
  if (!sizes_are_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_MIN, a, b);
  return a < b ? a : b;
}

onnx_size onnxi_size_max(onnx_call *call, onnx_size a, onnx_size b) {
  if (!sizes_are_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_MAX, a, b);
  return a > b ? a : b;
}

int onnxi_size_is_natural(onnx_call *call, onnx_size size) {
  if (ONNXI_IS_NUMBER(size)) return size >= 0;
  return symbolic_size(call, ONNXI_SIZE_IS_NATURAL, size, 0) == 1;
}

int onnxi_size_is_positive(onnx_call *call, onnx_size size) {
  if (ONNXI_IS_NUMBER(size)) return size > 0;
  return symbolic_size(call, ONNXI_SIZE_IS_POSITIVE, size, 0) == 1;
}

onnx_size onnxi_size_match(onnx_call *call, onnx_size a, onnx_size b, const char *what) {
  if (a != b && sizes_are_numbers(a, b))
    onnx_refuse(call, "%s must be equal, but are %lld and %lld", what, (long long)a, (long long)b);
  if (a == ONNX_UNKNOWN) return b;
  if (!ONNXI_IS_NUMBER(a) && ONNXI_IS_NUMBER(b)) return b;
  return a;
}

onnx_size onnxi_size_broadcast(onnx_call *call, onnx_size a, onnx_size b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (sizes_are_numbers(a, b))
    onnx_refuse(call, "sizes %lld and %lld do not broadcast", (long long)a, (long long)b);
  /* In a valid model, a symbol that meets a number other than 1 is either 1 or that number. */
  if (ONNXI_IS_NUMBER(a)) return a;
  if (ONNXI_IS_NUMBER(b)) return b;
  return symbolic_size(call, ONNXI_SIZE_BROADCAST, a, b);
}

onnx_size onnxi_size_dispute(onnx_call *call, onnx_size actual, onnx_size other) {
  if (actual == other || actual < 0 || !ONNXI_IS_NUMBER(other)) return actual;
  onnxi_dispute_result(call);
  if (!onnxi_is_inferring(call)) return actual;
  return symbolic_size(call, ONNXI_SIZE_DISPUTED, actual, other);
}

int onnxi_all_numbers(const onnx_size *list, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (!ONNXI_IS_NUMBER(list[i])) return 0;
  return count >= 0;
}
