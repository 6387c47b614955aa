/* CumSum, CumProd and LogCumSumExp. */
#include "test.h"

TEST(running_sums_and_products) {
  CHECK_TEXT(computed(ctx, "opset 14; const x float[2,3]{1,2,3,4,5,6}; const a int32[]{-1}; y = "
                           "CumSum(x,a) exclusive=1 reverse=1"),
             "float[2,3]{5,3,0,11,6,0}");
  CHECK_TEXT(
      computed(ctx, "opset 26; const x int64[3]{2,3,4}; const a int64[]{0}; y = CumProd(x,a)"),
      "int64[3]{2,6,24}");
  CHECK_HAS(
      computed(ctx,
               "opset 14; const x float[2,3]{1,2,3,4,5,6}; const a int32[]{2}; y = CumSum(x,a)"),
      "axis 2 is out of range");
  CHECK_HAS(inferred(ctx, "opset 14; in x float[3]; in a int32[2]; y = CumSum(x,a)"),
            "one integer");
}

TEST(running_log_sums_do_not_overflow) {
  CHECK_TEXT(computed(ctx, "opset 29; const x float[2,2]{0,1000,0,1000}; y = LogCumSumExp(x)"),
             "float[2,2]{0,1000,0.693147,1000.69}");
  CHECK_TEXT(computed(ctx, "opset 29; const x float[7]{-inf,-inf,1,inf,inf,nan,inf}; "
                           "y = LogCumSumExp(x) axis=-1"),
             "float[7]{-inf,-inf,1,inf,inf,nan,nan}");
  CHECK_HAS(inferred(ctx, "opset 29; in x float[N]; y = LogCumSumExp(x) axis=1"), "out of range");
}
