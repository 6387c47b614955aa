/* Operators with bodies: If, Loop, Scan and SequenceMap.
 *
 * During inference a rule infers the bodies. In a run it only vets the node, and the kernel runs
 * them and shapes the outputs. */
#include "sequence.h"

/* ---- What they share ---- */

/* A body's inputs are some of the operator's own, the carried values, and any slices. Its outputs
 * are some for the operator, the carried values, and those that are stacked. */
typedef struct {
  const onnx_array **in, **out;
  size_t in_count, out_count;
  size_t carried, first_in, first_out; /* how many, and where they start in each list */
  int owns_carried;                    /* at first they are lent */
} body_frame;

static const onnx_array **array_list(onnx_call *call, size_t count) {
  const onnx_array **list = (const onnx_array **)onnx_workspace(call, count + 1, sizeof *list);
  for (size_t i = 0; list && i < count; i++) list[i] = NULL;
  return list;
}

static void release_list(onnx_call *call, const onnx_array **list, size_t count) {
  for (size_t i = 0; i < count; i++) {
    onnxi_release(call, list[i]);
    list[i] = NULL;
  }
}

static int open_frame(onnx_call *call, body_frame *frame, size_t in_count, size_t out_count) {
  memset(frame, 0, sizeof *frame);
  frame->in = array_list(call, frame->in_count = in_count);
  frame->out = array_list(call, frame->out_count = out_count);
  return frame->in && frame->out && (onnxi_is_inferring(call) || onnx_ready(call));
}

static int run_frame(onnx_call *call, const char *name, body_frame *frame) {
  return onnxi_run_body(call, name, frame->in, frame->in_count, frame->out, frame->out_count);
}

static const onnx_graph *body_of(const onnx_call *call) {
  return onnx_find_attribute(NODE(call), "body")->value.g;
}

/* Also where it would never run. */
static int vet_body(onnx_call *call, const char *name, size_t in_count, size_t out_count) {
  const onnx_attribute *found = onnx_find_attribute(NODE(call), name);
  if (!found || found->type != ONNX_ATTR_GRAPH || !found->value.g)
    return onnx_refuse(call, "attribute '%s' must be a graph", name);
  if (found->value.g->input.count != in_count || found->value.g->output.count != out_count)
    return onnx_refuse(call, "%s must have %zu inputs and %zu outputs", name, in_count, out_count);
  return 1;
}

static int vet_single(onnx_call *call, const onnx_array *array, int32_t type, const char *what) {
  int64_t count = onnx_array_count(array);
  if (array->kind == ONNX_IS_TENSOR && (!array->type || array->type == type) &&
      (count == 1 || count < 0))
    return 1;
  return onnx_refuse(call, "%s must be one %s", what, onnx_data_type_name(type));
}

static int vet_stacked(onnx_call *call, const onnx_array *slice) {
  return slice->kind == ONNX_IS_TENSOR || onnx_refuse(call, "a scan output must be a tensor");
}

static int same_dims(const onnx_array *a, const onnx_array *b) {
  return a->rank == b->rank &&
         (a->rank < 1 || !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims));
}

/* As onnxi_either; but an empty sequence says nothing against the other's items. */
static void widen_value(onnx_call *call, onnx_array *into, const onnx_array *other) {
  onnx_array second = *other;
  if (into->type && other->type && into->kind != other->kind && into->kind != ONNX_IS_NOTHING &&
      other->kind != ONNX_IS_NOTHING)
    onnx_refuse(call, "one value would be of two kinds, such as a tensor and a sequence");
  if (into->kind == ONNX_IS_SEQUENCE && other->kind == ONNX_IS_SEQUENCE &&
      !into->count != !other->count) {
    onnx_array *empty = into->count ? &second : into;
    const onnx_array *filled = into->count ? into : other;
    empty->rank = filled->rank;
    memcpy(empty->dims, filled->dims, sizeof empty->dims);
  }
  onnxi_either(call, into, &second);
}

