/* Operators that combine the elements of tensors which broadcast: arithmetic, comparisons and
 * logic. Each names only its own loop over floats, so that only Pow and Mod link libm. */
#include "binary.h"

#include <math.h>

/* From this opset on, inputs broadcast as in NumPy. */
enum { NUMPY_BROADCAST_OPSET = 7 };
/* From this one on, Mod takes floats without `fmod`. */
enum { MOD_FLOORS_REALS_OPSET = 28 };

/* The variant is the operation, except where an attribute chooses between two. */
int onnxi_binary_operation(onnx_call *call) {
  enum { LEFT, RIGHT };
  int variant = VARIANT(call);
  if (variant == ONNXI_BINARY_MOD && onnx_get_int(NODE(call), "fmod", 0)) return ONNXI_BINARY_FMOD;
  if (variant != ONNXI_BINARY_SHIFT_LEFT) return variant;
  if (onnxi_choice(call, "direction", "LEFT RIGHT") == RIGHT) return ONNXI_BINARY_SHIFT_RIGHT;
  return ONNXI_BINARY_SHIFT_LEFT;
}

/* ---- Broadcasting ---- */

static int has_legacy_broadcast(const onnx_call *call) {
  if (OPSET(call) >= NUMPY_BROADCAST_OPSET || onnxi_binary_is_variadic(VARIANT(call))) return 0;
  return VARIANT(call) == ONNXI_BINARY_PRELU || onnx_get_int(NODE(call), "broadcast", 0);
}

/* Returns the second input as it broadcasts. In old opsets its axes may start at `axis` of the
 * first, as a list of slopes starts at the channels. Then it returns `view`, which gets axes of
 * size 1 after the input's own. */
const onnx_array *onnxi_second_operand(onnx_call *call, onnx_array *view) {
  const onnx_array *a = onnx_in(call, 0);
  const onnx_array *b = onnx_in(call, 1);
  if (!has_legacy_broadcast(call) || a->rank < 0 || b->rank < 0) return b;
  int32_t extra_axes = a->rank - b->rank;
  int by_channel = VARIANT(call) == ONNXI_BINARY_PRELU && b->rank == 1 && a->rank > 1;
  int64_t axis = onnx_get_int(NODE(call), "axis", by_channel ? 1 : extra_axes);
  *view = *b;
  if (onnx_array_count(b) == 1)
    view->rank = 0;
  else if (axis < 0 || axis > extra_axes)
    onnx_refuse(call, "input 1 does not fit into input 0 from axis %lld", (long long)axis);
  else
    while (view->rank < a->rank - axis) view->dims[view->rank++] = 1;
  return view;
}

/* Here `b` must broadcast to the shape of `y`, and can only make its sizes better known. */
static void broadcast_one_way(onnx_call *call, onnx_array *y, const onnx_array *b) {
  if (y->rank >= 0 && b->rank > y->rank) onnx_refuse(call, "input 1 has more axes than input 0");
  for (int32_t from_end = 1; from_end <= b->rank && from_end <= y->rank; from_end++) {
    onnx_size size = b->dims[b->rank - from_end];
    onnx_size *result = &y->dims[y->rank - from_end];
    if (ONNXI_IS_NUMBER(size) && size != 1)
      *result = onnxi_size_match(call, *result, size, "the inputs' sizes");
  }
}

/* ---- The rule ---- */

static onnxi_type_set binary_types(int operation) {
  switch (operation) {
  case ONNXI_BINARY_SUM:
  case ONNXI_BINARY_MEAN: return ONNXI_TAKES_REALS;
  case ONNXI_BINARY_BITWISE_AND:
  case ONNXI_BINARY_BITWISE_OR:
  case ONNXI_BINARY_BITWISE_XOR:
  case ONNXI_BINARY_SHIFT_LEFT:
  case ONNXI_BINARY_SHIFT_RIGHT: return ONNXI_TAKES_INTEGERS;
  case ONNXI_BINARY_AND:
  case ONNXI_BINARY_OR:
  case ONNXI_BINARY_XOR: return ONNXI_TAKES_BOOL;
  case ONNXI_BINARY_EQUAL: return ONNXI_TAKES_NUMBERS | ONNXI_TAKES_BOOL | ONNXI_TAKES_STRING;
  default: return ONNXI_TAKES_NUMBERS;
  }
}

