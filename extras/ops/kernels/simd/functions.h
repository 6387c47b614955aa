/* The fastest form of each function of ../functions.h. Not public. */
#ifndef ONNXC_KERNELS_SIMD_FUNCTIONS_H
#define ONNXC_KERNELS_SIMD_FUNCTIONS_H

#include "../functions.h"
#include "isa.h"

/* A vector form is within 4 units in the last place, and has libm's infinities and NaN. */
ONNX_LINKAGE onnxi_array_function onnxi_exp_for(onnxi_isa isa);
ONNX_LINKAGE onnxi_array_function onnxi_erf_for(onnxi_isa isa);
ONNX_LINKAGE onnxi_array_function onnxi_tanh_for(onnxi_isa isa);
ONNX_LINKAGE onnxi_array_function onnxi_sigmoid_for(onnxi_isa isa);

#endif
