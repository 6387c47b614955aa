/* Lowers sums, products, pools, Softmax and ArgMax of quantized tensors to integer kernels.
 * Whatever is declined here is computed in float. */
#include "../../ops/math/lines.h"
#include "../../ops/nn/window_axes.h"
#include "../compiler.h"
#include "../kernel_text.h"

/* An image is [N, C, ...]. */
enum { BYTES_CHANNEL_AXIS = 1, BYTES_SPATIAL_AXIS = 2 };

/* ---- Orders ---- */

/* Gives the axis that comes at a position in memory, counted from the outermost. */
static int32_t axis_in_memory(int32_t position, int32_t rank, onnxi_order order) {
  if (order == ONNXI_PLAIN_ORDER || position == 0) return position;
  return position == rank - 1 ? BYTES_CHANNEL_AXIS : position + 1;
}

/* Gives the distance between neighbours along an axis. */
static size_t step_in_memory(const onnx_array *shape, int32_t axis, onnxi_order order) {
  size_t step = 1;
  for (int32_t position = shape->rank - 1; position > 0; position--) {
    int32_t inner_axis = axis_in_memory(position, shape->rank, order);
    if (inner_axis == axis) break;
    step *= (size_t)shape->dims[inner_axis];
  }
  return step;
}

/* The lines through the axes from `first` to before `end`, in the tensor's cheapest order that
 * keeps those axes together. */
typedef struct {
  onnxi_lines lines;
  onnxi_order order;
  onnxi_order reduced_order; /* That of a result with one element for each line. */
} byte_lines;

static byte_lines find_byte_lines(onnxi_compiler *compiler, const onnxi_step *step, int32_t first,
                                  int32_t end) {
  const onnxi_tensor *x = onnxi_step_input(step, 0);
  int is_channels = first == BYTES_CHANNEL_AXIS && end == BYTES_SPATIAL_AXIS;
  int is_image = first == BYTES_CHANNEL_AXIS && end == x->shape.rank;
  byte_lines found = {onnxi_lines_of(&x->shape, first, end), ONNXI_PLAIN_ORDER, ONNXI_PLAIN_ORDER};
  if (is_channels || is_image || first >= BYTES_SPATIAL_AXIS)
    found.order = onnxi_cheapest_order(compiler, x);
  if (first >= BYTES_SPATIAL_AXIS) found.reduced_order = found.order;
  if (!is_image) found.lines.inner = step_in_memory(&x->shape, end - 1, found.order);
  return found;
}

/* ---- Add, Sub and Mul ---- */

typedef struct {
  onnxi_tensor *tensor;
  onnxi_quantization quantization;
  onnxi_order order;
  const void *data;
} byte_source;

/* Takes a quantized tensor, or a constant of bytes with one scale. */
static int find_byte_source(onnxi_compiler *compiler, onnxi_tensor *tensor, byte_source *source) {
  const onnxi_quantized_constant *constant = tensor->quantized_constant;
  memset(source, 0, sizeof *source);
  source->tensor = tensor;
  if (!constant) {
    if (!tensor->is_quantized) return 0;
    source->quantization = tensor->quantization;
    source->order = onnxi_cheapest_order(compiler, tensor);
    return 1;
  }
  source->quantization.scale = constant->scales[0];
  source->quantization.zero_point = constant->zero_points[0];
  source->quantization.is_signed = constant->values->type == ONNX_INT8;
  return constant->count == 1 && constant->values->type != ONNX_INT32;
}

static void read_byte_source(onnxi_compiler *compiler, byte_source *source) {
  const onnxi_quantized_constant *constant = source->tensor->quantized_constant;
  if (!constant) {
    source->data = onnxi_read_quantized(compiler, source->tensor, source->order);
    return;
  }
  const onnx_array *values = constant->values;
  size_t count = onnxi_elements(values);
  source->data = onnxi_flash_copy(compiler, "operand", values->type, values->data, count);
}

/* Gives an operand's step along an axis of the output. */
static size_t broadcast_byte_step(const byte_source *source, const onnx_array *y, int32_t axis) {
  const onnx_array *shape = &source->tensor->shape;
  int32_t own_axis = axis - (y->rank - shape->rank);
  if (own_axis < 0 || shape->dims[own_axis] == 1) return 0;
  return step_in_memory(shape, own_axis, source->order);
}

