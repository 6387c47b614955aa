/* Optionals. One that is present is the value itself, with its `optional` field set. In a run, an
 * empty one has the kind ONNX_IS_NOTHING. */
#include "values.h"

/* ---- Optional ---- */

static void wrap_optional(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  const onnx_attribute *declared = onnx_find_attribute(NODE(call), "type");
  if (HAS_IN(call, 0)) {
    onnxi_share(call, y, onnx_in(call, 0));
  } else if (declared && declared->type == ONNX_ATTR_TYPE_PROTO) {
    onnxi_array_of_type(onnxi_call_context(call), y, declared->value.tp);
    if (!onnxi_is_inferring(call)) y->kind = ONNX_IS_NOTHING;
  } else {
    onnx_refuse(call, "it needs an input or the attribute 'type'");
  }
  y->optional = 1;
}

static void optional_rule(onnx_call *call) {
  if (!onnxi_is_inferring(call)) return;
  wrap_optional(call);
  /* With known contents, the node would be folded into a plain tensor. */
  onnxi_forget_contents(onnx_out(call, 0));
}

static void optional_kernel(onnx_call *call) {
  if (onnx_ready(call)) wrap_optional(call);
}

OPERATOR(Optional, optional_rule, optional_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)

/* ---- OptionalGetElement ---- */

static void unwrap_optional(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  if (HAS_IN(call, 0))
    onnxi_share(call, y, onnx_in(call, 0));
  else
    onnx_refuse(call, "the optional is empty");
  y->optional = 0;
}

static void optional_get_rule(onnx_call *call) {
  if (onnxi_is_inferring(call)) unwrap_optional(call);
}

static void optional_get_kernel(onnx_call *call) {
  if (onnx_ready(call)) unwrap_optional(call);
}

OPERATOR(OptionalGetElement, optional_get_rule, optional_get_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)

/* ---- OptionalHasElement ---- */

static void optional_has_rule(onnx_call *call) { onnx_shape_out(call, 0, ONNX_BOOL, NULL, 0); }

static void optional_has_kernel(onnx_call *call) {
  uint8_t *y = (uint8_t *)onnx_write_as(call, 0, ONNX_BOOL);
  if (onnx_ready(call) && y) *y = HAS_IN(call, 0);
}

OPERATOR(OptionalHasElement, optional_has_rule, optional_has_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)
