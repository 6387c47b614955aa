/* Places the buffers in the arena.
 *
 * A beam search decides whether they fit a given size. It takes them in the order of their birth,
 * and tries each at both ends of every gap and on top of an input that it may replace. A gap
 * reaches into a dying input as far as the layer's margin allows. Of the layouts that result, the
 * search keeps the few that strand the least space. Bisection finds the least size that fits.
 *
 * Only integers and total orders decide anything, so the plan is the same on every machine. */
#include "plan.h"

#include <stdlib.h>
#include <string.h>

enum {
  PLAN_MIN_WIDTH = 4, /* These two bound the number of layouts in the beam. */
  PLAN_MAX_WIDTH = 64,
  PLAN_EFFORT = 1 << 20, /* The beam narrows so that one search visits about this many places. */
  PLAN_STEP_EFFORT = 32, /* What a layout costs in each step, beside its places. */
  PLAN_ROUNDS = 3,       /* Each bisection breaks ties in another way. */
  PLAN_PRECISION = 2048, /* A bisection ends within this fraction of the size. */
  PLAN_RETRY_RANGE = 8   /* Later bisections look for a gain of up to this fraction. */
};

typedef struct {
  onnxi_buffer *buffer;
  int64_t size; /* It is aligned. */
  /* The rest relates a live buffer to the one that is being placed. */
  int64_t lead;  /* The new one may start this many bytes before it, or more. */
  int64_t trail; /* The new one may start this many bytes after its start, or more. */
  int in_place;  /* The new one may start where it does. */
} plan_item;

/* A live buffer in a layout. A layout lists its places in order of offset. */
typedef struct {
  plan_item *item;
  int64_t offset;
  uint64_t waste; /* The bytes between it and the nearest thing that outlives it, over its life. */
  uint64_t hash;
} plan_place;

/* A layout of the beam with one more buffer. `waste` and `hash` are sums over the places that are
 * still live in the next step. */
typedef struct {
  size_t parent;
  plan_place place;
  uint64_t waste;
  uint64_t hash;
} plan_move;

typedef struct {
  size_t parent;
  int64_t offset;
} plan_choice;

/* What the places on one side of a gap mean for the new buffer. */
typedef struct {
  int64_t limit;   /* The furthest offset that it may have. */
  int64_t support; /* The offset at which it would touch something that outlives it. */
} plan_side;

typedef struct {
  onnxi_compiler *compiler;
  plan_item *items;
  size_t item_count;
  size_t most_live;
  size_t width;
  uint64_t seed;
  int64_t capacity;
  plan_place *layouts; /* Both have room for `width` layouts of `most_live` places. */
  plan_place *next_layouts;
  size_t layout_count;
  size_t live_count;
  plan_item *item;   /* The buffer that is being placed. */
  size_t next_layer; /* The first layer of the buffer after it. */
  plan_side *ceilings;
  plan_move *moves;
  size_t move_count;
  plan_choice *choices; /* It has `width` entries for each item. */
} plan_search;

