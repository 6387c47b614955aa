/* MaxUnpool and Col2Im, the inverses of sliding a window: values go back to where they came from.
 */
#include "../math/products.h"

/* An image is [N, C, ...]. */
enum { UNPOOL_SPATIAL_AXIS = 2 };

/* ---- MaxUnpool ---- */

enum { UNPOOL_X, UNPOOL_INDICES, UNPOOL_OUTPUT_SHAPE };

/* Reads the window, and sets `dims` to the smallest shape that pools to the input's. */
static int unpool_smallest_shape(onnx_call *call, onnxi_window *window, onnx_size *dims) {
  const onnx_array *x = onnx_in(call, UNPOOL_X);
  if (!onnxi_read_window(call, window, x, NULL)) return 0;
  dims[0] = x->dims[0];
  dims[1] = x->dims[1];
  for (int32_t i = 0; i < window->rank; i++) {
    onnx_size strided = onnxi_size_mul(call, window->input[i], window->stride[i]);
    onnx_size overhang = window->kernel[i] - window->stride[i] - window->begin[i] - window->end[i];
    dims[UNPOOL_SPATIAL_AXIS + i] = onnxi_size_add(call, strided, overhang);
  }
  return 1;
}

static void max_unpool_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, UNPOOL_X);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank);
  onnx_size given[ONNX_MAX_RANK];
  int64_t given_rank = onnxi_in_list(call, UNPOOL_OUTPUT_SHAPE, NULL, given, ONNX_MAX_RANK);
  if (given_rank >= 0) onnx_shape_out(call, 0, x->type, given, given_rank);
  if (x->rank < 0) return;

  onnxi_window window;
  onnx_size smallest[ONNX_MAX_RANK];
  if (!unpool_smallest_shape(call, &window, smallest)) return;
  if (given_rank == ONNXI_LIST_ABSENT) onnx_shape_out(call, 0, x->type, smallest, x->rank);
  if (y->rank != x->rank) onnx_refuse(call, "output_shape must have %d values", (int)x->rank);

  if (!onnxi_has_rank(call, UNPOOL_INDICES, x->rank, x->rank)) return;
  const onnx_array *indices = onnx_in(call, UNPOOL_INDICES);
  for (int32_t i = 0; i < x->rank; i++)
    onnxi_size_match(call, x->dims[i], indices->dims[i], "the sizes of the values and the indices");
}

/* Whether `index`, in a tensor of shape `dims`, lies in the window of the pooled value at
 * `position`. */
static int unpool_index_fits(const onnxi_window *window, const onnx_size *dims, int64_t index,
                             int64_t position) {
  if (index < 0) return 0;
  for (int32_t i = window->rank - 1; i >= 0; i--) {
    onnx_size size = dims[UNPOOL_SPATIAL_AXIS + i];
    if (size <= 0) return 0;
    int64_t window_start = position % window->input[i] * window->stride[i] - window->begin[i];
    int64_t tap = index % size - window_start;
    if (tap < 0 || tap >= window->kernel[i]) return 0;
    index /= size;
    position /= window->input[i];
  }
  /* What remains of each is its plane. */
  return index == position;
}

static int unpool_indices_fit(const onnxi_window *window, const onnx_size *dims,
                              const int64_t *indices, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!unpool_index_fits(window, dims, indices[i], (int64_t)i)) return 0;
  return 1;
}

/* With output_shape, indices count elements of the output. That is how MaxPool makes them, and how
 * onnxruntime reads them. ONNX's reference instead counts in the smallest shape, and then pads it.
 * An index lies in its own window, so the second reading is taken where it alone is possible. */
static int unpool_counts_in_smallest(onnx_call *call, const onnxi_window *window,
                                     const onnx_size *smallest, const int64_t *indices) {
  if (!HAS_IN(call, UNPOOL_OUTPUT_SHAPE)) return 0;
  const onnx_array *y = onnx_out(call, 0);
  for (int32_t i = 0; i < y->rank; i++)
    if (smallest[i] > y->dims[i]) return 0;
  size_t count = onnxi_elements(onnx_in(call, UNPOOL_X));
  if (unpool_indices_fit(window, y->dims, indices, count)) return 0;
  return unpool_indices_fit(window, smallest, indices, count);
}

