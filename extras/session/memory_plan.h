/* A memory plan places regions in one arena, so that those whose lifetimes do not overlap share
 * bytes. It knows nothing of graphs, and allocates nothing. Not public.
 *
 * Start with zeros. For each step in order: place the regions that it writes, count down the
 * `readers` of those that it reads, and retire. The plan's `size` is then that of the arena. */
#ifndef ONNXC_SESSION_MEMORY_PLAN_H
#define ONNXC_SESSION_MEMORY_PLAN_H

#include "onnx.h"

enum { ONNXI_PLAN_ALIGNMENT = 16 };

/* A stretch of the arena. Views, and results that are written in place, share one. */
typedef struct onnxi_region {
  size_t offset;
  size_t size;
  uint32_t readers;          /* the reads still to come; a workspace has none */
  struct onnxi_region *next; /* among the live regions, in order of offset */
} onnxi_region;

typedef struct {
  onnxi_region *live;
  size_t size; /* the end of the highest region so far */
} onnxi_memory_plan;

/* Rounds up to a multiple of ONNXI_PLAN_ALIGNMENT. */
ONNX_LINKAGE size_t onnxi_plan_aligned(size_t size);
/* Puts `region`, which must outlive the plan, in the first gap that holds `size` bytes. Returns 0
 * and changes nothing if the region or the arena is so large that offsets could overflow. */
ONNX_LINKAGE int onnxi_place_region(onnxi_memory_plan *plan, onnxi_region *region, size_t size,
                                    uint32_t readers);
/* The same, but the search starts behind `earlier`, which is a live region or null. */
ONNX_LINKAGE int onnxi_place_region_after(onnxi_memory_plan *plan, onnxi_region *earlier,
                                          onnxi_region *region, size_t size, uint32_t readers);
/* Frees the regions that have no readers left, and returns how many stay live. Both functions take
 * time in proportion to that number, so the caller should limit it. */
ONNX_LINKAGE size_t onnxi_retire_regions(onnxi_memory_plan *plan);

#endif
