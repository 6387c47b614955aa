/* Softmax and ArgMax along the lines of a quantized tensor, in integer arithmetic. Not public. */
#ifndef ONNXC_KERNELS_INT8_SOFTMAX_H
#define ONNXC_KERNELS_INT8_SOFTMAX_H

#include "../rows.h"
#include "arithmetic.h"

typedef struct {
  onnxi_lines lines;
  int32_t flip;
  uint32_t multiplier; /* A probability of 1 is multiplier / 2^shift steps of the output. */
  uint32_t shift;
  int32_t zero_point; /* That of the output. */
  int32_t highest;
} onnxi_byte_softmax_params;

/* Returns 0 if the lines are too long, or a scale is out of range. */
ONNX_LINKAGE int onnxi_prepare_softmax_int8(onnxi_byte_softmax_params *params, onnxi_lines lines,
                                            onnxi_quantization x, onnxi_quantization y);
/* Fills ONNXI_BYTE_VALUES entries, one for each distance below the largest input of a line. */
ONNX_LINKAGE void onnxi_tabulate_exponentials(uint32_t *exponentials, float input_scale);
/* `y` may equal `x`. */
ONNX_LINKAGE void onnxi_softmax_int8(const onnxi_byte_softmax_params *params,
                                     const uint32_t *exponentials, const void *x, void *y);

typedef struct {
  onnxi_lines lines;
  int32_t flip;   /* With the other seven bits flipped too, the smallest element is found. */
  int takes_last; /* Whether the last of equal elements wins. */
} onnxi_byte_arg_max_params;

ONNX_LINKAGE void onnxi_arg_max_int8(const onnxi_byte_arg_max_params *params, const void *x,
                                     int64_t *y);

#endif
