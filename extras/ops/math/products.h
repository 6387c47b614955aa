/* What matrix products and convolutions share. Not public.
 *
 * dense.c and conv.c describe their work as products. multiply.c cuts those of floats into blocks
 * that fit the caches, and hands strips of them to portable C or to the routines of simd_dense.h.
 * exact.c has the products of doubles, integers and quantized numbers. */
#ifndef ONNXC_OPS_DENSE_H
#define ONNXC_OPS_DENSE_H

#include "../runtime/family.h"

static inline onnxi_matrix onnxi_matrix_of(const float *data, size_t row_step, size_t column_step) {
  onnxi_matrix matrix = {data, (ptrdiff_t)row_step, (ptrdiff_t)column_step};
  return matrix;
}

/* ---- Products of floats (multiply.c) ---- */

enum { ONNXI_LANES = 8, ONNXI_PANEL = 16, ONNXI_STRIP = 6 };

/* Part of B, in panels of ONNXI_PANEL columns. Packed, a panel's rows follow one another. */
typedef struct {
  onnxi_matrix first;
  ptrdiff_t panel_step;
} onnxi_panels;

/* C = alpha A B + beta D, clamped. D may be null, or C itself; its column step is 0 or 1. */
typedef struct onnxi_product {
  size_t m, n, k;
  float alpha, beta, low, high;
  onnxi_matrix a, b, d;
  float *c;
  size_t c_step;
  const float *packed; /* all of B in panels, or null */
  /* Where B is no matrix in memory: makes a block of it in `room`, which holds whole panels. */
  onnxi_panels (*fetch)(const struct onnxi_product *product, size_t row, size_t rows, size_t column,
                        size_t columns, float *room);
  const void *source; /* for `fetch` */
} onnxi_product;

/* Products of one size, shared among the threads. */
typedef struct {
  onnxi_product model;
  size_t count;
  void (*place)(const void *user, size_t index, onnxi_product *product); /* moves its pointers */
  const void *user;
  /* Set by onnxi_plan_products. */
  const struct onnxi_simd *simd;
  size_t tasks, room_size;
  float *room;
} onnxi_products;

/* A plain C = A B without operands, with the call's fused clamp. */
ONNX_LINKAGE void onnxi_start_products(const onnx_call *call, onnxi_products *products, size_t m,
                                       size_t n, size_t k);
/* Asks for workspace, so it comes before onnx_ready. Running may then be repeated. */
ONNX_LINKAGE void onnxi_plan_products(onnx_call *call, onnxi_products *products);
ONNX_LINKAGE void onnxi_run_products(onnx_call *call, onnxi_products *products);
/* Packs a constant B for all later runs, where that pays. It does so in the second, so that a model
 * that runs once spends no memory on it. */
ONNX_LINKAGE void onnxi_keep_packed(onnx_call *call, onnxi_product *product);
/* The threads that so many multiply-accumulates are worth. */
ONNX_LINKAGE size_t onnxi_tasks_for(const onnx_call *call, size_t outputs, size_t depth);
/* Workspace that starts at a cache line. */
ONNX_LINKAGE float *onnxi_aligned_floats(onnx_call *call, size_t count, size_t times);

/* ---- Operands of any type (unfold.c) ---- */

/* A matrix; or, with a window, the patches of an image: a row for each channel and tap of the
 * kernel, and a column for each position of the window. `row_step` is then a channel's size. */
typedef struct {
  const char *data;
  size_t size, row_step, column_step; /* of an element, in bytes; the steps, in elements */
  const onnxi_window *window;
  size_t taps;
  int padding; /* each byte of what lies outside the image */
} onnxi_operand;

/* What one tap sees from consecutive positions along the last axis: of `count` of them, `inside`
 * that follow the first `before` are in the image, from the element `at`, a stride apart. */
typedef struct {
  size_t count, before, inside, at;
} onnxi_tap_run;
ONNX_LINKAGE onnxi_tap_run onnxi_run_of_tap(const onnxi_window *window, size_t tap, size_t position,
                                            size_t most);
/* Part of a row: in place if it is contiguous, or else copied to `room`. */
ONNX_LINKAGE const void *onnxi_operand_row(const onnxi_operand *operand, size_t row, size_t column,
                                           size_t count, void *room);

/* ---- Products of doubles, integers and quantized numbers (exact.c) ---- */

/* ONNX_FLOAT, ONNX_DOUBLE or ONNX_INT64: what products of that type are computed in. */
ONNX_LINKAGE int32_t onnxi_product_type(onnx_call *call, int32_t type);
/* C += A B, in double or in wrapping int64. */
ONNX_LINKAGE void onnxi_add_wide_product(int32_t type, size_t m, size_t n, size_t k,
                                         const onnxi_operand *a, const onnxi_operand *b, void *c);
ONNX_LINKAGE void onnxi_clamp_doubles(const onnx_call *call, double *values, size_t count);

/* 8-bit numbers. Zero points and scales go by A's rows or B's columns, with a step of 1 or 0. */
typedef struct {
  onnxi_operand values;
  const uint8_t *zero; /* or null */
  const float *scale;
  size_t zero_step, scale_step;
  uint8_t sign; /* 0x80 for int8, which that bit turns into uint8 */
} onnxi_quantized;

typedef struct {
  size_t m, n, k;
  onnxi_quantized a, b, c;     /* of C, only the quantization; without a scale it is int32 */
  const int32_t *bias;         /* for each row, or null */
  size_t rows, columns, depth; /* of a block */
  float *room;
} onnxi_quantized_product;

