/* DequantizePacked, which decodes a tensor that is stored as blocks of a GGUF format. */
#include "../../math/elementwise.h"
#include "gguf.h"

/* Returns null after refusing. */
static const onnxi_gguf_format *read_packed_format(onnx_call *call) {
  onnx_string name = onnx_get_string(NODE(call), "format", "");
  const onnxi_gguf_format *format = onnxi_find_gguf_format(name);
  if (!format) onnx_refuse(call, "there is no format '%.*s'", ONNX_FORMAT(name));
  return format;
}

/* Returns null after refusing. */
static const onnx_ints *read_packed_shape(onnx_call *call) {
  const onnx_ints *shape = onnx_get_ints(NODE(call), "shape");
  int is_valid = shape && shape->count > 0;
  for (size_t i = 0; is_valid && i < shape->count; i++) is_valid = shape->data[i] >= 0;
  if (!is_valid) {
    onnx_refuse(call, "shape must have at least one size, and none that is negative");
    return NULL;
  }
  if (shape->count > ONNX_MAX_RANK) {
    onnx_unsupported(call, "the shape's rank is above the limit of %d", ONNX_MAX_RANK);
    return NULL;
  }
  return shape;
}

static void dequantize_packed_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t type = onnx_get_int(NODE(call), "output_dtype", ONNX_FLOAT);
  if (type != (int32_t)type || !onnxi_type_is_among((int32_t)type, ONNXI_TAKES_REALS)) {
    onnx_refuse(call, "output_dtype must be float, float16, bfloat16 or double");
    return;
  }
  const onnxi_gguf_format *format = read_packed_format(call);
  const onnx_ints *shape = read_packed_shape(call);
  if (!format || !shape) return;
  onnx_shape_out(call, 0, (int32_t)type, shape->data, (int32_t)shape->count);
  onnxi_takes_type(call, x->type, ONNXI_TAKES_UINT8);
  if (shape->data[shape->count - 1] % format->elements != 0) {
    onnx_refuse(call, "the last size must be a multiple of %d", (int)format->elements);
    return;
  }
  if (!onnxi_has_rank(call, 0, 1, 1)) return;
  onnx_size elements = onnxi_size_product(call, shape->data, shape->count);
  onnx_size blocks = onnxi_size_div(call, elements, format->elements);
  onnxi_size_match(call, x->dims[0], onnxi_size_mul(call, blocks, format->bytes),
                   "the numbers of bytes given and needed");
}

static void dequantize_packed_kernel(onnx_call *call) {
  const onnxi_gguf_format *format = read_packed_format(call);
  float *decoded = (float *)onnx_workspace(call, ONNXI_GGUF_MAX_ELEMENTS, sizeof *decoded);
  if (!format || !onnx_ready(call) || !HAS_OUT(call, 0)) return;
  const uint8_t *block = (const uint8_t *)onnx_in(call, 0)->data;
  const onnx_array *y = onnx_out(call, 0);
  size_t count = onnxi_elements(y);
  for (size_t first = 0; first < count; first += format->elements) {
    format->decode(block, decoded);
    onnxi_store_elements(y, first, ONNX_FLOAT, decoded, format->elements);
    block += format->bytes;
  }
}

OPERATOR(DequantizePacked, dequantize_packed_rule, dequantize_packed_kernel, 1, 0, 0)
