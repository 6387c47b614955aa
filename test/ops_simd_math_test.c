/* The float array functions, tuned and portable, against libm's doubles. */
#include "test.h"

#include "driver.h"
#include "simd_math.h"

#include <math.h>

static double exact_sigmoid(double x) { return 1 / (1 + exp(-x)); }

static const struct {
  const char *name;
  void (*floats)(const onnx_call *call, float *to, const float *from, size_t count);
  double (*exact)(double x);
} functions[] = {{"exp", onnx_exp_floats, exp},
                 {"erf", onnx_erf_floats, erf},
                 {"tanh", onnx_tanh_floats, tanh},
                 {"sigmoid", onnx_sigmoid_floats, exact_sigmoid}};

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
  onnx_call call = {.ctx = ctx};
  for (size_t i = 16; i < SAMPLES; i++)
    x[i] =
        ldexpf((float)random_below(1 << 24) - (1 << 23), -16 - (int)random_below(i % 4 ? 8 : 40));
  for (call.tuned = 0; call.tuned < 2; call.tuned++)
    for (size_t f = 0; f < COUNT(functions); f++) {
      size_t i = 0;
      functions[f].floats(&call, y, x, SAMPLES);
      while (i < SAMPLES - 1 && is_close(y[i], functions[f].exact(x[i]))) i++;
      check(__FILE__, __LINE__, is_close(y[i], functions[f].exact(x[i])),
            "%s(%.9g) is %.9g, not %.9g", functions[f].name, x[i], y[i], functions[f].exact(x[i]));
    }
}

TEST(float_functions_work_in_place_and_stop_at_the_count) {
  onnx_call call = {.ctx = ctx, .tuned = 1};
  for (size_t count = 0; count < 20; count++) {
    float x[20] = {0};
    onnx_exp_floats(&call, x, x, count);
    for (size_t i = 0; i < COUNT(x); i++) CHECK_NEAR(x[i], i < count, 0);
  }
}