/* Merges the axes that both operands cross as one. Returns 0 if too many are left. */
static int set_byte_pair_axes(onnxi_byte_pair_params *params, const byte_source *a,
                              const byte_source *b, const onnx_array *y, onnxi_order order) {
  onnxi_byte_pair_axis *last = NULL;
  for (int32_t position = y->rank - 1; position >= 0; position--) {
    int32_t axis = axis_in_memory(position, y->rank, order);
    onnxi_byte_pair_axis next = {(size_t)y->dims[axis], broadcast_byte_step(a, y, axis),
                                 broadcast_byte_step(b, y, axis)};
    if (next.count == 1) continue;
    if (last && next.a_step == last->a_step * last->count &&
        next.b_step == last->b_step * last->count) {
      last->count *= next.count;
      continue;
    }
    if (last == &params->axes[ONNXI_BYTE_PAIR_AXES - 1]) return 0;
    last = last ? last + 1 : params->axes;
    *last = next;
  }
  return 1;
}

/* Says whether an operand is an activation of the output's own shape. */
static int spans_byte_output(const byte_source *source, const onnx_array *y) {
  const onnxi_tensor *tensor = source->tensor;
  if (tensor->quantized_constant || tensor->shape.rank != y->rank) return 0;
  return onnxi_elements(&tensor->shape) == onnxi_elements(y);
}

static onnxi_order byte_pair_order(const byte_source *a, const byte_source *b,
                                   const onnx_array *y) {
  if (spans_byte_output(a, y)) return a->order;
  return spans_byte_output(b, y) ? b->order : ONNXI_PLAIN_ORDER;
}

/* Two views of one buffer may be overwritten only if they are read in step. */
static void allow_byte_pair_in_place(onnxi_compiler *compiler, onnxi_layer *layer,
                                     const byte_source *a, const byte_source *b,
                                     const onnx_array *y, const void *output) {
  if (!layer) return;
  onnxi_order order = byte_pair_order(a, b, y);
  int a_is_in_step = spans_byte_output(a, y) && a->order == order;
  int b_is_in_step = spans_byte_output(b, y) && b->order == order;
  int share =
      onnxi_buffer_at(&layer->buffers, a->data) == onnxi_buffer_at(&layer->buffers, b->data);
  if (share && !(a_is_in_step && b_is_in_step && a->data == b->data)) return;
  if (a_is_in_step) onnxi_allow_in_place(compiler, layer, output, a->data);
  if (b_is_in_step && !share) onnxi_allow_in_place(compiler, layer, output, b->data);
}

static int prepare_byte_arithmetic(const onnxi_step *step, onnxi_quantization a,
                                   onnxi_quantization b, const onnxi_epilogue *epilogue,
                                   onnxi_byte_pair_params *params) {
  onnxi_quantization y = epilogue->quantization;
  if (onnxi_step_is(step, "Mul"))
    return onnxi_prepare_mul_int8(params, a, b, y, epilogue->low, epilogue->high);
  if (onnxi_step_is(step, "Sub")) b.scale = -b.scale;
  return onnxi_prepare_add_int8(params, a, b, y, epilogue->low, epilogue->high);
}

static int lower_byte_arithmetic(onnxi_compiler *compiler, const onnxi_step *step) {
  byte_source a;
  byte_source b;
  if (!find_byte_source(compiler, onnxi_step_input(step, 0), &a)) return 0;
  if (!find_byte_source(compiler, onnxi_step_input(step, 1), &b)) return 0;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, ONNXI_FUSE_CLAMP);
  if (!epilogue.is_quantized) return 0;
  const onnx_array *shape = &onnxi_step_output(step, 0)->shape;
  onnxi_order order = byte_pair_order(&a, &b, shape);
  onnxi_byte_pair_params params;
  if (!prepare_byte_arithmetic(step, a.quantization, b.quantization, &epilogue, &params)) return 0;
  if (!set_byte_pair_axes(&params, &a, &b, shape, order)) return 0;

  onnxi_absorb(compiler, &epilogue);
  read_byte_source(compiler, &a);
  read_byte_source(compiler, &b);
  void *y = onnxi_write_quantized(compiler, epilogue.result, order, epilogue.quantization);
  onnxi_layer *layer;
  if (onnxi_step_is(step, "Mul"))
    layer = onnxi_emit_mul_int8(compiler, &params, a.data, b.data, y);
  else
    layer = onnxi_emit_add_int8(compiler, &params, a.data, b.data, y);
  allow_byte_pair_in_place(compiler, layer, &a, &b, shape, y);
  return 1;
}

/* ---- Tensors whose integers have the order of their values ---- */

static int holds_ordered_bytes(const onnxi_tensor *x) {
  if (x->is_quantized) return x->quantization.scale > 0;
  return x->shape.type == ONNX_INT8 || x->shape.type == ONNX_UINT8;
}

static int holds_signed_bytes(const onnxi_tensor *x) {
  return x->is_quantized ? x->quantization.is_signed : x->shape.type == ONNX_INT8;
}

static const void *read_ordered_bytes(onnxi_compiler *compiler, onnxi_tensor *x,
                                      onnxi_order order) {
  if (x->is_quantized) return onnxi_read_quantized(compiler, x, order);
  return onnxi_read(compiler, x, order);
}

