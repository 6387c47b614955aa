/* The inner loops of products and convolutions, over vectors of ONNXI_LANES floats. The file of an
 * instruction set defines LANES_ROUTINE, LANES_INLINE, the type `lane_vector` and its operations,
 * and then includes this one. Inlined with constant sizes, arrays of vectors become registers. */

#define LANES_UNROLL _Pragma("GCC unroll 8")

LANES_INLINE lane_vector lanes_clamp(lane_vector value, lane_vector low, lane_vector high) {
  return lanes_min(high, lanes_max(low, value));
}

LANES_INLINE lane_vector lanes_load_some(const float *from, size_t count) {
  return count >= ONNXI_LANES ? lanes_load(from) : lanes_load_first(from, count);
}

/* ---- Products ---- */

enum { TILE_VECTORS = 12 };

/* One step along the inner axis. With `count` below ONNXI_LANES there is one vector, cut short. */
LANES_INLINE void tile_step(lane_vector *sums, int rows, int vectors, size_t count, const float *a,
                            const float *a3, ptrdiff_t a_step, const float *b,
                            ptrdiff_t panel_step) {
  lane_vector line[8];
  LANES_UNROLL
  for (int j = 0; j < vectors; j++) {
    const float *from = b + j / 2 * panel_step + j % 2 * ONNXI_LANES;
    line[j] = vectors == 1 ? lanes_load_first(from, count) : lanes_load(from);
  }
  LANES_UNROLL
  for (int i = 0; i < rows; i++) {
    lane_vector factor = lanes_all((i < 3 ? a : a3)[i % 3 * a_step]);
    LANES_UNROLL
    for (int j = 0; j < vectors; j++)
      sums[i * vectors + j] = lanes_fma(factor, line[j], sums[i * vectors + j]);
  }
}

LANES_INLINE void tile_finish(const onnxi_product *p, lane_vector *sums, int rows, int vectors,
                              size_t column, size_t count) {
  lane_vector alpha = lanes_all(p->alpha), beta = lanes_all(p->beta);
  const float *d = p->d.data;
  ptrdiff_t d_step = p->d.row_step, c_step = (ptrdiff_t)p->c_step;
  int d_varies = d && p->d.column_step;
  float *c = p->c + column;
  LANES_UNROLL
  for (int i = 0; i < rows; i++) {
    lane_vector same = lanes_all(d && !d_varies ? p->beta * d[i * d_step] : 0);
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) {
      lane_vector value = lanes_fma(alpha, sums[i * vectors + j], same);
      if (d_varies)
        value = lanes_fma(beta, lanes_load_some(d + i * d_step + column + j * ONNXI_LANES, count),
                          value);
      value = lanes_clamp(value, lanes_all(p->low), lanes_all(p->high));
      if (count == ONNXI_LANES)
        lanes_store(c + i * c_step + j * ONNXI_LANES, value);
      else
        lanes_store_first(c + i * c_step, value, count);
    }
  }
}

LANES_INLINE void tile(const onnxi_product *p, const onnxi_panels *panels, int rows, int vectors,
                       size_t column, size_t count, const float *ahead, ptrdiff_t ahead_step) {
  ptrdiff_t a_step = p->a.row_step, a_next = p->a.column_step, b_next = panels->first.row_step;
  ptrdiff_t panel_step = panels->panel_step;
  const float *a = p->a.data, *a3 = rows > 3 ? a + 3 * a_step : a;
  const float *b =
      panels->first.data + (ptrdiff_t)(column / ONNXI_PANEL) * panel_step + column % ONNXI_PANEL;
  lane_vector sums[TILE_VECTORS];
  LANES_UNROLL
  for (int i = 0; i < rows; i++) {
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) sums[i * vectors + j] = lanes_all(0);
  }
  /* Not unrolled: compilers then run out of registers. */
  for (size_t left = p->k; left; left--, a += a_next, a3 += a_next, b += b_next) {
    if (rows > 2 && vectors == 2) {
      __builtin_prefetch(ahead, 0, 2);
      __builtin_prefetch(ahead++ + ahead_step, 0, 2);
    }
    tile_step(sums, rows, vectors, count, a, a3, a_step, b, panel_step);
  }
  tile_finish(p, sums, rows, vectors, column, count);
}

