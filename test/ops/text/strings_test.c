/* Operators on strings. */
#include "test.h"

TEST(strings_are_joined_and_split) {
  CHECK_TEXT(computed(ctx, "opset 20; const a string[2,1]{'a',''}; const b string[2]{'x','y'}; y = "
                           "StringConcat(a,b)"),
             "string[2,2]{'ax','ay','x','y'}");
  CHECK_TEXT(
      computed(ctx, "opset 20; const x string[2]{' a  b c ','d'}; y,n = StringSplit(x) maxsplit=1"),
      "string[2,2]{'a','b c','d',''}");
  CHECK_TEXT(
      computed(ctx,
               "opset 20; const x string[3]{'a--b--','-',''}; s,y = StringSplit(x) delimiter='--'"),
      "int64[3]{3,1,0}");
  CHECK_TEXT(inferred(ctx, "opset 20; in x string[N]; y,n = StringSplit(x)"), "string[N,?]");
}

TEST(the_normalizer_knows_case_beyond_ascii) {
  CHECK_TEXT(computed(ctx, "const x string[3]{'\303\211t\303\251','The','\310\272\377'}; y = "
                           "StringNormalizer(x) case_change_action='LOWER' stopwords=['tHE']"),
             "string[2]{'\303\251t\303\251','\342\261\245\377'}");
  CHECK_TEXT(computed(ctx, "const x string[1,2]{'a'}; y = StringNormalizer(x) stopwords=['a']"),
             "string[1,1]{''}");
  CHECK_HAS(inferred(ctx, "in x string[2,N]; y = StringNormalizer(x)"), "are 2 and 1");
}
