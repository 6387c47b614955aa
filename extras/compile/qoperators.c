/* Rewrites the operators that take quantized tensors, such as QLinearConv and onnxruntime's
 * QLinearAdd, in QDQ form. The rest of the compiler then has one form to deal with.
 *
 *     QLinearOp(x, x_scale, x_zero, y_scale, y_zero)
 *       -> QuantizeLinear(Op(DequantizeLinear(x, x_scale, x_zero)), y_scale, y_zero)
 *
 * No types or shapes are known yet. What depends on them is written as nodes that fold later. A
 * node with an unknown attribute, or without its required inputs, stays as it is. */
#include "compiler.h"

/* ---- The tables ---- */

/* Groups of attributes that an operator may have. */
enum {
  QOP_WINDOW = 0x1,
  QOP_FILTERS = 0x2,
  QOP_TRANSPOSED_FILTERS = 0x4,
  QOP_AVERAGE = 0x8,
  QOP_LAYOUT = 0x10,
  QOP_ALPHA = 0x20,
  QOP_TRANSPOSES = 0x40,
  QOP_AXIS = 0x80,
  QOP_OPSET = 0x100,
  QOP_AXES = 0x200,
  QOP_CONV = QOP_WINDOW | QOP_FILTERS
};

static const struct {
  const char *name;
  int32_t type;
  int group;
} qop_attributes[] = {
    {"auto_pad", ONNX_ATTR_STRING, QOP_WINDOW},
    {"kernel_shape", ONNX_ATTR_INTS, QOP_WINDOW},
    {"pads", ONNX_ATTR_INTS, QOP_WINDOW},
    {"strides", ONNX_ATTR_INTS, QOP_WINDOW},
    {"dilations", ONNX_ATTR_INTS, QOP_FILTERS},
    {"group", ONNX_ATTR_INT, QOP_FILTERS},
    {"output_padding", ONNX_ATTR_INTS, QOP_TRANSPOSED_FILTERS},
    {"output_shape", ONNX_ATTR_INTS, QOP_TRANSPOSED_FILTERS},
    {"ceil_mode", ONNX_ATTR_INT, QOP_AVERAGE},
    {"count_include_pad", ONNX_ATTR_INT, QOP_AVERAGE},
    {"channels_last", ONNX_ATTR_INT, QOP_LAYOUT},
    {"alpha", ONNX_ATTR_FLOAT, QOP_ALPHA},
    {"transA", ONNX_ATTR_INT, QOP_TRANSPOSES},
    {"transB", ONNX_ATTR_INT, QOP_TRANSPOSES},
    {"axis", ONNX_ATTR_INT, QOP_AXIS},
    {"opset", ONNX_ATTR_INT, QOP_OPSET},
    {"axes", ONNX_ATTR_INTS, QOP_AXES},
    {"keepdims", ONNX_ATTR_INT, QOP_AXES},
};

typedef struct qop_rewrite qop_rewrite;

/* Adds the float operator, with whatever must surround it, and gives the name of the result. */
typedef onnx_string qop_body(qop_rewrite *rewrite, onnx_node *node);

static qop_body qop_plain;
static qop_body qop_windowed;
static qop_body qop_average;
static qop_body qop_gemm;
static qop_body qop_global_mean;
static qop_body qop_mean;
static qop_body qop_softmax;

typedef struct {
  const char *domain;
  const char *op_type;
  const char *float_type;
  /* This has a letter for each input. The letters c, x, w and b are a condition, an activation, the
   * weights and a bias. The letters s and z are the scale and the zero point of the last x or w,
   * and S and Z are those of the output. After a *, the rest repeats. */
  const char *inputs;
  int attributes;
  int weight_axis; /* The axis along which the weights may have a scale for each element. */
  qop_body *body;
} qop_row;

#define QOP_MICROSOFT "com.microsoft"

