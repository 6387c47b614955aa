/* Gemm: Y = alpha A B + beta C, where A and B may be transposed and C is broadcast. */
#include "products.h"

enum { GEMM_A, GEMM_B, GEMM_C, GEMM_INPUTS };

static int gemm_transposes(const onnx_call *call, const char *attribute) {
  return onnx_get_int(NODE(call), attribute, 0) != 0;
}

typedef struct {
  onnx_size rows;
  onnx_size columns;
} gemm_shape;

/* The shape of A or B as it enters the product. */
static gemm_shape gemm_factor_shape(onnx_call *call, size_t index, const char *attribute) {
  gemm_shape shape = {ONNX_UNKNOWN, ONNX_UNKNOWN};
  if (!onnxi_has_rank(call, index, 2, 2)) return shape;
  const onnx_size *dims = onnx_in(call, index)->dims;
  if (gemm_transposes(call, attribute)) {
    shape.rows = dims[1];
    shape.columns = dims[0];
  } else {
    shape.rows = dims[0];
    shape.columns = dims[1];
  }
  return shape;
}

static void gemm_match_addend(onnx_call *call, onnx_array *y) {
  if (!onnxi_has_rank(call, GEMM_C, 0, 2)) return;
  const onnx_array *c = onnx_in(call, GEMM_C);
  for (int32_t i = c->rank - 1; i >= 0; i--) {
    int may_broadcast = c->dims[i] < 0 || c->dims[i] == 1;
    if (may_broadcast) continue;
    onnx_size *size = &y->dims[2 - c->rank + i];
    *size = onnxi_size_match(call, *size, c->dims[i], "the sizes of the product and of C");
  }
}

static void gemm_rule(onnx_call *call) {
  gemm_shape a = gemm_factor_shape(call, GEMM_A, "transA");
  gemm_shape b = gemm_factor_shape(call, GEMM_B, "transB");
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, GEMM_INPUTS), NULL, 2);
  y->dims[0] = a.rows;
  y->dims[1] = b.columns;
  onnx_size depth = onnxi_size_match(call, a.columns, b.rows, "the inner sizes");
  gemm_match_addend(call, y);
  if (!onnxi_is_inferring(call)) return;
  onnx_size outputs = onnxi_size_product(call, y->dims, 2);
  onnxi_set_work(call, onnxi_size_mul(call, outputs, depth));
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

/* ---- The kernel ---- */

static onnxi_matrix gemm_factor(const void *data, size_t rows, size_t columns, int is_transposed) {
  if (is_transposed) return onnxi_matrix_of((const float *)data, 1, rows);
  return onnxi_matrix_of((const float *)data, columns, 1);
}

/* An axis along which C is broadcast has a step of 0. */
static onnxi_matrix gemm_addend(const void *data, const onnx_array *c) {
  onnxi_matrix addend = {(const float *)data, 0, 0};
  onnx_size columns = c->rank > 0 ? c->dims[c->rank - 1] : 1;
  if (c->rank == 2 && c->dims[0] > 1) addend.row_step = (ptrdiff_t)columns;
  if (columns > 1) addend.column_step = 1;
  return addend;
}

static void gemm_kernel(onnx_call *call) {
  const onnx_array *y = onnx_out(call, 0);
  gemm_data data;
  data.type = onnxi_product_type(call, y->type);
  if (!HAS_OUT(call, 0) || !onnxi_elements(y)) return;
  int transposes_a = gemm_transposes(call, "transA");
  size_t m = (size_t)y->dims[0];
  size_t n = (size_t)y->dims[1];
  size_t k = (size_t)onnx_in(call, GEMM_A)->dims[transposes_a ? 0 : 1];

  onnxi_product_batch batch;
  onnxi_describe_batch(&batch, m, n, k);
  onnxi_product *product = &batch.first;
  onnxi_fused_clamp(call, &product->low, &product->high);
  product->alpha = onnx_get_float(NODE(call), "alpha", 1);
  product->beta = onnx_get_float(NODE(call), "beta", 1);
  data.a = onnx_read_as(call, GEMM_A, data.type);
  data.b = onnx_read_as(call, GEMM_B, data.type);
  data.c = product->beta == 0 ? NULL : onnx_read_as(call, GEMM_C, data.type);
  data.y = onnx_write_as(call, 0, data.type);
  product->a = gemm_factor(data.a, m, k, transposes_a);
  product->b = gemm_factor(data.b, k, n, gemm_transposes(call, "transB"));
  product->d = gemm_addend(data.c, onnx_in(call, GEMM_C));
  product->c = (float *)data.y;

  if (data.type != ONNX_FLOAT) {
    if (onnx_ready(call)) gemm_wide(call, product, &data);
    return;
  }
  if (onnxi_in_is_constant(call, GEMM_B)) onnxi_keep_packed(call, product);
  float *workspace = onnxi_plan_products(call, &batch);
  if (onnx_ready(call)) onnxi_run_products(call, &batch, workspace);
}

OPERATOR(Gemm, gemm_rule, gemm_kernel, 2, ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT, 0)
