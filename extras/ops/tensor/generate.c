/* Operators that make a tensor from a few numbers or from an attribute. */
#include "copy.h"
#include "../runtime/driver.h"

#include <math.h>

/* ---- Constant ---- */

static const onnx_attribute *constant_attribute(onnx_call *call) {
  static const char names[][14] = {"value",     "sparse_value", "value_float",  "value_floats",
                                   "value_int", "value_ints",   "value_string", "value_strings"};
  const onnx_attribute *found = NULL;
  int count = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const onnx_attribute *attribute = onnx_find_attribute(NODE(call), names[i]);
    if (attribute) found = attribute;
    count += attribute != NULL;
  }
  if (count != 1) onnx_refuse(call, "exactly one attribute must give the value");
  return count == 1 ? found : NULL;
}

static int read_attribute_tensor(onnx_call *call, const onnx_tensor *tensor, int32_t type,
                                 void *values, size_t count) {
  onnx_context *ctx = onnxi_call_context(call);
  int code = onnx_read_tensor(ctx, tensor, type, values, count);
  if (code) onnx_fail(ctx, code, "the value cannot be read");
  return !code;
}

/* Sets the output's type and shape; or, given `to`, writes its elements there. */
static void sparse_constant(onnx_call *call, const onnx_attribute *attribute, void *to) {
  enum { SPARSE_TENSOR_FIELD = 22 };
  onnx_context *ctx = onnxi_call_context(call);
  onnx_string rest = onnx_unknown(attribute), bytes = {NULL, 0}, name;
  onnx_next_bytes(&rest, SPARSE_TENSOR_FIELD, &bytes);
  size_t size = to ? onnx_array_bytes(onnx_out(call, 0)) : 0;
  size_t mark = onnx_begin(ctx); /* so that runs do not pile up copies */
  onnx_toggle_scratch(ctx);
  const onnx_array *dense = onnxi_array_from_sparse(ctx, bytes, size, &name);
  onnx_toggle_scratch(ctx);
  if (dense && !to) onnx_out_like(call, 0, dense);
  if (dense && size) memcpy(to, dense->data, size);
  int code = onnx_end(ctx, mark);
  if (code) onnx_fail(ctx, code, "the sparse value cannot be read");
}

/* The same, for any attribute. */
static void constant_value(onnx_call *call, void *to) {
  const onnx_attribute *attribute = constant_attribute(call);
  if (!attribute) return;
  const void *from = &attribute->value;
  onnx_size count = -1; /* of a list */
  int32_t type = ONNX_STRING;
  switch (attribute->type) {
  case ONNX_ATTR_FLOAT: type = ONNX_FLOAT; break;
  case ONNX_ATTR_INT: type = ONNX_INT64; break;
  case ONNX_ATTR_STRING: break;
  case ONNX_ATTR_FLOATS:
    type = ONNX_FLOAT;
    from = attribute->value.floats.data;
    count = attribute->value.floats.count;
    break;
  case ONNX_ATTR_INTS:
    type = ONNX_INT64;
    from = attribute->value.ints.data;
    count = attribute->value.ints.count;
    break;
  case ONNX_ATTR_STRINGS:
    from = attribute->value.strings.data;
    count = attribute->value.strings.count;
    break;
  case ONNX_ATTR_SPARSE_TENSOR: sparse_constant(call, attribute, to); return;
  default: {
    const onnx_tensor *t = attribute->type == ONNX_ATTR_TENSOR ? attribute->value.t : NULL;
    if (!t || onnx_tensor_count(t) < 0)
      onnx_refuse(call, "attribute '%.*s' holds no valid value", ONNX_FORMAT(attribute->name));
    else if (to)
      read_attribute_tensor(call, t, t->data_type, to, (size_t)onnx_tensor_count(t));
    else
      onnx_shape_out(call, 0, t->data_type, t->dims.data, t->dims.count);
    return;
  }
  }
  if (!to) onnx_shape_out(call, 0, type, &count, count >= 0);
  if (to && count) memcpy(to, from, onnx_array_bytes(onnx_out(call, 0)));
}

static void constant_rule(onnx_call *call) {
  constant_value(call, NULL);
  onnx_array *y = onnx_out(call, 0);
  int64_t count = onnx_array_count(y);
  if (!onnxi_is_inferring(call) || count < 0 || count > ONNXI_MAX_SIZES) return;
  void *data = onnxi_string_bytes(call, onnx_array_bytes(y));
  if (data) constant_value(call, data);
  y->data = data;
}

static void constant_kernel(onnx_call *call) {
  if (onnx_ready(call) && HAS_OUT(call, 0)) constant_value(call, onnx_out(call, 0)->data);
}

OPERATOR(Constant, constant_rule, constant_kernel, 0, 0, 0)

/* ---- ConstantOfShape ---- */

static const onnx_tensor *fill_tensor(onnx_call *call) {
  const onnx_attribute *value = onnx_find_attribute(NODE(call), "value");
  const onnx_tensor *tensor = value && value->type == ONNX_ATTR_TENSOR ? value->value.t : NULL;
  if (value && (!tensor || onnx_tensor_count(tensor) != 1 || tensor->data_type == ONNX_STRING))
    onnx_refuse(call, "attribute 'value' must be a tensor of one number");
  return tensor;
}

