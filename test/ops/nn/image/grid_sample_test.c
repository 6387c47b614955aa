/* GridSample and AffineGrid. */
#include "test.h"

#define FOUR "opset 20; const x float[1,1,2,2]{1,2,3,4}; "

TEST(grid_sample_pads_points_far_outside) {
  CHECK_TEXT(computed(ctx, FOUR "const g float[1,1,2,2]{0,0,1e30,-1e30}; y = GridSample(x,g)"),
             "float[1,1,1,2]{2.5,0}");
  CHECK_TEXT(computed(ctx, FOUR "const g float[1,1,1,2]{1e30,-1e30}; y = GridSample(x,g) "
                                "padding_mode='border'"),
             "float[1,1,1,1]{2}");
  CHECK_HAS(computed(ctx, FOUR "const g float[1,1,1,3]{0}; y = GridSample(x,g)"), "spatial rank");
}

TEST(affine_grid_moves_the_centres_of_pixels) {
  CHECK_TEXT(computed(ctx, "opset 20; const t float[1,2,3]{2,0,1,0,1,5}; "
                           "const s int64[4]{1,1,1,2}; y = AffineGrid(t,s)"),
             "float[1,1,2,2]{0,5,2,5}");
}

TEST(grids_keep_symbols) {
  CHECK_TEXT(
      inferred(ctx, "opset 20; in x float[N,C,H,W]; in g float[?,A,B,2]; y = GridSample(x,g)"),
      "float[N,C,A,B]");
  CHECK_TEXT(inferred(ctx, "opset 20; in t float[N,2,3]; in s int64[4]; y = AffineGrid(t,s)"),
             "float[N,?,?,2]");
}
