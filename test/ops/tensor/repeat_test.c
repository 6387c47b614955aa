/* Expand and Tile. */
#include "test.h"

TEST(expand_and_tile_repeat) {
  CHECK_TEXT(computed(ctx, "const x float[2,1]{1,2}; const s int64[3]{1,1,2}; y = Expand(x,s)"),
             "float[1,2,2]{1,1,2,2}");
  CHECK_TEXT(computed(ctx, "const x string[2]{'a','b'}; const r int64[1]{2}; y = Tile(x,r)"),
             "string[4]{'a','b','a','b'}");
  CHECK_TEXT(inferred(ctx, "in x float[1,S]; in t float[B,1]; s = Shape(t); y = Expand(x,s)"),
             "float[B,S]");
  CHECK_TEXT(inferred(ctx, "in x float[N]; s = Shape(x); const r int64[1]{2}; t = Tile(s,r);"
                           "y = Expand(x,t)"),
             "float[N,N]");
  CHECK_HAS(inferred(ctx, "in x float[2]; const s int64[1]{3}; y = Expand(x,s)"), "broadcast");
  CHECK_HAS(inferred(ctx, "in x float[0]; const r int64[1]{-1}; y = Tile(x,r)"), "negative");
}
