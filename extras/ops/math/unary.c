/* Operators that map each element of one tensor: activations, libm's functions, signs and tests.
 * There are three kernels, so that naming Relu links no libm, and Sigmoid little of it. */
#include "elementwise.h"
#include "../kernels/simd/functions.h"

#include <float.h>
#include <math.h>

/* clang-format off */
enum {
  /* These take integers too, */
  MAP_ABS, MAP_CLIP, MAP_ERF, MAP_NEG, MAP_RELU, MAP_SHRINK, MAP_SIGN,
  /* these no floats, */
  MAP_BITWISE_NOT, MAP_NOT,
  /* and the rest only floats. */
  MAP_ACOS, MAP_ACOSH, MAP_ASIN, MAP_ASINH, MAP_ATAN, MAP_ATANH, MAP_CEIL, MAP_CELU, MAP_COS,
  MAP_COSH, MAP_ELU, MAP_EXP, MAP_FLOOR, MAP_GELU, MAP_GELU_TANH, MAP_HARD_SIGMOID, MAP_HARD_SWISH,
  MAP_IS_INF, MAP_IS_NAN, MAP_LEAKY_RELU, MAP_LOG, MAP_MISH, MAP_RECIPROCAL, MAP_ROUND, MAP_SELU,
  MAP_SIGMOID, MAP_SIN, MAP_SINH, MAP_SOFTPLUS, MAP_SOFTSIGN, MAP_SQRT, MAP_SWISH, MAP_TAN,
  MAP_TANH, MAP_THRESHOLDED_RELU
};
/* clang-format on */

/* ---- Rules ---- */

static onnx_size mapped_size(onnx_call *call, int32_t type, onnx_size x) {
  int kind = VARIANT(call);
  if (x == ONNX_UNKNOWN || x == INT64_MIN) return ONNX_UNKNOWN;
  if (kind == MAP_NOT) return ONNXI_IS_NUMBER(x) ? !x : ONNX_UNKNOWN;
  if (kind == MAP_ABS && onnxi_size_is_natural(call, x)) return x;
  if (ONNXI_IS_NUMBER(x)) return onnxi_fitting_size(type, -x);
  onnx_size negated = onnxi_size_mul(call, x, -1);
  return kind == MAP_NEG || onnxi_size_is_natural(call, negated) ? negated : ONNX_UNKNOWN;
}

static void unary_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int kind = VARIANT(call), tests = kind == MAP_IS_INF || kind == MAP_IS_NAN;
  int32_t type = onnxi_common_type(call, 0, kind == MAP_CLIP ? 3 : 1);
  onnx_shape_out(call, 0, tests ? ONNX_BOOL : type, x->dims, x->rank);
  onnxi_takes_type(call, type,
                   kind == MAP_NOT           ? ONNXI_TAKES_BOOL
                   : kind == MAP_BITWISE_NOT ? ONNXI_TAKES_INTEGERS
                   : kind <= MAP_SIGN        ? ONNXI_TAKES_NUMBERS
                                      : ONNXI_TAKES_REALS | (tests ? ONNXI_TAKES_FLOAT8 : 0));
  for (size_t i = 1; kind == MAP_CLIP && i < 3; i++) {
    int64_t count = onnx_array_count(onnx_in(call, i));
    if (count >= 0 && count != 1) onnx_refuse(call, "input %zu must be one number", i);
  }
  if ((kind != MAP_ABS && kind != MAP_NEG && kind != MAP_NOT) || !(x->sizes || x->data)) return;
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  for (size_t i = 0; sizes && i < onnxi_elements(x); i++)
    sizes[i] = mapped_size(call, type, onnxi_known_element(x, i));
}

/* ---- What the kernels share ---- */

