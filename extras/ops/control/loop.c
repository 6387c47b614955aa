/* Loop runs its body until the trip count is reached or the condition is false. As in onnxruntime,
 * the body's condition counts even where the node has none. */
#include "body.h"

/* The node's inputs. The body has the same, with the iteration's number as the first. */
enum { LOOP_INPUT_TRIP_COUNT, LOOP_INPUT_CONDITION, LOOP_INPUT_CARRIED };
enum { LOOP_BODY_INPUT_ITERATION = 0 };
/* The body's outputs. The node has the same, without the condition. */
enum { LOOP_BODY_OUTPUT_CONDITION, LOOP_BODY_OUTPUT_CARRIED };

/* ---- The body's frame ---- */

static size_t loop_carried_count(const onnx_call *call) {
  size_t count = NODE(call)->input.count;
  if (count < LOOP_INPUT_CARRIED) return 0;
  return count - LOOP_INPUT_CARRIED;
}

static int open_loop_frame(onnx_call *call, onnxi_body_frame *frame) {
  size_t carried = loop_carried_count(call);
  size_t output_count = LOOP_BODY_OUTPUT_CARRIED + (size_t)NODE(call)->output.count;
  if (!onnxi_open_frame(call, frame, LOOP_INPUT_CARRIED + carried, output_count)) return 0;
  frame->carried_count = carried;
  frame->first_carried_input = LOOP_INPUT_CARRIED;
  frame->first_carried_output = LOOP_BODY_OUTPUT_CARRIED;
  for (size_t i = LOOP_INPUT_CARRIED; i < frame->input_count; i++)
    frame->inputs[i] = onnx_in(call, i);
  return 1;
}

/* Replaces one of the body's first two inputs by a new scalar, or by a vector of one element if the
 * body declares a vector. */
static onnx_array *new_loop_counter(onnx_call *call, onnxi_body_frame *frame, size_t index,
                                    int32_t type) {
  const onnx_size length = 1;
  const onnx_value_info *declared = onnxi_body_graph(call)->input.data[index];
  int32_t rank = 0;
  if (declared->type.tensor_type.shape.dim.count == 1) rank = 1;
  onnx_array *counter = onnxi_new_array(call, type, &length, rank);
  onnxi_release(call, frame->inputs[index]);
  frame->inputs[index] = counter;
  return counter;
}

/* Gives the body the iteration's number, and the condition, which is true whenever it runs. */
static int feed_loop_counters(onnx_call *call, onnxi_body_frame *frame, int64_t iteration) {
  static const onnx_size is_true = 1;
  onnx_array *number = new_loop_counter(call, frame, LOOP_BODY_INPUT_ITERATION, ONNX_INT64);
  if (!number) return 0;
  onnx_array *condition = new_loop_counter(call, frame, LOOP_INPUT_CONDITION, ONNX_BOOL);
  if (!condition) return 0;
  if (onnxi_is_inferring(call)) {
    condition->sizes = &is_true;
  } else {
    *(int64_t *)number->data = iteration;
    *(uint8_t *)condition->data = 1;
  }
  return 1;
}

static int validate_loop_body_condition(onnx_call *call, const onnxi_body_frame *frame) {
  const onnx_array *condition = frame->outputs[LOOP_BODY_OUTPUT_CONDITION];
  return onnxi_validate_single(call, condition, ONNX_BOOL, "the body's condition");
}

/* A condition that is left out is true. During inference it may be unknown. */
static onnx_size loop_initial_condition(const onnx_call *call) {
  if (!HAS_IN(call, LOOP_INPUT_CONDITION)) return 1;
  return onnxi_sole_element(onnx_in(call, LOOP_INPUT_CONDITION));
}

/* ---- The rule ---- */

static int validate_loop(onnx_call *call) {
  size_t carried = loop_carried_count(call);
  size_t output_count = NODE(call)->output.count;
  if (HAS_IN(call, LOOP_INPUT_TRIP_COUNT))
    onnxi_validate_single(call, onnx_in(call, LOOP_INPUT_TRIP_COUNT), ONNX_INT64, "the trip count");
  if (HAS_IN(call, LOOP_INPUT_CONDITION))
    onnxi_validate_single(call, onnx_in(call, LOOP_INPUT_CONDITION), ONNX_BOOL, "the condition");
  if (output_count < carried)
    onnx_refuse(call, "each of the %zu carried values needs an output", carried);
  for (size_t i = LOOP_INPUT_CARRIED; i < NODE(call)->input.count; i++)
    if (!NODE(call)->input.data[i].size) onnx_refuse(call, "input %zu is required", i);
  return onnxi_validate_body(call, "body", LOOP_INPUT_CARRIED + carried,
                             LOOP_BODY_OUTPUT_CARRIED + output_count) != NULL;
}

