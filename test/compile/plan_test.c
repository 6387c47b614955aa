#include "../../extras/compile/plan.h"
#include "test.h"

enum { MOST_OVERLAPS = 4 };

static onnxi_compiler *empty_program(onnx_context *ctx, uint32_t layer_count) {
  onnxi_compiler *compiler = onnx_alloc(ctx, 1, sizeof *compiler);
  compiler->ctx = ctx;
  compiler->buffers.data = onnx_alloc(ctx, 3 * layer_count + 3, sizeof(onnxi_buffer *));
  compiler->layers.data = onnx_alloc(ctx, layer_count, sizeof(onnxi_layer *));
  compiler->layers.count = layer_count;
  for (size_t i = 0; i < layer_count; i++) {
    onnxi_layer *layer = onnx_alloc(ctx, 1, sizeof *layer);
    layer->overlaps.data = onnx_alloc(ctx, MOST_OVERLAPS, sizeof(onnxi_overlap));
    compiler->layers.data[i] = layer;
  }
  return compiler;
}

static onnxi_buffer *add_buffer(onnxi_compiler *compiler, size_t size, size_t first, size_t last) {
  onnxi_buffer *buffer = onnx_alloc(compiler->ctx, 1, sizeof *buffer);
  *buffer = (onnxi_buffer){.size = size, .is_used = 1, .first_layer = first, .last_layer = last};
  buffer->number = compiler->buffers.count++;
  compiler->buffers.data[buffer->number] = buffer;
  return buffer;
}

/* A margin of 0 stands for in place. */
static void allow(onnxi_compiler *compiler, onnxi_buffer *output, onnxi_buffer *input,
                  size_t margin) {
  onnxi_layer *layer = compiler->layers.data[output->first_layer];
  layer->overlaps.data[layer->overlaps.count++] = (onnxi_overlap){output, input, !margin, margin};
}

static size_t planned_size(onnxi_compiler *compiler) {
  onnx_context *ctx = compiler->ctx;
  size_t mark = onnx_begin(ctx);
  onnxi_plan_arena(compiler);
  CHECK_OK(onnx_end(ctx, mark));
  return compiler->arena_size;
}

/* Each layer has a workspace, and a margin of its growth and `slack`. */
static size_t chain_size(onnx_context *ctx, const size_t *sizes, uint32_t count, size_t slack,
                         size_t workspace) {
  onnxi_compiler *compiler = empty_program(ctx, count - 1);
  onnxi_buffer *input = add_buffer(compiler, sizes[0], 0, 0);
  for (size_t i = 1; i < count; i++) {
    onnxi_buffer *output = add_buffer(compiler, sizes[i], i - 1, i);
    size_t growth = sizes[i] > sizes[i - 1] ? sizes[i] - sizes[i - 1] : 0;
    allow(compiler, output, input, growth + slack);
    add_buffer(compiler, workspace, i - 1, i - 1);
    input = output;
  }
  input->last_layer = ONNXI_AFTER_THE_RUN;
  return planned_size(compiler);
}

#define CHECK_AT_MOST(got, limit)                                                                  \
  do {                                                                                             \
    size_t size = got;                                                                             \
    check(__FILE__, __LINE__, size <= (limit), "the arena has %zu bytes", size);                   \
  } while (0)

TEST(a_compiled_chain_slides_down_by_its_margins) {
  const size_t sizes[] = {8000, 8000, 8000, 8000, 8000, 8000, 8000, 8000, 8000};
  CHECK_INT(chain_size(ctx, sizes, COUNT(sizes), 320, 0), 8000 + 8 * 320);
  CHECK_AT_MOST(chain_size(ctx, sizes, COUNT(sizes), 320, 256), 8000 + 8 * 320 + 256);
}

TEST(a_compiled_chain_mixes_overlapping_with_lying_side_by_side) {
  const size_t sizes[] = {27648, 18432, 18432, 36864, 9216, 18432, 18432, 18432, 4608,
                          9216,  9216,  9216,  2304,  4608, 4608,  4608,  256,   2};
  CHECK_AT_MOST(chain_size(ctx, sizes, COUNT(sizes), 400, 256), 38400);
}

TEST(a_compiled_chain_of_thousands_of_layers_stays_tight) {
  enum { LENGTH = 2000 };
  size_t *sizes = onnx_alloc(ctx, LENGTH, sizeof *sizes);
  for (size_t i = 0; i < LENGTH; i++) sizes[i] = i % 4 ? 8000 : 800;
  CHECK_AT_MOST(chain_size(ctx, sizes, LENGTH, 80, 0), 9000);
}

