/* What the tests as a whole must reach. The Makefile puts this file's tests last. */
#include "onnx_ops.h"
#include "test.h"

TEST(whole_suite_computes_every_operator) {
  const onnx_operator *op;
  (void)ctx;
  for (size_t i = 0; (op = onnx_operator_at(i)) != NULL; i++) {
    int runs = op->kernel || op->flags & ONNX_VIEW;
    check(__FILE__, __LINE__, !runs || was_computed(op->domain, op->op_type), "no test computes %s",
          op->op_type);
  }
}
