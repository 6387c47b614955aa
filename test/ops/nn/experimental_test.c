/* The experimental operators of opsets up to 9. */
#include "test.h"

#define ROW "opset 8; const x float[3]{-1,0,2}; "
#define IMAGE "opset 8; const x float[1,2,2,3]{0,1,2,3,4,5,6,7,8,9,10,11}; "

TEST(experimental_curves_take_their_coefficients) {
  CHECK_TEXT(computed(ctx, ROW "y = Affine(x) alpha=2.0 beta=1.0"), "float[3]{-1,1,5}");
  CHECK_TEXT(computed(ctx, ROW "y = Affine(x)"), "float[3]{-1,0,2}");
  CHECK_TEXT(computed(ctx, ROW "y = Scale(x) scale=3.0"), "float[3]{-3,0,6}");
  CHECK_TEXT(computed(ctx, ROW "y = ScaledTanh(x) alpha=2.0 beta=0.5"),
             "float[3]{-0.924234,0,1.52319}");
  CHECK_TEXT(computed(ctx, ROW "y = ParametricSoftplus(x) alpha=2.0 beta=500.0"),
             "float[3]{0,1.38629,2000}");
  CHECK_TEXT(computed(ctx, ROW "y = ThresholdedRelu(x)"), "float[3]{0,0,2}");
}

TEST(experimental_operators_refuse_missing_and_unknown_attributes) {
  CHECK_HAS(computed(ctx, ROW "y = ScaledTanh(x) alpha=2.0"), "are required");
  CHECK_HAS(computed(ctx, ROW "y = Scale(x) future=1"), "'future' is unknown");
}

TEST(image_scaler_has_a_bias_for_each_channel) {
  CHECK_TEXT(computed(ctx, IMAGE "y = ImageScaler(x) scale=2.0 bias=[1.0,-12.0]"),
             "float[1,2,2,3]{1,3,5,7,9,11,0,2,4,6,8,10}");
  CHECK_HAS(computed(ctx, IMAGE "y = ImageScaler(x) bias=[1.0]"), "channels and of biases");
}

TEST(crop_cuts_borders_or_takes_a_window) {
  CHECK_TEXT(computed(ctx, IMAGE "y = Crop(x) border=[1,0,0,1]"), "float[1,2,1,2]{1,2,7,8}");
  CHECK_TEXT(computed(ctx, IMAGE "y = Crop(x) border=[2,1,9,9] scale=[1,1]"),
             "float[1,2,1,1]{5,11}");
  CHECK_TEXT(inferred(ctx, "opset 8; in x float[N,3,H,8]; y = Crop(x) border=[1,0,2,0]"),
             "float[N,3,H,5]");
}

TEST(crop_refuses_what_lies_outside_the_image) {
  CHECK_HAS(computed(ctx, IMAGE "y = Crop(x) border=[2,0,2,0]"), "does not fit");
  CHECK_HAS(computed(ctx, IMAGE "y = Crop(x) border=[2,0,0,0] scale=[1,2]"), "does not fit");
  CHECK_HAS(computed(ctx, IMAGE "y = Crop(x) border=[-1,0,0,0]"), "not negative");
  CHECK_HAS(computed(ctx, IMAGE "y = Crop(x)"), "'border' is required");
}

TEST(dynamic_slice_reads_its_bounds_from_inputs) {
  CHECK_TEXT(computed(ctx, IMAGE "const s int64[1]{-1}; const e int64[1]{9}; const a int64[1]{3}; "
                                 "y = DynamicSlice(x,s,e,a)"),
             "float[1,2,2,1]{2,5,8,11}");
}
