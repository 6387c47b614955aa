/* exp, erf, tanh and sigmoid of float arrays, through libm. */
#include "functions.h"

#include <math.h>

void onnxi_exp_floats(float *to, const float *from, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = expf(from[i]);
}

void onnxi_erf_floats(float *to, const float *from, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = erff(from[i]);
}

void onnxi_tanh_floats(float *to, const float *from, size_t count) {
  for (size_t i = 0; i < count; i++) to[i] = tanhf(from[i]);
}

/* exp(-|x|) cannot overflow, and keeps small results exact to their last places. */
void onnxi_sigmoid_floats(float *to, const float *from, size_t count) {
  for (size_t i = 0; i < count; i++) {
    float decay = expf(-fabsf(from[i]));
    float numerator = from[i] < 0 ? decay : 1;
    to[i] = numerator / (1 + decay);
  }
}
