/* Attention: the softmax of the scaled products of queries and keys weighs the values. */
#include "../../kernels/rows.h"
#include "../../kernels/simd/functions.h"
#include "heads.h"

#include <math.h>

enum {
  ATTENTION_Q,
  ATTENTION_K,
  ATTENTION_V,
  ATTENTION_MASK,
  ATTENTION_PAST_K,
  ATTENTION_PAST_V,
  ATTENTION_NONPAD_LENGTHS
};
enum { ATTENTION_Y, ATTENTION_PRESENT_K, ATTENTION_PRESENT_V, ATTENTION_QK };

/* These are the axes of the scores, to which the mask broadcasts. */
enum { SCORE_AXIS_BATCH, SCORE_AXIS_HEAD, SCORE_AXIS_QUERY, SCORE_AXIS_KEY, SCORE_RANK };

/* qk_matmul_output_mode says at which stage the scores become an output. */
enum { QK_AFTER_PRODUCT, QK_AFTER_MASK, QK_AFTER_SOFTCAP, QK_AFTER_SOFTMAX };

/* From this opset a short mask hides the other keys. Before, one of length 1 broadcasts. */
enum { ATTENTION_SHORT_MASK_OPSET = 24 };

/* A tuned session attends for this many queries at once. */
enum { ATTENTION_BLOCK = 128 };

/* ---- The rule ---- */

static onnx_size attention_mask_size(onnx_call *call, int32_t score_axis) {
  const onnx_array *mask = onnx_in(call, ATTENTION_MASK);
  int32_t axis = score_axis - (SCORE_RANK - mask->rank);
  return axis < 0 ? 1 : mask->dims[axis];
}

/* Gives the shape of the keys or the values, with those of the past before them. */
static onnxi_heads attention_present(onnx_call *call, size_t index, size_t past_index) {
  onnxi_heads all = onnxi_read_heads(call, index, "kv_num_heads");
  onnxi_heads past = onnxi_read_heads(call, past_index, NULL);
  if (!HAS_IN(call, past_index)) return all;
  all.batch = onnxi_size_match(call, all.batch, past.batch, "the past's and the present's batches");
  all.heads = onnxi_size_match(call, all.heads, past.heads, "the past's and the present's heads");
  all.size = onnxi_size_match(call, all.size, past.size, "the past's and the present's head sizes");
  all.length = onnxi_size_add(call, past.length, all.length);
  return all;
}

static void validate_attention_masks(onnx_call *call, const onnx_size *scores) {
  if (onnxi_has_rank(call, ATTENTION_MASK, 0, SCORE_RANK)) {
    for (int32_t axis = 0; axis < SCORE_AXIS_KEY; axis++)
      onnxi_expect_one_or(call, attention_mask_size(call, axis), scores[axis],
                          "the mask's and Q's sizes");
    onnx_size keys = scores[SCORE_AXIS_KEY];
    onnx_size mask_length = attention_mask_size(call, SCORE_AXIS_KEY);
    if (keys >= 0 && mask_length > keys && mask_length > 1)
      onnx_refuse(call, "the mask is longer than the keys");
  }
  if (onnxi_has_rank(call, ATTENTION_NONPAD_LENGTHS, 1, 1))
    onnxi_size_match(call, onnx_in(call, ATTENTION_NONPAD_LENGTHS)->dims[0],
                     scores[SCORE_AXIS_BATCH], "the size of nonpad_kv_seqlen and the batch");
}

/* The result has the layout of the queries. */
static void shape_attention_result(onnx_call *call, int32_t type, const onnxi_heads *y) {
  const onnx_size split[] = {y->batch, y->heads, y->length, y->size};
  const onnx_size interleaved[] = {y->batch, y->length, onnxi_size_mul(call, y->heads, y->size)};
  if (onnx_in(call, ATTENTION_Q)->rank < 0)
    onnx_shape_out(call, ATTENTION_Y, type, NULL, -1);
  else if (y->interleaved)
    onnx_shape_out(call, ATTENTION_Y, type, interleaved, 3);
  else
    onnx_shape_out(call, ATTENTION_Y, type, split, 4);
}

