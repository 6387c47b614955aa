/* Random operators, and Dropout.
 *
 * Each node has a stream of its own, which goes on from run to run. It starts from the node's seed,
 * or else from the name of its output, so a session's results can be repeated. The specification
 * fixes only the distributions: other runtimes draw other numbers from the same seed. */
#include "../runtime/family.h"

#include <math.h>

enum { RANDOM_BLOCK = 16 }; /* numbers are drawn as doubles, and converted so many at a time */

/* ---- The stream: SplitMix64 ---- */

static uint64_t random_bits(uint64_t *state) {
  uint64_t bits = *state += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

/* From 0 to below 1. */
static double random_fraction(uint64_t *state) {
  return (double)(random_bits(state) >> 11) / 9007199254740992.0;
}

/* Null unless the kernel should go on. */
static uint64_t *random_stream(onnx_call *call) {
  uint64_t *state = onnxi_random_state(call), start = 0;
  if (!onnx_ready(call) || !NODE(call)->output.count) return NULL;
  if (!state) onnx_unsupported(call, "random numbers cannot be drawn here");
  if (!state || *state) return state;
  const onnx_attribute *seed = onnx_find_attribute(NODE(call), "seed");
  onnx_string name = NODE(call)->output.data[0];
  if (seed && seed->type == ONNX_ATTR_FLOAT) {
    uint32_t bits;
    memcpy(&bits, &seed->value.f, sizeof bits);
    start = bits;
  } else if (seed && seed->type == ONNX_ATTR_INT) {
    start = (uint64_t)seed->value.i;
  } else {
    for (size_t i = 0; i < name.size; i++) start = random_bits(&start) ^ (uint8_t)name.data[i];
  }
  *state = random_bits(&start);
  return state;
}

static size_t block_length(const onnx_array *array, size_t start) {
  size_t rest = onnxi_elements(array) - start;
  return rest < RANDOM_BLOCK ? rest : (size_t)RANDOM_BLOCK;
}

static void *block_place(const onnx_array *array, size_t start) {
  return (char *)array->data + start * ((size_t)onnx_data_type_bits(array->type) / 8);
}

static void read_block(const onnx_array *from, size_t start, double *block) {
  onnx_convert(ONNX_DOUBLE, block, from->type, block_place(from, start), block_length(from, start));
}

static void write_block(const onnx_array *to, size_t start, const double *block) {
  if (to->data)
    onnx_convert(to->type, block_place(to, start), ONNX_DOUBLE, block, block_length(to, start));
}

static void vet_real(onnx_call *call, int32_t type, const char *what) {
  if (type && (!onnxi_is_float(type) || onnx_data_type_bits(type) < 8))
    onnx_refuse(call, "%s must be a floating-point type, not %s", what, onnx_data_type_name(type));
}

static int32_t drawn_type(onnx_call *call, int32_t fallback) {
  int64_t type = onnx_get_int(NODE(call), "dtype", fallback);
  if (type == fallback || (type >= ONNX_FLOAT && type <= ONNX_BFLOAT16 && type != ONNX_STRING &&
                           type != ONNX_COMPLEX64 && type != ONNX_COMPLEX128))
    return (int32_t)type;
  return onnx_refuse(call, "dtype %lld is not a type that can be drawn", (long long)type);
}

/* ---- Drawing ---- */

static void random_rule(onnx_call *call) {
  const onnx_ints *shape = onnx_get_ints(NODE(call), "shape");
  int32_t type = drawn_type(call, ONNX_FLOAT);
  vet_real(call, type, "dtype");
  if (!shape) onnx_refuse(call, "attribute 'shape' is required");
  for (size_t i = 0; shape && i < shape->count; i++)
    if (shape->data[i] < 0) onnx_refuse(call, "shape holds a negative size");
  if (shape) onnx_shape_out(call, 0, type, shape->data, shape->count);
}

static void random_like_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  vet_real(call, onnx_shape_out(call, 0, drawn_type(call, x->type), x->dims, x->rank)->type,
           "dtype");
}

static void random_uniform_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  double low = (double)onnx_get_float(NODE(call), "low", 0),
         high = (double)onnx_get_float(NODE(call), "high", 1);
  double block[RANDOM_BLOCK];
  uint64_t *state = random_stream(call);
  for (size_t start = 0; state && start < onnxi_elements(y); start += RANDOM_BLOCK) {
    for (size_t i = 0; i < RANDOM_BLOCK; i++) {
      block[i] = low + (high - low) * random_fraction(state);
      /* A float never rounds up to the bound. */
      if (y->type == ONNX_FLOAT && (float)block[i] == (float)high) block[i] = low;
    }
    write_block(y, start, block);
  }
}

/* Box and Muller's transform makes two at a time. */
static void random_normal_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  double mean = (double)onnx_get_float(NODE(call), "mean", 0),
         scale = (double)onnx_get_float(NODE(call), "scale", 1);
  double block[RANDOM_BLOCK];
  uint64_t *state = random_stream(call);
  for (size_t start = 0; state && start < onnxi_elements(y); start += RANDOM_BLOCK) {
    for (size_t i = 0; i < RANDOM_BLOCK; i += 2) {
      double radius = scale * sqrt(-2 * log(1 - random_fraction(state)));
      double angle = 6.283185307179586 * random_fraction(state);
      block[i] = mean + radius * cos(angle);
      block[i + 1] = mean + radius * sin(angle);
    }
    write_block(y, start, block);
  }
}

static void bernoulli_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  vet_real(call, x->type, "the input's type");
  onnx_shape_out(call, 0, drawn_type(call, x->type), x->dims, x->rank);
}

