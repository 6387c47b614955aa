/* Fourier transforms, windows and the mel filter bank, all computed in double. A transform of any
 * length takes O(n log n): Bluestein's algorithm turns it into a convolution of a power of two. */
#include "../runtime/family.h"

#include <math.h>

#define SIGNAL_PI 3.14159265358979323846

/* The one integer of an input, or `fallback` if it is left out; refuses one below `least`. */
static onnx_size signal_integer(onnx_call *call, size_t index, onnx_size fallback, int64_t least) {
  onnx_size value = ONNX_UNKNOWN;
  int64_t count = onnx_array_count(onnx_in(call, index));
  if (!HAS_IN(call, index)) return fallback;
  if (count >= 0 && count != 1)
    return onnx_refuse(call, "input %zu must be one number", index), ONNX_UNKNOWN;
  onnxi_in_list(call, index, NULL, &value, 1);
  if (!ONNXI_IS_NUMBER(value) || value >= least) return value;
  return onnx_refuse(call, "input %zu must be at least %lld", index, (long long)least),
         ONNX_UNKNOWN;
}

/* The frequencies of a real signal that do not mirror others. */
static onnx_size signal_one_side(onnx_call *call, onnx_size length) {
  return onnxi_size_add(call, onnxi_size_div(call, length, 2), 1);
}

/* ---- The fast Fourier transform ---- */

typedef struct {
  double real, imaginary;
} fourier_number;

typedef struct {
  size_t length, padded; /* `padded` is a power of two */
  fourier_number *values;
  fourier_number *roots;          /* of unity: half of those of order `padded` */
  fourier_number *chirp, *filter; /* for Bluestein's algorithm */
} fourier_plan;

static fourier_number fourier_turn(double angle) {
  fourier_number z = {cos(angle), sin(angle)};
  return z;
}

static fourier_number fourier_conjugate(fourier_number z) {
  z.imaginary = -z.imaginary;
  return z;
}

static fourier_number fourier_times(fourier_number a, fourier_number b) {
  fourier_number z = {a.real * b.real - a.imaginary * b.imaginary,
                      a.real * b.imaginary + a.imaginary * b.real};
  return z;
}

/* Transforms `padded` numbers in place. */
static void fourier_radix2(const fourier_plan *plan, fourier_number *z) {
  size_t n = plan->padded;
  for (size_t i = 1, reversed = 0; i < n; i++) {
    size_t bit = n / 2;
    for (; reversed & bit; bit /= 2) reversed ^= bit;
    reversed |= bit;
    if (i >= reversed) continue;
    fourier_number held = z[i];
    z[i] = z[reversed];
    z[reversed] = held;
  }
  for (size_t half = 1, step = n / 2; half < n; half *= 2, step /= 2)
    for (fourier_number *low = z; low < z + n; low += 2 * half) {
      fourier_number *high = low + half;
      for (size_t i = 0; i < half; i++) {
        fourier_number turned = fourier_times(high[i], plan->roots[i * step]);
        high[i].real = low[i].real - turned.real;
        high[i].imaginary = low[i].imaginary - turned.imaginary;
        low[i].real += turned.real;
        low[i].imaginary += turned.imaginary;
      }
    }
}

/* Asks for the last of a kernel's memory, and returns whether it may go on. */
static int fourier_prepare(onnx_call *call, fourier_plan *plan, onnx_size length) {
  if (length > 1 << 28) return onnx_unsupported(call, "a transform is longer than 2^28");
  size_t n = (size_t)length, padded = 1;
  while (padded < (n & (n - 1) ? 2 * n - 1 : n)) padded *= 2;
  size_t count = padded + padded / 2 + (padded == n ? 0 : n + padded);
  plan->length = n;
  plan->padded = padded;
  plan->values = (fourier_number *)onnx_workspace(call, count, sizeof(fourier_number));
  if (!onnx_ready(call)) return 0;
  plan->roots = plan->values + padded;
  for (size_t i = 0; i < padded / 2; i++) /* the second quarter is the first, turned exactly */
    if (i && i >= padded / 4) {
      plan->roots[i].real = plan->roots[i - padded / 4].imaginary;
      plan->roots[i].imaginary = -plan->roots[i - padded / 4].real;
    } else {
      plan->roots[i] = fourier_turn(-2 * SIGNAL_PI * (double)i / (double)padded);
    }
  plan->chirp = plan->filter = NULL;
  if (padded == n) return 1;
  plan->chirp = plan->roots + padded / 2;
  plan->filter = plan->chirp + n;
  memset(plan->filter, 0, padded * sizeof(fourier_number));
  for (size_t i = 0; i < n; i++) {
    plan->chirp[i] = fourier_turn(-SIGNAL_PI * (double)((uint64_t)i * i % (2 * n)) / (double)n);
    fourier_number tap = {plan->chirp[i].real / (double)padded,
                          -plan->chirp[i].imaginary / (double)padded};
    plan->filter[i] = plan->filter[i ? padded - i : 0] = tap;
  }
  fourier_radix2(plan, plan->filter);
  return 1;
}

