/* Attention in float for firmware, one query at a time. Not public. */
#ifndef ONNXC_KERNELS_SMALL_ATTEND_H
#define ONNXC_KERNELS_SMALL_ATTEND_H

#include "../kernel.h"

/* The elements from one batch, one head and one position of a tensor to the next. */
typedef struct {
  uint32_t batch;
  uint32_t head;
  uint32_t position;
} onnxi_head_steps;

typedef struct {
  uint32_t batches;
  uint32_t heads;
  uint32_t group; /* The heads of queries that share a head of keys and values. */
  uint32_t queries;
  uint32_t keys; /* Those from this one on are hidden. */
  uint32_t past; /* The keys before the one at the first query's own place. */
  uint32_t key_size;
  uint32_t value_size;
  onnxi_head_steps q;
  onnxi_head_steps k;
  onnxi_head_steps v;
  onnxi_head_steps y;
  onnxi_head_steps mask;
  uint32_t mask_key_step;
  uint32_t left_window; /* A query sees at most so many keys before its own place, and after it. */
  uint32_t right_window;
  float scale;
  float softcap;
  float (*cap)(float); /* It is tanhf if scores are capped, and otherwise null. */
  /* A mask is one of these two. Without one, both are null. */
  const uint8_t *allowed;
  const float *bias;
} onnxi_attend_params;

/* The workspace `scores` has a float for each key. A query that sees no key gives zeros. */
ONNX_LINKAGE void onnxi_attend_float(const onnxi_attend_params *params, const float *q,
                                     const float *k, const float *v, float *y, float *scores);

typedef struct {
  uint32_t batches;
  uint32_t heads;
  uint32_t past;   /* The positions of the past, which is [batches, heads, past, size]. */
  uint32_t length; /* The new positions. */
  uint32_t size;
  onnxi_head_steps steps; /* Those of the new part. */
} onnxi_append_params;

/* Writes the past and then the new positions, as [batches, heads, past + length, size]. */
ONNX_LINKAGE void onnxi_append_to_cache(const onnxi_append_params *params, const float *past,
                                        const float *x, float *present);

#endif
