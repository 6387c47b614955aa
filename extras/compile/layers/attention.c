/* Attention in float. With a past or a present, the keys and values are first joined in a cache. */
#include "../../ops/nn/transformer/attention.h"

#include "../../ops/kernels/small/attend.h"
#include "../kernel_text.h"
#include "products.h"

#include <math.h>

/* The keys or the values. */
typedef struct {
  onnxi_heads shape;
  const float *data;
  const float *past;
  size_t past_length;
} attended_heads;

static onnxi_head_steps steps_of_heads(const onnxi_heads *shape) {
  onnxi_head_steps steps;
  steps.batch = (uint32_t)onnxi_head_offset(shape, 1, 0, 0);
  steps.head = (uint32_t)onnxi_head_offset(shape, 0, 1, 0);
  steps.position = (uint32_t)onnxi_head_step(shape);
  return steps;
}

static attended_heads read_attended_heads(onnxi_compiler *compiler, const onnxi_step *step,
                                          size_t index, size_t past_index) {
  attended_heads heads;
  heads.shape = onnxi_read_heads(step->call, index, "kv_num_heads");
  heads.data = onnxi_read_plain_floats(compiler, step, index);
  heads.past = NULL;
  heads.past_length = 0;
  if (onnxi_step_input(step, past_index))
    heads.past_length = (size_t)onnxi_read_heads(step->call, past_index, NULL).length;
  if (heads.past_length) heads.past = onnxi_read_plain_floats(compiler, step, past_index);
  return heads;
}

/* Makes `heads` the past and the new part together. `present` may be null. */
static void join_attended_heads(onnxi_compiler *compiler, attended_heads *heads,
                                onnxi_tensor *present) {
  if (!heads->past_length && !present) return;
  onnxi_append_params params;
  params.batches = (uint32_t)heads->shape.batch;
  params.heads = (uint32_t)heads->shape.heads;
  params.past = (uint32_t)heads->past_length;
  params.length = (uint32_t)heads->shape.length;
  params.size = (uint32_t)heads->shape.size;
  params.steps = steps_of_heads(&heads->shape);
  heads->shape.length += params.past;
  heads->shape.interleaved = 0;
  size_t size = onnxi_head_offset(&heads->shape, params.batches, 0, 0) * sizeof(float);
  void *cache = present ? onnxi_write(compiler, present, ONNXI_PLAIN_ORDER)
                        : onnxi_layer_workspace(compiler, size);
  onnxi_emit_append_to_cache(compiler, &params, heads->past, heads->data, (float *)cache);
  heads->data = (const float *)cache;
}

/* A window that is unbounded, or wider than `reach`, might as well be that wide. */
static uint32_t bounded_attention_window(int64_t window, size_t reach) {
  if (window < 0 || (uint64_t)window > reach) return (uint32_t)reach;
  return (uint32_t)window;
}

static void set_attention_scoring(const onnxi_step *step, size_t keys,
                                  onnxi_attend_params *params) {
  onnxi_scoring scoring = onnxi_read_scoring(step->call, params->key_size, keys);
  params->keys = (uint32_t)scoring.mask_length;
  params->mask.batch = (uint32_t)scoring.mask_steps[ONNXI_SCORE_BATCH];
  params->mask.head = (uint32_t)scoring.mask_steps[ONNXI_SCORE_HEAD];
  params->mask.position = (uint32_t)scoring.mask_steps[ONNXI_SCORE_QUERY];
  params->mask_key_step = (uint32_t)scoring.mask_steps[ONNXI_SCORE_KEY];
  params->left_window = bounded_attention_window(scoring.left_window, keys + params->queries);
  params->right_window = bounded_attention_window(scoring.right_window, keys);
  params->scale = scoring.scale;
  params->softcap = scoring.softcap;
  if (scoring.softcap > 0) params->cap = tanhf;
}

