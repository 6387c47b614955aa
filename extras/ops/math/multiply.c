/* The matrix multiply that all dense operators go through.
 *
 * A block of B, packed into panels, stays in the second cache while strips of A pass over it. A is
 * only ever broadcast, so it is read where it lies: a convolution's weights are never copied. */
#include "products.h"

#include <math.h>

enum {
  TUNED_ROOM = 48 * 1024, /* floats in a block of B */
  SMALL_ROOM = 512,       /* the same on a microcontroller */
  STACK_ROOM = 4096,      /* and where no workspace was asked for */
  USUAL_DEPTH = 384,
  LONGEST_DEPTH = 1024,
  THREAD_WORK = 1 << 17 /* multiply-accumulates that pay for a task */
};

static onnxi_matrix matrix_from(onnxi_matrix matrix, size_t row, size_t column) {
  if (matrix.data)
    matrix.data += (ptrdiff_t)row * matrix.row_step + (ptrdiff_t)column * matrix.column_step;
  return matrix;
}

/* Turns sums into part of C: along a row, or down a column. */
static void finish_sums(const onnxi_product *p, const float *sums, size_t count, size_t row,
                        size_t column, int down) {
  const float *d = matrix_from(p->d, row, column).data;
  ptrdiff_t d_step = down ? p->d.row_step : p->d.column_step;
  float *c = p->c + row * p->c_step + column;
  float alpha = p->alpha, beta = p->beta, low = p->low, high = p->high;
  for (size_t i = 0, step = down ? p->c_step : 1; i < count; i++)
    c[i * step] =
        onnxi_clamp(alpha * sums[i] + (d ? beta * d[(ptrdiff_t)i * d_step] : 0), low, high);
}

static void portable_strip(const onnxi_product *p, const onnxi_panels *panels) {
  ptrdiff_t step = panels->first.column_step;
  for (size_t column = 0; column < p->n; column += ONNXI_PANEL) {
    size_t count = onnxi_min_size(ONNXI_PANEL, p->n - column);
    for (size_t row = 0; row < p->m; row++) {
      float sums[ONNXI_PANEL] = {0};
      for (size_t i = 0; i < p->k; i++) {
        const float *b = matrix_from(panels->first, i, 0).data +
                         (ptrdiff_t)(column / ONNXI_PANEL) * panels->panel_step;
        float a = *matrix_from(p->a, row, i).data;
        if (count == ONNXI_PANEL && step == 1) /* a loop that compilers vectorize */
          for (size_t j = 0; j < ONNXI_PANEL; j++) sums[j] += a * b[j];
        else
          for (size_t j = 0; j < count; j++) sums[j] += a * b[(ptrdiff_t)j * step];
      }
      finish_sums(p, sums, count, row, column, 0);
    }
  }
}

/* ---- Blocks ---- */

static onnxi_panels panels_in_place(onnxi_matrix b) {
  onnxi_panels panels = {b, ONNXI_PANEL * b.column_step};
  return panels;
}

static onnxi_panels packed_panels(const float *data, size_t depth) {
  onnxi_panels panels = {{data, ONNXI_PANEL, 1}, (ptrdiff_t)(ONNXI_PANEL * depth)};
  return panels;
}

/* Few rows of A, and columns of B that are contiguous: packing would cost more than it gains. */
static int suits_dots(const onnxi_product *p) {
  return !p->fetch && p->m <= 3 && p->k >= ONNXI_LANES && p->a.column_step == 1 &&
         p->b.row_step == 1;
}

static int reads_in_place(const onnxi_product *p) {
  return !p->fetch && p->b.column_step == 1 &&
         (p->m <= 2 * ONNXI_STRIP ||
          (p->k <= STACK_ROOM && p->b.row_step >= 0 && p->k * (size_t)p->b.row_step <= STACK_ROOM));
}

