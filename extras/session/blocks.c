/* A cache of memory blocks by size class, so that a run reuses what it or an earlier run has
 * released. */
#include "blocks.h"

#include <string.h>
#ifndef ONNX_NO_MALLOC
#include <stdlib.h>
#endif

/* AddressSanitizer is told which bytes are handed out, or reuse would hide overruns from it. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define BLOCKS_ARE_SANITIZED
#endif
#endif
#if defined BLOCKS_ARE_SANITIZED || defined __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define BLOCK_UNPOISON(bytes, size) __asan_unpoison_memory_region(bytes, size)
#define BLOCK_POISON(bytes, size) __asan_poison_memory_region(bytes, size)
#else
#define BLOCK_UNPOISON(bytes, size) ((void)(bytes), (void)(size))
#define BLOCK_POISON(bytes, size) ((void)(bytes), (void)(size))
#endif

enum {
  BLOCK_ALIGNMENT = 64,
  BLOCK_MIN_CAPACITY = 64,
  BLOCK_TO_FREE = ONNXI_BLOCK_CLASSES /* in place of a size class, marks a block that is to go */
};

/* This header stands right before the bytes that are handed out. */
struct onnxi_block {
  onnxi_block *next; /* in its chain, or among the idle blocks of its class */
  onnxi_block *next_of_all;
  void *allocation; /* as the allocator gave it */
  size_t allocation_size;
  size_t size_class;
};

static void poison_block(onnxi_block *block) {
  char *bytes = (char *)(block + 1);
  char *end = (char *)block->allocation + block->allocation_size;
  BLOCK_POISON(bytes, (size_t)(end - bytes));
}

/* Rounds a size up to the capacity of its class: 64, 80, 96, 112, 128, 160, 192 and so on. */
static size_t block_class_of(size_t size, size_t *capacity) {
  const size_t per_doubling = ONNXI_BLOCK_CLASSES_PER_DOUBLING;
  if (size < BLOCK_MIN_CAPACITY) size = BLOCK_MIN_CAPACITY;
  size_t step = BLOCK_MIN_CAPACITY / per_doubling;
  size_t whole_steps = (size - 1) / step;
  size_t doublings = 0;
  while (whole_steps >= 2 * per_doubling) {
    whole_steps /= 2;
    step *= 2;
    doublings++;
  }
  size_t steps = whole_steps + 1;
  *capacity = steps * step;
  return doublings * per_doubling + (steps - per_doubling);
}

/* ---- The allocator ---- */

static void *allocate_for_block(const onnx_session_config *config, size_t size) {
  if (config->allocate) return config->allocate(config->user, NULL, size);
#ifdef ONNX_NO_MALLOC
  return NULL;
#else
  return malloc(size);
#endif
}

static void free_cached_block(onnxi_block_cache *cache, const onnxi_block *block) {
  const onnx_session_config *config = cache->config;
  cache->reserved -= block->allocation_size;
  BLOCK_UNPOISON(block->allocation, block->allocation_size);
  if (config->allocate) {
    config->allocate(config->user, block->allocation, block->allocation_size);
    return;
  }
#ifndef ONNX_NO_MALLOC
  free(block->allocation);
#endif
}

static void free_idle_blocks(onnxi_block_cache *cache) {
  for (size_t i = 0; i < ONNXI_BLOCK_CLASSES; i++) {
    for (onnxi_block *block = cache->idle[i]; block; block = block->next)
      block->size_class = BLOCK_TO_FREE;
    cache->idle[i] = NULL;
  }
  onnxi_block **link = &cache->all;
  while (*link) {
    onnxi_block *block = *link;
    if (block->size_class == BLOCK_TO_FREE) {
      *link = block->next_of_all;
      free_cached_block(cache, block);
    } else {
      link = &block->next_of_all;
    }
  }
}

/* Whether max_memory allows another allocation, after the idle blocks have gone if need be. The
 * size that was asked for is tested too, since rounding a huge one up may have overflowed. */
static int block_fits_limit(onnxi_block_cache *cache, size_t size, size_t allocation_size) {
  size_t limit = cache->config->max_memory;
  if (!limit) limit = SIZE_MAX / 2;
  if (size >= limit) return 0;
  if (allocation_size > limit - cache->reserved) free_idle_blocks(cache);
  return allocation_size <= limit - cache->reserved;
}

static onnxi_block *new_cached_block(onnxi_block_cache *cache, size_t size, size_t capacity) {
  size_t allocation_size = capacity + sizeof(onnxi_block) + BLOCK_ALIGNMENT;
  int fits = block_fits_limit(cache, size, allocation_size);
  char *allocation = NULL;
  if (fits) allocation = (char *)allocate_for_block(cache->config, allocation_size);
  if (!allocation) {
    onnx_fail(cache->ctx, ONNX_ERROR_MEMORY,
              "out of memory: %zu bytes are in use and %zu more are needed%s", cache->reserved,
              size, fits ? "" : ", which is past max_memory");
    return NULL;
  }
  char *bytes = allocation + sizeof(onnxi_block);
  size_t padding = (0 - (uintptr_t)bytes) % BLOCK_ALIGNMENT;
  onnxi_block *block = (onnxi_block *)(void *)(bytes + padding) - 1;
  block->allocation = allocation;
  block->allocation_size = allocation_size;
  block->next_of_all = cache->all;
  cache->all = block;
  cache->reserved += allocation_size;
  poison_block(block);
  return block;
}

void onnxi_free_blocks(onnxi_block_cache *cache) {
  while (cache->all) {
    onnxi_block *block = cache->all;
    cache->all = block->next_of_all;
    free_cached_block(cache, block);
  }
  memset(cache->idle, 0, sizeof cache->idle);
}

/* ---- Taking and returning ---- */

void *onnxi_take_block(onnxi_block_cache *cache, size_t size, onnxi_block **chain) {
  size_t capacity;
  size_t size_class = block_class_of(size, &capacity);
  onnxi_block *block = cache->idle[size_class];
  if (block) {
    cache->idle[size_class] = block->next;
  } else {
    block = new_cached_block(cache, size, capacity);
    if (!block) return NULL;
    block->size_class = size_class;
  }
  block->next = NULL;
  if (chain) {
    block->next = *chain;
    *chain = block;
  }
  BLOCK_UNPOISON(block + 1, size);
  return block + 1;
}

void onnxi_return_block(onnxi_block_cache *cache, void *bytes) {
  onnxi_block *block = (onnxi_block *)bytes - 1;
  poison_block(block);
  block->next = cache->idle[block->size_class];
  cache->idle[block->size_class] = block;
}

void onnxi_return_block_chain(onnxi_block_cache *cache, onnxi_block **chain,
                              const onnxi_block *until) {
  while (*chain != until) {
    onnxi_block *block = *chain;
    *chain = block->next;
    onnxi_return_block(cache, block + 1);
  }
}
