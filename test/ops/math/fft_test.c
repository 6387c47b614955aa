/* The fast Fourier transform, against the sum that defines it. */
#include "extras/ops/math/fft.h"
#include "test.h"

#include <math.h>

TEST(a_fourier_transform_of_any_length_equals_its_definition) {
  enum { LONGEST = 17 };
  onnxi_complex workspace[256];
  double x[LONGEST];
  (void)ctx;
  for (size_t n = 1; n <= LONGEST; n++) {
    REQUIRE(onnxi_fft_workspace(n) <= COUNT(workspace));
    onnxi_fft_plan plan;
    onnxi_fft_prepare(&plan, n, workspace);
    for (size_t i = 0; i < n; i++) {
      x[i] = random_below(10);
      plan.values[i] = (onnxi_complex){x[i], 0};
    }
    onnxi_fft(&plan);
    for (size_t k = 0; k < n; k++) {
      onnxi_complex sum = {0, 0};
      for (size_t i = 0; i < n; i++) {
        double angle = -2 * ONNXI_FFT_PI * (double)(i * k) / (double)n;
        sum.real += x[i] * cos(angle);
        sum.imaginary += x[i] * sin(angle);
      }
      CHECK_NEAR(plan.values[k].real, sum.real, 1e-9);
      CHECK_NEAR(plan.values[k].imaginary, sum.imaginary, 1e-9);
    }
  }
}
