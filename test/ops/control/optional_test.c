/* Optionals. */
#include "test.h"

#define PAIR "const a int32[1]{1}; const b int32[2]{2,3}; s=SequenceConstruct(a,b);"
#define JOINED "; y=ConcatFromSequence(t) axis=0"

TEST(optionals_wrap_a_value_or_nothing) {
  CHECK_TEXT(inferred(ctx, "in x float[N]; o=Optional(x); y=OptionalGetElement(o)"), "float[N]");
  CHECK_TEXT(computed(ctx, PAIR "o=Optional(s); t=OptionalGetElement(o)" JOINED),
             "int32[3]{1,2,3}");
  CHECK_TEXT(computed(ctx, PAIR "o=Optional(a); y=OptionalHasElement(o)"), "bool[]{1}");
  CHECK_TEXT(computed(ctx, "opset 18; y=OptionalHasElement()"), "bool[]{0}");
  CHECK_HAS(computed(ctx, "o=Optional(); y=OptionalHasElement(o)"), "needs an input");
}

TEST(optionals_hold_narrow_types_from_opset_28) {
  CHECK_TEXT(computed(ctx, "opset 28; const x float[2]{1,2}; n=Cast(x) to=17; o=Optional(n); "
                           "e=OptionalGetElement(o); y=Cast(e) to=1"),
             "float[2]{1,2}");
}
