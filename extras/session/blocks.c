/* Blocks in four sizes to each power of two, so that a run reuses what it or the last one let go.
 */
#include "blocks.h"

#ifndef ONNX_NO_MALLOC
#include <stdlib.h>
#endif

/* AddressSanitizer is told which bytes are handed out, or reuse would hide overruns from it. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define POOL_IS_SANITIZED
#endif
#endif
#if defined POOL_IS_SANITIZED || defined __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define POOL_OPEN(bytes, size) __asan_unpoison_memory_region(bytes, size)
#define POOL_SEAL(block)                                                                           \
  __asan_poison_memory_region(                                                                     \
      (block) + 1, (size_t)((char *)(block)->start + (block)->size - (char *)((block) + 1)))
#else
#define POOL_OPEN(bytes, size) ((void)0)
#define POOL_SEAL(block) ((void)0)
#endif

enum { POOL_ALIGNMENT = 64 };

/* Stands right before the bytes that are handed out. */
struct onnxi_block {
  onnxi_block *next, *next_of_all;
  void *start;
  size_t size, size_class;
};

static void *pool_allocate(const onnxi_pool *pool, size_t size) {
  if (pool->config->allocate) return pool->config->allocate(pool->config->user, NULL, size);
#ifdef ONNX_NO_MALLOC
  return NULL;
#else
  return malloc(size);
#endif
}

static void free_block(onnxi_pool *pool, const onnxi_block *block) {
  pool->reserved -= block->size;
  POOL_OPEN(block->start, block->size);
  if (pool->config->allocate) pool->config->allocate(pool->config->user, block->start, block->size);
#ifndef ONNX_NO_MALLOC
  if (!pool->config->allocate) free(block->start);
#endif
}

/* Returns the blocks that nothing uses to the allocator. */
static void free_idle(onnxi_pool *pool) {
  for (size_t i = 0; i < POOL_CLASSES; i++)
    for (; pool->idle[i]; pool->idle[i] = pool->idle[i]->next)
      pool->idle[i]->size_class = POOL_CLASSES;
  for (onnxi_block **link = &pool->all, *block; (block = *link) != NULL;) {
    if (block->size_class < POOL_CLASSES) {
      link = &block->next_of_all;
      continue;
    }
    *link = block->next_of_all;
    free_block(pool, block);
  }
}

void *onnxi_pool_take(onnxi_pool *pool, size_t size, onnxi_block **chain) {
  size_t quarters = size > 64 ? (size - 1) / 16 : 3, shift = 4,
         limit = pool->config->max_memory ? pool->config->max_memory : (size_t)-1 / 2;
  for (; quarters > 7; quarters /= 2) shift++;
  size_t size_class = (shift - 4) * 4 + quarters - 3,
         whole = ((quarters + 1) << shift) + sizeof(onnxi_block) + POOL_ALIGNMENT;
  onnxi_block *block = pool->idle[size_class];
  if (block) {
    pool->idle[size_class] = block->next;
  } else {
    if (size < limit && whole > limit - pool->reserved) free_idle(pool);
    int fits = size < limit && whole <= limit - pool->reserved;
    char *start = fits ? (char *)pool_allocate(pool, whole) : NULL;
    if (!start) {
      onnx_fail(pool->ctx, ONNX_ERROR_MEMORY,
                "out of memory: %zu bytes are in use and %zu more are needed%s", pool->reserved,
                size, fits ? "" : ", which is past max_memory");
      return NULL;
    }
    char *bytes =
        start + sizeof *block + ((0 - (uintptr_t)(start + sizeof *block)) % POOL_ALIGNMENT);
    block = (onnxi_block *)(void *)bytes - 1;
    block->next_of_all = pool->all;
    block->start = start;
    block->size = whole;
    block->size_class = size_class;
    pool->all = block;
    pool->reserved += whole;
    POOL_SEAL(block);
  }
  POOL_OPEN(block + 1, size);
  block->next = chain ? *chain : NULL;
  if (chain) *chain = block;
  return block + 1;
}

static void give_block(onnxi_pool *pool, void *bytes) {
  onnxi_block *block = (onnxi_block *)bytes - 1;
  POOL_SEAL(block);
  block->next = pool->idle[block->size_class];
  pool->idle[block->size_class] = block;
}

void onnxi_pool_give_chain(onnxi_pool *pool, onnxi_block **chain, const onnxi_block *until) {
  for (onnxi_block *block; (block = *chain) != until;) {
    *chain = block->next;
    give_block(pool, block + 1);
  }
}

void onnxi_pool_free(onnxi_pool *pool) {
  for (onnxi_block *block; (block = pool->all) != NULL;) {
    pool->all = block->next_of_all;
    free_block(pool, block);
  }
  memset(pool->idle, 0, sizeof pool->idle);
}

/* The count is not part of what is const to a kernel. */
onnxi_counted *onnxi_counted_of(const onnx_array *array) {
  onnxi_counted *counted;
  memcpy(&counted, &array, sizeof counted);
  return counted;
}

onnx_array *onnxi_pool_array(onnxi_pool *pool) {
  onnxi_counted *counted = (onnxi_counted *)onnxi_pool_take(pool, sizeof *counted, NULL);
  if (!counted) return NULL;
  onnxi_blank_array(&counted->array);
  counted->references = 1;
  counted->block = NULL;
  counted->base = NULL;
  counted->later = counted->room = 0;
  return &counted->array;
}

/* A base never has a base itself, so that views of views form no chain. */
void onnxi_pool_retain(onnx_array *owner, const onnx_array *array) {
  onnxi_counted *counted = onnxi_counted_of(array);
  if (owner && counted->base) counted = counted->base;
  if (owner && onnxi_counted_of(owner)->base == counted) return;
  if (owner) onnxi_counted_of(owner)->base = counted;
  counted->references++;
}

void onnxi_pool_release(onnxi_pool *pool, const onnx_array *array) {
  onnxi_counted *counted = onnxi_counted_of(array);
  if (!counted || --counted->references) return;
  if (counted->block && counted->block == array->items)
    for (size_t i = 0; i < (size_t)array->count + counted->later; i++)
      onnxi_pool_release(pool, array->items[i]);
  if (counted->block) give_block(pool, counted->block);
  if (counted->base) onnxi_pool_release(pool, &counted->base->array);
  give_block(pool, counted);
}

void onnxi_pool_append(onnxi_pool *pool, onnx_array *to, const onnx_array *sequence,
                       const onnx_array *item, int may_grow) {
  onnxi_counted *holder = onnxi_counted_of(sequence);
  size_t count = (size_t)sequence->count;
  if (holder->base) holder = holder->base;
  if (holder->room && (size_t)holder->array.count + holder->later == count) {
    holder->room--, holder->later++;
    onnxi_pool_retain(to, sequence);
  } else {
    size_t room = may_grow ? count : 0;
    holder = onnxi_counted_of(to);
    holder->block = onnxi_pool_take(pool, (count + 1 + room) * sizeof item, NULL);
    if (!holder->block) return;
    holder->room = room;
    for (size_t i = 0; i < count; i++)
      onnxi_pool_retain(NULL, ((const onnx_array **)holder->block)[i] = sequence->items[i]);
  }
  onnxi_pool_retain(NULL, ((const onnx_array **)holder->block)[count] = item);
  to->items = (const onnx_array **)holder->block;
  to->count = (int64_t)count + 1;
}
