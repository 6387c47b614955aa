#include "test.h"

#define INFERS(text, expected) CHECK_TEXT(inferred(ctx, text), expected)
#define GIVES(text, expected) CHECK_TEXT(computed(ctx, text), expected)
#define RAMP "const x float[1,1,4]{1,2,3,4}; const w float[1,1,2]{1,10}; "

TEST(convolutions_keep_symbols) {
  INFERS("in x float[N,4,H,9]; in w float[6,2,3,3]; y = Conv(x,w) group=2 pads=[1,0,1,0] "
         "strides=[1,2]",
         "float[N,6,H,4]");
  INFERS("in x float; in w float[6,2,3]; y = Conv(x,w)", "float[?,6,?]");
  INFERS("in x float[N,4,H,5]; in w float[4,3,3,2]; y = ConvTranspose(x,w) group=2 pads=[1,0,1,0] "
         "strides=[1,2]",
         "float[N,6,H,10]");
  INFERS("in x float[N,1,W]; in w float[1,1,3]; y = ConvTranspose(x,w) output_shape=[8]",
         "float[N,1,8]");
  INFERS("in x uint8[N,1,5]; in w int8[2,1,3]; y = ConvInteger(x,w)", "int32[N,2,3]");
}

TEST(convolutions_refuse_what_does_not_fit) {
  CHECK_HAS(computed(ctx, RAMP "y = Conv(x,w) group=2"), "channels");
  CHECK_HAS(computed(ctx, RAMP "y = Conv(x,w) group=0"), "group must be positive");
  CHECK_HAS(computed(ctx, RAMP "y = Conv(w,x)"), "larger than the padded input");
  CHECK_HAS(computed(ctx, RAMP "const b float[2]{1}; y = Conv(x,w,b)"), "bias");
  CHECK_HAS(computed(ctx, RAMP "const v float[1,1]{1}; y = Conv(x,v)"), "one rank");
  CHECK_HAS(computed(ctx, RAMP "y = ConvTranspose(x,w) pads=[9,9]"), "size -13");
  CHECK_HAS(computed(ctx, RAMP "y = ConvTranspose(x,w) output_padding=[-1]"), "out of range");
  CHECK_HAS(computed(ctx, "const x uint8[1,1,1]{1}; const z uint8[2]{1}; y = ConvInteger(x,x,,z)"),
            "each output channel");
}

TEST(convolutions_compute) {
  GIVES(RAMP "const b float[1]{100}; y = Conv(x,w,b) pads=[1,1] strides=[2]",
        "float[1,1,3]{110,132,104}");
  GIVES(RAMP "y = Conv(x,w) dilations=[1000000000] pads=[0,999999998]", "float[1,1,2]{1,2}");
  GIVES(RAMP "y = ConvTranspose(x,w) strides=[2] pads=[1,2]", "float[1,1,5]{10,2,20,3,30}");
  GIVES("const x float[1,0,2]{}; const w float[1,0,2]{}; const b float[1]{5}; y = Conv(x,w,b)",
        "float[1,1,1]{5}");
  GIVES("const x double[1,1,3]{16777217,16777216}; const w double[1,1,2]{1,-1}; y = Conv(x,w)",
        "double[1,1,2]{1,-1}");
  /* Padding stands for the zero point. */
  GIVES("const x uint8[1,1,2]{11,12}; const w uint8[2,1,2]{3}; const z uint8[]{10}; const v "
        "uint8[2]{1,2};"
        "y = ConvInteger(x,w,z,v) pads=[1,0]",
        "int32[1,2,2]{2,6,1,3}");
}

TEST(quantized_convolutions_add_their_bias_and_stay_exact_past_a_floats_digits) {
  CHECK_TEXT(
      computed(ctx,
               "const x uint8[1,2,3]{5,6,7}; const w uint8[2,1,2]{2,3}; const s float[]{1}; const "
               "z uint8[]{1}; const b int32[2]{10,20}; y=QLinearConv(x,s,z,w,s,z,s,z,b) group=2"),
      "uint8[1,2,2]{25,28,35,38}");
  CHECK_TEXT(
      computed(
          ctx,
          "const x uint8[1,1,301]{255}; t=ConvInteger(x,x); const k int32[]{19572000}; y=Sub(t,k)"),
      "int32[1,1,1]{525}");
}

TEST(a_transposed_shape_that_the_reference_disputes_stays_open) {
#define TRANSPOSED "const x float[1,1,2]{1,2}; const w float[1,1,2]{1}; y=ConvTranspose(x,w) "
#define SAME_AND_EXTRA TRANSPOSED "strides=[2] auto_pad='SAME_UPPER' output_padding=[1]"
  CHECK_TEXT(inferred(ctx, SAME_AND_EXTRA), "float[1,1,?]");
  CHECK_TEXT(computed(ctx, SAME_AND_EXTRA), "float[1,1,4]{1,1,2,2}");
  CHECK_TEXT(inferred(ctx, TRANSPOSED "output_shape=[1]"), "float");
  CHECK_TEXT(computed(ctx, TRANSPOSED "output_shape=[1]"), "float[1,1,1]{3}");
}
