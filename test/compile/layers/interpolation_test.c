/* Linear and cubic Resize in generated code. */
#include "compiled.h"

static const double resize_tolerance = 1e-5;

TEST(compiled_resize_interpolates_in_every_mode) {
  CHECK_TEXT(compiled(ctx,
                      "opset 19; in x float[2,3,5,6]; const up float[4]{1,1,2,1.5};"
                      "const sizes int64[4]{2,5,3,9}; const down float[4]{1,1,1,0.4};"
                      "const roi float[8]{0,0,-0.3,0.2,1,1,0.8,1.4};"
                      "y1 = Resize(x,,up) mode='linear';"
                      "y2 = Resize(x,,,sizes) mode='cubic' exclude_outside=1;"
                      "y3 = Resize(x,,down) mode='linear' antialias=1;"
                      "y4 = Resize(x,roi,up) mode='linear' extrapolation_value=7.0"
                      " coordinate_transformation_mode='tf_crop_and_resize';"
                      "out y1; out y2; out y3; out y4",
                      resize_tolerance),
             "interpolate_float interpolate_float interpolate_float interpolate_float");
}

TEST(compile_refuses_a_crop_that_comes_from_the_data) {
  CHECK_HAS(compiled(ctx,
                     "opset 19; in x float[4]; in roi float[2]; const sizes int64[1]{6};"
                     "y = Resize(x,roi,,sizes) mode='linear'"
                     " coordinate_transformation_mode='tf_crop_and_resize'; out y",
                     resize_tolerance),
            "must be constant");
}
