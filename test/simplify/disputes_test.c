/* Parameters that would show a disputed size to the reference's inference. */
#include "simplifying.h"

TEST(a_parameter_stays_computed_if_it_decides_a_disputed_size) {
  const char *pass = "fold_constants";
  STAYS("in x float[10]; const k float[1]{-0.7}; s=Neg(k); y=Resize(x,,s)");
  BECOMES("in x float[10]; const k float[1]{-2}; s=Neg(k); y=Resize(x,,s)", "y=Resize(x,,{2})");
  STAYS("in x float[5]; const m int64[1]{-1}; const k int64[1]{-2147483647}; e=Neg(k);"
        "y=Slice(x,m,e,m,m)");
}