static const qop_row qop_rows[] = {
    {"", "QLinearConv", "Conv", "xszwszSZb", QOP_CONV, 0, qop_plain},
    {"", "QLinearMatMul", "MatMul", "xszwszSZ", 0, -1, qop_plain},
    {QOP_MICROSOFT, "QGemm", "Gemm", "xszwszbSZ", QOP_ALPHA | QOP_TRANSPOSES, 1, qop_gemm},
    {QOP_MICROSOFT, "QLinearAdd", "Add", "xszxszSZ", 0, 0, qop_plain},
    {QOP_MICROSOFT, "QLinearAveragePool", "AveragePool", "xszSZ",
     QOP_WINDOW | QOP_AVERAGE | QOP_LAYOUT, 0, qop_average},
    {QOP_MICROSOFT, "QLinearConcat", "Concat", "SZ*xsz", QOP_AXIS, 0, qop_plain},
    {QOP_MICROSOFT, "QLinearConv", "Conv", "xszwszSZb", QOP_CONV | QOP_LAYOUT, 0, qop_windowed},
    {QOP_MICROSOFT, "QLinearConvTranspose", "ConvTranspose", "xszwszSZb",
     QOP_CONV | QOP_TRANSPOSED_FILTERS, 1, qop_plain},
    {QOP_MICROSOFT, "QLinearGlobalAveragePool", "GlobalAveragePool", "xszSZ", QOP_LAYOUT, 0,
     qop_global_mean},
    {QOP_MICROSOFT, "QLinearLeakyRelu", "LeakyRelu", "xszSZ", QOP_ALPHA, 0, qop_plain},
    {QOP_MICROSOFT, "QLinearMul", "Mul", "xszxszSZ", 0, 0, qop_plain},
    {QOP_MICROSOFT, "QLinearReduceMean", "ReduceMean", "xszSZ", QOP_AXES, 0, qop_mean},
    {QOP_MICROSOFT, "QLinearSigmoid", "Sigmoid", "xszSZ", 0, 0, qop_plain},
    {QOP_MICROSOFT, "QLinearSoftmax", "Softmax", "xszSZ", QOP_AXIS | QOP_OPSET, 0, qop_softmax},
    {QOP_MICROSOFT, "QLinearWhere", "Where", "cxszxszSZ", 0, 0, qop_plain},
    /* These two only change their domain. */
    {QOP_MICROSOFT, "DequantizeLinear", NULL, "xsz", QOP_AXIS, 0, NULL},
    {QOP_MICROSOFT, "QuantizeLinear", NULL, "xsz", QOP_AXIS, 0, NULL},
};

/* From these opsets on, Softmax works along one axis, and ReduceMean takes its axes as an input. */
enum { QOP_SINGLE_AXIS_SOFTMAX_OPSET = 13, QOP_AXES_INPUT_OPSET = 18 };

/* The first operand and the result of QLinearMatMul may have a scale for each row. */
enum { QOP_ROW_AXIS = -2 };

struct qop_rewrite {
  onnx_context *ctx;
  int64_t opset;
  onnx_graph result; /* It holds only the new list of nodes. */
  onnx_map taken;    /* The set of all names of values. */
  size_t last_suffix;
  const onnx_node *node; /* The node that is being rewritten. */
  const qop_row *row;
};

/* ---- Reading a node ---- */

static const qop_row *find_qop_row(const onnx_node *node) {
  onnx_string domain = onnx_is_default_domain(node->domain) ? onnx_text("") : node->domain;
  for (size_t i = 0; i < sizeof qop_rows / sizeof *qop_rows; i++) {
    const qop_row *row = &qop_rows[i];
    if (onnx_is(node->op_type, row->op_type) && onnx_is(domain, row->domain)) return row;
  }
  return NULL;
}

static int qop_knows_attribute(const qop_row *row, const onnx_attribute *attribute) {
  for (size_t i = 0; i < sizeof qop_attributes / sizeof *qop_attributes; i++) {
    if (!onnx_is(attribute->name, qop_attributes[i].name)) continue;
    return attribute->type == qop_attributes[i].type && (row->attributes & qop_attributes[i].group);
  }
  return 0;
}

