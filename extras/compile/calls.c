/* Buffers, and the layers that are called with addresses in them. */
#include "tensors.h"

/* ---- Lists ---- */

void *onnxi_append(onnx_context *ctx, void *list, size_t item_size) {
  ONNX_LIST(char) items;
  onnx_toggle_scratch(ctx);
  int has_room = onnx_reserve(ctx, list, 1, item_size);
  onnx_toggle_scratch(ctx);
  if (!has_room) return NULL;
  memcpy(&items, list, sizeof items);
  char *item = items.data + items.count * item_size;
  items.count++;
  memcpy(list, &items, sizeof items);
  return memset(item, 0, item_size);
}

static void append_buffer(onnx_context *ctx, onnxi_buffers *list, onnxi_buffer *buffer) {
  onnxi_buffer **item = (onnxi_buffer **)ONNXI_APPEND(ctx, *list);
  if (item) *item = buffer;
}

/* ---- Buffers ---- */

onnxi_buffer *onnxi_new_buffer(onnxi_compiler *compiler, onnx_string name, size_t size) {
  onnx_context *ctx = compiler->ctx;
  if (size > INT32_MAX)
    onnx_fail(ctx, ONNX_ERROR_LIMIT, "'%.*s' needs a buffer of 2 GiB or more", ONNX_FORMAT(name));
  onnxi_buffer *buffer = (onnxi_buffer *)onnx_scratch(ctx, 1, sizeof *buffer);
  /* With a byte more, the address just past one buffer is not the start of another. */
  char *host = (char *)onnx_scratch(ctx, size + 1, 1);
  if (!buffer || !host) return NULL;
  buffer->number = compiler->buffers.count;
  buffer->host = host;
  buffer->size = size;
  buffer->name = name;
  append_buffer(ctx, &compiler->buffers, buffer);
  return onnx_failed(ctx) ? NULL : buffer;
}

void *onnxi_hand_out(onnxi_compiler *compiler, onnxi_buffer *buffer, size_t offset) {
  if (!buffer) return NULL;
  append_buffer(compiler->ctx, &compiler->at_hand, buffer);
  return onnx_failed(compiler->ctx) ? NULL : buffer->host + offset;
}

onnxi_buffer *onnxi_buffer_at(const onnxi_buffers *buffers, const void *address) {
  /* The latest buffers are the likeliest, which matters for a node with thousands of inputs. */
  for (size_t left = buffers->count; left > 0; left--) {
    onnxi_buffer *buffer = buffers->data[left - 1];
    if ((uintptr_t)address - (uintptr_t)buffer->host <= buffer->size) return buffer;
  }
  return NULL;
}

onnxi_buffer *onnxi_buffer_of(const onnxi_compiler *compiler, const void *address) {
  return onnxi_buffer_at(&compiler->at_hand, address);
}

void onnxi_keep_live(onnxi_buffer *buffer, size_t first_layer, size_t last_layer) {
  if (!buffer->is_used || first_layer < buffer->first_layer) buffer->first_layer = first_layer;
  if (!buffer->is_used || last_layer > buffer->last_layer) buffer->last_layer = last_layer;
  buffer->is_used = 1;
}

void *onnxi_layer_workspace(onnxi_compiler *compiler, size_t size) {
  onnxi_buffer *buffer = onnxi_new_buffer(compiler, onnxi_node_label(compiler->node), size);
  if (buffer) buffer->role = "workspace";
  return onnxi_hand_out(compiler, buffer, 0);
}

static onnxi_buffer *new_flash_buffer(onnxi_compiler *compiler, const char *role, size_t count,
                                      size_t item_size) {
  size_t size = count <= SIZE_MAX / 2 / item_size ? count * item_size : SIZE_MAX / 2;
  onnxi_buffer *buffer = onnxi_new_buffer(compiler, onnxi_node_label(compiler->node), size);
  if (!buffer) return NULL;
  buffer->is_constant = 1;
  buffer->role = role;
  return buffer;
}

void *onnxi_flash_array(onnxi_compiler *compiler, const char *role, int32_t type, size_t count) {
  onnxi_buffer *buffer = new_flash_buffer(compiler, role, count, onnxi_stored_size(type));
  if (buffer) buffer->type = type;
  return onnxi_hand_out(compiler, buffer, 0);
}

