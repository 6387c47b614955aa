/* The reference's inference sizes a few nodes wrongly, but only if their parameters are constants.
 * Folding such a parameter could make a valid model fail its check, so it stays computed. */
#include "simplifier.h"

enum {
  DISPUTE_MAX_READERS = 8, /* Only so many readers of a value are asked, to bound the time. */
  DISPUTE_MAX_INPUTS = 5   /* Slice has the most. */
};

/* Whether a size of the reader's result is disputed once `value` is that constant. */
static int reader_is_disputed(onnx_rewriter *rw, const onnx_step *reader, const onnx_value *value,
                              const onnx_tensor *constant) {
  if (!reader || !onnx_step_is(reader, "Resize Upsample Slice Range")) return 0;
  const onnx_node *node = reader->node;
  if (node->input.count > DISPUTE_MAX_INPUTS || node->output.count != 1) return 0;
  onnxi_inference *inference = &SIMPLIFIER(rw)->inference;
  const onnx_array *inputs[DISPUTE_MAX_INPUTS] = {NULL};
  for (size_t i = 0; i < node->input.count; i++) {
    const onnx_value *input = onnx_input(reader, i);
    if (input == value)
      inputs[i] = onnxi_facts_of_tensor(inference, constant);
    else if (onnxi_has_input(reader, i))
      inputs[i] = onnxi_known(rw, input);
  }

  onnxi_facts scope;
  memset(&scope, 0, sizeof scope);
  scope.imports = &rw->model->opset_import;
  onnx_array result;
  onnxi_blank_array(&result);
  onnx_array *output = &result;
  onnxi_infer_node(inference, &scope, node, inputs, &output);
  for (int32_t i = 0; i < result.rank; i++)
    if (onnxi_is_disputed(&inference->symbols, result.dims[i])) return 1;
  return 0;
}

int onnxi_reveals_dispute(onnx_rewriter *rw, const onnx_value *value, const onnx_tensor *constant) {
  if (!constant || onnx_tensor_count(constant) > ONNX_MAX_RANK) return 0;
  onnx_step *readers[DISPUTE_MAX_READERS];
  size_t count = onnx_readers(value, readers, DISPUTE_MAX_READERS);
  for (size_t i = 0; i < count; i++)
    if (reader_is_disputed(rw, readers[i], value, constant)) return 1;
  return 0;
}
