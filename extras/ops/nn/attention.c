/* Attention and RotaryEmbedding. Both take tensors as [batch, heads, length, size] or as
 * [batch, length, heads * size], and read either in place. */
#include "../math/lines.h"
#include "../kernels/simd/functions.h"

#include <math.h>

/* ---- Heads ---- */

typedef struct {
  onnx_size batch, heads, length, size;
  int interleaved; /* it has rank 3, with the heads side by side */
} head_shape;

/* `attribute` gives the number of heads at rank 3; where it is null, the rank must be 4. */
static head_shape read_heads(onnx_call *call, size_t index, const char *attribute) {
  const onnx_array *x = onnx_in(call, index);
  head_shape shape = {ONNX_UNKNOWN, ONNX_UNKNOWN, ONNX_UNKNOWN, ONNX_UNKNOWN, x->rank == 3};
  if (!onnxi_has_rank(call, index, attribute ? 3 : 4, 4)) return shape;
  shape.batch = x->dims[0];
  shape.length = x->dims[x->rank - 2];
  if (!shape.interleaved) {
    shape.heads = x->dims[1];
    shape.size = x->dims[3];
    return shape;
  }
  int64_t heads = onnx_get_int(NODE(call), attribute, 0);
  if (heads < 1 || (x->dims[2] > 0 && x->dims[2] % heads)) {
    onnx_refuse(call, "%s must be given, and divide the last size of input %zu", attribute, index);
    return shape;
  }
  shape.heads = heads;
  shape.size = onnxi_size_div(call, x->dims[2], heads);
  return shape;
}

/* In a run: the elements from one position to the next, and where a head's position starts. */
static size_t head_step(const head_shape *s) {
  return (size_t)s->size * (s->interleaved ? (size_t)s->heads : 1);
}
static size_t head_offset(const head_shape *s, size_t batch, size_t head, size_t position) {
  size_t heads = (size_t)s->heads, length = (size_t)s->length;
  return (size_t)s->size * (s->interleaved ? (batch * length + position) * heads + head
                                           : (batch * heads + head) * length + position);
}

static void expect_one_or(onnx_call *call, onnx_size size, onnx_size full, const char *what) {
  if (size != 1) onnxi_size_match(call, size, full, what);
}

/* ---- Attention ---- */

enum { ATTEND_Q, ATTEND_K, ATTEND_V, ATTEND_MASK, ATTEND_PAST_K, ATTEND_PAST_V, ATTEND_LENGTHS };
enum { SHOW_RAW, SHOW_MASKED, SHOW_CAPPED, SHOW_SOFTMAX }; /* qk_matmul_output_mode */

/* The size of the mask along an axis of [batch, heads, queries, keys]. */
static onnx_size attention_mask_size(onnx_call *call, int32_t axis) {
  const onnx_array *mask = onnx_in(call, ATTEND_MASK);
  return axis + mask->rank < 4 ? 1 : mask->dims[axis + mask->rank - 4];
}

/* The shape of keys or values, with those of the past before them. */
static head_shape attention_present(onnx_call *call, size_t index, size_t past_index) {
  head_shape s = read_heads(call, index, "kv_num_heads"), past = read_heads(call, past_index, NULL);
  if (!HAS_IN(call, past_index)) return s;
  s.batch = onnxi_size_match(call, s.batch, past.batch, "the past's and the present's batches");
  s.heads = onnxi_size_match(call, s.heads, past.heads, "the past's and the present's heads");
  s.size = onnxi_size_match(call, s.size, past.size, "the past's and the present's head sizes");
  s.length = onnxi_size_add(call, past.length, s.length);
  return s;
}

