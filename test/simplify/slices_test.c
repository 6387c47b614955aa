#include "simplifying.h"

TEST(slices_of_different_axes_merge) {
  const char *pass = "fuse_consecutive_slices";
  BECOMES(X NUMBERS OPEN "a=Slice(x,one,two); y=Slice(a,zero,two,open,two)",
          "y=Slice(x,{1,0},{2,2},{0,1},{1,2})");
  BECOMES("opset 9; " X "a=Slice(x) starts=[1] ends=[2]; y=Slice(a) starts=[0] ends=[1] axes=[1]",
          "y=Slice(x) axes=[0,1] ends=[2,1] starts=[1,0]");
  STAYS(X NUMBERS OPEN "a=Slice(x,one,two,one); y=Slice(a,zero,one,open)");
  STAYS("in x float; " NUMBERS OPEN "a=Slice(x,one,two,one); y=Slice(a,zero,one,open)");
  STAYS(X NUMBERS "in e int64[1]; a=Slice(x,one,e); y=Slice(a,zero,two,one)");
}
