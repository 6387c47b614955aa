/* Operators on strings: joining, splitting, normalizing, and counting n-grams. */
#include "../ml/ml.h"

static int takes_strings(onnx_call *call, size_t inputs, size_t outputs) {
  int32_t type = onnxi_common_type(call, 0, inputs);
  if (type && type != ONNX_STRING) return onnx_refuse(call, "the input must hold strings");
  return onnxi_needs_outputs(call, outputs);
}

/* ---- StringConcat ---- */

static void string_concat_rule(onnx_call *call) {
  const onnx_array *a = onnx_in(call, 0), *b = onnx_in(call, 1);
  if (takes_strings(call, 2, 1))
    onnxi_broadcast(call, onnx_shape_out(call, 0, ONNX_STRING, a->dims, a->rank), b->dims, b->rank);
}

static void string_concat_kernel(onnx_call *call) {
  onnx_array *y = onnx_out(call, 0);
  onnx_string *to = (onnx_string *)y->data;
  onnxi_walk walk;
  if (!onnx_ready(call)) return;
  onnxi_walk_start(&walk, y);
  onnxi_walk_broadcast(&walk, onnx_in(call, 0));
  onnxi_walk_broadcast(&walk, onnx_in(call, 1));
  while (onnxi_walk_next(&walk))
    for (ptrdiff_t i = 0; i < walk.run; i++, to++) {
      onnx_string a =
          ((const onnx_string *)onnx_in(call, 0)->data)[walk.at[0] + i * walk.stride[0]];
      onnx_string b =
          ((const onnx_string *)onnx_in(call, 1)->data)[walk.at[1] + i * walk.stride[1]];
      *to = a.size ? a : b;
      if (!a.size || !b.size) continue;
      char *bytes = onnxi_string_bytes(call, a.size + b.size);
      if (!bytes) return;
      to->data = (const char *)memcpy(bytes, a.data, a.size);
      to->size += b.size;
      memcpy(bytes + a.size, b.data, b.size);
    }
}

/* ---- StringSplit ---- */

enum { LONGEST_DELIMITER = 1024 }; /* bounds the search for it */

static int is_blank_byte(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/* Counts the parts of a text, and writes them unless `parts` is null. */
static size_t split_text(onnx_string text, onnx_string delimiter, int64_t splits,
                         onnx_string *parts) {
  size_t count = 0, end = text.size;
  while (!delimiter.size && end && is_blank_byte(text.data[end - 1])) end--;
  for (size_t at = 0; end; at += delimiter.size) {
    while (!delimiter.size && is_blank_byte(text.data[at])) at++;
    size_t start = at;
    if ((int64_t)count == splits) at = end;
    while (at < end &&
           !(delimiter.size ? end - at >= delimiter.size &&
                                  !memcmp(text.data + at, delimiter.data, delimiter.size)
                            : is_blank_byte(text.data[at])))
      at++;
    onnx_string part = {text.data + start, at - start};
    if (parts) parts[count] = part;
    count++;
    if (at == end) break;
  }
  return count;
}

static void string_split_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_string delimiter = onnx_get_string(NODE(call), "delimiter", "");
  int64_t splits = onnx_get_int(NODE(call), "maxsplit", -1);
  if (!takes_strings(call, 1, 2)) return;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_STRING, NULL, x->rank < 0 ? -1 : x->rank + 1);
  onnx_shape_out(call, 1, ONNX_INT64, x->dims, x->rank);
  if (delimiter.size > LONGEST_DELIMITER) {
    onnx_unsupported(call, "the delimiter is longer than %d bytes", LONGEST_DELIMITER);
    return;
  }
  if (y->rank < 0) return;
  memcpy(y->dims, x->dims, (size_t)x->rank * sizeof(onnx_size));
  if (!x->data) return;
  size_t most = 0;
  for (size_t i = onnxi_elements(x); i--;) {
    size_t count = split_text(((const onnx_string *)x->data)[i], delimiter, splits, NULL);
    most = count > most ? count : most;
  }
  y->dims[x->rank] = (onnx_size)most;
}

static void string_split_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0), *y = onnx_out(call, 0);
  onnx_string delimiter = onnx_get_string(NODE(call), "delimiter", "");
  int64_t splits = onnx_get_int(NODE(call), "maxsplit", -1);
  size_t width = (size_t)y->dims[x->rank];
  if (!onnx_ready(call)) return;
  for (size_t i = onnxi_elements(x); i--;) {
    onnx_string *parts = (onnx_string *)y->data + i * width;
    size_t count = split_text(((const onnx_string *)x->data)[i], delimiter, splits, parts);
    ((int64_t *)onnx_out(call, 1)->data)[i] = (int64_t)count;
    while (count < width) parts[count++] = onnx_text("");
  }
}

/* ---- StringNormalizer ---- */

enum { CASE_STAYS, CASE_LOWERS, CASE_RISES };
static int case_action(onnx_call *call) {
  return onnxi_choice(call, "case_change_action", "NONE LOWER UPPER");
}

