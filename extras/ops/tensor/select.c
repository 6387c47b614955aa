/* Compress and NonZero, which select elements by a condition, so that their outputs' sizes depend
 * on the data. */
#include "indices.h"

/* ---- Compress. Without an axis it takes its input as flat ---- */

enum { COMPRESS_INPUT_CONDITION = 1 };

static int compress_has_axis(onnx_call *call) {
  return onnx_find_attribute(NODE(call), "axis") != NULL;
}

/* How many of `size` slices are kept. The size is negative if it is not known. */
static onnx_size compress_count_kept(onnx_call *call, onnx_size size) {
  const onnx_array *condition = onnx_in(call, COMPRESS_INPUT_CONDITION);
  if (condition->type && condition->type != ONNX_BOOL)
    onnx_refuse(call, "the condition must be bool");
  if (!onnxi_has_rank(call, COMPRESS_INPUT_CONDITION, 1, 1)) return ONNX_UNKNOWN;
  if (condition->type != ONNX_BOOL || !condition->data) return ONNX_UNKNOWN;
  const uint8_t *keeps = (const uint8_t *)condition->data;
  onnx_size kept = 0;
  for (int64_t i = 0; i < condition->dims[0]; i++) {
    if (!keeps[i]) continue;
    if (size >= 0 && !onnxi_validate_index(call, i, size)) break;
    kept++;
  }
  return kept;
}

static void compress_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (!compress_has_axis(call)) {
    onnx_array *flat = onnx_shape_out(call, 0, x->type, NULL, 1);
    flat->dims[0] = compress_count_kept(call, onnx_array_count(x));
    return;
  }
  int32_t axis = onnxi_data_axis(call, 0);
  onnx_array *y = onnx_out_like(call, 0, x);
  if (axis >= 0) y->dims[axis] = compress_count_kept(call, x->dims[axis]);
}

static void compress_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *condition = onnx_in(call, COMPRESS_INPUT_CONDITION);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  size_t outer = 1;
  size_t size = onnxi_elements(x);
  size_t run = move.size;
  if (compress_has_axis(call)) {
    int32_t axis = onnxi_data_axis(call, 0);
    outer = onnxi_span(x, 0, axis);
    size = (size_t)x->dims[axis];
    run = onnxi_step_of(x, axis) * move.size;
  }
  const uint8_t *keeps = (const uint8_t *)condition->data;
  size_t count = onnxi_min_size(onnxi_elements(condition), size);
  char *to = move.to;
  for (size_t i = 0; i < outer; i++) {
    const char *from = move.from + i * size * run;
    for (size_t k = 0; k < count; k++) {
      if (!keeps[k]) continue;
      onnxi_copy_run(to, from + k * run, run);
      to += run;
    }
  }
}

OPERATOR(Compress, compress_rule, compress_kernel, 2, ONNX_MOVES_DATA, 0)

/* ---- NonZero ---- */

static void non_zero_rule(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, NULL, 2);
  if (rank >= 0) y->dims[0] = rank;
}

/* The values are strings or bools. */
static int is_nonzero(const void *values, int32_t type, size_t at) {
  if (type == ONNX_STRING) return ((const onnx_string *)values)[at].size != 0;
  return ((const uint8_t *)values)[at] != 0;
}

/* Moves the coordinates on to the next element. */
static void non_zero_advance(int64_t *coordinates, const onnx_array *x) {
  for (int32_t k = x->rank - 1; k >= 0; k--) {
    coordinates[k]++;
    if (coordinates[k] < x->dims[k]) return;
    coordinates[k] = 0;
  }
}

static void non_zero_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t type = x->type == ONNX_STRING ? ONNX_STRING : ONNX_BOOL;
  const void *values = onnx_read_as(call, 0, type);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  size_t count = onnxi_elements(x);
  size_t found = 0;
  for (size_t i = 0; i < count; i++)
    if (is_nonzero(values, type, i)) found++;

  onnx_array *output = onnx_out(call, 0);
  output->dims[1] = (onnx_size)found;
  int64_t *y = (int64_t *)onnx_allocate_out(call, output);
  if (!y) return;
  int64_t coordinates[ONNX_MAX_RANK] = {0};
  size_t column = 0;
  for (size_t i = 0; i < count; i++) {
    if (is_nonzero(values, type, i)) {
      for (int32_t k = 0; k < x->rank; k++) y[(size_t)k * found + column] = coordinates[k];
      column++;
    }
    non_zero_advance(coordinates, x);
  }
}

OPERATOR(NonZero, non_zero_rule, non_zero_kernel, 1, 0, 0)
