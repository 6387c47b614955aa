/* RegexFullMatch, for the common part of RE2's syntax. A pattern becomes a small program, all of
 * whose paths advance together (Thompson, 1968), so time is linear in the text. */
#include "../ml/ml.h"

enum { REGEX_MAX_STEPS = 20000, REGEX_MAX_DEPTH = 50, REGEX_MAX_REPEAT = 1000 };
enum { REGEX_IGNORES_CASE = 1, REGEX_DOT_IS_ALL = 2, REGEX_NEGATED = 4 };
enum {
  REGEX_SET,   /* takes a character in the `a` ranges that follow; `b` has the flags */
  REGEX_RANGE, /* from `a` to `b` */
  REGEX_FORK,  /* goes on both `a` and `b` steps from here */
  REGEX_ANCHOR /* goes on if the place is as the escape `a` demands */
};

typedef struct {
  int32_t kind, a, b;
} regex_step;

typedef struct {
  onnx_call *call;
  onnx_string rest; /* of the pattern */
  regex_step *steps;
  int32_t count, capacity;
} regex_program;

/* ---- Compiling ---- */

static int regex_takes(regex_program *p, const char *text) {
  size_t size = strlen(text);
  if (p->rest.size < size || memcmp(p->rest.data, text, size) != 0) return 0;
  p->rest.data += size;
  p->rest.size -= size;
  return 1;
}

static int regex_has_room(regex_program *p, int32_t more) {
  if (more > p->capacity - p->count)
    onnx_unsupported(p->call, "the pattern needs more than %d steps", REGEX_MAX_STEPS);
  return onnx_ready(p->call);
}

static void regex_insert(regex_program *p, int32_t at, int32_t kind, int32_t a, int32_t b) {
  regex_step step = {kind, a, b};
  if (!regex_has_room(p, 1)) return;
  memmove(p->steps + at + 1, p->steps + at, (size_t)(p->count++ - at) * sizeof step);
  p->steps[at] = step;
}

/* The number that the next digits make, or -1 if there are none. */
static int32_t regex_number(regex_program *p, int base, size_t most_digits) {
  int32_t number = -1;
  for (; most_digits && p->rest.size && number < ONNXI_BAD_CHARACTER;
       most_digits--, p->rest.data++, p->rest.size--) {
    int c = (unsigned char)*p->rest.data, digit = c >= '0' && c <= '9' ? c - '0'
                                                  : (c | 32) >= 'a'    ? (c | 32) - 'a' + 10
                                                                       : base;
    if (digit >= base) break;
    number = (number < 0 ? 0 : number * base) + digit;
  }
  return number;
}

