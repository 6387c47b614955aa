/* Einsum. It contracts its operands two at a time from the left. Each is read in place through its
 * steps, so a transpose or a diagonal costs no copy. */
#include "products.h"

/* ---- Labels ---- */

/* Labels are numbered in the order of an implicit output: first the axes of an ellipsis, aligned at
 * the right, then A to Z, then a to z. */
enum {
  EINSUM_ALPHABET = 26,
  EINSUM_FIRST_LETTER = ONNX_MAX_RANK,
  EINSUM_LABELS = EINSUM_FIRST_LETTER + 2 * EINSUM_ALPHABET
};

/* A set of labels, with one bit for each. */
typedef uint64_t einsum_set;

static einsum_set einsum_set_of(int label) { return (einsum_set)1 << label; }

static int einsum_contains(einsum_set set, int label) { return (set & einsum_set_of(label)) != 0; }

/* Returns -1 for what is not a letter. */
static int einsum_label_of(int character) {
  if (character >= 'A' && character <= 'Z') return EINSUM_FIRST_LETTER + character - 'A';
  if (character >= 'a' && character <= 'z')
    return EINSUM_FIRST_LETTER + EINSUM_ALPHABET + character - 'a';
  return -1;
}

/* ---- Reading a term ---- */

typedef struct {
  int32_t rank; /* It is -1 if the term holds an ellipsis of unknown rank. */
  uint8_t labels[ONNX_MAX_RANK];
} einsum_term;

enum { EINSUM_END = -1, EINSUM_NO_ELLIPSIS = -1, EINSUM_ELLIPSIS_DOTS = 3 };

static void einsum_advance(onnx_string *text) {
  text->data++;
  text->size--;
}

/* Skips spaces, and returns the next character without consuming it. */
static int einsum_peek(onnx_string *text) {
  while (text->size && *text->data == ' ') einsum_advance(text);
  return text->size ? (unsigned char)*text->data : (int)EINSUM_END;
}

/* Consumes the character if it comes next, and returns whether it did. */
static int einsum_accept(onnx_string *text, int character) {
  if (einsum_peek(text) != character) return 0;
  einsum_advance(text);
  return 1;
}

static int einsum_accept_ellipsis(onnx_string *text) {
  for (int i = 0; i < EINSUM_ELLIPSIS_DOTS; i++)
    if (!einsum_accept(text, '.')) return 0;
  return 1;
}

static int einsum_at_end_of_term(onnx_string *text) {
  int next = einsum_peek(text);
  return next == EINSUM_END || next == ',' || next == '-';
}

/* Reads a term's letters, and sets `ellipsis` to the number of them that come before its ellipsis.
 */
static int einsum_read_letters(onnx_call *call, onnx_string *text, einsum_term *term,
                               int32_t *ellipsis) {
  term->rank = 0;
  *ellipsis = EINSUM_NO_ELLIPSIS;
  while (!einsum_at_end_of_term(text)) {
    int label = einsum_label_of(einsum_peek(text));
    if (label >= 0) {
      if (term->rank == ONNX_MAX_RANK) return onnx_unsupported(call, "a term has too many axes");
      term->labels[term->rank++] = (uint8_t)label;
      einsum_advance(text);
      continue;
    }
    int is_ellipsis = einsum_accept_ellipsis(text);
    if (!is_ellipsis || *ellipsis != EINSUM_NO_ELLIPSIS)
      return onnx_refuse(call, "a term may hold only letters and one ellipsis");
    *ellipsis = term->rank;
  }
  return 1;
}

/* Inserts the labels of an ellipsis of `axes` axes. If `axes` is negative, the rank is unknown. */
static int einsum_expand_ellipsis(onnx_call *call, einsum_term *term, int32_t position,
                                  int32_t axes) {
  if (axes < 0) {
    term->rank = -1;
    return 1;
  }
  if (term->rank + axes > ONNX_MAX_RANK) return onnx_unsupported(call, "a term has too many axes");
  uint8_t *labels = term->labels + position;
  memmove(labels + axes, labels, (size_t)(term->rank - position));
  for (int32_t i = 0; i < axes; i++) labels[i] = (uint8_t)(EINSUM_FIRST_LETTER - axes + i);
  term->rank += axes;
  return 1;
}

