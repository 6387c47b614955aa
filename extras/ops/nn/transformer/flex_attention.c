/* FlexAttention: attention in which subgraphs may change the scores and the probabilities.
 *
 * A subgraph sees the scores of all heads at once, so the kernel holds them all. It computes in
 * double, which serves every type, and rounds after each step to the type that is specified. */
#include "heads.h"
#include "precision.h"

#include <math.h>

enum { FLEX_Q, FLEX_K, FLEX_V };
enum { FLEX_RANK = 4 };

/* ---- The subgraphs ---- */

static int32_t flex_score_type(onnx_call *call, int32_t type) {
  return onnxi_softmax_precision(call, onnxi_is_half_precision(type) ? ONNX_FLOAT : type);
}

static int validate_flex_result(onnx_call *call, const char *attribute, const onnx_array *scores,
                                const onnx_array *result) {
  int changes_type = result->type && scores->type && result->type != scores->type;
  int changes_shape = result->rank >= 0 && result->rank != FLEX_RANK;
  for (int32_t axis = 0; axis < FLEX_RANK && result->rank == FLEX_RANK; axis++) {
    int are_numbers = result->dims[axis] >= 0 && scores->dims[axis] >= 0;
    if (are_numbers && result->dims[axis] != scores->dims[axis]) changes_shape = 1;
  }
  if (result->kind == ONNX_IS_TENSOR && !changes_type && !changes_shape) return 1;
  return onnx_refuse(call, "%s must keep the type and the shape of its input", attribute);
}

/* Passes the scores through a subgraph, if the node has it. During inference `scores` is null. */
static void modify_flex_scores(onnx_call *call, const char *attribute, int32_t type,
                               const onnx_size *dims, double *scores) {
  if (!onnx_find_attribute(NODE(call), attribute)) return;
  if (!onnxi_validate_body(call, attribute, 1, 1)) return;
  const onnx_array *argument = onnxi_new_array(call, type, dims, FLEX_RANK);
  if (!argument) return;
  size_t count = scores ? onnxi_elements(argument) : 0;
  if (count) onnx_convert(type, argument->data, ONNX_DOUBLE, scores, count);
  const onnx_array *const arguments[] = {argument, NULL};
  const onnx_array *result = NULL;
  if (onnxi_run_body(call, attribute, arguments, &result, 1) &&
      validate_flex_result(call, attribute, argument, result) && count)
    onnx_convert(ONNX_DOUBLE, scores, type, result->data, count);
  onnxi_release(call, result);
  onnxi_release(call, argument);
}

/* ---- The rule ---- */

static void flex_attention_rule(onnx_call *call) {
  int32_t type = onnxi_common_type(call, FLEX_Q, FLEX_V + 1);
  onnxi_heads q = onnxi_read_heads(call, FLEX_Q, NULL);
  onnxi_heads k = onnxi_read_heads(call, FLEX_K, NULL);
  onnxi_heads v = onnxi_read_heads(call, FLEX_V, NULL);
  onnxi_heads keys = onnxi_match_heads(call, &q, &k, &v);
  const onnx_size output[] = {keys.batch, q.heads, q.length, v.size};
  const onnx_size scores[] = {keys.batch, q.heads, q.length, keys.length};
  onnx_shape_out(call, 0, type, output, FLEX_RANK);
  if (type && !onnx_is_float(type)) onnx_refuse(call, "Q, K and V must hold floats");
  int32_t score_type = flex_score_type(call, type);

  if (!onnxi_is_inferring(call)) return;
  modify_flex_scores(call, "score_mod", score_type, scores, NULL);
  modify_flex_scores(call, "prob_mod", score_type, scores, NULL);
  onnx_size work_per_score = onnxi_size_add(call, keys.size, v.size);
  onnx_size score_count = onnxi_size_product(call, scores, FLEX_RANK);
  onnxi_set_work(call, onnxi_size_mul(call, score_count, work_per_score));
}

/* ---- The kernel. Queries are counted through all heads of the whole batch ---- */

typedef struct {
  onnxi_heads q;
  onnxi_heads k;
  onnxi_heads v;
  int32_t type;
  int32_t score_type;
  const double *queries;
  const double *keys;
  const double *values;
  double *scores;
} flex_job;

static double flex_rounded(int32_t type, double value) {
  if (type == ONNX_DOUBLE) return value;
  return (double)onnxi_rounded_to(type, (float)value);
}

