/* If runs one of its two branches. Inference reads both, and keeps what holds for both unless it
 * knows the condition. */
#include "body.h"

static int infer_if_branch(onnx_call *call, const char *attribute, onnxi_body_frame *frame) {
  if (!onnxi_open_frame(call, frame, 0, NODE(call)->output.count)) return 0;
  return onnxi_run_frame(call, attribute, frame);
}

static void if_rule(onnx_call *call) {
  size_t count = NODE(call)->output.count;
  if (!onnxi_validate_single(call, onnx_in(call, 0), ONNX_BOOL, "the condition")) return;
  if (!onnxi_validate_body(call, "then_branch", 0, count)) return;
  if (!onnxi_validate_body(call, "else_branch", 0, count)) return;
  if (!onnxi_is_inferring(call)) return;

  onnxi_body_frame then_frame;
  onnxi_body_frame else_frame;
  if (!infer_if_branch(call, "then_branch", &then_frame)) return;
  if (!infer_if_branch(call, "else_branch", &else_frame)) return;
  onnx_size condition = onnxi_sole_element(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++) {
    /* The branches' types must agree even if the condition is known. */
    onnx_array either = *then_frame.outputs[i];
    onnxi_widen_value(call, &either, else_frame.outputs[i]);
    const onnx_array *result = &either;
    if (condition > 0) result = then_frame.outputs[i];
    if (condition == 0) result = else_frame.outputs[i];
    onnxi_share(call, onnx_out(call, i), result);
  }
}

static void if_kernel(onnx_call *call) {
  onnxi_body_frame frame;
  if (!onnxi_open_frame(call, &frame, 0, NODE(call)->output.count)) return;
  const char *branch = onnxi_sole_element(onnx_in(call, 0)) ? "then_branch" : "else_branch";
  if (onnxi_run_frame(call, branch, &frame)) {
    for (size_t i = 0; i < frame.output_count; i++)
      onnxi_share(call, onnx_out(call, i), frame.outputs[i]);
  }
  onnxi_release_list(call, frame.outputs, frame.output_count);
}

OPERATOR(If, if_rule, if_kernel, 1, 0, 0)