static void attention_rule(onnx_call *call) {
  if (HAS_IN(call, ATTENTION_PAST_K) != HAS_IN(call, ATTENTION_PAST_V))
    onnx_refuse(call, "past_key and past_value must be given together");
  int32_t type = onnxi_common_type(call, ATTENTION_Q, 2);
  int32_t value_type = onnx_in(call, ATTENTION_V)->type;
  onnxi_heads q = onnxi_read_heads(call, ATTENTION_Q, "q_num_heads");
  onnxi_heads k = attention_present(call, ATTENTION_K, ATTENTION_PAST_K);
  onnxi_heads v = attention_present(call, ATTENTION_V, ATTENTION_PAST_V);
  onnx_size batch = onnxi_size_match(call, q.batch, k.batch, "the batches of Q and K");
  batch = onnxi_size_match(call, batch, v.batch, "the batches of Q and V");
  onnx_size groups = onnxi_size_match(call, k.heads, v.heads, "the heads of K and V");
  onnx_size total = onnxi_size_match(call, k.length, v.length, "the lengths of K and V");
  onnx_size size = onnxi_size_match(call, k.size, q.size, "the head sizes of K and Q");

  const onnxi_heads y = {batch, q.heads, q.length, v.size, q.interleaved};
  const onnx_size keys[] = {batch, groups, total, size};
  const onnx_size values[] = {batch, groups, total, v.size};
  const onnx_size scores[] = {batch, q.heads, q.length, total};
  shape_attention_result(call, type, &y);
  onnx_shape_out(call, ATTENTION_PRESENT_K, type, keys, 4);
  onnx_shape_out(call, ATTENTION_PRESENT_V, value_type, values, 4);
  onnx_shape_out(call, ATTENTION_QK, type, scores, SCORE_RANK);

  if ((type && !onnx_is_float(type)) || (value_type && !onnx_is_float(value_type)))
    onnx_refuse(call, "Q, K and V must hold floats");
  if (q.heads > 0 && groups >= 0 && (!groups || q.heads % groups))
    onnx_refuse(call, "the heads of Q must be a multiple of those of K");
  onnx_size past_keys = onnxi_read_heads(call, ATTENTION_PAST_K, NULL).length;
  onnx_size past_values = onnxi_read_heads(call, ATTENTION_PAST_V, NULL).length;
  onnxi_size_match(call, past_keys, past_values, "the lengths of the past");
  validate_attention_masks(call, scores);
  int64_t qk_mode = onnx_get_int(NODE(call), "qk_matmul_output_mode", 0);
  if (qk_mode < 0 || qk_mode > QK_AFTER_SOFTMAX)
    onnx_refuse(call, "qk_matmul_output_mode must be from 0 to 3");

  if (!onnxi_is_inferring(call)) return;
  onnx_size work_per_score = onnxi_size_add(call, size, v.size);
  onnx_size score_count = onnxi_size_product(call, scores, SCORE_RANK);
  onnxi_set_work(call, onnxi_size_mul(call, score_count, work_per_score));
}

/* ---- The kernel ---- */

/* Keys and values come in two parts, of which the first may be empty. */
enum { CACHE_PAST, CACHE_NEW, CACHE_PARTS };

typedef struct {
  onnxi_heads shape[CACHE_PARTS];
  const float *data[CACHE_PARTS];
} attention_cache;

/* A mask has `allowed` or `bias`; without a mask, both are null. */
typedef struct {
  const uint8_t *allowed;
  const float *bias;
  size_t steps[SCORE_RANK];
  size_t length; /* The keys from this one on are hidden. */
} attention_mask;

typedef struct {
  onnx_call *call;
  onnxi_heads q;
  onnxi_heads y;
  const float *queries;
  attention_cache keys;
  attention_cache values;
  size_t past_length;
  size_t total_length;
  attention_mask mask;
  const int64_t *nonpad_lengths;
  float scale;
  float softcap;
  int is_causal;
  int qk_mode;
  float *scores; /* This workspace holds the scores of one block of queries. */
  float *output;
  float *qk_output;
} attention_job;

