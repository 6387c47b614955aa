/* LinearAttention: each head keeps a matrix of state. A token decays it, adds the outer product of
 * its key and its value, and reads it with its query. */
#include "../../kernels/rows.h"
#include "heads.h"

#include <math.h>

enum { LINEAR_Q, LINEAR_K, LINEAR_V, LINEAR_PAST, LINEAR_DECAY, LINEAR_BETA };
enum { LINEAR_Y, LINEAR_PRESENT, LINEAR_STATES };

/* Every input but the past has these axes. The last holds the heads side by side. */
enum { LINEAR_AXIS_BATCH, LINEAR_AXIS_TIME, LINEAR_AXIS_PACKED, LINEAR_RANK };
enum { LINEAR_STATE_RANK = 4, LINEAR_STATES_RANK = 5 };

/* These are the values of update_rule. The first is the default. */
enum { UPDATE_GATED_DELTA, UPDATE_LINEAR, UPDATE_GATED, UPDATE_DELTA };

/* This opset adds v_num_heads and the output `states`. */
enum { LINEAR_VALUE_HEADS_OPSET = 29 };

/* Where one count of heads is a multiple of another, neighbours share a head of the fewer. */
typedef struct {
  onnx_size batch;
  onnx_size length;
  onnx_size query_heads;
  onnx_size key_heads;
  onnx_size state_heads; /* The values, the decay and beta have as many. */
  onnx_size output_heads;
  onnx_size key_size;
  onnx_size value_size;
} linear_shape;

/* ---- The rule ---- */

static onnx_size linear_input_size(onnx_call *call, size_t index, int32_t axis) {
  if (!onnxi_has_rank(call, index, LINEAR_RANK, LINEAR_RANK)) return ONNX_UNKNOWN;
  return onnx_in(call, index)->dims[axis];
}

/* Gives the size of the batch or of the sequence, which all inputs for the tokens share. */
static onnx_size linear_shared_size(onnx_call *call, int32_t axis, const char *what) {
  onnx_size size = ONNX_UNKNOWN;
  for (size_t index = LINEAR_Q; index <= LINEAR_BETA; index++) {
    if (index == LINEAR_PAST) continue;
    size = onnxi_size_match(call, size, linear_input_size(call, index, axis), what);
  }
  return size;
}

static onnx_size linear_head_size(onnx_call *call, size_t index, onnx_size heads) {
  onnx_size packed = linear_input_size(call, index, LINEAR_AXIS_PACKED);
  if (packed >= 0 && packed % heads)
    onnx_refuse(call, "%lld heads do not divide the last size of input %zu", (long long)heads,
                index);
  return onnxi_size_div(call, packed, heads);
}

static int read_linear_heads(onnx_call *call, linear_shape *shape) {
  int64_t query_heads = onnx_get_int(NODE(call), "q_num_heads", 0);
  int64_t key_heads = onnx_get_int(NODE(call), "kv_num_heads", 0);
  int64_t value_heads = 0;
  if (OPSET(call) >= LINEAR_VALUE_HEADS_OPSET)
    value_heads = onnx_get_int(NODE(call), "v_num_heads", 0);
  shape->query_heads = query_heads;
  shape->key_heads = key_heads;
  shape->state_heads = value_heads ? value_heads : key_heads;
  shape->output_heads = value_heads ? value_heads : query_heads;
  if (query_heads < 1 || key_heads < 1 || query_heads % key_heads)
    return onnx_refuse(call, "q_num_heads must be a positive multiple of kv_num_heads");
  if (value_heads < 0 || value_heads % key_heads)
    return onnx_refuse(call, "v_num_heads must be 0 or a positive multiple of kv_num_heads");
  if (value_heads && query_heads != key_heads)
    return onnx_refuse(call, "with v_num_heads, q_num_heads must equal kv_num_heads");
  return 1;
}

static int read_linear_shape(onnx_call *call, linear_shape *shape) {
  if (!read_linear_heads(call, shape)) return 0;
  shape->batch = linear_shared_size(call, LINEAR_AXIS_BATCH, "the inputs' batches");
  shape->length = linear_shared_size(call, LINEAR_AXIS_TIME, "the inputs' lengths");
  onnx_size query_size = linear_head_size(call, LINEAR_Q, shape->query_heads);
  onnx_size key_size = linear_head_size(call, LINEAR_K, shape->key_heads);
  shape->key_size = onnxi_size_match(call, query_size, key_size, "the head sizes of query and key");
  shape->value_size = linear_head_size(call, LINEAR_V, shape->state_heads);
  if (!onnxi_has_rank(call, LINEAR_PAST, LINEAR_STATE_RANK, LINEAR_STATE_RANK)) return 1;

  const onnx_size *past = onnx_in(call, LINEAR_PAST)->dims;
  const char *what = "the sizes of the state and of past_state";
  shape->batch = onnxi_size_match(call, shape->batch, past[0], what);
  onnxi_size_match(call, shape->state_heads, past[1], what);
  shape->key_size = onnxi_size_match(call, shape->key_size, past[2], what);
  shape->value_size = onnxi_size_match(call, shape->value_size, past[3], what);
  return 1;
}

