/* Det and Einsum. Einsum contracts its operands two at a time from the left, reading each in place
 * through its steps, so that a transpose or a diagonal costs no copy. */
#include "../runtime/family.h"

#include <math.h>

/* ---- Det ---- */

static void det_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int known = onnxi_has_rank(call, 0, 2, ONNX_MAX_RANK);
  onnx_shape_out(call, 0, x->type, x->dims, known ? x->rank - 2 : -1);
  if (known) onnxi_size_match(call, x->dims[x->rank - 2], x->dims[x->rank - 1], "rows and columns");
}

/* Gaussian elimination with partial pivoting, in place. */
static double determinant_of(double *a, size_t n) {
  double product = 1;
  for (size_t k = 0; k < n; k++) {
    size_t pivot = k;
    for (size_t i = k + 1; i < n; i++)
      if (fabs(a[i * n + k]) > fabs(a[pivot * n + k]) || isnan(a[i * n + k])) pivot = i;
    for (size_t j = k; pivot != k && j < n; j++) {
      double held = a[k * n + j];
      a[k * n + j] = a[pivot * n + j];
      a[pivot * n + j] = -held; /* negating a row undoes the swap's change of sign */
    }
    if (a[k * n + k] == 0) return 0;
    product *= a[k * n + k];
    for (size_t i = k + 1; i < n; i++) {
      double factor = a[i * n + k] / a[k * n + k];
      for (size_t j = k + 1; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
    }
  }
  return product;
}

static void det_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  size_t n = (size_t)input->dims[input->rank - 1], count = onnxi_span(input, 0, input->rank - 2);
  if (!count) return;
  const double *x = (const double *)onnx_read_as(call, 0, ONNX_DOUBLE);
  double *y = (double *)onnx_write_as(call, 0, ONNX_DOUBLE);
  double *matrix = (double *)onnx_workspace(call, n * n, sizeof *matrix);
  if (!onnx_ready(call) || !y) return;
  for (size_t i = 0; i < count; i++) {
    if (n) memcpy(matrix, x + i * n * n, n * n * sizeof *matrix);
    y[i] = determinant_of(matrix, n);
  }
}

OPERATOR(Det, det_rule, det_kernel, 1, 0, 0)

/* ---- Einsum: the equation ---- */

/* Labels are the axes of an ellipsis, aligned at the right, then A to Z, then a to z: the order of
 * an implicit output. A set of them is the bits of a uint64_t. */
enum { EINSUM_LETTERS = ONNX_MAX_RANK, EINSUM_LABELS = EINSUM_LETTERS + 52 };
#define EINSUM_BIT(label) ((uint64_t)1 << (label))

typedef struct {
  int32_t rank; /* -1 if an ellipsis of unknown rank is in it */
  uint8_t labels[ONNX_MAX_RANK];
} einsum_term;

typedef struct {
  onnx_size sizes[EINSUM_LABELS];
  size_t last_input[EINSUM_LABELS]; /* that has the label */
  uint64_t used, kept;              /* by the inputs, and by the output */
  einsum_term output;
} einsum_equation;

/* The next character that is not a space, which stays at the front of `text`; or -1 at the end. */
static int einsum_peek(onnx_string *text) {
  while (text->size && *text->data == ' ') text->data++, text->size--;
  return text->size ? (unsigned char)*text->data : -1;
}

static int einsum_take(onnx_string *text, int character) {
  if (einsum_peek(text) != character) return 0;
  text->data++, text->size--;
  return 1;
}

/* Reads a term. An input's ellipsis stands for what the letters leave of `rank`, and the output's
 * for `rank` axes. Where that is unknown, the term's rank is too. */
static int einsum_read_term(onnx_call *call, onnx_string *text, int32_t rank, int is_output,
                            einsum_term *term) {
  int32_t count = 0, ellipsis = -1;
  term->rank = -1;
  for (int c; (c = einsum_peek(text)) >= 0 && c != ',' && c != '-';) {
    int label = c >= 'a' && c <= 'z' ? c - 'a' + 26 : c >= 'A' && c <= 'Z' ? c - 'A' : -1, dots = 0;
    while (dots < 3 && einsum_take(text, '.')) dots++;
    if (dots == 3 && ellipsis < 0) {
      ellipsis = count;
      continue;
    }
    if (label < 0) return onnx_refuse(call, "a term may hold only letters and one ellipsis");
    if (count == ONNX_MAX_RANK) return onnx_unsupported(call, "a term has too many axes");
    term->labels[count++] = (uint8_t)(EINSUM_LETTERS + label);
    einsum_take(text, c);
  }
  if (ellipsis >= 0 && rank < 0) return 1;
  int32_t extra = ellipsis < 0 ? 0 : is_output ? rank : rank - count;
  if (!is_output && rank >= 0 && (extra < 0 || count + extra != rank))
    return onnx_refuse(call, "a term has %d letters for an input of rank %d", (int)count,
                       (int)rank);
  if (count + extra > ONNX_MAX_RANK) return onnx_unsupported(call, "a term has too many axes");
  if (extra)
    memmove(term->labels + ellipsis + extra, term->labels + ellipsis, (size_t)(count - ellipsis));
  for (int32_t i = 0; i < extra; i++)
    term->labels[ellipsis + i] = (uint8_t)(EINSUM_LETTERS - extra + i);
  term->rank = count + extra;
  return 1;
}