static size_t binary_input_count(const onnx_call *call) {
  return onnxi_binary_is_variadic(VARIANT(call)) ? NODE(call)->input.count : 2;
}

static void infer_binary_elements(onnx_call *call, int operation, int32_t type,
                                  const onnx_array *second) {
  if (operation == ONNXI_BINARY_POW || operation == ONNXI_BINARY_PRELU) return;
  onnx_size *sizes = onnxi_derived_sizes(call);
  if (!sizes) return;
  const onnx_array *y = onnx_out(call, 0);
  for (size_t k = 0; k < onnxi_elements(y); k++) {
    sizes[k] = onnxi_broadcast_element(onnx_in(call, 0), y, k);
    for (size_t i = 1; i < binary_input_count(call); i++) {
      const onnx_array *operand = i == 1 ? second : onnx_in(call, i);
      onnx_size element = onnxi_broadcast_element(operand, y, k);
      sizes[k] = onnxi_combine_sizes(call, operation, type, sizes[k], element);
    }
  }
}

static void binary_rule(onnx_call *call) {
  int operation = onnxi_binary_operation(call);
  size_t count = binary_input_count(call);
  /* An exponent may have a type of its own. */
  int32_t type = onnxi_common_type(call, 0, operation == ONNXI_BINARY_POW ? 1 : count);
  onnx_array view;
  const onnx_array *a = onnx_in(call, 0);
  const onnx_array *b = onnxi_second_operand(call, &view);
  int32_t result_type = onnxi_binary_gives_bool(operation) ? ONNX_BOOL : type;
  onnx_array *y = onnx_shape_out(call, 0, result_type, a->dims, a->rank);

  if (!onnxi_takes_type(call, type, binary_types(operation))) return;
  if (!onnxi_takes_type(call, b->type, binary_types(operation))) return;
  if (operation == ONNXI_BINARY_MOD && onnx_is_float(type) && OPSET(call) < MOD_FLOORS_REALS_OPSET)
    onnx_refuse(call, "fmod must be 1 for floats before opset %d", MOD_FLOORS_REALS_OPSET);
  if (VARIANT(call) == ONNXI_BINARY_SHIFT_LEFT && !onnx_find_attribute(NODE(call), "direction"))
    onnx_refuse(call, "attribute 'direction' is required");

  for (size_t i = 1; i < count; i++) {
    if (!HAS_IN(call, i)) onnx_refuse(call, "input %zu is required", i);
    if (operation == ONNXI_BINARY_PRELU || has_legacy_broadcast(call))
      broadcast_one_way(call, y, b);
    else
      onnxi_broadcast(call, y, onnx_in(call, i)->dims, onnx_in(call, i)->rank);
  }
  infer_binary_elements(call, operation, type, b);
}

/* ---- Combining two tensors ---- */

typedef struct {
  const onnx_array *a;
  const onnx_array *b;
  const onnx_array *y;
  int operation;
  onnxi_binary_floats *of_floats; /* If it is null, floats are widened to doubles. */
  onnxi_binary_double *of_double; /* It is null for comparisons, and if the rule refuses floats. */
  float low;                      /* These clamp a sum of floats. */
  float high;
  int32_t wide_type; /* Chunks hold this type, which is double or int64. */
  uint64_t sign_bit;
  int divided_by_zero;
} binary_job;

/* Consecutive elements of the output, and the index at which each tensor starts. */
typedef struct {
  onnxi_binary_params params;
  size_t a;
  size_t b;
  size_t y;
} binary_run;

static int compare_reals(int operation, double a, double b) {
  switch (operation) {
  case ONNXI_BINARY_EQUAL: return a == b;
  case ONNXI_BINARY_GREATER: return a > b;
  case ONNXI_BINARY_LESS: return a < b;
  case ONNXI_BINARY_LESS_OR_EQUAL: return a <= b;
  default: return a >= b;
  }
}

