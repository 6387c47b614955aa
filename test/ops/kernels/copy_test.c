/* The strided copy, against one that takes an element at a time. */
#include "extras/ops/kernels/copy.h"
#include "test.h"

enum { MOST_BYTES = 1 << 18 };

TEST(a_block_is_copied_whatever_its_steps) {
  static const size_t sizes[] = {1, 2, 4, 4, 4, 8, 16};
  static char from[MOST_BYTES], got[MOST_BYTES], expected[MOST_BYTES];
  (void)ctx;
  for (size_t i = 0; i < MOST_BYTES; i++) from[i] = (char)random_below(128);
  for (int round = 0; round < 400; round++) {
    size_t size = sizes[random_below(COUNT(sizes))], total = 1;
    ptrdiff_t start = 0;
    onnxi_strided_block block;
    block.rank = 0;
    /* A tensor's axes in a random order, some reversed and some repeating one element. */
    for (uint32_t axes = random_below(5); axes--;) {
      size_t count = 1 + random_below(random_below(2) ? 5 : 100);
      if (total * count * size > MOST_BYTES) break;
      uint32_t way = random_below(8), place = random_below((uint32_t)block.rank + 1);
      size_t step = total;
      if (way == 0) step = 0;
      if (way == 1) step = 0 - total;
      onnxi_add_axis(&block, (int64_t)count, 0, step);
      if (way == 1) start += (ptrdiff_t)((count - 1) * total);
      onnxi_block_axis added = block.axes[block.rank - 1];
      block.axes[block.rank - 1] = block.axes[place];
      block.axes[place] = added;
      total *= count;
    }
    onnxi_pack_target(&block);
    for (ptrdiff_t i = 0; i < (ptrdiff_t)total; i++) {
      ptrdiff_t at = start;
      for (int32_t k = 0; k < block.rank; k++)
        at += i / block.axes[k].to % block.axes[k].count * block.axes[k].from;
      memcpy(expected + (size_t)i * size, from + (size_t)at * size, size);
    }
    memset(got, -1, total * size);
    onnxi_copy_block(&block, got, from + (size_t)start * size, size);
    REQUIRE(memcmp(got, expected, total * size) == 0);
  }
}

TEST(a_fill_writes_its_count_of_elements_and_no_more) {
  static char got[30003];
  (void)ctx;
  onnxi_fill(got, "abc", 3, 10000);
  for (size_t i = 0; i < 30000; i += 3) REQUIRE(memcmp(got + i, "abc", 3) == 0);
  CHECK_INT(got[30000], 0);
}
