/* CausalConvWithState: a depthwise convolution over time that sees only the present and the past.
 * Its state holds the last samples, so a stream may be cut into chunks anywhere. */
#include "../../kernels/rows.h"
#include "precision.h"

#include <math.h>

enum { CAUSAL_X, CAUSAL_WEIGHT, CAUSAL_BIAS, CAUSAL_PAST };
enum { CAUSAL_Y, CAUSAL_PRESENT };
enum { CAUSAL_AXIS_BATCH, CAUSAL_AXIS_CHANNEL, CAUSAL_AXIS_TIME, CAUSAL_RANK };
enum { CAUSAL_DILATION_OPSET = 29 };

/* ---- The rule ---- */

static int64_t causal_dilation(onnx_call *call) {
  if (OPSET(call) < CAUSAL_DILATION_OPSET) return 1;
  int64_t dilation = onnx_get_int(NODE(call), "dilation", 1);
  if (dilation >= 1) return dilation;
  onnx_refuse(call, "dilation must be 1 or more");
  return 1;
}

/* "swish" is another name for "silu". */
static int causal_has_silu(onnx_call *call) {
  return onnxi_choice(call, "activation", "none silu swish") != 0;
}

static onnx_size causal_size(onnx_call *call, size_t index, int32_t axis) {
  if (!onnxi_has_rank(call, index, CAUSAL_RANK, CAUSAL_RANK)) return ONNX_UNKNOWN;
  return onnx_in(call, index)->dims[axis];
}

/* Gives how many earlier samples the kernel reaches. */
static onnx_size causal_history(onnx_call *call) {
  int64_t dilation = causal_dilation(call);
  onnx_size taps = causal_size(call, CAUSAL_WEIGHT, CAUSAL_AXIS_TIME);
  if (taps == 0) {
    onnx_refuse(call, "the kernel must not be empty");
    return 0;
  }
  onnx_size history = onnxi_size_mul(call, onnxi_size_sub(call, taps, 1), dilation);
  return onnxi_size_match(call, history, causal_size(call, CAUSAL_PAST, CAUSAL_AXIS_TIME),
                          "(k - 1) * dilation and the length of past_state");
}

static onnx_size causal_channels(onnx_call *call) {
  onnx_size channels = causal_size(call, CAUSAL_X, CAUSAL_AXIS_CHANNEL);
  channels = onnxi_size_match(call, channels, causal_size(call, CAUSAL_WEIGHT, 0),
                              "the channels of the input and the weight");
  channels = onnxi_size_match(call, channels, causal_size(call, CAUSAL_PAST, CAUSAL_AXIS_CHANNEL),
                              "the channels of the input and past_state");
  if (!onnxi_has_rank(call, CAUSAL_BIAS, 1, 1)) return channels;
  return onnxi_size_match(call, channels, onnx_in(call, CAUSAL_BIAS)->dims[0],
                          "the channels of the input and the bias");
}

static void causal_conv_rule(onnx_call *call) {
  int32_t type = onnxi_common_type(call, CAUSAL_X, CAUSAL_PAST + 1);
  onnx_size batch = onnxi_size_match(call, causal_size(call, CAUSAL_X, CAUSAL_AXIS_BATCH),
                                     causal_size(call, CAUSAL_PAST, CAUSAL_AXIS_BATCH),
                                     "the batches of the input and past_state");
  onnx_size channels = causal_channels(call);
  const onnx_size output[] = {batch, channels, causal_size(call, CAUSAL_X, CAUSAL_AXIS_TIME)};
  const onnx_size state[] = {batch, channels, causal_history(call)};
  onnx_shape_out(call, CAUSAL_Y, type, output, CAUSAL_RANK);
  onnx_shape_out(call, CAUSAL_PRESENT, type, state, CAUSAL_RANK);

  if (type && !onnx_is_float(type)) onnx_refuse(call, "the inputs must hold floats");
  onnxi_size_match(call, causal_size(call, CAUSAL_WEIGHT, 1), 1, "the weight's second size and 1");
  causal_has_silu(call);

  if (!onnxi_is_inferring(call)) return;
  onnx_size taps = causal_size(call, CAUSAL_WEIGHT, CAUSAL_AXIS_TIME);
  onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, output, CAUSAL_RANK), taps));
}