/* Leaves the results in `a`, and returns their type. */
static int32_t combine_chunks(binary_job *job, onnxi_chunk *a, const onnxi_chunk *b, size_t count) {
  int operation = job->operation;
  if (job->wide_type == ONNX_INT64) {
    for (size_t i = 0; i < count; i++) {
      if (onnxi_binary_divides(operation) && b->integers[i] == 0)
        job->divided_by_zero = 1;
      else
        a->integers[i] =
            onnxi_combine_integers(operation, a->integers[i], b->integers[i], job->sign_bit);
    }
    return ONNX_INT64;
  }
  if (onnxi_binary_compares(operation)) {
    for (size_t i = 0; i < count; i++)
      a->integers[i] = (uint64_t)compare_reals(operation, a->reals[i], b->reals[i]);
    return ONNX_INT64;
  }
  for (size_t i = 0; i < count; i++) a->reals[i] = job->of_double(a->reals[i], b->reals[i]);
  return ONNX_DOUBLE;
}

static void load_binary_operand(onnxi_chunk *chunk, int32_t type, const onnx_array *operand,
                                size_t first, int advances, size_t count) {
  if (advances) {
    onnxi_load_elements(type, chunk, operand, first, count);
    return;
  }
  onnxi_load_elements(type, chunk, operand, first, 1);
  for (size_t i = 1; i < count; i++) memcpy(&chunk->integers[i], chunk, sizeof(uint64_t));
}

static void advance_binary_run(binary_run *run, size_t count) {
  if (run->params.a_advances) run->a += count;
  if (run->params.b_advances) run->b += count;
  run->y += count;
  run->params.count -= count;
}

static void combine_widened_run(binary_job *job, binary_run *run) {
  onnxi_chunk a;
  onnxi_chunk b;
  while (run->params.count) {
    size_t count = onnxi_min_size(run->params.count, ONNXI_CHUNK);
    load_binary_operand(&a, job->wide_type, job->a, run->a, run->params.a_advances, count);
    load_binary_operand(&b, job->wide_type, job->b, run->b, run->params.b_advances, count);
    int32_t result_type = combine_chunks(job, &a, &b, count);
    onnxi_store_elements(job->y, run->y, result_type, &a, count);
    advance_binary_run(run, count);
  }
}

static void compare_string_run(const binary_job *job, binary_run *run) {
  uint8_t *y = (uint8_t *)job->y->data;
  while (run->params.count) {
    onnx_string a = ((const onnx_string *)job->a->data)[run->a];
    onnx_string b = ((const onnx_string *)job->b->data)[run->b];
    y[run->y] = a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
    advance_binary_run(run, 1);
  }
}

static void combine_run(binary_job *job, binary_run *run) {
  if (job->of_floats && (run->params.a_advances || run->params.b_advances)) {
    const float *a = (const float *)job->a->data + run->a;
    const float *b = (const float *)job->b->data + run->b;
    job->of_floats(&run->params, a, b, (float *)job->y->data + run->y);
  } else if (job->a->type == ONNX_STRING) {
    compare_string_run(job, run);
  } else {
    combine_widened_run(job, run);
  }
}

/* Walks the output from its start, and combines what lies from `first` to before `end`. */
static void binary_task(void *user, size_t first, size_t end) {
  binary_job *job = (binary_job *)user;
  onnxi_walk walk;
  onnxi_walk_start(&walk, job->y);
  onnxi_walk_broadcast(&walk, job->a);
  onnxi_walk_broadcast(&walk, job->b);
  for (size_t at = 0; at < end && onnxi_walk_next(&walk); at += (size_t)walk.run) {
    binary_run run;
    run.params.count = onnxi_min_size((size_t)walk.run, end - at);
    if (at + run.params.count <= first) continue;
    run.params.a_advances = walk.stride[0] != 0;
    run.params.b_advances = walk.stride[1] != 0;
    run.params.low = job->low;
    run.params.high = job->high;
    run.a = (size_t)walk.at[0];
    run.b = (size_t)walk.at[1];
    run.y = at;
    if (at < first) advance_binary_run(&run, first - at);
    combine_run(job, &run);
  }
}