static void attention_rule(onnx_call *call) {
  if (HAS_IN(call, ATTEND_PAST_K) != HAS_IN(call, ATTEND_PAST_V))
    onnx_refuse(call, "past_key and past_value must be given together");
  int32_t type = onnxi_common_type(call, ATTEND_Q, 2), value_type = onnx_in(call, ATTEND_V)->type;
  head_shape q = read_heads(call, ATTEND_Q, "q_num_heads");
  head_shape k = attention_present(call, ATTEND_K, ATTEND_PAST_K);
  head_shape v = attention_present(call, ATTEND_V, ATTEND_PAST_V);
  onnx_size batch = onnxi_size_match(call, q.batch, k.batch, "the batches of Q and K");
  batch = onnxi_size_match(call, batch, v.batch, "the batches of Q and V");
  onnx_size groups = onnxi_size_match(call, k.heads, v.heads, "the heads of K and V");
  onnx_size total = onnxi_size_match(call, k.length, v.length, "the lengths of K and V");
  onnx_size size = onnxi_size_match(call, k.size, q.size, "the head sizes of K and Q");
  onnx_size y[] = {batch, q.heads, q.length, v.size}, scores[] = {batch, q.heads, q.length, total};
  onnx_size flat[] = {batch, q.length, onnxi_size_mul(call, q.heads, v.size)};
  onnx_size keys[] = {batch, groups, total, size}, values[] = {batch, groups, total, v.size};
  onnx_shape_out(call, 0, type, q.interleaved ? flat : y,
                 onnx_in(call, ATTEND_Q)->rank < 0 ? -1
                 : q.interleaved                   ? 3
                                                   : 4);
  onnx_shape_out(call, 1, type, keys, 4);
  onnx_shape_out(call, 2, value_type, values, 4);
  onnx_shape_out(call, 3, type, scores, 4);

  if ((type && !onnxi_is_float(type)) || (value_type && !onnxi_is_float(value_type)))
    onnx_refuse(call, "Q, K and V must hold floats");
  if (q.heads > 0 && groups >= 0 && (!groups || q.heads % groups))
    onnx_refuse(call, "the heads of Q must be a multiple of those of K");
  onnxi_size_match(call, read_heads(call, ATTEND_PAST_K, NULL).length,
                   read_heads(call, ATTEND_PAST_V, NULL).length, "the lengths of the past");
  if (onnxi_has_rank(call, ATTEND_MASK, 0, 4)) {
    for (int32_t i = 0; i < 3; i++)
      expect_one_or(call, attention_mask_size(call, i), scores[i], "the mask's and Q's sizes");
    if (total >= 0 && attention_mask_size(call, 3) > (total ? total : 1))
      onnx_refuse(call, "the mask is longer than the keys");
  }
  if (onnxi_has_rank(call, ATTEND_LENGTHS, 1, 1))
    onnxi_size_match(call, onnx_in(call, ATTEND_LENGTHS)->dims[0], batch,
                     "the size of nonpad_kv_seqlen and the batch");
  if ((uint64_t)onnx_get_int(NODE(call), "qk_matmul_output_mode", 0) > SHOW_SOFTMAX)
    onnx_refuse(call, "qk_matmul_output_mode must be from 0 to 3");
  if (onnxi_is_inferring(call))
    onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, scores, 4),
                                        onnxi_size_add(call, size, v.size)));
}

/* Keys or values: the past, which may be empty, and then the new ones. */
typedef struct {
  head_shape shape[2];
  const float *data[2];
} attention_cache;

typedef struct {
  onnx_call *call;
  head_shape q, y;
  attention_cache keys, values;
  size_t past, total; /* lengths */
  const float *queries;
  const uint8_t *allowed; /* the mask is this, */
  const float *bias;      /* or this, or neither */
  size_t mask_steps[4], mask_length;
  const int64_t *lengths;
  float scale, softcap;
  int causal, mode;
  float *scores, *output, *shown_scores;
} attention_job;

static attention_cache attention_read_cache(onnx_call *call, size_t index, size_t past_index) {
  attention_cache cache;
  cache.shape[0] = cache.shape[1] = read_heads(call, index, "kv_num_heads");
  cache.shape[0].length = HAS_IN(call, past_index) ? onnx_in(call, past_index)->dims[2] : 0;
  cache.shape[0].interleaved = 0;
  cache.data[0] = (const float *)onnx_read_as(call, past_index, ONNX_FLOAT);
  cache.data[1] = (const float *)onnx_read_as(call, index, ONNX_FLOAT);
  return cache;
}

static void attention_join_cache(const attention_cache *cache, float *to) {
  const head_shape *s = cache->shape;
  if (!s->heads || !s->size || (!s[0].length && !s[1].length)) return;
  for (size_t batch = 0; batch < (size_t)s->batch; batch++)
    for (size_t head = 0; head < (size_t)s->heads; head++)
      for (int part = 0; part < 2; part++)
        for (size_t i = 0; i < (size_t)s[part].length; i++, to += s->size)
          memcpy(to, cache->data[part] + head_offset(&s[part], batch, head, i),
                 (size_t)s->size * sizeof(float));
}

