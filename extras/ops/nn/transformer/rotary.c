/* RotaryEmbedding, which turns pairs of a head's elements by angles that depend on the position. */
#include "heads.h"

enum { ROTARY_X, ROTARY_COSINES, ROTARY_SINES, ROTARY_POSITIONS };

/* Gives how many of a head's elements are rotated. */
static onnx_size rotary_size(onnx_call *call, const onnxi_heads *x) {
  int64_t size = onnx_get_int(NODE(call), "rotary_embedding_dim", 0);
  if (size < 0 || (x->size >= 0 && size > x->size)) {
    onnx_refuse(call, "rotary_embedding_dim must be from 0 to the size of a head");
    return 0;
  }
  return size ? size : x->size;
}

/* Gives the input whose first two axes are the batch and the sequence. Without positions, the
 * caches have a row for each token. */
static size_t rotary_token_input(onnx_call *call) {
  return HAS_IN(call, ROTARY_POSITIONS) ? ROTARY_POSITIONS : ROTARY_COSINES;
}

static void rotary_rule(onnx_call *call) {
  const onnx_array *cosines = onnx_in(call, ROTARY_COSINES);
  const onnx_array *sines = onnx_in(call, ROTARY_SINES);
  onnx_array *y = onnx_out_like(call, 0, onnx_in(call, ROTARY_X));
  y->type = onnxi_common_type(call, ROTARY_X, ROTARY_SINES + 1);
  onnxi_heads x = onnxi_read_heads(call, ROTARY_X, "num_heads");
  onnx_size size = rotary_size(call, &x);
  if (size > 0 && size % 2) onnx_refuse(call, "the rotated size must be even");

  int32_t rank = HAS_IN(call, ROTARY_POSITIONS) ? 2 : 3;
  if (onnxi_has_rank(call, ROTARY_COSINES, rank, rank) &&
      onnxi_has_rank(call, ROTARY_SINES, rank, rank)) {
    for (int32_t i = 0; i < rank; i++)
      onnxi_size_match(call, cosines->dims[i], sines->dims[i], "the sizes of the two caches");
    onnx_size pairs = size < 0 ? ONNX_UNKNOWN : size / 2;
    onnxi_size_match(call, cosines->dims[rank - 1], pairs,
                     "the caches' last size and half the rotated size");
  }
  size_t by_token = rotary_token_input(call);
  if (!onnxi_has_rank(call, by_token, rank, rank)) return;
  onnxi_expect_one_or(call, onnx_in(call, by_token)->dims[0], x.batch, "the batches");
  onnxi_expect_one_or(call, onnx_in(call, by_token)->dims[1], x.length, "the sequences' lengths");
}

typedef struct {
  size_t head_size;
  size_t pairs;
  int interleaved; /* Whether a pair is two neighbours, and not one element of each half. */
  const float *cosines;
  const float *sines;
} rotary_job;

/* Rotates one head of one token by the angles in a row of the caches. */
static void rotate_head(const rotary_job *job, size_t row, const float *x, float *y) {
  const float *cosines = job->cosines + row * job->pairs;
  const float *sines = job->sines + row * job->pairs;
  size_t step = job->interleaved ? 2 : 1;
  size_t partner = job->interleaved ? 1 : job->pairs;
  for (size_t i = 0; i < job->pairs; i++) {
    float real = x[i * step];
    float imaginary = x[i * step + partner];
    y[i * step] = cosines[i] * real - sines[i] * imaginary;
    y[i * step + partner] = sines[i] * real + cosines[i] * imaginary;
  }
  size_t rotated = 2 * job->pairs;
  memcpy(y + rotated, x + rotated, (job->head_size - rotated) * sizeof *y);
}

/* Gives the index of a token in an input that may broadcast over the batch or the sequence. */
static size_t rotary_token_index(const onnx_array *tokens, size_t batch, size_t time) {
  if (tokens->dims[0] == 1) batch = 0;
  if (tokens->dims[1] == 1) time = 0;
  return batch * (size_t)tokens->dims[1] + time;
}

static void rotary_kernel(onnx_call *call) {
  onnxi_heads shape = onnxi_read_heads(call, ROTARY_X, "num_heads");
  const float *x = (const float *)onnx_read_as(call, ROTARY_X, ONNX_FLOAT);
  rotary_job job;
  job.cosines = (const float *)onnx_read_as(call, ROTARY_COSINES, ONNX_FLOAT);
  job.sines = (const float *)onnx_read_as(call, ROTARY_SINES, ONNX_FLOAT);
  const int64_t *positions = (const int64_t *)onnx_read_as(call, ROTARY_POSITIONS, ONNX_INT64);
  float *y = (float *)onnx_write_as(call, 0, ONNX_FLOAT);
  if (!onnx_ready(call) || !y || !onnxi_elements(onnx_in(call, ROTARY_X))) return;

  job.head_size = (size_t)shape.size;
  job.pairs = (size_t)rotary_size(call, &shape) / 2;
  job.interleaved = onnx_get_int(NODE(call), "interleaved", 0) != 0;
  const onnx_array *tokens = onnx_in(call, rotary_token_input(call));
  int64_t cached_positions = onnx_in(call, ROTARY_COSINES)->dims[0];
  for (size_t batch = 0; batch < (size_t)shape.batch; batch++) {
    for (size_t time = 0; time < (size_t)shape.length; time++) {
      size_t row = rotary_token_index(tokens, batch, time);
      if (positions && (positions[row] < 0 || positions[row] >= cached_positions)) {
        onnx_refuse(call, "position %lld is outside the caches", (long long)positions[row]);
        return;
      }
      if (positions) row = (size_t)positions[row];
      for (size_t head = 0; head < (size_t)shape.heads; head++) {
        size_t offset = onnxi_head_offset(&shape, batch, head, time);
        rotate_head(&job, row, x + offset, y + offset);
      }
    }
  }
}

OPERATOR(RotaryEmbedding, rotary_rule, rotary_kernel, 3, 0, 0)
