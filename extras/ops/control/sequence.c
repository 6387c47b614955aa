/* Sequences. Their tensors are shared, never copied.
 *
 * During inference a short sequence keeps a description of each item, so an item that is taken out
 * has the shape that it went in with. A longer one keeps only what its items have in common. */
#include "values.h"

/* ---- Making sequences ---- */

static onnx_array *sequence_out(onnx_call *call, int32_t type, int64_t count) {
  onnx_array *y = onnx_shape_out(call, 0, type, NULL, -1);
  y->kind = ONNX_IS_SEQUENCE;
  y->count = count;
  return y;
}

/* During inference the rule lists the items, if they are few. In a run the kernel lists them. */
static int rule_lists_items(const onnx_call *call, int64_t count) {
  return onnxi_is_inferring(call) && count >= 0 && count <= ONNXI_MAX_SIZES;
}

/* Leaves in a sequence's shape only what also holds for one more item. */
static void merge_item_shape(onnx_array *sequence, const onnx_array *item, int is_first) {
  if (is_first) {
    sequence->rank = item->rank;
    memcpy(sequence->dims, item->dims, sizeof item->dims);
    return;
  }
  if (sequence->rank != item->rank) sequence->rank = -1;
  for (int32_t i = 0; i < sequence->rank; i++)
    if (sequence->dims[i] != item->dims[i]) sequence->dims[i] = ONNX_UNKNOWN;
}

static void output_sequence_items(onnx_call *call, const onnx_array *const *items, size_t count) {
  onnx_array *y = onnx_out(call, 0);
  if (onnxi_is_inferring(call))
    for (size_t i = 0; i < count; i++) merge_item_shape(y, items[i], i == 0);
  onnxi_set_items(call, y, ONNX_IS_SEQUENCE, items, count);
}

/* Returns null after a failure, and while a session only plans. */
static const onnx_array **sequence_workspace(onnx_call *call, size_t count) {
  const onnx_array **items = (const onnx_array **)onnx_workspace(call, count + 1, sizeof *items);
  if (onnxi_is_inferring(call) || onnx_ready(call)) return items;
  return NULL;
}

/* A type that is unknown may still be right. */
static int may_index_sequence(int32_t type) {
  return !type || type == ONNX_INT32 || type == ONNX_INT64;
}

/* ---- SequenceEmpty, SequenceConstruct and SequenceLength ---- */

static void sequence_empty_rule(onnx_call *call) {
  int64_t type = onnx_get_int(NODE(call), "dtype", ONNX_FLOAT);
  if (type < 1 || type > ONNX_NEWEST_DATA_TYPE)
    onnx_refuse(call, "dtype %lld is not a data type", (long long)type);
  else
    sequence_out(call, (int32_t)type, 0);
  if (onnxi_is_inferring(call)) output_sequence_items(call, NULL, 0);
}

static void sequence_empty_kernel(onnx_call *call) {
  if (onnx_ready(call)) output_sequence_items(call, NULL, 0);
}

OPERATOR(SequenceEmpty, sequence_empty_rule, sequence_empty_kernel, 0, 0, 0)

static void sequence_construct_kernel(onnx_call *call) {
  size_t count = NODE(call)->input.count;
  const onnx_array **items = sequence_workspace(call, count);
  if (!items) return;
  for (size_t i = 0; i < count; i++) items[i] = onnx_in(call, i);
  output_sequence_items(call, items, count);
}

static void sequence_construct_rule(onnx_call *call) {
  size_t count = NODE(call)->input.count;
  onnx_array *y = sequence_out(call, onnxi_common_type(call, 0, count), (int64_t)count);
  for (size_t i = 0; i < count; i++) {
    if (!onnxi_has_kind(call, i, ONNX_IS_TENSOR)) continue;
    if (onnxi_is_inferring(call)) merge_item_shape(y, onnx_in(call, i), i == 0);
  }
  if (rule_lists_items(call, (int64_t)count)) sequence_construct_kernel(call);
}

OPERATOR(SequenceConstruct, sequence_construct_rule, sequence_construct_kernel, 1, 0, 0)

static void sequence_length_rule(onnx_call *call) {
  onnx_shape_out(call, 0, ONNX_INT64, NULL, 0);
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  int64_t count = onnx_in(call, 0)->count;
  onnx_size *length = onnxi_out_sizes(call, 0);
  if (length && count >= 0) *length = count;
}

static void sequence_length_kernel(onnx_call *call) {
  int64_t *length = (int64_t *)onnx_write_as(call, 0, ONNX_INT64);
  if (onnx_ready(call) && length) *length = onnx_in(call, 0)->count;
}

