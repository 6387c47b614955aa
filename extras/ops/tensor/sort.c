/* Comparing and sorting elements and slices, for ArgMax, TopK, Unique and their like. */
#include "sort.h"

onnxi_sort_keys onnxi_read_sort_keys(onnx_call *call) {
  onnxi_sort_keys keys;
  keys.type = onnxi_widened_type(onnx_in(call, 0)->type);
  keys.data = onnx_read_as(call, 0, keys.type);
  return keys;
}

/* ---- Comparing ---- */

static int compare_sort_keys(uint64_t a, uint64_t b) {
  if (a < b) return -1;
  if (a > b) return 1;
  return 0;
}

static int compare_sort_strings(onnx_string a, onnx_string b) {
  size_t shared = onnxi_min_size(a.size, b.size);
  int order = 0;
  if (shared > 0) order = memcmp(a.data, b.data, shared);
  if (order != 0) return order;
  return compare_sort_keys(a.size, b.size);
}

static int compare_sort_elements(onnxi_sort_keys keys, size_t a, size_t b) {
  if (keys.type != ONNX_STRING)
    return compare_sort_keys(onnxi_sort_key(keys, a), onnxi_sort_key(keys, b));
  const onnx_string *strings = (const onnx_string *)keys.data;
  return compare_sort_strings(strings[a], strings[b]);
}

int onnxi_compare_slices(const onnxi_sort_slices *slices, size_t a, size_t b) {
  size_t step = slices->lines.inner;
  for (size_t line = 0; line < slices->lines.count; line++) {
    size_t start = onnxi_line_start(&slices->lines, line);
    int order = compare_sort_elements(slices->keys, start + a * step, start + b * step);
    if (order != 0) return order;
  }
  return 0;
}

static int sorts_before(const onnxi_sort_slices *slices, onnxi_sort_entry a, onnxi_sort_entry b) {
  if (a.key != b.key) return a.key < b.key;
  if (slices) {
    int order = onnxi_compare_slices(slices, a.index, b.index);
    if (order != 0) return order < 0;
  }
  return a.index < b.index;
}

/* ---- Heapsort ---- */

/* Puts `entry` in place of the one at `parent`, and sifts it down among the first `count`. */
static void sift_entry(const onnxi_sort_heap *heap, size_t count, size_t parent,
                       onnxi_sort_entry entry) {
  onnxi_sort_entry *entries = heap->entries;
  const onnxi_sort_slices *slices = heap->slices;
  while (2 * parent + 1 < count) {
    size_t child = 2 * parent + 1;
    if (child + 1 < count && sorts_before(slices, entries[child], entries[child + 1])) child++;
    if (!sorts_before(slices, entry, entries[child])) break;
    entries[parent] = entries[child];
    parent = child;
  }
  entries[parent] = entry;
}

void onnxi_heapify_entries(const onnxi_sort_heap *heap) {
  for (size_t i = heap->count / 2; i > 0; i--)
    sift_entry(heap, heap->count, i - 1, heap->entries[i - 1]);
}

void onnxi_replace_top_entry(const onnxi_sort_heap *heap, onnxi_sort_entry entry) {
  sift_entry(heap, heap->count, 0, entry);
}

void onnxi_sort_entries(const onnxi_sort_heap *heap) {
  for (size_t count = heap->count; count > 1; count--) {
    onnxi_sort_entry last = heap->entries[count - 1];
    heap->entries[count - 1] = heap->entries[0];
    sift_entry(heap, count - 1, 0, last);
  }
}