static void validate_linear_gates(onnx_call *call, const linear_shape *shape) {
  int rule = onnxi_choice(call, "update_rule", "gated_delta linear gated delta");
  int is_gated = rule == UPDATE_GATED || rule == UPDATE_GATED_DELTA;
  int is_delta = rule == UPDATE_DELTA || rule == UPDATE_GATED_DELTA;
  if (is_gated != HAS_IN(call, LINEAR_DECAY))
    onnx_refuse(call, "this update_rule %s decay", is_gated ? "needs" : "takes no");
  if (is_delta != HAS_IN(call, LINEAR_BETA))
    onnx_refuse(call, "this update_rule %s beta", is_delta ? "needs" : "takes no");

  onnx_size decays = linear_input_size(call, LINEAR_DECAY, LINEAR_AXIS_PACKED);
  if (decays >= 0 && decays != shape->state_heads)
    onnxi_size_match(call, decays, onnxi_size_mul(call, shape->state_heads, shape->key_size),
                     "the last size of decay and the rows of all states");
  onnx_size rates = linear_input_size(call, LINEAR_BETA, LINEAR_AXIS_PACKED);
  onnxi_expect_one_or(call, rates, shape->state_heads, "the last size of beta and the heads");
}

/* A token passes over a state to write it, for each read, and once more for the delta rule. */
static void count_linear_work(onnx_call *call, const linear_shape *shape) {
  onnx_size passes = onnxi_size_add(call, shape->state_heads, shape->output_heads);
  if (HAS_IN(call, LINEAR_BETA)) passes = onnxi_size_add(call, passes, shape->state_heads);
  const onnx_size factors[] = {shape->batch, shape->length, passes, shape->key_size,
                               shape->value_size};
  onnxi_set_work(call, onnxi_size_product(call, factors, sizeof factors / sizeof *factors));
}

static void linear_attention_rule(onnx_call *call) {
  int32_t type = onnxi_common_type(call, LINEAR_Q, LINEAR_V + 1);
  int32_t state_type = HAS_IN(call, LINEAR_PAST) ? onnx_in(call, LINEAR_PAST)->type : type;
  linear_shape shape;
  if (!read_linear_shape(call, &shape)) return;
  onnx_size packed = onnxi_size_mul(call, shape.output_heads, shape.value_size);
  const onnx_size output[] = {shape.batch, shape.length, packed};
  const onnx_size state[] = {shape.batch, shape.state_heads, shape.key_size, shape.value_size};
  const onnx_size states[] = {shape.batch, shape.length, shape.state_heads, shape.key_size,
                              shape.value_size};
  onnx_shape_out(call, LINEAR_Y, type, output, LINEAR_RANK);
  onnx_shape_out(call, LINEAR_PRESENT, state_type, state, LINEAR_STATE_RANK);
  onnx_shape_out(call, LINEAR_STATES, state_type, states, LINEAR_STATES_RANK);

  if ((type && !onnx_is_float(type)) || (state_type && !onnx_is_float(state_type)))
    onnx_refuse(call, "the inputs must hold floats");
  if (OPSET(call) >= LINEAR_VALUE_HEADS_OPSET && (!shape.key_size || !shape.value_size))
    onnx_refuse(call, "the heads must not be empty");
  validate_linear_gates(call, &shape);
  if (onnxi_is_inferring(call)) count_linear_work(call, &shape);
}

/* ---- The kernel. Tokens are counted through the whole batch ---- */

typedef struct {
  linear_shape shape;
  size_t rows; /* A head's state is a matrix of these sizes. */
  size_t columns;
  const float *queries;
  const float *keys;
  const float *values;
  const float *past;  /* Null stands for zeros. */
  const float *decay; /* It is null unless the rule is gated. */
  const float *beta;  /* It is null unless the rule is a delta rule. */
  size_t decays_per_head;
  size_t rates_per_token;
  float scale;
  float *state;  /* This workspace holds one head's state. */
  float *update; /* This workspace holds one row. */
  float *output;
  float *present;
  float *states;
} linear_job;

/* Gives the index, among `heads` for each token, of the one that `head` of `all_heads` uses. */
static size_t linear_shared_head(size_t token, size_t head, onnx_size all_heads, onnx_size heads) {
  return token * (size_t)heads + head / (size_t)(all_heads / heads);
}

/* y = x^T state. */
static void read_linear_state(const linear_job *job, const float *x, float *y) {
  size_t columns = job->columns;
  memset(y, 0, columns * sizeof *y);
  for (size_t i = 0; i < job->rows; i++) {
    const float *row = job->state + i * columns;
    float factor = x[i];
    ONNXI_MAP_ROW(y, columns, j, y[j] + factor * row[j]);
  }
}

static void decay_linear_state(const linear_job *job, const float *decay) {
  size_t count = job->rows * job->columns / job->decays_per_head;
  for (size_t i = 0; i < job->decays_per_head; i++) {
    float *part = job->state + i * count;
    float factor = expf(decay[i]);
    ONNXI_MAP_ROW(part, count, j, part[j] * factor);
  }
}

