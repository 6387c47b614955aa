/* Signal processing: DFT, STFT, the windows and the mel filter bank, all computed in double. */
#include "../tensor/copy.h"
#include "fft.h"

#include <math.h>

/* The last axis of a signal holds the parts of each number. */
enum { SIGNAL_REAL = 1, SIGNAL_COMPLEX = 2 };

#define SIGNAL_MAX_LENGTH ((onnx_size)1 << 28)

/* The one integer of an input, or `fallback` if it is left out. Refuses one below `least`. */
static onnx_size signal_integer(onnx_call *call, size_t index, onnx_size fallback, int64_t least) {
  if (!HAS_IN(call, index)) return fallback;
  if (onnxi_count_differs(call, index, 1)) {
    onnx_refuse(call, "input %zu must be one number", index);
    return ONNX_UNKNOWN;
  }
  onnx_size value = ONNX_UNKNOWN;
  onnxi_in_list(call, index, NULL, &value, 1);
  if (ONNXI_IS_NUMBER(value) && value < least) {
    onnx_refuse(call, "input %zu must be at least %lld", index, (long long)least);
    return ONNX_UNKNOWN;
  }
  return value;
}

/* How many frequencies of a real signal do not mirror others. */
static onnx_size signal_one_sided_bins(onnx_call *call, onnx_size length) {
  return onnxi_size_add(call, onnxi_size_div(call, length, 2), 1);
}

static void signal_validate_parts(onnx_call *call, onnx_size parts) {
  if (parts == 0 || parts > SIGNAL_COMPLEX)
    onnx_refuse(call, "the last size must be 1, or 2 for complex");
}

/* Asks for the last of a kernel's memory, and returns whether the kernel may go on. */
static int signal_prepare(onnx_call *call, onnxi_fft_plan *plan, onnx_size length) {
  if (length > SIGNAL_MAX_LENGTH) {
    onnx_unsupported(call, "a transform is longer than 2^28");
    return 0;
  }
  size_t count = onnxi_fft_workspace((size_t)length);
  onnxi_complex *workspace = (onnxi_complex *)onnx_workspace(call, count, sizeof *workspace);
  if (!onnx_ready(call)) return 0;
  onnxi_fft_prepare(plan, (size_t)length, workspace);
  return 1;
}

/* Loads `count` numbers that start at x[start] and lie `step` apart, and pads them with zeros. */
static void signal_load(const onnxi_fft_plan *plan, const double *x, size_t start, size_t step,
                        size_t parts, size_t count) {
  for (size_t i = 0; i < plan->length; i++) {
    onnxi_complex z = {0, 0};
    if (i < count) {
      z.real = x[start + i * step];
      if (parts == SIGNAL_COMPLEX) z.imaginary = x[start + i * step + 1];
    }
    plan->values[i] = z;
  }
}

/* ---- DFT ---- */

enum { DFT_INPUT_SIGNAL, DFT_INPUT_LENGTH, DFT_INPUT_AXIS };

/* Before this opset the axis is an attribute, and has another default. */
enum { DFT_AXIS_INPUT_OPSET = 20 };

static int32_t dft_axis(onnx_call *call) {
  int32_t rank = onnx_in(call, DFT_INPUT_SIGNAL)->rank;
  onnx_size given;
  if (OPSET(call) < DFT_AXIS_INPUT_OPSET)
    given = onnx_get_int(NODE(call), "axis", 1);
  else
    given = signal_integer(call, DFT_INPUT_AXIS, -2, INT64_MIN);
  int32_t axis = onnxi_axis(call, given, rank);
  if (axis != rank - 1) return axis;
  onnx_refuse(call, "the axis must not be the last");
  return -1;
}

static onnx_size dft_length(onnx_call *call, int32_t axis, int reads_one_side) {
  onnx_size size = onnx_in(call, DFT_INPUT_SIGNAL)->dims[axis];
  if (reads_one_side) size = onnxi_size_mul(call, onnxi_size_add(call, size, -1), 2);
  return signal_integer(call, DFT_INPUT_LENGTH, size, 1);
}

