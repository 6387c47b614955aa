/* Where. */
#include "test.h"

TEST(where_broadcasts_all_three_inputs) {
  CHECK_TEXT(
      computed(
          ctx,
          "const c bool[2,1]{1,0}; const a float[2]{1,2}; const b float[]{9}; y = Where(c,a,b)"),
      "float[2,2]{1,2,9,9}");
  CHECK_TEXT(
      computed(ctx,
               "const c bool[2]{0,1}; const a int64[]{1}; const b int64[2]{8,9}; y = Where(c,a,b)"),
      "int64[2]{8,1}");
}

TEST(where_refuses_a_condition_of_numbers) {
  CHECK_HAS(inferred(ctx, "in c int8[2]; in a float[2]; y = Where(c,a,a)"),
            "input 0 cannot be int8");
}
