/* Scatter, ScatterElements, ScatterND and TensorScatter. Each copies its data, and then applies
 * updates at positions that another tensor gives. */
#include "indices.h"

#include <math.h>

enum { SCATTER_INPUT_UPDATES = 2 };
enum { SCATTER_REPLACES, SCATTER_ADDS, SCATTER_MULTIPLIES, SCATTER_MAX, SCATTER_MIN, SCATTER_MEAN };
enum { SCATTER_MEAN_OPSET = 29 };

static int scatter_reduction(onnx_call *call) {
  if (OPSET(call) < SCATTER_MEAN_OPSET)
    return onnxi_choice(call, "reduction", "none add mul max min");
  return onnxi_choice(call, "reduction", "none add mul max min mean");
}

/* What a mean keeps for one element of the output. A float's element holds the sum until the end.
 * An integer's holds the mean so far, rounded down, so that no sum can overflow. */
typedef struct {
  uint64_t updates;
  uint64_t remainder; /* The integers' sum is mean * (updates + 1) + remainder. */
} scatter_tally;

typedef struct {
  onnxi_move move; /* With a reduction, it has a type to compute in. */
  int reduction;
  scatter_tally *tallies; /* Only a mean has them. */
} scatter_job;

static void scatter_shape_output(onnx_call *call, size_t updates_input) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t updates_type = onnx_in(call, updates_input)->type;
  onnx_array *y = onnx_out_like(call, 0, x);
  if (!x->type)
    y->type = updates_type;
  else if (updates_type && updates_type != x->type)
    onnx_refuse(call, "the updates must be %s like the data", onnx_data_type_name(x->type));
}

static int32_t scatter_compute_type(onnx_call *call, int reduction) {
  int32_t type = onnx_out(call, 0)->type;
  if (reduction == SCATTER_REPLACES) return onnxi_unpacked_type(type);
  if (reduction == SCATTER_MEAN) {
    if (onnx_is_float(type)) return ONNX_DOUBLE;
    if (type == ONNX_BOOL || !onnxi_holds_reals(type))
      onnx_refuse(call, "there is no mean of %s", onnx_data_type_name(type));
  }
  return onnxi_widened_type(type);
}

/* Copies the data to the output, and prepares the move of the updates. Returns whether there are
 * updates to apply. */
static int start_scatter(onnx_call *call, scatter_job *job, size_t updates_input, int reduction) {
  size_t count = onnxi_elements(onnx_in(call, 0));
  job->reduction = reduction;
  job->tallies = NULL;
  if (reduction == SCATTER_MEAN)
    job->tallies = (scatter_tally *)onnx_workspace(call, count, sizeof *job->tallies);
  onnxi_move *move = &job->move;
  move->type = scatter_compute_type(call, reduction);
  move->size = onnxi_element_size(call, move->type);
  const void *data = onnx_read_as(call, 0, move->type);
  move->from = (const char *)onnx_read_as(call, updates_input, move->type);
  move->to = (char *)onnx_write_as(call, 0, move->type);
  if (!onnx_ready(call) || !move->to) return 0;
  if (count) memcpy(move->to, data, count * move->size);
  if (job->tallies) memset(job->tallies, 0, count * sizeof *job->tallies);
  return onnxi_elements(onnx_in(call, updates_input)) > 0;
}

/* Sums and products are taken in `Wrapping`, so that integers may overflow. A NaN wins a
 * comparison, as it does in Max and Min. */
#define DEFINE_SCATTER_REDUCTION(name, T, Wrapping, is_nan)                                        \
  static void name(int reduction, void *to, const void *from, size_t count) {                      \
    T *y = (T *)to;                                                                                \
    for (size_t i = 0; i < count; i++) {                                                           \
      T update = ((const T *)from)[i];                                                             \
      if (reduction == SCATTER_ADDS) {                                                             \
        y[i] = (T)((Wrapping)y[i] + (Wrapping)update);                                             \
      } else if (reduction == SCATTER_MULTIPLIES) {                                                \
        y[i] = (T)((Wrapping)y[i] * (Wrapping)update);                                             \
      } else {                                                                                     \
        int wins = reduction == SCATTER_MAX ? update > y[i] : update < y[i];                       \
        if (wins || is_nan(update)) y[i] = update;                                                 \
      }                                                                                            \
    }                                                                                              \
  }
#define SCATTER_NEVER_NAN(value) 0
DEFINE_SCATTER_REDUCTION(scatter_floats, float, float, isnan)
DEFINE_SCATTER_REDUCTION(scatter_doubles, double, double, isnan)
DEFINE_SCATTER_REDUCTION(scatter_signed, int64_t, uint64_t, SCATTER_NEVER_NAN)
DEFINE_SCATTER_REDUCTION(scatter_unsigned, uint64_t, uint64_t, SCATTER_NEVER_NAN)