static void bernoulli_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  double block[RANDOM_BLOCK];
  uint64_t *state = random_stream(call);
  for (size_t start = 0; state && start < onnxi_elements(x); start += RANDOM_BLOCK) {
    read_block(x, start, block);
    for (size_t i = 0, count = block_length(x, start); i < count; i++)
      block[i] = random_fraction(state) < block[i];
    write_block(onnx_out(call, 0), start, block);
  }
}

static void multinomial_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t type = drawn_type(call, ONNX_INT32);
  onnx_size dims[2] = {ONNX_UNKNOWN, onnx_get_int(NODE(call), "sample_size", 1)};
  vet_real(call, x->type, "the input's type");
  if (type != ONNX_INT32 && type != ONNX_INT64) onnx_refuse(call, "dtype must be int32 or int64");
  if (dims[1] < 0) onnx_refuse(call, "sample_size must not be negative");
  if (onnxi_has_rank(call, 0, 2, 2)) dims[0] = x->dims[0];
  if (x->rank == 2 && !x->dims[1]) onnx_refuse(call, "there must be at least one class");
  onnx_shape_out(call, 0, type, dims, 2);
}

/* Turns logarithms of weights into running sums of the weights, and returns the last. */
static double accumulate_weights(double *sums, const double *logits, size_t count) {
  double largest = -HUGE_VAL, total = 0;
  for (size_t i = 0; i < count; i++) largest = logits[i] > largest ? logits[i] : largest;
  for (size_t i = 0; i < count; i++)
    sums[i] = total += logits[i] == HUGE_VAL ? 1 : exp(logits[i] - largest);
  return total;
}

static void multinomial_kernel(onnx_call *call) {
  size_t batch = (size_t)onnx_in(call, 0)->dims[0], classes = (size_t)onnx_in(call, 0)->dims[1];
  size_t samples = (size_t)onnx_out(call, 0)->dims[1];
  const double *logits = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *sums = (double *)onnx_workspace(call, batch ? classes : 0, sizeof *sums);
  int64_t *y = (int64_t *)onnx_write_as(call, 0, ONNX_INT64);
  uint64_t *state = random_stream(call);
  for (size_t row = 0; state && y && row < batch; row++) {
    double total = accumulate_weights(sums, logits + row * classes, classes);
    if (isnan(total)) {
      onnx_refuse(call, "row %zu holds a NaN, or gives every class the probability 0", row);
      return;
    }
    for (size_t i = 0; i < samples; i++) {
      double target = total * random_fraction(state);
      size_t low = 0, high = classes - 1;
      while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (sums[middle] > target)
          high = middle;
        else
          low = middle + 1;
      }
      *y++ = (int64_t)low;
    }
  }
}

/* ---- Dropout ---- */

static void dropout_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  vet_real(call, x->type, "the input's type");
  onnx_out_like(call, 0, x);
  onnx_shape_out(call, 1, OPSET(call) < 10 ? x->type : (int32_t)ONNX_BOOL, x->dims, x->rank);
  for (size_t i = 1; i < 3; i++)
    if (onnx_array_count(onnx_in(call, i)) >= 0 && onnx_array_count(onnx_in(call, i)) != 1)
      onnx_refuse(call, "%s must be a scalar", i == 1 ? "ratio" : "training_mode");
}

/* The share to drop, which is 0 outside training. */
static double dropout_ratio(onnx_call *call) {
  double ratio = (double)onnx_get_float(NODE(call), "ratio", 0.5F);
  double trains = OPSET(call) < 7 && !onnx_get_int(NODE(call), "is_test", 0);
  onnxi_in_scalar(call, 2, &trains);
  if (trains == 0) return 0;
  onnxi_in_scalar(call, 1, &ratio);
  return ratio >= 0 && ratio < 1 ? ratio
                                 : onnx_refuse(call, "ratio must be at least 0 and below 1");
}

static void dropout_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0), *mask = onnx_out(call, 1);
  if (!onnx_ready(call)) return;
  double ratio = dropout_ratio(call), block[RANDOM_BLOCK], kept[RANDOM_BLOCK];
  uint64_t *state = ratio > 0 ? random_stream(call) : NULL;
  if (!state && y->data && y->data != x->data) memcpy(y->data, x->data, onnx_array_bytes(x));
  for (size_t start = 0; (state || mask->data) && start < onnxi_elements(x);
       start += RANDOM_BLOCK) {
    for (size_t i = 0; i < RANDOM_BLOCK; i++) kept[i] = !state || random_fraction(state) >= ratio;
    write_block(mask, start, kept);
    if (!state) continue;
    read_block(x, start, block);
    for (size_t i = 0, count = block_length(x, start); i < count; i++)
      block[i] *= kept[i] / (1 - ratio);
    write_block(y, start, block);
  }
}

OPERATOR(Bernoulli, bernoulli_rule, bernoulli_kernel, 1, ONNX_RANDOM, 0)
OPERATOR(Dropout, dropout_rule, dropout_kernel, 1, ONNX_IN_PLACE | ONNX_RANDOM, 0)
OPERATOR(Multinomial, multinomial_rule, multinomial_kernel, 1, ONNX_RANDOM, 0)
OPERATOR(RandomNormal, random_rule, random_normal_kernel, 0, ONNX_RANDOM, 0)
OPERATOR(RandomNormalLike, random_like_rule, random_normal_kernel, 1, ONNX_RANDOM, 0)
OPERATOR(RandomUniform, random_rule, random_uniform_kernel, 0, ONNX_RANDOM, 0)
OPERATOR(RandomUniformLike, random_like_rule, random_uniform_kernel, 1, ONNX_RANDOM, 0)
