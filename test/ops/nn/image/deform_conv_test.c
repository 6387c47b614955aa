/* DeformConv. */
#include "test.h"

#define FOUR "opset 20; const x float[1,1,2,2]{1,2,3,4}; "

TEST(deform_conv_follows_its_offsets) {
  CHECK_TEXT(computed(ctx, "opset 19; const x double[1,1,3]{2,4,8}; const w double[1,1,1]{3}; "
                           "const o double[1,1,3]{0.5}; const b double[1]{1}; "
                           "y = DeformConv(x,w,o,b)"),
             "double[1,1,3]{10,19,13}");
  CHECK_HAS(computed(ctx, FOUR "const w float[1,1,1,1]{1}; y = DeformConv(x,w,x)"),
            "offset's sizes");
}
