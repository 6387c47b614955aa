/* The float array functions, tuned and portable, against libm's doubles. */
#include "test.h"

#include "extras/ops/kernels/simd/functions.h"

#include <math.h>

static double exact_sigmoid(double x) { return 1 / (1 + exp(-x)); }

static const struct {
  const char *name;
  onnxi_array_function (*choose)(onnxi_isa isa);
  double (*exact)(double x);
} functions[] = {{"exp", onnxi_exp_for, exp},
                 {"erf", onnxi_erf_for, erf},
                 {"tanh", onnxi_tanh_for, tanh},
                 {"sigmoid", onnxi_sigmoid_for, exact_sigmoid}};

static int is_close(float got, double exact) {
  float nearest = (float)exact;
  if (isnan(nearest)) return isnan(got);
  if (!signbit(got) != !signbit(nearest)) return 0;
  if (isinf(nearest) || nearest == 0) return got == nearest || fabsf(got - nearest) < 2e-45f;
  return fabs(got - exact) <= 4.0 * (fabsf(nearest) - nextafterf(fabsf(nearest), 0));
}

TEST(float_functions_are_within_four_places_of_libm) {
  enum { SAMPLES = 20003 };
  static float x[SAMPLES] = {0,       -0.0f,   INFINITY, -INFINITY, NAN, 88.72f, 88.73f, -87.4f,
                             -103.9f, -104.1f, 1,        0.625f,    4,   1e-40f, 3e38f,  -3e38f},
               y[SAMPLES];
  const onnxi_isa instruction_sets[] = {ONNXI_ISA_PORTABLE, onnxi_widest_isa()};
  (void)ctx;
  for (size_t i = 16; i < SAMPLES; i++)
    x[i] =
        ldexpf((float)random_below(1 << 24) - (1 << 23), -16 - (int)random_below(i % 4 ? 8 : 40));
  for (size_t k = 0; k < COUNT(instruction_sets); k++)
    for (size_t f = 0; f < COUNT(functions); f++) {
      size_t i = 0;
      functions[f].choose(instruction_sets[k])(y, x, SAMPLES);
      while (i < SAMPLES - 1 && is_close(y[i], functions[f].exact(x[i]))) i++;
      check(__FILE__, __LINE__, is_close(y[i], functions[f].exact(x[i])),
            "%s(%.9g) is %.9g, not %.9g", functions[f].name, x[i], y[i], functions[f].exact(x[i]));
    }
}

TEST(float_functions_work_in_place_and_stop_at_the_count) {
  (void)ctx;
  for (size_t count = 0; count < 20; count++) {
    float x[20] = {0};
    onnxi_exp_for(onnxi_widest_isa())(x, x, count);
    for (size_t i = 0; i < COUNT(x); i++) CHECK_NEAR(x[i], i < count, 0);
  }
}
