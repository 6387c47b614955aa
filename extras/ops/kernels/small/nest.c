/* Nested loops that step through up to three tensors at once. */
#include "nest.h"

void onnxi_first_row(const onnxi_nest *nest, onnxi_nest_cursor *cursor) {
  for (size_t k = 0; k < ONNXI_NEST_OPERANDS; k++) cursor->at[k] = 0;
  for (size_t level = 0; level < nest->depth; level++) cursor->turns[level] = 0;
}

int onnxi_next_row(const onnxi_nest *nest, onnxi_nest_cursor *cursor) {
  for (size_t level = 0; level < nest->depth; level++) {
    const onnxi_loop *loop = &nest->outer[level];
    size_t turns = cursor->turns[level];
    if (turns + 1 < loop->count) {
      cursor->turns[level]++;
      for (size_t k = 0; k < ONNXI_NEST_OPERANDS; k++) cursor->at[k] += loop->steps[k];
      return 1;
    }
    cursor->turns[level] = 0;
    for (size_t k = 0; k < ONNXI_NEST_OPERANDS; k++) cursor->at[k] -= turns * loop->steps[k];
  }
  return 0;
}