/* An input's ellipsis stands for the axes that its letters leave over. `rank` may be unknown. */
static int einsum_read_input_term(onnx_call *call, onnx_string *text, int32_t rank,
                                  einsum_term *term) {
  int32_t ellipsis;
  if (!einsum_read_letters(call, text, term, &ellipsis)) return 0;
  int has_ellipsis = ellipsis != EINSUM_NO_ELLIPSIS;
  int fits = has_ellipsis ? term->rank <= rank : term->rank == rank;
  if (rank >= 0 && !fits)
    return onnx_refuse(call, "a term has %d letters for an input of rank %d", (int)term->rank,
                       (int)rank);
  if (!has_ellipsis) return 1;
  return einsum_expand_ellipsis(call, term, ellipsis, rank - term->rank);
}

/* ---- Reading the equation ---- */

typedef struct {
  onnx_size sizes[EINSUM_LABELS];
  size_t last_input[EINSUM_LABELS]; /* The last input that has the label. */
  einsum_set used;                  /* The labels of the inputs. */
  einsum_set repeated;              /* Those that occur more than once in the inputs. */
  einsum_set kept;                  /* The labels of the output. */
  int is_complete; /* It is 0 if a term of unknown rank is missing from the fields above. */
  einsum_term output;
} einsum_equation;

static int einsum_refuse_term_count(onnx_call *call) {
  return onnx_refuse(call, "the equation must have one term for each input");
}

/* A size of 1 broadcasts between inputs, but not along a diagonal. */
static void einsum_add_input(onnx_call *call, einsum_equation *equation, size_t input,
                             const einsum_term *term) {
  const onnx_array *x = onnx_in(call, input);
  if (term->rank < 0) equation->is_complete = 0;
  for (int32_t i = 0; i < term->rank; i++) {
    int label = term->labels[i];
    onnx_size size = ONNX_UNKNOWN;
    if (x->rank >= 0) {
      size = x->dims[i];
      for (int32_t j = 0; j < i; j++)
        if (term->labels[j] == label)
          onnxi_size_match(call, x->dims[j], size, "a diagonal's sizes");
    }
    equation->sizes[label] = onnxi_size_broadcast(call, equation->sizes[label], size);
    equation->last_input[label] = input;
    if (einsum_contains(equation->used, label)) equation->repeated |= einsum_set_of(label);
    equation->used |= einsum_set_of(label);
  }
}

static int einsum_read_inputs(onnx_call *call, onnx_string *text, einsum_equation *equation) {
  for (size_t input = 0; input < NODE(call)->input.count; input++) {
    if (!HAS_IN(call, input)) return einsum_refuse_term_count(call);
    if (input > 0 && !einsum_accept(text, ',')) return einsum_refuse_term_count(call);
    einsum_term term;
    if (!einsum_read_input_term(call, text, onnx_in(call, input)->rank, &term)) return 0;
    einsum_add_input(call, equation, input, &term);
  }
  return 1;
}

/* The rank of the longest ellipsis of an input, or -1 if that is unknown. */
static int32_t einsum_ellipsis_rank(const einsum_equation *equation) {
  if (!equation->is_complete) return -1;
  int32_t rank = 0;
  for (int label = 0; label < EINSUM_FIRST_LETTER; label++)
    if (einsum_contains(equation->used, label)) rank++;
  return rank;
}

/* Without an arrow, the output has the ellipsis, and then the letters that occur only once. */
static int einsum_imply_output(onnx_call *call, einsum_equation *equation) {
  if (!equation->is_complete) return 0;
  einsum_term *output = &equation->output;
  for (int label = 0; label < EINSUM_LABELS; label++) {
    if (!einsum_contains(equation->used, label)) continue;
    if (label >= EINSUM_FIRST_LETTER && einsum_contains(equation->repeated, label)) continue;
    if (output->rank == ONNX_MAX_RANK)
      return onnx_unsupported(call, "the output has too many axes");
    output->labels[output->rank++] = (uint8_t)label;
  }
  return 1;
}

static int einsum_read_output(onnx_call *call, onnx_string *text, einsum_equation *equation) {
  if (!einsum_accept(text, '-')) return einsum_imply_output(call, equation);
  if (!einsum_accept(text, '>')) return onnx_refuse(call, "'-' must be followed by '>'");
  int32_t ellipsis;
  if (!einsum_read_letters(call, text, &equation->output, &ellipsis)) return 0;
  if (ellipsis == EINSUM_NO_ELLIPSIS) return 1;
  return einsum_expand_ellipsis(call, &equation->output, ellipsis, einsum_ellipsis_rank(equation));
}