static void string_normalizer_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_array *y = onnx_shape_out(call, 0, ONNX_STRING, NULL, x->rank);
  case_action(call);
  if (!takes_strings(call, 1, 1) || !onnxi_has_rank(call, 0, 1, 2)) return;
  if (x->rank == 2) y->dims[0] = onnxi_size_match(call, x->dims[0], 1, "the input's rows and 1");
  if (!onnxi_find_column(call, "stopwords").count)
    y->dims[x->rank - 1] = onnxi_size_max(call, x->dims[x->rank - 1], 1);
}

static const onnxi_lookup *prepared_stopwords(onnx_call *call, int folds) {
  const onnxi_lookup *kept = (const onnxi_lookup *)onnxi_prepared(call);
  if (kept) return kept;
  onnxi_column column = onnxi_find_column(call, "stopwords");
  const onnx_string *given = (const onnx_string *)onnxi_column_as(call, column, ONNX_STRING);
  size_t size = 0, count = column.count;
  for (size_t i = 0; folds && given && i < count; i++) size += given[i].size;
  char *bytes = (char *)onnxi_prepared_memory(call, size, 2);
  onnx_string *lowered = (onnx_string *)onnxi_prepared_memory(call, count, sizeof *lowered);
  onnxi_lookup *place = (onnxi_lookup *)onnxi_prepared_memory(call, 1, sizeof *place);
  onnxi_lookup table = {ONNX_STRING,
                        0,
                        count,
                        1,
                        folds ? lowered : given,
                        (size_t *)onnxi_prepared_memory(call, count, sizeof(size_t))};
  if (!onnx_ready(call)) return NULL;
  for (size_t i = 0; folds && given && i < count; bytes += lowered[i++].size) {
    lowered[i].data = bytes;
    lowered[i].size = onnxi_text_in_case(bytes, given[i], 0);
  }
  onnxi_sort_lookup(&table);
  *place = table;
  onnxi_keep(call, place);
  return place;
}

static void string_normalizer_kernel(onnx_call *call) {
  const onnx_string *x = (const onnx_string *)onnx_in(call, 0)->data;
  onnx_array *y = onnx_out(call, 0);
  onnx_string locale = onnx_get_string(NODE(call), "locale", "");
  size_t count = onnxi_elements(onnx_in(call, 0)), longest = 0, kept = 0;
  int action = case_action(call), folds = !onnx_get_int(NODE(call), "is_case_sensitive", 0);
  if (locale.size >= 2 && (!memcmp(locale.data, "tr", 2) || !memcmp(locale.data, "az", 2)))
    onnx_unsupported(call, "locale '%.*s' has its own rules of case", ONNX_FORMAT(locale));
  const onnxi_lookup *stopwords = prepared_stopwords(call, folds);
  for (size_t i = 0; x && i < count; i++) longest = x[i].size > longest ? x[i].size : longest;
  char *changed = (char *)onnx_workspace(call, longest, 2);
  onnx_string *words = (onnx_string *)onnx_workspace(call, count + 1, sizeof *words);
  if (!x || !onnx_ready(call)) return;
  words[0] = onnx_text(""); /* stands for no words at all */
  for (size_t i = 0; i < count; i++) {
    onnx_string word = x[i], lowered = {changed, 0};
    if (folds && stopwords->count) lowered.size = onnxi_text_in_case(changed, word, 0);
    if (onnxi_look_up(stopwords, folds ? &lowered : &word, 0, 1) != ONNXI_NOT_FOUND) continue;
    if (action != CASE_STAYS && word.size) {
      word.size = onnxi_text_in_case(changed, word, action == CASE_RISES);
      char *bytes = onnxi_string_bytes(call, word.size);
      if (!bytes) return;
      word.data = (const char *)memcpy(bytes, changed, word.size);
    }
    words[kept++] = word;
  }
  y->dims[y->rank - 1] = kept ? (onnx_size)kept : 1;
  void *data = y->data ? y->data : onnx_allocate_out(call, y);
  if (data) memcpy(data, words, onnx_array_bytes(y));
}

/* ---- TfIdfVectorizer ---- */

enum { GRAMS_TF, GRAMS_IDF, GRAMS_TFIDF };
static int gram_mode(onnx_call *call) { return onnxi_choice(call, "mode", "TF IDF TFIDF"); }

