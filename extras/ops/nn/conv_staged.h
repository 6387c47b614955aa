/* The fast path of float convolutions. Not public. */
#ifndef ONNXC_OPS_CONV_STAGED_H
#define ONNXC_OPS_CONV_STAGED_H

#include "../kernels/conv.h"
#include "../math/products.h"

/* Plans and runs the convolution that onnxi_describe_conv put in `batch`. Returns 0, having done
 * nothing, if staging does not suit it or there is no instruction set for it. */
ONNX_LINKAGE int onnxi_convolve_staged(onnx_call *call, const onnxi_conv_params *params,
                                       onnxi_product_batch *batch);

#endif
