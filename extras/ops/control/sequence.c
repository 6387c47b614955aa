/* Sequences and optionals. Their tensors are shared, never copied.
 *
 * During inference a short sequence keeps a description of each item, so that a list of unlike
 * tensors comes apart into what went in. A longer one keeps only what its items have in common. */
#include "sequence.h"

/* ---- Parts of tensors ---- */

static void move_part(onnx_call *call, const onnx_array *whole, int32_t axis, size_t start,
                      const onnx_array *part, int into_whole) {
  size_t size = onnxi_element_size(call, whole->type), bytes = onnxi_elements(part) * size;
  if (!bytes) return;
  size_t rows = onnxi_span(whole, 0, axis), row = bytes / rows;
  size_t step = onnxi_span(whole, axis + 1, whole->rank) * size;
  for (size_t i = 0; i < rows; i++) {
    char *wide = (char *)whole->data + (i * (size_t)whole->dims[axis] + start) * step;
    char *narrow = (char *)part->data + i * row;
    memcpy(into_whole ? wide : narrow, into_whole ? narrow : wide, row);
  }
}

void onnxi_read_part(onnx_call *call, const onnx_array *whole, int32_t axis, size_t start,
                     onnx_array *part) {
  move_part(call, whole, axis, start, part, 0);
}

void onnxi_write_part(onnx_call *call, onnx_array *whole, int32_t axis, size_t start,
                      const onnx_array *part) {
  move_part(call, whole, axis, start, part, 1);
}

int onnxi_may_cut(onnx_call *call, const onnx_array *whole, int64_t count) {
  enum { MOST_EMPTY_PARTS = 65536 };
  if (count > MOST_EMPTY_PARTS && !onnxi_elements(whole))
    onnx_fail(onnxi_call_context(call), ONNX_ERROR_LIMIT,
              "an empty tensor is cut into more than %d parts", MOST_EMPTY_PARTS);
  return onnx_ready(call);
}

void onnxi_remove_axis(onnx_array *shape, int32_t axis) {
  if (shape->rank < 1) return;
  shape->rank--;
  for (int32_t i = axis; i < shape->rank; i++) shape->dims[i] = shape->dims[i + 1];
}

void onnxi_insert_axis(onnx_call *call, onnx_array *shape, int32_t axis, onnx_size size) {
  if (shape->rank == ONNX_MAX_RANK) {
    onnx_unsupported(call, "rank %d is above the limit of %d", ONNX_MAX_RANK + 1, ONNX_MAX_RANK);
    shape->rank = -1;
  }
  if (shape->rank < 0) return;
  for (int32_t i = shape->rank++; i > axis; i--) shape->dims[i] = shape->dims[i - 1];
  shape->dims[axis] = size;
}

/* ---- What is known of values ---- */

int onnxi_has_kind(onnx_call *call, size_t index, int kind) {
  const onnx_array *input = onnx_in(call, index);
  int is_unknown = onnxi_is_inferring(call) && input->kind == ONNX_IS_TENSOR && !input->type;
  return input->kind == kind || is_unknown ||
         onnx_refuse(call, "input %zu must be a %s", index,
                     kind == ONNX_IS_TENSOR ? "tensor" : "sequence");
}

onnx_size onnxi_sole_element(const onnx_array *array) {
  int64_t value = ONNX_UNKNOWN;
  int32_t type = array->type;
  if (onnx_array_count(array) != 1) return ONNX_UNKNOWN;
  if (array->data && (type == ONNX_BOOL || type == ONNX_INT32 || type == ONNX_INT64))
    onnx_convert(ONNX_INT64, &value, type, array->data, 1);
  else if (array->sizes)
    return array->sizes[0];
  return ONNXI_IS_NUMBER(value) ? value : ONNX_UNKNOWN;
}

void onnxi_forget_contents(onnx_array *array) {
  array->data = NULL;
  array->sizes = NULL;
  array->items = NULL;
}

onnx_array onnxi_any_item(const onnx_array *sequence) {
  onnx_array item = *sequence;
  onnxi_forget_contents(&item);
  item.kind = sequence->of_maps ? ONNX_IS_MAP : ONNX_IS_TENSOR;
  item.of_maps = item.optional = 0;
  item.count = -1;
  return item;
}

