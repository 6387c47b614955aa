/* Mutations of a decoded model, which reach deeper than changed bytes: most of those only break the
 * encoding. */
#include "fuzz.h"

#include <math.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed);

static void isolate(onnx_context *ctx, onnx_tensor *tensor, int temporary, void *unused) {
  (void)unused;
  void *bytes =
      temporary || !tensor->raw_data.size ? NULL : onnx_alloc(ctx, tensor->raw_data.size, 1);
  if (bytes) tensor->raw_data.data = memcpy(bytes, tensor->raw_data.data, tensor->raw_data.size);
}

onnx_model *fuzz_model(onnx_context *ctx, const uint8_t *data, size_t size) {
  onnx_model *model;
  if (!onnx_decode_model(ctx, data, size, &model)) onnx_visit_tensors(ctx, model, isolate, NULL);
  return model;
}

/* ---- Choices ---- */

static uint64_t state;

static uint32_t below(size_t limit) {
  state = state * 6364136223846793005U + 1442695040888963407U;
  return limit ? (uint32_t)((state >> 32) % limit) : 0;
}

#define ANY(list) ((list).count ? (list).data[below((list).count)] : NULL)
#define ONE_OF(array) ((array)[below(sizeof(array) / sizeof *(array))])

static int64_t any_integer(void) {
  static const int64_t edges[] = {INT64_MAX, INT64_MIN,  INT64_MAX - 1, INT32_MAX,
                                  INT32_MIN, UINT32_MAX, ONNX_UNKNOWN,  ONNX_UNKNOWN + 1};
  if (below(4)) return below(3) ? (int64_t)below(5) : (int64_t)below(24) - 6;
  return below(2) ? ONE_OF(edges)
                  : (((int64_t)1 << below(63)) + below(3) - 1) * (below(4) ? 1 : -1);
}

static float any_real(void) {
  static const float edges[] = {NAN,    INFINITY, -INFINITY, 3e38F, -3e38F,
                                1e-40F, 1e-9F,    -0.0F,     0.5F};
  return below(3) ? (float)any_integer() / (float)(1 + below(3)) : ONE_OF(edges);
}

static int32_t any_type(void) {
  static const int32_t usual[] = {ONNX_FLOAT, ONNX_INT64, ONNX_DOUBLE, ONNX_INT32};
  return below(2) ? ONE_OF(usual) : (int32_t)below(ONNX_NEWEST_DATA_TYPE + 2);
}

static onnx_string any_name(const onnx_graph *graph) {
  const onnx_node *node = ANY(graph->node);
  const onnx_tensor *tensor = ANY(graph->initializer);
  const onnx_value_info *input = ANY(graph->input);
  if (tensor && below(2)) return tensor->name;
  if (input && below(2)) return input->name;
  return node && node->output.count && below(4) ? node->output.data[below(node->output.count)]
                                                : onnx_text("");
}

static onnx_string new_name(onnx_context *ctx) {
  char name[] = {(char)('A' + below(26)), (char)('a' + below(26)), 0};
  return onnx_copy_text(ctx, name);
}

/* ---- Edits ---- */

/* Changes the length of a list, or leaves it. Returns an item to set, or null. */
static void *edit_list(onnx_context *ctx, void *any_list, size_t size) {
  ONNX_LIST(char) list;
  int change = (int)below(6);
  if (!onnx_reserve(ctx, any_list, 1, size)) return NULL;
  memcpy(&list, any_list, sizeof list);
  if (change == 0 && list.count) list.count--;
  if (change == 1) memset(list.data + list.count++ * size, 0, size);
  memcpy(any_list, &list, sizeof list);
  return !change || !list.count
             ? NULL
             : list.data + size * (change == 1 ? list.count - 1 : below(list.count));
}

/* Keeps the tensor whole: its values repeat to fill a new shape, in a new type. */
static void edit_tensor(onnx_context *ctx, onnx_tensor *tensor) {
  enum { MOST = 600 };
  static int64_t integers[MOST];
  static double reals[MOST];
  const char *strings[MOST];
  static const char *const words[] = {"", "a", "a b", "1.5", "-7", "\xc3\xa9", "\xff"};
  int64_t old = onnx_tensor_count(tensor), *dim, change = below(8);
  int32_t type = change == 0 ? any_type() : tensor->data_type;
  if (old <= 0 || onnx_read_tensor(ctx, tensor, ONNX_INT64, integers, MOST) ||
      onnx_read_tensor(ctx, tensor, ONNX_DOUBLE, reals, MOST))
    old = 1, reals[0] = (double)(integers[0] = 1);
  if (change > 4 && (dim = edit_list(ctx, &tensor->dims, sizeof *dim)) != NULL)
    *dim = any_integer();
  if (onnx_tensor_count(tensor) > MOST && tensor->dims.count > 1)
    tensor->dims.data[below(tensor->dims.count)] = 0;
  int64_t count = onnx_tensor_count(tensor), at = below((size_t)count);
  if (count < 0 || count > MOST) return;
  for (int64_t i = 0; i < count; i++)
    integers[i] = integers[i % old], reals[i] = reals[i % old], strings[i] = ONE_OF(words);
  if (change && change <= 4) integers[at] = any_integer(), reals[at] = any_real();
  int32_t from = type == ONNX_STRING || type == ONNX_INT64 ? type : ONNX_DOUBLE;
  const void *values = from == ONNX_STRING  ? (void *)strings
                       : from == ONNX_INT64 ? (void *)integers
                                            : reals;
  onnx_tensor *made = onnx_make_tensor(ctx, NULL, type, tensor->dims.data, tensor->dims.count, from,
                                       values, (size_t)count);
  if (!below(8)) onnx_store_typed(ctx, made);
  if (made) made->name = tensor->name, *tensor = *made;
}

