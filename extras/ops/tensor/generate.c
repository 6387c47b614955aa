/* EyeLike and Range, which generate a tensor from a few numbers. */
#include "copy.h"

#include <math.h>

/* ---- EyeLike ---- */

static void eye_like_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t type = onnx_get_int(NODE(call), "dtype", x->type);
  int is_unknown = type == 0;
  if (!is_unknown && type != ONNX_BOOL && !onnxi_names_common_number(type)) {
    onnx_refuse(call, "it does not make data type %lld", (long long)type);
    return;
  }
  const onnx_size *dims = onnxi_has_rank(call, 0, 2, 2) ? x->dims : NULL;
  onnx_shape_out(call, 0, (int32_t)type, dims, 2);
}

static void eye_like_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  size_t size = onnxi_element_size(call, y->type);
  if (!onnx_ready(call) || !y->data) return;
  memset(y->data, 0, onnx_array_bytes(y));
  int64_t rows = y->dims[0];
  int64_t columns = y->dims[1];
  int64_t k = onnx_get_int(NODE(call), "k", 0);
  if (k <= -rows) return;

  const int64_t one = 1;
  int64_t row = k < 0 ? -k : 0;
  for (int64_t column = row + k; row < rows && column < columns; column++) {
    char *element = (char *)y->data + (size_t)(row * columns + column) * size;
    onnx_convert(y->type, element, ONNX_INT64, &one, 1);
    row++;
  }
}

OPERATOR(EyeLike, eye_like_rule, eye_like_kernel, 1, 0, 0)

/* ---- Range ---- */

enum { RANGE_START, RANGE_LIMIT, RANGE_DELTA, RANGE_INPUTS };

/* A count below this fits an onnx_size. */
#define RANGE_MAX_COUNT 1e18

static onnx_size range_count(onnx_call *call, double steps) {
  if (isnan(steps) || steps >= RANGE_MAX_COUNT) {
    onnx_refuse(call, "the range has no end");
    return ONNX_UNKNOWN;
  }
  return steps > 0 ? (onnx_size)ceil(steps) : 0;
}

static void range_of_floats(onnx_call *call, onnx_array *y) {
  double given[RANGE_INPUTS];
  for (size_t i = 0; i < RANGE_INPUTS; i++)
    if (!onnxi_in_scalar(call, i, &given[i])) return;
  if (given[RANGE_DELTA] == 0) {
    onnx_refuse(call, "delta must not be 0");
    return;
  }
  double span = given[RANGE_LIMIT] - given[RANGE_START];
  y->dims[0] = range_count(call, span / given[RANGE_DELTA]);
  if (y->type != ONNX_FLOAT) return;

  /* Unlike onnxruntime, the reference's inference rounds the difference to a float. */
  float narrow_span = (float)given[RANGE_LIMIT] - (float)given[RANGE_START];
  if (isinf(narrow_span)) return;
  onnx_size other = range_count(call, (double)narrow_span / given[RANGE_DELTA]);
  y->dims[0] = onnxi_size_dispute(call, y->dims[0], other);
}

static void range_of_integers(onnx_call *call, onnx_array *y, const onnx_size *given) {
  if (given[RANGE_DELTA] == 0) {
    onnx_refuse(call, "delta must not be 0");
    return;
  }
  onnx_size span = onnxi_size_sub(call, given[RANGE_LIMIT], given[RANGE_START]);
  y->dims[0] = onnxi_count_steps(call, span, given[RANGE_DELTA]);
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  if (!sizes || y->dims[0] == 0) return;
  sizes[0] = given[RANGE_START];
  for (int64_t i = 1; i < y->dims[0]; i++)
    sizes[i] = onnxi_size_add(call, sizes[i - 1], given[RANGE_DELTA]);
}

static void range_rule(onnx_call *call) {
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, RANGE_INPUTS), NULL, 1);
  onnx_size given[RANGE_INPUTS];
  for (size_t i = 0; i < RANGE_INPUTS; i++) {
    if (onnxi_in_list(call, i, NULL, &given[i], 1) == 1) continue;
    if (onnx_array_count(onnx_in(call, i)) >= 0)
      onnx_refuse(call, "input %zu must be one number", i);
    return;
  }
  if (onnx_is_float(y->type))
    range_of_floats(call, y);
  else
    range_of_integers(call, y, given);
}

static void range_fill_doubles(double *y, size_t count, double start, double delta) {
  for (size_t i = 0; i < count; i++) y[i] = start + (double)i * delta;
}

/* These are unsigned, so that a product on the way may overflow. */
static void range_fill_integers(uint64_t *y, size_t count, uint64_t start, uint64_t delta) {
  for (size_t i = 0; i < count; i++) y[i] = start + i * delta;
}

/* Floats are computed as doubles, which is precise enough for either stash_type. */
static void range_kernel(onnx_call *call) {
  int32_t given = onnx_out(call, 0)->type;
  int64_t stash_type = onnx_get_int(NODE(call), "stash_type", ONNX_FLOAT);
  int is_half = given == ONNX_FLOAT16 || given == ONNX_BFLOAT16;
  if (is_half && stash_type != ONNX_FLOAT && stash_type != ONNX_DOUBLE)
    onnx_unsupported(call, "stash_type must be float or double");
  int32_t type = onnx_is_float(given) ? ONNX_DOUBLE : ONNX_INT64;
  const void *start = onnx_read_as(call, RANGE_START, type);
  const void *delta = onnx_read_as(call, RANGE_DELTA, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  size_t count = onnxi_elements(onnx_out(call, 0));
  if (type == ONNX_DOUBLE)
    range_fill_doubles((double *)y, count, *(const double *)start, *(const double *)delta);
  else
    range_fill_integers((uint64_t *)y, count, *(const uint64_t *)start, *(const uint64_t *)delta);
}

OPERATOR(Range, range_rule, range_kernel, 3, 0, 0)
