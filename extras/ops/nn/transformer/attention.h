/* What Attention shares with the compiler. Not public. */
#ifndef ONNXC_OPS_ATTENTION_H
#define ONNXC_OPS_ATTENTION_H

#include "heads.h"

enum {
  ONNXI_ATTENTION_Q,
  ONNXI_ATTENTION_K,
  ONNXI_ATTENTION_V,
  ONNXI_ATTENTION_MASK,
  ONNXI_ATTENTION_PAST_K,
  ONNXI_ATTENTION_PAST_V,
  ONNXI_ATTENTION_NONPAD_LENGTHS
};
enum {
  ONNXI_ATTENTION_Y,
  ONNXI_ATTENTION_PRESENT_K,
  ONNXI_ATTENTION_PRESENT_V,
  ONNXI_ATTENTION_QK
};

/* These are the axes of the scores, to which the mask broadcasts. */
enum { ONNXI_SCORE_BATCH, ONNXI_SCORE_HEAD, ONNXI_SCORE_QUERY, ONNXI_SCORE_KEY, ONNXI_SCORE_RANK };

/* What the attributes and the mask's shape say of the scores. */
typedef struct {
  float scale;
  float softcap;
  int64_t left_window;  /* Each is negative if it is unbounded. */
  int64_t right_window; /* It is 0 for causal attention. */
  size_t mask_steps[ONNXI_SCORE_RANK];
  size_t mask_length; /* The keys from this one on are hidden. */
} onnxi_scoring;

/* `keys` counts those of the past too. */
ONNX_LINKAGE onnxi_scoring onnxi_read_scoring(onnx_call *call, size_t head_size, size_t keys);

#endif