/* Returns whether the output's rank is known. A size of 1 broadcasts between inputs. */
static int einsum_read_equation(onnx_call *call, einsum_equation *e) {
  onnx_string text = onnx_get_string(NODE(call), "equation", "");
  uint64_t repeated = 0;
  int known = 1;
  memset(e, 0, sizeof *e);
  for (int label = 0; label < EINSUM_LABELS; label++) e->sizes[label] = 1;
  for (size_t input = 0; input < NODE(call)->input.count; input++) {
    const onnx_array *x = onnx_in(call, input);
    einsum_term term;
    if (!HAS_IN(call, input) || (input && !einsum_take(&text, ',')))
      return onnx_refuse(call, "the equation must have one term for each input");
    if (!einsum_read_term(call, &text, x->rank, 0, &term)) return 0;
    known &= term.rank >= 0;
    for (int32_t i = 0; i < term.rank; i++) {
      int label = term.labels[i];
      onnx_size size = x->rank < 0 ? ONNX_UNKNOWN : x->dims[i];
      for (int32_t j = 0; j < i && x->rank >= 0; j++)
        if (term.labels[j] == label) onnxi_size_match(call, x->dims[j], size, "a diagonal's sizes");
      e->sizes[label] = onnxi_size_broadcast(call, e->sizes[label], size);
      e->last_input[label] = input;
      repeated |= e->used & EINSUM_BIT(label);
      e->used |= EINSUM_BIT(label);
    }
  }
  int32_t ellipsis = 0;
  for (int label = 0; label < EINSUM_LETTERS; label++) ellipsis += (int32_t)(e->used >> label & 1);
  if (einsum_take(&text, '-')) {
    if (!einsum_take(&text, '>')) return onnx_refuse(call, "'-' must be followed by '>'");
    if (!einsum_read_term(call, &text, known ? ellipsis : -1, 1, &e->output)) return 0;
  } else if (!known) {
    return 0;
  } else {
    for (int label = 0; label < EINSUM_LABELS; label++) {
      if (!((label < EINSUM_LETTERS ? e->used : e->used & ~repeated) >> label & 1)) continue;
      if (e->output.rank == ONNX_MAX_RANK)
        return onnx_unsupported(call, "the output has too many axes");
      e->output.labels[e->output.rank++] = (uint8_t)label;
    }
  }
  if (einsum_peek(&text) >= 0)
    return onnx_refuse(call, "the equation must have one term for each input");
  for (int32_t i = 0; i < e->output.rank; i++) {
    int label = e->output.labels[i];
    if (e->kept >> label & 1 || (known && !(e->used >> label & 1)))
      return onnx_refuse(call, "the output's letters must be distinct, and occur in an input");
    if (!known && e->sizes[label] < 2) e->sizes[label] = ONNX_UNKNOWN;
    e->kept |= EINSUM_BIT(label);
  }
  if (!known) e->used = 0; /* some are missing, so the work is unknown */
  return e->output.rank >= 0;
}

/* The labels that are still wanted once the inputs up to `input` are contracted. */
static uint64_t einsum_wanted(const einsum_equation *e, size_t input) {
  uint64_t wanted = e->kept;
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (e->last_input[label] > input) wanted |= EINSUM_BIT(label);
  return wanted;
}

static void einsum_rule(onnx_call *call) {
  einsum_equation e;
  int32_t type = onnxi_common_type(call, 0, NODE(call)->input.count);
  int known = einsum_read_equation(call, &e);
  onnx_array *y = onnx_shape_out(call, 0, type, NULL, known ? e.output.rank : -1);
  for (int32_t i = 0; i < y->rank; i++) y->dims[i] = e.sizes[e.output.labels[i]];
  /* The work of more than two operands depends on the order in which they are contracted. */
  if (!onnxi_is_inferring(call) || NODE(call)->input.count < 2) return;
  onnxi_set_work(call, known && e.used && NODE(call)->input.count == 2
                           ? onnxi_size_product(call, e.sizes, EINSUM_LABELS)
                           : ONNX_UNKNOWN);
}

