/* Pack and Unpack. */
#include "test.h"

#define PACKED(x) "opset 29; const x " x "; y = Pack(x) "
#define UNPACKED(x, count) "opset 29; const x " x "; const n int64[]{" count "}; y = Unpack(x,n) "

TEST(pack_lays_codes_end_to_end_in_each_row) {
  CHECK_TEXT(computed(ctx, PACKED("uint8[8]{0,1,2,3,4,5,6,7}") "bits=3"), "uint8[3]{136,198,250}");
  CHECK_TEXT(computed(ctx, PACKED("uint8[3,2]{1,31,2,0,3,16}") "bits=5 axis=0"),
             "uint8[2,2]{65,31,12,64}");
  CHECK_TEXT(computed(ctx, PACKED("uint8[3]{1,2,3}") "bits=5 output_type=12"), "uint32[1]{3137}");
  CHECK_TEXT(computed(ctx, PACKED("uint8[7]{0,1,2,0,1,1,2}") "radix=3 group_size=5"),
             "uint8[2]{102,7}");
}

TEST(unpack_ignores_the_padding) {
  CHECK_TEXT(computed(ctx, UNPACKED("uint8[1]{255}", "2") "bits=3"), "uint8[2]{7,7}");
  CHECK_TEXT(computed(ctx, UNPACKED("uint8[2,2]{65,31,12,64}", "3") "bits=5 axis=0"),
             "uint8[3,2]{1,31,2,0,3,16}");
  CHECK_TEXT(computed(ctx, UNPACKED("uint32[1]{1894}", "7") "radix=3 group_size=5"),
             "uint8[7]{0,1,2,0,1,1,2}");
}

TEST(pack_and_unpack_refuse_what_has_no_encoding) {
  CHECK_HAS(computed(ctx, PACKED("uint8[1]{8}") "bits=3"), "not below 8");
  CHECK_HAS(computed(ctx, PACKED("uint8[1]{1}") "bits=3 radix=3"), "excludes radix");
  CHECK_HAS(computed(ctx, PACKED("uint8[1]{1}") "radix=3"), "positive group_size");
  CHECK_HAS(computed(ctx, PACKED("uint8[1]{1}") "radix=2 group_size=63"), "must fit int64");
  CHECK_HAS(computed(ctx, UNPACKED("uint8[1]{243}", "5") "radix=3 group_size=5"), "no codes give");
  CHECK_HAS(computed(ctx, UNPACKED("uint8[1]{1}", "3") "bits=3"), "words given and needed");
  CHECK_HAS(computed(ctx, UNPACKED("uint8[1]{1}", "-1") "bits=3"), "must not be negative");
}