static void edit_declaration(onnx_context *ctx, onnx_value_info *info) {
  static const onnx_string symbols[] = {{"L", 1}, {"M", 1}, {"N", 1}, {"O", 1}, {"M*N", 3}};
  onnx_tensor_type *type = &info->type.tensor_type;
  onnx_dimension *dim = below(6) ? edit_list(ctx, &type->shape.dim, sizeof *dim) : NULL;
  if (dim && below(2))
    *dim = (onnx_dimension){.dim_param = &ONE_OF(symbols)};
  else if (dim)
    *dim = (onnx_dimension){.dim_value = any_integer()};
  else if (below(2))
    type->elem_type = any_type();
  else if (!below(3))
    type->shape = (onnx_shape){0};
  if (dim && !dim->dim_param && !dim->dim_value && below(2) && onnx_edit_rare(ctx, dim))
    dim->rare->present = 1 << 1;
}

static void edit_graph(onnx_context *ctx, onnx_graph *graph, const onnx_graph *outer);

static void edit_attribute(onnx_context *ctx, onnx_attribute *a, const onnx_graph *graph) {
  int64_t *integer;
  float *real;
  onnx_string *text = a->type == ONNX_ATTR_STRING ? &a->value.s
                      : a->type == ONNX_ATTR_STRINGS
                          ? edit_list(ctx, &a->value.strings, sizeof *text)
                          : NULL;
  char *bytes = text ? onnx_alloc(ctx, text->size + 8, 1) : NULL;
  if (bytes && text->size) memcpy(bytes, text->data, text->size);
  if (bytes)
    *text = (onnx_string){bytes, LLVMFuzzerMutate((uint8_t *)bytes, text->size, text->size + 8)};
  if (a->type == ONNX_ATTR_INT) a->value.i = any_integer();
  if (a->type == ONNX_ATTR_FLOAT) a->value.f = any_real();
  if (a->type == ONNX_ATTR_INTS &&
      (integer = edit_list(ctx, &a->value.ints, sizeof *integer)) != NULL)
    *integer = any_integer();
  if (a->type == ONNX_ATTR_FLOATS &&
      (real = edit_list(ctx, &a->value.floats, sizeof *real)) != NULL)
    *real = any_real();
  if (a->type == ONNX_ATTR_TENSOR && a->value.t) edit_tensor(ctx, a->value.t);
  if (a->type == ONNX_ATTR_GRAPH && a->value.g) edit_graph(ctx, a->value.g, graph);
}

static void set_any_operator(onnx_node *node) {
  static size_t count;
  while (onnx_operator_at(count)) count++;
  const onnx_operator *op = onnx_operator_at(below(count));
  node->op_type = onnx_text(op->op_type);
  node->domain = onnx_text(op->domain);
}

/* A constant becomes an input of its type, and perhaps keeps its values as a default. */
static void open_constant(onnx_context *ctx, onnx_graph *graph, const onnx_tensor *tensor) {
  onnx_value_info *input = onnx_make_tensor_value_info(ctx, "", tensor->data_type,
                                                       tensor->dims.data, tensor->dims.count);
  if (!input) return;
  input->name = tensor->name;
  onnx_add_input(ctx, graph, input);
  if (below(8)) onnx_remove(graph, tensor);
  if (below(2)) edit_declaration(ctx, input);
}

static void add_output(onnx_context *ctx, onnx_graph *graph, onnx_string name) {
  onnx_value_info *output = onnx_make_tensor_value_info(ctx, "", ONNX_FLOAT, ONNX_INTS(-1));
  if (output) output->name = name;
  onnx_add_output(ctx, graph, output);
}

