/* The cpu session's memory: blocks that are reused by size, and arrays that are counted. Not
 * public. */
#ifndef ONNXC_SESSION_POOL_H
#define ONNXC_SESSION_POOL_H

#include "program.h"

typedef struct onnxi_block onnxi_block;

enum { POOL_CLASSES = 4 * 64 };
typedef struct {
  onnx_context *ctx;
  const onnx_session_config *config;
  onnxi_block *all, *idle[POOL_CLASSES];
  size_t reserved;
} onnxi_pool;

/* Aligned to 64. With a `chain`, the block joins it, to be given back with it. */
ONNX_LINKAGE void *onnxi_pool_take(onnxi_pool *pool, size_t size, onnxi_block **chain);
ONNX_LINKAGE void onnxi_pool_give_chain(onnxi_pool *pool, onnxi_block **chain,
                                        const onnxi_block *until);
ONNX_LINKAGE void onnxi_pool_free(onnxi_pool *pool); /* all blocks, in use or not */

typedef struct onnxi_counted {
  onnx_array array;
  size_t references;
  void *block; /* its own data or items */
  /* Or the array that it shares them with; with neither, they are lent. */
  struct onnxi_counted *base;
  size_t later, room; /* items that longer sequences have added to its block, and free places */
} onnxi_counted;

ONNX_LINKAGE onnxi_counted *onnxi_counted_of(const onnx_array *array);
ONNX_LINKAGE onnx_array *onnxi_pool_array(onnxi_pool *pool); /* blank, with one reference */
ONNX_LINKAGE void onnxi_pool_retain(onnx_array *owner, const onnx_array *array);
ONNX_LINKAGE void onnxi_pool_release(onnxi_pool *pool, const onnx_array *array);
/* Gives `to` the items of `sequence` and then `item`. If the place behind the list is free, the two
 * share it; else it is copied, with room for as many again if it `may_grow`. */
ONNX_LINKAGE void onnxi_pool_append(onnxi_pool *pool, onnx_array *to, const onnx_array *sequence,
                                    const onnx_array *item, int may_grow);

#endif
