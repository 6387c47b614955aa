#include "../../../extras/ops/kernels/small/gather.h"
#include "compiled.h"

TEST(compiled_gathers_read_at_indices_from_the_data) {
  const char *layers = compiled(
      ctx,
      "opset 13; in x float[2,3,4]; in i int64[2,2]; in j int32[2,3,2]; in k int64[2,3,2]; "
      "const table int8[2,3]{-128,5,127,9,-7,0}; const s float[]{0.5}; const z int8[]{3}; "
      "a = Gather(x,i) axis=1; b = GatherElements(x,j) axis=-2; c = GatherND(x,k) batch_dims=1; "
      "d = GatherND(x,i); t = DequantizeLinear(table,s,z); e = Gather(t,j); "
      "out a; out b; out c; out d; out e",
      0);
  CHECK_HAS(layers, "gather_slices gather_elements gather_slices gather_slices gather_slices ");
}

TEST(compiled_gathers_count_from_the_end_and_check_the_range) {
  (void)ctx;
  const uint32_t size = 3;
  const uint32_t one = 1;
  onnxi_gather_params slices = {1, 1, 1, &size, 1, 3, 1, 1};
  onnxi_gather_elements_params elements = {1, 1, 0, 1, &size, &one, 0};
  char y = 0;
  for (int32_t index = -5; index <= 5; index++) {
    int64_t wide = index;
    int is_valid = index >= -3 && index < 3;
    CHECK_INT(onnxi_gather_slices(&slices, "abc", &wide, &y), is_valid);
    if (is_valid) CHECK_INT(y, "abcabc"[index + 3]);
    y = 0;
    CHECK_INT(onnxi_gather_elements(&elements, "abc", &index, &y), is_valid);
    if (is_valid) CHECK_INT(y, "abcabc"[index + 3]);
  }
  int64_t huge = INT64_C(1) << 32;
  CHECK(!onnxi_gather_slices(&slices, "abc", &huge, &y));
}

TEST(compiled_one_hot_counts_from_the_end_and_skips_what_is_out_of_range) {
  const char *layers =
      compiled(ctx,
               "opset 13; in i int32[2,3]; in v float[2]; const k int64[2,2]{-1,3,-4,0}; const d "
               "int64[]{3}; "
               "const w int16[2]{-2,7}; a = OneHot(i,d,w) axis=1; b = OneHot(k,d,v); out a; out b",
               0);
  CHECK_TEXT(layers, "one_hot_lines one_hot_lines");
}
