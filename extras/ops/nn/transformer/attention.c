/* Attention: the softmax of the scaled products of queries and keys weighs the values. */
#include "attention.h"

#include "../../kernels/rows.h"
#include "weights.h"

#include <math.h>

/* qk_matmul_output_mode says at which stage the scores become an output. */
enum { QK_AFTER_PRODUCT, QK_AFTER_SOFTCAP, QK_AFTER_MASK, QK_AFTER_SOFTMAX };

/* From this opset a short mask hides the other keys. Before, one of length 1 broadcasts. */
enum { ATTENTION_SHORT_MASK_OPSET = 24 };

/* From this opset a window may limit the keys on each side of a query. */
enum { ATTENTION_WINDOW_OPSET = 25, ATTENTION_UNBOUNDED = -1 };

/* From this opset some combinations of inputs, outputs and attributes are errors. */
enum { ATTENTION_STRICT_OPSET = 25 };

/* A tuned session attends for this many queries at once. */
enum { ATTENTION_BLOCK = 128 };

/* ---- The rule ---- */

static onnx_size attention_mask_size(onnx_call *call, int32_t score_axis) {
  const onnx_array *mask = onnx_in(call, ONNXI_ATTENTION_MASK);
  int32_t axis = score_axis - (ONNXI_SCORE_RANK - mask->rank);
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
  if (onnxi_has_rank(call, ONNXI_ATTENTION_MASK, 0, ONNXI_SCORE_RANK)) {
    for (int32_t axis = 0; axis < ONNXI_SCORE_KEY; axis++)
      onnxi_expect_one_or(call, attention_mask_size(call, axis), scores[axis],
                          "the mask's and Q's sizes");
    onnx_size keys = scores[ONNXI_SCORE_KEY];
    onnx_size mask_length = attention_mask_size(call, ONNXI_SCORE_KEY);
    if (keys >= 0 && mask_length > keys && mask_length > 1)
      onnx_refuse(call, "the mask is longer than the keys");
  }
  if (onnxi_has_rank(call, ONNXI_ATTENTION_NONPAD_LENGTHS, 1, 1))
    onnxi_size_match(call, onnx_in(call, ONNXI_ATTENTION_NONPAD_LENGTHS)->dims[0],
                     scores[ONNXI_SCORE_BATCH], "the size of nonpad_kv_seqlen and the batch");
}

static int64_t attention_window(onnx_call *call, const char *side) {
  if (OPSET(call) < ATTENTION_WINDOW_OPSET) return ATTENTION_UNBOUNDED;
  int64_t size = onnx_get_int(NODE(call), side, ATTENTION_UNBOUNDED);
  if (size < ATTENTION_UNBOUNDED) onnx_refuse(call, "%s must be -1 or more", side);
  return size;
}

static void validate_attention_attributes(onnx_call *call) {
  int64_t qk_mode = onnx_get_int(NODE(call), "qk_matmul_output_mode", 0);
  if (qk_mode < 0 || qk_mode > QK_AFTER_SOFTMAX)
    onnx_refuse(call, "qk_matmul_output_mode must be from 0 to 3");
  attention_window(call, "left_window_size");
  attention_window(call, "right_window_size");
  onnxi_softmax_precision(call, ONNX_FLOAT);
}

/* Earlier opsets tolerate these combinations. */
static void validate_attention_combinations(onnx_call *call) {
  if (OPSET(call) < ATTENTION_STRICT_OPSET) return;
  int has_present = HAS_OUT(call, ONNXI_ATTENTION_PRESENT_K);
  if (has_present != HAS_OUT(call, ONNXI_ATTENTION_PRESENT_V))
    onnx_refuse(call, "present_key and present_value must be asked for together");
  if (HAS_IN(call, ONNXI_ATTENTION_NONPAD_LENGTHS) &&
      (has_present || HAS_IN(call, ONNXI_ATTENTION_PAST_K)))
    onnx_refuse(call, "nonpad_kv_seqlen cannot be used with a past or a present");
  int counts_heads = onnx_find_attribute(NODE(call), "q_num_heads") ||
                     onnx_find_attribute(NODE(call), "kv_num_heads");
  if (counts_heads && onnx_in(call, ONNXI_ATTENTION_Q)->rank == 4)
    onnx_refuse(call, "q_num_heads and kv_num_heads are only for inputs of rank 3");
}

