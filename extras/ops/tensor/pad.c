/* Pad and CenterCropPad, which crop a tensor and grow borders around it. */
#include "copy.h"

enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

/* What each axis gains at its two ends. A negative amount crops. */
typedef struct {
  onnx_size begin[ONNX_MAX_RANK];
  onnx_size end[ONNX_MAX_RANK];
} pad_amounts;

typedef struct {
  const onnxi_move *move;
  const onnx_array *y;
  int mode;
  const void *value; /* Only PAD_CONSTANT uses it. */
  /* The interior is what is left of the input after cropping. This is its place in the output. */
  int64_t first[ONNX_MAX_RANK];
  int64_t count[ONNX_MAX_RANK];
} pad_job;

/* The position among `count` whose element shows at `position`, which is outside them. */
static int64_t padded_source(int mode, int64_t position, int64_t count) {
  if (mode == PAD_EDGE || count == 1) return position < 0 ? 0 : count - 1;
  int64_t period = mode == PAD_WRAP ? count : 2 * (count - 1);
  int64_t phase = (position % period + period) % period;
  if (phase < count) return phase;
  return period - phase;
}

/* Writes `length` equal layers along an axis, from `position` on. A layer spans the interior of the
 * axes before that one, and the whole of those after it. */
static void pad_layers(const pad_job *job, int32_t axis, int64_t position, int64_t length) {
  size_t size = job->move->size;
  size_t layer = onnxi_step_of(job->y, axis);
  char *origin = job->move->to;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < axis; i++) {
    size_t step = onnxi_step_of(job->y, i);
    origin += (size_t)job->first[i] * step * size;
    onnxi_add_axis(&block, job->count[i], step, step);
  }
  onnxi_add_axis(&block, length, layer, 0);
  onnxi_add_axis(&block, (int64_t)layer, 1, 1);

  const char *from = (const char *)job->value;
  if (job->mode == PAD_CONSTANT) {
    for (int32_t i = 0; i < block.rank; i++) block.axes[i].from = 0;
  } else {
    int64_t first = job->first[axis];
    int64_t source = first + padded_source(job->mode, position - first, job->count[axis]);
    from = origin + (size_t)source * layer * size;
  }
  onnxi_copy_block(&block, origin + (size_t)position * layer * size, from, size);
}

/* Writes the layers from `start` to before `end`. */
static void pad_border(const pad_job *job, int32_t axis, int64_t start, int64_t end) {
  if (start >= end) return;
  if (job->mode == PAD_CONSTANT || job->mode == PAD_EDGE) {
    pad_layers(job, axis, start, end - start);
    return;
  }
  for (int64_t position = start; position < end; position++) pad_layers(job, axis, position, 1);
}

/* The part of an amount that crops: zero or negative. */
static int64_t pad_cropping(int64_t amount) { return amount < 0 ? amount : 0; }

/* Locates the interior and copies it. Returns -1, or an axis that has no elements left. */
static int32_t pad_copy_interior(pad_job *job, const onnx_array *x, const pad_amounts *amounts) {
  size_t target = 0;
  size_t source = 0;
  onnxi_strided_block block;
  block.rank = 0;
  for (int32_t i = 0; i < job->y->rank; i++) {
    int64_t before = pad_cropping(amounts->begin[i]);
    int64_t after = pad_cropping(amounts->end[i]);
    /* The first test keeps the second from overflowing. */
    if (x->dims[i] + before <= 0 || x->dims[i] + before + after <= 0) return i;
    job->first[i] = amounts->begin[i] - before;
    job->count[i] = x->dims[i] + before + after;
    target += (size_t)job->first[i] * onnxi_step_of(job->y, i);
    source += (size_t)-before * onnxi_step_of(x, i);
    onnxi_add_axis(&block, job->count[i], onnxi_step_of(job->y, i), onnxi_step_of(x, i));
  }
  size_t size = job->move->size;
  onnxi_copy_block(&block, job->move->to + target * size, job->move->from + source * size, size);
  return -1;
}

/* Copies the interior. Then each axis, from the last, grows its borders from the output so far. */
static void pad_input(onnx_call *call, const onnxi_move *move, const pad_amounts *amounts, int mode,
                      const void *value) {
  const onnx_array *y = onnx_out(call, 0);
  pad_job job = {move, y, mode, value, {0}, {0}};
  int32_t empty_axis = pad_copy_interior(&job, onnx_in(call, 0), amounts);
  if (empty_axis >= 0) {
    if (mode == PAD_CONSTANT)
      onnxi_fill(move->to, value, move->size, onnxi_elements(y));
    else
      onnx_refuse(call, "axis %d has no elements to pad with", (int)empty_axis);
    return;
  }
  for (int32_t axis = y->rank - 1; axis >= 0; axis--) {
    pad_border(&job, axis, 0, job.first[axis]);
    pad_border(&job, axis, job.first[axis] + job.count[axis], y->dims[axis]);
  }
}

/* Reads a list of axes, which defaults to all. Returns how many, or -1 if they are not known. */
static int64_t padded_axes(onnx_call *call, size_t axes_input, onnx_size *axes) {
  int32_t rank = onnx_in(call, 0)->rank;
  int64_t count = onnxi_in_list(call, axes_input, "axes", axes, ONNX_MAX_RANK);
  if (count == ONNXI_LIST_ABSENT) {
    for (int32_t i = 0; i < rank; i++) axes[i] = i;
    return rank;
  }
  if (onnxi_pick_axes(call, axes, count, rank) < 0) return -1;
  return count;
}

