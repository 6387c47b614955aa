/* Help for shape rules: validating inputs, combining shapes, and reading the small inputs and the
 * attributes that decide a shape. */
#include "runtime.h"

/* ---- Validating inputs ---- */

int onnxi_has_rank(onnx_call *call, size_t index, int32_t least, int32_t most) {
  int32_t rank = onnx_in(call, index)->rank;
  if (rank < 0) return 0;
  if (rank >= least && rank <= most) return 1;
  if (least == most) return onnx_refuse(call, "input %zu must have rank %d", index, (int)least);
  if (rank < least)
    return onnx_refuse(call, "input %zu must have rank %d or more", index, (int)least);
  return onnx_refuse(call, "input %zu must have rank %d or less", index, (int)most);
}

int32_t onnxi_common_type(onnx_call *call, size_t first, size_t count) {
  int32_t common = 0;
  for (size_t i = first; i - first < count && i < call->node->input.count; i++) {
    int32_t type = onnx_in(call, i)->type;
    if (!common)
      common = type;
    else if (type && type != common)
      onnx_refuse(call, "input %zu must be %s like those before it", i,
                  onnx_data_type_name(common));
  }
  return common;
}

int32_t onnxi_axis(onnx_call *call, int64_t axis, int32_t rank) {
  if (rank < 0) return -1;
  if (!ONNXI_IS_NUMBER(axis) && call->mode != ONNXI_CALL_RUNS) {
    /* Inference accepts any question about a symbol, and a driver that plans refuses it. */
    onnxi_size_is_natural(call, axis);
    return -1;
  }
  if (axis < -rank || axis >= rank) {
    onnx_refuse(call, "axis %lld is out of range for rank %d", (long long)axis, (int)rank);
    return -1;
  }
  if (axis < 0) axis += rank;
  return (int32_t)axis;
}

/* ---- Combining shapes ---- */

/* The last axis is number 1. Broadcasting takes the axes before the first to have size 1. */
static onnx_size size_from_last_axis(const onnx_size *dims, int32_t rank, int32_t number) {
  if (number > rank) return 1;
  return dims[rank - number];
}

void onnxi_broadcast(onnx_call *call, onnx_array *shape, const onnx_size *dims, int32_t rank) {
  if (rank < 0 || shape->rank < 0) {
    shape->rank = -1;
    return;
  }
  int32_t result_rank = rank > shape->rank ? rank : shape->rank;
  for (int32_t i = 1; i <= result_rank; i++) {
    onnx_size a = size_from_last_axis(shape->dims, shape->rank, i);
    onnx_size b = size_from_last_axis(dims, rank, i);
    shape->dims[result_rank - i] = onnxi_size_broadcast(call, a, b);
  }
  shape->rank = result_rank;
}

static void keep_shared_elements(onnx_array *into, const onnx_array *other) {
  int64_t count = onnx_array_count(into);
  if (count >= 0 && into->sizes && other->sizes) {
    size_t bytes = (size_t)count * sizeof(onnx_size);
    if (memcmp(into->sizes, other->sizes, bytes) == 0) return;
  }
  into->sizes = NULL;
  if (count < 0 || into->data != other->data) into->data = NULL;
}

void onnxi_either(onnx_call *call, onnx_array *into, const onnx_array *other) {
  if (into->type && other->type && into->type != other->type)
    onnx_refuse(call, "one value would be both %s and %s", onnx_data_type_name(into->type),
                onnx_data_type_name(other->type));
  if (!into->type || into->kind == ONNX_IS_NOTHING) {
    into->type = other->type;
    into->kind = other->kind;
    into->of_maps = other->of_maps;
    into->key_type = other->key_type;
  }
  into->optional |= other->optional;
  if (into->rank != other->rank) into->rank = -1;
  for (int32_t i = 0; i < into->rank; i++)
    if (into->dims[i] != other->dims[i]) into->dims[i] = ONNX_UNKNOWN;
  if (into->count != other->count) into->count = -1;
  if (into->items != other->items) into->items = NULL;
  keep_shared_elements(into, other);
}

/* ---- Reading small inputs and attributes ---- */