/* Returns a copy of an input, multiplied by `factor` and rounded to `type`. */
static const double *read_flex_input(onnx_call *call, size_t index, double factor, int32_t type) {
  const onnx_array *input = onnx_in(call, index);
  size_t count = onnxi_elements(input);
  double *copy = (double *)onnx_workspace(call, count, sizeof *copy);
  if (!onnx_ready(call)) return NULL;
  onnx_convert(ONNX_DOUBLE, copy, input->type, input->data, count);
  for (size_t i = 0; i < count; i++) copy[i] = flex_rounded(type, copy[i] * factor);
  return copy;
}

/* Gives the index of the first key, and value, of the head that a query uses. */
static size_t flex_first_key(const flex_job *job, size_t query) {
  size_t head = query / (size_t)job->q.length;
  return head / (size_t)(job->q.heads / job->k.heads) * (size_t)job->k.length;
}

static void score_flex_query(const flex_job *job, size_t query) {
  size_t size = (size_t)job->q.size;
  size_t length = (size_t)job->k.length;
  const double *q = job->queries + query * size;
  const double *keys = job->keys + flex_first_key(job, query) * size;
  for (size_t key = 0; key < length; key++) {
    double sum = 0;
    for (size_t i = 0; i < size; i++) sum += q[i] * keys[key * size + i];
    job->scores[query * length + key] = flex_rounded(job->score_type, flex_rounded(job->type, sum));
  }
}

static void softmax_flex_query(const flex_job *job, size_t query) {
  size_t length = (size_t)job->k.length;
  double *row = job->scores + query * length;
  double maximum = -(double)INFINITY;
  for (size_t i = 0; i < length; i++) maximum = fmax(maximum, row[i]);
  double sum = 0;
  for (size_t i = 0; i < length; i++) {
    row[i] = exp(row[i] - maximum);
    sum += row[i];
  }
  for (size_t i = 0; i < length; i++) row[i] = flex_rounded(job->score_type, row[i] / sum);
}

static void answer_flex_query(const flex_job *job, size_t query, double *y) {
  size_t size = (size_t)job->v.size;
  size_t length = (size_t)job->k.length;
  const double *values = job->values + flex_first_key(job, query) * size;
  for (size_t i = 0; i < size; i++) y[i] = 0;
  for (size_t key = 0; key < length; key++) {
    double weight = job->scores[query * length + key];
    for (size_t i = 0; i < size; i++) y[i] += weight * values[key * size + i];
  }
  for (size_t i = 0; i < size; i++) y[i] = flex_rounded(job->score_type, y[i]);
}

static void read_flex_job(onnx_call *call, flex_job *job) {
  job->q = onnxi_read_heads(call, FLEX_Q, NULL);
  job->k = onnxi_read_heads(call, FLEX_K, NULL);
  job->v = onnxi_read_heads(call, FLEX_V, NULL);
  job->type = onnx_in(call, FLEX_Q)->type;
  job->score_type = flex_score_type(call, job->type);
  /* Q and K each take the root of the scale, and Q takes its sign. */
  float scale = onnx_get_float(NODE(call), "scale", 1 / sqrtf((float)job->q.size));
  double root = flex_rounded(job->type, (double)sqrtf(fabsf(scale)));
  job->queries = read_flex_input(call, FLEX_Q, scale < 0 ? -root : root, job->type);
  job->keys = read_flex_input(call, FLEX_K, root, job->type);
  job->values = read_flex_input(call, FLEX_V, 1, job->score_type);
}

static void flex_attention_kernel(onnx_call *call) {
  flex_job job;
  read_flex_job(call, &job);
  size_t queries = onnxi_span(onnx_in(call, FLEX_Q), 0, FLEX_RANK - 1);
  job.scores = (double *)onnx_workspace(call, queries, (size_t)job.k.length * sizeof(double));
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!job.q.size) onnx_unsupported(call, "the heads of Q are empty");
  if (!onnx_ready(call) || !y) return;

  const onnx_size dims[] = {job.q.batch, job.q.heads, job.q.length, job.k.length};
  for (size_t query = 0; query < queries; query++) score_flex_query(&job, query);
  modify_flex_scores(call, "score_mod", job.score_type, dims, job.scores);
  for (size_t query = 0; query < queries; query++) softmax_flex_query(&job, query);
  modify_flex_scores(call, "prob_mod", job.score_type, dims, job.scores);
  for (size_t query = 0; query < queries; query++)
    answer_flex_query(&job, query, y + query * (size_t)job.v.size);
}

OPERATOR_IN("ai.onnx.preview", FlexAttention, flex_attention_rule, flex_attention_kernel, 3,
            ONNXI_PRODUCT, 0)