OPERATOR(SequenceLength, sequence_length_rule, sequence_length_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)

/* ---- SequenceAt, SequenceErase and SequenceInsert ---- */

/* The variant is the change in length. */
enum { SEQUENCE_ERASES = -1, SEQUENCE_READS = 0, SEQUENCE_INSERTS = 1 };
enum { SEQUENCE_INPUT_POSITION = 1 };
enum { SEQUENCE_INSERT_INPUT_TENSOR = 1, SEQUENCE_INSERT_INPUT_POSITION = 2 };

/* Returns the position counted from the front, or -1 if it is unknown or refused. The default is
 * the last one possible. */
static int64_t sequence_position(onnx_call *call) {
  int64_t count = onnx_in(call, 0)->count;
  size_t input = SEQUENCE_INPUT_POSITION;
  int64_t last = count - 1;
  if (VARIANT(call) == SEQUENCE_INSERTS) {
    input = SEQUENCE_INSERT_INPUT_POSITION;
    last = count;
  }
  int64_t position = last;
  if (HAS_IN(call, input)) {
    const onnx_array *given = onnx_in(call, input);
    int64_t elements = onnx_array_count(given);
    if (!onnxi_has_kind(call, input, ONNX_IS_TENSOR)) return -1;
    if (!may_index_sequence(given->type) || (elements >= 0 && elements != 1)) {
      onnx_refuse(call, "the position must be one int32 or int64");
      return -1;
    }
    position = onnxi_sole_element(given);
  }
  if (count < 0) return -1;
  if (!ONNXI_IS_NUMBER(position) && onnxi_is_inferring(call)) return -1;
  if (position < -count || position > last) {
    onnx_refuse(call, "position %lld is out of range for %lld items", (long long)position,
                (long long)count);
    return -1;
  }
  if (position < 0) position += count;
  return position;
}

static void sequence_at_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  int64_t position = sequence_position(call);
  if (!onnxi_is_inferring(call)) return;
  onnx_array item = onnxi_any_item(x);
  if (x->items && position >= 0) item = *x->items[position];
  onnxi_share(call, onnx_out(call, 0), &item);
}

static void sequence_at_kernel(onnx_call *call) {
  int64_t position = sequence_position(call);
  if (onnx_ready(call)) onnxi_share(call, onnx_out(call, 0), onnx_in(call, 0)->items[position]);
}

OPERATOR(SequenceAt, sequence_at_rule, sequence_at_kernel, 2, ONNXI_TAKES_ANY_KIND, SEQUENCE_READS)

static void sequence_edit_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *inserted = onnx_in(call, SEQUENCE_INSERT_INPUT_TENSOR);
  int32_t growth = VARIANT(call);
  int64_t position = sequence_position(call);
  if (position < 0) return;
  if (position == x->count && onnx_ready(call)) {
    if (onnxi_append_item(call, x, inserted)) return;
  }
  int64_t count = x->count + growth;
  const onnx_array **items = sequence_workspace(call, (size_t)count);
  if (!items) return;
  for (int64_t i = 0; i < count; i++) {
    if (i < position)
      items[i] = x->items[i];
    else if (i == position && growth == SEQUENCE_INSERTS)
      items[i] = inserted;
    else
      items[i] = x->items[i - growth];
  }
  output_sequence_items(call, items, (size_t)count);
}

static void sequence_edit_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int inserts = VARIANT(call) == SEQUENCE_INSERTS;
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  if (x->of_maps) onnx_refuse(call, "the sequence must hold tensors");
  int32_t type = x->type;
  if (inserts) {
    onnxi_has_kind(call, SEQUENCE_INSERT_INPUT_TENSOR, ONNX_IS_TENSOR);
    type = onnxi_common_type(call, 0, SEQUENCE_INSERT_INPUT_TENSOR + 1);
  } else if (x->count == 0) {
    onnx_refuse(call, "the sequence is empty");
  }
  onnx_array *y = sequence_out(call, type, -1);
  if (x->count >= 0) y->count = x->count + VARIANT(call);
  if (!onnxi_is_inferring(call)) return;

  merge_item_shape(y, x, 1);
  if (inserts) merge_item_shape(y, onnx_in(call, SEQUENCE_INSERT_INPUT_TENSOR), x->count == 0);
  if (sequence_position(call) < 0) return;
  int knows_items = x->items || x->count == 0;
  if (knows_items && rule_lists_items(call, y->count)) sequence_edit_kernel(call);
}