/* Infers the body until what is assumed of the carried values holds for every iteration. */
static int settle_body(onnx_call *call, body_frame *frame) {
  enum { LAST_ROUND = 2 };
  onnx_array *assumed = (onnx_array *)onnx_workspace(call, frame->carried + 1, sizeof *assumed);
  if (!assumed) return 0;
  for (size_t i = 0; i < frame->carried; i++) {
    assumed[i] = *frame->in[frame->first_in + i];
    onnxi_forget_contents(&assumed[i]);
    frame->in[frame->first_in + i] = &assumed[i];
  }
  for (int pass = 0, holds = 0; !holds && pass <= LAST_ROUND; pass++) {
    for (size_t i = 0; pass == LAST_ROUND && i < frame->carried; i++) {
      assumed[i].rank = -1;
      assumed[i].count = -1;
    }
    if (!run_frame(call, "body", frame)) return 0;
    holds = 1;
    for (size_t i = 0; i < frame->carried; i++) {
      onnx_array before = assumed[i];
      widen_value(call, &assumed[i], frame->out[frame->first_out + i]);
      holds &= same_dims(&before, &assumed[i]) && before.count == assumed[i].count;
    }
  }
  return !onnx_failed(onnxi_call_context(call));
}

/* The carried outputs: the body's results if it surely runs, or else what held throughout. */
static void infer_carried(onnx_call *call, const body_frame *frame, int surely_runs) {
  for (size_t i = 0; i < frame->carried; i++) {
    const onnx_array *result = frame->out[frame->first_out + i];
    onnx_array value = surely_runs && result->type ? *result : *frame->in[frame->first_in + i];
    onnxi_forget_contents(&value);
    if (result->type) value.optional = result->optional;
    onnxi_share(call, onnx_out(call, i), &value);
  }
}

static void drop_carried(onnx_call *call, body_frame *frame) {
  if (frame->owns_carried) release_list(call, frame->in + frame->first_in, frame->carried);
  frame->owns_carried = 0;
}

/* Ends an iteration: its carried results become the next one's inputs, and the others go. */
static void carry_over(onnx_call *call, body_frame *frame) {
  drop_carried(call, frame);
  for (size_t i = 0; i < frame->carried; i++) {
    frame->in[frame->first_in + i] = frame->out[frame->first_out + i];
    frame->out[frame->first_out + i] = NULL;
  }
  frame->owns_carried = 1;
  release_list(call, frame->out, frame->out_count);
}

/* With no iterations, stacked outputs still need types and shapes, so this fills `out` with
 * samples. They are as the body declares, open sizes being 0 as in onnxruntime. A body may fail on
 * inputs that were never meant for it, so it is tried only if a type is missing, or a size and
 * `needs_sizes`. */
static int sample_outputs(onnx_call *call, body_frame *frame, int needs_sizes) {
  size_t first = frame->first_out + frame->carried;
  for (size_t i = first; i < frame->out_count; i++) {
    onnx_array shape;
    onnxi_array_of_type(onnxi_call_context(call), &shape, &body_of(call)->output.data[i]->type);
    if (!shape.type || (needs_sizes && !onnxi_all_numbers(shape.dims, shape.rank))) {
      release_list(call, frame->out, frame->out_count);
      return run_frame(call, "body", frame);
    }
    onnx_array *sample =
        vet_stacked(call, &shape) ? onnxi_new_array(call, shape.type, NULL, -1) : NULL;
    if (!sample) return 0;
    for (sample->rank = 0; sample->rank < shape.rank; sample->rank++)
      sample->dims[sample->rank] = shape.dims[sample->rank] < 0 ? 0 : shape.dims[sample->rank];
    frame->out[i] = sample;
  }
  return onnx_ready(call);
}

/* A tensor for `length` slices like this one, along an axis that may count from the end. */
static onnx_array *new_stack(onnx_call *call, const onnx_array *slice, int64_t axis,
                             int64_t length) {
  onnx_array shape = *slice;
  int32_t place = vet_stacked(call, slice) ? onnxi_axis(call, axis, slice->rank + 1) : -1;
  if (place < 0) return NULL;
  onnxi_insert_axis(call, &shape, place, length);
  return onnxi_new_array(call, shape.type, shape.dims, shape.rank);
}

static void stack_slice(onnx_call *call, onnx_array *stack, int64_t axis, int64_t index,
                        const onnx_array *slice) {
  if (!stack || !vet_stacked(call, slice)) return;
  onnx_array shape = *stack;
  int32_t place = onnxi_axis(call, axis, stack->rank);
  onnxi_remove_axis(&shape, place);
  if (shape.type == slice->type && same_dims(&shape, slice))
    onnxi_write_part(call, stack, place, (size_t)index, slice);
  else
    onnx_refuse(call, "a scan output must keep its type and shape in every iteration");
}