/* Transforms the first `length` values in place. */
static void fourier_transform(const fourier_plan *plan) {
  fourier_number *z = plan->values;
  size_t n = plan->length;
  if (!plan->chirp) {
    fourier_radix2(plan, z);
    return;
  }
  for (size_t i = 0; i < n; i++) z[i] = fourier_times(z[i], plan->chirp[i]);
  memset(z + n, 0, (plan->padded - n) * sizeof *z);
  fourier_radix2(plan, z);
  /* Between two conjugations a transform is its own inverse. */
  for (size_t i = 0; i < plan->padded; i++)
    z[i] = fourier_conjugate(fourier_times(z[i], plan->filter[i]));
  fourier_radix2(plan, z);
  for (size_t i = 0; i < n; i++) z[i] = fourier_times(fourier_conjugate(z[i]), plan->chirp[i]);
}

/* Loads `count` numbers of one or two `parts`, from x[at] and `step` apart, and then zeros. */
static void fourier_load(const fourier_plan *plan, const double *x, size_t at, size_t step,
                         size_t parts, size_t count) {
  for (size_t i = 0; i < plan->length; i++, at += step) {
    plan->values[i].real = i < count ? x[at] : 0;
    plan->values[i].imaginary = i < count && parts == 2 ? x[at + 1] : 0;
  }
}

static void signal_expect_parts(onnx_call *call, onnx_size parts) {
  if (parts == 0 || parts > 2) onnx_refuse(call, "the last size must be 1, or 2 for complex");
}

/* ---- DFT ---- */

static int32_t dft_axis(onnx_call *call) {
  int32_t rank = onnx_in(call, 0)->rank;
  onnx_size given = OPSET(call) < 20 ? onnx_get_int(NODE(call), "axis", 1)
                                     : signal_integer(call, 2, -2, INT64_MIN);
  int32_t axis = onnxi_axis(call, given, rank);
  return axis == rank - 1 ? onnx_refuse(call, "the axis must not be the last") - 1 : axis;
}

static onnx_size dft_length(onnx_call *call, int32_t axis, int from_one_side) {
  onnx_size size = onnx_in(call, 0)->dims[axis];
  if (from_one_side) size = onnxi_size_mul(call, onnxi_size_add(call, size, -1), 2);
  return signal_integer(call, 1, size, 1);
}

static void dft_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out_like(call, 0, x);
  int inverse = onnx_get_int(NODE(call), "inverse", 0) != 0;
  int one_sided = onnx_get_int(NODE(call), "onesided", 0) != 0;
  if (!onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK)) return;
  int32_t last = x->rank - 1, axis = dft_axis(call);
  signal_expect_parts(call, x->dims[last]);
  if (one_sided && x->dims[last] == (inverse ? 1 : 2))
    onnx_refuse(call, "with onesided the input must be %s", inverse ? "complex" : "real");
  y->dims[last] = one_sided && inverse ? 1 : 2;
  if (axis >= 0) {
    onnx_size length = dft_length(call, axis, one_sided && inverse);
    if (ONNXI_IS_NUMBER(length) && length < 1) onnx_refuse(call, "the signal is empty");
    y->dims[axis] = one_sided && !inverse ? signal_one_side(call, length) : length;
  } else if (one_sided || HAS_IN(call, 1)) {
    for (int32_t i = 0; i < last; i++) y->dims[i] = ONNX_UNKNOWN;
  }
}

