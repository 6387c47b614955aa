/* Matrix products: Gemm, and MatMul with its quantized forms. */
#include "products.h"

static onnxi_operand wide_operand(const void *data, size_t at, size_t row_step,
                                  size_t column_step) {
  onnxi_operand operand = {(const char *)data + at * 8, 8, row_step, column_step, NULL, 0, 0};
  return operand;
}

/* ---- Gemm ---- */

static void gemm_rule(onnx_call *call) {
  const onnx_array *a = onnx_in(call, 0), *b = onnx_in(call, 1), *c = onnx_in(call, 2);
  int flips_a = onnx_get_int(NODE(call), "transA", 0) != 0,
      flips_b = onnx_get_int(NODE(call), "transB", 0) != 0;
  int has_a = onnxi_has_rank(call, 0, 2, 2), has_b = onnxi_has_rank(call, 1, 2, 2);
  onnx_array *y = onnx_shape_out(call, 0, onnxi_common_type(call, 0, 3), NULL, 2);
  if (has_a) y->dims[0] = a->dims[flips_a];
  if (has_b) y->dims[1] = b->dims[!flips_b];
  onnx_size depth = onnxi_size_match(call, has_a ? a->dims[!flips_a] : ONNX_UNKNOWN,
                                     has_b ? b->dims[flips_b] : ONNX_UNKNOWN, "the inner sizes");
  for (int32_t i = onnxi_has_rank(call, 2, 0, 2) ? c->rank : 0; i--;) {
    onnx_size *size = &y->dims[2 - c->rank + i];
    if (c->dims[i] >= 0 && c->dims[i] != 1)
      *size = onnxi_size_match(call, *size, c->dims[i], "the sizes of the product and of C");
  }
  if (onnxi_is_inferring(call))
    onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, y->dims, 2), depth));
}

/* factor * value, exact where the factor is whole, and else rounded toward zero. */
static uint64_t scale_integer(float factor, uint64_t value, int is_signed) {
  int64_t whole;
  onnx_convert(ONNX_INT64, &whole, ONNX_FLOAT, &factor, 1);
  if ((float)whole == factor) return (uint64_t)whole * value;
  int32_t type = is_signed ? ONNX_INT64 : ONNX_UINT64;
  double real;
  onnx_convert(ONNX_DOUBLE, &real, type, &value, 1);
  real *= (double)factor;
  onnx_convert(type, &value, ONNX_DOUBLE, &real, 1);
  return value;
}

/* `p` has the sizes, the steps and the factors. */
static void wide_gemm(onnx_call *call, int32_t type, const onnxi_product *p, const void *a,
                      const void *b, const void *c, void *y) {
  onnxi_operand left = wide_operand(a, 0, (size_t)p->a.row_step, (size_t)p->a.column_step);
  onnxi_operand right = wide_operand(b, 0, (size_t)p->b.row_step, (size_t)p->b.column_step);
  int is_signed = onnx_in(call, 0)->type != ONNX_UINT64;
  memset(y, 0, p->m * p->n * 8);
  onnxi_add_wide_product(type, p->m, p->n, p->k, &left, &right, y);
  for (size_t i = 0; i < p->m * p->n; i++) {
    size_t at = i / p->n * (size_t)p->d.row_step + i % p->n * (size_t)p->d.column_step;
    if (type == ONNX_DOUBLE)
      ((double *)y)[i] =
          (double)p->alpha * ((double *)y)[i] + (c ? (double)p->beta * ((const double *)c)[at] : 0);
    else
      ((uint64_t *)y)[i] = scale_integer(p->alpha, ((uint64_t *)y)[i], is_signed) +
                           (c ? scale_integer(p->beta, ((const uint64_t *)c)[at], is_signed) : 0);
  }
  if (type == ONNX_DOUBLE) onnxi_clamp_doubles(call, (double *)y, p->m * p->n);
}

static void gemm_kernel(onnx_call *call) {
  const onnx_array *addend = onnx_in(call, 2), *result = onnx_out(call, 0);
  int flips_a = onnx_get_int(NODE(call), "transA", 0) != 0,
      flips_b = onnx_get_int(NODE(call), "transB", 0) != 0;
  int32_t type = onnxi_product_type(call, result->type);
  if (!HAS_OUT(call, 0) || !onnxi_elements(result)) return;
  size_t m = (size_t)result->dims[0], n = (size_t)result->dims[1],
         k = (size_t)onnx_in(call, 0)->dims[!flips_a];
  size_t c_columns = addend->rank > 0 ? (size_t)addend->dims[addend->rank - 1] : 1;
  onnxi_products products;
  onnxi_product *p = &products.model;
  onnxi_start_products(call, &products, m, n, k);
  p->alpha = onnx_get_float(NODE(call), "alpha", 1);
  p->beta = onnx_get_float(NODE(call), "beta", 1);
  const void *a = onnx_read_as(call, 0, type), *b = onnx_read_as(call, 1, type);
  const void *c = p->beta == 0 ? NULL : onnx_read_as(call, 2, type);
  void *y = onnx_write_as(call, 0, type);
  p->a = onnxi_matrix_of((const float *)a, flips_a ? 1 : k, flips_a ? m : 1);
  p->b = onnxi_matrix_of((const float *)b, flips_b ? 1 : n, flips_b ? k : 1);
  p->d = onnxi_matrix_of((const float *)c, addend->rank == 2 && addend->dims[0] > 1 ? c_columns : 0,
                         c_columns > 1);
  p->c = (float *)y;
  if (type != ONNX_FLOAT) {
    if (onnx_ready(call)) wide_gemm(call, type, p, a, b, c, y);
    return;
  }
  if (onnxi_in_is_constant(call, 1)) onnxi_keep_packed(call, p);
  onnxi_plan_products(call, &products);
  if (onnx_ready(call)) onnxi_run_products(call, &products);
}

