/* Scan runs its body on each slice of its scan inputs, and carries state from one to the next.
 * Before opset 9 it is batched: its first input is sequence_lens, the others have a batch axis, and
 * each row of the batch is scanned by itself. */
#include "body.h"

enum { SCAN_INPUT_SEQUENCE_LENS = 0, SCAN_OPSET_WITHOUT_BATCH = 9 };

/* The sizes on which the inputs agree. */
typedef struct {
  onnx_size batch;
  onnx_size length;
} scan_sizes;

/* ---- Attributes and inputs ---- */

static int scan_is_batched(const onnx_call *call) { return OPSET(call) < SCAN_OPSET_WITHOUT_BATCH; }

/* Returns the position of the first input that the body receives. */
static size_t scan_first_value(const onnx_call *call) {
  if (scan_is_batched(call)) return SCAN_INPUT_SEQUENCE_LENS + 1;
  return 0;
}

static const char *scan_directions_name(const onnx_call *call) {
  return scan_is_batched(call) ? "directions" : "scan_input_directions";
}

/* Reads an attribute that has an item for each scan input or scan output. The default is 0. */
static int64_t scan_setting(const onnx_call *call, const char *name, size_t index) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (!list || index >= list->count) return 0;
  return list->data[index];
}

static int open_scan_frame(onnx_call *call, onnxi_body_frame *frame) {
  size_t count = NODE(call)->input.count - scan_first_value(call);
  if (!onnxi_open_frame(call, frame, count, NODE(call)->output.count)) return 0;
  frame->carried_count = count - (size_t)onnx_get_int(NODE(call), "num_scan_inputs", 0);
  return 1;
}

/* Returns what the body receives as its input `index`, and matches the axes that this removes. */
static onnx_array measure_scan_input(onnx_call *call, size_t index, size_t carried,
                                     scan_sizes *sizes) {
  size_t position = scan_first_value(call) + index;
  int is_scanned = index >= carried;
  onnx_array slice = *onnx_in(call, position);
  onnxi_forget_contents(&slice);
  int32_t least_rank = 0;
  if (scan_is_batched(call)) least_rank++;
  if (is_scanned) least_rank++;
  if (!onnxi_has_kind(call, position, ONNX_IS_TENSOR)) return slice;
  if (!onnxi_has_rank(call, position, least_rank, ONNX_MAX_RANK)) return slice;

  if (scan_is_batched(call)) {
    sizes->batch = onnxi_size_match(call, sizes->batch, slice.dims[0], "the batch sizes");
    onnxi_remove_axis(&slice, 0);
  }
  if (!is_scanned) return slice;
  int64_t given_axis = scan_setting(call, "scan_input_axes", index - carried);
  int32_t axis = onnxi_axis(call, given_axis, slice.rank);
  if (axis < 0) return slice;
  sizes->length =
      onnxi_size_match(call, sizes->length, slice.dims[axis], "the scan inputs' lengths");
  onnxi_remove_axis(&slice, axis);
  return slice;
}

/* Checks that the inputs agree on their sizes. `slices`, unless null, receives the body's inputs.
 */
static scan_sizes measure_scan(onnx_call *call, const onnxi_body_frame *frame, onnx_array *slices) {
  scan_sizes sizes = {ONNX_UNKNOWN, ONNX_UNKNOWN};
  if (scan_is_batched(call) && HAS_IN(call, SCAN_INPUT_SEQUENCE_LENS)) {
    if (onnxi_has_rank(call, SCAN_INPUT_SEQUENCE_LENS, 1, 1))
      sizes.batch = onnx_in(call, SCAN_INPUT_SEQUENCE_LENS)->dims[0];
  }
  for (size_t i = 0; i < frame->input_count; i++) {
    onnx_array slice = measure_scan_input(call, i, frame->carried_count, &sizes);
    if (slices) slices[i] = slice;
  }
  return sizes;
}

/* ---- The rule ---- */

static void validate_scan_list(onnx_call *call, const char *name, size_t count) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (list && list->count != count) onnx_refuse(call, "%s must have %zu values", name, count);
}

static void validate_scan_directions(onnx_call *call, const char *name, size_t count) {
  validate_scan_list(call, name, count);
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (!list) return;
  for (size_t i = 0; i < list->count; i++)
    if (list->data[i] != 0 && list->data[i] != 1) onnx_refuse(call, "%s must hold 0 or 1", name);
}