static onnx_array **stack_list(onnx_call *call, size_t count) {
  onnx_array **list = (onnx_array **)onnx_workspace(call, count + 1, sizeof(onnx_array *));
  for (size_t i = 0; list && i < count; i++) list[i] = NULL;
  return list;
}

/* Makes the stacks the outputs from `first` on, unless the run has failed, and lets go of them. */
static void deliver_stacks(onnx_call *call, size_t first, onnx_array **stacks, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (onnx_ready(call)) onnxi_share(call, onnx_out(call, first + i), stacks[i]);
    onnxi_release(call, stacks[i]);
  }
}

static void deliver_carried(onnx_call *call, body_frame *frame) {
  for (size_t i = 0; i < frame->carried && onnx_ready(call); i++)
    onnxi_share(call, onnx_out(call, i), frame->in[frame->first_in + i]);
  drop_carried(call, frame);
}

/* ---- If ---- */

static void if_rule(onnx_call *call) {
  size_t count = NODE(call)->output.count;
  body_frame yes, no;
  if (!vet_single(call, onnx_in(call, 0), ONNX_BOOL, "the condition") ||
      !vet_body(call, "then_branch", 0, count) || !vet_body(call, "else_branch", 0, count) ||
      !onnxi_is_inferring(call))
    return;
  if (!open_frame(call, &yes, 0, count) || !run_frame(call, "then_branch", &yes) ||
      !open_frame(call, &no, 0, count) || !run_frame(call, "else_branch", &no))
    return;
  onnx_size condition = onnxi_sole_element(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++) {
    onnx_array either = *yes.out[i];
    widen_value(call, &either, no.out[i]);
    onnxi_share(call, onnx_out(call, i),
                condition < 0 ? &either
                : condition   ? yes.out[i]
                              : no.out[i]);
  }
}

static void if_kernel(onnx_call *call) {
  body_frame frame;
  if (!open_frame(call, &frame, 0, NODE(call)->output.count)) return;
  if (run_frame(call, onnxi_sole_element(onnx_in(call, 0)) ? "then_branch" : "else_branch", &frame))
    for (size_t i = 0; i < frame.out_count; i++) onnxi_share(call, onnx_out(call, i), frame.out[i]);
  release_list(call, frame.out, frame.out_count);
}

/* ---- Loop. As in onnxruntime, the body's condition counts even where the node has none ---- */

static size_t loop_carried(const onnx_call *call) {
  return NODE(call)->input.count < 2 ? 0 : NODE(call)->input.count - 2;
}

static int open_loop(onnx_call *call, body_frame *frame) {
  if (!open_frame(call, frame, 2 + loop_carried(call), 1 + (size_t)NODE(call)->output.count))
    return 0;
  frame->carried = loop_carried(call);
  frame->first_in = 2;
  frame->first_out = 1;
  for (size_t i = 2; i < frame->in_count; i++) frame->in[i] = onnx_in(call, i);
  return 1;
}

/* Gives the body the iteration's number, and the condition, which is true whenever it runs. Each is
 * a scalar unless the body declares a vector. */
static int feed_counters(onnx_call *call, body_frame *frame, int64_t iteration) {
  static const onnx_size one = 1;
  for (size_t i = 0; i < 2; i++) {
    int is_vector = body_of(call)->input.data[i]->type.tensor_type.shape.dim.count == 1;
    onnx_array *counter = onnxi_new_array(call, i ? ONNX_BOOL : ONNX_INT64, &one, is_vector);
    onnxi_release(call, frame->in[i]);
    frame->in[i] = counter;
    if (!counter) return 0;
    if (onnxi_is_inferring(call))
      counter->sizes = i ? &one : NULL;
    else
      onnx_convert(counter->type, counter->data, ONNX_INT64, i ? &one : &iteration, 1);
  }
  return 1;
}