/* The keys from this one on are hidden from a query. */
static size_t attention_reach(const attention_job *job, size_t batch, size_t query) {
  size_t reach = job->mask_length;
  if (job->lengths && (size_t)job->lengths[batch] < reach) reach = (size_t)job->lengths[batch];
  return job->causal && job->past + query + 1 < reach ? job->past + query + 1 : reach;
}

/* A row that is all masked becomes zeros. */
static void attention_softmax(const onnx_call *call, float *row, size_t count) {
  float most = count ? onnxi_row_extreme(row, count, 1) : 0;
  if (most != -INFINITY) ONNXI_MAP_ROW(row, count, i, row[i] - most);
  onnxi_exp_for(onnxi_call_isa(call))(row, row, count);
  float sum = onnxi_row_sum(row, count), factor = sum == 0 ? 0 : 1 / sum;
  ONNXI_MAP_ROW(row, count, i, row[i] * factor);
}

/* Turns a query's first `count` scores into weights. */
static void attention_weigh(const attention_job *job, float *row, size_t count, size_t batch,
                            size_t head, size_t query) {
  const size_t *steps = job->mask_steps;
  size_t reach = attention_reach(job, batch, query), bytes = count * sizeof *row;
  size_t at = batch * steps[0] + head * steps[1] + query * steps[2];
  size_t index = (batch * (size_t)job->q.heads + head) * (size_t)job->q.length + query;
  float *shown = job->shown_scores ? job->shown_scores + index * count : NULL;
  if (shown && job->mode == SHOW_RAW) memcpy(shown, row, bytes);
  if (job->bias) ONNXI_MAP_ROW(row, reach, i, row[i] + job->bias[at + i * steps[3]]);
  if (job->allowed)
    for (size_t i = 0; i < reach; i++)
      row[i] = job->allowed[at + i * steps[3]] ? row[i] : -INFINITY;
  for (size_t i = reach; i < count; i++) row[i] = -INFINITY;
  if (shown && job->mode == SHOW_MASKED) memcpy(shown, row, bytes);
  /* The cap leaves a masked key masked. */
  for (size_t i = 0; job->softcap > 0 && i < reach; i++)
    if (row[i] > -INFINITY) row[i] = job->softcap * tanhf(row[i] / job->softcap);
  if (shown && job->mode == SHOW_CAPPED) memcpy(shown, row, bytes);
  attention_softmax(job->call, row, reach);
  memset(row + reach, 0, (count - reach) * sizeof *row);
  if (shown && job->mode == SHOW_SOFTMAX) memcpy(shown, row, bytes);
}

/* Attends for `rows` queries of one head. Keys that none of them reaches are not read. */
static void attention_block(const attention_job *job, size_t batch, size_t head, size_t first,
                            size_t rows) {
  size_t group = head / (size_t)(job->q.heads / job->keys.shape->heads);
  size_t count = job->shown_scores ? job->total : attention_reach(job, batch, first + rows - 1);
  size_t starts[] = {0, job->past < count ? job->past : count, count};
  onnxi_matrix q = {job->queries + head_offset(&job->q, batch, head, first),
                    (ptrdiff_t)head_step(&job->q), 1};
  for (int part = 0; part < 2; part++) {
    const head_shape *s = &job->keys.shape[part];
    if (starts[part] == starts[part + 1]) continue;
    onnxi_matrix k = {job->keys.data[part] + head_offset(s, batch, group, 0), 1,
                      (ptrdiff_t)head_step(s)};
    onnxi_multiply(job->call, rows, starts[part + 1] - starts[part], (size_t)s->size, job->scale, q,
                   k, 0, job->scores + starts[part], count);
  }
  for (size_t i = 0; i < rows; i++)
    attention_weigh(job, job->scores + i * count, count, batch, head, first + i);
  for (int part = 0; job->output && part < 2; part++) {
    const head_shape *s = &job->values.shape[part];
    if (starts[part] == starts[part + 1]) continue;
    onnxi_matrix weights = {job->scores + starts[part], (ptrdiff_t)count, 1};
    onnxi_matrix v = {job->values.data[part] + head_offset(s, batch, group, 0),
                      (ptrdiff_t)head_step(s), 1};
    onnxi_multiply(job->call, rows, (size_t)s->size, starts[part + 1] - starts[part], 1, weights, v,
                   1, job->output + head_offset(&job->y, batch, head, first), head_step(&job->y));
  }
}

