/* ReverseSequence, which reverses the first so many time steps of each sequence in a batch. */
#include "copy.h"

enum { REVERSE_INPUT_LENGTHS = 1 };

static void reverse_sequence_rule(onnx_call *call) {
  onnx_array *y = onnx_out_like(call, 0, onnx_in(call, 0));
  int64_t batch_axis = onnx_get_int(NODE(call), "batch_axis", 1);
  int64_t time_axis = onnx_get_int(NODE(call), "time_axis", 0);
  int is_batch_major = batch_axis == 0 && time_axis == 1;
  int is_time_major = batch_axis == 1 && time_axis == 0;
  if (!is_batch_major && !is_time_major) {
    onnx_refuse(call, "batch_axis and time_axis must be 0 and 1, in either order");
    return;
  }
  if (!onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK)) return;
  if (!onnxi_has_rank(call, REVERSE_INPUT_LENGTHS, 1, 1)) return;
  onnx_size lengths = onnx_in(call, REVERSE_INPUT_LENGTHS)->dims[0];
  y->dims[batch_axis] = onnxi_size_match(call, y->dims[batch_axis], lengths,
                                         "the batch size and the number of lengths");
}

static void reverse_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const int64_t *lengths = (const int64_t *)onnx_read_as(call, REVERSE_INPUT_LENGTHS, ONNX_INT64);
  onnxi_move move;
  if (!onnxi_move_data(call, &move, 0, 0)) return;
  int32_t batch_axis = (int32_t)onnx_get_int(NODE(call), "batch_axis", 1);
  int32_t time_axis = 1 - batch_axis;
  size_t batch_step = onnxi_step_of(x, batch_axis) * move.size;
  size_t time_step = onnxi_step_of(x, time_axis) * move.size;
  size_t run = onnxi_step_of(x, 1) * move.size;

  for (size_t sequence = 0; sequence < (size_t)x->dims[batch_axis]; sequence++) {
    if (lengths[sequence] < 0 || lengths[sequence] > x->dims[time_axis]) {
      onnx_refuse(call, "the length %lld is out of range", (long long)lengths[sequence]);
      return;
    }
    size_t length = (size_t)lengths[sequence];
    char *to = move.to + sequence * batch_step;
    const char *from = move.from + sequence * batch_step;
    for (size_t i = 0; i < length; i++)
      onnxi_copy_run(to + i * time_step, from + (length - 1 - i) * time_step, run);
    for (size_t i = length; i < (size_t)x->dims[time_axis]; i++)
      onnxi_copy_run(to + i * time_step, from + i * time_step, run);
  }
}

OPERATOR(ReverseSequence, reverse_sequence_rule, reverse_sequence_kernel, 2, ONNX_MOVES_DATA, 0)
