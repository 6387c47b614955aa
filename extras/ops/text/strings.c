/* Operators that join, split and normalize strings. */
#include "../ml/lookup.h"
#include "unicode.h"

static int takes_strings(onnx_call *call, size_t inputs, size_t outputs) {
  int32_t type = onnxi_common_type(call, 0, inputs);
  if (type && type != ONNX_STRING) return onnx_refuse(call, "the input must hold strings");
  return onnxi_needs_outputs(call, outputs);
}

/* ---- StringConcat ---- */

static void string_concat_rule(onnx_call *call) {
  const onnx_array *a = onnx_in(call, 0);
  const onnx_array *b = onnx_in(call, 1);
  if (!takes_strings(call, 2, 1)) return;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_STRING, a->dims, a->rank);
  onnxi_broadcast(call, y, b->dims, b->rank);
}

static onnx_string concatenate_strings(onnx_call *call, onnx_string a, onnx_string b) {
  if (!a.size) return b;
  if (!b.size) return a;
  char *bytes = onnxi_string_bytes(call, a.size + b.size);
  if (!bytes) return a; /* The call has failed, so the result does not matter. */
  memcpy(bytes, a.data, a.size);
  memcpy(bytes + a.size, b.data, b.size);
  onnx_string joined = {bytes, a.size + b.size};
  return joined;
}

static void string_concat_kernel(onnx_call *call) {
  const onnx_string *a = (const onnx_string *)onnx_in(call, 0)->data;
  const onnx_string *b = (const onnx_string *)onnx_in(call, 1)->data;
  onnx_string *y = (onnx_string *)onnx_out(call, 0)->data;
  if (!onnx_ready(call)) return;

  onnxi_walk walk;
  onnxi_walk_start(&walk, onnx_out(call, 0));
  onnxi_walk_broadcast(&walk, onnx_in(call, 0));
  onnxi_walk_broadcast(&walk, onnx_in(call, 1));
  while (onnx_ready(call) && onnxi_walk_next(&walk)) {
    for (ptrdiff_t i = 0; i < walk.run; i++) {
      onnx_string left = a[walk.at[0] + i * walk.stride[0]];
      onnx_string right = b[walk.at[1] + i * walk.stride[1]];
      y[i] = concatenate_strings(call, left, right);
    }
    y += walk.run;
  }
}

/* ---- StringSplit ---- */

/* This limit bounds the cost of searching for the delimiter. */
enum { LONGEST_DELIMITER = 1024 };

typedef struct {
  onnx_string delimiter; /* If it is empty, any run of blanks is one. */
  int64_t max_splits;    /* If it is negative, there is no limit. */
} string_splitter;

static string_splitter read_splitter(onnx_call *call) {
  string_splitter splitter;
  splitter.delimiter = onnx_get_string(NODE(call), "delimiter", "");
  splitter.max_splits = onnx_get_int(NODE(call), "maxsplit", -1);
  return splitter;
}