TEST(compiled_residual_blocks_need_two_tensors_and_a_margin) {
  enum { BLOCKS = 3, SIZE = 16384, MARGIN = 560, WORKSPACE = 576 };
  onnxi_compiler *compiler = empty_program(ctx, 3 * BLOCKS);
  onnxi_buffer *skip = add_buffer(compiler, SIZE, 0, 2);
  for (size_t i = 0; i < 3 * BLOCKS; i += 3) {
    onnxi_buffer *first = add_buffer(compiler, SIZE, i, i + 1);
    onnxi_buffer *second = add_buffer(compiler, SIZE, i + 1, i + 2);
    onnxi_buffer *sum = add_buffer(compiler, SIZE, i + 2, i + 5);
    add_buffer(compiler, WORKSPACE, i, i);
    add_buffer(compiler, WORKSPACE, i + 1, i + 1);
    allow(compiler, first, skip, MARGIN);
    allow(compiler, second, first, MARGIN);
    allow(compiler, sum, second, 0);
    allow(compiler, sum, skip, 0);
    skip = sum;
  }
  CHECK_AT_MOST(planned_size(compiler), 2 * SIZE + MARGIN + WORKSPACE + 16);
}

TEST(a_compiled_arena_holds_no_constant_or_unused_buffer_and_is_never_empty) {
  onnxi_compiler *compiler = empty_program(ctx, 0);
  add_buffer(compiler, 100, 0, 0)->is_constant = 1;
  add_buffer(compiler, 100, 0, 0)->is_used = 0;
  CHECK_INT(planned_size(compiler), ONNXI_ARENA_ALIGNMENT);
  add_buffer(compiler, 100, 0, ONNXI_AFTER_THE_RUN);
  CHECK_INT(planned_size(compiler), 112);
}

TEST(the_compiler_refuses_too_many_live_buffers) {
  onnxi_compiler *compiler = empty_program(ctx, ONNXI_MAX_LIVE_BUFFERS);
  for (size_t i = 0; i <= ONNXI_MAX_LIVE_BUFFERS; i++) add_buffer(compiler, 1, 0, 0);
  size_t mark = onnx_begin(ctx);
  onnxi_plan_arena(compiler);
  CHECK_FAILS(onnx_end(ctx, mark), ONNX_ERROR_UNSUPPORTED, "more than 4096 tensors are live");
}

static size_t live_bytes_side_by_side(const onnxi_compiler *compiler, size_t layer) {
  size_t sum = 0;
  for (size_t i = 0; i < compiler->buffers.count; i++) {
    const onnxi_buffer *buffer = compiler->buffers.data[i];
    if (buffer->first_layer <= layer && layer <= buffer->last_layer) sum += buffer->size;
  }
  return sum;
}

TEST(random_compiled_programs_are_planned_safely_and_near_their_peak) {
  enum { PROGRAMS = 12, LAYERS = 40 };
  for (int program = 0; program < PROGRAMS; program++) {
    int overlaps = program % 2;
    onnxi_compiler *compiler = empty_program(ctx, LAYERS);
    for (size_t i = 0; i < LAYERS; i++) {
      size_t life = random_below(3) ? 1 : 1 + random_below(15);
      onnxi_buffer *output = add_buffer(compiler, 1 + random_below(4000), i, i + life);
      for (size_t back = 1; overlaps && back <= MOST_OVERLAPS && back <= i; back++)
        allow(compiler, output, compiler->buffers.data[i - back], random_below(3) * 301);
    }
    planned_size(compiler);
    size_t peak = 0;
    for (size_t i = 0; i < LAYERS; i++) {
      size_t sum = live_bytes_side_by_side(compiler, i);
      if (!overlaps) CHECK_INT(compiler->layers.data[i]->live_bytes, sum);
      if (sum > peak) peak = sum;
    }
    CHECK_AT_MOST(compiler->arena_size, peak + peak / 10);
  }
}

static int plan_is_safe(onnxi_compiler *compiler, onnxi_buffer *output, size_t offset) {
  output->offset = offset;
  size_t mark = onnx_begin(compiler->ctx);
  onnxi_check_plan(compiler);
  int code = onnx_end(compiler->ctx, mark);
  if (code) CHECK_HAS(onnx_message(compiler->ctx), "the memory plan is unsafe");
  onnx_clear(compiler->ctx);
  return !code;
}

TEST(the_check_of_a_compiled_plan_admits_only_what_a_layer_allows) {
  onnxi_compiler *compiler = empty_program(ctx, 3);
  onnxi_buffer *input = add_buffer(compiler, 64, 0, 1);
  onnxi_buffer *output = add_buffer(compiler, 64, 1, 2);
  compiler->arena_size = 192;
  input->offset = 64;
  CHECK(plan_is_safe(compiler, output, 0));
  CHECK(plan_is_safe(compiler, output, 128));
  CHECK(!plan_is_safe(compiler, output, 136));
  CHECK(!plan_is_safe(compiler, output, 48));
  allow(compiler, output, input, 16);
  CHECK(plan_is_safe(compiler, output, 48));
  CHECK_INT(compiler->layers.data[1]->live_bytes, 80);
  CHECK(!plan_is_safe(compiler, output, 44));
  CHECK(!plan_is_safe(compiler, output, 56));
  CHECK(!plan_is_safe(compiler, output, 64));
  CHECK(!plan_is_safe(compiler, output, 80));
  allow(compiler, output, input, 0);
  CHECK(plan_is_safe(compiler, output, 64));
  CHECK(!plan_is_safe(compiler, output, 56));
  input->last_layer = 2;
  CHECK(!plan_is_safe(compiler, output, 64));
  CHECK(!plan_is_safe(compiler, output, 48));
}