/* ---- Pools and reductions ---- */

typedef struct {
  onnxi_byte_pool_params params;
  onnxi_order input_order;
  onnxi_order output_order;
} byte_pool;

static int describe_sliding_pool(onnxi_compiler *compiler, const onnxi_step *step,
                                 byte_pool *pool) {
  const onnxi_tensor *x = onnxi_step_input(step, 0);
  onnxi_window window;
  if (!onnxi_read_window(step->call, &window, &x->shape, NULL)) return 0;
  if (!onnxi_slide_pool_window(step->call, &window)) return 0;
  for (int32_t i = 0; i < window.rank; i++) {
    /* The opset decides what a mean divides by if the window exceeds the padded input. */
    int exceeds_input = window.kernel[i] > window.begin[i] + window.input[i] + window.end[i];
    if (exceeds_input && onnx_get_int(step->node, "count_include_pad", 0)) return 0;
    window.output[i] = onnxi_step_output(step, 0)->shape.dims[BYTES_SPATIAL_AXIS + i];
  }
  onnxi_window_axis axes[ONNXI_MAX_SPATIAL];
  onnxi_sliding_window sliding = onnxi_window_for_kernel(&window, axes);
  byte_lines planes = find_byte_lines(compiler, step, BYTES_SPATIAL_AXIS, x->shape.rank);
  size_t inner = planes.lines.inner;
  size_t outer = planes.lines.count / inner;
  if (!onnxi_prepare_pool_int8(&pool->params, &sliding, outer, inner, holds_signed_bytes(x)))
    return 0;
  pool->params.counts_pads = onnx_get_int(step->node, "count_include_pad", 0) != 0;
  pool->input_order = planes.order;
  pool->output_order = planes.order;
  return !onnxi_pool_int8_has_empty_window(&pool->params);
}

/* Finds the axes that a reduction or a global pool covers. Returns 0 unless they are adjacent. */
static int find_pooled_axes(const onnxi_step *step, int32_t *first, int32_t *end) {
  int32_t rank = onnxi_step_input(step, 0)->shape.rank;
  *first = BYTES_SPATIAL_AXIS;
  *end = rank;
  if (onnxi_step_is(step, "GlobalAveragePool GlobalMaxPool")) return *first < *end;

  onnx_size list[ONNX_MAX_RANK];
  int64_t count = onnxi_in_list(step->call, 1, "axes", list, ONNX_MAX_RANK);
  *first = 0;
  if (count == 0 || count == ONNXI_LIST_ABSENT)
    return rank > 0 && !onnx_get_int(step->node, "noop_with_empty_axes", 0);
  if (!onnxi_all_numbers(list, count)) return 0;
  uint32_t mask = 0;
  for (int64_t i = 0; i < count; i++) mask |= 1U << (list[i] < 0 ? list[i] + rank : list[i]);
  while (!(mask >> *first & 1)) ++*first;
  *end = *first;
  while (mask >> *end & 1) ++*end;
  return mask >> *end == 0;
}

/* A reduction is a pool with one window, which is as long as a line. */
static int describe_reducing_pool(onnxi_compiler *compiler, const onnxi_step *step,
                                  byte_pool *pool) {
  int32_t first;
  int32_t end;
  if (!find_pooled_axes(step, &first, &end)) return 0;
  byte_lines found = find_byte_lines(compiler, step, first, end);
  int64_t size = (int64_t)found.lines.size;
  onnxi_window_axis line = {size, 1, size, 1, 1, 0, 0};
  onnxi_sliding_window window = {&line, 1};
  pool->input_order = found.order;
  pool->output_order = found.reduced_order;
  size_t inner = found.lines.inner;
  int is_signed = holds_signed_bytes(onnxi_step_input(step, 0));
  return onnxi_prepare_pool_int8(&pool->params, &window, found.lines.count / inner, inner,
                                 is_signed);
}

static int describe_byte_pool(onnxi_compiler *compiler, const onnxi_step *step, byte_pool *pool) {
  if (onnxi_step_is(step, "AveragePool MaxPool"))
    return describe_sliding_pool(compiler, step, pool);
  return describe_reducing_pool(compiler, step, pool);
}

/* The result keeps the input's scale, so no QuantizeLinear needs to follow. */
static int lower_byte_maximum(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *input = onnxi_step_input(step, 0);
  onnxi_tensor *output = onnxi_step_output(step, 0);
  int has_indices = onnxi_step_output(step, 1) != NULL;
  byte_pool pool;
  if (has_indices || !holds_ordered_bytes(input)) return 0;
  if (!describe_byte_pool(compiler, step, &pool)) return 0;

  const void *x = read_ordered_bytes(compiler, input, pool.input_order);
  void *y;
  if (input->is_quantized)
    y = onnxi_write_quantized(compiler, output, pool.output_order, input->quantization);
  else
    y = onnxi_write(compiler, output, pool.output_order);
  onnxi_layer *layer = onnxi_emit_max_pool_int8(compiler, &pool.params, x, y);
  onnxi_allow_overlap(compiler, layer, y, x, onnxi_pool_int8_margin(&pool.params));
  return 1;
}

