/* Gemm: Y = alpha A B + beta C, where A and B may be transposed and C is broadcast. A may be a
 * vector, or a stack of matrices that share B. */
#include "products.h"

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_INPUTS };

/* Before this opset A must be a matrix. */
enum { GEMM_ANY_RANK_OPSET = 29 };

static int gemm_transposes(const onnx_call *call, const char *attribute) {
  return onnx_get_int(NODE(call), attribute, 0) != 0;
}

/* ---- The rule ---- */

/* The shape of A or B as it enters the product. Its rank is -1 if it is unknown or refused. */
static onnx_array gemm_factor_shape(onnx_call *call, size_t index, const char *attribute) {
  onnx_array shape = *onnx_in(call, index);
  if (index == GEMM_A && OPSET(call) >= GEMM_ANY_RANK_OPSET) {
    if (!onnxi_has_rank(call, index, 1, ONNX_MAX_RANK)) shape.rank = -1;
  } else if (!onnxi_has_rank(call, index, 2, 2)) {
    shape.rank = 2;
    shape.dims[0] = ONNX_UNKNOWN;
    shape.dims[1] = ONNX_UNKNOWN;
  }
  if (shape.rank >= 2 && gemm_transposes(call, attribute)) {
    onnx_size rows = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = shape.dims[shape.rank - 2];
    shape.dims[shape.rank - 2] = rows;
  }
  return shape;
}

static void gemm_match_addend(onnx_call *call, onnx_array *y) {
  if (!onnxi_has_rank(call, GEMM_C, 0, y->rank)) return;
  const onnx_array *c = onnx_in(call, GEMM_C);
  for (int32_t i = c->rank - 1; i >= 0; i--) {
    int may_broadcast = c->dims[i] < 0 || c->dims[i] == 1;
    if (may_broadcast) continue;
    onnx_size *size = &y->dims[y->rank - c->rank + i];
    *size = onnxi_size_match(call, *size, c->dims[i], "the sizes of the product and of C");
  }
}

static void gemm_rule(onnx_call *call) {
  onnx_array a = gemm_factor_shape(call, GEMM_A, "transA");
  onnx_array b = gemm_factor_shape(call, GEMM_B, "transB");
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, GEMM_INPUTS), a.dims, a.rank);
  if (onnxi_is_inferring(call)) onnxi_set_work(call, ONNX_UNKNOWN);
  if (a.rank < 0) return;
  int32_t last = a.rank - 1;
  y->dims[last] = b.dims[1];
  onnx_size depth = onnxi_size_match(call, a.dims[last], b.dims[0], "the inner sizes");
  gemm_match_addend(call, y);
  if (!onnxi_is_inferring(call)) return;
  onnx_size outputs = onnxi_size_product(call, y->dims, y->rank);
  onnxi_set_work(call, onnxi_size_mul(call, outputs, depth));
}

/* ---- Stacks ---- */

typedef struct {
  onnx_array shape; /* It has the axes of Y that count the products. */
  const onnx_array *c;
} gemm_stack;

/* Sets the stack, and returns the rows in each of its products. The rows of all matrices make one
 * tall product if they follow each other in A, and share one row of C. */
static size_t split_gemm_rows(onnx_call *call, gemm_stack *stack, int transposes_a) {
  const onnx_array *y = onnx_out(call, 0);
  stack->c = onnx_in(call, GEMM_C);
  stack->shape = *y;
  stack->shape.rank = 0;
  int addend_has_rows = stack->c->rank > 1 && onnxi_span(stack->c, 0, stack->c->rank - 1) > 1;
  if (transposes_a || addend_has_rows) stack->shape.rank = y->rank - 2;
  return onnxi_span(y, stack->shape.rank, y->rank - 1);
}

static void locate_gemm_product(const void *layout, size_t index, onnxi_product *product) {
  const gemm_stack *stack = (const gemm_stack *)layout;
  product->a.data += index * product->m * product->k;
  product->c += index * product->m * product->n;
  if (product->d.data)
    product->d.data += onnxi_stacked_matrix_start(&stack->shape, stack->c, index);
}

/* ---- Doubles and integers ---- */

/* The inputs and the output, in the type that the product is computed in. */
typedef struct {
  int32_t type;
  const void *a;
  const void *b;
  const void *c; /* It is null if it is absent, or if beta is 0. */
  void *y;
} gemm_data;

/* The result is exact if the factor is a whole number, and otherwise rounded toward zero. */
static uint64_t gemm_scale_integer(float factor, uint64_t value, int32_t type) {
  int64_t whole;
  onnx_convert(ONNX_INT64, &whole, ONNX_FLOAT, &factor, 1);
  if ((float)whole == factor) return (uint64_t)whole * value;
  double real;
  onnx_convert(ONNX_DOUBLE, &real, type, &value, 1);
  real *= (double)factor;
  onnx_convert(type, &value, ONNX_DOUBLE, &real, 1);
  return value;
}

/* The index of the element of C that is added to element `index` of Y. */
static size_t gemm_addend_index(const onnxi_product *layout, size_t index) {
  size_t row = index / layout->n;
  size_t column = index % layout->n;
  return row * (size_t)layout->d.row_step + column * (size_t)layout->d.column_step;
}

static void gemm_finish_doubles(const onnxi_product *layout, const double *c, double *y) {
  size_t count = layout->m * layout->n;
  for (size_t i = 0; i < count; i++) {
    double addend = c ? (double)layout->beta * c[gemm_addend_index(layout, i)] : 0;
    y[i] = (double)layout->alpha * y[i] + addend;
  }
  onnxi_clamp_doubles(y, count, layout->low, layout->high);
}

