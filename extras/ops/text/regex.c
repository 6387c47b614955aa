/* RegexFullMatch, for the common part of RE2's syntax. A pattern becomes a small program, all of
 * whose paths advance together (Thompson, 1968), so time is linear in the text. */
#include "../ml/lookup.h"
#include "unicode.h"

enum { REGEX_MAX_STEPS = 20000, REGEX_MAX_DEPTH = 50, REGEX_MAX_REPEAT = 1000 };

/* These are the flags of a set. */
enum { REGEX_IGNORES_CASE = 1, REGEX_DOT_IS_ALL = 2, REGEX_NEGATED = 4 };

/* This stands for no number, no upper bound, no step and no character. */
enum { REGEX_NONE = -1 };

enum {
  REGEX_SET,   /* Takes a character that is in the `a` ranges that follow. `b` has the flags. */
  REGEX_RANGE, /* Holds the characters from `a` to `b`. */
  REGEX_FORK,  /* Goes on both `a` and `b` steps from here. */
  REGEX_ANCHOR /* Goes on if the place in the text is the kind that `a` names. */
};

enum { REGEX_AT_START, REGEX_AT_END, REGEX_AT_WORD_EDGE, REGEX_NOT_AT_WORD_EDGE };

typedef struct {
  int32_t kind;
  int32_t a;
  int32_t b;
} regex_step;

typedef struct {
  onnx_call *call;
  onnx_string rest; /* This is the part of the pattern that is still to be read. */
  regex_step *steps;
  int32_t count;
  int32_t capacity;
} regex_program;

typedef struct {
  int32_t least;
  int32_t most;
} regex_repeats;

/* ---- Reading the pattern ---- */

static void regex_skip(regex_program *program, size_t size) {
  program->rest.data += size;
  program->rest.size -= size;
}

/* Consumes `text` if it comes next, and says whether it did. */
static int regex_accept(regex_program *program, const char *text) {
  size_t size = strlen(text);
  if (program->rest.size < size || memcmp(program->rest.data, text, size) != 0) return 0;
  regex_skip(program, size);
  return 1;
}

static int regex_digit(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'a' && c <= 'f') return c - 'a' + 10;
  if (c >= 'A' && c <= 'F') return c - 'A' + 10;
  return REGEX_NONE;
}

/* Reads the number that the next digits make. It stops early at a number that is too large for
 * any use, so it cannot overflow. */
static int32_t regex_number(regex_program *program, int base, size_t max_digits) {
  int32_t number = 0;
  size_t digits = 0;
  while (digits < max_digits && program->rest.size && number < ONNXI_BAD_CHARACTER) {
    int digit = regex_digit(*program->rest.data);
    if (digit == REGEX_NONE || digit >= base) break;
    number = number * base + digit;
    digits++;
    regex_skip(program, 1);
  }
  return digits ? number : (int32_t)REGEX_NONE;
}

static int regex_is_word(int32_t c) {
  int is_letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  return is_letter || (c >= '0' && c <= '9') || c == '_';
}

/* Reads what follows \x: two digits, or up to eight in braces. */
static int32_t regex_hex_escape(regex_program *program) {
  enum { PLAIN_DIGITS = 2, BRACED_DIGITS = 8 };
  size_t size_before = program->rest.size;
  int32_t character;
  int is_complete;
  if (regex_accept(program, "{")) {
    character = regex_number(program, 16, BRACED_DIGITS);
    is_complete = regex_accept(program, "}");
  } else {
    character = regex_number(program, 16, PLAIN_DIGITS);
    is_complete = size_before - program->rest.size == PLAIN_DIGITS;
  }
  if (is_complete && character != REGEX_NONE && character < ONNXI_BAD_CHARACTER) return character;
  onnx_refuse(program->call, "the pattern has a bad \\x escape");
  return 0;
}