static void loop_rule(onnx_call *call) {
  size_t carried = loop_carried(call), count = NODE(call)->output.count;
  body_frame frame;
  if (HAS_IN(call, 0)) vet_single(call, onnx_in(call, 0), ONNX_INT64, "the trip count");
  if (HAS_IN(call, 1)) vet_single(call, onnx_in(call, 1), ONNX_BOOL, "the condition");
  if (count < carried) onnx_refuse(call, "each of the %zu carried values needs an output", carried);
  for (size_t i = 2; i < 2 + carried; i++)
    if (!NODE(call)->input.data[i].size) onnx_refuse(call, "input %zu is required", i);
  if (!vet_body(call, "body", 2 + carried, 1 + count) || !onnxi_is_inferring(call) ||
      !open_loop(call, &frame) || !feed_counters(call, &frame, 0) || !settle_body(call, &frame) ||
      !vet_single(call, frame.out[0], ONNX_BOOL, "the body's condition"))
    return;
  onnx_size limit = onnxi_size_max(call, onnxi_sole_element(onnx_in(call, 0)), 0);
  onnx_size starts = HAS_IN(call, 1) ? onnxi_sole_element(onnx_in(call, 1)) : 1;
  onnx_size trips = !starts || !limit                                    ? 0
                    : starts > 0 && onnxi_sole_element(frame.out[0]) > 0 ? limit
                                                                         : ONNX_UNKNOWN;
  infer_carried(call, &frame, starts > 0 && (limit > 0 || !HAS_IN(call, 0)));
  for (size_t i = carried; i < count && vet_stacked(call, frame.out[1 + i]); i++)
    onnxi_insert_axis(call, onnx_out_like(call, i, frame.out[1 + i]), 0, trips);
}

/* Moves a stack's first `used` slices to one with room for `length`. */
static void resize_stack(onnx_call *call, onnx_array **stack, int64_t used, int64_t length) {
  if (!*stack || (*stack)->dims[0] == length) return;
  onnx_array old = **stack;
  old.dims[0] = length;
  onnx_array *resized = onnxi_new_array(call, old.type, old.dims, old.rank);
  old.dims[0] = used;
  if (resized) onnxi_write_part(call, resized, 0, 0, &old);
  onnxi_release(call, *stack);
  *stack = resized;
}

static void loop_kernel(onnx_call *call) {
  size_t stacked = NODE(call)->output.count - loop_carried(call);
  onnx_array **stacks = stack_list(call, stacked);
  body_frame frame;
  if (!open_loop(call, &frame)) return;
  const onnx_array **slices = frame.out + 1 + frame.carried;
  int64_t limit = HAS_IN(call, 0) ? onnxi_sole_element(onnx_in(call, 0)) : INT64_MAX, trips = 0;
  int goes_on = !HAS_IN(call, 1) || onnxi_sole_element(onnx_in(call, 1));
  for (; goes_on && trips < limit; trips++) {
    if (!feed_counters(call, &frame, trips) || !run_frame(call, "body", &frame) ||
        !vet_single(call, frame.out[0], ONNX_BOOL, "the body's condition"))
      break;
    goes_on = onnxi_sole_element(frame.out[0]) != 0;
    for (size_t i = 0; i < stacked; i++) {
      if (!trips) stacks[i] = new_stack(call, slices[i], 0, 1);
      if (stacks[i] && stacks[i]->dims[0] == trips) /* doubling keeps the copying linear */
        resize_stack(call, &stacks[i], trips, 2 * trips < limit ? 2 * trips : limit);
      stack_slice(call, stacks[i], 0, trips, slices[i]);
    }
    carry_over(call, &frame);
  }
  if (!trips && feed_counters(call, &frame, 0) && sample_outputs(call, &frame, 0))
    for (size_t i = 0; i < stacked; i++) stacks[i] = new_stack(call, slices[i], 0, 0);
  for (size_t i = 0; i < stacked; i++) resize_stack(call, &stacks[i], trips, trips);
  deliver_stacks(call, frame.carried, stacks, stacked);
  deliver_carried(call, &frame);
  release_list(call, frame.in, 2);
  release_list(call, frame.out, frame.out_count);
}

/* ---- Scan. That of opset 8 has lengths as its first input, and scans each row of a batch ---- */

static size_t scan_is_batched(const onnx_call *call) { return OPSET(call) < 9; }

/* Item `index` of an attribute that has one for each scan input or output, or 0. */
static int64_t scan_setting(const onnx_call *call, const char *name, size_t index) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  return list && index < list->count ? list->data[index] : 0;
}