/* ---- Making sequences ---- */

static onnx_array *sequence_out(onnx_call *call, int32_t type, int64_t count) {
  onnx_array *y = onnx_shape_out(call, 0, type, NULL, -1);
  y->kind = ONNX_IS_SEQUENCE;
  y->count = count;
  return y;
}

/* Rules list the items during inference, if they are few; kernels do in a run. */
static int rule_lists_items(const onnx_call *call, int64_t count) {
  return onnxi_is_inferring(call) && count >= 0 && count <= ONNXI_MAX_SIZES;
}

/* Leaves in a sequence's shape only what holds for one more item too. */
static void admit_item(onnx_array *sequence, const onnx_array *item, int is_first) {
  if (is_first) memcpy(sequence->dims, item->dims, sizeof item->dims);
  sequence->rank = is_first || sequence->rank == item->rank ? item->rank : -1;
  for (int32_t i = 0; i < sequence->rank; i++)
    if (sequence->dims[i] != item->dims[i]) sequence->dims[i] = ONNX_UNKNOWN;
}

static void list_items(onnx_call *call, const onnx_array *const *items, size_t count) {
  onnx_array *y = onnx_out(call, 0);
  for (size_t i = 0; i < count && onnxi_is_inferring(call); i++) admit_item(y, items[i], !i);
  onnxi_set_items(call, y, ONNX_IS_SEQUENCE, items, count);
}

static const onnx_array **item_room(onnx_call *call, size_t count) {
  const onnx_array **items = (const onnx_array **)onnx_workspace(call, count + 1, sizeof *items);
  return onnxi_is_inferring(call) || onnx_ready(call) ? items : NULL;
}

static void sequence_empty_rule(onnx_call *call) {
  int64_t type = onnx_get_int(NODE(call), "dtype", ONNX_FLOAT);
  if (type < ONNX_FLOAT || type > ONNX_INT2)
    onnx_refuse(call, "dtype %lld is not a data type", (long long)type);
  else
    sequence_out(call, (int32_t)type, 0);
  if (onnxi_is_inferring(call)) list_items(call, NULL, 0);
}

static void sequence_empty_kernel(onnx_call *call) {
  if (onnx_ready(call)) list_items(call, NULL, 0);
}

static void list_inputs(onnx_call *call) {
  size_t count = NODE(call)->input.count;
  const onnx_array **items = item_room(call, count);
  if (!items) return;
  for (size_t i = 0; i < count; i++) items[i] = onnx_in(call, i);
  list_items(call, items, count);
}

static void sequence_construct_rule(onnx_call *call) {
  size_t count = NODE(call)->input.count;
  onnx_array *y = sequence_out(call, onnxi_common_type(call, 0, count), (int64_t)count);
  for (size_t i = 0; i < count; i++)
    if (onnxi_has_kind(call, i, ONNX_IS_TENSOR) && onnxi_is_inferring(call))
      admit_item(y, onnx_in(call, i), !i);
  if (rule_lists_items(call, (int64_t)count)) list_inputs(call);
}

/* ---- Items by position ---- */

/* The variant is the change in length. */
enum { SEQUENCE_ERASES = -1, SEQUENCE_READS = 0, SEQUENCE_INSERTS = 1 };

/* From the front, or -1 if it is unknown or refused. The default is the last one possible. */
static int64_t item_position(onnx_call *call) {
  int inserts = VARIANT(call) == SEQUENCE_INSERTS;
  size_t index = inserts ? 2 : 1;
  const onnx_array *given = onnx_in(call, index);
  int64_t count = onnx_in(call, 0)->count, last = count - !inserts, position = last;
  if (given->kind != ONNX_IS_NOTHING) {
    int64_t elements = onnx_array_count(given);
    if (!onnxi_has_kind(call, index, ONNX_IS_TENSOR)) return -1;
    if ((given->type && given->type != ONNX_INT32 && given->type != ONNX_INT64) ||
        (elements >= 0 && elements != 1))
      return onnx_refuse(call, "the position must be one int32 or int64") - 1;
    position = onnxi_sole_element(given);
  }
  if (count < 0 || (!ONNXI_IS_NUMBER(position) && onnxi_is_inferring(call))) return -1;
  if (position < -count || position > last)
    return onnx_refuse(call, "position %lld is out of range for %lld items", (long long)position,
                       (long long)count) -
           1;
  return position < 0 ? position + count : position;
}

