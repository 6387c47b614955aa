/* Operators that map each element of one tensor: activations, libm's functions, signs and tests.
 * Each has a kernel of its own, so that a program which names Relu links no other, and no libm. */
#include "unary.h"

#include "../kernels/simd/functions.h"

#include <math.h>

/* The variants say what the rule must know. */
enum {
  UNARY_OF_REALS,
  UNARY_OF_NUMBERS,
  UNARY_OF_INTEGERS,
  UNARY_TEST, /* It takes floats of any width, and gives bool. */
  UNARY_CLIP,
  UNARY_ABS, /* Inference computes the elements of this one and of the next two. */
  UNARY_NEG,
  UNARY_NOT
};

/* ---- The rule ---- */

static onnxi_type_set unary_types(int variant) {
  switch (variant) {
  case UNARY_OF_REALS: return ONNXI_TAKES_REALS;
  case UNARY_OF_INTEGERS: return ONNXI_TAKES_INTEGERS;
  case UNARY_TEST: return ONNXI_TAKES_REALS | ONNXI_TAKES_FLOAT8;
  case UNARY_NOT: return ONNXI_TAKES_BOOL;
  default: return ONNXI_TAKES_NUMBERS;
  }
}

static onnx_size unary_of_size(onnx_call *call, int32_t type, onnx_size x) {
  int variant = VARIANT(call);
  if (x == ONNX_UNKNOWN || x == INT64_MIN) return ONNX_UNKNOWN;
  if (variant == UNARY_NOT) return ONNXI_IS_NUMBER(x) ? !x : ONNX_UNKNOWN;
  if (variant == UNARY_ABS && onnxi_size_is_natural(call, x)) return x;
  if (ONNXI_IS_NUMBER(x)) return onnxi_fitting_size(type, -x);
  onnx_size negated = onnxi_size_mul(call, x, -1);
  if (variant == UNARY_NEG || onnxi_size_is_natural(call, negated)) return negated;
  return ONNX_UNKNOWN;
}

static void infer_unary_elements(onnx_call *call, int32_t type) {
  const onnx_array *x = onnx_in(call, 0);
  if (!onnxi_has_elements(x)) return;
  onnx_size *sizes = onnxi_out_sizes(call, 0);
  if (!sizes) return;
  for (size_t i = 0; i < onnxi_elements(x); i++)
    sizes[i] = unary_of_size(call, type, onnxi_known_element(x, i));
}

static void unary_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int variant = VARIANT(call);
  size_t input_count = variant == UNARY_CLIP ? ONNXI_CLIP_INPUT_COUNT : 1;
  int32_t type = onnxi_common_type(call, 0, input_count);
  onnx_shape_out(call, 0, variant == UNARY_TEST ? ONNX_BOOL : type, x->dims, x->rank);
  onnxi_takes_type(call, type, unary_types(variant));
  for (size_t i = ONNXI_CLIP_INPUT_MIN; i < input_count; i++) {
    int64_t count = onnx_array_count(onnx_in(call, i));
    if (count >= 0 && count != 1) onnx_refuse(call, "input %zu must be one number", i);
  }
  if (variant == UNARY_ABS || variant == UNARY_NEG || variant == UNARY_NOT)
    infer_unary_elements(call, type);
}

/* ---- What the kernels share ---- */

typedef struct {
  const onnx_array *x;
  const onnx_array *y;
  onnxi_unary_params params;
  onnxi_unary_floats *of_floats;   /* If it is null, floats are widened to doubles. */
  onnxi_unary_double *of_double;   /* It is null if the rule refuses floats. */
  onnxi_unary_integer *of_integer; /* If it is null, integers are converted to doubles. */
} unary_job;

static void map_doubles(const unary_job *job, size_t first, size_t count) {
  double values[ONNXI_CHUNK];
  onnxi_load_elements(ONNX_DOUBLE, values, job->x, first, count);
  for (size_t i = 0; i < count; i++) values[i] = job->of_double(&job->params, values[i]);
  onnxi_store_elements(job->y, first, ONNX_DOUBLE, values, count);
}

static void map_integers(const unary_job *job, size_t first, size_t count) {
  uint64_t values[ONNXI_CHUNK];
  onnxi_load_elements(ONNX_INT64, values, job->x, first, count);
  for (size_t i = 0; i < count; i++) values[i] = job->of_integer(&job->params, values[i]);
  onnxi_store_elements(job->y, first, ONNX_INT64, values, count);
}

