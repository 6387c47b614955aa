/* Operators that combine the elements of tensors which broadcast: arithmetic, comparisons, logic
 * and Where. Integers wrap. During inference small integer tensors are combined too, with symbols.
 */
#include "elementwise.h"

#include <math.h>

/* clang-format off */
enum {
  /* These take any number of inputs, */
  PAIR_MAX, PAIR_MEAN, PAIR_MIN, PAIR_SUM,
  /* these two numbers, */
  PAIR_ADD, PAIR_DIV, PAIR_MOD, PAIR_FMOD, PAIR_MUL, PAIR_POW, PAIR_PRELU, PAIR_SUB,
  /* these two integers, */
  PAIR_BITWISE_AND, PAIR_BITWISE_OR, PAIR_BITWISE_XOR, PAIR_SHIFT_LEFT, PAIR_SHIFT_RIGHT,
  /* and the rest give bool: from bools, or by comparing. */
  PAIR_AND, PAIR_OR, PAIR_XOR,
  PAIR_EQUAL, PAIR_GREATER, PAIR_GREATER_OR_EQUAL, PAIR_LESS, PAIR_LESS_OR_EQUAL
};
/* clang-format on */

static int pair_kind(onnx_call *call) {
  int kind = VARIANT(call);
  if (kind == PAIR_MOD) return onnx_get_int(NODE(call), "fmod", 0) ? PAIR_FMOD : PAIR_MOD;
  return kind == PAIR_SHIFT_LEFT ? kind + onnxi_choice(call, "direction", "LEFT RIGHT") : kind;
}

/* ---- One pair of integers ---- */

#define COMPARED(kind, a, b)                                                                       \
  ((kind) == PAIR_EQUAL           ? (a) == (b)                                                     \
   : (kind) == PAIR_GREATER       ? (a) > (b)                                                      \
   : (kind) == PAIR_LESS          ? (a) < (b)                                                      \
   : (kind) == PAIR_LESS_OR_EQUAL ? (a) <= (b)                                                     \
                                  : (a) >= (b))

static int divides_by_second(int kind) { return kind >= PAIR_DIV && kind <= PAIR_FMOD; }

static uint64_t integer_power(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1) power *= base;
  return power;
}

/* `sign` is the top bit for signed types, and else 0: with it flipped, both compare as unsigned.
 * A divisor is not zero. */
static uint64_t pair_of_integers(int kind, uint64_t a, uint64_t b, uint64_t sign) {
  if (divides_by_second(kind)) {
    uint64_t x = a & sign ? 0 - a : a, y = b & sign ? 0 - b : b;
    if (kind == PAIR_DIV) return (a ^ b) & sign ? 0 - x / y : x / y;
    uint64_t rest = a & sign ? 0 - x % y : x % y;
    return kind == PAIR_MOD && rest && (a ^ b) & sign ? rest + b : rest;
  }
  switch (kind) {
  case PAIR_MAX: return (a ^ sign) > (b ^ sign) ? a : b;
  case PAIR_MIN: return (a ^ sign) < (b ^ sign) ? a : b;
  case PAIR_ADD: return a + b;
  case PAIR_MUL: return a * b;
  case PAIR_POW: return b & sign && a != 1 && a != UINT64_MAX ? 0 : integer_power(a, b);
  case PAIR_PRELU: return a & sign ? a * b : a;
  case PAIR_SUB: return a - b;
  case PAIR_AND:
  case PAIR_BITWISE_AND: return a & b;
  case PAIR_OR:
  case PAIR_BITWISE_OR: return a | b;
  case PAIR_XOR:
  case PAIR_BITWISE_XOR: return a ^ b;
  case PAIR_SHIFT_LEFT: return b < 64 ? a << b : 0;
  case PAIR_SHIFT_RIGHT: return b < 64 ? a >> b : 0;
  default: return COMPARED(kind, a ^ sign, b ^ sign);
  }
}

/* ---- One pair of sizes ----
 * An expression in symbols is taken not to overflow, as it counts the elements of tensors. That
 * would be rash beside a large number, so there the result is unknown. */

