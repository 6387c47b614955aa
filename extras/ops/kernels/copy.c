/* The one strided copy behind Transpose, Slice, Concat and others.
 *
 * A block is first reduced to as few axes as possible. Two of them then form a plane, which is
 * copied in tiles that stay in the cache, and the rest are counted through like an odometer. */
#include "copy.h"

enum {
  COPY_CACHE_LINE = 64,     /* In bytes. Larger elements gain nothing from tiles. */
  COPY_CACHED_BYTES = 8192, /* A source of this size stays in the cache. */
  COPY_LONG_FILL = 64,      /* From this many repeats on, onnxi_fill beats a loop. */
  COPY_SHORT_LOOP = 4,      /* A loop with fewer turns is too short to be the innermost. */
  COPY_TILE_COLUMNS = 64,
  COPY_TILE_ROWS = 32,
  COPY_NARROW_TILE_ROWS = 512,
  COPY_SQUARE = 4, /* The side of a square of words that is transposed in registers. */
  COPY_WORD = 4    /* The bytes in such a word. */
};

void onnxi_add_axis(onnxi_strided_block *block, int64_t count, size_t to, size_t from) {
  onnxi_block_axis *axis = &block->axes[block->rank++];
  axis->count = (ptrdiff_t)count;
  axis->to = (ptrdiff_t)to;
  axis->from = (ptrdiff_t)from;
}

void onnxi_pack_target(onnxi_strided_block *block) {
  ptrdiff_t step = 1;
  for (int32_t i = block->rank - 1; i >= 0; i--) {
    block->axes[i].to = step;
    step *= block->axes[i].count;
  }
}

void onnxi_reverse_block(onnxi_strided_block *block) {
  for (int32_t i = 0; i < block->rank; i++) {
    ptrdiff_t to = block->axes[i].to;
    block->axes[i].to = block->axes[i].from;
    block->axes[i].from = to;
  }
}

/* The part that is already filled is the source of the next part. So parts double in size, until
 * they would no longer stay in the cache. */
void onnxi_fill(char *to, const void *element, size_t size, size_t count) {
  if (!count) return;
  memcpy(to, element, size);
  size_t total = size * count;
  size_t part = size;
  for (size_t done = size; done < total; done += part) {
    if (done <= COPY_CACHED_BYTES) part = done;
    memcpy(to + done, to, onnxi_min_size(part, total - done));
  }
}

/* ---- Planes. From here on, steps are in bytes ---- */

