/* A call of one operator: what its rule and its kernel can ask, and applying them. */
#include "driver.h"

#include <math.h>

const onnx_node *onnx_call_node(const onnx_call *call) { return call->node; }
const onnx_operator *onnx_call_operator(const onnx_call *call) { return call->op; }
int32_t onnx_call_opset(const onnx_call *call) { return call->opset; }
onnx_context *onnxi_call_context(const onnx_call *call) { return call->ctx; }
int onnxi_is_inferring(const onnx_call *call) { return call->mode == ONNXI_CALL_INFERS; }

const onnx_array *onnx_in(const onnx_call *call, size_t index) {
  static const onnx_array nothing = {0, -1, {0}, NULL, ONNX_IS_NOTHING, 0, 0, 0, -1, NULL, NULL};
  return index < call->node->input.count && call->inputs[index] ? call->inputs[index] : &nothing;
}

onnx_array *onnx_out(onnx_call *call, size_t index) {
  if (index < call->node->output.count && call->outputs[index]) return call->outputs[index];
  call->spare.kind = ONNX_IS_NOTHING;
  call->spare.data = NULL;
  return &call->spare;
}

onnx_array *onnx_shape_out(onnx_call *call, size_t index, int32_t type, const onnx_size *dims,
                           int64_t rank) {
  onnx_array *output = onnx_out(call, index);
  if (rank > ONNX_MAX_RANK)
    onnx_unsupported(call, "rank %lld is above the limit of %d", (long long)rank, ONNX_MAX_RANK);
  output->type = type;
  output->rank = rank < 0 || rank > ONNX_MAX_RANK ? -1 : (int32_t)rank;
  for (int32_t i = 0; i < output->rank; i++) output->dims[i] = dims ? dims[i] : ONNX_UNKNOWN;
  return output;
}

onnx_array *onnx_out_like(onnx_call *call, size_t index, const onnx_array *like) {
  return onnx_shape_out(call, index, like->type, like->dims, like->rank);
}

static void fail_call(onnx_call *call, int code, const char *format, va_list args) {
  char cause[200];
  onnx_vformat(cause, sizeof cause, format, args);
  onnx_fail(call->ctx, code, "%s", cause);
}

int onnx_refuse(onnx_call *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  fail_call(call, ONNX_ERROR_INVALID, format, args);
  va_end(args);
  return 0;
}

int onnx_unsupported(onnx_call *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  fail_call(call, ONNX_ERROR_UNSUPPORTED, format, args);
  va_end(args);
  return 0;
}

/* ---- Sizes ---- */

static onnx_size symbolic_size(onnx_call *call, onnxi_size_operation operation, onnx_size a,
                               onnx_size b) {
  if (call->driver->symbolic) return call->driver->symbolic(call, operation, a, b);
  onnx_refuse(call, "a size is out of range");
  return ONNX_UNKNOWN;
}

static onnx_size overflowed(onnx_call *call) {
  return onnx_refuse(call, "a size overflows"), ONNX_UNKNOWN;
}
static int both_numbers(onnx_size a, onnx_size b) {
  return ONNXI_IS_NUMBER(a) && ONNXI_IS_NUMBER(b);
}
static onnx_size as_number(int64_t value) { return ONNXI_IS_NUMBER(value) ? value : ONNX_UNKNOWN; }

onnx_size onnxi_size_add(onnx_call *call, onnx_size a, onnx_size b) {
  if (!both_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_ADD, a, b);
  return (b > 0 ? a > INT64_MAX - b : a < INT64_MIN - b) ? overflowed(call) : as_number(a + b);
}

onnx_size onnxi_size_sub(onnx_call *call, onnx_size a, onnx_size b) {
  return onnxi_size_add(call, a, onnxi_size_mul(call, b, -1));
}

onnx_size onnxi_size_mul(onnx_call *call, onnx_size a, onnx_size b) {
  if (!both_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_MUL, a, b);
  uint64_t x = a < 0 ? 0 - (uint64_t)a : (uint64_t)a, y = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
  return (x | y) >> 31 && y && x > INT64_MAX / y ? overflowed(call) : as_number(a * b);
}

onnx_size onnxi_size_div(onnx_call *call, onnx_size a, onnx_size b) {
  if (!b) return onnx_refuse(call, "a size is divided by zero"), ONNX_UNKNOWN;
  if (!both_numbers(a, b)) return symbolic_size(call, ONNXI_SIZE_DIV, a, b);
  return b == -1 ? onnxi_size_mul(call, a, b) : as_number(a / b);
}

