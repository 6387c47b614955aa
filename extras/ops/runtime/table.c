/* The table of built-in operators, and looking a node up in it. */
#include "driver.h"

#define LIST_OPERATOR(name) onnx_op_##name,
#define LIST_RULE(name) onnxi_rule_##name,

const onnx_operator *onnx_operator_at(size_t index) {
  static const onnx_operator *(*const rows[])(void) = {ONNX_OPERATORS(LIST_OPERATOR)};
  return index < sizeof rows / sizeof *rows ? rows[index]() : NULL;
}

const onnx_operator *onnxi_rule_at(size_t index) {
  static const onnx_operator *(*const rows[])(void) = {ONNX_OPERATORS(LIST_RULE)};
  return index < sizeof rows / sizeof *rows ? rows[index]() : NULL;
}

static int serves(const onnx_operator *op, const onnx_node *node) {
  if (!node->op_type.size || *op->op_type != *node->op_type.data ||
      !onnx_is(node->op_type, op->op_type))
    return 0;
  return IS_STANDARD(op) ? onnx_is_default_domain(node->domain) : onnx_is(node->domain, op->domain);
}

const onnx_operator *onnxi_find_operator(const onnx_node *node, const onnx_operator *const *own,
                                         size_t count, const onnx_operator *(*built_in)(size_t)) {
  const onnx_operator *op;
  for (size_t i = 0; i < count; i++)
    if (serves(own[i], node)) return own[i];
  for (size_t i = 0; built_in && (op = built_in(i)) != NULL; i++)
    if (serves(op, node)) return op;
  return NULL;
}

int onnxi_knows_opset(onnx_string domain, int64_t version) {
  return version >= 1 && version <= (onnx_is_default_domain(domain)  ? ONNX_NEWEST_OPSET
                                     : onnx_is(domain, "ai.onnx.ml") ? 5
                                                                     : 1);
}
