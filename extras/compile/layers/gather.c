/* Lowers Gather, GatherND, GatherElements and OneHot. Quantized data is gathered as integers. */
#include "../../ops/kernels/small/gather.h"
#include "../../ops/tensor/indices.h"
#include "../compiler.h"
#include "../kernel_text.h"

typedef struct {
  const void *x;
  const void *indices;
  void *y;
  size_t element_bytes;
} gather_operands;

/* Says whether the tensor is a constant of 8-bit integers with one scale. */
static int is_quantized_table(const onnxi_tensor *tensor) {
  const onnxi_quantized_constant *constant = tensor->quantized_constant;
  return constant && constant->count == 1 && constant->values->type != ONNX_INT32 &&
         tensor->shape.type == ONNX_FLOAT;
}

static gather_operands gather_addresses(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *x = step->inputs[0];
  onnxi_tensor *y = step->outputs[0];
  gather_operands operands;
  operands.indices = onnxi_read(compiler, step->inputs[1], ONNXI_PLAIN_ORDER);
  operands.element_bytes = 1;
  if (is_quantized_table(x)) {
    const onnx_array *values = x->quantized_constant->values;
    onnxi_quantization quantization;
    quantization.is_signed = values->type == ONNX_INT8;
    quantization.scale = x->quantized_constant->scales[0];
    quantization.zero_point = x->quantized_constant->zero_points[0];
    operands.x =
        onnxi_flash_copy(compiler, "table", values->type, values->data, onnxi_elements(values));
    operands.y = onnxi_write_quantized(compiler, y, ONNXI_PLAIN_ORDER, quantization);
  } else if (x->is_quantized) {
    operands.x = onnxi_read_quantized(compiler, x, ONNXI_PLAIN_ORDER);
    operands.y = onnxi_write_quantized(compiler, y, ONNXI_PLAIN_ORDER, x->quantization);
  } else {
    operands.element_bytes = onnxi_element_size(step->call, x->shape.type);
    operands.x = onnxi_read(compiler, x, ONNXI_PLAIN_ORDER);
    operands.y = onnxi_write(compiler, y, ONNXI_PLAIN_ORDER);
  }
  return operands;
}

static const uint32_t *gather_axis_sizes(onnxi_compiler *compiler, const char *role,
                                         const onnx_size *dims, size_t count) {
  uint32_t *sizes = (uint32_t *)onnxi_flash_array(compiler, role, ONNX_UINT32, count);
  for (size_t i = 0; sizes && i < count; i++) sizes[i] = (uint32_t)dims[i];
  return sizes;
}

static void lower_gather_slices(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnx_array *x = &step->inputs[0]->shape;
  const onnx_array *indices = &step->inputs[1]->shape;
  onnxi_gather_params params;
  params.shares_indices = onnxi_step_is(step, "Gather");
  int32_t axis;
  if (params.shares_indices) {
    axis = onnxi_data_axis(step->call, 0);
    params.tuples = onnxi_elements(indices);
    params.tuple_length = 1;
  } else {
    axis = (int32_t)onnx_get_int(step->node, "batch_dims", 0);
    params.tuples = onnxi_span(indices, axis, indices->rank - 1);
    params.tuple_length = (size_t)indices->dims[indices->rank - 1];
  }
  gather_operands operands = gather_addresses(compiler, step);
  size_t slice = onnxi_span(x, axis + (int32_t)params.tuple_length, x->rank);
  params.blocks = onnxi_span(x, 0, axis);
  params.sizes = gather_axis_sizes(compiler, "sizes", x->dims + axis, params.tuple_length);
  params.slice_bytes = slice * operands.element_bytes;
  params.block_bytes = onnxi_span(x, axis, x->rank) * operands.element_bytes;
  params.has_wide_indices = indices->type == ONNX_INT64;
  onnxi_emit_gather_slices(compiler, &params, operands.x, operands.indices, operands.y);
}

static void lower_gather_elements(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnx_array *x = &step->inputs[0]->shape;
  const onnx_array *indices = &step->inputs[1]->shape;
  gather_operands operands = gather_addresses(compiler, step);
  onnxi_gather_elements_params params;
  params.count = onnxi_elements(indices);
  params.rank = (size_t)x->rank;
  params.axis = (size_t)onnxi_data_axis(step->call, 0);
  params.element_bytes = operands.element_bytes;
  params.data_sizes = gather_axis_sizes(compiler, "data_sizes", x->dims, params.rank);
  params.index_sizes = gather_axis_sizes(compiler, "index_sizes", indices->dims, params.rank);
  params.has_wide_indices = indices->type == ONNX_INT64;
  onnxi_emit_gather_elements(compiler, &params, operands.x, operands.indices, operands.y);
}

static int lower_one_hot(onnxi_compiler *compiler, const onnxi_step *step) {
  enum { INDICES_INPUT = 0, VALUES_INPUT = 2, FIRST_OPSET_TO_COUNT_FROM_END = 11 };
  int32_t index_type = step->inputs[INDICES_INPUT]->shape.type;
  if (index_type != ONNX_INT32 && index_type != ONNX_INT64)
    return onnxi_cannot_compile(compiler, "its indices must be int32 or int64");
  const onnx_array *shape = &step->outputs[0]->shape;
  int32_t axis = onnxi_axis(step->call, onnx_get_int(step->node, "axis", -1), shape->rank);
  onnxi_one_hot_params params;
  params.outer = onnxi_span(shape, 0, axis);
  params.depth = (size_t)shape->dims[axis];
  params.inner = onnxi_span(shape, axis + 1, shape->rank);
  params.element_bytes = onnxi_element_size(step->call, shape->type);
  params.counts_from_end = step->opset >= FIRST_OPSET_TO_COUNT_FROM_END;
  params.has_wide_indices = index_type == ONNX_INT64;
  const void *indices = onnxi_read(compiler, step->inputs[INDICES_INPUT], ONNXI_PLAIN_ORDER);
  const void *values = onnxi_read(compiler, step->inputs[VALUES_INPUT], ONNXI_PLAIN_ORDER);
  void *y = onnxi_write(compiler, step->outputs[0], ONNXI_PLAIN_ORDER);
  onnxi_emit_one_hot_lines(compiler, &params, indices, values, y);
  return 1;
}

int onnxi_lower_gather(onnxi_compiler *compiler, const onnxi_step *step) {
  if (onnxi_step_is(step, "OneHot")) return lower_one_hot(compiler, step);
  if (onnxi_step_is(step, "Gather GatherND"))
    lower_gather_slices(compiler, step);
  else if (onnxi_step_is(step, "GatherElements"))
    lower_gather_elements(compiler, step);
  else
    return 0;
  return 1;
}