onnx_size onnxi_size_min(onnx_call *call, onnx_size a, onnx_size b) {
  return both_numbers(a, b) ? (a < b ? a : b) : symbolic_size(call, ONNXI_SIZE_MIN, a, b);
}

onnx_size onnxi_size_max(onnx_call *call, onnx_size a, onnx_size b) {
  return both_numbers(a, b) ? (a > b ? a : b) : symbolic_size(call, ONNXI_SIZE_MAX, a, b);
}

onnx_size onnxi_size_product(onnx_call *call, const onnx_size *sizes, int64_t count) {
  onnx_size product = count < 0 ? ONNX_UNKNOWN : 1;
  for (int64_t i = 0; i < count; i++) product = onnxi_size_mul(call, product, sizes[i]);
  return product;
}

int onnxi_size_is_natural(onnx_call *call, onnx_size size) {
  return ONNXI_IS_NUMBER(size) ? size >= 0
                               : symbolic_size(call, ONNXI_SIZE_IS_NATURAL, size, 0) == 1;
}

onnx_size onnxi_size_match(onnx_call *call, onnx_size a, onnx_size b, const char *what) {
  if (a != b && both_numbers(a, b))
    onnx_refuse(call, "%s must be equal, but are %lld and %lld", what, (long long)a, (long long)b);
  return a == ONNX_UNKNOWN || (ONNXI_IS_NUMBER(b) && !ONNXI_IS_NUMBER(a)) ? b : a;
}

onnx_size onnxi_size_broadcast(onnx_call *call, onnx_size a, onnx_size b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (both_numbers(a, b))
    onnx_refuse(call, "sizes %lld and %lld do not broadcast", (long long)a, (long long)b);
  return ONNXI_IS_NUMBER(a)   ? a
         : ONNXI_IS_NUMBER(b) ? b
                              : symbolic_size(call, ONNXI_SIZE_BROADCAST, a, b);
}

/* ---- For rules ---- */

int onnxi_has_rank(onnx_call *call, size_t index, int32_t least, int32_t most) {
  int32_t rank = onnx_in(call, index)->rank;
  if (rank < 0 || (rank >= least && rank <= most)) return rank >= 0;
  if (least == most) return onnx_refuse(call, "input %zu must have rank %d", index, (int)least);
  return onnx_refuse(call, "input %zu must have rank %d or %s", index,
                     (int)(rank < least ? least : most), rank < least ? "more" : "less");
}

int32_t onnxi_common_type(onnx_call *call, size_t first, size_t count) {
  int32_t type = 0;
  for (size_t i = first; i - first < count && i < call->node->input.count; i++) {
    int32_t own = onnx_in(call, i)->type;
    if (type && own && own != type)
      onnx_refuse(call, "input %zu must be %s like those before it", i, onnx_data_type_name(type));
    if (!type) type = own;
  }
  return type;
}

int32_t onnxi_axis(onnx_call *call, int64_t axis, int32_t rank) {
  if (rank < 0) return -1;
  if (!ONNXI_IS_NUMBER(axis) &&
      call->mode != ONNXI_CALL_RUNS) /* which a driver that plans refuses */
    return symbolic_size(call, ONNXI_SIZE_IS_NATURAL, axis, 0), -1;
  if (axis >= -rank && axis < rank) return (int32_t)(axis < 0 ? axis + rank : axis);
  return onnx_refuse(call, "axis %lld is out of range for rank %d", (long long)axis, (int)rank) - 1;
}

void onnxi_broadcast(onnx_call *call, onnx_array *shape, const onnx_size *dims, int32_t rank) {
  if (rank < 0 || shape->rank < 0) {
    shape->rank = -1;
    return;
  }
  int32_t result = rank > shape->rank ? rank : shape->rank;
  for (int32_t i = 1; i <= result; i++)
    shape->dims[result - i] = onnxi_size_broadcast(
        call, i <= shape->rank ? shape->dims[shape->rank - i] : 1, i <= rank ? dims[rank - i] : 1);
  shape->rank = result;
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
  int64_t count = onnx_array_count(into);
  if (count < 0 || !into->sizes || !other->sizes ||
      memcmp(into->sizes, other->sizes, (size_t)count * sizeof(onnx_size)) != 0)
    into->sizes = NULL;
  if (!into->sizes && (count < 0 || into->data != other->data)) into->data = NULL;
}