static int is_modest_size(onnx_size size, int bits) {
  return !ONNXI_IS_NUMBER(size) || (size < (int64_t)1 << bits && size > -((int64_t)1 << bits));
}

/* Whether a + gap <= b for certain. One of them is a symbol. */
static int surely_at_most(onnx_call *call, onnx_size a, int gap, onnx_size b) {
  if (ONNXI_IS_NUMBER(a) && a < 0 && onnxi_size_is_natural(call, b)) return 1;
  return is_modest_size(a, 40) && is_modest_size(b, 40) &&
         onnxi_size_is_natural(call, onnxi_size_add(call, onnxi_size_sub(call, b, a), -gap));
}

static onnx_size compared_symbols(onnx_call *call, int kind, onnx_size a, onnx_size b) {
  if (a == b) return COMPARED(kind, 0, 0);
  if (kind == PAIR_EQUAL)
    return surely_at_most(call, a, 1, b) || surely_at_most(call, b, 1, a) ? 0 : ONNX_UNKNOWN;
  int strict = kind == PAIR_LESS || kind == PAIR_GREATER, rises = kind >= PAIR_LESS;
  onnx_size low = rises ? a : b, high = rises ? b : a;
  return surely_at_most(call, low, strict, high)    ? 1
         : surely_at_most(call, high, !strict, low) ? 0
                                                    : ONNX_UNKNOWN;
}

static onnx_size pair_of_symbols(onnx_call *call, int kind, int32_t type, onnx_size a,
                                 onnx_size b) {
  if (kind >= PAIR_EQUAL) return compared_symbols(call, kind, a, b);
  if (kind == PAIR_MIN) return onnxi_size_min(call, a, b);
  if (kind == PAIR_MAX) return onnxi_size_max(call, a, b);
  int bits = (type == ONNX_INT64 ? 40 : 24) - (kind == PAIR_MUL ? 10 : 0);
  if (!is_modest_size(a, bits) || !is_modest_size(b, bits)) return ONNX_UNKNOWN;
  if (divides_by_second(kind)) {
    if (!onnxi_size_is_natural(call, a) || !onnxi_size_is_natural(call, b)) return ONNX_UNKNOWN;
    onnx_size quotient = onnxi_size_div(call, a, b);
    return kind == PAIR_DIV ? quotient : onnxi_size_sub(call, a, onnxi_size_mul(call, quotient, b));
  }
  switch (kind) {
  case PAIR_ADD: return onnxi_size_add(call, a, b);
  case PAIR_MUL: return onnxi_size_mul(call, a, b);
  case PAIR_SUB: return onnxi_size_sub(call, a, b);
  default: return ONNX_UNKNOWN;
  }
}

static onnx_size pair_of_sizes(onnx_call *call, int kind, int32_t type, onnx_size a, onnx_size b) {
  if (kind == PAIR_AND && (!a || !b)) return 0;
  if (kind == PAIR_OR && (a == 1 || b == 1)) return 1;
  if (a == ONNX_UNKNOWN || b == ONNX_UNKNOWN || (divides_by_second(kind) && !b))
    return ONNX_UNKNOWN;
  if (!ONNXI_IS_NUMBER(a) || !ONNXI_IS_NUMBER(b)) return pair_of_symbols(call, kind, type, a, b);
  int64_t result = (int64_t)pair_of_integers(kind, (uint64_t)a, (uint64_t)b, (uint64_t)INT64_MIN);
  if ((kind == PAIR_MUL || kind == PAIR_DIV) && b == -1 && a == INT64_MIN) return ONNX_UNKNOWN;
  int overflows = kind == PAIR_ADD   ? (result < a) != (b < 0)
                  : kind == PAIR_SUB ? (result > a) != (b < 0)
                                     : kind == PAIR_MUL && b && result / b != a;
  return overflows ? ONNX_UNKNOWN : onnxi_fitting_size(type, result);
}

