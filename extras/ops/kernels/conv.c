/* Convolutions as matrix products. An `index` here counts the groups of all images. */
#include "conv.h"

/* Whether the patches are the image itself. */
static int conv_is_pointwise(const onnxi_conv_params *params) {
  for (int32_t i = 0; i < params->window.rank; i++) {
    const onnxi_window_axis *axis = &params->window.axes[i];
    if (axis->kernel != 1 || axis->stride != 1 || axis->pad_begin || axis->pad_end) return 0;
  }
  return 1;
}

static onnxi_operand conv_patches(const onnxi_conv_params *params, const void *image,
                                  size_t element_size) {
  onnxi_operand patches = onnxi_operand_of(image, element_size, params->input_size, 1);
  if (!conv_is_pointwise(params)) patches.window = &params->window;
  patches.taps = params->taps;
  return patches;
}

static size_t conv_first_output_channel(const onnxi_conv_params *params, size_t index) {
  return index % params->groups * params->outputs;
}

/* ---- Floats ---- */

static onnxi_panels fetch_conv_patches(const onnxi_product *product, const onnxi_rectangle *block,
                                       float *workspace) {
  const onnxi_conv_params *params = (const onnxi_conv_params *)product->source;
  onnxi_operand patches = conv_patches(params, product->b.data, sizeof(float));
  for (size_t i = 0; i < block->rows; i++)
    onnxi_operand_row(&patches, block->row + i, block->column, block->columns,
                      workspace + i * block->columns);
  onnxi_panels panels = {onnxi_matrix_of(workspace, block->columns, 1), ONNXI_PANEL};
  return panels;
}

static void locate_conv_group(const void *layout, size_t index, onnxi_product *product) {
  const onnxi_conv_params *params = (const onnxi_conv_params *)layout;
  size_t channel = conv_first_output_channel(params, index);
  product->a.data += channel * product->k;
  product->b.data += index * params->inputs * (size_t)product->b.row_step;
  product->c += index * product->m * product->n;
  if (product->d.data) product->d.data += channel;
}

void onnxi_describe_conv(onnxi_product_batch *batch, const onnxi_conv_params *params,
                         const float *x, const float *w, const float *bias, float *y) {
  onnxi_describe_batch(batch, params->outputs, params->output_size, params->inputs * params->taps);
  batch->count = params->images * params->groups;
  batch->locate = locate_conv_group;
  batch->layout = params;

  onnxi_product *product = &batch->first;
  product->low = params->low;
  product->high = params->high;
  product->a = onnxi_matrix_of(w, product->k, 1);
  product->b = onnxi_matrix_of(x, params->input_size, 1);
  product->d = onnxi_matrix_of(bias, 1, 0);
  product->c = y;
  product->source = params;
  if (!conv_is_pointwise(params)) product->fetch = fetch_conv_patches;
}

/* ---- Doubles ---- */

void onnxi_conv_doubles(const onnxi_conv_params *params, const double *x, const double *w,
                        const double *bias, double *y) {
  onnxi_wide_product product;
  product.m = params->outputs;
  product.n = params->output_size;
  product.k = params->inputs * params->taps;
  product.is_integer = 0;
  size_t count = product.m * product.n;
  for (size_t index = 0; index < params->images * params->groups; index++) {
    size_t channel = conv_first_output_channel(params, index);
    product.a = onnxi_operand_of(w + channel * product.k, sizeof *w, product.k, 1);
    product.b = conv_patches(params, x, sizeof *x);
    for (size_t i = 0; i < count; i++) y[i] = bias ? bias[channel + i / product.n] : 0;
    onnxi_add_wide_product(&product, y);
    onnxi_clamp_doubles(y, count, params->low, params->high);
    x += params->inputs * params->input_size;
    y += count;
  }
}

/* ---- Quantized numbers ---- */

void onnxi_conv_quantized(const onnxi_conv_params *params, const onnxi_quantized_product *first,
                          void *y, float *workspace) {
  size_t result_bytes = first->m * first->n * onnxi_quantized_result_size(first);
  for (size_t index = 0; index < params->images * params->groups; index++) {
    onnxi_quantized_product product = *first;
    size_t channel = conv_first_output_channel(params, index);
    product.a.values.data += channel * product.k;
    if (product.a.zero) product.a.zero += channel * product.a.zero_step;
    if (product.a.scale) product.a.scale += channel * product.a.scale_step;
    if (product.bias) product.bias += channel;

    const char *image = first->b.values.data + index * params->inputs * params->input_size;
    product.b.values = conv_patches(params, image, 1);
    if (product.b.zero) product.b.values.padding = *product.b.zero;
    onnxi_multiply_quantized(&product, (char *)y + index * result_bytes, workspace);
  }
}