static void tf_idf_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnx_ints places = onnxi_ints_of(call, "ngram_indexes");
  onnxi_column pool = onnxi_find_column(call, "pool_");
  size_t weights = onnxi_floats_of(call, "weights").count;
  int64_t least = onnx_get_int(NODE(call), "min_gram_length", 0), last = -1, all_bits = 0;
  for (size_t i = 0; i < places.count; i++) {
    last = places.data[i] > last ? places.data[i] : last;
    all_bits |= places.data[i];
  }
  if (!places.count || all_bits < 0)
    onnx_refuse(call, "ngram_indexes are required, and must not be negative");
  if (weights && weights != places.count)
    onnx_refuse(call, "weights must be as many as ngram_indexes");
  if (least < 1 || onnx_get_int(NODE(call), "max_gram_length", 0) < least ||
      onnx_get_int(NODE(call), "max_skip_count", 0) < 0)
    onnx_refuse(call,
                "min_gram_length must be from 1 to max_gram_length, and max_skip_count from 0");
  if (!pool.data || pool.type == ONNX_FLOAT)
    onnx_refuse(call, "pool_int64s or pool_strings is required");
  else if (x->type && onnxi_lookup_type(x->type) != pool.type)
    onnx_refuse(call, "the input must have the pool's type");
  gram_mode(call);
  onnxi_needs_outputs(call, 1);
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, x->dims, x->rank ? x->rank : 1);
  if (x->rank > 2) onnxi_has_rank(call, 0, 1, 2);
  if (y->rank > 0) y->dims[y->rank - 1] = onnxi_size_add(call, last, 1);
}

/* A table for each length of n-gram. */
static const onnxi_lookup *prepared_grams(onnx_call *call, onnxi_column pool) {
  const onnxi_lookup *kept = (const onnxi_lookup *)onnxi_prepared(call);
  if (kept) return kept;
  onnx_ints starts = onnxi_ints_of(call, "ngram_counts");
  size_t left = onnxi_ints_of(call, "ngram_indexes").count,
         size = onnxi_element_size(call, pool.type);
  onnxi_lookup *tables = (onnxi_lookup *)onnxi_prepared_memory(call, starts.count, sizeof *tables);
  size_t *order = (size_t *)onnxi_prepared_memory(call, left, sizeof *order);
  for (size_t i = 0; i < starts.count && onnx_ready(call); i++) {
    uint64_t start = (uint64_t)starts.data[i],
             end = i + 1 < starts.count ? (uint64_t)starts.data[i + 1] : pool.count;
    if (start > end || end > pool.count || (end - start) % (i + 1) ||
        (end - start) / (i + 1) > left) {
      onnx_refuse(call, "ngram_counts does not fit the pool and ngram_indexes at the %zu-grams",
                  i + 1);
      break;
    }
    onnxi_lookup table = {pool.type,
                          0,
                          (size_t)(end - start) / (i + 1),
                          i + 1,
                          (const char *)pool.data + (size_t)start * size,
                          order};
    onnxi_sort_lookup(&table);
    tables[i] = table;
    order += table.count;
    left -= table.count;
  }
  onnxi_keep(call, tables);
  return tables;
}

static void tf_idf_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0), *output = onnx_out(call, 0);
  onnxi_column pool = onnxi_find_column(call, "pool_");
  onnx_floats weights = onnxi_floats_of(call, "weights");
  const int64_t *places = onnxi_ints_of(call, "ngram_indexes").data;
  int64_t least = onnx_get_int(NODE(call), "min_gram_length", 0),
          most = onnx_get_int(NODE(call), "max_gram_length", 0);
  uint64_t skips = (uint64_t)onnx_get_int(NODE(call), "max_skip_count", 0);
  size_t length = input->rank ? (size_t)input->dims[input->rank - 1] : 1,
         width = (size_t)output->dims[output->rank - 1];
  size_t levels = onnxi_ints_of(call, "ngram_counts").count,
         rows = onnxi_span(output, 0, output->rank - 1);
  int mode = gram_mode(call);
  const onnxi_lookup *tables = prepared_grams(call, pool);
  const void *x = onnx_read_as(call, 0, pool.type);
  float *y = (float *)output->data;
  if (!onnx_ready(call)) return;
  memset(y, 0, onnx_array_bytes(output));
  for (size_t gaps = 0, first = 0; gaps < levels && (int64_t)gaps < most;
       first += tables[gaps++].count)
    for (size_t row = 0; row < rows && tables[gaps].count && (int64_t)gaps + 1 >= least; row++)
      for (size_t step = 1; step - 1 <= (gaps ? skips : 0) && gaps * step < length; step++)
        for (size_t i = 0; i + gaps * step < length; i++) {
          size_t at = onnxi_look_up(&tables[gaps], x, row * length + i, step);
          if (at == ONNXI_NOT_FOUND) continue;
          float *sum = &y[row * width + (size_t)places[first + at]];
          *sum = (mode == GRAMS_IDF ? 0 : *sum) +
                 (mode != GRAMS_TF && weights.count ? weights.data[first + at] : 1);
        }
}

OPERATOR(StringConcat, string_concat_rule, string_concat_kernel, 2, 0, 0)
OPERATOR(StringNormalizer, string_normalizer_rule, string_normalizer_kernel, 1, 0, 0)
OPERATOR(StringSplit, string_split_rule, string_split_kernel, 1, 0, 0)
OPERATOR(TfIdfVectorizer, tf_idf_rule, tf_idf_kernel, 1, 0, 0)
