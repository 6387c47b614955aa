/* Convolutions: each group of each image is the product of its weights and its patches. */
#include "../math/products.h"

enum { PLAIN_CONV, INTEGER_CONV, QLINEAR_CONV, TRANSPOSED_CONV };

/* ---- Shapes ---- */

static size_t conv_weight_input(const onnx_call *call) {
  return onnxi_factor_input(VARIANT(call) == QLINEAR_CONV, 1);
}

/* An input's size along an axis, if it has a rank. */
static onnx_size conv_size(const onnx_array *array, int32_t axis) {
  return array->rank > axis ? array->dims[axis] : ONNX_UNKNOWN;
}

/* A transposed convolution scatters what a plain one gathers, so its window is that of the plain
 * one from its output to its input. */
static int transpose_window(onnx_call *call, onnxi_window *w) {
  enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
  int mode = onnx_get_string(NODE(call), "auto_pad", "").size
                 ? onnxi_choice(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")
                 : NOT_SET;
  const onnx_ints *shape = onnx_get_ints(NODE(call), "output_shape"),
                  *extra = onnx_get_ints(NODE(call), "output_padding");
  uint32_t rank = (uint32_t)w->rank, given = shape ? shape->count : 0;
  if ((given && given != rank && given != rank + 2) ||
      (extra && extra->count && extra->count != rank))
    return onnx_refuse(call, "output_shape and output_padding must have %d values", (int)rank);
  for (uint32_t i = 0; i < rank; i++) {
    int64_t more = extra && extra->count ? extra->data[i] : 0,
            wanted = given ? shape->data[given - rank + i] : 0;
    if (more < 0 || wanted < 0 || (more | wanted) >> 31)
      return onnx_refuse(call, "output_shape or output_padding is out of range");
    onnx_size reach = onnxi_size_add(
        call, onnxi_size_mul(call, onnxi_size_add(call, w->kernel[i], -1), w->dilation[i]),
        1 + more);
    onnx_size full = onnxi_size_add(
        call, onnxi_size_mul(call, onnxi_size_add(call, w->input[i], -1), w->stride[i]), reach);
    onnx_size pads = w->begin[i] + w->end[i];
    if (given || mode) {
      pads = given           ? onnxi_size_sub(call, full, wanted)
             : mode == VALID ? 0
                             : onnxi_size_sub(call, reach, w->stride[i]);
      pads = onnxi_size_max(call, pads, 0);
      w->begin[i] = pads < 0 ? ONNX_UNKNOWN : mode == SAME_UPPER ? pads / 2 : pads - pads / 2;
    }
    w->output[i] = w->input[i];
    w->input[i] = given ? wanted : onnxi_size_sub(call, full, pads);
  }
  return !onnx_failed(onnxi_call_context(call));
}

static int read_conv_window(onnx_call *call, onnxi_window *window) {
  const onnx_array *x = onnx_in(call, 0), *w = onnx_in(call, conv_weight_input(call));
  const onnx_ints *sizes = onnx_get_ints(NODE(call), "kernel_shape");
  int32_t rank = x->rank >= 0 ? x->rank : w->rank;
  if (rank < 0 && sizes && sizes->count && sizes->count <= ONNXI_MAX_SPATIAL)
    rank = (int32_t)sizes->count + 2;
  if (rank < 0) return 0;
  if (w->rank >= 0 && w->rank != rank)
    return onnx_refuse(call, "the input and the weight must have one rank");
  onnx_array image;
  onnx_size kernel[ONNX_MAX_RANK];
  image.rank = rank;
  for (int32_t i = 0; i < rank; i++) {
    image.dims[i] = conv_size(x, i);
    kernel[i] = conv_size(w, i);
  }
  if (!onnxi_read_window(call, window, &image, kernel + 2)) return 0;
  return VARIANT(call) == TRANSPOSED_CONV ? transpose_window(call, window)
                                          : onnxi_slide_window(call, window);
}

static void vet_conv_quantization(onnx_call *call, onnx_size channels) {
  int scaled = VARIANT(call) == QLINEAR_CONV;
  for (int which = 0; which < 2; which++) {
    size_t zero = onnxi_zero_input(scaled, which);
    onnxi_validate_quantized(call, onnxi_factor_input(scaled, which), zero);
    for (size_t i = zero - (size_t)scaled; i <= zero; i++) {
      int64_t count = HAS_IN(call, i) ? onnx_array_count(onnx_in(call, i)) : -1;
      if (count >= 0 && count != 1 && (!which || (channels >= 0 && count != channels)))
        onnx_refuse(call, "input %zu must be one number%s", i,
                    which ? ", or one for each output channel" : "");
    }
  }
  if (scaled && onnx_in(call, 8)->type && onnx_in(call, 8)->type != ONNX_INT32)
    onnx_refuse(call, "the bias must be int32");
}

static void conv_rule(onnx_call *call) {
  int form = VARIANT(call), transposed = form == TRANSPOSED_CONV;
  const onnx_array *x = onnx_in(call, 0), *w = onnx_in(call, conv_weight_input(call));
  onnx_array *y = onnx_out(call, 0);
  y->type = form == QLINEAR_CONV   ? onnx_in(call, 7)->type
            : form == INTEGER_CONV ? ONNX_INT32
                                   : onnxi_common_type(call, 0, 3);
  if (onnxi_is_inferring(call)) onnxi_set_work(call, ONNX_UNKNOWN);
  int64_t groups = onnx_get_int(NODE(call), "group", 1);
  onnxi_window window;
  if (groups < 1) onnx_refuse(call, "group must be positive");
  if (groups < 1 || !read_conv_window(call, &window)) return;
  onnx_size first = conv_size(w, 0), second = onnxi_size_mul(call, conv_size(w, 1), groups);
  onnx_size channels = transposed ? second : first;
  onnxi_size_match(call, conv_size(x, 1), transposed ? first : second,
                   "the input's channels and those that the weight takes");
  if (first >= 0 && first % groups)
    onnx_refuse(call, "%lld channels do not divide into %lld groups", (long long)first,
                (long long)groups);
  size_t bias = form == QLINEAR_CONV ? 8 : 2;
  if (form != INTEGER_CONV && onnxi_has_rank(call, bias, 1, 1))
    channels = onnxi_size_match(call, channels, onnx_in(call, bias)->dims[0],
                                "the output's channels and the bias's");
  if (form == INTEGER_CONV || form == QLINEAR_CONV) vet_conv_quantization(call, channels);
  onnx_shape_out(call, 0, y->type, NULL, window.rank + 2);
  y->dims[0] = conv_size(x, 0);
  y->dims[1] = channels;
  for (int32_t i = 0; i < window.rank; i++)
    y->dims[i + 2] = transposed ? window.input[i] : window.output[i];
  if (!onnxi_is_inferring(call)) return;
  onnx_size positions =
      onnxi_size_mul(call, y->dims[0], onnxi_size_product(call, window.output, window.rank));
  onnxi_set_work(call, onnxi_size_mul(call, positions, onnxi_size_product(call, w->dims, w->rank)));
}

/* ---- Kernels ---- */

/* The sizes, but not the data. Returns 0 if there is nothing to compute. */
static int read_convolution(onnx_call *call, onnxi_convolution *c) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  if (!HAS_OUT(call, 0) || !onnxi_elements(y) || !read_conv_window(call, &c->window)) return 0;
  c->images = (size_t)x->dims[0];
  c->groups = (size_t)onnx_get_int(NODE(call), "group", 1);
  c->inputs = (size_t)x->dims[1] / c->groups;
  c->outputs = (size_t)y->dims[1] / c->groups;
  c->taps = onnxi_span(onnx_in(call, conv_weight_input(call)), 2, x->rank);
  c->input_size = onnxi_span(x, 2, x->rank);
  c->output_size = onnxi_span(y, 2, y->rank);
  return 1;
}