static void dft_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  int inverse = onnx_get_int(NODE(call), "inverse", 0) != 0;
  int mirrors = inverse && onnx_get_int(NODE(call), "onesided", 0);
  int32_t last = input->rank - 1, axis = dft_axis(call);
  if (!HAS_OUT(call, 0) || !onnxi_elements(output)) return;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  fourier_plan plan;
  if (!fourier_prepare(call, &plan, dft_length(call, axis, mirrors))) return;
  size_t outer = onnxi_span(input, 0, axis), inner = onnxi_span(input, axis + 1, last);
  size_t given = (size_t)input->dims[axis], parts = (size_t)input->dims[last], n = plan.length;
  size_t bins = (size_t)output->dims[axis], output_parts = (size_t)output->dims[last];
  double divisor = inverse ? (double)n : 1;
  for (size_t o = 0; o < outer; o++)
    for (size_t i = 0; i < inner; i++) {
      fourier_load(&plan, x, (o * given * inner + i) * parts, inner * parts, parts, given);
      for (size_t k = n / 2 + 1; mirrors && k < n; k++)
        plan.values[k] = fourier_conjugate(plan.values[n - k]);
      fourier_transform(&plan);
      for (size_t k = 0; k < bins; k++) { /* the inverse is the transform read backwards */
        fourier_number z = plan.values[inverse && k ? n - k : k];
        double *to = y + ((o * bins + k) * inner + i) * output_parts;
        to[0] = z.real / divisor;
        if (output_parts == 2) to[1] = z.imaginary / divisor;
      }
    }
}

OPERATOR(DFT, dft_rule, dft_kernel, 1, 0, 0)

/* ---- STFT ---- */

enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

static onnx_size stft_frame_length(onnx_call *call, onnx_size signal_length) {
  onnx_size window =
      onnxi_has_rank(call, STFT_WINDOW, 1, 1) ? onnx_in(call, STFT_WINDOW)->dims[0] : ONNX_UNKNOWN;
  onnx_size fallback = HAS_IN(call, STFT_WINDOW) ? window : signal_length;
  return onnxi_size_match(call, signal_integer(call, STFT_LENGTH, fallback, 1), window,
                          "frame_length and the window's size");
}

/* Exporters also give a real signal without its last axis. */
static void stft_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, STFT_SIGNAL);
  int known = onnxi_has_rank(call, STFT_SIGNAL, 2, 3);
  onnx_size samples = known ? x->dims[1] : ONNX_UNKNOWN, length = stft_frame_length(call, samples);
  onnx_size step = signal_integer(call, STFT_STEP, 1, 1);
  onnx_size slack = onnxi_size_sub(call, samples, length);
  if (x->rank == 3) signal_expect_parts(call, x->dims[2]);
  if (!length || (ONNXI_IS_NUMBER(slack) && slack < 0))
    onnx_refuse(call, "a frame must not be empty, or longer than the signal");
  onnx_size dims[] = {
      known ? x->dims[0] : ONNX_UNKNOWN, onnxi_size_add(call, onnxi_size_div(call, slack, step), 1),
      onnx_get_int(NODE(call), "onesided", 1) ? signal_one_side(call, length) : length, 2};
  onnx_shape_out(call, 0, x->type, dims, 4);
}

static void stft_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, STFT_SIGNAL), *output = onnx_out(call, 0);
  if (!HAS_OUT(call, 0) || !onnxi_elements(output)) return;
  const double *x = (const double *)onnx_read_as(call, STFT_SIGNAL, ONNX_DOUBLE);
  const double *window = (const double *)onnx_read_as(call, STFT_WINDOW, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  fourier_plan plan;
  if (!fourier_prepare(call, &plan, stft_frame_length(call, input->dims[1]))) return;
  size_t samples = (size_t)input->dims[1], parts = onnxi_span(input, 2, input->rank);
  size_t step = (size_t)signal_integer(call, STFT_STEP, 1, 1), bins = (size_t)output->dims[2];
  for (size_t batch = 0; batch < (size_t)output->dims[0]; batch++)
    for (size_t frame = 0; frame < (size_t)output->dims[1]; frame++) {
      fourier_load(&plan, x, (batch * samples + frame * step) * parts, parts, parts, plan.length);
      for (size_t i = 0; window && i < plan.length; i++) {
        plan.values[i].real *= window[i];
        plan.values[i].imaginary *= window[i];
      }
      fourier_transform(&plan);
      for (size_t i = 0; i < bins; i++) {
        *y++ = plan.values[i].real;
        *y++ = plan.values[i].imaginary;
      }
    }
}