static void multiply_by_dots(const onnxi_simd *simd, const onnxi_product *p) {
  enum { GROUP = 8 * ONNXI_STRIP };
  float sums[GROUP];
  for (size_t column = 0; column < p->n; column += GROUP)
    for (size_t row = 0; row < p->m; row++) {
      size_t count = onnxi_min_size(GROUP, p->n - column);
      for (size_t j = 0; j < count; j += ONNXI_STRIP)
        simd->dots(matrix_from(p->a, row, 0).data, matrix_from(p->b, 0, column + j).data,
                   p->b.column_step, onnxi_min_size(ONNXI_STRIP, count - j), p->k, sums + j);
      finish_sums(p, sums, count, row, column, 0);
    }
}

/* `next` is the packed block that follows, of the same size, or null. Strips fetch it into the
 * cache a little each; without it they fetch the next strip of A. */
static void simd_block(const onnxi_simd *simd, const onnxi_product *block, const onnxi_panels *b,
                       const float *next) {
  onnxi_product strip = *block;
  float last[LONGEST_DEPTH], sums[ONNXI_STRIP];
  /* A column left over, as of a 7 by 7 image, would waste most of a vector. */
  int lone = block->n % ONNXI_LANES == 1 && block->a.column_step == 1 &&
             block->k >= 2 * ONNXI_LANES && block->m >= 4;
  strip.n -= (size_t)lone;
  ptrdiff_t at =
      (ptrdiff_t)(strip.n / ONNXI_PANEL) * b->panel_step + (ptrdiff_t)(strip.n % ONNXI_PANEL);
  for (size_t i = 0; lone && i < block->k; i++, at += b->first.row_step)
    last[i] = b->first.data[at];
  size_t panels = strip.n / ONNXI_PANEL, fetched = 0;
  for (size_t row = 0; row < block->m; row += strip.m) {
    size_t left = block->m - row; /* a last strip of one or two rows would be slow */
    strip.m = left == 7 || left == 8 ? 4 : onnxi_min_size(ONNXI_STRIP, left);
    strip.a = matrix_from(block->a, row, 0);
    strip.d = matrix_from(block->d, row, 0);
    strip.c = block->c + row * block->c_step;
    if (next && left <= 10 * ONNXI_STRIP && fetched < panels * ONNXI_PANEL) {
      simd->strip(&strip, b, next + fetched * block->k, (ptrdiff_t)block->k, 2 * panels);
      fetched += 2 * panels;
    } else {
      size_t aheads = block->a.column_step == 1 ? onnxi_min_size(ONNXI_STRIP, left - strip.m) : 0;
      simd->strip(&strip, b, matrix_from(strip.a, aheads ? strip.m : 0, 0).data, strip.a.row_step,
                  aheads);
    }
    if (!lone) continue;
    simd->dots(last, strip.a.data, strip.a.row_step, strip.m, strip.k, sums);
    finish_sums(&strip, sums, strip.m, 0, strip.n, 1);
  }
}

/* The size of equal parts, each a multiple of `unit`, no larger than `most`, which is one too. */
static size_t even_part(size_t size, size_t most, size_t unit) {
  return size <= most
             ? size
             : onnxi_ceil_divide(onnxi_ceil_divide(size, onnxi_ceil_divide(size, most)), unit) *
                   unit;
}

