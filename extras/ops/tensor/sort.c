/* Operators that put elements in order: ArgMax, ArgMin, Hardmax, TopK and Unique.
 * Ties go to the lower index. The two zeros are equal, and NaN is above every number. */
#include "../math/lines.h"

#include <math.h>

/* ---- Keys: unsigned integers in the order of the elements, whatever their type ---- */

typedef struct {
  const void *data;
  int32_t type; /* float, double, int64 or uint64; for Unique also string */
} sort_keys;

static sort_keys read_sort_keys(onnx_call *call, int takes_strings) {
  int32_t own = onnx_in(call, 0)->type;
  sort_keys keys;
  keys.type = own == ONNX_DOUBLE || own == ONNX_UINT64 || (own == ONNX_STRING && takes_strings)
                  ? own
              : onnxi_is_float(own) ? ONNX_FLOAT
                                    : ONNX_INT64;
  keys.data = onnx_read_as(call, 0, keys.type);
  return keys;
}

static inline uint64_t sort_key(sort_keys keys, size_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (keys.type == ONNX_INT64 || keys.type == ONNX_UINT64)
    return ((const uint64_t *)keys.data)[index] ^ (keys.type == ONNX_INT64 ? sign : 0);
  double value = onnxi_real_at(keys.data, keys.type, index) + 0.0; /* -0 becomes 0 */
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return isnan(value) ? UINT64_MAX : bits ^ (sign | (0 - (bits >> 63)));
}

/* ---- ArgMax, ArgMin and Hardmax ---- */

/* As in NumPy, a NaN counts as the minimum too. */
static size_t extreme_index(sort_keys keys, const onnxi_lines *lines, size_t line, int smallest,
                            int last) {
  uint64_t flip = smallest ? UINT64_MAX : 0, best = 0;
  int real = keys.type == ONNX_FLOAT || keys.type == ONNX_DOUBLE;
  size_t index = 0, start = onnxi_line_start(lines, line);
  for (size_t i = 0; i < lines->size; i++) {
    uint64_t key = sort_key(keys, start + i * lines->inner);
    if (!real || key != UINT64_MAX) key ^= flip;
    if (key < best || (key == best && !last)) continue;
    best = key;
    index = i;
  }
  return index;
}

static int32_t arg_extreme_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), onnx_in(call, 0)->rank);
}

static void arg_extreme_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = arg_extreme_axis(call);
  onnx_array *y = onnx_shape_out(call, 0, ONNX_INT64, x->dims, axis < 0 ? -1 : x->rank);
  if (axis < 0) return;
  y->dims[axis] = 1;
  if (onnx_get_int(NODE(call), "keepdims", 1)) return;
  y->rank--;
  for (int32_t i = axis; i < y->rank; i++) y->dims[i] = x->dims[i + 1];
}

static void arg_extreme_kernel(onnx_call *call) {
  int32_t axis = arg_extreme_axis(call);
  int last = onnx_get_int(NODE(call), "select_last_index", 0) != 0;
  onnxi_lines lines = onnxi_lines_of(onnx_in(call, 0), axis, axis + 1);
  sort_keys keys = read_sort_keys(call, 0);
  int64_t *y = (int64_t *)onnx_out(call, 0)->data;
  if (!lines.size && onnxi_elements(onnx_out(call, 0))) onnx_refuse(call, "the axis is empty");
  if (!onnx_ready(call) || !y) return;
  for (size_t line = 0; line < lines.count; line++)
    y[line] = (int64_t)extreme_index(keys, &lines, line, VARIANT(call), last);
}

static void hardmax_kernel(onnx_call *call) {
  int32_t type = onnxi_real_type(call);
  sort_keys keys = read_sort_keys(call, 0);
  void *y = onnx_write_as(call, 0, type);
  onnxi_lines lines;
  if (!onnx_ready(call) || !y || !onnxi_softmax_lines(call, &lines)) return;
  for (size_t line = 0; line < lines.count; line++) {
    size_t index = extreme_index(keys, &lines, line, 0, 0), start = onnxi_line_start(&lines, line);
    for (size_t i = 0; i < lines.size; i++)
      onnxi_set_real(y, type, start + i * lines.inner, i == index);
  }
}

OPERATOR(ArgMax, arg_extreme_rule, arg_extreme_kernel, 1, 0, 0)
OPERATOR(ArgMin, arg_extreme_rule, arg_extreme_kernel, 1, 0, 1)
OPERATOR(Hardmax, onnxi_softmax_rule, hardmax_kernel, 1, 0, 0)

/* ---- Heapsort: n log n at worst and in place; stable, as the index settles ties ---- */

typedef struct {
  uint64_t key;
  size_t index;
} sort_entry;

/* The slices of a tensor along one axis: slice i holds element i of every line. */
typedef struct {
  sort_keys keys;
  onnxi_lines lines;
} sort_slices;

