/* The inner loops of staged convolutions, over vectors of ONNXI_LANES floats. See lane_routines.h.
 */

/* ---- Staging ---- */

/* The part of a phase that lies in the image, along one axis. */
typedef struct {
  size_t first; /* Where it starts in the phase. */
  size_t count;
  size_t input; /* Where it starts in the image. */
} phase_part;

static phase_part part_of_phase(const onnxi_staged_axis *axis, size_t phase) {
  size_t padded_start = phase + axis->first_output * axis->stride;
  phase_part part = {0, 0, 0};
  if (padded_start < axis->pad_begin)
    part.first = onnxi_ceil_divide(axis->pad_begin - padded_start, axis->stride);
  part.input = padded_start + part.first * axis->stride - axis->pad_begin;
  if (part.first < axis->phase_size && part.input < axis->input) {
    size_t available = onnxi_ceil_divide(axis->input - part.input, axis->stride);
    part.count = onnxi_min_size(axis->phase_size - part.first, available);
  }
  return part;
}

/* Zeros fill the last vector. They fall on padding, or on rows that are staged later. */
LANES_INLINE void lanes_stage_row(const float *from, size_t stride, size_t count, float *to) {
  size_t whole = (count - 1) / ONNXI_LANES * ONNXI_LANES;
  size_t rest = count - whole;
  if (stride == 1) {
    for (size_t i = 0; i < whole; i += ONNXI_LANES) lanes_store(to + i, lanes_load(from + i));
    lanes_store(to + whole, lanes_load_first(from + whole, rest));
  } else if (stride == 2) {
    for (size_t i = 0; i < whole; i += ONNXI_LANES) {
      lanes_store(to + i, lanes_evens(lanes_load(from), lanes_load(from + ONNXI_LANES)));
      from += 2 * ONNXI_LANES;
    }
    size_t readable = 2 * rest - 1;
    lane_vector second = lanes_all(0);
    if (readable > ONNXI_LANES)
      second = lanes_load_first(from + ONNXI_LANES, readable - ONNXI_LANES);
    lanes_store(to + whole, lanes_evens(lanes_load_up_to(from, readable), second));
  } else {
    for (size_t i = 0; i < count; i++) to[i] = from[i * stride];
  }
}

LANES_INLINE void lanes_stage_phase(const onnxi_staging *staging, phase_part down,
                                    phase_part across, size_t stride, const float *x,
                                    size_t channels, float *phase) {
  size_t row_step = staging->y.stride * staging->x.input;
  size_t width = staging->x.phase_size;
  for (size_t channel = 0; channel < channels; channel++) {
    const float *from =
        x + (channel * staging->y.input + down.input) * staging->x.input + across.input;
    float *to = phase + channel * staging->channel_size + down.first * width + across.first;
    for (size_t row = 0; row < down.count; row++)
      lanes_stage_row(from + row * row_step, stride, across.count, to + row * width);
  }
}

LANES_ROUTINE void lanes_stage(const onnxi_staging *staging, const float *x, size_t channels,
                               float *staged) {
  size_t phase_area = staging->y.phase_size * staging->x.phase_size;
  for (size_t i = 0; i < staging->y.phases; i++) {
    phase_part down = part_of_phase(&staging->y, i);
    for (size_t j = 0; j < staging->x.phases; j++) {
      phase_part across = part_of_phase(&staging->x, j);
      if (!down.count || !across.count) continue;
      float *phase = staged + (i * staging->x.phases + j) * phase_area;
      /* The usual strides are passed as constants, so that each gets a loop of its own. */
      if (staging->x.stride == 1)
        lanes_stage_phase(staging, down, across, 1, x, channels, phase);
      else if (staging->x.stride == 2)
        lanes_stage_phase(staging, down, across, 2, x, channels, phase);
      else
        lanes_stage_phase(staging, down, across, staging->x.stride, x, channels, phase);
    }
  }
}

/* ---- Packing patches ---- */

/* Packs `vectors` vectors of consecutive floats for each of `rows` taps. */
LANES_INLINE void lanes_pack_taps(const float *from, const uint32_t *offsets, size_t rows,
                                  int vectors, float *to) {
  for (size_t i = 0; i < rows; i++) {
    const float *seen = from + offsets[i];
    LANES_UNROLL
    for (int j = 0; j < vectors; j++)
      lanes_store(to + i * ONNXI_PANEL + j * ONNXI_LANES, lanes_load(seen + j * ONNXI_LANES));
  }
}

/* Packs `count` positions, of which only `in_row` come before the end of a row. After each row's
 * end, the later lanes come from further on. */
LANES_INLINE void lanes_pack_across_rows(const onnxi_staged_axis *x, const float *from,
                                         const uint32_t *offsets, size_t rows, size_t in_row,
                                         size_t count, float *to) {
  size_t width = x->output;
  size_t gap = x->phase_size - width;
  for (size_t i = 0; i < rows; i++) {
    const float *seen = from + offsets[i];
    lanes_store(to + i * ONNXI_PANEL,
                lanes_splice(lanes_load(seen), in_row, lanes_load(seen + gap)));
  }
  from += gap;
  for (size_t filled = in_row + width; filled < count; filled += width) {
    from += gap;
    for (size_t i = 0; i < rows; i++) {
      float *packed = to + i * ONNXI_PANEL;
      lanes_store(packed, lanes_splice(lanes_load(packed), filled, lanes_load(from + offsets[i])));
    }
  }
}