static int lower_byte_mean(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *input = onnxi_step_input(step, 0);
  if (!input->is_quantized) return 0;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, ONNXI_FUSE_CLAMP);
  byte_pool pool;
  if (!epilogue.is_quantized || !describe_byte_pool(compiler, step, &pool)) return 0;
  if (!onnxi_prepare_average_pool_int8(&pool.params, input->quantization, epilogue.quantization,
                                       epilogue.low, epilogue.high))
    return 0;

  onnxi_absorb(compiler, &epilogue);
  const void *x = onnxi_read_quantized(compiler, input, pool.input_order);
  void *y =
      onnxi_write_quantized(compiler, epilogue.result, pool.output_order, epilogue.quantization);
  onnxi_layer *layer = onnxi_emit_average_pool_int8(compiler, &pool.params, x, y);
  onnxi_allow_overlap(compiler, layer, y, x, onnxi_pool_int8_margin(&pool.params));
  return 1;
}

/* ---- Softmax and ArgMax ---- */

static int lower_byte_softmax(onnxi_compiler *compiler, const onnxi_step *step) {
  enum { SINGLE_AXIS_OPSET = 13 }; /* Before it, all axes from the given one on count as one. */
  onnxi_tensor *input = onnxi_step_input(step, 0);
  if (!input->is_quantized) return 0;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, 0);
  if (!epilogue.is_quantized) return 0;
  int flattens = step->opset < SINGLE_AXIS_OPSET;
  int32_t rank = input->shape.rank;
  int32_t axis = onnxi_axis(step->call, onnx_get_int(step->node, "axis", flattens ? 1 : -1), rank);
  byte_lines found = find_byte_lines(compiler, step, axis, flattens ? rank : axis + 1);
  onnxi_byte_softmax_params params;
  if (!onnxi_prepare_softmax_int8(&params, found.lines, input->quantization, epilogue.quantization))
    return 0;

  onnxi_absorb(compiler, &epilogue);
  uint32_t table[ONNXI_BYTE_VALUES];
  onnxi_tabulate_exponentials(table, input->quantization.scale);
  const void *x = onnxi_read_quantized(compiler, input, found.order);
  const uint32_t *exponentials = (const uint32_t *)onnxi_flash_copy(
      compiler, "exponentials", ONNX_UINT32, table, ONNXI_BYTE_VALUES);
  void *y = onnxi_write_quantized(compiler, epilogue.result, found.order, epilogue.quantization);
  onnxi_layer *layer = onnxi_emit_softmax_int8(compiler, &params, exponentials, x, y);
  onnxi_allow_in_place(compiler, layer, y, x);
  return 1;
}

static int lower_byte_arg_max(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_tensor *input = onnxi_step_input(step, 0);
  if (!holds_ordered_bytes(input)) return 0;
  int32_t axis = onnxi_axis(step->call, onnx_get_int(step->node, "axis", 0), input->shape.rank);
  byte_lines found = find_byte_lines(compiler, step, axis, axis + 1);
  onnxi_byte_arg_max_params params;
  params.lines = found.lines;
  params.flip = onnxi_unsigned_flip(holds_signed_bytes(input));
  if (onnxi_step_is(step, "ArgMin")) params.flip ^= UINT8_MAX;
  params.takes_last = onnx_get_int(step->node, "select_last_index", 0) != 0;

  const void *x = read_ordered_bytes(compiler, input, found.order);
  void *y = onnxi_write(compiler, onnxi_step_output(step, 0), found.reduced_order);
  onnxi_emit_arg_max_int8(compiler, &params, x, (int64_t *)y);
  return 1;
}

int onnxi_lower_integer_math(onnxi_compiler *compiler, const onnxi_step *step) {
  const onnxi_tensor *input = onnxi_step_input(step, 0);
  if (!input || !onnxi_step_output(step, 0) || !onnxi_elements(&input->shape)) return 0;
  if (onnxi_step_is(step, "Add Mul Sub")) return lower_byte_arithmetic(compiler, step);
  if (onnxi_step_is(step, "GlobalMaxPool MaxPool ReduceMax"))
    return lower_byte_maximum(compiler, step);
  if (onnxi_step_is(step, "AveragePool GlobalAveragePool ReduceMean"))
    return lower_byte_mean(compiler, step);
  if (onnxi_step_is(step, "Softmax")) return lower_byte_softmax(compiler, step);
  if (onnxi_step_is(step, "ArgMax ArgMin")) return lower_byte_arg_max(compiler, step);
  return 0;
}
