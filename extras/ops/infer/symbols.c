/* Sizes with symbols. A size is a short polynomial over atoms, kept in one normal form and stored
 * once, so that equal sizes are ==. An atom stands for a number that is not negative: a dimension
 * with a name, a fresh one, or a quotient, minimum, maximum or broadcast of two sizes. */
#include "inference.h"

enum { MAX_TERMS = 6, MAX_FACTORS = 6, MAX_SYMBOL_TEXT = 64 };

typedef struct {
  int64_t coefficient;
  uint32_t atoms[MAX_FACTORS]; /* descending, then zeros */
} monomial;

typedef struct {
  size_t count; /* above MAX_TERMS: too complex to keep */
  monomial terms[MAX_TERMS];
} polynomial;

struct onnxi_symbol {
  const monomial *terms; /* null for an atom */
  uint32_t term_count, newest_fresh;
  const int64_t *form; /* of an atom that is made of two sizes: the operation, and those */
  const onnx_string *name, *text;
};

static onnxi_symbol *symbol_of(const onnxi_symbols *symbols, onnx_size size) {
  uint64_t number = (uint64_t)size - (uint64_t)ONNX_UNKNOWN;
  return number >= 1 && number <= symbols->list.count ? symbols->list.data[number - 1] : NULL;
}

static uint32_t newest_in(const onnxi_symbols *symbols, onnx_size size, uint32_t newest) {
  const onnxi_symbol *symbol = symbol_of(symbols, size);
  return symbol && symbol->newest_fresh > newest ? symbol->newest_fresh : newest;
}

int onnxi_is_newer(const onnxi_symbols *symbols, onnx_size size, size_t count) {
  return newest_in(symbols, size, 0) > count;
}

onnx_size onnxi_fresh_symbol(onnxi_symbols *symbols) {
  onnxi_symbol *symbol = (onnxi_symbol *)onnx_scratch(symbols->ctx, 1, sizeof *symbol);
  onnx_toggle_scratch(symbols->ctx);
  int has_room = onnx_reserve(symbols->ctx, &symbols->list, 1, sizeof symbol);
  onnx_toggle_scratch(symbols->ctx);
  if (!symbol || !has_room) return ONNX_UNKNOWN;
  symbols->list.data[symbols->list.count++] = symbol;
  symbol->newest_fresh = symbols->list.count;
  return ONNX_UNKNOWN + symbols->list.count;
}

/* The size for a key. If it is new, `*made` is its symbol, and `*key` points to a lasting copy. */
static onnx_size intern(onnxi_symbols *symbols, onnx_map *map, onnx_string *key,
                        onnxi_symbol **made) {
  const onnx_size *known = (const onnx_size *)onnx_map_get(map, *key);
  onnx_size *size =
      known ? NULL : (onnx_size *)onnx_scratch(symbols->ctx, 1, sizeof *size + key->size);
  *made = NULL;
  if (!size) return known ? *known : ONNX_UNKNOWN;
  key->data = (const char *)memcpy(size + 1, key->data, key->size);
  *size = onnxi_fresh_symbol(symbols);
  void **slot = onnx_map_put(symbols->ctx, map, *key);
  if (!slot) return ONNX_UNKNOWN;
  *slot = size;
  *made = symbol_of(symbols, *size);
  if (*made) (*made)->newest_fresh = 0;
  return *size;
}

onnx_size onnxi_named_symbol(onnxi_symbols *symbols, onnx_string name) {
  onnx_string key = name;
  onnxi_symbol *made;
  size_t i = 0;
  while (i < name.size && name.data[i] && strchr("?*-1 ", name.data[i])) i++;
  if (i == name.size || onnx_is(name, "None") || onnx_is(name, "unk") || onnx_is(name, "unknown"))
    return onnxi_fresh_symbol(symbols);
  onnx_size size = intern(symbols, &symbols->by_name, &key, &made);
  onnx_string *text = made ? (onnx_string *)onnx_scratch(symbols->ctx, 1, sizeof *text) : NULL;
  if (text) *text = name, made->name = text;
  return size;
}

static onnx_size compound(onnxi_symbols *symbols, onnxi_size_operation operation, onnx_size a,
                          onnx_size b) {
  int swaps = operation != ONNXI_SIZE_DIV && a > b; /* so a number comes second */
  int64_t form[3] = {operation, swaps ? b : a, swaps ? a : b};
  onnx_string key = {(const char *)form, sizeof form};
  onnxi_symbol *made;
  onnx_size size = intern(symbols, &symbols->by_form, &key, &made);
  if (made) made->form = (const int64_t *)(const void *)key.data;
  if (made) made->newest_fresh = newest_in(symbols, a, newest_in(symbols, b, 0));
  return size;
}