static void read_conv_data(onnx_call *call, onnxi_convolution *c, int32_t type) {
  c->x = onnx_read_as(call, 0, type);
  c->w = onnx_read_as(call, 1, type);
  c->bias = onnx_read_as(call, 2, type);
  c->y = onnx_write_as(call, 0, type);
}

/* Whether the patches are the image itself. */
static int is_pointwise(const onnxi_convolution *c) {
  const onnxi_window *w = &c->window;
  for (int32_t i = 0; i < w->rank; i++)
    if (w->kernel[i] != 1 || w->stride[i] != 1 || w->begin[i] || w->end[i]) return 0;
  return 1;
}

static onnxi_operand patches_of(const onnxi_convolution *c, const void *image, size_t size) {
  onnxi_operand patches = {
      (const char *)image, size, c->input_size, 1, is_pointwise(c) ? NULL : &c->window, c->taps, 0};
  return patches;
}

static onnxi_panels fetch_patches(const onnxi_product *p, size_t row, size_t rows, size_t column,
                                  size_t columns, float *room) {
  onnxi_operand patches =
      patches_of((const onnxi_convolution *)p->source, p->b.data, sizeof(float));
  for (size_t i = 0; i < rows; i++)
    onnxi_operand_row(&patches, row + i, column, columns, room + i * columns);
  onnxi_panels panels = {{room, (ptrdiff_t)columns, 1}, ONNXI_PANEL};
  return panels;
}