/* Converts an index in the smallest shape to that of the same coordinates in y. */
static int64_t unpool_padded_index(int64_t index, const onnx_size *smallest, const onnx_array *y) {
  int64_t padded = 0;
  int64_t span = 1;
  for (int32_t i = y->rank - 1; i >= 0; i--) {
    padded += index % smallest[i] * span;
    index /= smallest[i];
    span *= y->dims[i];
  }
  return padded;
}

static void max_unpool_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, UNPOOL_X);
  const onnx_array *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_read_as(call, UNPOOL_INDICES, ONNX_INT64);
  size_t size = onnxi_element_size(call, x->type);
  onnx_size smallest[ONNX_MAX_RANK] = {0};
  onnxi_window window;
  if (!unpool_smallest_shape(call, &window, smallest)) return;
  if (!onnx_ready(call) || !y->data) return;

  int counts_in_smallest = unpool_counts_in_smallest(call, &window, smallest, indices);
  size_t inputs = onnxi_elements(x);
  size_t outputs = onnxi_elements(y);
  memset(y->data, 0, onnx_array_bytes(y));
  for (size_t i = 0; i < inputs; i++) {
    int64_t index = indices[i];
    if (counts_in_smallest) index = unpool_padded_index(index, smallest, y);
    if (index < 0 || (uint64_t)index >= outputs) {
      onnx_refuse(call, "index %lld is out of range for %zu places", (long long)index, outputs);
      return;
    }
    memcpy((char *)y->data + (size_t)index * size, (const char *)x->data + i * size, size);
  }
}

/* ---- Col2Im ---- */

/* The input is [N, C * taps, blocks]. */
enum { COL2IM_X, COL2IM_IMAGE_SHAPE, COL2IM_BLOCK_SHAPE };

static int col2im_is_below(onnx_size size, int64_t least) {
  return ONNXI_IS_NUMBER(size) && size < least;
}

/* Gives the image its rank and its spatial sizes, and slides the blocks over it. */
static int col2im_window(onnx_call *call, onnx_array *image, onnxi_window *window) {
  onnx_size sizes[ONNXI_MAX_SPATIAL] = {0};
  onnx_size block[ONNXI_MAX_SPATIAL] = {0};
  int64_t image_rank = onnxi_in_list(call, COL2IM_IMAGE_SHAPE, NULL, sizes, ONNXI_MAX_SPATIAL);
  int64_t block_rank = onnxi_in_list(call, COL2IM_BLOCK_SHAPE, NULL, block, ONNXI_MAX_SPATIAL);
  if (image_rank < 0 && block_rank < 0) return 0;
  if (image_rank >= 0 && block_rank >= 0 && (image_rank != block_rank || image_rank == 0))
    return onnx_refuse(call, "image_shape and block_shape must have one length, of 1 or more");

  int32_t rank = (int32_t)(image_rank < 0 ? block_rank : image_rank);
  image->rank = UNPOOL_SPATIAL_AXIS + rank;
  image->dims[0] = ONNX_UNKNOWN;
  image->dims[1] = ONNX_UNKNOWN;
  for (int32_t i = 0; i < rank; i++) {
    image->dims[UNPOOL_SPATIAL_AXIS + i] = image_rank < 0 ? ONNX_UNKNOWN : sizes[i];
    if (block_rank < 0) block[i] = ONNX_UNKNOWN;
  }
  for (int32_t i = 0; i < rank; i++)
    if (col2im_is_below(block[i], 1) || col2im_is_below(sizes[i], 0))
      return onnx_refuse(call, "image_shape or block_shape holds a size that is out of range");

  /* Only inference can compute with unknown sizes. A static session refuses the unknown shape. */
  int is_known = onnxi_all_numbers(sizes, image_rank) && onnxi_all_numbers(block, block_rank);
  if (!is_known && !onnxi_is_inferring(call)) return 0;
  if (!onnxi_read_window(call, window, image, block)) return 0;
  return onnxi_slide_window(call, window);
}