static void gemm_finish_integers(const onnxi_product *layout, int32_t type, const uint64_t *c,
                                 uint64_t *y) {
  for (size_t i = 0; i < layout->m * layout->n; i++) {
    y[i] = gemm_scale_integer(layout->alpha, y[i], type);
    if (c) y[i] += gemm_scale_integer(layout->beta, c[gemm_addend_index(layout, i)], type);
  }
}

static onnxi_operand gemm_wide_operand(const void *data, const onnxi_matrix *steps) {
  return onnxi_operand_of(data, ONNXI_WIDE_SIZE, (size_t)steps->row_step,
                          (size_t)steps->column_step);
}

/* `layout` gives the sizes, the steps, the factors and the bounds. */
static void gemm_wide(const onnx_call *call, const onnxi_product *layout, const gemm_data *data) {
  onnxi_wide_product product;
  product.m = layout->m;
  product.n = layout->n;
  product.k = layout->k;
  product.is_integer = data->type != ONNX_DOUBLE;
  product.a = gemm_wide_operand(data->a, &layout->a);
  product.b = gemm_wide_operand(data->b, &layout->b);
  memset(data->y, 0, product.m * product.n * ONNXI_WIDE_SIZE);
  onnxi_add_wide_product(&product, data->y);
  if (product.is_integer) {
    int32_t type = onnx_in(call, GEMM_A)->type == ONNX_UINT64 ? ONNX_UINT64 : ONNX_INT64;
    gemm_finish_integers(layout, type, (const uint64_t *)data->c, (uint64_t *)data->y);
  } else {
    gemm_finish_doubles(layout, (const double *)data->c, (double *)data->y);
  }
}

static void gemm_wide_stack(const onnx_call *call, const onnxi_product_batch *batch,
                            const gemm_data *first) {
  const gemm_stack *stack = (const gemm_stack *)batch->layout;
  const onnxi_product *layout = &batch->first;
  gemm_data data = *first;
  for (size_t i = 0; i < batch->count; i++) {
    data.a = (const char *)first->a + i * layout->m * layout->k * ONNXI_WIDE_SIZE;
    data.y = (char *)first->y + i * layout->m * layout->n * ONNXI_WIDE_SIZE;
    if (first->c) {
      size_t start = onnxi_stacked_matrix_start(&stack->shape, stack->c, i);
      data.c = (const char *)first->c + start * ONNXI_WIDE_SIZE;
    }
    gemm_wide(call, layout, &data);
  }
}

/* ---- The kernel ---- */

static onnxi_matrix gemm_factor(const void *data, size_t rows, size_t columns, int is_transposed) {
  if (is_transposed) return onnxi_matrix_of((const float *)data, 1, rows);
  return onnxi_matrix_of((const float *)data, columns, 1);
}

/* An axis along which C is broadcast has a step of 0. */
static onnxi_matrix gemm_addend(const void *data, const onnx_array *c) {
  onnxi_matrix addend = {(const float *)data, 0, 0};
  onnx_size columns = c->rank > 0 ? c->dims[c->rank - 1] : 1;
  if (c->rank >= 2 && c->dims[c->rank - 2] > 1) addend.row_step = (ptrdiff_t)columns;
  if (columns > 1) addend.column_step = 1;
  return addend;
}

static void gemm_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  gemm_data data;
  data.type = onnxi_product_type(call, y->type);
  if (!HAS_OUT(call, 0) || !onnxi_elements(y)) return;
  int transposes_a = y->rank > 1 && gemm_transposes(call, "transA");
  int transposes_b = gemm_transposes(call, "transB");
  gemm_stack stack;
  size_t m = split_gemm_rows(call, &stack, transposes_a);
  size_t n = (size_t)y->dims[y->rank - 1];
  size_t k = (size_t)onnx_in(call, GEMM_B)->dims[transposes_b ? 1 : 0];

  onnxi_product_batch batch;
  onnxi_describe_batch(&batch, m, n, k);
  batch.count = onnxi_elements(&stack.shape);
  batch.locate = locate_gemm_product;
  batch.layout = &stack;
  onnxi_product *product = &batch.first;
  onnxi_fused_clamp(call, &product->low, &product->high);
  product->alpha = onnx_get_float(NODE(call), "alpha", 1);
  product->beta = onnx_get_float(NODE(call), "beta", 1);
  data.a = onnx_read_as(call, GEMM_A, data.type);
  data.b = onnx_read_as(call, GEMM_B, data.type);
  data.c = product->beta == 0 ? NULL : onnx_read_as(call, GEMM_C, data.type);
  data.y = onnx_write_as(call, 0, data.type);
  product->a = gemm_factor(data.a, m, k, transposes_a);
  product->b = gemm_factor(data.b, k, n, transposes_b);
  product->d = gemm_addend(data.c, onnx_in(call, GEMM_C));
  product->c = (float *)data.y;

  if (data.type != ONNX_FLOAT) {
    if (onnx_ready(call)) gemm_wide_stack(call, &batch, &data);
    return;
  }
  if (onnxi_in_is_constant(call, GEMM_B)) onnxi_keep_packed(call, product);
  float *workspace = onnxi_plan_products(call, &batch);
  if (onnx_ready(call)) onnxi_run_products(call, &batch, workspace);
}

OPERATOR(Gemm, gemm_rule, gemm_kernel, 2, ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT, 0)