static void unary_task(void *user, size_t first, size_t end) {
  const unary_job *job = (const unary_job *)user;
  if (job->of_floats && job->y->type == ONNX_FLOAT) {
    const float *x = (const float *)job->x->data;
    float *y = (float *)job->y->data;
    job->of_floats(&job->params, x + first, y + first, end - first);
    return;
  }
  int as_integers = job->of_integer && !onnx_is_float(job->x->type);
  for (; first < end; first += ONNXI_CHUNK) {
    size_t count = onnxi_min_size(end - first, ONNXI_CHUNK);
    if (as_integers)
      map_integers(job, first, count);
    else
      map_doubles(job, first, count);
  }
}

static int can_run_unary(onnx_call *call) { return onnx_ready(call) && HAS_OUT(call, 0); }

/* `params` is null if the functions need none. */
static void run_unary(onnx_call *call, const onnxi_unary_params *params,
                      onnxi_unary_floats *of_floats, onnxi_unary_double *of_double,
                      onnxi_unary_integer *of_integer) {
  if (!can_run_unary(call)) return;
  unary_job job;
  memset(&job, 0, sizeof job);
  job.x = onnx_in(call, 0);
  job.y = onnx_out(call, 0);
  if (params) job.params = *params;
  job.params.sign_bit = onnxi_sign_bit(job.x->type);
  job.of_floats = of_floats;
  job.of_double = of_double;
  job.of_integer = of_integer;
  onnxi_split_elements(call, onnxi_elements(job.x), unary_task, &job);
}

/* ---- Signs and tests ---- */

static void abs_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.double_function = fabs;
  run_unary(call, &params, onnxi_abs_floats, onnxi_libm_double, onnxi_abs_integer);
}

static void neg_kernel(onnx_call *call) {
  run_unary(call, NULL, onnxi_neg_floats, onnxi_neg_double, onnxi_neg_integer);
}

static void sign_kernel(onnx_call *call) {
  run_unary(call, NULL, NULL, onnxi_sign_double, onnxi_sign_integer);
}

static void reciprocal_kernel(onnx_call *call) {
  run_unary(call, NULL, onnxi_reciprocal_floats, onnxi_reciprocal_double, NULL);
}

static void not_kernel(onnx_call *call) { run_unary(call, NULL, NULL, NULL, onnxi_not_integer); }

static void bitwise_not_kernel(onnx_call *call) {
  run_unary(call, NULL, NULL, NULL, onnxi_bitwise_not_integer);
}

static void is_nan_kernel(onnx_call *call) {
  run_unary(call, NULL, NULL, onnxi_is_nan_double, NULL);
}

static void is_inf_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_is_inf(call, &params);
  run_unary(call, &params, NULL, onnxi_is_inf_double, NULL);
}

/* ---- Piecewise linear activations ---- */

static void read_clip_bound(onnx_call *call, size_t index, double *real, uint64_t *integer) {
  if (!HAS_IN(call, index)) return;
  onnxi_load_elements(ONNX_DOUBLE, real, onnx_in(call, index), 0, 1);
  onnxi_load_elements(ONNX_INT64, integer, onnx_in(call, index), 0, 1);
}

static void clip_kernel(onnx_call *call) {
  if (!can_run_unary(call)) return;
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_clip(call, &params);
  params.double_low = (double)params.low;
  params.double_high = (double)params.high;
  /* The lowest integer has only its sign bit set, and the highest has all the others. */
  params.integer_low = onnxi_sign_bit(onnx_in(call, 0)->type);
  params.integer_high = ~params.integer_low;
  read_clip_bound(call, ONNXI_CLIP_INPUT_MIN, &params.double_low, &params.integer_low);
  read_clip_bound(call, ONNXI_CLIP_INPUT_MAX, &params.double_high, &params.integer_high);
  params.low = (float)params.double_low;
  params.high = (float)params.double_high;
  run_unary(call, &params, onnxi_clip_floats, onnxi_clip_double, onnxi_clip_integer);
}

static void relu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_relu(call, &params);
  run_unary(call, &params, onnxi_clip_floats, onnxi_relu_double, onnxi_relu_integer);
}

static void leaky_relu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_leaky_relu(call, &params);
  run_unary(call, &params, onnxi_leaky_relu_floats, onnxi_leaky_relu_double, NULL);
}

