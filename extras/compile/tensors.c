/* Where a tensor's elements are. They may lie together in one order or both, or be scattered after
 * a move. They are copied only when a layer needs them in an order in which they do not lie. */
#include "tensors.h"

/* ---- Questions ---- */

onnxi_tensor *onnxi_find_tensor(const onnxi_compiler *compiler, onnx_string name) {
  return (onnxi_tensor *)onnx_map_get(&compiler->tensors, name);
}

onnxi_tensor *onnxi_step_input(const onnxi_step *step, size_t index) {
  return index < step->node->input.count ? step->inputs[index] : NULL;
}

onnxi_tensor *onnxi_step_output(const onnxi_step *step, size_t index) {
  return index < step->node->output.count ? step->outputs[index] : NULL;
}

int onnxi_step_is(const onnxi_step *step, const char *op_types) {
  while (*op_types) {
    onnx_string word = {op_types, strcspn(op_types, " ")};
    if (onnx_same(word, step->node->op_type)) return 1;
    op_types += word.size;
    op_types += strspn(op_types, " ");
  }
  return 0;
}

/* The driver refuses the types whose elements are not whole bytes. */
size_t onnxi_stored_size(int32_t type) {
  return onnxi_max_size((size_t)onnx_data_type_bits(type) / 8, 1);
}

/* ---- Orders ---- */

/* A tensor is seen as [batch, channels, plane]. Channels last exchanges the last two. */
typedef struct {
  size_t channels;
  size_t plane;
} channel_layout;

static channel_layout channel_layout_of(const onnx_array *shape) {
  channel_layout layout = {1, 1};
  if (shape->rank < 3) return layout;
  layout.channels = (size_t)shape->dims[1];
  layout.plane = onnxi_span(shape, 2, shape->rank);
  return layout;
}

static int orders_coincide(const onnx_array *shape) {
  channel_layout layout = channel_layout_of(shape);
  return layout.channels <= 1 || layout.plane <= 1;
}

/* Gives the position in an order of the element that is number `index` in plain order. */
static size_t position_in_order(channel_layout layout, onnxi_order order, size_t index) {
  if (order == ONNXI_PLAIN_ORDER) return index;
  size_t within_image = index % (layout.channels * layout.plane);
  size_t channel = within_image / layout.plane;
  size_t pixel = within_image % layout.plane;
  return index - within_image + pixel * layout.channels + channel;
}

static void *in_order(onnx_context *ctx, const void *elements, size_t size, const onnx_array *shape,
                      onnxi_order order) {
  size_t count = onnxi_elements(shape);
  channel_layout layout = channel_layout_of(shape);
  char *ordered = (char *)onnx_scratch(ctx, count, size);
  if (!ordered || !elements) return NULL;
  for (size_t i = 0; i < count; i++)
    memcpy(ordered + position_in_order(layout, order, i) * size, (const char *)elements + i * size,
           size);
  return ordered;
}

static onnxi_order other_order(onnxi_order order) {
  return order == ONNXI_PLAIN_ORDER ? ONNXI_CHANNELS_LAST : ONNXI_PLAIN_ORDER;
}

/* ---- Storage ---- */

onnxi_storage *onnxi_new_storage(onnxi_compiler *compiler, int32_t type) {
  onnxi_storage *storage = (onnxi_storage *)onnx_scratch(compiler->ctx, 1, sizeof *storage);
  if (storage) storage->type = type;
  return storage;
}

onnxi_storage *onnxi_storage_in(onnxi_compiler *compiler, const onnxi_buffer *buffer, int32_t type,
                                onnxi_order order) {
  onnxi_storage *storage = onnxi_new_storage(compiler, type);
  if (!storage || !buffer) return NULL;
  storage->start[order] = onnxi_location_of(buffer, 0);
  storage->preferred = order;
  return storage;
}

onnxi_order onnxi_storage_order(const onnxi_storage *storage) {
  if (!storage) return ONNXI_PLAIN_ORDER;
  onnxi_order other = other_order(storage->preferred);
  if (!storage->start[storage->preferred] && storage->start[other]) return other;
  return storage->preferred;
}

onnxi_order onnxi_cheapest_order(onnxi_compiler *compiler, const onnxi_tensor *tensor) {
  (void)compiler;
  if (!tensor || tensor->shape.rank < 3) return ONNXI_PLAIN_ORDER;
  return onnxi_storage_order(tensor->storage);
}

const onnxi_location *onnxi_locate_elements(onnxi_compiler *compiler, const onnxi_storage *storage,
                                            const onnx_array *shape) {
  if (!storage) return NULL;
  onnxi_order order = onnxi_storage_order(storage);
  if (!storage->start[order]) return storage->locations;
  size_t count = onnxi_elements(shape);
  channel_layout layout = channel_layout_of(shape);
  onnxi_location *locations =
      (onnxi_location *)onnx_scratch(compiler->ctx, count, sizeof *locations);
  if (!locations) return NULL;
  for (size_t i = 0; i < count; i++)
    locations[i] = storage->start[order] + (int64_t)position_in_order(layout, order, i);
  return locations;
}

static int lie_together(const onnxi_location *locations, const onnx_array *shape,
                        onnxi_order order) {
  size_t count = onnxi_elements(shape);
  channel_layout layout = channel_layout_of(shape);
  for (size_t i = 0; i < count; i++)
    if (locations[i] - locations[0] != (int64_t)position_in_order(layout, order, i)) return 0;
  return count > 0;
}