/* For rules: refuses an input that is not 8-bit, or whose zero point has another type. */
ONNX_LINKAGE void onnxi_validate_quantized(onnx_call *call, size_t values, size_t zero);
/* For kernels, before onnx_ready. The first reads the inputs of MatMulInteger and ConvInteger, or
 * with `scaled` those of their QLinear forms: input `first` as `a`, and the other as `b`. */
ONNX_LINKAGE void onnxi_plan_quantized(onnx_call *call, onnxi_quantized_product *product,
                                       int scaled, int first);
ONNX_LINKAGE void onnxi_multiply_quantized(onnx_call *call, const onnxi_quantized_product *product,
                                           void *c);
/* For a product that is done in floats all at once: whether A is small enough for that to be exact;
 * values less the zero point of a row; and C from the sums, which have ONNXI_PANEL zeros after
 * them.
 */
ONNX_LINKAGE int onnxi_sums_are_exact(const onnxi_quantized_product *product);
ONNX_LINKAGE void onnxi_widen_quantized(const onnxi_quantized *q, size_t row, size_t first,
                                        size_t count, float *to);
ONNX_LINKAGE void onnxi_finish_quantized(const onnxi_quantized_product *product, const float *sums,
                                         void *c);
/* Where the values and the zero point of factor 0 or 1 are. A scale is before its zero point. */
static inline size_t onnxi_factor_input(int scaled, int which) {
  return (size_t)(scaled ? 3 * which : which);
}
static inline size_t onnxi_zero_input(int scaled, int which) {
  return 2 + onnxi_factor_input(scaled, which);
}

/* ---- Convolutions over staged images (stage.c) ---- */

/* A staged channel is padded with zeros and split by the strides into phases, so that each tap
 * sees consecutive floats from consecutive positions, and needs no test of bounds. */
typedef struct {
  size_t input, output, kernel, stride, dilation, begin;
  size_t phases, size; /* `size` is that of one phase */
  size_t first;        /* the first output that is served */
} onnxi_staged_axis;

typedef struct {
  onnxi_staged_axis y, x;
  size_t channel_size;
} onnxi_staging;

/* A vector of outputs in one row: where they start in a staged channel, and in the result. */
typedef struct {
  uint32_t from, to;
} onnxi_spot;

/* A band of rows of a group's output channels, each a weighted sum of what the taps see. */
typedef struct {
  const uint32_t *offsets; /* of the taps */
  const onnxi_spot *spots; /* in order */
  size_t taps, spot_count, band_size, channels, channel_step;
  float low, high;
} onnxi_filter;

typedef struct {
  onnxi_window window;
  size_t images, groups, inputs, outputs; /* the last two are the channels of one group */
  size_t taps, input_size, output_size;   /* of one channel */
  const void *x, *w, *bias;
  void *y;
} onnxi_convolution;

/* Does the whole of a float convolution, or returns 0 if staging does not suit it. */
ONNX_LINKAGE int onnxi_convolve_staged(onnx_call *call, const onnxi_convolution *convolution,
                                       onnxi_products *products);

/* ---- The routines of an instruction set (simd_dense.h) ---- */

typedef struct onnxi_simd {
  /* A product of up to ONNXI_STRIP rows, with `b` for B. Meanwhile two runs of `k` floats for each
   * panel are brought into the cache: from `ahead`, `ahead_step` apart, `aheads` in all. */
  void (*strip)(const onnxi_product *product, const onnxi_panels *b, const float *ahead,
                ptrdiff_t ahead_step, size_t aheads);
  /* The dot products of `x` with up to ONNXI_STRIP rows. */
  void (*dots)(const float *x, const float *rows, ptrdiff_t step, size_t count, size_t depth,
               float *sums);
  void (*pack)(onnxi_matrix b, size_t rows, size_t columns, float *panels);
  /* Writes what lies in the image. The padding must be zero already, and stays so. */
  void (*stage)(const onnxi_staging *staging, const float *x, size_t channels, float *staged);
  void (*pack_staged)(const onnxi_staging *staging, const float *staged, const uint32_t *offsets,
                      size_t rows, size_t column, size_t columns, float *panels);
  void (*filter)(const onnxi_filter *filter, const float *staged, const float *weights,
                 const float *bias, float *y);
  void (*widen)(float *to, const uint16_t *halves, size_t count);
  void (*narrow)(uint16_t *halves, const float *from, size_t count);
  size_t spot_size;              /* the outputs that `filter` makes at a spot */
  const struct onnxi_simd *slim; /* the routines whose spot_size is ONNXI_LANES */
} onnxi_simd;

/* Null if the session or the processor has no use for them. Where that is known at compile time,
 * nothing that needs them is linked. */
#ifdef ONNXI_HAS_AVX512
ONNX_LINKAGE void onnxi_wide_strip(const onnxi_product *product, const onnxi_panels *b,
                                   const float *ahead, ptrdiff_t ahead_step, size_t aheads);
ONNX_LINKAGE void onnxi_wide_filter(const onnxi_filter *filter, const float *staged,
                                    const float *weights, const float *bias, float *y);
#endif
#if ONNXI_HAS_SIMD
ONNX_LINKAGE const onnxi_simd *onnxi_simd_of(const onnx_call *call);
#else
#define onnxi_simd_of(call) ((void)(call), (const onnxi_simd *)NULL)
#endif

#endif
