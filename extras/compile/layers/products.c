/* Gemm, MatMul and Einsum in float. Each becomes a list of axes with a step in every operand, so
 * that nothing is copied to transpose or to broadcast it. */
#include "products.h"

#include "../../ops/math/products.h"
#include "../kernel_text.h"

enum { DENSE_INPUT_A, DENSE_INPUT_B, DENSE_INPUT_C };

/* ---- The layer ---- */

/* Whether a step along `outer` is the whole of `inner` in every operand. */
static int dense_axis_continues(const onnxi_dense_axis *inner, const onnxi_dense_axis *outer) {
  return outer->a_step == inner->a_step * inner->size &&
         outer->b_step == inner->b_step * inner->size &&
         outer->addend_step == inner->addend_step * inner->size;
}

/* Lists the result's axes from the innermost, as few as they can be, and returns their number. The
 * first is one along which A or B stands still, even if its size must be 1 for that. */
static size_t merge_dense_axes(const onnxi_dense_product *product, onnxi_dense_axis *merged) {
  size_t count = 1;
  merged[0] = onnxi_dense_axis_of(1, 0, 0, 0);
  for (int32_t i = product->rank - 1; i >= 0; i--) {
    const onnxi_dense_axis *axis = &product->axes[i];
    onnxi_dense_axis *last = &merged[count - 1];
    if (axis->size == 1) continue;
    int moves_both = axis->a_step && axis->b_step;
    if (last->size == 1 && !moves_both)
      *last = *axis;
    else if (dense_axis_continues(last, axis))
      last->size *= axis->size;
    else
      merged[count++] = *axis;
  }
  return count;
}

static void swap_dense_steps(onnxi_dense_axis *axis) {
  uint32_t a_step = axis->a_step;
  axis->a_step = axis->b_step;
  axis->b_step = a_step;
}

void onnxi_add_dense_layer(onnxi_compiler *compiler, const onnxi_dense_product *product,
                           const onnxi_epilogue *epilogue) {
  onnxi_dense_axis axes[ONNX_MAX_RANK + 1];
  size_t count = merge_dense_axes(product, axes);
  onnxi_dense_params params;
  memset(&params, 0, sizeof params);
  params.depth = product->depth;
  const float *a = product->a;
  const float *b = product->b;
  if (axes[0].a_step) {
    a = product->b;
    b = product->a;
    swap_dense_steps(&params.depth);
    for (size_t i = 0; i < count; i++) swap_dense_steps(&axes[i]);
  }

  params.columns = axes[0];
  params.row_rank = (uint32_t)count - 1;
  params.rows = 1;
  for (size_t i = 1; i < count; i++) params.rows *= axes[i].size;
  if (params.row_rank) {
    onnxi_dense_axis *rows = ONNXI_FLASH_STRUCTS(compiler, "axes", onnxi_dense_axis, count - 1);
    if (!rows) return;
    memcpy(rows, axes + 1, params.row_rank * sizeof *rows);
    params.row_axes = rows;
  }
  params.alpha = product->alpha;
  params.beta = product->beta;
  params.low = epilogue->low;
  params.high = epilogue->high;
  onnxi_absorb(compiler, epilogue);
  float *y = (float *)onnxi_write(compiler, epilogue->result, ONNXI_PLAIN_ORDER);
  onnxi_emit_dense_float(compiler, &params, a, b, product->addend, y);
}

/* ---- What the operators share ---- */

/* An array's step along the axis that stands `back` places before its last, or 0 to broadcast. */
static uint32_t dense_step_from_end(const onnx_array *array, int32_t back) {
  int32_t axis = array->rank - 1 - back;
  if (axis < 0 || array->dims[axis] == 1) return 0;
  return (uint32_t)onnxi_span(array, axis + 1, array->rank);
}

/* Starts a product in the shape of the node's output, with all steps 0. */
static void begin_dense_product(onnxi_dense_product *product, const onnxi_step *step) {
  const onnx_array *y = &onnxi_step_output(step, 0)->shape;
  memset(product, 0, sizeof *product);
  product->rank = y->rank;
  for (int32_t i = 0; i < y->rank; i++) product->axes[i].size = (uint32_t)y->dims[i];
  product->alpha = 1;
  product->beta = 1;
}

/* Reads the operands, and adds the layer. Without an addend of its own, the product may take the
 * constant of an Add that follows. */
static void finish_dense_product(onnxi_compiler *compiler, const onnxi_step *step,
                                 onnxi_dense_product *product, onnxi_tensor *addend) {
  int fusable = addend ? ONNXI_FUSE_CLAMP : ONNXI_FUSE_CLAMP | ONNXI_FUSE_BIAS;
  onnxi_epilogue epilogue = onnxi_find_epilogue(compiler, step, fusable);
  for (int32_t i = 0; addend && i < product->rank; i++)
    product->axes[i].addend_step = dense_step_from_end(&addend->shape, product->rank - 1 - i);

  const float one = 1;
  product->a = onnxi_read_plain_floats(compiler, step, DENSE_INPUT_A);
  if (onnxi_step_input(step, DENSE_INPUT_B))
    product->b = onnxi_read_plain_floats(compiler, step, DENSE_INPUT_B);
  else
    product->b = (const float *)onnxi_flash_copy(compiler, "one", ONNX_FLOAT, &one, 1);
  product->addend = (const float *)onnxi_read(compiler, addend, ONNXI_PLAIN_ORDER);
  if (epilogue.bias) {
    onnxi_dense_axis *last = &product->axes[product->rank - 1];
    const void *bias = epilogue.bias->shape.data;
    product->addend =
        (const float *)onnxi_flash_copy(compiler, "bias", ONNX_FLOAT, bias, last->size);
    product->beta = 1;
    last->addend_step = 1;
  }
  onnxi_add_dense_layer(compiler, product, &epilogue);
}