LANES_ROUTINE void lanes_pack_staged(const onnxi_staging *staging, const float *staged,
                                     const uint32_t *tap_offsets, const onnxi_rectangle *block,
                                     float *panels) {
  const uint32_t *offsets = tap_offsets + block->row;
  size_t rows = block->rows;
  size_t width = staging->x.output;
  size_t gap = staging->x.phase_size - width; /* A staged row is this much longer. */
  size_t done = 0;
  while (done < block->columns) {
    size_t position = block->column + done;
    size_t left = block->columns - done;
    size_t count = onnxi_min_size(ONNXI_LANES, left);
    size_t consecutive = gap ? width - position % width : SIZE_MAX;
    const float *from = staged + position + position / width * gap;
    float *to = panels + done / ONNXI_PANEL * ONNXI_PANEL * rows + done % ONNXI_PANEL;
    if (done % ONNXI_PANEL == 0 && left > ONNXI_LANES && consecutive >= ONNXI_PANEL) {
      lanes_pack_taps(from, offsets, rows, LANES_PANEL_VECTORS, to);
      done += ONNXI_PANEL;
    } else if (consecutive >= count) {
      lanes_pack_taps(from, offsets, rows, 1, to);
      done += ONNXI_LANES;
    } else {
      lanes_pack_across_rows(&staging->x, from, offsets, rows, consecutive, count, to);
      done += ONNXI_LANES;
    }
  }
}

/* ---- Filtering ----
 *
 * A tile is `rows` output channels by `vectors` segments. */

/* Adds every tap's terms to the sums. `from` says where the segments start. */
LANES_INLINE void lanes_add_taps(const onnxi_filter *filter, lane_vector *sums, int rows,
                                 int vectors, const float *staged, const size_t *from,
                                 const float *weights) {
  const uint32_t *offsets = filter->tap_offsets;
  size_t taps = filter->taps;
  lane_vector seen[LANES_MAX_WIDTH];
  for (size_t tap = 0; tap < taps; tap++) {
    const float *image = staged + offsets[tap];
    LANES_UNROLL
    for (int i = 0; i < rows; i++) {
      lane_vector weight = lanes_all(weights[(size_t)i * taps + tap]);
      LANES_UNROLL
      for (int j = 0; j < vectors; j++) {
        if (i == 0) seen[j] = lanes_load(image + from[j]);
        sums[i * vectors + j] = lanes_fma(weight, seen[j], sums[i * vectors + j]);
      }
    }
  }
}

/* A segment that passes the end of a row spills into the next row, which is written after it. */
LANES_INLINE void lanes_filter_channels(const onnxi_filter *filter, int rows, int vectors,
                                        const float *staged, const float *weights,
                                        const float *bias, float *y) {
  const onnxi_segment *segments = filter->segments;
  size_t band_size = filter->band_size;
  size_t channel_step = filter->channel_step;
  size_t left = filter->segment_count;
  while (left) {
    lane_vector sums[LANES_MAX_SUMS];
    size_t from[LANES_MAX_WIDTH];
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) {
      /* The first segment stands in for those beyond the end. */
      from[j] = segments[(size_t)j < left ? j : 0].from;
      LANES_UNROLL
      for (int i = 0; i < rows; i++) sums[i * vectors + j] = lanes_all(bias ? bias[i] : 0);
    }
    lanes_add_taps(filter, sums, rows, vectors, staged, from, weights);
    LANES_UNROLL
    for (int j = 0; j < vectors; j++) {
      if ((size_t)j >= left) return;
      size_t to = segments[j].to;
      LANES_UNROLL
      for (int i = 0; i < rows; i++) {
        lane_vector value = lanes_clamp(sums[i * vectors + j], filter->low, filter->high);
        float *output = y + (size_t)i * channel_step + to;
        if (to + ONNXI_LANES <= band_size)
          lanes_store(output, value);
        else
          lanes_store_first(output, value, band_size - to);
      }
    }
    segments += vectors;
    left -= (size_t)vectors;
  }
}

LANES_ROUTINE void lanes_filter(const onnxi_filter *filter, const float *staged,
                                const float *weights, const float *bias, float *y) {
  size_t left = filter->channels;
  while (left) {
    size_t rows = left >= 4 ? 4 : onnxi_min_size(2, left);
    /* A single channel takes 7 segments, because the sides of images are often multiples of 7. */
    switch (rows) {
    case 1: lanes_filter_channels(filter, 1, 7, staged, weights, bias, y); break;
    case 2: lanes_filter_channels(filter, 2, 4, staged, weights, bias, y); break;
    default: lanes_filter_channels(filter, 4, 3, staged, weights, bias, y);
    }
    weights += rows * filter->taps;
    y += rows * filter->channel_step;
    if (bias) bias += rows;
    left -= rows;
  }
}
