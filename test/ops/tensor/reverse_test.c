/* ReverseSequence. */
#include "test.h"

TEST(reverse_sequence_checks_its_lengths) {
#define REVERSED(lengths)                                                                          \
  "const x float[2,3]{1,2,3,4,5,6}; const n int64[2]{" lengths "};"                                \
  "y = ReverseSequence(x,n) batch_axis=0 time_axis=1"
  CHECK_TEXT(computed(ctx, REVERSED("2,3")), "float[2,3]{2,1,3,6,5,4}");
  CHECK_HAS(computed(ctx, REVERSED("2,4")), "length 4 is out of range");
}