static void dft_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, DFT_INPUT_SIGNAL);
  onnx_array *y = onnx_out_like(call, 0, x);
  int is_inverse = onnx_get_int(NODE(call), "inverse", 0) != 0;
  int is_one_sided = onnx_get_int(NODE(call), "onesided", 0) != 0;
  int reads_one_side = is_one_sided && is_inverse;
  int writes_one_side = is_one_sided && !is_inverse;
  if (!onnxi_has_rank(call, DFT_INPUT_SIGNAL, 2, ONNX_MAX_RANK)) return;
  int32_t last = x->rank - 1;
  int32_t axis = dft_axis(call);
  signal_validate_parts(call, x->dims[last]);
  if (reads_one_side && x->dims[last] == SIGNAL_REAL)
    onnx_refuse(call, "with onesided the input must be complex");
  if (writes_one_side && x->dims[last] == SIGNAL_COMPLEX)
    onnx_refuse(call, "with onesided the input must be real");
  y->dims[last] = reads_one_side ? SIGNAL_REAL : SIGNAL_COMPLEX;

  if (axis >= 0) {
    onnx_size length = dft_length(call, axis, reads_one_side);
    if (ONNXI_IS_NUMBER(length) && length < 1) onnx_refuse(call, "the signal is empty");
    y->dims[axis] = writes_one_side ? signal_one_sided_bins(call, length) : length;
  } else if (is_one_sided || HAS_IN(call, DFT_INPUT_LENGTH)) {
    /* One size may change, and it is not known which. */
    for (int32_t i = 0; i < last; i++) y->dims[i] = ONNX_UNKNOWN;
  }
}

/* Completes the spectrum of a real signal from its lower half. */
static void dft_mirror(const onnxi_fft_plan *plan) {
  size_t n = plan->length;
  for (size_t k = n / 2 + 1; k < n; k++) plan->values[k] = onnxi_conjugate(plan->values[n - k]);
}

/* The inverse transform is the forward one, read backward and divided by the length. */
static onnxi_complex dft_result(const onnxi_fft_plan *plan, size_t k, int is_inverse) {
  if (!is_inverse) return plan->values[k];
  size_t n = plan->length;
  onnxi_complex z = plan->values[k == 0 ? 0 : n - k];
  z.real /= (double)n;
  z.imaginary /= (double)n;
  return z;
}

static void dft_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, DFT_INPUT_SIGNAL);
  const onnx_array *output = onnx_out(call, 0);
  int is_inverse = onnx_get_int(NODE(call), "inverse", 0) != 0;
  int reads_one_side = is_inverse && onnx_get_int(NODE(call), "onesided", 0);
  int32_t axis = dft_axis(call);
  if (!HAS_OUT(call, 0) || onnxi_elements(output) == 0) return;
  const double *x = (const double *)onnx_read_as(call, DFT_INPUT_SIGNAL, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  onnxi_fft_plan plan;
  if (!signal_prepare(call, &plan, dft_length(call, axis, reads_one_side))) return;

  int32_t last = input->rank - 1;
  size_t outer = onnxi_span(input, 0, axis);
  size_t inner = onnxi_span(input, axis + 1, last);
  size_t samples = (size_t)input->dims[axis];
  size_t input_parts = (size_t)input->dims[last];
  size_t bins = (size_t)output->dims[axis];
  size_t output_parts = (size_t)output->dims[last];
  for (size_t i = 0; i < outer; i++) {
    for (size_t j = 0; j < inner; j++) {
      size_t start = (i * samples * inner + j) * input_parts;
      signal_load(&plan, x, start, inner * input_parts, input_parts, samples);
      if (reads_one_side) dft_mirror(&plan);
      onnxi_fft(&plan);
      for (size_t k = 0; k < bins; k++) {
        onnxi_complex z = dft_result(&plan, k, is_inverse);
        double *to = y + ((i * bins + k) * inner + j) * output_parts;
        to[0] = z.real;
        if (output_parts == SIGNAL_COMPLEX) to[1] = z.imaginary;
      }
    }
  }
}

OPERATOR(DFT, dft_rule, dft_kernel, 1, 0, 0)

/* ---- STFT ---- */

enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

/* The input frame_length defaults to the window's size, or without a window to the signal's. */
static onnx_size stft_frame_length(onnx_call *call, onnx_size samples) {
  onnx_size window_size = ONNX_UNKNOWN;
  if (onnxi_has_rank(call, STFT_WINDOW, 1, 1)) window_size = onnx_in(call, STFT_WINDOW)->dims[0];
  onnx_size fallback = HAS_IN(call, STFT_WINDOW) ? window_size : samples;
  onnx_size length = signal_integer(call, STFT_LENGTH, fallback, 1);
  return onnxi_size_match(call, length, window_size, "frame_length and the window's size");
}

