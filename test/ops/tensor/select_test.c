/* Compress and NonZero. */
#include "test.h"

#define DATA "opset 24; const x float[2,3]{1,2,3,4,5,6};"

TEST(compress_and_non_zero_have_sizes_from_data) {
  CHECK_TEXT(computed(ctx, DATA "const c bool[2]{0,1}; y = Compress(x,c) axis=1"),
             "float[2,1]{2,5}");
  CHECK_TEXT(computed(ctx, DATA "const c bool[5]{1,0}; y = Compress(x,c)"), "float[3]{1,3,5}");
  CHECK_HAS(computed(ctx, DATA "const c bool[3]{1}; y = Compress(x,c) axis=0"), "index 2");
  CHECK_TEXT(computed(ctx, "const x float[2,2]{0,0.5,-1,0}; y = NonZero(x)"),
             "int64[2,2]{0,1,1,0}");
  CHECK_TEXT(inferred(ctx, "in x float[N,2]; y = NonZero(x)"), "int64[2,?]");
}