static int64_t plan_round_up(int64_t size, int64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

/* This is the finalizer of SplitMix64. */
static uint64_t plan_hash(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return bits ^ (bits >> 31);
}

/* ---- The moves from one layout ---- */

/* Gives the least distance from the start of `low` to that of `high`, and sets `in_place` if they
 * may also coincide. */
static int64_t least_distance(const onnxi_compiler *compiler, const plan_item *low,
                              const plan_item *high, int *in_place) {
  int64_t distance = low->size;
  size_t index = low->buffer->first_layer;
  if (index != high->buffer->last_layer || index >= compiler->layers.count) return distance;
  const onnxi_layer *layer = compiler->layers.data[index];
  for (size_t i = 0; i < layer->overlaps.count; i++) {
    const onnxi_overlap *overlap = &layer->overlaps.data[i];
    if (overlap->output != low->buffer || overlap->input != high->buffer) continue;
    if (overlap->in_place)
      *in_place = 1;
    else if (overlap->margin < (uint64_t)distance)
      distance = plan_round_up((int64_t)overlap->margin, ONNXI_BUFFER_ALIGNMENT);
  }
  return distance;
}

static void relate_live_items(plan_search *search) {
  for (size_t i = 0; i < search->live_count; i++) {
    plan_item *live = search->layouts[i].item;
    live->in_place = 0;
    live->lead = least_distance(search->compiler, search->item, live, &live->in_place);
    live->trail = least_distance(search->compiler, live, search->item, &live->in_place);
  }
}

static int place_survives(const plan_search *search, const plan_place *place) {
  return place->item->buffer->last_layer >= search->next_layer;
}

static int place_outlives_item(const plan_search *search, const plan_place *place) {
  return place->item->buffer->last_layer >= search->item->buffer->last_layer;
}

/* Sets ceilings[i] to what the places from i on mean for a buffer below them. */
static void find_ceilings(plan_search *search, const plan_place *layout) {
  int64_t size = search->item->size;
  plan_side above = {search->capacity - size, search->capacity - size};
  search->ceilings[search->live_count] = above;
  for (size_t i = search->live_count; i-- > 0;) {
    int64_t limit = layout[i].offset - layout[i].item->lead;
    if (limit < above.limit) above.limit = limit;
    if (place_outlives_item(search, &layout[i])) above.support = layout[i].offset - size;
    search->ceilings[i] = above;
  }
}

/* Adds `move` with the new buffer at `offset`, if both sides allow that. */
static void add_plan_move(plan_search *search, plan_move move, int64_t offset, plan_side below,
                          plan_side above) {
  if (offset < below.limit || offset > above.limit) return;
  const onnxi_buffer *buffer = search->item->buffer;
  size_t last_layer = buffer->last_layer;
  if (last_layer == ONNXI_AFTER_THE_RUN) last_layer = search->compiler->layers.count;
  int64_t stranded = offset - below.support;
  if (above.support - offset < stranded) stranded = above.support - offset;
  move.place.item = search->item;
  move.place.offset = offset;
  move.place.waste = (uint64_t)stranded * (last_layer - buffer->first_layer + 1);
  move.place.hash = plan_hash(plan_hash(search->seed + buffer->number) + (uint64_t)offset);
  if (place_survives(search, &move.place)) {
    move.waste += move.place.waste;
    move.hash += move.place.hash;
  }
  search->moves[search->move_count++] = move;
}

static void add_plan_moves(plan_search *search, size_t parent) {
  const plan_place *layout = search->layouts + parent * search->most_live;
  plan_move move = {parent, {NULL, 0, 0, 0}, 0, 0};
  for (size_t i = 0; i < search->live_count; i++) {
    if (!place_survives(search, &layout[i])) continue;
    move.waste += layout[i].waste;
    move.hash += layout[i].hash;
  }
  find_ceilings(search, layout);
  plan_side below = {0, 0};
  for (size_t i = 0;; i++) {
    plan_side above = search->ceilings[i];
    if (below.limit <= above.limit) add_plan_move(search, move, below.limit, below, above);
    if (below.limit < above.limit) add_plan_move(search, move, above.limit, below, above);
    if (i == search->live_count) return;
    const plan_place *place = &layout[i];
    if (place->item->in_place)
      add_plan_move(search, move, place->offset, below, search->ceilings[i + 1]);
    int64_t limit = place->offset + place->item->trail;
    if (limit > below.limit) below.limit = limit;
    if (place_outlives_item(search, place)) below.support = place->offset + place->item->size;
  }
}

/* ---- The beam ---- */

static int compare_plan_moves(const void *left, const void *right) {
  const plan_move *a = (const plan_move *)left;
  const plan_move *b = (const plan_move *)right;
  if (a->waste != b->waste) return a->waste < b->waste ? -1 : 1;
  if (a->hash != b->hash) return a->hash < b->hash ? -1 : 1;
  if (a->parent != b->parent) return a->parent < b->parent ? -1 : 1;
  return (a->place.offset > b->place.offset) - (a->place.offset < b->place.offset);
}

/* Writes the layout that a move leads to, and returns the number of its places. */
static size_t apply_plan_move(const plan_search *search, const plan_move *move, plan_place *next) {
  const plan_place *layout = search->layouts + move->parent * search->most_live;
  size_t count = 0;
  for (size_t i = 0; i < search->live_count; i++)
    if (place_survives(search, &layout[i])) next[count++] = layout[i];
  if (!place_survives(search, &move->place)) return count;
  size_t at = count;
  for (; at > 0 && next[at - 1].offset > move->place.offset; at--) next[at] = next[at - 1];
  next[at] = move->place;
  return count + 1;
}

/* Makes the best moves the new beam. Moves that lead to the same layout count as one. */
static void keep_best_moves(plan_search *search, plan_choice *choices) {
  qsort(search->moves, search->move_count, sizeof(plan_move), compare_plan_moves);
  plan_place *next = search->next_layouts;
  size_t kept = 0;
  size_t live_count = 0;
  for (size_t i = 0; i < search->move_count && kept < search->width; i++) {
    const plan_move *move = &search->moves[i];
    if (i > 0 && move->hash == search->moves[i - 1].hash) continue;
    live_count = apply_plan_move(search, move, next + kept * search->most_live);
    choices[kept].parent = move->parent;
    choices[kept].offset = move->place.offset;
    kept++;
  }
  search->next_layouts = search->layouts;
  search->layouts = next;
  search->layout_count = kept;
  search->live_count = live_count;
}

/* Sets the buffers' offsets if it finds a way to fit them in `capacity` bytes, and says so. */
static int fit_buffers(plan_search *search, int64_t capacity) {
  search->capacity = capacity;
  search->layout_count = 1;
  search->live_count = 0;
  for (size_t i = 0; i < search->item_count; i++) {
    search->item = &search->items[i];
    search->next_layer = ONNXI_AFTER_THE_RUN;
    if (i + 1 < search->item_count) search->next_layer = search->items[i + 1].buffer->first_layer;
    relate_live_items(search);
    search->move_count = 0;
    for (size_t parent = 0; parent < search->layout_count; parent++) add_plan_moves(search, parent);
    if (!search->move_count) return 0;
    keep_best_moves(search, search->choices + i * search->width);
  }
  size_t layout = 0;
  for (size_t i = search->item_count; i-- > 0;) {
    const plan_choice *choice = &search->choices[i * search->width + layout];
    search->items[i].buffer->offset = (size_t)choice->offset;
    layout = choice->parent;
  }
  return 1;
}

/* Gives the least size above `too_small` that is found to fit, or `enough`. */
static int64_t bisect_arena(plan_search *search, int64_t too_small, int64_t enough) {
  while (enough - too_small > enough / PLAN_PRECISION) {
    int64_t middle = plan_round_up(too_small + (enough - too_small + 1) / 2, ONNXI_ARENA_ALIGNMENT);
    if (middle >= enough) break;
    if (fit_buffers(search, middle))
      enough = middle;
    else
      too_small = middle;
  }
  return enough;
}

/* ---- Setting up ---- */

/* Sets `most_live`, and a width of the beam that keeps the effort within bounds. */
static void size_plan_search(plan_search *search) {
  onnx_context *ctx = search->compiler->ctx;
  size_t *deaths = (size_t *)onnx_scratch(ctx, search->item_count, sizeof(size_t));
  if (!deaths) return;
  size_t live_count = 0;
  uint64_t effort = 1;
  for (size_t i = 0; i < search->item_count; i++) {
    const onnxi_buffer *buffer = search->items[i].buffer;
    size_t kept = 0;
    for (size_t j = 0; j < live_count; j++)
      if (deaths[j] >= buffer->first_layer) deaths[kept++] = deaths[j];
    deaths[kept] = buffer->last_layer;
    live_count = kept + 1;
    if (live_count > ONNXI_MAX_LIVE_BUFFERS) {
      onnx_fail(ctx, ONNX_ERROR_UNSUPPORTED, "more than %d tensors are live at once, at '%.*s'",
                ONNXI_MAX_LIVE_BUFFERS, ONNX_FORMAT(buffer->name));
      return;
    }
    if (live_count > search->most_live) search->most_live = live_count;
    effort += live_count + PLAN_STEP_EFFORT;
  }
  search->width = (size_t)(PLAN_EFFORT / effort);
  if (search->width < PLAN_MIN_WIDTH) search->width = PLAN_MIN_WIDTH;
  if (search->width > PLAN_MAX_WIDTH) search->width = PLAN_MAX_WIDTH;
}

static int start_plan_search(plan_search *search, onnxi_compiler *compiler) {
  enum { MOVES_PER_PLACE = 3 }; /* They are the two ends of the gap below it, and its own offset. */
  onnx_context *ctx = compiler->ctx;
  onnxi_buffers buffers = onnxi_arena_buffers(compiler);
  memset(search, 0, sizeof *search);
  search->compiler = compiler;
  search->item_count = buffers.count;
  search->items = (plan_item *)onnx_scratch(ctx, buffers.count, sizeof(plan_item));
  if (onnx_failed(ctx)) return 0;
  for (size_t i = 0; i < buffers.count; i++) {
    search->items[i].buffer = buffers.data[i];
    search->items[i].size = plan_round_up((int64_t)buffers.data[i]->size, ONNXI_BUFFER_ALIGNMENT);
  }
  size_plan_search(search);
  size_t places = search->width * search->most_live;
  search->layouts = (plan_place *)onnx_scratch(ctx, places, sizeof(plan_place));
  search->next_layouts = (plan_place *)onnx_scratch(ctx, places, sizeof(plan_place));
  search->ceilings = (plan_side *)onnx_scratch(ctx, search->most_live, sizeof(plan_side));
  search->moves = (plan_move *)onnx_scratch(ctx, places, MOVES_PER_PLACE * sizeof(plan_move));
  search->choices =
      (plan_choice *)onnx_scratch(ctx, buffers.count, search->width * sizeof(plan_choice));
  return !onnx_failed(ctx);
}

void onnxi_plan_arena(onnxi_compiler *compiler) {
  plan_search search;
  if (!start_plan_search(&search, compiler)) return;
  /* To begin with, all buffers lie side by side. */
  int64_t size = 0;
  for (size_t i = 0; i < search.item_count; i++) {
    search.items[i].buffer->offset = (size_t)size;
    size += search.items[i].size;
  }
  size = plan_round_up(size ? size : 1, ONNXI_ARENA_ALIGNMENT);
  int64_t too_small = 0;
  for (uint64_t round = 0; round < PLAN_ROUNDS; round++) {
    search.seed = plan_hash(round);
    size = bisect_arena(&search, too_small, size);
    too_small = size - size / PLAN_RETRY_RANGE;
  }
  compiler->arena_size = (size_t)size;
  onnxi_check_plan(compiler);
}
