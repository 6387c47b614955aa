/* The two innermost loops of simd_dense.h again, for AVX-512: sixteen floats are a whole panel, its
 * 32 registers hold a tile of 6 by 4 vectors, and masks cut the last one short. */
#include "../../math/products.h"

#ifdef ONNXI_HAS_AVX512
#include <immintrin.h>

#define WIDE_TARGET __attribute__((target("avx512f")))
#define WIDE_INLINE static inline __attribute__((always_inline)) WIDE_TARGET
#define WIDE_UNROLL _Pragma("GCC unroll 8")

enum { WIDE_VECTORS = 4, WIDE_SUMS = ONNXI_STRIP * WIDE_VECTORS };

WIDE_INLINE __mmask16 wide_first(size_t count) {
  return (__mmask16)(count < ONNXI_PANEL ? (1U << count) - 1 : 0xffff);
}

/* NaN passes through. */
WIDE_INLINE void wide_store(float *to, __mmask16 mask, __m512 value, float low, float high) {
  _mm512_mask_storeu_ps(
      to, mask, _mm512_min_ps(_mm512_set1_ps(high), _mm512_max_ps(_mm512_set1_ps(low), value)));
}

/* Adds the outer product of a column of scalars and a line of vectors. */
WIDE_INLINE void wide_step(__m512 *sums, int rows, int vectors, const float *a, ptrdiff_t a_step,
                           const __m512 *line) {
  const float *a3 = rows > 3 ? a + 3 * a_step : a;
  WIDE_UNROLL
  for (int i = 0; i < rows; i++) {
    __m512 factor = _mm512_set1_ps((i < 3 ? a : a3)[i % 3 * a_step]);
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++)
      sums[i * vectors + j] = _mm512_fmadd_ps(factor, line[j], sums[i * vectors + j]);
  }
}

/* ---- Products ---- */

WIDE_INLINE void wide_tile(const onnxi_product *p, const onnxi_panels *panels, int rows,
                           int vectors, size_t column, uintptr_t ahead, size_t ahead_step) {
  ptrdiff_t a_step = p->a.row_step, a_next = p->a.column_step, b_next = panels->first.row_step,
            panel_step = panels->panel_step;
  const float *a = p->a.data,
              *b = panels->first.data + (ptrdiff_t)(column / ONNXI_PANEL) * panel_step;
  __mmask16 last = wide_first(p->n - column - (size_t)(vectors - 1) * ONNXI_PANEL);
  __m512 sums[WIDE_SUMS], line[WIDE_VECTORS];
  WIDE_UNROLL
  for (int i = 0; i < rows; i++) {
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++) sums[i * vectors + j] = _mm512_setzero_ps();
  }
  for (size_t k = 0, depth = p->k; k < depth; k++, a += a_next, b += b_next) {
    uintptr_t soon = ahead + (k % 8 * ahead_step + k) * sizeof *a; /* it need not be valid */
    if (rows > 2) __builtin_prefetch((const void *)soon, 0, 2);    /* NOLINT */
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++)
      line[j] = j + 1 < vectors ? _mm512_loadu_ps(b + j * panel_step)
                                : _mm512_maskz_loadu_ps(last, b + j * panel_step);
    wide_step(sums, rows, vectors, a, a_step, line);
  }
  const float *d = p->d.data;
  float *c = p->c + column, alpha = p->alpha, beta = p->beta, low = p->low, high = p->high;
  ptrdiff_t d_step = p->d.row_step, c_step = (ptrdiff_t)p->c_step;
  int d_varies = d && p->d.column_step;
  WIDE_UNROLL
  for (int i = 0; i < rows; i++) {
    __m512 same = _mm512_set1_ps(d && !d_varies ? beta * d[i * d_step] : 0);
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++) {
      __mmask16 mask = j + 1 < vectors ? 0xffff : last;
      __m512 value = _mm512_fmadd_ps(_mm512_set1_ps(alpha), sums[i * vectors + j], same);
      if (d_varies)
        value = _mm512_fmadd_ps(
            _mm512_set1_ps(beta),
            _mm512_maskz_loadu_ps(mask, d + i * d_step + column + j * ONNXI_PANEL), value);
      wide_store(c + i * c_step + j * ONNXI_PANEL, mask, value, low, high);
    }
  }
}

