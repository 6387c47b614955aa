/* Constant and ConstantOfShape. */
#include "test.h"

TEST(constant_takes_every_form_of_value) {
  CHECK_TEXT(computed(ctx, "y = Constant() value_int=7"), "int64[]{7}");
  CHECK_TEXT(computed(ctx, "y = Constant() value_float=1.5"), "float[]{1.5}");
  CHECK_TEXT(computed(ctx, "y = Constant() value_string='a'"), "string[]{'a'}");
  CHECK_TEXT(computed(ctx, "y = Constant() value=int32[2]{3,4}"), "int32[2]{3,4}");
  CHECK_TEXT(inferred(ctx, "s = Constant() value_ints=[2,5]; y = ConstantOfShape(s)"),
             "float[2,5]");
  CHECK_HAS(inferred(ctx, "y = Constant() value_int=1 value_float=1.5"), "exactly one attribute");
}

TEST(constant_of_shape_repeats_its_value) {
  CHECK_TEXT(computed(ctx, "const s int64[1]{3}; y = ConstantOfShape(s) value=int32[1]{7}"),
             "int32[3]{7,7,7}");
  CHECK_TEXT(computed(ctx, "const s int64[0]; y = ConstantOfShape(s)"), "float[]{0}");
  CHECK_TEXT(inferred(ctx, "const n int64[1]{2}; s = ConstantOfShape(n) value=int64[1]{5};"
                           "y = ConstantOfShape(s)"),
             "float[5,5]");
  CHECK_HAS(inferred(ctx, "const s int64[1]{-3}; y = ConstantOfShape(s)"), "size -3");
  CHECK_HAS(inferred(ctx, "const s int64[1]{3}; y = ConstantOfShape(s) value=float[2]{1}"),
            "one number");
}