OPERATOR(STFT, stft_rule, stft_kernel, 2, 0, 0)

/* ---- Windows ---- */

enum { TAPER_HANN, TAPER_HAMMING, TAPER_BLACKMAN };

static int32_t signal_output_type(onnx_call *call) {
  int64_t type = onnx_get_int(NODE(call), "output_datatype", ONNX_FLOAT);
  if (type == ONNX_BFLOAT16 ||
      (type >= ONNX_FLOAT && type <= ONNX_UINT64 && type != ONNX_STRING && type != ONNX_BOOL))
    return (int32_t)type;
  return onnx_refuse(call, "output_datatype %lld is not a type of number", (long long)type);
}

static void taper_rule(onnx_call *call) {
  onnx_size size = signal_integer(call, 0, 0, 0);
  onnx_shape_out(call, 0, signal_output_type(call), &size, 1);
}

static void taper_kernel(onnx_call *call) {
  static const double terms[][3] = {{0.5, 0.5, 0}, {25.0 / 46, 21.0 / 46, 0}, {0.42, 0.5, 0.08}};
  const double *term = terms[VARIANT(call)];
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  if (!onnx_ready(call) || !y) return;
  size_t size = onnxi_elements(onnx_out(call, 0));
  double period = (double)size - !onnx_get_int(NODE(call), "periodic", 1);
  for (size_t i = 0; i < size; i++) {
    double angle = 2 * SIGNAL_PI * (double)i / period;
    y[i] = term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle);
  }
}

OPERATOR(BlackmanWindow, taper_rule, taper_kernel, 1, 0, TAPER_BLACKMAN)
OPERATOR(HammingWindow, taper_rule, taper_kernel, 1, 0, TAPER_HAMMING)
OPERATOR(HannWindow, taper_rule, taper_kernel, 1, 0, TAPER_HANN)

/* ---- MelWeightMatrix ---- */

enum { MEL_BANDS, MEL_LENGTH, MEL_RATE, MEL_LOWER, MEL_UPPER };

static void mel_rule(onnx_call *call) {
  onnx_size dims[] = {signal_one_side(call, signal_integer(call, MEL_LENGTH, 0, 0)),
                      signal_integer(call, MEL_BANDS, 0, 0)};
  onnx_shape_out(call, 0, signal_output_type(call), dims, 2);
}

static double mel_of_hertz(double hertz) { return 2595 * log10(1 + hertz / 700); }

/* Each band is a triangle over three points in a row, which are evenly spaced in mels. */
static void mel_kernel(onnx_call *call) {
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE), in[MEL_UPPER + 1];
  if (!onnx_ready(call) || !y) return;
  for (size_t i = 0; i <= MEL_UPPER; i++)
    if (!onnxi_in_scalar(call, i, &in[i])) return;
  size_t bins = (size_t)onnx_out(call, 0)->dims[0], bands = (size_t)onnx_out(call, 0)->dims[1];
  double lowest = mel_of_hertz(in[MEL_LOWER]);
  double step = (mel_of_hertz(in[MEL_UPPER]) - lowest) / ((double)bands + 2);
  memset(y, 0, bins * bands * sizeof *y);
  for (size_t point = 0, left = 0, centre = 0; point < bands + 2; point++) {
    double hertz = 700 * (pow(10, (lowest + (double)point * step) / 2595) - 1);
    double bin = floor((in[MEL_LENGTH] + 1) * hertz / in[MEL_RATE]);
    if (!(bin >= (double)centre && bin < (double)bins)) {
      onnx_refuse(call, "the edges must rise, between 0 and half of the sample rate");
      return;
    }
    size_t right = (size_t)bin;
    if (point >= 2) {
      double *band = y + point - 2;
      for (size_t i = left; i < centre; i++)
        band[i * bands] = (double)(i - left) / (double)(centre - left);
      band[centre * bands] = 1;
      for (size_t i = centre + 1; i < right; i++)
        band[i * bands] = (double)(right - i) / (double)(right - centre);
    }
    left = centre;
    centre = right;
  }
}

OPERATOR(MelWeightMatrix, mel_rule, mel_kernel, 5, 0, 0)
