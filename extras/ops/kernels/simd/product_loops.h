/* The inner loops of matrix products, over vectors of ONNXI_LANES floats. See lane_routines.h. */

/* ---- Tiles: a few rows by a few vectors of C, whose sums stay in registers ---- */

/* The compiler must know `rows` and `vectors`. */
typedef struct {
  int rows;
  int vectors;
  size_t lanes; /* It is ONNXI_LANES, unless a single vector is cut short. */
} lanes_tile;

/* Adds the outer product of a column of A and a row of B. Rows are addressed from two pointers,
 * `a` and `lower_a`, which takes fewer registers than a pointer for each. */
LANES_INLINE void lanes_tile_step(lane_vector *sums, lanes_tile tile, const float *a,
                                  const float *lower_a, ptrdiff_t a_step, const float *b,
                                  ptrdiff_t panel_step) {
  lane_vector b_row[LANES_MAX_WIDTH];
  LANES_UNROLL
  for (int j = 0; j < tile.vectors; j++) {
    const float *from =
        b + j / LANES_PANEL_VECTORS * panel_step + j % LANES_PANEL_VECTORS * ONNXI_LANES;
    b_row[j] = tile.vectors == 1 ? lanes_load_first(from, tile.lanes) : lanes_load(from);
  }
  LANES_UNROLL
  for (int i = 0; i < tile.rows; i++) {
    const float *half = i < LANES_HALF_STRIP ? a : lower_a;
    lane_vector factor = lanes_all(half[i % LANES_HALF_STRIP * a_step]);
    LANES_UNROLL
    for (int j = 0; j < tile.vectors; j++)
      sums[i * tile.vectors + j] = lanes_fma(factor, b_row[j], sums[i * tile.vectors + j]);
  }
}

/* Scales the sums, adds D, clamps them and stores them in C. */
LANES_INLINE void lanes_store_tile(const onnxi_product *product, const lane_vector *sums,
                                   lanes_tile tile, size_t column) {
  lane_vector alpha = lanes_all(product->alpha);
  lane_vector beta = lanes_all(product->beta);
  const float *d = product->d.data;
  ptrdiff_t d_step = product->d.row_step;
  int d_varies = d && product->d.column_step;
  float *c = product->c + column;
  ptrdiff_t c_step = (ptrdiff_t)product->c_step;
  LANES_UNROLL
  for (int i = 0; i < tile.rows; i++) {
    lane_vector row_addend = lanes_all(d && !d_varies ? product->beta * d[i * d_step] : 0);
    LANES_UNROLL
    for (int j = 0; j < tile.vectors; j++) {
      lane_vector value = lanes_fma(alpha, sums[i * tile.vectors + j], row_addend);
      if (d_varies) {
        const float *addends = d + i * d_step + column + j * ONNXI_LANES;
        value = lanes_fma(beta, lanes_load_up_to(addends, tile.lanes), value);
      }
      value = lanes_clamp(value, product->low, product->high);
      if (tile.lanes == ONNXI_LANES)
        lanes_store(c + i * c_step + j * ONNXI_LANES, value);
      else
        lanes_store_first(c + i * c_step, value, tile.lanes);
    }
  }
}

/* A tall tile of a whole panel also prefetches two runs, at `ahead` and `ahead_step` after it. */
LANES_INLINE void lanes_multiply_tile(const onnxi_product *product, const onnxi_panels *panels,
                                      lanes_tile tile, size_t column, const float *ahead,
                                      ptrdiff_t ahead_step) {
  ptrdiff_t a_step = product->a.row_step;
  ptrdiff_t a_next = product->a.column_step;
  ptrdiff_t b_next = panels->first.row_step;
  ptrdiff_t panel_step = panels->panel_step;
  const float *a = product->a.data;
  const float *lower_a = tile.rows > LANES_HALF_STRIP ? a + LANES_HALF_STRIP * a_step : a;
  const float *b =
      panels->first.data + (ptrdiff_t)(column / ONNXI_PANEL) * panel_step + column % ONNXI_PANEL;
  lane_vector sums[LANES_MAX_SUMS];
  LANES_UNROLL
  for (int i = 0; i < tile.rows; i++) {
    LANES_UNROLL
    for (int j = 0; j < tile.vectors; j++) sums[i * tile.vectors + j] = lanes_all(0);
  }
  /* This loop is not unrolled, because compilers would run out of registers. */
  for (size_t left = product->k; left; left--) {
    if (tile.rows > 2 && tile.vectors == LANES_PANEL_VECTORS) {
      ONNXI_PREFETCH_TO_L2(ahead);
      ONNXI_PREFETCH_TO_L2(ahead + ahead_step);
      ahead++;
    }
    lanes_tile_step(sums, tile, a, lower_a, a_step, b, panel_step);
    a += a_next;
    lower_a += a_next;
    b += b_next;
  }
  lanes_store_tile(product, sums, tile, column);
}

/* ---- Strips ---- */

LANES_INLINE void lanes_strip_of(const onnxi_product *product, const onnxi_panels *b, int rows,
                                 const onnxi_prefetch *ahead) {
  size_t n = product->n;
  size_t column = 0;
  if (rows <= 2) {
    /* Few rows need more columns, to keep the adders busy. */
    lanes_tile wide = {rows, LANES_MAX_WIDTH / rows, ONNXI_LANES};
    size_t width = (size_t)wide.vectors * ONNXI_LANES;
    for (; n - column >= width; column += width)
      lanes_multiply_tile(product, b, wide, column, NULL, 0);
  }

  lanes_tile panel = {rows, LANES_PANEL_VECTORS, ONNXI_LANES};
  for (size_t run = 0; n - column >= ONNXI_PANEL; run += 2) {
    /* With nothing left to prefetch, the tile is pointed at what it reads anyway. */
    const float *from = product->a.data;
    if (run < ahead->runs) from = ahead->data + (ptrdiff_t)run * ahead->step;
    ptrdiff_t step = run + 1 < ahead->runs ? ahead->step : 0;
    lanes_multiply_tile(product, b, panel, column, from, step);
    column += ONNXI_PANEL;
  }

  for (; column < n; column += ONNXI_LANES) {
    lanes_tile single = {rows, 1, onnxi_min_size(ONNXI_LANES, n - column)};
    lanes_multiply_tile(product, b, single, column, NULL, 0);
  }
}

