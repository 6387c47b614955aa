/* Functions of float arrays, for the kernels that spend their time in them. Not public. */
#ifndef ONNXC_OPS_SIMD_MATH_H
#define ONNXC_OPS_SIMD_MATH_H

#include "onnx_ops.h"

/* Each is within 4 units in the last place, with libm's infinities and NaN. `to` may equal `from`.
 * They ask the call only whether it is tuned, so a parallel task may use them too. */
ONNX_LINKAGE void onnx_exp_floats(const onnx_call *call, float *to, const float *from,
                                  size_t count);
ONNX_LINKAGE void onnx_erf_floats(const onnx_call *call, float *to, const float *from,
                                  size_t count);
ONNX_LINKAGE void onnx_tanh_floats(const onnx_call *call, float *to, const float *from,
                                   size_t count);
ONNX_LINKAGE void onnx_sigmoid_floats(const onnx_call *call, float *to, const float *from,
                                      size_t count);

#endif