int64_t onnxi_in_list(onnx_call *call, size_t index, const char *name, onnx_size *list,
                      size_t capacity) {
  const onnx_array *input = onnx_in(call, index);
  const onnx_ints *ints =
      name && input->kind == ONNX_IS_NOTHING ? onnx_get_ints(call->node, name) : NULL;
  int64_t count = ints ? ints->count : onnx_array_count(input);
  if (!ints && input->kind == ONNX_IS_NOTHING) return ONNXI_LIST_ABSENT;
  if (!ints && (input->type == ONNX_STRING || input->type == ONNX_COMPLEX64 ||
                input->type == ONNX_COMPLEX128))
    return onnx_refuse(call, "input %zu must hold integers", index) + ONNXI_LIST_UNKNOWN;
  if (count > (int64_t)capacity && call->mode != ONNXI_CALL_INFERS)
    onnx_unsupported(call, "a list has more than %zu items", capacity);
  if (count < 0 || count > (int64_t)capacity) return ONNXI_LIST_UNKNOWN;
  if (!ints && !input->sizes && input->data)
    onnx_convert(ONNX_INT64, list, input->type, input->data, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    if (!ints && input->sizes)
      list[i] = input->sizes[i];
    else
      list[i] = ints ? as_number(ints->data[i]) : input->data ? as_number(list[i]) : ONNX_UNKNOWN;
    if (list[i] == ONNX_UNKNOWN && call->mode == ONNXI_CALL_RUNS)
      return onnx_refuse(call, "a list's item is out of range") + ONNXI_LIST_UNKNOWN;
  }
  return count;
}

int onnxi_all_numbers(const onnx_size *list, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    if (!ONNXI_IS_NUMBER(list[i])) return 0;
  return count >= 0;
}

int onnxi_in_scalar(onnx_call *call, size_t index, double *value) {
  const onnx_array *input = onnx_in(call, index);
  int64_t count = onnx_array_count(input);
  if (count >= 0 && (count != 1 || input->type == ONNX_STRING))
    return onnx_refuse(call, "input %zu must be one number", index);
  if (count == 1 && input->data) onnx_convert(ONNX_DOUBLE, value, input->type, input->data, 1);
  return count == 1 && input->data;
}

onnx_size *onnxi_out_sizes(onnx_call *call, size_t index) {
  onnx_array *output = onnx_out(call, index);
  int32_t type = output->type;
  if (call->mode != ONNXI_CALL_INFERS ||
      (type != ONNX_INT64 && type != ONNX_INT32 && type != ONNX_BOOL))
    return NULL;
  int64_t count = onnx_array_count(output);
  if (count < 0 || count > ONNXI_MAX_SIZES) return NULL;
  onnx_size *sizes =
      (onnx_size *)call->driver->memory(call, (size_t)count * sizeof *sizes, ONNXI_FOR_RESULTS);
  for (int64_t i = 0; sizes && i < count; i++) sizes[i] = ONNX_UNKNOWN;
  output->sizes = sizes;
  return sizes;
}

void onnxi_set_work(onnx_call *call, onnx_size multiply_accumulates) {
  call->work = multiply_accumulates;
}

int onnxi_choice(onnx_call *call, const char *name, const char *choices) {
  onnx_string given = onnx_get_string(call->node, name, NULL), choice = {choices, 0};
  for (int index = 0; given.data && *choice.data; index++) {
    choice.size = strcspn(choice.data, " ");
    if (onnx_same(choice, given)) return index;
    choice.data += choice.size + (choice.data[choice.size] == ' ');
  }
  return given.data &&
         onnx_refuse(call, "%s '%.*s' is none of: %s", name, ONNX_FORMAT(given), choices);
}

/* ---- For kernels ---- */

size_t onnxi_span(const onnx_array *array, int32_t first, int32_t end) {
  size_t count = 1;
  for (int32_t i = first; i < end; i++) count *= (size_t)array->dims[i];
  return count;
}

size_t onnxi_elements(const onnx_array *array) {
  return array->rank < 0 ? 0 : onnxi_span(array, 0, array->rank);
}

size_t onnxi_element_size(onnx_call *call, int32_t type) {
  size_t size = type == ONNX_STRING ? sizeof(onnx_string) : (size_t)onnx_data_type_bits(type) / 8;
  if (!size) onnx_unsupported(call, "it does not take %s", onnx_data_type_name(type));
  return size;
}

int onnxi_is_float(int32_t type) {
  return type == ONNX_FLOAT || type == ONNX_FLOAT16 || type == ONNX_DOUBLE ||
         (type >= ONNX_BFLOAT16 && type <= ONNX_FLOAT8E8M0 && type != ONNX_UINT4 &&
          type != ONNX_INT4);
}

