/* Unfolds an image into rows of patches, for windows of any rank and elements of any type. */
#include "window.h"

/* The coordinate that a tap sees along one axis. It may lie in the padding. */
static int64_t tap_coordinate(const onnxi_window_axis *axis, size_t tap, size_t position) {
  int64_t start = (int64_t)(position % (size_t)axis->output) * axis->stride - axis->pad_begin;
  return start + (int64_t)(tap % (size_t)axis->kernel) * axis->dilation;
}

/* Describes the run as if the image had only its last axis. */
static onnxi_tap_run run_along_last_axis(const onnxi_window_axis *axis, size_t tap, size_t position,
                                         size_t limit) {
  size_t outputs = (size_t)axis->output;
  onnxi_tap_run run = {0, 0, 0, 0, (size_t)axis->stride};
  run.count = onnxi_min_size(limit, outputs - position % outputs);

  int64_t first = tap_coordinate(axis, tap, position);
  while (run.before < run.count && first < 0) {
    run.before++;
    first += axis->stride;
  }
  run.inside = run.count - run.before;
  while (run.inside && first + (int64_t)(run.inside - 1) * axis->stride >= axis->input)
    run.inside--;
  if (run.inside) run.start = (size_t)first;
  return run;
}

onnxi_tap_run onnxi_run_of_tap(const onnxi_sliding_window *window, size_t tap, size_t position,
                               size_t limit) {
  const onnxi_window_axis *axis = &window->axes[window->rank - 1];
  onnxi_tap_run run = run_along_last_axis(axis, tap, position, limit);
  size_t step = 1;
  while (run.inside && axis != window->axes) {
    step *= (size_t)axis->input;
    position /= (size_t)axis->output;
    tap /= (size_t)axis->kernel;
    axis--;
    int64_t coordinate = tap_coordinate(axis, tap, position);
    if (coordinate >= 0 && coordinate < axis->input) {
      run.start += (size_t)coordinate * step;
    } else {
      run.inside = 0;
      run.start = 0;
    }
  }
  return run;
}

/* Gathers elements that lie `step` apart. The common sizes have loops of their own, where the copy
 * becomes one instruction. */
static void gather_spaced(char *to, const char *from, size_t count, size_t step, size_t size) {
  if (step == 1) {
    memcpy(to, from, count * size);
  } else if (size == 1) {
    for (size_t i = 0; i < count; i++) to[i] = from[i * step];
  } else if (size == sizeof(float)) {
    for (size_t i = 0; i < count; i++)
      memcpy(to + i * sizeof(float), from + i * step * sizeof(float), sizeof(float));
  } else {
    for (size_t i = 0; i < count; i++) memcpy(to + i * size, from + i * step * size, size);
  }
}

static void unfold_row(const onnxi_operand *patches, size_t row, size_t column, size_t count,
                       char *to) {
  size_t size = patches->element_size;
  size_t tap = row % patches->taps;
  const char *channel = patches->data + row / patches->taps * patches->row_step * size;
  memset(to, patches->padding, count * size);
  size_t done = 0;
  while (done < count) {
    onnxi_tap_run run = onnxi_run_of_tap(patches->window, tap, column + done, count - done);
    gather_spaced(to + (done + run.before) * size, channel + run.start * size, run.inside,
                  run.stride, size);
    done += run.count;
  }
}

const void *onnxi_operand_row(const onnxi_operand *operand, size_t row, size_t column, size_t count,
                              void *buffer) {
  if (operand->window) {
    unfold_row(operand, row, column, count, (char *)buffer);
    return buffer;
  }
  size_t start = row * operand->row_step + column * operand->column_step;
  const char *from = operand->data + start * operand->element_size;
  if (operand->column_step == 1) return from;
  gather_spaced((char *)buffer, from, count, operand->column_step, operand->element_size);
  return buffer;
}