/* ---- Einsum: contracting ---- */

typedef struct {
  const void *data;
  ptrdiff_t steps[EINSUM_LABELS]; /* 0 where it does not vary with the label */
} einsum_operand;

/* A loop of c += a * b, with its step through each of the three. */
typedef struct {
  ptrdiff_t size, a, b, c, index;
} einsum_loop;

static uint64_t einsum_varying(const einsum_operand *x) {
  uint64_t labels = 0;
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (x->steps[label]) labels |= EINSUM_BIT(label);
  return labels;
}

static void einsum_place(einsum_operand *x, const einsum_term *term, const onnx_size *dims) {
  ptrdiff_t step = 1;
  memset(x->steps, 0, sizeof x->steps);
  for (int32_t i = term->rank; i-- > 0; step *= (ptrdiff_t)dims[i])
    if (dims[i] != 1) x->steps[term->labels[i]] += step;
}

/* Lists a loop for each label that varies, joins those that continue one another, and counts. */
static int einsum_list_loops(const einsum_equation *e, const einsum_operand *a,
                             const einsum_operand *b, const einsum_operand *c, einsum_loop *loops) {
  int count = 0;
  for (int label = 0; label < EINSUM_LABELS; label++) {
    einsum_loop loop = {(ptrdiff_t)e->sizes[label], a->steps[label], b->steps[label],
                        c->steps[label], 0};
    if (loop.a || loop.b) loops[count++] = loop;
  }
  for (int i = 0; i < count; i++)
    for (int j = 0; j < count; j++) {
      einsum_loop *in = &loops[i], *out = &loops[j];
      if (in->size == 1 || out->size == 1 || out->a != in->a * in->size ||
          out->b != in->b * in->size || out->c != in->c * in->size)
        continue;
      in->size *= out->size;
      out->size = 1;
      j = -1;
    }
  return count;
}

/* Takes the longest loop that can play a role out of the list; one of size 1 if none can. */
typedef enum { EINSUM_COLUMNS, EINSUM_ROWS, EINSUM_DEPTH, EINSUM_ANY } einsum_role;
static einsum_loop einsum_take_loop(einsum_loop *loops, int count, einsum_role role) {
  einsum_loop none = {1, 1, 1, 1, 0}, *best = &none;
  for (einsum_loop *l = loops; l < loops + count; l++) {
    int fits = role == EINSUM_COLUMNS ? l->c == 1 && !l->a
               : role == EINSUM_ROWS  ? l->c && !l->b
                                      : role == EINSUM_ANY || !l->c;
    if (fits && l->size > best->size) best = l;
  }
  einsum_loop taken = *best;
  best->size = 1;
  return taken;
}

/* Integers wrap, as uint64_t. */
#define EINSUM_RUN(element, total)                                                                 \
  do {                                                                                             \
    const element *x = (const element *)a + at->a, *y = (const element *)b + at->b;                \
    element *z = (element *)c + at->c;                                                             \
    total sum = 0;                                                                                 \
    if (l->c)                                                                                      \
      for (ptrdiff_t i = 0; i < l->size; i++) z[i * l->c] += x[i * l->a] * y[i * l->b];            \
    else                                                                                           \
      for (ptrdiff_t i = 0; i < l->size; i++) sum += (total)(x[i * l->a] * y[i * l->b]);           \
    *z += (element)sum;                                                                            \
  } while (0)

static void einsum_run(int32_t type, const einsum_loop *l, const einsum_loop *at, const void *a,
                       const void *b, void *c) {
  if (type == ONNX_FLOAT)
    EINSUM_RUN(float, double);
  else if (type == ONNX_DOUBLE)
    EINSUM_RUN(double, double);
  else
    EINSUM_RUN(uint64_t, uint64_t);
}