static void *call_memory(onnx_call *call, size_t count, size_t size, onnxi_lifetime lifetime) {
  if (size && count > (size_t)-1 / 4 / size)
    onnx_fail(call->ctx, ONNX_ERROR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
  return onnx_failed(call->ctx) ? NULL : call->driver->memory(call, count * size, lifetime);
}

void *onnx_workspace(onnx_call *call, size_t count, size_t size) {
  return call_memory(call, count, size, ONNXI_FOR_CALL);
}
char *onnxi_string_bytes(onnx_call *call, size_t size) {
  return (char *)call_memory(call, size, 1, ONNXI_FOR_RESULTS);
}
void *onnxi_kept_memory(onnx_call *call, size_t count, size_t size) {
  return call_memory(call, count, size, ONNXI_FOR_SESSION);
}
void **onnxi_kept_state(onnx_call *call) { return call->state; }
int onnxi_in_is_constant(const onnx_call *call, size_t index) {
  return index < 32 && call->constant_inputs >> index & 1;
}
int onnxi_is_tuned(const onnx_call *call) { return call->tuned; }
int onnx_ready(const onnx_call *call) {
  return call->mode == ONNXI_CALL_RUNS && !onnx_failed(call->ctx);
}
size_t onnxi_threads(const onnx_call *call) {
  return call->parallel_for && call->threads ? call->threads : 1;
}
uint64_t *onnxi_random_state(onnx_call *call) { return call->random_state; }

void onnxi_fused_clamp(const onnx_call *call, float *low, float *high) {
  *low = call->clamp ? call->clamp[0] : -INFINITY;
  *high = call->clamp ? call->clamp[1] : INFINITY;
}

void onnxi_parallel(onnx_call *call, size_t count, void (*task)(void *, size_t), void *user) {
  if (count > 1 && onnxi_threads(call) > 1)
    call->parallel_for(call->pool, count, task, user);
  else
    for (size_t i = 0; i < count; i++) task(user, i);
}

/* Workspace for an array in another type. */
static void *stand_in(onnx_call *call, const onnx_array *array, int32_t type) {
  int odd = array->type == ONNX_STRING || type == ONNX_STRING || array->type == ONNX_COMPLEX64 ||
            array->type == ONNX_COMPLEX128;
  if (odd || (array->type == ONNX_DOUBLE && type == ONNX_FLOAT))
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(array->type));
  return onnx_workspace(call, onnxi_elements(array), ((size_t)onnx_data_type_bits(type) + 7) / 8);
}

const void *onnx_read_as(onnx_call *call, size_t index, int32_t type) {
  const onnx_array *input = onnx_in(call, index);
  if (input->kind != ONNX_IS_TENSOR || input->type == type) return input->data;
  void *data = stand_in(call, input, type);
  if (onnx_ready(call)) onnx_convert(type, data, input->type, input->data, onnxi_elements(input));
  return data;
}

void *onnx_write_as(onnx_call *call, size_t index, int32_t type) {
  const onnx_array *output = onnx_out(call, index);
  if (output->kind != ONNX_IS_TENSOR || output->type == type) return output->data;
  for (const onnxi_conversion *c = call->conversions; c; c = c->next) /* it is written in parts */
    if (c->output == output && c->type == type) return c->data;
  onnxi_conversion *later = (onnxi_conversion *)onnx_workspace(call, 1, sizeof *later);
  void *data = stand_in(call, output, type);
  if (!onnx_ready(call)) return NULL;
  later->next = call->conversions;
  later->output = output;
  later->type = type;
  call->conversions = later;
  return later->data = data;
}

const void *onnxi_attribute_values(onnx_call *call, const onnx_tensor *tensor, int32_t type,
                                   size_t *count) {
  *count = 0;
  if (!tensor || onnx_read_tensor(call->ctx, tensor, type, NULL, 0)) return NULL;
  *count = (size_t)onnx_tensor_count(tensor);
  const void *view = tensor->data_type == type ? onnx_view_tensor(tensor) : NULL;
  void *values =
      view ? NULL
           : onnx_workspace(call, *count,
                            type == ONNX_STRING ? sizeof(onnx_string)
                                                : ((size_t)onnx_data_type_bits(type) + 7) / 8);
  return values && !onnx_read_tensor(call->ctx, tensor, type, values, *count) ? values : view;
}