static void set_attention_shapes(const onnxi_step *step, const attended_heads *k,
                                 const attended_heads *v, onnxi_attend_params *params) {
  onnxi_heads q = onnxi_read_heads(step->call, ONNXI_ATTENTION_Q, "q_num_heads");
  onnxi_heads y = q;
  y.size = v->shape.size;
  params->batches = (uint32_t)q.batch;
  params->heads = (uint32_t)q.heads;
  params->group = (uint32_t)(q.heads / k->shape.heads);
  params->queries = (uint32_t)q.length;
  params->past = (uint32_t)k->past_length;
  params->key_size = (uint32_t)q.size;
  params->value_size = (uint32_t)y.size;
  params->q = steps_of_heads(&q);
  params->k = steps_of_heads(&k->shape);
  params->v = steps_of_heads(&v->shape);
  params->y = steps_of_heads(&y);
}

/* Returns why the node cannot be compiled, or null. */
static const char *attention_obstacle(const onnxi_step *step) {
  const onnxi_tensor *mask = onnxi_step_input(step, ONNXI_ATTENTION_MASK);
  if (onnxi_step_input(step, ONNXI_ATTENTION_NONPAD_LENGTHS)) return "it has nonpad_kv_seqlen";
  if (onnxi_step_output(step, ONNXI_ATTENTION_QK)) return "it gives qk_matmul_output";
  if (mask && mask->shape.type != ONNX_BOOL && mask->shape.type != ONNX_FLOAT)
    return "its mask is neither bool nor float";
  if (onnxi_step_input(step, ONNXI_ATTENTION_V)->shape.type != ONNX_FLOAT)
    return "its values are not float";
  if (onnx_get_int(step->node, "softmax_precision", ONNX_FLOAT) != ONNX_FLOAT)
    return "its softmax_precision is not float";
  for (size_t i = ONNXI_ATTENTION_Q; i <= ONNXI_ATTENTION_V; i++)
    if (!onnxi_elements(&onnxi_step_input(step, i)->shape)) return "its Q, K or V is empty";
  return NULL;
}

int onnxi_lower_attention(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_is(step, "Attention")) return 0;
  const char *obstacle = attention_obstacle(step);
  if (obstacle) return onnxi_cannot_compile(compiler, "%s", obstacle);

  onnxi_attend_params params;
  memset(&params, 0, sizeof params);
  const float *q = onnxi_read_plain_floats(compiler, step, ONNXI_ATTENTION_Q);
  attended_heads k = read_attended_heads(compiler, step, ONNXI_ATTENTION_K, ONNXI_ATTENTION_PAST_K);
  attended_heads v = read_attended_heads(compiler, step, ONNXI_ATTENTION_V, ONNXI_ATTENTION_PAST_V);
  onnxi_tensor *mask = onnxi_step_input(step, ONNXI_ATTENTION_MASK);
  if (mask && mask->shape.type == ONNX_BOOL)
    params.allowed = (const uint8_t *)onnxi_read(compiler, mask, ONNXI_PLAIN_ORDER);
  else
    params.bias = (const float *)onnxi_read(compiler, mask, ONNXI_PLAIN_ORDER);

  join_attended_heads(compiler, &k, onnxi_step_output(step, ONNXI_ATTENTION_PRESENT_K));
  join_attended_heads(compiler, &v, onnxi_step_output(step, ONNXI_ATTENTION_PRESENT_V));
  size_t keys = (size_t)k.shape.length;
  set_attention_shapes(step, &k, &v, &params);
  set_attention_scoring(step, keys, &params);
  onnxi_tensor *result = onnxi_step_output(step, ONNXI_ATTENTION_Y);
  float *y = (float *)onnxi_write(compiler, result, ONNXI_PLAIN_ORDER);
  float *scores = (float *)onnxi_layer_workspace(compiler, keys * sizeof(float));
  onnxi_emit_attend_float(compiler, &params, q, k.data, v.data, y, scores);
  return 1;
}
