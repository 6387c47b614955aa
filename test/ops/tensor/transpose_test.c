/* Transpose, DepthToSpace and SpaceToDepth. */
#include "test.h"

TEST(transpose_permutes_axes) {
  CHECK_TEXT(inferred(ctx, "in x float[A,B,3]; y = Transpose(x) perm=[1,2,0]"), "float[B,3,A]");
  CHECK_TEXT(computed(ctx, "const x float[2,3]{1,2,3,4,5,6}; y = Transpose(x)"),
             "float[3,2]{1,4,2,5,3,6}");
  CHECK_TEXT(computed(ctx, "opset 21; const x int4[2,3]{1,-2,3,4,5,-8}; y = Transpose(x)"),
             "int4[3,2]{1,4,-2,5,3,-8}");
  CHECK_HAS(inferred(ctx, "in x float[2,3]; y = Transpose(x) perm=[1,1]"), "each axis once");
  CHECK_HAS(inferred(ctx, "in x float[2,3]; y = Transpose(x) perm=[0]"), "each axis once");
}

TEST(depth_and_space_trade_blocks) {
#define DEEP "const x float[1,8,1,1]{0,1,2,3,4,5,6,7}; y = DepthToSpace(x) blocksize=2"
  CHECK_TEXT(computed(ctx, DEEP), "float[1,2,2,2]{0,2,4,6,1,3,5,7}");
  CHECK_TEXT(computed(ctx, DEEP " mode='CRD'"), "float[1,2,2,2]{0,1,2,3,4,5,6,7}");
  CHECK_TEXT(computed(ctx, "const x float[1,2,2,2]{0,2,4,6,1,3,5,7};"
                           "y = SpaceToDepth(x) blocksize=2"),
             "float[1,8,1,1]{0,1,2,3,4,5,6,7}");
  CHECK_TEXT(inferred(ctx, "in x float[N,8,H,W]; y = DepthToSpace(x) blocksize=2"),
             "float[N,2,2*H,2*W]");
  CHECK_HAS(inferred(ctx, "in x float[1,1,3,4]; y = SpaceToDepth(x) blocksize=2"), "divide by 2");
}

TEST(space_to_depth_orders_its_channels_by_mode) {
#define TWO_PLANES                                                                                 \
  "opset 28; const x float[1,2,2,2]{1,2,3,4,5,6,7,8}; y=SpaceToDepth(x) blocksize=2"
  CHECK_TEXT(computed(ctx, TWO_PLANES), "float[1,8,1,1]{1,5,2,6,3,7,4,8}");
  CHECK_TEXT(computed(ctx, TWO_PLANES " mode='CRD'"), "float[1,8,1,1]{1,2,3,4,5,6,7,8}");
}