static int compare_slices(const sort_slices *slices, size_t a, size_t b) {
  for (size_t line = 0; line < slices->lines.count; line++) {
    size_t start = onnxi_line_start(&slices->lines, line);
    size_t at_a = start + a * slices->lines.inner, at_b = start + b * slices->lines.inner;
    if (slices->keys.type == ONNX_STRING) {
      const onnx_string *strings = (const onnx_string *)slices->keys.data;
      onnx_string x = strings[at_a], y = strings[at_b];
      size_t shared = x.size < y.size ? x.size : y.size;
      int order = shared ? memcmp(x.data, y.data, shared) : 0;
      if (order || x.size != y.size) return order ? order : x.size < y.size ? -1 : 1;
    } else {
      uint64_t x = sort_key(slices->keys, at_a), y = sort_key(slices->keys, at_b);
      if (x != y) return x < y ? -1 : 1;
    }
  }
  return 0;
}

/* By key, then by slice if there are slices, then by index. */
static int sorts_before(const sort_slices *slices, sort_entry a, sort_entry b) {
  if (a.key != b.key) return a.key < b.key;
  int order = slices ? compare_slices(slices, a.index, b.index) : 0;
  return order ? order < 0 : a.index < b.index;
}

/* Puts `entry` in place of the one `at`, in a heap whose top sorts last. */
static void sift_entry(const sort_slices *slices, sort_entry *heap, size_t count, size_t at,
                       sort_entry entry) {
  for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && sorts_before(slices, heap[child], heap[child + 1]);
    if (!sorts_before(slices, entry, heap[child])) break;
    heap[at] = heap[child];
  }
  heap[at] = entry;
}

static void make_entry_heap(const sort_slices *slices, sort_entry *heap, size_t count) {
  for (size_t i = count / 2; i--;) sift_entry(slices, heap, count, i, heap[i]);
}

static void sort_entry_heap(const sort_slices *slices, sort_entry *heap, size_t count) {
  while (count-- > 1) {
    sort_entry last = heap[count];
    heap[count] = heap[0];
    sift_entry(slices, heap, count, 0, last);
  }
}

/* ---- TopK ---- */

static int32_t top_k_axis(onnx_call *call) {
  return onnxi_axis(call, onnx_get_int(NODE(call), "axis", -1), onnx_in(call, 0)->rank);
}

static onnx_size top_k_count(onnx_call *call) {
  onnx_size k = onnx_get_int(NODE(call), "k", -1);
  int64_t count = onnx_array_count(onnx_in(call, 1));
  if (OPSET(call) < 10) return k < 0 ? -1 : k;
  if (!HAS_IN(call, 1) || (count >= 0 && count != 1)) onnx_refuse(call, "k must be one integer");
  return onnxi_in_list(call, 1, NULL, &k, 1) == 1 ? k : ONNX_UNKNOWN;
}

static void top_k_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = top_k_axis(call);
  onnx_size k = top_k_count(call);
  if (ONNXI_IS_NUMBER(k) && (k < 0 || (axis >= 0 && x->dims[axis] >= 0 && k > x->dims[axis])))
    onnx_refuse(call, "k is %lld, but must be from 0 to the size of the axis", (long long)k);
  for (size_t i = 0; i < 2; i++) {
    onnx_array *y = onnx_shape_out(call, i, i ? ONNX_INT64 : x->type, x->dims, x->rank);
    if (axis >= 0) y->dims[axis] = k;
  }
}

static void top_k_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = top_k_axis(call);
  onnx_size wanted = top_k_count(call);
  size_t k = wanted < 0 ? 0 : (size_t)wanted, size = onnxi_element_size(call, x->type);
  uint64_t flip = onnx_get_int(NODE(call), "largest", 1) ? UINT64_MAX : 0;
  onnxi_lines lines = onnxi_lines_of(x, axis, axis + 1), kept = {lines.count, k, lines.inner};
  sort_keys keys = read_sort_keys(call, 0);
  sort_entry *heap = (sort_entry *)onnx_workspace(call, lines.count ? k : 0, sizeof *heap);
  char *values = (char *)onnx_out(call, 0)->data;
  int64_t *indices = (int64_t *)onnx_out(call, 1)->data;
  if (!onnx_ready(call) || !k) return;
  for (size_t line = 0; line < lines.count; line++) {
    size_t from = onnxi_line_start(&lines, line), to = onnxi_line_start(&kept, line);
    for (size_t i = 0; i < lines.size; i++) {
      sort_entry entry = {sort_key(keys, from + i * lines.inner) ^ flip, i};
      if (i < k)
        heap[i] = entry;
      else if (entry.key < heap[0].key)
        sift_entry(NULL, heap, k, 0, entry);
      if (i + 1 == k) make_entry_heap(NULL, heap, k);
    }
    sort_entry_heap(NULL, heap, k);
    for (size_t i = 0; i < k; i++, to += lines.inner) {
      const char *value = (const char *)x->data + (from + heap[i].index * lines.inner) * size;
      if (values) memcpy(values + to * size, value, size);
      if (indices) indices[to] = (int64_t)heap[i].index;
    }
  }
}