void *onnxi_flash_structs(onnxi_compiler *compiler, const char *role, const char *struct_name,
                          size_t struct_size, size_t count) {
  onnxi_buffer *buffer = new_flash_buffer(compiler, role, count, struct_size);
  if (buffer) buffer->struct_name = struct_name;
  return onnxi_hand_out(compiler, buffer, 0);
}

const void *onnxi_flash_copy(onnxi_compiler *compiler, const char *role, int32_t type,
                             const void *values, size_t count) {
  void *copy = onnxi_flash_array(compiler, role, type, count);
  if (copy && count) memcpy(copy, values, count * onnxi_stored_size(type));
  return copy;
}

/* ---- Layers ---- */

onnxi_layer *onnxi_add_layer(onnxi_compiler *compiler, const char *kernel, size_t argument_count) {
  onnx_context *ctx = compiler->ctx;
  onnxi_layer *layer = (onnxi_layer *)onnx_scratch(ctx, 1, sizeof *layer);
  onnxi_argument *arguments =
      (onnxi_argument *)onnx_scratch(ctx, argument_count, sizeof *arguments);
  onnxi_layer **item = (onnxi_layer **)ONNXI_APPEND(ctx, compiler->layers);
  if (!layer || !arguments || !item) return NULL;
  *item = layer;
  layer->kernel = kernel;
  layer->arguments = arguments;
  layer->argument_count = argument_count;
  layer->name = onnxi_node_label(compiler->node);
  layer->op_type = compiler->node->op_type;
  layer->multiply_accumulates = compiler->work > 0 ? (uint64_t)compiler->work : 0;
  layer->float_fallback = compiler->reads_quantized;
  compiler->work = 0;
  return layer;
}

onnxi_buffer *onnxi_use_address(onnxi_compiler *compiler, onnxi_layer *layer, const void *address) {
  onnxi_buffer *buffer = onnxi_buffer_of(compiler, address);
  if (!buffer || !layer) return NULL;
  size_t index = compiler->layers.count - 1;
  onnxi_keep_live(buffer, index, index);
  if (onnxi_buffer_at(&layer->buffers, address) != buffer)
    append_buffer(compiler->ctx, &layer->buffers, buffer);
  return buffer;
}

onnxi_aside onnxi_begin_aside(onnxi_compiler *compiler) {
  onnxi_aside aside = {compiler->work, compiler->reads_quantized, compiler->at_hand.count};
  compiler->work = 0;
  compiler->reads_quantized = 0;
  return aside;
}

void onnxi_end_aside(onnxi_compiler *compiler, onnxi_aside aside) {
  compiler->work = aside.work;
  compiler->reads_quantized = aside.reads_quantized;
  compiler->at_hand.count = aside.at_hand;
}

/* ---- Sharing bytes ---- */

/* A kernel's promise covers one operand. It says nothing of a second one in the same buffer. */
static int is_handed_out_once(const onnxi_compiler *compiler, const onnxi_buffer *buffer) {
  size_t count = 0;
  for (size_t i = 0; i < compiler->at_hand.count; i++)
    if (compiler->at_hand.data[i] == buffer) count++;
  return count == 1;
}

static onnxi_overlap *add_overlap(onnxi_compiler *compiler, onnxi_layer *layer, const void *output,
                                  const void *input) {
  onnxi_buffer *written = onnxi_buffer_of(compiler, output);
  onnxi_buffer *read = onnxi_buffer_of(compiler, input);
  if (!layer || !written || !read || read->is_constant || read == written) return NULL;
  if (output != written->host || input != read->host) return NULL;
  if (!is_handed_out_once(compiler, read)) return NULL;
  onnxi_overlap *overlap = (onnxi_overlap *)ONNXI_APPEND(compiler->ctx, layer->overlaps);
  if (!overlap) return NULL;
  overlap->output = written;
  overlap->input = read;
  return overlap;
}

void onnxi_allow_in_place(onnxi_compiler *compiler, onnxi_layer *layer, const void *output,
                          const void *input) {
  onnxi_overlap *overlap = add_overlap(compiler, layer, output, input);
  if (overlap) overlap->in_place = 1;
}

void onnxi_allow_overlap(onnxi_compiler *compiler, onnxi_layer *layer, const void *output,
                         const void *input, size_t margin) {
  onnxi_overlap *overlap = add_overlap(compiler, layer, output, input);
  if (overlap) overlap->margin = margin;
}