LANES_INLINE void strip_of(const onnxi_product *p, const onnxi_panels *b, int rows,
                           const float *ahead, ptrdiff_t ahead_step, size_t aheads) {
  size_t column = 0, n = p->n;
  int wide = rows <= 2 ? 8 / rows : 2; /* few rows need more columns, to keep the adders busy */
  for (; wide > 2 && n - column >= (size_t)wide * ONNXI_LANES; column += (size_t)wide * ONNXI_LANES)
    tile(p, b, rows, wide, column, ONNXI_LANES, NULL, 0);
  for (size_t i = 0; n - column >= ONNXI_PANEL; column += ONNXI_PANEL, i += 2)
    tile(p, b, rows, 2, column, ONNXI_LANES,
         i < aheads ? ahead + (ptrdiff_t)i * ahead_step : p->a.data,
         i + 1 < aheads ? ahead_step : 0);
  for (; column < n; column += ONNXI_LANES)
    tile(p, b, rows, 1, column, onnxi_min_size(ONNXI_LANES, n - column), NULL, 0);
}

LANES_ROUTINE void lanes_strip(const onnxi_product *p, const onnxi_panels *b, const float *ahead,
                               ptrdiff_t ahead_step, size_t aheads) {
  switch (p->m) {
  case 1: strip_of(p, b, 1, ahead, ahead_step, aheads); break;
  case 2: strip_of(p, b, 2, ahead, ahead_step, aheads); break;
  case 3: strip_of(p, b, 3, ahead, ahead_step, aheads); break;
  case 4: strip_of(p, b, 4, ahead, ahead_step, aheads); break;
  case 5: strip_of(p, b, 5, ahead, ahead_step, aheads); break;
  default: strip_of(p, b, ONNXI_STRIP, ahead, ahead_step, aheads);
  }
}

LANES_ROUTINE void lanes_dots(const float *x, const float *rows, ptrdiff_t step, size_t count,
                              size_t depth, float *sums) {
  const float *row[ONNXI_STRIP];
  lane_vector parts[ONNXI_STRIP];
  size_t whole = depth / ONNXI_LANES * ONNXI_LANES;
  LANES_UNROLL
  for (size_t i = 0; i < ONNXI_STRIP; i++) {
    row[i] = rows + (i < count ? (ptrdiff_t)i * step : 0);
    parts[i] = lanes_all(0);
  }
  for (size_t at = 0; at < whole; at += ONNXI_LANES) {
    LANES_UNROLL
    for (size_t i = 0; i < ONNXI_STRIP; i++)
      parts[i] = lanes_fma(lanes_load(x + at), lanes_load(row[i] + at), parts[i]);
  }
  LANES_UNROLL
  for (size_t i = 0; i < ONNXI_STRIP; i++) {
    if (whole < depth)
      parts[i] = lanes_fma(lanes_load_first(x + whole, depth - whole),
                           lanes_load_first(row[i] + whole, depth - whole), parts[i]);
    sums[i] = lanes_sum(parts[i]);
  }
}

/* Turns a square of B whose columns are contiguous. */
LANES_INLINE void pack_turned(const float *from, ptrdiff_t step, float *to) {
  lane_vector square[ONNXI_LANES];
  LANES_UNROLL
  for (int i = 0; i < ONNXI_LANES; i++) square[i] = lanes_load(from + i * step);
  lanes_transpose(square);
  LANES_UNROLL
  for (int i = 0; i < ONNXI_LANES; i++) lanes_store(to + i * ONNXI_PANEL, square[i]);
}

LANES_ROUTINE void lanes_pack(onnxi_matrix b, size_t rows, size_t columns, float *panels) {
  /* Bands of rows keep both the reads and the writes in few, long runs. */
  size_t band = b.column_step == 1 ? ONNXI_LANES : rows;
  for (size_t first = 0; first < rows; first += band)
    for (size_t column = 0; column < columns; column += ONNXI_PANEL) {
      size_t count = onnxi_min_size(ONNXI_PANEL, columns - column),
             height = onnxi_min_size(band, rows - first);
      const float *from =
          b.data + (ptrdiff_t)first * b.row_step + (ptrdiff_t)column * b.column_step;
      float *to = panels + column * rows + first * ONNXI_PANEL;
      size_t i = 0;
      for (; b.column_step == 1 && i < height; i++) {
        const float *line = from + (ptrdiff_t)i * b.row_step;
        lanes_store(to + i * ONNXI_PANEL, lanes_load_some(line, count));
        if (count > ONNXI_LANES)
          lanes_store(to + i * ONNXI_PANEL + ONNXI_LANES,
                      lanes_load_some(line + ONNXI_LANES, count - ONNXI_LANES));
      }
      for (; b.row_step == 1 && count % ONNXI_LANES == 0 && i + ONNXI_LANES <= height;
           i += ONNXI_LANES)
        for (size_t j = 0; j < count; j += ONNXI_LANES)
          pack_turned(from + i + (ptrdiff_t)j * b.column_step, b.column_step,
                      to + i * ONNXI_PANEL + j);
      for (; i < height; i++)
        for (size_t j = 0; j < count; j++)
          to[i * ONNXI_PANEL + j] = from[(ptrdiff_t)i * b.row_step + (ptrdiff_t)j * b.column_step];
    }
}