OPERATOR(SequenceErase, sequence_edit_rule, sequence_edit_kernel, 1, ONNXI_TAKES_ANY_KIND,
         SEQUENCE_ERASES)
OPERATOR(SequenceInsert, sequence_edit_rule, sequence_edit_kernel, 2, ONNXI_TAKES_ANY_KIND,
         SEQUENCE_INSERTS)

/* ---- SplitToSequence ---- */

enum { SEQUENCE_INPUT_SPLIT = 1 };

static int sequence_split_drops_axis(const onnx_call *call) {
  return !HAS_IN(call, SEQUENCE_INPUT_SPLIT) && !onnx_get_int(NODE(call), "keepdims", 1);
}

/* Returns the length of every part but the last. It is unknown if `split` is a list. */
static onnx_size sequence_split_step(const onnx_call *call) {
  const onnx_array *split = onnx_in(call, SEQUENCE_INPUT_SPLIT);
  if (split->kind == ONNX_IS_NOTHING) return 1;
  if (split->rank != 0) return ONNX_UNKNOWN;
  return onnxi_sole_element(split);
}

static void validate_sequence_split(onnx_call *call, const onnx_size *lengths, size_t count,
                                    onnx_size total) {
  onnx_size sum = 0;
  for (size_t i = 0; i < count; i++) {
    if (ONNXI_IS_NUMBER(lengths[i]) && lengths[i] < 0)
      onnx_refuse(call, "split holds the negative length %lld", (long long)lengths[i]);
    sum = onnxi_size_add(call, sum, lengths[i]);
  }
  onnxi_size_match(call, sum, total, "the sum of split and the size of the axis");
}

/* Makes the output of `count` parts. They have the given lengths, or else the length `step`, except
 * for a shorter last one. */
static void output_sequence_parts(onnx_call *call, int32_t axis, const onnx_size *lengths,
                                  onnx_size step, size_t count) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array **items = sequence_workspace(call, count);
  int drops_axis = sequence_split_drops_axis(call);
  onnx_size total = x->dims[axis];
  if (lengths) validate_sequence_split(call, lengths, count, total);
  if (!items) return;

  onnx_size start = 0;
  size_t made = 0;
  for (; made < count; made++) {
    onnx_size length = step;
    if (lengths)
      length = lengths[made];
    else if (total - start < step)
      length = total - start;
    onnx_array shape = *x;
    shape.dims[axis] = length;
    if (drops_axis) onnxi_remove_axis(&shape, axis);
    onnx_array *part = onnxi_new_array(call, x->type, shape.dims, shape.rank);
    if (!part) break;
    if (onnx_ready(call)) onnxi_read_part(call, x, axis, (size_t)start, part);
    start = onnxi_size_add(call, start, length);
    items[made] = part;
  }
  if (made == count) output_sequence_items(call, items, count);
  for (size_t i = made; i > 0; i--) onnxi_release(call, items[i - 1]);
}

static void infer_sequence_parts(onnx_call *call, onnx_array *y, int32_t axis, onnx_size step) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_size total = x->dims[axis];
  int parts_are_equal = step == 1 || (step > 0 && total >= 0 && total % step == 0);
  merge_item_shape(y, x, 1);
  y->dims[axis] = parts_are_equal ? step : ONNX_UNKNOWN;
  if (sequence_split_drops_axis(call)) onnxi_remove_axis(y, axis);
  if (!rule_lists_items(call, y->count)) return;
  if (onnx_in(call, SEQUENCE_INPUT_SPLIT)->rank != 1) {
    output_sequence_parts(call, axis, NULL, step, (size_t)y->count);
    return;
  }
  onnx_size lengths[ONNXI_MAX_SIZES];
  int64_t count = onnxi_in_list(call, SEQUENCE_INPUT_SPLIT, NULL, lengths, ONNXI_MAX_SIZES);
  if (count == y->count) output_sequence_parts(call, axis, lengths, step, (size_t)count);
}

static void split_to_sequence_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *split = onnx_in(call, SEQUENCE_INPUT_SPLIT);
  onnx_array *y = sequence_out(call, x->type, -1);
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), x->rank);
  onnx_size step = sequence_split_step(call);
  onnxi_has_rank(call, SEQUENCE_INPUT_SPLIT, 0, 1);
  if (!may_index_sequence(split->type)) onnx_refuse(call, "split must be int32 or int64");
  if (split->rank == 1) {
    if (split->dims[0] >= 0) y->count = split->dims[0];
  } else if (step < 1 && (ONNXI_IS_NUMBER(step) || onnx_ready(call))) {
    onnx_refuse(call, "a scalar split must be positive");
  }
  if (axis < 0) return;
  onnx_size total = x->dims[axis];
  if (step > 0 && total >= 0) {
    y->count = total / step;
    if (total % step != 0) y->count++;
  }
  if (onnxi_is_inferring(call)) infer_sequence_parts(call, y, axis, step);
}

