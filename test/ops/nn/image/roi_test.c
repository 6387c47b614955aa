/* RoiAlign and MaxRoiPool. */
#include "test.h"

#define FOUR "opset 20; const x float[1,1,2,2]{1,2,3,4}; "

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

TEST(max_roi_pool_takes_the_greatest_in_each_bin) {
  CHECK_TEXT(computed(ctx, "const x float[1,1,2,2]{1,2,3,4}; const r float[1,5]{0,0,0,2,1}; "
                           "y = MaxRoiPool(x,r) pooled_shape=[1,3]"),
             "float[1,1,1,3]{3,4,0}");
  CHECK_HAS(computed(ctx, "const x float[1,1,2,2]{1}; const r float[1,5]{1}; "
                          "y = MaxRoiPool(x,r) pooled_shape=[1,1]"),
            "batch index");
}

TEST(roi_align_keeps_symbols) {
  CHECK_TEXT(inferred(ctx, "in x float[1,C,H,W]; in r float[R,4]; in i int64[R]; "
                           "y = RoiAlign(x,r,i) output_height=7"),
             "float[R,C,7,1]");
}
