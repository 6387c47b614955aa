/* SequenceMap runs its body on each item of a sequence. Further sequences are read in step with the
 * first, and a tensor is passed whole to every run. */
#include "body.h"

/* Validates the inputs, and returns the length that the sequences share. */
static onnx_size sequence_map_length(onnx_call *call) {
  onnx_size length = ONNX_UNKNOWN;
  onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE);
  for (size_t i = 0; i < NODE(call)->input.count; i++) {
    const onnx_array *x = onnx_in(call, i);
    if (x->kind != ONNX_IS_SEQUENCE)
      onnxi_has_kind(call, i, ONNX_IS_TENSOR);
    else if (x->count >= 0)
      length = onnxi_size_match(call, length, x->count, "the sequences' lengths");
  }
  return length;
}

static void sequence_map_rule(onnx_call *call) {
  size_t input_count = NODE(call)->input.count;
  size_t output_count = NODE(call)->output.count;
  onnx_size length = sequence_map_length(call);
  if (!onnxi_validate_body(call, "body", input_count, output_count)) return;
  if (!onnxi_is_inferring(call)) return;

  onnx_array *items = (onnx_array *)onnx_workspace(call, input_count, sizeof *items);
  if (!items) return;
  onnxi_body_frame frame;
  if (!onnxi_open_frame(call, &frame, input_count, output_count)) return;
  for (size_t i = 0; i < input_count; i++) {
    frame.inputs[i] = onnx_in(call, i);
    if (frame.inputs[i]->kind != ONNX_IS_SEQUENCE) continue;
    items[i] = onnxi_any_item(frame.inputs[i]);
    frame.inputs[i] = &items[i];
  }
  if (!onnxi_run_frame(call, "body", &frame)) return;
  for (size_t i = 0; i < output_count; i++) {
    if (frame.outputs[i]->kind != ONNX_IS_TENSOR) onnx_refuse(call, "the body must give tensors");
    onnx_array *y = onnx_out_like(call, i, frame.outputs[i]);
    y->kind = ONNX_IS_SEQUENCE;
    y->count = length < 0 ? -1 : length;
  }
}

/* Runs the body on item `index`. `results` has a row of `length` items for each output. */
static void map_sequence_item(onnx_call *call, onnxi_body_frame *frame, const onnx_array **results,
                              size_t index, size_t length) {
  for (size_t i = 0; i < frame->input_count; i++) {
    const onnx_array *x = onnx_in(call, i);
    frame->inputs[i] = x->kind == ONNX_IS_SEQUENCE ? x->items[index] : x;
  }
  int has_results = onnxi_run_frame(call, "body", frame);
  for (size_t i = 0; i < frame->output_count; i++) {
    const onnx_array **row = results + i * length;
    row[index] = frame->outputs[i];
    if (!has_results) continue;
    if (row[index]->kind != ONNX_IS_TENSOR || row[index]->type != row[0]->type)
      onnx_refuse(call, "the body must give tensors, of one type for each output");
  }
}

static void sequence_map_kernel(onnx_call *call) {
  size_t length = (size_t)onnx_in(call, 0)->count;
  size_t output_count = NODE(call)->output.count;
  onnx_size total = onnxi_size_mul(call, (onnx_size)length, (onnx_size)output_count);
  if (total < 0 || total > INT32_MAX) onnx_unsupported(call, "it would make 2^31 tensors or more");
  const onnx_array **results = onnxi_new_array_list(call, length * output_count);
  onnxi_body_frame frame;
  if (!onnxi_open_frame(call, &frame, NODE(call)->input.count, output_count)) return;
  for (size_t index = 0; index < length; index++) {
    if (!onnx_ready(call)) break;
    map_sequence_item(call, &frame, results, index, length);
  }
  for (size_t i = 0; i < output_count; i++) {
    if (!onnx_ready(call)) break;
    const onnx_array **row = results + i * length;
    onnx_array *y = onnx_out(call, i);
    if (length)
      y->type = row[0]->type;
    else
      y->type = onnxi_body_graph(call)->output.data[i]->type.tensor_type.elem_type;
    onnxi_set_items(call, y, ONNX_IS_SEQUENCE, row, length);
  }
  onnxi_release_list(call, results, length * output_count);
}

OPERATOR(SequenceMap, sequence_map_rule, sequence_map_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
