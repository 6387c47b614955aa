/* The cpu session's memory: a cache of blocks, which are reused by size. Not public. */
#ifndef ONNXC_SESSION_BLOCKS_H
#define ONNXC_SESSION_BLOCKS_H

#include "onnx_session.h"

typedef struct onnxi_block onnxi_block;

/* There are four sizes to each power of two. */
enum { ONNXI_BLOCK_CLASSES_PER_DOUBLING = 4, ONNXI_BLOCK_CLASSES = 4 * 64 };

/* Start with zeros, a context for failures, and a config for its allocator and max_memory. */
typedef struct {
  onnx_context *ctx;
  const onnx_session_config *config;
  onnxi_block *all;                       /* in use or idle */
  onnxi_block *idle[ONNXI_BLOCK_CLASSES]; /* by size class */
  size_t reserved;                        /* the bytes that the allocator has given */
} onnxi_block_cache;

/* Gives `size` bytes, aligned to 64 and not cleared, or null after a failure. If `chain` is given,
 * the block joins it, and is returned with it. */
ONNX_LINKAGE void *onnxi_take_block(onnxi_block_cache *cache, size_t size, onnxi_block **chain);
/* Returns to the cache a block that is in no chain. */
ONNX_LINKAGE void onnxi_return_block(onnxi_block_cache *cache, void *bytes);
/* Returns the blocks that joined a chain after `until`, or with null all of them. */
ONNX_LINKAGE void onnxi_return_block_chain(onnxi_block_cache *cache, onnxi_block **chain,
                                           const onnxi_block *until);
/* Gives all blocks back to the allocator, even those in use. */
ONNX_LINKAGE void onnxi_free_blocks(onnxi_block_cache *cache);

#endif
