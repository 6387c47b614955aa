/* Resize and Upsample. */
#include "test.h"

TEST(resize_by_a_whole_number_keeps_a_symbol) {
  CHECK_TEXT(inferred(ctx, "opset 13; in x float[N,3,H,5]; const up float[4]{1,1,2,2}; "
                           "const down float[4]{1,1,0.5,0.25}; t = Resize(x,,up); "
                           "y = Resize(t,,down)"),
             "float[N,3,H,2]");
  CHECK_TEXT(
      inferred(ctx, "opset 18; in x float[N,3,H]; in s float[1]; y = Resize(x,,s) axes=[-1]"),
      "float[N,3,?]");
}

TEST(resize_copies_the_nearest_of_any_type) {
  CHECK_TEXT(computed(ctx, "opset 7; const x float[1,5]{1,2,3,4,5}; y = Upsample(x) "
                           "scales=[2.0,2.0]"),
             "float[2,10]{1,1,2,2,3,3,4,4,5,5,1,1,2,2,3,3,4,4,5,5}");
  CHECK_TEXT(computed(ctx, "opset 13; const x int64[2,1,2]{1,2,3,4}; const s int64[3]{3,1,1}; "
                           "y = Resize(x,,,s)"),
             "int64[3,1,1]{1,1,3}");
}

TEST(resize_interpolates_and_extrapolates) {
  CHECK_TEXT(computed(ctx, "opset 13; const x float[2]{0,4}; const s float[1]{2}; "
                           "y = Resize(x,,s) mode='linear'"),
             "float[4]{0,1,3,4}");
  CHECK_TEXT(computed(ctx, "opset 13; const x double[2]{0,4}; const r float[2]{0.5,1.5}; "
                           "const s int64[1]{3}; y = Resize(x,r,,s) mode='linear' "
                           "coordinate_transformation_mode='tf_crop_and_resize' "
                           "extrapolation_value=9.0"),
             "double[3]{2,4,9}");
}

TEST(resize_rounds_and_saturates_integers) {
  CHECK_TEXT(computed(ctx, "opset 13; const x uint8[2]{0,255}; const s float[1]{2}; "
                           "y = Resize(x,,s) mode='cubic'"),
             "uint8[4]{0,58,197,255}");
}

TEST(resize_refuses_bad_targets) {
  CHECK_HAS(computed(ctx, "opset 13; const x float[2]{1}; y = Resize(x)"), "it needs scales");
  CHECK_HAS(computed(ctx, "opset 13; const x float[2]{1}; const s float[1]{0}; y = Resize(x,,s)"),
            "must be positive");
  CHECK_HAS(computed(ctx, "opset 13; const x float[2]{1}; const s float[2]{1}; y = Resize(x,,s)"),
            "scales must have 1 values");
  CHECK_HAS(computed(ctx, "opset 13; const x float[0]{}; const s int64[1]{2}; y = Resize(x,,,s)"),
            "cannot get the size 2");
}

TEST(align_corners_divides_by_the_whole_length) {
  CHECK_TEXT(computed(ctx, "const x float[5]{1,2,3,4,5}; const s float[1]{0.5}; y=Resize(x,,s) "
                           "mode='linear' coordinate_transformation_mode='align_corners'"),
             "float[2]{1,5}");
}

TEST(a_resized_size_that_depends_on_rounding_is_known_only_in_a_run) {
#define BY_SEVEN_TENTHS "const x float[10]{1}; const s float[1]{0.7}; y=Resize(x,,s)"
  CHECK_TEXT(inferred(ctx, BY_SEVEN_TENTHS), "float[?]");
  CHECK_TEXT(computed(ctx, BY_SEVEN_TENTHS), "float[7]{1,1,1,1,1,1,1}");
}
