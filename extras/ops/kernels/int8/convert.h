/* Between floats and 8-bit integers, and functions of those as tables. Not public.
 * Each runs forward, and reads an element before it writes that element's result. */
#ifndef ONNXC_KERNELS_INT8_CONVERT_H
#define ONNXC_KERNELS_INT8_CONVERT_H

#include "quantized.h"

/* Rounds to the nearest integer, ties to even, and saturates. NaN gives the lowest. */
ONNX_LINKAGE void onnxi_quantize_floats(const onnxi_quantization *params, const float *x,
                                        uint8_t *y, size_t count);
ONNX_LINKAGE void onnxi_dequantize_bytes(const onnxi_quantization *params, const uint8_t *x,
                                         float *y, size_t count);
/* A table has an entry for each byte. */
ONNX_LINKAGE void onnxi_look_up_bytes(const uint8_t *table, const uint8_t *x, uint8_t *y,
                                      size_t count);
ONNX_LINKAGE void onnxi_look_up_floats(const float *table, const uint8_t *x, float *y,
                                       size_t count);

#endif