static int32_t regex_letter_escape(regex_program *program, int32_t letter) {
  switch (letter) {
  case 'a': return '\a';
  case 'f': return '\f';
  case 'n': return '\n';
  case 'r': return '\r';
  case 't': return '\t';
  case 'v': return '\v';
  case 'x': return regex_hex_escape(program);
  default: break;
  }
  onnx_unsupported(program->call, "the pattern has the escape \\%.*s", 1, program->rest.data - 1);
  return 0;
}

/* Reads one character, which may be escaped. */
static int32_t regex_literal(regex_program *program) {
  int is_escaped = regex_accept(program, "\\");
  if (!program->rest.size) {
    onnx_refuse(program->call, "the pattern ends too early");
    return 0;
  }
  int32_t character = onnxi_next_character(&program->rest);
  if (character == ONNXI_BAD_CHARACTER) {
    onnx_refuse(program->call, "the pattern is not UTF-8");
    return 0;
  }
  if (is_escaped && character != '_' && regex_is_word(character))
    return regex_letter_escape(program, character);
  return character;
}

/* Reads {n}, {n,} or {n,m}. Other braces are literal, and stay unread. */
static int regex_accept_counts(regex_program *program, regex_repeats *repeats) {
  enum { MAX_DIGITS = 9 };
  onnx_string before = program->rest;
  if (!regex_accept(program, "{")) return 0;
  repeats->least = regex_number(program, 10, MAX_DIGITS);
  repeats->most = repeats->least;
  if (regex_accept(program, ",")) repeats->most = regex_number(program, 10, MAX_DIGITS);
  if (repeats->least != REGEX_NONE && regex_accept(program, "}")) return 1;
  program->rest = before;
  return 0;
}

/* Reads *, +, ? or counts in braces, if one of them comes next. */
static int regex_accept_repeats(regex_program *program, regex_repeats *repeats) {
  repeats->least = 0;
  repeats->most = REGEX_NONE;
  if (regex_accept(program, "*")) return 1;
  if (regex_accept(program, "+")) {
    repeats->least = 1;
    return 1;
  }
  if (regex_accept(program, "?")) {
    repeats->most = 1;
    return 1;
  }
  return regex_accept_counts(program, repeats);
}

/* Reads what follows "(". Gives 0 for (?i) and its like, which set flags and open no group. */
static int regex_opens_group(regex_program *program, int *flags) {
  if (regex_accept(program, "?P<")) {
    while (program->rest.size && regex_is_word(*program->rest.data)) regex_skip(program, 1);
    if (regex_accept(program, ">")) return 1;
    return onnx_refuse(program->call, "the pattern has a bad group name");
  }
  if (!regex_accept(program, "?")) return 1;
  for (;;) {
    if (regex_accept(program, "i"))
      *flags |= REGEX_IGNORES_CASE;
    else if (regex_accept(program, "s"))
      *flags |= REGEX_DOT_IS_ALL;
    else
      break;
  }
  if (regex_accept(program, ")")) return 0;
  if (regex_accept(program, ":")) return 1;
  return onnx_unsupported(program->call, "the pattern has a group flag or lookaround, at '%.*s'",
                          ONNX_FORMAT(program->rest));
}

/* ---- Compiling ---- */

static int regex_reserve(regex_program *program, int32_t more) {
  if (more > program->capacity - program->count)
    onnx_unsupported(program->call, "the pattern needs more than %d steps", REGEX_MAX_STEPS);
  return onnx_ready(program->call);
}

static void regex_insert(regex_program *program, int32_t at, int32_t kind, int32_t a, int32_t b) {
  regex_step step = {kind, a, b};
  if (!regex_reserve(program, 1)) return;
  size_t later_steps = (size_t)(program->count - at);
  memmove(program->steps + at + 1, program->steps + at, later_steps * sizeof step);
  program->steps[at] = step;
  program->count++;
}

static void regex_append(regex_program *program, int32_t kind, int32_t a, int32_t b) {
  regex_insert(program, program->count, kind, a, b);
}

/* `bounds` holds the first and the last character of each range, in ascending order. */
static void regex_append_ranges(regex_program *program, const char *bounds) {
  for (; *bounds; bounds += 2) regex_append(program, REGEX_RANGE, bounds[0], bounds[1]);
}