/* ---- The kernel. A track is one channel of one item of the batch ---- */

typedef struct {
  size_t channels;
  size_t length;
  size_t taps;
  uint64_t dilation;
  uint64_t history; /* It fits size_t if there is a past or a present state. */
  const float *x;
  const float *weights;
  const float *bias; /* It may be null. */
  const float *past; /* Null stands for zeros. */
} causal_conv_job;

static void convolve_causal_track(const causal_conv_job *job, size_t track, float *y) {
  size_t channel = track % job->channels;
  const float *x = job->x + track * job->length;
  memset(y, 0, job->length * sizeof *y);
  for (size_t tap = 0; tap < job->taps; tap++) {
    float weight = job->weights[channel * job->taps + tap];
    /* For the first `early` outputs, this tap reads the past. */
    uint64_t delay = job->history - tap * job->dilation;
    size_t early = delay < job->length ? (size_t)delay : job->length;
    if (job->past) {
      const float *past = job->past + (size_t)(track * job->history + tap * job->dilation);
      ONNXI_MAP_ROW(y, early, i, y[i] + weight * past[i]);
    }
    float *later = y + early;
    size_t later_count = job->length - early;
    ONNXI_MAP_ROW(later, later_count, i, later[i] + weight * x[i]);
  }
  if (job->bias) ONNXI_MAP_ROW(y, job->length, i, y[i] + job->bias[channel]);
}

/* The new state is the end of the past followed by the input. */
static void advance_causal_state(const causal_conv_job *job, size_t track, float *state) {
  size_t history = (size_t)job->history;
  size_t fresh = onnxi_min_size(history, job->length);
  size_t kept = history - fresh;
  if (job->past)
    memcpy(state, job->past + track * history + fresh, kept * sizeof *state);
  else
    memset(state, 0, kept * sizeof *state);
  if (fresh)
    memcpy(state + kept, job->x + (track + 1) * job->length - fresh, fresh * sizeof *state);
}

static void causal_conv_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, CAUSAL_X);
  causal_conv_job job;
  job.x = (const float *)onnx_read_as(call, CAUSAL_X, ONNX_FLOAT);
  job.weights = (const float *)onnx_read_as(call, CAUSAL_WEIGHT, ONNX_FLOAT);
  job.bias = (const float *)onnx_read_as(call, CAUSAL_BIAS, ONNX_FLOAT);
  job.past = (const float *)onnx_read_as(call, CAUSAL_PAST, ONNX_FLOAT);
  float *y = (float *)onnx_write_as(call, CAUSAL_Y, ONNX_FLOAT);
  float *present = (float *)onnx_write_as(call, CAUSAL_PRESENT, ONNX_FLOAT);
  if (!onnx_ready(call)) return;

  job.channels = (size_t)input->dims[CAUSAL_AXIS_CHANNEL];
  job.length = (size_t)input->dims[CAUSAL_AXIS_TIME];
  job.taps = (size_t)causal_size(call, CAUSAL_WEIGHT, CAUSAL_AXIS_TIME);
  job.dilation = (uint64_t)causal_dilation(call);
  job.history = (uint64_t)causal_history(call);
  size_t tracks = onnxi_span(input, 0, CAUSAL_AXIS_TIME);
  if (present && job.history) {
    for (size_t track = 0; track < tracks; track++)
      advance_causal_state(&job, track, present + track * (size_t)job.history);
  }
  if (!y || !job.length) return;
  for (size_t track = 0; track < tracks; track++)
    convolve_causal_track(&job, track, y + track * job.length);

  if (!causal_has_silu(call)) return;
  size_t count = onnxi_elements(input);
  onnxi_round_row_to(input->type, y, count);
  for (size_t i = 0; i < count; i++) y[i] /= 1 + expf(-y[i]);
}

OPERATOR(CausalConvWithState, causal_conv_rule, causal_conv_kernel, 2, ONNXI_PRODUCT, 0)
