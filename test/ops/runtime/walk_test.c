/* Walking tensors in step. */
#include "../../../extras/ops/runtime/family.h"
#include "test.h"

TEST(a_walk_merges_the_axes_that_all_operands_allow) {
  (void)ctx;
  const onnx_array y = {.rank = 4, .dims = {2, 3, 1, 4}};
  const onnx_array x = {.rank = 3, .dims = {3, 1, 4}};
  onnxi_walk walk;
  onnxi_walk_start(&walk, &y);
  onnxi_walk_broadcast(&walk, &y);
  onnxi_walk_broadcast(&walk, &x);
  for (int run = 0; run < 2; run++) {
    REQUIRE(onnxi_walk_next(&walk));
    CHECK_INT(walk.run, 12);
    CHECK_INT(walk.at[0], 12 * run);
    CHECK_INT(walk.at[1], 0);
    CHECK_INT(walk.stride[1], 1);
  }
  CHECK(!onnxi_walk_next(&walk));
}

TEST(a_walk_has_one_run_for_a_scalar_and_none_for_an_empty_tensor) {
  (void)ctx;
  const onnx_array scalar = {.rank = 0};
  const onnx_array empty = {.rank = 2, .dims = {3, 0}};
  onnxi_walk walk;
  onnxi_walk_start(&walk, &scalar);
  onnxi_walk_broadcast(&walk, &scalar);
  REQUIRE(onnxi_walk_next(&walk));
  CHECK_INT(walk.run, 1);
  CHECK(!onnxi_walk_next(&walk));
  onnxi_walk_start(&walk, &empty);
  onnxi_walk_broadcast(&walk, &empty);
  CHECK(!onnxi_walk_next(&walk));
}
