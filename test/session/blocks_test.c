#include "../../extras/session/blocks.h"
#include "test.h"

TEST(a_returned_block_serves_the_next_request_of_its_size_class) {
  const onnx_session_config config = {0};
  onnxi_block_cache cache = {.ctx = ctx, .config = &config};
  void *bytes = onnxi_take_block(&cache, 129, NULL);
  REQUIRE(bytes);
  CHECK_INT((uintptr_t)bytes % 64, 0);
  onnxi_return_block(&cache, bytes);
  CHECK(onnxi_take_block(&cache, 128, NULL) != bytes);
  CHECK(onnxi_take_block(&cache, 161, NULL) != bytes);
  CHECK(onnxi_take_block(&cache, 160, NULL) == bytes);
  onnxi_free_blocks(&cache);
  CHECK_INT(cache.reserved, 0);
}

TEST(idle_blocks_are_freed_before_max_memory_refuses) {
  const onnx_session_config config = {.max_memory = 3000};
  onnxi_block_cache cache = {.ctx = ctx, .config = &config};
  onnxi_block *chain = NULL;
  CHECK(onnxi_take_block(&cache, 1500, &chain));
  onnxi_return_block_chain(&cache, &chain, NULL);
  CHECK(onnxi_take_block(&cache, 2000, &chain));
  CHECK(!onnxi_take_block(&cache, 1500, &chain));
  CHECK_FAILS(onnx_failed(ctx), ONNX_ERROR_MEMORY, "past max_memory");
  onnxi_free_blocks(&cache);
}
