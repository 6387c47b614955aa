/* Moving elements of any type: the one strided copy behind Transpose, Slice, Concat and others. */
#include "copy.h"

/* ---- For rules ---- */

onnx_size onnxi_item(const onnx_array *array, size_t index) {
  size_t size = (size_t)onnx_data_type_bits(array->type) / 8;
  int64_t value = ONNX_UNKNOWN;
  if (array->sizes) return array->sizes[index];
  if (array->data && size && array->type != ONNX_COMPLEX64 && array->type != ONNX_COMPLEX128)
    onnx_convert(ONNX_INT64, &value, array->type, (const char *)array->data + index * size, 1);
  return ONNXI_IS_NUMBER(value) ? value : ONNX_UNKNOWN;
}

int32_t onnxi_pick_axes(onnx_call *call, onnx_size *axes, int64_t count, int32_t rank) {
  int32_t picked = 0;
  if (rank < 0 || rank > ONNX_MAX_RANK || !onnxi_all_numbers(axes, count)) return -1;
  for (int64_t i = 0; i < count; i++) {
    int32_t axis = onnxi_axis(call, axes[i], rank);
    if (axis < 0) return -1;
    if (picked >> axis & 1) return onnx_refuse(call, "axis %d is named twice", (int)axis) - 1;
    picked |= 1 << axis;
    axes[i] = axis;
  }
  return picked;
}

onnx_size onnxi_count_steps(onnx_call *call, onnx_size span, onnx_size step) {
  if (ONNXI_IS_NUMBER(step) && step < 0) {
    span = onnxi_size_mul(call, span, -1);
    step = step == INT64_MIN ? INT64_MAX : -step;
  }
  if (step < 0) return ONNX_UNKNOWN;
  if (ONNXI_IS_NUMBER(span)) return span > 0 ? (span - 1) / step + 1 : 0;
  if (step > INT32_MAX) return ONNX_UNKNOWN;
  if (!onnxi_size_is_natural(call, span)) span = onnxi_size_max(call, span, 0);
  return step == 1 ? span : onnxi_size_div(call, onnxi_size_add(call, span, step - 1), step);
}

/* ---- Moves ---- */

int32_t onnxi_unpacked_type(int32_t type) {
  int bits = onnx_data_type_bits(type);
  return !bits || bits >= 8 ? type : type == ONNX_FLOAT4E2M1 ? ONNX_FLOAT : ONNX_INT8;
}

const void *onnxi_zero_of(int32_t type) {
  static const onnx_string empty = {"", 0};
  static const double zeros[2] = {0, 0};
  return type == ONNX_STRING ? (const void *)&empty : (const void *)zeros;
}

int onnxi_move_data(onnx_call *call, onnxi_move *move, size_t input, size_t output) {
  move->type = onnxi_unpacked_type(onnx_out(call, output)->type);
  move->size = onnxi_element_size(call, move->type);
  move->from = (const char *)onnx_read_as(call, input, move->type);
  move->to = (char *)onnx_write_as(call, output, move->type);
  return onnx_ready(call) && move->to && onnxi_elements(onnx_out(call, output));
}

int onnxi_move_sizes(onnx_call *call, onnxi_move *move, size_t input, size_t output) {
  const onnx_array *x = onnx_in(call, input);
  if (!onnxi_is_inferring(call) || (!x->sizes && !x->data) || !HAS_OUT(call, output) ||
      onnx_failed(onnxi_call_context(call)))
    return 0;
  int64_t count = onnx_array_count(x);
  if (count <= 0 || count > ONNXI_MAX_SIZES) return 0;
  if (!onnx_out(call, output)->sizes && !onnxi_out_sizes(call, output)) return 0;
  onnx_size *sizes = (onnx_size *)onnx_workspace(call, (size_t)count, sizeof *sizes);
  if (!sizes) return 0;
  for (size_t i = 0; i < (size_t)count; i++) sizes[i] = onnxi_item(x, i);
  memcpy(&move->to, &onnx_out(call, output)->sizes, sizeof move->to); /* ours, so not const */
  move->from = (const char *)sizes;
  move->type = ONNX_INT64;
  move->size = sizeof *sizes;
  return onnxi_elements(onnx_out(call, output)) > 0;
}

/* ---- Blocks ---- */

void onnxi_add_axis(onnxi_strided_block *block, int64_t count, size_t to, size_t from) {
  onnxi_block_axis *axis = &block->axes[block->rank++];
  axis->count = (ptrdiff_t)count;
  axis->to = (ptrdiff_t)to;
  axis->from = (ptrdiff_t)from;
}

void onnxi_pack_target(onnxi_strided_block *block) {
  ptrdiff_t step = 1;
  for (int32_t i = block->rank; i--; step *= block->axes[i].count) block->axes[i].to = step;
}

/* What is filled so far is the source for the next part, until that is as much as stays cached. */
void onnxi_fill(char *to, const void *element, size_t size, size_t count) {
  if (count) memcpy(to, element, size);
  for (size_t done = size, part = size, total = size * count; done < total; done += part) {
    if (done <= 8192) part = done;
    memcpy(to + done, to, part < total - done ? part : total - done);
  }
}

/* From here on, steps are in bytes. */

static inline void copy_cells(char *to, const char *from, onnxi_block_axis rows,
                              onnxi_block_axis columns, size_t size) {
  for (ptrdiff_t i = 0; i < rows.count; i++)
    for (ptrdiff_t j = 0; j < columns.count; j++)
      memcpy(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from, size);
}

