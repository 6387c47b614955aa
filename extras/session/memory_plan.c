/* Placing regions in an arena by their lifetimes, with a first-fit search. */
#include "memory_plan.h"

/* The sum of two such sizes cannot overflow, even after rounding. */
#define PLAN_MAX_BYTES (SIZE_MAX / 4)

size_t onnxi_plan_aligned(size_t size) {
  return (size + ONNXI_PLAN_ALIGNMENT - 1) / ONNXI_PLAN_ALIGNMENT * ONNXI_PLAN_ALIGNMENT;
}

int onnxi_place_region(onnxi_memory_plan *plan, onnxi_region *region, size_t size,
                       uint32_t readers) {
  return onnxi_place_region_after(plan, NULL, region, size, readers);
}

int onnxi_place_region_after(onnxi_memory_plan *plan, onnxi_region *earlier, onnxi_region *region,
                             size_t size, uint32_t readers) {
  if (size > PLAN_MAX_BYTES || plan->size > PLAN_MAX_BYTES) return 0;
  size = onnxi_plan_aligned(size);

  size_t offset = 0;
  onnxi_region **link = &plan->live;
  if (earlier) {
    offset = earlier->offset + earlier->size;
    link = &earlier->next;
  }
  while (*link && (*link)->offset - offset < size) {
    offset = (*link)->offset + (*link)->size;
    link = &(*link)->next;
  }
  region->offset = offset;
  region->size = size;
  region->readers = readers;
  region->next = *link;
  *link = region;
  if (plan->size < offset + size) plan->size = offset + size;
  return 1;
}

size_t onnxi_retire_regions(onnxi_memory_plan *plan) {
  size_t live_count = 0;
  onnxi_region **link = &plan->live;
  while (*link) {
    onnxi_region *region = *link;
    if (region->readers) {
      live_count++;
      link = &region->next;
    } else {
      *link = region->next;
    }
  }
  return live_count;
}