typedef struct unary_job {
  const onnx_call *call; /* only for the functions of simd_math.h */
  const onnx_array *x, *y;
  int kind;
  double alpha, beta; /* the attributes */
  double low, high;   /* of those that clamp; */
  uint64_t bounds[2]; /* and those of Clip for integers */
  /* The second gives 0 where floats have no loop of their own. */
  double (*of_real)(const struct unary_job *job, double x);
  int (*of_floats)(const struct unary_job *job, float *y, const float *x, size_t count);
} unary_job;

static void set_parameters(unary_job *job, const char *first, float alpha, const char *second,
                           float beta) {
  job->alpha = (double)onnx_get_float(NODE(job->call), first, alpha);
  job->beta = (double)(second ? onnx_get_float(NODE(job->call), second, beta) : beta);
}

static void read_clip_bounds(unary_job *job) {
  float widest = OPSET(job->call) < 11 ? FLT_MAX : INFINITY;
  int is_unsigned = onnxi_type_is_among(job->x->type, ONNXI_TAKES_UNSIGNED);
  job->low = (double)onnx_get_float(NODE(job->call), "min", -widest);
  job->high = (double)onnx_get_float(NODE(job->call), "max", widest);
  job->bounds[0] = is_unsigned ? 0 : (uint64_t)INT64_MIN;
  job->bounds[1] = ~job->bounds[0];
  for (size_t i = 0; i < 2; i++) {
    if (!HAS_IN(job->call, i + 1)) continue;
    onnxi_load_elements(ONNX_DOUBLE, i ? &job->high : &job->low, onnx_in(job->call, i + 1), 0, 1);
    onnxi_load_elements(ONNX_INT64, &job->bounds[i], onnx_in(job->call, i + 1), 0, 1);
  }
}

static void read_parameters(onnx_call *call, unary_job *job) {
  switch (job->kind) {
  case MAP_CLIP: read_clip_bounds(job); break;
  case MAP_RELU: job->high = (double)INFINITY; break;
  case MAP_HARD_SWISH: job->alpha = 1.0 / 6, job->beta = 0.5; break;
  case MAP_CELU:
  case MAP_ELU:
  case MAP_SWISH:
  case MAP_THRESHOLDED_RELU: set_parameters(job, "alpha", 1, NULL, 1); break;
  case MAP_HARD_SIGMOID: set_parameters(job, "alpha", 0.2f, "beta", 0.5f); break;
  case MAP_LEAKY_RELU: set_parameters(job, "alpha", 0.01f, NULL, 0); break;
  case MAP_SELU: set_parameters(job, "alpha", 1.67326319f, "gamma", 1.05070102f); break;
  case MAP_SHRINK: set_parameters(job, "lambd", 0.5f, "bias", 0); break;
  case MAP_GELU: job->kind += onnxi_choice(call, "approximate", "none tanh"); break;
  case MAP_IS_INF:
    job->alpha = onnx_get_int(NODE(call), "detect_negative", 1) != 0;
    job->beta = onnx_get_int(NODE(call), "detect_positive", 1) != 0;
    break;
  default: break;
  }
}

static uint64_t map_integer(const unary_job *job, uint64_t x) {
  /* With this bit flipped, signed numbers compare as unsigned ones. */
  uint64_t sign = onnxi_type_is_among(job->x->type, ONNXI_TAKES_UNSIGNED) ? 0 : (uint64_t)INT64_MIN;
  switch (job->kind) {
  case MAP_ABS: return x & sign ? 0 - x : x;
  case MAP_NEG: return 0 - x;
  case MAP_RELU: return x & sign ? 0 : x;
  case MAP_SIGN: return x & sign ? UINT64_MAX : x != 0;
  case MAP_BITWISE_NOT: return ~x;
  case MAP_NOT: return !x;
  default:
    if ((x ^ sign) < (job->bounds[0] ^ sign)) x = job->bounds[0];
    return (x ^ sign) > (job->bounds[1] ^ sign) ? job->bounds[1] : x;
  }
}