/* Returns the mean of unsigned integers after one more, which the tally has already counted. */
static uint64_t scatter_next_mean(scatter_tally *tally, uint64_t mean, uint64_t update) {
  uint64_t count = tally->updates + 1;
  if (update >= mean) {
    uint64_t excess = update - mean;
    uint64_t remainder = tally->remainder + excess % count;
    tally->remainder = remainder % count;
    return mean + excess / count + remainder / count;
  }
  uint64_t deficit = mean - update;
  uint64_t borrow = deficit % count > tally->remainder;
  tally->remainder = tally->remainder + borrow * count - deficit % count;
  return mean - deficit / count - borrow;
}

static void scatter_into_means(int32_t type, scatter_tally *tallies, void *to, const void *from,
                               size_t count) {
  for (size_t i = 0; i < count; i++) tallies[i].updates++;
  if (type == ONNX_DOUBLE) {
    scatter_doubles(SCATTER_ADDS, to, from, count);
    return;
  }
  /* Adding 2^63 maps the signed integers to the unsigned ones, in order. */
  uint64_t bias = type == ONNX_INT64 ? (uint64_t)1 << 63 : 0;
  uint64_t *means = (uint64_t *)to;
  const uint64_t *updates = (const uint64_t *)from;
  for (size_t i = 0; i < count; i++)
    means[i] = scatter_next_mean(&tallies[i], means[i] + bias, updates[i] + bias) - bias;
}

/* Turns the sums of floats into means. */
static void finish_scatter(onnx_call *call, const scatter_job *job) {
  if (!job->tallies || job->move.type != ONNX_DOUBLE) return;
  double *sums = (double *)(void *)job->move.to;
  size_t count = onnxi_elements(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++) sums[i] /= (double)(job->tallies[i].updates + 1);
}

/* Applies `count` updates, from the element `source` on, to the output from `target` on. */
static void apply_updates(const scatter_job *job, size_t target, size_t source, size_t count) {
  const onnxi_move *move = &job->move;
  int reduction = job->reduction;
  char *to = move->to + target * move->size;
  const char *from = move->from + source * move->size;
  if (reduction == SCATTER_REPLACES)
    onnxi_copy_run(to, from, count * move->size);
  else if (job->tallies)
    scatter_into_means(move->type, job->tallies + target, to, from, count);
  else if (move->type == ONNX_FLOAT)
    scatter_floats(reduction, to, from, count);
  else if (move->type == ONNX_DOUBLE)
    scatter_doubles(reduction, to, from, count);
  else if (move->type == ONNX_INT64)
    scatter_signed(reduction, to, from, count);
  else
    scatter_unsigned(reduction, to, from, count);
}

/* ---- ScatterElements, and Scatter, which is its earlier name ---- */

static void scatter_elements_rule(onnx_call *call) {
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  const onnx_array *updates = onnx_in(call, SCATTER_INPUT_UPDATES);
  scatter_shape_output(call, SCATTER_INPUT_UPDATES);
  scatter_reduction(call); /* This refuses an unknown reduction. */
  onnxi_validate_element_indices(call);
  if (indices->rank < 0) return;
  if (!onnxi_has_rank(call, SCATTER_INPUT_UPDATES, indices->rank, indices->rank)) return;
  for (int32_t i = 0; i < indices->rank; i++)
    onnxi_size_match(call, indices->dims[i], updates->dims[i], "the sizes of indices and updates");
}

static void scatter_elements_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int32_t axis = onnxi_data_axis(call, 0);
  int reduction = scatter_reduction(call);
  scatter_job job;
  if (!start_scatter(call, &job, SCATTER_INPUT_UPDATES, reduction)) return;
  if (!onnxi_validate_indices(call, &x->dims[axis], 1)) return;
  size_t step = onnxi_step_of(x, axis);
  onnxi_walk walk;
  onnxi_walk_element_indices(call, &walk, axis);
  while (onnxi_walk_next(&walk)) {
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      size_t at = (size_t)(walk.at[0] + i);
      size_t line = (size_t)(walk.at[1] + i * walk.stride[1]);
      size_t target = line + onnxi_index_position(indices, at, x->dims[axis]) * step;
      apply_updates(&job, target, at, 1);
    }
  }
  finish_scatter(call, &job);
}

OPERATOR(ScatterElements, scatter_elements_rule, scatter_elements_kernel, 3, 0, 0)
OPERATOR(Scatter, scatter_elements_rule, scatter_elements_kernel, 3, 0, 0)

/* ---- ScatterND ---- */

/* The updates have the axes that list the tuples, and then the data's axes that a tuple leaves. */
static void scatter_nd_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  const onnx_array *updates = onnx_in(call, SCATTER_INPUT_UPDATES);
  int32_t tuple_length = onnxi_tuple_length(call, 0);
  scatter_shape_output(call, SCATTER_INPUT_UPDATES);
  scatter_reduction(call); /* This refuses an unknown reduction. */
  if (tuple_length < 0) return;
  int32_t list_rank = indices->rank - 1;
  int32_t rank = list_rank + x->rank - tuple_length;
  if (!onnxi_has_rank(call, SCATTER_INPUT_UPDATES, rank, rank)) return;
  for (int32_t i = 0; i < rank; i++) {
    onnx_size size = i < list_rank ? indices->dims[i] : x->dims[i - list_rank + tuple_length];
    onnxi_size_match(call, updates->dims[i], size,
                     "the sizes of the updates and of what they replace");
  }
}