static int validate_scan(onnx_call *call) {
  size_t outputs = NODE(call)->output.count;
  int64_t inputs = (int64_t)NODE(call)->input.count - (int64_t)scan_first_value(call);
  int64_t scan_inputs = onnx_get_int(NODE(call), "num_scan_inputs", 0);
  if (scan_inputs < 1 || scan_inputs > inputs || inputs - scan_inputs > (int64_t)outputs)
    return onnx_refuse(
        call, "num_scan_inputs must be positive, and leave an output for each other input");
  size_t scan_outputs = outputs - (size_t)(inputs - scan_inputs);
  validate_scan_directions(call, scan_directions_name(call), (size_t)scan_inputs);
  validate_scan_list(call, "scan_input_axes", (size_t)scan_inputs);
  validate_scan_directions(call, "scan_output_directions", scan_outputs);
  validate_scan_list(call, "scan_output_axes", scan_outputs);
  if (scan_is_batched(call)) {
    int32_t type = onnx_in(call, SCAN_INPUT_SEQUENCE_LENS)->type;
    if (type && type != ONNX_INT64) onnx_refuse(call, "sequence_lens must be int64");
  }
  return onnxi_validate_body(call, "body", (size_t)inputs, outputs) != NULL;
}

static void infer_scan_outputs(onnx_call *call, const onnxi_body_frame *frame, onnx_size length) {
  for (size_t i = frame->carried_count; i < frame->output_count; i++) {
    if (!onnxi_validate_scan_output(call, frame->outputs[i])) return;
    onnx_array *y = onnx_out_like(call, i, frame->outputs[i]);
    if (y->rank < 0) continue;
    int64_t given_axis = scan_setting(call, "scan_output_axes", i - frame->carried_count);
    int32_t axis = onnxi_axis(call, given_axis, y->rank + 1);
    if (axis < 0)
      y->rank = -1;
    else
      onnxi_insert_axis(call, y, axis, length);
  }
}

static void scan_rule(onnx_call *call) {
  if (!validate_scan(call)) return;
  if (!onnxi_is_inferring(call)) return;
  onnxi_body_frame frame;
  if (!open_scan_frame(call, &frame)) return;
  onnx_array *slices = (onnx_array *)onnx_workspace(call, frame.input_count, sizeof *slices);
  if (!slices) return;
  scan_sizes sizes = measure_scan(call, &frame, slices);
  for (size_t i = 0; i < frame.input_count; i++) frame.inputs[i] = &slices[i];
  if (!onnxi_infer_fixed_point(call, &frame)) return;

  int surely_runs = sizes.length > 0 && !scan_is_batched(call);
  onnxi_infer_carried(call, &frame, surely_runs);
  infer_scan_outputs(call, &frame, sizes.length);
  if (!scan_is_batched(call)) return;
  for (size_t i = 0; i < frame.output_count; i++)
    if (HAS_OUT(call, i)) onnxi_insert_axis(call, onnx_out(call, i), 0, sizes.batch);
}

/* ---- Scanning one row ---- */

typedef struct {
  const onnx_array **values; /* The initial state comes first, and then the scan inputs. */
  onnx_array **stacks;       /* These receive the scan outputs. */
  int64_t length;            /* A scan input or output has this many slices. */
  int64_t used;              /* Only so many of them are scanned. */
} scan_row;

/* Returns the slice at `index` along an axis, or zeros of that shape if the axis is empty. */
static onnx_array *new_scan_slice(onnx_call *call, const onnx_array *whole, int32_t axis,
                                  int64_t index) {
  onnx_array shape = *whole;
  onnxi_remove_axis(&shape, axis);
  onnx_array *slice = onnxi_new_array(call, shape.type, shape.dims, shape.rank);
  if (!slice) return NULL;
  if (whole->dims[axis])
    onnxi_read_part(call, whole, axis, (size_t)index, slice);
  else
    memset(slice->data, 0, onnx_array_bytes(slice));
  return slice;
}

static int64_t scan_slice_index(const scan_row *row, int64_t step, int64_t is_reversed) {
  if (is_reversed && row->used) return row->used - 1 - step;
  return step;
}

static void feed_scan_slices(onnx_call *call, onnxi_body_frame *frame, const scan_row *row,
                             int64_t step) {
  size_t carried = frame->carried_count;
  for (size_t i = carried; i < frame->input_count; i++) {
    const onnx_array *whole = row->values[i];
    int64_t given_axis = scan_setting(call, "scan_input_axes", i - carried);
    int64_t direction = scan_setting(call, scan_directions_name(call), i - carried);
    int32_t axis = onnxi_axis(call, given_axis, whole->rank);
    frame->inputs[i] = new_scan_slice(call, whole, axis, scan_slice_index(row, step, direction));
  }
}

/* The first step also makes the stacks, with zeros where no slice will go. */
static void collect_scan_slices(onnx_call *call, const onnxi_body_frame *frame, const scan_row *row,
                                int64_t step) {
  for (size_t i = 0; i < frame->output_count - frame->carried_count; i++) {
    const onnx_array *slice = frame->outputs[frame->carried_count + i];
    int64_t axis = scan_setting(call, "scan_output_axes", i);
    if (step == 0) {
      onnx_array *stack = onnxi_new_stack(call, slice, axis, row->length);
      if (stack && row->used < row->length) memset(stack->data, 0, onnx_array_bytes(stack));
      row->stacks[i] = stack;
    }
    if (!row->used) continue;
    int64_t direction = scan_setting(call, "scan_output_directions", i);
    onnxi_stack_slice(call, row->stacks[i], axis, scan_slice_index(row, step, direction), slice);
  }
}

