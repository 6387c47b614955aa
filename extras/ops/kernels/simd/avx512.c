/* The two innermost loops of products and convolutions, for AVX-512. One vector is a whole panel
 * wide, the 32 registers hold a tile of 6 rows by 4 vectors, and masks cut the last vector short.
 * The compiler must know every `rows` and `vectors`. */
#include "products.h"

#ifdef ONNXI_HAS_AVX512
#include <immintrin.h>

#define AVX512_TARGET __attribute__((target("avx512f")))
#define AVX512_INLINE static ONNXI_INLINE_TILE AVX512_TARGET
#define AVX512_UNROLL ONNXI_UNROLL_TILE

enum {
  AVX512_TILE_WIDTH = 4, /* In vectors. */
  AVX512_MAX_WIDTH = 8,  /* A filter with few rows may be this wide. */
  AVX512_MAX_SUMS = ONNXI_STRIP * AVX512_TILE_WIDTH,
  AVX512_HALF_STRIP = ONNXI_STRIP / 2,
  AVX512_ALL_LANES = 0xffff
};

AVX512_INLINE __mmask16 avx512_first_lanes(size_t count) {
  if (count >= ONNXI_PANEL) return AVX512_ALL_LANES;
  return (__mmask16)((1U << count) - 1);
}

/* NaN passes through. */
AVX512_INLINE void avx512_store_clamped(float *to, __mmask16 mask, __m512 value, float low,
                                        float high) {
  __m512 raised = _mm512_max_ps(_mm512_set1_ps(low), value);
  _mm512_mask_storeu_ps(to, mask, _mm512_min_ps(_mm512_set1_ps(high), raised));
}

/* Adds the outer product of a column of scalars and a row of vectors. The scalars are addressed
 * from two pointers, which takes fewer registers than a pointer for each. */
AVX512_INLINE void avx512_add_outer_product(__m512 *sums, int rows, int vectors, const float *a,
                                            ptrdiff_t a_step, const __m512 *b_row) {
  const float *lower_a = rows > AVX512_HALF_STRIP ? a + AVX512_HALF_STRIP * a_step : a;
  AVX512_UNROLL
  for (int i = 0; i < rows; i++) {
    const float *half = i < AVX512_HALF_STRIP ? a : lower_a;
    __m512 factor = _mm512_set1_ps(half[i % AVX512_HALF_STRIP * a_step]);
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++)
      sums[i * vectors + j] = _mm512_fmadd_ps(factor, b_row[j], sums[i * vectors + j]);
  }
}

/* ---- Products ---- */

/* Scales the sums, adds D, clamps them and stores them in C. */
AVX512_INLINE void avx512_store_tile(const onnxi_product *product, const __m512 *sums, int rows,
                                     int vectors, size_t column, __mmask16 last_mask) {
  const float *d = product->d.data;
  ptrdiff_t d_step = product->d.row_step;
  int d_varies = d && product->d.column_step;
  float *c = product->c + column;
  ptrdiff_t c_step = (ptrdiff_t)product->c_step;
  float alpha = product->alpha;
  float beta = product->beta;
  float low = product->low;
  float high = product->high;
  AVX512_UNROLL
  for (int i = 0; i < rows; i++) {
    __m512 row_addend = _mm512_set1_ps(d && !d_varies ? beta * d[i * d_step] : 0);
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++) {
      __mmask16 mask = j + 1 < vectors ? (__mmask16)AVX512_ALL_LANES : last_mask;
      __m512 value = _mm512_fmadd_ps(_mm512_set1_ps(alpha), sums[i * vectors + j], row_addend);
      if (d_varies) {
        __m512 addends = _mm512_maskz_loadu_ps(mask, d + i * d_step + column + j * ONNXI_PANEL);
        value = _mm512_fmadd_ps(_mm512_set1_ps(beta), addends, value);
      }
      avx512_store_clamped(c + i * c_step + j * ONNXI_PANEL, mask, value, low, high);
    }
  }
}

/* A tall tile also prefetches from its runs in turn. They start at `ahead`, which is an integer
 * because the addresses need not be valid, and lie `ahead_step` floats apart. */
AVX512_INLINE void avx512_multiply_tile(const onnxi_product *product, const onnxi_panels *panels,
                                        int rows, int vectors, size_t column, uintptr_t ahead,
                                        size_t ahead_step) {
  enum { RUNS = 2 * AVX512_TILE_WIDTH };
  ptrdiff_t a_step = product->a.row_step;
  ptrdiff_t a_next = product->a.column_step;
  ptrdiff_t b_next = panels->first.row_step;
  ptrdiff_t panel_step = panels->panel_step;
  size_t depth = product->k;
  const float *a = product->a.data;
  const float *b = panels->first.data + (ptrdiff_t)(column / ONNXI_PANEL) * panel_step;
  __mmask16 last_mask =
      avx512_first_lanes(product->n - column - (size_t)(vectors - 1) * ONNXI_PANEL);
  __m512 sums[AVX512_MAX_SUMS];
  AVX512_UNROLL
  for (int i = 0; i < rows; i++) {
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++) sums[i * vectors + j] = _mm512_setzero_ps();
  }
  for (size_t k = 0; k < depth; k++) {
    uintptr_t soon = ahead + (k % RUNS * ahead_step + k) * sizeof *a;
    if (rows > 2) ONNXI_PREFETCH_TO_L2((const void *)soon); /* NOLINT */
    __m512 b_row[AVX512_TILE_WIDTH];
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++) {
      if (j + 1 < vectors)
        b_row[j] = _mm512_loadu_ps(b + j * panel_step);
      else
        b_row[j] = _mm512_maskz_loadu_ps(last_mask, b + j * panel_step);
    }
    avx512_add_outer_product(sums, rows, vectors, a, a_step, b_row);
    a += a_next;
    b += b_next;
  }
  avx512_store_tile(product, sums, rows, vectors, column, last_mask);
}