/* The signal is [batch, samples, parts], but exporters also give a real one without the parts. */
static void stft_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, STFT_SIGNAL);
  onnx_size batch = ONNX_UNKNOWN;
  onnx_size samples = ONNX_UNKNOWN;
  if (onnxi_has_rank(call, STFT_SIGNAL, 2, 3)) {
    batch = x->dims[0];
    samples = x->dims[1];
  }
  onnx_size length = stft_frame_length(call, samples);
  onnx_size step = signal_integer(call, STFT_STEP, 1, 1);
  onnx_size last_start = onnxi_size_sub(call, samples, length);
  if (x->rank == 3) signal_validate_parts(call, x->dims[2]);
  if (length == 0 || (ONNXI_IS_NUMBER(last_start) && last_start < 0))
    onnx_refuse(call, "a frame must not be empty, or longer than the signal");

  onnx_size frames = onnxi_size_add(call, onnxi_size_div(call, last_start, step), 1);
  onnx_size bins = length;
  if (onnx_get_int(NODE(call), "onesided", 1)) bins = signal_one_sided_bins(call, length);
  onnx_size dims[] = {batch, frames, bins, SIGNAL_COMPLEX};
  onnx_shape_out(call, 0, x->type, dims, 4);
}

static void stft_apply_window(const onnxi_fft_plan *plan, const double *window) {
  for (size_t i = 0; i < plan->length; i++) {
    plan->values[i].real *= window[i];
    plan->values[i].imaginary *= window[i];
  }
}

static void stft_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, STFT_SIGNAL);
  const onnx_array *output = onnx_out(call, 0);
  if (!HAS_OUT(call, 0) || onnxi_elements(output) == 0) return;
  const double *x = (const double *)onnx_read_as(call, STFT_SIGNAL, ONNX_DOUBLE);
  const double *window = (const double *)onnx_read_as(call, STFT_WINDOW, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  onnxi_fft_plan plan;
  if (!signal_prepare(call, &plan, stft_frame_length(call, input->dims[1]))) return;

  size_t samples = (size_t)input->dims[1];
  size_t parts = onnxi_span(input, 2, input->rank);
  size_t step = (size_t)signal_integer(call, STFT_STEP, 1, 1);
  size_t bins = (size_t)output->dims[2];
  for (size_t batch = 0; batch < (size_t)output->dims[0]; batch++) {
    for (size_t frame = 0; frame < (size_t)output->dims[1]; frame++) {
      signal_load(&plan, x, (batch * samples + frame * step) * parts, parts, parts, plan.length);
      if (window) stft_apply_window(&plan, window);
      onnxi_fft(&plan);
      for (size_t k = 0; k < bins; k++) {
        y[0] = plan.values[k].real;
        y[1] = plan.values[k].imaginary;
        y += SIGNAL_COMPLEX;
      }
    }
  }
}

OPERATOR(STFT, stft_rule, stft_kernel, 2, 0, 0)

/* ---- Windows, each a sum of cosines ---- */

enum { COSINE_WINDOW_HANN, COSINE_WINDOW_HAMMING, COSINE_WINDOW_BLACKMAN };

/* From this opset on, Hamming's coefficients are attributes, and have other defaults. */
enum { HAMMING_COEFFICIENTS_OPSET = 29 };

/* The attribute `output_datatype`, or 0 if it is refused. */
static int32_t signal_output_type(onnx_call *call) {
  int64_t type = onnx_get_int(NODE(call), "output_datatype", ONNX_FLOAT);
  if (onnxi_names_common_number(type)) return (int32_t)type;
  onnx_refuse(call, "output_datatype %lld is not a type of number", (long long)type);
  return 0;
}

static void cosine_window_rule(onnx_call *call) {
  onnx_size size = signal_integer(call, 0, 0, 0);
  onnx_shape_out(call, 0, signal_output_type(call), &size, 1);
}

/* A window is constant - first cos(angle) + second cos(2 angle). */
typedef struct {
  double constant;
  double first;
  double second;
} cosine_terms;

static cosine_terms cosine_window_terms(const onnx_call *call) {
  static const cosine_terms rows[] = {
      {0.5, 0.5, 0},             /* Hann */
      {25.0 / 46, 21.0 / 46, 0}, /* Hamming */
      {0.42, 0.5, 0.08}          /* Blackman */
  };
  cosine_terms terms = rows[VARIANT(call)];
  if (VARIANT(call) == COSINE_WINDOW_HAMMING && OPSET(call) >= HAMMING_COEFFICIENTS_OPSET) {
    terms.constant = (double)onnx_get_float(NODE(call), "alpha", 0.54F);
    terms.first = (double)onnx_get_float(NODE(call), "beta", 0.46F);
  }
  return terms;
}

