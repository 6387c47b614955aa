/* Constant and ConstantOfShape, whose elements come from an attribute. */
#include "copy.h"
#include "../runtime/driver.h"

static int read_attribute_tensor(onnx_call *call, const onnx_tensor *tensor, int32_t type,
                                 void *values, size_t count) {
  onnx_context *ctx = onnxi_call_context(call);
  int code = onnx_read_tensor(ctx, tensor, type, values, count);
  if (code == ONNX_OK) return 1;
  onnx_fail(ctx, code, "the value cannot be read");
  return 0;
}

/* ---- Constant ----
 * Each form of value has one function, which serves the rule and the kernel. With a null `to` it
 * sets the output's type and shape. Otherwise it writes the elements there. */

static void sparse_constant(onnx_call *call, const onnx_attribute *attribute, void *to) {
  onnx_context *ctx = onnxi_call_context(call);
  onnx_string fields = onnx_unknown(attribute);
  onnx_string sparse = {NULL, 0};
  onnx_next_bytes(&fields, ONNX_FIELD_ATTRIBUTE_SPARSE_TENSOR, &sparse);
  size_t size = to ? onnx_array_bytes(onnx_out(call, 0)) : 0;

  /* The dense form is built in scratch memory, so that runs do not pile up copies. */
  size_t mark = onnx_begin(ctx);
  onnx_string unused_name;
  onnx_toggle_scratch(ctx);
  const onnx_array *dense = onnxi_array_from_sparse(ctx, sparse, size, &unused_name);
  onnx_toggle_scratch(ctx);
  if (dense && !to) onnx_out_like(call, 0, dense);
  if (dense && size > 0) memcpy(to, dense->data, size);
  int code = onnx_end(ctx, mark);
  if (code) onnx_fail(ctx, code, "the sparse value cannot be read");
}

static void tensor_constant(onnx_call *call, const onnx_attribute *attribute, void *to) {
  const onnx_tensor *tensor = NULL;
  if (attribute->type == ONNX_ATTR_TENSOR) tensor = attribute->value.t;
  if (!tensor || onnx_tensor_count(tensor) < 0)
    onnx_refuse(call, "attribute '%.*s' holds no valid value", ONNX_FORMAT(attribute->name));
  else if (to)
    read_attribute_tensor(call, tensor, tensor->data_type, to, (size_t)onnx_tensor_count(tensor));
  else
    onnx_shape_out(call, 0, tensor->data_type, tensor->dims.data, tensor->dims.count);
}

static void scalar_constant(onnx_call *call, int32_t type, const void *value, void *to) {
  if (to)
    memcpy(to, value, onnx_array_bytes(onnx_out(call, 0)));
  else
    onnx_shape_out(call, 0, type, NULL, 0);
}

static void list_constant(onnx_call *call, int32_t type, const void *values, onnx_size count,
                          void *to) {
  if (!to)
    onnx_shape_out(call, 0, type, &count, 1);
  else if (count > 0)
    memcpy(to, values, onnx_array_bytes(onnx_out(call, 0)));
}

static const onnx_attribute *constant_attribute(onnx_call *call) {
  static const char names[][sizeof "value_strings"] = {
      "value",     "sparse_value", "value_float",  "value_floats",
      "value_int", "value_ints",   "value_string", "value_strings"};
  const onnx_attribute *found = NULL;
  int count = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    const onnx_attribute *attribute = onnx_find_attribute(NODE(call), names[i]);
    if (!attribute) continue;
    found = attribute;
    count++;
  }
  if (count == 1) return found;
  onnx_refuse(call, "exactly one attribute must give the value");
  return NULL;
}

static void constant_value(onnx_call *call, void *to) {
  const onnx_attribute *given = constant_attribute(call);
  if (!given) return;
  switch (given->type) {
  case ONNX_ATTR_FLOAT: scalar_constant(call, ONNX_FLOAT, &given->value.f, to); break;
  case ONNX_ATTR_INT: scalar_constant(call, ONNX_INT64, &given->value.i, to); break;
  case ONNX_ATTR_STRING: scalar_constant(call, ONNX_STRING, &given->value.s, to); break;
  case ONNX_ATTR_FLOATS:
    list_constant(call, ONNX_FLOAT, given->value.floats.data, given->value.floats.count, to);
    break;
  case ONNX_ATTR_INTS:
    list_constant(call, ONNX_INT64, given->value.ints.data, given->value.ints.count, to);
    break;
  case ONNX_ATTR_STRINGS:
    list_constant(call, ONNX_STRING, given->value.strings.data, given->value.strings.count, to);
    break;
  case ONNX_ATTR_SPARSE_TENSOR: sparse_constant(call, given, to); break;
  default: tensor_constant(call, given, to);
  }
}

/* Inference gets the elements of a small constant too, since later rules may need them. */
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

/* The tensor in the attribute `value`, or null. The default is a float zero. */
static const onnx_tensor *constant_fill_tensor(onnx_call *call) {
  const onnx_attribute *attribute = onnx_find_attribute(NODE(call), "value");
  if (!attribute) return NULL;
  const onnx_tensor *tensor = NULL;
  if (attribute->type == ONNX_ATTR_TENSOR) tensor = attribute->value.t;
  if (!tensor || onnx_tensor_count(tensor) != 1 || tensor->data_type == ONNX_STRING)
    onnx_refuse(call, "attribute 'value' must be a tensor of one number");
  return tensor;
}

static void constant_fill(onnx_call *call, char *to, int32_t type) {
  const onnx_tensor *tensor = constant_fill_tensor(call);
  double value[2] = {0, 0}; /* This has space for a number of any type, even a complex one. */
  if (tensor && !read_attribute_tensor(call, tensor, type, value, 1)) return;
  onnxi_fill(to, value, onnxi_element_size(call, type), onnxi_elements(onnx_out(call, 0)));
}

static void constant_of_shape_rule(onnx_call *call) {
  const onnx_tensor *tensor = constant_fill_tensor(call);
  int32_t type = ONNX_FLOAT;
  if (tensor) type = tensor->data_type;
  onnx_size dims[ONNX_MAX_RANK];
  int64_t rank = onnxi_in_list(call, 0, NULL, dims, ONNX_MAX_RANK);
  onnx_shape_out(call, 0, type, dims, rank);
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  if (sizes) constant_fill(call, (char *)sizes, ONNX_INT64);
}

static void constant_of_shape_kernel(onnx_call *call) {
  int32_t type = onnxi_unpacked_type(onnx_out(call, 0)->type);
  char *y = (char *)onnx_write_as(call, 0, type);
  if (onnx_ready(call) && y) constant_fill(call, y, type);
}

OPERATOR(ConstantOfShape, constant_of_shape_rule, constant_of_shape_kernel, 1, 0, 0)