static void sequence_at_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  int64_t position = item_position(call);
  if (!onnxi_is_inferring(call)) return;
  onnx_array any = onnxi_any_item(x);
  onnxi_share(call, onnx_out(call, 0), x->items && position >= 0 ? x->items[position] : &any);
}

static void sequence_at_kernel(onnx_call *call) {
  int64_t position = item_position(call);
  if (onnx_ready(call)) onnxi_share(call, onnx_out(call, 0), onnx_in(call, 0)->items[position]);
}

static void list_edited_items(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t position = item_position(call), count = x->count + VARIANT(call);
  if (position == x->count && onnx_ready(call) && onnxi_append_item(call, x, onnx_in(call, 1)))
    return;
  const onnx_array **items = position < 0 ? NULL : item_room(call, (size_t)count);
  if (!items) return;
  for (int64_t i = 0; i < count; i++)
    items[i] = i == position && VARIANT(call) == SEQUENCE_INSERTS
                   ? onnx_in(call, 1)
                   : x->items[i < position ? i : i - VARIANT(call)];
  list_items(call, items, (size_t)count);
}

static void sequence_edit_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int inserts = VARIANT(call) == SEQUENCE_INSERTS;
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  if (x->of_maps) onnx_refuse(call, "the sequence must hold tensors");
  if (inserts) onnxi_has_kind(call, 1, ONNX_IS_TENSOR);
  if (!inserts && !x->count) onnx_refuse(call, "the sequence is empty");
  onnx_array *y = sequence_out(call, onnxi_common_type(call, 0, inserts ? 2 : 1),
                               x->count < 0 ? -1 : x->count + VARIANT(call));
  if (!onnxi_is_inferring(call)) return;
  admit_item(y, x, 1);
  if (inserts) admit_item(y, onnx_in(call, 1), !x->count);
  if (item_position(call) >= 0 && (x->items || !x->count) && rule_lists_items(call, y->count))
    list_edited_items(call);
}

static void sequence_length_rule(onnx_call *call) {
  onnx_shape_out(call, 0, ONNX_INT64, NULL, 0);
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  onnx_size *length = onnxi_out_sizes(call, 0);
  if (length && onnx_in(call, 0)->count >= 0) *length = onnx_in(call, 0)->count;
}

static void sequence_length_kernel(onnx_call *call) {
  int64_t *length = (int64_t *)onnx_write_as(call, 0, ONNX_INT64);
  if (onnx_ready(call) && length) *length = onnx_in(call, 0)->count;
}

/* ---- From a tensor to a sequence, and back ---- */

/* Lists `count` parts: of the given lengths, or else of `step` but for a shorter last one. */
static void list_parts(onnx_call *call, int32_t axis, const onnx_size *lengths, onnx_size step,
                       size_t count) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array **items = item_room(call, count);
  int drops_axis = !HAS_IN(call, 1) && !onnx_get_int(NODE(call), "keepdims", 1);
  onnx_size start = 0, total = x->dims[axis];
  size_t made = 0;
  for (size_t i = 0; lengths && i < count; i++) {
    if (ONNXI_IS_NUMBER(lengths[i]) && lengths[i] < 0)
      onnx_refuse(call, "split holds the negative length %lld", (long long)lengths[i]);
    start = onnxi_size_add(call, start, lengths[i]);
  }
  if (lengths) onnxi_size_match(call, start, total, "the sum of split and the size of the axis");
  for (start = 0; items && made < count; made++) {
    onnx_array shape = *x;
    onnx_size length = lengths ? lengths[made] : total - start < step ? total - start : step;
    shape.dims[axis] = length;
    if (drops_axis) onnxi_remove_axis(&shape, axis);
    onnx_array *part = onnxi_new_array(call, x->type, shape.dims, shape.rank);
    if (!part) break;
    if (onnx_ready(call)) onnxi_read_part(call, x, axis, (size_t)start, part);
    start = onnxi_size_add(call, start, length);
    items[made] = part;
  }
  if (items && made == count) list_items(call, items, count);
  while (made) onnxi_release(call, items[--made]);
}