static inline ptrdiff_t min_block_count(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

static inline void copy_cells(char *to, const char *from, onnxi_block_axis rows,
                              onnxi_block_axis columns, size_t size) {
  for (ptrdiff_t i = 0; i < rows.count; i++)
    for (ptrdiff_t j = 0; j < columns.count; j++)
      memcpy(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from, size);
}

/* This is written out so that compilers keep the square in four vector registers. */
static void transpose_square(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step) {
  const size_t row_bytes = (size_t)COPY_SQUARE * COPY_WORD;
  uint32_t in[COPY_SQUARE * COPY_SQUARE];
  uint32_t out[COPY_SQUARE * COPY_SQUARE];
  memcpy(in, from, row_bytes);
  memcpy(in + 4, from + from_step, row_bytes);
  memcpy(in + 8, from + 2 * from_step, row_bytes);
  memcpy(in + 12, from + 3 * from_step, row_bytes);
  for (int i = 0; i < COPY_SQUARE; i++) {
    out[i] = in[4 * i];
    out[4 + i] = in[4 * i + 1];
    out[8 + i] = in[4 * i + 2];
    out[12 + i] = in[4 * i + 3];
  }
  memcpy(to, out, row_bytes);
  memcpy(to + to_step, out + 4, row_bytes);
  memcpy(to + 2 * to_step, out + 8, row_bytes);
  memcpy(to + 3 * to_step, out + 12, row_bytes);
}

/* The last square of a row or a column overlaps the one before it. */
static void transpose_tile(char *to, const char *from, onnxi_block_axis rows,
                           onnxi_block_axis columns) {
  for (ptrdiff_t i = 0; i < rows.count; i += COPY_SQUARE) {
    ptrdiff_t row = min_block_count(i, rows.count - COPY_SQUARE);
    for (ptrdiff_t j = 0; j < columns.count; j += COPY_SQUARE) {
      ptrdiff_t column = min_block_count(j, columns.count - COPY_SQUARE);
      transpose_square(to + row * rows.to + column * COPY_WORD, rows.to,
                       from + column * columns.from + row * COPY_WORD, columns.from);
    }
  }
}

static void copy_tile(char *to, const char *from, onnxi_block_axis rows, onnxi_block_axis columns,
                      size_t size) {
  int transposes_words = size == COPY_WORD && rows.from == COPY_WORD && columns.to == COPY_WORD;
  if (transposes_words && rows.count >= COPY_SQUARE && columns.count >= COPY_SQUARE) {
    transpose_tile(to, from, rows, columns);
    return;
  }
  /* Small elements are copied with the longer loop inside. */
  if (size <= sizeof(uint64_t) && columns.count < COPY_SHORT_LOOP && rows.count > columns.count) {
    onnxi_block_axis shorter = columns;
    columns = rows;
    rows = shorter;
  }
  /* A constant size turns memcpy into one load and one store. */
  switch (size) {
  case 1: copy_cells(to, from, rows, columns, 1); break;
  case 2: copy_cells(to, from, rows, columns, 2); break;
  case 4: copy_cells(to, from, rows, columns, 4); break;
  case 8: copy_cells(to, from, rows, columns, 8); break;
  default: copy_cells(to, from, rows, columns, size);
  }
}

static void copy_plane(char *to, const char *from, onnxi_block_axis rows, onnxi_block_axis columns,
                       size_t size) {
  int repeats_one_element = columns.from == 0 && columns.to == (ptrdiff_t)size;
  if (repeats_one_element && columns.count >= COPY_LONG_FILL) {
    for (ptrdiff_t i = 0; i < rows.count; i++)
      onnxi_fill(to + i * rows.to, from + i * rows.from, size, (size_t)columns.count);
    return;
  }

  /* Where the source runs across the target's rows, narrow tiles keep both in the cache. */
  ptrdiff_t width = columns.count;
  if (size < COPY_CACHE_LINE && rows.from > 0 && rows.from < columns.from)
    width = COPY_TILE_COLUMNS;
  ptrdiff_t height = COPY_TILE_ROWS;
  if (columns.count < COPY_SHORT_LOOP) height = COPY_NARROW_TILE_ROWS;

  onnxi_block_axis tile_rows = rows;
  onnxi_block_axis tile_columns = columns;
  for (ptrdiff_t i = 0; i < rows.count; i += height) {
    tile_rows.count = min_block_count(rows.count - i, height);
    for (ptrdiff_t j = 0; j < columns.count; j += width) {
      tile_columns.count = min_block_count(columns.count - j, width);
      copy_tile(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from,
                tile_rows, tile_columns, size);
    }
  }
}

/* ---- Blocks ---- */

static int block_is_empty(const onnxi_strided_block *block) {
  for (int32_t i = 0; i < block->rank; i++)
    if (block->axes[i].count == 0) return 1;
  return 0;
}

static int block_axes_are_adjacent(const onnxi_block_axis *outer, const onnxi_block_axis *inner) {
  return outer->to == inner->to * inner->count && outer->from == inner->from * inner->count;
}

/* Turns the steps into bytes, drops the axes of one element, and merges adjacent axes. */
static void merge_block_axes(onnxi_strided_block *block, size_t size) {
  int32_t rank = 0;
  for (int32_t i = 0; i < block->rank; i++) {
    onnxi_block_axis axis = block->axes[i];
    if (axis.count == 1) continue;
    axis.to *= (ptrdiff_t)size;
    axis.from *= (ptrdiff_t)size;
    if (rank > 0 && block_axes_are_adjacent(&block->axes[rank - 1], &axis)) {
      rank--;
      axis.count *= block->axes[rank].count;
    }
    block->axes[rank++] = axis;
  }
  block->rank = rank;
}

/* Removes an axis from the block and returns it. For the index -1 it returns one of one element. */
static onnxi_block_axis take_block_axis(onnxi_strided_block *block, int32_t index) {
  onnxi_block_axis axis = {1, 0, 0};
  if (index < 0) return axis;
  axis = block->axes[index];
  block->rank--;
  for (int32_t i = index; i < block->rank; i++) block->axes[i] = block->axes[i + 1];
  return axis;
}

/* A last axis that is contiguous on both sides becomes one large element. Returns its size. */
static size_t widen_block_element(onnxi_strided_block *block, size_t size) {
  if (block->rank == 0) return size;
  const onnxi_block_axis *last = &block->axes[block->rank - 1];
  if (last->to != (ptrdiff_t)size || last->from != (ptrdiff_t)size) return size;
  block->rank--;
  return size * (size_t)last->count;
}

/* A plane's rows are an axis along which the source is contiguous, or else the last axis. */
static int32_t choose_row_axis(const onnxi_strided_block *block, size_t size) {
  int32_t last = block->rank - 1;
  if (size >= COPY_CACHE_LINE) return last;
  for (int32_t i = last - 1; i >= 0; i--)
    if (block->axes[i].from == (ptrdiff_t)size) return i;
  return last;
}

/* Moves `index` and both pointers on to the next plane. Returns 0 if there is none. */
static int next_block_plane(const onnxi_strided_block *block, ptrdiff_t *index, char **to,
                            const char **from) {
  for (int32_t i = block->rank - 1; i >= 0; i--) {
    const onnxi_block_axis *axis = &block->axes[i];
    if (index[i] + 1 < axis->count) {
      index[i]++;
      *to += axis->to;
      *from += axis->from;
      return 1;
    }
    *to -= index[i] * axis->to;
    *from -= index[i] * axis->from;
    index[i] = 0;
  }
  return 0;
}

void onnxi_copy_block(onnxi_strided_block *block, char *to, const char *from, size_t size) {
  if (!block_is_empty(block)) {
    merge_block_axes(block, size);
    size = widen_block_element(block, size);
    onnxi_block_axis columns = take_block_axis(block, block->rank - 1);
    onnxi_block_axis rows = take_block_axis(block, choose_row_axis(block, size));
    ptrdiff_t index[ONNXI_MAX_BLOCK_RANK] = {0};
    do {
      copy_plane(to, from, rows, columns, size);
    } while (next_block_plane(block, index, &to, &from));
  }
  block->rank = 0;
}

/* ---- Blocks from a table ---- */

/* The recursion is as deep as the rank, and so at most ONNXI_TABLE_MAX_RANK. */
static void copy_table_axes(const int32_t *axes, size_t rank, size_t size, const char *from,
                            char *to) {
  ptrdiff_t count = axes[ONNXI_TABLE_COUNT];
  ptrdiff_t to_step = axes[ONNXI_TABLE_TO_STEP] * (ptrdiff_t)size;
  ptrdiff_t from_step = axes[ONNXI_TABLE_FROM_STEP] * (ptrdiff_t)size;
  if (rank > 1) {
    const int32_t *inner = axes + ONNXI_TABLE_AXIS_WIDTH;
    for (ptrdiff_t i = 0; i < count; i++)
      copy_table_axes(inner, rank - 1, size, from + i * from_step, to + i * to_step);
  } else if (to_step == (ptrdiff_t)size && from_step == (ptrdiff_t)size) {
    memcpy(to, from, (size_t)count * size);
  } else if (size == 1) {
    for (ptrdiff_t i = 0; i < count; i++) to[i * to_step] = from[i * from_step];
  } else {
    for (ptrdiff_t i = 0; i < count; i++)
      onnxi_copy_run(to + i * to_step, from + i * from_step, size);
  }
}

void onnxi_copy_table(const onnxi_copy_table_params *params, const void *x, void *y) {
  size_t size = params->element_size;
  size_t width = ONNXI_TABLE_AXES + params->rank * ONNXI_TABLE_AXIS_WIDTH;
  for (size_t i = 0; i < params->count; i++) {
    const int32_t *block = params->blocks + i * width;
    const char *from = (const char *)x + (size_t)block[ONNXI_TABLE_FROM] * size;
    char *to = (char *)y + (size_t)block[ONNXI_TABLE_TO] * size;
    if (params->rank)
      copy_table_axes(block + ONNXI_TABLE_AXES, params->rank, size, from, to);
    else
      onnxi_copy_run(to, from, size);
  }
}