static int einsum_keep_output_labels(onnx_call *call, einsum_equation *equation) {
  for (int32_t i = 0; i < equation->output.rank; i++) {
    int label = equation->output.labels[i];
    int is_missing = equation->is_complete && !einsum_contains(equation->used, label);
    if (is_missing || einsum_contains(equation->kept, label))
      return onnx_refuse(call, "the output's letters must be distinct, and occur in an input");
    /* An input of unknown rank may yet broadcast a size that is not known to exceed 1. */
    if (!equation->is_complete && equation->sizes[label] < 2) equation->sizes[label] = ONNX_UNKNOWN;
    equation->kept |= einsum_set_of(label);
  }
  return 1;
}

/* Returns whether the output's rank is known. */
static int einsum_read_equation(onnx_call *call, einsum_equation *equation) {
  onnx_string text = onnx_get_string(NODE(call), "equation", "");
  memset(equation, 0, sizeof *equation);
  equation->is_complete = 1;
  for (int label = 0; label < EINSUM_LABELS; label++) equation->sizes[label] = 1;
  if (!einsum_read_inputs(call, &text, equation)) return 0;
  if (!einsum_read_output(call, &text, equation)) return 0;
  if (einsum_peek(&text) != EINSUM_END) return einsum_refuse_term_count(call);
  if (!einsum_keep_output_labels(call, equation)) return 0;
  return equation->output.rank >= 0;
}

static void einsum_rule(onnx_call *call) {
  size_t inputs = NODE(call)->input.count;
  int32_t type = onnxi_common_type(call, 0, inputs);
  einsum_equation equation;
  int has_rank = einsum_read_equation(call, &equation);
  onnx_array *y = onnx_shape_out(call, 0, type, NULL, has_rank ? equation.output.rank : -1);
  for (int32_t i = 0; i < y->rank; i++) y->dims[i] = equation.sizes[equation.output.labels[i]];

  if (!onnxi_is_inferring(call) || inputs < 2) return;
  /* The work of more than two operands depends on the order in which they are contracted. */
  onnx_size work = ONNX_UNKNOWN;
  if (inputs == 2 && has_rank && equation.is_complete && equation.used)
    work = onnxi_size_product(call, equation.sizes, EINSUM_LABELS);
  onnxi_set_work(call, work);
}

/* ---- Operands, and the loops over them ---- */

typedef struct {
  const void *data;
  ptrdiff_t steps[EINSUM_LABELS]; /* A step is 0 if the operand does not vary with the label. */
} einsum_operand;

static einsum_set einsum_varying(const einsum_operand *operand) {
  einsum_set labels = 0;
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (operand->steps[label]) labels |= einsum_set_of(label);
  return labels;
}

/* A label that occurs twice gets the sum of two steps, which walks a diagonal. */
static void einsum_set_steps(einsum_operand *operand, const einsum_term *term,
                             const onnx_size *dims) {
  ptrdiff_t step = 1;
  memset(operand->steps, 0, sizeof operand->steps);
  for (int32_t i = term->rank - 1; i >= 0; i--) {
    if (dims[i] != 1) operand->steps[term->labels[i]] += step;
    step *= (ptrdiff_t)dims[i];
  }
}

static onnxi_contraction_axis einsum_contraction_axis(const einsum_equation *equation,
                                                      const einsum_operand *inputs, int label) {
  onnxi_contraction_axis axis;
  axis.size = (size_t)equation->sizes[label];
  axis.steps[0] = (size_t)inputs[0].steps[label];
  axis.steps[1] = (size_t)inputs[1].steps[label];
  return axis;
}