static void vet_settings(onnx_call *call, const char *name, size_t count, int are_directions) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (list && list->count != count) onnx_refuse(call, "%s must have %zu values", name, count);
  for (size_t i = 0; list && are_directions && i < list->count; i++)
    if (list->data[i] != 0 && list->data[i] != 1) onnx_refuse(call, "%s must hold 0 or 1", name);
}

static const char *scan_directions(const onnx_call *call) {
  return scan_is_batched(call) ? "directions" : "scan_input_directions";
}

static int open_scan(onnx_call *call, body_frame *frame) {
  size_t count = NODE(call)->input.count - scan_is_batched(call);
  if (!open_frame(call, frame, count, NODE(call)->output.count)) return 0;
  frame->carried = count - (size_t)onnx_get_int(NODE(call), "num_scan_inputs", 0);
  return 1;
}

/* Checks that the inputs agree on the batch and the length, and gives the body's inputs if asked.
 */
static void measure_scan(onnx_call *call, size_t carried, onnx_size *batch, onnx_size *length,
                         onnx_array *slices) {
  size_t batched = scan_is_batched(call);
  *batch = *length = ONNX_UNKNOWN;
  if (batched && HAS_IN(call, 0) && onnxi_has_rank(call, 0, 1, 1))
    *batch = onnx_in(call, 0)->dims[0];
  for (size_t i = 0; batched + i < NODE(call)->input.count; i++) {
    onnx_array slice = *onnx_in(call, batched + i);
    onnxi_forget_contents(&slice);
    if (onnxi_has_kind(call, batched + i, ONNX_IS_TENSOR) &&
        onnxi_has_rank(call, batched + i, (int32_t)batched + (i >= carried), ONNX_MAX_RANK)) {
      if (batched) *batch = onnxi_size_match(call, *batch, slice.dims[0], "the batch sizes");
      if (batched) onnxi_remove_axis(&slice, 0);
      int32_t axis =
          i < carried
              ? -1
              : onnxi_axis(call, scan_setting(call, "scan_input_axes", i - carried), slice.rank);
      if (axis >= 0) {
        *length = onnxi_size_match(call, *length, slice.dims[axis], "the scan inputs' lengths");
        onnxi_remove_axis(&slice, axis);
      }
    }
    if (slices) slices[i] = slice;
  }
}

static void scan_rule(onnx_call *call) {
  size_t batched = scan_is_batched(call), outputs = NODE(call)->output.count;
  int64_t inputs = (int64_t)NODE(call)->input.count - (int64_t)batched;
  int64_t scanned = onnx_get_int(NODE(call), "num_scan_inputs", 0);
  if (scanned < 1 || scanned > inputs || inputs - scanned > (int64_t)outputs) {
    onnx_refuse(call, "num_scan_inputs must be positive, and leave an output for each other input");
    return;
  }
  size_t carried = (size_t)(inputs - scanned);
  vet_settings(call, scan_directions(call), (size_t)scanned, 1);
  vet_settings(call, "scan_input_axes", (size_t)scanned, 0);
  vet_settings(call, "scan_output_directions", outputs - carried, 1);
  vet_settings(call, "scan_output_axes", outputs - carried, 0);
  if (batched && onnx_in(call, 0)->type && onnx_in(call, 0)->type != ONNX_INT64)
    onnx_refuse(call, "sequence_lens must be int64");
  if (!vet_body(call, "body", (size_t)inputs, outputs) || !onnxi_is_inferring(call)) return;
  onnx_array *slices = (onnx_array *)onnx_workspace(call, (size_t)inputs, sizeof *slices);
  onnx_size batch, length;
  body_frame frame;
  if (!slices || !open_scan(call, &frame)) return;
  measure_scan(call, carried, &batch, &length, slices);
  for (size_t i = 0; i < frame.in_count; i++) frame.in[i] = &slices[i];
  if (!settle_body(call, &frame)) return;
  infer_carried(call, &frame, length > 0 && !batched);
  for (size_t i = carried; i < outputs && vet_stacked(call, frame.out[i]); i++) {
    onnx_array *y = onnx_out_like(call, i, frame.out[i]);
    int32_t axis =
        y->rank < 0
            ? -1
            : onnxi_axis(call, scan_setting(call, "scan_output_axes", i - carried), y->rank + 1);
    if (axis < 0) y->rank = -1;
    onnxi_insert_axis(call, y, axis, length);
  }
  for (size_t i = 0; batched && i < outputs; i++)
    if (HAS_OUT(call, i)) onnxi_insert_axis(call, onnx_out(call, i), 0, batch);
}