static void regex_append_complement(regex_program *program, const char *bounds) {
  int32_t first = 0;
  for (; *bounds; bounds += 2) {
    regex_append(program, REGEX_RANGE, first, bounds[0] - 1);
    first = bounds[1] + 1;
  }
  regex_append(program, REGEX_RANGE, first, ONNXI_BAD_CHARACTER - 1);
}

/* Adds the ranges of \d, \D or their like, if one of them comes next. */
static int regex_accept_named_class(regex_program *program) {
  static const struct {
    const char *name, *negated_name, *bounds;
  } classes[] = {{"\\d", "\\D", "09"}, {"\\s", "\\S", "\t\n\f\r  "}, {"\\w", "\\W", "09AZ__az"}};
  for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
    if (regex_accept(program, classes[i].name)) {
      regex_append_ranges(program, classes[i].bounds);
      return 1;
    }
    if (regex_accept(program, classes[i].negated_name)) {
      regex_append_complement(program, classes[i].bounds);
      return 1;
    }
  }
  return 0;
}

/* Compiles a named class or a character; and in brackets, a range such as a-z too. */
static void regex_set_item(regex_program *program, int in_brackets) {
  if (regex_accept(program, "[:")) onnx_unsupported(program->call, "the pattern has a POSIX class");
  if (regex_accept_named_class(program)) return;
  int32_t low = regex_literal(program);
  int32_t high = low;
  /* A hyphen just before the closing bracket stands for itself. */
  int may_be_range = in_brackets && program->rest.size > 1 && program->rest.data[1] != ']';
  if (may_be_range && regex_accept(program, "-")) high = regex_literal(program);
  if (high < low) onnx_refuse(program->call, "the pattern has a range that runs backwards");
  regex_append(program, REGEX_RANGE, low, high);
}

/* Compiles whatever stands for one character. */
static void regex_set(regex_program *program, int flags) {
  int32_t start = program->count;
  if (regex_accept(program, ".")) {
    if (!(flags & REGEX_DOT_IS_ALL)) regex_append(program, REGEX_RANGE, '\n', '\n');
    flags |= REGEX_NEGATED;
  } else if (regex_accept(program, "[")) {
    if (regex_accept(program, "^")) flags |= REGEX_NEGATED;
    do {
      regex_set_item(program, 1);
    } while (onnx_ready(program->call) && !regex_accept(program, "]"));
  } else {
    regex_set_item(program, 0);
  }
  regex_insert(program, start, REGEX_SET, program->count - start, flags);
}

/* Repeats the steps from `start` on: x{2,3} becomes xxx?, and x{2,} becomes xx+. */
static void regex_repeat(regex_program *program, int32_t start, regex_repeats repeats) {
  int32_t size = program->count - start;
  int32_t copies = repeats.most;
  if (repeats.most == REGEX_NONE) copies = repeats.least ? repeats.least : 1;
  if (copies > REGEX_MAX_REPEAT || copies < repeats.least) {
    onnx_refuse(program->call, "the pattern has a bad count of repeats");
    return;
  }
  if (!copies) program->count = start;

  for (int32_t i = 0; i < copies; i++) {
    if (i > 0) {
      if (!regex_reserve(program, size)) return;
      regex_step *end = program->steps + program->count;
      memcpy(end, end - size, (size_t)size * sizeof *end);
      program->count += size;
    }
    if (i >= repeats.least) regex_insert(program, program->count - size, REGEX_FORK, 1, size + 1);
  }
  if (repeats.most == REGEX_NONE) regex_append(program, REGEX_FORK, 1, -size);
}

