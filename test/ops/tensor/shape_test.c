/* Shape and Size. */
#include "test.h"

#define SHAPE_OF_X "opset 18; in x float[B,S,384]; s = Shape(x); "

TEST(shape_and_size_give_symbols) {
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "y = ConstantOfShape(s)"), "float[B,S,384]");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[B,S,3]; s = Shape(x) start=-2 end=9;"
                           "y = ConstantOfShape(s)"),
             "float[S,3]");
  CHECK_TEXT(inferred(ctx, "opset 18; in x float[B,3]; y = Shape(x) start=2 end=1"), "int64[0]");
  CHECK_TEXT(inferred(ctx, SHAPE_OF_X "n = Size(x); const z int64[]{0}; const d int64[]{1};"
                                      "y = Range(z,n,d)"),
             "int64[384*B*S]");
  CHECK_TEXT(computed(ctx, "const x float[2,0,3]; y = Shape(x)"), "int64[3]{2,0,3}");
  CHECK_TEXT(computed(ctx, "const x float[2,3]{1}; y = Size(x)"), "int64[]{6}");
}