/* Gives an input's letter, or 0 if the operator has no such input. */
static char qop_letter(const qop_row *row, size_t index) {
  size_t fixed = strcspn(row->inputs, "*");
  if (index < fixed) return row->inputs[index];
  if (!row->inputs[fixed]) return 0;
  const char *repeated = row->inputs + fixed + 1;
  return repeated[(index - fixed) % strlen(repeated)];
}

static onnx_string qop_input(const qop_rewrite *rewrite, size_t index) {
  if (index >= rewrite->node->input.count) return onnx_text("");
  return rewrite->node->input.data[index];
}

/* Gives the first input with that letter, or the one `distance` places after it. */
static onnx_string qop_named_input(const qop_rewrite *rewrite, char letter, size_t distance) {
  size_t index = 0;
  while (qop_letter(rewrite->row, index) != letter) index++;
  return qop_input(rewrite, index + distance);
}

/* Zero points and biases may be left out, and so may the scale of QGemm for a float result. */
static int qop_has_its_inputs(const qop_rewrite *rewrite) {
  const qop_row *row = rewrite->row;
  size_t given = rewrite->node->input.count;
  if (given && !qop_letter(row, given - 1)) return 0;
  size_t count = onnxi_max_size(given, strlen(row->inputs) - (strchr(row->inputs, '*') != NULL));
  if (qop_letter(row, count) == 's') return 0;
  for (size_t i = 0; i < count; i++) {
    char letter = qop_letter(row, i);
    int is_optional = strchr("zZb", letter) || (letter == 'S' && row->body == qop_gemm);
    if (!is_optional && !qop_input(rewrite, i).size) return 0;
  }
  return 1;
}

static int qop_is_channels_last(const onnx_node *node) {
  return onnx_get_int(node, "channels_last", 0) != 0;
}

static int qop_softmax_flattens(int64_t opset) { return opset < QOP_SINGLE_AXIS_SOFTMAX_OPSET; }

/* Two forms cannot be written without knowing the input's rank. */
static int qop_needs_rank(const qop_rewrite *rewrite) {
  const onnx_node *node = rewrite->node;
  if ((rewrite->row->attributes & QOP_WINDOW) && qop_is_channels_last(node)) {
    const onnx_ints *kernel = onnx_get_ints(node, "kernel_shape");
    return !kernel || kernel->count > ONNXI_MAX_SPATIAL;
  }
  if (rewrite->row->body != qop_softmax || onnx_get_int(node, "axis", -1) == -1) return 0;
  int has_single_axis = !qop_softmax_flattens(onnx_get_int(node, "opset", 0));
  return has_single_axis && qop_softmax_flattens(rewrite->opset);
}

static int can_rewrite_qop(const qop_rewrite *rewrite) {
  const onnx_node *node = rewrite->node;
  if (node->output.count != 1 || !node->output.data[0].size) return 0;
  for (size_t i = 0; i < node->attribute.count; i++)
    if (!qop_knows_attribute(rewrite->row, &node->attribute.data[i])) return 0;
  if (rewrite->row->body == qop_softmax && !onnx_find_attribute(node, "opset")) return 0;
  return qop_has_its_inputs(rewrite) && !qop_needs_rank(rewrite);
}

/* ---- Writing nodes ---- */

/* Says whether the name was free. After a failure all are, so that a search ends. */
static int qop_take_name(qop_rewrite *rewrite, onnx_string name) {
  void **entry = onnx_map_put(rewrite->ctx, &rewrite->taken, name);
  if (!entry) return 1;
  int was_free = !*entry;
  *entry = rewrite;
  return was_free;
}

static void qop_take_names_in(onnx_context *ctx, onnx_graph *graph, void *user) {
  qop_rewrite *rewrite = (qop_rewrite *)user;
  (void)ctx;
  for (size_t i = 0; i < graph->input.count; i++)
    qop_take_name(rewrite, graph->input.data[i]->name);
  for (size_t i = 0; i < graph->value_info.count; i++)
    qop_take_name(rewrite, graph->value_info.data[i]->name);
  for (size_t i = 0; i < graph->initializer.count; i++)
    qop_take_name(rewrite, graph->initializer.data[i]->name);
  for (size_t i = 0; i < graph->node.count; i++) {
    const onnx_node *node = graph->node.data[i];
    for (size_t k = 0; k < node->input.count; k++) qop_take_name(rewrite, node->input.data[k]);
    for (size_t k = 0; k < node->output.count; k++) qop_take_name(rewrite, node->output.data[k]);
  }
}