/* What is known of the operand's element that broadcasts to an element of y. */
static onnx_size broadcast_element(const onnx_array *operand, const onnx_array *y, size_t index) {
  size_t at = 0, step = 1;
  if (!operand->sizes && !operand->data) return ONNX_UNKNOWN;
  for (int32_t i = y->rank, own = operand->rank; i-- && own--; index /= (size_t)y->dims[i]) {
    if (operand->dims[own] != 1) at += index % (size_t)y->dims[i] * step;
    step *= (size_t)operand->dims[own];
  }
  return onnxi_known_element(operand, at);
}

/* Room for the output's elements, if there is anything to derive them from. */
static onnx_size *derived_sizes(onnx_call *call) {
  for (size_t i = 0; onnxi_is_inferring(call) && i < NODE(call)->input.count; i++)
    if (onnx_in(call, i)->sizes || onnx_in(call, i)->data)
      return onnx_failed(onnxi_call_context(call)) ? NULL : onnxi_out_sizes(call, 0);
  return NULL;
}

/* ---- Rules ---- */

static int has_legacy_broadcast(const onnx_call *call) {
  return OPSET(call) < 7 && VARIANT(call) > PAIR_SUM &&
         (VARIANT(call) == PAIR_PRELU || onnx_get_int(NODE(call), "broadcast", 0));
}

/* The second input as it broadcasts. Before opset 7 its axes may start at `axis` of the first, as a
 * list of slopes does at the channels: then `view` gets axes of size 1 after its own. */
static const onnx_array *second_operand(onnx_call *call, onnx_array *view) {
  const onnx_array *a = onnx_in(call, 0), *b = onnx_in(call, 1);
  if (!has_legacy_broadcast(call) || a->rank < 0 || b->rank < 0) return b;
  int by_channel = VARIANT(call) == PAIR_PRELU && b->rank == 1 && a->rank > 1;
  int64_t axis = onnx_get_int(NODE(call), "axis", by_channel ? 1 : a->rank - b->rank);
  *view = *b;
  if (onnx_array_count(b) == 1)
    view->rank = 0;
  else if (axis < 0 || axis > a->rank - b->rank)
    onnx_refuse(call, "input 1 does not fit into input 0 from axis %lld", (long long)axis);
  else
    while (view->rank < a->rank - axis) view->dims[view->rank++] = 1;
  return view;
}

static void broadcast_one_way(onnx_call *call, onnx_array *y, const onnx_array *b) {
  if (y->rank >= 0 && b->rank > y->rank) onnx_refuse(call, "input 1 has more axes than input 0");
  for (int32_t i = 1; i <= b->rank && i <= y->rank; i++) {
    onnx_size size = b->dims[b->rank - i], *own = &y->dims[y->rank - i];
    if (ONNXI_IS_NUMBER(size) && size != 1)
      *own = onnxi_size_match(call, *own, size, "the inputs' sizes");
  }
}

static int32_t pair_types(int kind) {
  if (kind == PAIR_SUM || kind == PAIR_MEAN) return ONNXI_TAKES_REALS;
  if (kind == PAIR_EQUAL) return ONNXI_TAKES_NUMBERS | ONNXI_TAKES_BOOL | 1 << ONNX_STRING;
  if (kind == PAIR_SHIFT_LEFT || kind == PAIR_SHIFT_RIGHT) return ONNXI_TAKES_UNSIGNED;
  if (kind <= PAIR_SUB || kind > PAIR_EQUAL) return ONNXI_TAKES_NUMBERS;
  return kind >= PAIR_AND ? ONNXI_TAKES_BOOL : ONNXI_TAKES_INTEGERS;
}

