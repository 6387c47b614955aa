/* NonMaxSuppression. */
#include "test.h"

#define BOXES "const b float[1,3,4]{0,0,2,2,2,2,0,0.5,5,5,6,6}; const most int64[]{9}; "

TEST(suppression_keeps_the_best_of_boxes_that_overlap) {
  CHECK_TEXT(computed(ctx, BOXES "const s float[1,1,3]{1,2,3}; const t float[]{0.5}; "
                                 "y = NonMaxSuppression(b,s,most,t)"),
             "int64[2,3]{0,0,2,0,0,1}");
  CHECK_TEXT(inferred(ctx, "in b float; in s float; y = NonMaxSuppression(b,s)"), "int64[?,3]");
  CHECK_HAS(computed(ctx, BOXES "const s float[1,1,4]{1}; y = NonMaxSuppression(b,s,most)"),
            "numbers of boxes and of scores");
}
