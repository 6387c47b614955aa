/* The integer layers without weights, and the table of all layers.
 *
 * Each has a function that derives the kernel's parameters from the node and the layer, or returns
 * 0. It decides at creation whether there is a layer, and is called again in each run, so that the
 * parameters take no memory in between. */
#include "integer_layers.h"

#include "../kernels/int8/pool.h"
#include "../kernels/int8/softmax.h"
#include "../math/lines.h"
#include "window_axes.h"

#include <math.h>

static int layer_is_unclamped(const onnxi_integer_layer *layer) {
  return layer->bounds[0] == -INFINITY && layer->bounds[1] == INFINITY;
}

/* ---- Add ---- */

static int read_add_layer(const onnxi_integer_layer *layer, onnxi_byte_pair_params *params) {
  return onnxi_prepare_add_int8(params, layer->x[0], layer->x[1], layer->y, layer->bounds[0],
                                layer->bounds[1]);
}

static int accepts_add_layer(onnx_call *call, onnxi_integer_layer *layer) {
  onnxi_byte_pair_params params;
  return !NODE(call)->attribute.count && read_add_layer(layer, &params);
}

static void add_layer_kernel(onnx_call *call) {
  onnxi_byte_pair_params params;
  if (!onnx_ready(call) || !read_add_layer(onnxi_layer_of(call), &params)) return;
  const onnx_array *a = onnx_in(call, 0);
  const onnx_array *b = onnx_in(call, 1);
  const onnx_array *y = onnx_out(call, 0);
  onnxi_walk walk;
  onnxi_walk_start(&walk, y);
  onnxi_walk_broadcast(&walk, a);
  onnxi_walk_broadcast(&walk, b);
  onnxi_walk_broadcast(&walk, y);
  while (onnxi_walk_next(&walk)) {
    params.axes[0].count = (size_t)walk.run;
    params.axes[0].a_step = (size_t)walk.stride[0];
    params.axes[0].b_step = (size_t)walk.stride[1];
    onnxi_add_int8(&params, (const uint8_t *)a->data + walk.at[0],
                   (const uint8_t *)b->data + walk.at[1], (uint8_t *)y->data + walk.at[2]);
  }
}

/* ---- Pools ---- */

static int read_pool_layer(onnx_call *call, const onnxi_integer_layer *layer,
                           onnxi_byte_pool_params *params) {
  onnxi_window window;
  onnxi_window_axis axes[ONNXI_MAX_LAYER_WINDOW_RANK];
  if (!onnxi_window_of_pool(call, &window)) return 0;
  if (window.rank > ONNXI_MAX_LAYER_WINDOW_RANK) return 0;
  onnxi_sliding_window sliding = onnxi_window_for_kernel(&window, axes);
  const onnx_array *x = onnx_in(call, 0);
  size_t planes = onnxi_span(x, 0, x->rank - window.rank);
  return onnxi_prepare_pool_int8(params, &sliding, planes, 1, layer->x[0].is_signed);
}

/* The maximum is one of the input's bytes, so the output must be quantized as the input is. */
static int accepts_max_pool_layer(onnx_call *call, onnxi_integer_layer *layer) {
  const onnxi_quantization *x = &layer->x[0];
  const onnxi_quantization *y = &layer->y;
  if (x->scale != y->scale || x->zero_point != y->zero_point) return 0;
  if (x->is_signed != y->is_signed || !layer_is_unclamped(layer)) return 0;
  onnxi_byte_pool_params params;
  return read_pool_layer(call, layer, &params) && !onnxi_pool_int8_has_empty_window(&params);
}

static void max_pool_layer_kernel(onnx_call *call) {
  onnxi_byte_pool_params params;
  if (!onnx_ready(call) || !read_pool_layer(call, onnxi_layer_of(call), &params)) return;
  onnxi_max_pool_int8(&params, onnx_in(call, 0)->data, onnx_out(call, 0)->data);
}

static int read_average_pool_layer(onnx_call *call, const onnxi_integer_layer *layer,
                                   onnxi_byte_pool_params *params) {
  if (!read_pool_layer(call, layer, params)) return 0;
  params->counts_pads = onnx_get_int(NODE(call), "count_include_pad", 0) != 0;
  return onnxi_prepare_average_pool_int8(params, layer->x[0], layer->y, layer->bounds[0],
                                         layer->bounds[1]);
}

