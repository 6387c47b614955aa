/* Walking several tensors in step, one run of elements at a time. family.h shows the loop. */
#include "family.h"

/* ---- Setting up ---- */

void onnxi_walk_start(onnxi_walk *walk, const onnx_array *shape) {
  walk->rank = shape->rank;
  walk->operands = 0;
  walk->started = 0;
  for (int32_t i = 0; i < shape->rank; i++) walk->dims[i] = (ptrdiff_t)shape->dims[i];
}

void onnxi_walk_strided(onnxi_walk *walk, const ptrdiff_t *steps, ptrdiff_t start) {
  for (int32_t i = 0; i < walk->rank; i++) walk->steps[walk->operands][i] = steps[i];
  walk->at[walk->operands] = start;
  walk->operands++;
}

void onnxi_walk_broadcast(onnxi_walk *walk, const onnx_array *operand) {
  ptrdiff_t *steps = walk->steps[walk->operands];
  int32_t missing_axes = walk->rank - operand->rank;
  ptrdiff_t step = 1;
  for (int32_t axis = walk->rank - 1; axis >= 0; axis--) {
    steps[axis] = 0;
    if (axis < missing_axes) continue;
    ptrdiff_t size = (ptrdiff_t)operand->dims[axis - missing_axes];
    if (size != 1) steps[axis] = step;
    step *= size;
  }
  walk->at[walk->operands] = 0;
  walk->operands++;
}

/* ---- Walking ---- */

/* Two axes act as one if, in every operand, a step of the outer one spans the whole inner one. */
static int walk_can_merge(const onnxi_walk *walk, int32_t outer, int32_t inner) {
  for (int32_t k = 0; k < walk->operands; k++)
    if (walk->steps[k][outer] != walk->steps[k][inner] * walk->dims[inner]) return 0;
  return 1;
}

/* Drops axes of size 1, merges neighbours, and makes the last axis the run. Returns 0 if there are
 * no elements. */
static int walk_first_run(onnxi_walk *walk) {
  int32_t last = -1; /* This is the last of the axes that are kept so far. */
  for (int32_t axis = 0; axis < walk->rank; axis++) {
    ptrdiff_t size = walk->dims[axis];
    if (size == 0) return 0;
    if (size == 1) continue;
    if (last >= 0 && walk_can_merge(walk, last, axis))
      size *= walk->dims[last];
    else
      last++;
    walk->dims[last] = size;
    walk->index[last] = 0;
    for (int32_t k = 0; k < walk->operands; k++) walk->steps[k][last] = walk->steps[k][axis];
  }
  if (last < 0) {
    walk->rank = 0;
    walk->run = 1;
    for (int32_t k = 0; k < walk->operands; k++) walk->stride[k] = 1;
  } else {
    walk->rank = last;
    walk->run = walk->dims[last];
    for (int32_t k = 0; k < walk->operands; k++) walk->stride[k] = walk->steps[k][last];
  }
  walk->started = 1;
  return 1;
}

int onnxi_walk_next(onnxi_walk *walk) {
  if (!walk->started) return walk_first_run(walk);
  for (int32_t axis = walk->rank - 1; axis >= 0; axis--) {
    walk->index[axis]++;
    /* An axis moves on by one step, or goes back to its start and carries into the next. */
    ptrdiff_t move = 1;
    if (walk->index[axis] == walk->dims[axis]) move -= walk->dims[axis];
    for (int32_t k = 0; k < walk->operands; k++) walk->at[k] += move * walk->steps[k][axis];
    if (move == 1) return 1;
    walk->index[axis] = 0;
  }
  return 0;
}