static void split_to_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_size *lengths = NULL;
  if (onnx_in(call, SEQUENCE_INPUT_SPLIT)->rank == 1)
    lengths = (const onnx_size *)onnx_read_as(call, SEQUENCE_INPUT_SPLIT, ONNX_INT64);
  int64_t count = onnx_out(call, 0)->count;
  /* A list of lengths is itself as long as the sequence, so it needs no limit. */
  if (!onnxi_may_cut(call, x, lengths ? 0 : count)) return;
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), x->rank);
  output_sequence_parts(call, axis, lengths, sequence_split_step(call), (size_t)count);
}

OPERATOR(SplitToSequence, split_to_sequence_rule, split_to_sequence_kernel, 1, 0, 0)

/* ---- ConcatFromSequence ---- */

static int64_t listed_item_count(const onnx_array *sequence) {
  return sequence->items ? sequence->count : 0;
}

/* Returns the first item of known rank, or else the sequence, whose shape holds for all items. */
static const onnx_array *first_shaped_item(const onnx_array *sequence) {
  for (int64_t i = 0; i < listed_item_count(sequence); i++)
    if (sequence->items[i]->rank >= 0) return sequence->items[i];
  return sequence;
}

/* Gives `y` the shape of the joined items. On entry it has the shape of one of them. */
static void join_item_shapes(onnx_call *call, onnx_array *y, int32_t axis, int has_new_axis) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t listed = listed_item_count(x);
  onnx_size count = x->count < 0 ? ONNX_UNKNOWN : x->count;
  onnx_size total = 0;
  if (!has_new_axis && !listed) total = onnxi_size_mul(call, count, y->dims[axis]);
  for (int64_t i = 0; i < listed; i++) {
    const onnx_array *item = x->items[i];
    int rank_differs = item->rank >= 0 && item->rank != y->rank;
    int type_differs = item->type && item->type != y->type;
    if (item->kind != ONNX_IS_TENSOR || rank_differs || type_differs) {
      onnx_refuse(call, "item %lld must have the type and rank of the others", (long long)i);
      return;
    }
    for (int32_t k = 0; k < item->rank; k++)
      if (has_new_axis || k != axis)
        y->dims[k] = onnxi_size_match(call, y->dims[k], item->dims[k], "the items' other sizes");
    if (has_new_axis) continue;
    onnx_size length = item->rank < 0 ? ONNX_UNKNOWN : item->dims[axis];
    total = onnxi_size_add(call, total, length);
  }
  if (has_new_axis)
    onnxi_insert_axis(call, y, axis, count);
  else
    y->dims[axis] = total;
}

static void concat_from_sequence_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t new_axes = onnx_get_int(NODE(call), "new_axis", 0);
  onnx_out(call, 0)->type = x->type;
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  if (!onnx_find_attribute(NODE(call), "axis")) onnx_refuse(call, "attribute 'axis' is required");
  if (new_axes != 0 && new_axes != 1) onnx_refuse(call, "new_axis must be 0 or 1");
  if (x->count == 0 || x->of_maps) onnx_refuse(call, "the sequence must hold at least one tensor");
  if (onnx_failed(onnxi_call_context(call))) return;

  const onnx_array *first = first_shaped_item(x);
  onnx_array *y = onnx_out_like(call, 0, first);
  if (x->type) y->type = x->type;
  if (y->rank < 0) return;
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), y->rank + (int32_t)new_axes);
  if (axis < 0)
    y->rank = -1;
  else
    join_item_shapes(call, y, axis, new_axes == 1);
}

static void concat_from_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out(call, 0);
  if (!onnx_ready(call) || !y->data) return;
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), y->rank);
  size_t start = 0;
  for (int64_t i = 0; i < x->count; i++) {
    const onnx_array *item = x->items[i];
    int lacks_axis = item->rank < y->rank;
    onnxi_write_part(call, y, axis, start, item);
    start += lacks_axis ? 1 : (size_t)item->dims[axis];
  }
}

OPERATOR(ConcatFromSequence, concat_from_sequence_rule, concat_from_sequence_kernel, 1,
         ONNXI_TAKES_ANY_KIND, 0)
