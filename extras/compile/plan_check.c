/* Proves that a plan is safe, without trusting the search that made it: any two buffers that are
 * live together are disjoint, or share bytes just as their layer allows. */
#include "plan.h"

#include <stdlib.h>

static int compare_buffer_births(const void *left, const void *right) {
  const onnxi_buffer *a = *(onnxi_buffer *const *)left;
  const onnxi_buffer *b = *(onnxi_buffer *const *)right;
  if (a->first_layer != b->first_layer) return a->first_layer < b->first_layer ? -1 : 1;
  int a_is_workspace = a->first_layer == a->last_layer;
  int b_is_workspace = b->first_layer == b->last_layer;
  if (a_is_workspace != b_is_workspace) return b_is_workspace - a_is_workspace;
  if (a->size != b->size) return a->size > b->size ? -1 : 1;
  return (a->number > b->number) - (a->number < b->number);
}

onnxi_buffers onnxi_arena_buffers(onnxi_compiler *compiler) {
  onnxi_buffers list = {NULL, 0, 0};
  list.data =
      (onnxi_buffer **)onnx_scratch(compiler->ctx, compiler->buffers.count, sizeof(onnxi_buffer *));
  if (!list.data) return list;
  for (size_t i = 0; i < compiler->buffers.count; i++) {
    onnxi_buffer *buffer = compiler->buffers.data[i];
    if (buffer->is_used && !buffer->is_constant && buffer->size) list.data[list.count++] = buffer;
  }
  qsort(list.data, list.count, sizeof(onnxi_buffer *), compare_buffer_births);
  return list;
}

static int overwrites_safely(const onnxi_compiler *compiler, const onnxi_buffer *output,
                             const onnxi_buffer *input) {
  if (output->first_layer != input->last_layer) return 0;
  if (output->first_layer >= compiler->layers.count) return 0;
  const onnxi_layer *layer = compiler->layers.data[output->first_layer];
  for (size_t i = 0; i < layer->overlaps.count; i++) {
    const onnxi_overlap *overlap = &layer->overlaps.data[i];
    if (overlap->output != output || overlap->input != input) continue;
    if (output->offset > input->offset) continue;
    size_t lead = input->offset - output->offset;
    if (overlap->in_place ? lead == 0 : lead >= overlap->margin) return 1;
  }
  return 0;
}

static void check_buffer_place(onnxi_compiler *compiler, const onnxi_buffers *live,
                               const onnxi_buffer *buffer) {
  size_t end = buffer->offset + buffer->size;
  if (buffer->offset % ONNXI_BUFFER_ALIGNMENT || end > compiler->arena_size)
    onnx_fail(compiler->ctx, ONNX_ERROR_UNSUPPORTED,
              "the memory plan is unsafe: '%.*s' is misaligned or outside the arena",
              ONNX_FORMAT(buffer->name));
  for (size_t i = 0; i < live->count; i++) {
    const onnxi_buffer *other = live->data[i];
    if (end <= other->offset || other->offset + other->size <= buffer->offset) continue;
    if (overwrites_safely(compiler, buffer, other)) continue;
    if (overwrites_safely(compiler, other, buffer)) continue;
    onnx_fail(compiler->ctx, ONNX_ERROR_UNSUPPORTED,
              "the memory plan is unsafe: '%.*s' overwrites '%.*s' in layer %zu",
              ONNX_FORMAT(buffer->name), ONNX_FORMAT(other->name), buffer->first_layer);
  }
}

/* ---- The live buffers, in order of offset ---- */

static void add_live_buffer(onnxi_buffers *live, onnxi_buffer *buffer) {
  size_t at = live->count++;
  for (; at > 0 && live->data[at - 1]->offset > buffer->offset; at--)
    live->data[at] = live->data[at - 1];
  live->data[at] = buffer;
}

static void drop_dead_buffers(onnxi_buffers *live, size_t layer) {
  uint32_t kept = 0;
  for (size_t i = 0; i < live->count; i++)
    if (live->data[i]->last_layer >= layer) live->data[kept++] = live->data[i];
  live->count = kept;
}

static size_t bytes_covered(const onnxi_buffers *live) {
  size_t covered = 0;
  size_t reached = 0;
  for (size_t i = 0; i < live->count; i++) {
    const onnxi_buffer *buffer = live->data[i];
    size_t end = buffer->offset + buffer->size;
    if (reached < buffer->offset) reached = buffer->offset;
    if (end <= reached) continue;
    covered += end - reached;
    reached = end;
  }
  return covered;
}

void onnxi_check_plan(onnxi_compiler *compiler) {
  onnxi_buffers buffers = onnxi_arena_buffers(compiler);
  onnxi_buffers live = {NULL, 0, 0};
  live.data = (onnxi_buffer **)onnx_scratch(compiler->ctx, buffers.count, sizeof(onnxi_buffer *));
  size_t next = 0;
  for (size_t layer = 0; layer < compiler->layers.count || next < buffers.count; layer++) {
    if (onnx_failed(compiler->ctx)) return;
    drop_dead_buffers(&live, layer);
    for (; next < buffers.count && buffers.data[next]->first_layer == layer; next++) {
      check_buffer_place(compiler, &live, buffers.data[next]);
      add_live_buffer(&live, buffers.data[next]);
    }
    if (layer < compiler->layers.count)
      compiler->layers.data[layer]->live_bytes = bytes_covered(&live);
  }
}
