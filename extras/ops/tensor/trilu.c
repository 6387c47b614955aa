/* Trilu, which keeps the upper or the lower triangle of each matrix, and zeroes the rest. */
#include "copy.h"

enum { TRILU_INPUT_K = 1 };

static void trilu_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK);
  if (onnxi_count_differs(call, TRILU_INPUT_K, 1)) onnx_refuse(call, "k must be one number");
}

static int64_t trilu_clamp(int64_t value, int64_t low, int64_t high) {
  if (value < low) return low;
  if (value > high) return high;
  return value;
}

static void trilu_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const int64_t *given_k = (const int64_t *)onnx_read_as(call, TRILU_INPUT_K, ONNX_INT64);
  int keeps_upper = onnx_get_int(NODE(call), "upper", 1) != 0;
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  memcpy(move.to, move.from, onnxi_elements(x) * move.size);

  int64_t rows = x->dims[x->rank - 2];
  int64_t columns = x->dims[x->rank - 1];
  int64_t k = 0;
  if (given_k) k = trilu_clamp(*given_k, -rows, columns); /* So no sum below can overflow. */
  const void *zero = onnxi_zero_of(move.type);
  size_t all_rows = onnxi_span(x, 0, x->rank - 1);
  for (size_t i = 0; i < all_rows; i++) {
    char *row = move.to + i * (size_t)columns * move.size;
    int64_t diagonal = (int64_t)(i % (size_t)rows) + k;
    if (keeps_upper) {
      onnxi_fill(row, zero, move.size, (size_t)trilu_clamp(diagonal, 0, columns));
    } else {
      size_t kept = (size_t)trilu_clamp(diagonal + 1, 0, columns);
      onnxi_fill(row + kept * move.size, zero, move.size, (size_t)columns - kept);
    }
  }
}

OPERATOR(Trilu, trilu_rule, trilu_kernel, 1, 0, 0)