/* Gives the name of the node's output with a number behind it. */
static onnx_string qop_fresh_name(qop_rewrite *rewrite) {
  enum { SUFFIX_CAPACITY = 24 };
  onnx_string stem = rewrite->node->output.data[0];
  onnx_string name = {NULL, 0};
  do {
    char *text = (char *)onnx_alloc(rewrite->ctx, stem.size + SUFFIX_CAPACITY, 1);
    if (!text) return stem;
    memcpy(text, stem.data, stem.size);
    rewrite->last_suffix++;
    name.data = text;
    name.size = stem.size;
    name.size += onnxi_format(text + stem.size, SUFFIX_CAPACITY, "_%zu", rewrite->last_suffix);
  } while (!qop_take_name(rewrite, name));
  return name;
}

/* An empty name is dropped, which suits the optional last inputs of the nodes here. */
static void qop_feed(qop_rewrite *rewrite, onnx_node *node, onnx_string input) {
  if (node && input.size) onnx_set_input(rewrite->ctx, node, node->input.count, input);
}

static onnx_node *qop_node(qop_rewrite *rewrite, const char *op_type, onnx_string input) {
  onnx_node *node = onnx_make_node(rewrite->ctx, op_type, ONNX_NONE, ONNX_NONE);
  qop_feed(rewrite, node, input);
  return node;
}

/* Appends a node to the graph, and gives the fresh name of its output. */
static onnx_string qop_add(qop_rewrite *rewrite, onnx_node *node) {
  onnx_string output = qop_fresh_name(rewrite);
  if (!node || !onnx_reserve(rewrite->ctx, &node->output, 1, sizeof output)) return output;
  node->output.data[0] = output;
  node->output.count = 1;
  onnx_add_node(rewrite->ctx, &rewrite->result, node);
  return output;
}

static onnx_string qop_add_binary(qop_rewrite *rewrite, const char *op_type, onnx_string a,
                                  onnx_string b) {
  onnx_node *node = qop_node(rewrite, op_type, a);
  qop_feed(rewrite, node, b);
  return qop_add(rewrite, node);
}

static onnx_string qop_add_constant(qop_rewrite *rewrite, onnx_tensor *value) {
  onnx_node *node = qop_node(rewrite, "Constant", onnx_text(""));
  onnx_set_tensor(rewrite->ctx, node, "value", value);
  return qop_add(rewrite, node);
}

static onnx_string qop_add_list(qop_rewrite *rewrite, const int64_t *values, size_t count) {
  int64_t length = (int64_t)count;
  return qop_add_constant(rewrite, onnx_make_tensor(rewrite->ctx, NULL, ONNX_INT64, &length, 1,
                                                    ONNX_INT64, values, count));
}

static onnx_string qop_add_slice(qop_rewrite *rewrite, onnx_string list, int64_t start,
                                 int64_t end) {
  onnx_node *node = qop_node(rewrite, "Slice", list);
  qop_feed(rewrite, node, qop_add_list(rewrite, &start, 1));
  qop_feed(rewrite, node, qop_add_list(rewrite, &end, 1));
  return qop_add(rewrite, node);
}

static onnx_string qop_add_concat(qop_rewrite *rewrite, onnx_string a, onnx_string b) {
  onnx_node *node = qop_node(rewrite, "Concat", a);
  qop_feed(rewrite, node, b);
  onnx_set_int(rewrite->ctx, node, "axis", 0);
  return qop_add(rewrite, node);
}

