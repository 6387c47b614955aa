/* The machine's clock and memory. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64
#define _DEFAULT_SOURCE
#include "cli.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

enum { HUGE_PAGE_SIZE = 2 << 20 };

double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

size_t physical_memory(void) {
#ifdef _SC_PHYS_PAGES
  long pages = sysconf(_SC_PHYS_PAGES);
  long page_size = sysconf(_SC_PAGESIZE);
  if (pages <= 0 || page_size <= 0) return 0;
  int is_addressable = (size_t)pages < SIZE_MAX / 2 / (size_t)page_size;
  if (is_addressable) return (size_t)pages * (size_t)page_size;
#endif
  return 0;
}

void *allocate_pages(void *unused, void *block, size_t size) {
  (void)unused;
  if (block) {
    free(block);
    return NULL;
  }
#ifdef MADV_HUGEPAGE
  if (size >= HUGE_PAGE_SIZE) {
    int error = posix_memalign(&block, HUGE_PAGE_SIZE, size);
    if (!error) {
      (void)madvise(block, size - size % HUGE_PAGE_SIZE, MADV_HUGEPAGE);
      return block;
    }
  }
#endif
  return malloc(size);
}