/* A further node, like `like`, whose result is an output. */
static void append_node(onnx_context *ctx, onnx_graph *graph, const onnx_node *like) {
  onnx_node *node = onnx_copy(ctx, ONNX_NODE(like));
  if (!node || !node->input.count || !node->output.count) return;
  if (!below(3)) set_any_operator(node), node->attribute.count = 0;
  for (size_t i = 0; i < node->output.count; i++) node->output.data[i] = new_name(ctx);
  node->input.data[below(2) ? 0 : below(node->input.count)] =
      below(2) ? like->output.data[0] : any_name(graph);
  onnx_add_node(ctx, graph, node);
  if (below(2)) graph->output.count = 0;
  add_output(ctx, graph, node->output.data[0]);
}

static void edit_graph(onnx_context *ctx, onnx_graph *graph, const onnx_graph *outer) {
  onnx_node *node = ANY(graph->node);
  onnx_tensor *tensor = ANY(graph->initializer);
  onnx_value_info *input = ANY(graph->input), *output = ANY(graph->output);
  onnx_string *name;
  uint32_t choice = below(24);
  if (choice < 7 && tensor)
    edit_tensor(ctx, tensor);
  else if (choice < 9 && input)
    edit_declaration(ctx, input);
  else if (choice < 10 && tensor)
    open_constant(ctx, graph, tensor);
  else if (!node)
    return;
  else if (choice < 16 && node->attribute.count)
    edit_attribute(ctx, &node->attribute.data[below(node->attribute.count)], graph);
  else if (choice < 17 && node->attribute.count)
    node->attribute.data[below(node->attribute.count)] =
        node->attribute.data[node->attribute.count - 1],
    node->attribute.count--;
  else if (choice < 19) {
    if ((name = edit_list(ctx, &node->input, sizeof *name)) != NULL)
      *name = any_name(below(3) ? graph : outer);
  } else if (choice < 20) {
    if ((name = edit_list(ctx, &node->output, sizeof *name)) != NULL)
      *name = below(3) ? new_name(ctx) : onnx_text("");
    if (name && name->size) add_output(ctx, graph, *name);
  } else if (choice < 21)
    set_any_operator(node);
  else if (choice < 23)
    append_node(ctx, graph, node);
  else if (output && below(2))
    output->name = any_name(below(2) ? graph : outer);
  else if (output)
    edit_declaration(ctx, output);
}

/* Gives a node an attribute of another model's node, or appends that node with its constants. */
static void borrow(onnx_context *ctx, onnx_graph *graph, const onnx_graph *other) {
  onnx_node *node = ANY(graph->node), *theirs = ANY(other->node);
  if (!node || !theirs) return;
  if (theirs->attribute.count && (onnx_same(node->op_type, theirs->op_type) || !below(4)) &&
      onnx_reserve(ctx, &node->attribute, 1, sizeof(onnx_attribute))) {
    node->attribute.data[node->attribute.count++] =
        theirs->attribute.data[below(theirs->attribute.count)];
    return;
  }
  for (size_t i = 0; i < theirs->input.count; i++) {
    onnx_tensor *tensor = i ? onnx_find_initializer(other, theirs->input.data[i]) : NULL;
    if (tensor) tensor->name = new_name(ctx), onnx_add_initializer(ctx, graph, tensor);
    theirs->input.data[i] = tensor ? tensor->name : any_name(graph);
  }
  if (theirs->output.count && node->output.count) theirs->output.data[0] = node->output.data[0];
  append_node(ctx, graph, theirs);
}

/* Returns the size of the new model, or 0. `out` may be `data`. */
static size_t mutate(const uint8_t *data, size_t size, onnx_string other, uint8_t *out,
                     size_t most) {
  onnx_context *ctx = onnx_create(NULL);
  onnx_model *model, *donor;
  onnx_string bytes = {0};
  if (!onnx_decode_model(ctx, data, size, &model) && model->graph) {
    if (other.data && !onnx_decode_model(ctx, other.data, other.size, &donor) && donor->graph)
      borrow(ctx, model->graph, donor->graph);
    else if (!below(16))
      onnx_set_opset(ctx, model, "", 1 + below(ONNX_NEWEST_OPSET));
    else if (!below(64))
      onnx_set_opset(ctx, model, "ai.onnx.ml", 1 + below(5));
    else if (!below(64))
      model->ir_version = 3;
    else
      do edit_graph(ctx, model->graph, model->graph);
      while (!below(3));
    if (onnx_encode(ctx, ONNX_MODEL(model), &bytes) || bytes.size > most) bytes.size = 0;
  }
  if (bytes.size) memcpy(out, bytes.data, bytes.size);
  onnx_destroy(ctx);
  return bytes.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
  state = seed;
  size_t made = below(5) ? mutate(data, size, onnx_text(NULL), data, most) : 0;
  return made ? made : LLVMFuzzerMutate(data, size, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t most, unsigned seed) {
  state = seed;
  return mutate(data, size, (onnx_string){(const char *)other, other_size}, out, most);
}