static void thresholded_relu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_thresholded_relu(call, &params);
  run_unary(call, &params, NULL, onnxi_thresholded_relu_double, NULL);
}

static void hard_sigmoid_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_hard_sigmoid(call, &params);
  run_unary(call, &params, onnxi_hard_sigmoid_floats, onnxi_hard_sigmoid_double, NULL);
}

static void shrink_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_shrink(call, &params);
  run_unary(call, &params, NULL, onnxi_shrink_double, NULL);
}

/* ---- Curved activations ---- */

static void hard_swish_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_hard_swish(call, &params);
  run_unary(call, &params, onnxi_hard_swish_floats, onnxi_hard_swish_double, NULL);
}

static void celu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_celu(call, &params);
  run_unary(call, &params, NULL, onnxi_celu_double, NULL);
}

static void elu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_elu(call, &params);
  run_unary(call, &params, NULL, onnxi_selu_double, NULL);
}

static void selu_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_selu(call, &params);
  run_unary(call, &params, NULL, onnxi_selu_double, NULL);
}

static void softsign_kernel(onnx_call *call) {
  run_unary(call, NULL, NULL, onnxi_softsign_double, NULL);
}

static void softplus_kernel(onnx_call *call) {
  run_unary(call, NULL, NULL, onnxi_softplus_double, NULL);
}

static void mish_kernel(onnx_call *call) { run_unary(call, NULL, NULL, onnxi_mish_double, NULL); }

static void sigmoid_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.function = onnxi_sigmoid_for(onnxi_call_isa(call));
  run_unary(call, &params, onnxi_array_function_floats, onnxi_sigmoid_double, NULL);
}

static void swish_kernel(onnx_call *call) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  onnxi_read_swish(call, &params);
  params.function = onnxi_sigmoid_for(onnxi_call_isa(call));
  run_unary(call, &params, onnxi_swish_floats, onnxi_swish_double, NULL);
}

static void gelu_kernel(onnx_call *call) {
  if (!can_run_unary(call)) return;
  onnxi_unary_params params = onnxi_blank_unary_params();
  if (onnxi_gelu_is_by_tanh(call)) {
    params.function = onnxi_sigmoid_for(onnxi_call_isa(call));
    run_unary(call, &params, onnxi_gelu_tanh_floats, onnxi_gelu_tanh_double, NULL);
  } else {
    params.function = onnxi_erf_for(onnxi_call_isa(call));
    run_unary(call, &params, onnxi_gelu_floats, onnxi_gelu_double, NULL);
  }
}

/* ---- The functions of libm ---- */

/* Floats go through `of_array`, which may be a vector form. */
static void run_array_function(onnx_call *call, double (*of_double)(double),
                               onnxi_array_function of_array) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.double_function = of_double;
  params.function = of_array;
  run_unary(call, &params, onnxi_array_function_floats, onnxi_libm_double, NULL);
}

/* If `of_float` is null, floats are widened to doubles. */
static void run_libm(onnx_call *call, double (*of_double)(double), float (*of_float)(float)) {
  onnxi_unary_params params = onnxi_blank_unary_params();
  params.double_function = of_double;
  params.float_function = of_float;
  run_unary(call, &params, of_float ? onnxi_libm_floats : NULL, onnxi_libm_double, NULL);
}

static void erf_kernel(onnx_call *call) {
  run_array_function(call, erf, onnxi_erf_for(onnxi_call_isa(call)));
}

static void exp_kernel(onnx_call *call) {
  run_array_function(call, exp, onnxi_exp_for(onnxi_call_isa(call)));
}

static void tanh_kernel(onnx_call *call) {
  run_array_function(call, tanh, onnxi_tanh_for(onnxi_call_isa(call)));
}