static int regex_accept_anchor(regex_program *program) {
  static const struct {
    const char *text;
    int32_t place;
  } anchors[] = {{"^", REGEX_AT_START},       {"\\A", REGEX_AT_START},
                 {"$", REGEX_AT_END},         {"\\z", REGEX_AT_END},
                 {"\\b", REGEX_AT_WORD_EDGE}, {"\\B", REGEX_NOT_AT_WORD_EDGE}};
  for (size_t i = 0; i < sizeof anchors / sizeof *anchors; i++) {
    if (!regex_accept(program, anchors[i].text)) continue;
    regex_append(program, REGEX_ANCHOR, anchors[i].place, 0);
    return 1;
  }
  return 0;
}

static void regex_alternatives(regex_program *program, int flags, int depth);

/* Compiles a group, an anchor or a set with its repeats; or reads (?i) and its like into `flags`.
 */
static void regex_term(regex_program *program, int *flags, int depth) {
  int32_t start = program->count;
  regex_repeats repeats;
  if (regex_accept_repeats(program, &repeats)) {
    onnx_refuse(program->call, "the pattern has a repeat of nothing, or of a repeat");
    return;
  }
  if (regex_accept(program, "(")) {
    int inner_flags = *flags;
    if (!regex_opens_group(program, &inner_flags)) {
      *flags = inner_flags;
      return;
    }
    regex_alternatives(program, inner_flags, depth + 1);
  } else if (!regex_accept_anchor(program)) {
    regex_set(program, *flags);
  }
  if (!regex_accept_repeats(program, &repeats)) return;
  regex_repeat(program, start, repeats);
  regex_accept(program, "?"); /* Laziness changes no full match. */
}

static int regex_ends_alternative(const regex_program *program) {
  return !program->rest.size || *program->rest.data == '|' || *program->rest.data == ')';
}

/* Compiles alternatives up to the end of a group, or at depth 0 up to the end of the pattern.
 * The end of each alternative jumps to the end of the next one. */
static void regex_alternatives(regex_program *program, int flags, int depth) {
  onnx_call *call = program->call;
  if (depth > REGEX_MAX_DEPTH)
    onnx_unsupported(call, "the pattern nests more than %d groups", REGEX_MAX_DEPTH);
  int32_t jump = REGEX_NONE;
  for (;;) {
    int32_t start = program->count;
    while (onnx_ready(call) && !regex_ends_alternative(program)) regex_term(program, &flags, depth);
    int has_next = regex_accept(program, "|");
    if (has_next) regex_insert(program, start, REGEX_FORK, 1, program->count - start + 2);
    if (!onnx_ready(call)) return;
    if (jump != REGEX_NONE) {
      program->steps[jump].a = program->count - jump;
      program->steps[jump].b = program->count - jump;
    }
    if (!has_next) break;
    jump = program->count;
    regex_append(program, REGEX_FORK, 1, 1);
  }
  int is_closed = regex_accept(program, ")");
  if (is_closed != (depth > 0)) onnx_refuse(call, "the pattern's parentheses do not pair");
}

/* ---- Matching ---- */

static int regex_ranges_hold(const regex_step *set, int32_t character) {
  for (int32_t i = 1; i <= set->a; i++)
    if (character >= set[i].a && character <= set[i].b) return 1;
  return 0;
}

static int regex_set_holds(const regex_step *set, int32_t character) {
  if (character == REGEX_NONE || character == ONNXI_BAD_CHARACTER) return 0;
  int found = regex_ranges_hold(set, character);
  if (!found && set->b & REGEX_IGNORES_CASE)
    found = regex_ranges_hold(set, onnxi_character_in_case(character, ONNXI_LOWER_CASE)) ||
            regex_ranges_hold(set, onnxi_character_in_case(character, ONNXI_UPPER_CASE));
  return set->b & REGEX_NEGATED ? !found : found;
}

/* `before` and `after` are the characters around a place in the text. */
static int regex_anchor_holds(int32_t place, int32_t before, int32_t after) {
  switch (place) {
  case REGEX_AT_START: return before == REGEX_NONE;
  case REGEX_AT_END: return after == REGEX_NONE;
  case REGEX_AT_WORD_EDGE: return regex_is_word(before) != regex_is_word(after);
  default: return regex_is_word(before) == regex_is_word(after);
  }
}

