/* The matrix multiply that all dense operators go through. */
#include "family.h"

void onnx_multiply(onnx_call *call, size_t m, size_t n, size_t k, float alpha, onnx_matrix a,
                   onnx_matrix b, float beta, float *c, size_t c_step) {
  (void)call;
  for (ptrdiff_t i = 0; i < (ptrdiff_t)m; i++, c += c_step) {
    for (size_t j = 0; j < n; j++) c[j] = beta == 0 ? 0 : beta * c[j];
    for (ptrdiff_t p = 0; p < (ptrdiff_t)k; p++) {
      float factor = alpha * a.data[i * a.row_step + p * a.column_step];
      for (ptrdiff_t j = 0; j < (ptrdiff_t)n; j++)
        c[j] += factor * b.data[p * b.row_step + j * b.column_step];
    }
  }
}