static void attention_read_mask(onnx_call *call, attention_job *job) {
  const onnx_array *mask = onnx_in(call, ATTEND_MASK);
  job->mask_length = job->total;
  if (mask->kind == ONNX_IS_NOTHING) return;
  if (mask->type == ONNX_BOOL)
    job->allowed = (const uint8_t *)mask->data;
  else
    job->bias = (const float *)onnx_read_as(call, ATTEND_MASK, ONNX_FLOAT);
  size_t step = 1, length = (size_t)attention_mask_size(call, 3);
  for (int32_t i = 4; i--;) {
    size_t size = (size_t)attention_mask_size(call, i);
    job->mask_steps[i] = size == 1 ? 0 : step;
    step *= size;
  }
  /* From opset 24 a short mask hides the other keys; before, one of length 1 broadcasts. */
  if (length < job->total && mask->rank && (length != 1 || OPSET(call) >= 24))
    job->mask_length = length;
}

static void attention_kernel(onnx_call *call) {
  attention_job job;
  memset(&job, 0, sizeof job);
  job.call = call;
  job.y = job.q = read_heads(call, ATTEND_Q, "q_num_heads");
  job.queries = (const float *)onnx_read_as(call, ATTEND_Q, ONNX_FLOAT);
  job.keys = attention_read_cache(call, ATTEND_K, ATTEND_PAST_K);
  job.values = attention_read_cache(call, ATTEND_V, ATTEND_PAST_V);
  job.y.size = job.values.shape->size;
  job.past = (size_t)job.keys.shape->length;
  job.total = job.past + (size_t)job.keys.shape[1].length;
  attention_read_mask(call, &job);
  job.lengths = (const int64_t *)onnx_read_as(call, ATTEND_LENGTHS, ONNX_INT64);
  job.scale = onnx_get_float(NODE(call), "scale", 1 / sqrtf((float)job.q.size));
  job.softcap = onnx_get_float(NODE(call), "softcap", 0);
  job.causal = onnx_get_int(NODE(call), "is_causal", 0) != 0;
  job.mode = (int)onnx_get_int(NODE(call), "qk_matmul_output_mode", 0);
  job.output = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  float *present_keys = (float *)onnx_write_as(call, 1, ONNX_FLOAT);
  float *present_values = (float *)onnx_write_as(call, 2, ONNX_FLOAT);
  job.shown_scores = (float *)onnx_write_as(call, 3, ONNX_FLOAT);
  size_t queries = (size_t)job.q.length, block = onnxi_is_tuned(call) ? 128 : 1;
  if (block > queries) block = queries;
  job.scores = (float *)onnx_workspace(call, job.total, block * sizeof(float));
  if (!job.q.size) onnx_unsupported(call, "the heads of Q are empty");
  if (!onnx_ready(call)) return;

  for (size_t batch = 0; job.lengths && batch < (size_t)job.q.batch; batch++)
    if ((uint64_t)job.lengths[batch] > job.total) {
      onnx_refuse(call, "nonpad_kv_seqlen holds %lld, which is not from 0 to %zu",
                  (long long)job.lengths[batch], job.total);
      return;
    }
  if (present_keys) attention_join_cache(&job.keys, present_keys);
  if (present_values) attention_join_cache(&job.values, present_values);
  if (!onnxi_elements(onnx_in(call, ATTEND_Q))) return;
  if (job.output) memset(job.output, 0, onnxi_elements(onnx_out(call, 0)) * sizeof(float));
  for (size_t batch = 0; batch < (size_t)job.q.batch; batch++)
    for (size_t head = 0; head < (size_t)job.q.heads; head++)
      for (size_t first = 0; first < queries; first += block)
        attention_block(&job, batch, head, first,
                        queries - first < block ? queries - first : block);
}

/* ---- RotaryEmbedding ---- */

enum { ROTARY_X, ROTARY_COSINES, ROTARY_SINES, ROTARY_POSITIONS };