LANES_ROUTINE void lanes_strip(const onnxi_product *product, const onnxi_panels *b,
                               const onnxi_prefetch *ahead) {
  switch (product->m) {
  case 1: lanes_strip_of(product, b, 1, ahead); break;
  case 2: lanes_strip_of(product, b, 2, ahead); break;
  case 3: lanes_strip_of(product, b, 3, ahead); break;
  case 4: lanes_strip_of(product, b, 4, ahead); break;
  case 5: lanes_strip_of(product, b, 5, ahead); break;
  default: lanes_strip_of(product, b, ONNXI_STRIP, ahead);
  }
}

/* ---- Dot products ---- */

LANES_ROUTINE void lanes_dots(const float *x, const float *rows, ptrdiff_t step, size_t count,
                              size_t depth, float *sums) {
  const float *row[ONNXI_STRIP];
  lane_vector partial[ONNXI_STRIP];
  size_t whole = depth / ONNXI_LANES * ONNXI_LANES;
  size_t rest = depth - whole;
  LANES_UNROLL
  for (size_t i = 0; i < ONNXI_STRIP; i++) {
    /* The first row stands in for those beyond `count`. */
    row[i] = i < count ? rows + (ptrdiff_t)i * step : rows;
    partial[i] = lanes_all(0);
  }
  for (size_t at = 0; at < whole; at += ONNXI_LANES) {
    LANES_UNROLL
    for (size_t i = 0; i < ONNXI_STRIP; i++)
      partial[i] = lanes_fma(lanes_load(x + at), lanes_load(row[i] + at), partial[i]);
  }
  LANES_UNROLL
  for (size_t i = 0; i < ONNXI_STRIP; i++) {
    if (rest) {
      lane_vector x_rest = lanes_load_first(x + whole, rest);
      partial[i] = lanes_fma(x_rest, lanes_load_first(row[i] + whole, rest), partial[i]);
    }
    sums[i] = lanes_sum(partial[i]);
  }
}

/* ---- Packing ---- */

/* Packs a B whose rows are contiguous. Bands of rows keep both the reads and the writes in a few
 * long runs. */
LANES_INLINE void lanes_pack_rows(onnxi_matrix b, size_t rows, size_t columns, float *panels) {
  enum { BAND = 8 };
  for (size_t first = 0; first < rows; first += BAND) {
    size_t end = onnxi_min_size(first + BAND, rows);
    for (size_t column = 0; column < columns; column += ONNXI_PANEL) {
      size_t count = onnxi_min_size(ONNXI_PANEL, columns - column);
      for (size_t i = first; i < end; i++) {
        const float *from = b.data + (ptrdiff_t)i * b.row_step + column;
        float *to = panels + column * rows + i * ONNXI_PANEL;
        lanes_store(to, lanes_load_up_to(from, count));
        if (count > ONNXI_LANES)
          lanes_store(to + ONNXI_LANES, lanes_load_up_to(from + ONNXI_LANES, count - ONNXI_LANES));
      }
    }
  }
}

/* Transposes a square of B whose columns are contiguous, and lie `step` apart. */
LANES_INLINE void lanes_pack_square(const float *from, ptrdiff_t step, float *to) {
  lane_vector square[ONNXI_LANES];
  LANES_UNROLL
  for (int i = 0; i < ONNXI_LANES; i++) square[i] = lanes_load(from + i * step);
  lanes_transpose(square);
  LANES_UNROLL
  for (int i = 0; i < ONNXI_LANES; i++) lanes_store(to + i * ONNXI_PANEL, square[i]);
}

/* Packs the first `count` columns of any B into one panel. */
LANES_INLINE void lanes_pack_panel(onnxi_matrix b, size_t rows, size_t count, float *to) {
  size_t i = 0;
  if (b.row_step == 1 && count % ONNXI_LANES == 0) {
    for (; i + ONNXI_LANES <= rows; i += ONNXI_LANES)
      for (size_t j = 0; j < count; j += ONNXI_LANES)
        lanes_pack_square(b.data + i + (ptrdiff_t)j * b.column_step, b.column_step,
                          to + i * ONNXI_PANEL + j);
  }
  for (; i < rows; i++)
    for (size_t j = 0; j < count; j++)
      to[i * ONNXI_PANEL + j] = b.data[(ptrdiff_t)i * b.row_step + (ptrdiff_t)j * b.column_step];
}

LANES_ROUTINE void lanes_pack(onnxi_matrix b, size_t rows, size_t columns, float *panels) {
  if (b.column_step == 1) {
    lanes_pack_rows(b, rows, columns, panels);
    return;
  }
  for (size_t column = 0; column < columns; column += ONNXI_PANEL) {
    onnxi_matrix rest = b;
    rest.data += (ptrdiff_t)column * b.column_step;
    size_t count = onnxi_min_size(ONNXI_PANEL, columns - column);
    lanes_pack_panel(rest, rows, count, panels + column * rows);
  }
}