/* ---- Staged images ---- */

/* The part of a phase that lies in the image: `count` places from `first`, which is input `at`. */
typedef struct {
  size_t first, count, at;
} phase_part;

static phase_part part_of_phase(const onnxi_staged_axis *axis, size_t phase) {
  size_t start = phase + axis->first * axis->stride;
  phase_part part = {start < axis->begin ? onnxi_ceil_divide(axis->begin - start, axis->stride) : 0,
                     0, 0};
  part.at = part.first * axis->stride + start - axis->begin;
  if (part.first < axis->size && part.at < axis->input)
    part.count = onnxi_min_size(axis->size - part.first,
                                onnxi_ceil_divide(axis->input - part.at, axis->stride));
  return part;
}

/* Zeros fill the last vector. They fall on padding, or on rows that are staged later. */
LANES_INLINE void stage_row(const float *from, size_t stride, size_t count, float *to) {
  size_t whole = (count - 1) / ONNXI_LANES * ONNXI_LANES, rest = count - whole;
  if (stride == 1) {
    for (size_t i = 0; i < whole; i += ONNXI_LANES) lanes_store(to + i, lanes_load(from + i));
    lanes_store(to + whole, lanes_load_first(from + whole, rest));
  } else if (stride == 2) {
    for (size_t i = 0; i < whole; i += ONNXI_LANES, from += 2 * ONNXI_LANES)
      lanes_store(to + i, lanes_evens(lanes_load(from), lanes_load(from + ONNXI_LANES)));
    lane_vector second =
        rest > 4 ? lanes_load_first(from + ONNXI_LANES, 2 * rest - 1 - ONNXI_LANES) : lanes_all(0);
    lanes_store(to + whole, lanes_evens(lanes_load_some(from, 2 * rest - 1), second));
  } else {
    for (size_t i = 0; i < count; i++) to[i] = from[i * stride];
  }
}

LANES_INLINE void stage_phase(const onnxi_staging *s, phase_part down, phase_part across,
                              size_t stride, const float *x, size_t channels, float *phase) {
  size_t row_step = s->y.stride * s->x.input, width = s->x.size;
  for (size_t channel = 0; channel < channels; channel++) {
    const float *from = x + (channel * s->y.input + down.at) * s->x.input + across.at;
    float *to = phase + channel * s->channel_size + down.first * width + across.first;
    for (size_t row = 0; row < down.count; row++)
      stage_row(from + row * row_step, stride, across.count, to + row * width);
  }
}

LANES_ROUTINE void lanes_stage(const onnxi_staging *s, const float *x, size_t channels,
                               float *staged) {
  for (size_t i = 0; i < s->y.phases; i++)
    for (size_t j = 0; j < s->x.phases; j++, staged += s->y.size * s->x.size) {
      phase_part down = part_of_phase(&s->y, i), across = part_of_phase(&s->x, j);
      if (!down.count || !across.count) continue;
      if (s->x.stride == 1)
        stage_phase(s, down, across, 1, x, channels, staged);
      else if (s->x.stride == 2)
        stage_phase(s, down, across, 2, x, channels, staged);
      else
        stage_phase(s, down, across, s->x.stride, x, channels, staged);
    }
}

/* Where a vector of positions passes the end of a row, its later lanes come from further on. */
LANES_ROUTINE void lanes_pack_staged(const onnxi_staging *s, const float *staged,
                                     const uint32_t *offsets, size_t rows, size_t column,
                                     size_t columns, float *panels) {
  size_t width = s->x.output, gap = s->x.size - width;
  for (size_t done = 0; done < columns; done += ONNXI_LANES) {
    size_t count = onnxi_min_size(ONNXI_LANES, columns - done),
           ends = width - (column + done) % width;
    const float *from = staged + column + done + (column + done) / width * gap;
    float *to = panels + done / ONNXI_PANEL * ONNXI_PANEL * rows + done % ONNXI_PANEL;
    if (done % ONNXI_PANEL == 0 && columns - done > ONNXI_LANES && (ends >= ONNXI_PANEL || !gap)) {
      for (size_t i = 0; i < rows; i++, to += ONNXI_PANEL) {
        const float *line = from + offsets[i];
        lanes_store(to, lanes_load(line));
        lanes_store(to + ONNXI_LANES, lanes_load(line + ONNXI_LANES));
      }
      done += ONNXI_LANES;
    } else if (ends >= count || !gap) {
      for (size_t i = 0; i < rows; i++)
        lanes_store(to + i * ONNXI_PANEL, lanes_load(from + offsets[i]));
    } else {
      for (size_t i = 0; i < rows; i++)
        lanes_store(to + i * ONNXI_PANEL, lanes_splice(lanes_load(from + offsets[i]), ends,
                                                       lanes_load(from + gap + offsets[i])));
      for (from += 2 * gap; (ends += width) < count; from += gap)
        for (size_t i = 0; i < rows; i++)
          lanes_store(to + i * ONNXI_PANEL, lanes_splice(lanes_load(to + i * ONNXI_PANEL), ends,
                                                         lanes_load(from + offsets[i])));
    }
  }
}