/* A symmetric window of one element has a period of 0. It is NaN, as in both references. */
static void cosine_window_kernel(onnx_call *call) {
  cosine_terms terms = cosine_window_terms(call);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!onnx_ready(call) || !y) return;
  size_t size = onnxi_elements(onnx_out(call, 0));
  double period = (double)size;
  if (!onnx_get_int(NODE(call), "periodic", 1)) period -= 1;
  for (size_t i = 0; i < size; i++) {
    double angle = 2 * ONNXI_FFT_PI * (double)i / period;
    y[i] = terms.constant - terms.first * cos(angle) + terms.second * cos(2 * angle);
  }
}

OPERATOR(BlackmanWindow, cosine_window_rule, cosine_window_kernel, 1, 0, COSINE_WINDOW_BLACKMAN)
OPERATOR(HammingWindow, cosine_window_rule, cosine_window_kernel, 1, 0, COSINE_WINDOW_HAMMING)
OPERATOR(HannWindow, cosine_window_rule, cosine_window_kernel, 1, 0, COSINE_WINDOW_HANN)

/* ---- MelWeightMatrix ---- */

enum { MEL_BANDS, MEL_DFT_LENGTH, MEL_SAMPLE_RATE, MEL_LOWER_EDGE, MEL_UPPER_EDGE, MEL_INPUTS };

/* The mel scale is linear well below the corner frequency, and logarithmic well above it. */
enum { MEL_CORNER_HERTZ = 700, MELS_PER_DECADE = 2595 };

static double mel_of_hertz(double hertz) {
  return MELS_PER_DECADE * log10(1 + hertz / MEL_CORNER_HERTZ);
}

static double hertz_of_mel(double mel) {
  return MEL_CORNER_HERTZ * (pow(10, mel / MELS_PER_DECADE) - 1);
}

static void mel_rule(onnx_call *call) {
  onnx_size dims[2];
  dims[0] = signal_one_sided_bins(call, signal_integer(call, MEL_DFT_LENGTH, 0, 0));
  dims[1] = signal_integer(call, MEL_BANDS, 0, 0);
  onnx_shape_out(call, 0, signal_output_type(call), dims, 2);
}

/* Writes a triangle into a column of the matrix, whose elements lie `step` apart. */
static void mel_triangle(double *column, size_t step, size_t left, size_t centre, size_t right) {
  for (size_t i = left; i < centre; i++)
    column[i * step] = (double)(i - left) / (double)(centre - left);
  column[centre * step] = 1;
  for (size_t i = centre + 1; i < right; i++)
    column[i * step] = (double)(right - i) / (double)(right - centre);
}

/* Each band is a triangle over three successive points, and the points are evenly spaced in mels.
 */
static void mel_kernel(onnx_call *call) {
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!onnx_ready(call) || !y) return;
  double given[MEL_INPUTS];
  for (size_t i = 0; i < MEL_INPUTS; i++)
    if (!onnxi_in_scalar(call, i, &given[i])) return;
  size_t bins = (size_t)onnx_out(call, 0)->dims[0];
  size_t bands = (size_t)onnx_out(call, 0)->dims[1];
  double lowest = mel_of_hertz(given[MEL_LOWER_EDGE]);
  double spacing = (mel_of_hertz(given[MEL_UPPER_EDGE]) - lowest) / ((double)bands + 2);
  memset(y, 0, bins * bands * sizeof *y);

  size_t left = 0;
  size_t centre = 0;
  for (size_t point = 0; point < bands + 2; point++) {
    double hertz = hertz_of_mel(lowest + (double)point * spacing);
    double bin = floor((given[MEL_DFT_LENGTH] + 1) * hertz / given[MEL_SAMPLE_RATE]);
    if (isnan(bin) || bin < (double)centre || bin >= (double)bins) {
      onnx_refuse(call, "the edges must rise, between 0 and half of the sample rate");
      return;
    }
    size_t right = (size_t)bin;
    if (point >= 2) mel_triangle(y + point - 2, bands, left, centre, right);
    left = centre;
    centre = right;
  }
}

OPERATOR(MelWeightMatrix, mel_rule, mel_kernel, MEL_INPUTS, 0, 0)