static void map_range(void *user, size_t first, size_t end) {
  const unary_job *job = (const unary_job *)user;
  if (job->y->type == ONNX_FLOAT &&
      job->of_floats(job, (float *)job->y->data + first, (const float *)job->x->data + first,
                     end - first))
    return;
  int is_real = onnxi_is_float(job->x->type) || job->kind == MAP_ERF || job->kind == MAP_SHRINK;
  for (onnxi_chunk chunk; first < end; first += ONNXI_CHUNK) {
    size_t count = SMALLER_OF(end - first, (size_t)ONNXI_CHUNK);
    onnxi_load_elements(is_real ? ONNX_DOUBLE : ONNX_INT64, &chunk, job->x, first, count);
    for (size_t i = 0; is_real && i < count; i++)
      chunk.reals[i] = job->of_real(job, chunk.reals[i]);
    for (size_t i = 0; !is_real && i < count; i++)
      chunk.integers[i] = map_integer(job, chunk.integers[i]);
    onnxi_store_elements(job->y, first, is_real ? ONNX_DOUBLE : ONNX_INT64, &chunk, count);
  }
}

static void map_elements(onnx_call *call, double (*of_real)(const unary_job *, double),
                         int (*of_floats)(const unary_job *, float *, const float *, size_t)) {
  unary_job job = {call, onnx_in(call, 0), onnx_out(call, 0), VARIANT(call), 0, 0, 0,
                   1,    {0, 0},           of_real,           of_floats};
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  read_parameters(call, &job);
  onnxi_split_elements(call, onnxi_elements(job.x), map_range, &job);
}

/* ---- Functions of plain arithmetic. NaN gives NaN, unless a test says otherwise ---- */