WIDE_INLINE void wide_strip_of(const onnxi_product *p, const onnxi_panels *b, int rows,
                               const float *ahead, ptrdiff_t ahead_step, size_t aheads) {
  for (size_t done = 0, all = onnxi_ceil_divide(p->n, ONNXI_PANEL), count; done < all;
       done += count) {
    size_t left = all - done, column = done * ONNXI_PANEL,
           step = 2 * done < aheads ? (size_t)ahead_step : 0;
    uintptr_t from =
        step ? (uintptr_t)ahead + 2 * done * step * sizeof *ahead : (uintptr_t)p->a.data;
    count =
        left == 5 || left == 6 ? 3 : onnxi_min_size(WIDE_VECTORS, left); /* narrow tiles are slow */
    switch (count) {
    case 1: wide_tile(p, b, rows, 1, column, from, step); break;
    case 2: wide_tile(p, b, rows, 2, column, from, step); break;
    case 3: wide_tile(p, b, rows, 3, column, from, step); break;
    default: wide_tile(p, b, rows, WIDE_VECTORS, column, from, step);
    }
  }
}

WIDE_TARGET void onnxi_wide_strip(const onnxi_product *p, const onnxi_panels *b, const float *ahead,
                                  ptrdiff_t ahead_step, size_t aheads) {
  switch (p->m) {
  case 1: wide_strip_of(p, b, 1, ahead, ahead_step, aheads); break;
  case 2: wide_strip_of(p, b, 2, ahead, ahead_step, aheads); break;
  case 3: wide_strip_of(p, b, 3, ahead, ahead_step, aheads); break;
  case 4: wide_strip_of(p, b, 4, ahead, ahead_step, aheads); break;
  case 5: wide_strip_of(p, b, 5, ahead, ahead_step, aheads); break;
  default: wide_strip_of(p, b, ONNXI_STRIP, ahead, ahead_step, aheads);
  }
}

/* ---- Staged images ---- */

WIDE_INLINE void wide_filter_rows(const onnxi_filter *f, int rows, int vectors, const float *staged,
                                  const float *weights, const float *bias, float *y) {
  const uint32_t *offsets = f->offsets;
  size_t taps = f->taps, size = f->band_size, step = f->channel_step;
  float low = f->low, high = f->high;
  for (size_t done = 0, count; done < f->spot_count; done += count) {
    const onnxi_spot *spots = f->spots + done;
    __m512 sums[WIDE_SUMS], line[ONNXI_LANES];
    size_t from[ONNXI_LANES];
    count = onnxi_min_size((size_t)vectors, f->spot_count - done);
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++) {
      from[j] = spots[(size_t)j < count ? j : 0].from;
      WIDE_UNROLL
      for (int i = 0; i < rows; i++) sums[i * vectors + j] = _mm512_set1_ps(bias ? bias[i] : 0);
    }
    for (size_t tap = 0; tap < taps; tap++) {
      const float *image = staged + offsets[tap];
      WIDE_UNROLL
      for (int j = 0; j < vectors; j++) line[j] = _mm512_loadu_ps(image + from[j]);
      wide_step(sums, rows, vectors, weights + tap, (ptrdiff_t)taps, line);
    }
    WIDE_UNROLL
    for (int j = 0; j < vectors; j++) {
      if ((size_t)j >= count) break;
      size_t to = spots[j].to;
      WIDE_UNROLL
      for (int i = 0; i < rows; i++)
        wide_store(y + (size_t)i * step + to, wide_first(size - to), sums[i * vectors + j], low,
                   high);
    }
  }
}

WIDE_TARGET void onnxi_wide_filter(const onnxi_filter *f, const float *staged, const float *weights,
                                   const float *bias, float *y) {
  for (size_t left = f->channels, rows; left; left -= rows) {
    rows = left >= ONNXI_STRIP && left != 8 ? ONNXI_STRIP : left >= 4 ? 4 : onnxi_min_size(2, left);
    switch (rows) {
    case 1: wide_filter_rows(f, 1, 7, staged, weights, bias, y); break;
    case 2: wide_filter_rows(f, 2, 7, staged, weights, bias, y); break;
    case 4: wide_filter_rows(f, 4, 4, staged, weights, bias, y); break;
    default: wide_filter_rows(f, ONNXI_STRIP, WIDE_VECTORS, staged, weights, bias, y);
    }
    weights += rows * f->taps;
    y += rows * f->channel_step;
    if (bias) bias += rows;
  }
}
#endif
