/* The pass that simplifies the condition of a Where. */
#include "simplifier.h"

/* Where(Not(c), a, b) -> Where(c, b, a) */
SIMPLIFY_PASS(rewrite_where, "Where", 0,
              "Swap the choices of a Where in place of negating its condition") {
  const onnx_step *negation = onnx_producer(onnx_input(step, 0), "Not");
  if (!negation) return 0;
  const onnx_value *condition = onnx_input(negation, 0);
  const onnx_value *a = onnx_input(step, 1);
  const onnx_value *b = onnx_input(step, 2);
  onnx_string inputs[] = {condition->name, b->name, a->name};
  return onnx_commit(rw, step, onnxi_node_of(rw, "Where", inputs, 3));
}
