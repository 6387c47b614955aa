/* Turning a list of elements to copy into a few strided blocks.
 *
 * Each element starts as a block of rank 0. Blocks of one shape that follow each other at constant
 * steps merge into one block of the next rank. So a Transpose ends as one block, and a Pad as a
 * few, whichever operators made the list. The shortest table of any rank is the one that is kept.
 */
#include "../ops/kernels/copy.h"
#include "kernel_text.h"
#include "tensors.h"

/* Blocks as onnxi_copy_table takes them. */
typedef struct {
  int32_t *numbers;
  size_t count;
  size_t rank;
} block_table;

static size_t block_width(size_t rank) { return ONNXI_TABLE_AXES + rank * ONNXI_TABLE_AXIS_WIDTH; }

static size_t table_length(const block_table *table) {
  return table->count * block_width(table->rank);
}

/* Tries to make `block` the next step along the outermost axis of `run`. */
static int extend_run(int32_t *run, const int32_t *block) {
  int32_t *axis = run + ONNXI_TABLE_AXES;
  int64_t steps = axis[ONNXI_TABLE_COUNT];
  int64_t to = (int64_t)block[ONNXI_TABLE_TO] - run[ONNXI_TABLE_TO];
  int64_t from = (int64_t)block[ONNXI_TABLE_FROM] - run[ONNXI_TABLE_FROM];
  if (steps == 1) {
    axis[ONNXI_TABLE_TO_STEP] = (int32_t)to;
    axis[ONNXI_TABLE_FROM_STEP] = (int32_t)from;
  }
  if (to != steps * axis[ONNXI_TABLE_TO_STEP] || from != steps * axis[ONNXI_TABLE_FROM_STEP])
    return 0;
  axis[ONNXI_TABLE_COUNT]++;
  return 1;
}

static void start_run(int32_t *run, const int32_t *block, size_t rank) {
  int32_t *axis = run + ONNXI_TABLE_AXES;
  run[ONNXI_TABLE_TO] = block[ONNXI_TABLE_TO];
  run[ONNXI_TABLE_FROM] = block[ONNXI_TABLE_FROM];
  axis[ONNXI_TABLE_COUNT] = 1;
  memcpy(axis + ONNXI_TABLE_AXIS_WIDTH, block + ONNXI_TABLE_AXES,
         rank * ONNXI_TABLE_AXIS_WIDTH * sizeof *block);
}

/* Gives the same copy in blocks of one more axis. */
static block_table merge_blocks(onnx_context *ctx, const block_table *table) {
  block_table merged = {NULL, 0, table->rank + 1};
  merged.numbers =
      (int32_t *)onnx_scratch(ctx, table->count, block_width(merged.rank) * sizeof(int32_t));
  onnx_map open_runs = {{NULL, 0, 0}, NULL, 0, 0}; /* For each shape, this has its latest run. */
  for (size_t i = 0; i < table->count; i++) {
    const int32_t *block = table->numbers + i * block_width(table->rank);
    onnx_string shape = {(const char *)(block + ONNXI_TABLE_AXES),
                         table->rank * ONNXI_TABLE_AXIS_WIDTH * sizeof *block};
    void **open_run = onnx_map_put(ctx, &open_runs, shape);
    if (!open_run || !merged.numbers) break;
    if (*open_run && extend_run((int32_t *)*open_run, block)) continue;
    int32_t *run = merged.numbers + merged.count * block_width(merged.rank);
    start_run(run, block, table->rank);
    merged.count++;
    *open_run = run;
  }
  return merged;
}

static block_table shortest_table(onnx_context *ctx, block_table table) {
  block_table best = table;
  while (table.count > 1 && table.rank < ONNXI_TABLE_MAX_RANK && !onnx_failed(ctx)) {
    size_t count_before = table.count;
    table = merge_blocks(ctx, &table);
    if (table_length(&table) <= table_length(&best)) best = table;
    if (table.count == count_before) break;
  }
  return best;
}

static void emit_block_copy(onnxi_compiler *compiler, block_table table, size_t element_size,
                            onnxi_buffer *source, onnxi_buffer *target) {
  table = shortest_table(compiler->ctx, table);
  if (onnx_failed(compiler->ctx)) return;
  onnxi_aside aside = onnxi_begin_aside(compiler);
  onnxi_copy_table_params params;
  params.element_size = element_size;
  params.rank = table.rank;
  params.count = table.count;
  params.blocks = (const int32_t *)onnxi_flash_copy(compiler, "blocks", ONNX_INT32, table.numbers,
                                                    table_length(&table));
  const void *x = onnxi_hand_out(compiler, source, 0);
  void *y = onnxi_hand_out(compiler, target, 0);
  onnxi_emit_copy_table(compiler, &params, x, y);
  onnxi_end_aside(compiler, aside);
}

/* The elements that come from one buffer, as blocks of rank 0. */
typedef struct {
  onnxi_buffer *buffer;
  ONNX_LIST(int32_t) numbers;
} copy_source;

static copy_source *copy_source_of(onnx_context *ctx, onnx_map *sources, onnxi_buffer *buffer) {
  onnx_string key = {(const char *)&buffer->number, sizeof buffer->number};
  void **entry = onnx_map_put(ctx, sources, key);
  if (!entry) return NULL;
  if (!*entry) *entry = onnx_scratch(ctx, 1, sizeof(copy_source));
  copy_source *source = (copy_source *)*entry;
  if (source) source->buffer = buffer;
  return source;
}

static void add_copied_element(onnx_context *ctx, copy_source *source, size_t to, int32_t from) {
  onnx_toggle_scratch(ctx);
  int has_room = onnx_reserve(ctx, &source->numbers, block_width(0), sizeof(int32_t));
  onnx_toggle_scratch(ctx);
  if (!has_room) return;
  int32_t *block = source->numbers.data + source->numbers.count;
  block[ONNXI_TABLE_TO] = (int32_t)to;
  block[ONNXI_TABLE_FROM] = from;
  source->numbers.count += (uint32_t)block_width(0);
}

void onnxi_copy_located(onnxi_compiler *compiler, const onnxi_location *locations, size_t count,
                        size_t element_size, onnxi_buffer *target) {
  onnx_context *ctx = compiler->ctx;
  onnx_map sources = {{NULL, 0, 0}, NULL, 0, 0};
  copy_source *source = NULL;
  for (size_t i = 0; i < count; i++) {
    onnxi_buffer *buffer = onnxi_located_buffer(compiler, locations[i]);
    if (!source || source->buffer != buffer) source = copy_source_of(ctx, &sources, buffer);
    if (!source) return;
    add_copied_element(ctx, source, i, onnxi_located_index(locations[i]));
  }
  for (size_t i = 0; i < sources.items.count; i++) {
    source = (copy_source *)sources.items.data[i].value;
    block_table table = {source->numbers.data, source->numbers.count / block_width(0), 0};
    emit_block_copy(compiler, table, element_size, source->buffer, target);
  }
}
