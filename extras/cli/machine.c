/* What the command needs of the machine: a pool of threads, a clock, and its memory. */
#define _POSIX_C_SOURCE 200809L
#define _DEFAULT_SOURCE
#include "cli.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

enum { SPINS = 20000 }; /* operators follow each other faster than a sleeping thread wakes */

static struct {
  pthread_mutex_t lock;
  pthread_cond_t wake;
  void (*task)(void *, size_t);
  void *data;
  size_t count, next, unfinished, round; /* the last two are also read without the lock */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

/* Called and left with the lock held. */
static void take_tasks(void) {
  while (pool.next < pool.count) {
    size_t index = pool.next++;
    pthread_mutex_unlock(&pool.lock);
    pool.task(pool.data, index);
    pthread_mutex_lock(&pool.lock);
    __atomic_sub_fetch(&pool.unfinished, 1, __ATOMIC_RELEASE);
  }
}

static void *work(void *unused) {
  for (size_t seen = 0;;) {
    for (int i = 0; i < SPINS && __atomic_load_n(&pool.round, __ATOMIC_ACQUIRE) == seen; i++)
      sched_yield();
    pthread_mutex_lock(&pool.lock);
    while (pool.round == seen) pthread_cond_wait(&pool.wake, &pool.lock);
    seen = pool.round;
    take_tasks();
    pthread_mutex_unlock(&pool.lock);
  }
  return unused;
}

void start_threads(onnx_context *ctx, size_t count) {
  static size_t started = 1;
  for (pthread_t thread; started < count; started++)
    if (pthread_create(&thread, NULL, work, NULL) || pthread_detach(thread))
      onnx_fail(ctx, ONNX_ERROR_LIMIT, "cannot start %zu threads", count);
}

void parallel_for(void *unused, size_t count, void (*task)(void *, size_t), void *data) {
  (void)unused;
  pthread_mutex_lock(&pool.lock);
  pool.task = task;
  pool.data = data;
  pool.count = pool.unfinished = count;
  pool.next = 0;
  __atomic_add_fetch(&pool.round, 1, __ATOMIC_RELEASE);
  pthread_cond_broadcast(&pool.wake);
  take_tasks();
  pthread_mutex_unlock(&pool.lock);
  while (__atomic_load_n(&pool.unfinished, __ATOMIC_ACQUIRE)) sched_yield();
}

double milliseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

size_t physical_memory(void) {
#ifdef _SC_PHYS_PAGES
  long pages = sysconf(_SC_PHYS_PAGES), size = sysconf(_SC_PAGESIZE);
  if (pages > 0 && size > 0 && (size_t)pages < (size_t)-1 / 2 / (size_t)size)
    return (size_t)pages * (size_t)size;
#endif
  return 0;
}

void *allocate_pages(void *unused, void *block, size_t size) {
  (void)unused;
  if (block) return free(block), NULL;
#ifdef MADV_HUGEPAGE
  const size_t page = (size_t)2 << 20;
  if (size >= page && !posix_memalign(&block, page, size))
    return (void)madvise(block, size / page * page, MADV_HUGEPAGE), block;
#endif
  return malloc(size);
}