static int is_blank_byte(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Gives the place of the first delimiter from `start` on, or the text's size. */
static size_t find_delimiter(onnx_string text, size_t start, onnx_string delimiter) {
  for (size_t at = start; at < text.size; at++) {
    if (!delimiter.size) {
      if (is_blank_byte(text.data[at])) return at;
    } else if (text.size - at >= delimiter.size) {
      if (!memcmp(text.data + at, delimiter.data, delimiter.size)) return at;
    }
  }
  return text.size;
}

/* Counts the parts of a text, and writes them unless `parts` is null. */
static size_t split_text(const string_splitter *splitter, onnx_string text, onnx_string *parts) {
  int splits_at_blanks = !splitter->delimiter.size;
  if (splits_at_blanks)
    while (text.size && is_blank_byte(text.data[text.size - 1])) text.size--;
  if (!text.size) return 0;

  size_t count = 0;
  size_t start = 0;
  for (;;) {
    if (splits_at_blanks)
      while (is_blank_byte(text.data[start])) start++;
    size_t end = text.size;
    if ((int64_t)count != splitter->max_splits)
      end = find_delimiter(text, start, splitter->delimiter);
    onnx_string part = {text.data + start, end - start};
    if (parts) parts[count] = part;
    count++;
    if (end == text.size) return count;
    start = end + splitter->delimiter.size;
  }
}

static void string_split_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  string_splitter splitter = read_splitter(call);
  if (!takes_strings(call, 1, 2)) return;
  int32_t rank = x->rank < 0 ? -1 : x->rank + 1;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_STRING, NULL, rank);
  onnx_shape_out(call, 1, ONNX_INT64, x->dims, x->rank);
  if (splitter.delimiter.size > LONGEST_DELIMITER) {
    onnx_unsupported(call, "the delimiter is longer than %d bytes", LONGEST_DELIMITER);
    return;
  }
  if (y->rank < 0) return;
  memcpy(y->dims, x->dims, (size_t)x->rank * sizeof(onnx_size));
  if (!x->data) return;

  const onnx_string *texts = (const onnx_string *)x->data;
  size_t count = onnxi_elements(x);
  size_t most_parts = 0;
  for (size_t i = 0; i < count; i++)
    most_parts = onnxi_max_size(most_parts, split_text(&splitter, texts[i], NULL));
  y->dims[x->rank] = (onnx_size)most_parts;
}

static void string_split_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  const onnx_array *y = onnx_out(call, 0);
  int64_t *part_counts = (int64_t *)onnx_out(call, 1)->data;
  string_splitter splitter = read_splitter(call);
  if (!onnx_ready(call)) return;

  size_t width = (size_t)y->dims[x->rank];
  size_t count = onnxi_elements(x);
  for (size_t i = 0; i < count; i++) {
    onnx_string *parts = (onnx_string *)y->data + i * width;
    size_t part_count = split_text(&splitter, ((const onnx_string *)x->data)[i], parts);
    part_counts[i] = (int64_t)part_count;
    for (size_t k = part_count; k < width; k++) parts[k] = onnx_text("");
  }
}

/* ---- StringNormalizer ---- */

enum { CASE_ACTION_NONE, CASE_ACTION_LOWER, CASE_ACTION_UPPER };

static int case_action(onnx_call *call) {
  return onnxi_choice(call, "case_change_action", "NONE LOWER UPPER");
}

static void string_normalizer_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, ONNX_STRING, NULL, x->rank);
  case_action(call); /* This refuses an unknown action. */
  if (!takes_strings(call, 1, 1) || !onnxi_has_rank(call, 0, 1, 2)) return;
  if (x->rank == 2) y->dims[0] = onnxi_size_match(call, x->dims[0], 1, "the input's rows and 1");
  if (!onnxi_find_column(call, "stopwords").count)
    y->dims[x->rank - 1] = onnxi_size_max(call, x->dims[x->rank - 1], 1);
}

/* Copies words in lower case to prepared memory. */
static const onnx_string *lowered_words(onnx_call *call, const onnx_string *words, size_t count) {
  size_t size = 0;
  if (words)
    for (size_t i = 0; i < count; i++) size += words[i].size;
  char *bytes = (char *)onnxi_prepared_memory(call, size, ONNXI_CASE_GROWTH);
  onnx_string *lowered = (onnx_string *)onnxi_prepared_memory(call, count, sizeof *lowered);
  if (!words || !onnx_ready(call)) return NULL;
  for (size_t i = 0; i < count; i++) {
    lowered[i].data = bytes;
    lowered[i].size = onnxi_text_in_case(bytes, words[i], ONNXI_LOWER_CASE);
    bytes += lowered[i].size;
  }
  return lowered;
}

static const onnxi_lookup *prepared_stopwords(onnx_call *call, int ignores_case) {
  const onnxi_lookup *kept = (const onnxi_lookup *)onnxi_prepared(call);
  if (kept) return kept;
  onnxi_column column = onnxi_find_column(call, "stopwords");
  const onnx_string *words = (const onnx_string *)onnxi_column_as(call, column, ONNX_STRING);
  if (ignores_case) words = lowered_words(call, words, column.count);
  onnxi_lookup *table = (onnxi_lookup *)onnxi_prepared_memory(call, 1, sizeof *table);
  void *order = onnxi_prepared_memory(call, column.count, sizeof(size_t));
  if (!onnx_ready(call)) return NULL;
  *table = onnxi_make_lookup(ONNX_STRING, words, column.count, order);
  onnxi_sort_lookup(table);
  onnxi_keep(call, table);
  return table;
}