static void read_size_list(const onnx_array *input, onnx_size *list, size_t count) {
  if (input->sizes) {
    for (size_t i = 0; i < count; i++) list[i] = input->sizes[i];
  } else if (input->data) {
    onnx_convert(ONNX_INT64, list, input->type, input->data, count);
    for (size_t i = 0; i < count; i++) list[i] = onnxi_size_of_number(list[i]);
  } else {
    for (size_t i = 0; i < count; i++) list[i] = ONNX_UNKNOWN;
  }
}

int64_t onnxi_in_list(onnx_call *call, size_t index, const char *name, onnx_size *list,
                      size_t capacity) {
  const onnx_array *input = onnx_in(call, index);
  const onnx_ints *attribute = NULL;
  int64_t count = onnx_array_count(input);
  if (input->kind == ONNX_IS_NOTHING) {
    if (name) attribute = onnx_get_ints(call->node, name);
    if (!attribute) return ONNXI_LIST_ABSENT;
    count = attribute->count;
  } else if (onnxi_is_string_or_complex(input->type)) {
    onnx_refuse(call, "input %zu must hold integers", index);
    return ONNXI_LIST_UNKNOWN;
  }
  if (count < 0) return ONNXI_LIST_UNKNOWN;
  if (count > (int64_t)capacity) {
    if (call->mode != ONNXI_CALL_INFERS)
      onnx_unsupported(call, "a list has more than %zu items", capacity);
    return ONNXI_LIST_UNKNOWN;
  }

  if (attribute)
    for (int64_t i = 0; i < count; i++) list[i] = onnxi_size_of_number(attribute->data[i]);
  else
    read_size_list(input, list, (size_t)count);
  if (call->mode != ONNXI_CALL_RUNS) return count;

  for (int64_t i = 0; i < count; i++) {
    if (list[i] == ONNX_UNKNOWN) {
      onnx_refuse(call, "a list's item is out of range");
      return ONNXI_LIST_UNKNOWN;
    }
  }
  return count;
}

int onnxi_in_scalar(onnx_call *call, size_t index, double *value) {
  const onnx_array *input = onnx_in(call, index);
  int64_t count = onnx_array_count(input);
  if (count < 0) return 0;
  if (count != 1 || input->type == ONNX_STRING)
    return onnx_refuse(call, "input %zu must be one number", index);
  if (!input->data) return 0;
  onnx_convert(ONNX_DOUBLE, value, input->type, input->data, 1);
  return 1;
}

int onnxi_choice(onnx_call *call, const char *name, const char *choices) {
  onnx_string given = onnx_get_string(call->node, name, NULL);
  if (!given.data) return 0;
  const char *rest = choices;
  for (int index = 0; *rest; index++) {
    onnx_string choice = {rest, strcspn(rest, " ")};
    if (onnx_same(choice, given)) return index;
    rest += choice.size;
    if (*rest == ' ') rest++;
  }
  return onnx_refuse(call, "%s '%.*s' is none of: %s", name, ONNX_FORMAT(given), choices);
}

/* ---- What a rule reports beside shapes ---- */

onnx_size *onnxi_out_sizes(onnx_call *call, size_t index) {
  onnx_array *output = onnx_out(call, index);
  if (call->mode != ONNXI_CALL_INFERS) return NULL;
  int32_t type = output->type;
  if (type != ONNX_INT64 && type != ONNX_INT32 && type != ONNX_BOOL) return NULL;
  int64_t count = onnx_array_count(output);
  if (count < 0 || count > ONNXI_MAX_SIZES) return NULL;
  size_t bytes = (size_t)count * sizeof(onnx_size);
  onnx_size *sizes = (onnx_size *)call->driver->memory(call, bytes, ONNXI_FOR_RESULTS);
  output->sizes = sizes;
  if (!sizes) return NULL;
  for (int64_t i = 0; i < count; i++) sizes[i] = ONNX_UNKNOWN;
  return sizes;
}

void onnxi_dispute_result(onnx_call *call) { call->is_disputed = 1; }

void onnxi_set_work(onnx_call *call, onnx_size multiply_accumulates) {
  call->work = multiply_accumulates;
}