/* The slice at `index` along an axis; or, where the axis is empty, zeros of that shape. */
static onnx_array *new_slice(onnx_call *call, const onnx_array *whole, int32_t axis,
                             int64_t index) {
  onnx_array shape = *whole;
  onnxi_remove_axis(&shape, axis);
  onnx_array *slice = onnxi_new_array(call, shape.type, shape.dims, shape.rank);
  if (slice && whole->dims[axis])
    onnxi_read_part(call, whole, axis, (size_t)index, slice);
  else if (slice)
    memset(slice->data, 0, onnx_array_bytes(slice));
  return slice;
}

/* Scans the first `used` of `length` slices of `values`, whose carried ones come first. The results
 * are left in the frame's inputs, and in `stacks` padded with zeros. */
static void scan_values(onnx_call *call, body_frame *frame, const onnx_array *const *values,
                        int64_t used, int64_t length, onnx_array **stacks) {
  size_t carried = frame->carried;
  for (size_t i = 0; i < carried; i++) frame->in[i] = values[i];
  for (int64_t step = 0; (!step || step < used) && onnx_ready(call); step++) {
    int64_t from_end = used ? used - 1 - step : 0;
    for (size_t i = carried; i < frame->in_count; i++) {
      int64_t axis = scan_setting(call, "scan_input_axes", i - carried);
      frame->in[i] =
          new_slice(call, values[i], onnxi_axis(call, axis, values[i]->rank),
                    scan_setting(call, scan_directions(call), i - carried) ? from_end : step);
    }
    int has_results = used ? run_frame(call, "body", frame) : sample_outputs(call, frame, 1);
    for (size_t i = 0; has_results && carried + i < frame->out_count; i++) {
      int64_t axis = scan_setting(call, "scan_output_axes", i);
      if (!step) stacks[i] = new_stack(call, frame->out[carried + i], axis, length);
      if (!step && stacks[i] && used < length)
        memset(stacks[i]->data, 0, onnx_array_bytes(stacks[i]));
      if (used)
        stack_slice(call, stacks[i], axis,
                    scan_setting(call, "scan_output_directions", i) ? from_end : step,
                    frame->out[carried + i]);
    }
    if (used && has_results) carry_over(call, frame);
    release_list(call, frame->in + carried, frame->in_count - carried);
    release_list(call, frame->out, frame->out_count);
  }
}

/* An empty batch has one row of zeros, scanned for no steps, to give the outputs their shapes. */
static void scan_batch(onnx_call *call, body_frame *frame, const onnx_array **rows, int64_t batch,
                       int64_t length, onnx_array **stacks) {
  const int64_t *lengths = (const int64_t *)onnx_in(call, 0)->data;
  onnx_array **results = stack_list(call, frame->out_count);
  if (!results || !onnxi_may_cut(call, onnx_in(call, frame->in_count), batch)) return;
  for (int64_t row = 0; (!row || row < batch) && onnx_ready(call); row++) {
    int64_t used = !batch ? 0 : lengths ? lengths[row] : length;
    if (used < 0 || used > length)
      onnx_refuse(call, "sequence_lens holds %lld, which is out of range", (long long)used);
    for (size_t i = 0; i < frame->in_count; i++)
      rows[i] = new_slice(call, onnx_in(call, 1 + i), 0, row);
    scan_values(call, frame, rows, used, length, stacks);
    for (size_t i = 0; i < frame->out_count && onnx_ready(call); i++) {
      const onnx_array *result = i < frame->carried ? frame->in[i] : stacks[i - frame->carried];
      if (!row) results[i] = new_stack(call, result, 0, batch);
      if (batch) stack_slice(call, results[i], 0, row, result);
    }
    for (size_t i = 0; frame->carried + i < frame->out_count; i++) {
      onnxi_release(call, stacks[i]);
      stacks[i] = NULL;
    }
    drop_carried(call, frame);
    release_list(call, rows, frame->in_count);
  }
  deliver_stacks(call, 0, results, frame->out_count);
}

