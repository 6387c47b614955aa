/* DequantizePacked's shapes and types. */
#include "test.h"

#define Q4_0 "opset 29; in x uint8[36]; y = DequantizePacked(x) format='gguf:q4_0' "

TEST(dequantize_packed_decodes_block_after_block) {
  /* The bytes repeat, so the scale is 2, and the low halves of the codes are 0 throughout. */
  CHECK_HAS(computed(ctx, "opset 29; const x uint8[36]{0,64}; y = DequantizePacked(x) "
                          "format='gguf:q4_0' shape=[2,32] output_dtype=10"),
            "-16,-8,-16,-8}");
  CHECK_TEXT(inferred(ctx, Q4_0 "shape=[2,32] output_dtype=11"), "double[2,32]");
}

TEST(dequantize_packed_wants_a_shape_of_whole_blocks) {
  CHECK_HAS(inferred(ctx, Q4_0 "shape=[4,16]"), "multiple of 32");
  CHECK_HAS(inferred(ctx, Q4_0 "shape=[3,32]"), "bytes given and needed");
  CHECK_HAS(inferred(ctx, Q4_0 "shape=[-2,32]"), "negative");
  CHECK_HAS(inferred(ctx, Q4_0 "shape=[2,32] output_dtype=3"), "output_dtype must be");
  CHECK_HAS(inferred(ctx, "opset 29; in x uint8[0]; y = DequantizePacked(x) format='q' shape=[0]"),
            "no format 'q'");
}
