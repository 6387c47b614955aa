/* The loops that operators share: tensors in step, and windows that slide. */
#include "family.h"

/* ---- Tensors in step ---- */

void onnxi_walk_start(onnxi_walk *walk, const onnx_array *shape) {
  walk->rank = shape->rank;
  walk->operands = walk->started = 0;
  for (int32_t i = 0; i < shape->rank; i++) walk->dims[i] = (ptrdiff_t)shape->dims[i];
}

void onnxi_walk_strided(onnxi_walk *walk, const ptrdiff_t *steps, ptrdiff_t start) {
  for (int32_t i = 0; i < walk->rank; i++) walk->steps[walk->operands][i] = steps[i];
  walk->at[walk->operands++] = start;
}

void onnxi_walk_broadcast(onnxi_walk *walk, const onnx_array *operand) {
  ptrdiff_t *steps = walk->steps[walk->operands], step = 1;
  for (int32_t i = walk->rank, own = operand->rank; i--;) {
    ptrdiff_t size = --own >= 0 ? (ptrdiff_t)operand->dims[own] : 1;
    steps[i] = size == 1 ? 0 : step;
    step *= size;
  }
  walk->at[walk->operands++] = 0;
}

/* Drops axes of size 1, merges neighbours, and makes the last axis the run. */
static int first_run(onnxi_walk *walk) {
  int32_t rank = 0;
  for (int32_t i = 0; i < walk->rank; i++) {
    int merges = rank > 0;
    if (!walk->dims[i]) return 0;
    if (walk->dims[i] == 1) continue;
    for (int32_t k = 0; merges && k < walk->operands; k++)
      merges = walk->steps[k][rank - 1] == walk->steps[k][i] * walk->dims[i];
    rank -= merges;
    walk->dims[rank] = walk->dims[i] * (merges ? walk->dims[rank] : 1);
    walk->index[rank] = 0;
    for (int32_t k = 0; k < walk->operands; k++) walk->steps[k][rank] = walk->steps[k][i];
    rank++;
  }
  walk->run = rank ? walk->dims[rank - 1] : 1;
  for (int32_t k = 0; k < walk->operands; k++)
    walk->stride[k] = rank ? walk->steps[k][rank - 1] : 1;
  walk->rank = rank - (rank > 0);
  return walk->started = 1;
}

int onnxi_walk_next(onnxi_walk *walk) {
  if (!walk->started) return first_run(walk);
  for (int32_t i = walk->rank; i--;) {
    ptrdiff_t move = ++walk->index[i] < walk->dims[i] ? 1 : 1 - walk->dims[i];
    for (int32_t k = 0; k < walk->operands; k++) walk->at[k] += move * walk->steps[k][i];
    if (move == 1) return 1;
    walk->index[i] = 0;
  }
  return 0;
}

/* ---- Windows ---- */

static const int64_t *window_list(onnx_call *call, const char *name, int32_t count, int64_t least) {
  const onnx_ints *list = onnx_get_ints(NODE(call), name);
  if (!list || !list->count) return NULL;
  if (list->count != (uint32_t)count)
    return onnx_refuse(call, "%s must have %d values", name, (int)count), (const int64_t *)NULL;
  for (int32_t i = 0; i < count; i++)
    if (list->data[i] < least || list->data[i] >> 30)
      onnx_refuse(call, "%s holds %lld, which is out of range", name, (long long)list->data[i]);
  return list->data;
}

int onnxi_read_window(onnx_call *call, onnxi_window *window, const onnx_array *x,
                      const onnx_size *kernel) {
  int32_t rank = window->rank = x->rank - 2;
  if (rank < 1) return onnx_refuse(call, "the input must have rank 3 or more");
  const int64_t *sizes = window_list(call, "kernel_shape", rank, 1),
                *pads = window_list(call, "pads", 2 * rank, 0);
  const int64_t *strides = window_list(call, "strides", rank, 1),
                *dilations = window_list(call, "dilations", rank, 1);
  if (!sizes && !kernel) return onnx_refuse(call, "attribute 'kernel_shape' is required");
  for (int32_t i = 0; i < rank; i++) {
    window->input[i] = x->dims[i + 2];
    window->output[i] = ONNX_UNKNOWN;
    window->kernel[i] =
        onnxi_size_match(call, sizes ? sizes[i] : ONNX_UNKNOWN, kernel ? kernel[i] : ONNX_UNKNOWN,
                         "kernel_shape and the weight's sizes");
    window->stride[i] = strides ? strides[i] : 1;
    window->dilation[i] = dilations ? dilations[i] : 1;
    window->begin[i] = pads ? pads[i] : 0;
    window->end[i] = pads ? pads[rank + i] : 0;
    if (!window->kernel[i]) onnx_refuse(call, "the kernel is empty");
  }
  return !onnx_failed(onnxi_call_context(call));
}

int onnxi_slide_window(onnx_call *call, onnxi_window *w) {
  enum { NOT_SET, SAME_UPPER, SAME_LOWER, VALID };
  int mode = onnx_get_string(NODE(call), "auto_pad", "").size
                 ? onnxi_choice(call, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")
                 : 0;
  for (int32_t i = 0; i < w->rank; i++) {
    int64_t stride = w->stride[i];
    onnx_size extent = onnxi_size_add(
        call, onnxi_size_mul(call, onnxi_size_add(call, w->kernel[i], -1), w->dilation[i]), 1);
    if (mode == SAME_UPPER || mode == SAME_LOWER) {
      w->output[i] = onnxi_size_div(call, onnxi_size_add(call, w->input[i], stride - 1), stride);
      onnx_size reach = onnxi_size_add(
          call, onnxi_size_mul(call, onnxi_size_add(call, w->output[i], -1), stride), extent);
      onnx_size total = onnxi_size_max(call, onnxi_size_sub(call, reach, w->input[i]), 0);
      w->begin[i] = total < 0 ? ONNX_UNKNOWN : (total + (mode == SAME_LOWER)) / 2;
      w->end[i] = total < 0 ? ONNX_UNKNOWN : total - w->begin[i];
      continue;
    }
    if (mode == VALID) w->begin[i] = w->end[i] = 0;
    int rounds_up = stride > 1 && onnx_get_int(NODE(call), "ceil_mode", 0);
    onnx_size slack =
        onnxi_size_sub(call, onnxi_size_add(call, w->input[i], w->begin[i] + w->end[i]), extent);
    onnx_size span = onnxi_size_add(call, slack, rounds_up ? 2 * stride - 1 : stride);
    if (ONNXI_IS_NUMBER(span) && span < stride && w->input[i])
      return onnx_refuse(call, "the window is larger than the padded input");
    w->output[i] = ONNXI_IS_NUMBER(span) && span < 0 ? 0 : onnxi_size_div(call, span, stride);
    if (rounds_up) { /* but no window starts in the padding at the end */
      onnx_size starts =
          onnxi_size_div(call, onnxi_size_add(call, w->input[i], w->begin[i] + stride - 1), stride);
      if (extent < 0 || extent - w->end[i] < stride)
        w->output[i] = onnxi_size_min(call, w->output[i], starts);
    }
  }
  return !onnx_failed(onnxi_call_context(call));
}
