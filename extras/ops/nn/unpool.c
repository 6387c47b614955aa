/* The inverses of sliding a window: values go back to the places that they came from. */
#include "../runtime/family.h"

/* ---- MaxUnpool ---- */

/* Reads the window, and gives the smallest shape that pools to the input's. */
static int unpool_shape(onnx_call *call, onnxi_window *w, onnx_size *dims) {
  const onnx_array *x = onnx_in(call, 0);
  if (!onnxi_read_window(call, w, x, NULL)) return 0;
  dims[0] = x->dims[0];
  dims[1] = x->dims[1];
  for (int32_t i = 0; i < w->rank; i++)
    dims[i + 2] = onnxi_size_add(call, onnxi_size_mul(call, w->input[i], w->stride[i]),
                                 w->kernel[i] - w->stride[i] - w->begin[i] - w->end[i]);
  return 1;
}

static void max_unpool_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *indices = onnx_in(call, 1);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, x->rank);
  onnx_size given[ONNX_MAX_RANK], dims[ONNX_MAX_RANK];
  onnxi_window window;
  int64_t count = onnxi_in_list(call, 2, NULL, given, ONNX_MAX_RANK);
  if (count >= 0) onnx_shape_out(call, 0, x->type, given, count);
  if (x->rank < 0 || !unpool_shape(call, &window, dims)) return;
  if (count == ONNXI_LIST_ABSENT) onnx_shape_out(call, 0, x->type, dims, x->rank);
  if (y->rank != x->rank) onnx_refuse(call, "output_shape must have %d values", (int)x->rank);
  if (!onnxi_has_rank(call, 1, x->rank, x->rank)) return;
  for (int32_t i = 0; i < x->rank; i++)
    onnxi_size_match(call, x->dims[i], indices->dims[i], "the sizes of the values and the indices");
}

/* Whether pooling a tensor of that shape could have given these indices. */
static int unpool_indices_fit(const onnxi_window *w, const onnx_size *dims, const int64_t *indices,
                              size_t count) {
  for (size_t k = 0; k < count; k++) {
    int64_t index = indices[k], position = (int64_t)k;
    for (int32_t i = w->rank; i--; index /= dims[i + 2], position /= w->input[i]) {
      if (index < 0 || dims[i + 2] <= 0) return 0;
      int64_t tap = index % dims[i + 2] + w->begin[i] - position % w->input[i] * w->stride[i];
      if (tap < 0 || tap >= w->kernel[i]) return 0;
    }
    if (index != position) return 0;
  }
  return 1;
}

/* With output_shape, indices count places in the output, as MaxPool made them and onnxruntime reads
 * them. ONNX's reference counts in the smallest shape instead, and pads that. An index lies in its
 * own window, so the second reading is taken where it alone is possible. */
static void max_unpool_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  const int64_t *indices = (const int64_t *)onnx_read_as(call, 1, ONNX_INT64);
  size_t size = onnxi_element_size(call, x->type), count = onnxi_elements(x);
  onnx_size smallest[ONNX_MAX_RANK] = {0};
  onnxi_window window;
  if (!unpool_shape(call, &window, smallest) || !onnx_ready(call) || !y->data) return;
  int pads = HAS_IN(call, 2);
  for (int32_t i = 0; i < y->rank; i++) pads &= smallest[i] <= y->dims[i];
  pads = pads && !unpool_indices_fit(&window, y->dims, indices, count) &&
         unpool_indices_fit(&window, smallest, indices, count);
  memset(y->data, 0, onnx_array_bytes(y));
  for (size_t k = 0, places = onnxi_elements(y); k < count; k++) {
    int64_t index = pads ? 0 : indices[k], rest = indices[k], span = 1;
    for (int32_t i = y->rank; pads && i--; rest /= smallest[i], span *= y->dims[i])
      index += rest % smallest[i] * span;
    if ((uint64_t)index >= places) {
      onnx_refuse(call, "index %lld is out of range for %zu places", (long long)index, places);
      return;
    }
    memcpy((char *)y->data + (size_t)index * size, (const char *)x->data + k * size, size);
  }
}

/* ---- Col2Im ---- */