/* This names one query, or the first of a block. */
typedef struct {
  size_t batch;
  size_t head;
  size_t position;
} attention_query;

static attention_cache read_attention_cache(onnx_call *call, size_t index, size_t past_index) {
  attention_cache cache;
  cache.shape[CACHE_NEW] = onnxi_read_heads(call, index, "kv_num_heads");
  cache.shape[CACHE_PAST] = cache.shape[CACHE_NEW];
  cache.shape[CACHE_PAST].length =
      HAS_IN(call, past_index) ? onnx_in(call, past_index)->dims[2] : 0;
  cache.shape[CACHE_PAST].interleaved = 0;
  cache.data[CACHE_PAST] = (const float *)onnx_read_as(call, past_index, ONNX_FLOAT);
  cache.data[CACHE_NEW] = (const float *)onnx_read_as(call, index, ONNX_FLOAT);
  return cache;
}

static attention_mask read_attention_mask(onnx_call *call, size_t total_length) {
  const onnx_array *input = onnx_in(call, ATTENTION_MASK);
  attention_mask mask = {NULL, NULL, {0}, total_length};
  if (input->kind == ONNX_IS_NOTHING) return mask;
  if (input->type == ONNX_BOOL)
    mask.allowed = (const uint8_t *)input->data;
  else
    mask.bias = (const float *)onnx_read_as(call, ATTENTION_MASK, ONNX_FLOAT);

  size_t step = 1;
  for (int32_t axis = SCORE_RANK - 1; axis >= 0; axis--) {
    size_t size = (size_t)attention_mask_size(call, axis);
    if (size != 1) mask.steps[axis] = step;
    step *= size;
  }
  size_t length = (size_t)attention_mask_size(call, SCORE_AXIS_KEY);
  int broadcasts = !input->rank || (length == 1 && OPSET(call) < ATTENTION_SHORT_MASK_OPSET);
  if (length < total_length && !broadcasts) mask.length = length;
  return mask;
}

/* Writes the past and the new part as one tensor [batch, heads, length, size]. */
static void join_attention_cache(const attention_cache *cache, float *to) {
  const onnxi_heads *shape = cache->shape;
  size_t size = (size_t)shape->size;
  if (!shape->heads || !size || (!shape[CACHE_PAST].length && !shape[CACHE_NEW].length)) return;
  for (size_t batch = 0; batch < (size_t)shape->batch; batch++) {
    for (size_t head = 0; head < (size_t)shape->heads; head++) {
      for (int part = 0; part < CACHE_PARTS; part++) {
        for (size_t i = 0; i < (size_t)shape[part].length; i++) {
          size_t offset = onnxi_head_offset(&shape[part], batch, head, i);
          memcpy(to, cache->data[part] + offset, size * sizeof *to);
          to += size;
        }
      }
    }
  }
}

/* Gives the first of the keys that are all hidden from the query at a position. */
static size_t attention_reach(const attention_job *job, size_t batch, size_t position) {
  size_t reach = job->mask.length;
  if (job->nonpad_lengths) reach = onnxi_min_size(reach, (size_t)job->nonpad_lengths[batch]);
  if (job->is_causal) reach = onnxi_min_size(reach, job->past_length + position + 1);
  return reach;
}

static void apply_attention_mask(const attention_mask *mask, attention_query query, float *row,
                                 size_t count) {
  size_t start = query.batch * mask->steps[SCORE_AXIS_BATCH] +
                 query.head * mask->steps[SCORE_AXIS_HEAD] +
                 query.position * mask->steps[SCORE_AXIS_QUERY];
  size_t step = mask->steps[SCORE_AXIS_KEY];
  if (mask->bias) ONNXI_MAP_ROW(row, count, i, row[i] + mask->bias[start + i * step]);
  if (!mask->allowed) return;
  for (size_t i = 0; i < count; i++)
    if (!mask->allowed[start + i * step]) row[i] = -INFINITY;
}