static void fill_with_value(onnx_call *call, char *to, int32_t type) {
  const onnx_tensor *tensor = fill_tensor(call);
  double value[2] = {0, 0};
  if (!tensor || read_attribute_tensor(call, tensor, type, value, 1))
    onnxi_fill(to, value, onnxi_element_size(call, type), onnxi_elements(onnx_out(call, 0)));
}

static void constant_of_shape_rule(onnx_call *call) {
  const onnx_tensor *tensor = fill_tensor(call);
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, 0, NULL, dims, ONNX_MAX_RANK);
  onnx_shape_out(call, 0, tensor ? tensor->data_type : ONNX_FLOAT, dims, rank);
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  if (sizes) fill_with_value(call, (char *)sizes, ONNX_INT64);
}

static void constant_of_shape_kernel(onnx_call *call) {
  int32_t type = onnxi_unpacked_type(onnx_out(call, 0)->type);
  char *y = (char *)onnx_write_as(call, 0, type);
  if (onnx_ready(call) && y) fill_with_value(call, y, type);
}

OPERATOR(ConstantOfShape, constant_of_shape_rule, constant_of_shape_kernel, 1, 0, 0)

/* ---- EyeLike ---- */

static void eye_like_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t type = onnx_get_int(NODE(call), "dtype", x->type);
  if (type < 0 || (type > ONNX_UINT64 && type != ONNX_BFLOAT16) || type == ONNX_STRING)
    onnx_refuse(call, "it does not make data type %lld", (long long)type);
  else
    onnx_shape_out(call, 0, (int32_t)type, onnxi_has_rank(call, 0, 2, 2) ? x->dims : NULL, 2);
}

static void eye_like_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  size_t size = onnxi_element_size(call, y->type);
  int64_t k = onnx_get_int(NODE(call), "k", 0), one = 1, rows = y->dims[0], columns = y->dims[1];
  if (!onnx_ready(call) || !y->data) return;
  memset(y->data, 0, onnx_array_bytes(y));
  if (k <= -rows) return;
  for (int64_t i = k < 0 ? -k : 0; i < rows && k < columns - i; i++)
    onnx_convert(y->type, (char *)y->data + (size_t)(i * columns + i + k) * size, ONNX_INT64, &one,
                 1);
}

OPERATOR(EyeLike, eye_like_rule, eye_like_kernel, 1, 0, 0)

/* ---- Range ---- */

static int range_of_floats(onnx_call *call, onnx_array *y) {
  double start, limit, delta;
  if (!onnxi_in_scalar(call, 0, &start) || !onnxi_in_scalar(call, 1, &limit) ||
      !onnxi_in_scalar(call, 2, &delta))
    return 0;
  if (delta == 0) return onnx_refuse(call, "delta must not be 0");
  /* The difference is rounded as the inputs are, so that runtimes agree on the count. */
  double span = y->type == ONNX_FLOAT ? (double)((float)limit - (float)start) : limit - start;
  double count = ceil(span / delta);
  if (!(count < 1e18)) return onnx_refuse(call, "the range has no end");
  y->dims[0] = count > 0 ? (onnx_size)count : 0;
  return 1;
}

static void range_rule(onnx_call *call) {
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, 3), NULL, 1);
  onnx_size given[3];
  for (size_t i = 0; i < 3; i++) {
    int64_t count = onnxi_in_list(call, i, NULL, &given[i], 1);
    if (onnx_array_count(onnx_in(call, i)) >= 0 && count != 1)
      onnx_refuse(call, "input %zu must be one number", i);
    if (count != 1) return;
  }
  if (onnxi_is_float(y->type)) {
    range_of_floats(call, y);
    return;
  }
  onnx_size start = given[0], delta = given[2];
  if (!delta) onnx_refuse(call, "delta must not be 0");
  if (delta) y->dims[0] = onnxi_count_steps(call, onnxi_size_sub(call, given[1], start), delta);
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  for (int64_t i = 0; sizes && i < y->dims[0]; i++)
    sizes[i] = i ? onnxi_size_add(call, sizes[i - 1], delta) : start;
}

static void range_kernel(onnx_call *call) {
  int32_t type = onnxi_is_float(onnx_out(call, 0)->type) ? ONNX_DOUBLE : ONNX_INT64;
  const void *start = onnx_read_as(call, 0, type), *delta = onnx_read_as(call, 2, type);
  void *y = onnx_write_as(call, 0, type);
  if (!onnx_ready(call) || !y) return;
  size_t count = onnxi_elements(onnx_out(call, 0));
  for (size_t i = 0; i < count; i++)
    if (type == ONNX_DOUBLE)
      ((double *)y)[i] = *(const double *)start + (double)i * *(const double *)delta;
    else
      ((uint64_t *)y)[i] = *(const uint64_t *)start + i * *(const uint64_t *)delta;
}

OPERATOR(Range, range_rule, range_kernel, 3, 0, 0)
