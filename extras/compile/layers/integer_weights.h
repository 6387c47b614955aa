/* The constants of an integer product, as its kernels want them. Not public. */
#ifndef ONNXC_COMPILE_INTEGER_WEIGHTS_H
#define ONNXC_COMPILE_INTEGER_WEIGHTS_H

#include "../../ops/kernels/int8/pairs.h"
#include "../../ops/kernels/int8/sums.h"
#include "../compiler.h"

/* A Conv, Gemm or MatMul whose second factor is constant, seen as filters that each give a sum. */
typedef struct {
  /* The lowering sets these. Element k of a filter is at filter * filter_step + k * depth_step. */
  onnxi_quantized_constant weights; /* It has no scales if the results are exact int32. */
  size_t filters;
  size_t depth;
  size_t filter_step;
  size_t depth_step;
  onnxi_byte_coding input;
  float input_scale;
  double *biases; /* A real number for each filter. */
  onnxi_epilogue epilogue;
  /* onnxi_prepare_filters sets these, in scratch memory. */
  int8_t *values; /* Filter after filter. */
  int8_t *zero_points;
  int has_zero_points;
  onnxi_requantization output;
} onnxi_integer_filters;

/* Returns 0 if a sum could overflow, or a quantized result be more than one step off. */
ONNX_LINKAGE int onnxi_prepare_filters(onnx_context *ctx, onnxi_integer_filters *filters);

/* Each puts a part of prepared filters in flash. */
ONNX_LINKAGE onnxi_requantization onnxi_flash_requantization(onnxi_compiler *compiler,
                                                             const onnxi_integer_filters *filters);
ONNX_LINKAGE const int8_t *onnxi_flash_zero_points(onnxi_compiler *compiler,
                                                   const onnxi_integer_filters *filters);

/* Gives the real number that one unit of a filter's sum stands for. */
static inline double onnxi_scale_of_sum(const onnxi_integer_filters *filters, size_t filter) {
  return (double)filters->input_scale *
         (double)filters->weights.scales[filter % filters->weights.count];
}

#endif