static int accepts_average_pool_layer(onnx_call *call, onnxi_integer_layer *layer) {
  onnxi_byte_pool_params params;
  if (!read_average_pool_layer(call, layer, &params)) return 0;
  return !onnxi_pool_int8_has_empty_window(&params);
}

static void average_pool_layer_kernel(onnx_call *call) {
  onnxi_byte_pool_params params;
  if (!onnx_ready(call) || !read_average_pool_layer(call, onnxi_layer_of(call), &params)) return;
  onnxi_average_pool_int8(&params, onnx_in(call, 0)->data, onnx_out(call, 0)->data);
}

/* ---- Softmax ---- */

static int read_softmax_layer(onnx_call *call, const onnxi_integer_layer *layer,
                              onnxi_byte_softmax_params *params) {
  onnxi_lines lines;
  if (!onnxi_softmax_lines(call, &lines)) return 0;
  return onnxi_prepare_softmax_int8(params, lines, layer->x[0], layer->y);
}

static int accepts_softmax_layer(onnx_call *call, onnxi_integer_layer *layer) {
  onnxi_byte_softmax_params params;
  return layer_is_unclamped(layer) && read_softmax_layer(call, layer, &params);
}

static void softmax_layer_kernel(onnx_call *call) {
  const onnxi_integer_layer *layer = onnxi_layer_of(call);
  uint32_t *exponentials = (uint32_t *)onnx_workspace(call, ONNXI_BYTE_VALUES, sizeof(uint32_t));
  onnxi_byte_softmax_params params;
  if (!onnx_ready(call) || !read_softmax_layer(call, layer, &params)) return;
  onnxi_tabulate_exponentials(exponentials, layer->x[0].scale);
  onnxi_softmax_int8(&params, exponentials, onnx_in(call, 0)->data, onnx_out(call, 0)->data);
}

/* ---- The table ---- */

typedef struct {
  const char *op_type;
  int (*accepts)(onnx_call *call, onnxi_integer_layer *layer);
  void (*kernel)(onnx_call *call);
} integer_layer_kind;

static const integer_layer_kind integer_layer_kinds[] = {
    {"Add", accepts_add_layer, add_layer_kernel},
    {"AveragePool", accepts_average_pool_layer, average_pool_layer_kernel},
    {"Conv", onnxi_accepts_conv_layer, onnxi_conv_layer_kernel},
    {"Gemm", onnxi_accepts_gemm_layer, onnxi_dense_layer_kernel},
    {"GlobalAveragePool", accepts_average_pool_layer, average_pool_layer_kernel},
    {"GlobalMaxPool", accepts_max_pool_layer, max_pool_layer_kernel},
    {"MatMul", onnxi_accepts_matmul_layer, onnxi_dense_layer_kernel},
    {"MaxPool", accepts_max_pool_layer, max_pool_layer_kernel},
    {"Softmax", accepts_softmax_layer, softmax_layer_kernel},
};

/* The kernels take no empty tensor, and count positions in an int32. */
static int is_regular_layer_tensor(const onnx_array *array, onnxi_quantization quantization) {
  int64_t count = onnx_array_count(array);
  return count > 0 && count <= INT32_MAX && isnormal(quantization.scale) && quantization.scale > 0;
}

int onnxi_prepare_integer_layer(onnx_call *call, onnxi_integer_layer *layer) {
  if (!is_regular_layer_tensor(onnx_in(call, 0), layer->x[0])) return 0;
  if (!is_regular_layer_tensor(onnx_out(call, 0), layer->y)) return 0;
  const onnx_operator *op = onnx_call_operator(call);
  for (size_t i = 0; i < sizeof integer_layer_kinds / sizeof *integer_layer_kinds; i++) {
    const integer_layer_kind *kind = &integer_layer_kinds[i];
    if (!onnx_is(NODE(call)->op_type, kind->op_type)) continue;
    layer->op = *op;
    layer->op.rule = NULL;
    layer->op.kernel = kind->kernel;
    layer->op.flags = (uint16_t)(ONNXI_INTEGER_LAYER | (op->flags & ONNX_IN_PLACE));
    return kind->accepts(call, layer);
  }
  return 0;
}