/* A last tile of one or two vectors would be slow, so the last two are evened out. */
AVX512_INLINE size_t avx512_next_tile_width(size_t panels_left) {
  if (panels_left == AVX512_TILE_WIDTH + 1 || panels_left == AVX512_TILE_WIDTH + 2) return 3;
  return onnxi_min_size(AVX512_TILE_WIDTH, panels_left);
}

AVX512_INLINE void avx512_strip_of(const onnxi_product *product, const onnxi_panels *b, int rows,
                                   const onnxi_prefetch *ahead) {
  size_t panels = onnxi_ceil_divide(product->n, ONNXI_PANEL);
  size_t done = 0;
  while (done < panels) {
    /* With nothing left to prefetch, the tile is pointed at what it reads anyway. */
    uintptr_t from = (uintptr_t)product->a.data;
    size_t step = 0;
    if (2 * done < ahead->runs) {
      step = (size_t)ahead->step;
      from = (uintptr_t)ahead->data + 2 * done * step * sizeof(float);
    }
    size_t column = done * ONNXI_PANEL;
    size_t width = avx512_next_tile_width(panels - done);
    switch (width) {
    case 1: avx512_multiply_tile(product, b, rows, 1, column, from, step); break;
    case 2: avx512_multiply_tile(product, b, rows, 2, column, from, step); break;
    case 3: avx512_multiply_tile(product, b, rows, 3, column, from, step); break;
    default: avx512_multiply_tile(product, b, rows, AVX512_TILE_WIDTH, column, from, step);
    }
    done += width;
  }
}

AVX512_TARGET void onnxi_avx512_strip(const onnxi_product *product, const onnxi_panels *b,
                                      const onnxi_prefetch *ahead) {
  switch (product->m) {
  case 1: avx512_strip_of(product, b, 1, ahead); break;
  case 2: avx512_strip_of(product, b, 2, ahead); break;
  case 3: avx512_strip_of(product, b, 3, ahead); break;
  case 4: avx512_strip_of(product, b, 4, ahead); break;
  case 5: avx512_strip_of(product, b, 5, ahead); break;
  default: avx512_strip_of(product, b, ONNXI_STRIP, ahead);
  }
}

/* ---- Filtering staged images ---- */

/* Computes `rows` output channels, `vectors` segments at a time. */
AVX512_INLINE void avx512_filter_channels(const onnxi_filter *filter, int rows, int vectors,
                                          const float *staged, const float *weights,
                                          const float *bias, float *y) {
  const uint32_t *offsets = filter->tap_offsets;
  size_t taps = filter->taps;
  size_t band_size = filter->band_size;
  size_t channel_step = filter->channel_step;
  float low = filter->low;
  float high = filter->high;
  for (size_t done = 0; done < filter->segment_count; done += (size_t)vectors) {
    const onnxi_segment *segments = filter->segments + done;
    size_t left = filter->segment_count - done;
    __m512 sums[AVX512_MAX_SUMS];
    size_t from[AVX512_MAX_WIDTH];
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++) {
      /* The first segment stands in for those beyond the end. */
      from[j] = segments[(size_t)j < left ? j : 0].from;
      AVX512_UNROLL
      for (int i = 0; i < rows; i++) sums[i * vectors + j] = _mm512_set1_ps(bias ? bias[i] : 0);
    }
    for (size_t tap = 0; tap < taps; tap++) {
      const float *image = staged + offsets[tap];
      __m512 seen[AVX512_MAX_WIDTH];
      AVX512_UNROLL
      for (int j = 0; j < vectors; j++) seen[j] = _mm512_loadu_ps(image + from[j]);
      avx512_add_outer_product(sums, rows, vectors, weights + tap, (ptrdiff_t)taps, seen);
    }
    AVX512_UNROLL
    for (int j = 0; j < vectors; j++) {
      if ((size_t)j >= left) break;
      size_t to = segments[j].to;
      __mmask16 mask = avx512_first_lanes(band_size - to);
      AVX512_UNROLL
      for (int i = 0; i < rows; i++)
        avx512_store_clamped(y + (size_t)i * channel_step + to, mask, sums[i * vectors + j], low,
                             high);
    }
  }
}

/* Eight channels are faster as four and four than as six and two. */
AVX512_INLINE size_t avx512_next_filter_rows(size_t channels_left) {
  if (channels_left >= ONNXI_STRIP && channels_left != 8) return ONNXI_STRIP;
  if (channels_left >= 4) return 4;
  return onnxi_min_size(2, channels_left);
}

AVX512_TARGET void onnxi_avx512_filter(const onnxi_filter *filter, const float *staged,
                                       const float *weights, const float *bias, float *y) {
  size_t left = filter->channels;
  while (left) {
    size_t rows = avx512_next_filter_rows(left);
    switch (rows) {
    case 1: avx512_filter_channels(filter, 1, 7, staged, weights, bias, y); break;
    case 2: avx512_filter_channels(filter, 2, 7, staged, weights, bias, y); break;
    case 4: avx512_filter_channels(filter, 4, AVX512_TILE_WIDTH, staged, weights, bias, y); break;
    default:
      avx512_filter_channels(filter, ONNXI_STRIP, AVX512_TILE_WIDTH, staged, weights, bias, y);
    }
    weights += rows * filter->taps;
    y += rows * filter->channel_step;
    if (bias) bias += rows;
    left -= rows;
  }
}
#endif