/* The columns from `first`, a multiple of ONNXI_PANEL, to before `end`. */
static void multiply_columns(const onnxi_simd *simd, const onnxi_product *p, size_t first,
                             size_t end, float *room, size_t room_size) {
  int in_place = simd ? reads_in_place(p) : !p->fetch;
  size_t whole = onnxi_ceil_divide(end - first, ONNXI_PANEL) * ONNXI_PANEL;
  if (in_place || p->packed) room_size = p->packed ? TUNED_ROOM / 2 : TUNED_ROOM;
  size_t deepest = room_size / whole > USUAL_DEPTH ? room_size / whole : USUAL_DEPTH;
  deepest = onnxi_min_size(p->packed ? LONGEST_DEPTH : onnxi_min_size(deepest, LONGEST_DEPTH),
                           room_size / ONNXI_PANEL);
  size_t depth = even_part(p->k, deepest / ONNXI_LANES * ONNXI_LANES, ONNXI_LANES);
  size_t width =
      even_part(whole, room_size / (depth ? depth : 1) / ONNXI_PANEL * ONNXI_PANEL, ONNXI_PANEL);
  for (size_t column = first; column < end; column += width) {
    onnxi_product block = *p;
    block.n = onnxi_min_size(width, end - column);
    block.c += column;
    block.d = matrix_from(p->d, 0, column);
    size_t row = 0;
    do {
      block.k = onnxi_min_size(depth, p->k - row);
      block.a = matrix_from(p->a, 0, row);
      int is_last = row + block.k == p->k;
      block.low = is_last ? p->low : -INFINITY;
      block.high = is_last ? p->high : INFINITY;
      const float *next = NULL;
      onnxi_panels b = packed_panels(room, block.k);
      if (p->packed) {
        b = packed_panels(p->packed + column * p->k + row * ONNXI_PANEL, p->k);
        if (depth == p->k && column + 2 * width <= end) next = b.first.data + width * depth;
      } else if (in_place) {
        b = panels_in_place(matrix_from(p->b, row, block.k ? column : 0));
      } else if (p->fetch) {
        b = p->fetch(p, row, block.k, column, block.n, room);
      } else if (block.k) {
        simd->pack(matrix_from(p->b, row, column), block.k, block.n, room);
      }
      if (ONNXI_HAS_SIMD && simd && block.k)
        simd_block(simd, &block, &b, next);
      else
        portable_strip(&block, &b);
      block.d = onnxi_matrix_of(block.c, block.c_step, 1);
      block.beta = 1;
    } while ((row += block.k) < p->k);
  }
}

/* One of `parts` equal shares of a product. */
static void multiply_share(const onnxi_simd *simd, onnxi_product *p, size_t part, size_t parts,
                           float *room, size_t room_size) {
  /* Shares of rows each pack all of B, so columns are shared if there are enough to share evenly.
   * With B packed ahead, rows stay with the thread that has them from the operator before. */
  int by_rows = parts > 1 && ((p->packed && p->m >= 8 * ONNXI_STRIP * parts) ||
                              (p->n < 6 * ONNXI_PANEL * parts && p->m > p->n));
  size_t unit = by_rows ? 2 : ONNXI_PANEL, size = by_rows ? p->m : p->n;
  size_t units = size / unit, first = units * part / parts * unit;
  size_t end = part + 1 == parts ? size : units * (part + 1) / parts * unit;
  if (first == end || !p->m || !p->n) return;
  if (by_rows) {
    p->m = end - first;
    p->a = matrix_from(p->a, first, 0);
    p->d = matrix_from(p->d, first, 0);
    p->c += first * p->c_step;
    first = 0;
    end = p->n;
  }
  if (ONNXI_HAS_SIMD && simd && suits_dots(p)) {
    p->n = end - first;
    p->b = matrix_from(p->b, 0, first);
    p->d = matrix_from(p->d, 0, first);
    p->c += first;
    multiply_by_dots(simd, p);
  } else {
    multiply_columns(simd, p, first, end, room, room_size);
  }
}

/* ---- Products ---- */

size_t onnxi_tasks_for(const onnx_call *call, size_t outputs, size_t depth) {
  return onnxi_min_size(onnxi_threads(call), 1 + outputs / (1 + THREAD_WORK / (depth + 1)));
}

float *onnxi_aligned_floats(onnx_call *call, size_t count, size_t times) {
  char *room = (char *)onnx_workspace(call, count + 16, times * sizeof(float));
  return room ? (float *)(void *)(room + (0 - (uintptr_t)room) % 64) : NULL;
}

void onnxi_start_products(const onnx_call *call, onnxi_products *products, size_t m, size_t n,
                          size_t k) {
  memset(products, 0, sizeof *products);
  onnxi_product *p = &products->model;
  p->m = m;
  p->n = p->c_step = n;
  p->k = k;
  p->alpha = p->beta = 1;
  onnxi_fused_clamp(call, &p->low, &p->high);
  products->count = 1;
}