/* Written out so that compilers keep it in four vector registers. */
static void transpose_square(char *to, ptrdiff_t to_step, const char *from, ptrdiff_t from_step) {
  uint32_t in[16], out[16];
  memcpy(in, from, 16);
  memcpy(in + 4, from + from_step, 16);
  memcpy(in + 8, from + 2 * from_step, 16);
  memcpy(in + 12, from + 3 * from_step, 16);
  for (int i = 0; i < 4; i++) {
    out[i] = in[4 * i];
    out[4 + i] = in[4 * i + 1];
    out[8 + i] = in[4 * i + 2];
    out[12 + i] = in[4 * i + 3];
  }
  memcpy(to, out, 16);
  memcpy(to + to_step, out + 4, 16);
  memcpy(to + 2 * to_step, out + 8, 16);
  memcpy(to + 3 * to_step, out + 12, 16);
}

static void copy_tile(char *to, const char *from, onnxi_block_axis rows, onnxi_block_axis columns,
                      size_t size) {
  if (size == 4 && rows.from == 4 && columns.to == 4 && rows.count >= 4 && columns.count >= 4) {
    /* The last square of a row or a column overlaps the one before it. */
    for (ptrdiff_t i = 0; i < rows.count; i += 4)
      for (ptrdiff_t j = 0; j < columns.count; j += 4) {
        ptrdiff_t row = i + 4 > rows.count ? rows.count - 4 : i;
        ptrdiff_t column = j + 4 > columns.count ? columns.count - 4 : j;
        transpose_square(to + row * rows.to + column * 4, rows.to,
                         from + column * columns.from + row * 4, columns.from);
      }
    return;
  }
  if (size <= 8 && columns.count < 4 && rows.count > columns.count) { /* the long loop is inside */
    onnxi_block_axis few = columns;
    columns = rows;
    rows = few;
  }
  switch (size) {
  case 1: copy_cells(to, from, rows, columns, 1); break;
  case 2: copy_cells(to, from, rows, columns, 2); break;
  case 4: copy_cells(to, from, rows, columns, 4); break;
  case 8: copy_cells(to, from, rows, columns, 8); break;
  default: copy_cells(to, from, rows, columns, size);
  }
}

/* Where the source runs across the target's rows, both are taken in tiles that stay cached. */
static void copy_plane(char *to, const char *from, onnxi_block_axis rows, onnxi_block_axis columns,
                       size_t size) {
  if (!columns.from && columns.to == (ptrdiff_t)size && columns.count >= 64) {
    for (ptrdiff_t i = 0; i < rows.count; i++)
      onnxi_fill(to + i * rows.to, from + i * rows.from, size, (size_t)columns.count);
    return;
  }
  int crosses = size < 64 && rows.from > 0 && rows.from < columns.from;
  ptrdiff_t height = columns.count < 4 ? 512 : 32, width = crosses ? 64 : columns.count;
  onnxi_block_axis down = rows, across = columns;
  for (ptrdiff_t i = 0; i < rows.count; i += height)
    for (ptrdiff_t j = 0; j < columns.count; j += width) {
      down.count = rows.count - i < height ? rows.count - i : height;
      across.count = columns.count - j < width ? columns.count - j : width;
      copy_tile(to + i * rows.to + j * columns.to, from + i * rows.from + j * columns.from, down,
                across, size);
    }
}

/* Drops axes of one element and merges neighbours. Returns how many are left; -1 if it is empty. */
static int32_t merge_block_axes(onnxi_strided_block *block, size_t size) {
  onnxi_block_axis *axes = block->axes;
  int32_t rank = 0;
  for (int32_t i = 0; i < block->rank; i++)
    if (!axes[i].count) return -1;
  for (int32_t i = 0; i < block->rank; i++) {
    onnxi_block_axis axis = axes[i];
    if (axis.count == 1) continue;
    axis.to *= (ptrdiff_t)size;
    axis.from *= (ptrdiff_t)size;
    if (rank && axes[rank - 1].to == axis.to * axis.count &&
        axes[rank - 1].from == axis.from * axis.count)
      axis.count *= axes[--rank].count;
    axes[rank++] = axis;
  }
  return rank;
}

void onnxi_copy_block(onnxi_strided_block *block, char *to, const char *from, size_t size) {
  onnxi_block_axis *axes = block->axes, rows = {1, 0, 0}, columns = {1, 0, 0};
  ptrdiff_t index[2 * ONNX_MAX_RANK] = {0};
  int32_t rank = merge_block_axes(block, size);
  block->rank = 0;
  if (rank < 0) return;
  /* A run that is whole on both sides is one large element. */
  if (rank && axes[rank - 1].to == (ptrdiff_t)size && axes[rank - 1].from == (ptrdiff_t)size)
    size *= (size_t)axes[--rank].count;
  if (rank) columns = axes[--rank];
  if (rank) { /* the rows are the axis along which the source is whole, if there is one */
    int32_t pick = --rank;
    for (int32_t i = 0; i < rank && size < 64; i++)
      if (axes[i].from == (ptrdiff_t)size) pick = i;
    rows = axes[pick];
    for (; pick < rank; pick++) axes[pick] = axes[pick + 1];
  }
  for (int32_t i = 0; i >= 0;) {
    copy_plane(to, from, rows, columns, size);
    for (i = rank - 1; i >= 0; i--) {
      ptrdiff_t steps = ++index[i] < axes[i].count ? 1 : 1 - axes[i].count;
      to += steps * axes[i].to;
      from += steps * axes[i].from;
      if (steps == 1) break;
      index[i] = 0;
    }
  }
}