static double clamped_real(double x, double low, double high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

static double plain_real(const unary_job *job, double x) {
  double alpha = job->alpha, beta = job->beta;
  switch (job->kind) {
  case MAP_ABS: return fabs(x);
  case MAP_CLIP: return clamped_real(x, job->low, job->high);
  case MAP_HARD_SIGMOID: return clamped_real(alpha * x + beta, 0, 1);
  case MAP_HARD_SWISH: return x * clamped_real(alpha * x + beta, 0, 1);
  case MAP_IS_INF: return x < -DBL_MAX ? alpha : x > DBL_MAX ? beta : 0;
  case MAP_IS_NAN: return isnan(x) != 0;
  case MAP_LEAKY_RELU: return x < 0 ? alpha * x : x;
  case MAP_NEG: return -x;
  case MAP_RECIPROCAL: return 1 / x;
  case MAP_RELU: return x < 0 ? 0 : x;
  case MAP_SHRINK: return x < -alpha ? x + beta : x > alpha ? x - beta : 0;
  case MAP_SIGN: return x < 0 ? -1 : x > 0 ? 1 : x == 0 ? 0 : x;
  case MAP_SOFTSIGN: return x / (1 + fabs(x));
  default: return x > alpha ? x : 0;
  }
}

/* The bounds are read from the job, as with constants the compiler makes branches of them. */
static int plain_floats(const unary_job *job, float *y, const float *x, size_t count) {
  float alpha = (float)job->alpha, beta = (float)job->beta, low = (float)job->low,
        high = (float)job->high;
  switch (job->kind) {
  case MAP_ABS: EACH_ELEMENT(float, y, count, fabsf(x[i])); return 1;
  case MAP_CLIP:
  case MAP_RELU: EACH_ELEMENT(float, y, count, onnxi_clamp(x[i], low, high)); return 1;
  case MAP_HARD_SIGMOID:
    EACH_ELEMENT(float, y, count, onnxi_clamp(alpha * x[i] + beta, low, high));
    return 1;
  case MAP_HARD_SWISH:
    EACH_ELEMENT(float, y, count, x[i] * onnxi_clamp(alpha * x[i] + beta, low, high));
    return 1;
  case MAP_LEAKY_RELU: EACH_ELEMENT(float, y, count, onnxi_leaky(x[i], alpha)); return 1;
  case MAP_NEG: EACH_ELEMENT(float, y, count, -x[i]); return 1;
  case MAP_RECIPROCAL: EACH_ELEMENT(float, y, count, 1 / x[i]); return 1;
  default: return 0;
  }
}

static void plain_map_kernel(onnx_call *call) { map_elements(call, plain_real, plain_floats); }

/* ---- Functions of simd_math.h ---- */

/* The tanh form of Gelu is x sigmoid(x (GELU_LINEAR + GELU_CUBIC x^2)). */
#define GELU_LINEAR 1.5957691216057308 /* sqrt(8 / pi) */
#define GELU_CUBIC (GELU_LINEAR * 0.044715)
#define GELU_SCALE 0.70710678118654752 /* sqrt(1 / 2) */

static double smooth_real(const unary_job *job, double x) {
  switch (job->kind) {
  case MAP_ERF: return erf(x);
  case MAP_EXP: return exp(x);
  case MAP_GELU: return 0.5 * x * (1 + erf(x * GELU_SCALE));
  case MAP_GELU_TANH: return x / (1 + exp(-x * (GELU_LINEAR + GELU_CUBIC * x * x)));
  case MAP_SIGMOID: return 1 / (1 + exp(-x));
  case MAP_SWISH: return x / (1 + exp(-job->alpha * x));
  default: return tanh(x);
  }
}

enum { GATES = 128 };

/* x times a gate that is a function of x, for at most GATES elements. */
static void gated_floats(const unary_job *job, float *y, const float *x, size_t count) {
  float gate[GATES];
  if (!count) return;
  if (job->kind == MAP_GELU) {
    EACH_ELEMENT(float, gate, count, x[i] * (float)GELU_SCALE);
    onnxi_erf_for(onnxi_call_isa(job->call))(gate, gate, count);
    EACH_ELEMENT(float, y, count, 0.5f * x[i] * (1 + gate[i]));
    return;
  }
  float alpha = (float)job->alpha;
  if (job->kind == MAP_SWISH)
    EACH_ELEMENT(float, gate, count, x[i] * alpha);
  else
    EACH_ELEMENT(float, gate, count, x[i] * ((float)GELU_LINEAR + (float)GELU_CUBIC * x[i] * x[i]));
  onnxi_sigmoid_for(onnxi_call_isa(job->call))(gate, gate, count);
  EACH_ELEMENT(float, y, count, x[i] * gate[i]);
}

static int smooth_floats(const unary_job *job, float *y, const float *x, size_t count) {
  switch (job->kind) {
  case MAP_ERF: onnxi_erf_for(onnxi_call_isa(job->call))(y, x, count); break;
  case MAP_EXP: onnxi_exp_for(onnxi_call_isa(job->call))(y, x, count); break;
  case MAP_SIGMOID: onnxi_sigmoid_for(onnxi_call_isa(job->call))(y, x, count); break;
  case MAP_TANH: onnxi_tanh_for(onnxi_call_isa(job->call))(y, x, count); break;
  default:
    for (size_t i = 0; i < count; i += GATES)
      gated_floats(job, y + i, x + i, SMALLER_OF(count - i, (size_t)GATES));
  }
  return 1;
}

static void smooth_map_kernel(onnx_call *call) { map_elements(call, smooth_real, smooth_floats); }

/* ---- The rest of libm ---- */

static double softplus_of(double x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }

static double library_real(const unary_job *job, double x) {
  switch (job->kind) {
  case MAP_ACOS: return acos(x);
  case MAP_ACOSH: return acosh(x);
  case MAP_ASIN: return asin(x);
  case MAP_ASINH: return asinh(x);
  case MAP_ATAN: return atan(x);
  case MAP_ATANH: return atanh(x);
  case MAP_CEIL: return ceil(x);
  case MAP_CELU: return x < 0 ? job->alpha * expm1(x / job->alpha) : x;
  case MAP_COS: return cos(x);
  case MAP_COSH: return cosh(x);
  case MAP_ELU:
  case MAP_SELU: return job->beta * (x < 0 ? job->alpha * expm1(x) : x);
  case MAP_FLOOR: return floor(x);
  case MAP_LOG: return log(x);
  case MAP_MISH: return x * tanh(softplus_of(x));
  case MAP_ROUND: return rint(x);
  case MAP_SIN: return sin(x);
  case MAP_SINH: return sinh(x);
  case MAP_SOFTPLUS: return softplus_of(x);
  case MAP_SQRT: return sqrt(x);
  default: return tan(x);
  }
}

static int library_floats(const unary_job *job, float *y, const float *x, size_t count) {
  int kind = job->kind;
  float (*function)(float) = kind == MAP_SQRT  ? sqrtf
                             : kind == MAP_LOG ? logf
                             : kind == MAP_SIN ? sinf
                             : kind == MAP_COS ? cosf
                                               : NULL;
  for (size_t i = 0; function && i < count; i++) y[i] = function(x[i]);
  return function != NULL;
}

static void library_map_kernel(onnx_call *call) {
  map_elements(call, library_real, library_floats);
}

OPERATOR(Abs, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ABS)
OPERATOR(Acos, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ACOS)
OPERATOR(Acosh, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ACOSH)
OPERATOR(Asin, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ASIN)
OPERATOR(Asinh, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ASINH)
OPERATOR(Atan, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ATAN)
OPERATOR(Atanh, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ATANH)
OPERATOR(BitwiseNot, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         MAP_BITWISE_NOT)
OPERATOR(Ceil, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_CEIL)
OPERATOR(Celu, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_CELU)
OPERATOR(Clip, unary_rule, plain_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_CLIP)
OPERATOR(Cos, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_COS)
OPERATOR(Cosh, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_COSH)
OPERATOR(Elu, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ELU)
OPERATOR(Erf, unary_rule, smooth_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT, MAP_ERF)
OPERATOR(Exp, unary_rule, smooth_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT, MAP_EXP)
OPERATOR(Floor, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_FLOOR)
OPERATOR(Gelu, unary_rule, smooth_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_GELU)
OPERATOR(HardSigmoid, unary_rule, plain_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION,
         MAP_HARD_SIGMOID)
OPERATOR(HardSwish, unary_rule, plain_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_HARD_SWISH)
OPERATOR(IsInf, unary_rule, plain_map_kernel, 1, ONNX_ELEMENTWISE, MAP_IS_INF)
OPERATOR(IsNaN, unary_rule, plain_map_kernel, 1, ONNX_ELEMENTWISE, MAP_IS_NAN)
OPERATOR(LeakyRelu, unary_rule, plain_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_LEAKY_RELU)
OPERATOR(Log, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_LOG)
OPERATOR(Mish, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_MISH)
OPERATOR(Neg, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_NEG)
OPERATOR(Not, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_NOT)
OPERATOR(Reciprocal, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         MAP_RECIPROCAL)
OPERATOR(Relu, unary_rule, plain_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_RELU)
OPERATOR(Round, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_ROUND)
OPERATOR(Selu, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SELU)
OPERATOR(Shrink, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SHRINK)
OPERATOR(Sigmoid, unary_rule, smooth_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_SIGMOID)
OPERATOR(Sign, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SIGN)
OPERATOR(Sin, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SIN)
OPERATOR(Sinh, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SINH)
OPERATOR(Softplus, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         MAP_SOFTPLUS)
OPERATOR(Softsign, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SOFTSIGN)
OPERATOR(Sqrt, unary_rule, library_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT, MAP_SQRT)
OPERATOR(Swish, unary_rule, smooth_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_SWISH)
OPERATOR(Tan, unary_rule, library_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE, MAP_TAN)
OPERATOR(Tanh, unary_rule, smooth_map_kernel, 1,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION, MAP_TANH)
OPERATOR(ThresholdedRelu, unary_rule, plain_map_kernel, 1, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         MAP_THRESHOLDED_RELU)