/* ---- Polynomials ---- */

static void add_term(polynomial *p, const monomial *term) {
  size_t at = 0;
  int order = -1;
  if (term->coefficient > INT32_MAX || term->coefficient < -INT32_MAX) p->count = MAX_TERMS + 1;
  if (p->count > MAX_TERMS || !term->coefficient) return;
  for (; at < p->count; at++) {
    size_t k = 0;
    while (k < MAX_FACTORS - 1 && p->terms[at].atoms[k] == term->atoms[k]) k++;
    order = (p->terms[at].atoms[k] > term->atoms[k]) - (p->terms[at].atoms[k] < term->atoms[k]);
    if (order <= 0) break;
  }
  if (at < p->count && !order) {
    monomial sum = p->terms[at];
    sum.coefficient += term->coefficient;
    memmove(&p->terms[at], &p->terms[at + 1], (--p->count - at) * sizeof sum);
    add_term(p, &sum);
  } else if (p->count++ < MAX_TERMS) {
    memmove(&p->terms[at + 1], &p->terms[at], (p->count - 1 - at) * sizeof *term);
    p->terms[at] = *term;
  }
}

static void expand(const onnxi_symbols *symbols, onnx_size size, polynomial *p) {
  const onnxi_symbol *symbol = symbol_of(symbols, size);
  monomial term = {symbol ? 1 : size, {symbol ? (uint32_t)(size - ONNX_UNKNOWN) : 0}};
  p->count = 0;
  if (!symbol || !symbol->terms)
    add_term(p, &term);
  else
    memcpy(p->terms, symbol->terms, (p->count = symbol->term_count) * sizeof term);
}

static onnx_size contract(onnxi_symbols *symbols, const polynomial *p) {
  const monomial *first = p->terms;
  if (p->count > MAX_TERMS) return ONNX_UNKNOWN;
  if (!p->count || !first->atoms[0]) return p->count ? first->coefficient : 0;
  if (p->count == 1 && first->coefficient == 1 && !first->atoms[1])
    return ONNX_UNKNOWN + first->atoms[0];
  onnx_string key = {(const char *)p->terms, p->count * sizeof *first};
  onnxi_symbol *made;
  onnx_size size = intern(symbols, &symbols->by_form, &key, &made);
  for (size_t i = 0; made && i < p->count * MAX_FACTORS; i++)
    made->newest_fresh =
        newest_in(symbols, ONNX_UNKNOWN + p->terms[i / MAX_FACTORS].atoms[i % MAX_FACTORS],
                  made->newest_fresh);
  if (made)
    made->terms = (const monomial *)(const void *)key.data, made->term_count = (uint32_t)p->count;
  return size;
}

/* sum += p * factor */
static void add_product(polynomial *sum, const polynomial *p, const monomial *factor) {
  if (p->count > MAX_TERMS) sum->count = MAX_TERMS + 1;
  for (size_t i = 0; sum->count <= MAX_TERMS && i < p->count; i++) {
    monomial term = {p->terms[i].coefficient * factor->coefficient, {0}};
    const uint32_t *x = p->terms[i].atoms, *y = factor->atoms;
    size_t a = 0, b = 0;
    for (size_t k = 0; k < MAX_FACTORS; k++) term.atoms[k] = x[a] >= y[b] ? x[a++] : y[b++];
    if ((a < MAX_FACTORS && x[a]) || (b < MAX_FACTORS && y[b])) sum->count = MAX_TERMS + 1;
    add_term(sum, &term);
  }
}

static int divide_term(monomial *term, const monomial *by) {
  size_t kept = 0, used = 0;
  for (size_t k = 0; k < MAX_FACTORS; k++) {
    uint32_t atom = term->atoms[k];
    term->atoms[k] = 0;
    if (atom && atom == by->atoms[used])
      used++;
    else
      term->atoms[kept++] = atom;
  }
  if ((used < MAX_FACTORS && by->atoms[used]) || term->coefficient % by->coefficient) return 0;
  term->coefficient /= by->coefficient;
  return 1;
}

static int has_no_negative_term(const polynomial *p) {
  for (size_t i = 0; i < p->count; i++)
    if (p->count > MAX_TERMS || p->terms[i].coefficient < 0) return 0;
  return 1;
}

static const int64_t *form_of(const onnxi_symbols *symbols, onnx_size size,
                              onnxi_size_operation operation) {
  const onnxi_symbol *symbol = symbol_of(symbols, size);
  return symbol && symbol->form && symbol->form[0] == operation ? symbol->form : NULL;
}

