#include "simplifying.h"

TEST(where_swaps_its_choices_in_place_of_a_not) {
  const char *pass = "rewrite_where";
  BECOMES(X "in c bool[]; in z; n=Not(c); y=Where(n,x,z)", "y=Where(c,z,x)");
  STAYS(X "in c bool[]; n=And(c,c); y=Where(n,x,x)");
}