/* Moves the axis `from` to the position `to`, and keeps the order of the others. */
static onnx_string qop_move_axis(qop_rewrite *rewrite, onnx_string x, size_t rank, size_t from,
                                 size_t to) {
  int64_t perm[ONNX_MAX_RANK];
  size_t next = 0;
  for (size_t i = 0; i < rank; i++) {
    if (next == from) next++;
    perm[i] = (int64_t)(i == to ? from : next);
    if (i != to) next++;
  }
  onnx_node *node = qop_node(rewrite, "Transpose", x);
  onnx_set_ints(rewrite->ctx, node, "perm", perm, rank);
  return qop_add(rewrite, node);
}

/* ---- The float operators ---- */

static onnx_string qop_plain(qop_rewrite *rewrite, onnx_node *node) {
  return qop_add(rewrite, node);
}

/* With the channels last: Transpose(Op(Transpose(x))). */
static onnx_string qop_windowed(qop_rewrite *rewrite, onnx_node *node) {
  if (!qop_is_channels_last(rewrite->node)) return qop_add(rewrite, node);
  size_t rank = (size_t)onnx_get_ints(node, "kernel_shape")->count + 2;
  node->input.data[0] = qop_move_axis(rewrite, node->input.data[0], rank, rank - 1, 1);
  return qop_move_axis(rewrite, qop_add(rewrite, node), rank, 1, rank - 1);
}

static int64_t qop_list_item(const onnx_ints *list, size_t index, int64_t fallback) {
  return list && index < list->count ? list->data[index] : fallback;
}

/* With count_include_pad, onnxruntime divides by the whole kernel even where ceil_mode lets a
 * window pass the pads. AveragePool does not, so wider pads take the place of ceil_mode. */
static void qop_pad_for_ceil_mode(qop_rewrite *rewrite, onnx_node *node, const onnx_ints *kernel) {
  const onnx_ints *given = onnx_get_ints(node, "pads");
  onnx_string auto_pad = onnx_get_string(node, "auto_pad", "NOTSET");
  size_t rank = kernel->count;
  if (onnx_is(auto_pad, "VALID"))
    given = NULL;
  else if (!onnx_is(auto_pad, "NOTSET") || (given && given->count != 2 * rank))
    return;
  int64_t pads[2 * ONNXI_MAX_SPATIAL];
  for (size_t i = 0; i < rank; i++) {
    int64_t stride = qop_list_item(onnx_get_ints(node, "strides"), i, 1);
    int64_t end = qop_list_item(given, rank + i, 0);
    if (stride < 1 || end < 0 || end >= kernel->data[i]) return;
    int64_t widest = kernel->data[i] - 1; /* No window starts in the pads at the end. */
    pads[i] = qop_list_item(given, i, 0);
    pads[rank + i] = stride - 1 < widest - end ? end + (stride - 1) : widest;
  }
  onnx_set_ints(rewrite->ctx, node, "pads", pads, 2 * rank);
  onnx_remove_attribute(node, "auto_pad");
  onnx_remove_attribute(node, "ceil_mode");
}

static onnx_string qop_average(qop_rewrite *rewrite, onnx_node *node) {
  const onnx_ints *kernel = onnx_get_ints(node, "kernel_shape");
  int differs = onnx_get_int(node, "ceil_mode", 0) && onnx_get_int(node, "count_include_pad", 0);
  if (differs && kernel && kernel->count <= ONNXI_MAX_SPATIAL)
    qop_pad_for_ceil_mode(rewrite, node, kernel);
  return qop_windowed(rewrite, node);
}

/* The bias is added to the integer products, so alpha scales it too. */
static onnx_string qop_gemm(qop_rewrite *rewrite, onnx_node *node) {
  onnx_set_float(rewrite->ctx, node, "beta", onnx_get_float(node, "alpha", 1));
  return qop_add(rewrite, node);
}

static onnx_string qop_mean(qop_rewrite *rewrite, onnx_node *node) {
  const onnx_ints *axes = onnx_get_ints(node, "axes");
  if (axes && rewrite->opset >= QOP_AXES_INPUT_OPSET) {
    qop_feed(rewrite, node, qop_add_list(rewrite, axes->data, axes->count));
    onnx_remove_attribute(node, "axes");
  }
  return qop_add(rewrite, node);
}

