/* Hands a node's window to the kernels of convolutions and pools. Not public. */
#ifndef ONNXC_OPS_WINDOW_AXES_H
#define ONNXC_OPS_WINDOW_AXES_H

#include "../kernels/window.h"
#include "../runtime/family.h"

/* This fails to compile if a node's window can have more axes than a kernel takes. */
typedef char
    onnxi_windows_fit_kernels[(int)ONNXI_MAX_SPATIAL <= (int)ONNXI_MAX_WINDOW_RANK ? 1 : -1];

/* Fills `axes`, to which the result refers. */
static inline onnxi_sliding_window onnxi_window_for_kernel(const onnxi_window *window,
                                                           onnxi_window_axis *axes) {
  for (int32_t i = 0; i < window->rank; i++) {
    axes[i].input = window->input[i];
    axes[i].output = window->output[i];
    axes[i].kernel = window->kernel[i];
    axes[i].stride = window->stride[i];
    axes[i].dilation = window->dilation[i];
    axes[i].pad_begin = window->begin[i];
    axes[i].pad_end = window->end[i];
  }
  onnxi_sliding_window result = {axes, window->rank};
  return result;
}

/* Each gives the window that the node's kernel uses, or returns 0. That of a
 * ConvTranspose slides over the output. */
ONNX_LINKAGE int onnxi_window_of_conv(onnx_call *call, onnxi_window *window);
ONNX_LINKAGE int onnxi_window_of_pool(onnx_call *call, onnxi_window *window);

#endif