typedef struct {
  const onnxi_lookup *stopwords;
  int ignores_case;
  int action;
  char *buffer; /* It holds any word in either case. */
} string_normalizer;

static int is_stopword(const string_normalizer *normalizer, onnx_string word) {
  if (!normalizer->stopwords->count) return 0;
  if (normalizer->ignores_case) {
    word.size = onnxi_text_in_case(normalizer->buffer, word, ONNXI_LOWER_CASE);
    word.data = normalizer->buffer;
  }
  return onnxi_look_up(normalizer->stopwords, &word, 0, 1) != ONNXI_NOT_FOUND;
}

static onnx_string normalized_word(onnx_call *call, const string_normalizer *normalizer,
                                   onnx_string word) {
  if (normalizer->action == CASE_ACTION_NONE || !word.size) return word;
  onnxi_letter_case letter_case = ONNXI_LOWER_CASE;
  if (normalizer->action == CASE_ACTION_UPPER) letter_case = ONNXI_UPPER_CASE;
  size_t size = onnxi_text_in_case(normalizer->buffer, word, letter_case);
  char *bytes = onnxi_string_bytes(call, size);
  if (!bytes) return word; /* The call has failed, so the result does not matter. */
  memcpy(bytes, normalizer->buffer, size);
  onnx_string changed = {bytes, size};
  return changed;
}

/* Turkish and Azeri pair a dotless i with I, which Unicode's own mapping does not. */
static void refuse_turkic_locale(onnx_call *call) {
  onnx_string locale = onnx_get_string(NODE(call), "locale", "");
  onnx_string language = {locale.data, onnxi_min_size(locale.size, 2)};
  if (onnx_is(language, "tr") || onnx_is(language, "az"))
    onnx_unsupported(call, "locale '%.*s' has its own rules of case", ONNX_FORMAT(locale));
}

static void string_normalizer_kernel(onnx_call *call) {
  const onnx_string *x = (const onnx_string *)onnx_in(call, 0)->data;
  size_t count = onnxi_elements(onnx_in(call, 0));
  size_t longest = 0;
  if (x)
    for (size_t i = 0; i < count; i++) longest = onnxi_max_size(longest, x[i].size);
  refuse_turkic_locale(call);
  string_normalizer normalizer;
  normalizer.action = case_action(call);
  normalizer.ignores_case = !onnx_get_int(NODE(call), "is_case_sensitive", 0);
  normalizer.stopwords = prepared_stopwords(call, normalizer.ignores_case);
  normalizer.buffer = (char *)onnx_workspace(call, longest, ONNXI_CASE_GROWTH);
  onnx_string *words = (onnx_string *)onnx_workspace(call, count + 1, sizeof *words);
  if (!x || !onnx_ready(call)) return;

  size_t kept = 0;
  for (size_t i = 0; i < count; i++)
    if (!is_stopword(&normalizer, x[i])) words[kept++] = normalized_word(call, &normalizer, x[i]);
  /* One empty string stands for no words at all. */
  if (!kept) words[kept++] = onnx_text("");

  onnx_array *y = onnx_out(call, 0);
  y->dims[y->rank - 1] = (onnx_size)kept;
  if (!y->data) onnx_allocate_out(call, y);
  if (y->data) memcpy(y->data, words, onnx_array_bytes(y));
}

OPERATOR(StringConcat, string_concat_rule, string_concat_kernel, 2, 0, 0)
OPERATOR(StringNormalizer, string_normalizer_rule, string_normalizer_kernel, 1, 0, 0)
OPERATOR(StringSplit, string_split_rule, string_split_kernel, 1, 0, 0)