/* ---- MatMul ---- */

enum { PLAIN_MATMUL, INTEGER_MATMUL, QLINEAR_MATMUL };

/* A stack of m by k times k by n. A vector is one row of A or one column of B. */
typedef struct {
  const onnx_array *a, *b;
  onnx_array stack;
  onnx_size m, n, k;
} matmul_shape;

static int32_t stack_rank(const onnx_array *array) { return array->rank > 2 ? array->rank - 2 : 0; }

static void read_matmul(onnx_call *call, matmul_shape *s) {
  const onnx_array *a = s->a = onnx_in(call, 0);
  const onnx_array *b = s->b =
      onnx_in(call, onnxi_factor_input(VARIANT(call) == QLINEAR_MATMUL, 1));
  s->stack.rank = 0;
  onnxi_broadcast(call, &s->stack, a->dims, stack_rank(a));
  onnxi_broadcast(call, &s->stack, b->dims, stack_rank(b));
  s->m = a->rank > 1 ? a->dims[a->rank - 2] : 1;
  s->n = b->rank > 1 ? b->dims[b->rank - 1] : 1;
  s->k = onnxi_size_match(call, a->dims[a->rank - 1], b->dims[stack_rank(b)], "the inner sizes");
}

/* Which of an array's matrices goes into one of the stack's products. */
static size_t matrix_index(const onnx_array *stack, const onnx_array *array, size_t index) {
  size_t own = 0, step = 1;
  for (int32_t i = stack_rank(array), axis = stack->rank; i-- && axis--;) {
    size_t size = (size_t)stack->dims[axis];
    if (array->dims[i] != 1) own += index % size * step;
    step *= (size_t)array->dims[i];
    index /= size;
  }
  return own;
}

/* A zero point or a scale is one number, or one for each row of A, as [m] or [..., m, 1], or one
 * for each column of B, as [n] or [..., 1, n]. */
static void vet_matmul_parameter(onnx_call *call, const matmul_shape *s, size_t index, int of_b) {
  const onnx_array *given = onnx_in(call, index);
  int32_t rank = given->rank;
  if (!onnxi_all_numbers(given->dims, rank) || onnx_array_count(given) == 1) return;
  onnx_size size = of_b ? s->n : s->m;
  int fits = stack_rank(given) <= s->stack.rank && (rank == 1 || given->dims[rank - 1 - of_b] == 1);
  onnx_size own = given->dims[rank == 1 ? 0 : rank - 2 + of_b];
  fits &= size < 0 || own == size;
  for (int32_t i = 0; fits && i < stack_rank(given); i++) {
    size = s->stack.dims[s->stack.rank - stack_rank(given) + i];
    fits = given->dims[i] == 1 || size < 0 || given->dims[i] == size;
  }
  if (!fits)
    onnx_refuse(call, "input %zu must be one number, or one for each %s", index,
                of_b ? "column" : "row");
}

static void matmul_rule(onnx_call *call) {
  int form = VARIANT(call), scaled = form == QLINEAR_MATMUL;
  onnx_array *y = onnx_out(call, 0);
  y->type = scaled ? onnx_in(call, 7)->type : form ? ONNX_INT32 : onnxi_common_type(call, 0, 2);
  int has_a = onnxi_has_rank(call, 0, 1, ONNX_MAX_RANK);
  if (onnxi_is_inferring(call)) onnxi_set_work(call, ONNX_UNKNOWN);
  if (!onnxi_has_rank(call, onnxi_factor_input(scaled, 1), 1, ONNX_MAX_RANK) || !has_a) return;
  matmul_shape s;
  read_matmul(call, &s);
  onnx_shape_out(call, 0, y->type, s.stack.dims, s.stack.rank);
  if (s.a->rank > 1) y->dims[y->rank++] = s.m;
  if (s.b->rank > 1) y->dims[y->rank++] = s.n;
  if (onnxi_is_inferring(call))
    onnxi_set_work(call, onnxi_size_mul(call, onnxi_size_product(call, y->dims, y->rank), s.k));
  for (int which = 0; form && which < 2; which++) {
    size_t zero = onnxi_zero_input(scaled, which);
    onnxi_validate_quantized(call, onnxi_factor_input(scaled, which), zero);
    vet_matmul_parameter(call, &s, zero, which);
    if (scaled) vet_matmul_parameter(call, &s, zero - 1, which);
  }
}

