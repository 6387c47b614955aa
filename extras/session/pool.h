/* The cpu session's memory: blocks that are reused by size, and arrays that are counted. Not
 * public. */
#ifndef ONNXC_SESSION_POOL_H
#define ONNXC_SESSION_POOL_H

#include "program.h"

typedef struct onnx_block onnx_block;

enum { POOL_CLASSES = 4 * 64 };
typedef struct {
  onnx_context *ctx;
  const onnx_session_config *config;
  onnx_block *all, *idle[POOL_CLASSES];
  size_t reserved;
} onnx_pool;

/* Aligned to 64. With a `chain`, the block joins it, to be given back with it. */
ONNX_LINKAGE void *onnx_pool_take(onnx_pool *pool, size_t size, onnx_block **chain);
ONNX_LINKAGE void onnx_pool_give_chain(onnx_pool *pool, onnx_block **chain,
                                       const onnx_block *until);
ONNX_LINKAGE void onnx_pool_free(onnx_pool *pool); /* all blocks, in use or not */

typedef struct onnx_counted {
  onnx_array array;
  size_t references;
  void *block; /* its own data or items */
  /* Or the array that it shares them with; with neither, they are lent. */
  struct onnx_counted *base;
  size_t later, room; /* items that longer sequences have added to its block, and free places */
} onnx_counted;

ONNX_LINKAGE onnx_counted *onnx_counted_of(const onnx_array *array);
ONNX_LINKAGE onnx_array *onnx_pool_array(onnx_pool *pool); /* blank, with one reference */
ONNX_LINKAGE void onnx_pool_retain(onnx_array *owner, const onnx_array *array);
ONNX_LINKAGE void onnx_pool_release(onnx_pool *pool, const onnx_array *array);
/* Gives `to` the items of `sequence` and then `item`. If the place behind the list is free, the two
 * share it; else it is copied, with room for as many again if it `may_grow`. */
ONNX_LINKAGE void onnx_pool_append(onnx_pool *pool, onnx_array *to, const onnx_array *sequence,
                                   const onnx_array *item, int may_grow);

#endif