/* The caller sets the job's fields up to `high`. */
static void combine_tensors(onnx_call *call, binary_job job) {
  int all_float =
      job.a->type == ONNX_FLOAT && job.b->type == ONNX_FLOAT && job.y->type == ONNX_FLOAT;
  if (!all_float) job.of_floats = NULL;
  int any_real = onnx_is_float(job.a->type) || onnx_is_float(job.b->type);
  job.wide_type = any_real ? ONNX_DOUBLE : ONNX_INT64;
  job.sign_bit = onnxi_sign_bit(job.b->type);

  /* A task reports a zero divisor by writing to the job, which threads must not share. */
  if (onnxi_binary_divides(job.operation) && !onnx_is_float(job.y->type))
    binary_task(&job, 0, onnxi_elements(job.y));
  else
    onnxi_split_elements(call, onnxi_elements(job.y), binary_task, &job);
  if (job.divided_by_zero) onnx_refuse(call, "an integer is divided by zero");
}

static binary_job new_binary_job(int operation, onnxi_binary_floats *of_floats,
                                 onnxi_binary_double *of_double) {
  binary_job job;
  memset(&job, 0, sizeof job);
  job.operation = operation;
  job.of_floats = of_floats;
  job.of_double = of_double;
  job.low = -INFINITY;
  job.high = INFINITY;
  return job;
}

/* ---- Kernels of two inputs ---- */

static void run_binary(onnx_call *call, onnxi_binary_floats *of_floats,
                       onnxi_binary_double *of_double) {
  onnx_array view;
  binary_job job = new_binary_job(onnxi_binary_operation(call), of_floats, of_double);
  job.a = onnx_in(call, 0);
  job.b = onnxi_second_operand(call, &view);
  job.y = onnx_out(call, 0);
  onnxi_fused_clamp(call, &job.low, &job.high);
  if (onnx_ready(call) && HAS_OUT(call, 0)) combine_tensors(call, job);
}

static void add_kernel(onnx_call *call) { run_binary(call, onnxi_add_floats, onnxi_add_double); }
static void sub_kernel(onnx_call *call) { run_binary(call, onnxi_sub_floats, onnxi_sub_double); }
static void mul_kernel(onnx_call *call) { run_binary(call, onnxi_mul_floats, onnxi_mul_double); }
static void div_kernel(onnx_call *call) { run_binary(call, onnxi_div_floats, onnxi_div_double); }
static void pow_kernel(onnx_call *call) { run_binary(call, onnxi_pow_floats, pow); }

static void mod_kernel(onnx_call *call) {
  if (onnxi_binary_operation(call) == ONNXI_BINARY_FMOD)
    run_binary(call, NULL, fmod);
  else
    run_binary(call, NULL, onnxi_mod_double);
}

static void prelu_kernel(onnx_call *call) {
  run_binary(call, onnxi_prelu_floats, onnxi_prelu_double);
}

/* This serves comparisons, logic and operations on bits. */
static void logic_kernel(onnx_call *call) { run_binary(call, NULL, NULL); }

/* ---- Kernels of any number of inputs ---- */

/* The output accumulates the inputs one by one, so it cannot overwrite one of them. */
static void accumulate_inputs(onnx_call *call, binary_job job, const onnx_array *y) {
  size_t count = NODE(call)->input.count;
  job.a = onnx_in(call, 0);
  job.y = y;
  if (count == 1) onnxi_store_elements(y, 0, job.a->type, job.a->data, onnxi_elements(y));
  for (size_t i = 1; i < count; i++) {
    job.b = onnx_in(call, i);
    if (i + 1 == count) onnxi_fused_clamp(call, &job.low, &job.high);
    combine_tensors(call, job);
    job.a = y;
  }
}

static void max_kernel(onnx_call *call) {
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  binary_job job = new_binary_job(ONNXI_BINARY_MAX, onnxi_max_floats, onnxi_max_double);
  accumulate_inputs(call, job, onnx_out(call, 0));
}

static void min_kernel(onnx_call *call) {
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  binary_job job = new_binary_job(ONNXI_BINARY_MIN, onnxi_min_floats, onnxi_min_double);
  accumulate_inputs(call, job, onnx_out(call, 0));
}

/* Sets `sum` to the output, as floats or doubles, and fills it. Returns 0 if it did not run. */
static int add_all_inputs(onnx_call *call, onnx_array *sum) {
  *sum = *onnx_out(call, 0);
  if (sum->type != ONNX_DOUBLE) {
    sum->type = ONNX_FLOAT;
    sum->data = onnx_write_as(call, 0, ONNX_FLOAT);
  }
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return 0;
  accumulate_inputs(call, new_binary_job(ONNXI_BINARY_ADD, onnxi_add_floats, onnxi_add_double),
                    sum);
  return 1;
}

