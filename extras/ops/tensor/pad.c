/* Operators that keep a part of a tensor and fill what is around it. */
#include "copy.h"

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* What each axis gains at its two ends; less than 0 crops. */
typedef struct {
  onnx_size begin[ONNX_MAX_RANK], end[ONNX_MAX_RANK];
} pad_plan;

/* The position among `count` that shows at `position`, which may be outside them. */
static int64_t padded_source(int mode, int64_t position, int64_t count) {
  if (mode == PAD_EDGE || count == 1) return position < 0 ? 0 : count - 1;
  int64_t period = mode == PAD_WRAP ? count : 2 * (count - 1);
  position = (position % period + period) % period;
  return position < count ? position : period - position;
}

/* What is left of the input after cropping, and where it starts in the output. */
typedef struct {
  int64_t first[ONNX_MAX_RANK], count[ONNX_MAX_RANK];
} pad_interior;

/* Fills `length` layers along an axis from `position`: across the interior of the axes before it,
 * and the whole of those after it. With null `value` it copies the layer at `source`. */
static void fill_layers(const onnxi_move *move, const onnx_array *y, const pad_interior *inside,
                        int32_t axis, int64_t position, int64_t length, const void *value,
                        int64_t source) {
  size_t layer = onnxi_step_of(y, axis), bytes = layer * move->size;
  char *base = move->to;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < axis; i++) {
    size_t step = onnxi_step_of(y, i);
    base += (size_t)inside->first[i] * step * move->size;
    onnxi_add_axis(&block, inside->count[i], step, value ? 0 : step);
  }
  onnxi_add_axis(&block, length, layer, 0);
  onnxi_add_axis(&block, (int64_t)layer, 1, !value);
  onnxi_copy_block(&block, base + (size_t)position * bytes,
                   value ? (const char *)value : base + (size_t)source * bytes, move->size);
}

/* Crops and copies the input; then each axis, from the last, grows its borders from the output. */
static void pad_input(onnx_call *call, const onnxi_move *move, const pad_plan *plan, int mode,
                      const void *value) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  size_t to = 0, from = 0;
  pad_interior inside = {{0}, {0}};
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < y->rank; i++) {
    int64_t before = plan->begin[i] < 0 ? plan->begin[i] : 0;
    int64_t after = plan->end[i] < 0 ? plan->end[i] : 0;
    if (x->dims[i] + before <= 0 || x->dims[i] + before + after <= 0) {
      if (mode == PAD_CONSTANT)
        onnxi_fill(move->to, value, move->size, onnxi_elements(y));
      else
        onnx_refuse(call, "axis %d has no elements to pad with", (int)i);
      return;
    }
    inside.first[i] = plan->begin[i] - before;
    inside.count[i] = x->dims[i] + before + after;
    to += (size_t)inside.first[i] * onnxi_step_of(y, i);
    from += (size_t)-before * onnxi_step_of(x, i);
    onnxi_add_axis(&block, inside.count[i], onnxi_step_of(y, i), onnxi_step_of(x, i));
  }
  onnxi_copy_block(&block, move->to + to * move->size, move->from + from * move->size, move->size);
  if (mode != PAD_CONSTANT) value = NULL;
  for (int32_t i = y->rank - 1; i >= 0; i--) {
    int64_t first = inside.first[i], end = first + inside.count[i];
    for (int64_t at = first ? 0 : end, length; at < y->dims[i];) {
      length = mode == PAD_REFLECT || mode == PAD_WRAP ? 1 : (at < first ? first : y->dims[i]) - at;
      fill_layers(move, y, &inside, i, at, length, value,
                  first + padded_source(mode, at - first, inside.count[i]));
      at = at + length == first ? end : at + length;
    }
  }
}

/* The axes of input 0 that a list names, or all. Returns how many, or -1. Clears the plan. */
static int64_t padded_axes(onnx_call *call, size_t index, onnx_size *axes, pad_plan *plan) {
  int32_t rank = onnx_in(call, 0)->rank;
  int64_t count = onnxi_in_list(call, index, "axes", axes, ONNX_MAX_RANK);
  memset(plan, 0, sizeof *plan);
  if (count != ONNXI_LIST_ABSENT) return onnxi_pick_axes(call, axes, count, rank) < 0 ? -1 : count;
  for (int32_t i = 0; i < rank; i++) axes[i] = i;
  return rank;
}

/* ---- Pad ---- */

static int pad_mode(onnx_call *call) {
  return onnxi_choice(call, "mode", "constant reflect edge wrap");
}