static void update_linear_state(const linear_job *job, size_t token, size_t head) {
  const linear_shape *shape = &job->shape;
  size_t columns = job->columns;
  size_t index = token * (size_t)shape->state_heads + head;
  size_t key_index = linear_shared_head(token, head, shape->state_heads, shape->key_heads);
  const float *key = job->keys + key_index * job->rows;
  const float *value = job->values + index * columns;
  if (job->decay) decay_linear_state(job, job->decay + index * job->decays_per_head);
  if (job->beta) {
    /* The delta rule writes only what the state does not yet give for this key. */
    float rate = job->beta[job->rates_per_token == 1 ? token : index];
    float *update = job->update;
    read_linear_state(job, key, update);
    ONNXI_MAP_ROW(update, columns, j, rate * (value[j] - update[j]));
    value = update;
  }
  for (size_t i = 0; i < job->rows; i++) {
    float *row = job->state + i * columns;
    float factor = key[i];
    ONNXI_MAP_ROW(row, columns, j, row[j] + factor * value[j]);
  }
}

/* Computes the output of each head that reads this head's state. */
static void answer_linear_queries(const linear_job *job, size_t token, size_t state_head) {
  const linear_shape *shape = &job->shape;
  size_t readers = (size_t)(shape->output_heads / shape->state_heads);
  for (size_t head = state_head * readers; head < (state_head + 1) * readers; head++) {
    size_t query = linear_shared_head(token, head, shape->output_heads, shape->query_heads);
    float *y = job->output + (token * (size_t)shape->output_heads + head) * job->columns;
    read_linear_state(job, job->queries + query * job->rows, y);
    ONNXI_MAP_ROW(y, job->columns, j, y[j] * job->scale);
  }
}

static void run_linear_head(const linear_job *job, size_t batch, size_t head) {
  size_t heads = (size_t)job->shape.state_heads;
  size_t length = (size_t)job->shape.length;
  size_t count = job->rows * job->columns;
  size_t bytes = count * sizeof *job->state;
  size_t offset = (batch * heads + head) * count;
  if (job->past)
    memcpy(job->state, job->past + offset, bytes);
  else
    memset(job->state, 0, bytes);
  for (size_t token = batch * length; token < (batch + 1) * length; token++) {
    update_linear_state(job, token, head);
    if (job->output) answer_linear_queries(job, token, head);
    if (job->states) memcpy(job->states + (token * heads + head) * count, job->state, bytes);
  }
  if (job->present) memcpy(job->present + offset, job->state, bytes);
}

static void read_linear_job(onnx_call *call, linear_job *job) {
  job->rows = (size_t)job->shape.key_size;
  job->columns = (size_t)job->shape.value_size;
  job->queries = (const float *)onnx_read_as(call, LINEAR_Q, ONNX_FLOAT);
  job->keys = (const float *)onnx_read_as(call, LINEAR_K, ONNX_FLOAT);
  job->values = (const float *)onnx_read_as(call, LINEAR_V, ONNX_FLOAT);
  job->past = (const float *)onnx_read_as(call, LINEAR_PAST, ONNX_FLOAT);
  job->decay = (const float *)onnx_read_as(call, LINEAR_DECAY, ONNX_FLOAT);
  job->beta = (const float *)onnx_read_as(call, LINEAR_BETA, ONNX_FLOAT);
  onnx_size decays = linear_input_size(call, LINEAR_DECAY, LINEAR_AXIS_PACKED);
  job->decays_per_head = decays == job->shape.state_heads ? 1 : job->rows;
  job->rates_per_token = (size_t)linear_input_size(call, LINEAR_BETA, LINEAR_AXIS_PACKED);
  job->scale = onnx_get_float(NODE(call), "scale", 0);
  if (job->scale == 0) job->scale = 1 / sqrtf((float)job->rows);
  job->state = (float *)onnx_workspace(call, job->rows, job->columns * sizeof(float));
  job->update = (float *)onnx_workspace(call, job->columns, sizeof(float));
  job->output = (float *)onnx_write_as(call, LINEAR_Y, ONNX_FLOAT);
  job->present = (float *)onnx_write_as(call, LINEAR_PRESENT, ONNX_FLOAT);
  job->states = (float *)onnx_write_as(call, LINEAR_STATES, ONNX_FLOAT);
}

static void linear_attention_kernel(onnx_call *call) {
  linear_job job;
  if (!read_linear_shape(call, &job.shape)) return;
  if (!job.shape.key_size) onnx_unsupported(call, "the heads of the query are empty");
  read_linear_job(call, &job);
  if (!onnx_ready(call) || !job.columns) return;
  if (!job.shape.length && !job.present) return;
  for (size_t batch = 0; batch < (size_t)job.shape.batch; batch++)
    for (size_t head = 0; head < (size_t)job.shape.state_heads; head++)
      run_linear_head(&job, batch, head);
}

OPERATOR(LinearAttention, linear_attention_rule, linear_attention_kernel, 3, ONNXI_PRODUCT, 0)
