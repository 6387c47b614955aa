/* exp, erf, tanh and sigmoid of float arrays, through libm. Not public. */
#ifndef ONNXC_KERNELS_FUNCTIONS_H
#define ONNXC_KERNELS_FUNCTIONS_H

#include "kernel.h"

/* One of the functions below, or its vector form from simd/functions.h. `to` may equal `from`. */
typedef void (*onnxi_array_function)(float *to, const float *from, size_t count);

ONNX_LINKAGE void onnxi_exp_floats(float *to, const float *from, size_t count);
ONNX_LINKAGE void onnxi_erf_floats(float *to, const float *from, size_t count);
ONNX_LINKAGE void onnxi_tanh_floats(float *to, const float *from, size_t count);
ONNX_LINKAGE void onnxi_sigmoid_floats(float *to, const float *from, size_t count);

#endif