/* Gives the image its rank and spatial sizes, and slides the blocks over it. */
static int col2im_window(onnx_call *call, onnx_array *image, onnxi_window *window) {
  onnx_size sizes[ONNXI_MAX_SPATIAL] = {0}, block[ONNXI_MAX_SPATIAL] = {0};
  int64_t rank = onnxi_in_list(call, 1, NULL, sizes, ONNXI_MAX_SPATIAL);
  int64_t block_rank = onnxi_in_list(call, 2, NULL, block, ONNXI_MAX_SPATIAL);
  if (rank >= 0 && block_rank >= 0 && (rank != block_rank || !rank))
    return onnx_refuse(call, "image_shape and block_shape must have one length, of 1 or more");
  if (rank < 0 && block_rank < 0) return 0;
  image->rank = (int32_t)(rank < 0 ? block_rank : rank) + 2;
  for (int32_t i = 0; i < image->rank; i++)
    image->dims[i] = i < 2 || rank < 0 ? ONNX_UNKNOWN : sizes[i - 2];
  for (int32_t i = 0; i < image->rank - 2; i++) {
    if (block_rank < 0) block[i] = ONNX_UNKNOWN;
    if ((ONNXI_IS_NUMBER(block[i]) && block[i] < 1) || (ONNXI_IS_NUMBER(sizes[i]) && sizes[i] < 0))
      return onnx_refuse(call, "image_shape or block_shape holds a size that is out of range");
  }
  /* Only inference can reckon with unknown sizes; a static session refuses the unknown shape. */
  if (!onnxi_is_inferring(call) &&
      !(onnxi_all_numbers(sizes, rank) && onnxi_all_numbers(block, block_rank)))
    return 0;
  return onnxi_read_window(call, window, image, block) && onnxi_slide_window(call, window);
}

static void col2im_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, x->type, NULL, -1);
  onnxi_window w;
  memset(&w, 0, sizeof w);
  if (!col2im_window(call, y, &w) || !onnxi_has_rank(call, 0, 3, 3)) return;
  onnx_size block = onnxi_size_product(call, w.kernel, w.rank);
  if (block > 0 && x->dims[1] > 0 && x->dims[1] % block)
    onnx_refuse(call, "the size of axis 1 must be a multiple of the block's");
  y->dims[0] = x->dims[0];
  y->dims[1] = onnxi_size_div(call, x->dims[1], block);
  onnxi_size_match(call, x->dims[2], onnxi_size_product(call, w.output, w.rank),
                   "the size of axis 2 and the number of blocks");
}

/* Where in the image a tap of a block lies, or -1 in the pads. */
static int64_t col2im_place(const onnxi_window *w, int64_t tap, int64_t block) {
  int64_t place = 0, span = 1;
  for (int32_t i = w->rank; i--; tap /= w->kernel[i], block /= w->output[i], span *= w->input[i]) {
    int64_t at =
        block % w->output[i] * w->stride[i] + tap % w->kernel[i] * w->dilation[i] - w->begin[i];
    if (at < 0 || at >= w->input[i]) return -1;
    place += at * span;
  }
  return place;
}

static void col2im_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  int32_t type = x->type == ONNX_DOUBLE || x->type == ONNX_UINT64 ? x->type
                 : onnxi_is_float(x->type)                        ? ONNX_FLOAT
                                                                  : ONNX_INT64;
  onnx_array image;
  onnxi_window window;
  memset(&window, 0, sizeof window);
  if (!onnxi_elements(y) || !col2im_window(call, &image, &window)) return;
  const void *from = onnx_read_as(call, 0, type);
  void *to = onnx_write_as(call, 0, type);
  size_t blocks = (size_t)x->dims[2], taps = (size_t)(x->dims[1] / y->dims[1]);
  int64_t *places = (int64_t *)onnx_workspace(call, blocks, sizeof *places);
  if (!onnx_ready(call)) return;
  size_t planes = onnxi_span(y, 0, 2), area = onnxi_span(y, 2, y->rank);
  memset(to, 0, planes * area * onnxi_element_size(call, type));
  for (size_t tap = 0; blocks && tap < taps; tap++) {
    for (size_t i = 0; i < blocks; i++) places[i] = col2im_place(&window, (int64_t)tap, (int64_t)i);
    for (size_t plane = 0; plane < planes; plane++)
      for (size_t i = 0, source = (plane * taps + tap) * blocks; i < blocks; i++, source++) {
        if (places[i] < 0) continue;
        size_t target = plane * area + (size_t)places[i];
        if (type == ONNX_FLOAT)
          ((float *)to)[target] += ((const float *)from)[source];
        else if (type == ONNX_DOUBLE)
          ((double *)to)[target] += ((const double *)from)[source];
        else
          ((uint64_t *)to)[target] += ((const uint64_t *)from)[source];
      }
  }
}

OPERATOR(Col2Im, col2im_rule, col2im_kernel, 3, 0, 0)
OPERATOR(MaxUnpool, max_unpool_rule, max_unpool_kernel, 2, 0, 0)
