/* EyeLike and Range. */
#include "test.h"

TEST(eye_like_sets_one_diagonal) {
  CHECK_TEXT(computed(ctx, "const x float[2,3]{5}; y = EyeLike(x) k=1 dtype=6"),
             "int32[2,3]{0,1,0,0,0,1}");
  CHECK_TEXT(computed(ctx, "const x float[2,2]{5}; y = EyeLike(x) k=-9"), "float[2,2]{0,0,0,0}");
  CHECK_HAS(inferred(ctx, "in x float[2]; y = EyeLike(x)"), "rank 2");
}

TEST(range_counts_with_numbers_and_symbols) {
#define RANGE(type, start, limit, delta)                                                           \
  "const a " type "[]{" start "}; const b " type "[]{" limit "}; const d " type "[]{" delta "};"   \
  "y = Range(a,b,d)"
  CHECK_TEXT(computed(ctx, RANGE("int32", "10", "3", "-3")), "int32[3]{10,7,4}");
  CHECK_TEXT(computed(ctx, RANGE("float", "1", "2.25", "0.5")), "float[3]{1,1.5,2}");
  CHECK_TEXT(computed(ctx, RANGE("int64", "3", "1", "1")), "int64[0]{}");
  CHECK_HAS(computed(ctx, RANGE("int64", "0", "1", "0")), "delta must not be 0");
  CHECK_HAS(computed(ctx, RANGE("float", "0", "1e30", "1")), "no end");
  CHECK_TEXT(inferred(ctx, "in x float[N]; n = Size(x); const z int64[]{0}; const d int64[]{2};"
                           "y = Range(z,n,d)"),
             "int64[floor((N+1)/2)]");
}

TEST(a_range_of_floats_is_counted_in_double) {
#define FIFTHS "const a float[]{0.1}; const b float[]{1.1}; const d float[]{0.2}; y=Range(a,b,d)"
  CHECK_HAS(computed(ctx, FIFTHS), "float[6]");
  CHECK_TEXT(inferred(ctx, FIFTHS), "float[?]");
}

TEST(a_range_of_halves_does_not_accumulate_rounding) {
#define HALVES                                                                                     \
  "opset 27; const a float16[]{2048}; const b float16[]{2052}; const d float16[]{1}; "             \
  "y=Range(a,b,d)"
  CHECK_TEXT(computed(ctx, HALVES), "float16[4]{2048,2048,2050,2052}");
  CHECK_HAS(computed(ctx, HALVES " stash_type=7"), "stash_type must be");
}