void onnxi_keep_packed(onnx_call *call, onnxi_product *p) {
  const onnxi_simd *simd = onnxi_simd_of(call);
  void **kept = onnxi_kept_state(call);
  if (!simd || !kept || !onnx_ready(call) || !p->k || suits_dots(p)) return;
  if (reads_in_place(p) && (p->m <= 2 || p->k * p->n <= TUNED_ROOM)) return;
  float **panels = (float **)*kept;
  if (!panels) {
    *kept = onnxi_kept_memory(call, 1, sizeof *panels);
    return;
  }
  if (!*panels) {
    *panels = (float *)onnxi_kept_memory(call, onnxi_ceil_divide(p->n, ONNXI_PANEL) * p->k,
                                         ONNXI_PANEL * sizeof(float));
    if (*panels) simd->pack(p->b, p->k, p->n, *panels);
  }
  p->packed = *panels;
}

void onnxi_plan_products(onnx_call *call, onnxi_products *products) {
  const onnxi_product *p = &products->model;
  products->simd = onnxi_simd_of(call);
  products->tasks = onnxi_tasks_for(call, products->count * p->m * p->n, p->k);
  if (p->packed || (!p->fetch && (!products->simd || reads_in_place(p)))) return;
  size_t most = onnxi_is_tuned(call) ? TUNED_ROOM : SMALL_ROOM;
  size_t width = onnxi_ceil_divide(onnxi_min_size(p->n, most), ONNXI_PANEL) * ONNXI_PANEL;
  products->room_size =
      onnxi_min_size(most, width * (onnxi_min_size(p->k, LONGEST_DEPTH) + ONNXI_LANES));
  products->room = onnxi_aligned_floats(call, products->room_size, products->tasks);
}

/* Whole products are dealt out evenly; each of the rest is shared by all tasks. */
static void products_task(void *user, size_t task) {
  const onnxi_products *all = (const onnxi_products *)user;
  size_t each = all->count / all->tasks, dealt = each * all->tasks;
  float *room = all->room ? all->room + task * all->room_size : NULL;
  for (size_t i = 0; i < each + all->count - dealt; i++) {
    onnxi_product p = all->model;
    if (all->place) all->place(all->user, i < each ? task * each + i : dealt + i - each, &p);
    multiply_share(all->simd, &p, i < each ? 0 : task, i < each ? 1 : all->tasks, room,
                   all->room_size);
  }
}

void onnxi_run_products(onnx_call *call, onnxi_products *products) {
  onnxi_parallel(call, products->tasks, products_task, products);
}

/* With no workspace, a block of B is as much as the stack can spare. */
static void stack_task(void *user, size_t task) {
  const onnxi_products *all = (const onnxi_products *)user;
  float room[STACK_ROOM + 16];
  onnxi_product p = all->model;
  multiply_share(all->simd, &p, task, all->tasks, room + (0 - (uintptr_t)room) % 64 / sizeof *room,
                 STACK_ROOM);
}

void onnxi_multiply(onnx_call *call, size_t m, size_t n, size_t k, float alpha, onnxi_matrix a,
                    onnxi_matrix b, float beta, float *c, size_t c_step) {
  onnxi_products products;
  onnxi_product *p = &products.model;
  onnxi_start_products(call, &products, m, n, k);
  p->alpha = alpha;
  p->beta = beta;
  p->low = -INFINITY;
  p->high = INFINITY;
  p->a = a;
  p->b = b;
  p->d = onnxi_matrix_of(beta == 0 ? NULL : c, c_step, 1);
  p->c = c;
  p->c_step = c_step;
  products.simd = onnxi_simd_of(call);
  products.tasks = onnxi_tasks_for(call, m * n, k);
  onnxi_parallel(call, products.tasks, ONNXI_HAS_SIMD && products.simd ? stack_task : products_task,
                 &products);
}
