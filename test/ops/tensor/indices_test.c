/* Validating the indices of gathers and scatters. */
#include "test.h"

#define DATA "opset 24; const x float[2,3]{1,2,3,4,5,6};"

TEST(indices_out_of_range_are_refused) {
  CHECK_HAS(computed(ctx, DATA "const i int64[]{2}; y = Gather(x,i)"), "index 2 is out of range");
  CHECK_HAS(computed(ctx, DATA "const i int64[1,1]{-3}; y = GatherElements(x,i)"), "index -3");
  CHECK_HAS(computed(ctx, DATA "const i int64[1,4]{0}; y = GatherElements(x,i)"), "on axis 1");
  CHECK_HAS(computed(ctx, DATA "const i int64[2]{1,3}; y = GatherND(x,i)"), "index 3");
  CHECK_HAS(computed(ctx, DATA "const i int64[3]{0}; y = GatherND(x,i)"), "3 indices in a tuple");
  CHECK_HAS(computed(ctx, DATA "const i int64[2,3]{2}; y = ScatterElements(x,i,x)"), "index 2");
  CHECK_HAS(computed(ctx, DATA "const i int64[2,1]{2}; y = ScatterND(x,i,x)"), "index 2");
  CHECK_HAS(computed(ctx, DATA "const i int64[3,1]{0}; y = ScatterND(x,i,x)"), "are 2 and 3");
}