int onnxi_read_contraction(onnx_call *call, onnxi_contraction *contraction) {
  einsum_equation equation;
  if (!einsum_read_equation(call, &equation)) return 0;
  einsum_operand inputs[2];
  memset(inputs, 0, sizeof inputs);
  onnx_string text = onnx_get_string(NODE(call), "equation", "");
  for (size_t i = 0; i < NODE(call)->input.count; i++) {
    einsum_term term;
    if (!einsum_read_input_term(call, &text, onnx_in(call, i)->rank, &term)) return 0;
    einsum_set_steps(&inputs[i], &term, onnx_in(call, i)->dims);
    einsum_accept(&text, ',');
  }
  for (int32_t i = 0; i < equation.output.rank; i++)
    contraction->kept[i] = einsum_contraction_axis(&equation, inputs, equation.output.labels[i]);
  contraction->summed_count = 0;
  for (int label = 0; label < EINSUM_LABELS; label++) {
    if (!einsum_contains(equation.used & ~equation.kept, label)) continue;
    contraction->summed[contraction->summed_count++] =
        einsum_contraction_axis(&equation, inputs, label);
  }
  return 1;
}

/* An offset or a step in each of the three operands of c += a * b. */
typedef struct {
  ptrdiff_t a;
  ptrdiff_t b;
  ptrdiff_t c;
} einsum_offsets;

typedef struct {
  ptrdiff_t size; /* It becomes 1 when the loop is merged or taken. */
  ptrdiff_t index;
  einsum_offsets step;
} einsum_loop;

typedef struct {
  einsum_loop loops[EINSUM_LABELS];
  int count;
} einsum_nest;

/* Finds a loop whose steps are the whole extent of `inner`, so that the two can become one. */
static einsum_loop *einsum_find_continuation(einsum_nest *nest, const einsum_loop *inner) {
  if (inner->size == 1) return NULL;
  for (int i = 0; i < nest->count; i++) {
    einsum_loop *outer = &nest->loops[i];
    if (outer->size != 1 && outer->step.a == inner->step.a * inner->size &&
        outer->step.b == inner->step.b * inner->size &&
        outer->step.c == inner->step.c * inner->size)
      return outer;
  }
  return NULL;
}

/* Lists a loop for each label that varies, and merges those that continue one another. */
static void einsum_list_loops(einsum_nest *nest, const einsum_equation *equation,
                              const einsum_operand *a, const einsum_operand *b,
                              const einsum_operand *c) {
  nest->count = 0;
  for (int label = 0; label < EINSUM_LABELS; label++) {
    einsum_offsets step = {a->steps[label], b->steps[label], c->steps[label]};
    einsum_loop loop = {(ptrdiff_t)equation->sizes[label], 0, step};
    if (step.a || step.b) nest->loops[nest->count++] = loop;
  }
  for (int i = 0; i < nest->count; i++) {
    einsum_loop *inner = &nest->loops[i];
    einsum_loop *outer = einsum_find_continuation(nest, inner);
    while (outer) {
      inner->size *= outer->size;
      outer->size = 1;
      outer = einsum_find_continuation(nest, inner);
    }
  }
}

/* The roles that a loop can play in a matrix product. */
typedef enum { EINSUM_COLUMNS, EINSUM_ROWS, EINSUM_DEPTH, EINSUM_ANY } einsum_role;

static int einsum_can_play(const einsum_loop *loop, einsum_role role) {
  switch (role) {
  case EINSUM_COLUMNS: return loop->step.c == 1 && !loop->step.a;
  case EINSUM_ROWS: return loop->step.c && !loop->step.b;
  case EINSUM_DEPTH: return !loop->step.c;
  default: return 1;
  }
}

/* Takes the longest loop that can play a role out of the nest, or gives one of size 1. */
static einsum_loop einsum_take_loop(einsum_nest *nest, einsum_role role) {
  einsum_loop none = {1, 0, {1, 1, 1}};
  einsum_loop *best = &none;
  for (int i = 0; i < nest->count; i++) {
    einsum_loop *loop = &nest->loops[i];
    if (einsum_can_play(loop, role) && loop->size > best->size) best = loop;
  }
  einsum_loop taken = *best;
  best->size = 1;
  return taken;
}

static void einsum_move(einsum_offsets *at, const einsum_loop *loop, ptrdiff_t steps) {
  at->a += steps * loop->step.a;
  at->b += steps * loop->step.b;
  at->c += steps * loop->step.c;
}

/* Advances the nest like an odometer. Returns 0 after its last iteration. */
static int einsum_next_iteration(einsum_nest *nest, einsum_offsets *at) {
  for (int i = nest->count - 1; i >= 0; i--) {
    einsum_loop *loop = &nest->loops[i];
    if (loop->index + 1 < loop->size) {
      loop->index++;
      einsum_move(at, loop, 1);
      return 1;
    }
    einsum_move(at, loop, -loop->index);
    loop->index = 0;
  }
  return 0;
}