static void binary_rule(onnx_call *call) {
  onnx_array view;
  int kind = pair_kind(call);
  size_t count = kind <= PAIR_SUM ? NODE(call)->input.count : 2;
  int32_t type = onnxi_common_type(call, 0, kind == PAIR_POW ? 1 : count);
  const onnx_array *a = onnx_in(call, 0), *b = second_operand(call, &view);
  onnx_array *y = onnx_shape_out(call, 0, kind >= PAIR_AND ? ONNX_BOOL : type, a->dims, a->rank);
  if (!onnxi_takes_type(call, type, pair_types(kind)) ||
      !onnxi_takes_type(call, b->type, pair_types(kind)))
    return;
  if (kind == PAIR_MOD && onnxi_is_float(type)) onnx_refuse(call, "fmod must be 1 for floats");
  if (VARIANT(call) == PAIR_SHIFT_LEFT && !onnx_find_attribute(NODE(call), "direction"))
    onnx_refuse(call, "attribute 'direction' is required");
  for (size_t i = 1; i < count; i++) {
    if (!HAS_IN(call, i)) onnx_refuse(call, "input %zu is required", i);
    if (kind == PAIR_PRELU || has_legacy_broadcast(call))
      broadcast_one_way(call, y, b);
    else
      onnxi_broadcast(call, y, onnx_in(call, i)->dims, onnx_in(call, i)->rank);
  }
  onnx_size *sizes = kind == PAIR_POW || kind == PAIR_PRELU ? NULL : derived_sizes(call);
  for (size_t k = 0; sizes && k < onnxi_elements(y); k++) {
    sizes[k] = broadcast_element(a, y, k);
    for (size_t i = 1; i < count; i++)
      sizes[k] = pair_of_sizes(call, kind, type, sizes[k],
                               broadcast_element(i == 1 ? b : onnx_in(call, i), y, k));
  }
}

static void where_rule(onnx_call *call) {
  const onnx_array *condition = onnx_in(call, 0), *a = onnx_in(call, 1), *b = onnx_in(call, 2);
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 1, 2), a->dims, a->rank);
  if (condition->type && condition->type != ONNX_BOOL)
    onnx_refuse(call, "the condition must be bool");
  onnxi_broadcast(call, y, b->dims, b->rank);
  onnxi_broadcast(call, y, condition->dims, condition->rank);
  onnx_size *sizes = derived_sizes(call);
  for (size_t k = 0; sizes && k < onnxi_elements(y); k++) {
    onnx_size holds = broadcast_element(condition, y, k);
    onnx_size first = broadcast_element(a, y, k), second = broadcast_element(b, y, k);
    sizes[k] = holds == 1 || first == second ? first : !holds ? second : ONNX_UNKNOWN;
  }
}

/* ---- Kernels ---- */

/* Consecutive elements of the output, and where those of the operands start. */
typedef struct {
  size_t count, y, a, b;
  int a_moves, b_moves; /* or else one element serves for all */
} pair_run;

typedef struct {
  const onnx_array *a, *b, *y;
  int kind, divided_by_zero;
  float low, high;                                  /* for a sum of floats */
  double (*of_reals)(int kind, double a, double b); /* so that only Pow and Mod link libm */
} binary_job;

/* Sets y to a value of the floats a and b, of which one may stand still. */
#define EACH_PAIR(value)                                                                           \
  if (!run->b_moves)                                                                               \
    EACH_ELEMENT(float, y, count, value(a[i], b0));                                                \
  else if (!run->a_moves)                                                                          \
    EACH_ELEMENT(float, y, count, value(a0, b[i]));                                                \
  else                                                                                             \
    EACH_ELEMENT(float, y, count, value(a[i], b[i]));                                              \
  return 1
#define FLOAT_SUM(a, b) onnxi_clamp(a + b, low, high)
#define FLOAT_DIFFERENCE(a, b) (a - b)
#define FLOAT_PRODUCT(a, b) (a * b)
#define FLOAT_QUOTIENT(a, b) (a / b)
#define GREATER_OR_NAN(a, b) (((a > b) | (a != a)) ? a : b)
#define LESSER_OR_NAN(a, b) (((a < b) | (a != a)) ? a : b)

