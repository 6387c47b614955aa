/* TfIdfVectorizer. */
#include "test.h"

#define GRAMS                                                                                      \
  "y = TfIdfVectorizer(x) min_gram_length=1 max_gram_length=2 max_skip_count=1 "                   \
  "pool_int64s=[1,1,3] ngram_indexes=[2,0] weights=[0.5,10] "

TEST(ngrams_are_counted_with_skips) {
  CHECK_TEXT(computed(ctx, "const x int32[3]{1,1,3}; " GRAMS "ngram_counts=[0,1] mode='TFIDF'"),
             "float[3]{20,0,1}");
  CHECK_TEXT(inferred(ctx, "in x int64[N,C]; " GRAMS "ngram_counts=[0,1] mode='TF'"), "float[N,3]");
  CHECK_HAS(computed(ctx, "const x int32[3]{1}; " GRAMS "ngram_counts=[0,4] mode='TF'"),
            "does not fit the pool");
}
