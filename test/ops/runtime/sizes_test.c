/* Arithmetic on sizes that are numbers. */
#include "../../../extras/ops/runtime/driver.h"
#include "test.h"

static const onnxi_driver without_symbols = {0};

TEST(sizes_are_exact_up_to_the_limit_of_int64) {
  onnx_call call = {.ctx = ctx, .driver = &without_symbols};
  CHECK_INT(onnxi_size_add(&call, INT64_MAX - 1, 1), INT64_MAX);
  CHECK_INT(onnxi_size_mul(&call, INT64_MAX / 3, -3), -(INT64_MAX - 1));
  CHECK_INT(onnxi_size_div(&call, -7, 2), -3);
  CHECK_OK(onnx_failed(ctx));
}

TEST(sizes_refuse_overflow_and_division_by_zero) {
  onnx_call call = {.ctx = ctx, .driver = &without_symbols};
  CHECK_INT(onnxi_size_add(&call, INT64_MAX, 1), ONNX_UNKNOWN);
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_INVALID, "overflows");
  CHECK_INT(onnxi_size_mul(&call, (int64_t)1 << 32, (int64_t)1 << 31), ONNX_UNKNOWN);
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_INVALID, "overflows");
  CHECK_INT(onnxi_size_div(&call, INT64_MIN, -1), ONNX_UNKNOWN);
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_INVALID, "overflows");
  CHECK_INT(onnxi_size_div(&call, 1, 0), ONNX_UNKNOWN);
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_INVALID, "divided by zero");
}