/* ---- Contracting ---- */

/* Defines one loop of c += a * b. If c does not move, the sum is kept in the type `total`. */
#define EINSUM_INNER_LOOP(name, element, total)                                                    \
  static void name(const einsum_loop *loop, const einsum_offsets *at, const void *a,               \
                   const void *b, void *c) {                                                       \
    const element *x = (const element *)a + at->a;                                                 \
    const element *y = (const element *)b + at->b;                                                 \
    element *z = (element *)c + at->c;                                                             \
    einsum_offsets step = loop->step;                                                              \
    if (step.c) {                                                                                  \
      for (ptrdiff_t i = 0; i < loop->size; i++) z[i * step.c] += x[i * step.a] * y[i * step.b];   \
      return;                                                                                      \
    }                                                                                              \
    total sum = 0;                                                                                 \
    for (ptrdiff_t i = 0; i < loop->size; i++) sum += (total)(x[i * step.a] * y[i * step.b]);      \
    *z += (element)sum;                                                                            \
  }

EINSUM_INNER_LOOP(einsum_loop_floats, float, double)
EINSUM_INNER_LOOP(einsum_loop_doubles, double, double)
EINSUM_INNER_LOOP(einsum_loop_integers, uint64_t, uint64_t)

static void einsum_run_loops(einsum_nest *nest, int32_t type, const void *a, const void *b,
                             void *c) {
  einsum_loop inner = einsum_take_loop(nest, EINSUM_ANY);
  einsum_offsets at = {0, 0, 0};
  do {
    if (type == ONNX_FLOAT)
      einsum_loop_floats(&inner, &at, a, b, c);
    else if (type == ONNX_DOUBLE)
      einsum_loop_doubles(&inner, &at, a, b, c);
    else
      einsum_loop_integers(&inner, &at, a, b, c);
  } while (einsum_next_iteration(nest, &at));
}

static void einsum_run_products(onnx_call *call, einsum_nest *nest, const float *a, const float *b,
                                float *c) {
  einsum_loop n = einsum_take_loop(nest, EINSUM_COLUMNS);
  einsum_loop m = einsum_take_loop(nest, EINSUM_ROWS);
  einsum_loop k = einsum_take_loop(nest, EINSUM_DEPTH);
  einsum_offsets at = {0, 0, 0};
  do {
    onnxi_matrix left = {a + at.a, m.step.a, k.step.a};
    onnxi_matrix right = {b + at.b, k.step.b, n.step.b};
    onnxi_multiply(call, (size_t)m.size, (size_t)n.size, (size_t)k.size, 1, left, right, 1,
                   c + at.c, (size_t)m.step.c);
  } while (einsum_next_iteration(nest, &at));
}

/* A matrix product sums over some label, and is more than a plain sum or a dot product. */
static int einsum_is_matrix_product(const einsum_operand *a, const einsum_operand *b,
                                    const einsum_operand *c) {
  einsum_set a_labels = einsum_varying(a);
  einsum_set b_labels = einsum_varying(b);
  einsum_set summed = a_labels & ~einsum_varying(c);
  return summed && b_labels && a_labels != b_labels;
}

typedef struct {
  onnx_call *call;
  int32_t type; /* The type that is computed in. Integers wrap around. */
  einsum_equation equation;
} einsum_job;

/* Adds the products of a and b to `result`, which has the steps of c. */
static void einsum_accumulate(const einsum_job *job, const einsum_operand *a,
                              const einsum_operand *b, const einsum_operand *c, void *result) {
  /* The contiguous columns of a matrix product must come from b. */
  for (int label = 0; label < EINSUM_LABELS; label++) {
    if (c->steps[label] == 1 && !b->steps[label]) {
      const einsum_operand *held = a;
      a = b;
      b = held;
    }
  }
  einsum_nest nest;
  einsum_list_loops(&nest, &job->equation, a, b, c);
  if (job->type == ONNX_FLOAT && einsum_is_matrix_product(a, b, c))
    einsum_run_products(job->call, &nest, (const float *)a->data, (const float *)b->data,
                        (float *)result);
  else
    einsum_run_loops(&nest, job->type, a->data, b->data, result);
}

