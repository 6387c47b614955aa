/* The cap and the softmax of a row of attention scores, in each precision. */
#include "weights.h"

#include "../../kernels/rows.h"
#include "../../kernels/simd/functions.h"

#include <math.h>

void onnxi_cap_scores(int32_t type, float softcap, float *row, size_t count) {
  if (!(softcap > 0)) return;
  ONNXI_MAP_ROW(row, count, i, row[i] / softcap);
  onnxi_round_row_to(type, row, count);
  for (size_t i = 0; i < count; i++) row[i] = tanhf(row[i]);
  onnxi_round_row_to(type, row, count);
  ONNXI_MAP_ROW(row, count, i, row[i] * softcap);
  onnxi_round_row_to(type, row, count);
}

static void softmax_scores_in_double(float *row, size_t count, double maximum) {
  double sum = 0;
  for (size_t i = 0; i < count; i++) sum += exp((double)row[i] - maximum);
  for (size_t i = 0; i < count; i++) row[i] = (float)(exp((double)row[i] - maximum) / sum);
}

/* The sum of a very long row may be too large for float16, and then stays a float. */
static float softmax_denominator(int32_t type, const float *row, size_t count) {
  float sum = onnxi_row_sum(row, count);
  float rounded = onnxi_rounded_to(type, sum);
  return rounded == INFINITY ? sum : rounded;
}

void onnxi_softmax_scores(onnxi_isa isa, int32_t type, float *row, size_t count) {
  if (!count) return;
  onnxi_round_row_to(type, row, count);
  float maximum = onnxi_row_extreme(row, count, 1);
  if (maximum == -INFINITY) {
    memset(row, 0, count * sizeof *row);
    return;
  }
  if (type == ONNX_DOUBLE) {
    softmax_scores_in_double(row, count, (double)maximum);
    return;
  }
  ONNXI_MAP_ROW(row, count, i, row[i] - maximum);
  onnxi_round_row_to(type, row, count);
  onnxi_array_function exp_floats = onnxi_exp_for(isa);
  exp_floats(row, row, count);
  onnxi_round_row_to(type, row, count);
  float sum = softmax_denominator(type, row, count);
  ONNXI_MAP_ROW(row, count, i, row[i] / sum);
  onnxi_round_row_to(type, row, count);
}
