/* The operators that read images between their pixels. */
#include "test.h"

#define FOUR "opset 20; const x float[1,1,2,2]{1,2,3,4}; "

TEST(sampling_keeps_symbols) {
  CHECK_TEXT(
      inferred(ctx, "opset 20; in x float[N,C,H,W]; in g float[?,A,B,2]; y = GridSample(x,g)"),
      "float[N,C,A,B]");
  CHECK_TEXT(inferred(ctx, "opset 20; in t float[N,2,3]; in s int64[4]; y = AffineGrid(t,s)"),
             "float[N,?,?,2]");
  CHECK_TEXT(inferred(ctx, "in x float[1,C,H,W]; in r float[R,4]; in i int64[R]; "
                           "y = RoiAlign(x,r,i) output_height=7"),
             "float[R,C,7,1]");
  CHECK_TEXT(inferred(ctx, "opset 20; in x uint8[?]; y = ImageDecoder(x) pixel_format='Grayscale'"),
             "uint8[?,?,1]");
}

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

TEST(roi_align_checks_its_regions) {
  CHECK_TEXT(
      computed(ctx, FOUR "const r float[1,4]{0,0,2,2}; const i int64[1]{0}; y = RoiAlign(x,r,i)"),
      "float[1,1,1,1]{2.5}");
  CHECK_HAS(computed(ctx, FOUR "const r float[1,4]{0}; const i int64[1]{1}; y = RoiAlign(x,r,i)"),
            "batch index 1");
  CHECK_HAS(computed(ctx, FOUR "const r float[1,4]{0,0,1e9,1e9}; const i int64[1]{0}; "
                               "y = RoiAlign(x,r,i)"),
            "far more samples");
}

TEST(deform_conv_follows_its_offsets) {
  CHECK_TEXT(computed(ctx, "opset 19; const x double[1,1,3]{2,4,8}; const w double[1,1,1]{3}; "
                           "const o double[1,1,3]{0.5}; const b double[1]{1}; "
                           "y = DeformConv(x,w,o,b)"),
             "double[1,1,3]{10,19,13}");
  CHECK_HAS(computed(ctx, FOUR "const w float[1,1,1,1]{1}; y = DeformConv(x,w,x)"),
            "offset's sizes");
}