/* `rows` output channels, `vectors` spots at a time. A vector that passes the end of a row spills
 * into the next, which is written after it. */
LANES_INLINE void filter_rows(const onnxi_filter *f, int rows, int vectors, const float *staged,
                              const float *weights, const float *bias, float *y) {
  const uint32_t *offsets = f->offsets;
  size_t taps = f->taps, size = f->band_size, step = f->channel_step;
  for (const onnxi_spot *spots = f->spots, *end = spots + f->spot_count; spots < end;
       spots += onnxi_min_size((size_t)vectors, (size_t)(end - spots))) {
    lane_vector sums[TILE_VECTORS], seen[ONNXI_LANES];
    size_t from[ONNXI_LANES];
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) {
      from[j] = spots[j < end - spots ? j : 0].from;
      LANES_UNROLL
      for (int i = 0; i < rows; i++) sums[i * vectors + j] = lanes_all(bias ? bias[i] : 0);
    }
    for (size_t tap = 0; tap < taps; tap++) {
      const float *image = staged + offsets[tap];
      LANES_UNROLL
      for (int i = 0; i < rows; i++) {
        lane_vector weight = lanes_all(weights[(size_t)i * taps + tap]);
        LANES_UNROLL
        for (int j = 0; j < vectors; j++) {
          if (!i) seen[j] = lanes_load(image + from[j]);
          sums[i * vectors + j] = lanes_fma(weight, seen[j], sums[i * vectors + j]);
        }
      }
    }
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) {
      if (j >= end - spots) break;
      size_t to = spots[j].to;
      LANES_UNROLL
      for (int i = 0; i < rows; i++) {
        lane_vector value =
            lanes_clamp(sums[i * vectors + j], lanes_all(f->low), lanes_all(f->high));
        if (to + ONNXI_LANES <= size)
          lanes_store(y + (size_t)i * step + to, value);
        else
          lanes_store_first(y + (size_t)i * step + to, value, size - to);
      }
    }
  }
}

LANES_ROUTINE void lanes_filter(const onnxi_filter *f, const float *staged, const float *weights,
                                const float *bias, float *y) {
  for (size_t left = f->channels, rows; left; left -= rows) {
    rows = left >= 4 ? 4 : onnxi_min_size(2, left);
    if (rows == 4)
      filter_rows(f, 4, 3, staged, weights, bias, y);
    else if (rows == 2)
      filter_rows(f, 2, 4, staged, weights, bias, y);
    else
      filter_rows(f, 1, 7, staged, weights, bias, y); /* sides are often multiples of 7 */
    weights += rows * f->taps;
    y += rows * f->channel_step;
    if (bias) bias += rows;
  }
}

/* ---- Half precision ---- */

LANES_ROUTINE void lanes_widen(float *to, const uint16_t *halves, size_t count) {
  size_t i = 0;
  for (; i + ONNXI_LANES <= count; i += ONNXI_LANES)
    lanes_store(to + i, lanes_load_halves(halves + i));
  if (i < count) onnx_convert(ONNX_FLOAT, to + i, ONNX_FLOAT16, halves + i, count - i);
}

LANES_ROUTINE void lanes_narrow(uint16_t *halves, const float *from, size_t count) {
  size_t i = 0;
  for (; i + ONNXI_LANES <= count; i += ONNXI_LANES)
    lanes_store_halves(halves + i, lanes_load(from + i));
  if (i < count) onnx_convert(ONNX_FLOAT16, halves + i, ONNX_FLOAT, from + i, count - i);
}

#define LANES_ROUTINES(strip, filter, spot_size)                                                   \
  {                                                                                                \
    strip, lanes_dots, lanes_pack, lanes_stage, lanes_pack_staged, filter, lanes_widen,            \
        lanes_narrow, spot_size, &lanes_routines                                                   \
  }
static const onnxi_simd lanes_routines = LANES_ROUTINES(lanes_strip, lanes_filter, ONNXI_LANES);