/* Gives 0 where floats have no loop of their own. */
static int combine_floats(const binary_job *job, const pair_run *run) {
  const float *a = (const float *)job->a->data + run->a, *b = (const float *)job->b->data + run->b;
  float *y = (float *)job->y->data + run->y, a0 = *a, b0 = *b, low = job->low, high = job->high;
  size_t count = run->count;
  switch (job->kind) {
  case PAIR_ADD: EACH_PAIR(FLOAT_SUM);
  case PAIR_SUB: EACH_PAIR(FLOAT_DIFFERENCE);
  case PAIR_MUL: EACH_PAIR(FLOAT_PRODUCT);
  case PAIR_DIV: EACH_PAIR(FLOAT_QUOTIENT);
#ifndef __OPTIMIZE_SIZE__
  case PAIR_MAX: EACH_PAIR(GREATER_OR_NAN);
  case PAIR_MIN: EACH_PAIR(LESSER_OR_NAN);
  case PAIR_PRELU: EACH_PAIR(onnxi_leaky);
  case PAIR_POW:
    if (run->b_moves || (b0 != 2 && b0 != 3)) return 0;
    if (b0 == 2)
      EACH_ELEMENT(float, y, count, a[i] * a[i]);
    else
      EACH_ELEMENT(float, y, count, a[i] * a[i] * a[i]);
    return 1;
#endif
  default: return 0;
  }
}

static double pair_of_reals(int kind, double a, double b) {
  switch (kind) {
  case PAIR_MAX: return GREATER_OR_NAN(a, b);
  case PAIR_MIN: return LESSER_OR_NAN(a, b);
  case PAIR_ADD: return a + b;
  case PAIR_DIV: return a / b;
  case PAIR_MUL: return a * b;
  case PAIR_PRELU: return a < 0 ? a * b : a;
  default: return a - b;
  }
}

static void load_operand(onnxi_chunk *chunk, int32_t type, const onnx_array *operand, size_t first,
                         int moves, size_t count) {
  onnxi_load_elements(type, chunk, operand, first, moves ? count : 1);
  for (size_t i = 1; !moves && i < count; i++) memcpy(&chunk->integers[i], chunk, sizeof(uint64_t));
}

static void combine_chunks(binary_job *job, const pair_run *run) {
  int kind = job->kind, is_real = onnxi_is_float(job->a->type) || onnxi_is_float(job->b->type);
  int32_t type = is_real ? ONNX_DOUBLE : ONNX_INT64;
  uint64_t sign = onnxi_type_is_among(job->b->type, ONNXI_TAKES_UNSIGNED) ? 0 : (uint64_t)INT64_MIN;
  onnxi_chunk a, b;
  for (size_t done = 0; done < run->count; done += ONNXI_CHUNK) {
    size_t count = SMALLER_OF(run->count - done, (size_t)ONNXI_CHUNK);
    load_operand(&a, type, job->a, run->a + (run->a_moves ? done : 0), run->a_moves, count);
    load_operand(&b, type, job->b, run->b + (run->b_moves ? done : 0), run->b_moves, count);
    for (size_t i = 0; i < count; i++) {
      if (is_real && kind >= PAIR_EQUAL)
        a.integers[i] = COMPARED(kind, a.reals[i], b.reals[i]);
      else if (is_real)
        a.reals[i] = job->of_reals(kind, a.reals[i], b.reals[i]);
      else if (divides_by_second(kind) && !b.integers[i])
        job->divided_by_zero = 1;
      else
        a.integers[i] = pair_of_integers(kind, a.integers[i], b.integers[i], sign);
    }
    onnxi_store_elements(job->y, run->y + done, kind >= PAIR_EQUAL ? ONNX_INT64 : type, &a, count);
  }
}

static void compare_strings(const binary_job *job, const pair_run *run) {
  const onnx_string *a = (const onnx_string *)job->a->data + run->a,
                    *b = (const onnx_string *)job->b->data + run->b;
  for (size_t i = 0; i < run->count; i++, a += run->a_moves, b += run->b_moves)
    ((uint8_t *)job->y->data)[run->y + i] =
        a->size == b->size && (!a->size || !memcmp(a->data, b->data, a->size));
}

