#include "test.h"

#define SQUARE "const a float[2,2]{1,2,3,4};"

TEST(einsum_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "in a float[N,4,S,8]; in b float[4,T,8];"
                           "y = Einsum(a,b) equation='...qd, ...kd -> ...qk'"),
             "float[N,4,S,T]");
  CHECK_TEXT(inferred(ctx, "in a float[N,S]; y = Einsum(a) equation='aB'"), "float[S,N]");
  CHECK_TEXT(inferred(ctx, "in a float; in b float[3,5]; y = Einsum(a,b) equation='ij,jk'"),
             "float[?,5]");
}

TEST(einsum_contracts_sums_and_takes_diagonals) {
  CHECK_TEXT(computed(ctx, SQUARE "y = Einsum(a) equation='ii->i'"), "float[2]{1,4}");
  CHECK_TEXT(computed(ctx, SQUARE "y = Einsum(a,a) equation='ij,kl->i'"), "float[2]{30,70}");
  CHECK_TEXT(computed(ctx, SQUARE "y = Einsum(a,a,a) equation='ij,jk,kl->li'"),
             "float[2,2]{37,81,54,118}");
  CHECK_TEXT(computed(ctx, "const a float[2,0]{}; y = Einsum(a) equation='ij->i'"),
             "float[2]{0,0}");
}

TEST(einsum_refuses_a_wrong_equation) {
  CHECK_HAS(computed(ctx, SQUARE "y = Einsum(a) equation='ij,jk'"), "one term for each input");
  CHECK_HAS(computed(ctx, SQUARE "y = Einsum(a) equation='ijk'"), "3 letters");
  CHECK_HAS(computed(ctx, SQUARE "y = Einsum(a) equation='i..j'"), "one ellipsis");
  CHECK_HAS(computed(ctx, SQUARE "y = Einsum(a) equation='ij->ik'"), "occur in an input");
  CHECK_HAS(computed(ctx, SQUARE "y = Einsum(a) equation='ij->ii'"), "distinct");
}
