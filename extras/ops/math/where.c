/* Where, which selects each element from one of two tensors. All three inputs broadcast. */
#include "binary.h"

enum { WHERE_CONDITION, WHERE_IF_TRUE, WHERE_IF_FALSE, WHERE_INPUT_COUNT };

static onnx_size select_size(onnx_size condition, onnx_size if_true, onnx_size if_false) {
  if (condition == 1 || if_true == if_false) return if_true;
  if (condition == 0) return if_false;
  return ONNX_UNKNOWN;
}

static void where_rule(onnx_call *call) {
  const onnx_array *condition = onnx_in(call, WHERE_CONDITION);
  const onnx_array *a = onnx_in(call, WHERE_IF_TRUE);
  const onnx_array *b = onnx_in(call, WHERE_IF_FALSE);
  int32_t type = onnxi_common_type(call, WHERE_IF_TRUE, 2);
  onnx_array *y = onnx_shape_out(call, 0, type, a->dims, a->rank);
  if (condition->type && condition->type != ONNX_BOOL)
    onnx_refuse(call, "the condition must be bool");
  onnxi_broadcast(call, y, b->dims, b->rank);
  onnxi_broadcast(call, y, condition->dims, condition->rank);

  onnx_size *sizes = onnxi_derived_sizes(call);
  if (!sizes) return;
  for (size_t i = 0; i < onnxi_elements(y); i++) {
    onnx_size holds = onnxi_broadcast_element(condition, y, i);
    sizes[i] =
        select_size(holds, onnxi_broadcast_element(a, y, i), onnxi_broadcast_element(b, y, i));
  }
}

static void where_kernel(onnx_call *call) {
  size_t size = onnxi_element_size(call, onnx_in(call, WHERE_IF_TRUE)->type);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  const uint8_t *condition = (const uint8_t *)onnx_in(call, WHERE_CONDITION)->data;
  const char *a = (const char *)onnx_in(call, WHERE_IF_TRUE)->data;
  const char *b = (const char *)onnx_in(call, WHERE_IF_FALSE)->data;
  char *y = (char *)onnx_out(call, 0)->data;

  onnxi_walk walk;
  onnxi_walk_start(&walk, onnx_out(call, 0));
  for (size_t i = 0; i < WHERE_INPUT_COUNT; i++) onnxi_walk_broadcast(&walk, onnx_in(call, i));
  while (onnxi_walk_next(&walk)) {
    onnxi_where_params params;
    params.count = (size_t)walk.run;
    params.element_size = size;
    params.condition_step = (size_t)walk.stride[WHERE_CONDITION];
    params.a_step = (size_t)walk.stride[WHERE_IF_TRUE];
    params.b_step = (size_t)walk.stride[WHERE_IF_FALSE];
    onnxi_where(&params, condition + walk.at[WHERE_CONDITION],
                a + (size_t)walk.at[WHERE_IF_TRUE] * size,
                b + (size_t)walk.at[WHERE_IF_FALSE] * size, y);
    y += params.count * size;
  }
}

OPERATOR(Where, where_rule, where_kernel, WHERE_INPUT_COUNT, ONNX_IN_PLACE | ONNX_ELEMENTWISE, 0)