static int plan_pad(onnx_call *call, pad_plan *plan) {
  onnx_size axes[ONNX_MAX_RANK], pads[2 * ONNX_MAX_RANK];
  int64_t count = padded_axes(call, 3, axes, plan);
  int64_t given = onnxi_in_list(call, 1, OPSET(call) < 2 ? "paddings" : "pads", pads,
                                sizeof pads / sizeof *pads);
  if (given == ONNXI_LIST_ABSENT) return onnx_refuse(call, "pads are required");
  if (count >= 0 && given >= 0 && given != 2 * count)
    return onnx_refuse(call, "pads must have %d values", (int)(2 * count));
  for (int64_t i = 0; i < count; i++) {
    plan->begin[axes[i]] = given < 0 ? ONNX_UNKNOWN : pads[i];
    plan->end[axes[i]] = given < 0 ? ONNX_UNKNOWN : pads[count + i];
  }
  return count >= 0;
}

static void pad_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *value = onnx_in(call, 2);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank);
  pad_plan plan;
  if (pad_mode(call) == PAD_CONSTANT && onnx_array_count(value) > 1)
    onnx_refuse(call, "constant_value must be one element");
  if (x->type && value->type && value->type != x->type)
    onnx_refuse(call, "constant_value must be %s like the data", onnx_data_type_name(x->type));
  if (!plan_pad(call, &plan)) return;
  for (int32_t i = 0; i < x->rank; i++)
    y->dims[i] = onnxi_size_add(call, x->dims[i], onnxi_size_add(call, plan.begin[i], plan.end[i]));
}

static void pad_kernel(onnx_call *call) {
  int32_t type = onnxi_unpacked_type(onnx_out(call, 0)->type);
  const void *value =
      onnxi_elements(onnx_in(call, 2)) ? onnx_read_as(call, 2, type) : onnxi_zero_of(type);
  float attribute = onnx_get_float(NODE(call), "value", 0);
  double converted;
  onnxi_move move;
  pad_plan plan;
  if (!onnxi_move_data(call, &move, 0, 0) || !plan_pad(call, &plan)) return;
  if (OPSET(call) < 11 && type != ONNX_STRING && type != ONNX_COMPLEX64 &&
      type != ONNX_COMPLEX128) {
    onnx_convert(type, &converted, ONNX_FLOAT, &attribute, 1);
    value = &converted;
  }
  pad_input(call, &move, &plan, pad_mode(call), value);
}

OPERATOR(Pad, pad_rule, pad_kernel, 1, 0, 0)

/* ---- CenterCropPad ---- */

static void center_crop_pad_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size axes[ONNX_MAX_RANK], dims[ONNX_MAX_RANK];
  pad_plan plan;
  int64_t count = padded_axes(call, 2, axes, &plan);
  int64_t given = onnxi_in_list(call, 1, NULL, dims, ONNX_MAX_RANK);
  onnx_array *y = onnx_shape_out(call, 0, x->type, count < 0 ? NULL : x->dims, x->rank);
  if (count >= 0 && given >= 0 && given != count)
    onnx_refuse(call, "shape must have %d values", (int)count);
  for (int64_t i = 0; i < count; i++) y->dims[axes[i]] = i < given ? dims[i] : ONNX_UNKNOWN;
}

static void center_crop_pad_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  onnxi_move move;
  pad_plan plan;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  memset(&plan, 0, sizeof plan);
  for (int32_t i = 0; i < y->rank; i++) { /* an odd element is added or cropped at the end */
    plan.begin[i] = (y->dims[i] - x->dims[i]) / 2;
    plan.end[i] = y->dims[i] - x->dims[i] - plan.begin[i];
  }
  pad_input(call, &move, &plan, PAD_CONSTANT, onnxi_zero_of(move.type));
}

OPERATOR(CenterCropPad, center_crop_pad_rule, center_crop_pad_kernel, 2, 0, 0)

/* ---- Trilu ---- */

static void trilu_rule(onnx_call *call) {
  int64_t count = onnx_array_count(onnx_in(call, 1));
  onnx_out_like(call, 0, onnx_in(call, 0));
  onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK);
  if (count >= 0 && count != 1) onnx_refuse(call, "k must be one number");
}

static void trilu_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const int64_t *given = (const int64_t *)onnx_read_as(call, 1, ONNX_INT64);
  int upper = onnx_get_int(NODE(call), "upper", 1) != 0;
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  int64_t rows = x->dims[x->rank - 2], columns = x->dims[x->rank - 1], k = given ? *given : 0;
  size_t width = (size_t)columns, count = onnxi_span(x, 0, x->rank - 1);
  k = k < -rows ? -rows : k > columns ? columns : k;
  memcpy(move.to, move.from, count * width * move.size);
  for (size_t i = 0; i < count; i++) {
    int64_t diagonal = (int64_t)(i % (size_t)rows) + k + !upper;
    size_t cut = diagonal < 0 ? 0 : diagonal > columns ? width : (size_t)diagonal;
    onnxi_fill(move.to + (i * width + (upper ? 0 : cut)) * move.size, onnxi_zero_of(move.type),
               move.size, upper ? cut : width - cut);
  }
}

OPERATOR(Trilu, trilu_rule, trilu_kernel, 1, 0, 0)