static void *fill_array(onnx_call *call, onnx_array *array, size_t size) {
  if (onnx_failed(call->ctx)) return NULL;
  return call->driver->fill ? call->driver->fill(call, array, size)
                            : call->driver->memory(call, size, ONNXI_FOR_RESULTS);
}

/* The product of the sizes that are not 0, or -1. It is limited even for an empty tensor, as
 * kernels loop over some of its axes. */
static int64_t bounded_extent(onnx_call *call, const onnx_array *array, const char *what) {
  int64_t bound = array->rank < 0 ? -1 : 1;
  for (int32_t i = 0; i < array->rank && bound > 0; i++)
    bound = array->dims[i] < 0 ? -1
            : array->dims[i]   ? onnxi_size_mul(call, bound, array->dims[i])
                               : bound;
  if (bound > 0 && ((uint64_t)bound > (size_t)-1 / 256 || (bound >> 31 && !onnxi_elements(array))))
    onnx_fail(call->ctx, ONNX_ERROR_LIMIT, "an %s is too large", what);
  return bound;
}

void *onnx_allocate_out(onnx_call *call, onnx_array *output) {
  int is_left_out = output == &call->spare;
  if (is_left_out) output->kind = ONNX_IS_TENSOR; /* until onnx_out gives it again */
  if (bounded_extent(call, output, "output") < 0 ||
      (!onnx_data_type_bits(output->type) && output->type != ONNX_STRING))
    onnx_refuse(call, "an output has no valid type or shape");
  size_t size = onnx_array_bytes(output);
  return output->data =
             is_left_out ? onnx_workspace(call, size, 1) : fill_array(call, output, size);
}

/* ---- Values that hold values ---- */

void onnxi_blank_array(onnx_array *array) {
  memset(array, 0, sizeof *array);
  array->rank = -1;
  array->count = -1;
}

onnx_array *onnxi_new_array(onnx_call *call, int32_t type, const onnx_size *dims, int32_t rank) {
  if (rank > ONNX_MAX_RANK)
    onnx_unsupported(call, "rank %d is above the limit of %d", (int)rank, ONNX_MAX_RANK);
  if (onnx_failed(call->ctx)) return NULL;
  onnx_array *array = call->driver->create
                          ? call->driver->create(call)
                          : (onnx_array *)call_memory(call, 1, sizeof *array, ONNXI_FOR_RESULTS);
  if (!array) return NULL;
  onnxi_blank_array(array);
  array->type = type;
  array->rank = rank < 0 ? -1 : rank;
  for (int32_t i = 0; i < rank; i++) array->dims[i] = dims ? dims[i] : ONNX_UNKNOWN;
  if (rank < 0 || call->mode != ONNXI_CALL_RUNS || onnx_allocate_out(call, array)) return array;
  onnxi_release(call, array);
  return NULL;
}

void onnxi_release(onnx_call *call, const onnx_array *array) {
  if (array && call->driver->release) call->driver->release(call, array);
}

void onnxi_share(onnx_call *call, onnx_array *to, const onnx_array *source) {
  if (to == &call->spare) return;
  *to = *source;
  if (call->driver->retain) call->driver->retain(to, source);
}

void onnxi_set_items(onnx_call *call, onnx_array *to, int kind, const onnx_array *const *items,
                     size_t count) {
  const onnx_array **copy =
      to == &call->spare ? NULL : (const onnx_array **)fill_array(call, to, count * sizeof *copy);
  if (!copy) return;
  for (size_t i = 0; i < count; i++) {
    copy[i] = items[i];
    if (call->driver->retain) call->driver->retain(NULL, items[i]);
  }
  to->kind = (uint8_t)kind;
  to->items = copy;
  to->count = (int64_t)count;
  to->data = NULL;
}

int onnxi_append_item(onnx_call *call, const onnx_array *sequence, const onnx_array *item) {
  if (!call->driver->append || !HAS_OUT(call, 0)) return 0;
  call->driver->append(call, onnx_out(call, 0), sequence, item);
  return 1;
}