/* Adds the products of a and b to `result`, which is laid out as c. */
static void einsum_accumulate(onnx_call *call, const einsum_equation *e, int32_t type,
                              const einsum_operand *a, const einsum_operand *b,
                              const einsum_operand *c, void *result) {
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (c->steps[label] == 1 && !b->steps[label]) { /* a product's columns come from b */
      const einsum_operand *held = a;
      a = b;
      b = held;
    }
  int multiplies = type == ONNX_FLOAT && einsum_varying(a) & ~einsum_varying(c) &&
                   einsum_varying(b) && einsum_varying(a) != einsum_varying(b);
  einsum_loop loops[EINSUM_LABELS], at = {0, 0, 0, 0, 0}, m = at, n = at;
  int count = einsum_list_loops(e, a, b, c, loops), i = 0;
  if (multiplies) {
    n = einsum_take_loop(loops, count, EINSUM_COLUMNS);
    m = einsum_take_loop(loops, count, EINSUM_ROWS);
  }
  einsum_loop k = einsum_take_loop(loops, count, multiplies ? EINSUM_DEPTH : EINSUM_ANY);
  while (i >= 0) {
    if (multiplies) {
      onnxi_matrix left = {(const float *)a->data + at.a, m.a, k.a};
      onnxi_matrix right = {(const float *)b->data + at.b, k.b, n.b};
      onnxi_multiply(call, (size_t)m.size, (size_t)n.size, (size_t)k.size, 1, left, right, 1,
                     (float *)result + at.c, (size_t)m.c);
    } else {
      einsum_run(type, &k, &at, a->data, b->data, result);
    }
    for (i = count - 1; i >= 0; i--) {
      einsum_loop *l = &loops[i];
      ptrdiff_t move = ++l->index < l->size ? 1 : 1 - l->size;
      at.a += move * l->a, at.b += move * l->b, at.c += move * l->c;
      if (move == 1) break;
      l->index = 0;
    }
  }
}

/* a becomes its product with b, summed over all but the `wanted` labels, in new workspace. */
static void einsum_contract(onnx_call *call, const einsum_equation *e, int32_t type,
                            einsum_operand *a, const einsum_operand *b, uint64_t wanted) {
  einsum_operand c = {NULL, {0}};
  onnx_size count = 1;
  wanted &= einsum_varying(a) | einsum_varying(b);
  for (int label = EINSUM_LABELS; label-- && count > 0;) {
    if (!(wanted >> label & 1)) continue;
    c.steps[label] = (ptrdiff_t)count;
    count = onnxi_size_mul(call, count, e->sizes[label]);
  }
  size_t size = onnxi_element_size(call, type);
  void *result = onnx_workspace(call, (uint64_t)count < SIZE_MAX ? (size_t)count : SIZE_MAX, size);
  if (onnx_ready(call)) {
    memset(result, 0, (size_t)count * size);
    einsum_accumulate(call, e, type, a, b, &c, result);
  }
  c.data = result;
  *a = c;
}

static void einsum_kernel(onnx_call *call) {
  static const float float_one = 1;
  static const double double_one = 1;
  static const uint64_t integer_one = 1;
  einsum_equation e;
  const onnx_array *output = onnx_out(call, 0);
  if (!HAS_OUT(call, 0) || !einsum_read_equation(call, &e)) return;
  int32_t type = output->type;
  if (type != ONNX_DOUBLE && type != ONNX_UINT64)
    type = onnxi_is_float(type) ? ONNX_FLOAT : ONNX_INT64;
  void *y = onnx_write_as(call, 0, type);
  if (onnx_ready(call)) memset(y, 0, onnxi_elements(output) * onnxi_element_size(call, type));
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (!e.sizes[label]) return;

  einsum_operand one = {&integer_one, {0}}, left, right, result;
  if (type == ONNX_FLOAT) one.data = &float_one;
  if (type == ONNX_DOUBLE) one.data = &double_one;
  left = right = one;
  onnx_string text = onnx_get_string(NODE(call), "equation", "");
  for (size_t input = 0, count = NODE(call)->input.count; input < count; input++) {
    einsum_term term;
    if (input > 1) einsum_contract(call, &e, type, &left, &right, einsum_wanted(&e, input - 1));
    if (input == 1) left = right;
    einsum_read_term(call, &text, onnx_in(call, input)->rank, 0, &term);
    einsum_take(&text, ',');
    einsum_place(&right, &term, onnx_in(call, input)->dims);
    right.data = onnx_read_as(call, input, type);
    /* What only one operand has is summed first, or the work would multiply. */
    uint64_t wanted = einsum_wanted(&e, input) | einsum_varying(&left);
    if (count > 1 && einsum_varying(&right) & ~wanted)
      einsum_contract(call, &e, type, &right, &one, wanted);
  }
  einsum_place(&result, &e.output, output->dims);
  if (onnx_ready(call)) einsum_accumulate(call, &e, type, &left, &right, &result, y);
}

OPERATOR(Einsum, einsum_rule, einsum_kernel, 1, ONNXI_PRODUCT, 0)