/* The final state is left in the frame's inputs. A row without slices still takes one step, which
 * only gives the scan outputs their shapes. */
static void run_scan_row(onnx_call *call, onnxi_body_frame *frame, const scan_row *row) {
  size_t carried = frame->carried_count;
  int64_t steps = row->used ? row->used : 1;
  for (size_t i = 0; i < carried; i++) frame->inputs[i] = row->values[i];
  for (int64_t step = 0; step < steps; step++) {
    if (!onnx_ready(call)) return;
    feed_scan_slices(call, frame, row, step);
    if (!row->used) {
      if (onnxi_sample_scan_outputs(call, frame, 1)) collect_scan_slices(call, frame, row, step);
    } else if (onnxi_run_frame(call, "body", frame)) {
      collect_scan_slices(call, frame, row, step);
      onnxi_carry_over(call, frame);
    }
    onnxi_release_list(call, frame->inputs + carried, frame->input_count - carried);
    onnxi_release_list(call, frame->outputs, frame->output_count);
  }
}

/* ---- The kernel ---- */

/* Moves the results of row `index` into the batch's, which the first row makes. */
static void collect_scan_row(onnx_call *call, onnxi_body_frame *frame, const scan_row *row,
                             onnx_array **results, int64_t index, int64_t batch) {
  size_t carried = frame->carried_count;
  for (size_t i = 0; i < frame->output_count; i++) {
    if (!onnx_ready(call)) break;
    const onnx_array *result = i < carried ? frame->inputs[i] : row->stacks[i - carried];
    if (index == 0) results[i] = onnxi_new_stack(call, result, 0, batch);
    if (batch) onnxi_stack_slice(call, results[i], 0, index, result);
  }
  for (size_t i = 0; i < frame->output_count - carried; i++) {
    onnxi_release(call, row->stacks[i]);
    row->stacks[i] = NULL;
  }
  onnxi_release_carried(call, frame);
}

/* An empty batch has one row of zeros, scanned for no steps, to give the outputs their shapes. */
static void run_scan_batch(onnx_call *call, onnxi_body_frame *frame, scan_row *row, int64_t batch) {
  const int64_t *lengths = (const int64_t *)onnx_in(call, SCAN_INPUT_SEQUENCE_LENS)->data;
  const onnx_array *last_input = onnx_in(call, NODE(call)->input.count - 1);
  onnx_array **results = onnxi_new_stack_list(call, frame->output_count);
  if (!results) return;
  if (!onnxi_may_cut(call, last_input, batch)) return;
  int64_t row_count = batch ? batch : 1;
  for (int64_t index = 0; index < row_count; index++) {
    if (!onnx_ready(call)) break;
    if (!batch)
      row->used = 0;
    else if (lengths)
      row->used = lengths[index];
    if (row->used < 0 || row->used > row->length)
      onnx_refuse(call, "sequence_lens holds %lld, which is out of range", (long long)row->used);
    for (size_t i = 0; i < frame->input_count; i++)
      row->values[i] = new_scan_slice(call, onnx_in(call, scan_first_value(call) + i), 0, index);
    run_scan_row(call, frame, row);
    collect_scan_row(call, frame, row, results, index, batch);
    onnxi_release_list(call, row->values, frame->input_count);
  }
  onnxi_output_stacks(call, 0, results, frame->output_count);
}

static void scan_kernel(onnx_call *call) {
  scan_row row;
  row.values = onnxi_new_array_list(call, NODE(call)->input.count);
  row.stacks = onnxi_new_stack_list(call, NODE(call)->output.count);
  onnxi_body_frame frame;
  if (!open_scan_frame(call, &frame)) return;
  scan_sizes sizes = measure_scan(call, &frame, NULL);
  if (!onnx_ready(call)) return;
  row.length = sizes.length;
  row.used = sizes.length;
  if (scan_is_batched(call)) {
    run_scan_batch(call, &frame, &row, sizes.batch);
    return;
  }
  for (size_t i = 0; i < frame.input_count; i++) row.values[i] = onnx_in(call, i);
  run_scan_row(call, &frame, &row);
  size_t stack_count = frame.output_count - frame.carried_count;
  onnxi_output_stacks(call, frame.carried_count, row.stacks, stack_count);
  onnxi_output_carried(call, &frame);
}

OPERATOR(Scan, scan_rule, scan_kernel, 0, 0, 0)
