/* Sliding windows, seen through MaxPool. */
#include "test.h"

#define POOL "const x float[1,1,4]{1,2,3,4}; y=MaxPool(x) "

TEST(auto_pad_chooses_the_side_of_an_odd_pad) {
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME_UPPER'"), "float[1,1,4]{2,3,4,4}");
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME_LOWER'"), "float[1,1,4]{1,2,3,4}");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] auto_pad='SAME'"), "'SAME' is none of");
}

TEST(ceil_mode_adds_no_window_that_starts_in_the_padding) {
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[3] strides=[2] ceil_mode=1"), "float[1,1,2]{3,4}");
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[2] strides=[2] pads=[0,1] ceil_mode=1"),
             "float[1,1,2]{2,4}");
}

TEST(a_window_refuses_attributes_that_do_not_fit) {
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[6]"), "larger than the padded input");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] pads=[1]"), "pads must have 2 values");
  CHECK_HAS(computed(ctx, POOL "kernel_shape=[2] strides=[1073741824]"), "out of range");
}

TEST(a_pool_clips_a_window_that_exceeds_the_input_by_less_than_a_stride) {
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[5] strides=[2]"), "float[1,1,1]{4}");
  CHECK_TEXT(inferred(ctx, POOL "kernel_shape=[5] strides=[2]"), "float[1,1,1]");
  CHECK_TEXT(computed(ctx, POOL "kernel_shape=[6] strides=[2]"), "float[1,1,0]{}");
  CHECK_TEXT(
      computed(ctx, "const x float[1,1,2]{1,2}; y=AveragePool(x) kernel_shape=[3] strides=[2]"),
      "float[1,1,1]{1.5}");
  CHECK_TEXT(inferred(ctx, "in x float[1,1,n]; y=MaxPool(x) kernel_shape=[2] strides=[2]"),
             "float[1,1,max(floor((n)/2),1)]");
  CHECK_HAS(
      computed(ctx, "const x float[1,1,1]{1}; const w float[1,1,2]{1}; y=Conv(x,w) strides=[2]"),
      "larger than the padded input");
}

TEST(a_pooled_size_stays_open_where_implementations_disagree) {
#define LAST_IN_PADDING POOL "kernel_shape=[2] strides=[2] pads=[0,1] ceil_mode=1"
  CHECK_TEXT(inferred(ctx, "opset 21;" LAST_IN_PADDING), "float[1,1,?]");
  CHECK_TEXT(inferred(ctx, "opset 22;" LAST_IN_PADDING), "float[1,1,2]");
#define DILATED POOL "kernel_shape=[2] dilations=[2] auto_pad='SAME_UPPER'"
  CHECK_TEXT(inferred(ctx, DILATED), "float[1,1,?]");
  CHECK_TEXT(computed(ctx, DILATED), "float[1,1,4]{2,3,4,3}");
}