/* The index counts the groups of all images. */
static void place_group(const void *user, size_t index, onnxi_product *p) {
  const onnxi_convolution *c = (const onnxi_convolution *)user;
  size_t channel = index % c->groups * p->m;
  p->a.data += channel * p->k;
  p->b.data += index * c->inputs * (size_t)p->b.row_step;
  p->c += index * p->m * p->n;
  if (p->d.data) p->d.data += channel;
}

static void convolve_doubles(onnx_call *call, const onnxi_convolution *c) {
  size_t m = c->outputs, n = c->output_size, k = c->inputs * c->taps;
  for (size_t i = 0; i < c->images * c->groups; i++) {
    size_t channel = i % c->groups * m;
    double *y = (double *)c->y + i * m * n;
    onnxi_operand weights = {(const char *)c->w + channel * k * 8, 8, k, 1, NULL, 0, 0};
    onnxi_operand patches = patches_of(c, (const double *)c->x + i * c->inputs * c->input_size, 8);
    for (size_t j = 0; j < m * n; j++)
      y[j] = c->bias ? ((const double *)c->bias)[channel + j / n] : 0;
    onnxi_add_wide_product(ONNX_DOUBLE, m, n, k, &weights, &patches, y);
    onnxi_clamp_doubles(call, y, m * n);
  }
}

static void convolve_floats(onnx_call *call, const onnxi_convolution *c) {
  onnxi_products products;
  onnxi_product *p = &products.model;
  onnxi_start_products(call, &products, c->outputs, c->output_size, c->inputs * c->taps);
  p->a = onnxi_matrix_of((const float *)c->w, p->k, 1);
  p->b = onnxi_matrix_of((const float *)c->x, c->input_size, 1);
  p->d = onnxi_matrix_of((const float *)c->bias, 1, 0);
  p->c = (float *)c->y;
  products.count = c->images * c->groups;
  products.place = place_group;
  products.user = p->source = c;
  if (!is_pointwise(c)) {
    if (ONNXI_HAS_SIMD && onnxi_convolve_staged(call, c, &products)) return;
    p->fetch = fetch_patches;
  }
  onnxi_plan_products(call, &products);
  if (onnx_ready(call)) onnxi_run_products(call, &products);
}

static void conv_kernel(onnx_call *call) {
  int32_t given = onnx_in(call, 0)->type, type = onnxi_product_type(call, given);
  if (type == ONNX_INT64) onnx_unsupported(call, "it does not take %s", onnx_data_type_name(given));
  onnxi_convolution c;
  if (!read_convolution(call, &c)) return;
  read_conv_data(call, &c, type);
  if (type == ONNX_FLOAT)
    convolve_floats(call, &c);
  else if (onnx_ready(call))
    convolve_doubles(call, &c);
}

/* The fast loops of floats serve wherever their sums are exact. `all` has the rows of all groups.
 */
static void convolve_widened(onnx_call *call, onnxi_convolution *c,
                             const onnxi_quantized_product *all) {
  size_t x_count = onnxi_elements(onnx_in(call, 0)), y_count = onnxi_elements(onnx_out(call, 0));
  float *x = onnxi_aligned_floats(call, x_count, 1),
        *w = onnxi_aligned_floats(call, all->m * all->k, 1);
  float *y = onnxi_aligned_floats(call, y_count + ONNXI_PANEL, 1);
  if (!onnx_ready(call)) return;
  onnxi_widen_quantized(&all->b, 0, 0, x_count, x);
  for (size_t row = 0; row < all->m; row++)
    onnxi_widen_quantized(&all->a, row, row * all->k, all->k, w + row * all->k);
  memset(y + y_count, 0, ONNXI_PANEL * sizeof *y);
  c->x = x;
  c->w = w;
  c->bias = NULL;
  c->y = y;
  convolve_floats(call, c);
  for (size_t at = 0; at < y_count && onnx_ready(call); at += all->m * all->n)
    onnxi_finish_quantized(all, y + at,
                           (char *)onnx_out(call, 0)->data + at * (all->c.scale ? 1 : 4));
}