/* Whether a <= b for certain. No size is as large as the numbers that stand for "to the end". */
static int is_at_most(const onnxi_symbols *symbols, onnx_size a, onnx_size b) {
  const monomial minus_one = {-1, {0}};
  const int64_t *least = form_of(symbols, a, ONNXI_SIZE_MIN),
                *most = form_of(symbols, b, ONNXI_SIZE_MAX),
                *part = form_of(symbols, a, ONNXI_SIZE_DIV);
  polynomial difference, low;
  if ((ONNXI_IS_NUMBER(b) && b >= INT32_MAX) || (ONNXI_IS_NUMBER(a) && a <= -INT32_MAX)) return 1;
  if (least && (least[1] == b || least[2] == b || (least[2] >= 0 && least[2] <= b))) return 1;
  if ((most && (most[1] == a || most[2] == a)) || (part && part[1] == b)) return 1;
  expand(symbols, b, &difference);
  expand(symbols, a, &low);
  add_product(&difference, &low, &minus_one);
  return has_no_negative_term(&difference);
}

/* Exact where `b` divides `a`. By a number, what it divides comes out of the floor. */
static onnx_size quotient_of(onnxi_symbols *symbols, onnx_size a, onnx_size b, polynomial *x,
                             const polynomial *y) {
  polynomial whole, rest;
  whole.count = rest.count = 0;
  for (int round = 0; x->count && x->count <= MAX_TERMS; round++) {
    monomial term = x->terms[0];
    if (round < 4 * MAX_TERMS && divide_term(&term, y->terms)) {
      add_term(&whole, &term);
      term.coefficient = -term.coefficient;
      add_product(x, y, &term);
      continue;
    }
    if (b <= 0) return compound(symbols, ONNXI_SIZE_DIV, a, b);
    monomial left = term = x->terms[0];
    left.coefficient = (term.coefficient % b + b) % b;
    term.coefficient = (term.coefficient - left.coefficient) / b;
    add_term(&whole, &term);
    add_term(&rest, &left);
    memmove(x->terms, x->terms + 1, --x->count * sizeof term);
  }
  onnx_size remainder = x->count ? ONNX_UNKNOWN : contract(symbols, &rest);
  if (remainder == ONNX_UNKNOWN) return remainder;
  if (!ONNXI_IS_NUMBER(remainder)) {
    const int64_t *inner = form_of(symbols, remainder, ONNXI_SIZE_DIV);
    int nests = inner && inner[2] > 0 && inner[2] * b <= INT32_MAX;
    onnx_size atom =
        compound(symbols, ONNXI_SIZE_DIV, nests ? inner[1] : remainder, nests ? inner[2] * b : b);
    monomial floor_term = {1, {(uint32_t)(atom - ONNX_UNKNOWN)}};
    if (atom == ONNX_UNKNOWN) return atom;
    add_term(&whole, &floor_term);
  }
  return contract(symbols, &whole);
}

/* Whether broadcasting `a` with `b` can only give `a`. */
static int absorbs(const onnxi_symbols *symbols, onnx_size a, onnx_size b, int depth) {
  const int64_t *least = form_of(symbols, b, ONNXI_SIZE_MIN),
                *both = form_of(symbols, a, ONNXI_SIZE_BROADCAST);
  if (a == b || (least && least[1] == a && least[2] > 1)) return 1;
  return both && depth &&
         (absorbs(symbols, both[1], b, depth - 1) || absorbs(symbols, both[2], b, depth - 1));
}

onnx_size onnxi_combine_symbols(onnxi_symbols *symbols, onnxi_size_operation operation, onnx_size a,
                                onnx_size b) {
  const monomial one = {1, {0}};
  polynomial x, y, result;
  if (operation == ONNXI_SIZE_MUL && (!a || !b)) return 0;
  if (a == ONNX_UNKNOWN || b == ONNX_UNKNOWN) return ONNX_UNKNOWN;
  if (operation == ONNXI_SIZE_IS_NATURAL) return is_at_most(symbols, 0, a);
  if (operation == ONNXI_SIZE_BROADCAST)
    return absorbs(symbols, a, b, 3)   ? a
           : absorbs(symbols, b, a, 3) ? b
                                       : compound(symbols, operation, a, b);
  if (operation == ONNXI_SIZE_MIN || operation == ONNXI_SIZE_MAX) {
    if (is_at_most(symbols, a, b)) return operation == ONNXI_SIZE_MIN ? a : b;
    if (is_at_most(symbols, b, a)) return operation == ONNXI_SIZE_MIN ? b : a;
    int naturals = is_at_most(symbols, 0, a) + is_at_most(symbols, 0, b);
    return naturals > (operation == ONNXI_SIZE_MIN) ? compound(symbols, operation, a, b)
                                                    : ONNX_UNKNOWN;
  }
  expand(symbols, a, &x);
  expand(symbols, b, &y);
  if (x.count > MAX_TERMS || y.count > MAX_TERMS) return ONNX_UNKNOWN;
  if (operation == ONNXI_SIZE_DIV)
    return !y.count || !has_no_negative_term(&y) ? (a == b ? 1 : ONNX_UNKNOWN)
                                                 : quotient_of(symbols, a, b, &x, &y);
  if (operation == ONNXI_SIZE_ADD) return add_product(&x, &y, &one), contract(symbols, &x);
  result.count = 0;
  for (size_t i = 0; i < y.count; i++) add_product(&result, &x, &y.terms[i]);
  return contract(symbols, &result);
}

