/* Det: the determinant of each matrix of a stack. */
#include "../runtime/family.h"

#include <math.h>

static void det_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (!onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK)) {
    onnx_shape_out(call, 0, x->type, NULL, -1);
    return;
  }
  onnx_shape_out(call, 0, x->type, x->dims, x->rank - 2);
  onnxi_size_match(call, x->dims[x->rank - 2], x->dims[x->rank - 1], "rows and columns");
}

/* The row, from k on, whose element in column k is largest. A NaN wins, so that it spreads. */
static size_t det_pivot_row(const double *a, size_t n, size_t k) {
  size_t pivot = k;
  for (size_t i = k + 1; i < n; i++) {
    double candidate = a[i * n + k];
    if (fabs(candidate) > fabs(a[pivot * n + k]) || isnan(candidate)) pivot = i;
  }
  return pivot;
}

/* Swapping two rows changes the determinant's sign, and negating one of them changes it back. */
static void det_swap_rows(double *first, double *second, size_t count) {
  for (size_t j = 0; j < count; j++) {
    double held = first[j];
    first[j] = second[j];
    second[j] = -held;
  }
}

/* Gaussian elimination with partial pivoting, which overwrites the matrix. */
static double determinant_of(double *a, size_t n) {
  double product = 1;
  for (size_t k = 0; k < n; k++) {
    double *row = a + k * n;
    size_t pivot = det_pivot_row(a, n, k);
    if (pivot != k) det_swap_rows(row + k, a + pivot * n + k, n - k);
    if (row[k] == 0) return 0;
    product *= row[k];
    for (size_t i = k + 1; i < n; i++) {
      double *below = a + i * n;
      double factor = below[k] / row[k];
      for (size_t j = k + 1; j < n; j++) below[j] -= factor * row[j];
    }
  }
  return product;
}

static void det_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  size_t n = (size_t)input->dims[input->rank - 1];
  size_t count = onnxi_span(input, 0, input->rank - 2);
  if (!count) return;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  double *matrix = (double *)onnx_workspace(call, n * n, sizeof *matrix);
  if (!onnx_ready(call) || !y) return;
  for (size_t i = 0; i < count; i++) {
    if (n) memcpy(matrix, x + i * n * n, n * n * sizeof *matrix);
    y[i] = determinant_of(matrix, n);
  }
}

OPERATOR(Det, det_rule, det_kernel, 1, 0, 0)