static onnx_size split_step(const onnx_call *call) {
  const onnx_array *split = onnx_in(call, 1);
  return split->kind == ONNX_IS_NOTHING ? 1
         : split->rank                  ? ONNX_UNKNOWN
                                        : onnxi_sole_element(split);
}

static void split_to_sequence_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *split = onnx_in(call, 1);
  onnx_array *y = sequence_out(call, x->type, -1);
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), x->rank);
  int is_list = onnxi_has_rank(call, 1, 0, 1) && split->rank == 1;
  onnx_size step = split_step(call), lengths[ONNXI_MAX_SIZES];
  if (split->type && split->type != ONNX_INT32 && split->type != ONNX_INT64)
    onnx_refuse(call, "split must be int32 or int64");
  if (!is_list && step < 1 && (ONNXI_IS_NUMBER(step) || onnx_ready(call)))
    onnx_refuse(call, "a scalar split must be positive");
  if (is_list && split->dims[0] >= 0) y->count = split->dims[0];
  if (axis < 0) return;
  onnx_size total = x->dims[axis];
  if (step > 0 && total >= 0) y->count = total / step + (total % step != 0);
  if (!onnxi_is_inferring(call)) return;
  admit_item(y, x, 1);
  y->dims[axis] = step == 1 || (step > 0 && total >= 0 && total % step == 0) ? step : ONNX_UNKNOWN;
  if (!HAS_IN(call, 1) && !onnx_get_int(NODE(call), "keepdims", 1)) onnxi_remove_axis(y, axis);
  if (rule_lists_items(call, y->count) &&
      (!is_list || onnxi_in_list(call, 1, NULL, lengths, ONNXI_MAX_SIZES) == y->count))
    list_parts(call, axis, is_list ? lengths : NULL, step, (size_t)y->count);
}

static void split_to_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_size *lengths =
      onnx_in(call, 1)->rank == 1 ? (const onnx_size *)onnx_read_as(call, 1, ONNX_INT64) : NULL;
  int64_t count = onnx_out(call, 0)->count;
  if (onnxi_may_cut(call, x, lengths ? 0 : count))
    list_parts(call, onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), x->rank), lengths,
               split_step(call), (size_t)count);
}

static void concat_from_sequence_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int64_t stacks = onnx_get_int(NODE(call), "new_axis", 0), listed = x->items ? x->count : 0;
  onnx_out(call, 0)->type = x->type;
  if (!onnxi_has_kind(call, 0, ONNX_IS_SEQUENCE)) return;
  if (!onnx_find_attribute(NODE(call), "axis")) onnx_refuse(call, "attribute 'axis' is required");
  if (stacks != 0 && stacks != 1) onnx_refuse(call, "new_axis must be 0 or 1");
  if (!x->count || x->of_maps) onnx_refuse(call, "the sequence must hold at least one tensor");
  if (onnx_failed(onnxi_call_context(call))) return;
  const onnx_array *first = x;
  for (int64_t i = listed; i--;)
    if (x->items[i]->rank >= 0) first = x->items[i];
  onnx_array *y =
      onnx_shape_out(call, 0, x->type ? x->type : first->type, first->dims, first->rank);
  if (y->rank < 0) return;
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), y->rank + (int32_t)stacks);
  if (axis < 0) {
    y->rank = -1;
    return;
  }
  onnx_size count = x->count < 0 ? ONNX_UNKNOWN : x->count;
  onnx_size total = stacks ? count : listed ? 0 : onnxi_size_mul(call, count, y->dims[axis]);
  for (int64_t i = 0; i < listed; i++) {
    const onnx_array *item = x->items[i];
    if (item->kind != ONNX_IS_TENSOR || (item->rank >= 0 && item->rank != y->rank) ||
        (item->type && item->type != y->type)) {
      onnx_refuse(call, "item %lld must have the type and rank of the others", (long long)i);
      return;
    }
    for (int32_t k = 0; k < item->rank; k++)
      if (stacks || k != axis)
        y->dims[k] = onnxi_size_match(call, y->dims[k], item->dims[k], "the items' other sizes");
    if (!stacks)
      total = onnxi_size_add(call, total, item->rank < 0 ? ONNX_UNKNOWN : item->dims[axis]);
  }
  if (stacks)
    onnxi_insert_axis(call, y, axis, total);
  else
    y->dims[axis] = total;
}