static void combine_range(void *user, size_t first, size_t end) {
  binary_job *job = (binary_job *)user;
  int floats =
      job->y->type == ONNX_FLOAT && job->a->type == ONNX_FLOAT && job->b->type == ONNX_FLOAT;
  onnxi_walk walk;
  onnxi_walk_start(&walk, job->y);
  onnxi_walk_broadcast(&walk, job->a);
  onnxi_walk_broadcast(&walk, job->b);
  for (size_t at = 0; at < end && onnxi_walk_next(&walk); at += (size_t)walk.run) {
    size_t skip = at < first ? first - at : 0, stop = SMALLER_OF((size_t)walk.run, end - at);
    if (skip >= stop) continue;
    pair_run run = {stop - skip,
                    at + skip,
                    (size_t)walk.at[0] + (walk.stride[0] ? skip : 0),
                    (size_t)walk.at[1] + (walk.stride[1] ? skip : 0),
                    walk.stride[0] != 0,
                    walk.stride[1] != 0};
    if (job->a->type == ONNX_STRING)
      compare_strings(job, &run);
    else if (!floats || !(run.a_moves || run.b_moves) || !combine_floats(job, &run))
      combine_chunks(job, &run);
  }
}

static void combine_tensors(onnx_call *call, binary_job *job) {
  size_t count = onnxi_elements(job->y);
  /* One thread, where an integer divisor may have to be reported. */
  if (divides_by_second(job->kind) && !onnxi_is_float(job->y->type))
    combine_range(job, 0, count);
  else
    onnxi_split_elements(call, count, combine_range, job);
  if (job->divided_by_zero) onnx_refuse(call, "an integer is divided by zero");
}

static void combine_inputs(onnx_call *call, double (*of_reals)(int, double, double)) {
  onnx_array view;
  binary_job job = {
      onnx_in(call, 0), second_operand(call, &view), onnx_out(call, 0), pair_kind(call), 0, 0, 0,
      of_reals};
  onnxi_fused_clamp(call, &job.low, &job.high);
  if (onnx_ready(call) && HAS_OUT(call, 0)) combine_tensors(call, &job);
}

static double library_pair(int kind, double a, double b) {
  return kind == PAIR_POW ? pow(a, b) : fmod(a, b);
}

static void binary_kernel(onnx_call *call) { combine_inputs(call, pair_of_reals); }
static void library_pair_kernel(onnx_call *call) { combine_inputs(call, library_pair); }

/* The output gathers the inputs one by one, so it cannot lie in one of them. */
static void variadic_kernel(onnx_call *call) {
  int kind = VARIANT(call), adds = kind == PAIR_SUM || kind == PAIR_MEAN;
  size_t count = NODE(call)->input.count;
  onnx_array y = *onnx_out(call, 0);
  if (adds && y.type != ONNX_DOUBLE) y.data = onnx_write_as(call, 0, y.type = ONNX_FLOAT);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  binary_job job = {onnx_in(call, 0), NULL,     &y,           adds ? PAIR_ADD : kind, 0,
                    -INFINITY,        INFINITY, pair_of_reals};
  if (count == 1) onnxi_store_elements(&y, 0, job.a->type, job.a->data, onnxi_elements(&y));
  for (size_t i = 1; i < count; i++, job.a = &y) {
    job.b = onnx_in(call, i);
    if (i + 1 == count) onnxi_fused_clamp(call, &job.low, &job.high);
    combine_tensors(call, &job);
  }
  if (count == 1 && kind == PAIR_SUM && y.type == ONNX_FLOAT) {
    float *sum = (float *)y.data;
    onnxi_fused_clamp(call, &job.low, &job.high);
    for (size_t i = onnxi_elements(&y); i--;) sum[i] = onnxi_clamp(sum[i], job.low, job.high);
  }
  for (size_t i = 0, end = kind == PAIR_MEAN ? onnxi_elements(&y) : 0; i < end; i++) {
    if (y.type == ONNX_FLOAT)
      ((float *)y.data)[i] /= (float)count;
    else
      ((double *)y.data)[i] /= (double)count;
  }
}