/* ---- Text ---- */

typedef struct {
  char text[MAX_SYMBOL_TEXT];
  size_t size; /* past the capacity once it does not fit */
} spelling;

static void spell_bytes(spelling *s, onnx_string bytes) {
  if (s->size + bytes.size <= sizeof s->text) memcpy(s->text + s->size, bytes.data, bytes.size);
  s->size += bytes.size;
}

static void spell_number(spelling *s, const char *format, long long number) {
  char text[32];
  onnxi_format(text, sizeof text, format, number);
  spell_bytes(s, onnx_text(text));
}

static void spell(const onnxi_symbols *symbols, spelling *s, onnx_size size) {
  static const char openers[][11] = {"", "", "floor((", "min(", "max(", "broadcast("};
  const onnxi_symbol *symbol = symbol_of(symbols, size);
  if (s->size > sizeof s->text) return; /* which also bounds the recursion */
  if (!symbol) {
    spell_number(s, "%lld", (long long)size);
  } else if (symbol->name) {
    int is_formula = 0;
    for (size_t i = 0; i < symbol->name->size; i++)
      is_formula |= strchr("+-/ ", symbol->name->data[i]) != NULL;
    spell_bytes(s, onnx_text(is_formula ? "(" : ""));
    spell_bytes(s, *symbol->name);
    spell_bytes(s, onnx_text(is_formula ? ")" : ""));
  } else if (symbol->form) {
    int divides = symbol->form[0] == ONNXI_SIZE_DIV,
        by_symbol = divides && !ONNXI_IS_NUMBER(symbol->form[2]);
    spell_bytes(s, onnx_text(openers[symbol->form[0]]));
    spell(symbols, s, symbol->form[1]);
    spell_bytes(s, onnx_text(by_symbol ? ")/(" : divides ? ")/" : ","));
    spell(symbols, s, symbol->form[2]);
    spell_bytes(s, onnx_text(by_symbol ? "))" : ")"));
  } else if (!symbol->terms) {
    spell_number(s, "unk__%lld", (long long)(size - ONNX_UNKNOWN));
  }
  for (size_t i = 0; symbol && symbol->terms && i < symbol->term_count; i++) {
    const monomial *term = &symbol->terms[i];
    int64_t magnitude = term->coefficient < 0 ? -term->coefficient : term->coefficient;
    const char *joint = "";
    spell_bytes(s, onnx_text(term->coefficient < 0 ? "-" : i ? "+" : ""));
    if (magnitude != 1 || !term->atoms[0])
      spell_number(s, "%lld", (long long)magnitude), joint = "*";
    for (size_t k = MAX_FACTORS; k--;) {
      if (!term->atoms[k]) continue;
      spell_bytes(s, onnx_text(joint));
      spell(symbols, s, ONNX_UNKNOWN + term->atoms[k]);
      joint = "*";
    }
  }
}

const onnx_string *onnxi_symbol_text(onnxi_symbols *symbols, onnx_size size) {
  onnxi_symbol *symbol = symbol_of(symbols, size);
  spelling s = {{0}, 0};
  if (!symbol || symbol->text) return symbol ? symbol->text : NULL;
  onnx_string *text = (onnx_string *)onnx_alloc(symbols->ctx, 1, sizeof *text);
  if (!text || symbol->name) return text ? (*text = *symbol->name, symbol->text = text) : NULL;
  spell(symbols, &s, size);
  text->data = s.text;
  for (int64_t number = size - ONNX_UNKNOWN;
       (text->size = s.size) > sizeof s.text || onnx_map_get(&symbols->by_name, *text);
       number += symbols->list.count) {
    s.size = 0;
    spell_number(&s, "unk__%lld", (long long)number);
  }
  char *copy = (char *)onnx_alloc(symbols->ctx, s.size, 1);
  if (!copy) return NULL;
  text->data = (const char *)memcpy(copy, s.text, s.size);
  void **slot = onnx_map_put(symbols->ctx, &symbols->by_name, *text); /* so that no other gets it */
  onnx_size *own = (onnx_size *)onnx_scratch(symbols->ctx, 1, sizeof *own);
  if (slot && own) *own = size, *slot = own;
  return symbol->text = text;
}
