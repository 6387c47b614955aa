/* An image as a matrix of patches, for windows of any rank and elements of any type. */
#include "../math/products.h"

onnxi_tap_run onnxi_run_of_tap(const onnxi_window *w, size_t tap, size_t position, size_t most) {
  onnxi_tap_run run = {0, 0, 0, 0};
  size_t step = 1;
  for (int32_t axis = w->rank; axis--;) {
    size_t outputs = (size_t)w->output[axis], taps = (size_t)w->kernel[axis];
    size_t index = position % outputs;
    int64_t stride = w->stride[axis], size = w->input[axis];
    int64_t at =
        (int64_t)index * stride + (int64_t)(tap % taps) * w->dilation[axis] - w->begin[axis];
    if (axis == w->rank - 1) {
      run.count = onnxi_min_size(most, outputs - index);
      for (; run.before < run.count && at < 0; at += stride) run.before++;
      run.inside = run.count - run.before;
      while (run.inside && at + (int64_t)(run.inside - 1) * stride >= size) run.inside--;
    }
    if (at < 0 || at >= size || !run.inside) {
      run.inside = run.at = 0;
      break;
    }
    run.at += (size_t)at * step;
    step *= (size_t)size;
    position /= outputs;
    tap /= taps;
  }
  return run;
}

static void copy_spaced(char *to, const char *from, size_t count, size_t step, size_t size) {
  if (step == 1)
    memcpy(to, from, count * size);
  else if (size == 1)
    for (size_t i = 0; i < count; i++) to[i] = from[i * step];
  else if (size == 4)
    for (size_t i = 0; i < count; i++) memcpy(to + i * 4, from + i * step * 4, 4);
  else
    for (size_t i = 0; i < count; i++) memcpy(to + i * size, from + i * step * size, size);
}

const void *onnxi_operand_row(const onnxi_operand *operand, size_t row, size_t column, size_t count,
                              void *room) {
  const onnxi_window *window = operand->window;
  size_t size = operand->size;
  if (!window) {
    const char *from =
        operand->data + (row * operand->row_step + column * operand->column_step) * size;
    if (operand->column_step == 1) return from;
    copy_spaced((char *)room, from, count, operand->column_step, size);
    return room;
  }
  const char *channel = operand->data + row / operand->taps * operand->row_step * size;
  memset(room, operand->padding, count * size);
  for (size_t done = 0; done < count;) {
    onnxi_tap_run run = onnxi_run_of_tap(window, row % operand->taps, column + done, count - done);
    copy_spaced((char *)room + (done + run.before) * size, channel + run.at * size, run.inside,
                (size_t)window->stride[window->rank - 1], size);
    done += run.count;
  }
  return room;
}