/* ---- Transposed convolutions ----
 *
 * The transposed weights times the input give the patches of the output. They are made a block at
 * a time, and added to the places that they cover. */

static size_t transposed_patch_rows(const onnxi_conv_params *conv) {
  return conv->inputs ? conv->outputs * conv->taps : 0;
}

void onnxi_choose_conv_transpose_blocks(onnxi_conv_transpose_params *params, int large) {
  enum { SMALL_ROWS = 4, SMALL_COLUMNS = 64, LARGE_ROWS = 96, LARGE_COLUMNS = 512 };
  size_t rows = large ? LARGE_ROWS : SMALL_ROWS;
  size_t columns = large ? LARGE_COLUMNS : SMALL_COLUMNS;
  params->block_rows = onnxi_min_size(transposed_patch_rows(&params->conv), rows);
  params->block_columns = onnxi_min_size(params->conv.input_size, columns);
}

size_t onnxi_conv_transpose_workspace_size(const onnxi_conv_transpose_params *params) {
  return params->block_rows * params->block_columns;
}

/* Adds part of one row of the patches to the channel that it belongs to. */
static void scatter_patch_row(const onnxi_sliding_window *window, size_t tap, size_t position,
                              size_t count, const float *from, float *channel) {
  size_t done = 0;
  while (done < count) {
    onnxi_tap_run run = onnxi_run_of_tap(window, tap, position + done, count - done);
    for (size_t i = 0; i < run.inside; i++)
      channel[run.start + i * run.stride] += from[done + run.before + i];
    done += run.count;
  }
}

static void add_transposed_block(const onnxi_conv_transpose_params *params,
                                 const onnxi_rectangle *block, const float *x, const float *w,
                                 float *y, float *patches) {
  const onnxi_conv_params *conv = &params->conv;
  onnxi_product product;
  onnxi_describe_product(&product, block->rows, block->columns, conv->inputs);
  product.a = onnxi_matrix_of(w + block->row, 1, transposed_patch_rows(conv));
  product.b = onnxi_matrix_of(x + block->column, conv->input_size, 1);
  product.c = patches;
  onnxi_run_product(&params->runner, &product);

  for (size_t i = 0; i < block->rows; i++) {
    size_t row = block->row + i;
    float *channel = y + row / conv->taps * conv->output_size;
    scatter_patch_row(&conv->window, row % conv->taps, block->column, block->columns,
                      patches + i * block->columns, channel);
  }
}

static void add_transposed_group(const onnxi_conv_transpose_params *params, const float *x,
                                 const float *w, float *y, float *workspace) {
  size_t rows = transposed_patch_rows(&params->conv);
  size_t columns = params->conv.input_size;
  onnxi_rectangle block;
  for (block.row = 0; block.row < rows; block.row += block.rows) {
    block.rows = onnxi_min_size(params->block_rows, rows - block.row);
    for (block.column = 0; block.column < columns; block.column += block.columns) {
      block.columns = onnxi_min_size(params->block_columns, columns - block.column);
      add_transposed_block(params, &block, x, w, y, workspace);
    }
  }
}

void onnxi_conv_transpose(const onnxi_conv_transpose_params *params, const float *x, const float *w,
                          const float *bias, float *y, float *workspace) {
  const onnxi_conv_params *conv = &params->conv;
  for (size_t index = 0; index < conv->images * conv->groups; index++) {
    size_t first_channel = conv_first_output_channel(conv, index);
    for (size_t channel = 0; channel < conv->outputs; channel++) {
      float start = bias ? bias[first_channel + channel] : 0;
      for (size_t i = 0; i < conv->output_size; i++) y[channel * conv->output_size + i] = start;
    }
    const float *weights = w + first_channel * conv->inputs * conv->taps;
    add_transposed_group(params, x, weights, y, workspace);
    x += conv->inputs * conv->input_size;
    y += conv->outputs * conv->output_size;
  }
}
