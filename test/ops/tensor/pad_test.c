/* Pad and CenterCropPad. */
#include "test.h"

#define PADDED(pads, mode)                                                                         \
  "opset 19; const x float[3]{1,2,3}; const p int64[2]{" pads "}; y = Pad(x,p) mode='" mode "'"

TEST(pad_has_four_modes) {
  CHECK_TEXT(computed(ctx, PADDED("2,1", "constant")), "float[6]{0,0,1,2,3,0}");
  CHECK_TEXT(computed(ctx, PADDED("2,1", "edge")), "float[6]{1,1,1,2,3,3}");
  CHECK_TEXT(computed(ctx, PADDED("5,1", "reflect")), "float[9]{2,1,2,3,2,1,2,3,2}");
  CHECK_TEXT(computed(ctx, PADDED("4,1", "wrap")), "float[8]{3,1,2,3,1,2,3,1}");
  CHECK_TEXT(computed(ctx, "opset 7; const x float[1]{1}; y = Pad(x) pads=[1,0] value=1.5"),
             "float[2]{1.5,1}");
  CHECK_HAS(computed(ctx, PADDED("1,1", "mirror")), "mode 'mirror' is none of");
}

TEST(pad_crops_before_it_pads) {
  CHECK_TEXT(computed(ctx, PADDED("-1,2", "wrap")), "float[4]{2,3,2,3}");
  CHECK_TEXT(computed(ctx, PADDED("-5,4", "constant")), "float[2]{0,0}");
  CHECK_HAS(computed(ctx, PADDED("-3,1", "edge")), "no elements to pad with");
  CHECK_HAS(computed(ctx, PADDED("-2,-2", "constant")), "size -1");
}

TEST(pad_keeps_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[N,L]; const p int64[2]{1,2};"
                           "const a int64[1]{-1}; y = Pad(x,p,,a)"),
             "float[N,L+3]");
  CHECK_TEXT(inferred(ctx, "in x float[N]; s = Shape(x); p = Concat(s,s) axis=0; y = Pad(x,p)"),
             "float[3*N]");
  CHECK_HAS(inferred(ctx, "in x float[N,L]; const p int64[2]{1}; y = Pad(x,p)"), "4 values");
}

TEST(center_crop_pad_puts_the_odd_element_last) {
  CHECK_TEXT(computed(ctx, "opset 18; const x float[1,4]{1,2,3,4}; const s int64[2]{4,1};"
                           "y = CenterCropPad(x,s)"),
             "float[4,1]{0,2,0,0}");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[N,H]; const s int64[1]{4};"
                           "y = CenterCropPad(x,s) axes=[1]"),
             "float[N,4]");
}