/* Inlined for a constant size, the copy is one move. */
static inline void select_run(const onnxi_walk *walk, char *y, const uint8_t *condition,
                              const char *a, const char *b, size_t size) {
  size_t count = (size_t)walk->run, step = (size_t)walk->stride[0];
  const char *sources[2] = {b + (size_t)walk->at[2] * size, a + (size_t)walk->at[1] * size};
  size_t steps[2] = {(size_t)walk->stride[2] * size, (size_t)walk->stride[1] * size};
  condition += walk->at[0];
  for (size_t i = 0; i < count; i++) {
    int holds = condition[i * step] != 0;
    memmove(y + i * size, sources[holds] + i * steps[holds], size);
  }
}

static void where_kernel(onnx_call *call) {
  const onnx_array *output = onnx_out(call, 0);
  size_t size = onnxi_element_size(call, onnx_in(call, 1)->type);
  if (!onnx_ready(call) || !HAS_OUT(call, 0)) return;
  const uint8_t *condition = (const uint8_t *)onnx_in(call, 0)->data;
  const char *a = (const char *)onnx_in(call, 1)->data, *b = (const char *)onnx_in(call, 2)->data;
  onnxi_walk walk;
  onnxi_walk_start(&walk, output);
  for (size_t i = 0; i < 3; i++) onnxi_walk_broadcast(&walk, onnx_in(call, i));
  for (char *y = (char *)output->data; onnxi_walk_next(&walk); y += (size_t)walk.run * size) {
    if (size == 4)
      select_run(&walk, y, condition, a, b, 4);
    else if (size == 8)
      select_run(&walk, y, condition, a, b, 8);
    else
      select_run(&walk, y, condition, a, b, size);
  }
}

OPERATOR(Add, binary_rule, binary_kernel, 2,
         ONNX_IN_PLACE | ONNXI_CLAMPS | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT, PAIR_ADD)
OPERATOR(And, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_AND)
OPERATOR(BitShift, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_SHIFT_LEFT)
OPERATOR(BitwiseAnd, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         PAIR_BITWISE_AND)
OPERATOR(BitwiseOr, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         PAIR_BITWISE_OR)
OPERATOR(BitwiseXor, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE,
         PAIR_BITWISE_XOR)
OPERATOR(Div, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT,
         PAIR_DIV)
OPERATOR(Equal, binary_rule, binary_kernel, 2, ONNX_ELEMENTWISE, PAIR_EQUAL)
OPERATOR(Greater, binary_rule, binary_kernel, 2, ONNX_ELEMENTWISE, PAIR_GREATER)
OPERATOR(GreaterOrEqual, binary_rule, binary_kernel, 2, ONNX_ELEMENTWISE, PAIR_GREATER_OR_EQUAL)
OPERATOR(Less, binary_rule, binary_kernel, 2, ONNX_ELEMENTWISE, PAIR_LESS)
OPERATOR(LessOrEqual, binary_rule, binary_kernel, 2, ONNX_ELEMENTWISE, PAIR_LESS_OR_EQUAL)
OPERATOR(Max, binary_rule, variadic_kernel, 1, ONNX_ELEMENTWISE, PAIR_MAX)
OPERATOR(Mean, binary_rule, variadic_kernel, 1, ONNX_ELEMENTWISE, PAIR_MEAN)
OPERATOR(Min, binary_rule, variadic_kernel, 1, ONNX_ELEMENTWISE, PAIR_MIN)
OPERATOR(Mod, binary_rule, library_pair_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_MOD)
OPERATOR(Mul, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT,
         PAIR_MUL)
OPERATOR(Or, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_OR)
OPERATOR(Pow, binary_rule, library_pair_kernel, 2,
         ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT, PAIR_POW)
OPERATOR(PRelu, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_PRELU)
OPERATOR(Sub, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE | ONNXI_HALF_AS_FLOAT,
         PAIR_SUB)
OPERATOR(Sum, binary_rule, variadic_kernel, 1, ONNXI_CLAMPS | ONNX_ELEMENTWISE, PAIR_SUM)
OPERATOR(Where, where_rule, where_kernel, 3, ONNX_IN_PLACE | ONNX_ELEMENTWISE, 0)
OPERATOR(Xor, binary_rule, binary_kernel, 2, ONNX_IN_PLACE | ONNX_ELEMENTWISE, PAIR_XOR)
