/* TopK. A heap holds the best k elements so far, with the worst of them at its top. */
#include "sort.h"

enum { TOP_K_INPUT_K = 1 };
enum { TOP_K_OUTPUT_VALUES, TOP_K_OUTPUT_INDICES };

/* Before this opset k is an attribute. */
enum { TOP_K_INPUT_OPSET = 10 };

static onnx_size top_k_count(onnx_call *call) {
  if (OPSET(call) < TOP_K_INPUT_OPSET) {
    int64_t attribute = onnx_get_int(NODE(call), "k", -1);
    if (attribute < 0) return -1; /* Some negative numbers would be taken for symbols. */
    return attribute;
  }
  if (!HAS_IN(call, TOP_K_INPUT_K) || onnxi_count_differs(call, TOP_K_INPUT_K, 1))
    onnx_refuse(call, "k must be one integer");
  onnx_size k;
  if (onnxi_in_list(call, TOP_K_INPUT_K, NULL, &k, 1) != 1) return ONNX_UNKNOWN;
  return k;
}

static void top_k_rule(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = onnxi_data_axis(call, -1);
  onnx_size k = top_k_count(call);
  int is_negative = k < 0 && ONNXI_IS_NUMBER(k);
  int is_too_large = axis >= 0 && x->dims[axis] >= 0 && k > x->dims[axis];
  if (is_negative || is_too_large)
    onnx_refuse(call, "k is %lld, but must be from 0 to the size of the axis", (long long)k);
  onnx_array *values = onnx_shape_out(call, TOP_K_OUTPUT_VALUES, x->type, x->dims, x->rank);
  onnx_array *indices = onnx_shape_out(call, TOP_K_OUTPUT_INDICES, ONNX_INT64, x->dims, x->rank);
  if (axis < 0) return;
  values->dims[axis] = k;
  indices->dims[axis] = k;
}

/* Leaves in the heap's entries, in order, the elements of a line whose keys are the smallest after
 * an exclusive or with `flip`. */
static void top_k_select(const onnxi_sort_heap *heap, onnxi_sort_keys keys, uint64_t flip,
                         const onnxi_lines *lines, size_t start) {
  for (size_t i = 0; i < heap->count; i++) {
    heap->entries[i].key = onnxi_sort_key(keys, start + i * lines->inner) ^ flip;
    heap->entries[i].index = i;
  }
  onnxi_heapify_entries(heap);
  for (size_t i = heap->count; i < lines->size; i++) {
    onnxi_sort_entry entry = {onnxi_sort_key(keys, start + i * lines->inner) ^ flip, i};
    if (entry.key < heap->entries[0].key) onnxi_replace_top_entry(heap, entry);
  }
  onnxi_sort_entries(heap);
}

static void top_k_kernel(onnx_call *call) {
  const onnx_array *x = onnx_in(call, 0);
  int32_t axis = onnxi_data_axis(call, -1);
  onnx_size k = top_k_count(call);
  size_t size = onnxi_element_size(call, x->type);
  onnxi_lines lines = onnxi_lines_of(x, axis, axis + 1);
  onnxi_sort_keys keys = onnxi_read_sort_keys(call);
  onnxi_sort_heap heap = {NULL, 0, NULL};
  if (k > 0 && lines.count > 0) heap.count = (size_t)k;
  heap.entries = (onnxi_sort_entry *)onnx_workspace(call, heap.count, sizeof *heap.entries);
  if (!onnx_ready(call) || heap.count == 0) return;

  uint64_t flip = onnx_get_int(NODE(call), "largest", 1) ? UINT64_MAX : 0;
  onnxi_lines output_lines = {lines.count, heap.count, lines.inner};
  char *values = (char *)onnx_out(call, TOP_K_OUTPUT_VALUES)->data;
  int64_t *indices = (int64_t *)onnx_out(call, TOP_K_OUTPUT_INDICES)->data;
  for (size_t line = 0; line < lines.count; line++) {
    size_t start = onnxi_line_start(&lines, line);
    size_t output_start = onnxi_line_start(&output_lines, line);
    top_k_select(&heap, keys, flip, &lines, start);
    for (size_t i = 0; i < heap.count; i++) {
      size_t index = heap.entries[i].index;
      size_t source = start + index * lines.inner;
      size_t target = output_start + i * lines.inner;
      if (values) memcpy(values + target * size, (const char *)x->data + source * size, size);
      if (indices) indices[target] = (int64_t)index;
    }
  }
}

OPERATOR(TopK, top_k_rule, top_k_kernel, 1, 0, 0)