static void col2im_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, COL2IM_X);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  onnxi_window window;
  memset(&window, 0, sizeof window);
  if (!col2im_window(call, y, &window)) return;
  if (!onnxi_has_rank(call, COL2IM_X, 3, 3)) return;
  onnx_size taps = onnxi_size_product(call, window.kernel, window.rank);
  if (taps > 0 && x->dims[1] > 0 && x->dims[1] % taps)
    onnx_refuse(call, "the size of axis 1 must be a multiple of the block's");
  y->dims[0] = x->dims[0];
  y->dims[1] = onnxi_size_div(call, x->dims[1], taps);
  onnx_size blocks = onnxi_size_product(call, window.output, window.rank);
  onnxi_size_match(call, x->dims[2], blocks, "the size of axis 2 and the number of blocks");
}

/* Where in a plane of the image a tap of a block lies, or -1 if it lies in the pads. */
static int64_t col2im_offset(const onnxi_window *window, int64_t tap, int64_t block) {
  int64_t offset = 0;
  int64_t span = 1;
  for (int32_t i = window->rank - 1; i >= 0; i--) {
    int64_t block_start = block % window->output[i] * window->stride[i] - window->begin[i];
    int64_t coordinate = block_start + tap % window->kernel[i] * window->dilation[i];
    if (coordinate < 0 || coordinate >= window->input[i]) return -1;
    offset += coordinate * span;
    tap /= window->kernel[i];
    block /= window->output[i];
    span *= window->input[i];
  }
  return offset;
}

/* Adds one tap of every block to a plane. Integers wrap around. */
static void col2im_add_tap(int32_t type, const void *from, const int64_t *offsets, size_t blocks,
                           void *plane) {
  for (size_t i = 0; i < blocks; i++) {
    int64_t offset = offsets[i];
    if (offset < 0) continue;
    if (type == ONNX_FLOAT)
      ((float *)plane)[offset] += ((const float *)from)[i];
    else if (type == ONNX_DOUBLE)
      ((double *)plane)[offset] += ((const double *)from)[i];
    else
      ((uint64_t *)plane)[offset] += ((const uint64_t *)from)[i];
  }
}

static void col2im_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, COL2IM_X);
  const onnx_array *y = onnx_out(call, 0);
  if (!onnxi_elements(y)) return;
  onnx_array image;
  onnxi_window window;
  memset(&window, 0, sizeof window);
  if (!col2im_window(call, &image, &window)) return;
  int32_t type = onnxi_summing_type(x->type);
  const char *from = (const char *)onnx_read_as(call, COL2IM_X, type);
  char *to = (char *)onnx_write_as(call, 0, type);
  size_t blocks = (size_t)x->dims[2];
  int64_t *offsets = (int64_t *)onnx_workspace(call, blocks, sizeof *offsets);
  if (!onnx_ready(call)) return;

  size_t taps = (size_t)(x->dims[1] / y->dims[1]);
  size_t planes = onnxi_span(y, 0, UNPOOL_SPATIAL_AXIS);
  size_t size = onnxi_element_size(call, type);
  size_t plane_bytes = onnxi_span(y, UNPOOL_SPATIAL_AXIS, y->rank) * size;
  memset(to, 0, planes * plane_bytes);
  if (!blocks) return;
  for (size_t tap = 0; tap < taps; tap++) {
    for (size_t i = 0; i < blocks; i++)
      offsets[i] = col2im_offset(&window, (int64_t)tap, (int64_t)i);
    for (size_t plane = 0; plane < planes; plane++) {
      const char *values = from + (plane * taps + tap) * blocks * size;
      col2im_add_tap(type, values, offsets, blocks, to + plane * plane_bytes);
    }
  }
}

OPERATOR(Col2Im, col2im_rule, col2im_kernel, 3, 0, 0)
OPERATOR(MaxUnpool, max_unpool_rule, max_unpool_kernel, 2, 0, 0)