/* A step is reached once for each character, and adds at most two more. So a list of paths needs
 * at most this many places for each step. */
enum { REGEX_PATHS_PER_STEP = 3 };

/* This lists the steps at which paths through the program stand. */
typedef struct {
  int32_t *steps;
  size_t count;
} regex_paths;

static void regex_add_path(regex_paths *paths, int32_t step) {
  paths->steps[paths->count++] = step;
}

/* Follows every path of `now` until it takes `character` and goes to `next`, or ends. */
static void regex_advance(const regex_program *program, regex_paths *now, regex_paths *next,
                          int32_t before, int32_t character, uint8_t *reached) {
  memset(reached, 0, (size_t)program->count + 1);
  while (now->count) {
    now->count--;
    int32_t at = now->steps[now->count];
    if (reached[at]) continue;
    reached[at] = 1;
    if (at == program->count) continue;
    const regex_step *step = &program->steps[at];
    if (step->kind == REGEX_FORK) {
      regex_add_path(now, at + step->a);
      regex_add_path(now, at + step->b);
    } else if (step->kind == REGEX_ANCHOR) {
      if (regex_anchor_holds(step->a, before, character)) regex_add_path(now, at + 1);
    } else if (regex_set_holds(step, character)) {
      regex_add_path(next, at + 1 + step->a);
    }
  }
}

static int regex_matches(const regex_program *program, onnx_string text, int32_t *workspace,
                         uint8_t *reached) {
  regex_paths now = {workspace, 0};
  regex_paths next = {workspace + REGEX_PATHS_PER_STEP * (program->count + 1), 0};
  int32_t before = REGEX_NONE;
  regex_add_path(&now, 0);
  while (text.size && now.count) {
    int32_t character = onnxi_next_character(&text);
    regex_advance(program, &now, &next, before, character, reached);
    regex_paths emptied = now;
    now = next;
    next = emptied;
    before = character;
  }
  regex_advance(program, &now, &next, before, REGEX_NONE, reached);
  return reached[program->count];
}

/* ---- The operator ---- */

static void regex_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  if (x->type && x->type != ONNX_STRING) onnx_refuse(call, "the input must hold strings");
  onnxi_needs_outputs(call, 1);
  onnx_shape_out(call, 0, ONNX_BOOL, x->dims, x->rank);
}

/* Without counted repeats, a byte of the pattern makes only a few steps. */
static size_t regex_capacity(onnx_string pattern) {
  enum { STEPS_PER_BYTE = 3 };
  if (pattern.size >= REGEX_MAX_STEPS / STEPS_PER_BYTE) return REGEX_MAX_STEPS;
  if (pattern.size && memchr(pattern.data, '{', pattern.size)) return REGEX_MAX_STEPS;
  return STEPS_PER_BYTE * pattern.size;
}

static void regex_kernel(onnx_call *call) {
  onnx_string pattern = onnx_get_string(NODE(call), "pattern", "");
  size_t capacity = regex_capacity(pattern);
  size_t path_capacity = REGEX_PATHS_PER_STEP * (capacity + 1);
  regex_step *steps = (regex_step *)onnx_workspace(call, capacity, sizeof *steps);
  int32_t *paths = (int32_t *)onnx_workspace(call, 2 * path_capacity, sizeof *paths);
  uint8_t *reached = (uint8_t *)onnx_workspace(call, capacity + 1, 1);
  regex_program program = {call, pattern, steps, 0, (int32_t)capacity};
  regex_alternatives(&program, 0, 0);
  if (!onnx_ready(call)) return;

  const onnx_string *x = (const onnx_string *)onnx_in(call, 0)->data;
  uint8_t *y = (uint8_t *)onnx_out(call, 0)->data;
  size_t count = onnxi_elements(onnx_in(call, 0));
  for (size_t i = 0; i < count; i++) y[i] = (uint8_t)regex_matches(&program, x[i], paths, reached);
}

OPERATOR(RegexFullMatch, regex_rule, regex_kernel, 1, 0, 0)
