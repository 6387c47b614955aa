/* RegexFullMatch. */
#include "test.h"

static const char *matches(onnx_context *ctx, const char *pattern, const char *three_texts) {
  char model[400];
  snprintf(model, sizeof model,
           "opset 20; const x string[3]{%s}; y = RegexFullMatch(x) pattern='%s'", three_texts,
           pattern);
  return computed(ctx, model);
}

TEST(a_regex_must_match_the_whole_text) {
  CHECK_TEXT(matches(ctx, "a|bc|", "'bc','abc',''"), "bool[3]{1,0,1}");
  CHECK_TEXT(matches(ctx, "(ab){2,3}", "'ab','ababab','abababab'"), "bool[3]{0,1,0}");
  CHECK_TEXT(matches(ctx, "[^\\d-]+\\b.", "'ab!','a1!','abc'"), "bool[3]{1,0,0}");
  CHECK_TEXT(matches(ctx, "(?i)\\x{e9}.", "'\303\211\303\211','e.','\303\251'"), "bool[3]{1,0,0}");
}

TEST(a_regex_does_not_backtrack) {
  CHECK_TEXT(matches(ctx, "(a*)*(a?){60}b",
                     "'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','b','ab'"),
             "bool[3]{0,1,1}");
}

TEST(other_regex_syntax_is_refused_by_name) {
  CHECK_HAS(matches(ctx, "\\pL", "''"), "the escape \\p");
  CHECK_HAS(matches(ctx, "(?=a)", "''"), "lookaround");
  CHECK_HAS(matches(ctx, "[[:alpha:]]", "''"), "POSIX class");
  CHECK_HAS(matches(ctx, "(a", "''"), "do not pair");
  CHECK_HAS(matches(ctx, "[a", "''"), "ends too early");
  CHECK_HAS(matches(ctx, "a**", "''"), "of a repeat");
  CHECK_HAS(matches(ctx, "(a{1000}){1000}", "''"), "more than 20000 steps");
}
