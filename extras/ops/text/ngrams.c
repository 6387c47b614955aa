/* TfIdfVectorizer, which counts the n-grams of a pool in each row of its input. */
#include "../ml/lookup.h"

enum { NGRAM_MODE_TF, NGRAM_MODE_IDF, NGRAM_MODE_TFIDF };

static int ngram_mode(onnx_call *call) { return onnxi_choice(call, "mode", "TF IDF TFIDF"); }

/* Validates ngram_indexes and weights, and gives the highest index. */
static int64_t last_ngram_index(onnx_call *call) {
  onnx_ints indexes = onnxi_ints_of(call, "ngram_indexes");
  int64_t last = -1;
  int has_negative = 0;
  for (size_t i = 0; i < indexes.count; i++) {
    if (indexes.data[i] > last) last = indexes.data[i];
    if (indexes.data[i] < 0) has_negative = 1;
  }
  if (!indexes.count || has_negative)
    onnx_refuse(call, "ngram_indexes are required, and must not be negative");
  size_t weights = onnxi_floats_of(call, "weights").count;
  if (weights && weights != indexes.count)
    onnx_refuse(call, "weights must be as many as ngram_indexes");
  return last;
}

static void tf_idf_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  onnxi_column pool = onnxi_find_column(call, "pool_");
  int64_t last_index = last_ngram_index(call);
  int64_t min_length = onnx_get_int(NODE(call), "min_gram_length", 0);
  int64_t max_length = onnx_get_int(NODE(call), "max_gram_length", 0);
  int64_t max_skip = onnx_get_int(NODE(call), "max_skip_count", 0);
  if (min_length < 1 || max_length < min_length || max_skip < 0)
    onnx_refuse(call,
                "min_gram_length must be from 1 to max_gram_length, and max_skip_count from 0");
  if (!pool.data || pool.type == ONNX_FLOAT)
    onnx_refuse(call, "pool_int64s or pool_strings is required");
  else if (x->type && onnxi_lookup_type(x->type) != pool.type)
    onnx_refuse(call, "the input must have the pool's type");
  ngram_mode(call); /* This refuses an unknown mode. */
  onnxi_needs_outputs(call, 1);

  int32_t rank = x->rank == 0 ? 1 : x->rank;
  onnx_array *y = onnx_shape_out(call, 0, ONNX_FLOAT, x->dims, rank);
  if (x->rank > 2) onnxi_has_rank(call, 0, 1, 2);
  if (y->rank > 0) y->dims[y->rank - 1] = onnxi_size_add(call, last_index, 1);
}

/* Gives a table for each length of n-gram, from 1 up. */
static const onnxi_lookup *prepared_ngrams(onnx_call *call, onnxi_column pool) {
  const onnxi_lookup *kept = (const onnxi_lookup *)onnxi_prepared(call);
  if (kept) return kept;
  onnx_ints starts = onnxi_ints_of(call, "ngram_counts");
  size_t indexes_left = onnxi_ints_of(call, "ngram_indexes").count;
  size_t size = onnxi_element_size(call, pool.type);
  onnxi_lookup *tables = (onnxi_lookup *)onnxi_prepared_memory(call, starts.count, sizeof *tables);
  size_t *order = (size_t *)onnxi_prepared_memory(call, indexes_left, sizeof *order);
  if (!onnx_ready(call)) return NULL;

  for (size_t length = 1; length <= starts.count; length++) {
    uint64_t start = (uint64_t)starts.data[length - 1];
    uint64_t end = length < starts.count ? (uint64_t)starts.data[length] : pool.count;
    int is_in_pool = start <= end && end <= pool.count;
    if (!is_in_pool || (end - start) % length || (end - start) / length > indexes_left) {
      onnx_refuse(call, "ngram_counts does not fit the pool and ngram_indexes at the %zu-grams",
                  length);
      return NULL;
    }
    size_t count = (size_t)(end - start) / length;
    onnxi_lookup *table = &tables[length - 1];
    *table =
        onnxi_make_lookup(pool.type, (const char *)pool.data + (size_t)start * size, count, order);
    table->width = length;
    onnxi_sort_lookup(table);
    order += count;
    indexes_left -= count;
  }
  onnxi_keep(call, tables);
  return tables;
}

typedef struct {
  const void *x;
  size_t row_length;
  uint64_t max_skip;
  int mode;
  const int64_t *indexes;
  onnx_floats weights;
} ngram_counter;

static void count_ngram(const ngram_counter *counter, size_t ngram, float *y) {
  float *sum = &y[counter->indexes[ngram]];
  float weight = 1;
  if (counter->mode != NGRAM_MODE_TF && counter->weights.count)
    weight = counter->weights.data[ngram];
  if (counter->mode == NGRAM_MODE_IDF) *sum = 0;
  *sum += weight;
}

/* Counts the n-grams of one table in one row. The table's first is number `first` of the pool. */
static void count_ngrams_in_row(const ngram_counter *counter, const onnxi_lookup *table,
                                size_t first, size_t row, float *y) {
  size_t gaps = table->width - 1;
  uint64_t max_skip = gaps ? counter->max_skip : 0;
  for (size_t skip = 0; skip <= max_skip; skip++) {
    size_t step = skip + 1;
    size_t reach = gaps * step;
    if (reach >= counter->row_length) return;
    for (size_t i = 0; i + reach < counter->row_length; i++) {
      size_t found = onnxi_look_up(table, counter->x, row * counter->row_length + i, step);
      if (found != ONNXI_NOT_FOUND) count_ngram(counter, first + found, y);
    }
  }
}

static void tf_idf_kernel(onnx_call *call) {
  const onnx_array *input = onnx_in(call, 0);
  const onnx_array *output = onnx_out(call, 0);
  onnxi_column pool = onnxi_find_column(call, "pool_");
  const onnxi_lookup *tables = prepared_ngrams(call, pool);
  ngram_counter counter;
  counter.x = onnx_read_as(call, 0, pool.type);
  counter.row_length = input->rank ? (size_t)input->dims[input->rank - 1] : 1;
  counter.max_skip = (uint64_t)onnx_get_int(NODE(call), "max_skip_count", 0);
  counter.mode = ngram_mode(call);
  counter.indexes = onnxi_ints_of(call, "ngram_indexes").data;
  counter.weights = onnxi_floats_of(call, "weights");
  if (!onnx_ready(call)) return;

  int64_t min_length = onnx_get_int(NODE(call), "min_gram_length", 0);
  int64_t max_length = onnx_get_int(NODE(call), "max_gram_length", 0);
  size_t table_count = onnxi_ints_of(call, "ngram_counts").count;
  size_t rows = onnxi_span(output, 0, output->rank - 1);
  size_t width = (size_t)output->dims[output->rank - 1];
  float *y = (float *)output->data;
  memset(y, 0, onnx_array_bytes(output));
  size_t first = 0;
  for (size_t i = 0; i < table_count; i++) {
    int64_t length = (int64_t)tables[i].width;
    if (tables[i].count && length >= min_length && length <= max_length)
      for (size_t row = 0; row < rows; row++)
        count_ngrams_in_row(&counter, &tables[i], first, row, y + row * width);
    first += tables[i].count;
  }
}

OPERATOR(TfIdfVectorizer, tf_idf_rule, tf_idf_kernel, 1, 0, 0)