/* The result has the layout of the queries. */
static void shape_attention_result(onnx_call *call, int32_t type, const onnxi_heads *y) {
  const onnx_size split[] = {y->batch, y->heads, y->length, y->size};
  const onnx_size interleaved[] = {y->batch, y->length, onnxi_size_mul(call, y->heads, y->size)};
  if (onnx_in(call, ONNXI_ATTENTION_Q)->rank < 0)
    onnx_shape_out(call, ONNXI_ATTENTION_Y, type, NULL, -1);
  else if (y->interleaved)
    onnx_shape_out(call, ONNXI_ATTENTION_Y, type, interleaved, 3);
  else
    onnx_shape_out(call, ONNXI_ATTENTION_Y, type, split, 4);
}

static void attention_rule(onnx_call *call) {
  if (HAS_IN(call, ONNXI_ATTENTION_PAST_K) != HAS_IN(call, ONNXI_ATTENTION_PAST_V))
    onnx_refuse(call, "past_key and past_value must be given together");
  int32_t type = onnxi_common_type(call, ONNXI_ATTENTION_Q, 2);
  int32_t value_type = onnx_in(call, ONNXI_ATTENTION_V)->type;
  onnxi_heads q = onnxi_read_heads(call, ONNXI_ATTENTION_Q, "q_num_heads");
  onnxi_heads k = attention_present(call, ONNXI_ATTENTION_K, ONNXI_ATTENTION_PAST_K);
  onnxi_heads v = attention_present(call, ONNXI_ATTENTION_V, ONNXI_ATTENTION_PAST_V);
  k = onnxi_match_heads(call, &q, &k, &v);

  const onnxi_heads y = {k.batch, q.heads, q.length, v.size, q.interleaved};
  const onnx_size keys[] = {k.batch, k.heads, k.length, k.size};
  const onnx_size values[] = {k.batch, k.heads, k.length, v.size};
  const onnx_size scores[] = {k.batch, q.heads, q.length, k.length};
  shape_attention_result(call, type, &y);
  onnx_shape_out(call, ONNXI_ATTENTION_PRESENT_K, type, keys, 4);
  onnx_shape_out(call, ONNXI_ATTENTION_PRESENT_V, value_type, values, 4);
  onnx_shape_out(call, ONNXI_ATTENTION_QK, type, scores, ONNXI_SCORE_RANK);

  if ((type && !onnx_is_float(type)) || (value_type && !onnx_is_float(value_type)))
    onnx_refuse(call, "Q, K and V must hold floats");
  onnx_size past_keys = onnxi_read_heads(call, ONNXI_ATTENTION_PAST_K, NULL).length;
  onnx_size past_values = onnxi_read_heads(call, ONNXI_ATTENTION_PAST_V, NULL).length;
  onnxi_size_match(call, past_keys, past_values, "the lengths of the past");
  validate_attention_masks(call, scores);
  validate_attention_attributes(call);
  validate_attention_combinations(call);

  if (!onnxi_is_inferring(call)) return;
  onnx_size work_per_score = onnxi_size_add(call, k.size, v.size);
  onnx_size score_count = onnxi_size_product(call, scores, ONNXI_SCORE_RANK);
  onnxi_set_work(call, onnxi_size_mul(call, score_count, work_per_score));
}

/* ---- The kernel ---- */

/* Keys and values come in two parts, of which the first may be empty. */
enum { CACHE_PAST, CACHE_NEW, CACHE_PARTS };

typedef struct {
  onnxi_heads shape[CACHE_PARTS];
  const float *data[CACHE_PARTS];
} attention_cache;

