/* If. */
#include "test.h"

#define BRANCHES(yes, no)                                                                          \
  "y=If(c) then_branch={const a " yes "; out a} else_branch={const b " no "; out b}"

TEST(if_infers_what_its_branches_share) {
  CHECK_TEXT(inferred(ctx, "in c bool[];" BRANCHES("float[2,3]{1}", "float[2,4]{1}")),
             "float[2,?]");
  CHECK_TEXT(inferred(ctx, "in c bool[];" BRANCHES("float[2,3]{1}", "float[2]{1}")), "float");
  CHECK_TEXT(inferred(ctx, "const c bool[]{0};" BRANCHES("float[2,3]{1}", "float[4]{1}")),
             "float[4]");
  CHECK_HAS(inferred(ctx, "in c bool[];" BRANCHES("float[]{1}", "int32[]{1}")),
            "both float and int32");
  CHECK_HAS(inferred(ctx, "in c bool[2];" BRANCHES("float[]{1}", "float[]{1}")),
            "must be one bool");
}

TEST(if_runs_one_branch) {
  CHECK_TEXT(computed(ctx, "const c bool[1]{1};" BRANCHES("float[1]{1}", "float[2]{2}")),
             "float[1]{1}");
  CHECK_TEXT(computed(ctx, "const c bool[]{0};" BRANCHES("float[1]{1}", "float[2]{2}")),
             "float[2]{2,2}");
}

TEST(if_branch_may_list_its_initializers_as_inputs) {
  const char *model =
      "ir 3; const c bool[]{1}; const x float[2]{1,2}; y=If(c) then_branch={in g "
      "float[2]; const g float[2]{3}; u=Mul(x,g); out u} else_branch={v=Neg(x); out v}";
  CHECK_TEXT(inferred(ctx, model), "float[2]");
  CHECK_TEXT(computed(ctx, model), "float[2]{3,6}");
}