/* How many of a head's elements are rotated. */
static onnx_size rotary_size(onnx_call *call, const head_shape *x) {
  int64_t size = onnx_get_int(NODE(call), "rotary_embedding_dim", 0);
  if (size < 0 || (x->size >= 0 && size > x->size))
    return onnx_refuse(call, "rotary_embedding_dim must be from 0 to the size of a head");
  return size ? size : x->size;
}

static void rotary_rule(onnx_call *call) {
  onnx_out_like(call, 0, onnx_in(call, ROTARY_X))->type = onnxi_common_type(call, ROTARY_X, 3);
  head_shape x = read_heads(call, ROTARY_X, "num_heads");
  const onnx_array *cosines = onnx_in(call, ROTARY_COSINES), *sines = onnx_in(call, ROTARY_SINES);
  onnx_size size = rotary_size(call, &x);
  int32_t rank = HAS_IN(call, ROTARY_POSITIONS) ? 2 : 3;
  if (size > 0 && size % 2) onnx_refuse(call, "the rotated size must be even");
  if (onnxi_has_rank(call, ROTARY_COSINES, rank, rank) &&
      onnxi_has_rank(call, ROTARY_SINES, rank, rank)) {
    for (int32_t i = 0; i < rank; i++)
      onnxi_size_match(call, cosines->dims[i], sines->dims[i], "the sizes of the two caches");
    onnxi_size_match(call, cosines->dims[rank - 1], size < 0 ? ONNX_UNKNOWN : size / 2,
                     "the caches' last size and half the rotated size");
  }
  size_t by_token = rank == 2 ? ROTARY_POSITIONS : ROTARY_COSINES;
  if (!onnxi_has_rank(call, by_token, rank, rank)) return;
  expect_one_or(call, onnx_in(call, by_token)->dims[0], x.batch, "the batches");
  expect_one_or(call, onnx_in(call, by_token)->dims[1], x.length, "the sequences' lengths");
}

static void rotary_kernel(onnx_call *call) {
  head_shape s = read_heads(call, ROTARY_X, "num_heads");
  const float *x = (const float *)onnx_read_as(call, ROTARY_X, ONNX_FLOAT);
  const float *cosines = (const float *)onnx_read_as(call, ROTARY_COSINES, ONNX_FLOAT);
  const float *sines = (const float *)onnx_read_as(call, ROTARY_SINES, ONNX_FLOAT);
  const int64_t *positions = (const int64_t *)onnx_read_as(call, ROTARY_POSITIONS, ONNX_INT64);
  float *y = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  if (!onnx_ready(call) || !y || !onnxi_elements(onnx_in(call, ROTARY_X))) return;
  const onnx_size *tokens = onnx_in(call, positions ? ROTARY_POSITIONS : ROTARY_COSINES)->dims;
  int64_t cached = onnx_in(call, ROTARY_COSINES)->dims[0];
  size_t half = (size_t)rotary_size(call, &s) / 2;
  int adjacent = onnx_get_int(NODE(call), "interleaved", 0) != 0;
  size_t step = adjacent ? 2 : 1, partner = adjacent ? 1 : half;
  for (size_t batch = 0; batch < (size_t)s.batch; batch++)
    for (size_t time = 0; time < (size_t)s.length; time++) {
      size_t row = (tokens[0] == 1 ? 0 : batch) * (size_t)tokens[1] + (tokens[1] == 1 ? 0 : time);
      if (positions && (positions[row] < 0 || positions[row] >= cached)) {
        onnx_refuse(call, "position %lld is outside the caches", (long long)positions[row]);
        return;
      }
      if (positions) row = (size_t)positions[row];
      const float *cosine = cosines + row * half, *sine = sines + row * half;
      for (size_t head = 0; head < (size_t)s.heads; head++) {
        size_t at = head_offset(&s, batch, head, time), rest = at + 2 * half;
        memcpy(y + rest, x + rest, ((size_t)s.size - 2 * half) * sizeof *y);
        for (size_t i = 0; i < half; i++, at += step) {
          float real = x[at], imaginary = x[at + partner];
          y[at] = cosine[i] * real - sine[i] * imaginary;
          y[at + partner] = sine[i] * real + cosine[i] * imaginary;
        }
      }
    }
}

OPERATOR(Attention, attention_rule, attention_kernel, 3, ONNXI_PRODUCT, 0)
OPERATOR(RotaryEmbedding, rotary_rule, rotary_kernel, 3, 0, 0)