/* With the channels last: Reshape(ReduceMean(Reshape(x, [N, -1, C]), [1]), [N, 1, ..., 1, C]). */
static onnx_string qop_global_mean(qop_rewrite *rewrite, onnx_node *node) {
  if (!qop_is_channels_last(rewrite->node)) return qop_add(rewrite, node);
  const int64_t batch_and_pixels[] = {0, -1};
  const int64_t pixel_axis = 1;
  onnx_string x = node->input.data[0];
  onnx_string shape = qop_add(rewrite, qop_node(rewrite, "Shape", x));
  onnx_string channels = qop_add_slice(rewrite, shape, -1, ONNX_MAX_RANK);
  onnx_string flat = qop_add_concat(rewrite, qop_add_list(rewrite, batch_and_pixels, 2), channels);
  node->op_type = onnx_text("ReduceMean");
  node->input.data[0] = qop_add_binary(rewrite, "Reshape", x, flat);
  onnx_set_ints(rewrite->ctx, node, "axes", &pixel_axis, 1);
  onnx_string mean = qop_mean(rewrite, node);

  onnx_string image = qop_add_slice(rewrite, shape, 1, -1);
  onnx_string ones = qop_add_binary(rewrite, "Div", image, image);
  onnx_string pooled = qop_add_concat(rewrite, qop_add_slice(rewrite, shape, 0, 1), ones);
  return qop_add_binary(rewrite, "Reshape", mean, qop_add_concat(rewrite, pooled, channels));
}

/* An early Softmax in a late model: Reshape(Softmax(Flatten(x, axis)), Shape(x)). */
static onnx_string qop_softmax(qop_rewrite *rewrite, onnx_node *node) {
  int64_t axis = onnx_get_int(node, "axis", -1);
  int flattens = axis != -1 && qop_softmax_flattens(onnx_get_int(rewrite->node, "opset", 0));
  if (!flattens || qop_softmax_flattens(rewrite->opset)) {
    onnx_set_int(rewrite->ctx, node, "axis", axis);
    return qop_add(rewrite, node);
  }
  onnx_string shape = qop_add(rewrite, qop_node(rewrite, "Shape", node->input.data[0]));
  onnx_node *flatten = qop_node(rewrite, "Flatten", node->input.data[0]);
  onnx_set_int(rewrite->ctx, flatten, "axis", axis);
  node->input.data[0] = qop_add(rewrite, flatten);
  onnx_set_int(rewrite->ctx, node, "axis", 1);
  return qop_add_binary(rewrite, "Reshape", qop_add(rewrite, node), shape);
}

/* ---- What surrounds them ---- */

static onnx_string qop_dequantize(qop_rewrite *rewrite, size_t index) {
  onnx_node *node = qop_node(rewrite, "DequantizeLinear", qop_input(rewrite, index));
  qop_feed(rewrite, node, qop_input(rewrite, index + 1));
  qop_feed(rewrite, node, qop_input(rewrite, index + 2));
  if (qop_letter(rewrite->row, index) == 'w') {
    int is_transposed = onnx_get_int(rewrite->node, "transB", 0) != 0;
    onnx_set_int(rewrite->ctx, node, "axis", is_transposed ? 0 : rewrite->row->weight_axis);
  } else if (onnx_is(rewrite->node->op_type, "QLinearMatMul")) {
    onnx_set_int(rewrite->ctx, node, "axis", QOP_ROW_AXIS);
  }
  return qop_add(rewrite, node);
}

/* A bias has the scale of the products that it is added to, and no zero point. */
static onnx_string qop_dequantize_bias(qop_rewrite *rewrite, onnx_string bias) {
  if (!bias.size) return bias;
  onnx_string x_scale = qop_named_input(rewrite, 'x', 1);
  onnx_string weight_scale = qop_named_input(rewrite, 'w', 1);
  onnx_node *node = qop_node(rewrite, "DequantizeLinear", bias);
  qop_feed(rewrite, node, qop_add_binary(rewrite, "Mul", x_scale, weight_scale));
  onnx_set_int(rewrite->ctx, node, "axis", -1);
  return qop_add(rewrite, node);
}

