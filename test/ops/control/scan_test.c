/* Scan. */
#include "test.h"

#define SUMS " body={in v; in e; w=Add(v,e); s=Identity(w); out w; out s} num_scan_inputs=1"

TEST(scan_follows_axes_and_directions) {
#define ROWS                                                                                       \
  "const h float[2]{0}; const x float[2,3]{1,2,3,4,5,6}; z,y=Scan(h,x)" SUMS " scan_input_axes=[-" \
  "1]"
  CHECK_TEXT(computed(ctx, ROWS), "float[3,2]{1,4,3,9,6,15}");
  CHECK_TEXT(computed(ctx, ROWS " scan_input_directions=[1] scan_output_axes=[1]"),
             "float[2,3]{3,5,6,6,11,15}");
  CHECK_TEXT(computed(ctx, ROWS " scan_output_directions=[1]"), "float[3,2]{6,15,3,9,1,4}");
  CHECK_HAS(computed(ctx, ROWS " scan_output_axes=[2]"), "axis 2 is out of range");
  CHECK_TEXT(computed(ctx, "const h float[2]{0}; const x float[0,2]{}; z,y=Scan(h,x)" SUMS),
             "float[0,2]{}");
  CHECK_TEXT(
      inferred(ctx, "in h float[N]; in x float[T,N]; z,y=Scan(h,x)" SUMS " scan_output_axes=[-1]"),
      "float[N,T]");
}

TEST(scan_of_opset_8_pads_short_rows) {
#define BATCH(lengths)                                                                             \
  "opset 8; const n int64[2]{" lengths                                                             \
  "}; const h float[2]{0}; const x float[2,3]{1,2,3,4,5,6}; z,y=Scan(n,h,x)" SUMS
  CHECK_TEXT(computed(ctx, BATCH("2,3") " directions=[1]"), "float[2,3]{2,3,0,6,11,15}");
  CHECK_TEXT(computed(ctx, BATCH("0,1")), "float[2,3]{0,0,0,4,0,0}");
  CHECK_HAS(computed(ctx, BATCH("2,4")), "sequence_lens holds 4");
  CHECK_TEXT(inferred(ctx, "opset 8; in h float[B,2]; in x float[B,T,2]; z,y=Scan(,h,x)" SUMS),
             "float[B,T,2]");
}

TEST(scan_body_may_list_its_initializers_as_last_inputs) {
  const char *model = "ir 3; const x float[2,1]{1,2}; y=Scan(x) num_scan_inputs=1 body={in e; in g "
                      "float[1]; const g float[1]{3}; u=Mul(e,g); out u}";
  CHECK_TEXT(inferred(ctx, model), "float[2,1]");
  CHECK_TEXT(computed(ctx, model), "float[2,1]{3,6}");
}

TEST(scan_of_no_slices_infers_a_body_that_cannot_run) {
  CHECK_TEXT(computed(ctx, "const x int64[0]{}; const t float[0,3]{}; y=Scan(x) num_scan_inputs=1 "
                           "body={in e; u=Gather(t,e); out u}"),
             "float[0,3]{}");
}