typedef struct {
  onnx_call *call;
  onnxi_heads q;
  onnxi_heads y;
  const float *queries;
  attention_cache keys;
  attention_cache values;
  size_t past_length;
  size_t total_length;
  const uint8_t *allowed; /* A mask is this or the next. Without one, both are null. */
  const float *bias;
  const int64_t *nonpad_lengths;
  onnxi_scoring scoring;
  int32_t type;
  int32_t softmax_type;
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

/* These are the keys from `first` to before `end`. */
typedef struct {
  size_t first;
  size_t end;
} attention_span;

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

onnxi_scoring onnxi_read_scoring(onnx_call *call, size_t head_size, size_t keys) {
  onnxi_scoring scoring;
  memset(&scoring, 0, sizeof scoring);
  scoring.scale = onnx_get_float(NODE(call), "scale", 1 / sqrtf((float)head_size));
  scoring.softcap = onnx_get_float(NODE(call), "softcap", 0);
  scoring.left_window = attention_window(call, "left_window_size");
  scoring.right_window = attention_window(call, "right_window_size");
  if (onnx_get_int(NODE(call), "is_causal", 0)) scoring.right_window = 0;
  scoring.mask_length = keys;
  if (!HAS_IN(call, ONNXI_ATTENTION_MASK)) return scoring;

  size_t step = 1;
  for (int32_t axis = ONNXI_SCORE_RANK - 1; axis >= 0; axis--) {
    size_t size = (size_t)attention_mask_size(call, axis);
    if (size != 1) scoring.mask_steps[axis] = step;
    step *= size;
  }
  size_t length = (size_t)attention_mask_size(call, ONNXI_SCORE_KEY);
  int is_scalar = onnx_in(call, ONNXI_ATTENTION_MASK)->rank == 0;
  int broadcasts = is_scalar || (length == 1 && OPSET(call) < ATTENTION_SHORT_MASK_OPSET);
  if (length < keys && !broadcasts) scoring.mask_length = length;
  return scoring;
}

static void read_attention_mask(onnx_call *call, attention_job *job) {
  const onnx_array *mask = onnx_in(call, ONNXI_ATTENTION_MASK);
  job->allowed = NULL;
  job->bias = NULL;
  if (mask->type == ONNX_BOOL)
    job->allowed = (const uint8_t *)mask->data;
  else
    job->bias = (const float *)onnx_read_as(call, ONNXI_ATTENTION_MASK, ONNX_FLOAT);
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

/* Gives the index of the key at a query's own place, which is negative if there are too few. */
static int64_t attention_diagonal(const attention_job *job, attention_query query) {
  int64_t offset = (int64_t)job->past_length;
  if (job->nonpad_lengths && !HAS_IN(job->call, ONNXI_ATTENTION_PAST_K))
    offset = job->nonpad_lengths[query.batch] - job->q.length;
  return offset + (int64_t)query.position;
}

/* Gives the keys that a query may see. Neither bound is lower for a later query. */
static attention_span attention_reach(const attention_job *job, attention_query query) {
  attention_span reach = {0, job->scoring.mask_length};
  if (job->nonpad_lengths)
    reach.end = onnxi_min_size(reach.end, (size_t)job->nonpad_lengths[query.batch]);
  int64_t diagonal = attention_diagonal(job, query);
  if (job->scoring.right_window >= 0 && job->scoring.right_window < (int64_t)reach.end - diagonal) {
    int64_t last = diagonal + job->scoring.right_window;
    reach.end = last < 0 ? 0 : (size_t)last + 1;
  }
  if (job->scoring.left_window >= 0 && job->scoring.left_window < diagonal)
    reach.first = onnxi_min_size((size_t)(diagonal - job->scoring.left_window), reach.end);
  return reach;
}

/* A bias of minus infinity hides a key even if its score is infinite or NaN. */
static float biased_score(float score, float bias) {
  return bias == -INFINITY ? bias : score + bias;
}

/* `row` starts at the first key in reach. */
static void apply_attention_mask(const attention_job *job, attention_query query,
                                 attention_span reach, float *row) {
  const size_t *steps = job->scoring.mask_steps;
  size_t count = reach.end - reach.first;
  size_t step = steps[ONNXI_SCORE_KEY];
  size_t start = query.batch * steps[ONNXI_SCORE_BATCH] + query.head * steps[ONNXI_SCORE_HEAD] +
                 query.position * steps[ONNXI_SCORE_QUERY] + reach.first * step;
  if (job->bias) {
    ONNXI_MAP_ROW(row, count, i, biased_score(row[i], job->bias[start + i * step]));
    onnxi_round_row_to(job->type, row, count);
  }
  if (!job->allowed) return;
  for (size_t i = 0; i < count; i++)
    if (!job->allowed[start + i * step]) row[i] = -INFINITY;
}

/* Sets what lies out of reach, in a row that has an element for each of `keys`. */
static void fill_beyond_reach(float *row, attention_span keys, attention_span reach, float value) {
  for (size_t key = keys.first; key < reach.first; key++) row[key - keys.first] = value;
  for (size_t key = reach.end; key < keys.end; key++) row[key - keys.first] = value;
}

/* Copies a query's scores to the fourth output, if that wants them at this stage. */
static void record_scores(const attention_job *job, int stage, attention_query query,
                          const float *row) {
  if (!job->qk_output || job->qk_mode != stage) return;
  size_t head = query.batch * (size_t)job->q.heads + query.head;
  size_t index = head * (size_t)job->q.length + query.position;
  memcpy(job->qk_output + index * job->total_length, row, job->total_length * sizeof *row);
}

/* Turns a query's scores for `keys`, which include all in its reach, into weights. */
static void weigh_scores(const attention_job *job, attention_query query, attention_span keys,
                         float *row) {
  size_t count = keys.end - keys.first;
  onnxi_round_row_to(job->type, row, count);
  record_scores(job, QK_AFTER_PRODUCT, query, row);
  onnxi_cap_scores(job->type, job->scoring.softcap, row, count);
  record_scores(job, QK_AFTER_SOFTCAP, query, row);

  attention_span reach = attention_reach(job, query);
  float *seen = row + (reach.first - keys.first);
  size_t seen_count = reach.end - reach.first;
  apply_attention_mask(job, query, reach, seen);
  if (job->qk_output) fill_beyond_reach(row, keys, reach, -INFINITY);
  record_scores(job, QK_AFTER_MASK, query, row);

  onnxi_softmax_scores(onnxi_call_isa(job->call), job->softmax_type, seen, seen_count);
  if (job->softmax_type != job->type) onnxi_round_row_to(job->type, seen, seen_count);
  fill_beyond_reach(row, keys, reach, 0);
  record_scores(job, QK_AFTER_SOFTMAX, query, row);
}

/* Gives the keys that a block needs scores for. The fourth output needs them all. */
static attention_span attention_block_keys(const attention_job *job, attention_query first,
                                           size_t rows) {
  attention_span keys = {0, job->total_length};
  if (job->qk_output) return keys;
  attention_query last = {first.batch, first.head, first.position + rows - 1};
  keys.first = attention_reach(job, first).first;
  keys.end = attention_reach(job, last).end;
  return keys;
}

/* These are the rows of one part of a cache that lie within a span of keys. */
typedef struct {
  const float *data;
  ptrdiff_t step;
  size_t length;
  size_t column; /* Where their scores start in a row of the block. */
} attention_slice;

static attention_slice slice_attention_cache(const attention_job *job, const attention_cache *cache,
                                             int part, attention_query query, attention_span keys) {
  const onnxi_heads *shape = &cache->shape[part];
  size_t part_start = part == CACHE_NEW ? job->past_length : 0;
  size_t first = keys.first > part_start ? keys.first : part_start;
  size_t end = onnxi_min_size(keys.end, part_start + (size_t)shape->length);
  attention_slice slice = {NULL, (ptrdiff_t)onnxi_head_step(shape), 0, first - keys.first};
  if (first >= end) return slice;
  size_t group = query.head / (size_t)(job->q.heads / shape->heads);
  slice.data = cache->data[part] + onnxi_head_offset(shape, query.batch, group, first - part_start);
  slice.length = end - first;
  return slice;
}

/* Attends for `rows` queries of one head. Keys that none of them reaches are not read. */
static void attend_block(const attention_job *job, attention_query first, size_t rows) {
  attention_span keys = attention_block_keys(job, first, rows);
  size_t count = keys.end - keys.first;
  size_t query_offset = onnxi_head_offset(&job->q, first.batch, first.head, first.position);
  onnxi_matrix q = {job->queries + query_offset, (ptrdiff_t)onnxi_head_step(&job->q), 1};
  for (int part = 0; part < CACHE_PARTS; part++) {
    attention_slice slice = slice_attention_cache(job, &job->keys, part, first, keys);
    if (!slice.length) continue;
    onnxi_matrix k = {slice.data, 1, slice.step};
    onnxi_multiply(job->call, rows, slice.length, (size_t)job->q.size, job->scoring.scale, q, k, 0,
                   job->scores + slice.column, count);
  }

  for (size_t i = 0; i < rows; i++) {
    attention_query query = {first.batch, first.head, first.position + i};
    weigh_scores(job, query, keys, job->scores + i * count);
  }
  if (!job->output) return;

  float *y = job->output + onnxi_head_offset(&job->y, first.batch, first.head, first.position);
  for (int part = 0; part < CACHE_PARTS; part++) {
    attention_slice slice = slice_attention_cache(job, &job->values, part, first, keys);
    if (!slice.length) continue;
    onnxi_matrix weights = {job->scores + slice.column, (ptrdiff_t)count, 1};
    onnxi_matrix v = {slice.data, slice.step, 1};
    onnxi_multiply(job->call, rows, (size_t)job->y.size, slice.length, 1, weights, v, 1, y,
                   onnxi_head_step(&job->y));
  }
}

/* Returns a copy of an input's floats, multiplied by `factor` in the node's precision. */
static const float *scaled_attention_input(const attention_job *job, size_t index, const float *x,
                                           float factor) {
  size_t count = onnxi_elements(onnx_in(job->call, index));
  float *scaled = (float *)onnx_workspace(job->call, count, sizeof *scaled);
  if (!onnx_ready(job->call)) return NULL;
  ONNXI_MAP_ROW(scaled, count, i, x[i] * factor);
  onnxi_round_row_to(job->type, scaled, count);
  return scaled;
}

/* Q and K each take the root of the scale before their product, which shows in half precision. */
static void scale_queries_and_keys(attention_job *job) {
  float root = onnxi_rounded_to(job->type, sqrtf(fabsf(job->scoring.scale)));
  const float **keys = job->keys.data;
  job->queries = scaled_attention_input(job, ONNXI_ATTENTION_Q, job->queries, root);
  keys[CACHE_PAST] = scaled_attention_input(job, ONNXI_ATTENTION_PAST_K, keys[CACHE_PAST], root);
  keys[CACHE_NEW] = scaled_attention_input(job, ONNXI_ATTENTION_K, keys[CACHE_NEW], root);
  job->scoring.scale = job->scoring.scale < 0 ? -1.0F : 1.0F;
}

static void read_attention_job(onnx_call *call, attention_job *job) {
  const onnx_node *node = NODE(call);
  job->call = call;
  job->q = onnxi_read_heads(call, ONNXI_ATTENTION_Q, "q_num_heads");
  job->queries = (const float *)onnx_read_as(call, ONNXI_ATTENTION_Q, ONNX_FLOAT);
  job->keys = read_attention_cache(call, ONNXI_ATTENTION_K, ONNXI_ATTENTION_PAST_K);
  job->values = read_attention_cache(call, ONNXI_ATTENTION_V, ONNXI_ATTENTION_PAST_V);
  job->y = job->q;
  job->y.size = job->values.shape->size;
  job->past_length = (size_t)job->keys.shape[CACHE_PAST].length;
  job->total_length = job->past_length + (size_t)job->keys.shape[CACHE_NEW].length;
  read_attention_mask(call, job);
  job->nonpad_lengths =
      (const int64_t *)onnx_read_as(call, ONNXI_ATTENTION_NONPAD_LENGTHS, ONNX_INT64);
  job->scoring = onnxi_read_scoring(call, (size_t)job->q.size, job->total_length);
  job->type = onnx_in(call, ONNXI_ATTENTION_Q)->type;
  job->softmax_type = onnxi_softmax_precision(call, job->type);
  job->qk_mode = (int)onnx_get_int(node, "qk_matmul_output_mode", 0);
  job->output = (float *)onnx_write_as(call, ONNXI_ATTENTION_Y, ONNX_FLOAT);
  job->qk_output = (float *)onnx_write_as(call, ONNXI_ATTENTION_QK, ONNX_FLOAT);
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
  float *present_keys = (float *)onnx_write_as(call, ONNXI_ATTENTION_PRESENT_K, ONNX_FLOAT);
  float *present_values = (float *)onnx_write_as(call, ONNXI_ATTENTION_PRESENT_V, ONNX_FLOAT);
  size_t queries = (size_t)job.q.length;
  size_t block = onnxi_min_size(queries, onnxi_is_tuned(call) ? ATTENTION_BLOCK : 1);
  job.scores = (float *)onnx_workspace(call, job.total_length, block * sizeof(float));
  const attention_cache unscaled_keys = job.keys;
  if (onnxi_is_half_precision(job.type)) scale_queries_and_keys(&job);
  if (!job.q.size) onnx_unsupported(call, "the heads of Q are empty");
  if (!onnx_ready(call) || !nonpad_lengths_fit(&job)) return;

  if (present_keys) join_attention_cache(&unscaled_keys, present_keys);
  if (present_values) join_attention_cache(&job.values, present_values);
  if (!onnxi_elements(onnx_in(call, ONNXI_ATTENTION_Q))) return;
  if (job.output)
    memset(job.output, 0, onnxi_elements(onnx_out(call, ONNXI_ATTENTION_Y)) * sizeof(float));
  attention_query first;
  for (first.batch = 0; first.batch < (size_t)job.q.batch; first.batch++)
    for (first.head = 0; first.head < (size_t)job.q.heads; first.head++)
      for (first.position = 0; first.position < queries; first.position += block)
        attend_block(&job, first, onnxi_min_size(queries - first.position, block));
}

OPERATOR(Attention, attention_rule, attention_kernel, 3, ONNXI_PRODUCT, 0)
