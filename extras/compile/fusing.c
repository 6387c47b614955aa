/* Finding the nodes after a layer that the layer can compute too. */
#include "tensors.h"

#include <math.h>

/* From this opset Clip takes its bounds as inputs, and Add broadcasts as NumPy does from the other.
 */
enum { FUSED_CLIP_INPUTS_OPSET = 11, FUSED_BROADCAST_OPSET = 7 };

/* A quantizer is looked for through this many moves at most, so that the search stays linear. */
enum { MAX_MOVES_BEFORE_QUANTIZER = 8 };

/* Gives the one node that reads a tensor, if it is of the default domain and is understood. */
static const onnx_node *sole_reader(const onnxi_compiler *compiler, const onnxi_tensor *tensor) {
  if (!tensor || tensor->reader_count != 1 || tensor->is_output) return NULL;
  const onnx_node *node = compiler->model->graph->node.data[tensor->last_reader];
  if (!onnx_is_default_domain(node->domain) || node->output.count != 1) return NULL;
  return onnxi_understands_attributes(compiler, node) ? node : NULL;
}

static int64_t default_opset(const onnxi_compiler *compiler) {
  return onnx_get_opset(&compiler->model->opset_import, onnx_text(""));
}

static const onnxi_tensor *float_constant(const onnxi_compiler *compiler, onnx_string name) {
  const onnxi_tensor *tensor = onnxi_find_tensor(compiler, name);
  if (!tensor || !tensor->shape.data || tensor->shape.type != ONNX_FLOAT) return NULL;
  return tensor;
}

/* The reader's result becomes the layer's, in the same shape. */
static void take_into_epilogue(const onnxi_compiler *compiler, onnxi_epilogue *epilogue,
                               const onnx_node *reader) {
  epilogue->nodes[epilogue->node_count++] = epilogue->result->last_reader;
  epilogue->result = onnxi_find_tensor(compiler, reader->output.data[0]);
}

static void find_bias(const onnxi_compiler *compiler, onnxi_epilogue *epilogue,
                      const onnx_array *shape) {
  const onnx_node *add = sole_reader(compiler, epilogue->result);
  if (!add || !onnx_is(add->op_type, "Add") || add->input.count != 2) return;
  if (!add->output.data[0].size || default_opset(compiler) < FUSED_BROADCAST_OPSET) return;
  size_t other = onnx_same(add->input.data[0], epilogue->result->name) ? 1 : 0;
  const onnxi_tensor *bias = float_constant(compiler, add->input.data[other]);
  if (!bias || bias->shape.rank < 1 || bias->shape.rank > shape->rank) return;
  onnx_size length = shape->dims[shape->rank - 1];
  if (bias->shape.dims[bias->shape.rank - 1] != length) return;
  if (onnx_array_count(&bias->shape) != length) return;
  epilogue->bias = bias;
  take_into_epilogue(compiler, epilogue, add);
}

/* Reads a bound of Clip into `bound`, which stays if it is left out. Gives 0 unless it is constant.
 */
static int read_fused_bound(const onnxi_compiler *compiler, const onnx_node *clip, size_t input,
                            const char *attribute, float *bound) {
  if (default_opset(compiler) < FUSED_CLIP_INPUTS_OPSET) {
    *bound = onnx_get_float(clip, attribute, *bound);
  } else if (input < clip->input.count && clip->input.data[input].size) {
    const onnxi_tensor *given = float_constant(compiler, clip->input.data[input]);
    if (!given || onnx_array_count(&given->shape) != 1) return 0;
    *bound = *(const float *)given->shape.data;
  }
  return !isnan(*bound);
}

static void find_clamp(const onnxi_compiler *compiler, onnxi_epilogue *epilogue) {
  const onnx_node *reader = sole_reader(compiler, epilogue->result);
  if (!reader || !reader->output.data[0].size) return;
  float low = -INFINITY;
  float high = INFINITY;
  if (onnx_is(reader->op_type, "Relu")) {
    low = 0;
  } else if (onnx_is(reader->op_type, "Clip")) {
    if (!read_fused_bound(compiler, reader, 1, "min", &low)) return;
    if (!read_fused_bound(compiler, reader, 2, "max", &high) || low > high) return;
  } else {
    return;
  }
  epilogue->low = low;
  epilogue->high = high;
  take_into_epilogue(compiler, epilogue, reader);
}

static size_t position_among_inputs(const onnx_node *node, onnx_string name) {
  size_t index = 0;
  while (!onnx_same(node->input.data[index], name)) index++;
  return index;
}

/* Quantizing a value early changes nothing if it is only moved before it is quantized. */
static void find_quantizer(const onnxi_compiler *compiler, onnxi_epilogue *epilogue) {
  const onnxi_tensor *tensor = epilogue->result;
  for (int moves = 0; moves <= MAX_MOVES_BEFORE_QUANTIZER; moves++) {
    const onnx_node *reader = sole_reader(compiler, tensor);
    if (!reader) return;
    size_t index = position_among_inputs(reader, tensor->name);
    if (onnx_is(reader->op_type, "QuantizeLinear") && index == 0) {
      epilogue->is_quantized = onnxi_read_quantizer(compiler, reader, &epilogue->quantization);
      return;
    }
    if (!onnxi_moves_input(reader, index)) return;
    tensor = onnxi_find_tensor(compiler, reader->output.data[0]);
  }
}

onnxi_epilogue onnxi_find_epilogue(onnxi_compiler *compiler, const onnxi_step *step, int fusable) {
  onnxi_epilogue epilogue;
  memset(&epilogue, 0, sizeof epilogue);
  epilogue.result = onnxi_step_output(step, 0);
  epilogue.low = -INFINITY;
  epilogue.high = INFINITY;
  if (!epilogue.result || epilogue.result->shape.type != ONNX_FLOAT) return epilogue;
  const onnx_array *shape = &epilogue.result->shape;
  if (fusable & ONNXI_FUSE_BIAS) find_bias(compiler, &epilogue, shape);
  if (fusable & ONNXI_FUSE_CLAMP) find_clamp(compiler, &epilogue);
  /* The quantization of a node's first output says nothing of its others. */
  if (step->node->output.count == 1) find_quantizer(compiler, &epilogue);
  epilogue.result->shape = *shape;
  return epilogue;
}

void onnxi_absorb(onnxi_compiler *compiler, const onnxi_epilogue *epilogue) {
  for (size_t i = 0; i < epilogue->node_count; i++) compiler->absorbed[epilogue->nodes[i]] = 1;
}
