/* Products that float arithmetic would spoil: those of doubles, of integers and of quantized
 * numbers. Not public. */
#ifndef ONNXC_KERNELS_WIDE_PRODUCTS_H
#define ONNXC_KERNELS_WIDE_PRODUCTS_H

#include "matrix.h"
#include "window.h"

/* ---- Doubles and 64-bit integers ---- */

/* The bytes in an element of either type. */
enum { ONNXI_WIDE_SIZE = 8 };

/* A is m by k, and has no window. B is k by n. */
typedef struct {
  size_t m;
  size_t n;
  size_t k;
  int is_integer; /* Integers wrap around, so their sign does not matter. */
  onnxi_operand a;
  onnxi_operand b;
} onnxi_wide_product;

/* C += A B, for a contiguous C. */
ONNX_LINKAGE void onnxi_add_wide_product(const onnxi_wide_product *product, void *c);
ONNX_LINKAGE void onnxi_clamp_doubles(double *values, size_t count, float low, float high);

/* ---- Quantized numbers ---- */

/* Flipping this bit turns an int8 into a uint8 that is 128 greater. */
enum { ONNXI_INT8_SIGN = 0x80 };

/* A matrix of 8-bit numbers. Its zero points and scales follow the rows of A or the columns of B.
 * Their step is 0 if one serves the whole matrix, and otherwise 1. */
typedef struct {
  onnxi_operand values;
  const uint8_t *zero; /* Null stands for 0. */
  const float *scale;
  size_t zero_step;
  size_t scale_step;
  uint8_t sign; /* ONNXI_INT8_SIGN for int8, and 0 for uint8. */
} onnxi_quantized;

/* C = A B + bias, for a contiguous A of m by k, B of k by n, and a contiguous C. */
typedef struct {
  size_t m;
  size_t n;
  size_t k;
  size_t block_rows; /* onnxi_choose_quantized_blocks sets these three. */
  size_t block_columns;
  size_t block_depth;
  const int32_t *bias; /* Null, or one for each row. */
  onnxi_product_runner runner;
  onnxi_quantized a;
  onnxi_quantized b;
  onnxi_quantized c; /* Only its quantization is used. Without a scale, C is int32. */
} onnxi_quantized_product;

/* The bytes in an element of C. */
static inline size_t onnxi_quantized_result_size(const onnxi_quantized_product *product) {
  return product->c.scale ? sizeof(uint8_t) : sizeof(int32_t);
}

/* Large blocks are faster, and small ones suit a microcontroller. */
ONNX_LINKAGE void onnxi_choose_quantized_blocks(onnxi_quantized_product *product, int large);
/* The size is in floats. */
ONNX_LINKAGE size_t onnxi_quantized_workspace_size(const onnxi_quantized_product *product);
ONNX_LINKAGE void onnxi_multiply_quantized(const onnxi_quantized_product *product, void *c,
                                           float *workspace);

/* The next three let the caller compute a whole product in floats. This one says whether A is small
 * enough for that to be exact. */
ONNX_LINKAGE int onnxi_sums_are_exact(const onnxi_quantized_product *product);
/* Converts `count` values from index `first` to floats, less the zero point of `row`. */
ONNX_LINKAGE void onnxi_widen_quantized(const onnxi_quantized *matrix, size_t row, size_t first,
                                        size_t count, float *to);
/* Makes C from the m by n sums. ONNXI_QUANTIZED_CHUNK more sums or zeros must follow them. */
enum { ONNXI_QUANTIZED_CHUNK = 16 };
ONNX_LINKAGE void onnxi_finish_quantized(const onnxi_quantized_product *product, const float *sums,
                                         void *c);

#endif