/* Without a zero point, the output has the type of the first activation. */
static void qop_quantize(qop_rewrite *rewrite, onnx_string real) {
  onnx_string zero_point = qop_named_input(rewrite, 'Z', 0);
  if (!zero_point.size) {
    const uint8_t zero = 0;
    onnx_tensor *value =
        onnx_make_tensor(rewrite->ctx, NULL, ONNX_UINT8, ONNX_NONE, ONNX_UINT8, &zero, 1);
    onnx_string like = qop_named_input(rewrite, 'z', 0);
    if (!like.size) like = qop_named_input(rewrite, 'x', 0);
    zero_point = qop_add_binary(rewrite, "CastLike", qop_add_constant(rewrite, value), like);
  }
  onnx_node *node = qop_node(rewrite, "QuantizeLinear", real);
  qop_feed(rewrite, node, qop_named_input(rewrite, 'S', 0));
  qop_feed(rewrite, node, zero_point);
  if (onnx_is(rewrite->node->op_type, "QLinearMatMul"))
    onnx_set_int(rewrite->ctx, node, "axis", QOP_ROW_AXIS);
  qop_add(rewrite, node);
}

/* Gives the float operator with the node's name and attributes, and without inputs or outputs. */
static onnx_node *qop_float_node(qop_rewrite *rewrite) {
  onnx_node *node = (onnx_node *)onnx_copy(rewrite->ctx, ONNX_NODE(rewrite->node));
  if (!node) return NULL;
  if (!node->name.size) node->name = node->output.data[0];
  node->domain = onnx_text("");
  node->op_type = onnx_text(rewrite->row->float_type);
  node->input.count = 0;
  node->output.count = 0;
  onnx_remove_attribute(node, "channels_last");
  onnx_remove_attribute(node, "opset");
  return node;
}

static void rewrite_qop(qop_rewrite *rewrite) {
  onnx_node *node = qop_float_node(rewrite);
  for (size_t i = 0; i < rewrite->node->input.count; i++) {
    char letter = qop_letter(rewrite->row, i);
    if (letter == 'c') qop_feed(rewrite, node, qop_input(rewrite, i));
    if (letter == 'x' || letter == 'w') qop_feed(rewrite, node, qop_dequantize(rewrite, i));
    if (letter == 'b') qop_feed(rewrite, node, qop_dequantize_bias(rewrite, qop_input(rewrite, i)));
  }
  if (!node || onnx_failed(rewrite->ctx)) return;
  onnx_string real = rewrite->row->body(rewrite, node);
  if (qop_named_input(rewrite, 'S', 0).size) qop_quantize(rewrite, real);
  if (onnx_failed(rewrite->ctx)) return;
  onnx_node *last = rewrite->result.node.data[rewrite->result.node.count - 1];
  last->output.data[0] = rewrite->node->output.data[0];
}

void onnxi_expand_quantized_operators(onnx_context *ctx, onnx_model *model) {
  if (!model || !model->graph) return;
  onnx_graph *graph = model->graph;
  qop_rewrite rewrite;
  memset(&rewrite, 0, sizeof rewrite);
  rewrite.ctx = ctx;
  rewrite.opset = onnx_get_opset(&model->opset_import, onnx_text(""));
  if (!rewrite.opset) {
    rewrite.opset = QOP_SINGLE_AXIS_SOFTMAX_OPSET;
    onnx_set_opset(ctx, model, "", rewrite.opset);
  }
  onnx_visit_graphs(ctx, graph, qop_take_names_in, &rewrite);

  for (size_t i = 0; i < graph->node.count && !onnx_failed(ctx); i++) {
    onnx_node *node = graph->node.data[i];
    rewrite.node = node;
    rewrite.row = find_qop_row(node);
    int is_known = rewrite.row && can_rewrite_qop(&rewrite);
    if (is_known && rewrite.row->body) {
      rewrite_qop(&rewrite);
      continue;
    }
    if (is_known) node->domain = onnx_text("");
    onnx_add_node(ctx, &rewrite.result, node);
  }
  if (!onnx_failed(ctx)) graph->node = rewrite.result.node;
}