static void sum_kernel(onnx_call *call) {
  onnx_array sum;
  if (!add_all_inputs(call, &sum)) return;
  if (NODE(call)->input.count > 1 || sum.type != ONNX_FLOAT) return;
  /* A single input has been through no addition, which would have clamped it. */
  onnxi_unary_params clamp;
  onnxi_fused_clamp(call, &clamp.low, &clamp.high);
  onnxi_clip_floats(&clamp, (const float *)sum.data, (float *)sum.data, onnxi_elements(&sum));
}

static void mean_kernel(onnx_call *call) {
  onnx_array sum;
  if (!add_all_inputs(call, &sum)) return;
  size_t terms = NODE(call)->input.count;
  size_t count = onnxi_elements(&sum);
  if (sum.type == ONNX_FLOAT)
    for (size_t i = 0; i < count; i++) ((float *)sum.data)[i] /= (float)terms;
  else
    for (size_t i = 0; i < count; i++) ((double *)sum.data)[i] /= (double)terms;
}

/* ---- The rows ---- */

enum { BINARY_FLAGS = ONNX_IN_PLACE | ONNX_ELEMENTWISE };

OPERATOR(Add, binary_rule, add_kernel, 2, BINARY_FLAGS | ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT,
         ONNXI_BINARY_ADD)
OPERATOR(And, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_AND)
OPERATOR(BitShift, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_SHIFT_LEFT)
OPERATOR(BitwiseAnd, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_BITWISE_AND)
OPERATOR(BitwiseOr, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_BITWISE_OR)
OPERATOR(BitwiseXor, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_BITWISE_XOR)
OPERATOR(Div, binary_rule, div_kernel, 2, BINARY_FLAGS | ONNXI_HALF_AS_FLOAT, ONNXI_BINARY_DIV)
OPERATOR(Equal, binary_rule, logic_kernel, 2, ONNX_ELEMENTWISE, ONNXI_BINARY_EQUAL)
OPERATOR(Greater, binary_rule, logic_kernel, 2, ONNX_ELEMENTWISE, ONNXI_BINARY_GREATER)
OPERATOR(GreaterOrEqual, binary_rule, logic_kernel, 2, ONNX_ELEMENTWISE,
         ONNXI_BINARY_GREATER_OR_EQUAL)
OPERATOR(Less, binary_rule, logic_kernel, 2, ONNX_ELEMENTWISE, ONNXI_BINARY_LESS)
OPERATOR(LessOrEqual, binary_rule, logic_kernel, 2, ONNX_ELEMENTWISE, ONNXI_BINARY_LESS_OR_EQUAL)
OPERATOR(Max, binary_rule, max_kernel, 1, ONNX_ELEMENTWISE, ONNXI_BINARY_MAX)
OPERATOR(Mean, binary_rule, mean_kernel, 1, ONNX_ELEMENTWISE, ONNXI_BINARY_MEAN)
OPERATOR(Min, binary_rule, min_kernel, 1, ONNX_ELEMENTWISE, ONNXI_BINARY_MIN)
OPERATOR(Mod, binary_rule, mod_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_MOD)
OPERATOR(Mul, binary_rule, mul_kernel, 2, BINARY_FLAGS | ONNXI_HALF_AS_FLOAT, ONNXI_BINARY_MUL)
OPERATOR(Or, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_OR)
OPERATOR(Pow, binary_rule, pow_kernel, 2, BINARY_FLAGS | ONNXI_HALF_AS_FLOAT, ONNXI_BINARY_POW)
OPERATOR(PRelu, binary_rule, prelu_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_PRELU)
OPERATOR(Sub, binary_rule, sub_kernel, 2, BINARY_FLAGS | ONNXI_HALF_AS_FLOAT, ONNXI_BINARY_SUB)
OPERATOR(Sum, binary_rule, sum_kernel, 1, ONNXI_CLAMPS | ONNX_ELEMENTWISE, ONNXI_BINARY_SUM)
OPERATOR(Xor, binary_rule, logic_kernel, 2, BINARY_FLAGS, ONNXI_BINARY_XOR)