OPERATOR(TopK, top_k_rule, top_k_kernel, 1, 0, 0)

/* ---- Unique ---- */

enum { UNIQUE_VALUES, UNIQUE_INDICES, UNIQUE_INVERSE, UNIQUE_COUNTS };

/* Without an axis, the input is taken as a vector. Gives the axis in `shape`, or -1. */
static int32_t unique_shape(onnx_call *call, onnx_array *shape) {
  const onnx_array *x = onnx_in(call, 0);
  *shape = *x;
  if (onnx_find_attribute(NODE(call), "axis"))
    return onnxi_axis(call, onnx_get_int(NODE(call), "axis", 0), x->rank);
  shape->rank = 1;
  shape->dims[0] = onnxi_size_product(call, x->dims, x->rank);
  return 0;
}

static void unique_rule(onnx_call *call) {
  onnx_array shape;
  int32_t axis = unique_shape(call, &shape);
  onnx_array *y = onnx_out_like(call, UNIQUE_VALUES, &shape);
  if (axis >= 0) y->dims[axis] = ONNX_UNKNOWN;
  onnx_shape_out(call, UNIQUE_INDICES, ONNX_INT64, NULL, 1);
  onnx_shape_out(call, UNIQUE_INVERSE, ONNX_INT64, axis < 0 ? NULL : shape.dims + axis, 1);
  onnx_shape_out(call, UNIQUE_COUNTS, ONNX_INT64, NULL, 1);
}

/* Sorts the slices and gives each its group of equals, numbered as the output is ordered. Leaves
 * each group's first index in entries[group].key, and returns the number of groups. */
static size_t group_slices(const sort_slices *slices, sort_entry *entries, size_t *group,
                           int sorted) {
  size_t count = slices->lines.size, groups = 0;
  int keyed = slices->lines.count && slices->keys.type != ONNX_STRING;
  for (size_t i = 0; i < count; i++) {
    entries[i].key = keyed ? sort_key(slices->keys, i * slices->lines.inner) : 0;
    entries[i].index = i;
  }
  make_entry_heap(slices, entries, count);
  sort_entry_heap(slices, entries, count);
  /* At first a group is named by its first index, which either order meets before the others. */
  for (size_t i = 0, first = 0; i < count; i++) {
    if (!i || compare_slices(slices, first, entries[i].index)) first = entries[i].index;
    group[entries[i].index] = first;
  }
  for (size_t i = 0; i < count; i++) {
    size_t index = sorted ? entries[i].index : i, first = group[index];
    if (first == index) entries[groups].key = index;
    group[index] = first == index ? groups++ : group[first];
  }
  return groups;
}

static void *allocate_unique(onnx_call *call, size_t index, int32_t axis, size_t groups) {
  onnx_array *output = onnx_out(call, index);
  output->dims[axis] = (onnx_size)groups;
  return output->kind == ONNX_IS_NOTHING ? NULL : onnx_allocate_out(call, output);
}

static void unique_kernel(onnx_call *call) {
  onnx_array x;
  int32_t axis = unique_shape(call, &x);
  sort_slices slices = {read_sort_keys(call, 1), onnxi_lines_of(&x, axis, axis + 1)};
  size_t count = slices.lines.size, inner = slices.lines.inner;
  size_t size = onnxi_element_size(call, x.type);
  if (!slices.lines.count && count >> 20)
    onnx_unsupported(call, "an empty input has more than 2^20 slices");
  sort_entry *entries = (sort_entry *)onnx_workspace(call, count, sizeof *entries);
  size_t *group = (size_t *)onnx_workspace(call, count, sizeof *group);
  if (!onnx_ready(call)) return;
  int sorted = onnx_get_int(NODE(call), "sorted", 1) != 0;
  onnxi_lines kept = {slices.lines.count, group_slices(&slices, entries, group, sorted), inner};
  char *values = (char *)allocate_unique(call, UNIQUE_VALUES, axis, kept.size);
  int64_t *indices = (int64_t *)allocate_unique(call, UNIQUE_INDICES, 0, kept.size);
  int64_t *counts = (int64_t *)allocate_unique(call, UNIQUE_COUNTS, 0, kept.size);
  int64_t *inverse = (int64_t *)onnx_out(call, UNIQUE_INVERSE)->data;
  for (size_t i = 0; i < kept.size; i++) {
    size_t first = (size_t)entries[i].key;
    if (indices) indices[i] = (int64_t)first;
    if (counts) counts[i] = 0;
    for (size_t line = 0; values && line < kept.count; line += inner)
      memcpy(values + (line * kept.size + i * inner) * size,
             (const char *)x.data + (line * count + first * inner) * size, inner * size);
  }
  for (size_t i = 0; i < count; i++) {
    if (inverse) inverse[i] = (int64_t)group[i];
    if (counts) counts[group[i]]++;
  }
}

OPERATOR(Unique, unique_rule, unique_kernel, 1, 0, 0)
