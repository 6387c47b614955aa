/* Fourier transforms, windows and the mel filter bank. */
#include "test.h"

TEST(signal_shapes_keep_symbols) {
  CHECK_TEXT(inferred(ctx, "opset 17; in x float[N,10,1]; y = DFT(x) onesided=1"), "float[N,6,2]");
  CHECK_TEXT(inferred(ctx, "opset 20; in x float[N,6,2]; y = DFT(x) onesided=1 inverse=1"),
             "float[N,10,1]");
  CHECK_TEXT(inferred(ctx, "opset 17; in x float[N,128,1]; in w float[16]; const s int64[]{8};"
                           "y = STFT(x,s,w)"),
             "float[N,15,9,2]");
  CHECK_TEXT(inferred(ctx, "opset 17; in n int64[]; y = HammingWindow(n) output_datatype=11"),
             "double[?]");
}

TEST(fourier_transforms_give_known_spectra) {
  CHECK_TEXT(computed(ctx, "opset 17; const x float[1,4,1]{1,2,3,4}; y = DFT(x)"),
             "float[1,4,2]{10,0,-2,2,-2,0,-2,-2}");
  CHECK_TEXT(computed(ctx, "opset 17; const x float[1,3,1]{1,2,4}; s = DFT(x) onesided=1;"
                           "const n int64[]{3}; r = DFT(s,n) onesided=1 inverse=1; y = Round(r)"),
             "float[1,3,1]{1,2,4}");
  CHECK_TEXT(computed(ctx, "opset 17; const x float[1,5,1]{1,2,3,5,9}; const n int64[]{2};"
                           "y = STFT(x,n,,n)"),
             "float[1,2,2,2]{3,0,-1,0,8,0,-2,0}");
}

TEST(inverse_real_transform_drops_surplus_bins) {
  CHECK_TEXT(computed(ctx, "opset 17; const x float[1,4,2]{10,0,-2,2,-2,0,99,99};"
                           "const n int64[]{4}; y = DFT(x,n) onesided=1 inverse=1"),
             "float[1,4,1]{1,2,3,4}");
}

TEST(windows_are_periodic_or_symmetric) {
  CHECK_TEXT(computed(ctx, "opset 17; const n int64[]{4}; y = HannWindow(n)"),
             "float[4]{0,0.5,1,0.5}");
  CHECK_TEXT(computed(ctx, "opset 17; const n int64[]{3}; y = HannWindow(n) periodic=0"),
             "float[3]{0,1,0}");
}

TEST(signal_operators_refuse_what_is_out_of_range) {
  CHECK_HAS(computed(ctx, "opset 17; const x float[1,4,1]{1}; y = DFT(x) axis=2"),
            "must not be the last");
  CHECK_HAS(computed(ctx, "opset 17; const x float[1,4,1]{1}; const n int64[]{5};"
                          "y = STFT(x,n,,n)"),
            "longer than the signal");
  CHECK_HAS(computed(ctx, "opset 17; const n int64[]{-1}; y = BlackmanWindow(n)"), "at least 0");
  CHECK_HAS(computed(ctx, "opset 17; const n int64[]{8}; const low float[]{0};"
                          "const high float[]{100}; y = MelWeightMatrix(n,n,n,low,high)"),
            "half of the sample rate");
}

TEST(hamming_and_blackman_windows_have_their_coefficients) {
#define SCALED_WINDOW(op_type, factor)                                                             \
  "opset 17; const n int64[]{4}; const f float[]{" factor "}; const one float[]{1};"               \
  "w = " op_type "(n); s = Mul(w,f); t = Add(s,one); y = Round(t)"
  CHECK_TEXT(computed(ctx, SCALED_WINDOW("HammingWindow", "4600")), "float[4]{401,2501,4601,2501}");
  CHECK_TEXT(computed(ctx, SCALED_WINDOW("BlackmanWindow", "1000")), "float[4]{1,341,1001,341}");
}

/* The three points lie at 0, 620 and 1791 Hz, which are the bins 0, 1 and 3. */
TEST(a_mel_band_is_a_triangle) {
  CHECK_TEXT(computed(ctx, "opset 17; const bands int64[]{1}; const n int64[]{16};"
                           "const rate int64[]{8000}; const low float[]{0};"
                           "const high float[]{4000}; y = MelWeightMatrix(bands,n,rate,low,high)"),
             "float[9,1]{0,1,0.5,0,0,0,0,0,0}");
}

TEST(hamming_coefficients_are_attributes_from_opset_29) {
  CHECK_TEXT(computed(ctx, "opset 28; const n int64[]{2}; y = HammingWindow(n)"),
             "float[2]{0.0869565,1}");
  CHECK_TEXT(computed(ctx, "opset 29; const n int64[]{2}; y = HammingWindow(n)"),
             "float[2]{0.08,1}");
  CHECK_TEXT(computed(ctx, "opset 29; const n int64[]{2}; y = HammingWindow(n) alpha=3.0 beta=1.0"),
             "float[2]{2,4}");
}
