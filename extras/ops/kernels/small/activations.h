/* The unary functions that sessions compute in doubles, as loops over floats. Each reads the
 * parameters that its namesake in unary.h does, and `y` may equal `x`. Not public. */
#ifndef ONNXC_KERNELS_SMALL_ACTIVATIONS_H
#define ONNXC_KERNELS_SMALL_ACTIVATIONS_H

#include "../unary.h"

ONNX_LINKAGE onnxi_unary_floats onnxi_sign_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_softsign_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_softplus_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_mish_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_thresholded_relu_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_celu_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_selu_floats;
ONNX_LINKAGE onnxi_unary_floats onnxi_shrink_floats;

ONNX_LINKAGE void onnxi_cube_floats(const float *x, float *y, size_t count);
/* Clamps between two numbers of the data. */
ONNX_LINKAGE void onnxi_clip_floats_between(const float *x, const float *low, const float *high,
                                            float *y, size_t count);

ONNX_LINKAGE void onnxi_is_nan_floats(const float *x, uint8_t *y, size_t count);
ONNX_LINKAGE void onnxi_is_inf_floats(const onnxi_unary_params *params, const float *x, uint8_t *y,
                                      size_t count);

#endif
