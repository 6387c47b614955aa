/* What the operators share that put elements in order. Not public.
 *
 * Ties go to the lower index. The two zeros are equal, and NaN is above every number. */
#ifndef ONNXC_OPS_SORT_H
#define ONNXC_OPS_SORT_H

#include "../math/lines.h"
#include "copy.h"

#include <math.h>

/* ---- Keys: unsigned integers in the order of the elements, whatever their type ---- */

typedef struct {
  const void *data;
  int32_t type; /* It is float, double, int64 or uint64. Slices may also hold strings. */
} onnxi_sort_keys;

#define ONNXI_NAN_KEY UINT64_MAX

/* Reads the first input, which must hold numbers. */
ONNX_LINKAGE onnxi_sort_keys onnxi_read_sort_keys(onnx_call *call);

static inline uint64_t onnxi_sort_key(onnxi_sort_keys keys, size_t index) {
  const uint64_t sign = (uint64_t)1 << 63;
  if (keys.type == ONNX_INT64) return ((const uint64_t *)keys.data)[index] ^ sign;
  if (keys.type == ONNX_UINT64) return ((const uint64_t *)keys.data)[index];
  double value = onnxi_real_at(keys.data, keys.type, index) + 0.0; /* This turns -0 into 0. */
  if (isnan(value)) return ONNXI_NAN_KEY;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  /* A negative number has all its bits flipped, and any other only its sign. A mask does that
   * without a branch, which data of mixed signs would mispredict. */
  uint64_t all_ones_if_negative = 0 - (bits >> 63);
  return bits ^ (sign | all_ones_if_negative);
}

/* The slices of a tensor along one axis: slice i holds element i of every line. */
typedef struct {
  onnxi_sort_keys keys;
  onnxi_lines lines;
} onnxi_sort_slices;

/* Compares two slices lexicographically, with a result like that of memcmp. */
ONNX_LINKAGE int onnxi_compare_slices(const onnxi_sort_slices *slices, size_t a, size_t b);

/* ---- Heapsort: in place, n log n at worst, and stable, since the index settles ties ---- */

typedef struct {
  uint64_t key;
  size_t index;
} onnxi_sort_entry;

/* Entries sort by key, then by the slice at their index, then by index. The top sorts last. */
typedef struct {
  onnxi_sort_entry *entries;
  size_t count;
  const onnxi_sort_slices *slices; /* Null if keys and indices suffice. */
} onnxi_sort_heap;

/* Arranges any entries as a heap. */
ONNX_LINKAGE void onnxi_heapify_entries(const onnxi_sort_heap *heap);
ONNX_LINKAGE void onnxi_replace_top_entry(const onnxi_sort_heap *heap, onnxi_sort_entry entry);
/* Turns a heap into a sorted array. */
ONNX_LINKAGE void onnxi_sort_entries(const onnxi_sort_heap *heap);

#endif