/* The cap leaves a masked key masked. */
static void apply_softcap(float softcap, float *row, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (row[i] > -INFINITY) row[i] = softcap * tanhf(row[i] / softcap);
}

/* A row that is all masked becomes zeros. */
static void attention_softmax(const onnx_call *call, float *row, size_t count) {
  if (!count) return;
  float maximum = onnxi_row_extreme(row, count, 1);
  if (maximum != -INFINITY) ONNXI_MAP_ROW(row, count, i, row[i] - maximum);
  onnxi_array_function exp_floats = onnxi_exp_for(onnxi_call_isa(call));
  exp_floats(row, row, count);
  float sum = onnxi_row_sum(row, count);
  float factor = sum == 0 ? 0 : 1 / sum;
  ONNXI_MAP_ROW(row, count, i, row[i] * factor);
}

/* Copies a query's scores to the fourth output, if that wants them at this stage. */
static void record_scores(const attention_job *job, int stage, attention_query query,
                          const float *row) {
  if (!job->qk_output || job->qk_mode != stage) return;
  size_t head = query.batch * (size_t)job->q.heads + query.head;
  size_t index = head * (size_t)job->q.length + query.position;
  memcpy(job->qk_output + index * job->total_length, row, job->total_length * sizeof *row);
}

/* Turns a query's first `count` scores into weights. */
static void weigh_scores(const attention_job *job, attention_query query, float *row,
                         size_t count) {
  size_t reach = attention_reach(job, query.batch, query.position);
  record_scores(job, QK_AFTER_PRODUCT, query, row);
  apply_attention_mask(&job->mask, query, row, reach);
  for (size_t i = reach; i < count; i++) row[i] = -INFINITY;
  record_scores(job, QK_AFTER_MASK, query, row);
  if (job->softcap > 0) apply_softcap(job->softcap, row, reach);
  record_scores(job, QK_AFTER_SOFTCAP, query, row);
  attention_softmax(job->call, row, reach);
  memset(row + reach, 0, (count - reach) * sizeof *row);
  record_scores(job, QK_AFTER_SOFTMAX, query, row);
}

/* Attends for `rows` queries of one head. Keys that none of them reaches are not read. */
static void attend_block(const attention_job *job, attention_query first, size_t rows) {
  size_t group = first.head / (size_t)(job->q.heads / job->keys.shape->heads);
  size_t count = job->total_length;
  if (!job->qk_output) count = attention_reach(job, first.batch, first.position + rows - 1);
  const size_t starts[CACHE_PARTS + 1] = {0, onnxi_min_size(job->past_length, count), count};

  size_t query_offset = onnxi_head_offset(&job->q, first.batch, first.head, first.position);
  onnxi_matrix q = {job->queries + query_offset, (ptrdiff_t)onnxi_head_step(&job->q), 1};
  for (int part = 0; part < CACHE_PARTS; part++) {
    const onnxi_heads *shape = &job->keys.shape[part];
    size_t length = starts[part + 1] - starts[part];
    if (!length) continue;
    const float *keys = job->keys.data[part] + onnxi_head_offset(shape, first.batch, group, 0);
    onnxi_matrix k = {keys, 1, (ptrdiff_t)onnxi_head_step(shape)};
    onnxi_multiply(job->call, rows, length, (size_t)shape->size, job->scale, q, k, 0,
                   job->scores + starts[part], count);
  }

  for (size_t i = 0; i < rows; i++) {
    attention_query query = {first.batch, first.head, first.position + i};
    weigh_scores(job, query, job->scores + i * count, count);
  }
  if (!job->output) return;

  float *y = job->output + onnxi_head_offset(&job->y, first.batch, first.head, first.position);
  for (int part = 0; part < CACHE_PARTS; part++) {
    const onnxi_heads *shape = &job->values.shape[part];
    size_t length = starts[part + 1] - starts[part];
    if (!length) continue;
    const float *values = job->values.data[part] + onnxi_head_offset(shape, first.batch, group, 0);
    onnxi_matrix weights = {job->scores + starts[part], (ptrdiff_t)count, 1};
    onnxi_matrix v = {values, (ptrdiff_t)onnxi_head_step(shape), 1};
    onnxi_multiply(job->call, rows, (size_t)shape->size, length, 1, weights, v, 1, y,
                   onnxi_head_step(&job->y));
  }
}