void onnxi_find_starts(onnxi_compiler *compiler, onnxi_storage *storage, const onnx_array *shape) {
  if (onnx_failed(compiler->ctx)) return;
  if (lie_together(storage->locations, shape, ONNXI_PLAIN_ORDER))
    storage->start[ONNXI_PLAIN_ORDER] = storage->locations[0];
  if (lie_together(storage->locations, shape, ONNXI_CHANNELS_LAST))
    storage->start[ONNXI_CHANNELS_LAST] = storage->locations[0];
}

/* Puts a constant into flash in an order, and gives where it starts. */
static onnxi_location constant_in_flash(onnxi_compiler *compiler, const onnxi_tensor *tensor,
                                        onnxi_order order) {
  const onnx_array *shape = &tensor->shape;
  const void *values = shape->data;
  if (order != ONNXI_PLAIN_ORDER)
    values = in_order(compiler->ctx, values, onnxi_stored_size(shape->type), shape, order);
  if (!values) return 0;
  onnxi_aside aside = onnxi_begin_aside(compiler);
  const void *copy =
      onnxi_flash_copy(compiler, "values", shape->type, values, onnxi_elements(shape));
  onnxi_buffer *buffer = copy ? onnxi_buffer_of(compiler, copy) : NULL;
  onnxi_end_aside(compiler, aside);
  if (!buffer) return 0;
  buffer->name = tensor->name;
  return onnxi_location_of(buffer, 0);
}

onnxi_storage *onnxi_stored(onnxi_compiler *compiler, onnxi_tensor *tensor) {
  if (tensor->storage) return tensor->storage;
  onnxi_storage *storage = onnxi_new_storage(compiler, tensor->shape.type);
  if (!storage) return NULL;
  storage->start[ONNXI_PLAIN_ORDER] = constant_in_flash(compiler, tensor, ONNXI_PLAIN_ORDER);
  if (!storage->start[ONNXI_PLAIN_ORDER]) return NULL;
  tensor->storage = storage;
  return storage;
}

onnxi_storage *onnxi_expanded(onnxi_compiler *compiler, onnxi_tensor *tensor) {
  if (!onnxi_is_held_as_bytes(tensor)) return onnxi_stored(compiler, tensor);
  if (!tensor->expanded) tensor->expanded = onnxi_dequantized_storage(compiler, tensor);
  compiler->reads_quantized = 1;
  return tensor->expanded;
}

/* Adds the layers that copy a tensor's elements into an order, and gives where they start. */
static onnxi_location copy_into_order(onnxi_compiler *compiler, const onnxi_storage *storage,
                                      const onnxi_tensor *tensor, onnxi_order order) {
  size_t count = onnxi_elements(&tensor->shape);
  size_t size = onnxi_stored_size(storage->type);
  const void *plain = onnxi_locate_elements(compiler, storage, &tensor->shape);
  const void *ordered =
      in_order(compiler->ctx, plain, sizeof(onnxi_location), &tensor->shape, order);
  onnxi_buffer *buffer = onnxi_new_buffer(compiler, tensor->name, count * size);
  if (!ordered || !buffer) return 0;
  onnxi_copy_located(compiler, (const onnxi_location *)ordered, count, size, buffer);
  return onnxi_location_of(buffer, 0);
}

void *onnxi_gather(onnxi_compiler *compiler, onnxi_storage *storage, const onnxi_tensor *tensor,
                   onnxi_order order) {
  if (!storage || onnx_failed(compiler->ctx)) return NULL;
  onnxi_location *start = &storage->start[order];
  if (!*start && orders_coincide(&tensor->shape)) *start = storage->start[other_order(order)];
  if (!*start && storage == tensor->storage && tensor->shape.data)
    *start = constant_in_flash(compiler, tensor, order);
  if (!*start) *start = copy_into_order(compiler, storage, tensor, order);
  if (!*start) return NULL;
  size_t offset = (size_t)onnxi_located_index(*start) * onnxi_stored_size(storage->type);
  return onnxi_hand_out(compiler, onnxi_located_buffer(compiler, *start), offset);
}

/* ---- Reading and writing ---- */

const void *onnxi_read(onnxi_compiler *compiler, onnxi_tensor *tensor, onnxi_order order) {
  if (!tensor) return NULL;
  if (tensor->quantized_constant) compiler->reads_quantized = 1;
  return onnxi_gather(compiler, onnxi_expanded(compiler, tensor), tensor, order);
}

const void *onnxi_read_quantized(onnxi_compiler *compiler, onnxi_tensor *tensor,
                                 onnxi_order order) {
  return onnxi_gather(compiler, tensor->storage, tensor, order);
}

static void *write_as_type(onnxi_compiler *compiler, onnxi_tensor *tensor, int32_t type,
                           onnxi_order order) {
  size_t size = onnxi_elements(&tensor->shape) * onnxi_stored_size(type);
  onnxi_buffer *buffer = onnxi_new_buffer(compiler, tensor->name, size);
  tensor->storage = onnxi_storage_in(compiler, buffer, type, order);
  return onnxi_hand_out(compiler, buffer, 0);
}

void *onnxi_write(onnxi_compiler *compiler, onnxi_tensor *tensor, onnxi_order order) {
  if (!tensor) return NULL;
  return write_as_type(compiler, tensor, tensor->shape.type, order);
}

void *onnxi_write_quantized(onnxi_compiler *compiler, onnxi_tensor *tensor, onnxi_order order,
                            onnxi_quantization quantization) {
  tensor->is_quantized = 1;
  tensor->quantization = quantization;
  return write_as_type(compiler, tensor, quantization.is_signed ? ONNX_INT8 : ONNX_UINT8, order);
}
