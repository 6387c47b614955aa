/* What all kernels share. Not public.
 *
 * A kernel is a numeric loop that knows nothing of models. It takes a struct of parameters,
 * pointers, and perhaps a workspace, whose size a function beside it gives. It allocates nothing.
 * It cannot fail, unless it reads indices from the data: then it returns whether they were in
 * range. So a session can call it, generated code can carry it, and a test can try it alone.
 *
 * A kernel that threads can share takes the range of its work, from `first` to before `end`. Code
 * for an instruction set stands in simd/, and reaches a kernel only through its parameters. */
#ifndef ONNXC_KERNELS_KERNEL_H
#define ONNXC_KERNELS_KERNEL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef ONNX_LINKAGE
#define ONNX_LINKAGE extern
#endif

static inline size_t onnxi_min_size(size_t a, size_t b) { return a < b ? a : b; }

static inline size_t onnxi_max_size(size_t a, size_t b) { return a > b ? a : b; }

static inline size_t onnxi_ceil_divide(size_t size, size_t part) {
  return (size + part - 1) / part;
}

/* NaN passes through, and `high` wins where the bounds cross. */
static inline float onnxi_clamp(float value, float low, float high) {
  float raised = value < low ? low : value;
  return raised > high ? high : raised;
}

#endif
