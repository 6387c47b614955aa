/* Softmax and LogSoftmax. */
#include "../kernels/softmax.h"
#include "../kernels/simd/functions.h"
#include "../math/lines.h"

enum { SOFTMAX_PLAIN, SOFTMAX_LOGARITHM };

/* Before this opset the default axis is 1, and all axes from the given one on count as one. */
enum { SOFTMAX_SINGLE_AXIS_OPSET = 13 };

static int32_t softmax_axis(onnx_call *call) {
  int64_t default_axis = OPSET(call) < SOFTMAX_SINGLE_AXIS_OPSET ? 1 : -1;
  int64_t axis = onnx_get_int(NODE(call), "axis", default_axis);
  return onnxi_axis(call, axis, onnx_in(call, 0)->rank);
}

int onnxi_softmax_lines(onnx_call *call, onnxi_lines *lines) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = softmax_axis(call);
  if (axis < 0) return 0;
  int32_t end = OPSET(call) < SOFTMAX_SINGLE_AXIS_OPSET ? x->rank : axis + 1;
  *lines = onnxi_lines_of(x, axis, end);
  return 1;
}

void onnxi_softmax_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, 0));
  softmax_axis(call); /* This refuses an axis that is out of range. */
}

typedef struct {
  onnxi_softmax_params params;
  int32_t type;
  const void *x;
  void *y;
} softmax_job;

static void softmax_task(const void *user, size_t first, size_t end) {
  const softmax_job *job = (const softmax_job *)user;
  if (job->type == ONNX_FLOAT)
    onnxi_softmax_floats(&job->params, (const float *)job->x, (float *)job->y, first, end);
  else
    onnxi_softmax_doubles(&job->params, (const double *)job->x, (double *)job->y, first, end);
}

static void softmax_kernel(onnx_call *call) {
  softmax_job job;
  job.type = onnxi_real_type(call);
  job.x = onnx_read_as(call, 0, job.type);
  job.y = onnx_write_as(call, 0, job.type);
  if (!onnx_ready(call) || !job.y) return;
  if (!onnxi_softmax_lines(call, &job.params.lines)) return;
  job.params.logarithm = VARIANT(call) == SOFTMAX_LOGARITHM;
  job.params.exp = onnxi_exp_for(onnxi_call_isa(call));
  onnxi_parallel_rows(call, job.params.lines.count, job.params.lines.size, softmax_task, &job);
}

OPERATOR(LogSoftmax, onnxi_softmax_rule, softmax_kernel, 1, ONNX_IN_PLACE | ONNXI_ACTIVATION,
         SOFTMAX_LOGARITHM)
OPERATOR(Softmax, onnxi_softmax_rule, softmax_kernel, 1,
         ONNX_IN_PLACE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, SOFTMAX_PLAIN)
