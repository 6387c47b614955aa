/* RotaryEmbedding. */
#include "test.h"

/* All scores are equal, so a query gets the mean of the values that it sees. */

#define QUARTER_TURN                                                                               \
  "opset 23; const x float[1,1,1,4]{1,2,3,4}; const c float[1,2]{0}; const s float[1,2]{1};"

TEST(rotary_embedding_turns_halves_or_neighbours) {
  CHECK_TEXT(computed(ctx, QUARTER_TURN "const p int64[1,1]{0}; y = RotaryEmbedding(x,c,s,p)"),
             "float[1,1,1,4]{-3,-4,1,2}");
  CHECK_TEXT(computed(ctx, QUARTER_TURN "const p int64[1,1]{0};"
                                        "y = RotaryEmbedding(x,c,s,p) interleaved=1"),
             "float[1,1,1,4]{-2,1,-4,3}");
  CHECK_HAS(computed(ctx, QUARTER_TURN "const p int64[1,1]{1}; y = RotaryEmbedding(x,c,s,p)"),
            "position 1 is outside");
}