/* ---- Pad ---- */

enum { PAD_INPUT_DATA, PAD_INPUT_PADS, PAD_INPUT_VALUE, PAD_INPUT_AXES };
enum {
  PAD_RENAMED_OPSET = 2, /* Before it, the attribute `pads` is called `paddings`. */
  PAD_INPUTS_OPSET = 11  /* Before it, the amounts and the value are attributes. */
};

static int pad_mode(onnx_call *call) {
  return onnxi_choice(call, "mode", "constant reflect edge wrap");
}

/* Returns whether the axes are known. The amounts on them may still be unknown. */
static int pad_read_amounts(onnx_call *call, pad_amounts *amounts) {
  onnx_size axes[ONNX_MAX_RANK];
  int64_t axis_count = padded_axes(call, PAD_INPUT_AXES, axes);
  const char *name = OPSET(call) < PAD_RENAMED_OPSET ? "paddings" : "pads";
  onnx_size pads[2 * ONNX_MAX_RANK];
  int64_t pad_count = onnxi_in_list(call, PAD_INPUT_PADS, name, pads, sizeof pads / sizeof *pads);
  memset(amounts, 0, sizeof *amounts);
  if (pad_count == ONNXI_LIST_ABSENT) return onnx_refuse(call, "pads are required");
  if (axis_count < 0) return 0;
  if (pad_count == ONNXI_LIST_UNKNOWN) {
    for (size_t i = 0; i < sizeof pads / sizeof *pads; i++) pads[i] = ONNX_UNKNOWN;
  } else if (pad_count != 2 * axis_count) {
    return onnx_refuse(call, "pads must have %d values", (int)(2 * axis_count));
  }
  for (int64_t i = 0; i < axis_count; i++) {
    amounts->begin[axes[i]] = pads[i];
    amounts->end[axes[i]] = pads[axis_count + i];
  }
  return 1;
}

static void pad_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, PAD_INPUT_DATA);
  const onnx_array *value = onnx_in(call, PAD_INPUT_VALUE);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank);
  if (pad_mode(call) == PAD_CONSTANT && onnx_array_count(value) > 1)
    onnx_refuse(call, "constant_value must be one element");
  if (x->type && value->type && value->type != x->type)
    onnx_refuse(call, "constant_value must be %s like the data", onnx_data_type_name(x->type));
  pad_amounts amounts;
  if (!pad_read_amounts(call, &amounts)) return;
  for (int32_t i = 0; i < x->rank; i++) {
    onnx_size gain = onnxi_size_add(call, amounts.begin[i], amounts.end[i]);
    y->dims[i] = onnxi_size_add(call, x->dims[i], gain);
  }
}

static void pad_kernel(onnx_call *call) {
  int32_t type = onnxi_unpacked_type(onnx_out(call, 0)->type);
  const void *value = onnxi_zero_of(type);
  if (onnxi_elements(onnx_in(call, PAD_INPUT_VALUE)) > 0)
    value = onnx_read_as(call, PAD_INPUT_VALUE, type);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, PAD_INPUT_DATA, 0)) return;
  pad_amounts amounts;
  if (!pad_read_amounts(call, &amounts)) return;

  double converted; /* This has space for a real number of any type. */
  if (OPSET(call) < PAD_INPUTS_OPSET && onnxi_holds_reals(type)) {
    float attribute = onnx_get_float(NODE(call), "value", 0);
    onnx_convert(type, &converted, ONNX_FLOAT, &attribute, 1);
    value = &converted;
  }
  pad_input(call, &move, &amounts, pad_mode(call), value);
}

OPERATOR(Pad, pad_rule, pad_kernel, 1, 0, 0)

/* ---- CenterCropPad ---- */

/* There is no third input, so the axes always come from the attribute. */
enum { CENTER_INPUT_SHAPE = 1, CENTER_NO_AXES_INPUT = 2 };

static void center_crop_pad_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size axes[ONNX_MAX_RANK];
  int64_t axis_count = padded_axes(call, CENTER_NO_AXES_INPUT, axes);
  onnx_size sizes[ONNX_MAX_RANK];
  int64_t size_count = onnxi_in_list(call, CENTER_INPUT_SHAPE, NULL, sizes, ONNX_MAX_RANK);
  if (axis_count < 0) {
    onnx_shape_out(call, 0, x->type, NULL, x->rank);
    return;
  }
  onnx_array *y = onnx_shape_out(call, 0, x->type, x->dims, x->rank);
  if (size_count >= 0 && size_count != axis_count)
    onnx_refuse(call, "shape must have %d values", (int)axis_count);
  for (int64_t i = 0; i < axis_count; i++)
    y->dims[axes[i]] = i < size_count ? sizes[i] : ONNX_UNKNOWN;
}

static void center_crop_pad_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *y = onnx_out(call, 0);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  pad_amounts amounts = {{0}, {0}};
  for (int32_t i = 0; i < y->rank; i++) {
    /* An odd element is added or cropped at the end. */
    onnx_size gain = y->dims[i] - x->dims[i];
    amounts.begin[i] = gain / 2;
    amounts.end[i] = gain - amounts.begin[i];
  }
  pad_input(call, &move, &amounts, PAD_CONSTANT, onnxi_zero_of(move.type));
}

OPERATOR(CenterCropPad, center_crop_pad_rule, center_crop_pad_kernel, 2, 0, 0)
