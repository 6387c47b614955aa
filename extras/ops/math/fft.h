/* The fast Fourier transform, of any length and in double. It knows nothing of models, and
 * allocates nothing. Not public. */
#ifndef ONNXC_OPS_FFT_H
#define ONNXC_OPS_FFT_H

#include "../kernels/kernel.h"

#define ONNXI_FFT_PI 3.14159265358979323846

typedef struct {
  double real;
  double imaginary;
} onnxi_complex;

static inline onnxi_complex onnxi_conjugate(onnxi_complex z) {
  z.imaginary = -z.imaginary;
  return z;
}

typedef struct {
  size_t length;
  size_t padded;         /* The power of two at which the transforms are really done. */
  onnxi_complex *values; /* The caller puts the signal here, and finds the spectrum here. */
  onnxi_complex *roots;  /* The first half of the roots of unity of order `padded`. */
  onnxi_complex *chirp;  /* This and the filter are null if the length is a power of two. */
  onnxi_complex *filter;
} onnxi_fft_plan;

/* How many complex numbers of workspace a plan takes. */
ONNX_LINKAGE size_t onnxi_fft_workspace(size_t length);
ONNX_LINKAGE void onnxi_fft_prepare(onnxi_fft_plan *plan, size_t length, onnxi_complex *workspace);
/* Transforms the first `length` values in place. */
ONNX_LINKAGE void onnxi_fft(const onnxi_fft_plan *plan);

#endif
