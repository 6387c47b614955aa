#include "../../extras/session/memory_plan.h"
#include "test.h"

TEST(a_region_takes_the_first_gap_that_holds_it) {
  (void)ctx;
  onnxi_memory_plan plan = {0};
  onnxi_region first, second, large, small, huge;
  REQUIRE(onnxi_place_region(&plan, &first, 20, 0));
  REQUIRE(onnxi_place_region(&plan, &second, 16, 1));
  CHECK_INT(second.offset, 32);
  CHECK_INT(onnxi_retire_regions(&plan), 1);
  REQUIRE(onnxi_place_region(&plan, &large, 33, 1));
  REQUIRE(onnxi_place_region(&plan, &small, 32, 1));
  CHECK_INT(large.offset, 48);
  CHECK_INT(small.offset, 0);
  CHECK(!onnxi_place_region(&plan, &huge, SIZE_MAX - 1, 1));
  CHECK_INT(plan.size, 96);
}

TEST(live_regions_never_overlap) {
  enum { STEPS = 200 };
  onnxi_memory_plan plan = {0};
  onnxi_region *regions = onnx_alloc(ctx, STEPS, sizeof *regions);
  REQUIRE(regions);
  size_t overlaps = 0;
  for (size_t i = 0; i < STEPS; i++) {
    const onnxi_region *placed = &regions[i];
    REQUIRE(onnxi_place_region(&plan, &regions[i], 1 + random_below(500), 1 + random_below(9)));
    CHECK(placed->offset + placed->size <= plan.size);
    for (onnxi_region *other = regions; other < placed; other++) {
      if (!other->readers) continue;
      if (other->offset < placed->offset + placed->size &&
          placed->offset < other->offset + other->size)
        overlaps++;
      other->readers--;
    }
    onnxi_retire_regions(&plan);
  }
  CHECK_INT(overlaps, 0);
}

TEST(a_search_behind_a_region_skips_the_gaps_before_it) {
  (void)ctx;
  onnxi_memory_plan plan = {0};
  onnxi_region regions[4];
  onnxi_place_region(&plan, &regions[0], ONNXI_PLAN_ALIGNMENT, 0);
  onnxi_place_region(&plan, &regions[1], ONNXI_PLAN_ALIGNMENT, 1);
  onnxi_retire_regions(&plan);
  onnxi_place_region_after(&plan, &regions[1], &regions[2], ONNXI_PLAN_ALIGNMENT, 1);
  onnxi_place_region(&plan, &regions[3], ONNXI_PLAN_ALIGNMENT, 1);
  CHECK_INT(regions[2].offset, 2 * ONNXI_PLAN_ALIGNMENT);
  CHECK_INT(regions[3].offset, 0);
}