/* ---- Gemm and MatMul ---- */

/* Sets the steps of A B. A vector has only the axis that is summed over, and is never transposed.
 */
static void set_matrix_steps(onnxi_dense_product *product, const onnxi_step *step, int transposes_a,
                             int transposes_b) {
  const onnx_array *a = &onnxi_step_input(step, DENSE_INPUT_A)->shape;
  const onnx_array *b = &onnxi_step_input(step, DENSE_INPUT_B)->shape;
  /* These count axes from the last. */
  int32_t a_depth = a->rank > 1 && transposes_a ? 1 : 0;
  int32_t b_depth = b->rank > 1 && !transposes_b ? 1 : 0;
  product->depth.size = (uint32_t)a->dims[a->rank - 1 - a_depth];
  product->depth.a_step = dense_step_from_end(a, a_depth);
  product->depth.b_step = dense_step_from_end(b, b_depth);

  int32_t left = product->rank;
  if (b->rank > 1) product->axes[--left].b_step = dense_step_from_end(b, 1 - b_depth);
  if (a->rank > 1) product->axes[--left].a_step = dense_step_from_end(a, 1 - a_depth);
  for (int32_t back = 2; left > 0; back++) {
    onnxi_dense_axis *axis = &product->axes[--left];
    axis->a_step = dense_step_from_end(a, back);
    axis->b_step = dense_step_from_end(b, back);
  }
}

/* MatMul is a Gemm with no attributes, whose B may be a vector or a stack too. */
static int lower_matrix_product(onnxi_compiler *compiler, const onnxi_step *step) {
  onnxi_dense_product product;
  begin_dense_product(&product, step);
  int transposes_a = onnx_get_int(step->node, "transA", 0) != 0;
  int transposes_b = onnx_get_int(step->node, "transB", 0) != 0;
  set_matrix_steps(&product, step, transposes_a, transposes_b);
  product.alpha = onnx_get_float(step->node, "alpha", 1);
  product.beta = onnx_get_float(step->node, "beta", 1);
  onnxi_tensor *addend = product.beta == 0 ? NULL : onnxi_step_input(step, DENSE_INPUT_C);
  finish_dense_product(compiler, step, &product, addend);
  return 1;
}

/* ---- Einsum ---- */

static onnxi_dense_axis dense_axis_of_contraction(const onnxi_contraction_axis *axis) {
  return onnxi_dense_axis_of(axis->size, axis->steps[0], axis->steps[1], 0);
}

/* Joins an axis to either end of `depth`, and returns whether that was possible. */
static int join_summed_axis(onnxi_dense_axis *depth, onnxi_dense_axis axis) {
  if (depth->size == 1 || dense_axis_continues(&axis, depth)) {
    axis.size *= depth->size;
    *depth = axis;
    return 1;
  }
  if (!dense_axis_continues(depth, &axis)) return 0;
  depth->size *= axis.size;
  return 1;
}

/* Makes one axis of all that are summed over, and returns whether that was possible. */
static int join_summed_axes(onnxi_contraction *contraction, onnxi_dense_axis *depth) {
  *depth = onnxi_dense_axis_of(1, 0, 0, 0);
  size_t i = 0;
  while (i < contraction->summed_count) {
    onnxi_dense_axis axis = dense_axis_of_contraction(&contraction->summed[i]);
    if (axis.size == 1 || join_summed_axis(depth, axis)) {
      contraction->summed[i] = contraction->summed[--contraction->summed_count];
      i = 0;
    } else {
      i++;
    }
  }
  return contraction->summed_count == 0;
}

/* A single input is multiplied by 1. */
static int lower_einsum(onnxi_compiler *compiler, const onnxi_step *step) {
  if (step->node->input.count > 2)
    return onnxi_cannot_compile(compiler, "it has more than two inputs");
  onnxi_contraction contraction;
  if (!onnxi_read_contraction(step->call, &contraction)) return 1;
  onnxi_dense_product product;
  begin_dense_product(&product, step);
  if (!join_summed_axes(&contraction, &product.depth))
    return onnxi_cannot_compile(compiler, "the axes that it sums over must be adjacent, and in "
                                          "one order in both inputs");
  for (int32_t i = 0; i < product.rank; i++)
    product.axes[i] = dense_axis_of_contraction(&contraction.kept[i]);
  finish_dense_product(compiler, step, &product, NULL);
  return 1;
}

int onnxi_lower_products(onnxi_compiler *compiler, const onnxi_step *step) {
  if (!onnxi_step_makes_floats(step)) return 0;
  if (onnxi_step_is(step, "Gemm MatMul")) return lower_matrix_product(compiler, step);
  if (onnxi_step_is(step, "Einsum")) return lower_einsum(compiler, step);
  return onnxi_lower_attention(compiler, step);
}