static void read_attention_job(onnx_call *call, attention_job *job) {
  const onnx_node *node = NODE(call);
  job->call = call;
  job->q = onnxi_read_heads(call, ATTENTION_Q, "q_num_heads");
  job->queries = (const float *)onnx_read_as(call, ATTENTION_Q, ONNX_FLOAT);
  job->keys = read_attention_cache(call, ATTENTION_K, ATTENTION_PAST_K);
  job->values = read_attention_cache(call, ATTENTION_V, ATTENTION_PAST_V);
  job->y = job->q;
  job->y.size = job->values.shape->size;
  job->past_length = (size_t)job->keys.shape[CACHE_PAST].length;
  job->total_length = job->past_length + (size_t)job->keys.shape[CACHE_NEW].length;
  job->mask = read_attention_mask(call, job->total_length);
  job->nonpad_lengths = (const int64_t *)onnx_read_as(call, ATTENTION_NONPAD_LENGTHS, ONNX_INT64);
  job->scale = onnx_get_float(node, "scale", 1 / sqrtf((float)job->q.size));
  job->softcap = onnx_get_float(node, "softcap", 0);
  job->is_causal = onnx_get_int(node, "is_causal", 0) != 0;
  job->qk_mode = (int)onnx_get_int(node, "qk_matmul_output_mode", 0);
  job->output = (float *)onnx_write_as(call, ATTENTION_Y, ONNX_FLOAT);
  job->qk_output = (float *)onnx_write_as(call, ATTENTION_QK, ONNX_FLOAT);
}

static int nonpad_lengths_fit(const attention_job *job) {
  if (!job->nonpad_lengths) return 1;
  for (size_t batch = 0; batch < (size_t)job->q.batch; batch++) {
    int64_t length = job->nonpad_lengths[batch];
    if (length < 0 || (uint64_t)length > job->total_length)
      return onnx_refuse(job->call, "nonpad_kv_seqlen holds %lld, which is not from 0 to %zu",
                         (long long)length, job->total_length);
  }
  return 1;
}

static void attention_kernel(onnx_call *call) {
  attention_job job;
  read_attention_job(call, &job);
  float *present_keys = (float *)onnx_write_as(call, ATTENTION_PRESENT_K, ONNX_FLOAT);
  float *present_values = (float *)onnx_write_as(call, ATTENTION_PRESENT_V, ONNX_FLOAT);
  size_t queries = (size_t)job.q.length;
  size_t block = onnxi_min_size(queries, onnxi_is_tuned(call) ? ATTENTION_BLOCK : 1);
  job.scores = (float *)onnx_workspace(call, job.total_length, block * sizeof(float));
  if (!job.q.size) onnx_unsupported(call, "the heads of Q are empty");
  if (!onnx_ready(call) || !nonpad_lengths_fit(&job)) return;

  if (present_keys) join_attention_cache(&job.keys, present_keys);
  if (present_values) join_attention_cache(&job.values, present_values);
  if (!onnxi_elements(onnx_in(call, ATTENTION_Q))) return;
  if (job.output)
    memset(job.output, 0, onnxi_elements(onnx_out(call, ATTENTION_Y)) * sizeof(float));
  attention_query first;
  for (first.batch = 0; first.batch < (size_t)job.q.batch; first.batch++)
    for (first.head = 0; first.head < (size_t)job.q.heads; first.head++)
      for (first.position = 0; first.position < queries; first.position += block)
        attend_block(&job, first, onnxi_min_size(queries - first.position, block));
}

OPERATOR(Attention, attention_rule, attention_kernel, 3, ONNXI_PRODUCT, 0)