int onnxi_run_body(onnx_call *call, const char *attribute, const onnx_array *const *inputs,
                   size_t input_count, const onnx_array **outputs, size_t output_count) {
  const onnx_attribute *found = onnx_find_attribute(call->node, attribute);
  const onnx_graph *body = found && found->type == ONNX_ATTR_GRAPH ? found->value.g : NULL;
  for (size_t i = 0; i < output_count; i++) outputs[i] = NULL;
  if (!body) return onnx_refuse(call, "attribute '%s' must be a graph", attribute);
  if (body->input.count != input_count || body->output.count != output_count)
    return onnx_refuse(call, "%s must have %zu inputs and %zu outputs", attribute, input_count,
                       output_count);
  if (!call->driver->run_body) return onnx_unsupported(call, "a subgraph cannot run here");
  if (!onnx_failed(call->ctx)) call->driver->run_body(call, body, inputs, outputs);
  return !onnx_failed(call->ctx);
}

/* ---- Applying ---- */

size_t onnxi_format(char *text, size_t capacity, const char *format, ...) {
  va_list args;
  va_start(args, format);
  size_t size = onnx_vformat(text, capacity, format, args);
  va_end(args);
  return size;
}

void onnxi_locate_call(const onnx_call *call) {
  const onnx_node *node = call->node;
  char shapes[120] = "", shape[48];
  for (size_t i = 0, size = 0; i < node->input.count && i < 8; i++)
    size += onnxi_format(shapes + size, sizeof shapes - size, "%s%s", i ? ", " : "",
                         onnx_describe_array(onnx_in(call, i), shape, sizeof shape));
  onnx_string name = node->name.size || !node->output.count ? node->name : node->output.data[0];
  onnx_locate(call->ctx, "%.*s '%.*s' (%s): ", ONNX_FORMAT(node->op_type), ONNX_FORMAT(name),
              shapes);
}

int onnxi_apply_rule(onnx_call *call) {
  const onnx_operator *op = call->op;
  call->work = 0;
  call->conversions = NULL;
  for (size_t i = 0; i < call->node->output.count; i++)
    if (call->outputs[i]) onnxi_blank_array(call->outputs[i]);
  for (size_t i = 0; i < op->required_inputs; i++)
    if (i >= call->node->input.count || !call->inputs[i])
      return onnx_refuse(call, "input %zu is required", i);
  for (size_t i = 0; i < call->node->input.count && !(op->flags & ONNXI_TAKES_ANY_KIND); i++)
    if (call->inputs[i] && call->inputs[i]->kind != ONNX_IS_TENSOR)
      return onnx_refuse(call, "input %zu must be a tensor", i);
  if (op->rule) op->rule(call);
  for (size_t i = 0; i < call->node->output.count; i++) {
    const onnx_array *output = call->outputs[i];
    for (int32_t k = 0; output && k < output->rank; k++)
      if (output->dims[k] < 0 && ONNXI_IS_NUMBER(output->dims[k]))
        return onnx_refuse(call, "output %zu would have the size %lld", i,
                           (long long)output->dims[k]);
  }
  return !onnx_failed(call->ctx);
}

int onnxi_apply_kernel(onnx_call *call) {
  const onnx_operator *op = call->op;
  onnx_array *first = onnx_out(call, 0);
  for (size_t i = 0; i < call->node->input.count; i++)
    if (call->inputs[i] && !onnxi_elements(call->inputs[i]))
      bounded_extent(call, call->inputs[i], "input");
  if (op->flags & ONNX_VIEW && first->kind == ONNX_IS_TENSOR && !first->data &&
      call->mode == ONNXI_CALL_RUNS) {
    if (onnx_array_count(first) < 0 ||
        onnx_array_bytes(first) != onnx_array_bytes(onnx_in(call, 0)))
      return onnx_refuse(call, "the output's shape does not hold the input's elements");
    first->data = onnx_in(call, 0)->data;
    if (call->driver->retain) call->driver->retain(first, onnx_in(call, 0));
  }
  for (size_t i = 0; i < call->node->output.count && call->mode == ONNXI_CALL_RUNS; i++) {
    onnx_array *output = call->outputs[i];
    if (output && output->kind == ONNX_IS_TENSOR && !output->data &&
        onnxi_all_numbers(output->dims, output->rank))
      onnx_allocate_out(call, output);
  }
  if (op->kernel && !onnx_failed(call->ctx)) op->kernel(call);
  if (!onnx_ready(call)) return !onnx_failed(call->ctx);
  for (const onnxi_conversion *c = call->conversions; c; c = c->next)
    onnx_convert(c->output->type, c->output->data, c->type, c->data, onnxi_elements(c->output));
  for (size_t i = 0; i < call->node->output.count; i++)
    if (call->outputs[i] && call->outputs[i]->kind == ONNX_IS_TENSOR && !call->outputs[i]->data)
      return onnx_refuse(call, "it has no output %zu", i);
  return 1;
}
