/* Sliding windows, and an image seen as the matrix of its patches. Not public. */
#ifndef ONNXC_KERNELS_WINDOW_H
#define ONNXC_KERNELS_WINDOW_H

#include "kernel.h"

enum { ONNXI_MAX_WINDOW_RANK = 10 };

/* How a window slides along one spatial axis. Each element of the window is called a tap. */
typedef struct {
  int64_t input;  /* The size of the image. */
  int64_t output; /* The number of positions of the window. */
  int64_t kernel; /* The number of taps. */
  int64_t stride;
  int64_t dilation;
  int64_t pad_begin;
  int64_t pad_end;
} onnxi_window_axis;

typedef struct {
  const onnxi_window_axis *axes;
  int32_t rank;
} onnxi_sliding_window;

/* These two let a window of rank 1 pass for one of rank 2 that has a single row. */
static inline const onnxi_window_axis *onnxi_vertical_axis(const onnxi_sliding_window *window) {
  static const onnxi_window_axis single_row = {1, 1, 1, 1, 1, 0, 0};
  return window->rank == 1 ? &single_row : &window->axes[0];
}

static inline const onnxi_window_axis *onnxi_horizontal_axis(const onnxi_sliding_window *window) {
  return &window->axes[window->rank - 1];
}

/* What one tap sees from `count` consecutive positions along the last axis: first `before` elements
 * of padding, then `inside` elements of the image, then padding again. */
typedef struct {
  size_t count;
  size_t before;
  size_t inside;
  size_t start;  /* The index in the channel of the first element inside. */
  size_t stride; /* The distance between the elements inside. */
} onnxi_tap_run;

/* The run starts at `position`, and ends with the last axis or after `limit` positions. */
ONNX_LINKAGE onnxi_tap_run onnxi_run_of_tap(const onnxi_sliding_window *window, size_t tap,
                                            size_t position, size_t limit);

/* A matrix with elements of any type. With a window, it is the patches of an image instead: a row
 * for each channel and tap, and a column for each position of the window. */
typedef struct {
  const char *data;
  size_t element_size; /* In bytes. The steps count elements. */
  size_t row_step;     /* With a window, this is the size of a channel. */
  size_t column_step;
  const onnxi_sliding_window *window; /* It is null for a plain matrix. */
  size_t taps;
  int padding; /* The value of each byte outside the image. */
} onnxi_operand;

static inline onnxi_operand onnxi_operand_of(const void *data, size_t element_size, size_t row_step,
                                             size_t column_step) {
  onnxi_operand operand = {(const char *)data, element_size, row_step, column_step, NULL, 0, 0};
  return operand;
}

/* Returns `count` elements of a row: in place if they are contiguous, or else in `buffer`. */
ONNX_LINKAGE const void *onnxi_operand_row(const onnxi_operand *operand, size_t row, size_t column,
                                           size_t count, void *buffer);

#endif