static void scan_kernel(onnx_call *call) {
  const onnx_array **values = array_list(call, NODE(call)->input.count);
  onnx_array **stacks = stack_list(call, NODE(call)->output.count);
  onnx_size batch, length;
  body_frame frame;
  if (!open_scan(call, &frame)) return;
  measure_scan(call, frame.carried, &batch, &length, NULL);
  if (!onnx_ready(call)) return;
  if (scan_is_batched(call)) {
    scan_batch(call, &frame, values, batch, length, stacks);
    return;
  }
  for (size_t i = 0; i < frame.in_count; i++) values[i] = onnx_in(call, i);
  scan_values(call, &frame, values, length, length, stacks);
  deliver_stacks(call, frame.carried, stacks, frame.out_count - frame.carried);
  deliver_carried(call, &frame);
}

/* ---- SequenceMap ---- */

static void sequence_map_rule(onnx_call *call) {
  size_t inputs = NODE(call)->input.count, outputs = NODE(call)->output.count;
  onnx_size count = ONNX_UNKNOWN;
  body_frame frame;
  onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE);
  for (size_t i = 0; i < inputs; i++) {
    const onnx_array *x = onnx_in(call, i);
    if (x->kind != ONNX_IS_SEQUENCE)
      onnxi_has_kind(call, i, ONNX_IS_TENSOR);
    else if (x->count >= 0)
      count = onnxi_size_match(call, count, x->count, "the sequences' lengths");
  }
  if (!vet_body(call, "body", inputs, outputs) || !onnxi_is_inferring(call)) return;
  onnx_array *items = (onnx_array *)onnx_workspace(call, inputs, sizeof *items);
  if (!items || !open_frame(call, &frame, inputs, outputs)) return;
  for (size_t i = 0; i < inputs; i++) {
    items[i] = onnxi_any_item(onnx_in(call, i));
    frame.in[i] = onnx_in(call, i)->kind == ONNX_IS_SEQUENCE ? &items[i] : onnx_in(call, i);
  }
  if (!run_frame(call, "body", &frame)) return;
  for (size_t i = 0; i < outputs; i++) {
    if (frame.out[i]->kind != ONNX_IS_TENSOR) onnx_refuse(call, "the body must give tensors");
    onnx_array *y = onnx_out_like(call, i, frame.out[i]);
    y->kind = ONNX_IS_SEQUENCE;
    y->count = count < 0 ? -1 : count;
  }
}

static void sequence_map_kernel(onnx_call *call) {
  size_t count = (size_t)onnx_in(call, 0)->count, outputs = NODE(call)->output.count;
  onnx_size total = onnxi_size_mul(call, (onnx_size)count, (onnx_size)outputs);
  if (total < 0 || total > INT32_MAX) onnx_unsupported(call, "it would make 2^31 tensors or more");
  const onnx_array **results = array_list(call, count * outputs); /* a row for each output */
  body_frame frame;
  if (!open_frame(call, &frame, NODE(call)->input.count, outputs)) return;
  for (size_t k = 0; k < count && onnx_ready(call); k++) {
    for (size_t i = 0; i < frame.in_count; i++) {
      const onnx_array *x = onnx_in(call, i);
      frame.in[i] = x->kind == ONNX_IS_SEQUENCE ? x->items[k] : x;
    }
    int has_results = run_frame(call, "body", &frame);
    for (size_t i = 0; i < outputs; i++) {
      const onnx_array *result = results[i * count + k] = frame.out[i];
      if (has_results &&
          (result->kind != ONNX_IS_TENSOR || result->type != results[i * count]->type))
        onnx_refuse(call, "the body must give tensors, of one type for each output");
    }
  }
  for (size_t i = 0; i < outputs && onnx_ready(call); i++) {
    onnx_array *y = onnx_out(call, i);
    y->type = count ? results[i * count]->type
                    : body_of(call)->output.data[i]->type.tensor_type.elem_type;
    onnxi_set_items(call, y, ONNX_IS_SEQUENCE, results + i * count, count);
  }
  release_list(call, results, count * outputs);
}

OPERATOR(If, if_rule, if_kernel, 1, 0, 0)
OPERATOR(Loop, loop_rule, loop_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(Scan, scan_rule, scan_kernel, 0, 0, 0)
OPERATOR(SequenceMap, sequence_map_rule, sequence_map_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
