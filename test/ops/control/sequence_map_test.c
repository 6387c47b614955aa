/* SequenceMap. */
#include "test.h"

TEST(sequence_map_applies_its_body_to_each_item) {
#define ADD_EACH " body={in p; in q; r=Add(p,q); out r}; y=ConcatFromSequence(m) axis=0"
#define ITEMS "const a float[1]{1}; const b float[2]{2,3}; s=SequenceConstruct(a,b);"
  CHECK_TEXT(computed(ctx, ITEMS "m=SequenceMap(s,a)" ADD_EACH), "float[3]{2,3,4}");
  CHECK_TEXT(computed(ctx, ITEMS "m=SequenceMap(s,s)" ADD_EACH), "float[3]{2,4,6}");
  CHECK_HAS(computed(ctx, ITEMS "t=SequenceConstruct(a); m=SequenceMap(s,t)" ADD_EACH),
            "lengths must be equal");
  CHECK_TEXT(
      inferred(ctx, "in a float[3,N]; s=SequenceConstruct(a,a); m=SequenceMap(s,a)" ADD_EACH),
      "float[6,N]");
}

TEST(sequence_map_body_may_list_its_initializers_as_last_inputs) {
  CHECK_TEXT(computed(ctx,
                      "const x float[1]{2}; s=SequenceConstruct(x,x); m=SequenceMap(s) body={in "
                      "e; in g float[1]; const g float[1]{3}; u=Mul(e,g); out u}; "
                      "y=ConcatFromSequence(m) axis=0"),
             "float[2]{6,6}");
}