static void place_matmul(const void *user, size_t index, onnxi_product *p) {
  const matmul_shape *s = (const matmul_shape *)user;
  p->a.data += matrix_index(&s->stack, s->a, index) * p->m * p->k;
  p->b.data += matrix_index(&s->stack, s->b, index) * p->k * p->n;
  p->c += index * p->m * p->n;
}

static void matmul_kernel(onnx_call *call) {
  int32_t type = onnxi_product_type(call, onnx_in(call, 0)->type);
  if (!HAS_OUT(call, 0) || !onnxi_elements(onnx_out(call, 0))) return;
  matmul_shape s;
  read_matmul(call, &s);
  size_t m = (size_t)s.m, n = (size_t)s.n, k = (size_t)s.k, count = onnxi_elements(&s.stack);
  const void *a = onnx_read_as(call, 0, type), *b = onnx_read_as(call, 1, type);
  void *y = onnx_write_as(call, 0, type);
  if (type != ONNX_FLOAT) {
    if (!onnx_ready(call)) return;
    memset(y, 0, count * m * n * 8);
    for (size_t i = 0; i < count; i++) {
      onnxi_operand left = wide_operand(a, matrix_index(&s.stack, s.a, i) * m * k, k, 1);
      onnxi_operand right = wide_operand(b, matrix_index(&s.stack, s.b, i) * k * n, n, 1);
      onnxi_add_wide_product(type, m, n, k, &left, &right, (char *)y + i * m * n * 8);
    }
    if (type == ONNX_DOUBLE) onnxi_clamp_doubles(call, (double *)y, count * m * n);
    return;
  }
  int shares_b = onnxi_span(s.b, 0, stack_rank(s.b)) == 1; /* then the stack is one tall product */
  onnxi_products products;
  onnxi_start_products(call, &products, shares_b ? count * m : m, n, k);
  products.model.a = onnxi_matrix_of((const float *)a, k, 1);
  products.model.b = onnxi_matrix_of((const float *)b, n, 1);
  products.model.c = (float *)y;
  if (!shares_b) {
    products.count = count;
    products.place = place_matmul;
    products.user = &s;
  } else if (onnxi_in_is_constant(call, 1)) {
    onnxi_keep_packed(call, &products.model);
  }
  onnxi_plan_products(call, &products);
  if (onnx_ready(call)) onnxi_run_products(call, &products);
}

static size_t parameter_offset(const onnx_array *stack, const onnx_array *given, size_t index) {
  return matrix_index(stack, given, index) * onnxi_span(given, stack_rank(given), given->rank);
}

static void quantized_matmul_kernel(onnx_call *call) {
  int scaled = VARIANT(call) == QLINEAR_MATMUL;
  if (!HAS_OUT(call, 0) || !onnxi_elements(onnx_out(call, 0))) return;
  matmul_shape s;
  read_matmul(call, &s);
  onnxi_quantized_product all;
  all.m = (size_t)s.m;
  all.n = (size_t)s.n;
  all.k = (size_t)s.k;
  onnxi_plan_quantized(call, &all, scaled, 0);
  if (!onnx_ready(call)) return;
  for (size_t i = 0; i < onnxi_elements(&s.stack); i++) {
    onnxi_quantized_product p = all;
    for (int which = 0; which < 2; which++) {
      onnxi_quantized *q = which ? &p.b : &p.a;
      size_t zero = onnxi_zero_input(scaled, which);
      q->values.data += matrix_index(&s.stack, which ? s.b : s.a, i) * p.k * (which ? p.n : p.m);
      if (q->zero) q->zero += parameter_offset(&s.stack, onnx_in(call, zero), i);
      if (scaled) q->scale += parameter_offset(&s.stack, onnx_in(call, zero - 1), i);
    }
    onnxi_multiply_quantized(call, &p,
                             (char *)onnx_out(call, 0)->data + i * p.m * p.n * (scaled ? 1 : 4));
  }
}

OPERATOR(Gemm, gemm_rule, gemm_kernel, 2, ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT, 0)
OPERATOR(MatMul, matmul_rule, matmul_kernel, 2, ONNXI_CLAMPS | ONNXI_HALF_AS_FLOAT | ONNXI_PRODUCT,
         PLAIN_MATMUL)
OPERATOR(MatMulInteger, matmul_rule, quantized_matmul_kernel, 2, 0, INTEGER_MATMUL)
OPERATOR(QLinearMatMul, matmul_rule, quantized_matmul_kernel, 8, 0, QLINEAR_MATMUL)