/* Replaces a by its product with b, summed over all but the `wanted` labels, in new workspace. */
static void einsum_contract(const einsum_job *job, einsum_operand *a, const einsum_operand *b,
                            einsum_set wanted) {
  einsum_set labels = wanted & (einsum_varying(a) | einsum_varying(b));
  einsum_operand c = {NULL, {0}};
  onnx_size count = 1;
  for (int label = EINSUM_LABELS - 1; label >= 0; label--) {
    if (!einsum_contains(labels, label)) continue;
    c.steps[label] = (ptrdiff_t)count;
    count = onnxi_size_mul(job->call, count, job->equation.sizes[label]);
    if (count <= 0) break; /* It overflowed, which was refused. */
  }
  size_t elements = (uint64_t)count < SIZE_MAX ? (size_t)count : SIZE_MAX;
  size_t element_size = onnxi_element_size(job->call, job->type);
  void *result = onnx_workspace(job->call, elements, element_size);
  if (onnx_ready(job->call)) {
    memset(result, 0, elements * element_size);
    einsum_accumulate(job, a, b, &c, result);
  }
  c.data = result;
  *a = c;
}

/* The labels that are still wanted once the inputs up to `input` are contracted. */
static einsum_set einsum_wanted_after(const einsum_equation *equation, size_t input) {
  einsum_set wanted = equation->kept;
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (equation->last_input[label] > input) wanted |= einsum_set_of(label);
  return wanted;
}

/* Contracting with a scalar 1 sums an operand alone. */
static const void *einsum_one(int32_t type) {
  static const float float_one = 1;
  static const double double_one = 1;
  static const uint64_t integer_one = 1;
  if (type == ONNX_FLOAT) return &float_one;
  if (type == ONNX_DOUBLE) return &double_one;
  return &integer_one;
}

/* Reads the next term of an equation that is known to be valid, and the input that it describes. */
static void einsum_read_operand(const einsum_job *job, onnx_string *text, size_t input,
                                einsum_operand *operand) {
  const onnx_array *x = onnx_in(job->call, input);
  einsum_term term;
  einsum_read_input_term(job->call, text, x->rank, &term);
  einsum_accept(text, ',');
  einsum_set_steps(operand, &term, x->dims);
  operand->data = onnx_read_as(job->call, input, job->type);
}

static void einsum_contract_inputs(const einsum_job *job, void *y) {
  const einsum_equation *equation = &job->equation;
  onnx_string text = onnx_get_string(NODE(job->call), "equation", "");
  size_t inputs = NODE(job->call)->input.count;
  einsum_operand one = {einsum_one(job->type), {0}};
  einsum_operand left = one;
  einsum_operand right = one;
  for (size_t input = 0; input < inputs; input++) {
    if (input == 1) left = right;
    if (input > 1) einsum_contract(job, &left, &right, einsum_wanted_after(equation, input - 1));
    einsum_read_operand(job, &text, input, &right);
    /* Labels that only this operand has are summed first, or they would multiply the work. */
    einsum_set wanted = einsum_wanted_after(equation, input) | einsum_varying(&left);
    einsum_set unwanted = einsum_varying(&right) & ~wanted;
    if (inputs > 1 && unwanted) einsum_contract(job, &right, &one, wanted);
  }
  einsum_operand result;
  einsum_set_steps(&result, &equation->output, onnx_out(job->call, 0)->dims);
  if (onnx_ready(job->call)) einsum_accumulate(job, &left, &right, &result, y);
}

static void einsum_kernel(onnx_call *call) {
  if (!HAS_OUT(call, 0)) return;
  const onnx_array *output = onnx_out(call, 0);
  einsum_job job;
  job.call = call;
  job.type = onnxi_summing_type(output->type);
  if (!einsum_read_equation(call, &job.equation)) return;
  void *y = onnx_write_as(call, 0, job.type);
  if (onnx_ready(call)) memset(y, 0, onnxi_elements(output) * onnxi_element_size(call, job.type));
  /* An empty axis leaves nothing to add. */
  for (int label = 0; label < EINSUM_LABELS; label++)
    if (job.equation.sizes[label] == 0) return;
  einsum_contract_inputs(&job, y);
}

OPERATOR(Einsum, einsum_rule, einsum_kernel, 1, ONNXI_PRODUCT, 0)