static void scatter_nd_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *indices = onnx_in(call, ONNXI_INPUT_INDICES);
  int reduction = scatter_reduction(call);
  scatter_job job;
  if (!start_scatter(call, &job, SCATTER_INPUT_UPDATES, reduction)) return;
  size_t tuple_length = (size_t)indices->dims[indices->rank - 1];
  if (!onnxi_validate_indices(call, x->dims, tuple_length)) return;
  size_t run = onnxi_span(x, (int32_t)tuple_length, x->rank);
  size_t tuples = onnxi_span(indices, 0, indices->rank - 1);
  for (size_t tuple = 0; tuple < tuples; tuple++) {
    size_t position = onnxi_tuple_position(indices, tuple, x->dims, tuple_length);
    apply_updates(&job, position * run, tuple * run, run);
  }
  finish_scatter(call, &job);
}

OPERATOR(ScatterND, scatter_nd_rule, scatter_nd_kernel, 3, 0, 0)

/* ---- TensorScatter, which writes new keys or values into the cache of an attention layer ---- */

enum { CACHE_INPUT_PAST, CACHE_INPUT_UPDATE, CACHE_INPUT_WRITE_INDICES };
enum { CACHE_LINEAR, CACHE_CIRCULAR };
enum { CACHE_DEFAULT_AXIS = -2 };

static int tensor_scatter_mode(onnx_call *call) {
  return onnxi_choice(call, "mode", "linear circular");
}

static void tensor_scatter_rule(onnx_call *call) {
  const onnx_array *cache = onnx_in(call, CACHE_INPUT_PAST);
  const onnx_array *update = onnx_in(call, CACHE_INPUT_UPDATE);
  int32_t axis = onnxi_data_axis(call, CACHE_DEFAULT_AXIS);
  scatter_shape_output(call, CACHE_INPUT_UPDATE);
  tensor_scatter_mode(call); /* This refuses an unknown mode. */
  if (axis == 0) onnx_refuse(call, "the axis must not be that of the batch");
  if (axis <= 0 || !onnxi_has_rank(call, CACHE_INPUT_UPDATE, cache->rank, cache->rank)) return;
  for (int32_t i = 0; i < cache->rank; i++)
    if (i != axis)
      onnxi_size_match(call, cache->dims[i], update->dims[i], "sizes on the other axes");
  if (cache->dims[axis] >= 0 && update->dims[axis] > cache->dims[axis])
    onnx_refuse(call, "the update is longer than the cache");
  if (onnxi_has_rank(call, CACHE_INPUT_WRITE_INDICES, 1, 1))
    onnxi_size_match(call, cache->dims[0], onnx_in(call, CACHE_INPUT_WRITE_INDICES)->dims[0],
                     "the batch size and the number of write_indices");
}

static void tensor_scatter_kernel(onnx_call *call) {
  const onnx_array *cache = onnx_in(call, CACHE_INPUT_PAST);
  const int64_t *starts =
      (const int64_t *)onnx_read_as(call, CACHE_INPUT_WRITE_INDICES, ONNX_INT64);
  int32_t axis = onnxi_data_axis(call, CACHE_DEFAULT_AXIS);
  int mode = tensor_scatter_mode(call);
  scatter_job job;
  if (!start_scatter(call, &job, CACHE_INPUT_UPDATE, SCATTER_REPLACES)) return;
  int64_t capacity = cache->dims[axis];
  int64_t length = onnx_in(call, CACHE_INPUT_UPDATE)->dims[axis];
  size_t run = onnxi_step_of(cache, axis);
  size_t sequences = onnxi_span(cache, 0, axis);
  size_t sequences_per_sample = onnxi_span(cache, 1, axis);

  for (size_t i = 0; i < sequences; i++) {
    int64_t start = 0;
    if (starts) start = starts[i / sequences_per_sample];
    if (mode == CACHE_CIRCULAR) {
      start = (start % capacity + capacity) % capacity;
    } else if (start < 0 || start > capacity - length) {
      onnx_refuse(call, "the update does not fit the cache at index %lld", (long long)start);
      return;
    }
    /* The head of the update fits before the end of the cache, and its tail wraps around. */
    size_t head = onnxi_min_size((size_t)length, (size_t)(capacity - start)) * run;
    size_t tail = (size_t)length * run - head;
    size_t target = i * (size_t)capacity * run;
    size_t source = i * (size_t)length * run;
    apply_updates(&job, target + (size_t)start * run, source, head);
    apply_updates(&job, target, source + head, tail);
  }
}

OPERATOR(TensorScatter, tensor_scatter_rule, tensor_scatter_kernel, 2, 0, 0)