static void quantized_conv_kernel(onnx_call *call) {
  int scaled = VARIANT(call) == QLINEAR_CONV;
  onnxi_convolution c;
  if (!read_convolution(call, &c)) return;
  onnxi_quantized_product all;
  all.m = c.outputs;
  all.n = c.output_size;
  all.k = c.inputs * c.taps;
  onnxi_plan_quantized(call, &all, scaled, 1);
  if (!onnx_ready(call)) return;
  if (scaled) all.bias = (const int32_t *)onnx_in(call, 8)->data;
  all.m *= c.groups;
  if (ONNXI_HAS_SIMD && onnxi_simd_of(call) && onnxi_sums_are_exact(&all)) {
    convolve_widened(call, &c, &all);
    return;
  }
  all.m = c.outputs;
  for (size_t i = 0; i < c.images * c.groups; i++) {
    onnxi_quantized_product p = all;
    size_t channel = i % c.groups * p.m;
    p.a.values.data += channel * p.k;
    if (p.a.zero) p.a.zero += channel * p.a.zero_step;
    if (scaled) p.a.scale += channel * p.a.scale_step;
    if (p.bias) p.bias += channel;
    p.b.values = patches_of(&c, all.b.values.data + i * c.inputs * c.input_size, 1);
    p.b.values.padding = p.b.zero ? *p.b.zero : 0;
    onnxi_multiply_quantized(call, &p,
                             (char *)onnx_out(call, 0)->data + i * p.m * p.n * (scaled ? 1 : 4));
  }
}

/* Adds part of one row of the patches to the channel that they came from. */
static void scatter_tap(const onnxi_window *window, size_t tap, size_t position, size_t count,
                        const float *from, float *channel) {
  size_t stride = (size_t)window->stride[window->rank - 1];
  for (size_t done = 0; done < count;) {
    onnxi_tap_run run = onnxi_run_of_tap(window, tap, position + done, count - done);
    for (size_t i = 0; i < run.inside; i++)
      channel[run.at + i * stride] += from[done + run.before + i];
    done += run.count;
  }
}

/* The transposed weights times the input are the output's patches, made a block at a time. */
static void conv_transpose_kernel(onnx_call *call) {
  int32_t given = onnx_in(call, 0)->type;
  if (onnxi_product_type(call, given) != ONNX_FLOAT)
    onnx_unsupported(call, "it does not take %s", onnx_data_type_name(given));
  onnxi_convolution c;
  if (!read_convolution(call, &c)) return;
  read_conv_data(call, &c, ONNX_FLOAT);
  size_t m = c.inputs ? c.outputs * c.taps : 0, n = c.input_size, k = c.inputs;
  size_t height = onnxi_min_size(m, onnxi_is_tuned(call) ? 96 : 4),
         width = onnxi_min_size(n, onnxi_is_tuned(call) ? 512 : 64);
  float *block = (float *)onnx_workspace(call, height * width, sizeof(float));
  if (!onnx_ready(call)) return;
  for (size_t i = 0; i < c.images * c.groups; i++) {
    const float *x = (const float *)c.x + i * k * n, *w = (const float *)c.w + i % c.groups * k * m;
    float *y = (float *)c.y + i * c.outputs * c.output_size;
    for (size_t channel = 0; channel < c.outputs; channel++) {
      float bias = c.bias ? ((const float *)c.bias)[i % c.groups * c.outputs + channel] : 0;
      for (size_t j = 0; j < c.output_size; j++) y[channel * c.output_size + j] = bias;
    }
    for (size_t row = 0; row < m; row += height)
      for (size_t column = 0; column < n; column += width) {
        size_t rows = onnxi_min_size(height, m - row), columns = onnxi_min_size(width, n - column);
        onnxi_multiply(call, rows, columns, k, 1, onnxi_matrix_of(w + row, 1, m),
                       onnxi_matrix_of(x + column, n, 1), 0, block, columns);
        for (size_t j = 0; j < rows; j++)
          scatter_tap(&c.window, (row + j) % c.taps, column, columns, block + j * columns,
                      y + (row + j) / c.taps * c.output_size);
      }
  }
}

OPERATOR(Conv, conv_rule, conv_kernel, 2, ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT,
         PLAIN_CONV)
OPERATOR(ConvInteger, conv_rule, quantized_conv_kernel, 2, 0, INTEGER_CONV)
OPERATOR(ConvTranspose, conv_rule, conv_transpose_kernel, 2, ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT,
         TRANSPOSED_CONV)
OPERATOR(QLinearConv, conv_rule, quantized_conv_kernel, 8, 0, QLINEAR_CONV)