static void acos_kernel(onnx_call *call) { run_libm(call, acos, NULL); }
static void acosh_kernel(onnx_call *call) { run_libm(call, acosh, NULL); }
static void asin_kernel(onnx_call *call) { run_libm(call, asin, NULL); }
static void asinh_kernel(onnx_call *call) { run_libm(call, asinh, NULL); }
static void atan_kernel(onnx_call *call) { run_libm(call, atan, NULL); }
static void atanh_kernel(onnx_call *call) { run_libm(call, atanh, NULL); }
static void ceil_kernel(onnx_call *call) { run_libm(call, ceil, NULL); }
static void cos_kernel(onnx_call *call) { run_libm(call, cos, cosf); }
static void cosh_kernel(onnx_call *call) { run_libm(call, cosh, NULL); }
static void expm1_kernel(onnx_call *call) { run_libm(call, expm1, NULL); }
static void floor_kernel(onnx_call *call) { run_libm(call, floor, NULL); }
static void log_kernel(onnx_call *call) { run_libm(call, log, logf); }
static void log1p_kernel(onnx_call *call) { run_libm(call, log1p, NULL); }
static void round_kernel(onnx_call *call) { run_libm(call, rint, NULL); }
static void sin_kernel(onnx_call *call) { run_libm(call, sin, sinf); }
static void sinh_kernel(onnx_call *call) { run_libm(call, sinh, NULL); }
static void sqrt_kernel(onnx_call *call) { run_libm(call, sqrt, sqrtf); }
static void tan_kernel(onnx_call *call) { run_libm(call, tan, NULL); }

/* ---- The rows ---- */

enum {
  UNARY_FLAGS = ONNX_IN_PLACE | ONNX_ELEMENTWISE,
  UNARY_ACTIVATION_FLAGS = UNARY_FLAGS | ONNXI_HALF_AS_FLOAT | ONNXI_ACTIVATION
};

OPERATOR(Abs, unary_rule, abs_kernel, 1, UNARY_FLAGS, UNARY_ABS)
OPERATOR(Acos, unary_rule, acos_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Acosh, unary_rule, acosh_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Asin, unary_rule, asin_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Asinh, unary_rule, asinh_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Atan, unary_rule, atan_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Atanh, unary_rule, atanh_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(BitwiseNot, unary_rule, bitwise_not_kernel, 1, UNARY_FLAGS, UNARY_OF_INTEGERS)
OPERATOR(Ceil, unary_rule, ceil_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Celu, unary_rule, celu_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Clip, unary_rule, clip_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_CLIP)
OPERATOR(Cos, unary_rule, cos_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Cosh, unary_rule, cosh_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Elu, unary_rule, elu_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Erf, unary_rule, erf_kernel, 1, UNARY_FLAGS | ONNXI_HALF_AS_FLOAT, UNARY_OF_NUMBERS)
OPERATOR(Exp, unary_rule, exp_kernel, 1, UNARY_FLAGS | ONNXI_HALF_AS_FLOAT, UNARY_OF_REALS)
OPERATOR(Expm1, unary_rule, expm1_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Floor, unary_rule, floor_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Gelu, unary_rule, gelu_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(HardSigmoid, unary_rule, hard_sigmoid_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(HardSwish, unary_rule, hard_swish_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(IsInf, unary_rule, is_inf_kernel, 1, ONNX_ELEMENTWISE, UNARY_TEST)
OPERATOR(IsNaN, unary_rule, is_nan_kernel, 1, ONNX_ELEMENTWISE, UNARY_TEST)
OPERATOR(LeakyRelu, unary_rule, leaky_relu_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(Log, unary_rule, log_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Log1p, unary_rule, log1p_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Mish, unary_rule, mish_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Neg, unary_rule, neg_kernel, 1, UNARY_FLAGS, UNARY_NEG)
OPERATOR(Not, unary_rule, not_kernel, 1, UNARY_FLAGS, UNARY_NOT)
OPERATOR(Reciprocal, unary_rule, reciprocal_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Relu, unary_rule, relu_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_NUMBERS)
OPERATOR(Round, unary_rule, round_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Selu, unary_rule, selu_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Shrink, unary_rule, shrink_kernel, 1, UNARY_FLAGS, UNARY_OF_NUMBERS)
OPERATOR(Sigmoid, unary_rule, sigmoid_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(Sign, unary_rule, sign_kernel, 1, UNARY_FLAGS, UNARY_OF_NUMBERS)
OPERATOR(Sin, unary_rule, sin_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Sinh, unary_rule, sinh_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Softplus, unary_rule, softplus_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Softsign, unary_rule, softsign_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Sqrt, unary_rule, sqrt_kernel, 1, UNARY_FLAGS | ONNXI_HALF_AS_FLOAT, UNARY_OF_REALS)
OPERATOR(Swish, unary_rule, swish_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Tan, unary_rule, tan_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
OPERATOR(Tanh, unary_rule, tanh_kernel, 1, UNARY_ACTIVATION_FLAGS, UNARY_OF_REALS)
OPERATOR(ThresholdedRelu, unary_rule, thresholded_relu_kernel, 1, UNARY_FLAGS, UNARY_OF_REALS)