static int regex_is_word(int32_t c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

static int32_t regex_literal(regex_program *p) {
  static const char letters[] = "atnvfr"; /* the escapes of \a, and of \t to \r */
  int escaped = regex_takes(p, "\\");
  if (!p->rest.size) return onnx_refuse(p->call, "the pattern ends too early");
  int32_t c = onnxi_next_character(&p->rest);
  if (c == ONNXI_BAD_CHARACTER) return onnx_refuse(p->call, "the pattern is not UTF-8");
  if (!escaped || c == '_' || !regex_is_word(c)) return c;
  if (strchr(letters, c)) return c == 'a' ? '\a' : '\b' + (int32_t)(strchr(letters, c) - letters);
  if (c != 'x')
    return onnx_unsupported(p->call, "the pattern has the escape \\%.*s", 1, p->rest.data - 1);
  size_t before = p->rest.size;
  int braced = regex_takes(p, "{");
  c = regex_number(p, 16, braced ? 8 : 2);
  if (c < 0 || c >= ONNXI_BAD_CHARACTER ||
      (braced ? !regex_takes(p, "}") : before - p->rest.size != 2))
    return onnx_refuse(p->call, "the pattern has a bad \\x escape");
  return c;
}

/* Adds the ranges of \d, \D and their like, if one is next. */
static int regex_named_class(regex_program *p) {
  static const char classes[][3][9] = {
      {"\\d", "\\D", "09"}, {"\\s", "\\S", "\t\n\f\r  "}, {"\\w", "\\W", "09AZ__az"}};
  for (int i = 0; i < 6; i++) {
    int32_t next = 0, negated = i % 2;
    if (!regex_takes(p, classes[i / 2][negated])) continue;
    for (const char *ends = classes[i / 2][2]; *ends; next = ends[1] + 1, ends += 2)
      regex_insert(p, p->count, REGEX_RANGE, negated ? next : ends[0],
                   negated ? ends[0] - 1 : ends[1]);
    if (negated) regex_insert(p, p->count, REGEX_RANGE, next, ONNXI_BAD_CHARACTER - 1);
    return 1;
  }
  return 0;
}

/* Whatever stands for one character. */
static void regex_set(regex_program *p, int flags) {
  int32_t start = p->count;
  if (regex_takes(p, ".")) {
    if (!(flags & REGEX_DOT_IS_ALL)) regex_insert(p, start, REGEX_RANGE, '\n', '\n');
    flags |= REGEX_NEGATED;
  } else {
    int bracketed = regex_takes(p, "[");
    if (bracketed && regex_takes(p, "^")) flags |= REGEX_NEGATED;
    do {
      if (regex_takes(p, "[:")) onnx_unsupported(p->call, "the pattern has a POSIX class");
      if (regex_named_class(p)) continue;
      int32_t low = regex_literal(p), high = low;
      if (bracketed && p->rest.size > 1 && p->rest.data[1] != ']' && regex_takes(p, "-"))
        high = regex_literal(p);
      if (high < low) onnx_refuse(p->call, "the pattern has a range that runs backwards");
      regex_insert(p, p->count, REGEX_RANGE, low, high);
    } while (bracketed && onnx_ready(p->call) && !regex_takes(p, "]"));
  }
  regex_insert(p, start, REGEX_SET, p->count - start, flags);
}

/* Reads *, +, ? or {least,most}, where -1 is no limit. Other braces are literal. */
static int regex_bounds(regex_program *p, int32_t *least, int32_t *most) {
  onnx_string before = p->rest;
  *least = regex_takes(p, "+");
  *most = !*least && regex_takes(p, "?") ? 1 : -1;
  if (*least || *most == 1 || regex_takes(p, "*")) return 1;
  if (regex_takes(p, "{") && (*least = regex_number(p, 10, 9)) >= 0) {
    *most = regex_takes(p, ",") ? regex_number(p, 10, 9) : *least;
    if (regex_takes(p, "}")) return 1;
  }
  p->rest = before;
  return 0;
}

/* Repeats the steps from `start` on: x{2,3} is xxx?, and x{2,} is xx+. */
static void regex_repeat(regex_program *p, int32_t start, int32_t least, int32_t most) {
  int32_t size = p->count - start, copies = most >= 0 ? most : least ? least : 1;
  if (copies > REGEX_MAX_REPEAT || copies < least)
    onnx_refuse(p->call, "the pattern has a bad count of repeats");
  if (!copies) p->count = start;
  for (int32_t i = 0; i < copies && regex_has_room(p, i ? size : 0); i++) {
    if (i)
      memcpy(p->steps + p->count, p->steps + p->count - size, (size_t)size * sizeof(regex_step));
    if (i) p->count += size;
    if (i >= least) regex_insert(p, p->count - size, REGEX_FORK, 1, size + 1);
  }
  if (most < 0) regex_insert(p, p->count, REGEX_FORK, 1, -size);
}

static int regex_anchor(regex_program *p) {
  static const char anchors[][3] = {"^", "$", "\\A", "\\z", "\\b", "\\B"}, meanings[] = "AzAzbB";
  for (int i = 0; i < 6; i++)
    if (regex_takes(p, anchors[i]))
      return regex_insert(p, p->count, REGEX_ANCHOR, meanings[i], 0), 1;
  return 0;
}

/* Reads what follows "(". Returns 0 for (?i) and its like, which open no group. */
static int regex_opens_group(regex_program *p, int *flags) {
  if (regex_takes(p, "?P<")) {
    while (p->rest.size && regex_is_word(*p->rest.data)) onnxi_next_character(&p->rest);
    return regex_takes(p, ">") || onnx_refuse(p->call, "the pattern has a bad group name");
  }
  if (!regex_takes(p, "?")) return 1;
  for (int flag; (flag = regex_takes(p, "i")   ? REGEX_IGNORES_CASE
                         : regex_takes(p, "s") ? REGEX_DOT_IS_ALL
                                               : 0) != 0;)
    *flags |= flag;
  if (regex_takes(p, ")")) return 0;
  return regex_takes(p, ":") ||
         onnx_unsupported(p->call, "the pattern has a group flag or lookaround, at '%.*s'",
                          ONNX_FORMAT(p->rest));
}

/* Compiles alternatives, to the end of a group or at depth 0 of the pattern. */
static void regex_group(regex_program *p, int flags, int depth) {
  int32_t branch = p->count, jump = -1, least, most;
  if (depth > REGEX_MAX_DEPTH)
    onnx_unsupported(p->call, "the pattern nests more than %d groups", REGEX_MAX_DEPTH);
  while (onnx_ready(p->call)) {
    int32_t start = p->count;
    int ends = !p->rest.size, closes = regex_takes(p, ")"), inner = flags;
    if (ends || closes || regex_takes(p, "|")) {
      if (!ends && !closes) regex_insert(p, branch, REGEX_FORK, 1, p->count - branch + 2);
      /* The end of each alternative jumps to the end of the next. */
      if (jump >= 0) p->steps[jump].a = p->steps[jump].b = p->count - jump;
      if (depth ? ends : closes) onnx_refuse(p->call, "the pattern's parentheses do not pair");
      if (ends || closes) return;
      regex_insert(p, jump = p->count, REGEX_FORK, 1, 1);
      branch = p->count;
      continue;
    }
    if (regex_bounds(p, &least, &most))
      onnx_refuse(p->call, "the pattern has a repeat of nothing, or of a repeat");
    else if (regex_takes(p, "(")) {
      if (!regex_opens_group(p, &inner)) {
        flags = inner;
        continue;
      }
      regex_group(p, inner, depth + 1);
    } else if (!regex_anchor(p))
      regex_set(p, flags);
    if (!regex_bounds(p, &least, &most)) continue;
    regex_repeat(p, start, least, most);
    regex_takes(p, "?"); /* laziness changes no full match */
  }
}

/* ---- Matching ---- */

static int regex_set_holds(const regex_step *set, int32_t c) {
  int folds = set->b & REGEX_IGNORES_CASE, found = 0;
  const int32_t forms[3] = {c, folds ? onnxi_character_in_case(c, 0) : c,
                            folds ? onnxi_character_in_case(c, 1) : c};
  for (int form = 0; form < (folds ? 3 : 1); form++)
    for (int32_t i = 1; i <= set->a && !found; i++)
      found = forms[form] >= set[i].a && forms[form] <= set[i].b;
  return c != ONNXI_BAD_CHARACTER && found == !(set->b & REGEX_NEGATED);
}

/* `before` and `after` are the characters around a place, or -1. */
static int regex_anchor_holds(int32_t anchor, int32_t before, int32_t after) {
  if (anchor == 'A' || anchor == 'z') return (anchor == 'A' ? before : after) < 0;
  return (regex_is_word(before) != regex_is_word(after)) == (anchor == 'b');
}

/* At each place a step is reached once, and adds at most two more: each half of `lists` has room.
 */
static int regex_matches(const regex_program *p, onnx_string text, int32_t *lists,
                         uint8_t *reached) {
  int32_t *now = lists, *next = lists + 3 * (p->count + 1), *other, count = 1, before = -1;
  for (now[0] = 0; count; other = now, now = next, next = other) {
    int32_t c = text.size ? onnxi_next_character(&text) : -1, next_count = 0;
    memset(reached, 0, (size_t)p->count + 1);
    while (count) {
      int32_t at = now[--count];
      const regex_step *step = &p->steps[at];
      if (reached[at]) continue;
      reached[at] = 1;
      if (at == p->count) continue;
      if (step->kind == REGEX_FORK) {
        now[count++] = at + step->a;
        now[count++] = at + step->b;
      } else if (step->kind == REGEX_ANCHOR) {
        if (regex_anchor_holds(step->a, before, c)) now[count++] = at + 1;
      } else if (c >= 0 && regex_set_holds(step, c))
        next[next_count++] = at + 1 + step->a;
    }
    if (c < 0) return reached[p->count];
    count = next_count;
    before = c;
  }
  return 0;
}

static void regex_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->type && x->type != ONNX_STRING) onnx_refuse(call, "the input must hold strings");
  onnxi_needs_outputs(call, 1);
  onnx_shape_out(call, 0, ONNX_BOOL, x->dims, x->rank);
}

static void regex_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_string pattern = onnx_get_string(NODE(call), "pattern", "");
  /* Without counted repeats, a byte of the pattern makes at most three steps. */
  int is_small = pattern.size < REGEX_MAX_STEPS / 3 &&
                 !(pattern.size && memchr(pattern.data, '{', pattern.size));
  size_t capacity = is_small ? 3 * pattern.size : (size_t)REGEX_MAX_STEPS;
  regex_program program = {call, pattern,
                           (regex_step *)onnx_workspace(call, capacity, sizeof(regex_step)), 0,
                           (int32_t)capacity};
  int32_t *lists = (int32_t *)onnx_workspace(call, 6 * (capacity + 1), sizeof *lists);
  uint8_t *reached = (uint8_t *)onnx_workspace(call, capacity + 1, 1);
  regex_group(&program, 0, 0);
  if (!onnx_ready(call)) return;
  for (size_t i = onnxi_elements(x); i--;)
    ((uint8_t *)onnx_out(call, 0)->data)[i] =
        (uint8_t)regex_matches(&program, ((const onnx_string *)x->data)[i], lists, reached);
}

OPERATOR(RegexFullMatch, regex_rule, regex_kernel, 1, 0, 0)