static void loop_rule(onnx_call *call) {
  if (!validate_loop(call)) return;
  if (!onnxi_is_inferring(call)) return;
  onnxi_body_frame frame;
  if (!open_loop_frame(call, &frame)) return;
  if (!feed_loop_counters(call, &frame, 0)) return;
  if (!onnxi_infer_fixed_point(call, &frame)) return;
  if (!validate_loop_body_condition(call, &frame)) return;

  onnx_size trip_count = onnxi_sole_element(onnx_in(call, LOOP_INPUT_TRIP_COUNT));
  onnx_size limit = onnxi_size_max(call, trip_count, 0);
  onnx_size starts = loop_initial_condition(call);
  onnx_size continues = onnxi_sole_element(frame.outputs[LOOP_BODY_OUTPUT_CONDITION]);
  onnx_size trips = ONNX_UNKNOWN;
  if (starts == 0 || limit == 0)
    trips = 0;
  else if (starts > 0 && continues > 0)
    trips = limit;

  int surely_runs = starts > 0 && (limit > 0 || !HAS_IN(call, LOOP_INPUT_TRIP_COUNT));
  onnxi_infer_carried(call, &frame, surely_runs);
  for (size_t i = frame.carried_count; i < NODE(call)->output.count; i++) {
    const onnx_array *slice = frame.outputs[LOOP_BODY_OUTPUT_CARRIED + i];
    if (!onnxi_validate_scan_output(call, slice)) return;
    onnxi_insert_axis(call, onnx_out_like(call, i, slice), 0, trips);
  }
}

/* ---- The kernel ---- */

/* Moves a stack's first `used` slices to a new one that holds `capacity` slices. */
static void resize_loop_stack(onnx_call *call, onnx_array **stack, int64_t used, int64_t capacity) {
  if (!*stack || (*stack)->dims[0] == capacity) return;
  onnx_array view = **stack;
  view.dims[0] = capacity;
  onnx_array *resized = onnxi_new_array(call, view.type, view.dims, view.rank);
  view.dims[0] = used;
  if (resized) onnxi_write_part(call, resized, 0, 0, &view);
  onnxi_release(call, *stack);
  *stack = resized;
}

/* A full stack doubles, up to the trip count, which keeps the copying linear. */
static void push_loop_slice(onnx_call *call, onnx_array **stack, const onnx_array *slice,
                            int64_t iteration, int64_t limit) {
  if (iteration == 0) *stack = onnxi_new_stack(call, slice, 0, 1);
  if (*stack && (*stack)->dims[0] == iteration) {
    int64_t capacity = 2 * iteration;
    if (capacity > limit) capacity = limit;
    resize_loop_stack(call, stack, iteration, capacity);
  }
  onnxi_stack_slice(call, *stack, 0, iteration, slice);
}

static void loop_kernel(onnx_call *call) {
  size_t stack_count = NODE(call)->output.count - loop_carried_count(call);
  onnx_array **stacks = onnxi_new_stack_list(call, stack_count);
  onnxi_body_frame frame;
  if (!open_loop_frame(call, &frame)) return;
  const onnx_array **slices = frame.outputs + LOOP_BODY_OUTPUT_CARRIED + frame.carried_count;
  int64_t limit = INT64_MAX;
  if (HAS_IN(call, LOOP_INPUT_TRIP_COUNT))
    limit = onnxi_sole_element(onnx_in(call, LOOP_INPUT_TRIP_COUNT));

  int64_t trips = 0;
  onnx_size condition = loop_initial_condition(call);
  while (condition && trips < limit) {
    if (!feed_loop_counters(call, &frame, trips)) break;
    if (!onnxi_run_frame(call, "body", &frame)) break;
    if (!validate_loop_body_condition(call, &frame)) break;
    condition = onnxi_sole_element(frame.outputs[LOOP_BODY_OUTPUT_CONDITION]);
    for (size_t i = 0; i < stack_count; i++)
      push_loop_slice(call, &stacks[i], slices[i], trips, limit);
    onnxi_carry_over(call, &frame);
    trips++;
  }
  if (trips == 0) {
    feed_loop_counters(call, &frame, 0);
    if (onnx_ready(call)) onnxi_sample_scan_outputs(call, &frame, 0);
    if (onnx_ready(call))
      for (size_t i = 0; i < stack_count; i++) stacks[i] = onnxi_new_stack(call, slices[i], 0, 0);
  }

  for (size_t i = 0; i < stack_count; i++) resize_loop_stack(call, &stacks[i], trips, trips);
  onnxi_output_stacks(call, frame.carried_count, stacks, stack_count);
  onnxi_output_carried(call, &frame);
  onnxi_release_list(call, frame.inputs, LOOP_INPUT_CARRIED);
  onnxi_release_list(call, frame.outputs, frame.output_count);
}

OPERATOR(Loop, loop_rule, loop_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)
