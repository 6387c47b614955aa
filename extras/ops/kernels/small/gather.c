/* Reading at positions that come from the data. */
#include "gather.h"

static int64_t gathered_index(const void *indices, int are_wide, size_t at) {
  if (are_wide) return ((const int64_t *)indices)[at];
  return ((const int32_t *)indices)[at];
}

/* Gives the position that an index stands for, or `size` if it is out of range. */
static size_t gathered_position(const void *indices, int are_wide, size_t at, size_t size) {
  int64_t index = gathered_index(indices, are_wide, at);
  if (index < 0) index += (int64_t)size;
  if (index < 0 || index >= (int64_t)size) return size;
  return (size_t)index;
}

int onnxi_gather_slices(const onnxi_gather_params *params, const void *x, const void *indices,
                        void *y) {
  const char *from = (const char *)x;
  char *to = (char *)y;
  size_t at = 0;
  for (size_t block = 0; block < params->blocks; block++) {
    if (params->shares_indices) at = 0;
    for (size_t tuple = 0; tuple < params->tuples; tuple++) {
      size_t slice = 0;
      for (size_t i = 0; i < params->tuple_length; i++, at++) {
        size_t size = params->sizes[i];
        size_t position = gathered_position(indices, params->has_wide_indices, at, size);
        if (position == size) return 0;
        slice = slice * size + position;
      }
      memcpy(to, from + slice * params->slice_bytes, params->slice_bytes);
      to += params->slice_bytes;
    }
    from += params->block_bytes;
  }
  return 1;
}

int onnxi_gather_elements(const onnxi_gather_elements_params *params, const void *x,
                          const void *indices, void *y) {
  size_t size = params->data_sizes[params->axis];
  size_t bytes = params->element_bytes;
  for (size_t at = 0; at < params->count; at++) {
    size_t picked = gathered_position(indices, params->has_wide_indices, at, size);
    if (picked == size) return 0;
    size_t rest = at;
    size_t offset = 0;
    size_t step = bytes;
    for (size_t axis = params->rank; axis-- > 0;) {
      size_t position = axis == params->axis ? picked : rest % params->index_sizes[axis];
      offset += position * step;
      rest /= params->index_sizes[axis];
      step *= params->data_sizes[axis];
    }
    memcpy((char *)y + at * bytes, (const char *)x + offset, bytes);
  }
  return 1;
}

void onnxi_one_hot_lines(const onnxi_one_hot_params *params, const void *indices,
                         const void *values, void *y) {
  size_t bytes = params->element_bytes;
  const char *off = (const char *)values;
  const char *on = off + bytes;
  for (size_t at = 0; at < params->outer * params->inner; at++) {
    int64_t index = gathered_index(indices, params->has_wide_indices, at);
    if (index < 0 && params->counts_from_end) index += (int64_t)params->depth;
    size_t first = at / params->inner * params->depth * params->inner + at % params->inner;
    for (size_t i = 0; i < params->depth; i++)
      memcpy((char *)y + (first + i * params->inner) * bytes, (int64_t)i == index ? on : off,
             bytes);
  }
}
