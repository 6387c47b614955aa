/* The twins of the kernels, which record a call as a layer. Not public.
 * Written by tools/kernel_text.py from extras/ops/kernels: do not edit. */
/* clang-format off */
#ifndef ONNXC_KERNEL_TEXT_H
#define ONNXC_KERNEL_TEXT_H

#include "../ops/kernels/copy.h"
#include "../ops/kernels/int8/arithmetic.h"
#include "../ops/kernels/int8/convert.h"
#include "../ops/kernels/int8/pool.h"
#include "../ops/kernels/int8/softmax.h"
#include "compiler.h"

ONNX_LINKAGE onnxi_layer *onnxi_emit_add_int8(onnxi_compiler *compiler, const onnxi_byte_pair_params *params, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_arg_max_int8(onnxi_compiler *compiler, const onnxi_byte_arg_max_params *params, const void *x, int64_t *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_average_pool_int8(onnxi_compiler *compiler, const onnxi_byte_pool_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_copy_table(onnxi_compiler *compiler, const onnxi_copy_table_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_dequantize_bytes(onnxi_compiler *compiler, const onnxi_quantization *params, const uint8_t *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_look_up_bytes(onnxi_compiler *compiler, const uint8_t *table, const uint8_t *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_look_up_floats(onnxi_compiler *compiler, const float *table, const uint8_t *x, float *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_max_pool_int8(onnxi_compiler *compiler, const onnxi_byte_pool_params *params, const void *x, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_mul_int8(onnxi_compiler *compiler, const onnxi_byte_pair_params *params, const void *a, const void *b, void *y);
ONNX_LINKAGE onnxi_layer *onnxi_emit_quantize_floats(onnxi_compiler *compiler, const onnxi_quantization *params, const float *x, uint8_t *y, size_t count);
ONNX_LINKAGE onnxi_layer *onnxi_emit_softmax_int8(onnxi_compiler *compiler, const onnxi_byte_softmax_params *params, const uint32_t *exponentials, const void *x, void *y);

#endif
/* clang-format on */
