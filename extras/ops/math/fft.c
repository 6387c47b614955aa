/* The fast Fourier transform. A power of two takes the radix-2 algorithm. Bluestein's algorithm
 * turns any other length into a convolution of a power of two, so every length takes O(n log n). */
#include "fft.h"

#include <math.h>

static onnxi_complex fft_unit(double angle) {
  onnxi_complex z = {cos(angle), sin(angle)};
  return z;
}

static onnxi_complex fft_multiply(onnxi_complex a, onnxi_complex b) {
  onnxi_complex z;
  z.real = a.real * b.real - a.imaginary * b.imaginary;
  z.imaginary = a.real * b.imaginary + a.imaginary * b.real;
  return z;
}

/* ---- Powers of two ---- */

/* Exchanges each number with the one whose index has the same bits in reverse order. */
static void fft_reverse_bits(onnxi_complex *z, size_t n) {
  size_t reversed = 0;
  for (size_t i = 1; i < n; i++) {
    /* This adds one to `reversed`, with the carry running from the high bit downward. */
    size_t bit = n / 2;
    while (reversed & bit) {
      reversed ^= bit;
      bit /= 2;
    }
    reversed |= bit;
    if (i >= reversed) continue;
    onnxi_complex held = z[i];
    z[i] = z[reversed];
    z[reversed] = held;
  }
}

/* Transforms `padded` numbers in place. */
static void fft_radix2(const onnxi_fft_plan *plan, onnxi_complex *z) {
  size_t n = plan->padded;
  fft_reverse_bits(z, n);
  for (size_t half = 1; half < n; half *= 2) {
    size_t root_step = n / (2 * half);
    for (onnxi_complex *low = z; low < z + n; low += 2 * half) {
      onnxi_complex *high = low + half;
      for (size_t i = 0; i < half; i++) {
        onnxi_complex rotated = fft_multiply(high[i], plan->roots[i * root_step]);
        high[i].real = low[i].real - rotated.real;
        high[i].imaginary = low[i].imaginary - rotated.imaginary;
        low[i].real += rotated.real;
        low[i].imaginary += rotated.imaginary;
      }
    }
  }
}

/* ---- Plans ---- */

static size_t fft_padded_length(size_t length) {
  int is_power_of_two = (length & (length - 1)) == 0;
  size_t needed = is_power_of_two ? length : 2 * length - 1;
  size_t padded = 1;
  while (padded < needed) padded *= 2;
  return padded;
}

size_t onnxi_fft_workspace(size_t length) {
  size_t padded = fft_padded_length(length);
  size_t values_and_roots = padded + padded / 2;
  if (padded == length) return values_and_roots;
  return values_and_roots + length + padded;
}

/* The second quarter of the circle is the first turned by a right angle, which is exact. */
static void fft_fill_roots(onnxi_complex *roots, size_t order) {
  size_t quarter = order / 4;
  for (size_t i = 0; i < order / 2; i++) {
    if (i == 0 || i < quarter) {
      roots[i] = fft_unit(-2 * ONNXI_FFT_PI * (double)i / (double)order);
    } else {
      roots[i].real = roots[i - quarter].imaginary;
      roots[i].imaginary = -roots[i - quarter].real;
    }
  }
}

/* The filter is the spectrum of the chirp's conjugate, divided by `padded` for the way back. */
static void fft_fill_chirp(const onnxi_fft_plan *plan) {
  size_t n = plan->length;
  size_t padded = plan->padded;
  memset(plan->filter, 0, padded * sizeof *plan->filter);
  for (size_t i = 0; i < n; i++) {
    uint64_t phase = (uint64_t)i * i % (2 * n);
    plan->chirp[i] = fft_unit(-ONNXI_FFT_PI * (double)phase / (double)n);
    plan->filter[i].real = plan->chirp[i].real / (double)padded;
    plan->filter[i].imaginary = -plan->chirp[i].imaginary / (double)padded;
    if (i > 0) plan->filter[padded - i] = plan->filter[i];
  }
  fft_radix2(plan, plan->filter);
}

void onnxi_fft_prepare(onnxi_fft_plan *plan, size_t length, onnxi_complex *workspace) {
  plan->length = length;
  plan->padded = fft_padded_length(length);
  plan->values = workspace;
  plan->roots = plan->values + plan->padded;
  plan->chirp = NULL;
  plan->filter = NULL;
  fft_fill_roots(plan->roots, plan->padded);
  if (plan->padded == length) return;
  plan->chirp = plan->roots + plan->padded / 2;
  plan->filter = plan->chirp + length;
  fft_fill_chirp(plan);
}

/* ---- Any length ---- */

void onnxi_fft(const onnxi_fft_plan *plan) {
  onnxi_complex *z = plan->values;
  if (!plan->chirp) {
    fft_radix2(plan, z);
    return;
  }
  size_t n = plan->length;
  for (size_t i = 0; i < n; i++) z[i] = fft_multiply(z[i], plan->chirp[i]);
  memset(z + n, 0, (plan->padded - n) * sizeof *z);
  fft_radix2(plan, z);
  /* Between two conjugations a transform is its own inverse. */
  for (size_t i = 0; i < plan->padded; i++)
    z[i] = onnxi_conjugate(fft_multiply(z[i], plan->filter[i]));
  fft_radix2(plan, z);
  for (size_t i = 0; i < n; i++) z[i] = fft_multiply(onnxi_conjugate(z[i]), plan->chirp[i]);
}