static void concat_from_sequence_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_out(call, 0);
  if (!onnx_ready(call) || !y->data) return;
  int32_t axis = onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), y->rank);
  size_t start = 0;
  for (int64_t i = 0; i < x->count; i++) {
    const onnx_array *item = x->items[i];
    onnxi_write_part(call, y, axis, start, item);
    start += item->rank < y->rank ? 1 : (size_t)item->dims[axis];
  }
}

/* ---- Optionals: the value itself with a mark, or in a run nothing ---- */

static void make_optional(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  const onnx_attribute *declared = onnx_find_attribute(NODE(call), "type");
  if (HAS_IN(call, 0)) {
    onnxi_share(call, y, onnx_in(call, 0));
  } else if (declared && declared->type == ONNX_ATTR_TYPE_PROTO) {
    onnxi_array_of_type(onnxi_call_context(call), y, declared->value.tp);
    if (!onnxi_is_inferring(call)) y->kind = ONNX_IS_NOTHING;
  } else {
    onnx_refuse(call, "it needs an input or the attribute 'type'");
  }
  y->optional = 1;
}

static void optional_rule(onnx_call *call) {
  if (!onnxi_is_inferring(call)) return;
  make_optional(call);
  onnxi_forget_contents(onnx_out(call, 0)); /* or it would be folded to a plain tensor */
}

static void optional_kernel(onnx_call *call) {
  if (onnx_ready(call)) make_optional(call);
}

static void unwrap_optional(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  if (HAS_IN(call, 0))
    onnxi_share(call, y, onnx_in(call, 0));
  else
    onnx_refuse(call, "the optional is empty");
  y->optional = 0;
}

static void optional_get_rule(onnx_call *call) {
  if (onnxi_is_inferring(call)) unwrap_optional(call);
}

static void optional_get_kernel(onnx_call *call) {
  if (onnx_ready(call)) unwrap_optional(call);
}

static void optional_has_rule(onnx_call *call) { onnx_shape_out(call, 0, ONNX_BOOL, NULL, 0); }

static void optional_has_kernel(onnx_call *call) {
  uint8_t *has = (uint8_t *)onnx_write_as(call, 0, ONNX_BOOL);
  if (onnx_ready(call) && has) *has = HAS_IN(call, 0);
}

OPERATOR(ConcatFromSequence, concat_from_sequence_rule, concat_from_sequence_kernel, 1,
         ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(Optional, optional_rule, optional_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(OptionalGetElement, optional_get_rule, optional_get_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(OptionalHasElement, optional_has_rule, optional_has_kernel, 0, ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(SequenceAt, sequence_at_rule, sequence_at_kernel, 2, ONNXI_TAKES_ANY_KIND, SEQUENCE_READS)
OPERATOR(SequenceConstruct, sequence_construct_rule, list_inputs, 1, 0, 0)
OPERATOR(SequenceEmpty, sequence_empty_rule, sequence_empty_kernel, 0, 0, 0)
OPERATOR(SequenceErase, sequence_edit_rule, list_edited_items, 1, ONNXI_TAKES_ANY_KIND,
         SEQUENCE_ERASES)
OPERATOR(SequenceInsert, sequence_edit_rule, list_edited_items, 2, ONNXI_TAKES_ANY_KIND,
         SEQUENCE_INSERTS)
OPERATOR(SequenceLength, sequence_length_rule, sequence_length_kernel, 1, ONNXI_TAKES_ANY_KIND, 0)
OPERATOR(SplitToSequence, split_to_sequence_rule, split_to_sequence_kernel, 1, 0, 0)
